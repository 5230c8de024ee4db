"""Spectra as they are published: where they were measured, how well, and replicates of them.

A spectrum is measured at points, or over bins. There the curve is averaged by Gauss and Legendre's
rule. With f the curve, the values y follow one of three laws:

- Counts are Poisson, with the mean exposure f.
- With a covariance C = L L', the residuals L^-1 (y - f) are independent and standard normal.
- With an error below and one above each point, y has the split normal density
  exp(-(y - f)^2 / (2 s^2)) / (sqrt(2 pi) (below + above) / 2), where s is the error on the curve's
  side of the point. Equal errors make it normal.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._core import BoolArray, FloatArray, IntArray
from .._core.arrays import as_float
from .._core.checks import number
from .._runtime import linalg, special
from ..engine.newton_kernels import Outcome
from .curve_kernels import ABOVE, BELOW, EXPOSURE, Y
from .search_kernels import is_clean

INVALID = -3
"""In place of an outcome, for a row of a batch whose errors, counts or exposure are impossible."""
_NO_WHITENER = np.empty((0, 0))
_WHOLE = 1e-6  # Counts that were turned into rates and back are whole to this share.
_SINGULAR = 1e-13  # The points before it must leave a point this share of its variance.
_TOUCHING = 1e-6  # Edges that were computed, or stored as float32, differ by this share of a bin.


class Quadrature(NamedTuple):
    """Nodes, by dimension if there are several, node and bin; and weights that average them."""

    x: FloatArray
    weights: FloatArray | None = None


def _all(flags: BoolArray) -> bool:
    # On short arrays, this is faster than `all`.
    return bool(np.count_nonzero(flags) == flags.size)


def positions(x: ArrayLike, name: str, velocities: bool) -> tuple[FloatArray, tuple[int, ...]]:
    """Return flat positions, with a row for each dimension of a velocity, and their shape."""
    array = as_float(x, name)
    if not velocities:
        return array.ravel(), array.shape
    by_row = array.ndim > 1 and len(array) in (2, 3)
    if array.ndim > 1 and array.shape[-1] in (2, 3) and not (by_row and isinstance(x, tuple)):
        array = np.moveaxis(array, -1, 0)
    elif not by_row:
        raise ValueError(
            f"{name} must be (v_parallel, v_perp) or (v_parallel, v_perp_1, v_perp_2), or an array"
            f" with those columns; got shape {array.shape}"
        )
    return array.reshape(len(array), -1), array.shape[1:]


@cache
def _gauss(order: int, dimensions: int) -> tuple[FloatArray, FloatArray]:
    """Return the nodes and weights of Gauss and Legendre's rule for the unit cube."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    indices = np.indices((order,) * dimensions).reshape(dimensions, -1)
    return (nodes[indices, None] + 1) / 2, (weights[indices, None] / 2).prod(axis=0)


class Binning(NamedTuple):
    """The edges of bins. For points, `high` is `low` itself."""

    low: FloatArray
    high: FloatArray

    @property
    def binned(self) -> bool:
        return self.high is not self.low

    @property
    def centres(self) -> FloatArray:
        return (self.low + self.high) / 2 if self.binned else self.low

    @property
    def sizes(self) -> FloatArray:
        """Each bin's width, or its volume: a cell of (v_parallel, v_perp) is a ring."""
        sizes = np.atleast_2d(self.high - self.low).prod(axis=0)
        return sizes * math.tau * np.abs(self.centres[1]) if self.dimensions == 2 else sizes

    @property
    def dimensions(self) -> int:
        return 1 if self.low.ndim == 1 else len(self.low)

    def rule(self, order: int) -> Quadrature:
        """Return the rule with `order` nodes along each side of a bin."""
        if not self.binned:
            return Quadrature(self.low[..., None, :])
        nodes, weights = _gauss(order, self.dimensions)
        x = self.low[..., None, :] + (self.high - self.low)[..., None, :] * nodes
        if self.dimensions == 2:
            weights = weights * np.abs(x[1])
            weights /= weights.sum(axis=0)
        return Quadrature(x[0] if self.low.ndim == 1 else x, weights)

    def select(self, chosen: BoolArray) -> "Binning":
        low = self.low[..., chosen]
        return Binning(low, self.high[..., chosen] if self.binned else low)

    def within(self, limits: tuple[float | None, float | None]) -> BoolArray:
        """Tell which points, or whole bins, lie in a range of x; for velocities, of speed."""
        if np.array(limits, object).shape != (2,):
            raise ValueError(f"fit_range must be (low, high), with None for no end; got {limits!r}")
        start = -math.inf if limits[0] is None else number(limits[0], "fit_range's start")
        end = math.inf if limits[1] is None else number(limits[1], "fit_range's end")
        if not start < end:
            raise ValueError(f"fit_range must be (low, high) with low < high; got {limits!r}")
        low, high = self
        if low.ndim == 2:
            low = high = np.linalg.norm(self.centres, axis=0)
        slack = _TOUCHING * (high - low) + 1e-12 * np.abs(high)
        return (low + slack >= start) & (high - slack <= end)


def _edges(bins: ArrayLike, velocities: bool) -> tuple[Binning, tuple[int, ...]]:
    if not (isinstance(bins, tuple | list) and len(bins) == 2 and np.ndim(bins[0])):
        array = as_float(bins, "bins")
        if array.ndim == 1 and not velocities:
            bins = array[:-1], array[1:]
        elif array.ndim == 2 and 2 in array.shape and not velocities:
            bins = tuple(array if len(array) == 2 else array.T)
        else:
            raise ValueError("bins must be (low, high), with the two edges of each bin")
    (low, shape), (high, other) = (positions(each, "bins", velocities) for each in bins)
    if shape != other or low.shape != high.shape:
        raise ValueError(f"bins needs as many low edges as high ones; got {shape} and {other}")
    return Binning(low, high.view()), shape


def _check_bins(grid: Binning) -> None:
    low, high = grid
    if not _all(high > low):
        at = np.nonzero(high <= low)[-1][0]
        raise ValueError(
            f"bin {at} runs from {low[..., at]} to {high[..., at]}: each high edge must lie above"
            " its low one. Pass bins=(low, high), or points as x"
        )
    if low.ndim == 2 or _all(high[:-1] <= low[1:]):
        return
    order = np.argsort(low)
    low, high = low[order], high[order]
    overlaps = high[:-1] - low[1:] > _TOUCHING * (np.abs(high) + high - low)[:-1]
    if overlaps.any():
        at = overlaps.argmax()
        raise ValueError(
            f"the bins [{low[at]:g}, {high[at]:g}] and [{low[at + 1]:g}, {high[at + 1]:g}] overlap."
            " Fit one spectrum at a time, or pass independent measurements at their centres as x"
        )


def read_grid(
    x: ArrayLike | None, bins: ArrayLike | None, velocities: bool
) -> tuple[Binning, tuple[int, ...]]:
    """Return the checked grid, and the shape in which it was given."""
    if x is not None and bins is None:
        at, shape = positions(x, "x", velocities)
        grid = Binning(at, at)
    elif bins is not None and x is None:
        grid, shape = _edges(bins, velocities)
    else:
        raise ValueError("pass either x, where the curve was measured, or bins=(low, high)")
    if not (_all(np.isfinite(grid.low)) and (not grid.binned or _all(np.isfinite(grid.high)))):
        name = "bins" if grid.binned else "x"
        raise ValueError(f"{name} holds NaN or infinite values: remove those points")
    if grid.binned:
        _check_bins(grid)
    return grid, shape


class Errors(NamedTuple):
    """The keywords that say how well y was measured."""

    errors: ArrayLike | None
    systematic: ArrayLike | None
    cov: ArrayLike | None
    exposure: ArrayLike | None


class Measurements(NamedTuple):
    """A row for each spectrum."""

    grid: Binning
    spectra: FloatArray  # y and its two errors, or counts and exposure; by line, row and point
    poisson: bool
    whitener: FloatArray
    nobs: FloatArray
    outcomes: IntArray  # RUNNING for the rows that can be fitted
    one_exposure: bool  # whether one number was given for all the points
    missing: int = 0  # points left out as NaN

    @property
    def used(self) -> BoolArray:
        line = self.spectra[BELOW]
        return line > 0 if self.poisson else line < math.inf

    def saturated(self) -> FloatArray:
        """Return each row's log-likelihood for a curve through all its points."""
        if self.poisson:
            y = self.spectra[Y]
            return (special.xlogy(y, y) - y - special.gammaln(y + 1)).sum(axis=1)
        constant = -0.5 * math.log(math.tau) * self.nobs
        if self.whitener.size:
            return constant + np.log(self.whitener.diagonal()).sum()
        errors = self.spectra[BELOW] + self.spectra[ABOVE]
        return constant - np.log(errors / 2).sum(axis=1, where=errors < math.inf)

    def simulate(self, curves: FloatArray, generator: np.random.Generator) -> "Measurements":
        """Return a spectrum about each row of `curves`, measured as this single one was."""
        spectra, count = self.spectra.repeat(len(curves), axis=1), len(curves)
        if self.poisson:
            spectra[Y] = generator.poisson(curves * spectra[EXPOSURE])
        elif self.whitener.size:
            noise = generator.standard_normal(curves.shape)
            spectra[Y] = curves + np.linalg.solve(self.whitener, noise.T).T
        else:
            # A point above the curve is judged by the error below it. Each side has a chance in
            # proportion to its error, or the replicates' estimates would be biased.
            below, above = np.where(self.used, spectra[BELOW:], 1.0)
            errors = np.where(generator.uniform(-above, below) > 0, below, -above)
            noise = errors * np.abs(generator.standard_normal(curves.shape))
            spectra[Y] = np.where(self.used, curves + noise, 0.0)
        outcomes = np.where(spectra[Y].max(axis=1) > 0, Outcome.RUNNING, Outcome.EMPTY)
        return self._replace(spectra=spectra, nobs=self.nobs.repeat(count), outcomes=outcomes)


def _spread(values: FloatArray, name: str, shape: tuple[int, ...], size: int) -> FloatArray:
    """Return one value, one for each point or one for each of y, as rows of `size` points."""
    if values.shape == shape:
        return values.reshape(-1, size)
    try:
        return np.broadcast_to(values, shape).reshape(-1, size)
    except ValueError:
        raise ValueError(f"{name} has shape {values.shape}, but y has shape {shape}") from None


def _sides(errors: ArrayLike, name: str, shape: tuple[int, ...], size: int) -> list[FloatArray]:
    """Return the errors below and above the points, or the one that holds for both."""
    array = as_float(errors, name)
    paired = array.ndim > 1 or (array.ndim == 1 and isinstance(errors, tuple) and size != 2)
    if paired and len(array) == 2 and (array.shape != shape or isinstance(errors, tuple)):
        return [_spread(side, name, shape, size) for side in array]
    return [_spread(array, name, shape, size)]


def _whiten(cov: FloatArray) -> FloatArray:
    """Return the inverse of the Cholesky factor of a covariance."""
    errors = np.sqrt(np.maximum(cov.diagonal(), 0))
    if not np.isfinite(cov).all():
        raise ValueError("cov holds NaN or infinite values: remove those points")
    if errors.all():
        correlation = cov / errors / errors[:, None]
        if np.abs(correlation - correlation.T).max() > 1e-6:
            raise ValueError("cov is not symmetric: pass the whole covariance matrix of y")
        factor, failed = linalg.lapack.dpotrf(correlation, lower=True)
        if not failed and factor.diagonal().min() ** 2 > _SINGULAR:
            return np.ascontiguousarray(linalg.lapack.dtrtri(factor, lower=True)[0] / errors)
    raise ValueError(
        "cov is not positive definite: some combination of the points would have no error. Add"
        " the statistical variances to its diagonal, or leave out a point that the others fix"
    )


def _first(faulty: BoolArray, values: FloatArray) -> str:
    row, at = np.argwhere(faulty)[0]
    return f"got {values[row, at]:g} at point {at}"


def _faults(spectra: FloatArray, poisson: bool) -> Iterator[tuple[BoolArray, FloatArray, str]]:
    """Yield which points are impossible, their values, and a message with room for the first."""
    if poisson:
        y, exposure = spectra[Y], spectra[EXPOSURE]
        advice = "Pass errors= or cov= for yields, rates or fluxes"
        message = "without errors, y must be counts, which are whole and not negative; {}. "
        yield (y < 0) | (np.abs(y - np.rint(y)) > _WHOLE * y), y, message + advice
        faulty = (exposure < 0) | (exposure == math.inf) | ((exposure == 0) & (y > 0))
        message = "exposure must be finite, and positive wherever there are counts; {}"
        yield faulty, exposure, message
        return
    message = (
        "errors must be positive and finite; {}. Give their sizes without a sign, and leave out"
        " points that have none; for counts with empty bins, pass no errors"
    )
    yield from (((side <= 0) | (side == math.inf), side, message) for side in spectra[BELOW:])


def _screen(data: Measurements, omit: bool, batch: bool) -> Measurements:
    """Give faulty rows their outcome and blank the missing points, or raise for one spectrum."""
    spectra, outcomes = data.spectra, data.outcomes
    missing = np.isnan(spectra[Y]) | np.isnan(spectra[BELOW]) | np.isnan(spectra[ABOVE])
    with np.errstate(invalid="ignore"):
        faults = list(_faults(spectra, data.poisson))
    for faulty, values, message in faults:
        faulty &= ~missing
        if (rows := faulty.any(axis=1)).all():
            raise ValueError(message.format(_first(faulty, values)))
        outcomes[rows] = INVALID
    infinite = np.isinf(spectra[Y])
    if infinite.any() and not batch:
        raise ValueError(f"y must be finite; {_first(infinite, spectra[Y])}")
    outcomes[infinite.any(axis=1)] = Outcome.NOT_FINITE
    if not omit:
        outcomes[missing.any(axis=1)] = Outcome.MISSING
    blank = missing | (outcomes != Outcome.RUNNING)[:, None]
    spectra[Y, blank] = 0.0
    spectra[BELOW:, blank] = 0.0 if data.poisson else math.inf
    outcomes[(outcomes == Outcome.RUNNING) & (spectra[Y].max(axis=1) <= 0)] = Outcome.EMPTY
    left_out = int(missing.sum()) if omit else data.missing
    if data.poisson:
        spectra[Y] = np.rint(spectra[Y])
    return data._replace(nobs=data.used.sum(axis=1, dtype=float), missing=left_out)


def _fill_errors(spectra: FloatArray, given: Errors, shape: tuple[int, ...]) -> None:
    size = spectra.shape[2]
    named = {"errors": given.errors, "systematic": given.systematic}
    first, *others = (_sides(v, name, shape, size) for name, v in named.items() if v is not None)
    spectra[BELOW], spectra[ABOVE] = first[0], first[-1]
    for sides in others:
        for line, side in zip(spectra[BELOW:], (sides[0], sides[-1]), strict=True):
            least = np.minimum(line, side)
            line[:] = np.where(least < 0, least, np.hypot(line, side))


def read_measurements(
    y: FloatArray, grid: Binning, given: Errors, chosen: BoolArray | None, omit: bool, batch: bool
) -> Measurements:
    """Return the `chosen` points of each spectrum. Their errors add in quadrature."""
    size, cov, missing = grid.low.shape[-1], None, 0
    spectra = np.empty((3, y.size // size, size))
    spectra[Y] = y.reshape(-1, size)
    independent = given.errors is not None or given.systematic is not None
    poisson = not independent and given.cov is None
    if given.exposure is not None and not poisson:
        raise ValueError("exposure is for counts, which take no errors: pass one or the other")
    if given.cov is not None:
        if independent:
            raise ValueError("pass either errors or cov: add the squared errors to cov's diagonal")
        if (cov := as_float(given.cov, "cov")).shape != (size, size):
            raise ValueError(f"cov must be {size} by {size}, like y; got shape {cov.shape}")
        spectra[BELOW:] = np.sqrt(np.abs(cov.diagonal()))
        if omit:  # The rows share the covariance, so they can only lose a point together.
            known = ~np.isnan(spectra[Y]).all(axis=0)
            missing = spectra[Y][:, ~known if chosen is None else chosen & ~known].size
            chosen, omit = known if chosen is None else chosen & known, False
    elif independent:
        _fill_errors(spectra, given, y.shape)
    elif given.exposure is None:
        spectra[EXPOSURE:] = grid.sizes if grid.binned else 1.0
    else:
        exposure = as_float(given.exposure, "exposure")
        spectra[EXPOSURE:] = _spread(exposure, "exposure", y.shape, size)
    if chosen is not None:
        if not chosen.any():
            raise ValueError("there are too few points: none is left within fit_range")
        grid, spectra = grid.select(chosen), np.ascontiguousarray(spectra[..., chosen])
        cov = None if cov is None else cov[np.ix_(chosen, chosen)]
    _, rows, size = spectra.shape
    nobs, outcomes = np.empty(rows), np.empty(rows, np.int64)
    nobs[:], outcomes[:] = size, Outcome.RUNNING.value
    whitener = _NO_WHITENER if cov is None else _whiten(cov)
    one_exposure = given.exposure is not None and np.shape(given.exposure)[-1:] in [(), (1,)]
    data = Measurements(grid, spectra, poisson, whitener, nobs, outcomes, one_exposure, missing)
    return data if is_clean(spectra, poisson) else _screen(data, omit, batch)
