"""What the two hand-made solvers gain, against the library routines that could replace them.

Each is kept only while it saves a fifth of an audit's time on some shape.
"""

from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import numpy as np
from scipy.linalg import get_lapack_funcs, solve_triangular
from shapes import layer
from timing import machine, median_seconds

import everyprobe as ep
from everyprobe.probes.ridge.solvers import dual, primal, subspace, tridiagonal
from everyprobe.scores import least_squares


class LibraryFactor:
    """The same interface as the factor by panels, with one call of SciPy for each solve."""

    def __init__(self, upper, balance):
        self.upper, self.balance = upper, balance

    def forward(self, right):
        right = (right * self.balance).astype(self.upper.dtype)
        return solve_triangular(self.upper, right, trans="T", check_finite=False).astype(float)

    def __call__(self, right):
        half = self.forward(right).astype(self.upper.dtype)
        return solve_triangular(self.upper, half, check_finite=False) * self.balance


def library_cholesky(library, gram, ridge, condition, dtype=np.float64):
    """It checks no condition, which favours it."""
    balance = (gram.diagonal() + ridge)[:, None] ** -0.5
    matrix = gram * balance
    matrix *= balance.T
    matrix = matrix.astype(dtype, copy=False)
    np.fill_diagonal(matrix, 1)
    if library == "NumPy":
        try:
            return LibraryFactor(np.linalg.cholesky(matrix.T).T, balance)
        except np.linalg.LinAlgError:
            return None
    factor = get_lapack_funcs("potrf", (matrix,))
    lower, failed = factor(matrix.T, lower=True, overwrite_a=True, clean=False)
    return None if failed else LibraryFactor(lower.T, balance)


def audit(x, z, cholesky=None, without_tridiagonal=False, **options):
    with ExitStack() as stack:
        for module in (primal, dual, subspace, least_squares) if cholesky else ():
            stack.enter_context(
                patch.object(module, "cholesky", partial(library_cholesky, cholesky))
            )
        if without_tridiagonal:
            stack.enter_context(patch.object(tridiagonal, "_WIDE", np.inf))
        return ep.audit(x, z, **options).warnings


def show(case, sides):
    seconds = median_seconds(sides, rounds=3)
    ours = seconds.pop("ours")
    others = ", ".join(f"{name} {other:.1f} s" for name, other in seconds.items())
    print(f"{case}: {ours:.1f} s against {others}; it saves {1 - ours / min(seconds.values()):.0%}")


if __name__ == "__main__":
    print(machine())
    ep.audit(*layer(100, 8, 2))  # imports are not timed
    for shape, ridge in (((6_000, 2_048, 9), "auto"), ((6_000, 4_096, 9), 1000.0)):
        run = partial(audit, *layer(*shape), ridge=ridge)
        rivals = {library: partial(run, cholesky=library) for library in ("NumPy", "SciPy")}
        show(f"Cholesky by panels, {shape}, ridge {ridge}", {"ours": run, **rivals})
    x, z = layer(6_000, 2_048, 9)
    almost_exact = x[:, :9] + 1e-4 * z  # which wants penalties too small for the subspace
    for case, rows in (
        ("32 factors", layer(6_000, 2_048, 32)),
        ("9 factors, all but exact", (x, almost_exact)),
    ):
        run = partial(audit, *rows)
        show(
            f"Tridiagonal, {case}",
            {"ours": run, "eigenvectors": partial(run, without_tridiagonal=True)},
        )
