"""The rows of one call, whatever form they came in, checked to be in step."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from everyprobe.core.data.columns import Columns, check_same_rows
from everyprobe.core.data.hashing import check_one_per_row, label_codes, unlabelled
from everyprobe.core.settings import Missing
from everyprobe.core.types import AnyArray, Ints
from everyprobe.io.sources.arrays import as_labels


@dataclass(frozen=True, eq=False)
class Sample:
    features: Mapping[str, Columns]  # by representation
    factors: Columns
    labels: Mapping[str, AnyArray]  # by keyword, such as "groups"
    kept: Ints | None = None  # each row's place in the input, where some were dropped
    n_dropped: int = 0

    @classmethod
    def of(
        cls, features: Mapping[str, Columns], factors: Columns, missing: Missing, **given: Any
    ) -> "Sample":
        for columns in features.values():
            check_same_rows(columns, factors)
        labels = {name: as_labels(each, name) for name, each in given.items() if each is not None}
        for name, each in labels.items():
            check_one_per_row(each, name, len(factors))
        sample = cls(features, factors, labels)
        return sample._complete() if missing == "drop" else sample

    def codes(self, name: str) -> Ints | None:
        labels = self.labels.get(name)
        return None if labels is None else label_codes(labels, name, len(labels))

    def _complete(self) -> "Sample":
        lacking = [columns.incomplete() for columns in (*self.features.values(), self.factors)]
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
