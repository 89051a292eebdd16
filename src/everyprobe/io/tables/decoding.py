"""A table's columns as a numeric matrix, or as labels."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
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
from everyprobe.core.types import AnyArray, Ints, Mask
from everyprobe.io.tables import categories, numbers
from everyprobe.io.tables.categories import Category
from everyprobe.io.tables.table import Column, Table, chunks_of, is_absent, is_list
from everyprobe.rows import Columns, Matrix, Schema
from everyprobe.rows.coded import Coded, Codes, Numbers, held

_MISSING_WORDS = ("", "na", "n/a", "#n/a", "nan", "null", "<na>", "#div/0!")
# Among numbers these are missing too. Among words they are labels, such as the tag of a full stop.
_MARKS = ("?", "-", ".")
_LEAST_ROWS_OF_A_TOTAL = 6
_LEAST_DISTINCT_NAMES = 0.5  # of the rows. With no more values than that, a column names groups
_SHOWN_CHARACTERS = 40  # of a cell, in an error


@dataclass(frozen=True)
class Decoding:
    """How to take the columns, with the remedies that suit the caller."""

    leave_out: str  # how the user can leave a column out
    declare: str | None = None  # how to declare a category; None where categories have no place
    declared: Collection[int] = ()  # the positions of the columns that are declared so
    like: Schema | None = None  # what is a category there is one here
    whole: bool = True  # False for a batch, which is too few rows to tell classes from ids


def decode(table: Table, positions: Sequence[int], how: Decoding) -> Columns:
    """These columns as one matrix, with categories one-hot. Missing values become NaN."""
    if not table.n_rows:
        raise InputError(f"{table.source} holds no rows; check it.")
    earlier_names = set(how.like.categories.values()) if how.like else ()
    earlier_categories = {table.find(name): name for name in earlier_names}
    if how.declare:
        how = replace(how, declared={*how.declared, *table.classes})
    has_categories = set(positions) & {*how.declared, *earlier_categories}
    if not has_categories and (stored := _as_stored(table, positions)) is not None:
        return stored
    decoder = _Decoder(table, positions, how, earlier_categories)
    parts = [decoder.decode(at) for at in positions]
    schema = _schema(table, positions, parts)
    width = len(schema.names)
    check_column_count(table.source, width)
    numeric = [part for part in parts if not isinstance(part, Category)]
    values: Matrix
    if len(numeric) < len(parts):
        values = held(_coded(table, parts))
    elif len(numeric) == 1:
        values = numeric[0].reshape(table.n_rows, width)
    else:
        dtype = np.result_type(np.float16, *{part.dtype for part in numeric})
        check_unpacked_size(table.source, table.n_rows * width * dtype.itemsize)
        values = np.column_stack(numeric or [np.empty((0, 0))])
    _check_spans(table, numeric)
    return _columns(table, values, schema)


def _coded(table: Table, parts: Sequence[AnyArray | Category]) -> Coded:
    numeric: list[Numbers] = []
    codes: list[Codes] = []
    width = 0
    for part in parts:
        if isinstance(part, Category):
            columns = np.arange(width, width + len(part.levels))
            codes.append(Codes(part.codes, columns))
        else:
            values = part.reshape(table.n_rows, -1)
            columns = np.arange(width, width + values.shape[1])
            numeric.append(Numbers(values, columns))
        width += len(columns)
    dtype = np.result_type(np.float16, *{part.values.dtype for part in numeric})
    return Coded((table.n_rows, width), dtype, numeric, codes, table.source)


def _as_stored(table: Table, positions: Sequence[int]) -> Columns | None:
    """Numbers that need no decoding: they are streamed, or are one array already."""
    lengths = [table.vector_length(at) if table.streaming else 0 for at in positions]
    check_column_count(table.source, sum(lengths))
    streamed = table.streamed(positions, lengths) if table.streaming and positions else None
    matrix = streamed or table.matrix(positions)
    if matrix is None:
        return None
    names = [table.names[at] for at in positions]
    titles = tuple(chain.from_iterable(map(_numbered, names, lengths)))
    columns = _columns(table, matrix, Schema(titles, table.named))
    return replace(columns, narrow_type=table.narrow_type)


def _schema(table: Table, positions: Sequence[int], parts: Sequence[AnyArray | Category]) -> Schema:
    titles: list[str] = []
    category_of_level: dict[str, str] = {}
    spellings: dict[str, Mapping[str, int]] = {}
    for at, part in zip(positions, parts, strict=True):
        name = table.names[at]
        if isinstance(part, Category):
            levels = [f"{name}={level}" for level in part.levels]
            titles += levels
            category_of_level |= dict.fromkeys(levels, name)
            if part.spellings:
                spellings[name] = part.spellings
        else:
            titles += _numbered(name, 0 if part.ndim == 1 else part.shape[1])
    named = table.named or bool(category_of_level)
    return Schema(tuple(titles), named, category_of_level, spellings)


def _columns(table: Table, values: Matrix, schema: Schema) -> Columns:
    names = _RowNames(table)
    return Columns(values, schema, table.source, table.origin, table.place, row_name=names)


@dataclass(frozen=True, eq=False)
class _RowNames:
    """From the column of text with the most distinct values. It is looked for only when asked."""

    table: Table

    def __call__(self, row: int) -> str | None:
        return None if self._column is None else str(self._column[row].as_py() or "")

    @cached_property
    def _column(self) -> Column | None:
        if self.table.streaming or not self.table.named:  # every column would take a pass
            return None
        best, most = None, _LEAST_DISTINCT_NAMES * self.table.n_rows
        for column in self._columns_of_text():
            n_distinct = pc.count_distinct(column.cast(pa.large_string())).as_py()
            if n_distinct == len(column):
                return column
            if n_distinct > most:
                best, most = column, n_distinct
        return best

    def _columns_of_text(self) -> Iterator[Column]:
        table = self.table
        for at in range(len(table.names)):
            column = table.column(at)
            if is_text(column.type) and not is_mostly_numbers(table, at):
                yield column
        index = table.row_labels() if table.index else None
        if index is not None and is_text(index.type):
            yield index


def labels(table: Table, position: int) -> AnyArray:
    """Text, with None for an empty cell."""
    return _with_none(_as_text(table, position, table.column(position)))


def texts_of(table: Table, position: int) -> AnyArray:
    """The same for a model, which must get its accents as they were written."""
    column = table.column(position)
    if not is_text(column.type):
        return labels(table, position)
    return _with_none(pc.utf8_trim_whitespace(pc.fill_null(pc.cast(column, pa.string()), "")))


def _with_none(text: Column) -> AnyArray:
    return np.asarray(pc.if_else(pc.equal(text, ""), None, text).to_numpy(zero_copy_only=False))


def is_mostly_numbers(table: Table, position: int) -> bool:
    """Whether over half of the cells are numbers. In a list of words, "true" is one."""
    column = table.column(position)
    if is_text(column.type):
        text = _as_text(table, position, column)
        return any(np.isfinite(numbers.parse(text, mark)).sum() > len(text) / 2 for mark in ".,")
    return is_list(column.type) or is_number(column.type)


def vector_lengths(column: Column) -> Ints:
    """Of each cell of a list column. A missing vector has the length 0."""
    return np.asarray(pc.fill_null(pc.list_value_length(column), 0))


def first_vector_length(pieces: Iterable[Column]) -> int:
    """Of the first vector that is not missing, in the pieces of a list column. Otherwise 0."""
    for lengths in map(vector_lengths, pieces):
        if lengths.any():
            return int(lengths[lengths > 0][0])
    return 0


def as_vectors(column: Column, where: str, place: Callable[[int], str], width: int = 0) -> AnyArray:
    """A list column. Without a width, it is that of the first vector."""
    lengths = vector_lengths(column)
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
    """Decodes columns one by one, with the decimal mark that they prove together."""

    def __init__(
        self,
        table: Table,
        positions: Sequence[int],
        how: Decoding,
        earlier_categories: Mapping[int | None, str],
    ) -> None:
        self._table = table
        self._how = how
        self._earlier_categories = earlier_categories  # their names in `how.like`, by position
        self._columns = dict(zip(positions, table.columns(positions), strict=True))
        self._texts = {
            at: _as_text(table, at, column)
            for at, column in self._columns.items()
            if is_text(column.type) and not self._is_declared(at)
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
        kind = self._columns[at].type
        if at in self._how.declared:
            return True
        if pa.types.is_dictionary(kind) and self._how.declare is not None:
            return True
        return at in self._earlier_categories and not (is_text(kind) and self._was_text(at))

    def _was_text(self, at: int) -> bool:
        like = self._how.like
        return bool(like and self._earlier_categories.get(at) in like.spellings)

    def _declared(self, at: int) -> Category:
        column = self._columns[at]
        text = _as_text(self._table, at, column)
        if names := [str(name) for name in self._table.classes.get(at) or ()]:
            # Any other number, such as -1, is no label.
            codes = pc.index_in(text, pa.array([str(code) for code in range(len(names))]))
            text = pc.fill_null(pa.array(names).take(codes), "")
            return categories.as_given(self._where(at), text, names)
        listed = []
        if pa.types.is_dictionary(column.type):
            for chunk in chunks_of(column):
                listed += _trimmed(chunk.dictionary).to_pylist()
        # A batch may show nothing but gaps, so the other labels that are known have a say too.
        known = pa.array([*pc.unique(text).to_pylist(), *listed, *self._earlier_levels(at)])
        self._check_marks_were_labels(at, text)
        if self._are_numbers(known):
            text = _emptied(text, _MISSING_WORDS + _MARKS)  # among class numbers, NA is no class
        elif _is_among(known, _MISSING_WORDS + _MARKS).all():
            text = _emptied(text, _MISSING_WORDS)
        return categories.as_given(self._where(at), text, listed or self._earlier_levels(at)[:1])

    def _earlier_levels(self, at: int) -> list[str]:
        """A batch with no label at all still needs one of them, in which to be missing."""
        like = self._how.like
        name = self._earlier_categories.get(at)
        if not (like and name):
            return []
        return [like.names[member][len(f"{name}=") :] for member in like.members[name]]

    def _are_numbers(self, text: Column) -> bool:
        """Whether some cells are, and all the others are gaps or marks."""
        cells = text.filter(~_is_among(text, _MISSING_WORDS + _MARKS))
        return bool(len(cells) and np.isfinite(numbers.parse(cells, self._decimal)).all())

    def _check_marks_were_labels(self, at: int, text: Column) -> None:
        """Earlier rows of marks alone were taken as labels, which numbers would now disprove."""
        earlier = self._earlier_levels(at)
        if earlier and set(earlier) <= set(_MARKS) and self._are_numbers(text):
            raise InputError(
                f"{self._where(at)} holds numbers, and in the earlier rows only {earlier[0]!r}, "
                "which was taken as a label; start again, with None or NaN for a missing number."
            )

    def _may_be_labels(self) -> bool:
        """Whether a column of marks alone is. It is not if earlier rows gave it numbers."""
        like = self._how.like
        return self._how.declare is not None and not (like and like.names)

    def _from_text(self, at: int) -> AnyArray | Category:
        text = self._texts[at]
        how = self._how
        where = self._where(at)
        if self._was_text(at):
            self._check_marks_were_labels(at, text)
            text = _emptied(text, _MISSING_WORDS)
            return categories.inferred(where, text, self._earlier_levels(at)[:1])
        values = numbers.parse(text, self._decimal)
        if not np.isnan(values).any():
            return values
        absent = _is_among(text, _MISSING_WORDS + _MARKS)
        if absent.all() and _is_among(text, _MARKS).any() and self._may_be_labels():
            return categories.inferred(where, _emptied(text, _MISSING_WORDS))
        words = np.isnan(values) & ~absent
        if not words.any():
            return values
        row = int(words.argmax())
        cell = repr(text[row].as_py()[:_SHOWN_CHARACTERS])
        if numbers.mostly_figures(text.filter(~absent)):
            if row == 0 and self._table.typed_by_hand and words.sum() == 1:
                remedy = f"give a number, or pass {spelled('skip_rows')} if that is the header"
            elif how.declare:
                remedy = f"give a plain number, or {how.declare} if it holds classes"
            else:
                remedy = f"give a plain number, or {how.leave_out}"
            raise InputError(f"{where} holds {cell} {self._table.place(row)}; {remedy}.")
        if how.declare is None:
            raise InputError(f"{where} is not numeric (it holds {cell}); {how.leave_out}.")
        remedies = (how.leave_out, how.declare) if how.whole else None
        return categories.inferred(where, _emptied(text, _MISSING_WORDS), remedies=remedies)

    def _where(self, at: int) -> str:
        return f"Column {self._table.names[at]!r} of {self._table.source}"


def _numbered(name: str, length: int) -> list[str]:
    return [f"{name}[{at}]" for at in range(length)] or [name]


def is_number(kind: pa.DataType) -> bool:
    types = pa.types
    tests = (types.is_floating, types.is_integer, types.is_boolean, types.is_decimal, types.is_null)
    return any(test(kind) for test in tests)


def is_text(kind: pa.DataType) -> bool:
    plain = (pa.string(), pa.large_string(), pa.string_view())
    return kind in plain or bool(pa.types.is_dictionary(kind))


def _is_among(text: Column, words: Sequence[str]) -> Mask:
    return np.asarray(pc.is_in(pc.ascii_lower(text), pa.array(words)))


def _emptied(text: Column, words: Sequence[str]) -> Column:
    return pc.if_else(_is_among(text, words), "", text)


def _as_text(table: Table, position: int, column: Column) -> Column:
    try:
        return _trimmed(column)
    except pa.ArrowException:
        raise InputError(
            f"Column {table.names[position]!r} of {table.source} holds {column.type}, which "
            "cannot label rows; choose a column of text or numbers."
        ) from None


def _trimmed(column: Column) -> Column:
    if pa.types.is_dictionary(column.type):
        column = pc.cast(column, pa.dictionary(pa.int64(), pa.string()))
    if pa.types.is_floating(column.type):
        # Whole numbers are often ids that a spreadsheet or a gap turned into floats.
        cells = pc.cast(column, pa.float64()).to_pylist()
        texts = [None if is_absent(cell) else str(cell).removesuffix(".0") for cell in cells]
        column = pa.array(texts, pa.string())
    text = pc.utf8_trim_whitespace(pc.fill_null(pc.cast(column, pa.string()), ""))
    if pc.all(pc.string_is_ascii(text)).as_py() is not False:
        return text
    # An accent may be stored apart from its letter, and looks just the same.
    distinct = pc.unique(text)
    composed = pa.array([normalize("NFC", cell) for cell in distinct.to_pylist()], pa.string())
    return composed.take(pc.index_in(text, distinct))


def _check_spans(table: Table, parts: Sequence[AnyArray]) -> None:
    """That no file which a person may have typed ends in a row of totals."""
    for rows in filter(None, table.spans()):
        columns = [part[rows.start : rows.stop] for part in parts if part.ndim == 1]
        above = [column[:-1] for column in columns]
        with np.errstate(invalid="ignore", over="ignore"):
            sums = np.array([np.nansum(values) for values in above])
            largest = np.array([np.abs(np.nan_to_num(values)).max(initial=0) for values in above])
        last = np.array([column[-1] for column in columns])
        check_no_total(f"{table.source}, {table.place(rows[-1])}", last, sums, largest, len(rows))


def check_no_total(
    where: str, last: AnyArray, sums: AnyArray, largest: AnyArray, n_rows: int
) -> None:
    """Of each column: its last value, and the sum and the largest size of its others."""
    filled = np.isfinite(last)
    with np.errstate(invalid="ignore", over="ignore"):
        alike = np.allclose(last[filled], sums[filled], rtol=1e-4, atol=0)
    if n_rows >= _LEAST_ROWS_OF_A_TOTAL and alike and (np.abs(last) > largest)[filled].any():
        raise InputError(f"The last row of {where}, is the total of the others; delete it.")
