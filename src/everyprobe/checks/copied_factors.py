"""Factors that are also among the features."""

from collections.abc import Iterator

from everyprobe.core.errors import Finding, listing
from everyprobe.scores.outcome import Outcome


def on_copied_factors(outcome: Outcome) -> Iterator[Finding]:
    diagnostics, names = outcome.diagnostics, outcome.features.names
    if diagnostics.copies:
        features = listing(names[feature] for feature, _ in diagnostics.copies)
        factors = listing(outcome.factors.names[factor] for _, factor in diagnostics.copies)
        yield Finding(
            "copied_factor",
            f"Factor {factors} is also among the features, up to its units, as {features}; "
            "unless the representation really learned it, take that column out.",
        )
