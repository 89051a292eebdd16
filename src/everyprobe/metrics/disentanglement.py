"""DCI, MIG and SAP: whether each factor has a feature to itself. Constant factors are left out."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np
from scipy.special import entr

from everyprobe.core.arguments import whole_number
from everyprobe.core.errors import InputError
from everyprobe.core.keywords import TableKeywords
from everyprobe.core.options import accepts
from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.metrics.dependence import COLUMNS_AT_ONCE, dependence
from everyprobe.metrics.inputs import checked_pair, unit_columns, varying

_TEST_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class DCI:
    """The result of `dci`. Each score is at best 1.

    Attributes:
        disentanglement: How far each feature serves one factor alone.
        completeness: How far each factor rests on one feature alone.
        informativeness: The trees' mean held-out R².
        importances: How much each feature matters to each factor, (features, factors).

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> ep.metrics.dci(data.x, data.sources, max_rows=100).importances.shape
        (3, 3)
    """

    disentanglement: float
    completeness: float
    informativeness: float
    importances: Floats = field(repr=False)


@accepts
def dci(
    features: Any,
    factors: Any = None,
    *,
    max_rows: int = 4000,
    random_state: int = 0,
    **options: Unpack[TableKeywords],
) -> DCI:
    """Disentanglement, completeness and informativeness, from boosted trees for each factor.

    Args:
        features: The representation, with a row for each sample: an array, a data frame, a tensor
            or a path.
        factors: What it should encode, for the same rows. Leave it out if `factor_columns` names
            them in the table of the features.
        max_rows: The trees are slow, so they get a sample of this many rows. A fifth is held out.
        random_state: The seed of every random choice.

    Returns:
        The three scores, with the importances behind them.

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> ep.metrics.dci(data.sources, data.sources, max_rows=200).disentanglement > 0.9
        True
    """
    from sklearn.ensemble import GradientBoostingRegressor

    x, z = checked_pair(features, factors, options, least_rows=20)
    rng = np.random.default_rng(whole_number("random_state", random_state, least=0))
    rows = rng.permutation(len(x))[: whole_number("max_rows", max_rows, least=20)]
    # The trees work in float32 with absolute tolerances, so offsets and units must go first.
    inputs, labels = (unit_columns(part.matrix[rows]) * np.sqrt(len(rows)) for part in (x, z))
    n_held = round(_TEST_SHARE * len(rows))
    live_features, live_factors = varying(inputs), varying(labels)
    if not (live_features.any() and live_factors.any()):
        raise InputError("No factor or no feature varies in the sampled rows; raise max_rows.")
    inputs = inputs[
        :, live_features
    ]  # even a constant column would change how the trees break ties

    def fit(label: Floats) -> tuple[Floats, float]:
        trees = GradientBoostingRegressor(
            n_estimators=50, learning_rate=0.2, random_state=random_state
        ).fit(inputs[n_held:], label[n_held:])
        r2 = trees.score(inputs[:n_held], label[:n_held])
        # Rounding can leave an importance just below 0.
        return np.maximum(trees.feature_importances_, 0), r2

    with ThreadPoolExecutor() as executor:
        by_factor, scores = zip(*executor.map(fit, labels.T[live_factors]), strict=True)
    live_importances = np.transpose(by_factor)
    importances = np.zeros((len(live_features), len(live_factors)))
    importances[np.ix_(live_features, live_factors)] = live_importances
    return DCI(
        disentanglement=_concentration(live_importances),
        completeness=_concentration(live_importances.T),
        informativeness=float(np.mean(scores)),
        importances=importances,
    )


@accepts
def mig(
    features: Any, factors: Any = None, *, n_bins: int = 20, **options: Unpack[TableKeywords]
) -> float:
    """The mutual information gap: how far each factor's best feature leads the next one.

    Args:
        features: The representation, with a row for each sample: an array, a data frame, a tensor
            or a path.
        factors: What it should encode, for the same rows. Leave it out if `factor_columns` names
            them in the table of the features.
        n_bins: How many bins of equal width a column is cut into.

    Returns:
        The lead as a share of the factor's entropy, averaged over the factors.

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> ep.metrics.mig(data.sources, data.sources) > ep.metrics.mig(data.x, data.sources)
        True
    """
    x, z = checked_pair(features, factors, options)
    bins = whole_number("n_bins", n_bins, least=2)
    labels = [_factor_codes(column, bins) for column in z.values.T[varying(z.values)]]
    entropies = np.array([_entropy(label) for label in labels])
    information = []  # I(feature; factor) = H(feature) - H(feature, factor) + H(factor)
    for start in range(0, x.matrix.shape[1], COLUMNS_AT_ONCE):
        for column in x.matrix[:, start : start + COLUMNS_AT_ONCE].T:
            codes = _binned(column, bins)
            joint_entropies = np.array([_entropy(codes * bins + label) for label in labels])
            information.append(_entropy(codes) - joint_entropies + entropies)
    return float(np.mean(_lead(np.array(information)) / entropies))


@accepts
def sap(features: Any, factors: Any = None, **options: Unpack[TableKeywords]) -> float:
    """Separated attribute predictability: the same lead as `mig`, in squared correlation.

    Args:
        features: The representation, with a row for each sample: an array, a data frame, a tensor
            or a path.
        factors: What it should encode, for the same rows. Leave it out if `factor_columns` names
            them in the table of the features.

    Returns:
        The mean lead, from 0 to 1.

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> round(ep.metrics.sap(data.sources, data.sources), 1)
        1.0
    """
    x, z = checked_pair(features, factors, options)
    squared = dependence(x.matrix, z.values, "pearson")[0] ** 2
    return float(_lead(squared)[varying(z.values)].mean())


def _concentration(importances: Floats) -> float:
    """1 minus each row's entropy, in the base of its length, weighted by the row's share."""
    totals = importances.sum(axis=1)
    if not totals.any():
        return 0.0
    shares = importances[totals > 0] / totals[totals > 0, None]
    entropies = entr(shares).sum(axis=1) / np.log(max(shares.shape[1], 2))
    return float(np.average(1 - entropies, weights=totals[totals > 0]))


def _lead(scores: Floats) -> Floats:
    """Per factor, the best feature's score less the next one's, which is 0 if there is none."""
    ordered = np.sort(np.vstack([scores, np.zeros(scores.shape[1])]), axis=0)
    return np.asarray(ordered[-1] - ordered[-2])


def _binned(column: AnyArray, bins: int) -> Ints:
    above = np.subtract(column, column.min(), dtype=np.float64)
    return np.asarray(np.minimum(above / (above.max() or 1) * bins, bins - 1), dtype=np.int64)


def _factor_codes(column: AnyArray, bins: int) -> Ints:
    levels, codes = np.unique(column, return_inverse=True)
    return codes if len(levels) <= bins else _binned(column, bins)


def _entropy(codes: Ints) -> float:
    return float(entr(np.bincount(codes) / len(codes)).sum())
