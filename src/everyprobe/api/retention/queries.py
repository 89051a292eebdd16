"""The queries of a search, in the reference and in each candidate that was given."""

from dataclasses import dataclass, replace
from typing import Any

from everyprobe.api.retention.judgements import Judgements, read_judgements
from everyprobe.core.errors import InputError, listing
from everyprobe.core.options import Reading, spelled
from everyprobe.core.types import AnyArray
from everyprobe.io.sources.arrays import as_labels, is_named
from everyprobe.io.sources.given import Given
from everyprobe.io.sources.reader import Reader
from everyprobe.rows import Columns, Rows, Schema, check_same_rows
from everyprobe.rows.hashing import check_one_per_row
from everyprobe.rows.recoding import like_earlier

REFERENCE = "reference"  # its key among the queries


@dataclass(frozen=True, eq=False)
class Queries:
    rows: dict[str, AnyArray]  # by embedding, where the reference's name is ""
    judgements: Judgements | None
    inputs: dict[str, str]  # a description of each


def read_queries(
    queries: Any, query_ids: Any, relevant: Any, documents: Rows, reading: Reading, joined: bool
) -> Queries:
    """`joined` says that the documents may no longer be in the order of the reference's input."""
    given = _by_embedding(queries, [*documents.features], reading)
    # The documents' column of ids names the queries too, if their table has it.
    id_column = reading.ids if query_ids is None else query_ids
    reader = Reader(replace(reading, ids=id_column if isinstance(id_column, str) else None))
    parts = dict(zip(given, reader.in_step(*given.values()), strict=True))
    for part in parts.values():
        check_same_rows(part, parts[""])
    n_queries = len(parts[""])
    if not n_queries:
        raise InputError(f"There are no rows in the queries; leave out {spelled('queries')}.")
    rows = {name: _like(part, documents.features[name].schema) for name, part in parts.items()}
    inputs = {"queries": parts[""].describe()}
    if relevant is None:
        return Queries(rows=rows, judgements=None, inputs=inputs)

    ids = None
    if query_ids is not None and not isinstance(query_ids, str):
        ids = as_labels(query_ids, "query_ids")
        check_one_per_row(ids, "query_ids", n_queries)
    elif isinstance(id_column, str) and (query_ids or reader.has_column(id_column, given[""])):
        from everyprobe.io.tables.decoding import labels  # Arrow is slow to import

        table = reader.table(given[""].data, given[""].role)
        ids = labels(table, table.require(id_column))
    judgements = read_judgements(relevant, n_queries, ids, documents, reading, joined)
    inputs["judgements"] = judgements.description
    return Queries(rows=rows, judgements=judgements, inputs=inputs)


def _by_embedding(queries: Any, names: list[str], reading: Reading) -> dict[str, Given]:
    """The queries are the reference's alone, a mapping by name, or a pair of the two."""
    if isinstance(queries, tuple) and len(queries) == 2 and is_named(queries[1]):
        by_name = {"": queries[0]} | {str(name): rows for name, rows in queries[1].items()}
    elif is_named(queries) and {REFERENCE, *names} & {*map(str, queries)}:
        by_name = {"" if name == REFERENCE else str(name): rows for name, rows in queries.items()}
    else:
        by_name = {"": queries}
    if extra := [name for name in by_name if name not in names]:
        raise InputError(
            f"There are queries for {listing(extra)}, but no such candidate was given; leave them "
            "out, since a compression makes its own."
        )
    if absent := [name or REFERENCE for name in names if name not in by_name]:
        raise InputError(
            f"There are no queries for {listing(absent)}; each embedding needs its own, as in "
            f"queries=(rows, {{{names[-1] or 'new'!r}: rows}})."
        )
    alone = len(names) == 1  # beside other embeddings, `unpack_bits` speaks of those
    given = {"": Given(by_name[""], "the queries", reading.feature_columns, may_be_packed=alone)}
    for name in names[1:]:
        given[name] = Given(by_name[name], f"the queries of {name!r}", reading.feature_columns)
    return given


def _like(queries: Columns, documents: Schema) -> AnyArray:
    """With the documents' columns, in their order."""
    queries = like_earlier(queries.in_memory(), documents)
    n_columns, n_wanted = len(queries.schema.names), len(documents.names)
    if n_columns != n_wanted:
        raise InputError(
            f"Found {n_columns:,} columns in {queries.role} and {n_wanted:,} in the rows that they "
            "search; embed both with the same model."
        )
    queries = queries.aligned_to(documents)
    queries.check_finite()
    return queries.values
