"""Supports and moments in closed form, for p = 2 (q-Gaussian) and p = 1 (q-exponential).

Each function takes floats or arrays. They work on the shape k, and so are smooth through q = 1.
"""

import math
from typing import Any

import numpy as np


def choose(condition: Any, if_true: Any, if_false: Any) -> Any:
    """Return `numpy.where`, without its cost on scalars."""
    if isinstance(condition, np.ndarray):
        return np.where(condition, if_true, if_false)
    return if_true if condition else if_false


def shape(p: int, q: Any) -> Any:
    """Return k = (q - 1) / (p + 1 - q), or NaN where q is out of range."""
    q = choose(q < p + 1, choose(q < -1e300, -1e300, q), math.nan)
    return (q - 1.0) / (p + 1.0 - q)


def standard_support(p: int, q: Any) -> tuple[Any, Any]:
    k = shape(p, q)
    reach = -1.0 / choose(k < 0.0, k, math.nan)
    end = choose(k < 0.0, np.sqrt(reach) if p == 2 else reach, math.inf)
    return -end if p == 2 else 0.0, end


def _has_moment(p: int, q: Any, order: int) -> Any:
    # Comparing q, not k, makes a rounded threshold such as 7 / 5 count as reached.
    return q < (order + p + 1) / (order + 1)


def standard_statistic(p: int, q: Any, letter: str) -> Any:
    """Return the mean, variance, skewness or excess kurtosis, by its first letter."""
    order = "mvsk".index(letter) + 1
    exists = _has_moment(p, q, order)
    k = shape(p, choose(exists, q, 1.0))
    gap = 1.0 - order * k
    gap = choose(gap > 0.0, gap, 2.0**-53)
    if p == 2:
        value = 1.0 / gap if order == 2 else 6.0 * k / gap if order == 4 else 0.0 * gap
    elif order <= 2:
        value = 1.0 / (gap * (1.0 - k) ** (2 * order - 2))
    elif order == 3:
        value = 2.0 * (1.0 + k) * (1.0 - 2.0 * k) ** 0.5 / gap
    else:
        value = 6.0 * (1.0 + k * (1.0 - k * (6.0 + 2.0 * k))) / ((1.0 - 3.0 * k) * gap)
    # A statistic diverges only if the mean, or the variance, that it is measured from is finite.
    diverges = _has_moment(p, q, min(order - 1, 2)) & (p == 1 or order % 2 == 0)
    return choose(exists, value, choose(diverges, math.inf, math.nan))


def raw_moment(p: int, order: int, q: Any, loc: Any, scale: Any) -> Any:
    """Return E[X^order], by the recurrence that integration by parts gives."""
    k = shape(p, q)
    moment: Any = np.ones(np.broadcast(q, loc, scale).shape)
    before, loc_power = 0.0, 1.0
    with np.errstate(all="ignore"):
        for n in range(1, order + 1):
            if p == 2:
                step = np.where(loc == 0.0, 0.0, loc * (1.0 - (2 * n - 1) * k) * moment)
                step += (n - 1) * (scale * scale + k * loc * loc) * before if n > 1 else 0.0
            else:
                loc_power = loc_power * loc
                step = loc_power + n * (scale - k * loc) * moment
            before, moment = moment, step / (1.0 - n * k)
    missing = math.nan if p == 2 and order % 2 else math.inf
    return np.where(_has_moment(p, q, order), moment, missing)
