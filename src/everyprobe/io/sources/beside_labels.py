"""Weights and noise as users write them, checked against the factors."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError, counted, suggestion
from everyprobe.core.options import spelled
from everyprobe.core.types import Floats, Mask
from everyprobe.io.sources.arrays import as_columns, to_numpy
from everyprobe.rows import DROP_REMEDY, Columns, Schema, check_same_rows, positions_in
from everyprobe.rows.noise import StatedNoise

_WEIGHT_RANGE = 1e-100, 1e100


def as_weights(given: Columns, may_lack: bool) -> Floats:
    if len(given.schema.names) > 1:
        raise InputError(f"Found several columns of weights; give {spelled('sample_weight')} one.")
    weights = _not_negative(given, "weight", may_lack)[:, 0]
    if ((weights > 0) & (weights < _WEIGHT_RANGE[0]) | (weights > _WEIGHT_RANGE[1])).any():
        raise InputError("Some weights are too large or too small to be squared; rescale them.")
    return weights


def noise_of_ratings(
    deviations: Columns, counts: Columns | None, factors: Columns, may_lack: bool
) -> StatedNoise:
    """The variance of a mean of ratings. One rating has no spread, be its cell empty or 0."""
    names = _names_for(len(deviations.schema.names), factors.schema, spelled("noise_sd"))
    if counts is None:
        variances = _not_negative(deviations, "standard deviation", may_lack) ** 2
        return StatedNoise(names, variances, by_cell=True)
    if len(counts.schema.names) > 1:
        _names_for(len(counts.schema.names), factors.schema, spelled("noise_count"))
    sizes = np.broadcast_to(_not_negative(counts, "count", may_lack), deviations.matrix.shape)
    variances = _not_negative(deviations, "standard deviation", may_lack | (sizes == 1)) ** 2
    if ((sizes == 0) & ~np.isnan(factors.select(factors.schema.plain).values)).any():
        raise InputError(
            f"A label in {factors.role} is the mean of 0 ratings; leave its cell empty."
        )
    variances[(sizes == 1) & (variances == 0)] = np.nan
    variances /= np.where(sizes > 0, sizes, np.nan)
    return StatedNoise(names, variances, by_cell=True, counts=sizes)


def as_noise(given: Any, factors: Schema, n_rows: int | None, may_lack: bool) -> StatedNoise:
    """A variance for each factor or for each cell, or a covariance matrix."""
    if hasattr(given, "iloc") and given.ndim == 1 and given.index.dtype.kind not in "iu":
        given = dict(given) if len(given) != n_rows or len(factors.names) > 1 else given
    flat = isinstance(given, Mapping) and not any(map(np.ndim, given.values()))
    if flat:
        given = {name: [variance] for name, variance in given.items()}
    elif np.isscalar(given) and not isinstance(given, str):
        flat, given = True, np.full((1, len(factors.plain) or 1), given)
    elif len(getattr(given, "shape", "1")) == 1 and not isinstance(given, Mapping | str):
        given = to_numpy(given, "the noise")
        flat = given.ndim == 1 and (len(given) != n_rows or len(factors.plain) > 1)
        given = given[None] if flat else given
    table = as_columns(given, "the noise")
    places = positions_in(factors.names, table.schema.names)
    if isinstance(given, Mapping) and None in places:
        name = table.schema.names[places.index(None)]
        raise InputError(f"The noise names no factor {name!r}; {suggestion(name, factors.names)}")
    named = (table.schema.named or isinstance(given, Mapping)) and None not in places
    names = (
        tuple(factors.names[at or 0] for at in places)
        if named
        else _names_for(len(places), factors, "The noise")
    )
    values = table.values.astype(np.float64)
    if flat:
        return StatedNoise(names, np.diag(_not_negative(table, "variance", False)[0]), False)
    if len(values) == len(names) and (len(values) != n_rows or np.allclose(values, values.T)):
        table.check_finite("give every covariance")
        slack = 1e-6 * np.abs(values).max()
        if np.abs(values - values.T).max() > slack or np.linalg.eigvalsh(values)[0] < -slack:
            raise InputError(
                "The noise is square, but not symmetric and positive semidefinite; give a "
                "covariance matrix."
            )
        return StatedNoise(names, (values + values.T) / 2, False)
    if len(values) != n_rows:
        raise InputError(
            f"The noise has shape {values.shape}; give a variance for each factor, a covariance "
            f"matrix{f', or {n_rows:,} rows with a variance for each cell' if n_rows else ''}."
        )
    return StatedNoise(names, _not_negative(table, "variance", may_lack), True)


def read_beside(
    parts: Mapping[str, Columns], noise: Any, factors: Columns, may_lack: bool
) -> tuple[Floats | None, StatedNoise | None]:
    """The weights and the stated noise, from what was read beside the labels."""
    for part in parts.values():
        check_same_rows(part, factors)
    weights = as_weights(parts["sample_weight"], may_lack) if "sample_weight" in parts else None
    if "noise_sd" in parts:
        return weights, noise_of_ratings(
            parts["noise_sd"], parts.get("noise_count"), factors, may_lack
        )
    return weights, None if noise is None else as_noise(
        noise, factors.schema, len(factors), may_lack
    )


def _names_for(count: int, factors: Schema, subject: str) -> tuple[str, ...]:
    """Values go with the factors that are numbers, unless there is one for each level too."""
    plain = tuple(factors.names[at] for at in factors.plain)
    if count not in (len(plain), len(factors.names)):
        raise InputError(
            f"{subject} has {counted(count, 'value')} a row, for "
            f"{counted(len(plain), 'numeric factor')}; give one for each, in their order."
        )
    return plain if count == len(plain) else factors.names


def _not_negative(given: Columns, noun: str, may_lack: bool | Mask) -> Floats:
    values = given.values.astype(np.float64)
    bad = np.isinf(values) | (values < 0) | (np.isnan(values) & np.logical_not(may_lack))
    if bad.any():
        row, column = np.argwhere(bad)[0].tolist()
        value = values[row, column]
        if not np.isfinite(value):
            raise given.refusal(row, column, value, DROP_REMEDY)
        raise InputError(
            f"Column {given.schema.names[column]!r} of {given.role} is {value:g} "
            f"{given.place(row)}, and a {noun} cannot be negative; give 0 or more."
        )
    return values
