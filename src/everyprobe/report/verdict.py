"""A verdict in plain words, the same in the terminal, the JSON and the report."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from everyprobe.checks.codes import FLATTERING
from everyprobe.core.errors import Finding

Tone = Literal["good", "fair", "poor"]


@dataclass(frozen=True)
class Verdict:
    tone: Tone
    headline: str
    points: dict[str, str]

    def __str__(self) -> str:
        return "\n".join([self.headline, *(f"{key}: {text}" for key, text in self.points.items())])


def cautioned(verdict: Verdict, warnings: Iterable[Finding], too: str = "good") -> Verdict:
    """It opens with any ambiguity, or with a caution if the folds that were asked for flatter."""
    warnings = list(warnings)
    if doubts := [finding.message for finding in warnings if finding.ambiguous]:
        first, *others = dict.fromkeys(doubts)
        points = {"Also": " ".join(others)} if others else {}
        points["As it was read"] = verdict.headline
        return Verdict("fair", f"This is not settled. {first}", points | verdict.points)
    codes = {finding.code for finding in warnings if finding.rank == "warning"}
    flattering = [code for code in FLATTERING if code in codes]
    if not flattering:
        return verdict
    caution = f"These figures may be too {too}; see the warning on {' and '.join(flattering)}."
    tone = "fair" if verdict.tone == "good" else verdict.tone
    return Verdict(tone, verdict.headline, {"Caution": caution, **verdict.points})
