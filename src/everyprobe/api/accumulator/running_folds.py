"""Folds for rows that arrive in batches. They end up as `lay_out` gives them to the whole."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_fold_count
from everyprobe.core.options import Settings
from everyprobe.core.types import Ints
from everyprobe.rows import folds as folding
from everyprobe.rows.folds import Block, Layout


@dataclass(frozen=True)
class RunningFolds:
    """With groups and no fold labels, a block is (0, key) until the folds are `dealt`."""

    settings: Settings
    blocks: frozenset[Block] = frozenset()
    labelled: bool = False
    grouped: bool = False
    bucketed: bool = False  # whether the groups became too many to keep a block for each

    def lay_out(
        self, positions: range, folds: Ints | None, groups: Ints | None
    ) -> tuple["RunningFolds", Layout]:
        """These folds with a batch's blocks among them, and the layout of that batch."""
        settings, bucketed = self.settings, False
        if folds is not None:
            layout = folding.labelled(folds, groups, settings.random_state)
        elif groups is not None:
            layout, bucketed = folding.by_group(groups, settings)
        else:
            layout = folding.shuffled(positions, settings)
            if self.blocks and not (self.labelled or self.grouped):
                return self, layout
        used = (
            layout.blocks if folds is None else [layout.blocks[i] for i in np.unique(layout.index)]
        )
        own = RunningFolds(
            settings, frozenset(used), folds is not None, groups is not None, bucketed
        )
        both = self.joined(own)
        return both, layout.renamed(both.bucket) if both.bucketed else layout

    def joined(self, other: "RunningFolds") -> "RunningFolds":
        for name, ours, theirs in (
            ("folds", self.labelled, other.labelled),
            ("groups", self.grouped, other.grouped),
        ):
            if self.blocks and ours != theirs:
                raise InputError(
                    f"Some rows came with {name} and some without; pass {name} with every "
                    "batch or with none."
                )
        blocks = self.blocks | other.blocks
        crowded = other._undealt and len(blocks) > folding.bucket_count(self.settings)
        if bucketed := self.bucketed or other.bucketed or crowded:
            blocks = frozenset(map(self.bucket, blocks))
        check_fold_count(len({fold for fold, _ in blocks}))
        return RunningFolds(self.settings, blocks, other.labelled, other.grouped, bucketed)

    def bucket(self, block: Block) -> Block:
        return 0, block[1] % folding.bucket_count(self.settings)

    def check_filled(self, settings: Settings) -> None:
        if self._undealt and not self.bucketed:
            folding.check_folds_filled(len(self.blocks), "group", settings)

    def dealt(self, sizes: Mapping[Block, int]) -> dict[Block, Block]:
        """The block that each of these becomes, now that its rows are known."""
        return folding.deal(sizes, self.settings) if self._undealt else {b: b for b in sizes}

    @property
    def _undealt(self) -> bool:
        return self.grouped and not self.labelled
