"""Names for the array types that signatures use, and their precision."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
NamedArrays = dict[str, NDArray[Any]]

EPS = float(np.finfo(np.float64).eps)
