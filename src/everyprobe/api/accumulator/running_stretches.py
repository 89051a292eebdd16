"""The moments of stretches of consecutive rows, for an input whose length is not yet known."""

import math
from dataclasses import dataclass, replace

import numpy as np

from everyprobe.checks.related_rows import starts_run
from everyprobe.core.types import AnyArray, Ints
from everyprobe.rows import Batch, Block, Layout, folds
from everyprobe.run.state import State

_SEGMENTS_PER_BLOCK = 2  # at most, and at least half as many
_LARGEST_FOLD = 2.0  # times its fair share


@dataclass(frozen=True, eq=False)
class RunningStretches:
    """Block (0, i) holds the i-th segment of `length` positions. The length doubles as needed."""

    state: State
    n_folds: int
    length: int = 1
    keeps_runs: bool = False  # whether a run of equal labels stays in the segment where it starts
    last_run: tuple[int, AnyArray] | None = None  # its first position, and its labels

    def with_all_in_one(self, state: State, first_row: int) -> "RunningStretches":
        """Rows that are gone can only be one segment."""
        return replace(self, state=state.renamed(lambda block: (0, first_row)))

    def plus(self, batch: Batch) -> "RunningStretches":
        positions, stretches = (
            self._with_runs(batch) if self.keeps_runs else (batch.position_array, self)
        )
        length = self.length * _doublings(len(batch) / self.length / self._most)
        while True:
            stretches = stretches._coarser(length)
            segments, index = np.unique(positions // length, return_inverse=True)
            if len({*stretches._segments, *segments.tolist()}) <= self._most:
                break
            length *= 2
        layout = Layout([(0, segment) for segment in segments.tolist()], index)
        stretches.state.update(replace(batch, layout=layout))
        return stretches

    def _with_runs(self, batch: Batch) -> tuple[Ints, "RunningStretches"]:
        """The position at which each row's run starts, and these stretches with the last run."""
        factors, positions = np.asarray(batch.factors), batch.position_array
        start, labels = self.last_run or (0, None)
        starts = starts_run(factors, labels)
        of_runs = np.append(start, positions[starts])[np.cumsum(starts)]
        return of_runs, replace(self, last_run=(int(of_runs[-1]), factors[-1].copy()))

    def merged(self, other: "RunningStretches") -> "RunningStretches":
        length = max(self.length, other.length)
        state = self._coarser(length).state.merged(other._coarser(length).state)
        both = replace(self, state=state, length=length, last_run=None)
        while len(both._segments) > self._most:
            both = both._coarser(2 * both.length)
        return both

    def dealt(self) -> State | None:
        """With the folds and blocks of `folds.blocked`, as near as the segments allow.

        It is None where they would be far from even.
        """
        segments = sorted(self.state.moments)
        counts = np.array([self.state.moments[segment].count for segment in segments])
        layout = folds.blocked(int(counts.sum()), self.n_folds)
        middles = (np.cumsum(counts) - (counts + 1) // 2).tolist()
        blocks = [layout.blocks[layout.take(slice(at, at + 1)).index[0]] for at in middles]
        sizes = np.bincount([fold for fold, _ in blocks], counts)
        if sizes.max() > min(_LARGEST_FOLD / self.n_folds, 0.75) * counts.sum():
            return None
        names: dict[Block, Block] = dict(zip(segments, blocks, strict=True))
        return self.state.renamed(names.__getitem__)

    @property
    def _most(self) -> int:
        return _SEGMENTS_PER_BLOCK * max(folds.TARGET_BLOCKS, self.n_folds)

    @property
    def _segments(self) -> list[int]:
        return [segment for _, segment in self.state.moments]

    def _coarser(self, length: int) -> "RunningStretches":
        if length == self.length:
            return self
        state = self.state.renamed(lambda block: (0, block[1] * self.length // length))
        return replace(self, state=state, length=length)


def _doublings(ratio: float) -> int:
    """The least power of two that is at least this, and at least 1."""
    return int(2 ** max(math.ceil(math.log2(ratio)), 0))
