"""A regression's covariance: whether a sandwich is needed, and which."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from statsmodels.base import wrapper
from statsmodels.base.model import LikelihoodModel, LikelihoodModelResults, LikelihoodResultsWrapper
from statsmodels.iolib.summary import Summary as TableSummary
from statsmodels.iolib.table import SimpleTable
from statsmodels.iolib.tableformatting import fmt_params
from statsmodels.tools.sm_exceptions import MissingDataError

from ._core import FloatArray, IntArray
from ._core.arrays import as_column, as_float, in_order_of, label_codes, read_only
from ._core.checks import one_of
from .data.settings import ESTIMATORS
from .distributions.standard_kernels import shape_from_q
from .elliptical.kernels import radial_likelihood
from .elliptical.likelihood import LOG_SCALE, ON_EDGE, Iterate, K
from .elliptical.linear import RegressionLikelihood, coefficient_derivatives, row_scores
from .elliptical.model import EllipticalFit, Problem, solve
from .elliptical.recording import (
    Caps,
    Resolution,
    check_finite,
    check_rows,
    held_q,
    screen_response,
    without_fills,
)
from .elliptical.result import EllipticalResult
from .elliptical.search import EllipticalMaximum
from .engine.dependence_kernels import is_dependent, values_are_sorted
from .engine.maximum import failure
from .engine.newton_kernels import Outcome
from .engine.sandwich import CovKeywords, CovType, Sandwich, check_cov_type, sandwich
from .results.fit import Covariance, Influence
from .results.report import (
    Estimate,
    Record,
    Summary,
    Table,
    as_html,
    estimate_cells,
    format_count,
    wrap,
    write_summary,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from scipy.stats._distn_infrastructure import rv_continuous_frozen


def robust_covariance(
    fit: EllipticalMaximum,
    cov_type: CovType,
    clusters: IntArray | None,
) -> Sandwich | None:
    """Return the sandwich in local coordinates, or None if the rows count as independent."""
    likelihood = fit.likelihood
    assert isinstance(likelihood, RegressionLikelihood)
    point, shape = fit.point, likelihood.n_nuisance if fit.free else None
    if cov_type.kind == "auto":
        # Rows that are sorted by the response have residuals that rise with it.
        dependent = is_dependent(point.nuisance.distances, 0.0, point.scale)
        cov_type = cov_type.decided(dependent=dependent and not values_are_sorted(likelihood.y))
    if cov_type.kind == "nonrobust":
        return None
    if fit.q > 0:
        influences = fit.covariance @ likelihood.scores(point)
        return sandwich(fit.covariance, influences, cov_type, clusters=clusters, shape=shape)
    # There is no influence function, so the normal law's scores stand in; the scale's for q too.
    scores = likelihood.scores(Iterate(0.0, point.scale, point.nuisance))
    scores[K] = scores[LOG_SCALE]
    scores -= scores.mean(axis=1, keepdims=True)
    return sandwich(None, scores, cov_type, clusters=clusters, shape=shape)


# A regression's summary, laid out in statsmodels' tables.

_WIDTH = 78  # of statsmodels' tables


class _LiteralSummary(TableSummary):
    """statsmodels would write column names into a notebook or LaTeX as markup."""

    lead: Sequence[str] = ()  # These lines stand above the tables.
    plain: Summary  # The same content, for LaTeX.

    def as_text(self) -> str:
        return "\n".join([*self.lead, super().as_text()])

    def as_html(self) -> str:
        return as_html(self.as_text())

    def as_latex(self) -> str:
        return self.plain.as_latex()


def regression_tables(
    result: LikelihoodModelResults,
    title: str,
    warning: Iterable[str],
    frame: pd.DataFrame,
    sentences: Iterable[str],
    alpha: float,
    estimates_q: bool,
) -> TableSummary:
    """Lay out the `frame` of estimates, with any `warning` above it and `sentences` below."""
    lags = "" if result.maxlags is None else f", {format_count(result.maxlags, 'lag')}"
    left = {
        "Dep. Variable:": result.model.endog_names,
        "No. Observations:": f"{result.nobs:,}",
        "Covariance Type:": result.cov_type + lags,
    }
    right = {"Log-Likelihood:": result.llf, "AIC:": result.aic, "BIC:": result.bic}
    rows = []
    for row in frame.itertuples():
        value, error, low, high = estimate_cells(Estimate(row.estimate, row.se, row.low, row.high))
        tests = ["", ""]
        if not math.isnan(row.statistic):
            tests = [f"{row.statistic:.3f}", f"{row.pvalue:.3f}"]
        rows.append([value, error, *tests, low, high])
    if not estimates_q:
        rows[K][1:] = ["fixed", "", "", "", ""]
    letter = "t" if result.use_t else "z"
    header = ["coef", "std err", letter, f"P>|{letter}|", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    summary = _LiteralSummary()
    summary.lead = wrap(warning, _WIDTH)
    summary.add_table_2cols(
        result,
        title,
        [(label, [str(value)]) for label, value in left.items()],
        [(label, [f"{value:.2f}"]) for label, value in right.items()],
    )
    summary.tables.append(SimpleTable(rows, header, list(result.param_names), txt_fmt=fmt_params))
    cells = [
        [name, *row] for name, row in zip(["", *result.param_names], [header, *rows], strict=True)
    ]
    described = ", ".join(f"{label} {value}" for label, value in left.items())
    summary.plain = write_summary(title, [*warning, f"{described}."], [Table("", cells)], sentences)
    summary.add_extra_txt(wrap(sentences, _WIDTH))
    return summary


# The results of a regression.

_BANDS = (0.5, 0.95, 0.999)  # the shares of the law that the plot marks


def _scale_holding(residuals: FloatArray, point: Iterate) -> float:
    """Return the scale, raised if rounding in the coefficients has put a row past the edge."""
    if point.gap >= ON_EDGE:
        return point.scale
    least = float(np.abs(residuals).max()) * math.sqrt(-point.k)
    if point.k > -1:  # only the uniform law has a density on the edge itself
        least *= 1 + 1e-15
    return max(point.scale, least)


class RegressionFit(EllipticalFit):
    """The parameters are the coefficients, q and the scale."""

    def __init__(
        self,
        model: LikelihoodModel,
        problem: Problem,
        best: EllipticalMaximum,
        cov_type: CovType,
        clusters: IntArray | None,
    ) -> None:
        likelihood, keep = best.likelihood, problem.recording.keep
        assert isinstance(likelihood, RegressionLikelihood)
        self.kept_rows = slice(None) if keep is None else keep
        coefficients, scale = likelihood.coefficients(best.point), best.point.scale
        if not likelihood.is_coarse:
            residuals = model.endog - model.exog @ coefficients
            scale = _scale_holding(residuals[self.kept_rows], best.point)
        super().__init__(problem, best, np.r_[coefficients, best.q, scale], coefficients.size)
        self.names, self.cov_asked = tuple(map(str, model.data.param_names)), cov_type.kind
        self.sandwich, self._basis = robust_covariance(best, cov_type, clusters), likelihood.basis
        self._dropped, self._nobs = getattr(model.data, "missing_row_idx", []), model.nobs
        self._intercept, self._covariance = model.exog[0, 0], self.irregular_covariance()
        if self.regular:
            local = self.sandwich.matrix[0] if self.sandwich else best.covariance
            errors, matrix = likelihood.in_users_units(local, best.point, self.q_slope)
            self.errors, self._covariance = (
                errors[None],
                self._covariance._replace(unitless=matrix[None]),
            )

    def covariance(self) -> Covariance:
        return self._covariance

    def error_ratio(self, index: int) -> FloatArray | float:
        if not self.sandwich or index >= self.q_index:
            return super().error_ratio(index)
        slopes = self._basis[index]
        return self.sandwich.error_ratio_along(np.r_[slopes / np.abs(slopes).max(), 0.0, 0.0])

    def influence(self, row: int = 0) -> Influence:
        best = self.best
        assert isinstance(best.likelihood, RegressionLikelihood)
        rows = np.delete(np.arange(self._nobs + len(self._dropped)), self._dropped)[self.kept_rows]
        if not self.regular:
            return Influence(rows, np.full(rows.size, math.nan))
        on_k = best.covariance[K] @ best.likelihood.scores(best.point)
        return Influence(rows, self.q_slope * on_k)

    def one_column_bounds(self, index: int, bounds: Callable[[str], FloatArray]) -> FloatArray:
        return bounds("scale") if index else np.sort(bounds("loc") / self._intercept)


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

    fit: RegressionFit

    def __init__(self, model: LikelihoodModel, fit: RegressionFit, asked: Record) -> None:
        EllipticalResult.__init__(self, fit, [model.endog_names], asked)
        self.fittedvalues = model.exog @ self.params[:K]
        self.resid = model.endog - self.fittedvalues
        # The rest is what statsmodels' methods read.
        self.cov_params_default = fit.covariance().matrix()[0]
        LikelihoodModelResults.__init__(
            self, model, self.params, self.cov_params_default, self.params[-1]
        )
        self.df_model, self.df_resid = model.df_model, self.nobs - fit.q_index
        if fit.sandwich and math.isfinite(fit.sandwich.df[0]):
            self.use_t, self.df_resid_inference = True, float(fit.sandwich.df[0])
        elif fit.best.is_adjusted:
            self.use_t = True
        self._cache: dict[str, object] = {}
        self._data_attr += ["resid", "fittedvalues"]

    def initialize(self, model: LikelihoodModel, params: FloatArray, **kwargs: object) -> None:
        """Attach the model. statsmodels would also assign `params`, which is read-only here."""
        self.model, self.k_constant = model, model.k_constant

    def __repr__(self) -> str:
        return (
            f"QGaussianRegressionResults(q={self.q:.6g}, scale={self.scale:.6g}, nobs={self.nobs},"
            f" status={self.status!r})"
        )

    def remove_data(self) -> None:
        """Drop the data, to save space. The summary stays; intervals but at 95% become Wald's."""
        if self.fit.data is not None:
            self.to_dict()  # This finds and keeps all that a summary needs.
            self.fit.data = None
        super().remove_data()

    def _interval(self, index: int, alpha: float, method: str | None = None) -> FloatArray:
        lost = self.fit.data is None and (index, alpha, None) not in self.fit.known_intervals
        return super()._interval(index, alpha, "wald" if lost and method is None else method)

    @property
    def dist(self) -> rv_continuous_frozen:
        """The fitted law of the errors, as a frozen SciPy distribution."""
        from .distributions.univariate import qgaussian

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
        return regression_tables(
            self, title, warning, frame, sentences, alpha, self.fit.estimates_q
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the residuals against the fitted values, with the bands that the law predicts.

        Parameters
        ----------
        ax : matplotlib Axes, optional

        Returns
        -------
        Axes
        """
        from .elliptical.result import draw_residuals

        rows = self.fit.kept_rows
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


# The model: its data, its likelihood in the user's parameters, and `fit`.

_REMEDY = "missing='drop'"
_OWN_NAMES = ("q", "scale")


class _Local(NamedTuple):
    """Parameters as the kernels take them, with the slopes of the kernels' coordinates in them."""

    residuals: FloatArray
    k: float
    scale: float
    slopes: FloatArray


def _numeric(values: ArrayLike, name: str) -> FloatArray | pd.Series | pd.DataFrame:
    """Return `values` as floats, with NaN for what is missing, keeping any labels."""
    if hasattr(values, "design_info") or hasattr(values, "model_spec"):  # a formula's matrix
        return values
    array = as_float(values, name)
    if not 0 < array.ndim < 3:
        raise ValueError(f"{name} must have a row for each observation; its shape is {array.shape}")
    array = np.asfortranarray(array)  # every pass runs along the columns
    index = values.index if isinstance(values, pd.Series | pd.DataFrame) else None
    if hasattr(values, "columns"):
        return pd.DataFrame(array, index, list(values.columns), copy=False)
    name_of_series = getattr(values, "name", None)  # a tensor has the attribute too
    if array.ndim == 1 and (index is not None or name_of_series is not None):
        return pd.Series(array, index, name=name_of_series)
    return array


def _coefficient_names(regressors: list[Hashable]) -> list[Hashable]:
    """Return the regressors' names, with an underscore after one that a parameter has."""
    names = []
    for name in regressors:
        if name in _OWN_NAMES:
            while name in regressors:
                name = f"{name}_"
        names.append(name)
    return names


class QGaussianRegression(LikelihoodModel):
    """Linear regression whose errors are q-Gaussian, with q estimated.

    For q > 1 this is regression with Student t errors, which resists outliers. At q = 1 it is
    least squares. For q < 1 the errors are bounded, and q = -inf is the Chebyshev (minimax) fit.

    Parameters
    ----------
    endog : array_like of shape (nobs,)
        The response.
    exog : array_like of shape (nobs, k), optional
        The regressors. No intercept is added to them: see `statsmodels.tools.add_constant`, or use
        `from_formula`. By default there is an intercept alone.
    missing : {"none", "drop", "raise"}, default "none"
        With "drop", rows that hold NaN are left out. Otherwise they raise `FitError`.
    hasconst : bool, optional
        Whether the regressors span a constant. It affects only `df_model`.

    Notes
    -----
    The model is ``y = X b + scale * z``, where z has a density proportional to
    ``(1 + k z²) ** (1 / (1 - q))`` with k = (q - 1) / (3 - q). For q > 1 it is Student's t with
    1 / k degrees of freedom, as in [1]_.

    References
    ----------
    .. [1] statsmodels, `statsmodels.miscmodels.tmodel.TLinearModel`.

    Examples
    --------
    >>> import qfit, statsmodels.api as sm
    >>> data = sm.datasets.engel.load_pandas().data
    >>> result = qfit.QGaussianRegression.from_formula("foodexp ~ income", data).fit()
    >>> list(result.params.index)
    ['Intercept', 'income', 'q', 'scale']
    >>> bool(result.test_q(1).pvalue < 1e-6)
    True
    """

    def __init__(
        self,
        endog: ArrayLike,
        exog: ArrayLike | None = None,
        missing: str = "none",
        hasconst: bool | None = None,
        **kwargs: object,
    ) -> None:
        self._check_kwargs(kwargs, keys_extra=["design_info"], error=True)
        one_of(missing, "missing", ("none", "drop", "raise"))
        y = _numeric(endog, "endog")
        if math.prod(y.shape[1:]) != 1:
            raise ValueError(f"endog must be one column; its shape is {y.shape}")
        x = np.ones((len(y), 1)) if exog is None else _numeric(exog, "exog")
        if isinstance(y, pd.Series | pd.DataFrame) and isinstance(x, pd.Series | pd.DataFrame):
            if missing == "drop" and x.index.is_unique and y.index.isin(x.index).any():
                x = x.reindex(y.index)  # a row that it lacks is missing
            x = in_order_of(y, x, "exog")
        if len(x) != len(y):
            raise ValueError(f"endog has {len(y)} rows and exog has {len(x)}; they must match")
        if not (size := math.prod(x.shape[1:])):
            raise ValueError("exog has no columns; for that model use qfit.fit(fixed={'loc': 0})")
        if isinstance(y, pd.Series | pd.DataFrame) and type(x) is np.ndarray and exog is None:
            x = pd.DataFrame(x, y.index, ["const"])
        whole = len(y)
        if missing == "drop":
            holes = np.isnan(np.asarray(x)).reshape(-1, size).any(axis=1)
            whole -= int((holes | np.isnan(np.asarray(y)).ravel()).sum())
        check_rows(whole, size + 1, f"a regression with {size} coefficients")
        try:
            super().__init__(y, x, missing=missing, hasconst=hasconst, **kwargs)
        except MissingDataError:
            values = np.asarray(x)
            check_finite(
                values[~np.isnan(values)] if missing == "drop" else values, "exog", _REMEDY
            )
            raise failure(
                Outcome.MISSING, f"endog holds NaN. Pass {_REMEDY} to leave such rows out"
            ) from None
        check_finite(self.endog, "endog", _REMEDY)
        check_finite(self.exog, "exog", _REMEDY)
        self.nobs = whole
        self.df_model, self.df_resid = size - self.k_constant, whole - size
        self.data.param_names = [*_coefficient_names(self.exog_names), *_OWN_NAMES]
        self._n_coefficients = size

    def fit(
        self,
        *,
        fixed: Mapping[str, float] | None = None,
        estimator: str = "auto",
        resolution: Resolution = "auto",
        rounding: str = "auto",
        censored: Caps | None = None,
        cov_type: str = "auto",
        cov_kwds: CovKeywords | None = None,
    ) -> ResultsWrapper:
        """Estimate the coefficients, q and the scale.

        Parameters
        ----------
        fixed : dict, optional
            ``{"q": value}`` holds q: 1 gives least squares, and -inf the Chebyshev fit.
        estimator : {"auto", "ml", "adjusted"}, default "auto"
            "ml" is maximum likelihood, and "adjusted" allows for the number of coefficients, as
            REML does. "auto" adjusts where that matters: with m coefficients, under 17 m² rows.
        resolution : "auto", float or None, default "auto"
            The step to which the response was rounded. "auto" also leaves out spikes and markers
            such as -999, and censors a cap; `notes` says so. None fits every value as it is.
        rounding : {"auto", "nearest", "down", "up"}, default "auto"
            How it was rounded. That moves only the intercept, and "auto" is "nearest".
        censored : (low, high), optional
            The limits at which the response was clipped, with None for an open side.
        cov_type : {"auto", "nonrobust", "HC0", "HAC", "cluster"}, default "auto"
            Errors that allow for another error law or unequal scales ("HC0"), for serial dependence
            too ("HAC"), or for dependence within groups ("cluster"). "auto" is "HAC" if the
            residuals are serially dependent, and otherwise "nonrobust".
        cov_kwds : dict, optional
            ``{"maxlags": int}`` overrides the HAC bandwidth. ``{"groups": labels}`` names the
            clusters, for the rows either before or after missing ones were dropped.

        Returns
        -------
        QGaussianRegressionResults

        Raises
        ------
        FitError
            For collinear columns, an exact fit, too few rows, or ties that leave no maximum.

        Examples
        --------
        >>> import qfit
        >>> model = qfit.QGaussianRegression([0, 1, 1, 3], [[1, 0], [1, 1], [1, 2], [1, 3]])
        >>> model.fit(fixed={"q": 1}).params[:2].round(6)
        array([-0.1,  0.9])
        """
        q = held_q(fixed, 1)
        one_of(estimator, "estimator", ESTIMATORS)
        robust = check_cov_type(cov_type, cov_kwds)
        y, x = as_float(self.endog, "endog"), np.asarray(self.exog, float)
        recording = screen_response(y, self.endog_names, resolution, rounding, censored)
        if resolution is not None:
            recording = without_fills(recording, x, self.exog_names)
        clusters = None if robust.groups is None else self._cluster_codes(robust.groups)
        if clusters is not None and recording.keep is not None:
            clusters = clusters[recording.keep]
        problem = Problem(y[:, None], x, self.exog_names, recording, q, estimator)
        problem, fit = solve(problem.screened())
        asked: Record = {"fixed": fixed, "estimator": estimator, "resolution": resolution}
        asked |= {"rounding": rounding, "censored": censored, **robust.keywords()}
        found = RegressionFit(self, problem, fit, robust, clusters)
        return ResultsWrapper(QGaussianRegressionResults(self, found, asked))

    def _cluster_codes(self, groups: ArrayLike) -> np.ndarray:
        rows = self.data.row_labels
        if isinstance(groups, pd.Series) and rows is not None and groups.index.is_unique:
            groups = in_order_of(pd.Series(0, rows), groups, "groups")
        groups, dropped = np.asarray(as_column(groups)), getattr(self.data, "missing_row_idx", [])
        if groups.shape == (self.nobs + len(dropped),):
            groups = np.delete(groups, dropped)
        return label_codes(groups, self.nobs, "groups")[0]

    def predict(self, params: ArrayLike, exog: ArrayLike | None = None) -> FloatArray:
        """Return the centre of the response for each row of `exog`, by default the model's."""
        if exog is None and self.exog is None:
            raise ValueError("the model's data was removed: pass the regressors as `exog`")
        x, size = self.exog if exog is None else as_float(exog, "exog"), self._n_coefficients
        if x.shape[-1:] != (size,):
            raise ValueError(f"exog must have the model's {size} columns; its shape is {x.shape}")
        return x @ as_float(params, "params")[:size]

    def _unpack(self, params: ArrayLike) -> tuple[FloatArray, float, float]:
        """Return the residuals, q and the scale."""
        values = as_float(params, "params")
        if values.shape != (self.exog.shape[1] + 2,):
            raise ValueError(f"params must be the coefficients, q and scale; got {values.shape}")
        return read_only(self.endog - self.predict(values)), float(values[-2]), float(values[-1])

    def loglikeobs(self, params: ArrayLike) -> FloatArray:
        """Return each row's log-likelihood. `params` holds the coefficients, q and the scale."""
        from .distributions.univariate import qgaussian

        residuals, q, scale = self._unpack(params)
        return np.asarray(qgaussian.logpdf(residuals, q, 0.0, scale))

    def loglike(self, params: ArrayLike) -> float:
        """Return the log-likelihood."""
        return float(self.loglikeobs(params).sum())

    def _local(self, params: ArrayLike) -> _Local:
        """Convert `params`. The slopes are NaN where the likelihood is zero or undefined."""
        residuals, q, scale = self._unpack(params)
        if not (math.isfinite(q) and math.isfinite(self.loglike(params))):
            undefined = np.full(self.exog.shape[1] + 2, math.nan)
            return _Local(read_only(0 * residuals), 0.0, 1.0, undefined)
        slopes = np.r_[np.full(self.exog.shape[1], 1 / scale), 2 / (3 - q) ** 2, 1 / scale]
        return _Local(residuals, shape_from_q(2, q), scale, slopes)

    def score_obs(self, params: ArrayLike) -> FloatArray:
        """Return the gradient of each row's log-likelihood."""
        residuals, k, scale, slopes = self._local(params)
        return row_scores(self.exog.T, residuals, k, scale).T * slopes

    def score(self, params: ArrayLike) -> FloatArray:
        """Return the gradient of the log-likelihood."""
        return self.score_obs(params).sum(axis=0)

    def hessian(self, params: ArrayLike) -> FloatArray:
        """Return the Hessian of the log-likelihood."""
        residuals, k, scale, slopes = self._local(params)
        state = radial_likelihood(residuals, 1, k, scale)
        coefficients = coefficient_derivatives(self.exog.T, residuals, k, scale)
        mixed = np.array([coefficients.by_k, coefficients.by_scale])
        # k curves in q, and log scale in the scale, so their slopes add to the diagonal.
        h_q_q = state.h_k_k + 2 * state.g_k / (1 + k)
        h_scale_scale = state.h_scale_scale - state.g_scale
        corner = np.array([[h_q_q, state.h_k_scale], [state.h_k_scale, h_scale_scale]])
        hessian = np.block([[np.asarray(coefficients.hessian), mixed.T], [mixed, corner]])
        return hessian * np.outer(slopes, slopes)

    def information(self, params: ArrayLike) -> FloatArray:
        """Return the observed information."""
        return -self.hessian(params)
