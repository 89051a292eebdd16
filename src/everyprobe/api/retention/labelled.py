"""What each candidate keeps of the user's own labels, by an audit of each on the same folds."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace

from everyprobe.api.audit.result import Audit
from everyprobe.api.compare.differences import difference
from everyprobe.api.compare.measures import loss_by
from everyprobe.api.retention.compressions import Compressed, Compression
from everyprobe.api.retention.figures import LEAST_DROP, UNKNOWN, Candidate, Figures
from everyprobe.checks.codes import CODES, Subject
from everyprobe.core.errors import Finding
from everyprobe.core.types import Floats
from everyprobe.rows import Columns, Schema
from everyprobe.run.finish import finish
from everyprobe.run.prepared import Prepared
from everyprobe.run.runner import Runner, loaded
from everyprobe.scores.classes import LabelScores
from everyprobe.scores.uncertainty import Estimate


class Labelled:
    """The prepared rows have the labels as factors, and the reference as the features called ""."""

    def __init__(self, prepared: Prepared, runner: Runner) -> None:
        self._prepared, self._runner = prepared, runner
        self.reference = self._audit(prepared, "", about=("labels", "accuracy"))
        self._loss = loss_by(self.reference, "mean")
        self._allowance = self.reference._outcome.allowance
        # A share of an R² that may be 0 could be anything.
        self._has_skill = self._loss.value < 1 and not self._loss.interval()[1] >= 1
        self.warnings = [*_about_labels(self.reference)]
        if not self._has_skill:
            message = (
                "The reference shows no skill on these labels, so no share of it can be kept; "
                "check that the rows are in the same order, or give other labels."
            )
            self.warnings.append(Finding("no_skill", message))

    def added_to(self, name: str, candidate: Candidate, reference_units: Floats) -> Figures:
        """`reference_units` standardize the reference's columns, and are 0 for a constant one."""
        if candidate.compression is None:
            audit = self._audit(self._prepared, name, about=("labels", "accuracy"))
            self.warnings += [
                replace(finding, message=f"{name}: {finding}")
                for finding in _about_labels(audit)
                if finding.ambiguous and finding.code not in {one.code for one in self.warnings}
            ]
        else:
            with_it = self._with_compression(name, candidate.compression, reference_units)
            audit = self._audit(with_it, name, about=["accuracy"])
        share = self._share(loss_by(audit, "mean"))
        drop, task = 0.0, None
        if lead := difference(("", name), self.reference, audit).advantages.get(""):
            drop = max(lead.r2_gain_confirmed, 0.0)
            if lead.r2_gain_ci[0] > 0 and drop >= LEAST_DROP:
                task = lead.task_standardized
        return replace(
            candidate.figures,
            kept_labels=share.value if share else math.nan,
            kept_labels_ci=share.interval(self._allowance) if share else UNKNOWN,
            mean_r2=audit.mean_r2,
            accuracy=audit.accuracy,
            kept_accuracy=self._accuracy_share(audit.accuracy),
            worst_task=task,
            worst_task_drop=drop,
        )

    def _share(self, loss: Estimate) -> Estimate | None:
        """The ratio of the two mean R², with the blocks' paired pulls on it."""
        if not self._has_skill:
            return None
        whole = 1 - self._loss.value
        share = (1 - loss.value) / whole
        return Estimate(share, (share * self._loss.influence - loss.influence) / whole)

    def _accuracy_share(self, accuracy: float | None) -> float | None:
        """Always naming the commonest class takes no embedding, so only what is above it counts."""
        if accuracy is None:
            return None
        scores = LabelScores(self.reference.classes)
        floor = scores.commonest_share
        if scores.accuracy <= floor or scores.accuracy_ci[0] <= floor:
            return math.nan
        return (accuracy - floor) / (scores.accuracy - floor)

    def _with_compression(
        self, name: str, compression: Compression, reference_units: Floats
    ) -> Prepared:
        """It is the one that the adapter applies. No label went into it, so none can leak."""
        rows, settings = self._prepared.train, self._prepared.settings
        if compression.kind == "pca":
            # Standardizing each component would blow the faint ones up, and a probe would overfit.
            compression = compression.as_if_restored(reference_units)
            settings = replace(settings, standardize=False)
        reference = rows.features[""]
        matrix = Compressed(reference.matrix, compression)
        schema = Schema(reference.schema.names[: matrix.shape[1]], named=False)
        features = Columns(matrix, schema, reference.role, name, reference.place)
        rows = replace(rows, features={name: features})
        samples = [sample.following(rows) for sample in self._prepared.samples]
        return replace(self._prepared, settings=settings, sets=[rows], samples=samples)

    def _audit(self, prepared: Prepared, name: str, about: Collection[Subject]) -> Audit:
        prepared = prepared.only(name)
        if not self._runner.is_remote(prepared.train):
            prepared = prepared.with_sets([loaded(prepared.train)], name)
        return Audit(finish(prepared, self._runner.fresh(), about), inputs={})


def without_labels(prepared: Prepared) -> Prepared:
    """The same rows in the same folds, with the reference in the place of the labels."""
    rows = replace(prepared.train, factors=prepared.train.features[""], has_gaps=False)
    samples = [sample.following(rows) for sample in prepared.samples]
    return replace(prepared, sets=[rows], samples=samples)


def _about_labels(audit: Audit) -> Iterator[Finding]:
    return (finding for finding in audit.warnings if CODES[finding.code].about == "labels")
