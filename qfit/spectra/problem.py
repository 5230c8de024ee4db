"""The fit of models to their spectra: maxima, errors, intervals, p-values and replicates.

A problem is one spectrum, a batch of them in rows, or several end to end for a joint fit. Its
log-likelihood is minus half of chi-squared or of the deviance, and `search_kernels` maximises it.

A first climb starts from a guess. If its maximum is in doubt, further ones start from random
guesses; validation.studies.spectra counts the maxima that each of their rules rescues. A sum that
fits about as well without one of its parts, by a likelihood-ratio test, is not identified.

Sparse counts make profile intervals too short, so by default the critical value is raised in
proportion to their sparseness. They also take the deviance far from chi-squared, so its p-value
comes from a scaled chi-squared law that has the deviance's own mean and variance.

A relative error that is fitted is Pearson's estimate, as in a generalised linear model, and
Student's t then gives the critical values.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import combinations
from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from .._core import BoolArray, FloatArray, IntArray
from .._core.checks import number
from .._core.math_kernels import DIFFERENCE
from .._core.threads import CHUNK, map_chunks
from .._runtime import special
from ..engine.law_kernels import BELOW, EXPOSURE, ErrorLaw, Y
from ..engine.likelihood import (
    Derivatives,
    Likelihood,
    Measurements,
    Parameter,
    Space,
    delta_gradient,
)
from ..engine.maximum import STATUS, Maximum, function_interval
from ..engine.newton_kernels import Outcome
from ..results.checks import Measured, Refits, Replicator, Scheme
from ..results.fit import Covariance, Estimates, Fit, Function, Ratio
from ..results.report import critical_value
from . import search_kernels as search
from .curve_kernels import AMPLITUDE
from .layout import ATTEMPTS, NO_SHARES, ORDERS, Jobs, Placement, layout_of
from .measurements import INVALID, Spectrum, join
from .search_kernels import DIRECTION, ERRORS, INFORMATION, SLOPES

_SAME_HEIGHT = 1e-3  # Log-likelihoods this close are of one maximum.
_CONVERGED_RULE = 5e-3  # The next finer quadrature may move chi-squared by 0.01, its last digit.
_NEEDED = 0.01  # Below this p-value, a component has earned its parameters.
# Sparse counts raise z by up to this share. At 3 counts a bin, the lowest coverage in
# validation.studies.spectra is about 93% without it, and 94.4% with it.
_SPARSE_WIDENING = 0.15
_LOG_MEANS = np.arange(-20.0, 7.0, 0.02)  # Beyond these, a bin adds nothing, or one chi-squared.
_WORDS = np.array([STATUS.get(code, "invalid") for code in range(INVALID, max(STATUS) + 1)])
_MOST_ROUNDS = 8  # The bounds of a function that is nearly linear settle in two or three.


def has_estimate(outcomes: IntArray) -> BoolArray:
    """Tell which fits reached the top of the likelihood, be it a peak or a plateau."""
    return (outcomes == Outcome.CONVERGED.value) | (outcomes == Outcome.FLAT.value)


class SpectrumProblem:
    """Spectra laid out for the kernel. `start` has NaN for what the search is to guess."""

    converged = True  # of the quadratures

    def __init__(
        self,
        spectra: Sequence[Spectrum],
        shared: tuple[str, ...] = (),
        fixed: Mapping[str, float] | None = None,
    ) -> None:
        self.spectra, self.grids = spectra, [each.grid for each in spectra]
        models = tuple([each.model for each in spectra])
        correlated = tuple([(each.normalisation_error, len(each.shares)) for each in spectra])
        self.layout = layout = layout_of(models, shared, correlated)
        self.data, self.outcomes, self.shares = spectra[0].data, spectra[0].outcomes, NO_SHARES
        if len(spectra) > 1:
            self.data = join([each.data for each in spectra])
            self.outcomes = np.max([each.outcomes for each in spectra], axis=0)  # Any refusal.
        if layout.fitted < len(layout.names):
            self._share_errors()
        self.placement, self.start = Placement(layout, self.grids, ORDERS[0]), layout.blank
        held = layout.held(fixed)
        for index, each in enumerate(spectra):
            for name, value in layout.held(each.fixed, index).items():
                if held.setdefault(name, value) != value:
                    raise ValueError(f"{name} is fixed twice, at different values: give only one")
        if layout.called or any(each.start for each in spectra):
            self._read_starts()
        self._hold(held)

    def _share_errors(self) -> None:
        layout, rows = self.layout, max(each.shares.shape[1] for each in self.spectra)
        shares = np.zeros((rows, len(layout.names), self.data.y.size))
        for each, columns, span in zip(self.spectra, layout.errors, self.data.laws, strict=True):
            own = list(each.shares)
            if each.normalisation_error:
                own.insert(0, each.normalisation_error / layout.axes["unit"][columns[0]])
            for column, share in zip(columns, own, strict=True):
                shares[:, column, span[1] : span[2]] = share
        self.shares = shares[:, layout.fitted :].copy()

    def _read_starts(self) -> None:
        layout, self.start = self.layout, self.start.copy()
        for member in layout.called:
            each = self.spectra[member.spectrum]
            guesses = member.part.start(each.grid.centres[0, 0], each.data.y)
            self.start[member.columns] = [guesses.get(name, math.nan) for name in member.part.slots]
        for index, each in enumerate(self.spectra):
            for name, value in layout.held(each.start, index, "start").items():
                self.start[layout.names.index(name)] = value
        for member in layout.called:
            x = self.placement.places(member.spectrum, 0)
            member.part.check(x, self.start[member.columns].tolist())

    def _hold(self, held: dict[str, float]) -> None:
        names = self.layout.names
        self.held, self.free = held, np.array([name not in held for name in names])
        if held:
            self.start = self.start.copy()
            self.start[[names.index(name) for name in held]] = list(held.values())

    def varied(
        self, held: Mapping[str, float] | None = None, data: Measurements | None = None
    ) -> SpectrumProblem:
        """Return the problem with more parameters held, or with other data."""
        other = copy.copy(self)
        if data is not None:
            other.data, other.outcomes = data, np.resize(self.outcomes, data.spectra.shape[1])
        other._hold({**self.held, **(held or {})})
        return other

    def run(self, jobs: Jobs) -> Jobs:
        return self.placement.run(jobs, self.data, self.shares, self.free)

    def by_rows(self, work: Callable[[Jobs], Measured], jobs: Jobs) -> list[Measured]:
        """Share the jobs among threads, unless the curve is in Python."""
        if (count := len(jobs.heads)) <= 1:
            return [work(jobs)]
        chunk = CHUNK // (4 * self.placement.nodes[0, :, 0].size) + 1
        if self.layout.called:
            return [work(jobs.take(slice(at, at + chunk))) for at in range(0, count, chunk)]
        return map_chunks(lambda at: work(jobs.take(at)), count, chunk)

    def maximise(self, starts: FloatArray | None = None) -> Jobs:
        """Fit every row that was not refused, each from its own start if there are `starts`."""
        values = self.start if starts is None else np.where(self.free, starts, self.start)
        found = Jobs.at(values, self.outcomes)
        self.by_rows(self._search, found)
        return found

    def _again(self, found: Jobs, rows: IntArray, values: FloatArray, attempts: ArrayLike) -> Jobs:
        """Climb once more for some of the jobs, from values by job and attempt."""
        jobs = Jobs.at(values.reshape(-1, self.free.size))
        heads = jobs.heads.reshape(rows.size, -1)
        heads["row"], heads["attempt"] = found.heads["row"][rows, None], attempts
        return self.run(jobs)

    def _search(self, found: Jobs) -> None:
        layers = self.layout.layers
        self._put_in_order(self.run(found))
        if (rows := found.heads["doubtful"].nonzero()[0]).size:
            if (rest := self._scatter(found, rows, np.arange(1, 2 * layers + 1))).size:
                self._scatter(found, rest, np.arange(2 * layers + 1, ATTEMPTS * layers**2))
            if layers > 1:
                self._find_superfluous(found, rows[found.heads["llf"][rows] > -math.inf])
                self._put_in_order(found)

    def _scatter(self, found: Jobs, rows: IntArray, attempts: IntArray) -> IntArray:
        """Keep the best of these attempts for each row, and return the rows that are still unsure.

        A bracket is guessed anew, and a function's start is moved at random. In a sum, every third
        attempt keeps the best fit so far, but for one part.
        """
        layout, axes, heads = self.layout, self.layout.axes, found.heads
        factors = np.random.default_rng(attempts[0]).lognormal(0, 0.7, (attempts.size, axes.size))
        starts = axes["origin"] + (self.start - axes["origin"]) * factors
        starts, kept = starts.clip(axes["low"], axes["high"]), np.zeros(starts.shape, bool)
        for part, _, layer, _, columns in layout.members:
            starts[:, columns] += math.nan if part.form.power else 0.0
            kept.T[columns] = (attempts % 3 == 0) & (attempts // 3 % (layout.layers + 1) != layer)
        starts = np.where(self.free, np.where(kept, found.values[rows, None], starts), self.start)
        tried = self._again(found, rows, starts, attempts)
        rivals = np.column_stack([heads["llf"][rows], tried.heads["llf"].reshape(rows.size, -1)])
        best = np.argmax(rivals, axis=1)
        chosen = (np.arange(rows.size) * attempts.size + best - 1)[best > 0]
        heads[rows[best > 0]], found.states[rows[best > 0]] = tried.take(chosen)
        seen = (rivals > heads["llf"][rows, None] - _SAME_HEIGHT).sum(axis=1)
        # A poor fit may have a better maximum that few starts find, so a fast curve tries them all.
        poor = (-2 * heads["llf"][rows] > 2 * self.data.y.size) & (not layout.called)
        return rows[heads["doubtful"][rows] & (poor | (2 * seen <= attempts.size))]

    def _find_superfluous(self, found: Jobs, rows: IntArray) -> None:
        """Refit without each part, but one that cannot vanish or that has a known shape."""
        members, heights = self.layout.members, self.layout.indices[:, AMPLITUDE]
        # An amplitude that is ten errors from 0 is needed, and that spares the refits.
        clear = 10 * found.states[rows, ERRORS] < found.values[rows]
        rows = rows[~clear[:, heights[heights >= 0]].all(axis=1)]
        for member, amplitude in zip(members, heights, strict=True):
            others = {j for each in members if each is not member for j in each.columns}
            own = [j for j in member.columns if self.free[j] and j not in others]
            summed = len(self.layout.models[member.spectrum].parts) > 1
            if rows.size and summed and amplitude in own and len(own) > 1:
                values = found.values[rows]
                values[:, amplitude] = 0.0
                loss = found.heads["llf"][rows] - self._again(found, rows, values, 1).heads["llf"]
                spare = rows[2 * loss < special.chdtri(len(own), _NEEDED)]
                found.heads["superfluous"][spare], found.heads["outcome"][spare] = 1, Outcome.FLAT
                lines = np.r_[ERRORS, np.flatnonzero(self.free) - self.free.size]  # and covariances
                found.states[np.ix_(spare, lines, self.free)] = math.nan

    def _put_in_order(self, found: Jobs) -> None:
        """Sort components that could change places, with the coldest or narrowest first.

        The first guess gives their peaks in order. If those crossed, a part is likely to have taken
        another's role, so the maximum is in doubt.
        """
        if self.layout.layers == 1 or len(self.spectra) > 1:
            return
        held, values = [self.held.get(name) for name in self.layout.names], found.values
        for one, other in combinations(self.layout.members, 2):
            form, ours, theirs = one.part.form, one.columns, other.columns
            alike = one.part == other.part and [held[j] for j in ours] == [held[j] for j in theirs]
            if alike and one.part.index:
                q, scales = values.T[np.transpose([ours[:2], theirs[:2]])]
                widths, peaks = scales**-form.sign, 1 - form.kinetic * (q - 1)
                crossed = (form.power == 1) & np.greater(*(widths * peaks))
                found.heads["doubtful"] |= crossed & has_estimate(found.heads["outcome"])
                # T measures the typical energy down to about kappa = 7/4. Towards 3/2 it grows
                # without bound, while the curve stays put.
                first, second = widths * np.minimum(10 * peaks, 1.0)
                if (rows := (first > second).nonzero()[0]).size:
                    order = np.arange(len(held))
                    order[ours + theirs] = theirs + ours
                    lines = np.r_[:INFORMATION, INFORMATION + order, order - order.size]
                    found.states[rows] = found.states[np.ix_(rows, lines, order)]

    def refine(self) -> Jobs:
        """Fit with ever more nodes in the quadratures, until more make no difference."""
        found = self.maximise()
        sides = [len(grid.low) for grid in self.grids if grid.widths is not None]
        sides += [2 for member in self.layout.called if member.part.integrates]
        for order in ORDERS[1:] if sides else ():
            if order ** max(sides) > ORDERS[-1]:
                self.converged = False
                break
            coarse, self.placement = self.placement, Placement(self.layout, self.grids, order)
            finer = Jobs.at(found.values, self.outcomes)
            finer.heads["steps"] = search.MOST_STEPS  # It then evaluates its start, and no more.
            self.by_rows(self.run, finer)
            pairs = zip(finer.heads["llf"].tolist(), found.heads["llf"].tolist(), strict=True)
            if not any(abs(one - other) > _CONVERGED_RULE for one, other in pairs):
                self.placement = coarse
                break
            found = self.maximise(found.values)
        return found

    def curves(self, values: FloatArray) -> FloatArray:
        """Return the curve at the measured points, with its correlated errors, for each row."""
        return self.placement.tabulate(Jobs.at(values), self.shares)[:, -1]

    @cached_property
    def counted(self) -> BoolArray:
        """Which points are counts."""
        laws, starts, stops = self.data.laws.T
        return (laws == ErrorLaw.POISSON.value).repeat(stops - starts)

    def _expected(self, found: Jobs) -> tuple[FloatArray, FloatArray]:
        """Return the expected counts, and the slopes of their logs by row, coordinate and point."""
        table, exposure = self.placement.tabulate(found, self.shares), self.data.spectra[EXPOSURE]
        counts = np.where(self.counted, exposure.take(found.heads["row"], 0) * table[:, -1], 0.0)
        slopes = table[:, :-1] / table[:, -1:] * found.states[:, SLOPES, :, None]
        return counts, np.where(counts[:, None] > 0, slopes, 0.0)

    @np.errstate(all="ignore")
    def pvalue(self, found: Jobs) -> FloatArray:
        """Return the p-value from a scaled chi-squared law with the deviance's mean and variance.

        With few counts in a bin these are far from 1 and 2. The part of the variance that follows
        the scores is taken out, since fitting has removed it.
        """
        expected, slopes = self._expected(found)
        # Any other point of a joint fit counts as one with very many counts.
        others = self.data.used[found.heads["row"]] & ~self.counted
        logs = np.where(others, math.inf, np.log(expected))
        mean, variance, coupling = (np.interp(logs, _LOG_MEANS, row, left=0) for row in _moments())
        information = np.nan_to_num(found.states[:, INFORMATION : -self.free.size])
        shared, total = slopes @ coupling[..., None], mean.sum(axis=1)
        fitted = (shared * (np.linalg.pinv(information, hermitian=True) @ shared)).sum(axis=(1, 2))
        centre = total - self.free[: self.layout.fitted].sum()
        scale = np.where(centre > 0, (variance.sum(axis=1) - fitted) / (2 * total), np.nan)
        return special.chdtrc(centre / scale, np.maximum(-2 * found.heads["llf"], 0.0) / scale)

    @np.errstate(all="ignore")
    def sparseness(self, found: Jobs) -> FloatArray:
        """Return the most that one more count moves a parameter, in variances and capped at 1.

        For each parameter it is the mean over the bins, weighted by their information.
        """
        (expected, slopes), covariance = self._expected(found), found.states[:, -self.free.size :]
        jumps = (covariance @ slopes) ** 2 / covariance.diagonal(0, 1, 2)[..., None]
        moved = (jumps * np.minimum(jumps, 1.0)) @ expected[..., None]
        return np.fmin(np.maximum.reduce(np.where(self.free, moved[..., 0], 0.0), axis=1), 1.0)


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


class SpectrumFit(Fit):
    """The fit of a spectrum, of each in a batch, or of several together."""

    def __init__(self, problem: SpectrumProblem, found: Jobs, batch: bool) -> None:
        self.problem, self.found, self.values = problem, found, found.values
        self.layout, self.names, self.free = problem.layout, problem.layout.names, problem.free
        self.llf, self.outcomes = found.heads["llf"], found.heads["outcome"]
        self.shape, self.errors = self.llf.shape if batch else (), found.states[:, ERRORS]
        self.law = f"{type(self.layout.models[0]).__name__} spectrum"
        self.fits_error = problem.spectra[0].fits_error
        self.has_counts = ErrorLaw.POISSON in [each.law for each in problem.spectra]
        self._last_ends: dict[bytes, FloatArray] = {}
        if batch:
            failed = ~has_estimate(self.outcomes)
            found.states[failed] = self.llf[failed] = math.nan

    def with_fitted_error(self) -> SpectrumFit:
        """Return the fit with the relative error that the scatter about this one shows."""
        problem, data = self.problem, copy.copy(self.problem.data)
        with np.errstate(all="ignore"):
            squares = (data.spectra[Y] / problem.curves(self.values) - 1) ** 2
            share = np.sqrt(squares.sum(axis=1, where=data.used) / self.ndf)
        data.spectra = data.spectra.copy()
        share = np.fmax(share, math.sqrt(np.finfo(float).eps))  # A curve may meet every point.
        data.spectra[BELOW:] = np.where(data.used, share[:, None], math.inf)
        problem = problem.varied(data=data)
        return SpectrumFit(problem, problem.maximise(self.values), bool(self.shape))

    @cached_property
    def estimates(self) -> Estimates:  # type: ignore[override]
        heads, data, status = self.found.heads, self.problem.data, _WORDS[self.outcomes - INVALID]
        status[heads["edge"] & ~heads["superfluous"] & has_estimate(self.outcomes)] = "q_limit"
        llf, nobs = self.llf + data.saturated().sum(axis=1), data.used.sum(axis=1, dtype=float)
        return Estimates(self.values, llf, nobs, status, self.free)

    @property
    def statistic(self) -> FloatArray:
        return np.maximum(-2 * self.llf, 0.0)

    @cached_property
    def ndf(self) -> IntArray:
        fitted = self.layout.fitted - len(self.problem.held)
        return np.maximum(self.problem.data.used.sum(axis=1) - fitted, 0)

    def _for_rows(self, measure: Callable[[Jobs], FloatArray]) -> FloatArray:
        return np.concatenate(self.problem.by_rows(measure, self.found))

    @cached_property
    def pvalue(self) -> FloatArray:
        plain = special.chdtrc(self.ndf, self.statistic)
        pvalues = self._for_rows(self.problem.pvalue) if self.has_counts else plain
        return np.where((self.ndf > 0) & (not self.fits_error), pvalues, math.nan)

    @cached_property
    def widening(self) -> FloatArray | float:
        return 1 + _SPARSE_WIDENING * (self.has_counts and self._for_rows(self.problem.sparseness))

    def covariance(self) -> Covariance:
        return Covariance(self.found.states[:, -self.free.size :], self.found.states[:, SLOPES])

    @property
    def scales(self) -> FloatArray:
        """The errors; on a plateau or a limit, where there are none, those with the others held."""
        information = self.found.states[:, INFORMATION : -self.free.size].diagonal(0, 1, 2)
        alone = self.found.states[:, SLOPES] / np.sqrt(information)
        return np.where(np.isfinite(self.errors), self.errors, alone)

    def critical_value(self, alpha: float) -> FloatArray | float:
        return critical_value(alpha, self.ndf.astype(float) if self.fits_error else None)

    def _farthest(self, directions: FloatArray, z: FloatArray | float, found: Jobs) -> Jobs:
        """Climb along each direction from each maximum, until llf has fallen by z^2 / 2."""
        count, (heads, states) = len(directions), found
        drop = 0.5 * (z[heads["row"]] if isinstance(z, np.ndarray) else z) ** 2
        jobs = Jobs(heads.repeat(count), states.repeat(count, axis=0))
        jobs.states.reshape(len(heads), count, -1, self.free.size)[:, :, DIRECTION] = directions
        each = jobs.heads.reshape(-1, count).T
        each["drop"], each["level"] = drop, heads["llf"] - drop
        each["stage"], each["outcome"] = search.RESUME, Outcome.RUNNING.value
        return self.problem.run(jobs)

    @np.errstate(all="ignore")
    def _find_ends(self, z: FloatArray | float, found: Jobs) -> FloatArray:
        directions, axes = _directions(self.free.size), self.layout.axes
        heads, states = jobs = self._farthest(directions, z, found)
        points = jobs.values.reshape(-1, *directions.shape)
        if not np.count_nonzero(heads["doubtful"] | heads["superfluous"]):
            return points.copy()
        flat = (heads["outcome"] == Outcome.FLAT) | heads["superfluous"]
        # A climb may stall on a plateau. It goes on from another's end, if that lies farther.
        own = np.arange(flat.size)
        best = (points @ directions.T).argmax(axis=1).ravel() + own - own % len(directions)
        late = own[(best != own) & ~flat & ~flat[best]]
        again = jobs.take(best[late])
        again.states[:, DIRECTION] = states[late, DIRECTION]
        again.heads["stage"], again.heads["outcome"] = search.RESUME, Outcome.RUNNING.value
        states[late] = self.problem.run(again).states
        # A parameter that no longer moves the curve, as a vanishing T, has left its last bound.
        information = states[:, INFORMATION : -self.free.size].diagonal(0, 1, 2)
        flat |= (information * states[:, DIRECTION]).sum(axis=1) == 0
        flat, top = flat.reshape(len(points), -1, 1), points >= axes["high"]
        # A temperature or a yield would diverge, were q not kept a little short of its ceiling.
        top |= flat | top[..., axes["pole"]] & (axes["pole"] >= 0)
        bottom = (flat | (points <= axes["low"])) & (directions * self.free < 0)
        ends = [axes["most"], axes["least"]]
        return np.select([top & (directions * self.free > 0), bottom], ends, points)

    def _ends(self, z: FloatArray | float) -> FloatArray:
        """Return the points at which the intervals end, by row, direction and parameter."""
        if (key := np.asarray(z).tobytes()) not in self._last_ends:
            self._last_ends = {key: self._for_rows(partial(self._find_ends, z))}
        return self._last_ends[key]

    def bounds(self, z: FloatArray | float, calibrated: bool) -> FloatArray:
        """Return the profile intervals by row, parameter and end.

        Where the likelihood has two lobes, the climb for another parameter may reach farther.
        """
        ends = self._ends(z * self.widening if calibrated else z)
        return np.sort(ends, axis=1)[:, :: ends.shape[1] - 1].swapaxes(1, 2)

    def profile(self, index: int, z: FloatArray | float, calibrated: bool) -> FloatArray:
        return self.bounds(z, calibrated)[:, index].copy()

    def holding(self, held: Mapping[str, float]) -> SpectrumFit:
        """Return the fit with more parameters held. A user's formula may be 0/0 at q = 1."""
        problem = self.problem.varied(held)
        found = problem.maximise(self.values)
        if self.layout.called and not np.isfinite(found.heads["llf"]).any():
            problem = problem.varied({name: value + DIFFERENCE**2 for name, value in held.items()})
            found = problem.maximise(self.values)
        return SpectrumFit(problem, found, batch=False)

    def ratio(self, q: float) -> Ratio:
        null = self.holding(self.layout.held({"q": number(q, "q")}))
        statistic = np.maximum(2 * (self.llf - null.llf), 0.0)
        calibrated = statistic / self.widening**2
        if self.fits_error:
            calibrated = special.ndtri(special.stdtr(self.ndf, -np.sqrt(statistic))) ** 2
        return Ratio(statistic, calibrated)

    def function_interval(
        self, function: Function, alpha: float, z: FloatArray | float
    ) -> FloatArray:
        """Return a function's extremes over the points whose likelihood is high enough.

        From the best end of a parameter's interval, each round goes to the farthest point along the
        function's gradient. If the function bends too much for that to settle, the engine profiles
        it. A batch has the delta method's bounds.
        """
        z, axes = self.critical_value(alpha), self.layout.axes  # Known errors need no allowance.
        ends = np.maximum(self._ends(z), np.where(self.free, axes["low"], -math.inf))
        heights: FloatArray = function(*ends.reshape(-1, axes.size).T).reshape(len(ends), -1)
        if self.shape or self.found.heads["superfluous"][0]:
            bounds = super().function_interval(function, alpha, z)
            bounds[(heights == math.inf).any(axis=1), 1] = math.inf
            return bounds
        sides, errors = np.array([[-1.0], [1.0]]), self.scales.repeat(2, axis=0)
        vanishing = DIFFERENCE * np.nan_to_num(np.abs(function(*self.values.T)), posinf=0.0)
        last = points = ends[0, np.fmax(sides * heights, -math.inf).argmax(axis=1)]
        for _ in range(_MOST_ROUNDS):
            units = np.where(axes["sign"], np.abs(points - axes["origin"]), 1.0)
            steps = np.where(axes["sign"], np.minimum(errors, units), errors)  # within the range
            slopes = sides * delta_gradient(function, points, steps) * units
            slopes = np.nan_to_num(slopes / np.abs(slopes).max(axis=1, keepdims=True))
            before, last, points = last, points, self._farthest(slopes, z, self.found).values
            heights = np.append(heights, function(*points.T))
            bounds = np.array([np.fmin.reduce(heights), np.fmax.reduce(heights)])
            # A bound that has run off along a plateau, to infinity or to 0, can go no farther.
            within = np.isfinite(bounds) & (np.abs(bounds) >= vanishing)
            moving = within & (np.abs(points - last) > 0.1 * errors).any(axis=1)
            # Points that go to and fro between two lobes will never settle.
            if not (np.abs(points - before) > DIFFERENCE * errors)[moving].any():
                break
        if moving[0]:
            bounds[0] = np.fmin(bounds[0], self._least(function, z))
        if moving[1]:
            bounds[1] = np.fmax(bounds[1], -self._least(lambda *params: -function(*params), z))
        return bounds[None]

    def _least(self, function: Function, z: FloatArray | float) -> float:
        """Return the lower bound from a function's profile, which takes ten times as long."""
        likelihood = _EngineView(self)
        centre, held = likelihood.space.coordinates(self.values[0]), self.problem.held
        best = Maximum(likelihood, centre, self.free, self.llf[0], Outcome.CONVERGED, held)
        return function_interval(best, function, float(np.max(z)), open_above=True)[0]


class _EngineView(Likelihood):
    """A single fit's likelihood as the engine's. Its Hessian is minus the expected information.

    A positive parameter's coordinate is the log of its sum with its estimate. So a T that vanishes
    meets its limit in a step or two, where its own log would fall for ever. That limit is just
    above 0, at which the kernel's slopes in log T would say nothing.
    """

    weights = np.ones(1)

    def __init__(self, fit: SpectrumFit) -> None:
        self._problem, axes, (values,) = fit.problem, fit.layout.axes, fit.values
        signs, units = axes["sign"], np.where(fit.free & (axes["sign"] == 0), fit.scales[0], 1.0)
        origins = np.select([signs > 0, signs < 0], [-values, axes["origin"]], values)
        lows = np.where(signs > 0, DIFFERENCE * values, axes["low"])
        ranges = zip(lows.tolist(), axes["high"].tolist(), strict=True)
        self.space = Space(list(map(Parameter, fit.names, signs, origins, units, ranges)))

    def _evaluate(self, values: FloatArray) -> Jobs:
        jobs = Jobs.at(values)
        jobs.heads["row"], jobs.heads["steps"] = 0, search.MOST_STEPS
        return self._problem.run(jobs)

    def terms(self, values: FloatArray) -> FloatArray:
        return self._evaluate(values).heads["llf"][:, None]

    def derivatives(self, point: FloatArray, free: BoolArray) -> Derivatives:
        (head,), (state,) = self._evaluate(self.space.values(point[None]))
        units = (self.space.slopes(point) / state[SLOPES])[free]
        hessian = -state[INFORMATION:][np.ix_(free, free)] * np.outer(units, units)
        return Derivatives(head["llf"], state[search.GRADIENT, free] * units, hessian)


@cache
def _directions(size: int) -> FloatArray:
    """Return the directions down and up each axis."""
    return np.eye(size).repeat(2, axis=0) * np.tile([[-1.0], [1.0]], (size, 1))


Simulated = tuple[SpectrumProblem, FloatArray]
"""Replicates as the rows of a batch, and how far each one's correlated errors were moved."""


class SpectrumReplicator(Replicator[Simulated]):
    """Simulates spectra from the fitted curve, and fits many at once as a batch.

    Each replicate is off by its own correlated errors, which its fit does not know.
    """

    fit: SpectrumFit
    statistics = ("deviance",)

    def block_length(self, given: int | None) -> int:
        return 1  # `replicate` refuses blocks.

    def for_test(self) -> Self:
        if self.fit.fits_error or not self.fit.ndf[0]:
            raise ValueError("a test of fit needs known errors, and more points than parameters")
        return self

    def replicate(self, scheme: Scheme, measure: Callable[[Simulated], Measured]) -> list[Measured]:
        if scheme.kind != "parametric":
            raise ValueError("the points of a spectrum cannot be resampled: use kind='parametric'")
        problem, layout = self.fit.problem, self.fit.layout
        generator, found = np.random.default_rng(scheme.seed), []
        centre = np.where(np.isnan(layout.blank), self.estimate, layout.blank)
        curve, each = problem.curves(centre[None]), 16 * CHUNK // problem.data.y.size + 1
        for start in range(0, scheme.size, each):
            moves = np.zeros((min(each, scheme.size - start), centre.size))
            drawn = moves[:, layout.fitted :]
            drawn[:] = generator.normal(0, layout.axes["unit"][layout.fitted :], drawn.shape)
            factors = np.abs(1 + drawn @ problem.shares[0].reshape(-1, curve.size))
            data = problem.data.simulate(factors * curve, generator)
            replicates = problem.varied(data=data)
            replicates.start = centre
            if data.laws[0, 0] == ErrorLaw.POISSON:
                replicates.outcomes[data.spectra[Y].max(axis=1) == 0] = Outcome.EMPTY
            found.append(measure((replicates, moves)))
        return found

    def refit(self, data: Simulated) -> Refits:
        problem, moves = data
        fit = SpectrumFit(problem, problem.maximise(), batch=True)
        # The error of a normalisation is its distance from the replicate's own.
        values = fit.values + np.nan_to_num(self.estimate - problem.layout.blank) - moves
        outcomes = np.where(has_estimate(fit.outcomes), Outcome.CONVERGED, fit.outcomes)
        return Refits(values, outcomes, fit.llf, values)

    def held_llf(self, index: int, value: float, data: Simulated) -> FloatArray:
        return data[0].varied({self.fit.names[index]: value}).maximise().heads["llf"]

    def cut_offs(self, scheme: Scheme, refits: Refits, index: int, alpha: float) -> FloatArray:
        z = self.fit.critical_value(alpha)
        if index >= self.fit.layout.fitted:  # A normalisation's error is given.
            return np.full(2, z)
        # The replicates take a fitted relative error as known.
        return super().cut_offs(scheme, refits, index, alpha) * z / critical_value(alpha)

    def distance(self, statistic: str, generator: Generator) -> float:
        return self.fit.statistic.item()

    def refitted_distances(
        self, statistic: str, generator: Generator, data: Simulated
    ) -> ArrayLike:
        refits = self.refit(data)
        return np.column_stack([-2 * refits.llf, refits.outcomes])
