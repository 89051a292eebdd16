"""The rows of one call, checked to be in step, before they have folds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from everyprobe.core.data.columns import Columns, check_same_rows
from everyprobe.core.data.folds import Layout
from everyprobe.core.data.hashing import check_one_per_row, label_codes, unlabelled
from everyprobe.core.data.matrices import incomplete
from everyprobe.core.data.source import Source
from everyprobe.core.types import AnyArray, Ints


@dataclass(frozen=True, eq=False)
class Dataset:
    features: Mapping[str, Columns]  # by representation
    factors: Columns
    labels: Mapping[str, AnyArray]  # what else goes with each row, by keyword, such as "groups"
    kept: Ints | None = None  # each row's number in the input, where some were dropped
    n_dropped: int = 0

    def __post_init__(self) -> None:
        for columns in self.features.values():
            check_same_rows(columns, self.factors)
        for name, each in self.labels.items():
            check_one_per_row(each, name, len(self.factors))

    def codes(self, name: str) -> Ints | None:
        labels = self.labels.get(name)
        return None if labels is None else label_codes(labels, name, len(labels))

    def source(self, name: str, layout: Layout) -> Source:
        rows = self.labels.get("ids"), self.kept, self.n_dropped, self.codes("groups")
        return Source(self.features[name], self.factors, layout, *rows)

    def complete(self) -> "Dataset":
        """Without the rows that lack a value anywhere."""
        lacking = [incomplete(each.matrix) for each in (*self.features.values(), self.factors)]
        lacking += [unlabelled(each) for name, each in self.labels.items() if name != "ids"]
        kept = np.flatnonzero(~np.any(lacking, axis=0))
        if len(kept) == len(self.factors):
            return self
        return replace(
            self,
            features={name: columns.take(kept) for name, columns in self.features.items()},
            factors=self.factors.take(kept),
            labels={name: each[kept] for name, each in self.labels.items()},
            kept=kept,
            n_dropped=len(self.factors) - len(kept),
        )
