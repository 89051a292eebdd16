"""How relevant each row is to each query, from judgements that name the two."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from everyprobe.api.retention.judgement_forms import (
    ROLE,
    Judgement,
    as_list,
    id_text,
    is_matrix,
    opened,
)
from everyprobe.core.errors import InputError, counted, listing
from everyprobe.core.options import Reading, spelled
from everyprobe.core.types import AnyArray, Ints, Mask
from everyprobe.io.sources.arrays import as_features
from everyprobe.io.sources.reader import notes
from everyprobe.rows import Columns, Rows
from everyprobe.rows.sparse import Sparse


@dataclass(frozen=True, eq=False)
class Judgements:
    gains: Any  # a sparse array of (queries, documents), by column
    judged: Mask  # the queries that count

    @property
    def description(self) -> str:
        return f"{self.gains.count_nonzero():,} relevant, for {self.judged.sum():,} of the queries"


@dataclass(frozen=True, eq=False)
class _Names:
    """How judgements refer to the queries, or to the documents: by id, or else by row number."""

    noun: str
    option: str  # the one that gives the ids
    ids: AnyArray | None
    numbers: Ints  # of the rows that are left, among those that were given
    count: int  # of those that were given

    @property
    def every(self) -> list[object]:
        return [*(self.numbers if self.ids is None else self.ids).tolist()]

    def places(self, names: Sequence[object], by_number: bool = True) -> Ints:
        """The row of each, or -1 if there is none."""
        keys = [*map(id_text, names)]
        if self.ids is not None:
            places = self._by_id(keys)
            if (places >= 0).any():
                return places
        strays = [key for key in keys if not (key.isdecimal() and int(key) < self.count)]
        if self.ids is not None and (strays or not by_number):
            raise InputError(
                f"No {self.noun} of the judgements ({listing(dict.fromkeys(keys), 3)}) is among "
                f"the ids ({listing(self.ids[:3].tolist())}); spell the ids alike."
            )
        if strays:
            raise InputError(
                f"The judgements name the {self.noun} {strays[0]!r}, which is no row number from 0 "
                f"to {self.count - 1:,}; count from 0, or give the ids with {spelled(self.option)}."
            )
        by_row = np.full(self.count, -1)
        by_row[self.numbers] = np.arange(len(self.numbers))
        return by_row[np.array(keys, np.int64)]

    def _by_id(self, keys: list[str]) -> Ints:
        assert self.ids is not None
        wanted, by_id = set(keys), dict[str, int]()
        for place, key in enumerate(map(id_text, self.ids.tolist())):
            if key in wanted and by_id.setdefault(key, place) != place:
                raise InputError(f"The {self.noun} id {key!r} repeats; give each row its own id.")
        return np.array([by_id.get(key, -1) for key in keys], np.int64)


def read_judgements(
    relevant: Any,
    n_queries: int,
    query_ids: AnyArray | None,
    documents: Rows,
    reading: Reading,
    joined: bool,
) -> Judgements:
    """A query that a table or a mapping does not mention is not judged, and does not count.

    | `relevant`                                   | It is read as                           |
    |----------------------------------------------|-----------------------------------------|
    | A matrix of (queries, documents)             | Relevance                               |
    | A mapping                                    | By query, its documents or their grades |
    | A frame, a file, or tuples                   | Query, document and any relevance       |
    | A list or array with an entry for each query | Its documents or their grades           |
    """
    from scipy.sparse import csc_array  # slow to import

    shape = n_queries, len(documents) + documents.n_dropped
    numbers = documents.numbers(np.arange(len(documents)))
    queries = _Names(
        noun="query",
        option="query_ids",
        ids=query_ids,
        numbers=np.arange(n_queries),
        count=n_queries,
    )
    relevant = opened(relevant, shape, queries.every, reading)
    if is_matrix(relevant, shape):
        if joined:
            raise InputError(
                "The rows were joined to their labels by id, so a matrix of judgements would not "
                "follow them; give a table of query, document id and relevance."
            )
        matrix = as_features(relevant, ROLE)
        matrix.check_finite("give 0 for a document that is not relevant")
        gains, judged = _sparse(matrix)[:, numbers], np.ones(n_queries, bool)
    else:
        listed = as_list(relevant, shape, queries.every)
        names = _Names(
            noun="document",
            option="ids",
            ids=documents.columns.labels.get("ids"),
            numbers=numbers,
            count=shape[1],
        )
        gains, judged = _placed(listed, queries, names, by_number=not joined)
    gains.data = np.maximum(gains.data, 0)  # TREC marks spam with a grade below 0
    if (weights := documents.columns.weights) is not None:
        gains = csc_array(gains.multiply(weights > 0))
    if not gains.count_nonzero():
        raise InputError("The judgements call no document relevant; give some a grade above 0.")
    return Judgements(gains=gains, judged=judged)


def _sparse(matrix: Columns) -> Any:
    from scipy.sparse import csc_array

    if isinstance(matrix.matrix, Sparse):
        return csc_array(matrix.matrix.array, dtype=np.float64, copy=True)
    rows, columns = matrix.values.nonzero()
    grades = matrix.values[rows, columns].astype(np.float64)
    return csc_array((grades, (rows, columns)), matrix.matrix.shape)


def _placed(
    listed: Sequence[Judgement], queries: _Names, documents: _Names, by_number: bool
) -> tuple[Any, Mask]:
    """The sparse array of relevance, and the queries that are judged."""
    from scipy.sparse import csc_array

    pairs = [one for one in listed if one.document is not None]
    if not pairs:
        raise InputError("The judgements name no document; give at least one.")
    rows = queries.places([one.query for one in listed])
    has_document = np.array([one.document is not None for one in listed])
    judged = np.isin(np.arange(queries.count), rows[~has_document])
    rows = rows[has_document]
    columns = documents.places([one.document for one in pairs], by_number)
    known = (rows >= 0) & (columns >= 0)
    if not known.all():
        stray = pairs[int(known.argmin())]
        notes.warning(
            "Left out %s of a query or a document that is not among the rows, such as %r and %r.",
            counted(int((~known).sum()), "judgement"),
            id_text(stray.query),
            id_text(stray.document),
        )
    judged[rows[known]] = True
    grades = np.array([*map(_grade, pairs)])[known]
    # A pair that is judged twice has its higher grade.
    falling = np.argsort(-grades, kind="stable")
    cells, first = np.unique(np.c_[rows, columns][known][falling], axis=0, return_index=True)
    shape = queries.count, len(documents.numbers)
    return csc_array((grades[falling][first], cells.T), shape), judged


def _grade(judgement: Judgement) -> float:
    given = judgement.relevance
    try:
        text = str(given).lower().replace(",", ".")
        grade = float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        grade = math.nan
    if not math.isfinite(grade):
        shown = "empty" if given is None else repr(given)
        raise InputError(
            f"The relevance of document {id_text(judgement.document)!r} to query "
            f"{id_text(judgement.query)!r} is {shown}; give a number, and 0 if it is not relevant."
        )
    return grade
