"""Piles: values that are repeated far more often than their neighbours allow.

Off a grid, a pile is judged against the counts of the other values. On a grid, it is judged against
windows of cells on both sides. Where many values stand out alike, they are heaping, and stay in.

Neighbouring counts cannot tell a spike from a core that is narrower than a step. The law can: the
counts in rings at growing distances from the cell are fitted with it and without it, and the
likelihood ratio says whether any shape and scale suit both.
"""

import math
from typing import NamedTuple

import numpy as np

from .._core import FloatArray
from .._core.jit import routine
from ..distributions.standard_kernels import fill_log_tail
from . import grid_kernels as grid
from .block_kernels import total_of
from .grid_kernels import MOST_SPIKES, Finding, Tallies, is_fill_pattern, place_of, within

FULL_FIRST_CELL = 100.0
"""From this count, a first cell says enough to be judged by the law."""

_MISFIT_ERRORS = 3.0
_LEAST_FIRST_CELL, _HALVINGS = 0.02, 10  # in steps
_LEAST_RINGS, _MOST_RINGS = 3, 12
_RING_GROWTH = 0.4
_OUTERMOST_SHARE = 0.03
_LEAST_SHAPE, _MOST_SHAPE = -0.6, 20.0
_LEAST_LOG_SCALE = -12.0  # in steps
_MOST_MOVES, _FINEST_MOVE = 40, 1e-3
_DELTA = 1e-4  # for slopes
_LONGEST_MOVE = 1.0


class Rings(NamedTuple):
    """The counts in a cell, and then from each edge to the next or beyond the last."""

    p: int
    edges: FloatArray  # in steps, from the law's centre or start
    counts: FloatArray
    closed: bool  # what lies beyond the last edge is unknown


class RingFit(NamedTuple):
    llf: float
    share: float  # of the law, in the cell


@routine
def _rings_about(
    cells: Tallies, totals: FloatArray, at: int, found: Finding, width: float, first_edge: float
) -> Rings:
    """Count by distance from a cell, in rings of `width` steps or more.

    The last ring is open, and holds the outermost cells, so a cap does no harm. Truncated data
    has no such ring.
    """
    values, step, p = cells.values, found.grid, 1 if at == 0 else 2
    room = values[-1] - values[at]
    if p == 2:
        room = min(room, values[at] - values[0])
    edges, counts = np.empty(_MOST_RINGS), np.empty(_MOST_RINGS + 1)
    size, reach, inside = 0, 0.5, 0.0
    least = _OUTERMOST_SHARE * (totals[-1] - cells.counts[at])
    while size < _MOST_RINGS and reach * step < room:
        held = within(values, totals, at, reach * step)
        if size >= _LEAST_RINGS and totals[-1] - held < least:
            break
        edges[size], counts[size] = reach - 0.5 + first_edge, held - inside
        size, inside = size + 1, held
        reach += max(width, np.rint(_RING_GROWTH * reach))
    closed = grid.is_truncated(found)
    counts[size] = totals[-1] - inside
    return Rings(p, edges[:size], counts[: size if closed else size + 1], closed)


@routine
def _fill_logs(
    out: FloatArray, rings: Rings, first: int, k: float, log_scale: float, work: FloatArray
) -> float:
    """Fill in the log of each ring's chance, given those from `first` on; return their sum."""
    size, z, tails = rings.edges.size, work[0], work[1]
    inverse = math.exp(-log_scale)
    for i in range(size):
        z[i] = rings.edges[i] * inverse
    fill_log_tail(tails, rings.p, k, z)
    inner, llf = tails[0] if first else -math.log(rings.p), 0.0
    whole = inner + math.log(-math.expm1(tails[-1] - inner)) if rings.closed else inner
    for i in range(first, rings.counts.size):
        outer = tails[i] if i < size else -math.inf
        out[i] = inner - whole + math.log(-math.expm1(outer - inner))
        llf += rings.counts[i] * out[i]
        inner = outer
    return llf


@routine
def _fit_rings(rings: Rings, first: int) -> RingFit:
    """Fit the counts from `first` on (0 or 1), by Fisher's scoring in k and log scale."""
    size, total = rings.edges.size, total_of(rings.counts[first:])
    work, logs = np.empty((2, size)), np.empty((3, size + 1))
    k, log_scale = 0.2, math.log(rings.edges[size // 2]) - 0.5
    llf = _fill_logs(logs[0], rings, first, k, log_scale, work)
    for _ in range(_MOST_MOVES):
        _fill_logs(logs[1], rings, first, k + _DELTA, log_scale, work)
        _fill_logs(logs[2], rings, first, k, log_scale + _DELTA, work)
        by_k = by_scale = kk = ks = ss = 0.0
        for i in range(first, rings.counts.size):
            a, b = (logs[1, i] - logs[0, i]) / _DELTA, (logs[2, i] - logs[0, i]) / _DELTA
            expected = total * math.exp(logs[0, i])
            by_k, by_scale = by_k + rings.counts[i] * a, by_scale + rings.counts[i] * b
            kk, ks, ss = kk + expected * a * a, ks + expected * a * b, ss + expected * b * b
        determinant = kk * ss - ks * ks
        move_k = (ss * by_k - ks * by_scale) / determinant
        move_k = min(max(k + move_k, _LEAST_SHAPE), _MOST_SHAPE) - k
        move_scale = (by_scale - ks * move_k) / ss
        length = abs(move_k) + abs(move_scale)
        part = min(1.0, _LONGEST_MOVE / length)
        while part * length > _FINEST_MOVE:
            trial = k + part * move_k, log_scale + part * move_scale
            higher = _fill_logs(logs[0], rings, first, trial[0], trial[1], work)
            if higher > llf:
                llf, k, log_scale = higher, trial[0], trial[1]
                break
            part *= 0.5
        if not part * length > _FINEST_MOVE or log_scale < _LEAST_LOG_SCALE:
            break
    _fill_logs(logs[0], rings, 0, k, log_scale, work)
    return RingFit(llf, math.exp(logs[0, 0]))


@routine
def _judge_cell(rings: Rings) -> tuple[float, float]:
    """Return the count that the other rings predict for the cell, and the misfit in errors."""
    if rings.counts.size <= _LEAST_RINGS:
        return math.nan, math.nan
    count, others = rings.counts[0], total_of(rings.counts[1:])
    without, together = _fit_rings(rings, 1), _fit_rings(rings, 0)
    total = count + others
    free = count * math.log(count / total) + others * math.log(others / total)
    deviance = 2.0 * (without.llf + free - together.llf)
    return others * without.share / (1.0 - without.share), math.sqrt(max(deviance, 0.0))


@routine
def first_cell_width(cells: Tallies, found: Finding) -> float:
    """Return how much of its first cell a one-sided law fills; NaN if all of it or half will do."""
    if cells.counts[0] < FULL_FIRST_CELL:
        return math.nan
    totals = grid.running_totals(cells.counts)
    for width in (1.0, 0.5):
        if not _judge_cell(_rings_about(cells, totals, 0, found, 1.0, width))[1] > _MISFIT_ERRORS:
            return math.nan
    low, high = _LEAST_FIRST_CELL, 1.0
    for _ in range(_HALVINGS):
        width = 0.5 * (low + high)
        if _judge_cell(_rings_about(cells, totals, 0, found, 1.0, width))[0] < cells.counts[0]:
            low = width
        else:
            high = width
    return high if high < 1.0 else math.nan


_LEAST_PILE = 4.0

# Off a grid, a pile is judged against the commonest value that is too common to be one itself.
_TIMES_BACKGROUND = 4.0
_LEAST_DISTINCT = 12  # Fewer distinct values are categories, among which none stands out.
_LONE_PILE, _LEAST_SINGLES = 3.0, 6  # Where nothing else is tied, so few make a pile.
_WEIGHTED_BACKGROUND = 2.0  # Above this, a user's frequencies are weights, of any size.

# On a grid it is judged against windows of cells at growing distances, on both sides.
_WINDOW_VALUES = 25.0  # The nearest window is widened until it holds this many values.
_MARGIN = 1.25  # Real peaks may be this much sharper than a q-Gaussian's.
# There are many cells to test, but only two ends and one zero, where most piles are.
_ERRORS, _ERRORS_AT_END, _ERRORS_AT_ZERO = 5.0, 3.3, 3.0
_MARGIN_AT_ZERO = 1.1
_MARGIN_AFTER_START = 4.0  # The second cell is the fullest if the law starts late in the first.
_RESOLVED_ERRORS = 2.5
_LEAST_SPAN = 4.5  # Among five cells, caps at the ends make the middle one look piled.
_CORE_SHARE = 0.1  # A core that is narrower than a step holds at least this share of the values.

# A cell that may hold the law's core is judged by the law, on rings of cells about it.
_SUSPECT_ERRORS = 1.0  # An excess of so many errors over the neighbours is worth a fit.
_STEEP_FALL = 1.3  # Counts that fall faster cannot be extrapolated to the cell without the law.
_MOST_SHARE_BY_LAW = 0.85  # The rest is then a far tail, which says too little of the core.

# Heaping, and a grid that is uneven, make many cells stand above both their neighbours.
_RIVAL_SHARE, _RIVAL_ERRORS = 0.3, 2.0  # of a pile's height, and of the rival's own
_RIVAL_REACH = 60.0  # in steps
_RIVALS, _RIVALS_AT_END = 2, 3


class _WindowCounts(NamedTuple):
    """The counts within one, two and three widths of a cell, each without the one before."""

    near: float
    middle: float
    far: float


@routine
def _windows(
    cells: Tallies, totals: FloatArray, at: int, width: float, step: float
) -> _WindowCounts:
    near = within(cells.values, totals, at, (width + 0.5) * step)
    middle = within(cells.values, totals, at, (2.0 * width + 0.5) * step)
    far = within(cells.values, totals, at, (3.0 * width + 0.5) * step)
    return _WindowCounts(near - cells.counts[at], middle - near, far - middle)


@routine
def _heaped_level(cells: Tallies, at: int, radius: float) -> float:
    """Return how many others share a cell with a value near this one.

    Under a smooth law that is the mean count of a cell. It is more if observers favour some cells,
    or a finer grid was converted from a coarser one.
    """
    total = pairs = 0.0
    first = place_of(cells.values, cells.values[at] - radius)
    for i in range(first, place_of(cells.values, cells.values[at] + radius)):
        if i != at:
            total += cells.counts[i]
            pairs += cells.counts[i] * (cells.counts[i] - 1.0)
    return pairs / total if total else 0.0


@routine
def _is_resolved(windows: _WindowCounts, width: float, at_end: bool) -> bool:
    """Tell whether the law's core is wider than a step, so that it cannot hide in one cell.

    Around a narrower core the counts fall as a power, at least as steeply as 1 / distance, and
    ever more slowly.
    """
    near, middle, far = windows.near + 0.5, windows.middle + 0.5, windows.far + 0.5
    inner = 1.0 if at_end else 0.5  # the distance from the core to the first window, in steps
    flattest = math.log(1.0 + width / inner) / math.log((2.0 * width + inner) / (width + inner))
    error = math.sqrt(1.0 / near + 1.0 / middle)
    if math.log(flattest * middle / near) > _RESOLVED_ERRORS * error:
        return True
    # A power steepens less from the second window to the third than from the first to the second.
    bend_error = math.sqrt(1.0 / near + 4.0 / middle + 1.0 / far)
    least_bend = -0.1 * math.log(near / middle) + _RESOLVED_ERRORS * bend_error
    return math.log(middle * middle / (near * far)) > least_bend


@routine
def _expected_by_law(
    cells: Tallies, totals: FloatArray, at: int, found: Finding, width: float
) -> float:
    """Return the count that the law predicts for its central or first cell; NaN unless a pile."""
    margin, least = _MARGIN, _ERRORS
    if abs(cells.values[at]) < 0.5 * found.grid:
        margin, least = _MARGIN_AT_ZERO, _ERRORS_AT_ZERO
    # A first cell is whole after rounding down, and half after rounding to the nearest.
    for reach in (1.0, 0.5):
        if reach == 1.0 and at > 0:
            continue
        expected, errors = _judge_cell(_rings_about(cells, totals, at, found, width, reach))
        if not errors > least:
            return math.nan
    return expected if cells.counts[at] > margin * expected else math.nan


@routine
def is_fullest(counts: FloatArray, at: int) -> bool:
    for count in counts:  # noqa: SIM110, as Numba has no generator expressions
        if count > counts[at]:
            return False
    return True


@routine
def _expected_on_grid(cells: Tallies, totals: FloatArray, at: int, found: Finding) -> float:
    """Return the count that the neighbours of a cell predict for it; NaN unless it is a pile."""
    step = found.grid
    count, at_end = cells.counts[at], at == 0 or at == cells.counts.size - 1
    sides, at_zero = 1.0 if at_end else 2.0, abs(cells.values[at]) < 0.5 * step
    wanted = min(_WINDOW_VALUES, 0.25 * (totals[-1] - count))
    narrow = cells.values[-1] - cells.values[0] < _LEAST_SPAN * step
    if not at_end and (narrow or not _stands_out(cells, at, found)):
        return math.nan
    width = 1.0
    windows = _windows(cells, totals, at, width, step)
    while windows.near < wanted and windows.near < count * sides * width:
        width *= 2.0
        windows = _windows(cells, totals, at, width, step)
    level, fall = windows.near / (sides * width), (windows.near + 0.5) / (windows.middle + 0.5)
    # The powers of `fall` extrapolate to the cell: generously for the test, fairly for the count.
    most, margin, errors = level * math.sqrt(max(fall, 1.0)), _MARGIN, _ERRORS
    if at_end and fall > 1.0:
        most, errors = level * fall**1.5, _ERRORS_AT_END
    elif at_end:  # The values thin out towards this end, which no peak does.
        most, margin, errors = level * math.sqrt(fall), 1.0, _ERRORS_AT_END
    elif at_zero:
        margin, errors = _MARGIN_AT_ZERO, _ERRORS_AT_ZERO
    if width > 1.0:
        most *= max(_heaped_level(cells, at, (width + 0.5) * step) / level, 1.0) if level else 1.0
    error = math.sqrt(most + 2.0 * most * most / (windows.near + 1.0))
    plain = count >= margin * most + errors * error + _LEAST_PILE - 1.0
    for factor in (1.0, 2.0, 4.0):
        if not plain:
            break
        wider = _windows(cells, totals, at, factor * width, step)
        # A law has one core, and the values thicken towards it.
        off_centre = wider.near < wider.middle and count < _CORE_SHARE * totals[-1]
        if off_centre or _is_resolved(wider, factor * width, at_end):
            local = level * fall ** (1.0 / 3.0 if width == 1.0 else 1.0 / 6.0)
            if at_end or found.one_sided or width > 1.0 or fall < _STEEP_FALL:
                return local
            by_law = _judge_cell(_rings_about(cells, totals, at, found, width, 0.5))[0]
            return by_law if local / _MARGIN < by_law < min(count, _MARGIN**2 * local) else local
    usual = level * max(fall, 1.0) ** (1.0 if at_end else 0.5)
    excess = count > usual + _SUSPECT_ERRORS * error + _LEAST_PILE
    if found.one_sided:
        suspect = at == 0 and (plain or (at_zero and (excess or count >= FULL_FIRST_CELL)))
    else:
        suspect = not at_end and (plain or (at_zero and excess)) and is_fullest(cells.counts, at)
    if suspect and count < _MOST_SHARE_BY_LAW * totals[-1]:
        return _expected_by_law(cells, totals, at, found, width)
    return math.nan


@routine
def _higher_neighbour(cells: Tallies, at: int, step: float) -> float:
    """Return the count of the fuller of the cells beside one, which may both be empty."""
    highest = 0.0
    for i in (at - 1, at + 1):
        if 0 <= i < cells.values.size and not abs(cells.values[i] - cells.values[at]) > 1.5 * step:
            highest = max(highest, cells.counts[i])
    return highest


@routine
def _stands_out(cells: Tallies, at: int, found: Finding) -> bool:
    """Tell a pile from the shoulder of a sharp edge, which tops only the mean of its neighbours."""
    margin = 1.0 if abs(cells.values[at]) < 0.5 * found.grid else _MARGIN
    if found.one_sided and at == 1:
        margin = _MARGIN_AFTER_START
    return cells.counts[at] > margin * _higher_neighbour(cells, at, found.grid)


@routine
def _is_heaping(cells: Tallies, at: int, step: float) -> bool:
    """Tell whether other values near a pile stand out about as far as it does."""
    values, counts = cells
    at_end = at == 0 or at == values.size - 1
    if (at_end and math.isnan(step)) or is_fill_pattern(values[at]):
        return False
    least, rivals = _RIVAL_SHARE * (counts[at] - _higher_neighbour(cells, at, step)), 0
    for i in range(1, values.size - 1):
        if i != at and counts[i] > least and not abs(values[i] - values[at]) > _RIVAL_REACH * step:
            beside = _higher_neighbour(cells, i, step)
            rivals += counts[i] - beside > max(least, _RIVAL_ERRORS * math.sqrt(counts[i] + beside))
    return rivals >= (_RIVALS_AT_END if at_end else _RIVALS)


@routine
def _background(counts: FloatArray) -> float:
    """Return the highest count after the `MOST_SPIKES` highest."""
    highest = np.zeros(MOST_SPIKES + 1)
    for count in counts:
        for j in range(highest.size if count > highest[-1] else 0):
            if count > highest[j]:
                count, highest[j] = highest[j], count
    return highest[-1]


@routine
def _add_lone_piles(expected: FloatArray, cells: Tallies, found: Finding) -> None:
    """A small sample has small piles. They show at zero or an end, if no other value is tied."""
    values, counts = cells
    last, singles = counts.size - 1, 0
    for i in range(counts.size):
        if counts[i] > 1.0 and 0 < i < last and values[i] != 0.0 and not expected[i] >= 0.0:
            return
        singles += counts[i] == 1.0
    for i in range(counts.size if singles >= _LEAST_SINGLES else 0):
        # Zeros at the end of a two-sided sample could be anything, and so could ties at a start.
        if values[i] == 0.0:
            telling = 0 < i < last or found.one_sided != 0
        else:
            telling = (i == last or (i == 0 and not found.one_sided)) and _runs_up_to(values, i)
        if telling and counts[i] >= _LONE_PILE and not is_fill_pattern(values[i]):
            expected[i] = 0.0


@routine
def _runs_up_to(values: FloatArray, end: int) -> bool:
    inward = 1 if end == 0 else -1
    beside, farther = values[end + inward], values[end + _LEAST_SINGLES * inward]
    return abs(values[end] - beside) <= abs(beside - farther)


@routine
def find_piles(cells: Tallies, found: Finding) -> FloatArray:
    """Return for each pile the count that belongs there by chance, and NaN for other values."""
    counts, step = cells.counts, found.grid
    expected, totals = np.empty(counts.size), grid.running_totals(counts)
    least = math.inf
    if math.isnan(step) and counts.size >= _LEAST_DISTINCT:
        background = _background(counts)
        if not (found.weighted and background > _WEIGHTED_BACKGROUND):
            least = _TIMES_BACKGROUND * background + 1.0
    piles = 0
    for i in range(counts.size):
        expected[i] = 0.0 if counts[i] >= least else math.nan
        if step > 0.0 and _LEAST_PILE <= counts[i] < least:
            expected[i] = _expected_on_grid(cells, totals, i, found)
        piles += expected[i] >= 0.0
    if piles > MOST_SPIKES:  # This is heaping, so keep only the piles that top the other piles.
        least = _TIMES_BACKGROUND * _background(counts)
        for i in range(counts.size):
            if counts[i] < least and 0 < i < counts.size - 1:
                expected[i] = math.nan
    for i in range(counts.size):
        if expected[i] >= 0.0 and _is_heaping(cells, i, step):
            expected[i] = math.nan
    if math.isnan(step) and not found.weighted:
        _add_lone_piles(expected, cells, found)
    return expected
