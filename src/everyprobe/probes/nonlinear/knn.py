"""The mean of the nearest rows' factors.

That is linear in the labels, so the probe of a task is the same mix of the factors' probes. How
many neighbours count, and whether the features are standardized, is chosen on a training fold.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.limits import TREE_FEATURES, check_neighbour_rows, check_unpacked_size
from everyprobe.core.options import spelled
from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.probes.interface import Fitted, FoldByFold, Model, Passes
from everyprobe.rows import Batch, FoldPlan, Rows
from everyprobe.rows.sample import spread

_COUNTS = (1, 2, 3, 5, 10, 20, 40, 80, 160)
_USUAL_COUNT = 10  # where there are no rows to choose on
_CHOOSING_ROWS = 1_000
_PIECE_VALUES = 2**23


@dataclass(frozen=True, eq=False)
class Neighbours(Model):
    points: AnyArray  # (N, d): the training rows, centred and scaled
    factors: AnyArray
    weights: Floats
    centre: Floats
    unit: Floats  # what each centred feature is multiplied by
    count: AnyArray  # of neighbours, as an array so that it is saved like the rest

    @classmethod
    def of(cls, batch: Batch, standardize: bool, count: int) -> "Neighbours":
        features = np.asarray(batch.features, np.float64)
        centre, deviation = features.mean(axis=0), features.std(axis=0)
        if not standardize:  # one unit for all keeps their squares within float32
            deviation = np.full_like(deviation, deviation.max())
        varies = np.ptp(features, axis=0) > 0
        unit = np.divide(1, deviation, out=np.zeros_like(deviation), where=varies)
        points = ((features - centre) * unit).astype(np.float32)
        weights = np.ones(len(batch)) if batch.weights is None else batch.weights
        return cls(points, np.asarray(batch.factors), weights, centre, unit, np.array(count))

    def __call__(self, features: AnyArray, controls: AnyArray | None) -> Floats:
        return self.mean_of(self.nearest(features, int(self.count)))

    @property
    def description(self) -> str:
        return f"{int(self.count)} neighbours"

    def arrays(self) -> dict[str, AnyArray]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def nearest(self, features: AnyArray, count: int) -> Ints:
        """For each row, the places of its nearest points, the nearest first."""
        queries = ((features - self.centre) * self.unit).clip(-1e15, 1e15).astype(np.float32)
        count = min(count, len(self.points))
        if self.points.shape[1] <= TREE_FEATURES:
            return np.asarray(self._tree.query(queries, count)[1]).reshape(len(queries), count)
        return np.concatenate([*self._by_products(queries, count)])

    def mean_of(self, nearest: Ints) -> Floats:
        total, mass = np.zeros((len(nearest), self.factors.shape[1])), np.zeros((len(nearest), 1))
        for places in nearest.T:
            total += self.weights[places, None] * self.factors[places]
            mass += self.weights[places, None]
        return total / mass

    def _by_products(self, queries: AnyArray, count: int) -> Iterator[Ints]:
        half_squares = np.einsum("ij,ij->i", self.points, self.points) / 2
        step = _PIECE_VALUES // len(self.points) + 1
        for some in np.split(queries, range(step, len(queries), step)):
            far = half_squares - some @ self.points.T  # it ranks as the distance does
            places = np.argpartition(far, count - 1, axis=1)[:, :count]
            yield np.take_along_axis(places, np.take_along_axis(far, places, 1).argsort(axis=1), 1)

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree  # slow to import

        return KDTree(self.points)


class NeighboursProbe(FoldByFold):
    model_class = Neighbours
    noun = "a nearest-neighbour probe"

    def fit(self, rows: Rows, plan: FoldPlan, runner: Passes, test: Rows | None = None) -> Fitted:
        if rows.columns.controls is not None:
            raise InputError(
                "Neighbours cannot allow for controls; leave those out, or use "
                f"{spelled('probe', 'rbf')}."
            )
        features = rows.representation.matrix
        check_neighbour_rows(*features.shape)
        check_unpacked_size("A nearest-neighbour probe's input", 32 * features.size)
        return super().fit(rows, plan, runner, test)

    def fit_model(self, batch: Batch) -> Neighbours:
        batch = replace(
            batch, features=np.asarray(batch.features), factors=np.asarray(batch.factors)
        )
        # However the rows are stored, so that ties fall the same way.
        batch = batch.take(np.argsort(batch.position_array))
        return Neighbours.of(batch, *self._choose(batch))

    def _choose(self, batch: Batch) -> tuple[bool, int]:
        """Whether to standardize, and the count. A whole fold is held out, for related rows."""
        folds, blocks = batch.layout.folds, batch.layout.index
        held = folds == folds.max() if np.ptp(folds) else blocks == blocks.max()
        if held.all():
            return self.settings.standardize, _USUAL_COUNT
        scored = batch.take(np.flatnonzero(held)[spread(int(held.sum()), _CHOOSING_ROWS)])
        factors, training = (
            np.asarray(scored.factors, np.float64),
            batch.take(np.flatnonzero(~held)),
        )
        variances = np.asarray(training.factors)[:4096].var(axis=0, dtype=np.float64)
        per_factor = np.divide(1, variances, out=np.zeros_like(variances), where=variances > 0)
        losses = {}
        for standardize in dict.fromkeys([self.settings.standardize, False]):
            model = Neighbours.of(training, standardize, 0)
            nearest = model.nearest(np.asarray(scored.features), max(_COUNTS))
            for count in _COUNTS:
                errors = (model.mean_of(nearest[:, :count]) - factors) ** 2 @ per_factor
                losses[standardize, count] = np.average(errors, weights=scored.weights)
        return min(losses, key=lambda choice: round(losses[choice], 9))


PROBE = NeighboursProbe
