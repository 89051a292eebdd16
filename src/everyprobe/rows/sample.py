"""Some rows from all over an input. Every choice that precedes the pass is made on them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from everyprobe.core.types import AnyArray, Floats, Ints, Mask
from everyprobe.rows.batch import Batch
from everyprobe.rows.columns import Columns
from everyprobe.rows.lazy import Lazy, gathered
from everyprobe.rows.matrices import LARGEST_VALUE
from everyprobe.rows.rows import Rows

RUN = 8  # consecutive rows, which show whether neighbours are alike
MOST_ROWS = 4_096
LEAST_ROWS = 30  # fewer decide nothing
_ROWS_IF_WIDE = 1_024
_MOST_VALUES = 2**25
_SKETCH_WIDTH = 128
_LEAST_MUTED = 64  # columns. Among fewer, a small deviation is only a matter of units
# A file that can only be entered at its seams is read after this many of them, for this many rows.
_SEAMS, _ROWS_AFTER_A_SEAM = 16, 4_096
_LEAST_SEAMS = 8  # with fewer, it is read through


@dataclass(frozen=True, eq=False)
class SampledFeatures:
    """One representation's sampled rows, and the forms in which the checks read them."""

    values: AnyArray

    @cached_property
    def standard(self) -> AnyArray:
        """In float32, with a mean of 0 and a variance of 1, or 0 throughout."""
        return self._standardized[0]

    @property
    def deviation(self) -> Floats:
        return np.asarray(self._standardized[1], np.float64)

    @cached_property
    def sketch(self) -> AnyArray:
        """At most 128 columns, which keep the distances between the standardized rows."""
        return _folded(self.standard)

    @cached_property
    def muted_sketch(self) -> AnyArray:
        """The same with faint columns kept faint, or the noise on blank pixels would drown it."""
        return self.sketch if self._loudness is None else _folded(self.standard * self._loudness)

    def muted_sketch_of(self, rows: AnyArray) -> AnyArray:
        """The same for other rows."""
        deviation = np.where(self.deviation > 0, self.deviation, np.inf)
        standard = np.subtract(rows, self.values[0], dtype=np.float64) / deviation
        standard += self.standard[0]
        if self._loudness is not None:
            standard *= self._loudness
        # A spike that the sample lacks must not overflow.
        return _folded(np.nan_to_num(standard).clip(-1e6, 1e6).astype(np.float32))

    @cached_property
    def _loudness(self) -> AnyArray | None:
        """Each column's deviation as a share of a large one. None if there is nothing to mute."""
        small, large = np.quantile(self.deviation, [0.25, 0.75])
        if len(self.deviation) < _LEAST_MUTED or small >= large / 2:
            return None
        return np.asarray(np.minimum(self.deviation / large, 1), np.float32)

    @cached_property
    def _standardized(self) -> tuple[AnyArray, AnyArray]:
        return _standardized(self.values)


@dataclass(frozen=True, eq=False)
class Sample:
    """Runs of consecutive rows, in their order. A row with an unusable value is not among them."""

    source: Rows  # what it was drawn from: all the rows, or those that an accumulator has kept
    places: Ints  # in the source
    positions: Ints  # among all the rows
    n_rows: int  # of all the rows
    features: Mapping[str, SampledFeatures]
    factors: AnyArray  # NaN where a label is missing

    @classmethod
    def of(cls, source: Rows, positions: Ints | None = None, n_rows: int = 0) -> "Sample":
        """`positions` and `n_rows` are for a source that holds only some of the rows."""
        places = _chosen(source)
        features = {name: gathered(one.matrix, places) for name, one in source.features.items()}
        factors = gathered(source.factors.matrix, places)
        usable = _usable(np.nan_to_num(factors, posinf=np.inf) if source.has_gaps else factors)
        for values in features.values():
            usable &= _usable(values)
        if source.columns.controls is not None:
            usable &= _usable(gathered(source.columns.controls.matrix, places))
        if source.columns.weights is not None:
            usable &= source.columns.weights[places] > 0
        kept = slice(None) if usable.all() else usable
        return cls(
            source=source,
            places=places[kept],
            positions=(places if positions is None else positions[places])[kept],
            n_rows=n_rows or len(source),
            features={name: SampledFeatures(values[kept]) for name, values in features.items()},
            factors=factors[kept],
        )

    def __len__(self) -> int:
        return len(self.places)

    def following(self, source: Rows) -> "Sample":
        """The same rows of a source whose columns have changed. Only those are read again."""

        def unchanged(ours: Columns | None, theirs: Columns) -> bool:
            return ours is not None and ours.matrix is theirs.matrix

        features = {
            name: self.features[name]
            if unchanged(self.source.features.get(name), columns)
            else SampledFeatures(gathered(columns.matrix, self.places))
            for name, columns in source.features.items()
        }
        factors = self.factors
        if not unchanged(self.source.factors, source.factors):
            factors = gathered(source.factors.matrix, self.places)
        return replace(self, source=source, features=features, factors=factors)

    def light(self) -> "Sample":
        """Without the forms that the checks have made of its features, which are cheap."""
        features = {name: SampledFeatures(one.values) for name, one in self.features.items()}
        return replace(self, features=features)

    @property
    def representation(self) -> SampledFeatures:
        """The features, where there is only one set of them."""
        (features,) = self.features.values()
        return features

    @property
    def source_is_whole(self) -> bool:
        return len(self.source) == self.n_rows

    @cached_property
    def standard_factors(self) -> AnyArray:
        """A missing label is 0, the mean."""
        return standardized(self.factors)

    @cached_property
    def controls(self) -> AnyArray:
        """There are no columns if there are no controls."""
        controls = self.source.columns.controls
        if controls is None:
            return np.empty((len(self), 0), np.float32)
        return gathered(controls.matrix, self.places)

    @property
    def folds(self) -> Ints:
        return self.source.layout.take(self.places).folds

    def as_batch(self) -> Batch:
        return Batch(
            features=self.representation.values,
            factors=self.factors,
            layout=self.source.layout.take(self.places),
            positions=self.positions,
            controls=self.controls if self.controls.size else None,
        )


def standardized(values: AnyArray) -> AnyArray:
    """In float32. A constant column becomes 0, and so does a missing value."""
    if values.dtype.kind == "f" and (lacking := np.isnan(values)).any():
        known = np.where(lacking, 0, values).astype(np.float64)
        values = np.where(lacking, known.sum(0) / np.maximum((~lacking).sum(0), 1), known)
    return _standardized(values)[0]


def spread(count: int, most: int) -> Ints:
    # Not evenly spaced, which could fall in step with runs of related rows.
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def sample_size(n_columns: int) -> int:
    return int(np.clip(_MOST_VALUES // n_columns, _ROWS_IF_WIDE, MOST_ROWS))


def _chosen(source: Rows) -> Ints:
    matrices = [part.matrix for part in (*source.features.values(), source.factors)]
    size = sample_size(sum(matrix.shape[1] for matrix in matrices))
    if len(source) <= size:
        return np.arange(len(source))
    n_runs = len(source) // RUN
    runs = spread(n_runs, size // RUN)
    seams = next((m.seams() for m in matrices if isinstance(m, Lazy)), None)
    far_apart = len(source) > 2 * _SEAMS * _ROWS_AFTER_A_SEAM
    if far_apart and seams is not None and len(np.unique(seams)) >= _LEAST_SEAMS:
        starts = -(-np.unique(seams) // RUN)
        starts = starts[np.linspace(0, len(starts) - 1, _SEAMS).round().astype(int)]
        near = np.unique(starts[:, None] + np.arange(_ROWS_AFTER_A_SEAM // RUN))
        near = near[near < n_runs]
        runs = near[spread(len(near), size // RUN)]
    return np.asarray((runs[:, None] * RUN + np.arange(RUN)).ravel())


def _usable(values: AnyArray) -> Mask:
    usable = np.isfinite(values) if values.dtype.itemsize < 8 else np.abs(values) < LARGEST_VALUE
    return np.asarray(usable.all(axis=1))


def _standardized(values: AnyArray) -> tuple[AnyArray, AnyArray]:
    """The columns, and their deviations. Dividing by the largest first keeps the squares finite."""
    with np.errstate(over="ignore", invalid="ignore"):
        centred = np.subtract(values, values[:1], dtype=np.result_type(values.dtype, np.float32))
        largest = np.maximum(centred.max(axis=0, initial=0), -centred.min(axis=0, initial=0))
        centred /= np.where(largest > 0, largest, 1)
    standard = centred.astype(np.float32, copy=False)
    standard[:, np.isinf(largest)] = 0
    standard -= standard.sum(axis=0) / max(len(values), 1)
    deviation = np.sqrt(np.einsum("ij,ij->j", standard, standard) / max(len(values), 1))
    standard /= np.where(deviation > 0, deviation, 1)
    return standard, np.nan_to_num(largest) * deviation


def _folded(standard: AnyArray) -> AnyArray:
    """A count sketch: each column is added to one of the sketch's, with a random sign."""
    width = standard.shape[1]
    if width <= _SKETCH_WIDTH:
        return standard
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), width)
    sketch = np.zeros((len(standard), _SKETCH_WIDTH), np.float32)
    for start in range(0, width, _SKETCH_WIDTH):
        band = slice(start, start + _SKETCH_WIDTH)
        sketch[:, : len(signs[band])] += standard[:, band] * signs[band]
    return sketch
