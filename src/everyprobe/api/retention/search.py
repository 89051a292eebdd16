"""What each candidate keeps of a search by cosine among the reference's rows."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from everyprobe.api.retention.figures import UNKNOWN, Candidate, Figures
from everyprobe.api.retention.queries import Queries
from everyprobe.api.retention.ranking import NEIGHBOURS, SHORTLIST, Ranking, ideal_dcg, unit_rows
from everyprobe.core.types import AnyArray, Floats, Ints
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
        share = Estimate.ratio(self.ndcg[name], self.ndcg[""])
        return replace(
            figures,
            ndcg=float(self.ndcg[name].mean()),
            kept_ndcg=share.value,
            kept_ndcg_ci=share.interval() if len(self.ndcg[name]) > 1 else UNKNOWN,
        )

    def _mean(self, by_query: Floats) -> float:
        return float(np.average(by_query, weights=self.query_weights))


def among_rows(rows: Rows, sample: Ints, candidates: Mapping[str, Candidate]) -> Search:
    """With no queries, some rows of a sample look for the others. Each counts by its weight."""
    documents = {name: gathered(one.matrix, sample) for name, one in rows.features.items()}
    asking, weights = spread(len(sample), _QUERIES), rows.columns.weights
    queries = {name: values[asking] for name, values in documents.items()}
    pieces = [(np.arange(len(sample)), documents)]
    search = _search(queries, pieces, candidates, own_places=asking)
    return search if weights is None else replace(search, query_weights=weights[sample[asking]])


def with_queries(rows: Rows, queries: Queries, candidates: Mapping[str, Candidate]) -> Search:
    """The queries look among all the rows, in one more pass."""
    if queries.judgements is None:
        return _search(queries.rows, _pieces(rows), candidates)
    gains, judged = queries.judgements.gains, queries.judgements.judged
    search = _search(queries.rows, _pieces(rows), candidates, gains=gains)
    return replace(search, ndcg={name: ndcg[judged] for name, ndcg in search.ndcg.items()})


def _pieces(rows: Rows) -> Iterator[tuple[Ints, Embedded]]:
    """The places and the values of the rows that count, a few at a time."""
    weights, start = rows.columns.weights, 0
    for chunk in chunks(*(one.matrix for one in rows.features.values())):
        counted = np.arange(len(chunk[0]))
        if weights is not None:
            counted = counted[weights[start + counted] > 0]
        for at in range(0, len(counted), _DOCUMENTS):
            some = counted[at : at + _DOCUMENTS]
            values = (gathered(matrix, some) for matrix in chunk)
            yield start + some, dict(zip(rows.features, values, strict=True))
        start += len(chunk[0])


def _search(
    queries: Embedded,
    pieces: Iterable[tuple[Ints, Embedded]],
    candidates: Mapping[str, Candidate],
    own_places: Ints | None = None,
    gains: Any = None,
) -> Search:
    """`own_places` are for queries that are rows of the only piece, and must not find themselves.

    `gains` is a sparse array of relevance, with a column for each place.
    """

    def units(embedded: Embedded, name: str) -> Floats:
        if name in embedded:
            return unit_rows(embedded[name])
        compression = candidates[name].compression
        assert compression is not None
        return unit_rows(compression.for_search(embedded[""]))

    names = ["", *candidates]  # the reference comes first, since the others need its cosines
    query_units = {name: units(queries, name) for name in names}
    batches = [slice(at, at + _QUERIES) for at in range(0, len(queries[""]), _QUERIES)]
    rankings = {name: [Ranking.empty(len(queries[""][some])) for some in batches] for name in names}
    for places, documents in pieces:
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
