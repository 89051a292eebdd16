"""Few features, such as a UMAP's, are seldom meant to be read linearly. So neighbours are tried."""

from dataclasses import replace

import numpy as np

from everyprobe.probes.choice import nonlinear_probe
from everyprobe.probes.classifiers.targets import targets_among
from everyprobe.probes.nonlinear import knn
from everyprobe.rows import Rows
from everyprobe.rows.sample import LEAST_ROWS, Sample, spread
from everyprobe.run.classifying import scores_of
from everyprobe.run.prepared import Prepared
from everyprobe.run.runner import Runner
from everyprobe.scores.classes import LabelScores
from everyprobe.scores.outcome import Neighbours, Outcome, ScoredProbe
from everyprobe.scores.uncertainty import factor_losses, mean_of

_FEW_FEATURES = 16
_CLEAR_GAIN = 0.05  # in the mean R²
_SCREEN_ROWS, _SCREEN_COUNT = 1_500, 10
_MOST_ROWS = 10_000


def better_neighbours(prepared: Prepared, outcome: Outcome) -> Neighbours | None:
    """Their figures, where those are clearly higher. Large inputs are judged on a sample."""
    settings, samples = prepared.settings, prepared.samples
    by_default = settings.probe == "linear" and settings.ridge == "auto"
    plain = samples and not (outcome.controls.names or any(s.source.has_gaps for s in samples))
    if not (by_default and plain) or outcome.plan.in_sample or outcome.mean_r2 > 1 - _CLEAR_GAIN:
        return None
    if len(outcome.features.names) > _FEW_FEATURES or not _may_gain(samples[0], outcome):
        return None
    sets = [_some(sample.source) for sample in samples]
    probe = nonlinear_probe(replace(settings, probe="knn"))
    assert probe is not None
    fitted = probe.fit(sets[0], outcome.plan, Runner())
    members = outcome.factors.members.values()
    residuals = fitted.residuals(sets[-1])
    theirs = mean_of(factor_losses(residuals, members))
    gain = (
        mean_of(factor_losses(outcome.probe.fitted.plain().residuals(sets[-1]), members)) - theirs
    )
    if not (gain.value > _CLEAR_GAIN and gain.interval()[0] > 0 and theirs.value < 1 - _CLEAR_GAIN):
        return None
    among = targets_among(outcome.factors, samples[0].factors, outcome.factors.plain)
    accuracy = None
    if targets := [target for target in among if target.name in outcome.classes]:
        as_audit = replace(outcome, settings=probe.settings, probe=ScoredProbe(fitted, residuals))
        accuracy = LabelScores(scores_of(targets, "knn", as_audit, sets, Runner())).accuracy
    return Neighbours(1 - theirs.value, accuracy, len(sets[-1]))


def _may_gain(sample: Sample, outcome: Outcome) -> bool:
    """A quick look: whether neighbours predict a part of what the linear probe gets wrong."""
    batch = sample.as_batch().take(spread(len(sample), _SCREEN_ROWS))
    held = batch.layout.folds % 3 == 0
    if min(held.sum(), (~held).sum()) < LEAST_ROWS / 3:
        return False
    errors = np.asarray(batch.factors) - outcome.probe.fitted.model.predict(batch.features)
    batch = replace(batch, factors=errors * outcome.residuals.unit_weights)
    scored = batch.take(np.flatnonzero(held))
    model = knn.Neighbours.of(batch.take(np.flatnonzero(~held)), True, _SCREEN_COUNT)
    guesses, errors = model.predict(scored.features), np.asarray(scored.factors)
    lengths = float(np.linalg.norm(guesses) * np.linalg.norm(errors))
    return bool(np.vdot(guesses, errors) > max(0.15, 2 / len(errors) ** 0.5) * lengths)


def _some(rows: Rows) -> Rows:
    rows = rows if len(rows) <= _MOST_ROWS else rows.take(spread(len(rows), _MOST_ROWS))
    features = {name: columns.in_memory() for name, columns in rows.features.items()}
    return replace(rows, features=features, factors=rows.factors.in_memory())
