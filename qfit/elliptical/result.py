"""The bootstrap and the test of fit, which both refit simulated or resampled rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from .._core import FloatArray
from .._core.checks import FitError, whole_number
from .._runtime import optimize, pd
from ..distributions.univariate import qgaussian
from ..engine.maximum import STATUS
from ..engine.newton_kernels import Outcome
from ..engine.sandwich import choose_lags
from ..results.checks import (
    Measured,
    Refits,
    Replicator,
    Scheme,
    both_cut_offs,
    uniform_distance,
)
from ..results.fit import ratio_test
from ..results.plots import add_legend, compress, get_axes, q_label, short, thin
from ..results.report import Derived, Estimate, Record, derived_from_q
from ..results.result import LikelihoodResult
from ..results.vuong import Candidate, Terms, comparison
from .affine import MultivariateLikelihood
from .distribution import multivariate_qgaussian
from .linear import RegressionLikelihood
from .model import (
    EllipticalFit,
    OneColumnMaximum,
    Problem,
    describe,
    parameters,
    probabilities,
    radial_survival,
    solve,
)
from .search import EllipticalMaximum

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _simulator(
    problem: Problem, fit: EllipticalMaximum
) -> Callable[[np.random.Generator], Problem]:
    """Return the function that draws rows from the fitted law, recorded as the data was."""
    likelihood, (count, dim) = fit.likelihood, problem.values.shape
    if isinstance(likelihood, MultivariateLikelihood):
        centre, factor = likelihood.location_and_factor(fit.point)
    else:
        assert problem.regressors is not None
        centre = problem.regressors @ parameters(fit)[:-2, None]
        factor = np.array([[fit.point.scale]])
    law = multivariate_qgaussian(fit.q, np.zeros(dim))
    example = np.quantile(problem.values, 0.5, axis=0, method="lower")

    def simulate(generator: np.random.Generator) -> Problem:
        exact = centre + np.reshape(law.rvs(count, rng=generator), (count, dim)) @ factor.T
        return problem._replace(values=problem.recording.record(exact, example))

    return simulate


def _failure(error: FitError) -> int:
    return error.outcome if error.outcome >= 0 else Outcome.TOO_FEW  # A resample can be collinear.


def _distance(
    statistic: str, generator: Generator, problem: Problem, best: EllipticalMaximum
) -> float:
    return max(
        uniform_distance(statistic, each) for each in probabilities(problem, best, generator)
    )


class EllipticalReplicator(Replicator[Problem]):
    """q's pivot is the root of the adjusted likelihood ratio, and the others' is the bootstrap-t's.

    That studentises by the errors with q held, which are finite at any q.
    """

    def __init__(self, fit: EllipticalFit) -> None:
        problem, best = self._problem, self._best = fit.with_data()
        family = "multivariate qgaussian" if problem.regressors is None else "qgaussian errors"
        super().__init__(fit, family)
        self._q_index, self._own = fit.q_index, describe(best.likelihood, best.point)
        self._truth = self._own.scaled(np.r_[parameters(best), 1.0][: self._own.values.size])
        self.step = float(fit.steps.max()) or None

    def replicate(self, scheme: Scheme, measure: Callable[[Problem], Measured]) -> list[Measured]:
        generator, problem = np.random.default_rng(scheme.seed), self._problem
        simulate, rows = _simulator(problem, self._best), np.arange(len(problem.values))

        def draw() -> Problem:
            if scheme.kind == "parametric":
                return simulate(generator)
            copies = scheme.frequencies(np.ones(rows.size), generator).astype(int)
            return problem.rows(rows.repeat(copies))

        return [measure(draw()) for _ in range(scheme.size)]

    def block_length(self, given: int | None) -> int:
        count, robust = len(self._problem.values), self.fit.sandwich
        if given is None:
            sizes = np.abs(self._best.point.nuisance.distances).argsort().argsort() - count / 2
            lags = int(robust.maxlags[0]) if robust else 0
            given = min(lags or choose_lags(sizes[None].astype(float), least=1), count // 2)
        return whole_number(given, "block_length", most=count // 2)

    def refit(self, data: Problem) -> Refits:
        try:
            found = solve(data)[1]
            values, errors, _ = describe(found.likelihood, found.point)
            with np.errstate(all="ignore"):
                pivots = (values - self._truth) / errors
            if found.free:
                profile = found.profile(adjusted=True)
                root = math.sqrt(profile.statistic(self._best.q))
                pivots[self._q_index] = math.copysign(
                    root, profile.best.point.k - self._best.point.k
                )
        except FitError as error:
            lost = np.full(self._truth.size, math.nan)
            return Refits.one(lost[: self.estimate.size], _failure(error), math.nan, lost)
        return Refits.one(parameters(found), found.outcome, found.llf, pivots)

    def cut_offs(self, scheme: Scheme, refits: Refits, index: int, alpha: float) -> FloatArray:
        return both_cut_offs(refits.pivots[:, index], alpha)

    def profile(self, index: int, z: float) -> FloatArray:
        if index == self._q_index:
            return np.array(self._best.profile(adjusted=True).interval(z))
        bounds = self._own.values[index] + np.array([-z, z]) * self._own.errors[index]
        return np.exp(bounds) if self._own.logged[index] else bounds

    def distance(self, statistic: str, generator: Generator) -> float:
        return _distance(statistic, generator, self._problem, self._best)

    def refitted_distances(self, statistic: str, generator: Generator, data: Problem) -> ArrayLike:
        try:
            problem, found = solve(data)
        except FitError as error:
            return math.nan, _failure(error)
        return _distance(statistic, generator, problem, found), found.outcome


# A fit against the same model with normal errors, and a regression against Laplace errors.


def _laplace_terms(likelihood: RegressionLikelihood, best: EllipticalMaximum) -> FloatArray:
    """Return each row's log-likelihood at the least absolute deviations, in units of the scale."""
    y, x = best.point.nuisance.distances / best.point.scale, likelihood.regressors
    # The dual problem: maximise y . u with x u = 0 and |u| <= 1. Its multipliers are the change.
    dual = optimize.linprog(-y, A_eq=x, b_eq=np.zeros(len(x)), bounds=(-1, 1), method="highs-ipm")
    if not dual.success:
        return np.full(y.size, math.nan)
    sizes = np.abs(y + dual.eqlin.marginals @ x)
    return -np.log(2 * sizes.mean()) - sizes / sizes.mean()


def compare(fit: EllipticalFit) -> pd.DataFrame:
    """Compare the highest likelihoods with q-Gaussian, normal and Laplace errors."""
    problem, robust = fit.with_data()[0]._replace(estimator="ml"), fit.sandwich
    best, normal = solve(problem)[1], solve(problem._replace(held_q=1.0))[1]
    likelihood, size = best.likelihood, best.likelihood.n_others
    nested = (lambda *_: ratio_test(fit, 1.0).pvalue) if best.free else None
    models = {
        "qgaussian": Candidate(best.llf, size + best.free, ()),
        "norm": Candidate(normal.llf, size, (), nested=nested),
    }
    if isinstance(likelihood, RegressionLikelihood) and not likelihood.is_coarse:
        point = best.point
        reach = max(point.scale, point.nuisance.max_distance * math.sqrt(max(-point.k, 0)))
        own = qgaussian.logpdf(point.nuisance.distances / reach * (1 - 1e-15), best.q)
        gains = own - _laplace_terms(likelihood, best)
        models["laplace"] = Candidate(best.llf - gains.sum(), size, (), gains=gains)
    rows = np.arange(len(problem.values))
    terms = Terms(np.ones(rows.size), rows, clusters=robust.clusters if robust else None)
    return comparison(models, terms, robust).drop(columns=["status", "params"])


# The plot of a multivariate fit.

_TAIL_POINTS, _BULK_POINTS, _CURVE_POINTS = 300, 200, 400
_WIDE = 10  # distances this many times the median need a logarithmic axis


def draw_radii(ax: Axes | None, radii: FloatArray, k: float, dim: int, q: float) -> Axes:
    """Draw the share of `radii` above each value, and the fitted law's."""
    ax, size = get_axes(ax), radii.size
    tail = np.geomspace(1, size, _TAIL_POINTS).astype(int) - 1
    ranks = np.union1d(tail, thin(size, _BULK_POINTS))
    ordered = np.sort(radii)[::-1][ranks]
    ax.plot(ordered, (ranks + 0.5) / size, ".", markersize=4, label="data")
    largest, smallest = ordered[0], ordered[-1]
    centre = np.median(radii) or largest
    grid = np.linspace(smallest, largest, _CURVE_POINTS)
    if wide := largest > _WIDE * centre:
        grid = np.geomspace(max(smallest, centre / _WIDE), largest, _CURVE_POINTS)
    ax.plot(grid, radial_survival(grid, k, dim), label=q_label(q))
    ax.set(yscale="log", ylim=(0.2 / size, 1.5))
    ax.set(xlabel="Mahalanobis distance", ylabel="share of rows beyond")
    if wide:
        ax.set_xscale("log")
        ax.set_xlim(left=grid[0])
    add_legend(ax)
    return ax


# The plot of a regression.

_MOST_POINTS, _LARGEST_KEPT = 4000, 200  # a sample alone would miss the outliers
_CROWDED = 500  # points, from which the markers are small
_WIDE_RESIDUALS = 30  # residuals this many times the innermost band need a logarithmic axis


def draw_residuals(
    ax: Axes | None,
    fitted: FloatArray,
    residuals: FloatArray,
    bands: Mapping[float, float],
    q: float,
    name: object,
) -> Axes:
    """Draw residuals against fitted values. `bands` maps a probability to its half-width."""
    ax, shown = get_axes(ax), thin(residuals.size, _MOST_POINTS)
    label = "residuals"
    if shown.size < residuals.size:
        largest = np.argpartition(np.abs(residuals), -_LARGEST_KEPT)[-_LARGEST_KEPT:]
        shown, label = np.union1d(shown, largest), f"a sample, and the {_LARGEST_KEPT} largest"
    size = 5 if shown.size < _CROWDED else 2
    ax.plot(fitted[shown], residuals[shown], ".", markersize=size, alpha=0.6, label=label)
    for (share, half), style in zip(bands.items(), ("-", "--", ":"), strict=True):
        if math.isfinite(half):
            ax.axhline(half, color="C1", linestyle=style, label=f"{100 * share:g}% of the law")
            ax.axhline(-half, color="C1", linestyle=style)
    if np.abs(residuals[shown]).max() > _WIDE_RESIDUALS * (inner := min(bands.values())):
        halves = [half for half in bands.values() if math.isfinite(half)]
        compress(ax, "y", np.r_[residuals[shown], halves, np.negative(halves)], inner)
    ax.set(xlabel=f"fitted {short(name)}", ylabel="residual", title=q_label(q))
    add_legend(ax)
    return ax


_NOTABLE_BIAS = 0.5  # in standard errors of q


class EllipticalResult(LikelihoodResult[float]):
    """What the results of a regression and of a multivariate fit share."""

    fit: EllipticalFit
    _RECORDED: ClassVar[tuple[str, ...]] = (
        *LikelihoodResult._RECORDED,
        "q_adjusted",
        "resolution",
        "spikes",
    )
    _advice: str  # What to try where the law does not describe the data.

    def __init__(self, fit: EllipticalFit, modelled: Sequence[Hashable], asked: Record) -> None:
        """`modelled` names the columns that the law describes, and `asked` has the keywords."""
        self.fit, self.q, self._modelled, self._asked = fit, fit.q, modelled, asked

    def _options(self) -> Record:
        return self._asked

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
        problem, best = self.fit.with_data()
        misfit = self.fit.misfit.sentences(self._advice)
        return *misfit, *problem.recording.sentences(self._modelled), *self._estimator_notes(best)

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

    def _estimator_notes(self, fit: EllipticalMaximum) -> Iterator[str]:
        if not fit.free:
            return
        if isinstance(fit, OneColumnMaximum):
            plain = fit.sample.likeliest.parameters()[0, 0]
        else:
            plain = fit.profile(adjusted=False).q
        adjusted = self.q_adjusted
        error = self.fit.errors[0, self.fit.q_index]
        differ = plain != adjusted and not abs(adjusted - plain) < _NOTABLE_BIAS * error
        if self.status == STATUS[Outcome.ADJUSTED]:
            yield f"q is adjusted for the {fit.likelihood.n_others:,} other parameters."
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

    def _method_remark(self) -> str:
        if self.fit.one_column:
            return "Errors and intervals assume independent rows."
        return (
            "Intervals and the test of q allow for the number of parameters, and assume independent"
            " rows."
        )

    def _replicator(self) -> Replicator:
        return EllipticalReplicator(self.fit)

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
        return compare(self.fit)
