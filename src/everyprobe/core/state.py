"""The running state: all that an audit keeps of the rows that it has seen."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from everyprobe.core.data import Batch, Block, OnDevice, Schema
from everyprobe.core.data.hashing import digest, scramble
from everyprobe.core.data.matrices import first_unusable
from everyprobe.core.diagnostics.row_sample import RowSample
from everyprobe.core.errors import Finding, first_of_each
from everyprobe.core.moments.accumulate import (
    BlockMoments,
    Form,
    absorb,
    accumulate,
    all_usable,
    check_room,
    keeps_rows,
)
from everyprobe.core.moments.comoments import mapped
from everyprobe.core.moments.on_device import DeviceMoments
from everyprobe.core.types import Mask

NO_COLUMNS = Schema((), False)


class UnusableValue(Exception):
    """Its arguments are 0 for a feature or 1 for a factor, the position, column and value."""


@dataclass(eq=False)
class State:
    """It is the same in memory, in a stream, in a training loop and on a cluster."""

    form: Form
    features: Schema = NO_COLUMNS
    factors: Schema = NO_COLUMNS
    sample: RowSample | None = None  # for the checks on rows that are not all at hand
    n_rows: int = 0
    n_dropped: int = 0
    findings: tuple[Finding, ...] = ()  # those of the reader
    # By block, a sum of hashes of its rows' positions. None where a file did not hold them.
    position_sums: Counter[Block] | None = field(default_factory=Counter)
    _moments: BlockMoments = field(default_factory=dict)
    _on_device: DeviceMoments | None = None

    @property
    def moments(self) -> BlockMoments:
        if self._on_device:
            absorb(self._moments, self._on_device.on_host())
            self._on_device = None
        return self._moments

    @property
    def fingerprint(self) -> int | None:
        """It is equal for two states only if they have the same rows in each block and fold."""
        if self.position_sums is None:
            return None
        folds = sorted({fold for fold, _ in self.moments})
        return digest(
            str([(folds.index(b[0]), self.position_sums[b]) for b in sorted(self.moments)])
        )

    def check_room(self, n_rows: int, n_blocks: int) -> None:
        """Refuse, before it is taken, the memory that this many rows would need."""
        n_columns = len(self.features.names) + len(self.factors.names)
        check_room(n_columns, [-(-n_rows // n_blocks)] * n_blocks, self.form)

    def fed(self, rows: Batch) -> Iterator["State"]:
        """Itself, after each chunk of rows that may not fit in memory."""
        for at, chunk in enumerate(rows.chunks()):
            self.update(chunk, in_place=at > 0)
            yield self

    def update(self, batch: Batch, in_place: bool = False) -> None:
        """`in_place` overwrites the moments, which saves time where nothing else refers to them."""
        x, z, layout = batch.features, batch.factors, batch.layout
        n_columns, n_rows = x.shape[1] + z.shape[1], self.n_rows + len(batch)
        if isinstance(x, OnDevice) and not keeps_rows(
            n_columns, n_rows // len(layout.blocks), self.form
        ):
            if not (self._on_device and self._on_device.like.is_beside(x)):
                self._moments, self._on_device = self.moments, DeviceMoments(x)
            self._on_device.add(x, z, layout)
            usable = False
        else:
            self._moments = accumulate(x, z, layout, self.form, self.moments, in_place)
            usable = all_usable(self._moments.values())
        for at, matrix in enumerate(() if usable else (x, z)):
            if found := first_unusable(matrix):
                raise UnusableValue(at, int(batch.positions[found[0]]), *found[1:])
        if self.position_sums is not None:
            # 24 bits of each hash, so that their sum in float64 is exact.
            sums = np.bincount(layout.index, scramble(batch.rows, 0, "position") >> np.uint64(40))
            own = Counter(dict(zip(layout.blocks, map(int, sums), strict=False)))
            self.position_sums = self.position_sums + own
        if self.sample:
            self.sample = self.sample.with_batch(batch)
        self.n_rows = n_rows

    def merged(self, *others: "State") -> "State":
        """The state of all their rows together. None of them changes."""
        both = replace(self, _moments=dict(self.moments), _on_device=None)
        for other in others:
            absorb(both.moments, other.moments)
            both.n_rows += other.n_rows
            both.findings = first_of_each([*both.findings, *other.findings])
            both.n_dropped += other.n_dropped
            both.sample = both.sample and other.sample and both.sample.merged(other.sample)
            ours, theirs = both.position_sums, other.position_sums
            both.position_sums = None if ours is None or theirs is None else ours + theirs
        return both

    @property
    def used(self) -> Mask:
        """Which factors are not 0 throughout, which for a level is whether it occurs."""
        return np.asarray(np.any([each.mean[each.factors] for each in self.moments.values()], 0))

    def with_factors(self, schema: Schema, role: str = "the factors") -> "State":
        """A copy with these columns of factors. A level that is new to it is 0 in every row."""
        targets = self.factors.places_in(schema, role, self.used.__getitem__)
        if targets is None:
            return replace(self, factors=schema)
        from scipy import sparse  # slow to import

        shape = len(self.factors.names), len(schema.names)
        own = sparse.csr_array((np.ones(len(targets)), ([*targets], [*targets.values()])), shape)
        every = sparse.block_diag([sparse.eye_array(len(self.features.names)), own], "csr")
        first = (
            [replace(b, factors=np.asarray(b.factors, float) @ own) for b in self.sample.first]
            if self.sample
            else []
        )
        moments = {block: mapped(part, every) for block, part in self.moments.items()}
        sample = self.sample and replace(self.sample, first=tuple(first))
        return replace(self, factors=schema, sample=sample, _moments=moments)

    def renamed(self, rename: Callable[[Block], Block]) -> "State":
        """A copy with other names for the blocks. Blocks that get the same name are pooled."""
        moments, sums = BlockMoments(), Counter[Block]()
        for block, part in self.moments.items():
            absorb(moments, {rename(block): part})
            sums[rename(block)] += (self.position_sums or Counter())[block]
        known, sample = self.position_sums is not None, self.sample and self.sample.renamed(rename)
        return replace(self, sample=sample, position_sums=sums if known else None, _moments=moments)
