"""Parts of the rows, such as folds, and the work that regressions on their unions can share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from everyprobe.core.threads import Workers
from everyprobe.core.types import Floats, Ints
from everyprobe.moments.comoments import (
    Dense,
    Factored,
    Moments,
    covariances_of,
    dense,
    dense_in_single,
    mean_of_all,
    pool,
    stacked,
    variances_of,
)
from everyprobe.probes.ridge.equations import Objective
from everyprobe.probes.ridge.row_products import RowProducts
from everyprobe.probes.ridge.solvers import subspace

# From this many training rows a column, one X'X is quicker than an XX' for each probe.
_SQUARE_FROM = 0.7
_MOST_SPARE_COLUMNS = 8_704  # past this, a square is formed only where the rows fill it
_MOST_GROWTH = 16  # of a part's memory, when its rows become a square
_CLEAR = 30  # N r², which chance seldom reaches even among thousands of columns
_LOUDER = 2  # times the sum of squares of the training rows


@dataclass(frozen=True, eq=False)
class Shared:
    parts: list[Moments]
    pooling: Callable[[Sequence[Moments]], Moments]  # what joins some of the parts
    objective: Objective  # with the products of all the rows, where those serve every union

    @classmethod
    def of(
        cls, blocks: Sequence[Sequence[Moments]], objective: Objective, executor: Workers
    ) -> "Shared":
        """From the blocks of each part."""
        if not shares_row_products(blocks, objective):
            n_rows = sum(block.count for part in blocks for block in part)
            parts = executor.map_evenly(partial(_pooled, n_rows, objective.single), blocks)
            return cls(parts, pool, objective)
        roots = [stacked(part) for part in blocks]
        scales = np.ones(roots[0].n_features)
        if objective.scales_features and (units := objective.feature_units) is not None:
            scales /= np.where(units > 0, units, 1)
        pieces = [piece for root in roots for piece in root.pieces]
        offsets = np.array([root.mean - roots[0].mean for root in roots[1:]])
        multiply = partial(RowProducts, scales=scales, dtype=objective.dtype, offsets=offsets)
        (products,) = executor.map_evenly(multiply, [pieces])
        return cls([*roots], stacked, replace(objective, row_products=products))


def shares_row_products(blocks: Sequence[Sequence[Moments]], objective: Objective) -> bool:
    """Whether the probes are solved among the rows, and all from one XX'."""
    every = [block for part in blocks for block in part]
    scaled_alike = objective.feature_units is not None or not objective.scales_features
    as_rows = all(isinstance(block, Factored) and not block.qr for block in every)
    if not (scaled_alike and as_rows) or every[0].n_controls or len(blocks) < 2:
        return False
    whole = stacked(every)
    n_train = whole.count - whole.count // len(blocks)
    # Near a square, XX' is too ill conditioned for its eigenvectors. A subspace needs none.
    return n_train < whole.n_features * (1 if subspace.suits(whole) else _SQUARE_FROM)


def in_common_units(
    objective: Objective, train: Sequence[Moments], test: Sequence[Moments] = ()
) -> Objective:
    """Under "auto", every fold divides a feature by its deviation in all the blocks.

    That uses no labels. A fold's own rows would blow up a unit that seldom fires, and a weight that
    was fitted to the noise of a row or two would then ruin the scored row in which it fires.

    No search sees a test set. So a feature that varies in few blocks, has no clear skill and is far
    louder in the test rows gets an infinite unit, which leaves it out.
    """
    if objective.ridge != "auto" or not objective.scales_features:
        return objective
    units = np.sqrt(variances_of(train))[train[0].features]
    if test:
        units[_seldom_firing(train, test)] = np.inf
    return replace(objective, feature_units=units)


def _seldom_firing(train: Sequence[Moments], test: Sequence[Moments]) -> Ints:
    """The features that vary in few blocks, have no clear skill and are loud in the test rows."""
    centre, own = mean_of_all(train), slice(train[0].controls.start)

    def squares(block: Moments) -> Floats:
        about_centre = np.maximum(block.squares, 0) + block.mass * (block.mean - centre) ** 2
        return np.asarray(about_centre[own])

    by_block, in_test = np.array([*map(squares, train)]), np.sum([*map(squares, test)], axis=0)
    total = by_block.sum(axis=0)
    in_test *= min(1, sum(block.mass for block in train) / sum(block.mass for block in test))
    shares = by_block / np.where(total > 0, total, 1)
    in_few_blocks = np.sum(shares**2, axis=0) * max(len(train) / 2, 1.5) >= 1
    rare = np.flatnonzero(in_few_blocks & (in_test > _LOUDER * total))
    if not len(rare):
        return rare
    variances = variances_of(train)
    both = np.outer(variances[rare], variances[train[0].factors])
    shared = covariances_of(train)[rare] ** 2 / np.where(both > 0, both, 1)
    return np.asarray(rare[sum(block.count for block in train) * shared.max(axis=1) < _CLEAR])


def _pooled(n_rows: int, single: bool, blocks: Sequence[Moments]) -> Moments:
    """A part that is kept as rows is multiplied here, once, if the probes will want a square."""
    if any(isinstance(block, Dense) or block.qr for block in blocks):
        return pool(blocks)
    part = stacked(blocks)
    n_columns = len(part.mean)
    least_rows = _SQUARE_FROM * n_columns if n_columns <= _MOST_SPARE_COLUMNS else n_columns
    worth_it = n_rows - part.count >= least_rows and _MOST_GROWTH * part.count >= n_columns
    if not worth_it and part.height <= n_columns:
        return part
    return dense_in_single(part) if single else dense(part)
