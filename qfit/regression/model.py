"""The model: its data, its likelihood in the user's parameters, and `fit`."""

import math
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from statsmodels.base.model import LikelihoodModel
from statsmodels.tools.sm_exceptions import MissingDataError

from .._arrays import FloatArray, as_float, read_only
from .._checks import one_of
from .._kernels.distributions.family import shape_from_q
from .._kernels.elliptical.radial import radial_likelihood
from .._kernels.engine.outcome import Outcome
from .._labels import as_column, in_order_of, label_codes
from ..engine.covariance import CovOptions, check_cov_type
from ..engine.outcomes import failure
from ..fitting.elliptical.problem import Problem, solve
from ..likelihood.elliptical.checks import check_finite, check_rows, held_q
from ..likelihood.elliptical.recording import Caps, Resolution, screen_response, without_fills
from ..likelihood.elliptical.regression import (
    coefficient_derivatives,
    row_scores,
)
from ..likelihood.settings import ESTIMATORS
from .covariance import robust_covariance
from .results import QGaussianRegressionResults, ResultsWrapper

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
        cov_kwds: CovOptions | None = None,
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
        sandwich = robust_covariance(fit, robust, clusters)
        results = QGaussianRegressionResults(self, problem, fit, sandwich)
        results._cov_asked = robust.kind
        return ResultsWrapper(results)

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
        from ..distributions import qgaussian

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
