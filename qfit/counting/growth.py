"""The class of growth of exact counts: an exact law, or else the series that follows them best.

Three exact laws need no regression: a lasting plateau, a polynomial, which divided differences
reveal, and a linear recurrence, which Berlekamp and Massey's method finds. A recurrence grows
exponentially if a root exceeds 1, and otherwise as N^(m - 1), where m is the multiplicity of the
root 1.

Other counts are fitted by every series in `laws`. A class is named if its best score leads the
others' decisively, and if its leading term stays when one more correction is added.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import accumulate, pairwise, zip_longest
from operator import attrgetter, mul
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from . import laws
from .curve import CountTable, Integers, LogCurve
from .laws import Exponent, GrowthFit, GrowthLaw, choose_exponent, fit_law

FASTER_THAN_POWERS = ("stretched", "exponential", "superexponential")
_SLOWER_THAN_POWERS = ("bounded", "logarithmic")
LOGARITHMIC_GROWTH = "W keeps growing, but like a power of log N, for which no q is extensive"
_REASONS = {
    "power": "W grows as a power of N",
    "exponential": "W grows exponentially, so the ordinary entropy (q = 1) is extensive",
    "stretched": "W grows faster than any power but slower than an exponential, "
    "so no q makes S_q extensive",
    "superexponential": "W grows faster than any exponential, so no q makes S_q extensive",
    "bounded": "W does not keep growing, so no q makes S_q extensive",
}

_MOST_TERMS = 128  # A longer table is sampled at even steps.
_HIGHEST_DEGREE = 24  # This bounds the cost of exact divided differences.
_PRIME = 2**127 - 1  # Recurrences are sought modulo this, which exceeds any likely coefficient.
_LARGE_LOG_W = 5  # Smaller counts can fall in line by chance, so more of them must confirm a law.
_LEAST_LOG_RISE = 3  # A growing root counts only once W has grown 20-fold.
_SQUARINGS = 24  # They raise each root to the power 2^24, which exposes any above 1.
# A plateau must outlast every earlier pause by this factor, and cover this share of the sizes.
_PLATEAU_FACTOR, _PLATEAU_SHARE = 4, 0.2

_DOUBT, _DECISIVE = 4.0, 10.0  # These leads in score are odds of about 7 and 150 to 1.
_LINEAR = 0.04  # Growth is exponential if g in exp(b N^g) is this close to 1.
_EXTRAPOLATION = 2.5  # An extrapolated rho may be this many times the last slope.
_FLAT = 0.1  # An interval for rho that holds 0 and ends below this means no growth.
_FEWEST_IN_RANGE = 14  # So many sizes leave the longest series a few degrees of freedom.
# An F test at this level says whether a wider range fits as well as the top one.
_EQUAL_SCATTER = 0.01
_LEAST_LOG_DECAY = 0.5  # A slower approach to a limit looks like a power over the range.
_KEPT_SHARE = 0.7  # A real leading term keeps this much of its size when a correction is added.
_LEAST_RATE = 1e-3  # A leading term that moves log W by less is only a correction.
_LEAST_STRETCH = 0.1  # The search for g in exp(b N^g) ends here, where the law mimics a power.
_LEAST_FACTORIAL = -0.25  # Below this, the N log N term cancels the linear one over the range.
_EXACT = 1e-9  # Only an exact law gives so small a relative error of rho.
_EXACT_WIDTH = 1e-4  # An interval this narrow vouches even for a far extrapolation.
_STEEP_LOG_RISE = 20  # Over a smaller rise of log W, noise can mimic an accelerating growth.
_UNSETTLED = 0.2  # The rest of the series may be this share of rho.
_LEAST_RHO = 0.002  # Up to this, an exponent may be the rest of the series and not growth.
_LEAST_FALL = -0.01  # An interval for rho wholly below this means that W falls.
_LEAST_LOG_POWER = 0.2  # A smaller b in (log N)^b may stand in for another correction.

_USUAL = laws.POWER, laws.SHIFTED
_LOGARITHMIC = laws.PLAIN_LOGARITHM, laws.LOGARITHM
_FAST = laws.TRANSIENT, laws.DRESSED, laws.FACTORIAL, laws.QUADRATIC, laws.STRETCHED
_RIVALS = *_FAST, laws.LOG_SQUARED, laws.SATURATING
# The limit of d log W / dN that each exponential law may claim, as a multiple of the last value.
_RATE_RANGE = {laws.TRANSIENT: (0.98, 1.02), laws.DRESSED: (0.6, 1.1)}


class Decision(NamedTuple):
    """A class of growth, or "undecided", with the reason and any exponent."""

    growth: str
    reason: str
    exponent: Exponent | None = None
    candidates: Sequence[str] = ()  # the classes that are not ruled out, where they are known

    def span(self, low: float, high: float) -> tuple[float, float]:
        """Widen a power law's limits for rho to hold the other classes that fit."""
        if any(name in _SLOWER_THAN_POWERS for name in self.candidates):
            low = min(low, 0.0)
        if any(name in FASTER_THAN_POWERS for name in self.candidates):
            high = math.inf
        return low, high


def decided(growth: str, exponent: Exponent | None = None) -> Decision:
    return Decision(growth, _REASONS[growth], exponent)


def undecided(why: str, exponent: Exponent | None = None, classes: Sequence[str] = ()) -> Decision:
    return Decision("undecided", f"the data cannot tell: {why}", exponent, classes)


def _degree(sizes: list[int], counts: list[int], spare: int) -> int | None:
    """Return the degree of the polynomial through the points, if `spare` more lie on it."""
    level = [Fraction(count) for count in counts]
    for degree in range(min(len(sizes) - spare, _HIGHEST_DEGREE + 1)):
        if level.count(level[0]) == len(level):
            return degree if level[0] > 0 else None
        spans = (b - a for a, b in zip(sizes, sizes[degree + 1 :], strict=False))
        level = [(b - a) / span for (a, b), span in zip(pairwise(level), spans, strict=True)]
    return None


def _polynomial_law(data: CountTable, counts: Integers) -> Decision | None:
    """Return the power law if the counts, or their upper half, are a polynomial."""
    total = data.sizes.size
    upper = min(int(np.searchsorted(data.sizes, data.sizes[-1] / 2, "right")) - 1, total // 2)
    for start in sorted({0, max(upper, 0)}):
        rows = np.unique(np.linspace(start, total - 1, _HIGHEST_DEGREE + 4).astype(int))
        sizes = [int(size) for size in data.sizes[rows].tolist()]
        spare = 2
        if start:
            spare = 3 if data.log_w[-1] > _LARGE_LOG_W else 8
        if degree := _degree(sizes, counts[rows].tolist(), spare):
            return _exact_power(degree, data.sizes[start], f"exact polynomial of degree {degree}")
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


def _recurrence_law(data: CountTable, counts: Integers) -> Decision | None:
    """Return the class of growth if W obeys a linear recurrence.

    Quasi-polynomials do, and so do the words that a finite automaton accepts.
    """
    if np.ptp(np.diff(data.sizes)):
        return None
    terms = counts[:: -(-data.sizes.size // _MOST_TERMS)].tolist()
    recurrence = _shortest_recurrence([term % _PRIME for term in terms])
    order = len(recurrence) - 1
    spare = 2 if np.ptp(data.log_w) > _LARGE_LOG_W else 6
    checks = (sum(map(mul, recurrence, terms[n::-1])) for n in range(order, len(terms)))
    if len(terms) < 2 * order + spare or any(checks):
        return None
    if _has_growing_root(recurrence):
        return decided("exponential") if data.log_w[-1] > data.log_w[0] + _LEAST_LOG_RISE else None
    degree = -1
    while not sum(recurrence):  # Each round divides by 1 - z.
        recurrence, degree = list(accumulate(recurrence))[:-1], degree + 1
    if degree > 0 and data.log_w[-1] > data.log_w[0]:
        return _exact_power(degree, data.sizes[0], f"exact linear recurrence of order {order}")
    return decided("bounded") if degree == 0 else None


def _plateau_start(data: CountTable) -> int | None:
    """Return the row from which W stays constant for much longer than it ever paused before."""
    changes = np.flatnonzero(np.diff(data.log_w)) + 1
    if not changes.size:
        return 0
    start = int(changes[-1])
    longest = np.diff(data.sizes[changes], prepend=data.sizes[0]).max()
    length = data.sizes[-1] - data.sizes[start]
    lasting = length >= _PLATEAU_FACTOR * longest and length >= _PLATEAU_SHARE * data.sizes[-1]
    return start if lasting and data.sizes.size - start >= 3 else None


def exact_decision(data: CountTable) -> Decision | None:
    """Return the class of growth if the counts obey an exact law."""
    if (start := _plateau_start(data)) is not None:
        reason = f"W is constant from N = {data.sizes[start]:g}, so no q makes S_q extensive"
        return Decision("bounded", reason)
    if data.integers is None:
        return None
    return _polynomial_law(data, data.integers) or _recurrence_law(data, data.integers)


def _exact_power(rho: float, smallest: float, model: str) -> Decision:
    return decided("power", Exponent(float(rho), (laws.RhoFit(rho),), 0.0, smallest, model))


def _deciding_range(curve: LogCurve) -> int:
    """Return the widest range on which a smooth curve fits as well as at the largest sizes."""
    *wider, narrowest = curve.ranges(_FEWEST_IN_RANGE)
    top = curve.smooth(narrowest)
    for count in wider:
        fit = curve.smooth(count)
        if fdtrc(fit.df[-1], top.df[-1], fit.variance[-1] / top.variance[-1]) > _EQUAL_SCATTER:
            return count
    return narrowest


def _class_of(series: GrowthFit, curve: LogCurve) -> str | None:
    """Return the class that a rival law stands for, or None if its leading term is not real."""
    if not np.isfinite(series.score):
        return None
    last, rates, errors = series.last, series.coefficients[:, 1], series.errors[:, 1]
    if series.law is laws.SATURATING:
        return "bounded" if series.parameters[last] > _LEAST_LOG_DECAY else None
    # In a power law the term only mimics the next correction, and shrinks when that is added.
    after = min(last + 1, rates.size - 1)
    shrinks = rates[after] + 3 * errors[after] < _KEPT_SHARE * rates[last]
    if shrinks or rates[last] <= _LEAST_RATE:
        return None
    if series.law is laws.LOG_SQUARED:
        return "stretched"
    if series.law is laws.QUADRATIC:
        return "superexponential" if series.coefficients[last, 2] > -rates[last] / 2 else None
    bend = 0.0
    if series.law is laws.STRETCHED:
        bend = series.parameters[last] - 1
        if series.parameters[last] <= _LEAST_STRETCH:
            return None
    elif series.law is laws.FACTORIAL:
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


def _outruns_every_law(curve: LogCurve) -> bool:
    """Say whether log W itself grows faster than N^3, which no series can follow."""
    sizes, rows = np.unique(np.exp(curve.x), return_index=True)
    rates = (np.diff(curve.y[rows]) / np.diff(sizes))[-4:]
    middles = (sizes[1:] + sizes[:-1])[-4:]
    steep = np.ptp(curve.y) >= _STEEP_LOG_RISE and not np.any(np.diff(curve.y) > 0)
    if rates.size < 3 or rates.min() <= 0 or not steep:
        return False
    bends = np.diff(np.log(rates)) / np.diff(np.log(middles))
    return bool(bends.min() > 2 and bends.max() < 2 * bends.min())


def _slope_falls(curve: LogCurve) -> bool:
    """Say whether d log W / d log N keeps falling at the largest sizes, as no fast law lets it."""
    x, rows = np.unique(curve.x, return_index=True)
    return bool(np.all(np.diff(np.diff(curve.y[rows]) / np.diff(x))[-2:] < 0))


def power_decision(exponent: Exponent, most_rho: float, *, logarithmic: bool = False) -> Decision:
    """Accept a power law if its exponent has settled, and is clearly above 0."""
    low, high = exponent.interval()
    unsettled = exponent.truncation > max(_UNSETTLED * exponent.rho, _FLAT)
    if unsettled or (exponent.rho > most_rho and high - low > _EXACT_WIDTH):
        return undecided("the slope of log W has not settled; add larger sizes")
    if low > _LEAST_RHO:
        return decided("power", exponent)
    if logarithmic and high > _LEAST_FALL:
        return undecided(LOGARITHMIC_GROWTH)
    if high < _FLAT:
        return decided("bounded")
    why = f"rho lies between {low:.3g} and {high:.3g}, so W may not grow at all; add larger sizes"
    return undecided(why, exponent)


def _rival_decision(scores: dict[str, float], lead: float) -> Decision:
    best, *others = sorted(scores, key=scores.__getitem__)
    if lead < _DECISIVE:
        return undecided(f"power-law and {best} growth both fit; add larger sizes")
    if scores.get("exponential", np.inf) < scores[best] + _DOUBT:
        return decided("exponential")
    if others and scores[others[0]] < scores[best] + _DECISIVE:
        return undecided(f"{best} and {others[0]} growth both fit; add larger sizes")
    return decided(best)


def _best_powers(curve: LogCurve, count: int, most_rho: float) -> tuple[GrowthFit, GrowthFit]:
    """Return the best power law with the usual corrections, and the best with slower ones."""

    def plausible(law: GrowthLaw) -> GrowthFit:
        """Rule out the series whose exponent lies far above every slope in the data."""
        series = fit_law(law, curve, count)
        rho = series.coefficients[:, 1]
        beyond = (rho > most_rho) & (series.errors[:, 1] > _EXACT * rho)
        return replace(series, scores=np.where(beyond, np.inf, series.scores))

    slower = filter(None, [laws.HALVES, laws.two_powers(curve, count), *_LOGARITHMIC])
    score = attrgetter("score")
    return min(map(plausible, _USUAL), key=score), min(map(plausible, slower), key=score)


def series_decision(curve: LogCurve) -> Decision:
    """Return the class of growth of counts that are precise enough for long series."""
    most_rho = max(_EXTRAPOLATION * curve.steepest_slope(), _FLAT)
    if _outruns_every_law(curve):
        return decided("superexponential")
    straight = laws.line_pvalue(curve) > laws.ADEQUATE
    count = curve.x.size if straight else _deciding_range(curve)
    exponential = fit_law(laws.EXPONENTIAL, curve, count)
    if straight and fit_law(laws.POWER, curve, count).scores[1] < exponential.scores[1] - _DECISIVE:
        return power_decision(choose_exponent(curve, _USUAL), np.inf)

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
        coefficients = unusual.coefficients[unusual.last]
        logarithmic = unusual.law in _LOGARITHMIC and coefficients[2] > _LEAST_LOG_POWER
        exponent = choose_exponent(curve, [unusual.law])
        return power_decision(exponent, most_rho, logarithmic=logarithmic)
    doubts = [unusual.law] if unusual.score < usual.score - _DOUBT else []
    return power_decision(choose_exponent(curve, _USUAL, doubts), np.inf if straight else most_rho)
