"""What the benchmarks share: interleaved timing, and a line that names the hardware."""

import os
import platform
import statistics
import time
from collections.abc import Callable, Mapping

import numpy as np


def median_seconds(sides: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Run the sides in turn, so that a slow spell of the machine falls on all of them."""
    times: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(rounds):
        for name, side in sides.items():
            time.sleep(0.3)  # BLAS threads spin for a while after a product
            start = time.perf_counter()
            side()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(values) for name, values in times.items()}


def machine() -> str:
    return (
        f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, "
        f"NumPy {np.__version__}"
    )
