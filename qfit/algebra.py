"""The q-algebra. Each function is the ordinary one at q = 1, and is accurate next to it."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ._core import math_kernels
from ._core.arrays import Values, elementwise, is_plain
from ._core.threads import CHUNK

_ARITHMETIC_TASK = 16 * CHUNK  # a sum waits on memory, so a shorter one is slower on two threads


# These take so little time on a short vector that even the checks of `elementwise` would dominate.
def _unary(kernel: Callable[..., None], x: ArrayLike, q: ArrayLike) -> Values:
    if type(q) is float and is_plain(x) and x.ndim == 1 and len(x) <= CHUNK:
        kernel(out := np.empty(len(x)), x, q)
        return out
    return elementwise(kernel, x=x, q=q)


def _binary(
    kernel: Callable[..., None],
    chunk: int,
    x: ArrayLike,
    y: ArrayLike,
    q: ArrayLike,
    *options: float,
) -> Values:
    if (
        type(q) is float
        and is_plain(x)
        and is_plain(y)
        and x.ndim == y.ndim == 1
        and len(x) == len(y) <= chunk
    ):
        kernel(out := np.empty(len(x)), *options, x, y, q)
        return out
    return elementwise(kernel, *options, chunk=chunk, x=x, y=y, q=q)


def qlog(x: ArrayLike, q: ArrayLike) -> Values:
    """Return the q-logarithm, (x^(1-q) - 1) / (1-q).

    Parameters
    ----------
    x : array_like
        A negative value gives NaN.
    q : array_like
        The index. All arguments broadcast.

    Returns
    -------
    float or ndarray

    Notes
    -----
    It is computed as expm1((1-q) log x) / (1-q), which does not cancel next to q = 1.

    References
    ----------
    .. [1] E. P. Borges, "A possible deformed algebra and calculus inspired in nonextensive
       thermostatistics", arXiv:cond-mat/0304545.

    Examples
    --------
    >>> import qfit
    >>> qfit.qlog(4.0, [0.5, 1, 2]).round(4)
    array([2.    , 1.3863, 0.75  ])
    """
    return _unary(math_kernels.fill_qlog, x, q)


def qexp(x: ArrayLike, q: ArrayLike) -> Values:
    """Return the q-exponential, [1 + (1-q) x]_+ ^ (1/(1-q)), the inverse of `qlog`.

    Parameters
    ----------
    x : array_like
        Where 1 + (1-q) x <= 0 the result is 0 for q < 1, and inf for q > 1.
    q : array_like
        The index. All arguments broadcast.

    Returns
    -------
    float or ndarray

    Notes
    -----
    It is computed as exp(log1p((1-q) x) / (1-q)), which does not cancel next to q = 1.

    References
    ----------
    .. [1] E. P. Borges, "A possible deformed algebra and calculus inspired in nonextensive
       thermostatistics", arXiv:cond-mat/0304545.

    Examples
    --------
    >>> import qfit
    >>> qfit.qexp([-3.0, 0.0, 2.0], 0.5)
    array([0., 1., 4.])
    """
    return _unary(math_kernels.fill_qexp, x, q)


def qsum(x: ArrayLike, y: ArrayLike, q: ArrayLike) -> Values:
    """Return the q-sum, x + y + (1-q) x y, so that ln_q(a b) = qsum(ln_q a, ln_q b).

    Parameters
    ----------
    x, y : array_like
        The terms.
    q : array_like
        The index. All arguments broadcast.

    Returns
    -------
    float or ndarray

    Notes
    -----
    exp_q(x) exp_q(y) = exp_q(qsum(x, y)).

    References
    ----------
    .. [1] E. P. Borges, "A possible deformed algebra and calculus inspired in nonextensive
       thermostatistics", arXiv:cond-mat/0304545.

    Examples
    --------
    >>> import qfit
    >>> qfit.qsum(2.0, 3.0, [0.5, 1])
    array([8., 5.])
    """
    return _binary(math_kernels.fill_qsum, _ARITHMETIC_TASK, x, y, q)


def qdiff(x: ArrayLike, y: ArrayLike, q: ArrayLike) -> Values:
    """Return the q-difference, (x - y) / (1 + (1-q) y), the inverse of `qsum`.

    Parameters
    ----------
    x, y : array_like
        The terms.
    q : array_like
        The index. All arguments broadcast.

    Returns
    -------
    float or ndarray

    Notes
    -----
    exp_q(x) / exp_q(y) = exp_q(qdiff(x, y)).

    References
    ----------
    .. [1] E. P. Borges, "A possible deformed algebra and calculus inspired in nonextensive
       thermostatistics", arXiv:cond-mat/0304545.

    Examples
    --------
    >>> import qfit
    >>> qfit.qdiff(8.0, 3.0, [0.5, 1])
    array([2., 5.])
    """
    return _binary(math_kernels.fill_qdiff, _ARITHMETIC_TASK, x, y, q)


def qprod(x: ArrayLike, y: ArrayLike, q: ArrayLike) -> Values:
    """Return the q-product, exp_q(ln_q x + ln_q y).

    Parameters
    ----------
    x, y : array_like
        The factors. A negative value gives NaN unless q = 1.
    q : array_like
        The index. All arguments broadcast.

    Returns
    -------
    float or ndarray

    Notes
    -----
    Written out, it is [x^(1-q) + y^(1-q) - 1]_+ ^ (1/(1-q)).

    References
    ----------
    .. [1] E. P. Borges, "A possible deformed algebra and calculus inspired in nonextensive
       thermostatistics", arXiv:cond-mat/0304545.

    Examples
    --------
    >>> import qfit
    >>> qfit.qprod(4.0, 9.0, [0.5, 1]).round(10)
    array([16., 36.])
    """
    return _binary(math_kernels.fill_qprod, CHUNK, x, y, q, 1.0)


def qdiv(x: ArrayLike, y: ArrayLike, q: ArrayLike) -> Values:
    """Return the q-quotient, exp_q(ln_q x - ln_q y), the inverse of `qprod`.

    Parameters
    ----------
    x, y : array_like
        Dividend and divisor. A negative value gives NaN unless q = 1.
    q : array_like
        The index. All arguments broadcast.

    Returns
    -------
    float or ndarray

    Notes
    -----
    Written out, it is [x^(1-q) - y^(1-q) + 1]_+ ^ (1/(1-q)).

    References
    ----------
    .. [1] E. P. Borges, "A possible deformed algebra and calculus inspired in nonextensive
       thermostatistics", arXiv:cond-mat/0304545.

    Examples
    --------
    >>> import qfit
    >>> qfit.qdiv(16.0, 9.0, 0.5).round(10)
    np.float64(4.0)
    """
    return _binary(math_kernels.fill_qprod, CHUNK, x, y, q, -1.0)
