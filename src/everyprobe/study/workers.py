"""Worker processes, each on cores of its own. One that dies costs only the fit that it held."""

import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from threadpoolctl import threadpool_limits

from everyprobe.study.store import Job

_FITS_PER_PROCESS = 24  # compiled programs pile up

Work = Callable[[Any, Path], None]  # does one fit, and stores its record in the folder
Ended = tuple[Job, float, str | None]  # with its seconds, and what went wrong if anything


def run_fits(
    fits: Sequence[Job], work: Work, folder: Path, n_workers: int
) -> Generator[Ended, None, None]:
    """Each fit as it ends."""
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    n_workers = min(n_workers, len(fits))
    compiled = TemporaryDirectory(prefix="everyprobe-")
    shares = [cores[at::n_workers] or cores for at in range(n_workers)]
    workers = [_Worker(share, work, folder, compiled.name) for share in shares]
    waiting = deque(fits)
    try:
        busy = {worker.start(waiting.popleft()): worker for worker in workers}
        while busy:
            for pipe in wait(busy):
                worker = busy.pop(pipe)
                ended = worker.finish()
                if waiting:
                    busy[worker.start(waiting.popleft())] = worker
                yield ended
    finally:
        for worker in workers:
            worker.stop()
        compiled.cleanup()


class _Worker:
    def __init__(self, cores: list[int], work: Work, folder: Path, compiled: str) -> None:
        self._arguments = cores, work, folder, compiled
        self._left = 0  # fits before its process is replaced
        self._process: Any = None

    def start(self, fit: Job) -> Any:
        if not self._left:
            self.stop()
            context = multiprocessing.get_context("spawn")  # JAX does not survive a fork
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs, *self._arguments))
            self._process.start()
            theirs.close()
            self._left = _FITS_PER_PROCESS
        self._fit = fit
        self._began = time.monotonic()
        self._left -= 1
        with suppress(ConnectionError):  # finish() reports the death
            self._pipe.send(fit)
        return self._pipe

    def finish(self) -> Ended:
        try:
            failure = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            self._left = 0
            failure = (
                f"Its process died with status {self._process.exitcode}; if memory ran out, use "
                "fewer --jobs."
            )
        return self._fit, time.monotonic() - self._began, failure

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.join()


def _serve(pipe: Connection, cores: list[int], work: Work, folder: Path, compiled: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    if cores:
        os.sched_setaffinity(0, cores)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # workers share a GPU
    # Compiling takes longer than a short fit, so workers share what each has compiled.
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", compiled)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
    threadpool_limits(1)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(attempt(pipe.recv(), work, folder))


def attempt(fit: Job, work: Work, folder: Path) -> str | None:
    try:
        work(fit, folder)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
