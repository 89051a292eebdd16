"""A pass over the rows: in memory, streamed or on a cluster. Each ends in the same `State`."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from everyprobe.core.options import Execution
from everyprobe.io.sources import reader
from everyprobe.io.sources.foreign_arrays import DaskRows
from everyprobe.io.sources.reader import notes
from everyprobe.moments import BlockMoments, Form
from everyprobe.rows import DROP_REMEDY, Batch, Columns, Lazy, Rows, Schema
from everyprobe.rows.matrices import FeatureMap
from everyprobe.run.checkpoints import Checkpoints, checkpointing
from everyprobe.run.state import State, UnusableValue

Part = TypeVar("Part")

GAP_REMEDY = f'{DROP_REMEDY}, or keep their other factors with missing="available"'


def no_progress(done: int, total: int) -> None:
    pass


@dataclass(frozen=True, eq=False)
class Runner:
    """It keeps the latest state of each set of rows, so take a `fresh` one for each audit."""

    client: Any = None  # of dask.distributed
    checkpoints: Checkpoints | None = None
    progress: Callable[[int, int], None] = no_progress  # in rows
    _known: Mapping[Rows, State] = field(default_factory=dict)
    _latest: dict[Rows, State] = field(default_factory=dict)

    def fresh(self, known: Mapping[Rows, State] | None = None) -> "Runner":
        """The `known` states serve whichever form is asked for, and their rows are never read."""
        return replace(self, _known=known or {}, _latest={})

    def state(self, rows: Rows) -> State:
        """That of the last pass over these rows."""
        return self._known.get(rows) or self._latest[rows]

    def moments(self, rows: Rows, form: Form) -> BlockMoments:
        latest = self._latest.get(rows)
        if rows not in self._known and (latest is None or latest.form != form):
            self._latest[rows] = self._first_pass(rows, form)
        return self.state(rows).moments

    def mapped_moments(self, rows: Rows, feature_map: FeatureMap) -> BlockMoments:
        """Such a pass is long even for rows in memory, so it always goes chunk by chunk."""
        features = Schema(tuple(map(str, range(feature_map.width))), named=False)
        empty = replace(State.of(rows, "smallest"), features=features)
        batch = replace(rows.batch, feature_map=feature_map)
        return self._in_steps(batch, empty, remote=False).moments

    def in_parts(self, rows: Rows, work: Callable[[Batch], Part]) -> Iterable[Part]:
        """What the work makes of all the rows or, on a cluster, of each task's."""
        if not self.is_remote(rows):
            return [work(rows.batch)]
        from everyprobe.run.cluster import in_parts

        return in_parts(rows.batch, work, self.client)

    def is_remote(self, rows: Rows) -> bool:
        features = rows.representation.matrix
        on_cluster = self.client is not None and isinstance(features, Lazy)
        return on_cluster or isinstance(features, DaskRows)

    def _first_pass(self, rows: Rows, form: Form) -> State:
        state = State.of(rows, form)
        state.check_room(len(rows), len(rows.layout.blocks))
        noise, batch = rows.noise, rows.filled.batch
        try:
            if batch.streamed:
                state = self._in_steps(batch, state, self.is_remote(rows))
            else:
                state.update(batch)
        except UnusableValue as error:
            place, row, column, value = error.args
            name, part = list(rows.parts.items())[place]
            remedy = GAP_REMEDY if name == "factors" else DROP_REMEDY
            raise part.refusal(row, column, value, remedy) from None
        return replace(state, n_dropped=rows.n_dropped, findings=rows.findings, noise=noise)

    def _in_steps(self, batch: Batch, empty: State, remote: bool) -> State:
        state = (self.checkpoints and self.checkpoints.resume(batch, empty)) or empty
        self.progress(state.n_rows, len(batch))
        with closing(self._steps(batch, state, remote)) as steps:
            for state in steps:
                self.progress(state.n_rows, len(batch))
                if self.checkpoints:
                    self.checkpoints.offer(batch, state)
        return state

    def _steps(self, batch: Batch, done: State, remote: bool) -> Generator[State, None, None]:
        if remote:
            from everyprobe.run.cluster import spread

            yield from spread(batch, done, self.client, self.progress)
        else:
            yield from done.fed(batch.take(slice(done.n_rows, None)))


@contextmanager
def running(execution: Execution, features: Iterable[Columns]) -> Iterator[Runner]:
    cluster, client = execution.cluster, None
    with ExitStack() as stack:
        if cluster is not None and not any(isinstance(one.matrix, Lazy) for one in features):
            notes.warning("Workers cannot read such features, so no cluster is used.")
        elif isinstance(cluster, str):
            from everyprobe.run.connection import connected

            client = stack.enter_context(connected(cluster))
        else:
            client = cluster
        checkpoints = stack.enter_context(checkpointing(execution.checkpoint))
        progress = execution.progress if callable(execution.progress) else no_progress
        yield Runner(client, checkpoints, progress)


def loaded(rows: Rows) -> Rows:
    """In memory where they are small enough. Of many representations, each is so for its turn."""

    def if_small(columns: Columns) -> Columns:
        n_bytes = columns.matrix.size * columns.matrix.dtype.itemsize
        return columns.in_memory() if n_bytes <= reader.STREAM_ABOVE else columns

    features = {name: if_small(columns) for name, columns in rows.features.items()}
    return replace(rows, features=features, factors=if_small(rows.factors))
