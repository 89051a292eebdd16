"""The sums behind `ClassScores`, added up a few rows at a time, in memory that does not grow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import log_softmax

from everyprobe.core.types import AnyArray, Floats, Ints, Mask
from everyprobe.probes.classifiers.targets import Target
from everyprobe.probes.interface import Fitted
from everyprobe.rows import Batch
from everyprobe.rows.hashing import scramble
from everyprobe.rows.subgroups import Cells
from everyprobe.scores.classes import ClassScores

# A curve needs its rows sorted, so it rests on a sample of at most this many scores and rows.
_MOST_RANKED, _MOST_RANKED_ROWS = 2**24, 2**20
_PIECE_VALUES = 2**22


# For each target, the tally of each cut's subgroups, by the cut's place and the subgroup's code.
Tallies = list[dict[tuple[int, int], "Tally"]]


@dataclass(frozen=True, eq=False)
class Counter:
    """It can be sent to another process, and called there with some of the rows."""

    targets: Sequence[Target]
    fitted: Fitted
    gives_logits: bool  # for each target's classes in turn. If not, it predicts the factors
    cuts: Sequence[Cells]  # of all the rows that will be counted

    def __call__(self, batch: Batch) -> Tallies:
        tallies: Tallies = [{} for _ in self.targets]
        width = sum(len(target.levels) for target in self.targets)
        rate = min(_MOST_RANKED / width, _MOST_RANKED_ROWS) / len(self.cuts[0].index)
        step = _PIECE_VALUES // max(width, batch.factors.shape[1]) + 1
        for chunk in batch.chunks():
            lots = (scramble(chunk.position_array, 0, "ranked") >> np.uint64(11)) / 2**53
            folds, counted = (
                chunk.layout.folds,
                True if chunk.weights is None else chunk.weights > 0,
            )
            for fold in np.unique(folds).tolist():
                members = np.flatnonzero((folds == fold) & counted)
                for start in range(0, len(members), step):
                    rows = members[start : start + step]
                    self._add(tallies, chunk, rows, fold, lots[rows] < rate)
        return tallies

    def _add(self, tallies: Tallies, chunk: Batch, rows: Ints, fold: int, ranked: Mask) -> None:
        outputs = self.fitted.model_for(fold).predict(chunk.features, None, rows)
        factors, positions, start = chunk.factors[rows], chunk.position_array[rows], 0
        weights = np.ones(len(rows)) if chunk.weights is None else chunk.weights[rows]
        for target, of_target in zip(self.targets, tallies, strict=True):
            if self.gives_logits:
                scores = outputs[:, start : start + len(target.levels)]
                start += len(target.levels)
            else:
                scores = target.scores(outputs)
            codes, guesses = target.codes(factors), scores.argmax(axis=1)
            kept = _for_ranking(scores[ranked], self.gives_logits)
            place_in_kept = np.cumsum(ranked) - 1
            for place, cut in enumerate(self.cuts):
                subgroups, blocks = np.divmod(cut.index[positions], cut.n_blocks)
                for subgroup, own in _rows_of_each(subgroups, codes >= 0):
                    if (place, subgroup) not in of_target:
                        of_target[place, subgroup] = Tally.empty(len(target.levels), cut.n_blocks)
                    tally, some = of_target[place, subgroup], own[ranked[own]]
                    tally.count(codes[own], guesses[own], weights[own], blocks[own])
                    tally.ranked.append(
                        (kept[place_in_kept[some]], codes[some], weights[some], blocks[some])
                    )


def merged(ours: Tallies, theirs: Tallies) -> Tallies:
    for of_ours, of_theirs in zip(ours, theirs, strict=True):
        for key, tally in of_theirs.items():
            of_ours[key] = of_ours[key] + tally if key in of_ours else tally
    return ours


def _rows_of_each(codes: Ints, chosen: Mask) -> Iterator[tuple[int, Ints]]:
    rows = np.flatnonzero(chosen)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    for own in np.split(rows, np.flatnonzero(np.diff(codes[rows], prepend=-1)))[1:]:
        yield int(codes[own[0]]), own


def _for_ranking(scores: Floats, are_logits: bool) -> AnyArray:
    """Two classes need one column. Float32 would round a sure probability to 1, but not its log."""
    if scores.shape[1] == 2:
        return np.asarray(scores[:, 1:] - scores[:, :1], np.float32)
    return np.asarray(
        log_softmax(scores, axis=1) if are_logits and len(scores) else scores, np.float32
    )


@dataclass(eq=False)
class Tally:
    confusion: Floats
    by_block: Floats  # as `ClassScores` has it
    n_rows: int = 0
    # Scores, classes, weights and blocks.
    ranked: list[tuple[AnyArray, Ints, Floats, Ints]] = field(default_factory=list)

    @classmethod
    def empty(cls, n_levels: int, n_blocks: int) -> "Tally":
        return cls(np.zeros((n_levels, n_levels)), np.zeros((3, n_blocks)))

    def count(self, codes: Ints, guesses: Ints, weights: Floats, blocks: Ints) -> None:
        np.add.at(self.confusion, (codes, guesses), weights)
        for sums, summed in zip(
            self.by_block, (weights * (codes == guesses), weights, weights**2), strict=True
        ):
            sums += np.bincount(blocks, summed, len(sums))
        self.n_rows += len(codes)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            confusion=self.confusion + other.confusion,
            by_block=self.by_block + other.by_block,
            n_rows=self.n_rows + other.n_rows,
            ranked=[*self.ranked, *other.ranked],
        )

    def scores(
        self, target: Target, probe: str, converged: bool, weighted: bool, used: Mask
    ) -> ClassScores:
        """`used` are the blocks that hold rows, though they may lack this target's label."""
        scores, codes, weights, blocks = map(np.concatenate, zip(*self.ranked, strict=True))
        n_levels, n_blocks = len(target.levels), self.by_block.shape[1]
        by_level, pulls = np.full((2, n_levels), np.nan), []
        for column, level in enumerate(range(n_levels - scores.shape[1], n_levels)):
            if 0 < np.count_nonzero(codes == level) < len(codes):
                *by_level[:, level], pull = _curves(scores[:, column], codes == level, weights)
                pulls.append(np.bincount(blocks, pull, n_blocks))
        return ClassScores(
            levels=target.levels,
            confusion=self.confusion if weighted else self.confusion.astype(np.int64),
            probe=probe,
            n_rows=self.n_rows,
            converged=converged,
            _by_block=self.by_block[:, used],
            _by_level=by_level,
            _auroc_influence=np.mean(pulls or [np.full(n_blocks, np.nan)], axis=0)[used],
        )


def _curves(scores: AnyArray, positive: AnyArray, weights: Floats) -> tuple[float, float, Floats]:
    """The AUROC, the average precision, and each row's pull on the AUROC, as DeLong has it."""
    rank = np.unique(scores, return_inverse=True)[1]
    hits, misses = (np.bincount(rank, weights * kind) for kind in (positive, ~positive))
    hits_from, misses_from = (np.cumsum(one[::-1])[::-1] for one in (hits, misses))
    n_hits, n_misses = hits_from[0], misses_from[0]
    # The share of the other kind that a row is ranked rightly against. A tie counts as half.
    of_hit, of_miss = 1 - (misses_from - misses / 2) / n_misses, (hits_from - hits / 2) / n_hits
    auroc = float(hits @ of_hit / n_hits)
    precision = float(hits @ (hits_from / (hits_from + misses_from)) / n_hits)
    pulls = np.where(positive, (of_hit[rank] - auroc) / n_hits, (of_miss[rank] - auroc) / n_misses)
    return auroc, precision, weights * pulls
