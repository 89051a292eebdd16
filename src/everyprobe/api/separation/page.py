"""A separation's page: what a cleaning did, and a card for each component to choose from."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from everyprobe._version import __version__
from everyprobe.api.result import page_of, verdict_of
from everyprobe.api.separation.cleaning import Cleaning
from everyprobe.api.separation.result import Separation
from everyprobe.api.separation.wording import rhythm
from everyprobe.core.types import Floats
from everyprobe.metrics.filtering import band_passed
from everyprobe.report import signal_charts
from everyprobe.report.charts import Axis
from everyprobe.report.pages import render
from everyprobe.report.phrases import fixed, signed, subject
from everyprobe.report.scalp_maps import scalp_maps

_MOST_SHOWN = 128  # components
_STRONGEST = 4  # channels


@page_of.register
def _page(result: Separation) -> str:
    profiles, cleaning = result._profiles, result._cleaning
    n_rows, count = result.components.shape
    rate = result.sample_rate or 1
    traces = _drawn(result)
    spectra = signal_charts.Spectra(profiles.frequencies * rate)
    maps, sensors = scalp_maps(result._places, profiles.patterns[:_MOST_SHOWN])
    names = result._columns()["artefact"]
    cards = [
        {
            "share": profiles.shares[at],
            "channels": _strongest(profiles.patterns[at], result._channel_names),
            "artefact": names[at],
            "removed": cleaning is not None and at in cleaning.removed,
            "rhythm": rhythm(result, at),
            "map": maps[at] if maps else None,
            "spectrum": spectra.line(profiles.spectra[:, at]),
            "trace": signal_charts.Trace.of(trace),
        }
        for at, trace in enumerate(traces)
    ]
    channels = _channels(cleaning) if cleaning else []
    pairs = [channel[side] for channel in channels for side in ("before", "after")]
    encoded = signal_charts.encoded([*pairs, *(card["trace"] for card in cards)])
    return render(
        "separation.html",
        subject=subject(result._inputs, "recording"),
        verdict=verdict_of(result),
        warnings=result.warnings,
        channels=channels,
        cards=cards,
        count=count,
        agreement=result._agreement,
        sensors=sensors,
        spectra=spectra,
        rate=result.sample_rate,
        is_filtered=bool(result.flow._cut),
        time=Axis(0, n_rows / rate),
        data={"rows": n_rows, "rate": rate, "traces": encoded},
        fits=_fits(result),
        settings={**result._inputs, "everyprobe": __version__},
    )


def _drawn(result: Separation) -> Floats:
    """The components as the fit saw them, in their own deviations: (components, rows)."""
    components, kept = result.components[:, :_MOST_SHOWN], result._spikeless_rows
    if result.flow._cut:
        components = band_passed(components, kept, result.flow._cut)
    traces = np.where(kept, components.T, 0)
    deviations = traces.std(axis=1, keepdims=True)
    return np.asarray(traces / np.where(deviations > 0, deviations, 1))


def _channels(cleaning: Cleaning) -> list[dict[str, Any]]:
    """Each before and after, on one scale."""
    shown = zip(cleaning.channels, cleaning.units, cleaning.before, cleaning.after, strict=True)
    return [
        {
            "name": f"Channel {name}" if name.isdigit() else name,
            "unit": unit,
            "before": signal_charts.Trace.of(before, beside=after),
            "after": signal_charts.Trace.of(after, beside=before),
        }
        for name, unit, before, after in shown
    ]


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
