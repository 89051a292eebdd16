"""What a page's sliders need to score any task: the matrices R and C, on standardized factors."""

import base64
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from everyprobe.api.audit.result import Audit
from everyprobe.core.types import Floats, Ints
from everyprobe.probes.whitening import FACTOR_CUTOFF
from everyprobe.report.phrases import factor_label

Presets = Mapping[str, Mapping[str, float]]  # by label, weights on standardized factors

_MOST_VALUES = 62_000  # in all the matrices together
_LEAST_SLIDERS = 16


def composer(
    audits: Mapping[str, Audit],
    presets: Presets,
    *,
    deviation: Floats | None = None,
    untrained: Sequence[Audit] = (),
    opening_factor: str | None = None,
) -> dict[str, Any]:
    """The context of `composer.html`.

    Args:
        audits: One for each readout, by its title.
        presets: The tasks that have a button. The page opens on the first.
        deviation: The sliders' units, by default those of the first audit's factors.
        untrained: The audit to show beside each of `audits`.
        opening_factor: A factor, category or level to open on instead.
    """
    first = next(iter(audits.values()))
    scored, noise = [*audits.values(), *untrained], first._outcome.noise
    covariances, covariance_of = _distinct([audit._residuals.covariance for audit in scored])
    sliders = _Sliders.chosen(
        first.factor_names,
        first._residuals.deviation if deviation is None else deviation,
        presets,
        n_matrices=len(covariances) + len(scored) + (noise is not None),
    )
    # A category is no weighted sum of its levels, so its R² is stored as it is.
    categories = [*dict.fromkeys(first._outcome.factors.categories.values())]
    alone = categories + sliders.others
    readouts = [
        {
            "residuals": sliders.packed(audit._residuals.matrix),
            "covariance": covariance,
            "alone": _encoded(_r2_of(audit, alone)),
        }
        for audit, covariance in zip(scored, covariance_of, strict=True)
    ]
    by_kind = {"r2": readouts[: len(audits)]}
    if untrained:
        by_kind["untrained"] = readouts[len(audits) :]
    if noise is not None:
        ceilings = _encoded(_ceiling_of(first, name) for name in alone)
        by_kind["noise-ceiling"] = [
            {"residuals": sliders.packed(noise), "covariance": 0, "alone": ceilings}
            | {"isCeiling": True}
        ]
    tasks = [{"preset": label, "weights": weights} for label, weights in sliders.presets.items()]
    if opening_factor in alone:
        tasks.insert(0, {"preset": factor_label(opening_factor), "alone": opening_factor})
    elif opening_factor in sliders.names:
        weights = [float(name == opening_factor) for name in sliders.names]
        tasks.insert(0, {"preset": factor_label(opening_factor), "weights": weights})
    return {
        "readouts": [*audits],
        "n_others": len(sliders.others),
        "data": {
            "cutoff": FACTOR_CUTOFF,
            "sliders": [*map(_entry, sliders.names)],
            "named": sliders.n_named,
            "alone": [_entry(name) | {"isCategory": name in categories} for name in alone],
            "presets": tasks,
            "covariances": [*map(sliders.packed, covariances)],
            "readouts": by_kind,
        },
    }


def leak_presets(audits: Mapping[str, Audit], prefix: str = "") -> Presets:
    """The task that each leaks most, the largest leak first."""
    names = sorted(audits, key=lambda name: -audits[name].best_r2)
    return {f"Leaks most from {prefix}{name}": audits[name]._task_in_question for name in names}


@dataclass(frozen=True, eq=False)
class _Sliders:
    """Where the factors are too many, only those that weigh most in the presets get a slider.

    Each preset then gets one more, for all its other factors together, so it is still scored
    exactly.
    """

    names: list[str]
    n_named: int  # the first sliders, which are one factor each
    others: list[str]  # the factors that have none
    presets: dict[str, list[float]]  # a weight for each slider
    varying: Ints  # the positions of the factors that are not constant
    basis: Floats  # (sliders, varying): what each slider adds to a task, in the factors' own units

    @classmethod
    def chosen(
        cls, factors: Sequence[str], deviation: Floats, presets: Presets, n_matrices: int
    ) -> "_Sliders":
        varying = np.flatnonzero(deviation > 0)
        factors = [factors[at] for at in varying.tolist()]
        tasks = np.array([[task[name] for name in factors] for task in presets.values()])
        room = max(math.isqrt(2 * _MOST_VALUES // n_matrices), _LEAST_SLIDERS)
        chosen = np.sort(np.argsort(-np.abs(tasks).max(axis=0))[:room])
        others = np.setdiff1d(np.arange(len(factors)), chosen)
        basis, weights = np.eye(len(factors))[chosen], tasks[:, chosen]
        names = [factors[at] for at in chosen]
        if len(others):
            rest = tasks - weights @ basis
            basis, weights = np.vstack([basis, rest]), np.hstack([weights, np.eye(len(tasks))])
            names += [f"The other {len(others):,} factors of “{label}”" for label in presets]
        return cls(
            names=names,
            n_named=len(chosen),
            others=[factors[at] for at in others],
            presets=dict(zip(presets, weights.tolist(), strict=True)),
            varying=varying,
            basis=basis / deviation[varying],
        )

    def packed(self, matrix: Floats) -> str:
        """A matrix of the factors as one of the sliders, each row up to its diagonal."""
        of_sliders = self.basis @ matrix[np.ix_(self.varying, self.varying)] @ self.basis.T
        return _encoded(of_sliders[np.tril_indices(len(of_sliders))])


def _entry(name: str) -> dict[str, Any]:
    return {"name": name, "label": factor_label(name)}


def _r2_of(audit: Audit, names: Sequence[str]) -> list[float]:
    r2 = audit.r2 | audit.level_r2 if names else {}
    return [r2[name] for name in names]


def _ceiling_of(audit: Audit, name: str) -> float:
    assert audit.ceiling is not None
    return audit.ceiling[name] if name in audit.ceiling else audit.task_ceiling(name)


def _distinct(matrices: list[Floats]) -> tuple[list[Floats], list[int]]:
    """Audits of the same rows share a covariance, so each is kept once, with each audit's place."""
    kept, places = list[Floats](), []
    for matrix in matrices:
        slack = 1e-9 * np.sqrt(np.abs(np.outer(matrix.diagonal(), matrix.diagonal())))
        same = (at for at, other in enumerate(kept) if (np.abs(matrix - other) <= slack).all())
        places.append(next(same, len(kept)))
        if places[-1] == len(kept):
            kept.append(matrix)
    return kept, places


def _encoded(values: Iterable[float]) -> str:
    return base64.b64encode(np.fromiter(values, "<f8").tobytes()).decode()
