"""What the labels that a row has say of those that it lacks, if their errors are Gaussian."""

from dataclasses import dataclass

import numpy as np

from everyprobe.core.limits import check_gap_memory
from everyprobe.core.types import Floats, Ints, Mask
from everyprobe.probes.residuals import Residuals
from everyprobe.probes.whitening import FACTOR_CUTOFF, whitening
from everyprobe.rows import Batch

_JITTER = 1e-8  # of a factor's variance
_MOST_STEPS, _SETTLED = 100, 1e-3
_PIECE_VALUES = 2**20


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
        _, first, pattern = np.unique(
            keys.view(f"V{keys.shape[1]}").ravel(), return_index=True, return_inverse=True
        )
        check_gap_memory(len(first), z.shape[1])
        weights = np.ones(len(z)) if rows.weights is None else rows.weights
        return cls(
            values=np.nan_to_num(z),
            seen=seen,
            weights=weights,
            patterns=seen[first],
            pattern=pattern,
            span=_span(z[weights > 0]),
        )

    def precisions(self, covariance: Floats) -> Floats:
        """For each pattern, the inverse covariance of its factors, and 0 for the others."""
        both = self.patterns[:, :, None] & self.patterns[:, None]
        jittered = covariance + _JITTER * np.eye(len(covariance))
        return np.asarray(np.linalg.inv(np.where(both, jittered, np.eye(len(covariance)))) * both)

    def pulls(self, errors: Floats, precisions: Floats, rows: slice = slice(0, None)) -> Floats:
        """Errors (rows, any, n) times the precision. Times the covariance, they fill the gaps."""
        pattern, step = self.pattern[rows], _PIECE_VALUES // precisions[0].size + 1
        spans = (slice(at, at + step) for at in range(0, len(errors), step))
        return np.concatenate([errors[span] @ precisions[pattern[span]] for span in spans])

    def mean_of(self, precisions: Floats, rows: slice | Ints = slice(0, None)) -> Floats:
        masses = np.bincount(self.pattern[rows], self.weights[rows], len(precisions))
        return np.asarray(np.tensordot(masses / masses.sum(), precisions, 1))

    def regression(self, errors: Floats, given: Floats, steps: int) -> tuple[Floats, Floats]:
        """By EM, the errors' means given these uncorrelated columns, and their covariance."""
        shares = self.weights[:, None] / self.weights.sum()
        seen = self.seen * shares**0.5
        pairwise = (errors * seen).T @ (errors * seen) / np.maximum(seen.T @ seen, 1e-300)
        values, vectors = np.linalg.eigh(pairwise)
        covariance = self.span @ (vectors * np.abs(values)) @ vectors.T @ self.span
        means, fitting = np.zeros_like(errors), (given * shares).T
        for _ in range(steps):
            precisions = self.precisions(covariance)
            filled = self._filled(errors, means, covariance, precisions)
            means = given @ (fitting @ filled)
            rest = (filled - means) * shares**0.5
            change = rest.T @ rest - covariance @ self.mean_of(precisions) @ covariance
            covariance = covariance + (change + change.T) / 2
            basis = whitening(covariance + _JITTER * np.eye(len(covariance)))
            if np.abs(basis.T @ change @ basis).max() < _SETTLED:
                break
        return means, covariance

    def scored(self, rows: Batch, predicted: Floats, baseline: Floats | None) -> Residuals:
        """The expected R and C of complete labels. `baseline` is what any controls predict alone.

        Gaps follow the predictions as the labels do, so a useless probe earns nothing there.
        """
        errors = (self.values - predicted) * self.seen
        regressors = self._regressors(predicted, baseline)
        means, covariance = self.regression(errors, regressors, _MOST_STEPS)
        precisions = self.precisions(covariance)
        filled = np.where(self.seen, errors, self._filled(errors, means, covariance, precisions))
        labels = predicted + filled
        shares = self.weights / self.weights.sum()
        spreads = labels - (shares @ labels if baseline is None else baseline)

        blocks = [members for _, members in sorted(rows.rows_by_block().items())]
        masses = np.array([self.weights[members].sum() for members in blocks])
        # What the expectations leave of the gaps' variance belongs to both R and C.
        shown = np.array([self.mean_of(precisions, members) for members in blocks])
        unseen = masses[:, None, None] * (covariance - covariance @ shown @ covariance)
        cell_weights = self.seen * self.weights[:, None]

        def products(values: Floats) -> Floats:
            by_block = [(values[block].T * self.weights[block]) @ values[block] for block in blocks]
            return np.asarray(self.span @ (unseen + by_block) @ self.span)

        def observed(cells: Floats) -> Floats:
            return np.array(
                [np.sum(cells[block] * cell_weights[block], axis=0) for block in blocks]
            )

        observed_means = np.sum(self.values * cell_weights, axis=0) / cell_weights.sum(axis=0)
        totals = observed((self.values - observed_means) ** 2)
        reference = totals if baseline is None else observed(spreads**2)
        misses = self.values - (observed_means if baseline is None else baseline)
        residuals = Residuals(
            counts=np.array([len(members) for members in blocks]),
            errors=products(filled),
            spreads=products(spreads),
            weights=None if rows.weights is None else masses,
            totals=None if baseline is None else totals,
            observed=np.stack([observed(errors**2), reference, observed(np.ones_like(errors))], 1),
            first_order=np.stack([*map(observed, (errors, misses, errors * misses))], 1),
            inflation=np.array(self._inflation(covariance, precisions)),
        )
        return residuals.keeping(self.span.diagonal() > FACTOR_CUTOFF)

    def _filled(
        self, errors: Floats, means: Floats, covariance: Floats, precisions: Floats
    ) -> Floats:
        """The expectation of each row's errors, given those that it has."""
        pulls = self.pulls((errors - means)[:, None], precisions)[:, 0]
        return np.asarray(means + pulls @ covariance)

    def _regressors(self, predicted: Floats, baseline: Floats | None) -> Floats:
        """A column of ones, and the predictions, whitened."""
        shares = self.weights / self.weights.sum()
        given = predicted if baseline is None else np.hstack([predicted, baseline])
        given = given - shares @ given
        given = given @ whitening((given.T * shares) @ given + _JITTER * np.eye(given.shape[1]))
        # A slight shrinking, for factors that few rows have.
        given *= (1 + given.shape[1] / len(given)) ** -0.5
        return np.column_stack([np.ones(len(given)), given])

    def _inflation(self, covariance: Floats, precisions: Floats) -> float:
        """A row that shows a share s of a task's error tells s² as much of its variance."""
        tasks = covariance @ whitening(covariance)
        shown = np.sum(tasks * (precisions @ tasks), axis=1)
        masses = np.bincount(self.pattern, self.weights)
        return float(masses.sum() / np.min(masses @ shown**2, initial=masses.sum()))


def _span(z: Floats) -> Floats:
    """Constant mixes show among factors with the same gaps, and among numbers on complete rows."""
    lacking = np.isnan(z)
    gap_keys = np.array([hash(gaps.tobytes()) for gaps in np.packbits(lacking, axis=0).T])
    same_gaps = [gap_keys == key for key in dict.fromkeys(gap_keys)]
    two_valued = ((z == np.nanmin(z, axis=0)) | (z == np.nanmax(z, axis=0)) | lacking).all(axis=0)
    mixes = [np.empty((z.shape[1], 0))]
    for columns in (*same_gaps, ~two_valued):
        complete = z[:, columns][~lacking[:, columns].any(axis=1)]
        if len(complete) > 2 * columns.sum() > 0:
            centred = complete - complete.mean(axis=0)
            values, vectors = np.linalg.eigh(centred.T @ centred / len(centred))
            mixes.append(np.eye(len(columns))[:, columns] @ vectors[:, values < FACTOR_CUTOFF])
    constant, sizes, _ = np.linalg.svd(np.hstack(mixes), full_matrices=False)
    constant = constant[:, sizes > 1e-3]
    return np.asarray(np.eye(z.shape[1]) - constant @ constant.T)
