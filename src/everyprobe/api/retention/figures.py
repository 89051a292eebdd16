"""What a candidate keeps of a reference. R is the reference's residual matrix, in its own units."""

from dataclasses import asdict, dataclass

import numpy as np

from everyprobe.api.retention.compressions import Compression
from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.io.saved.container import Arrays, Header
from everyprobe.probes.residuals import Residuals
from everyprobe.probes.ridge.regression import LinearModel
from everyprobe.scores.uncertainty import CROSS_FIT_ALLOWANCE, Estimate, Interval

NEIGHBOURS = 10
UNRELATED = 0.02  # a candidate that keeps less has nothing to do with the reference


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
    model: LinearModel  # from the candidate to the reference
    columns: tuple[str, ...] | None  # their names, if they have any
    compression: Compression | None
    # What was done unasked to its columns or, if it is a compression, to the reference's.
    left_out: tuple[str, ...] = ()
    packed: bool = False

    def pack(self) -> tuple[Header, Arrays]:
        header: Header = {"figures": asdict(self.figures), "columns": self.columns}
        header |= {"left_out": self.left_out, "packed": self.packed}
        arrays = self.model.arrays()
        if self.compression:
            header["compression"] = self.compression.kind, self.compression.width
            arrays |= {"origin": self.compression.origin, "scale": self.compression.scale}
        return header, arrays

    @classmethod
    def unpack(cls, header: Header, arrays: Arrays) -> "Candidate":
        compression = None
        if "compression" in header:
            kind, width = header["compression"]
            compression = Compression(kind, width, origin=arrays["origin"], scale=arrays["scale"])
        return cls(
            figures=Figures(**header["figures"] | {"kept_ci": tuple(header["figures"]["kept_ci"])}),
            model=LinearModel(arrays["weights"], arrays["centre"]),
            columns=tuple(header["columns"]) if header["columns"] else None,
            compression=compression,
            left_out=tuple(header.get("left_out", ())),
            packed=header.get("packed", False),
        )


def kept(residuals: Residuals) -> tuple[float, Interval]:
    """1 - trace(RC) / trace(C²), with its 95% interval by the delta method."""
    trace = residuals.covariance.trace()  # dividing by it keeps the squares in range
    r, c = residuals.matrix / trace, residuals.covariance / trace
    size = float(np.sum(c**2) * trace)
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
    units = rows.astype(np.float64)
    lengths = np.sqrt(np.einsum("ij,ij->i", units, units))[:, None]
    units = (units / np.where(lengths > 0, lengths, 1)).astype(np.float32)
    alike, count = units[queries] @ units.T, min(NEIGHBOURS, len(units) - 1)
    alike[np.arange(len(queries)), queries] = -np.inf
    return np.argpartition(alike, -count, axis=1)[:, -count:]
