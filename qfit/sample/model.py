"""The compiled fit of q, loc and scale, as the `Fit` that results and checks work on.

Errors come from the observed information in (k, loc / scale, log scale), or from a sandwich.
Intervals come from the integrated likelihood in small samples, and from the profile in large ones.
Functions of the parameters are profiled by the general engine, through `_CompiledLikelihood`.
"""

from __future__ import annotations

import math
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .._core import BoolArray, FloatArray
from .._runtime import holding_interrupts
from ..data.block_kernels import SCALE, K
from ..data.empirical import Law, limits
from ..data.settings import PARAMETERS, Records, check_q
from ..engine.likelihood import Derivatives, Likelihood, Parameter, Space
from ..engine.maximum import STATUS, Maximum
from ..engine.newton_kernels import Outcome, failed
from ..engine.sandwich import Sandwich
from ..results import fit
from ..results.adequacy import Misfit
from ..results.adequacy_kernels import fill_misfits, fill_moves, moves
from ..results.fit import Covariance, Estimates, Fit, Function, Influence, Ratio
from .dependence import AUTO, CovarianceOptions, is_tally, sample_of
from .intervals import Intervals, adjust, profile_interval, ratio_statistic, reported, rescued
from .maxima import SYMMETRIC, Maxima, at_power_law
from .profile_kernels import BETA, NEAREST_UNIFORM

if TYPE_CHECKING:
    from scipy.stats import rv_continuous


# From this shape up, the core holds under a third of the values. `python -m validation.constants`
# counts the false alarms that it spares.
_NARROW_CORE_ABOVE = 2.0

TITLES = {"qgaussian": "q-Gaussian", "qexponential": "q-exponential"}
_STATUSES = np.array([STATUS[outcome] for outcome in sorted(STATUS)])


def _moves(maxima: Maxima) -> FloatArray:
    """Return about how many times each series crosses its own range."""
    out, (locs, scales) = np.full(maxima.size, math.inf), maxima.as_seen()
    maxima.measure_slices(fill_moves, out)
    lengths = maxima.lengths()
    for row, data in maxima.own_data.items():
        if not failed(maxima.outcome[row]) and data.values.size and not is_tally(data):
            out[row] = moves(sample_of(data), locs[row], scales[row])
            lengths[row] = data.values.size
    # Frequencies and censored values add to what each listed value tells.
    return np.multiply(out, maxima.count / np.maximum(lengths, 1), out=out, where=out < math.inf)


def holding(bounds: FloatArray, estimates: FloatArray) -> FloatArray:
    """Stretch each interval to its estimate, which in a small sample can lie off its middle."""
    np.minimum(bounds[:, 0], estimates, out=bounds[:, 0])
    np.maximum(bounds[:, 1], estimates, out=bounds[:, 1])
    return bounds


@cache
def scipy_family(name: str) -> rv_continuous:
    """Return `qgaussian` or `qexponential`. They load scipy.stats, as a plain fit must not."""
    with holding_interrupts():
        from ..distributions import univariate

    return getattr(univariate, name)


def law_of(maxima: Maxima) -> Law:
    """Return the law of a single fit, as it is seen through any truncation."""
    family, parameters = scipy_family(maxima.settings.family), maxima.parameters()[0].tolist()
    return Law(family, parameters, *limits(maxima.observations()))


class _CompiledLikelihood(Likelihood):
    """The coordinates are log(1 + k), loc / scale and log scale, about the estimate."""

    def __init__(self, maxima: Maxima) -> None:
        self._data, self._estimate = maxima.observations(), maxima.point()
        _, loc, scale = maxima.parameters()[0]
        p = self._data.p
        shape = Parameter.below("q", p + 1, within=(p + 1 - p / NEAREST_UNIFORM, math.inf))
        others = Parameter.real("loc", loc, scale), Parameter.positive("scale", scale)
        self.space = Space([shape._replace(unit=p), *others])
        self.weights = np.array([self._data.count])
        self._extremes = (np.array(maxima.records[["low", "high"]].item()) - loc) / scale

    def _room(self, point: FloatArray) -> float:
        """Return the log of the support's half-width over the distance to the farthest value."""
        k, p = math.expm1(min(point[0], 0.0)), self._data.p
        low, high = self._extremes - point[1]
        farthest = max(high, -low) if p == 2 else high
        if k == 0 or farthest <= 0:
            return math.inf
        return point[2] - math.log(-k) / p - math.log(farthest)

    def feasible(self, point: FloatArray, free: BoolArray) -> FloatArray:
        if (room := self._room(point)) > 0 or not free[2]:
            return point
        return point + [0.0, 0.0, 1 / self.count - room]

    def derivatives(self, point: FloatArray, free: BoolArray) -> Derivatives:
        size = int(free.sum())
        if not self._room(point) > 0:
            return Derivatives(-math.inf, np.zeros(size), np.zeros((size, size)))
        _, centre, offset, unit = self._estimate
        weight, ratio = np.exp(point[[0, 2]])
        at = np.expm1(point[0]), centre, offset + unit * point[1], unit * ratio
        llf, *slopes = self._data.likelihood(*at)
        chain = np.array([weight, 1 / ratio, 1.0])
        gradient = chain * slopes[:3]
        hessian = np.outer(chain, chain) * np.array(slopes[3:])[SYMMETRIC]
        hessian[0, 0] += gradient[0]
        return Derivatives(llf, gradient[free], hessian[free][:, free])

    def total(self, points: FloatArray) -> FloatArray:
        return np.array([self.derivatives(point, np.zeros(3, bool)).llf for point in points])


class SampleFit(Fit):
    """The compiled fits of q, loc and scale to one series or to many.

    A batch has a `shape`, and is `by` series, group, window_end, lag or threshold.
    """

    names = PARAMETERS

    def __init__(
        self,
        maxima: Maxima,
        cov_options: CovarianceOptions = AUTO,
        shape: tuple[int, ...] = (),
        by: str = "",
    ) -> None:
        self.cov_options, self.cov_asked = cov_options, cov_options.cov_type.kind
        self.shape, self.by, self.law = shape, by, TITLES[maxima.settings.family]
        self.overlapping = by in ("window_end", "threshold", "lag")
        # Profiles and sandwiches rest on the maximum, and all else on the reported estimate.
        self.likeliest = maxima
        self.maxima = reported(maxima, self._likelihood_power)

    def _likelihood_power(self) -> FloatArray | float:
        """Return how many independent values each value is worth, as far as q goes."""
        return np.fmax(self.error_ratio(0), 1.0) ** -2

    @cached_property
    def sandwich(self) -> Sandwich | None:  # type: ignore[override]
        return self.cov_options.sandwich(rescued(self.likeliest))

    @cached_property
    def uneven(self) -> BoolArray:  # type: ignore[override]
        return self.likeliest.records["truncated"] != 0

    @cached_property
    def rival(self) -> SampleFit | None:  # type: ignore[override]
        other = self.likeliest.rival
        return SampleFit(other, self.cov_options, self.shape, self.by) if other else None

    @cached_property
    def parameters(self) -> FloatArray:
        parameters = self.maxima.parameters()
        parameters[self.at_power_law, 2] = 0.0
        return parameters

    @cached_property
    def at_power_law(self) -> BoolArray:
        return at_power_law(self.maxima.records)

    @cached_property
    def estimates(self) -> Estimates:  # type: ignore[override]
        maxima = self.maxima
        statuses = _STATUSES[maxima.outcome]
        statuses[self.at_power_law] = "power_law_limit"
        return Estimates(self.parameters, maxima.llf, maxima.count, statuses, maxima.settings.free)

    @cached_property
    def _unitless(self) -> FloatArray:
        maxima, robust = self.maxima, self.sandwich
        matrix = robust.matrix if robust else maxima.inverse_information()
        if robust and (adjusted := maxima.outcome == Outcome.ADJUSTED).any():
            own = robust.applied_to(maxima.inverse_information()).matrix
            matrix = np.where(adjusted[:, None, None], own, matrix)
        free = maxima.settings.free & maxima.settings.free[:, None]
        return np.where(~maxima.wald_holds()[:, None, None] & free, math.nan, matrix)

    @cached_property
    def errors(self) -> FloatArray:
        errors = self.covariance().errors()
        errors[self.at_power_law, 2] = math.nan
        return errors

    @cached_property
    def _intervals(self) -> Intervals:
        return Intervals(self.likeliest)

    def _integrated(self, index: int) -> BoolArray:
        return self._intervals.integrated(self.error_ratio(index)) & ~failed(self.maxima.outcome)

    @cached_property
    def integrated(self) -> bool:
        """Whether a single fit's interval for q draws on the integrated likelihood."""
        return bool(self._integrated(K).any())

    @cached_property
    def integrated_shares(self) -> FloatArray:
        each = [self._integrated(index) for index, free in enumerate(self.estimates.free) if free]
        return np.array(each, float).reshape(-1, self.size)[:, ~np.isnan(self.estimates.llf)]

    def profile(self, index: int, z: FloatArray | float, calibrated: bool) -> FloatArray:
        plain = partial(profile_interval, index=index, z=z)
        if not (calibrated and self.maxima.settings.free[index]):
            return plain(self.likeliest)
        rows, error_ratio = self._integrated(index), self.error_ratio(index)
        bounds = self._intervals.bounds(index, z, error_ratio, rows, plain)
        return holding(bounds, self.parameters[:, index])

    def ratio(self, q: float) -> Ratio:
        q = check_q(self.maxima.settings.family, q, "q")
        plain = ratio_statistic(self.likeliest, q)
        calibrated = self._intervals.statistic(q, self.error_ratio(K), self._integrated(K), plain)
        return Ratio(np.where(failed(self.likeliest.outcome), calibrated, plain), calibrated)

    def limit(self, index: int) -> float:
        return super().limit(index) if index else self.maxima.settings.p + 1.0

    def maximum(self, row: int) -> Maximum | None:
        maxima = self.maxima.row(row)
        if failed(maxima.outcome[0]):
            return None
        maxima.check_unchanged()
        likelihood, free = _CompiledLikelihood(maxima), maxima.settings.free
        start = np.array([math.log(max(1 + maxima.k[0], NEAREST_UNIFORM)), 0.0, 0.0])
        if maxima.outcome[0] == Outcome.UNIFORM:
            start[2] = NEAREST_UNIFORM  # The edges lay on the extreme values.
        values = maxima.parameters()[0]
        held = {name: values[i] for i, name in enumerate(PARAMETERS) if not free[i]}
        return Maximum(likelihood, start, free, float(maxima.llf[0]), Outcome.CONVERGED, held)

    def beta(self, q: FloatArray, loc: FloatArray, scale: FloatArray) -> FloatArray:
        p = self.maxima.settings.p
        with np.errstate(invalid="ignore"):
            return (1 / scale) ** p / (p + 1 - q)

    @cached_property
    def misfit(self) -> Misfit:  # type: ignore[override]
        maxima = self.maxima
        found, good = np.full((maxima.size, 5), math.nan), ~failed(maxima.outcome)

        def measure(values: FloatArray, records: Records, rows: NDArray[np.intp]) -> None:
            fill_misfits(own := found[rows], values, records)
            found[rows] = own

        maxima.apply(measure)
        distances, cliffs, quantiles = found[:, 0], found[:, 1], found[:, 2:]
        if maxima.settings.p == 1:  # Above any later start, a q-exponential has the same q.
            cliffs = np.maximum(cliffs, 0)
        sizes, crossings = np.where(good, maxima.count, math.nan), _moves(maxima)
        # Unequal sampling weights are worth fewer values, which matters only for a large misfit.
        if np.count_nonzero(doubted := good & maxima.sampling):
            doubted &= ~Misfit(distances, sizes, crossings, 0.0, cliffs, quantiles).adequate
        for row in np.flatnonzero(doubted).tolist():
            weights = maxima.observations(row).frequencies
            sizes[row] = weights.sum() ** 2 / (weights @ weights)
        if self.cov_asked == "cluster" and self.sandwich:  # So are values that share a cluster.
            sizes /= np.fmax(self.sandwich.error_ratios().max(axis=1), 1) ** 2
        # A fit that rests on a few values, at its edges or in its core, may suit the rest no
        # better than a given law would.
        irregular = ~maxima.wald_holds() | (maxima.k > _NARROW_CORE_ABOVE)
        held = np.where(irregular, len(PARAMETERS), (~maxima.settings.free).sum())
        return Misfit(distances, sizes, crossings, held, cliffs, quantiles)

    @cached_property
    def adjusted(self) -> Maxima:
        """The adjusted estimates, whichever are reported."""
        maxima, settings = self.maxima, self.maxima.settings
        if settings.estimator == "adjusted" or not settings.q_is_free:
            return maxima
        return adjust(maxima, maxima.outcome != Outcome.ADJUSTED, self._likelihood_power())

    def covariance(self) -> Covariance:
        return Covariance(self._unitless, self.maxima.units())

    def function_interval(
        self, function: Function, alpha: float, z: FloatArray | float
    ) -> FloatArray:
        profile = partial(super().function_interval, function, alpha)
        if function != self.beta or not self.maxima.settings.free.any():
            return profile(z)

        def for_the_rest(rest: Maxima) -> FloatArray:
            return profile(np.where(rest.outcome == Outcome.STALLED, math.nan, z))

        plain = self._integrated(SCALE) & (self.cov_types == "nonrobust")
        bounds = self._intervals.bounds(BETA, z, 1.0, plain, for_the_rest)
        if (rows := self.at_power_law).any():  # Beta is infinite, and the scale bounds it below.
            q, scale = fit.interval(self, 0, alpha)[:, 0], fit.interval(self, 2, alpha)[:, 1]
            bounds[rows, 0], bounds[rows, 1] = self.beta(q, q, scale)[rows], math.inf
        return holding(bounds, function(*self.parameters.T))

    def influence(self, row: int = 0) -> Influence:
        maxima, cov_options = self.likeliest.row(row), self.cov_options
        positions = cov_options.positions(maxima.observations(), maxima.settings, row)
        on_q = np.full(positions.size, math.nan)
        if maxima.wald_holds()[0]:
            maxima.check_unchanged()
            each, weights = maxima.scores()
            on_q = maxima.units()[0, 0] * maxima.inverse_information()[0, 0] @ each
            on_q = (on_q if weights is None else on_q * weights)[: positions.size]
        clusters = None if cov_options.codes is None else cov_options.codes[positions]
        if self.by == "group" and (given := cov_options.given(row)):
            positions = given.taken(maxima.observations(), maxima.settings)
        return Influence(positions, on_q, clusters)

    def checked(self) -> Maxima:
        """Return a single fit's maximum, for work that goes back to the data."""
        fit.check_single(self)
        self.maxima.check_unchanged()
        return self.maxima
