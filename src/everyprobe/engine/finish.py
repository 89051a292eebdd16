"""From the running state to the result and its warnings. Every way in ends here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from everyprobe.core.data.device_arrays import OnDevice
from everyprobe.core.data.source import Source
from everyprobe.core.diagnostics.duplicate_rows import chance_of_a_twin, duplicate_rows, suspects
from everyprobe.core.diagnostics.findings import Finding, respelled_labels
from everyprobe.core.diagnostics.outliers import dominant_rows
from everyprobe.core.diagnostics.precision import fell_back, single_precision_error
from everyprobe.core.diagnostics.serial_correlation import dependent_rows, serial_correlations
from everyprobe.core.limits import MAX_QR_COLUMNS
from everyprobe.core.moments.accumulate import Form
from everyprobe.core.moments.comoments import pool
from everyprobe.core.options import Settings
from everyprobe.core.probes.cross_validation import Solution, solve
from everyprobe.core.probes.kernel_selection import solve_rbf
from everyprobe.core.probes.ridge import Probe
from everyprobe.core.scores.predictions import ScoredRows
from everyprobe.core.scores.summary import Scores
from everyprobe.core.state import State
from everyprobe.engine.execution import Runner

_WANTED_ROUNDING = 1e-10  # in R²


@dataclass(frozen=True)
class Solved:
    """Lists have an entry for the training rows and, where there is one, for the test set."""

    states: Sequence[State]
    solution: Solution
    fold_probes: Mapping[int, Probe]
    findings: tuple[Finding, ...] = ()

    @classmethod
    def of(cls, states: Sequence[State], settings: Settings) -> "Solved":
        test = states[1].moments if len(states) > 1 else None
        return cls(states, *solve(states[0].moments, test, settings.as_linear()))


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
    solved = solve_sources(sources, settings, runner) if sources else Solved.of(states, settings)
    train, scored = solved.states[0], solved.states[-1]
    scores = Scores(
        solved.solution,
        train.features,
        train.factors,
        settings.as_linear(),
        inputs,
        sum(each.n_dropped for each in solved.states),
        _fingerprint=scored.fingerprint,
    )
    findings = [*solved.findings, *respelled_labels(train.factors)]
    if not settings.in_sample:
        findings += _leaks(solved.states, sources, scores)
    if not sources:
        return replace(scores, _row_findings=tuple(findings)), None
    remote = runner.is_remote(sources[-1])
    held = ScoredRows(sources[0], sources[-1], solved.fold_probes, remote and bool(runner.client))
    findings += () if remote else dominant_rows(scores, held)
    scores = replace(scores, _row_findings=tuple(findings))
    if settings.probe == "linear":
        return scores, held
    # What is amiss with the rows and the features stays as the linear probe found it.
    kernel, probes = solve_rbf(
        sources[0].whole, sources[1].whole if sources[1:] else None, settings
    )
    kernel = replace(kernel, diagnostics=solved.solution.diagnostics)
    scores = replace(scores, _solution=kernel, _linear=solved.solution, settings=settings)
    return scores, replace(held, fold_probes=probes)


def solve_sources(sources: Sequence[Source], settings: Settings, runner: Runner) -> Solved:
    """Accumulate in float32 if that is asked for, and redo in float64 or by QR if need be."""

    def solved_in(form: Form) -> Solved:
        return Solved.of(runner.states(sources, form), settings)

    x, findings = sources[0].features.matrix, tuple[Finding, ...]()
    if settings.precision == "fast" and not isinstance(x, OnDevice):
        solved = solved_in("single")
        solution, whole = solved.solution, pool(list(solved.states[0].moments.values()))
        every = [solution.probe, *solved.fold_probes.values()]
        error = single_precision_error(whole, solution, every, settings)
        if not (findings := tuple(fell_back(error))):
            diagnostics = replace(solution.diagnostics, rounding=error)
            return replace(solved, solution=replace(solution, diagnostics=diagnostics))
    solved = solved_in("smallest")
    found = solved.solution.diagnostics
    # In single precision, a direction that the moments lose is the rounding of the values.
    fine_grained = x.dtype.itemsize > 4 or x.dtype.kind != "f"
    lost = found.dropped_directions or (found.unsearched_directions and fine_grained)
    doubtful = lost or not found.well_conditioned or found.rounding > _WANTED_ROUNDING
    if doubtful and sum(solved.solution.probe.weights.shape) <= MAX_QR_COLUMNS:
        solved = solved_in("qr")
    return replace(solved, findings=findings)


def _leaks(states: Sequence[State], sources: Sequence[Source], scores: Scores) -> Iterator[Finding]:
    """From all the rows where they are in memory, and otherwise from the states' samples."""
    samples, batches = [s.sample for s in states if s.sample], [s.whole for s in sources]
    number, sizes = sources[-1].number if sources else int, [each.n_rows for each in states]
    if samples:
        hashes = [each.hashes(min(own.limit for own in samples)) for each in samples]
        yield from duplicate_rows(hashes, sizes, samples[0].twin_chance, number)
    else:
        hashes, x = list(suspects(batches)), batches[0].features
        yield from duplicate_rows(hashes, sizes, lambda: chance_of_a_twin(x), number)
    if scores.settings.cross_validated:
        found = samples[0].correlations() if samples else serial_correlations(batches[0])
        yield from dependent_rows(found, scores.n_features / scores.n_rows) if found else ()
