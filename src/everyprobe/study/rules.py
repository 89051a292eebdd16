"""The tests of the thesis's claims. None means no evidence.

A rule is run on each seed for its rulings, and on all the seeds together for its figure.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from everyprobe.core.errors import counted
from everyprobe.core.types import Floats
from everyprobe.report.phrases import fixed
from everyprobe.study.results import Row, Table
from everyprobe.study.scoring import INTERVALS
from everyprobe.study.summaries import spread
from everyprobe.study.theory import TASK_COUNTS
from everyprobe.study.windows import EXTREMES

Ruling = Literal["holds", "holds in part", "does not hold"]

_AXES = ("sources", "instruments", "n_sources", "mixing", "layers", "segments", "noise")
_NEAR_ZERO = 0.1  # R²
_CLEAR_LEAD = 0.1  # R²
_LEAST_DROP = 0.02  # of R² or MCC, and as a share of a loss
_INTERVAL_NAMES = {"exact": "exact", "gaussian": "Gaussian", "subgaussian": "sub-Gaussian"}


@dataclass(frozen=True, eq=False)
class Evidence:
    """One learner in one sweep, under one probe."""

    rows: Table
    windows: Table
    sensor_rows: Table
    sensor_windows: Table

    @property
    def z(self) -> Table:
        return self.rows.where(target="z")


@dataclass(frozen=True)
class Outcome:
    parts: Mapping[str, Ruling]  # by place, such as "at 3 layers", or "" for the whole
    figure: str


Rule = Callable[[Evidence], Outcome | None]


def worst_loss_falls(evidence: Evidence) -> Outcome | None:
    return _trend(evidence.z, "segments", "worst_loss", _falls)


def worst_r2_vanishes(evidence: Evidence) -> Outcome | None:
    def vanishes(line: Floats) -> bool:
        return bool(line[-1] < min(line[0] - _LEAST_DROP, _NEAR_ZERO))

    return _trend(evidence.z, "segments", "worst_task_r2", vanishes)


def mcc_peaks_midway(evidence: Evidence) -> Outcome | None:
    def peaks(line: Floats) -> bool:
        return bool(line.max() > max(line[0], line[-1]) + _LEAST_DROP)

    return _trend(evidence.z, "layers", "mcc", peaks, least=3)


def mcc_declines(evidence: Evidence) -> Outcome | None:
    def declines(line: Floats) -> bool:
        return bool(line[-1] < line.max() - _LEAST_DROP)

    return _trend(evidence.z, "segments", "mcc", declines, least=3)


def depth_lowers_loss(evidence: Evidence) -> Outcome | None:
    return _trend(evidence.z, "layers", "expected_loss", _falls)


def ica_changes_nothing(evidence: Evidence) -> Outcome | None:
    changes = [
        abs(row[name] - row[f"{name}_before_ica"]) / row["label_variance"]
        for row in evidence.rows.having("worst_loss_before_ica")
        for name in ("worst_loss", "expected_loss")
    ]
    if not changes:
        return None
    figure = f"The largest change is {max(changes):.0e} of the label's variance."
    return Outcome({"": _holds_if(max(changes) < 1e-6)}, figure)


def closed_forms_match(evidence: Evidence) -> Outcome | None:
    rows = evidence.rows.having("ascent_worst_loss")
    if not rows:
        return None
    gap = np.abs(rows.values("ascent_worst_loss") / rows.values("worst_loss") - 1).max()
    errors = np.abs(rows.values("sampled_expected_loss") - rows.values("expected_loss"))
    standard = np.sqrt(rows.values("loss_variance") / TASK_COUNTS[-1])
    distance = (errors / np.maximum(standard, 1e-300)).max()
    return Outcome(
        {"": _holds_if(gap < 1e-3 and distance < 4)},
        f"Every ascent ends within {gap:.0e} of the worst loss, relatively. The mean of "
        f"{TASK_COUNTS[-1]:,} tasks is within {distance:.1f} standard errors of the expected loss.",
    )


def only_middling_noise_ruins(target: str) -> Rule:
    def rule(evidence: Evidence) -> Outcome | None:
        rows = _at_every_noise(evidence.rows)
        levels = sorted(rows.distinct("noise"))
        if not ({0.1, 1} <= set(levels) and levels[0] < 0.1):
            return None
        parts, shown = {}, []
        for place, setting in _places(rows, "layers", "segments").items():
            by_level = [_at_noise(setting, noise, target) for noise in (levels[0], 0.1, 1)]
            slight, *louder = (level.median("worst_task_r2") for level in by_level)
            ruined = [r2 < min(slight / 2, slight - _LEAST_DROP) for r2 in louder]
            parts[place] = _holds_if(ruined == [True, False])
            shown.append(_listed(place, [level.values("worst_task_r2") for level in by_level]))
        heading = f"The raw worst task's R² under noise of {levels[0]:g}, 0.1 and 1"
        return Outcome(parts, f"{heading}: {'; '.join(shown)}.")

    return rule


def segments_offset_noise(evidence: Evidence) -> Outcome | None:
    rows = _at_every_noise(evidence.z)
    levels, counts = (sorted(rows.distinct(axis)) for axis in ("noise", "segments"))
    if min(len(levels), len(counts)) < 2:
        return None

    def cost(noisy: Table, count: int) -> Floats:
        """The MCC that the noise costs each seed, with this many segments."""
        quiet = rows.where(noise=levels[0], segments=count, layers=noisy.rows[0]["layers"])
        return np.array(
            [
                quiet.where(seed=seed).median("mcc") - fits.median("mcc")
                for seed, fits in noisy.where(segments=count).by("seed").items()
            ]
        )

    parts, shown = {}, []
    louder = Table([row for row in rows if row["noise"] > levels[0]])
    for place, setting in _places(louder, "layers", "noise").items():
        costs = [cost(setting, count) for count in (counts[0], counts[-1])]
        if all(map(len, costs)):
            few, many = map(np.median, costs)
            parts[place] = _holds_if(many < few - _LEAST_DROP and few > _LEAST_DROP)
            shown.append(_listed(place, costs))
    heading = f"MCC lost to noise, with {counts[0]} and {counts[-1]} segments"
    return Outcome(parts, f"{heading}: {'; '.join(shown)}.") if parts else None


def windows_lie_inside(evidence: Evidence) -> Outcome | None:
    if not (tasks := evidence.windows):
        return None
    losses = tasks.values("loss")
    shares = {}
    for method in INTERVALS:
        low, high = tasks.values(f"{method}_low"), tasks.values(f"{method}_high")
        shares[_INTERVAL_NAMES[method]] = np.mean((low <= losses) & (losses <= high))
    claimed = ("Gaussian", "sub-Gaussian")
    parts = {f"for the {name} interval": _holds_if(shares[name] > 0.5) for name in claimed}
    inside = ", ".join(f"{share:.0%} in the {name}" for name, share in shares.items())
    return Outcome(parts, f"Of {len(tasks)} tasks, {inside} interval.")


def extremes_break_out(evidence: Evidence) -> Outcome | None:
    if not evidence.windows:
        return None
    above = [row["task"] in EXTREMES for row in evidence.windows if row["loss"] > row["worst_loss"]]
    return Outcome(
        {"": _most(above)},
        f"{len(above)} of {len(evidence.windows)} tasks exceed the worst loss, and {sum(above)} of "
        "those are of these two kinds.",
    )


def beats_sensors_on_windows(evidence: Evidence) -> Outcome | None:
    if not (evidence.windows and evidence.sensor_windows):
        return None
    return _contest(evidence.windows, evidence.sensor_windows, "loss", "window tasks")


def beats_sensors_on_sources(evidence: Evidence) -> Outcome | None:
    if not (sensors := evidence.sensor_rows.where(target="z")):
        return None
    return _contest(evidence.z, sensors, "expected_loss", "fits")


def within(column: str, low: float, high: float) -> Rule:
    def rule(evidence: Evidence) -> Outcome | None:
        if not evidence.windows:
            return None
        parts, count = _by_depth(evidence.z, lambda row: low <= row[column] <= high)
        values = evidence.z.values(column)
        return Outcome(
            parts,
            f"From {fixed(values.min())} to {fixed(values.max())}; {count} rows lie in the "
            "thesis's range.",
        )

    return rule


def variances_explain_the_fall(evidence: Evidence) -> Outcome | None:
    raw = _lines(evidence.z, "segments", "worst_loss", least=2)
    lowest = _lines(evidence.z, "segments", "worst_r2", least=2)
    if not raw:
        return None
    parts, shown = {}, []
    for (place, losses), r2 in zip(raw.items(), lowest.values(), strict=True):
        line = _medians(losses)
        # Above 1, a whitened loss shows only that the test rows are few.
        first, last = np.clip(1 - _medians(r2)[[0, -1]], 1e-300, 1)
        raw_ratio, whitened_ratio = line[-1] / line[0], last / first
        # It holds if, in logarithms, the whitened loss falls by under a tenth of the raw fall.
        parts[place] = _holds_if(_falls(line) and whitened_ratio > raw_ratio**0.1)
        shown.append(f"{place} raw ×{raw_ratio:.2f}, whitened ×{whitened_ratio:.2f}".strip())
    return Outcome(parts, f"From the fewest segments to the most: {'; '.join(shown)}.")


def sizes_explain_low_r2(evidence: Evidence) -> Outcome | None:
    sizes = evidence.rows.where(target="abs(z)")
    rival = _matching(sizes, "mean_r2")
    parts, count = _by_depth(evidence.z, lambda row: rival(row) > row["mean_r2"] + _CLEAR_LEAD)
    return Outcome(
        parts,
        f"The median mean R² is {fixed(sizes.median('mean_r2'))} on abs(z) and "
        f"{fixed(evidence.z.median('mean_r2'))} on z. abs(z) leads by {_CLEAR_LEAD} in {count} "
        "fits.",
    )


def _holds_if(true: object) -> Ruling:
    return "holds" if true else "does not hold"


def _most(verdicts: Sequence[bool]) -> Ruling:
    if verdicts and sum(verdicts) >= 2 / 3 * len(verdicts):
        return "holds"
    return "holds in part" if sum(verdicts) > len(verdicts) / 2 else "does not hold"


def _by_depth(rows: Table, test: Callable[[Row], bool]) -> tuple[dict[str, Ruling], str]:
    """Whether most rows pass at each depth, and how many pass in all."""
    passed = {place: [*map(test, group)] for place, group in _places(rows, "mixing_label").items()}
    count = f"{sum(map(sum, passed.values()))} of {len(rows)}"
    return {place: _most(passes) for place, passes in passed.items()}, count


def _places(rows: Table, *axes: str) -> dict[str, Table]:
    """The rows at each setting of some axes, named by those that vary."""
    varying = [axis for axis in axes if len(rows.distinct(axis)) > 1]

    def name(axis: str, value: object) -> str:
        if axis in ("layers", "segments", "n_sources") and isinstance(value, int):
            return counted(value, axis.removeprefix("n_").removesuffix("s"))
        return f"noise {value:g}" if axis == "noise" else str(value)

    places = {}
    for values, group in rows.groups(*varying).items():
        label = " and ".join(map(name, varying, values))
        places[f"with {label}" if varying else ""] = group
    return places


def _matching(rows: Table, column: str) -> Callable[[Row], float]:
    """Looks a column up in the row with the same cell, seed and window task."""
    keys = "cell", "seed", "task", "instrument"
    by_key = rows.groups(*keys)
    return lambda row: float(by_key[tuple(map(row.get, keys))].rows[0][column])


def _falls(losses: Floats) -> bool:
    return bool(losses[-1] < (1 - _LEAST_DROP) * losses[0])


def _at_every_noise(rows: Table) -> Table:
    """The settings that have all the levels, so that like is compared with like."""
    settings = rows.groups("seed", *(axis for axis in _AXES if axis != "noise")).values()
    count = len(rows.distinct("noise"))
    return Table(
        [row for setting in settings if len(setting.distinct("noise")) == count for row in setting]
    )


def _at_noise(rows: Table, noise: float, target: str) -> Table:
    return rows.where(noise=noise, target=target if noise else "z")


def _contest(ours: Table, theirs: Table, column: str, noun: str) -> Outcome:
    rival = _matching(theirs, column)
    parts, count = _by_depth(ours, lambda row: row[column] < rival(row))
    return Outcome(
        parts,
        f"Lower in {count} {noun}. The median loss is {_short(ours.median(column))}, and the "
        f"sensors' {_short(theirs.median(column))}.",
    )


def _lines(rows: Table, axis: str, column: str, least: int) -> dict[str, list[Floats]]:
    """The seeds' values along one axis, for each setting of the others. None for instruments."""
    places = _places(rows.where(instruments=""), *(other for other in _AXES if other != axis))
    lines = {
        place: [point.values(column) for point in group.along(axis).values()]
        for place, group in places.items()
    }
    return {
        place: line for place, line in lines.items() if len(line) >= least and all(map(len, line))
    }


def _medians(line: Sequence[Floats]) -> Floats:
    return np.array([np.median(seeds) for seeds in line])


def _trend(
    rows: Table, axis: str, column: str, test: Callable[[Floats], object], least: int = 2
) -> Outcome | None:
    """Test the medians along one axis, at each setting of the others with `least` points."""
    if not (lines := _lines(rows, axis, column, least)):
        return None
    steps = ", ".join(map(str, sorted(rows.distinct(axis))))
    shown = "; ".join(_listed(place, line) for place, line in lines.items())
    parts = {place: _holds_if(test(_medians(line))) for place, line in lines.items()}
    return Outcome(parts, f"At {steps} {axis}: {shown}.")


def _listed(place: str, line: Sequence[Floats]) -> str:
    figures = (_short(float(np.median(seeds))) + spread(seeds) for seeds in line)
    return ", ".join([place, *figures] if place else figures)


def _short(value: float) -> str:
    return fixed(value, 3 if abs(value) < 0.1 else 2)
