"""The discrete q-exponential on 0, 1, 2, ... as plain functions, which need no `scipy.stats`."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._core import BoolArray, FloatArray, IntArray
from .._core.arrays import RealArray, as_float, read_only
from .._core.checks import one_of
from .._core.threads import CHUNK, map_chunks
from .._runtime import special
from ..engine.dependence_kernels import is_dependent
from ..engine.likelihood import Likelihood, Parameter, Space
from ..engine.maximum import Maximum, maximise
from .kernels import ISF, LOG_WEIGHT, LOGPMF, LOWEST_Q, PMF, SF, climb, fill, log_likelihoods

if TYPE_CHECKING:
    from scipy.stats.distributions import rv_frozen

_MOMENT_TERMS = (
    2048  # terms at each end of a moment's sum; between them, two corrections are enough
)
_COUNTABLE = 2.0**52


def evaluate(function: int, x: ArrayLike, q: ArrayLike, scale: ArrayLike) -> FloatArray:
    """Return one of the functions of `_kernels.discrete.law`. The arguments broadcast."""
    x, q, scale = as_float(x, "the values"), as_float(q, "q"), as_float(scale, "scale")
    if q.ndim or scale.ndim:
        x, q, scale = np.broadcast_arrays(x, q, scale)
        # Along trailing axes on which the law is the same, it is set up once.
        while q.ndim and q.size and not (q.strides[-1] or scale.strides[-1]):
            q, scale = q[..., 0], scale[..., 0]
    out, values, qs, scales = np.empty(x.size), read_only(x.ravel()), q.flatten(), scale.flatten()
    if qs.size == 1 and out.size > CHUNK:
        map_chunks(lambda part: fill(out[part], function, values[part], qs, scales), out.size)
    elif out.size:
        fill(out, function, values, qs, scales)
    return out.reshape(x.shape)


def scale_from(start: ArrayLike, q: ArrayLike, scale: ArrayLike) -> FloatArray:
    """Return the scale of the same law's excess over `start`, among the values that reach it."""
    return np.add(scale, np.multiply(start, np.subtract(q, 1) / np.subtract(2, q)))


def last_value(q: ArrayLike, scale: ArrayLike) -> FloatArray:
    """Return the greatest value that is possible: infinite for q >= 1."""
    q, scale = as_float(q, "q"), as_float(scale, "scale")
    with np.errstate(all="ignore"):
        nearest = np.where(q < 1, np.rint((2 - q) * scale / (1 - q)), math.inf)
    return np.where(evaluate(LOG_WEIGHT, nearest, q, scale) > -math.inf, nearest, nearest - 1)


class _Cut(NamedTuple):
    """A place j from which a sum is replaced by an integral."""

    j: float
    log_mass: float
    width: float  # the mass falls by 1 / width in each step there


def _expectation(
    q: float,
    scale: float,
    function: Callable[[FloatArray, FloatArray], FloatArray],
    beyond: Callable[[_Cut], float],
) -> float:
    """Return the mean of ``function(j, logpmf(j))``; `beyond` is its sum from a cut, over pmf."""
    last, j = float(last_value(q, scale)), np.arange(float(_MOMENT_TERMS))
    cuts = [float(_MOMENT_TERMS)]
    if last < 2 * _MOMENT_TERMS:
        j, cuts = np.arange(last + 1), []
    elif last < _COUNTABLE:
        j, cuts = np.concatenate([j, last - j]), [*cuts, last + 1 - _MOMENT_TERMS]
    logs = evaluate(LOGPMF, j, q, scale)
    j, logs = j[logs > -math.inf], logs[logs > -math.inf]
    total = float(function(j, logs) @ np.exp(logs))
    for sign, at in zip((1, -1), cuts, strict=False):
        cut = _Cut(at, float(evaluate(LOGPMF, at, q, scale)), (2 - q) * scale + (q - 1) * at)
        if mass := math.exp(cut.log_mass):
            total += sign * mass * beyond(cut)
    return total


def moment(order: int, q: float, scale: float) -> float:
    """Return the mean of j**order, which is infinite from q = (order + 2) / (order + 1)."""
    if (order + 1) * (q - 1) >= 1:
        return math.inf

    def beyond(cut: _Cut) -> float:
        j, integral, term = np.float64(cut.j), 0.0, 1.0
        for power in range(order + 1):  # the binomial expansion of (j + t)**order
            term *= max(power, 1) * cut.width / (1 - (power + 1) * (q - 1))
            integral += math.comb(order, power) * j ** (order - power) * term
        return float(integral + j**order * (1 / 2 - (order / j - 1 / cut.width) / 12))

    return _expectation(q, scale, lambda j, _: j**order, beyond)


def entropy(q: float, scale: float) -> float:
    """Return Shannon's entropy, in nats."""

    def beyond(cut: _Cut) -> float:
        integral = cut.width / (2 - q) * (1 / (2 - q) - cut.log_mass)
        return integral - cut.log_mass / 2 - (1 + cut.log_mass) / (12 * cut.width)

    return _expectation(q, scale, lambda _, logs: -logs, beyond)


# Counts as their distinct values and how often each was seen.

_SORTED_AT_ONCE = 1 << 18
_HEAD = 256  # the frequencies of so many values are drawn at once, and the rest one by one
_MOST_DRAWN = 50_000_000


class Tally(NamedTuple):
    """Distinct values in rising order, each with a positive frequency."""

    values: FloatArray
    weights: FloatArray

    @classmethod
    def of(cls, values: RealArray, weights: FloatArray | None = None) -> "Tally":
        if weights is not None:
            distinct, codes = np.unique(values, return_inverse=True)
            totals = np.bincount(codes, weights, distinct.size).astype(float)
            return cls(distinct[totals > 0].astype(float), totals[totals > 0])
        if values.size > _SORTED_AT_ONCE:
            parts = map_chunks(lambda part: cls.of(values[part]), values.size, _SORTED_AT_ONCE)
            return cls.of(*map(np.concatenate, zip(*parts, strict=True)))
        distinct, times = np.unique(values, return_counts=True)
        return cls(distinct.astype(float), times.astype(float))

    @classmethod
    def drawn(cls, size: int, q: float, scale: float, generator: np.random.Generator) -> "Tally":
        """Return a sample from the law on 0, 1, 2, ..."""
        head = np.arange(float(_HEAD))
        masses = np.append(evaluate(PMF, head, q, scale), evaluate(SF, _HEAD - 1, q, scale))
        times = generator.multinomial(size, masses / masses.sum())
        if times[-1] > _MOST_DRAWN:
            raise ValueError(f"{size:,} counts are too many to simulate: use a sample of them")
        shares = np.maximum(generator.random(times[-1]), np.finfo(float).epsneg)
        rest = cls.of(_HEAD + evaluate(ISF, shares, q, scale_from(_HEAD, q, scale)))
        seen = times[:-1] > 0
        return cls(np.append(head[seen], rest.values), np.append(times[:-1][seen], rest.weights))

    @property
    def total(self) -> float:
        return float(self.weights.sum())

    def excesses(self, minimum: float) -> "Tally":
        """Return by how much the values from `minimum` on exceed it."""
        first = self.values.searchsorted(minimum)
        return Tally(self.values[first:] - minimum, self.weights[first:])

    def reaching(self) -> FloatArray:
        """Return how many counts are at least each value."""
        return self.weights[::-1].cumsum()[::-1]


# The likelihoods of counts: under the discrete q-exponential, and under any other law.

_SPACE = Space([Parameter.below("q", 2, within=(LOWEST_Q, 2)), Parameter.positive("scale")])


class DiscreteLikelihood(Likelihood):
    """Equal counts share one term. `series` has those from `minimum` on in their order, if any."""

    space, exhaustive = _SPACE, False

    def __init__(self, excesses: Tally, minimum: float, series: RealArray | None = None) -> None:
        self.excesses, self.weights = excesses
        self.minimum, self.series, self.ordered = minimum, series, series is not None
        self._frequencies: FloatArray | None = None

    @property
    def tally(self) -> Tally:
        seen = self.weights > 0  # a resample lacks some
        return Tally(self.excesses[seen], self.weights[seen])

    def terms(self, values: FloatArray) -> FloatArray:
        return evaluate(LOGPMF, self.excesses, values[:, :1], values[:, 1:])

    def total(self, points: FloatArray) -> FloatArray:
        values, weights = self.excesses, self.weights
        if self._frequencies is not None:
            values, weights = self.tally
        return log_likelihoods(values, weights, self.space.values(points))

    def starts(self) -> Iterator[ArrayLike]:
        q, scale, _ = climb(*self.tally)
        yield q, scale
        yield [(1.0, self.excesses[-1] + 1), (1.5, 1.0)]  # for a parameter that is held

    def feasible(self, point: FloatArray, free: BoolArray) -> FloatArray:
        if point[0] >= 0:  # q >= 1
            return point
        q, scale = self.space.values(point)
        if (2 - q) * scale > (1 - q) * self.tally.values[-1] or not free.any():
            return point
        roomy = (1 - q) / (2 - q) * (self.excesses[-1] + 1)
        return self.space.coordinates(np.array([q, roomy] if free[1] else [1.0, scale]))

    def check_ordered(self, need: str) -> None:
        if not self.ordered:
            raise ValueError(f"{need} needs the counts in their order, which weights lose")

    @cached_property
    def rows(self) -> IntArray:
        """The term of each observation."""
        if self.series is None:
            return np.arange(self.weights.size)
        return self.excesses.searchsorted(self.series - self.minimum)

    @property
    def frequencies(self) -> FloatArray:
        if self.series is None:
            return self.weights
        return np.ones(self.series.size) if self._frequencies is None else self._frequencies

    def scores(self, point: FloatArray, free: BoolArray) -> FloatArray:
        return super().scores(point, free)[:, self.rows]

    def levels(self, stride: int = 1) -> FloatArray:
        """Return the series on a scale on which no single count dominates."""
        assert self.series is not None
        levels = np.subtract(self.series[::stride], self.minimum, dtype=float)
        return np.log1p(levels, out=levels)

    def is_dependent(self) -> bool:
        levels = np.log1p(self.excesses)
        mean = float(self.weights @ levels) / self.count
        spread = math.sqrt(self.weights @ (levels - mean) ** 2 / self.count)
        return is_dependent(self.levels(), mean, spread)

    def reweighted(self, frequencies: FloatArray) -> Self:
        weights = np.bincount(self.rows, frequencies, self.weights.size).astype(float)
        other = copy.copy(self)
        other.weights, other._frequencies = weights, frequencies
        return other

    def simulate(self, values: FloatArray, generator: np.random.Generator) -> Self:
        return type(self)(
            Tally.drawn(round(self.count), values[0], values[1], generator), self.minimum
        )


class LawLikelihood(Likelihood):
    """The likelihood under ``logpmf(*params)``, which gives a term for each distinct count."""

    def __init__(
        self,
        weights: FloatArray,
        logpmf: Callable[..., FloatArray],
        parameters: Sequence[Parameter],
        starts: ArrayLike,
    ) -> None:
        self.weights, self._logpmf, self._starts = weights, logpmf, starts
        self.space = Space(parameters)

    def terms(self, values: FloatArray) -> FloatArray:
        return self._logpmf(*values.T[:, :, None])

    def starts(self) -> list[ArrayLike]:
        return [self._starts]


# Quantiles and expected shortfalls of counts.
#
# `share` is always the probability beyond the level, among the counts that reach the minimum.

Measure = Callable[[float, FloatArray, FloatArray], FloatArray]
_MOST_BLOCKS = 20_000
INFINITE_MEAN = 1.5
"""The q from which the law has no mean."""


def smooth_quantile(share: float, q: FloatArray, scale: FloatArray) -> FloatArray:
    """Return a continuous function of the parameters, whose ceiling is the quantile."""
    k = evaluate(ISF, share, q, scale)
    reaching, beyond = evaluate(SF, np.stack([k - 1, k]), q, scale)
    return k - np.where(reaching > beyond, (share - beyond) / (reaching - beyond), 0.0)


def _mean_beyond(k: float, q: float, scale: float) -> float:
    """Return the mean of max(X - k, 0)."""
    if not (beyond := float(evaluate(SF, k, q, scale))) > 0:
        return beyond
    return beyond * (1 + moment(1, q, float(scale_from(k + 1, q, scale))))


def upper_shortfall(share: float, q: FloatArray, scale: FloatArray) -> FloatArray:
    """Return the mean of the highest `share` of the law, which may split a value's probability."""
    k = evaluate(ISF, share, q, scale)
    return k + np.vectorize(_mean_beyond, otypes="d")(k, q, scale) / share


def lower_shortfall(share: float, q: FloatArray, scale: FloatArray) -> FloatArray:
    """Return the mean of the lowest ``1 - share`` of the law."""

    def one(k: float, q: float, scale: float) -> float:
        if not math.isfinite(k):
            return math.nan
        # The sum of the cdf below k, in blocks that are single values unless k is very large.
        edges = np.unique(np.linspace(0, k, min(int(k), _MOST_BLOCKS) + 1).round())
        below = 1 - evaluate(SF, (edges[1:] + edges[:-1] - 1) // 2, q, scale)
        return k - float(below @ np.diff(edges)) / (1 - share)

    return np.vectorize(one, otypes="d")(evaluate(ISF, share, q, scale), q, scale)


def least_shortfall(best: Maximum, share: float, lowest_q: float) -> float:
    """Return the lower limit of an upper shortfall whose estimate is infinite.

    The shortfall rises so steeply towards q = 3/2 that the limit lies at the lowest q of the
    interval, to a good approximation.
    """
    if not lowest_q < INFINITE_MEAN:
        return math.inf
    held = {**best.held, "q": max(lowest_q, LOWEST_Q)}
    q, scale = maximise(best.likelihood, held, [best.values]).values
    return float(upper_shortfall(share, q, scale))


# Other laws of counts, each from the fit's minimum on.

if TYPE_CHECKING:
    Rivals: TypeAlias = Sequence[str | rv_frozen] | str | rv_frozen

_ADDED = 2000  # a normalising sum has this many terms, and an integral for the rest
_PANELS = np.geomspace(1e-7, 300, 64)  # of that integral, in the log of the count
_LARGEST_WHOLE = 2.0**53  # beyond it, floats skip whole numbers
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
    from scipy.stats import nbinom

    def logpmf(n: FloatArray, odds: FloatArray) -> FloatArray:
        k = tail.values + minimum  # SciPy's logpmf loses every digit at large counts
        logs = (
            -np.log(k + n) - special.betaln(n, k + 1) - n * np.log1p(odds) - k * np.log1p(1 / odds)
        )
        return logs - nbinom.logsf(minimum - 1, n, 1 / (1 + odds))

    parameters = [Parameter.positive("n", within=(1e-4, 1e4)), Parameter.positive("odds")]
    starts = [(1, _mean(tail)), *((n, (minimum + _mean(tail)) / n) for n in (0.01, 1, 30))]
    found = _fit(tail, logpmf, parameters, starts)
    return found._replace(params=(found.params[0], 1 / (1 + found.params[1])))


def yule_simon(tail: Tally, minimum: float) -> RivalFit:

    least = max(minimum, 1)

    def logpmf(alpha: FloatArray) -> FloatArray:
        return special.betaln(tail.values + least, alpha + 1) - special.betaln(least, alpha)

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
    if tail.weights @ (tail.values + minimum > _LARGEST_WHOLE) > tail.total / 2:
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
