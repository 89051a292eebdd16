"""Whether factors that cannot be predicted, or features that seldom fire, harm the rest."""

from typing import Any

import numpy as np

import everyprobe as ep

SEEDS = range(10)
# Rows, features, factors of noise, and the variance of the noise on the clean factor.
SHAPES = [(500, 50, 20, 0.005), (500, 50, 20, 1.0), (2_000, 384, 5, 0.001), (2_000, 384, 5, 1.0)]


def beside_noise(shape: tuple[int, int, int, float], seed: int, ridge: Any = "auto") -> np.ndarray:
    """A clean task's R²: alone, beside factors of noise, and hidden in a remix of them all."""
    (n_rows, d, n_noise, variance), rng = shape, np.random.default_rng(seed)
    x = rng.normal(size=(n_rows, d))
    clean = x @ rng.normal(size=d) / d**0.5 + variance**0.5 * rng.normal(size=n_rows)
    z = np.column_stack([clean, rng.normal(size=(n_rows, n_noise))])
    remix = rng.normal(size=(n_noise + 1,) * 2)
    alone, beside = (ep.audit(x, each, ridge=ridge).r2["0"] for each in (clean, z))
    hidden = ep.audit(x, z @ remix, ridge=ridge).task_r2(np.linalg.inv(remix)[:, 0])
    return np.array([alone, beside, hidden])


def pure_noise(seed: int) -> tuple[float, float]:
    """The mean R², and that of the best task."""
    rng = np.random.default_rng(seed)
    result = ep.audit(rng.normal(size=(1_000, 64)), rng.normal(size=(1_000, 32)))
    return result.mean_r2, 1 - result.spectrum[-1]


def rare_units(seed: int, n_rows: int = 1_000) -> tuple[np.ndarray, np.ndarray]:
    """A ReLU layer in which most units seldom fire, and two of its inputs."""
    rng = np.random.default_rng(seed)
    inputs, weights = rng.normal(size=(n_rows, 8)), rng.normal(size=(8, 300))
    layer = inputs @ (weights / np.linalg.norm(weights, axis=0)) - np.linspace(0, 3.6, 300)
    return np.maximum(layer, 0), inputs[:, :2] + 0.2 * rng.normal(size=(n_rows, 2))


def main() -> None:
    for shape in SHAPES:
        for ridge in ("shared", "auto"):
            found = np.array([beside_noise(shape, seed, ridge) for seed in SEEDS])
            gaps = np.abs(found[:, 1:] - found[:, :1])
            print(shape, ridge, found.mean(axis=0).round(4), "gaps: mean", end=" ")
            print(gaps.mean(axis=0).round(4), "worst", gaps.max(axis=0).round(4))
    found = np.array([pure_noise(seed) for seed in SEEDS])
    print("pure noise, mean and best:", found.mean(axis=0).round(4), np.abs(found).max(axis=0))
    for keywords in ({"ridge": "shared"}, {}, {"standardize": False}):
        r2 = [ep.audit(*rare_units(seed), **keywords).mean_r2 for seed in SEEDS]
        print(f"rare units {keywords}: mean {np.mean(r2):.3f}, worst {min(r2):.3f}")


if __name__ == "__main__":
    main()
