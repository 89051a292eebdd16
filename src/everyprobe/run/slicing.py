"""The subgroups of the scored rows, and which of them can be scored."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from everyprobe.core.limits import check_subgroup_count, check_subgroup_memory
from everyprobe.core.options import spelled
from everyprobe.probes.residuals import Residuals
from everyprobe.rows import Rows
from everyprobe.rows.subgroups import LEAST_SCORED, Cells
from everyprobe.run.classifying import ByFactor
from everyprobe.run.prepared import Prepared
from everyprobe.scores.outcome import Slice
from everyprobe.scores.spectrum import spectrum_of


def check_subgroups(rows: Rows) -> None:
    by = rows.columns.by
    for name, subgroups in by.items():
        check_subgroup_count(spelled("by", name or None), len(subgroups.labels))
    if by:
        count = sum(len(subgroups.labels) for subgroups in by.values())
        check_subgroup_memory(count, len(rows.layout.blocks), len(rows.factors.schema.names))


def cuts_of(rows: Rows) -> list[Cells]:
    """One for each column of `by`."""
    by = rows.columns.by.values()
    return [Cells.of(subgroups, rows.layout, rows.columns.groups) for subgroups in by]


def slices_of(
    prepared: Prepared,
    cuts: Sequence[Cells],
    residuals: Sequence[Mapping[int, Residuals]],
    classes: Sequence[Mapping[int, ByFactor]],
) -> tuple[Slice, ...]:
    """Each sequence has an entry for each column of `by`."""
    columns, slices = prepared.sets[-1].columns, []
    counted = slice(None) if columns.weights is None else columns.weights > 0
    for place, (column, subgroups) in enumerate(columns.by.items()):
        sizes = np.bincount(subgroups.codes[counted], minlength=cuts[place].n_subgroups)
        for code in np.flatnonzero(sizes).tolist():
            scored = residuals[place].get(code)
            if scored is not None:
                scored = _with_a_task(replace(scored, rounding=prepared.rounding))
            slices.append(
                Slice(
                    column=column,
                    label=subgroups.labels[code],
                    n_rows=int(sizes[code]),
                    residuals=scored,
                    classes=classes[place].get(code, {}) if sizes[code] >= LEAST_SCORED else {},
                )
            )
    return tuple(slices)


def _with_a_task(residuals: Residuals) -> Residuals | None:
    """Beside controls too, a factor that is constant in these rows has no R²."""
    if residuals.totals is not None:
        residuals = residuals.keeping(residuals.variances > 0)
    if residuals.n_rows < LEAST_SCORED or not residuals.varying.any():
        return None
    if not len(spectrum_of(residuals, "whitened").losses):  # they vary only by their rounding
        return None
    return residuals
