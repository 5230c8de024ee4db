"""`fit_tail` and its result: the tail's q, and the quantiles, shortfalls and return levels.

A threshold that was chosen from the data may be too low. So each interval also holds that of a fit
with less bias, to a third of the exceedances. For q that is not enough. Its bias in a smooth tail
is of the order m / n with m of n values fitted, and its error 1 / sqrt(m), which balance at
m = n^(2/3). So q is checked on a sixth of the exceedances, and on no more than that.

A return level is a quantile too: among all instants, a tiny share hold the peak of a cluster, and
the level is passed in one instant of each period.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial, reduce
from typing import TYPE_CHECKING, Literal, Unpack, cast, overload

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from .._core import FloatArray, Operand
from .._core.checks import FitError, check_alpha, finite, probability
from .._runtime import holding_interrupts, pd
from ..data.observations import Observations
from ..data.settings import ExcessOptions
from ..engine.dependence_kernels import extremal_index
from ..engine.newton_kernels import Outcome
from ..results import report
from ..results.checks import EngineReplicator, Replicator, Scheme
from ..results.fit import EngineFit, interval, ratio_test, spanning
from ..results.methods import Account, density
from ..results.plots import plot_panels
from ..results.report import Estimate, PowerLawTest, QTest, Record, for_each
from ..sample.fit import Axis
from ..sample.intervals import why_adjusted
from ..sample.model import scipy_family
from ..sample.quantiles import FittedLaw, RiskMeasure, tail_quantile
from ..sample.replicates import SampleReplicator
from ..sample.result import FitResult
from .batch import ExtremeBatch, read_call
from .likelihood import ExcessLaw, lead_over_lognormal, shape_of
from .plots import ALPHA, label, plot_levels, plot_mean_excess, plot_q
from .record import ExtremeCall
from .result import Covariates, ExtremeResult
from .series import INSTANT, Excesses, TailSeries, rule_of

if TYPE_CHECKING:
    from datetime import timedelta

    from matplotlib.axes import Axes

    from ..distributions.univariate import Frozen
    from ..sample.rivals import Rivals

Side = Literal["upper", "lower"]
_CHECK = 3  # The fit that checks a chosen threshold has so many times fewer values.
_CLUSTERED = 0.7  # An extremal index below this is worth a note.


class TailOptions(ExcessOptions, total=False):
    share: float | None
    pure: bool


class TailResult(ExtremeResult):
    """The fit of a tail, from `fit_tail`. Thresholds and levels are values of x, not excesses.

    `params` holds q, the scale of the excesses and the slope of its log in each covariate. With
    covariates, the scale is that at their means over the exceedances. A pure power law has q alone.

    Examples
    --------
    >>> import qfit
    >>> tail = qfit.fit_tail(qfit.qexponential(1.2).rvs(100_000, rng=0), "10%")
    >>> round(tail.q, 1), tail.nobs, tail.rate
    (1.2, 10000, 0.1)
    """

    _RECORDED = (
        *ExtremeResult._RECORDED, "threshold", "rate", "extremal_index", "per_year", "years"
    )  # fmt: skip
    _MEASURES = {"quantile": "quantile", "shortfall": "expected_shortfall"}
    _series: TailSeries

    def __init__(self, series: TailSeries, level: FloatArray) -> None:
        self._excesses = series.fit_above(level)
        super().__init__(self._excesses.law.fit, series)

    @cached_property
    def _data(self) -> Observations:  # type: ignore[override]
        return self._excesses.plain.fit.maxima.observations()

    @property
    def _shown(self) -> list[int]:
        """The parameters are the fit's, less its loc, which is the threshold."""
        return [index for index, name in enumerate(self.fit.names) if name != "loc"]

    def _checked(self, fewer: float, power: float = 1.0) -> list[Excesses]:
        """Return the fit, and after a choice one to `fewer` times fewer values, or n to a power."""
        if self._series.rule and "scale" not in self._series.held:  # It holds at one level alone.
            higher = self._series.higher(self._excesses.level, fewer, power)
            with suppress(FitError):
                return [self._excesses, self._series.fit_above(higher)]
        return [self._excesses]

    @cached_property
    def _level_fits(self) -> list[Excesses]:
        return self._checked(_CHECK)

    @cached_property
    def _q_fits(self) -> list[Excesses]:
        return self._checked(2 * _CHECK, 2 / 3)

    def _interval(self, index: int, alpha: float, method: str | None = None) -> FloatArray:
        fits = [self._excesses]  # Each threshold has its own scale.
        if method is None and self.fit.names[index] != "scale":
            fits = self._level_fits if index else self._q_fits
        return reduce(spanning, [interval(fit.law.fit, index, alpha, method) for fit in fits])

    def test_q(self, q: float = 1.0) -> QTest[float]:
        """Test a value of q. The test rejects the values outside the default interval."""
        own, *others = (each.law.fit for each in self._q_fits)
        return ratio_test(own, q, *others)

    def test_power_law(self) -> PowerLawTest:
        """Test the pure power law against the q-exponential, which may bend above the threshold.

        The test takes the threshold as given, so it is lenient after Clauset's rule.

        Returns
        -------
        PowerLawTest
            With the likelihood ratio as `statistic`, its `pvalue`, and the pure law's `exponent`.

        Examples
        --------
        >>> import qfit
        >>> x = qfit.qexponential(1.3, scale=10).rvs(5000, rng=0)
        >>> qfit.fit_tail(x, 1).test_power_law().pvalue < 1e-6
        True
        """
        level, plain, _ = self._excesses
        if self._series.held or self._design or not level > 0:
            raise ValueError(
                "the test of a power law needs a threshold on the tail's side of 0, and a fit"
                " without `fixed` or exog"
            )
        pure, robust = ExcessLaw(plain, None, {}).fit.best, plain.fit.sandwich
        statistic, df = max(2 * (plain.fit.likeliest.llf[0] - pure.llf), 0.0), None
        if robust:  # The pure law has scale = k u, and these are that equation's slopes.
            slopes = np.array([-1.0, 0.0, shape_of(pure.values[0])])
            statistic, df = statistic / robust.error_ratio_along(slopes)[0] ** 2, robust.df
        pvalue = report.two_sided_pvalue(np.sqrt([statistic]), df)[0]
        return PowerLawTest(float(statistic), float(pvalue), 1 / (pure.values[0].item() - 1))

    def _replicator(self) -> Replicator:
        if isinstance(self.fit, EngineFit):
            return EngineReplicator(self.fit, "power law" if self._series.pure else "qexponential")
        return SampleReplicator(self.excesses.fit, self.excesses.fit.checked())

    def _tester(self) -> Replicator:
        given, series = super()._tester(), self._series
        simple = self._data.plain and not self._design and series.run_length is None
        return _ChoosingAnew(self, series, given) if series.rule == "clauset" and simple else given

    def compare(self, rivals: Rivals | None = None) -> pd.DataFrame:
        """Compare the law of the excesses with other families; see `FitResult.compare`.

        Examples
        --------
        >>> import qfit
        >>> tail = qfit.fit_tail(qfit.qexponential(1.4).rvs(5000, rng=0), "20%")
        >>> tail.compare(["expon"]).index[0]
        'qexponential'
        """
        if self._design is not None:
            raise ValueError(
                "the rivals have no covariates: use excesses.compare(), or test_q(1) for the"
                " exponential law with them"
            )
        if not self._series.pure:
            return self.excesses.compare(rivals)
        with holding_interrupts():
            from ..sample.rivals import USUAL, Rival, RivalFitter

        law = Rival("", self.dist.dist), np.array([self.q, 0.0, 1.0])
        frame = self._excesses.level.item(), self.scale
        fitter = RivalFitter(self.fit, self._data, self.excesses.fit.maxima.settings, frame, law)
        rivals = USUAL["qexponential"] if rivals is None else rivals
        return fitter.table("power law", rivals, lambda *_: None)

    @property
    def q_adjusted(self) -> float:
        """The adjusted estimate of q from `excesses`."""
        return self.excesses.q_adjusted

    @property
    def scale(self) -> float:
        """The scale of the excesses, as in the generalised Pareto law."""
        if "scale" not in self.fit.names:
            return float(shape_of(self.q) * self._excesses.level[0])
        return self.fit.shaped(self.fit.estimates.params[:, self.fit.names.index("scale")])

    @property
    def threshold(self) -> float:
        """The value of x beyond which the law holds."""
        return self.fit.shaped(self._sign * self._excesses.level + 0.0)

    def _law_parameters(self) -> tuple[float, float, float]:
        """Return q, loc and scale. Rounded exceedances start on the edge of a cell."""
        gap = self.fit.shaped(self._excesses.plain.gaps)
        widening = gap * (np.divide(1, 2 - self.q) - 1)
        return self.q, self._sign * self.threshold + gap, self.scale + widening

    @property
    def dist(self) -> Frozen:
        """The law of the exceedances, as a frozen SciPy distribution; of -x for a lower tail.

        With `run_length` it is that of the peaks, and with covariates that at their means.
        """
        return scipy_family("qexponential")(*self._law_parameters())

    @cached_property
    def excesses(self) -> FitResult:
        """The q-exponential fit of the exceedances, without covariates; of -x for a lower tail.

        It has the plots of any fit.
        """
        return FitResult(self._excesses.plain.fit)

    @cached_property
    def rate(self) -> float:
        """The share of the values that lie beyond the threshold."""
        series = self._series
        return series.held_rate or self.fit.shaped(series.share_beyond(self._excesses.level))

    @cached_property
    def extremal_index(self) -> float:
        """The clusters for each exceedance: 1 if they come singly.

        With `run_length` they are counted. Otherwise it is the intervals estimator, from the
        numbers of values between exceedances, and no level depends on it.
        """
        series, level = self._series, self._excesses.level
        (values,), (beyond,) = series.rows, series.beyond(level)
        if series.run_length is not None:
            return float(np.sum(series.peaks(0, level.item()) > level.item()) / beyond.sum())
        return extremal_index(np.flatnonzero(beyond[values == values]))

    @property
    def per_year(self) -> float | None:
        """The number of values in a year, as given or from the dates; None if unknown."""
        known = self._series.calendar or self._series.asked["per_year"]
        return self.fit.shaped(self._series.per_year) if known else None

    @property
    def years(self) -> float | None:
        """The number of years that were observed; None if unknown."""
        per_year = self.per_year
        return None if per_year is None else self.fit.shaped(self._series.counts) / per_year

    def _law(self, fit: Excesses, exog: Covariates) -> FittedLaw:
        row = self._covariates(exog)
        return fit.law if row is None else cast(ExcessLaw, fit.law).at(row)

    def _level(self, tail: float, alpha: float, exog: Covariates, kind: str) -> FloatArray:
        """Return the turned "quantile", "shortfall" or "return" level with a share `tail` beyond.

        It has a row for each field of an `Estimate`, and is NaN short of the threshold.
        """
        measure, found = RiskMeasure(upper=True, mean=kind == "shortfall"), []
        for fit in self._level_fits:
            rates = self._series.rates(fit, self._excesses.level, instants=kind == "return")
            found.append(tail_quantile(self._law(fit, exog), measure, tail, alpha, rates))
        bounds = reduce(spanning, [each.bounds for each in found])
        return np.array([found[0].value, found[0].error, *bounds.T])

    def _refuse(self, what: str, remedy: str) -> None:
        way, move = ("below", "lower") if self._sign > 0 else ("above", "raise")
        raise ValueError(
            f"{what} lies {way} the threshold {self.threshold:g}, where the fit does not hold:"
            f" {remedy}, or {move} the threshold"
        )

    @cached_property
    def _every(self) -> TailResult:
        """The fit without `run_length`, since a quantile counts every value."""
        series = self._series.unclustered()
        result = TailResult(series, series.choose() if series.rule else self._excesses.level)
        result.in_batch = self.in_batch
        return result

    def _risk(self, p: float, alpha: float, exog: Covariates, kind: str) -> Estimate:
        if (series := self._series).run_length is not None:
            return getattr(self._every, self._MEASURES[kind])(p, alpha, exog=exog)
        p, alpha, upper = probability(p, "p"), check_alpha(alpha), self._sign > 0
        found = self._level(tail := 1 - p if upper else p, alpha, exog, kind)
        if tail <= 0.5 and exog is None:
            level = self._excesses.level
            sample = partial(series.from_sample, self._excesses, tail, alpha)
            for row in np.flatnonzero(found[2] < level).tolist():  # The law says nothing there.
                found[2, row] = max(found[2, row], min(sample(row).low, level[row], found[0, row]))
            means = partial(self._level, alpha=alpha, exog=None, kind=kind)
            short = np.isnan(found[0]) & ~np.isnan(self.llf)
            for row in np.flatnonzero(short).tolist() if series.rule else ():
                found[:, row] = sample(row, means if kind == "shortfall" else None)
        if math.isnan(found[0, 0]) and not self.in_batch:
            if tail > 0.5:
                other = "lower" if upper else "upper"
                raise ValueError(f"p = {p:g} is in the other tail: fit with side={other!r}")
            allowed = f"at least {1 - self.rate:.6g}" if upper else f"at most {self.rate:.6g}"
            self._refuse(f"the level at p = {p:g}", f"p must be {allowed}")
        return self._turned(Estimate(*map(self.fit.shaped, found)))

    def quantile(self, p: ArrayLike, alpha: float = 0.05, *, exog: Covariates = None) -> Estimate:
        """Return the level below which a share p of all the values lie: the value at risk.

        Parameters
        ----------
        p : float or list of float
            Near 1 for an upper tail, and near 0 for a lower one. Short of an automatic threshold,
            the level is the sample's own. `run_length` has no effect on it.
        alpha : float, default 0.05
            One minus the coverage.
        exog : array_like or dict, optional
            The value of each covariate. By default the level is that of the record as a whole.

        Returns
        -------
        Estimate
            With the profile interval, widened for the error of `rate`.

        Examples
        --------
        >>> import qfit
        >>> tail = qfit.fit_tail(qfit.qexponential(1).rvs(100_000, rng=0), 2)
        >>> round(tail.quantile(0.99).value, 1)  # log 100
        4.6
        """
        return for_each(p, self._risk, alpha, exog, "quantile")

    def expected_shortfall(
        self, p: ArrayLike, alpha: float = 0.05, *, exog: Covariates = None
    ) -> Estimate:
        """Return the mean of the values beyond their `quantile` at p.

        From q = 3/2 up it is infinite, and so is its outer limit if q may be as high.

        Parameters
        ----------
        p, alpha, exog
            As for `quantile`.

        Returns
        -------
        Estimate
        """
        return for_each(p, self._risk, alpha, exog, "shortfall")

    @property
    def _shortest(self) -> float:
        """The period of the threshold: in years if their length is known, or else in values."""
        fitted = self._series.rates(self._excesses, self._excesses.level, instants=True)[0]
        return INSTANT / (fitted.rate + sum(fitted.spikes.values()))

    def _check_period(self, what: str, short: bool) -> None:
        if self.per_year is None:
            raise ValueError(
                "a return level needs the length of a year: pass `per_year`, or values with dates"
            )
        if short and not self.in_batch:
            self._refuse(what, f"ask for more than the {self._shortest:.3g}-year level")

    def _return_level(self, period: float, alpha: float, exog: Covariates) -> Estimate:
        found = self._level(INSTANT / period, alpha, exog, "return")
        self._check_period(f"the {period:g}-year level", math.isnan(found[0, 0]))
        return self._turned(Estimate(*map(self.fit.shaped, found)))

    def _period_of(self, value: float, exog: Covariates) -> tuple[float, float]:
        level, law = self._excesses.level, self._law(self._excesses, exog)
        self._check_period(f"the value {self._sign * value:g}", short := value < level[0])
        fitted = self._series.rates(self._excesses, level, instants=True)[0]
        share = float(fitted.rate * law.beyond(0, np.array([value]), True)[0])
        share += sum(own for spike, own in fitted.spikes.items() if spike > value)
        return math.nan if short else INSTANT / share if share else math.inf, self._shortest

    def _usual(self) -> tuple[list[float], list[float]]:
        shares = [each for each in (0.01, 0.001) if self._series.rule or each <= self.rate]
        periods = [each for each in super()._usual()[1] if self.per_year and each >= self._shortest]
        return [1 - each if self._sign > 0 else each for each in shares], periods

    @property
    def _clustered(self) -> bool:
        plain = self._series.run_length is None
        return plain and self.cov_type == "HAC" and self.extremal_index < _CLUSTERED

    def _model_account(self) -> Account:
        series, count = self._series, f"{self.nobs:,.12g} values in the {self.side} tail"
        if series.pure:
            yield f"The power law |x|^(-1 / (q - 1)) is fitted to {count}.", "Clauset 2009"
        else:
            yield (
                f"A q-exponential, or generalised Pareto law, is fitted to {count}.",
                "Davison 1990",
            )
            yield density(1, "z = excess / scale")
        if self._design:
            yield f"The log of the scale is linear in {', '.join(self.param_names[2:])}."
        if series.rule == "clauset":
            yield "The threshold gives a power law the least Kolmogorov distance.", "Clauset 2009"
        elif series.rule:
            yield "The threshold minimises the misfit of spacings, plus a cost for lost values."
        else:
            share = series.asked["share"]
            yield f"The threshold is given{f' as a share of {share:g}' if share else ''}."
        if series.run_length is not None:
            yield f"Clusters are parted by a run length of {series.run_length}."
        if self._clustered:
            yield "The extremal index is the intervals estimate.", "Ferro 2003"

    def _interval_account(self) -> Account:
        yield from super()._interval_account()
        yield "A level has its profile interval, widened by the error of the rate of exceedance."
        for name, fits in ("q", self._q_fits), ("a level", self._level_fits):
            for count in (each.law.fit.estimates.nobs[0] for each in fits[1:]):
                yield f"The interval of {name} also holds that from the outer {count:,.0f} values."

    def _title(self) -> str:
        what = "exceedances" if self._series.run_length is None else "peaks of clusters"
        law = "Pure power-law" if self._series.pure else "q-exponential"
        return f"{law} fit to the {self.side} tail: {self.nobs:,.12g} {what}"

    def plot(
        self,
        ax: Axes | np.ndarray | None = None,
        kind: Literal["return_level", "q", "mean_excess", "all"] | None = None,
    ) -> Axes | np.ndarray:
        """Draw the return level with its band, and q and the mean excess against the threshold.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw one panel, which is "return_level" unless `kind` says otherwise.
        kind : {"return_level", "q", "mean_excess", "all"}, optional
            Without `ax`, the default is a new figure with all three.

        Returns
        -------
        Axes, or an array of Axes for "all"

        Examples
        --------
        >>> import qfit
        >>> ax = qfit.fit_tail(qfit.qexponential(1.2).rvs(2000, rng=0)).plot(kind="mean_excess")
        """

        def level(period: float) -> Estimate:
            found = self._level(INSTANT / period, ALPHA, None, "return")
            return self._turned(Estimate(*found[:, 0]))

        def draw_levels(ax: Axes) -> None:
            plot_levels(self._data, self._sign, level, self._shortest, ax)
            ax.set_xlabel(f"return period in {'years' if self.per_year else 'values'}")
            ax.set_ylabel(label("return level", self.series_name))

        scanned = self._series, self._excesses.level.item(), self.series_name
        law = float(shape_of(self.q)), math.nan if self._design else self.scale
        panels: dict[str, Callable[[Axes], None]] = {
            "return_level": draw_levels,
            "q": partial(plot_q, *scanned),
            "mean_excess": partial(plot_mean_excess, *scanned, *law),
        }
        return plot_panels(panels, "return_level", self._title(), 12, ax, kind)

    def _findings(self) -> Iterator[str]:
        plain, series, (clock,) = self.excesses.fit, self._series, self._series.clocks
        if self.fit.misfit is not None:
            advice = "Try a threshold farther out, and look at plot()."
            yield from self.fit.misfit.sentences(advice, advice)
        beyond = "above" if self._sign > 0 else "below"
        yield f"{100 * self.rate:.3g}% of the values lie {beyond} {self.threshold:.6g}."
        if series.rule:
            how = "by Clauset's rule" if series.rule == "clauset" else "from the data"
            checked = ", and intervals allow for that" if self._level_fits[1:] else ", unchecked"
            yield f"That threshold was chosen {how}{checked}."
        if series.run_length is not None:
            yield f"Only the clusters' peaks are fitted. Extremal index: {self.extremal_index:.3g}."
        if self._clustered:
            yield (
                "Exceedances come in clusters: the extremal index is about"
                f" {self.extremal_index:.2f}. Return levels count each one; pass `run_length` to"
                " count a cluster once."
            )
        yield from self._data_notes()
        if self.fit is plain:
            yield from why_adjusted(plain.maxima, plain.likeliest)
        elif self.status == "q_limit" and self._design:
            yield "q is the least that is tried with covariates: the tail may end more sharply."
        if self.per_year:
            rate = f"{self.per_year:,.5g}" if self.per_year > 2 else f"{self.per_year:.3g}"
            yield f"{self.years:.4g} years were observed, with {rate} values a year."
        if clock and not series.asked["per_year"] and round(clock.years_missing, 1):
            yield f"Gaps of {clock.years_missing:.1f} years in all do not count."

    def _lognormal_fits(self, alpha: float) -> bool:
        """Tell whether a lognormal tail has a log-likelihood within z² / 2 of the fitted one's."""
        q, start, scale = self._law_parameters()
        if not (q > 1 and start > 0) or self._design or self._data.counts.size:
            return False
        z = report.critical_value(alpha) * np.max(self.fit.error_ratio(0))
        return bool(2 * lead_over_lognormal(self._data, q, start, scale) < z**2)

    def _meaning(self, alpha: float) -> Iterator[str]:
        pure = self._series.pure
        value, _, low, high = self.estimate("exponent" if pure else "xi", alpha)
        what = "Exponent of the density" if pure else "Equivalent generalised Pareto shape"
        yield f"{what} {value:.4g} [{low:.4g}, {high:.4g}]."
        if self._lognormal_fits(alpha):
            yield "A lognormal tail fits as well, so the data does not show a power law."
        if self._design is not None:
            yield (
                "The scale is that at the covariates' means over the exceedances, and the slopes"
                " are of its log. Levels are those of the record as a whole."
            )
        if any(interval(each.law.fit, 0, alpha)[0, 1] >= 1.5 for each in self._level_fits):
            yield "The interval of q reaches 3/2, from where the shortfall is infinite."

    def _keyed_estimates(self, alpha: float) -> dict[str, Estimate]:
        exponent = {"exponent": self.estimate("exponent", alpha)} if self._series.pure else {}
        return super()._keyed_estimates(alpha) | exponent

    def _test_remark(self, null: str, test: QTest) -> str:
        if self._series.pure:  # No pure power law has q = 1.
            null, test = "the pure law (against a q-exponential)", QTest(*self.test_power_law()[:2])
        return super()._test_remark(null, test)

    def _method_remark(self) -> str:
        return "Intervals are from the likelihood, and assume independent values."

    def _law_at_one(self) -> str:
        return "exponential"


class _ChoosingAnew(Replicator[FloatArray]):
    """Clauset's rule minimises a distance, so a test of fit applies it to each replicate too.

    A replicate resamples the values, and draws those beyond the threshold from the fitted law.
    """

    def __init__(self, tail: TailResult, series: TailSeries, given: Replicator) -> None:
        super().__init__(tail.fit, given.family)
        self._law, self._level, self._given = tail.dist, series.sign * tail.threshold, given
        self._values = series.rows[series.rows == series.rows].astype(float)
        self._pure, self._fixed = series.pure, series.fixed

    def draw(self, scheme: Scheme, generator: Generator) -> FloatArray:
        drawn = generator.choice(self._values, self._values.size)
        beyond = drawn > self._level
        drawn[beyond] = self._law.rvs(beyond.sum(), random_state=generator)
        return drawn

    def distance(self, statistic: str, generator: Generator) -> float:
        return self._given.distance(statistic, generator)

    def refitted_distances(
        self, statistic: str, generator: Generator, data: FloatArray
    ) -> ArrayLike:
        try:
            other = fit_tail(data, "clauset", pure=self._pure, fixed=self._fixed, missing=None)
        except FitError as error:
            return math.nan, error.outcome
        return other._replicator().distance(statistic, generator), Outcome.CONVERGED


def _share(threshold: object, share: float | None) -> float | None:
    """Return the share of the values that is asked for, by either keyword."""
    text, own = threshold if isinstance(threshold, str) else "", math.nan
    with suppress(ValueError):
        own = float(text[:-1]) / 100 if text.endswith("%") else own
    if isinstance(threshold, str) and text not in ("auto", "clauset") and not 0 < own <= 0.5:
        raise ValueError(
            "threshold must be a number, 'auto', 'clauset', or the share of the values to fit, up"
            f" to half, such as '5%'; got {threshold!r}"
        )
    if share is None:
        return own if own > 0 else None
    if share != own and text != "auto":
        raise ValueError("pass `threshold` or `share`, not both")
    return probability(share, "share")


def _fit(call: ExtremeCall, x: ArrayLike, threshold: Operand) -> TailResult:
    """Fit one series, or a block of them. A threshold that is yet to be found is NaN."""
    series = TailSeries(x, call)
    level = series.sign * np.atleast_1d(threshold)
    unknown = isinstance(call.asked["threshold"], str) and np.isnan(level).all()
    return TailResult(series, series.choose() if unknown else level)


@overload
def fit_tail(
    x: ArrayLike,
    threshold: ArrayLike | str = ...,
    side: Side = ...,
    per_year: float | None = ...,
    run_length: int | str | timedelta | None = ...,
    exog: ArrayLike | None = ...,
    *,
    axis: int | str,
    **options: Unpack[TailOptions],
) -> ExtremeBatch[TailResult]: ...
@overload
def fit_tail(
    x: ArrayLike,
    threshold: float | str = ...,
    side: Side = ...,
    per_year: float | None = ...,
    run_length: int | str | timedelta | None = ...,
    exog: ArrayLike | None = ...,
    **options: Unpack[TailOptions],
) -> TailResult: ...
def fit_tail(
    x: ArrayLike,
    threshold: ArrayLike | str = "auto",
    side: Side = "upper",
    per_year: float | None = None,
    run_length: int | str | timedelta | None = None,
    exog: ArrayLike | None = None,
    *,
    share: float | None = None,
    pure: bool = False,
    axis: Axis = "auto",
    **options: Unpack[ExcessOptions],
) -> TailResult | ExtremeBatch[TailResult]:
    """Fit a q-exponential to the values beyond a threshold, to learn how large rare ones are.

    Parameters
    ----------
    x : array_like
        All the values, in their order; or a table or a grid of such series, which may be on Dask.
        A pandas index or an xarray coordinate of dates gives that order and the observed time.
    threshold : "auto", "clauset", float, str or array_like, default "auto"
        Values strictly beyond this one are fitted. Text such as "5%" is a `share`. With "auto" it
        is chosen from the data, and the intervals allow for that. "clauset" chooses the least
        value of a pure power law by Kolmogorov's distance [2]_, and takes the values as exact.
        A batch may have a number for each series.
    side : {"upper", "lower"}, default "upper"
        The tail. Thresholds and levels are values of x on either side.
    per_year : float, optional
        How many values make a year, counting missing ones. Return levels need it, or dates.
    run_length : int, str or timedelta, optional
        A cluster of exceedances ends after this many other values, or a pause longer than a time
        such as "3D". Only the peak of each cluster is then fitted.
    exog : array_like, optional
        Covariates, with a row for each value. The log scale is linear in them.
    share : float, optional
        The share of the values to fit, in place of a threshold.
    pure : bool, default False
        Fit a pure power law, with a density proportional to ``x**-exponent``. Its automatic
        threshold is Clauset's.
    axis : int, str or None, optional
        Along which each series of a table runs, as in `fit`.
    **options
        The keywords of `fit`, but for `dist`. `fixed` may hold "q", "scale", a slope,
        or the "rate".

    Returns
    -------
    TailResult, or ExtremeBatch for a table

    Raises
    ------
    FitError
        If there are fewer than 10 exceedances, or they have no estimate.

    Notes
    -----
    Above a threshold u that a share r of the values exceed, the excesses are generalised Pareto
    [1]_, with the shape xi = (q - 1) / (2 - q). The quantile at p is
    ``u + scale ((r / (1 - p))**xi - 1) / xi``. For the return level of T years, T times the
    clusters in a year takes the place of r / (1 - p).

    References
    ----------
    .. [1] SciPy's documentation of `scipy.stats.genpareto`.
    .. [2] Clauset, Shalizi and Newman (2009), as the powerlaw package's `Fit.find_xmin` has it.

    Examples
    --------
    >>> import numpy as np, qfit
    >>> x = np.random.default_rng(0).standard_t(3, 20_000)  # the 99.9% quantile is 10.21
    >>> level = qfit.fit_tail(x).quantile(0.999)
    >>> level.low < 10.21 < level.high
    True
    >>> qfit.fit_tail(x, -3, side="lower", per_year=250).return_level(100).value < -20
    True
    """
    asked: Record = {"threshold": threshold, "share": _share(threshold, share), "pure": bool(pure)}
    asked |= {"side": side, "per_year": per_year, "run_length": run_length}
    if by_distance := rule_of(asked) == "clauset":
        options.setdefault("resolution", None)  # The published rule takes the values as they are.
    x, table, call = read_call(x, axis, asked, options, exog)
    if table is None:
        given = math.nan if isinstance(threshold, str) else finite(threshold, "threshold")
        return _fit(call, x, given)
    further = exog, *map(options.get, ("weights", "truncation", "cov_kwds"))
    singly = by_distance or pure or any(each is not None for each in further)
    return ExtremeBatch(table, partial(_fit, call), asked, in_blocks=not singly)
