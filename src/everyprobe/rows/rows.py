"""The rows of one call, checked to be in step, before they have folds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from everyprobe.core.errors import Finding, InputError
from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.rows.batch import Source
from everyprobe.rows.columns import Columns, check_same_rows
from everyprobe.rows.folds import Layout
from everyprobe.rows.hashing import check_one_per_row, label_codes, unlabelled
from everyprobe.rows.matrices import incomplete
from everyprobe.rows.noise import Noise, StatedNoise
from everyprobe.rows.schema import folded


@dataclass(frozen=True, eq=False)
class Dataset:
    features: Mapping[str, Columns]  # by representation
    factors: Columns
    labels: Mapping[str, AnyArray]  # what else goes with each row, by keyword, such as "groups"
    kept: Ints | None = None  # each row's number in the input, where some were dropped
    n_dropped: int = 0
    findings: tuple[Finding, ...] = ()
    controls: Columns | None = None
    weights: Floats | None = None
    stated_noise: StatedNoise | None = None

    def __post_init__(self) -> None:
        for columns in self.features.values():
            check_same_rows(columns, self.factors)
        if self.controls is not None:
            check_same_rows(self.controls, self.factors)
        if self.weights is not None:
            check_one_per_row(self.weights, "sample_weight", len(self.factors))
        for name, each in self.labels.items():
            check_one_per_row(each, name, len(self.factors))

    def codes(self, name: str) -> Ints | None:
        labels = self.labels.get(name)
        return None if labels is None else label_codes(labels, name, len(labels))

    @cached_property
    def groups(self) -> Ints | None:
        """The rows that must share a fold, as the repeats of an item do."""
        groups, items = self.codes("groups"), self.codes("repeats")
        if groups is None or items is None:
            return items if groups is None else groups
        _, first, item = np.unique(items, return_index=True, return_inverse=True)
        for row in np.flatnonzero(groups != groups[first][item])[:1]:
            raise InputError(
                f"Rows {first[item[row]]} and {row} repeat one item but are in two groups, so they "
                "could not share a fold; leave out the groups, or keep each item in one."
            )
        return groups

    @cached_property
    def noise(self) -> Noise | None:
        if (items := self.codes("repeats")) is not None:
            return Noise.of_repeats(items, self.factors, self.weights)
        return self.stated_noise and Noise.stated(self.stated_noise, self.factors, self.weights)

    def source(self, name: str, layout: Layout) -> Source:
        rows = self.labels.get("ids"), self.kept, self.n_dropped, self.groups, self.findings
        beside = self.controls, self.weights, self.noise
        return Source(self.features[name], self.factors, layout, *rows, *beside)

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

    def complete(self, keep_gaps: bool = False) -> "Dataset":
        """Without the rows that lack a value anywhere. With `keep_gaps`, one factor is enough."""
        every = (*self.features.values(), self.controls, None if keep_gaps else self.factors)
        lacking = [incomplete(each.matrix) for each in every if each is not None]
        lacking += [np.asarray(np.isnan(self.factors.values).all(axis=1))] if keep_gaps else []
        lacking += [unlabelled(each) for name, each in self.labels.items() if name != "ids"]
        lacking += [] if self.weights is None else [np.isnan(self.weights)]
        kept = np.flatnonzero(~np.any(lacking, axis=0))
        if len(kept) == len(self.factors):
            return self
        return replace(
            self,
            features={name: columns.take(kept) for name, columns in self.features.items()},
            factors=self.factors.take(kept),
            labels={name: each[kept] for name, each in self.labels.items()},
            controls=None if self.controls is None else self.controls.take(kept),
            weights=None if self.weights is None else self.weights[kept],
            stated_noise=self.stated_noise and self.stated_noise.take(kept),
            kept=kept,
            n_dropped=len(self.factors) - len(kept),
        )
