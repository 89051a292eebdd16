"""Whether a few rows of a retention's reference decide what is kept."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from everyprobe.api.retention.figures import Candidate
from everyprobe.checks.far_rows import deviations_of, far_among
from everyprobe.core.errors import Finding, counted, listing
from everyprobe.core.options import spelled_both_ways
from everyprobe.moments import Dense, pool
from everyprobe.rows.sample import LEAST_ROWS
from everyprobe.run.prepared import Prepared

_LARGE_SHARE = 0.05  # of the variance. Along one direction, it can outweigh all the others
_UNEVEN = 1.5  # a block's variance against the mean, which a far row that the sample lacks causes
_CLEAR_CHANGE = 0.03  # in what is kept, whose usual goal leaves 0.05

Measured = Mapping[str, Candidate]


def on_far_rows(
    prepared: Prepared,
    blocks: Sequence[Dense],
    measured: Measured,
    again: Callable[[Prepared], Measured],
) -> Iterator[Finding]:
    """A few spikes can hold most of the variance, and then every figure is about them.

    `blocks` are the reference's moments, and `again` measures other rows.
    """
    rows, sample = prepared.train, prepared.samples[0]
    if len(sample) < LEAST_ROWS or not prepared.stated.free(rows.factors.schema):
        return
    mean = pool(blocks).mean
    centre = np.median(sample.factors[:: len(sample) // 256 + 1], axis=0).astype(np.float64)
    sampled = np.linalg.norm(sample.factors - centre, axis=1)[None]
    by_block = np.array([b.squares.sum() / b.mass + np.sum((b.mean - mean) ** 2) for b in blocks])
    even = by_block.max() < _UNEVEN * np.median(by_block)
    if even and not len(far_among([(sampled, sample.places)], _LARGE_SHARE)):
        return
    distances = (
        deviations_of(chunk, np.linalg.norm(np.asarray(chunk.factors) - centre, axis=1))
        for chunk in rows.only("").batch.chunks()
    )
    if not len(far := far_among(distances, _LARGE_SHARE)):
        return
    others = again(replace(prepared, sets=[rows.take(np.setdiff1d(np.arange(len(rows)), far))]))
    both = {name: (one.figures.kept, others[name].figures.kept) for name, one in measured.items()}
    name = max(both, key=lambda name: abs(both[name][0] - both[name][1]))
    if abs(both[name][0] - both[name][1]) > _CLEAR_CHANGE:
        yield Finding(
            "dominant_rows",
            f"The answer turns on {counted(len(far), 'row')} of the reference "
            f"({listing(rows.numbers(far).tolist())}, counting from 0), far from all the others: "
            f"{name} keeps {both[name][0]:,.3f} with them, and {both[name][1]:,.3f} without them; "
            f"mend or remove them if they are errors, or keep them with "
            f"{spelled_both_ways('as_is', '*')}.",
            ambiguous=True,
        )
