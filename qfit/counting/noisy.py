"""The growth laws that noisy counts are tested against.

Each is log W = c + theta lead + offset, where the lead and the offset depend on one parameter t.
In a power law theta is rho. Sizes enter only as ratios, so their unit does not matter.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from numpy.typing import NDArray
from scipy.special import exp1, fdtrc

from .._core import FloatArray
from ..results.report import critical_value
from .curve import Curve
from .growth import (
    FASTER_THAN_POWERS,
    ROUNDING_ERROR,
    Decision,
    Exponent,
    decided,
    least_squares,
    running_decision,
    undecided,
)

Shape = Callable[[FloatArray, FloatArray], tuple[FloatArray, FloatArray | float]]
"""Gives the lead and the offset, from x = log(N / largest N) and a column of values of t."""

# Logarithms of a crossover size over the largest size. A law that turns by `_NEAR` shows it in
# the counts; one that turns between there and `_FAR` is faint.
_NEAR, _FAR = 0.4, 4.0
_LINEAR_BELOW = -10.0  # log z, below which a sum that cancels is replaced by its first term
_BELOW = 3.0  # a correction this many e-folds below the smallest size has no effect left


class Candidate(NamedTuple):
    """A law with the range of its parameter."""

    growth: str
    name: str
    shape: Shape
    low: float = 0.0
    high: float = 0.0
    faint: bool = False  # it competes only once the plain laws are refuted


def _power(x: FloatArray, t: FloatArray) -> tuple[FloatArray, float]:
    return x, 0.0


def _exponential(x: FloatArray, t: FloatArray) -> tuple[FloatArray, float]:
    return np.exp(x), 0.0


def _lesser_power(
    x: FloatArray, t: FloatArray, gap: float, power: float = 1.0
) -> tuple[FloatArray, FloatArray]:
    return x, power * np.log1p(np.exp(gap * t) * np.exp(-gap * x))


def _cubic(x: FloatArray, t: FloatArray, share: float) -> tuple[FloatArray, FloatArray]:
    ratio = np.exp(t) * np.exp(-x)
    return x, np.log1p(ratio * (1 + (share * ratio) ** 2))


def _times_offset_logarithm(
    x: FloatArray, t: FloatArray, offset: float
) -> tuple[FloatArray, FloatArray]:
    return x, np.log(np.log(offset + np.exp(x) * np.exp(-t)))


def _transient(
    x: FloatArray, t: FloatArray, size: float, *, fast: bool
) -> tuple[FloatArray, FloatArray]:
    """A power or an exponential, times 1 + size exp(-N/s)."""
    return np.exp(x) if fast else x, np.log1p(size * np.exp(-np.exp(x) * np.exp(-t)))


def _plus_power(
    x: FloatArray, t: FloatArray, power: float, rise: float
) -> tuple[FloatArray, FloatArray]:
    return np.exp(x), np.logaddexp(0, t + power * (x - x[-1]) - rise * (np.exp(x) - np.exp(x[-1])))


def _deficit(x: FloatArray, t: FloatArray, gap: float) -> tuple[FloatArray, FloatArray]:
    return x, np.log1p(np.expm1(t) * np.exp(gap * (x[-1] - x)))


def _shifted(x: FloatArray, t: FloatArray) -> tuple[FloatArray, float]:
    return np.log(np.exp(x) - np.exp(x[-1]) + np.exp(t)), 0.0


def _times_logarithm(x: FloatArray, t: FloatArray, power: float) -> tuple[FloatArray, FloatArray]:
    return x, power * _logarithm(x, t)[0]


def _times_shifted_logarithm(
    x: FloatArray, t: FloatArray, power: float
) -> tuple[FloatArray, FloatArray]:
    return x, power * _shifted_logarithm(x, t)[0]


def _logarithm(x: FloatArray, t: FloatArray) -> tuple[FloatArray, float]:
    return np.log(np.log1p(np.exp(x) * np.exp(-t))), 0.0


def _shifted_logarithm(x: FloatArray, t: FloatArray) -> tuple[FloatArray, float]:
    return np.log(x - x[-1] + np.exp(t)), 0.0


def _geometric_vocabulary(x: FloatArray, t: FloatArray) -> tuple[FloatArray, float]:
    """The integral of (1 - exp(-z)) / z: the states seen among geometric probabilities."""
    z = np.exp(np.maximum(x - t, _LINEAR_BELOW))
    return np.log(exp1(z) + np.log(z) + np.euler_gamma) + np.minimum(x - t - _LINEAR_BELOW, 0), 0.0


def _weibull(x: FloatArray, t: FloatArray, steepness: float) -> tuple[FloatArray, float]:
    return np.log(-np.expm1(-np.exp(steepness * x) * np.exp(-steepness * t))), 0.0


def _hill(x: FloatArray, t: FloatArray, steepness: float) -> tuple[FloatArray, float]:
    return -_lesser_power(x, t, steepness)[1], 0.0


def _logistic(x: FloatArray, t: FloatArray, delay: float) -> tuple[FloatArray, float]:
    return -np.log1p(np.exp(delay * (1 - np.exp(x) * np.exp(-t)))), 0.0


def _gompertz(x: FloatArray, t: FloatArray) -> tuple[FloatArray, float]:
    return -np.exp(-np.exp(x) * np.exp(-t)), 0.0


def _peaked(x: FloatArray, t: FloatArray) -> tuple[FloatArray, float]:
    return x - np.exp(x) * np.exp(-t), 0.0


def _stretched(x: FloatArray, t: FloatArray, power: float = 0.0) -> tuple[FloatArray, FloatArray]:
    return np.exp(t * x), power * x


def _power_times(
    x: FloatArray, t: FloatArray, stretch: float, shift: float = 0.0
) -> tuple[FloatArray, float]:
    """N^a exp(b N^stretch), in which the second factor gives the share t of the last slope."""
    return (1 - t) * np.log(np.exp(x) + shift * np.exp(x[-1])) + t * np.exp(
        stretch * x
    ) / stretch, 0.0


def _log_squared(x: FloatArray, t: FloatArray) -> tuple[FloatArray, float]:
    return (x - x[-1] + t) ** 2, 0.0


def _factorial(x: FloatArray, t: FloatArray, power: float) -> tuple[FloatArray, FloatArray]:
    return np.exp(x) * (1 + t * x), power * x


PLAIN = (Candidate("power", "N^rho", _power), Candidate("exponential", "exp(b N)", _exponential))


def _lesser_name(gap: float, sign: str = "+") -> str:
    return f"N^rho (1 {sign} a/N)" if gap == 1 else f"N^rho (1 {sign} a/N^{gap:g})"


def _powers(first: float) -> list[Candidate]:
    law, low = partial(Candidate, "power"), first - _BELOW
    laws = [law("(N + s)^rho", _shifted, first - 2, max(-0.3, first + 0.5))]
    for gap in (0.5, 1, 1.5, 2, 3):
        shape, name = partial(_lesser_power, gap=gap), _lesser_name(gap)
        laws += [law(name, shape, first - _BELOW / gap, _NEAR / gap)]
    for gap in (0.35, 0.7):
        shape, name = partial(_lesser_power, gap=gap), _lesser_name(gap)
        laws += [law(name, shape, first - _BELOW / gap, _NEAR / gap, faint=True)]
    shape = partial(_lesser_power, gap=2, power=0.5)
    laws += [law("N^rho (1 + a/N^2)^0.5", shape, first - 1, 0, faint=True)]
    for size in (-0.7, 1, 3):
        shape = partial(_transient, size=size, fast=False)
        laws += [law("N^rho (1 + a exp(-N/s))", shape, first - 1, max(-1, first), faint=size < 0)]
    shape = partial(_times_offset_logarithm, offset=2)
    laws += [law("N^rho log(2 + N/s)", shape, first - 2, first + 0.7)]
    for share in (0.2, 0.27, 0.35, 0.45, 0.6, 1, 2):
        shape = partial(_cubic, share=share)
        laws += [law("N^rho (1 + a/N + b/N^3)", shape, first, min(first + 3, 0), faint=True)]
    laws += [law("N^rho (1 + a/N)", partial(_lesser_power, gap=1), _NEAR, 2.0, faint=True)]
    for power in (2.0, -1.0):
        shape = partial(_lesser_power, gap=1, power=power)
        laws += [law(f"N^rho (1 + a/N)^{power:g}", shape, low, -0.5)]
    laws += [law(_lesser_name(g, "-"), partial(_deficit, gap=g), -3, 0) for g in (0.5, 1)]
    for power in (-1, 0.5, 1, 2):
        shape = partial(_times_logarithm, power=power)
        laws += [law(f"N^rho log(1 + N/s)^{power:g}", shape, first - 2, first + 0.7)]
        shape = partial(_times_shifted_logarithm, power=power)
        laws += [law(f"N^rho (c + log N)^{power:g}", shape, -1, 1.6)]
    return laws


def _slower(first: float, *, cumulative: bool) -> list[Candidate]:
    law = partial(Candidate, "bounded", "a limit")
    shapes: list[Shape] = [partial(_weibull, steepness=each) for each in (1, 2)]
    shapes += [partial(_hill, steepness=each) for each in (1, 2)]
    laws = [law(shape, first - 1, _NEAR if shape is shapes[0] else 0) for shape in shapes]
    laws += [law(shape, 0, _FAR, faint=True) for shape in shapes]
    laws += [law(partial(s, steepness=0.5), first - 1, -1) for s in (_weibull, _hill)]
    laws += [law(partial(_logistic, delay=d), first / 1.5, _NEAR, faint=True) for d in (1, 2, 4, 7)]
    laws += [law(_gompertz, first, 1, faint=True), law(_peaked, first, 0)]
    law = partial(Candidate, "logarithmic", "a power of log N")
    laws += [law(_logarithm, first - 2, -1), law(_logarithm, -1, _FAR, faint=True)]
    if cumulative:
        laws += [law(_geometric_vocabulary, first - 1, 0)]
    return [*laws, law(_shifted_logarithm, -1.5, 1.5)]


def _faster(first: float, rise: float) -> list[Candidate]:
    law = partial(Candidate, "stretched", "exp(b N^g) N^a")
    laws = [law(_stretched, 0.2, 0.92), law(_log_squared, 0, 1.5)]
    laws += [law(partial(_power_times, stretch=g), 0.6, 1.6) for g in (1 / 3, 0.5, 2 / 3, 0.8)]
    laws += [law(partial(_power_times, stretch=0.5), 0.15, 0.6, faint=True)]
    law = partial(Candidate, "exponential", "exp(b N) N^a")
    shape = partial(_power_times, stretch=1)
    laws += [law(shape, 0.4, 0.9), law(shape, 0.9, 1.1), law(shape, 1.1, 2)]
    laws += [
        law(shape, 0.01, 0.4, faint=True),
        law(partial(shape, shift=0.8), 0.7, 1.3, faint=True),
    ]
    laws += [
        law(partial(_plus_power, power=p, rise=rise * k), -3, 4, faint=True)
        for p, k in ((0, 1), (0, 1.3), (0, 1.8), (1, 1), (2, 1))
    ]
    laws += [law(partial(_transient, size=-1, fast=True), first - 1, 0, faint=True)]
    law = partial(Candidate, "superexponential", "faster than exp(b N)")
    laws += [law(_stretched, 1.08, 1.6), law(_stretched, 1.6, 3.1)]
    laws += [law(partial(_power_times, stretch=2), 0.2, 1.2)]
    return laws + [law(partial(_factorial, power=a), 0.1, 0.7) for a in (-1, 0, 0.5)]


def catalogue(first: float, rise: float, *, cumulative: bool) -> list[Candidate]:
    """Return the laws, the plain ones first, for x from `first` to 0 and this rise of log W."""
    return [*PLAIN, *_powers(first), *_slower(first, cumulative=cumulative), *_faster(first, rise)]


# Least squares of every law in the catalogue at once, along the range of its parameter.
#
# Residuals are smooth in a law's parameter t. So they are computed at a few Chebyshev nodes, and
# their inner products there give the sum of squares at any t. A coarse grid of t finds the stretch
# where a law fits, and a second grid resolves that stretch.

_NODES = np.cos(np.pi * (np.arange(12) + 0.5) / 12)
_TO_SERIES = np.linalg.inv(chebvander(_NODES, _NODES.size - 1))
_MOST_SIZES, _CONDENSED = 56, 32  # with more sizes, the laws are interpolated from these few
# A law strays by about this much in log W at the smallest size, by less as this power of N, and
# smoothly over this range of log N.
_STRAYING, _FADING, _SMOOTHNESS = 0.04, 0.5, 0.8
_GRID = np.linspace(-1, 1, 40)


def _polynomials(positions: FloatArray) -> FloatArray:
    return np.asarray(chebvander(positions, _NODES.size - 1), float).swapaxes(-1, -2)


_ON_GRID = _polynomials(_GRID)


def _squares(products: FloatArray, polynomials: FloatArray) -> FloatArray:
    return np.einsum("...ns,...ns->...s", products @ polynomials, polynomials)


def _products(vectors: FloatArray) -> FloatArray:
    """Return the inner products of the Chebyshev coefficients of vectors given at the nodes."""
    series = _TO_SERIES @ vectors
    return series @ series.swapaxes(-1, -2)


def _inner(a: FloatArray, b: FloatArray) -> FloatArray:
    return np.einsum("...i,...i->...", a, b)


def _zoom(rss: FloatArray, reach: float) -> FloatArray:
    """Return a grid for each law, over the steps within `reach` of its best and one beyond."""
    near = rss <= rss.min(1, keepdims=True) + reach
    low = _GRID[np.maximum(near.argmax(1) - 1, 0)]
    high = _GRID[np.minimum(_GRID.size - near[:, ::-1].argmax(1), _GRID.size - 1)]
    return low[:, None] + (high - low)[:, None] * (1 + _GRID) / 2


@dataclass(frozen=True)
class Fits:
    """Arrays with a row for each law and a column for each step of its parameter."""

    positions: FloatArray  # from -1 to 1 over the parameter's range
    rss: FloatArray
    theta: FloatArray
    unit_error: FloatArray  # the standard error of theta for whitened noise of variance 1
    polynomials: FloatArray
    theta_at_nodes: FloatArray


def _condense(x: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return a few sizes, and the matrix that interpolates a smooth function from them to all."""
    if x.size <= _MOST_SIZES:
        return x, np.eye(x.size)
    nodes = np.cos(np.linspace(0, np.pi, _CONDENSED))
    both = np.cos(np.outer(np.arccos(np.r_[nodes, 1 - 2 * x / x[-1]]), np.arange(_CONDENSED)))
    return x[-1] * (1 - nodes) / 2, both[_CONDENSED:] @ np.linalg.inv(both[:_CONDENSED])


def _shared(x: FloatArray, transients: int) -> FloatArray:
    """Return the constant, and terms that stand for whatever else the smallest sizes do."""
    return np.exp(np.outer(x[-1] - x, (0, 2, 1)[: transients + 1]))


class Contest:
    """The catalogue's laws on the `count` largest sizes of a curve.

    Given the `variance` of the whitened noise, the faint laws compete too, and every law may stray
    smoothly from its formula at the smaller sizes, since true corrections are seldom catalogued.
    """

    def __init__(self, curve: Curve, count: int, variance: float | None = None) -> None:
        self.curve, self.count, self._variance = curve, count, variance
        self.x, self.y = curve.x[:count], curve.y[:count]
        laws = catalogue(float(self.x[-1]), float(np.ptp(self.y)), cumulative=curve.cumulative)
        self.laws = [law for law in laws if variance or not law.faint]
        spans = np.array([(law.low, law.high - law.low) for law in self.laws])
        nodes = spans[:, :1, None] + spans[:, 1:, None] * (1 + _NODES[:, None]) / 2
        self._sizes, self._spread = _condense(self.x)
        self._shapes = np.empty((2, len(self.laws), _NODES.size, self._sizes.size))
        leads, offsets = self._shapes
        for row, law in enumerate(self.laws):
            leads[row], offsets[row] = law.shape(self._sizes, nodes[row])
        white = np.column_stack(curve.whiten(self._spread))
        if self._sizes.size < count:  # a rotation keeps every sum of squares, in fewer rows
            white = np.asarray(np.linalg.qr(white, "r"))
        white = self._softened(white, self._sizes)
        self._whitener, self._response = white[:, :-1], white[:, -1]

    def _softened(self, white: FloatArray, x: FloatArray) -> FloatArray:
        """Whiten again, for the straying. `white` is a whitener for `x`, and then the response."""
        if not self._variance:
            return white
        size = _STRAYING * np.exp(_FADING * (x[-1] - x))
        covariance = np.outer(size, size) * np.exp(
            -((np.subtract.outer(x, x) / _SMOOTHNESS) ** 2) / 2
        )
        total = np.eye(len(white)) + white[:, :-1] @ covariance @ white[:, :-1].T / self._variance
        return np.asarray(np.linalg.solve(np.linalg.cholesky(total), white), float)

    def fit(self, transients: int, reach: float) -> Fits:
        """Fit each law wherever its sum of squares is within `reach` of its own least."""
        basis = np.linalg.qr(self._whitener @ _shared(self._sizes, transients))[0]
        remove = np.eye(len(basis)) - basis @ basis.T
        flat = self._shapes.reshape(-1, self._sizes.size) @ (remove @ self._whitener).T
        leads, rests = flat.reshape(*self._shapes.shape[:-1], -1)
        np.subtract(remove @ self._response, rests, rests)
        lengths = _inner(leads, leads) + 1e-300
        theta = _inner(leads, rests) / lengths
        leads *= theta[..., None]
        products = _products(np.subtract(rests, leads, rests))
        positions = _zoom(_squares(products, _ON_GRID), reach)
        polynomials = _polynomials(positions)
        values = np.stack([theta, lengths**-0.5], 1) @ _TO_SERIES.T @ polynomials
        rss = np.maximum(_squares(products, polynomials), 0)
        return Fits(positions, rss, values[:, 0], np.abs(values[:, 1]), polynomials, theta)

    def departures(self, fits: Fits, plain: int) -> FloatArray:
        """Return how far each fitted law is from a plain one, as a root mean square of log W."""
        curves = self._shapes[1] + fits.theta_at_nodes[..., None] * self._shapes[0]
        curves -= curves[plain, 0].copy()
        metric = np.linalg.qr(self._spread - self._spread.mean(0), "r")
        squares = _squares(_products(curves @ np.transpose(metric)), fits.polynomials)
        return np.sqrt(np.abs(squares) / self.count)

    def problem(self, row: int, position: float, transients: int) -> tuple[FloatArray, FloatArray]:
        """Return the whitened design and response of one law; theta is the second coefficient."""
        law = self.laws[row]
        lead, offset = law.shape(
            self.x, np.array(law.low + (law.high - law.low) * (1 + position) / 2)
        )
        white = self._softened(np.column_stack(self.curve.whiten(np.eye(self.count))), self.x)
        design = np.insert(_shared(self.x, transients), 1, lead, axis=1)
        return white[:, :-1] @ design, white[:, -1] - white[:, :-1] @ (
            offset + np.zeros(self.count)
        )


# The class and the exponent of noisy counts, from all the laws that they cannot rule out.

_RESOLVED = 1e-4  # laws are followed along their parameter until they fail at this level
_RULED_OUT = 0.04  # the level at which a class of growth is rejected
_REFUTED = 0.003  # the level at which a plain law, or a range of N, is given up
# In chi-squared: what a law pays for its parameter, and for one or two terms at the small sizes.
_PARAMETER_COST, _TRANSIENT_COSTS = 1.0, (0.0, 3.0, 8.0)
_SLACK = 1.0  # in chi-squared, as the best of many laws is good partly by luck
_BEND = 3.0  # in chi-squared: a running count is a power law unless a slower law gains this much
_VISIBLE = 0.03  # a rival to a plain law that fits must differ from it by this much in log W
_LEAST_RHO = 0.1  # with corrections, a smaller exponent cannot be told from a limit
_MODEL_ERROR = 0.0012  # in log W: the catalogue is not trusted to follow a true law more closely
_FEWEST_IN_RANGE = 10  # sizes
_FEWEST_DF = 3  # to which a term for the small sizes may reduce the degrees of freedom
_ORDER = ("bounded", "logarithmic", "power", "stretched", "exponential", "superexponential")
_LEAST_LEADING = {"power": _LEAST_RHO, "exponential": 3 * _LEAST_RHO}  # theta, to count as growth
_ADJECTIVES = {"power": "power-law"}


@dataclass(frozen=True)
class _Standing:
    """Each law's chi-squared with its costs; the axes are transients, law and parameter."""

    contest: Contest
    fits: list[Fits]
    scores: FloatArray
    classes: NDArray[np.intp]  # positions in _ORDER
    variance: float
    df: float
    plain: int | None  # the plain law that fits, if one does


def _classes(contest: Contest, theta: FloatArray) -> NDArray[np.intp]:
    """A law whose leading term falls, or hardly rises, is bounded whatever its form."""
    own = np.array([_ORDER.index(law.growth) for law in contest.laws])
    least = np.array([_LEAST_LEADING.get(law.growth, 0.0) for law in contest.laws])
    least[: len(PLAIN)] = 0.0
    return np.where(theta > least[:, None], own[:, None], _ORDER.index("bounded"))


def _capped(curve: Curve, variance: float, count: int) -> Curve:
    """Where errors are unequal, trust no count more than the catalogue can be trusted."""
    weights = curve.whitener.diagonal()
    if curve.cumulative or not np.ptp(weights[1:]):
        return curve
    trust = np.minimum(math.sqrt(variance / count) / (_MODEL_ERROR * weights), 1)
    return replace(curve, whitener=curve.whitener * trust)


def _stand(curve: Curve, count: int) -> tuple[_Standing, float]:
    """Fit the laws to the `count` largest sizes; also return the p-value of the best one's fit."""
    smooth = curve.smooth(count)
    variance, df = float(smooth.variance[-1]), float(smooth.df[-1])
    curve = _capped(curve, variance, count)
    contest = Contest(curve, count)
    weights = 0.0 if curve.cumulative else np.sum(curve.whitener[:count, :count].sum(1) ** 2)
    floor = _MODEL_ERROR**2 * float(weights)
    reach = max(variance, floor) * float(critical_value(_RESOLVED, df)) ** 2
    first = contest.fit(0, reach)
    spare = max(count - 3, 1) + curve.known_df
    if (least := (first.rss.min() + curve.known_df) / spare) < variance / 2 and count > 4:
        variance, df = least, spare  # the smooth curve missed a shape that a law follows
    variance = max(variance, floor)
    plain = int(first.rss[: len(PLAIN), 0].argmin())
    gain = (first.rss[plain, 0] - first.rss.min()) / variance
    adequate = _adequacy(first.rss[plain, 0], count - 2, variance, df)
    holds = gain < critical_value(_REFUTED, df) ** 2 and adequate > _REFUTED
    fits = [first]
    if not holds:
        most = min(len(_TRANSIENT_COSTS), curve.distinct(count) - 2 - _FEWEST_DF)
        contest = Contest(curve, count, variance)
        fits = [contest.fit(transients, reach) for transients in range(max(most, 1))]
    scores = np.array([fit.rss / variance + _TRANSIENT_COSTS[i] for i, fit in enumerate(fits)])
    scores[:, len(PLAIN) :] += _PARAMETER_COST
    scores[:, [law.faint for law in contest.laws]] += _PARAMETER_COST
    classes = _classes(contest, np.array([fit.theta for fit in fits]))
    scores -= scores.min()
    standing = _Standing(contest, fits, scores, classes, variance, df, plain if holds else None)
    return standing, _adequacy(fits[-1].rss.min(), count - 2 - len(fits), variance, df)


def _adequacy(rss: float, residuals: int, variance: float, df: float) -> float:
    """Test a law's sum of squares against the scatter about a smooth curve."""
    if df >= residuals:  # stated errors, or no more freedom in the curve than in the law
        return float(fdtrc(max(residuals, 1), df, rss / max(residuals, 1) / variance))
    excess = max(rss / variance - df, 0)
    return float(fdtrc(residuals - df, df, excess / (residuals - df)))


def _surviving_classes(standing: _Standing) -> list[str]:
    alive = standing.scores < critical_value(_RULED_OUT, standing.df) ** 2
    if standing.plain is not None:
        own = standing.classes == standing.classes[0, standing.plain, 0]
        if (alive & ~own).any():
            rivals = standing.contest.departures(standing.fits[0], standing.plain) > _VISIBLE
            rivals[: len(PLAIN)] = True
            alive &= rivals
        alive[0, standing.plain] = True
    return [_ORDER[index] for index in np.unique(standing.classes[alive])]


def _runs_straight(standing: _Standing) -> bool:
    """Say whether a running count is a plain power law, with no bend towards a limit."""
    if standing.plain != 0 or standing.contest.count < standing.contest.curve.x.size:
        return False
    slower = standing.scores[standing.classes < _ORDER.index("power")].min()
    return bool(slower >= min(standing.scores[0, 0, 0] - _BEND, _BEND))


def _is_flat(standing: _Standing) -> bool:
    """Say whether a plain law fits, with a slope that is neither significant nor large."""
    rho, error = standing.fits[0].theta[0, 0], standing.fits[0].unit_error[0, 0]
    margin = critical_value(_REFUTED, standing.df) * error * standing.variance**0.5
    return standing.plain is not None and bool(rho < margin and rho + margin < _LEAST_RHO)


def _exponent(standing: _Standing) -> Exponent:
    """Return rho of the best power law, with an interval that spans the others."""
    contest = standing.contest
    rows = np.flatnonzero([law.growth == "power" for law in contest.laws])
    growing = standing.classes[:, rows] == _ORDER.index("power")
    scores = np.where(growing, standing.scores[:, rows], np.inf)
    scores -= scores.min()
    rho = np.array([fit.theta[rows] for fit in standing.fits])
    errors = np.array([fit.unit_error[rows] for fit in standing.fits]) * standing.variance**0.5
    tier, row, step = map(int, np.unravel_index(scores.argmin(), scores.shape))
    if standing.plain == 0 and growing[0, 0, 0]:
        row = 0
    fit = least_squares(
        *contest.problem(rows[row], standing.fits[tier].positions[rows[row], step], tier)
    )
    error = float(fit.bse[1])
    if row:  # the law's own parameter is uncertain too
        room = 1 + scores[tier, row, step] - scores[tier, row]
        reach = errors[tier, row][room > 0] * np.sqrt(room[room > 0])
        values = rho[tier, row][room > 0]
        error = float((values + reach).max() - (values - reach).min()) / 2
    excess = np.maximum(scores - _SLACK, 0)
    excess[tier, row, step] = 0
    members = np.stack([rho, errors, np.full(rho.shape, standing.df), excess], -1)
    return Exponent(
        float(fit.params[1]),
        members[np.isfinite(excess)],
        error=error,
        truncation=ROUNDING_ERROR,
        smallest=math.exp(contest.x[-1] + contest.curve.log_top),
        corrections=tier + (1 if row else 0),
        model=contest.laws[rows[row]].name,
        regression=fit,
    )


def _remedy(standing: _Standing) -> str:
    """Say what would decide: less noise helps only while the rival laws differ by enough."""
    curve = standing.contest.curve
    larger = f"sizes well beyond N = {math.exp(curve.log_top):,.6g} would decide it"
    scatter = math.sqrt(standing.variance) / curve.whitener[0, 0]
    if curve.cumulative or scatter < 2 * _MODEL_ERROR * math.sqrt(standing.contest.count):
        return larger
    return f"{larger}, and so may less noise than the present {100 * scatter:.2g}%"


def noisy_decision(curve: Curve) -> Decision:
    for count in curve.ranges(_FEWEST_IN_RANGE):
        standing, pvalue = _stand(curve, count)
        if pvalue > _REFUTED:
            break
    else:
        return undecided(f"no law follows the counts; {_remedy(standing)}")
    if _is_flat(standing):
        return decided("bounded")
    classes = _surviving_classes(standing)
    if curve.cumulative:
        if _runs_straight(standing):
            return running_decision(curve)
        classes = [name for name in classes if name not in FASTER_THAN_POWERS]
    exponent = _exponent(standing) if "power" in classes else None
    if exponent and exponent.interval()[0] <= 0 and classes[0] != "bounded":
        classes.insert(0, "bounded")
    if classes == ["logarithmic"]:
        return undecided("W keeps growing, but like a power of log N, for which no q is extensive")
    if not classes:
        return undecided(f"the running count follows no power law; {_remedy(standing)}")
    if len(classes) == 1:
        return decided(classes[0], exponent)
    *others, last = (_ADJECTIVES.get(name, name) for name in classes)
    fitting = f"{', '.join(others)} and {last} growth {'both' if len(others) == 1 else 'all'} fit"
    return undecided(f"{fitting}; {_remedy(standing)}", exponent, tuple(classes))
