"""A penalty for each direction of the factors, so that noise cannot drag down what is predictable.

docs/method.md gives the rule. R(p) is the held-out residual matrix at penalty p. At an infinite
penalty the probe predicts the mean, so R is then the factors' own spread, C.
"""

from dataclasses import dataclass

import numpy as np

from everyprobe.core.types import Floats, Ints

# A mix of factors with less than this share of the largest variance counts as constant. The
# cutoff lies above float32 rounding, which would otherwise be named as the worst task.
FACTOR_CUTOFF = 1e-10
_TIE = 1e-9  # in R²


@dataclass(frozen=True, eq=False)
class Penalties:
    """The probe is W(pool) + the sum of (W(own[i]) - W(pool)) v c', over tasks v and duals c."""

    pool: float  # shared by the directions that need no penalty of their own
    own: Floats  # (m,)
    tasks: Floats  # (n, m)
    duals: Floats  # (n, m): C v
    n_pooled: int = 0
    loss: float = 0.0  # the sum over all the directions

    @classmethod
    def shared(cls, ridge: float, n: int) -> "Penalties":
        return cls(ridge, np.empty(0), np.empty((n, 0)), np.empty((n, 0)))

    @property
    def by_direction(self) -> Floats:
        return np.sort(np.append(self.own, [self.pool] * self.n_pooled))


def whitening(covariance: Floats) -> Floats:
    """B, such that B'CB is the identity on the range of C."""
    varying = covariance.diagonal() > 0
    basis = np.eye(len(varying))[:, varying] / np.sqrt(covariance.diagonal()[varying])
    variances, mixes = np.linalg.eigh(basis.T @ covariance @ basis)
    kept = variances > FACTOR_CUTOFF * variances.max(initial=0)
    return np.asarray(basis @ (mixes[:, kept] / np.sqrt(variances[kept])))


def choose(grid: Floats, errors: Floats, n_rows: float, many: bool) -> Penalties:
    """`errors` holds R for each penalty of the grid, of which the last is infinite.

    With `many` factors, the grid is one of whole decades.
    """
    spread = errors[-1]
    if not (basis := whitening(spread)).size:
        return Penalties.shared(np.inf, len(spread))
    if many:  # the best single factor stands in for the best task
        varying = spread.diagonal() > 0
        best = (errors[:-1].diagonal(0, 1, 2)[:, varying] / spread.diagonal()[varying]).min(axis=1)
    else:
        best = np.linalg.eigvalsh(basis.T @ errors[:-1] @ basis)[:, 0]
    place = _first_least(np.asarray(best, float))
    tasks = basis @ np.linalg.eigh(basis.T @ errors[place] @ basis)[1]
    if many:
        losses = np.array([np.einsum("ij,ij->j", tasks, each @ tasks) for each in errors])
        grid, losses = _with_midpoints(grid, losses)
    else:
        losses = np.einsum("ij,pij->pj", tasks, errors @ tasks)
    own, n = _first_least(losses), losses.shape[1]
    least, pooled = np.maximum(losses[own, range(n)], 0), np.ones(n, bool)
    while True:
        pool = _first_least(losses[:, pooled].sum(axis=1))
        gains = pooled * (1 - (least + _TIE) / (np.maximum(losses[pool], 0) + _TIE))
        if pooled.sum() == 1 or gains.max() <= _gain_by_chance(n, n_rows):
            break
        pooled[gains.argmax()] = False
    apart, total = tasks[:, ~pooled], losses[pool, pooled].sum() + least[~pooled].sum()
    chosen = grid[own[~pooled]], apart, spread @ apart
    return Penalties(float(grid[pool]), *chosen, int(pooled.sum()), float(total))


def _with_midpoints(grid: Floats, losses: Floats) -> tuple[Floats, Floats]:
    """Between penalties a decade apart, a loss follows the cubic through its four neighbours."""
    first = int(grid[0] == 0)
    own, logs = grid[first:-1], np.log(np.maximum(losses[first:-1], 0) + _TIE)
    middle = np.exp((9 * (logs[1:-2] + logs[2:-1]) - logs[:-3] - logs[3:]) / 16) - _TIE
    both = np.append(grid, np.sqrt(own[1:-2] * own[2:-1]))
    return np.sort(both), np.vstack([losses, middle])[both.argsort()]


def _gain_by_chance(n: int, n_rows: float) -> float:
    """The share of its loss that the luckiest of n directions seems to save."""
    return min(3 * n / n_rows, max(0.3, 40 / n_rows))


def _first_least(losses: Floats) -> Ints:
    """Among losses that differ only by rounding, the first, whatever the order of the sums."""
    return np.asarray(np.argmax(losses <= losses.min(axis=0) + _TIE / 100, axis=0))
