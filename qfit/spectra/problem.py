"""A model and its spectra, and the drivers of the compiled searches over them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from .._core import BoolArray, FloatArray, IntArray
from .._core.checks import number
from .._core.threads import map_chunks
from .._runtime import special
from ..engine.likelihood import Likelihood, Parameter, Space, State
from ..engine.maximum import STATUS, Maximum, function_interval
from ..engine.newton_kernels import Outcome
from ..results.checks import Measured, Refits, Replicator, Scheme
from ..results.fit import Covariance, Estimates, Fit, Function, Ratio
from ..results.report import critical_value
from . import search_kernels
from .curve_kernels import AMPLITUDE, EXPOSURE, SCALE, SLOTS, Q, Setup
from .measurements import INVALID, Grid, Measurements, Rule
from .models import Frame, Model
from .search_kernels import DRAWS, profile, uncertainties

_NODES_IN_TASK = 1 << 14
_SIMULATED_AT_ONCE = 1 << 20  # points
_STARTS = 24  # times the square of the number of components
_FIRST_ORDER, _MOST_NODES = 4, 512  # along each side of a bin at first, and in all of it at last
_COVERING_ORDER = 16  # nodes between two points, for the measured part of a yield
_CONVERGED_RULE = 1e-4  # the most by which twice the nodes may change the log-likelihood

Arrays = tuple[np.ndarray, ...]


class Maxima(NamedTuple):
    """A row for each spectrum. `llf` is measured from that of a curve through every point."""

    points: FloatArray
    llf: FloatArray
    outcomes: IntArray


class Uncertainties(NamedTuple):
    """A row for each spectrum, with an entry for each slot."""

    covariances: FloatArray
    sparseness: FloatArray  # up to 1, where single counts sway an estimate
    at_limit: BoolArray  # whether some free q is at an end of its range


@cache
def _draws(components: int) -> FloatArray:
    return np.random.default_rng(0).random((_STARTS * components**2, components, DRAWS))


@lru_cache(64)  # this takes as long as a fit
def _layout(model: Model, frame: Frame, normalised: bool) -> tuple[Space, IntArray]:
    """Return the parameters, and the slot of each."""
    parameters, slots = model.parameters(frame), list(model.slot_of.values())
    if normalised:
        parameters.append(Parameter.positive("normalisation"))
        slots.append(SLOTS * len(model.parts))
    return Space(parameters), np.array(slots)


@dataclass
class Problem:
    model: Model
    data: Measurements
    held: Mapping[str, float]
    normalisation_error: float
    invariant: bool
    order: int = _FIRST_ORDER

    def __post_init__(self) -> None:
        model, data = self.model, self.data
        self.frame = Frame()
        if any(part.form.power == 2 for part in model.parts):
            along = data.grid.centres[0] if model.parts[0].velocities else data.grid.centres
            low, high = float(along.min()), float(along.max())
            self.frame = Frame((low + high) / 2, (high - low) / 8 or 1.0)
        self.start = model.point(self.held, self.frame)
        self.space, self.slots = _layout(model, self.frame, self.normalisation_error > 0)
        if self.normalisation_error:
            self.start[-1] = math.nan
        self.free = np.isnan(self.start).nonzero()[0]
        self.rule, self.setup = self._integrate(self.order)

    def _integrate(self, order: int) -> tuple[Rule, Setup]:
        """Return the kernels' input with this many nodes along each side of a bin."""
        model, data, frame = self.model, self.data, self.frame
        rule = data.grid.rule(order)
        if self.invariant:
            weights = 1.0 if rule.weights is None else rule.weights
            rule = _invariant_rule(rule.x, weights, data.grid.centres)
        nodes, error = model.nodes(rule, frame), self.normalisation_error
        return rule, Setup(model.forms, nodes, frame.unit, data.poisson, data.whitener, error)

    def spectra(self, rows: slice) -> FloatArray:
        return np.ascontiguousarray(self.data.spectra[:, rows])

    def _rows_in_task(self, effort: int = 1) -> int:
        return max(_NODES_IN_TASK // (effort * self.setup.nodes[:, 0].size), 1)

    def maximise(self, thorough: bool = True) -> Maxima:
        """Fit every row that was not refused. Unless `thorough`, a poor fit gets no second try."""
        count, parts = len(self.data.outcomes), len(self.model.parts)
        found = Maxima(
            np.empty((count, self.start.size)), np.empty(count), self.data.outcomes.copy()
        )
        found.points[:], found.llf[:] = math.nan, -math.inf

        def run(rows: slice) -> None:
            inputs = self.setup, self.spectra(rows), self.free, self.start
            outputs = found.points[rows], found.llf[rows], found.outcomes[rows]
            if parts == 1:
                left = search_kernels.fit_directly(*inputs, *outputs)
                if left and not thorough:
                    found.outcomes[rows][found.llf[rows] > -math.inf] = Outcome.STALLED
                    left = (found.outcomes[rows] == Outcome.RUNNING.value).sum()
            if parts > 1 or left:
                search_kernels.fit_thoroughly(*inputs, _draws(parts), *outputs)

        if count == 1:
            run(slice(None))
        else:
            map_chunks(run, count, self._rows_in_task(1 if parts == 1 else _STARTS))
        return found

    def refine(self) -> tuple[Problem, Maxima]:
        """Fit with ever more nodes in each bin, until more would make no difference."""
        found, grid, order = self.maximise(), self.data.grid, 2 * self.order
        if not grid.binned or order ** (len(grid.low) if grid.low.ndim > 1 else 1) > _MOST_NODES:
            return self, found
        llf = self.derive(found.points, self.free[:0], self._integrate(order)[1])[0]
        if np.count_nonzero(
            (llf > found.llf + _CONVERGED_RULE) | (llf < found.llf - _CONVERGED_RULE)
        ):
            return replace(self, order=order).refine()
        return self, found

    def _map(self, run: Callable[[slice], Arrays], effort: int = 1) -> Arrays:
        """Run a kernel over all the rows."""
        count = len(self.data.outcomes)
        if count == 1:
            return run(slice(None))
        pieces = map_chunks(run, count, self._rows_in_task(effort))
        return tuple(map(np.concatenate, zip(*pieces, strict=True)))

    def derive(self, points: FloatArray, free: IntArray, setup: Setup | None = None) -> Arrays:
        """Return each row's log-likelihood, and its Hessian above its gradient."""
        setup = setup or self.setup
        return self._map(
            lambda rows: search_kernels.derive(setup, self.spectra(rows), free, points[rows])
        )

    def uncertainties(self, found: Maxima) -> Uncertainties:
        def run(rows: slice) -> Arrays:
            best = found.points[rows], found.outcomes[rows]
            return uncertainties(self.setup, self.spectra(rows), self.free, *best)

        return Uncertainties(*self._map(run))

    def profile(
        self, found: Maxima, slots: IntArray, z: FloatArray, covariances: FloatArray
    ) -> FloatArray:
        """Return the coordinates of the bounds, by row, end and one of `slots`."""

        def run(rows: slice) -> Arrays:
            best = z[rows], found.points[rows], found.llf[rows], covariances[rows]
            return (profile(self.setup, self.spectra(rows), self.free, slots, *best),)

        return self._map(run, effort=4 * slots.size)[0]

    def curves(self, points: FloatArray) -> FloatArray:
        """Return the curve at the measured points, for each row of coordinates."""
        return self.model.heights(self.rule, self.frame, points).sum(axis=1)

    def covered(self, points: FloatArray) -> FloatArray:
        """Return each row's integral over its bins, or between its outermost points."""
        grid, used = self.data.grid, self.data.used
        if not grid.binned:
            order = np.argsort(grid.low)
            edges, used = grid.low[order], used[:, order]
            after, before = (
                np.logical_or.accumulate(each, axis=1) for each in (used, used[:, ::-1])
            )
            grid, used = Grid(edges[:-1], edges[1:]), after[:, :-1] & before[:, ::-1][:, 1:]
        points = points.copy()
        points[:, -1] = 0.0  # the yield is the model's, without the normalisation
        averages = self.model.heights(
            grid.rule(max(self.order, _COVERING_ORDER)), self.frame, points
        )
        return np.where(used, averages.sum(axis=1), 0.0) @ grid.sizes

    def heights(self, at: FloatArray, points: FloatArray) -> FloatArray:
        """Return the curve elsewhere, in the form of y, by row of coordinates and component."""
        x = at[..., None, :]
        rule = _invariant_rule(x, 1.0, at) if self.invariant else Rule(x)
        return self.model.heights(rule, self.frame, points)


def _invariant_rule(x: FloatArray, weights: FloatArray | float, centres: FloatArray) -> Rule:
    """Return the rule that gives an invariant yield: d²N/dy dpT over 2 pi pT."""
    if not (centres > 0).all():
        raise ValueError("an invariant yield needs pT > 0: leave out the point at 0")
    return Rule(x, weights / (math.tau * centres))


def has_estimate(outcomes: IntArray) -> BoolArray:
    """Tell which fits reached the top of the likelihood, be it a peak or a plateau."""
    return (outcomes == Outcome.CONVERGED.value) | (outcomes == Outcome.FLAT.value)


class SpectrumLikelihood(Likelihood):
    """One spectrum's compiled likelihood as the engine's, which can profile any function."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self.space = problem, problem.space
        self.weights = problem.data.used[0].astype(float)

    def derivatives(self, point: FloatArray, free: BoolArray) -> State:
        problem = self._problem
        points = np.zeros((1, problem.start.size))
        points[0, problem.slots] = point
        (llf,), (system,) = problem.derive(points, problem.slots[free])
        return State(llf, system[-1], system[:-1])

    def total(self, points: FloatArray) -> FloatArray:
        none = np.zeros(points.shape[1], bool)
        return np.array([self.derivatives(point, none).llf for point in points])


# What a sum of models needs beyond its best fit: an order, and proof that each part is there.

_NEEDED = 0.01  # the p-value below which a component has earned its parameters


def put_in_order(problem: Problem, found: Maxima) -> None:
    """Sort components that could change places, so that the coldest or narrowest comes first."""
    parts = problem.model.parts
    blocks = found.points[:, :-1].reshape(len(found.points), len(parts), SLOTS)
    alike: dict[tuple[object, ...], list[int]] = {}
    for index, (part, held) in enumerate(
        zip(parts, problem.start[:-1].reshape(-1, SLOTS), strict=True)
    ):
        alike.setdefault((type(part), part.form, held.tobytes()), []).append(index)
    for indices in alike.values():
        group, form = blocks[:, indices], parts[indices[0]].form
        widths = -form.sign * group[..., SCALE]
        if form.kinetic:  # T grows without bound towards kappa = 3/2, while the peak stays put
            widths = widths - group[..., Q]
        blocks[:, indices] = np.take_along_axis(group, widths.argsort(axis=1)[..., None], axis=1)
    found.points[:, :-1] = blocks.reshape(len(blocks), -1 if len(blocks) else SLOTS * len(parts))


def superfluous(problem: Problem, found: Maxima) -> BoolArray:
    """Tell for each row whether the sum fits about as well without one of its components.

    Any component may then be the one that vanishes, so no interval holds for any of them.
    """

    model, spare = problem.model, np.zeros(len(found.llf), bool)
    for index in range(len(model.parts)):
        own = problem.start[SLOTS * index : SLOTS * (index + 1)]
        if not math.isnan(own[AMPLITUDE]) or np.isnan(own).sum() == 1:
            continue  # it cannot vanish, or it has a known shape and leaves nothing undetermined
        kept = [other for other in range(len(model.parts)) if other != index]
        rest = Model(*(model.parts[other] for other in kept))
        held = {
            name + suffix: problem.held[name + model.suffixes[other]]
            for other, suffix in zip(kept, rest.suffixes, strict=True)
            for name in model.parts[other].slots
            if name + model.suffixes[other] in problem.held
        }
        without = replace(problem, model=rest, held=held).maximise(thorough=False)
        with np.errstate(invalid="ignore"):
            spare |= 2 * (found.llf - without.llf) < special.chdtri(np.isnan(own).sum(), _NEEDED)
    return spare


# The p-value of a spectrum's chi-squared or deviance.

_LOG_MEANS = np.arange(-20.0, 7.0, 0.02)  # beyond these, a bin adds nothing, or one chi-squared
_STEP = 1e-5  # in coordinates


@cache
def _moments() -> FloatArray:
    """Tabulate a Poisson count's deviance: its mean, variance and covariance with the count."""

    table = np.empty((3, _LOG_MEANS.size))
    for at, mean in enumerate(np.exp(_LOG_MEANS)):
        reach = 9 * mean**0.5 + 12
        y = np.arange(max(int(mean - reach), 0), mean + reach)
        chance = np.exp(special.xlogy(y, mean) - mean - special.gammaln(y + 1))
        deviance = 2 * (special.xlogy(y, y / mean) - y + mean)
        centre = chance @ deviance
        table[:, at] = centre, chance @ (deviance - centre) ** 2, chance @ (deviance * (y - mean))
    return table


def deviance_pvalue(
    problem: Problem, points: FloatArray, rows: slice, deviance: FloatArray
) -> FloatArray:
    """Return the p-value from a scaled chi-squared law with the deviance's own mean and variance.

    With few counts in a bin these are far from 1 and 2. The part of the variance that follows the
    scores is taken out, since fitting has removed it.
    """

    exposure, steps = problem.data.spectra[EXPOSURE, rows], _STEP * np.eye(points.shape[1])
    shape = problem.free[problem.free < points.shape[1] - 1]  # all but the normalisation
    with np.errstate(all="ignore"):
        curve = problem.curves(points)
        expected = np.nan_to_num(exposure * curve)
        mean, variance, coupling = (
            np.interp(np.log(expected), _LOG_MEANS, row, left=0.0) for row in _moments()
        )
        slopes = np.empty((len(points), shape.size, curve.shape[1]))
        for column, slot in enumerate(shape):
            slopes[:, column] = (problem.curves(points + steps[slot]) / curve - 1) / _STEP
        slopes[~np.isfinite(slopes)] = 0.0
        information = (slopes * expected[:, None]) @ slopes.transpose(0, 2, 1)
        shared = slopes @ coupling[..., None]
        fitted = (shared * (np.linalg.pinv(information, hermitian=True) @ shared)).sum(axis=(1, 2))
        total = mean.sum(axis=1)
        centre = total - shape.size
        spread = (variance.sum(axis=1) - fitted) * centre / total
        scale = np.where(centre > 0, spread / (2 * centre), np.nan)
        return special.chdtrc(centre / scale, deviance / scale)


# The estimates of spectra, with their errors and intervals, as the shared result needs them.

_SPARSE_WIDENING = 0.15  # of z, where single counts sway an estimate; set by simulation
_WORDS = np.array([STATUS.get(code, "invalid") for code in range(INVALID, max(STATUS) + 1)])


class SpectrumFit(Fit):
    """The fit of a spectrum, or of each in a batch."""

    def __init__(self, problem: Problem, found: Maxima, batch: bool) -> None:
        self.problem, self.found = problem, found
        self.model, self.names = problem.model, problem.space.names
        self.law = f"{type(self.model).__name__} spectrum"
        self.shape = found.llf.shape if batch else ()
        self.superfluous = np.zeros(len(found.llf), bool)
        if len(self.model.parts) > 1:
            put_in_order(problem, found)
            self.superfluous = superfluous(problem, found)
            found.outcomes[self.superfluous] = Outcome.FLAT
        if batch:
            failed = ~has_estimate(found.outcomes)
            found.points[failed] = found.llf[failed] = math.nan

    @cached_property
    def values(self) -> FloatArray:
        problem = self.problem
        values = problem.space.values(self.found.points.take(problem.slots, axis=1))
        for name, value in problem.held.items():
            values[self.found.llf > -math.inf, self.names.index(name)] = value
        return values

    @cached_property
    def free(self) -> BoolArray:
        return np.array([name not in self.problem.held for name in self.names])

    @cached_property
    def estimates(self) -> Estimates:  # type: ignore[override]
        found, data = self.found, self.problem.data
        status = _WORDS[found.outcomes - INVALID]
        status[self._uncertainties.at_limit & ~self.superfluous] = "q_limit"
        return Estimates(self.values, found.llf + data.saturated(), data.nobs, status, self.free)

    @cached_property
    def _uncertainties(self) -> Uncertainties:
        return self.problem.uncertainties(self.found)

    def covariance(self) -> Covariance:
        slots, points = self.problem.slots, self.found.points
        unitless = self._uncertainties.covariances.take(slots, axis=1).take(slots, axis=2)
        return Covariance(unitless, self.problem.space.slopes(points.take(slots, axis=1)))

    def bounds(self, chosen: slice, z: float, calibrated: bool) -> FloatArray:
        """Return the profile intervals of some parameters, by row, parameter and end."""
        problem, found, (covariances, sparseness, _) = (
            self.problem,
            self.found,
            self._uncertainties,
        )
        cutoffs = z + (z * _SPARSE_WIDENING if calibrated else 0.0) * sparseness
        if doubtful := len(self.model.parts) > 1:
            found = found._replace(llf=np.where(self.superfluous, math.nan, found.llf))
        ends = np.zeros((len(cutoffs), 2, len(self.names)))
        ends[..., chosen] = problem.profile(found, problem.slots[chosen], cutoffs, covariances)
        if doubtful:
            ends[self.superfluous] = [-math.inf], [math.inf]
        with np.errstate(all="ignore"):
            bounds = problem.space.values(ends).transpose(0, 2, 1)
        for index in map(self.names.index, problem.held):
            bounds[:, index] = self.values[:, [index]]
        return bounds[:, chosen]

    def profile(self, index: int, z: FloatArray | float, calibrated: bool) -> FloatArray:
        return self.bounds(slice(index, index + 1), float(z), calibrated)[:, 0]

    def ratio(self, q: float) -> Ratio:
        held = {**self.problem.held, **self.model.held({"q": number(q, "q")})}
        null = replace(self.problem, held=held).maximise()
        statistic = np.maximum(2 * (self.found.llf - null.llf), 0.0)
        widening = 1 + _SPARSE_WIDENING * self._uncertainties.sparseness[:, Q]
        return Ratio(statistic, statistic / widening**2)

    def _diverges(self, function: Callable[..., FloatArray], z: float) -> BoolArray:
        """Tell for each row whether a function becomes infinite within the interval of some q."""
        bounds = self.bounds(slice(None), z, calibrated=False)
        diverges = np.zeros(len(bounds), bool)
        for part, columns in zip(self.model.parts, self.model.columns, strict=True):
            for ends in bounds[:, columns.start].T:
                # At q's ceiling, a temperature or a yield goes to infinity along with it.
                along = (ends == part.form.ceiling)[:, None] & (bounds[..., 1] == math.inf)
                params = np.where(along, math.inf, self.values)
                params[:, columns.start] = np.maximum(ends, part.form.lowest)
                diverges |= function(*params.T) == math.inf
        return diverges

    def function_interval(
        self, function: Function, alpha: float, z: FloatArray | float
    ) -> FloatArray:
        """Profile a function at one regular maximum. The delta method gives a batch's, or NaN."""
        problem, (points, llf, outcomes) = self.problem, self.found
        z = float(
            critical_value(alpha)
        )  # The errors of the points are known, however few they are.
        diverges = self._diverges(function, z)
        if self.shape or not np.isfinite(self.errors.sum()):
            bounds = super().function_interval(function, alpha, z)
        else:
            likelihood, point = SpectrumLikelihood(problem), points[0, problem.slots]
            best = Maximum(likelihood, point, self.free, llf[0], outcomes[0], problem.held)
            bounds = np.array([function_interval(best, function, z, open_above=diverges[0])])
        bounds[diverges, 1] = math.inf
        return bounds


class SpectrumReplicator(Replicator[Problem]):
    """Simulates spectra from the fitted curve, and fits many at once as a batch."""

    fit: SpectrumFit
    statistics = ("deviance",)

    def __init__(self, fit: SpectrumFit) -> None:
        super().__init__(fit, fit.law)

    def block_length(self, given: int | None) -> int:
        return 1  # `replicate` refuses blocks.

    def replicate(self, scheme: Scheme, measure: Callable[[Problem], Measured]) -> list[Measured]:
        if scheme.kind != "parametric":
            raise ValueError("the points of a spectrum cannot be resampled: use kind='parametric'")
        problem, generator = self.fit.problem, np.random.default_rng(scheme.seed)
        # A normalisation is an error too. It is 1 in truth, and each replicate is off by its own.
        point = self.fit.found.points.copy()
        point[:, -1] = 0.0
        curve, found = problem.curves(point)[0], []
        each = _SIMULATED_AT_ONCE // curve.size + 1
        for start in range(0, scheme.size, each):
            count = min(each, scheme.size - start)
            factors = np.abs(
                1 + problem.normalisation_error * generator.standard_normal((count, 1))
            )
            data = problem.data.simulate(factors * curve, generator)
            found.append(measure(replace(problem, data=data)))
        return found

    def refit(self, data: Problem) -> Refits:
        fit = SpectrumFit(data, data.maximise(), batch=True)
        outcomes = np.where(has_estimate(fit.found.outcomes), Outcome.CONVERGED, fit.found.outcomes)
        return Refits(fit.values, outcomes, fit.found.llf, fit.values)

    def held_llf(self, index: int, value: float, data: Problem) -> FloatArray:
        return replace(data, held={**data.held, self.fit.names[index]: value}).maximise().llf

    def cut_offs(self, scheme: Scheme, refits: Refits, index: int, alpha: float) -> FloatArray:
        if index == len(self.fit.model.param_names):  # A normalisation's error is given.
            return np.full(2, critical_value(alpha))
        return super().cut_offs(scheme, refits, index, alpha)

    def distance(self, statistic: str, generator: Generator) -> float:
        return max(-2 * self.fit.found.llf.item(), 0.0)

    def refitted_distances(self, statistic: str, generator: Generator, data: Problem) -> ArrayLike:
        refits = self.refit(data)
        return np.column_stack([-2 * refits.llf, refits.outcomes])
