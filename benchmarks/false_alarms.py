"""How often the checks disturb clean audits of many kinds."""

from collections import Counter
from typing import Any

import numpy as np
from scipy.stats import zscore

import everyprobe as ep

# What the rows decide, beside the two things that no clean audit should meet.
CODES = "class_codes", "id_column", "packed_bits", "dependent_rows", "duplicate_rows"
COUNTED = "refused", "not settled", *CODES


def clean_audit(seed: int) -> Any:
    rng = np.random.default_rng(seed)
    n_rows, d = int(rng.choice([100, 400, 1_500])), int(rng.choice([2, 8, 40]))
    normal = rng.normal(size=(n_rows, d))
    features = [
        normal,
        np.maximum(normal - 1, 0),
        normal * 10.0 ** rng.uniform(-2, 2, d) + rng.normal(size=d),
        normal.astype(np.float16),
        np.clip(40 * normal, -127, 127).astype(np.int8),
        rng.standard_t(3, (n_rows, d)),
        normal[:, :1] * rng.normal(size=d) + 0.01 * normal,
    ][seed % 7]
    standard = zscore(features.astype(float))
    signal = standard @ rng.normal(size=(d, 3)) / d**0.5
    z = signal + 0.5 * rng.normal(size=(n_rows, 3))
    factors = [
        z,
        z.round(2),
        np.clip((z + 3).round(), 1, 5),  # ratings
        rng.poisson(np.exp(np.clip(z, -2, 2) / 2)),
        z > 0,
        {"kind": np.array(["a", "b", "c"])[z.argmax(axis=1)], "age": (50 + 10 * z[:, 0]).round()},
    ][seed % 6]
    folds = [{}, {"split": "blocked"}, {}, {"groups": np.arange(n_rows) // 5}, {}][seed % 5]
    return ep.audit(features, factors, **folds)


def alarms(seeds: range) -> Counter[str]:
    found = Counter[str]()
    for seed in seeds:
        try:
            result = clean_audit(seed)
        except ep.InputError:
            found["refused"] += 1
            continue
        found["not settled"] += not result.settled
        found.update(warning.code for warning in result.warnings if warning.code in CODES)
    return found


if __name__ == "__main__":
    counts = alarms(range(200))
    for name in COUNTED:
        print(f"{name}: {counts[name]} of 200")
