"""Which documents are relevant to each query, from the forms in which people keep that."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from everyprobe.core.errors import InputError, counted, listing
from everyprobe.core.options import spelled
from everyprobe.core.types import AnyArray, Ints, Mask
from everyprobe.io.sources.arrays import as_features, is_named, to_numpy
from everyprobe.io.sources.reader import Reader, is_path, notes
from everyprobe.rows import Rows
from everyprobe.rows.sparse import Sparse

if TYPE_CHECKING:
    from everyprobe.io.tables.table import Table

_ROLE = "the judgements"
# What BEIR, MTEB, ir_datasets, PyTerrier and MS MARCO call the columns, in lower-case letters.
_HEADERS = {
    "query": r"(q|query|question|topic)(id|no)?",
    "document": r"(d|p|doc|document|corpus|passage)s?(ids?|no)?|positives?",
    "relevance": r"rel|relevance|relevant|score|label|grade|gain|judge?ment",
}
_BY_POSITION = {2: (0, 1), 3: (0, 1, 2), 4: (0, 2, 3)}  # TREC's second column means nothing
_HIGHEST_GRADE = 4  # in TREC's and the web search collections


class _Judgement(NamedTuple):
    query: object
    document: object  # None, for a query that is judged to have no relevant document
    relevance: object = 1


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
        keys = [*map(_key, names)]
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
        for place, key in enumerate(map(_key, self.ids.tolist())):
            if key in wanted and by_id.setdefault(key, place) != place:
                raise InputError(f"The {self.noun} id {key!r} repeats; give each row its own id.")
        return np.array([by_id.get(key, -1) for key in keys], np.int64)


def read_judgements(
    relevant: Any,
    n_queries: int,
    query_ids: AnyArray | None,
    documents: Rows,
    reader: Reader,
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
    if is_path(relevant) or hasattr(relevant, "columns") or _is_table_of_lists(relevant):
        relevant = _opened(relevant, shape, reader)
    if _is_matrix(relevant, shape):
        if joined:
            raise InputError(
                "The rows were joined to their labels by id, so a matrix of judgements would not "
                "follow them; give a table of query, document id and relevance."
            )
        matrix = as_features(relevant, _ROLE)
        matrix.check_finite("give 0 for a document that is not relevant")
        cells = matrix.matrix.array if isinstance(matrix.matrix, Sparse) else matrix.values
        gains, judged = csc_array(cells.astype(np.float64))[:, numbers], np.ones(n_queries, bool)
    else:
        queries = _Names(
            noun="query",
            option="query_ids",
            ids=query_ids,
            numbers=np.arange(n_queries),
            count=n_queries,
        )
        listed = _listed(relevant, shape, queries)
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


def _placed(
    listed: Sequence[_Judgement], queries: _Names, documents: _Names, by_number: bool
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
            _key(stray.query),
            _key(stray.document),
        )
    judged[rows[known]] = True
    grades = np.array([*map(_grade, pairs)])[known]
    # A pair that is judged twice has its higher grade.
    falling = np.argsort(-grades, kind="stable")
    cells, first = np.unique(np.c_[rows, columns][known][falling], axis=0, return_index=True)
    shape = queries.count, len(documents.numbers)
    return csc_array((grades[falling][first], cells.T), shape), judged


def _is_table_of_lists(relevant: Any) -> bool:
    """Whether a mapping's keys are the names of columns, and not queries."""
    return is_named(relevant) and {"query", "document"} <= {*map(_role_of, relevant)}


def _is_matrix(relevant: Any, shape: tuple[int, int]) -> bool:
    if isinstance(relevant, list) and len(relevant) == shape[0]:
        return all(isinstance(row, list) and len(row) == shape[1] for row in relevant)
    return tuple(getattr(relevant, "shape", ())) == shape


def _opened(relevant: Any, shape: tuple[int, int], reader: Reader) -> Any:
    """A file or a frame, as its matrix or else as its judgements."""
    table = reader.table(relevant, _ROLE)
    positions = table.select(None)
    if (table.n_rows, len(positions)) == shape:
        from everyprobe.io.tables.decoding import Decoding, decode  # Arrow is slow to import

        return decode(table, positions, Decoding("give numbers")).matrix
    if not (table.named or table.typed_by_hand) and (matrix := table.matrix(positions)) is not None:
        return matrix
    if not table.named and len(positions) > max(_BY_POSITION):
        raise _wrong_shape((table.n_rows, len(positions)), shape)
    return [*_of_table(table, positions)]


def _of_table(table: "Table", positions: list[int]) -> Iterator[_Judgement]:
    from everyprobe.io.tables.decoding import labels

    by_role = {_role_of(table.names[at]): at for at in positions}
    header: list[str] | None = None  # where it is really the first judgement
    if {"query", "document"} <= by_role.keys():
        query, document, grade = by_role["query"], by_role["document"], by_role.get("relevance")
        if grade is None and len(positions) > 2:
            raise InputError(
                f"No column of {table.source} is called relevance; call one so, or keep only the "
                "columns of the query and the document."
            )
    elif len(positions) in _BY_POSITION:
        query, document, *grades_at = (positions[place] for place in _BY_POSITION[len(positions)])
        grade = grades_at[0] if grades_at else None
        if table.typed_by_hand and table.named and _is_judgement(table.names, query, grade):
            header = table.names
    else:
        raise InputError(
            f"Found the columns {listing(table.names)} in {table.source}; call those of the "
            "judgements query, document and relevance."
        )
    if header:
        yield _Judgement(header[query], header[document], 1 if grade is None else header[grade])
    grades = [1] * table.n_rows if grade is None else labels(table, grade).tolist()
    if table.holds_vectors(document):
        entries = table.column(document).to_pylist()
    else:
        entries = labels(table, document).tolist()
    for row, name in enumerate(labels(table, query).tolist()):
        if name is None or entries[row] is None:
            raise InputError(
                f"A query or a document is missing {table.place(row)} of {table.source}; fill it in."
            )
        yield from _of_query(name, entries[row], grades[row])


def _is_judgement(first_line: Sequence[str], query: int, grade: int | None) -> bool:
    """Ids of text make a file's first line look like a header, but a header has no such numbers."""
    if grade is None:
        return any(character.isdigit() for character in first_line[query])
    return bool(re.fullmatch(r"-?[\d.,]+", first_line[grade]))


def _listed(relevant: Any, shape: tuple[int, int], queries: _Names) -> list[_Judgement]:
    has_own_index = hasattr(relevant, "iloc") and [*relevant.index] != [*range(shape[0])]
    if is_named(relevant) or has_own_index:  # such a series is by query too
        return [one for name, entry in relevant.items() for one in _of_query(name, entry)]
    if len(getattr(relevant, "shape", ())) == 2:
        is_wide = relevant.shape[1] > max(_BY_POSITION)
        if is_wide and relevant.shape[0] != shape[0]:
            raise _wrong_shape(relevant.shape, shape)
        relevant = to_numpy(relevant, _ROLE)
        if is_wide and _are_grades(relevant):
            raise _wrong_shape(relevant.shape, shape)
    entries = relevant.tolist() if hasattr(relevant, "tolist") else relevant
    if not isinstance(entries, Iterable):
        raise InputError("The judgements are one value; give the documents of each query.")
    entries = list(entries)
    if entries and isinstance(entries[0], _Judgement):
        return entries
    if _are_records(entries, queries):
        places = _BY_POSITION[len(entries[0])]
        if getattr(entries[0], "_fields", ("",))[-1] == "iteration":  # as in ir_datasets
            places = 0, 1, 2
        return [_Judgement(*(entry[place] for place in places)) for entry in entries]
    if len(entries) != shape[0]:
        raise InputError(
            f"The judgements have {len(entries):,} entries and there are {shape[0]:,} queries; "
            "give one for each query, or a table of query, document and relevance."
        )
    pairs = zip(queries.every, entries, strict=True)
    return [one for name, entry in pairs for one in _of_query(name, entry)]


def _are_records(entries: list[Any], queries: _Names) -> bool:
    """Whether each entry is one judgement, and not one query's documents."""
    if not all(isinstance(entry, list | tuple) for entry in entries):
        return False
    widths = {*map(len, entries)}
    if len(widths) != 1 or not widths <= _BY_POSITION.keys():
        return False
    firsts = {_key(entry[0]) for entry in entries}
    known = {*map(_key, queries.every), *map(str, range(queries.count))}
    if len(entries) != queries.count:
        return isinstance(entries[0], tuple) or len(firsts & known) > len(firsts) / 2
    # There may be just one judgement for each query, and then only the values can tell.
    if not firsts <= known:
        return False
    if isinstance(entries[0], tuple):
        return True
    if widths != {2}:
        lasts = (_key(entry[-1]) for entry in entries)
        return all(key.isdecimal() and int(key) <= _HIGHEST_GRADE for key in lasts)
    if len(firsts) == queries.count:
        raise InputError(
            "Each entry of the judgements could be a query and its document, or two documents; "
            "give tuples for the first, or sets for the second."
        )
    return False


def _are_grades(cells: AnyArray) -> bool:
    return cells.dtype.kind in "biuf" and bool(cells.max() <= _HIGHEST_GRADE)


def _of_query(query: object, entry: Any, relevance: object = 1) -> Iterator[_Judgement]:
    """The entry is one document, several, or a mapping from documents to their relevance."""
    entry = entry.tolist() if hasattr(entry, "tolist") else entry
    if isinstance(entry, Mapping):
        graded = [*entry.items()]
    elif isinstance(entry, Iterable) and not isinstance(entry, str | bytes):
        graded = [(document, relevance) for document in entry]
    else:
        graded = [(entry, relevance)]
    for document, grade in graded or [(None, 0)]:
        yield _Judgement(query, document, grade)


def _role_of(header: object) -> str | None:
    letters = re.sub(r"[\W_]", "", str(header).lower())
    return next((role for role, names in _HEADERS.items() if re.fullmatch(names, letters)), None)


def _key(name: object) -> str:
    """An id is the same as text, as a whole number, or as the float that a gap made of it."""
    if isinstance(name, bytes):
        name = name.decode(errors="replace")
    return re.sub(r"^(\d+)[.,]0+$", r"\1", str(name).strip())


def _grade(judgement: _Judgement) -> float:
    given = judgement.relevance
    try:
        text = str(given).lower().replace(",", ".")
        grade = float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        grade = math.nan
    if not math.isfinite(grade):
        raise InputError(
            f"The relevance of document {_key(judgement.document)!r} to query "
            f"{_key(judgement.query)!r} is {given!r}; give a number, and 0 if it is not relevant."
        )
    return grade


def _wrong_shape(given: Sequence[int], wanted: tuple[int, int]) -> InputError:
    return InputError(
        f"The matrix of judgements is {given[0]:,} × {given[1]:,}; give it a row for each of the "
        f"{wanted[0]:,} queries, and a column for each of the {wanted[1]:,} documents."
    )
