"""When a linear probe on psi(x) = E[X2 | X1 = x] reproduces f(x) = E[Y | X1 = x].

Functions of x come as their values on a sample of X1, a row each.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from everyprobe.core.arguments import whole_number
from everyprobe.core.errors import InputError
from everyprobe.core.types import Floats
from everyprobe.io.real_numbers import as_numbers
from everyprobe.io.sources.arrays import to_numpy
from everyprobe.pretext.inputs import matrix
from everyprobe.pretext.ridge import sum_of_squares
from everyprobe.rows import Standard

_RANK_CUTOFF = 1e-10  # of the largest singular value
_EXACT = 1e-16  # relative squared error


@dataclass(frozen=True, eq=False)
class Decoder:
    """The affine map `psi @ weights.T + intercept`, and how far it misses f.

    Attributes:
        weights: An array of (labels, targets).
        intercept: One value for each label.
        error: Its squared error, as a share of the variance of f.

    Example:
        >>> import everyprobe as ep
        >>> example = ep.pretext.regression_example()
        >>> x1 = example.sample(300)[0]
        >>> ep.pretext.best_decoder(example.f(x1), example.psi(x1)).weights.round(6).tolist()
        [[0.5, 0.5]]
    """

    weights: Floats
    intercept: Floats
    error: float

    @property
    def exact(self) -> bool:
        """Whether the map gives f itself, up to rounding."""
        return self.error < _EXACT


def best_decoder(f: Any, psi: Any) -> Decoder:
    """Find the best affine map from psi to f. The covariance of psi may be singular.

    Args:
        f: E[Y | X1] for each row of a sample.
        psi: E[X2 | X1] for the same rows.

    Returns:
        The map, with its error.

    Example:
        >>> import everyprobe as ep
        >>> example = ep.pretext.regression_example()
        >>> x1 = example.sample(300)[0]
        >>> ep.pretext.best_decoder(example.f(x1), example.psi(x1)).exact
        True
    """
    wanted, given = _same_rows(f, psi, "psi")
    if len(given) <= given.shape[1] + 1:
        raise InputError(
            f"Any f fits {len(given)} rows of {given.shape[1]} columns exactly; give more rows."
        )
    # Rounding leaves a constant column a tiny spread, which must not be scaled up into a feature.
    steady = np.ptp(given, axis=0) <= 1e-14 * np.abs(given).max(axis=0)
    standard = Standard(given.mean(axis=0), np.where(steady, np.inf, given.std(axis=0)))
    scaled = np.linalg.lstsq(standard(given), wanted - wanted.mean(axis=0), _RANK_CUTOFF)[0]
    weights = scaled.T / standard.size
    intercept = wanted.mean(axis=0) - weights @ standard.centre
    error = excess_risk(wanted, standard(given) @ scaled + wanted.mean(axis=0))
    return Decoder(weights, intercept, error)


def approximation_error(f: Any, psi: Any, *, relative: bool = True) -> float:
    """The least E|f - beta psi - b|² of any affine map. It is the draft's Definition 2.1.

    Args:
        f: E[Y | X1] for each row of a sample.
        psi: E[X2 | X1] for the same rows.
        relative: Whether to divide by the total variance of f.

    Returns:
        The error, which is 0 for an exact match.

    Example:
        >>> import everyprobe as ep
        >>> example = ep.pretext.regression_example()
        >>> x1 = example.sample(300)[0]
        >>> round(ep.pretext.approximation_error(example.f(x1), example.psi(x1)), 9)
        0.0
    """
    error = best_decoder(f, psi).error
    return error if relative else error * float(matrix(f, "f").var(axis=0).sum())


def excess_risk(f: Any, predictions: Any, *, relative: bool = True) -> float:
    """How far some predictions lie from the best possible ones.

    Args:
        f: E[Y | X1] for each row of a sample.
        predictions: An array of the same shape.
        relative: Whether to divide by the total variance of f.

    Returns:
        E|f - predictions|².

    Example:
        >>> import everyprobe as ep
        >>> ep.pretext.excess_risk([1, -1], [0, 0])
        1.0
    """
    wanted, given = _same_rows(f, predictions, "the predictions")
    if wanted.shape != given.shape:
        raise InputError(
            f"f has shape {wanted.shape} and the predictions {given.shape}; for classes, pass "
            "class_scores."
        )
    if relative and not np.ptp(wanted, axis=0).any():
        raise InputError("f is constant, so a relative error means nothing; give one that varies.")
    divisor = sum_of_squares(wanted - wanted.mean(axis=0)) if relative else len(given)
    return sum_of_squares(wanted - given) / divisor


def exact_match_weights(a: Any, b: Any = None) -> Floats:
    """The weights beta for which beta psi = f, where X2 = A Y + B a(X1) + noise.

    This is the draft's Lemma 3.2. Without `b` it is Proposition 3.1, and beta is the pseudoinverse
    of A.

    Args:
        a: The matrix A, (targets, labels).
        b: The matrix B. Together the two need full column rank.

    Returns:
        An array of (labels, targets).

    Example:
        >>> import everyprobe as ep
        >>> ep.pretext.exact_match_weights([[1], [1]], [[1], [-1]]).round(6).tolist()
        [[0.5, 0.5]]
    """
    encoder = matrix(a, "A")
    nuisance = np.empty((len(encoder), 0)) if b is None else _same_rows(encoder, b, "B")[1]
    both = np.hstack([encoder, nuisance])
    lengths = np.linalg.norm(both, axis=0)
    unit = both / np.where(lengths > 0, lengths, 1)
    if (rank := np.linalg.matrix_rank(unit, rtol=_RANK_CUTOFF)) < both.shape[1]:
        raise InputError(
            f"{'A' if b is None else '[A B]'} has rank {rank} and an exact match needs "
            f"{both.shape[1]}; add target columns, or drop columns that depend on the others."
        )
    # These rows of the pseudoinverse equal (QA)+ Q, with Q the projection off B's columns.
    return np.asarray((np.linalg.pinv(unit, _RANK_CUTOFF) / lengths[:, None])[: encoder.shape[1]])


def linear_encoding(encoding: Any, f: Any = None) -> Decoder:
    """Test whether the target encodes the classes linearly. It is the draft's Lemma 3.3.

    Args:
        encoding: C(x) for each row, (rows, targets, classes).
        f: The probabilities of the classes. Without them, the condition is beta C(x) + b 1' = Id,
            which is sufficient for an exact match. With them, it is (beta C(x) + b 1' - Id) f(x) =
            0, which is necessary too.

    Returns:
        The best such map. The condition holds if it is `exact`.

    Example:
        >>> import everyprobe as ep
        >>> example = ep.pretext.classification_example(variant="cmi")
        >>> x1 = example.sample(300)[0]
        >>> ep.pretext.linear_encoding(example.encoding(x1)).exact
        True
    """
    matrices = _matrices(encoding)
    if f is not None:
        return best_decoder(f, _encoded(matrices, f))
    n_rows, n_targets, n_classes = matrices.shape
    columns = matrices.transpose(0, 2, 1).reshape(-1, n_targets)
    return best_decoder(np.tile(np.eye(n_classes), (n_rows, 1)), columns)


def redundancy_error(encoding: Any, f: Any, rank: int) -> float:
    """What a few directions leave of (C(x) - E[C]) f(x). It is eps_s of the draft's Definition 3.7.

    Args:
        encoding: C(x) for each row, (rows, targets, classes).
        f: The probabilities of the classes.
        rank: How many directions to take out.

    Returns:
        The mean square that is left, for each target.

    Example:
        >>> import everyprobe as ep
        >>> example = ep.pretext.classification_example(variant="cmi")
        >>> x1 = example.sample(300)[0]
        >>> round(ep.pretext.redundancy_error(example.encoding(x1), example.f(x1), 0), 9)
        0.0
    """
    matrices = _matrices(encoding)
    singular_values = np.linalg.svd(_encoded(matrices - matrices.mean(axis=0), f), compute_uv=False)
    n_rows, n_targets, _ = matrices.shape
    left = singular_values[whole_number("rank", rank, least=0) :]
    return sum_of_squares(left) / int(n_rows * n_targets)


def _matrices(encoding: Any) -> Floats:
    values = as_numbers(to_numpy(encoding, "the encoding"), "the encoding").astype(np.float64)
    if values.ndim != 3 or not values.size or not np.isfinite(values).all():
        raise InputError(
            f"The encoding has shape {values.shape}; give finite numbers, (rows, targets, classes)."
        )
    return values


def _encoded(matrices: Floats, f: Any) -> Floats:
    """C(x) f(x) for each row, which is psi(x)."""
    shares = matrix(f, "f")
    shape = matrices[:, 0].shape
    if shares.shape != shape or not np.allclose(shares.sum(axis=1), 1):
        raise InputError(f"f must hold the probabilities of all the classes, {shape}; check it.")
    return np.asarray(np.einsum("ntk,nk->nt", matrices, shares))


def _same_rows(f: Any, other: Any, role: str) -> tuple[Floats, Floats]:
    first, second = matrix(f, "f"), matrix(other, role)
    if len(first) != len(second):
        raise InputError(f"Found {len(second):,} rows in {role}; give {len(first):,}.")
    return first, second
