"""The fit of a multivariate q-Gaussian: `fit_multivariate`, its covariance and its result.

The parameters are q, loc, and the upper triangle of the shape S. With few columns their covariance
is J V J', where V is the inverse of the observed information and J the Jacobian. With many, V
covers only k and log scale, and the rest comes from the expected information, which is the same
along every step. With c = (1 + (d + 2) k) / ((1 + d k) n),

    cov(loc_i, loc_j) = c S_ij,
    cov(S_ij, S_lm) = c (S_il S_jm + S_im S_jl) + (4 var(log scale) - 2 c / d) S_ij S_lm.

A sandwich needs each row's influences. With y the row less loc, r its Mahalanobis distance and
w = (1 + d k) / (1 + k r^2), the expected information gives

    loc_i:   c w y_i,
    S_ij:    c w (y_i y_j - r^2 S_ij / d) + 2 S_ij (the influence on log scale).

Those on k and log scale come from the observed information. All of this is worked in units of each
column's scale, so that errors are finite whenever the estimates are.
"""

from __future__ import annotations

import math
import reprlib
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING, Literal, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from .._core import FloatArray, IntArray
from .._core.arrays import as_float, in_order_of, label_codes, read_only
from .._core.checks import one_of
from .._core.math_kernels import LARGEST_Z
from .._runtime import pd
from ..conventions import JointQ
from ..data.settings import (
    ESTIMATORS,
    EstimatorName,
    Listed,
    Rounding,
    ScreenOptions,
    Step,
    screen_settings,
)
from ..distributions.likelihood_kernels import fill_scores
from ..engine import sandwich as sandwiches
from ..engine.dependence_kernels import is_dependent
from ..engine.sandwich import CovKeywords, CovName, CovType, Sandwich, correlation, sandwich
from ..results import plots
from ..results.fit import Covariance, Influence, interval, wald_interval
from ..results.methods import Account, density
from ..results.report import Estimate, Record, Table, estimates_table, format_error, format_number
from ..results.result import BootstrapOptions, IntervalMethod
from ..sample.model import scipy_family
from . import affine
from .likelihood import LOG_SCALE, NEAR_EDGE, K
from .problem import JointProblem, check_finite, check_rows, held_q, screen_columns, solve
from .result import EllipticalFit, EllipticalResult, frozen_law, radial_survival

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..distributions.univariate import Frozen
    from .distribution import FrozenMultivariate

MOST_COLUMNS = 1000
MOST_JOINT_COLUMNS = 16
"""With more, the error of an entry of the shape is widened as those of its two columns are."""
_MOST_COVARIANCE_COLUMNS = 100  # These have 5,151 parameters, whose covariance takes 212 MB.
_MOST_FUNCTION_COLUMNS = 40  # A user's function gets all 861 parameters, three times for each.
_MOST_LISTED, _MOST_CORRELATIONS = 20, 6  # So many columns fit a summary's height and width.
_POINTS = 300  # A plot has this many in the tail, in the bulk, and on the curve.
_WIDE = 10  # Distances this many times the median need a logarithmic axis.


def _rows_depend(y: FloatArray, radii: FloatArray) -> bool:
    """Test the distance at half of the level, and share the rest among the columns."""
    dim = len(y)
    return (dim > 1 and is_dependent(radii, 0.0, dim**0.5, 2.0)) or any(
        is_dependent(column, 0.0, 1.0, 2.0 * dim - 1) for column in y
    )


class MultivariateFit(EllipticalFit):
    """The parameters are q, loc, and the `upper` triangle of the shape, ``factor @ factor.T``.

    `positions` are where the fitted rows stood in the user's input.
    """

    def __init__(
        self,
        problem: JointProblem,
        cov_type: CovType,
        positions: IntArray,
        clusters: IntArray | None,
    ) -> None:
        problem, best = solve(problem)
        self._cov_type, self._positions, self._clusters = cov_type, positions, clusters
        self.cov_asked, self.columns = cov_type.kind, list(problem.names)
        self.loc, self.factor = best.likelihood.location_and_factor(best.point)
        with np.errstate(over="ignore", invalid="ignore"):
            self.matrix = shape = self.factor @ self.factor.T
        if not (np.isfinite(shape).all() and shape.diagonal().min() > sys.float_info.min):
            raise ValueError(
                "the shape matrix, which is in squared units, is beyond the range of floats:"
                " rescale the columns"
            )
        self.upper = np.nonzero(~np.tri(self.loc.size, k=-1, dtype=bool))
        super().__init__(problem, best, np.concatenate([[best.q], self.loc, shape[self.upper]]))

    @cached_property
    def names(self) -> tuple[str, ...]:  # type: ignore[override]
        columns = list(map(str, self.columns))
        shape = (f"shape[{a}, {b}]" for a, b in combinations_with_replacement(columns, 2))
        return "q", *(f"loc[{name}]" for name in columns), *shape

    @cached_property
    def _standardised(self) -> tuple[FloatArray, FloatArray, float]:
        """The parameters' units, the factor in those of its columns, and c."""
        (first, second), sizes = self.upper, np.linalg.norm(self.factor, axis=1)
        units = np.r_[self.q_slope, sizes, sizes[first] * sizes[second]]
        c = (1 + (self.dim + 2) * self.k) / (1 + self.dim * self.k) / self.best.likelihood.count
        return units, self.factor / sizes[:, None], c

    def _plain_matrix(self) -> FloatArray:
        """Return the covariance for independent rows, over the parameters' units."""
        (units, factor, c), (first, second) = self._standardised, self.upper
        dim, local, s = self.dim, self.best.covariance, factor @ factor.T
        loc, shape, upper = slice(1, 1 + dim), slice(1 + dim, None), s[first, second]
        if dim <= affine.MOST_DENSE:
            steps, jacobian = factor @ affine.step_basis(dim), np.zeros((units.size, len(local)))
            jacobian[0, K] = 1.0
            jacobian[loc, :K] = -steps[..., -1].T
            jacobian[shape, :K] = -2 * (steps[..., :-1] @ factor.T)[:, first, second].T
            jacobian[shape, LOG_SCALE] = 2 * upper
            return jacobian @ local @ jacobian.T
        out, common = np.zeros((units.size,) * 2), 4 * local[LOG_SCALE, LOG_SCALE] - 2 * c / dim
        out[0, 0], out[loc, loc] = local[K, K], c * s
        out[0, shape] = out[shape, 0] = 2 * local[K, LOG_SCALE] * upper
        # Going row by row needs no large temporary array.
        for row, i, j in zip(out[shape, shape], first, second, strict=True):
            crossed = s[i, first] * s[j, second] + s[i, second] * s[j, first]
            row[:] = c * crossed + common * (s[i, j] * upper)
        return out

    def _variances(self, robust: Sandwich | None) -> FloatArray:
        """Return the diagonal of the covariance, without forming a large one."""
        (_, factor, c), local, dim = self._standardised, self.best.covariance, self.dim
        if dim <= (MOST_JOINT_COLUMNS if robust else affine.MOST_DENSE):
            return self._unitless(robust).diagonal()
        correlations = (factor @ factor.T)[self.upper]
        of_shape = affine.shape_variances(correlations, c, local[LOG_SCALE, LOG_SCALE], dim)
        if not robust:
            return np.r_[local[K, K], np.full(dim, c), of_shape]
        own, ratios = robust.matrix[0].diagonal(), robust.error_ratios()[0, 1 + dim : -1]
        of_shape *= np.outer(ratios, ratios)[self.upper]
        return np.r_[own[: 1 + dim], np.where(robust.too_few_clusters, math.nan, of_shape)]

    def _unitless(self, robust: Sandwich | None) -> FloatArray:
        if not robust:
            return self._plain_matrix()
        if self.dim <= MOST_JOINT_COLUMNS:  # Log scale is not one of the parameters.
            return robust.matrix[0, :-1, :-1]
        errors = np.sqrt(self._variances(robust))
        return correlation(self._plain_matrix()[None])[0] * np.outer(errors, errors)

    @cached_property
    def errors(self) -> FloatArray:
        if not self.regular:
            return np.where(self.estimates.free, math.nan, 0.0)[None]
        return (np.sqrt(self._variances(self.sandwich)) * self._standardised[0])[None]

    def covariance(self) -> Covariance:
        if self.dim > _MOST_COVARIANCE_COLUMNS:
            size = self.estimates.free.size
            raise ValueError(
                f"the covariance of {size:,} parameters would take {8e-9 * size**2:,.1f} GB; the"
                f" limit is {_MOST_COVARIANCE_COLUMNS} columns. Use `bse`, or fit fewer columns"
            )
        if not self.regular:
            return self.irregular_covariance()
        return Covariance(self._unitless(self.sandwich)[None], self._standardised[0][None])

    @property
    def _radii(self) -> FloatArray:
        """The distances in scales. A cell that meets an edge counts amid the zone next to it."""
        k, scale, nuisance = self.best.point
        most = math.sqrt((NEAR_EDGE / 2 - 1) / k) if k < 0 and self.steps.any() else math.inf
        return np.minimum(nuisance.distances / scale, most)

    def _radial_influences(self) -> FloatArray:
        """Return each row's influences on k and log scale. For q <= 0 both are a normal scale's."""
        dim, k, radii = self.dim, self.k if self.regular else 0.0, self._radii
        terms = np.empty((4, radii.size))
        fill_scores(terms, read_only(radii), 2, k, 0.0, 0.0, 1.0)
        a = (terms[3] + 1) / (1 + k)  # This is r^2 / (1 + k r^2).
        scores = np.array([terms[1] - 0.5 * (dim - 1) * a, (1 + dim * k) * a])
        scores -= scores.mean(axis=1, keepdims=True)  # This accounts for the normalising constant.
        if self.regular:
            return self.best.covariance[K:, K:] @ scores
        return scores[[1, 1]] / (2 * dim * radii.size)

    @cached_property
    def sandwich(self) -> Sandwich | None:  # type: ignore[override]
        """That of k, loc, the shape and log scale, or None if the rows count as independent.

        Of the shape it has the upper triangle or, beyond `MOST_JOINT_COLUMNS`, the diagonal. For
        q <= 0 there is no influence function, so the normal law's stands in.
        """
        if self.cov_asked == "nonrobust":
            return None
        best, factor = self.best, self.factor / np.linalg.norm(self.factor, axis=1, keepdims=True)
        y, radii = factor / best.point.scale @ best.point.nuisance.columns, self._radii
        dependent = self.cov_asked == "auto" and _rows_depend(y, radii) and not self.is_sorted
        if (cov_type := self._cov_type.decided(dependent=dependent)).kind == "nonrobust":
            return None
        radial, shape = self._radial_influences(), 0 if best.free else None
        k = self.k if self.regular else 0.0
        (dim, count), squares = y.shape, np.minimum(radii, LARGEST_Z) ** 2
        y *= LARGEST_Z / np.maximum(radii, LARGEST_Z)
        weight = (1 + (dim + 2) * k) / count / (1 + k * squares)
        common = 2 * radial[1] - weight * squares / dim
        first, second = self.upper if dim <= MOST_JOINT_COLUMNS else np.diag_indices(dim)
        influences = np.empty((2 + dim + first.size, count))
        influences[[0, -1]], influences[1 : 1 + dim] = radial, weight * y
        for row, i, j in zip(influences[1 + dim : -1], first, second, strict=True):
            row[:] = influences[1 + i] * y[j] + factor[i] @ factor[j] * common
        if not self.regular:
            influences -= influences.mean(axis=1, keepdims=True)
            return sandwich(None, influences, cov_type, clusters=self._clusters, shape=shape)
        found = sandwich(None, influences, cov_type, clusters=self._clusters, shape=shape)
        found.plain[0][np.ix_([0, -1], [0, -1])] = best.covariance[K:, K:]
        return found

    def _coordinate(self, index: int) -> int:
        """Return a parameter's place in the sandwich. An entry that it lacks takes its row's."""
        if self.dim <= MOST_JOINT_COLUMNS or index <= self.dim:
            return index
        return 1 + self.dim + self.upper[0][index - 1 - self.dim]

    def error_ratio(self, index: int) -> FloatArray | float:
        return super().error_ratio(self._coordinate(index))

    def margin(self, index: int) -> FloatArray:
        return super().margin(self._coordinate(index))

    def profile(self, index: int, z: FloatArray | float, calibrated: bool) -> FloatArray:
        bounds = super().profile(index, z, calibrated)
        return bounds**2 if self.one_column and index == 2 else bounds

    def limit(self, index: int) -> float:
        (first, second), entry = self.upper, index - 1 - self.dim
        return 0.0 if entry >= 0 and first[entry] == second[entry] else math.nan

    def influence(self, row: int = 0) -> Influence:
        return Influence(self._positions, self.q_slope * self._radial_influences()[0])

    def overall_scale(self, alpha: float) -> Estimate:
        """Return det(shape) ** (1 / (2 dim)), which no step changes but that in log scale."""
        value, error = math.exp(np.linalg.slogdet(self.factor)[1] / self.dim), math.nan
        if self.regular:
            robust, plain = self.sandwich, self.best.covariance[LOG_SCALE, LOG_SCALE]
            error = value * math.sqrt(robust.matrix[0, -1, -1] if robust else plain)
        z = float(np.ravel(self.critical_value(alpha))[0])
        if self.dim == 1:
            return Estimate(value, error, *np.sqrt(interval(self, 2, alpha)[0]).tolist())
        if self.profiled is not None:
            factor = math.exp(z * error / value)
            return Estimate(value, error, value / factor, value * factor)
        if self.sandwich:
            z *= self.sandwich.error_ratio(-1)[0]
            low, high = value * (self.other_bounds(2.0, calibrated=True)[-1] / value) ** (z / 2)
        else:
            low, high = self.other_bounds(z, calibrated=True)[-1]
        return Estimate(value, error, min(float(low), value), max(float(high), value))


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

    def conf_int(
        self,
        alpha: float = 0.05,
        method: IntervalMethod | None = None,
        **options: Unpack[BootstrapOptions],
    ) -> FloatArray:
        fit = self.fit
        apart = fit.one_column or fit.profiled or fit.sandwich
        if apart or options or method not in (None, "profile", "wald"):
            return super().conf_int(alpha, method, **options)
        # The intervals beside q's are found all at once, since there may be half a million.
        if method == "wald":
            others = wald_interval(fit, slice(1, None), alpha)[0]
        else:
            others = fit.other_bounds(float(fit.critical_value(alpha)), method is None)[1:-1]
        return np.vstack([self._interval(0, alpha, method), others])

    def estimate(self, name: str | Callable[..., object], alpha: float = 0.05) -> Estimate[float]:
        """Return a parameter, "scale", or a function of the parameters.

        Parameters
        ----------
        name : str or callable
            As for `FitResult.estimate`. A function of your own needs at most 40 columns. If it
            depends on several parameters, its interval is Wald's, which is NaN for q <= 0.
        alpha : float, default 0.05
            One minus the coverage.

        Examples
        --------
        >>> import qfit
        >>> x = qfit.multivariate_qgaussian(1.25, [0, 5]).rvs(5000, rng=0)
        >>> gap = qfit.fit_multivariate(x).estimate(lambda q, a, b, *shape: b - a)
        >>> f"{gap:.0f}"
        '5'
        """
        if callable(name) and self.dim > _MOST_FUNCTION_COLUMNS:
            raise ValueError(
                f"a function of your own needs at most {_MOST_FUNCTION_COLUMNS} columns, and there"
                f" are {self.dim:,}. Apply it to the ends of an interval, or fit fewer columns"
            )
        return self.fit.overall_scale(alpha) if name == "scale" else super().estimate(name, alpha)

    def _positions(self, columns: Iterable[Hashable]) -> list[int]:
        """Return where each of these columns stands. A name comes before a number."""
        positions: dict[Hashable, int] = {name: j for j, name in enumerate(self.columns)}
        if not any(isinstance(name, int | np.integer) for name in positions):
            positions.update((j, j) for j in range(self.dim))
        try:
            return [positions[column] for column in columns]
        except KeyError as error:
            unknown, listed = error.args[0], reprlib.repr(self.columns)
            raise ValueError(f"there is no column {unknown!r}; the fit has {listed}") from None

    @overload
    def marginal(self, columns: Hashable) -> Frozen[np.float64]: ...
    @overload
    def marginal(self, columns: list[str] | list[int]) -> FrozenMultivariate: ...
    def marginal(self, columns: Hashable | list[str] | list[int]) -> Frozen | FrozenMultivariate:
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

    def weighted_sum(
        self, weights: ArrayLike | Mapping[str, float] | Mapping[int, float]
    ) -> Frozen[np.float64]:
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
        if hasattr(weights, "items"):
            named, full = list(weights.items()), np.zeros(self.dim)
            values = as_float([value for _, value in named], "weights")
            np.add.at(full, self._positions(name for name, _ in named), values)
        else:
            full = as_float(weights, "weights")
        if full.shape != (self.dim,) or not (np.isfinite(full).all() and full.any()):
            raise ValueError(f"weights must be {self.dim} finite numbers that are not all zero")
        scale = math.hypot(*full @ self.fit.factor)
        return scipy_family("qgaussian")(self._marginal_q, full @ self.loc, scale)

    @property
    def _marginal_q(self) -> float:
        return float(self.q) if self.dim == 1 else 1 + 2 * self.fit.k / (1 + self.fit.k)

    @property
    def dist(self) -> FrozenMultivariate:
        """The fitted law, as a frozen `multivariate_qgaussian`."""
        return frozen_law(self.q, self.loc, self.shape)

    def __repr__(self) -> str:
        sizes = f"dim={self.dim}, nobs={self.nobs}"
        return f"MultivariateResult(q={self.q:.6g}, {sizes}, status={self.status!r})"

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
        (rows, columns), names = self.fit.upper, np.fromiter(self.columns, object, self.dim)
        low, high = self.conf_int(alpha).T
        labels = {
            "parameter": ["q"] + ["loc"] * self.dim + ["shape"] * rows.size,
            "row": pd.Series([None, *names, *names[rows]], dtype=object),
            "column": pd.Series([None] * (1 + self.dim) + [*names[columns]], dtype=object),
        }
        numbers = {"estimate": self.params, "se": self.bse, "low": low, "high": high}
        return pd.DataFrame(labels | numbers)

    def _model_account(self) -> Account:
        yield f"An elliptical q-Gaussian is fitted to {self.nobs:,} rows of {self.dim:,} columns."
        yield density(2, "z the Mahalanobis distance from loc under the shape matrix", self.dim)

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
        k, scale, nuisance = self.fit.best.point
        ax, radii, size = plots.get_axes(ax), nuisance.distances / scale, nuisance.distances.size
        tail = np.geomspace(1, size, _POINTS).astype(int) - 1
        ranks = np.union1d(tail, plots.thin(size, _POINTS))
        ordered = np.sort(radii)[::-1][ranks]
        ax.plot(ordered, (ranks + 0.5) / size, ".", markersize=4, label="data")
        largest, smallest = ordered[0], ordered[-1]
        centre = np.median(radii) or largest
        grid = np.linspace(smallest, largest, _POINTS)
        if wide := largest > _WIDE * centre:
            grid = np.geomspace(max(smallest, centre / _WIDE), largest, _POINTS)
        ax.plot(grid, radial_survival(grid, k, self.dim), label=plots.q_label(self.q))
        ax.set(yscale="log", ylim=(0.2 / size, 1.5))
        ax.set(xlabel="Mahalanobis distance", ylabel="share of rows beyond")
        if wide:
            ax.set_xscale("log")
            ax.set_xlim(left=grid[0])
        plots.add_legend(ax)
        return ax


def fit_multivariate(
    X: ArrayLike,
    *,
    fixed: Mapping[str, float] | None = None,
    estimator: EstimatorName = "auto",
    resolution: Step | Sequence[Step] = "auto",
    rounding: Rounding = "auto",
    missing: Listed = "auto",
    spikes: Listed = "auto",
    caps: Literal["auto"] | None = "auto",
    cov_type: CovName = "auto",
    cov_kwds: CovKeywords | None = None,
    nan_policy: Literal["raise", "omit"] = "raise",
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
    missing, spikes
        As for `fit`, in every column.
    caps : "auto" or None, default "auto"
        A joint fit cannot censor, so a capped column is refused, unless this is None.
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
    one_of(caps, "caps", ("auto", None))
    x = as_float(X, "X")
    if x.ndim not in (1, 2) or not 0 < (dim := math.prod(x.shape[1:])) <= MOST_COLUMNS:
        raise ValueError(
            f"X must have a row for each observation, and 1 to {MOST_COLUMNS:,} columns; its shape"
            f" is {x.shape}"
        )
    q, x = held_q(fixed, dim), x.reshape(-1, dim)
    columns = list(getattr(X, "columns", range(dim)))
    wanted = sandwiches.check_cov_type(cov_type, cov_kwds)
    positions, given = np.arange(len(x)), len(x)
    if nan_policy == "omit":
        positions = np.flatnonzero(~np.isnan(x).any(axis=1))
    elif np.ma.is_masked(X):
        masked = np.ma.getmaskarray(np.ma.asarray(X)).reshape(x.shape)
        positions = np.flatnonzero(~masked.any(axis=1))
    x = np.asfortranarray(x if positions.size == given else x[positions])
    check_finite(x, "X", "nan_policy='omit'")
    check_rows(len(x), dim + 1, f"a fit of {dim} columns")
    steps = [resolution] * dim if np.ndim(resolution) == 0 else list(resolution)  # type: ignore[arg-type]
    if len(steps) != dim:
        raise ValueError(f"resolution must be one step, or one for each of the {dim} columns")
    said = ScreenOptions(rounding=rounding, missing=missing, spikes=spikes, caps=caps)
    each = [screen_settings(said | {"resolution": step}) for step in steps]  # type: ignore[arg-type]
    recording, clusters = screen_columns(x, columns, each), None
    if recording.keep is not None:
        positions = positions[recording.keep]
    if wanted.kind == "cluster":
        groups = in_order_of(X, wanted.groups, "groups")
        clusters = label_codes(groups, given, "groups")[0][positions]
        sandwiches.check_clusters(clusters)
    problem = JointProblem(x, None, columns, recording, q, estimator).screened()
    asked: Record = {"fixed": fixed, "estimator": estimator, "resolution": resolution}
    asked |= {**said, "nan_policy": nan_policy, **wanted.keywords()}
    return MultivariateResult(MultivariateFit(problem, wanted, positions, clusters), asked)
