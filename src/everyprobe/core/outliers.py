"""Whether a few rows decide a score."""

from collections.abc import Iterator

import numpy as np

from everyprobe.core.errors import counted, listing
from everyprobe.core.findings import NEGLIGIBLE_LOSS, Finding
from everyprobe.core.rows import ScoredRows
from everyprobe.core.scores import Scores
from everyprobe.core.types import Floats

_FEW = 10
_EXTREME = 30  # times the mean squared error: 5.5 deviations
_LARGE_SHARE = 1 / 3
_QUICK_VALUES = 2**24  # up to this many, a second pass costs next to nothing
_UNEVEN = 1.15


def dominant_rows(scores: Scores, rows: ScoredRows) -> Iterator[Finding]:
    residuals, names = scores._residuals, scores.factor_names
    whitened = scores.rescale("whitened")
    worst = whitened._spectrum.tasks[:, 0]
    # A rare level's loss always falls on its few rows.
    plain = [at for at, name in enumerate(names) if name not in scores._factors.categories]
    plain = [at for at in plain if residuals.varying[at]]
    by_block = np.column_stack(
        [residuals.errors @ worst @ worst, residuals.errors[:, plain, plain]]
    )
    totals = by_block.sum(axis=0)
    felt = totals > NEGLIGIBLE_LOSS * scores.n_rows * np.append(1, residuals.deviation[plain] ** 2)
    if rows.features.size > _QUICK_VALUES:  # such rows would lift the loss of their blocks
        felt &= (by_block / residuals.counts[:, None] > _UNEVEN * totals / scores.n_rows).any(0)
    if not felt.any():
        return
    errors = rows.predicted(scores._solution.probe)
    errors -= rows.factors
    subjects = ["the worst task", *(f"factor {names[at]!r}" for at in plain)]
    for place in np.flatnonzero(felt):
        squared: Floats = (errors[:, plain[place - 1]] if place else errors @ worst) ** 2
        extreme = np.flatnonzero(squared > _EXTREME * squared.mean())
        extreme = extreme[np.argsort(-squared[extreme])[:_FEW]]
        if len(extreme) and (share := squared[extreme].sum() / squared.sum()) > _LARGE_SHARE:
            yield Finding(
                "dominant_rows",
                f"{share:.0%} of the loss on {subjects[place]} falls on "
                f"{counted(len(extreme), 'row')} ({listing(map(rows.number, extreme.tolist()))}, "
                "counting from 0); look there for a typing error, a spike or a code such as -999.",
            )
            return
