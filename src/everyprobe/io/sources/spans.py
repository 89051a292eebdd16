"""Rows that are each a part of a text: the words of sentences, or spans such as entities."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from everyprobe.core.errors import InputError
from everyprobe.core.options import SPACE_AFTER, Reading, spelled
from everyprobe.core.types import AnyArray, Ints
from everyprobe.io.sources.arrays import as_label_codes, to_numpy
from everyprobe.io.tables.decoding import Decoding, decode, labels, texts_of
from everyprobe.io.tables.table import Table

_STRAY_SPANS = 0.01  # of the rows
_NO_SPACE, _SPACE = {"no", "n", "false", "0", "0.0"}, {"yes", "y", "true", "1", "1.0", "_", ""}


@dataclass(frozen=True, eq=False)
class Spans:
    """A row whose span is empty has no input."""

    texts: list[str]  # each only once
    text_of_row: Ints
    starts: Ints  # in characters
    ends: Ints
    place: Callable[[int], str]  # where the user can find a row

    def __len__(self) -> int:
        return len(self.starts)

    def words(self) -> Iterator[str]:
        parts = zip(self.text_of_row.tolist(), self.starts, self.ends, strict=True)
        return (self.texts[text][start:end] for text, start, end in parts)

    def within(self, margin: int) -> "Spans":
        """Without the parts of its texts that lie further than this from every span."""
        texts, starts, ends = [*self.texts], self.starts.copy(), self.ends.copy()
        for number in (at for at, text in enumerate(texts) if len(text) > 2 * margin):
            if (rows := (self.text_of_row == number) & (starts < ends)).any():
                first = max(int(starts[rows].min()) - margin, 0)
                texts[number] = texts[number][first : int(ends[rows].max()) + margin]
                starts[rows] -= first
                ends[rows] -= first
        return replace(self, texts=texts, starts=starts, ends=ends)

    def take(self, order: Ints) -> "Spans":
        return replace(
            self,
            text_of_row=self.text_of_row[order],
            starts=self.starts[order],
            ends=self.ends[order],
            place=lambda row: self.place(int(order[row])),
        )


def read_spans(table: Table, position: int, reading: Reading) -> Spans:
    """`position` is that of the column of the texts or, with no `span`, of the words."""

    def place(row: int) -> str:
        return f"{table.place(row)} of {table.source}"

    if reading.span is None:
        return _joined(table, texts_of(table, position), reading.sequence, place)
    texts, text_of_row = _distinct_texts(table, position)
    offsets = _offsets(table, reading.span)
    known = ~np.isnan(offsets).any(axis=1) & np.array([*map(bool, texts)])[text_of_row]
    starts, ends = np.where(known, offsets.T, 0)
    lengths = np.array([*map(len, texts)])[text_of_row]
    wrong = known & ~(
        (starts >= 0) & (starts < ends) & (ends <= lengths) & (offsets % 1 == 0).all(1)
    )
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(
            f"The span from {starts[row]:g} to {ends[row]:g} {place(row)} is no part of its text "
            f"of {lengths[row]:,} characters; count characters from 0, and give as the end the "
            "first one after the span."
        )
    spans = Spans(texts, text_of_row, starts.astype(np.int64), ends.astype(np.int64), place)
    _check_not_shifted(spans)
    return spans


def _check_not_shifted(spans: Spans) -> None:
    """Offsets that were counted on another spelling take in a space, and cut a word short."""
    with_space, shifted = 0, []
    for row, word in enumerate(spans.words()):
        if word != word.strip():
            text, start, end = (
                spans.texts[spans.text_of_row[row]],
                spans.starts[row],
                spans.ends[row],
            )
            at_other_end = (
                text[end - 1 : end + 1] if word[0].isspace() else text[start - 1 : start + 1]
            )
            with_space += 1
            shifted += [(row, word)] if len(at_other_end) == 2 and at_other_end.isalnum() else []
    if len(shifted) > max(with_space / 2, _STRAY_SPANS * len(spans)):
        row, word = shifted[0]
        raise InputError(
            f"{len(shifted):,} of the spans seem to be shifted, such as {word[:40]!r} "
            f"{spans.place(row)}; count the characters of the text just as it is written, with any "
            "spaces at its start and any separate accents, and not its bytes."
        )


def _joined(table: Table, words: AnyArray, sequence: Any, place: Callable[[int], str]) -> Spans:
    if isinstance(sequence, str):
        sequence = labels(table, table.require(sequence))
    codes = as_label_codes(sequence, "The sequence", table.n_rows)
    assert codes is not None
    firsts = np.flatnonzero(np.diff(codes, prepend=codes[:1] + 1))
    _, earliest = np.unique(codes[firsts], return_index=True)
    if len(again := np.delete(firsts, earliest)):
        name = np.asarray(sequence).tolist()[again[0]]
        raise InputError(
            f"The rows of sequence {name!r} are not consecutive, as it starts again "
            f"{place(int(again[0]))}; sort the rows into their sentences, and give each sentence "
            "its own name."
        )
    spaced = _spaced(table)
    numbers: dict[str, int] = {}
    text_of_row, starts, ends = np.zeros((3, len(words)), np.int64)
    for first, stop in zip(firsts, [*firsts[1:], len(words)], strict=True):
        pieces, length = [], 0
        for row in (row for row in range(first, stop) if words[row] is not None):
            starts[row], ends[row] = length, length + len(words[row])
            pieces.append(words[row] + " " * spaced[row])
            length += len(pieces[-1])
        text_of_row[first:stop] = numbers.setdefault("".join(pieces).rstrip(" "), len(numbers))
    return Spans([*numbers], text_of_row, starts, ends, place)


def _spaced(table: Table) -> list[bool]:
    """Whether a space follows each word. A treebank's last field serves, or the space itself."""
    position = next((at for at in map(table.find, SPACE_AFTER) if at is not None), None)
    if position is None:
        return [True] * table.n_rows
    if {*(written := table.column(position).to_pylist())} in ({"", " "}, {" "}):
        return [*map(bool, written)]
    cells = [str(cell or "").lower() for cell in labels(table, position)]
    unknown = [cell for cell in {*cells} - _NO_SPACE - _SPACE if "=" not in cell]
    if unknown or not any(cells):
        content = repr(min(unknown)) if unknown else "nothing"
        raise InputError(
            f"Column {table.names[position]!r} of {table.source} holds {content}; write yes or no "
            "in it, or leave it out."
        )
    return [cell not in _NO_SPACE and "spaceafter=no" not in cell for cell in cells]


def _distinct_texts(table: Table, position: int) -> tuple[list[str], Ints]:
    """Just as they are written, since the offsets count every character."""
    column = table.column(position)
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if not pa.types.is_dictionary(column.type):
        column = pc.dictionary_encode(column)
    texts = [str(text or "") for text in column.dictionary.to_pylist()]
    places = pc.fill_null(column.indices.cast(pa.int64()), len(texts))
    return [*texts, ""], np.asarray(places)


def _offsets(table: Table, span: Any) -> AnyArray:
    """Of (rows, 2), with NaN where one is missing."""
    names: Sequence[Any] = span.split(",") if isinstance(span, str) else span
    if len(names) == 2 and all(isinstance(name, str) for name in names):
        how = Decoding(f"give {spelled('span')} two columns of whole numbers")
        offsets = decode(table, [table.require(name.strip()) for name in names], how).values
    else:
        offsets = np.zeros(0) if isinstance(span, str) else to_numpy(span, "the spans")
    if offsets.shape != (table.n_rows, 2) or offsets.dtype.kind not in "iuf":
        raise InputError(
            f"{spelled('span')} needs a start and an end for each row; name their two columns, as "
            "in start,end, or give an array of (rows, 2)."
        )
    return offsets.astype(np.float64)
