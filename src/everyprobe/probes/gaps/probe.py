"""The linear probe of labels that have gaps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from everyprobe.core.errors import Finding, InputError
from everyprobe.core.types import Floats
from everyprobe.moments import BlockMoments
from everyprobe.moments.comoments import of_controls
from everyprobe.probes.gaps.filling import Labels
from everyprobe.probes.gaps.rounds import Rounds
from everyprobe.probes.interface import Fitted, InParts, Passes, Probe, Tuning
from everyprobe.probes.residuals import Residuals
from everyprobe.probes.ridge.controls import are_many
from everyprobe.probes.ridge.equations import Objective
from everyprobe.probes.ridge.probe import LinearFit, fit_moments
from everyprobe.probes.ridge.regression import LinearModel
from everyprobe.rows import Batch, FoldPlan, Layout, Rows
from everyprobe.rows.subgroups import Cells

_LEAST_SHARED = 30  # rows


@dataclass(frozen=True, eq=False, kw_only=True)
class GapFit(LinearFit):
    centre: Floats  # (n,): with `unit`, what standardizes the labels
    unit: Floats

    def residuals_by(
        self, rows: Rows, cuts: Sequence[Cells], in_parts: InParts | None = None
    ) -> list[dict[int, Residuals]]:
        """A gap's error is expected from those of its row, so all predictions are held at once."""
        batch = rows.batch
        predicted = self._standardized(self, batch)
        baseline = None
        if self.of_controls:
            baseline = self._standardized(self.of_controls, batch.of_controls())
        # The features are not needed again, so they are not copied with each subgroup.
        labelled = replace(batch, features=np.empty((len(batch), 0)), controls=None)
        counted = np.ones(len(batch), bool) if batch.weights is None else batch.weights > 0
        by_cut: list[dict[int, Residuals]] = []
        for cut in cuts:
            codes, blocks = np.divmod(cut.index[batch.position_array], cut.n_blocks)
            layout = Layout([(0, block) for block in range(cut.n_blocks)], blocks)
            by_cut.append({})
            for code in np.unique(codes[counted]).tolist():
                chosen = np.flatnonzero(codes == code)
                subgroup = replace(labelled, layout=layout).take(chosen)
                labels = Labels.of(subgroup, self.centre, self.unit)
                if labels.seen[labels.weights > 0].any(axis=0).all():  # or else a factor has none
                    residuals = labels.scored(
                        subgroup, predicted[chosen], None if baseline is None else baseline[chosen]
                    )
                    by_cut[-1][code] = _in_own_units(residuals, self.unit)
        return by_cut

    def _standardized(self, fitted: Fitted, batch: Batch) -> Floats:
        predicted = np.concatenate([fitted.predict(chunk) for chunk in batch.chunks()])
        return np.asarray((predicted - self.centre) / self.unit)


class GapProbe(Probe):
    model_class = LinearModel

    def fit(self, rows: Rows, plan: FoldPlan, runner: Passes, test: Rows | None = None) -> GapFit:
        """The pass sees stand-ins in the gaps, since only its products of features are used."""
        objective = Objective.of(self.settings)
        findings = [*_check_overlap(rows), *(() if test is None else _check_overlap(test))]
        train = runner.moments(rows, "smallest")
        unseen = {} if test is None else runner.moments(test, "smallest")
        rough = fit_moments(replace(objective, ridge=1.0), plan.for_test_set(), train)
        controls_ridge = _controls_ridge(rows.batch, train, objective)
        rounds = Rounds(rows.batch, train, unseen, objective, controls_ridge)
        settled = rounds.settle(objective.ridge)
        fitted = rounds.fitted(settled.weights, with_folds=not plan.on_test_set)
        baseline = None
        if rows.batch.n_controls:  # at an infinite penalty the features get no weight
            weights = [
                every[-rows.batch.n_controls - 1 :] for every in rounds.settle(np.inf).weights
            ]
            baseline = rounds.fitted(weights, with_folds=not plan.on_test_set)
        return GapFit(
            model=fitted.model,
            fold_models=fitted.fold_models,
            of_controls=baseline,
            tuning=Tuning(settled.best_ridge, settled.by_direction, controls_ridge),
            diagnostics=rough.diagnostics,
            findings=tuple(findings),
            centre=rounds.centre,
            unit=rounds.unit,
        )


def _controls_ridge(batch: Batch, train: BlockMoments, objective: Objective) -> float:
    """One serves all directions. Under a larger one, a copy of the controls would add skill."""
    if not are_many(list(train.values())):
        return 0.0
    alone = {block: of_controls(m) for block, m in train.items()}
    settled = Rounds(batch.of_controls(), alone, {}, objective.for_controls(), 0.0).settle("auto")
    return float(settled.by_direction.min(initial=settled.shared_ridge))


def _check_overlap(rows: Rows) -> Iterator[Finding]:
    """A task that mixes two factors can be scored only if some rows have both."""
    labels, names, weights = rows.factors.values, rows.factors.schema.names, rows.columns.weights
    seen = ~np.isnan(labels if weights is None else labels[weights > 0]) * np.float32(1)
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


def _in_own_units(residuals: Residuals, unit: Floats) -> Residuals:
    assert residuals.observed is not None
    assert residuals.first_order is not None
    observed = residuals.observed.copy()
    observed[:, :2] *= unit**2
    return replace(
        residuals,
        errors=residuals.errors * np.outer(unit, unit),
        spreads=residuals.spreads * np.outer(unit, unit),
        totals=None if residuals.totals is None else residuals.totals * unit**2,
        observed=observed,
        first_order=residuals.first_order * [unit, unit, unit**2],
    )
