"""The work of `everyprobe pretext`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from everyprobe.cli import terminal
from everyprobe.cli.inputs import Files, names_for
from everyprobe.cli.outputs import Outputs
from everyprobe.core.errors import InputError, counted
from everyprobe.io.formats.delimited import TextOptions
from everyprobe.io.sources.files import Source
from everyprobe.io.sources.reader import Selection, assemble, pair_up
from everyprobe.pretext import check, wording
from everyprobe.report.phrases import fixed, span


@dataclass(frozen=True)
class _Candidate:
    file: int  # its place among the files
    columns: str | None


def run_pretext(flags: Mapping[str, Any]) -> int:
    paths, more = flags["files"], flags["unlabelled"] or []
    candidates = _candidates(paths, flags)
    n_paired = max(len(paths) - 1, 1)
    if more and len(more) != n_paired:
        raise InputError(
            f"Got {counted(len(more), 'unlabelled file')}; give --unlabelled once for the input's "
            f"file and once for each target's, {n_paired} in all."
        )
    outputs = Outputs(flags["json_path"], flags["report"])
    outputs.check([*paths, *more])
    files = Files(TextOptions.of(flags))
    wanted = Selection.of(flags)
    with terminal.working("Checking"):
        labels = files.table(paths[-1])
        data = assemble(files.table(paths[0]), labels, wanted)
        targets, pairs = {}, {}
        for name, each in candidates.items():
            own = replace(wanted, features=each.columns, features_flag="--target-columns")
            targets[name] = assemble(files.table(paths[each.file]), labels, own).features
            if more:
                x1, pairs[name] = pair_up(
                    files.table(more[0]), wanted, files.table(more[each.file]), own
                )
        ranked = check(
            data.features,
            targets,
            data.factors,
            unlabelled=(x1, pairs) if more else None,
            task=flags["task"],
            n_bins=flags["bins"],
            missing=flags["missing"],
            random_state=flags["seed"],
        )
    files.tell_notes()
    if outputs.report:
        ranked.report(outputs.report)
    console = outputs.write_json(ranked.to_dict())
    terminal.show_verdict(console, wording.of_ranking(ranked.checks))
    if len(candidates) > 1:
        rows = [
            (name, fixed(each.gap), span(each.gap_ci), fixed(each.probe_r2), each.verdict)
            for name, each in ranked.checks.items()
        ]
        console.print(
            terminal.table(["Target", "Gap", "95% interval", "Label R²", "Verdict"], rows)
        )
    outputs.announce()
    return 0


def _candidates(paths: Sequence[Path], flags: Mapping[str, Any]) -> dict[str, _Candidate]:
    """Each file between the first and the last, or else the first, with each set of columns."""
    places, patterns = list(range(1, len(paths) - 1)), flags["target_columns"] or []
    if not (places or (patterns and flags["feature_columns"])):
        raise InputError(
            "There is no file of targets; give the input, the targets and then the labels, or "
            "name columns with --feature-columns and --target-columns."
        )
    found = [_Candidate(at, each) for at in places or [0] for each in patterns or [None]]
    choices = [
        [Source.of(paths[each.file]).name for each in found] if places else patterns,
        [each.columns or "" for each in found],
        [f"{paths[each.file]} {each.columns or ''}".strip() for each in found],
    ]
    return dict(zip(names_for("targets", choices, flags["names"]), found, strict=True))
