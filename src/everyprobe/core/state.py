"""Moments per block, kept up to date as batches arrive."""

from dataclasses import dataclass, field, replace

import numpy as np

from everyprobe.core.data import folds as folding
from everyprobe.core.data.columns import DROP_REMEDY, Columns
from everyprobe.core.data.folds import Block, Layout
from everyprobe.core.data.schema import Schema
from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_factor_count, check_fold_count, check_moment_memory
from everyprobe.core.moments.accumulate import BlockMoments, absorb
from everyprobe.core.moments.batch_buffer import Waiting
from everyprobe.core.settings import Settings
from everyprobe.core.types import Ints


@dataclass(eq=False)
class Stream:
    """With groups and no fold labels, a block is (0, bucket) until `finished` deals the folds."""

    settings: Settings
    next_row: int = 0
    n_rows: int = 0
    n_dropped: int = 0
    qr: bool = False
    labelled: bool = False
    bucketed: bool = False
    schemas: tuple[Schema, Schema] | None = None  # of the features and the factors
    moments: BlockMoments = field(default_factory=dict)
    _waiting: Waiting = field(init=False)
    _known: set[Block] = field(default_factory=set, init=False)

    def __post_init__(self) -> None:
        self._known = set(self.moments)
        self._waiting = Waiting(self.moments, "qr" if self.qr else "dense")

    def update(
        self, features: Columns, factors: Columns, folds: Ints | None, groups: Ints | None
    ) -> None:
        """Add a batch of aligned columns. Checks come first, so a refused one changes nothing."""
        if not len(features):
            return
        if self.schemas:
            self._check_same_labels(folds is not None, groups is not None)
        schemas = self.schemas or (features.schema, factors.schema)
        check_factor_count(len(factors.schema.names))
        features.check_finite(DROP_REMEDY)
        factors.check_finite(DROP_REMEDY)
        layout = self._lay_out(len(features), folds, groups)
        if folds is None and groups is None:
            if not self.schemas or not self._known.issuperset(layout.blocks):
                self._admit(set(layout.blocks), schemas, False, False)
        else:
            used = {layout.blocks[place] for place in np.unique(layout.index)}
            self._admit(used, schemas, folds is not None, groups is not None)
        if self.bucketed:
            layout = self._in_buckets(layout)
        self._waiting.add(features.values, factors.values, layout)
        self.n_rows += len(features)
        self.next_row += len(features)

    def merge(self, other: "Stream") -> None:
        if other is self:
            raise InputError("Merging a state with itself counts each row twice; pass another.")
        for name, ours, theirs in (
            ("cv", self.settings.cv, other.settings.cv),
            ("random_state", self.settings.random_state, other.settings.random_state),
            ("qr", self.qr, other.qr),
        ):
            if ours != theirs:
                raise InputError(
                    f"These states differ in {name} ({ours} and {theirs}); create both with the "
                    "same settings."
                )
        if other.schemas is None:
            self.n_dropped += other.n_dropped
            return
        if self.schemas:
            self.check_same_columns(other)
            self._check_same_labels(other.labelled, other.settings.grouped)
        other.flush()
        schemas = self.schemas or other.schemas
        self._admit(other._known, schemas, other.labelled, other.settings.grouped, other.bucketed)
        for block, part in other.moments.items():
            absorb(self.moments, {self._bucket(block) if self.bucketed else block: part})
        self.n_rows += other.n_rows
        self.n_dropped += other.n_dropped
        # Whichever half came first, rows that follow the two continue after the later one.
        self.next_row = max(self.next_row, other.next_row)

    def check_same_columns(self, other: "Stream") -> None:
        for ours, theirs in zip(self.schemas or (), other.schemas or (), strict=False):
            if len(ours.names) != len(theirs.names) or (
                ours.named and theirs.named and ours.names != theirs.names
            ):
                raise InputError(
                    "These states hold different columns; feed both the same features and "
                    "factors, in the same order."
                )

    def flush(self) -> None:
        """Bring `moments` up to date."""
        self._waiting.flush()

    def finished(self, settings: Settings) -> tuple[BlockMoments, Settings]:
        """The blocks that a whole-input audit would have made, and the settings it would record."""
        self.flush()
        if self.labelled and settings.cv is not None:
            settings = replace(settings, cv="labels")
        folding.check_row_count(self.n_rows, settings)
        if self.labelled or not settings.grouped:
            return self.moments, settings
        if not self.bucketed:
            folding.check_folds_filled(len(self.moments), "group", settings)
        sizes = {key: part.count for (_, key), part in self.moments.items()}
        dealt = folding.deal_buckets(sizes, settings)
        return {dealt[key]: part for (_, key), part in self.moments.items()}, settings

    def _lay_out(self, n_rows: int, folds: Ints | None, groups: Ints | None) -> Layout:
        seed = self.settings.random_state
        if folds is not None:
            return folding.labelled(folds, groups, seed)
        if groups is None:
            return folding.shuffled(self.next_row, n_rows, self.settings)
        keys, index = np.unique(folding.group_keys(groups, seed), return_inverse=True)
        return Layout([(0, key) for key in keys.tolist()], index)

    def _admit(
        self,
        blocks: set[Block],
        schemas: tuple[Schema, Schema],
        labelled: bool,
        grouped: bool,
        bucketed: bool = False,
    ) -> None:
        """Make room for more blocks, or refuse them."""
        known = self._known | blocks
        crowded = len(known) > folding.bucket_count(self.settings.n_folds)
        bucketed = bucketed or self.bucketed or (grouped and not labelled and crowded)
        if bucketed:
            known = {self._bucket(block) for block in known}
        check_fold_count(len({fold for fold, _ in known}))
        check_moment_memory(sum(len(schema.names) for schema in schemas), len(known))
        if bucketed and not self.bucketed:
            self.flush()
            by_group = self.moments.copy()
            self.moments.clear()
            for block, part in by_group.items():
                absorb(self.moments, {self._bucket(block): part})
        self._known, self.schemas, self.labelled, self.bucketed = known, schemas, labelled, bucketed
        self.settings = replace(self.settings, grouped=grouped)

    def _bucket(self, block: Block) -> Block:
        return 0, block[1] % folding.bucket_count(self.settings.n_folds)

    def _in_buckets(self, layout: Layout) -> Layout:
        buckets = np.array([self._bucket(block)[1] for block in layout.blocks])
        count = folding.bucket_count(self.settings.n_folds)
        return Layout([(0, bucket) for bucket in range(count)], buckets[layout.index])

    def _check_same_labels(self, labelled: bool, grouped: bool) -> None:
        for name, before, now in (
            ("folds", self.labelled, labelled),
            ("groups", self.settings.grouped, grouped),
        ):
            if before != now:
                raise InputError(
                    f"Some rows came with {name} and some without; pass {name} with every "
                    "batch or with none."
                )
