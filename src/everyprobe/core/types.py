"""Array aliases. In comments, N counts rows, d features, n factors and B blocks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
AnyArray = NDArray[Any]
