"""From prepared rows to an outcome with its warnings. Every way in ends here."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from everyprobe.checks.codes import EVERY_SUBJECT, Subject
from everyprobe.checks.moment_checks import absent_classes
from everyprobe.checks.noise import checked_noise, left_by_controls
from everyprobe.checks.outcome_checks import respelled_labels
from everyprobe.checks.rounding import rounding_variances
from everyprobe.core.errors import Finding, InputError, first_of_each
from everyprobe.core.types import Floats
from everyprobe.moments import pool
from everyprobe.moments.comoments import covariances_of, in_order
from everyprobe.probes.choice import linear_probe, nonlinear_probe
from everyprobe.probes.interface import Fitted
from everyprobe.probes.residuals import Residuals
from everyprobe.probes.ridge.probe import LinearFit, RidgeFit
from everyprobe.rows import FoldPlan, Rows
from everyprobe.rows.sample import LEAST_ROWS, Sample
from everyprobe.run import doubts
from everyprobe.run.classifying import ByFactor, classified
from everyprobe.run.far_rows import on_far_rows
from everyprobe.run.neighbours import better_neighbours
from everyprobe.run.prepared import Prepared
from everyprobe.run.runner import Runner
from everyprobe.run.settling import possible_classes
from everyprobe.run.slicing import cuts_of, slices_of
from everyprobe.run.state import State
from everyprobe.scores.evidence import is_beyond_doubt
from everyprobe.scores.leak_limit import LaterLimit, Limit, upper_limit
from everyprobe.scores.outcome import Outcome, ScoredProbe

_WITH_GAPS = Limit(None, "The labels have gaps; audit one factor at a time, or complete rows.")
_NOT_ASKED = Limit(None, "It was not asked for.")
_IN_STRETCHES = Limit(
    None, "Stretches of related rows can hide a leak; ask about leaks (--leak), or name the groups."
)


def finish(
    prepared: Prepared,
    runner: Runner,
    about: Collection[Subject] = EVERY_SUBJECT,
    shuffled: Outcome | None = None,
) -> Outcome:
    """Fit the probes of one representation, score them, and try the other readings of its rows.

    A caller saves the work of some checks by naming only those subjects that it wants warnings
    `about`. One whose rows are gone passes what `shuffled` folds gave, if it chose stretches.
    """
    if prepared.rounding is None and "labels" in about and prepared.samples:
        prepared = replace(prepared, rounding=rounding_of(prepared.samples[-1]))
    cuts = cuts_of(prepared.sets[-1]) if "tasks" in about else []
    outcome, fit = _fitted(prepared, runner, with_limit="tasks" in about)
    if not outcome.diagnostics.single:  # float32 would serve the further audits no better
        prepared = replace(prepared, settings=replace(prepared.settings, precision="exact"))
    states = [runner.state(rows) for rows in prepared.sets]
    if noise := prepared.noise or states[-1].noise or states[0].noise:
        outcome = replace(outcome, noise=checked_noise(noise, outcome.residuals, outcome.factors))
    findings = [*outcome.row_findings, *(one for state in states for one in state.findings)]
    audited = doubts.Audited(prepared, outcome, lambda other: fitted(other, runner.fresh()))
    if "labels" in about:
        findings += _on_labels(audited, states)
    plan, settings = prepared.plan, prepared.settings
    if "tasks" in about and plan.related and plan.cross_validated:
        limit = _IN_STRETCHES
        if settings.leak:
            shuffled = shuffled or _in_shuffled_folds(prepared, runner)
            findings.insert(0, doubts.leak_either_way(outcome, shuffled))
            limits = (outcome.limit.settled(), shuffled.limit.settled())
            limit = max(limits, key=lambda limit: np.inf if limit.value is None else limit.value)
        outcome = replace(outcome, limit=limit)
    if "tasks" in about and plan.on_test_set and not settings.leak:
        outcome = replace(outcome, at_home=_at_home(prepared, runner))
    classes_by_cut: list[dict[int, ByFactor]] = [{} for _ in cuts]
    if "accuracy" in about:
        classes, classes_by_cut = classified(prepared, outcome, runner, cuts)
        outcome = replace(outcome, classes=classes)
        outcome = replace(outcome, neighbours=better_neighbours(prepared, outcome))
    if cuts:
        residuals = fit.residuals_by(prepared.sets[-1], cuts, runner.in_parts)
        outcome = replace(outcome, slices=slices_of(prepared, cuts, residuals, classes_by_cut))
    findings.sort(key=lambda finding: not finding.ambiguous)  # only the first of a code is kept
    return replace(outcome, row_findings=first_of_each(findings))


def fitted(prepared: Prepared, runner: Runner, with_limit: bool = False) -> Outcome:
    """The scores alone. The linear probe always runs, since the checks rest on it."""
    return _fitted(prepared, runner, with_limit)[0]


def _fitted(prepared: Prepared, runner: Runner, with_limit: bool) -> tuple[Outcome, Fitted]:
    """The outcome, and the fit that predicted its rows."""
    settings, plan, sets = prepared.settings, prepared.plan, prepared.sets
    has_gaps = any(rows.has_gaps for rows in sets)
    unseen = prepared.unseen if prepared.test is None else prepared.test
    sample = prepared.samples[0].as_batch() if prepared.samples else None
    linear = linear_probe(settings, has_gaps, sample).fit(prepared.train, plan, runner, unseen)
    fit: Fitted = linear
    states = [runner.state(rows) for rows in sets]
    scored = _score(linear, sets[-1], plan, prepared.rounding)
    outcome = Outcome(
        settings=settings.as_linear(),
        plan=plan,
        features=states[0].features,
        factors=states[0].factors,
        controls=states[0].controls,
        probe=scored,
        linear=None,
        diagnostics=linear.diagnostics,
        limit=_limit(linear, scored, states[-1], prepared) if with_limit else _NOT_ASKED,
        n_dropped=sum(state.n_dropped for state in states),
        fingerprint=states[-1].fingerprint,
        row_findings=linear.findings,
    )
    if with_limit and not prepared.train.has_gaps:  # whose moments hold stand-ins
        blocks = [linear.whole] if isinstance(linear, RidgeFit) else in_order(states[0].moments)
        outcome = replace(outcome, covariances=covariances_of(blocks))
    if probe := nonlinear_probe(settings):
        fit = probe.fit(prepared.train, plan, runner, prepared.test)
        fit = replace(fit, of_controls=fit.of_controls or linear.of_controls)
        nonlinear = _score(fit, sets[-1], plan, prepared.rounding)
        outcome = replace(outcome, settings=settings, probe=nonlinear, linear=outcome.probe)
    return outcome, fit if plan.cross_validated else fit.without_folds()


def rounding_of(sample: Sample) -> Floats:
    """The variance that each factor has from being rounded."""
    schema, rounding = sample.source.factors.schema, np.zeros(sample.factors.shape[1])
    numbers = sample.factors[:, schema.plain].astype(np.float64)
    numbers = numbers[~np.isnan(numbers).any(axis=1)]
    if len(numbers) >= LEAST_ROWS:
        rounding[schema.plain] = rounding_variances(numbers)
    return rounding


def _on_labels(audited: doubts.Audited, states: Sequence[State]) -> Iterator[Finding]:
    outcome, moments = audited.outcome, [state.moments for state in states]
    linear = outcome.of_linear_probe()
    yield from respelled_labels(states[0].factors)
    if not outcome.plan.in_sample:
        yield from absent_classes(linear, moments[0], moments[1] if len(moments) > 1 else None)
    readings = [doubts.on_copied_factors(audited), doubts.on_faint_features(audited, moments[0])]
    if audited.prepared.samples:
        readings.append(possible_classes(audited.sample, audited.prepared.stated))
        readings.append(on_far_rows(audited, moments))
        readings += [doubts.on_hidden_groups(audited), doubts.on_drift(audited)]
        readings += [doubts.on_classes_in_blocks(audited), doubts.on_parted_copies(audited)]
    for findings in readings:
        with suppress(InputError):  # a reading that leaves nothing to score is no rival
            yield from findings


def _at_home(prepared: Prepared, runner: Runner) -> Residuals | None:
    """What folds of the training rows say of the probe. Only stretches take another pass."""
    plan, rows = replace(prepared.plan, scored_on="folds"), prepared.train
    if plan.related and not plan.given and rows.rereadable:
        plan = replace(plan, split="blocked")
        rows, runner = plan.deal(rows), runner.fresh()
    with suppress(InputError):  # as where they all lie in one fold
        return fitted(replace(prepared, plan=plan, sets=[rows]), runner).residuals
    return None


def _in_shuffled_folds(prepared: Prepared, runner: Runner) -> Outcome:
    plan = replace(prepared.plan, split="shuffled", by_class=False)
    other = replace(prepared, plan=plan, sets=[plan.deal(prepared.train)])
    return fitted(other, runner.fresh(), with_limit=True)


def _score(fit: Fitted, rows: Rows, plan: FoldPlan, rounding: Floats | None) -> ScoredProbe:
    held_out = None
    if plan.in_sample:
        held_out = fit.residuals(rows) if fit.fold_models else None
        fit = fit.without_folds()
    residuals = left_by_controls(fit.residuals(rows), rows.factors.schema)
    return ScoredProbe(fit.plain(), replace(residuals, rounding=rounding), held_out)


def _limit(
    linear: LinearFit, probe: ScoredProbe, scored: State, prepared: Prepared
) -> Limit | LaterLimit:
    if not isinstance(linear, RidgeFit):
        return _WITH_GAPS
    blocks, settings = in_order(scored.moments), prepared.settings
    whole = pool(blocks) if prepared.plan.on_test_set else linear.whole
    # The F test can only add to the evidence, and it may take a product of its own.
    with_f_test = settings.leak or not is_beyond_doubt(probe.held_out or probe.residuals)
    # Until the limit is asked for, a result holds the moments. So it waits only where those are
    # smaller than its residuals, and where no later rows will be added to them.
    n_columns = len(whole.mean)
    n_held = n_columns * sum(min(block.count, n_columns) for block in blocks)
    n_of_residuals = probe.residuals.errors.size + probe.residuals.spreads.size
    may_wait = prepared.sets[-1].rereadable and n_held <= n_of_residuals
    return upper_limit(whole, blocks, settings.standardize, with_f_test, may_wait)
