"""The verdicts of `ep.pretext.check` on generators whose truth is known, at 2,000 rows."""

import argparse
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

import everyprobe as ep
from everyprobe.pretext import classification_example, regression_example

WIDE = 512
Case = Callable[[int, int], tuple[Any, Any, Any, float]]  # x1, x2, y and the true error


def plain(make: Callable[[int], ep.pretext.Example]) -> Case:
    def case(n: int, seed: int) -> tuple[Any, Any, Any, float]:
        example = make(seed)
        x = example.sample(20_000, seed + 10_000)[0]
        return *example.sample(n, seed), ep.pretext.approximation_error(
            example.f(x), example.psi(x)
        )

    return case


def classes(dial: float = 0.0, variant: Any = "dial") -> Case:
    return plain(lambda seed: classification_example(dial, variant, seed))


def numbers(dial: float) -> Case:
    return plain(lambda seed: regression_example(dial))


def wide(base: Case, kind: str) -> Case:
    def case(n: int, seed: int) -> tuple[Any, Any, Any, float]:
        x1, x2, y, error = base(n, seed)
        rng = np.random.default_rng([seed, 5])
        noise = rng.normal(size=(n, WIDE))
        if kind == "among noise":
            return x1, np.hstack([x2, noise[:, x2.shape[1] :]]), y, error
        if kind == "useless":  # the label does not depend on the fourth input
            noise += 2 * np.cos(x1[:, 3:] * rng.normal(0, 3, WIDE) + rng.uniform(0, 6, WIDE))
        return x1, noise, y, 1.0

    return case


CASES: dict[str, tuple[str, Case]] = {
    "cmi": ("no mismatch", classes(variant="cmi")),
    "dial 0": ("no mismatch", classes(0)),
    "lowrank": ("no mismatch", classes(variant="lowrank")),
    "nolabel": ("no mismatch", classes(variant="nolabel")),
    "dial 0.5": ("partial or mismatch", classes(0.5)),
    "dial 1": ("mismatch", classes(1)),
    "collide": ("mismatch", classes(variant="collide")),
    "regression, dial 0": ("no mismatch", numbers(0)),
    "regression, dial 0.5": ("partial", numbers(0.5)),
    "regression, dial 1": ("mismatch", numbers(1)),
}
for name, base in (("classes", classes(0)), ("regression", numbers(0))):
    CASES[f"{name}, 512 of noise"] = "mismatch", wide(base, "noise")
    CASES[f"{name}, 512 useless"] = "mismatch", wide(base, "useless")
    CASES[f"{name}, a match among 512"] = "no mismatch", wide(base, "among noise")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=401)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--rows", type=int, default=2_000)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    options = parser.parse_args()
    for name, (wanted, case) in CASES.items():
        if name not in options.only:
            continue
        results, truths = [], []
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            *data, truth = case(options.rows, seed)
            results.append(ep.pretext.check(*data, random_state=seed))
            truths.append(truth)
        figures = []
        for field in ("gap", "nonseparability", "redundancy_rank", "label_retention"):
            if values := [v for each in results if (v := getattr(each, field)) is not None]:
                low, middle, high = np.quantile(values, [0, 0.5, 1])
                figures.append(f"{field} {middle:.3f} ({low:.3f} to {high:.3f})")
        ends = np.array([each.gap_ci for each in results])
        held = np.sum((ends[:, 0] - 1e-9 <= truths) & (truths <= ends[:, 1] + 1e-9))
        verdicts = dict(Counter(each.verdict for each in results))
        print(f"{name}: wanted {wanted}, got {verdicts}")
        widths, bias = (
            np.ptp(ends, axis=1),
            np.mean([each.gap for each in results]) - np.mean(truths),
        )
        print(f"    true error {np.median(truths):.3f}, bias {bias:+.3f}; {', '.join(figures)}")
        print(
            f"    inside {held} of {len(truths)} intervals, median width {np.median(widths):.3f}; "
            f"{np.sum(widths >= 0.25)} are 0.25 or wider, and the widest is {widths.max():.3f}"
        )


if __name__ == "__main__":
    main()
