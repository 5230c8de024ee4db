"""The asymmetric q-Gaussian, as a SciPy distribution."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from .._core import FloatArray, Operand
from .._core.arrays import Seed, Values, elementwise, is_censored
from .._core.checks import number, one_of, whole_number
from .._core.threads import CHUNK
from . import asymmetric_kernels
from .asymmetric_kernels import fill_density, fill_draws, fill_quantile, fill_tail
from .scipy_interface import (
    RandomSource,
    RandomStateLike,
    Seeded,
    Size,
    TwoSidedHooks,
    as_sample,
    choose,
    choose_generator,
    rv_continuous_frozen,
    standard_support,
)
from .univariate import as_parameter, draw_in_chunks, equal_tail

_NAMES = ("q_left", "q_right", "ratio", "loc", "scale")
_HIGHEST_ORDER = 1000  # the binomial coefficients overflow soon after
_FLOAT = np.dtype(np.float64)


def _operands(
    q_left: ArrayLike,
    q_right: ArrayLike,
    ratio: ArrayLike = 1.0,
    loc: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
) -> tuple[Operand, ...]:
    """Return floats or arrays. If one shape is an array all are, as the kernels need."""
    given = q_left, q_right, ratio, loc, scale
    if type(q_left) is type(q_right) is type(ratio) is type(loc) is type(scale) is float:
        return given  # type: ignore[return-value]
    found = tuple(map(as_parameter, given, _NAMES))
    if type(found[0]) is type(found[1]) is type(found[2]) is float:
        return found
    return *map(np.array, np.broadcast_arrays(*found[:3])), *found[3:]


def _evaluate(
    kernel: Callable[..., None], options: tuple[int, ...], x: ArrayLike, given: tuple[Operand, ...]
) -> Values:
    if type(given[0]) is type(given[3]) is type(given[4]) is float:  # nothing to broadcast
        vector = type(x) is np.ndarray and x.dtype is _FLOAT and x.ndim == 1 and len(x) <= CHUNK
        if vector or isinstance(x, float) or type(x) is int:
            values = x.ravel() if vector else np.array((x,), _FLOAT)  # type: ignore[union-attr]
            values.setflags(False)  # type: ignore[call-arg]  # a keyword costs twice as much
            kernel(out := np.empty(len(values)), *options, values, *given)
            return out if vector else out[0]
    return elementwise(kernel, *options, chunk=CHUNK, x=x, **dict(zip(_NAMES, given, strict=True)))


def _summary(
    kernel: Callable[..., None], options: tuple[int, ...], given: tuple[Operand, ...]
) -> Values:
    if type(given[0]) is type(given[3]) is type(given[4]) is float:
        first = np.array(given[:1])
        first.setflags(False)  # type: ignore[call-arg]
        kernel(out := np.empty(1), *options, first, *given[1:])
        return out[0]
    return elementwise(kernel, *options, chunk=CHUNK, **dict(zip(_NAMES, given, strict=True)))


def _sample(given: tuple[Operand, ...], size: Size | None, generator: RandomSource) -> Values:
    left, right, ratio, loc, scale = given
    valid = (left < 3) & (right < 3) & (ratio > 0) & (scale >= 0)
    if valid is not True and not np.all(valid):
        raise ValueError(
            "Domain error: each q must be below 3, ratio must be positive, and scale must not"
            " be negative"
        )
    count = 1 if size is None else size
    if valid is True and type(loc) is float and type(count) is int and 0 <= count <= CHUNK:
        fill_draws(out := np.empty(count), generator.random(), 0, *given)
        return out[0] if size is None else out
    return draw_in_chunks(fill_draws, (), given, size, generator)


def _function(summary: str, kernel: Callable[..., None], *options: bool) -> Callable[..., Values]:
    def method(self: TwoSidedHooks, x: ArrayLike, *args: ArrayLike, **kwds: ArrayLike) -> Values:
        return _evaluate(kernel, options, x, _operands(*args, **kwds))

    method.__doc__ = f"Return {summary}, given ``q_left, q_right, ratio=1, loc=0, scale=1``."
    return method


class AsymmetricQGaussian(TwoSidedHooks):
    """The q-Gaussian with a q and a scale for each side of its mode, a `scipy.stats.rv_continuous`.

    Parameters
    ----------
    q_left, q_right : array_like
        Each below 3. A side with q < 1 is bounded.
    ratio : array_like, default 1
        The right side's scale over the left side's.
    loc : array_like, default 0
        The mode.
    scale : array_like, default 1
        The left side's scale.

    See Also
    --------
    fit_asymmetric : Estimates the parameters, and tests for symmetry.

    Notes
    -----
    With the q and the scale s of the side on which x lies, the density is::

        f(x) = f(loc) exp_q(-((x - loc) / s)^2 / (3 - q)),

    so it is continuous, and so is its slope. Each side is half of a `qgaussian`, with a probability
    in proportion to that law's 1 / pdf(loc). Parameters out of range give NaN.

    Examples
    --------
    >>> import qfit
    >>> law = qfit.asymmetric_qgaussian(2, 2, ratio=3)
    >>> print(law.cdf([-1.0, 0.0, 3.0]).round(6))
    [0.125 0.25  0.625]
    """

    logpdf = _function("the logarithm of the density at `x`", fill_density, True)
    pdf = _function("the density at `x`", fill_density, False)
    cdf = _function("the probability below `x`", fill_tail, False, False)
    sf = _function("the probability above `x`", fill_tail, True, False)
    logcdf = _function("the logarithm of the probability below `x`", fill_tail, False, True)
    logsf = _function("the logarithm of the probability above `x`", fill_tail, True, True)

    def ppf(self, q: ArrayLike, *args: ArrayLike, **kwds: ArrayLike) -> Values:
        """Return the value that has the probability `q`, as SciPy names it, below it."""
        return _evaluate(fill_quantile, (False,), q, _operands(*args, **kwds))

    def isf(self, q: ArrayLike, *args: ArrayLike, **kwds: ArrayLike) -> Values:
        """Return the value that has the probability `q`, as SciPy names it, above it."""
        return _evaluate(fill_quantile, (True,), q, _operands(*args, **kwds))

    def interval(
        self, confidence: ArrayLike, *args: ArrayLike, **kwds: ArrayLike
    ) -> tuple[Values, Values]:
        """Return the ends of the interval of probability `confidence` that leaves equal tails."""
        tail = equal_tail(confidence)
        return self.ppf(tail, *args, **kwds), self.isf(tail, *args, **kwds)

    def rvs(
        self,
        q_left: ArrayLike,
        q_right: ArrayLike,
        ratio: ArrayLike = 1.0,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        size: Size | None = None,
        random_state: RandomStateLike = None,
        *,
        rng: Seed = None,
    ) -> Values:
        """Draw a sample, with the keywords of `qgaussian.rvs`."""
        given = _operands(q_left, q_right, ratio, loc, scale)
        return _sample(given, size, choose_generator(self, random_state, rng))

    def support(self, *args: ArrayLike, **kwds: ArrayLike) -> tuple[Operand, Operand]:
        """Return the ends of the support."""
        left, right, ratio, loc, scale = _operands(*args, **kwds)
        unit = choose((left < 3) & (right < 3) & (ratio > 0) & (scale > 0), scale, math.nan)
        low, high = standard_support(2, left)[0], standard_support(2, right)[1]
        return np.float64(low * unit + loc), np.float64(high * ratio * unit + loc)

    def stats(
        self,
        q_left: ArrayLike,
        q_right: ArrayLike,
        ratio: ArrayLike = 1.0,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        moments: str = "mv",
    ) -> Values | tuple[Values, ...]:
        """Return some of the mean, variance, skewness and excess kurtosis, named by first letter.

        One that diverges is infinite, and one that is undefined is NaN.
        """
        given, found = _operands(q_left, q_right, ratio, loc, scale), []
        for order, letter in enumerate("mvsk", 1):
            if letter in moments:
                value = _summary(asymmetric_kernels.fill_statistic, (order,), given)
                found.append(value * value if letter == "v" else value)
        return found[0] if len(found) == 1 else tuple(found)

    def std(self, *args: ArrayLike, **kwds: ArrayLike) -> Values:
        """Return the standard deviation."""
        return _summary(asymmetric_kernels.fill_statistic, (2,), _operands(*args, **kwds))

    def moment(self, order: int, *args: ArrayLike, **kwds: ArrayLike) -> Values:
        """Return the raw moment E[X^order]: infinite if it diverges, and NaN if it is undefined."""
        order = whole_number(order, "order", least=0, most=_HIGHEST_ORDER)
        return _summary(asymmetric_kernels.fill_moment, (order,), _operands(*args, **kwds))

    def entropy(self, *args: ArrayLike, **kwds: ArrayLike) -> Values:
        """Return the differential (Shannon) entropy."""
        return _summary(asymmetric_kernels.fill_entropy, (), _operands(*args, **kwds))

    def expected_shortfall(
        self, alpha: ArrayLike, *args: ArrayLike, tail: str = "upper", **kwds: ArrayLike
    ) -> Values:
        """Return the mean over the "upper" or "lower" tail of probability `alpha`."""
        upper = one_of(tail, "tail", ("upper", "lower")) == "upper"
        return _evaluate(
            asymmetric_kernels.fill_shortfall, (upper,), alpha, _operands(*args, **kwds)
        )

    def freeze(self, *args: ArrayLike, **kwds: ArrayLike) -> "FrozenAsymmetric":
        """Return the distribution with ``q_left, q_right, ratio=1, loc=0, scale=1`` fixed."""
        return FrozenAsymmetric(self, *args, **kwds)

    __call__ = freeze

    def fit(self, data: ArrayLike, *args: float, **kwds: object) -> tuple[float, ...]:
        """Return the maximum-likelihood ``(q_left, q_right, ratio, loc, scale)``, with each q >= 0.

        Starting values, or any keyword but ``floc``, hand the search to SciPy's own method.
        `qfit.fit_asymmetric` gives errors, intervals and tests as well.
        """
        from ..engine.likelihood import Sample
        from ..engine.maximum import failure, maximise
        from ..sample.asymmetric_likelihood import TwoSidedLikelihood, check_distinct

        if args or kwds.keys() - {"floc"} or is_censored(data):
            return super().fit(data, *args, **kwds)
        x = np.asarray(as_sample(data))
        sample = Sample(x, np.empty((0, 2)), np.ones(x.size), None)
        check_distinct(sample)
        held = {} if kwds.get("floc") is None else {"loc": number(kwds["floc"], "floc")}
        best = maximise(TwoSidedLikelihood(BySides(), sample, x), held)
        if not best.converged:
            raise failure(best.outcome)
        return tuple(map(float, with_ratio(*best.values)))


class FrozenAsymmetric(Seeded, rv_continuous_frozen):
    """An asymmetric q-Gaussian with fixed parameters; the methods are its family's."""

    def __init__(self, dist: AsymmetricQGaussian, *args: ArrayLike, **kwds: ArrayLike) -> None:
        given = _operands(*args, **kwds)
        self.q_left, self.q_right, self.ratio, self.loc, self.scale = given
        self.dist, self.args, self._generator = dist, given, dist.random_state
        self.kwds: dict[str, ArrayLike] = {}

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}={getattr(self, name)!r}" for name in _NAMES)
        return f"{self.dist.name}({listed})"

    @property
    def a(self) -> Operand:
        return self.dist.support(*self.args[:3])[0]

    @property
    def b(self) -> Operand:
        return self.dist.support(*self.args[:3])[1]

    def rvs(
        self, size: Size | None = None, random_state: RandomStateLike = None, *, rng: Seed = None
    ) -> Values:
        return _sample(self.args, size, choose_generator(self, random_state, rng))

    def expected_shortfall(self, alpha: ArrayLike, *, tail: str = "upper") -> Values:
        return self.dist.expected_shortfall(alpha, *self.args, tail=tail)


asymmetric_qgaussian = AsymmetricQGaussian(
    name="asymmetric_qgaussian", shapes="q_left, q_right, ratio"
)


def with_ratio(
    q_left: Operand, q_right: Operand, loc: Operand, scale_left: Operand, scale_right: Operand
) -> tuple[Operand, ...]:
    """Turn the parameters of a fit into those of the distribution."""
    return q_left, q_right, scale_right / scale_left, loc, scale_left


class BySides:
    """The law in the parameters of a fit, as the engine calls it."""

    def logpdf(self, x: FloatArray, *params: Operand) -> FloatArray:
        return np.asarray(asymmetric_qgaussian.logpdf(x, *with_ratio(*params)))

    def cdf(self, x: FloatArray, *params: Operand) -> FloatArray:
        return np.asarray(asymmetric_qgaussian.cdf(x, *with_ratio(*params)))

    def sf(self, x: FloatArray, *params: Operand) -> FloatArray:
        return np.asarray(asymmetric_qgaussian.sf(x, *with_ratio(*params)))

    def tails(self, x: FloatArray, *params: Operand) -> tuple[FloatArray, FloatArray]:
        return self.cdf(x, *params), self.sf(x, *params)

    def ppf(self, share: FloatArray, *params: Operand) -> FloatArray:
        return np.asarray(asymmetric_qgaussian.ppf(share, *with_ratio(*params)))

    def isf(self, share: FloatArray, *params: Operand) -> FloatArray:
        return np.asarray(asymmetric_qgaussian.isf(share, *with_ratio(*params)))
