"""The decision on the growth class."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import fdtrc

from . import laws
from .curve import Curve
from .exact import plateau_start, polynomial_law, recurrence_law
from .exponent import Exponent, choose_exponent, line_pvalue
from .laws import Law, Series, fit_law
from .observations import Observations

_DOUBT, _DECISIVE = 4.0, 10.0  # leads in score
_LINEAR = 0.04  # how far g in exp(b N^g) may be from 1 in exponential growth
_REACH = 2.5  # how many times the last slope an extrapolated rho may be
_FLAT = 0.1  # an interval for rho that holds 0 and ends below this means no growth

_USUAL = laws.POWER, laws.SHIFTED
_LOGARITHMIC = laws.PLAIN_LOGARITHM, laws.LOGARITHM
_RIVALS = (
    laws.TRANSIENT,
    laws.DRESSED,
    laws.FACTORIAL,
    laws.QUADRATIC,
    laws.STRETCHED,
    laws.LOG_SQUARED,
    laws.SATURATING,
)
# The limit of d log W / dN that each exponential law may claim, as a multiple of the last value.
_RATE_RANGE = {laws.TRANSIENT: (0.98, 1.02), laws.DRESSED: (0.6, 1.1)}

_REASONS = {
    "power": "W grows as a power of N",
    "exponential": "W grows exponentially, so the ordinary entropy (q = 1) is extensive",
    "stretched": "W grows faster than any power but slower than an exponential, "
    "so no q makes S_q extensive",
    "superexponential": "W grows faster than any exponential, so no q makes S_q extensive",
    "bounded": "W does not keep growing, so no q makes S_q extensive",
}


@dataclass(frozen=True)
class Verdict:
    growth: str
    reason: str
    exponent: Exponent | None = None


def _decided(growth: str, exponent: Exponent | None = None) -> Verdict:
    return Verdict(growth, _REASONS[growth], exponent)


def undecided(why: str, exponent: Exponent | None = None) -> Verdict:
    return Verdict("undecided", f"the data cannot tell: {why}", exponent)


def exact_verdict(data: Observations) -> Verdict | None:
    if (start := plateau_start(data)) is not None:
        reason = f"W is constant from N = {data.sizes[start]:g}, so no q makes S_q extensive"
        return Verdict("bounded", reason)
    if polynomial := polynomial_law(data):
        rho, start = polynomial
        return _exact_power(rho, data.sizes[start], f"exact polynomial of degree {rho}")
    if recurrence := recurrence_law(data):
        degree, order = recurrence
        if 0 < degree < np.inf:
            return _exact_power(degree, data.sizes[0], f"exact linear recurrence of order {order}")
        return _decided("exponential" if degree else "bounded")
    return None


def _exact_power(rho: float, smallest: float, model: str) -> Verdict:
    return _decided("power", Exponent(float(rho), ((rho, 0.0, 1.0),), 1e-12, smallest, 0, model))


def _deciding_range(curve: Curve) -> int:
    """Return the widest range on which a smooth curve fits as well as at the largest sizes."""
    *wider, narrowest = curve.ranges(14)
    top = curve.smooth(narrowest)
    for count in wider:
        fit = curve.smooth(count)
        if fdtrc(fit.df[-1], top.df[-1], fit.variance[-1] / top.variance[-1]) > 0.01:
            return count
    return narrowest


def _class_of(series: Series, curve: Curve) -> str | None:
    """Return the class that a rival law stands for, or None if its leading term is not real."""
    if not np.isfinite(series.score):
        return None
    last, rates, errors = series.last, series.coefficients[:, 1], series.errors[:, 1]
    if series.law is laws.SATURATING:
        return "bounded" if series.parameters[last] > 0.5 else None
    # In a power law the term only mimics the next correction, and shrinks when that is added.
    after = min(last + 1, rates.size - 1)
    shrinks = rates[after] + 3 * errors[after] < 0.7 * rates[last]
    if shrinks or rates[last] <= 1e-3:
        return None
    if series.law is laws.LOG_SQUARED:
        return "stretched"
    if series.law is laws.QUADRATIC:
        return "superexponential" if series.coefficients[last, 2] > -rates[last] / 2 else None
    bend = 0.0
    if series.law is laws.STRETCHED:
        bend = series.parameters[last] - 1
        if series.parameters[last] <= 0.1:
            return None
    elif series.law is laws.FACTORIAL:
        bend = series.coefficients[last, 2] / rates[last]
        if bend < -0.25:
            return None
    elif series.law in _RATE_RANGE:
        low, high = _RATE_RANGE[series.law]
        rise, run = curve.y[0] - curve.y[1], 1 - np.exp(curve.x[1])
        if not low * rise < rates[last] * run < high * rise:
            return None
    if abs(bend) < _LINEAR:
        return "exponential"
    return "superexponential" if bend > 0 else "stretched"


def _within_reach(series: Series, reach: float) -> Series:
    """Rule out the power series whose exponent lies far above every slope in the data."""
    rho = series.coefficients[:, 1]
    beyond = (rho > reach) & (series.errors[:, 1] > 1e-9 * rho)
    return replace(series, scores=np.where(beyond, np.inf, series.scores))


def _outruns_every_law(curve: Curve) -> bool:
    """Say whether log W itself grows faster than N^3, beyond the reach of the series."""
    sizes, rows = np.unique(np.exp(curve.x), return_index=True)
    rates = (np.diff(curve.y[rows]) / np.diff(sizes))[-4:]
    middles = (sizes[1:] + sizes[:-1])[-4:]
    if rates.size < 3 or rates.min() <= 0 or np.ptp(curve.y) < 20 or np.any(np.diff(curve.y) > 0):
        return False
    bends = np.diff(np.log(rates)) / np.diff(np.log(middles))
    return bool(bends.min() > 2 and bends.max() < 2 * bends.min())


def _power_verdict(exponent: Exponent, reach: float, logarithmic: bool = False) -> Verdict:
    low, high = exponent.interval()
    unsettled = exponent.truncation > max(0.2 * exponent.rho, _FLAT)
    if unsettled or (exponent.rho > reach and high - low > 1e-4):
        return undecided("the slope of log W has not settled; add larger sizes")
    if low > 0.002:
        return _decided("power", exponent)
    if logarithmic and high > -0.01:
        return undecided("W keeps growing, but like a power of log N, for which no q is extensive")
    if high < _FLAT:
        return _decided("bounded")
    return undecided(
        f"rho lies between {low:.3g} and {high:.3g}, so W may not grow at all; add larger sizes",
        exponent,
    )


def _rival_verdict(scores: dict[str, float], lead: float) -> Verdict:
    best, *others = sorted(scores, key=scores.__getitem__)
    if lead < _DECISIVE:
        return undecided(f"power-law and {best} growth both fit; add larger sizes")
    if scores.get("exponential", np.inf) < scores[best] + _DOUBT:
        return _decided("exponential")
    if others and scores[others[0]] < scores[best] + _DECISIVE:
        return undecided(f"{best} and {others[0]} growth both fit; add larger sizes")
    return _decided(best)


def _best_powers(curve: Curve, count: int, reach: float) -> tuple[Series, Series]:
    """Return the best power law with the usual corrections, and the best with slower ones."""

    def best(*candidates: Law | None) -> Series:
        fitted = (_within_reach(fit_law(law, curve, count), reach) for law in candidates if law)
        return min(fitted, key=lambda series: series.score)

    return best(*_USUAL), best(laws.HALVES, laws.two_powers(curve, count), *_LOGARITHMIC)


def fitted_verdict(curve: Curve) -> Verdict:
    reach = max(_REACH * curve.steepest_slope(), _FLAT)
    if curve.cumulative:
        return _power_verdict(choose_exponent(curve, [laws.POWER]), np.inf)
    if _outruns_every_law(curve):
        return _decided("superexponential")
    straight = line_pvalue(curve) > 0.05
    count = curve.x.size if straight else _deciding_range(curve)
    exponential = fit_law(laws.EXPONENTIAL, curve, count)
    if straight and fit_law(laws.POWER, curve, count).scores[1] < exponential.scores[1] - _DECISIVE:
        return _power_verdict(choose_exponent(curve, _USUAL), np.inf)

    usual, unusual = _best_powers(curve, count, reach)
    scores: dict[str, float] = {}
    for series in [exponential, *(fit_law(law, curve, count) for law in _RIVALS)]:
        if growth := _class_of(series, curve):
            scores[growth] = min(series.score, scores.get(growth, np.inf))
    if scores:
        lead = min(usual.score, unusual.score + _DOUBT) - min(scores.values())
        # Over less than a doubling of N, a power law earns no benefit of the doubt.
        if lead > (_DOUBT if curve.x[-1] < -np.log(2) else -_DECISIVE):
            return _rival_verdict(scores, lead)
    # A law that wins only by its shape at the smallest sizes says nothing about the asymptote.
    upper = curve.ranges(14)[:3][-1]
    if unusual.score < usual.score - _DOUBT and upper < count:
        usual, unusual = _best_powers(curve, upper, reach)
    if unusual.score < usual.score - _DECISIVE:
        logarithmic = unusual.law in _LOGARITHMIC and unusual.coefficients[unusual.last, 2] > 0.2
        return _power_verdict(choose_exponent(curve, [unusual.law]), reach, bool(logarithmic))
    doubts = [unusual.law] if unusual.score < usual.score - _DOUBT else []
    return _power_verdict(choose_exponent(curve, _USUAL, doubts), np.inf if straight else reach)
