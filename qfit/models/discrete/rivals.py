"""Other laws of counts, each from the fit's minimum on."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..._arrays import FloatArray
from ..._checks import one_of
from ..._kernels.discrete.law import LOGPMF
from ...engine import Parameter, maximise
from ...likelihood.discrete_law import evaluate
from .likelihood import LawLikelihood
from .tally import Tally

if TYPE_CHECKING:
    from scipy.stats.distributions import rv_frozen

    Rivals: TypeAlias = Sequence[str | rv_frozen] | str | rv_frozen

_ADDED = 2000  # a normalising sum has this many terms, and an integral for the rest
_PANELS = np.geomspace(1e-7, 300, 64)  # of that integral, in the log of the count
_COUNTABLE = 2.0**53  # beyond it, floats skip whole numbers
_SLIGHT = 1e-9  # a bend this small leaves a power law


class RivalFit(NamedTuple):
    """`terms` are the log-probabilities of the distinct counts."""

    terms: FloatArray
    params: tuple[float, ...]
    status: str


def _fit(
    tail: Tally, logpmf: Callable[..., FloatArray], parameters: list[Parameter], starts: ArrayLike
) -> RivalFit:
    best = maximise(LawLikelihood(tail.weights, logpmf, parameters, starts))
    return RivalFit(
        logpmf(*best.values[:, None, None])[0], tuple(best.values.tolist()), best.status
    )


def _mean(tail: Tally) -> float:
    return float(tail.weights @ tail.values / tail.total)


def power_law_scale(exponent: FloatArray | float, minimum: float) -> FloatArray | float:
    """Return the scale at which the discrete q-exponential is proportional to k**-exponent."""
    return minimum / (exponent - 1)


def power_law(tail: Tally, minimum: float) -> RivalFit:
    if minimum < 1:
        raise ValueError("a pure power law cannot start at 0: fit with minimum=1 or more")

    def logpmf(exponent: FloatArray) -> FloatArray:
        return evaluate(LOGPMF, tail.values, 1 + 1 / exponent, power_law_scale(exponent, minimum))

    start = 1 + tail.total / (tail.weights @ np.log1p((tail.values + 0.5) / (minimum - 0.5)))
    exponent = Parameter.positive("exponent")._replace(origin=1.0)
    return _fit(tail, logpmf, [exponent], [start])


def geometric(tail: Tally, minimum: float) -> RivalFit:
    p = 1 / (1 + _mean(tail))
    return RivalFit(math.log(p) + tail.values * math.log1p(-p), (p,), "ok")


def _normalised(
    tail: Tally, minimum: float, log_weight: Callable[..., FloatArray]
) -> Callable[..., FloatArray]:
    """Return the logpmf for ``log_weight(t, *params)``, with t the log of a count over the least.

    Where the counts start at 0, each is taken one higher.
    """
    least, (nodes, shares) = max(minimum, 1), np.polynomial.legendre.leggauss(8)
    halves = np.diff(_PANELS, prepend=0)[:, None] / 2
    far = math.log1p((_ADDED - 0.5) / least) + (_PANELS[:, None] + halves * (nodes - 1)).ravel()
    grid = np.append(np.log1p(np.arange(_ADDED) / least), far)
    log_steps = np.append(np.zeros(_ADDED), far + np.log(least * halves * shares).ravel())
    seen = np.log1p(tail.values / least)

    def logpmf(*params: FloatArray) -> FloatArray:
        logs = log_weight(grid, *params) + log_steps
        top = logs.max(axis=-1, keepdims=True)
        log_total = top + np.log(np.exp(logs - top).sum(axis=-1, keepdims=True))
        return log_weight(seen, *params) - log_total

    return logpmf


def _log_moments(tail: Tally, minimum: float) -> tuple[float, float]:
    logs = np.log1p((tail.values + 0.5) / max(minimum, 1))
    mean = tail.weights @ logs / tail.total
    return float(mean), float(tail.weights @ (logs - mean) ** 2) / tail.total


def lognormal(tail: Tally, minimum: float) -> RivalFit:
    mean, variance = _log_moments(tail, minimum)
    logpmf = _normalised(tail, minimum, lambda t, slope, bend: (slope - 1 - bend * t / 2) * t)
    parameters = [
        Parameter.real("slope", unit=1 / mean + mean / variance),
        Parameter.real("sigma", unit=1 / variance, within=(_SLIGHT, math.inf)),
    ]
    starts = [(mean / variance, 1 / variance), (-1 / mean, 0.01 / variance)]
    found = _fit(tail, logpmf, parameters, starts)
    slope, bend = found.params
    return found._replace(params=(math.log(max(minimum, 1)) + slope / bend, bend**-0.5))


def stretched_exponential(tail: Tally, minimum: float) -> RivalFit:
    def log_weight(t: FloatArray, beta: FloatArray, rate: FloatArray) -> FloatArray:
        return (beta - 1) * t - rate * np.expm1(beta * t) / beta

    logs, betas = np.log1p((tail.values + 0.5) / max(minimum, 1)), np.array([0.05, 0.3, 1, 3])
    rates = betas * tail.total / (np.expm1(betas[:, None] * logs) @ tail.weights)
    parameters = [Parameter.real("beta", within=(_SLIGHT, math.inf)), Parameter.positive("rate")]
    starts = list(zip(betas, rates, strict=True))
    found = _fit(tail, _normalised(tail, minimum, log_weight), parameters, starts)
    beta, rate = found.params
    return found._replace(params=(beta, rate / max(minimum, 1) ** beta))


def cutoff_power_law(tail: Tally, minimum: float) -> RivalFit:
    def log_weight(t: FloatArray, exponent: FloatArray, cutoff: FloatArray) -> FloatArray:
        return -exponent * t - max(minimum, 1) * np.expm1(t) / cutoff

    reach, steep = tail.values[-1] + 1, 1 + 1 / _log_moments(tail, minimum)[0]
    cutoff = Parameter.positive("cutoff", within=(0, reach / _SLIGHT))
    starts = [(steep, reach), (1, reach / 5), (0, _mean(tail))]
    logpmf = _normalised(tail, minimum, log_weight)
    return _fit(tail, logpmf, [Parameter.real("exponent"), cutoff], starts)


def _truncated(tail: Tally, minimum: float, law: "rv_frozen", *params: FloatArray) -> FloatArray:
    return law.logpmf(tail.values + minimum, *params) - law.logsf(minimum - 1, *params)


def poisson(tail: Tally, minimum: float) -> RivalFit:
    from scipy.stats import poisson

    logpmf = partial(_truncated, tail, minimum, poisson)
    return _fit(tail, logpmf, [Parameter.positive("mean")], [minimum + _mean(tail)])


def negative_binomial(tail: Tally, minimum: float) -> RivalFit:
    from scipy.special import betaln
    from scipy.stats import nbinom

    def logpmf(n: FloatArray, odds: FloatArray) -> FloatArray:
        k = tail.values + minimum  # SciPy's logpmf loses every digit at large counts
        logs = -np.log(k + n) - betaln(n, k + 1) - n * np.log1p(odds) - k * np.log1p(1 / odds)
        return logs - nbinom.logsf(minimum - 1, n, 1 / (1 + odds))

    parameters = [Parameter.positive("n", within=(1e-4, 1e4)), Parameter.positive("odds")]
    starts = [(1, _mean(tail)), *((n, (minimum + _mean(tail)) / n) for n in (0.01, 1, 30))]
    found = _fit(tail, logpmf, parameters, starts)
    return found._replace(params=(found.params[0], 1 / (1 + found.params[1])))


def yule_simon(tail: Tally, minimum: float) -> RivalFit:
    from scipy.special import betaln

    least = max(minimum, 1)

    def logpmf(alpha: FloatArray) -> FloatArray:
        return betaln(tail.values + least, alpha + 1) - betaln(least, alpha)

    return _fit(tail, logpmf, [Parameter.positive("alpha")], [1 / _log_moments(tail, minimum)[0]])


_RIVALS: Mapping[str, Callable[[Tally, float], RivalFit]] = {
    each.__name__: each
    for each in (
        power_law,
        cutoff_power_law,
        lognormal,
        stretched_exponential,
        geometric,
        poisson,
        negative_binomial,
        yule_simon,
    )
}


def fit_rivals(rivals: "Rivals | None", tail: Tally, minimum: float) -> dict[str, RivalFit]:
    """Fit each rival that is named. A frozen SciPy distribution is taken as it is."""
    if tail.weights @ (tail.values + minimum > _COUNTABLE) > tail.total / 2:
        raise ValueError(
            "most counts are above 2**53, too large to tell whole numbers apart: compare continuous"
            " laws, with fit(counts, 'qexponential').compare()"
        )
    if rivals is None:
        rivals = [name for name in _RIVALS if minimum >= 1 or name != "power_law"]
    found = {}
    single = isinstance(rivals, str) or hasattr(rivals, "pmf")
    listed: Sequence[str | rv_frozen] = [rivals] if single else rivals
    with np.errstate(all="ignore"):
        for rival in listed:
            if not isinstance(rival, str) and hasattr(rival, "dist") and hasattr(rival, "pmf"):
                shown = [*map(str, rival.args), *(f"{k}={v}" for k, v in rival.kwds.items())]
                name = f"{rival.dist.name}({', '.join(shown)})"
                found[name] = RivalFit(_truncated(tail, minimum, rival), (), "ok")
            else:
                name = str(one_of(rival, "a rival", _RIVALS))
                found[name] = _RIVALS[name](tail, minimum)
    return found
