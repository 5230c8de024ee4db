"""What fitting many other parameters does to the estimates of q and the scale.

Fitted parameters draw the rows in, so that their tails look lighter than they are. The adjusted
likelihood is the restricted one (REML), plus a term in q that brings the mean slope of its profile
to zero at the true q [1]. Without it, that mean is

    -(1 + q) / (2 (2 q - 1) (3 - q)) in one dimension, and -1 / (2 (2 q - 1)) in many,

for each parameter, to first order. That serves for q >= 1. For q < 1 the rows next to the edge
count most, and the slope depends on the *load*, the number of parameters for each row. It then
comes from the equations for a fit with many parameters [2]. They also give the other parameters'
errors, where Fisher's information is infinite.

`overfitting.toml` holds their solutions: "band" for one dimension, and "ellipsoid" for many. Each
effect has a row for each load, and a column for each flatness (1 - q) / (3 - q). Between one
dimension and many, it is interpolated in 1 / dim.

References
----------
[1] P. McCullagh and R. Tibshirani, "A simple method for the adjustment of profile likelihoods".
[2] D. Donoho and A. Montanari, "High dimensional robust M-estimation", arXiv:1310.7320.
"""

import math
import tomllib
from bisect import bisect
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._core import FloatArray

# ``python -m validation.overfitting`` writes this file.
_TABLES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
_LOGS = {body: np.log(_TABLES[body]["effects"]) for body in ("band", "ellipsoid")}
# The table's first and last columns stand for the normal law and the uniform limit.
_FLATNESS = (0.0, *_TABLES["flatness"][1:-1], 1.0)
_WIDTHS = np.diff(_FLATNESS)
_DISPERSION = 2.0  # `python -m validation.constants` shows what it does to the coverage of q.


class Correction(NamedTuple):
    """What to add to the log-likelihood, with its two derivatives in q."""

    value: float
    slope: float
    curvature: float


def _at_load(body: str, load: float) -> FloatArray:
    """Interpolate a table as a power of the load, which also carries it on to small loads."""
    logs, loads = _LOGS[body], _TABLES[body]["loads"]
    load = min(load, loads[-1])
    row = min(max(bisect(loads, load) - 1, 0), len(loads) - 2)
    share = math.log(load / loads[row]) / math.log(loads[row + 1] / loads[row])
    return np.exp(logs[:, row] + share * (logs[:, row + 1] - logs[:, row]))


def _effects(load: float, dim: int) -> FloatArray:
    """Return the slopes, the variances and the shrinkages. The tables are for dim = 1 and many."""
    one = _at_load("band", load)
    many = _at_load("ellipsoid", load)
    return many + (one - many) / dim


def _flatness(q: float) -> float:
    """Return (1 - q) / (3 - q), which runs from 0 at q = 1 to 1 at the uniform limit."""
    return 1 - 2 / (3 - min(q, 1.0))


class Overfitting:
    """The effects of `size` parameters that are fitted to `count` rows of `dim` columns.

    Rounding errors whose variance is `blur` hide an edge as a fit with that load does. They also
    leave the rows less to say about a flat law, so its slope is less. That factor is fitted to the
    mean slopes of simulated regressions, which it follows to about a fifth.
    `python -m validation.constants` shows what its three numbers do to the coverage.
    """

    def __init__(self, size: int, count: int, dim: int, blur: float = 0.0) -> None:
        self._size, self._load, self._dim = size, size / count, dim
        slopes, self._variances, self._shrinkages = _effects(self._load, dim)
        if blur > self._load:
            slopes, _, self._shrinkages = _effects(blur, dim)
        slopes /= 1 + 3 * np.power(_FLATNESS, 1.5) * min(blur / self._load, 1) ** 0.33
        self._slopes: list[float] = slopes.tolist()
        self._totals: list[float] = [0, *np.cumsum(_WIDTHS * (slopes[1:] + slopes[:-1]) / 2)]

    def correction(self, q: float) -> Correction:
        """Return the term that the adjusted likelihood adds."""
        value, slope, curvature = self._unbounded(q) if q >= 1 else self._compact(q)
        return Correction(self._size * value, self._size * slope, self._size * curvature)

    def _unbounded(self, q: float) -> Correction:
        # In partial fractions, the slope is near / (2 q - 1) + far / (3 - q).
        # It is 1 to first order. The table's value keeps the slope continuous.
        size = self._slopes[0]
        far = 0.4 * size / self._dim
        near, low, high = (size - far) / 2, 2 * q - 1, 3 - q
        value = near / 2 * math.log(low) - far * math.log(high / 2)
        return Correction(value, near / low + far / high, far / high**2 - 2 * near / low**2)

    def _compact(self, q: float) -> Correction:
        flatness = _flatness(q)
        i = min(bisect(_FLATNESS, flatness), len(_WIDTHS)) - 1
        run, first = flatness - _FLATNESS[i], self._slopes[i]
        growth = (self._slopes[i + 1] - first) / (_FLATNESS[i + 1] - _FLATNESS[i])
        slope, rate = first + growth * run, (1 - flatness) ** 2 / 2  # The rate is -d flatness / dq.
        value = -float(self._totals[i]) - run * (first + slope) / 2
        return Correction(value, slope * rate, rate * (slope * (1 - flatness) - growth * rate))

    def dispersion(self, q: float) -> float:
        """Return the mean of the adjusted likelihood ratio statistic, for this estimate of q.

        Next to a sharp edge, the profile's slope varies more than its curvature says [1].
        """
        return 1 + _DISPERSION * self._load * _flatness(q)

    def variance(self, q: float) -> float:
        """Return a location's variance, over that of least squares with normal errors."""
        if q >= 1:
            return q
        return math.exp(np.interp(_flatness(q), _FLATNESS, np.log(self._variances)))

    def shrinkage(self, q: float) -> float:
        """Return by how much the restricted estimate of log scale falls short."""
        if q < 1:
            each = float(np.interp(_flatness(q), _FLATNESS, self._shrinkages))
        else:
            many, one = q / (4 * q - 2), 3 * (1 - q) / (3 - q) * q / (4 * q - 2)
            each = many + (one - many) / self._dim
        return each * self._load / self._dim
