"""The likelihood of the multivariate q-Gaussian, for exact or rounded columns.

Its nuisance parameters are the affine map [A | b] that whitens the rows. A step T = [B | c] takes
each standardised row z to z + T (z, 1), where B is symmetric and has no trace, which is left to the
scale.

With w = 1 / (1 + k |z|^2), a = |z|^2 w, v = (z, 1) and W = 1 + dim k, the gradient in T is
-W sum w z v', and the Hessian takes T to

    T (-W sum w v v' - n I) + 2 W k sum w^2 (z . T v) z v',

where I is the identity on z alone. Both are then projected onto the allowed steps. The uniform
limit is the smallest ellipsoid that holds every row.
"""

import copy
import math
from collections.abc import Callable, Hashable, Sequence
from functools import cache, cached_property
from typing import Self

import numpy as np
from scipy import linalg

from .._core import FloatArray, IntArray
from .._core.arrays import read_only
from .._core.checks import FitError
from .._core.threads import map_chunks
from ..data.chunks import MOST_GATHERED
from . import likelihood as shared
from .kernels import RadialState, fill_damped, fill_radii, radial_likelihood
from .likelihood import Iterate, Nuisance, NuisanceDerivatives, typical_size
from .search import CoarseLikelihood

MOST_DENSE = 8
"""Up to this many columns the Hessian is formed; beyond, only its products with vectors are."""

_CACHED_VALUES = 1 << 16  # A block of rows should fit in cache.
_NEAR_EDGE_K = -0.05  # Below this k / W, the fourth moments are far from isotropic.
_COLLINEAR = 4e-8  # The square of this, which the shape matrix holds, is lost to rounding.


@cache
def step_basis(dim: int) -> FloatArray:
    """Return an orthonormal basis of the steps."""
    rows, columns = np.triu_indices(dim, 1, dim + 1)
    basis = np.zeros((rows.size + dim - 1, dim + 1, dim + 1))
    size = np.where(columns < dim, math.sqrt(0.5), 1.0)
    basis[range(rows.size), rows, columns] = basis[range(rows.size), columns, rows] = size
    basis[rows.size :, range(dim), range(dim)] = linalg.helmert(dim)
    return basis[:, :dim].copy()


def _project(step: FloatArray) -> FloatArray:
    """Make the square part of a step symmetric and traceless, in place."""
    square, dim = step[:, :-1], len(step)
    np.multiply(square + square.T, 0.5, out=square)
    step.flat[:: dim + 2] -= square.trace() / dim
    return step


@cache
def _pairs(dim: int) -> tuple[IntArray, IntArray, FloatArray, IntArray]:
    """Return the pairs i <= j, the matrix that turns the v_i v_j into z . T v, and their places."""
    first, second = np.triu_indices(dim + 1)
    steps = np.pad(step_basis(dim), [(0, 0), (0, 1), (0, 0)])
    mixing = (steps + steps.mT)[:, first, second] / (1 + (first == second))
    places = np.empty((dim + 1, dim + 1), np.int64)
    places[first, second] = places[second, first] = np.arange(first.size)
    return first, second, mixing, places


def _damped(point: Iterate, part: slice) -> FloatArray:
    """Return v sqrt(w) above a, in a column for each of these rows."""
    k, scale, nuisance = point
    out = np.empty((len(nuisance.columns) + 2, part.stop - part.start))
    fill_damped(out, nuisance.columns, nuisance.distances, part.start, k, scale)
    return out


def shape_variances(correlations: FloatArray, c: float, of_scale: float, dim: int) -> FloatArray:
    """Return the variances of the shape's entries, in units of their columns' scales.

    They are from the expected information. `c` and `of_scale` are the variances of a standardised
    location and of log scale.
    """
    return c + (c + 4 * of_scale - 2 * c / dim) * correlations**2


class MultivariateLikelihood(shared.EllipticalLikelihood):
    """The affine map acts on the columns after `centre` is taken off and `units` divided out."""

    collapse_message = (
        "the likelihood has no interior maximum: it grows without bound as the shape collapses onto"
        " tied rows, or onto rows that lie in one plane (as ties within a column do, and any few"
        " rows). Fit without the ties, supply more rows, or fix q at a lower value"
    )

    def __init__(self, x: FloatArray, names: Sequence[Hashable]) -> None:
        self.count, self.dim = count, dim = x.shape
        self.n_nuisance, self.is_univariate = dim * (dim + 3) // 2 - 1, dim == 1
        self._names = names

        columns = x.T.copy()
        self.centre = shared.rough_median(columns)
        columns -= self.centre[:, None]
        self.units = np.array([typical_size(column) for column in columns])
        columns /= self.units[:, None]
        self.regressors = np.ones((1, count))
        self.origin = self._nuisance(np.eye(dim, dim + 1), columns, np.log(self.units).sum())

    def _nuisance(self, affine: FloatArray, columns: FloatArray, log_volume: float) -> Nuisance:
        radii = np.empty(self.count)
        fill_radii(radii, columns)
        return Nuisance(affine, read_only(radii), float(radii.max()), columns, float(log_volume))

    def mapped(self, near: Nuisance, linear: FloatArray, shift: FloatArray) -> Nuisance:
        columns, values = linear @ near.columns, linear @ near.values
        columns += shift
        values[:, -1:] += shift
        return self._nuisance(values, columns, near.log_volume - np.linalg.slogdet(linear)[1])

    def reweighted(self, near: Nuisance, roots: FloatArray | float) -> Nuisance:
        """Refuse collinear columns. Outliers cannot pass for such, as their weights are low."""
        fit = super().reweighted(near, roots)
        if near is self.origin:
            if fit.values.diagonal().min() < shared.LONG_STRETCH:
                fit = super().reweighted(fit, roots)
            size = linalg.norm(fit.distances * roots) / math.sqrt(self.count * self.dim)
            errors = _COLLINEAR + shared.ROUNDING * np.abs(self.centre) / self.units
            shared.refuse_collinear(fit.values[:, :-1], errors, size, self._names)
        return fit

    @cached_property
    def least_squares(self) -> Iterate:
        _, scale, near = self.resistant
        if near.distances.max() * _COLLINEAR > scale * math.sqrt(self.count):
            raise FitError(
                "some rows lie so far out that no law with q <= 1 can be computed: leave q free"
            )
        return super().least_squares

    def _along_steps(
        self, slopes: FloatArray, bend: FloatArray | Callable[[FloatArray], FloatArray]
    ) -> NuisanceDerivatives:
        """Project sums of v v', which are the gradient and its slopes in k and log scale.

        `bend` is the Hessian's last term: a matrix in the coordinates of `step_basis`, or a
        function of a step. The result is in those coordinates, or else in flattened steps.
        """
        dim = self.dim
        linear = slopes[0] - np.diag([self.count - self.restricted_rows] * dim + [0.0])
        if not callable(bend):
            flat = step_basis(dim).reshape(self.n_nuisance, -1)
            hessian = (step_basis(dim) @ linear).reshape(flat.shape) @ flat.T + bend
            gradient, by_k, by_scale = slopes[:, :dim].reshape(3, -1) @ flat.T
            return NuisanceDerivatives(gradient, by_k, by_scale, hessian)

        def multiply(vector: FloatArray) -> FloatArray:
            step = vector.reshape(dim, dim + 1)
            return _project(step @ linear + bend(step)).ravel()

        # The first projection leaves a rounding error that can rival a vanishing gradient.
        gradient, by_k, by_scale = (_project(_project(each[:dim])).ravel() for each in slopes)
        return NuisanceDerivatives(gradient, by_k, by_scale, multiply)

    def _dense_derivatives(self, point: Iterate, weight: float) -> NuisanceDerivatives:
        """Every sum that they need is in the Gram matrix of the w v_i v_j, a and 1."""
        first, second, mixing, places = _pairs(self.dim)

        def gram(part: slice) -> FloatArray:
            damped = _damped(point, part)
            terms = np.ones((first.size + 2, damped.shape[1]))
            np.multiply(damped[first], damped[second], out=terms[:-2])
            terms[-2] = damped[-1]
            return terms[:-2] @ terms.T

        sums = sum(map_chunks(gram, self.count, _CACHED_VALUES // first.size), np.zeros(()))
        by_w2, by_wa, by_w = sums.T[-3:, places]
        slopes = np.array([-weight * by_w, weight * by_wa - self.dim * by_w, 2 * weight * by_w2])
        return self._along_steps(slopes, 2 * weight * point.k * mixing @ sums[:, :-2] @ mixing.T)

    def derivatives(self, point: Iterate, *, approximate: bool = False) -> NuisanceDerivatives:
        dim, k = self.dim, point.k
        weight = 1 + dim * k
        if dim <= MOST_DENSE:
            return self._dense_derivatives(point, weight)
        damped = _damped(point, slice(0, self.count))
        v, z, w, a = damped[:-1], damped[:dim], np.square(damped[dim]), damped[-1]
        slopes, factor = np.zeros((3, dim + 1, dim + 1)), 2 * weight * k
        slopes[0] = -weight * (v @ v.T)
        if approximate and k > _NEAR_EDGE_K * weight:
            # In many dimensions, the other sums are near their means over all directions of z.
            isotropic = factor / dim * np.r_[np.full(dim, 2 * (a @ a) / (dim + 2)), a @ w]
            return self._along_steps(slopes, lambda step: step * isotropic)
        slopes[1], slopes[2] = (v * (weight * a - dim)) @ v.T, (v * (2 * weight * w)) @ v.T
        return self._along_steps(
            slopes, lambda step: factor * ((z * np.einsum("ij,ij->j", step @ v, z)) @ v.T)
        )

    def shifted(self, point: Iterate, step: FloatArray) -> Nuisance | None:
        dim = self.dim
        if step.size == self.n_nuisance:
            step = step @ step_basis(dim).reshape(step.size, -1)
        affine = step.reshape(dim, dim + 1) + np.eye(dim, dim + 1)
        if linalg.lapack.dpotrf(affine[:, :-1])[1]:  # The map is not positive definite.
            return None
        return self.mapped(point.nuisance, affine[:, :-1], affine[:, -1:] * point.scale)

    def relative_steps(self, point: Iterate, steps: FloatArray) -> FloatArray:
        lengths = np.linalg.norm(point.nuisance.values[:, :-1], axis=0)
        return steps / self.units * lengths / point.scale

    def collapsed(self, point: Iterate) -> bool:
        return not np.abs(point.nuisance.values[:, :-1]).max() * _COLLINEAR < point.scale

    def from_univariate(self, k: float, centre: float, offset: float, scale: float) -> Iterate:
        shift = np.array([(self.centre - centre) - offset]) / self.units
        return Iterate(k, scale / self.units[0], self.mapped(self.origin, np.eye(1), shift))

    def location_and_factor(self, point: Iterate) -> tuple[FloatArray, FloatArray]:
        linear, shift = point.nuisance.values[:, :-1], point.nuisance.values[:, -1]
        inverse = np.linalg.inv(linear) * self.units[:, None]
        loc, factor = self.centre - inverse @ shift, inverse * point.scale
        if point.gap < shared.NEAR_EDGE:
            # Rounding in loc and shape must not put a row past the edge.
            sizes, white = np.linalg.norm(factor, axis=1), np.abs(linear) / self.units / point.scale
            error = np.linalg.norm(white @ np.abs(loc)) + np.linalg.norm(white @ sizes) ** 2
            factor *= 1 + max(shared.ROUNDING * error - point.gap / 2, 0)
        return loc, factor

    def parameters(self, point: Iterate, q: float) -> FloatArray:
        loc, factor = self.location_and_factor(point)
        return np.concatenate([[q], loc, (factor @ factor.T)[~np.tri(self.dim, k=-1, dtype=bool)]])

    def describe(self, point: Iterate) -> shared.QSlice:
        """Describe q, loc, the shape with its diagonal in logarithms, and lastly log scale."""
        dim, shrinkage = self.dim, self.overfitting.shrinkage
        location, variance = self._held_variances(point)
        loc, factor = self.location_and_factor(point)
        shortfall = shrinkage(self.q_from_k(point.k))
        log_scale = np.linalg.slogdet(factor)[1] / dim + shortfall + variance
        # With normal rows the determinant falls short, though no entry does.
        factor = factor * math.exp(shortfall - shrinkage(1.0))
        first, second = np.triu_indices(dim)
        sizes, shape = np.linalg.norm(factor, axis=1), (factor @ factor.T)[first, second]
        units, diagonal = sizes[first] * sizes[second], first == second
        errors = np.sqrt(shape_variances(shape / units, location, variance, dim))
        shape[diagonal] = np.log(shape[diagonal]) + errors[diagonal] ** 2 / 2
        errors[~diagonal] *= units[~diagonal]
        return shared.QSlice(
            np.r_[0.0, loc, shape, log_scale],
            np.r_[0.0, sizes * math.sqrt(location), errors, math.sqrt(variance)],
            np.r_[np.zeros(1 + dim, bool), diagonal, True],
        )


_NODES_IN_ALL, _NODES_FOR_A_ROW = 1 << 15, 24  # They set the accuracy of the mean over a cell.
# An edge is softened over this share of 1 + k r^2, divided by d. That is about the distance between
# nodes in a cell one scale wide, and it changes the law's total probability by under 0.1%.
_BLUR = 0.03
_LEAST_K = 1e-6  # It stands in for 0, and leaves the curvature in k four digits.
_WIDEST_STEP = 30.0  # A step of this many scales leaves the nodes too far apart to see the law.


def _nodes(count: int, dim: int) -> FloatArray:
    """Return pairs of opposite points in a unit cell, from Kronecker's sequence."""
    ratio = 2.0
    for _ in range(50):  # The root of x^(dim + 1) = x + 1 spreads them most evenly.
        ratio = (1 + ratio) ** (1 / (dim + 1))
    half = (np.arange(0.5, count // 2)[:, None] / ratio ** np.arange(1, dim + 1)) % 1 - 0.5
    values, vectors = np.linalg.eigh(12 * half.T @ half / len(half))
    half = half @ (vectors / np.sqrt(values)) @ vectors.T
    return np.vstack([half, -half])


def _node_terms(k: float, dim: int, s: FloatArray, blur: float) -> tuple[FloatArray, ...]:
    """Return log(f / f(0)) at squared distances s, and its derivatives in s, k, s s, k s and k k.

    That is p log g, for the gap g = 1 + k s. An edge is softened to p log h + log h', where
    h(g) = e log(1 + exp(g / e)) for a small e. That leaves the integral over g as it was.
    """
    k = k if abs(k) > _LEAST_K else _LEAST_K
    power, rise = -0.5 / k - dim / 2, 0.5 / k**2  # The rise is dp / dk.
    excess = k * s
    edge = np.nonzero(excess < -1 - blur * math.log(shared.NEGLIGIBLE)) if k < 0 else ()
    if edge:
        x, excess[edge] = (1 + excess[edge]) / blur, 0.0
    logs, rate = np.log1p(excess), 1 / (1 + excess)
    value, slope = power * logs, power * rate
    bend = -slope * rate
    if edge:
        near = np.maximum(x, math.log(shared.NEGLIGIBLE))  # Farther out, both logs are linear.
        soft, inside = np.logaddexp(0, near), 1 / (1 + np.exp(-near))
        own, outside = inside / soft / blur, (1 - inside) / blur
        logs[edge], rate[edge] = np.log(blur * soft) + (x - near), own
        value[edge] = power * logs[edge] + x - soft
        slope[edge] = power * own + outside
        bend[edge] = power * own * (outside - own) - outside * inside / blur
    mixed = rise * rate + s * bend
    by_k, by_k_k = rise * logs + s * slope, s * (mixed + rise * rate) - 2 * rise / k * logs
    return value, k * slope, by_k, k * k * bend, slope + k * mixed, by_k_k


class RoundedMultivariate(CoarseLikelihood, MultivariateLikelihood):
    """Each row of `x` is the centre of a cell whose sides are `steps`.

    A cell's probability has no closed form, so the density is averaged over nodes in it: evenly
    spread points whose first three moments are the cell's. Equal rows share one cell, so the
    coarser the grid, the more nodes each cell can have. That average would be rough where an edge
    passes between nodes, so the edge is softened a little.

    Each node has a share of its cell's probability. Under those shares, the cell's score is the
    mean of the nodes', and its Hessian is the mean of theirs plus the covariance of their scores.
    """

    def __init__(self, x: FloatArray, names: Sequence[Hashable], steps: FloatArray) -> None:
        super().__init__(x, names)
        self._describe_cells(steps, self.resistant)
        _, self._rows, counts = np.unique(x, axis=0, return_index=True, return_counts=True)
        cells, dim = self._rows.size, self.dim
        wanted = min(_NODES_IN_ALL, _NODES_FOR_A_ROW * self.count) // cells
        count = max(wanted, _NODES_FOR_A_ROW, 4 * dim)
        if cells * count > MOST_GATHERED // 2:
            raise FitError(
                f"the columns are rounded coarsely enough to move q, and {cells:,} distinct rows of"
                f" {dim} columns are too many to allow for that. Fit fewer of them, or pass"
                " resolution=None to take the values as exact"
            )
        # The shares of so few cells cannot fix the parameters, unless each row is nearly alone.
        if cells <= self.n_others + 1 < self.count / 2:
            raise FitError(self.collapse_message)
        self._steps, self._counts = steps, counts[:, None]
        self._offsets = _nodes(count, dim) * steps / self.units
        self._softness = _BLUR / dim
        self._rough = self.relative_steps(self.resistant, steps).max() > 1 / 4

    @property
    def smoother(self) -> Self | None:
        """In a wide cell, each node that the edge passes leaves a bump. A softer edge has none."""
        if not self._rough:
            return None
        other = copy.copy(self)
        other._softness, other._rough, other._last = 5 * self._softness, False, None
        return other

    def _nuisance(self, affine: FloatArray, columns: FloatArray, log_volume: float) -> Nuisance:
        """A soft edge need reach no row."""
        return super()._nuisance(affine, columns, log_volume)._replace(max_distance=0.0)

    def collapsed(self, point: Iterate) -> bool:
        narrow = self.relative_steps(point, self._steps).max() > _WIDEST_STEP
        return bool(narrow) or super().collapsed(point)

    def _geometry(self, point: Iterate) -> tuple[FloatArray, FloatArray]:
        """Return the rows (z, 1) of the centres and (u, 0) of the offsets. A node's v is a sum."""
        _, scale, (affine, _, _, columns, _) = point
        z, u = columns[:, self._rows].T / scale, self._offsets @ affine[:, :-1].T / scale
        return np.hstack([z, np.ones((len(z), 1))]), np.hstack([u, np.zeros((len(u), 1))])

    def _compute(self, point: Iterate, k: float) -> tuple[RadialState, Sequence[FloatArray]]:
        """Return the state, the shares, and each node's slope in s with the derivatives of that."""
        s = _forms(*self._geometry(point), np.eye(self.dim, self.dim + 1))
        logs, by_s, by_k, by_s_s, by_k_s, by_k_k = _node_terms(k, self.dim, s, self._softness)
        top = logs.max(axis=1, keepdims=True)
        shares = np.exp(logs - top)
        totals = shares.sum(axis=1, keepdims=True)
        shares /= totals
        weights, by_scale = shares * self._counts, -2 * s * by_s
        by_scale_s = -2 * (by_s + s * by_s_s)
        llf = np.vdot(self._counts, top + np.log(totals / s.shape[1]))
        gradient = np.vdot(weights, by_k), np.vdot(weights, by_scale)
        by_k -= np.einsum("ij,ij->i", shares, by_k)[:, None]
        by_scale -= np.einsum("ij,ij->i", shares, by_scale)[:, None]
        # From here on, the derivatives include the covariance of the scores.
        by_k_s += by_s * by_k
        by_scale_s += by_s * by_scale
        hessian = by_k_k + by_k * by_k, -2 * s * by_k_s, -2 * s * by_scale_s
        sums = [llf, *gradient, *(np.vdot(weights, each) for each in hessian)]
        peak = radial_likelihood(read_only(np.zeros(1)), self.dim, k, point.scale)
        state = RadialState(*(self.count * np.array(peak) + sums).tolist())
        return state, (shares, by_s, by_k_s, by_scale_s, by_s_s + by_s * by_s)

    def derivatives(self, point: Iterate, *, approximate: bool = False) -> NuisanceDerivatives:
        (z, u), (shares, by_s, *mixed, by_s_s) = self._geometry(point), self._terms(point)[1]
        weights, pulls = 2 * shares * self._counts, shares * by_s

        def moments(each: FloatArray) -> FloatArray:
            """Return the sum over the nodes of v v', times their weights and `each`."""
            each = each * weights
            cross = z.T @ (each @ u)
            return (z.T * each.sum(axis=1)) @ z + cross + cross.T + (u.T * each.sum(axis=0)) @ u

        def bend(step: FloatArray) -> FloatArray:
            change = _forms(z, u, 2 * step)  # This is what the step adds to s.
            mean = np.einsum("ij,ij->i", pulls, change)[:, None]
            return moments(by_s_s * change - by_s * mean)[:-1]

        slopes = np.array([moments(each) for each in (by_s, *mixed)])
        # A search needs fewer products than the matrix has columns, except in the plane.
        if self.dim > MOST_DENSE or (approximate and self.dim > 2):
            return self._along_steps(slopes, bend)
        basis = step_basis(self.dim)
        return self._along_steps(slopes, np.einsum("aij,bij->ab", basis, [*map(bend, basis)]))


def _forms(z: FloatArray, u: FloatArray, step: FloatArray) -> FloatArray:
    """Return y . T v for each node v = (y, 1), which is a row of `z` plus a row of `u`."""
    moved_z, moved_u, z, u = z @ step.T, u @ step.T, z[:, :-1], u[:, :-1]
    forms = np.hstack([z, moved_z]) @ np.hstack([moved_u, u]).T
    return forms + np.einsum("ij,ij->i", z, moved_z)[:, None] + np.einsum("ij,ij->i", u, moved_u)
