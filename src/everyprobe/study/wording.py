"""A whole study's verdict in plain words."""

from collections.abc import Sequence

from everyprobe.core.errors import counted
from everyprobe.report.verdict import Tone, Verdict
from everyprobe.study.claims import OUR_EXPLANATION
from everyprobe.study.results import Table

_PAST = {
    "holds": "held",
    "holds in part": "held in part",
    "does not hold": "did not hold",
    "unclear": "unclear",
    "not converged": "resting on unfinished fits",
}


def verdict(results: Table, claims: Table, sound: str) -> Verdict:
    """It counts the thesis's claims, on each sweep's first learner. Ours are told apart."""
    subjects = {row["sweep"]: row["learner"] for row in results.one_per("sweep")}
    tested = [row for row in claims if row["learner"] == subjects[row["sweep"]]]
    rulings = [row["verdict"] for row in tested if row["thesis"] != OUR_EXPLANATION]
    ours = [row["verdict"] for row in tested if row["thesis"] == OUR_EXPLANATION]
    names = " and ".join(dict.fromkeys(subjects.values()))
    if rulings:
        tests = counted(len(rulings), "test")
        headline = f"{tests} of the thesis's claims on {names}: {_tally(rulings)}."
    else:
        headline = "This study tests none of the thesis's claims."
    points = {}
    if ours:
        points["Our explanations"] = f"{counted(len(ours), 'further test')}: {_tally(ours)}."
    if sound:
        points["Sound"] = sound
    return of_fits(results, Verdict(_tone(rulings), headline, points))


def _tally(rulings: Sequence[str]) -> str:
    return ", ".join(
        f"{rulings.count(ruling)} {past}" for ruling, past in _PAST.items() if ruling in rulings
    )


def _tone(rulings: Sequence[str]) -> Tone:
    """Good only if all hold, and poor once half do not."""
    if all(ruling == "holds" for ruling in rulings):
        return "good"
    return "poor" if 2 * rulings.count("does not hold") >= len(rulings) else "fair"


def of_fits(results: Table, findings: Verdict) -> Verdict:
    """The findings, after a count of the fits. Fits that went wrong can only lower the tone."""
    fits = results.one_per("key")
    failed = len(fits.where(status="failed"))
    doubtful = len(fits.where(status="unconverged"))
    count = f"{len(fits):,} in all; {failed:,} failed and {doubtful:,} did not converge."
    tone = findings.tone
    if failed:
        tone = "poor"
    elif doubtful and tone == "good":
        tone = "fair"
    return Verdict(tone, findings.headline, {"Fits": count} | findings.points)
