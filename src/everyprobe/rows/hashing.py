"""Integer codes and random bits that are the same in every process and on every machine."""

import hashlib
import re

import numpy as np
from numpy.typing import NDArray

from everyprobe.core.errors import InputError
from everyprobe.core.types import AnyArray, Ints, Mask

_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0)?")
_ABSENT = {"None", "nan", "NaT", "<NA>"}


def scramble(values: Ints, seed: int, purpose: str) -> NDArray[np.uint64]:
    """One random 64-bit word per value (SplitMix64), independent across seeds and purposes."""
    words = values.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    words += np.uint64(digest(f"{purpose} {seed}"))
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(multiplier)
    words ^= words >> np.uint64(31)
    return words


def label_codes(labels: AnyArray, name: str, n_rows: int) -> Ints:
    """One integer per label, whatever labels surround it. 7, 7.0 and "7" share a code."""
    check_one_per_row(labels, name, n_rows)
    if labels.dtype.kind in "iub":
        return labels.astype(np.int64)
    codes = _codes(labels)
    if None in codes:
        raise InputError(
            f"{name} has no label in row {codes.index(None)} (counting from 0); label every "
            "row, or drop the unlabelled ones."
        )
    return np.array(codes, dtype=np.int64)


def group_codes(labels: list[object]) -> Ints:
    """Those of `label_codes`, and so the same folds, though a missing label gets one too."""
    return np.array([-(2**63) if code is None else code for code in map(_code, labels)], np.int64)


def unlabelled(labels: AnyArray) -> Mask:
    return np.array([code is None for code in _codes(labels)], dtype=bool)


def check_one_per_row(labels: AnyArray, name: str, n_rows: int) -> None:
    if labels.shape != (n_rows,):
        raise InputError(
            f"{name} has shape {labels.shape} but there are {n_rows:,} rows; give one label "
            "per row."
        )


def _codes(labels: AnyArray) -> list[int | None]:
    values = labels.tolist()
    codes = {value: _code(value) for value in set(values)}
    return [codes[value] for value in values]


def _code(value: object) -> int | None:
    text = str(value)
    if not text or (text in _ABSENT and not isinstance(value, str)):
        return None
    if whole := _INTEGER.fullmatch(text):
        return int(whole[1])
    if isinstance(value, int) and abs(value) < 2**63:
        return int(value)
    return digest(text)


def digest(text: str) -> int:
    hashed = hashlib.blake2b(text.encode(errors="backslashreplace"), digest_size=8).digest()
    return int.from_bytes(hashed) >> 1
