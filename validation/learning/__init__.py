"""Seeded studies of what an entropic index does for learning; docs/learning.md reads them.

Each study is a function of `quick` that yields the rows of its table.
"""

import numpy as np
from numpy.typing import ArrayLike

Row = dict[str, str]


def mean_and_error(values: ArrayLike, digits: int = 3) -> str:
    """Format the mean over seeds and its standard error."""
    error = np.std(values, ddof=1) / np.sqrt(np.size(values))
    return f"{np.mean(values):.{digits}f} ± {error:.{digits}f}"
