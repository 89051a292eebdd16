"""What the labels that a row has say of those that it lacks, if their errors are Gaussian."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from everyprobe.core.errors import Finding, InputError
from everyprobe.core.limits import check_gap_memory
from everyprobe.core.types import AnyArray, Floats, Ints, Mask
from everyprobe.probes.residuals import Residuals
from everyprobe.probes.ridge.directions import FACTOR_CUTOFF, whitening
from everyprobe.rows import Batch
from everyprobe.rows.hashing import scramble

_JITTER = 1e-8  # of a factor's variance
_LEAST_SHARED = 30  # rows
_MOST_STEPS, _SETTLED = 100, 1e-3
_PIECE_VALUES = 2**20


def check_overlap(z: AnyArray, weights: Floats | None, names: Sequence[str]) -> Iterator[Finding]:
    seen = ~np.isnan(z if weights is None else z[weights > 0]) * np.float32(1)
    shared = seen.T @ seen
    if not shared.diagonal().all():
        raise InputError(
            f"Factor {names[int(shared.diagonal().argmin())]!r} has no value; leave it out."
        )
    first, second = (names[int(at)] for at in np.unravel_index(shared.argmin(), shared.shape))
    if not shared.all():
        raise InputError(
            f"Factors {first!r} and {second!r} are never on the same row, so a task that mixes "
            "them cannot be scored; audit them apart, or label some rows with both."
        )
    if shared.min() < _LEAST_SHARED:
        yield Finding(
            "few_shared_rows",
            f"Only {shared.min():.0f} rows have both {first!r} and {second!r}, so tasks that mix "
            "them rest on little; read the factors' own R², or label more rows with both.",
        )


def stand_ins(z: AnyArray) -> AnyArray:
    """Each gap gets another row's label, so that the checks on values see only real ones."""
    filled, draws = z.copy(), scramble(np.arange(len(z)), 0, "gap") >> np.uint64(1)
    for column in filled.T:
        known = column[~(lacking := np.isnan(column))]
        column[lacking] = known[draws[lacking].astype(np.int64) % len(known)]
    return filled


@dataclass(frozen=True, eq=False)
class Labels:
    """Standardized factors, with 0 in the gaps. A pattern is a set of factors that a row has."""

    values: Floats  # (N, n)
    seen: Mask  # (N, n)
    weights: Floats  # (N,)
    patterns: Mask  # (patterns, n)
    pattern: Ints  # (N,)
    span: Floats  # (n, n): it projects away the mixes of factors that are constant

    @classmethod
    def of(cls, rows: Batch, centre: Floats, unit: Floats) -> "Labels":
        z = (np.asarray(rows.factors, np.float64) - centre) / unit
        seen = ~np.isnan(z)
        keys = np.ascontiguousarray(np.packbits(seen, axis=1))
        _, first, pattern = np.unique(keys.view(f"V{keys.shape[1]}").ravel(), True, True)
        check_gap_memory(len(first), z.shape[1])
        weights = np.ones(len(z)) if rows.weights is None else rows.weights
        return cls(np.nan_to_num(z), seen, weights, seen[first], pattern, _span(z[weights > 0]))

    def precisions(self, covariance: Floats) -> Floats:
        """For each pattern, the inverse covariance of its factors, and 0 for the others."""
        both = self.patterns[:, :, None] & self.patterns[:, None]
        jittered = covariance + _JITTER * np.eye(len(covariance))
        return np.asarray(np.linalg.inv(np.where(both, jittered, np.eye(len(covariance)))) * both)

    def pulls(self, errors: Floats, precisions: Floats, rows: slice = slice(0, None)) -> Floats:
        """Errors (rows, any, n) times the precision. Times the covariance, they fill the gaps."""
        pattern, step = self.pattern[rows], _PIECE_VALUES // precisions[0].size + 1
        pieces = (slice(at, at + step) for at in range(0, len(errors), step))
        return np.concatenate([errors[own] @ precisions[pattern[own]] for own in pieces])

    def mean_of(self, precisions: Floats, rows: slice | Ints = slice(0, None)) -> Floats:
        masses = np.bincount(self.pattern[rows], self.weights[rows], len(precisions))
        return np.asarray(np.tensordot(masses / masses.sum(), precisions, 1))

    def regression(self, errors: Floats, given: Floats, steps: int) -> tuple[Floats, Floats]:
        """By EM, the errors' means given these uncorrelated columns, and their covariance."""
        shares = self.weights[:, None] / self.weights.sum()
        seen = self.seen * shares**0.5
        values, vectors = np.linalg.eigh(
            (errors * seen).T @ (errors * seen) / np.maximum(seen.T @ seen, 1e-300)
        )
        covariance = self.span @ (vectors * np.abs(values)) @ vectors.T @ self.span
        means, fitting = np.zeros_like(errors), (given * shares).T
        for _ in range(steps):
            precisions = self.precisions(covariance)
            filled = means + self.pulls((errors - means)[:, None], precisions)[:, 0] @ covariance
            means = given @ (fitting @ filled)
            rest = (filled - means) * shares**0.5
            change = rest.T @ rest - covariance @ self.mean_of(precisions) @ covariance
            covariance = covariance + (change + change.T) / 2
            basis = whitening(covariance + _JITTER * np.eye(len(covariance)))
            if np.abs(basis.T @ change @ basis).max() < _SETTLED:
                break
        return means, covariance

    def scored(self, rows: Batch, predicted: Floats, reference: Floats | None) -> Residuals:
        """Gaps follow the predictions as the labels do, so a useless probe earns nothing there."""
        shares, errors = self.weights / self.weights.sum(), (self.values - predicted) * self.seen
        given = predicted if reference is None else np.hstack([predicted, reference])
        given = given - shares @ given
        given = given @ whitening((given.T * shares) @ given + _JITTER * np.eye(given.shape[1]))
        # A slight shrinking, for factors that few rows have.
        given *= (1 + given.shape[1] / len(given)) ** -0.5
        means, covariance = self.regression(errors, np.c_[np.ones(len(given)), given], _MOST_STEPS)
        precisions = self.precisions(covariance)
        filled = means + self.pulls((errors - means)[:, None], precisions)[:, 0] @ covariance
        filled = np.where(self.seen, errors, filled)
        labels, seen = predicted + filled, self.seen * self.weights[:, None]
        spread = labels - (shares @ labels if reference is None else reference)
        about_mean = self.values - np.sum(self.values * seen, axis=0) / seen.sum(axis=0)
        own = errors, about_mean if reference is None else spread, 1 + 0 * errors, about_mean
        blocks = [each for _, each in sorted(rows.rows_by_block().items())]
        masses = np.array([self.weights[each].sum() for each in blocks])
        doubts = masses[:, None, None] * [
            covariance - covariance @ self.mean_of(precisions, each) @ covariance for each in blocks
        ]
        products = (
            doubts + [(values[each].T * self.weights[each]) @ values[each] for each in blocks]
            for values in (filled, spread)
        )
        squares = np.array([[np.sum(v[b] ** 2 * seen[b], axis=0) for v in own] for b in blocks])
        varies = self.span.diagonal() > FACTOR_CUTOFF
        residual, spreads = (self.span @ each @ self.span for each in products)
        return Residuals(
            np.array([len(each) for each in blocks]),
            residual,
            spreads,
            weights=None if rows.weights is None else masses,
            totals=None if reference is None else squares[:, 3],
            observed=squares[:, :3],
            inflation=np.array(self._inflation(covariance, precisions)),
        ).keeping(varies)

    def _inflation(self, covariance: Floats, precisions: Floats) -> float:
        """A row that shows a share s of a task's error tells s² as much of its variance."""
        tasks = covariance @ whitening(covariance)
        shown = np.sum(tasks * (precisions @ tasks), axis=1)
        masses = np.bincount(self.pattern, self.weights)
        return float(masses.sum() / np.min(masses @ shown**2, initial=masses.sum()))


def _span(z: Floats) -> Floats:
    """Constant mixes show among factors with the same gaps, and among numbers on complete rows."""
    lacking, found = np.isnan(z), [np.empty((z.shape[1], 0))]
    keys = np.array([hash(each.tobytes()) for each in np.packbits(lacking, axis=0).T])
    ends = (z == np.nanmin(z, axis=0)) | (z == np.nanmax(z, axis=0)) | lacking
    for columns in (*(keys == each for each in dict.fromkeys(keys)), ~ends.all(axis=0)):
        own = z[:, columns][~lacking[:, columns].any(axis=1)]
        if len(own) > 2 * columns.sum() > 0:
            own = own - own.mean(axis=0)
            values, vectors = np.linalg.eigh(own.T @ own / len(own))
            found.append(np.eye(len(columns))[:, columns] @ vectors[:, values < FACTOR_CUTOFF])
    constant, sizes, _ = np.linalg.svd(np.hstack(found), full_matrices=False)
    constant = constant[:, sizes > 1e-3]
    return np.asarray(np.eye(z.shape[1]) - constant @ constant.T)
