"""The likelihoods of counts, under the discrete q-exponential and under its rivals.

Equal counts share one term, so a likelihood is the sum over the distinct values of their frequency
times their log-probability. Every law is taken from the fit's minimum on. For the excess j over it,
the discrete q-exponential has probabilities proportional to exp_q(-j / ((2 - q) scale)).
Under truncation, every law's probabilities are divided by their sum up to the greatest count.

That law's functions stand here too, since a fit must not need `scipy.stats`. Its moments and its
entropy add the terms at both ends of the support, and between them take an integral with Euler and
Maclaurin's first two corrections.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Literal, NamedTuple, Self, TypeAlias, cast, get_args

import numpy as np
from numpy.polynomial.legendre import leggauss
from numpy.typing import ArrayLike

from .._core import BoolArray, FloatArray, IntArray
from .._core.arrays import RealArray, as_float, read_only
from .._core.checks import one_of
from .._core.threads import CHUNK, map_chunks
from .._runtime import special
from ..data.chunks import tally
from ..engine.dependence_kernels import is_dependent
from ..engine.likelihood import Likelihood, Parameter, Space
from ..engine.maximum import Maximum, maximise
from ..results.checks import DISTANCES, LEAST_TAIL
from ..results.distance_kernels import distance
from .kernels import ISF, LOGPMF, LOWEST_Q, SF, Tallied, climb, fill, log_likelihood

if TYPE_CHECKING:
    from scipy.stats.distributions import rv_frozen

_ADDED = 2048  # A long sum has so many terms at an end, and an integral for the rest.


def evaluate(
    function: int, x: ArrayLike, q: ArrayLike, scale: ArrayLike, last: float = math.inf
) -> FloatArray:
    """Return one of the functions of `kernels.fill`. The arguments broadcast."""
    x, q, scale = as_float(x, "the values"), as_float(q, "q"), as_float(scale, "scale")
    if q.ndim or scale.ndim:
        x, q, scale = np.broadcast_arrays(x, q, scale)
        # Along trailing axes on which the law is the same, it is set up once.
        while q.ndim and q.size and not (q.strides[-1] or scale.strides[-1]):
            q, scale = q[..., 0], scale[..., 0]
    out, values, qs, scales = np.empty(x.size), read_only(x.ravel()), q.flatten(), scale.flatten()
    if qs.size == 1 and out.size > CHUNK:
        map_chunks(lambda part: fill(out[part], function, values[part], qs, scales, last), out.size)
    elif out.size:
        fill(out, function, values, qs, scales, last)
    return out.reshape(x.shape)


def scale_from(start: ArrayLike, q: ArrayLike, scale: ArrayLike) -> FloatArray:
    """Return the scale of the same law's excess over `start`, among the values that reach it."""
    return np.add(scale, np.multiply(start, np.subtract(q, 1) / np.subtract(2, q)))


def last_value(q: ArrayLike, scale: ArrayLike) -> FloatArray:
    """Return the greatest value that is possible: infinite for q >= 1."""
    q, scale = as_float(q, "q"), as_float(scale, "scale")
    with np.errstate(all="ignore"):
        nearest = np.where(q < 1, np.rint((2 - q) * scale / (1 - q)), math.inf)
    return np.where(evaluate(LOGPMF, nearest, q, scale) > -math.inf, nearest, nearest - 1)


def _expectation(
    q: float,
    scale: float,
    function: Callable[[FloatArray, FloatArray], FloatArray],
    beyond: Callable[[np.float64, float, float], float],
) -> float:
    """Return the mean of ``function(j, logpmf(j))``.

    ``beyond(j, logpmf(j), width)`` is its sum from j on, over pmf(j). The probability falls by
    1 / width in each step there.
    """
    last, j = float(last_value(q, scale)), np.arange(float(_ADDED))
    cuts = [float(_ADDED)]
    if last < 2 * _ADDED:
        j, cuts = np.arange(last + 1), []
    elif last + 1 > last:  # Beyond, floats skip whole numbers.
        j, cuts = np.concatenate([j, last - j]), [*cuts, last + 1 - _ADDED]
    logs = evaluate(LOGPMF, j, q, scale)
    j, logs = j[logs > -math.inf], logs[logs > -math.inf]
    total = float(function(j, logs) @ np.exp(logs))
    for sign, at in zip((1, -1), cuts, strict=False):
        if mass := math.exp(log_mass := float(evaluate(LOGPMF, at, q, scale))):
            total += sign * mass * beyond(np.float64(at), log_mass, (2 - q) * scale + (q - 1) * at)
    return total


def moment(order: int, q: float, scale: float) -> float:
    """Return the mean of j**order, which is infinite from q = (order + 2) / (order + 1)."""
    if (order + 1) * (q - 1) >= 1:
        return math.inf

    def beyond(j: np.float64, log_mass: float, width: float) -> float:
        integral, term = 0.0, 1.0
        for power in range(order + 1):  # This is the binomial expansion of (j + t)**order.
            term *= max(power, 1) * width / (1 - (power + 1) * (q - 1))
            integral += math.comb(order, power) * j ** (order - power) * term
        return float(integral + j**order * (1 / 2 - (order / j - 1 / width) / 12))

    return _expectation(q, scale, lambda j, _: j**order, beyond)


def entropy(q: float, scale: float) -> float:
    """Return Shannon's entropy, in nats."""

    def beyond(j: np.float64, log_mass: float, width: float) -> float:
        integral = width / (2 - q) * (1 / (2 - q) - log_mass)
        return integral - log_mass / 2 - (1 + log_mass) / (12 * width)

    return _expectation(q, scale, lambda _, logs: -logs, beyond)


_MOST_DRAWN = 50_000_000


class CountTally(NamedTuple):
    """Distinct values in rising order, each with a positive frequency."""

    values: FloatArray
    weights: FloatArray

    @classmethod
    def of(cls, values: RealArray, weights: FloatArray | None = None) -> Self:
        if weights is None and values.size > CHUNK:
            parts = map_chunks(lambda part: cls.of(values[part]), values.size)
            return cls.of(*map(np.concatenate, zip(*parts, strict=True)))
        distinct, totals = tally(cast(FloatArray, values), weights)  # Integers sort faster.
        return cls(distinct[totals > 0].astype(float), totals[totals > 0])

    @property
    def total(self) -> float:
        return float(self.weights.sum())

    def excesses(self, minimum: float) -> Self:
        """Return by how much the values from `minimum` on exceed it."""
        first = self.values.searchsorted(minimum)
        return type(self)(self.values[first:] - minimum, self.weights[first:])

    def reaching(self) -> FloatArray:
        """Return how many counts are at least each value."""
        return self.weights[::-1].cumsum()[::-1]


class CountLaw(NamedTuple):
    """The laws of the counts from `minimum` to `top`, as functions of the excess over the first.

    Their parameters are q and scale, or q alone if they are `pure` power laws.
    """

    minimum: float
    top: float = math.inf
    pure: bool = False

    @property
    def holds_pure(self) -> bool:
        """Whether the pure power law is a special case."""
        return self.minimum >= 1 and not self.pure

    def shapes(self, *params: ArrayLike) -> tuple[FloatArray, FloatArray]:
        """Return q and scale."""
        q = np.asarray(params[0])
        return q, scale_from(self.minimum, q, 0.0) if self.pure else np.asarray(params[1])

    def evaluate(self, function: int, x: ArrayLike, *params: ArrayLike) -> FloatArray:
        return evaluate(function, x, *self.shapes(*params), self.top - self.minimum)

    def tallied(self, excesses: CountTally) -> Tallied:
        return *excesses, self.top - self.minimum, self.minimum if self.pure else 0.0

    def climb(self, excesses: CountTally) -> tuple[FloatArray, float]:
        """Return the likeliest parameters, and their log-likelihood."""
        q, scale, llf = climb(self.tallied(excesses))
        return np.array([q] if self.pure else [q, scale]), llf

    def survival(self, excesses: CountTally, params: FloatArray) -> FloatArray:
        """Return the probabilities of reaching each value, and of exceeding it, in two rows."""
        return self.evaluate(SF, np.stack([excesses.values - 1, excesses.values]), *params)

    def draw(self, size: int, params: FloatArray, generator: np.random.Generator) -> CountTally:
        """The frequencies of the first values are drawn at once, and the rest one by one."""
        head = min(math.isqrt(size), _ADDED)
        reaching = self.evaluate(SF, np.arange(-1.0, head), *params)
        times = generator.multinomial(size, np.abs(np.diff(reaching, append=0)))
        if times[-1] > _MOST_DRAWN:
            raise ValueError(f"{size:,} counts are too many to simulate: use a sample of them")
        rest = self.evaluate(ISF, reaching[-1] * (1 - generator.random(times[-1])), *params)
        return CountTally.of(np.r_[:head, rest], np.r_[times[:-1], np.ones(rest.size)])


_HIGHEST_Q = 1.999  # A truncated law stops at an exponent just above 1, where it has no scale.


@cache
def _space(pure: bool, truncated: bool) -> Space:
    q = Parameter.below("q", 2, within=(1 if pure else LOWEST_Q, _HIGHEST_Q if truncated else 2))
    return Space([q] if pure else [q, Parameter.positive("scale")])


class DiscreteLikelihood(Likelihood):
    """Equal counts share one term. `series` has those that are fitted in their order, if any.

    `tally` has only the terms with some weight, as a resample lacks others.
    """

    exhaustive, statistics = False, tuple(DISTANCES)
    slack = 1e-4  # A bounded law and every quantile have cusps, on which a search must give up.

    def __init__(
        self, excesses: CountTally, law: CountLaw, series: RealArray | None = None
    ) -> None:
        self.tally = excesses
        self.excesses, self.weights = excesses
        self.law, self.series, self.ordered = law, series, series is not None
        self.space = _space(law.pure, law.top < math.inf)
        self._frequencies: FloatArray | None = None

    def terms(self, values: FloatArray) -> FloatArray:
        return self.law.evaluate(LOGPMF, self.excesses, *values.T[:, :, None])

    def total(self, points: FloatArray) -> FloatArray:
        counts, shapes = self.law.tallied(self.tally), self.law.shapes(*self.space.values(points).T)
        return np.array([log_likelihood(counts, *each) for each in zip(*shapes, strict=True)])

    def starts(self) -> Iterator[ArrayLike]:
        yield self.law.climb(self.tally)[0]
        if not self.law.pure:
            yield [(1.0, self.excesses[-1] + 1), (1.5, 1.0)]  # These serve if a parameter is held.

    def feasible(self, point: FloatArray, free: BoolArray) -> FloatArray:
        if point[0] >= 0 or self.law.pure:  # From q = 1 on, every count is possible.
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
        return self.excesses.searchsorted(self.series - self.law.minimum)

    @property
    def frequencies(self) -> FloatArray:
        if self.series is None:
            return self.weights
        return np.ones(self.series.size) if self._frequencies is None else self._frequencies

    def scores(self, point: FloatArray, free: BoolArray) -> FloatArray:
        return super().scores(point, free)[:, self.rows]

    def logs(self, stride: int = 1) -> FloatArray:
        """Return the series on a scale on which no single count dominates."""
        assert self.series is not None
        logs = np.subtract(self.series[::stride], self.law.minimum, dtype=float)
        return np.log1p(logs, out=logs)

    def is_dependent(self) -> bool:
        logs = np.log1p(self.excesses)
        mean = float(self.weights @ logs) / self.count
        spread = math.sqrt(self.weights @ (logs - mean) ** 2 / self.count)
        return is_dependent(self.logs(), mean, spread)

    def reweighted(self, frequencies: FloatArray) -> Self:
        weights = np.bincount(self.rows, frequencies, self.weights.size).astype(float)
        other = super().reweighted(weights)
        other._frequencies = frequencies
        other.tally = CountTally(self.excesses[weights > 0], weights[weights > 0])
        return other

    def simulate(self, values: FloatArray, generator: np.random.Generator) -> Self:
        return type(self)(self.law.draw(round(self.count), values, generator), self.law)

    def distance(self, statistic: str, values: FloatArray, generator: np.random.Generator) -> float:
        survival = self.law.survival(self.tally, values)
        lower, upper = (np.maximum([1 - sf, sf], LEAST_TAIL) for sf in survival)
        below = np.append(0.0, self.tally.weights.cumsum() / self.tally.total)
        return distance(DISTANCES[statistic], lower, upper, below, self.tally.total)


class CountMaximum(Maximum):
    """A maximum of a `DiscreteLikelihood`, whose covariance ignores the cusps."""

    @cached_property
    def covariance(self) -> FloatArray:
        # Below q = 1/2 the likelihood bends without bound wherever the law gains a value. The law
        # that is truncated at the greatest count gains none.
        likelihood = self.likelihood
        assert isinstance(likelihood, DiscreteLikelihood)
        if self.values[0] < 1 / 2:
            law = CountLaw(0.0, likelihood.tally.values[-1])
            likelihood = DiscreteLikelihood(likelihood.tally, law)
        return Maximum(likelihood, self.point, self.free, self.llf, self.outcome, {}).covariance


_PowerLike = Literal["power_law", "cutoff_power_law", "lognormal", "stretched_exponential"]
RivalName = Literal[_PowerLike, "geometric", "poisson", "negative_binomial", "yule_simon"]
RivalChoice: TypeAlias = "Sequence[RivalName | rv_frozen] | RivalName | rv_frozen"
_LogPmf = Callable[..., FloatArray]

# These divide the integral of a sum, in the log of the count.
_PANELS = np.geomspace(1e-7, 300, 64)
_SLIGHT = 1e-9  # A bend this small leaves a power law.


class _LawLikelihood(Likelihood):
    """The likelihood under ``logpmf(*params)``, which gives a term for each distinct count."""

    def __init__(self, tail: CountTally, logpmf: _LogPmf, space: Space, starts: ArrayLike) -> None:
        self.weights, self._logpmf, self.space, self._starts = tail.weights, logpmf, space, starts

    def terms(self, values: FloatArray) -> FloatArray:
        return self._logpmf(*values.T[:, :, None])

    def starts(self) -> list[ArrayLike]:
        return [self._starts]


class RivalFit(NamedTuple):
    """`terms` are the log-probabilities of the distinct counts."""

    terms: FloatArray
    params: tuple[float, ...]
    status: str = "ok"


class CountRivals:
    """Fits other laws to the `tail` of excesses over a minimum. Each `RivalName` is a method."""

    def __init__(self, tail: CountTally, law: CountLaw) -> None:
        self.tail, self.law, self.minimum = tail, law, law.minimum
        # Where a law cannot start at 0, each count is one higher.
        self._least = max(law.minimum, 1)
        self._mean = float(tail.weights @ tail.values / tail.total)
        self._logs = np.log1p((tail.values + 0.5) / self._least)
        self._log_mean = float(tail.weights @ self._logs / tail.total)

    def fit(self, rivals: "RivalChoice | None") -> dict[str, RivalFit]:
        """Fit each rival that is named. A frozen SciPy distribution is taken as it is."""
        tail, names, found = self.tail, get_args(RivalName), {}
        if tail.weights @ (np.spacing(tail.values + self.minimum) > 1) > tail.total / 2:
            raise ValueError(
                "most counts are above 2**53, too large to tell whole numbers apart: compare"
                " continuous laws, with fit(counts, 'qexponential').compare()"
            )
        if rivals is None:
            rivals = [name for name in names if name != "power_law" or self.law.holds_pure]
        single = isinstance(rivals, str) or hasattr(rivals, "pmf")
        listed: Sequence[str | rv_frozen] = [rivals] if single else rivals
        with np.errstate(all="ignore"):
            for rival in listed:
                if not isinstance(rival, str) and hasattr(rival, "dist") and hasattr(rival, "pmf"):
                    shown = [*map(str, rival.args), *(f"{k}={v}" for k, v in rival.kwds.items())]
                    name = f"{rival.dist.name}({', '.join(shown)})"
                    found[name] = self._frozen(rival)
                else:
                    name = str(one_of(rival, "a rival", names))
                    found[name] = getattr(self, name)()
        return found

    def _maximise(self, logpmf: _LogPmf, starts: ArrayLike, *parameters: Parameter) -> RivalFit:
        best = maximise(_LawLikelihood(self.tail, logpmf, Space(parameters), starts))
        terms = logpmf(*best.values[:, None, None])[0]
        return RivalFit(terms, tuple(best.values.tolist()), best.status)

    def _normalised(self, log_weight: _LogPmf, of_excess: bool = False) -> _LogPmf:
        """Return the logpmf for ``log_weight(t, *params)``, for t = log(count / the least).

        With `of_excess`, the weight is a function of the whole excess instead.
        """
        least, last = self._least, self.law.top - self.minimum
        near, (nodes, shares) = np.arange(min(_ADDED, last + 1)), leggauss(8)
        start, end = np.log1p(np.array([near[-1] + 0.5, last + 0.5]) / least)
        edges = np.unique(np.minimum(start + np.append(0, _PANELS), end))[:, None]
        halves = np.diff(edges, axis=0) / 2
        far = (edges[1:] + halves * (nodes - 1)).ravel()
        grid, seen = np.append(np.log1p(near / least), far), np.log1p(self.tail.values / least)
        log_steps = np.append(0 * near, far + np.log(least * halves * shares).ravel())
        if of_excess:
            grid, seen = np.rint(least * np.expm1(grid)), self.tail.values

        def logpmf(*params: FloatArray) -> FloatArray:
            logs = log_weight(grid, *params) + log_steps
            top = logs.max(axis=-1, keepdims=True)
            log_total = top + np.log(np.exp(logs - top).sum(axis=-1, keepdims=True))
            return log_weight(seen, *params) - log_total

        return logpmf

    def _truncated(self, logpmf: _LogPmf) -> _LogPmf:
        """Return the terms for ``logpmf(excess, *params)``, which knows of no greatest count."""
        if self.law.top < math.inf:
            return self._normalised(logpmf, of_excess=True)
        return partial(logpmf, self.tail.values)

    def _frozen(self, law: "rv_frozen") -> RivalFit:
        reach = law.logsf(self.minimum - 1)
        return RivalFit(self._truncated(lambda j: law.logpmf(self.minimum + j) - reach)(), ())

    def power_law(self) -> RivalFit:
        if self.minimum < 1:
            raise ValueError("a pure power law cannot start at 0: fit with minimum=1 or more")
        law = self.law._replace(pure=True)
        (q,), _ = law.climb(self.tail)
        return RivalFit(law.evaluate(LOGPMF, self.tail.values, q), (float(1 / (q - 1)),))

    def cutoff_power_law(self) -> RivalFit:
        def log_weight(t: FloatArray, exponent: FloatArray, cutoff: FloatArray) -> FloatArray:
            return -exponent * t - self._least * np.expm1(t) / cutoff

        reach = self.tail.values[-1] + 1
        cutoff = Parameter.positive("cutoff", within=(0, reach / _SLIGHT))
        starts = [(1 + 1 / self._log_mean, reach), (1, reach / 5), (0, self._mean)]
        logpmf = self._normalised(log_weight)
        return self._maximise(logpmf, starts, Parameter.real("exponent"), cutoff)

    def lognormal(self) -> RivalFit:
        mean = self._log_mean
        variance = float(self.tail.weights @ (self._logs - mean) ** 2) / self.tail.total
        logpmf = self._normalised(lambda t, slope, bend: (slope - 1 - bend * t / 2) * t)
        first = Parameter.real("slope", unit=1 / mean + mean / variance)
        second = Parameter.real("sigma", unit=1 / variance, within=(_SLIGHT, math.inf))
        starts = [(mean / variance, 1 / variance), (-1 / mean, 0.01 / variance)]
        terms, (slope, bend), status = self._maximise(logpmf, starts, first, second)
        return RivalFit(terms, (math.log(self._least) + slope / bend, bend**-0.5), status)

    def stretched_exponential(self) -> RivalFit:
        def log_weight(t: FloatArray, beta: FloatArray, rate: FloatArray) -> FloatArray:
            return (beta - 1) * t - rate * np.expm1(beta * t) / beta

        betas, logpmf = np.array([0.05, 0.3, 1, 3]), self._normalised(log_weight)
        sums = np.expm1(betas[:, None] * self._logs) @ self.tail.weights
        starts = np.column_stack([betas, betas * self.tail.total / sums])
        parameters = Parameter.real("beta", within=(_SLIGHT, math.inf)), Parameter.positive("rate")
        terms, (beta, rate), status = self._maximise(logpmf, starts, *parameters)
        return RivalFit(terms, (beta, rate * self._least**-beta), status)

    def geometric(self) -> RivalFit:
        logpmf = self._truncated(lambda j, mean: -np.log1p(mean) - j * np.log1p(1 / mean))
        terms, (mean,), status = self._maximise(logpmf, [self._mean], Parameter.positive("mean"))
        return RivalFit(terms, (1 / (1 + mean),), status)

    def poisson(self) -> RivalFit:
        def logpmf(j: FloatArray, mean: FloatArray) -> FloatArray:
            k, reach = j + self.minimum, special.gammainc(self.minimum, mean)
            return k * np.log(mean) - mean - special.gammaln(k + 1) - np.log(reach)

        mean = Parameter.positive("mean")
        return self._maximise(self._truncated(logpmf), [self.minimum + self._mean], mean)

    def negative_binomial(self) -> RivalFit:
        def logpmf(j: FloatArray, n: FloatArray, odds: FloatArray) -> FloatArray:
            k, least = j + self.minimum, self.minimum  # SciPy's logpmf fails at large counts.
            ways = -np.log(k + n) - special.betaln(n, k + 1)
            logs = ways - n * np.log1p(odds) - k * np.log1p(1 / odds)
            return logs - (np.log(special.betaincc(n, least, 1 / (1 + odds))) if least else 0.0)

        parameters = [Parameter.positive("n", within=(1e-4, 1e4)), Parameter.positive("odds")]
        starts = [(1, self._mean), *((n, (self.minimum + self._mean) / n) for n in (0.01, 1, 30))]
        terms, (n, odds), status = self._maximise(self._truncated(logpmf), starts, *parameters)
        return RivalFit(terms, (n, 1 / (1 + odds)), status)

    def yule_simon(self) -> RivalFit:
        def logpmf(j: FloatArray, alpha: FloatArray) -> FloatArray:
            return special.betaln(j + self._least, alpha + 1) - special.betaln(self._least, alpha)

        alpha = Parameter.positive("alpha")
        return self._maximise(self._truncated(logpmf), [1 / self._log_mean], alpha)
