"""`learning_curve`: how many labels does a representation save?"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from everyprobe.api.curves import wording as curves
from everyprobe.api.curves.curve import Curve, Curves, checked_r2, whitened_losses
from everyprobe.core.arguments import whole_number
from everyprobe.core.errors import InputError, with_findings
from everyprobe.core.keywords import CurveKeywords
from everyprobe.core.options import (
    DEFAULT_FOLDS,
    Names,
    Options,
    Settings,
    accepts,
    spelled,
)
from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.io.paths import PathLike, write_text
from everyprobe.io.sources.arrays import as_columns
from everyprobe.io.sources.reader import Given, is_path
from everyprobe.moments.accumulate import accumulate
from everyprobe.report import export
from everyprobe.rows import DROP_REMEDY, Batch, Layout, Matrix, Source, lay_out
from everyprobe.rows.matrices import take
from everyprobe.run.finish import finish, solve_sources
from everyprobe.run.preparation import prepare
from everyprobe.run.runner import Runner

_LEAST_LABELS = 10
_SIZES = 8
_MOST_TEST_ROWS = 20_000
_MOST_FITS = 10_000
_FULL_BATCH_ROWS = 2_000

Learner = Callable[[Ints], Floats]  # from labelled rows to predictions of the test rows


@dataclass(frozen=True, eq=False, repr=False)
class LearningCurve(Curves):
    """How the loss falls as labelled rows are added. `learning_curve` makes one.

    Attributes:
        probe: The curve of the linear probe on the features.
        supervised: The curve of a model that was trained on the raw input, or None.
        r2: The goal that the verdict speaks of.
        n_test: How many rows were scored.
        inputs: A description of each input.
        warnings: Those that `audit` gives for the same rows.

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> curve = ep.learning_curve(data.x, data.sources, sizes=[10, 100], n_resamples=2)
        >>> curve.probe.sizes.tolist()
        [10, 100]
    """

    @property
    def verdict(self) -> str:
        """How many labels reach the goal, and how many the features save.

        Returns:
            A few lines of text.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> curve = ep.learning_curve(data.x, data.sources, sizes=[10, 100], n_resamples=2)
            >>> curve.verdict.startswith("To reach")
            True
        """
        return str(curves.verdict(self))

    def to_dict(self) -> dict[str, Any]:
        """The curves as `--json` writes them.

        Returns:
            Plain values that `json.dumps` takes, with None in place of NaN.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> curve = ep.learning_curve(data.x, data.sources, sizes=[10, 100], n_resamples=2)
            >>> curve.to_dict()["n_test"]
            161
        """
        fields = {name: curves.fields(each, self.r2) for name, each in self._by_name.items()}
        about = {
            name: getattr(self, name) for name in ("verdict", "r2", "n_test", "inputs", "warnings")
        }
        return export.document(**about, **{"supervised": None} | fields)

    def report(self, path: PathLike) -> None:
        """Write the report: one HTML file that opens offline.

        Args:
            path: The file to write.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> curve = ep.learning_curve(data.x, data.sources, sizes=[10, 100], n_resamples=2)
            >>> curve.report("curve.html")
        """
        write_text(path, curves.page(self))

    def __repr__(self) -> str:
        needed = {name: each.labels_for(self.r2) for name, each in self._by_name.items()}
        return f"LearningCurve(r2={self.r2:g}, labels={needed})"

    def __str__(self) -> str:
        return with_findings(self.verdict, self.warnings)


@accepts
def learning_curve(
    features: Any,
    factors: Any = None,
    *,
    raw: Any = None,
    raw_columns: Names = None,
    supervised: Any = None,
    r2: float | None = None,
    sizes: Sequence[int] | None = None,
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
    own, raw = Options.of(options), features if raw is None and raw_columns else raw
    own.settings.check_no_gaps("A learning curve")
    if supervised is not None and raw is None:
        raise InputError("A supervised model needs the raw input; pass raw= as well.")
    shared = (is_path(raw) and is_path(features) and raw == features) or (
        raw_columns and raw is features
    )
    if shared and not (raw_columns and own.reading.feature_columns):
        raise InputError(
            "The raw input and the features share a table; name both, with "
            f"{spelled('raw_columns')} and {spelled('feature_columns')}."
        )
    goal = None if r2 is None else checked_r2(r2)
    count = whole_number("n_resamples", n_resamples, least=1)
    given = {"features": Given(features, columns=own.reading.feature_columns)}
    given |= {} if raw is None else {"raw": Given(raw, "the raw input", raw_columns, "raw_columns")}
    settings, sources = prepare((given, factors), None, own, in_memory=True)
    (source,), seed = sources["features"], settings.random_state
    columns = {name: each[0].features for name, each in sources.items()} | {
        "factors": source.factors
    }
    for each in columns.values():
        each.check_finite(DROP_REMEDY)
    rng, folds, z = np.random.default_rng(seed), source.layout.folds, source.factors.values
    pool, test = np.flatnonzero(folds != folds.max()), np.flatnonzero(folds == folds.max())
    test = np.sort(rng.permutation(test)[:_MOST_TEST_ROWS])
    counts, truth = _sizes(sizes, len(pool), count), z[test].astype(np.float64)
    if not np.ptp(truth, axis=0).any():
        raise InputError("Every factor is constant on the test rows; give one that varies.")
    draws = [rng.choice(pool, counts[-1], replace=False) for _ in range(count)]

    audited, _ = finish([source], settings, {}, Runner())

    def curve(learner: Learner) -> Curve:
        def losses(rows: Ints) -> tuple[float, float]:
            varies = (z[rows] != z[rows[0]]).any()
            predicted = learner(np.sort(rows)) if varies else z[rows[0]]
            return whitened_losses(truth, predicted, audited._residuals.rounding)

        found = np.array([[losses(draw[:size]) for draw in draws] for size in counts])
        return Curve(counts, found[:, :, 0], found[:, :, 1])

    probe, scratch = curve(_probe(source, settings, test)), None
    if raw is not None:
        scratch = curve(_from_scratch(columns["raw"].matrix, z, test, supervised, seed))
    if goal is None:
        reached = min(1 - each.band()[1, -1] for each in (probe, scratch) if each)
        goal = max(float(np.floor(90 * reached) / 100), 0.01)
    inputs = {name: each.describe() for name, each in columns.items()}
    inputs |= {"dropped": f"{source.n_dropped:,} rows", "seed": str(seed)}
    if raw is not None:
        inputs["supervised"] = "a network" if supervised is None else type(supervised).__name__
    return LearningCurve(probe, scratch, goal, len(test), inputs, audited.warnings, r2 is None)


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


def _probe(source: Source, settings: Settings, test: Ints) -> Learner:
    """The penalty is chosen among the labelled rows alone."""
    settings = replace(settings, cv=None, test_set=True)
    one_block, x = Layout([(0, 0)], np.zeros(len(test), int)), take(source.features.matrix, test)
    beyond = accumulate(Batch(x, source.factors.values[test], one_block, test), "smallest")[0, 0]

    def learner(rows: Ints) -> Floats:
        groups = None if source.groups is None else source.groups[rows]
        apart = groups if groups is not None and (groups != groups[0]).any() else None
        layout = lay_out(len(rows), settings, None, apart)
        labelled = Source(source.features.take(rows), source.factors.take(rows), layout)
        probe = solve_sources([labelled], settings, Runner(), beyond)[1].probe
        return probe.predict(source.features.matrix, test)

    return learner


def _from_scratch(x: Matrix, z: AnyArray, test: Ints, model: Any, seed: int) -> Learner:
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
