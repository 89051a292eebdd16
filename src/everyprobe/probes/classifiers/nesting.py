"""Held-out rows within the rows that train for one fold, on which a classifier is tuned."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from everyprobe.core.types import Ints
from everyprobe.rows import Block, FoldPlan, Layout

Parts = frozenset[int]

_MOST_PARTS = 5  # more folds than this share their tuning


@dataclass(frozen=True)
class Nesting:
    """A part is one or more folds or, if there are only two, half of one."""

    part_of_block: Mapping[Block, int]
    # The parts that each fold's tuning must not see. None stands for the probe of all the rows.
    hidden: Mapping[int | None, Parts]

    @classmethod
    def of(cls, blocks: Iterable[Block], plan: FoldPlan) -> "Nesting":
        """The blocks are those that hold rows."""
        blocks = sorted(blocks)
        folds = sorted({fold for fold, _ in blocks})
        part_of_block: dict[Block, int] = {}
        hidden: dict[int | None, Parts] = {}
        for place, fold in enumerate(folds):
            of_fold = [block for block in blocks if block[0] == fold]
            for at, block in enumerate(of_fold):
                halved = 2 * place + 2 * at // len(of_fold)
                part_of_block[block] = place % _MOST_PARTS if len(folds) > 2 else halved
            hidden[fold] = frozenset(part_of_block[block] for block in of_fold)
        return cls(part_of_block, hidden if plan.cross_validated else {None: Parts()})

    @property
    def blocks(self) -> dict[int, list[Block]]:
        """Those of each part."""
        by_part: dict[int, list[Block]] = {}
        for block, part in self.part_of_block.items():
            by_part.setdefault(part, []).append(block)
        return by_part

    def parts_of(self, layout: Layout) -> Ints:
        return np.array([self.part_of_block.get(block, -1) for block in layout.blocks])[
            layout.index
        ]

    def inner(self, hidden: Parts) -> list[int]:
        """The parts that can each be held out beside the hidden ones, and leave rows to fit."""
        others = sorted({*self.part_of_block.values()} - hidden)
        return others if len(others) > 1 else []
