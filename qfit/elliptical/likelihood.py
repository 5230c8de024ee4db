"""What the likelihoods of a regression and of a multivariate fit have in common.

Both are linear models: d modelled columns are a linear function of regressors, plus errors. A
regression has d = 1, and a multivariate fit has a constant as its one regressor. With r the size of
a row's error and k = (q - 1) / (2 - d (q - 1)), the log-likelihood of n rows is

    n (log f(0) - d log scale - log volume) - (1 + d k) / (2 k) sum log(1 + k r^2 / scale^2).

For k > 0 this is `scipy.stats.multivariate_t` with 1 / k degrees of freedom. k = 0 is the normal
law, and k = -1 / d the uniform limit. The *nuisance* parameters are those that set the distances r:
the coefficients, and for d > 1 the map that whitens the errors. A gradient has them first, and then
k and log scale.

Weighted least squares gives the starts of a search, and the uniform limit too. There the maximum is
the narrowest band, or the smallest ellipsoid, that holds every row. By duality that is the fit
whose weights make the errors' variance, or the determinant of their covariance, largest.
"""

import copy
import math
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import compress
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from .._core import BoolArray, FloatArray, IntArray
from .._core.checks import FitError
from .._core.threads import map_chunks
from ..data.chunks import pilot
from ..distributions.standard_kernels import q_from_shape, shape_from_q
from ..engine.maximum import failure
from ..engine.newton_kernels import Outcome
from ..engine.sandwich import invert_information
from .kernels import RadialState, peak_and_entropy, radial_likelihood
from .overfitting import Overfitting

K, LOG_SCALE = -2, -1
"""Where k and log scale stand in a gradient, a step or a covariance: after the nuisance."""
NEAR_EDGE = 0.3
"""Below this `Iterate.gap` the outermost row holds the edge, so a step in k leaves it in place."""
ROUNDING = 2.0**-50
"""The relative error that a few operations leave."""
NEGLIGIBLE = 1e-13
"""A share of a sum that has under three digits of its own."""
LONG_STRETCH = 1e-3
"""A whitening with pivots in this ratio has lost six digits."""

_FEW_ROWS_EACH = 500  # With more for each parameter, the likelihood is as good as quadratic.

# These steer the search, and decide only where it looks.
_OUTLYING = 10  # A row so many typical distances out rules out light tails.
_MOST_REWEIGHTINGS = 6
_SETTLED = 3  # Reweighting ends once no row counts as if it lay so many times too far out.
_HEAVY_K = 0.15  # From about here the fourth moments are too noisy to start from.
_NORMAL_DECILE = NormalDist().inv_cdf(0.9)

HessianProduct = Callable[[FloatArray], FloatArray]


class Nuisance(NamedTuple):
    """The parameters other than k and the scale, with what they make of the rows."""

    values: FloatArray
    distances: FloatArray  # signed, in a regression
    max_distance: float  # that the support must reach
    columns: FloatArray  # the whitened errors, with a row for each dimension
    log_volume: float  # of the unit ball of distances, in the data's units, over a unit ball's

    @property
    def reach(self) -> float:
        """The distance of the outermost row, even if a soft edge need not reach it."""
        return self.max_distance or self.distances.max()


class Iterate(NamedTuple):
    """A value of every parameter."""

    k: float
    scale: float
    nuisance: Nuisance

    @property
    def gap(self) -> float:
        """The least value of 1 + k z^2, which is 0 on the edge of a compact support."""
        z = self.nuisance.max_distance / self.scale
        return 1.0 + self.k * z * z if self.k < 0 else 1.0

    @property
    def outlying(self) -> bool:
        """Whether some row lies too far out for any law with light tails."""
        typical = self.scale * math.sqrt(len(self.nuisance.columns))
        return self.nuisance.reach > _OUTLYING * typical


class Solution(NamedTuple):
    """Where and how one run of the optimiser ended."""

    outcome: Outcome
    point: Iterate
    llf: float


class NuisanceDerivatives(NamedTuple):
    """The gradient in the nuisance parameters, and its slopes in k, log scale and themselves."""

    gradient: FloatArray
    by_k: FloatArray
    by_scale: FloatArray
    hessian: FloatArray | HessianProduct  # the product with a vector, if too large to form


class QSlice(NamedTuple):
    """Estimates and standard errors with q held. The entries for q itself are unused."""

    values: FloatArray
    errors: FloatArray
    logged: BoolArray  # which of them are of logarithms, and so nearer to normal


class EllipticalLikelihood(ABC):
    """The log-likelihood in k and the scale. A subclass supplies the nuisance parameters."""

    dim: int
    count: int
    regressors: FloatArray  # orthogonal rows, with mean squares of 1
    origin: Nuisance  # the centred data, before any fit
    is_univariate: bool  # whether it is `qfit.fit`'s model
    n_nuisance: int
    collapse_message: str  # for a likelihood that has no maximum
    is_adjusted = is_penalised = False
    is_coarse = False  # whether a row is known only to lie in a cell
    n_censored = 0  # Such rows do little to resist a fit that draws the others in.
    blur = 0.0  # how far rounding hides an edge, in squared scales
    restricted_rows = 0.0  # rows' worth of the Jacobian left out, as in restricted likelihood

    @abstractmethod
    def derivatives(self, point: Iterate, *, approximate: bool = False) -> NuisanceDerivatives:
        """Return the derivatives. An `approximate` Hessian may save passes over the rows."""

    @abstractmethod
    def mapped(self, near: Nuisance, linear: FloatArray, shift: FloatArray) -> Nuisance:
        """Replace the errors by ``linear @ errors + shift @ regressors``; linear is 1 if d is."""

    @abstractmethod
    def shifted(self, point: Iterate, step: FloatArray) -> Nuisance | None:
        """Take a step in the coordinates of `derivatives`; return None if it is not allowed."""

    @abstractmethod
    def collapsed(self, point: Iterate) -> bool:
        """Tell whether the law has become narrower than the data's rounding error."""

    @abstractmethod
    def relative_steps(self, point: Iterate, steps: FloatArray) -> FloatArray:
        """Return the distance, in scales, that a row moves with a step in each column."""

    @abstractmethod
    def from_univariate(self, k: float, centre: float, offset: float, scale: float) -> Iterate:
        """Return the parameters of a univariate fit, when that is all that the model is."""

    @abstractmethod
    def location_and_factor(self, point: Iterate) -> tuple[FloatArray, FloatArray]:
        """Return loc or the coefficients, and the matrix that gives standard rows their units."""

    @abstractmethod
    def parameters(self, point: Iterate, q: float) -> FloatArray:
        """Return the estimates in the user's units, in the order of the result's `params`."""

    @abstractmethod
    def describe(self, point: Iterate) -> QSlice:
        """Return the estimates and their errors with q held, in that order too."""

    @property
    def n_others(self) -> int:
        """The number of parameters beside q."""
        return self.n_nuisance + 1

    @property
    def df_resid(self) -> float:
        """The rows that are left once the centre is fitted."""
        return self.count - self.n_censored - len(self.regressors)

    @property
    def few_rows(self) -> bool:
        """Whether the likelihood may be far from quadratic, and have a second maximum."""
        return self.count < _FEW_ROWS_EACH * self.n_others

    @property
    def smoother(self) -> Self | None:
        """If it is rough, a likelihood without the bumps, whose maximum a run starts from."""
        return None

    @cached_property
    def overfitting(self) -> Overfitting:
        return Overfitting(self.n_others, self.count - self.n_censored, self.dim, self.blur)

    def k_from_q(self, q: float) -> float:
        """Return (q - 1) / (2 - d (q - 1)): d k is the univariate shape of 1 + d (q - 1)."""
        return shape_from_q(2, 1 + self.dim * (q - 1)) / self.dim

    def q_from_k(self, k: float) -> float:
        if k <= -1 / self.dim:
            return -math.inf
        return 1 + (q_from_shape(2, self.dim * k) - 1) / self.dim

    def _radial(self, point: Iterate) -> RadialState:
        k, scale, nuisance = point
        parts = map_chunks(
            lambda part: radial_likelihood(nuisance.distances[part], self.dim, k, scale), self.count
        )
        return parts[0] if len(parts) == 1 else RadialState(*np.sum(parts, axis=0).tolist())

    def evaluate(self, point: Iterate) -> RadialState:
        """Return the log-likelihood, and its derivatives in k and log scale."""
        state = self._radial(point)
        if log_volume := point.nuisance.log_volume:
            state = state._replace(llf=state.llf - (self.count - self.restricted_rows) * log_volume)
        return self._adjust(state, point.k, point.scale) if self.is_adjusted else state

    def adjusted(self, *, penalised: bool = False) -> Self:
        """Return the likelihood whose profile in q allows for the number of other parameters.

        If `penalised`, it is times 1 + dim k, which makes it a density in log(1 + dim k). In a
        small sample it is flat towards the uniform limit, and that keeps its top from the end.
        """
        other = copy.copy(self)
        other.is_penalised = penalised
        other.is_adjusted, other.restricted_rows = True, len(self.regressors)
        return other

    def _adjust(self, state: RadialState, k: float, scale: float) -> RadialState:
        value, slope, curvature = self.overfitting.correction(self.q_from_k(k))
        dim, weight = self.dim, 1 + self.dim * k  # The slope of q in k is 2 / weight^2.
        penalty, rise = (math.log(weight), dim / weight) if self.is_penalised else (0.0, 0.0)
        return state._replace(
            llf=state.llf + penalty + (value + self.restricted_rows * dim * math.log(scale)),
            g_k=state.g_k + rise + 2 * slope / weight**2,
            g_scale=state.g_scale + self.restricted_rows * dim,
            h_k_k=state.h_k_k - rise**2 + 4 * (curvature / weight - dim * slope) / weight**3,
        )

    def plain_llf(self, solution: Solution) -> float:
        """Return the log-likelihood of a solution, without any adjustment."""
        _, (k, scale, nuisance), llf = solution
        if not self.is_adjusted:
            return llf
        jacobian = self.restricted_rows * (nuisance.log_volume + self.dim * math.log(scale))
        penalty = math.log1p(self.dim * k) if self.is_penalised else 0.0
        return llf - jacobian - penalty - self.overfitting.correction(self.q_from_k(k)).value

    def _lifted(self, near: Nuisance, unit: float, rows: IntArray | slice) -> FloatArray:
        """Return the regressors of some rows, above their errors in this `unit`."""
        return np.concatenate([self.regressors[:, rows], near.columns[:, rows] * (1 / unit)])

    def _whitened(self, near: Nuisance, unit: float, white: FloatArray) -> Nuisance:
        """Apply the last rows of a matrix that whitens what `_lifted` gave."""
        size = len(self.regressors)
        white = white[size:] / white.diagonal()[size:].max()
        return self.mapped(near, white[:, size:], white[:, :size] * unit)

    def reweighted(self, near: Nuisance, roots: FloatArray | float) -> Nuisance:
        """Return the least-squares fit with the weights roots^2."""
        unit = np.abs(near.distances * roots).max() / math.sqrt(self.dim) or 1.0
        lifted = self._lifted(near, unit, slice(None))
        lifted *= roots
        return self._whitened(near, unit, whitener(lifted @ lifted.T))

    @cached_property
    def resistant(self) -> Iterate:
        """A start for heavy tails, from fits in which far rows count as if they were nearer.

        Its k matches the log of the 90% quantile of r over the median. The square of that is about
        z^2 (1 / d + k) / 2 in light tails, for the normal quantile z, and (k log 5)^2 in heavy.
        """
        fit, dim = self.origin, self.dim
        sizes, reach = np.abs(fit.distances), (1 + 2 / dim) * typical_size(fit.distances)
        for _ in range(_MOST_REWEIGHTINGS):
            roots, before = reach / np.maximum(sizes, reach), reach
            fit = self.reweighted(fit, roots)
            sizes, reach = np.abs(fit.distances), (1 + 2 / dim) * typical_size(fit.distances)
            # A pass that shrinks the errors a thousandfold leaves some of them to its ridge.
            if (roots * sizes).max() < _SETTLED * reach and reach > LONG_STRETCH * before:
                break
        sample = np.sort(sizes[pilot(self.count)])
        size = sample[sample.size // 2] or reach
        spread = math.log(max(sample[9 * sample.size // 10] / size, 1)) ** 2
        light, heavy = _NORMAL_DECILE**2 / 2, math.log(5) ** 2
        k = (math.sqrt(light**2 + 4 * heavy * max(spread - light / dim, 0)) - light) / (2 * heavy)
        median = dim * (1 - 2 / (9 * dim)) ** 3  # This is chi-squared's, by Wilson and Hilferty.
        return Iterate(k, size / math.sqrt(median * (1 + k)), fit)

    @cached_property
    def least_squares(self) -> Iterate:
        """The maximum at k = 0."""
        fit = self.reweighted(self.resistant.nuisance, 1.0)
        length = linalg.norm(fit.distances, check_finite=False)  # It does not overflow.
        return Iterate(0.0, float(length) / math.sqrt(self.count * self.dim), fit)

    def _kurtosis_start(self) -> Iterate:
        """Match the mean of r^4, which is (1 - 2 k) / (1 - 4 k) times the normal law's."""
        _, scale, normal = self.least_squares
        squares = np.square(normal.distances / scale)
        excess = squares @ squares / (self.count * self.dim * (self.dim + 2)) - 1
        least = self.k_from_q(-1.0)  # A flatter start could run past a maximum.
        k = excess / (2 + 4 * excess) if excess > 2 * least / (1 - 4 * least) else least
        return self.feasible_start(k, scale * math.sqrt(1 - 2 * k), normal)

    def starts(self, held_k: float | None, found: list[Solution]) -> Iterator[Iterate]:
        """Yield starts for the optimiser; `found` grows by the solution from each."""
        if held_k is not None and held_k <= 0:  # There is only one maximum.
            yield self.feasible_start(held_k, *self.least_squares[1:])
            return
        heavy = self.resistant
        if held_k is None and heavy.k < _HEAVY_K and not heavy.outlying:
            yield self._kurtosis_start()
        else:
            yield heavy._replace(k=held_k or max(heavy.k, _HEAVY_K))
        if found[0].outcome == Outcome.UNIFORM:
            return
        best = best_interior(found)
        if not best or best.point.k > 1 / 2:
            # A law without a variance may be one of several maxima. Least squares leads to another,
            # unless outliers have cost its residuals half of their digits.
            with suppress(FitError):
                normal = self.least_squares._replace(k=held_k or 0.0)
                loss = (best.llf - self.evaluate(self.least_squares).llf) if best else 0.0
                if loss < -math.log(NEGLIGIBLE) / 2 * self.count:
                    yield normal

    def feasible_start(self, k: float, scale: float, nuisance: Nuisance) -> Iterate:
        """Widen `scale` until the outermost row is about as far inside as at a maximum."""
        if k >= 0:
            return Iterate(k, scale, nuisance)
        exponent = (1 + self.dim * k) / (-2 * k)  # The density falls to its edge with this power.
        gap = (min(exponent, 1) * self.n_others / self.count) ** (1 / (1 + exponent))
        least = nuisance.reach * math.sqrt(-k) * (1 + gap / (4 + self.dim))
        return Iterate(k, max(scale, least), nuisance)

    def _uniform_llf(self, log_volume: float) -> float:
        """Return the log-likelihood of a uniform law whose support has this log volume."""
        narrowing = 0.5 * self.dim * math.log(self.dim)  # The scale is the radius over root dim.
        level = self.count * peak_and_entropy(-1 / self.dim, self.dim)[0]
        level += self.overfitting.correction(-math.inf).value if self.is_adjusted else 0.0
        return level + (self.count - self.restricted_rows) * (narrowing - log_volume)

    def uniform_limit(self, point: Iterate, floor: float) -> Solution | None:
        """Return the uniform limit, unless its log-likelihood is below `floor`."""
        k = -1 / self.dim
        largest = (self._uniform_llf(0.0) - floor) / (self.count - self.restricted_rows)
        if nuisance := self._enclose(point.nuisance, largest):
            radius = nuisance.max_distance
            llf = self._uniform_llf(nuisance.log_volume + self.dim * math.log(radius))
            if llf > floor:
                return Solution(Outcome.UNIFORM, Iterate(k, radius * math.sqrt(-k), nuisance), llf)
        return None

    def _enclose(self, near: Nuisance, largest: float) -> Nuisance | None:
        """Return the smallest support that holds the rows, unless its log volume tops `largest`.

        It is found for a working set of the outermost rows, and again with any that fall outside:
        see Ahipasaoglu, Cipolla and Gondzio, "A column generation approach to exact experimental
        design", arXiv:2507.03210. The first set most often shows that the limit is no estimate.
        """
        size, unit = len(self.regressors), near.max_distance
        largest -= near.log_volume + self.dim * math.log(unit)
        batch = 8 * (size + self.dim + 3)  # This is several times the rows that touch a band.
        working = _outermost(np.abs(near.distances), batch)
        while working.size <= _MOST_CONTACTS:
            white = _enclosing_map(self._lifted(near, unit, working), size, largest)
            if white is None:
                return None
            found = self._whitened(near, unit, white)
            sizes = np.abs(found.distances)
            if sizes.max() <= sizes[working].max() * (1 + _OPTIMALITY):
                return found
            sizes[working] = -math.inf
            working = np.union1d(working, _outermost(sizes, max(batch, working.size // 2)))
        raise ValueError(
            f"the uniform limit of this data rests on more than {_MOST_CONTACTS:,} rows, which"
            " is the limit. Use fewer columns, or fix q"
        )

    def covariance(self, point: Iterate, *, free: bool) -> FloatArray:
        """Return the inverse of the observed information at a maximum, with k `free` or held.

        If the nuisance parameters' Hessian is too large to form, it covers k and log scale alone.
        """
        state, nuisance = self.evaluate(point), self.derivatives(point)
        zero = np.zeros_like(nuisance.gradient)
        # With a unit vector for the gradient, Newton's step is a column of the covariance.
        if free:
            hessian = [[state.h_k_k, state.h_k_scale], [state.h_k_scale, state.h_scale_scale]]
            nuisance, unit = nuisance._replace(gradient=zero), [1.0, 0.0]
        else:
            hessian = [[-1.0, 0.0], [0.0, state.h_scale_scale]]
            nuisance, unit = nuisance._replace(gradient=zero, by_k=zero), [0.0, 1.0]
        system, direction = assemble(nuisance, np.array(hessian), np.array(unit), NEGLIGIBLE**0.5)
        inverse = invert_information(-system[:-1])
        if not free:
            inverse[K, K] = 0.0
        return inverse if direction is None else inverse[K:, K:]

    def _held_variances(self, point: Iterate) -> tuple[float, float]:
        """Return the variances of a standardised location and of log scale, with k held.

        They are from theory, since next to an edge the observed information rests on a row or two.
        Below q = 0 the scale's is that of the edge.
        """
        k, dim = point.k, self.dim
        variance = self.overfitting.variance(self.q_from_k(k))
        location = variance / (self.count if dim == 1 else self.df_resid)
        scale = variance * max((1 + dim * k) / 2, -k) / (dim * self.df_resid)
        if self.is_coarse:  # The theory does not know what rounding loses.
            with np.errstate(all="ignore"):  # A law that fits within its cells has no information.
                observed = self.covariance(point, free=False).diagonal()
            location, scale = observed[:K].max(initial=location), max(scale, observed[LOG_SCALE])
        return location, scale


def best_interior(found: list[Solution]) -> Solution | None:
    """Return the highest of the solutions that converged."""
    maxima = (solution for solution in found if solution.outcome == Outcome.CONVERGED)
    return max(maxima, key=lambda solution: solution.llf, default=None)


def _conjugate_gradients(
    multiply: HessianProduct, target: FloatArray, tolerance: float
) -> FloatArray:
    """Solve A x = target, but stop at a direction in which A is not positive.

    This is truncated Newton, as in SciPy's "trust-ncg", without the trust region.
    """
    solution, residual, direction = np.zeros_like(target), target, target
    size = first = residual @ residual
    for _ in range(3 * target.size):
        image = multiply(direction)
        if not (curvature := direction @ image) > 0:
            return solution if solution.any() else target
        solution = solution + size / curvature * direction
        residual = residual - size / curvature * image
        size, before = residual @ residual, size
        if size <= tolerance**2 * first:
            break
        direction = residual + size / before * direction
    return solution


def assemble(
    nuisance: NuisanceDerivatives, hessian: FloatArray, gradient: FloatArray, tolerance: float
) -> tuple[FloatArray, FloatArray | None]:
    """Join the nuisance parameters' derivatives to the `hessian` and `gradient` of k and log scale.

    Return the whole Hessian above the gradient, as the optimiser takes them, and a direction. That
    is None unless the nuisance parameters' own Hessian is only a product. They then have one
    coordinate, which runs along their share of Newton's step. Conjugate gradients find it to
    `tolerance` from the Schur complement.
    """
    slope, block, direction = nuisance.gradient, nuisance.hessian, None
    mixed = np.array([nuisance.by_k, nuisance.by_scale])
    if callable(block):
        multiply = block
        values, vectors = np.linalg.eigh(hessian)
        coupling = mixed.T @ (vectors / np.maximum(np.abs(values), ROUNDING)) @ vectors.T
        direction = _conjugate_gradients(
            lambda v: -multiply(v) - coupling @ (mixed @ v), slope + coupling @ gradient, tolerance
        )
        block = np.array(-1.0)
        if length := np.linalg.norm(direction):
            direction = direction / length
            block = direction @ multiply(direction)
        slope, mixed = slope @ direction[:, None], mixed @ direction[:, None]
    size = slope.size
    matrix = np.empty((size + 3, size + 2))
    whole, last = matrix[:-1], matrix[-1]
    whole[:size, :size], whole[:size, size:] = block, mixed.T
    whole[size:, :size], whole[size:, size:] = mixed, hessian
    last[:size], last[size:] = slope, gradient
    return matrix, direction


def rough_median(values: FloatArray) -> FloatArray:
    """Return the median of a subsample along the last axis, which is one of the values.

    That is enough for a start or a unit, at a cost that does not grow.
    """
    sample = values[..., pilot(values.shape[-1])]
    return np.partition(sample, sample.shape[-1] // 2)[..., sample.shape[-1] // 2]


def typical_size(values: FloatArray) -> float:
    """Return a rough median of the absolute values, or else of those that are not 0, or else 1."""
    if size := rough_median(np.abs(values[pilot(values.size)])):
        return float(size)
    return float(rough_median(np.abs(values[values != 0]))) if values.any() else 1.0


def whitener(gram: FloatArray) -> FloatArray:
    """Return the inverse of a Gram matrix's Cholesky factor. A ridge makes sure that it exists."""
    gram.flat[:: len(gram) + 1] += NEGLIGIBLE * gram.diagonal().max()
    return linalg.lapack.dtrtri(linalg.lapack.dpotrf(gram, lower=True)[0], lower=True)[0]


def refuse_collinear(
    white: FloatArray, errors: FloatArray, size: float, names: Sequence[Hashable]
) -> None:
    """Raise `FitError` if a triangular whitener magnifies the columns' rounding `errors` to `size`.

    A constant's name is None.
    """
    if (dependent := np.abs(white) @ errors >= size).any():
        last = int(dependent.argmax())
        shares = np.abs(white[last, : last + 1])
        involved = compress(names, shares > LONG_STRETCH * shares.max())
        *others, name = [name for name in involved if name is not None] or [names[last]]
        if not others:
            raise FitError(f"column {name!r} is constant, so it adds nothing to fit: drop it")
        listed = textwrap.shorten(", ".join(map(repr, others)), 100, placeholder=" ...")
        raise FitError(
            f"the columns are collinear: {name!r} is a linear function of {listed}, exactly or too"
            " nearly to tell. Drop one of them"
        )


_MOST_CONTACTS = 10_000  # The interior-point method holds a square matrix of this order.
_MOST_STEPS, _OPTIMALITY = 100, 1e-11
# Where many bands are as narrow, as with categories, this penalty picks the least change.
_TIE_BREAK = 1e-6
_TO_BOUNDARY = 0.99  # One step may go this share of the way to a zero weight or slack.


def _outermost(distances: FloatArray, count: int) -> IntArray:
    """Return the indices of the `count` largest distances."""
    return np.argpartition(distances, max(distances.size - count, 0))[-count:]


def _enclosing_map(lifted: FloatArray, size: int, largest: float) -> FloatArray | None:
    """Return the whitener under which the smallest support about these rows is the unit ball.

    `lifted` has `size` regressors above the errors. With S the weighted sum of squares and products
    of the residuals, Mehrotra's interior-point method maximises log det S - sum u over weights
    u >= 0. For the ellipsoid, see F. Gürtuna, "Duality of ellipsoidal approximations via
    semi-infinite programming" (2008). Any weights bound the log volume from below, and the answer
    is None once that bound exceeds `largest`.
    """
    dim, count = len(lifted) - size, lifted.shape[1]
    weights, slack = np.full(count, dim / count), np.ones(count)
    ridge = np.diag([_TIE_BREAK * (dim == 1)] * size + [0.0] * dim)
    for _ in range(_MOST_STEPS):
        white = whitener((lifted * weights) @ lifted.T + ridge)
        bound = dim / 2 * math.log(dim / weights.sum()) - np.log(white.diagonal()[size:]).sum()
        if bound > largest:
            return None
        x, z = white[:size] @ lifted, white[size:] @ lifted
        matrix = z.T @ z
        excess, gap = matrix.diagonal() - 1, weights @ slack / count
        if excess.max() < _OPTIMALITY and abs(weights @ excess) < _OPTIMALITY * dim:
            return white
        matrix *= matrix + 2 * x.T @ x
        matrix.flat[:: count + 1] += slack / weights + NEGLIGIBLE * count * matrix.diagonal()
        factor = linalg.cho_factor(matrix.T, overwrite_a=True, check_finite=False)
        # The duality gap must not close far ahead of the infeasibility, or the steps jam.
        least_gap = min(0.1 * gap, 1e-2 * np.abs(excess + slack).max() * dim / count)
        target = np.zeros(count)
        for _ in range(2):  # The predictor comes first, and then the corrector.
            step = linalg.cho_solve(factor, excess + target / weights, check_finite=False)
            slack_step = (target - slack * step) / weights - slack
            fall = -min((step / weights).min(), (slack_step / slack).min())
            length = 1 / max(1, fall / _TO_BOUNDARY)
            reached = (weights + length * step) @ (slack + length * slack_step) / count
            target = max(gap * (reached / gap) ** 3, least_gap) - length * step * slack_step
        weights, slack = weights + length * step, slack + length * slack_step
    raise failure(Outcome.STALLED)
