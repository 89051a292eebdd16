"""What a candidate keeps of a reference. R is the reference's residual matrix, in its own units."""

from dataclasses import dataclass

import numpy as np

from everyprobe.api.retention.compressions import Compression
from everyprobe.core.errors import Finding
from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.probes.residuals import Residuals
from everyprobe.probes.ridge.model import Probe
from everyprobe.scores.uncertainty import CROSS_FIT_ALLOWANCE, Estimate, Interval

NEIGHBOURS = 10


@dataclass(frozen=True)
class Figures:
    kept: float
    kept_ci: Interval
    kept_back: float
    worst_drop: float
    worst_rows: dict[str, list[object]]
    recall: float
    bytes_per_row: int


@dataclass(frozen=True, eq=False)
class Candidate:
    figures: Figures
    probe: Probe  # from the candidate to the reference
    columns: tuple[str, ...] | None  # their names, if they have any
    compression: Compression | None


@dataclass(frozen=True, eq=False, repr=False)
class Kept:
    _candidates: dict[str, Candidate]
    reference_bytes: int
    n_rows: int
    goal: float
    warnings: tuple[Finding, ...]
    inputs: dict[str, str]

    @property
    def _figures(self) -> dict[str, Figures]:
        return {name: each.figures for name, each in self._candidates.items()}

    @property
    def _smallest(self) -> str | None:
        enough = {name: own for name, own in self._figures.items() if own.kept >= self.goal}
        return min(enough, key=lambda k: (enough[k].bytes_per_row, -enough[k].kept), default=None)


def kept(residuals: Residuals) -> tuple[float, Interval]:
    """1 - trace(RC) / trace(C²), with its 95% interval."""
    r, c = residuals.matrix, residuals.covariance
    size = float(np.sum((c / c.trace()) ** 2) * c.trace())
    r, c = r / c.trace(), c / c.trace()
    loss = float(np.vdot(r, residuals.covariance)) / size
    pulls = np.tensordot(residuals.errors, c) + np.tensordot(residuals.spreads, r - 2 * loss * c)
    estimate = Estimate(loss, pulls / size / residuals.masses.sum())
    low, high = estimate.interval(CROSS_FIT_ALLOWANCE)
    return min(1 - loss, 1), (min(1 - high, 1), min(1 - low, 1))


def worst_drop(residuals: Residuals) -> tuple[float, Floats]:
    """The largest eigenvalue of R against C + mI, with m the mean eigenvalue of C, and its task."""
    from scipy.linalg import eigh

    c = residuals.covariance
    reference, last = c + np.eye(len(c)) * c.diagonal().mean(), len(c) - 1
    values, tasks = eigh(residuals.matrix, reference, subset_by_index=(last, last))
    task = tasks[:, 0]
    return max(float(values[0]), 0.0), task * np.sign(task[np.abs(task).argmax()])


def neighbours(rows: AnyArray, queries: Ints) -> Ints:
    """The nearest other rows to each query, by cosine."""
    own = rows.astype(np.float64)
    lengths = np.sqrt(np.einsum("ij,ij->i", own, own))[:, None]
    own = (own / np.where(lengths > 0, lengths, 1)).astype(np.float32)
    alike, count = own[queries] @ own.T, min(NEIGHBOURS, len(own) - 1)
    alike[np.arange(len(queries)), queries] = -np.inf
    return np.argpartition(alike, -count, axis=1)[:, -count:]
