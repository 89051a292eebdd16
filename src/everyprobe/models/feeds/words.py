"""A word or a span for each row. A text is run once, and each of its rows pools its own tokens."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from everyprobe.core.errors import Finding, InputError
from everyprobe.core.types import Ints, Mask
from everyprobe.io.sources.spans import Spans
from everyprobe.models.feeds.feed import Item
from everyprobe.models.feeds.texts import Tokenizing
from everyprobe.models.fingerprint import digest
from everyprobe.models.network import Network
from everyprobe.rows.hashing import digest as hash_of

_TEXTS_AT_ONCE = 256
_MARGIN_PER_TOKEN = 64  # characters. What lies further from every span is in none of their windows


class _Tokens(NamedTuple):
    """Those of one text, with the template's and the special ones around them."""

    values: dict[str, list[int]]
    own: range  # the places of the text's own tokens
    visible: Ints  # the places of those that hold more than white space
    starts: Ints  # in the text, of each visible one, past any space that it opens with
    ends: Ints

    def of_span(self, start: int, end: int) -> tuple[range, bool]:
        """Those that overlap it and True or, if the tokenizer dropped it, the nearest and False."""
        first = int(np.searchsorted(self.ends, start, side="right"))
        stop = int(np.searchsorted(self.starts, end))
        if first < stop:
            return range(self.visible[first], self.visible[stop - 1] + 1), True
        nearest = self.visible[max(first - 1, 0)] if len(self.visible) else 0
        return range(nearest, nearest + 1), False

    def window(self, start: int, size: int) -> dict[str, list[int]]:
        own = self.own
        return {
            name: column[: own.start] + column[start : start + size] + column[own.stop :]
            for name, column in self.values.items()
        }


class Words(Tokenizing):
    _given: Spans

    def __init__(self, given: Spans, network: Network) -> None:
        super().__init__(given, network)
        if not getattr(self._tokenizer, "is_fast", False):
            raise InputError(
                f"The tokenizer of {network.name} gives no character offsets, so its tokens cannot "
                "be matched to words; pass a fast tokenizer as processor=, or a text for each row."
            )
        if self._template.count("{}") > 1:
            raise InputError("A word would stand in the template twice; give it one {}.")
        self._given = given.within(_MARGIN_PER_TOKEN * self._longest)
        self.text_of_row = given.text_of_row
        self._dropped: list[int] = []

    def keys(self) -> Iterator[bytes | None]:
        keys = np.zeros(len(self._given), "V16")
        for item in self._items(np.ones(len(keys), bool), counting=True):
            of_input = digest(item.values)
            for row, tokens in zip(item.rows, item.tokens or (), strict=True):
                keys[row] = digest(of_input, tokens)
        return (key if any(key) else None for key in map(bytes, keys))

    def items(self, wanted: Mask) -> Iterator[Item]:
        return self._items(wanted, counting=False)

    def words(self) -> Ints:
        return np.fromiter(map(hash_of, self._given.words()), np.int64)

    def findings(self) -> Iterator[Finding]:
        yield from super().findings()
        if self._dropped:
            yield Finding(
                "dropped_words",
                f"The tokenizer drops {len(self._dropped):,} of the words, such as the one "
                f"{self.place(self._dropped[0])}, so each has the features of the nearest token.",
                "note",
            )

    def _items(self, wanted: Mask, counting: bool) -> Iterator[Item]:
        spans = self._given
        rows = np.flatnonzero(wanted & (spans.starts < spans.ends))
        rows = rows[np.argsort(spans.text_of_row[rows], kind="stable")]
        numbers, firsts = np.unique(spans.text_of_row[rows], return_index=True)
        bounds = np.append(firsts, len(rows))
        for start in range(0, len(numbers), _TEXTS_AT_ONCE):
            texts = [spans.texts[number] for number in numbers[start : start + _TEXTS_AT_ONCE]]
            encoded = self._encoded([*map(self._wrapped, texts)], return_offsets_mapping=True)
            for at, text in enumerate(texts):
                tokens = self._tokens(text, {name: one[at] for name, one in encoded.items()})
                of_text = rows[bounds[start + at] : bounds[start + at + 1]].tolist()
                yield from self._windows(
                    tokens, of_text if tokens.values["input_ids"] else [], counting
                )

    def _tokens(self, text: str, values: dict[str, Any]) -> _Tokens:
        offsets = self._offsets_in(text, values)
        pieces = [text[start:end] for start, end in offsets.tolist()]
        visible = np.flatnonzero([bool(piece.strip()) for piece in pieces])
        starts = offsets[:, 1] - np.array([len(piece.lstrip()) for piece in pieces], int)
        own = range(visible[0], visible[-1] + 1) if len(visible) else range(0)
        return _Tokens(values, own, visible, starts[visible], offsets[visible, 1])

    def _windows(self, tokens: _Tokens, rows: list[int], counting: bool) -> Iterator[Item]:
        """A long text runs in windows that overlap by half, and a row takes the most central."""
        own, spans = tokens.own, self._given
        size = min(self._longest - (len(tokens.values["input_ids"]) - len(own)), len(own))
        stride = max(size // 2, 1)
        by_start: dict[int, dict[int, range]] = {}
        for row in rows:
            span, is_own = tokens.of_span(spans.starts[row], spans.ends[row])
            start = own.start
            if 0 < size < len(own):
                centred = (span.start + span.stop - size) / 2 - own.start
                start += stride * round(centred / stride)
                start = min(max(start, span.stop - size), span.start)  # it must hold the whole span
                start = min(max(start, own.start), own.stop - size)
            if counting:
                self._n_truncated += len(span) > size > 0
                self._dropped += [] if is_own else [row]
            first = int(span.start - (start - own.start))
            by_start.setdefault(start, {})[row] = range(first, first + min(len(span), size or 1))
        for start, by_row in by_start.items():
            item = Item([*by_row], tokens.window(start, size), tokens=[*by_row.values()])
            yield self._padded(item)
