"""`learning_curve`: how many labels does a representation save?"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from everyprobe.api.audit.result import Audit
from everyprobe.api.curves.learners import Learner, constant, from_scratch, ridge_probe
from everyprobe.api.curves.result import LEAST_GOAL, Curve, LearningCurve, checked_r2
from everyprobe.api.result import frame_kind_of
from everyprobe.checks.codes import EVERY_SUBJECT
from everyprobe.core.arguments import whole_number
from everyprobe.core.errors import InputError
from everyprobe.core.keywords import CurveKeywords
from everyprobe.core.options import DEFAULT_FOLDS, Names, Options, accepts, spelled
from everyprobe.core.threads import workers
from everyprobe.core.types import Ints
from everyprobe.io.sources.given import Given
from everyprobe.io.sources.reader import is_path
from everyprobe.probes.interface import Fitted
from everyprobe.rows import DROP_REMEDY, Layout, Rows
from everyprobe.run.finish import finish
from everyprobe.run.preparation import Inputs, prepare
from everyprobe.run.runner import Runner
from everyprobe.scores.outcome import Outcome
from everyprobe.scores.scaled import Scores

_LEAST_LABELS = 10
_SIZES = 8
_MOST_TEST_ROWS = 20_000
_SQUARES_OF_A_FIT = 8  # times those that a solve holds
_MOST_FITS = 10_000


@accepts
def learning_curve(
    features: Any,
    factors: Any = None,
    *,
    raw: Any = None,
    raw_columns: Names = None,
    supervised: Any = None,
    r2: float | None = None,
    sizes: Sequence[int] | Ints | None = None,
    n_resamples: int = 10,
    **options: Unpack[CurveKeywords],
) -> LearningCurve:
    """Fit on more and more labelled rows, and score on a fifth of the rows that stays apart.

    Args:
        features: The representation, with a row for each sample: an array, a data frame, a tensor
            or a path.
        factors: What it should encode, for the same rows. Leave it out if `factor_columns` names
            them in the table of the features.
        raw: The input that the features were made from, for the same rows.
        raw_columns: Its columns. Without `raw`, they are taken from the table of the features.
        supervised: The scikit-learn regressor to train on it. By default, a small network.
        r2: The goal for the average task. By default, nine tenths of what both models reach.
        sizes: The counts of labelled rows. By default, eight counts from 10 to all.
        n_resamples: How often the labelled rows are drawn.

    Returns:
        The curves, with the labels that each model needs.

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> curve = ep.learning_curve(data.x, data.sources, sizes=[10, 100], n_resamples=2)
        >>> curve.probe.worst_loss.shape
        (2, 2)
    """
    given = Options.of(options)
    given.settings.check_no_gaps("A learning curve")
    named = _named(features, given.reading.feature_columns, raw, raw_columns)
    if supervised is not None and "raw" not in named:
        raise InputError("A supervised model needs the raw input; pass raw= as well.")
    goal = None if r2 is None else checked_r2(r2)
    n_resamples = whole_number("n_resamples", n_resamples, least=1)
    prepared = prepare(Inputs(named, factors), None, given, in_memory=True)
    rows, settings = prepared.train, prepared.settings
    parts = {**rows.features, "factors": rows.factors}
    for part in parts.values():
        part.check_finite(DROP_REMEDY)

    rng = np.random.default_rng(settings.random_state)
    pool, test = _set_aside(rows, rng)
    counts = _sizes(sizes, len(pool), n_resamples)
    if not np.ptp(test.factors.values.astype(np.float64), axis=0).any():
        raise InputError("Every factor is constant on the test rows; give one that varies.")
    draws = [rng.choice(pool, counts[-1], replace=False) for _ in range(n_resamples)]
    outcome = finish(prepared.only("features"), Runner(), {*EVERY_SUBJECT} - {"accuracy"})

    def curve_of(name: str, learner: Learner, side_by_side: bool) -> Curve:
        all_rows, scored = rows.only(name), test.only(name)
        n_columns = sum(part.matrix.shape[1] for part in all_rows.parts.values())

        def losses_of(places: Ints) -> tuple[float, float]:
            return _losses(learner, all_rows.take(np.sort(places)), scored, outcome)

        def at_size(count: int) -> list[tuple[float, float]]:
            distinct = [draw[:count] for draw in (draws[:1] if count == len(pool) else draws)]
            if not side_by_side or len(distinct) == 1:
                return [*map(losses_of, distinct)]
            # Whole fits share the cores better than the small parts of one fit do.
            with workers(n_columns, height=count + _SQUARES_OF_A_FIT * n_columns) as executor:
                return executor.map_evenly(losses_of, distinct)

        losses = np.empty((2, len(counts), n_resamples))
        for at, count in enumerate(counts):
            losses[:, at] = np.transpose(at_size(count))
        return Curve(counts, worst_loss=losses[0], expected_loss=losses[1])

    learner = ridge_probe(settings, prepared.plan, test.only("features"))
    probe = curve_of("features", learner, side_by_side=True)
    scratch = None
    inputs = {name: part.describe() for name, part in parts.items()}
    inputs |= {"dropped": f"{rows.n_dropped:,} rows", "seed": str(settings.random_state)}
    if rows.columns.weights is not None:
        inputs["weights"] = "one for each row"
    if "raw" in named:
        learner = from_scratch(supervised, settings.random_state)
        scratch = curve_of("raw", learner, side_by_side=False)  # it may not be safe on threads
        inputs["supervised"] = "a network" if supervised is None else type(supervised).__name__
    if goal is None:
        reached = min(1 - curve.band()[1, -1] for curve in (probe, scratch) if curve)
        goal = max(float(np.floor(90 * reached) / 100), LEAST_GOAL)
    return LearningCurve(
        probe=probe,
        supervised=scratch,
        r2=goal,
        n_test=len(test),
        inputs=inputs,
        _warnings=Audit(outcome, inputs).warnings,
        _goal_was_given=r2 is not None,
        split=prepared.plan.kind,
        split_reason=prepared.plan.reason,
        _frame_kind=frame_kind_of([factors, features]),
    )


def _named(features: Any, columns: Names, raw: Any, raw_columns: Names) -> dict[str, Given]:
    """The features and any raw input, which may be columns of one table."""
    named = {"features": Given(features, columns=columns)}
    if raw is None and not raw_columns:
        return named
    raw = features if raw is None else raw
    same_file = is_path(raw) and is_path(features) and raw == features
    if (same_file or (raw_columns and raw is features)) and not (raw_columns and columns):
        raise InputError(
            "The raw input and the features share a table; name both, with "
            f"{spelled('raw_columns')} and {spelled('feature_columns')}."
        )
    return named | {"raw": Given(raw, "the raw input", raw_columns, "raw_columns")}


def _set_aside(rows: Rows, rng: np.random.Generator) -> tuple[Ints, Rows]:
    """The places of the rows that may be labelled, and the test rows, from the last fold."""
    folds, weights = rows.layout.folds, rows.columns.weights
    counted = np.ones(len(rows), bool) if weights is None else weights > 0
    in_last_fold = folds == folds.max()
    test = np.sort(rng.permutation(np.flatnonzero(counted & in_last_fold))[:_MOST_TEST_ROWS])
    if not len(test):
        raise InputError("Every test row has a weight of 0; give more of the rows a larger one.")
    pool = np.flatnonzero(counted & ~in_last_fold)
    return pool, rows.take(test).with_layout(Layout.one_block(len(test)))


def _losses(learner: Learner, labelled: Rows, test: Rows, of_all: Outcome) -> tuple[float, float]:
    """The worst and the expected loss, in the whitened scale, over the tasks of all the rows."""
    labels = labelled.factors.values
    model = learner(labelled) if (labels != labels[0]).any() else constant(labelled)
    residuals = replace(Fitted(model).residuals(test), rounding=of_all.residuals.rounding)
    losses = Scores(residuals, "whitened", of_all.rare).losses
    return float(losses[0]), float(losses.mean())


def _sizes(given: Sequence[int] | Ints | None, available: int, n_resamples: int) -> Ints:
    if given is None:
        evenly = np.geomspace(_LEAST_LABELS, max(available, _LEAST_LABELS), _SIZES)
        given = evenly.round().astype(int).tolist()
    if not isinstance(given, Sequence | np.ndarray) or not len(given):
        raise InputError("sizes must list counts of labelled rows; try [10, 100, 1000].")
    sizes = np.unique([whole_number("A size", size, least=DEFAULT_FOLDS) for size in given])
    if sizes[-1] > available:
        raise InputError(
            f"A size of {sizes[-1]:,} is more than the {available:,} rows outside the test set; "
            "use smaller sizes, or more rows."
        )
    if len(sizes) * n_resamples > _MOST_FITS:
        raise InputError(f"That is over {_MOST_FITS:,} fits; use fewer sizes or resamples.")
    return sizes
