"""Squares and products of the factors, for tasks that are not linear in them."""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_factor_count, check_unpacked_size
from everyprobe.core.options import FactorMap
from everyprobe.rows.coded import Coded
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
    n_held = len(plain) if isinstance(factors.matrix, Coded) else len(schema.names)
    check_unpacked_size("The mapped factors", 8 * len(factors) * (n_held + n_terms))
    if kind == "squares":
        pairs = [(at, at) for at in range(len(plain))]
    else:
        pairs = [*combinations_with_replacement(range(len(plain)), 2)]
    numbers = factors.select(plain)
    centred = numbers.values - np.nanmean(training.select(plain).values, axis=0, dtype=np.float64)
    terms = np.column_stack([centred[:, a] * centred[:, b] for a, b in pairs])
    names = numbers.schema.names
    titles = [f"{names[a]}²" if a == b else f"{names[a]}×{names[b]}" for a, b in pairs]
    schema = replace(schema, names=(*schema.names, *titles), named=True)
    if isinstance(factors.matrix, Coded):
        return replace(factors, matrix=factors.matrix.followed_by(terms), schema=schema)
    return replace(factors, matrix=np.column_stack([factors.values, terms]), schema=schema)
