"""Profile-likelihood intervals of the compiled fits: for parameters, quantiles and shortfalls.

The profile l(t) is the highest log-likelihood with one parameter held at t. Each bound solves
2 (llf - l(t)) = z^2, where z is the critical value.

A quantile or an expected shortfall is here called a level, and a `RiskLevel` says which. With
G(k) the level of the standard law, it is loc + scale G(k). For the part of a q-exponential that
lies more than a gap above loc, it is loc + gap + (scale + k gap) G(k). Its profile is followed as
in `qfit.engine.maximum`: a quadratic penalty draws the level to a target, and the penalised maximum
lies on the profile, whichever parameters are held.

References
----------
SAS/IML User's Guide, Nonlinear Optimization Examples, "Profile-Likelihood-Based Confidence
Intervals", which follows D. J. Venzon and S. H. Moolgavkar, Applied Statistics 37, 87-94 (1988).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray
from .._core.jit import kernel, routine
from .._core.math_kernels import DIFFERENCE
from ..data import block_kernels as block
from ..data.block_kernels import LOC, SCALE, Free, K, Objective, Point, Record, uniform_limit
from ..distributions.standard_kernels import State, q_from_shape
from ..distributions.univariate_kernels import fill_quantile, fill_shortfall
from ..engine.newton_kernels import Outcome, advance_crossing, failed, make_newton, start_crossing
from .search_kernels import FLATTEST, SHARP_K, enclose, kinked, newton

_TOLERANCE = 1e-4  # This is relative, in z. The last secant then leaves about its square.
_SLACK = 1e-3  # Only the profile's height matters, so Newton's method may stop this far below it.
_FARTHEST, _FARTHEST_LOG_SCALE = 1e6, 100.0  # A bound beyond these distances is infinite.
_VAST = 1e9  # A scale this many times the fit's makes every law flat across the data.
_TIGHT_BELOW = -0.5  # A start with a smaller k has its edges set by the extreme values.
_REGULAR_K = -0.2  # Above this, the Hessian is a fair guide to the profile of k.
_LEAST_K_ERROR = 0.2  # Even at k = -1, the error of k is this over the root of the count.
_LIMIT_WITHIN = 1e3  # From more squared errors of k away, the uniform limit is not worth a search.
BETA = 3
"""Where beta stands among the bounds, after the three parameters."""


class _WantedBound(NamedTuple):
    """The bound that is wanted."""

    parameter: int  # K, LOC or SCALE
    side: float  # -1 or 1
    z: float


@routine
def _coordinate(fit: Record, point: Point, parameter: int) -> float:
    """Return k, loc in units of the fitted scale, or log scale."""
    if parameter == K:
        return point.k
    return point.offset / fit.scale if parameter == LOC else math.log(point.scale / fit.scale)


@routine
def _extrapolate(problem: Objective, parameter: int, at: float, near: Point, far: Point) -> Point:
    """Return the start with one coordinate at `at`, on the line through two earlier points."""
    fit = problem.fit
    last = _coordinate(fit, near, parameter)
    run = last - _coordinate(fit, far, parameter)
    ahead = min(max((at - last) / run, -1.0), 1.0) if run else 0.0
    if parameter == K:
        k = at
    elif not problem.free.k:
        k = near.k
    elif near.k == -1.0:  # Go midway, in log(1 + k), from the flattest possible maximum to k = 0.
        k = -1.0 + math.sqrt(FLATTEST / fit.effective_size)
    else:  # Go at most halfway to the uniform limit.
        k = max(near.k + ahead * (near.k - far.k), 0.5 * near.k - 0.5)
    offset = near.offset + ahead * (near.offset - far.offset)
    scale = near.scale * (near.scale / far.scale) ** ahead
    if parameter == LOC:
        offset = at * fit.scale
    if parameter == SCALE:
        scale = fit.scale * math.exp(at)
    return Point(k, offset, scale)


@routine
def _profile(problem: Objective, parameter: int, start: Point) -> tuple[Point, float]:
    """Maximise with one more parameter held at its start; the llf is inf if it has no bound."""
    fit, free = problem.fit, problem.free
    free = Free(
        free.k and parameter != K, free.loc and parameter != LOC, free.scale and parameter != SCALE
    )
    held = Objective(problem.values, fit, free)
    outcome, point, llf = Outcome.UNIFORM, start, -math.inf
    if start.k > -1.0:
        allowed = enclose(held, start, tight=start.k < _TIGHT_BELOW and free.scale)
        outcome, point, llf, _ = newton(held, allowed, fit.count, _SLACK)
    contested = outcome != Outcome.CONVERGED or point.k < SHARP_K or not fit.has_intervals
    if start.k == -1.0 or (free.k and contested):
        flat, flat_llf = uniform_limit(held, start)
        if flat_llf >= llf:
            return flat, flat_llf
    if outcome == Outcome.COLLAPSED:
        return start, math.inf
    # An ascent that levels off has found the height of a plateau, but no place to go on from.
    return start if failed(outcome.value) else point, llf


@routine
def _miss(fit: Record, target: _WantedBound, llf: float) -> float:
    """Return the root of the statistic over its critical value, less one."""
    return math.sqrt(max(2.0 * (fit.llf - llf), 0.0)) / target.z - 1.0


@routine
def _is_unbounded(problem: Objective, target: _WantedBound) -> bool:
    """Tell whether the interval holds a limiting law, so that it runs to the parameter's end."""
    fit = problem.fit
    worth_testing = not fit.has_intervals or fit.count * (1.0 + fit.k) ** 2 < _LIMIT_WITHIN
    if target.parameter == K and target.side < 0.0 and worth_testing:
        _, llf = uniform_limit(problem, Point(fit.k, fit.offset, fit.scale))
        if _miss(fit, target, llf) < 0.0:
            return True
    narrowing = target.parameter == SCALE and target.side < 0.0
    roams = problem.free.loc and (problem.free.k or fit.held_k > 0.0)
    if not (fit.truncated and problem.free.scale) or (narrowing and not roams):
        return False
    # If a law that is flat across the window fits, then so does any other at a vast scale, and
    # any with heavy tails at a distant loc.
    held = Objective(problem.values, fit, Free(k=False, loc=False, scale=False))
    _, llf = uniform_limit(held, Point(-1.0, fit.offset, _VAST * (fit.scale + abs(fit.offset))))
    return _miss(fit, target, llf) < 0.0


@routine
def _first_step(problem: Objective, target: _WantedBound) -> tuple[float, Point]:
    """Return the distance at which to look first, and a point behind the estimate to aim from."""
    fit = problem.fit
    behind = Point(fit.k, fit.offset, fit.scale)
    if target.parameter != K:
        return target.z * math.sqrt(max(1.0 + fit.k, 1.0 / fit.count) / fit.count), behind
    step = target.z * (max(1.0 + fit.k, _LEAST_K_ERROR) / math.sqrt(fit.count))
    if fit.k > _REGULAR_K and problem.free.scale:
        h_k_k, _, h_k_scale, _, _, h_scale_scale = fit.hessian
        tilt = h_k_scale / h_scale_scale  # The estimate of loc is nearly independent of both.
        error = 1.0 / math.sqrt(h_k_scale * tilt - h_k_k)
        if error < 1.0 + fit.k:
            step = target.z * error
            back = target.side * step
            behind = Point(fit.k - back, fit.offset, fit.scale * math.exp(back * tilt))
    if fit.truncated and problem.free.scale and target.side > 0.0:
        step = max(step, -fit.k)  # Step over the dip that parts the fits with visible edges.
    return step, behind


@routine
def _distance(problem: Objective, target: _WantedBound) -> float:
    """Return how far from the estimate the bound lies, in its `_coordinate`."""
    fit, parameter = problem.fit, target.parameter
    near = Point(fit.k, fit.offset, fit.scale)
    origin = _coordinate(fit, near, parameter)
    step, far = _first_step(problem, target)
    room = 1.0 + fit.k if parameter == K and target.side < 0.0 else math.inf
    farthest = _FARTHEST_LOG_SCALE if parameter == SCALE else _FARTHEST
    search = start_crossing(step, room, farthest, _TOLERANCE)
    collapsed = False  # whether the nearest point beyond the interval is a spike
    while not search.done:
        at = origin + target.side * search.distance
        point, llf = _profile(problem, parameter, _extrapolate(problem, parameter, at, near, far))
        miss = math.inf
        if math.isfinite(llf):
            near, far = point, near
            miss = _miss(fit, target, llf)
        if miss >= 0.0:
            collapsed = llf == math.inf
        search = advance_crossing(search, miss)
    # A profile that turns into a spike before it falls to the cut-off excludes nothing.
    return math.inf if collapsed and not abs(miss) < _TOLERANCE else search.distance


@routine
def _bound(problem: Objective, target: _WantedBound) -> float:
    """Return the k, loc or scale at one end of the interval."""
    fit = problem.fit
    distance = math.inf if _is_unbounded(problem, target) else _distance(problem, target)
    shift = target.side * distance
    if target.parameter == K:
        return -1.0 if fit.k + shift < -1.0 else fit.k + shift
    if target.parameter == LOC:
        return fit.centre + (fit.offset + shift * fit.scale)
    return fit.scale * math.exp(shift)


@kernel
def fill_bounds(
    out: FloatArray, values: FloatArray, fits: NDArray[np.void], parameter: int, z: FloatArray
) -> None:
    """Write the interval of one free parameter to each row of `out`; NaN for a failed fit."""
    for i in range(fits.size):
        fit = fits[i]
        problem = Objective(values[fit.start : fit.stop], fit, block.free_parameters(fit))
        for j in range(2):
            target = _WantedBound(parameter, 1.0 if j else -1.0, z[i])
            skipped = failed(fit.outcome) or math.isnan(z[i])
            out[i, j] = math.nan if skipped else _bound(problem, target)


_STIFFNESS = 4.0  # The penalty is this many times a rough guess at the likelihood's own curvature.
_LINEAR_ERRORS = 2.0  # A level is followed linearly for this many errors, and by its log beyond.
_FARTHEST_LEVEL = 200.0  # in those units
_LEVEL_TOLERANCE = 1e-5  # This applies to the miss, which a last secant refines.
NEAREST_UNIFORM = 1e-6
"""The least 1 + k. For all that data can tell, that is the uniform limit."""
NO_MEAN_K = 0.99  # A shortfall that is still allowed at this shape has no upper limit.


class RiskLevel(NamedTuple):
    """The quantile or the expected shortfall that is wanted."""

    upper: bool
    mean: bool  # the mean beyond the quantile, and not the quantile
    share: float  # of the law that lies beyond it
    gap: float


class _LevelSlopes(NamedTuple):
    """A level less the fit's centre, and its derivatives in log(1 + k) and log scale."""

    value: float
    k: float
    scale: float  # the first and the second
    k_k: float
    k_scale: float


class _LevelPenalty(NamedTuple):
    """A likelihood, and the target to which its level is drawn."""

    problem: Objective
    level: RiskLevel
    origin: float
    unit: float
    target: float


class _PenalisedState(NamedTuple):
    height: float  # the log-likelihood less the penalty
    state: State
    slopes: _LevelSlopes
    reached: float  # the level, in the units of the target


@routine
def _slopes(p: int, point: Point, level: RiskLevel) -> _LevelSlopes:
    standard, q, shares, beyond = np.empty(3), np.empty(3), np.empty(3), np.empty(3)
    for i in range(3):
        beyond[i] = point.k + (1.0 + point.k) * math.expm1((i - 1) * DIFFERENCE)
        q[i], shares[i] = q_from_shape(p, beyond[i]), level.share
    if level.mean:
        fill_shortfall(standard, p, level.upper, shares, q, 0.0, 1.0)
    else:
        fill_quantile(standard, p, level.upper, shares, q, 0.0, 1.0)
    for i in range(3):
        beyond[i] = (point.scale + beyond[i] * level.gap) * standard[i]
    return _LevelSlopes(
        point.offset + level.gap + beyond[1],
        (beyond[2] - beyond[0]) / (2.0 * DIFFERENCE),
        point.scale * standard[1],
        (beyond[2] - 2.0 * beyond[1] + beyond[0]) / DIFFERENCE**2,
        point.scale * (standard[2] - standard[0]) / (2.0 * DIFFERENCE),
    )


@routine
def _evaluate(penalty: _LevelPenalty, point: Point) -> _PenalisedState:
    state = block.evaluate(penalty.problem, point)
    slopes = _slopes(penalty.problem.fit.p, point, penalty.level)
    reached = _LINEAR_ERRORS * math.asinh((slopes.value - penalty.origin) / penalty.unit)
    height = state.llf - 0.5 * _STIFFNESS * (reached - penalty.target) ** 2
    allowed = math.isfinite(height) and math.isfinite(slopes.k_k)
    return _PenalisedState(height if allowed else -math.inf, state, slopes, reached)


@routine
def _linearise(penalty: _LevelPenalty, point: Point, at: _PenalisedState) -> FloatArray:
    state, slopes, free, weight = at.state, at.slopes, penalty.problem.free, 1.0 + point.k
    span = math.hypot(penalty.unit, slopes.value - penalty.origin)
    # These are the penalty's first two derivatives in the level, which is measured in spans.
    force = _STIFFNESS * _LINEAR_ERRORS * (at.reached - penalty.target)
    bend = _STIFFNESS * _LINEAR_ERRORS**2 - force * (slopes.value - penalty.origin) / span
    along = (slopes.k / span, point.scale / span, slopes.scale / span)
    gradient = (weight * state.g_k, state.g_loc, state.g_scale)
    system = np.zeros((4, 3))
    system[K, K] = weight * (weight * state.h_k_k + state.g_k) - force * slopes.k_k / span
    system[LOC, K], system[LOC, LOC] = weight * state.h_k_loc, state.h_loc_loc
    system[SCALE, K] = weight * state.h_k_scale - force * slopes.k_scale / span
    system[SCALE, LOC] = state.h_loc_scale
    system[SCALE, SCALE] = state.h_scale_scale - force * along[SCALE]
    for i in range(3):
        if free[i]:
            system[-1, i] = gradient[i] - force * along[i]
        for j in range(i + 1):
            system[i, j] -= bend * along[i] * along[j]
            if not (free[i] and free[j]):
                system[i, j] = -1.0 if i == j else 0.0
    return system


@routine
def _move(penalty: _LevelPenalty, point: Point, step: FloatArray, length: float) -> Point:
    return Point(
        point.k + (1.0 + point.k) * math.expm1(length * step[K]),
        point.offset + point.scale * length * step[LOC],
        point.scale * math.exp(length * step[SCALE]),
    )


@routine
def _stop_reason(penalty: _LevelPenalty, point: Point, at: _PenalisedState) -> Outcome:
    flat = penalty.problem.free.k and 1.0 + point.k < NEAREST_UNIFORM
    return Outcome.UNIFORM if flat else Outcome.RUNNING


@routine
def _kinked(penalty: _LevelPenalty, point: Point) -> bool:
    return kinked(penalty.problem, point)


_newton = routine(make_newton(_evaluate, _linearise, _move, _stop_reason, _kinked))


@routine
def _level_bound(problem: Objective, level: RiskLevel, side: float, z: float) -> float:
    """Return one end of the interval, less the fit's centre."""
    fit, free = problem.fit, problem.free
    start = Point(max(fit.k, -1.0 + NEAREST_UNIFORM), fit.offset, fit.scale)
    if fit.k == -1.0:  # The edges lie on the extreme values, where no ascent can begin.
        k = -1.0 + 1.0 / fit.effective_size if free.k else start.k
        start = enclose(problem, Point(k, fit.offset, fit.scale), True)
    slopes = _slopes(fit.p, start, level)
    spread = math.hypot(slopes.k if free.k else 0.0, slopes.scale if free.scale else 0.0)
    unit = math.hypot(spread, start.scale if free.loc else 0.0) / math.sqrt(fit.count)
    unit *= _LINEAR_ERRORS
    if not 0.0 < unit < math.inf:
        return slopes.value
    inner, inner_miss, outer, outer_miss, near = 0.0, -1.0, math.nan, math.inf, start
    step = z * (1.0 + 1.0 / _STIFFNESS)
    search = start_crossing(step, math.inf, _FARTHEST, _LEVEL_TOLERANCE)
    while not search.done:
        penalty = _LevelPenalty(problem, level, slopes.value, unit, side * search.distance)
        outcome, point, _, _ = _newton(penalty, near, fit.count, _SLACK)
        at = _evaluate(penalty, point)
        miss = math.sqrt(2.0 * max(fit.llf - at.state.llf, 0.0)) / z - 1.0
        near = point if outcome == Outcome.CONVERGED else start
        if not miss < _LEVEL_TOLERANCE:
            outer, outer_miss = at.reached, miss
        elif side * at.reached > side * inner:
            inner, inner_miss = at.reached, miss
            outward = level.upper == (side > 0.0) and (level.upper or fit.p == 2)
            no_mean = level.mean and free.k and outward and point.k > NO_MEAN_K
            if no_mean or abs(inner) > _FARTHEST_LEVEL:
                return side * math.inf
        search = advance_crossing(search, miss)
    if outer_miss < math.inf and side * outer > side * inner:
        inner -= inner_miss * (outer - inner) / (outer_miss - inner_miss)
    return slopes.value + unit * math.sinh(inner / _LINEAR_ERRORS)


@kernel
def fill_levels(
    out: FloatArray,
    fits: NDArray[np.void],
    upper: bool,
    mean: bool,
    shares: FloatArray,
    gaps: FloatArray,
) -> None:
    """Write each level, then its slopes in k, loc and log scale, in units of the scale."""
    for i in range(fits.size):
        fit = fits[i]
        level = RiskLevel(upper, mean, shares[i], gaps[i])
        slopes = _slopes(fit.p, Point(fit.k, fit.offset, fit.scale), level)
        out[i, 0] = fit.centre + slopes.value
        out[i, 1 + K] = slopes.k / (fit.scale * max(1.0 + fit.k, NEAREST_UNIFORM))
        out[i, 1 + LOC], out[i, 1 + SCALE] = 1.0, slopes.scale / fit.scale


@kernel
def fill_level_bounds(
    out: FloatArray,
    values: FloatArray,
    fits: NDArray[np.void],
    upper: bool,
    mean: bool,
    shares: FloatArray,
    gaps: FloatArray,
) -> None:
    """Replace the two critical values in each row of `out` by the bounds; NaN stays."""
    for i in range(fits.size):
        fit = fits[i]
        problem = Objective(values[fit.start : fit.stop], fit, block.free_parameters(fit))
        level = RiskLevel(upper, mean, shares[i], gaps[i])
        for j in range(2):
            if out[i, j] > 0.0:
                out[i, j] = fit.centre + _level_bound(problem, level, 1.0 if j else -1.0, out[i, j])
