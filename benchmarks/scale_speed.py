"""Each way of auditing against its yardstick, as ratios within one run."""

import argparse
import compileall
import io
import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from planted import N_ROWS, RIDGE, rows, write_shards
from timing import machine, median_seconds

import everyprobe as ep
from everyprobe.cli.app import run

WORD_NORMS = "Arousal,Valence,Dominance,Concreteness,Imageability,Familiarity,AOA,Size,Gender"

Sides = Mapping[str, Callable[[], object]]


def compared(sides: Sides, rounds: int) -> None:
    """Each side against the first, after a run that is not timed."""
    for side in sides.values():
        side()
    seconds = median_seconds(sides, rounds)
    for name, taken in seconds.items():
        print(f"  {name}: {taken:.3f} s, {taken / next(iter(seconds.values())):.2f}x", flush=True)


def audited(x: Any, z: Any, **keywords: Any) -> object:
    result = ep.audit(x, z, **keywords)
    return result.worst_loss_ci, result.r2_ci, result.warnings


def command(*arguments: object) -> None:
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as said:
        assert run([*map(str, arguments)]) == 0, said.getvalue()


def base(rounds: int) -> None:
    x, z = rows()
    double = x.astype(np.float64)  # the floor is not charged for this conversion
    fixed = partial(audited, x, z, ridge=RIDGE)
    sides = {"fixed ridge": fixed, "auto": partial(audited, x, z)}
    sides["exact"] = partial(audited, x, z, precision="exact")
    compared({"X'X": lambda: double.T @ double, **sides}, rounds)
    exact, auto = (ep.audit(x, z, precision=each) for each in ("exact", "auto"))
    print(f"  float32 moves a loss by {np.abs(exact.spectrum - auto.spectrum).max():.1e}")


def shards(rounds: int) -> None:
    with TemporaryDirectory() as folder:
        streamed = partial(command, "audit", *write_shards(Path(folder), N_ROWS), "--ridge", RIDGE)
        compared({"in memory": partial(audited, *rows(), ridge=RIDGE), "shards": streamed}, rounds)


def batches(rounds: int) -> None:
    x, z = rows()

    def fed(size: int) -> None:
        stream = ep.Accumulator()
        for start in range(0, len(x), size):
            stream.update(x[start : start + size], z[start : start + size])
        stream._flushed()  # rows that still wait are part of the cost

    compared({"one batch": partial(fed, len(x)), "batches of 64": partial(fed, 64)}, rounds)


def workers(rounds: int) -> None:
    from distributed import LocalCluster

    def cluster(n_workers: int) -> Any:
        return LocalCluster(
            n_workers=n_workers, threads_per_worker=1, dashboard_address="127.0.0.1:0"
        )

    for n_rows in (N_ROWS, 10 * N_ROWS):
        print(f"  {n_rows:,} rows")
        with TemporaryDirectory() as folder, cluster(2) as two, cluster(1) as one:
            audit = partial(command, "audit", *write_shards(Path(folder), n_rows), "--ridge", RIDGE)
            sides = {
                name: partial(audit, "--cluster", each.scheduler_address)
                for name, each in (("two workers", two), ("one worker", one))
            }
            compared(sides, rounds if n_rows == N_ROWS else max(1, rounds // 3))


def startup(rounds: int, words: Path) -> None:
    def python(*arguments: object) -> Callable[[], object]:
        line = [sys.executable, *map(str, arguments)]
        return partial(subprocess.run, line, check=True, capture_output=True)

    compileall.compile_dir(Path(ep.__file__).parent, quiet=1)  # as pip does on installing
    sides = {"import numpy, scipy.linalg": python("-c", "import numpy, scipy.linalg")}
    sides["--help"] = python("-m", "everyprobe", "--help")
    if words.is_dir():
        files = words / "minilm.npy", words / "glasgow_norms.csv"
        sides["the words"] = python(
            "-m", "everyprobe", "audit", *files, "--factor-columns", WORD_NORMS
        )
    compared(sides, rounds)


def main() -> None:
    data = Path(os.environ.get("EVERYPROBE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    cases: dict[str, Callable[[int], None]] = {
        each.__name__: each for each in (base, shards, batches, workers)
    }
    cases["startup"] = partial(startup, words=data / "words")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(cases)}; by default all")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    print(machine())
    for name in options.cases or cases:
        print(name)
        cases[name](options.rounds)


if __name__ == "__main__":
    main()
