"""The tasks that a set of factors really holds."""

import numpy as np
from scipy.linalg import lapack

from everyprobe.core.types import Floats

# A mix of factors with less than this share of the largest variance counts as constant. The
# cutoff lies above float32 rounding, which would otherwise be named as the worst task.
FACTOR_CUTOFF = 1e-10
_MANY = 128  # factors. With fewer, their eigenvectors cost nothing


def whitening(covariance: Floats) -> Floats:
    """B, such that B'CB is the identity on the range of C."""
    varying = np.flatnonzero(covariance.diagonal() > 0)
    units = covariance.diagonal()[varying, None] ** -0.5
    correlations = covariance[np.ix_(varying, varying)] * units * units.T
    mixes = _by_cholesky(correlations) if len(varying) >= _MANY else None
    if mixes is None:
        variances, mixes = np.linalg.eigh(correlations)
        kept = variances > FACTOR_CUTOFF * variances.max(initial=0)
        mixes = mixes[:, kept] / np.sqrt(variances[kept])
    basis = np.zeros((len(covariance), mixes.shape[1]))
    basis[varying] = mixes * units
    return basis


def _by_cholesky(correlations: Floats) -> Floats | None:
    """Several times quicker, but only where no mix is anywhere near the cutoff."""
    upper, failed = lapack.dpotrf(correlations.T, clean=True)
    if failed:
        return None
    inverse = lapack.dtrtri(upper, overwrite_c=True)[0]
    # No eigenvalue exceeds the size, and none is under 1 / |inverse|².
    is_clear = len(inverse) * np.einsum("ij,ij->", inverse, inverse) * FACTOR_CUTOFF < 1
    return np.asarray(inverse) if is_clear else None
