"""What the results of a regression and of a multivariate fit share."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from ..._arrays import FloatArray, Seed
from ..._checks import whole_number
from ..._kernels.aliases import BoolArray
from ..._kernels.engine.outcome import Outcome
from ...engine.outcomes import STATUS
from ...engine.sandwich import choose_lags
from ...likelihood.elliptical.estimator import EllipticalFit
from ...likelihood.elliptical.profile import QProfile
from ...likelihood.elliptical.slices import slice_bounds
from ...likelihood.settings import check_q
from ...results import Derived
from ...results.adequacy import Misfit
from ...results.derived import derived_from_q
from ...results.fitted import Fitted, Ratio
from ...results.resampling import Bootstrapped
from .problem import Problem, UnivariateFit, describe

if TYPE_CHECKING:
    import pandas as pd

    from ...inference.bootstrap.result import BootstrapResult, Scheme
    from ...inference.goodness import GoodnessOfFitResult

_NOTABLE_BIAS = 0.5  # in standard errors of q


class EllipticalResult(Bootstrapped):
    """The estimate of q beside many other parameters, and how sure it is."""

    q: float
    _fit: EllipticalFit | None  # None once the data is removed

    _problem: Problem | None
    _modelled: Sequence[Hashable]  # the names of the columns that the law describes
    _advice: str  # what to try where it does not
    _kept_notes: tuple[str, ...] = ()

    def __init__(self, problem: Problem, fit: EllipticalFit, params: FloatArray) -> None:
        self._problem, self._fit, self.q = problem, fit, fit.q
        self._spikes, self._steps = problem.recording.spikes, problem.recording.steps
        self._dim, self._k = fit.likelihood.dim, fit.point.k
        self._univariate = isinstance(fit, UnivariateFit)
        free = np.ones(params.size, bool)
        free[self._index("q")] = fit.free
        adjusted = fit.is_adjusted and fit.outcome == Outcome.CONVERGED
        status = np.array([STATUS[Outcome.ADJUSTED if adjusted else fit.outcome]])
        count = np.array([float(fit.likelihood.count)])
        self._fitted = Fitted(params[None], np.array([fit.llf]), count, status, free)
        self._slice_bounds: dict[tuple[float, bool], FloatArray] = {}

    @cached_property
    def _profiled(self) -> Sequence[int] | None:  # type: ignore[override]
        """With many rows the other parameters' intervals are Wald's, which need no further fits."""
        fit = self._with_data()
        if isinstance(fit, UnivariateFit) or not self._regular:
            return None
        return None if fit.likelihood.few_rows and not self._sandwich else [self._index("q")]

    def _other_bounds(self, z: float, calibrated: bool) -> FloatArray:
        """Return the intervals of the parameters beside q."""
        if (z, calibrated) not in self._slice_bounds:
            fit = self._with_data()
            profile, each = fit.profile(adjusted=calibrated), partial(describe, fit.likelihood)
            self._slice_bounds[z, calibrated] = slice_bounds(profile, each, z, free=fit.free)
        return self._slice_bounds[z, calibrated]

    def _with_data(self) -> EllipticalFit:
        if self._fit is None:
            raise ValueError("this needs the data, which was removed from the result")
        return self._fit

    def _with_problem(self) -> Problem:
        self._with_data()
        assert self._problem is not None
        return self._problem

    @property
    def spikes(self) -> dict[float, int]:
        """Each value for which rows were left out, with the number of its copies in them."""
        return dict(self._spikes)

    @property
    def resolution(self) -> float | FloatArray | None:
        """The step with which values were fitted as rounded, or None; of several columns, each."""
        if not self._steps.any():
            return None
        return self._steps.copy() if self._dim > 1 else float(self._steps[0])

    @cached_property
    def _misfit(self) -> Misfit:
        from .misfit import misfit

        return misfit(self._with_problem(), self._with_data())

    @cached_property
    def q_adjusted(self) -> float:
        """The estimate of q without the bias that many other parameters put into it."""
        fit = self._with_data()
        if isinstance(fit, UnivariateFit):
            return float(fit.result.q_adjusted)
        return self._q_of(fit.penalised) if fit.free else self.q

    def _q_of(self, profile: QProfile) -> float:
        return float(profile.likelihood.q_from_k(profile.best.point.k))

    @property
    def _regular(self) -> BoolArray:
        return np.array([self.q > 0])  # from 0 down the information is infinite

    @property
    def _law_of_q(self) -> str:
        return "q-Gaussian" if self._dim == 1 else f"q-Gaussian in {self._dim} dimensions"

    @property
    def _q_slope(self) -> float:
        """dq / dk."""
        return 2 / (1 + self._dim * self._k) ** 2

    def _irregular_errors(self) -> FloatArray:
        """Return the errors for q <= 0: NaN, since none holds, but 0 for a held q."""
        return np.where(self._fitted.free, math.nan, 0.0)[None]

    def _irregular_covariance(self) -> FloatArray:
        return np.where(np.outer(self._fitted.free, self._fitted.free), math.nan, 0.0)[None]

    def _profile(self, index: int, z: FloatArray | float, calibrated: bool) -> FloatArray:
        fit, z = self._with_data(), np.asarray(z).item()
        if index != self._index("q"):
            (low, high), estimate = self._other_bounds(z, calibrated)[index], self._fitted.params
            return np.array([[min(low, estimate[0, index]), max(high, estimate[0, index])]])
        if isinstance(fit, UnivariateFit):
            return fit.interval("q", z, calibrated)[None]
        low, high = fit.profile(adjusted=calibrated).interval(z)
        if calibrated and fit.is_adjusted:
            high = max(high, self.q)  # the penalty can take the estimate past a narrow interval
        return np.array([[low, high]])

    def _ratio(self, q: float) -> Ratio:
        fit = self._with_data()
        if isinstance(fit, UnivariateFit):
            return fit.result._ratio(q)
        q = check_q("qgaussian", q, "q", self._dim)
        plain, adjusted = (fit.profile(adjusted=each).statistic(q) for each in (False, True))
        return Ratio(np.array([plain]), np.array([adjusted]))

    @property
    def _derived(self) -> Mapping[str, Derived]:
        return derived_from_q(2, self._dim)

    @property
    def notes(self) -> tuple[str, ...]:
        """What was found in the data and what was done about it, as sentences."""
        if self._fit is None:
            return self._kept_notes
        return (
            *self._misfit.sentences(self._advice),
            *self._with_problem().recording.sentences(self._modelled),
            *self._estimator_notes(self._fit),
            *self._sandwich_notes,
        )

    def _estimator_notes(self, fit: EllipticalFit) -> Iterator[str]:
        if not fit.free:
            return
        if isinstance(fit, UnivariateFit):
            plain = fit.result._likeliest.parameters()[0, 0]
        else:
            plain = self._q_of(fit.profile(adjusted=False))
        adjusted = self.q_adjusted
        error = self._errors[0, self._index("q")]
        differ = plain != adjusted and not abs(adjusted - plain) < _NOTABLE_BIAS * error
        if self.status == STATUS[Outcome.ADJUSTED]:
            yield f"q is adjusted for the {fit.likelihood.n_others:,} other parameters."
            if differ:
                yield f"Maximum likelihood, which treats them as known, gives q = {plain:.5g}."
        elif differ:
            yield f"The other parameters bias this q. Adjusted for them, it is {adjusted:.5g}."

    def _meaning(self, alpha: float) -> Iterator[str]:
        if self.status == STATUS[Outcome.UNIFORM]:
            body = "narrowest band (Chebyshev fit)" if self._dim == 1 else "smallest ellipsoid"
            yield f"This is the uniform limit, q = -inf: the {body} that holds every row."
        elif self._k > 0:
            yield f"The estimate is Student's t with df = {1 / self._k:.4g}."
        low, high = self._interval(self._index("q"), alpha)[0]
        if high < 1:
            yield "The law has compact support, since q is below 1."
        elif low > 1:
            yield "The tails fall as a power, since q is above 1."
        elif low < high:
            yield "The interval holds q = 1: the data cannot tell bounded tails from heavy ones."

    def _method_remark(self) -> str:
        if self._sandwich:
            return super()._method_remark()
        if self._univariate:
            return "Errors and intervals assume independent rows."
        return (
            "Intervals and the test of q allow for the number of parameters, and assume independent"
            " rows."
        )

    def _bootstrap(self, scheme: "Scheme") -> "BootstrapResult":
        from .replicates import EllipticalBootstrap

        fit = self._with_data()
        if scheme.kind == "block":
            length = scheme.block_length
            if length is None:
                sizes = np.abs(fit.point.nuisance.distances).argsort().argsort() - self.nobs / 2
                length = min(self.maxlags or choose_lags(sizes[None], least=1), self.nobs // 2)
            length = whole_number(length, "block_length", most=self.nobs // 2)
            scheme = scheme._replace(block_length=length)
        problem, free = self._with_problem(), self._fitted.free
        return EllipticalBootstrap(problem, fit, scheme, self.param_names, free)

    def goodness_of_fit(
        self, statistic: str = "ad", n_mc_samples: int = 999, *, rng: Seed = None
    ) -> "GoodnessOfFitResult":
        """Test whether the law fits at all, by simulating from the fit and refitting.

        A regression's residuals are compared with their law. For a multivariate fit the statistic
        is the largest of each column's and that of the Mahalanobis distances.

        Parameters
        ----------
        statistic : {"ad", "ks", "cvm"}, default "ad"
            Anderson-Darling, Kolmogorov-Smirnov or Cramér-von Mises.
        n_mc_samples : int, default 999
            The number of replicates.
        rng : optional
            Anything that `numpy.random.default_rng` takes.

        Returns
        -------
        GoodnessOfFitResult

        Examples
        --------
        >>> import numpy as np, qfit
        >>> skewed = np.random.default_rng(0).gamma(2, size=(300, 2))
        >>> qfit.fit_multivariate(skewed).goodness_of_fit(n_mc_samples=19, rng=0).pvalue
        0.05
        """
        from .replicates import goodness_of_fit

        problem, fit = self._with_problem(), self._with_data()
        return goodness_of_fit(problem, fit, statistic, n_mc_samples, rng)

    def compare(self) -> "pd.DataFrame":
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
        from .rivals import compare

        pvalue = self.test_q(1.0).pvalue if self._estimates_q else math.nan
        return compare(self._with_problem(), pvalue, self._sandwich)
