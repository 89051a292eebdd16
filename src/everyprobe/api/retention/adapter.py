"""`Adapter`."""

from dataclasses import replace
from typing import Any, Self

from sklearn.base import BaseEstimator, TransformerMixin

from everyprobe.api.retention.compressions import Compression
from everyprobe.api.retention.figures import Candidate
from everyprobe.core.errors import InputError
from everyprobe.core.types import AnyArray, Floats
from everyprobe.io.paths import PathLike
from everyprobe.io.saved import container
from everyprobe.io.sources.reader import read_features
from everyprobe.rows import Columns, Schema
from everyprobe.rows.recoding import like_earlier


class Adapter(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """The linear map from a candidate to the reference. `Retention.adapter` makes one, fitted.

    Args:
        candidate: What the retention found of one candidate.

    Example:
        >>> import everyprobe as ep
        >>> x = ep.simulate.segments(8, 8, 100).x
        >>> ep.retention(x, {"twice": 2 * x}).adapter("twice").n_features_in_
        8
    """

    def __init__(self, candidate: Candidate) -> None:
        self.candidate = candidate

    def fit(self, x: Any = None, y: Any = None) -> Self:
        """Do nothing, so that it can stand in a pipeline.

        Args:
            x: Not used.
            y: Not used.

        Returns:
            This adapter, as it was.

        Example:
            >>> import everyprobe as ep
            >>> x = ep.simulate.segments(8, 8, 100).x
            >>> ep.retention(x, {"twice": 2 * x}).adapter("twice").fit_transform(x).shape
            (800, 8)
        """
        return self

    def transform(self, x: Any, *, packed: bool | None = None) -> Floats:
        """Estimate the reference from the candidate.

        Args:
            x: Rows of the candidate. For one that was made by `compress`, rows as that gives them.
            packed: Whether they are packed. By default, their width and type of number tell.

        Returns:
            An array with the columns of the reference.

        Example:
            >>> import everyprobe as ep
            >>> x = ep.simulate.segments(8, 8, 100).x
            >>> adapter = ep.retention(x, {"twice": 2 * x}).adapter("twice")
            >>> bool(abs(adapter.transform(2 * x) - x).max() < 1e-6)
            True
        """
        given, compression = read_features(x, "the candidate"), self.candidate.compression
        if compression is None or not compression.has_codes:
            rows = self._checked(given, self.candidate.columns, self.n_features_in_)
        elif _are_packed(given, compression) if packed is None else packed:
            rows = compression.unpacked(self._checked(given, None, compression.bytes_per_row))
        else:
            rows = self._checked(given, None, self.n_features_in_)
            if compression.kind == "binary":
                rows = compression(rows)  # bits of 0 and 1 serve too
        return self.candidate.model.predict(rows)

    def compress(self, reference: Any, *, packed: bool = False) -> AnyArray:
        """Make this candidate from rows of the reference, if it is one of the compressions.

        Args:
            reference: Rows with the columns of the reference.
            packed: Give the rows as they would be stored, in `bytes_per_row` each.

        Returns:
            Their first columns, principal components, signs as -1 and 1, or rounded values.
            Packed, signs and rounded values are unsigned bytes.

        Example:
            >>> import everyprobe as ep
            >>> x = ep.simulate.segments(8, 8, 100).x
            >>> adapter = ep.retention(x, compress="int4").adapter("int4")
            >>> adapter.compress(x).shape, adapter.compress(x, packed=True).shape
            ((800, 8), (800, 4))
        """
        compression = self.candidate.compression
        if compression is None:
            raise InputError(
                "This candidate was given, and not made here; pass its rows to transform."
            )
        width = self.candidate.model.weights.shape[1]
        rows = self._checked(read_features(reference, "the reference"), None, width)
        return compression.packed(rows) if packed else compression(rows)

    def save(self, path: PathLike) -> None:
        """Write the adapter to a file that `ep.load` opens.

        Args:
            path: The file to write.

        Example:
            >>> import everyprobe as ep
            >>> x = ep.simulate.segments(8, 8, 100).x
            >>> ep.retention(x, {"twice": 2 * x}).adapter("twice").save("adapter.safetensors")
        """
        container.write(path, "adapter", *self.candidate.pack())

    @property
    def n_features_in_(self) -> int:
        """The width of the candidate."""
        return len(self.candidate.model.weights)

    @classmethod
    def _unpack(cls, header: container.Header, arrays: container.Arrays) -> Self:
        return cls(Candidate.unpack(header, arrays))

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return "Adapter({} columns to {})".format(*self.candidate.model.weights.shape)

    def _checked(self, given: Columns, names: tuple[str, ...] | None, width: int) -> AnyArray:
        schema = Schema(tuple(names or map(str, range(width))), bool(names))
        schema = replace(schema, left_out=self.candidate.left_out, packed=self.candidate.packed)
        rows = like_earlier(given, schema).aligned_to(schema)
        rows.check_finite()
        return rows.values


def _are_packed(rows: Columns, compression: Compression) -> bool:
    """Where packing leaves the width as it is, codes are integers and rounded values are floats."""
    if rows.matrix.shape[1] != compression.bytes_per_row:
        return False
    if compression.bytes_per_row < compression.width:
        return True
    return compression.kind != "binary" and rows.matrix.dtype.kind in "iu"
