"""From a user's rows to what a network trains on: a filter, a validation split, whitening."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError, counted
from everyprobe.core.types import AnyArray, Floats, Ints, Mask
from everyprobe.io.sources.arrays import as_label_codes
from everyprobe.metrics.filtering import band_passed
from everyprobe.moments import moments_of
from everyprobe.rows import Standard

LEAST_SEGMENT_ROWS = 8
_LONGEST_SEGMENT = 512  # by default
_RANK_CUTOFF = 1e-10  # above float32 rounding, which whitening would blow up into a source


@dataclass(frozen=True, eq=False)
class Whitening:
    centre: Floats
    forward: Floats  # (channels, kept)
    backward: Floats  # (kept, channels)

    @classmethod
    def of(cls, x: AnyArray, keep: int | None = None) -> "Whitening":
        """Principal components of the standardized channels, the largest first."""
        moments = moments_of(x)
        deviation = np.sqrt(moments.scatter.diagonal() / len(x))
        if not deviation.any():
            raise InputError("Every column of x is constant; give at least one that varies.")
        unit = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 0)
        variances, axes = np.linalg.eigh(moments.scatter * np.outer(unit, unit) / len(x))
        kept = np.flatnonzero(variances > _RANK_CUTOFF * variances[-1])[::-1][:keep]
        sizes = np.sqrt(variances[kept])
        axes = axes[:, kept]
        # An eigenvector's sign is arbitrary, so its largest entry is made positive.
        axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(kept))])
        return cls(
            centre=moments.mean,
            forward=unit[:, None] * axes / sizes,
            backward=(deviation[:, None] * axes * sizes).T,
        )

    @classmethod
    def by_column(cls, x: Floats) -> "Whitening":
        """Standardized, and no more: whitening would blow up the faint directions of wide rows."""
        standard = Standard.of(x)
        return cls(standard.centre, np.diag(1 / standard.size), np.diag(x.std(axis=0)))

    @classmethod
    def none(cls, channels: int) -> "Whitening":
        return cls(np.zeros(channels), np.eye(channels), np.eye(channels))

    @property
    def rank(self) -> int:
        return len(self.backward)

    def __call__(self, x: AnyArray) -> AnyArray:
        return np.asarray((x - self.centre) @ self.forward, dtype=np.float32)


def high_passed(x: AnyArray, kept: Mask, cut: float) -> Floats:
    """Without the drift below `cut`, a share of the sample rate. The mean stays."""
    return np.asarray(band_passed(x, kept, cut) + x[kept].mean(axis=0, dtype=float))


def even_segments(n_rows: int, length: int | None = None) -> Ints:
    """The rows that are left over join the last. By default, there are as many as each has rows."""
    length = length or min(max(math.isqrt(n_rows), 16), _LONGEST_SEGMENT)
    return np.minimum(np.arange(n_rows) // length, max(n_rows // length - 1, 0))


def without_remnants(codes: Ints, kept: Mask) -> Ints:
    """A segment that has lost nearly all its rows joins the one before it."""
    distinct, sizes = np.unique(codes[kept], return_counts=True)
    whole = kept & np.isin(codes, distinct[sizes >= LEAST_SEGMENT_ROWS])
    if kept.all() or not whole.any():
        return codes
    last_whole_row = np.maximum.accumulate(np.where(whole, np.arange(len(codes)), whole.argmax()))
    return np.asarray(codes[last_whole_row])


def segment_codes(labels: Any, name: str, n_rows: int) -> Ints:
    codes = as_label_codes(labels, name, n_rows)
    if codes is None:
        raise InputError(f"{name} is None; give one label per row.")
    return codes


def number_segments(codes: Ints, name: str) -> tuple[Ints, Ints]:
    """The distinct codes, and each row's place among them."""
    distinct, index, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    if len(distinct) < 2:
        raise InputError(f"{name} has one value, so there is nothing to contrast; give 2 or more.")
    if sizes.min() < LEAST_SEGMENT_ROWS:
        raise InputError(
            f"One value of {name} has only {counted(sizes.min(), 'row')} and each needs "
            f"{LEAST_SEGMENT_ROWS}; make the segments longer, or drop the short ones."
        )
    return distinct, index.astype(np.int32)


def known_segments(labels: Any, distinct: Ints, n_rows: int) -> Ints:
    """Each row's place among the segments of the fit."""
    codes = segment_codes(labels, "segments", n_rows)
    if not np.isin(codes, distinct).all():
        raise InputError("Some segments were not in the fit; use the labels that fit() was given.")
    return np.searchsorted(distinct, codes)


def hold_out(strata: Ints, fraction: float, seed: int) -> Mask:
    """One unbroken stretch of each stratum: scattered rows would resemble their neighbours."""
    sizes = np.bincount(strata)
    lengths = np.clip(np.round(fraction * sizes), 2, sizes - 2).astype(int)
    starts = (np.random.default_rng(seed).uniform(size=len(sizes)) * (sizes - lengths + 1)).astype(
        int
    )
    # Each row's place within its stratum, counted from the start of the stretch.
    place = np.empty(len(strata), dtype=np.int64)
    place[np.argsort(strata, kind="stable")] = np.arange(len(strata))
    place -= (np.cumsum(sizes) - sizes + starts)[strata]
    return np.asarray((place >= 0) & (place < lengths[strata]))
