"""The time and peak memory of `everyprobe audit` against the rows, for each kind of file."""

import argparse
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet
from planted import N_FACTORS, N_FEATURES, RIDGE, pieces, write_shards
from timing import machine

from everyprobe.report.plots import Figure, Panel, Series, png

# A child's peak starts at its parent's size, so the command gets a small parent of its own.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
done = subprocess.run(sys.argv[1:], capture_output=True, text=True)
assert not done.returncode, done.stderr
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - start, peak * (1 if sys.platform == "darwin" else 1024))
"""
_GROUP_ROWS = 1_048_576  # PyArrow's default, and so what pandas writes


def npy(folder: Path, n_rows: int) -> list[object]:
    paths = folder / "x.npy", folder / "z.npy"
    x, z = (
        np.lib.format.open_memmap(path, "w+", np.float32, (n_rows, width))
        for path, width in zip(paths, (N_FEATURES, N_FACTORS), strict=True)
    )
    _fill(x, z)
    return [*paths]


def shards(folder: Path, n_rows: int) -> list[object]:
    return [*write_shards(folder, n_rows)]


def hdf5(folder: Path, n_rows: int) -> list[object]:
    path = folder / "rows.h5"
    with h5py.File(path, "w") as file:
        x = file.create_dataset("x", (n_rows, N_FEATURES), np.float32)
        _fill(x, file.create_dataset("z", (n_rows, N_FACTORS), np.float32))
    return [f"{path}:x", f"{path}:z"]


def parquet_vectors(folder: Path, n_rows: int) -> list[object]:
    def vectors(x: np.ndarray) -> dict[str, object]:
        return {"x": pa.FixedSizeListArray.from_arrays(x.ravel(), N_FEATURES)}

    return _parquet(folder, n_rows, vectors)


def parquet_columns(folder: Path, n_rows: int) -> list[object]:
    return _parquet(folder, n_rows, lambda x: _named("x", x))


def _fill(x: np.ndarray, z: np.ndarray) -> None:
    start = 0
    for features, factors in pieces(len(x)):
        span = slice(start, start := start + len(features))
        x[span], z[span] = features, factors


def _named(prefix: str, values: np.ndarray) -> dict[str, object]:
    return {f"{prefix}{at}": column for at, column in enumerate(values.T.copy())}


def _parquet(
    folder: Path, n_rows: int, columns: Callable[[np.ndarray], dict[str, object]]
) -> list[object]:
    table = pa.concat_tables(pa.table(columns(x) | _named("z", z)) for x, z in pieces(n_rows))
    pyarrow.parquet.write_table(table, folder / "rows.parquet", row_group_size=_GROUP_ROWS)
    return [folder / "rows.parquet", "--factor-columns", "z*"]


FORMATS = {
    "npy": npy,
    "shards": shards,
    "HDF5": hdf5,
    "Parquet vectors": parquet_vectors,
    "Parquet columns": parquet_columns,
}


def measured(name: str, n_rows: int, rounds: int) -> tuple[float, float]:
    """The median seconds, and the largest peak in MB."""
    with TemporaryDirectory() as folder:
        inputs = FORMATS[name](Path(folder), n_rows)
        command = [sys.executable, "-m", "everyprobe", "audit", *inputs, "--ridge", RIDGE]
        line = [sys.executable, "-c", _MEASURE, *map(str, command)]
        runs = [subprocess.check_output(line, cwd=folder).split() for _ in range(rounds)]
    return statistics.median(float(s) for s, _ in runs), max(float(b) for _, b in runs) / 1e6


def figure(sizes: list[int], found: dict[str, list[tuple[float, float]]]) -> Figure:
    def panel(title: str, label: str, which: int, top: float) -> Panel:
        millions = np.array(sizes) / 1e6
        series = [
            Series("marked", millions, np.array(own)[:, which], name, colour)
            for colour, (name, own) in enumerate(found.items())
        ]
        return Panel(title, "Rows, millions", label, series, y_range=(0, top))

    seconds, peak = np.array(list(found.values())).max(axis=(0, 1))
    panels = [
        panel("Time of the whole command", "Seconds", 0, 1.05 * seconds),
        panel("Peak memory", "MB", 1, max(1_000, 1.05 * peak)),
    ]
    title = f"{N_FEATURES} float32 features and {N_FACTORS} factors"
    return Figure("scale", title, "", [panels], shared_y=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", help=f"of {', '.join(FORMATS)}; by default all")
    parser.add_argument(
        "--rows", type=int, nargs="+", default=[200_000, 500_000, 1_000_000, 2_000_000]
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--plot", type=Path, help="a PNG file")
    options = parser.parse_args()
    print(machine())
    found: dict[str, list[tuple[float, float]]] = {}
    for name in options.formats or FORMATS:
        for n_rows in options.rows:
            seconds, peak = measured(name, n_rows, options.rounds)
            found.setdefault(name, []).append((seconds, peak))
            first = found[name][0]
            print(
                f"{name}, {n_rows:,} rows: {seconds:.2f} s ({seconds / first[0]:.1f}x), "
                f"{peak:.0f} MB ({peak / first[1]:.2f}x)",
                flush=True,
            )
    if options.plot:
        options.plot.write_bytes(png(figure(options.rows, found)))


if __name__ == "__main__":
    main()
