"""The linear probe. It needs only the moments of the rows, and gives residuals in closed form."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from everyprobe.core.errors import Finding, InputError
from everyprobe.core.limits import MAX_QR_COLUMNS
from everyprobe.core.threads import workers
from everyprobe.moments import BlockMoments, Dense, Factored, Form, Moments, pool
from everyprobe.moments.accumulate import accumulate
from everyprobe.moments.comoments import by_fold, in_order, inverse_lengths, of_controls
from everyprobe.probes.interface import Fitted, Passes, Probe, Tuning
from everyprobe.probes.residuals import Residuals
from everyprobe.probes.ridge import precision
from everyprobe.probes.ridge.closed_form import linear_residuals
from everyprobe.probes.ridge.controls import NO_PENALTY, ControlPenalty, are_many, grouped
from everyprobe.probes.ridge.equations import Objective
from everyprobe.probes.ridge.folds import Choice, FoldMoments
from everyprobe.probes.ridge.regression import LinearModel, Regression
from everyprobe.probes.ridge.sharing import in_common_units
from everyprobe.probes.ridge.solvers.interface import TooCoarse
from everyprobe.rows import Batch, FoldPlan, Layout, Rows
from everyprobe.rows.sample import spread

_COPY_LOSS = 1e-5  # 1 - r² of a copy that was rounded to half precision or to a few decimals
_LEAST_ROWS_FOR_A_COPY = 10
_WANTED_ROUNDING = 1e-10  # in R²
_TRIAL_ROWS, _TRIAL_VALUES = 2_048, 2**21  # the most on which the error of float32 is measured
_LEAST_ROWS_PER_FEATURE = 4  # for a sample to foretell that error

NO_WEIGHT = "Every weight is zero, so no row counts; give some rows a larger one."


@dataclass(frozen=True)
class Diagnostics:
    """What the linear probe found of the training rows and their features."""

    n_train: int
    n_folds: int
    dead_features: tuple[int, ...]  # constant ones; without an intercept, only those that are 0
    dropped_directions: int
    well_conditioned: bool
    rounding: float = 0.0  # about how far it can move an R²
    unsearched_directions: int = 0  # lost in rounding while the penalty was chosen
    resolved: bool = False  # whether what was dropped is lost in the rounding of the values too
    copies: tuple[tuple[int, int], ...] = ()  # a feature, and the factor that it repeats
    single: bool = False  # whether the features were multiplied in float32


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearFit(Fitted):
    diagnostics: Diagnostics
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class RidgeFit(LinearFit):
    whole: Moments  # of all the training rows
    least_penalty: float  # of any model, as if the features were standardized
    moments_of: Callable[[Rows], BlockMoments] | None = None

    def residuals(self, rows: Rows) -> Residuals:
        assert self.moments_of is not None
        return self.residuals_from(self.moments_of(rows))

    def residuals_from(self, moments: BlockMoments) -> Residuals:
        """The residuals of the rows that have these moments."""
        return linear_residuals(self, moments, with_first_order=not self.fold_models)


@dataclass(frozen=True)
class LinearProbe(Probe):
    sample: Batch | None = None  # rows on which float32 is tried. Without them it is not used

    needs_rows = False
    model_class = LinearModel

    def fit(self, rows: Rows, plan: FoldPlan, runner: Passes, test: Rows | None = None) -> RidgeFit:
        """In the cheapest arithmetic that proves accurate: float32, float64, or QR."""
        features = rows.representation.matrix

        def fit_in(form: Form) -> RidgeFit:
            moments_of = partial(runner.moments, form=form)
            objective = replace(Objective.of(self.settings), single=form == "single")
            train = moments_of(rows)
            fit = fit_moments(objective, plan, train, None if test is None else moments_of(test))
            return replace(fit, moments_of=moments_of)

        if not rows.rereadable:
            fit = fit_in("smallest")
            by_qr = isinstance(fit.whole, Factored) and fit.whole.qr
            return replace(fit, diagnostics=replace(fit.diagnostics, resolved=by_qr))
        findings: tuple[Finding, ...] = ()
        if self.sample and precision.is_wanted(self.settings, rows):
            tolerance = precision.TOLERANCES[self.settings.precision]
            error = self._error_on_sample(len(rows)) if rows.batch.streamed else 0.0
            if error <= tolerance:
                single, error = self._with_error(partial(fit_in, "single"))
                if single and error <= tolerance:
                    seen = replace(single.diagnostics, rounding=error, single=True)
                    return replace(single, diagnostics=seen)
                del single  # and its moments, before the next pass
            if self.settings.precision == "fast":
                findings = (precision.FELL_BACK,)
        fit = fit_in("smallest")
        seen = fit.diagnostics
        # In single precision, a direction that the moments lose is the rounding of the values.
        fine_grained = features.dtype.itemsize > 4 or features.dtype.kind != "f"
        lost = bool(seen.dropped_directions or (seen.unsearched_directions and fine_grained))
        doubtful = lost or not seen.well_conditioned or seen.rounding > _WANTED_ROUNDING
        if doubtful and len(fit.whole.mean) <= MAX_QR_COLUMNS:
            fit, lost = fit_in("qr"), False
        diagnostics = replace(fit.diagnostics, resolved=not lost)
        return replace(fit, diagnostics=diagnostics, findings=findings)

    def _with_error(self, fit_in_single: Callable[[], RidgeFit]) -> tuple[RidgeFit | None, float]:
        """The fit, and about how far float32 can have moved any of its R²."""
        assert self.sample is not None
        try:
            fit = fit_in_single()
        except TooCoarse:
            return None, np.inf
        seen = fit.diagnostics
        if seen.dropped_directions or not seen.well_conditioned:
            return None, np.inf
        if isinstance(fit.whole, Factored):
            return fit, seen.rounding
        n_tried = min(_TRIAL_ROWS, _TRIAL_VALUES // fit.whole.n_features)
        trial = self.sample.take(spread(len(self.sample), n_tried))
        measure = partial(precision.error_of_squares, fit.whole, fit, fit.least_penalty)
        with workers(len(fit.whole.mean)) as executor:
            (error,) = executor.map_evenly(measure, [trial])
        # What the search lost, it lost at penalties far below those that it chose.
        fit = replace(fit, diagnostics=replace(seen, unsearched_directions=0))
        return fit, max(error, seen.rounding)

    def _error_on_sample(self, n_in_all: int) -> float:
        """So that a stream is seldom read twice. It is 0 where the sample is too small to tell."""
        assert self.sample is not None
        n_rows = len(self.sample)
        if n_rows < _LEAST_ROWS_PER_FEATURE * self.sample.features.shape[1]:
            return 0.0
        halves = replace(self.sample, layout=Layout([(0, 0), (1, 0)], np.arange(n_rows) % 2))
        objective = replace(Objective.of(self.settings), single=True)
        if not isinstance(objective.ridge, str):  # so few rows need a smaller one to fit alike
            objective = replace(objective, ridge=objective.ridge * n_rows / n_in_all)
        plan = FoldPlan.of(self.settings).for_test_set()
        try:
            return self._with_error(
                lambda: fit_moments(objective, plan, accumulate(halves, "single"))
            )[1]
        except InputError:  # as where its factors do not vary
            return 0.0


def fit_moments(
    objective: Objective, plan: FoldPlan, train: BlockMoments, test: BlockMoments | None = None
) -> RidgeFit:
    """Choose the penalties, and fit on all the rows and on those outside each fold."""
    if not train or test == {}:
        raise InputError(NO_WEIGHT)
    blocks = by_fold(train)
    searches = isinstance(objective.ridge, str)
    if plan.cross_validated or searches:
        _check_fold_count(len(blocks))
    # No search raises a fixed ridge to suit a unit that seldom fires.
    unguarded = objective.single and objective.scales_features and not searches
    if unguarded and precision.magnifies([*blocks.values()], in_order(test or {})):
        raise TooCoarse
    control_penalties = _control_penalties(blocks, objective)
    first, n_rows = next(iter(train.values())), sum(block.count for block in train.values())
    all_roots = not any(isinstance(block, Dense) for block in train.values())
    among_rows = all_roots and n_rows <= first.n_features
    if objective.feature_units is None:
        objective = in_common_units(objective, in_order(train), in_order(test or {}))
    held_out = list(blocks) if len(blocks) > 1 and not plan.on_test_set else []
    with workers(len(first.mean), height=n_rows if among_rows else None) as executor:
        folds = FoldMoments(list(blocks.values()), objective, executor, control_penalties)
        _check_factors_vary(folds.whole, "factor")
        if test:
            _check_factors_vary(pool([part.of_factors() for part in test.values()]), "test factor")
        choice = folds.choose_penalties(for_folds=bool(held_out))
        places = [None, *range(len(held_out))]
        fits = executor.map_evenly(partial(folds.fit, choice=choice), places)
        # An array that a worker made would keep its thread from giving back any memory below it.
        final, *by_place = deepcopy(fits)
        fold_fits = dict(zip(held_out, by_place, strict=True))

    scoring = [final, *fold_fits.values()] if plan.cross_validated else [final]
    whole = folds.whole
    dead = (whole.squares == 0) & (whole.mean == final.model.centre)
    return RidgeFit(
        model=final.model,
        fold_models={fold: fit.model for fold, fit in fold_fits.items()},
        of_controls=_of_controls(final, fold_fits),
        tuning=Tuning(choice.overall.best, choice.overall.by_direction, control_penalties[0].ridge),
        whole=whole,
        least_penalty=_least_penalty(choice, whole, objective),
        diagnostics=Diagnostics(
            n_train=whole.count,
            n_folds=len(blocks),
            dead_features=tuple(np.flatnonzero(dead[: first.controls.start]).tolist()),
            dropped_directions=final.dropped,
            well_conditioned=all(fit.well_conditioned for fit in scoring),
            rounding=max(fit.rounding + fit.misfit for fit in scoring),
            unsearched_directions=choice.lost,
            copies=_copies(whole),
        ),
    )


def _least_penalty(choice: Choice, whole: Moments, objective: Objective) -> float:
    used = [choice.overall, *choice.by_part]
    least = float(min(min(one.pool, one.apart.min(initial=np.inf)) for one in used))
    loudest = whole.squares[: whole.controls.start].max() / whole.mass
    return least if objective.scales_features or not loudest else least / loudest


def _control_penalties(
    blocks: dict[int, list[Moments]], objective: Objective
) -> Sequence[ControlPenalty]:
    """Many controls get the penalties that an audit of those alone would choose."""
    if not are_many([block for fold in blocks.values() for block in fold]):
        return NO_PENALTY
    _check_fold_count(len(blocks))
    alone = [[of_controls(block) for block in fold] for fold in blocks.values()]
    with workers(len(alone[0][0].mean)) as executor:
        of_alone = in_common_units(objective.for_controls(), [*chain(*alone)])
        folds = FoldMoments(alone, of_alone, executor, NO_PENALTY)
        return grouped(folds.choose_penalties(for_folds=False).overall, folds.whole.mass)


def _of_controls(final: Regression, fold_fits: dict[int, Regression]) -> Fitted | None:
    if final.of_controls is None:
        return None
    by_fold = {fold: fit.of_controls for fold, fit in fold_fits.items() if fit.of_controls}
    return Fitted(final.of_controls, by_fold)


def _copies(moments: Moments) -> tuple[tuple[int, int], ...]:
    if moments.count < _LEAST_ROWS_FOR_A_COPY:
        return ()
    unit = inverse_lengths(moments)
    correlations = moments.cross() * unit[moments.features, None] * unit[moments.factors]
    shared = correlations[: moments.controls.start] ** 2
    copied = np.flatnonzero(shared.max(axis=0) > 1 - _COPY_LOSS)
    return tuple((int(shared[:, factor].argmax()), int(factor)) for factor in copied)


def _check_fold_count(count: int) -> None:
    if count < 2:
        raise InputError(
            "All rows fall in one fold, so none can be held out; give at least 2 different fold "
            "labels or groups."
        )


def _check_factors_vary(moments: Moments, noun: str) -> None:
    if not moments.squares[moments.factors].any():
        raise InputError(
            f"Every {noun} is constant or has only one class, so there is no task to score; give "
            "at least one factor that varies."
        )
