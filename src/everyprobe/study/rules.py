"""The tests of the thesis's claims. Each reads medians over seeds, and None means no evidence."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from everyprobe.core.types import Floats
from everyprobe.report.phrases import fixed
from everyprobe.study.results import Table
from everyprobe.study.scoring import INTERVALS
from everyprobe.study.theory import TASK_COUNTS
from everyprobe.study.windows import EXTREMES

Ruling = Literal["holds", "does not hold", "unclear"]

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
    ruling: Ruling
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
    return Outcome(_every([max(changes) < 1e-6]), figure)


def closed_forms_match(evidence: Evidence) -> Outcome | None:
    rows = evidence.rows.having("ascent_worst_loss")
    if not rows:
        return None
    gap = np.abs(rows.values("ascent_worst_loss") / rows.values("worst_loss") - 1).max()
    errors = np.abs(rows.values("sampled_expected_loss") - rows.values("expected_loss"))
    spread = np.sqrt(rows.values("loss_variance") / TASK_COUNTS[-1])
    distance = (errors / np.maximum(spread, 1e-300)).max()
    return Outcome(
        _every([gap < 1e-3 and distance < 4]),
        f"Every ascent ends within {gap:.0e} of the worst loss, relatively. The mean of "
        f"{TASK_COUNTS[-1]:,} tasks is within {distance:.1f} standard errors of the expected loss.",
    )


def only_middling_noise_ruins(target: str) -> Rule:
    def rule(evidence: Evidence) -> Outcome | None:
        rows = _at_every_noise(evidence.rows)
        levels = sorted(rows.distinct("noise"))
        if not ({0.1, 1} <= set(levels) and levels[0] < 0.1):
            return None
        slight, middling, loud = (
            float(np.mean(_by_cell(_at_noise(rows, noise, target), "worst_task_r2")))
            for noise in (levels[0], 0.1, 1)
        )
        ruined = [each < min(slight / 2, slight - _LEAST_DROP) for each in (middling, loud)]
        return Outcome(
            _every([ruined == [True, False]]),
            f"The raw worst task's R², averaged over the cells, is {fixed(slight)} at noise "
            f"{levels[0]:g}, {fixed(middling)} at 0.1 and {fixed(loud)} at 1.",
        )

    return rule


def segments_offset_noise(evidence: Evidence) -> Outcome | None:
    rows = _at_every_noise(evidence.z)
    levels, counts = (sorted(rows.distinct(axis)) for axis in ("noise", "segments"))
    if min(len(levels), len(counts)) < 2:
        return None

    def level(noise: float, count: int) -> float:
        return float(np.mean(_by_cell(rows.where(noise=noise, segments=count), "mcc")))

    costs = {
        noise: [level(levels[0], count) - level(noise, count) for count in (counts[0], counts[-1])]
        for noise in levels[1:]
    }
    parts = (f"{fixed(few)} and {fixed(many)} at noise {n:g}" for n, (few, many) in costs.items())
    return Outcome(
        _every(many < few - _LEAST_DROP and few > _LEAST_DROP for few, many in costs.values()),
        f"MCC lost to noise, with {counts[0]} and {counts[-1]} segments: {'; '.join(parts)}.",
    )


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
        _every(shares[each] > 0.5 for each in ("gaussian", "subgaussian")),
        f"Of {len(tasks)} tasks, {parts} interval.",
    )


def extremes_break_out(evidence: Evidence) -> Outcome | None:
    if not evidence.windows:
        return None
    above = [row["task"] in EXTREMES for row in evidence.windows if row["loss"] > row["worst_loss"]]
    return Outcome(
        _most(above),
        f"{len(above)} of {len(evidence.windows)} tasks exceed the worst loss, and {sum(above)} of "
        "those are of these two kinds.",
    )


def beats_sensors_on_windows(evidence: Evidence) -> Outcome | None:
    if not (evidence.windows and evidence.sensor_windows):
        return None
    keys = "task", "instrument"
    ours, theirs = (
        _by_cell(each, "loss", *keys) for each in (evidence.windows, evidence.sensor_windows)
    )
    return _contest(ours, theirs, "window tasks")


def beats_sensors_on_sources(evidence: Evidence) -> Outcome | None:
    if not (sensors := evidence.sensor_rows.where(target="z")):
        return None
    ours, theirs = (_by_cell(each, "expected_loss") for each in (evidence.z, sensors))
    return _contest(ours, theirs, "cells")


def within(column: str, low: float, high: float) -> Rule:
    def rule(evidence: Evidence) -> Outcome | None:
        if not evidence.windows:
            return None
        values = _by_cell(evidence.z, column)
        inside = [low <= each <= high for each in values]
        return Outcome(
            _most(inside),
            f"From {fixed(min(values))} to {fixed(max(values))}; {sum(inside)} of {len(inside)} "
            "rows lie in the thesis's range.",
        )

    return rule


def variances_explain_the_fall(evidence: Evidence) -> Outcome | None:
    raw, lowest = (_lines(evidence.z, "segments", name, 2) for name in ("worst_loss", "worst_r2"))
    if not raw:
        return None
    verdicts, parts = [], []
    for (label, line), r2 in zip(raw.items(), lowest.values(), strict=True):
        # Above 1, a whitened loss shows only that the test rows are few.
        first, last = np.clip(1 - r2[[0, -1]], 1e-300, 1)
        verdicts.append(_falls(line) and last / first > (line[-1] / line[0]) ** 0.1)
        parts.append(f"{label}raw ×{line[-1] / line[0]:.2f}, whitened ×{last / first:.2f}")
    return Outcome(_every(verdicts), f"From the fewest segments to the most: {'; '.join(parts)}.")


def sizes_explain_low_r2(evidence: Evidence) -> Outcome | None:
    signed, sizes = (_by_cell(evidence.rows.where(target=t), "mean_r2") for t in ("z", "abs(z)"))
    leads = [size > sign + _CLEAR_LEAD for sign, size in zip(signed, sizes, strict=True)]
    return Outcome(
        _most(leads),
        f"The median mean R² is {fixed(float(np.median(sizes)))} on abs(z) and "
        f"{fixed(float(np.median(signed)))} on z. abs(z) leads by {_CLEAR_LEAD} in {sum(leads)} of "
        f"{len(leads)} cells.",
    )


def _every(verdicts: Iterable[object]) -> Ruling:
    found = {bool(each) for each in verdicts}
    return "unclear" if len(found) > 1 else "holds" if found == {True} else "does not hold"


def _most(verdicts: Sequence[bool]) -> Ruling:
    if verdicts and sum(verdicts) >= 2 / 3 * len(verdicts):
        return "holds"
    return "unclear" if sum(verdicts) > len(verdicts) / 2 else "does not hold"


def _by_cell(rows: Table, column: str, *keys: str) -> list[float]:
    return [each.median(column) for _, each in sorted(rows.groups(*_AXES, *keys).items())]


def _falls(losses: Floats) -> bool:
    return bool(losses[-1] < (1 - _LEAST_DROP) * losses[0])


def _at_every_noise(rows: Table) -> Table:
    """The settings that have all the levels, so that like is compared with like."""
    settings = rows.groups(*(each for each in _AXES if each != "noise")).values()
    count = len(rows.distinct("noise"))
    return Table([row for own in settings if len(own.distinct("noise")) == count for row in own])


def _at_noise(rows: Table, noise: float, target: str) -> Table:
    return rows.where(noise=noise, target=target if noise else "z")


def _contest(ours: Sequence[float], theirs: Sequence[float], noun: str) -> Outcome:
    wins = [own < other for own, other in zip(ours, theirs, strict=True)]
    own, other = (_short(float(np.median(each))) for each in (ours, theirs))
    return Outcome(
        _most(wins),
        f"Lower in {sum(wins)} of {len(wins)} {noun}. The median loss is {own}, and the sensors' "
        f"{other}.",
    )


def _lines(rows: Table, axis: str, column: str, least: int) -> dict[str, Floats]:
    """The medians along one axis, for each setting of the others. None for instruments."""
    others = [each for each in _AXES if each != axis]
    varying = [each for each in others if len(rows.distinct(each)) > 1]
    lines = {}
    for own in rows.where(instruments="").groups(*others).values():
        line = [each.median(column) for each in own.along(axis).values()]
        label = ", ".join(f"{each} {own.rows[0][each]}" for each in varying)
        if len(line) >= least and not any(map(math.isnan, line)):
            lines[f"{label}: " if label else ""] = np.array(line)
    return lines


def _trend(
    rows: Table, axis: str, column: str, test: Callable[[Floats], object], least: int = 2
) -> Outcome | None:
    if not (lines := _lines(rows, axis, column, least)):
        return None
    verdicts = [bool(test(line)) for line in lines.values()]
    steps = ", ".join(map(str, sorted(rows.distinct(axis))))
    shown = "; ".join(label + ", ".join(map(_short, line)) for label, line in lines.items())
    return Outcome(
        _every(verdicts),
        f"True of {sum(verdicts)} of {len(lines)} lines. At {steps} {axis}: {shown}.",
    )


def _short(value: float) -> str:
    return fixed(value, 3 if abs(value) < 0.1 else 2)
