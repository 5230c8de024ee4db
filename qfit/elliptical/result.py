"""What the results of a regression and of a multivariate fit share: intervals, checks and notes.

q has a profile interval. With many rows the other parameters have Wald's, and with few, intervals
from fits with q held across its own. There a parameter has an estimate m(q) and an error s(q). If
the likelihood ratio statistic of that q is D(q), then of the cut-off z^2 there is left z^2 - D(q).
The interval is the union over q of

    m(q) +- t s(q),

where t is the quantile of Student's law that matches sqrt(z^2 - D(q)). That is the profile interval
if each slice is quadratic. It takes the same few fits for any number of parameters.

The residuals, or each column, are judged as a sample is, in the body and in the tails. The
bootstrap and the test of fit both refit simulated or resampled rows.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from .._core import FloatArray
from .._core.checks import FitError, whole_number
from .._core.math_kernels import LARGEST_Z
from .._runtime import holding_interrupts, pd, special
from ..data.chunks import SAMPLE
from ..data.settings import check_q
from ..distributions.standard_kernels import fill_log_tail
from ..engine.dependence_kernels import values_are_sorted
from ..engine.likelihood import Sample
from ..engine.maximum import STATUS
from ..engine.newton_kernels import Outcome
from ..engine.sandwich import choose_lags
from ..results.adequacy import FIT_TAIL, Misfit
from ..results.checks import Refits, Replicator, Scheme, both_cut_offs, uniform_distance
from ..results.fit import NOTABLE_BIAS, Covariance, Estimates, Fit, Ratio, ratio_test
from ..results.methods import Account
from ..results.report import Derived, Estimate, Record, derived_from_q
from ..results.result import LikelihoodResult, errors_account
from ..results.vuong import Candidate, Terms, comparison
from .likelihood import ROUNDING, EllipticalLikelihood
from .problem import JointProblem, OneColumnMaximum, solve
from .search import EllipticalMaximum

if TYPE_CHECKING:
    from .distribution import FrozenMultivariate

# The centre, and the levels in scales at which the tails are judged. They are a tenth apart,
# and run from about the quartiles to beyond 10,000 scales.
_LEVELS = np.r_[0.0, np.outer([-1, 1], 1.1 ** np.arange(-3, 100)).ravel()]


def frozen_law(q: float, loc: FloatArray, shape: ArrayLike = 1.0) -> FrozenMultivariate:
    """Return a frozen law. It needs `scipy.stats`, which a fit does without."""
    with holding_interrupts():
        from .distribution import multivariate_qgaussian
    return multivariate_qgaussian(q, loc, shape)


def _cdf(k: float, z: FloatArray) -> FloatArray:
    logs = np.empty(z.size)
    fill_log_tail(logs, 2, max(k, -1.0), np.abs(z).ravel())
    tail = np.exp(logs).reshape(z.shape)
    return np.where(z < 0, tail, 1 - tail)


def radial_survival(radii: FloatArray, k: float, dim: int) -> FloatArray:
    """Return the probability of a Mahalanobis distance above each of `radii`."""
    squares = np.minimum(radii, LARGEST_Z) ** 2
    if abs(k) < math.sqrt(ROUNDING):
        return special.chdtrc(dim, squares)
    if k > 0:
        return special.betainc(0.5 / k, dim / 2, 1 / (1 + k * squares))
    return special.betaincc(dim / 2, 1 - dim / 2 - 0.5 / k, np.minimum(-k * squares, 1))


def _degrees_of_freedom(likelihood: EllipticalLikelihood, k: float) -> float:
    """Return those of the errors with k held.

    A row of Student's law has 1 / (1 + 3 k) of a normal row's information on log scale. The uniform
    limit rests on a row for each parameter, whose gap is exponential, and so has 2 degrees of
    freedom. That is phased in as the power with which the density meets its edge falls from 1.
    """
    if k > 0:
        return likelihood.df_resid / (1 + 3 * k)
    q = likelihood.q_from_k(k)
    sharpness = 1 - 1 / (1 - min(q, 0.0))
    return 1 / (1 / likelihood.df_resid + sharpness / (2 * likelihood.n_others))


def _margins(
    problem: JointProblem, best: EllipticalMaximum
) -> Iterator[tuple[FloatArray, float, float]]:
    """Yield the residuals, or each column, as the two ends of each value's cell in scales.

    With each come the centre and the scale that give them their units.
    """
    centre, factor = problem.centre_and_factor(best)
    for j, scale in enumerate(np.hypot.reduce(factor, axis=1).tolist()):
        values = problem.values[:, j]
        ends = (values - centre[..., j])[:, None] + problem.recording.offsets(values, j)
        yield ends / scale, centre[j] if problem.regressors is None else 0.0, scale


def _radial_probabilities(best: EllipticalMaximum, stride: int = 1) -> Iterator[FloatArray]:
    """Yield those of several exact columns' distances, which show how their tails go together."""
    (k, scale, nuisance), dim = best.point, best.likelihood.dim
    if dim > 1 and not best.likelihood.is_coarse:
        yield 1 - radial_survival(nuisance.distances[::stride] / scale, k, dim)


def _distance(
    problem: JointProblem, best: EllipticalMaximum, statistic: str, generator: Generator
) -> float:
    """Return the largest statistic of any series. A value is put at random within its cell."""
    series = list(_radial_probabilities(best))
    for ends, _, _ in _margins(problem, best):
        low, high = _cdf(best.point.k, ends).T
        series.append(low + generator.random(low.size) * (high - low))
    return max(uniform_distance(statistic, each) for each in series)


class EllipticalFit(Fit):
    """The estimate of q beside many other parameters. `q_index` is its place among them."""

    def __init__(self, problem: JointProblem, best: EllipticalMaximum, params: FloatArray) -> None:
        self.q_index = 0 if problem.regressors is None else problem.regressors.shape[1]
        self.data: tuple[JointProblem, EllipticalMaximum] | None = problem, best
        self.spikes, self.steps = problem.recording.spikes, problem.recording.steps
        self.q, self.k, self.dim = best.q, best.point.k, best.likelihood.dim
        # This is dq / dk.
        self.q_slope = 2 / (1 + self.dim * self.k) ** 2 if self.q > 0 else math.nan
        self.law = "q-Gaussian" if self.dim == 1 else f"q-Gaussian in {self.dim} dimensions"
        self.one_column = isinstance(best, OneColumnMaximum)
        self.regular = self.q > 0  # From 0 down the information is infinite.
        free = (np.arange(params.size) != self.q_index) | best.free
        self.adjusted = best.is_adjusted and best.outcome == Outcome.CONVERGED
        status = np.array([STATUS[Outcome.ADJUSTED if self.adjusted else best.outcome]])
        count = np.array([float(best.likelihood.count)])
        self.estimates = Estimates(params[None], np.array([best.llf]), count, status, free)
        self._slice_bounds: dict[tuple[float, bool], FloatArray] = {}
        self._ratios: dict[float, Ratio] = {}

    def with_data(self) -> tuple[JointProblem, EllipticalMaximum]:
        if self.data is None:
            raise ValueError("this needs the data, which was removed from the result")
        return self.data

    @property
    def best(self) -> EllipticalMaximum:
        return self.with_data()[1]

    @cached_property
    def profiled(self) -> Sequence[int] | None:  # type: ignore[override]
        """With many rows the other parameters' intervals are Wald's, which need no further fits."""
        if self.one_column or not self.regular:
            return None
        few = self.best.is_crowded if self.sandwich else self.best.likelihood.few_rows
        return None if few else [self.q_index]

    @cached_property
    def integrated_shares(self) -> FloatArray:
        return cast(OneColumnMaximum, self.best).sample.integrated_shares

    @cached_property
    def is_sorted(self) -> bool:
        """Whether a modelled column orders the rows, which then drift though they are no series."""
        return any(map(values_are_sorted, self.with_data()[0].values.T))

    @cached_property
    def worst_misfit(self) -> tuple[Misfit, int]:
        """The worst misfit among the columns and the distances, and the number of that series."""
        problem, best = self.with_data()
        stride = -(-best.likelihood.count // SAMPLE)
        problem, found = problem.rows(slice(None, None, stride)), []
        # One column of several has no parameter of its own, so its law counts as given.
        held = math.inf if self.dim > 1 else float(not best.free)
        weights = np.ones(len(problem.values))
        # Dependent extremes come in clusters, so more must be due before a tail counts as wrong.
        size = weights.size / (self.sandwich.error_ratios().max(initial=1) if self.sandwich else 1)
        for (ends, centre, scale), step in zip(_margins(problem, best), self.steps, strict=True):
            low, high = np.ascontiguousarray(_cdf(self.k, ends).T)
            # Rounding a value, and spreading it over its cell, each add step^2 / 12 to a variance.
            blur = np.array([[-1.0], [1.0]]) * step / scale / math.sqrt(6)
            quantiles = centre + scale * _LEVELS, _cdf(self.k, blur - np.abs(_LEVELS[1:])).mean(0)
            sample = Sample(np.empty(0), centre + scale * ends, weights, None)
            counts = size, Misfit.of((low + high) / 2).moves[0], held
            own = Misfit.in_full(sample, (low, high), quantiles, counts)
            found.append(own._replace(size=np.array([weights.sum()])))
        found += [Misfit.of(each, held) for each in _radial_probabilities(best, stride)]
        # A fit can put a row where it likes for each parameter, as on a sharp edge.
        placed = best.likelihood.n_others / best.likelihood.count
        for j, each in enumerate(found):
            distance, moves = np.maximum(each.distance - placed, 0), each.moves
            # These fits take no `truncation`, so a cliff counts only by what it does to the rest.
            found[j] = each._replace(
                distance=distance, moves=each.size if self.is_sorted else moves, cliff=np.zeros(1)
            )
        worst = max(range(len(found)), key=lambda j: (not found[j].adequate[0], found[j].distance))
        return found[worst], worst

    @property
    def misfit(self) -> Misfit:  # type: ignore[override]
        return self.worst_misfit[0]

    def error_ratio(self, index: int) -> FloatArray | float:
        """With few rows for each parameter, the fit draws them in, and q's sandwich is too low."""
        ratio = super().error_ratio(index)
        return np.maximum(ratio, 1.0) if index == self.q_index and self.adjusted else ratio

    def irregular_covariance(self) -> Covariance:
        """Return that for q <= 0: NaN, since no error holds, but 0 for a held q."""
        free = self.estimates.free[None]
        return Covariance(np.where(free.T & free, math.nan, 0.0)[None], np.ones(free.shape))

    def other_bounds(self, z: float, calibrated: bool) -> FloatArray:
        """Return the intervals beside q's, in the order of `describe`. Each holds its estimate."""
        if (z, calibrated) in self._slice_bounds:
            return self._slice_bounds[z, calibrated]
        best, params = self.best, self.estimates.params[0]
        profile, low, high = best.profile(adjusted=calibrated), math.nan, math.nan
        for point, statistic in profile.across(z) if best.free else [(profile.best.point, 0.0)]:
            values, errors, logged = best.likelihood.describe(point)
            if not calibrated and np.isnan(errors).any():  # The plain likelihood is level here.
                return self.other_bounds(z, calibrated=True)
            df = _degrees_of_freedom(best.likelihood, point.k)
            margin = -special.stdtrit(df, special.ndtr(-math.sqrt(z * z - statistic))) * errors
            low, high = np.fmin(low, values - margin), np.fmax(high, values + margin)
        bounds = np.column_stack([low, high])
        with np.errstate(over="ignore"):
            bounds[logged] = np.exp(bounds[logged])
        own = bounds[: params.size]
        own[:, 0], own[:, 1] = np.minimum(own[:, 0], params), np.maximum(own[:, 1], params)
        return self._slice_bounds.setdefault((z, calibrated), bounds)

    def profile(self, index: int, z: FloatArray | float, calibrated: bool) -> FloatArray:
        """Return an interval. Of one column it is that of `qfit.fit`'s q, loc or scale."""
        best, z = self.best, np.asarray(z).item()
        if isinstance(best, OneColumnMaximum):
            return best.sample.profile([self.q_index, 1 - self.q_index, 2][index], z, calibrated)
        if index != self.q_index and self.sandwich:
            # Each parameter has its own z, so the fits for about 95% are stretched to serve all.
            value, bounds = self.estimates.params[0, index], self.other_bounds(2.0, calibrated)
            if self.limit(index) == 0:
                return value * (bounds[[index]] / value) ** (z / 2)
            return value + (bounds[[index]] - value) * (z / 2)
        if index != self.q_index:
            return self.other_bounds(z, calibrated)[[index]]
        low, high = best.profile(adjusted=calibrated).interval(z)
        if calibrated and best.estimator != "ml":  # The estimate is the top of another likelihood.
            low, high = min(low, self.q), max(high, self.q)
        return np.array([[low, high]])

    def ratio(self, q: float) -> Ratio:
        """The statistics are kept, so that a summary outlives the data."""
        q = check_q("qgaussian", q, "q", self.dim)
        if q not in self._ratios:
            if isinstance(best := self.best, OneColumnMaximum):
                self._ratios[q] = best.sample.ratio(q)
            else:
                plain, adjusted = (best.profile(adjusted=each) for each in (False, True))
                calibrated, (low, high) = adjusted.statistic(q), sorted([adjusted.q, self.q])
                if best.estimator != "ml" and low <= q <= high:
                    calibrated = min(calibrated, 1.0)  # Every interval holds this q.
                self._ratios[q] = Ratio(np.array([plain.statistic(q)]), np.array([calibrated]))
        return self._ratios[q]


def _failure(error: FitError) -> int:
    return error.outcome if error.outcome >= 0 else Outcome.TOO_FEW  # A resample can be collinear.


class EllipticalReplicator(Replicator[JointProblem]):
    """q's pivot is the root of the adjusted likelihood ratio, and the others' is the bootstrap-t's.

    That studentises by the errors with q held, which are finite at any q.
    """

    pivots = "signed roots of the adjusted likelihood ratio for q, and t statistics for the rest"

    def __init__(self, fit: EllipticalFit) -> None:
        problem, best = self._problem, self._best = fit.with_data()
        family = "multivariate qgaussian" if problem.regressors is None else "qgaussian errors"
        super().__init__(fit, family)
        self._q_index, self._own = fit.q_index, best.likelihood.describe(best.point)
        # A multivariate fit describes its overall scale too, whose pivot goes unused.
        self._truth = np.r_[best.params, 1.0][: self._own.values.size]
        np.log(self._truth, out=self._truth, where=self._own.logged)
        self.step = float(fit.steps.max()) or None
        self._law = frozen_law(best.q, np.zeros(fit.dim))
        self._centre, self._factor = problem.centre_and_factor(best)
        self._example = np.quantile(problem.values, 0.5, axis=0, method="lower")

    def draw(self, scheme: Scheme, generator: Generator) -> JointProblem:
        """Resample the rows, or draw them from the fitted law, recorded as the data was."""
        problem, count = self._problem, len(self._problem.values)
        if scheme.kind != "parametric":
            copies = scheme.frequencies(np.ones(count), generator).astype(int)
            return problem.rows(np.arange(count).repeat(copies))
        standard = np.reshape(self._law.rvs(count, rng=generator), problem.values.shape)
        exact = self._centre + standard @ self._factor.T
        return problem._replace(values=problem.recording.record(exact, self._example))

    def block_length(self, given: int | None) -> int:
        count, robust = len(self._problem.values), self.fit.sandwich
        if given is None:
            sizes = np.abs(self._best.point.nuisance.distances).argsort().argsort() - count / 2
            lags = int(robust.maxlags[0]) if robust else 0
            given = min(lags or choose_lags(sizes[None].astype(float), least=1), count // 2)
        return whole_number(given, "block_length", most=count // 2)

    def refit(self, data: JointProblem) -> Refits:
        try:
            found = solve(data)[1]
            values, errors, _ = found.likelihood.describe(found.point)
            with np.errstate(all="ignore"):
                pivots = (values - self._truth) / errors
            if found.free:
                profile = found.profile(adjusted=True)
                rise = profile.best.point.k - self._best.point.k
                pivots[self._q_index] = math.copysign(profile.statistic(self._best.q) ** 0.5, rise)
        except FitError as error:
            lost = np.full(self._truth.size, math.nan)
            return Refits.one(lost[: self.estimate.size], _failure(error), math.nan, lost)
        return Refits.one(found.params, found.outcome, found.llf, pivots)

    def cut_offs(self, scheme: Scheme, refits: Refits, index: int, alpha: float) -> FloatArray:
        return both_cut_offs(refits.pivots[:, index], alpha)

    def profile(self, index: int, z: float) -> FloatArray:
        if index == self._q_index:
            return np.array(self._best.profile(adjusted=True).interval(z))
        bounds = self._own.values[index] + np.array([-z, z]) * self._own.errors[index]
        return np.exp(bounds) if self._own.logged[index] else bounds

    def distance(self, statistic: str, generator: Generator) -> float:
        return _distance(self._problem, self._best, statistic, generator)

    def refitted_distances(
        self, statistic: str, generator: Generator, data: JointProblem
    ) -> ArrayLike:
        try:
            problem, found = solve(data)
        except FitError as error:
            return math.nan, _failure(error)
        return _distance(problem, found, statistic, generator), found.outcome


class EllipticalResult(LikelihoodResult[float]):
    """What the results of a regression and of a multivariate fit share."""

    fit: EllipticalFit
    _RECORDED = (*LikelihoodResult._RECORDED, "q_adjusted", "resolution", "spikes")
    _advice: str  # what to try where the law does not describe the data

    def __init__(self, fit: EllipticalFit, modelled: Sequence[Hashable], asked: Record) -> None:
        """`modelled` names the columns that the law describes, and `asked` has the keywords."""
        self.fit, self.q, self._modelled, self._asked = fit, fit.q, modelled, asked

    def _keyed_estimates(self, alpha: float) -> dict[str, Estimate]:
        return {name: self.estimate(name, alpha) for name in ("q", "scale")}

    @cached_property
    def q_adjusted(self) -> float:
        """The estimate of q without the bias that many other parameters put into it."""
        if isinstance(best := self.fit.best, OneColumnMaximum):
            return float(best.sample.adjusted.parameters()[0, 0])
        return best.penalised.q if best.free else self.q

    @property
    def _functions(self) -> Mapping[str, Derived]:
        return derived_from_q(2, self.fit.dim)

    @cached_property
    def _found(self) -> tuple[str, ...]:
        """The notes are kept, so that a summary outlives the data."""
        problem, best = self.fit.with_data()
        worst, index = self.fit.worst_misfit
        names = [*(f"column {name!r}" for name in self._modelled), "the distance from the centre"]
        where = f"That holds for {names[index] if problem.regressors is None else 'the residuals'}."
        misfit = worst.sentences(f"{where} {self._advice}", f"{where} {FIT_TAIL}")
        estimator = self._estimator_notes(best) if best.free else ()
        return *misfit, *problem.recording.sentences(self._modelled), *estimator

    def _findings(self) -> Iterator[str]:
        yield from self._found

    @property
    def spikes(self) -> dict[float, int]:
        """Each value for which rows were left out, with the number of its copies in them."""
        return dict(self.fit.spikes)

    @property
    def resolution(self) -> float | FloatArray | None:
        """The step with which values were fitted as rounded, or None; of several columns, each."""
        if not self.fit.steps.any():
            return None
        return self.fit.steps.copy() if self.fit.dim > 1 else float(self.fit.steps[0])

    def _estimator_notes(self, best: EllipticalMaximum) -> Iterator[str]:
        if isinstance(best, OneColumnMaximum):
            plain = best.sample.likeliest.parameters()[0, 0]
        else:
            plain = best.profile(adjusted=False).q
        adjusted, error = self.q_adjusted, self.fit.errors[0, self.fit.q_index]
        differ = plain != adjusted and not abs(adjusted - plain) < NOTABLE_BIAS * error
        if self.status == STATUS[Outcome.ADJUSTED]:
            yield f"q is adjusted for the {best.likelihood.n_others:,} other parameters."
            if differ:
                yield f"Maximum likelihood, which treats them as known, gives q = {plain:.5g}."
        elif differ:
            yield f"The other parameters bias this q. Adjusted for them, it is {adjusted:.5g}."

    def _meaning(self, alpha: float) -> Iterator[str]:
        if self.status == STATUS[Outcome.UNIFORM]:
            body = "narrowest band (Chebyshev fit)" if self.fit.dim == 1 else "smallest ellipsoid"
            yield f"This is the uniform limit, q = -inf: the {body} that holds every row."
        elif self.fit.k > 0:
            yield f"The estimate is Student's t with df = {1 / self.fit.k:.4g}."
        low, high = self._interval(self.fit.q_index, alpha)[0]
        if high < 1:
            yield "The law has compact support, since q is below 1."
        elif low > 1:
            yield "The tails fall as a power, since q is above 1."
        elif low < high:
            yield "The interval holds q = 1: the data cannot tell bounded tails from heavy ones."

    def _adjusted_likelihood(self) -> tuple[str, str]:
        own = "the restricted likelihood with its score for q centred", "McCullagh 1990"
        return super()._adjusted_likelihood() if self.fit.one_column else own

    def _interval_account(self) -> Account:
        if self.fit.one_column:
            yield from super()._interval_account()
            return
        (likelihood, source), others = self._adjusted_likelihood(), "are Student's"
        if self.fit.estimates_q:
            yield f"The interval for q is from the profile of {likelihood}.", source
            others = "span Student's intervals at each q in its own"
        others = "are Wald's" if self.fit.profiled else others
        yield f"The intervals of the other parameters {others}."
        yield from errors_account(self.fit, self._asked)

    def _method_remark(self) -> str:
        if self.fit.one_column:
            return "Errors and intervals assume independent rows."
        allowance = "Intervals and the test of q allow for the number of parameters"
        return f"{allowance}, and assume independent rows."

    def _replicator(self) -> Replicator:
        return EllipticalReplicator(self.fit)

    def _other_rivals(self, best: EllipticalMaximum) -> dict[str, Candidate]:
        """Return the laws beside the normal with which to compare the highest likelihood."""
        return {}

    def compare(self) -> pd.DataFrame:
        """Compare the fit with normal errors, and that of an exact response with Laplace errors.

        Returns
        -------
        DataFrame
            A row for each family at its maximum likelihood, the best AIC first. The p-value against
            normal errors is `test_q`'s, and that against Laplace errors is Vuong's. Both allow for
            the fit's `cov_type`.

        Examples
        --------
        >>> import qfit
        >>> x = qfit.multivariate_qgaussian(1.3, [0, 0]).rvs(1000, rng=0)
        >>> list(qfit.fit_multivariate(x).compare().index)
        ['qgaussian', 'norm']
        """
        (problem, best), robust = self.fit.with_data(), self.fit.sandwich
        with suppress(FitError):  # Where only the adjusted likelihood has a top, that stands in.
            best = solve(problem._replace(estimator="ml"))[1]
        normal = math.nan
        with suppress(FitError):
            normal = solve(problem._replace(estimator="ml", held_q=1.0))[1].llf
        size, rows = best.likelihood.n_others, np.arange(best.likelihood.count)
        nested = (lambda *_: ratio_test(self.fit, 1.0).pvalue) if best.free else None
        models = {"qgaussian": Candidate(best.llf, size + best.free, ())}
        models["norm"] = Candidate(normal, size, (), nested=nested)
        models |= self._other_rivals(best)
        terms = Terms(np.ones(rows.size), rows, clusters=robust.clusters if robust else None)
        return comparison(models, terms, robust).drop(columns=["status", "params"])
