"""Independent jobs on threads, each with a single-threaded BLAS.

Products of a few hundred columns are too small for BLAS to share well between cores.
"""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded for the controller to find it)
from threadpoolctl import ThreadpoolController

_SCRATCH_BYTES = 2 * 2**30
_MATRICES_PER_JOB = 6

# The BLAS limit is global: two overlapping audits would restore each other's value.
_exclusive = threading.RLock()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def workers(n_columns: int) -> Iterator[ThreadPoolExecutor]:
    """A pool of as many threads as BLAS may use, or fewer where their matrices are large."""
    # With one core there is no limit to set, so a cluster worker's threads need not queue.
    several = _cores() > 1
    with _exclusive if several else nullcontext():
        cores = _cores() if several else 1
        affordable = _SCRATCH_BYTES // (_MATRICES_PER_JOB * 8 * n_columns**2)
        count = max(1, min(cores, affordable))
        with _blas().limit(limits=cores // count) if count > 1 else nullcontext():
            executor = ThreadPoolExecutor(count)
            try:
                yield executor
            finally:
                executor.shutdown(cancel_futures=True)


def _cores() -> int:
    return int(min((library.num_threads for library in _blas().lib_controllers), default=1))
