"""A pass on Dask. Each task makes a state of its own rows, and the states are merged as a tree."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from dask import delayed

from everyprobe.core.types import Floats, Ints
from everyprobe.io.sources.foreign_arrays import DaskRows
from everyprobe.moments import Form
from everyprobe.rows import Batch, Layout, Matrix
from everyprobe.rows.lazy import CHUNK_ROWS, Lazy
from everyprobe.run.connection import completed, count_threads
from everyprobe.run.state import State

# A task's state is as large as 20,000 rows of 512 features, so it should stand for far more.
TASK_ROWS = 32 * CHUNK_ROWS
_LEAST_TASK_ROWS = CHUNK_ROWS // 2
_TASKS_PER_LEG = 16  # for each thread. A checkpoint can be saved after each leg
_FAN_IN = 4


def spread(
    whole: Batch, done: State, client: Any, progress: Callable[[int, int], None]
) -> Iterator[State]:
    """The given state, with one more leg in it each time. Without a client, Dask chooses one."""
    threads = count_threads(client) if client else 0
    assert isinstance(whole.features, Lazy)
    spans = _spans(whole.features, done.n_rows, threads)
    step = _TASKS_PER_LEG * threads or len(spans)
    for leg in (spans[at : at + step] for at in range(0, len(spans), step or 1)):
        leaves = [_task(whole.take(slice(*span)), partial(_state, done.form)) for span in leg]
        roots = _tree(leaves)
        if client is None:
            states = delayed(list)(roots).compute()
        else:
            counts = [delayed(_count)(leaf) for leaf in leaves]
            futures = client.compute([*counts, *roots])
            n_rows = done.n_rows
            for future in completed(client, futures[: len(counts)]):
                n_rows += future.result()
                progress(n_rows, len(whole))
            for _ in completed(client, futures[len(counts) :]):
                pass
            states = client.gather(futures[len(counts) :])
        done = done.merged(*states)
        yield done


def in_parts(whole: Batch, work: Callable[[Batch], Any], client: Any) -> Iterator[Any]:
    """What the work makes of each task's rows, in their order. Few results are held at a time."""
    threads = count_threads(client) if client else 0
    assert isinstance(whole.features, Lazy)
    spans, step = _spans(whole.features, 0, threads), 2 * threads or _TASKS_PER_LEG
    for start in range(0, len(spans), step):
        tasks = [_task(whole.take(slice(*span)), work) for span in spans[start : start + step]]
        if client is None:
            yield from delayed(list)(tasks).compute()
            continue
        futures = client.compute(tasks)
        for _ in completed(client, futures):
            pass
        yield from client.gather(futures)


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


def _task(batch: Batch, work: Callable[[Batch], Any]) -> Any:
    """Dask must see its own arrays, to compute them, and must not search the rest."""
    matrices = [one.array if isinstance(one, DaskRows) else one for one in batch.matrices]
    job = partial(_done, work, batch.layout, batch.positions, batch.weights)
    return delayed(operator.call)(delayed(job, traverse=False), *matrices)


def _done(
    work: Callable[[Batch], Any],
    layout: Layout,
    positions: range | Ints,
    weights: Floats | None,
    features: Matrix,
    factors: Matrix,
    controls: Matrix | None = None,
) -> Any:
    return work(Batch(features, factors, layout, positions, controls, weights))


def _state(form: Form, batch: Batch) -> State:
    state = State(form)
    for _ in state.fed(batch):
        pass
    return state


def _count(state: State) -> int:
    return state.n_rows


def _tree(nodes: Sequence[Any]) -> Sequence[Any]:
    """The last merge is left to the caller, which saves each state a journey."""
    while len(nodes) > _FAN_IN:
        nodes = [
            delayed(State.merged)(*nodes[at : at + _FAN_IN]) for at in range(0, len(nodes), _FAN_IN)
        ]
    return nodes
