"""What a separation found and what a cleaning did, in words."""

import math
from collections.abc import Sequence

from everyprobe.api.result import Table, table_of, verdict_of
from everyprobe.api.separation.cleaning import Cleaning, Size
from everyprobe.api.separation.result import Separation
from everyprobe.core.errors import counted, on_command_line
from everyprobe.report.phrases import fixed
from everyprobe.report.verdict import Tone, Verdict

# The correlations at which restarts agree, and at which they partly agree.
_FIRM, _LOOSE = 0.95, 0.8
# The shares of an artefact that are left where it did not shrink, and where it hardly did.
_UNCHANGED, _MOSTLY_LEFT = 0.9, 0.5
_UNCHANGED_CHANNEL = 0.999  # the same for a measure that holds the signal too


@verdict_of.register
def _verdict(result: Separation) -> Verdict:
    found = _found(result)
    if result._cleaning is None:
        return found
    points = _cleaned(result, result._cleaning) | found.points
    wanted = [size for size in result._cleaning.sizes if size.wanted_gone]
    if any(map(_is_unchanged, wanted)):
        return Verdict("poor", f"{found.headline} What was to go did not shrink.", points)
    if any(map(_is_mostly_left, wanted)):
        tone: Tone = "poor" if found.tone == "poor" else "fair"
        return Verdict(tone, f"{found.headline} Much of what was to go is left.", points)
    return Verdict(found.tone, found.headline, points)


def _found(result: Separation) -> Verdict:
    flow = result.flow
    count = result.components.shape[1]
    opening = f"Found {counted(count, 'component')}"
    points = {}
    if named := [f"{name} in {_components(some)}" for name, some in result.artefacts.items()]:
        points["Artefacts"] = f"{'; '.join(named).capitalize()}."
    points["Unmixing"] = f"{'Nonlinear' if flow.n_blocks_ else 'Linear'}. {flow.reason_}"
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


def _cleaned(result: Separation, cleaning: Cleaning) -> dict[str, str]:
    share = cleaning.share or result.variance_shares[cleaning.removed].sum()
    whole = [at for at in cleaning.removed if at not in cleaning.hums]
    parts = [_components(whole)] if whole else []
    if cleaning.hums:
        parts.append(f"the hum of {_components(cleaning.hums)}")
    removed = " and ".join(parts).capitalize()
    points = {"Removed": f"{removed}, with {share:.0%} of the variance."}
    for size in cleaning.sizes:
        channel = f"channel {size.channel}" if size.channel.isdigit() else size.channel
        before, after = (_amount(value, size.unit) for value in (size.before, size.after))
        text = f"{before} before and {after} after, at {channel} ({size.measure})."
        if not size.wanted_gone:
            text = f"None of its components was removed. {text}"
        if _is_unchanged(size):
            text += " It did not shrink."
        elif _is_mostly_left(size):
            text += " Most of it is left."
        points[size.artefact[0].upper() + size.artefact[1:]] = text
    for name in cleaning.not_found:
        points[name.capitalize()] = "No component is clearly this, so none was removed for it."
    return points


def _is_unchanged(size: Size) -> bool:
    return size.after >= size.before * (_UNCHANGED if size.is_whole else _UNCHANGED_CHANNEL)


def _is_mostly_left(size: Size) -> bool:
    return size.is_whole and size.after >= size.before * _MOSTLY_LEFT


def _amount(value: float, unit: str) -> str:
    number = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return f"{number} {unit}".rstrip()


def _components(numbers: Sequence[int]) -> str:
    return f"component{'s' if numbers[1:] else ''} {', '.join(map(str, numbers))}"


def rhythm(result: Separation, component: int) -> str:
    """How fast a component beats or swings, or else where its spectrum peaks."""
    profiles, rate = result._profiles, result.sample_rate
    unit = "Hz" if rate else "cycles a row"
    if not math.isnan(beat := profiles.beats[component]):
        if rate:
            return f"{60 * beat * rate:.0f} beats a minute"
        return f"a beat every {1 / beat:.0f} rows"
    if not math.isnan(wave := profiles.waves[component]):
        return f"rhythm at {wave * (rate or 1):.3g} {unit}"
    if not math.isnan(peak := profiles.peaks[component]):
        return f"peak at {peak * (rate or 1):.3g} {unit}"
    return "no rhythm"


@table_of.register
def _table(result: Separation) -> Table:
    header = ["Component", "Variance", "Agreement", "Strongest in", "Rhythm", "Artefact"]
    columns = result._columns()
    return header, [
        [
            str(at),
            f"{columns['variance_share'][at]:.1%}",
            fixed(columns["agreement"][at]),
            columns["strongest_channel"][at],
            rhythm(result, at),
            columns["artefact"][at],
        ]
        for at in columns["component"]
    ]
