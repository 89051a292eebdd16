"""Which fold each row is scored in, and which block of that fold.

Folds decide what each probe is fitted on. Blocks cut the folds into about 20 parts that can be
taken as independent, and the spread between them gives the sampling uncertainty.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import pairwise

import numpy as np

from everyprobe.core.errors import InputError, counted
from everyprobe.core.limits import check_fold_count
from everyprobe.core.options import Settings
from everyprobe.core.types import Ints
from everyprobe.rows.hashing import scramble
from everyprobe.rows.matrices import Rows

Block = tuple[int, int]  # fold, and part of that fold

TARGET_BLOCKS = 20
_PARTS_OF_LABELLED_FOLD = 4
_BUCKETS_PER_FOLD = 4
_LONGEST_RUN = 64  # rows per fold


class Layout:
    def __init__(self, blocks: list[Block], index: Ints) -> None:
        self.blocks = blocks  # some may hold no rows
        self.index = index  # (N,): each row's place in `blocks`

    def take(self, rows: Rows) -> "Layout":
        return Layout(self.blocks, self.index[rows])

    def renamed(self, rename: Callable[[Block], Block]) -> "Layout":
        """Blocks that get the same name become one."""
        return _among(self, [rename(block) for block in self.blocks])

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
        self.blocks, self._rule, self._rows = blocks, rule, rows

    @cached_property
    def index(self) -> Ints:  # type: ignore[override]
        return self._rule(self._rows.start, self._rows.stop)

    def take(self, rows: Rows) -> Layout:
        if isinstance(rows, slice):
            return _ByPlace(self.blocks, self._rule, self._rows[rows])
        return super().take(rows)


def joined(layouts: Sequence[Layout]) -> Layout:
    """The layouts of consecutive batches, as one."""
    placed = [each for each in layouts if isinstance(each, _ByPlace)]
    if len(placed) == len(layouts) and all(
        a._rows.stop == b._rows.start for a, b in pairwise(placed)
    ):
        rows = range(placed[0]._rows.start, placed[-1]._rows.stop)
        return _ByPlace(placed[0].blocks, placed[0]._rule, rows)
    blocks = sorted({block for each in layouts for block in each.blocks})
    return Layout(
        blocks, np.concatenate([_among(each, each.blocks, blocks).index for each in layouts])
    )


def _among(layout: Layout, names: list[Block], blocks: list[Block] | None = None) -> Layout:
    place = {block: at for at, block in enumerate(blocks or sorted(set(names)))}
    return Layout(list(place), np.array([place[name] for name in names], np.int16)[layout.index])


def lay_out(n_rows: int, settings: Settings, folds: Ints | None, groups: Ints | None) -> Layout:
    """The layout of a whole input. `folds` and `groups` are label codes."""
    check_row_count(n_rows, settings)
    if folds is not None:
        if groups is not None:
            _check_groups_whole(folds, groups)
        return labelled(folds, groups, settings.random_state)
    if groups is not None:
        return _grouped(groups, settings)
    if settings.split == "blocked":
        return _blocked(n_rows, settings.n_folds)
    return shuffled(range(n_rows), settings)


def lay_out_test(n_rows: int, settings: Settings) -> Layout:
    """Blocks of a separate test set: runs of rows wherever neighbours may be related."""
    check_test_row_count(n_rows)
    if settings.split == "blocked" or settings.grouped:
        return _blocked(n_rows, TARGET_BLOCKS)
    return shuffled(range(n_rows), Settings(random_state=settings.random_state))


def check_row_count(n_rows: int, settings: Settings, noun: str = "row") -> None:
    if n_rows < 2:
        raise InputError(f"Found {counted(n_rows, noun)} and an audit needs at least 2; add rows.")
    check_folds_filled(n_rows, "row", settings)


def check_test_row_count(n_rows: int) -> None:
    check_row_count(n_rows, Settings(cv=None), "test row")


def check_folds_filled(count: int, noun: str, settings: Settings) -> None:
    if isinstance(settings.cv, int) and settings.cross_validated and count < settings.cv:
        remedy = f"set cv to {count} or fewer" if count > 1 else f"add {noun}s"
        raise InputError(f"{counted(count, noun)} cannot fill {settings.cv} folds; {remedy}.")


def shuffled(positions: range, settings: Settings) -> Layout:
    k = settings.n_folds
    rule = partial(_shuffled_blocks, k, settings.random_state)
    return _ByPlace(_even_grid(k), rule, positions)


def _shuffled_blocks(k: int, seed: int, first_row: int, stop: int) -> Ints:
    """Shuffle each run of rows, and deal it evenly to the k folds.

    A row's fold then depends only on the seed and its place, and the folds are near equal in
    size. Runs double from k rows to 64k: short ones fill every fold of a small input, but they
    part neighbours more often than chance, which flatters an audit of related rows.
    """
    longest, n_rows = _LONGEST_RUN * k, stop - first_row
    lead = first_row % longest
    places = first_row - lead + np.arange(longest * math.ceil((lead + n_rows) / longest))
    keys = scramble(places, seed, "fold") >> np.uint64(4)
    if first_row < longest:
        run = np.frexp(np.arange(longest) // k)[1]  # 0, 1, 2, 2, 3, 3, 3, 3, ...
        keys[:longest] |= run.astype(np.uint64) << np.uint64(60)
    order = keys.reshape(-1, longest).argsort(axis=1)
    dealt = np.empty_like(order)
    np.put_along_axis(dealt, order, np.arange(longest) % k, axis=1)
    wanted = slice(lead, lead + n_rows)
    fold = dealt.ravel()[wanted]
    # Parts are drawn freely: dealt evenly, the blocks of sorted rows would agree too well.
    parts = _parts_per_fold(k)
    part = (scramble(places[wanted], seed, "part") % np.uint64(parts)).astype(np.int64)
    return np.asarray(fold * parts + part)


def labelled(folds: Ints, groups: Ints | None, seed: int) -> Layout:
    """The caller's folds. Only groups can tell how to cut one without parting related rows."""
    codes, fold = np.unique(folds, return_inverse=True)
    check_fold_count(len(codes))
    if groups is None:
        return Layout(_grid(codes.tolist(), 1), fold)
    parts = _PARTS_OF_LABELLED_FOLD
    part = _group_keys(groups, seed) % parts
    return Layout(_grid(codes.tolist(), parts), fold * parts + part)


def _group_keys(groups: Ints, seed: int) -> Ints:
    return (scramble(groups, seed, "group") >> np.uint64(1)).astype(np.int64)


def bucket_count(settings: Settings) -> int:
    """Up to this many groups are a block each. More are hashed into this many buckets."""
    return max(TARGET_BLOCKS, _BUCKETS_PER_FOLD * settings.n_folds)


def by_group(groups: Ints, settings: Settings) -> tuple[Layout, bool]:
    """A block in fold 0 for each group or each bucket, and whether they are buckets."""
    keys = _group_keys(groups, settings.random_state)
    bucketed = len(np.unique(keys)) > bucket_count(settings)
    keys, index = np.unique(
        keys % bucket_count(settings) if bucketed else keys, return_inverse=True
    )
    return Layout([(0, key) for key in keys.tolist()], index), bucketed


def deal(sizes: Mapping[Block, int], settings: Settings) -> dict[Block, Block]:
    """Give each block of `by_group`, largest first, to the fold with the fewest rows so far."""
    loads = [0] * settings.n_folds
    dealt = {}
    for block in sorted(sizes, key=lambda block: (-sizes[block], block)):
        fold = loads.index(min(loads))
        loads[fold] += sizes[block]
        dealt[block] = fold, block[1]
    return dealt


def _grouped(groups: Ints, settings: Settings) -> Layout:
    codes, first_rows, group = np.unique(groups, return_index=True, return_inverse=True)
    check_folds_filled(len(codes), "group", settings)
    if settings.split == "blocked":
        return _blocked(len(codes), settings.n_folds).take(first_rows.argsort().argsort()[group])
    layout = by_group(codes, settings)[0].take(group)
    sizes = dict(zip(layout.blocks, np.bincount(layout.index).tolist(), strict=True))
    return layout.renamed(deal(sizes, settings).__getitem__)


def _blocked(n_rows: int, n_folds: int) -> Layout:
    parts = _parts_per_fold(n_folds)
    sizes = [size for fold in _shares(n_rows, n_folds) for size in _shares(fold, parts)]
    return _ByPlace(_even_grid(n_folds), partial(_runs, np.cumsum(sizes)), range(n_rows))


def _runs(ends: Ints, start: int, stop: int) -> Ints:
    return np.searchsorted(ends, np.arange(start, stop), side="right")


def _shares(total: int, count: int) -> list[int]:
    """Near-equal sizes, the larger first, as scikit-learn's KFold cuts them."""
    return [total // count + (place < total % count) for place in range(count)]


def _parts_per_fold(n_folds: int) -> int:
    return math.ceil(TARGET_BLOCKS / n_folds)


@cache  # an accumulator asks with every batch
def _even_grid(n_folds: int) -> list[Block]:
    return _grid(range(n_folds), _parts_per_fold(n_folds))


def _grid(folds: Iterable[int], parts: int) -> list[Block]:
    return [(fold, part) for fold in folds for part in range(parts)]


def _check_groups_whole(folds: Ints, groups: Ints) -> None:
    _, first_rows, group = np.unique(groups, return_index=True, return_inverse=True)
    strays = np.flatnonzero(folds != folds[first_rows][group])
    if len(strays):
        raise InputError(
            f"Rows {first_rows[group[strays[0]]]} and {strays[0]} share a group but not a fold; "
            "keep each group in one fold, or give cv as a count."
        )
