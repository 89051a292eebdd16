"""The rows of one call, checked to be in step, before they have folds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from everyprobe.core.data.columns import Columns, check_same_rows
from everyprobe.core.data.folds import Layout
from everyprobe.core.data.hashing import check_one_per_row, label_codes, unlabelled
from everyprobe.core.data.matrices import incomplete
from everyprobe.core.data.schema import folded
from everyprobe.core.data.source import Source
from everyprobe.core.errors import Finding
from everyprobe.core.types import AnyArray, Ints


@dataclass(frozen=True, eq=False)
class Dataset:
    features: Mapping[str, Columns]  # by representation
    factors: Columns
    labels: Mapping[str, AnyArray]  # what else goes with each row, by keyword, such as "groups"
    kept: Ints | None = None  # each row's number in the input, where some were dropped
    n_dropped: int = 0
    findings: tuple[Finding, ...] = ()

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
        return Source(self.features[name], self.factors, layout, *rows, self.findings)

    def respelled(self, seen: dict[str, str]) -> "Dataset":
        """Groups and folds that differ only in spelling get the first one, which `seen` keeps."""
        rows = self
        for name, labels in self.labels.items():
            if name == "ids" or labels.dtype.kind not in "OUT":
                continue
            texts = [each for each in dict.fromkeys(labels.tolist()) if isinstance(each, str)]
            first = {each: seen.setdefault(f"{name} {folded(each)}", each) for each in texts}
            if changed := [pair for pair in first.items() if pair[0] != pair[1]]:
                same = np.array([first.get(each, each) for each in labels.tolist()], object)
                finding = Finding(
                    "respelled_groups",
                    f"Took labels of {name} that differ only in letter case or spacing for the "
                    f"same, such as {changed[0][0]!r} for {changed[0][1]!r}; to keep them apart, "
                    "number them.",
                )
                rows = replace(
                    rows, labels={**rows.labels, name: same}, findings=(*rows.findings, finding)
                )
        return rows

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
