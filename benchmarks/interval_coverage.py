"""How often the sampling intervals hold the truth, on Gaussian data where it is known."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import everyprobe as ep

SPECTRA = {
    "tied at 0.5": [0.5] * 8,
    "tied at 0.7": [0.7] * 8,
    "spread, 0.8 to 0.1": np.linspace(0.8, 0.1, 8).tolist(),
    "top three tied": [0.6] * 3 + [0.2] * 5,
    "one just above a tie": [0.53] + [0.5] * 7,
}


@dataclass(frozen=True)
class Coverage:
    share: float
    median_width: float

    @classmethod
    def of(cls, intervals: Sequence[tuple[float, float]], truth: float) -> "Coverage":
        low, high = np.array(intervals).T
        return cls(float(np.mean((low <= truth) & (truth <= high))), float(np.median(high - low)))

    def __str__(self) -> str:
        return f"{self.share:.1%} | {self.median_width:.3f}"


def sample(
    rng: np.random.Generator, spectra: Sequence[Sequence[float]], rows: int, d: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """Mixed factors, and for each spectrum features whose best probes have just those losses."""
    z = rng.standard_normal((rows, len(spectra[0])))
    features = []
    for losses in map(np.asarray, spectra):
        x = rng.standard_normal((rows, d))
        x[:, : len(losses)] *= np.sqrt(losses)
        x[:, : len(losses)] += z * np.sqrt(1 - losses)
        features.append(x)
    return features, z @ rng.standard_normal((z.shape[1], z.shape[1]))


def fitted_loss(loss: float, rows: int, d: int) -> float:
    """The expected loss on new rows of least squares fitted on four fifths of Gaussian rows."""
    train = 0.8 * rows
    return loss * (1 + 1 / train) * (train - 2) / (train - d - 2)


def worst_loss(losses: Sequence[float], trials: int, rows: int = 3000, d: int = 30) -> Coverage:
    rng = np.random.default_rng(1)
    drawn = (sample(rng, [losses], rows, d) for _ in range(trials))
    intervals = [ep.audit(x, z, ridge=0).worst_loss_ci for (x,), z in drawn]
    return Coverage.of(intervals, fitted_loss(max(losses), rows, d))


def with_auto(
    losses: Sequence[float], trials: int, rows: int = 3000, d: int = 30
) -> tuple[Coverage, Coverage]:
    """Coverage of the worst loss and of one factor's R², where the penalties are chosen too."""
    rng, n, train = np.random.default_rng(3), len(losses), rows * 4 // 5
    noise, signal = np.append(losses, np.ones(d - n)), np.sqrt(1 - np.asarray(losses))
    results, truths = [], []
    for _ in range(trials):
        z, x = rng.standard_normal((rows, n)), rng.standard_normal((rows, d)) * np.sqrt(noise)
        x[:, :n] += z * signal
        results.append(ep.audit(x, z))
        predicted = ep.audit(x[:train], z[:train]).predict(np.eye(d + 1, d))
        weights, constant = predicted[:d] - predicted[d], predicted[d]
        bias = weights[:n].T * signal - np.eye(n)
        errors = bias @ bias.T + weights.T * noise @ weights + np.outer(constant, constant)
        truths.append([np.linalg.eigvalsh(errors)[-1], 1 - errors[0, 0]])
    worst, r2 = np.mean(truths, axis=0)
    return (
        Coverage.of([each.worst_loss_ci for each in results], worst),
        Coverage.of([each.r2_ci["0"] for each in results], r2),
    )


def difference(
    first: Sequence[float], second: Sequence[float], trials: int, rows: int = 3000, d: int = 30
) -> tuple[Coverage, Coverage]:
    """Coverage of the paired differences in worst and in expected loss."""
    rng = np.random.default_rng(2)
    drawn = (sample(rng, [first, second], rows, d) for _ in range(trials))
    pairs = [ep.compare({"a": a, "b": b}, z, ridge=0).difference("a", "b") for (a, b), z in drawn]
    worst, mean = max(first) - max(second), float(np.mean(first) - np.mean(second))
    return (
        Coverage.of([pair.worst_loss_ci for pair in pairs], fitted_loss(worst, rows, d)),
        Coverage.of([pair.expected_loss_ci for pair in pairs], fitted_loss(mean, rows, d)),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=300)
    trials = parser.parse_args().trials
    print("worst_loss_ci | coverage | median width")
    for name, losses in SPECTRA.items():
        print(f"{name} | {worst_loss(losses, trials)}")
    tied, spread = SPECTRA["tied at 0.5"], SPECTRA["spread, 0.8 to 0.1"]
    print(f"tied at 0.5, 32 factors, d = 64 | {worst_loss([0.5] * 32, trials, d=64)}")
    print(f"tied at 0.5, N = 600, d = 120 | {worst_loss(tied, trials, rows=600, d=120)}")
    print(f"spread, N = 600, d = 120 | {worst_loss(spread, trials, rows=600, d=120)}")
    print("auto | worst: coverage | width | first factor's R²: coverage | width")
    for name, losses in {"tied": tied, "spread": spread, "half noise": [1, 0.1] * 4}.items():
        for rows, d in ((3000, 30), (600, 120)):
            print(f"{name}, N = {rows}", *with_auto(losses, trials, rows, d), sep=" | ")
    print("difference | worst: coverage | width | expected: coverage | width")
    for name, pair in {
        "tied, tied": (tied, tied),
        "tied, spread": (tied, spread),
        "spread, spread reversed": (spread, spread[::-1]),
    }.items():
        print(name, *difference(*pair, trials), sep=" | ")


if __name__ == "__main__":
    main()
