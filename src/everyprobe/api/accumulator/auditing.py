"""An accumulator's outcome: from its rows if it has them all, and else from its moments."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from everyprobe.api.accumulator.saved_parts import SavedParts
from everyprobe.api.accumulator.seen import COPIES, LARGE_GAIN, Seen
from everyprobe.checks.codes import EVERY_SUBJECT
from everyprobe.core.errors import Finding, InputError
from everyprobe.core.options import Settings
from everyprobe.rows import FoldPlan, Layout, Rows
from everyprobe.rows.sample import Sample
from everyprobe.run.finish import finish, fitted
from everyprobe.run.planning import chosen_plan, in_stretches, is_open, with_faults_of_folds
from everyprobe.run.preparation import settled
from everyprobe.run.prepared import Prepared, Stated
from everyprobe.run.runner import Runner
from everyprobe.run.settling import missing_codes
from everyprobe.run.state import State
from everyprobe.scores.outcome import Outcome

_MOST_GONE = 0.25  # of the rows, for an accuracy
_STILL_TELLS = 4  # what a file said of its rows counts until there are this many times as many


class Held(NamedTuple):
    """What is left of the training rows, or of a test set."""

    state: State
    rows: Rows | None  # all of them, or some
    saved: Seen
    parts: SavedParts | None  # of the rows that came from files

    @property
    def sample(self) -> Sample | None:
        if self.rows is None:
            return None
        return Sample.of(self.rows, self.rows.columns.numbers, self.state.n_rows)


def outcome_of(
    held: Sequence[Held], settings: Settings, stated: Stated, stretches: Callable[[], State | None]
) -> Outcome:
    samples = _samples(held)
    if samples and all(sample.source_is_whole for sample in samples):
        return _of_all_rows(held, samples, settings, stated)
    plan, seen = FoldPlan.of(settings), seen_of(held, settings, stated)
    states, findings = [one.state for one in held], [*seen.findings]
    if held[0].parts and is_open(settings) and not seen.alike:
        parts = SavedParts.up_to_now(held[0].parts, states[0], held[0].sample)
        findings += parts.doubts(states[0])
        if parts.gain_from_copies(states[0]) > LARGE_GAIN:
            findings.append(COPIES)
    rounding = np.array([seen.rounding.get(name, 0.0) for name in states[0].factors.names])
    prepared = Prepared(settings, plan, [], samples, stated, rounding)
    chosen = seen.alike and is_open(settings)
    in_turn = stretches() if chosen or _asks_for_stretches(plan) else None
    if _asks_for_stretches(plan) and in_turn is None:
        raise InputError("There are too few rows for stretches; add rows, or leave out split=.")
    shuffled = None
    if chosen and (in_turn is None or seen.uneven):
        findings.append(_cannot_cut(seen))
    elif in_turn is not None:
        if seen.alike and chosen:
            if settings.leak:
                related = replace(prepared, plan=replace(plan, related=True))
                shuffled = fitted(*_of_moments(related, states, []), with_limit=True)
            plan, note = in_stretches(plan, seen.alike)
            plan, findings = replace(plan, reason=note.message), [*findings, note]
        first = states[0]
        states[0] = replace(
            in_turn, n_dropped=first.n_dropped, findings=first.findings, noise=first.noise
        )
        dealt = [_in_blocks_of(in_turn, sample) for sample in samples[:1]]
        prepared = replace(prepared, plan=plan, samples=[*dealt, *samples[1:]])
    # A file holds no rows, so the sample stands only for those that came after it.
    mostly_gone = any(
        one.parts and one.parts.mass > _MOST_GONE * SavedParts.of(one.state).mass for one in held
    )
    about = [subject for subject in EVERY_SUBJECT if not (mostly_gone and subject == "accuracy")]
    return finish(*_of_moments(prepared, states, findings), about, shuffled)


def seen_of(held: Sequence[Held], settings: Settings, stated: Stated) -> Seen:
    samples, seen = _samples(held), Seen()
    if samples:
        seen = Seen.of(samples, settings, stated)
        n_saved = held[0].saved.n_rows
        seen = replace(seen, n_rows=seen.n_rows - n_saved)
    for one in held:
        if _STILL_TELLS * one.saved.n_rows >= one.state.n_rows:
            seen |= one.saved
    return replace(seen, n_rows=held[0].state.n_rows)


def _of_all_rows(
    held: Sequence[Held], samples: list[Sample], settings: Settings, stated: Stated
) -> Outcome:
    """It decides as an audit does, and multiplies the rows again only if that changes anything."""
    states, plan = [one.state for one in held], FoldPlan.of(settings)
    findings = [one for sample in samples for one in missing_codes(sample, stated)]
    recoded = settled(samples, stated, settings.leak)
    rows, changed = recoded[0].source, recoded is not samples
    if is_open(settings):
        plan, rows = chosen_plan(settings, recoded[0], [""])
    if plan.copies or plan.related or _asks_for_stretches(plan):
        rows, changed = plan.deal(rows), True
    samples = [replace(recoded[0], source=rows), *recoded[1:]]
    if not is_open(settings):
        samples = with_faults_of_folds(settings, samples, [""])
        rows = samples[0].source
    prepared = Prepared(settings, plan, [sample.source for sample in samples], samples, stated)
    if not changed:
        return finish(*_of_moments(prepared, states, [*rows.findings, *findings]))
    rows = replace(
        rows,
        n_dropped=sum(state.n_dropped for state in states),
        findings=(*(one for state in states for one in state.findings), *rows.findings, *findings),
    )
    noise = states[-1].noise or states[0].noise
    return finish(replace(prepared, sets=[rows, *prepared.sets[1:]], noise=noise), Runner())


def _of_moments(
    prepared: Prepared, states: Sequence[State], findings: Sequence[Finding]
) -> tuple[Prepared, Runner]:
    first = replace(states[0], findings=(*states[0].findings, *findings))
    known = {
        Rows.forgotten(state.n_rows, state.features, state.factors, state.controls): state
        for state in (first, *states[1:])
    }
    return replace(prepared, sets=[*known]), Runner().fresh(known)


def _samples(held: Sequence[Held]) -> list[Sample]:
    """None at all, unless each set has one."""
    samples = [sample for one in held if (sample := one.sample) is not None]
    return samples if len(samples) == len(held) else []


def _in_blocks_of(stretches: State, sample: Sample) -> Sample:
    """Each kept row gets the block whose moments hold it, so that its probe has not seen it."""
    blocks, rows = sorted(stretches.moments), sample.source
    ends = np.cumsum([stretches.moments[block].count for block in blocks])
    positions = rows.numbers(np.arange(len(rows)))
    places = positions - max(int(positions.max()) + 1 - stretches.n_rows, 0)
    index = np.minimum(np.searchsorted(ends, places, side="right"), len(blocks) - 1)
    return replace(sample, source=rows.with_layout(Layout(blocks, index)))


def _asks_for_stretches(plan: FoldPlan) -> bool:
    return plan.split == "blocked" and not plan.related


def _cannot_cut(seen: Seen) -> Finding:
    why = "hold the classes unevenly" if seen.uneven else "need rows that are gone"
    return Finding(
        "dependent_rows",
        f"{seen.alike}, so these shuffled folds may flatter the probe, and stretches would {why}; "
        "give update() groups= or folds=, use ep.audit, or give the accumulator split='shuffled' "
        "to accept that.",
        ambiguous=True,
    )
