"""Growth laws as series, and the exponent of a power law from the best of them.

With x = log(N / largest N), each law is a regression with at most one nonlinear parameter t:

    log W = c + its leading terms + a_1 u + a_2 u^2 + ...

For the usual power law the leading term is rho x, and u = 1/N. One QR decomposition fits the series
at every length. A length's score, about -2 log of its evidence, is df log(variance) plus a cost for
each coefficient.

The exponent comes from the range of N and the length of series that give the narrowest interval.
That interval is widened to span the other plausible regressions, and the rest of the series.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._core import FloatArray
from .._runtime import holding_interrupts, optimize
from ..results.report import critical_value
from .curve import CountTable, LogCurve, NestedFits, chebyshev_columns, step_variances

if TYPE_CHECKING:
    from statsmodels.regression.linear_model import RegressionResults


_MOST_COLUMNS = 11  # Further terms of a series are lost in rounding.
_GRID_POINTS, _MOST_STEPS = 16, 7  # A grid finds the basin of t; secant steps then converge fast.
_TOLERANCE = 1e-10  # in t
_FEWEST_FOR_TWO_POWERS = 8  # This is twice the number of the law's parameters.
_MOST_LOG_RISE, _MOST_LOG_SPAN = 200, 80  # Beyond these, W and the powers of N would overflow.
# Closer exponents cannot be told apart, and a further one is gone after the first size.
_LEAST_GAP, _MOST_GAP = 0.05, 8
_LEAST_LEADING = 0.02  # A power with less of the weight at the largest size is not yet leading.

ADEQUATE = 0.05  # Below this p-value a regression needs more corrections.
_REFUTED = 0.001  # Above this p-value the straight line stays inside the interval.
_FEWEST_FOR_EXPONENT = 8  # So many sizes can fit a few corrections, and test the next two.
# This many runners-up count, if they are at most this many times as wide as the best.
_RUNNERS_UP, _RIVAL_WIDTH = 3, 3
_MOST_REMAINDER = 0.002  # In a wider interval for rho, noise outweighs the rest of the series.
_ROUNDING_ERROR = 1e-12
"""The least half-width of an interval for rho, so that it holds an exact exponent."""

Terms = tuple[list[FloatArray], FloatArray]
"""The terms after the constant, and the variable of the series."""


class GrowthLaw(NamedTuple):
    """`terms(x, log_top, t)` gives the terms after the constant, and the variable of the series.

    x is log N - log_top, so 0 at the largest size. The first `required` terms are always fitted.
    If the law has a parameter t, which `span` bounds given the smallest x, the last of them is the
    derivative in t of the one before. It gives Gauss-Newton steps, and errors that allow for t.
    """

    name: str
    terms: Callable[[FloatArray, float, FloatArray], Terms]
    required: int
    span: Callable[[float], tuple[float, float]] | None = None
    listed: bool = False  # whether the series' first power is among the terms

    def design(self, curve: LogCurve, count: int, t: FloatArray | float = 0.0) -> FloatArray:
        x = curve.x[:count]
        terms, variable = self.terms(x, curve.log_top, np.asarray(t)[..., None])
        constant = np.ones((*np.shape(t), count))
        *terms, variable = np.broadcast_arrays(constant, *terms, variable)
        skipped = 1 if self.listed else 0
        series = chebyshev_columns(variable, _MOST_COLUMNS - len(terms) + skipped)[..., skipped:]
        return np.concatenate([np.stack(terms, -1), series], -1)[..., : curve.distinct(count)]


def _shifted(x: FloatArray, log_top: float, t: FloatArray) -> Terms:
    shifted = np.exp(x) - np.exp(x[-1]) + np.exp(t)
    return [np.log(shifted), np.exp(t) / shifted], 1 / shifted


def _plain_logarithm(x: FloatArray, log_top: float, t: FloatArray) -> Terms:
    log_size = x + log_top if x[-1] + log_top > 0.5 else np.logaddexp(x + log_top, 0)
    return [x, np.log(log_size), np.exp(-x) / log_size], np.exp(-x)


def _logarithm(x: FloatArray, log_top: float, t: FloatArray) -> Terms:
    log_size = x - x[-1] + np.exp(t)
    return [x, np.log(log_size), np.exp(t) / log_size, np.exp(-x) / log_size], np.exp(-x)


def _stretched(x: FloatArray, log_top: float, t: FloatArray) -> Terms:
    u = np.exp(t * x)
    return [u, u * x, x], np.exp(-np.minimum(t, 1) * x)


def _saturating(x: FloatArray, log_top: float, t: FloatArray) -> Terms:
    decay = np.exp(t) * (np.exp(x) - np.exp(x[-1]))
    u = np.exp(-decay)
    return [u, -decay * u], u


def _transient(x: FloatArray, log_top: float, t: FloatArray) -> Terms:
    terms, u = _saturating(x, log_top, t)
    return [np.exp(x), *terms], u


POWER = GrowthLaw("N^rho (1 + a/N + ...)", lambda x, *_: ([x], np.exp(-x)), 1)
SHIFTED = GrowthLaw(
    "(N + s)^rho (1 + a/(N + s)^2 + ...)", _shifted, 2, lambda x: (x - 1.5, 3.0), listed=True
)
HALVES = GrowthLaw("N^rho (1 + a/N^(1/2) + ...)", lambda x, *_: ([x], np.exp(-x / 2)), 2)
PLAIN_LOGARITHM = GrowthLaw("N^rho (log N)^b", _plain_logarithm, 2)
LOGARITHM = GrowthLaw("N^rho (log N + c)^b", _logarithm, 3, lambda x: (-2.5, 3.0))
EXPONENTIAL = GrowthLaw("exp(b N) N^a", lambda x, *_: ([np.exp(x), x], np.exp(-x)), 1)
TRANSIENT = GrowthLaw(
    "exp(b N) (1 + a r^N + ...)", _transient, 3, lambda x: (0.0, 4.0), listed=True
)
DRESSED = GrowthLaw(
    "exp(b N + c N^(1/2)) N^a", lambda x, *_: ([np.exp(x), np.exp(x / 2), x], np.exp(-x / 2)), 3
)
FACTORIAL = GrowthLaw(
    "N^(c N) exp(b N)", lambda x, *_: ([np.exp(x), x * np.exp(x), x], np.exp(-x)), 2
)
QUADRATIC = GrowthLaw(
    "exp(c N^2 + b N)", lambda x, *_: ([np.exp(2 * x), np.exp(x), x], np.exp(-x)), 2
)
LOG_SQUARED = GrowthLaw("N^(a + c log N)", lambda x, *_: ([x * x, x], np.exp(-x)), 2)
STRETCHED = GrowthLaw("exp(b N^g) N^a", _stretched, 2, lambda x: (0.1, 3.1))
SATURATING = GrowthLaw("1 + a r^N + ...", _saturating, 2, lambda x: (0.0, 4.0), listed=True)


def two_powers(curve: LogCurve, count: int) -> GrowthLaw | None:
    """Return the law N^rho + a N^(rho - w), linearised at its best a and w, if there are any."""
    x, y = curve.x[:count], curve.y[:count]
    overflows = np.ptp(y) > _MOST_LOG_RISE or curve.x[-1] < -_MOST_LOG_SPAN
    if curve.distinct(count) < _FEWEST_FOR_TWO_POWERS or overflows:
        return None
    whitener = curve.whitener[:count, :count]
    target = whitener.sum(1)

    def solve(exponents: FloatArray) -> tuple[FloatArray, FloatArray]:
        design = whitener @ np.exp(np.clip(np.outer(x, exponents) - y[:, None], -300, 300))
        weights = np.linalg.lstsq(design, target)[0]
        return weights, design @ weights - target

    start = y[-1] / x[-1] + np.array([0.3, -0.4])
    found, *_ = optimize.leastsq(
        lambda e: solve(e)[1], start, xtol=1e-14, maxfev=120, full_output=True
    )
    lesser, leading = solve(np.sort(found))[0]
    gap = float(np.ptp(found))
    if not _LEAST_GAP < gap < _MOST_GAP:
        return None
    if leading <= max(_LEAST_LEADING * lesser, -lesser * np.exp(-gap * curve.x[-1])):
        return None

    def terms(x: FloatArray, log_top: float, t: FloatArray) -> Terms:
        u = lesser / leading * np.exp(-gap * x)
        return [x, u / (1 + u), x * u / (1 + u), np.log1p(u)], np.exp(-x) / (1 + u)

    return GrowthLaw(f"N^rho (1 + a/N^{gap:.3g})", terms, 4)


@dataclass(frozen=True)
class GrowthFit:
    """A law fitted to the `count` largest sizes; each array has a row for each length of series."""

    law: GrowthLaw
    count: int
    parameters: FloatArray
    coefficients: FloatArray
    errors: FloatArray
    fits: NestedFits
    scores: FloatArray  # about -2 log of the evidence

    @property
    def last(self) -> int:
        """The last column of the best series."""
        return int(self.scores.argmin())

    @property
    def score(self) -> float:
        return float(self.scores.min())


def _tune(law: GrowthLaw, curve: LogCurve, count: int, bounds: tuple[float, float]) -> FloatArray:
    """Return the law's parameter for each length of series."""
    slope = law.required
    grid = np.linspace(*bounds, _GRID_POINTS)
    design = law.design(curve, count, grid)
    width = min(design.shape[-1], count - 1)
    if width <= slope:
        return np.full(width, grid[_GRID_POINTS // 2])
    rss = curve.regress(np.delete(design[..., :width], slope, -1)).rss
    parameters, rows = grid[np.r_[0, rss.argmin(0)]], np.arange(width)
    if law is SHIFTED:  # A longer series absorbs any shift.
        parameters, rows = parameters[[slope]], np.array([slope])
    last_parameters, last_steps = parameters, None
    for _ in range(_MOST_STEPS):
        coefficients, _ = curve.regress(law.design(curve, count, parameters)).estimates()
        own = coefficients[rows % rows.size, rows]
        steps = own[:, slope] / np.where(own[:, slope - 1] == 0, 1, own[:, slope - 1])
        gains = np.ones(rows.size)
        if last_steps is not None:
            # The later terms depend on t too, so a secant rescales the step.
            moved, change = parameters - last_parameters, last_steps - steps
            np.divide(moved, change, gains, where=moved * change != 0)
        last_parameters, last_steps, stride = parameters, steps, grid[1] - grid[0]
        parameters = np.clip(parameters + np.clip(gains * steps, -stride, stride), *bounds)
        moves = np.abs(parameters - last_parameters)[-min(rows.size, width - slope) :]
        if moves.max() < _TOLERANCE:
            break
    return np.broadcast_to(parameters, width)


def fit_law(law: GrowthLaw, curve: LogCurve, count: int) -> GrowthFit:
    parameters = _tune(law, curve, count, law.span(curve.x[count - 1])) if law.span else np.zeros(1)
    fits = curve.regress(law.design(curve, count, parameters))
    rows = np.arange(fits.df.size)
    own = rows % parameters.size, rows
    coefficients, errors = (values[own] for values in fits.estimates())
    fits = fits._replace(rss=fits.rss[own])
    # A coefficient costs more the more digits of it the data fixes.
    variance = (fits.rss[0] - curve.known_df) / count
    if curve.known_df:  # Stated errors whiten the noise to a variance of 1.
        variance += 1
    scores = fits.df * np.log(fits.variance) + (rows + 1) * (np.log(variance) + 1)
    # With one point to spare, a good fit of a long series may be chance.
    usable = (rows >= law.required) & ((fits.df >= 2) | (rows == 1))
    scores = np.where(usable, scores, np.inf)
    return GrowthFit(law, count, parameters[own[0]], coefficients, errors, fits, scores)


class RhoFit(NamedTuple):
    """One regression's estimate of rho."""

    value: float
    error: float = 0.0
    df: float = 1.0
    excess: float = 0.0  # its chi-squared above the best one's, which narrows its interval


class Exponent(NamedTuple):
    """An estimate of rho. Its interval spans the t intervals of all the plausible regressions."""

    rho: float
    members: tuple[RhoFit, ...] | FloatArray  # or an array with their fields in each row
    error: float = np.nan  # the standard error in the chosen regression
    smallest: float = np.nan  # the least N in that regression
    model: str = ""
    corrections: int = 0
    regression: RegressionResults | None = None
    truncation: float = _ROUNDING_ERROR  # the allowance for a series that has not settled

    def interval(self, alpha: float = 0.05) -> tuple[float, float]:
        estimates, errors, df, excess = np.transpose(self.members)
        room = critical_value(alpha, df if np.ptp(df) else df[0]) ** 2 - excess
        estimates, errors, room = (each[room >= 0] for each in (estimates, errors, room))
        margins = np.sqrt(room) * errors + self.truncation
        return float(np.min(estimates - margins)), float(np.max(estimates + margins))


def least_squares(design: FloatArray, response: FloatArray) -> RegressionResults:
    with holding_interrupts():
        from statsmodels.regression.linear_model import OLS

    return OLS(response, design, hasconst=True).fit(method="qr")


def fixed_exponent(data: CountTable, corrections: int, curve: LogCurve | None) -> Exponent:
    """Regress all points on log N and a given number of powers of 1/N."""
    x = np.log(data.sizes)
    design = np.column_stack([np.ones(x.size), x, chebyshev_columns(1 / data.sizes, corrections)])
    scales = np.ones(x.size) if data.log_se is None else data.log_se
    fit = least_squares(design / scales[:, None], data.log_w / scales)
    known_df = curve.known_df if curve else 0.0
    df = fit.df_resid + known_df
    error = np.sqrt(fit.normalized_cov_params[1, 1] * (fit.ssr + known_df) / df)
    if curve and curve.cumulative:
        # Each step of the random walk moves all later points, and the slope with them.
        influence = np.cumsum((design @ fit.normalized_cov_params[1] / scales**2)[::-1])[-2::-1]
        walk = curve.smooth(curve.x.size)
        error = np.sqrt(walk.variance[-1] * influence**2 @ step_variances(x, data.log_w))
        df = walk.df[-1]
    rho = float(fit.params[1])
    model = POWER.name if corrections else "N^rho"
    members = (RhoFit(rho, error, df),)
    return Exponent(rho, members, float(error), data.sizes[0], model, corrections, fit)


class _Truncation(NamedTuple):
    """A series that is cut off after the column `last`, with the regressions that bound rho."""

    series: GrowthFit
    last: int
    members: tuple[RhoFit, ...]
    remainder: float = 0.0  # the allowance for the terms that are left out

    @property
    def rho(self) -> float:
        return float(self.series.coefficients[self.last, 1])

    def width(self) -> float:
        low, high = Exponent(self.rho, self.members, truncation=self.remainder).interval()
        return high - low

    def exponent(self, curve: LogCurve) -> Exponent:
        """Run the chosen regression again in statsmodels, whose result the user gets."""
        series, last = self.series, self.last
        design = series.law.design(curve, series.count, series.parameters[last])[:, : last + 1]
        fit = least_squares(*curve.whiten(design))
        rho, error = float(fit.params[1]), float(series.errors[last, 1])
        smallest = float(np.exp(curve.x[series.count - 1] + curve.log_top))
        model = series.law.name if last > 1 else "N^rho"
        truncation = self.remainder + _ROUNDING_ERROR
        return Exponent(rho, self.members, error, smallest, model, last - 1, fit, truncation)


def _members(series: GrowthFit, orders: slice) -> tuple[RhoFit, ...]:
    columns = series.coefficients[orders, 1], series.errors[orders, 1], series.fits.df[orders]
    return tuple(map(RhoFit, *columns))


def _truncations(series: GrowthFit, narrower: GrowthFit) -> Iterator[_Truncation]:
    """Yield the series cut off at each length, up to the first that is adequate."""
    rho = series.coefficients[:, 1]
    for last in range(series.law.required, rho.size - 1):
        if series.fits.pvalue(last) > ADEQUATE:
            # The next correction, or a bias from the smallest sizes, may be hidden in the noise.
            members = _members(series, slice(last, last + 2))
            yield _Truncation(series, last, members + _members(narrower, slice(last, last + 1)))
            return
        orders = slice(max(min(last, rho.size - 3), series.law.required), last + 3)
        # Terms that shrink slowly add up to several times the next one.
        remainder = (last + 1) * float(np.abs(np.diff(rho[orders])).max())
        yield _Truncation(series, last, _members(series, orders), remainder)


def line_pvalue(curve: LogCurve) -> float:
    """Test the straight line through all points against bends at either end."""
    count = curve.x.size
    bends = np.column_stack([np.ones(count), curve.x, chebyshev_columns(curve.x, 3)[:, 1:]])
    designs = POWER.design(curve, count)[:, :4], bends[:, : curve.distinct(count)]
    pvalue = np.fmin.reduce([curve.regress(design).pvalue(1) for design in designs])
    return 1.0 if np.isnan(pvalue) else min(1.0, 2 * float(pvalue))


def _narrowest(curve: LogCurve, laws: Sequence[GrowthLaw]) -> _Truncation | None:
    choices: list[_Truncation] = []
    for law in laws:
        fitted = [fit_law(law, curve, count) for count in curve.ranges(_FEWEST_FOR_EXPONENT)]
        for i, series in enumerate(fitted):
            choices += _truncations(series, fitted[i : i + 3][-1])
    if not choices:
        return None
    # The narrowest of many intervals is narrow partly by luck, so it spans its nearest rivals.
    best, *next_best = sorted(choices, key=_Truncation.width)[: 1 + _RUNNERS_UP]
    width = best.width()
    rivals = [RhoFit(each.rho) for each in next_best if each.width() < _RIVAL_WIDTH * width]
    # Residuals this small are the rest of the series, not noise, and t errors understate them.
    remainder = best.remainder + min(5 * width + 1e-6, _MOST_REMAINDER)
    return best._replace(members=(*best.members, *rivals), remainder=remainder)


def choose_exponent(
    curve: LogCurve, laws: Sequence[GrowthLaw], doubts: Sequence[GrowthLaw] = ()
) -> Exponent:
    """Return the narrowest estimate that the data allows; its interval also spans `doubts`."""
    series = fit_law(POWER, curve, curve.x.size)
    line = _Truncation(series, 1, _members(series, slice(1, 2)))
    pvalue = line_pvalue(curve)
    if pvalue > ADEQUATE and POWER in laws:
        return line.exponent(curve)
    best = _narrowest(curve, laws) or line
    others = [_narrowest(curve, doubts), line if pvalue > _REFUTED else None]
    members = tuple(member for c in (best, *others) if c for member in c.members)
    return best._replace(members=members).exponent(curve)
