"""Data whose conditional means are known: Examples 3.5 and 3.6, and Remark 2.2."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np
from scipy.special import softmax

from everyprobe.core.arguments import check_choice, real_number, whole_number
from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_simulation_size
from everyprobe.core.types import AnyArray, Floats

Variant = Literal["dial", "cmi", "lowrank", "nolabel", "collide"]
Spread = Literal["normal", "uniform"]

_CLASSES, _TARGETS, _INPUTS = 3, 8, 4
_NOISE, _CLASS_NOISE = 0.3, 0.5  # standard deviations


@dataclass(frozen=True, eq=False, repr=False)
class Example:
    """Data whose conditional means are known. Each of its functions takes rows of X1.

    Attributes:
        f: E[Y | X1], which for classes is their probabilities.
        psi: E[X2 | X1].
        h: E[X2 | X1, Y].
        encoding: For classes, C(x) as (rows, targets, classes).
        a: The matrix A of the partially linear model, where there is one.
        b: Its matrix B.

    Example:
        >>> import everyprobe as ep
        >>> example = ep.pretext.regression_example()
        >>> x1 = example.sample(300)[0]
        >>> example.psi(x1).shape
        (300, 2)
    """

    f: Callable[[Floats], Floats]
    psi: Callable[[Floats], Floats]
    h: Callable[[Floats, AnyArray], Floats]
    _draw: Callable[[np.random.Generator, int], Floats] = field(kw_only=True)
    encoding: Callable[[Floats], Floats] | None = None
    a: Floats | None = None
    b: Floats | None = None

    def sample(self, n_rows: int, random_state: int = 0) -> tuple[Floats, Floats, AnyArray]:
        """Draw some rows.

        Args:
            n_rows: How many.
            random_state: The seed of every random choice.

        Returns:
            The arrays x1, x2 and y. Classes are numbered from 0.

        Example:
            >>> import everyprobe as ep
            >>> [part.shape for part in ep.pretext.regression_example().sample(10)]
            [(10, 4), (10, 2), (10,)]
        """
        check_simulation_size(whole_number("n_rows", n_rows, least=1), _CLASSES * _TARGETS)
        rng = np.random.default_rng([whole_number("random_state", random_state, least=0), 1])
        x1 = self._draw(rng, n_rows)
        if self.encoding:
            thresholds = self.f(x1).cumsum(axis=1)[:, :-1]
            y = (rng.random((n_rows, 1)) > thresholds).sum(axis=1)
            x2 = rng.normal(self.h(x1, y), _CLASS_NOISE)
        else:
            y = self.f(x1) + rng.normal(0, _NOISE, n_rows)
            x2 = rng.normal(self.h(x1, y), _NOISE)
        return x1, x2, y


def regression_example(dial: float = 0.0) -> Example:
    """The draft's Example 3.5, which has a continuous label.

    Args:
        dial: At 0 the target is linear in the label, and at 1 it is an even function of it.

    Returns:
        The example.

    Example:
        >>> import everyprobe as ep
        >>> ep.pretext.regression_example(dial=0.5).sample(10)[1].shape
        (10, 2)
    """
    t = _checked(dial)

    def f(x: Floats) -> Floats:
        return np.asarray(np.sin(np.pi * x[:, 0]) + 2 * x[:, 1] * x[:, 2])

    def blend(x: Floats, linear: Floats, wave: Floats, square: Floats) -> Floats:
        a = np.cos(np.pi * x[:, 3])
        return np.column_stack([(1 - t) * linear + t * wave + a, (1 - t) * linear + t * square - a])

    def psi(x: Floats) -> Floats:
        # For Y ~ N(m, s²), E[cos 2Y] = exp(-2s²) cos 2m and E[Y²] = m² + s².
        mean = f(x)
        return blend(x, mean, np.exp(-2 * _NOISE**2) * np.cos(2 * mean), mean**2 + _NOISE**2)

    return Example(
        f=f,
        psi=psi,
        h=lambda x, y: blend(x, y, np.cos(2 * y), y**2),
        a=np.array([[1.0], [1.0]]),
        b=np.array([[1.0], [-1.0]]),
        _draw=_cube,
    )


def classification_example(
    dial: float = 0.0, variant: Variant = "dial", random_state: int = 0
) -> Example:
    """The draft's Example 3.6, which has three classes, or one of its variants.

    Args:
        dial: From an exact match at 0 to a mismatch at 1.
        variant: "dial", or one of "cmi", "lowrank", "nolabel" and "collide", which have no dial.
        random_state: The seed of its matrices.

    Returns:
        The example.

    Example:
        >>> import everyprobe as ep
        >>> ep.pretext.classification_example(variant="cmi").sample(10)[1].shape
        (10, 8)
    """
    t = _checked(dial)
    check_choice("variant", variant, get_args(Variant))
    if t and variant != "dial":
        raise InputError(f"The variant {variant!r} has no dial; leave dial at 0.")
    rng = np.random.default_rng([whole_number("random_state", random_state, least=0), 0])
    a, b = rng.normal(size=(_TARGETS, _CLASSES)), rng.normal(size=(_TARGETS, 2))
    directions = rng.normal(0, 2, (_INPUTS, _TARGETS, _CLASSES))
    phases = rng.uniform(0, 2 * np.pi, (_TARGETS, _CLASSES))
    if variant == "collide":
        b = a[:, :2] - a[:, 2:]

    def f(x: Floats) -> Floats:
        logits = [3 * np.sin(np.pi * x[:, 0]), 6 * x[:, 1] * x[:, 2], np.zeros(len(x))]
        return np.asarray(softmax(np.column_stack(logits), axis=1))

    def encoding(x: Floats) -> Floats:
        waves = np.sqrt(2) * np.sin(np.tensordot(x, directions, 1) + phases)
        nuisance = np.column_stack([np.cos(np.pi * x[:, 3]), np.sin(np.pi * x[:, 1])]) @ b.T
        matrices: dict[str, Callable[[], Floats]] = {
            "dial": lambda: (1 - t) * a + t * waves + nuisance[:, :, None],
            "cmi": lambda: a,
            "lowrank": lambda: a + b @ waves[:, :2],
            "nolabel": lambda: (f(x) @ a.T)[:, :, None],
            "collide": lambda: a + nuisance[:, :, None],
        }
        return np.array(np.broadcast_to(matrices[variant](), waves.shape))

    return Example(
        f=f,
        psi=lambda x: np.einsum("ntk,nk->nt", encoding(x), f(x)),
        h=lambda x, y: encoding(x)[np.arange(len(x)), :, y],
        encoding=encoding,
        a=a,
        b=b,
        _draw=_cube,
    )


def remark_example(matching: bool = True, distribution: Spread = "normal") -> Example:
    """The draft's Remark 2.2, in which f(x) = x².

    Args:
        matching: Whether an affine map takes psi to f.
        distribution: That of x: "normal" for N(0, 1), or "uniform" for U(-2, 2).

    Returns:
        The example.

    Example:
        >>> import everyprobe as ep
        >>> ep.pretext.remark_example().sample(10)[0].shape
        (10, 1)
    """
    check_choice("distribution", distribution, get_args(Spread))

    def psi(x: Floats) -> Floats:
        if matching:
            return np.hstack([np.sin(x) - x**2, np.sin(x) / 2])
        return np.hstack([x, np.cos(x) / 2])

    def draw(rng: np.random.Generator, n: int) -> Floats:
        return rng.normal(size=(n, 1)) if distribution == "normal" else rng.uniform(-2, 2, (n, 1))

    return Example(f=lambda x: x[:, 0] ** 2, psi=psi, h=lambda x, y: psi(x), _draw=draw)


def _cube(rng: np.random.Generator, n_rows: int) -> Floats:
    return rng.uniform(-1, 1, (n_rows, _INPUTS))


def _checked(dial: float) -> float:
    if not 0 <= real_number("dial", dial) <= 1:
        raise InputError(f"dial is {dial}; give a number from 0 to 1.")
    return float(dial)
