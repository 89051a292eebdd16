"""How often `best_r2_limit` lies above the true best R². Usage: python leak_limit.py [TRIALS]"""

import sys

import numpy as np
from scipy.signal import lfilter
from threadpoolctl import threadpool_limits

import everyprobe as ep


def numbers(rng, r2, rows=2000, d=64, n=1, tails=None):
    x = rng.normal(size=(rows, d)) if tails is None else rng.standard_t(tails, (rows, d))
    z = rng.normal(size=(rows, n))
    z[:, 0] = (
        r2**0.5 * x[:, 0] / (tails / (tails - 2) if tails else 1) ** 0.5 + (1 - r2) ** 0.5 * z[:, 0]
    )
    return x, z, {}


def classes(rng, r2, share, rows=2000, d=64, width=1.0):
    """The class shifts one feature, and has `width` times the spread in the others."""
    x, z = rng.normal(size=(rows, d)), 1.0 * (rng.random(rows) < share)
    x[z > 0, 1:] *= width
    x[:, 0] += z * (r2 / (1 - r2) / share / (1 - share)) ** 0.5
    return x, z, {}


def weighted(rng, r2):
    return *numbers(rng, r2)[:2], {"sample_weight": rng.exponential(size=2000)}


def controlled(rng, r2):
    (x, z, _), k = numbers(rng, r2), rng.normal(size=(2000, 3))
    return x + k @ rng.normal(size=(3, 64)), z + k[:, :1], {"controls": k}


def grouped(rng, r2):
    (x, z, _), own = numbers(rng, r2, 400, 16), numbers(rng, r2, 2000, 16)
    return x.repeat(5, 0) + own[0], z.repeat(5, 0) + own[1], {"groups": np.arange(2000) // 5}


def series(rng, r2):
    x, z = (lfilter([1], [1, -0.9], each, axis=0) for each in numbers(rng, r2, 4000, 16)[:2])
    return x, z, {"split": "blocked"}


CASES = {
    "One number": numbers,
    "One of four numbers": lambda rng, r2: numbers(rng, r2, n=4),
    "300 rows": lambda rng, r2: numbers(rng, r2, 300),
    "Two features": lambda rng, r2: numbers(rng, r2, d=2),
    "Heavy tails": lambda rng, r2: numbers(rng, r2, tails=5),
    "A class of 50%": lambda rng, r2: classes(rng, r2, 0.5),
    "A class of 5%": lambda rng, r2: classes(rng, r2, 0.05),
    "A class of 2%": lambda rng, r2: classes(rng, r2, 0.02),
    "A tight class of 2%": lambda rng, r2: classes(rng, r2, 0.02, width=0.5),
    "Weights": weighted,
    "Controls": controlled,
    "Groups of five": grouped,
    "A series, blocked": series,
}
TRUTHS = 0, 0.02, 0.1, 0.3, 0.6, 0.9


def limits(case, r2, trials):
    """None counts as 1."""
    made = (CASES[case](np.random.default_rng([seed, int(100 * r2)]), r2) for seed in range(trials))
    found = (ep.audit(x, z, ridge=1.0, **more).best_r2_limit for x, z, more in made)
    return np.array([1 if each is None else each for each in found])


if __name__ == "__main__":
    print("| True R² |", " | ".join(map(str, TRUTHS)), "|")
    with threadpool_limits(1):
        for case in sys.argv[2:] or CASES:
            found = {r2: limits(case, r2, int([*sys.argv, 400][1])) for r2 in TRUTHS}
            cells = (f"{np.mean(own >= r2):.0%}, {np.median(own):.3f}" for r2, own in found.items())
            print(f"| {case} |", " | ".join(cells), "|", flush=True)
