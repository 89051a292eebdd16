"""The table of a comparison's candidates, the same in the terminal and on the page."""

from collections.abc import Mapping, Sequence

from everyprobe.core.scores.comparison import Difference
from everyprobe.core.scores.labels import LabelScores
from everyprobe.report import labels
from everyprobe.report.phrases import fixed, span, worst_r2_interval


def ranking_table(
    ranked: Mapping[str, LabelScores], pairs: Sequence[Difference]
) -> tuple[list[str], list[list[str]]]:
    """`pairs` sets the first against each of the others."""
    every = list(ranked.values())
    columns = {"Representation": [f"{place}. {name}" for place, name in enumerate(ranked, 1)]}
    if every[0].settings.leak:
        columns["Best R²"] = [fixed(each.best_r2, 3) for each in every]
        columns["95% upper limit"] = [*map(labels.limit, every)]
    else:
        columns["Worst R²"] = [fixed(each.worst_r2, 3) for each in every]
        columns["95% interval"] = [span(worst_r2_interval(each)) for each in every]
    columns["Mean R²"] = [fixed(each.mean_r2, 3) for each in every]
    if not every[0].settings.leak:
        if all(denoised := [each.denoised for each in every]):
            columns["Denoised worst R²"] = [fixed(each.worst_r2, 3) for each in denoised if each]
        gaps = (span((-pair.worst_loss_ci[1], -pair.worst_loss_ci[0]), 3) for pair in pairs)
        columns["Behind the first by"] = ["", *gaps]
    return [*columns], [[*row] for row in zip(*columns.values(), strict=True)]
