"""The mean correlation coefficient: how well single features match single factors."""

import math
from dataclasses import dataclass
from typing import Any, Unpack, get_args

import numpy as np
from scipy.optimize import linear_sum_assignment

from everyprobe.core.arguments import check_choice, check_test_pair, whole_number
from everyprobe.core.keywords import TableKeywords
from everyprobe.core.options import accepts
from everyprobe.core.types import Floats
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
    correlations: dict[str, float]  # by factor: 0 where unmatched, NaN where constant
    matches: dict[str, int]  # by factor, the position of its feature
    matrix: Floats  # (features, factors), absolute
    method: Method
    chance: float | None = None  # the mean score with the rows shuffled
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
    x, z = scored_x, scored_z = checked_pair(features, factors, options)
    chooser = None
    check_test_pair(test)
    if test is not None:
        scored_x, scored_z = checked_pair(*test, options, like=z.schema)
        scored_x, scored_z = scored_x.aligned_to(x.schema), scored_z.aligned_to(z.schema)
        chooser = dependence(x.matrix, z.values, method, seed)[0]
    rng = np.random.default_rng(seed)
    count = whole_number("n_permutations", n_permutations, least=0)
    orders = [rng.permutation(len(scored_z)) for _ in range(count)]
    matrices = dependence(scored_x.matrix, scored_z.values, method, seed, orders)
    rows, columns = np.flatnonzero(varying(x.matrix)), np.flatnonzero(varying(scored_z.values))

    def pairs(matrix: Floats) -> tuple[Any, Any]:
        usable = (matrix if chooser is None else chooser)[np.ix_(rows, columns)]
        feature, factor = linear_sum_assignment(usable, maximize=True)
        return rows[feature], columns[factor]

    score, *null = (float(matrix[pairs(matrix)].sum() / len(columns)) for matrix in matrices)
    names = z.schema.names
    matches = {names[j]: int(i) for i, j in zip(*pairs(matrices[0]), strict=True)}
    correlations = dict.fromkeys(names, math.nan) | {
        names[j]: float(matrices[0, matches[names[j]], j]) if names[j] in matches else 0.0
        for j in columns
    }
    chance = float(np.mean(null)) if null else None
    p_value = (1 + sum(each >= score for each in null)) / (1 + count) if null else None
    return Matching(score, correlations, matches, matrices[0], method, chance, p_value)
