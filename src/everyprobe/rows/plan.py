"""Which rows are scored together, and why."""

from dataclasses import dataclass, replace
from typing import Literal

from everyprobe.core.errors import InputError, counted
from everyprobe.core.options import DEFAULT_FOLDS, Settings
from everyprobe.core.types import Ints
from everyprobe.rows import folds
from everyprobe.rows.folds import Layout
from everyprobe.rows.rows import Rows


@dataclass(frozen=True)
class FoldPlan:
    """It is decided once, before the pass, and serves every representation of a call.

    Rows are dealt into folds whatever is scored, since the choice of a penalty needs them too.
    """

    scored_on: Literal["folds", "test set", "training rows"]
    split: Literal["shuffled", "blocked"]
    n_folds: int  # unless they are given
    given: bool  # whether each row comes with its fold
    grouped: bool
    seed: int
    reason: str
    # What `split="auto"` found, beside `split` itself.
    related: bool = False  # whether neighbouring rows are alike
    by_class: bool = False  # whether the stretches are cut within each class
    copies: bool = False  # whether copies were made to share a fold

    @classmethod
    def of(cls, settings: Settings) -> "FoldPlan":
        """The plan before any row is seen, in which "auto" stands for shuffled folds."""
        plan = cls(
            scored_on="folds",
            split="blocked" if settings.split == "blocked" else "shuffled",
            n_folds=settings.cv if isinstance(settings.cv, int) else DEFAULT_FOLDS,
            given=settings.cv == "labels",
            grouped=settings.grouped,
            seed=settings.random_state,
            reason=_reason(settings),
        )
        if settings.test_set:
            return plan.for_test_set()
        return replace(plan, scored_on="training rows") if settings.cv is None else plan

    def for_test_set(self) -> "FoldPlan":
        return replace(self, scored_on="test set")

    @property
    def cross_validated(self) -> bool:
        return self.scored_on == "folds"

    @property
    def on_test_set(self) -> bool:
        return self.scored_on == "test set"

    @property
    def in_sample(self) -> bool:
        return self.scored_on == "training rows"

    @property
    def kind(self) -> str:
        """What to call the folds."""
        if self.given:
            return "given"
        if self.grouped or self.copies:
            return "grouped" if self.split == "shuffled" else "blocked, grouped"
        return "blocked, stratified" if self.by_class else self.split

    def deal(self, rows: Rows) -> Rows:
        """The training rows, each with its fold and its block."""
        columns = rows.columns
        groups = columns.codes("copies") if self.copies else columns.groups
        if self.by_class:
            return rows.with_layout(self._within_classes(columns.labels["classes"], groups))
        layout = self.lay_out(len(rows), columns.codes("cv"), groups)
        if self.split == "blocked" and groups is None and "runs" in columns.labels:
            layout = folds.with_runs_whole(layout, columns.labels["runs"])
        return rows.with_layout(layout)

    def _within_classes(self, classes: Ints, copies: Ints | None) -> Layout:
        """Copies go where the first of them goes."""
        if copies is None:
            return folds.within_classes(classes, self.n_folds)
        index = folds.GroupIndex.of(copies)
        order = index.first_rows.argsort()
        layout = folds.within_classes(classes[index.first_rows[order]], self.n_folds)
        return layout.take(order.argsort()[index.group_of_row])

    def deal_test(self, rows: Rows) -> Rows:
        """A test set has blocks only, which are stretches wherever neighbours may be related."""
        check_row_count(len(rows), "test row")
        if self.split == "blocked" or self.grouped or self.related:
            return rows.with_layout(folds.blocked(len(rows), folds.TARGET_BLOCKS))
        return rows.with_layout(folds.shuffled(range(len(rows)), DEFAULT_FOLDS, self.seed))

    def lay_out(self, n_rows: int, given: Ints | None, groups: Ints | None) -> Layout:
        """The layout of a whole input. `given` and `groups` are the codes of those labels."""
        check_row_count(n_rows, "row")
        self.check_filled(n_rows, "row")
        if given is not None:
            if groups is not None:
                folds.check_groups_whole(given, groups)
            elif stretches := folds.as_blocked(given):
                return stretches
            return folds.labelled(given, groups, self.seed)
        if groups is not None:
            index = folds.GroupIndex.of(groups)
            self.check_filled(len(index.codes), "group")
            if self.split == "blocked":
                return folds.blocked_groups(index, self.n_folds)
            return folds.shuffled_groups(index, self.n_folds, self.seed)
        if self.split == "blocked":
            return folds.blocked(n_rows, self.n_folds)
        return folds.shuffled(range(n_rows), self.n_folds, self.seed)

    def check_filled(self, count: int, noun: str) -> None:
        if self.cross_validated and not self.given and count < self.n_folds:
            remedy = f"set cv to {count} or fewer" if count > 1 else f"add {noun}s"
            raise InputError(f"{counted(count, noun)} cannot fill {self.n_folds} folds; {remedy}.")


def check_row_count(n_rows: int, noun: str) -> None:
    if n_rows < 2:
        raise InputError(f"Found {counted(n_rows, noun)} and an audit needs at least 2; add rows.")


def _reason(settings: Settings) -> str:
    if settings.cv == "labels":
        return "Each row came with its fold."
    if settings.grouped:
        return "The rows of a group share a fold."
    if settings.split == "blocked":
        return "Neighbouring rows share a fold, as was asked."
    if settings.split == "shuffled":
        return "The rows are dealt at random, as was asked."
    return "Nothing shows that the rows are related, so they are dealt at random."
