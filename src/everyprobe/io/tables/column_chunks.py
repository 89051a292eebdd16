"""Rows whose columns must be read a band at a time, put together by way of a temporary file."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.types import AnyArray

_PIECE_VALUES = 2**21


def rejoined(
    bands: Iterable[Iterable[AnyArray]], widths: Sequence[int], n_rows: int, dtype: np.dtype[Any]
) -> Iterator[AnyArray]:
    """Each band gives all the rows of its own columns, in pieces.

    The file holds one band after another, each row by row.
    """
    step = _PIECE_VALUES // sum(widths) + 1
    first_columns = np.cumsum([0, *widths[:-1]]).tolist()
    with _written(bands, dtype, n_rows * sum(widths) * dtype.itemsize) as file:
        for start in range(0, n_rows, step):
            parts = [np.empty((min(step, n_rows - start), width), dtype) for width in widths]
            for part, first in zip(parts, first_columns, strict=True):
                file.seek((first * n_rows + start * part.shape[1]) * dtype.itemsize)
                file.readinto(part)  # type: ignore[attr-defined]
            yield np.hstack(parts)


def _written(bands: Iterable[Iterable[AnyArray]], dtype: np.dtype[Any], n_bytes: int) -> IO[bytes]:
    file = tempfile.TemporaryFile()  # noqa: SIM115  (the caller closes it)
    for band in bands:
        for piece in band:
            try:
                file.write(np.ascontiguousarray(piece, dtype).data)
                file.flush()
            except OSError as error:
                raise InputError(
                    f"A row group needs {n_bytes / 2**30:,.1f} GiB in {tempfile.gettempdir()} "
                    f"({error.strerror}); name another folder in TMPDIR, or save the file with "
                    "smaller row groups."
                ) from error
    return file
