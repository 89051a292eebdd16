"""The rows of one check: labelled ones first, and then the pairs that have no label."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from everyprobe.core.data.columns import DROP_REMEDY, Columns, check_same_rows
from everyprobe.core.errors import InputError, counted, listing
from everyprobe.core.limits import check_pretext_size
from everyprobe.core.settings import Missing
from everyprobe.core.types import Floats, Mask
from everyprobe.io.sources.arrays import as_columns, as_factors
from everyprobe.pretext.inputs import as_pair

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
        cls, x1: Any, targets: Mapping[str, Any], y: Any, unlabelled: Any, missing: Missing
    ) -> "Rows":
        parts, label = _parts(x1, targets, ""), as_factors(y, "the label")
        check_same_rows(parts[0], label)
        roles = ["input", *(f"target {name}".strip() for name in targets), "label"]
        inputs = {role: each.describe() for role, each in zip(roles, [*parts, label], strict=True)}
        more = [] if unlabelled is None else _more(unlabelled, parts, list(targets))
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


def _parts(x1: Any, targets: Mapping[str, Any], prefix: str) -> list[Columns]:
    parts = [as_columns(x1, f"{prefix}x1")]
    for name, each in targets.items():
        parts.append(as_columns(each, prefix + (f"target {name!r}" if name else "x2")))
        check_same_rows(parts[0], parts[-1])
    return parts


def _more(unlabelled: Any, like: list[Columns], names: list[str]) -> list[Columns]:
    x1, x2 = as_pair(unlabelled)
    targets = {str(k): each for k, each in x2.items()} if isinstance(x2, Mapping) else {"": x2}
    if set(targets) != set(names):
        wanted = f"a mapping with the names {listing(names)}" if names != [""] else "one matrix"
        raise InputError(f"The unlabelled x2 differs in form from x2; give {wanted}.")
    parts = _parts(x1, {name: targets[name] for name in names}, "the unlabelled ")
    return [each.aligned_to(own.schema) for each, own in zip(parts, like, strict=True)]


def _complete(parts: list[Columns], missing: Missing) -> Mask:
    kept = np.ones(len(parts[0]), bool)
    if missing == "drop":
        kept = ~np.any([each.incomplete() for each in parts], axis=0)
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
