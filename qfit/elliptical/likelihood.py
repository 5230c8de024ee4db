"""The effects of overfitting. Written by ``python -m validation.overfitting``.

Each table has a row for each load, and a column for each flatness (1 - q) / (3 - q).
"""

import copy
import math
from abc import ABC, abstractmethod
from bisect import bisect
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from .._core import FloatArray
from .._core.arrays import read_only
from .._core.checks import FitError
from .._core.threads import map_chunks
from ..data.screening import pilot
from ..distributions.standard_kernels import q_from_shape, shape_from_q
from ..engine.newton_kernels import Outcome
from ..engine.sandwich import invert_information
from .kernels import RadialState, peak_and_entropy, radial_likelihood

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


# What fitting many other parameters does to the estimates of q and the scale.
#
# Fitted parameters draw the rows in, so that their tails look lighter than they are. The adjusted
# likelihood is the restricted one (REML), plus a term in q that brings the mean slope of its profile
# to zero at the true q [1]. Without it, that mean is
#
#     -(1 + q) / (2 (2 q - 1) (3 - q)) in one dimension, and -1 / (2 (2 q - 1)) in many,
#
# for each parameter, to first order. That serves for q >= 1. For q < 1 the rows next to the edge
# count most, and the slope depends on the *load*, the number of parameters for each row. It then
# comes from the equations for a fit with many parameters [2], which validation/overfitting.py solves.
# They also give the other parameters' errors, where Fisher's information is infinite. Between one
# dimension and many, each effect is interpolated in 1 / dim.
#
# References
# ----------
# [1] P. McCullagh and R. Tibshirani, "A simple method for the adjustment of profile likelihoods".
# [2] D. Donoho and A. Montanari, "High dimensional robust M-estimation", arXiv:1310.7320.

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
        size = self._slopes[0]  # 1 at first order; the table's value keeps the slope continuous
        far = 0.4 * size / self._dim
        near, low, high = (size - far) / 2, 2 * q - 1, 3 - q
        return Correction(
            value=near / 2 * math.log(low) - far * math.log(high / 2),
            slope=near / low + far / high,
            curvature=far / high**2 - 2 * near / low**2,
        )

    def _compact(self, q: float) -> Correction:
        flatness = _flatness(q)
        i = min(bisect(_FLATNESS, flatness), len(_WIDTHS)) - 1
        run, first = flatness - _FLATNESS[i], self._slopes[i]
        growth = (self._slopes[i + 1] - first) / (_FLATNESS[i + 1] - _FLATNESS[i])
        slope, rate = first + growth * run, (1 - flatness) ** 2 / 2  # rate is -d flatness / dq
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


# Medians of a subsample: enough for a start or a unit, at a cost that does not grow.

def rough_median(values: FloatArray) -> FloatArray:
    """Return a rough median along the last axis, which is one of the values."""
    sample = values[..., pilot(values.shape[-1])]
    return np.partition(sample, sample.shape[-1] // 2)[..., sample.shape[-1] // 2]


def typical_size(values: FloatArray) -> float:
    """Return a rough median of the absolute values; if that is 0, of those that are not."""
    if size := rough_median(np.abs(values[pilot(values.size)])):
        return float(size)
    return float(rough_median(np.abs(values[values != 0]))) if values.any() else 0.0


# Making columns uncorrelated and of one size, or naming those that are collinear.

ROUNDING = 2.0**-50
"""The relative error that a few operations leave."""
EXACT_TOLERANCE = 1e-13
"""A column this close to a combination of others has under three digits of its own."""

_SMALL_PIVOT = 1e-3  # below it, Cholesky's method loses six digits, and QR takes over
_LEAST_SHARE = 1e-4  # of the largest, for a column to be named as part of a combination
_MOST_NAMED = 6


def whitener(
    columns: FloatArray, shifts: FloatArray, tolerance: float, names: Sequence[Hashable]
) -> FloatArray:
    """Return the lower triangular matrix that makes `columns` orthogonal, with mean squares of 1.

    Each of the data's columns is a row of the array, and a constant's name is None. `shifts` is
    what was subtracted from each, which sets its rounding error. One that differs from a
    combination of earlier ones by that error, or by `tolerance` of its size, is refused.
    """
    count = columns.shape[1]
    gram = columns @ columns.T / count
    sizes = np.sqrt(gram.diagonal())
    factor, failed = lapack.dpotrf(gram, lower=True)
    if failed or (factor.diagonal() < _SMALL_PIVOT * sizes).any():
        factor = np.asarray(np.linalg.qr(columns.T, mode="r")).T / math.sqrt(count)
        pivots, negligible = factor.diagonal(), 1e-20 * sizes + 1e-100  # 0 has no inverse
        np.fill_diagonal(factor, np.where(pivots == 0, negligible, pivots))
    inverse = lapack.dtrtri(factor, lower=True)[0]
    with np.errstate(over="ignore", invalid="ignore"):
        noise = np.abs(inverse) @ (tolerance * sizes + ROUNDING * np.abs(shifts))
    if (dependent := ~(noise < 1) | (sizes == 0)).any():
        first = int(dependent.argmax())
        raise _collinear(names, first, np.abs(inverse[first, :first]) * sizes[:first])
    return inverse


def _collinear(names: Sequence[Hashable], column: int, shares: FloatArray) -> FitError:
    involved = np.flatnonzero(shares > _LEAST_SHARE * shares.max(initial=0)).tolist()
    others = [repr(names[j]) for j in involved if names[j] is not None]
    if not others:
        return FitError(f"column {names[column]!r} is constant, so it adds nothing to fit: drop it")
    if len(others) > _MOST_NAMED:
        others[_MOST_NAMED:] = ["..."]
    return FitError(
        f"the columns are collinear: {names[column]!r} is a linear function of {', '.join(others)},"
        " exactly or too nearly to tell. Drop one of them"
    )


# What the likelihoods of a regression and of a multivariate fit have in common.

K, LOG_SCALE = -2, -1
"""Where k and log scale stand in a gradient, a step or a covariance: after the nuisance."""

NEAR_EDGE = 0.3
"""Below this `Iterate.gap` the outermost row holds the edge, so a step in k leaves it in place."""
ON_EDGE = 1e-6
"""Below this gap, rounding the estimates could put a row outside the support."""

# A second maximum next to the uniform limit needs a sharp edge, and few rows for each parameter.
_SHARP_Q, _FEW_ROWS_EACH = 0.2, 500
_COMPACT_START_QS = (-1.0, -7.0)
_UNIFORM_Q = -1e15  # below it, k differs from the uniform limit by rounding alone

HessianProduct = Callable[[FloatArray], FloatArray]


class Nuisance(NamedTuple):
    """The parameters other than k and the scale, with what they make of the rows."""

    values: FloatArray
    distances: FloatArray  # signed, in a regression
    max_distance: float
    columns: FloatArray  # the centred and whitened data
    log_volume: float  # of the unit ball of distances, in the data's units, over a unit ball's


def make_nuisance(
    values: FloatArray,
    distances: FloatArray,
    columns: FloatArray | None = None,
    log_volume: float = 0.0,
) -> Nuisance:
    """Return the record; without `columns`, the distances are the centred data."""
    largest = float(max(distances.max(), -distances.min()))
    columns = distances if columns is None else columns
    return Nuisance(values, read_only(distances), largest, columns, log_volume)


class Iterate(NamedTuple):
    """A value of every parameter."""

    k: float
    scale: float
    nuisance: Nuisance

    @property
    def gap(self) -> float:
        """The least value of 1 + k z^2, which is 0 on the edge of a compact support."""
        z = self.nuisance.max_distance / self.scale
        return 1.0 + self.k * z * z if self.k < 0 else 1.0


class Solution(NamedTuple):
    """Where and how one run of the optimiser ended."""

    outcome: Outcome
    point: Iterate
    llf: float


class NuisanceDerivatives(NamedTuple):
    """The gradient in the nuisance parameters, and its slopes in k, log scale and themselves."""

    gradient: FloatArray
    by_k: FloatArray
    by_scale: FloatArray
    hessian: FloatArray | HessianProduct  # the product with a vector, if too large to form


class EllipticalLikelihood(ABC):
    """The log-likelihood of n rows at distances r from a centre, in d dimensions:

        n (log f(0) - d log scale - log volume) - (1 + d k) / (2 k) sum log(1 + k r^2 / scale^2).

    For k > 0 this is `scipy.stats.multivariate_t` with 1 / k degrees of freedom. k = 0 is the
    normal law, and k = -1 / d the uniform limit.
    """

    dim: int
    count: int
    is_univariate: bool  # whether it is `qfit.fit`'s model
    n_nuisance: int
    n_locations: int  # how many of the nuisance parameters shift the rows
    n_contacts: int  # about how many rows touch the edge at the uniform limit
    collapse_message: str  # for a likelihood that has no maximum
    is_adjusted = is_penalised = False
    is_coarse = False  # whether a row is known only to lie in a cell
    blur = 0.0  # how far rounding hides an edge, in squared scales
    restricted_rows = 0.0  # rows' worth of the Jacobian left out, as in restricted likelihood

    @abstractmethod
    def derivatives(self, point: Iterate, *, approximate: bool = False) -> NuisanceDerivatives:
        """Return the derivatives. An `approximate` Hessian may save passes over the rows."""

    @abstractmethod
    def shifted(self, point: Iterate, step: FloatArray) -> Nuisance | None:
        """Take a step in the coordinates of `derivatives`; return None if it is not allowed."""

    @abstractmethod
    def collapsed(self, point: Iterate) -> bool:
        """Tell whether the law has become narrower than the data's rounding error."""

    @abstractmethod
    def starts(self, held_k: float | None, found: list[Solution]) -> Iterator[Iterate]:
        """Yield starts for the optimiser; `found` grows by the solution from each."""

    @abstractmethod
    def relative_steps(self, point: Iterate, steps: FloatArray) -> FloatArray:
        """Return the distance, in scales, that a row moves with a step in each column."""

    @abstractmethod
    def enclose(self, near: Nuisance, largest: float) -> Nuisance | None:
        """Return the smallest support that holds the rows, unless its log volume tops `largest`."""

    @abstractmethod
    def least_squares(self) -> Iterate:
        """Return the maximum at k = 0."""

    @abstractmethod
    def from_univariate(self, k: float, centre: float, offset: float, scale: float) -> Iterate:
        """Return the parameters of a univariate fit, when that is all that the model is."""

    def preconditioner(self, point: Iterate) -> FloatArray | None:
        """Return, as rows, steps of equal effect, if the nuisance coordinates are not such."""
        return None

    def refreshed(self, nuisance: Nuisance) -> Nuisance:
        """Return `nuisance` without the rounding errors that long steps left in its distances."""
        return nuisance

    @property
    def n_others(self) -> int:
        """The number of parameters beside q."""
        return self.n_nuisance + 1

    @property
    def df_resid(self) -> float:
        """The rows that are left once the centre is fitted."""
        return self.count - self.n_locations / self.dim

    @property
    def few_rows(self) -> bool:
        """Whether the likelihood may be far from quadratic, and have a second maximum."""
        return self.count < _FEW_ROWS_EACH * self.n_others

    @cached_property
    def overfitting(self) -> Overfitting:
        return Overfitting(self.n_others, self.count, self.dim, self.blur)

    def k_from_q(self, q: float) -> float:
        """Return (q - 1) / (2 - d (q - 1)): d k is the univariate shape of 1 + d (q - 1)."""
        if q < _UNIFORM_Q:
            return -1 / self.dim
        return shape_from_q(2, 1 + self.dim * (q - 1)) / self.dim

    def q_from_k(self, k: float) -> float:
        if k <= -1 / self.dim:
            return -math.inf
        return 1 + (q_from_shape(2, self.dim * k) - 1) / self.dim

    def _radial(self, point: Iterate) -> RadialState:
        k, scale, nuisance = point
        parts = map_chunks(
            lambda part: radial_likelihood(nuisance.distances[part], self.dim, k, scale), self.count
        )
        return parts[0] if len(parts) == 1 else RadialState(*np.sum(parts, axis=0).tolist())

    def evaluate(self, point: Iterate) -> RadialState:
        """Return the log-likelihood, and its derivatives in k and log scale."""
        k, scale, nuisance = point
        state = self._radial(point)
        if nuisance.log_volume:
            jacobian = (self.count - self.restricted_rows) * nuisance.log_volume
            state = state._replace(llf=state.llf - jacobian)
        return self._adjust(state, k, scale) if self.is_adjusted else state

    def adjusted(self, *, penalised: bool = False) -> Self:
        """Return the likelihood whose profile in q allows for the number of other parameters.

        If `penalised`, it is times 1 + dim k, which makes it a density in log(1 + dim k). In a
        small sample it is flat towards the uniform limit, and that keeps its top from the end.
        """
        other = copy.copy(self)
        other.is_penalised = penalised
        other.is_adjusted, other.restricted_rows = True, self.n_locations / self.dim
        return other

    def _adjust(self, state: RadialState, k: float, scale: float) -> RadialState:
        value, slope, curvature = self.overfitting.correction(self.q_from_k(k))
        dim, weight = self.dim, 1 + self.dim * k  # dq / dk = 2 / weight^2
        if self.is_penalised:
            state = state._replace(
                llf=state.llf + math.log(weight),
                g_k=state.g_k + dim / weight,
                h_k_k=state.h_k_k - (dim / weight) ** 2,
            )
        return state._replace(
            llf=state.llf + (value + self.restricted_rows * dim * math.log(scale)),
            g_k=state.g_k + 2 * slope / weight**2,
            g_scale=state.g_scale + self.restricted_rows * dim,
            h_k_k=state.h_k_k + 4 * (curvature / weight - dim * slope) / weight**3,
        )

    def plain_llf(self, solution: Solution) -> float:
        """Return the log-likelihood of a solution, without any adjustment."""
        if not self.is_adjusted:
            return solution.llf
        k, scale, nuisance = solution.point
        jacobian = self.restricted_rows * (nuisance.log_volume + self.dim * math.log(scale))
        penalty = math.log1p(self.dim * k) if self.is_penalised else 0.0
        return (
            solution.llf - jacobian - penalty - self.overfitting.correction(self.q_from_k(k)).value
        )

    def uniform_limit(self, near: Nuisance, floor: float) -> Solution | None:
        """Return the uniform limit, unless its log-likelihood is below `floor`."""
        if self.is_penalised:
            return None
        k, rows = -1 / self.dim, self.count - self.restricted_rows
        narrowing = 0.5 * self.dim * math.log(self.dim)  # the scale is the radius over root dim
        level = self.count * peak_and_entropy(k, self.dim)[0] + rows * narrowing
        if self.is_adjusted:
            level += self.overfitting.correction(-math.inf).value
        if nuisance := self.enclose(near, (level - floor) / rows):
            radius = nuisance.max_distance
            llf = level - rows * (nuisance.log_volume + self.dim * math.log(radius))
            if llf > floor:
                return Solution(Outcome.UNIFORM, Iterate(k, radius * math.sqrt(-k), nuisance), llf)
        return None

    def feasible_start(self, k: float, scale: float, nuisance: Nuisance) -> Iterate:
        """Widen `scale` until the outermost row is about as far inside as at a maximum."""
        if k >= 0:
            return Iterate(k, scale, nuisance)
        exponent = (1 + self.dim * k) / (-2 * k)  # of the density at its edge
        gap = (min(exponent, 1) * self.n_others / self.count) ** (1 / (1 + exponent))
        least = nuisance.max_distance * math.sqrt(-k) * (1 + gap / (4 + self.dim))
        return Iterate(k, max(scale, least), nuisance)

    def compact_starts(self, found: list[Solution]) -> Iterator[Iterate]:
        """Yield starts on the far side of the dip that lies next to the uniform limit."""
        best = best_interior(found)
        sharp = not best or self.q_from_k(best.point.k) < _SHARP_Q
        if sharp and self.few_rows:
            for q in _COMPACT_START_QS:
                yield self.feasible_start(self.k_from_q(q), 0.0, self.least_squares().nuisance)


def best_interior(found: list[Solution]) -> Solution | None:
    """Return the highest of the solutions that converged."""
    maxima = (solution for solution in found if solution.outcome == Outcome.CONVERGED)
    return max(maxima, key=lambda solution: solution.llf, default=None)


# The Hessian and gradient of all the parameters: Newton's system, and the covariance.

_MOST_ITERATIONS = 1000
_COVARIANCE_TOLERANCE = 1e-6  # of conjugate gradients; the variance's error is its square
_LEAST_CURVATURE = 1e-100  # in place of 0, which has no inverse


class NewtonSystem(NamedTuple):
    """The Hessian above the gradient, as the optimiser takes them.

    With a `direction`, the nuisance parameters have one coordinate, which runs along it.
    """

    matrix: FloatArray
    direction: FloatArray | None


def _conjugate_gradients(
    multiply: HessianProduct, target: FloatArray, tolerance: float
) -> FloatArray:
    """Solve A x = target, but stop at a direction in which A is not positive.

    This is truncated Newton, as in SciPy's "trust-ncg" (Nocedal and Wright, Numerical Optimization,
    2nd edition, algorithm 7.2), without the trust region.
    """
    solution, residual, direction = np.zeros_like(target), target, target
    size = first = residual @ residual
    for _ in range(min(3 * target.size, _MOST_ITERATIONS)):
        image = multiply(direction)
        if not (curvature := direction @ image) > 0:
            return solution if solution.any() else target
        solution = solution + size / curvature * direction
        residual = residual - size / curvature * image
        size, before = residual @ residual, size
        if size <= tolerance**2 * first:
            break
        direction = residual + size / before * direction
    return solution


def assemble(
    nuisance: NuisanceDerivatives, hessian: FloatArray, gradient: FloatArray, tolerance: float
) -> NewtonSystem:
    """Join the nuisance parameters' derivatives to the `hessian` and `gradient` of k and log scale.

    If their own Hessian is only a product, they are reduced to their share of Newton's step, which
    conjugate gradients find to `tolerance` from the Schur complement.
    """
    slope, block, direction = nuisance.gradient, nuisance.hessian, None
    mixed = np.array([nuisance.by_k, nuisance.by_scale])
    if callable(block):
        multiply = block
        values, vectors = np.linalg.eigh(hessian)
        coupling = mixed.T @ (vectors / np.maximum(np.abs(values), _LEAST_CURVATURE)) @ vectors.T
        direction = _conjugate_gradients(
            lambda v: -multiply(v) - coupling @ (mixed @ v), slope + coupling @ gradient, tolerance
        )
        block = np.array(-1.0)
        if length := np.linalg.norm(direction):
            direction = direction / length
            block = direction @ multiply(direction)
        slope, mixed = slope @ direction[:, None], mixed @ direction[:, None]
    size = slope.size
    matrix = np.empty((size + 3, size + 2))
    whole, last = matrix[:-1], matrix[-1]
    whole[:size, :size], whole[:size, size:] = block, mixed.T
    whole[size:, :size], whole[size:, size:] = mixed, hessian
    last[:size], last[size:] = slope, gradient
    return NewtonSystem(matrix, direction)


def covariance_at(likelihood: EllipticalLikelihood, point: Iterate, *, free: bool) -> FloatArray:
    """Return the inverse of the observed information at a maximum, with k `free` or held.

    If the nuisance parameters' Hessian is too large to form, it covers k and log scale alone.
    """
    state, nuisance = likelihood.evaluate(point), likelihood.derivatives(point)
    zero = np.zeros_like(nuisance.gradient)
    # With a unit vector for the gradient, Newton's step is a column of the covariance.
    if free:
        hessian = [[state.h_k_k, state.h_k_scale], [state.h_k_scale, state.h_scale_scale]]
        nuisance, unit = nuisance._replace(gradient=zero), [1.0, 0.0]
    else:
        hessian = [[-1.0, 0.0], [0.0, state.h_scale_scale]]
        nuisance, unit = nuisance._replace(gradient=zero, by_k=zero), [0.0, 1.0]
    system = assemble(nuisance, np.array(hessian), np.array(unit), _COVARIANCE_TOLERANCE)
    inverse = invert_information(-system.matrix[:-1])
    if not free:
        inverse[K, K] = 0.0
    return inverse if system.direction is None else inverse[K:, K:]
