"""A study's records as tables, and the few queries that claims and figures share."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from everyprobe.core.types import AnyArray
from everyprobe.study.datasets import splits_of, targets_of
from everyprobe.study.plan import Fit
from everyprobe.study.scoring import INTERVALS, PROBE_SCORES, WATCHED
from everyprobe.study.store import Record

_CELL = ("sweep", "sources", "instruments", "sound", "n_sources", "mixing", "layers", "segments")
_FIT = (*_CELL, "noise", "split", "learner", "seed")
RESULT_COLUMNS = (
    *_FIT,
    "target",
    "status",
    *PROBE_SCORES,
    "loss_variance",
    "mcc",
    "mcc_pearson",
    "accuracy",
    "label_variance",
    "prediction_variance",
    *(f"{name}_before_ica" for name in PROBE_SCORES),
    *(f"thesis_{name}" for name in PROBE_SCORES),
    "ascent_worst_loss",
    "sampled_expected_loss",
    "steps",
    "seconds",
    "note",
    *(f"{name}_earlier" for name in WATCHED),
)
WINDOW_COLUMNS = (
    *_FIT,
    "status",
    "probe",
    "task",
    "instrument",
    "loss",
    "r2",
    "expected_loss",
    "worst_loss",
    *(f"{method}_{end}" for method in INTERVALS for end in ("low", "high")),
    "bound",
)

SETTLED = ("ok", "at chance", "steady")  # the statuses of fits that a verdict may rest on

Row = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Table:
    rows: Sequence[Row]

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, **wanted: Any) -> "Table":
        return Table([row for row in self if all(row.get(k) == v for k, v in wanted.items())])

    def having(self, column: str) -> "Table":
        return Table([row for row in self if row.get(column) is not None])

    def distinct(self, column: str) -> list[Any]:
        """In the order of the study file."""
        return list(dict.fromkeys(row.get(column) for row in self))

    def groups(self, *columns: str) -> dict[tuple[Any, ...], "Table"]:
        grouped: dict[tuple[Any, ...], list[Row]] = {}
        for row in self:
            grouped.setdefault(tuple(row.get(column) for column in columns), []).append(row)
        return {key: Table(rows) for key, rows in grouped.items()}

    def by(self, column: str) -> dict[Any, "Table"]:
        """The rows at each value of one column, in the order of the study file."""
        return {value: rows for (value,), rows in self.groups(column).items()}

    def along(self, column: str) -> dict[float, "Table"]:
        """The rows at each value of a numeric column, in rising order."""
        return dict(sorted(self.by(column).items()))

    def one_per(self, column: str) -> "Table":
        return Table([group.rows[0] for group in self.by(column).values()])

    def values(self, column: str) -> AnyArray:
        return np.array([row[column] for row in self.having(column)])

    def median(self, column: str) -> float:
        values = self.values(column)
        return float(np.median(values)) if len(values) else math.nan

    def set_names(self) -> dict[str, str]:
        """For each set of instruments, their initials, where those tell them apart."""
        sets = {row["instruments"]: row["cell"].instruments for row in self}
        names = {name for members in sets.values() for name in members}
        if len({name[0].upper() for name in names}) < len(names):
            return {label: label for label in sets}
        return {
            label: "".join(name[0].upper() for name in members) for label, members in sets.items()
        }


def tables(outcomes: Mapping[Fit, Record], sound: str) -> tuple[Table, Table]:
    """The results and the window tasks. A failed fit keeps its rows, without scores."""
    results, windows = [], []
    for fit, record in outcomes.items():
        cell = fit.cell
        shared = {
            **asdict(cell),
            **record.facts,
            "cell": cell,
            "arrays": record.arrays,
            "sweep": fit.sweep,
            "learner": fit.name,
            "seed": fit.seed,
            "key": fit.key,
            "instruments": " + ".join(cell.instruments),
            "mixing_label": cell.mixing_label,
            "sound": sound if cell.instruments else None,
        }
        empty = [
            {"split": split, "target": target}
            for split in splits_of(cell)
            for target in targets_of(cell)
        ]
        results += [shared | row for row in record.rows or empty]
        windows += [shared | row for row in record.windows]
    return Table(results), Table(windows)


def array_of(row: Row, name: str) -> AnyArray:
    return np.asarray(row["arrays"][f"{row['split']}/{row['target']}/{name}"])
