"""Dependence among the rows of a multivariate fit.

With y the row less loc, r its Mahalanobis distance, w = (1 + d k) / (1 + k r^2) and c as in
`shape_covariance`, the expected information gives the influences

    loc_i:   c w y_i,
    S_ij:    c w (y_i y_j - r^2 S_ij / d) + 2 S_ij (the influence on log scale).

Those on k and log scale come from the observed information.
"""

from __future__ import annotations

import math
import reprlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._core import FloatArray, IntArray
from .._core.arrays import as_float, in_order_of, label_codes, read_only
from .._core.checks import one_of
from .._runtime import pd
from ..conventions import JointQ
from ..data.settings import ESTIMATORS
from ..distributions.likelihood_kernels import fill_scores
from ..distributions.standard_kernels import LARGEST_Z
from ..engine.dependence_kernels import is_dependent, values_are_sorted
from ..engine.sandwich import (
    CovKeywords,
    CovType,
    Sandwich,
    check_clusters,
    check_cov_type,
    correlation,
    sandwich,
)
from ..results.fit import Covariance, Influence, interval
from ..results.report import Estimate, Record, Table, estimates_table, format_error, format_number
from .affine import MultivariateLikelihood, ShapeCovariance
from .likelihood import LOG_SCALE, K
from .model import EllipticalFit, Problem, solve
from .recording import Resolution, check_finite, check_rows, held_q, screen_columns
from .result import EllipticalResult
from .search import EllipticalMaximum

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..distributions.univariate import Frozen
    from .distribution import FrozenMultivariate

MOST_JOINT_COLUMNS = 16
"""With more, the error of an entry of the shape is widened as those of its two columns are."""


class Rows(NamedTuple):
    """What the errors are to allow for, and where the fitted rows stood in the user's input."""

    cov_type: CovType
    positions: IntArray
    clusters: IntArray | None


def _rows_depend(y: FloatArray, radii: FloatArray) -> bool:
    """Test each column, and the distance from the centre. Rows sorted by a column do not count."""
    dim = len(y)
    found = (dim > 1 and is_dependent(radii, 0.0, dim**0.5, 2.0)) or any(
        is_dependent(column, 0.0, 1.0, 2.0 * dim - 1) for column in y
    )
    return found and not any(map(values_are_sorted, y))


def radial_influences(fit: EllipticalMaximum) -> FloatArray:
    """Return each row's influences on k and log scale, or for q <= 0 the squared distances."""
    dim, regular = fit.likelihood.dim, fit.q > 0
    k, radii = fit.point.k if regular else 0.0, fit.radii
    terms = np.empty((4, radii.size))
    fill_scores(terms, read_only(radii), 2, k, 0.0, 0.0, 1.0)
    a = (terms[3] + 1) / (1 + k)  # r^2 / (1 + k r^2)
    scores = np.array([terms[1] - 0.5 * (dim - 1) * a, (1 + dim * k) * a])
    scores -= scores.mean(axis=1, keepdims=True)  # which accounts for the normalising constant
    return fit.covariance[K:, K:] @ scores if regular else scores[[1, 1]]


def multivariate_sandwich(
    fit: EllipticalMaximum, factor: FloatArray, rows: Rows
) -> Sandwich | None:
    """Return the sandwich of k, log scale, loc and the shape, in units of the columns' scales.

    Of the shape it has the upper triangle or, beyond `MOST_JOINT_COLUMNS`, the diagonal. For q <= 0
    it has k and log scale alone. The shape matrix is ``factor @ factor.T``.
    """
    if rows.cov_type.kind == "nonrobust":
        return None
    point, unit_factor = fit.point, factor / np.linalg.norm(factor, axis=1, keepdims=True)
    y = unit_factor / point.scale @ point.nuisance.columns
    radii, clusters = fit.radii, rows.clusters
    dependent = rows.cov_type.kind == "auto" and _rows_depend(y, radii)
    if (cov_type := rows.cov_type.decided(dependent=dependent)).kind == "nonrobust":
        return None
    radial, shape = radial_influences(fit), 0 if fit.free else None
    if not fit.q > 0:
        return sandwich(None, radial, cov_type, clusters=clusters, shape=shape)
    (dim, count), k, squares = y.shape, point.k, np.minimum(radii, LARGEST_Z) ** 2
    y *= LARGEST_Z / np.maximum(radii, LARGEST_Z)
    weight = (1 + (dim + 2) * k) / count / (1 + k * squares)
    common = 2 * radial[1] - weight * squares / dim
    first, second = np.triu_indices(dim) if dim <= MOST_JOINT_COLUMNS else np.diag_indices(dim)
    influences = np.empty((2 + dim + first.size, count))
    influences[:2], influences[2 : 2 + dim] = radial, weight * y
    for row, i, j in zip(influences[2 + dim :], first, second, strict=True):
        row[:] = influences[2 + i] * y[j] + unit_factor[i] @ unit_factor[j] * common
    found = sandwich(None, influences, cov_type, clusters=clusters, shape=shape)
    found.plain[0, :2, :2] = fit.covariance[K:, K:]
    return found


# The laws that follow from a multivariate fit, with its columns named as the user named them.


# The result of a multivariate fit.

_MOST_COVARIANCE_COLUMNS = 100  # 5,151 parameters, whose covariance takes 212 MB
_LEAST_VARIANCE = 1e-305  # below it, floats lose digits
_MOST_LISTED, _MOST_CORRELATIONS = 20, 6  # the columns that fit a summary's height and width


class MultivariateFit(EllipticalFit):
    """The parameters are q, loc, and the `upper` triangle of the shape, ``factor @ factor.T``."""

    def __init__(self, problem: Problem, best: EllipticalMaximum, rows: Rows) -> None:
        assert isinstance(best.likelihood, MultivariateLikelihood)
        self._rows, self.cov_asked, self.columns = rows, rows.cov_type.kind, list(problem.names)
        self.loc, self.factor = best.likelihood.location_and_factor(best.point)
        with np.errstate(over="ignore", invalid="ignore"):
            self.matrix = shape = self.factor @ self.factor.T
        if not (np.isfinite(shape).all() and shape.diagonal().min() > _LEAST_VARIANCE):
            raise ValueError(
                "the shape matrix, which is in squared units, is beyond the range of floats:"
                " rescale the columns"
            )
        self.upper = ~np.tri(self.loc.size, k=-1, dtype=bool)
        super().__init__(problem, best, np.concatenate([[best.q], self.loc, shape[self.upper]]), 0)

    @cached_property
    def names(self) -> tuple[str, ...]:  # type: ignore[override]
        names = self.columns
        shape = (f"shape[{row}, {column}]" for i, row in enumerate(names) for column in names[i:])
        return "q", *(f"loc[{name}]" for name in names), *shape

    def one_column_bounds(self, index: int, bounds: Callable[[str], FloatArray]) -> FloatArray:
        return bounds("loc") if index == 1 else bounds("scale") ** 2

    @cached_property
    def _standardised(self) -> ShapeCovariance:
        return ShapeCovariance(
            self.factor, self.k, self.best.likelihood.count, self.best.covariance
        )

    @property
    def _units(self) -> FloatArray:
        return np.r_[self.q_slope, self._standardised.units[1:]]

    @cached_property
    def sandwich(self) -> Sandwich | None:  # type: ignore[override]
        return multivariate_sandwich(self.best, self.factor, self._rows)

    @cached_property
    def profiled(self) -> Sequence[int] | None:  # type: ignore[override]
        # For q <= 0 the sandwich covers only k and the scale.
        return [0] if self.sandwich and not self.regular else super().profiled

    def error_ratio(self, index: int) -> FloatArray | float:
        return super().error_ratio(index + 1 if index else 0)  # the sandwich has log scale after k

    def influence(self, row: int = 0) -> Influence:
        slope = self.q_slope if self.regular else math.nan
        return Influence(self._rows.positions, slope * radial_influences(self.best)[0])

    def _robust_variances(self, robust: Sandwich) -> FloatArray:
        own = np.delete(robust.matrix[0].diagonal(), 1)  # log scale is not one of `params`
        if self.dim <= MOST_JOINT_COLUMNS:
            return own
        of_diagonal = robust.error_ratios()[0, -self.dim :]
        plain = self._standardised.variances()[1 + self.dim :]
        of_shape = plain * np.outer(of_diagonal, of_diagonal)[self.upper]
        return np.r_[own[: 1 + self.dim], np.where(robust.too_few_clusters, math.nan, of_shape)]

    def _robust_matrix(self, robust: Sandwich) -> FloatArray:
        if self.dim <= MOST_JOINT_COLUMNS:
            return np.delete(np.delete(robust.matrix[0], 1, axis=0), 1, axis=1)
        errors = np.sqrt(self._robust_variances(robust))
        return correlation(self._standardised.matrix()[None])[0] * np.outer(errors, errors)

    @cached_property
    def errors(self) -> FloatArray:
        if not self.regular:
            return np.where(self.estimates.free, math.nan, 0.0)[None]
        robust = self.sandwich
        variances = self._robust_variances(robust) if robust else self._standardised.variances()
        return (np.sqrt(variances) * self._units)[None]

    def covariance(self) -> Covariance:
        if self.dim > _MOST_COVARIANCE_COLUMNS:
            size = self.estimates.free.size
            raise ValueError(
                f"the covariance of {size:,} parameters would take {8e-9 * size**2:,.1f} GB; the"
                f" limit is {_MOST_COVARIANCE_COLUMNS} columns. Use `bse`, or fit fewer columns"
            )
        if not self.regular:
            return self.irregular_covariance()
        matrix = (
            self._robust_matrix(self.sandwich) if self.sandwich else self._standardised.matrix()
        )
        return Covariance(matrix[None], self._units[None])

    def overall_scale(self, alpha: float) -> Estimate:
        # The other steps keep the determinant, so its error is that of log scale alone.
        value = math.exp(np.linalg.slogdet(self.factor)[1] / self.dim)
        error = math.nan
        if self.regular:
            error = value * math.sqrt(self.best.covariance[LOG_SCALE, LOG_SCALE])
        if self.regular and self.sandwich:
            error = value * math.sqrt(self.sandwich.matrix[0, 1, 1])
        z = float(np.ravel(self.critical_value(alpha))[0])
        if self.dim == 1:
            return Estimate(value, error, *np.sqrt(interval(self, 2, alpha)[0]).tolist())
        if self.profiled is not None:
            factor = math.exp(z * error / value)
            return Estimate(value, error, value / factor, value * factor)
        low, high = self.other_bounds(z, calibrated=True)[-1].tolist()
        return Estimate(value, error, min(low, value), max(high, value))


class MultivariateResult(EllipticalResult):
    """The fit of a multivariate q-Gaussian, from `fit_multivariate`.

    Attributes
    ----------
    q : float
        Below 1 + 2 / dim; -inf at the uniform limit.
    loc, shape : ndarray
        The centre and the shape matrix, which for q > 1 are those of the multivariate t.
    params, bse : ndarray
        q, then loc, then the upper triangle of shape, row by row.
    status : str
        "ok" or "uniform_limit" for maximum likelihood, and otherwise "adjusted".
    llf, aic, bic, nobs, dim
    columns : list
        The names of the columns, or their numbers.

    Notes
    -----
    `estimate` also knows "df", which is 2 / (q - 1) - dim for q > 1, and "scale", which is
    det(shape) ** (1 / (2 dim)). `cov_params` takes up to 100 columns.

    Examples
    --------
    >>> import qfit
    >>> x = qfit.multivariate_qgaussian(1.3, [0, 5], [[2, 1], [1, 2]]).rvs(50_000, rng=0)
    >>> result = qfit.fit_multivariate(x)
    >>> round(result.q, 1), result.shape.round(1).tolist()
    (1.3, [[2.0, 1.0], [1.0, 2.0]])
    >>> result.param_names
    ('q', 'loc[0]', 'loc[1]', 'shape[0, 0]', 'shape[0, 1]', 'shape[1, 1]')
    """

    fit: MultivariateFit
    _RECORDED = (*EllipticalResult._RECORDED, "columns", "loc", "shape")
    _advice = (
        "Look for skewed columns, for groups that differ, or for levels that need differencing."
    )

    def __init__(self, fit: MultivariateFit, asked: Record) -> None:
        super().__init__(fit, fit.columns, asked)
        self.columns, self.dim, self.q = fit.columns, fit.dim, JointQ(fit.q, fit.dim)
        self.loc, self.shape = read_only(fit.loc), read_only(fit.matrix)

    def estimate(self, name: str | Callable[..., Any], alpha: float = 0.05) -> Estimate[float]:
        """Return a parameter, "scale", or a function of the parameters; see `FitResult.estimate`."""
        return self.fit.overall_scale(alpha) if name == "scale" else super().estimate(name, alpha)

    def _positions(self, columns: Iterable[Hashable]) -> list[int]:
        """Return where each of these columns stands. A name comes before a number."""
        positions: dict[Hashable, int] = {name: j for j, name in enumerate(self.columns)}
        if not any(isinstance(name, int | np.integer) for name in positions):
            positions.update((j, j) for j in range(self.dim))
        try:
            return [positions[column] for column in columns]
        except KeyError as error:
            listed = reprlib.repr(self.columns)
            raise ValueError(
                f"there is no column {error.args[0]!r}; the fit has {listed}"
            ) from None

    def marginal(self, columns: Hashable | list[Hashable]) -> Frozen | FrozenMultivariate:
        """Return the fitted law of some columns. Its q differs from the joint law's.

        Parameters
        ----------
        columns : name or list of names
            One name gives a frozen `qgaussian`, and a list a frozen `multivariate_qgaussian`.
            Columns that are not named by numbers can also be given by position.

        Examples
        --------
        >>> import qfit
        >>> x = qfit.multivariate_qgaussian(1.25, [0, 5, 9]).rvs(50_000, rng=0)
        >>> round(float(qfit.fit_multivariate(x).marginal(1).median()))
        5
        """
        if isinstance(columns, Hashable) and (columns in self.columns or np.isscalar(columns)):
            return self.dist.marginal(self._positions([columns])[0])
        return self.dist.marginal(self._positions(columns))  # type: ignore[arg-type]

    def weighted_sum(self, weights: ArrayLike | Mapping[Hashable, float]) -> Frozen:
        """Return the fitted law of a weighted sum of the columns, such as a portfolio's return.

        Parameters
        ----------
        weights : array_like, mapping or Series
            One for each column, in order, or by name. A column that is not named has the weight 0.

        Returns
        -------
        frozen qgaussian

        Notes
        -----
        Its loc is w' loc and its scale is the root of w' shape w. Its q is that of one column,
        ``1 + 2 / (2 / (q - 1) - dim + 1)``: the degrees of freedom stay the same.

        Examples
        --------
        >>> import qfit
        >>> x = qfit.multivariate_qgaussian(1.25, [0, 5, 9]).rvs(50_000, rng=0)
        >>> round(float(qfit.fit_multivariate(x).weighted_sum({1: 1, 2: -1}).median()))
        -4
        """
        from ..distributions.univariate import qgaussian

        if hasattr(weights, "items"):
            named, full = list(weights.items()), np.zeros(self.dim)
            values = as_float([value for _, value in named], "weights")
            np.add.at(full, self._positions(name for name, _ in named), values)
        else:
            full = as_float(weights, "weights")
        if full.shape != (self.dim,) or not (np.isfinite(full).all() and full.any()):
            raise ValueError(f"weights must be {self.dim} finite numbers that are not all zero")
        return qgaussian(self._marginal_q, full @ self.loc, math.hypot(*full @ self.fit.factor))

    @property
    def _marginal_q(self) -> float:
        return float(self.q) if self.dim == 1 else 1 + 2 * self.fit.k / (1 + self.fit.k)

    @property
    def dist(self) -> FrozenMultivariate:
        """The fitted law, as a frozen `multivariate_qgaussian`."""
        from .distribution import multivariate_qgaussian

        return multivariate_qgaussian(self.q, self.loc, self.shape)

    def __repr__(self) -> str:
        return (
            f"MultivariateResult(q={self.q:.6g}, dim={self.dim}, nobs={self.nobs},"
            f" status={self.status!r})"
        )

    @cached_property
    def q_adjusted(self) -> float:
        """The estimate of q without the bias that many other parameters put into it."""
        return JointQ(super().q_adjusted, self.dim)

    @property
    def q_se(self) -> float:
        """The standard error of q: 0 if it was fixed, and NaN for q <= 0, where none holds."""
        return float(self.fit.errors[0, 0])

    @property
    def loc_se(self) -> FloatArray:
        """The standard errors of `loc`; NaN for q <= 0."""
        return self.fit.errors[0, 1 : 1 + self.dim].copy()

    @property
    def shape_se(self) -> FloatArray:
        """The standard errors of the entries of `shape`; NaN for q <= 0."""
        errors = np.empty((self.dim, self.dim))
        errors[self.fit.upper] = errors.T[self.fit.upper] = self.fit.errors[0, 1 + self.dim :]
        return errors

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return a row for each of `params`.

        The columns are parameter, row, column, estimate, se, low and high.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the coverage.
        """

        rows, columns = np.nonzero(self.fit.upper)
        names = np.fromiter(self.columns, object, self.dim)
        low, high = self.conf_int(alpha).T
        labels = {
            "parameter": ["q"] + ["loc"] * self.dim + ["shape"] * rows.size,
            "row": pd.Series([None, *names, *names[rows]], dtype=object),
            "column": pd.Series([None] * (1 + self.dim) + [*names[columns]], dtype=object),
        }
        numbers = {"estimate": self.params, "se": self.bse, "low": low, "high": high}
        return pd.DataFrame(labels | numbers)

    def _title(self) -> str:
        return f"Multivariate q-Gaussian fit to {self.nobs:,} rows of {self.dim} columns"

    def _tables(self, alpha: float) -> list[Table]:

        scales = np.sqrt(self.shape.diagonal())
        table = {
            "loc": list(map(format_number, self.loc, scales / math.sqrt(self.nobs))),
            "std. error": list(map(format_error, self.loc_se)),
            "scale": [f"{scale:.5g}" for scale in scales],
        }
        frame = pd.DataFrame(table, index=list(map(str, self.columns)))
        if 1 < self.dim <= _MOST_CORRELATIONS:
            correlations = self.shape / scales / scales[:, None]
            frame["correlations"] = [" ".join(f"{r:6.3f}" for r in row) for row in correlations]
        q = self.estimate("q", alpha) if self.fit.estimates_q else self.q
        return [estimates_table({"q": q}, alpha), Table.of(frame, _MOST_LISTED)]

    def _meaning(self, alpha: float) -> Iterator[str]:
        yield from super()._meaning(alpha)
        if self.dim > 1 and self.fit.k:
            yield f"Each column alone then has q = {self._marginal_q:.5g}."

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the share of rows beyond each Mahalanobis distance, against the fitted law's.

        Parameters
        ----------
        ax : matplotlib Axes, optional

        Returns
        -------
        Axes
        """
        from .result import draw_radii

        point = self.fit.best.point
        return draw_radii(ax, point.nuisance.distances / point.scale, point.k, self.dim, self.q)


# The fit of a multivariate q-Gaussian.

MOST_COLUMNS = 1000


def fit_multivariate(
    X: ArrayLike,
    *,
    fixed: Mapping[str, float] | None = None,
    estimator: str = "auto",
    resolution: Resolution | Sequence[Resolution] = "auto",
    rounding: str = "auto",
    cov_type: str = "auto",
    cov_kwds: CovKeywords | None = None,
    nan_policy: str = "raise",
) -> MultivariateResult:
    """Estimate q, the centre and the shape matrix.

    Rounded columns are fitted as rounded, and rows that hold a spike or a marker such as -999 are
    left out. The result's `notes` say what was found.

    Parameters
    ----------
    X : array_like of shape (nobs, dim)
        A row for each observation, with at most 1,000 columns. Rows with a masked entry are left
        out.
    fixed : dict, optional
        ``{"q": value}`` holds q.
    estimator : {"auto", "ml", "adjusted"}, default "auto"
        "ml" is maximum likelihood, and "adjusted" allows for the number of parameters, as REML
        does. "auto" adjusts where that matters: under about 12 dim (dim + 4) rows.
    resolution : "auto", float, sequence of floats or None, default "auto"
        The step to which all columns, or each, were rounded. None fits every value as it is.
    rounding : {"auto", "nearest", "down", "up"}, default "auto"
        How they were rounded. It moves only `loc`, and "auto" is "nearest".
    cov_type : {"auto", "nonrobust", "HC0", "HAC", "cluster"}, default "auto"
        As for `fit`. "auto" looks for serial dependence in each column, and in the rows' distances
        from the centre.
    cov_kwds : dict, optional
        As for `fit`, with a cluster label for each row.
    nan_policy : {"raise", "omit"}, default "raise"
        With "omit", rows that hold NaN are left out.

    Returns
    -------
    MultivariateResult

    Raises
    ------
    FitError
        For collinear, constant or capped columns, too few rows, or ties that leave no maximum.

    Notes
    -----
    With r² = (x - loc)' inv(shape) (x - loc) and k = (q - 1) / (2 - dim (q - 1)), the density is
    proportional to ``(1 + k r²) ** (1 / (1 - q))`` where the base is positive. For q > 1 that is
    the multivariate t with 1 / k degrees of freedom [1]_.

    References
    ----------
    .. [1] The SciPy manual, `scipy.stats.multivariate_t`.

    Examples
    --------
    >>> import numpy as np, qfit
    >>> x = np.random.default_rng(0).normal(size=(20_000, 3))
    >>> round(qfit.fit_multivariate(x).q, 1)
    1.0
    """
    one_of(nan_policy, "nan_policy", ("raise", "omit"))
    one_of(estimator, "estimator", ESTIMATORS)
    x = as_float(X, "X")
    if x.ndim not in (1, 2) or not 0 < (dim := math.prod(x.shape[1:])) <= MOST_COLUMNS:
        raise ValueError(
            f"X must have a row for each observation, and 1 to {MOST_COLUMNS:,} columns; its shape"
            f" is {x.shape}"
        )
    q, x = held_q(fixed, dim), x.reshape(-1, dim)
    columns = list(getattr(X, "columns", range(dim)))
    wanted, positions, given = check_cov_type(cov_type, cov_kwds), np.arange(len(x)), len(x)
    if nan_policy == "omit":
        positions = np.flatnonzero(~np.isnan(x).any(axis=1))
    elif np.ma.is_masked(X):
        masked = np.ma.getmaskarray(np.ma.asarray(X)).reshape(x.shape)
        positions = np.flatnonzero(~masked.any(axis=1))
    x = x if positions.size == given else x[positions]
    check_finite(x, "X", "nan_policy='omit'")
    check_rows(len(x), dim + 2 if q is None else dim + 1, f"a fit of {dim} columns")
    recording, clusters = screen_columns(x, columns, resolution, rounding), None
    if recording.keep is not None:
        positions = positions[recording.keep]
    if wanted.kind == "cluster":
        groups = in_order_of(X, wanted.groups, "groups")
        clusters = label_codes(groups, given, "groups")[0][positions]
        check_clusters(clusters)
    problem, fit = solve(Problem(x, None, columns, recording, q, estimator).screened())
    asked: Record = {
        "fixed": fixed,
        "estimator": estimator,
        "resolution": resolution,
        "rounding": rounding,
    }
    asked |= {"nan_policy": nan_policy, **wanted.keywords()}
    return MultivariateResult(
        MultivariateFit(problem, fit, Rows(wanted, positions, clusters)), asked
    )
