"""How well the classes of a factor are told apart."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from everyprobe.core.types import AnyArray, Floats
from everyprobe.scores.uncertainty import Estimate, Interval, mean_of

# Folds train on each other, so their accuracies vary together. This widening was chosen on the
# cases of benchmarks/classes.py, with the seed 1.
ALLOWANCE = 1.25


class Confusion(NamedTuple):
    """Two classes that are taken for each other."""

    first: str
    second: str
    share: float  # of one class that is taken for the other, averaged over both


@dataclass(frozen=True, eq=False, repr=False)
class ClassScores:
    """The held-out scores of a classifier. `Audit.classify` gives them.

    Attributes:
        levels: The names of the classes.
        confusion: How many rows of each class (a row) were taken for each class (a column). With
            weights, it holds their sums.
        probe: The classifier: "softmax", "ridge", "logistic" or "knn".
        n_rows: How many rows were scored.
        converged: Whether every fit converged.

    Example:
        >>> import everyprobe as ep
        >>> from sklearn.datasets import load_iris
        >>> iris = load_iris()
        >>> ep.audit(iris.data, iris.target_names[iris.target]).classify().accuracy > 0.9
        True
    """

    levels: tuple[str, ...]
    confusion: AnyArray
    probe: str
    n_rows: int
    converged: bool
    _by_block: Floats  # (3, B): the weight that is right, the whole weight, and its squares
    _by_level: Floats  # (2, levels): the AUROC and the average precision against the rest
    _auroc_influence: Floats  # (B,)

    @property
    def accuracy(self) -> float:
        """The share of the rows that get their own class."""
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def accuracy_ci(self) -> Interval:
        """A 95% interval for the accuracy."""
        # Wilson's interval, for as many independent rows as would vary this much.
        right, (_, masses, squares) = self.accuracy, self._by_block
        if len(masses) < 2:
            return math.nan, math.nan
        n_rows, error = masses.sum() ** 2 / squares.sum(), self._error.standard_error
        if error > 0:
            n_rows = min(n_rows, right * (1 - right) / error**2)
        pull = (ALLOWANCE * stdtrit(len(masses) - 1, 0.975)) ** 2 / n_rows
        reach = math.sqrt(pull * right * (1 - right) + pull**2 / 4)
        low, high = ((right + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
        return float(max(low, 0)), float(min(high, 1))

    @property
    def commonest_share(self) -> float:
        """The accuracy of always naming the commonest class."""
        return float(self.confusion.sum(axis=1).max() / self.confusion.sum())

    @property
    def recall(self) -> dict[str, float]:
        """For each class, the share of its rows that get it. It is NaN if it has none."""
        shares = np.where(self.confusion.any(axis=1), self._shares.diagonal(), np.nan)
        return dict(zip(self.levels, shares.tolist(), strict=True))

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that occur."""
        return float(np.nanmean([*self.recall.values()]))

    @property
    def auroc(self) -> float:
        """The area under the ROC curve. With over two classes, the mean of each against all."""
        return self._over_levels(self._by_level[0])

    @property
    def average_precision(self) -> float:
        """That of the second of two classes. With more, the mean of each against the rest."""
        return self._over_levels(self._by_level[1])

    @property
    def confused_pairs(self) -> list[Confusion]:
        """Up to 20 pairs of classes as (first, second, share), the most often confused first."""
        mixing = np.triu(self._shares + self._shares.T, 1) / 2
        first, second = np.nonzero(mixing)
        order = np.argsort(-mixing[first, second].round(12), kind="stable")[:20]
        return [
            Confusion(self.levels[one], self.levels[other], float(mixing[one, other]))
            for one, other in zip(first[order], second[order], strict=True)
        ]

    @property
    def hardest_pair(self) -> tuple[str, str] | None:
        """The two classes most often taken for each other, or None if none ever is."""
        return next(((pair.first, pair.second) for pair in self.confused_pairs), None)

    @property
    def hardest_pair_error(self) -> float:
        """The share of one of those classes that is taken for the other, averaged over both."""
        return next((pair.share for pair in self.confused_pairs), 0.0)

    def __repr__(self) -> str:
        return f"ClassScores(accuracy={self.accuracy:.4g}, probe={self.probe!r})"

    def _loss(self, measure: str) -> Estimate:
        """1 less the "accuracy" or the "auroc"."""
        return (
            self._error
            if measure == "accuracy"
            else Estimate(1 - self.auroc, -self._auroc_influence)
        )

    @property
    def _error(self) -> Estimate:
        right, masses, _ = self._by_block
        return Estimate.ratio(masses - right, masses)

    @property
    def _shares(self) -> Floats:
        sums = self.confusion.sum(axis=1, keepdims=True)
        return np.asarray(self.confusion / np.where(sums > 0, sums, 1))

    def _over_levels(self, values: Floats) -> float:
        defined = values[~np.isnan(values)]
        return float(defined.mean()) if len(defined) else math.nan


@dataclass(frozen=True, eq=False, repr=False)
class LabelScores:
    """The scores of several factors of classes, and their means. `Audit.classify` gives them.

    Attributes:
        by_factor: The `ClassScores` of each.

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> ep.audit(data.x, data.sources > 0).classify().mean_average_precision > 0.8
        True
    """

    by_factor: Mapping[str, ClassScores]

    @property
    def accuracy(self) -> float:
        """The mean of the factors' accuracies."""
        return self._mean("accuracy")

    @property
    def accuracy_ci(self) -> Interval:
        """A 95% interval for that mean."""
        if len(self.by_factor) == 1:
            return next(iter(self.by_factor.values())).accuracy_ci
        least, most = self._loss("accuracy").interval(ALLOWANCE)
        return float(np.maximum(1 - most, 0)), float(np.minimum(1 - least, 1))

    @property
    def commonest_share(self) -> float:
        """The mean accuracy of always naming each factor's commonest class."""
        return self._mean("commonest_share")

    @property
    def balanced_accuracy(self) -> float:
        """The mean of the factors' balanced accuracies."""
        return self._mean("balanced_accuracy")

    @property
    def auroc(self) -> float:
        """The mean of the factors' areas under the ROC curve."""
        return self._mean("auroc")

    @property
    def average_precision(self) -> float:
        """The mean of the factors' average precisions."""
        return self._mean("average_precision")

    @property
    def mean_average_precision(self) -> float:
        """The usual name of that mean."""
        return self.average_precision

    def __repr__(self) -> str:
        return f"LabelScores(accuracy={self.accuracy:.4g}, factors={[*self.by_factor]})"

    def _loss(self, measure: str) -> Estimate:
        losses = [scores._loss(measure) for scores in self.by_factor.values()]
        return losses[0] if all(math.isnan(loss.value) for loss in losses) else mean_of(losses)

    def _mean(self, name: str) -> float:
        values = np.array([getattr(scores, name) for scores in self.by_factor.values()])
        return math.nan if np.isnan(values).all() else float(np.nanmean(values))
