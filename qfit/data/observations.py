"""Observations of every kind, reduced to two: exact values and intervals, each with a weight.

A censored value, a bin and a rounded value are intervals. Truncation is one more interval, whose
weight is minus that of everything else. With the density f and the distribution function F,

    llf = sum of weight * log f(x) + sum of weight * log(F(upper) - F(lower)).

`Observations` is the one description of a data set. `Observations.run` hands it to the compiled
kernels, and `Observations.as_sample` to the general engine. `observe_readings` makes it from what
users pass: it checks the values, screens them, and applies what was found with `read_as`.

References
----------
SciPy's reference guide, `scipy.stats.CensoredData`, for the kinds of censoring.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._core import BoolArray, FloatArray, IntArray
from .._core.arrays import RealArray, as_float, as_real, censored_parts, is_censored, read_only
from .._core.threads import map_chunks
from ..distributions import likelihood_kernels
from ..distributions.likelihood_kernels import interval_likelihood
from ..distributions.standard_kernels import State
from ..engine.likelihood import Sample
from ..engine.maximum import failure
from ..engine.newton_kernels import Outcome
from . import block_kernels
from . import screening as screen
from .block_kernels import DESCRIPTION, MOST_DRAWS, RECORD
from .chunks import IN_MEMORY, LONG_CHUNK, MOST_GATHERED, Chunks, Outline, is_dask, outline, tally
from .screen_kernels import INSIDE_CELL, is_outside
from .screening import Screening
from .settings import Records, Settings

_NO_SCORES = np.empty((4, 0))
_INTERVAL_CHUNK = 1 << 12
_VALUES_PER_INTERVAL = 30
MANY_CELLS, _EDGE_CELLS = 100, 8  # See `Observations._inner_cells`.

_Survivors = tuple[FloatArray, FloatArray]  # right-censored values, and their weights


class CentredPoint(NamedTuple):
    """The parameters, with loc = centre + offset so that it keeps its digits in shifted data."""

    k: float
    centre: float
    offset: float
    scale: float


def _exact_likelihood(p: int, point: CentredPoint, values: FloatArray) -> State:
    # A plain function travels to a Dask worker by name, and finds the cached kernel there.
    return likelihood_kernels.exact_likelihood(values, p, *point)


@dataclass(frozen=True)
class Observations:
    """One data set. With a `step`, each of `values` stands for the interval about it."""

    p: int
    values: FloatArray | Chunks
    weights: FloatArray | None = None
    ends: FloatArray = field(default_factory=lambda: np.empty((0, 2)))  # censored values or bins
    counts: FloatArray = field(default_factory=lambda: np.empty(0))  # the weights of `ends`
    truncation: tuple[float, float] | None = None
    step: float | None = None
    floor: float = -math.inf  # where the support starts whatever the fit: a q-exponential's loc
    edges: FloatArray | None = None  # of all the bins, if the data is a histogram
    sampling: bool = False  # whether `weights` are sampling weights, of mean 1
    on_extremes: bool = False  # whether its outer bins end on the least and the greatest value
    screening: Screening | None = None
    remarks: tuple[str, ...] = ()  # what was done to the data before it became these observations
    kept: BoolArray | None = None  # which of the values that were screened are no spike
    # Values at a cap are among `ends`. For every observation in the order of time, these give -1 or
    # 1 at a cap and otherwise 0, and its own weight.
    sides: NDArray[np.int8] | None = None
    order_weights: FloatArray | None = None

    def __setstate__(self, state: dict[str, object]) -> None:
        """Pickling makes arrays writable, and for such values each kernel would compile again."""
        vars(self).update(state)
        if isinstance(self.values, np.ndarray):
            vars(self)["values"] = read_only(self.values)

    @property
    def plain(self) -> bool:
        """Whether the compiled optimiser can take the values as they are."""
        simple = self.weights is None and not self.has_intervals
        return simple and not isinstance(self.values, Chunks)

    @property
    def has_intervals(self) -> bool:
        return bool(self.counts.size or self.truncation or self.step)

    @cached_property
    def count(self) -> float:
        """The total weight."""
        exact = self.values.size if self.weights is None else self.weights.sum()
        return float(exact + self.counts.sum())

    def gather(self) -> FloatArray:
        """Return `values` as an array, in their own order."""
        return self.values.gather() if isinstance(self.values, Chunks) else self.values

    @property
    def outline(self) -> Outline:
        """The range of `values`, and a sample of them."""
        return self.values.outline if isinstance(self.values, Chunks) else outline(self.values)

    @cached_property
    def cells(self) -> tuple[FloatArray, FloatArray]:
        """The distinct `values` and their weights."""
        return tally(self.values, self.weights)

    @property
    def spikes(self) -> dict[float, int]:
        return dict(self.screening.spikes) if self.screening else {}

    @cached_property
    def order(self) -> IntArray | None:
        """Each observation's place in `values`, or past them in `ends`, if any is at a cap."""
        if self.sides is None:
            return None
        beyond = self.values.size + np.where(self.sides > 0, self.counts.size - 1, 0)
        return np.where(self.sides, beyond, (self.sides == 0).cumsum() - 1)

    @property
    def ordered(self) -> bool:
        """Whether the observations are known in their order, which censoring and bins lose."""
        return not self.counts.size or self.sides is not None

    @property
    def listed(self) -> int:
        """The number of observations that came one by one: `values`, and those at a cap."""
        return self.values.size if self.sides is None else self.sides.size

    def beside_values(self, listed: IntArray | None) -> IntArray | None:
        """Return the entries for `values`, of an array with one for each listed observation."""
        return listed if listed is None or self.sides is None else listed[self.sides == 0]

    @property
    def frequencies(self) -> FloatArray:
        """The weight of each observation, in the order of the columns of `scores`."""
        if self.order is not None:
            return np.ones(self.order.size) if self.order_weights is None else self.order_weights
        own = np.ones(self.values.size) if self.weights is None else self.weights
        return np.concatenate([own, self.counts])

    def reweighted(self, frequencies: FloatArray) -> "Observations":
        """Return the same observations with other `frequencies`, less those that get none."""
        if self.order is not None:
            frequencies = np.bincount(self.order, frequencies).astype(float)
        own, counts = np.split(frequencies, [self.values.size])
        return self.with_values(self.gather(), own).with_intervals(self.ends, counts)

    def with_values(self, values: FloatArray, weights: NDArray[np.number]) -> "Observations":
        """Return data that was observed in the same way, with those `values` that have weight."""
        seen = weights > 0
        return replace(self, values=read_only(values[seen]), weights=weights[seen].astype(float))

    def with_intervals(self, ends: FloatArray, counts: NDArray[np.number]) -> "Observations":
        """Return the same values beside those of some other intervals that have weight."""
        seen, weights = counts > 0, counts.astype(float)
        return replace(self, ends=ends[seen], counts=weights[seen], kept=None, sides=None)

    @cached_property
    def intervals(self) -> tuple[FloatArray, FloatArray]:
        """The ends and weights of the rounded values' cells, then `ends`, then the truncation."""
        ends, weights = [self.ends], [self.counts]
        if self.step:
            ends.insert(0, self.cells[0][:, None] + [-0.5 * self.step, 0.5 * self.step])
            weights.insert(0, self.cells[1])
        limits = self.truncation or (self.floor, math.inf)
        if self.truncation:
            ends.append(np.array([limits]))
            weights.append(np.array([-self.count]))
        return np.concatenate(ends).clip(*limits), np.concatenate(weights)

    def as_sample(self, *, distinct: bool = False) -> Sample:
        """Return the data as the general engine takes it, with rounded values as their cells.

        With `distinct`, exact values are sorted, and equal ones share a term.
        """
        ends, counts = (part[: -1 if self.truncation else None] for part in self.intervals)
        if self.step:
            return Sample(np.empty(0), ends, counts, self.truncation)
        values, weights = self.gather(), self.weights
        if distinct:
            values, weights = tally(values, weights)
        weights = np.concatenate([np.ones(values.size) if weights is None else weights, counts])
        return Sample(values, ends, weights, self.truncation)

    @cached_property
    def _inner_cells(self) -> slice:
        """The cells of flat rounded data that the optimiser may take as points, at far less cost.

        That errs by step^2 f'' / (24 f) for each value. With m values in a cell, and all but the
        outer j cells taken so, the errors add up to at most m / (96 j) at each edge.
        """
        if not self.step or self.cells[0].size <= MANY_CELLS:
            return slice(0, 0)
        places, weights = (self.cells[0] - self.cells[0][0]) / self.step, self.cells[1]
        span, outer = places[-1], _EDGE_CELLS + weights.sum() / places[-1] / 4
        # A semicircle has this variance, and any flatter law a larger one.
        if span < max(MANY_CELLS, 2 * outer) or np.cov(places / span, aweights=weights) < 1 / 16:
            return slice(0, 0)
        return slice(*places.searchsorted([outer, span - outer]).tolist())

    @property
    def fits_in_block(self) -> bool:
        """Whether the compiled optimiser can take all the data at once, on one thread."""
        if isinstance(self.values, Chunks) and not self.step:
            return False
        inner = self._inner_cells.stop - self._inner_cells.start
        exact = inner if self.step else self.values.size
        return exact + _VALUES_PER_INTERVAL * (self.intervals[1].size - inner) <= LONG_CHUNK

    @cached_property
    def _packed(self) -> tuple[FloatArray, Records]:
        """The data as a block, in which a sample stands for chunks, and its `DESCRIPTION`."""
        values, weights = self.values, np.empty(0) if self.weights is None else self.weights
        (ends, counts), constant = self.intervals, -self._log_steps
        if self.step:
            values, weights = (part[self._inner_cells] for part in self.cells)
            ends, counts = (np.delete(part, self._inner_cells, 0) for part in self.intervals)
            constant += weights.sum() * math.log(self.step)
        elif isinstance(values, Chunks):
            seen = values.outline
            values = np.r_[seen.sample, seen.low, seen.high, *seen.distinct]
            weights = np.full(values.size, seen.size / values.size)
        header, record = (values.size, weights.size, counts.size, constant), np.zeros(1, RECORD)
        room = np.empty(max(values.size - weights.size, MOST_DRAWS))
        block = np.concatenate([header, values, weights, ends.ravel(), counts, room])
        in_cells = bool(self.step) or self.edges is not None
        block = block[: block_kernels.describe_block(block, in_cells, record)]
        if isinstance(self.values, Chunks) and not self.step:
            record["count"] = record["effective_size"] = self.count
            if not self.counts.size:
                block = np.concatenate([block[: record["sample_at"][0]], self.outline.sample])
        return block, record[DESCRIPTION]

    def typical_values(self) -> FloatArray:
        """Return a sample that is spread as the data is."""
        block, description = self._packed
        return read_only(block[description["sample_at"][0] :])

    def run(self, kernel: Callable[[FloatArray, Records], object], record: Records) -> object:
        """Call ``kernel(values, record)`` on this data, by one of the routes in `block_kernels`."""
        if self.plain:
            return kernel(self.gather(), record)
        block, record[DESCRIPTION] = self._packed
        if self.has_intervals:
            block_kernels.bind_uniform()
        if self.fits_in_block:
            block_kernels.bind_likelihood()
            return kernel(read_only(block), record)
        with block_kernels.lending(self.likelihood, record):
            return kernel(read_only(block), record)

    def likelihood(self, k: float, centre: float, offset: float, scale: float) -> State:
        """Return the log-likelihood and its derivatives, for k > -1. The optimiser calls this."""
        point = CentredPoint(k, centre, offset, scale)
        parts = [] if self.step else self._exact_parts(point)
        if self.has_intervals:
            ends, weights, survivors = self._split_intervals
            if survivors:
                parts.append(likelihood_kernels.survival_likelihood(*survivors, self.p, *point))
            parts += map_chunks(
                lambda i: interval_likelihood(ends[i], weights[i], _NO_SCORES, self.p, *point),
                weights.size,
                _INTERVAL_CHUNK,
            )
        llf, *slopes = map(sum, zip(*parts, strict=True)) if len(parts) > 1 else parts[0]
        return State(llf - self._log_steps if abs(llf) < math.inf else -math.inf, *slopes)

    @cached_property
    def _split_intervals(self) -> tuple[FloatArray, FloatArray, _Survivors | None]:
        """Set the q-exponential's right-censored values apart: they have a closed form."""
        ends, weights = self.intervals
        rest = (ends[:, 1] < math.inf) | (weights < 0)
        if self.p == 2 or rest.all():
            return ends, weights, None
        return ends[rest], weights[rest], (read_only(ends[:, 0][~rest]), weights[~rest])

    @cached_property
    def _log_steps(self) -> float:
        """What turns the rounded values' probabilities into densities."""
        return self.cells[1].sum().item() * math.log(self.step) if self.step else 0.0

    def _exact_parts(self, point: CentredPoint) -> list[State]:
        values, weights, p = self.values, self.weights, self.p
        if isinstance(values, Chunks):
            return values.map(partial(_exact_likelihood, p, point))
        if weights is None:
            return [_exact_likelihood(p, point, values)] if values.size else []
        return map_chunks(
            lambda i: likelihood_kernels.weighted_likelihood(values[i], weights[i], p, *point),
            values.size,
        )

    def scores(self, point: CentredPoint) -> tuple[FloatArray, FloatArray | None]:
        """Return each observation's log-likelihood and gradient in four rows, and the weights.

        The columns are `values` in their own order, then `ends`. Values at a cap stand in their
        own places.
        """
        values = self.gather()
        ends, interval_weights = self.intervals
        others = np.empty((4, interval_weights.size))
        if self.has_intervals:
            interval_likelihood(ends, interval_weights, others, self.p, *point)
        if self.step:
            out = others[:, self.cells[0].searchsorted(values)]
            out[0] -= math.log(self.step)
        else:
            out = np.empty((4, values.size))
            likelihood_kernels.fill_scores(out, values, self.p, *point)
        if self.counts.size:
            first = self.cells[0].size if self.step else 0
            out = np.hstack([out, others[:, first : first + self.counts.size]])
        if self.truncation:
            out -= others[:, -1:]
        if self.order is not None:
            return out[:, self.order], self.order_weights
        return out, self.frequencies if self.counts.size else self.weights


def read_as(raw: Observations, screening: Screening) -> Observations:
    """Leave out the spikes, censor at the caps, and put rounded values in their cells."""
    found, data = screening.record[0], raw
    if found["spikes"] or screening.caps != (None, None):
        data, screening = _without_piles(raw, screening)
    if screening.shift:
        values, ends, move = data.values, data.ends.copy(), partial(_shifted, screening.shift)
        values = values.transformed(move) if isinstance(values, Chunks) else move(values)
        # The user's limits were recorded as the values were.
        ends[: raw.counts.size] += screening.shift
        data = replace(data, values=values, ends=ends)
    floor, low, high = (float(found[name]) for name in ("floor", "limit_low", "limit_high"))
    limits = low if low > -math.inf else floor, high
    truncation, step = None if limits == (floor, math.inf) else limits, screening.step
    if step and data.counts.size:
        # A limit that was rounded to the start lay in the half cell above it, whose middle is a
        # quarter of a step up. On the start it would cost no likelihood, and so favour this way.
        at_start = (data.ends == [floor, math.inf]).all(axis=1, keepdims=True)
        data = replace(data, ends=data.ends + 0.25 * step * at_start)
    data = replace(data, step=step, floor=floor, truncation=truncation, screening=screening)
    return _with_mean_weight_one(data)


def _shifted(shift: float, values: FloatArray) -> FloatArray:
    return read_only(values + shift)


def _with_mean_weight_one(data: Observations) -> Observations:
    if not data.sampling or data.weights is None or not data.weights.size:
        return data
    factor = data.listed / data.count
    own = None if data.order_weights is None else data.order_weights * factor
    weights, counts = data.weights * factor, data.counts * factor
    return replace(data, weights=weights, counts=counts, order_weights=own)


def _uncapped(screening: Screening, values: FloatArray) -> FloatArray:
    shares, sides = screening.roles(values)
    return read_only(values[(screen.copies_kept(shares, np.ones(values.size)) > 0) & (sides == 0)])


def _count_piles(screening: Screening, listed: bool, values: FloatArray) -> tuple[np.ndarray, ...]:
    """Count a chunk's spikes and caps. If `listed`, also return its `kept` and its `sides`."""
    shares, sides = screening.roles(values)
    counts = np.r_[screening.count_spikes(values), (sides < 0).sum(), (sides > 0).sum()]
    keep = screen.copies_kept(shares, np.ones(values.size)) > 0
    return (counts, keep, sides[keep].astype(np.int8)) if listed else (counts,)


def _without_piles(raw: Observations, screening: Screening) -> tuple[Observations, Screening]:
    values, weights = raw.values, raw.weights
    if isinstance(values, Chunks):
        parts = values.map(partial(_count_piles, screening, values.size <= MOST_GATHERED))
        counts, *listed = zip(*parts, strict=True)
        *spikes, low, high = np.sum(counts, axis=0)
        kept, places = map(np.concatenate, listed) if listed else (None, None)
        data = replace(raw, values=values.transformed(partial(_uncapped, screening)), kept=kept)
        data = _with_caps(data, screening, np.array([low, high]), places)
        return data, screening.counted(np.array(spikes))
    shares, sides = screening.roles(values)
    counts = screening.count_spikes(values, None if raw.sampling else weights)
    copies = np.ones(values.size) if weights is None else weights
    copies = shares * copies if raw.sampling else screen.copies_kept(shares, copies)
    keep = copies > 0
    values, sides, weights = values[keep], sides[keep], None if weights is None else copies[keep]
    free = sides == 0
    own = None if weights is None else weights[free]
    data = replace(raw, values=read_only(values[free]), weights=own, kept=keep)
    if not free.all():
        capped = np.bincount(sides + 1, weights, 3)[::2].astype(float)
        data = _with_caps(data, screening, capped, sides.astype(np.int8), weights)
    return data, screening.counted(counts)


def _with_caps(
    data: Observations,
    screening: Screening,
    capped: FloatArray,
    sides: NDArray[np.int8] | None,
    weights: FloatArray | None = None,
) -> Observations:
    """Add the intervals beyond the lower and the upper cap, with the counts `capped`."""
    if capped.any() and not data.counts.size:  # The capped values keep their places in time.
        data = replace(data, sides=sides, order_weights=weights)
    found = screening.record[0]
    half = 0.5 * found["step"]
    low, high = found["cap_low"] + found["shift"] + half, found["cap_high"] + found["shift"] - half
    ends = np.array([[-math.inf, low], [high, math.inf]])[capped > 0]
    counts = np.concatenate([data.counts, capped[capped > 0]])
    return replace(data, ends=np.vstack([data.ends, ends]), counts=counts)


def as_weights(weights: ArrayLike, shape: tuple[int, ...]) -> FloatArray:
    array = as_float(weights, "weights")
    if array.shape != shape:
        raise ValueError(f"weights must have the data's shape, {shape}; got {array.shape}")
    if array.size and not (array.min() >= 0 and array.max() < math.inf):
        raise ValueError("weights must be finite and not negative")
    return array


def observe_readings(
    x: ArrayLike, settings: Settings, weights: ArrayLike | None = None
) -> list[Observations]:
    """Return one series as observations: screened, and in each way that it may be read.

    There are several such readings if only the likelihood can tell which is right.
    `x` may also be a Dask array, or SciPy's `CensoredData`. A small series is copied; a large one
    is not.
    """
    blank = partial(Observations, settings.p, truncation=settings.truncation, floor=settings.floor)
    if is_censored(x):
        values, ends, counts = _censored(x, settings, weights)
        raw = blank(values, ends=ends, counts=counts)
    else:
        values, own = _values(x, settings, weights)
        sampling = own is not None and settings.for_weights(own).weight_type == "sampling"
        if sampling and settings.weight_type == "auto":
            _refuse_heights(values)
        raw = blank(values, own, sampling=sampling)
    seen = _check_finite(raw, settings)
    if raw.counts.size and raw.ends[np.isfinite(raw.ends)].min(initial=math.inf) < seen.low:
        settings = replace(settings, open_start=False)
    screening = screen.screen_values(raw.values, None if raw.sampling else raw.weights, settings)
    if screening is None:
        check_support(raw, seen)
        return [_with_mean_weight_one(raw)]
    screening.refuse_if_ambiguous()
    found = screening.record
    if raw.counts.size:
        found["other_limit_low"] = found["other_limit_high"] = math.nan
        raw = _with_last_cell_censored(raw, screening)
        if settings.open_start and screening.caps[0] is not None:  # The law starts lower still.
            return observe_readings(x, replace(settings, open_start=False), weights)
    first = read_as(raw, screening)
    others = [read_as(raw, Screening(other)) for _, other in screen.other_readings(found)]
    if screen.has_piles(found)[0]:
        seen = first.outline
        seen = seen._replace(low=seen.low - screening.shift, high=seen.high - screening.shift)
    check_support(first, seen, found["radius"][0])
    if screening.step and not first.counts.size:
        check_span(found["cells"][0], settings, f"steps of {screening.step:g}")
    return [first, *others]


def _with_last_cell_censored(raw: Observations, screening: Screening) -> Observations:
    """Treat an outermost cell as a cap, if the user censored all values at one limit beside it.

    They may have been censored before they were rounded or after. Either way they lie beyond that
    cell's inner edge, as its own values do.
    """
    step, seen, ends = screening.step or 0.0, raw.outline, raw.ends.copy()
    for name, side, column, last in ("cap_low", -1, 1, seen.low), ("cap_high", 1, 0, seen.high):
        censored = np.isinf(ends[:, 1 - column])
        if (
            censored.any()
            and (np.abs(ends[censored, column] - last) < (1 + INSIDE_CELL) * step).all()
        ):
            screening.record[name], ends[censored, column] = last, last - 0.5 * side * step
    return replace(raw, ends=ends)


def _refuse_heights(values: FloatArray | Chunks) -> None:
    """Fractional weights on the centres of equal bins are a histogram's heights."""
    gaps = np.diff(values) if isinstance(values, np.ndarray) else np.empty(0)
    if gaps.size > 2 and (gaps > 0).all() and np.isclose(gaps[1:], gaps[:-1], atol=0).mean() > 0.5:
        raise ValueError(
            "the weights are not whole numbers, and the values are evenly spaced: these look like"
            " a histogram's densities or a spectrum's yields, which do not say how many values"
            " there were. Pass counts, or use fit_spectrum with errors. If they are weights after"
            " all, say so with weight_type"
        )


def _values(
    x: ArrayLike, settings: Settings, weights: ArrayLike | None
) -> tuple[FloatArray | Chunks, FloatArray | None]:
    """Return the values that take part, from a NumPy or Dask array, and their weights."""
    lazy = is_dask(x)
    raw = cast(RealArray, x) if lazy else as_real(x, "x")
    if raw.ndim != 1 or (lazy and weights is not None):
        what = "a Dask array must be one series without weights" if lazy else "x must be 1-D"
        raise ValueError(f"{what}; got shape {raw.shape}")
    if weights is not None:
        values, weights = as_float(raw, "x"), as_weights(weights, raw.shape)
        keep, positive = settings.kept(raw, values), weights > 0
        keep = positive if keep is None else keep & positive
        return read_only(values[keep]), weights[keep]
    if lazy or raw.size > IN_MEMORY:
        chunks = Chunks(raw, settings)
        return chunks if chunks.size > IN_MEMORY else chunks.gather(), None
    return settings.kept_values(raw, copy=True), None


def _censored(
    data: object, settings: Settings, weights: ArrayLike | None
) -> tuple[FloatArray | Chunks, FloatArray, FloatArray]:
    """Return the exact values of SciPy's `CensoredData`, its intervals and their counts."""
    if weights is not None:
        raise ValueError(
            "CensoredData does not keep its values' order, so weights cannot be matched to them:"
            " repeat the values instead"
        )
    exact, left, right, between = censored_parts(data)
    ends = np.empty((left.size + right.size + len(between), 2))
    ends[:, 0] = np.concatenate([np.full(left.size, -math.inf), right, between[:, 0]])
    ends[:, 1] = np.concatenate([left, np.full(right.size, math.inf), between[:, 1]])
    if settings.threshold is not None:
        below = ends[:, 0] < settings.threshold
        open_above = ends[:, 1] == math.inf  # These were lost to view before the threshold.
        straddles = below & ~open_above & (ends[:, 1] > settings.threshold)
        if settings.threshold != 0 and straddles.any():  # "At most c" has no part below 0.
            raise failure(
                Outcome.OUTSIDE,
                "some censoring intervals straddle the threshold: move it to their ends",
            )
        ends = ends[(ends[:, 1] > settings.threshold) & ~(below & open_above)]
    counts = np.ones(len(ends))
    if len(ends) > 1:  # A study that ends on one day censors many values alike.
        first = np.flatnonzero(np.r_[True, (ends[1:] != ends[:-1]).any(axis=1)])
        ends, counts = ends[first], np.diff(first, append=len(ends)).astype(np.float64)
    if not exact.size and np.isinf(ends).all(axis=0).any() and len(ends):
        raise failure(
            Outcome.FLAT, "every value is censored on the same side, so there is no estimate"
        )
    return _values(exact, settings, None)[0], ends, counts


def _check_finite(observations: Observations, settings: Settings) -> Outline:
    if not observations.count:
        threshold = settings.threshold
        which = f"above the threshold {threshold:g}; lower it" if threshold else "to fit"
        raise failure(Outcome.EMPTY, f"the data is empty: there are no values {which}")
    seen = observations.outline
    if math.isnan(seen.low) or math.isnan(seen.high):
        raise failure(Outcome.MISSING)
    if seen.low == -math.inf or seen.high == math.inf:
        raise failure(Outcome.NOT_FINITE)
    return seen


def check_support(observations: Observations, seen: Outline, noise: float = 0.0) -> None:
    """Refuse values that the law cannot have. Rounded ones may miss their cell by `noise`."""
    low, high, ends, floor = seen.low, seen.high, observations.ends, observations.floor
    reach = max(noise, INSIDE_CELL * (observations.step or 0))
    shift = observations.screening.shift if observations.screening else 0.0
    if shift < 0 and low <= floor + noise and not observations.truncation:
        raise failure(
            Outcome.OUTSIDE,
            f"nothing is rounded up to {low:g}, where the law starts: leave out `rounding`",
        )
    if low + reach < floor or (ends.size and ends[:, 1].min() <= floor):
        raise failure(
            Outcome.OUTSIDE,
            f"the value {min(low, ends[:, 1].min(initial=low)):.12g} is outside the support: the"
            f" q-exponential starts at loc = {floor:.12g}. Pass `threshold` to keep only larger"
            " values, or fix a lower loc",
        )
    if observations.truncation:
        start, stop = observations.truncation
        beyond = is_outside((low, high), (start, stop), (observations.step or 0.0, shift, noise))
        if beyond or ((ends[:, 1] <= start) | (ends[:, 0] >= stop)).any():
            raise failure(
                Outcome.OUTSIDE,
                f"some values are outside the truncation range [{start:.12g}, {stop:.12g}]."
                " Remove them, or widen the range",
            )


def check_span(cells: float, settings: Settings, what: str) -> None:
    """The shares of c neighbouring cells are c - 1 numbers, so they fix that many parameters."""
    if cells <= settings.free.sum():
        raise failure(
            Outcome.TOO_FEW,
            f"the data spans only {cells:g} {what}: too few distinct values to determine"
            f" {settings.free.sum()} parameters. Use finer data, or hold a parameter with `fixed`",
        )
