"""The bootstrap and the test of fit, for any model that can simulate and refit its data.

The bootstrap's intervals are profile intervals with simulated cut-offs. Percentiles of the
estimates inherit their bias twice over, and are stuck at -inf near the uniform limit. The signed
root of the likelihood ratio, sign(estimate - t) sqrt(2 (llf - llf_t)), depends far less on the
parameters. So its quantiles over the replicates stand in for the normal ones.

The test of fit ranks a distance between the data and its fit among those of replicates, which are
simulated from the fit and refitted, as in `scipy.stats.goodness_of_fit`. With F the fitted
distribution function and G the data's, the distances are sup |G - F| (Kolmogorov-Smirnov), n times
the integral of (G - F)² dF (Cramér-von Mises), and the same with the weight 1 / (F (1 - F))
(Anderson-Darling).
"""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Generic, Literal, NamedTuple, TypeVar, get_args

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from .._core import FloatArray, IntArray
from .._core.arrays import Seed
from .._core.checks import FitError, are_whole, check_alpha, one_of, whole_number
from .._runtime import pd
from ..engine.likelihood import Likelihood
from ..engine.maximum import STATUS, Maximum, maximise
from ..engine.newton_kernels import failed
from ..engine.sandwich import choose_lags
from . import report
from .distance_kernels import AD, CVM, KS, distance
from .fit import EngineFit, Fit
from .methods import Account
from .plots import plot_replicates
from .report import Estimate, Record, Report, Summary, Table, format_level

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BootstrapKind = Literal["parametric", "resampling", "block", "cluster"]
Statistic = Literal["ad", "ks", "cvm", "deviance"]
DISTANCES: dict[str, int] = {"ad": AD, "ks": KS, "cvm": CVM}
_STATISTIC_NAMES = {
    "ad": "Anderson-Darling",
    "ks": "Kolmogorov-Smirnov",
    "cvm": "Cramér-von Mises",
    "deviance": "Deviance",
}

LEAST_TAIL = 1e-300  # Of a probability whose log a statistic takes.
_MOST_ESTIMATES = 50_000_000  # The replicates times the parameters, which then take 400 MB.
_MANY = 0.05  # This share of failures earns a warning.

_KIND_AFTER = {"nonrobust": "parametric", "HC0": "resampling", "HAC": "block", "cluster": "cluster"}
_DRAWS = {
    "parametric": "replicates that are simulated from the fit",
    "resampling": "replicates that resample the observations",
    "block": "replicates that resample circular blocks of {:,} values",
    "cluster": "replicates that resample whole clusters",
}
_CUT_OFFS = (0.01, 1e3)  # An interval holds its estimate, and its search needs a finite goal.


Data = TypeVar("Data")
Measured = TypeVar("Measured")


class Scheme(NamedTuple):
    """How the replicates are drawn. A list of seeds draws the same ones each time."""

    kind: str
    size: int
    seed: list[int] | Generator
    block_length: int | None = None
    clusters: IntArray | None = None

    def frequencies(self, weights: FloatArray, generator: Generator) -> FloatArray:
        """Return how many times each observation appears in one resample."""
        if self.block_length:
            size = weights.size
            starts = generator.integers(size, size=math.ceil(size / self.block_length))
            drawn = (starts[:, None] + np.arange(self.block_length)).ravel()[:size] % size
            return np.bincount(drawn, minlength=size) * weights
        if self.kind == "cluster" and self.clusters is not None:
            labels, codes = np.unique(self.clusters, return_inverse=True)
            drawn = generator.integers(labels.size, size=labels.size)
            return np.bincount(drawn, minlength=labels.size)[codes] * weights
        return generator.multinomial(round(weights.sum()), weights / weights.sum()).astype(float)


class Refits(NamedTuple):
    """The fits of replicates, a row for each."""

    params: FloatArray
    outcomes: np.ndarray
    llf: FloatArray
    pivots: FloatArray  # What the replicator's intervals need; by default, where `llf` is reached.

    @classmethod
    def one(cls, params: FloatArray, outcome: int, llf: float, pivots: FloatArray) -> Refits:
        return cls(params[None], np.array([outcome]), np.array([llf]), pivots[None])

    def signed_roots(self, index: int, value: float, held_llf: FloatArray) -> FloatArray:
        """Return the roots of the statistics against `value`, positive for estimates above it."""
        root = np.sqrt(2 * np.maximum(self.llf - held_llf, 0))
        return np.where(self.pivots[:, index] < value, -root, root)


class Replicator(Generic[Data]):
    """Simulates, resamples and refits the data of a single fit. `Data` is one replicate or many."""

    statistics: tuple[str, ...] = tuple(DISTANCES)  # The first is the default.
    pivots = "signed roots of the likelihood ratio"  # What gives a bootstrap its cut-offs.
    step: float | None = None  # With which the values are rounded.

    def __init__(self, fit: Fit, family: str) -> None:
        self.fit, self.family, self.estimate = fit, family, fit.estimates.params[0]

    def draw(self, scheme: Scheme, generator: Generator) -> Data:
        raise NotImplementedError

    def refit(self, data: Data) -> Refits:
        raise NotImplementedError

    def held_llf(self, index: int, value: float, data: Data) -> FloatArray:
        """Return each replicate's highest log-likelihood with one parameter held."""
        raise NotImplementedError

    def block_length(self, given: int | None) -> int:
        """Check a length of blocks, or choose one."""
        raise NotImplementedError

    def distance(self, statistic: str, generator: Generator) -> float:
        """Return the distance between the data and its fit."""
        raise NotImplementedError

    def refitted_distances(self, statistic: str, generator: Generator, data: Data) -> ArrayLike:
        """Refit each replicate, and return a row of its distance and its `Outcome`."""
        raise NotImplementedError

    def for_test(self) -> Replicator[Data]:
        """Return the replicator for a test of fit, or say why there can be none."""
        return self

    def replicate(self, scheme: Scheme, measure: Callable[[Data], Measured]) -> list[Measured]:
        """Return what `measure` gives for the replicates, which are not kept."""
        generator = np.random.default_rng(scheme.seed)
        return [measure(self.draw(scheme, generator)) for _ in range(scheme.size)]

    def cut_offs(self, scheme: Scheme, refits: Refits, index: int, alpha: float) -> FloatArray:
        """Return the cut-offs for both bounds, from the same replicates with a parameter held."""
        value = self.estimate[index]
        held = np.concatenate(self.replicate(scheme, partial(self.held_llf, index, value)))
        return both_cut_offs(refits.signed_roots(index, value, held), alpha)

    def profile(self, index: int, z: float) -> FloatArray:
        """Return the data's own interval for the cut-off z."""
        return self.fit.widest_profile(index, z, calibrated=False)[0]

    def bound(self, index: int, side: int, z: float) -> float:
        return self.profile(index, min(max(z, _CUT_OFFS[0]), _CUT_OFFS[1]))[side].item()

    def interval(self, scheme: Scheme, refits: Refits, index: int, alpha: float) -> FloatArray:
        z = self.cut_offs(scheme, refits, index, alpha)
        return np.array([self.bound(index, side, z[side]) for side in (0, 1)])


class EngineReplicator(Replicator[Likelihood]):
    """For any likelihood on the engine. To resample it is to change its weights.

    A sampling weight is no count of copies: it is drawn along with its observation.
    """

    def __init__(self, fit: EngineFit, family: str | None = None) -> None:
        super().__init__(fit, family or fit.law)
        self.best, self.statistics = fit.best, fit.best.likelihood.statistics

    def draw(self, scheme: Scheme, generator: Generator) -> Likelihood:
        likelihood = self.best.likelihood
        if scheme.kind == "parametric":
            return likelihood.simulate(self.estimate, generator)
        weights = likelihood.frequencies
        copies, each = (np.ones(weights.size), weights) if likelihood.sampling else (weights, 1.0)
        return likelihood.reweighted(scheme.frequencies(copies, generator) * each)

    def maximise(self, data: Likelihood, held: Mapping[str, float]) -> Maximum:
        found = maximise(data, held, [self.estimate])
        return found if found.converged else maximise(data, held)

    def refit(self, data: Likelihood) -> Refits:
        found = self.maximise(data, self.best.held)
        lost = 0.0 if found.converged else math.nan
        return Refits.one(found.values + lost, found.outcome, found.llf + lost, found.values)

    def held_llf(self, index: int, value: float, data: Likelihood) -> FloatArray:
        return np.array([self.maximise(data, {**self.best.held, self.fit.names[index]: value}).llf])

    def block_length(self, given: int | None) -> int:
        best = self.best
        best.likelihood.check_ordered("kind='block'")
        if given is not None:
            return whole_number(given, "block_length", most=best.likelihood.frequencies.size // 2)
        return choose_lags(best.covariance @ best.finite_scores(), int(best.free.argmax()), 1)

    def distance(self, statistic: str, generator: Generator) -> float:
        return self.best.likelihood.distance(statistic, self.best.values, generator)

    def refitted_distances(
        self, statistic: str, generator: Generator, data: Likelihood
    ) -> ArrayLike:
        found = self.maximise(data, self.best.held)
        own = data.distance(statistic, found.values, generator) if found.converged else math.nan
        return own, found.outcome

    def for_test(self) -> Replicator[Likelihood]:
        likelihood = self.best.likelihood
        if not self.statistics:
            raise ValueError("a test of fit needs the likelihood's `statistics` and `distance`")
        check_counted(likelihood.weights, likelihood.sampling)
        return self


def check_counted(weights: FloatArray, sampling: bool) -> None:
    if sampling or not are_whole(weights):
        raise ValueError(
            "a test of fit needs weights and counts that are whole numbers of observations:"
            " nothing says how much fractional ones vary by chance"
        )


def uniform_distance(statistic: str, probabilities: FloatArray) -> float:
    """Return the distance of values from the uniform law on [0, 1]."""
    count = probabilities.size
    least = 0.5 / (count + 1) / count  # A value on an edge would make Anderson-Darling's infinite.
    ordered = np.sort(probabilities).clip(least, 1 - least)
    shares, below = np.array([ordered, 1 - ordered]), np.arange(count + 1) / count
    return distance(DISTANCES[statistic], shares, shares, below, float(count))


def draw_seed(rng: Seed) -> list[int]:
    """Return the entropy from which every batch takes its own stream."""
    return np.random.default_rng(rng).integers(1 << 32, size=4).tolist()


def tally_failures(outcomes: np.ndarray) -> dict[str, int]:
    """Count the replicates without an estimate by cause; warn if they are many."""
    causes = dict(Counter(STATUS[outcome] for outcome in outcomes[failed(outcomes)].tolist()))
    failures, described = sum(causes.values()), describe_failures(causes, outcomes.size)
    if failures == outcomes.size:
        raise FitError(f"{described} Supply more data, or hold a parameter")
    if failures > _MANY * outcomes.size:
        warnings.warn(described, stacklevel=4)
    return causes


def describe_failures(causes: dict[str, int], count: int) -> str:
    if not causes:
        return "Every replicate has an estimate."
    listed = ", ".join(f"{number:,} {cause}" for cause, number in causes.items())
    return f"{sum(causes.values()):,} of {count:,} replicates have no estimate ({listed})."


def cut_off(values: FloatArray, chance: float) -> float:
    """Return the value that a further replicate exceeds with at most this chance. NaN has none."""
    ordered = np.sort(values[~np.isnan(values)])
    if (lost := values.size - ordered.size) > _MANY * values.size:
        warnings.warn(f"a bound leaves out {lost:,} replicates with no estimate", stacklevel=2)
    rank = min(math.ceil((ordered.size + 1) * (1 - chance) - 1e-9), ordered.size)
    return ordered[rank - 1].item() if ordered.size else math.inf


def both_cut_offs(roots: FloatArray, alpha: float) -> FloatArray:
    return np.array([cut_off(roots, alpha / 2), cut_off(-roots, alpha / 2)])


def bootstrap(
    replicator: Replicator,
    shown: list[int],
    n_resamples: int,
    kind: str | None,
    length: int | None,
    rng: Seed,
) -> BootstrapResult:
    """Refit replicates of the data. By default their kind suits the fit's covariance."""
    size = whole_number(n_resamples, "n_resamples", most=_MOST_ESTIMATES // len(shown))
    robust = replicator.fit.sandwich
    kind = _KIND_AFTER[replicator.fit.cov_types[0]] if kind is None else kind
    if one_of(kind, "kind", get_args(BootstrapKind)) == "block":
        length = replicator.block_length(length)
    elif length is not None:
        raise ValueError("block_length applies only to kind='block'")
    clusters = robust.clusters if robust else None
    if kind == "cluster" and clusters is None:
        raise ValueError(
            "a cluster bootstrap needs the labels: fit this series alone, with"
            " cov_type='cluster' and cov_kwds={'groups': labels}"
        )
    scheme = Scheme(kind, size, draw_seed(rng), length, clusters)
    parts = zip(*replicator.replicate(scheme, replicator.refit), strict=True)
    return BootstrapResult(replicator, scheme, Refits(*map(np.concatenate, parts)), shown)


class BootstrapResult(Report):
    """Estimates from replicates of the data, from a fit's `bootstrap`.

    Attributes
    ----------
    params : ndarray of shape (n_resamples, number of parameters)
        Each replicate's estimates. q is -inf at the uniform limit, and a replicate with no
        estimate has NaN.
    failures : int
        The number of replicates with no estimate. `summary` gives the causes.
    kind : str
    block_length : int or None
    n_resamples : int

    Examples
    --------
    >>> import qfit
    >>> boot = qfit.fit(qfit.qgaussian(1.5).rvs(500, rng=0)).bootstrap(99, rng=0)
    >>> boot.params.shape, boot.failures
    ((99, 3), 0)
    """

    _RECORDED = ("param_names", "bse", "failures")

    def __init__(
        self, replicator: Replicator, scheme: Scheme, refits: Refits, shown: list[int]
    ) -> None:
        self._replicator, self._scheme, self._refits = replicator, scheme, refits
        self._shown, self._estimate = shown, replicator.estimate[shown]
        self._free = replicator.fit.estimates.free[shown]
        self.param_names = tuple(replicator.fit.names[index] for index in shown)
        self.kind, self.n_resamples, _, self.block_length, _ = scheme
        self.params = refits.params[:, shown]
        self._causes = tally_failures(refits.outcomes)
        self.failures = sum(self._causes.values())
        has_q = replicator.fit.estimates_q  # Plots show q, or else the first free parameter.
        self._lead = self.param_names.index("q") if has_q else int(self._free.argmax())
        self._intervals: dict[float, FloatArray] = {}

    def __repr__(self) -> str:
        return (
            f"BootstrapResult({self.kind}, {self.n_resamples} replicates, {self.failures} failed)"
        )

    @property
    def bse(self) -> FloatArray:
        """The standard deviations of `params`; inf for q if a replicate is at the uniform limit."""
        good = self.params[~failed(self._refits.outcomes)]
        with np.errstate(invalid="ignore", over="ignore"):
            # In this unit no square overflows.
            unit = np.abs(good).max(axis=0) + np.finfo(float).tiny
            errors = (good / unit).std(axis=0, ddof=min(len(good) - 1, 1)) * unit
        return np.where(self._free, np.where(np.isnan(errors), math.inf, errors), 0.0)

    def conf_int(self, alpha: float = 0.05) -> FloatArray:
        """Return confidence intervals: a row for each parameter, columns low and high.

        They are profile-likelihood intervals whose cut-offs come from the replicates. Where q may
        be 0 or less, further replicates are simulated from the laws at the bounds.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the coverage. It needs at least ``2 / alpha - 1`` replicates.

        Returns
        -------
        ndarray
            A lower bound of -inf for q means that the uniform limit is not excluded.

        Examples
        --------
        >>> import qfit
        >>> boot = qfit.fit(qfit.qgaussian(-1).rvs(500, rng=0)).bootstrap(199, rng=0)
        >>> low, high = boot.conf_int()[0]
        >>> bool(low < -1 < high)
        True
        """
        alpha = check_alpha(alpha)
        if not self._resolves(alpha):
            raise ValueError(
                f"alpha = {alpha:g} needs at least {math.ceil(2 / alpha - 1 - 1e-9):,} replicates"
                f" with an estimate, and there are {self.n_resamples - self.failures:,}: ask for"
                " more replicates, or raise alpha"
            )
        if alpha not in self._intervals:
            bounds = self._estimate[:, None].repeat(2, axis=1)
            for row in np.flatnonzero(self._free).tolist():
                index = self._shown[row]
                bounds[row] = self._replicator.interval(self._scheme, self._refits, index, alpha)
            self._intervals[alpha] = bounds
        return self._intervals[alpha].copy()

    def _resolves(self, alpha: float) -> bool:
        return (self.n_resamples - self.failures + 1) * alpha >= 2 - 1e-9

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return a row for each parameter: its estimate, standard error and interval.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the coverage. With too few replicates for it, the bounds are NaN.

        Examples
        --------
        >>> import qfit
        >>> list(qfit.fit(qfit.qgaussian(1.5).rvs(500, rng=0)).bootstrap(99, rng=0).to_frame())
        ['estimate', 'se', 'low', 'high']
        """
        alpha = check_alpha(alpha)
        low, high = self.conf_int(alpha).T if self._resolves(alpha) else (math.nan, math.nan)
        columns = {"estimate": self._estimate, "se": self.bse, "low": low, "high": high}
        return pd.DataFrame(columns, pd.Index(self.param_names, name="parameter"))

    def summary(self, alpha: float = 0.05) -> Summary:
        """Return the table of `to_frame` and an account of the replicates, as text.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the coverage.

        Examples
        --------
        >>> import qfit
        >>> print(qfit.fit(qfit.qgaussian(1.5).rvs(500, rng=0)).bootstrap(99, rng=0).summary())
        Parametric bootstrap, 99 replicates, 95% intervals
        ...
        """
        table = Table.of(self.to_frame(alpha))
        blocks = f" in blocks of {self.block_length:,}" if self.block_length else ""
        notes = [describe_failures(self._causes, self.n_resamples)]
        if flat := np.isneginf(self.params[:, self._lead]).sum():
            notes.append(f"At the uniform limit: {flat:,}.")
        if not self._resolves(alpha):
            notes.append("They are too few for an interval.")
        title = f"{self.kind.capitalize()} bootstrap, {self.n_resamples:,} replicates{blocks}"
        title += f", {format_level(alpha)} intervals"
        return report.write_summary(title, (), [table], [" ".join(notes)])

    def account(self) -> Account:
        drawn = _DRAWS[self.kind].format(self.block_length)
        yield f"A bootstrap refits the model to {self.n_resamples:,} {drawn}.", "Efron 1979"
        yield describe_failures(self._causes, self.n_resamples)
        yield f"Intervals take their cut-offs from the replicates' {self._replicator.pivots}."

    def _options(self) -> Record:
        return {name: getattr(self, name) for name in ("n_resamples", "kind", "block_length")}

    def _record(self, alpha: float) -> Record:
        record: Record = {}
        for name, *fields in self.to_frame(alpha).itertuples():
            record |= report.estimate_fields(name, Estimate(*fields))
        return record | super()._record(alpha)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the histogram of the replicates' q, or of the first free parameter.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        Axes

        Examples
        --------
        >>> import qfit
        >>> ax = qfit.fit(qfit.qgaussian(1.5).rvs(500, rng=0)).bootstrap(99, rng=0).plot()
        """
        at, name = self._lead, self.param_names[self._lead]
        return plot_replicates(self.params[:, at], self._estimate[at], "estimate", name, ax)


def goodness_of_fit(
    replicator: Replicator, statistic: str | None, n_mc_samples: int, rng: Seed
) -> GoodnessOfFitResult:
    """Rank a fit's distance from its data among those of refitted simulations."""
    count = whole_number(n_mc_samples, "n_mc_samples", most=_MOST_ESTIMATES)
    known, generator = replicator.statistics, np.random.default_rng(rng)
    statistic = known[0] if statistic is None else one_of(statistic, "statistic", known)
    measure = partial(replicator.refitted_distances, statistic, generator)
    scheme = Scheme("parametric", count, generator)
    null, outcomes = np.vstack(replicator.replicate(scheme, measure)).T
    own = replicator.distance(statistic, generator)
    return GoodnessOfFitResult(statistic, own, null.copy(), tally_failures(outcomes), replicator)


class GoodnessOfFitResult(Report):
    """A test of the fitted model, from a fit's `goodness_of_fit`.

    Attributes
    ----------
    statistic : float
    pvalue : float
        The share of the replicates, counting the data as one, whose statistic is at least as large.
    null_distribution : ndarray
        Each replicate's statistic; NaN for one with no estimate.
    failures : int
        The number of replicates with no estimate. The data has one, so it is ranked among the rest.
    resolution : float or None
        The step with which the values were tested as rounded.

    Examples
    --------
    >>> import qfit
    >>> test = qfit.fit(qfit.qgaussian(1.5).rvs(500, rng=0)).goodness_of_fit("ks", 99, rng=0)
    >>> test.pvalue > 0.01, test.null_distribution.shape
    (True, (99,))
    """

    _RECORDED = ("statistic", "pvalue", "failures", "resolution")

    def __init__(
        self, name: str, statistic: float, null: FloatArray, causes: dict[str, int], of: Replicator
    ) -> None:
        self._name, self._causes, self._family = name, causes, of.family
        self.statistic, self.null_distribution = statistic, null
        self.failures, self.resolution = sum(causes.values()), of.step
        # Discrete data can tie with a replicate, up to the optimiser's tolerance.
        self._rank = 1 + int(np.count_nonzero(null >= statistic * (1 - 1e-7)))
        self.pvalue = self._rank / (null.size - self.failures + 1)

    def __repr__(self) -> str:
        return f"GoodnessOfFitResult(statistic={self.statistic:.6g}, pvalue={self.pvalue:.4g})"

    def _options(self) -> Record:
        return {"statistic": self._name, "n_mc_samples": self.null_distribution.size}

    def account(self) -> Account:
        count, name = self.null_distribution.size, _STATISTIC_NAMES[self._name]
        yield f"The fit is tested by the {name} statistic."
        replicates = f"{count:,} replicates that are simulated from the fit, and refitted"
        yield f"The p-value is its rank among those of {replicates}.", "Genest 2008"
        yield self._remark()

    def _remark(self) -> str:
        step = f", rounded to steps of {self.resolution:g}" if self.resolution else ""
        # A spectrum's replicates keep any correlations that were given.
        assumed = "" if self._name == "deviance" else f"The values are taken as independent{step}. "
        return assumed + describe_failures(self._causes, self.null_distribution.size)

    def summary(self) -> Summary:
        """Return the outcome and an account of the replicates, as text.

        Examples
        --------
        >>> import qfit
        >>> print(qfit.fit(qfit.qgaussian(1.5).rvs(500, rng=0)).goodness_of_fit(rng=0).summary())
        Anderson-Darling test of the qgaussian, 999 replicates
        ...
        """
        count, name = self.null_distribution.size, _STATISTIC_NAMES[self._name]
        least = " (the least possible)" if self._rank == 1 else ""
        cells = {"statistic": f"{self.statistic:.5g}", "p-value": f"{self.pvalue:.4g}{least}"}
        text = "\n".join(f"{label:9}  {cell}" for label, cell in cells.items())
        table = Table(text, [list(cells), list(cells.values())])
        title = f"{name} test of the {self._family}, {count:,} replicates"
        return report.write_summary(title, (), [table], [self._remark()])

    def to_frame(self) -> pd.DataFrame:
        """Return the test as one row.

        Examples
        --------
        >>> import qfit
        >>> list(qfit.fit(qfit.qgaussian(1.5).rvs(500, rng=0)).goodness_of_fit(rng=0).to_frame())
        ['test', 'statistic', 'pvalue', 'n_mc_samples', 'failures']
        """
        row = {"test": self._name, "statistic": self.statistic, "pvalue": self.pvalue}
        row |= {"n_mc_samples": self.null_distribution.size, "failures": self.failures}
        return pd.DataFrame([row])

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the null distribution, and the data's statistic against it.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        Axes

        Examples
        --------
        >>> import qfit
        >>> ax = qfit.fit(qfit.qgaussian(1.5).rvs(500, rng=0)).goodness_of_fit(rng=0).plot()
        """
        name, xlabel = f"data, p = {self.pvalue:.3g}", f"{_STATISTIC_NAMES[self._name]} statistic"
        return plot_replicates(self.null_distribution, self.statistic, name, xlabel, ax)
