"""A pass on Dask. Each task digests its own rows, and the digests are merged as a tree."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from dask import delayed

from everyprobe.core.data.lazy import CHUNK_ROWS, Lazy
from everyprobe.core.sweep import Digest, Stretch, merged, sweep
from everyprobe.core.types import Ints, Matrix
from everyprobe.engine.connection import completed, count_threads
from everyprobe.io.sources.device_arrays import DaskRows

# A task's digest is as large as 20,000 rows of 512 features, so it should stand for far more.
TASK_ROWS = 32 * CHUNK_ROWS
_LEAST_TASK_ROWS = CHUNK_ROWS // 2
_TASKS_PER_LEG = 16  # for each thread. A checkpoint can be saved after each leg
_FAN_IN = 4


def spread(
    whole: Stretch, done: Digest, client: Any, progress: Callable[[int, int], None]
) -> Iterator[Digest]:
    """The given digest, with one more leg in it each time. Without a client, Dask chooses one."""
    threads = count_threads(client) if client else 0
    spans = _spans(whole.features, done.n_rows, threads)
    step = _TASKS_PER_LEG * threads or len(spans)
    for leg in (spans[at : at + step] for at in range(0, len(spans), step or 1)):
        leaves = [_task(whole.cut(*span)) for span in leg]
        roots = _tree(leaves)
        if client is None:
            digests = delayed(list)(roots).compute()
        else:
            counts = [delayed(_count)(leaf) for leaf in leaves]
            futures = client.compute([*counts, *roots])
            n_rows = done.n_rows
            for future in completed(client, futures[: len(counts)]):
                progress(n_rows := n_rows + future.result(), len(whole))
            for _ in completed(client, futures[len(counts) :]):
                pass
            digests = client.gather(futures[len(counts) :])
        done = merged(done, *digests)
        yield done


def _spans(features: Lazy, start: int, threads: int) -> list[tuple[int, int]]:
    """As many for each thread, where the files allow it. Dask's own chunks are kept."""
    stop, seams = len(features), features.seams()
    if isinstance(features, DaskRows):
        count = math.ceil((stop - start) / _LEAST_TASK_ROWS)
    else:
        count = threads * math.ceil((stop - start) / (threads * TASK_ROWS))
        count = min(count, math.ceil((stop - start) / _LEAST_TASK_ROWS))
    bounds: Ints = np.linspace(start, stop, count + 1).astype(np.int64)
    if seams is not None:
        seams = np.unique([start, *seams[seams > start], stop])
        bounds = seams[np.searchsorted((seams[1:] + seams[:-1]) / 2, bounds)]
    return list(pairwise(np.unique(bounds).tolist()))


def _task(stretch: Stretch) -> Any:
    own = stretch.features, stretch.factors
    given = [each.array if isinstance(each, DaskRows) else each for each in own]
    rest = delayed(replace(stretch, features=None, factors=None), traverse=False)
    return delayed(_digest)(rest, *given)


def _digest(rest: Stretch, features: Matrix, factors: Matrix) -> Digest:
    return deque(sweep(replace(rest, features=features, factors=factors), Digest()), 1)[0]


def _count(digest: Digest) -> int:
    return digest.n_rows


def _tree(nodes: Sequence[Any]) -> Sequence[Any]:
    """The last merge is left to the caller, which saves each digest a journey."""
    while len(nodes) > _FAN_IN:
        nodes = [delayed(merged)(*nodes[at : at + _FAN_IN]) for at in range(0, len(nodes), _FAN_IN)]
    return nodes
