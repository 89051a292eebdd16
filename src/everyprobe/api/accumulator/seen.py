"""What some of an accumulator's rows show. A saved state holds this, and never the rows."""

from dataclasses import dataclass, field, replace

import numpy as np

from everyprobe.checks.classes import uneven_classes
from everyprobe.checks.copies import LEAST_SHARE, find_copies
from everyprobe.checks.related_rows import Likeness, likeness
from everyprobe.core.errors import Finding, first_of_each
from everyprobe.core.options import Settings
from everyprobe.io.saved.container import Arrays, Header
from everyprobe.io.saved.records import unpack_findings
from everyprobe.rows import FoldPlan
from everyprobe.rows.sample import LEAST_ROWS, Sample
from everyprobe.run.finish import rounding_of
from everyprobe.run.planning import is_open, with_faults_of_folds
from everyprobe.run.prepared import Stated
from everyprobe.run.settling import missing_codes, recoding_of_factors, recoding_of_features

LARGE_GAIN = 0.01  # in R²
COPIES = Finding(
    "duplicate_rows",
    "Many rows have a copy in another fold, and an accumulator cannot go back to its rows to put "
    "them together; give update() groups= that are equal for copies, or give the accumulator "
    "split='shuffled' to accept that.",
    ambiguous=True,
)


@dataclass(frozen=True)
class Seen:
    n_rows: int = 0  # that the accumulator had then
    alike: Likeness | None = None  # of neighbours, where the folds were left to the rows
    uneven: bool = False  # whether stretches would hold the classes in other shares
    findings: tuple[Finding, ...] = ()
    rounding: dict[str, float] = field(default_factory=dict)  # by factor

    @classmethod
    def of(cls, samples: list[Sample], settings: Settings, stated: Stated) -> "Seen":
        """The samples are those of the training rows and of any test set."""
        sample, leak = samples[0], settings.leak
        recoding = recoding_of_features(sample, stated, leak)
        recoding |= recoding_of_factors(sample, stated, leak)
        findings = [*recoding.doubts()]
        findings += (one for sample in samples for one in missing_codes(sample, stated))
        alike, uneven = None, False
        if not is_open(settings):
            findings += with_faults_of_folds(settings, samples, [""])[0].source.findings
        elif len(sample) >= LEAST_ROWS:
            copies, alike = find_copies([sample], [""]), likeness(sample, [""])
            if copies and not copies.recurring and copies.gain > LARGE_GAIN and not alike:
                findings.append(COPIES)
            if alike:
                uneven = uneven_classes(sample, FoldPlan.of(settings).n_folds) is not None
        variances = zip(sample.source.factors.schema.names, rounding_of(samples[-1]), strict=True)
        rounding = {name: float(variance) for name, variance in variances if variance}
        return cls(sample.n_rows, alike, uneven, tuple(findings), rounding)

    def __or__(self, other: "Seen") -> "Seen":
        """Whatever either shows, though the one with more rows has the say on rounding."""
        larger, smaller = sorted((self, other), key=lambda seen: -seen.n_rows)
        return replace(
            larger,
            alike=larger.alike or smaller.alike,
            uneven=larger.uneven or smaller.uneven,
            findings=first_of_each([*larger.findings, *smaller.findings]),
        )

    @classmethod
    def unpack(cls, header: Header, arrays: Arrays, n_features: int) -> "Seen":
        if stored := header.get("seen"):
            alike = stored["alike"] and Likeness(*stored["alike"])
            return cls(**stored | {"alike": alike, "findings": unpack_findings(stored["findings"])})
        return _of_opening(header, arrays, n_features) if "opening" in header else cls()


def _of_opening(header: Header, arrays: Arrays, n_features: int) -> Seen:
    """Earlier files told of their first rows, and held the hashes of some others."""
    opening, n_rows, alike = header["opening"], max(header["n_rows"], 1), None
    stored, rounding = opening["values"]
    findings = [replace(finding, ambiguous=True) for finding in unpack_findings(stored)]
    if opening["correlations"]:
        features, factors, total = opening["correlations"]
        if Likeness(features, factors).flatters(total, n_features / n_rows):
            alike = Likeness(features, factors)
    hashes = arrays["sample"][:, -1]
    share = 1 - len(np.unique(hashes)) / len(hashes) if len(hashes) else 0
    was_open = not (header["settings"].get("grouped") or header["labelled"])
    if was_open and share > max(LEAST_SHARE, 10 * n_rows * opening["twin_chance"]):
        findings.append(replace(COPIES, ambiguous=share * n_features > LARGE_GAIN * n_rows))
    return Seen(n_rows, alike, findings=tuple(findings), rounding=dict(rounding))
