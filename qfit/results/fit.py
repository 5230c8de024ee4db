"""What a model tells of its fit, and the intervals and tests that follow for any model.

A `Fit` has estimates, their covariance and a profile likelihood. The profile interval of a
parameter holds the values t for which

    2 (llf - llf_t) <= (z r)^2,

where llf_t is the highest log-likelihood with the parameter held at t, and z is the critical value.
Under a sandwich, r is the ratio of the robust standard error to the plain one, and otherwise 1.

Strong dependence can make z r ten or twenty. That far out, the likelihood of independent values
lets the other parameters run wild, and so is no guide. There only q is profiled. Any other bound
lies z robust errors away, in a coordinate that keeps each parameter within its range.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._core import BoolArray, FloatArray, IntArray
from .._core.checks import check_alpha, number
from ..engine import maximum as engine
from ..engine.likelihood import delta_gradient
from ..engine.maximum import Maximum, failure, maximise
from ..engine.sandwich import CovType, Sandwich, check_clusters, correlation, sandwich
from .adequacy import Misfit
from .report import Estimate, QTest, critical_value, two_sided_pvalue

Function = Callable[..., FloatArray]
"""A function that takes the parameters in order, each as an array."""

# `python -m validation.constants` shows what these do to the coverage.
BARTLETT = 2.0
"""With q free, a likelihood ratio statistic runs high by a share of about this over the count."""
# Under `_ENOUGH` values, z squared is raised for the outer bound of a quantile by the second of
# these times 1 / n - 1 / _ENOUGH, and for the inner bound by `BARTLETT` times that.
_ENOUGH, _OUTER_FEW = 150, 10.0
# A shape below the first of these, by up to the second, raises it further: see `critical_values`.
_LIGHT_BELOW, _LIGHTEST, _OUTER_LIGHT = 0.15, 0.4, 20.0
NOTABLE_BIAS = 0.5
"""Another estimate of q is worth a note if it lies this many standard errors away."""
_FARTHEST_PROFILE = 3.0  # With a sandwich, a bound follows the likelihood up to this z r.
_LEVELS = (0.01, 0.05, 0.1, 0.32)  # In a dip, a test is made to agree with these intervals.
PATH = np.linspace(0, 1, 17)
"""A function is tried at these shares of the way across an interval, or to a bound."""


class Estimates(NamedTuple):
    """What a fit found, with a row for each fit."""

    params: FloatArray
    llf: FloatArray
    nobs: FloatArray
    status: np.ndarray
    free: BoolArray  # For each parameter, the same in all rows.


class Covariance(NamedTuple):
    """Each fit's covariance, kept free of units so that errors are finite at any scale.

    It is 0 for a held parameter, and NaN where no standard error holds.
    """

    unitless: FloatArray
    units: FloatArray  # The derivative of each parameter with respect to its coordinate.

    def errors(self) -> FloatArray:
        return np.sqrt(np.maximum(np.diagonal(self.unitless, axis1=1, axis2=2), 0)) * self.units

    def matrix(self) -> FloatArray:
        with np.errstate(over="ignore"):
            return self.unitless * self.units[:, :, None] * self.units[:, None, :]


class Ratio(NamedTuple):
    """Likelihood ratio statistics, as they are and as chi-squared with 1 df should read them."""

    plain: FloatArray
    calibrated: FloatArray


class Influence(NamedTuple):
    """Each observation's part in the error of q: to first order, the error is their sum.

    A weight is included. Where a fit has no influence function, as for q <= 0, `on_q` is NaN.
    """

    positions: IntArray  # In the user's input, counting the values that were left out.
    on_q: FloatArray
    clusters: IntArray | None = None


class Fit:
    """One fit or a batch. Arrays have a row for each fit.

    A model supplies `names`, `estimates`, `law`, `covariance`, `profile` and `ratio`. The other
    members have defaults.
    """

    names: tuple[str, ...]
    estimates: Estimates
    law: str  # The law that q belongs to. Only the q's of one law can be compared.
    shape: tuple[int, ...] = ()  # Of a batch.
    cov_asked = "nonrobust"  # The user's `cov_type`, which may be "auto".
    sandwich: Sandwich | None = None  # None if every fit's errors assume independent values.
    misfit: Misfit | None = None
    profiled: Sequence[int] | None = None  # If set, the other parameters have Wald's intervals.
    q_names: tuple[str, ...] = ("q",)
    overlapping = False  # Whether the fits of a batch share their values.
    uneven: BoolArray = np.zeros(1, bool)  # Whose profile of q may have dips, which intervals span.
    rival: Fit | None = None  # Of another reading that is about as likely; intervals span its own.

    def covariance(self) -> Covariance:
        raise NotImplementedError

    def profile(self, index: int, z: FloatArray | float, calibrated: bool) -> FloatArray:
        """Return each fit's bounds where the root of the likelihood ratio statistic reaches z.

        A row of a batch whose z is NaN is not wanted.
        """
        raise NotImplementedError

    def ratio(self, q: float) -> Ratio:
        """Check `q`, and return each fit's statistic against it."""
        raise NotImplementedError

    def widest_profile(self, index: int, z: FloatArray | float, calibrated: bool) -> FloatArray:
        """Return the bounds that span any rival's as well."""
        own = self.profile(index, z, calibrated)
        return spanning(own, self.rival.profile(index, z, calibrated)) if self.rival else own

    def least_ratio(self, q: float) -> Ratio:
        """Return each fit's statistic against q, or its rival's if that is less."""
        return Ratio(*np.fmin(self.ratio(q), self.rival.ratio(q))) if self.rival else self.ratio(q)

    def maximum(self, row: int) -> Maximum | None:
        """Return a fit as the engine's, so that functions of its parameters can be profiled."""
        return None

    def influence(self, row: int = 0) -> Influence:
        raise ValueError("this fit does not know each observation's influence on q")

    def limit(self, index: int) -> float:
        """Return the one finite end of a parameter's range, or NaN."""
        return 0.0 if self.names[index] == "scale" else math.nan

    @cached_property
    def errors(self) -> FloatArray:
        return self.covariance().errors()

    @cached_property
    def integrated_shares(self) -> FloatArray:
        """For each default interval, 1 if it is from the integrated likelihood, and else 0."""
        return np.zeros(1)

    def error_ratio(self, index: int) -> FloatArray | float:
        """Return the ratio of a parameter's robust standard error to its plain one, or 1."""
        return self.sandwich.error_ratio(index) if self.sandwich else 1.0

    def margin(self, index: int) -> FloatArray:
        """Return a sandwich's factor on a parameter's critical value, or 1. q's is one-sided."""
        return self.sandwich.critical_factors[:, index] if self.sandwich else np.ones(1)

    def function_interval(
        self, function: Function, alpha: float, z: FloatArray | float
    ) -> FloatArray:
        """Return each fit's bounds for a function: from its profile, or else Wald's.

        `z` is the critical value for `alpha`, with any allowance for a small sample.
        """
        z = np.broadcast_to(z, self.size)
        half = z * function_error(self, function)
        bounds = function(*self.estimates.params.T)[:, None] + np.stack([-half, half], axis=1)
        for row in range(self.size):
            if not math.isnan(z[row]) and (best := self.maximum(row)) is not None:
                robust = self.sandwich.row(row) if self.sandwich else None
                bounds[row] = engine.function_interval(best, function, z[row], robust)
        return bounds

    @cached_property
    def known_intervals(self) -> dict[tuple[int, float, str | None], FloatArray]:
        """The intervals found so far, since a summary asks for q's more than once."""
        return {}

    @property
    def size(self) -> int:
        return self.estimates.llf.size

    @property
    def cov_types(self) -> np.ndarray:
        return self.sandwich.kinds if self.sandwich else np.full(self.size, "nonrobust")

    @property
    def estimates_q(self) -> bool:
        return "q" in self.names and bool(self.estimates.free[self.names.index("q")])

    def critical_value(self, alpha: float) -> FloatArray | float:
        return critical_value(alpha, self.sandwich.df if self.sandwich else None)

    def shaped(self, rows: np.ndarray) -> Any:
        """Give values that have a row for each fit the shape of the batch, or of a single fit."""
        shape = self.shape + rows.shape[1:]
        return rows.reshape(shape).copy() if shape else rows.item()

    def as_estimate(self, value: FloatArray, error: FloatArray, bounds: FloatArray) -> Estimate:
        return Estimate(*map(self.shaped, (value, error, *bounds.T)))


def check_single(fit: Fit) -> None:
    """Refuse a batch, or a fit with no estimate, for work that goes back to the data."""
    if fit.shape:
        raise ValueError("this needs a single fit: take one from the batch, or fit its data alone")
    if math.isnan(fit.estimates.llf[0]):
        status = str(fit.estimates.status[0])
        raise ValueError(f"this series has no estimate: its status is {status!r}")


def wald_interval(fit: Fit, index: int | slice, alpha: float) -> FloatArray:
    """Return each fit's bounds along the last axis, for one parameter or several."""
    value = fit.estimates.params[:, index]
    half = (fit.critical_value(alpha) * fit.errors[:, index].T).T
    return np.stack([value - half, value + half], axis=-1)


def interval(fit: Fit, index: int, alpha: float, method: str | None = None) -> FloatArray:
    """Return each fit's bounds for one parameter, by the default, "profile" or "wald" method."""
    key = index, check_alpha(alpha), method
    if key not in fit.known_intervals:
        bounds = _find_interval(fit, *key)
        if fit.rival and method is None and fit.estimates.free[index]:
            bounds = spanning(bounds, interval(fit.rival, index, alpha))
        fit.known_intervals[key] = bounds
    return fit.known_intervals[key].copy()


def spanning(bounds: FloatArray, others: FloatArray) -> FloatArray:
    """Stretch each interval to hold another, unless that is NaN."""
    return np.where(others * [-1, 1] > bounds * [-1, 1], others, bounds)


def _find_interval(fit: Fit, index: int, alpha: float, method: str | None) -> FloatArray:
    if not fit.estimates.free[index]:
        return fit.estimates.params[:, [index, index]]
    if method == "wald" or (fit.profiled is not None and index not in fit.profiled):
        return wald_interval(fit, index, alpha)
    z, calibrated = fit.critical_value(alpha), method is None
    if not fit.sandwich:
        return fit.profile(index, z, calibrated)
    # Unlike Wald's interval, this one keeps the likelihood's skew and the parameter's range.
    unknown, name, error = fit.sandwich.too_few_clusters, fit.names[index], fit.errors[:, index]
    margin, widened = fit.margin(index) if calibrated else np.ones(1), z * fit.error_ratio(index)
    far = is_far(fit, index, alpha) & calibrated
    stepped, half = far & np.isfinite(error), z * margin * error
    irregular = far & ~stepped & ~fit.uneven & (name in ("loc", "scale"))
    if irregular.any() and "scale" in fit.names:
        # Sharp edges leave no error, but they do better than the mean and spread of normal values.
        usual = fit.estimates.params[:, fit.names.index("scale")] / np.sqrt(fit.estimates.nobs)
        half = np.where(irregular, widened * margin * usual, half)
    bounds = _stepped(fit.estimates.params[:, index], np.outer([-1, 1], half), fit.limit(index)).T
    if not stepped.all():
        widened = np.where(unknown | stepped, 1.0, widened)
        own = fit.profile(index, widened * margin, calibrated)
        own[irregular] = np.fmin(np.fmax(own, bounds[:, :1]), bounds[:, 1:])[irregular]
        bounds = np.where(stepped[:, None], bounds, own)
    if name in fit.q_names and (margin > 1).any():  # Only q's upper limit needs the margin.
        lower = fit.profile(index, np.where(margin > 1, widened, math.nan), calibrated)[:, 0]
        bounds[margin > 1, 0] = lower[margin > 1]
    return np.where(unknown[:, None], math.nan, bounds)


def is_far(fit: Fit, index: int, alpha: float) -> BoolArray:
    """Tell for each fit whether a parameter's default bounds lie too far out to be profiled."""
    z = fit.critical_value(alpha) * fit.error_ratio(index) * fit.margin(index)
    return (beyond_profile(z, fit.sandwich) > 1) & (fit.names[index] not in fit.q_names)


def _stepped(values: FloatArray, steps: FloatArray, limit: float) -> FloatArray:
    """Take steps, which are given to first order, in the log of the distance from any `limit`."""
    if math.isnan(limit):
        return values + steps
    with np.errstate(all="ignore"):
        return limit + (values - limit) * np.exp(steps / (values - limit))


def ratio_test(fit: Fit, q: float, *others: Fit) -> QTest:
    """Return the test that rejects the values of q outside the default interval.

    That spans the intervals of any rival, and of the `others`.
    """
    if not fit.estimates_q:
        raise ValueError("q was fixed, so there is nothing to test: fit with q free")
    found = _ratio_test(fit, q)
    for other in filter(None, (*others, fit.rival)):
        theirs, at = _ratio_test(other, q), fit.names.index("q")
        low, high = np.sort([each.estimates.params[:, at] for each in (fit, other)], axis=0)
        found = np.where(theirs[1] > found[1], theirs, found)
        found = np.where((low < q) & (q < high), [[0.0], [1.0]], found)
    return QTest(*map(fit.shaped, found))


def _ratio_test(fit: Fit, q: float) -> FloatArray:
    """Return a row of statistics and a row of p-values."""
    (statistic, calibrated), df = fit.ratio(q), None
    if fit.sandwich:
        index, df = fit.names.index("q"), fit.sandwich.df
        margin = np.where(q > fit.estimates.params[:, index], fit.margin(index), 1.0)
        factor = np.where(fit.sandwich.too_few_clusters, math.nan, fit.error_ratio(index) * margin)
        statistic, calibrated = statistic / factor**2, calibrated / factor**2
    pvalue = two_sided_pvalue(np.sqrt(calibrated), df)
    for alpha in _LEVELS if fit.uneven.any() else ():
        if (pvalue <= alpha).any():
            low, high = interval(fit, fit.names.index("q"), alpha).T
            if not (inside := (low < q) & (q < high)).any():
                break
            pvalue[inside] = np.fmax(pvalue[inside], np.nextafter(alpha, 1))
    return np.array([statistic, pvalue])


def _linearised(fit: Fit, function: Function) -> tuple[FloatArray, FloatArray]:
    """Return a function's errors, and the steps of the parameters that raise it by one of them.

    With the gradient g and the covariance C, these are the root of g' C g, and C g over that.
    """
    # Correlations and errors stay finite in units where a covariance would overflow.
    change = delta_gradient(function, fit.estimates.params, fit.errors) * fit.errors
    unit = np.abs(change).max(axis=1, keepdims=True)
    change = np.where(unit == 0, 0.0, change / unit)
    way = np.einsum("rij,rj->ri", correlation(fit.covariance().unitless), change)
    root = np.sqrt(np.maximum((way * change).sum(axis=1, keepdims=True), 0))
    return (unit * root)[:, 0], way * fit.errors / np.where(root, root, 1.0)


def function_error(fit: Fit, function: Function) -> FloatArray:
    """Return the delta method's error."""
    return _linearised(fit, function)[0]


def critical_values(
    fit: Fit, alpha: float, shapes: FloatArray | float = math.inf, slopes: FloatArray | None = None
) -> FloatArray:
    """Return each fit's critical values for the inner and the outer bound of a function.

    Maximum likelihood makes a tail look lighter than it is, most of all with few values. So z
    squared is raised by a correction of Bartlett's kind, the more for low Pareto `shapes`.
    A sandwich's margins count as far as the function's `slopes` say, or else in full.
    """
    count = np.maximum(fit.estimates.nobs, 1)
    few = np.maximum(1 / count - 1 / _ENOUGH, 0)
    # With few values, the adjusted estimate takes over where a tail is light.
    light = np.clip(_LIGHT_BELOW - np.nan_to_num(shapes), 0, _LIGHTEST)
    light = light * np.minimum(count / _ENOUGH, 1)
    inner, outer = BARTLETT * few, _OUTER_FEW * few + _OUTER_LIGHT * light / np.sqrt(count)
    if "q" in fit.names and not fit.estimates_q:
        outer = inner
    inner, outer = fit.critical_value(alpha) * np.sqrt(1 + np.array([inner, outer]))
    if (robust := fit.sandwich) and slopes is not None:
        inner = inner * robust.margin_along(slopes, outer=False)
        outer = outer * robust.margin_along(slopes, outer=True)
    elif robust:
        inner = inner * robust.critical_factors[:, 1:].max(axis=1, initial=1.0)
        outer = outer * robust.critical_factors.max(axis=1)
    return np.column_stack([inner, outer])


def beyond_profile(z: FloatArray, robust: Sandwich | None) -> FloatArray:
    """Return the factor of each widened `z` by which a bound is stretched, and not profiled."""
    if robust is None:
        return np.ones(z.shape)
    return np.where(robust.used, np.fmax(z / _FARTHEST_PROFILE, 1.0), 1.0)


def _bounds_on_path(fit: Fit, function: Function, z: FloatArray) -> FloatArray:
    """Return a function's extremes as the parameters move z errors along the delta method's line.

    Each keeps its range and its margin, so a function that cannot be negative has no such bound.
    """
    params, way = fit.estimates.params, z[:, None] * _linearised(fit, function)[1]
    steps, moved = np.outer([-1, 1], PATH)[..., None, None] * way, []
    for index, step in enumerate(np.moveaxis(steps, -1, 0)):
        one_sided = (step < 0) & (fit.names[index] in fit.q_names)
        step = step * np.where(one_sided, 1.0, fit.margin(index))
        moved.append(_stepped(params[:, index], step, fit.limit(index)))
    sides = np.array([[-1.0], [1.0]])
    heights = sides[..., None] * function(*moved)
    # A function that rises ever faster, and then lies behind its start, has passed a pole.
    rises = np.diff(heights, axis=1)
    pole = (heights[:, 3:] < heights[:, :1]) & (rises[:, 1:-1] > np.abs(rises[:, :-2]))
    return (sides * np.where(pole.any(axis=1), math.inf, np.fmax.reduce(heights, axis=1))).T


def function_estimate(
    fit: Fit, function: Function, alpha: float, z: FloatArray | None = None
) -> Estimate:
    """Return the estimate of a function of all the parameters. `z` replaces the critical value."""
    plain = fit.critical_value(alpha) * np.ones(fit.size)
    z, robust, far = plain if z is None else z, fit.sandwich, np.zeros(fit.size, bool)
    with np.errstate(all="ignore"):
        value, error = function(*fit.estimates.params.T), function_error(fit, function)
        if robust and fit.profiled is None:
            widened = z * np.fmax.reduce(robust.error_ratios(), axis=1)
            far = (beyond_profile(widened, robust) > 1) & (error > 0)
        bounds = fit.function_interval(function, alpha, z := np.where(far, math.nan, z))
        if far.any():
            bounds[far] = _bounds_on_path(fit, function, plain)[far]
        if fit.rival:
            bounds = spanning(bounds, fit.rival.function_interval(function, alpha, z))
        return fit.as_estimate(value, error, bounds)


def monotone_estimate(fit: Fit, function: Function, index: int, bounds: FloatArray) -> Estimate:
    """Return the estimate of a monotone function of one parameter, which has these `bounds`."""
    at, error = fit.estimates.params[:, [index]], fit.errors[:, [index]]
    with np.errstate(all="ignore"):
        error = (np.abs(delta_gradient(function, at, error)) * error)[:, 0]
        return fit.as_estimate(function(at[:, 0]), error, np.sort(function(bounds), axis=1))


class EngineFit(Fit):
    """The maximum of any `Likelihood`.

    `positions` are where its observations stood in the user's input, if any was left out.
    """

    def __init__(
        self,
        best: Maximum,
        law: str,
        cov_type: CovType | None = None,
        clusters: IntArray | None = None,
        positions: IntArray | None = None,
    ) -> None:
        if not best.converged:
            raise failure(best.outcome)
        self.best, self.law, self.names = best, law, best.likelihood.space.names
        self.cov_type, self.clusters, self._positions = cov_type or CovType(), clusters, positions
        self.cov_asked = self.cov_type.kind
        if self.cov_asked in ("HAC", "cluster"):
            best.likelihood.check_ordered(f"cov_type={self.cov_asked!r}")
            check_clusters(clusters)
        llf, nobs = np.array([[best.llf], [best.likelihood.count]])
        self.estimates = Estimates(best.values[None], llf, nobs, np.array([best.status]), best.free)

    @cached_property
    def sandwich(self) -> Sandwich | None:  # type: ignore[override]
        return self.sandwich_for(self.names.index("q") if self.estimates_q else None)

    def sandwich_for(
        self, shape: int | None, contrasts: FloatArray | None = None
    ) -> Sandwich | None:
        """Return the robust covariance of the coordinates, or of `contrasts` of them, if any.

        The one at the index `shape` is treated as a q.
        """
        best, likelihood = self.best, self.best.likelihood
        dependent = self.cov_asked == "auto" and likelihood.ordered and likelihood.is_dependent()
        wanted = self.cov_type.decided(dependent=dependent, sampling=likelihood.sampling)
        if wanted.kind == "nonrobust":
            return None
        scores, weights = best.finite_scores(), likelihood.frequencies
        rows = np.eye(len(self.names)) if contrasts is None else contrasts
        regular = np.isfinite(best.covariance).all()
        if not regular or contrasts is not None:  # Without an information, the scores stand in.
            scores -= np.average(scores, axis=1, weights=weights)[:, None]
        return sandwich(
            rows @ best.covariance @ rows.T if regular else None,
            (rows @ best.covariance if regular else rows) @ scores,
            wanted,
            weights=weights,
            sampling=likelihood.sampling,
            clusters=self.clusters,
            shape=shape,
        )

    def covariance(self) -> Covariance:
        plain = self.best.covariance[None]
        matrix = self.sandwich.matrix if self.sandwich and np.isfinite(plain).all() else plain
        return Covariance(matrix, self.best.likelihood.space.slopes(self.best.point)[None])

    def profile(self, index: int, z: FloatArray | float, calibrated: bool) -> FloatArray:
        return np.array([engine.parameter_interval(self.best, index, np.asarray(z).item())])

    def held_llf(self, values: Mapping[str, float]) -> float:
        """Return the highest log-likelihood with some more parameters held."""
        best, likelihood = self.best, self.best.likelihood
        starts = [best.values, *likelihood.starts()]
        return maximise(likelihood, {**best.held, **values}, starts).llf

    def ratio(self, q: float) -> Ratio:
        statistic = np.array([max(2 * (self.best.llf - self.held_llf({"q": number(q, "q")})), 0.0)])
        return Ratio(statistic, statistic)

    def limit(self, index: int) -> float:
        parameter = self.best.likelihood.space.parameters[index]
        return parameter.origin if parameter.transform else math.nan

    def maximum(self, row: int) -> Maximum:
        return self.best

    def influence(self, row: int = 0) -> Influence:
        best, index = self.best, self.names.index("q")
        best.likelihood.check_ordered("the influence of each value")
        on_q = best.likelihood.space.slopes(best.point)[index] * best.covariance[index]
        on_q = on_q @ best.scores() * best.likelihood.frequencies
        positions = np.arange(on_q.size) if self._positions is None else self._positions
        return Influence(positions, on_q, self.clusters)
