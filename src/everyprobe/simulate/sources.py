"""Sources of three kinds, each passed through a mixing."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from everyprobe.core.arguments import check_choice, real_number, whole_number
from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_simulation_size
from everyprobe.core.types import Floats, Ints
from everyprobe.simulate import mixings
from everyprobe.simulate.mixings import Mixing, MixingKind

Distribution = Literal["laplace", "gaussian"]

_SPLIT_AT = (0.70, 0.85)
_SOURCE_STREAM, _NOISE_STREAM = 0, 2


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """Known sources, and what the sensors record of them.

    Attributes:
        x: The sensors, which are `mixing(noisy_sources)`.
        sources: The sources without noise.
        noisy_sources: The sources as they were mixed.
        mixing: The map from sources to sensors.
        segments: Each row's segment, where there are segments.
        x_paired: Each row's partner, where there are pairs.

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> data.x.shape
        (800, 3)
    """

    x: Floats
    sources: Floats
    noisy_sources: Floats
    mixing: Mixing
    segments: Ints | None = None
    x_paired: Floats | None = None

    def split(self) -> tuple["Simulation", "Simulation", "Simulation"]:
        """Cut each segment into its first 70%, its next 15% and its last 15%.

        Returns:
            The training, validation and test rows.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> [len(part.x) for part in data.split()]
            [560, 120, 120]
        """
        labels = np.zeros(len(self.x), int) if self.segments is None else self.segments
        _, first, sizes = np.unique(labels, return_index=True, return_counts=True)
        place = (np.arange(len(labels)) - np.repeat(first, sizes) + 0.5) / np.repeat(sizes, sizes)
        part = np.digitize(place, _SPLIT_AT)
        arrays = {name: rows for name, rows in vars(self).items() if isinstance(rows, np.ndarray)}
        train, validation, test = (
            replace(self, **{name: rows[part == at] for name, rows in arrays.items()})
            for at in range(3)
        )
        return train, validation, test

    def __repr__(self) -> str:
        return f"Simulation(x={self.x.shape}, sources={self.sources.shape})"


def segments(
    n_sources: int = 20,
    n_segments: int = 64,
    segment_length: int = 512,
    *,
    distribution: Distribution = "laplace",
    mixing: MixingKind = "thesis",
    n_layers: int = 3,
    n_sensors: int | None = None,
    noise: float = 0.0,
    random_state: int = 0,
) -> Simulation:
    """Independent sources, each scaled in each segment by a draw from U(0, 1).

    Args:
        n_sources: How many sources there are.
        n_segments: How many segments there are.
        segment_length: The rows in each segment.
        distribution: That of the sources, "laplace" or "gaussian".
        mixing: The kind of mixing; see `mixing`.
        n_layers: The depth of the mixing.
        n_sensors: How many sensors there are. By default, one for each source.
        noise: The standard deviation of Gaussian noise that is added before the mixing.
        random_state: The seed of every random choice.

    Returns:
        The sensors, with the sources behind them.

    Example:
        >>> import everyprobe as ep
        >>> ep.simulate.segments(3, 8, 100).x.shape
        (800, 3)
    """
    check_choice("distribution", distribution, get_args(Distribution))
    count = whole_number("n_segments", n_segments, least=1)
    length = whole_number("segment_length", segment_length, least=1)
    world = _World(count * length, n_sources, mixing, n_layers, n_sensors, noise, random_state)
    labels = np.repeat(np.arange(count), length)
    scales = world.rng.uniform(size=(count, n_sources))
    draw = world.rng.laplace if distribution == "laplace" else world.rng.normal
    return replace(world.observe(draw(size=world.shape) * scales[labels]), segments=labels)


def autocorrelated(
    n_sources: int = 10,
    n_rows: int = 65_536,
    *,
    coefficient: float = 0.7,
    mixing: MixingKind = "thesis",
    n_layers: int = 2,
    n_sensors: int | None = None,
    noise: float = 0.0,
    random_state: int = 0,
) -> Simulation:
    """Independent AR(1) sources with Laplace innovations and a variance of 1, in time order.

    Args:
        n_sources: How many sources there are.
        n_rows: How many rows there are.
        coefficient: The correlation of each row with the one before.
        mixing: The kind of mixing; see `mixing`.
        n_layers: The depth of the mixing.
        n_sensors: How many sensors there are. By default, one for each source.
        noise: The standard deviation of Gaussian noise that is added before the mixing.
        random_state: The seed of every random choice.

    Returns:
        The sensors, with the sources behind them.

    Example:
        >>> import everyprobe as ep
        >>> ep.simulate.autocorrelated(3, 500).x.shape
        (500, 3)
    """
    from scipy.signal import lfilter  # slow to import

    if not abs(real_number("coefficient", coefficient)) < 1:
        raise InputError(f"coefficient is {coefficient}; give a number between -1 and 1.")
    world = _World(n_rows, n_sources, mixing, n_layers, n_sensors, noise, random_state)
    innovations = world.rng.laplace(size=world.shape) / np.sqrt(2)
    innovations[1:] *= np.sqrt(1 - coefficient**2)  # the first row starts at full variance
    return world.observe(lfilter([1.0], [1.0, -coefficient], innovations, axis=0))


def sphere_pairs(
    n_sources: int = 10,
    n_rows: int = 65_536,
    *,
    spread: float = 0.1,
    mixing: MixingKind = "thesis",
    n_layers: int = 2,
    n_sensors: int | None = None,
    noise: float = 0.0,
    random_state: int = 0,
) -> Simulation:
    """Points that are uniform on the unit sphere, each with a partner nearby.

    Args:
        n_sources: The dimension of the points.
        n_rows: How many pairs there are.
        spread: The standard deviation of the Gaussian step to a partner.
        mixing: The kind of mixing; see `mixing`.
        n_layers: The depth of the mixing.
        n_sensors: How many sensors there are. By default, one for each source.
        noise: The standard deviation of Gaussian noise that is added before the mixing.
        random_state: The seed of every random choice.

    Returns:
        The sensors of both points, with the sources behind the first.

    Example:
        >>> import everyprobe as ep
        >>> ep.simulate.sphere_pairs(3, 500).x_paired.shape
        (500, 3)
    """
    whole_number("n_sources", n_sources, least=2)
    world = _World(n_rows, n_sources, mixing, n_layers, n_sensors, noise, random_state)
    points = _unit(world.rng.normal(size=world.shape))
    partners = _unit(points + world.rng.normal(0, real_number("spread", spread, 0), world.shape))
    return replace(world.observe(points), x_paired=world.observe(partners).x)


class _World:
    """What the kinds share. One seed gives the same sources under every mixing and noise."""

    def __init__(
        self,
        n_rows: int,
        n_sources: int,
        kind: MixingKind,
        n_layers: int,
        n_sensors: int | None,
        noise: float,
        seed: int,
    ) -> None:
        self._noise = real_number("noise", noise, least=0)
        self._mixing = mixings.mixing(
            kind, n_sources, n_layers=n_layers, n_sensors=n_sensors, random_state=seed
        )
        self.shape = (whole_number("n_rows", n_rows, least=1), n_sources)
        check_simulation_size(n_rows, n_sensors or n_sources)
        self.rng = np.random.default_rng([seed, _SOURCE_STREAM])
        self._noise_rng = np.random.default_rng([seed, _NOISE_STREAM])

    def observe(self, sources: Floats) -> Simulation:
        noisy = sources
        if self._noise:
            noisy = sources + self._noise_rng.normal(0, self._noise, sources.shape)
        return Simulation(
            x=self._mixing(noisy), sources=sources, noisy_sources=noisy, mixing=self._mixing
        )


def _unit(rows: Floats) -> Floats:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))
