"""A table's columns as a numeric matrix, or as labels."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_column_count, check_unpacked_size
from everyprobe.core.options import spelled
from everyprobe.core.types import AnyArray, Mask
from everyprobe.io.tables import categories, numbers
from everyprobe.io.tables.categories import Category
from everyprobe.io.tables.table import Column, Table, is_list
from everyprobe.rows import Columns, Matrix, Schema

_MISSING_WORDS = pa.array(["", "na", "n/a", "#n/a", "nan", "null", "<na>", "?", "-", "."])
_LEAST_ROWS_OF_A_TOTAL = 6


@dataclass(frozen=True)
class Decoding:
    """How to take the columns, with the remedies that suit the caller."""

    leave_out: str
    declare: str | None = None  # None where categories have no place
    declared: Collection[int] = ()
    like: Schema | None = None  # what is a category there is one here
    whole: bool = True  # False for a batch, which is too few rows to tell classes from ids


def decode(table: Table, positions: Sequence[int], how: Decoding) -> Columns:
    """Missing values become NaN."""
    names = [table.names[at] for at in positions]
    if not table.n_rows:
        raise InputError(f"{table.source} holds no rows; check it.")
    known = (
        {table.find(name): name for name in set(how.like.categories.values())} if how.like else {}
    )
    how = replace(how, declared={*how.declared, *(table.classes if how.declare else ())})
    if not set(positions) & {*how.declared, *known}:
        lengths = [table.vector_length(at) if table.streaming else 0 for at in positions]
        check_column_count(table.source, sum(lengths))
        whole: Matrix | None = (
            table.streamed(positions, lengths) if table.streaming and positions else None
        )
        if whole or (whole := table.matrix(positions)) is not None:
            own = tuple(chain.from_iterable(map(_numbered, names, lengths)))
            return _columns(table, whole, Schema(own, table.named))
    decoder = _Decoder(table, positions, how, known)
    parts = [decoder.decode(at) for at in positions]
    plain = [part for part in parts if not isinstance(part, Category)]
    titles = [_titles(name, part) for name, part in zip(names, parts, strict=True)]
    width, kind = sum(map(len, titles)), np.result_type(np.float16, *{p.dtype for p in plain})
    check_column_count(table.source, width)
    if len(parts) == len(plain) == 1:
        values = plain[0].reshape(table.n_rows, width)
    else:
        check_unpacked_size(table.source, table.n_rows * width * kind.itemsize)
        matrices = [part.one_hot() if isinstance(part, Category) else part for part in parts]
        values = np.column_stack(matrices or [np.empty((0, 0))])
    _check_spans(table, plain)
    levels = {
        title: name
        for name, part, own in zip(names, parts, titles, strict=True)
        if isinstance(part, Category)
        for title in own
    }
    pairs = zip(names, parts, strict=True)
    spellings = {name: p.spellings for name, p in pairs if isinstance(p, Category) and p.spellings}
    schema = Schema(
        tuple(t for own in titles for t in own), table.named or bool(levels), levels, spellings
    )
    return _columns(table, values, schema)


def _columns(table: Table, values: Matrix, schema: Schema) -> Columns:
    names = _RowNames(table)
    return Columns(values, schema, table.source, table.origin, table.place, row_name=names)


@dataclass(frozen=True, eq=False)
class _RowNames:
    """From the first column of text that differs in every row. It is looked for only when asked."""

    table: Table

    def __call__(self, row: int) -> str | None:
        return None if self._column is None else str(self._column[row].as_py())

    @cached_property
    def _column(self) -> Column | None:
        table = self.table
        if table.streaming or not table.named:  # every column would take a pass
            return None
        for at in range(len(table.names)):
            own = table.column(at)
            if _is_text(own.type) and _distinct(own) and not has_numbers(table, at, 0.5):
                return own
        own = table.row_labels() if table.index else None
        return own if own is not None and _is_text(own.type) and _distinct(own) else None


def _distinct(column: Column) -> bool:
    return bool(pc.count_distinct(column.cast(pa.large_string())).as_py() == len(column))


def labels(table: Table, position: int) -> AnyArray:
    """Text, with None for an empty cell."""
    text = _as_text(table, position, table.column(position))
    return np.asarray(pc.if_else(pc.equal(text, ""), None, text).to_numpy(zero_copy_only=False))


def has_numbers(table: Table, position: int, share: float = 0) -> bool:
    """Whether more than this share of the cells are numbers. In a list of words, "true" is one."""
    column = table.column(position)
    if _is_text(column.type):
        text = _as_text(table, position, column)
        return any(np.isfinite(numbers.parse(text, own)).sum() > share * len(text) for own in ".,")
    return is_list(column.type) or is_number(column.type)


def as_vectors(column: Column, where: str, place: Callable[[int], str], width: int = 0) -> AnyArray:
    """A list column. Without a width, it is that of the first vector."""
    lengths = np.asarray(pc.fill_null(pc.list_value_length(column), 0))
    present = lengths > 0
    width = width or int(lengths[present.argmax()])
    check_column_count(where, width)
    if (odd := present & (lengths != width)).any():
        row = int(odd.argmax())
        raise InputError(
            f"{where} has a vector of {lengths[row]} values {place(row)}, and the first has "
            f"{width}; give vectors of one length."
        )
    if not width:
        return np.full(len(column), np.nan)
    vectors = plain_numbers(pc.list_flatten(column)).reshape(-1, width)
    if present.all():
        return vectors
    values = np.full((len(column), width), np.nan, np.result_type(vectors, np.float16))
    values[present] = vectors
    return values


def plain_numbers(column: Column) -> AnyArray:
    kind = column.type
    if not (pa.types.is_floating(kind) or (pa.types.is_integer(kind) and not column.null_count)):
        column = pc.cast(column, pa.float64(), safe=False)
    return np.asarray(column.to_numpy(zero_copy_only=False))


class _Decoder:
    def __init__(
        self, table: Table, positions: Sequence[int], how: Decoding, known: Mapping[int | None, str]
    ) -> None:
        self._known = known
        self._table, self._how = table, how
        self._columns = dict(zip(positions, table.columns(positions), strict=True))
        self._texts = {
            at: _as_text(table, at, column)
            for at, column in self._columns.items()
            if _is_text(column.type) and not self._is_declared(at)
        }
        try:
            texts = list(self._texts.values())
            self._decimal = table.decimal or numbers.decimal_mark(texts, table.separator)
        except numbers.AmbiguousNumber as value:
            raise InputError(
                f"In {table.source}, {value} could be a fraction or thousands; pass "
                f"{spelled('decimal', '.')} or {spelled('decimal', ',')} to name the decimal mark."
            ) from None

    def decode(self, at: int) -> AnyArray | Category:
        column = self._columns[at]
        if self._is_declared(at):
            return self._declared(at)
        if at in self._texts:
            return self._from_text(at)
        kind = column.type.value_type if is_list(column.type) else column.type
        if not is_number(kind):
            raise InputError(
                f"{self._where(at)} is not numeric (it holds {kind}); {self._how.leave_out}."
            )
        if is_list(column.type):
            return as_vectors(column, self._where(at), self._table.place)
        return plain_numbers(column)

    def _is_declared(self, at: int) -> bool:
        kind, how = self._columns[at].type, self._how
        if at in how.declared or (pa.types.is_dictionary(kind) and how.declare is not None):
            return True
        return at in self._known and not (_is_text(kind) and self._was_text(at))

    def _was_text(self, at: int) -> bool:
        return bool(self._how.like and self._known.get(at) in self._how.like.spellings)

    def _declared(self, at: int) -> Category:
        column = self._columns[at]
        text = _as_text(self._table, at, column)
        if names := self._table.classes.get(at):  # any other number, such as -1, is no label
            found = pc.index_in(text, pa.array([*map(str, range(len(names)))]))
            text = pc.fill_null(pa.array([*map(str, names)]).take(found), "")
            return categories.as_given(self._where(at), text, [*map(str, names)])
        absent = _is_missing_word(text)
        if np.isfinite(numbers.parse(text, self._decimal))[~absent].all():
            text = pc.if_else(absent, "", text)  # among class numbers, NA is no class
        listed = []
        if pa.types.is_dictionary(column.type):
            chunks = getattr(column, "chunks", [column])
            listed = [level for each in chunks for level in _trimmed(each.dictionary).to_pylist()]
        return categories.as_given(self._where(at), text, listed or self._earlier_level(at))

    def _earlier_level(self, at: int) -> list[str]:
        """A batch with no label at all still needs a column in which they are missing."""
        like, name = self._how.like, self._known.get(at)
        return [like.names[like.members[name][0]][len(name) + 1 :]] if like and name else []

    def _from_text(self, at: int) -> AnyArray | Category:
        text, how = self._texts[at], self._how
        if self._was_text(at):
            text = pc.if_else(_is_missing_word(text), "", text)
            return categories.inferred(self._where(at), text, self._earlier_level(at))
        values = numbers.parse(text, self._decimal)
        if not np.isnan(values).any():
            return values
        absent = _is_missing_word(text)
        words = np.isnan(values) & ~absent
        if not words.any():
            return values
        row = int(words.argmax())
        cell, where = repr(text[row].as_py()[:40]), self._where(at)
        if numbers.mostly_figures(text.filter(~absent)):
            remedy = f"give a plain number, or {how.leave_out}"
            if row == 0 and self._table.typed_by_hand and words.sum() == 1:
                remedy = f"give a number, or pass {spelled('skip_rows')} if that is the header"
            elif how.declare:
                remedy = f"give a plain number, or {how.declare} if it holds classes"
            raise InputError(f"{where} holds {cell} {self._table.place(row)}; {remedy}.")
        if how.declare is None:
            raise InputError(f"{where} is not numeric (it holds {cell}); {how.leave_out}.")
        remedies = (how.leave_out, how.declare) if how.whole else None
        return categories.inferred(where, pc.if_else(absent, "", text), remedies=remedies)

    def _where(self, at: int) -> str:
        return f"Column {self._table.names[at]!r} of {self._table.source}"


def _titles(name: str, part: AnyArray | Category) -> list[str]:
    if isinstance(part, Category):
        return [f"{name}={level}" for level in part.levels]
    return _numbered(name, 0 if part.ndim == 1 else part.shape[1])


def _numbered(name: str, length: int) -> list[str]:
    return [f"{name}[{at}]" for at in range(length)] or [name]


def is_number(kind: pa.DataType) -> bool:
    types = pa.types
    tests = (types.is_floating, types.is_integer, types.is_boolean, types.is_decimal, types.is_null)
    return any(test(kind) for test in tests)


def _is_text(kind: pa.DataType) -> bool:
    plain = (pa.string(), pa.large_string(), pa.string_view())
    return kind in plain or bool(pa.types.is_dictionary(kind))


def _is_missing_word(text: Column) -> Mask:
    return np.asarray(pc.is_in(pc.ascii_lower(text), _MISSING_WORDS))


def _as_text(table: Table, position: int, column: Column) -> Column:
    try:
        return _trimmed(column)
    except pa.ArrowException:
        raise InputError(
            f"Column {table.names[position]!r} of {table.source} holds {column.type}, which "
            "cannot label rows; choose a column of text or numbers."
        ) from None


def _trimmed(column: Column) -> Column:
    if column.type == pa.string_view():  # as Polars writes text, and pyarrow 17 cannot cast
        column = pa.array(column.to_pylist(), pa.large_string())
    if pa.types.is_dictionary(column.type):
        column = pc.cast(column, pa.dictionary(pa.int64(), pa.string()))
    if pa.types.is_floating(column.type):
        # Whole numbers are often ids that a spreadsheet or a gap turned into floats.
        cells = pc.cast(column, pa.float64()).to_pylist()
        texts = [None if x is None or x != x else str(x).removesuffix(".0") for x in cells]
        column = pa.array(texts, pa.string())
    text = pc.utf8_trim_whitespace(pc.fill_null(pc.cast(column, pa.string()), ""))
    if pc.all(pc.string_is_ascii(text)).as_py() is not False:
        return text
    # An accent may be stored apart from its letter, and looks just the same.
    distinct = pc.unique(text)
    composed = pa.array([normalize("NFC", each) for each in distinct.to_pylist()], pa.string())
    return composed.take(pc.index_in(text, distinct))


def _check_spans(table: Table, parts: Sequence[AnyArray]) -> None:
    for rows in (each for each in table.spans() if each):
        own = [part[rows.start : rows.stop] for part in parts if part.ndim == 1]
        with np.errstate(invalid="ignore", over="ignore"):
            sums = np.array([np.nansum(part[:-1]) for part in own])
            largest = np.array([np.abs(np.nan_to_num(part[:-1])).max(initial=0) for part in own])
        where, last = f"{table.source}, {table.place(rows[-1])}", np.array([p[-1] for p in own])
        check_no_total(where, last, sums, largest, len(rows))


def check_no_total(
    where: str, last: AnyArray, sums: AnyArray, largest: AnyArray, n_rows: int
) -> None:
    """Of each column: its last value, and the sum and the largest size of its others."""
    filled = np.isfinite(last)
    with np.errstate(invalid="ignore", over="ignore"):
        alike = np.allclose(last[filled], sums[filled], rtol=1e-4, atol=0)
    if n_rows >= _LEAST_ROWS_OF_A_TOTAL and alike and (np.abs(last) > largest)[filled].any():
        raise InputError(f"The last row of {where}, is the total of the others; delete it.")
