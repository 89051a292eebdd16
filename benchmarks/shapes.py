"""The default audit's time at many shapes, against one float64 product and against its rivals.

Usage: python shapes.py [ROWSxFEATURESxFACTORS ...] [--rivals] [--release FOLDER]

The rivals need `pip install himalaya`. FOLDER holds the `everyprobe` package of another release.
Each side runs in a process of its own, which is stopped after five minutes.
Its time is then infinite, as it is where it runs out of memory.
"""

import argparse
import math
import os
import resource
import statistics
import subprocess
import sys
import time

import numpy as np
from scipy.fft import dct
from timing import machine

GRID = [f"{n}x{d}x9" for d in (256, 1024, 4096) for n in (1_000, 5_000, 20_000)]
GRID += ["2000x4096x9", "1000x8192x9", "5000x8192x9", "20000x2048x9", "50000x4096x9"]
GRID += ["200000x256x9", "200000x512x32", "20000x1024x1", "20000x1024x100", "5000x384x1000"]
RIVALS = "RidgeCV", "himalaya"
PENALTIES = np.logspace(-1, 6, 15)
PATIENCE = 300  # seconds
QUICK = 3  # seconds. A side that takes less runs three times, and its median counts


def layer(n_rows, d, n):
    """Variances fall as 1 / rank, as in a network's layers. The factors have R² of 0.2 to 0.8."""
    rng = np.random.default_rng(0)
    hidden = rng.standard_normal((n_rows, d), np.float32)
    z = hidden @ (rng.standard_normal((d, n)) / np.arange(1, d + 1)[:, None] ** 0.4).astype("f")
    noise = rng.standard_normal(z.shape, np.float32) * np.linspace(0.5, 2, n, dtype="f")
    x = dct(hidden / np.sqrt(np.arange(1, d + 1, dtype="f")), norm="ortho")  # a quick rotation
    return x, z / z.std(axis=0) + noise


def job(side, x, z):
    if side == "product":
        tall = x.astype(np.float64)  # the product is not charged for this conversion
        tall = tall if len(x) >= x.shape[1] else tall.T
        return lambda: tall.T @ tall
    if side == "RidgeCV":
        from sklearn.linear_model import RidgeCV

        return lambda: RidgeCV(PENALTIES).fit(x, z)
    if side == "himalaya":
        from himalaya.kernel_ridge import KernelRidgeCV
        from himalaya.ridge import RidgeCV

        kind = RidgeCV if len(x) >= x.shape[1] else KernelRidgeCV
        return lambda: kind(PENALTIES, cv=5).fit(x, z)
    import everyprobe as ep

    return lambda: ep.audit(x, z).verdict


def measure_here(side, shape):
    """Print the seconds and the peak memory in MB."""
    job(side, *layer(300, 8, 2))()  # imports are not timed
    work, times = job(side, *layer(*map(int, shape.split("x")))), []
    while len(times) < (3 if not times or times[0] < QUICK else 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    print(statistics.median(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def measure(side, shape, release=None):
    environment = os.environ | ({"PYTHONPATH": release} if side == "release" else {})
    command = [sys.executable, __file__, shape, "--side", side]
    try:
        printed = subprocess.check_output(command, env=environment, timeout=PATIENCE)
    except (subprocess.TimeoutExpired, subprocess.CalledProcessError):
        return math.inf, math.nan
    return tuple(map(float, printed.split()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=GRID)
    parser.add_argument("--rivals", action="store_true")
    parser.add_argument("--release")
    parser.add_argument("--side", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        measure_here(options.side, *options.shapes)
        return
    print(machine())
    others = ["release"] * bool(options.release) + [*RIVALS] * options.rivals
    for shape in options.shapes:
        product, _ = measure("product", shape)
        ours, memory = measure("everyprobe", shape)
        times = {side: measure(side, shape, options.release)[0] for side in others}
        against = "".join(
            f"; {side} {one:.2f} s, {one / ours:.2f} × ours" for side, one in times.items()
        )
        print(
            f"{shape}: {ours:.2f} s, {ours / product:.2f} products, {memory:.0f} MB{against}",
            flush=True,
        )


if __name__ == "__main__":
    main()
