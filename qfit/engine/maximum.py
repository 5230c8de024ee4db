"""The maximum of a `Likelihood`, its profile-likelihood intervals, and the ways in which it fails.

`maximise` climbs from several starts, with any parameters held. `tied_llf` does so with some
parameters made equal, for a likelihood ratio test.

The profile of a parameter, or of any function of the parameters, at t is the highest log-likelihood
among the points where that quantity equals t. An interval ends where

    2 (llf - profile(t)) = z^2.

A parameter is simply held at t. A function is drawn towards t by a penalty: see `_Penalised`.

Each `Outcome` of a search has a word, its `STATUS`, and each failure has the error that a single
fit raises.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._core import BoolArray, FloatArray, Operand
from .._core.checks import FitError
from .._runtime import optimize
from .likelihood import NONE, Derivatives, Likelihood, differentiate
from .newton_kernels import Outcome, advance_crossing, make_newton, start_crossing
from .sandwich import Sandwich, invert_information

_ON_EDGE = 1e-3  # A coordinate this near its limit lies on it.
_CRAWL_STEPS = 3  # A search that gains less than its slack in so many is stuck on a cusp.
_LEAST_SLACK = 1e-6  # A smaller rise of the log-likelihood is a thousandth of a standard error.
_RUNAWAY = 300.0  # A coordinate this large is on its way to infinity.
_SIMPLEX_SIZE = 0.2  # The first simplex has edges of this length, in coordinates.
_SIMPLEX_CALLS = 400  # It may ask for this many values for each free parameter.

_TOLERANCE = 1e-4  # At a bound, the root of the statistic is within this share of z.
_SLACK = 1e-3  # Only the height of a profile matters, so the last Newton step may go unverified.
# An interval has no end from this far: a factor of 1 / epsilon in a positive parameter, or its root
# in a function's standard errors.
_FARTHEST = 36.0
_STIFFNESS = 4.0  # The penalty that holds a function has this times the likelihood's curvature.
_LINEAR_ERRORS = 2.0  # A function is followed linearly for this many errors, and by its log beyond.
_STEP_IN_ERRORS = 0.02  # A function is differenced well within the range where it is linear.

_OfPoints = Callable[[FloatArray], FloatArray]

STATUS: dict[int, str] = {
    Outcome.CONVERGED: "ok",
    Outcome.UNIFORM: "uniform_limit",
    Outcome.ADJUSTED: "adjusted",
    Outcome.COLLAPSED: "no_interior_maximum",
    Outcome.FLAT: "not_identified",
    Outcome.STALLED: "not_converged",
    Outcome.EMPTY: "empty",
    Outcome.NOT_FINITE: "infinite",
    Outcome.CONSTANT: "constant",
    Outcome.TOO_FEW: "too_few_values",
    Outcome.OUTSIDE: "outside_support",
    Outcome.MISSING: "nan",
    Outcome.AMBIGUOUS: "cap_or_spike",
}

_MESSAGES: dict[int, str] = {
    Outcome.COLLAPSED: (
        "the likelihood has no interior maximum: it grows without bound as the scale shrinks"
        " onto tied values, or onto one value of a very small sample. If the values are rounded,"
        " pass their step as `resolution`; otherwise fit without the ties, or fix q"
    ),
    Outcome.FLAT: (
        "the data does not determine the parameters: the likelihood levels off without a"
        " maximum. Fix a parameter, or use finer or less truncated data"
    ),
    Outcome.STALLED: (
        "the fit did not converge. Check that the data suits this family, or fix a parameter"
    ),
    Outcome.EMPTY: "the data is empty: there are no values to fit",
    Outcome.NOT_FINITE: (
        "the data holds infinite values, or spans more than the largest float. Remove or censor"
        " such values"
    ),
    Outcome.CONSTANT: (
        "the data is constant, so it has no scale and no q. A fit needs distinct values"
    ),
    Outcome.TOO_FEW: (
        "there are too few distinct values for the free parameters. Supply more data, or hold a"
        " parameter with `fixed`"
    ),
    Outcome.OUTSIDE: (
        "some values lie outside the support that the fixed parameters allow. Free or enlarge"
        " the scale, or raise q"
    ),
    Outcome.MISSING: "the data holds NaN. Pass nan_policy='omit' to leave such values out",
}


def failure(outcome: int, message: str | None = None) -> FitError:
    """Return the error for `outcome`, which it carries so that a batch can record it."""
    error = FitError(message or _MESSAGES[outcome])
    error.outcome = outcome
    return error


@dataclass(frozen=True)
class Maximum:
    """Where a search ended. `point` has a coordinate for every parameter, held ones included.

    `maximise` returns it, and has an example. `qfit.results.ModelResult` makes it a full result.
    """

    likelihood: Likelihood
    point: FloatArray
    free: BoolArray
    llf: float
    outcome: int
    held: Mapping[str, float]

    @property
    def converged(self) -> bool:
        return self.outcome == Outcome.CONVERGED

    @cached_property
    def values(self) -> FloatArray:
        """The parameters, the held ones exactly as they were given."""
        space = self.likelihood.space
        values = space.values(self.point)
        for name, value in self.held.items():
            values[space.names.index(name)] = value
        return values

    @property
    def status(self) -> str:
        """The word for the outcome, or "NAME_limit" on the edge of a parameter's search range."""
        space = self.likelihood.space
        gaps = np.minimum(self.point - space.lower, space.upper - self.point)
        on_edge = self.free & (gaps < _ON_EDGE)
        if self.converged and on_edge.any():
            return f"{space.names[on_edge.argmax()]}_limit"
        return STATUS[self.outcome]

    @cached_property
    def covariance(self) -> FloatArray:
        """The inverse information in coordinates: 0 where held, NaN unless it is positive."""
        covariance = np.where(np.outer(self.free, self.free), math.nan, 0.0)
        if not self.free.any():
            return covariance
        with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
            information = -self.likelihood.derivatives(self.point, self.free).hessian
            if np.isfinite(np.linalg.cholesky(information)).all():
                covariance[np.ix_(self.free, self.free)] = invert_information(information)
        return covariance

    def scores(self) -> FloatArray:
        """Return each observation's score, a row for each coordinate; 0 for the held ones."""
        with np.errstate(all="ignore"):
            own = self.likelihood.scores(self.point, self.free)
        scores = np.zeros((self.free.size, own.shape[1]))
        scores[self.free] = own
        return scores

    def finite_scores(self) -> FloatArray:
        """Return the `scores` with 0 for a value on an edge, which has none."""
        return np.nan_to_num(self.scores(), posinf=0, neginf=0)


class Search(NamedTuple):
    """The end of a search from one start."""

    outcome: int
    point: FloatArray
    llf: float
    stationary: bool = False  # The gradient vanishes there; a simplex may have stuck on an edge.


class _Climb:
    """One search. Where only the height matters, the last `slack` of it may go unverified."""

    def __init__(self, likelihood: Likelihood, free: BoolArray, slack: float) -> None:
        self.likelihood, self.free, self.slack = likelihood, free, max(slack, likelihood.slack)
        self.heights: list[float] = []  # The log-likelihood at the start of each step.
        self.shortened = False

    def evaluate(self, point: FloatArray) -> Derivatives:
        # At a kink every step fails. So a shortened one must rise before it is differentiated.
        if self.shortened and not self.likelihood.total(point[None])[0] > self.heights[-1]:
            return Derivatives(-math.inf, NONE, NONE)
        return self.likelihood.derivatives(point, self.free)

    def linearise(self, point: FloatArray, state: Derivatives) -> FloatArray:
        self.heights.append(state.llf)
        system, space = np.concatenate([state.hessian, state.gradient[None]]), self.likelihood.space
        if space.limited:  # A coordinate that presses on its limit stays there for this step.
            below, above = (point <= space.lower)[self.free], (point >= space.upper)[self.free]
            for index in np.flatnonzero(np.where(state.gradient < 0, below, above)):
                system[index] = system[:, index] = 0.0
                system[index, index] = -1.0
        return system

    def move(self, point: FloatArray, step: FloatArray, length: float) -> FloatArray:
        moved, self.shortened = point.copy(), length < 1
        moved[self.free] += length * step
        return self.likelihood.space.clip(moved, self.free)

    def stop_reason(self, point: FloatArray, state: Derivatives) -> Outcome:
        if np.abs(point[self.free]).max() > _RUNAWAY and np.abs(state.hessian).max() < 1.0:
            return Outcome.FLAT
        gained = state.llf - self.heights[-_CRAWL_STEPS:][0]
        slack = max(self.slack, _LEAST_SLACK) if self.shortened else self.likelihood.slack
        crawls = len(self.heights) >= _CRAWL_STEPS and gained < slack
        return Outcome.STALLED if crawls and slack else Outcome.RUNNING

    def simplex(self, start: FloatArray) -> Search:
        """Search without derivatives, as cusps and the edges of a support demand."""
        likelihood, size = self.likelihood, int(self.free.sum())
        corners = np.vstack([np.zeros(size), _SIMPLEX_SIZE * np.eye(size)])

        def cost(step: FloatArray) -> float:
            within = self.move(start, step, 1.0)
            # Beyond a limit the cost rises, or the simplex would flatten against it.
            beyond = np.abs((start - within)[self.free] + step).sum()
            return beyond - likelihood.total(within[None])[0]

        options = {"initial_simplex": corners, "maxfev": _SIMPLEX_CALLS * size}
        rough = likelihood.slack or (self.slack and likelihood.smooth)
        options["fatol"], options["xatol"] = (1e-4, 1.0) if rough else (_LEAST_SLACK, 1e-5)
        found = optimize.minimize(cost, corners[0], method="Nelder-Mead", options=options)
        outcome = Outcome.CONVERGED if found.success else Outcome.STALLED
        return Search(outcome, self.move(start, found.x, 1.0), -float(found.fun))


_newton = make_newton(_Climb.evaluate, _Climb.linearise, _Climb.move, _Climb.stop_reason)


def _local_maximum(
    likelihood: Likelihood, start: FloatArray, free: BoolArray, slack: float = 0.0
) -> Search:
    """Search from one start. Floating-point warnings are the caller's to silence."""
    climb, point = _Climb(likelihood, free, slack), likelihood.feasible(start, free)
    if free.any() and likelihood.smooth:
        outcome, point, llf, _ = _newton(climb, point, likelihood.count, climb.slack)
        if outcome != Outcome.STALLED:
            return Search(outcome, point, llf, outcome == Outcome.CONVERGED)
    llf = likelihood.total(point[None])[0]
    if llf == -math.inf:
        return Search(Outcome.OUTSIDE, point, llf)
    return climb.simplex(point) if free.any() else Search(Outcome.CONVERGED, point, llf)


def maximise(
    likelihood: Likelihood,
    held: Mapping[str, float] | None = None,
    starts: Iterable[ArrayLike] | None = None,
) -> Maximum:
    """Return the highest maximum that the starts lead to. Failure shows in its `outcome`.

    Parameters
    ----------
    likelihood : Likelihood
    held : dict, optional
        Values at which to hold parameters, by name.
    starts : iterable of array_like, optional
        In place of the likelihood's own.

    Returns
    -------
    Maximum

    Notes
    -----
    From each start, Newton's method with Levenberg's damping and a line search moves the free
    coordinates. Where it stalls, or the likelihood is not smooth, SciPy's Nelder-Mead takes over.

    Examples
    --------
    >>> import numpy as np
    >>> from qfit.engine import Counts, CurveLikelihood, Parameter, maximise
    >>> days = np.arange(4.0)
    >>> decay = CurveLikelihood(
    ...     Counts(np.array([800.0, 400.0, 200.0, 100.0])),
    ...     lambda rate, half_life: rate * 0.5 ** (days / half_life),
    ...     [Parameter.positive("rate"), Parameter.positive("half_life")],
    ...     starts=[(500, 2)],
    ... )
    >>> maximise(decay).values.round(3)
    array([800.,   1.])
    """
    space, held = likelihood.space, held or {}
    free = np.array([name not in held for name in space.names])
    fixed = [each.check(held[each.name]) for each in space.parameters if each.name in held]
    best = Maximum(likelihood, np.full(free.size, math.nan), free, -math.inf, Outcome.OUTSIDE, held)
    with np.errstate(all="ignore"):
        for candidates in likelihood.starts() if starts is None else starts:
            values = np.array(candidates, float, ndmin=2)
            if not values.size:
                continue
            if values.shape[1] != free.size:
                raise ValueError(f"each start needs a value for each of {', '.join(space.names)}")
            values[:, ~free] = fixed
            points = space.clip(space.coordinates(values), free)
            start = points[likelihood.total(points).argmax() if len(points) > 1 else 0]
            outcome, point, llf, stationary = _local_maximum(likelihood, start, free)
            found = Maximum(likelihood, point, free, float(llf), outcome, held)
            # A search that runs off to a spike or a plateau does not displace a true maximum.
            if (found.converged, found.llf) > (best.converged, best.llf):
                best = found
            if stationary and not likelihood.exhaustive:
                break
    return best


class _Tied(Likelihood):
    """A likelihood in which each coordinate takes the value of its leader."""

    def __init__(self, inner: Likelihood, leaders: Sequence[int]) -> None:
        self._inner, self._copy = inner, np.eye(len(leaders))[list(leaders)]
        self.space, self.weights = inner.space, inner.weights

    def total(self, points: FloatArray) -> FloatArray:
        return self._inner.total(points @ self._copy.T)

    def derivatives(self, point: FloatArray, free: BoolArray) -> Derivatives:
        moved = self._copy @ free > 0
        llf, gradient, hessian = self._inner.derivatives(self._copy @ point, moved)
        chain = self._copy[moved][:, free]
        return Derivatives(llf, gradient @ chain, chain.T @ hessian @ chain)


def tied_llf(
    best: Maximum, pairs: Iterable[tuple[int, int]], starts: Iterable[FloatArray]
) -> float:
    """Return the highest log-likelihood at which the two coordinates of each pair are equal.

    At least one of each pair must be free. The `starts` are in coordinates.
    """
    leaders, free = list(range(best.free.size)), best.free.copy()
    for pair in pairs:
        leader, follower = pair if free[pair[1]] else pair[::-1]
        leaders[follower], free[follower] = leader, False
    tied = _Tied(best.likelihood, leaders)
    with np.errstate(all="ignore"):
        found = [_local_maximum(tied, np.where(free, each, best.point), free) for each in starts]
    return max(found, key=lambda search: (search.outcome == best.outcome, search.llf)).llf


def crossing(
    miss: Callable[[float], float],
    step: float,
    room: float = math.inf,
    farthest: float = math.inf,
    tolerance: float = _TOLERANCE,
) -> float:
    """Return the distance at which `miss`, which is -1 at 0, reaches 0; inf if past `farthest`.

    The search begins at `step` and stays short of `room`. It is the root finder of
    `newton_kernels`, run as Python.
    """
    search = start_crossing.py_func(step, room, farthest, tolerance)  # type: ignore[attr-defined]
    while not search.done:
        found = float(miss(search.distance))
        search = advance_crossing.py_func(search, found)  # type: ignore[attr-defined]
    return search.distance


def _miss(best: Maximum, llf: float, z: float) -> float:
    return math.sqrt(2 * max(best.llf - llf, 0.0)) / z - 1


class _Path:
    """The points of a profile found so far, from which the next search starts."""

    def __init__(self, best: Maximum, tangent: FloatArray) -> None:
        self._space, self._free = best.likelihood.space, best.free
        self.known, self._tangent = {0.0: best.point}, tangent

    def starts(self, distance: float) -> FloatArray:
        """Return the nearest known point, and a guess along the line through the nearest two."""
        at, *others = sorted(self.known, key=lambda known: abs(known - distance))
        nearest = self.known[at]
        slope = (nearest - self.known[others[0]]) / (at - others[0]) if others else self._tangent
        guess = np.where(self._free, nearest + (distance - at) * slope, nearest)
        return np.array([nearest, self._space.clip(guess, self._free)])


def _search(
    likelihood: Likelihood, starts: FloatArray, free: BoolArray
) -> tuple[FloatArray, float]:
    heights = likelihood.total(starts)
    start = starts[0] if heights[0] > heights[1] else starts[1]
    outcome, point, llf, _ = _local_maximum(likelihood, start, free, _SLACK)
    return (start if outcome == Outcome.FLAT else point), llf


def _parameter_bound(best: Maximum, index: int, side: int, z: float) -> float:
    likelihood, origin = best.likelihood, best.point[index]
    space, free = likelihood.space, best.free & (np.arange(best.free.size) != index)
    column = best.covariance[index]
    if column[index] > 0:
        error, tangent = math.sqrt(column[index]), side * column / column[index]
    else:
        error, tangent = 1 / math.sqrt(likelihood.count), np.zeros(free.size)
    path = _Path(best, tangent)
    room = origin - space.lower[index] if side < 0 else space.upper[index] - origin

    def miss(distance: float) -> float:
        starts = path.starts(min(distance, room))
        starts[:, index] = origin + side * min(distance, room)
        point, llf = _search(likelihood, starts, free)
        if llf > -math.inf:
            path.known[min(distance, room)] = point
        return _miss(best, llf, z)

    farthest = min(room, max(_FARTHEST, 1e3 * error))
    distance = crossing(miss, min(z * error, 2.0), farthest=farthest)
    return space.value(index, origin + side * distance)


def parameter_interval(best: Maximum, index: int, z: float) -> tuple[float, float]:
    """Return the values of a free parameter at which the root of the statistic reaches `z`."""
    with np.errstate(all="ignore"):
        return _parameter_bound(best, index, -1, z), _parameter_bound(best, index, 1, z)


def _penalty(gap: Operand) -> FloatArray:
    return np.where(np.isnan(gap), math.inf, 0.5 * _STIFFNESS * gap**2)


class _Penalised(Likelihood):
    """A likelihood less a quadratic penalty that draws a function of the point to a target.

    Its maximum is the highest point at which the function has the value that it has there. So it
    lies on the profile exactly, and the function need not be solved for any parameter. `step` is
    that of the function's differences.
    """

    def __init__(self, inner: Likelihood, function: _OfPoints, step: float, target: float) -> None:
        self._inner, self._function, self.step, self._target = inner, function, step, target
        self.space, self.weights = inner.space, inner.weights
        self.smooth, self.slack = inner.smooth, inner.slack

    @property
    def count(self) -> float:
        return self._inner.count

    def feasible(self, point: FloatArray, free: BoolArray) -> FloatArray:
        return self._inner.feasible(point, free)

    def total(self, points: FloatArray) -> FloatArray:
        return self._inner.total(points) - _penalty(self._function(points) - self._target)

    def derivatives(self, point: FloatArray, free: BoolArray) -> Derivatives:
        # The penalty is so steep that its own differences would give a biased gradient, on which
        # Newton's method stalls. So the function is differenced, and the chain rule does the rest.
        own, axes = self._inner.derivatives(point, free), np.eye(free.size)[free]
        value, slopes, bends = differentiate(self._function, point, axes, self.step)
        gap = value - self._target
        gradient = own.gradient - _STIFFNESS * gap * slopes
        hessian = own.hessian - _STIFFNESS * (np.outer(slopes, slopes) + gap * bends)
        return Derivatives(own.llf - float(_penalty(gap)), gradient, hessian)


def function_interval(
    best: Maximum,
    function: Callable[..., FloatArray],
    z: float,
    robust: Sandwich | None = None,
    open_above: bool = False,
) -> tuple[float, float]:
    """Return the values of ``function(*params)`` at which the root of the statistic reaches `z`.

    With a sandwich, `z` is first multiplied by the ratio of the function's two standard errors.
    Pass `open_above` if the function has a pole within the interval, which no search can pass.
    """
    likelihood, free = best.likelihood, best.free

    def value(points: FloatArray) -> FloatArray:
        return function(*likelihood.space.values(points).T)

    with np.errstate(all="ignore"):
        centre, slopes, _ = differentiate(value, best.point, np.eye(free.size), Likelihood.step)
        slopes = np.where(free, slopes, 0.0)
        size = np.abs(slopes).max()
        if not 0 < size < math.inf:
            return (centre, centre) if size == 0 else (math.nan, math.nan)
        covariance = best.covariance
        if np.isnan(covariance).any():
            covariance = np.diag(free / likelihood.count)
        slopes /= size
        direction = covariance @ slopes
        relative_error = math.sqrt(direction @ slopes)
        if robust:
            z *= robust.error_ratio_along(slopes)[0]
        unit, tangent = _LINEAR_ERRORS * size * relative_error, direction / relative_error
        step = min(Likelihood.step, _STEP_IN_ERRORS * relative_error)

        def tamed(points: FloatArray) -> FloatArray:
            return _LINEAR_ERRORS * np.arcsinh((value(points) - centre) / unit)

        low = _function_bound(best, tamed, step, -tangent, -1, z)
        high = math.inf if open_above else _function_bound(best, tamed, step, tangent, 1, z)
        if low > high:  # The searches have stuck on an edge.
            return math.nan, math.nan
        return tuple(centre + unit * np.sinh(np.array([low, high]) / _LINEAR_ERRORS))


def _function_bound(
    best: Maximum, function: _OfPoints, step: float, tangent: FloatArray, side: int, z: float
) -> float:
    """Return one bound of a function that is 0 at the maximum and has a standard error of 1."""
    path, reached = _Path(best, tangent), [(0.0, -1.0)]

    def miss(distance: float) -> float:
        target = side * (1 + 1 / _STIFFNESS) * distance  # The likelihood holds the function back.
        penalised = _Penalised(best.likelihood, function, step, target)
        point, llf = _search(penalised, path.starts(distance), best.free)
        if llf == -math.inf:
            return math.inf
        path.known[distance] = point
        # The search's last step is unverified, and may cross an edge. So its own height is used.
        value = function(point[None])[0]
        reached.append((value, _miss(best, llf + float(_penalty(value - target)), z)))
        return reached[-1][1]

    if crossing(miss, z, farthest=_FARTHEST) == math.inf:
        # A function with a limit of its own, such as 0, has stopped following the target.
        value = reached[-1][0]
        return side * math.inf if abs(value) > _FARTHEST / 2 else value
    (value, found), (other, other_found) = sorted(reached, key=lambda pair: abs(pair[1]))[:2]
    if abs(found) > _TOLERANCE or found == other_found:
        return value
    return value - found * (value - other) / (found - other_found)
