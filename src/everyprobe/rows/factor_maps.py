"""Squares and products of the factors, for tasks that are not linear in them."""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_factor_count, check_unpacked_size
from everyprobe.core.options import FactorMap
from everyprobe.rows.columns import DROP_REMEDY, Columns


def expanded(factors: Columns, kind: FactorMap, training: Columns, gaps: bool) -> Columns:
    """The new terms are of factors centred on their training means. Categories get none."""
    schema = training.schema
    if not gaps:
        training.check_finite(DROP_REMEDY)
        factors.check_finite(DROP_REMEDY)
    plain = schema.plain
    if not plain:
        raise InputError("A factor map needs factors that are numbers; leave it out.")
    n_terms = len(plain) if kind == "squares" else len(plain) * (len(plain) + 1) // 2
    check_factor_count(len(schema.names) + n_terms)
    check_unpacked_size("The mapped factors", 8 * len(factors) * (len(schema.names) + n_terms))
    if kind == "squares":
        pairs = [(at, at) for at in plain]
    else:
        pairs = [*combinations_with_replacement(plain, 2)]
    centred = factors.values - np.nanmean(training.values, axis=0, dtype=np.float64)
    names = [
        f"{schema.names[a]}²" if a == b else f"{schema.names[a]}×{schema.names[b]}"
        for a, b in pairs
    ]
    values = np.column_stack([factors.values, *(centred[:, a] * centred[:, b] for a, b in pairs)])
    schema = replace(schema, names=(*schema.names, *names), named=True)
    return replace(factors, matrix=values, schema=schema)
