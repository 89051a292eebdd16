"""The linear stage: an unmixing from the sources' shapes, changing scales and order in time.

With y = xW, each component gives two outputs: itself, and its innovation, which is what its own
past leaves unexplained. An output e has the density exp(-|e|^p / s), with one s in each segment.
With the scales solved for, the loss is

    -log|det W| + 1/2 sum over outputs of mean over rows of log(mean over the segment of |e|^p) / p

The innovations alone would weigh the sensors' noise above slow sources, such as blinks. The
components alone leave Gaussian sources mixed, and have many local optima on real EEG.
"""

import threading
from concurrent.futures import CancelledError, Executor
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.learn.lbfgs import TOLERANCE, Minimum, Preconditioner, minimise
from everyprobe.learn.networks import orthogonal

PRIOR_ROWS = 2  # of the overall scale in each segment, so that none can shrink to nothing
_SOFT, _ROUGH_SOFT = 0.1, 0.5  # `Unmixing.soft` in the exact fit, and in the rough one
_ROUGH_TOLERANCE = 1e-2
_SAME = 0.995  # MCC of two rough fits that would end alike
# Real recordings have many nearly Gaussian components, which no start settles better than another.
_NEARLY_SAME = 0.8  # MCC
_SAME_LOSS = 5e-4  # nats for each component and row
# A rough fit needs so many rows in all, for each entry of the matrix, and in each segment.
_ROUGH_ROWS, _ROUGH_ROWS_AN_ENTRY, _ROUGH_ROWS_A_SEGMENT = 6_000, 8, 32
_NOISE = 1e-6  # of the variance: no source counts as perfectly predictable
_LEAST_CURVATURE = 0.01
_CHUNK_VALUES = 131_072
_LIGHT_KURTOSIS = 2.8  # an output below this has light tails; a Gaussian has 3
_LIGHT_POWER = 4  # p for such an output. Any other has 1
_SHAPE_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class Unmixing:
    matrix: Floats  # (channels, components)
    lags: Floats  # (lags, components): the weights of each component's own past
    powers: Floats  # p, for the components and then for their innovations
    soft: float  # rounds the corner of |e|, in units of its deviation

    @property
    def taps(self) -> Floats:
        """The filter from a component and its past to its innovation: (lags + 1, components)."""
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


class _Chunk(NamedTuple):
    """Whole segments, few enough to stay in the processor's cache."""

    rows: AnyArray  # each beside its past, (rows, (lags + 1) × channels)
    starts: Ints  # of each segment, among these rows
    sizes: Ints


class _Terms(NamedTuple):
    """What the loss and its derivatives need of one chunk. The caller may overwrite them."""

    outputs: AnyArray  # e, (rows, 2 × components)
    squares: AnyArray  # e² + soft²
    pulls: AnyArray  # the slope of the loss in e, divided by e
    log_scales: Floats  # log s of each output, summed over the rows


class LinearStage:
    """The loss above as a problem for `minimise`.

    A step is a matrix E and a change of the lags, stacked and flattened. It moves W to W(I + E).
    """

    def __init__(self, whitened: AnyArray, segments: Ints, n_lags: int) -> None:
        self._n = whitened.shape[1]
        self._shape = (n_lags + 1, self._n)
        self._cancelled = threading.Event()
        order = np.argsort(segments, kind="stable")
        # Each row beside its past. The first rows stand in for the past that they lack.
        earlier = np.maximum(order[:, None] - np.arange(n_lags + 1), 0)
        self._hold(whitened[earlier].reshape(len(whitened), -1), np.bincount(segments))

    def restarts(self, count: int, pool: Executor) -> list[Minimum[Unmixing]]:
        """The best first. The starts need no seed, so a component always keeps its number."""
        try:
            return self._restarts(count, pool)
        except BaseException:  # Ctrl-C reaches only this thread, and the pool waits for the others
            self._cancelled.set()
            raise

    def _restarts(self, count: int, pool: Executor) -> list[Minimum[Unmixing]]:
        rng = np.random.default_rng(0)
        starts = [np.eye(self._n), *(orthogonal(rng, self._n, self._n) for _ in range(count - 1))]
        sample = self._sample()
        first = list(pool.map(sample.rough, starts[:2]))
        others = [] if _agree(first[0], first[-1]) else pool.map(sample.rough, starts[2:])
        found = [*first, *others]
        if sample is not self:  # all the rows are dear, so only the best two go on to them
            found = sorted(found, key=lambda minimum: minimum.loss)[:2]
        rough = [minimum.point for minimum in found]
        # A rough fit's leader is the first that is like it. Only the leaders meet all the rows.
        leaders: list[int] = []
        for at, unmixing in enumerate(rough):
            alike = (leader for leader in leaders if _mcc(unmixing, rough[leader]) > _SAME)
            leaders.append(next(alike, at))
        distinct = sorted(set(leaders))
        nearly = partial(self.exact, tolerance=_ROUGH_TOLERANCE)
        minima = dict(zip(distinct, pool.map(nearly, [rough[at] for at in distinct]), strict=True))
        # The last digits change no ranking, so only the best gets them.
        leaders.sort(key=lambda at: minima[at].loss)
        minima[leaders[0]] = self.exact(minima[leaders[0]].point)
        return [minima[at] for at in leaders]

    def rough(self, start: Floats) -> Minimum[Unmixing]:
        """With very round corners the loss has few minima, so most starts end at the same one."""
        moments = self._autocovariances(start)
        lags = np.linalg.solve(moments[:, 1:, 1:], moments[:, 1:, :1])[..., 0].T.astype(float)
        point = Unmixing(matrix=start, lags=lags, powers=np.ones(2 * self._n), soft=_ROUGH_SOFT)
        best = minimise(self, point, _ROUGH_TOLERANCE)
        # Outputs are first taken as heavy-tailed. Light ones, such as a hum, then get their power.
        for _ in range(_SHAPE_ROUNDS):
            is_light = self._kurtosis(best.point) < _LIGHT_KURTOSIS
            powers = np.where(is_light, float(_LIGHT_POWER), 1.0)
            if (powers == best.point.powers).all():
                break
            best = minimise(self, replace(best.point, powers=powers), _ROUGH_TOLERANCE)
        return best

    def exact(self, rough: Unmixing, tolerance: float = TOLERANCE) -> Minimum[Unmixing]:
        return minimise(self, replace(rough, soft=_SOFT), tolerance)

    def slope(self, point: Unmixing) -> tuple[float, Floats]:
        if self._cancelled.is_set():
            raise CancelledError
        n, powers = self._n, point.powers
        unit_map, deviations = self._unit_map(point)
        log_scales = np.zeros(2 * n)
        by_map = np.zeros_like(unit_map)
        single = unit_map.astype(np.float32)
        for chunk in self._chunks:
            outputs, _, pulls, chunk_log_scales = _terms(chunk, single, point)
            pulls *= outputs
            log_scales += chunk_log_scales
            by_map += chunk.rows.T @ pulls
        by_map /= self._n_rows
        # An output's size changes its loss by the logarithm of that size, and by no more.
        by_map += self._covariance @ unit_map * (1 - (by_map * unit_map).sum(axis=0))
        by_map = (by_map / deviations / 2).reshape(*self._shape, 2 * n)
        by_matrix = by_map[0, :, :n] + (by_map[:, :, n:] * point.taps[:, None]).sum(axis=0)
        by_lags = -(by_map[1:, :, n:] * point.matrix).sum(axis=1)
        losses = (log_scales / self._n_rows + np.log(powers) + 1) / powers + gammaln(1 + 1 / powers)
        loss = (losses + np.log(2 * deviations)).sum() / 2 - np.linalg.slogdet(point.matrix)[1]
        return float(loss), np.vstack([point.matrix.T @ by_matrix - np.eye(n), by_lags]).ravel()

    def preconditioner(self, point: Unmixing) -> Preconditioner:
        """The Hessian of independent components has a 2 × 2 block for each pair of them.

        The block of E_ij and E_ji is [[h_ij, 1], [1, h_ji]]. Each component's lags have their own.
        """
        n = self._n
        unit_map, deviations = self._unit_map(point)
        # curvature[i, j] is the mean of output i's square, times the loss's curvature in output j.
        curvature = np.zeros((2 * n, 2 * n))
        total_pulls = np.zeros(2 * n)
        single = unit_map.astype(np.float32)
        for chunk in self._chunks:
            energies, squares, pulls, _ = _terms(chunk, single, point)
            energies *= energies
            total_pulls += np.einsum("ij,ij->j", energies, pulls)
            exponents = (point.powers - 2).astype(energies.dtype)
            curvature += energies.T @ (pulls * (1 + exponents * energies / squares))
        curvature = (1 + (curvature - total_pulls) / self._n_rows) / (2 * deviations**2)
        moments = self._autocovariances(point.matrix)
        filtered = np.einsum("ki,jkl,li->ji", point.taps, moments, point.taps, optimize=True)
        h = curvature[:n, :n] * moments[:, :1, 0] + curvature[n:, n:] * filtered
        least_eigenvalues = (h + h.T - np.hypot(h - h.T, 2)) / 2
        h += np.maximum(_LEAST_CURVATURE - least_eigenvalues, 0)
        sharpness = np.maximum(curvature[n:, n:].mean(axis=0), 0.5 / deviations[n:] ** 2)
        lag_inverses = np.linalg.inv(moments[:, 1:, 1:] * sharpness[:, None, None])

        def solve(gradient: Floats) -> Floats:
            pairs, lags = np.split(gradient.reshape(-1, n), [n])
            pairs = (h.T * pairs - pairs.T) / (h * h.T - 1) * (1 - np.eye(n))
            return np.vstack([pairs, np.einsum("ikl,li->ki", lag_inverses, lags)]).ravel()

        return solve

    def moved(self, point: Unmixing, step: Floats) -> Unmixing:
        mix, lags = np.split(step.reshape(-1, self._n), [self._n])
        return replace(point, matrix=point.matrix + point.matrix @ mix, lags=point.lags + lags)

    def _hold(self, rows: AnyArray, sizes: Ints) -> None:
        self._n_rows = len(rows)
        self._chunks = _in_chunks(rows, sizes, 2 * self._n)
        parts = (chunk.rows.astype(float) for chunk in self._chunks)
        self._covariance = np.asarray(sum(part.T @ part for part in parts)) / self._n_rows
        self._covariance += _NOISE * np.eye(rows.shape[1])

    def _sample(self) -> "LinearStage":
        """The same problem on fewer rows. They are random, since even steps could hide a hum."""
        sizes = np.concatenate([chunk.sizes for chunk in self._chunks])
        needed = max(
            _ROUGH_ROWS, _ROUGH_ROWS_AN_ENTRY * self._n**2, _ROUGH_ROWS_A_SEGMENT * len(sizes)
        )
        if needed > self._n_rows / 2:
            return self
        chosen = np.random.default_rng(0).uniform(size=self._n_rows) < needed / self._n_rows
        starts = np.cumsum(sizes) - sizes
        chosen[starts] = True  # so that no segment is empty
        rows = np.concatenate([chunk.rows for chunk in self._chunks])
        sample = copy(self)
        sample._hold(rows[chosen], np.add.reduceat(chosen, starts, dtype=int))
        return sample

    def _unit_map(self, point: Unmixing) -> tuple[Floats, Floats]:
        """From a row and its past to outputs of unit deviation, and their deviations before."""
        taps = np.hstack([np.eye(len(point.taps), 1).repeat(self._n, axis=1), point.taps])
        to_outputs = (np.tile(point.matrix, 2) * taps[:, None]).reshape(-1, 2 * self._n)
        deviations = np.sqrt((self._covariance @ to_outputs * to_outputs).sum(axis=0))
        return to_outputs / deviations, deviations

    def _autocovariances(self, matrix: Floats) -> Floats:
        """Of each component with its own past: (components, lags + 1, lags + 1)."""
        blocks = self._covariance.reshape(*self._shape, *self._shape) @ matrix
        return np.asarray(np.einsum("kcli,ci->ikl", blocks, matrix))

    def _kurtosis(self, point: Unmixing) -> AnyArray:
        unit_map = self._unit_map(point)[0].astype(np.float32)
        squares = ((chunk.rows @ unit_map) ** 2 for chunk in self._chunks)
        return np.asarray(sum(np.einsum("ij,ij->j", part, part) for part in squares) / self._n_rows)


def _in_chunks(rows: AnyArray, sizes: Ints, n_outputs: int) -> list[_Chunk]:
    """`rows` are sorted by segment, and `sizes` counts the rows of each segment."""
    edges = np.r_[0, np.cumsum(sizes)]
    _, firsts = np.unique(edges[:-1] * n_outputs // _CHUNK_VALUES, return_index=True)
    return [
        _Chunk(rows[edges[first] : edges[end]], edges[first:end] - edges[first], sizes[first:end])
        for first, end in pairwise([*firsts, len(sizes)])
    ]


def _terms(chunk: _Chunk, unit_map: AnyArray, point: Unmixing) -> _Terms:
    """In single precision and in place, since the linear stage spends most of its time here."""
    outputs = chunk.rows @ unit_map
    squares = outputs * outputs
    squares += np.float32(point.soft**2)
    light = np.flatnonzero(point.powers > 1)
    pulls = np.sqrt(squares)  # |e|^p for now
    pulls[:, light] = squares[:, light] ** (_LIGHT_POWER // 2)
    sums = np.add.reduceat(pulls, chunk.starts).astype(float) + PRIOR_ROWS
    pulls /= squares
    pulls *= (chunk.sizes[:, None] / sums).astype(np.float32).repeat(chunk.sizes, axis=0)
    log_scales = chunk.sizes @ np.log(sums / (chunk.sizes[:, None] + PRIOR_ROWS))
    return _Terms(outputs, squares, pulls, log_scales)


def _agree(first: Minimum[Unmixing], second: Minimum[Unmixing]) -> bool:
    """Whether two rough fits leave nothing to look for."""
    match = _mcc(first.point, second.point)
    gap = abs(first.loss - second.loss) / len(first.point.matrix)
    return match > _SAME or (match > _NEARLY_SAME and gap < _SAME_LOSS)


def _mcc(first: Unmixing, second: Unmixing) -> float:
    """The rows are white, so the cosine of two columns is the correlation of their components."""
    a, b = (matrix / np.linalg.norm(matrix, axis=0) for matrix in (first.matrix, second.matrix))
    return float(np.abs(a.T @ b).max(axis=0).mean())
