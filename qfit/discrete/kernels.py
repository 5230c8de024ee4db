"""The discrete q-exponential on 0, 1, 2, ...: its functions, its likelihood and the maximum.

All rest on sums of the weights f(j) = exp_q(-j / w) over whole numbers, for any q below 2.

With d = q - 1 and w = (2 - q) scale, the weights from j on are again of that form, with the width
w + d j. Where the width is large they are smooth, and Euler and Maclaurin's formula gives

    sum of f(i) / f(j) from j on = w / (2 - q) + 1/2
                                   + sum of B_2n / (2n)! (1 + d) ... (1 + (2n - 2) d) / w^(2n - 1).

Elsewhere a few dozen are added one by one: at the start for q > 1, and before the end for q < 1.
Nothing is divided by d, so q = 1 is no special case, as it is for Hurwitz's zeta function.

A truncated law has weights up to a `last` j only. The pure power law from a count m has weights
(1 + j / m)^(-1/d), so its scale is m xi, where xi = d / (2 - q).

The compiled search serves the many fits of a scan or a simulation. Its coordinates are -log(2 - q)
and log(scale), or for a pure power law the second alone. Its derivatives are central differences.
"""

import math
from typing import NamedTuple

import numpy as np

from .._core import FloatArray
from .._core.jit import inline, kernel, reduction, routine
from .._core.math_kernels import DIFFERENCE, exp, fma, log_near, select, with_limit
from ..engine.newton_kernels import Outcome, make_newton

_BERNOULLI = (  # B_2n / (2n)!
    1 / 12,
    -1 / 720,
    1 / 30240,
    -1 / 1209600,
    1 / 47900160,
    -691 / 1307674368000,
    1 / 74724249600,
    -3617 / 10670622842880000,
    43867 / 5109094217170944000,
    -174611 / 802857662698291200000,
)
_SMOOTH = 8.0  # Those terms reach full precision once the width is 1 + _SMOOTH |d|.
_SOFT_END = -1 / 16  # For a d above this, the weights fade out too gently for their end to matter.
_NEGLIGIBLE = 1e-17
_MOST_TERMS = 200  # This is never reached, unless j is too large to be counted in floats.


class LawWeights(NamedTuple):
    """d and w, each with what rounding took from it: the last weights for q < 1 depend on that."""

    d: float
    d_lost: float
    w: float
    w_lost: float
    room: float  # 2 - q
    last: float


@routine
def make_weights(q: float, scale: float, last: float) -> LawWeights:
    d, room = q - 1.0, 2.0 - q
    d_lost = q - (d + 1.0) if abs(q) < 1.0 else (q - d) - 1.0
    room_lost = (2.0 - room) - q if abs(q) < 2.0 else 2.0 - (room + q)
    w = room * scale
    return LawWeights(d, d_lost, w, fma(room, scale, -w) + room_lost * scale, room, last)


@routine
def is_law(f: LawWeights) -> bool:
    return 0.0 < f.room < math.inf and 0.0 < f.w < math.inf


@inline
def width(f: LawWeights, j: float) -> float:
    return fma(f.d, j, f.w) + fma(f.d_lost, j, f.w_lost)


@inline
def log_fall(f: LawWeights, start: float, steps: float) -> float:
    """Return the log of f(start + steps) / f(start)."""
    inverse, last = 1.0 / width(f, start), width(f, start + steps)
    u = steps * inverse
    fall = with_limit(f.d, u, log_near(last * inverse, f.d * u))
    return select(last > 0.0, -fall, -math.inf)


@routine
def log_weight(f: LawWeights, start: float, steps: float) -> float:
    """Return `log_fall`, which is compiled once here for the loops that do not vectorise."""
    return log_fall(f, start, steps)


@routine
def _end_term(d: float, w: float) -> float:
    """Return what the sum has beyond the integral, at an end where the width is w."""
    rate = 1.0 / w
    total, derivative = 0.5, rate
    for n in range(len(_BERNOULLI)):
        term = _BERNOULLI[n] * derivative
        total += term
        if abs(term) < _NEGLIGIBLE:
            break
        derivative *= (1.0 + (2 * n + 1) * d) * rate * (1.0 + (2 * n + 2) * d) * rate
    return total


@routine
def _smooth_sum(f: LawWeights, start: float, steps: float) -> float:
    w = width(f, start)
    if steps == math.inf:
        return w / f.room + _end_term(f.d, w)
    fall = log_weight(f, start, steps)
    total = -math.expm1(f.room * fall) * w / f.room + _end_term(f.d, w)
    if fall > -math.inf:
        total -= math.exp(fall) * _end_term(f.d, max(width(f, start + steps), 1.0))
    return total


@routine
def weight_sum(f: LawWeights, start: float, count: float) -> float:
    """Return the sum of `count` weights from `start`, over the first. `count` may be infinite."""
    least = 1.0 + _SMOOTH * abs(f.d)
    total = done = 0.0
    term = 1.0
    for _ in range(_MOST_TERMS):
        w, steps = width(f, start + done), count - done
        if w <= 0.0 or term * (1.0 + w / f.room) < _NEGLIGIBLE * total:
            break
        if f.d < _SOFT_END or (f.d < 0.0 and steps < math.inf):
            steps = min(steps, (w - least) // -f.d)
        if w >= least and steps >= 1.0:
            total += term * _smooth_sum(f, start + done, steps)
            done += steps
        else:
            total += term
            done += 1.0
        if done >= count:
            break
        term = math.exp(log_weight(f, start, done))
    return total


@routine
def log_total(f: LawWeights) -> float:
    """Return the log of the sum of all the weights."""
    return math.log1p(math.exp(log_weight(f, 0.0, 1.0)) * weight_sum(f, 1.0, f.last))


PMF, LOGPMF, CDF, LOGCDF, SF, LOGSF, PPF, ISF = range(8)
_LOG_NEAR_ONE = -0.1  # Above this log sf, the cdf has more digits from a sum of its own.
_USES_PER_ENTRY = 32  # A table of the first values has one entry for so many that are asked for.


@routine
def _tail(function: int, f: LawWeights, log_z: float, k: float) -> float:
    """Return the cdf, the sf or the log of either, at a whole number k.

    For PPF it is the cdf and for ISF minus the sf, which rise with k.
    """
    log_above = 0.0 if k < 0.0 else -math.inf
    if 0.0 <= k < f.last:
        log_above = log_weight(f, 0.0, k + 1.0) - log_z
        if log_above > -math.inf:
            log_above += math.log(weight_sum(f, k + 1.0, f.last - k))
    above = math.exp(log_above)
    below = 1.0 - above
    if k >= 0.0 and log_above > _LOG_NEAR_ONE:
        below = weight_sum(f, 0.0, k + 1.0) * math.exp(-log_z)
        above, log_above = 1.0 - below, math.log1p(-below)
    if function == LOGCDF:
        return math.log(below) if below < above else math.log1p(-above)
    if function == LOGSF:
        return log_above
    return above if function == SF else -above if function == ISF else below


@routine
def _quantile(function: int, f: LawWeights, log_z: float, goal: float) -> float:
    """Return the least k whose `_tail` reaches `goal`."""
    # The first guess takes the sum beyond k for the integral beyond k + 1/2.
    log_above = math.log(-goal) if function == ISF else math.log1p(-goal)
    u = (math.log(f.w / f.room) - log_z - log_above) / f.room
    guess = min(f.w * (math.expm1(f.d * u) / f.d if f.d else u), f.last)
    if 2.0 * guess == math.inf:
        return math.inf
    high = max(np.ceil(guess - 0.5), 0.0)
    step = max(np.floor(1e-15 * high), 1.0)
    low = high - step
    while _tail(function, f, log_z, high) < goal:
        low, high, step = high, high + step, 2.0 * step
    while low >= 0.0 and _tail(function, f, log_z, low) >= goal:
        low, high, step = max(low - step, -1.0), low, 2.0 * step
    while True:
        middle = np.floor(0.5 * low + 0.5 * high)
        if not low < middle < high:
            return high
        if _tail(function, f, log_z, middle) < goal:
            low = middle
        else:
            high = middle


@routine
def _look_up(function: int, f: LawWeights, log_z: float, x: float, table: FloatArray) -> float:
    """Return any function but the pmf, from a `table` of the first values of `_tail` if it can."""
    if function < PPF:
        if 0.0 <= x < table.size:
            return table[int(x)]
        return x if math.isnan(x) else _tail(function, f, log_z, np.floor(x))
    if not 0.0 < x < 1.0:
        return math.nan
    goal, first, size = -x if function == ISF else x, 0, table.size
    if not (size and goal <= table[size - 1]):
        return _quantile(function, f, log_z, goal)
    while size > 1:  # This has no branches, which random shares would mispredict.
        half = size >> 1
        first += half if table[first + half - 1] < goal else 0
        size -= half
    return float(first)


@kernel
def fill(
    whole: FloatArray, function: int, at: FloatArray, q: FloatArray, scale: FloatArray, last: float
) -> None:
    """Evaluate a function. `q` and `scale` have one size: each pair serves an equal part."""
    size = whole.size // q.size
    table = np.empty(size // _USES_PER_ENTRY if function > LOGPMF else 0)
    for law in range(q.size):
        out, x = whole[law * size :], at[law * size :]
        f = make_weights(q[law], scale[law], last)
        if not is_law(f):
            for i in range(size):
                out[i] = math.nan
            continue
        log_z = log_total(f)
        for i in range(table.size):
            table[i] = _tail(function, f, log_z, float(i))
        if function > LOGPMF:
            for i in range(size):
                out[i] = _look_up(function, f, log_z, x[i], table)
            continue
        for i in range(size):
            k = x[i]
            possible = (k >= 0.0) & (k == np.floor(k)) & (k < math.inf) & (k <= last)
            impossible = select(math.isnan(k), k, -math.inf)
            out[i] = select(possible, log_fall(f, 0.0, k) - log_z, impossible)
        for i in range(size if function == PMF else 0):
            out[i] = exp(out[i])


Point = tuple[float, float]
Tallied = tuple[FloatArray, FloatArray, float, float]
"""Distinct excesses, their frequencies, the `last`, and a pure power law's least count or 0."""


@reduction
def _sum_of_logs(f: LawWeights, excesses: FloatArray, weights: FloatArray) -> float:
    total, log_z = 0.0, log_total(f)
    for i in range(excesses.size):
        total += weights[i] * (log_fall(f, 0.0, excesses[i]) - log_z)
    return total


@kernel
def log_likelihood(counts: Tallied, q: float, scale: float) -> float:
    """Return the log-likelihood of values with positive weights; -inf where it is not finite."""
    f = make_weights(q, scale, counts[2])
    total = _sum_of_logs(f, counts[0], counts[1]) if is_law(f) else math.nan
    return total if math.isfinite(total) else -math.inf


LOWEST_Q = 0.0
"""Below it the likelihood has a cusp wherever the law gains a value."""
_LOWEST = -math.log(2.0 - LOWEST_Q)
_SCATTER = 2_654_435_761  # It is prime, so its multiples reach every place of a shorter array.


@routine
def _shapes(least: float, t: float, u: float) -> Point:
    scale = math.exp(u)
    return 2.0 - (least / (least + scale) if least else math.exp(-t)), scale


@routine
def _height(counts: Tallied, t: float, u: float) -> float:
    q, scale = _shapes(counts[3], t, u)
    return log_likelihood(counts, q, scale)


@routine
def _evaluate(counts: Tallied, point: Point) -> tuple[float, FloatArray]:
    (t, u), pure = point, counts[3] > 0.0
    llf, system, h = _height(counts, t, u), np.zeros((3, 2)), DIFFERENCE
    for axis in range(int(pure), 2):
        dt, du = (0.0, h) if axis else (h, 0.0)
        up, down = _height(counts, t + dt, u + du) - llf, _height(counts, t - dt, u - du) - llf
        system[axis, axis], system[2, axis] = (up + down) / (h * h), (up - down) / (2.0 * h)
    if pure or (t <= _LOWEST and system[2, 0] < 0.0):  # Or q presses on its limit, and stays there.
        system[0, 0], system[2, 0] = -1.0, 0.0
    else:
        bend = _height(counts, t + h, u + h) + _height(counts, t - h, u - h) - 2.0 * llf
        system[0, 1] = system[1, 0] = 0.5 * (bend / (h * h) - system[0, 0] - system[1, 1])
    return llf if math.isfinite(system[0, 1] + system[1, 1]) else -math.inf, system


@routine
def _move(counts: Tallied, point: Point, step: FloatArray, length: float) -> Point:
    # A step that must be cut shorter than the differences has met a cusp, where the search ends.
    if length < 1.0 and length * (abs(step[0]) + abs(step[1])) < DIFFERENCE:
        return point[0], math.nan
    return max(point[0] + length * step[0], _LOWEST), point[1] + length * step[1]


_linearise = routine(lambda counts, point, state: state[1])
_stop_reason = routine(lambda counts, point, state: Outcome.RUNNING)
_kinked = routine(lambda counts, point: False)
_newton = routine(make_newton(_evaluate, _linearise, _move, _stop_reason, _kinked))


@kernel
def climb(counts: Tallied) -> tuple[float, float, float]:
    """Return q, scale and the log-likelihood at the maximum."""
    excesses, weights, _, least = counts
    count = logs = 0.0
    for i in range(excesses.size):
        count += weights[i]
        logs += weights[i] * math.log(excesses[i] + 0.5)
    # At q = 3/2, scale is the geometric mean. The median would leap to either of two modes.
    start = math.log(2.0), logs / count
    # A step of a tenth of a standard error gains 0.01. It is taken, but need not be checked.
    _, point, reached, _ = _newton(counts, start, count, 0.01)
    return (*_shapes(least, point[0], point[1]), reached)


@kernel
def closest_power_law(
    values: FloatArray, reaching: FloatArray, typical: FloatArray, top: float
) -> int:
    """Return the place of the count from which a pure power law has the least Kolmogorov distance.

    `reaching` says how many counts are at least each value, and ends with 0. That law's likelihood
    depends only on the counts' geometric mean, so a fit takes no longer for many. `typical` has
    that mean's excess over each candidate.

    Candidates and values are both visited in a scattered order. Then few candidates are the best so
    far, and each of the others is soon seen not to be.
    """
    best, least = 0, math.inf
    for visit in range(typical.size):
        i = visit * _SCATTER % typical.size
        minimum, steps = values[i], 2 * (values.size - i)
        counts = typical[i : i + 1], reaching[i : i + 1], top - minimum, minimum
        # This is the continuous law's estimate, with each count spread over a unit.
        start = 0.0, math.log(minimum * math.log1p((typical[i] + 0.5) / (minimum - 0.5)))
        q, scale = _shapes(minimum, 0.0, _newton(counts, start, reaching[i], 0.0)[1][1])
        f = make_weights(q, scale, top - minimum)
        log_z, distance = log_total(f), 0.0
        for step in range(steps):
            j, at = divmod(2 * i + step * _SCATTER % steps, 2)  # just below a value, or at it
            own = _tail(SF, f, log_z, values[j] - minimum - 1 + at)
            distance = max(abs(own - reaching[j + at] / reaching[i]), distance)
            if not distance < least:
                break
        else:
            best, least = i, distance
    return best
