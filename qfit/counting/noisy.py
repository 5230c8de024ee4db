"""The class and the exponent of noisy counts, from all the laws that they cannot rule out.

Each law of the catalogue is log W = c + theta lead + offset, where the lead and the offset depend
on one parameter t. In a power law theta is rho. Sizes enter only as ratios, so their unit does not
matter.

All laws are fitted at once, along the range of t. Residuals are smooth in t, so they are computed
at a few Chebyshev nodes, and their inner products there give the sum of squares at any t. A coarse
grid of t finds the stretch where a law fits, and a second grid resolves that stretch.

A law's score is its chi-squared plus a cost for each parameter. A class survives if one of its laws
scores near the best, and the interval for rho spans all the power laws that do.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from numpy.typing import NDArray
from scipy.special import exp1, fdtrc

from .._core import FloatArray
from ..results.report import critical_value
from . import growth
from .curve import LogCurve
from .growth import Decision, decided, undecided
from .laws import POWER, Exponent, choose_exponent, least_squares

Parts = tuple[FloatArray, FloatArray | float]
Shape = Callable[[FloatArray, FloatArray], Parts]
"""Gives the lead and the offset, from x = log(N / largest N) and a column of values of t."""

# These are logarithms of a crossover size over the largest. A law that turns by `_NEAR` shows it in
# the counts; one that turns between there and `_FAR` hardly shows, and is penalised.
_NEAR, _FAR = 0.4, 4.0
_LINEAR_BELOW = -10.0  # Below this log z, a sum that cancels is replaced by its first term.
_BELOW = 3.0  # A correction this many e-folds below the smallest size has no effect left.

_NODES = np.cos(np.pi * (np.arange(12) + 0.5) / 12)
_TO_SERIES = np.linalg.inv(chebvander(_NODES, _NODES.size - 1))
_MOST_SIZES, _CONDENSED = 56, 32  # With more sizes, the laws are interpolated from these few.
# A law strays by about this much in log W at the smallest size, by less as this power of N, and
# smoothly over this range of log N.
_STRAYING, _FADING, _SMOOTHNESS = 0.04, 0.5, 0.8
_GRID = np.linspace(-1, 1, 40)

_RESOLVED = 1e-4  # Laws are followed along their parameter until they fail at this level.
_RULED_OUT = 0.04  # A class of growth is rejected at this level.
_REFUTED = 0.003  # A plain law, or a range of N, is given up at this level.
# In chi-squared: what a law pays for its parameter, and for one or two terms at the small sizes.
_PARAMETER_COST, _TRANSIENT_COSTS = 1.0, (0.0, 3.0, 8.0)
# The best of many laws is good partly by luck, so the others get this much chi-squared.
_SLACK = 1.0
_BEND = 3.0  # A running count is a power law unless a slower law gains this much in chi-squared.
_VISIBLE = 0.03  # A rival to a plain law that fits must differ from it by this much in log W.
_LEAST_RHO = 0.1  # With corrections, a smaller exponent cannot be told from a limit.
_MODEL_ERROR = 0.0012  # The catalogue is not trusted to follow a true log W more closely.
_FEWEST_IN_RANGE = 10  # An upper range of N keeps at least this many sizes.
_FEWEST_DF = 3  # Terms for the small sizes must leave this many degrees of freedom.
_ORDER = ("bounded", "logarithmic", "power", "stretched", "exponential", "superexponential")
# A smaller theta does not count as growth.
_LEAST_LEADING = {"power": _LEAST_RHO, "exponential": 3 * _LEAST_RHO}
_ADJECTIVES = {"power": "power-law"}


class CandidateLaw(NamedTuple):
    """A law with the range of its parameter."""

    growth: str
    name: str
    shape: Shape
    low: float = 0.0
    high: float = 0.0
    penalised: bool = False  # whether it costs more, and competes only once the plain laws fail


def _lesser_power(x: FloatArray, t: FloatArray, gap: float, power: float = 1.0) -> Parts:
    return x, power * np.log1p(np.exp(gap * t) * np.exp(-gap * x))


def _cubic(x: FloatArray, t: FloatArray, share: float) -> Parts:
    ratio = np.exp(t) * np.exp(-x)
    return x, np.log1p(ratio * (1 + (share * ratio) ** 2))


def _times_offset_logarithm(x: FloatArray, t: FloatArray) -> Parts:
    return x, np.log(np.log(2 + np.exp(x) * np.exp(-t)))


def _transient(x: FloatArray, t: FloatArray, size: float, *, fast: bool) -> Parts:
    """A power or an exponential, times 1 + size exp(-N/s)."""
    return np.exp(x) if fast else x, np.log1p(size * np.exp(-np.exp(x) * np.exp(-t)))


def _plus_power(x: FloatArray, t: FloatArray, power: float, rise: float) -> Parts:
    return np.exp(x), np.logaddexp(0, t + power * (x - x[-1]) - rise * (np.exp(x) - np.exp(x[-1])))


def _deficit(x: FloatArray, t: FloatArray, gap: float) -> Parts:
    return x, np.log1p(np.expm1(t) * np.exp(gap * (x[-1] - x)))


def _shifted(x: FloatArray, t: FloatArray) -> Parts:
    return np.log(np.exp(x) - np.exp(x[-1]) + np.exp(t)), 0.0


def _times(x: FloatArray, t: FloatArray, factor: Shape, power: float) -> Parts:
    """A power law, times a power of a slower law."""
    return x, power * factor(x, t)[0]


def _logarithm(x: FloatArray, t: FloatArray) -> Parts:
    return np.log(np.log1p(np.exp(x) * np.exp(-t))), 0.0


def _shifted_logarithm(x: FloatArray, t: FloatArray) -> Parts:
    return np.log(x - x[-1] + np.exp(t)), 0.0


def _geometric_vocabulary(x: FloatArray, t: FloatArray) -> Parts:
    """The integral of (1 - exp(-z)) / z: the states seen among geometric probabilities."""
    z = np.exp(np.maximum(x - t, _LINEAR_BELOW))
    return np.log(exp1(z) + np.log(z) + np.euler_gamma) + np.minimum(x - t - _LINEAR_BELOW, 0), 0.0


def _weibull(x: FloatArray, t: FloatArray, steepness: float) -> Parts:
    return np.log(-np.expm1(-np.exp(steepness * x) * np.exp(-steepness * t))), 0.0


def _hill(x: FloatArray, t: FloatArray, steepness: float) -> Parts:
    return -np.log1p(np.exp(steepness * t) * np.exp(-steepness * x)), 0.0


def _logistic(x: FloatArray, t: FloatArray, delay: float) -> Parts:
    return -np.log1p(np.exp(delay * (1 - np.exp(x) * np.exp(-t)))), 0.0


def _gompertz(x: FloatArray, t: FloatArray) -> Parts:
    return -np.exp(-np.exp(x) * np.exp(-t)), 0.0


def _peaked(x: FloatArray, t: FloatArray) -> Parts:
    return x - np.exp(x) * np.exp(-t), 0.0


def _stretched(x: FloatArray, t: FloatArray) -> Parts:
    return np.exp(t * x), 0.0


def _power_times(x: FloatArray, t: FloatArray, stretch: float, shift: float = 0.0) -> Parts:
    """N^a exp(b N^stretch), in which the second factor gives the share t of the last slope."""
    log_size = np.log(np.exp(x) + shift * np.exp(x[-1]))
    return (1 - t) * log_size + t * np.exp(stretch * x) / stretch, 0.0


def _log_squared(x: FloatArray, t: FloatArray) -> Parts:
    return (x - x[-1] + t) ** 2, 0.0


def _factorial(x: FloatArray, t: FloatArray, power: float) -> Parts:
    return np.exp(x) * (1 + t * x), power * x


PLAIN = (
    CandidateLaw("power", "N^rho", lambda x, t: (x, 0.0)),
    CandidateLaw("exponential", "exp(b N)", lambda x, t: (np.exp(x), 0.0)),
)


def _lesser_name(gap: float, sign: str = "+") -> str:
    return f"N^rho (1 {sign} a/N)" if gap == 1 else f"N^rho (1 {sign} a/N^{gap:g})"


def _powers(first: float) -> list[CandidateLaw]:
    law, low = partial(CandidateLaw, "power"), first - _BELOW
    laws = [law("(N + s)^rho", _shifted, first - 2, max(-0.3, first + 0.5))]
    usual, rare = (0.5, 1, 1.5, 2, 3), (0.35, 0.7)
    for gap in usual + rare:
        shape, name = partial(_lesser_power, gap=gap), _lesser_name(gap)
        laws += [law(name, shape, first - _BELOW / gap, _NEAR / gap, penalised=gap in rare)]
    shape = partial(_lesser_power, gap=2, power=0.5)
    laws += [law("N^rho (1 + a/N^2)^0.5", shape, first - 1, 0, penalised=True)]
    for size in (-0.7, 1, 3):
        shape = partial(_transient, size=size, fast=False)
        span = first - 1, max(-1, first)
        laws += [law("N^rho (1 + a exp(-N/s))", shape, *span, penalised=size < 0)]
    laws += [law("N^rho log(2 + N/s)", _times_offset_logarithm, first - 2, first + 0.7)]
    for share in (0.2, 0.27, 0.35, 0.45, 0.6, 1, 2):
        shape = partial(_cubic, share=share)
        laws += [law("N^rho (1 + a/N + b/N^3)", shape, first, min(first + 3, 0), penalised=True)]
    laws += [law("N^rho (1 + a/N)", partial(_lesser_power, gap=1), _NEAR, 2.0, penalised=True)]
    for power in (2.0, -1.0):
        shape = partial(_lesser_power, gap=1, power=power)
        laws += [law(f"N^rho (1 + a/N)^{power:g}", shape, low, -0.5)]
    laws += [law(_lesser_name(g, "-"), partial(_deficit, gap=g), -3, 0) for g in (0.5, 1)]
    for power in (-1, 0.5, 1, 2):
        shape = partial(_times, factor=_logarithm, power=power)
        laws += [law(f"N^rho log(1 + N/s)^{power:g}", shape, first - 2, first + 0.7)]
        shape = partial(_times, factor=_shifted_logarithm, power=power)
        laws += [law(f"N^rho (c + log N)^{power:g}", shape, -1, 1.6)]
    return laws


def _slower(first: float, cumulative: bool) -> list[CandidateLaw]:
    law = partial(CandidateLaw, "bounded", "a limit")
    shapes: list[Shape] = [partial(_weibull, steepness=each) for each in (1, 2)]
    shapes += [partial(_hill, steepness=each) for each in (1, 2)]
    laws = [law(shape, first - 1, _NEAR if shape is shapes[0] else 0) for shape in shapes]
    laws += [law(shape, 0, _FAR, penalised=True) for shape in shapes]
    laws += [law(partial(s, steepness=0.5), first - 1, -1) for s in (_weibull, _hill)]
    for delay in (1, 2, 4, 7):
        laws += [law(partial(_logistic, delay=delay), first / 1.5, _NEAR, penalised=True)]
    laws += [law(_gompertz, first, 1, penalised=True), law(_peaked, first, 0)]
    law = partial(CandidateLaw, "logarithmic", "a power of log N")
    laws += [law(_logarithm, first - 2, -1), law(_logarithm, -1, _FAR, penalised=True)]
    if cumulative:
        laws += [law(_geometric_vocabulary, first - 1, 0)]
    return [*laws, law(_shifted_logarithm, -1.5, 1.5)]


def _faster(first: float, rise: float) -> list[CandidateLaw]:
    law = partial(CandidateLaw, "stretched", "exp(b N^g) N^a")
    laws = [law(_stretched, 0.2, 0.92), law(_log_squared, 0, 1.5)]
    laws += [law(partial(_power_times, stretch=g), 0.6, 1.6) for g in (1 / 3, 0.5, 2 / 3, 0.8)]
    laws += [law(partial(_power_times, stretch=0.5), 0.15, 0.6, penalised=True)]
    law = partial(CandidateLaw, "exponential", "exp(b N) N^a")
    shape = partial(_power_times, stretch=1)
    laws += [law(shape, 0.4, 0.9), law(shape, 0.9, 1.1), law(shape, 1.1, 2)]
    laws += [law(shape, 0.01, 0.4, penalised=True)]
    laws += [law(partial(shape, shift=0.8), 0.7, 1.3, penalised=True)]
    for power, factor in (0, 1), (0, 1.3), (0, 1.8), (1, 1), (2, 1):
        laws += [law(partial(_plus_power, power=power, rise=rise * factor), -3, 4, penalised=True)]
    laws += [law(partial(_transient, size=-1, fast=True), first - 1, 0, penalised=True)]
    law = partial(CandidateLaw, "superexponential", "faster than exp(b N)")
    laws += [law(_stretched, 1.08, 1.6), law(_stretched, 1.6, 3.1)]
    laws += [law(partial(_power_times, stretch=2), 0.2, 1.2)]
    return laws + [law(partial(_factorial, power=a), 0.1, 0.7) for a in (-1, 0, 0.5)]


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


class LawProfiles(NamedTuple):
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


class CandidateFits:
    """The catalogue's laws on the `count` largest sizes of a curve.

    Given the `variance` of the whitened noise, the penalised laws compete too. Every law may then
    stray smoothly from its formula at the smaller sizes, as true corrections are seldom catalogued.
    """

    def __init__(self, curve: LogCurve, count: int, variance: float | None = None) -> None:
        self.curve, self.count, self._variance = curve, count, variance
        self.x = curve.x[:count]
        first, rise = float(self.x[-1]), float(np.ptp(curve.y[:count]))
        laws = [*PLAIN, *_powers(first), *_slower(first, curve.cumulative), *_faster(first, rise)]
        self.laws = [law for law in laws if variance or not law.penalised]
        spans = np.array([(law.low, law.high - law.low) for law in self.laws])
        nodes = spans[:, :1, None] + spans[:, 1:, None] * (1 + _NODES[:, None]) / 2
        self._sizes, self._spread = _condense(self.x)
        self._shapes = np.empty((2, len(self.laws), _NODES.size, self._sizes.size))
        leads, offsets = self._shapes
        for row, law in enumerate(self.laws):
            leads[row], offsets[row] = law.shape(self._sizes, nodes[row])
        white = np.column_stack(curve.whiten(self._spread))
        if self._sizes.size < count:  # A rotation keeps every sum of squares, in fewer rows.
            white = np.asarray(np.linalg.qr(white, "r"))
        white = self._softened(white, self._sizes)
        self._whitener, self._response = white[:, :-1], white[:, -1]

    def _softened(self, white: FloatArray, x: FloatArray) -> FloatArray:
        """Whiten again, for the straying. `white` is a whitener for `x`, and then the response."""
        if not self._variance:
            return white
        size = _STRAYING * np.exp(_FADING * (x[-1] - x))
        distances = np.subtract.outer(x, x) / _SMOOTHNESS
        covariance = np.outer(size, size) * np.exp(-(distances**2) / 2)
        total = np.eye(len(white)) + white[:, :-1] @ covariance @ white[:, :-1].T / self._variance
        return np.asarray(np.linalg.solve(np.linalg.cholesky(total), white), float)

    def fit(self, transients: int, reach: float) -> LawProfiles:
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
        return LawProfiles(positions, rss, values[:, 0], np.abs(values[:, 1]), polynomials, theta)

    def departures(self, fits: LawProfiles, plain: int) -> FloatArray:
        """Return how far each fitted law is from a plain one, as a root mean square of log W."""
        curves = self._shapes[1] + fits.theta_at_nodes[..., None] * self._shapes[0]
        curves -= curves[plain, 0].copy()
        metric = np.linalg.qr(self._spread - self._spread.mean(0), "r")
        squares = _squares(_products(curves @ np.transpose(metric)), fits.polynomials)
        return np.sqrt(np.abs(squares) / self.count)

    def problem(self, row: int, position: float, transients: int) -> tuple[FloatArray, FloatArray]:
        """Return the whitened design and response of one law; theta is the second coefficient."""
        law = self.laws[row]
        parameter = law.low + (law.high - law.low) * (1 + position) / 2
        lead, offset = law.shape(self.x, np.array(parameter))
        white = self._softened(np.column_stack(self.curve.whiten(np.eye(self.count))), self.x)
        design = np.insert(_shared(self.x, transients), 1, lead, axis=1)
        whitener, response = white[:, :-1], white[:, -1]
        return whitener @ design, response - whitener @ (offset + np.zeros(self.count))


def _classes(candidates: CandidateFits, theta: FloatArray) -> NDArray[np.intp]:
    """A law whose leading term falls, or hardly rises, is bounded whatever its form."""
    own = np.array([_ORDER.index(law.growth) for law in candidates.laws])
    least = np.array([_LEAST_LEADING.get(law.growth, 0.0) for law in candidates.laws])
    least[: len(PLAIN)] = 0.0
    return np.where(theta > least[:, None], own[:, None], _ORDER.index("bounded"))


def _capped(curve: LogCurve, variance: float, count: int) -> LogCurve:
    """Where errors are unequal, trust no count more than the catalogue can be trusted."""
    weights = curve.whitener.diagonal()
    if curve.cumulative or not np.ptp(weights[1:]):
        return curve
    trust = np.minimum(math.sqrt(variance / count) / (_MODEL_ERROR * weights), 1)
    return curve._replace(whitener=curve.whitener * trust)


class _LawScores:
    """The laws on the `count` largest sizes, each with its chi-squared and its costs.

    The axes of `scores` and `classes` are transients, law and parameter. A class is a position in
    `_ORDER`. `plain` is the plain law that fits, if one does, and `pvalue` tests the best law.
    """

    def __init__(self, curve: LogCurve, count: int) -> None:
        smooth = curve.smooth(count)
        variance, df = float(smooth.variance[-1]), float(smooth.df[-1])
        curve = _capped(curve, variance, count)
        self.candidates = CandidateFits(curve, count)
        weights = 0.0 if curve.cumulative else np.sum(curve.whitener[:count, :count].sum(1) ** 2)
        floor = _MODEL_ERROR**2 * float(weights)
        reach = max(variance, floor) * float(critical_value(_RESOLVED, df)) ** 2
        first = self.candidates.fit(0, reach)
        spare = max(count - 3, 1) + curve.known_df
        if (least := (first.rss.min() + curve.known_df) / spare) < variance / 2 and count > 4:
            variance, df = least, spare  # The smooth curve missed a shape that a law follows.
        self.variance, self.df = max(variance, floor), df
        plain = int(first.rss[: len(PLAIN), 0].argmin())
        gain = (first.rss[plain, 0] - first.rss.min()) / self.variance
        adequate = self._adequacy(first.rss[plain, 0], count - 2)
        holds = gain < critical_value(_REFUTED, df) ** 2 and adequate > _REFUTED
        self.plain = plain if holds else None
        self.fits = [first]
        if not holds:
            most = max(min(len(_TRANSIENT_COSTS), curve.distinct(count) - 2 - _FEWEST_DF), 1)
            self.candidates = CandidateFits(curve, count, self.variance)
            self.fits = [self.candidates.fit(transients, reach) for transients in range(most)]
        scores = np.array([fit.rss for fit in self.fits]) / self.variance
        scores += np.array(_TRANSIENT_COSTS)[: len(self.fits), None, None]
        scores[:, len(PLAIN) :] += _PARAMETER_COST
        scores[:, [law.penalised for law in self.candidates.laws]] += _PARAMETER_COST
        self.scores = scores - scores.min()
        self.classes = _classes(self.candidates, np.array([fit.theta for fit in self.fits]))
        self.pvalue = self._adequacy(self.fits[-1].rss.min(), count - 2 - len(self.fits))

    def _adequacy(self, rss: float, residuals: int) -> float:
        """Test a law's sum of squares against the scatter about a smooth curve."""
        df, variance = self.df, self.variance
        if df >= residuals:  # The errors are stated, or the curve has no more freedom than the law.
            return float(fdtrc(max(residuals, 1), df, rss / max(residuals, 1) / variance))
        excess = max(rss / variance - df, 0)
        return float(fdtrc(residuals - df, df, excess / (residuals - df)))


def _surviving_classes(scored: _LawScores) -> list[str]:
    alive = scored.scores < critical_value(_RULED_OUT, scored.df) ** 2
    if scored.plain is not None:
        own = scored.classes == scored.classes[0, scored.plain, 0]
        if (alive & ~own).any():
            rivals = scored.candidates.departures(scored.fits[0], scored.plain) > _VISIBLE
            rivals[: len(PLAIN)] = True
            alive &= rivals
        alive[0, scored.plain] = True
    return [_ORDER[index] for index in np.unique(scored.classes[alive])]


def _runs_straight(scored: _LawScores) -> bool:
    """Say whether a running count is a plain power law, with no bend towards a limit."""
    if scored.plain != 0 or scored.candidates.count < scored.candidates.curve.x.size:
        return False
    slower = scored.scores[scored.classes < _ORDER.index("power")].min()
    return bool(slower >= min(scored.scores[0, 0, 0] - _BEND, _BEND))


def _is_flat(scored: _LawScores) -> bool:
    """Say whether a plain law fits, with a slope that is neither significant nor large."""
    rho, error = scored.fits[0].theta[0, 0], scored.fits[0].unit_error[0, 0]
    margin = critical_value(_REFUTED, scored.df) * error * scored.variance**0.5
    return scored.plain is not None and bool(rho < margin and rho + margin < _LEAST_RHO)


def _exponent(scored: _LawScores) -> Exponent:
    """Return rho of the best power law, with an interval that spans the others."""
    candidates = scored.candidates
    rows = np.flatnonzero([law.growth == "power" for law in candidates.laws])
    growing = scored.classes[:, rows] == _ORDER.index("power")
    scores = np.where(growing, scored.scores[:, rows], np.inf)
    scores -= scores.min()
    rho = np.array([fit.theta[rows] for fit in scored.fits])
    errors = np.array([fit.unit_error[rows] for fit in scored.fits]) * scored.variance**0.5
    tier, row, step = map(int, np.unravel_index(scores.argmin(), scores.shape))
    if scored.plain == 0 and growing[0, 0, 0]:
        row = 0
    position = scored.fits[tier].positions[rows[row], step]
    fit = least_squares(*candidates.problem(rows[row], position, tier))
    error = float(fit.bse[1])
    if row:  # The law's own parameter is uncertain too.
        room = 1 + scores[tier, row, step] - scores[tier, row]
        reach = errors[tier, row][room > 0] * np.sqrt(room[room > 0])
        values = rho[tier, row][room > 0]
        error = float((values + reach).max() - (values - reach).min()) / 2
    excess = np.maximum(scores - _SLACK, 0)
    excess[tier, row, step] = 0
    columns = rho, errors, np.full(rho.shape, scored.df), excess
    members = np.stack(columns, -1)[np.isfinite(excess)]
    smallest = math.exp(candidates.x[-1] + candidates.curve.log_top)
    model, corrections = candidates.laws[rows[row]].name, tier + (1 if row else 0)
    return Exponent(float(fit.params[1]), members, error, smallest, model, corrections, fit)


def _remedy(scored: _LawScores) -> str:
    """Say what would decide: less noise helps only while the rival laws differ by enough."""
    curve = scored.candidates.curve
    larger = f"sizes well beyond N = {math.exp(curve.log_top):,.6g} would decide it"
    scatter = math.sqrt(scored.variance) / curve.whitener[0, 0]
    if curve.cumulative or scatter < 2 * _MODEL_ERROR * math.sqrt(scored.candidates.count):
        return larger
    return f"{larger}, and so may less noise than the present {100 * scatter:.2g}%"


def noisy_decision(curve: LogCurve) -> Decision:
    """Return the class of growth, from the widest upper range of N that some law follows."""
    for count in curve.ranges(_FEWEST_IN_RANGE):
        scored = _LawScores(curve, count)
        if scored.pvalue > _REFUTED:
            break
    else:
        return undecided(f"no law follows the counts; {_remedy(scored)}")
    if _is_flat(scored):
        return decided("bounded")
    classes = _surviving_classes(scored)
    if curve.cumulative:
        if _runs_straight(scored):
            return growth.power_decision(choose_exponent(curve, [POWER]), np.inf)
        classes = [name for name in classes if name not in growth.FASTER_THAN_POWERS]
    exponent = _exponent(scored) if "power" in classes else None
    if exponent and exponent.interval()[0] <= 0 and classes[0] != "bounded":
        classes.insert(0, "bounded")
    if classes == ["logarithmic"]:
        return undecided(growth.LOGARITHMIC_GROWTH)
    if not classes:
        return undecided(f"the running count follows no power law; {_remedy(scored)}")
    if len(classes) == 1:
        return decided(classes[0], exponent)
    *others, last = (_ADJECTIVES.get(name, name) for name in classes)
    fitting = f"{', '.join(others)} and {last} growth {'both' if len(others) == 1 else 'all'} fit"
    return undecided(f"{fitting}; {_remedy(scored)}", exponent, classes)
