"""Classes too rare to be learned, and the tasks that are left without them.

It all follows from the residuals, so it also holds for an accumulator and for a saved result.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from everyprobe.core.types import Floats, Ints, Mask
from everyprobe.probes.residuals import Residuals
from everyprobe.probes.whitening import FACTOR_CUTOFF
from everyprobe.rows import Schema

_FEW_ROWS = 10  # with fewer, a training fold has a handful at most
_OF_THE_MEDIAN = 0.1  # so that classes which are all small still count
_STRAYS = 0.05  # of the rows: small classes that hold less together do not set the median
_SLACK = 1e-6  # for the rounding of a share


@dataclass(frozen=True, eq=False)
class RareClasses:
    rows: Floats  # (n,): how many rows each rare class has, and 0 for every other column
    # (n, n): the tasks that are left. A common class's column is its contrast with the largest,
    # with a mean of 0, since the sum of the common classes would be minus the rare ones.
    contrasts: Floats

    @property
    def columns(self) -> Mask:
        return self.rows > 0


def rare_classes(
    residuals: Residuals, factors: Schema, means: Floats | None, n_train: int
) -> RareClasses | None:
    """None where no class is rare, or no task would be left.

    `means` are those of the training rows, if known. Beside a test set, a class must be rare in
    both sets.
    """
    n_factors = len(factors.names)
    rare_rows, rare_sets = np.zeros(n_factors), []
    for levels, rows in _sets_of_classes(residuals, factors, means):
        rare = _are_rare(rows)
        if means is not None and residuals.observed is None:
            rare &= _are_rare(means[levels] * n_train)
        if rare.any():
            rare_rows[levels[rare]] = rows[rare]
            rare_sets.append((levels[~rare], rows[~rare]))
    if not rare_sets:
        return None
    contrasts = np.diag(1.0 * (residuals.varying & (rare_rows == 0)))
    for common, rows in rare_sets:
        contrasts[common[rows.argmax()], common] -= rows / rows.max()
    return RareClasses(rare_rows, contrasts) if contrasts.any() else None


def _are_rare(rows: Floats) -> Mask:
    few = rows < _FEW_ROWS - 0.5
    # Many mistyped labels would otherwise be the median class themselves.
    only_strays = rows[few].sum() < _STRAYS * rows.sum()
    median = np.median(rows[~few] if only_strays else rows)
    return np.asarray(few & (rows < _OF_THE_MEDIAN * median * (1 - _SLACK)))


def _sets_of_classes(
    residuals: Residuals, factors: Schema, means: Floats | None
) -> Iterator[tuple[Ints, Floats]]:
    """The columns of each category or one-hot code, and the rows of each. Weights count as rows."""
    variances, masses = residuals.variances, residuals.masses.sum()
    if residuals.noise is not None:
        variances = variances + residuals.noise.diagonal()
    n_labelled = residuals.n_rows * residuals.by_factor.masses.sum(axis=1) / masses
    # A column that is 1 in the share p of the rows has the variance p (1 - p).
    lesser_shares = (1 - np.sqrt(np.maximum(1 - 4 * variances, 0))) / 2
    rows = lesser_shares * n_labelled
    may_be_rare = (rows > 0) & (rows < _FEW_ROWS)
    if residuals.weights is None:
        may_be_rare &= (rows > 0.5) & (np.abs(rows - rows.round()) < _SLACK * _FEW_ROWS)
    members = factors.members.items()
    sets = [np.array(levels) for name, levels in members if factors.names[levels[0]] != name]
    if may_be_rare[factors.plain].any():
        sets += _with_constant_sums(residuals, np.array(factors.plain))
    for columns in sets:
        levels = columns[variances[columns] > 0]
        if not may_be_rare[levels].any():
            continue
        shares = _of_one(lesser_shares[levels], None if means is None else means[levels])
        if shares is not None:
            yield levels, shares * n_labelled[levels]


def _of_one(lesser_shares: Floats, means: Floats | None) -> Floats | None:
    """The classes' shares, of which the largest may be over half. None if they are no classes."""
    if len(lesser_shares) == 2:  # they have the same variance, so only the means tell them apart
        return None if means is None else np.where(means < 0.5, lesser_shares, 1 - lesser_shares)
    shares = lesser_shares.copy()
    if shares.sum() < 1 - _SLACK:
        shares[shares.argmax()] = 1 - shares.max()
    return shares if abs(shares.sum() - 1) <= _SLACK else None


def _with_constant_sums(residuals: Residuals, columns: Ints) -> list[Ints]:
    """Sets of the columns that depend on each other exactly, as those of a one-hot code do."""
    from scipy.sparse.csgraph import connected_components  # slow to import

    columns = columns[residuals.varying[columns]]
    unit = residuals.unit_weights[columns]
    correlations = residuals.covariance[np.ix_(columns, columns)] * np.outer(unit, unit)
    variances, mixes = np.linalg.eigh(correlations)
    constant = mixes[:, variances < FACTOR_CUTOFF * variances.max(initial=0)]
    n_sets, place = connected_components(constant @ constant.T > _SLACK)
    sets = (columns[place == at] for at in range(n_sets))
    return [members for members in sets if len(members) > 1]
