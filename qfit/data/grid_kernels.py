"""The record of one screening, the quick test for whether it is needed, and the search for a grid.

`shows_signs` looks for ties, fill values and a gap above the start. On continuous values it costs a
tenth of the fit, and nothing more is done.

`find_grid` takes a gap between neighbouring values as a guess at the step, refines it by least
squares, and accepts it if nearly all values lie on the grid. `matters` tells whether that step is
coarse enough to move q.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray, IntArray
from .._core.jit import kernel, routine
from .._core.math_kernels import to_bits
from .block_kernels import position, total_of

MOST_SPIKES = 6
"""More repeated values than this are heaping, and stay in."""

INSIDE_CELL = 0.49
"""A law may start this many steps above a rounded value, and still reach into its cell."""


class Tallies(NamedTuple):
    """Distinct values in order, and how often each occurs."""

    values: FloatArray
    counts: FloatArray


@routine
def running_totals(counts: FloatArray) -> FloatArray:
    """Return the count before each value, and after the last."""
    totals = np.zeros(counts.size + 1)
    for i in range(counts.size):
        totals[i + 1] = totals[i] + counts[i]
    return totals


@routine
def within(values: FloatArray, totals: FloatArray, at: int, radius: float) -> float:
    """Return the count within a radius of one value, from the `running_totals`."""
    first, last = place_of(values, values[at] - radius), place_of(values, values[at] + radius)
    return totals[last] - totals[first]


@routine
def place_of(values: FloatArray, value: float) -> int:
    low, high = 0, values.size
    while low < high:
        middle = (low + high) // 2
        if values[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


class Finding(Protocol):
    """One element of an array of dtype `FINDING`. What is absent is NaN."""

    # These are known beforehand.
    one_sided: bool  # the law starts at `floor`
    automatic: bool  # look for spikes and caps
    open_start: bool  # the user named no start
    weighted: bool  # the counts are the user's frequencies, which need not be small
    threshold: float
    given_step: float
    given_shift: float  # in steps: 0.5 if the values were rounded down, -0.5 if up
    size: float  # of the whole series, if the tally is of a sample

    # These are known beforehand, and may be changed.
    floor: float
    limit_low: float  # of the truncation
    limit_high: float

    # These are found.
    grid: float  # the step of the values, even if it is too fine to matter
    step: float  # 0 if the values can be taken as exact
    shift: float  # from a value to the centre of its cell
    other_shift: float  # one that the likelihood must decide against
    cells: float  # how many steps the values span
    cap_low: float
    cap_high: float
    other_cap_low: float  # caps that only the likelihood can tell from the law's own ends
    other_cap_high: float
    other_limit_low: float  # the truncation, if it was applied to the rounded values
    other_limit_high: float
    log_steps: float  # what a packed row's log-likelihood has lost by being a density's
    ambiguous: float  # a pile that may be a cap or a spike
    radius: float  # values this near to a spike or a cap belong to it
    spikes: int
    spike_value: FloatArray
    spike_kept: FloatArray  # the share of it that the law itself puts in that cell
    spike_is_fill: FloatArray  # 1 for a marker of missing data, 0 for a real value such as no rain


_FORMATS = {int: "i8", bool: "i8", float: "f8", FloatArray: f"({MOST_SPIKES},)f8"}
FINDING = np.dtype([(name, _FORMATS[kind]) for name, kind in Finding.__annotations__.items()])


@routine
def is_truncated(found: Finding) -> bool:
    return found.limit_low > found.floor or found.limit_high < math.inf


@routine
def share_kept(found: Finding, value: float) -> float:
    for i in range(found.spikes):
        if abs(value - found.spike_value[i]) <= found.radius:
            return found.spike_kept[i]
    return 1.0


@routine
def cap_side(found: Finding, value: float) -> int:
    """Return -1 for a value at the lower cap, 1 at the upper, and otherwise 0."""
    if abs(value - found.cap_low) <= found.radius:
        return -1
    return 1 if abs(value - found.cap_high) <= found.radius else 0


@kernel
def fill_roles(
    shares: FloatArray, sides: IntArray, values: FloatArray, findings: NDArray[np.void]
) -> None:
    for i in range(values.size):
        shares[i], sides[i] = share_kept(findings[0], values[i]), cap_side(findings[0], values[i])


_MIXER = np.uint64(0x9E3779B97F4A7C15)
_WHOLE_UP_TO = 1024
# A spike moves q by a third of its error once it has about 0.3 sqrt(n) values. A subsample of this
# many times sqrt(n) then holds five of them.
_SAMPLE_FACTOR = 16.0
_REPEATS = 3  # of one value, after its first appearance
_TIES = 0.005  # over sqrt(n), the share of pairs that are tied on a grid too fine to matter
_START_CHANCE = 2e-3  # of finding a start above 0 in a sample that has none
_MOST_SPACINGS = 20
_FILL_FROM = 9.9
_HUGE_FILLS = (1e19, 1e39)  # Many models, and netCDF, fill with a power of ten in this range.
_INTEGER_FILLS = (32767.0, 32768.0, 65535.0, 2147483647.0, 2147483648.0)


@routine
def is_fill_pattern(value: float) -> bool:
    """Tell whether a value is one that archives use for a gap, such as -999, 99.99 or -32768."""
    size = abs(value)
    if not _FILL_FROM <= size < _HUGE_FILLS[0]:
        return _HUGE_FILLS[0] <= size < _HUGE_FILLS[1] and _is_round(size)
    for fill in _INTEGER_FILLS:
        if size == fill:
            return True
    # Nines fall short of a power of ten by a smaller power of ten.
    power = 10.0 ** math.ceil(math.log10(size))
    short = power - size
    return 1e-8 * power < short < 0.02 * power and _is_round(short)


@routine
def _is_round(size: float) -> bool:
    exponent = math.log10(size)
    return abs(exponent - round(exponent)) < 2e-3  # This allows for float32 and netCDF's 9.97e36.


@routine
def start_test(count: float) -> tuple[int, float]:
    """Return j and t: a sample starts above its floor if the gap exceeds t times j spacings.

    Next to the start of a q-exponential, the gap and the spacings are exponential variables of one
    mean, so the chance of that is (1 + t)^-j.
    """
    spacings = max(min(_MOST_SPACINGS, int(count / 2)), 1)
    return spacings, _START_CHANCE ** (-1.0 / spacings) - 1.0


@routine
def _has_ties(values: FloatArray) -> bool:
    """Count repeats in a hash table that keeps only the last value to reach each slot."""
    size = values.size
    if size > _WHOLE_UP_TO:
        size = max(_WHOLE_UP_TO, int(_SAMPLE_FACTOR * math.sqrt(size)))
    bits = 4
    while 1 << bits < 2 * size:
        bits += 1
    seen, repeats = np.empty(1 << bits), np.zeros(1 << bits, np.uint8)
    for i in range(seen.size):
        seen[i] = math.nan
    ties, stride = 0, values.size / size
    for i in range(size):
        value = values[i if size == values.size else int(position(float(i), stride))] + 0.0
        slot = (np.uint64(to_bits(value)) * _MIXER) >> np.uint64(64 - bits)
        if seen[slot] == value:
            ties += 1
            repeats[slot] += 1
            if repeats[slot] >= _REPEATS:
                return True
        seen[slot] = value
    return ties > _TIES * size * size / math.sqrt(values.size)


@kernel
def count_extremes(values: FloatArray, low: float, high: float, near: float) -> tuple[int, ...]:
    """Return how many values equal `low`, how many equal `high`, and how many are up to `near`."""
    lowest = highest = nearby = 0
    for i in range(values.size):
        lowest += values[i] == low
        highest += values[i] == high
        nearby += values[i] <= near
    return lowest, highest, nearby


@kernel
def shows_signs(values: FloatArray, low: float, high: float, floor: float) -> bool:
    """Tell whether finite values from `low` to `high` may be other than exact and continuous.

    `floor` is where the law starts unless the data says otherwise; NaN if that is not in question.
    """
    spacings, factor = start_test(values.size)
    lowest, highest, nearby = count_extremes(values, low, high, low + (low - floor) / factor)
    if lowest > 1 or highest > 1 or nearby > spacings:
        return True
    return is_fill_pattern(low) or is_fill_pattern(high) or _has_ties(values)


# Gaps below these shares of the data's width may be the noise of floating point, of differences or
# of printing. The finer levels are for heavy tails, whose width is vast beside their step.
_NOISE = (1e-4, 1e-7, 1e-10)
_CANDIDATES = (0.5, 0.15, 0.85, 0.0)  # Several quantiles are tried, as a spike can split a gap.
_OFF_GRID = 0.03  # in steps
_STRAYS = 0.05  # the share of values that may lie off the grid
_REFINING_CELLS = (3.5, 40.0, 1e3, 1e5)  # Each estimate of the step can count this many cells.
# Of continuous values' gaps, 3% equal the next to within `_OFF_GRID`. On a grid that matters most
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
                if own < gap * (1.0 - 2.0 * _OFF_GRID):
                    shorter += weight
                elif own > gap * (1.0 + 2.0 * _OFF_GRID):
                    longer += weight
        if shorter > share * total:
            above = gap * (1.0 - 2.0 * _OFF_GRID)
        elif longer > (1.0 - share) * total:
            below = gap * (1.0 + 2.0 * _OFF_GRID)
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
            if abs(cell) < reach and abs(place - cell) < 4.0 * _OFF_GRID:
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
    """Return the mean distance from the grid, in steps; a stray counts as `_OFF_GRID`."""
    total = 0.0
    for i in range(tally.values.size):
        place = (tally.values[i] - origin) / step
        if abs(place) < _REFINING_CELLS[-1]:
            total += tally.counts[i] * min(abs(place - np.rint(place)), _OFF_GRID)
    return total / total_of(tally.counts)


@routine
def in_cells(tally: Tallies, step: float) -> Tallies:
    """Return the tally of the cells: a value near the grid joins its cell, and a stray stays."""
    values, counts = np.empty(tally.values.size), np.empty(tally.values.size)
    size, most = 0, 0.0
    for i in range(values.size):
        value, count = tally.values[i], tally.counts[i]
        if size and value - values[size - 1] < 2.0 * _OFF_GRID * step:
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
        stray = abs(place - cell) > _OFF_GRID and abs(place) < _REFINING_CELLS[-1]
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
            if abs(gap - last) < _OFF_GRID * (gap + last):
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


@kernel
def has_fill_pattern(low: float, high: float) -> bool:
    """Tell whether either extreme of a column is a value that archives use for a gap."""
    return is_fill_pattern(low) or is_fill_pattern(high)
