"""Factors that are also among the features."""

from collections.abc import Iterator

from everyprobe.core.errors import Finding, listing
from everyprobe.scores.outcome import Outcome


def on_copied_factors(outcome: Outcome) -> Iterator[Finding]:
    """A note, where the copy was meant or changes nothing. `run/doubts.py` has judged that."""
    diagnostics, names = outcome.diagnostics, outcome.features.names
    in_doubt = any(finding.code == "copied_factor" for finding in outcome.row_findings)
    if diagnostics.copies and not in_doubt:
        features = listing(names[feature] for feature, _ in diagnostics.copies)
        factors = listing(outcome.factors.names[factor] for _, factor in diagnostics.copies)
        yield Finding(
            "copied_factor",
            f"Factor {factors} is also among the features, up to its units, as {features}.",
            "note",
        )
