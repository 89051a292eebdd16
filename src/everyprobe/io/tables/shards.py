"""Several files with the same columns, as one table."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from everyprobe.core.errors import InputError, counted, listing
from everyprobe.core.limits import check_unpacked_size
from everyprobe.io.tables.table import Column, Table, is_list
from everyprobe.rows import Matrix, positions_in
from everyprobe.rows.lazy import Parts
from everyprobe.rows.sparse import Sparse


class ShardedTable(Table):
    def __init__(self, source: str, shards: Sequence[Table]) -> None:
        self._shards = [shard for shard in shards if shard.n_rows] or shards[:1]
        first = self._shards[0]
        self._starts = np.cumsum([0, *(shard.n_rows for shard in self._shards)])
        super().__init__(source, first.names, int(self._starts[-1]))
        self.named = first.named
        self.offered = first.offered
        self.index_names = first.index_names
        self.classes = first.classes
        self.lacks_header = first.lacks_header
        if len({shard.narrow_type for shard in self._shards}) == 1:
            self.narrow_type = first.narrow_type
        self.decimal = first.decimal
        self.separator = first.separator
        self.n_bytes = sum(shard.n_bytes for shard in self._shards)
        if first.index and all(shard.index for shard in self._shards):
            self.index = lambda: pa.concat_arrays([shard.row_labels() for shard in self._shards])
        self._orders = [_order(shard, first) for shard in self._shards]
        self.notes += first.notes
        if len(shards) > 1:
            self.notes.append(
                f"Read {counted(len(shards), 'shard')} in order, from {shards[0].source} "
                f"to {shards[-1].source}."
            )

    def _located(self, positions: Sequence[int]) -> Iterator[tuple[Table, list[int]]]:
        """Each shard, and where it keeps these columns."""
        for shard, order in zip(self._shards, self._orders, strict=True):
            yield shard, [order[at] for at in positions]

    def matrix(self, positions: Sequence[int]) -> Matrix | None:
        if self._added.keys() & positions:
            return None
        values = None
        sparse: list[Sparse] = []
        for start, (shard, in_shard) in zip(self._starts, self._located(positions), strict=False):
            part = shard.matrix(in_shard)
            if part is None:
                return None
            if isinstance(part, Sparse) and values is None:
                sparse.append(part)
                continue
            if sparse:
                raise InputError(f"Only some shards of {self.source} are sparse; save all alike.")
            part = np.asarray(part)
            shard.forget()
            if values is None:
                check_unpacked_size(self.source, self.n_rows * len(positions) * part.itemsize)
                values = np.empty((self.n_rows, len(positions)), part.dtype)
            if not np.can_cast(part.dtype, values.dtype):
                with np.errstate(invalid="ignore"):  # the later rows are not yet set
                    values = values.astype(np.result_type(part, values))
            values[start : start + len(part)] = part
        return Sparse.stacked(sparse) if sparse else values

    def streamed(self, positions: Sequence[int], lengths: Sequence[int]) -> Parts | None:
        if self._added.keys() & positions:
            return None
        streams = []
        for shard, in_shard in self._located(positions):
            if (stream := shard.streamed(in_shard, lengths)) is None:
                return None
            streams.append(stream)
        dtype = np.result_type(*{stream.dtype for stream in streams})
        parts = [part for stream in streams for part in stream.parts]
        return Parts(parts, streams[0].shape[1], dtype, self.source)

    def bytes_of(self, position: int) -> int:
        if position in self._added:
            return 0
        return sum(shard.bytes_of(at) for shard, (at,) in self._located([position]))

    def vector_length(self, position: int) -> int:
        lengths = (shard.vector_length(at) for shard, (at,) in self._located([position]))
        return next(filter(None, lengths), 0)

    def stored(self, positions: Sequence[int]) -> list[Column]:
        by_shard = []
        n_bytes = 0
        for shard, in_shard in self._located(positions):
            by_shard.append(shard.columns(in_shard))
            n_bytes += sum(column.nbytes for column in by_shard[-1])
            # What the first shards take tells what all would.
            share = max(self._starts[len(by_shard)], 1) / max(self.n_rows, 1)
            check_unpacked_size(self.source, int(n_bytes / share))
        return [self._joined(at, parts) for at, *parts in zip(positions, *by_shard, strict=True)]

    def _joined(self, position: int, parts: list[Column]) -> Column:
        try:
            if len({part.type for part in parts}) > 1:
                parts = [_loosened(part) for part in parts]
            tables = [pa.table([part], ["column"]) for part in parts]
            return pa.concat_tables(tables, promote_options="permissive").column(0)
        except pa.ArrowException:
            kinds = listing(dict.fromkeys(str(part.type) for part in parts))
            raise InputError(
                f"Column {self.names[position]!r} changes type between the shards of "
                f"{self.source} ({kinds}); write them all alike."
            ) from None

    def spans(self) -> list[range]:
        of_shards = [range(start, stop) for start, stop in pairwise(self._starts.tolist())]
        return [*of_shards, range(self.n_rows)] if self._shards[0].typed_by_hand else []

    def holds_vectors(self, position: int) -> bool:
        return position not in self._added and self._shards[0].holds_vectors(position)

    def place(self, row: int) -> str:
        at = int(np.searchsorted(self._starts, row, side="right")) - 1
        shard = self._shards[at]
        return f"{shard.place(row - int(self._starts[at]))} of {shard.source}"


def _order(shard: Table, first: Table) -> Sequence[int]:
    """Where the shard keeps each column of the first."""
    if shard.names == first.names:
        return range(len(first.names))
    order = positions_in(shard.names, first.names)
    present = [at for at in order if at is not None]
    if sorted(present) != list(range(len(shard.names))) or None in order:
        odd = sorted(set(shard.names) ^ set(first.names))
        raise InputError(
            f"{shard.source} and {first.source} have different columns ({len(shard.names):,} "
            f"and {len(first.names):,}; not in both: {listing(odd, 3)}); give a pattern that "
            "matches only shards with the same columns."
        )
    return present


def _loosened(part: Column) -> Column:
    """Lists of any kind as one kind, so that their lengths are checked row by row."""
    return pc.cast(part, pa.large_list(part.type.value_type)) if is_list(part.type) else part
