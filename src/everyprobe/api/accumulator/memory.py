"""What an accumulator remembers beside its moments, so that it can choose its folds at the end."""

from collections.abc import Callable
from dataclasses import asdict, replace

import numpy as np

from everyprobe.api.accumulator.auditing import Held
from everyprobe.api.accumulator.kept_rows import KeptRows
from everyprobe.api.accumulator.running_folds import RunningFolds
from everyprobe.api.accumulator.running_stretches import RunningStretches
from everyprobe.api.accumulator.saved_parts import SavedParts
from everyprobe.api.accumulator.seen import Seen
from everyprobe.checks.related_rows import neighbours_alike
from everyprobe.core.options import Settings
from everyprobe.core.types import Ints
from everyprobe.io.saved.container import Arrays, Header, prefixed, under
from everyprobe.rows import Batch, Block, FoldPlan, Rows
from everyprobe.rows.hashing import scramble
from everyprobe.rows.sample import Sample
from everyprobe.run.saved_state import pack_state, unpack_state
from everyprobe.run.state import State

_GROWTH = 1.25  # of the rows, between two looks at whether neighbours are alike
_MOST_GROUPS = 4_096


class RowMemory:
    """It keeps some rows and, once their neighbours look alike, the moments of stretches too.

    Each call takes the accumulator's own state, for its columns and for the rows that are gone.
    """

    def __init__(self, settings: Settings, first_row: int) -> None:
        self._split, self._n_folds = settings.split, FoldPlan.of(settings).n_folds
        self._first_row = first_row
        self._kept = KeptRows()
        self._stretches: RunningStretches | None = None
        self._next_look = 0.0  # in rows
        self._groups = np.empty(0, np.uint64)  # the lowest hashes of their codes
        self.saved = Seen()  # what files have told of rows that are gone
        self._parts: SavedParts | None = None  # of those rows

    def add(self, batch: Batch, before: State, folds: RunningFolds) -> None:
        kept, n_rows = self._kept.plus(batch, before), before.n_rows + len(batch)
        if self._stretches is None and not kept.whole and n_rows >= self._next_look:
            self._next_look = _GROWTH * n_rows
            if self._wants_stretches(kept, before, folds):
                self._stretches = self._so_far(before)
        if self._stretches:
            self._stretches = self._so_far(before).plus(batch)
        self._kept = kept

    def is_outgrown_by(self, n_more: int, rows: Rows) -> bool:
        """Whether it still has all the rows, and cannot keep so many more, shaped like these."""
        matrices = [part.matrix for part in rows.parts.values()]
        return self._kept.whole and not self._kept.has_room(n_more, matrices)

    def start_again(self, rows: Rows, empty: State) -> State:
        """From all the rows so far, with other columns."""
        batch = replace(rows.batch, positions=rows.numbers(np.arange(len(rows))))
        self._kept = KeptRows().plus(batch, empty)
        empty.update(batch)
        return empty

    def add_groups(self, codes: Ints | None) -> None:
        if codes is not None:
            self._groups = np.union1d(self._groups, scramble(codes, 0, "kept"))[:_MOST_GROUPS]

    def shares_groups(self, other: "RowMemory") -> bool:
        return bool(len(np.intersect1d(self._groups, other._groups)))

    def rename(self, rename: Callable[[Block], Block]) -> None:
        self._kept = self._kept.renamed(rename)

    def merge(self, ours: State, other: "RowMemory", theirs: State, folds: RunningFolds) -> None:
        """Both states have the same columns."""
        kept = self._kept.merged(
            other._kept.renamed(folds.bucket) if folds.bucketed else other._kept
        )
        either = self._stretches or other._stretches
        if either or (not kept.whole and self._wants_stretches(kept, ours, folds)):
            self._stretches = self._so_far(ours).merged(other._so_far(theirs))
        self._kept = kept
        self._groups = np.union1d(self._groups, other._groups)[:_MOST_GROUPS]
        if other._parts:
            self._parts = self._parts + other._parts if self._parts else other._parts
        self.saved = replace(
            self.saved | other.saved, n_rows=self.saved.n_rows + other.saved.n_rows
        )

    def held(self, state: State, dealing: Callable[[Block], Block] | None = None) -> Held:
        kept = self._kept.renamed(dealing) if dealing else self._kept
        return Held(state, kept.as_rows(state), self.saved, self._parts)

    def in_stretches(self, state: State) -> State | None:
        return self._so_far(state).dealt()

    def pack(self, state: State, seen: Seen, folds: RunningFolds) -> tuple[Header, Arrays]:
        header: Header = {"seen": asdict(seen)}
        arrays: Arrays = {"groups": self._groups} if len(self._groups) else {}
        if state.moments:
            parts = SavedParts.up_to_now(self._parts, state, self.held(state).sample)
            header["saved_parts"], of_parts = parts.pack()
            arrays |= prefixed("saved_parts", of_parts)
        if self._stretches or self._wants_stretches(self._kept, state, folds):
            stretches = self._so_far(state)
            stored, moments = pack_state(stretches.state)
            header["stretches"] = stored | {"length": stretches.length}
            arrays |= prefixed("stretches", moments)
        return header, arrays

    def unpack(self, header: Header, arrays: Arrays, state: State) -> None:
        self._kept = KeptRows(whole=not state.n_rows)
        self._groups = arrays.get("groups", self._groups)
        self.saved = Seen.unpack(header, arrays, len(state.features.names))
        if state.moments:
            of_parts = under("saved_parts", arrays)
            self._parts = SavedParts.unpack(header.get("saved_parts"), of_parts, state)
        if stored := header.get("stretches"):
            moments = unpack_state(stored, under("stretches", arrays))
            self._stretches = RunningStretches(
                moments, self._n_folds, stored["length"], keeps_runs=self._split == "auto"
            )

    def _wants_stretches(self, kept: KeptRows, state: State, folds: RunningFolds) -> bool:
        if self._split != "auto" or folds.grouped or folds.labelled:
            return self._split == "blocked"
        rows = kept.as_rows(state)
        return rows is not None and neighbours_alike(Sample.of(rows, rows.columns.numbers))

    def _so_far(self, state: State) -> RunningStretches:
        """The stretches of the rows in this state, with its columns."""
        if self._stretches:
            moments = self._stretches.state.with_levels(state.factors, state.controls)
            return replace(self._stretches, state=moments)
        empty = State(state.form, state.features, state.factors, controls=state.controls)
        stretches = RunningStretches(empty, self._n_folds, keeps_runs=self._split == "auto")
        if not self._kept.whole:
            return stretches.with_all_in_one(state, self._first_row)
        if (rows := self._kept.as_rows(state)) is not None:
            batch = replace(rows.batch, positions=rows.numbers(np.arange(len(rows))))
            stretches = stretches.plus(batch)
        return stretches
