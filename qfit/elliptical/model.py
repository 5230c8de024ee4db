"""Intervals for the parameters beside q, from fits with q held across its own interval.

With q held, a parameter has an estimate m(q) and an error s(q). If the likelihood ratio statistic
of that q is D(q), then of the cut-off z^2 there is left z^2 - D(q). The interval is the union over
q of

    m(q) +- t s(q),

where t is the quantile of Student's law that matches sqrt(z^2 - D(q)). That is the profile interval
if each slice is quadratic. It takes the same few fits for any number of parameters.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from .._core import BoolArray, FloatArray
from .._core.checks import FitError
from .._runtime import special
from ..data.settings import check_q
from ..distributions.standard_kernels import LARGEST_Z, fill_log_tail
from ..engine.dependence_kernels import values_are_sorted
from ..engine.maximum import STATUS
from ..engine.newton_kernels import Outcome
from ..results.adequacy_kernels import MOST_CHECKED
from ..results.fit import Covariance, Estimates, Fit, Misfit, Ratio
from ..sample.fit import fit
from .affine import MultivariateLikelihood, shape_variances
from .likelihood import LOG_SCALE, EllipticalLikelihood, Iterate, K, Solution, covariance_at
from .linear import RegressionLikelihood
from .recording import IntervalRegression, Recording, RoundedMultivariate, check_rows
from .search import EllipticalMaximum, QProfile, Search


class Slice(NamedTuple):
    """Estimates and standard errors with q held. The entries for q itself are unused."""

    values: FloatArray
    errors: FloatArray
    logged: BoolArray  # which of them are of logarithms, and so nearer to normal

    def scaled(self, params: FloatArray) -> FloatArray:
        """Put parameters on the scales of `values`."""
        return np.where(self.logged, np.log(np.where(self.logged, params, 1.0)), params)


def _held_variances(likelihood: EllipticalLikelihood, point: Iterate) -> tuple[float, float]:
    """Return the variances of a standardised location and of log scale, with k held.

    They are from theory, since next to an edge the observed information rests on a row or two.
    Below q = 0 the scale's is that of the edge.
    """
    k, dim = point.k, likelihood.dim
    variance = likelihood.overfitting.variance(likelihood.q_from_k(k))
    location = variance / (likelihood.count if dim == 1 else likelihood.df_resid)
    scale = variance * max((1 + dim * k) / 2, -k) / (dim * likelihood.df_resid)
    if likelihood.is_coarse:  # the theory does not know what rounding loses
        observed = covariance_at(likelihood, point, free=False).diagonal()
        location, scale = max(location, observed[:K].max()), max(scale, observed[LOG_SCALE])
    return location, scale


def regression_slice(likelihood: RegressionLikelihood, point: Iterate) -> Slice:
    """Describe the coefficients, q and log scale."""
    if point.k > 0:  # outliers at high leverage count for nothing, as only the data can show
        local = covariance_at(likelihood.adjusted(), point, free=False)
    else:
        location, scale = _held_variances(likelihood, point)
        local = np.diag([location] * likelihood.n_nuisance + [0.0, scale])
    errors, variance = likelihood.in_users_units(local, point, 0.0)[0], local[LOG_SCALE, LOG_SCALE]
    errors[LOG_SCALE] = math.sqrt(variance)
    # The fit and the logarithm each take a little from the scale, on average.
    shortfall = likelihood.overfitting.shrinkage(likelihood.q_from_k(point.k)) + variance
    values = np.r_[likelihood.coefficients(point), 0.0, math.log(point.scale) + shortfall]
    return Slice(values, errors, np.arange(values.size) == values.size - 1)


def multivariate_slice(likelihood: MultivariateLikelihood, point: Iterate) -> Slice:
    """Describe q, loc, the shape with its diagonal in logarithms, and lastly log scale."""
    dim, shrinkage = likelihood.dim, likelihood.overfitting.shrinkage
    location, variance = _held_variances(likelihood, point)
    loc, factor = likelihood.location_and_factor(point)
    shortfall = shrinkage(likelihood.q_from_k(point.k))
    log_scale = np.linalg.slogdet(factor)[1] / dim + shortfall + variance
    # With normal rows the determinant falls short, though no entry does.
    factor = factor * math.exp(shortfall - shrinkage(1.0))
    first, second = np.triu_indices(dim)
    sizes, shape = np.linalg.norm(factor, axis=1), (factor @ factor.T)[first, second]
    units, diagonal = sizes[first] * sizes[second], first == second
    errors = np.sqrt(shape_variances(shape / units, location, variance, dim))
    shape[diagonal] = np.log(shape[diagonal]) + errors[diagonal] ** 2 / 2
    errors[~diagonal] *= units[~diagonal]
    return Slice(
        np.r_[0.0, loc, shape, log_scale],
        np.r_[0.0, sizes * math.sqrt(location), errors, math.sqrt(variance)],
        np.r_[np.zeros(1 + dim, bool), diagonal, True],
    )


def _degrees_of_freedom(likelihood: EllipticalLikelihood, k: float) -> float:
    """Rows in a heavy tail say little of the scale, and a sharp edge rests on a few rows alone."""
    if k > 0:
        return likelihood.df_resid / (1 + 3 * k)
    q = likelihood.q_from_k(k)
    sharpness = 1 - 1 / (1 - min(q, 0.0))
    return 1 / (1 / likelihood.df_resid + sharpness / (2 * likelihood.n_others))


def slice_bounds(
    profile: QProfile, describe: Callable[[Iterate], Slice], z: float, *, free: bool
) -> FloatArray:
    """Return a row of bounds for each value that `describe` gives, with q `free` or held."""
    lows, highs = [], []
    for point, statistic in profile.across(z) if free else [(profile.best.point, 0.0)]:
        values, errors, logged = describe(point)
        df = _degrees_of_freedom(profile.likelihood, point.k)
        margin = -stdtrit(df, ndtr(-math.sqrt(z * z - statistic))) * errors
        lows.append(values - margin)
        highs.append(values + margin)
    bounds = np.column_stack([np.fmin.reduce(lows), np.fmax.reduce(highs)])
    with np.errstate(over="ignore"):
        bounds[logged] = np.exp(bounds[logged])
    return bounds


# From screened rows to their fit: the choice of likelihood.

_NORMAL_K = 1e-9  # closer to 0, the eye cannot tell the law from the normal
_SHARP_Q = 0.5  # below it, the rows next to the edge weigh on q


class Problem(NamedTuple):
    """All that a fit depends on, so that it can be repeated on other rows."""

    values: FloatArray  # a response, as one column, or the columns of a multivariate fit
    regressors: FloatArray | None
    names: Sequence[Hashable]  # of the regressors, if there are any, and else of the columns
    recording: Recording
    held_q: float | None
    estimator: str

    def screened(self) -> Problem:
        """Return it without the rows that are left out, and with each value amid its cell."""
        keep, shifts = self.recording.keep, self.recording.shifts
        problem = self if keep is None else self.rows(keep)
        return problem._replace(values=problem.values + shifts) if shifts.any() else problem

    def rows(self, chosen: np.ndarray) -> Problem:
        regressors = None if self.regressors is None else self.regressors[chosen]
        return self._replace(values=self.values[chosen], regressors=regressors)

    def likelihood(self) -> RegressionLikelihood | MultivariateLikelihood:
        recording, (count, dim) = self.recording, self.values.shape
        spare = 2 if self.held_q is None else 1
        if self.regressors is None:
            check_rows(count, dim + spare, f"a fit of {dim} columns")
            if recording.coarse and dim > 1:
                return RoundedMultivariate(self.values, self.names, recording.steps)
            return MultivariateLikelihood(self.values, self.names)
        y, size = self.values[:, 0], self.regressors.shape[1]
        check_rows(count, size + spare, f"a regression with {size} coefficients")
        if recording.coarse or recording.censored:
            return IntervalRegression(y, self.regressors, self.names, recording.offsets(y))
        return RegressionLikelihood(y, self.regressors, self.names)


class OneColumnMaximum(EllipticalMaximum):
    """One column, or an intercept alone. That is `qfit.fit`'s model, so `qfit.fit` answers."""

    def __init__(self, likelihood: EllipticalLikelihood, problem: Problem) -> None:
        self._steps, held_q = problem.recording.steps, problem.held_q
        result = fit(
            problem.values[:, 0],
            fixed=None if held_q is None else {"q": held_q},
            resolution=float(self._steps[0]) or None,
            cov_type="nonrobust",
            estimator=problem.estimator,
        )
        self.sample = result.fit
        super().__init__(likelihood, held_q, problem.estimator)

    def _choose(self) -> QProfile:
        maxima, likelihood = self.sample.maxima, self.likelihood
        point = likelihood.from_univariate(*maxima.point())
        if self._steps[0] and not likelihood.is_coarse:  # the support need only reach each cell
            half = likelihood.relative_steps(point, self._steps)[0] * point.scale / 2
            reach = point.nuisance.max_distance - half
            point = point._replace(nuisance=point.nuisance._replace(max_distance=reach))
        solution = Solution(Outcome(maxima.outcome[0]), point, maxima.llf.item())
        return QProfile(likelihood, Search(solution, []))

    @cached_property
    def covariance(self) -> FloatArray:
        order, direction = [1, 0, 2], -1.0  # a multivariate step moves the rows, and not loc
        if isinstance(self.likelihood, RegressionLikelihood):
            direction = np.sign(self.likelihood.regressors[0, 0])
        signs = np.array([direction, 1.0, 1.0])
        return self.sample.covariance().unitless[0][np.ix_(order, order)] * np.outer(signs, signs)

    def interval(self, name: str, z: float, calibrated: bool) -> FloatArray:
        """Return the profile interval of "q", "loc" or "scale"."""
        return self.sample.profile(self.sample.names.index(name), z, calibrated)[0]


def _rounding_matters(exact: EllipticalMaximum, steps: FloatArray) -> bool:
    """Tell whether taking the values as exact may have moved the fit by a tenth of its error.

    A step of h scales adds h^2 / 12 to a variance. At an edge it matters once a row is likely to
    lie within it.
    """
    likelihood = exact.likelihood
    squares = float(np.square(likelihood.relative_steps(exact.point, steps)).sum())
    if squares * math.sqrt(likelihood.count / likelihood.dim) > 1:
        return True
    if exact.q >= _SHARP_Q:
        return False
    step, power = math.sqrt(squares / likelihood.dim), 1 + 1 / (1 - exact.q)
    return likelihood.count * step**power > likelihood.n_others


def solve(problem: Problem) -> tuple[Problem, EllipticalMaximum]:
    """Fit the rows. The problem comes back without its grids if they are too fine to matter."""
    recording = problem.recording
    optional = recording.steps.any() and not (recording.coarse or recording.censored)
    rounded = problem._replace(recording=recording._replace(coarse=True))
    exact = problem._replace(recording=recording.as_exact()) if optional else problem
    likelihood = exact.likelihood()
    if likelihood.is_univariate and not recording.censored:
        return exact, OneColumnMaximum(likelihood, exact)
    try:
        found = EllipticalMaximum(likelihood, problem.held_q, problem.estimator)
    except FitError as error:
        if optional and error.outcome == Outcome.COLLAPSED:  # onto the ties that rounding made
            return solve(rounded)
        raise
    if optional and _rounding_matters(found, recording.steps):
        return solve(rounded)
    return exact, found


def describe(likelihood: EllipticalLikelihood, point: Iterate) -> Slice:
    """Return a fit's estimates and errors with q held, in the order of the result's `params`."""
    if isinstance(likelihood, RegressionLikelihood):
        return regression_slice(likelihood, point)
    assert isinstance(likelihood, MultivariateLikelihood)
    return multivariate_slice(likelihood, point)


def parameters(found: EllipticalMaximum) -> FloatArray:
    """Return the estimates in the user's units, in the order of the result's `params`."""
    likelihood, point = found.likelihood, found.point
    if isinstance(likelihood, RegressionLikelihood):
        return np.concatenate([likelihood.coefficients(point), [found.q, point.scale]])
    assert isinstance(likelihood, MultivariateLikelihood)
    loc, factor = likelihood.location_and_factor(point)
    return np.concatenate([[found.q], loc, (factor @ factor.T)[np.triu_indices(loc.size)]])


# How far the rows lie from a fit, by where each one falls in the fitted law.

_AS_GIVEN = 3.0  # a column's law has no parameter of its own, so it is judged as one that is given


def _cdf(k: float, z: FloatArray) -> FloatArray:
    flat, finite = np.empty(z.size), np.isfinite(z)
    fill_log_tail(flat, 2, max(k, -1.0), np.where(finite, np.abs(z), 0.0).ravel())
    tail = np.where(finite, np.exp(flat).reshape(z.shape), 0.0)
    return np.where(z < 0, tail, 1 - tail)


def radial_survival(radii: FloatArray, k: float, dim: int) -> FloatArray:
    """Return the probability of a Mahalanobis distance above each of `radii`."""
    squares = np.minimum(radii, LARGEST_Z) ** 2
    if abs(k) < _NORMAL_K:
        return special.chdtrc(dim, squares)
    if k > 0:
        return special.betainc(0.5 / k, dim / 2, 1 / (1 + k * squares))
    return special.betaincc(dim / 2, 1 - dim / 2 - 0.5 / k, np.minimum(-k * squares, 1))


def probabilities(
    problem: Problem,
    fit: EllipticalMaximum,
    generator: np.random.Generator,
    rows: slice = slice(None),
) -> Iterator[FloatArray]:
    """Yield series that are uniform if the law holds: F(x) of the residuals, or of each column.

    A rounded or censored value is put at random within its interval. Several exact columns also
    yield their Mahalanobis distances, which show how their tails go together.
    """
    likelihood, (k, scale, nuisance), recording = fit.likelihood, fit.point, problem.recording
    if isinstance(likelihood, MultivariateLikelihood):
        loc, factor = likelihood.location_and_factor(fit.point)
        sizes = np.linalg.norm(factor, axis=1)
        columns = ((problem.values[rows] - loc) / sizes).T
        offsets = (recording.steps / sizes)[:, None, None] * np.array([-0.5, 0.5])
    else:
        residuals = problem.values[rows, 0] - problem.regressors[rows] @ parameters(fit)[:-2]  # type: ignore[index]
        columns = residuals[None] / scale
        offsets = recording.offsets(problem.values[rows, 0])[None] / scale
    for column, cells in zip(columns, offsets, strict=True):
        if cells.any():
            low, high = _cdf(k, column[:, None] + cells).T
            yield low + generator.random(column.size) * (high - low)
        else:
            yield _cdf(k, column)
    if likelihood.dim > 1 and not likelihood.is_coarse:
        yield 1 - radial_survival(nuisance.distances[rows] / scale, k, likelihood.dim)


def misfit(problem: Problem, fit: EllipticalMaximum) -> Misfit:
    """Return the worst misfit among the series of `probabilities`."""
    likelihood, generator = fit.likelihood, np.random.default_rng(0)
    rows = slice(None, None, -(-likelihood.count // MOST_CHECKED))
    held = _AS_GIVEN if likelihood.dim > 1 else float(not fit.free)
    # Sorted rows drift as a random walk does, though they are none.
    shuffle = any(map(values_are_sorted, np.ascontiguousarray(problem.values[rows].T)))
    found = []
    for series in probabilities(problem, fit, generator, rows):
        each = Misfit.of(generator.permutation(series) if shuffle else series, held)
        # A fit can put a row where it likes for each parameter, as on a sharp edge.
        placed = likelihood.n_others / likelihood.count
        found.append(each._replace(distance=np.maximum(each.distance - placed, 0)))
    return max(found, key=lambda each: (not each.adequate[0], each.distance[0]))


# What the results of a regression and of a multivariate fit share.


class EllipticalFit(Fit):
    """The estimate of q beside many other parameters. `q_index` is its place among them."""

    def __init__(
        self, problem: Problem, best: EllipticalMaximum, params: FloatArray, q_index: int
    ) -> None:
        self.data: tuple[Problem, EllipticalMaximum] | None = problem, best
        self.spikes, self.steps = problem.recording.spikes, problem.recording.steps
        self.q, self.k, self.dim, self.q_index = best.q, best.point.k, best.likelihood.dim, q_index
        self.law = "q-Gaussian" if self.dim == 1 else f"q-Gaussian in {self.dim} dimensions"
        self.one_column = isinstance(best, OneColumnMaximum)
        self.regular = self.q > 0  # From 0 down the information is infinite.
        free = np.ones(params.size, bool)
        free[q_index] = best.free
        adjusted = best.is_adjusted and best.outcome == Outcome.CONVERGED
        status = np.array([STATUS[Outcome.ADJUSTED if adjusted else best.outcome]])
        count = np.array([float(best.likelihood.count)])
        self.estimates = Estimates(params[None], np.array([best.llf]), count, status, free)
        self._slice_bounds: dict[tuple[float, bool], FloatArray] = {}
        self._ratios: dict[float, Ratio] = {}

    def with_data(self) -> tuple[Problem, EllipticalMaximum]:
        if self.data is None:
            raise ValueError("this needs the data, which was removed from the result")
        return self.data

    @property
    def q_slope(self) -> float:
        """The derivative of q with respect to k."""
        return 2 / (1 + self.dim * self.k) ** 2

    @property
    def best(self) -> EllipticalMaximum:
        return self.with_data()[1]

    @cached_property
    def profiled(self) -> Sequence[int] | None:  # type: ignore[override]
        """With many rows the other parameters' intervals are Wald's, which need no further fits."""
        if self.one_column or not self.regular:
            return None
        return None if self.best.likelihood.few_rows and not self.sandwich else [self.q_index]

    @cached_property
    def misfit(self) -> Misfit:  # type: ignore[override]
        return misfit(*self.with_data())

    def irregular_covariance(self) -> Covariance:
        """Return that for q <= 0: NaN, since no error holds, but 0 for a held q."""
        free = self.estimates.free
        return Covariance(
            np.where(np.outer(free, free), math.nan, 0.0)[None], np.ones((1, free.size))
        )

    def other_bounds(self, z: float, calibrated: bool) -> FloatArray:
        """Return the intervals of the parameters beside q."""
        if (z, calibrated) not in self._slice_bounds:
            best = self.best
            profile, each = best.profile(adjusted=calibrated), partial(describe, best.likelihood)
            self._slice_bounds[z, calibrated] = slice_bounds(profile, each, z, free=best.free)
        return self._slice_bounds[z, calibrated]

    def one_column_bounds(self, index: int, bounds: Callable[[str], FloatArray]) -> FloatArray:
        """Return a parameter's interval, given the means to find those of "loc" and "scale"."""
        raise NotImplementedError

    def profile(self, index: int, z: FloatArray | float, calibrated: bool) -> FloatArray:
        best, z = self.best, np.asarray(z).item()
        if isinstance(best, OneColumnMaximum):
            bounds = partial(best.interval, z=z, calibrated=calibrated)
            return (
                bounds("q") if index == self.q_index else self.one_column_bounds(index, bounds)
            )[None]
        if index != self.q_index:
            (low, high), estimate = self.other_bounds(z, calibrated)[index], self.estimates.params
            return np.array([[min(low, estimate[0, index]), max(high, estimate[0, index])]])
        low, high = best.profile(adjusted=calibrated).interval(z)
        if calibrated and best.is_adjusted:
            high = max(high, self.q)  # The penalty can take the estimate past a narrow interval.
        return np.array([[low, high]])

    def ratio(self, q: float) -> Ratio:
        """The statistics are kept, so that a summary outlives the data."""
        q = check_q("qgaussian", q, "q", self.dim)
        if q not in self._ratios:
            if isinstance(best := self.best, OneColumnMaximum):
                self._ratios[q] = best.sample.ratio(q)
            else:
                each = (best.profile(adjusted=adjusted).statistic(q) for adjusted in (False, True))
                self._ratios[q] = Ratio(*(np.array([statistic]) for statistic in each))
        return self._ratios[q]
