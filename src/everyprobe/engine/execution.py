"""How a pass over the rows is run: in memory, streamed or on a cluster, and with what care."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from everyprobe.core.data.columns import DROP_REMEDY, Columns
from everyprobe.core.data.folds import Layout
from everyprobe.core.data.lazy import any_lazy, stored_order
from everyprobe.core.diagnostics.duplicate_rows import stride_for
from everyprobe.core.errors import InputError
from everyprobe.core.moments.accumulate import Form, all_usable, check_room, gather
from everyprobe.core.sweep import Digest, Stretch, UnusableRows, sweep
from everyprobe.core.types import Matrix
from everyprobe.engine.checkpoints import Checkpoints
from everyprobe.io.sources.device_arrays import DaskRows

Side = tuple[Columns, Columns, Layout]  # features, factors, and the blocks of their rows


@dataclass(frozen=True)
class Course:
    client: Any = None  # of dask.distributed
    checkpoints: Checkpoints | None = None
    progress: Callable[[int, int], None] = lambda done, total: None  # in rows

    def digest(self, sides: Sequence[Side], form: Form) -> list[Digest]:
        """The training rows, and any test rows."""
        if any_lazy(*(columns.values for side in sides for columns in side[:2])):
            stride = stride_for(min(len(side[0]) for side in sides))
            stride = max(stride, stride_for(len(sides[0][0]) // 64))  # a bound on the hashes held
            return [self._streamed(*side, form, stride) for side in sides]
        return [_at_once(*side, form) for side in sides]

    def is_remote(self, features: Matrix) -> bool:
        return isinstance(features, DaskRows) or (self.client is not None and any_lazy(features))

    def _streamed(
        self, features: Columns, factors: Columns, layout: Layout, form: Form, stride: int
    ) -> Digest:
        n_columns, n_blocks = features.values.shape[1] + factors.values.shape[1], len(layout.blocks)
        check_room(n_columns, [len(features) // n_blocks] * n_blocks, form)
        if (order := stored_order(features.values)) is not None:
            features, factors = features.take(order), factors.in_memory().take(order)
            layout = layout.take(order)
        whole = Stretch(features.values, factors.values, layout, form, stride)
        done = (self.checkpoints and self.checkpoints.resume(whole)) or Digest()
        self.progress(done.n_rows, len(whole))
        try:
            with closing(self._steps(whole, done)) as steps:
                for done in steps:
                    self.progress(done.n_rows, len(whole))
                    if self.checkpoints:
                        self.checkpoints.offer(whole, done)
        except UnusableRows as unusable:
            for columns in (features, factors):
                columns.cut(*unusable.args).check_finite(DROP_REMEDY)
            raise InputError("The values are too large to sum; rescale the columns.") from None
        return done

    def _steps(self, whole: Stretch, done: Digest) -> Generator[Digest, None, None]:
        if self.is_remote(whole.features):
            from everyprobe.engine.cluster import spread

            yield from spread(whole, done, self.client, self.progress)
        else:
            yield from sweep(whole.cut(done.n_rows, len(whole)), done)


def _at_once(features: Columns, factors: Columns, layout: Layout, form: Form) -> Digest:
    moments = gather(features.values, factors.values, layout, form)
    if not all_usable(moments.values()):
        features.check_finite(DROP_REMEDY)
        factors.check_finite(DROP_REMEDY)
    return Digest(len(features), moments)
