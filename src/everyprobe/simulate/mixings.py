"""Random invertible maps from sources to sensors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from everyprobe.core.arguments import check_choice, whole_number
from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_simulation_size
from everyprobe.core.types import Floats

MixingKind = Literal["thesis", "tcl2016", "linear", "smooth"]

_SLOPE = 0.2  # of a leaky activation, where it leaks
_BIAS = 0.3  # the deviation of the smooth mixing's biases
_CONDITION_DRAWS = 200
_STREAM = 1  # sources and noise draw from other streams of the same seed


@dataclass(frozen=True, eq=False)
class _Layer:
    activation: Callable[[Floats], Floats] | None
    matrix: Floats
    bias: Floats | float = 0.0


@dataclass(frozen=True, eq=False, repr=False)
class Mixing:
    """A map from sources to sensors. `mixing` makes one.

    Call it on an array of (rows, sources) to get (rows, sensors).

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> data.mixing(data.sources).shape
        (800, 3)
    """

    _layers: tuple[_Layer, ...]

    def __call__(self, sources: ArrayLike) -> Floats:
        rows = np.asarray(sources, dtype=np.float64)
        width = len(self._layers[0].matrix)
        if rows.ndim != 2 or rows.shape[1] != width:
            raise InputError(f"The sources have shape {rows.shape}; give (rows, {width}).")
        for layer in self._layers:
            rows = (layer.activation(rows) if layer.activation else rows) @ layer.matrix
            rows += layer.bias
        return rows


def mixing(
    kind: MixingKind = "thesis",
    n_sources: int = 20,
    *,
    n_layers: int = 3,
    n_sensors: int | None = None,
    random_state: int = 0,
) -> Mixing:
    """Draw a random invertible map from sources to sensors.

    Args:
        kind: "thesis" repeats a leaky ReLU and then an orthogonal matrix. "tcl2016" has well-
            conditioned uniform matrices, with leaky ReLUs between them. "smooth" has those
            matrices, with biases and no kinks. "linear" is one such matrix.
        n_sources: How many sources it takes.
        n_layers: The depth of the mixing.
        n_sensors: More sensors than sources are linear blends of the last layer.
        random_state: The seed of every random choice.

    Returns:
        A function to call on your own sources.

    Example:
        >>> import everyprobe as ep
        >>> ep.simulate.mixing("smooth", 2, n_sensors=5)([[0.1, -0.3]]).shape
        (1, 5)
    """
    check_choice("mixing", kind, get_args(MixingKind))
    n = whole_number("n_sources", n_sources, least=1)
    depth = whole_number("n_layers", n_layers, least=1)
    width = n if n_sensors is None else whole_number("n_sensors", n_sensors, least=n)
    check_simulation_size(depth * n, width)
    rng = np.random.default_rng([whole_number("random_state", random_state, least=0), _STREAM])
    if kind == "thesis":
        layers = [_Layer(_leaky_relu, _orthonormal(rng, n, n)) for _ in range(depth)]
    elif kind == "linear":
        layers = [_Layer(None, _well_conditioned(rng, n, 1)[0])]
    elif kind == "smooth":
        first, *rest = _well_conditioned(rng, n, depth)
        layers = [_Layer(None, first, rng.normal(0, _BIAS, n))]
        layers += [_Layer(_leaky_tanh, matrix, rng.normal(0, _BIAS, n)) for matrix in rest]
        layers.append(_Layer(_leaky_tanh, _well_conditioned(rng, n, 1)[0]))
    else:
        first, *rest = _well_conditioned(rng, n, depth)
        layers = [_Layer(None, first), *(_Layer(_leaky_relu, matrix) for matrix in rest)]
    if width > n:
        layers.append(_Layer(None, _orthonormal(rng, n, width)))
    return Mixing(tuple(layers))


def _leaky_relu(rows: Floats) -> Floats:
    return np.maximum(rows, _SLOPE * rows)


def _leaky_tanh(rows: Floats) -> Floats:
    return (1 - _SLOPE) * np.tanh(rows) + _SLOPE * rows


def _orthonormal(rng: np.random.Generator, n: int, width: int) -> Floats:
    """n orthonormal rows, uniformly distributed."""
    q, r = np.linalg.qr(rng.standard_normal((width, n)))
    return np.asarray((q * np.sign(r.diagonal())).T)


def _well_conditioned(rng: np.random.Generator, n: int, count: int) -> list[Floats]:
    """Uniform matrices that give each source a unit vector, from the best-conditioned quarter."""

    def draw() -> Floats:
        matrix = rng.uniform(-1, 1, (n, n))
        return np.asarray(matrix / np.linalg.norm(matrix, axis=1, keepdims=True))

    limit = np.quantile([np.linalg.cond(draw()) for _ in range(_CONDITION_DRAWS)], 0.25)
    kept: list[Floats] = []
    while len(kept) < count:
        if np.linalg.cond(matrix := draw()) <= limit:
            kept.append(matrix)
    return kept
