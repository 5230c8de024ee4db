"""Spectra as they are published: where they were measured, and how well.

`Spectrum` checks the arguments of a fit, and chooses one of the laws in `engine.law_kernels`. While
it reads them, everything that a point has is a line of one array: y, its errors below and above,
any statistical errors alone, and any correlated errors.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from .._core import BoolArray, FloatArray
from .._core.arrays import as_float, as_float32_holds
from .._core.checks import FitError, finite, number, one_of
from .._runtime import linalg
from ..engine.law_kernels import ABOVE, BELOW, EXPOSURE, ErrorLaw, Y
from ..engine.likelihood import NONE, Measurements, whitener_of
from ..engine.newton_kernels import Outcome
from ..results.report import Record, format_count
from .layout import ORDERS, Binning, Model, positions
from .models import Curve
from .search_kernels import inspect

Limits = tuple[float | None, float | None]
INVALID = -3
"""In place of an outcome, for a row of a batch whose errors, counts or exposure are impossible."""
_ROUNDING = 1e-6  # Edges and counts that were computed, or stored as float32, err by this share.


def ends_of(limits: Limits, name: str) -> tuple[float, float]:
    """Return the ends of a range, where None is no end."""
    if np.array(limits, object).shape != (2,):
        raise ValueError(f"{name} must be (low, high), with None for no end; got {limits!r}")
    start = -math.inf if limits[0] is None else number(limits[0], f"{name}'s start")
    end = math.inf if limits[1] is None else number(limits[1], f"{name}'s end")
    if not start < end:
        raise ValueError(f"{name} must be (low, high) with low < high; got {limits!r}")
    return start, end


def _within(grid: Binning, start: float, end: float) -> BoolArray:
    """Tell which points, or whole bins, lie in a range of x; for velocities, of speed."""
    low, widths = grid.low[0], 0.0 if grid.widths is None else grid.widths[0]
    if len(grid.low) > 1:
        low, widths = np.linalg.norm(grid.centres, axis=0), 0.0
    single = np.array_equal(low, as_float32_holds(low), equal_nan=True)
    slack = _ROUNDING * widths + (2.0**-24 if single else 1e-12) * np.abs(low)
    return ~((low + slack < start) | (low + widths - slack > end))


def _edges(bins: ArrayLike, velocities: bool) -> tuple[FloatArray, FloatArray]:
    """Return the low edges and the widths."""
    if not (isinstance(bins, tuple | list) and len(bins) == 2 and np.ndim(bins[0])):
        array = as_float(bins, "bins")
        if velocities or not (array.ndim == 1 or array.ndim == 2 and 2 in array.shape):
            raise ValueError("bins must be (low, high), with the two edges of each bin")
        pairs = array if len(array) == 2 else array.T
        bins = (array[:-1], array[1:]) if array.ndim == 1 else tuple(pairs)
    low, high = (positions(each, "bins", velocities) for each in bins)
    if low.shape != high.shape:
        shapes = f"{low.shape[1:]} and {high.shape[1:]}"
        raise ValueError(f"bins needs as many low edges as high ones; got {shapes}")
    if np.count_nonzero(faulty := high <= low):
        raise ValueError(
            f"a bin runs from {low[faulty][0]:g} to {high[faulty][0]:g}: each high edge must lie"
            " above its low one. Pass bins=(low, high), or points as x"
        )
    if low.ndim == 2 and not velocities and np.count_nonzero(high[0, :-1] > low[0, 1:]):
        start, end = np.array([low[0], high[0]])[:, low[0].argsort()]
        for at in np.flatnonzero(end[:-1] - start[1:] > _ROUNDING * (abs(end) + end - start)[:-1]):
            raise ValueError(
                f"the bins [{start[at]:g}, {end[at]:g}] and [{start[at + 1]:g}, {end[at + 1]:g}]"
                " overlap. Fit one spectrum at a time, or pass independent measurements at their"
                " centres as x"
            )
    return low.copy(), high - low


def _fill(lines: FloatArray, given: ArrayLike, name: str, sided: bool = True) -> None:
    """Give lines shaped like y one value, or one for each point; if `sided`, perhaps a pair."""
    array, shape = as_float(given, name), lines.shape[1:]
    is_tuple = isinstance(given, tuple) and (array.ndim > 1 or shape[-1] != 2)
    paired = array.shape[:1] == (2,) and (is_tuple or array.ndim > 1 and array.shape != shape)
    try:
        lines[0], lines[-1] = array if paired and sided else (array, array)
    except ValueError:
        raise ValueError(f"{name} has shape {array.shape}, but y has shape {shape}") from None


def _first(faulty: BoolArray, values: FloatArray) -> str:
    row, at = np.argwhere(faulty)[0]
    return f"got {values[row, at]:g} at point {at}"


def _faults(spectra: FloatArray, law: ErrorLaw) -> Iterator[tuple[BoolArray, FloatArray, str]]:
    """Yield which points are impossible, their values, and a message with room for the first."""
    if law == ErrorLaw.POISSON:
        y, exposure = spectra[Y], spectra[EXPOSURE]
        advice = "Pass errors= or cov= for yields or rates, or relative_error for fluxes"
        message = "without errors, y must be counts, which are whole and not negative; {}. "
        yield (y < 0) | (np.abs(y - np.rint(y)) > _ROUNDING * y), y, message + advice
        faulty = (exposure < 0) | (exposure == math.inf) | ((exposure == 0) & (y > 0))
        message = "exposure must be finite, and positive wherever there are counts; {}"
        yield faulty, exposure, message
        return
    if law == ErrorLaw.GAMMA:
        advice = "Make empty channels NaN and pass nan_policy='omit', or fit the counts"
        yield spectra[Y] <= 0, spectra[Y], "with relative_error, y must be positive; {}. " + advice
    message = (
        "errors must be positive and finite; {}. Give their sizes without a sign, and leave out"
        " points that have none; for counts with empty bins, pass no errors"
    )
    yield from (((side <= 0) | (side == math.inf), side, message) for side in spectra[BELOW:])


def _whiten(cov: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the errors and the whitener of a covariance."""
    errors = np.sqrt(np.maximum(cov.diagonal(), 0))
    if not np.isfinite(cov).all():
        raise ValueError("cov holds NaN or infinite values: remove those points")
    if errors.all():
        correlation = cov / errors / errors[:, None]
        if np.abs(correlation - correlation.T).max() > _ROUNDING:
            raise ValueError("cov is not symmetric: pass the whole covariance matrix of y")
        factor, failed = linalg.lapack.dpotrf(correlation, lower=True)
        if not failed and factor.diagonal().min() > _ROUNDING / 3:
            return whitener_of(errors[:, None] * factor)
    raise ValueError(
        "cov is not positive definite: some combination of the points would have no error. Add"
        " the statistical variances to its diagonal, or leave out a point that the others fix"
    )


def join(each: Sequence[Measurements]) -> Measurements:
    """Lay single spectra end to end."""
    sizes = [data.y.size for data in each]
    stops, whitener = np.cumsum(sizes), NONE
    laws = np.column_stack([[data.laws[0, 0] for data in each], stops - sizes, stops])
    if any(data.whitener.size for data in each):
        blocks = (data.whitener if data.whitener.size else np.eye(data.y.size) for data in each)
        whitener = linalg.block_diag(*blocks)
    return Measurements(np.concatenate([data.spectra for data in each], axis=2), laws, whitener)


def _as_list(correlated: ArrayLike, shape: tuple[int, ...]) -> FloatArray:
    errors = as_float(correlated, "correlated")
    if not errors.ndim or errors.size and errors.shape[-1:] != shape[-1:]:
        raise ValueError(
            f"correlated must be a list of errors, each shaped {shape} like y; got shape"
            f" {errors.shape}. For one share of all points, pass normalisation_error"
        )
    like_y = errors.shape == shape and not isinstance(correlated, list | tuple)
    return errors[None] if like_y or errors.ndim == 1 and errors.size else errors


def _as_model(
    model: object, start: Mapping[str, float] | None, fixed: Mapping[str, float] | None
) -> Model:
    if isinstance(model, Model):
        return model
    if isinstance(model, type) or not callable(model):
        raise ValueError(
            "the first argument must be a model, such as qfit.spectra.LevyTsallis(mass=0.14) or"
            f" qfit.spectra.KappaFlux(), or a function with a start; got {model!r}"
        )
    both = isinstance(start, Mapping) and isinstance(fixed, Mapping)
    return Curve(model, {**start, **fixed} if both else start)  # type: ignore[arg-type, dict-item]


class Spectrum:
    """A model with its data, for `fit_spectra`. It takes the arguments of `fit_spectrum`.

    `label` is its name in summaries and plots.

    Examples
    --------
    >>> from qfit.spectra import LevyTsallis, Spectrum
    >>> kaons = Spectrum(LevyTsallis(0.494), [3, 2, 1], x=[0.5, 1, 1.5], errors=0.1, label="K")
    """

    shares = np.empty((0, 1, 1))  # each correlated error over y, by error, row and point
    statistical: FloatArray | None = None  # the errors without the systematic ones, if it has both
    cov: FloatArray | None = None
    ends = -math.inf, math.inf  # of the range that is fitted
    missing = 0  # points left out as NaN

    def __init__(
        self,
        model: Model | Callable[..., ArrayLike],
        y: ArrayLike,
        x: ArrayLike | None = None,
        *,
        bins: ArrayLike | None = None,
        errors: ArrayLike | None = None,
        systematic: ArrayLike | None = None,
        correlated: ArrayLike | None = None,
        relative_error: ArrayLike | Literal["fit"] | None = None,
        cov: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        normalisation_error: float | None = None,
        invariant: bool = False,
        fit_range: tuple[float | None, float | None] | None = None,
        start: Mapping[str, float] | None = None,
        fixed: Mapping[str, float] | None = None,
        nan_policy: Literal["raise", "omit"] = "raise",
        label: str | None = None,
    ) -> None:
        self.model, self.start = _as_model(model, start, fixed), start
        self.fixed, self.label = fixed, label
        if invariant and not any(part.invariant for part in self.model.parts):
            raise ValueError("invariant=True is for spectra of pT, such as LevyTsallis")
        omit = one_of(nan_policy, "nan_policy", ("raise", "omit")) == "omit"
        share = 0.0 if normalisation_error is None else normalisation_error
        self.normalisation_error = finite(share, "normalisation_error")
        if not 0 <= self.normalisation_error < 1:
            raise ValueError(f"normalisation_error must be a share, as 0.03 for 3%; got {share:g}")
        self.options: Record = {"normalisation_error": normalisation_error, "invariant": invariant}
        self.options |= {"fit_range": fit_range, "fixed": fixed, "nan_policy": nan_policy}
        y = as_float(y, "y")
        unplaced = self._read_grid(y.shape, x, bins, bool(invariant))
        shifts = () if correlated is None else _as_list(correlated, y.shape)
        lines = np.empty((3 + 2 * (systematic is not None) + len(shifts), *y.shape))
        lines[Y] = y if unplaced is None else np.where(unplaced, math.nan, y)
        self._read_errors(lines, errors, systematic, relative_error, cov, exposure)
        for place, shift in enumerate(shifts, len(lines) - len(shifts)):
            _fill(lines[place : place + 1], shift, "correlated", sided=False)
        lines = lines.reshape(len(lines), -1, self.grid.low.shape[2])
        lines, outside = self._narrow(lines, fit_range, omit, unplaced is not None)
        self._check(lines, outside, omit and cov is None)
        if systematic is not None:
            self.statistical = lines[3:5]
        if len(shifts):  # A point at 0, or one that is left out, has no share.
            moves, y = lines[-len(shifts) :], lines[Y]
            self.shares = np.divide(moves, y, np.zeros(moves.shape), where=y != 0)

    def _read_grid(
        self, shape: tuple[int, ...], x: ArrayLike | None, bins: ArrayLike | None, invariant: bool
    ) -> BoolArray | None:
        """Read the places of a y of this shape. Tell which of a row's own are not finite."""
        velocities = self.model.lead.velocities
        if x is not None and bins is None:
            low, widths = positions(x, "x", velocities).copy(), None
        elif bins is not None and x is None:
            low, widths = _edges(bins, velocities)
        else:
            raise ValueError("pass either x, where the curve was measured, or bins=(low, high)")
        own, own_rows = low.shape[1:], low.ndim == 3 and not velocities
        self.batch = own_rows or shape != own
        if not (velocities or len(own) == 1 + own_rows):
            raise ValueError(f"x or bins must be a list of points, or one for each row; got {own}")
        if shape != own and (shape[1:] != own or own_rows):
            raise ValueError(
                f"y must have the shape {own} of the points, or a row like that for each spectrum;"
                f" got {shape}"
            )
        if 0 in shape:
            raise FitError("there are too few points: y is empty")
        flat = len(low), own[0] if own_rows else 1, -1
        self.grid = Binning(low, widths, invariant).apply(lambda each: each.reshape(flat))
        if (known := np.isfinite(low if widths is None else widths)).all():
            return None
        if not (own_rows and known.any()):
            raise ValueError("x or bins holds NaN or infinite values: remove those points")
        return ~known[0]

    def _read_errors(self, lines: FloatArray, *given: ArrayLike | None) -> None:
        errors, systematic, relative, cov, exposure = given
        kinds = errors is not None or systematic is not None, cov is not None, relative is not None
        if sum(kinds) > 1:
            raise ValueError("pass either errors or cov or relative_error, and not two of them")
        sides, self.law = lines[BELOW : ABOVE + 1], ErrorLaw.NORMAL
        self.fits_error, self.one_exposure = isinstance(relative, str), False
        if not any(kinds):
            self.law = ErrorLaw.POISSON
            if exposure is None:
                sides.reshape(2, -1, self.grid.low.shape[2])[:] = self.grid.sizes
            else:
                _fill(sides, exposure, "exposure", sided=False)
                self.one_exposure = np.shape(exposure)[-1:] in [(), (1,)]
        elif exposure is not None:
            raise ValueError("exposure is for counts, which take no errors: pass one or the other")
        elif relative is not None:
            self.law = ErrorLaw.GAMMA
            self.options["relative_error"] = relative if np.ndim(relative) == 0 else None
            if self.fits_error and one_of(relative, "relative_error", ["fit"]):
                relative = 0.01  # A small share to begin with makes the first search thorough.
            _fill(sides, relative, "relative_error")
            if (sides > 1).any():
                raise ValueError("relative_error must be a share, as 0.2 for 20%, and at most 1")
        elif cov is not None:
            self.cov, sides[:], (_, rows, size) = as_float(cov, "cov"), 1.0, self.grid.low.shape
            if self.cov.shape != (size, size) or rows > 1:
                raise ValueError(f"cov must be {size} by {size}, for one x; got {self.cov.shape}")
        else:
            _fill(sides, 0.0 if errors is None else errors, "errors")
        if systematic is not None:
            _fill(other := np.empty(sides.shape), systematic, "systematic")
            lines[3:5], least = sides, np.minimum(sides, other)
            sides[:] = np.where(least < 0, least, np.hypot(sides, other))

    def _narrow(
        self, lines: FloatArray, limits: Limits | None, omit: bool, unplaced: bool
    ) -> tuple[FloatArray, BoolArray | None]:
        """Drop the points that no row is to fit. Return the rest, and where a row lacks one."""
        omit &= self.cov is not None  # Rows that share a covariance can only lose a point together.
        if limits is None and not (omit or unplaced):
            return lines, None
        self.ends = self.ends if limits is None else ends_of(limits, "fit_range")
        inside = _within(self.grid, *self.ends)
        if omit:
            lost = inside & np.isnan(lines[Y]).all(axis=0)
            self.missing, inside = lines.shape[1] * int(lost.sum()), inside & ~lost
        if not (kept := inside.any(axis=0)).any():
            raise ValueError("there are too few points: none is left within fit_range")
        # A point that is not fitted takes the place of one that is, where the curve is finite.
        placed = inside & np.isfinite(self.grid.centres[0])
        spare = np.s_[:, *np.unravel_index(placed.argmax(), placed.shape), None, None]
        self.grid = self.grid.apply(lambda each: np.where(placed, each, each[spare])[..., kept])
        self.cov = None if self.cov is None else self.cov[np.ix_(kept, kept)]
        return lines.compress(kept, axis=2), ~inside[:, kept]

    def _check(self, lines: FloatArray, outside: BoolArray | None, omit: bool) -> None:
        """Check the points, and settle their law."""
        spectra, whitener, poisson = lines[:3], NONE, self.law is ErrorLaw.POISSON
        if self.cov is not None:
            spectra[BELOW:], whitener = _whiten(self.cov)
        for part in self.model.parts:
            if part.least_x == 0 and not (self.grid.low >= 0).all():
                begins = f"{part!r} begins at x = 0, but the spectrum at {self.grid.low.min():g}"
                raise ValueError(f"{begins}. Shift x, or set fit_range")
        if self.grid.invariant and not (self.grid.centres > 0).all():
            raise ValueError("an invariant yield needs pT > 0: leave out the point at 0")
        self.outcomes = np.array([Outcome.RUNNING.value] * lines.shape[1])
        clean, follow = inspect(spectra, poisson)
        self.complete = clean and outside is None and len(lines) == 3
        if not self.complete or self.law is ErrorLaw.GAMMA:
            self._screen(lines, omit, np.zeros(1, bool) if outside is None else outside)
            follow = inspect(spectra, poisson)[1]
        self.follow = follow and self.law is ErrorLaw.NORMAL and self.cov is None
        if self.follow:
            self.law = ErrorLaw.GAMMA
            spectra[BELOW:] /= spectra[Y]
        self.data = Measurements(spectra, np.array([(self.law.value, 0, lines.shape[2])]), whitener)

    def _screen(self, lines: FloatArray, omit: bool, outside: BoolArray) -> None:
        """Give faulty rows their outcome and blank the missing points, or raise for just one."""
        spectra, outcomes, poisson = lines[:3], self.outcomes, self.law == ErrorLaw.POISSON
        missing = (np.isnan(spectra).any(axis=0) | ~np.isfinite(lines[3:]).all(axis=0)) & ~outside
        with np.errstate(invalid="ignore"):
            faults = list(_faults(spectra, self.law))
        for faulty, values, message in faults:
            faulty &= ~(missing | outside)
            if (rows := faulty.any(axis=1)).all():
                raise ValueError(message.format(_first(faulty, values)))
            outcomes[rows] = INVALID
        infinite = np.isinf(spectra[Y]) & ~outside
        if infinite.any() and not self.batch:
            raise ValueError(f"y must be finite; {_first(infinite, spectra[Y])}")
        outcomes[infinite.any(axis=1)] = Outcome.NOT_FINITE
        if omit:
            self.missing += int(missing.sum())
        else:
            outcomes[missing.any(axis=1)] = Outcome.MISSING
        blank = missing | outside | (outcomes != Outcome.RUNNING)[:, None]
        spectra[Y] = np.where(blank, 0.0, np.rint(spectra[Y]) if poisson else spectra[Y])
        spectra[BELOW:, blank] = 0.0 if poisson else math.inf
        if poisson or self.model.lead.index:
            outcomes[(outcomes == Outcome.RUNNING) & (spectra[Y].max(axis=1) <= 0)] = Outcome.EMPTY

    def without_systematic(self) -> Measurements:
        """Return the data with its statistical errors. A point that has none keeps its own."""
        spectra = self.data.spectra.copy()
        if self.statistical is not None:
            with np.errstate(all="ignore"):
                errors = self.statistical / (spectra[Y] if self.follow else 1.0)
            np.copyto(spectra[BELOW:], errors, where=(errors > 0) & self.data.used)
        return Measurements(spectra, self.data.laws, self.data.whitener)

    def _areas(self, bins: Binning, values: FloatArray, order: int) -> FloatArray:
        """Return the integral over each bin, without a background, for each row of `values`."""
        signal = [not part.background for part in self.model.parts]
        averages = self.model.heights(bins._replace(invariant=False, bare=True), values, order)
        return averages[signal].sum(axis=0) * bins.sizes

    def integral(self, ends: Sequence[float], *params: FloatArray) -> FloatArray:
        """Return the integral between two values of x.

        The pieces end among the measured points, and double in width away from those. A power-law
        tail beyond the last piece is then a geometric series.
        """
        if self.model.lead.velocities:
            raise ValueError("an integral over velocities takes no range")
        pieces = max(32, self.data.y.size // 3)  # A peak may be as narrow as the points are close.
        x = np.quantile(self.grid.centres, np.linspace(0, 1, pieces + 1))
        low, steps = max(ends[0], self.model.lead.least_x), np.ptp(x) * 2.0 ** np.arange(-8, 25)
        edges = np.r_[x, x[0] - steps, x[-1] + steps, low, low + steps[:8], ends[1]]
        edges = np.unique(edges[np.isfinite(edges)].clip(low, max(low, ends[1])))
        bins = Binning(edges[None, None, :-1], np.diff(edges)[None, None])
        areas = self._areas(bins, np.column_stack(np.broadcast_arrays(*params)), ORDERS[2])
        total = areas.sum(axis=1)
        for end, outwards in (low, areas[:, ::-1]), (ends[1], areas):
            if math.isinf(end) and edges.size > 2:
                ratio = np.nan_to_num(outwards[:, -1] / outwards[:, -2])
                total += np.where(ratio < 1, outwards[:, -1] * ratio / (1 - ratio), math.inf)
        return total

    def extrapolated(self, values: FloatArray, order: int) -> FloatArray:
        """Return the share of each row's integral outside its bins, or its outermost points."""
        if self.model.lead.velocities or not self.model.has_integral:
            return np.full(len(values), math.nan)
        bins, used = self.grid, self.data.used
        if bins.widths is None:  # Each row's points come first, and then its gaps.
            x = np.sort(bins.low if used.all() else np.where(used, bins.low, math.nan))
            bins = Binning(x[..., :-1], np.diff(x))
            used = np.isfinite(bins.sizes)
        with np.errstate(all="ignore"):
            covered = self._areas(bins, values, order).sum(axis=1, where=used)
            return np.maximum(1 - covered / self.model.integral(*values.T), 0.0)

    def describe(self, share: float) -> str:
        """Name the quantity, and say how each error is treated. `share` is a relative error."""
        lead, count = self.model.lead, len(self.shares)
        invariant = "the invariant yield d²N/(2π pT dy dpT)"
        quantity = invariant if self.grid.invariant else lead.quantity
        errors = ["independent errors" if self.cov is None else "the covariance given"]
        if self.law == ErrorLaw.POISSON:
            quantity, errors = f"counts of {quantity}", ["Poisson errors"]
        elif self.statistical is not None:
            errors = ["independent statistical and systematic errors in quadrature"]
        elif self.law == ErrorLaw.GAMMA and not self.follow:
            errors = [f"{'fitted ' * self.fits_error}errors of {100 * share:.3g}% of the curve"]
        if count:
            errors.append(f"{format_count(count, 'correlated error')}, as a shift of all points")
        if self.normalisation_error:
            errors.append(f"a normalisation error of {100 * self.normalisation_error:.3g}%")
        low, high = self.ends
        quantity += f" from {low:g}" * (low > -math.inf) + f" up to {high:g}" * (high < math.inf)
        averaged = ", averaged over each bin," * (self.grid.widths is not None)
        return f"{quantity}{averaged} with {'; '.join(errors)}."
