"""The tasks that a set of factors really holds."""

import numpy as np

from everyprobe.core.types import Floats

# A mix of factors with less than this share of the largest variance counts as constant. The
# cutoff lies above float32 rounding, which would otherwise be named as the worst task.
FACTOR_CUTOFF = 1e-10


def whitening(covariance: Floats) -> Floats:
    """B, such that B'CB is the identity on the range of C."""
    varying = covariance.diagonal() > 0
    basis = np.eye(len(varying))[:, varying] / np.sqrt(covariance.diagonal()[varying])
    variances, mixes = np.linalg.eigh(basis.T @ covariance @ basis)
    kept = variances > FACTOR_CUTOFF * variances.max(initial=0)
    return np.asarray(basis @ (mixes[:, kept] / np.sqrt(variances[kept])))
