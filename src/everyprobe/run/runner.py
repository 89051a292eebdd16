"""A pass over a source: in memory, streamed or on a cluster. Each ends in the same `State`."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from everyprobe.checks.row_sample import HASHED_ROWS, RowSample
from everyprobe.core.options import Execution
from everyprobe.io.sources import reader
from everyprobe.io.sources.foreign_arrays import DaskRows
from everyprobe.io.sources.reader import notes
from everyprobe.moments import Form
from everyprobe.rows import DROP_REMEDY, Lazy, Source
from everyprobe.run.checkpoints import Checkpoints, checkpointing
from everyprobe.run.state import State, UnusableValue

GAP_REMEDY = f'{DROP_REMEDY}, or keep their other factors with missing="available"'
_MOST_SAMPLES = 16  # a bound on the training rows that are hashed beside a small test set


@dataclass(frozen=True)
class Runner:
    client: Any = None  # of dask.distributed
    checkpoints: Checkpoints | None = None
    progress: Callable[[int, int], None] = lambda done, total: None  # in rows

    def states(self, sources: Sequence[Source], form: Form) -> list[State]:
        streamed, found = any(each.streamed for each in sources), []
        for source in sources:
            size = int(HASHED_ROWS * min(len(source) / min(map(len, sources)), _MOST_SAMPLES))
            sample = RowSample.empty(size, len(source)) if streamed else None
            schemas = source.features.schema, source.factors.schema
            state = State(form, *schemas, sample)
            state.controls = source.controls.schema if source.controls else state.controls
            state.check_room(len(source), len(source.layout.blocks))
            try:
                found.append(self._run(source, state))
            except UnusableValue as error:
                role, row, column, value = error.args
                remedy = GAP_REMEDY if role == 1 else DROP_REMEDY
                raise source.columns[role].refusal(row, column, value, remedy) from None
            found[-1].n_dropped, found[-1].findings = source.n_dropped, source.findings
            found[-1].noise = source.noise
        return found

    def is_remote(self, source: Source) -> bool:
        x = source.features.matrix
        return isinstance(x, DaskRows) or (self.client is not None and isinstance(x, Lazy))

    def _run(self, source: Source, state: State) -> State:
        whole = source.whole
        if not source.streamed:
            state.update(whole)
            return state
        done = (self.checkpoints and self.checkpoints.resume(whole, state)) or state
        self.progress(done.n_rows, len(whole))
        with closing(self._steps(source, done)) as steps:
            for done in steps:
                self.progress(done.n_rows, len(whole))
                if self.checkpoints:
                    self.checkpoints.offer(whole, done)
        return done

    def _steps(self, source: Source, done: State) -> Generator[State, None, None]:
        if self.is_remote(source):
            from everyprobe.run.cluster import spread

            yield from spread(source.whole, done, self.client, self.progress)
        else:
            yield from done.fed(source.whole.take(slice(done.n_rows, None)))


@contextmanager
def running(execution: Execution, sources: Sequence[Source]) -> Iterator[Runner]:
    cluster, client = execution.cluster, None
    with ExitStack() as stack:
        if cluster is not None and any(isinstance(s.features.matrix, Lazy) for s in sources):
            from everyprobe.run.connection import connected

            client = (
                stack.enter_context(connected(cluster)) if isinstance(cluster, str) else cluster
            )
        elif cluster is not None:
            notes.warning("Workers cannot read such features, so no cluster is used.")
        progress = execution.progress if callable(execution.progress) else Runner.progress
        yield Runner(client, stack.enter_context(checkpointing(execution.checkpoint)), progress)


def loaded(source: Source) -> Source:
    """In memory where it is small enough. Of many representations, each is so only for its turn."""
    x, z = (
        each.in_memory()
        if each.matrix.size * each.matrix.dtype.itemsize <= reader.STREAM_ABOVE
        else each
        for each in (source.features, source.factors)
    )
    return replace(source, features=x, factors=z)
