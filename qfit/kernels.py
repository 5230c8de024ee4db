"""The distribution functions at one value, which `qfit.kernels` exports.

They chain the steps that the array kernels run, and so give the same bits.
"""

from collections.abc import Callable

from numba import float64 as wide

from ._core import math_kernels
from ._core.jit import Function, inline
from ._core.math_kernels import exp
from .distributions import standard_kernels, univariate_kernels
from .distributions.univariate_kernels import decay_within, gradient, standardise, valid_shape

# unlike float(), it also widens a float32


@inline
def qlog(x: float, q: float) -> float:
    """Return `qfit.qlog` of one value."""
    return math_kernels.qlog(wide(x), wide(q))


@inline
def qexp(x: float, q: float) -> float:
    """Return `qfit.qexp` of one value."""
    return math_kernels.qexp(wide(x), wide(q))


def _density(p: int, *, logarithm: bool) -> Callable[..., float]:
    def function(x: float, q: float, loc: float = 0.0, scale: float = 1.0) -> float:
        k = valid_shape(p, wide(q), wide(scale))
        z = standardise(k, wide(x), wide(loc), wide(scale))
        value = univariate_kernels.log_density(p, k, z, wide(scale))
        return value if logarithm else exp(value)

    return function


def _tail(p: int, *, upper: bool, logarithm: bool) -> Callable[..., float]:
    def function(x: float, q: float, loc: float = 0.0, scale: float = 1.0) -> float:
        k = valid_shape(p, wide(q), wide(scale))
        z = standardise(k, wide(x), wide(loc), wide(scale))
        total = decay_within(p, k, z)
        if p == 1:
            if logarithm:
                return univariate_kernels.exponential_log_tail(upper, total)
            return univariate_kernels.exponential_tail(upper, total)
        exponent, ratio = standard_kernels.tail_parts(k, z, total)
        if logarithm:
            return univariate_kernels.gaussian_log_tail((x > loc) == upper, exponent, ratio)
        return univariate_kernels.gaussian_tail((x > loc) == upper, exponent, ratio)

    return function


def _quantile(p: int, *, upper: bool) -> Callable[..., float]:
    def function(x: float, q: float, loc: float = 0.0, scale: float = 1.0) -> float:
        k = valid_shape(p, wide(q), wide(scale))
        total = univariate_kernels.tail_depth(p, upper, wide(x))
        if p == 2:
            root = standard_kernels.first_guess(k, total)
            for _ in range(standard_kernels.REFINEMENTS):
                root = standard_kernels.refine(k, total, root)
            total = standard_kernels.decay_from_root(k, total, root)
        return univariate_kernels.quantile(p, k, upper, wide(x), total, wide(loc), wide(scale))

    return function


def _gradient(p: int) -> Callable[..., tuple[float, ...]]:
    def function(x: float, q: float, loc: float = 0.0, scale: float = 1.0) -> tuple[float, ...]:
        by_q, by_loc, by_scale = gradient(p, wide(x), wide(q), wide(loc), wide(scale))
        return -by_loc, by_q, by_loc, by_scale

    return function


def _compiled(name: str, method: str, function: Function) -> Function:
    function.__name__ = function.__qualname__ = f"{name}_{method}"
    function.__doc__ = f"Return ``qfit.{name}.{method}`` of one value."
    return inline(function)


def family(name: str, p: int) -> dict[str, Callable[..., float]]:
    """Return a compiled function for each of a family's methods that gives one number."""
    functions = {
        "logpdf": _density(p, logarithm=True),
        "pdf": _density(p, logarithm=False),
        "cdf": _tail(p, upper=False, logarithm=False),
        "sf": _tail(p, upper=True, logarithm=False),
        "logcdf": _tail(p, upper=False, logarithm=True),
        "logsf": _tail(p, upper=True, logarithm=True),
        "ppf": _quantile(p, upper=False),
        "isf": _quantile(p, upper=True),
    }
    return {method: _compiled(name, method, function) for method, function in functions.items()}


def logpdf_grad(name: str, p: int) -> Callable[..., tuple[float, ...]]:
    """Return the compiled derivatives of a family's log-density."""
    return _compiled(name, "logpdf_grad", _gradient(p))


# Scalar kernels for your own Numba code.
#
# Each distribution kernel takes ``(x, q, loc=0.0, scale=1.0)`` and returns what the method of the
# same name does; for `ppf` and `isf`, x is the probability, and `logpdf_grad` returns a plain tuple.
# They are inlined into the caller, validate nothing, and give NaN for parameters out of range.
#
# Examples
# --------
# >>> import numba
# >>> from qfit.kernels import qgaussian_pdf
# >>> @numba.njit
# ... def mixture(x, q):
# ...     return 0.5 * qgaussian_pdf(x, q, -1.0) + 0.5 * qgaussian_pdf(x, q, 1.0)
# >>> round(mixture(0.0, 2.0), 6)
# 0.159155

_gaussian = family("qgaussian", 2)
qgaussian_logpdf = _gaussian["logpdf"]
qgaussian_pdf = _gaussian["pdf"]
qgaussian_cdf = _gaussian["cdf"]
qgaussian_sf = _gaussian["sf"]
qgaussian_logcdf = _gaussian["logcdf"]
qgaussian_logsf = _gaussian["logsf"]
qgaussian_ppf = _gaussian["ppf"]
qgaussian_isf = _gaussian["isf"]
qgaussian_logpdf_grad = logpdf_grad("qgaussian", 2)

_exponential = family("qexponential", 1)
qexponential_logpdf = _exponential["logpdf"]
qexponential_pdf = _exponential["pdf"]
qexponential_cdf = _exponential["cdf"]
qexponential_sf = _exponential["sf"]
qexponential_logcdf = _exponential["logcdf"]
qexponential_logsf = _exponential["logsf"]
qexponential_ppf = _exponential["ppf"]
qexponential_isf = _exponential["isf"]
qexponential_logpdf_grad = logpdf_grad("qexponential", 1)
