"""Kernel ridge regression with a Gaussian kernel, as ridge regression on Nyström features.

With L some landmark rows and k(L, L) = V diag(s) V', the features of a row x are
k(x, L) V diag(s)^-½. Their products approximate the kernel, so the linear probe's closed form
serves. Each fold is scored with a bandwidth that the other folds chose.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from everyprobe.core.limits import MAX_LANDMARKS
from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.moments import moments_of
from everyprobe.probes.interface import Fitted, Model, Passes, Probe
from everyprobe.probes.residuals import Residuals
from everyprobe.probes.ridge.equations import Objective
from everyprobe.probes.ridge.penalty import least_loss
from everyprobe.probes.ridge.probe import fit_moments
from everyprobe.probes.ridge.regression import LinearModel
from everyprobe.rows import Batch, FoldPlan, Matrix, Rows
from everyprobe.rows.matrices import pieces

# The bandwidths that are tried, as multiples of the length of a scaled row.
_WIDTHS = (4, 2, 1, 1 / 2, 1 / 4, 1 / 8)
_WIDTHS_BY_RANK = (2, 1 / 2)
_LEAST_LANDMARKS = 1_024
# A bandwidth is chosen on a sample, with fewer landmarks.
_CHOOSING_ROWS, _CHOOSING_LANDMARKS = 3_000, 512
_MOST_CHOICES = 5  # more folds than this share their choices
_CUTOFF = 1e-12  # of the landmarks' largest eigenvalue
_NORMAL_SCORES = np.linspace(-3.5, 3.5, 141)


@dataclass(frozen=True, eq=False)
class Scaling:
    """Standardized features or, with knots, their normal scores, which no monotone warp changes."""

    centre: Floats  # (d,)
    unit: Floats  # (d,): 1 over the deviation, and 0 for a constant feature
    knots: Floats  # (d, 0), or each feature's value at the normal scores

    @classmethod
    def of(cls, features: Matrix) -> "Scaling":
        """In pieces, and about the first row, so that a constant column comes out exactly so."""
        origin = features[:1][0].astype(np.float64)
        shift = sum((piece - origin).sum(axis=0) for piece in pieces(features)) / len(features)
        squares = sum(((piece - origin - shift) ** 2).sum(axis=0) for piece in pieces(features))
        deviation = np.sqrt(squares / len(features))
        unit = np.divide(1, deviation, out=np.zeros_like(origin), where=deviation > 0)
        return cls(origin + shift, unit, np.empty((len(unit), 0)))

    def by_rank(self, sample: AnyArray) -> "Scaling":
        knots = np.quantile(sample.astype(np.float64), ndtr(_NORMAL_SCORES), axis=0).T
        return replace(self, knots=knots)

    def __call__(self, rows: AnyArray) -> Floats:
        if not self.knots.size:
            return np.asarray((rows - self.centre) * self.unit)
        scores = np.empty(rows.shape)
        for at, knots in enumerate(self.knots):
            column = rows[:, at].astype(np.float64)
            # From both sides, so that tied values get the middle of their ranks.
            scores[:, at] = np.interp(column, knots, _NORMAL_SCORES)
            scores[:, at] -= np.interp(-column, -knots[::-1], _NORMAL_SCORES)
        return scores / 2 * (self.unit > 0)


class Choice(NamedTuple):
    scaling: Scaling
    bandwidth: float


@dataclass(frozen=True, eq=False)
class Kernel:
    """The Nyström features of exp(-|a - b|² / (2 bandwidth²)), on scaled rows a and b."""

    scaling: Scaling
    bandwidth: float
    landmarks: Floats  # (m, d), scaled
    mixing: Floats  # (m, width)

    @classmethod
    def of(cls, landmark_rows: AnyArray, choice: Choice) -> "Kernel":
        landmarks = choice.scaling(landmark_rows)
        values, vectors = np.linalg.eigh(_similarities(landmarks, landmarks, choice.bandwidth))
        kept = values > _CUTOFF * values[-1]
        mixing = vectors[:, kept] / np.sqrt(values[kept])
        return cls(choice.scaling, choice.bandwidth, landmarks, mixing)

    @property
    def width(self) -> int:
        return int(self.mixing.shape[1])

    def __call__(self, rows: AnyArray) -> Floats:
        return _similarities(self.scaling(rows), self.landmarks, self.bandwidth) @ self.mixing


@dataclass(frozen=True, eq=False)
class KernelModel(Model):
    kernel: Kernel
    linear: Model  # on the kernel's features

    def __call__(self, features: AnyArray, controls: AnyArray | None) -> Floats:
        return self.linear(self.kernel(features), controls)

    @property
    def bandwidth(self) -> float:
        return self.kernel.bandwidth

    @property
    def description(self) -> str:
        ranked = " on normal scores" if self.kernel.scaling.knots.size else ""
        return f"rbf bandwidth {self.bandwidth:.3g}{ranked}"

    def arrays(self) -> dict[str, AnyArray]:
        return {
            **self.linear.arrays(),
            **{f"scaling/{name}": values for name, values in vars(self.kernel.scaling).items()},
            "kernel/bandwidth": np.array(self.bandwidth),
            "kernel/landmarks": self.kernel.landmarks,
            "kernel/mixing": self.kernel.mixing,
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, AnyArray]) -> "KernelModel":
        kernel = Kernel(
            Scaling(arrays["scaling/centre"], arrays["scaling/unit"], arrays["scaling/knots"]),
            bandwidth=float(arrays["kernel/bandwidth"]),
            landmarks=arrays["kernel/landmarks"],
            mixing=arrays["kernel/mixing"],
        )
        return cls(kernel, LinearModel(arrays["weights"], arrays["centre"]))


@dataclass(frozen=True, eq=False)
class KernelFit(Fitted):
    """A kernel's moments are too large to keep, so the plan's rows are scored during the fit."""

    held_out: dict[Rows, Residuals] = field(default_factory=dict)  # by the folds' models
    overall: dict[Rows, Residuals] = field(default_factory=dict)  # by `model`

    def residuals(self, rows: Rows) -> Residuals:
        known = self.held_out if self.fold_models else self.overall
        return known[rows] if rows in known else super().residuals(rows)


class RbfProbe(Probe):
    model_class = KernelModel
    noun = "a kernel"

    def fit(self, rows: Rows, plan: FoldPlan, runner: Passes, test: Rows | None = None) -> Fitted:
        batch = rows.batch
        shuffle = np.random.default_rng([self.settings.random_state, 1]).permutation(len(batch))
        order = batch.position_array.argsort()[shuffle]  # the same, however the rows are stored
        fold_of_block = [fold for fold, _ in sorted(batch.rows_by_block())]
        folds = sorted(set(fold_of_block)) if plan.cross_validated else []
        overall, by_fold = self._choose(batch, order, folds)
        usual_count = int(np.clip(2 * batch.features.shape[1], _LEAST_LANDMARKS, MAX_LANDMARKS))
        landmarks = batch.features[np.sort(order[: self.settings.n_landmarks or usual_count])]
        fits = {
            choice: self._fit_with(Kernel.of(landmarks, choice), rows, plan, runner, test)
            for choice in dict.fromkeys([overall, *by_fold.values()])
        }
        if not folds:
            return fits[overall]
        errors = [
            fits[by_fold[fold]].held_out[rows].errors[at] for at, fold in enumerate(fold_of_block)
        ]
        return replace(
            fits[overall],
            fold_models={fold: fits[by_fold[fold]].fold_models[fold] for fold in folds},
            held_out={rows: replace(fits[overall].held_out[rows], errors=np.array(errors))},
        )

    @property
    def _objective(self) -> Objective:
        return replace(Objective.of(self.settings), on_kernel=True)

    def _fit_with(
        self, kernel: Kernel, rows: Rows, plan: FoldPlan, runner: Passes, test: Rows | None
    ) -> KernelFit:
        train = runner.mapped_moments(rows, kernel)
        tested = None if test is None else runner.mapped_moments(test, kernel)
        fit = fit_moments(self._objective, plan, train, tested)
        overall = {}
        if not plan.cross_validated:
            overall[test or rows] = fit.without_folds().residuals_from(tested or train)
        return KernelFit(
            model=KernelModel(kernel, fit.model),
            fold_models={fold: KernelModel(kernel, m) for fold, m in fit.fold_models.items()},
            of_controls=fit.of_controls,
            tuning=fit.tuning,
            held_out={rows: fit.residuals_from(train)} if fit.fold_models else {},
            overall=overall,
        )

    def _choose(
        self, batch: Batch, order: Ints, folds: list[int]
    ) -> tuple[Choice, dict[int, Choice]]:
        """The kernel for all the rows, and that for each fold."""
        scaling = Scaling.of(batch.features)
        row_length = float(np.count_nonzero(scaling.unit) or 1) ** 0.5
        if not self.settings.standardize:
            row_length = float(np.linalg.norm(1 / scaling.unit[scaling.unit > 0])) or 1
            scaling = replace(scaling, unit=np.ones_like(scaling.unit))
        if self.settings.bandwidth != "auto":
            given = Choice(scaling, self.settings.bandwidth)
            return given, dict.fromkeys(folds, given)

        sample = np.sort(order[::-1][:_CHOOSING_ROWS])
        features, factors = batch.features[sample], batch.factors[sample].astype(np.float64)
        choices = [Choice(scaling, row_length * width) for width in _WIDTHS]
        if self.settings.standardize:
            ranked = scaling.by_rank(features)
            choices += [Choice(ranked, row_length * width) for width in _WIDTHS_BY_RANK]

        block_of_row, fold_of_row = batch.layout.index[sample], batch.layout.folds[sample]
        n_parts = min(len(folds), _MOST_CHOICES)
        choosers = [~np.isin(fold_of_row, folds[part::n_parts]) for part in range(n_parts)]
        choosers.append(np.ones(len(sample), bool))
        splits = [_inner_split(np.flatnonzero(rows), block_of_row) for rows in choosers]
        landmarks = batch.features[np.sort(order[:_CHOOSING_LANDMARKS])]
        losses = []
        for choice in choices:
            mapped = Kernel.of(landmarks, choice)(features)
            losses.append([self._loss(mapped, factors, fitted, held) for fitted, held in splits])
        *by_part, overall = (choices[best] for best in np.argmin(losses, axis=0))
        return overall, {fold: by_part[at % n_parts] for at, fold in enumerate(folds)}

    def _loss(self, mapped: Floats, factors: Floats, fitted: Ints, held: Ints) -> float:
        if not (len(fitted) and len(held)):
            return 0  # with nothing to choose by, the widest is taken
        train, scored = (moments_of(mapped[rows], factors[rows]) for rows in (fitted, held))
        return least_loss(train, scored, self._objective)


def _inner_split(rows: Ints, block_of_row: Ints) -> tuple[Ints, Ints]:
    """Every fourth block validates, since blocks keep related rows together."""
    place = np.unique(block_of_row[rows], return_inverse=True)[1]
    held = place % 4 == 1 if place.any() else np.arange(len(rows)) >= 0.75 * len(rows)
    return rows[~held], rows[held]


def _similarities(rows: Floats, landmarks: Floats, bandwidth: float) -> Floats:
    exponent = rows @ landmarks.T
    exponent -= np.einsum("ij,ij->i", rows, rows)[:, None] / 2
    exponent -= np.einsum("ij,ij->i", landmarks, landmarks) / 2
    return np.asarray(np.exp(np.minimum(exponent, 0) / bandwidth**2))


PROBE = RbfProbe
