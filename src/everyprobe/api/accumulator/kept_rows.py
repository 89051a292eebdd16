"""The rows that an accumulator keeps for its checks: all while they are few, and then a sample."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from everyprobe.core.types import AnyArray, Ints
from everyprobe.rows import (
    Batch,
    Block,
    Columns,
    Layout,
    Matrix,
    OnDevice,
    RowColumns,
    Rows,
    Schema,
)
from everyprobe.rows.folds import joined
from everyprobe.rows.hashing import scramble
from everyprobe.rows.sample import RUN, sample_size
from everyprobe.rows.sparse import Sparse
from everyprobe.run.state import State

MOST_ROWS = 32_768
_MOST_VALUES = 2**24


@dataclass(frozen=True, eq=False)
class KeptRows:
    """A piece has the levels that were known when it came, and its rows' positions as numbers."""

    pieces: tuple[Rows, ...] = ()
    whole: bool = True  # whether no row so far is missing
    size: int = 0  # of the sample, once it is one

    def __len__(self) -> int:
        return sum(map(len, self.pieces))

    def has_room(self, n_more: int, matrices: Sequence[Matrix]) -> bool:
        return self.whole and len(self) + n_more <= _room(matrices)

    def plus(self, batch: Batch, state: State) -> "KeptRows":
        """`state` has the names of the batch's columns."""
        if self.has_room(len(batch), batch.matrices):
            return KeptRows((*self.pieces, _as_rows(batch, np.arange(len(batch)), state)))
        size = min(filter(None, (self.size, _sample_size(batch.matrices))))
        limit = _limit([*map(_positions, self.pieces), batch.position_array], size)
        chosen = np.flatnonzero(_lots(batch.position_array) <= limit)
        return KeptRows(_below([*self.pieces, _as_rows(batch, chosen, state)], limit), False, size)

    def merged(self, other: "KeptRows") -> "KeptRows":
        """Rows that claim the same positions are taken to come after these."""
        theirs = other.pieces
        if self.pieces and theirs:
            ours, all_theirs = (np.concatenate([*map(_positions, k.pieces)]) for k in (self, other))
            if ours.min() <= all_theirs.max() and all_theirs.min() <= ours.max():
                shift = RUN * (int(ours.max() - all_theirs.min()) // RUN + 1)
                theirs = tuple(_moved(piece, shift) for piece in theirs)
        both = KeptRows((*self.pieces, *theirs), self.whole and other.whole)
        if not both.pieces:
            return both
        matrices = [part.matrix for part in both.pieces[-1].parts.values()]
        if both.has_room(0, matrices):
            return both
        size = min(filter(None, (self.size, other.size, _sample_size(matrices))))
        limit = _limit([*map(_positions, both.pieces)], size)
        return KeptRows(_below(both.pieces, limit), False, size)

    def renamed(self, rename: Callable[[Block], Block]) -> "KeptRows":
        pieces = (piece.with_layout(piece.layout.renamed(rename)) for piece in self.pieces)
        return replace(self, pieces=tuple(pieces))

    def as_rows(self, state: State) -> Rows | None:
        """In the order of their positions, with the state's columns."""
        if not self.pieces:
            return None
        features = {"": state.features}
        pieces = [one.aligned_to(features, state.factors, state.controls) for one in self.pieces]
        pieces.sort(key=lambda piece: _positions(piece)[0])

        def stacked(name: str, schema: Schema) -> Columns:
            parts = [piece.parts[name].values for piece in pieces]
            values = parts[0] if len(parts) == 1 else np.vstack(parts)
            return Columns(values, schema, f"the {name}", "batches")

        weights = [piece.columns.weights for piece in pieces if piece.columns.weights is not None]
        columns = RowColumns(
            controls=stacked("controls", state.controls) if state.controls.names else None,
            weights=np.concatenate(weights) if weights else None,
            numbers=np.concatenate([*map(_positions, pieces)]),
            layout=joined([piece.layout for piece in pieces]),
        )
        return Rows(
            features={"": stacked("features", state.features)},
            factors=stacked("factors", state.factors),
            columns=columns,
        )


def _room(matrices: Sequence[Matrix]) -> int:
    """For all the rows. Those on a device, or sparse ones, cost more to keep."""
    width = sum(matrix.shape[1] for matrix in matrices)
    if isinstance(matrices[0], OnDevice | Sparse):
        return sample_size(width)
    return max(min(MOST_ROWS, _MOST_VALUES // width), sample_size(width))


def _sample_size(matrices: Sequence[Matrix]) -> int:
    """A classifier is fitted on it, so it is as large as the room allows."""
    return max(_room(matrices) // 2, sample_size(sum(matrix.shape[1] for matrix in matrices)))


def _as_rows(batch: Batch, chosen: Ints, state: State) -> Rows:
    """Copies, since a buffer is used again."""
    parts = zip(batch.matrices, (state.features, state.factors, state.controls), strict=False)
    features, factors, *controls = (
        Columns(np.asarray(matrix[chosen]), schema, "the batches", "batches")
        for matrix, schema in parts
    )
    columns = RowColumns(
        controls=controls[0] if controls else None,
        weights=None if batch.weights is None else batch.weights[chosen],
        numbers=batch.position_array[chosen],
        layout=Layout(batch.layout.blocks, batch.layout.index[chosen]),
    )
    return Rows({"": features}, factors, columns)


def _positions(piece: Rows) -> Ints:
    assert piece.columns.numbers is not None
    return piece.columns.numbers


def _moved(piece: Rows, shift: int) -> Rows:
    return replace(piece, columns=replace(piece.columns, numbers=_positions(piece) + shift))


def _lots(positions: Ints) -> AnyArray:
    """The sample is the runs with the lowest lots, however the rows were cut into batches."""
    return scramble(positions // RUN, 0, "sample")


def _limit(positions: Sequence[Ints], size: int) -> np.uint64:
    lots = _lots(np.concatenate(positions))
    last = min(size - RUN, len(lots) - 1)
    return np.uint64(np.partition(lots, last)[last])


def _below(pieces: Sequence[Rows], limit: np.uint64) -> tuple[Rows, ...]:
    kept = []
    for piece in pieces:
        chosen = np.flatnonzero(_lots(_positions(piece)) <= limit)
        if len(chosen):
            kept.append(piece if len(chosen) == len(piece) else _plain(piece.take(chosen)))
    return tuple(kept)


def _plain(piece: Rows) -> Rows:
    """Without the trail of earlier selections that `take` leaves for error messages."""

    def plain(columns: Columns) -> Columns:
        return Columns(columns.matrix, columns.schema, columns.role, columns.origin)

    controls = piece.columns.controls
    columns = replace(piece.columns, controls=None if controls is None else plain(controls))
    return Rows({"": plain(piece.representation)}, plain(piece.factors), columns)
