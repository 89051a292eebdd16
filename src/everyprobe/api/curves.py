"""`learning_curve`: how many labels does a representation save?"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from everyprobe.api.plan import Plan
from everyprobe.core.data.columns import DROP_REMEDY
from everyprobe.core.data.folds import lay_out
from everyprobe.core.errors import InputError
from everyprobe.core.moments.accumulate import gather
from everyprobe.core.probes.cross_validation import solve
from everyprobe.core.scores.learning_curves import Curve, checked_r2, whitened_losses
from everyprobe.core.settings import DEFAULT_FOLDS, Missing, Ridge, Settings, Split, whole_number
from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.io.paths import PathLike, write_text
from everyprobe.io.sources.arrays import as_columns
from everyprobe.report import curves, export

_LEAST_LABELS = 10
_SIZES = 8
_MOST_TEST_ROWS = 20_000
_MOST_FITS = 10_000
_FULL_BATCH_ROWS = 2_000

Learner = Callable[[Ints], Floats]  # from labelled rows to predictions of the test rows


@dataclass(frozen=True, eq=False, repr=False)
class LearningCurve:
    """Made by `learning_curve`."""

    probe: Curve  # the linear probe on the features
    supervised: Curve | None  # a model trained from scratch on the raw input
    r2: float  # the goal that the verdict speaks of
    n_test: int
    inputs: Mapping[str, str]

    @property
    def verdict(self) -> str:
        return str(curves.verdict(self._curves, self.r2))

    def to_dict(self) -> dict[str, Any]:
        """What `--json` writes."""
        fields = {name: curves.fields(each, self.r2) for name, each in self._curves.items()}
        about = {"r2": self.r2, "n_test": self.n_test, "inputs": self.inputs}
        return export.document(verdict=self.verdict, **about, **{"supervised": None} | fields)

    def report(self, path: PathLike) -> None:
        """Write the report: one HTML file that opens offline."""
        write_text(path, curves.page(self._curves, self.r2, self.n_test, self.inputs))

    @property
    def _curves(self) -> dict[str, Curve]:
        return {"probe": self.probe} | ({"supervised": self.supervised} if self.supervised else {})

    def __repr__(self) -> str:
        needed = {name: each.labels_for(self.r2) for name, each in self._curves.items()}
        return f"LearningCurve(r2={self.r2:g}, labels={needed})"

    def __str__(self) -> str:
        return self.verdict


def learning_curve(
    features: Any,
    factors: Any,
    *,
    raw: Any = None,
    supervised: Any = None,
    r2: float | None = None,
    sizes: Sequence[int] | None = None,
    n_resamples: int = 10,
    split: Split = "shuffled",
    groups: Any = None,
    ridge: Ridge = "auto",
    missing: Missing = "error",
    random_state: int = 0,
) -> LearningCurve:
    """Fit on more and more labelled rows, and score on a fifth of the rows that stays apart.

    Args:
        raw: The input that the features were made from, for the same rows.
        supervised: The scikit-learn regressor to train on it. Default: a small network.
        r2: The goal for the average task. Default: nine tenths of what both models reach.
        sizes: The counts of labelled rows. Default: eight, from 10 to all.

    The other keywords are those of `audit`.
    """
    if supervised is not None and raw is None:
        raise InputError("A supervised model needs the raw input; pass raw= as well.")
    goal = None if r2 is None else checked_r2(r2)
    count = whole_number("n_resamples", n_resamples, least=1)
    settings = Settings(split=split, ridge=ridge, missing=missing, random_state=random_state)
    given = {"features": as_columns(features, "the features")}
    given |= {} if raw is None else {"raw": as_columns(raw, "the raw input")}
    plan = Plan.of(given, factors, None, settings, DEFAULT_FOLDS, groups, None)
    columns = {**plan.train.features, "factors": plan.train.factors}
    for each in columns.values():
        each.check_finite(DROP_REMEDY)
    rng, folds, z = (
        np.random.default_rng(random_state),
        plan.layout.folds,
        columns["factors"].values,
    )
    pool, test = np.flatnonzero(folds != folds.max()), np.flatnonzero(folds == folds.max())
    test = np.sort(rng.permutation(test)[:_MOST_TEST_ROWS])
    counts, truth = _sizes(sizes, len(pool), count), z[test].astype(np.float64)
    if not np.ptp(truth, axis=0).any():
        raise InputError("Every factor is constant on the test rows; give one that varies.")
    draws = [rng.choice(pool, counts[-1], replace=False) for _ in range(count)]

    def curve(learner: Learner) -> Curve:
        def losses(rows: Ints) -> tuple[float, float]:
            varies = (z[rows] != z[rows[0]]).any()
            return whitened_losses(truth, learner(np.sort(rows)) if varies else z[rows[0]])

        found = np.array([[losses(draw[:size]) for draw in draws] for size in counts])
        return Curve(counts, found[:, :, 0], found[:, :, 1])

    probe, scratch = curve(_probe(plan, test)), None
    if raw is not None:
        scratch = curve(_from_scratch(columns["raw"].values, z, test, supervised, random_state))
    if goal is None:
        reached = min(1 - each.band()[1, -1] for each in (probe, scratch) if each)
        goal = max(float(np.floor(90 * reached) / 100), 0.01)
    inputs = {name: each.describe() for name, each in columns.items()}
    inputs |= {"dropped": f"{plan.train.n_dropped:,} rows", "seed": str(random_state)}
    if raw is not None:
        inputs["supervised"] = "a network" if supervised is None else type(supervised).__name__
    return LearningCurve(probe, scratch, goal, len(test), inputs)


def _sizes(given: Sequence[int] | None, available: int, n_resamples: int) -> Ints:
    if given is None:
        given = (
            np.geomspace(_LEAST_LABELS, max(available, _LEAST_LABELS), _SIZES)
            .round()
            .astype(int)
            .tolist()
        )
    if not isinstance(given, Sequence | np.ndarray) or not len(given):
        raise InputError("sizes must list counts of labelled rows; try [10, 100, 1000].")
    sizes = np.unique([whole_number("A size", each, least=DEFAULT_FOLDS) for each in given])
    if sizes[-1] > available:
        raise InputError(
            f"A size of {sizes[-1]:,} is more than the {available:,} rows outside the test set; "
            "use smaller sizes, or more rows."
        )
    if len(sizes) * n_resamples > _MOST_FITS:
        raise InputError(f"That is over {_MOST_FITS:,} fits; use fewer sizes or resamples.")
    return sizes


def _probe(plan: Plan, test: Ints) -> Learner:
    """The penalty is chosen among the labelled rows alone."""
    x, z = plan.train.features["features"].values, plan.train.factors.values
    groups, settings = plan.train.codes("groups"), replace(plan.settings, cv=None, test_set=True)

    def learner(rows: Ints) -> Floats:
        own = None if groups is None or len(np.unique(groups[rows])) < 2 else groups[rows]
        moments = gather(x[rows], z[rows], lay_out(len(rows), settings, None, own), "smallest")
        return solve(moments, None, settings)[0].probe.predict(x, test)

    return learner


def _from_scratch(x: AnyArray, z: AnyArray, test: Ints, model: Any, seed: int) -> Learner:
    from sklearn.base import clone  # slow to import
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    def network(n_rows: int) -> Any:
        method = {"solver": "lbfgs"} if n_rows <= _FULL_BATCH_ROWS else {"early_stopping": True}
        own = MLPRegressor(
            hidden_layer_sizes=(64,), alpha=1.0, max_iter=150, random_state=seed, **method
        )
        return TransformedTargetRegressor(
            make_pipeline(StandardScaler(), own), transformer=StandardScaler()
        )

    def learner(rows: Ints) -> Floats:
        labels = z[rows].astype(np.float64)
        own = network(len(rows)) if model is None else clone(model)
        with warnings.catch_warnings():
            if model is None:  # its fixed count of steps is part of what keeps it smooth
                warnings.simplefilter("ignore", ConvergenceWarning)
            own.fit(x[rows].astype(np.float64), labels if labels.shape[1] > 1 else labels[:, 0])
        predicted = as_columns(own.predict(x[test].astype(np.float64)), "the model's predictions")
        predicted.check_finite("mend the supervised model")
        return np.asarray(predicted.values, np.float64)

    return learner
