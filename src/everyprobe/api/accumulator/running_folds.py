"""Folds for rows that arrive in batches. They end up as the plan would deal the whole."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_fold_count
from everyprobe.core.types import Ints
from everyprobe.rows import folds
from everyprobe.rows.folds import Block, Layout


@dataclass(frozen=True)
class RunningFolds:
    """With groups and no fold labels, a block is (0, key) until the folds are `dealt`."""

    n_folds: int
    seed: int
    blocks: frozenset[Block] = frozenset()
    labelled: bool = False
    grouped: bool = False
    bucketed: bool = False  # whether the groups became too many to keep a block for each

    def lay_out(
        self, positions: range, given: Ints | None, groups: Ints | None
    ) -> tuple["RunningFolds", Layout]:
        """These folds with a batch's blocks among them, and the layout of that batch."""
        bucketed = False
        if given is not None:
            layout = folds.labelled(given, groups, self.seed)
        elif groups is not None:
            layout, bucketed = folds.by_group(groups, self.n_folds, self.seed)
        else:
            layout = folds.shuffled(positions, self.n_folds, self.seed)
            if self.blocks and not (self.labelled or self.grouped):
                return self, layout
        used = layout.blocks
        if given is not None:
            used = [layout.blocks[at] for at in np.unique(layout.index)]
        of_batch = RunningFolds(
            self.n_folds,
            self.seed,
            blocks=frozenset(used),
            labelled=given is not None,
            grouped=groups is not None,
            bucketed=bucketed,
        )
        both = self.joined(of_batch)
        return both, layout.renamed(both.bucket) if both.bucketed else layout

    def joined(self, other: "RunningFolds") -> "RunningFolds":
        if self.blocks and self.labelled != other.labelled:
            raise with_some_batches("folds")
        if self.blocks and self.grouped != other.grouped:
            raise with_some_batches("groups")
        blocks = self.blocks | other.blocks
        crowded = other.undealt and len(blocks) > folds.bucket_count(self.n_folds)
        bucketed = self.bucketed or other.bucketed or crowded
        if bucketed:
            blocks = frozenset(map(self.bucket, blocks))
        check_fold_count(len({fold for fold, _ in blocks}))
        return replace(other, blocks=blocks, bucketed=bucketed)

    def bucket(self, block: Block) -> Block:
        return 0, block[1] % folds.bucket_count(self.n_folds)

    def dealt(self, sizes: Mapping[Block, int]) -> dict[Block, Block]:
        """The block that each of these becomes, now that its rows are known."""
        if self.undealt:
            return folds.deal_blocks(sizes, self.n_folds)
        return {block: block for block in sizes}

    @property
    def undealt(self) -> bool:
        return self.grouped and not self.labelled


def with_some_batches(keyword: str) -> InputError:
    return InputError(
        f"Some rows came with {keyword} and some without; pass {keyword} with every batch or with "
        "none."
    )
