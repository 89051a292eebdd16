"""Reaching a Dask cluster, and noticing when it cannot do the work."""

import asyncio
import logging
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from queue import Empty, SimpleQueue
from typing import Any

from everyprobe._version import __version__
from everyprobe.core.errors import InputError, require_extra

CONNECT_SECONDS = 4
WAIT_FOR_WORKERS = 10.0  # seconds at the start, and six times as long once all have died
_SCHEMES = ("tcp://", "tls://")


def check_address(address: str) -> None:
    if address.lower() != "local" and not address.lower().startswith(_SCHEMES):
        raise InputError(f"The cluster is {address!r}; give 'local' or tcp://HOST:PORT.")
    require_extra("cluster", "distributed")


@contextmanager
def connected(address: str, n_workers: int | None = None) -> Iterator[Any]:
    """A client whose workers can run this release. "local" starts one a core."""
    check_address(address)
    import distributed
    from distributed.comm import CommClosedError
    from joblib import cpu_count

    with ExitStack() as stack:
        log = logging.getLogger("distributed")
        stack.callback(log.setLevel, log.level)
        log.setLevel(logging.CRITICAL)
        target = address.lower()
        if target == "local":
            environment = dict(os.environ)
            local = distributed.LocalCluster(
                n_workers=n_workers or cpu_count(),
                threads_per_worker=1,
                host="127.0.0.1",
                protocol="tcp://",
                memory_limit=0,
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
            )
            # Dask gives its workers settings such as OMP_NUM_THREADS by setting them here. It does
            # so again whenever it restarts one.
            changed = [name for name, _ in os.environ.items() - environment.items()]
            stack.callback(_restore, environment, changed)
            target = stack.enter_context(local)
            _restore(environment, changed)
        elif not _answers(target):
            raise InputError(
                f"No Dask scheduler answers at {address}; check the address, or start one with "
                "`dask scheduler`."
            )
        client = distributed.Client(target, timeout=CONNECT_SECONDS, set_as_default=False)
        stack.enter_context(client)
        try:
            _check_workers(client, address)
            yield client
        except distributed.KilledWorker as error:
            raise InputError(
                "Several workers died on the same rows; give each more memory, or fewer threads."
            ) from error
        except (CancelledError, CommClosedError) as error:
            raise _lost() from error


def _restore(environment: Mapping[str, str], names: Iterable[str]) -> None:
    for name in names:
        if name in environment:
            os.environ[name] = environment[name]
        else:
            os.environ.pop(name, None)


def count_threads(client: Any) -> int:
    return max(1, int(sum(client.nthreads().values())))


def completed(client: Any, futures: Sequence[Any]) -> Iterator[Any]:
    """Each as it ends. Dask itself would wait for ever once the last worker has died."""
    ended: SimpleQueue[Any] = SimpleQueue()
    for future in futures:
        future.add_done_callback(ended.put)
    left, staffed = len(futures), time.monotonic()
    while left:
        try:
            future = ended.get(timeout=1)
        except Empty:
            if client.status != "running":
                raise _lost() from None
            if client.nthreads():
                staffed = time.monotonic()
            elif time.monotonic() - staffed > 6 * WAIT_FOR_WORKERS:
                raise InputError(
                    "All the workers have gone; start some, and run the same command again."
                ) from None
        else:
            left -= 1
            yield future


def _lost() -> InputError:
    return InputError("The scheduler has gone; start it, and run the same command again.")


def _answers(address: str) -> bool:
    """On a thread of its own, since a notebook already runs an event loop on this one."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, _is_scheduler(address)).result()


async def _is_scheduler(address: str) -> bool:
    """A client would wait for ever on a port that is open and says nothing."""
    from distributed import Security, rpc

    try:
        async with rpc(address, connection_args=Security().get_connection_args("client")) as peer:
            identity = await asyncio.wait_for(peer.identity(), CONNECT_SECONDS)
    except Exception:  # whatever else listens there fails in a way of its own
        return False
    return bool(identity.get("type") == "Scheduler")


def _check_workers(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=WAIT_FOR_WORKERS)
    except TimeoutError:
        raise InputError(
            f"The scheduler at {address} has no workers; start some with `dask worker {address}`."
        ) from None

    def release_there() -> str | None:  # nested, so that it travels whole and needs no import
        from importlib import import_module, util

        return import_module("everyprobe").__version__ if util.find_spec("everyprobe") else None

    releases = {f"The worker {at}": there for at, there in client.run(release_there).items()}
    releases["The scheduler"] = client.run_on_scheduler(release_there)  # it unpacks the tasks
    for where, release in releases.items():
        if release != __version__:
            raise InputError(
                f"{where} has {f'everyprobe {release}' if release else 'no everyprobe'} and this "
                f"machine has {__version__}; install the same release on all."
            )
