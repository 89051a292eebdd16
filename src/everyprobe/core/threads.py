"""Independent jobs on threads, each with a single-threaded BLAS.

Products of a few hundred columns are too small for BLAS to share well between cores.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded for the controller to find it)
from threadpoolctl import ThreadpoolController

_SCRATCH_BYTES = 2 * 2**30
_MATRICES_PER_JOB = 4
_QUICK = 2**23  # multiplications that take less time than handing them to a thread
_ROWS_OF_A_SOLVE = 50  # a solve counts as the product of this many rows for each column
_SHARED_WELL = 1_024  # columns

Job = TypeVar("Job")
Done = TypeVar("Done")

# The BLAS limit is global: two overlapping audits would restore each other's value.
_exclusive = threading.RLock()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@cache
def _blas_of_numpy() -> Any:
    """SciPy may bring a second BLAS, and the idle threads of each spin against the other's."""
    paths = [library.filepath for library in _blas().lib_controllers]
    return _blas().select(filepath=[path for path in paths if "numpy" in path] or paths)


class Workers(ThreadPoolExecutor):
    def __init__(self, count: int, cores_to_lend: int) -> None:
        super().__init__(count)
        self._count, self._cores = count, cores_to_lend

    def submit(self, work: Callable[..., Done], /, *arguments: Any, **more: Any) -> "Future[Done]":
        """A single worker is the calling thread itself."""
        if self._count > 1:
            return super().submit(work, *arguments, **more)
        done = Future[Done]()
        done.set_result(work(*arguments, **more))
        return done

    def map_evenly(
        self, work: Callable[[Job], Done], jobs: Sequence[Job], in_turn: bool = False
    ) -> list[Done]:
        """For a few equal jobs: those that would leave cores idle give them to BLAS.

        `in_turn` is for work in SciPy's LAPACK, during which no other thread can run.
        """
        if not self._cores:
            return list(self.map(work, jobs))
        if in_turn:
            with _blas().limit(limits=self._cores):
                return list(map(work, jobs))
        n_together = len(jobs) - len(jobs) % self._count
        done, rest = list(self.map(work, jobs[:n_together])), jobs[n_together:]
        with _blas_of_numpy().limit(limits=self._cores // max(len(rest), 1)):
            return [*done, *self.map(work, rest)]


@contextmanager
def workers(n_columns: int, height: int | None = None, n_rows: int = 0) -> Iterator[Workers]:
    """A pool of as many threads as BLAS may use, or fewer where their matrices are large.

    The matrices are square, unless they have a `height`. `n_rows` are multiplied to give them.
    """
    # With one core there is no limit to set, so a cluster worker's threads need not queue.
    several = n_columns**2 * max(_ROWS_OF_A_SOLVE * n_columns, n_rows) > _QUICK and _cores() > 1
    with _exclusive if several else nullcontext():
        cores = _cores() if several else 1
        affordable = _SCRATCH_BYTES // (_MATRICES_PER_JOB * 8 * n_columns * (height or n_columns))
        count = max(1, min(cores, affordable))
        with ExitStack() as limits:
            if cores > 1:
                limits.enter_context(_blas().limit(limits=1))
                limits.enter_context(_blas_of_numpy().limit(limits=cores // count))
            executor = Workers(count, cores if n_columns >= _SHARED_WELL else 0)
            try:
                yield executor
            finally:
                executor.shutdown(cancel_futures=True)


@contextmanager
def one_thread() -> Iterator[None]:
    """For long iterations, in which the order of BLAS's sums would change the result."""
    with _exclusive, _blas().limit(limits=1):
        yield


def _cores() -> int:
    return int(min((library.num_threads for library in _blas().lib_controllers), default=1))
