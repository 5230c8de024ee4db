"""Checks of the data and the arguments of a regression or a multivariate fit."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._core import BoolArray, FloatArray
from .._core.checks import FitError, held_parameters, number
from .._core.threads import map_chunks
from ..data.grid_kernels import has_fill_pattern
from ..data.screening import Screening, screen_series
from ..data.settings import check_q
from ..distributions.likelihood_kernels import interval_likelihood
from ..engine.maximum import failure
from ..engine.newton_kernels import Outcome
from .affine import MultivariateLikelihood, is_dense, step_basis
from .kernels import RadialState, peak_and_entropy
from .likelihood import (
    LOG_SCALE,
    EllipticalLikelihood,
    Iterate,
    K,
    Nuisance,
    NuisanceDerivatives,
    Solution,
    typical_size,
)
from .linear import RegressionLikelihood
from .search import ascend


def held_q(fixed: Mapping[str, float] | None, dim: int) -> float | None:
    """Return the q that the keyword `fixed` holds, if any."""
    held = held_parameters(fixed, ["q"])
    return check_q("qgaussian", held["q"], "a fixed q", dim) if held else None


def check_finite(values: FloatArray, name: str, remedy: str) -> None:
    if np.isfinite(values).all():
        return
    if np.isnan(values).any():
        raise failure(Outcome.MISSING, f"{name} holds NaN. Pass {remedy} to leave such rows out")
    raise failure(Outcome.NOT_FINITE, f"{name} holds infinite values. Remove those rows")


def check_rows(rows: int, least: int, model: str) -> None:
    if rows < least:
        raise failure(
            Outcome.TOO_FEW,
            f"too few rows: {model} needs at least {least}, and there are {rows}. Supply more"
            " data, or use fewer columns",
        )


# How a table was recorded: on which grids, with which caps, and which rows are no measurements.

Resolution = float | str | None
Caps = tuple[float | None, float | None]

_EXACT = "pass resolution=None to fit every value as it is"
_LOOKED_AT, _MOST_DECIMALS = 32, 6
_DECIMALS = 10.0 ** np.arange(_MOST_DECIMALS + 1)[:, None]
_NEAR = 1e-12  # of a value: floats hold a decimal more closely than this
_WHOLE, _LARGEST_WHOLE = 1e-4, 1e11  # beyond it, floats are too sparse to show a fraction so small
_LEAST_LEVELS, _APART = 4, 2.0  # distinct values of a regressor, and widths from them to a marker
_SPOILT_SHARE = 0.25  # spikes in fewer of a row's columns hardly change its distance


class Recording(NamedTuple):
    """What was found in the columns that are modelled."""

    steps: FloatArray  # of each column's grid, or 0
    shifts: FloatArray  # from a value to the centre of its cell
    coarse: bool  # whether the grids must be allowed for, whatever the fit's scale
    caps: Caps = (None, None)  # a response is censored at or beyond these
    keep: BoolArray | None = None  # the rows to fit, unless that is all of them
    spikes: Mapping[float, int] = {}
    notes: tuple[str, ...] = ()

    @property
    def censored(self) -> bool:
        return self.caps != (None, None)

    def as_exact(self) -> "Recording":
        return self._replace(steps=np.zeros_like(self.steps), coarse=False)

    def offsets(self, y: FloatArray) -> FloatArray:
        """Return, in two columns, how far below and above its cell's centre each response lies."""
        step, (low, high) = self.steps[0], self.caps
        offsets = np.tile([-step / 2, step / 2], (y.size, 1))
        if low is not None:
            offsets[y <= low + step / 2, 0] = -math.inf
        if high is not None:
            offsets[y >= high - step / 2, 1] = math.inf
        return offsets

    def record(self, exact: FloatArray, example: FloatArray) -> FloatArray:
        """Return simulated rows as the data was recorded, on grids through the row `example`."""
        cells = np.rint((exact - example) / np.where(self.steps, self.steps, 1.0))
        values = np.where(self.steps, example + self.steps * cells, exact)
        return _clipped(values, self.caps)

    def sentences(self, names: Sequence[Hashable]) -> tuple[str, ...]:
        notes = list(self.notes)
        for cap, side in zip(self.caps, ("below", "above"), strict=True):
            if cap is not None:
                limit = cap - self.shifts[0]
                notes.append(f"A response of {limit:.12g} is fitted as censored: at or {side} it.")
        for step, shift in sorted({*zip(self.steps.tolist(), self.shifts.tolist(), strict=True)}):
            if step:
                same = np.flatnonzero((self.steps == step) & (self.shifts == shift))
                listed = ", ".join(repr(names[j]) for j in same.tolist())
                way = " down" if shift > 0 else " up" if shift < 0 else ""
                notes.append(f"Fitted as rounded{way} to a resolution of {step:g}: {listed}.")
        return tuple(notes)


def _clipped(values: FloatArray, caps: Caps) -> FloatArray:
    low, high = caps
    return values.clip(-math.inf if low is None else low, math.inf if high is None else high)


def _decimal_step(values: FloatArray) -> float:
    """Return the step of values that have few decimals, or 0.

    A regression's errors can be as small as the step while the response spreads too far to tie.
    """
    if abs(math.remainder(values[0], 10.0**-_MOST_DECIMALS)) > _NEAR * max(abs(values[0]), 1e-3):
        return 0.0  # one value of many digits settles it
    sample = values[:: values.size // _LOOKED_AT + 1]
    scaled = _DECIMALS * sample.clip(-_LARGEST_WHOLE, _LARGEST_WHOLE)
    whole = (np.abs(scaled - np.rint(scaled)) < _WHOLE) & (np.abs(scaled) < _LARGEST_WHOLE)
    fitting = np.flatnonzero((whole & (np.abs(scaled) > 0.5) | (scaled == 0)).all(axis=1))
    if not fitting.size or values.size < _LOOKED_AT / 2:
        return 0.0
    unit = _DECIMALS[fitting[0], 0]
    scaled = values.clip(-_LARGEST_WHOLE, _LARGEST_WHOLE) * unit
    cells = np.rint(scaled)
    if np.abs(scaled - cells).max() > _WHOLE:
        return 0.0
    return float(np.gcd.reduce((cells - cells[0]).astype(np.int64)) / unit)


def _screen(
    values: FloatArray, resolution: Resolution, rounding: str, name: Hashable, remedy: str
) -> Screening:
    try:
        return screen_series(values, resolution, rounding)
    except FitError as error:
        cause = str(error).partition(". ")[0]
        raise failure(error.outcome, f"in {name!r}, {cause}. {remedy}; or {_EXACT}") from None


def _spike_note(name: Hashable, value: float, count: int, *, fill: bool) -> str:
    kind = "looks like a marker for missing data" if fill else "is repeated far beyond chance"
    return f"In {name!r}, {value:.12g} {kind}. Rows left out: {count:,}."


def _spike_notes(found: Screening, counts: Mapping[float, int], name: Hashable) -> list[str]:
    return [_spike_note(name, at, count, fill=at in found.fills) for at, count in counts.items()]


def _check_caps(censored: Caps | None) -> Caps:
    if censored is None:
        return None, None
    if not isinstance(censored, Sequence) or len(censored) != 2:
        raise ValueError(f"censored must be (low, high), with None for no limit; got {censored!r}")
    low, high = (None if cap is None else number(cap, "censored") for cap in censored)
    if low is not None and high is not None and not low < high:
        raise ValueError(f"censored must be (low, high), in that order; got {censored!r}")
    return low, high


def screen_response(
    y: FloatArray, name: Hashable, resolution: Resolution, rounding: str, censored: Caps | None
) -> Recording:
    """Find the grid, the spikes and the caps of a regression's response."""
    low, high = caps = _check_caps(censored)
    inner = y
    if censored is not None:
        if (y != _clipped(y, caps)).any():
            raise ValueError(f"the response has values beyond censored={censored!r}: clip them")
        inner = y[(y != low) & (y != high)]
    remedy = (
        "If they were clipped there, pass censored=(low, high); if it stands for no event or no"
        " data, leave those rows out"
    )
    found = _screen(inner, resolution, rounding, name, remedy)
    keep = found.keep(y) if found.spikes else None
    step = found.grid or 0.0
    if not step and resolution == "auto":
        step = _decimal_step(y if keep is None else y[keep])
    shift = {"down": step / 2, "up": -step / 2}.get(rounding, 0.0)
    low, high = (seen if cap is None else cap for cap, seen in zip(caps, found.caps, strict=True))
    return Recording(
        np.array([step]),
        np.array([shift]),
        bool(found.step or shift),
        (None if low is None else low + shift, None if high is None else high + shift),
        keep,
        dict(found.spikes),
        tuple(_spike_notes(found, found.spikes, name)),
    )


def without_fills(recording: Recording, x: FloatArray, names: Sequence[Hashable]) -> Recording:
    """Also leave out the rows in which a regressor holds a marker for missing data."""
    spikes, notes, keep = Counter(recording.spikes), list(recording.notes), recording.keep
    for name, column in zip(names, x.T, strict=True):
        for value in _markers(column):
            out = column == value if keep is None else keep & (column == value)
            keep = ~out if keep is None else keep & ~out
            spikes[value] += int(out.sum())
            notes.append(_spike_note(name, value, int(out.sum()), fill=True))
    return recording._replace(keep=keep, spikes=dict(spikes), notes=tuple(notes))


def _markers(column: FloatArray) -> list[float]:
    """Return the extremes that are markers such as -999. A regressor's other ties are by design."""
    extremes = float(column.min()), float(column.max())
    if not has_fill_pattern(*extremes) or (distinct := np.unique(column)).size < _LEAST_LEVELS:
        return []
    # The width is that of all the other values, since a regressor may be very skewed.
    gaps, width = (distinct[1] - distinct[0], distinct[-1] - distinct[-2]), np.ptp(distinct[1:-1])
    apart = (end for end, gap in zip(extremes, gaps, strict=True) if gap > _APART * width)
    return [end for end in apart if has_fill_pattern(end, end)]


def screen_columns(
    x: FloatArray,
    names: Sequence[Hashable],
    resolution: Resolution | Sequence[Resolution],
    rounding: str,
) -> Recording:
    """Find each column's grid and spikes. Raise `FitError` for a cap."""
    dim = x.shape[1]
    each = [resolution] * dim if np.ndim(resolution) == 0 else list(resolution)  # type: ignore[arg-type]
    if len(each) != dim:
        raise ValueError(f"resolution must be one step, or one for each of the {dim} columns")
    remedy = "If it stands for no event or no data, leave those rows out"
    screenings = [
        _screen(column, step, rounding, name, remedy)  # type: ignore[arg-type]
        for column, step, name in zip(x.T, each, names, strict=True)
    ]
    for name, found in zip(names, screenings, strict=True):
        for cap in found.caps:
            if cap is not None:
                raise failure(
                    Outcome.AMBIGUOUS,
                    f"column {name!r} is capped: its values pile up at {cap:.12g}, and a"
                    " multivariate fit cannot censor them. Drop the column, and fit it alone with"
                    f" qfit.fit; or {_EXACT}",
                )
    steps = np.array([found.grid or 0.0 for found in screenings])
    shifts = np.array([found.shift for found in screenings])
    given = any(step not in ("auto", None) for step in each)
    alone = dim == 1 and screenings[0].step
    recording = Recording(steps, shifts, bool(given or alone or shifts.any()))
    spiked = [j for j, found in enumerate(screenings) if found.spikes]
    return _without_spikes(recording, x, names, {j: screenings[j] for j in spiked})


def _without_spikes(
    recording: Recording, x: FloatArray, names: Sequence[Hashable], spiked: Mapping[int, Screening]
) -> Recording:
    if not spiked:
        return recording
    hits = {j: ~found.keep(x[:, j]) for j, found in spiked.items()}
    out = np.sum(list(hits.values()), axis=0) >= _SPOILT_SHARE * x.shape[1]
    for j, found in spiked.items():
        out |= np.isin(x[:, j], found.fills) & hits[j]
    spikes: Counter[float] = Counter()
    notes = []
    for j, found in spiked.items():
        lost = x[out & hits[j], j]
        nearest = np.abs(lost[:, None] - found.spike_values).argmin(axis=1)
        counts = Counter(found.spike_values[nearest].tolist())
        spikes.update(counts)
        notes += _spike_notes(found, counts, names[j])
    return recording._replace(keep=~out, spikes=dict(spikes), notes=tuple(notes))


# Likelihoods of rows that are known only to lie in a cell, and that of such a regression.

_FLATTEST = 1e-4  # of 1 + dim k: for all that cells can tell, this is the uniform limit
_CONTACT_SHARE = 0.01  # of the rows; an ascent then stops at ten times `_FLATTEST`
_NARROWEST = 1e-3  # in steps: a narrower law puts all that it fits into one cell
_EXACT_WIDTH = 1e-7  # of a typical residual, for an exact value among censored ones
_CHUNK = 1 << 12


class CoarseLikelihood(EllipticalLikelihood):
    """A row's term is the log of the mean density over its cell.

    `Nuisance.max_distance` is then the least radius that reaches every cell.
    """

    is_coarse = True
    collapse_message = (
        "the rounding is too coarse for this data: nearly all of the law fits into one step, so the"
        " data cannot show its shape. Supply more digits, or fix q"
    )

    def _describe_cells(self, steps: FloatArray, start: Iterate) -> None:
        # A regression's cells are staggered, so they blur an edge by their variance. Cells on one
        # grid place it only to a whole step.
        squares = float(np.square(self.relative_steps(start, steps)).mean())
        self.blur = squares / 12 if self.dim == 1 else squares
        self.n_contacts = math.ceil(_CONTACT_SHARE * self.count)

    def _flattened(self, k: float) -> float:
        return max(k, (_FLATTEST - 1) / self.dim)

    def uniform_limit(self, near: Nuisance, floor: float) -> Solution | None:
        if self.is_penalised:
            return None
        start = self.feasible_start(self._flattened(-1.0), 0.0, near)
        outcome, point, llf = ascend(self, start, free=False)
        if outcome != Outcome.CONVERGED or not llf > floor:
            return None
        return Solution(Outcome.UNIFORM, point._replace(k=-1 / self.dim), llf)


class _Terms(NamedTuple):
    """The likelihood at `point`. Its rows are those that `interval_likelihood` fills."""

    point: Iterate
    state: RadialState
    rows: FloatArray


class IntervalRegression(CoarseLikelihood, RegressionLikelihood):
    """A regression whose true response lies between y plus each of two `offsets`."""

    def __init__(
        self, y: FloatArray, x: FloatArray, names: Sequence[Hashable], offsets: FloatArray
    ) -> None:
        super().__init__(y, x, names)
        self.offsets, widths = offsets, offsets[:, 1] - offsets[:, 0]
        self._bounded = np.isfinite(widths)
        self._step = float(widths[self._bounded].max(initial=0.0))
        self._describe_cells(np.array([self._step]), self.least_squares())
        if not self._step:
            width = _EXACT_WIDTH * typical_size(self.least_squares().nuisance.distances)
            self.offsets = offsets + [-width, width]
        self._last: _Terms | None = None

    def _nuisance(self, values: FloatArray, residuals: FloatArray) -> Nuisance:
        below, above = residuals + self.offsets[:, 0], residuals + self.offsets[:, 1]
        reach = max(below.max(), -above.min(), _NARROWEST * self._step)
        return super()._nuisance(values, residuals)._replace(max_distance=float(reach))

    def least_squares(self) -> Iterate:
        if self._least_squares is None:
            values = self.regressors @ (self.y / self.count)
            fit = self._at(values)
            self._least_squares = Iterate(0.0, float(fit.distances.std()) or self._step, fit)
        return self._least_squares

    def collapsed(self, point: Iterate) -> bool:
        return point.scale < _NARROWEST * self._step or super().collapsed(point)

    def _terms(self, point: Iterate) -> _Terms:
        if self._last is not None and self._last.point is point:
            return self._last
        ends, k = point.nuisance.distances[:, None] + self.offsets, self._flattened(point.k)

        def compute(part: slice) -> tuple[Sequence[float], FloatArray]:
            rows = np.empty((7, part.stop - part.start))
            weights = np.ones(rows.shape[1])
            return interval_likelihood(ends[part], weights, rows, 2, k, 0.0, 0.0, point.scale), rows

        states, rows = zip(*map_chunks(compute, self.count, _CHUNK), strict=True)
        total = states[0]._make(map(sum, zip(*states, strict=True)))
        with np.errstate(divide="ignore"):
            llf = total.llf - np.log((ends[:, 1] - ends[:, 0])[self._bounded]).sum()
        state = RadialState(
            llf if abs(llf) < math.inf else -math.inf,
            total.g_k,
            total.g_scale,
            total.h_k_k,
            total.h_k_scale,
            total.h_scale_scale,
        )
        self._last = _Terms(point, state, np.hstack(rows))
        return self._last

    def _radial(self, point: Iterate) -> RadialState:
        return self._terms(point).state

    def derivatives(self, point: Iterate, *, approximate: bool = False) -> NuisanceDerivatives:
        _, _, slope, _, by_k, by_scale, curvature = self._terms(point).rows
        x = self.regressors
        return NuisanceDerivatives(x @ slope, x @ by_k, x @ by_scale, (x * curvature) @ x.T)

    def scores(self, point: Iterate) -> FloatArray:
        _, by_k, by_loc, by_scale, *_ = self._terms(point).rows
        return np.vstack([self.regressors * by_loc, by_k, by_scale])


# The likelihood of a multivariate fit to rounded columns.
#
# A cell's probability has no closed form, so the density is averaged over nodes in it: evenly spread
# points whose first three moments are the cell's. Equal rows share one cell, so the coarser the grid,
# the more nodes each cell can have.
#
# That average is rough where an edge passes between nodes. So the Hessian is replaced by its
# expectation, minus the sum of the scores' outer products, and below q = 0 the edge is blurred a
# little.

MOST_ROUNDED_COLUMNS = 30
_MOST_VALUES = 50_000_000  # in any one array
_NODES_IN_ALL, _LEAST_NODES, _MOST_NODES = 1 << 15, 32, 512
_BLUR = 0.02  # of 1 + k r^2, at the uniform limit
_K_STEP = 1e-6
_WIDEST_STEP = 30.0  # a step of this many scales leaves the nodes too far apart to see the law


def _nodes(count: int, dim: int) -> FloatArray:
    """Return pairs of opposite points in a unit cell, from Kronecker's sequence."""
    ratio = 2.0
    for _ in range(50):  # the root of x^(dim + 1) = x + 1 spreads them most evenly
        ratio = (1 + ratio) ** (1 / (dim + 1))
    half = (np.arange(0.5, count // 2)[:, None] / ratio ** np.arange(1, dim + 1)) % 1 - 0.5
    values, vectors = np.linalg.eigh(12 * half.T @ half / len(half))
    half = half @ (vectors / np.sqrt(values)) @ vectors.T
    return np.vstack([half, -half])


def _log_profile(k: float, dim: int, squares: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the log-density at each squared distance, and its slope in that."""
    peak, weight = peak_and_entropy(k, dim)[0], 1 + dim * k
    if k == 0:
        return peak - squares / 2, np.full(squares.shape, -0.5)
    power, gap = -weight / (2 * k), 1 + k * squares
    if not 0 < power < 1:
        inside = gap > 0
        logs = np.where(inside, power * np.log1p(k * squares), -math.inf)
        return peak + logs, np.where(inside, -weight / 2 / gap, 0.0)
    blur = _BLUR * (1 - power) + _K_STEP  # the mean of gap^power over gap +- blur
    inner, outer = np.maximum(gap + blur, 0), np.maximum(gap - blur, 0)
    high, low = inner**power, outer**power
    rise = (inner * high - outer * low) / (power + 1)
    return peak + np.log(rise / (2 * blur)), np.where(rise > 0, k * (high - low) / rise, 0.0)


class _CellTerms(NamedTuple):
    """The log-likelihood at `point`, but for the volume, with its gradient and Hessian."""

    point: Iterate
    llf: float
    gradient: FloatArray
    hessian: FloatArray


class RoundedMultivariate(CoarseLikelihood, MultivariateLikelihood):
    """Each row of `x` is the centre of a cell whose sides are `steps`."""

    def __init__(self, x: FloatArray, names: Sequence[Hashable], steps: FloatArray) -> None:
        super().__init__(x, names)
        self._describe_cells(steps, self._quartile_start())
        _, self._rows, self._counts = np.unique(x, axis=0, return_index=True, return_counts=True)
        cells, dim = self._rows.size, self.dim
        count = max(min(_NODES_IN_ALL // cells, _MOST_NODES), _LEAST_NODES, 4 * dim)
        if dim > MOST_ROUNDED_COLUMNS or cells * max(count, dim * (dim + 1)) > _MOST_VALUES:
            raise FitError(
                f"the columns are rounded coarsely enough to move q, and {cells:,} distinct rows of"
                f" {dim} columns are too many to allow for that. Fit fewer of them, or pass"
                " resolution=None to take the values as exact"
            )
        if cells <= self.n_others + 1:
            raise FitError(self.collapse_message)
        self._steps, self._offsets = steps, _nodes(count, dim) * steps / self.units
        self._last: _CellTerms | None = None

    def _geometry(self, nuisance: Nuisance) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the whitened centres and offsets, and each node's squared distance."""
        z, u = nuisance.columns[:, self._rows].T, self._offsets @ nuisance.values[:, :-1].T
        squares = 2 * z @ u.T + np.square(u).sum(axis=1)
        squares += np.square(nuisance.distances[self._rows])[:, None]
        return z, u, np.maximum(squares, 0, out=squares)

    def _reaching(self, nuisance: Nuisance) -> Nuisance:
        reach = math.sqrt(self._geometry(nuisance)[2].min(axis=1).max())
        return nuisance._replace(max_distance=reach)

    def shifted(self, point: Iterate, step: FloatArray) -> Nuisance | None:
        if not is_dense(self.dim):
            step = step @ step_basis(self.dim).reshape(step.size, -1)
        moved = super().shifted(point, step)
        return moved and self._reaching(moved)

    def starts(self, held_k: float | None, found: list[Solution]) -> Iterator[Iterate]:
        for start in super().starts(held_k, found):
            yield start._replace(nuisance=self._reaching(start.nuisance))
            if found[-1].llf > -math.inf:  # cells leave no narrow peaks for other starts to find
                return

    def collapsed(self, point: Iterate) -> bool:
        narrow = self.relative_steps(point, self._steps).max() > _WIDEST_STEP
        return bool(narrow) or super().collapsed(point)

    def _cell_terms(self, k: float, squares: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each cell's log mean density, and its slope in each node's squared distance."""
        logs, slopes = _log_profile(k, self.dim, squares)
        top = logs.max(axis=1, keepdims=True)
        shares = np.exp(logs - top)
        totals = shares.sum(axis=1, keepdims=True)
        return (top + np.log(totals / squares.shape[1]))[:, 0], shares * slopes / totals

    def _terms(self, point: Iterate) -> _CellTerms:
        if self._last is not None and self._last.point is point:
            return self._last
        k, scale, dim = self._flattened(point.k), point.scale, self.dim
        z, u, squares = self._geometry(point.nuisance)
        z, u, squares = z / scale, u / scale, squares / scale**2
        with np.errstate(all="ignore"):
            logs, slopes = self._cell_terms(k, squares)
            above, below = (self._cell_terms(k + step, squares)[0] for step in (_K_STEP, -_K_STEP))
            by_k = (above - below) / (2 * _K_STEP)
        # A step T adds 2 y . T (y, 1) to the squared distance of the node y = z + u.
        total, pull = slopes.sum(axis=1)[:, None], slopes @ u
        moments = np.empty((len(z), dim, dim + 1))
        moments[..., dim] = total * z + pull
        spread = slopes @ (u[:, :, None] * u[:, None]).reshape(len(u), -1)
        moments[..., :dim] = moments[..., dim, None] * z[:, None] + z[:, :, None] * pull[:, None]
        moments[..., :dim] += spread.reshape(-1, dim, dim)
        by_step = 2 * moments.reshape(len(z), -1) @ step_basis(dim).reshape(self.n_nuisance, -1).T
        scores = np.column_stack([by_step, by_k, -2 * (slopes * squares).sum(axis=1) - dim])
        llf = float(self._counts @ logs) - self.count * dim * math.log(scale)
        gradient = np.asarray(self._counts @ scores, float)
        centred = scores - gradient / self.count
        llf = llf if np.isfinite(gradient).all() else -math.inf
        self._last = _CellTerms(point, llf, gradient, -(centred.T * self._counts) @ centred)
        return self._last

    def _radial(self, point: Iterate) -> RadialState:
        _, llf, gradient, hessian = self._terms(point)
        corner = hessian[K, K], hessian[K, LOG_SCALE], hessian[LOG_SCALE, LOG_SCALE]
        return RadialState(llf, gradient[K], gradient[LOG_SCALE], *corner)

    def derivatives(self, point: Iterate, *, approximate: bool = False) -> NuisanceDerivatives:
        _, _, gradient, hessian = self._terms(point)
        by_k, by_scale = hessian[K:, :K]
        return NuisanceDerivatives(gradient[:K], by_k, by_scale, hessian[:K, :K])
