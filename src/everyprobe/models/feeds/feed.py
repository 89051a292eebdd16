"""What every kind of input becomes: passes of a model, in batches.

No pass is ever padded to suit another: a batch holds those of one shape. So a row's features cannot
depend on its batch, whichever side a tokenizer pads on, and whether or not a model heeds a mask.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from everyprobe.core.errors import Finding, InputError
from everyprobe.core.options import spelled
from everyprobe.core.types import Ints, Mask
from everyprobe.models.network import Network
from everyprobe.rows.columns import row_number

_TOKENS, _VALUES = 2_048, 2**20  # of a batch on a CPU
_ON_A_GPU = 8  # times as many
_WAITING_BATCHES = 64


class Item(NamedTuple):
    """One input of the model, and the rows whose features it gives."""

    rows: list[int]
    values: dict[str, Any]  # the model's arguments, with no axis of rows. "" is a positional one
    real_share: float = 1.0  # of its places, which are not the model's own padding
    tokens: list[range] | None = None  # that each row pools. None is all, for the only row


class Feed(ABC):
    text_of_row: Ints | None = None  # where several rows are parts of one text

    def __init__(self, given: Any, network: Network) -> None:
        self._given = given
        self.network = network
        self._n_truncated = 0  # known once all the keys are
        self.place = getattr(given, "place", None) or row_number

    @abstractmethod
    def keys(self) -> Iterator[bytes | None]:
        """For each row, a digest of what the model will see, or None where it is empty."""

    @abstractmethod
    def items(self, wanted: Mask) -> Iterator[Item]:
        """Passes that give these rows, and no others."""

    def words(self) -> Ints:
        """A code for each row, which is equal where the rows are the same word."""
        raise InputError(
            "A control task labels words, and these inputs are no text; pass "
            f"{spelled('baseline', 'random')}."
        )

    def findings(self) -> Iterator[Finding]:
        if self._n_truncated:
            limit = self.network.options.max_length
            most = f"{limit:,} tokens" if limit else f"{self.network.name} takes"
            yield Finding(
                "truncated_inputs",
                f"Truncated {self._n_truncated:,} of {len(self._given):,} inputs that are longer "
                f"than {most}, so their ends do not count; shorten them.",
            )

    def batches(self, wanted: Mask) -> Iterator[list[Item]]:
        """Rows wait for others of their shape. Sizes are in full batches of a CPU."""
        capacity = 1 if self.network.device.type == "cpu" else _ON_A_GPU
        waiting: dict[object, list[Item]] = {}
        waiting_size = 0.0
        try:
            for item in self.items(wanted):
                shapes = tuple((name, np.shape(value)) for name, value in item.values.items())
                by_tokens = len(item.values.get("input_ids", ())) / _TOKENS
                by_values = sum(math.prod(shape) for _, shape in shapes) / _VALUES
                size = max(by_tokens or by_values, 1 / _TOKENS)
                batch = waiting.setdefault(shapes, [])
                batch.append(item)
                waiting_size += size
                if len(batch) >= (self.network.options.batch_size or capacity / size):
                    waiting_size -= size * len(batch)
                    yield waiting.pop(shapes)
                if waiting_size > _WAITING_BATCHES * capacity:
                    yield from waiting.values()
                    waiting = {}
                    waiting_size = 0
        except InputError:
            yield from waiting.values()  # the rows before an unreadable one are kept
            raise
        yield from waiting.values()


def is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return (
        value is None
        or type(value).__name__ == "NAType"
        or (isinstance(value, float) and math.isnan(value))
    )
