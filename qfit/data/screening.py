"""What a series is: rounded or exact, with which spikes and caps, and starting where.

The rules are compiled, in `grid_kernels`, `pile_kernels` and `screen_kernels`. They read a tally,
the distinct values with their counts, and write a `Finding`, whose face to Python is `Screening`.

A series that is too long to copy is seen as `Chunks`: it is converted and filtered a chunk at a
time, on each pass. Its `Outline` holds its range and a subsample, which is all that screening and
the optimiser's starts need, unless that subsample shows a grid that matters.

A histogram with equal bins is screened as if its counts were those of rounded values.
"""

import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._core import BoolArray, FloatArray, IntArray
from .._core.arrays import RealArray, as_float, as_real, read_only
from .._core.checks import FitError
from .._core.threads import Result, map_chunks
from .._runtime import holding_interrupts
from ..distributions.likelihood_kernels import extent
from ..engine.maximum import failure
from ..engine.newton_kernels import Outcome
from .block_kernels import position
from .grid_kernels import FINDING, count_extremes, fill_roles, shows_signs
from .screen_kernels import screen_tally
from .settings import SHIFTS, Records, Settings, make_settings

if TYPE_CHECKING:
    from dask.array import Array


IN_MEMORY = 1 << 18
"""Up to this many values are copied and fitted on one thread."""
MOST_GATHERED = 50_000_000
"""The most values that are ever copied into one array: 400 MB."""
_CHUNK = 1 << 17  # At 1 MB, a converted chunk stays in the cache.
_SAMPLE = 1 << 15  # Its moments put the start within two or three Newton steps of the maximum.
_LEAST_SAMPLE = 256  # Each chunk gives so many, since a filter may leave them very unequal.
_MOST_CELLS = 5_000_000
_NEARLY_ALL = 0.99  # A sample with this share of distinct values shows that the grid is fine.

SCREENED = 1 << 15
"""A longer series is screened by a sample of this size, unless that shows a grid that matters."""
# In a sample, the extreme values have two copies if they are repeated, and four, which is enough
# for a fill value, if they are repeated more often than whole series ever are.
_REPEATED, _FILL_COPIES, _OFTEN = 2, 4, 20
_DOUBTS = (("shift",), ("cap_low",), ("cap_high",), ("limit_low", "limit_high"))
# A cap must gain this much log-likelihood. A law's own end does so in under 1% of samples.
_CAP_EVIDENCE, _MIRRORED_CAPS_EVIDENCE = 3.5, 4.5
_MOST_SCREENED = 1 << 18  # Markers for missing data are sought among about so many values.

# These serve histograms.
_LEAST_BINS = 6
_EQUAL_WIDTHS = 1e-6
_STEP = 2.0**-30  # This stands for a bin's width. No multiple of it looks like a fill value.
_FULL_BIN = 4  # So many values in an outer bin, next to empty bins, are not the end of a tail.
_EMPTY_SHARE = 0.5  # of all the bins

Transform = Callable[[FloatArray], FloatArray]


class Outline(NamedTuple):
    """The range of some values, and a subsample."""

    size: int
    low: float
    high: float
    lowest: int  # how many values equal `low`
    highest: int
    distinct: set[float]  # up to three from each chunk
    sample: FloatArray


def pilot(size: int, most: int = 512) -> slice | NDArray[np.intp]:
    """Return an index that takes at most `most` rows, at steps that no period can alias."""
    if size <= most:
        return slice(None)
    return position(np.arange(most, dtype=np.float64), size / most).astype(np.intp)


def _subsample(values: FloatArray, size: int) -> FloatArray:
    return values[pilot(values.size, size)].copy()  # A view would keep the whole chunk alive.


def outline(values: FloatArray, sample_size: int | None = None) -> Outline:
    """Describe `values`. Without a `sample_size`, the sample is all of them."""
    low, high, *distinct = extent(values)
    found = {value for value in distinct if not math.isnan(value)}
    sample = values if sample_size is None else _subsample(values, sample_size)
    lowest, highest, _ = count_extremes(values, low, high, low)
    return Outline(values.size, low, high, lowest, highest, found, sample)


def _merge(parts: Sequence[Outline]) -> Outline:
    """Describe several chunks as one, drawing on each in proportion to its size."""
    size = sum(part.size for part in parts)
    share = _SAMPLE / max(size, 1)
    low = float(np.min([part.low for part in parts]))
    high = float(np.max([part.high for part in parts]))
    return Outline(
        size,
        low,
        high,
        sum(part.lowest for part in parts if part.low == low),
        sum(part.highest for part in parts if part.high == high),
        set().union(*(part.distinct for part in parts)),
        np.concatenate([_subsample(part.sample, int(part.size * share) + 1) for part in parts]),
    )


def is_dask(x: object) -> bool:
    return hasattr(x, "to_delayed") and hasattr(x, "chunks")


def is_on_cluster(x: object) -> bool:
    """Tell whether a Dask array's chunks are held by workers, and will be lost with them."""
    distributed = sys.modules.get("distributed")
    return bool(distributed and is_dask(x) and distributed.futures_of(x))


def _on_block(
    function: Callable[[FloatArray], Result],
    settings: Settings,
    steps: tuple[Transform, ...],
    block: ArrayLike,
) -> Result:
    values = settings.kept_values(as_real(block, "x"))
    for step in steps:
        values = step(values)
    return function(values)


class Chunks:
    """A large NumPy or Dask array, of which only the values that take part in the fit are seen."""

    def __init__(
        self, raw: RealArray, settings: Settings, steps: tuple[Transform, ...] = ()
    ) -> None:
        self._raw, self._settings, self._steps = raw, settings, steps
        pieces = cast("Array", raw).npartitions if is_dask(raw) else raw.size // _CHUNK + 1
        parts = self.map(partial(outline, sample_size=max(_SAMPLE // pieces, _LEAST_SAMPLE)))
        self.outline = _merge(parts)
        self.size, self.pieces = self.outline.size, pieces

    def transformed(self, transform: Transform) -> "Chunks":
        """Return the same values with one more step applied to each chunk."""
        return Chunks(self._raw, self._settings, (*self._steps, transform))

    def map(self, function: Callable[[FloatArray], Result]) -> list[Result]:
        """Apply `function` to each chunk, and return the results in order."""
        work = partial(_on_block, function, self._settings, self._steps)
        if is_dask(self._raw):
            with holding_interrupts():
                import dask

            blocks = cast("Array", self._raw).to_delayed(optimize_graph=False)
            return list(dask.compute(*map(dask.delayed(work), blocks)))
        return map_chunks(lambda part: work(self._raw[part]), self._raw.size, _CHUNK)

    def gather(self) -> FloatArray:
        """Return all the values as one array."""
        if self.size > MOST_GATHERED:
            raise ValueError(
                f"this needs the values in memory, and the limit is {MOST_GATHERED:,};"
                f" the data has {self.size:,}. Use a part of it"
            )
        return read_only(np.concatenate(self.map(np.asarray)))


def _tally(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    distinct, counts = np.unique(values, return_counts=True)
    return distinct, counts.astype(np.float64)


def tally(values: FloatArray | Chunks, weights: FloatArray | None) -> tuple[FloatArray, FloatArray]:
    """Return the distinct values in order, and the total weight of each."""
    if isinstance(values, Chunks):
        sample = values.outline.sample
        if values.size > _MOST_CELLS and np.unique(sample).size > _NEARLY_ALL * sample.size:
            raise ValueError(
                f"rounded data may have at most {_MOST_CELLS:,} distinct values. So fine a step"
                " does not affect the fit: pass resolution=None"
            )
        values, weights = map(np.concatenate, zip(*values.map(_tally), strict=True))
    if weights is None:
        return _tally(values)
    distinct, index = np.unique(values, return_inverse=True)
    return distinct, np.bincount(index, weights).astype(np.float64)


def blank_findings(settings: Settings, size: int = 1) -> Records:
    """Return records of what the settings say, with nothing found yet."""
    found = np.zeros(size, FINDING)
    found["one_sided"], found["floor"] = settings.p == 1, settings.floor
    found["threshold"] = math.nan if settings.threshold is None else settings.threshold
    step = settings.resolution if isinstance(settings.resolution, float) else math.nan
    found["given_step"], found["given_shift"] = step, SHIFTS[settings.rounding]
    found["limit_low"], found["limit_high"] = settings.truncation or (-math.inf, math.inf)
    found["open_start"] = settings.open_start
    return found


def has_piles(found: Records) -> BoolArray:
    piles = found["spikes"] > 0
    for name in ("cap_low", "cap_high", "ambiguous"):
        piles |= ~np.isnan(found[name])
    return piles


def other_readings(found: Records) -> Iterator[tuple[IntArray, Records]]:
    """Yield rows that may be read in another way, and their records if they are.

    Only the likelihood can tell how a first cell was rounded, a cap from the law's own end, or
    whether values were truncated before they were rounded or after.
    """
    doubted = [doubt for doubt in _DOUBTS if not np.isnan(found[f"other_{doubt[0]}"]).all()]
    for size in range(1, len(doubted) + 1):
        for doubts in combinations(doubted, size):
            names = [name for doubt in doubts for name in doubt]
            known = np.all([~np.isnan(found[f"other_{name}"]) for name in names], axis=0)
            rows = np.flatnonzero(known)
            other = found[rows]
            for name in names:
                other[name] = other[f"other_{name}"]
            if rows.size:
                yield rows, other


def handicap(found: Records) -> FloatArray:
    """Return by how much each reading's log-likelihood must beat the plainest one's."""
    caps = [found[name] == found[f"other_{name}"] for name in ("cap_low", "cap_high")]
    mirrored = caps[0] & caps[1] & (found["cap_low"] == -found["cap_high"])
    return np.where(mirrored, _MIRRORED_CAPS_EVIDENCE, _CAP_EVIDENCE * np.sum(caps, axis=0))


@dataclass(frozen=True)
class Screening:
    """What was found in one series.

    Attributes
    ----------
    spikes : dict
        How many copies of each spike are left out, fill values included.
    """

    record: Records
    spikes: Mapping[float, int] = field(default_factory=dict)

    def _number(self, name: str) -> float | None:
        value = float(self.record[name][0])
        return value if math.isfinite(value) else None

    @property
    def grid(self) -> float | None:
        """The step on which the values lie, even if it is too fine to matter."""
        return self._number("grid")

    @property
    def step(self) -> float | None:
        """That step, if taking the values as exact could move q."""
        return self._number("step") or None

    @property
    def shift(self) -> float:
        """The distance from a rounded value to the centre of its cell."""
        return float(self.record["shift"][0])

    @property
    def caps(self) -> tuple[float | None, float | None]:
        """The lower and the upper limit at which values were clipped."""
        return self._number("cap_low"), self._number("cap_high")

    @property
    def spike_values(self) -> FloatArray:
        # Adding 0 turns -0 into 0.
        return self.record["spike_value"][0, : self.record["spikes"][0]] + 0.0

    @property
    def fills(self) -> tuple[float, ...]:
        """Those of `spikes` that mark missing data. The others are real, such as no rain."""
        values = self.spike_values
        return tuple(values[self.record["spike_is_fill"][0, : values.size] > 0].tolist())

    def roles(self, values: FloatArray) -> tuple[FloatArray, IntArray]:
        """Return the share of each value that stays in, and -1 or 1 where it is at a cap."""
        shares, sides = np.empty(values.size), np.empty(values.size, np.int64)
        fill_roles(shares, sides, read_only(np.ascontiguousarray(values)), self.record)
        return shares, sides

    def keep(self, values: FloatArray) -> BoolArray:
        """Tell which values are no spike. On a grid, as many stay as the law itself puts there."""
        shares = self.roles(values)[0]
        keep = shares == 1
        for share in np.unique(shares[(shares > 0) & ~keep]):
            at = np.flatnonzero(shares == share)
            keep[at] = np.diff(np.floor(0.5 + share * np.arange(at.size + 1))) > 0
        return keep

    def count_spikes(self, values: FloatArray, weights: FloatArray | None = None) -> FloatArray:
        """Return how much of each spike is left out of these values."""
        radius, kept = self.record["radius"][0], self.record["spike_kept"][0]
        near = np.abs(values - self.spike_values[:, None]) <= radius
        totals = near.sum(axis=1) if weights is None else near @ weights
        return totals * (1 - kept[: totals.size])

    def counted(self, totals: FloatArray) -> "Screening":
        """Return this screening with the counts of its spikes, in the order of their values."""
        pairs = zip(self.spike_values.tolist(), np.rint(totals).astype(int).tolist(), strict=True)
        return Screening(self.record, dict(sorted(pairs)))

    def refuse_if_ambiguous(self) -> None:
        if not math.isnan(value := self.record["ambiguous"][0]):
            raise failure(
                Outcome.AMBIGUOUS,
                f"the values pile up at their extreme, {value:.12g}, which could be a cap or a"
                " spike. If they were clipped there, pass them as scipy.stats.CensoredData; if it"
                " stands for no event or no data, leave it out; or pass resolution=None to fit"
                " every value as it is",
            )

    @property
    def notes(self) -> tuple[str, ...]:
        """What was found and what is done about it, as sentences."""
        return tuple(self._sentences())

    def _sentences(self) -> Iterator[str]:
        for value, count in self.spikes.items():
            if value in self.fills:
                yield f"{value:.12g} looks like a marker for missing data: {count:,} left out."
            else:
                yield (
                    f"The value {value:.12g} is repeated far beyond chance: {count:,} left out."
                    " The fit describes the other values."
                )
        for cap, side in zip(self.caps, ("below", "above"), strict=True):
            if cap is not None:
                yield f"Values pile up at {cap:.12g}, and are fitted as censored: at or {side} it."
        if self.step:
            way = " down" if self.shift > 0 else " up" if self.shift < 0 else ""
            yield f"The values are fitted as rounded{way} to a resolution of {self.step:g}."


def _with_extremes(seen: Outline) -> FloatArray:
    """Return the outline's sample, with the extreme values repeated if they are in the whole."""
    parts = [seen.sample]
    for value, count in ((seen.low, seen.lowest), (seen.high, seen.highest)):
        copies = _FILL_COPIES if count > _OFTEN else min(count, _REPEATED)
        missing = copies - int((seen.sample == value).sum())
        parts.append(np.full(max(missing, 0), value))
    return read_only(np.concatenate(parts))


def screen_values(
    values: FloatArray | Chunks, frequencies: FloatArray | None, settings: Settings
) -> Screening | None:
    """Screen finite values that take part in a fit; return None if there is nothing to look for."""
    if settings.resolution is None or not values.size:
        return None
    sample, weights = values, frequencies
    if isinstance(values, Chunks):
        seen = values.outline
    else:
        seen = outline(values, SCREENED if values.size > SCREENED else None)
    if values.size > SCREENED:
        sample, weights = _with_extremes(seen), None
    floor = settings.floor if settings.open_start else math.nan
    judged = values if isinstance(values, np.ndarray) else _with_extremes(seen)
    automatic = weights is not None or shows_signs(judged, seen.low, seen.high, floor)
    if not automatic and settings.resolution == "auto":
        return None
    found = blank_findings(settings)
    found["automatic"], found["weighted"] = automatic, frequencies is not None
    if sample is not values:
        trial = found.copy()
        trial["size"] = values.size if frequencies is None else frequencies.sum()
        screen_tally(*tally(sample, None), trial)
        if not trial["step"][0] and not trial["spike_kept"].any():
            return Screening(trial)
    screen_tally(*tally(values, frequencies), found)
    return Screening(found)


def screen_series(
    values: ArrayLike,
    resolution: float | str | None = "auto",
    rounding: str = "auto",
    dist: str = "qgaussian",
) -> Screening:
    """Find the grid, the spikes and the caps of any series. Values that are not finite are ignored.

    Raises `FitError` if a pile may be a cap or a spike.
    """
    settings = make_settings(dist, resolution=resolution, rounding=rounding)
    series = as_float(values, "x").ravel()
    finite = np.isfinite(series)
    series = read_only(series if finite.all() else series[finite])
    screening = screen_values(series, None, settings)
    if screening is None:
        nothing = blank_findings(settings)
        nothing["grid"] = nothing["cap_low"] = nothing["cap_high"] = math.nan
        return Screening(nothing)
    screening.refuse_if_ambiguous()
    return screening.counted(screening.count_spikes(series))


def real_values(raw: RealArray) -> BoolArray:
    """Tell which values were measured: they are not masked, NaN or a marker for missing data."""
    values = np.ma.getdata(raw)
    real = values == values
    if isinstance(raw, np.ma.MaskedArray):
        real &= ~np.ma.getmaskarray(raw)
    step = 1 + values.size // _MOST_SCREENED
    sample = values[::step][real[::step]]
    # A marker lies outside the data, and only a repeated extreme is worth the cost of screening.
    ends = (sample.min(), sample.max()) if sample.size else ()
    if any(end != 0 and np.count_nonzero(sample == end) > 1 for end in ends):
        for fill in _fills(sample):
            real &= values != fill
    return real


def _fills(sample: RealArray) -> tuple[float, ...]:
    """Return the markers. A pile that may be a cap, or dry days, is none, but must not hide one."""
    with suppress(FitError):
        return screen_series(sample).fills
    distinct, counts = np.unique(sample, return_counts=True)
    with suppress(FitError):
        return screen_series(sample[sample != distinct[counts.argmax()]]).fills
    return ()


class BinCounts(NamedTuple):
    """A histogram, and what screening has done to it."""

    counts: FloatArray
    edges: FloatArray
    remarks: tuple[str, ...] = ()


def _span(bins: BinCounts, at: int) -> str:
    return f"from {bins.edges[at]:.6g} to {bins.edges[at + 1]:.6g}"


def _leave_out(bins: BinCounts, at: int, keep: slice) -> BinCounts:
    """Keep only some bins, for a pile in the outer bin `at`."""
    start, stop, _ = keep.indices(bins.counts.size)
    remark = (
        f"The bin {_span(bins, at)} holds a spike or a marker for missing data:"
        f" {bins.counts[at]:,.0f} left out."
    )
    return BinCounts(bins.counts[start:stop], bins.edges[start : stop + 1], (*bins.remarks, remark))


def _without_far_piles(bins: BinCounts) -> BinCounts:
    used, size = np.flatnonzero(bins.counts), bins.counts.size
    if used.size < 2:
        return bins
    for at, inner in ((used[0], used[1]), (used[-1], used[-2])):
        apart = abs(at - inner) > _EMPTY_SHARE * size
        if apart and _FULL_BIN <= bins.counts[at] < 0.5 * bins.counts.sum():
            return _leave_out(bins, at, slice(inner, None) if at < inner else slice(inner + 1))
    return bins


def _screen(bins: BinCounts, origin: int, one_sided: bool) -> np.void:
    """Screen the counts as those of rounded values, with the bin `origin` as their zero."""
    used, found = np.flatnonzero(bins.counts), np.zeros(1, FINDING)
    record = found[0]
    record["limit_high"] = 1.0  # What lies beyond the bins is unknown.
    record["automatic"] = record["weighted"] = True
    record["one_sided"], record["given_step"] = one_sided, _STEP
    screen_tally((used - origin).astype(np.float64) * _STEP, bins.counts[used], found)
    return record


def without_piles(counts: FloatArray, edges: FloatArray, settings: Settings) -> BinCounts:
    """Return the bins with spikes left out, and with an outer edge moved to infinity at a cap."""
    bins = BinCounts(counts, edges)
    if settings.truncation or counts.size < _LEAST_BINS or not math.isfinite(edges[-1] - edges[0]):
        return bins
    width = edges[1] - edges[0]
    if np.ptp(edges[1:] - edges[:-1]) > _EQUAL_WIDTHS * width or not counts.any():
        return bins
    bins, one_sided = _without_far_piles(bins), settings.p == 1
    origin = 0 if one_sided else math.floor(-bins.edges[0] / width)
    if not 0 <= origin < bins.counts.size:
        origin = -1
    found = _screen(bins, origin, one_sided)
    spikes = found["spike_value"][: found["spikes"]]
    for value, kept in zip(spikes, found["spike_kept"], strict=False):
        at = round(value / _STEP) + origin
        if one_sided and at == 0 and bins.counts[0] * bins.counts[2] > bins.counts[1] ** 2:
            bins, origin = _leave_out(bins, 0, slice(1, None)), origin - 1
        elif kept:
            left_out, fewer = round((1 - kept) * bins.counts[at]), bins.counts.copy()
            fewer[at] -= left_out
            remark = f"The bin {_span(bins, at)} holds a spike: {left_out:,} left out."
            bins = BinCounts(fewer, bins.edges, (*bins.remarks, remark))
    last = bins.counts.size - 1
    for name, at, end in (("cap_low", 0, -math.inf), ("cap_high", last, math.inf)):
        if found[name] == (at - origin) * _STEP:
            remark = f"Values pile up in the bin {_span(bins, at)}, which is taken as open-ended."
            opened = bins.edges.copy()
            opened[0 if end < 0 else -1] = end
            bins = BinCounts(bins.counts, opened, (*bins.remarks, remark))
    return bins
