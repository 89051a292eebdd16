"""A transfer in words and as tables, the same in the terminal and on the page."""

import numpy as np

from everyprobe.api.audit import carryover_wording
from everyprobe.api.compare.measures import loss_by
from everyprobe.api.result import Table, table_of, verdict_of
from everyprobe.api.transfer.result import REST, Pair, Transfer
from everyprobe.core.errors import counted, listing
from everyprobe.report.phrases import fixed
from everyprobe.report.verdict import Tone, Verdict, cautioned
from everyprobe.rows.subgroups import LEAST_SCORED
from everyprobe.scores.carryover import FATES, Fate
from everyprobe.scores.uncertainty import CROSS_FIT_ALLOWANCE, Estimate

_TITLES: dict[Fate, str] = {
    "inverted": "Inverted",
    "lost": "Lost",
    "shifted": "Shifted or rescaled",
    "transfers": "Transfers",
    "unclear": "Too few rows to tell",
}
_TONES: dict[Fate, Tone] = {"inverted": "poor", "lost": "poor", "transfers": "good"}


@verdict_of.register
def verdict(result: Transfer) -> Verdict:
    by_fate = {
        fate: sorted(pairs, key=lambda pair: _drop(result, pair))
        for fate in FATES
        if (pairs := [pair for pair in result._pairs if result.fates[pair] == fate])
    }
    points = {"Best layer": _best_layer(result)} if result.layers else {}
    if not by_fate:
        headline = "There is nothing to transfer: in no domain does a probe show any clear skill."
        return cautioned(Verdict("poor", headline, points | _unscored(result)), result.warnings)
    gravest = next(iter(by_fate))
    if gravest == "transfers":
        some = (
            "" if len(by_fate[gravest]) == len(result._pairs) else " wherever these rows can tell"
        )
        headline = f"The probes transfer{some}: {_on_average(result)}."
    else:
        pair = by_fate[gravest][0]
        audit = result.audits[pair]
        headline = (
            f"The probe {carryover_wording.says(audit)} {_from_to(result, pair)}"
            f"{carryover_wording.which(audit)}: {carryover_wording.evidence(audit)}."
        )
        points["On average"] = f"Over all pairs, {_on_average(result)}."
    if len(result._pairs) > len(by_fate[gravest]) or gravest != "transfers":
        points |= {_TITLES[fate]: _listed(pairs, result) for fate, pairs in by_fate.items()}
    skilled = {pair[0] for pair in result._pairs if result.fates[pair]}
    if blank := [domain for domain in result.domains if domain not in skilled]:
        points["No skill"] = (
            f"There is nothing to transfer from {listing(map(result._name, blank), 5, str)}."
        )
    points |= _worst_task(result) | _from_rest(result) | _unscored(result)
    return cautioned(Verdict(_TONES.get(gravest, "fair"), headline, points), result.warnings)


def measure(result: Transfer) -> str:
    return "accuracy" if result._by_accuracy else "mean R²"


def _from_to(result: Transfer, pair: Pair) -> str:
    return f"from {result._name(pair[0])} to {result._name(pair[1])}"


def _drop(result: Transfer, pair: Pair) -> float:
    return result._score(pair) - result._score((pair[1], pair[1]))


def _on_average(result: Transfer) -> str:
    return (
        f"the {measure(result)} is {fixed(result._mean_abroad, 3)} in other domains, against "
        f"{fixed(result._mean_at_home, 3)} in their own"
    )


def _listed(pairs: list[Pair], result: Transfer) -> str:
    if len(pairs) == len(result._pairs):
        return "In both directions." if len(pairs) == 2 else "Between every two domains."
    listed = listing((_from_to(result, pair) for pair in pairs), 4, str)
    return f"{listed[0].upper()}{listed[1:]}."


def _worst_task(result: Transfer) -> dict[str, str]:
    pair = result._worst_pair
    if len(result.audits[pair].spectrum) < 2:
        return {}
    task = carryover_wording.worst_task(result.audits[pair])
    worst = result.audits[pair]._outcome.worst_carried
    doubt = "" if worst and worst.holds else " That may be chance, as these rows chose the task."
    return {
        "Transfers worst": f"The task that loses most, {_from_to(result, pair)}, is {task}.{doubt}"
    }


def _from_rest(result: Transfer) -> dict[str, str]:
    pairs = [pair for pair in result.audits if pair[0] == REST and pair[0] not in result.domains]
    if not pairs:
        return {}
    worst = min(pairs, key=lambda pair: _drop(result, pair))
    own, mean = result._score((worst[1], worst[1])), float(np.mean([*map(result._score, pairs)]))
    standing = "falls furthest behind" if _drop(result, worst) < 0 else "is least ahead"
    sentences = [
        f"Fitted on all the other domains, a probe's {measure(result)} averages {fixed(mean, 3)}.",
        f"It {standing} in {result._name(worst[1])}: {fixed(result._score(worst), 3)}, "
        f"against {fixed(own, 3)} for that domain's own.",
    ]
    for fate in ("inverted", "lost", "shifted"):
        if names := [result._name(pair[1]) for pair in pairs if result.fates[pair] == fate]:
            sentences.append(f"It {carryover_wording.SAYS[fate]} in {listing(names, 4, str)}.")
    return {"A new domain": " ".join(sentences)}


def _unscored(result: Transfer) -> dict[str, str]:
    names = [f"{label} ({counted(n_rows, 'row')})" for label, n_rows in result.unscored.items()]
    why = f"With under {LEAST_SCORED} rows, or labels that do not vary"
    return {"Not scored": f"{why}: {listing(names, 5, str)}."} if names else {}


def _best_layer(result: Transfer) -> str:
    best, layers = str(result.best_layer), result.layers
    losses = {name: _loss_abroad(layer) for name, layer in layers.items()}
    level = 1 - 0.1 / max(len(layers) - 1, 2)
    tied = [
        name
        for name in layers
        if name != best
        and not (losses[name] - losses[best]).interval(CROSS_FIT_ALLOWANCE, level)[0] > 0
    ]
    text = f"Layer {best} transfers best, and the figures here are its own."
    if tied:
        text += (
            f" {'Layers' if tied[1:] else 'Layer'} {listing(tied, 6, str)} cannot be told from it."
        )
    at_home = max(layers, key=lambda name: layers[name]._mean_at_home)
    return (
        text if at_home == best else f"{text} Within the domains, layer {at_home} scores highest."
    )


def _loss_abroad(result: Transfer) -> Estimate:
    """The mean over the pairs. Those that score one domain share its blocks."""
    by, influences = "accuracy" if result._by_accuracy else "mean", []
    for scored in result.domains:
        pairs = (pair for pair in result._pairs if pair[1] == scored)
        influences.append(sum(loss_by(result.audits[pair], by).influence for pair in pairs))
    return Estimate(1 - result._mean_abroad, np.hstack(influences) / len(result._pairs))


@table_of.register
def matrix(result: Transfer) -> Table:
    """A row for each probe, and a column for each domain that it is scored on."""
    trained = dict.fromkeys(pair[0] for pair in result.audits)
    rows = [
        [str(one), *(fixed(result._score((one, scored)), 3) for scored in result.domains)]
        for one in trained
    ]
    corner = "Accuracy" if result._by_accuracy else "Mean R²"
    return [f"{corner}, fitted on", *map(str, result.domains)], rows


def layer_table(result: Transfer) -> Table:
    rows = [
        [name, fixed(layer._mean_abroad, 3), fixed(layer._mean_at_home, 3)]
        for name, layer in result.layers.items()
    ]
    return ["Layer", "In other domains", "In their own"], rows
