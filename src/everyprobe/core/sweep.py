"""The pass over rows that do not fit in memory: the same `gather`, chunk after chunk."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from everyprobe.core.data.folds import Layout
from everyprobe.core.data.lazy import chunks, cut
from everyprobe.core.diagnostics.duplicate_rows import sampled_hashes
from everyprobe.core.moments.accumulate import BlockMoments, Form, absorb, all_usable, gather
from everyprobe.core.types import Ints, Matrix


class UnusableRows(Exception):
    """Its arguments are the start and the stop of some rows, one of which has a bad value."""


@dataclass(frozen=True, eq=False)
class Digest:
    """All that is kept of some rows."""

    n_rows: int = 0
    moments: BlockMoments = field(default_factory=dict)
    # For a sample of the rows: place, fold and hash. It shows whether rows repeat.
    hashes: Ints = field(default_factory=lambda: np.empty((0, 3), np.int64))


@dataclass(frozen=True, eq=False)
class Stretch:
    """Consecutive rows of an input, and how to digest them."""

    features: Matrix
    factors: Matrix
    layout: Layout
    form: Form
    stride: int  # one row in this many is hashed
    start: int = 0  # the first row's place in the input

    def __len__(self) -> int:
        return len(self.features)

    def cut(self, start: int, stop: int) -> "Stretch":
        own = cut(self.features, start, stop), cut(self.factors, start, stop)
        return Stretch(
            *own, self.layout.cut(start, stop), self.form, self.stride, self.start + start
        )


def sweep(stretch: Stretch, digest: Digest) -> Iterator[Digest]:
    """The given digest, with one more chunk in it each time. Each overwrites the last."""
    start = 0
    for features, factors in chunks(stretch.features, stretch.factors):
        layout, place = stretch.layout.cut(start, start + len(features)), stretch.start + start
        moments = gather(features, factors, layout, stretch.form, digest.moments, start > 0)
        if not all_usable(moments.values()):
            raise UnusableRows(place, place + len(features))
        rows, keys = sampled_hashes(features, stretch.stride)
        hashes = np.column_stack([place + rows, layout.folds[rows], keys])
        digest = Digest(digest.n_rows + len(features), moments, np.vstack([digest.hashes, hashes]))
        start += len(features)
        yield digest


def merged(*digests: Digest) -> Digest:
    moments: BlockMoments = {}
    for each in digests:
        absorb(moments, each.moments)
    hashes = np.vstack([each.hashes for each in digests])
    return Digest(sum(each.n_rows for each in digests), moments, hashes)
