"""The asymmetric q-Gaussian: on each side of loc, half of a symmetric one, reweighted.

A half of shape k and scale s that is 1 at loc has the area s / (2 C(k)), where C is the standard
density at 0. So the mass w of each side goes as s / C(k), and the density there is 2 w times the
symmetric one. Each kernel sorts its values by side, and hands each side to the symmetric kernel.
Moments, the entropy and the expected shortfall are sums over the two halves.

The `law` is (q_left, q_right, ratio, loc, scale). The left scale is `scale`, and the right one
`ratio` times that. In a function of x, the three shapes are either all scalars or all arrays.

To the log-likelihood of exact values, each side adds the symmetric law's log-likelihood of its
values, and their count times log(2 w). Its coordinates are log(1 + k) on each side, loc in a given
unit, and log scale on each side.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import NDArray

from .._core import FloatArray, Operand
from .._core.jit import at, frozen, inline, kernel, routine
from .._core.math_kernels import exp, expm1_over, log, log_near, select
from . import standard_kernels, univariate_kernels
from .likelihood_kernels import exact_likelihood, weighted_likelihood
from .standard_kernels import State, log_norm, shape_from_q
from .univariate_kernels import make_seed, next_word, open_stream, renyi_entropy, valid_shape

Rows = NDArray[np.uint32]

# These are the left side's coordinates. The right side's q and scale follow them.
Q, LOC, SCALE = 0, 2, 3
_BLOCK = 8192  # The two sides of so many values stay in the cache.


class Half(NamedTuple):
    """One side of the standard law, for the values that lie on it."""

    q: Operand
    scale: Operand
    mass: Operand


@inline
def _side_mass(right: bool, q_left: float, q_right: float, ratio: float) -> float:
    """Return the probability of one side, or NaN if a shape is out of range."""
    peaks = log_norm(2, valid_shape(2, q_left, ratio)) - log_norm(2, valid_shape(2, q_right, ratio))
    odds = ratio * exp(peaks)
    return select(right, odds, 1.0) / (1.0 + odds)


@routine
def _take(values: FloatArray, rows: Rows) -> FloatArray:
    out = np.empty(rows.size)
    for j in range(rows.size):
        out[j] = values[rows[j]]
    return frozen(out)


@routine
def _each_mass(right: bool, q_left: FloatArray, q_right: FloatArray, ratio: FloatArray) -> Operand:
    out = np.empty(ratio.size)
    for i in range(out.size):
        out[i] = _side_mass(right, q_left[i], q_right[i], ratio[i])
    return out


def _masses(q_left: Operand, q_right: Operand, ratio: Operand) -> tuple[Operand, Operand]:
    raise NotImplementedError("for compiled code only")


@overload(_masses, strict=False)
def _compiled_masses(q_left: types.Type, q_right: types.Type, ratio: types.Type) -> Callable:
    mass = _each_mass if isinstance(ratio, types.Array) else _side_mass
    return lambda q_left, q_right, ratio: (
        mass(False, q_left, q_right, ratio),
        mass(True, q_left, q_right, ratio),
    )


def _half(right: int, rows: Rows, q: Operand, ratio: Operand, mass: Operand) -> Half:
    raise NotImplementedError("for compiled code only")


@overload(_half, strict=False)
def _compiled_half(
    right: types.Type, rows: types.Array, q: types.Type, ratio: types.Type, mass: types.Type
) -> Callable[..., Half]:
    if isinstance(ratio, types.Array):
        return lambda right, rows, q, ratio, mass: Half(
            _take(q, rows),
            _take(ratio, rows) if right else frozen(np.ones(rows.size)),
            _take(mass, rows),
        )
    return lambda right, rows, q, ratio, mass: Half(q, ratio if right else 1.0, mass)


@routine
def _split(z: FloatArray) -> tuple[Rows, Rows]:
    """Return the places of the negative values and of the others, each in order."""
    left, right = np.empty(z.size, np.uint32), np.empty(z.size, np.uint32)
    count = np.uint64(0)
    for i in range(z.size):  # Both are written, since a branch would be mispredicted.
        left[count] = right[np.uint64(i) - count] = i
        count += np.uint64(z[i] < 0.0)
    return left[:count], right[: np.uint64(z.size) - count]


@routine
def _put(out: FloatArray, rows: Rows, part: FloatArray) -> None:
    for j in range(rows.size):
        out[rows[j]] = part[j]


@routine
def _standardise(out: FloatArray, x: FloatArray, loc: Operand, scale: Operand) -> None:
    for i in range(out.size):
        out[i] = select(at(scale, i) > 0.0, (x[i] - at(loc, i)) / at(scale, i), math.nan)


@kernel
def fill_density(out: FloatArray, logarithm: bool, x: FloatArray, *law: Operand) -> None:
    q_left, q_right, ratio, loc, scale = law
    _standardise(out, x, loc, scale)
    masses = _masses(q_left, q_right, ratio)
    for right, rows in enumerate(_split(out)):
        half = _half(right, rows, q_right if right else q_left, ratio, masses[right])
        part = np.empty(rows.size)
        univariate_kernels.fill_density(part, 2, True, _take(out, rows), half.q, 0.0, half.scale)
        for j in range(rows.size):
            part[j] += log(2.0 * at(half.mass, j))
        _put(out, rows, part)
    for i in range(out.size):
        out[i] -= log(at(scale, i))
    if not logarithm:
        for i in range(out.size):
            out[i] = exp(out[i])


@kernel
def fill_tail(out: FloatArray, upper: bool, logarithm: bool, x: FloatArray, *law: Operand) -> None:
    q_left, q_right, ratio, loc, scale = law
    _standardise(out, x, loc, scale)
    masses = _masses(q_left, q_right, ratio)
    for right, rows in enumerate(_split(out)):
        half = _half(right, rows, q_right if right else q_left, ratio, masses[right])
        part, z, outward = np.empty(rows.size), _take(out, rows), upper == right
        in_logs = logarithm and outward
        univariate_kernels.fill_gaussian_tail(part, right == 1, in_logs, z, half.q, 0.0, half.scale)
        if in_logs:
            for j in range(rows.size):
                part[j] += log(2.0 * at(half.mass, j))
        elif logarithm:
            for j in range(rows.size):
                tail = 2.0 * at(half.mass, j) * part[j]
                part[j] = log_near(1.0 - tail, -tail)
        else:
            for j in range(rows.size):
                tail = 2.0 * at(half.mass, j) * part[j]
                part[j] = select(outward, tail, 1.0 - tail)
        _put(out, rows, part)


@kernel
def fill_quantile(out: FloatArray, upper: bool, probability: FloatArray, *law: Operand) -> None:
    q_left, q_right, ratio, loc, scale = law
    masses = _masses(q_left, q_right, ratio)
    below, above = masses
    for i in range(out.size):
        out[i] = select(upper, at(above, i) - probability[i], probability[i] - at(below, i))
    for right, rows in enumerate(_split(out)):
        half = _half(right, rows, q_right if right else q_left, ratio, masses[right])
        part, tails = np.empty(rows.size), np.empty(rows.size)
        for j in range(rows.size):
            given = probability[rows[j]]
            tails[j] = select(upper == right, given, 1.0 - given) / (2.0 * at(half.mass, j))
        univariate_kernels.fill_quantile(
            part, 2, right == 1, frozen(tails), half.q, 0.0, half.scale
        )
        _put(out, rows, part)
    for i in range(out.size):
        out[i] = select(at(scale, i) > 0.0, out[i] * at(scale, i) + at(loc, i), math.nan)


@kernel
def fill_draws(out: FloatArray, key: float, chunk: int, *law: Operand) -> None:
    """One stream chooses the sides, and one for each side gives its distances from loc."""
    q_left, q_right, ratio, loc, scale = law
    masses, stream = _masses(q_left, q_right, ratio), open_stream(make_seed(key, chunk, 2))
    for i in range(out.size):
        word, stream = next_word(stream)
        out[i] = np.int64(word >> np.uint64(11)) * 2.0**-53 - at(masses[0], i)
    for right, rows in enumerate(_split(out)):
        half = _half(right, rows, q_right if right else q_left, ratio, masses[right])
        part, sign = np.empty(rows.size), 1.0 if right else -1.0
        k = univariate_kernels.shapes(2, half.q)
        univariate_kernels.fill_standard(part, 2, k, make_seed(key, chunk, right))
        for j in range(rows.size):
            out[rows[j]] = sign * abs(part[j]) * at(half.scale, j)
    for i in range(out.size):
        out[i] = out[i] * at(scale, i) + at(loc, i)


@routine
def _absolute_moment(order: int, q: float) -> float:
    """Return E|Z|^order of the standard symmetric law, by integration by parts."""
    k = valid_shape(2, q, 1.0)
    if order and q >= (order + 3.0) / (order + 1.0):
        return math.inf
    moment = 2.0 * exp(log_norm(2, k)) / (1.0 - k) if order % 2 else 1.0
    for n in range(2 + order % 2, order + 1, 2):
        moment *= (n - 1.0) / (1.0 - n * k)
    return moment


@routine
def _moment(order: int, q_left: float, q_right: float, ratio: float) -> float:
    left = _side_mass(False, q_left, q_right, ratio) * _absolute_moment(order, q_left)
    right = _side_mass(True, q_left, q_right, ratio) * _absolute_moment(order, q_right)
    return right * ratio**order + (-left if order % 2 else left)


@kernel
def fill_moment(out: FloatArray, order: int, *law: Operand) -> None:
    """Fill `out` with E[X^order], by the binomial theorem."""
    q_left, q_right, ratio, loc, scale = law
    for i in range(out.size):
        shapes, unit = (at(q_left, i), at(q_right, i), at(ratio, i)), at(scale, i)
        total, ways = _moment(order, *shapes) * unit**order, 1.0
        if math.isfinite(total) and at(loc, i) != 0.0:
            for n in range(order):
                total += ways * at(loc, i) ** (order - n) * unit**n * _moment(n, *shapes)
                ways *= (order - n) / (n + 1.0)
        out[i] = total if unit > 0.0 else math.nan


@kernel
def fill_statistic(out: FloatArray, order: int, *law: Operand) -> None:
    """Fill `out` with the mean, standard deviation, skewness or excess kurtosis: orders 1 to 4."""
    q_left, q_right, ratio, loc, scale = law
    for i in range(out.size):
        shapes = at(q_left, i), at(q_right, i), at(ratio, i)
        mean = _moment(1, *shapes)
        variance = _moment(2, *shapes) - mean * mean
        if order == 1:
            value = mean * at(scale, i) + at(loc, i)
        elif order == 2:
            value = math.sqrt(variance) * at(scale, i)
        elif order == 3:
            value = (_moment(3, *shapes) - mean * (3.0 * variance + mean * mean)) / variance**1.5
        else:
            fourth = _moment(4, *shapes)
            if fourth < math.inf:
                fourth -= mean * (4.0 * _moment(3, *shapes) - mean * (6.0 * variance + 3 * mean**2))
            value = fourth / variance**2 - 3.0
        out[i] = value if at(scale, i) > 0.0 and not math.isnan(at(loc, i)) else math.nan


@kernel
def fill_entropy(out: FloatArray, *law: Operand) -> None:
    q_left, q_right, ratio, loc, scale = law
    for i in range(out.size):
        total = 0.0
        for right in (False, True):
            q = at(q_right, i) if right else at(q_left, i)
            unit = at(scale, i) * (at(ratio, i) if right else 1.0)
            mass = _side_mass(right, at(q_left, i), at(q_right, i), at(ratio, i))
            own = renyi_entropy(2, valid_shape(2, q, unit), 2.0 / (3.0 - q), 1.0)
            total += mass * (own + log(unit / (2.0 * mass)))
        out[i] = total if at(scale, i) > 0.0 and not math.isnan(at(loc, i)) else math.nan


@kernel
def fill_shortfall(out: FloatArray, upper: bool, alpha: FloatArray, *law: Operand) -> None:
    """Beyond a decay d, a standard half holds C exp(-(1 - k) d / 2) / (1 - k) of the mean."""
    q_left, q_right, ratio, loc, scale = law
    tails, q, masses = np.empty(out.size), np.empty(out.size), np.empty(out.size)
    for i in range(out.size):
        masses[i] = _side_mass(upper, at(q_left, i), at(q_right, i), at(ratio, i))
        within = alpha[i] <= masses[i]
        tails[i] = 0.5 * (alpha[i] / masses[i] if within else (1 - alpha[i]) / (1 - masses[i]))
        q[i] = at(q_right, i) if within == upper else at(q_left, i)
    univariate_kernels.fill_quantile_decay(out, 2, True, frozen(tails), frozen(q))
    for i in range(out.size):
        k = valid_shape(2, at(q_right, i) if upper else at(q_left, i), at(scale, i))
        near, far = (at(ratio, i), 1.0) if upper else (1.0, at(ratio, i))
        peak = 2.0 * masses[i] * exp(log_norm(2, k)) / near  # the density at loc
        if math.isnan(k + out[i]):
            mean = math.nan
        elif k >= 1.0:
            mean = math.nan if alpha[i] == 1.0 and q[i] >= 2.0 else math.inf
        elif alpha[i] == 0.0:
            mean = near / math.sqrt(-k) if k < 0.0 else math.inf
        elif alpha[i] <= masses[i]:
            mean = peak * near**2 * exp(-0.5 * (1.0 - k) * out[i] - log(alpha[i])) / (1.0 - k)
        else:
            inner = expm1_over(valid_shape(2, q[i], 1.0) - 1.0, 0.5 * out[i])
            mean = peak * (near**2 / (1.0 - k) - far**2 * inner) / alpha[i]
        out[i] = (mean if upper else -mean) * at(scale, i) + at(loc, i)


@routine
def _partition(out: FloatArray, values: FloatArray, x: FloatArray, loc: float) -> np.int64:
    """Copy the `values` at which x < loc to the front and the others to the back; count them."""
    count, last = np.uint64(0), np.uint64(x.size - 1)
    for i in range(x.size):  # Both ends are written, since a branch would be mispredicted.
        out[count] = out[last - np.uint64(i) + count] = values[i]
        count += np.uint64(x[i] < loc)
    return np.int64(count)


@routine
def _add_side(system: FloatArray, side: int, k: float, stretch: float, state: State) -> None:
    q, scale, weight = Q + side, SCALE + side, 1.0 + k
    system[-1, q] += weight * state.g_k
    system[-1, LOC] += stretch * state.g_loc
    system[-1, scale] += state.g_scale
    system[q, q] += weight * (weight * state.h_k_k + state.g_k)
    system[LOC, q] += weight * stretch * state.h_k_loc
    system[scale, q] += weight * state.h_k_scale
    system[LOC, LOC] += stretch * stretch * state.h_loc_loc
    system[scale, LOC] += stretch * state.h_loc_scale
    system[scale, scale] += state.h_scale_scale


@kernel
def two_sided_likelihood(
    system: FloatArray, x: FloatArray, weights: FloatArray, params: FloatArray, unit: float
) -> float:
    """Return the log-likelihood, and write its Hessian above its gradient into `system`.

    No `weights` means 1.
    """
    system[:] = 0.0
    loc, llf, counts = params[LOC], 0.0, np.zeros(2)
    shapes = shape_from_q(2, params[Q]), shape_from_q(2, params[Q + 1])
    values, own = np.empty(min(x.size, _BLOCK)), np.empty(min(weights.size, _BLOCK))
    for start in range(0, x.size, _BLOCK):
        block = x[start : start + _BLOCK]
        cuts = 0, _partition(values, block, block, loc), block.size
        if weights.size:
            _partition(own, weights[start : start + _BLOCK], block, loc)
        for side in range(2):
            k, scale = shapes[side], params[SCALE + side]
            part = frozen(values[cuts[side] : cuts[side + 1]])
            if k < 0.0 and part.size:
                farthest = (part.max() - loc if side else loc - part.min()) / scale
                if 1.0 + k * farthest * farthest <= 0.0:
                    return -math.inf
            if weights.size:
                beside = own[cuts[side] : cuts[side + 1]]
                state = weighted_likelihood(part, beside, 2, k, loc, 0.0, scale)
                counts[side] += beside.sum()
            else:
                state = exact_likelihood(part, 2, k, loc, 0.0, scale)
                counts[side] += part.size
            llf += state.llf
            _add_side(system, side, k, unit / scale, state)
    return llf + _add_masses(system, shapes, params, counts)


@routine
def _add_masses(
    system: FloatArray, shapes: tuple[float, float], params: FloatArray, counts: FloatArray
) -> float:
    """Add the derivatives of the sum of count * log(2 mass), fill the Hessian, return that sum."""
    norms = standard_kernels.norm_terms(2, shapes[0]), standard_kernels.norm_terms(2, shapes[1])
    odds = params[SCALE + 1] / params[SCALE] * math.exp(norms[0][0] - norms[1][0])
    masses, total = (1.0 / (1.0 + odds), odds / (1.0 + odds)), counts[0] + counts[1]
    slopes, llf = np.zeros(5), 0.0  # of the log odds
    for side in range(2):
        _, slope, curvature = norms[side]
        q, weight, sign = Q + side, 1.0 + shapes[side], 1.0 if side else -1.0
        excess = counts[side] - total * masses[side]
        llf += counts[side] * math.log(2.0 * masses[side])
        slopes[q], slopes[SCALE + side] = -sign * weight * slope, sign
        system[-1, q] -= excess * weight * slope
        system[-1, SCALE + side] += excess
        system[q, q] -= excess * weight * (slope + weight * curvature)
    for i in range(5):
        for j in range(i + 1):
            system[i, j] -= total * masses[0] * masses[1] * slopes[i] * slopes[j]
            system[j, i] = system[i, j]
    return llf
