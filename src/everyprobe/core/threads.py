"""Independent jobs on threads, each with a single-threaded BLAS.

Products of a few hundred columns are too small for BLAS to share well between cores.
"""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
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
    with _exclusive:
        cores = min((library["num_threads"] for library in _blas().info()), default=1)
        affordable = _SCRATCH_BYTES // (_MATRICES_PER_JOB * 8 * n_columns**2)
        count = max(1, min(cores, affordable))
        with _blas().limit(limits=cores // count):
            executor = ThreadPoolExecutor(count)
            try:
                yield executor
            finally:
                executor.shutdown(cancel_futures=True)
