"""Markers for missing data, spikes and caps, from a table of distinct values and their counts.

A value's height is its count less that of the fuller of its two neighbours in the table.

- A pile is a value with `_TIMES` as many copies as its neighbours lead one to expect, whose height
  is beyond chance, and `_TIMES_RIVAL` that of all other values but one. Where many values stand out
  alike, they are heaping, and none is a pile.
- A few values at an end stand apart if the gap before them is wider than the stretch that holds
  the next `_NEXT` values. They are left out if they are codes, or if each is a pile.
- A pile at an end is a cap if it could be a tail that was cut off: the other values thin out
  towards it, and at their last density it would fill no more than `_LONGEST_TAIL` times its
  distance from their median. A larger pile is a spike. If the values thicken towards it, or it is
  where counts start, it may be either.
- A one-sided law may start steeply, so on a coarse grid its first cell must also top that law.

Only codes and 0 are known by their digits, so the rules are otherwise the same at any offset. The
numbers were chosen on half of the columns in validation/studies/real_columns.py, which reports the
other half. validation/studies/spoiled.py shows what they do for coverage.
"""

import math
from typing import Protocol

import numpy as np

from .._core import FloatArray
from .._core.jit import routine
from .block_kernels import total_of
from .grid_kernels import Tallies
from .sign_kernels import MATTERS, is_code

MOST_SPIKES = 12
"""The most values that are left out of one series, markers included."""

_TIMES, _ERRORS, _TIMES_RIVAL = 1.5, 3.0, 4.0
_NEXT = 10
MOST_APART = 6
"""Surveys have up to this many codes, such as -1 to -6."""
_FAR = 3.0  # So many times the others' range from them, a value is no measurement of their kind.
# The tail of a Pareto law of shape k is about k times as long as its distance from the median.
_LONGEST_TAIL = 3.0
# Around a core that is narrower than a step, counts fall as 1 / distance or faster. So the next
# cell holds at least log(2) / log(3/2) times as many as the one after, and the fall then slackens.
_CORE_FALL, _CORE_BEND = 1.7, 1.2
_MOSTLY_CORE = 0.85  # Beside so full a cell, the rest is a far tail that says little of the core.


class Finding(Protocol):
    """One element of an array of dtype `FINDING`. What is absent is NaN."""

    # These are known beforehand.
    one_sided: bool  # the law starts at `floor`
    open_start: bool  # the user named no start
    automatic: bool  # look for a grid, and for what the next three fields say
    seeks_markers: bool
    seeks_spikes: bool
    seeks_caps: bool
    threshold: float
    given_step: float
    given_shift: float  # in steps: 0.5 if the values were rounded down, -0.5 if up
    size: float  # of the whole series, if the table is of a sample

    # These hold what the user said, and may be changed or added to.
    floor: float
    limit_low: float  # of the truncation
    limit_high: float
    cap_low: float
    cap_high: float
    spikes: int
    spike_value: FloatArray
    spike_kept: FloatArray  # the share of it that the law itself puts in that cell, or `MARKER`

    # These are found.
    grid: float  # the step of the values, even if it is too fine to matter
    step: float  # 0 if the values can be taken as exact
    shift: float  # from a value to the centre of its cell
    other_shift: float  # one that the likelihood must decide against
    other_floor: float  # a start that is not on the grid
    other_limit_low: float  # the truncation, if it was applied to the rounded values
    other_limit_high: float
    cells: float  # how many steps the values span
    ambiguous: float  # a pile that may be a cap or a spike
    ambiguous_side: int  # -1 if it is the least value, and 1 if the greatest
    radius: float  # values this near to a spike or a cap belong to it


_FORMATS = {int: "i8", bool: "i8", float: "f8", FloatArray: f"({MOST_SPIKES},)f8"}
FINDING = np.dtype([(name, _FORMATS[kind]) for name, kind in Finding.__annotations__.items()])
MARKER = -1.0
"""In `spike_kept`, this stands for a value that is not real, and of which nothing is kept."""


@routine
def share_kept(found: Finding, value: float) -> float:
    for i in range(found.spikes):
        if abs(value - found.spike_value[i]) <= found.radius:
            return max(found.spike_kept[i], 0.0)
    return 1.0


@routine
def _leave_out(found: Finding, value: float, kept: float) -> None:
    """Record a spike or a marker, unless the user has said what that value is."""
    known = value in (found.cap_low, found.cap_high) or share_kept(found, value) < 1.0
    wanted = found.seeks_markers if kept == MARKER else found.seeks_spikes
    if wanted and not known and found.spikes < MOST_SPIKES:
        found.spike_value[found.spikes], found.spike_kept[found.spikes] = value, kept
        found.spikes += 1


@routine
def stretch(table: Tallies, wanted: float) -> tuple[float, float]:
    """Return the distance from the first value that holds `wanted` more, and their number."""
    at, held = 0, 0.0
    while held < wanted and at + 1 < table.values.size:
        at += 1
        held += table.counts[at]
    return abs(table.values[at] - table.values[0]), held


@routine
def _after(table: Tallies, rows: int) -> Tallies:
    return Tallies(table.values[rows:], table.counts[rows:])


@routine
def _turned(table: Tallies) -> Tallies:
    """Return the table in the other order, so that one rule serves both ends."""
    values, counts = np.empty(table.values.size), np.empty(table.values.size)
    for i in range(values.size):
        values[i], counts[i] = table.values[-1 - i], table.counts[-1 - i]
    return Tallies(values, counts)


@routine
def _greatest_heights(counts: FloatArray, errors: float) -> tuple[float, float, float]:
    """Return the three greatest heights of the inner values, each less so many of its errors."""
    first = second = third = 0.0
    for i in range(1, counts.size - 1):
        beside = max(counts[i - 1], counts[i + 1])
        height = counts[i] - beside - errors * math.sqrt(counts[i] + beside)
        third = max(min(height, second), third)
        second = max(min(height, first), second)
        first = max(height, first)
    return first, second, third


@routine
def _fall(rings: tuple[float, float, float], share: float) -> float:
    """Return the factor by which counts fall from 1 row away to 2; inf around a narrow core.

    `share` of all the values lie between the rings.
    """
    # The added counts keep chance from making a steep fall of a few values.
    near, middle, far = rings[0] + _NEXT, rings[1] + _NEXT, rings[2] + _NEXT
    fall = max(near / middle, 1.0)
    slackens = fall > _CORE_BEND * middle / far or share > _MOSTLY_CORE
    return math.inf if fall > _CORE_FALL and slackens else fall


@routine
def _is_pile(count: float, beside: float, rise: float, rival: float, enough: float) -> bool:
    """The law may `rise` by this factor from the fuller neighbour, whose count is `beside`.

    Among values that are not tied, a height of `enough` is beyond chance.
    """
    chance = min(_ERRORS * math.sqrt(count + beside), enough if beside <= 1.0 else math.inf)
    return count > _TIMES * rise * beside and count - beside > max(chance, _TIMES_RIVAL * rival)


@routine
def _piles_at_end(count: float, rest: FloatArray, enough: float) -> bool:
    # Farther in, heaps and even chance would dwarf any pile in a tail.
    rival = _greatest_heights(rest[: 3 * _NEXT], 1.0)[1]
    return _is_pile(count, rest[0], _fall((rest[0], rest[1], rest[2]), 0.0), rival, enough)


@routine
def _rows_apart(table: Tallies, found: Finding) -> int:
    """Leave out the values that stand apart at the start of a table, and return their number."""
    values, counts = table
    count, least, codes = 0.0, math.inf, True
    for rows in range(1, min(MOST_APART, values.size // 3, values.size - 3) + 1):
        last, rest = values[rows - 1], _after(table, rows)
        gap, width = abs(values[rows] - last), abs(values[-1] - values[rows])
        positive = min(values[min(MOST_APART, values.size // 3)], values[-1]) >= 0.0
        count, least = count + counts[rows - 1], min(least, counts[rows - 1])
        codes &= _marks_gap(last, positive)
        apart = gap > max(stretch(rest, _NEXT)[0], abs(values[rows + 2] - values[rows]))
        outside = found.one_sided and last < found.floor <= values[rows]
        # Hours and ages reach the nineties, so such a code must lie well out.
        plain = not 0.0 < last < 100.0 or _FAR * gap > width
        repeated = count > rows
        coded = codes and apart and plain and (repeated or gap > _FAR * width)
        coded |= codes and outside and (apart or repeated)
        # No tail repeats a value so far out by chance, so a few copies are enough there.
        far = gap > width and least > _ERRORS * rest.counts[0]
        if coded or (apart and (far or _piles_at_end(least, rest.counts, math.inf))):
            for value in values[:rows]:
                marker = (plain and _marks_gap(value, positive)) or gap > _FAR * width or outside
                _leave_out(found, value, MARKER if marker and value != 0.0 else 0.0)
            return rows
    return 0


@routine
def _marks_gap(value: float, positive: bool) -> bool:
    """Beside values that are `positive`, a small negative whole number is a code too."""
    return is_code(value) or (positive and -10.0 < value == np.rint(value) < 0.0)


@routine
def without_far_values(table: Tallies, found: Finding) -> Tallies:
    """Record the values that stand apart at either end, and return the table of the others."""
    size = 0
    while size != table.values.size:
        size = table.values.size
        for _ in range(2):
            table = _turned(_after(table, _rows_apart(table, found)))
    return table


@routine
def _starts_steeply(table: Tallies, step: float) -> bool:
    """Tell whether a q-exponential on a coarse grid could put so many values in its first cell.

    Its inverse hazard is a line. That is drawn through the next third of the other values and two
    thirds of the rest, and followed back to the first cell.
    """
    total = total_of(table.counts[1:])
    width, near = stretch(table, total / 3.0)
    reach, both = stretch(table, total - (total - near) / 3.0)
    own = step / math.log1p(table.counts[0] / total)
    inner = width / math.log1p(near / (total - near))
    outer = (reach - width) / math.log1p((both - near) / (total - both))
    lever = (step + width) / reach
    expected = inner - lever * (outer - inner)
    variance = ((1.0 + lever) * inner) ** 2 / near + (lever * outer) ** 2 / (both - near)
    plain = expected > own * math.exp(_ERRORS * math.sqrt(variance) / expected)
    return width < _NEXT * step and not plain


@routine
def _judge_end(table: Tallies, enough: float, found: Finding) -> None:
    """Decide whether a pile on the first value of a table is a cap, a spike or either."""
    value, count, rest = table.values[0], table.counts[0], _after(table, 1)
    if share_kept(found, value) < 1.0 or not _piles_at_end(count, rest.counts, enough):
        return
    total, lower = total_of(rest.counts), value < rest.values[0]
    if found.one_sided and lower and _starts_steeply(table, found.grid):
        return
    span, held = stretch(table, max(_NEXT, math.sqrt(total)))
    length = count * span / held
    distance, half = stretch(table, 0.5 * total)
    cap, gap = length < _LONGEST_TAIL * distance, abs(rest.values[0] - value)
    # Values that stay level up to a cap leave a large pile, so a small one needs them to thin out.
    slack = math.sqrt(half) if count > _TIMES**2 * rest.counts[0] else -math.sqrt(half)
    thickens = 2.0 * stretch(table, 0.5 * half + slack)[0] <= distance + gap
    natural = value == 0.0 or (lower and 0.0 < value < 1.5 * found.grid)  # Counts start at 0 or 1.
    if found.one_sided and lower:  # A detection limit holds about what lies below it.
        below = value - found.floor
        cap = below / _LONGEST_TAIL < length < below * _LONGEST_TAIL
        cap &= math.isnan(found.threshold) and not below < 1.5 * found.grid
    elif cap and (thickens or natural or count > total):  # A tail is the lesser part of a law.
        if found.seeks_caps and found.seeks_spikes:
            found.ambiguous, found.ambiguous_side = value, -1 if lower else 1
        return
    if not cap:
        _leave_out(found, value, 0.0)
    elif found.seeks_caps and lower:
        found.cap_low = value
    elif found.seeks_caps:
        found.cap_high = value


@routine
def _inner_count(counts: FloatArray, at: int, away: int) -> float:
    """The two ends of a table may be cut cells or caps, so they never count."""
    row = at + away if 0 < at + away < counts.size - 1 else at - away
    return counts[min(max(row, 1), counts.size - 2)]


@routine
def _rings(counts: FloatArray, at: int) -> tuple[float, float, float]:
    """Return the counts 1, 2 and 3 rows from a value; past an end, those of the other side."""
    near = middle = far = 0.0
    for side in (-1, 1):
        near += _inner_count(counts, at, side)
        middle += _inner_count(counts, at, 2 * side)
        far += _inner_count(counts, at, 3 * side)
    return near, middle, far


@routine
def own_share(table: Tallies, at: int, step: float) -> float:
    """Return the share of a spike that the law itself puts in its cell.

    The log of the counts is taken as an even polynomial in the distance, through the two nearest
    rings of cells. A third is noise unless the counts fall steeply. An end of the table, or a
    value off a grid, keeps nothing.
    """
    values, counts = table
    if not (0 < at < counts.size - 1 and values[at + 1] - values[at - 1] < 2.5 * step):
        return 0.0
    near, middle, far = _rings(counts, at)
    if near < 2.0 * _NEXT:  # Among so few values even the slope is noise.
        return min(np.rint(0.25 * (near + middle)) / counts[at], 1.0)
    steep = near > _CORE_FALL * middle
    rise = (near / middle) ** 0.5 * (far / middle) ** 0.1 if steep else (near / middle) ** (1 / 3)
    return min(np.rint(0.5 * near * rise) / counts[at], 1.0)


@routine
def without_strays(table: Tallies, step: float) -> Tallies:
    """Return a copy without the rare values between cells, which would pass for neighbours."""
    values, counts, size = table.values.copy(), table.counts.copy(), 1
    for i in range(1, values.size):
        stray = False
        if i + 1 < values.size:
            near = min(values[i + 1] - values[i], values[i] - values[size - 1]) < 0.9 * step
            beside = min(counts[size - 1], counts[i + 1])
            stray = near and counts[i] <= max(_ERRORS, beside / _TIMES)
        values[size], counts[size] = values[i], counts[i]
        size += not stray
    return Tallies(values[:size], counts[:size])


@routine
def find_piles(table: Tallies, found: Finding) -> None:
    """Record the spikes and the caps of a table from which the far values have been taken."""
    values, counts = table
    if counts.size <= MOST_APART:  # So few values are categories, among which none stands out.
        return
    total, (_, other, rival) = total_of(counts), _greatest_heights(counts, 0.0)
    least = max(MATTERS * math.sqrt(total), 1.0)
    enough = math.inf if other > 0.0 or found.grid > 0.0 else least
    # On a grid, the second cell is the fullest if the values start late in the first.
    edge = 2 if found.grid > 0.0 else 1
    for i in range(edge, counts.size - edge):
        beside = max(counts[i - 1], counts[i + 1])
        if counts[i] <= beside + least:
            continue
        # On both sides of a smooth peak, the last rise is less than the root of the one before.
        rise = math.sqrt(_fall(_rings(counts, i), counts[i] / total))
        if _is_pile(counts[i], beside, rise, rival, enough):
            # Amid other values only a negative code is plain, since prices end in nines too.
            marker = values[i] < 0.0 and is_code(values[i]) and not found.grid > 0.0
            _leave_out(found, values[i], MARKER if marker else own_share(table, i, found.grid))
    _judge_end(table, enough, found)
    _judge_end(_turned(table), enough, found)
