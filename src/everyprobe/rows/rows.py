"""The rows of one call: features by name, factors, and the columns that go with them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from everyprobe.core.errors import Finding, InputError
from everyprobe.core.options import Missing
from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.rows.batch import Batch
from everyprobe.rows.columns import Columns, check_same_rows
from everyprobe.rows.folds import Layout
from everyprobe.rows.hashing import check_one_per_row, label_codes, scramble, unlabelled
from everyprobe.rows.lazy import Lazy, Taken
from everyprobe.rows.matrices import Forgotten, incomplete
from everyprobe.rows.noise import Noise, StatedNoise
from everyprobe.rows.schema import Schema, folded
from everyprobe.rows.subgroups import Subgroups


@dataclass(frozen=True, eq=False)
class RowColumns:
    """What goes with each row, beside its features and its factors."""

    labels: Mapping[str, AnyArray] = field(default_factory=dict)  # by keyword, such as "groups"
    controls: Columns | None = None
    weights: Floats | None = None
    noise: StatedNoise | None = None
    numbers: Ints | None = None  # each row's number in the input, where some were left out
    layout: Layout | None = None  # each row's fold and block, once a `FoldPlan` has dealt them
    # By name, the codes of columns that play no part in the call, but might name groups.
    spare: Mapping[str, Ints] = field(default_factory=dict)
    by: Mapping[str, Subgroups] = field(default_factory=dict)  # by the name of their column

    def take(self, rows: Ints) -> "RowColumns":
        return RowColumns(
            labels={keyword: labels[rows] for keyword, labels in self.labels.items()},
            controls=None if self.controls is None else self.controls.take(rows),
            weights=None if self.weights is None else self.weights[rows],
            noise=None if self.noise is None else self.noise.take(rows),
            numbers=rows if self.numbers is None else self.numbers[rows],
            layout=None if self.layout is None else self.layout.take(rows),
            spare={name: codes[rows] for name, codes in self.spare.items()},
            by={name: subgroups.take(rows) for name, subgroups in self.by.items()},
        )

    def codes(self, keyword: str) -> Ints | None:
        labels = self.labels.get(keyword)
        return None if labels is None else label_codes(labels, keyword, len(labels))

    @cached_property
    def groups(self) -> Ints | None:
        """Codes of the rows that must share a fold, as the repeats of an item do."""
        groups, items = self.codes("groups"), self.codes("repeats")
        if groups is None or items is None:
            return items if groups is None else groups
        _, first_rows, item = np.unique(items, return_index=True, return_inverse=True)
        strays = np.flatnonzero(groups != groups[first_rows][item])
        if len(strays):
            raise InputError(
                f"Rows {first_rows[item[strays[0]]]} and {strays[0]} repeat one item but are in "
                "two groups, so they could not share a fold; leave out the groups, or keep each "
                "item in one."
            )
        return groups


class OtherOrders(NamedTuple):
    """For each input whose index has the same labels in another order, its row for each label."""

    features: Mapping[str, Ints]  # by representation
    beside: Mapping[str, Ints]  # by keyword


@dataclass(frozen=True, eq=False)
class Rows:
    """They are checked to be in step. A probe gets those of `only` one representation."""

    features: Mapping[str, Columns]  # by representation
    factors: Columns
    columns: RowColumns = field(default_factory=RowColumns)
    n_dropped: int = 0
    has_gaps: bool = False  # whether rows that lack some of their factors were kept
    findings: tuple[Finding, ...] = ()  # what reading them has shown
    other_orders: OtherOrders | None = None

    def __post_init__(self) -> None:
        for features in self.features.values():
            check_same_rows(features, self.factors)
        if self.columns.controls is not None:
            check_same_rows(self.columns.controls, self.factors)
        if self.columns.weights is not None:
            check_one_per_row(self.columns.weights, "sample_weight", len(self))
        for keyword, labels in self.columns.labels.items():
            check_one_per_row(labels, keyword, len(self))
        for subgroups in self.columns.by.values():
            check_one_per_row(subgroups.codes, "by", len(self))

    @classmethod
    def forgotten(cls, n_rows: int, features: Schema, factors: Schema, controls: Schema) -> "Rows":
        """Rows that went into an accumulator, so that only their moments are left."""

        def columns(schema: Schema, role: str) -> Columns:
            return Columns(Forgotten(n_rows, len(schema.names)), schema, role, "batches")

        return cls(
            features={"": columns(features, "the features")},
            factors=columns(factors, "the factors"),
            columns=RowColumns(
                controls=columns(controls, "the controls") if controls.names else None
            ),
        )

    def __len__(self) -> int:
        return len(self.factors)

    def only(self, name: str) -> "Rows":
        return replace(self, features={name: self.features[name]})

    @property
    def representation(self) -> Columns:
        """The features, where there is only one set of them."""
        (features,) = self.features.values()
        return features

    @property
    def parts(self) -> dict[str, Columns]:
        """The features, the factors and any controls, in the order of `Batch.matrices`."""
        parts = {"features": self.representation, "factors": self.factors}
        if self.columns.controls is not None:
            parts["controls"] = self.columns.controls
        return parts

    @property
    def layout(self) -> Layout:
        assert self.columns.layout is not None, "no plan has dealt these rows into folds"
        return self.columns.layout

    @property
    def rereadable(self) -> bool:
        return not isinstance(self.factors.matrix, Forgotten)

    @property
    def streamed(self) -> bool:
        return any(isinstance(part.matrix, Lazy) for part in self.parts.values())

    def as_batch(self, layout: Layout, positions: range) -> Batch:
        """All the rows, in their own order."""
        controls = self.columns.controls
        return Batch(
            features=self.representation.matrix,
            factors=self.factors.matrix,
            layout=layout,
            positions=positions,
            controls=None if controls is None else controls.matrix,
            weights=self.columns.weights,
        )

    @cached_property
    def batch(self) -> Batch:
        """All the rows, in the order in which the features are stored, which a join can change."""
        batch, controls = self.as_batch(self.layout, range(len(self))), self.columns.controls
        order = batch.features.stored_order() if isinstance(batch.features, Taken) else None
        if order is None:
            return batch
        # In another order than their own, the factors and the controls cannot be streamed.
        factors = self.factors.in_memory().matrix
        held_controls = None if controls is None else controls.in_memory().matrix
        return replace(batch, factors=factors, controls=held_controls).take(order)

    @cached_property
    def noise(self) -> Noise | None:
        """That of the labels, as it was stated or as the repeats show it."""
        items, weights = self.columns.codes("repeats"), self.columns.weights
        if items is not None:
            return Noise.of_repeats(items, self.factors, weights)
        if self.columns.noise is not None:
            return Noise.stated(self.columns.noise, self.factors, weights)
        return None

    @property
    def filled(self) -> "Rows":
        """With another row's label in each gap, so that a pass and the checks see real values."""
        return self._with_stand_ins if self.has_gaps else self

    @cached_property
    def _with_stand_ins(self) -> "Rows":
        values = self.factors.values.copy()
        draws = (scramble(np.arange(len(values)), 0, "gap") >> np.uint64(1)).astype(np.int64)
        for factor in values.T:
            lacking = np.isnan(factor)
            known = np.zeros(1) if lacking.all() else factor[~lacking]
            factor[lacking] = known[draws[lacking] % len(known)]
        return replace(self, factors=replace(self.factors, matrix=values), has_gaps=False)

    def numbers(self, positions: Ints) -> Ints:
        """The numbers that these rows had in the input."""
        return positions if self.columns.numbers is None else self.columns.numbers[positions]

    def take(self, rows: Ints) -> "Rows":
        return replace(
            self,
            features={name: features.take(rows) for name, features in self.features.items()},
            factors=self.factors.take(rows),
            columns=self.columns.take(rows),
        )

    def with_layout(self, layout: Layout) -> "Rows":
        return replace(self, columns=replace(self.columns, layout=layout))

    def with_labels(self, keyword: str, labels: AnyArray) -> "Rows":
        columns = replace(self.columns, labels={**self.columns.labels, keyword: labels})
        return replace(self, columns=columns)

    def aligned_to(
        self, features: Mapping[str, Schema], factors: Schema, controls: Schema
    ) -> "Rows":
        """With the columns that earlier rows had, in their order."""
        ours = {name: part.schema.names for name, part in self.features.items()}
        same = ours == {name: schema.names for name, schema in features.items()}
        if same and self.factors.schema.names == factors.names and self.columns.controls is None:
            return self  # as for nearly every batch of an accumulator
        aligned = {name: self.features[name].aligned_to(features[name]) for name in features}
        rows = replace(self, features=aligned, factors=self.factors.aligned_to(factors))
        if self.columns.controls is None or not controls.names:
            return rows
        columns = replace(self.columns, controls=self.columns.controls.aligned_to(controls))
        return replace(rows, columns=columns)

    def cleaned(self, missing: Missing, spellings: dict[str, str]) -> "Rows":
        """With one spelling for each group, and without the rows that `missing` leaves out.

        `spellings` holds the first spelling of each group and fold so far, and gains the new ones.
        """
        rows = self
        for keyword, labels in self.columns.labels.items():
            if keyword != "ids" and labels.dtype.kind in "OUT":
                rows = rows._respelled(keyword, labels.tolist(), spellings)
        return rows if missing == "error" else rows._complete(missing == "available")

    def _respelled(self, keyword: str, labels: list[object], spellings: dict[str, str]) -> "Rows":
        changes: dict[object, str] = {}
        for label in dict.fromkeys(labels):
            if isinstance(label, str):
                first = spellings.setdefault(f"{keyword} {folded(label)}", label)
                if first != label:
                    changes[label] = first
        if not changes:
            return self
        example, taken_for = next(iter(changes.items()))
        finding = Finding(
            "respelled_groups",
            f"Took labels of {keyword} that differ only in letter case or spacing for the same, "
            f"such as {example!r} for {taken_for!r}; to keep them apart, number them.",
            "note",
        )
        respelled = np.array([changes.get(label, label) for label in labels], object)
        return replace(self.with_labels(keyword, respelled), findings=(*self.findings, finding))

    def _complete(self, keep_gaps: bool) -> "Rows":
        """Without the rows that lack a value anywhere. With `keep_gaps`, one factor is enough."""
        with_gap = incomplete(self.factors.matrix)
        lacking = np.isnan(self.factors.values).all(axis=1) if keep_gaps else with_gap
        for part in (*self.features.values(), self.columns.controls):
            if part is not None:
                lacking = lacking | incomplete(part.matrix)
        for keyword, labels in self.columns.labels.items():
            if keyword != "ids":
                lacking = lacking | unlabelled(labels)
        if self.columns.weights is not None:
            lacking = lacking | np.isnan(self.columns.weights)
        kept = np.flatnonzero(~lacking)
        rows = self if len(kept) == len(self) else self.take(kept)
        return replace(rows, n_dropped=len(self) - len(kept), has_gaps=bool(with_gap[kept].any()))
