"""A text for each row, within its template and the model's length."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.options import spelled
from everyprobe.core.types import Ints, Mask
from everyprobe.models.feeds.feed import Feed, Item, is_empty
from everyprobe.models.fingerprint import digest
from everyprobe.models.network import Network
from everyprobe.rows.hashing import digest as hash_of

_TEXTS_AT_ONCE = 1_024
_CHARACTERS_PER_TOKEN = 8, 64, 512  # guesses at how much of a long text can count
_SPARE_TOKENS = 16  # so that the word which a cut breaks is past the end


class Tokenizing(Feed):
    """What texts and the words within them share."""

    def __init__(self, given: Any, network: Network) -> None:
        super().__init__(given, network)
        self._tokenizer = network.processor("text")
        self._longest = _longest(self._tokenizer, network)
        self._template = network.options.template or "{}"
        if len(self._encoded(self._wrapped(""))["input_ids"]) >= self._longest:
            raise InputError(
                f"The template and the special tokens fill all {self._longest:,} tokens, so no "
                f"input would count; shorten the template, or raise {spelled('max_length')}."
            )

    def _wrapped(self, text: str) -> str:
        return self.network.prompt + self._template.replace("{}", text)

    def _encoded(self, texts: str | list[str], **more: Any) -> Any:
        return self._tokenizer(texts, truncation=False, padding=False, verbose=False, **more)

    def _offsets_in(self, text: str, values: dict[str, Any]) -> Ints:
        """It takes them out of the values. A token that holds none of the text has no length."""
        before = len(self.network.prompt) + self._template.index("{}")
        offsets = np.array(values.pop("offset_mapping"), np.int64).reshape(-1, 2)
        return np.asarray((offsets - before).clip(0, len(text)))

    def _padded(self, item: Item) -> Item:
        if not (length := self.network.fixed_length):
            return item
        ids = item.values["input_ids"]
        padding = [self._tokenizer.pad_token_id] * (length - len(ids))
        return item._replace(values={"input_ids": ids + padding}, real_share=len(ids) / length)


class Texts(Tokenizing):
    def keys(self) -> Iterator[bytes | None]:
        for start in range(0, len(self._given), _TEXTS_AT_ONCE):
            rows = range(start, min(start + _TEXTS_AT_ONCE, len(self._given)))
            digests = {}
            for item, is_cut in self._tokenized(rows):
                digests[item.rows[0]] = digest(item.values)
                self._n_truncated += is_cut
            yield from map(digests.get, rows)

    def items(self, wanted: Mask) -> Iterator[Item]:
        rows = np.flatnonzero(wanted)
        for start in range(0, len(rows), _TEXTS_AT_ONCE):
            for item, _ in self._tokenized(rows[start : start + _TEXTS_AT_ONCE].tolist()):
                yield item

    def words(self) -> Ints:
        return np.array([hash_of(str(text)) for text in self._given], np.int64)

    def _tokenized(self, rows: Sequence[int]) -> Iterator[tuple[Item, bool]]:
        """Each text that is not empty, and whether it was cut short."""
        rows = [row for row in rows if not is_empty(self._given[row])]
        if not rows:
            return
        given = [str(self._given[row]) for row in rows]
        texts = [*map(self._enough_of, given)]
        encoded = self._encoded([*map(self._wrapped, texts)])
        for at, row in enumerate(rows):
            values = {name: column[at] for name, column in encoded.items()}
            overflows = len(values["input_ids"]) > self._longest
            if overflows:
                values = dict(self._truncated(texts[at]))
            if values["input_ids"]:
                yield self._padded(Item([row], values)), overflows or texts[at] != given[at]

    def _enough_of(self, text: str) -> str:
        """More than the model takes, so that the time follows its length and not the text's."""
        part = text
        for per_token in _CHARACTERS_PER_TOKEN:
            if len(text) <= per_token * self._longest:
                return text
            part = self._part(text, per_token * self._longest)
            if len(self._encoded(part)["input_ids"]) > self._longest + _SPARE_TOKENS:
                break
        return part

    def _truncated(self, text: str) -> Any:
        """The input is cut, and the template kept."""
        if self._template.count("{}") == 1 and getattr(self._tokenizer, "is_fast", False):
            values = dict(self._encoded(self._wrapped(text), return_offsets_mapping=True))
            offsets = self._offsets_in(text, values)
            own = np.flatnonzero(offsets[:, 0] < offsets[:, 1])
            n_over = len(offsets) - self._longest
            if n_over < len(own):
                start = own[0] if self._cuts_the_start else own[-1] + 1 - n_over
                return {name: one[:start] + one[start + n_over :] for name, one in values.items()}

        def overflows(size: int) -> bool:
            wrapped = self._wrapped(self._part(text, size))
            return len(self._encoded(wrapped)["input_ids"]) > self._longest

        if self._template != "{}":
            text = self._part(text, bisect_left(range(1, len(text)), True, key=overflows))
        return self._tokenizer(self._wrapped(text), truncation=True, max_length=self._longest)

    @property
    def _cuts_the_start(self) -> bool:
        return getattr(self._tokenizer, "truncation_side", "right") == "left"

    def _part(self, text: str, size: int) -> str:
        if self._cuts_the_start:
            return text[len(text) - size :].lstrip()
        return text[:size].rstrip()


def _longest(tokenizer: Any, network: Network) -> int:
    """The most tokens that were asked for, or else that the tokenizer and the model both take."""
    config = getattr(network.runner, "config", None)
    embeddings = getattr(network.runner, "embeddings", None)
    positions = getattr(config, "max_position_embeddings", 0) or 0
    # RoBERTa's positions start after that of its padding.
    skipped = getattr(getattr(embeddings, "position_embeddings", None), "padding_idx", None)
    if skipped is not None:
        positions -= skipped + 1
    positions, wanted = positions if positions > 0 else 2**31, network.options.max_length
    if wanted and wanted > positions:
        raise InputError(
            f"{network.name} takes at most {positions:,} tokens; lower {spelled('max_length')}."
        )
    return int(wanted or min(tokenizer.model_max_length, positions))
