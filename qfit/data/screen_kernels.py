"""Screening in compiled loops: from the tally of a series to its `Finding`, and on to its block.

`_screen` takes out the fill values, finds the grid, judges each pile as a spike or a cap, and
settles where a one-sided law starts. What only the likelihood can decide is left in the fields
named ``other_...``.

For a batch, `screen_rows` does that for each row, and `pack_rows` lays each out as it was found.
`observations.read_as` is the same step for a single series.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray, IntArray
from .._core.jit import frozen, kernel, routine
from ..distributions.likelihood_kernels import extent
from ..engine.newton_kernels import Outcome
from . import grid_kernels as grid
from .block_kernels import HEADER, MOST_DRAWS, Record, describe, free_parameters, total_of
from .grid_kernels import MOST_SPIKES, Finding, Tallies, is_fill_pattern, share_kept
from .pile_kernels import FULL_FIRST_CELL, find_piles, first_cell_width, is_fullest

_RADIUS = 0.06  # in steps
# A gap of this many times the distance from the next value to the middle sets a fill value apart:
# one with a well-known pattern that is repeated, one that occurs once, and any other.
_APART_PATTERN, _APART_ONCE, _APART = 1.0, 5.0, 2.0
_LEAST_FILL = 4.0  # times as many as of any of the next values, for one with no such pattern
_LEAST_OTHERS = 8  # distinct values, beside which a far one can be called apart
# Clipping leaves a gap below the cap of at most `_CAP_GAP` times the span of so many values.
_NEXT_VALUES, _CAP_GAP = 10.0, 1.5
_LEAST_POWER = 0.05
_LEAST_CENSORED = 4.0  # A last cell needs so many values to be a censoring point.
_LEAST_BEYOND = 2.0  # So many values must also seem to be missing beyond it.
_BELOW_LIMIT = (0.4, 5.0)  # A pile at a detection limit holds about what lies below it.
_MOST_THINNING = 2.5  # A law that thins out more towards its start, as a lognormal does, has none.
_MOST_AT_START = 0.05
_LEAST_FOR_THINNING = 100.0
_NOTICEABLE_GAP = 0.2  # A gap of fewer than this times sqrt(n) spacings moves q under 0.2 errors.


@routine
def _add_spike(found: Finding, value: float, kept: float, fill: bool) -> None:
    if found.spikes < MOST_SPIKES:
        found.spike_value[found.spikes], found.spike_kept[found.spikes] = value, kept
        found.spike_is_fill[found.spikes] = fill
        found.spikes += 1


@routine
def _is_fill(tally: Tallies, end: int, found: Finding) -> bool:
    """Tell whether the lowest value (`end` is 0) or the highest (-1) is a marker for a gap."""
    values, size = tally.values, tally.values.size
    value, count, inner = values[end], tally.counts[end], values[1 if end == 0 else -2]
    if found.one_sided and value == found.floor:
        return False
    gap, width = abs(value - inner), abs(inner - values[size // 2])
    if size < _LEAST_OTHERS:
        width = values[-1] - values[0] - gap
    if is_fill_pattern(value):
        outside = found.one_sided and value < found.floor <= inner
        return outside or gap > width * (_APART_PATTERN if count > 1.0 else _APART_ONCE)
    if size <= _LEAST_OTHERS or found.weighted or gap <= _APART * width:
        return False
    for i in range(1, _LEAST_OTHERS // 2):
        if count < _LEAST_FILL * tally.counts[i if end == 0 else -1 - i]:
            return False
    return True


@routine
def _without_fills(tally: Tallies, found: Finding) -> Tallies:
    while tally.values.size > 2 and found.spikes < MOST_SPIKES:
        values, counts = tally
        if _is_fill(tally, 0, found):
            _add_spike(found, values[0], 0.0, True)
            tally = Tallies(values[1:], counts[1:])
        elif _is_fill(tally, -1, found):
            _add_spike(found, values[-1], 0.0, True)
            tally = Tallies(values[:-1], counts[:-1])
        else:
            break
    return tally


@routine
def _span(tally: Tallies, first: int, direction: int, wanted: float) -> tuple[float, float]:
    """Return the distance from value `first` that holds `wanted` more values, and their number."""
    at, held = first, 0.0
    while held < wanted and 0 <= at + direction < tally.values.size:
        at += direction
        held += tally.counts[at]
    return abs(tally.values[at] - tally.values[first]), held


@routine
def _judge_end(cells: Tallies, at: int, found: Finding) -> None:
    """Decide whether a pile on the lowest or the highest value is a cap, a spike or either."""
    value, inward = cells.values[at], 1 if at == 0 else -1
    gap = abs(cells.values[at + inward] - value)
    span, held = _span(cells, at + inward, inward, _NEXT_VALUES)
    adjoins, marker = gap <= _CAP_GAP * span, is_fill_pattern(value)
    # Were the pile a tail that was cut off, its survival function would fall as this power.
    power = held / span / cells.counts[at] * (cells.values[-1] - cells.values[0])
    may_be_cap = adjoins and power > _LEAST_POWER
    if at == 0 and found.one_sided:
        below = held / span * (value - found.floor)
        limit = _BELOW_LIMIT[0] * below < cells.counts[at] < _BELOW_LIMIT[1] * below
        if adjoins and limit and math.isnan(found.threshold):
            found.cap_low = value
        else:
            _add_spike(found, value, 0.0, value < found.floor)
    elif (marker and value < 0.0) or (not may_be_cap and marker) or (not adjoins and value == 0.0):
        _add_spike(found, value, 0.0, True)
    elif marker or value == 0.0 or not may_be_cap:  # Zeros may mean that nothing happened.
        found.ambiguous = value
    elif at == 0:
        found.cap_low = value
    else:
        found.cap_high = value


@routine
def _take_out_piles(cells: Tallies, found: Finding) -> Tallies:
    """Record the spikes and caps, and return the tally without them."""
    expected = find_piles(cells, found)
    values, counts, size = np.empty(expected.size), np.empty(expected.size), 0
    for i in range(expected.size):
        count = cells.counts[i]
        if expected[i] >= 0.0 and (i == 0 or i == expected.size - 1):
            _judge_end(cells, i, found)
            count = 0.0
        elif expected[i] >= 0.0:
            count = np.rint(expected[i])
            fill = is_fill_pattern(cells.values[i])
            _add_spike(found, cells.values[i], count / cells.counts[i], fill)
        if count > 0.0:
            values[size], counts[size] = cells.values[i], count
            size += 1
    return Tallies(values[:size], counts[:size])


@routine
def _censoring_point(cells: Tallies, end: int, step: float) -> float:
    """Return the lowest value (`end` is 0) or the highest (-1), if the counts break off there.

    A coarse cell at a cap need hold no more than its neighbour, so it is no pile.
    """
    values, counts = cells
    inner = 1 if end == 0 else -2
    count, beside = counts[end], counts[inner]
    if count < _LEAST_CENSORED or abs(values[end]) < 0.5 * step or is_fullest(counts, end):
        return math.nan
    return values[end] if count * count >= _LEAST_BEYOND * beside else math.nan


@routine
def _doubt_limits(cells: Tallies, found: Finding) -> None:
    """Values may have been cut after they were rounded, so at the edges of the outermost cells."""
    step, near = found.step, (1.0 + _RADIUS) * found.step
    low, high = cells.values[0] + found.shift, cells.values[-1] + found.shift
    start, stop = found.limit_low, found.limit_high
    if start > found.floor and low - start < near and math.isnan(found.cap_low):
        found.other_cap_low, start = math.nan, max(low - 0.5 * step, found.floor)
    if stop - high < near and math.isnan(found.cap_high):
        found.other_cap_high, stop = math.nan, high + 0.5 * step
    if abs(start - found.limit_low) > found.radius or abs(stop - found.limit_high) > found.radius:
        found.other_limit_low, found.other_limit_high = start, stop


@routine
def _starts_above(cells: Tallies, found: Finding, size: float) -> bool:
    """Tell whether the values plainly begin above the floor, and begin at their full density."""
    total, half = total_of(cells.counts), 0.5 * found.step
    if not found.step and cells.counts[0] > max(_MOST_AT_START * total, 2.0):
        return False  # A law that began on so many ties would collapse onto them.
    values, counts = cells
    partly_filled = counts.size > 2 and FULL_FIRST_CELL <= counts[0] < counts[1]
    if found.step and partly_filled and values[0] > found.floor + 1.5 * found.step:
        cells = Tallies(values[1:], counts[1:])
    spacings, factor = grid.start_test(total)
    span, held = _span(cells, 0, 1, spacings - (cells.counts[0] - 1.0))
    spacing = (span + 2.0 * half) / (held + cells.counts[0] - 1.0)
    gap = cells.values[0] - half - found.floor
    least = max(factor * spacings, _NOTICEABLE_GAP * total / math.sqrt(size))
    if not gap > least * spacing or gap < 1e-6 * half:
        return False
    quarter, held = _span(cells, 0, 1, 0.25 * total)
    usual = (quarter + 2.0 * half) / (held + cells.counts[0] - 1.0)
    return total < _LEAST_FOR_THINNING or spacing < _MOST_THINNING * usual


@routine
def _first_cell_above(lowest: float, bound: float, step: float) -> float:
    """Return the first value of the grid through `lowest` that is over `bound`."""
    return lowest - step * max(math.ceil((lowest - bound) / step - 1.0 - _RADIUS), 0)


@routine
def _place_start(cells: Tallies, found: Finding, size: float) -> None:
    """Settle where a one-sided law starts, and how its first cell was rounded."""
    lowest, step, bound = cells.values[0], found.step, found.threshold
    for i in range(found.spikes):
        if found.spike_value[i] < lowest and found.spike_value[i] >= found.floor:
            bound = found.spike_value[i]
    censored = not math.isnan(found.cap_low)
    # On a grid, a spike such as dry days explains one empty cell.
    explained = step > 0.0 and lowest - bound < 1.5 * step
    if found.open_start and not (censored or explained) and _starts_above(cells, found, size):
        found.floor, bound = lowest - step if found.shift < 0.0 else lowest, math.nan
        found.limit_low = -math.inf
        if step and math.isnan(found.given_shift):
            width = first_cell_width(cells, found)
            if width > 0.0:  # The start is not on the grid.
                found.floor = lowest + (0.5 - width) * step
                return
    if not step:
        return
    if not math.isnan(bound):
        # Rounding came first: the cells that are kept are those whose value is over the bound.
        edge = _first_cell_above(lowest, bound, step) + found.shift - 0.5 * step
        if not found.limit_low > found.floor:
            found.limit_low = edge
    elif math.isnan(found.given_shift) and not censored:
        above = (lowest - found.floor) / step
        if abs(above) < _RADIUS:
            found.other_shift = 0.5 * step
        elif abs(above - 1.0) < _RADIUS:
            found.other_shift = -0.5 * step


@routine
def _screen(tally: Tallies, found: Finding) -> None:
    """Fill in what was found. The tally's values are finite."""
    found.step = found.shift = found.radius = 0.0
    found.other_shift = found.cap_low = found.cap_high = found.ambiguous = math.nan
    found.other_cap_low = found.other_cap_high = math.nan
    found.other_limit_low = found.other_limit_high = math.nan
    found.grid, found.spikes, found.cells = found.given_step, 0, math.inf
    sampled = found.size / total_of(tally.counts) if found.size > 0.0 else 1.0
    if found.automatic:
        tally = _without_fills(tally, found)
        if math.isnan(found.grid):
            found.grid = grid.find_grid(tally)
    if found.grid > 0.0:
        tally, found.radius = grid.in_cells(tally, found.grid), _RADIUS * found.grid
    if found.automatic and tally.values.size > 2:
        tally = _take_out_piles(tally, found)
    if not tally.values.size:
        return
    size = sampled * total_of(tally.counts)
    asked = found.given_step > 0.0 or abs(found.given_shift) > 0.0
    if found.grid > 0.0 and (asked or grid.matters(tally, found.grid, size, found.one_sided != 0)):
        found.step = found.grid
        if not math.isnan(found.given_shift):
            found.shift = found.given_shift * found.step
        if math.isnan(found.cap_low) and math.isnan(found.cap_high):
            found.cells = np.rint((tally.values[-1] - tally.values[0]) / found.step) + 1.0
        tabulated = found.weighted and found.given_step > 0.0  # A table states its own ends.
        if found.automatic and tally.values.size > 2 and not tabulated:
            if math.isnan(found.cap_low) and not found.one_sided:
                found.other_cap_low = _censoring_point(tally, 0, found.step)
            if math.isnan(found.cap_high):
                found.other_cap_high = _censoring_point(tally, -1, found.step)
    truncated = grid.is_truncated(found)  # A threshold has yet to set its limit.
    if found.one_sided:
        _place_start(tally, found, size)
    if found.step and truncated:
        _doubt_limits(tally, found)


@kernel
def screen_tally(values: FloatArray, counts: FloatArray, findings: NDArray[np.void]) -> None:
    _screen(Tallies(values, counts), findings[0])


@kernel
def gather_rows(out: FloatArray, values: FloatArray, fits: NDArray[np.void], pad: float) -> None:
    """Copy each record's slice of `values` to a row of `out`, and fill the rest with `pad`."""
    for row in range(fits.size):
        own = values[fits[row].start : fits[row].stop]
        for i in range(out.shape[1]):
            out[row, i] = own[i] if i < own.size else pad


@routine
def _tally(
    ordered: FloatArray, weights: FloatArray, values: FloatArray, counts: FloatArray
) -> Tallies:
    """Count the sorted values up to their padding, into the last two arrays."""
    size = 0
    for i in range(ordered.size):
        if ordered[i] == math.inf:
            break
        if size == 0 or ordered[i] != values[size - 1]:
            values[size], counts[size] = ordered[i], 0.0
            size += 1
        counts[size - 1] += weights[i] if weights.size else 1.0
    return Tallies(values[:size], counts[:size])


@kernel
def screen_rows(rows: FloatArray, frequencies: FloatArray, findings: NDArray[np.void]) -> None:
    """Screen each sorted row. `frequencies` has no columns unless there are any."""
    values, counts = np.empty(rows.shape[1]), np.empty(rows.shape[1])
    for row in range(findings.size):
        _screen(_tally(rows[row], frequencies[row], values, counts), findings[row])


@routine
def _lowest(found: Finding) -> float:
    """A cell that straddles a threshold puts the truncation below the floor."""
    return found.limit_low if found.limit_low > -math.inf else found.floor


@routine
def _refusal(tally: Tallies, found: Finding, fit: Record) -> Outcome:
    if not math.isnan(found.ambiguous):
        return Outcome.AMBIGUOUS
    low, high, _, _, _ = extent(frozen(tally.values))
    reach = max(found.radius + max(found.shift, 0.0), grid.INSIDE_CELL * found.step + found.shift)
    if tally.values.size and not (_lowest(found) <= low + reach and high <= found.limit_high):
        return Outcome.OUTSIDE
    free = free_parameters(fit)
    few = found.cells <= int(free.k) + int(free.loc) + int(free.scale)
    return Outcome.TOO_FEW if few else Outcome.RUNNING


@routine
def _write_block(
    block: FloatArray, tally: Tallies, weighted: bool, capped: FloatArray, found: Finding
) -> None:
    """Write values or cells, then the intervals beyond the caps, then the truncation."""
    values, counts = tally
    low, high = _lowest(found), found.limit_high
    truncated = low != found.floor or high < math.inf
    cells, exact = (values.size, 0) if found.step else (0, values.size)
    size = cells + int(capped[0] > 0.0) + int(capped[1] > 0.0) + int(truncated)
    body, total, beside = block[HEADER:], total_of(counts), exact if weighted else 0
    ends, weights = body[exact + beside :], body[exact + beside + 2 * size :]
    for i in range(values.size):
        if found.step:
            ends[2 * i] = max(values[i] + found.shift - 0.5 * found.step, low)
            ends[2 * i + 1] = min(values[i] + found.shift + 0.5 * found.step, high)
            weights[i] = counts[i]
        else:
            body[i] = values[i]
            if weighted:
                body[exact + i] = counts[i]
    block[0], block[1], block[2] = exact, beside, size
    found.log_steps = total * math.log(found.step) if found.step else 0.0
    block[3] = -found.log_steps
    half, at = 0.5 * found.step, cells
    if capped[0] > 0.0:
        ends[2 * at], ends[2 * at + 1] = low, found.cap_low + found.shift + half
        weights[at], at = capped[0], at + 1
    if capped[1] > 0.0:
        ends[2 * at], ends[2 * at + 1] = found.cap_high + found.shift - half, high
        weights[at], at = capped[1], at + 1
    if truncated:
        ends[2 * at], ends[2 * at + 1], weights[at] = low, high, -(total + capped[0] + capped[1])


@routine
def _listed(
    own: FloatArray, weights: FloatArray, values: FloatArray, counts: FloatArray
) -> Tallies:
    """Copy exact values in their own order, in which a single fit would add them up."""
    for i in range(own.size):
        values[i], counts[i] = own[i], weights[i] if weights.size else 1.0
    return Tallies(values[: own.size], counts[: own.size])


@routine
def _without_piles(tally: Tallies, found: Finding, capped: FloatArray) -> Tallies:
    """Take out the spikes, and move the counts at the two caps to `capped`."""
    values, counts = tally
    size, capped[0], capped[1] = 0, 0.0, 0.0
    for i in range(values.size):
        count, side = counts[i] * share_kept(found, values[i]), grid.cap_side(found, values[i])
        if side:
            capped[(side + 1) // 2] += count
        elif count > 0.0:
            values[size], counts[size] = values[i], count
            size += 1
    return Tallies(values[:size], counts[:size])


@routine
def _scale_to_mean_one(row: FloatArray, tally: Tallies, capped: FloatArray, found: Finding) -> None:
    entries, total = 0, capped[0] + capped[1]
    for value in row:
        entries += share_kept(found, value) > 0.0
    for count in tally.counts:
        total += count
    for i in range(tally.counts.size):
        tally.counts[i] *= entries / total
    capped[0], capped[1] = capped[0] * entries / total, capped[1] * entries / total


def block_width(length: int) -> int:
    """Return the room for a row's values, two caps and a truncation as intervals, and a sample."""
    return HEADER + 3 * (length + 3) + max(length, MOST_DRAWS)


@kernel
def pack_rows(
    blocks: FloatArray,
    series: tuple[FloatArray, FloatArray],
    ordered: tuple[FloatArray, FloatArray],
    places: IntArray,
    sampling: bool,
    findings: NDArray[np.void],
    fits: NDArray[np.void],
) -> None:
    """Lay out each record's slice of `series` as a row of `blocks`, and point the record at that.

    `series` holds values and weights, and `ordered` holds each slice sorted, in the rows `places`.
    The outcome is RUNNING, or the reason why the row cannot be fitted.
    """
    length = ordered[0].shape[1]
    values, counts, capped = np.empty(length), np.empty(length), np.empty(2)
    for row in range(fits.size):
        fit, found = fits[row], findings[row]
        own, weights = series[0][fit.start : fit.stop], series[1][fit.start : fit.stop]
        if found.step:
            tally = _tally(ordered[0][places[row]], ordered[1][places[row]], values, counts)
        else:
            tally = _listed(own, weights, values, counts)
        tally = _without_piles(tally, found, capped)
        if sampling:
            _scale_to_mean_one(own, tally, capped, found)
        weighted = series[1].size > 0
        for i in range(found.spikes):
            weighted |= found.spike_kept[i] > 0.0
        _write_block(blocks[row], tally, weighted, capped, found)
        fit.start = row * blocks.shape[1]
        fit.stop = fit.start + describe(blocks[row], found.step > 0.0, fit)
        fit.outcome = _refusal(tally, found, fit)
