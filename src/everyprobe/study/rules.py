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
    return Outcome({"": _if(max(changes) < 1e-6)}, figure)


def closed_forms_match(evidence: Evidence) -> Outcome | None:
    rows = evidence.rows.having("ascent_worst_loss")
    if not rows:
        return None
    gap = np.abs(rows.values("ascent_worst_loss") / rows.values("worst_loss") - 1).max()
    errors = np.abs(rows.values("sampled_expected_loss") - rows.values("expected_loss"))
    standard = np.sqrt(rows.values("loss_variance") / TASK_COUNTS[-1])
    distance = (errors / np.maximum(standard, 1e-300)).max()
    return Outcome(
        {"": _if(gap < 1e-3 and distance < 4)},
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
        for place, own in _places(rows, "layers", "segments").items():
            each = [_at_noise(own, noise, target) for noise in (levels[0], 0.1, 1)]
            slight, *louder = (one.median("worst_task_r2") for one in each)
            ruined = [r2 < min(slight / 2, slight - _LEAST_DROP) for r2 in louder]
            parts[place] = _if(ruined == [True, False])
            shown.append(_listed(place, [one.values("worst_task_r2") for one in each]))
        heading = f"The raw worst task's R² under noise of {levels[0]:g}, 0.1 and 1"
        return Outcome(parts, f"{heading}: {'; '.join(shown)}.")

    return rule


def segments_offset_noise(evidence: Evidence) -> Outcome | None:
    rows = _at_every_noise(evidence.z)
    levels, counts = (sorted(rows.distinct(axis)) for axis in ("noise", "segments"))
    if min(len(levels), len(counts)) < 2:
        return None

    def cost(noisy: Table, count: int) -> Floats:
        """For each seed."""
        quiet = rows.where(noise=levels[0], segments=count, layers=noisy.rows[0]["layers"])
        return np.array(
            [
                quiet.where(seed=seed).median("mcc") - own.median("mcc")
                for (seed,), own in noisy.where(segments=count).groups("seed").items()
            ]
        )

    parts, shown = {}, []
    louder = Table([row for row in rows if row["noise"] > levels[0]])
    for place, own in _places(louder, "layers", "noise").items():
        costs = [cost(own, count) for count in (counts[0], counts[-1])]
        if all(len(each) for each in costs):
            few, many = map(np.median, costs)
            parts[place] = _if(many < few - _LEAST_DROP and few > _LEAST_DROP)
            shown.append(_listed(place, costs))
    heading = f"MCC lost to noise, with {counts[0]} and {counts[-1]} segments"
    return Outcome(parts, f"{heading}: {'; '.join(shown)}.") if parts else None


def windows_lie_inside(evidence: Evidence) -> Outcome | None:
    if not (tasks := evidence.windows):
        return None
    loss = tasks.values("loss")
    shares = {
        each: np.mean(
            (tasks.values(f"{each}_low") <= loss) & (loss <= tasks.values(f"{each}_high"))
        )
        for each in INTERVALS
    }
    parts = ", ".join(f"{share:.0%} in the {_INTERVAL_NAMES[k]}" for k, share in shares.items())
    return Outcome(
        {
            f"for the {_INTERVAL_NAMES[each]} interval": _if(shares[each] > 0.5)
            for each in ("gaussian", "subgaussian")
        },
        f"Of {len(tasks)} tasks, {parts} interval.",
    )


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
    raw, lowest = (_lines(evidence.z, "segments", name, 2) for name in ("worst_loss", "worst_r2"))
    if not raw:
        return None
    parts, shown = {}, []
    for (place, losses), r2 in zip(raw.items(), lowest.values(), strict=True):
        line = _medians(losses)
        # Above 1, a whitened loss shows only that the test rows are few.
        first, last = np.clip(1 - _medians(r2)[[0, -1]], 1e-300, 1)
        parts[place] = _if(_falls(line) and last / first > (line[-1] / line[0]) ** 0.1)
        shown.append(f"{place} raw ×{line[-1] / line[0]:.2f}, whitened ×{last / first:.2f}".strip())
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


def _if(true: object) -> Ruling:
    return "holds" if true else "does not hold"


def _most(verdicts: Sequence[bool]) -> Ruling:
    if verdicts and sum(verdicts) >= 2 / 3 * len(verdicts):
        return "holds"
    return "holds in part" if sum(verdicts) > len(verdicts) / 2 else "does not hold"


def _by_depth(rows: Table, test: Callable[[Row], bool]) -> tuple[dict[str, Ruling], str]:
    """Whether most rows pass at each depth, and how many pass in all."""
    passed = {place: [*map(test, own)] for place, own in _places(rows, "mixing_label").items()}
    count = f"{sum(map(sum, passed.values()))} of {len(rows)}"
    return {place: _most(each) for place, each in passed.items()}, count


def _places(rows: Table, *axes: str) -> dict[str, Table]:
    """The rows at each setting of some axes, named by those that vary."""
    varying = [each for each in axes if len(rows.distinct(each)) > 1]

    def name(axis: str, value: object) -> str:
        if axis in ("layers", "segments", "n_sources") and isinstance(value, int):
            return counted(value, axis.removeprefix("n_").removesuffix("s"))
        return f"noise {value:g}" if axis == "noise" else str(value)

    return {
        "with " + " and ".join(map(name, varying, values)) if varying else "": own
        for values, own in rows.groups(*varying).items()
    }


def _matching(rows: Table, column: str) -> Callable[[Row], float]:
    """Looks a column up in the row with the same cell, seed and window task."""
    keys = "cell", "seed", "task", "instrument"
    found = rows.groups(*keys)
    return lambda row: float(found[tuple(map(row.get, keys))].rows[0][column])


def _falls(losses: Floats) -> bool:
    return bool(losses[-1] < (1 - _LEAST_DROP) * losses[0])


def _at_every_noise(rows: Table) -> Table:
    """The settings that have all the levels, so that like is compared with like."""
    settings = rows.groups("seed", *(each for each in _AXES if each != "noise")).values()
    count = len(rows.distinct("noise"))
    return Table([row for own in settings if len(own.distinct("noise")) == count for row in own])


def _at_noise(rows: Table, noise: float, target: str) -> Table:
    return rows.where(noise=noise, target=target if noise else "z")


def _contest(ours: Table, theirs: Table, column: str, noun: str) -> Outcome:
    rival = _matching(theirs, column)
    parts, count = _by_depth(ours, lambda row: row[column] < rival(row))
    own, other = (_short(each.median(column)) for each in (ours, theirs))
    return Outcome(
        parts, f"Lower in {count} {noun}. The median loss is {own}, and the sensors' {other}."
    )


def _lines(rows: Table, axis: str, column: str, least: int) -> dict[str, list[Floats]]:
    """The seeds' values along one axis, for each setting of the others. None for instruments."""
    places = _places(rows.where(instruments=""), *(each for each in _AXES if each != axis))
    lines = {
        place: [each.values(column) for each in own.along(axis).values()]
        for place, own in places.items()
    }
    return {
        place: line for place, line in lines.items() if len(line) >= least and all(map(len, line))
    }


def _medians(line: Sequence[Floats]) -> Floats:
    return np.array([np.median(each) for each in line])


def _trend(
    rows: Table, axis: str, column: str, test: Callable[[Floats], object], least: int = 2
) -> Outcome | None:
    if not (lines := _lines(rows, axis, column, least)):
        return None
    steps = ", ".join(map(str, sorted(rows.distinct(axis))))
    shown = "; ".join(_listed(place, line) for place, line in lines.items())
    parts = {place: _if(test(_medians(line))) for place, line in lines.items()}
    return Outcome(parts, f"At {steps} {axis}: {shown}.")


def _listed(place: str, line: Sequence[Floats]) -> str:
    figures = (_short(float(np.median(each))) + spread(each) for each in line)
    return ", ".join([place, *figures] if place else figures)


def _short(value: float) -> str:
    return fixed(value, 3 if abs(value) < 0.1 else 2)
