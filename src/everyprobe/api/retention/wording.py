"""What candidates keep of a reference, in words and as a table."""

import math
from collections.abc import Iterator

from everyprobe.api.result import Table, table_of, verdict_of
from everyprobe.api.retention.advice import KEPT_OF
from everyprobe.api.retention.figures import UNRELATED, Figures
from everyprobe.api.retention.ranking import NEIGHBOURS, SHORTLIST
from everyprobe.api.retention.result import Retention
from everyprobe.core.errors import counted, listing
from everyprobe.core.options import spelled_both_ways
from everyprobe.report.phrases import fixed, span, task
from everyprobe.report.verdict import Tone, Verdict, cautioned
from everyprobe.scores.uncertainty import Interval

_NOTHING_NEW = 0.95  # a candidate of which the reference keeps this much holds nothing else
_FAIR_RECALL = 0.8  # below it, over a fifth of the neighbours are lost

Point = tuple[str, str]


@verdict_of.register
def verdict(result: Retention) -> Verdict:
    shares = {name: -1 if math.isnan(share) else share for name, share in result._shares.items()}
    shown = result.smallest or max(shares, key=shares.__getitem__)
    doubts = dict(_doubts(result, shown)) if result.smallest else {}
    different = dict(_different(result))
    tone: Tone
    if result.smallest:
        tone = "fair" if doubts else "good"
    else:
        tone = "fair" if shown in different else "poor"
    points = doubts | dict(_measured(result, shown)) | different | dict(_lost_most(result, shown))
    return cautioned(Verdict(tone, _headline(result, shown), points), result.warnings)


def _headline(result: Retention, shown: str) -> str:
    goal, of_what = f"{result.goal:g}", KEPT_OF[result.decide_by]
    n_bytes, several = result.bytes_per_row[shown], len(result.kept) > 1
    if reason := result._shortfalls[shown]:
        if several:
            return f"No candidate passes. The nearest is {shown}: it {reason}."
        return f"{shown} {reason}."
    share = fixed(result._shares[shown], 3)
    room = f"{counted(n_bytes, 'byte')} a row against {result.reference_bytes:,}"
    if n_bytes >= result.reference_bytes:
        return (
            f"{shown} keeps {share} of {of_what} and so passes {goal}, but saves no room: {room}."
        )
    if several:
        return f"{shown} is the smallest that keeps {goal} of {of_what}: {share}, in {room}."
    return f"{shown} keeps {share} of {of_what} and so passes {goal}, in {room}."


def _doubts(result: Retention, advised: str) -> Iterator[Point]:
    """What speaks against the candidate that is advised."""
    figures = result._figures[advised]
    interval = sampling_interval(result, figures)
    if interval and interval[0] < result.goal:
        yield "How sure", f"Its 95% interval, {span(interval, 3)}, reaches below the goal."
    if result.decide_by not in ("recall", "rescored", "ndcg") and figures.recall < _FAIR_RECALL:
        yield (
            "For search",
            f"{advised} loses {1 - figures.recall:.0%} of the {NEIGHBOURS} nearest neighbours. If "
            f"those matter, pass {spelled_both_ways('decide_by', 'recall')}.",
        )


def sampling_interval(result: Retention, figures: Figures) -> Interval | None:
    """That of the figure that decides, if it has one."""
    intervals = {
        "kept": figures.kept_ci,
        "labels": figures.kept_labels_ci,
        "ndcg": figures.kept_ndcg_ci,
    }
    return intervals.get(result.decide_by)


def _measured(result: Retention, shown: str) -> Iterator[Point]:
    figures, reference = result._figures[shown], result._reference
    if figures.mean_r2 is not None and reference.mean_r2 is not None:
        text = f"Under {shown}, the mean R² is {_against(figures.mean_r2, reference.mean_r2)}"
        if figures.accuracy is not None and reference.accuracy is not None:
            text += f", and the accuracy is {_against(figures.accuracy, reference.accuracy)}"
        yield "Labels", f"{text}."
    is_foretold = result.decide_by == "kept" or not result.kept_labels
    if is_foretold and not math.isnan(figures.kept_range[0]):
        text = (
            f"Under {shown}, a linear probe should keep {span(figures.kept_range, 3)} of its R², "
            "from broad tasks such as many classes to narrow ones."
        )
        if not result.kept_labels:
            text += f" To measure your own, pass {spelled_both_ways('factors')}."
        yield "By task", text
    if "queries" in result.inputs or result.decide_by in ("recall", "rescored"):
        text = (
            f"{shown} finds {fixed(figures.recall, 3)} of the {NEIGHBOURS} nearest, and "
            f"{fixed(figures.recall_rescored, 3)} once the reference rescores its best {SHORTLIST}."
        )
        if figures.ndcg is not None and reference.ndcg is not None:
            text += f" Its nDCG at {NEIGHBOURS} is {_against(figures.ndcg, reference.ndcg)}."
        yield "Search", text


def _against(score: float, of_reference: float) -> str:
    return f"{fixed(score, 3)} against {fixed(of_reference, 3)}"


def _different(result: Retention) -> Iterator[Point]:
    """The given candidates that may fall short only because `kept` is one-sided."""
    if result.decide_by != "kept" or result.kept_labels:
        return
    for name, candidate in result._candidates.items():
        figures = candidate.figures
        related = figures.kept >= UNRELATED and figures.kept_back < _NOTHING_NEW
        if candidate.compression is None and related and not result.passes[name]:
            yield (
                name,
                f"The reference keeps only {fixed(figures.kept_back, 3)} of it in turn. What it "
                "adds may be information or noise, and only labels can tell.",
            )


def _lost_most(result: Retention, shown: str) -> Iterator[Point]:
    figures = result._figures[shown]
    if figures.worst_task and figures.worst_task_drop is not None:
        yield (
            "Lost most",
            f"Under {shown}, this task loses {fixed(figures.worst_task_drop, 3)} of R²: "
            f"{task(figures.worst_task)}.",
        )
    elif figures.worst_rows["low"] and not result.kept_labels:
        low, high = (listing(figures.worst_rows[end], 3) for end in ("low", "high"))
        yield (
            "Lost most",
            f"Under {shown}, a task along one direction can lose {fixed(figures.worst_drop, 3)} of "
            f"R². That direction has the rows {low} at one end, and {high} at the other.",
        )


@table_of.register
def table(result: Retention) -> Table:
    """Measured figures take the place of those that only foretell them."""
    shares = {
        "Kept of labels": result.kept_labels,
        "Accuracy": result.accuracy,
        "Labels' drop": result.worst_task_drop,
        "Worst drop": None if result.kept_labels else result.worst_drop,
        "Kept back": None if result.kept_labels else result.kept_back,
        "Recall": result.recall,
        "Rescored": result.recall_rescored,
        "nDCG": result.ndcg,
    }
    columns = {title: by_name for title, by_name in shares.items() if by_name}
    rows = [
        [
            name,
            f"{figures.bytes_per_row:,}",
            fixed(figures.kept, 3),
            span(figures.kept_range),
            *(fixed(by_name[name], 3) for by_name in columns.values()),
        ]
        for name, figures in result._figures.items()
    ]
    return ["Candidate", "Bytes", "Kept", "By task", *columns], rows
