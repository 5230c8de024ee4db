"""The nuisance parameters of a multivariate fit, and the likelihood's derivatives in them.

They are the affine map [A | b] that whitens the rows. A step T = [B | c] takes each standardised
row z to z + T (z, 1), where B is symmetric and has no trace, which is left to the scale.

With w = 1 / (1 + k |z|^2), a = |z|^2 w, v = (z, 1) and W = 1 + dim k, the gradient in T is
-W sum w z v', and the Hessian takes T to

    T (-W sum w v v' - n I) + 2 W k sum w^2 (z . T v) z v',

where I is the identity on z alone. Both are then projected onto the allowed steps.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import helmert, lapack

from .._core import FloatArray
from .._core.checks import FitError
from .._core.threads import map_chunks
from ..data.screening import pilot
from .kernels import fill_damped, fill_radii
from .likelihood import (
    EXACT_TOLERANCE,
    LOG_SCALE,
    ON_EDGE,
    ROUNDING,
    EllipticalLikelihood,
    HessianProduct,
    Iterate,
    K,
    Nuisance,
    NuisanceDerivatives,
    Solution,
    best_interior,
    make_nuisance,
    rough_median,
    typical_size,
    whitener,
)
from .linear import smallest_ellipsoid

MOST_DENSE = 8
"""Up to this many columns the Hessian is formed; beyond, only its products with vectors are."""

_CACHED_VALUES = 1 << 17  # a block of rows should fit in cache
_NEAR_EDGE_K = -0.05  # of k / W: below it the fourth moments are far from isotropic
_SMALL_WEIGHTS = 3  # of k dim: above it w is small for most rows
_NEAR_NORMAL = 1e-3  # of |k| dim: below it (1 - w) / k loses three digits


def is_dense(dim: int) -> bool:
    return dim <= MOST_DENSE


def from_columns(affine: FloatArray, columns: FloatArray, log_volume: float) -> Nuisance:
    """Return the parameters `affine`, which have made the data into `columns`."""
    radii = np.empty(columns.shape[1])
    fill_radii(radii, columns)
    return make_nuisance(affine, radii, columns, log_volume)


def compose(nuisance: Nuisance, affine: FloatArray) -> Nuisance:
    """Follow the map in `nuisance` by another."""
    linear, shift = affine[:, :-1], affine[:, -1]
    columns, values = linear @ nuisance.columns, linear @ nuisance.values
    columns += shift[:, None]
    values[:, -1] += shift
    return from_columns(values, columns, nuisance.log_volume - np.linalg.slogdet(linear)[1])


@cache
def step_basis(dim: int) -> FloatArray:
    """Return an orthonormal basis of the steps."""
    rows, columns = np.triu_indices(dim, 1, dim + 1)
    basis = np.zeros((rows.size + dim - 1, dim + 1, dim + 1))
    size = np.where(columns < dim, math.sqrt(0.5), 1.0)
    basis[range(rows.size), rows, columns] = basis[range(rows.size), columns, rows] = size
    basis[rows.size :, range(dim), range(dim)] = helmert(dim)
    return basis[:, :dim].copy()


def _project(step: FloatArray) -> FloatArray:
    """Make the square part of a step symmetric and traceless, in place."""
    square, dim = step[:, :-1], len(step)
    np.multiply(square + square.T, 0.5, out=square)
    step.flat[:: dim + 2] -= square.trace() / dim
    return step


class _Pairs(NamedTuple):
    """The pairs i <= j, and the matrix that turns the products v_i v_j into z . T v."""

    first: NDArray[np.intp]
    second: NDArray[np.intp]
    mixing: FloatArray


@cache
def _pairs(dim: int) -> _Pairs:
    first, second = np.triu_indices(dim, 0, dim + 1)
    occurrences = np.where((first < second) & (second < dim), 2, 1)
    return _Pairs(first, second, step_basis(dim)[:, first, second] * occurrences)


def _gram(rows: FloatArray) -> FloatArray:
    return rows @ rows.T


class _Moments:
    """Sums over the rows of v v' times w (`by_w`), times w^2 (`by_w2`) and times w a (`by_wa`).

    If the fourth moments are taken as `isotropic`, the rows are passed over once and not stored.
    """

    def __init__(self, point: Iterate, *, isotropic: bool) -> None:
        self.point, self.isotropic = point, isotropic
        self.dim, self.count = point.nuisance.columns.shape
        width = self.dim * (self.dim + 3) if is_dense(self.dim) else self.dim
        self._block = max(_CACHED_VALUES // width, 4 * self.dim)
        self.a = np.empty(self.count)
        self._stored = None if isotropic else self._compute(slice(0, self.count))
        self.by_w, self.by_w2, self.by_wa = self.sum(self._second_moments)

    def _compute(self, part: slice) -> FloatArray:
        k, scale, nuisance = self.point
        damped = np.empty((self.dim + 1, part.stop - part.start))
        fill_damped(
            damped, self.a[part], nuisance.columns, nuisance.distances, part.start, k, scale
        )
        return damped

    def damped(self, part: slice) -> FloatArray:
        """Return v sqrt(w), in a column for each of these rows."""
        return self._compute(part) if self._stored is None else self._stored[:, part]

    def sum(self, function: Callable[[slice], FloatArray]) -> FloatArray:
        return sum(map_chunks(function, self.count, self._block), np.zeros(()))

    def _second_moments(self, part: slice) -> FloatArray:
        dim, k = self.dim, self.point.k
        block, a = self.damped(part), self.a[part]
        root_w, by_w = block[dim], _gram(block)
        if self.isotropic and k * dim > _SMALL_WEIGHTS:  # only the trace and last column matter
            w = np.square(root_w)
            by_w2 = by_w * (a @ w / (a.sum() or 1.0))
            by_w2[:, dim] = block @ (root_w * w)
        else:
            by_w2 = _gram(block * root_w)
        # Since a = (1 - w) / k, its moments need a product of their own only next to k = 0.
        by_wa = (by_w - by_w2) / k if abs(k) * dim > _NEAR_NORMAL else (block * a) @ block.T
        return np.array([by_w, by_w2, by_wa])


def _dense_hessian(moments: _Moments, linear: FloatArray, factor: float) -> FloatArray:
    """Return the Hessian in the coordinates of `step_basis`; `factor` is 2 W k."""
    pairs, basis = _pairs(moments.dim), step_basis(moments.dim)

    def fourth_moments(part: slice) -> FloatArray:
        block = moments.damped(part)
        return _gram(block[pairs.first] * block[pairs.second])

    flat = basis.reshape(len(basis), -1)
    fourth = pairs.mixing @ moments.sum(fourth_moments) @ pairs.mixing.T
    return (basis @ linear).reshape(flat.shape) @ flat.T + factor * fourth


def _hessian_product(moments: _Moments, linear: FloatArray, factor: float) -> HessianProduct:
    """Return the function that multiplies a flattened step by the Hessian; `factor` is 2 W k."""
    dim = moments.dim
    isotropic = np.full(dim + 1, 2 * (moments.a @ moments.a) / (dim + 2) / dim)
    isotropic[dim] = moments.by_w2[:dim, :dim].trace() / dim

    def multiply(vector: FloatArray) -> FloatArray:
        step = vector.reshape(dim, dim + 1)

        def fourth_moments(part: slice) -> FloatArray:
            block = moments.damped(part)
            return (block[:dim] * np.einsum("ij,ij->j", step @ block, block[:dim])) @ block.T

        fourth = step * isotropic if moments.isotropic else moments.sum(fourth_moments)
        return _project(step @ linear + factor * fourth).ravel()

    return multiply


def affine_derivatives(point: Iterate, rows: float, *, approximate: bool) -> NuisanceDerivatives:
    """Return the derivatives in a step, for a likelihood that has the Jacobian `rows` times."""
    dim, k = len(point.nuisance.columns), point.k
    weight = 1 + dim * k
    # The fourth moments matter little in many dimensions, unless an edge is near.
    isotropic = approximate and not is_dense(dim) and k > _NEAR_EDGE_K * weight
    moments = _Moments(point, isotropic=isotropic)
    gradient = -weight * moments.by_w
    by_k = weight * moments.by_wa - dim * moments.by_w
    by_scale = 2 * weight * moments.by_w2
    slopes = np.array([gradient, by_k, by_scale])[:, :dim]
    linear = gradient - np.diag([rows] * dim + [0.0])

    if is_dense(dim):
        basis = step_basis(dim)
        gradient, by_k, by_scale = slopes.reshape(3, -1) @ basis.reshape(len(basis), -1).T
        hessian = _dense_hessian(moments, linear, 2 * weight * k)
        return NuisanceDerivatives(gradient, by_k, by_scale, hessian)
    # The first projection leaves a rounding error that can rival a vanishing gradient.
    gradient, by_k, by_scale = (_project(_project(slope)).ravel() for slope in slopes)
    product = _hessian_product(moments, linear, 2 * weight * k)
    return NuisanceDerivatives(gradient, by_k, by_scale, product)


# The likelihood of the multivariate q-Gaussian.

_MOST_WHITENINGS = 8
_SETTLED = 0.5  # a whitening whose pivots are within this ratio needs no other after it
_COLLINEAR = 4e-8  # its square, which the shape matrix holds, is lost to rounding
_COLLAPSE = 1e9  # a law this much narrower than the data, in any direction, is a spike

# Starts. The largest distance is compared with a typical one.
_SD_PER_LOG_QUARTILES = 1.48  # 2 / 1.35: log r^2 is twice log r, and a normal's IQR is 1.35 sd
_HEAVY_K = 0.15  # from about here the fourth moments are too noisy to start from
_PEAKED_K = 0.6  # a narrower peak may hide a light-tailed fit
_OUTLYING = 30  # no light-tailed law can win
_FAR_OUTLYING = 1e4  # nor can the uniform limit be worth solving for
_EXTREME = 1e6  # least squares keeps too few digits of the other rows
_LEAST_DENOMINATOR = 0.1  # of the estimate of k from the kurtosis, which must keep its sign


def _resistant_whitening(
    nuisance: Nuisance, shifts: FloatArray, names: Sequence[Hashable]
) -> Nuisance:
    """Whiten with Cauchy's weights, so that outliers cannot pass for collinear columns."""
    dim, count = nuisance.columns.shape
    shifts = np.r_[0.0, shifts]
    for _ in range(_MOST_WHITENINGS):
        scale = (typical_size(nuisance.distances) or 1.0) / math.sqrt(dim)
        damped = np.empty((dim + 2, count))
        fill_damped(damped[1:], damped[0], nuisance.columns, nuisance.distances, 0, 1.0, scale)
        damped[0], damped = damped[-1], damped[:-1]  # the constant goes first
        shifts *= math.sqrt(damped[0] @ damped[0] / count) / scale
        white = whitener(damped, shifts, _COLLINEAR, [None, *names])[1:]
        affine = np.column_stack([white[:, 1:], white[:, 0] * scale])
        affine /= np.abs(affine.diagonal()).max() * scale
        nuisance, shifts = compose(nuisance, affine), np.zeros(dim + 1)
        pivots = np.abs(affine.diagonal())
        if pivots.min() > _SETTLED * pivots.max():
            break
    return nuisance


class MultivariateLikelihood(EllipticalLikelihood):
    """The affine map acts on the columns after `centre` is taken off and `units` divided out."""

    collapse_message = (
        "the likelihood has no interior maximum: it grows without bound as the shape collapses onto"
        " tied rows, or onto rows that lie in one plane (as ties within a column do, and any few"
        " rows). Fit without the ties, supply more rows, or fix q at a lower value"
    )

    def __init__(self, x: FloatArray, names: Sequence[Hashable]) -> None:
        self.count, self.dim = count, dim = x.shape
        self.n_locations, self.n_nuisance = dim, dim * (dim + 3) // 2 - 1
        self.is_univariate = dim == 1
        self.n_contacts = min(self.n_others, count)

        columns = x.T.copy()
        self.centre = rough_median(columns)
        columns -= self.centre[:, None]
        self.units = rough_median(np.abs(columns[:, pilot(count)]))
        for j in np.flatnonzero(self.units == 0):
            self.units[j] = typical_size(columns[j]) or 1.0
        columns /= self.units[:, None]

        scaled = from_columns(np.eye(dim, dim + 1), columns, float(np.log(self.units).sum()))
        self._resistant = white = _resistant_whitening(scaled, self.centre / self.units, names)
        largest_entry = np.abs(white.values[:, :-1]).max()
        self._sharpest = _COLLAPSE * largest_entry / typical_size(white.distances)

    def derivatives(self, point: Iterate, *, approximate: bool = False) -> NuisanceDerivatives:
        return affine_derivatives(point, self.count - self.restricted_rows, approximate=approximate)

    def shifted(self, point: Iterate, step: FloatArray) -> Nuisance | None:
        dim = self.dim
        if is_dense(dim):
            step = step @ step_basis(dim).reshape(step.size, -1)
        affine = step.reshape(dim, dim + 1) + np.eye(dim, dim + 1)
        if lapack.dpotrf(affine[:, :-1])[1]:  # not positive definite
            return None
        affine[:, -1] *= point.scale
        return compose(point.nuisance, affine)

    def relative_steps(self, point: Iterate, steps: FloatArray) -> FloatArray:
        lengths = np.linalg.norm(point.nuisance.values[:, :-1], axis=0)
        return steps / self.units * lengths / point.scale

    def collapsed(self, point: Iterate) -> bool:
        return not np.abs(point.nuisance.values[:, :-1]).max() < self._sharpest * point.scale

    @cached_property
    def _normal(self) -> Iterate:
        unit = self._resistant.max_distance / math.sqrt(self.count)
        columns = np.vstack([np.ones(self.count), self._resistant.columns / unit])
        try:
            white = whitener(columns, np.zeros(len(columns)), EXACT_TOLERANCE, range(len(columns)))
        except FitError:
            raise FitError(
                "some rows lie so far out that no law with q <= 1 can be computed: leave q free"
            ) from None
        affine = np.column_stack([white[1:, 1:] / unit, white[1:, 0]])
        return Iterate(0.0, 1.0, compose(self._resistant, affine))

    def least_squares(self) -> Iterate:
        return self._normal

    def _quartile_start(self) -> Iterate:
        """Match the variance of log r^2, which is trigamma(dim / 2) + trigamma(1 / (2 k))."""
        dim, radii = self.dim, self._resistant.distances
        sample = np.sort(radii[pilot(self.count)])
        low, high = sample[sample.size // 4], sample[3 * sample.size // 4]
        excess = 1.0
        if low:
            excess = (_SD_PER_LOG_QUARTILES * math.log(high / low)) ** 2 - 2 / dim - 1 / dim**2
        k = (math.sqrt(1 + 4 * max(excess, 0)) - 1) / 4
        return Iterate(k, typical_size(radii) / math.sqrt(dim * (1 + k)), self._resistant)

    def _kurtosis_start(self) -> Iterate:
        """Match the mean of r^4, which is (1 - 2 k) / (1 - 4 k) times the normal law's."""
        normal = self.least_squares().nuisance
        squares = np.square(normal.distances)
        excess = squares @ squares / (self.count * self.dim * (self.dim + 2)) - 1
        k = max(excess / max(2 + 4 * excess, _LEAST_DENOMINATOR), self.k_from_q(-1.0))
        return self.feasible_start(k, math.sqrt(1 - 2 * k), normal)

    def starts(self, held_k: float | None, found: list[Solution]) -> Iterator[Iterate]:
        if held_k is not None and held_k <= 0:
            yield self.feasible_start(held_k, 1.0, self.least_squares().nuisance)
            return
        heavy = self._quartile_start()
        if held_k is not None:
            yield heavy._replace(k=held_k)
            return
        farthest = heavy.nuisance.max_distance
        outlying = farthest > _OUTLYING * math.sqrt(self.dim) * heavy.scale
        if heavy.k > _HEAVY_K or outlying:
            yield heavy._replace(k=max(heavy.k, _HEAVY_K))
            best = best_interior(found)
            if farthest > _EXTREME * heavy.scale:
                return
            if best and (outlying or best.point.k < _PEAKED_K):
                return
            yield self.least_squares()
        else:
            yield self._kurtosis_start()
        if is_dense(self.dim):
            yield from self.compact_starts(found)

    def enclose(self, near: Nuisance, largest: float) -> Nuisance | None:
        if largest < math.inf and near.max_distance > _FAR_OUTLYING * typical_size(near.distances):
            return None
        affine = smallest_ellipsoid(near.columns, near.distances, largest - near.log_volume)
        return None if affine is None else compose(near, affine)

    def from_univariate(self, k: float, centre: float, offset: float, scale: float) -> Iterate:
        ((slope, intercept),), unit = self._resistant.values, self.units[0]
        shift = intercept + slope * ((centre - self.centre[0]) + offset) / unit
        nuisance = compose(self._resistant, np.array([[1.0, -shift]]))
        return Iterate(k, scale * abs(slope) / unit, nuisance)

    def location_and_factor(self, point: Iterate) -> tuple[FloatArray, FloatArray]:
        """Return loc, and the matrix that turns standardised rows into the user's units."""
        linear, shift = point.nuisance.values[:, :-1], point.nuisance.values[:, -1]
        inverse = np.linalg.inv(linear) * self.units[:, None]
        loc, factor = self.centre - inverse @ shift, inverse * point.scale
        if point.gap < ON_EDGE:  # rounding in loc and shape must not put a row past the edge
            sizes, white = np.linalg.norm(factor, axis=1), np.abs(linear) / self.units / point.scale
            error = np.linalg.norm(white @ np.abs(loc)) + np.linalg.norm(white @ sizes) ** 2
            factor *= 1 + max(ROUNDING * error - point.gap / 2, 0)
        return loc, factor


# The covariance of a multivariate fit's k, loc and shape's upper triangle, in that order.
#
# With few columns it is J V J', where V is the inverse of the observed information and J the
# Jacobian. With many, V covers only k and log scale, and the rest comes from the expected
# information, which is the same along every step. With c = (1 + (d + 2) k) / ((1 + d k) n),
#
#     cov(loc_i, loc_j) = c S_ij,
#     cov(S_ij, S_lm) = c (S_il S_jm + S_im S_jl) + (4 var(log scale) - 2 c / d) S_ij S_lm.


def shape_variances(
    correlations: FloatArray, c: float, of_log_scale: float, dim: int
) -> FloatArray:
    """Return the variances of the shape's entries, in units of their columns' scales."""
    return c + (c + 4 * of_log_scale - 2 * c / dim) * correlations**2


class ShapeCovariance:
    """Works in units of each column's scale, so that errors are finite whenever the estimates are.

    The shape matrix is ``factor @ factor.T``, and `local` is V.
    """

    def __init__(self, factor: FloatArray, k: float, count: int, local: FloatArray) -> None:
        self._dim = dim = len(factor)
        self._first, self._second = first, second = np.triu_indices(dim)
        sizes = np.linalg.norm(factor, axis=1)
        self.units = np.r_[1.0, sizes, sizes[first] * sizes[second]]
        self._factor = factor / sizes[:, None]
        self._correlations = self._factor @ self._factor.T
        self._upper = self._correlations[first, second]
        self._local = local
        self._c = (1 + (dim + 2) * k) / (1 + dim * k) / count
        self._common = 4 * local[LOG_SCALE, LOG_SCALE] - 2 * self._c / dim

    def _observed(self) -> FloatArray:
        dim, steps = self._dim, self._factor @ step_basis(self._dim)
        jacobian = np.zeros((self.units.size, len(self._local)))
        of_k, of_loc, of_shape = jacobian[0], jacobian[1 : 1 + dim], jacobian[1 + dim :]
        of_k[K] = 1.0
        of_loc[:, :K] = -steps[..., -1].T
        of_shape[:, :K] = -2 * (steps[..., :-1] @ self._factor.T)[:, self._first, self._second].T
        of_shape[:, LOG_SCALE] = 2 * self._upper
        return jacobian @ self._local @ jacobian.T

    def variances(self) -> FloatArray:
        """Return the diagonal of `matrix`, without forming a large one."""
        if is_dense(self._dim):
            return self._observed().diagonal()
        of_shape = shape_variances(
            self._upper, self._c, self._local[LOG_SCALE, LOG_SCALE], self._dim
        )
        return np.r_[self._local[K, K], np.full(self._dim, self._c), of_shape]

    def matrix(self) -> FloatArray:
        """Return the covariance of the parameters over their `units`."""
        if is_dense(self._dim):
            return self._observed()
        first, second, s = self._first, self._second, self._correlations
        loc, shape = slice(1, 1 + self._dim), slice(1 + self._dim, None)
        out = np.zeros((self.units.size, self.units.size))
        out[0, 0] = self._local[K, K]
        out[0, shape] = out[shape, 0] = 2 * self._local[K, LOG_SCALE] * self._upper
        out[loc, loc] = self._c * s
        for row, i, j in zip(out[shape, shape], first, second, strict=True):  # no large temporaries
            crossed = s[i, first] * s[j, second] + s[i, second] * s[j, first]
            row[:] = self._c * crossed + self._common * (s[i, j] * self._upper)
        return out
