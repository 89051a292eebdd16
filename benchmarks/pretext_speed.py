"""How the time and memory of `ep.pretext.check` grow with the rows."""

import tracemalloc
from functools import partial

from pretext_verdicts import CASES
from timing import machine, median_seconds

import everyprobe as ep

SIZES = (2_000, 20_000)


def main() -> None:
    print(machine())
    for name in ("dial 0", "classes, a match among 512"):
        sides = {str(n): partial(ep.pretext.check, *CASES[name][1](n, 0)[:3]) for n in SIZES}
        seconds, peaks = median_seconds(sides, rounds=3), {}
        for size, side in sides.items():
            tracemalloc.start()
            side()
            peaks[size] = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
        for unit, figures in (("s", seconds), ("MB", peaks)):
            few, many = figures.values()
            print(
                f"{name}: {few:.1f} {unit} and {many:.1f} {unit} at {SIZES} rows, {many / few:.1f}x"
            )


if __name__ == "__main__":
    main()
