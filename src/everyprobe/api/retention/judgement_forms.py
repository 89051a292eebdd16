"""The forms in which people keep judgements of relevance, each read as a list of them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from everyprobe.api.retention.judgement_files import is_json, read_json, read_table
from everyprobe.core.errors import InputError, listing
from everyprobe.core.options import Reading, spelled
from everyprobe.core.types import AnyArray
from everyprobe.io.sources.arrays import as_table, is_named, to_numpy
from everyprobe.io.sources.reader import is_path, notes

if TYPE_CHECKING:
    from everyprobe.io.tables.table import Table

ROLE = "the judgements"
# What BEIR, MTEB, ir_datasets, PyTerrier and MS MARCO call the columns, in lower-case letters.
_HEADERS = {
    "query": r"(q|query|question|topic)(id|no)?",
    "document": r"(d|p|doc|document|corpus|passage)s?(ids?|no)?|positives?",
    "relevance": r"rel|relevance|relevant|score|label|grade|gain|judge?ment",
}
_BY_POSITION = {2: (0, 1), 3: (0, 1, 2), 4: (0, 2, 3)}  # TREC's second column means nothing
_HIGHEST_GRADE = 4  # in TREC's and the web search collections


class Judgement(NamedTuple):
    query: object
    document: object  # None, for a query that is judged to have no relevant document
    relevance: object = 1


def _names_columns(relevant: Any) -> bool:
    """Whether a mapping's keys are the names of columns, and not queries."""
    return is_named(relevant) and {"query", "document"} <= {*map(_role_of, relevant)}


def is_matrix(relevant: Any, shape: tuple[int, int]) -> bool:
    if isinstance(relevant, list) and len(relevant) == shape[0]:
        return all(isinstance(row, list) and len(row) == shape[1] for row in relevant)
    return tuple(getattr(relevant, "shape", ())) == shape


def opened(relevant: Any, shape: tuple[int, int], queries: list[object], reading: Reading) -> Any:
    """A file or a frame, as its matrix or else as its judgements. Other forms stay as they are."""
    if is_path(relevant) and is_json(relevant):
        relevant = read_json(relevant)
    if isinstance(relevant, list) and relevant and all(map(_names_columns, relevant)):
        names = dict.fromkeys(name for record in relevant for name in record)
        relevant = {name: [record.get(name) for record in relevant] for name in names}
    if is_path(relevant):
        table = read_table(relevant, reading)
    elif hasattr(relevant, "columns") or _names_columns(relevant):
        table = as_table(relevant, ROLE)
    else:
        return relevant
    positions = table.select(None)
    if (table.n_rows, len(positions)) == shape:
        from everyprobe.io.tables.decoding import Decoding, decode  # Arrow is slow to import

        return decode(table, positions, Decoding("give numbers")).matrix
    if not (table.named or table.typed_by_hand) and (matrix := table.matrix(positions)) is not None:
        return matrix
    if not table.named and len(positions) > max(_BY_POSITION):
        raise _wrong_shape((table.n_rows, len(positions)), shape)
    return [*_of_table(table, positions, queries)]


def _of_table(table: "Table", positions: list[int], queries: list[object]) -> Iterator[Judgement]:
    from everyprobe.io.tables.decoding import labels
    from everyprobe.io.tables.headers import is_number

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
        # Ids of text make a file's first line look like a header, but a header names no query.
        has_grade = grade is not None and is_number(table.names[grade])
        names_query = id_text(table.names[query]) in map(id_text, queries)
        if table.typed_by_hand and table.named and (has_grade or names_query):
            header = table.names
        elif table.typed_by_hand and names_query and not table.lacks_header:
            notes.warning(
                "The first line of %s was read as a header; if it is a judgement, pass %s.",
                table.source,
                spelled("header", "no"),
            )
    else:
        raise InputError(
            f"Found the columns {listing(table.names)} in {table.source}; call those of the "
            "judgements query, document and relevance."
        )
    if header:
        yield Judgement(header[query], header[document], 1 if grade is None else header[grade])
    grades = [1] * table.n_rows if grade is None else labels(table, grade).tolist()
    if table.holds_vectors(document):
        entries = table.column(document).to_pylist()
    else:
        entries = labels(table, document).tolist()
    for row, name in enumerate(labels(table, query).tolist()):
        if name is None or entries[row] is None:
            raise InputError(
                f"Found no query or no document {table.place(row)} of {table.source}; fill it in."
            )
        yield from _of_query(name, entries[row], grades[row])


def as_list(relevant: Any, shape: tuple[int, int], queries: list[object]) -> list[Judgement]:
    """Any form but a matrix. `queries` has their ids or numbers, in order."""
    has_own_index = hasattr(relevant, "iloc") and [*relevant.index] != [*range(shape[0])]
    if is_named(relevant) or has_own_index:  # such a series is by query too
        return [one for name, entry in relevant.items() for one in _of_query(name, entry)]
    if len(getattr(relevant, "shape", ())) == 2:
        is_wide = relevant.shape[1] > max(_BY_POSITION)
        if is_wide and relevant.shape[0] != shape[0]:
            raise _wrong_shape(relevant.shape, shape)
        relevant = to_numpy(relevant, ROLE)
        if is_wide and _are_grades(relevant):
            raise _wrong_shape(relevant.shape, shape)
    entries = relevant.tolist() if hasattr(relevant, "tolist") else relevant
    if not isinstance(entries, Iterable):
        raise InputError("The judgements are one value; give the documents of each query.")
    entries = list(entries)
    if entries and isinstance(entries[0], Judgement):
        return entries
    if _are_records(entries, queries):
        places = _BY_POSITION[len(entries[0])]
        if getattr(entries[0], "_fields", ("",))[-1] == "iteration":  # as in ir_datasets
            places = 0, 1, 2
        return [Judgement(*(entry[place] for place in places)) for entry in entries]
    if len(entries) != shape[0]:
        raise InputError(
            f"The judgements have {len(entries):,} entries and there are {shape[0]:,} queries; "
            "give one for each query, or a table of query, document and relevance."
        )
    pairs = zip(queries, entries, strict=True)
    return [one for name, entry in pairs for one in _of_query(name, entry)]


def _are_records(entries: list[Any], queries: list[object]) -> bool:
    """Whether each entry is one judgement, and not one query's documents."""
    if not all(isinstance(entry, list | tuple) for entry in entries):
        return False
    widths = {*map(len, entries)}
    if len(widths) != 1 or not widths <= _BY_POSITION.keys():
        return False
    firsts = {id_text(entry[0]) for entry in entries}
    known = {*map(id_text, queries), *map(str, range(len(queries)))}
    if len(entries) != len(queries):
        return isinstance(entries[0], tuple) or len(firsts & known) > len(firsts) / 2
    # There may be just one judgement for each query, and then only the values can tell.
    if not firsts <= known:
        return False
    if isinstance(entries[0], tuple):
        return True
    if widths != {2}:
        lasts = (id_text(entry[-1]) for entry in entries)
        return all(key.isdecimal() and int(key) <= _HIGHEST_GRADE for key in lasts)
    if len(firsts) == len(queries):
        raise InputError(
            "Each entry of the judgements could be a query and its document, or two documents; "
            "give tuples for the first, or sets for the second."
        )
    return False


def _are_grades(cells: AnyArray) -> bool:
    return cells.dtype.kind in "biuf" and bool(cells.max() <= _HIGHEST_GRADE)


def _of_query(query: object, entry: Any, relevance: object = 1) -> Iterator[Judgement]:
    """The entry is one document, several, or a mapping from documents to their relevance."""
    entry = entry.tolist() if hasattr(entry, "tolist") else entry
    if isinstance(entry, Mapping):
        graded = [*entry.items()]
    elif isinstance(entry, Iterable) and not isinstance(entry, str | bytes):
        graded = [(document, relevance) for document in entry]
    else:
        graded = [(entry, relevance)]
    for document, grade in graded or [(None, 0)]:
        yield Judgement(query, document, grade)


def _role_of(header: object) -> str | None:
    letters = re.sub(r"[\W_]", "", str(header).lower())
    return next((role for role, names in _HEADERS.items() if re.fullmatch(names, letters)), None)


def id_text(name: object) -> str:
    """An id is the same as text, as a whole number, or as the float that a gap made of it."""
    if isinstance(name, bytes):
        name = name.decode(errors="replace")
    return re.sub(r"^(\d+)[.,]0+$", r"\1", str(name).strip())


def _wrong_shape(given: Sequence[int], wanted: tuple[int, int]) -> InputError:
    return InputError(
        f"The matrix of judgements is {given[0]:,} × {given[1]:,}; give it a row for each of the "
        f"{wanted[0]:,} queries, and a column for each of the {wanted[1]:,} documents."
    )
