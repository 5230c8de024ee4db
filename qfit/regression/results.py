"""The results of a regression."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from statsmodels.base import wrapper
from statsmodels.base.model import LikelihoodModel, LikelihoodModelResults, LikelihoodResultsWrapper
from statsmodels.iolib.summary import Summary as TableSummary

from .._arrays import FloatArray
from .._kernels.aliases import BoolArray
from .._report import Summary
from ..engine.covariance import Sandwich
from ..fitting.elliptical.problem import Problem, UnivariateFit
from ..fitting.elliptical.result import EllipticalResult
from ..likelihood.elliptical.base import ON_EDGE, Iterate, K
from ..likelihood.elliptical.estimator import EllipticalFit
from ..likelihood.elliptical.regression import RegressionLikelihood
from ..results.dependence import Influence
from ..results.fitted import Ratio
from .summary import regression_tables

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from scipy.stats._distn_infrastructure import rv_continuous_frozen

_USUAL = 0.05
_BANDS = (0.5, 0.95, 0.999)  # the shares of the law that the plot marks


def _scale_holding(residuals: FloatArray, point: Iterate) -> float:
    """Return the scale, raised if rounding in the coefficients has put a row past the edge."""
    if point.gap >= ON_EDGE:
        return point.scale
    least = float(np.abs(residuals).max()) * math.sqrt(-point.k)
    if point.k > -1:  # only the uniform law has a density on the edge itself
        least *= 1 + 1e-15
    return max(point.scale, least)


class QGaussianRegressionResults(EllipticalResult, LikelihoodModelResults):
    """The fit of a `QGaussianRegression`, with the methods of a statsmodels result.

    Attributes
    ----------
    params, bse
        The coefficients, then q, then the scale. The errors are NaN for q <= 0, where none holds.
    q, scale : float
        Of the errors' law. The scale is not squared, unlike that of statsmodels' OLS.
    status : str
        "ok" for maximum likelihood, "adjusted", or "uniform_limit" for the Chebyshev fit.
    llf, aic, bic, nobs, resid, fittedvalues
    maxlags : int or None
        The bandwidth of a HAC covariance.

    Notes
    -----
    `resid` and `fittedvalues` cover every row of the model, and `nobs` counts those that were
    fitted. `estimate` takes a coefficient's name, "q", "scale", or a function of q such as "df". A
    regressor that is itself called q or scale gets an underscore after its name.

    Examples
    --------
    >>> import numpy as np, qfit
    >>> x = np.linspace(0, 1, 20_000)
    >>> y = 2 * x + qfit.qgaussian(0.5, scale=0.1).rvs(x.size, rng=0)
    >>> result = qfit.QGaussianRegression(y, x).fit()
    >>> result.params.round(1), result.status
    (array([2. , 0.5, 0.1]), 'ok')
    """

    _advice = (
        "Look for a missing regressor or groups that differ, or try the logarithm or the"
        " differences of the response."
    )
    cov_params = LikelihoodModelResults.cov_params  # its tests pass it contrasts

    def __init__(
        self,
        model: LikelihoodModel,
        problem: Problem,
        fit: EllipticalFit,
        sandwich: Sandwich | None,
    ) -> None:
        likelihood, keep = fit.likelihood, problem.recording.keep
        assert isinstance(likelihood, RegressionLikelihood)
        coefficients = likelihood.coefficients(fit.point)
        self.fittedvalues = model.exog @ coefficients
        self.resid = model.endog - self.fittedvalues
        scale, self._modelled = fit.point.scale, [model.endog_names]
        if not likelihood.is_coarse:
            scale = _scale_holding(self.resid if keep is None else self.resid[keep], fit.point)
        params = np.concatenate([coefficients, [fit.q, scale]])
        self.param_names, self._sandwich = tuple(map(str, model.data.param_names)), sandwich
        EllipticalResult.__init__(self, problem, fit, params)

        if self._regular:
            local = sandwich.matrix[0] if sandwich else fit.covariance
            errors, covariance = likelihood.in_users_units(local, fit.point, self._q_slope)
            self._errors, self.cov_params_default = errors[None], covariance
        else:
            self._errors = self._irregular_errors()
            self.cov_params_default = self._irregular_covariance()[0]

        # What statsmodels' methods read.
        LikelihoodModelResults.__init__(self, model, params, self.cov_params_default, scale)
        self.df_model, self.df_resid = model.df_model, self.nobs - coefficients.size
        if sandwich and math.isfinite(sandwich.df[0]):
            self.use_t, self.df_resid_inference = True, float(sandwich.df[0])
        elif fit.is_adjusted:
            self.use_t = True
        self._cache: dict[str, object] = {}
        self._data_attr += ["resid", "fittedvalues", "_fit", "_problem"]

    def initialize(self, model: LikelihoodModel, params: FloatArray, **kwargs: object) -> None:
        """Attach the model. statsmodels would also assign `params`, which is read-only here."""
        self.model, self.k_constant = model, model.k_constant

    def __repr__(self) -> str:
        return (
            f"QGaussianRegressionResults(q={self.q:.6g}, scale={self.scale:.6g}, nobs={self.nobs},"
            f" status={self.status!r})"
        )

    def _covariance(self) -> FloatArray:
        return self.cov_params_default[None]

    def remove_data(self) -> None:
        """Drop the data, to save space. The summary stays; intervals but at 95% become Wald's."""
        if self._fit is not None:
            self._misfit, self._kept_notes = self._misfit, self.notes
            profiled = self._profiled or range(len(self.param_names))
            self._kept = {(index, _USUAL): self._interval(index, _USUAL) for index in profiled}
            if self._estimates_q:
                self._kept_ratio = self._ratio(1.0)
        super().remove_data()

    def _interval(self, index: int, alpha: float, method: str | None = None) -> FloatArray:
        if self._fit is None and method is None:
            return self._kept.get((index, alpha), self._wald(index, self._critical_value(alpha)))
        return super()._interval(index, alpha, method)

    def _ratio(self, q: float) -> Ratio:
        return self._kept_ratio if self._fit is None and q == 1 else super()._ratio(q)

    def _widening(self, index: int) -> FloatArray | float:
        if not self._sandwich or index >= self._index("q"):
            return super()._widening(index)
        likelihood = self._with_data().likelihood
        assert isinstance(likelihood, RegressionLikelihood)
        slopes = likelihood.basis[index]
        return self._sandwich.widening_along(np.r_[slopes / np.abs(slopes).max(), 0.0, 0.0])

    @property
    def _kept_rows(self) -> BoolArray | slice:
        keep = self._with_problem().recording.keep
        return slice(None) if keep is None else keep

    def _influence(self, row: int = 0) -> Influence:
        fit, dropped = self._with_data(), getattr(self.model.data, "missing_row_idx", [])
        assert isinstance(fit.likelihood, RegressionLikelihood)
        positions = np.delete(np.arange(self.model.nobs + len(dropped)), dropped)[self._kept_rows]
        if not self._regular:
            return Influence(positions, np.full(positions.size, math.nan))
        on_k = fit.covariance[K] @ fit.likelihood.scores(fit.point)
        return Influence(positions, self._q_slope * on_k)

    def _profile(self, index: int, z: FloatArray | float, calibrated: bool) -> FloatArray:
        fit = self._with_data()
        if index == self._index("q") or not isinstance(fit, UnivariateFit):
            return super()._profile(index, z, calibrated)
        z = np.asarray(z).item()
        if index == self._index("scale"):
            return fit.interval("scale", z, calibrated)[None]
        return np.sort(fit.interval("loc", z, calibrated) / self.model.exog[0, 0])[None]

    @property
    def dist(self) -> "rv_continuous_frozen":
        """The fitted law of the errors, as a frozen SciPy distribution."""
        from ..distributions import qgaussian

        return qgaussian(self.q, 0.0, self.scale)

    @cached_property
    def tvalues(self) -> FloatArray:
        """The coefficients over their errors; NaN for q and the scale, where 0 is no hypothesis."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.r_[self.params[:K] / self.bse[:K], math.nan, math.nan]

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return a row for each parameter: estimate, se, statistic, pvalue, low and high."""
        low, high = self.conf_int(alpha).T
        columns = {"estimate": self.params, "se": self.bse, "statistic": self.tvalues}
        columns |= {"pvalue": self.pvalues, "low": low, "high": high}
        return pd.DataFrame(columns, index=self.model.data.param_names)

    def _title(self) -> str:
        return "q-Gaussian Regression Results"

    def summary(self, alpha: float = 0.05) -> TableSummary:
        """Return the estimates, their intervals and what they mean, in statsmodels' tables."""
        notes, title = self.notes, self._title()
        warning, notes = ((), notes) if self.adequate else (notes[:1], notes[1:])
        sentences = [*notes, *self._remarks(alpha)]
        frame = self.to_frame(alpha)
        return regression_tables(self, title, warning, frame, sentences, alpha, self._estimates_q)

    def _repr_html_(self) -> str:
        return Summary(self)._repr_html_()

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the residuals against the fitted values, with the bands that the law predicts.

        Parameters
        ----------
        ax : matplotlib Axes, optional

        Returns
        -------
        Axes
        """
        from ..plots.residuals import draw_residuals

        rows = self._kept_rows
        bands = {share: self.dist.isf((1 - share) / 2) for share in _BANDS}
        name = self.model.endog_names
        return draw_residuals(ax, self.fittedvalues[rows], self.resid[rows], bands, self.q, name)


class ResultsWrapper(LikelihoodResultsWrapper):
    """Puts pandas labels on what the results return."""

    def __repr__(self) -> str:
        return repr(self._results)

    def __str__(self) -> str:
        return str(self._results)


wrapper.populate_wrapper(ResultsWrapper, QGaussianRegressionResults)
