"""The result of a fit of counts."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._arrays import FloatArray, Seed
from ..._checks import probability
from ..._kernels.aliases import BoolArray, IntArray
from ...engine import Maximum
from ...engine.covariance import CovType
from ...engine.profile import function_interval
from ...results import Derived, Estimate, ModelResult
from ...results.adequacy import Misfit
from ...results.dependence import Influence
from ...results.derived import derived_from_q
from ...results.estimate import two_sided_pvalue
from ...results.fitted import Ratio
from . import checks, risk, sentences
from .likelihood import DiscreteLikelihood
from .minimum import WIDENING
from .rivals import RivalFit, fit_rivals, power_law
from .tally import Tally

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from scipy.stats.distributions import rv_frozen

    from ...inference.bootstrap.result import BootstrapResult, Scheme
    from ...inference.goodness import GoodnessOfFitResult
    from .rivals import Rivals


class PowerLawTest(NamedTuple):
    """A test of the pure power law, with the `exponent` that is likeliest under it."""

    statistic: float
    pvalue: float
    exponent: float


class DiscreteResult(ModelResult):
    """The fit of counts, from `fit_discrete`.

    Attributes
    ----------
    q, scale : float
    minimum : int
        Where the law starts.
    rate : float
        The share of the counts that reach the minimum. There are `nobs` of them.
    spikes : dict
        Extra zeros and fill values that were left out, each with its frequency.

    Examples
    --------
    >>> import qfit
    >>> result = qfit.fit_discrete(qfit.discrete_qexponential(1.4, 3).rvs(5000, rng=0), minimum=2)
    >>> result.param_names, round(result.q, 1), round(result.rate, 1)
    (('q', 'scale'), 1.4, 0.5)
    """

    _law_at_one = "geometric"

    def __init__(
        self,
        best: Maximum,
        cov_type: CovType,
        clusters: IntArray | None,
        tally: Tally,
        kept: BoolArray,
        spikes: dict[int, int],
        *,
        chosen: bool,
    ) -> None:
        super().__init__(best, "Discrete q-exponential", cov_type, clusters)
        assert isinstance(best.likelihood, DiscreteLikelihood)
        self._likelihood, self._tally, self._kept = best.likelihood, tally, kept
        self.minimum, self.rate = int(best.likelihood.minimum), best.likelihood.count / tally.total
        self.spikes = spikes
        self._chosen, self._for_choice = chosen, WIDENING if chosen else 1.0

    @cached_property
    def dist(self) -> "rv_frozen":
        """The fitted law of the counts that reach the minimum, as a frozen SciPy distribution."""
        from ...distributions import discrete_qexponential

        return discrete_qexponential(self.q, self.scale, loc=self.minimum)

    @property
    def _derived(self) -> Mapping[str, Derived]:
        return derived_from_q(1)

    @property
    def _unitless_covariance(self) -> FloatArray:
        return super()._unitless_covariance * self._for_choice**2

    def _profile(self, index: int, z: FloatArray | float, calibrated: bool) -> FloatArray:
        return super()._profile(index, z * self._for_choice, calibrated)

    def _ratio(self, q: float) -> Ratio:
        plain = super()._ratio(q).plain
        return Ratio(plain, plain / self._for_choice**2)

    def _influence(self, row: int = 0) -> Influence:
        return super()._influence(row)._replace(positions=np.flatnonzero(self._kept))

    def _bootstrap(self, scheme: "Scheme") -> "BootstrapResult":
        from ...inference.bootstrap.general import EngineBootstrap

        return EngineBootstrap(self._best, scheme, self._for_choice)

    @cached_property
    def _misfit(self) -> Misfit:
        return checks.misfit(self._best, self._likelihood)

    @property
    def notes(self) -> tuple[str, ...]:
        """What was found in the data and what was done about it, as sentences."""
        advice = "Try compare()." if self._chosen else "Try minimum='auto', or compare()."
        found = sentences.findings(self._best, self.minimum, self._tally, chosen=self._chosen)
        spikes = sentences.spikes(self.spikes)
        return (*self._misfit.sentences(advice), *spikes, *found, *self._sandwich_notes)

    def _meaning(self, alpha: float) -> Iterator[str]:
        q, exponent = self.estimate("q", alpha), self.estimate("exponent", alpha)
        yield from sentences.meaning(q, exponent, self.scale, self.minimum)
        if self.minimum >= 1 and not self._best.held and self.q > 1:
            yield sentences.power_law_verdict(*self.test_power_law())

    @cached_property
    def _power_law(self) -> RivalFit:
        with np.errstate(all="ignore"):
            return power_law(self._likelihood.tally, self.minimum)

    def test_power_law(self) -> PowerLawTest:
        """Test the pure power law, ``k**-exponent``, against the fitted ``(k + shift)**-exponent``.

        Returns
        -------
        PowerLawTest
            With `statistic`, `pvalue`, and the `exponent` of the pure law.

        Notes
        -----
        The statistic is twice the difference of the log-likelihoods. The shift may have either
        sign, so it is chi-squared with one degree of freedom. It is scaled as in `test_q`.

        Examples
        --------
        >>> import qfit
        >>> counts = qfit.discrete_qexponential(1.5, 9, loc=1).rvs(1000, rng=0)
        >>> qfit.fit_discrete(counts).test_power_law().pvalue < 1e-6
        True
        """
        if self._best.held:
            raise ValueError("the test of a power law needs q and scale free: fit without `fixed`")
        pure, df = self._power_law, None
        statistic = max(2 * (self.llf - pure.terms @ self._likelihood.weights), 0.0)
        if self._sandwich:
            # The pure law has scale (2 - q) = minimum (q - 1); these are that equation's slopes.
            slopes = np.array([-(self.scale + self.minimum), self.scale])
            statistic /= self._sandwich.widening_along(slopes / np.abs(slopes).max())[0] ** 2
            df = self._sandwich.df
        pvalue = two_sided_pvalue(np.sqrt([statistic]) / self._for_choice, df)[0]
        return PowerLawTest(float(statistic), float(pvalue), pure.params[0])

    def _share_beyond(self, p: float) -> float:
        share = (1 - probability(p, "p")) / self.rate
        if share >= 1 and self.rate < 1:
            raise ValueError(
                f"the level p = {p} lies below the minimum, {self.minimum}, where nothing was"
                f" fitted. Ask for a p above {1 - self.rate:.6g}, or lower the minimum"
            )
        return min(share, math.nextafter(1, 0))

    def _risk(self, measure: risk.Measure, share: float, alpha: float, unbounded: bool) -> Estimate:
        """Return a measure's profile interval, with the error of `rate` added in quadrature."""
        z = float(np.asarray(self._critical_value(alpha)).item()) * self._for_choice
        function, (q, scale) = partial(measure, share), self._fitted.params.T
        with np.errstate(all="ignore"):
            value, error = function(q, scale)[0], self._function_error(function)[0]
            if value == math.inf:
                low = risk.least_shortfall(self._best, share, self._interval(0, alpha)[0, 0])
                return Estimate(math.inf, math.nan, self.minimum + low, math.inf)
            if math.isnan(z):
                return Estimate(self.minimum + float(value), math.nan, math.nan, math.nan)
            bounds = np.array(function_interval(self._best, function, z, self._sandwich, unbounded))
            if self.rate < 1:
                spread = z * math.sqrt((1 - self.rate) / self._effective_nobs[0])
                shares = np.minimum(share * np.exp([spread, -spread]), math.nextafter(1, 0))
                moved = np.concatenate([measure(each, q, scale) for each in shares])
                error = math.hypot(error, (moved[1] - moved[0]) * self._for_choice / (2 * z))
                gaps = np.hypot(*np.log((2 + np.array([bounds, moved])) / (2 + value)))
                bounds = (2 + value) * np.exp([-gaps[0], gaps[1]]) - 2
        low, high = (self.minimum + np.maximum(bounds, 0)).tolist()
        return Estimate(self.minimum + float(value), float(error), low, high)

    def quantile(self, p: float, alpha: float = 0.05) -> Estimate:
        """Return the least count that a share `p` of all counts do not exceed, with its interval.

        Counts below the minimum are part of that share, so `p` must be above ``1 - rate``.

        Examples
        --------
        >>> import qfit
        >>> law = qfit.discrete_qexponential(1.3, 5)
        >>> level = qfit.fit_discrete(law.rvs(5000, rng=0)).quantile(0.999)
        >>> bool(level.low < law.ppf(0.999) < level.high)
        True
        """
        value, error, low, high = self._risk(
            risk.smooth_quantile, self._share_beyond(p), alpha, False
        )
        value, low, high = np.abs(np.ceil([value, low, high])).tolist()  # no -0.0
        return Estimate(value, error, low, high)

    def expected_shortfall(self, p: float, alpha: float = 0.05) -> Estimate:
        """Return the mean of the highest ``1 - p`` of all counts; below 0.5, of the lowest `p`.

        The upper limit is infinite if the interval for q reaches 3/2, from where there is no mean.

        Examples
        --------
        >>> import qfit
        >>> result = qfit.fit_discrete(qfit.discrete_qexponential(1.3, 5).rvs(5000, rng=0))
        >>> result.expected_shortfall(0.99).value > result.quantile(0.99).value
        True
        """
        share = self._share_beyond(p)
        if p >= 0.5:
            unbounded = self._interval(0, alpha)[0, 1] >= risk.INFINITE_MEAN
            return self._risk(risk.upper_shortfall, share, alpha, unbounded)
        if self.rate < 1:
            raise ValueError(
                f"the lower tail lies below the minimum, {self.minimum}, where nothing was fitted."
                " Fit with minimum=None"
            )
        return self._risk(risk.lower_shortfall, share, alpha, False)

    def goodness_of_fit(
        self, statistic: str = "ad", n_mc_samples: int = 999, *, rng: Seed = None
    ) -> "GoodnessOfFitResult":
        """Test whether the law fits from the minimum on. See `FitResult.goodness_of_fit`.

        Every replicate keeps the minimum. One that was chosen makes the test lenient.

        Examples
        --------
        >>> import numpy as np, qfit
        >>> counts = np.random.default_rng(0).poisson(3, 500)
        >>> qfit.fit_discrete(counts).goodness_of_fit(n_mc_samples=99, rng=0).pvalue
        0.01
        """
        tail = self._likelihood.tally
        return checks.goodness_of_fit(self._best, tail, statistic, n_mc_samples, rng)

    def compare(self, rivals: "Rivals | None" = None) -> "pd.DataFrame":
        """Compare the fit with other laws of counts, by AIC and by Vuong's test.

        Parameters
        ----------
        rivals : sequence of str or of frozen SciPy distributions, optional
            By default all of "power_law", "cutoff_power_law", "lognormal",
            "stretched_exponential", "geometric", "poisson", "negative_binomial" and "yule_simon".

        Returns
        -------
        DataFrame
            A row for each law, the best AIC first.

        Examples
        --------
        >>> import qfit
        >>> counts = qfit.discrete_qexponential(1.3, 5).rvs(2000, rng=0)
        >>> qfit.fit_discrete(counts).compare(["poisson", "geometric"]).index[0]
        'discrete_qexponential'
        """
        nested = {
            "power_law": lambda: self.test_power_law().pvalue,
            "geometric": lambda: self.test_q(1).pvalue,
        }
        fits = fit_rivals(rivals, self._likelihood.tally, self.minimum)
        return checks.comparison(
            self._best, self._likelihood, self._sandwich, fits, {} if self._best.held else nested
        )

    def plot(
        self, ax: "Axes | np.ndarray | None" = None, kind: str | None = None
    ) -> "Axes | np.ndarray":
        """Draw the counts, the fit and the pure power law on log-log axes.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw one panel, which is "tail" unless `kind` says otherwise.
        kind : {"pmf", "tail", "all"}, optional

        Returns
        -------
        Axes, or an array of Axes for "all"
        """
        from .drawing import plot

        exponent = self._power_law.params[0] if self.minimum >= 1 else None
        minimum = float(self.minimum)  # NumPy has no type for an int beyond 2**64
        return plot(self._tally, minimum, self.params, exponent, self._title(), ax, kind)
