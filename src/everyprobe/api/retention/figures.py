"""What a retention finds of one candidate, and how a file holds it."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

from everyprobe.api.retention.compressions import Compression
from everyprobe.io.number_types import named_type
from everyprobe.io.saved.container import Arrays, Header
from everyprobe.probes.ridge.regression import LinearModel
from everyprobe.scores.uncertainty import Interval

UNRELATED = 0.02  # a candidate that keeps less has nothing to do with the reference
LEAST_DROP = 0.01  # in R²: a task that loses less is not worth a look
UNKNOWN = math.nan, math.nan


@dataclass(frozen=True)
class Figures:
    """`Retention` has a property for each. Those that need labels or judgements may be None."""

    bytes_per_row: int
    kept: float
    kept_ci: Interval
    kept_back: float
    worst_drop: float
    kept_range: Interval = UNKNOWN  # as it is where `kept` still weighed by variance
    worst_rows: dict[str, list[object]] = field(default_factory=lambda: {"low": [], "high": []})

    recall: float = math.nan
    recall_rescored: float = math.nan
    ndcg: float | None = None
    kept_ndcg: float | None = None
    kept_ndcg_ci: Interval | None = None

    kept_labels: float | None = None
    kept_labels_ci: Interval | None = None
    mean_r2: float | None = None
    accuracy: float | None = None
    kept_accuracy: float | None = None
    worst_task: dict[str, float] | None = None
    worst_task_drop: float | None = None

    @classmethod
    def unpack(cls, stored: Header) -> "Figures":
        figures: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in stored.items()
        }
        return cls(**figures)


@dataclass(frozen=True)
class ReferenceScores:
    """The reference's own scores, against which those of the candidates are set."""

    mean_r2: float | None = None
    accuracy: float | None = None
    ndcg: float | None = None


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
            header["dtype"] = self.compression.dtype.name
            arrays |= {"origin": self.compression.origin, "scale": self.compression.scale}
        return header, arrays

    @classmethod
    def unpack(cls, header: Header, arrays: Arrays) -> "Candidate":
        figures, compression = Figures.unpack(header["figures"]), None
        if "compression" in header:
            kind, width = header["compression"]
            # An earlier file has no type of number, but its size shows in the bytes of a row.
            dtype = header.get("dtype", f"f{max(figures.bytes_per_row // width, 2)}")
            compression = Compression(
                kind, width, named_type(dtype), origin=arrays["origin"], scale=arrays["scale"]
            )
        return cls(
            figures=figures,
            model=LinearModel(arrays["weights"], arrays["centre"]),
            columns=tuple(header["columns"]) if header["columns"] else None,
            compression=compression,
            left_out=tuple(header.get("left_out", ())),
            packed=header.get("packed", False),
        )
