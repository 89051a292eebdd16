"""The rules that give each row a fold, and a block of that fold. A `FoldPlan` picks among them.

Folds decide what each probe is fitted on. Blocks cut the folds into about 20 parts that can be
taken as independent, and the spread between them gives the sampling uncertainty.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_fold_count
from everyprobe.core.types import Ints
from everyprobe.rows.hashing import scramble
from everyprobe.rows.matrices import Selection

Block = tuple[int, int]  # fold, and part of that fold

TARGET_BLOCKS = 20
LONG_RUN = 8  # rows with the same labels, from which they may be one subject
_PARTS_OF_LABELLED_FOLD = 4
_BUCKETS_PER_FOLD = 4
_LONGEST_RUN = 64  # rows per fold


class Layout:
    def __init__(self, blocks: list[Block], index: Ints) -> None:
        self.blocks = blocks  # some may hold no rows
        self.index = index  # (N,): each row's place in `blocks`

    @staticmethod
    def one_block(n_rows: int) -> "Layout":
        return Layout([(0, 0)], np.zeros(n_rows, np.int16))

    def take(self, rows: Selection) -> "Layout":
        return Layout(self.blocks, self.index[rows])

    def renamed(self, rename: Callable[[Block], Block]) -> "Layout":
        """Blocks that get the same name become one."""
        names = [rename(block) for block in self.blocks]
        blocks = sorted(set(names))
        return Layout(blocks, _places(names, blocks)[self.index])

    @property
    def folds(self) -> Ints:
        return np.array([fold for fold, _ in self.blocks], dtype=np.int64)[self.index]

    @property
    def parts_neighbours(self) -> bool:
        """Whether rows are often in another fold than the row before."""
        return bool(np.diff(self.folds).astype(bool).mean() > 0.25)

    def rows_by_block(self) -> dict[Block, Ints]:
        # The fold limit keeps the index within 16 bits, which NumPy sorts in linear time.
        order = np.argsort(self.index.astype(np.int16), kind="stable")
        sizes = np.bincount(self.index, minlength=len(self.blocks))
        pieces = np.split(order, np.cumsum(sizes)[:-1])
        return {block: rows for block, rows in zip(self.blocks, pieces, strict=True) if len(rows)}


class _ByPlace(Layout):
    """A layout that follows from the rows' places. It takes no room until it is looked at."""

    def __init__(self, blocks: list[Block], rule: Callable[[int, int], Ints], rows: range) -> None:
        self.blocks, self.rule, self.rows = blocks, rule, rows

    @cached_property
    def index(self) -> Ints:  # type: ignore[override]
        return self.rule(self.rows.start, self.rows.stop)

    def take(self, rows: Selection) -> Layout:
        if isinstance(rows, slice):
            return _ByPlace(self.blocks, self.rule, self.rows[rows])
        return super().take(rows)


class GroupIndex(NamedTuple):
    codes: Ints  # of the groups, sorted
    first_rows: Ints  # of each group
    group_of_row: Ints  # a place in `codes`

    @classmethod
    def of(cls, groups: Ints) -> "GroupIndex":
        return cls(*np.unique(groups, return_index=True, return_inverse=True))


def joined(layouts: Sequence[Layout]) -> Layout:
    """The layouts of consecutive batches, as one."""
    placed = [layout for layout in layouts if isinstance(layout, _ByPlace)]
    unbroken = all(before.rows.stop == after.rows.start for before, after in pairwise(placed))
    if len(placed) == len(layouts) and unbroken:
        rows = range(placed[0].rows.start, placed[-1].rows.stop)
        return _ByPlace(placed[0].blocks, placed[0].rule, rows)
    blocks = sorted({block for layout in layouts for block in layout.blocks})
    indices = [_places(layout.blocks, blocks)[layout.index] for layout in layouts]
    return Layout(blocks, np.concatenate(indices))


def shuffled(positions: range, n_folds: int, seed: int) -> Layout:
    return _ByPlace(_even_grid(n_folds), partial(_shuffled_blocks, n_folds, seed), positions)


def _shuffled_blocks(n_folds: int, seed: int, first_row: int, stop: int) -> Ints:
    """Shuffle each run of rows, and deal it evenly to the k folds.

    A row's fold then depends only on the seed and its place, and the folds are near equal in
    size. Runs double from k rows to 64k: short ones fill every fold of a small input, but they
    part neighbours more often than chance, which flatters an audit of related rows.
    """
    longest, n_rows = _LONGEST_RUN * n_folds, stop - first_row
    lead = first_row % longest
    places = first_row - lead + np.arange(longest * math.ceil((lead + n_rows) / longest))
    keys = scramble(places, seed, "fold") >> np.uint64(4)
    if first_row < longest:
        run = np.frexp(np.arange(longest) // n_folds)[1]  # 0, 1, 2, 2, 3, 3, 3, 3, ...
        keys[:longest] |= run.astype(np.uint64) << np.uint64(60)
    order = keys.reshape(-1, longest).argsort(axis=1)
    dealt = np.empty_like(order)
    np.put_along_axis(dealt, order, np.arange(longest) % n_folds, axis=1)
    wanted = slice(lead, lead + n_rows)
    fold = dealt.ravel()[wanted]
    # Parts are drawn freely: dealt evenly, the blocks of sorted rows would agree too well.
    n_parts = _parts_per_fold(n_folds)
    part = (scramble(places[wanted], seed, "part") % np.uint64(n_parts)).astype(np.int64)
    return np.asarray(fold * n_parts + part)


def blocked(n_rows: int, n_folds: int) -> Layout:
    """Folds and blocks that are stretches of the rows."""
    n_parts = _parts_per_fold(n_folds)
    sizes = [size for fold in _shares(n_rows, n_folds) for size in _shares(fold, n_parts)]
    return _ByPlace(_even_grid(n_folds), partial(_stretches, np.cumsum(sizes)), range(n_rows))


def within_classes(classes: Ints, n_folds: int) -> Layout:
    """Stretches of each class's own rows, so that every fold has its share of every class.

    A class that comes in several runs is cut only between them, since a run may be one subject.
    """
    classes = np.unique(classes, return_inverse=True)[1]
    sizes, n_blocks = np.bincount(classes), len(_even_grid(n_folds))
    rank = _ranks(classes).astype(np.float64)
    starts = np.flatnonzero(np.diff(classes, prepend=-1))
    lengths = np.diff(starts, append=len(classes))
    longest = np.zeros_like(sizes)
    np.maximum.at(longest, classes[starts], lengths)
    in_runs = (2 * longest <= sizes)[classes]
    middle_of_run = np.repeat(rank[starts] + (lengths - 1) / 2, lengths)
    # Without an offset of its own, every small class would fill the same few folds.
    offsets = (scramble(np.arange(len(sizes)), 0, "class") >> np.uint64(11)) / 2**53
    offsets = np.where(sizes < n_blocks, offsets, 0.5)
    share = (np.where(in_runs, middle_of_run, rank) + offsets[classes]) / sizes[classes]
    return Layout(_even_grid(n_folds), (share * n_blocks).astype(np.int16))


def with_runs_whole(layout: Layout, runs: Ints) -> Layout:
    """Each long run goes where its middle row goes, unless it is a large part of all the rows.

    `runs` has a number for each row, which changes where a new run starts.
    """
    starts = np.flatnonzero(np.diff(runs, prepend=-1))
    lengths = np.diff(starts, append=len(runs))
    kept_whole = (lengths >= LONG_RUN) & (3 * lengths <= len(runs))
    of_middles = np.repeat(layout.index[starts + lengths // 2], lengths)
    return Layout(layout.blocks, np.where(np.repeat(kept_whole, lengths), of_middles, layout.index))


def labelled(given: Ints, groups: Ints | None, seed: int) -> Layout:
    """The caller's folds. Only groups can tell how to cut one without parting related rows."""
    codes, fold = np.unique(given, return_inverse=True)
    check_fold_count(len(codes))
    if groups is None:
        return Layout(_grid(codes.tolist(), 1), fold)
    n_parts = _PARTS_OF_LABELLED_FOLD
    part = _group_keys(groups, seed) % n_parts
    return Layout(_grid(codes.tolist(), n_parts), fold * n_parts + part)


def as_blocked(given: Ints) -> Layout | None:
    """The caller's folds with the blocks of `blocked`, if they are its very folds."""
    codes, fold = np.unique(given, return_inverse=True)
    check_fold_count(len(codes))
    layout = blocked(len(given), len(codes))
    if not np.array_equal(layout.folds, fold):
        return None
    return layout.renamed(lambda block: (int(codes[block[0]]), block[1]))


def blocked_groups(index: GroupIndex, n_folds: int) -> Layout:
    """Stretches of the groups, in the order in which they first appear."""
    rank_of_group = index.first_rows.argsort().argsort()
    return blocked(len(index.codes), n_folds).take(rank_of_group[index.group_of_row])


def shuffled_groups(index: GroupIndex, n_folds: int, seed: int) -> Layout:
    layout = by_group(index.codes, n_folds, seed)[0].take(index.group_of_row)
    sizes = dict(zip(layout.blocks, np.bincount(layout.index).tolist(), strict=True))
    return layout.renamed(deal_blocks(sizes, n_folds).__getitem__)


def bucket_count(n_folds: int) -> int:
    """Up to this many groups are a block each. More are hashed into this many buckets."""
    return max(TARGET_BLOCKS, _BUCKETS_PER_FOLD * n_folds)


def by_group(groups: Ints, n_folds: int, seed: int) -> tuple[Layout, bool]:
    """A block in fold 0 for each group or each bucket, and whether they are buckets."""
    keys = _group_keys(groups, seed)
    bucketed = len(np.unique(keys)) > bucket_count(n_folds)
    if bucketed:
        keys = keys % bucket_count(n_folds)
    keys, index = np.unique(keys, return_inverse=True)
    return Layout([(0, key) for key in keys.tolist()], index), bucketed


def deal_blocks(sizes: Mapping[Block, int], n_folds: int) -> dict[Block, Block]:
    """Give each block of `by_group`, largest first, to the fold with the fewest rows so far."""
    loads = [0] * n_folds
    dealt = {}
    for block in sorted(sizes, key=lambda block: (-sizes[block], block)):
        fold = loads.index(min(loads))
        loads[fold] += sizes[block]
        dealt[block] = fold, block[1]
    return dealt


def check_groups_whole(given: Ints, groups: Ints) -> None:
    index = GroupIndex.of(groups)
    first_row_of_group = index.first_rows[index.group_of_row]
    strays = np.flatnonzero(given != given[first_row_of_group])
    if len(strays):
        raise InputError(
            f"Rows {first_row_of_group[strays[0]]} and {strays[0]} share a group but not a fold; "
            "keep each group in one fold, or give cv as a count."
        )


def _places(names: Sequence[Block], blocks: Sequence[Block]) -> Ints:
    place = {block: at for at, block in enumerate(blocks)}
    return np.array([place[name] for name in names], np.int16)


def _ranks(codes: Ints) -> Ints:
    """How many earlier rows have the same code."""
    sizes, ranks = np.bincount(codes), np.empty_like(codes)
    ranks[np.argsort(codes, kind="stable")] = np.arange(len(codes))
    return np.asarray(ranks - (np.cumsum(sizes) - sizes)[codes])


def _group_keys(groups: Ints, seed: int) -> Ints:
    return (scramble(groups, seed, "group") >> np.uint64(1)).astype(np.int64)


def _stretches(ends: Ints, start: int, stop: int) -> Ints:
    return np.searchsorted(ends, np.arange(start, stop), side="right")


def _shares(total: int, count: int) -> list[int]:
    """Near-equal sizes, the larger first, as scikit-learn's KFold cuts them."""
    return [total // count + (place < total % count) for place in range(count)]


def _parts_per_fold(n_folds: int) -> int:
    return math.ceil(TARGET_BLOCKS / n_folds)


@cache  # an accumulator asks with every batch
def _even_grid(n_folds: int) -> list[Block]:
    return _grid(range(n_folds), _parts_per_fold(n_folds))


def _grid(folds: Iterable[int], n_parts: int) -> list[Block]:
    return [(fold, part) for fold in folds for part in range(n_parts)]
