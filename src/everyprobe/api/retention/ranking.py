"""Exact search by cosine over documents that come a piece at a time, and its scores.

Equal cosines are a tie, and no figure depends on the order in which the reference's ties fall.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from everyprobe.core.types import AnyArray, Floats, Ints

NEIGHBOURS = 10
SHORTLIST = 40  # documents that the reference rescores: four for each that is wanted, as is usual

_TIE = 1e-13  # between cosines: the rounding of their sums in float64
_SAME_ANGLE = 1e-6  # in radians: the rounding of rows that are stored in float32
_GROUP = 10  # documents. With about 5,000 at a time, it makes both of `_largest`'s steps short
_CLEAR = 4  # standard deviations. Lucky hits are rare, so their sum has a long tail
_DISCOUNTS = 1 / np.log2(2 + np.arange(NEIGHBOURS))


def unit_rows(rows: AnyArray) -> Floats:
    """In float64, since rows that share a loud column differ only in a cosine's last digits."""
    units = np.array(rows, np.float64)
    lengths = np.sqrt(np.einsum("ij,ij->i", units, units))
    units /= np.where(lengths > 0, lengths, 1)[:, None]
    return units


@dataclass(eq=False)
class Ranking:
    """The best documents so far for some queries, each array with a row for each query."""

    cosines: Floats  # (queries, SHORTLIST), falling. -inf stands for no document
    in_reference: Floats  # the same documents' cosines there
    gains: Floats  # their relevance
    # Any number of documents may tie for the last of the ten places. These count all the
    # documents that are at least as near as that one, and add up their relevance.
    n_placed: Floats
    placed_gain: Floats

    @classmethod
    def empty(cls, n_queries: int) -> "Ranking":
        return cls(
            cosines=np.full((n_queries, SHORTLIST), -np.inf),
            in_reference=np.full((n_queries, SHORTLIST), -np.inf),
            gains=np.zeros((n_queries, SHORTLIST)),
            n_placed=np.zeros(n_queries),
            placed_gain=np.zeros(n_queries),
        )

    def add(self, cosines: Floats, in_reference: Floats, gains: Any = None) -> None:
        """More documents, as (queries, documents). `gains` is a sparse array, if any are judged."""
        best = _largest(cosines)
        best_cosines = np.take_along_axis(cosines, best, axis=1)
        order = np.argsort(-np.hstack([self.cosines, best_cosines]), axis=1, kind="stable")

        def merged(earlier: Floats, new: Floats) -> Floats:
            return np.take_along_axis(np.hstack([earlier, new]), order[:, :SHORTLIST], axis=1)

        shortlist = merged(self.cosines, best_cosines)
        if gains is not None:
            dense_gains = gains.toarray()
            self._count_placed(shortlist[:, NEIGHBOURS - 1], cosines, dense_gains)
            self.gains = merged(self.gains, np.take_along_axis(dense_gains, best, axis=1))
        self.in_reference = merged(self.in_reference, np.take_along_axis(in_reference, best, 1))
        self.cosines = shortlist

    def recall(self, reference: "Ranking", depth: int) -> Floats:
        """The share of the reference's ten nearest that are among the first `depth` here.

        Where documents tie for the last of its places, any of them may fill those places.
        """
        nearest, found = reference.cosines[:, :NEIGHBOURS], self.in_reference[:, :depth]
        n_wanted = np.isfinite(nearest).sum(axis=1)
        last = np.take_along_axis(nearest, n_wanted[:, None] - 1, axis=1)
        slack = _TIE + _SAME_ANGLE * np.sqrt(np.maximum(1 - last**2, 0))
        n_tied_places = n_wanted - (nearest > last + slack).sum(axis=1)
        n_nearer = (found > last + slack).sum(axis=1)
        n_tied = (found >= last - slack).sum(axis=1) - n_nearer
        return np.asarray((n_nearer + np.minimum(n_tied, n_tied_places)) / n_wanted)

    def dcg(self) -> Floats:
        """The discounted gain of the first ten. Documents that tie share their mean relevance."""
        cosines, gains = self.cosines[:, :NEIGHBOURS], self.gains[:, :NEIGHBOURS]
        tied = np.isclose(cosines[:, :, None], cosines[:, None], rtol=0, atol=_TIE)
        shared = (tied * gains[:, None]).sum(axis=2) / tied.sum(axis=2)
        ahead = ~tied[:, -1]
        n_in_last_tie = np.maximum(self.n_placed - ahead.sum(axis=1), 1)
        in_last_tie = (self.placed_gain - (gains * ahead).sum(axis=1)) / n_in_last_tie
        return np.asarray(np.where(ahead, shared, in_last_tie[:, None]) @ _DISCOUNTS)

    def _count_placed(self, last: Floats, cosines: Floats, gains: Floats) -> None:
        """`last` is the cosine in tenth place, now that these documents have come."""
        least = last[:, None] - _TIE
        # Where that has risen, the earlier documents that still reach it are all on the shortlist.
        risen = self.cosines[:, NEIGHBOURS - 1] < last - _TIE
        earlier, new = self.cosines >= least, cosines >= least
        self.n_placed = np.where(risen, earlier.sum(axis=1), self.n_placed) + new.sum(axis=1)
        self.placed_gain = np.where(risen, (self.gains * earlier).sum(axis=1), self.placed_gain)
        self.placed_gain += gains.sum(axis=1, where=new)


def ideal_dcg(gains: Any) -> Floats:
    """That of the best order, for each row of a sparse array of relevance."""
    judged = gains.tocoo()
    order = np.lexsort([-judged.data, judged.row])
    queries, falling = judged.row[order], judged.data[order]
    places = np.arange(len(queries)) - np.searchsorted(queries, queries)
    first = places < NEIGHBOURS
    discounted = falling[first] * _DISCOUNTS[places[first]]
    return np.bincount(queries[first], discounted, gains.shape[0]).astype(np.float64)


def beats_chance(ndcg: Floats, gains: Any, n_documents: int) -> bool:
    """Whether the queries' nDCG is clearly above what documents in a random order would get."""
    discounts, ideal = _DISCOUNTS[:n_documents], ideal_dcg(gains)
    ideal = np.where(ideal > 0, ideal, np.inf)
    mean_gain = gains.sum(axis=1) / n_documents
    gain_variance = np.maximum(gains.power(2).sum(axis=1) / n_documents - mean_gain**2, 0)
    expected = discounts.sum() * np.sum(mean_gain / ideal)
    variance = (discounts @ discounts) * np.sum(gain_variance / ideal**2)
    return bool(ndcg.sum() > expected + _CLEAR * variance**0.5)


def _largest(cosines: Floats) -> Ints:
    """The columns of each row's largest values, in any order.

    They lie in the groups of columns that have the largest maxima. Looking only there is several
    times as quick as partitioning the whole row.
    """
    n_rows, n_columns = cosines.shape
    columns = np.broadcast_to(np.arange(n_columns), cosines.shape)
    if n_columns <= SHORTLIST:
        return columns
    if (n_groups := n_columns // _GROUP) > SHORTLIST:
        grouped = _GROUP * n_groups
        maxima = cosines[:, :grouped].reshape(n_rows, _GROUP, n_groups).max(axis=1)
        groups = np.argpartition(maxima, -SHORTLIST, axis=1)[:, -SHORTLIST:]
        members = [groups + place * n_groups for place in range(_GROUP)]
        columns = np.hstack([*members, columns[:, grouped:]])
    values = np.take_along_axis(cosines, columns, axis=1)
    best = np.argpartition(values, -SHORTLIST, axis=1)[:, -SHORTLIST:]
    return np.take_along_axis(columns, best, axis=1)
