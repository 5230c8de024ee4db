"""The maximum of an elliptical likelihood, and the profile likelihood of q.

Newton's method runs from each of the model's starts. The estimate is the best interior maximum, or
the uniform limit if that is higher. It maximises either the plain likelihood or one that is
adjusted for the number of other parameters.

The profile of q is the highest log-likelihood with q held. An interval ends where the root of the
likelihood ratio statistic, sqrt(2 (maximum - profile)), reaches a critical value z.
"""

import math
import sys
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from .._core import FloatArray
from .._core.checks import FitError
from ..engine.maximum import crossing, failure
from ..engine.newton_kernels import Outcome, failed, make_newton
from . import likelihood as shared
from .kernels import RadialState
from .likelihood import EllipticalLikelihood, Iterate, K, NuisanceDerivatives, Solution

_Terms = FloatArray | Sequence[FloatArray]

_INFEASIBLE = RadialState(-math.inf, math.nan, math.nan, math.nan, math.nan, math.nan)
_APPROXIMATE_STEPS = 10  # Most fits end sooner; a slow one needs the exact Hessian.
# This is loose for conjugate gradients, but the next step mends what one misses.
_STEP_TOLERANCE = 0.03
# About one row for each parameter touches the edge. Once 1 + dim k is under this times their share,
# the edge is sharper than the rows can show, and only the uniform limit is left.
_FLATTEST = 0.1
_HIGHEST_T = 12.0  # Here q is at its upper bound, to five digits.
# A likelihood of cells has kinks where an edge meets them, on which a run would creep for long. It
# ends once two steps gain less than this, which is some 0.05 standard errors.
_SLIGHT = 1e-3


class _Ascent:
    """One run of the optimiser, in t = log(1 + dim k) and log scale.

    Where the support closes in on the data, a step in k leaves its edge in place.
    """

    def __init__(self, likelihood: EllipticalLikelihood, free: bool) -> None:
        self.likelihood, self.free = likelihood, free
        self.axes: FloatArray | None = None  # the nuisance step for each of the coordinates
        self.escape: FloatArray | None = None  # a way up, where the nuisance Hessian has one
        self.edge_held = False
        self.heights: list[float] = []  # the log-likelihood after each step
        self.taken, self.cut = np.empty(0), False  # the last step, and whether any was shortened
        self.slope, self.stiffness = np.empty(0), np.zeros(())  # its start's, and that of the kinks

    def evaluate(self, point: Iterate | None) -> RadialState:
        if point is None or not point.gap > 0:
            return _INFEASIBLE
        return self.likelihood.evaluate(point)

    def _nuisance_derivatives(self, point: Iterate) -> NuisanceDerivatives:
        """Return them along `axes`, with a Hessian that leads uphill."""
        likelihood = self.likelihood
        approximate = len(self.heights) < _APPROXIMATE_STEPS or likelihood.is_coarse
        gradient, by_k, by_scale, hessian = found = likelihood.derivatives(
            point, approximate=approximate
        )
        self.axes = self.escape = None
        if (
            callable(hessian)
            or point.k <= 0
            or (point.k < 1 / 2 and not lapack.dpotrf(-hessian)[1])
        ):
            return found
        # Damping for the worst direction would slow all others, so the wrong ones are mirrored. The
        # axes get equal curvatures, which outliers at high leverage would make very unequal.
        values, vectors = np.linalg.eigh(hessian / likelihood.count)
        self.axes = axes = (vectors / np.sqrt(np.abs(values) + shared.ROUNDING)).T
        self.escape = (values > 0).astype(float) if values[-1] > 0 else None
        curvature = -likelihood.count * np.eye(values.size)
        return NuisanceDerivatives(axes @ gradient, axes @ by_k, axes @ by_scale, curvature)

    def _stiffen(self, system: FloatArray) -> None:
        """Take a fall in slope that the Hessian does not explain for the curvature of a kink.

        The run then settles where a sharp edge meets the end of a cell, and goes on along it. These
        kinks lie askew, so they need BFGS's term. It fades, since a kink may be left behind.
        """
        if self.cut and self.slope.size:
            fall = self.slope - system[-1] + system[:-1] @ self.taken
            self.stiffness = self.stiffness / 2
            if (along := fall @ self.taken) > 0:
                self.stiffness = self.stiffness + np.outer(fall, fall / along)
            system[:-1] -= self.stiffness
        self.slope = system[-1].copy()

    def linearise(self, point: Iterate, state: RadialState) -> FloatArray:
        self.edge_held = point.gap < shared.NEAR_EDGE
        gradient, by_k, by_scale, hessian = self._nuisance_derivatives(point)

        # The chain rule: a unit of t moves k by `rate`, and log scale by `tilt`.
        rate = 1 / self.likelihood.dim + point.k if self.free else 0.0
        tilt = rate / (2 * point.k) if self.edge_held else 0.0
        by_t = rate * by_k + tilt * by_scale
        g_t = rate * state.g_k + tilt * state.g_scale
        h_t_scale = rate * state.h_k_scale + tilt * state.h_scale_scale
        h_t_t = -1.0
        if self.free:
            h_t_k = rate * state.h_k_k + tilt * state.h_k_scale
            h_t_t = rate * h_t_k + tilt * h_t_scale + g_t - 2 * tilt * tilt * state.g_scale

        system, direction = shared.assemble(
            NuisanceDerivatives(gradient, by_t, by_scale, hessian),
            np.array([[h_t_t, h_t_scale], [h_t_scale, state.h_scale_scale]]),
            np.array([g_t, state.g_scale]),
            _STEP_TOLERANCE,
        )
        if direction is not None:
            self.axes = direction[None]
        if self.likelihood.is_coarse and self.likelihood.dim == 1 and point.k < 0:
            self._stiffen(system)
        return system

    def move(self, point: Iterate, step: FloatArray, length: float) -> Iterate | None:
        self.taken, self.cut = length * step, self.cut or length < 1
        rise, stretch = self.taken[K:].tolist()
        k = point.k + (1 / self.likelihood.dim + point.k) * math.expm1(rise)
        if self.edge_held and k >= 0:
            return None
        shift = step[:K] if self.axes is None else step[:K] @ self.axes
        nuisance = self.likelihood.shifted(point, shift * length)
        if nuisance is None:
            return None
        growth = math.sqrt(k / point.k) if self.edge_held else 1.0
        return Iterate(k, point.scale * math.exp(stretch) * growth, nuisance)

    def stop_reason(self, point: Iterate, state: RadialState) -> Outcome:
        likelihood, k, count = self.likelihood, point.k, self.likelihood.count
        if self.free and (1 + likelihood.dim * k) * count < -_FLATTEST * k * likelihood.n_others:
            return Outcome.UNIFORM
        if likelihood.collapsed(point):
            return Outcome.COLLAPSED
        self.heights.append(state.llf)
        kinked = likelihood.is_coarse and k < 0 and len(self.heights) > 2
        if kinked and state.llf - self.heights[-3] < _SLIGHT:
            return Outcome.CONVERGED
        return Outcome.RUNNING if likelihood.dim * k < math.exp(_HIGHEST_T) else Outcome.FLAT


# Only `evaluate` meets the None of a step that is not allowed, which the types cannot say.
_newton: Callable[..., tuple[Outcome, Iterate, float, RadialState]] = make_newton(  # type: ignore[misc]
    _Ascent.evaluate, _Ascent.linearise, _Ascent.move, _Ascent.stop_reason
)


def ascend(likelihood: EllipticalLikelihood, point: Iterate, *, free: bool) -> Solution:
    """Run Newton's method from `point`, with k `free` or held."""
    if likelihood.collapsed(point):
        return Solution(Outcome.COLLAPSED, point, math.inf)
    for _ in range(likelihood.n_others):
        ascent = _Ascent(likelihood, free)
        # Without an edge, a last step of a thousandth of an error needs no check.
        slack = _SLIGHT**2 * likelihood.n_others if point.k > 0 else 0.0
        outcome, point, llf, _ = _newton(ascent, point, likelihood.count, slack)
        if slack and outcome == Outcome.CONVERGED:
            llf = ascent.evaluate(point).llf
        stuck = outcome in (Outcome.STALLED, Outcome.FLAT) and math.isfinite(llf)
        if stuck and likelihood.is_coarse and (point.k < 0 or not free):
            # It is on a kink, where the edge meets the end of a cell, or the law is within cells.
            outcome = Outcome.CONVERGED
        if ascent.escape is None or outcome not in (Outcome.FLAT, Outcome.CONVERGED):
            return Solution(outcome, point, llf)
        # Symmetry can hold the run on a saddle, as midway between the two rows of a category.
        point = ascent.move(point, np.r_[ascent.escape, 0, 0], likelihood.count**-0.5) or point
    return Solution(Outcome.STALLED, point, llf)


def _approach(likelihood: EllipticalLikelihood, point: Iterate, *, free: bool) -> Solution:
    """Ascend from afar, by way of the smoother likelihood if there is one."""
    if smoother := likelihood.smoother:
        near = ascend(smoother, point, free=free)
        if near.point.k >= 0:  # Without an edge, the two are the same.
            return near
        point = point if failed(near.outcome) else near.point
    return ascend(likelihood, point, free=free)


class CoarseLikelihood(EllipticalLikelihood):
    """The likelihood of rows that are known only to lie in a cell.

    A row's term is the log of the mean density over its cell. The uniform limit is found by an
    ascent next to it.
    """

    is_coarse = True
    collapse_message = (
        "the rounding is too coarse for this data: nearly all of the law fits into one step, as"
        " when a column follows from others. Drop such a column, supply more digits, or fix q"
    )
    _last: tuple[Iterate, RadialState, _Terms] | None = None

    @abstractmethod
    def _compute(self, point: Iterate, k: float) -> tuple[RadialState, _Terms]:
        """Return the state with this k, and what `derivatives` needs from the same pass."""

    def _terms(self, point: Iterate) -> tuple[RadialState, _Terms]:
        if self._last is None or self._last[0] is not point:
            self._last = point, *self._compute(point, self._flattened(point.k))
        return self._last[1:]

    def _radial(self, point: Iterate) -> RadialState:
        return self._terms(point)[0]

    def _describe_cells(self, steps: FloatArray, start: Iterate) -> None:
        # A regression's cells are staggered, so they blur an edge by their variance. Cells on one
        # grid place it only to a whole step.
        squares = float(np.square(self.relative_steps(start, steps)).mean())
        self.blur = squares / 12 if self.dim == 1 else squares
        self._limits: dict[bool, Solution] = {}  # An adjusted copy shares them.

    def _flattened(self, k: float) -> float:
        return max(k, (_FLATTEST * _SLIGHT - 1) / self.dim)

    def _sharpened(self, near: Iterate, k: float) -> Solution:
        """Ascend with a flatter k held. An edge that is sharp already starts where it was."""
        start = self.feasible_start(k, 0.0, near.nuisance)
        if near.k < k / 2:
            start = Iterate(k, near.scale * math.sqrt(k / near.k), near.nuisance)
        return _approach(self, start, free=False)

    def uniform_limit(self, point: Iterate, floor: float) -> Solution | None:
        if point.k > 0 and floor > -math.inf:  # It costs a long ascent, and seldom comes near.
            return None
        if self.is_adjusted not in self._limits:
            # A regression's edge is a wall, on which a run from afar jams. A slope leads to it.
            if self.dim == 1 and point.k > (sloped := _FLATTEST**2 - 1):
                point = self._sharpened(point, sloped).point
            self._limits[self.is_adjusted] = self._sharpened(point, self._flattened(-1.0))
        outcome, point, llf = self._limits[self.is_adjusted]
        if outcome != Outcome.CONVERGED or not llf > floor:
            return None
        return Solution(Outcome.UNIFORM, point._replace(k=-1 / self.dim), llf)


def search(likelihood: EllipticalLikelihood, held_k: float | None = None) -> "QProfile":
    """Run the optimiser from each of the model's starts; raise `FitError` if no run succeeds."""
    if held_k is not None and 1 + likelihood.dim * held_k < shared.NEGLIGIBLE:
        limit = likelihood.uniform_limit(likelihood.least_squares, -math.inf)
        if limit is None:
            raise failure(Outcome.STALLED)
        return QProfile(likelihood, limit)

    found: list[Solution] = []
    for start in likelihood.starts(held_k, found):
        found.append(_approach(likelihood, start, free=held_k is None))
    best = shared.best_interior(found)
    flat = next((end for end in found if end.outcome == Outcome.UNIFORM), None)
    near = flat or best
    if held_k is None and near and not likelihood.is_penalised:
        floor = best.llf - _SLIGHT**2 if best else -math.inf  # The limit wins a tie.
        best = likelihood.uniform_limit(near.point, floor) or best

    if best is None and any(end.outcome == Outcome.COLLAPSED for end in found):
        raise failure(Outcome.COLLAPSED, likelihood.collapse_message)
    if best is None:
        raise failure(Outcome.FLAT if flat else found[0].outcome)
    if any(end.outcome == Outcome.STALLED and end.llf > best.llf + _SLIGHT for end in found):
        raise failure(Outcome.STALLED)
    return QProfile(likelihood, best, found)


# The union of intervals is sampled at these shares s of the way from the estimate of q to a bound.
# Each leaves the root of 1 - s^2 of the cut-off: about 0.94, 0.76 and 0.44.
_SLICES = (0.35, 0.65, 0.9)
_FARTHEST_SLICE = 2.0  # in t. Farther out, a few rows leave an error next to no degrees of freedom.


class QProfile:
    """The `best` of the solutions that were `found`, and the maxima with k held around it.

    Those are followed in t = log(1 + dim k), each from the one before.
    """

    def __init__(
        self, likelihood: EllipticalLikelihood, best: Solution, found: Sequence[Solution] = ()
    ) -> None:
        self.likelihood, self.best = likelihood, best
        self._maxima = [end for end in found if end.outcome == Outcome.CONVERGED]
        # Below this the likelihood only rises to the uniform limit.
        self._lowest_t = math.log(_FLATTEST / likelihood.count / likelihood.dim)
        self._intervals: dict[float, tuple[float, float]] = {}
        adjusted = likelihood.is_adjusted
        self._dispersion = likelihood.overfitting.dispersion(self.q) if adjusted else 1.0

    def _t(self, k: float) -> float:
        weight = 1 + self.likelihood.dim * k
        return math.log(weight) if weight > 1e-15 else self._lowest_t  # It is 0, but for rounding.

    def _k(self, t: float) -> float:
        return math.expm1(t) / self.likelihood.dim

    def _follow(self, k: float, near: Iterate) -> tuple[float, Iterate]:
        """Return the statistic with `k` held, and the maximum there; `near` if it leads to none."""
        likelihood, scale = self.likelihood, near.scale
        if k < 0 and near.gap < shared.NEAR_EDGE:
            scale *= math.sqrt(k / near.k)
        start = Iterate(k, scale, near.nuisance)
        if not start.gap > 0.5 * max(near.gap, _SLIGHT / likelihood.count):
            start = likelihood.feasible_start(k, scale, near.nuisance)
        outcome, point, llf = ascend(likelihood, start, free=False)
        if outcome == Outcome.CONVERGED:
            return self._ratio(llf), point
        return 0.0 if outcome == Outcome.COLLAPSED else self._ratio(self._llf(k)), near

    def _llf(self, k: float) -> float:
        """Return the highest likelihood with k held, or inf if it has no bound."""
        try:
            return search(self.likelihood, k).best.llf
        except FitError as error:
            if error.outcome == Outcome.COLLAPSED:
                return math.inf
            if k > 0 or not self.best.point.outlying:
                raise failure(Outcome.STALLED) from error
            return -math.inf  # The outliers are beyond what floats can square.

    def _ratio(self, llf: float) -> float:
        """Return the likelihood ratio statistic, on the scale of chi-squared."""
        return min(2 * max(self.best.llf - llf, 0) / self._dispersion, sys.float_info.max)

    def _bound(self, side: int, z: float) -> float:
        likelihood, best = self.likelihood, self.best
        floor = best.llf - self._dispersion * z * z / 2
        if side < 0 and likelihood.uniform_limit(best.point, floor):
            return -math.inf
        # The interval must hold every local maximum that the test does not reject.
        accepted = [end for end in self._maxima if self._ratio(end.llf) < z * z]
        outermost = max([best, *accepted], key=lambda end: side * end.point.k)
        origin, near = self._t(outermost.point.k), outermost.point
        limit = origin - self._lowest_t if side < 0 else _HIGHEST_T - origin
        farthest = math.expm1(limit)

        # At high k the likelihood has no bound, so a long stride could clear every rejected value.
        # The search multiplies its distance, and t follows its logarithm, in even strides.
        def k_at(distance: float) -> float:
            return self._k(origin + side * math.log1p(min(distance, farthest)))

        def miss(distance: float) -> float:
            nonlocal near
            statistic, near = self._follow(k_at(distance), near)
            return math.sqrt(statistic) / z - 1

        # The standard error of t is sqrt(2 / n) at q = 1, and grows each way.
        step = min(z * math.sqrt(2 / likelihood.count) * (1 + abs(origin) / 2), 1.0)
        distance = crossing(miss, math.expm1(step), farthest=farthest) if farthest > 0 else math.inf
        return likelihood.q_from_k(k_at(distance) if distance < farthest else side * math.inf)

    @property
    def q(self) -> float:
        """The q at its top."""
        return float(self.likelihood.q_from_k(self.best.point.k))

    def interval(self, z: float) -> tuple[float, float]:
        """Return the values of q at which the root of the likelihood ratio statistic reaches z."""
        if z not in self._intervals:
            self._intervals[z] = self._bound(-1, z), self._bound(1, z)
        return self._intervals[z]

    def statistic(self, q: float) -> float:
        """Return the likelihood ratio statistic against `q`."""
        return self._ratio(self._llf(self.likelihood.k_from_q(q)))

    def across(self, z: float) -> Iterator[tuple[Iterate, float]]:
        """Yield maxima with q held across its interval, each with its statistic, under z^2."""
        likelihood, best = self.likelihood, self.best
        yield best.point, 0.0
        for end in self._maxima:
            if 0 < self._ratio(end.llf) < z * z:
                yield end.point, self._ratio(end.llf)
        farthest = self._k(max(self._t(best.point.k), 0) + _FARTHEST_SLICE)
        for bound in self.interval(z):
            beyond, near = bound > likelihood.q_from_k(farthest), best.point
            reach = farthest if beyond else likelihood.k_from_q(bound)
            for share in _SLICES if reach != best.point.k else ():
                k = best.point.k + share * (reach - best.point.k)
                statistic, near = self._follow(k, near)
                if math.isclose(near.k, k) and statistic < z * z:
                    yield near, statistic


_NEGLIGIBLE_BIAS = 0.2  # A bias of so many standard errors adds 4% to the squared error of q.


class EllipticalMaximum:
    """The estimate, with q free or held. Unlike a result, it holds the data.

    `llf` is the plain log-likelihood at the estimate, whichever likelihood that maximises.
    """

    def __init__(
        self, likelihood: EllipticalLikelihood, held_q: float | None, estimator: str
    ) -> None:
        self.likelihood, self.free, self.estimator = likelihood, held_q is None, estimator
        self.held_k = None if held_q is None else likelihood.k_from_q(held_q)
        self.chosen = self._choose()
        self.outcome, self.point, _ = self.chosen.best
        self.is_adjusted = self.chosen.likelihood.is_adjusted
        self.llf = self.chosen.likelihood.plain_llf(self.chosen.best)
        self.q = float(likelihood.q_from_k(self.point.k)) if held_q is None else held_q

    @property
    def is_crowded(self) -> bool:
        """Whether the parameters are so many for the rows that they bias the plain maximum."""
        # Next to q = 1, each parameter adds 1/2 to the slope, and var(q) is 8 / (n d (d + 2)).
        size, count, dim = self.likelihood.n_nuisance, self.likelihood.count, self.likelihood.dim
        return size * math.sqrt(2 / (count * dim * (dim + 2))) > _NEGLIGIBLE_BIAS

    def _choose(self) -> QProfile:
        if self.estimator == "adjusted":
            return self.penalised
        if self.estimator == "ml" or not self.free:
            return self.plain
        if self.is_crowded:
            return self.penalised
        doubtful = self.plain.best.outcome == Outcome.UNIFORM and self.likelihood.few_rows
        if doubtful and self.adjusted.best.outcome != Outcome.UNIFORM:
            return self.penalised
        return self.plain

    @property
    def params(self) -> FloatArray:
        return self.likelihood.parameters(self.point, self.q)

    @cached_property
    def plain(self) -> QProfile:
        """The profile likelihood of q."""
        return search(self.likelihood, self.held_k)

    @cached_property
    def adjusted(self) -> QProfile:
        """That profile, less the bias that the other parameters put into it, if it has a top."""
        with suppress(FitError):
            return search(self.likelihood.adjusted(), self.held_k)
        return self.plain

    @cached_property
    def penalised(self) -> QProfile:
        """The profile whose top is the adjusted estimate."""
        if self.free:
            with suppress(FitError):
                return search(self.likelihood.adjusted(penalised=True))
        return self.adjusted

    def profile(self, *, adjusted: bool) -> QProfile:
        """Return either profile. Where only one has a maximum, it stands in for the other."""
        with suppress(FitError):
            return self.adjusted if adjusted else self.plain
        return self.chosen

    @cached_property
    def covariance(self) -> FloatArray:
        """The inverse of the observed information, at an interior maximum."""
        return self.chosen.likelihood.covariance(self.point, free=self.free)
