"""The linear stage: an unmixing from the sources' shapes, changing scales and order in time.

With y = xW, each component gives two outputs: itself, and its innovation, which is what its own
past leaves unexplained. An output e has the density exp(-|e|^p / s), with one s in each segment.
With the scales solved for, the loss is

    -log|det W| + 1/2 sum over outputs of mean over rows of log(mean over the segment of |e|^p) / p

The innovations alone would weigh the sensors' noise above slow sources, such as blinks. The
components alone leave Gaussian sources mixed, and have many local optima on real EEG.
"""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.special import gammaln

from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.learn.lbfgs import Minimum, Preconditioner, minimise
from everyprobe.learn.networks import orthogonal

PRIOR_ROWS = 2  # of the overall scale in each segment, so that none can shrink to nothing
_SOFT, _ROUGH_SOFT = 0.1, 0.5
_ROUGH_TOLERANCE = 1e-2
_SAME = 0.995  # MCC of two rough fits that would end alike
_NOISE = 1e-6  # of the variance: no source counts as perfectly predictable
_LEAST_CURVATURE = 0.01
_CHUNK_VALUES = 131_072
_LIGHT_POWER, _LIGHT_KURTOSIS = 4, 2.8
_SHAPE_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class Unmixing:
    matrix: Floats  # (channels, components)
    lags: Floats  # (lags, components): the weights of each component's own past
    powers: Floats  # p, for the components and then for their innovations
    soft: float  # rounds the corner of |e|, in units of its deviation

    @property
    def taps(self) -> Floats:
        return np.vstack([np.ones(len(self.matrix)), -self.lags])

    def in_order(self, to_channels: Floats) -> "Unmixing":
        """By their variance in the channels, each positive in the channel that it moves most."""
        unit = self.matrix / np.linalg.norm(self.matrix, axis=0)
        patterns = np.linalg.solve(unit, to_channels)
        order = np.argsort(-np.linalg.norm(patterns, axis=1))
        signs = np.sign(patterns[np.arange(len(unit)), np.abs(patterns).argmax(axis=1)])
        powers = self.powers.reshape(2, -1)[:, order].ravel()
        return replace(
            self, matrix=(unit * signs)[:, order], lags=self.lags[:, order], powers=powers
        )


class LinearStage:
    def __init__(self, whitened: AnyArray, segments: Ints, n_lags: int) -> None:
        order, self._sizes = np.argsort(segments, kind="stable"), np.bincount(segments)
        self._n, self._shape = whitened.shape[1], (n_lags + 1, whitened.shape[1])
        # Each row beside its past. The first rows stand in for the past that they lack.
        earlier = np.maximum(order[:, None] - np.arange(n_lags + 1), 0)
        self._rows = whitened[earlier].reshape(len(order), -1)
        self._ends = np.r_[0, np.cumsum(self._sizes)]
        firsts = np.unique(self._ends[:-1] * 2 * self._n // _CHUNK_VALUES, return_index=True)[1]
        self._chunks = [*pairwise([*firsts, len(self._sizes)])]
        parts = (self._rows[self._ends[a] : self._ends[b]].astype(float) for a, b in self._chunks)
        self._covariance = np.asarray(sum(each.T @ each for each in parts)) / len(order)
        self._covariance += _NOISE * np.eye(self._rows.shape[1])

    def restarts(self, count: int, pool: Executor) -> list[Minimum[Unmixing]]:
        """The best first. The starts need no seed, so a component always keeps its number."""
        rng, n = np.random.default_rng(0), self._n
        starts = [np.eye(n), *(orthogonal(rng, n, n) for _ in range(count - 1))]
        rough = [each.point for each in pool.map(self.rough, starts[:2])]
        if _mcc(rough[0], rough[-1]) <= _SAME:  # two that agree leave nothing to look for
            rough += [each.point for each in pool.map(self.rough, starts[2:])]
        leaders: list[int] = []
        for at, own in enumerate(rough):
            alike = (other for other in leaders if _mcc(own, rough[other]) > _SAME)
            leaders.append(next(alike, at))
        distinct = sorted({*leaders})
        exact = dict(
            zip(distinct, pool.map(self.exact, (rough[at] for at in distinct)), strict=True)
        )
        return sorted((exact[at] for at in leaders), key=lambda each: each.loss)

    def rough(self, start: Floats) -> Minimum[Unmixing]:
        """With very round corners the loss has few minima, so most starts end at the same one."""
        own = self._autocovariances(start)
        lags = np.linalg.solve(own[:, 1:, 1:], own[:, 1:, :1])[..., 0].T.astype(float)
        point = Unmixing(start, lags, np.ones(2 * self._n), _ROUGH_SOFT)
        best = minimise(self, point, _ROUGH_TOLERANCE)
        # Outputs are first taken as heavy-tailed. Light ones, such as a hum, then get their power.
        for _ in range(_SHAPE_ROUNDS):
            outputs = self._outputs(self._map(best.point)[0])
            kurtosis = sum(np.einsum("ij,ij->j", e * e, e * e) for e, _ in outputs) / len(
                self._rows
            )
            powers = np.where(kurtosis < _LIGHT_KURTOSIS, float(_LIGHT_POWER), 1.0)
            if (powers == best.point.powers).all():
                break
            best = minimise(self, replace(best.point, powers=powers), _ROUGH_TOLERANCE)
        return best

    def exact(self, rough: Unmixing) -> Minimum[Unmixing]:
        return minimise(self, replace(rough, soft=_SOFT))

    def slope(self, point: Unmixing) -> tuple[float, Floats]:
        (unit, deviations), p, n = self._map(point), point.powers, self._n
        logs, pulls = np.zeros(2 * n), np.zeros_like(unit)
        for rows, e, _, weights, log_scales in self._terms(unit, point):
            weights *= e
            logs += log_scales
            pulls += rows.T @ weights
        pulls /= len(self._rows)
        # An output's size changes its loss by the logarithm of that size, and by no more.
        pulls += self._covariance @ unit * (1 - (pulls * unit).sum(axis=0))
        pulls = (pulls / deviations / 2).reshape(*self._shape, 2 * n)
        by_matrix = pulls[0, :, :n] + (pulls[:, :, n:] * point.taps[:, None]).sum(axis=0)
        by_lags = -(pulls[1:, :, n:] * point.matrix).sum(axis=1)
        losses = (logs / len(self._rows) + np.log(p) + 1) / p + gammaln(1 + 1 / p)
        loss = (losses + np.log(2 * deviations)).sum() / 2 - np.linalg.slogdet(point.matrix)[1]
        return float(loss), np.vstack([point.matrix.T @ by_matrix - np.eye(n), by_lags]).ravel()

    def preconditioner(self, point: Unmixing) -> Preconditioner:
        """The Hessian of independent components has a 2 × 2 block for each pair of them."""
        (unit, deviations), n = self._map(point), self._n
        cross, pulls = np.zeros((2 * n, 2 * n)), np.zeros(2 * n)
        for _, e, soft, weights, _ in self._terms(unit, point):
            e *= e
            pulls += np.einsum("ij,ij->j", e, weights)
            cross += e.T @ (weights * (1 + (point.powers - 2).astype(e.dtype) * e / soft))
        cross = (1 + (cross - pulls) / len(self._rows)) / (2 * deviations**2)
        own = self._autocovariances(point.matrix)
        filtered = np.einsum("ki,jkl,li->ji", point.taps, own, point.taps, optimize=True)
        h = cross[:n, :n] * own[:, :1, 0] + cross[n:, n:] * filtered
        h += np.maximum(_LEAST_CURVATURE - (h + h.T - np.hypot(h - h.T, 2)) / 2, 0)
        sharpness = np.maximum(cross[n:, n:].mean(axis=0), 0.5 / deviations[n:] ** 2)
        inverses = np.linalg.inv(own[:, 1:, 1:] * sharpness[:, None, None])

        def solve(gradient: Floats) -> Floats:
            pairs, lags = np.split(gradient.reshape(-1, n), [n])
            pairs = (h.T * pairs - pairs.T) / (h * h.T - 1) * (1 - np.eye(n))
            return np.vstack([pairs, np.einsum("ikl,li->ki", inverses, lags)]).ravel()

        return solve

    def moved(self, point: Unmixing, step: Floats) -> Unmixing:
        mix, lags = np.split(step.reshape(-1, self._n), [self._n])
        return replace(point, matrix=point.matrix + point.matrix @ mix, lags=point.lags + lags)

    def _map(self, point: Unmixing) -> tuple[Floats, Floats]:
        """From a row and its past to outputs of unit deviation, and their deviations before."""
        taps = np.hstack([np.eye(len(point.taps), 1).repeat(self._n, axis=1), point.taps])
        both = (np.tile(point.matrix, 2) * taps[:, None]).reshape(-1, 2 * self._n)
        deviations = np.sqrt((self._covariance @ both * both).sum(axis=0))
        return both / deviations, deviations

    def _autocovariances(self, matrix: Floats) -> Floats:
        """(components, lags + 1, lags + 1)."""
        blocks = self._covariance.reshape(2 * self._shape) @ matrix
        return np.asarray(np.einsum("kcli,ci->ikl", blocks, matrix))

    def _outputs(self, unit: Floats) -> Iterator[tuple[AnyArray, tuple[int, int]]]:
        single = unit.astype(np.float32)
        for first, last in self._chunks:
            yield self._rows[self._ends[first] : self._ends[last]] @ single, (first, last)

    def _terms(self, unit: Floats, point: Unmixing) -> Iterator[tuple[AnyArray, ...]]:
        """By chunk: rows, outputs e, softened e², the loss's slope over e, and the summed log s."""
        light = np.flatnonzero(point.powers > 1)
        for e, (first, last) in self._outputs(unit):
            start, sizes = self._ends[first], self._sizes[first:last]
            soft = e * e
            soft += np.float32(point.soft**2)
            size = np.sqrt(soft)
            size[:, light] = soft[:, light] ** (_LIGHT_POWER // 2)
            sums = np.add.reduceat(size, self._ends[first:last] - start).astype(float) + PRIOR_ROWS
            size /= soft
            size *= (sizes[:, None] / sums).astype(np.float32).repeat(sizes, axis=0)
            log_scales = sizes @ np.log(sums / (sizes[:, None] + PRIOR_ROWS))
            yield self._rows[start : start + len(e)], e, soft, size, log_scales


def _mcc(first: Unmixing, second: Unmixing) -> float:
    a, b = (each.matrix / np.linalg.norm(each.matrix, axis=0) for each in (first, second))
    return float(np.abs(a.T @ b).max(axis=0).mean())
