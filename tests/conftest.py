import asyncio
import gc
import os
import shutil
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest
from hypothesis import settings
from threadpoolctl import ThreadpoolController

from everyprobe.cli.app import run

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")

BROWSER_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


def quick_settings():
    """Two test processes fill both cores, and a short fit spends its time compiling."""
    quick = {"OMP_NUM_THREADS": "1", "PJRT_NPROC": "1", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    # This XLA's older code generator is far quicker too. One that lacks a flag would abort.
    if find_spec("jaxlib") and version("jaxlib").startswith("0.10."):
        quick["XLA_FLAGS"] = (
            "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
        )
    return quick


def pytest_configure(config):
    """Settings that the test processes, and the commands that they start, inherit."""
    gc.set_threshold(50_000)  # with JAX and PyTorch loaded, a collection takes long
    paths = str(Path(__file__).parent), os.environ.get("PYTHONPATH")  # for the studies' estimators
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")  # idle threads sleep, and do not spin
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each process compiles the package again
    if config.option.markexpr == "not slow":  # the slow tests run as a user's program does
        for name, value in quick_settings().items():
            os.environ.setdefault(name, value)
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        compiled = TemporaryDirectory(prefix="everyprobe-")
        config.add_cleanup(compiled.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = compiled.name


@pytest.fixture(scope="session")
def real_data():
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("EVERYPROBE_DATA", default)).resolve()
    if not folder.is_dir():
        pytest.skip("the real data is absent")
    return folder


@pytest.fixture(scope="session")
def thread_pools():
    """Looking for them among the loaded libraries takes as long as a small audit."""
    import sklearn.linear_model  # noqa: F401  (it loads both kinds of BLAS, and OpenMP)

    return ThreadpoolController()


@pytest.fixture
def one_thread(thread_pools):
    """Many small factorisations crawl while BLAS's threads wait for the other test process."""
    with thread_pools.limit(limits=1):
        yield


@pytest.fixture
def two_threads(thread_pools):
    """An audit of wide rows has as many threads of its own as BLAS may use."""
    with thread_pools.limit(limits=2, user_api="blas"):
        yield


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        status = run([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return call


@pytest.fixture(scope="session")
def started_browser():
    """Chromium, and Playwright's event loop.

    Playwright leaves that loop marked as running, which would stop other tests from running theirs.
    """
    executable = shutil.which("chromium")
    if executable is None:
        pytest.skip("Chromium is absent")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=executable, args=BROWSER_FLAGS)
        loop = asyncio.get_running_loop()
        yield chromium, loop
        asyncio._set_running_loop(loop)
        chromium.close()


@pytest.fixture
def browser(started_browser):
    chromium, loop = started_browser
    asyncio._set_running_loop(loop)
    yield chromium
    asyncio._set_running_loop(None)


@pytest.fixture
def open_page(browser):
    """Open a file. The test fails if the page errs, opens a dialog or asks for another file."""
    pages, faults = [], []

    def opened(path, width=1100):
        page = browser.new_page(viewport={"width": width, "height": 800})
        own = (path.as_uri(), "data:")
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request))
        page.goto(path.as_uri())
        pages.append(page)
        return page

    yield opened
    for page in pages:
        page.close()
    assert not faults


@pytest.fixture
def streaming(monkeypatch):
    """Small files are streamed as large ones are, in pieces and chunks that do not line up."""
    monkeypatch.setattr("everyprobe.io.sources.reader.STREAM_ABOVE", 0)
    monkeypatch.setattr("everyprobe.rows.lazy.CHUNK_ROWS", 97)
    monkeypatch.setattr("everyprobe.io.tables.array_tables._PIECE_VALUES", 300)
    monkeypatch.setattr("everyprobe.io.formats.parquet._BATCH_VALUES", 410)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    quiet = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    own = {"processes": False, "n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1"}
    own |= {"protocol": "tcp://"}
    with distributed.Client(set_as_default=False, **own, **quiet) as found:
        yield found
