"""The dependence between each feature and each factor, by Pearson, Spearman or RDC.

Each method gives a column an orthonormal basis of centred functions. The dependence of two
columns is then the largest canonical correlation of their bases.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.metrics.inputs import unit_columns
from everyprobe.rows import Matrix

Method = Literal["pearson", "spearman", "rdc"]

_RDC_FEATURES = 20
_RDC_SPREAD = 0.5  # the deviation of the sines' frequencies and phases
# The sines are nearly collinear. Directions below this share of the largest would only fit noise.
_RDC_CUTOFF = 1e-7
COLUMNS_AT_ONCE = 16


def dependence(
    features: Matrix,
    factors: AnyArray,
    method: Method,
    seed: int = 0,
    orders: Sequence[Ints] = (),
) -> Floats:
    """(1 + orders, d, n): as the rows stand, and then with the factors' rows in each order."""
    wave = np.random.default_rng(seed).normal(0, _RDC_SPREAD, (2, _RDC_FEATURES))
    factor_bases = _bases(factors, method, wave)
    matrices = np.empty((1 + len(orders), features.shape[1], factors.shape[1]))
    for start in range(0, features.shape[1], COLUMNS_AT_ONCE):
        span = slice(start, start + COLUMNS_AT_ONCE)
        feature_bases = _bases(features[:, span], method, wave)
        for matrix, order in zip(matrices, [np.arange(len(factor_bases)), *orders], strict=True):
            products = np.tensordot(feature_bases, factor_bases[order], (0, 0)).transpose(
                0, 2, 1, 3
            )
            matrix[span] = np.linalg.svd(products, compute_uv=False)[..., 0]
    return np.minimum(matrices, 1)


def _bases(values: AnyArray, method: Method, wave: Floats) -> Floats:
    """(N, columns, rank), padded with zeros."""
    from scipy.stats import rankdata  # slow to import

    if method == "pearson":
        return unit_columns(values)[:, :, None]
    ranks = rankdata(values.astype(np.float64), axis=0) / len(values)
    if method == "spearman":
        return unit_columns(ranks)[:, :, None]
    by_column = [_sine_basis(column, wave) for column in ranks.T]
    rank = max(basis.shape[1] for basis in by_column)
    bases = np.zeros((*values.shape, max(rank, 1)))
    for at, basis in enumerate(by_column):
        bases[:, at, : basis.shape[1]] = basis
    return bases


def _sine_basis(ranks: Floats, wave: Floats) -> Floats:
    """An orthonormal basis of the centred sin(w r + b), for the ranks r and each random w and b."""
    frequencies, phases = wave
    sines = unit_columns(np.sin(np.outer(ranks, frequencies) + phases))
    vectors, sizes, _ = np.linalg.svd(sines, full_matrices=False)
    return np.asarray(vectors[:, sizes > _RDC_CUTOFF * sizes[0]])
