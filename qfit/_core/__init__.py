"""The types of the kernels' arguments."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]
Operand = FloatArray | float
"""An array, or one value that stands for all its entries; `jit.at` reads both."""
Kernel = Callable[..., None]
"""A compiled function that fills its first argument."""
