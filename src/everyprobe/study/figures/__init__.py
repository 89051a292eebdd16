"""Which figures a sweep has. That follows from what varies in it, not from its name."""

from collections.abc import Iterator, Mapping

from everyprobe.core.types import Floats
from everyprobe.report.plots import Figure
from everyprobe.study.figures import audio, convergence, grids, signals
from everyprobe.study.results import Table


def figures_of(results: Table, windows: Table, clips: Mapping[str, Floats]) -> Iterator[Figure]:
    scored = results.having("worst_r2")
    if not scored:
        return
    if scored.having("ascent_worst_loss"):
        yield from convergence.figures(scored)
    if scored.having("sound"):
        yield from audio.figures(scored, windows)
        yield signals.instruments(clips)
    else:
        yield from grids.figures(scored)
    yield from signals.mixture(scored)
