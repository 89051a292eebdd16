"""The folds of `split="auto"`, and what is wrong with folds that were asked for."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from everyprobe.checks.classes import held_by_one_group, uneven_classes
from everyprobe.checks.copies import LEAST_SHARE, Copies, find_copies
from everyprobe.checks.related_rows import Likeness, label_runs, likeness
from everyprobe.core.errors import Finding, InputError, listing
from everyprobe.core.options import Settings, spelled, spelled_both_ways
from everyprobe.core.types import Ints, Mask
from everyprobe.rows import FoldPlan, Rows
from everyprobe.rows.sample import LEAST_ROWS, Sample

# It opens the name of a spare column that says which rows have the same features. The rest is the
# name of the representation.
SAME_FEATURES = "\0"
PARTED = "parted"  # that of the label that marks the scored rows whose probe has seen a copy
_KERNEL_WIDTH = 1_024  # a nonlinear probe remembers rows as this many features would


def is_open(settings: Settings) -> bool:
    """Whether the choice of folds is left to the rows."""
    plan = FoldPlan.of(settings)
    return settings.split == "auto" and plan.cross_validated and not (plan.given or plan.grouped)


def planned(
    settings: Settings, samples: Sequence[Sample], names: list[str]
) -> tuple[FoldPlan, list[Rows]]:
    """One plan for the representations of these names, and the samples' sources, dealt by it."""
    plan, sets = FoldPlan.of(settings), [sample.source for sample in samples]
    if is_open(settings):
        plan, rows = chosen_plan(settings, samples[0], names)
        return plan, [plan.deal(rows)]
    if plan.on_test_set and settings.split == "auto" and not plan.grouped:
        plan = replace(plan, related=bool(likeness(samples[1], names, _width(settings))))
    sets = [plan.deal(sets[0]), *map(plan.deal_test, sets[1:])]
    dealt = [replace(sample, source=rows) for sample, rows in zip(samples, sets, strict=True)]
    return plan, [sample.source for sample in with_faults_of_folds(settings, dealt, names)]


def chosen_plan(settings: Settings, sample: Sample, names: list[str]) -> tuple[FoldPlan, Rows]:
    """The plan, and the source with the labels that it deals by.

    | The rows                                          | Folds                       |
    |---------------------------------------------------|-----------------------------|
    | Neighbours are alike in any representation        | Stretches                   |
    | ... and stretches would hold the classes unevenly | Stretches within each class |
    | Some are copies in every representation           | Copies share a fold         |
    | Otherwise                                         | Shuffled                    |

    A stretch does not end within a long run of equal labels, which may be one subject.
    """
    plan, rows, notes = FoldPlan.of(settings), sample.source, []
    if len(sample) < LEAST_ROWS:
        return plan, rows
    copies = find_copies([sample], names, _width(settings))
    for name in names if not copies or copies.recurring else ():
        # What cannot share a fold may still flatter its own representation.
        own = copies if len(names) == 1 else find_copies([sample], [name], _width(settings))
        if own:
            spare = {**rows.columns.spare, SAME_FEATURES + name: own.codes}
            rows = replace(rows, columns=replace(rows.columns, spare=spare))
    if copies and not copies.recurring and _can_share_folds(copies, sample, plan):
        plan, rows = replace(plan, copies=True), rows.with_labels("copies", copies.codes)
        share = np.mean(np.bincount(copies.codes)[copies.codes] > 1)
        message = f"{share:.1%} of the rows have a copy, exact or nearly, so copies share a fold."
        notes.append(Finding("duplicate_rows", message, "note"))
    if alike := likeness(sample, names, _width(settings)):
        classes = uneven_classes(sample, plan.n_folds)
        if classes is not None:
            rows = rows.with_labels("classes", classes)
        elif (runs := label_runs(sample)) is not None:
            rows = rows.with_labels("runs", runs)
        plan, note = in_stretches(replace(plan, by_class=classes is not None), alike)
        notes.append(note)
    if notes:
        plan = replace(plan, reason=" ".join(note.message for note in notes))
    return plan, replace(rows, findings=(*rows.findings, *notes))


def in_stretches(plan: FoldPlan, alike: Likeness) -> tuple[FoldPlan, Finding]:
    within = ", cut within each class" if plan.by_class else ""
    message = f"{alike}, so the folds are stretches of consecutive rows{within}."
    return replace(plan, split="blocked", related=True), Finding("dependent_rows", message, "note")


def with_faults_of_folds(
    settings: Settings, samples: Sequence[Sample], names: list[str]
) -> list[Sample]:
    """Under folds that the user chose, warn of scored rows that their probe has all but seen."""
    plan, sets, findings = FoldPlan.of(settings), [sample.source for sample in samples], []
    copies = None if plan.in_sample else find_copies(samples, names, _width(settings))
    if copies and not copies.recurring:
        parted = _parted(copies.codes, plan, sets)
        if parted.mean() >= LEAST_SHARE:
            findings.append(_parted_copies(parted, plan, sets[-1]))
            sets[-1] = sets[-1].with_labels(PARTED, parted)
    parts_neighbours = plan.cross_validated and _parts_neighbours(samples[0])
    if parts_neighbours and (alike := likeness(samples[0], names, _width(settings))):
        remedy = f"leave out {spelled_both_ways('cv' if plan.given else 'split')}"
        if plan.grouped:
            remedy = f"use larger groups, or add {spelled_both_ways('split', 'blocked')}"
        message = (
            f"{alike}, so these folds score rows that their probe has all but seen; {remedy}, "
            "unless the rows are independent samples that are only sorted."
        )
        findings.append(Finding("dependent_rows", message))
    sets[0] = replace(sets[0], findings=(*sets[0].findings, *findings))
    return [replace(sample, source=rows) for sample, rows in zip(samples, sets, strict=True)]


def check_new_groups(train: Rows, test: Rows) -> None:
    ours, theirs = train.columns.codes("groups"), test.columns.codes("groups")
    if ours is not None and theirs is not None and (shared := np.isin(theirs, ours)).any():
        labels = dict.fromkeys(test.columns.labels["groups"][shared].tolist())
        raise groups_in_both(f" ({listing(labels, 3)})")


def groups_in_both(which: str = "") -> InputError:
    return InputError(
        f"The test set holds groups that the training rows have too{which}, so it is not held out "
        f"by group; take those out of one of the two, or leave out {spelled('groups')} to score "
        "new rows of known groups."
    )


def _can_share_folds(copies: Copies, sample: Sample, plan: FoldPlan) -> bool:
    """Tight classes look like copies, and could not be learned if each kept to one fold."""
    enough = len(np.unique(copies.codes)) >= plan.n_folds
    return enough and not held_by_one_group(sample, copies.codes[sample.places])


def _parts_neighbours(sample: Sample) -> bool:
    """Whether rows are often in another fold than the row before."""
    changes = np.diff(sample.folds)[np.diff(sample.positions) == 1]
    return bool(np.count_nonzero(changes) > len(changes) / 4)


def _parted(codes: Ints, plan: FoldPlan, sets: Sequence[Rows]) -> Mask:
    """Which scored rows have a copy among those that fit their probe."""
    sides = sets[0].layout.folds
    if plan.on_test_set:
        sides = np.repeat([0, 1], [len(rows) for rows in sets])
    _, first, kind = np.unique(codes, return_index=True, return_inverse=True)
    return np.asarray((np.bincount(kind, sides != sides[first][kind]) > 0)[kind][-len(sets[-1]) :])


def _parted_copies(parted: Mask, plan: FoldPlan, scored: Rows) -> Finding:
    leaked = np.flatnonzero(parted)
    where, remedy = "another fold", "remove the copies, or put them in one fold"
    if plan.on_test_set:
        where, remedy = "the training rows", "take them out of one of the two sets"
    return Finding(
        "duplicate_rows",
        f"{len(leaked):,} of {len(scored):,} scored rows have a copy in {where}, exact or nearly "
        f"(such as row {int(scored.numbers(leaked)[0])}, counting from 0), so they are not really "
        f"held out; {remedy}.",
    )


def _width(settings: Settings) -> int:
    return 0 if settings.probe == "linear" else _KERNEL_WIDTH
