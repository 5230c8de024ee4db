"""`fit_discrete`: from users' counts to their fit, with the choice of the least count to fit.

Clauset's rule takes the minimum from which a pure power law has the least Kolmogorov distance.

The automatic rule climbs a ladder of candidates. If the law holds from one, it holds from every
higher one, with the same q. So the fit from a candidate is refuted if, at a higher one, the counts
that reach it are too many or too few, or are much likelier under a fit of their own. The statistic
is twice the log-likelihood that is gained by setting both free, and is chi-squared. The test k
rungs up has the level a / (k (k + 1)), so that all of them together have at most the level a.

The lowest candidate that stands is taken, unless that gives up a long power law for a misfit that
is slight, count for count. If lower ones were refuted, the bias is merely too small to be seen, so
the choice goes on to where it has faded. `validation/studies/discrete.py` tries other constants.
"""

import math
from collections.abc import Mapping
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from .._core import FloatArray
from .._core.arrays import RealArray, as_float, as_real, in_order_of, label_codes, read_only
from .._core.checks import held_parameters, one_of, whole_number
from .._runtime import special
from ..data.observations import as_weights
from ..data.screening import screen_values
from ..data.settings import Limits, Listed, Settings, make_settings
from ..engine.maximum import failure, maximise
from ..engine.newton_kernels import Outcome
from ..engine.sandwich import CovKeywords, CovName, check_cov_type
from ..results.report import Record
from .kernels import LOGPMF, LOGSF, climb, closest_power_law
from .likelihood import CountLaw, CountMaximum, CountTally, DiscreteLikelihood, evaluate, scale_from
from .result import DiscreteFit, DiscreteResult

_FEWEST = 5  # A fit needs so many counts, and to judge it takes so many distinct ones.
_LEVEL = 0.2  # This is a.
_RUNG = 1.5  # Each candidate keeps about this many times fewer counts than the last.
_FADING = 3  # The choice goes on by so many rungs, while any are left.
# By Pinsker's inequality, a statistic of this much for each count moves at most 5% of the law.
_SLIGHT = 0.01
_LONG = 100.0  # A long power law spans at least two decades.


def _automatic_minimum(law: CountLaw, tally: CountTally, reaching: FloatArray) -> float:
    """`reaching` says how many counts reach each value that may be the minimum."""
    rungs = np.floor(np.log(reaching[0] / reaching) / math.log(_RUNG))
    places = np.append(0, (rungs[1:] > rungs[:-1]).nonzero()[0] + 1)  # of the candidates
    minima, sizes, k = tally.values[places], reaching[places], np.arange(1, places.size)
    # Halfway from the count before, a heap at a round number is not taken for a spike at the start.
    minima[1:] = np.ceil(minima[1:] / 2 + tally.values[places[1:] - 1] / 2)
    tails = [
        (tally.values[place:] - least, tally.weights[place:], law.top - least, law.pure * least)
        for place, least in zip(places.tolist(), minima.tolist(), strict=True)
    ]
    q, scale, own = np.array(list(map(climb, tails))).T
    critical, misfits = special.chdtri(3 - law.pure, _LEVEL / (k * (k + 1))), []
    for i, (excesses, weights, last, _) in enumerate(tails):
        terms, higher = evaluate(LOGPMF, excesses, q[i], scale[i], last), slice(i + 1, None)
        beyond = (terms * weights)[::-1].cumsum()[::-1][places[higher] - places[i]]
        log_reach = evaluate(LOGSF, minima[higher] - minima[i] - 1, q[i], scale[i], last)
        share, short = sizes[higher] / sizes[i], sizes[i] - sizes[higher]
        above = own[higher] + sizes[higher] * np.log(share) - beyond
        statistics = 2 * (above + short * (np.log1p(-share) - np.log(-np.expm1(log_reach))))
        if not (statistics > critical[: share.size]).any():
            break
        misfits.append(statistics.max() / sizes[i])
    if not misfits:
        return float(minima[0])
    given_up = scale_from(minima[i] - minima[:i], q[:i], scale[:i]) / scale[:i]  # of shifted counts
    long = given_up > max(_LONG, tally.values[-1] / max(minima[i], 1))
    if (misfit := np.where(long, misfits, math.inf)).min() < _SLIGHT:
        i = int(misfit.argmin())
    if i > 0:  # A body with a short tail fades with the count's size, more than with the rung.
        faded = max(i + _FADING, minima.searchsorted(minima[0] + _RUNG * (minima[i] - minima[0])))
        i = int(min(faded, sizes.size - 1))
    return float(minima[i])


def _choose_minimum(rule: str, law: CountLaw, tally: CountTally) -> float:
    """Return the minimum, of those that leave enough distinct counts."""
    if law.pure or rule == "clauset":
        tally = CountTally(*(part[tally.values > 0] for part in tally))
    values, reaching, candidates = tally.values, tally.reaching(), slice(1 - _FEWEST)
    if values.size <= _FEWEST:
        return float(values[0]) if values.size else 1.0
    if rule == "auto":
        return _automatic_minimum(law, tally, reaching[candidates])
    logs = np.log(values)
    typical = values * np.expm1((tally.weights * logs)[::-1].cumsum()[::-1] / reaching - logs)
    best = closest_power_law(values, np.append(reaching, 0), typical[candidates], law.top)
    return float(values[best])


def _read(counts: ArrayLike, weights: ArrayLike | None) -> tuple[RealArray, FloatArray | None]:
    """Return the counts as one series, and how often each was seen."""
    values = as_real(counts, "counts")
    values = as_float(values, "counts") if np.ma.isMaskedArray(values) else values
    if values.shape[1:] not in ((), (1,)) or not values.ndim:
        raise ValueError(f"counts must be one series; got shape {values.shape}. Fit each alone")
    if weights is None:
        return values.ravel(), None
    times = as_weights(in_order_of(counts, weights, "weights"), (values.size,))
    if (times != np.floor(times)).any():
        raise ValueError("weights say how often each count was seen: whole numbers, 0 or more")
    return values.ravel(), times


def _screened(tally: CountTally, settings: Settings) -> tuple[CountTally, dict[float, int]]:
    """Return the tally without NaN and markers, if the rest are counts; and what is left out.

    That is the markers and any spike at 0. Other spikes stay in, as the heaps on round numbers
    that they mostly are.
    """
    spikes = settings.spikes if isinstance(settings.spikes, tuple) else ()
    if any(spikes) or isinstance(settings.caps, tuple):
        raise ValueError(
            "counts can have a spike only at 0, and no cap: use fit(counts, 'qexponential')"
        )
    values, weights = (part[~np.isnan(tally.values)] for part in tally)
    if values.size < tally.values.size and settings.nan_policy == "raise":
        raise failure(Outcome.MISSING)
    if not values.size:
        raise failure(Outcome.EMPTY)
    if np.isinf(values).any():
        raise failure(Outcome.NOT_FINITE, "the counts hold infinite values: remove them")
    found = screen_values(read_only(values), weights, settings)
    assert found is not None
    real = ~np.isin(values, found.markers)
    out = ~real | ((values == 0) & (0 in found.spike_values) & (values.size > 1))
    # A marker, such as 99.9, need not be whole.
    piles = zip(values[out][::-1].tolist(), weights[out][::-1], strict=True)
    left_out = {int(value) if value.is_integer() else value: int(n) for value, n in piles}
    values, weights = values[real], weights[real]
    if not values.size:
        raise failure(Outcome.EMPTY)
    if (top := found.caps[1]) is not None:
        raise failure(
            Outcome.AMBIGUOUS,
            f"{weights[-1]:,.0f} counts pile up at the greatest, {top:.0f}. If it marks missing"
            f" data, pass missing=[{top:.0f}]; if it is a cap, use fit(counts, 'qexponential'),"
            " which censors it; or pass caps=None to fit it as it is",
        )
    if values[0] < 0:
        raise ValueError(
            f"counts cannot be negative; got {values[0]:.12g}. If it marks missing data, pass"
            f" missing=[{values[0]:.12g}]"
        )
    if (fractional := values[values != np.floor(values)]).size:
        raise ValueError(
            f"counts must be whole numbers; got the fractional value {fractional[0]}. For"
            " measurements, use fit(x, 'qexponential') or fit_tail"
        )
    return CountTally(values, weights), left_out


def _limits(tally: CountTally, truncation: Limits | None) -> tuple[float, float]:
    """Return the least and the greatest whole number that the truncation allows."""
    limits = truncation is not None and make_settings("qgaussian", truncation=truncation).truncation
    low, high = limits or (-math.inf, math.inf)
    if not low <= tally.values[0] <= tally.values[-1] <= high:
        raise failure(
            Outcome.OUTSIDE,
            f"some counts are outside the truncation range [{low:g}, {high:g}]. Widen it, or leave"
            " those counts out",
        )
    return float(np.ceil(low)), float(np.floor(high))


def fit_discrete(
    counts: ArrayLike,
    minimum: float | Literal["auto", "clauset"] | None = None,
    *,
    pure: bool = False,
    truncation: Limits | None = None,
    weights: ArrayLike | None = None,
    fixed: Mapping[str, float] | None = None,
    cov_type: CovName = "auto",
    cov_kwds: CovKeywords | None = None,
    nan_policy: Literal["raise", "omit"] = "raise",
    missing: Listed = "auto",
    spikes: Listed = "auto",
    caps: Literal["auto"] | None = "auto",
) -> DiscreteResult:
    """Fit `discrete_qexponential` to counts, such as word frequencies or a network's degrees.

    Parameters
    ----------
    counts : array_like
        Whole numbers, 0 or more.
    minimum : int, "auto" or "clauset", optional
        The law starts here, and smaller counts are not fitted. By default it is the least count,
        unless that is a spike at 0.
        "auto" finds where the law begins to hold. "clauset" takes the minimum from which a pure
        power law has the least Kolmogorov distance [1]_, as the powerlaw package does.
    pure : bool, default False
        Fit ``k**-exponent``, with no shift. Its only parameter is q, and zeros are not fitted.
    truncation : (low, high), optional
        No count outside this range could occur. Both ends are possible, and None is an open one.
    weights : array_like, optional
        How many times each count was seen.
    fixed : dict, optional
        A value at which to hold "q" or "scale".
    cov_type, cov_kwds
        As for `fit`.
    nan_policy : {"raise", "omit"}, default "raise"
    missing, spikes, caps
        As for `fit`, but the only spike is at 0, and a cap is refused unless `caps` is None.

    Returns
    -------
    DiscreteResult

    References
    ----------
    .. [1] Clauset, Shalizi and Newman (2009), "Power-law distributions in empirical data", SIAM
       Review 51, 661-703.

    Examples
    --------
    >>> import qfit
    >>> counts = qfit.discrete_qexponential(1.5, 4, loc=1).rvs(20_000, rng=0)
    >>> result = qfit.fit_discrete(counts)
    >>> round(result.q, 1), round(result.estimate("exponent").value, 1), result.minimum
    (1.5, 2.0, 1)
    >>> pure = qfit.fit_discrete(counts, "clauset", pure=True)
    >>> f"{pure.estimate('exponent'):.0f}", pure.minimum > 10
    ('2', True)
    """
    wanted = check_cov_type(cov_type, cov_kwds)
    names = ("q",) if pure else ("q", "scale")
    held = held_parameters(fixed, names)
    values, times = _read(counts, weights)
    looks: Record = {"missing": missing, "spikes": spikes, "caps": caps}
    looks["nan_policy"] = one_of(nan_policy, "nan_policy", ("raise", "omit"))
    settings = make_settings("qexponential", resolution=1.0, **looks)
    tally, left_out = _screened(CountTally.of(values, times), settings)
    low, high = _limits(tally, truncation)
    law, choose = CountLaw(0.0, high, bool(pure)), None
    if isinstance(minimum, str):
        choose = partial(_choose_minimum, one_of(minimum, "minimum", ("auto", "clauset")), law)
        start = choose(tally)
    elif minimum is not None:
        start = max(float(whole_number(minimum, "minimum", least=int(pure))), low)
    else:
        start = low if low >= 0 else float(tally.values[0])
        if start == 0 and (pure or 0 in left_out):
            start = float(tally.values[min(1, tally.values.size - 1)])
    if (minimum is not None or pure) and tally.values[0] == 0:  # Zeros that are markers stay out.
        left_out.pop(0, None)
    excesses, law = tally.excesses(start), law._replace(minimum=start)
    if excesses.values.size <= (free := max(len(names) - len(held), 1)) or excesses.total < _FEWEST:
        raise failure(
            Outcome.TOO_FEW,
            f"too few counts are {start:.0f} or more: {excesses.total:.0f}, and"
            f" {excesses.values.size} distinct, where this fit needs {_FEWEST}, and {free + 1}"
            " distinct. Supply more data, or lower the minimum",
        )

    kept, clusters = (values >= start) & ~np.isin(values, list(left_out)), None
    if wanted.kind == "cluster":
        labels = in_order_of(counts, wanted.groups, "groups")
        clusters = label_codes(labels, values.size, "groups")[0][kept]
    likelihood = DiscreteLikelihood(excesses, law, values[kept] if times is None else None)
    found = maximise(likelihood, held)
    best = CountMaximum(likelihood, found.point, found.free, found.llf, found.outcome, held)
    if best.status == "q_limit" and best.values[0] > 1:
        raise failure(
            Outcome.FLAT,
            "these truncated counts fall no faster than 1 / k, so their q is 2 or more, beyond the"
            " law's range. Fix q below 2 to fit them all the same",
        )
    fit = DiscreteFit(best, "Discrete q-exponential", wanted, clusters, np.flatnonzero(kept))
    asked: Record = {"minimum": minimum, "pure": pure, "truncation": truncation}
    asked |= {name: getattr(settings, name) for name in looks}
    return DiscreteResult(fit, tally, left_out, asked, choose)
