"""A check in plain words, the same in the terminal, the JSON and the report."""

from everyprobe._version import __version__
from everyprobe.api.result import Table, page_of, table_of, verdict_of
from everyprobe.core.errors import counted, listing
from everyprobe.pretext.gap import LEAST_LABEL_R2, MATCH_BELOW, MISMATCH_FROM, Gap
from everyprobe.pretext.results import Check, Ranking
from everyprobe.pretext.structure import (
    LEAST_CLASS_ROWS,
    NONSEPARABLE_ABOVE,
    RETAINED_ABOVE,
    Structure,
)
from everyprobe.report import pages
from everyprobe.report.charts import Axis, Bar, Bars
from everyprobe.report.phrases import fixed, span, subject
from everyprobe.report.verdict import Tone, Verdict

_BY_ACCIDENT = 0.05  # the R² that the unpredicted columns must add to be mentioned
_GAP = "The gap is the share of the predictable label that is lost by going through the target."
_TONES: dict[str, Tone] = {"no mismatch": "good", "mismatch": "poor"}


@verdict_of.register
def _check_verdict(result: Check) -> Verdict:
    loses = f"loses {result.gap:.0%} of what the input can tell about the label"
    headline = {
        "no mismatch": f"No mismatch found: pretraining on this target {loses}.",
        "partial": f"A partial match: pretraining on this target {loses}.",
        "mismatch": f"A mismatch: pretraining on this target {loses}.",
        "undetermined": f"Undetermined: {_doubt(result._gap)}",
    }[result.verdict]
    points = {
        "Match gap": f"{fixed(result.gap)}, with a 95% interval of {span(result.gap_ci)}. "
        f"{_GAP} Up to {MATCH_BELOW} is a match, and from {MISMATCH_FROM} a mismatch.",
        "Label": _label(result),
        **_arithmetic(result),
        "Target": _target(result),
    }
    if _by_accident(result):
        points["By accident"] = (
            f"With the columns that the input does not predict, the probe reaches R² "
            f"{fixed(result.unscreened_r2)}. Fits to those are random features, which an untrained "
            "model gives too."
        )
    if result._structure:
        points["Why"] = _why(result._structure, result.verdict)
    elif result.n_classes and result.n_directions:
        points["Why"] = f"Not examined; that takes {LEAST_CLASS_ROWS} rows of every class."
    return Verdict(_TONES.get(result.verdict, "fair"), headline, points)


@verdict_of.register
def _ranking_verdict(result: Ranking) -> Verdict:
    (name, best), *others = result.checks.items()
    if not others:
        return verdict_of(best)
    headline = {
        "no mismatch": f"Pretrain on {name!r}: no mismatch was found.",
        "partial": f"{name!r} is the best of these targets, and a partial match.",
        "mismatch": f"Every target is a mismatch; {name!r} loses the least.",
        "undetermined": f"{name!r} ranks first, but is undetermined: {_doubt(best._gap)}",
    }[best.verdict]
    points = {
        "The best": f"Its gap is {fixed(best.gap)} ({span(best.gap_ci)}). {_GAP}",
        "Label": _label(best),
        **_arithmetic(best),
    }
    close = [other for other, check in others if check.gap_ci[0] <= best.gap_ci[1]]
    if close:
        points["Close to it"] = f"Its interval overlaps with that of {listing(close)}."
    lucky = [other for other, check in others if _by_accident(check) and check.gap >= MISMATCH_FROM]
    if lucky:
        points["By accident"] = (
            f"Mismatches are ranked by the unscreened R², which a probe would reach after "
            f"pretraining. For {listing(lucky)} it comes from fits to noise, which are random "
            "features. A target that ranks below those is not worth the training."
        )
    return Verdict(_TONES.get(best.verdict, "fair"), headline, points)


@table_of.register
def _ranking_table(result: Ranking) -> Table:
    header = ["Target", "Gap", "95% interval", "Label R²", "Unscreened", "Verdict"]
    return header, [
        [
            name,
            fixed(check.gap),
            span(check.gap_ci),
            fixed(check.probe_r2),
            fixed(check.unscreened_r2),
            check.verdict,
        ]
        for name, check in result.checks.items()
    ]


@table_of.register
def _check_table(result: Check) -> Table:
    return table_of(Ranking({"the target": result}))


@page_of.register
def _ranking_page(result: Ranking) -> str:
    checks = result.checks
    best = checks[result.ranking[0]]
    bars = [Bar(name, check.gap, fixed(check.gap), check.gap_ci) for name, check in checks.items()]
    rows = f"{best.n_rows:,} labelled, {best.n_unlabelled:,} unlabelled, {best.n_dropped:,} dropped"
    return pages.render(
        "pretext.html",
        verdict=verdict_of(result),
        warnings=result.warnings,
        subject=subject(best.inputs, "input"),
        gaps=Bars(Axis(0, 1), bars),
        table=table_of(result),
        mismatch_from=MISMATCH_FROM,
        checks=checks,
        verdicts={name: verdict_of(check) for name, check in checks.items()},
        settings={
            **best.inputs,
            "rows": rows,
            "seed": best.random_state,
            "everyprobe": __version__,
        },
    )


@page_of.register
def _check_page(result: Check) -> str:
    return page_of(Ranking({"the target": result}))


def _by_accident(result: Check) -> bool:
    return result.unscreened_r2 > result.probe_r2 + _BY_ACCIDENT


def _doubt(gap: Gap) -> str:
    if gap.best_r2 < LEAST_LABEL_R2:
        return (
            "a flexible model of the input predicts too little of the label to judge; label more "
            "rows, or give an input with fewer columns."
        )
    if gap.blind:
        return "the input's model is too weak to see what the target might miss; label more rows."
    return "the interval of the loss spans both a match and a mismatch; label more rows."


def _label(result: Check) -> str:
    kind = f"{result.n_classes:,} classes" if result.n_classes else "Numbers"
    return (
        f"{kind}, in {counted(result.n_rows, 'row')}. R² is {fixed(result.probe_r2)} from the "
        f"predicted target, and {fixed(result.smoother_r2)} from the smoother, a flexible kernel "
        "model that learns the label straight from the input."
    )


def _arithmetic(result: Check) -> dict[str, str]:
    """Why the gap is not simply one R² over the other."""
    gap = result._gap
    if gap.best_r2 < LEAST_LABEL_R2 or not gap.value > 0:
        return {}
    short = min(1 - gap.probe_r2 / gap.best_r2, 1)
    text = (
        f"The best fit, with the target or without it, reaches R² {fixed(gap.best_r2)}, and "
        f"{fixed(gap.probe_r2)} is {short:.0%} short of that."
    )
    if f"{short:.0%}" != f"{gap.value:.0%}":
        text += (
            f" The gap is {gap.value:.0%}, because it allows for the errors that each of these "
            "fits has from a limited count of rows."
        )
    return {"How it adds up": text}


def _target(result: Check) -> str:
    pairs = counted(result.n_rows + result.n_unlabelled, "pair")
    if not result.n_directions:
        return f"The input predicts none of it, as far as {pairs} show."
    return (
        f"The input predicts {result.target_r2:.0%} of its variance, in {result.n_directions} of "
        f"{counted(result.n_columns, 'direction')}, from {pairs}."
    )


def _why(structure: Structure, ruling: str) -> str:
    if not structure.redundancy_rank:
        within = "Within a class, the target shows no dependence on the input."
    else:
        directions = counted(structure.redundancy_rank, "direction")
        within = f"Within a class, the target depends on the input in {directions}."
    retention = f"(label retention {fixed(structure.label_retention)})"
    if structure.label_retention > RETAINED_ABOVE:
        classes = f"Every contrast between classes is left to read linearly {retention}."
    else:
        classes = f"Some contrast between classes is absent, or tangled with the input {retention}."
        if ruling == "no mismatch":
            classes += " A target can match all the same."
    how = "interact" if structure.nonseparability > NONSEPARABLE_ABOVE else "act on it separately"
    return (
        f"{within} {classes} Class and input {how} (non-separability "
        f"{fixed(structure.nonseparability)})."
    )
