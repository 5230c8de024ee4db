"""The methods that the q-Gaussian and the q-exponential share."""

import math
from collections.abc import Callable
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import CensoredData

from .._arrays import Seed, Values, elementwise
from .._checks import one_of, whole_number
from .._kernels.aliases import Operand
from .._kernels.distributions.summaries import fill_entropy, fill_shortfall
from .._kernels.distributions.univariate import fill_density, fill_quantile
from ..conventions import scale_from_beta
from .complex_step import complex_step
from .draws import RandomStateLike, Size, choose_generator
from .estimation import as_sample, fixed_parameters, lower_end
from .evaluation import Gradient, as_parameters, differentiate, equal_tail, evaluate, sample
from .frozen import Frozen
from .moments import choose, raw_moment, standard_statistic, standard_support
from .scipy_private import Hooks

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
        from ..likelihood import estimate_parameters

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
