"""The route from a public method's arguments to a kernel."""

import math
from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import CensoredData

from .._core import Operand
from .._core.arrays import Seed, Values, as_float, elementwise, read_only
from .._core.checks import one_of, whole_number
from .._core.threads import CHUNK, map_chunks
from ..conventions import beta_from_scale, scale_from_beta
from .scipy_interface import (
    Hooks,
    RandomSource,
    RandomStateLike,
    Seeded,
    Size,
    as_sample,
    as_shape,
    choose,
    choose_generator,
    complex_step,
    fixed_parameters,
    lower_end,
    raw_moment,
    rv_continuous_frozen,
    standard_statistic,
    standard_support,
)
from .univariate_kernels import (
    draw_one,
    fill_density,
    fill_draws,
    fill_entropy,
    fill_exponential_tail,
    fill_gaussian_tail,
    fill_gradient,
    fill_quantile,
    fill_shortfall,
)

_NUMBERS = frozenset({float, int, np.float64, np.int64})
_FLOAT = np.dtype(np.float64)
_GRADIENT_TASK = CHUNK // 4  # a value has four results


class Gradient(NamedTuple):
    """The derivatives of the log-density with respect to each argument."""

    x: Values
    q: Values
    loc: Values
    scale: Values


def as_parameter(value: ArrayLike, name: str) -> Operand:
    """Return `value` as a float, or as an array if it has dimensions."""
    if type(value) in _NUMBERS:
        return float(value)  # type: ignore[arg-type]
    array = as_float(value, name)
    return array if array.ndim else float(array)


def as_parameters(
    q: ArrayLike, loc: ArrayLike, scale: ArrayLike
) -> tuple[Operand, Operand, Operand]:
    if type(q) in _NUMBERS and type(loc) in _NUMBERS and type(scale) in _NUMBERS:
        return float(q), float(loc), float(scale)  # type: ignore[arg-type]
    return as_parameter(q, "q"), as_parameter(loc, "loc"), as_parameter(scale, "scale")


def evaluate(
    kernel: Callable[..., None],
    first: int,
    second: int,
    x: ArrayLike,
    q: ArrayLike,
    loc: ArrayLike,
    scale: ArrayLike,
) -> Values:
    """Run ``kernel(out, first, second, x, q, loc, scale)``, broadcasting the last four."""
    # Broadcasting costs more than a short call's arithmetic, so scalar parameters skip it.
    if not type(q) is type(loc) is type(scale) is float:
        q, loc, scale = as_parameters(q, loc, scale)
        if not type(q) is type(loc) is type(scale) is float:
            return elementwise(kernel, first, second, x=x, q=q, loc=loc, scale=scale)
    if type(x) is np.ndarray and x.dtype is _FLOAT and x.ndim == 1 and len(x) <= CHUNK:
        values = x.ravel()
    elif type(x) in _NUMBERS:
        values = np.array((x,), _FLOAT)
    else:
        return elementwise(kernel, first, second, x=x, q=q, loc=loc, scale=scale)
    values.setflags(False)  # type: ignore[call-arg]  # a keyword costs twice as much
    out = np.empty(len(values))
    kernel(out, first, second, values, q, loc, scale)
    return out if type(x) is np.ndarray else out[0]


def equal_tail(confidence: ArrayLike) -> Operand:
    """Return the probability that an interval leaves on each side."""
    level = as_parameter(confidence, "confidence")
    outside = (level < 0.0) | (level > 1.0)
    if outside if isinstance(outside, bool) else outside.any():
        raise ValueError("confidence must be between 0 and 1")
    return (1.0 - level) / 2.0


def differentiate(p: int, x: ArrayLike, q: ArrayLike, loc: ArrayLike, scale: ArrayLike) -> Gradient:
    """Return all the derivatives of the log-density from one pass over the values."""
    values, given = as_float(x, "x"), as_parameters(q, loc, scale)
    if not all(isinstance(a, float) for a in given):
        values = np.broadcast_to(values, np.broadcast(values, *given).shape)
    shape, flat = values.shape, read_only(values.ravel())
    parameters = _flatten(given, shape)
    out = np.empty((len(Gradient._fields), flat.size))

    def run(part: slice) -> None:
        local = (a if isinstance(a, float) else a[part] for a in parameters)
        by_x, by_q, by_loc, by_scale = (row[part] for row in out)
        fill_gradient(by_x, by_q, by_loc, by_scale, p, flat[part], *local)

    map_chunks(run, flat.size, _GRADIENT_TASK)
    return Gradient(*out.reshape(len(out), *shape))


def _flatten(parameters: tuple[Operand, ...], shape: tuple[int, ...]) -> list[Operand]:
    return [
        a if isinstance(a, float) else read_only(np.broadcast_to(a, shape).ravel())
        for a in parameters
    ]


def sample(
    p: int,
    q: ArrayLike,
    loc: ArrayLike,
    scale: ArrayLike,
    size: Size | None,
    generator: RandomSource,
) -> Values:
    """Return draws of the given size, or else of the parameters' common shape."""
    if not type(q) is type(loc) is type(scale) is float:
        q, loc, scale = as_parameters(q, loc, scale)
        if not type(q) is type(loc) is type(scale) is float:
            return _sample_in_chunks(p, q, loc, scale, size, generator)
    if q < p + 1.0 and scale >= 0.0:
        if size is None:
            return np.float64(draw_one(p, generator.random(), q, loc, scale))
        if type(size) is int and 0 <= size <= CHUNK:
            out = np.empty(size)
            fill_draws(out, p, generator.random(), 0, q, loc, scale)
            return out
    return _sample_in_chunks(p, q, loc, scale, size, generator)


def _sample_in_chunks(
    p: int, q: Operand, loc: Operand, scale: Operand, size: Size | None, generator: RandomSource
) -> Values:
    if not np.all((q < p + 1) & (scale >= 0.0)):
        raise ValueError(f"Domain error: q must be below {p + 1}, and scale must not be negative")
    return draw_in_chunks(fill_draws, (p,), (q, loc, scale), size, generator)


def draw_in_chunks(
    kernel: Callable[..., None],
    options: tuple[int, ...],
    given: tuple[Operand, ...],
    size: Size | None,
    generator: RandomSource,
) -> Values:
    """Run ``kernel(out, *options, key, chunk, *given)`` over a sample, with a stream for each."""
    own = np.broadcast(*given).shape
    shape = own if size is None else as_shape(size)
    padded = (1,) * (len(own) - len(shape)) + shape  # as in SciPy, leading 1s may be dropped
    if any(a not in (1, b) for a, b in zip(own[::-1], padded[::-1], strict=False)):
        raise ValueError(f"size {shape} does not match the parameters' broadcast shape {own}")
    out, key = np.empty(math.prod(shape)), generator.random()
    parameters = _flatten(given, padded)

    def run(part: slice) -> None:
        local = (a if isinstance(a, float) else a[part] for a in parameters)
        kernel(out[part], *options, key, part.start, *local)

    map_chunks(run, out.size)
    return out.reshape(shape)[()]


# A univariate distribution with its parameters fixed.


def _bind(
    q: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0
) -> tuple[Operand, Operand, Operand]:
    return as_parameters(q, loc, scale)


class Frozen(Seeded, rv_continuous_frozen):
    """A q-Gaussian or q-exponential with fixed parameters; the methods are its family's.

    Attributes
    ----------
    q, loc, scale : float or ndarray
    beta : float or ndarray
        The coefficient in exp_q(-beta (x - loc)^2) or exp_q(-beta (x - loc)).
    """

    def __init__(self, dist: Hooks, *args: ArrayLike, **kwds: ArrayLike) -> None:
        # SciPy builds a new family here, which is slow, only to give it its own random state.
        self.dist, self.args, self.kwds = dist, args, kwds
        self.q, self.loc, self.scale = _bind(*args, **kwds)
        self._generator = dist.random_state

    def __repr__(self) -> str:
        return f"{self.dist.name}(q={self.q!r}, loc={self.loc!r}, scale={self.scale!r})"

    @property
    def a(self) -> Operand:
        return standard_support(self.dist.power, self.q)[0]

    @property
    def b(self) -> Operand:
        return standard_support(self.dist.power, self.q)[1]

    @property
    def beta(self) -> Values:
        return beta_from_scale(self.scale, self.q, self.dist.name)

    def logpdf(self, x: ArrayLike) -> Values:
        return self.dist.logpdf(x, self.q, self.loc, self.scale)

    def pdf(self, x: ArrayLike) -> Values:
        return self.dist.pdf(x, self.q, self.loc, self.scale)

    def cdf(self, x: ArrayLike) -> Values:
        return self.dist.cdf(x, self.q, self.loc, self.scale)

    def sf(self, x: ArrayLike) -> Values:
        return self.dist.sf(x, self.q, self.loc, self.scale)

    def logpdf_grad(self, x: ArrayLike) -> Gradient:
        return self.dist.logpdf_grad(x, self.q, self.loc, self.scale)

    def rvs(
        self, size: Size | None = None, random_state: RandomStateLike = None, *, rng: Seed = None
    ) -> Values:
        generator = choose_generator(self, random_state, rng)
        return sample(self.dist.power, self.q, self.loc, self.scale, size, generator)

    def tsallis_entropy(self, *, order: ArrayLike | None = None) -> Values:
        return self.dist.tsallis_entropy(self.q, self.loc, self.scale, order=order)

    def expected_shortfall(self, alpha: ArrayLike, *, tail: str = "upper") -> Values:
        return self.dist.expected_shortfall(alpha, self.q, self.loc, self.scale, tail=tail)


# The methods that the q-Gaussian and the q-exponential share.

_HIGHEST_ORDER = 10_000  # the recurrence takes a step for each order
_LOWEST_START = -100.0  # SciPy's search cannot start from q = -inf


def _function(name: str, summary: str) -> Callable[..., Values]:
    """Return the method for one of the six functions of x."""
    logarithm, density, upper = name.startswith("log"), name.endswith("pdf"), name.endswith("sf")

    def method(
        self: Hooks, x: ArrayLike, q: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0
    ) -> Values:
        try:
            if density:
                return evaluate(fill_density, self.power, logarithm, x, q, loc, scale)
            return evaluate(self.tail_kernel, upper, logarithm, x, q, loc, scale)
        except ValueError:
            if not np.iscomplexobj(x):
                raise
        return complex_step(self, name, np.asarray(x), as_parameters(q, loc, scale))

    method.__name__ = name
    method.__qualname__ = f"Family.{name}"
    method.__doc__ = f"Return {summary} at `x`. All arguments broadcast."
    return method


class Family(Hooks):
    """A family whose methods call the kernels directly, without SciPy's argument handling."""

    tail_kernel: Callable[..., None]

    logpdf = _function("logpdf", "the logarithm of the density")
    pdf = _function("pdf", "the density")
    cdf = _function("cdf", "the distribution function")
    sf = _function("sf", "the survival function, 1 - cdf,")
    logcdf = _function("logcdf", "the logarithm of the distribution function")
    logsf = _function("logsf", "the logarithm of the survival function")

    def ppf(
        self, p: ArrayLike, q: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0
    ) -> Values:
        """Return the value that has probability `p` below it."""
        return evaluate(fill_quantile, self.power, False, p, q, loc, scale)

    def isf(
        self, p: ArrayLike, q: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0
    ) -> Values:
        """Return the value that has probability `p` above it."""
        return evaluate(fill_quantile, self.power, True, p, q, loc, scale)

    def interval(
        self, confidence: ArrayLike, q: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0
    ) -> tuple[Values, Values]:
        """Return the ends of the interval of probability `confidence` that leaves equal tails."""
        tail = equal_tail(confidence)
        return self.ppf(tail, q, loc, scale), self.isf(tail, q, loc, scale)

    def logpdf_grad(
        self, x: ArrayLike, q: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0
    ) -> Gradient:
        """Return the derivatives of `logpdf` with respect to x, q, loc and scale.

        Returns
        -------
        Gradient
            A named tuple of four values or arrays. They are NaN where the density is 0.

        Examples
        --------
        >>> import qfit
        >>> print(qfit.qgaussian.logpdf_grad(3.0, 2.0).x.round(6))
        -0.6
        """
        return differentiate(self.power, x, q, loc, scale)

    def rvs(
        self,
        q: ArrayLike,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        size: Size | None = None,
        random_state: RandomStateLike = None,
        *,
        rng: Seed = None,
    ) -> Values:
        """Draw a sample. It depends on the seed alone, not on the number of workers.

        Parameters
        ----------
        q, loc, scale : array_like
        size : int or tuple of ints, optional
            The sample's shape; by default that of the broadcast parameters.
        random_state : int, RandomState or Generator, optional
            As in `scipy.stats`.
        rng : optional
            Instead of `random_state`: anything that `numpy.random.default_rng` takes.

        Examples
        --------
        >>> import qfit
        >>> qfit.qgaussian.rvs(1.5, size=(2, 3), rng=0).shape
        (2, 3)
        """
        return sample(self.power, q, loc, scale, size, choose_generator(self, random_state, rng))

    def _mask_invalid(self, value: Operand, q: Operand, loc: Operand, scale: Operand) -> Values:
        """Broadcast `value` with the parameters, and make it NaN where they are out of range."""
        valid = (q < self.power + 1) & (scale > 0.0) & (loc == loc)
        return np.float64(choose(valid, value, math.nan))

    def support(
        self, q: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0
    ) -> tuple[Values, Values]:
        """Return the ends of the support, which is bounded for q < 1."""
        q, loc, scale = as_parameters(q, loc, scale)
        unit = self._mask_invalid(scale, q, loc, scale)
        lower, upper = standard_support(self.power, q)
        return cast("tuple[Values, Values]", (lower * unit + loc, upper * unit + loc))

    def stats(
        self, q: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, moments: str = "mv"
    ) -> Values | tuple[Values, ...]:
        """Return some of the mean, variance, skewness and excess kurtosis, named by first letter.

        One that diverges is inf, and one that is undefined is NaN.
        """
        q, loc, scale = as_parameters(q, loc, scale)
        one = self._mask_invalid(1.0, q, loc, scale)
        values: dict[str, Operand] = {
            m: standard_statistic(self.power, q, m) * one for m in "mvsk" if m in moments
        }
        if "m" in values:
            values["m"] = values["m"] * scale + loc
        if "v" in values:
            values["v"] = values["v"] * scale * scale
        results = cast("tuple[Values, ...]", tuple(values.values()))
        return results[0] if len(results) == 1 else results

    def std(self, q: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> Values:
        """Return the standard deviation, also where the variance would overflow or underflow."""
        q, loc, scale = as_parameters(q, loc, scale)
        unit = self._mask_invalid(scale, q, loc, scale)
        return np.sqrt(standard_statistic(self.power, q, "v")) * unit

    def moment(
        self, order: int, q: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0
    ) -> Values:
        """Return the raw moment E[X^order]: inf if it diverges, and NaN if it is undefined."""
        order = whole_number(order, "order", least=0, most=_HIGHEST_ORDER)
        q, loc, scale = as_parameters(q, loc, scale)
        return self._mask_invalid(raw_moment(self.power, order, q, loc, scale), q, loc, scale)

    def entropy(self, q: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> Values:
        """Return the differential (Shannon) entropy."""
        return self.tsallis_entropy(q, loc, scale, order=1.0)

    def tsallis_entropy(
        self,
        q: ArrayLike,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        *,
        order: ArrayLike | None = None,
    ) -> Values:
        """Return the Tsallis entropy, (1 - integral of pdf^order) / (order - 1).

        Parameters
        ----------
        q, loc, scale : array_like
        order : array_like, optional
            The entropy's index. The default is q, whose entropy the distribution maximises.

        Examples
        --------
        >>> import qfit
        >>> print(qfit.qexponential.tsallis_entropy(1.0, order=2).round(6))
        0.5
        """
        order = q if order is None else order
        return elementwise(fill_entropy, self.power, q=q, loc=loc, scale=scale, order=order)

    def expected_shortfall(
        self,
        alpha: ArrayLike,
        q: ArrayLike,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        *,
        tail: str = "upper",
    ) -> Values:
        """Return the mean over the tail of probability `alpha`; infinite if that diverges.

        Parameters
        ----------
        alpha : array_like
            The tail's probability, such as 0.025.
        q, loc, scale : array_like
        tail : {"upper", "lower"}
            "upper" is E[X | X > isf(alpha)], for losses. "lower" is E[X | X < ppf(alpha)], for
            returns; its sign is not flipped.

        Examples
        --------
        >>> import qfit
        >>> print(qfit.qgaussian.expected_shortfall(0.025, 1.0, tail="lower").round(4))
        -2.3378
        """
        one_of(tail, "tail", ("upper", "lower"))
        return evaluate(fill_shortfall, self.power, tail == "upper", alpha, q, loc, scale)

    def freeze(self, *args: ArrayLike, **kwds: ArrayLike) -> Frozen:
        """Return the distribution with ``q, loc=0, scale=1`` fixed."""
        return Frozen(self, *args, **kwds)

    __call__ = freeze

    def from_beta(self, q: ArrayLike, beta: ArrayLike, loc: ArrayLike = 0.0) -> Frozen:
        """Return the frozen distribution whose density is proportional to exp_q(-beta u).

        Here u is (x - loc)^2 for the q-Gaussian, and x - loc for the q-exponential.

        Examples
        --------
        >>> import qfit
        >>> qfit.qgaussian.from_beta(2.0, beta=4.0)
        qgaussian(q=2.0, loc=0.0, scale=0.5)
        """
        return self(q, loc, scale_from_beta(beta, q, self.name))

    def fit(
        self, data: ArrayLike | CensoredData, *args: float, **kwds: object
    ) -> tuple[float, float, float]:
        """Return the maximum-likelihood ``(q, loc, scale)``, taking the values as exact.

        Parameters
        ----------
        data : array_like or scipy.stats.CensoredData
        *args, **kwds
            As in `scipy.stats.rv_continuous.fit`: ``fq``, ``floc`` and ``fscale`` fix a
            parameter. Starting values and ``optimizer`` matter only to ``method="MM"``.

        Returns
        -------
        tuple of float
            q is -inf at the uniform limit. `qfit.fit` gives errors, intervals and tests as well.

        Examples
        --------
        >>> import qfit
        >>> x = qfit.qgaussian.rvs(1.5, size=100_000, rng=0)
        >>> round(qfit.qgaussian.fit(x, floc=0)[0], 1)
        1.5
        """
        from ..sample.maxima import estimate_parameters

        if str(kwds.get("method", "mle")).lower() != "mle":
            return super().fit(data, *args, **kwds)
        fixed = fixed_parameters(self.power, args, kwds)
        data = as_sample(data)
        held, exact = fixed, True
        if self.power == 1 and "loc" not in fixed:
            loc, exact = lower_end(data)
            held = fixed | {"loc": loc}
        if len(held) == 3:
            q, loc, scale = held["q"], held["loc"], held["scale"]
        else:
            q, loc, scale = estimate_parameters(data, self.name, held)
        if exact:
            return q, loc, scale
        return super().fit(data, max(q, _LOWEST_START), **kwds | {"loc": loc, "scale": scale})


# The two univariate families.


class QGaussian(Family):
    """The q-Gaussian distribution, a `scipy.stats.rv_continuous` with the shape `q`.

    With z = (x - loc) / scale, the density is proportional to exp_q(-z^2 / (3 - q)).

    Parameters
    ----------
    q : array_like
        Below 3. Above 1 this is Student's t with (3 - q) / (q - 1) degrees of freedom, at 1 the
        normal distribution, below 1 a symmetric beta distribution, and at -inf uniform on
        loc - scale to loc + scale.
    loc : array_like, default 0
        The centre.
    scale : array_like, default 1
        The generalised (escort) standard deviation, which is finite for every q.

    Notes
    -----
    With the shape k = (q - 1) / (3 - q), the density is::

        f(x) = C / scale * (1 + k z^2)_+ ^ (-(1 + k) / (2 k)),

    where C makes it integrate to 1. It maximises the Tsallis entropy at a given escort variance
    [1]_. Draws come from the generalised Box-Muller method [2]_.

    Beyond SciPy's methods there are `from_beta`, `logpdf_grad`, `tsallis_entropy` and
    `expected_shortfall`. Parameters out of range give NaN.

    References
    ----------
    .. [1] A. M. C. de Souza and C. Tsallis, Physica A 236, 52-57 (1997).
    .. [2] W. J. Thistleton, J. A. Marsh, K. Nelson and C. Tsallis, "Generalized Box-Müller method
       for generating q-Gaussian random deviates", IEEE Transactions on Information Theory (2007).

    Examples
    --------
    >>> import qfit
    >>> print(qfit.qgaussian.cdf([0.0, 1.0], q=2).round(6))
    [0.5  0.75]
    >>> print(*qfit.qgaussian(-1, loc=10, scale=2**0.5).support())
    8.0 12.0
    """

    power = 2
    tail_kernel = staticmethod(fill_gaussian_tail)


class QExponential(Family):
    """The q-exponential distribution, a `scipy.stats.rv_continuous` with the shape `q`.

    With z = (x - loc) / scale >= 0, the density is exp_q(-z / (2 - q)) / scale.

    Parameters
    ----------
    q : array_like
        Below 2. This is the generalised Pareto distribution of shape (q - 1) / (2 - q): at 1 the
        exponential distribution, and at -inf uniform on loc to loc + scale.
    loc : array_like, default 0
        The lower end.
    scale : array_like, default 1
        The generalised (escort) mean of x - loc, which is finite for every q.

    See Also
    --------
    qgaussian : Has the same methods.

    Notes
    -----
    With the shape k = (q - 1) / (2 - q), the survival function is (1 + k z)_+ ^ (-1/k). The q of
    [1]_ is the index of that function, 1 / (2 - q).

    References
    ----------
    .. [1] C. R. Shalizi, "Maximum likelihood estimation for q-exponential (Tsallis) distributions"
       (2007), arXiv:math/0701854.

    Examples
    --------
    >>> import qfit
    >>> print(qfit.qexponential(1.5, scale=2).sf([2.0, 18.0]).round(6))
    [0.5 0.1]
    """

    power = 1
    tail_kernel = staticmethod(fill_exponential_tail)


qgaussian = QGaussian(name="qgaussian", shapes="q")
qexponential = QExponential(a=0.0, name="qexponential", shapes="q")
