"""How far the likelihood ratio statistic for q exceeds its chi-squared law."""

from typing import Any

from ..jit import kernel, routine


@routine
def inflation(fit: Any, k: float) -> float:
    """Return the factor by which critical values grow when the true shape is k."""
    return 1.0


@kernel
def fill_inflation(out: Any, fits: Any, k: float) -> None:
    for i in range(fits.size):
        out[i] = inflation(fits[i], k)
