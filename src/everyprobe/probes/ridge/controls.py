"""Controls K beside the features: minimise |Z - XW - KV|² + ridge |W|² + their own penalty.

With B the regression of [X, Z] on K, that is the usual ridge regression of Z - KB on X - KB, so
every solver serves. At an infinite ridge it leaves the probe of the controls alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from everyprobe.core.options import Settings
from everyprobe.core.types import Floats, Ints
from everyprobe.moments.comoments import Dense, Moments
from everyprobe.probes.ridge.directions import Penalties
from everyprobe.probes.ridge.equations import Equations
from everyprobe.probes.ridge.model import Fit, Probe, fit
from everyprobe.probes.ridge.penalty import MANY_FACTORS

_FEW, _ROWS_EACH, _LEAST_ROWS_EACH = 32, 100, 4
_ALIKE, _ENDLESS = 4, 1e9
_ROUNDING = 1e-12  # of a sum of squares


class ControlPenalty(NamedTuple):
    ridge: float
    projection: Floats | None = None  # (n, n): on the directions that it serves, unless on all


def are_many(blocks: Sequence[Moments]) -> bool:
    """Whether the controls need a penalty."""
    count = sum(each.effective_count for each in blocks)
    return blocks[0].n_controls > min(max(_FEW, count / _ROWS_EACH), count / _LEAST_ROWS_EACH)


def grouped(penalties: Penalties, mass: float) -> list[ControlPenalty]:
    """The controls' own penalties by direction. Those within a factor of 4 share the least."""
    n, own = len(penalties.tasks), [penalties.pool, *penalties.own]
    shares = [np.outer(*each) for each in zip(penalties.tasks.T, penalties.duals.T, strict=True)]
    shares, found = [np.eye(n) - sum(shares), *shares], list[ControlPenalty]()
    for at in np.argsort(own):
        ridge = min(float(own[at]), _ENDLESS * mass)
        if found and (ridge <= _ALIKE * found[-1].ridge or n > MANY_FACTORS):
            ridge, earlier = found.pop()
            shares[at] = shares[at] + earlier
        found.append(ControlPenalty(ridge, shares[at]))
    return found


def combined(fits: Sequence[Fit], penalties: Sequence[ControlPenalty]) -> Fit:
    """Each fit serves the directions that have its penalty."""

    def summed(probes: Sequence[Probe | None]) -> Probe:
        pairs = [(own, each) for own, each in zip(probes, penalties, strict=True) if own]
        weights = np.sum([own.weights @ np.asarray(each.projection) for own, each in pairs], axis=0)
        return replace(pairs[0][0], weights=weights)

    if len(fits) == 1:
        return fits[0]
    probe, alone = summed([each.probe for each in fits]), summed([each.controls for each in fits])
    return replace(max(fits, key=lambda each: each.rounding), probe=probe, controls=alone)


@dataclass(frozen=True, eq=False)
class Partial:
    """The regression of one probe, with any controls taken out."""

    train: Moments
    settings: Settings

    @classmethod
    def of(cls, train: Moments, settings: Settings, ridge: float) -> "Partial":
        if not train.n_controls:
            return cls(train, settings)
        own, d = train.controls, train.controls.start
        centre, rest = train.mean * settings.intercept, np.r_[:d, own.stop : len(train.mean)]
        shift = train.mean - centre
        products = train.among(own, slice(None)) + train.mass * np.outer(shift[own], shift)
        unit = np.sqrt(np.maximum(train.squares[own], 0) / train.mass)
        unit = np.where((unit > 0) & (settings.standardize or not ridge), unit, 1)
        values, vectors = np.linalg.eigh(products[:, own] / unit / unit[:, None])
        kept = values > _ROUNDING * values[-1]
        basis = vectors[:, kept] / np.sqrt(values[kept] + ridge) / unit[:, None]
        explained = basis.T @ products[:, rest]
        slopes, scales = basis @ explained, np.ones(len(rest))
        # Features keep the unit that they have without controls. One that those determine goes.
        equations, whole = (
            Equations.of(train, settings, True),
            train.squares + train.mass * shift**2,
        )
        live = equations.live[equations.live < d]
        scales[:d], scales[live] = 0, 1 / equations.unit[: len(live)]
        scales[:d] *= np.sum(explained[:, :d] ** 2, axis=0) < (1 - _ROUNDING) * whole[:d]
        plain, costs = replace(settings, standardize=False), ridge**0.5 * unit
        found = Controlled(train, plain, rest, slopes, scales, centre, basis, costs)
        inner = found.scored(train, costs[:, None] * slopes if ridge else None)
        if not ridge:  # each control uses up a row
            weights = train.mass, train.mass**2 / train.effective_count
            inner = replace(inner, count=max(train.count - int(kept.sum()), 1), weights=weights)
        return replace(found, train=inner)

    def scored(self, rows: Moments) -> Moments:
        """Other rows, in the terms of `train`."""
        return rows

    def fit(self, penalties: Penalties, without: Ints | None) -> Fit:
        return fit(self.train, penalties, self.settings, without)


@dataclass(frozen=True, eq=False)
class Controlled(Partial):
    rest: Ints  # the columns that are no controls
    slopes: Floats  # (k, d + n): B
    scales: Floats  # (d + n,): what each column is multiplied by, once the controls are out
    centre: Floats
    basis: Floats  # (k, rank): it whitens the penalised products of the controls
    costs: Floats  # (k,): their penalty is |costs × V|²

    def scored(self, rows: Moments, more: Floats | None = None) -> Moments:
        """The products of `more` rows are added."""
        own, rest, slopes = rows.controls, self.rest, self.slopes
        mean = (rows.mean[rest] - rows.mean[own] @ slopes) * self.scales
        less = replace(rows, n_features=own.start, n_controls=0, mean=mean)
        more = slopes[:0] if more is None else more
        if not isinstance(less, Dense):
            root = np.vstack([less.root[:, rest] - less.root[:, own] @ slopes, more])
            return replace(less, root=root * self.scales)
        half = less.among(own, own) @ slopes / 2 - less.among(own, rest)
        scatter = np.vstack([slopes, half, more]).T @ np.vstack([half, slopes, more])
        parts = (slice(own.start),) * 2, (slice(own.start, None), rows.factors)
        for (down, source_down), (across, source_across) in product(parts, parts):
            scatter[down, across] += less.scatter[source_down, source_across]
        scatter *= self.scales
        scatter *= self.scales[:, None]
        return replace(less, scatter=scatter)

    def fit(self, penalties: Penalties, without: Ints | None) -> Fit:
        found = super().fit(penalties, without)
        weights, d = self.lifted(found.probe.weights), self.train.n_features
        weights[d:] += self.slopes[:, d:]
        alone = Probe(self.slopes[:, d:], self.centre[d:])
        return replace(found, probe=Probe(weights, self.centre), controls=alone)

    def lifted(self, weights: Floats) -> Floats:
        """Weights on the features of `train`, as weights on the features and the controls."""
        own = weights * self.scales[: len(weights), None]
        return np.vstack([own, -self.slopes[:, : len(weights)] @ own])
