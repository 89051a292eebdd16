"""A study's fits on Dask workers, which need no folder in common with this machine."""

import sys
import threading
import time
from collections.abc import Generator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from distributed import KilledWorker

from everyprobe.io.paths import write_bytes
from everyprobe.run.connection import completed
from everyprobe.study import store
from everyprobe.study.workers import Ended, Work, attempt

# A fit listens for warnings, which all the threads of a process share.
_one_at_a_time = threading.Lock()


def run_fits(
    fits: Sequence[store.Job], work: Work, folder: Path, client: Any, beside: str | None
) -> Generator[Ended, None, None]:
    """Each fit as it ends. `beside` is a folder from which estimators may be imported."""
    futures = {client.submit(_fit, fit, work, beside, pure=False): fit for fit in fits}
    for future in completed(client, list(futures)):
        try:
            seconds, failure, files = future.result()
        except KilledWorker:
            seconds, files = 0, {}
            failure = "Its workers died; if memory ran out, give them more."
        fit = futures[future]
        # The record comes last, since it marks the fit as done.
        for path in (store.learner_path(folder, fit), store.record_path(folder, fit)):
            if path.name in files:
                write_bytes(path, files[path.name])
        future.release()
        yield fit, seconds, failure


def _fit(
    fit: store.Job, work: Work, beside: str | None
) -> tuple[float, str | None, dict[str, bytes]]:
    if beside and beside not in sys.path:
        sys.path.append(beside)
    with _one_at_a_time, TemporaryDirectory(prefix="everyprobe-") as name:
        began = time.monotonic()
        written = Path(name)
        failure = attempt(fit, work, written)
        files = {path.name: path.read_bytes() for path in written.iterdir()}
        return time.monotonic() - began, failure, files
