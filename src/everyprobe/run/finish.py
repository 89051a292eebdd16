"""From the running state to the result and its warnings. Every way in ends here."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from everyprobe.checks.noise import checked_noise, left_by_controls
from everyprobe.checks.outliers import dominant_rows
from everyprobe.core.errors import Finding, InputError, first_of_each
from everyprobe.core.limits import MAX_QR_COLUMNS
from everyprobe.core.options import Settings
from everyprobe.moments import Moments, pool
from everyprobe.probes import gaps
from everyprobe.probes.nonlinear.rbf import solve_rbf
from everyprobe.probes.ridge.cross_validation import Solution, solve
from everyprobe.probes.ridge.precision import fell_back, single_precision_error
from everyprobe.rows import OnDevice, Source
from everyprobe.rows.matrices import incomplete
from everyprobe.run.row_checks import Checks
from everyprobe.run.runner import Runner
from everyprobe.run.state import State
from everyprobe.scores.predictions import ScoredRows
from everyprobe.scores.summary import Scores

_WANTED_ROUNDING = 1e-10  # in R²


def finish(
    rows: Sequence[Source] | Sequence[State],
    settings: Settings,
    inputs: Mapping[str, str],
    runner: Runner,
) -> tuple[Scores, ScoredRows | None]:
    """Audit the training rows, on any test rows that follow them.

    Sources can be read again, for another arithmetic, a kernel or the rows' own errors. States
    alone cannot, so they get a warning where that would have been needed.
    """
    sources = [each for each in rows if isinstance(each, Source)]
    states = [each for each in rows if isinstance(each, State)]
    if settings.missing == "available" and any(incomplete(s.factors.matrix).any() for s in sources):
        states, solution, findings, checked = _solve_gaps(sources, settings, runner)
    else:
        solved, checked = solve_sources(sources, settings, runner) if sources else None, sources
        states, solution, findings = solved or (states, _solve(states, settings), [])
    train, checks = states[0], Checks(states, checked)
    solution, noise = _completed(solution, train, checks), states[-1].noise or train.noise
    n_dropped = sum(each.n_dropped for each in states)
    scores = Scores(
        solution, train.features, train.factors, settings.as_linear(), inputs, n_dropped
    )
    scores = replace(scores, _controls=train.controls)
    findings += checks.findings(scores)
    held, remote = None, bool(sources) and runner.is_remote(sources[-1])
    if sources:
        held = ScoredRows(sources[0], sources[-1], on_cluster=remote and bool(runner.client))
        findings += () if remote else dominant_rows(scores, held)
    if settings.probe == "rbf":
        # What is amiss with the rows and the features stays as the linear probe found it.
        kernel = _completed(solve_rbf(settings, *(each.whole for each in sources)), train, checks)
        kernel = replace(kernel, diagnostics=solution.diagnostics, limit=solution.limit)
        scores = replace(scores, _solution=kernel, _linear=solution, settings=settings)
    scores = replace(
        scores, _row_findings=first_of_each(findings), _fingerprint=states[-1].fingerprint
    )
    if noise:
        scores = replace(scores, _noise=checked_noise(noise.covariance, scores, noise.estimated))
    return scores, held


def solve_sources(
    sources: Sequence[Source], settings: Settings, runner: Runner, beyond: Moments | None = None
) -> tuple[list[State], Solution, list[Finding]]:
    """Accumulate in float32 if that is asked for, and redo in float64 or by QR if need be."""
    x, findings = sources[0].features.matrix, list[Finding]()
    if settings.precision == "fast" and not isinstance(x, OnDevice):
        solution = _solve(states := runner.states(sources, "single"), settings, beyond)
        error = single_precision_error(pool([*states[0].moments.values()]), solution, settings)
        if not (findings := list(fell_back(error))):
            found = replace(solution.diagnostics, rounding=error)
            return states, replace(solution, diagnostics=found), []
    solution = _solve(states := runner.states(sources, "smallest"), settings, beyond)
    found = solution.diagnostics
    # In single precision, a direction that the moments lose is the rounding of the values.
    fine_grained = x.dtype.itemsize > 4 or x.dtype.kind != "f"
    lost = found.dropped_directions or (found.unsearched_directions and fine_grained)
    doubtful = lost or not found.well_conditioned or found.rounding > _WANTED_ROUNDING
    if doubtful and sum(solution.probe.weights.shape) <= MAX_QR_COLUMNS:
        solution, lost = _solve(states := runner.states(sources, "qr"), settings, beyond), False
    found = replace(solution.diagnostics, resolved=not lost)
    return states, replace(solution, diagnostics=found), findings


def _solve(states: Sequence[State], settings: Settings, beyond: Moments | None = None) -> Solution:
    if not all(each.moments for each in states):
        raise InputError("Every weight is 0, so no row counts; give some rows a larger one.")
    test = states[1].moments if len(states) > 1 else None
    return solve(settings.as_linear(), states[0].moments, test, beyond, with_limit=beyond is None)


def _solve_gaps(
    sources: Sequence[Source], settings: Settings, runner: Runner
) -> tuple[list[State], Solution, list[Finding], list[Source]]:
    """The one pass, and the checks, see stand-ins for the missing labels. EM then goes on."""
    findings, filled = list[Finding](), []
    for each in sources:
        z = each.factors
        findings += gaps.check_overlap(z.values, each.weights, z.schema.names)
        filled.append(replace(each, factors=replace(z, matrix=gaps.stand_ins(z.values))))
    states = runner.states(filled, "smallest")
    fixed = replace(settings, cv=None, test_set=True, ridge=1.0)
    moments = [each.moments for each in states]
    rough = solve(fixed, moments[0])
    rows = [each.whole for each in sources]
    return states, gaps.solve_with_gaps(settings, rows, moments, rough), findings, filled


def _completed(solution: Solution, train: State, checks: Checks) -> Solution:
    residuals = left_by_controls(solution.residuals, train.factors)
    return replace(solution, residuals=replace(residuals, rounding=checks.rounding))
