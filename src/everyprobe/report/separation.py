"""What `everyprobe separate` found, in words and as a page."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from everyprobe._version import __version__
from everyprobe.core.errors import counted
from everyprobe.core.types import Floats, Ints
from everyprobe.report.charts import Axis, polyline
from everyprobe.report.pages import render
from everyprobe.report.verdict import Verdict

_BUCKETS = 600
_MOST_TRACES = 64
_FIRM, _LOOSE = 0.95, 0.8  # agreement


@dataclass(frozen=True, eq=False)
class Separation:
    components: Floats
    spike_rows: Ints
    sample_rate: int | None
    n_blocks: int
    log_likelihood: float
    linear_log_likelihood: float
    restart_log_likelihoods: Floats  # best first
    restart_agreement: Floats  # (restarts, components)
    notes: Sequence[str]
    inputs: Mapping[str, str]

    @property
    def agreement(self) -> Floats | None:
        """Of each component, with the restarts other than the best."""
        others = self.restart_agreement[1:]
        return np.asarray(others.mean(axis=0)) if len(others) else None

    @property
    def verdict(self) -> Verdict:
        n = self.components.shape[1]
        found, agreement = f"Found {counted(n, 'component')}", self.agreement
        gaussian = -n / 2 * math.log(2 * math.pi * math.e)
        fit = (
            f"{self.log_likelihood:.2f} nats a row, against {self.linear_log_likelihood:.2f} for a "
            f"linear unmixing and about {gaussian:.2f} for a Gaussian."
        )
        depth = counted(self.n_blocks, "nonlinear block") if self.n_blocks else "Linear"
        points = {"Held-out fit": fit, "Unmixing": f"{depth}, chosen by held-out fit."}
        if agreement is None:
            points["Agreement"] = "Not measured; it takes two restarts."
            return Verdict("fair", f"{found}.", points)
        mean, firm = agreement.mean(), int((agreement >= _FIRM).sum())
        points["Agreement"] = (
            f"The other restarts match these components with an MCC of {mean:.2f}; {firm} of {n} "
            f"reach {_FIRM}."
        )
        if mean >= _FIRM:
            return Verdict("good", f"{found}, and the restarts agree on them.", points)
        if self.n_blocks:
            points["Next"] = "Fewer --components, or --max-blocks 0, leaves less open to chance."
        if mean >= _LOOSE:
            return Verdict("fair", f"{found}, and the restarts partly agree.", points)
        return Verdict("poor", f"{found}, but the restarts disagree: trust few of them.", points)


def page(result: Separation) -> str:
    shown = result.components[:, :_MOST_TRACES].copy()
    shown[result.spike_rows] = 0
    return render(
        "separation.html",
        result=result,
        traces=[_envelope(column) for column in shown.T],
        time=Axis(0, len(shown) / (result.sample_rate or 1)),
        version=__version__,
    )


def _envelope(column: Floats) -> str:
    """The outline of the highest and lowest value in each short stretch."""
    starts = np.unique(np.linspace(0, len(column), _BUCKETS, endpoint=False).astype(int))
    highs, lows = np.maximum.reduceat(column, starts), np.minimum.reduceat(column, starts)
    return polyline(
        [*starts, *starts[::-1]],
        [*highs, *lows[::-1]],
        Axis(0, starts[-1]),
        Axis.around(highs.tolist() + lows.tolist()),
    )
