"""The grid on which rounded values lie.

`find_grid` takes a gap between neighbouring values as a guess at the step, refines it by least
squares, and accepts it if nearly all values lie on the grid. `matters` tells whether that step is
coarse enough to move q.
"""

import math
from typing import NamedTuple

import numpy as np

from .._core import FloatArray
from .._core.jit import routine
from .block_kernels import total_of


class Tallies(NamedTuple):
    """Distinct values in order, and how often each occurs."""

    values: FloatArray
    counts: FloatArray


# Gaps below these shares of the data's width may be the noise of floating point, of differences or
# of printing. The finer levels are for heavy tails, whose width is vast beside their step.
_NOISE = (1e-4, 1e-7, 1e-10)
_CANDIDATES = (0.5, 0.15, 0.85, 0.0)  # Several quantiles are tried, as a spike can split a gap.
OFF_GRID = 0.03  # in steps
_STRAYS = 0.05  # the share of values that may lie off the grid
_REFINING_CELLS = (3.5, 40.0, 1e3, 1e5)  # Each estimate of the step can count this many cells.
# Of continuous values' gaps, 3% equal the next to within `OFF_GRID`. On a grid that matters most
# do, so that among many distinct values one pass spares the search.
_MANY_DISTINCT, _EQUAL_GAPS = 100, 0.07
_LEAST_RUN = 3  # So many occupied cells side by side show a grid.
_LEAST_CELLS = 8  # So do so many anywhere, which do not fall on one grid by chance.
_WELL_FILLED = 8.0  # On a real grid, a cell with this many values has occupied neighbours.

# With c the chance that two values are tied, which is about step / (3 scale), rounding moves q by
# about c sqrt(n) errors where the law has a start, and by c² sqrt(n) elsewhere.
_NOTICEABLE_AT_START, _NOTICEABLE = 0.1, 0.02
_NEIGHBOURS = 2  # Heaping would inflate c, so it is averaged over so many cells on each side.
_EDGE_CELLS, _EDGE_VALUES = 3, 6.0  # So many values in the outermost cells make an edge sharp.


@routine
def _gap_at(tally: Tallies, noise: float, share: float) -> int:
    """Return the left end of a gap near one quantile of the gaps, weighed by their ends' counts."""
    values, counts = tally
    below, above, found = noise, math.inf, -1
    # Quickselect without moving anything: narrow the range, with a gap from within it as pivot.
    for _ in range(values.size):
        pivot, heaviest = -1, 0.0
        for i in range(values.size - 1):
            weight = min(counts[i], counts[i + 1])
            if below < values[i + 1] - values[i] < above and weight > heaviest:
                pivot, heaviest = i, weight
        if pivot < 0:
            break
        found, gap = pivot, values[pivot + 1] - values[pivot]
        shorter = longer = total = 0.0
        for i in range(values.size - 1):
            own, weight = values[i + 1] - values[i], min(counts[i], counts[i + 1])
            if own > noise:
                total += weight
                if own < gap * (1.0 - 2.0 * OFF_GRID):
                    shorter += weight
                elif own > gap * (1.0 + 2.0 * OFF_GRID):
                    longer += weight
        if shorter > share * total:
            above = gap * (1.0 - 2.0 * OFF_GRID)
        elif longer > (1.0 - share) * total:
            below = gap * (1.0 + 2.0 * OFF_GRID)
        else:
            break
    return found


@routine
def _refine(tally: Tallies, origin: float, step: float) -> tuple[float, float]:
    """Fit the origin and the step by least squares, over ever more cells."""
    for reach in _REFINING_CELLS:
        total = cells = misses = squares = products = 0.0
        for i in range(tally.values.size):
            place = (tally.values[i] - origin) / step
            cell, weight = np.rint(place), tally.counts[i]
            if abs(cell) < reach and abs(place - cell) < 4.0 * OFF_GRID:
                total += weight
                cells += weight * cell
                misses += weight * (place - cell)
                squares += weight * cell * cell
                products += weight * cell * (place - cell)
        slope = (products - cells * misses / total) / (squares - cells * cells / total)
        origin, step = origin + step * (misses - slope * cells) / total, step * (1.0 + slope)
    return origin, step


@routine
def _shortest(tally: Tallies, origin: float, step: float) -> float:
    """Return the step with the fewest digits that fits as well, so that 0.1 is reported as 0.1."""
    allowed = 1.05 * _misfit(tally, origin, step) + 1e-6
    for digits in range(12):
        unit = 10.0 ** (digits - math.floor(math.log10(step)))
        short = np.rint(step * unit) / unit
        if _misfit(tally, origin, short) <= allowed:
            return short
    return step


@routine
def _misfit(tally: Tallies, origin: float, step: float) -> float:
    """Return the mean distance from the grid, in steps; a stray counts as `OFF_GRID`."""
    total = 0.0
    for i in range(tally.values.size):
        place = (tally.values[i] - origin) / step
        if abs(place) < _REFINING_CELLS[-1]:
            total += tally.counts[i] * min(abs(place - np.rint(place)), OFF_GRID)
    return total / total_of(tally.counts)


@routine
def in_cells(tally: Tallies, step: float) -> Tallies:
    """Return the tally of the cells: a value near the grid joins its cell, and a stray stays."""
    values, counts = np.empty(tally.values.size), np.empty(tally.values.size)
    size, most = 0, 0.0
    for i in range(values.size):
        value, count = tally.values[i], tally.counts[i]
        if size and value - values[size - 1] < 2.0 * OFF_GRID * step:
            counts[size - 1] += count
            if count > most:
                values[size - 1], most = value, count
        else:
            values[size], counts[size], most = value, count, count
            size += 1
    return Tallies(values[:size], counts[:size])


@routine
def _holds(tally: Tallies, origin: float, step: float) -> bool:
    """Tell whether nearly all values lie on the grid, and fill it as a smooth law would."""
    values, counts = in_cells(tally, step)
    total = strays = most = 0.0
    occupied = 0
    most_is_stray = False
    last, last_count, run, longest, filled, lonely = math.nan, 0.0, 0, 0, 0, 0
    for i in range(values.size):
        place = (values[i] - origin) / step
        cell = np.rint(place)
        stray = abs(place - cell) > OFF_GRID and abs(place) < _REFINING_CELLS[-1]
        total += counts[i]
        if counts[i] > most:
            most, most_is_stray = counts[i], stray
        if stray:
            strays += counts[i]
            continue
        if cell - last > 1.0 and run == 1 and last_count >= _WELL_FILLED:
            lonely += 1
        run = run + 1 if cell - last == 1.0 else 1
        longest, last, last_count = max(longest, run), cell, counts[i]
        filled += counts[i] >= _WELL_FILLED
        occupied += abs(place) < _REFINING_CELLS[-1]
    # The commonest value may be a spike, on the grid or off it, and says nothing either way.
    if most_is_stray:
        strays -= most
    allowed = _STRAYS * (total - most)
    evident = longest >= _LEAST_RUN or occupied >= _LEAST_CELLS
    return strays <= allowed and evident and (2 * lonely <= filled or lonely == 1)


@routine
def _share_of_equal_gaps(tally: Tallies, noise: float) -> float:
    values, counts = tally
    last, equal, total = math.nan, 0.0, 0.0
    for i in range(values.size - 1):
        gap, weight = values[i + 1] - values[i], min(counts[i], counts[i + 1])
        if gap > noise:
            total += weight
            if abs(gap - last) < OFF_GRID * (gap + last):
                equal += weight
            last = gap
    return equal / total


@routine
def find_grid(tally: Tallies) -> float:
    """Return the step of the values' grid, or NaN."""
    values = tally.values
    if values.size < _LEAST_RUN or total_of(tally.counts) == values.size:
        return math.nan  # Without a tie there is no sign of rounding.
    width = values[values.size * 3 // 4] - values[values.size // 4]
    many = values.size > _MANY_DISTINCT
    if many and _share_of_equal_gaps(tally, _NOISE[1] * width) < _EQUAL_GAPS:
        return math.nan
    tried = math.nan
    for noise in _NOISE:
        for share in _CANDIDATES:
            left = _gap_at(tally, noise * width, share)
            if left < 0 or values[left + 1] - values[left] == tried:
                continue
            tried = values[left + 1] - values[left]
            origin, step = _refine(tally, values[left], tried)
            if step > 0.0 and _holds(tally, origin, step):
                return _shortest(tally, origin, step)
    return math.nan


@routine
def matters(cells: Tallies, step: float, size: float, one_sided: bool) -> bool:
    """Tell whether taking the cells' values as exact could move q by a tenth of its error."""
    counts, total = cells.counts, total_of(cells.counts)
    pairs = 0.0
    for i in range(counts.size):
        pairs += counts[i] * (counts[i] - 1.0)
        for j in range(max(i - _NEIGHBOURS, 0), i):
            if cells.values[i] - cells.values[j] < (_NEIGHBOURS + 0.5) * step:
                pairs += 2.0 * counts[i] * counts[j]
    tied = pairs / (2 * _NEIGHBOURS + 1) / (total * max(total - 1.0, 1.0))
    if one_sided and tied * math.sqrt(size) > _NOTICEABLE_AT_START:
        return True
    # An edge is placed by the outermost values, and no finer than a step if they are tied.
    sharpest = total_of(counts[-_EDGE_CELLS:])
    if not one_sided:
        sharpest = max(sharpest, total_of(counts[:_EDGE_CELLS]))
    return sharpest >= _EDGE_VALUES or tied * tied * math.sqrt(size) > _NOTICEABLE
