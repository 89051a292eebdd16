"""The probes of all the folds, refitted together until the gaps' conditional means settle.

A round estimates the errors' covariance from the held-out errors, and chooses the penalties. Its
steps then fill each gap with its expectation, and refit. The features' products never change, so
each fit is diagonalised once, and a step costs one pass of predictions and one of gradients.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.threads import workers
from everyprobe.core.types import Floats, Ints
from everyprobe.moments import BlockMoments
from everyprobe.moments.comoments import by_fold, in_order
from everyprobe.probes.gaps.basis import Basis
from everyprobe.probes.gaps.filling import Labels
from everyprobe.probes.interface import Fitted
from everyprobe.probes.ridge.controls import NO_PENALTY, Problem
from everyprobe.probes.ridge.directions import Penalties
from everyprobe.probes.ridge.equations import Objective
from everyprobe.probes.ridge.folds import Choice, FoldMoments
from everyprobe.probes.ridge.penalty import best_by_direction, best_shared, grid_for, matrix_places
from everyprobe.probes.ridge.regression import LinearModel
from everyprobe.probes.ridge.sharing import in_common_units
from everyprobe.rows import Batch

_MOST_ROUNDS, _MOST_STEPS = 12, 30
_COVARIANCE_STEPS = 3  # of EM, in each round
_SETTLED = 2e-4  # of the held-out loss: the squared move of the predictions that ends a round
_NO_GAIN = 0.01  # in the log of the errors' variance, which ends the rounds
_KEPT_VALUES, _PIECE_VALUES = 2**24, 2**22


@dataclass(frozen=True, eq=False)
class Settled:
    weights: list[Floats]  # each fit's, on [x - origin, 1] and for standardized labels
    shared_ridge: float  # the best one for all the directions to share
    best_ridge: float  # that of the best direction
    by_direction: Floats


class _Inputs:
    """[x - origin, 1], in pieces, with any controls in x. A small input is converted only once."""

    def __init__(self, batch: Batch, origin: Floats) -> None:
        self._batch, self._origin = batch, origin
        small = len(batch) * len(origin) <= _KEPT_VALUES
        self._kept = list(self._converted()) if small else None

    def __iter__(self) -> Iterator[tuple[slice, Floats]]:
        return self._converted() if self._kept is None else iter(self._kept)

    def predicted(self, weights: Sequence[Floats], fit_of_row: Ints) -> Floats:
        side_by_side, pieces = np.hstack(weights), []
        for span, inputs in self:
            by_fit = (inputs @ side_by_side).reshape(len(inputs), len(weights), -1)
            pieces.append(by_fit[np.arange(len(inputs)), fit_of_row[span]])
        return np.concatenate(pieces)

    def _converted(self) -> Iterator[tuple[slice, Floats]]:
        start, step = 0, _PIECE_VALUES // len(self._origin) + 1
        for chunk in self._batch.chunks():
            for at in range(0, len(chunk), step):
                piece = chunk.take(slice(at, at + step))
                controls = [] if piece.controls is None else [piece.controls]
                columns = [piece.features, *controls, np.ones((len(piece), 1))]
                inputs = np.hstack([np.asarray(matrix) for matrix in columns], dtype=np.float64)
                inputs[:, :-1] -= self._origin
                yield slice(start, start + len(piece)), inputs
                start += len(piece)


class Rounds:
    """There is a fit for each fold, and a last one on all the rows."""

    def __init__(
        self,
        batch: Batch,
        moments: BlockMoments,
        unseen: BlockMoments,
        objective: Objective,
        controls_ridge: float,
    ) -> None:
        blocks = by_fold(moments)
        self._folds = list(blocks) if len(blocks) > 1 else []
        self._fit_of_row = np.searchsorted(list(blocks), batch.layout.folds).clip(
            0, len(blocks) - 1
        )
        values = np.asarray(batch.factors, np.float64)
        varies = np.nanmax(values, axis=0) > np.nanmin(values, axis=0)
        self.centre = np.nanmean(values, axis=0) * objective.intercept
        self.unit = np.where(varies, np.nanstd(values, axis=0), 1)

        def basis(place: int | None) -> Basis:
            train = folds.train(place)
            problem = Problem.of(train, folds.objective, controls_ridge)
            if place is None or not isinstance(objective.ridge, str):
                return Basis.of(train, problem, held_out=None)
            return Basis.of(train, problem, folds.pooled[place])

        objective = in_common_units(objective, in_order(moments), in_order(unseen))
        with workers(len(next(iter(moments.values())).mean)) as executor:
            folds = FoldMoments(list(blocks.values()), objective, executor, NO_PENALTY)
            whole = folds.whole
            rank = min(whole.count, whole.n_features)
            n_bytes = 8 * len(blocks) * rank * (whole.n_features + rank)
            check_unpacked_size("Filling the gaps in so many folds", n_bytes)
            self._labels = Labels.of(batch, self.centre, self.unit)
            self._bases = executor.map_evenly(basis, [*range(len(self._folds)), None])
        self._origin = whole.mean[whole.features] * objective.intercept
        self._inputs = _Inputs(batch, self._origin)
        self._grid = grid_for(whole, objective)
        self._fold_sizes = [fold.effective_count for fold in folds.pooled]

    def settle(self, ridge: float | str) -> Settled:
        labels, n = self._labels, len(self.unit)
        coefficients = [np.zeros((len(basis.values), n)) for basis in self._bases]
        log_variance = np.inf
        for n_done in range(_MOST_ROUNDS):
            predicted = self._inputs.predicted(self._weights(coefficients), self._fit_of_row)
            errors = (labels.values - predicted) * labels.seen
            _, covariance = labels.regression(errors, errors[:, :0], _COVARIANCE_STEPS)
            before = log_variance
            log_variance = np.log(np.linalg.eigvalsh(covariance) + 1e-7).mean()
            if n_done > 1 and before - log_variance < _NO_GAIN:
                break
            precisions = labels.precisions(covariance)
            information = labels.mean_of(precisions)
            # Errors times the precision and this have the mean that complete errors would have.
            unbiased = np.asarray(np.linalg.inv(information), float)
            # The share of complete labels' information that these hold. Penalties scale with it.
            share = np.sum(information * covariance) / labels.span.trace()
            if isinstance(ridge, str):
                matrices = self._held_out_errors(coefficients, errors, precisions, unbiased)
                shared = share * self._best_shared(matrices)
            else:
                shared = ridge
            if ridge == "auto":
                overall, *by_part = best_by_direction(
                    self._grid, matrices, self._fold_sizes, allow_zero=False, without_each=True
                )
                choice, filling = Choice(overall, by_part), unbiased
            else:
                choice, filling = Choice(Penalties.shared(shared, n)), covariance + 1e-8 * np.eye(n)
            coefficients = self._refitted(coefficients, choice, precisions, filling)
            best = float(share * choice.overall.best) if ridge == "auto" else shared
        by_direction = share * choice.overall.by_direction
        return Settled(self._weights(coefficients), shared, best, by_direction)

    def fitted(self, weights: Sequence[Floats], with_folds: bool) -> Fitted:
        """The models that have these weights, which may be on the last inputs only."""
        models = []
        for standardized in weights:
            slopes, intercept = standardized[:-1] * self.unit, standardized[-1] * self.unit
            centre = np.concatenate([self._origin[-len(slopes) :], self.centre + intercept])
            models.append(LinearModel(slopes, centre))
        fold_models = dict(zip(self._folds, models[:-1], strict=True))
        return Fitted(models[-1], fold_models if with_folds else {})

    def _weights(self, coefficients: Sequence[Floats]) -> list[Floats]:
        pairs = zip(self._bases, coefficients, strict=True)
        return [basis.weights(fit, self._origin) for basis, fit in pairs]

    def _gradients(
        self, coefficients: Sequence[Floats], precisions: Floats, held_out: bool
    ) -> list[Floats]:
        """Each fit's, on its training rows or else on those that it holds out."""
        labels, n_fits = self._labels, len(coefficients)
        weights = np.hstack(self._weights(coefficients))
        held_out_by_fit = np.append(np.arange(n_fits - 1), -1)
        total = np.zeros_like(weights)
        for span, inputs in self._inputs:
            errors = labels.values[span, None] - (inputs @ weights).reshape(len(inputs), n_fits, -1)
            pulls = labels.pulls(errors, precisions, span)
            counted = (self._fit_of_row[span, None] == held_out_by_fit) == held_out
            pulls *= (counted * labels.weights[span, None])[:, :, None]
            total += inputs.T @ pulls.reshape(len(inputs), -1)
        pairs = zip(self._bases, np.hsplit(total, n_fits), strict=True)
        return [basis.coordinates(gradient, self._origin) for basis, gradient in pairs]

    def _refitted(
        self, coefficients: list[Floats], choice: Choice, precisions: Floats, filling: Floats
    ) -> list[Floats]:
        """Fill and refit, with Anderson's acceleration."""
        penalties = [*map(choice.for_fold, range(len(self._folds))), choice.overall]
        metric = np.linalg.cholesky(self._labels.mean_of(precisions))
        small_move = _SETTLED * self._labels.weights.sum() * len(metric)
        histories: list[list[tuple[Floats, Floats]]] = [[] for _ in self._bases]
        for _ in range(_MOST_STEPS):
            gradients = self._gradients(coefficients, precisions, held_out=False)
            largest_move = 0.0
            for at, basis in enumerate(self._bases):
                cross = basis.cross(coefficients[at], gradients[at] @ filling)
                refitted = basis.solved(cross, penalties[at])
                move = basis.finite_values[:, None] ** 0.5 * (refitted - coefficients[at]) @ metric
                histories[at].append((refitted, move))
                largest_move = max(largest_move, np.sum(move**2))
            coefficients = [_extrapolated(history) for history in histories]
            if largest_move < small_move:
                break
        return coefficients

    @property
    def _searched_grid(self) -> Floats:
        """The penalties above 0 that get a matrix, and an infinite one."""
        return np.append(self._grid[matrix_places(len(self._grid), len(self.unit))][1:], np.inf)

    def _held_out_errors(
        self, coefficients: list[Floats], errors: Floats, precisions: Floats, unbiased: Floats
    ) -> list[Floats]:
        """Each fold's `Search.matrices`, for labels that are the predictions plus unbiased errors.

        With E those errors and D the change that a penalty makes to the coefficients, the errors
        become E + XD, and their products E'E + D'X'E + E'XD + D'X'XD.
        """
        labels = self._labels
        errors = labels.pulls(errors[:, None], precisions)[:, 0] @ unbiased
        errors *= labels.weights[:, None] ** 0.5
        on_training = self._gradients(coefficients, precisions, held_out=False)
        on_held_out = self._gradients(coefficients, precisions, held_out=True)
        matrices = []
        for at, basis in enumerate(self._bases[:-1]):
            assert basis.among is not None
            cross = basis.cross(coefficients[at], on_training[at] @ unbiased)
            refitted = basis.scales(self._searched_grid).T[:, :, None] * cross[:, None]
            changes = coefficients[at][:, None] - refitted  # (rank, penalties, n)
            products = (basis.among @ changes.reshape(len(cross), -1)).reshape(changes.shape)
            products += 2 * (on_held_out[at] @ unbiased)[:, None]
            added = changes.transpose(1, 2, 0) @ products.transpose(1, 0, 2)
            fold_errors = errors[self._fit_of_row == at]
            by_penalty = (added + added.transpose(0, 2, 1)) / 2 + fold_errors.T @ fold_errors
            by_penalty = labels.span @ by_penalty @ labels.span
            matrices.append(np.concatenate([by_penalty[:1], by_penalty]))  # 0 is never chosen
        return matrices

    def _best_shared(self, matrices: Sequence[Floats]) -> float:
        losses = (np.einsum("pii->p", fold[1:-1]) / sum(self._fold_sizes) for fold in matrices)
        return best_shared(self._searched_grid, losses, len(self.unit))


def _extrapolated(history: Sequence[tuple[Floats, Floats]]) -> Floats:
    """The mix of the fits so far whose moves would cancel best."""
    fits = np.array([fit for fit, _ in history])
    moves = np.array([move.ravel() for _, move in history])
    changes = moves[-1] - moves[:-1]
    mix = np.linalg.lstsq(changes @ changes.T, changes @ moves[-1], 1e-10)[0]
    return np.asarray(fits[-1] - np.tensordot(mix, fits[-1] - fits[:-1], 1))
