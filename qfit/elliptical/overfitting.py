"""What fitting many other parameters does to the estimates of q and the scale.

Fitted parameters draw the rows in, so that their tails look lighter than they are. The adjusted
likelihood is the restricted one (REML), plus a term in q that brings the mean slope of its profile
to zero at the true q [1]. Without it, that mean is

    -(1 + q) / (2 (2 q - 1) (3 - q)) in one dimension, and -1 / (2 (2 q - 1)) in many,

for each parameter, to first order. That serves for q >= 1. For q < 1 the rows next to the edge
count most, and the slope depends on the *load*, the number of parameters for each row. It then
comes from the equations for a fit with many parameters [2]. They also give the other parameters'
errors, where Fisher's information is infinite.

The tables hold their solutions: `BAND` for one dimension, and `ELLIPSOID` for many. Each effect has
a row for each load, and a column for each flatness (1 - q) / (3 - q). Between one dimension and
many, it is interpolated in 1 / dim.

References
----------
[1] P. McCullagh and R. Tibshirani, "A simple method for the adjustment of profile likelihoods".
[2] D. Donoho and A. Montanari, "High dimensional robust M-estimation", arXiv:1310.7320.
"""

import math
from bisect import bisect
from typing import NamedTuple

import numpy as np

from .._core import FloatArray

# ``python -m validation.overfitting`` writes all that stands between these two marks.
# fmt: off
FLATNESS = (0.002, 0.05, 0.1, 0.15, 0.2, 0.27, 0.33, 0.4, 0.5, 0.62, 0.75, 0.88, 0.96, 0.995)

BAND_LOADS = (0.001, 0.003, 0.01, 0.03, 0.06, 0.12, 0.25, 0.5, 0.8)
BAND = (
    (  # slope
        (1.01,1.26,1.75,2.72,4.23,6.65,8.25,9.17,8.93,7.5,5.92,4.86,4.71,5.46),
        (1.01,1.26,1.72,2.48,3.47,4.84,5.7,6.23,6.22,5.58,4.74,4.16,4.19,5.01),
        (1,1.24,1.63,2.16,2.72,3.4,3.82,4.1,4.18,3.97,3.64,3.44,3.64,4.52),
        (.985,1.2,1.49,1.81,2.11,2.44,2.64,2.79,2.88,2.86,2.8,2.83,3.14,4.06),
        (.962,1.15,1.36,1.57,1.75,1.95,2.07,2.17,2.25,2.29,2.32,2.45,2.82,3.77),
        (.915,1.05,1.19,1.31,1.41,1.52,1.59,1.66,1.73,1.79,1.88,2.08,2.5,3.46),
        (.816,.893,.959,1.01,1.06,1.11,1.15,1.19,1.24,1.31,1.43,1.67,2.11,3.09),
        (.626,.65,.67,.687,.702,.722,.739,.76,.795,.856,.965,1.2,1.64,2.61),
        (.4,.404,.408,.412,.416,.421,.426,.433,.448,.477,.54,.704,1.06,1.96),
    ),
    (  # variance
        (.996,.895,.778,.65,.515,.339,.22,.126,.0537,.0196,.00718,.00299,.00189,.0016),
        (.996,.895,.779,.654,.526,.363,.252,.159,.0798,.0354,.0158,.00778,.0054,.00476),
        (.996,.895,.782,.663,.546,.4,.299,.21,.125,.068,.0372,.0221,.017,.0157),
        (.996,.896,.788,.679,.576,.45,.36,.277,.19,.124,.0811,.0567,.0479,.0458),
        (.996,.898,.795,.695,.603,.491,.41,.333,.249,.18,.131,.101,.0903,.0884),
        (.996,.9,.805,.716,.636,.54,.47,.402,.325,.258,.207,.175,.165,.165),
        (.996,.904,.818,.742,.675,.596,.539,.483,.418,.36,.316,.289,.286,.292),
        (.996,.908,.83,.763,.706,.639,.591,.543,.489,.439,.401,.38,.381,.393),
        (.996,.909,.833,.769,.714,.649,.602,.556,.501,.449,.405,.373,.363,.367),
    ),
    (  # shrinkage
        (.00302,.085,.208,.421,.775,1.43,1.97,2.37,2.45,2.07,1.54,1.1,.89,.812),
        (.00302,.0848,.205,.391,.653,1.08,1.41,1.67,1.78,1.62,1.32,1.02,.871,.811),
        (.00301,.0843,.198,.351,.533,.797,.994,1.16,1.28,1.25,1.12,.952,.852,.811),
        (.00301,.0832,.187,.308,.438,.613,.742,.861,.967,1.01,.972,.896,.84,.815),
        (.00301,.0818,.177,.281,.386,.523,.626,.725,.826,.888,.898,.869,.839,.824),
        (.00301,.0797,.166,.255,.34,.452,.536,.622,.718,.797,.842,.854,.849,.844),
        (.003,.0767,.154,.229,.301,.394,.467,.544,.639,.733,.81,.864,.887,.894),
        (.003,.0738,.144,.212,.275,.36,.428,.503,.604,.716,.829,.935,.996,1.02),
        (.003,.0728,.142,.207,.27,.356,.426,.508,.623,.763,.925,1.11,1.25,1.32),
    ),
)

ELLIPSOID_LOADS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
ELLIPSOID = (
    (  # slope
        (1.02,1.4,2.2,3.92,6.68,10.6,12.6,13.1,11.5,8.66,6.25,4.81,4.54,5.26),
        (1.01,1.4,2.17,3.58,5.39,7.5,8.45,8.61,7.8,6.31,4.92,4.07,4.01,4.8),
        (1.01,1.4,2.11,3.12,4.12,5.07,5.42,5.44,5.05,4.37,3.7,3.31,3.44,4.29),
        (1.01,1.39,1.98,2.62,3.11,3.49,3.59,3.55,3.35,3.04,2.76,2.65,2.91,3.79),
        (1.01,1.35,1.75,2.04,2.18,2.25,2.23,2.18,2.07,1.96,1.9,1.97,2.3,3.15),
        (1.01,1.28,1.45,1.51,1.5,1.45,1.4,1.35,1.28,1.24,1.25,1.37,1.69,2.44),
        (1.01,1.1,1.06,.981,.911,.832,.781,.737,.696,.676,.693,.79,1.01,1.53),
        (1,.85,.691,.586,.514,.448,.409,.377,.348,.333,.339,.388,.501,.771),
        (.972,.517,.352,.273,.227,.187,.165,.148,.133,.124,.123,.138,.176,.269),
    ),
    (  # variance
        (.996,.895,.778,.649,.511,.331,.211,.118,.0497,.0181,.00677,.00289,.00186,.00159),
        (.996,.895,.778,.651,.519,.351,.239,.148,.0735,.0327,.0148,.00752,.00533,.00474),
        (.996,.895,.779,.656,.533,.382,.281,.193,.114,.0624,.0348,.0213,.0167,.0155),
        (.996,.895,.782,.665,.555,.423,.333,.252,.172,.112,.075,.0539,.0463,.0445),
        (.996,.896,.789,.686,.594,.487,.413,.345,.272,.211,.168,.141,.132,.131),
        (.996,.899,.804,.72,.65,.571,.517,.465,.409,.36,.324,.302,.297,.299),
        (.996,.908,.835,.781,.738,.693,.664,.636,.607,.582,.565,.556,.557,.561),
        (.996,.924,.881,.853,.834,.816,.805,.795,.785,.777,.772,.77,.771,.772),
        (.996,.951,.936,.928,.924,.92,.918,.916,.914,.913,.912,.911,.911,.911),
    ),
    (  # shrinkage
        (.502,.567,.698,.999,1.57,2.58,3.27,3.6,3.33,2.53,1.72,1.15,.903,.813),
        (.502,.567,.696,.956,1.36,1.97,2.35,2.54,2.42,1.98,1.48,1.07,.882,.811),
        (.502,.566,.689,.896,1.15,1.49,1.68,1.78,1.74,1.53,1.25,.993,.859,.806),
        (.502,.566,.678,.832,.992,1.17,1.27,1.33,1.32,1.22,1.08,.923,.836,.8),
        (.502,.564,.657,.757,.843,.931,.978,1.01,1.01,.977,.918,.848,.803,.783),
        (.502,.561,.63,.689,.734,.777,.8,.815,.822,.816,.799,.775,.758,.75),
        (.502,.552,.594,.622,.642,.66,.67,.678,.685,.689,.689,.687,.685,.684),
        (.502,.54,.561,.573,.581,.589,.593,.597,.601,.604,.606,.608,.609,.609),
        (.502,.524,.532,.535,.537,.539,.54,.541,.542,.543,.544,.544,.544,.544),
    ),
)
# fmt: on

# The table's first and last columns stand for the normal law and the uniform limit.
_FLATNESS = (0.0, *FLATNESS[1:-1], 1.0)
_WIDTHS = np.diff(_FLATNESS)
_BAND, _ELLIPSOID = np.log(BAND), np.log(ELLIPSOID)


class Correction(NamedTuple):
    """What to add to the log-likelihood, with its two derivatives in q."""

    value: float
    slope: float
    curvature: float


def _at_load(logs: FloatArray, loads: tuple[float, ...], load: float) -> FloatArray:
    """Interpolate a table as a power of the load, which also carries it on to small loads."""
    load = min(load, loads[-1])
    row = min(max(bisect(loads, load) - 1, 0), len(loads) - 2)
    share = math.log(load / loads[row]) / math.log(loads[row + 1] / loads[row])
    return np.exp(logs[:, row] + share * (logs[:, row + 1] - logs[:, row]))


def _effects(load: float, dim: int) -> FloatArray:
    """Return the slopes, the variances and the shrinkages. The tables are for dim = 1 and many."""
    one = _at_load(_BAND, BAND_LOADS, load)
    if dim == 1:
        return one
    many = _at_load(_ELLIPSOID, ELLIPSOID_LOADS, load)
    return many + (one - many) / dim


def _flatness(q: float) -> float:
    """Return (1 - q) / (3 - q), which runs from 0 at q = 1 to 1 at the uniform limit."""
    return 1 - 2 / (3 - min(q, 1.0))


class Overfitting:
    """The effects of `size` parameters that are fitted to `count` rows of `dim` columns.

    Rounding errors whose variance is `blur` hide an edge as a fit with that load does.
    """

    def __init__(self, size: int, count: int, dim: int, blur: float = 0.0) -> None:
        self._size, self._load, self._dim = size, size / count, dim
        slopes, self._variances, self._shrinkages = _effects(self._load, dim)
        if blur > self._load:
            slopes, _, self._shrinkages = _effects(blur, dim)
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
