"""How far data lies from its fit, measured cheaply enough for every row of a batch.

Under the fit, each value's probability u = F(x) is uniform, and an interval spreads its weight
evenly between the probabilities of its ends.

- `probability_distance` is the largest gap between the share of the data below a level of u and
  that level. That is Kolmogorov's distance on a grid of levels, and needs no sort.
- `share_past_cliff` is the law's share beyond an end at which the data stops at its full density.
- `worst_quantile` is a far quantile that is plainly wrong, both in how often it is passed and in
  its distance from the median.
- `moves` and `skew_statistic` are quick signs of a wandering series and of asymmetry.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray, IntArray
from .._core.jit import frozen, kernel, reduction, routine
from .._core.math_kernels import LARGEST_Z, clamp, exp, select
from ..data.block_kernels import DataBlock, Record, position, read_block, sorted_pilot, total_of
from ..distributions.likelihood_kernels import standardise
from ..distributions.standard_kernels import fill_log_tail
from ..engine.dependence_kernels import centre, dot, is_sorted

_LEVELS = 64
MOST_CHECKED = 4096
"""A sample of this many values shows a distance to 0.01."""


@kernel
def probability_distance(lower: FloatArray, upper: FloatArray, weights: FloatArray) -> float:
    """Return the distance for observations between these probabilities; no weights means 1."""
    masses = np.zeros(_LEVELS + 1)  # The last is for a probability of 1.
    for i in range(lower.size):
        weight = weights[i] if weights.size else 1.0
        if 0.0 <= lower[i] == upper[i] <= 1.0:  # Most values are exact.
            masses[np.uint64(_LEVELS * lower[i])] += weight
            continue
        low, high = _LEVELS * min(max(lower[i], 0.0), 1.0), _LEVELS * min(max(upper[i], 0.0), 1.0)
        if high <= low:
            masses[int(low)] += weight
        elif high > low:
            for level in range(int(low), int(high) + 1):
                masses[level] += weight * (min(high, level + 1.0) - max(low, level)) / (high - low)
    below, distance, total = 0.0, 0.0, total_of(masses)
    for level in range(_LEVELS):
        below += masses[level] / total
        distance = max(distance, abs(below - (level + 1.0) / _LEVELS))
    return distance


@routine
def _to_survival(x: FloatArray, fit: Record) -> None:
    """Overwrite values with the fitted probabilities of exceeding them."""
    sizes, tails = np.empty(x.size), np.empty(x.size)
    p, middle, offset, inverse = fit.p, fit.centre, fit.offset, 1.0 / fit.scale
    for i in range(x.size):
        x[i] = standardise(x[i], middle, offset, inverse)
        sizes[i] = select((p == 1) & (x[i] < 0.0), 0.0, abs(x[i]))
    fill_log_tail(tails, p, fit.k, sizes)
    for i in range(x.size):
        tail = select(sizes[i] == math.inf, 0.0, exp(tails[i]))
        x[i] = select((p == 2) & (x[i] < 0.0), 1.0 - tail, tail)


_DENSE = 0.75  # Next to a cliff, the data has at least this share of the law's density.
_OFTEN, _FAR = 3.0, 1.25  # A wrong quantile is off by these factors in frequency and in distance.
LEAST_DUE = 15.0  # With so many values due, chance gives a third as many in 0.3% of samples.
FAR_SHARES = np.array([0.1, 0.03, 0.01, 0.003, 0.001])
"""A quantile is far if the law has between the first and the last of these shares beyond it."""
_RUNG, _RUNGS = 1.1, 150  # This ladder of levels reaches a million times the spread.


@reduction
def share_past_cliff(lower: FloatArray, upper: FloatArray, weights: FloatArray) -> float:
    """Return that share for observations between these probabilities; negative at the lower end."""
    total, below, above = 0.0, 1.0, 1.0
    for i in range(weights.size):
        total += weights[i]
        below, above = min(below, lower[i]), min(above, 1.0 - upper[i])
    found = 0.0
    for side, past in ((-1.0, below), (1.0, above)):
        reach, near = max(past, LEAST_DUE / total), 0.0
        for i in range(weights.size):
            room = past + reach - select(side < 0.0, lower[i], 1.0 - upper[i])
            near += select(room > 0.0, weights[i] * clamp(room / (upper[i] - lower[i]), 1.0), 0.0)
        if near > _DENSE * reach * total and past > abs(found):
            found = side * past
    return found


@reduction
def _share_beyond(data: DataBlock, level: float, side: float, share: float) -> float:
    """Return the data's share beyond a level: as near to `share` as its intervals allow."""
    values, weights, ends, counts, _ = data
    beyond = across = total = 0.0
    for i in range(values.size):
        weight = weights[i] if weights.size else 1.0
        beyond += select(side * values[i] > side * level, weight, 0.0)
        total += weight
    for i in range(counts.size):
        low, high, count = ends[i, 0], ends[i, 1], max(counts[i], 0.0)
        beyond += select(low >= level if side > 0.0 else high <= level, count, 0.0)
        across += select((low < level) & (level < high), count, 0.0)
        total += count
    return min(max(share, beyond / total), (beyond + across) / total)


@kernel
def worst_quantile(
    data: DataBlock, size: float, median: float, levels: FloatArray, shares: FloatArray
) -> tuple[float, float, float]:
    """Return the level that is most plainly wrong, and the law's and the data's shares beyond it.

    The law has `shares` beyond `levels`, on their side of the data's `median`. All three are NaN if
    no level is wrong.
    """
    worst, found = 0.0, (math.nan, math.nan, math.nan)
    for level, share in zip(levels, shares):  # noqa: B905, as Numba's zip has no `strict`
        if FAR_SHARES[-1] <= share <= FAR_SHARES[0] and share * size >= LEAST_DUE:
            side = math.copysign(1.0, level - median)
            seen = _share_beyond(data, level, side, share)
            if max(seen / share, share / seen) >= _OFTEN and abs(seen - share) > worst:
                moved = median + (level - median) * (_FAR if seen > share else 1.0 / _FAR)
                if (_share_beyond(data, moved, side, share) - share) * (seen - share) > 0.0:
                    worst, found = abs(seen - share), (level, share, seen)
    return found


@routine
def _to_shares(x: FloatArray, data: DataBlock, fit: Record) -> None:
    """Overwrite values with the fitted probabilities below them, within any truncation."""
    limits = np.empty(2)
    limits[0], limits[1] = 1.0, 0.0
    if fit.truncated:
        limits[0], limits[1] = data.ends[-1, 0], data.ends[-1, 1]
        _to_survival(limits, fit)
    _to_survival(x, fit)
    top, mass = limits[0], limits[0] - limits[1]
    for i in range(x.size):
        x[i] = (top - x[i]) / mass


@routine
def _judge_body(out: FloatArray, data: DataBlock, fit: Record) -> None:
    values, weights, ends, counts, _ = data
    exact = min(values.size, MOST_CHECKED)
    cells, stride = counts.size - fit.truncated, values.size / max(exact, 1)
    size = exact + cells
    points, masses = np.empty(size + cells), np.empty(size)
    for i in range(exact):
        at = np.uint64(i if exact == values.size else int(position(float(i), stride)))
        points[i], masses[i] = values[at], weights[at] if weights.size else 1.0
    for i in range(cells):
        points[exact + i], points[size + i] = ends[i, 0], ends[i, 1]
        masses[exact + i] = counts[i] / (stride or 1.0)
    _to_shares(points, data, fit)
    upper = points[:size].copy() if cells else points
    for i in range(cells):
        upper[exact + i] = points[size + i]
    out[0] = probability_distance(points[:size], upper, masses)
    out[1] = share_past_cliff(points[:size], upper, masses)


@routine
def _judge_tails(out: FloatArray, data: DataBlock, pilot: FloatArray, fit: Record) -> None:
    """A ladder of levels stands in for exact quantiles, which cost far more to find."""
    median, levels, count = pilot[pilot.size // 2], np.empty(2 * _RUNGS), 0
    for end in (fit.low, fit.high):
        distance = 0.25 * (pilot[3 * pilot.size // 4] - pilot[pilot.size // 4]) or fit.scale
        for _ in range(_RUNGS):
            levels[count] = median + math.copysign(distance, end - median)
            count, distance = count + 1, distance * _RUNG
            if distance > (_FAR * _RUNG) ** 2 * abs(end - median):
                break
    shares = levels[:count].copy()
    _to_shares(shares, data, fit)
    for i in range(count):
        shares[i] = shares[i] if levels[i] < median else 1.0 - shares[i]
    size = min(fit.count, data.values.size) if fit.ticket and data.values.size else fit.count
    out[2], out[3], out[4] = worst_quantile(data, size, median, levels[:count], shares)


@kernel
def fill_misfits(out: FloatArray, values: FloatArray, fits: NDArray[np.void]) -> None:
    """Write each fit's distance, its cliff and its worst quantile to a row of five.

    The first two are from at most `MOST_CHECKED` of its exact values. Too few values for any far
    quantile leave the rest as it is.
    """
    none, no_ends = frozen(values[:0]), frozen(np.empty((0, 2)))
    for i in range(fits.size):
        fit = fits[i]
        own = frozen(values[fit.start : fit.stop])
        data = read_block(own) if fit.packed else DataBlock(own, none, no_ends, none, 0.0)
        _judge_body(out[i], data, fit)
        if fit.count * FAR_SHARES[0] >= LEAST_DUE:
            _judge_tails(out[i], data, sorted_pilot(own[fit.sample_at :]), fit)


@kernel
def moves(values: FloatArray, loc: float, scale: float) -> float:
    """Return about how many times a series crosses its own range: its size, if it is independent.

    That is the size times von Neumann's ratio, half the mean squared step over the variance, of a
    bounded function of the values. A random walk of any length has about 6.
    """
    size = min(values.size, MOST_CHECKED)
    if not size:
        return 0.0
    levels, stride = np.empty(size), values.size / size
    for i in range(size):
        levels[i] = values[int(i * stride)]
    for i in range(size):
        z = (levels[i] - loc) / scale
        levels[i] = z / (2.0 + abs(z))
    centre(levels)
    squares, ends = dot(levels, levels), levels[0] ** 2 + levels[-1] ** 2
    crossings = size * (squares - dot(levels[1:], levels) - 0.5 * ends) / squares
    if not 0.0 < crossings < size or (crossings < 0.5 * size and is_sorted(values)):
        return float(size)
    return crossings


@kernel
def fill_moves(
    out: FloatArray,
    values: FloatArray,
    starts: IntArray,
    stops: IntArray,
    locs: FloatArray,
    scales: FloatArray,
) -> None:
    for i in range(out.size):
        out[i] = moves(values[starts[i] : stops[i]], locs[i], scales[i])


_LEAST_SHAPE = 0.1  # This keeps the terms bounded.


@reduction
def skew_statistic(x: FloatArray, k: float, loc: float, scale: float) -> float:
    """Return a statistic that is chi-squared with 2 degrees of freedom for any symmetric law.

    With w = 1 / (1 + k z^2), the q-Gaussian's score for loc goes as z w. Two more odd functions,
    sign(z) z^2 w and sign(z) (z^2 w)^2, respond to unequal scales and to unequal tails. From each
    is taken the multiple of the first that leaves it unmoved by an error in loc.
    """
    k, inverse = max(k, _LEAST_SHAPE), 1.0 / scale
    level_slope = width_slope = tail_slope = 0.0
    for i in range(x.size):
        size = clamp(abs(x[i] - loc) * inverse, LARGEST_Z)
        w = 1.0 / (1.0 + k * size * size)
        level_slope += w * (2.0 * w - 1.0)
        width_slope += 2.0 * size * w * w
        tail_slope += 4.0 * (size * w) ** 3
    width = tail = width_squares = tail_squares = products = 0.0
    for i in range(x.size):
        z = clamp((x[i] - loc) * inverse, LARGEST_Z)
        level = z / (1.0 + k * z * z)
        a = level * (abs(z) - width_slope / level_slope)
        b = level * (abs(z) * z * level - tail_slope / level_slope)
        width, tail, products = width + a, tail + b, products + a * b
        width_squares, tail_squares = width_squares + a * a, tail_squares + b * b
    form = width * width * tail_squares - 2 * width * tail * products + tail * tail * width_squares
    return form / (width_squares * tail_squares - products * products)
