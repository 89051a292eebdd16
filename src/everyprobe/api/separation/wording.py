"""What a separation found, in words and as a page."""

import base64
import math
from collections.abc import Sequence

import numpy as np

from everyprobe._version import __version__
from everyprobe.api.result import Table, page_of, table_of, verdict_of
from everyprobe.api.separation.result import Separation
from everyprobe.core.errors import counted, on_command_line
from everyprobe.core.types import Floats
from everyprobe.report.charts import Axis, polyline
from everyprobe.report.pages import render
from everyprobe.report.phrases import fixed, signed, subject
from everyprobe.report.verdict import Verdict

_MOST_SHOWN = 128  # components
_TRACE_BYTES = 2_400_000  # of all the traces together
_BUCKETS = 300  # of a trace before any script has run
_STRONGEST = 4  # channels
_DECIBELS = Axis(-60, 0)
# The correlations at which restarts agree, and at which they partly agree.
_FIRM, _LOOSE = 0.95, 0.8


@verdict_of.register
def _verdict(result: Separation) -> Verdict:
    flow = result.flow
    count = result.components.shape[1]
    opening = f"Found {counted(count, 'component')}"
    points = {"Unmixing": f"{'Nonlinear' if flow.n_blocks_ else 'Linear'}. {flow.reason_}"}
    if result._fitted_earlier:
        points["Model"] = "It was fitted earlier, and these figures are from that fit."
    if result._agreement is None:
        points["Agreement"] = "Not measured; it takes two restarts."
        return Verdict("fair", f"{opening}.", points)
    mean = result._agreement.mean()
    points["Agreement"] = (
        f"Fits from other starts match these components with a mean correlation of {mean:.2f}; "
        f"{(result._agreement >= _FIRM).sum()} of {count} reach {_FIRM}."
    )
    if mean >= _FIRM:
        return Verdict("good", f"{opening}, and the restarts agree on them.", points)
    setting = "--components" if on_command_line.get() else "n_components"
    points["Next"] = f"A lower {setting} leaves less open to chance."
    if mean >= _LOOSE:
        return Verdict("fair", f"{opening}, and the restarts partly agree.", points)
    return Verdict("poor", f"{opening}, but the restarts disagree: trust few of them.", points)


@table_of.register
def _table(result: Separation) -> Table:
    unit = "Hz" if result.sample_rate else "cycles a row"
    header = ["Component", "Variance", "Agreement", "Strongest in", f"Peak, {unit}"]
    columns = result._columns()
    return header, [
        [
            str(at),
            f"{columns['variance_share'][at]:.1%}",
            fixed(columns["agreement"][at]),
            columns["strongest_channel"][at],
            f"{columns['peak_frequency'][at]:.3g}",
        ]
        for at in columns["component"]
    ]


@page_of.register
def _page(result: Separation) -> str:
    profiles = result._profiles
    n_rows, count = result.components.shape
    traces = np.where(result._spikeless_rows, result.components.T[:_MOST_SHOWN], 0)
    rate = result.sample_rate or 1
    band = Axis(0, rate / 2)
    peaks = result._columns()["peak_frequency"]
    cards = [
        {
            "share": profiles.shares[at],
            "channels": _strongest(profiles.patterns[at], result._channel_names),
            "peak": peaks[at],
            "spectrum": polyline(
                profiles.frequencies * rate, profiles.spectra[:, at], band, _DECIBELS
            ),
            "outline": _outline(trace),
        }
        for at, trace in enumerate(traces)
    ]
    # A long recording keeps only the lowest and the highest value of each short stretch.
    stride = 1 if traces.size <= _TRACE_BYTES else math.ceil(2 * traces.size / _TRACE_BYTES)
    encoded = [_encoded(trace, stride) for trace in traces]
    return render(
        "separation.html",
        subject=subject(result._inputs, "recording"),
        verdict=verdict_of(result),
        warnings=result.warnings,
        cards=cards,
        count=count,
        agreement=result._agreement,
        band=band,
        rate=result.sample_rate,
        time=Axis(0, n_rows / rate),
        data={"rows": n_rows, "rate": rate, "traces": encoded},
        fits=_fits(result),
        settings={**result._inputs, "everyprobe": __version__},
    )


def _fits(result: Separation) -> list[list[str]]:
    """The rows of the table of fits: the kept one, the other restarts, and the other kind."""
    flow = result.flow
    if flow.n_blocks_:
        kind, rival_kind = "Nonlinear", "Linear"
        kept, rival = flow.restart_log_likelihoods_[0], flow.linear_log_likelihood_
    else:
        kind, rival_kind = "Linear", "Nonlinear"
        kept, rival = flow.linear_log_likelihood_, flow.nonlinear_log_likelihood_
    rows = [[f"{kind}, kept", fixed(kept, 3), ""]]
    likelihoods = flow.restart_log_likelihoods_[result._other_restarts]
    matches = flow.restart_agreement_[result._other_restarts].mean(axis=1)
    for likelihood, match in zip(likelihoods, matches, strict=True):
        rows.append([f"{kind}, another start", fixed(likelihood, 3), fixed(match, 3)])
    if not math.isnan(rival):
        rows.append([f"{rival_kind}, not kept", fixed(rival, 3), ""])
    return rows


def _strongest(pattern: Floats, names: Sequence[str]) -> list[tuple[str, str]]:
    relative = pattern / (np.abs(pattern).max() or 1)
    return [
        (f"channel {names[at]}" if names[at].isdigit() else names[at], signed(relative[at]))
        for at in np.argsort(-np.abs(relative))[:_STRONGEST]
    ]


def _extremes(trace: Floats, stride: int) -> tuple[Floats, Floats]:
    starts = np.arange(0, len(trace), stride)
    return np.minimum.reduceat(trace, starts), np.maximum.reduceat(trace, starts)


def _outline(trace: Floats) -> str:
    lows, highs = _extremes(trace, math.ceil(len(trace) / _BUCKETS))
    places = list(range(len(lows)))
    heights = [*highs, *lows[::-1]]
    return polyline(places + places[::-1], heights, Axis(0, len(lows)), Axis.around(heights))


def _encoded(trace: Floats, stride: int) -> str:
    """A byte for each value, from the trace's lowest to its highest."""
    values = trace if stride == 1 else np.stack(_extremes(trace, stride), axis=1).ravel()
    levels = np.round(255 * (values - values.min()) / (np.ptp(values) or 1))
    return base64.b64encode(levels.astype(np.uint8).tobytes()).decode()
