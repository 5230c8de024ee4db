"""Any continuous family as a model: a few formulas in, a full fit out.

The expected shortfall integrates the quantile over the log of the share, as far out as it keeps its
digits. Beyond, the tail is taken as generalised Pareto, with the shape of the last quantiles.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self, Unpack

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from .._core import BoolArray, FloatArray, Operand
from .._core.arrays import Seed, in_order_of, name_of
from .._core.checks import held_parameters, one_of
from .._runtime import holding_interrupts, pd
from ..data.empirical import Law, limits, simulated
from ..data.observations import Observations, observe_readings
from ..data.settings import FitOptions, ScreenOptions, check_options
from ..engine.likelihood import Likelihood, Parameter, Space
from ..engine.maximum import Maximum, maximise
from ..results.adequacy import Misfit
from ..results.adequacy_kernels import FAR_SHARES
from ..results.checks import DISTANCES, LEAST_TAIL, EngineReplicator, Replicator
from ..results.fit import EngineFit
from ..results.report import Derived, Estimate, Record, for_each
from ..results.result import ModelResult
from ..results.vuong import Candidate, NestedTest
from .dependence import series_cov_options, values_depend
from .fit import paired_clusters
from .maxima import AS_LIKELY
from .plots import DataPanels, Panel
from .quantiles import EngineLaw, Rates, RiskMeasure, find_rate, quantile
from .replicates import law_distance, visible_step
from .result import data_notes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .rivals import Rival, Rivals

_READING_OPTIONS = ("truncation", "nan_policy", "weight_type", *ScreenOptions.__annotations__)
_UNWRITTEN = "a Family needs its own parameters, starts, logpdf, cdf and ppf: write the missing one"
_PILOT = 4096  # A fit to this many of the values leaves all of them about three of Newton's steps.

_LAST = 2.0**-36  # 1 minus a power of 2 is exact, should the law know only its `ppf`.
_RATIO = 16.0  # The three shares that show the shape are this factor apart.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(96)


class Family:
    """A continuous family for `fit_family`.

    A subclass writes `parameters`, `starts`, `logpdf`, `cdf` and `ppf`. The last three take the
    parameters in order, and must broadcast them against their first argument. Override `sf` and
    `isf` too if the far upper tail matters.

    Attributes
    ----------
    title : str
        The name in summaries.
    lowest : float
        Where the support starts for all parameters, if it does.
    functions : dict
        Functions of the parameters that the result's `estimate` knows by name.

    Examples
    --------
    >>> import numpy as np, qfit
    >>> class Exponential(qfit.Family):
    ...     title, lowest = "Exponential", 0.0
    ...     def parameters(self, x):
    ...         return [qfit.Parameter.positive("mean")]
    ...     def starts(self, x):
    ...         return [[np.median(x)]]
    ...     def logpdf(self, x, mean):
    ...         return -x / mean - np.log(mean)
    >>> round(qfit.fit_family(Exponential(), [1.3, 0.2, 4.5]).mean, 6)
    2.0
    """

    title = "Model"
    lowest = -math.inf
    functions: Mapping[str, Derived] = {}

    def parameters(self, x: FloatArray) -> Sequence[Parameter]:
        """Return the parameters. `x` holds typical values, from which to take their units."""
        raise NotImplementedError(_UNWRITTEN)

    def starts(self, x: FloatArray) -> Iterable[ArrayLike]:
        """Return sets of parameter values to start from. The highest maximum wins."""
        raise NotImplementedError(_UNWRITTEN)

    def logpdf(self, x: FloatArray, *params: Operand) -> FloatArray:
        raise NotImplementedError(_UNWRITTEN)

    def cdf(self, x: FloatArray, *params: Operand) -> FloatArray:
        raise NotImplementedError(_UNWRITTEN)

    def ppf(self, share: FloatArray, *params: Operand) -> FloatArray:
        raise NotImplementedError(_UNWRITTEN)

    def pdf(self, x: FloatArray, *params: Operand) -> FloatArray:
        with np.errstate(all="ignore"):
            return np.where(x < self.lowest, 0.0, np.exp(self.logpdf(x, *params)))

    def sf(self, x: FloatArray, *params: Operand) -> FloatArray:
        return 1 - self.cdf(x, *params)

    def isf(self, share: FloatArray, *params: Operand) -> FloatArray:
        return self.ppf(1 - share, *params)

    def tails(self, x: FloatArray, *params: Operand) -> tuple[FloatArray, FloatArray]:
        return self.cdf(x, *params), self.sf(x, *params)

    def rvs(self, *params: Operand, size: int | tuple[int, ...], rng: Seed) -> FloatArray:
        return self.ppf(np.random.default_rng(rng).random(size), *params)


class FamilyLikelihood(Likelihood):
    """A family's likelihood for observations of any kind. Equal rounded values share one term."""

    statistics = tuple(DISTANCES)

    def __init__(self, family: Family, observations: Observations) -> None:
        self.family = family
        self.observe(observations)
        self.space = Space(family.parameters(observations.typical_values()))

    def observe(self, observations: Observations) -> None:
        self.observations, self.sample = observations, observations.as_sample()
        self.ordered, self.sampling = observations.ordered, observations.sampling
        self.weights = self.sample.weights

    def terms(self, values: FloatArray) -> FloatArray:
        terms, observed = self.sample.terms(self.family, values), self.observations
        if observed.step:  # A cell's probability over its width compares with a density.
            terms[:, : observed.cells[0].size] -= math.log(observed.step)
        return terms

    def starts(self) -> Iterable[ArrayLike]:
        return self.family.starts(self.observations.typical_values())

    @property
    def frequencies(self) -> FloatArray:
        return self.observations.frequencies

    def scores(self, point: FloatArray, free: BoolArray) -> FloatArray:
        scores, observed = super().scores(point, free), self.observations
        if observed.step:
            cells = observed.cells[0]
            own = scores[:, cells.searchsorted(observed.gather())]
            scores = np.hstack([own, scores[:, cells.size :]])
        return scores if observed.order is None else scores[:, observed.order]

    def is_dependent(self) -> bool:
        if not self.observations.values.size:
            return False
        x = np.sort(self.observations.typical_values())
        lower, median, upper = x[np.arange(1, 4) * x.size // 4].tolist()
        return values_depend(self.observations, median, (upper - lower) / 2 or np.ptp(x) or 1.0)

    def observing(self, observations: Observations) -> Self:
        other = super().reweighted(self.weights)
        other.observe(observations)
        return other

    def reweighted(self, frequencies: FloatArray) -> Self:
        return self.observing(self.observations.reweighted(frequencies))

    def maximise(self, held: Mapping[str, float]) -> Maximum:
        """Return the maximum. In a long series, each start is first improved on a subsample."""
        if (stride := self.weights.size // _PILOT) > 2:
            kept = np.zeros(self.frequencies.size)
            kept[::stride] = self.frequencies[::stride]
            pilot = self.reweighted(kept)
            starts = (maximise(pilot, held, [start]).values for start in self.starts())
            if (best := maximise(self, held, starts)).converged:
                return best
        return maximise(self, held)

    def law(self, values: FloatArray) -> Law:
        return Law(self.family, values.tolist(), *limits(self.observations))

    def distance(self, statistic: str, values: FloatArray, generator: Generator) -> float:
        with np.errstate(all="ignore"):
            return law_distance(statistic, self.observations, self.law(values), LEAST_TAIL)

    def simulate(self, values: FloatArray, generator: Generator) -> Self:
        (drawn,) = simulated(self.observations, self.law(values))(generator, 1)
        if not isinstance(drawn, Observations):
            drawn = replace(self.observations, values=drawn, weights=None)
        return self.observing(drawn)


class FamilyFit(EngineFit):
    """The fit of a family to a user's series, with the keywords of `fit_family`."""

    likelihood_type = FamilyLikelihood

    def __init__(self, family: Family, x: ArrayLike, options: FitOptions) -> None:
        one_of(options.pop("estimator", "auto"), "estimator", ("auto", "ml"))
        if options.pop("threshold", None) is not None:
            raise ValueError("a threshold leaves only one side of the law: use fit_tail")
        # The data is read as for the built-in family that has the same support.
        fixed, base = options.pop("fixed", None), "qgaussian"
        if family.lowest > -math.inf:
            options["fixed"], base = {"loc": family.lowest}, "qexponential"
        self.settings, weights, cov_type = check_options(base, options)
        weights, cov_type = in_order_of(x, weights, "weights"), paired_clusters(x, cov_type)
        fits = []
        for reading in observe_readings(x, self.settings, weights):
            each = self.likelihood_type(family, reading)
            fits.append((each.maximise(held_parameters(fixed, each.space.names)), each))
        (best, self.likelihood), *others = sorted(fits, key=lambda pair: -pair[0].llf)
        data = self.likelihood.observations
        self.cov_options = allowed = series_cov_options(cov_type, x, weights, data.listed)
        positions = allowed.positions(data, self.settings) if data.ordered else None
        clusters = None if allowed.codes is None else allowed.codes[positions]
        super().__init__(best, family.title, cov_type, clusters, positions)
        for other, likelihood in others[:1]:
            if other.converged and other.llf > best.llf - AS_LIKELY:
                self.rival = rival = copy.copy(self)
                rival.likelihood = likelihood
                EngineFit.__init__(rival, other, family.title, cov_type, clusters, positions)

    @cached_property
    def frame(self) -> tuple[float, float]:
        """A loc and a scale: the fitted law's start or median, and its interquartile range."""
        law = self.likelihood.law(self.best.values)
        lower, median, upper = law.ppf(np.array([0.25, 0.5, 0.75]))
        floor = self.likelihood.observations.floor
        return median if floor == -math.inf else floor, upper - lower

    @cached_property
    def misfit(self) -> Misfit:  # type: ignore[override]
        likelihood, law = self.likelihood, self.likelihood.law(self.best.values)
        values, ends, weights, _ = sample = likelihood.sample
        exact, order = law.cdf(values), Misfit.of(law.cdf(likelihood.observations.gather()))
        probabilities = [np.concatenate([exact, law.cdf(side)]) for side in ends.T]
        size = weights.sum() ** 2 / (weights @ weights) if likelihood.sampling else likelihood.count
        counts = size, order.moves[0] * size / order.size[0], (~self.best.free).sum()
        quantiles = law.ppf(np.r_[0.5, FAR_SHARES, 1 - FAR_SHARES]), np.tile(FAR_SHARES, 2)
        return Misfit.in_full(sample, probabilities, quantiles, counts)


class _FamilyLaw(EngineLaw):
    fit: FamilyFit

    @cached_property
    def rates(self) -> Rates:  # type: ignore[override]
        data = self.fit.likelihood.observations
        fitted = find_rate(data, self.fit.settings, self.fit.cov_options, self.fit.cov_types[0])
        return {} if fitted is None else {0: fitted}

    def beyond(self, row: int, values: FloatArray, upper: bool) -> FloatArray:
        return self.fit.likelihood.family.tails(values, *self.fit.best.values)[int(upper)]

    def _levels(self, upper: bool, params: Sequence[FloatArray], shares: FloatArray) -> FloatArray:
        """Return the levels that have these shares beyond, in a row for each law."""
        family = self.fit.likelihood.family
        return (family.isf if upper else family.ppf)(shares, *(each[:, None] for each in params))

    def _pareto(self, upper: bool, params: Sequence[FloatArray], share: float) -> FloatArray:
        """Return the level at `share`, and the signed scale and the shape of the tail beyond."""
        near, middle, far = self._levels(upper, params, share * _RATIO ** np.array([2, 1, 0])).T
        growth = np.clip(np.nan_to_num((far - middle) / (middle - near)), 1e-12, None)
        shape = np.log(growth) / math.log(_RATIO)
        slope = np.where(shape == 0, 1 / math.log(_RATIO), shape / (1 - 1 / growth))
        return np.array([far, (far - middle) * slope, shape])

    def outer_shape(self, upper: bool, *params: FloatArray) -> FloatArray:
        return self._pareto(upper, params, _LAST)[2]

    def function(self, kind: RiskMeasure, share: float, *params: FloatArray) -> FloatArray:
        if not kind.mean:
            return self._levels(kind.upper, params, np.array([share]))[:, 0]
        last = min(_LAST, share / _RATIO**2)
        depth, place = math.log(share / last), (_NODES + 1) / 2
        shares = share * np.exp(-depth * place**2)  # Nodes crowd where the weight is.
        within = self._levels(kind.upper, params, shares) @ (_WEIGHTS * depth * place * shares)
        far, scale, shape = self._pareto(kind.upper, params, last)
        beyond = np.where(shape < 1, far + scale / (1 - shape), scale * math.inf)
        return (within + last * beyond) / share


class _FamilyReplicator(EngineReplicator):
    fit: FamilyFit

    def for_test(self) -> Replicator[Likelihood]:
        likelihood, held = self.fit.likelihood, self.best.held
        observed = likelihood.observations
        if step := visible_step(observed, self.fit.settings, self.fit.frame[1] / 2):
            self.best = self.maximise(likelihood.observing(replace(observed, step=step)), held)
        self.step = step or observed.step
        return super().for_test()


class FamilyResult(ModelResult):
    """The fit of a `Family`, from `fit_family`. Each parameter is an attribute."""

    fit: FamilyFit
    _RECORDED = (*ModelResult._RECORDED, "resolution", "spikes")

    def __init__(self, fit: FamilyFit, series_name: str | None) -> None:
        self.fit, self.series_name, self._law = fit, series_name, _FamilyLaw(fit)

    @property
    def _functions(self) -> Mapping[str, Derived]:
        return self.fit.likelihood.family.functions

    def _law_at_one(self) -> str:
        return "the classical law"

    def _replicator(self) -> Replicator:
        return _FamilyReplicator(self.fit)

    def _options(self) -> Record:
        read = self.fit.settings.keywords()
        return {name: read[name] for name in _READING_OPTIONS} | super()._options()

    def _findings(self) -> Iterator[str]:
        yield from self.fit.misfit.sentences("Look at plot() to see where.")
        yield from data_notes(self.fit.likelihood.observations, self.fit.settings)

    @property
    def spikes(self) -> dict[float, int]:
        """The values that were left out for being repeated far beyond chance, with their counts."""
        return self.fit.likelihood.observations.spikes

    @property
    def resolution(self) -> float | None:
        """The step with which the values were fitted as rounded, or None if as exact."""
        return self.fit.likelihood.observations.step

    def quantile(self, p: ArrayLike, alpha: float = 0.05) -> Estimate:
        """Return the value below which a share p of the values lie; see `FitResult.quantile`."""
        self.fit.misfit.warn_of_tails()
        return for_each(p, partial(quantile, self._law), alpha)

    def expected_shortfall(self, p: ArrayLike, alpha: float = 0.05) -> Estimate:
        """Return the mean of the values above their `quantile` at p, or below it if p < 0.5."""
        self.fit.misfit.warn_of_tails()
        return for_each(p, partial(quantile, self._law, mean=True), alpha)

    def _nested(self, rival: Rival, found: Candidate) -> NestedTest | None:
        """Return the test of a rival that is a member of the family."""
        return None

    def compare(self, rivals: Rivals | None = None) -> pd.DataFrame:
        """Compare the fit with other families by AIC and by Vuong's test.

        Parameters
        ----------
        rivals : sequence of str or of SciPy distributions, optional
            By default the q-Gaussian and its usual rivals or, for a family with a `lowest` value,
            the q-exponential and its own.

        Returns
        -------
        DataFrame
            A row for each family, the best AIC first. Vuong's test does not hold for a rival that
            is a special case of a family of your own: hold parameters, and compare the two `llf`.

        Examples
        --------
        >>> import qfit
        >>> x = qfit.asymmetric_qgaussian(1.7, 1.2).rvs(2000, rng=0)
        >>> qfit.fit_asymmetric(x).compare(["qgaussian", "laplace"]).index[0]
        'asymmetric_qgaussian'
        """
        with holding_interrupts():
            from .rivals import USUAL, Rival, RivalFitter

        fit, (loc, scale) = self.fit, self.fit.frame
        family, base = fit.likelihood.family, fit.settings.family
        name = getattr(family, "name", family.title)
        if rivals is None:
            rivals = [base, *(each for each in USUAL[base] if each != name)]
        # The parameters stand as shapes, and a loc and a scale lead back to the user's units.
        own = Rival("", family), np.r_[self.params, -loc / scale, 1 / scale]
        fitter = RivalFitter(fit, fit.likelihood.observations, fit.settings, (loc, scale), own)
        return fitter.table(name, rivals, self._nested)

    def plot(
        self, ax: Axes | np.ndarray | None = None, kind: Panel | None = None
    ) -> Axes | np.ndarray:
        """Draw the fit against the data.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw one panel, which is "density" unless `kind` says otherwise.
        kind : {"density", "ratio", "tail", "qq", "all"}, optional
            As for `FitResult.plot`.

        Returns
        -------
        Axes, or an array of Axes for "all"
        """
        likelihood, frame = self.fit.likelihood, self.fit.frame
        laws = {"fit": likelihood.law(self.params)}
        origin = "median" if likelihood.family.lowest == -math.inf else "start"
        panels = DataPanels(likelihood.observations, laws, *frame, self.series_name, origin)
        return panels.plot(self._title(), ax, kind)


def fit_family(family: Family, x: ArrayLike, **options: Unpack[FitOptions]) -> FamilyResult:
    """Fit a family of your own by maximum likelihood.

    Parameters
    ----------
    family : Family
    x : array_like or scipy.stats.CensoredData
        One series.
    **options
        `fixed`, `weights`, `truncation`, `resolution`, `cov_type`, `cov_kwds`, `nan_policy`,
        `rounding`, `weight_type`, `missing`, `spikes` and `caps`, as for `fit`.

    Returns
    -------
    FamilyResult
        With the methods of the result of `fit`.

    Examples
    --------
    See `Family`.
    """
    if not isinstance(family, Family):
        raise TypeError(
            f"family must be an instance of your subclass of qfit.Family; got {family!r}. To fit a"
            " family of SciPy's, pass it to qfit.fit(x).compare"
        )
    return FamilyResult(FamilyFit(family, x, options), name_of(x))
