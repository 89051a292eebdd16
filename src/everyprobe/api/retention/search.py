"""What each candidate keeps of a search by cosine among the reference's rows."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from everyprobe.api.retention.figures import UNKNOWN, Candidate, Figures
from everyprobe.api.retention.queries import Queries
from everyprobe.api.retention.ranking import (
    NEIGHBOURS,
    SHORTLIST,
    Ranking,
    beats_chance,
    ideal_dcg,
    unit_rows,
)
from everyprobe.core.errors import Finding, InputError, counted
from everyprobe.core.types import AnyArray, Floats, Ints, Mask
from everyprobe.io.sources.reader import notes
from everyprobe.rows import Rows
from everyprobe.rows.lazy import chunks, gathered
from everyprobe.rows.sample import spread
from everyprobe.scores.uncertainty import Estimate

# So many are compared at a time. Their cosines take 40 MB.
_QUERIES, _DOCUMENTS = 1_000, 5_000

# The same rows of the reference, whose name is "", and of each candidate that was given.
Embedded = Mapping[str, AnyArray]


@dataclass(frozen=True, eq=False)
class Search:
    """The outcome, with a value for each query."""

    recall: dict[str, Floats]  # by candidate
    recall_rescored: dict[str, Floats]
    ndcg: dict[str, Floats]  # for the judged queries, and of the reference too
    query_weights: Floats | None = None
    has_skill: bool = True  # whether the reference's nDCG is clearly above that of a random order

    @property
    def warnings(self) -> list[Finding]:
        message = (
            "The reference finds the relevant rows no better than chance, so no share of its nDCG "
            "can be kept; check that the judgements name the right rows, and that the queries are "
            "from the same model."
        )
        return [] if self.has_skill else [Finding("no_skill", message)]

    @property
    def reference_ndcg(self) -> float | None:
        return float(self.ndcg[""].mean()) if self.ndcg else None

    def added_to(self, name: str, figures: Figures) -> Figures:
        figures = replace(
            figures,
            recall=self._mean(self.recall[name]),
            recall_rescored=self._mean(self.recall_rescored[name]),
        )
        if not self.ndcg:
            return figures
        figures = replace(figures, ndcg=float(self.ndcg[name].mean()))
        if not self.has_skill:
            return replace(figures, kept_ndcg=math.nan, kept_ndcg_ci=UNKNOWN)
        share = Estimate.ratio(self.ndcg[name], self.ndcg[""])
        return replace(
            figures,
            kept_ndcg=share.value,
            kept_ndcg_ci=share.interval() if len(self.ndcg[name]) > 1 else UNKNOWN,
        )

    def _mean(self, by_query: Floats) -> float:
        return float(np.average(by_query, weights=self.query_weights))


def among_rows(rows: Rows, sample: Ints, candidates: Mapping[str, Candidate]) -> Search:
    """With no queries, some rows of a sample look for the others. Each counts by its weight."""
    documents = {name: gathered(one.matrix, sample) for name, one in rows.features.items()}
    asking, weights = spread(len(sample), _QUERIES), rows.columns.weights
    asking = asking[_have_a_direction(documents[""][asking])]
    queries = {name: values[asking] for name, values in documents.items()}
    pieces = [(np.arange(len(sample)), documents)]
    search = _search(queries, pieces, candidates, _of_bits(rows, sample), own_places=asking)
    return search if weights is None else replace(search, query_weights=weights[sample[asking]])


def with_queries(
    rows: Rows, sample: Ints, queries: Queries, candidates: Mapping[str, Candidate]
) -> Search:
    """The queries look among all the rows, in one more pass."""
    asking, bits = _have_a_direction(queries.rows[""]), _of_bits(rows, sample)
    asked = {name: values[asking] for name, values in queries.rows.items()}
    if queries.judgements is None:
        return _search(asked, _pieces(rows), candidates, bits)
    gains = queries.judgements.gains[np.flatnonzero(asking)]
    judged = np.flatnonzero(queries.judgements.judged[asking])
    if not len(judged):
        raise InputError("Every judged query is all zeros; check how the queries were embedded.")
    search = _search(asked, _pieces(rows), candidates, bits, gains=gains)
    ndcg = {name: by_query[judged] for name, by_query in search.ndcg.items()}
    weights = rows.columns.weights
    n_documents = len(rows) if weights is None else int(np.count_nonzero(weights))
    return replace(search, ndcg=ndcg, has_skill=beats_chance(ndcg[""], gains[judged], n_documents))


def _have_a_direction(queries: AnyArray) -> Mask:
    """Every row ties for a query of zeros, so any candidate would seem to find its neighbours."""
    usable = np.asarray(queries.any(axis=1))
    if not usable.any():
        raise InputError("Every query is all zeros; check how the queries were embedded.")
    if not usable.all():
        notes.warning(
            "Left %s of all zeros out of the search, since such a query has no nearest rows.",
            counted(int((~usable).sum()), "row"),
        )
    return usable


def _of_bits(rows: Rows, sample: Ints) -> list[str]:
    """The embeddings that hold only 0 and 1."""
    return [name for name, one in rows.features.items() if _are_bits(gathered(one.matrix, sample))]


def _are_bits(values: AnyArray) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def _as_signs(embedded: Embedded, names: Collection[str]) -> Embedded:
    """The cosines of -1 and 1 are in the order of the bits' Hamming distances."""
    return {**embedded, **{name: 2 * embedded[name].astype(np.float32) - 1 for name in names}}


def _pieces(rows: Rows) -> Iterator[tuple[Ints, Embedded]]:
    """The places and the values of the rows that count, a few at a time."""
    weights, start = rows.columns.weights, 0
    for chunk in chunks(*(one.matrix for one in rows.features.values())):
        places = np.arange(len(chunk[0]))
        if weights is not None:
            places = places[weights[start + places] > 0]
        for at in range(0, len(places), _DOCUMENTS):
            some = places[at : at + _DOCUMENTS]
            values = (gathered(matrix, some) for matrix in chunk)
            yield start + some, dict(zip(rows.features, values, strict=True))
        start += len(chunk[0])


def _search(
    queries: Embedded,
    pieces: Iterable[tuple[Ints, Embedded]],
    candidates: Mapping[str, Candidate],
    bits: Collection[str],
    own_places: Ints | None = None,
    gains: Any = None,
) -> Search:
    """`own_places` are for queries that are rows of the only piece, and must not find themselves.

    `bits` names the embeddings to search by Hamming distance. `gains` is a sparse array of
    relevance, with a column for each place.
    """
    made = {name: one.compression for name, one in candidates.items() if one.compression}
    if "" in bits:
        made = {name: compression.of_signs() for name, compression in made.items()}

    def units(documents: Embedded, name: str) -> Floats:
        return unit_rows(made[name].documents(documents[""]) if name in made else documents[name])

    names = ["", *candidates]  # the reference comes first, since the others need its cosines
    queries = _as_signs(queries, [name for name in bits if _are_bits(queries[name])])
    query_units = {name: unit_rows(values) for name, values in queries.items()}
    query_units |= {name: unit_rows(one.queries(queries[""])) for name, one in made.items()}
    batches = [slice(at, at + _QUERIES) for at in range(0, len(queries[""]), _QUERIES)]
    rankings = {name: [Ranking.empty(len(queries[""][some])) for some in batches] for name in names}
    for places, piece in pieces:
        documents = _as_signs(piece, bits)
        piece_gains = None if gains is None else gains[:, places].tocsr()
        for at, some in enumerate(batches):
            batch_gains = None if piece_gains is None else piece_gains[some]
            for name in names:
                cosines = query_units[name][some] @ units(documents, name).T
                if own_places is not None:
                    cosines[np.arange(len(cosines)), own_places[some]] = -np.inf
                if name == "":
                    in_reference = cosines
                rankings[name][at].add(cosines, in_reference, batch_gains)

    def recall(name: str, depth: int) -> Floats:
        pairs = zip(rankings[name], rankings[""], strict=True)
        return np.concatenate([ranking.recall(reference, depth) for ranking, reference in pairs])

    ndcg = {}
    if gains is not None:
        ideal = ideal_dcg(gains)
        for name in names:
            dcg = np.concatenate([ranking.dcg() for ranking in rankings[name]])
            ndcg[name] = dcg / np.where(ideal > 0, ideal, np.inf)
    return Search(
        recall={name: recall(name, NEIGHBOURS) for name in candidates},
        recall_rescored={name: recall(name, SHORTLIST) for name in candidates},
        ndcg=ndcg,
    )
