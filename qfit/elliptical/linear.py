"""The likelihood of a linear model with q-Gaussian errors, y = X b + scale z.

The regressors are centred and made orthogonal, and their coefficients are the nuisance parameters.
The distances are the residuals. A rounded or censored response counts by the probability of its
interval. The uniform limit is Chebyshev's fit, the narrowest band that holds every row.

With q held at 1 or less, there is one maximum. With heavy tails there may be many: outliers at high
leverage make one, and so does each plane of a mixture. So the search also tries planes through a
few rows each, and starts again from any that passes close to far more rows than the fit does.
"""

import math
import sys
from collections.abc import Hashable, Iterator, Sequence
from functools import cache, cached_property

import numpy as np

from .._core import FloatArray, IntArray
from .._core.arrays import read_only
from .._core.checks import FitError
from .._core.threads import map_chunks
from ..data.chunks import pilot
from ..distributions.likelihood_kernels import fill_scores, interval_likelihood
from ..results.fit import Covariance
from . import likelihood as shared
from .kernels import RadialState, fill_location_terms
from .likelihood import LOG_SCALE, Iterate, K, Nuisance, NuisanceDerivatives, Solution, typical_size
from .search import CoarseLikelihood

_BLOCK = 1 << 14  # So many rows stay in the cache.
# These steer the search, and decide only where it looks.
_TRIED_ROWS, _MOST_PLANES = 128, 256
_CORE_SHARE = 0.25  # A plane is judged by how close it comes to this share of the rows.
_MUCH_CLOSER = 0.6  # It is worth a run if it cuts that distance so far.


def coefficient_derivatives(
    regressors: FloatArray, residuals: FloatArray, k: float, scale: float
) -> NuisanceDerivatives:
    """Return the derivatives in coefficients that are in units of the scale."""

    def sums(part: slice) -> FloatArray:
        block = regressors[:, part]
        terms = np.empty((4 + len(block), block.shape[1]))
        fill_location_terms(terms, residuals[part], k, scale)
        np.multiply(block, terms[3], out=terms[4:])
        return terms @ block.T  # One product serves all four.

    total = sum(map_chunks(sums, residuals.size, _BLOCK), np.zeros(()))
    return NuisanceDerivatives(total[0], by_k=total[1], by_scale=total[2], hessian=total[4:])


def row_scores(regressors: FloatArray, residuals: FloatArray, k: float, scale: float) -> FloatArray:
    """Return, in a column for each row, its slopes in the coefficients, k and log scale."""
    out = np.empty((4, residuals.size))
    fill_scores(out, residuals, 2, k, 0.0, 0.0, scale)
    _, by_k, by_loc, by_scale = out
    return np.vstack([regressors * by_loc, by_k, by_scale])


@cache
def _subsets(rows: int, size: int) -> IntArray:
    """Return subsets of `size` rows. They are the same on every call, so that fits are too.

    If half of the rows follow one plane, about eight subsets hold only those.
    """
    count = min(8 << size, _MOST_PLANES)
    return np.random.default_rng(0).random((count, rows)).argsort(axis=1)[:, :size]


class RegressionLikelihood(shared.EllipticalLikelihood):
    """The likelihood of an exact response.

    The user's coefficients are a base plus `basis` times those of the orthogonal `regressors`.
    """

    dim = 1
    collapse_message = (
        "the likelihood has no interior maximum: it grows without bound as the scale shrinks onto"
        " rows that the model fits exactly, because of tied values or too few rows for the"
        " coefficients. Fit without the ties, use fewer regressors, or fix q at a lower value"
    )

    def __init__(self, y: FloatArray, x: FloatArray, names: Sequence[Hashable]) -> None:
        """Centre, scale and whiten the columns of `x`; raise `FitError` if they are collinear."""
        columns = x.T.copy()
        low, high = columns.min(axis=1), columns.max(axis=1)
        constants = np.flatnonzero((low == high) & (low != 0))
        constant = int(constants[0]) if constants.size else None

        labels, shifts, self._level = list(names), np.zeros(len(columns)), 0.0
        if constant is not None:  # An intercept lets shifts be taken out without losing a digit.
            shifts, self._level = shared.rough_median(columns), float(shared.rough_median(y))
            labels[constant], shifts[constant] = None, 0.0
        with np.errstate(over="ignore"):
            units = np.maximum(high - shifts, shifts - low)
        units[units == 0] = 1.0
        if units.min() < sys.float_info.min or units.max() == math.inf:
            raise ValueError("the spread of a regressor is beyond the range of floats: rescale it")
        columns -= shifts[:, None]
        columns *= 1 / units[:, None]

        sizes, white = np.abs(shifts) / units, np.eye(len(columns))
        self.regressors, (self.count, self.n_nuisance) = columns, x.shape
        while True:  # A pass that stretches a column far has lost digits, so another follows it.
            step = shared.whitener(self.regressors @ self.regressors.T / self.count)
            self.regressors, white = step @ self.regressors, step @ white
            shared.refuse_collinear(white, shared.NEGLIGIBLE + shared.ROUNDING * sizes, 1.0, labels)
            if step.diagonal().max() * shared.LONG_STRETCH < 1:
                break
        # These are the rounding errors that a unit of each coefficient brings in.
        self._rounding = white * (
            shared.rough_median(np.abs(columns[:, pilot(self.count)])) + sizes
        )
        self._base, self.basis = np.zeros(len(columns)), white.T / units[:, None]
        if constant is not None:  # The intercept takes the shifts back.
            self._base[constant] = self._level / low[constant]
            self.basis[constant] -= shifts @ self.basis / low[constant]
        self.origin = self._nuisance(np.zeros(self.n_nuisance), y - self._level)
        self.is_univariate = self.n_nuisance == 1 and constant is not None
        self._magnitude = typical_size(y)

    def location_and_factor(self, point: Iterate) -> tuple[FloatArray, FloatArray]:
        return self._base + self.basis @ point.nuisance.values, np.array([[point.scale]])

    def parameters(self, point: Iterate, q: float) -> FloatArray:
        return np.concatenate([self.location_and_factor(point)[0], [q, point.scale]])

    def in_users_units(self, local: FloatArray, point: Iterate, q_slope: float) -> Covariance:
        """Return the covariance of the user's coefficients, q and the scale."""
        # Rows are brought to one size first, so that errors are finite whenever the estimates are.
        sizes = np.abs(self.basis).max(axis=1)
        mixing = np.eye(len(local))
        mixing[:K, :K] = self.basis / sizes[:, None]
        units = np.concatenate([sizes * point.scale, [q_slope, point.scale]])
        return Covariance((mixing @ local @ mixing.T)[None], units[None])

    def describe(self, point: Iterate) -> shared.QSlice:
        """Describe the coefficients, q and log scale."""
        if point.k > 0:  # Outliers at high leverage count for nothing, as only the data can show.
            local = self.covariance(point, free=False)
            if local.diagonal().min() < 0:  # A law that fits within its cells has no information.
                local *= math.nan
        else:
            location, scale = self._held_variances(point)
            local = np.diag([location] * self.n_nuisance + [0.0, scale])
        values, variance = self.parameters(point, 0.0), local[LOG_SCALE, LOG_SCALE]
        errors = self.in_users_units(local, point, 0.0).errors()[0]
        # The fit and the logarithm each take a little from the scale, on average.
        shortfall = self.overfitting.shrinkage(self.q_from_k(point.k)) + variance
        values[LOG_SCALE] = math.log(point.scale) + shortfall
        errors[LOG_SCALE] = math.sqrt(variance)
        return shared.QSlice(values, errors, np.arange(values.size) == values.size - 1)

    def _reach(self, residuals: FloatArray) -> float:
        return float(max(residuals.max(), -residuals.min()))

    def _nuisance(self, values: FloatArray, residuals: FloatArray) -> Nuisance:
        return Nuisance(values, read_only(residuals), self._reach(residuals), residuals[None], 0.0)

    def relative_steps(self, point: Iterate, steps: FloatArray) -> FloatArray:
        return steps / point.scale

    def _plus(self, nuisance: Nuisance, change: FloatArray) -> Nuisance:
        # Updating the residuals keeps their rounding errors the same from step to step.
        residuals = nuisance.distances - change @ self.regressors
        return self._nuisance(nuisance.values + change, residuals)

    def mapped(self, near: Nuisance, linear: FloatArray, shift: FloatArray) -> Nuisance:
        return self._plus(near, -shift[0])

    def shifted(self, point: Iterate, step: FloatArray) -> Nuisance:
        return self._plus(point.nuisance, step * point.scale)

    def derivatives(self, point: Iterate, *, approximate: bool = False) -> NuisanceDerivatives:
        residuals = point.nuisance.distances
        return coefficient_derivatives(self.regressors, residuals, point.k, point.scale)

    def scores(self, point: Iterate) -> FloatArray:
        return row_scores(self.regressors, point.nuisance.distances, point.k, point.scale)

    def collapsed(self, point: Iterate) -> bool:
        noise = self._magnitude + np.abs(point.nuisance.values @ self._rounding).sum()
        return not point.scale > shared.ROUNDING * noise

    @cached_property
    def resistant(self) -> Iterate:
        start = super().resistant
        if self.collapsed(start._replace(scale=np.abs(start.nuisance.distances).mean() / 2)):
            raise FitError(
                "the model fits exactly: every residual is zero to within rounding, so there is no"
                " scale and no q. Check that the response is not constant, nor among the regressors"
            )
        return start

    def _closer_plane(self, near: Nuisance) -> Iterator[Iterate]:
        """Yield the best plane through a few rows, if it is much closer to many than `near` is."""
        rows = pilot(self.count, _TRIED_ROWS)
        x, residuals = self.regressors[:, rows], near.distances[rows]
        size, count = x.shape
        if size > count // 3:
            return
        subsets, rank = _subsets(count, size), size + int(_CORE_SHARE * count)
        blocks = x.T[subsets]
        # A subset that repeats a row, or lacks a category, needs a ridge.
        grams = blocks.mT @ blocks
        grams += shared.NEGLIGIBLE * grams.max(initial=1.0) * np.eye(size)
        with np.errstate(over="ignore", invalid="ignore"):
            changes = np.linalg.solve(grams, blocks.mT @ residuals[subsets][..., None])[..., 0]
            sizes = np.abs(np.vstack([residuals - changes @ x, residuals]))
        cores = np.fmin(np.sort(sizes)[:, rank], math.inf)
        if cores[best := cores.argmin()] < _MUCH_CLOSER * cores[-1]:
            yield Iterate(1.0, cores[best], self._plus(near, changes[best]))

    def starts(self, held_k: float | None, found: list[Solution]) -> Iterator[Iterate]:
        yield from super().starts(held_k, found)
        if held_k is None or held_k > 0:
            best = shared.best_interior(found)
            for start in self._closer_plane((best.point if best else self.resistant).nuisance):
                yield start._replace(k=held_k or start.k)

    def from_univariate(self, k: float, centre: float, offset: float, scale: float) -> Iterate:
        centre -= self._level
        values = (centre + offset) / self.regressors[:, 0]
        return Iterate(k, scale, self._nuisance(values, (self.origin.distances - centre) - offset))


_NARROWEST = 1e-3  # A law narrower than this many steps puts all that it fits into one cell.
_EXACT_WIDTH = 1e-7  # An exact value among censored ones gets this share of a typical residual.


class IntervalRegression(CoarseLikelihood, RegressionLikelihood):
    """A regression whose true response lies between y plus each of two `offsets`."""

    def __init__(
        self, y: FloatArray, x: FloatArray, names: Sequence[Hashable], offsets: FloatArray
    ) -> None:
        self.offsets, widths = offsets, offsets[:, 1] - offsets[:, 0]
        self._bounded = np.isfinite(widths)
        self.n_censored = int(np.isinf(widths).sum())
        self._step = float(widths[self._bounded].max(initial=0.0))
        super().__init__(y, x, names)
        self._describe_cells(np.array([self._step]), self.least_squares)
        if not self._step:
            width = _EXACT_WIDTH * typical_size(
                self.least_squares.nuisance.distances[self._bounded]
            )
            self.offsets = offsets + [-width, width]

    def _reach(self, residuals: FloatArray) -> float:
        below, above = residuals + self.offsets[:, 0], residuals + self.offsets[:, 1]
        return float(max(below.max(), -above.min(), _NARROWEST * self._step))

    def collapsed(self, point: Iterate) -> bool:
        return point.scale < _NARROWEST * self._step or super().collapsed(point)

    def _compute(self, point: Iterate, k: float) -> tuple[RadialState, FloatArray]:
        """Return the state, and the rows that `interval_likelihood` fills."""
        ends = point.nuisance.distances[:, None] + self.offsets

        def compute(part: slice) -> tuple[Sequence[float], FloatArray]:
            rows = np.empty((7, part.stop - part.start))
            weights = np.ones(rows.shape[1])
            return interval_likelihood(ends[part], weights, rows, 2, k, 0.0, 0.0, point.scale), rows

        states, rows = zip(*map_chunks(compute, self.count, _BLOCK), strict=True)
        llf, *slopes = (sum(getattr(each, name) for each in states) for name in RadialState._fields)
        with np.errstate(all="ignore"):  # A long step can leave a cell no width.
            llf -= np.log((ends[:, 1] - ends[:, 0])[self._bounded]).sum()
        return RadialState(llf if abs(llf) < math.inf else -math.inf, *slopes), np.hstack(rows)

    def derivatives(self, point: Iterate, *, approximate: bool = False) -> NuisanceDerivatives:
        _, _, slope, _, by_k, by_scale, curvature = self._terms(point)[1]
        x = self.regressors
        return NuisanceDerivatives(x @ slope, x @ by_k, x @ by_scale, (x * curvature) @ x.T)

    def scores(self, point: Iterate) -> FloatArray:
        _, by_k, by_loc, by_scale, *_ = self._terms(point)[1]
        return np.vstack([self.regressors * by_loc, by_k, by_scale])
