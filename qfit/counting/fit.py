"""The public fit of a growth law."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .curve import make_curve
from .exponent import fixed_exponent
from .growth import Verdict, exact_verdict, fitted_verdict, undecided
from .observations import FEWEST_SIZES, Observations, read
from .result import StateCountResult
from .sequences import StateCounts

_MOST_CORRECTIONS = 10
_FEWEST_BLOCKS = 9


def fit_state_count(
    N: ArrayLike | StateCounts,
    W: Any = None,
    *,
    log_w: ArrayLike | None = None,
    se: ArrayLike | None = None,
    corrections: int | None = None,
    cumulative: bool | None = None,
) -> StateCountResult:
    """Find how the number of states W grows with the size N, and the q that makes S_q extensive.

    W ~ N^rho gives q = 1 - 1/rho, and exponential growth gives q = 1. Otherwise q is NaN and the
    result says why.

    Parameters
    ----------
    N : array_like or StateCounts
        Positive sizes, in any order, with repeats; or the result of `count_states`, alone.
    W : array_like, optional
        Positive counts: floats, or Python integers of any size.
    log_w : array_like, optional
        Natural logarithms of the counts, instead of `W`.
    se : array_like, optional
        Standard errors of `W`, or of `log_w` if that is given.
    corrections : int, optional
        Fit all points with this many powers of 1/N; 0 is the plain log-log line. By default the
        corrections and the range of N come from the data, and the interval allows for the choice.
    cumulative : bool, optional
        Whether each count includes the one before, as in vocabulary growth. By default, true for
        whole counts that never fall and gain at most one state for each step in N.

    Returns
    -------
    StateCountResult

    Examples
    --------
    >>> import math, qfit
    >>> N = range(1, 41)
    >>> res = qfit.fit_state_count(N, [math.comb(n + 3, 3) for n in N])
    >>> res.growth, res.rho, round(res.q, 4)
    ('power', 3.0, 0.6667)
    >>> qfit.fit_state_count(N, [3**n // n for n in N]).q
    1.0
    """
    if corrections is not None and not (
        isinstance(corrections, Integral) and 0 <= corrections <= _MOST_CORRECTIONS
    ):
        raise ValueError(
            f"corrections must be None or an integer from 0 to {_MOST_CORRECTIONS}; "
            f"got {corrections!r}"
        )
    if not isinstance(N, StateCounts):
        return _fit(read(N, W, log_w, se), corrections, cumulative)
    if W is not None or log_w is not None or se is not None:
        raise ValueError("the result of count_states holds the counts: give no W, log_w or se")
    data = Observations(N.N.astype(float), np.log(N.W), None, N.W)
    complete = data[~N.limited]
    count = complete.sizes.size
    if count >= FEWEST_SIZES:
        result = _fit(complete, corrections, N.kind == "vocabulary", data[N.limited])
        # A few short blocks look like a power law whenever rare ones are missing.
        if count >= _FEWEST_BLOCKS or result.growth == "exponential" or not N.limited.any():
            return result
    why = f"only {count} counts are not limited by the sample's length; use a longer sample"
    return StateCountResult.build(complete, undecided(why), "none", data[N.limited])


def _fit(
    data: Observations,
    corrections: int | None,
    cumulative: bool | None,
    limited: Observations | None = None,
) -> StateCountResult:
    if cumulative is None:
        cumulative = data.looks_cumulative()
    elif cumulative and (np.any(np.diff(data.log_w) < 0) or not np.diff(data.sizes).all()):
        raise ValueError("cumulative counts need one W for each N, and W must never fall")
    verdict, curve = exact_verdict(data), None
    if verdict is None:
        curve = make_curve(data, cumulative)
        verdict = fitted_verdict(curve)
    noise = curve.noise if curve else "none"
    if corrections is not None:
        sizes = np.unique(data.sizes).size
        if sizes < corrections + FEWEST_SIZES:
            raise ValueError(
                f"too few sizes: {corrections} corrections need {corrections + FEWEST_SIZES} "
                f"different values of N; got {sizes}"
            )
        exponent = fixed_exponent(data, int(corrections), curve)
        if verdict.growth == "undecided" and exponent.rho > 0:
            verdict = Verdict("power", f"a power law is assumed, though {verdict.reason}")
        verdict = Verdict(verdict.growth, verdict.reason, exponent)
        if data.log_se is None and not cumulative:
            noise = "taken as independent, of equal relative size"
    return StateCountResult.build(data, verdict, noise, limited)
