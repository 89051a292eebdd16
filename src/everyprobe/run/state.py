"""The running state: all that an audit keeps of the rows that it has seen."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from everyprobe.checks.row_sample import RowSample
from everyprobe.core.errors import Finding, first_of_each
from everyprobe.core.types import Mask
from everyprobe.moments.accumulate import (
    BlockMoments,
    Form,
    absorb,
    accumulate,
    all_usable,
    check_room,
    keeps_rows,
)
from everyprobe.moments.comoments import mapped
from everyprobe.moments.on_device import DeviceMoments
from everyprobe.rows import Batch, Block, OnDevice, Schema
from everyprobe.rows.hashing import digest, scramble
from everyprobe.rows.matrices import first_unusable
from everyprobe.rows.noise import Noise
from everyprobe.rows.schema import NO_COLUMNS

Part = Literal["factors", "controls"]  # the columns that may hold categories


class UnusableValue(Exception):
    """Its arguments are the place among `Batch.matrices`, the position, column and value."""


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
    controls: Schema = NO_COLUMNS
    noise: Noise | None = None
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
        n_columns = sum(len(each.names) for each in (self.features, self.controls, self.factors))
        check_room(n_columns, [-(-n_rows // n_blocks)] * n_blocks, self.form)

    def fed(self, rows: Batch) -> Iterator["State"]:
        """Itself, after each chunk of rows that may not fit in memory."""
        for at, chunk in enumerate(rows.chunks()):
            self.update(chunk, in_place=at > 0)
            yield self

    def update(self, batch: Batch, in_place: bool = False) -> None:
        """`in_place` overwrites the moments, which saves time where nothing else refers to them."""
        x, layout = batch.features, batch.layout
        n_columns, n_rows = sum(each.shape[1] for each in batch.matrices), self.n_rows + len(batch)
        if isinstance(x, OnDevice) and not keeps_rows(
            n_columns, n_rows // len(layout.blocks), self.form
        ):
            if not (self._on_device and self._on_device.like.is_beside(x)):
                self._moments, self._on_device = self.moments, DeviceMoments(x)
            self._on_device.add(x, batch)
            usable = False
        else:
            self._moments = accumulate(batch, self.form, self.moments, in_place)
            all_count = batch.weights is None or bool(batch.weights.all())
            usable = all_count and all_usable(self._moments.values())
        for at, matrix in enumerate(() if usable else batch.matrices):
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
            both.add_noise(other.noise)
            both.sample = both.sample and other.sample and both.sample.merged(other.sample)
            ours, theirs = both.position_sums, other.position_sums
            both.position_sums = None if ours is None or theirs is None else ours + theirs
        return both

    def add_noise(self, more: Noise | None) -> None:
        self.noise = self.noise + more if self.noise and more else self.noise or more

    def used(self, part: Part) -> Mask:
        """Which columns are not 0 throughout, which for a level is whether it occurs."""
        means = [each.mean[getattr(each, part)] for each in self.moments.values()]
        return np.asarray(np.any([np.zeros(len(getattr(self, part).names)), *means], axis=0))

    def with_levels(self, factors: Schema, controls: Schema, of: str = "the") -> "State":
        """A copy with these columns. A level that is new to it is 0 in every row."""
        moves = [self._moves("controls", controls, of), self._moves("factors", factors, of)]
        if moves == [None, None]:
            return replace(self, factors=factors, controls=controls)
        from scipy import sparse  # slow to import

        maps: list[Any] = [sparse.eye_array(d := len(self.features.names))]
        for own, old, new in zip(
            moves, (self.controls, self.factors), (controls, factors), strict=True
        ):
            own = {at: at for at in range(len(old.names))} if own is None else own
            shape, places = (len(old.names), len(new.names)), ([*own], [*own.values()])
            maps.append(sparse.csr_array((np.ones(len(own)), places), shape))
        every, k = sparse.block_diag(maps, "csr"), len(controls.names)
        moments = {
            block: replace(mapped(part, every), n_features=d + k, n_controls=k)
            for block, part in self.moments.items()
        }
        first = self.sample.first if self.sample else ()
        first = tuple(replace(b, factors=np.asarray(b.factors, float) @ maps[2]) for b in first)
        return replace(
            self,
            factors=factors,
            controls=controls,
            sample=self.sample and replace(self.sample, first=first),
            noise=self.noise and self.noise.mapped(maps[2]),
            _moments=moments,
        )

    def _moves(self, part: Part, schema: Schema, of: str) -> dict[int, int] | None:
        own: Schema = getattr(self, part)
        return own.places_in(schema, f"{of} {part}", lambda at: bool(self.used(part)[at]))

    def renamed(self, rename: Callable[[Block], Block]) -> "State":
        """A copy with other names for the blocks. Blocks that get the same name are pooled."""
        moments, sums = BlockMoments(), Counter[Block]()
        for block, part in self.moments.items():
            absorb(moments, {rename(block): part})
            sums[rename(block)] += (self.position_sums or Counter())[block]
        known, sample = self.position_sums is not None, self.sample and self.sample.renamed(rename)
        return replace(self, sample=sample, position_sums=sums if known else None, _moments=moments)
