"""A penalty for each direction of the factors, so that noise cannot drag down what is predictable.

docs/method.md gives the rule. R(p) is the held-out residual matrix at penalty p. At an infinite
penalty the probe predicts the mean, so R is then the factors' own spread, C.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from everyprobe.core.types import Floats, Ints
from everyprobe.probes.ridge.thin_errors import ThinErrors
from everyprobe.probes.whitening import whitening

MANY_FACTORS = 128  # past this, a matrix for each penalty costs enough to be sparing with them
_TIE = 1e-9  # in R²


@dataclass(frozen=True, eq=False)
class Penalties:
    """The probe is W(pool) + the sum of (W(apart[i]) - W(pool)) v c', over tasks v and duals c."""

    pool: float  # shared by the directions that need no penalty of their own
    apart: Floats  # (m,): those of the other directions
    tasks: Floats  # (n, m)
    duals: Floats  # (n, m): C v
    best: float  # that of the direction with the least loss
    n_pooled: int = 0
    loss: float = 0.0  # the sum over all the directions

    @classmethod
    def shared(cls, ridge: float, n: int) -> "Penalties":
        none = np.empty((n, 0))
        return cls(pool=ridge, apart=np.empty(0), tasks=none, duals=none, best=ridge)

    @property
    def by_direction(self) -> Floats:
        return np.sort(np.append(self.apart, [self.pool] * self.n_pooled))

    @property
    def finite(self) -> Floats:
        """Those that take a solve, each once and rising."""
        return np.unique([ridge for ridge in (self.pool, *self.apart) if ridge < np.inf])

    def shares(self) -> Floats:
        """For each finite penalty, the projection of the factors on the tasks that it serves."""
        return np.array([self.mixed({ridge: np.eye(len(self.tasks))}) for ridge in self.finite])

    def mixed(self, by_penalty: Mapping[float, Floats]) -> Floats:
        """Each direction takes its columns from its own penalty. One that is lacking gives 0."""
        zeros = np.zeros_like(next(iter(by_penalty.values())))
        mixed = pooled = by_penalty.get(self.pool, zeros)
        for ridge in np.unique(self.apart):
            served = self.apart == ridge
            change = by_penalty.get(ridge, zeros) - pooled
            mixed = mixed + change @ self.tasks[:, served] @ self.duals[:, served].T
        return mixed


def choose(grid: Floats, errors: Floats | ThinErrors, n_rows: float) -> Penalties:
    """From R(p) for each penalty p of the grid, of which the last is infinite.

    The directions are the eigenvectors of R(p) against C, at the p that serves the best task best.
    All start in one pool with one penalty. The one that gains most from a penalty of its own then
    leaves the pool, for as long as that gain is more than chance would give.
    """
    spread = errors.spread if isinstance(errors, ThinErrors) else errors[-1]
    basis = whitening(spread)
    if not basis.size:
        return Penalties.shared(np.inf, len(spread))
    if isinstance(errors, ThinErrors) or len(spread) > MANY_FACTORS:
        tasks, losses = _directions_of_many(errors, spread, basis)
        grid, losses = _with_midpoints(grid, losses)
    else:
        best_task_losses = np.linalg.eigvalsh(basis.T @ errors[:-1] @ basis)[:, 0]
        place = _first_least(np.asarray(best_task_losses, float))
        tasks = basis @ np.linalg.eigh(basis.T @ errors[place] @ basis)[1]
        losses = np.einsum("ij,pij->pj", tasks, errors @ tasks)

    n = losses.shape[1]
    best_places = _first_least(losses)
    least = np.maximum(losses[best_places, range(n)], 0)
    pooled = np.ones(n, bool)
    while True:
        pool = _first_least(losses[:, pooled].sum(axis=1))
        gains = pooled * (1 - (least + _TIE) / (np.maximum(losses[pool], 0) + _TIE))
        if pooled.sum() == 1 or gains.max() <= _gain_by_chance(n, n_rows):
            break
        pooled[gains.argmax()] = False
    used = np.where(pooled, pool, best_places)
    return Penalties(
        pool=float(grid[pool]),
        apart=grid[best_places[~pooled]],
        tasks=tasks[:, ~pooled],
        duals=spread @ tasks[:, ~pooled],
        best=float(grid[used[_first_least(losses[used, range(n)])]]),
        n_pooled=int(pooled.sum()),
        loss=float(losses[pool, pooled].sum() + least[~pooled].sum()),
    )


def _directions_of_many(
    errors: Floats | ThinErrors, spread: Floats, basis: Floats
) -> tuple[Floats, Floats]:
    """Those, and their losses at whole decades. The best factor stands in for the best task."""
    of_factors = errors.losses() if isinstance(errors, ThinErrors) else errors.diagonal(0, 1, 2)
    varying = spread.diagonal() > 0
    place = int(_first_least((of_factors[:-1, varying] / spread.diagonal()[varying]).min(axis=1)))
    matrix = errors.matrix(place) if isinstance(errors, ThinErrors) else errors[place]
    tasks = basis @ np.linalg.eigh(basis.T @ matrix @ basis)[1]
    if isinstance(errors, ThinErrors):
        return tasks, errors.losses(tasks)
    return tasks, np.array([np.einsum("ij,ij->j", tasks, matrix @ tasks) for matrix in errors])


def _with_midpoints(grid: Floats, losses: Floats) -> tuple[Floats, Floats]:
    """Between penalties a decade apart, a loss follows the cubic through its four neighbours."""
    first = int(grid[0] == 0)
    decades, logs = grid[first:-1], np.log(np.maximum(losses[first:-1], 0) + _TIE)
    middle = np.exp((9 * (logs[1:-2] + logs[2:-1]) - logs[:-3] - logs[3:]) / 16) - _TIE
    both = np.append(grid, np.sqrt(decades[1:-2] * decades[2:-1]))
    return np.sort(both), np.vstack([losses, middle])[both.argsort()]


def _gain_by_chance(n: int, n_rows: float) -> float:
    """The share of its loss that the luckiest of n directions seems to save."""
    return min(3 * n / n_rows, max(0.3, 40 / n_rows))


def _first_least(losses: Floats) -> Ints:
    """Among losses that differ only by rounding, the first, whatever the order of the sums."""
    return np.asarray(np.argmax(losses <= losses.min(axis=0) + _TIE / 100, axis=0))
