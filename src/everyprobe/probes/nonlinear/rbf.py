"""The nonlinear probe: choose bandwidths, and hand the kernel's features to the one solver."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from everyprobe.core.limits import MAX_LANDMARKS, MAX_OWN_PENALTIES
from everyprobe.core.options import Settings
from everyprobe.core.types import Floats, Ints
from everyprobe.moments.accumulate import BlockMoments, accumulate, moments_of
from everyprobe.probes.nonlinear.kernel import Kernel, Mapped, Scaling
from everyprobe.probes.ridge.cross_validation import Solution, inverse_lengths, solve
from everyprobe.probes.ridge.penalty import best_by_direction, grid_for, search
from everyprobe.rows import Batch, Lazy

# Bandwidths, as multiples of the root of the count of features.
_WIDTHS, _RANKED_WIDTHS = (4, 2, 1, 1 / 2, 1 / 4, 1 / 8), (2, 1 / 2)
_LEAST_LANDMARKS = 1_024
# A bandwidth is chosen on a sample, with fewer landmarks.
_CHOOSING_ROWS, _CHOOSING_LANDMARKS = 3_000, 512
_MOST_CHOICES = 5  # more folds than this share their choices


Choice = tuple[Scaling, float]  # with a bandwidth


def solve_rbf(settings: Settings, *rows: Batch) -> Solution:
    """As `solve`. Each fold is scored with a kernel that the other folds chose."""
    train = rows[0]
    x, rng = train.features, np.random.default_rng([settings.random_state, 1])
    order, scaling = train.rows.argsort()[rng.permutation(len(x))], Scaling.of(x)
    size = float(np.count_nonzero(scaling.unit) or 1) ** 0.5  # of a row, once it is scaled
    if not settings.standardize:
        size = float(np.linalg.norm(1 / scaling.unit[scaling.unit > 0])) or 1
        scaling = replace(scaling, unit=np.ones_like(scaling.unit))
    blocks = sorted(train.rows_by_block())
    folds = sorted({fold for fold, _ in blocks}) if settings.cross_validated else []
    if settings.bandwidth == "auto":
        overall, chosen = _choose(train, order, folds, settings, (scaling, size))
    else:
        overall = scaling, settings.bandwidth
        chosen = dict.fromkeys(folds, overall)
    count = settings.n_landmarks or int(np.clip(2 * x.shape[1], _LEAST_LANDMARKS, MAX_LANDMARKS))
    landmarks = x[np.sort(order[:count])]
    solved = {
        choice: _solve_with(Kernel.of(landmarks, *choice), rows, settings)
        for choice in dict.fromkeys([overall, *chosen.values()])
    }
    solution = solved[overall]
    if folds:
        errors = [solved[chosen[fold]].residuals.errors[at] for at, (fold, _) in enumerate(blocks)]
        solution = replace(solution, residuals=replace(solution.residuals, errors=np.array(errors)))
    return replace(
        solution, fold_probes={k: solved[own].fold_probes[k] for k, own in chosen.items()}
    )


def _solve_with(kernel: Kernel, rows: Sequence[Batch], settings: Settings) -> Solution:
    def moments(batch: Batch) -> BlockMoments:
        found, streamed = BlockMoments(), any(isinstance(own, Lazy) for own in batch.matrices)
        for chunk in batch.chunks() if streamed else [batch]:
            mapped = replace(chunk, features=Mapped(kernel, chunk.features))
            found = accumulate(mapped, "smallest", found, overwrite=True)
        return found

    train, *test = map(moments, rows)
    solution = solve(settings, train, test[0] if test else None)
    probes = {fold: replace(each, kernel=kernel) for fold, each in solution.fold_probes.items()}
    return replace(solution, probe=replace(solution.probe, kernel=kernel), fold_probes=probes)


def _choose(
    train: Batch, order: Ints, folds: list[int], settings: Settings, usual: Choice
) -> tuple[Choice, dict[int, Choice]]:
    """The kernel for all the rows, and that for each fold."""
    sample = np.sort(order[::-1][:_CHOOSING_ROWS])
    x, z = train.features[sample], train.factors[sample].astype(np.float64)
    block, fold_of_row = train.layout.index[sample], train.layout.folds[sample]
    shares = min(len(folds), _MOST_CHOICES)
    allowed = [~np.isin(fold_of_row, folds[at::shares]) for at in range(shares)]
    splits = [_inner_split(np.flatnonzero(each), block) for each in (*allowed, block >= 0)]
    (scaling, size), ranked = usual, usual[0].by_rank(x)
    choices = [(scaling, size * each) for each in _WIDTHS]
    choices += [(ranked, size * each) for each in _RANKED_WIDTHS if settings.standardize]
    landmarks, losses = train.features[np.sort(order[:_CHOOSING_LANDMARKS])], []
    for choice in choices:
        mapped = Kernel.of(landmarks, *choice)(x)
        losses.append([_least_loss(mapped, z, *each, settings) for each in splits])
    *best, overall = (choices[at] for at in np.argmin(losses, axis=0))
    return overall, {fold: best[at % shares] for at, fold in enumerate(folds)}


def _inner_split(rows: Ints, block: Ints) -> tuple[Ints, Ints]:
    """Every fourth block validates, since blocks keep related rows together."""
    place = np.unique(block[rows], return_inverse=True)[1]
    held = place % 4 == 1 if place.any() else np.arange(len(rows)) >= 0.75 * len(rows)
    return rows[~held], rows[held]


def _least_loss(mapped: Floats, z: Floats, fitted: Ints, held: Ints, settings: Settings) -> float:
    if not (len(fitted) and len(held)):
        return 0  # with nothing to choose by, the widest is taken
    train, scored = (moments_of(mapped[rows], z[rows]) for rows in (fitted, held))
    weight = inverse_lengths(train)[train.factors]
    grid = (
        grid_for(train, settings) if isinstance(settings.ridge, str) else np.array([settings.ridge])
    )
    by_direction = settings.ridge == "auto" and len(weight) <= MAX_OWN_PENALTIES
    losses, _, matrices = search(train, scored, settings, grid, weight, by_direction)
    if matrices is None:
        return float(losses.min())
    return best_by_direction(grid, [matrices], [scored.count], np.isfinite(losses[0]), False)[
        0
    ].loss
