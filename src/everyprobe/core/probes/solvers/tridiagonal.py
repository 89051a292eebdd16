"""Ridge weights for many penalties, from one reduction of the Gram matrix."""

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal, lapack, solveh_banded

from everyprobe.core.types import Floats

_BLOCK = 64  # LAPACK's workspace, in columns


def ridge_path(gram: Floats, cross: Floats, grid: Floats, floor: float) -> tuple[Floats, int]:
    """The weights of each penalty side by side, and the rank. It overwrites `gram`.

    With gram = Q T Q' and T tridiagonal, a penalty adds only to the diagonal of T.
    """
    d = len(gram)
    packed, diagonal, beside, scales, _ = lapack.dsytrd(gram.T, 1, _BLOCK * d, 1)
    reflectors = np.asfortranarray(packed[1:, :-1])

    def turned(columns: Floats, way: str) -> Floats:
        room = _BLOCK * (columns.shape[1] + 2 * _BLOCK)
        columns[1:] = lapack.dormqr("L", way, reflectors, scales, columns[1:], room)[0]
        return columns

    values = eigvalsh_tridiagonal(diagonal, beside, lapack_driver="sterf")
    rounding = floor * values[-1]
    rank = int(np.sum(values > rounding))
    right, below = turned(cross.copy(), "T"), np.append(beside, 0)
    # A penalty as small as the rounding stands in for leaving its directions out.
    penalties = grid if rank == d else np.maximum(grid, rounding)
    solved = [solveh_banded([diagonal + each, below], right, lower=True) for each in penalties]
    return turned(np.hstack(solved), "N"), rank
