"""Probes that are fitted on each domain and on all but each, and scored on the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from everyprobe.api.transfer.domains import Domains, SharedPass, in_domain
from everyprobe.moments import BlockMoments, Form
from everyprobe.moments.comoments import covariances_of
from everyprobe.probes.classifiers.targets import Target
from everyprobe.probes.interface import Fitted
from everyprobe.probes.residuals import Residuals
from everyprobe.probes.ridge.closed_form import linear_residuals
from everyprobe.probes.ridge.equations import Objective
from everyprobe.probes.ridge.probe import fit_moments
from everyprobe.rows import Rows
from everyprobe.rows.sample import Sample, spread
from everyprobe.rows.subgroups import Cells, Label
from everyprobe.run.classifying import (
    MOST_FITTED_ROWS,
    ByFactor,
    targets_of,
    trained,
    usual_classifier,
)
from everyprobe.run.finish import finish
from everyprobe.run.prepared import Prepared
from everyprobe.run.runner import Runner
from everyprobe.scores.leak_limit import Limit
from everyprobe.scores.outcome import Outcome, ScoredProbe, Slice

_AMPLE_ROWS = 50  # for each feature, at which the penalty hardly moves an R²
_NO_LIMIT = Limit(None, "It is for a domain's own probe; read it on the diagonal.")


@dataclass(frozen=True, eq=False)
class Crossing:
    """Each mapping's keys are the domains' labels."""

    at_home: dict[Label, Outcome]  # in folds
    abroad: dict[Label, tuple[Slice, ...]]  # by the domain that fitted the probe: the other domains
    from_rest: dict[Label, Outcome]  # by the scored domain. With two domains there are none

    def outcome(self, fitted_on: Label, scored: Slice) -> Outcome:
        home, native = self.at_home[fitted_on], self.at_home[scored.label]
        assert scored.residuals is not None
        return replace(
            _as_test(home, home.probe.fitted, scored.residuals, native),
            classes=scored.classes,
            at_home=home.residuals,
            part=scored.name,
        )


def _as_test(training: Outcome, fitted: Fitted, residuals: Residuals, native: Outcome) -> Outcome:
    return replace(
        training,
        settings=replace(training.settings, test_set=True),
        plan=replace(native.plan, scored_on="test set"),
        probe=ScoredProbe(fitted, residuals),
        limit=_NO_LIMIT,
        fingerprint=None,
        row_findings=(),
        neighbours=None,
        native=native.residuals,
    )


def _in_fewer_folds(moments: BlockMoments) -> BlockMoments:
    """Each fold costs a search for the penalty. With ample rows, two folds choose as well."""
    n_rows, first = sum(block.count for block in moments.values()), next(iter(moments.values()))
    if n_rows < _AMPLE_ROWS * first.n_features:
        return moments
    place = {fold: at for at, fold in enumerate(sorted({fold for fold, _ in moments}))}
    return {(place[fold] % 2, part): block for (fold, part), block in moments.items()}


def crossed(domains: Domains, name: str, runner: Runner) -> Crossing:
    """`name` is that of the representation."""
    return _Crosser(domains, name, runner).crossing()


class _Crosser:
    def __init__(self, domains: Domains, name: str, runner: Runner) -> None:
        self._domains, self._members = domains, domains.members
        self._prepared = domains.whole.only(name)
        self._whole = self._prepared.train.with_layout(domains.layout())
        self._rows = [domain.rows.only(name) for domain in self._members]
        # Only the moments of these are asked for, so a few rows stand for each.
        self._unseen = [rows.take(np.arange(2)) for rows in self._rows]
        sets = {rows: [place] for place, rows in enumerate(self._rows)}
        sets |= {rows: self._others(place) for place, rows in enumerate(self._unseen)}
        self._runner = SharedPass(
            client=runner.client,
            checkpoints=runner.checkpoints,
            progress=runner.progress,
            whole=self._whole,
            domains=domains,
            sets=sets,
        )

    def crossing(self) -> Crossing:
        homes = [self._at_home(place) for place in range(len(self._members))]
        labels = [domain.label for domain in self._members]
        targets = self._targets(homes)
        abroad = [self._abroad(place, homes, targets) for place in range(len(homes))]
        rests = [self._from_rest(at, home, targets) for at, home in enumerate(homes) if homes[2:]]
        return Crossing(
            at_home=dict(zip(labels, homes, strict=True)),
            abroad=dict(zip(labels, abroad, strict=True)),
            from_rest=dict(zip(labels, rests, strict=False)),
        )

    def _others(self, place: int) -> list[int]:
        return [other for other in range(len(self._members)) if other != place]

    def _moments(self, places: list[int]) -> BlockMoments:
        """In the most exact form that any domain's own probe has needed."""
        form: Form = "qr" if "qr" in self._runner.passes else "smallest"
        return self._runner.state_of(places, form).moments

    def _at_home(self, place: int) -> Outcome:
        domain, rows = self._members[place], self._rows[place]
        prepared = Prepared(
            # The other domains need moments in float64, and one pass should serve them all.
            settings=replace(domain.settings, precision="exact"),
            plan=domain.plan,
            sets=[rows],
            samples=[Sample.of(rows)],
            stated=self._prepared.stated,
            unseen=self._unseen[place],
        )
        with in_domain(domain.label):
            return replace(finish(prepared, self._runner.fresh()), settings=domain.settings)

    def _targets(self, homes: Sequence[Outcome]) -> list[Target]:
        """A column is classes if it is so in all the rows, and not only in one domain's."""
        return targets_of(
            self._prepared, homes[0].factors, np.any([h.residuals.varying for h in homes], 0)
        )

    def _abroad(
        self, place: int, homes: Sequence[Outcome], targets: list[Target]
    ) -> tuple[Slice, ...]:
        home, others = homes[place], self._others(place)
        fitted = self._for_others(home.probe.fitted)
        classes = self._classes(targets, home, self._rows[place], self._moments([place]), others)
        return tuple(
            Slice(
                column=self._domains.column,
                label=self._members[other].label,
                n_rows=homes[other].residuals.n_rows,
                residuals=self._residuals(fitted, other, homes[other]),
                classes=of_classes,
            )
            for other, of_classes in zip(others, classes, strict=True)
        )

    def _from_rest(self, place: int, native: Outcome, targets: list[Target]) -> Outcome:
        others, domain = self._others(place), self._members[place]
        moments = self._moments(others)
        plan = domain.plan
        if not self._domains.share_folds:
            plan, moments = plan.for_test_set(), _in_fewer_folds(moments)
        fit = fit_moments(Objective.of(native.settings), plan, moments, self._moments([place]))
        fitted = self._for_others(fit.plain())
        outcome = _as_test(native, fitted, self._residuals(fitted, place, native), native)
        covariances = covariances_of([fit.whole])
        outcome = replace(outcome, diagnostics=fit.diagnostics, covariances=covariances)
        positions = np.sort(np.concatenate([self._members[other].positions for other in others]))
        classes = ByFactor()
        if targets:
            some = self._whole.take(positions[spread(len(positions), MOST_FITTED_ROWS)])
            (classes,) = self._classes(targets, outcome, some, moments, [place])
        name = Slice(self._domains.column, domain.label, 0, None).name
        return replace(outcome, classes=classes, part=name)

    def _for_others(self, fitted: Fitted) -> Fitted:
        return fitted if self._domains.share_folds else fitted.without_folds()

    def _residuals(self, fitted: Fitted, place: int, native: Outcome) -> Residuals:
        residuals = linear_residuals(fitted, self._moments([place]), with_first_order=True)
        return replace(residuals, rounding=native.residuals.rounding)

    def _classes(
        self,
        targets: list[Target],
        outcome: Outcome,
        train: Rows,
        moments: BlockMoments,
        scored: list[int],
    ) -> list[ByFactor]:
        """The scores in each of the `scored` domains, from one classifier of the training rows."""
        if not targets:
            return [{} for _ in scored]
        plan = replace(outcome.plan, scored_on="folds" if self._domains.share_folds else "test set")
        outcome = replace(outcome, plan=plan)
        classifier = usual_classifier(targets, outcome, train)
        (one,) = trained(
            targets, classifier, outcome, train, self._runner, moments, on_all_rows=False
        )
        by_domain = (self._rows[place] for place in scored)
        return [
            one.scores(rows, [Cells.whole(rows.layout)], self._runner)[0][0] for rows in by_domain
        ]
