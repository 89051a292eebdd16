"""Rows that are copies of each other, exactly or but for some jitter."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from everyprobe.core.types import AnyArray, Ints
from everyprobe.rows.hashing import scramble
from everyprobe.rows.matrices import pieces
from everyprobe.rows.sample import LEAST_ROWS, RUN, Sample, SampledFeatures, spread

LEAST_SHARE = 0.005  # of the rows
_TIMES_CHANCE = 10
_ALWAYS_SEARCHED = 200_000  # rows. More are read only if their copies could move a score
_SMALL_GAIN, _NO_GAIN = 0.005, 1e-4  # in R²
_QUERIES = 512
_LEAST_PAIRS = 12
# Squared distances, as shares of that between two rows at random. A jitter of half the features'
# deviation gives 0.2, and float32 cannot resolve the smallest.
_RADII = 0.25 / 2 ** (np.arange(24) / 2)
_LOOSE = 0.16  # from here on, they may as well be subjects
_EMPTY_MOAT = 0.1  # pairs within twice the radius, for each pair within it
_NEIGHBOURS, _TIMES_NEARER, _LEAST_WIDTH = 32, 4, 64
_WINDOW = 2_048  # rows that are all compared with each other
_MOST_ROUNDS = 24
_MISSED = 0.005  # of the pairs
_COMMON_VALUE, _LEAST_COMMON = 0.025, 10  # a share of the rows, and a count of them
_MANY_COMMON = 0.1  # of the rows
_MANY_TIMES = 5
_COARSE = 1e-9  # a chance of a twin, which a few continuous columns or 30 bits stay under
_HASH_VALUES = 2**16


class Copies(NamedTuple):
    codes: Ints  # for the rows of each sample's source in turn. Copies have the same one
    # Whether they may rather be a few values that recur, as common words do, or mere look-alikes.
    recurring: bool
    gain: float  # about how much R² a probe gains from them, where folds part them


class _Search(NamedTuple):
    radius: float  # a squared distance between sketches. 0 is for exact copies
    agreement: float  # the chance that a random plane has two copies on one side
    gain: float
    loose: bool = False  # whether they lie so far apart that they may be the rows of subjects
    uneven: bool = False  # whether they must also lie far nearer than a row's next neighbours


class _Near(NamedTuple):
    radius: float
    distance: float  # between copies, in the unit of `_RADII`
    copies_per_row: float  # in the sample
    uneven: bool = False


def find_copies(samples: Sequence[Sample], names: list[str], least_width: int = 0) -> Copies | None:
    """Rows that are copies in every one of these representations. The samples say if to look."""
    if sum(map(len, samples)) < LEAST_ROWS or not all(map(len, samples)):
        return None
    searches = {}
    for name in names:
        if not (search := _search(samples, name, least_width)):
            return None
        searches[name] = search
    codes = np.zeros(sum(len(sample.source) for sample in samples), np.int64)
    for name, search in searches.items():
        found = _codes(samples, name, search)
        codes = np.unique(codes * len(codes) + found, return_inverse=True)[1]
    sizes = np.bincount(codes)[codes]
    common = sizes > max(_COMMON_VALUE * len(codes), _LEAST_COMMON)
    gain = min(search.gain for search in searches.values())
    varied = (
        sizes.mean() > _MANY_TIMES and _share_differing(samples[0], codes[samples[0].places]) > 0.5
    )
    if common.mean() > _MANY_COMMON or varied or any(one.loose for one in searches.values()):
        return Copies(codes, True, gain)
    codes[common] = len(codes) + np.flatnonzero(common)
    n_copies = np.count_nonzero((sizes > 1) & ~common)
    return Copies(codes, False, gain) if n_copies >= LEAST_SHARE * len(codes) else None


def fingerprints(features: SampledFeatures) -> Ints:
    """A hash of each sampled row, or none at all if rows may be equal by chance."""
    return _hashes(features.values[: 0 if _chance_of_a_twin(features) > _COARSE else None])


def _share_differing(sample: Sample, codes: Ints) -> float:
    """Of the rows that repeat another's code, those with other labels, as no copy would have."""
    _, first, kind = np.unique(codes, return_index=True, return_inverse=True)
    labels = np.nan_to_num(sample.factors)
    differs = (labels != labels[first[kind]]).any(axis=1)
    return float(differs.sum() / max(len(kind) - len(first), 1))


def _search(samples: Sequence[Sample], name: str, least_width: int) -> _Search | None:
    """A probe gains about d / N of R² for each copy that a row has."""
    features = [sample.features[name] for sample in samples]
    n_rows = sum(sample.n_rows for sample in samples)
    rate = min(len(sample) / sample.n_rows for sample in samples)
    gain_per_copy = max(features[0].values.shape[1], least_width) / samples[0].n_rows
    always = n_rows <= _ALWAYS_SEARCHED
    if not always and gain_per_copy < _NO_GAIN:
        return None
    others = (features[0].muted_sketch_of(one.values) for one in features[1:])
    sketch = np.vstack([features[0].muted_sketch, *others])
    keys = np.concatenate([_hashes(one.values) for one in features])
    # Sampled runs of a smooth series would pass for copies. Neighbours are another check's job.
    runs = np.concatenate(
        [
            at * n_rows + sample.positions // (RUN if rate < 1 else 1)
            for at, sample in enumerate(samples)
        ]
    )
    share = min(2 * (1 - len(np.unique(keys)) / len(keys)) / rate, 1)
    search = _Search(0, 1, gain_per_copy * share) if share >= LEAST_SHARE else None
    if near := _near(sketch, keys, runs):
        radius, distance, copies_per_row, uneven = near
        gain = gain_per_copy * copies_per_row / rate
        if gain > _SMALL_GAIN or (always and copies_per_row / rate > 0.25):
            agreement = 1 - math.acos(min(1 - distance, 1)) / math.pi
            search = _Search(radius, agreement, gain, loose=distance > _LOOSE, uneven=uneven)
            share = min(copies_per_row / rate, 1)
    if search is None:
        return None
    chance = _chance_of_a_twin(features[0])
    if share < _TIMES_CHANCE * n_rows * chance:
        return None
    # Coarse columns that go together make more twins than that, whose labels then differ.
    by_chance = chance > _COARSE and _share_differing(samples[0], keys[: len(samples[0])]) > 0.1
    return None if by_chance else search


def _near(sketch: AnyArray, keys: Ints, runs: Ints) -> _Near | None:
    """Copies lie within a radius that has an empty moat around it. Mere neighbours have none.

    Copies that are changed by varying amounts have no one moat, and `_far_nearer` finds those.
    """
    queries = spread(len(sketch), _QUERIES)
    typical = 2 * float(np.vdot(sketch, sketch)) / len(sketch)
    distances = _distances(sketch[queries], sketch)
    asking, found = np.divmod(np.flatnonzero(distances < 2 * _RADII[0] * typical), len(sketch))
    other = (keys[queries[asking]] != keys[found]) & (runs[queries[asking]] != runs[found])
    close = distances[asking[other], found[other]] / typical
    for radius in _RADII:
        close = close[close < 2 * radius]
        inner = close[close < radius]
        if len(inner) < _LEAST_PAIRS:
            break
        if len(close) - len(inner) <= _EMPTY_MOAT * len(inner):
            return _Near(radius * typical, float(np.median(inner)), len(inner) / len(queries))
    if len(np.unique(asking[other])) < len(queries) / 2:
        return None
    distances[(keys[queries, None] == keys) | (runs[queries, None] == runs)] = np.inf
    return _far_nearer(distances, typical) if sketch.shape[1] >= _LEAST_WIDTH else None


def _far_nearer(distances: AnyArray, typical: float) -> _Near | None:
    """Most rows have a few others far nearer than their next neighbours, who are far away."""
    if distances.shape[1] <= 4 * _NEIGHBOURS:
        return None
    nearest = np.partition(distances, _NEIGHBOURS, axis=1)[:, : _NEIGHBOURS + 1] / typical
    crowd = nearest[:, -1:]
    is_copy = (nearest < crowd / _TIMES_NEARER) & (crowd > _RADII[0])
    if is_copy.any(axis=1).mean() < 0.5:
        return None
    close = nearest[is_copy]
    radius, distance = float(close.max()) * typical, float(np.median(close))
    return _Near(radius, distance, len(close) / len(crowd), uneven=True)


def _codes(samples: Sequence[Sample], name: str, search: _Search) -> Ints:
    """It reads all the rows."""
    chunks = (piece for s in samples for piece in pieces(s.source.features[name].matrix))
    if not search.radius:
        return np.unique(np.concatenate([*map(_hashes, chunks)]), return_inverse=True)[1]
    sketch = np.vstack([*map(samples[0].features[name].muted_sketch_of, chunks)])
    n_planes = max(math.ceil(math.log2(2 * len(sketch) / _WINDOW)), 0)
    together = 0.9 * search.agreement**n_planes  # the rest fall on a window's edge
    n_rounds = min(math.ceil(math.log(_MISSED) / math.log(1 - together)), _MOST_ROUNDS)
    rng, links = np.random.default_rng(0), []
    for _ in range(n_rounds if len(sketch) > _WINDOW else 1):
        # Sorting by the sides of some random planes brings most copies into one window.
        sides = sketch @ rng.normal(size=(sketch.shape[1], 24)).astype(np.float32) > 0
        order = np.argsort(sides @ 2 ** np.arange(24))
        for window in np.array_split(order, math.ceil(len(order) / _WINDOW)):
            distances = _distances(sketch[window], sketch[window])
            close = distances < search.radius
            if search.uneven:
                crowd = np.partition(distances, _NEIGHBOURS, axis=1)[:, _NEIGHBOURS, None]
                close &= distances < crowd / _TIMES_NEARER
            pairs = np.array(np.divmod(np.flatnonzero(close), len(window)))
            # One link a row joins the same rows as all the pairs, which may be very many.
            _, first, cluster = np.unique(
                _clusters(pairs, len(window)), return_index=True, return_inverse=True
            )
            leader = window[first[cluster]]
            links.append(np.array([window, leader])[:, leader != window])
    return _clusters(np.hstack(links), len(sketch))


def _clusters(links: Ints, n_rows: int) -> Ints:
    """A code for each row, which it shares with all that a chain of links, (2, links), reaches."""
    from scipy.sparse import coo_array, csgraph  # slow to import

    graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), (n_rows, n_rows))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1], np.int64)


def _distances(some: AnyArray, others: AnyArray) -> AnyArray:
    """Squared."""
    distances = (-2 * some) @ others.T
    distances += np.einsum("ij,ij->i", some, some)[:, None]
    distances += np.einsum("ij,ij->i", others, others)
    return np.asarray(distances)


def _hashes(values: AnyArray) -> Ints:
    multipliers = scramble(np.arange(values.shape[1]), 0, "row") | np.uint64(1)
    hashes, step = np.empty(len(values), np.uint64), _HASH_VALUES // values.shape[1] + 1
    for start in range(0, len(values), step):
        # Adding 0 turns -0 into 0. A small whole number has all its bits at the top.
        words = np.add(values[start : start + step], 0.0, dtype=np.float64).view(np.uint64)
        words ^= words >> np.uint64(32)
        hashes[start : start + step] = np.einsum("ij,j->i", words, multipliers)
    return hashes.view(np.int64)


def _chance_of_a_twin(features: SampledFeatures) -> float:
    """For one pair, were the columns independent. Few values repeat without any copying."""
    rows = features.values[spread(len(features.values), _QUERIES)]
    counts = (np.unique(column, return_counts=True)[1] for column in rows.T)
    return float(np.exp(sum(np.log(n @ n / len(rows) ** 2) for n in counts)))
