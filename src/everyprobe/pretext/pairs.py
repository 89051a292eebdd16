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
from everyprobe.io.sources.given import Given
from everyprobe.io.sources.reader import Reader
from everyprobe.pretext.inputs import as_pair
from everyprobe.rows import DROP_REMEDY, Columns, check_same_rows
from everyprobe.rows.matrices import incomplete

_LEAST_ROWS = 20


@dataclass(frozen=True, eq=False)
class Pairs:
    x1: Floats
    targets: dict[str, Floats]  # a lone target has the name ""
    label: Columns  # of the first rows
    n_dropped: int
    inputs: dict[str, str]


def targets_by_name(x2: Any) -> dict[str, Any]:
    return {str(name): target for name, target in x2.items()} if is_named(x2) else {"": x2}


def read_pairs(
    x1: Any, targets: Mapping[str, Any], y: Any, unlabelled: Any, columns: Any, options: Options
) -> Pairs:
    """Read and check the inputs of `check`. `columns` is its `target_columns`."""
    options.settings.check_no_gaps("A pretext check")
    reading, missing = options.reading, options.settings.missing
    if not isinstance(columns, Mapping):
        columns = dict.fromkeys(targets, columns)

    def to_read(x1: Any, x2: Mapping[str, Any], prefix: str) -> list[Given]:
        parts = [Given(x1, f"{prefix}x1", reading.feature_columns)]
        for name in targets:
            role = f"{prefix}target {name!r}" if name else f"{prefix}x2"
            parts.append(Given(x2[name], role, columns.get(name), "target_columns"))
        return parts

    # `parts` and `extra` each hold the input and then every target.
    reader = Reader(reading, missing == "drop")
    labelled = {given.role: given for given in to_read(x1, targets, "")}
    dataset = reader.rows(labelled, y, "the label", ids=reading.ids)
    parts = list(dataset.features.values())
    label = dataset.factors
    extra = []
    if unlabelled is not None:
        more_x1, more_targets = _unlabelled_pair(unlabelled, list(targets))
        extra = reader.in_step(*to_read(more_x1, more_targets, "the unlabelled "))
        extra = [more.aligned_to(part.schema) for more, part in zip(extra, parts, strict=True)]
        for more in extra:
            check_same_rows(extra[0], more)
    roles = ["input", *(f"target {name}".strip() for name in targets), "label"]
    inputs = {role: part.describe() for role, part in zip(roles, [*parts, label], strict=True)}
    n_given = len(label) + (len(extra[0]) if extra else 0)
    for part in parts:
        check_pretext_size(part.role, n_given, len(part.schema.names), part is not parts[0])

    is_paired = _complete(parts, missing)
    is_labelled = is_paired & _complete([label], missing)
    n_labelled = int(is_labelled.sum())
    if n_labelled < _LEAST_ROWS:
        raise InputError(
            f"Found {counted(n_labelled, 'labelled row')} and a check needs {_LEAST_ROWS}; "
            "label more, and check that rows are samples."
        )
    blocks = [(parts, is_labelled), (parts, is_paired & ~is_labelled)]
    if extra:
        blocks.append((extra, _complete(extra, missing)))
    stacks = [
        np.vstack([block[at].values[kept] for block, kept in blocks], dtype=np.float64)
        for at in range(len(parts))
    ]
    is_new = _not_repeats(stacks, n_labelled)
    if not is_new.all():
        stacks = [stack[is_new] for stack in stacks]
    return Pairs(
        x1=stacks[0],
        targets=dict(zip(targets, stacks[1:], strict=True)),
        label=label.take(np.flatnonzero(is_labelled)).without_empty_levels(),
        n_dropped=n_given - len(is_new),
        inputs=inputs,
    )


def _unlabelled_pair(unlabelled: Any, names: list[str]) -> tuple[Any, dict[str, Any]]:
    x1, x2 = as_pair(unlabelled)
    targets = targets_by_name(x2)
    if set(targets) != set(names):
        wanted = f"a mapping with the names {listing(names)}" if names != [""] else "one matrix"
        raise InputError(f"The unlabelled x2 differs in form from x2; give {wanted}.")
    return x1, targets


def _complete(parts: list[Columns], missing: Missing) -> Mask:
    kept = np.ones(len(parts[0]), bool)
    if missing == "drop":
        kept = ~np.any([incomplete(part.matrix) for part in parts], axis=0)
    for part in parts:
        remaining = part if kept.all() else part.take(np.flatnonzero(kept))
        remaining.check_finite(DROP_REMEDY)
    return kept


def _not_repeats(stacks: list[Floats], n_labelled: int) -> Mask:
    """False for each unlabelled copy of a labelled row, which would defeat leaving that row out."""
    is_new = np.ones(len(stacks[0]), bool)
    if len(is_new) > n_labelled:
        # In single precision, since the copy may have come through another file format.
        # Adding 0 turns -0.0 into 0.0.
        with np.errstate(over="ignore"):
            keys = [
                hash(b"".join((values.astype(np.float32) + 0).tobytes() for values in row))
                for row in zip(*stacks, strict=True)
            ]
        is_new[n_labelled:] = ~np.isin(keys[n_labelled:], keys[:n_labelled])
    return is_new
