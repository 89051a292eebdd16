"""The probes of all the folds, refitted together until the gaps' conditional means settle."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.options import Settings
from everyprobe.core.threads import Workers, workers
from everyprobe.core.types import Floats, Ints
from everyprobe.moments.comoments import Moments, of_controls, pool
from everyprobe.probes.gaps.basis import Basis
from everyprobe.probes.gaps.filling import Labels
from everyprobe.probes.residuals import Residuals
from everyprobe.probes.ridge.controls import Partial, are_many
from everyprobe.probes.ridge.cross_validation import (
    Folds,
    Solution,
    blocks_by_fold,
    for_controls,
)
from everyprobe.probes.ridge.directions import Penalties
from everyprobe.probes.ridge.model import Probe
from everyprobe.probes.ridge.penalty import best_by_direction, best_shared, grid_for, places
from everyprobe.rows import Batch, Block
from everyprobe.scores.leak_limit import Limit

_MOST_ROUNDS, _MOST_STEPS, _EM_STEPS = 12, 30, 3
_SETTLED = 2e-4  # of the held-out loss: the squared move of the predictions that ends a round
_NO_GAIN = 0.01  # in the log of the errors' variance, which ends the rounds
_KEPT_VALUES, _PIECE_VALUES = 2**24, 2**22
_NO_LIMIT = Limit(None, "The labels have gaps; audit one factor at a time, or complete rows.")


def solve_with_gaps(
    settings: Settings,
    rows: Sequence[Batch],
    moments: Sequence[Mapping[Block, Moments]],
    rough: Solution,
) -> Solution:
    """The training rows and any test rows, with their moments and a solution for stand-ins."""
    controls_ridge = 0.0
    if are_many(list(moments[0].values())):
        alone = {block: of_controls(each) for block, each in moments[0].items()}
        own = replace(rows[0], features=rows[0].matrices[2], controls=None)
        found = solve_with_gaps(for_controls(settings), [own], [alone], rough)
        # One serves all directions. Under a larger one, a copy of the controls would add skill.
        controls_ridge = float(found.penalties.min(initial=found.ridge))
    by_fold = blocks_by_fold(moments[0])
    with workers(len(rough.probe.centre)) as executor:
        folds = Folds(list(by_fold.values()), settings, executor, [])
        test = pool(list(moments[1].values())) if moments[1:] else None
        fits = _Fits(rows[0], folds, list(by_fold), test, settings, controls_ridge, executor)
    reference = fits.settled(np.inf)[0] if rows[0].n_controls else None
    weights, ridge, penalties = fits.settled(settings.ridge)

    def scored(batch: Batch, held_out: bool) -> Residuals:
        labels, own = Labels.of(batch, fits.centre, fits.unit), _Rows(batch, fits.origin)
        fit = fits.fit_of_row if held_out else np.full(len(batch), -1)
        alone = None if reference is None else own.predicted(reference, fit)
        return _in_own_units(labels.scored(batch, own.predicted(weights, fit), alone), fits.unit)

    residuals = scored(rows[-1], settings.cross_validated)
    *fold_probes, probe = (fits.probe(each) for each in weights)
    return replace(
        rough,
        residuals=residuals,
        held_out=scored(rows[0], True) if settings.in_sample and fold_probes else None,
        ridge=ridge,
        probe=probe,
        fold_probes=dict(zip(by_fold, fold_probes, strict=True))
        if settings.cross_validated
        else {},
        penalties=penalties,
        controls_ridge=controls_ridge,
        limit=_NO_LIMIT,
    )


class _Rows:
    """[x - origin, 1], in pieces. A small input is converted only once."""

    def __init__(self, batch: Batch, origin: Floats) -> None:
        self._batch, self._origin, self._kept = batch, origin, list[tuple[slice, Floats]]()
        self._kept = list(self) if len(batch) * len(origin) <= _KEPT_VALUES else []

    def __iter__(self) -> Iterator[tuple[slice, Floats]]:
        yield from self._kept
        start, step = 0, _PIECE_VALUES // len(self._origin) + 1
        for chunk in () if self._kept else self._batch.chunks():
            for part in (chunk.take(slice(at, at + step)) for at in range(0, len(chunk), step)):
                own = [part.features, *part.matrices[2:], np.ones((len(part), 1))]
                values = np.hstack([np.asarray(each) for each in own], dtype=np.float64)
                values[:, :-1] -= self._origin
                yield slice(start, start := start + len(part)), values

    def predicted(self, weights: Sequence[Floats], fit: Ints) -> Floats:
        """Each row by its own fit."""
        every, found = np.hstack(weights), []
        for span, x in self:
            found.append(
                (x @ every).reshape(len(x), len(weights), -1)[np.arange(len(x)), fit[span]]
            )
        return np.concatenate(found)


class _Fits:
    """A fit for each fold, and a last one on all the rows."""

    def __init__(
        self,
        batch: Batch,
        folds: Folds,
        names: list[int],
        test: Moments | None,
        settings: Settings,
        controls_ridge: float,
        executor: Workers,
    ) -> None:
        whole, z = folds.whole, np.asarray(batch.factors, np.float64)
        side = min(whole.count, whole.n_features)
        size = 8 * len(names) * side * (whole.n_features + side)
        check_unpacked_size("Filling the gaps in so many folds", size)
        self.origin = whole.mean[whole.features] * settings.intercept
        self.centre = np.nanmean(z, axis=0) * settings.intercept
        self.unit = np.where(np.nanmax(z, axis=0) > np.nanmin(z, axis=0), np.nanstd(z, axis=0), 1)
        self._labels = Labels.of(batch, self.centre, self.unit)
        self._rows, self._grid = _Rows(batch, self.origin), grid_for(whole, settings)
        self._sizes = [each.effective_count for each in folds.pooled]

        def basis(fold: int | None) -> Basis:
            train, held = folds.train(fold), test if fold is None else folds.pooled[fold]
            searched = held if fold is not None and isinstance(settings.ridge, str) else None
            less = Partial.of(train, settings, controls_ridge)
            return Basis.of(train, less, folds.rare(train, held, fold), searched)

        apart = range(len(names) if len(names) > 1 else 0)
        self._bases = executor.map_evenly(basis, [*apart, None])
        self.fit_of_row = np.searchsorted(names, batch.layout.folds).clip(0, len(names) - 1)

    def settled(self, wanted: float | str) -> tuple[list[Floats], float, Floats]:
        """Each fit's weights, the shared penalty, and those by direction."""
        labels, n = self._labels, len(self.unit)
        found, size = [np.zeros((len(each.values), n)) for each in self._bases], np.inf
        ridge, used = 0.0, [Penalties.shared(0, n)]
        for done in range(_MOST_ROUNDS):
            errors = labels.values - self._rows.predicted(self._weights(found), self.fit_of_row)
            errors *= labels.seen
            covariance = labels.regression(errors, np.empty((len(errors), 0)), _EM_STEPS)[1]
            last, size = size, np.log(np.linalg.eigvalsh(covariance) + 1e-7).mean()
            if done > 1 and last - size < _NO_GAIN:
                break
            precisions = labels.precisions(covariance)
            # Errors times the precision and this have the mean that complete errors would have.
            unbiased = np.asarray(np.linalg.inv(information := labels.mean_of(precisions)), float)
            share = np.sum(information * covariance) / labels.span.trace()
            if isinstance(wanted, str):
                ridge, used = self._search(found, errors, precisions, unbiased, wanted == "auto")
                ridge *= share
            if wanted != "auto":
                ridge = ridge if isinstance(wanted, str) else wanted
                used, unbiased = [Penalties.shared(ridge, n)], covariance + 1e-8 * np.eye(n)
            found = self._refitted(found, used, precisions, unbiased)
        return self._weights(found), ridge, share * used[0].by_direction

    def probe(self, weights: Floats) -> Probe:
        own = weights * self.unit
        return Probe(own[:-1], np.concatenate([self.origin, self.centre + own[-1]]))

    def _weights(self, found: Sequence[Floats]) -> list[Floats]:
        return [b.weights(each, self.origin) for b, each in zip(self._bases, found, strict=True)]

    def _gradients(self, found: Sequence[Floats], precisions: Floats, held: bool) -> list[Floats]:
        """Each fit's, on its training rows or else on those that it holds out."""
        labels, every, n_fits = self._labels, np.hstack(self._weights(found)), len(found)
        total = np.zeros_like(every)
        for span, x in self._rows:
            errors = labels.values[span, None] - (x @ every).reshape(len(x), n_fits, -1)
            pulls = labels.pulls(errors, precisions, span)
            apart = self.fit_of_row[span, None] == np.append(np.arange(n_fits - 1), -1)
            pulls *= ((apart == held) * labels.weights[span, None])[:, :, None]
            total += x.T @ pulls.reshape(len(x), -1)
        pairs = zip(self._bases, np.hsplit(total, n_fits), strict=True)
        return [basis.coordinates(each, self.origin) for basis, each in pairs]

    def _refitted(
        self, found: list[Floats], used: Sequence[Penalties], precisions: Floats, filling: Floats
    ) -> list[Floats]:
        """Fill and refit, with Anderson's acceleration."""
        used = (
            [*(used[1 + at % (len(used) - 1)] for at in range(len(found) - 1)), used[0]]
            if used[1:]
            else [*used] * len(found)
        )
        metric, history = np.linalg.cholesky(self._labels.mean_of(precisions)), []
        sizes = [np.nan_to_num(each.values, posinf=0)[:, None] ** 0.5 for each in self._bases]
        for _ in range(_MOST_STEPS):
            pulls = self._gradients(found, precisions, False)
            fitted = [
                basis.solved(basis.cross(own, pull @ filling), penalties)
                for basis, own, pull, penalties in zip(self._bases, found, pulls, used, strict=True)
            ]
            moves = [s * (a - b) @ metric for s, a, b in zip(sizes, fitted, found, strict=True)]
            history.append([*zip(fitted, moves, strict=True)])
            found = [_extrapolated(each) for each in zip(*history, strict=True)]
            if max(np.sum(each**2) for each in moves) < _SETTLED * self._labels.weights.sum() * len(
                metric
            ):
                break
        return found

    def _search(
        self, found: list[Floats], errors: Floats, precisions: Floats, unbiased: Floats, auto: bool
    ) -> tuple[float, list[Penalties]]:
        """The usual choice, for labels that are the predictions plus the unbiased errors."""
        labels, n = self._labels, len(unbiased)
        grid = np.append(self._grid, np.inf)
        grid = grid[np.append(places(len(self._grid), n), -1)][1:]
        errors = labels.pulls(errors[:, None], precisions)[:, 0] @ unbiased
        errors *= labels.weights[:, None] ** 0.5
        inside, outside = (self._gradients(found, precisions, held) for held in (False, True))
        matrices = []
        for at, basis in enumerate(self._bases[:-1]):
            assert basis.among is not None
            cross, own = (
                basis.cross(found[at], inside[at] @ unbiased),
                errors[self.fit_of_row == at],
            )
            changes = found[at][:, None] - basis.scales(grid).T[:, :, None] * cross[:, None]
            products = (basis.among @ changes.reshape(len(cross), -1)).reshape(changes.shape)
            products += 2 * (outside[at] @ unbiased)[:, None]
            half = changes.transpose(1, 2, 0) @ products.transpose(1, 0, 2)
            each = labels.span @ ((half + half.transpose(0, 2, 1)) / 2 + own.T @ own) @ labels.span
            matrices.append(np.concatenate([each[:1], each]))  # a penalty of 0 is not offered
        losses = (np.einsum("pii->p", each[1:-1]) / sum(self._sizes) for each in matrices)
        ridge = best_shared(grid, losses, n)
        if not auto:
            return ridge, []
        return ridge, best_by_direction(self._grid, matrices, self._sizes, False, True)


def _extrapolated(history: Sequence[tuple[Floats, Floats]]) -> Floats:
    """The mix of the fits so far whose moves would cancel best."""
    fits, moves = (np.array(each) for each in zip(*history, strict=True))
    moves = moves.reshape(len(moves), -1)
    changes = moves[-1] - moves[:-1]
    mix = np.linalg.lstsq(changes @ changes.T, changes @ moves[-1], 1e-10)[0]
    return np.asarray(fits[-1] - np.tensordot(mix, fits[-1] - fits[:-1], 1))


def _in_own_units(residuals: Residuals, unit: Floats) -> Residuals:
    assert residuals.observed is not None
    return replace(
        residuals,
        errors=residuals.errors * np.outer(unit, unit),
        spreads=residuals.spreads * np.outer(unit, unit),
        totals=None if residuals.totals is None else residuals.totals * unit**2,
        observed=residuals.observed * unit ** np.array([[2], [2], [0]]),
    )
