"""The mean correlation coefficient: how well single features match single factors."""

import math
from dataclasses import dataclass
from typing import Any, Unpack, get_args

import numpy as np
from scipy.optimize import linear_sum_assignment

from everyprobe.core.arguments import check_choice, check_test_pair, whole_number
from everyprobe.core.keywords import TableKeywords
from everyprobe.core.options import accepts
from everyprobe.core.types import Floats, Ints
from everyprobe.metrics.dependence import Method, dependence
from everyprobe.metrics.inputs import checked_pair, varying


@dataclass(frozen=True, eq=False)
class Matching:
    """The result of `mcc`.

    Attributes:
        score: The mean absolute correlation of the matched pairs.
        correlations: By factor. One without a match has 0, and a constant one NaN.
        matches: By factor, the position of its feature.
        matrix: Every absolute correlation, (features, factors).
        method: How correlation was measured.
        chance: The mean score with the rows shuffled, if that was asked for.
        p_value: How often the shuffled rows scored as well.

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> ep.metrics.mcc(data.sources[:, ::-1], data.sources).matches["0"]
        2
    """

    score: float
    correlations: dict[str, float]
    matches: dict[str, int]
    matrix: Floats
    method: Method
    chance: float | None = None
    p_value: float | None = None

    def __repr__(self) -> str:
        return f"Matching(score={self.score:.4g}, method={self.method!r})"


@accepts
def mcc(
    features: Any,
    factors: Any = None,
    method: Method = "pearson",
    *,
    test: tuple[Any, Any] | None = None,
    n_permutations: int = 0,
    random_state: int = 0,
    **options: Unpack[TableKeywords],
) -> Matching:
    """The mean absolute correlation under the best one-to-one matching of features to factors.

    Args:
        features: The representation, with a row for each sample: an array, a data frame, a tensor
            or a path.
        factors: What it should encode, for the same rows. Leave it out if `factor_columns` names
            them in the table of the features.
        method: "pearson", "spearman", or "rdc" for the randomized dependence coefficient.
        test: Features and factors on which to score the matching that the first two chose.
        n_permutations: How many shuffles of the rows to score, for `chance` and `p_value`.
        random_state: The seed of every random choice.

    Returns:
        The score, with the matching behind it.

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> round(ep.metrics.mcc(-2 * data.sources, data.sources).score, 6)
        1.0
    """
    check_choice("method", method, get_args(Method))
    seed = whole_number("random_state", random_state, least=0)
    x, z = checked_pair(features, factors, options)
    check_test_pair(test)
    if test is None:
        scored_x, scored_z = x, z
        in_training = None
    else:
        scored_x, scored_z = checked_pair(*test, options, like=z.schema)
        scored_x, scored_z = scored_x.aligned_to(x.schema), scored_z.aligned_to(z.schema)
        in_training = dependence(x.matrix, z.values, method, seed)[0]
    rng = np.random.default_rng(seed)
    count = whole_number("n_permutations", n_permutations, least=0)
    orders = [rng.permutation(len(scored_z)) for _ in range(count)]
    observed, *shuffled = dependence(scored_x.matrix, scored_z.values, method, seed, orders)
    live_features = np.flatnonzero(varying(x.matrix))
    live_factors = np.flatnonzero(varying(scored_z.values))

    def best_pairs(matrix: Floats) -> tuple[Ints, Ints]:
        chooser = matrix if in_training is None else in_training
        live = chooser[np.ix_(live_features, live_factors)]
        rows, columns = linear_sum_assignment(live, maximize=True)
        return live_features[rows], live_factors[columns]

    def score_of(matrix: Floats) -> float:
        return float(matrix[best_pairs(matrix)].sum() / len(live_factors))

    names = z.schema.names
    correlations = dict.fromkeys(names, math.nan) | {names[at]: 0.0 for at in live_factors}
    matches = {}
    for feature, factor in zip(*best_pairs(observed), strict=True):
        matches[names[factor]] = int(feature)
        correlations[names[factor]] = float(observed[feature, factor])
    score = score_of(observed)
    chance_scores = [score_of(matrix) for matrix in shuffled]
    n_as_good = sum(chance_score >= score for chance_score in chance_scores)
    return Matching(
        score=score,
        correlations=correlations,
        matches=matches,
        matrix=observed,
        method=method,
        chance=float(np.mean(chance_scores)) if count else None,
        p_value=(1 + n_as_good) / (1 + count) if count else None,
    )
