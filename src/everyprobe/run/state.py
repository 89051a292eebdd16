"""The running state: all that an audit keeps of the rows that it has seen."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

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
from everyprobe.rows import Batch, Block, OnDevice, Rows, Schema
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
    n_rows: int = 0
    n_dropped: int = 0
    findings: tuple[Finding, ...] = ()  # those of the reader
    # By block, a sum of hashes of its rows' positions. None where a file did not hold them.
    position_sums: Counter[Block] | None = field(default_factory=Counter)
    controls: Schema = NO_COLUMNS
    noise: Noise | None = None
    _moments: BlockMoments = field(default_factory=dict)
    _on_device: DeviceMoments | None = None

    @classmethod
    def of(cls, rows: Rows, form: Form) -> "State":
        """An empty one, with the columns of these rows."""
        controls = rows.columns.controls
        return cls(
            form,
            features=rows.representation.schema,
            factors=rows.factors.schema,
            controls=NO_COLUMNS if controls is None else controls.schema,
        )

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
        sums = [
            (folds.index(block[0]), self.position_sums[block]) for block in sorted(self.moments)
        ]
        return digest(str(sums))

    def check_room(self, n_rows: int, n_blocks: int) -> None:
        """Refuse, before it is taken, the memory that this many rows would need."""
        n_columns = len(self.features.names) + len(self.controls.names) + len(self.factors.names)
        check_room(n_columns, [math.ceil(n_rows / n_blocks)] * n_blocks, self.form)

    def fed(self, rows: Batch) -> Iterator["State"]:
        """Add the rows chunk by chunk, and yield after each, so that a checkpoint can be saved."""
        for at, chunk in enumerate(rows.chunks()):
            self.update(chunk, in_place=at > 0)
            yield self

    def update(self, batch: Batch, in_place: bool = False) -> None:
        """`in_place` overwrites the moments, which saves time where nothing else refers to them."""
        if not self._multiply(batch, in_place):
            for place, matrix in enumerate(batch.matrices):
                if unusable := first_unusable(matrix):
                    row, column, value = unusable
                    raise UnusableValue(place, int(batch.positions[row]), column, value)
        if self.position_sums is not None:
            # 24 bits of each hash, so that their sum in float64 is exact.
            hashes = scramble(batch.position_array, 0, "position") >> np.uint64(40)
            sums = map(int, np.bincount(batch.layout.index, hashes))
            added = Counter(dict(zip(batch.layout.blocks, sums, strict=False)))
            self.position_sums = self.position_sums + added
        self.n_rows += len(batch)

    def _multiply(self, batch: Batch, in_place: bool) -> bool:
        """Add the batch's moments, and say whether they show that all its values are usable."""
        features = batch.features
        n_columns = sum(matrix.shape[1] for matrix in batch.matrices)
        block_rows = (self.n_rows + len(batch)) // len(batch.layout.blocks)
        if isinstance(features, OnDevice) and not keeps_rows(n_columns, block_rows, self.form):
            if not (self._on_device and self._on_device.like.is_beside(features)):
                self._moments = self.moments  # which fetches those of another device
                self._on_device = DeviceMoments(features)
            self._on_device.add(features, batch)
            return False
        self._moments = accumulate(batch, self.form, self.moments, in_place)
        all_count = batch.weights is None or bool(batch.weights.all())
        return all_count and all_usable(self._moments.values())

    def merged(self, *others: "State") -> "State":
        """The state of all their rows together. None of them changes."""
        both = replace(self, _moments=dict(self.moments), _on_device=None)
        for other in others:
            absorb(both.moments, other.moments)
            both.n_rows += other.n_rows
            both.findings = first_of_each([*both.findings, *other.findings])
            both.n_dropped += other.n_dropped
            both.add_noise(other.noise)
            ours, theirs = both.position_sums, other.position_sums
            both.position_sums = None if ours is None or theirs is None else ours + theirs
        return both

    def add_noise(self, more: Noise | None) -> None:
        self.noise = self.noise + more if self.noise and more else self.noise or more

    def used(self, part: Part) -> Mask:
        """Which columns are not 0 throughout, which for a level is whether it occurs."""
        means = [block.mean[getattr(block, part)] for block in self.moments.values()]
        return np.asarray(np.any([np.zeros(len(getattr(self, part).names)), *means], axis=0))

    def with_levels(self, factors: Schema, controls: Schema, whose: str = "the") -> "State":
        """A copy with these columns. A level that is new to it is 0 in every row."""
        control_moves = self._moves("controls", controls, whose)
        factor_moves = self._moves("factors", factors, whose)
        if control_moves is None and factor_moves is None:
            return replace(self, factors=factors, controls=controls)
        from scipy import sparse  # slow to import

        d, k = len(self.features.names), len(controls.names)
        of_controls = _column_map(self.controls, controls, control_moves)
        of_factors = _column_map(self.factors, factors, factor_moves)
        of_all = sparse.block_diag([sparse.eye_array(d), of_controls, of_factors], "csr")
        moments = {
            block: replace(mapped(part, of_all), n_features=d + k, n_controls=k)
            for block, part in self.moments.items()
        }
        noise = self.noise.mapped(of_factors) if self.noise else None
        return replace(self, factors=factors, controls=controls, noise=noise, _moments=moments)

    def _moves(self, part: Part, schema: Schema, whose: str) -> dict[int, int] | None:
        ours: Schema = getattr(self, part)
        return ours.places_in(schema, f"{whose} {part}", lambda at: bool(self.used(part)[at]))

    def renamed(self, rename: Callable[[Block], Block]) -> "State":
        """A copy with other names for the blocks. Blocks that get the same name are pooled."""
        moments, sums = BlockMoments(), Counter[Block]()
        for block, part in self.moments.items():
            absorb(moments, {rename(block): part})
            sums[rename(block)] += (self.position_sums or Counter())[block]
        return replace(
            self,
            position_sums=None if self.position_sums is None else sums,
            _moments=moments,
        )


def _column_map(old: Schema, new: Schema, moves: dict[int, int] | None) -> Any:
    """A sparse matrix that takes each old column to its new place."""
    from scipy import sparse

    if moves is None:
        moves = {at: at for at in range(len(old.names))}
    places = [*moves], [*moves.values()]
    return sparse.csr_array((np.ones(len(moves)), places), (len(old.names), len(new.names)))
