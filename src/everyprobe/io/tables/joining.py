"""Lining up the rows of two tables, by id or by position."""

from collections.abc import Collection

import numpy as np

from everyprobe.checks.whole_numbers import names_ids
from everyprobe.core.errors import InputError, counted, listing
from everyprobe.core.options import spelled
from everyprobe.core.types import AnyArray, Ints
from everyprobe.io.tables.decoding import labels
from everyprobe.io.tables.headers import is_data
from everyprobe.io.tables.row_order import is_reordered
from everyprobe.io.tables.table import UNNAMED_INDEX, Table
from everyprobe.rows.hashing import label_codes, unlabelled

_MOST_SHARED_COLUMNS = 32  # that are searched for ids in another order, each at the cost of a read


def join(
    features: Table, feature_ids: AnyArray, factors: Table, factor_ids: AnyArray, drop: bool
) -> Ints:
    """For each row of the factors, the row of the features with the same id, or -1."""
    feature_rows, feature_codes = _ids(feature_ids, features)
    factor_rows, factor_codes = _ids(factor_ids, factors)
    shared, in_features, in_factors = np.intersect1d(
        feature_codes, factor_codes, assume_unique=True, return_indices=True
    )
    order = np.full(len(factor_ids), -1)
    order[factor_rows[in_factors]] = feature_rows[in_features]
    matched = len(shared)
    absent = factor_ids[order < 0].tolist()
    unused = np.delete(feature_ids, feature_rows[in_features]).tolist()
    if absent and not (drop and matched):
        instead = f", and has others ({listing(unused, 3)})" if unused else ""
        if matched:
            remedy = f"add those rows, or pass {spelled('missing', 'drop')}"
        else:
            remedy = "spell the ids alike"
        raise InputError(
            f"{features.source} lacks {len(absent):,} of the {len(factor_ids):,} ids in "
            f"{factors.source} ({listing(absent, 3)}){instead}; {remedy}."
        )
    unmatched = [
        f"; {counted(len(ids), 'row')} of {table.source} had no match ({listing(ids, 3)})"
        for table, ids in ((factors, absent), (features, unused))
        if ids
    ]
    features.notes.append(f"Matched {counted(matched, 'row')} by id{''.join(unmatched)}.")
    return order


def check_in_step(features: Table, factors: Table, in_use: Collection[int]) -> None:
    """Before rows are paired by position. `in_use` holds the columns that are features."""
    if features.n_rows != factors.n_rows:
        raise _unequal_lengths(*sorted((features, factors), key=lambda table: table.n_rows))
    spare = sorted(set(range(len(features.names))) - set(in_use))
    # Ids that count as a feature because no columns were named stand first, or are called so.
    likely = [at for at in in_use if at == 0 or names_ids(features.names[at])]
    for at in [*likely, *spare][:_MOST_SHARED_COLUMNS]:
        name = features.names[at]
        if name.isdigit() or name in UNNAMED_INDEX or (other := factors.find(name)) is None:
            continue
        if features.holds_vectors(at) or factors.holds_vectors(other):
            continue
        if is_reordered(labels(features, at).tolist(), labels(factors, other).tolist()):
            raise InputError(
                f"{features.source} and {factors.source} list the same values of {name!r} in "
                f"different orders; join them with {spelled('ids', name)}."
            )


def _unequal_lengths(short: Table, long: Table) -> InputError:
    one_more = long.n_rows == short.n_rows + 1
    if one_more and long.lacks_header:
        return InputError(
            f"{long.source} has one row more than {short.source}, and its first row holds only "
            f"numbers; if that is its header, pass {spelled('header', 'yes')}."
        )
    if one_more and short.typed_by_hand and is_data(short.names) and not short.lacks_header:
        remedy = f"if its first row is no header, pass {spelled('header', 'no')}"
    elif long.n_rows == len(short.offered):
        remedy = "transpose so that rows are samples"
    else:
        remedy = f"give one row per sample in the same order, or join them with {spelled('ids')}"
    extra_row = long.place(short.n_rows)
    if long.offered and not long.streaming:
        first_cell = str(long.column(long.offered[0])[short.n_rows])
        extra_row += f", and starts with {first_cell[:30]!r}"
    return InputError(
        f"{long.source} has {counted(long.n_rows, 'row')} but {short.source} has "
        f"{short.n_rows:,} (the first one over is {extra_row}); {remedy}."
    )


def _ids(ids: AnyArray, table: Table) -> tuple[Ints, Ints]:
    """The rows that have an id, and its code."""
    rows = np.flatnonzero(~unlabelled(ids))
    codes = label_codes(ids[rows], "The id column", len(rows))
    _, first, counts = np.unique(codes, return_index=True, return_counts=True)
    if len(repeated := np.sort(first[counts > 1])):
        twice = rows[codes == codes[repeated[0]]]
        raise InputError(
            f"Ids repeat in {table.source} ({listing(ids[rows[repeated]].tolist(), 3)}; the first "
            f"is {table.place(twice[0])} and {table.place(twice[1])}), so rows cannot be joined; "
            "give each row its own id."
        )
    return rows, codes
