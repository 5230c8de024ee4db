"""The uniform limits: the narrowest band, and the smallest ellipsoid, that hold every row.

Each is solved for a working set of the outermost rows, and again with any that fall outside. A
part of the rows also bounds the answer, which most often shows at once that the limit is not the
estimate.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from .._core import BoolArray, FloatArray
from .._core.checks import FitError
from .._core.threads import map_chunks
from .._runtime import optimize
from ..data.screening import pilot
from ..data.settings import make_settings
from ..distributions.likelihood_kernels import fill_scores
from ..engine.maximum import failure
from ..engine.newton_kernels import Outcome
from ..sample.maxima import maximise_series
from ..sample.search_kernels import is_narrow_peak
from .kernels import fill_location_terms
from .likelihood import (
    EXACT_TOLERANCE,
    ROUNDING,
    EllipticalLikelihood,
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

Indices = NDArray[np.intp]

_OUTSIDE = 1e-10  # a row counts as outside beyond this share of the support's size
_MOST_CONTACTS = 10_000  # the interior-point method holds a square matrix of this order
# Cheap steps that raise the lower bound, before the exact solver is called.
_LAWSON_STEPS, _TITTERINGTON_STEPS = 8, 12
_LEAST_WEIGHT = 1e-9  # of the mean: a weight of 0 could never grow again
_SINGULAR = 1e10  # the condition number of points that lie in a plane
_CONTACT_WEIGHT = 1e-6  # of the mean: a row with more touches the ellipsoid
_CROWDED = 0.95  # with this share of the working set touching, it is doubled

# The interior-point method.
_MOST_STEPS, _TOLERANCE = 100, 1e-11
_TO_BOUNDARY = 0.99  # the share of the way to a zero weight or slack that one step may go
_ENCLOSING_RIDGE = 1e-13  # repeated rows make the system singular


def _largest(values: FloatArray, count: int) -> Indices:
    return np.argpartition(values, max(values.size - count, 0))[-count:]


def _enlarged(working: Indices, excess: FloatArray, count: int) -> Indices | None:
    """Add the `count` outermost of the other rows; return None if all of them lie inside."""
    excess[working] = -math.inf
    return np.union1d(working, _largest(excess, count)) if excess.max() > _OUTSIDE else None


def _must_exceed(block: FloatArray, residuals: FloatArray, half_width: float) -> bool:
    """Tell whether a few steps show that no band of `half_width` holds these rows.

    By duality a weighted least-squares fit gives a lower bound. Lawson's steps raise it: they
    multiply each weight by the absolute residual.
    """
    roots = np.ones(residuals.size)
    for _ in range(_LAWSON_STEPS):
        target, weighted = roots * residuals, block * roots[:, None]
        rest = target - weighted @ np.linalg.lstsq(weighted, target)[0]
        weights = roots * np.abs(rest)
        if rest @ rest > half_width * weights.sum() + _OUTSIDE**2:
            return True
        roots = np.sqrt(weights / (weights.max() or 1.0))
    return False


def minimax_change(
    regressors: FloatArray, residuals: FloatArray, widest: float
) -> FloatArray | None:
    """Return the change of coefficients that minimises the largest absolute residual.

    This is Chebyshev's fit, the linear program: minimise h with -h <= residual <= h in each row.
    Return None if h is seen to exceed `widest`.
    """
    size = len(regressors)
    batch = 8 * size + 24  # several times the size + 1 rows that touch the band
    working = _largest(np.abs(residuals), batch)
    unit = np.abs(residuals[working]).max()
    residuals, widest = residuals / unit, min(widest, 2 * unit) / unit
    if widest < 1 and _must_exceed(regressors[:, working].T, residuals[working], widest):
        return None

    options = {"primal_feasibility_tolerance": _OUTSIDE, "dual_feasibility_tolerance": _OUTSIDE}
    while True:
        block, ones = regressors[:, working].T, np.ones((working.size, 1))
        answer = optimize.linprog(
            np.r_[np.zeros(size), 1.0],
            np.block([[block, -ones], [-block, -ones]]),
            np.r_[residuals[working], -residuals[working]],
            bounds=(-2, 2),  # no better fit moves the fitted values farther, in the mean square
            options=options,
        )
        if not answer.success:
            raise failure(Outcome.STALLED)
        change, half_width = answer.x[:-1], answer.x[-1]
        if half_width > widest:
            return None
        larger = _enlarged(working, np.abs(residuals - change @ regressors) - half_width, batch)
        if larger is None:
            return change * unit
        working = larger


def _whitened(lifted: FloatArray, weights: FloatArray) -> tuple[FloatArray, float]:
    """Return the whitener of the weighted points, and a bound on the ellipsoid's log volume."""
    dim = len(lifted) - 1
    factor = np.linalg.cholesky((lifted * weights) @ lifted.T)
    bound = np.log(factor.diagonal()).sum() - 0.5 * (dim + 1) * math.log(weights.sum())
    return linalg.lapack.dtrtri(factor, lower=True)[0], bound + 0.5 * dim * math.log(dim)


def _volume_must_exceed(lifted: FloatArray, largest: float) -> bool:
    """Tell whether a few of Titterington's multiplicative steps raise the bound above `largest`."""
    weights = np.ones(lifted.shape[1])
    for _ in range(_TITTERINGTON_STEPS):
        whitener, bound = _whitened(lifted, weights)
        if bound > largest:
            return True
        weights *= np.square(whitener[1:] @ lifted).sum(axis=0)
        weights += _LEAST_WEIGHT * weights.mean()
    return False


def _optimal_weights(lifted: FloatArray) -> FloatArray:
    """Maximise log det(sum u x x') - sum u over u >= 0, by Mehrotra's interior-point method."""
    size, count = lifted.shape
    weights, slack = np.full(count, size / count), np.ones(count)
    for _ in range(_MOST_STEPS):
        white = _whitened(lifted, weights)[0] @ lifted
        matrix = white.T @ white
        excess, gap = matrix.diagonal() - 1, weights @ slack / count
        if excess.max() < _TOLERANCE and abs(weights @ excess) < _TOLERANCE * size:
            return weights
        matrix *= matrix
        matrix[np.diag_indices(count)] += slack / weights + _ENCLOSING_RIDGE
        factor = linalg.cho_factor(matrix.T, overwrite_a=True, check_finite=False)
        # The duality gap must not close far ahead of the infeasibility, or the steps jam.
        least_gap = min(0.1 * gap, 1e-2 * np.abs(excess + slack).max() * size / count)
        target = np.zeros(count)
        for _ in range(2):  # the predictor, then the corrector
            step = linalg.cho_solve(factor, excess + target / weights, check_finite=False)
            slack_step = (target - slack * step) / weights - slack
            fall = -min((step / weights).min(), (slack_step / slack).min())
            length = 1 / max(1, fall / _TO_BOUNDARY)
            reached = (weights + length * step) @ (slack + length * slack_step) / count
            target = max(gap * (reached / gap) ** 3, least_gap) - length * step * slack_step
        weights, slack = weights + length * step, slack + length * slack_step
    raise failure(Outcome.STALLED)


def smallest_ellipsoid(points: FloatArray, radii: FloatArray, largest: float) -> FloatArray | None:
    """Return the map [A | b] under which the least ellipsoid about the columns is a ball.

    Return None if its log volume, less that of the unit ball, is seen to exceed `largest`.

    The dual problem is the D-optimal design on the points x = (1, z): see F. Gürtuna, "Duality of
    ellipsoidal approximations via semi-infinite programming" (2008). For a working set with an
    interior-point solver, see Ahipasaoglu, Cipolla and Gondzio, "A column generation approach to
    exact experimental design", arXiv:2507.03210.
    """
    dim = len(points)

    def lift(rows: Indices | slice) -> FloatArray:
        return np.vstack([np.ones_like(radii[rows]), points[:, rows]])

    working, batch = _largest(radii, 10 * dim + 40), 5 * dim + 40
    block = lift(working)
    if np.linalg.cond(block @ block.T) > _SINGULAR:
        spanning = linalg.qr(lift(slice(None)), mode="r", pivoting=True)[1][: dim + 1]
        working = np.union1d(working, spanning)
        block = lift(working)
    if largest < math.inf and _volume_must_exceed(block, largest):
        return None
    lifted = lift(slice(None))
    while True:
        if working.size > _MOST_CONTACTS:
            raise ValueError(
                f"the uniform limit of this data rests on more than {_MOST_CONTACTS:,} rows, which"
                " is the limit. Use fewer columns, or fix q"
            )
        weights = _optimal_weights(lifted[:, working])
        whitener, bound = _whitened(lifted[:, working], weights)
        if bound > largest:
            return None
        excess = np.square(whitener @ lifted).sum(axis=0) - 1
        touching = int((weights > _CONTACT_WEIGHT * weights.mean()).sum())
        crowded = touching > _CROWDED * working.size
        larger = _enlarged(working, excess, touching if crowded else batch)
        if larger is None:
            return np.roll(whitener[1:], -1, axis=1)
        working = larger


# Starts for rows that follow two regressions, each of which has a maximum of its own.
#
# The rows are split in two, each half is fitted, and each row goes to the nearer fit, until they
# settle. That is tried only if the residuals hint at two planes.

_MOST_ROWS, _LEAST_ROWS_EACH = 512, 6
_BEYOND_CHANCE = 2.0  # standard errors past the largest eigenvalue of noise
# The median size over the 90% quantile is 0.56 for uniform errors, and 0.33 for Student's t(3).
_PEAKED, _HOLLOW = 0.2, 0.62
_SHORT_TAIL = 2.5  # of the 98% quantile over the 90%; it is 5 for Cauchy's errors
_LOPSIDED = 4.0  # standard errors in the signs of the larger half of the residuals
_MOST_ROUNDS = 12
_MIXTURE_RIDGE = 1e-9


def _two_planes(x: FloatArray, residuals: FloatArray, first: BoolArray) -> FloatArray:
    """Return two changes of the coefficients, from a guess at which rows follow the `first`."""
    for _ in range(_MOST_ROUNDS):
        weighted = np.array([first, ~first])[:, None] * x
        grams = weighted @ x.T + _MIXTURE_RIDGE * np.eye(len(x))
        changes = np.linalg.solve(grams, (weighted @ residuals)[..., None])[..., 0]
        one, other = np.abs(residuals - changes @ x)
        first, before = one < other, first
        if (first == before).all():
            break
    return np.asarray(changes, float)


def mixture_changes(regressors: FloatArray, residuals: FloatArray) -> Iterator[FloatArray]:
    """Yield changes of the coefficients that lead to each of two planes, if there may be two."""
    rows = pilot(residuals.size, _MOST_ROWS)
    x, residuals = regressors[:, rows], residuals[rows]
    size, count = x.shape
    if not 0 < size <= count // _LEAST_ROWS_EACH:
        return
    sizes = np.abs(residuals)
    middle, high, top = np.sort(sizes)[[count // 2, 9 * count // 10, 49 * count // 50]].tolist()
    outer, above = sizes > middle, residuals > 0
    # Planes that cross lie far apart along one direction of x. Parallel ones leave few small
    # residuals, or large ones of one sign. A fit that lies on one plane has a narrow peak,
    # but no long tail.
    spreads, directions = np.linalg.eigh((x * (2.0 * outer - 1)) @ x.T)
    crossing = spreads[-1] > (math.sqrt(4 * size) + _BEYOND_CHANCE) * math.sqrt(count)
    lopsided = abs(4 * np.count_nonzero(outer & above) - count) > _LOPSIDED * math.sqrt(2 * count)
    peaked = middle < _PEAKED * high and top < _SHORT_TAIL * high
    if not (crossing or lopsided or peaked or middle > _HOLLOW * high):
        return
    splits = above == (directions[:, -1] @ x > 0), above, outer
    pairs = [_two_planes(x, residuals, split) for split in splits]
    yield from min(pairs, key=lambda pair: np.abs(residuals - pair @ x).min(axis=0).sum())


# A regression's data in well-conditioned coordinates, and the way back to the user's.


class Design(NamedTuple):
    """Orthogonal regressors. The user's coefficients are origin + basis @ theirs."""

    regressors: FloatArray  # a row for each, with a mean square of 1
    origin: FloatArray
    basis: FloatArray
    rounding: FloatArray  # the rounding errors that a unit of each coefficient brings in
    intercept: FloatArray | None  # the coefficients that add 1 to every fitted value, if any do
    level: float  # what to subtract from the response


def orthogonal_design(y: FloatArray, x: FloatArray, names: Sequence[Hashable]) -> Design:
    """Centre, scale and whiten the columns of `x`; raise `FitError` if they are collinear."""
    columns = x.T.copy()
    low, high = columns.min(axis=1), columns.max(axis=1)
    constants = np.flatnonzero((low == high) & (low != 0))
    constant = int(constants[0]) if constants.size else None

    labels, shifts, level = list(names), np.zeros(len(columns)), 0.0
    if constant is not None:  # an intercept lets shifts be taken out without losing a digit
        shifts, level = rough_median(columns), float(rough_median(y))
        labels[constant], shifts[constant] = None, 0.0
    units = np.maximum(high - shifts, shifts - low)
    units[units == 0] = 1.0
    columns -= shifts[:, None]
    columns /= units[:, None]

    white = whitener(columns, shifts / units, EXACT_TOLERANCE, labels)
    regressors = white @ columns
    rounding = white * (rough_median(np.abs(columns)) + np.abs(shifts) / units)

    origin, basis, intercept = np.zeros(len(columns)), white.T / units[:, None], None
    if constant is not None:  # the intercept takes the shifts back
        origin[constant] = level / low[constant]
        basis[constant] -= shifts @ basis / low[constant]
        intercept = regressors.mean(axis=1)
    return Design(regressors, origin, basis, rounding, intercept, level)


# The likelihood of a linear model with q-Gaussian errors.

_BLOCK = 1 << 14  # rows that stay in cache; also enough for a start
_PRECONDITION_K = 0.75  # with lighter tails, the orthogonal design serves as it is
_LEAST_EIGENVALUE = 1e-10  # of a Gram matrix of order 1, so that it has an inverse
_RIDGE = 1e-14  # of the diagonal: weights near 0 can leave a coefficient undetermined
_LARGEST_LOG = 709  # the most that exp takes

# Starts. The median residual over the root mean square is 0.67 for normal errors.
_HEAVY_RATIO, _WILD_RATIO = 0.4, 0.01
_MOST_REWEIGHTINGS, _SHRINKING = 30, 0.9  # a reweighting must cut the median residual by a tenth
_LOWEST_START_K = -0.8  # a flatter start would end at the uniform limit, past any maximum
_SUBSET_ROWS, _MOST_SUBSET_SIZE = 128, 12  # larger subsets are too seldom free of outliers
_MUCH_CLOSER = 0.8  # in the median residual, for a subset's fit to be worth a run
_CORE_SHARE, _MIXTURE_K = 0.2, 2.0  # the rows of the other plane then make a very heavy tail
_WIDENINGS = (10, 4)

# The univariate search's rule. Compiled, it can be called only from compiled code.
_is_narrow_peak = is_narrow_peak.py_func  # type: ignore[attr-defined]


def coefficient_derivatives(
    regressors: FloatArray, residuals: FloatArray, k: float, scale: float
) -> NuisanceDerivatives:
    """Return the derivatives in coefficients that are in units of the scale."""

    def sums(part: slice) -> FloatArray:
        block = regressors[:, part]
        terms = np.empty((4 + len(block), block.shape[1]))
        fill_location_terms(terms, residuals[part], k, scale)
        np.multiply(block, terms[3], out=terms[4:])
        return terms @ block.T  # one product serves all four

    total = sum(map_chunks(sums, residuals.size, _BLOCK), np.zeros(()))
    return NuisanceDerivatives(total[0], by_k=total[1], by_scale=total[2], hessian=total[4:])


def row_scores(regressors: FloatArray, residuals: FloatArray, k: float, scale: float) -> FloatArray:
    """Return, in a column for each row, its slopes in the coefficients, k and log scale."""
    out = np.empty((4, residuals.size))
    fill_scores(out, residuals, 2, k, 0.0, 0.0, scale)
    _, by_k, by_loc, by_scale = out
    return np.vstack([regressors * by_loc, by_k, by_scale])


def _weighted_least_squares(regressors: FloatArray, roots: FloatArray, y: FloatArray) -> FloatArray:
    """Return the coefficients for the weights roots^2. The regressors are well conditioned."""
    weighted = regressors * roots
    gram, moments = weighted @ weighted.T, weighted @ (y * roots)
    try:
        solution = np.linalg.solve(gram + np.diag(_RIDGE * gram.diagonal()), moments)
    except np.linalg.LinAlgError:
        solution = np.linalg.lstsq(gram, moments)[0]
    return np.asarray(solution, float)


@cache
def _subsets(rows: int, size: int) -> NDArray[np.intp]:
    """Return subsets of `size` rows. They are the same on every call, so that fits are too."""
    return np.random.default_rng(0).random((24 + 8 * size, rows)).argsort(axis=1)[:, :size]


class RegressionLikelihood(EllipticalLikelihood):
    """The nuisance parameters are an orthogonal design's coefficients; distances are residuals."""

    dim, n_contacts = 1, 2
    collapse_message = (
        "the likelihood has no interior maximum: it grows without bound as the scale shrinks onto"
        " rows that the model fits exactly, because of tied values or too few rows for the"
        " coefficients. Fit without the ties, use fewer regressors, or fix q at a lower value"
    )

    def __init__(self, y: FloatArray, x: FloatArray, names: Sequence[Hashable]) -> None:
        design = orthogonal_design(y, x, names)
        self.count, self.n_nuisance = x.shape
        self.n_locations = self.n_nuisance
        self.is_univariate = self.n_nuisance == 1 and design.intercept is not None
        self.y, self.regressors = y - design.level, design.regressors
        self.basis, self._origin, self._level = design.basis, design.origin, design.level
        self._rounding, self._intercept = design.rounding, design.intercept
        self._magnitude = typical_size(y)
        self._least_squares: Iterate | None = None

    def coefficients(self, point: Iterate) -> FloatArray:
        """Return the coefficients of the user's regressors."""
        return self._origin + self.basis @ point.nuisance.values

    def in_users_units(
        self, local: FloatArray, point: Iterate, q_slope: float
    ) -> tuple[FloatArray, FloatArray]:
        """Return the standard errors and the covariance of the coefficients, q and the scale."""
        # Rows are brought to one size first, so that errors are finite whenever the estimates are.
        sizes = np.abs(self.basis).max(axis=1)
        mixing = np.eye(len(local))
        mixing[:K, :K] = self.basis / sizes[:, None]
        matrix = mixing @ local @ mixing.T
        units = np.concatenate([sizes * point.scale, [q_slope, point.scale]])
        with np.errstate(over="ignore"):
            return np.sqrt(matrix.diagonal()) * units, matrix * units[:, None] * units

    def _nuisance(self, values: FloatArray, residuals: FloatArray) -> Nuisance:
        return make_nuisance(values, residuals)

    def relative_steps(self, point: Iterate, steps: FloatArray) -> FloatArray:
        return steps / point.scale

    def _at(self, values: FloatArray) -> Nuisance:
        return self._nuisance(values, self.y - values @ self.regressors)

    def _plus(self, nuisance: Nuisance, change: FloatArray) -> Nuisance:
        # Updating the residuals keeps their rounding errors the same from step to step.
        residuals = nuisance.distances - change @ self.regressors
        return self._nuisance(nuisance.values + change, residuals)

    def shifted(self, point: Iterate, step: FloatArray) -> Nuisance:
        return self._plus(point.nuisance, step * point.scale)

    def refreshed(self, nuisance: Nuisance) -> Nuisance:
        return self._at(nuisance.values)

    def derivatives(self, point: Iterate, *, approximate: bool = False) -> NuisanceDerivatives:
        residuals = point.nuisance.distances
        return coefficient_derivatives(self.regressors, residuals, point.k, point.scale)

    def scores(self, point: Iterate) -> FloatArray:
        return row_scores(self.regressors, point.nuisance.distances, point.k, point.scale)

    def preconditioner(self, point: Iterate) -> FloatArray | None:
        if point.k < _PRECONDITION_K:
            return None
        # Outliers at high leverage dominate the design, but count for nothing in the likelihood.
        roots = 1 / np.hypot(point.scale / math.sqrt(point.k), point.nuisance.distances)
        roots /= roots.max()
        weighted = self.regressors * roots
        values, vectors = np.linalg.eigh(weighted @ weighted.T / (roots @ roots))
        return (vectors / np.sqrt(np.maximum(values, _LEAST_EIGENVALUE))).T

    def collapsed(self, point: Iterate) -> bool:
        noise = self._magnitude + np.abs(point.nuisance.values @ self._rounding).sum()
        return not point.scale > ROUNDING * noise

    def least_squares(self) -> Iterate:
        if self._least_squares is None:
            first = self._at(self.regressors @ (self.y / self.count))
            refined = self._at(first.values + self.regressors @ (first.distances / self.count))
            relative = refined.distances / (refined.max_distance or 1.0)  # squares could overflow
            scale = refined.max_distance * math.sqrt(relative @ relative / self.count)
            if self.collapsed(Iterate(0.0, scale / 2, refined)):
                raise FitError(
                    "the model fits exactly: every residual is zero to within rounding, so there is"
                    " no scale and no q. Check that the response is not constant, nor among the"
                    " regressors"
                )
            self._least_squares = Iterate(0.0, scale, refined)
        return self._least_squares

    def _reweighted(self) -> Nuisance:
        """Refit with Cauchy's weights, lowered at high leverage, while the residuals shrink."""
        fit = self._at(np.zeros(len(self.regressors)))
        if not (size := typical_size(fit.distances)):
            return fit
        leverage = np.sqrt(np.einsum("ij,ij->j", self.regressors, self.regressors))
        damping = 1 / np.maximum(leverage / (typical_size(leverage) or 1.0), 1)
        for _ in range(_MOST_REWEIGHTINGS):
            roots = damping * size / np.hypot(size, fit.distances)
            change = _weighted_least_squares(self.regressors, roots, fit.distances)
            fit = self._at(fit.values + change)
            size, before = typical_size(fit.distances), size
            if not 0 < size < _SHRINKING * before or self.collapsed(Iterate(0.0, size, fit)):
                break
        return fit

    def _residual_start(self, fit: Nuisance, held_k: float | None) -> Iterate:
        """Return the start that a univariate fit of the residuals suggests."""
        fixed = {"loc": 0.0} if self._intercept is None else {}
        if held_k is not None:
            fixed["q"] = self.q_from_k(held_k)
        k, scale = 1.0, typical_size(fit.distances)
        with suppress(FitError):
            sample = fit.distances[pilot(self.count, _BLOCK)]
            settings = make_settings(fixed=fixed or None, resolution=None)
            k, centre, offset, scale = maximise_series(sample, settings).point()
            if self._intercept is not None:
                fit = self._plus(fit, self._intercept * (centre + offset))
        if held_k is not None:
            k = held_k
        elif k < _LOWEST_START_K:
            k, scale = _LOWEST_START_K, 0.0
        return self.feasible_start(k, scale, fit)

    def _least_median(self, best: Solution | None) -> Nuisance | None:
        """Return an exact fit to a few rows that is much closer to half of all than `best` is.

        Outliers at high leverage can hold a run from least squares at a lower maximum.
        """
        rows = pilot(self.count, _SUBSET_ROWS)
        regressors, y = self.regressors[:, rows], self.y[rows]
        size, count = regressors.shape
        if not 0 < size <= min(count // 3, _MOST_SUBSET_SIZE):
            return None
        subsets, half = _subsets(count, size), (count + size) // 2
        blocks = regressors.T[subsets]
        grams = blocks.mT @ blocks + _LEAST_EIGENVALUE * np.eye(size)
        with np.errstate(over="ignore", invalid="ignore"):
            fits = np.linalg.solve(grams, blocks.mT @ y[subsets][..., None])[..., 0]
            medians = np.partition(np.abs(y - fits @ regressors), half)[:, half]
        medians[np.isnan(medians)] = math.inf
        if best:
            to_beat = np.partition(np.abs(best.point.nuisance.distances[rows]), half)[half]
            if medians.min() > _MUCH_CLOSER * to_beat:
                return None
        return self._at(fits[medians.argmin()])

    def _mixture_starts(self, held_k: float | None, best: Solution | None) -> Iterator[Iterate]:
        near = (best.point if best else self.least_squares()).nuisance
        for change in mixture_changes(self.regressors, near.distances):
            plane = self._plus(near, change)
            core = np.quantile(np.abs(plane.distances[pilot(self.count)]), _CORE_SHARE)
            yield Iterate(held_k or _MIXTURE_K, float(core), plane)

    def starts(self, held_k: float | None, found: list[Solution]) -> Iterator[Iterate]:
        normal = self.least_squares()
        if held_k is not None and held_k <= 0:  # there is only one maximum
            yield self.feasible_start(held_k, normal.scale, normal.nuisance)
            return
        heavy = typical_size(normal.nuisance.distances) < _HEAVY_RATIO * normal.scale
        fit = self._reweighted() if heavy else normal.nuisance
        yield self._residual_start(fit, held_k)

        best = best_interior(found)
        if not best or _is_narrow_peak(2, best.point.k, best.llf, self.count, normal.scale):
            yield normal._replace(k=held_k or 0.0)
        if held_k is None and typical_size(fit.distances) > _WILD_RATIO * normal.scale:
            yield from self.compact_starts(found)
        if majority := self._least_median(best_interior(found)):
            yield Iterate(held_k or 1.0, typical_size(majority.distances), majority)
        yield from self._mixture_starts(held_k, best_interior(found))
        # Tails heavier than Cauchy's make many maxima. A wide scale passes over the low ones.
        for factor in _WIDENINGS:
            if (best := best_interior(found)) and best.point.k > 1:
                yield best.point._replace(scale=factor * best.point.scale)

    def from_univariate(self, k: float, centre: float, offset: float, scale: float) -> Iterate:
        centre -= self._level
        values = (centre + offset) * self.regressors[:, 0]
        return Iterate(k, scale, self._nuisance(values, (self.y - centre) - offset))

    def enclose(self, near: Nuisance, largest: float) -> Nuisance | None:
        widest = math.exp(min(largest, _LARGEST_LOG))
        change = minimax_change(self.regressors, near.distances, widest)
        return None if change is None else self._plus(near, change)
