"""The rows of a cell: those to train on, and those to test on."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from everyprobe import simulate
from everyprobe.core.types import Floats, Ints, Mask
from everyprobe.rows import Standard
from everyprobe.simulate.scenes import scene
from everyprobe.study.plan import Cell
from everyprobe.study.windows import window_labels

THESIS_SPLIT, UNSEEN_SPLIT = "thesis", "unseen"

_TEST_SHARE = 0.15
_SPLIT_STREAM = 3  # the simulators draw from the others


@dataclass(frozen=True, eq=False)
class Rows:
    x: Floats
    sources: Floats
    segments: Ints
    noisy_sources: Floats | None = None
    x_paired: Floats | None = None
    window_labels: Floats | None = None

    def where(self, kept: Mask) -> "Rows":
        arrays = {name: array for name, array in vars(self).items() if array is not None}
        return replace(self, **{name: array[kept] for name, array in arrays.items()})

    def target(self, name: str) -> Floats:
        z = self.sources
        if "noisy" in name and self.noisy_sources is not None:
            z = self.noisy_sources
        return np.abs(z) if name.startswith("abs") else z


@dataclass(frozen=True, eq=False)
class Dataset:
    whole: Rows
    train: Rows  # a learner holds its own validation rows out of these
    tests: dict[str, Rows]


def splits_of(cell: Cell) -> tuple[str, ...]:
    return (THESIS_SPLIT, UNSEEN_SPLIT) if cell.instruments else (THESIS_SPLIT,)


def targets_of(cell: Cell) -> tuple[str, ...]:
    return ("z", "abs(z)", "noisy z", "abs(noisy z)") if cell.noise else ("z", "abs(z)")


def dataset(cell: Cell, seed: int, sound: Sequence[Floats]) -> Dataset:
    length = cell.segment_length
    tested = np.tile(np.arange(length) >= round((1 - _TEST_SHARE) * length), (cell.segments, 1))
    if cell.instruments:
        # The thesis draws test rows at random, so the same moment is a training row elsewhere.
        tested = np.random.default_rng([seed, _SPLIT_STREAM]).permuted(tested, axis=1)
        first_second, next_second = np.split(np.stack(sound, axis=1), 2)
        whole = _played(cell, seed, first_second)
        others = {UNSEEN_SPLIT: _played(cell, seed, next_second)}
    else:
        whole = _simulated(cell, seed)
        others = {}
    mask = tested.ravel()
    return Dataset(
        whole, train=whole.where(~mask), tests={THESIS_SPLIT: whole.where(mask)} | others
    )


def _played(cell: Cell, seed: int, second: Floats) -> Rows:
    sound = Standard.of(second)(second)
    # With one draw for all the cells, a sweep would try one mixing many times over.
    cell_seed = zlib.crc32(repr((seed, cell.instruments, cell.segments)).encode())
    made = scene(sound, cell.segments, cell.mixing, cell.layers, cell_seed)
    return Rows(made.x, made.sources, made.segments, window_labels=window_labels(made.sources))


def _simulated(cell: Cell, seed: int) -> Rows:
    n, length = cell.n_sources, cell.segment_length
    shared: dict[str, Any] = {
        "mixing": cell.mixing,
        "n_layers": cell.layers,
        "noise": cell.noise,
        "random_state": seed,
    }
    if cell.sources == "segments":
        made = simulate.segments(n, cell.segments, length, distribution=cell.distribution, **shared)
    elif cell.sources == "sphere-pairs":
        made = simulate.sphere_pairs(n, cell.segments * length, **shared)
    else:
        made = simulate.autocorrelated(n, cell.segments * length, **shared)
    segments = np.repeat(np.arange(cell.segments), length)
    return Rows(
        made.x, made.sources, segments, noisy_sources=made.noisy_sources, x_paired=made.x_paired
    )
