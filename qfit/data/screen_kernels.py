"""Screening in compiled loops: from the table of a series' counts to its `Finding`.

`screen` takes out the values that stand apart, finds the grid and the piles, and settles where a
one-sided law starts. What only the likelihood can decide is left in the fields named ``other_...``.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray, IntArray
from .._core.jit import kernel, routine
from .._core.math_kernels import expm1_over
from . import grid_kernels as grid
from . import pile_kernels as piles
from .block_kernels import total_of
from .grid_kernels import Tallies
from .pile_kernels import MARKER, Finding, share_kept, stretch
from .sign_kernels import MATTERS, start_test

INSIDE_CELL = 0.49
"""A law may start this many steps above a rounded value, and still reach into its cell."""

_RADIUS = 2 * grid.OFF_GRID
_MOST_THINNING = 2.5  # A law that thins out more towards its start, as a lognormal does, has none.
_FULL = 100.0  # A count this large is known to a tenth.


@routine
def cap_side(found: Finding, value: float) -> int:
    """Return -1 for a value at or below the lower cap, 1 at or above the upper, and otherwise 0."""
    return int(value >= found.cap_high - found.radius) - int(value <= found.cap_low + found.radius)


@kernel
def fill_roles(
    shares: FloatArray, sides: IntArray, values: FloatArray, findings: NDArray[np.void]
) -> None:
    for i in range(values.size):
        shares[i] = share_kept(findings[0], values[i])
        sides[i] = cap_side(findings[0], values[i]) if shares[i] else 0


@routine
def without_piles(tally: Tallies, found: Finding, capped: FloatArray) -> Tallies:
    """Take out the spikes, and move the counts at the two caps to `capped`."""
    values, counts = tally
    size, capped[0], capped[1] = 0, 0.0, 0.0
    for i in range(values.size):
        count, side = counts[i] * share_kept(found, values[i]), cap_side(found, values[i])
        if side:
            capped[(side + 1) // 2] += count
        elif count > 0.0:
            values[size], counts[size] = values[i], count
            size += 1
    return Tallies(values[:size], counts[:size])


@kernel
def is_outside(
    values: tuple[float, float], limits: tuple[float, float], found: tuple[float, float, float]
) -> bool:
    """Tell whether the least or the greatest value breaks a truncation.

    `found` has the step, the shift and the radius. Values that were rounded after they were cut
    need only reach the range with their cells.
    """
    (low, high), (start, stop), (step, shift, radius) = values, limits, found
    below = low + radius < start and low + shift + 0.5 * step <= start
    return below or (high - radius > stop and high + shift - 0.5 * step >= stop)


@routine
def _doubt_limits(cells: Tallies, found: Finding) -> None:
    """Values may have been cut after they were rounded, so at the edges of the outermost cells."""
    step, near = found.step, (1.0 + _RADIUS) * found.step
    low, high = cells.values[0] + found.shift, cells.values[-1] + found.shift
    start, stop = found.limit_low, found.limit_high
    if cells.values[0] + found.radius < start or cells.values[-1] - found.radius > stop:
        return
    if start > found.floor and low - start < near and math.isnan(found.cap_low):
        start = max(low - 0.5 * step, found.floor)
    if stop - high < near and math.isnan(found.cap_high):
        stop = high + 0.5 * step
    if abs(start - found.limit_low) > found.radius or abs(stop - found.limit_high) > found.radius:
        found.other_limit_low, found.other_limit_high = start, stop


@routine
def _starts_above(cells: Tallies, found: Finding, size: float) -> bool:
    """Tell whether the values plainly begin above the floor, and begin at their full density."""
    values, counts = cells
    total, half = total_of(counts), 0.5 * found.step
    if not found.step and counts[0] > 2.0 + MATTERS * math.sqrt(total):
        return False  # A law that began on so many ties would collapse onto them.
    partly_filled = counts.size > 2 and _FULL <= counts[0] < counts[1]
    if found.step and partly_filled and values[0] > found.floor + 1.5 * found.step:
        cells = Tallies(values[1:], counts[1:])
    (spacings, factor), ties = start_test(total), cells.counts[0] - 1.0
    span, held = stretch(cells, spacings - ties)
    spacing, gap = (span + 2.0 * half) / (held + ties), cells.values[0] - half - found.floor
    # A gap moves q as a spike does that holds as many values as the gap lacks.
    if not gap > max(factor * spacings, MATTERS * total / math.sqrt(size)) * spacing:
        return False
    quarter, held = stretch(cells, 0.25 * total)
    return total < _FULL or spacing < _MOST_THINNING * (quarter + 2.0 * half) / (held + ties)


@routine
def _filled_share(counts: FloatArray) -> float:
    """Return how much of its first cell a law fills; NaN if all of it or half of it will do.

    A cell's hazard is minus the log of the share that passes it. Its inverse is a line in a
    q-exponential, and that line is followed back from the next two cells.
    """
    if counts.size < 4 or not min(counts[0], counts[2]) >= _FULL:
        return math.nan
    hazards, beyond = np.empty(3), total_of(counts[3:])
    for i in (2, 1, 0):
        hazards[i], beyond = math.log1p(counts[i] / beyond), beyond + counts[i]
    slope = 1.0 / hazards[2] - 1.0 / hazards[1]
    share = (1.0 / hazards[1] - 0.5 * slope) * expm1_over(-slope, hazards[0])
    error = share * math.sqrt(1.0 / counts[0] + 4.0 / counts[1] + 1.0 / counts[2])
    return share if min(1.0 - share, abs(share - 0.5)) > 3.0 * error else math.nan


@routine
def _first_cell_above(lowest: float, bound: float, step: float) -> float:
    """Return the first value of the grid through `lowest` that is over `bound`."""
    return lowest - step * max(math.ceil((lowest - bound) / step - 1.0 - _RADIUS), 0)


@routine
def _place_start(cells: Tallies, found: Finding, size: float) -> None:
    """Settle where a one-sided law starts, and how its first cell was rounded."""
    lowest, step, bound = cells.values[0], found.step, found.threshold
    for i in range(found.spikes):
        if found.floor <= found.spike_value[i] < lowest:
            bound = found.spike_value[i]
    censored = not math.isnan(found.cap_low)
    # On a grid, a spike such as dry days explains one empty cell.
    explained = step > 0.0 and lowest - bound < 1.5 * step
    if found.open_start and not (censored or explained) and _starts_above(cells, found, size):
        found.floor, bound = lowest - step if found.shift < 0.0 else lowest, math.nan
        found.limit_low = -math.inf
        if step and math.isnan(found.given_shift):
            found.other_floor = lowest + (0.5 - _filled_share(cells.counts)) * step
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
def _match_given(table: Tallies, found: Finding) -> None:
    """A value that the user names, such as -999.9, may stand in the data as a float32 holds it."""
    for value in table.values:
        for i in range(found.spikes):
            if value == np.float32(found.spike_value[i]):
                found.spike_value[i] = value
        if value == np.float32(found.cap_low):
            found.cap_low = value
        if value == np.float32(found.cap_high):
            found.cap_high = value


@routine
def screen(table: Tallies, found: Finding) -> None:
    """Fill in what was found. The table's values are finite, and it is overwritten."""
    sampled = found.size / total_of(table.counts) if found.size > 0.0 else 1.0
    given, capped = found.spikes, np.empty(2)
    _match_given(table, found)
    table = _without_markers(table, found)
    if found.automatic:
        table = piles.without_far_values(table, found)
        if math.isnan(found.grid):
            found.grid = grid.find_grid(table)
    if found.grid > 0.0:
        table, found.radius = grid.in_cells(table, found.grid), _RADIUS * found.grid
    cells = piles.without_strays(table, found.grid) if found.grid > 0.0 else table
    for i in range(given):
        for row in range(cells.values.size):
            named = abs(cells.values[row] - found.spike_value[i]) <= found.radius
            if named and found.spike_kept[i] != MARKER:
                found.spike_kept[i] = piles.own_share(cells, row, found.grid)
    if found.automatic:
        piles.find_piles(cells, found)
    table = without_piles(table, found, capped)
    if not table.values.size:
        return
    size = sampled * total_of(table.counts)
    asked = found.given_step > 0.0 or abs(found.given_shift) > 0.0
    if found.grid > 0.0 and (asked or grid.matters(table, found.grid, size, found.one_sided != 0)):
        found.step = found.grid
        if not math.isnan(found.given_shift):
            found.shift = found.given_shift * found.step
        if not total_of(capped):
            found.cells = np.rint((table.values[-1] - table.values[0]) / found.step) + 1.0
    truncated = found.limit_low > found.floor or found.limit_high < math.inf
    if found.one_sided:
        _place_start(table, found, size)
    if found.step and truncated:
        _doubt_limits(table, found)


@routine
def _without_markers(table: Tallies, found: Finding) -> Tallies:
    values, counts, size = table.values, table.counts, 0
    for row in range(values.size):
        values[size], counts[size] = values[row], counts[row]
        marker = False
        for i in range(found.spikes):
            marker |= found.spike_kept[i] == MARKER and values[row] == found.spike_value[i]
        size += not marker
    return Tallies(values[:size], counts[:size])


@kernel
def screen_table(values: FloatArray, counts: FloatArray, findings: NDArray[np.void]) -> None:
    screen(Tallies(values.copy(), counts.copy()), findings[0])
