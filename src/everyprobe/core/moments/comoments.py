"""Count, mean and centred co-moments: all that an audit needs to know of a set of rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from everyprobe.core.types import Floats


@dataclass(frozen=True, eq=False)
class _Roles:
    """The columns are the features and then the factors."""

    count: int  # at least 1
    n_features: int
    mean: Floats  # (d + n,)

    @property
    def features(self) -> slice:
        return slice(self.n_features)

    @property
    def factors(self) -> slice:
        return slice(self.n_features, None)


@dataclass(frozen=True, eq=False)
class Dense(_Roles):
    scatter: Floats  # (d + n, d + n): summed products of deviations from the mean

    @property
    def squares(self) -> Floats:
        """The scatter's diagonal."""
        return self.scatter.diagonal()

    def cross(self) -> Floats:
        return self.scatter[self.features, self.factors]

    def products_about(self, centre: Floats) -> Floats:
        """Summed products of deviations from another centre."""
        shift = self.mean - centre
        products = np.outer(self.count * shift, shift)
        products += self.scatter
        return products

    def products_along(self, directions: Floats, centre: Floats) -> Floats:
        """U'U, for U = (rows - centre) @ directions."""
        bias = (self.mean - centre) @ directions
        products = directions.T @ (self.scatter @ directions)
        return np.asarray((products + products.T) / 2 + self.count * np.outer(bias, bias))

    def of_factors(self) -> "Dense":
        own = self.factors
        return Dense(self.count, 0, self.mean[own], self.scatter[own, own])


@dataclass(frozen=True, eq=False)
class Factored(_Roles):
    """The same moments as a root F, with F'F the scatter.

    A root does not square the condition number, and that of a few wide rows is small.
    """

    root: Floats  # (at most d + n, d + n)
    qr: bool  # whether it stays a root, by QR, once the rows outnumber the columns

    @property
    def scatter(self) -> Floats:
        return self.root.T @ self.root

    @cached_property
    def squares(self) -> Floats:
        return np.asarray(np.einsum("ij,ij->j", self.root, self.root))

    def cross(self) -> Floats:
        return self.root[:, self.features].T @ self.root[:, self.factors]

    def root_about(self, centre: Floats) -> Floats:
        return np.vstack([self.root, self.count**0.5 * (self.mean - centre)])

    def products_along(self, directions: Floats, centre: Floats) -> Floats:
        bias = self.count**0.5 * (self.mean - centre) @ directions
        projected = np.vstack([self.root @ directions, bias])
        return projected.T @ projected

    def of_factors(self) -> Dense:
        root = self.root[:, self.factors]
        return Dense(self.count, 0, self.mean[self.factors], root.T @ root)


Moments = Dense | Factored


def of_root(count: int, d: int, mean: Floats, root: Floats, qr: bool) -> Moments:
    """Moments from a root of any height, in no more room than a square."""
    if len(root) <= len(mean):
        return Factored(count, d, mean, root, qr)
    if qr:
        return Factored(count, d, mean, np.asarray(np.linalg.qr(root, mode="r")), qr)
    return Dense(count, d, mean, root.T @ root)


def mapped(moments: Moments, mapping: Any) -> Moments:
    """The moments of the columns times a sparse matrix, which leaves the features as they are."""
    moments = replace(moments, mean=moments.mean @ mapping)
    if isinstance(moments, Factored):
        return replace(moments, root=np.ascontiguousarray(moments.root @ mapping))
    return replace(moments, scatter=mapping.T @ (mapping.T @ moments.scatter).T)


def dense(moments: Moments) -> Dense:
    return Dense(moments.count, moments.n_features, moments.mean, moments.scatter)


def pool(parts: Sequence[Moments]) -> Moments:
    """The moments of all the parts' rows together.

    Nothing is ever subtracted, so a column that is constant over the parts keeps a scatter of
    exactly 0, and no tolerance is needed to recognise it.
    """
    if len(parts) == 1:
        return parts[0]
    counts = np.array([part.count for part in parts])
    offsets = np.array([part.mean - parts[0].mean for part in parts])
    centre = counts @ offsets / counts.sum()
    offsets -= centre
    count, d, mean = int(counts.sum()), parts[0].n_features, parts[0].mean + centre
    factored = [part for part in parts if isinstance(part, Factored)]
    root = np.vstack([np.sqrt(counts)[:, None] * offsets, *(part.root for part in factored)])
    if len(factored) == len(parts):
        return of_root(count, d, mean, root, all(part.qr for part in factored))
    scatter = root.T @ root
    for part in parts:
        if isinstance(part, Dense):
            scatter += part.scatter
    return Dense(count, d, mean, scatter)


class Complements:
    """For any one part, the moments of all the others, in O(sqrt(parts)) additions."""

    def __init__(self, parts: Sequence[Moments]) -> None:
        self._size = max(10, round(len(parts) ** 0.5))
        self._runs = [parts[at : at + self._size] for at in range(0, len(parts), self._size)]
        self._pooled = [pool(run) for run in self._runs] if len(self._runs) > 1 else []

    def without(self, index: int) -> Moments:
        run, place = divmod(index, self._size)
        near = [part for at, part in enumerate(self._runs[run]) if at != place]
        return pool(near + self._pooled[:run] + self._pooled[run + 1 :])
