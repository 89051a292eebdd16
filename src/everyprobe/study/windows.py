"""The window tasks of section 4.2.1 of the thesis, with its three misprints mended."""

from collections.abc import Callable

import numpy as np

from everyprobe.core.types import Floats

WINDOW = 500

# Each takes (windows, samples, instruments).
TASKS: dict[str, Callable[[Floats], Floats]] = {
    "mean amplitude": lambda x: np.abs(x).mean(axis=1),
    "RMS": lambda x: np.sqrt((x**2).mean(axis=1)),
    "maximum": lambda x: np.abs(x).max(axis=1),
    "peak to peak": lambda x: np.ptp(x, axis=1),
    "standard deviation": lambda x: x.std(axis=1),
}
EXTREMES = ("maximum", "peak to peak")


def window_labels(sources: Floats) -> Floats:
    """(rows, tasks × instruments): each row has the labels of the window that it lies in."""
    windows = sources.reshape(-1, WINDOW, sources.shape[1])
    return np.repeat(np.hstack([task(windows) for task in TASKS.values()]), WINDOW, axis=0)
