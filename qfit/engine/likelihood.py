"""What the engine needs to know of a model: its parameters, and a likelihood term for each value.

A `Space` gives each named `Parameter` a coordinate. Every real coordinate is an allowed value, and
a step of 1 is a long one. So no search depends on the data's unit, and none leaves the parameter's
range.

A `Likelihood` is the weighted sum of its terms. Unless it knows better, its derivatives are central
differences, with all the points of a stencil evaluated in one call. Three kinds of data have their
terms written here:

=========  ==========================================  ====================================
kind       what was measured                           what the model supplies
=========  ==========================================  ====================================
`Sample`   exact values, and intervals that hold one   a `Density`
`Points`   a curve's heights, with normal errors       the expected heights
`Counts`   Poisson counts                              the expected counts
=========  ==========================================  ====================================
"""

import copy
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from functools import cache
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core import BoolArray, FloatArray, IntArray
from .._runtime import linalg, special
from .law_kernels import BELOW, EXPOSURE, ErrorLaw, Y, point_terms
from .newton_kernels import PlainLookup

Range = tuple[float, float]
_ANYWHERE = (-math.inf, math.inf)
NONE = np.empty((0, 0))
"""Stands for a matrix that a kernel is not given."""

_DELTA_STEP = 1e-3  # The delta method takes a function as linear over this many standard errors.
_TERMS_AT_ONCE = 1 << 15  # A stencil over more terms than this is evaluated a point at a time.
_CANCELLED = 1e-7  # A difference of tails below this share of the larger has lost half its digits.


class Transform(IntEnum, metaclass=PlainLookup):
    """How a value follows its coordinate t. The value always rises with t."""

    LINEAR = 0  # origin + unit t
    ABOVE = 1  # origin + unit exp(t)
    BELOW = -1  # origin - unit exp(-t)


class Parameter(NamedTuple):
    """One parameter of a model. Make it with `real`, `positive` or `below`.

    The search stays `within` a range. A fit that ends on its edge has the status "NAME_limit", and
    an interval that reaches the edge runs on to the end of the parameter's own range.

    Examples
    --------
    >>> import qfit
    >>> qfit.Parameter.below("q", 3).check(3.5)
    Traceback (most recent call last):
    ValueError: a fixed q must be below 3; got 3.5
    """

    name: str
    transform: Transform
    origin: float
    unit: float
    within: Range

    @classmethod
    def real(
        cls, name: str, origin: float = 0.0, unit: float = 1.0, within: Range = _ANYWHERE
    ) -> Self:
        """Return a parameter of any sign, such as a location, for which `unit` is a long step."""
        return cls(name, Transform.LINEAR, origin, unit, within)

    @classmethod
    def positive(cls, name: str, unit: float = 1.0, within: Range = _ANYWHERE) -> Self:
        """Return a parameter above 0, such as a scale."""
        return cls(name, Transform.ABOVE, 0.0, unit, within)

    @classmethod
    def below(cls, name: str, limit: float, within: Range = _ANYWHERE) -> Self:
        """Return a parameter below `limit`, such as q."""
        return cls(name, Transform.BELOW, limit, 1.0, within)

    def check(self, value: float) -> float:
        """Return a value at which users hold the parameter, if it is in range."""
        if not math.isfinite(value):
            raise ValueError(f"a fixed {self.name} must be finite; got {value}")
        if self.transform and not self.transform * (value - self.origin) > 0:
            side = self.transform.name.lower()
            raise ValueError(f"a fixed {self.name} must be {side} {self.origin:g}; got {value}")
        return value


class Space:
    """The parameters of one model. Arrays have a parameter in each place of their last axis.

    Parameters
    ----------
    parameters : sequence of Parameter

    Examples
    --------
    >>> import numpy as np
    >>> from qfit.engine import Parameter, Space
    >>> Space([Parameter.below("q", 3), Parameter.positive("scale", unit=5)]).values(np.zeros(2))
    array([2., 5.])
    """

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.parameters = tuple(parameters)
        self.names, transforms, origins, units, ranges = zip(*parameters, strict=True)
        self._sign, self._origin = np.array(transforms, float), np.array(origins, float)
        self._curved = self._sign != 0
        self._unit = np.where(self._sign < 0, -1.0, 1.0) * units
        self.limited = any(within != _ANYWHERE for within in ranges)
        self.lower, self.upper = np.full(len(ranges), -math.inf), np.full(len(ranges), math.inf)
        if self.limited:
            with np.errstate(all="ignore"):
                lower, upper = self.coordinates(np.array(ranges).T)
            self.lower, self.upper = np.fmax(lower, self.lower), np.fmin(upper, self.upper)

    def values(self, points: FloatArray) -> FloatArray:
        relative = np.where(self._curved, np.exp(self._sign * points), points)
        return self._origin + self._unit * relative

    def coordinates(self, values: FloatArray) -> FloatArray:
        relative = (values - self._origin) / self._unit
        logs = np.log(np.where(self._curved, relative, 1.0))
        return np.where(self._curved, self._sign * logs, relative)

    def value(self, index: int, coordinate: float) -> float:
        """Return one parameter's value; at an infinite coordinate, the end of its range."""
        with np.errstate(all="ignore"):
            return float(self.values(np.array(coordinate))[index])

    def slopes(self, point: FloatArray) -> FloatArray:
        """Return the derivative of each value with respect to its coordinate."""
        return np.abs(self._unit) * np.exp(self._sign * point)

    def clip(self, point: FloatArray, free: BoolArray | bool = True) -> FloatArray:
        """Bring the `free` coordinates within their ranges. A held one may lie outside."""
        return np.where(free, point.clip(self.lower, self.upper), point) if self.limited else point


class Derivatives(NamedTuple):
    """A function's value at a point, and its derivatives along the free coordinates."""

    llf: float
    gradient: FloatArray
    hessian: FloatArray


@cache
def _stencil(size: int) -> tuple[FloatArray, FloatArray]:
    """Return points about 0, and the matrix from values there to the gradient and the Hessian.

    The points are 0, each axis and each sum of two axes, and then their opposites.
    """
    axes, pairs = np.eye(size), list(itertools.combinations(range(size), 2))
    steps = np.vstack([axes, *(axes[i] + axes[j] for i, j in pairs)])
    points = np.vstack([np.zeros(size), steps, -steps])
    forward, backward = np.split(np.eye(len(points))[1:], 2)
    # Along a step s, f(s) + f(-s) - 2 f(0) is s' H s.
    bends = forward + backward - 2 * np.eye(len(points))[0]
    hessian = np.zeros((size, size, len(points)))
    hessian[range(size), range(size)] = bends[:size]
    for bend, (i, j) in zip(bends[size:], pairs, strict=True):
        hessian[i, j] = hessian[j, i] = 0.5 * (bend - bends[i] - bends[j])
    gradient = 0.5 * (forward - backward)[:size]
    return points, np.vstack([gradient, hessian.reshape(size * size, len(points))])


def differentiate(
    function: Callable[[FloatArray], FloatArray], point: FloatArray, axes: FloatArray, step: float
) -> Derivatives:
    """Return the value and derivatives of `function`, which takes a point in each row.

    The rows of `axes` are the directions. Next to an edge, beyond which the function is not
    finite, the step shrinks until the stencil fits; if it never does, the derivatives are NaN.
    """
    size = len(axes)
    points, weights = _stencil(size)
    offsets = points @ axes
    for _ in range(6):
        values = function(point + step * offsets)
        if np.isfinite(values).all():
            slopes = weights @ (values - values[0])
            hessian = slopes[size:].reshape(size, size) / step**2
            return Derivatives(values[0], slopes[:size] / step, hessian)
        if not np.isfinite(values[0]):
            break
        step /= 8
    return Derivatives(values[0], np.full(size, np.nan), np.full((size, size), np.nan))


def delta_gradient(
    function: Callable[..., FloatArray], params: FloatArray, errors: FloatArray
) -> FloatArray:
    """Return the gradient of a function of the columns of `params`; 0 where an error is 0."""
    steps = _DELTA_STEP * errors
    gradient = np.zeros(params.shape)
    for column, axis in enumerate(np.eye(params.shape[1], dtype=bool)):
        up, down = (np.where(axis, params + side * steps, params) for side in (1, -1))
        run = up[:, column] - down[:, column]
        rise = function(*up.T) - function(*down.T)
        gradient[:, column] = np.where(run == 0, 0.0, rise / run)
    return gradient


class Likelihood:
    """Parameters, one log-likelihood term for each observation, and places to start from.

    A subclass sets `space` and `weights`, and writes `terms` and `starts`. The other methods work
    in the space's coordinates. Where speed matters, override `derivatives` and `scores` with
    compiled ones.

    Attributes
    ----------
    space : Space
    weights : ndarray
        How many times each term counts.
    step : float
        Of the central differences. Raise it for terms that are noisy or have cusps.
    smooth : bool
        If False, the search uses no derivatives.
    slack : float
        The log-likelihood that the search may leave to its last, unverified step.
    exhaustive : bool
        Whether to try every start, or to stop at the first that leads to a maximum.
    ordered : bool
        Whether the observations are in their order in time, as HAC errors and blocks need.
    sampling : bool
        Whether `frequencies` are sampling weights, which do not count observations.
    statistics : tuple of str
        Those of "ad", "ks", "cvm" and "deviance" that `distance` gives, the default first.

    Examples
    --------
    >>> import numpy as np
    >>> from qfit.engine import Likelihood, Parameter, Space, maximise
    >>> class Waits(Likelihood):
    ...     space, weights = Space([Parameter.positive("rate")]), np.ones(3)
    ...     def terms(self, values):
    ...         return np.log(values) - values * np.array([1.0, 2.0, 3.0])
    ...     def starts(self):
    ...         return [(1.0,)]
    >>> maximise(Waits()).values.round(6)
    array([0.5])
    """

    space: Space
    weights: FloatArray
    step = 1e-4
    smooth = True
    slack = 0.0
    exhaustive = True
    ordered = True
    sampling = False
    statistics: tuple[str, ...] = ()

    def terms(self, values: FloatArray) -> FloatArray:
        """Return each observation's log-likelihood, a row for each row of parameter values."""
        raise NotImplementedError

    def starts(self) -> Iterable[ArrayLike]:
        """Yield parameter values to start from. Of several rows, the likeliest is taken."""
        raise NotImplementedError

    def simulate(self, values: FloatArray, generator: np.random.Generator) -> Self:
        """Return the likelihood of new data from the model, for the parametric bootstrap."""
        raise ValueError("this model cannot simulate data: use kind='resampling'")

    def distance(self, statistic: str, values: FloatArray, generator: np.random.Generator) -> float:
        """Return how far the data lies from the model, for the test of fit."""
        raise NotImplementedError

    def feasible(self, point: FloatArray, free: BoolArray) -> FloatArray:
        """Move the free coordinates of a point at which the data is impossible, if that helps."""
        return point

    @property
    def count(self) -> float:
        """The number of observations."""
        return float(self.weights.sum())

    @property
    def frequencies(self) -> FloatArray:
        """How many times each observation counts: `weights`, unless several share a term."""
        return self.weights

    def check_ordered(self, need: str) -> None:
        if not self.ordered:
            raise ValueError(
                f"{need} needs the values in their order, which censored and binned data lose"
            )

    def is_dependent(self) -> bool:
        """Tell whether the observations are serially dependent, for cov_type="auto"."""
        return False

    def reweighted(self, frequencies: FloatArray) -> Self:
        """Return the likelihood of the same observations, with other `frequencies`."""
        other = copy.copy(self)
        other.weights = frequencies
        return other

    def total(self, points: FloatArray) -> FloatArray:
        """Return the log-likelihood at each row of coordinates; -inf where it is not finite."""
        if len(points) > 1 and len(points) * self.weights.size > _TERMS_AT_ONCE:
            return np.concatenate([self.total(point[None]) for point in points])
        terms = self.terms(self.space.values(points))
        totals = terms @ self.weights
        if np.isfinite(totals).all():
            return totals
        totals = np.where(self.weights > 0, terms, 0.0) @ self.weights
        return np.where(np.isfinite(totals), totals, -math.inf)

    def derivatives(self, point: FloatArray, free: BoolArray) -> Derivatives:
        """Return the log-likelihood, and its gradient and Hessian in the free coordinates."""
        return differentiate(self.total, point, np.eye(free.size)[free], self.step)

    def scores(self, point: FloatArray, free: BoolArray) -> FloatArray:
        """Return the score of each observation, with a row for each free coordinate."""
        scores = np.empty((free.sum(), self.weights.size))
        for row, step in zip(scores, self.step * np.eye(free.size)[free], strict=True):
            up, down = self.terms(self.space.values(np.array([point + step, point - step])))
            row[:] = (up - down) / (2 * self.step)
        return scores


class Density(Protocol):
    """A continuous family. Parameters come as columns, which broadcast against `x`."""

    def logpdf(self, x: FloatArray, *params: FloatArray) -> FloatArray: ...

    def tails(self, x: FloatArray, *params: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the probabilities below and above `x`."""
        ...


def _log_probability(
    density: Density, params: Sequence[FloatArray], low: FloatArray, high: FloatArray
) -> FloatArray:
    """Return the log-probability of each interval, from the nearer tail."""
    below, above = density.tails(np.stack([low, high])[:, None, :], *params)
    left = below[0] < above[1]
    tail = np.where(left, below[1], above[0])
    mass = tail - np.where(left, below[0], above[1])
    if not (mass < _CANCELLED).any():
        return np.log(mass)
    # An upper tail that was found as 1 - cdf has only the digits of 1. The line below stands in
    # for it. Over a share s of a tail it errs by about s² / 6, which at 1% is 2e-5.
    coarse = ~left & (tail == 1 - below[0])
    least = np.where(coarse, np.minimum(0.01 * tail, _CANCELLED), _CANCELLED * tail)
    lost = (mass < least) | (_CANCELLED * tail < np.finfo(float).tiny)
    if not lost.any():
        return np.log(mass)
    # Over a very narrow or very distant interval, the log density is as good as linear.
    near, width = np.where(left, high, low), high - low
    step = np.minimum(width, 1e-4 * np.abs(near) + 1e-8)
    peak = density.logpdf(near, *params)
    slope = (peak - density.logpdf(near + np.where(left, -step, step), *params)) / step
    extent = np.where(np.abs(slope * width) > 1e-9, -np.expm1(-slope * width) / slope, width)
    linear = np.where(np.isfinite(peak), peak + np.log(extent), -math.inf)
    return np.where(lost, linear, np.log(mass))


class Sample(NamedTuple):
    """Exact values, then intervals, with a weight for each.

    A censored value, a bin and a rounded value are intervals. Under `truncation`, every term is
    conditional on the value's lying within that range.

    Attributes
    ----------
    values : ndarray
    ends : ndarray
        A row for each interval, with its lower and its upper end.
    weights : ndarray
    truncation : (float, float) or None

    Examples
    --------
    >>> import numpy as np
    >>> from qfit.engine import Sample
    >>> censored = Sample(np.array([0.5, 1.2]), np.array([[2.0, np.inf]]), np.ones(3), None)
    """

    values: FloatArray
    ends: FloatArray
    weights: FloatArray
    truncation: tuple[float, float] | None

    def terms(self, density: Density, values: FloatArray) -> FloatArray:
        """Return each observation's log-likelihood, a row for each row of parameter values."""
        params = list(values.T[:, :, None])
        out = density.logpdf(self.values, *params) if self.values.size else values[:, :0]
        ends = np.vstack([self.ends, self.truncation]) if self.truncation else self.ends
        if ends.size:
            out = np.hstack([out, _log_probability(density, params, *ends.T)])
        return out[:, :-1] - out[:, -1:] if self.truncation else out


class Measurements:
    """Values about a curve, with a row for each spectrum. `law_kernels` has their laws.

    `spectra` has y and its two errors, or counts and exposure, by line, row and point. Each row of
    `laws` has an `ErrorLaw`, and the start and the stop of the points that follow it. For a
    covariance L L' with the errors s, `whitener` is diag(s) L^-1, which makes residuals
    independent and leaves them those errors.
    """

    def __init__(self, spectra: FloatArray, laws: IntArray, whitener: FloatArray = NONE) -> None:
        self.spectra, self.laws, self.whitener = spectra, laws, whitener

    @property
    def y(self) -> FloatArray:
        return self.spectra[Y, 0]

    @property
    def used(self) -> BoolArray:
        return (self.spectra[BELOW] > 0) & (self.spectra[BELOW] < math.inf)

    def saturated(self) -> FloatArray:
        """Return each point's log-likelihood for a curve through it."""
        terms = np.zeros(self.spectra.shape[1:])
        for law, start, stop in self.laws:
            y, below, above = self.spectra[..., start:stop]
            with np.errstate(all="ignore"):
                if law == ErrorLaw.POISSON:
                    own = special.xlogy(y, y) - y - special.gammaln(y + 1)
                elif law == ErrorLaw.GAMMA:
                    shape = 4 / (below + above) ** 2
                    own = shape * (np.log(shape) - 1) - special.gammaln(shape) - np.log(y)
                else:
                    own = -np.log((below + above) * math.sqrt(math.pi / 2))
            terms[:, start:stop] = own
        if self.whitener.size:
            terms += np.log(self.whitener.diagonal())
        return np.where(self.used, terms, 0.0)

    def terms(self, expected: FloatArray) -> FloatArray:
        """Return the log-likelihood of each point of one spectrum, for each row of `expected`."""
        spectrum, curves = self.spectra[:, 0].copy(), np.array(expected, float, ndmin=2, order="C")
        if self.whitener.size:
            spectrum[Y], curves = self.whitener @ spectrum[Y], curves @ self.whitener.T
        terms = point_terms(self.laws[0], spectrum, curves) + self.saturated()
        return terms.reshape(expected.shape)

    def simulate(self, expected: FloatArray, generator: np.random.Generator) -> Self:
        """Return a spectrum about each row of `expected`, measured as this single one was."""
        curves, other = np.atleast_2d(expected), copy.copy(self)
        other.spectra = self.spectra.repeat(len(curves), axis=1)
        for law, start, stop in self.laws:
            at, used = slice(start, stop), self.used[:, start:stop]
            y, mean = other.spectra[Y, :, at], curves[:, at]
            if law == ErrorLaw.POISSON:
                y[:] = generator.poisson(mean * self.spectra[EXPOSURE, :, at])
                continue
            # A point above the curve is judged by the error below it. Each side has a chance in
            # proportion to its error, or the replicates' estimates would be biased.
            below, above = np.where(used, other.spectra[BELOW:, :, at], 1.0)
            errors = np.where(generator.uniform(-above, below) > 0, below, -above)
            z = np.copysign(generator.standard_normal(y.shape), errors)
            noise = np.abs(errors) * z
            if law == ErrorLaw.GAMMA:
                noise = mean * (special.gammaincinv(errors**-2, special.ndtr(z)) * errors**2 - 1)
            elif self.whitener.size:
                noise = np.linalg.solve(self.whitener[at, at], noise.T).T
            y[:] = np.where(used, mean + noise, 0.0)
        return other


def whitener_of(factor: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the errors and the whitener for the Cholesky factor of a covariance."""
    errors = np.linalg.norm(factor, axis=1)
    inverse = linalg.solve_triangular(factor, np.eye(errors.size), lower=True)
    return errors, np.ascontiguousarray(errors[:, None] * inverse)


class Points(Measurements):
    """Heights with normal errors: one for each, or the Cholesky factor of their covariance.

    Examples
    --------
    >>> import numpy as np
    >>> from qfit.engine import Points
    >>> Points(np.array([3.0, 1.0]), np.array([0.5, 1.0])).terms(np.array([3.0, 2.0])).round(2)
    array([-0.23, -1.42])
    """

    def __init__(self, y: FloatArray, errors: FloatArray) -> None:
        errors, whitener = whitener_of(errors) if np.ndim(errors) == 2 else (errors, NONE)
        spectra = np.array(np.broadcast_arrays(y, errors, errors), float)[:, None]
        super().__init__(spectra, np.array([[ErrorLaw.NORMAL, 0, len(y)]]), whitener)


class Counts(Measurements):
    """Independent Poisson counts.

    Examples
    --------
    >>> import numpy as np
    >>> from qfit.engine import Counts
    >>> Counts(np.array([0.0, 1.0])).terms(np.array([2.0, 1.0]))
    array([-2., -1.])
    """

    def __init__(self, y: FloatArray) -> None:
        spectra = np.array(np.broadcast_arrays(y, 1, 1), float)[:, None]
        super().__init__(spectra, np.array([[ErrorLaw.POISSON, 0, len(y)]]))


def fill_heights(out: FloatArray, curve: Callable[..., ArrayLike], params: Iterable[float]) -> None:
    """Fill `out` with a user's curve. A search may leave the curve's domain, which gives NaN."""
    try:
        np.copyto(out, curve(*params))
    except (ArithmeticError, ValueError, TypeError):  # The last is that of a complex result.
        out[:] = math.nan


class CurveLikelihood(Likelihood):
    """The likelihood of `Points` or `Counts` whose expectation is ``curve(*params)``.

    `qfit.fit_spectrum` fits a function faster, and has more kinds of errors. This class adds ranges
    of parameters and robust covariances.

    Parameters
    ----------
    data : Points or Counts
    curve : callable
        Takes the parameters as plain numbers, and returns the height at each point.
    parameters : sequence of Parameter
    starts : sequence of array_like
        Parameter values to start from.

    Examples
    --------
    >>> import numpy as np
    >>> from qfit.engine import CurveLikelihood, Parameter, Points, maximise
    >>> x = np.array([1.0, 2.0, 3.0])
    >>> data, slope = Points(2 * x, np.ones(3)), Parameter.real("slope")
    >>> maximise(CurveLikelihood(data, lambda b: b * x, [slope], [(1,)])).values.round(6)
    array([2.])
    """

    statistics = ("deviance",)

    def __init__(
        self,
        data: Measurements,
        curve: Callable[..., ArrayLike],
        parameters: Sequence[Parameter],
        starts: Sequence[ArrayLike],
    ) -> None:
        self.data, self.curve, self._starts = data, curve, starts
        self.space, self.weights = Space(parameters), np.ones(data.y.size)
        for start in starts[:1]:  # The curve's own faults are to show.
            np.copyto(np.empty(data.y.size), curve(*np.array(start, float, ndmin=2)[0]))

    def _expected(self, values: FloatArray) -> FloatArray:
        expected = np.empty((len(values), self.weights.size))
        for out, params in zip(expected, values.tolist(), strict=True):
            fill_heights(out, self.curve, params)
        return expected

    def terms(self, values: FloatArray) -> FloatArray:
        return self.data.terms(self._expected(values))

    def starts(self) -> Iterable[ArrayLike]:
        return self._starts

    def simulate(self, values: FloatArray, generator: np.random.Generator) -> Self:
        other = self.reweighted(self.weights)
        other.data = self.data.simulate(self._expected(values[None]), generator)
        return other

    def distance(self, statistic: str, values: FloatArray, generator: np.random.Generator) -> float:
        return float(2 * (self.data.saturated() - self.terms(values[None])).sum())
