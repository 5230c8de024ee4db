"""Many fits with the same settings, where a failure marks only its own row; and fits of histograms.

The rows of a batch are slices of one array. One compiled loop fits those that are plain, and defers
those that show signs of rounding or piles. These are then screened, packed into blocks and fitted,
in compiled loops too. Only very long rows, and flat ones in many cells, are fitted one by one.

A histogram is a set of intervals, truncated to its outer edges. If those edges may be the least and
the greatest value, as NumPy's default edges are, it is also fitted as complete, and the likelihood
chooses between the two.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._core import FloatArray, IntArray
from .._core.arrays import RealArray, as_float, read_only
from .._core.checks import FitError, are_whole
from .._core.threads import map_chunks, map_tasks
from ..data import screening
from ..data.block_kernels import Screen
from ..data.chunks import IN_MEMORY, SAMPLE
from ..data.observations import MANY_CELLS, Observations, check_span, check_support
from ..data.pack_kernels import screen_rows
from ..data.settings import Records, Settings
from ..engine.maximum import failure
from ..engine.newton_kernels import Outcome, failed
from . import maxima
from .maxima import NO_VALUES, Maxima, Ordered, maximise, maximise_series, rows_per_task
from .search_kernels import estimate_all

# These serve histograms.
_SAME_EDGE = 1e-9  # An edge within this share of the threshold is meant to be on it.
_CHOSEN_DIGITS = 3  # Outer edges with so few digits were chosen, and are no values of the data.
_SLIVER = 1e-6  # An interval of this share of a bin stands for an extreme value.
# The chance beyond each extreme is an exponential number over the count. So to say that nothing
# lies outside costs a Gamma(2) number in log-likelihood, which exceeds this once in 2,000 times.
_COMPLETE_WITHIN = 10.0
_EMPTY_VALUES = 8.0  # A gap that should hold so many values is empty by chance once in 3,000.


def maximise_each(settings: Settings, fits: Sequence[Callable[[], Maxima]]) -> Maxima:
    """Run single fits as the rows of a batch."""
    result = Maxima(settings, NO_VALUES, settings.records(len(fits)), {})
    _fill_rows(result, dict(enumerate(fits)))
    return result


def _fill_rows(result: Maxima, fits: Mapping[int, Callable[[], Maxima]]) -> None:
    # Small fits are mostly Python, which threads would only slow; large ones use threads within.
    for row, fit in fits.items():
        try:
            single = fit()
        except FitError as error:
            if error.outcome == Outcome.MISSING and result.settings.nan_policy == "raise":
                raise
            result.records[row]["outcome"], result.records[row]["llf"] = error.outcome, math.nan
        else:
            result.records[row] = single.records[0]
            result.own_data[row] = single.observations()
            if single.rival:
                rival = result.rival = result.rival or _no_rival(result)
                rival.records[row] = single.rival.records[0]
                rival.own_data[row] = single.rival.observations()


def _no_rival(result: Maxima) -> Maxima:
    """Return fits of the same values, of which every row has failed so far."""
    records = result.settings.records(result.size)
    records["outcome"] = Outcome.STALLED
    return replace(result, records=records, own_data={})


def maximise_segments(
    raw: RealArray,
    starts: IntArray,
    stops: IntArray,
    settings: Settings,
    weights: FloatArray | None = None,
    thresholds: FloatArray | None = None,
) -> Maxima:
    """Fit ``raw[start:stop]`` for each pair, in compiled loops but for very long rows.

    `thresholds` may raise that of each row, whose values must then all exceed it.
    """
    if weights is not None:
        settings = settings.for_weights(weights)

    def single(row: int) -> Callable[[], Maxima]:
        part = slice(starts[row], stops[row])
        own = None if weights is None else weights[part]
        above = settings if thresholds is None else settings.above(thresholds[row].item())
        return lambda: maximise_series(raw[part], above, own)

    large = stops - starts > IN_MEMORY
    if large.all():
        return maximise_each(settings, [single(row) for row in range(starts.size)])
    result = _unfitted(raw, starts, stops, settings, weights)
    records = result.records
    records["stop"][large] = 0
    if thresholds is not None:
        result.thresholds = records["held_loc"] = thresholds
    each = rows_per_task(stops - starts)
    map_chunks(lambda part: estimate_all(result.values, records[part]), starts.size, each)
    missing = np.isnan(records["low"]) | np.isnan(records["high"])
    if missing.any() and settings.nan_policy == "raise":
        raise failure(
            Outcome.MISSING,
            "the data holds NaN. Pass nan_policy='omit' to leave such values"
            " out, or 'propagate' to mark their series and fit the others",
        )
    records["outcome"][missing] = Outcome.MISSING
    deferred = records["outcome"] == Outcome.RUNNING
    large |= deferred & (records["stop"] - records["start"] > SAMPLE)
    if (rows := np.flatnonzero(deferred & ~large)).size:
        findings = _screen_and_fit(result, rows)
        for row in rows[maxima.may_be_power_law(records[rows])].tolist():
            maxima.take_power_law(result.observations(row), records[row : row + 1])
        # Alone, a flat series in many cells is fitted in a cheaper way.
        many = (findings["step"] > 0) & (findings["cells"] > MANY_CELLS)
        large[rows] = many & ~failed(result.outcome[rows]) & ~result.wald_holds()[rows]
    _fill_rows(result, {row: single(row) for row in np.flatnonzero(large).tolist()})
    return result


def _unfitted(
    raw: RealArray,
    starts: IntArray,
    stops: IntArray,
    settings: Settings,
    weights: FloatArray | None,
) -> Maxima:
    """Return the values that take part, with a record for each segment of them."""
    values, records = as_float(raw, "x"), settings.records(starts.size, screen=True)
    records["start"], records["stop"] = starts, stops
    keep = settings.kept(raw, values)
    if weights is not None:
        records["screen"] |= Screen.ALWAYS.value
        keep = weights > 0 if keep is None else keep & (weights > 0)
        weights = read_only(weights[keep])
    if keep is not None and not keep.all():
        before = np.r_[0, keep.cumsum()]
        values, records["start"], records["stop"] = values[keep], before[starts], before[stops]
    return Maxima(settings, read_only(values), records, {}, weights=weights)


def _screen_and_fit(result: Maxima, rows: NDArray[np.intp]) -> Records:
    """Fit some rows as their screening says, and return what it found."""
    settings, records = result.settings, result.records
    findings = result.findings = screening.blank_findings(settings, rows.size)
    frequencies = result.weights is not None and settings.weight_type == "frequency"
    always = frequencies and settings.resolution is not None
    findings["automatic"] = records["shows_signs"][rows] | always
    records["finding"][rows] = np.arange(rows.size)
    if result.thresholds is not None:
        findings["floor"] = findings["threshold"] = records["held_loc"][rows]
    rival, theirs = _no_rival(result), findings.copy()

    def work(part: NDArray[np.intp]) -> None:
        fits, places = records[part], records["finding"][part]
        found, table = findings[places], result.sorted_rows(fits)
        screen_rows(table[0], table[1] if frequencies else np.empty((part.size, 0)), found)
        if settings.p == 1:
            fits["held_loc"] = found["floor"]
        truncated = (found["limit_low"] > found["floor"]) | (found["limit_high"] < math.inf)
        inexact = screening.has_piles(found) | truncated | (found["step"] > 0)
        fits["packed"] = inexact | (result.weights is not None)
        plain, packed = np.flatnonzero(fits["packed"] == 0), np.flatnonzero(fits["packed"])
        estimate_all(result.values, own := fits[plain])
        fits[plain] = own
        first = found[packed]
        fits[packed] = _fit_packed(result, fits, first, table, packed)
        found[packed] = first
        for rows, other in screening.other_readings(found.copy()):
            second = _fit_packed(result, fits, other, table, rows)
            better = second["llf"] > np.fmax(fits["llf"][rows], -math.inf)
            fits[rows[better]], second[better] = second[better], fits[rows[better]]
            found[rows[better]], other[better] = other[better], found[rows[better]]
            near = second["llf"] > np.fmax(rival.llf[part[rows]], -math.inf)
            rival.records[part[rows[near]]], theirs[places[rows[near]]] = second[near], other[near]
        records[part], findings[places] = fits, found

    map_tasks(work, result.tasks(rows))
    if (near := maxima.are_rivals(result, rival)).any():
        rival.outcome[~near], rival.llf[~near] = Outcome.STALLED, math.nan
        rival.findings, result.rival = theirs, rival
    return findings


def _fit_packed(
    result: Maxima, fits: Records, found: Records, table: Ordered, rows: IntArray
) -> Records:
    """Return the `rows` of some records, fitted as `found` says. `table` has a row for each."""
    out = fits[rows]
    if result.settings.p == 1:
        out["held_loc"] = found["floor"]
    if rows.size:
        blocks = result.pack(out, found, table, rows)
        accepted = out["outcome"] == Outcome.RUNNING
        estimate_all(blocks, own := out[accepted])
        out[accepted], out["llf"][~accepted] = own, math.nan
        out["start"], out["stop"] = fits["start"][rows], fits["stop"][rows]
    return out


def _checked(
    counts: ArrayLike, edges: ArrayLike, settings: Settings
) -> tuple[FloatArray, FloatArray]:
    heights, ends = as_float(counts, "counts"), as_float(edges, "edges").copy()
    if heights.ndim != 1 or ends.shape != (heights.size + 1,):
        raise ValueError(
            "counts must be 1-D, with one more edge than counts;"
            f" got shapes {heights.shape} and {ends.shape}"
        )
    if not (ends[1:] > ends[:-1]).all():
        raise ValueError("edges must increase strictly")
    if not ((heights >= 0) & (heights < math.inf)).all():
        raise ValueError("counts must be finite and not negative")
    if settings.weight_type != "frequency" and not are_whole(heights):
        raise ValueError(
            "the counts are not whole numbers. Densities and yields do not say how many values"
            " there were: pass the counts, or use fit_spectrum with the heights' errors. If they"
            " are counts after all, pass weight_type='frequency'"
        )
    if settings.threshold is not None:
        first = ends.searchsorted(settings.threshold - _SAME_EDGE * abs(settings.threshold))
        heights, ends = heights[first:], ends[first:]
    return heights, ends


def _binned(counts: FloatArray, edges: FloatArray, settings: Settings) -> Observations:
    """Return a histogram as observations, truncated to its outer edges."""
    used = np.flatnonzero(counts)
    if not used.size:
        raise failure(Outcome.EMPTY, "the data is empty: no bin that is fitted has a count")
    floor = settings.floor
    start, stop = settings.truncation or (floor, math.inf)
    limits = max(edges[0].item(), start), min(edges[-1].item(), stop)
    observations = Observations(
        settings.p,
        NO_VALUES,
        ends=np.stack([edges[used], edges[used + 1]], axis=1),
        counts=counts[used],
        truncation=None if limits == (floor, math.inf) else limits,
        floor=floor,
        edges=edges,
    )
    check_support(observations, observations.outline)
    check_span(used[-1] - used[0] + 1, settings, "bins")
    return observations


def _may_end_on_extremes(counts: FloatArray, edges: FloatArray, settings: Settings) -> bool:
    """Tell whether the outer edges may be the least and greatest values, as NumPy's default are."""
    low, high = edges[0].item(), edges[-1].item()
    if settings.truncation or settings.threshold is not None or not math.isfinite(high - low):
        return False
    chosen = all(float(f"{edge:.{_CHOSEN_DIGITS}g}") == edge for edge in (low, high))
    chosen = chosen or low == -high or bool((edges % 1 == 0.5).all())  # Those suit whole numbers.
    return counts.size > 1 and counts[0] >= 1 and counts[-1] >= 1 and not chosen


def _complete(counts: FloatArray, edges: FloatArray, settings: Settings) -> Observations:
    """Return the histogram as that of every value, with the two extremes on its outer edges."""
    low, high, width = edges[0].item(), edges[-1].item(), edges[1] - edges[0]
    missed = counts[0] * (low - settings.floor) / width
    if settings.open_start and missed > _EMPTY_VALUES:
        settings = settings.starting_at(low)
    inner = counts.copy()
    inner[[0, -1]] -= 1
    sliver = _SLIVER * width
    fine = np.r_[-math.inf, low, low + sliver, edges[1:-1], high - sliver, high, math.inf]
    observations = _binned(np.r_[0, 1, inner, 1, 0], fine, settings)
    for ends, edge, inside in zip(observations.ends.T, (low, high), fine[[2, -3]], strict=True):
        ends[ends == inside] = edge  # Under very heavy tails, a sliver may hold other values too.
    return replace(observations, edges=np.r_[-math.inf, edges[1:-1], math.inf], on_extremes=True)


def _maximise_complete(counts: FloatArray, edges: FloatArray, settings: Settings) -> Maxima:
    """Heavy tails stretch NumPy's bins until one holds most values, and hides where loc is."""
    observations, fullest = _complete(counts, edges, settings), counts.argmax()
    hidden = settings.loc_is_free and counts[fullest] > counts.sum() - counts[fullest]
    try:
        found = maximise(observations, settings)
        if not (hidden and found.outcome[0] == Outcome.UNIFORM):
            return found
    except FitError:
        if not hidden:
            raise
    middle = edges[fullest : fullest + 2].mean().item()
    return maximise(observations, replace(settings, loc=middle))


def maximise_histogram(counts: ArrayLike, edges: ArrayLike, settings: Settings) -> Maxima:
    """Fit counts in bins. What lies outside them is unknown, unless they end on the extremes."""
    heights, ends = _checked(counts, edges, settings)
    bins = screening.screen_bins(heights, ends, settings)
    if not bins.remarks:
        return _maximise_bins(heights, ends, settings)
    try:
        if bins.counts.size < heights.size:  # An outer edge is no longer an extreme value.
            fitted = maximise(_binned(bins.counts, bins.edges, settings), settings)
        else:
            fitted = _maximise_bins(bins.counts, bins.edges, settings)
    except FitError as error:
        raise failure(error.outcome, f"{error}. {' '.join(bins.remarks)}") from None
    fitted.own_data[0] = replace(fitted.own_data[0], remarks=bins.remarks)
    return fitted


def _maximise_bins(heights: FloatArray, ends: FloatArray, settings: Settings) -> Maxima:
    truncated = _binned(heights, ends, settings)
    if not _may_end_on_extremes(heights, ends, settings):
        return maximise(truncated, settings)
    try:
        windowed = maximise(truncated, settings)
    except FitError:
        return _maximise_complete(heights, ends, settings)
    with suppress(FitError):
        complete = _maximise_complete(heights, ends, settings)
        on_bins = replace(truncated, truncation=None, floor=complete.settings.floor)
        if on_bins.likelihood(*complete.point()).llf > windowed.llf[0] - _COMPLETE_WITHIN:
            return complete
    return windowed
