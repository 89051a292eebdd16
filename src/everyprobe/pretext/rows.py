"""The rows of one check: labelled ones first, and then the pairs that have no label."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError, counted, listing
from everyprobe.core.limits import check_pretext_size
from everyprobe.core.options import Missing, Options
from everyprobe.core.types import Floats, Mask
from everyprobe.io.sources.arrays import is_named
from everyprobe.io.sources.reader import Given, Reader
from everyprobe.pretext.inputs import as_pair
from everyprobe.rows import DROP_REMEDY, Columns, check_same_rows
from everyprobe.rows.matrices import incomplete

_LEAST_ROWS = 20


@dataclass(frozen=True, eq=False)
class Rows:
    x1: Floats
    targets: dict[str, Floats]
    label: Columns  # of the first rows
    n_dropped: int
    inputs: dict[str, str]

    @classmethod
    def of(
        cls,
        x1: Any,
        targets: Mapping[str, Any],
        y: Any,
        unlabelled: Any,
        columns: Any,
        options: Options,
    ) -> "Rows":
        def given(x1: Any, x2: Mapping[str, Any], prefix: str) -> list[Given]:
            chosen = columns if isinstance(columns, Mapping) else dict.fromkeys(targets, columns)
            roles = {name: prefix + (f"target {name!r}" if name else "x2") for name in targets}
            found = [
                Given(x2[name], roles[name], chosen.get(name), "target_columns") for name in targets
            ]
            return [Given(x1, f"{prefix}x1", reading.feature_columns), *found]

        options.settings.check_no_gaps("A pretext check")
        reading, missing = options.reading, options.settings.missing
        reader = Reader(reading, missing == "drop")
        labelled = {each.role: each for each in given(x1, targets, "")}
        rows = reader.dataset(labelled, y, "the label", ids=reading.ids)
        parts, label, more = list(rows.features.values()), rows.factors, []
        if unlabelled is not None:
            more = reader.in_step(*given(*_pairs(unlabelled, list(targets)), "the unlabelled "))
            more = [each.aligned_to(own.schema) for each, own in zip(more, parts, strict=True)]
            for each in more:
                check_same_rows(more[0], each)
        roles = ["input", *(f"target {name}".strip() for name in targets), "label"]
        inputs = {role: each.describe() for role, each in zip(roles, [*parts, label], strict=True)}
        n_given = len(label) + (len(more[0]) if more else 0)
        for each in parts:
            check_pretext_size(each.role, n_given, len(each.schema.names), each is not parts[0])
        paired = _complete(parts, missing)
        known = paired & _complete([label], missing)
        if known.sum() < _LEAST_ROWS:
            raise InputError(
                f"Found {counted(known.sum(), 'labelled row')} and a check needs {_LEAST_ROWS}; "
                "label more, and check that rows are samples."
            )
        blocks = [(parts, known), (parts, paired & ~known)]
        blocks += [(more, _complete(more, missing))] if more else []
        stacks = [
            np.vstack([own[at].values[kept] for own, kept in blocks], dtype=np.float64)
            for at in range(len(parts))
        ]
        new = _not_repeats(stacks, int(known.sum()))
        first, *rest = (each if new.all() else each[new] for each in stacks)
        label = label.take(np.flatnonzero(known)).without_empty_levels()
        return cls(first, dict(zip(targets, rest, strict=True)), label, n_given - len(new), inputs)


def _pairs(unlabelled: Any, names: list[str]) -> tuple[Any, dict[str, Any]]:
    x1, x2 = as_pair(unlabelled)
    targets = {str(k): each for k, each in x2.items()} if is_named(x2) else {"": x2}
    if set(targets) != set(names):
        wanted = f"a mapping with the names {listing(names)}" if names != [""] else "one matrix"
        raise InputError(f"The unlabelled x2 differs in form from x2; give {wanted}.")
    return x1, targets


def _complete(parts: list[Columns], missing: Missing) -> Mask:
    kept = np.ones(len(parts[0]), bool)
    if missing == "drop":
        kept = ~np.any([incomplete(each.matrix) for each in parts], axis=0)
    for each in parts:
        (each if kept.all() else each.take(np.flatnonzero(kept))).check_finite(DROP_REMEDY)
    return kept


def _not_repeats(stacks: list[Floats], n_labelled: int) -> Mask:
    """A labelled row's copy among the pairs would hand its own target to its left-out fit."""
    new = np.ones(len(stacks[0]), bool)
    if len(new) > n_labelled:
        # In single precision, since the copy may have come through another file format.
        with np.errstate(over="ignore"):
            keys = [
                hash(b"".join((each.astype(np.float32) + 0).tobytes() for each in row))
                for row in zip(*stacks, strict=True)
            ]
        new[n_labelled:] = ~np.isin(keys[n_labelled:], keys[:n_labelled])
    return new
