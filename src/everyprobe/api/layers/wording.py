"""A model's layers in words and as a table."""

from everyprobe.api.audit.task_wording import terms
from everyprobe.api.audit.wording import leak_points, of_leak
from everyprobe.api.compare import wording
from everyprobe.api.compare.result import Comparison
from everyprobe.api.compare.wording import figure_by, subject
from everyprobe.api.layers.result import LayerComparison
from everyprobe.api.result import Table, table_of, verdict_of
from everyprobe.core.errors import listing
from everyprobe.report import phrases
from everyprobe.report.verdict import Tone, Verdict, cautioned

_FIGURES = {"mean": "a mean R²", "accuracy": "an accuracy"}


@verdict_of.register
def verdict(layers: LayerComparison) -> Verdict:
    audits, by = layers.audits, layers.rank_by
    if layers._any.settings.leak:
        return cautioned(_of_leak(layers), layers.warnings, too="high")
    if by == "worst" and len(layers.tied(by)) > 1:
        by = "mean"  # worst tasks that cannot be told apart would put a layer first by chance
    tone: Tone = "poor" if wording.has_no_skill(layers) else "good"
    headline = "There is no skill in any layer." if tone == "poor" else _best(layers, by)
    if doubt := wording.by_chance(audits, "skill", "layer "):
        tone, headline = "poor", doubt
    first, points = layers.best(by), {}
    if layers._ranks_classes:
        points = wording.of_classes(audits[first], f"layer {first}") | {
            "By R²": _best(layers, "mean")
        }
    elif len(audits[first].spectrum) > 1:
        others = (measure for measure in ("mean", "worst") if measure != by)
        points = {measure.capitalize(): _best(layers, measure) for measure in others}
        task = terms(audits[first].worst_task_standardized, audits[first])
        points["Blind spot"] = f"In layer {first}, {task}."
    if not layers._ranks_classes:
        points |= wording.winners(layers, "layer ")
    if layers.baseline:
        adds_clearly, points["Untrained"] = _of_untrained(layers, by)
        if tone == "good" and not adds_clearly:
            tone = "fair"
    if layers.control:
        points["Control task"] = _of_control(layers, first)
    points |= wording.shared_points(layers, "layer ")
    return cautioned(Verdict(tone, headline, points), layers.warnings)


def _of_untrained(layers: LayerComparison, by: str) -> tuple[bool, str]:
    """Whether training clearly adds to the measure of the headline, and the same in words."""
    assert layers.baseline
    best = Comparison(layers.baseline).best(by)
    untrained = layers.baseline[best]
    pair = Comparison({"trained": layers.audits[layers.best(by)], "untrained": untrained})
    adds_clearly = pair.tied(by) == ["trained"]
    return adds_clearly, (
        f"With random weights, the best layer is {best}, where the {wording.title(by, untrained)} "
        f"is {figure_by(untrained, by)}. Training "
        f"{'clearly adds to' if adds_clearly else 'adds nothing clear to'} that."
    )


def _of_control(layers: LayerComparison, best: str) -> str:
    assert layers.control
    assert layers.selectivity
    selectivity, figure = layers.selectivity, _FIGURES[layers._beside_control]
    most = max(selectivity, key=selectivity.__getitem__)
    text = (
        f"With a random label for each distinct word, layer {best} gets {figure} of "
        f"{phrases.fixed(layers._score(layers.control[best]), 3)}. The real score less that, its "
        f"selectivity, is {phrases.fixed(selectivity[best], 3)}"
    )
    if most == best:
        return f"{text}, the highest of any layer."
    return f"{text}. Layer {most} has the highest, {phrases.fixed(selectivity[most], 3)}."


def _of_leak(layers: LayerComparison) -> Verdict:
    """That of the layer which leaks most or, where none does, of the one that could hide most."""
    audits = layers.audits

    def leak(name: str) -> tuple[bool, bool, bool, float]:
        evidence, unclear = audits[name]._outcome.evidence, of_leak(audits[name])[0] != "good"
        clear = evidence.shows_leak(among=len(audits))
        return clear, evidence.shows_leak(), unclear, audits[name].best_r2

    closest = max(audits, key=leak)
    tone, headline = of_leak(audits[closest])
    headline = f"Layer {closest} comes closest to the factors. {headline}"
    if doubt := wording.by_chance(audits, "leak", "layer "):
        tone, headline = "fair", doubt
    return Verdict(tone, headline, leak_points(audits[closest]))


@table_of.register
def table(layers: LayerComparison) -> Table:
    names = [*layers.audits]
    by, untrained = layers.rank_by, {}
    if layers.baseline:
        # Where leaks are the question, "worst" stands for the best task.
        by_leak = by == "worst" and layers._any.settings.leak
        audits = [layers.baseline[name] for name in names]
        untrained[f"Untrained {'best R²' if by_leak else wording.title(by, layers._any)}"] = [
            phrases.fixed(audit.best_r2, 3) if by_leak else figure_by(audit, by) for audit in audits
        ]
    columns = {"Layer": names, **wording.columns_of(layers, names, "best", untrained)}
    if layers.control:
        figures = layers._columns()
        for name in ("control", "selectivity"):
            columns[name.capitalize()] = [phrases.fixed(value, 3) for value in figures[name]]
    return wording.as_rows(columns)


def _best(layers: LayerComparison, by: str) -> str:
    first, *tied = layers.tied(by)
    figure = wording.unit(by, layers._any) + figure_by(layers.audits[first], by)
    text = f"Layer {first} is best on {subject(by, layers._any)}, with {figure}."
    if not tied:
        return text
    in_depth_order = listing((name for name in layers.audits if name in tied), 12, str)
    return (
        f"{text} {'Layers' if len(tied) > 1 else 'Layer'} {in_depth_order} cannot be told from it."
    )
