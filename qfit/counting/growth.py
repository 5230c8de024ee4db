"""The asymptotic exponent of a power law: the choice of range and corrections, and the interval."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from fractions import Fraction
from itertools import accumulate, pairwise, zip_longest
from operator import mul
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import fdtrc

from .._core import FloatArray
from ..results.report import critical_value
from . import curve
from .curve import (
    EXPONENTIAL,
    FACTORIAL,
    HALVES,
    LOG_SQUARED,
    POWER,
    QUADRATIC,
    SATURATING,
    STRETCHED,
    CountTable,
    Curve,
    GrowthFit,
    GrowthLaw,
    chebyshev_columns,
    fit_law,
    step_variances,
    two_powers,
)

if TYPE_CHECKING:
    from statsmodels.regression.linear_model import RegressionResults

ADEQUATE = 0.05  # the p-value below which a regression needs more corrections
_REFUTED = 0.001  # above this p-value the straight line stays inside the interval
_FEWEST_FOR_EXPONENT = 8  # sizes; enough to fit a few corrections and test the next two
_RUNNERS_UP, _RIVAL_WIDTH = (
    3,
    3,
)  # how many runners-up count, and how many times as wide they may be
_MOST_REMAINDER = 0.002  # in rho; in a wider interval, noise outweighs the rest of the series
ROUNDING_ERROR = 1e-12
"""The least half-width of an interval for rho, so that it holds an exact exponent."""


class Slope(NamedTuple):
    """One regression's estimate of rho."""

    value: float
    error: float = 0.0
    df: float = 1.0
    excess: float = 0.0  # its chi-squared above the best one's, which narrows its interval


@dataclass(frozen=True)
class Exponent:
    """An estimate of rho. Its interval spans the t intervals of all the plausible regressions."""

    rho: float
    members: tuple[Slope, ...] | FloatArray  # an array has the fields of a Slope in each row
    _: KW_ONLY
    error: float = np.nan  # the standard error in the chosen regression
    truncation: float = 0.0  # the allowance for a series that has not settled
    smallest: float = np.nan
    corrections: int = 0
    model: str = ""
    regression: "RegressionResults | None" = None

    def interval(self, alpha: float = 0.05) -> tuple[float, float]:
        estimates, errors, df, excess = np.transpose(self.members)
        room = critical_value(alpha, df if np.ptp(df) else df[0]) ** 2 - excess
        estimates, errors, room = (each[room >= 0] for each in (estimates, errors, room))
        margins = np.sqrt(room) * errors + self.truncation
        return float(np.min(estimates - margins)), float(np.max(estimates + margins))


def least_squares(design: FloatArray, response: FloatArray) -> "RegressionResults":
    from statsmodels.regression.linear_model import OLS

    return OLS(response, design, hasconst=True).fit(method="qr")


def fixed_exponent(data: CountTable, corrections: int, curve: Curve | None) -> Exponent:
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
    return Exponent(
        rho,
        (Slope(rho, error, df),),
        error=float(error),
        truncation=ROUNDING_ERROR,
        smallest=data.sizes[0],
        corrections=corrections,
        model=model,
        regression=fit,
    )


@dataclass(frozen=True)
class _Choice:
    exponent: Exponent
    series: GrowthFit
    last: int

    def width(self) -> float:
        low, high = self.exponent.interval()
        return high - low


def _members(series: GrowthFit, orders: slice) -> tuple[Slope, ...]:
    columns = series.coefficients[orders, 1], series.errors[orders, 1], series.fits.df[orders]
    return tuple(map(Slope, *columns))


def _choose(
    series: GrowthFit, last: int, members: tuple[Slope, ...], truncation: float = 0.0
) -> _Choice:
    rho, error = float(series.coefficients[last, 1]), float(series.errors[last, 1])
    return _Choice(Exponent(rho, members, error=error, truncation=truncation), series, last)


def _cuts(series: GrowthFit, narrower: GrowthFit) -> list[_Choice]:
    """Return the series cut off at each length, up to the first that is adequate."""
    rho = series.coefficients[:, 1]
    choices: list[_Choice] = []
    for last in range(series.law.required, rho.size - 1):
        if series.fits.pvalue(last) > ADEQUATE:
            # The next correction, or a bias from the smallest sizes, may be hidden in the noise.
            members = _members(series, slice(last, last + 2))
            members += _members(narrower, slice(last, last + 1))
            return [*choices, _choose(series, last, members)]
        orders = slice(max(min(last, rho.size - 3), series.law.required), last + 3)
        # Terms that shrink slowly add up to several times the next one.
        truncation = (last + 1) * float(np.abs(np.diff(rho[orders])).max())
        choices.append(_choose(series, last, _members(series, orders), truncation))
    return choices


def _finish(curve: Curve, choice: _Choice) -> Exponent:
    series, last = choice.series, choice.last
    design = series.law.design(curve, series.count, series.parameters[last])[:, : last + 1]
    fit = least_squares(*curve.whiten(design))
    return replace(
        choice.exponent,
        rho=float(fit.params[1]),
        truncation=choice.exponent.truncation + ROUNDING_ERROR,
        smallest=float(np.exp(curve.x[series.count - 1] + curve.log_top)),
        corrections=last - 1,
        model=series.law.name if last > 1 else "N^rho",
        regression=fit,
    )


def line_pvalue(curve: Curve) -> float:
    """Test the straight line through all points against bends at either end."""
    count = curve.x.size
    bends = np.column_stack([np.ones(count), curve.x, chebyshev_columns(curve.x, 3)[:, 1:]])
    designs = POWER.design(curve, count)[:, :4], bends[:, : curve.distinct(count)]
    pvalue = np.fmin.reduce([curve.regress(design).pvalue(1) for design in designs])
    return 1.0 if np.isnan(pvalue) else min(1.0, 2 * float(pvalue))


def _narrowest(curve: Curve, laws: Sequence[GrowthLaw]) -> _Choice | None:
    choices = []
    for law in laws:
        fitted = [fit_law(law, curve, count) for count in curve.ranges(_FEWEST_FOR_EXPONENT)]
        for i, series in enumerate(fitted):
            choices += _cuts(series, fitted[i : i + 3][-1])
    choices.sort(key=_Choice.width)
    if not choices:
        return None
    # The narrowest of many intervals is narrow partly by luck: let it span its nearest rivals.
    best, width = choices[0], choices[0].width()
    rivals = [
        Slope(c.exponent.rho)
        for c in choices[1 : 1 + _RUNNERS_UP]
        if c.width() < _RIVAL_WIDTH * width
    ]
    # Residuals this small are the rest of the series, not noise, and t errors understate them.
    truncation = best.exponent.truncation + min(5 * width + 1e-6, _MOST_REMAINDER)
    members = (*best.exponent.members, *rivals)
    return replace(best, exponent=replace(best.exponent, members=members, truncation=truncation))


def choose_exponent(
    curve: Curve, laws: Sequence[GrowthLaw], doubts: Sequence[GrowthLaw] = ()
) -> Exponent:
    """Return the narrowest estimate that the data allows; its interval also spans `doubts`."""
    series = fit_law(POWER, curve, curve.x.size)
    line = _choose(series, 1, _members(series, slice(1, 2)))
    pvalue = line_pvalue(curve)
    if pvalue > ADEQUATE and POWER in laws:
        return _finish(curve, line)
    best = _narrowest(curve, laws) or line
    others = [_narrowest(curve, doubts), line if pvalue > _REFUTED else None]
    members = tuple(member for c in (best, *others) if c for member in c.exponent.members)
    return _finish(curve, replace(best, exponent=replace(best.exponent, members=members)))


# A verdict on how the counts grow.

FASTER_THAN_POWERS = ("stretched", "exponential", "superexponential")
_SLOWER_THAN_POWERS = ("bounded", "logarithmic")
_REASONS = {
    "power": "W grows as a power of N",
    "exponential": "W grows exponentially, so the ordinary entropy (q = 1) is extensive",
    "stretched": "W grows faster than any power but slower than an exponential, "
    "so no q makes S_q extensive",
    "superexponential": "W grows faster than any exponential, so no q makes S_q extensive",
    "bounded": "W does not keep growing, so no q makes S_q extensive",
}


@dataclass(frozen=True)
class Decision:
    growth: str
    reason: str
    exponent: Exponent | None = None
    candidates: tuple[str, ...] = ()  # the classes that are not ruled out, where they are known

    def span(self, low: float, high: float) -> tuple[float, float]:
        """Widen a power law's limits for rho to hold the other classes that fit."""
        if any(name in _SLOWER_THAN_POWERS for name in self.candidates):
            low = min(low, 0.0)
        if any(name in FASTER_THAN_POWERS for name in self.candidates):
            high = math.inf
        return low, high


def decided(growth: str, exponent: Exponent | None = None) -> Decision:
    return Decision(growth, _REASONS[growth], exponent)


def undecided(
    why: str, exponent: Exponent | None = None, candidates: tuple[str, ...] = ()
) -> Decision:
    return Decision("undecided", f"the data cannot tell: {why}", exponent, candidates)


# Laws that counts obey exactly, found without regression.

_MOST_TERMS = 128  # a longer table is sampled at even steps
_HIGHEST_DEGREE = 24  # bounds the cost of exact divided differences
_PRIME = 2**127 - 1  # recurrences are sought modulo this, which exceeds any likely coefficient
_LARGE_LOG_W = 5  # smaller counts can fall in line by chance, so more of them must confirm a law
_LEAST_LOG_RISE = 3  # a growing root counts only once W has grown 20-fold
_SQUARINGS = 24  # they raise each root to the power 2^24, which exposes any above 1
# A plateau must outlast every earlier pause by this factor, and cover this share of the sizes.
_PLATEAU_FACTOR, _PLATEAU_SHARE = 4, 0.2


def _degree(sizes: list[int], counts: list[int], spare: int) -> int | None:
    """Return the degree of the polynomial through the points, if `spare` more lie on it."""
    level = [Fraction(count) for count in counts]
    for degree in range(min(len(sizes) - spare, _HIGHEST_DEGREE + 1)):
        if level.count(level[0]) == len(level):
            return degree if level[0] > 0 else None
        spans = (b - a for a, b in zip(sizes, sizes[degree + 1 :], strict=False))
        level = [(b - a) / span for (a, b), span in zip(pairwise(level), spans, strict=True)]
    return None


def polynomial_law(data: CountTable) -> tuple[int, int] | None:
    """Return the degree and the first row, if the counts, or their upper half, are a polynomial."""
    if data.integers is None:
        return None
    total = data.sizes.size
    upper = min(int(np.searchsorted(data.sizes, data.sizes[-1] / 2, "right")) - 1, total // 2)
    for start in sorted({0, max(upper, 0)}):
        rows = np.unique(np.linspace(start, total - 1, _HIGHEST_DEGREE + 4).astype(int))
        sizes = [int(size) for size in data.sizes[rows].tolist()]
        spare = 2
        if start:
            spare = 3 if data.log_w[-1] > _LARGE_LOG_W else 8
        if degree := _degree(sizes, data.integers[rows].tolist(), spare):
            return degree, start
    return None


def _shortest_recurrence(terms: list[int]) -> list[int]:
    """Return c, with c[0] = 1 and sum c[i] terms[n - i] = 0, by Berlekamp and Massey's method."""
    current, previous, previous_miss, gap = [1], [1], 1, 1
    for n in range(len(terms)):
        miss = sum(map(mul, current, terms[n::-1])) % _PRIME
        if miss:
            factor = miss * pow(previous_miss, -1, _PRIME)
            pairs = zip_longest(current, [0] * gap + previous, fillvalue=0)
            updated = [(a - factor * b) % _PRIME for a, b in pairs]
            if 2 * (len(current) - 1) <= n:
                previous, previous_miss, gap = current, miss, 0
            current = updated
        gap += 1
    return [c - _PRIME if 2 * c > _PRIME else c for c in current]


def _has_growing_root(coefficients: list[int]) -> bool:
    """Square the roots repeatedly: the coefficients stay small only if none exceeds 1."""
    poly = np.array(coefficients, object)
    signs = np.resize([1, -1], poly.size)
    for _ in range(_SQUARINGS):
        if np.abs(poly).max() > 2**poly.size:
            return True
        poly = np.convolve(poly, poly * signs)[::2]
    return False


def recurrence_law(data: CountTable) -> tuple[float, int] | None:
    """Return rho (inf for exponential growth) and the order, if W obeys a linear recurrence.

    Quasi-polynomials do, and so do the words that a finite automaton accepts.
    """
    if data.integers is None or np.ptp(np.diff(data.sizes)):
        return None
    terms = data.integers[:: -(-data.sizes.size // _MOST_TERMS)].tolist()
    recurrence = _shortest_recurrence([term % _PRIME for term in terms])
    order = len(recurrence) - 1
    spare = 2 if np.ptp(data.log_w) > _LARGE_LOG_W else 6
    checks = (sum(map(mul, recurrence, terms[n::-1])) for n in range(order, len(terms)))
    if len(terms) < 2 * order + spare or any(checks):
        return None
    if _has_growing_root(recurrence):
        return (np.inf, order) if data.log_w[-1] > data.log_w[0] + _LEAST_LOG_RISE else None
    degree = -1
    while not sum(recurrence):  # divide by 1 - z
        recurrence, degree = list(accumulate(recurrence))[:-1], degree + 1
    rising = data.log_w[-1] > data.log_w[0]
    return (degree, order) if degree == 0 or (degree > 0 and rising) else None


def plateau_start(data: CountTable) -> int | None:
    """Return the row from which W stays constant for much longer than it ever paused before."""
    steps = np.diff(data.log_w)
    changes = np.flatnonzero(steps) + 1
    if not changes.size:
        return 0
    start = int(changes[-1])
    longest = np.diff(data.sizes[changes], prepend=data.sizes[0]).max()
    length = data.sizes[-1] - data.sizes[start]
    lasting = length >= _PLATEAU_FACTOR * longest and length >= _PLATEAU_SHARE * data.sizes[-1]
    return start if lasting and data.sizes.size - start >= 3 else None


# The growth class of exact counts: an exact law, or the series that follows them best.

_DOUBT, _DECISIVE = 4.0, 10.0  # leads in score, which are odds of about 7 and 150 to 1
_LINEAR = 0.04  # how far g in exp(b N^g) may be from 1 in exponential growth
_EXTRAPOLATION = 2.5  # how many times the last slope an extrapolated rho may be
_FLAT = 0.1  # an interval for rho that holds 0 and ends below this means no growth
_FEWEST_IN_RANGE = 14  # sizes; enough for the longest series and a few degrees of freedom
_EQUAL_SCATTER = 0.01  # the level of the F test that a wider range fits as well as the top one
_LEAST_LOG_DECAY = 0.5  # a slower approach to a limit looks like a power over the range
_KEPT_SHARE = 0.7  # a real leading term keeps this much of its size when a correction is added
_LEAST_RATE = 1e-3  # a leading term that moves log W by less is only a correction
_LEAST_STRETCH = 0.1  # the end of the search for g in exp(b N^g), where it mimics a power law
_LEAST_FACTORIAL = -0.25  # below this, the N log N term cancels the linear one over the range
_EXACT = 1e-9  # a relative error of rho that only an exact law gives
_EXACT_WIDTH = 1e-4  # an interval this narrow vouches even for a far extrapolation
_STEEP_LOG_RISE = 20  # over a smaller rise of log W, noise can mimic an accelerating growth
_UNSETTLED = 0.2  # the share of rho that the rest of the series may be
_LEAST_RHO = 0.002  # up to this, an exponent may be the rest of the series and not growth
_LEAST_FALL = -0.01  # an interval for rho wholly below this means that W falls
_LEAST_LOG_POWER = 0.2  # b in (log N)^b; a smaller one may stand in for another correction

_USUAL = curve.POWER, curve.SHIFTED
_LOGARITHMIC = curve.PLAIN_LOGARITHM, curve.LOGARITHM
_RIVALS = (
    curve.TRANSIENT,
    curve.DRESSED,
    curve.FACTORIAL,
    curve.QUADRATIC,
    curve.STRETCHED,
    curve.LOG_SQUARED,
    curve.SATURATING,
)
# The limit of d log W / dN that each exponential law may claim, as a multiple of the last value.
_RATE_RANGE = {curve.TRANSIENT: (0.98, 1.02), curve.DRESSED: (0.6, 1.1)}


def exact_decision(data: CountTable) -> Decision | None:
    if (start := plateau_start(data)) is not None:
        reason = f"W is constant from N = {data.sizes[start]:g}, so no q makes S_q extensive"
        return Decision("bounded", reason)
    if polynomial := polynomial_law(data):
        rho, start = polynomial
        return _exact_power(rho, data.sizes[start], f"exact polynomial of degree {rho}")
    if recurrence := recurrence_law(data):
        degree, order = recurrence
        if 0 < degree < np.inf:
            return _exact_power(degree, data.sizes[0], f"exact linear recurrence of order {order}")
        return decided("exponential" if degree else "bounded")
    return None


def _exact_power(rho: float, smallest: float, model: str) -> Decision:
    exponent = Exponent(
        float(rho),
        (Slope(rho),),
        error=0.0,
        truncation=ROUNDING_ERROR,
        smallest=smallest,
        model=model,
    )
    return decided("power", exponent)


def _deciding_range(curve: Curve) -> int:
    """Return the widest range on which a smooth curve fits as well as at the largest sizes."""
    *wider, narrowest = curve.ranges(_FEWEST_IN_RANGE)
    top = curve.smooth(narrowest)
    for count in wider:
        fit = curve.smooth(count)
        if fdtrc(fit.df[-1], top.df[-1], fit.variance[-1] / top.variance[-1]) > _EQUAL_SCATTER:
            return count
    return narrowest


def _class_of(series: GrowthFit, curve: Curve) -> str | None:
    """Return the class that a rival law stands for, or None if its leading term is not real."""
    if not np.isfinite(series.score):
        return None
    last, rates, errors = series.last, series.coefficients[:, 1], series.errors[:, 1]
    if series.law is SATURATING:
        return "bounded" if series.parameters[last] > _LEAST_LOG_DECAY else None
    # In a power law the term only mimics the next correction, and shrinks when that is added.
    after = min(last + 1, rates.size - 1)
    shrinks = rates[after] + 3 * errors[after] < _KEPT_SHARE * rates[last]
    if shrinks or rates[last] <= _LEAST_RATE:
        return None
    if series.law is LOG_SQUARED:
        return "stretched"
    if series.law is QUADRATIC:
        return "superexponential" if series.coefficients[last, 2] > -rates[last] / 2 else None
    bend = 0.0
    if series.law is STRETCHED:
        bend = series.parameters[last] - 1
        if series.parameters[last] <= _LEAST_STRETCH:
            return None
    elif series.law is FACTORIAL:
        bend = series.coefficients[last, 2] / rates[last]
        if bend < _LEAST_FACTORIAL:
            return None
    elif series.law in _RATE_RANGE:
        low, high = _RATE_RANGE[series.law]
        rise, run = curve.y[0] - curve.y[1], 1 - np.exp(curve.x[1])
        if not low * rise < rates[last] * run < high * rise:
            return None
    if abs(bend) < _LINEAR:
        return "exponential"
    return "superexponential" if bend > 0 else "stretched"


def _without_far_exponents(series: GrowthFit, most_rho: float) -> GrowthFit:
    """Rule out the power series whose exponent lies far above every slope in the data."""
    rho = series.coefficients[:, 1]
    beyond = (rho > most_rho) & (series.errors[:, 1] > _EXACT * rho)
    return replace(series, scores=np.where(beyond, np.inf, series.scores))


def _outruns_every_law(curve: Curve) -> bool:
    """Say whether log W itself grows faster than N^3, which no series can follow."""
    sizes, rows = np.unique(np.exp(curve.x), return_index=True)
    rates = (np.diff(curve.y[rows]) / np.diff(sizes))[-4:]
    middles = (sizes[1:] + sizes[:-1])[-4:]
    steep = np.ptp(curve.y) >= _STEEP_LOG_RISE and not np.any(np.diff(curve.y) > 0)
    if rates.size < 3 or rates.min() <= 0 or not steep:
        return False
    bends = np.diff(np.log(rates)) / np.diff(np.log(middles))
    return bool(bends.min() > 2 and bends.max() < 2 * bends.min())


def _slope_falls(curve: Curve) -> bool:
    """Say whether d log W / d log N keeps falling at the largest sizes, as no fast law lets it."""
    x, rows = np.unique(curve.x, return_index=True)
    return bool(np.all(np.diff(np.diff(curve.y[rows]) / np.diff(x))[-2:] < 0))


def _power_decision(exponent: Exponent, most_rho: float, *, logarithmic: bool = False) -> Decision:
    low, high = exponent.interval()
    unsettled = exponent.truncation > max(_UNSETTLED * exponent.rho, _FLAT)
    if unsettled or (exponent.rho > most_rho and high - low > _EXACT_WIDTH):
        return undecided("the slope of log W has not settled; add larger sizes")
    if low > _LEAST_RHO:
        return decided("power", exponent)
    if logarithmic and high > _LEAST_FALL:
        return undecided("W keeps growing, but like a power of log N, for which no q is extensive")
    if high < _FLAT:
        return decided("bounded")
    return undecided(
        f"rho lies between {low:.3g} and {high:.3g}, so W may not grow at all; add larger sizes",
        exponent,
    )


def _rival_decision(scores: dict[str, float], lead: float) -> Decision:
    best, *others = sorted(scores, key=scores.__getitem__)
    if lead < _DECISIVE:
        return undecided(f"power-law and {best} growth both fit; add larger sizes")
    if scores.get("exponential", np.inf) < scores[best] + _DOUBT:
        return decided("exponential")
    if others and scores[others[0]] < scores[best] + _DECISIVE:
        return undecided(f"{best} and {others[0]} growth both fit; add larger sizes")
    return decided(best)


def _best_powers(curve: Curve, count: int, most_rho: float) -> tuple[GrowthFit, GrowthFit]:
    """Return the best power law with the usual corrections, and the best with slower ones."""

    def best(*candidates: GrowthLaw | None) -> GrowthFit:
        fitted = (
            _without_far_exponents(fit_law(law, curve, count), most_rho)
            for law in candidates
            if law
        )
        return min(fitted, key=lambda series: series.score)

    return best(*_USUAL), best(HALVES, two_powers(curve, count), *_LOGARITHMIC)


def running_decision(curve: Curve) -> Decision:
    """Fit a power law to a cumulative count that shows no sign of a limit."""
    return _power_decision(choose_exponent(curve, [POWER]), np.inf)


def series_decision(curve: Curve) -> Decision:
    most_rho = max(_EXTRAPOLATION * curve.steepest_slope(), _FLAT)
    if _outruns_every_law(curve):
        return decided("superexponential")
    straight = line_pvalue(curve) > ADEQUATE
    count = curve.x.size if straight else _deciding_range(curve)
    exponential = fit_law(EXPONENTIAL, curve, count)
    if straight and fit_law(POWER, curve, count).scores[1] < exponential.scores[1] - _DECISIVE:
        return _power_decision(choose_exponent(curve, _USUAL), np.inf)

    usual, unusual = _best_powers(curve, count, most_rho)
    scores: dict[str, float] = {}
    for series in [exponential, *(fit_law(law, curve, count) for law in _RIVALS)]:
        if growth := _class_of(series, curve):
            scores[growth] = min(series.score, scores.get(growth, np.inf))
    if scores:
        lead = min(usual.score, unusual.score + _DOUBT) - min(scores.values())
        # Over less than a doubling of N, a power law earns no benefit of the doubt.
        if lead > (_DOUBT if curve.x[-1] < -np.log(2) else -_DECISIVE):
            decision = _rival_decision(scores, lead)
            if decision.growth in FASTER_THAN_POWERS and _slope_falls(curve):
                return undecided("the slope of log W has begun to fall; add larger sizes")
            return decision
    # A law that wins only by its shape at the smallest sizes says nothing about the asymptote.
    upper = curve.ranges(_FEWEST_IN_RANGE)[:3][-1]
    if unusual.score < usual.score - _DOUBT and upper < count:
        usual, unusual = _best_powers(curve, upper, most_rho)
    if unusual.score < usual.score - _DECISIVE:
        logarithmic = unusual.law in _LOGARITHMIC and bool(
            unusual.coefficients[unusual.last, 2] > _LEAST_LOG_POWER
        )
        exponent = choose_exponent(curve, [unusual.law])
        return _power_decision(exponent, most_rho, logarithmic=logarithmic)
    doubts = [unusual.law] if unusual.score < usual.score - _DOUBT else []
    return _power_decision(choose_exponent(curve, _USUAL, doubts), np.inf if straight else most_rho)
