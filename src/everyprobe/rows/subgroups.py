"""The subgroups that a column puts the rows in, and the blocks that give each its intervals."""

from dataclasses import dataclass, replace

import numpy as np

from everyprobe.core.types import Floats, Ints, Mask
from everyprobe.rows.folds import GroupIndex, Layout

Label = str | int | float | bool

MISSING = "(missing)"
LEAST_SCORED = 10  # rows of a subgroup or a domain
# A subgroup that lies in fewer of the audit's blocks than this is cut into stretches of its own.
_FEW_BLOCKS, _OWN_BLOCKS = 5, 10


@dataclass(frozen=True, eq=False)
class Subgroups:
    labels: tuple[Label, ...]
    codes: Ints  # (N,): each row's place in `labels`

    def take(self, rows: Ints) -> "Subgroups":
        return replace(self, codes=self.codes[rows])


@dataclass(frozen=True, eq=False)
class Cells:
    """Each row's subgroup and block as one number, subgroup × n_blocks + block."""

    index: Ints  # (N,)
    n_subgroups: int
    n_blocks: int

    @classmethod
    def whole(cls, layout: Layout) -> "Cells":
        """All the rows are one subgroup, whose blocks are in sorted order."""
        places = np.array(sorted(range(len(layout.blocks)), key=layout.blocks.__getitem__))
        return cls(places.argsort().astype(np.int32)[layout.index], 1, len(layout.blocks))

    @classmethod
    def of(cls, subgroups: Subgroups, layout: Layout, groups: Ints | None) -> "Cells":
        """The blocks are the audit's own, wherever a subgroup has rows in enough of them."""
        block, n_subgroups = cls.whole(layout).index, len(subgroups.labels)
        n_blocks = max(len(layout.blocks), _OWN_BLOCKS)
        first_cell = subgroups.codes.astype(np.int32) * n_blocks
        sizes = np.bincount(first_cell + block, minlength=n_subgroups * n_blocks)
        n_held = np.count_nonzero(sizes.reshape(n_subgroups, n_blocks), axis=1)
        for code in np.flatnonzero((n_held > 0) & (n_held < _FEW_BLOCKS)):
            rows = np.flatnonzero(subgroups.codes == code)
            block[rows] = _stretches(len(rows), None if groups is None else groups[rows])
        return cls(first_cell + block, n_subgroups, n_blocks)

    def used(self, weights: Floats | None) -> Mask:
        """(subgroups, blocks): the cells that hold a row that counts."""
        masses = np.bincount(self.index, weights, self.n_subgroups * self.n_blocks)
        return masses.reshape(self.n_subgroups, self.n_blocks) > 0


def _stretches(n_rows: int, groups: Ints | None) -> Ints:
    """Groups stay whole, unless the subgroup is a single one."""
    rank = np.arange(n_rows)
    if groups is not None and np.ptp(groups):
        index = GroupIndex.of(groups)
        rank = index.first_rows.argsort().argsort()[index.group_of_row]
    return np.asarray(rank * _OWN_BLOCKS // (rank.max() + 1))
