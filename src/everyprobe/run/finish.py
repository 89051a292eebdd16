"""From rows and a plan to an outcome with its warnings. Every way in ends here."""

from collections.abc import Collection
from dataclasses import replace

from everyprobe.checks.codes import EVERY_SUBJECT, Subject
from everyprobe.checks.noise import checked_noise, left_by_controls
from everyprobe.checks.outliers import dominant_rows
from everyprobe.core.errors import first_of_each
from everyprobe.core.options import Settings
from everyprobe.core.threads import workers
from everyprobe.core.types import Floats
from everyprobe.moments import pool
from everyprobe.probes.choice import linear_probe, nonlinear_probe
from everyprobe.probes.interface import Fitted
from everyprobe.probes.ridge.probe import LinearFit, RidgeFit
from everyprobe.rows import FoldPlan, Rows
from everyprobe.run.row_checks import RowChecks
from everyprobe.run.runner import Runner
from everyprobe.run.state import State
from everyprobe.scores.leak_limit import Limit, upper_limit
from everyprobe.scores.outcome import Outcome, ScoredProbe

_WITH_GAPS = Limit(None, "The labels have gaps; audit one factor at a time, or complete rows.")
_NOT_ASKED = Limit(None, "It was not asked for.")


def finish(
    train: Rows,
    test: Rows | None,
    plan: FoldPlan,
    settings: Settings,
    runner: Runner,
    about: Collection[Subject] = EVERY_SUBJECT,
) -> Outcome:
    """Fit the probes of one representation, score them, and check the rows.

    The linear probe always runs, since the checks rest on it. Rows that cannot be read again get a
    warning where another pass would have been needed. A caller saves the work of some checks by
    naming only those subjects that it wants warnings `about`.
    """
    sets = [train] if test is None else [train, test]
    scored = sets[-1]
    has_gaps = any(rows.has_gaps for rows in sets)
    linear = linear_probe(settings, has_gaps).fit(train, plan, runner, test)
    states = [runner.state(rows) for rows in sets]
    checks = RowChecks(sets, states)
    rounding = checks.rounding() if "labels" in about else None
    outcome = Outcome(
        settings=settings.as_linear(),
        plan=plan,
        features=states[0].features,
        factors=states[0].factors,
        controls=states[0].controls,
        probe=_score(linear, scored, plan, rounding),
        linear=None,
        diagnostics=linear.diagnostics,
        limit=_limit(linear, states[-1], plan, settings) if "tasks" in about else _NOT_ASKED,
        n_dropped=sum(state.n_dropped for state in states),
        fingerprint=states[-1].fingerprint,
    )
    findings = [*linear.findings, *checks.findings(outcome, about)]
    if "labels" in about and scored.rereadable and not runner.is_remote(scored):
        findings += dominant_rows(outcome, scored)

    if probe := nonlinear_probe(settings):
        fitted = probe.fit(train, plan, runner, test)
        fitted = replace(fitted, of_controls=fitted.of_controls or linear.of_controls)
        nonlinear = _score(fitted, scored, plan, rounding)
        outcome = replace(outcome, settings=settings, probe=nonlinear, linear=outcome.probe)
    if noise := states[-1].noise or states[0].noise:
        outcome = replace(outcome, noise=checked_noise(noise, outcome.residuals, outcome.factors))
    return replace(outcome, row_findings=first_of_each(findings))


def _score(fitted: Fitted, rows: Rows, plan: FoldPlan, rounding: Floats | None) -> ScoredProbe:
    held_out = None
    if plan.in_sample:
        held_out = fitted.residuals(rows) if fitted.fold_models else None
        fitted = fitted.without_folds()
    residuals = left_by_controls(fitted.residuals(rows), rows.factors.schema)
    return ScoredProbe(fitted.plain(), replace(residuals, rounding=rounding), held_out)


def _limit(linear: LinearFit, scored: State, plan: FoldPlan, settings: Settings) -> Limit:
    if not isinstance(linear, RidgeFit):
        return _WITH_GAPS
    blocks = [scored.moments[block] for block in sorted(scored.moments)]
    with workers(len(linear.whole.mean)) as executor:
        whole = pool(blocks) if plan.on_test_set else linear.whole
        return upper_limit(whole, blocks, settings.standardize, executor.map)
