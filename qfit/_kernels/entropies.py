"""Entropy, divergence and escort of each row of unnormalised weights.

Each kernel returns whether it met a row that is no distribution, and gives that row NaN.
"""

import math
from typing import Any

import numpy as np

from .deformed import expm1_over
from .elementary import exp, from_bits, log, log1p, log_near, select, to_bits
from .jit import inline, kernel, reduction, routine

_MAGNITUDE = (1 << 63) - 1
_BLOCK = 256
_SMALLEST_TOTAL = 1e-300


@reduction
def _survey(w: Any) -> tuple[float, float]:
    """Return the sum, NaN if a weight is negative, and the largest weight."""
    total, largest = 0.0, 0
    for i in range(w.size):
        total += select(w[i] < 0.0, math.nan, w[i])
        largest = max(largest, to_bits(w[i]) & _MAGNITUDE)  # an integer maximum vectorises
    return total, from_bits(largest)


@inline
def _log_ratio(a: float, b: float) -> float:
    return log_near(a / b, (a - b) / b)


@inline
def _weighted_expm1(p: float, k: float, u: float) -> float:
    """Return p (exp(k u) - 1) / k, even if the exponential alone overflows."""
    excess = select(k * u > 700.0, k * u - 700.0, 0.0)
    u = select(excess > 0.0, 700.0 / k, u)
    return select(p > 0.0, p * expm1_over(k, u) * exp(excess), 0.0)


@inline
def _log_power(w: float, q: float) -> float:
    return select(w > 0.0, q * log(w), -math.inf)


@reduction
def _power_sums(w: Any, q: float) -> tuple[float, float]:
    total, powers = 0.0, 0.0
    if q == 2.0:
        for i in range(w.size):
            total += select(w[i] < 0.0, math.nan, w[i])
            powers += w[i] * w[i]
    elif q == 0.5:
        for i in range(w.size):
            total += w[i]
            powers += math.sqrt(w[i])
    else:
        # Two short loops overlap in the processor better than one long chain does.
        logs = np.empty(_BLOCK)
        for start in range(0, w.size, _BLOCK):
            block = w[start : start + _BLOCK]
            for i in range(block.size):
                total += select(block[i] < 0.0, math.nan, block[i])
                logs[i] = _log_power(block[i], q)
            for i in range(block.size):
                powers += exp(logs[i])
    return total, powers


@kernel
def power_sums(w: Any, q: float) -> tuple[float, float]:
    """Return the sums of w and of w^q; one is NaN if a weight is negative."""
    return _power_sums(w, q)


@kernel
def entropy_from_sums(total: float, powers: float, q: float) -> float:
    """Return S_q from `power_sums`, or NaN if that would lose digits."""
    unit = total**q
    gap = 1.0 - powers / unit
    safe = 1e-200 < powers < 1e200 and 1e-200 < unit < 1e200 and abs(gap) > 0.05
    return gap / (q - 1.0) if safe else math.nan


@reduction
def _lesser_terms(w: Any, total: float, q: float) -> tuple[float, float]:
    """Return the sums of p and of p ln_q(1/p) over the states that hold at most 3/4."""
    mass, entropy, unit = 0.0, 0.0, 1.0 / total
    if q == 1.0:
        for i in range(w.size):
            p = select(w[i] > 0.75 * total, 0.0, w[i] * unit)
            mass += p
            entropy -= select(p > 0.0, p * log(p), 0.0)
    else:
        for i in range(w.size):
            p = select(w[i] > 0.75 * total, 0.0, w[i] * unit)
            mass += p
            entropy += _weighted_expm1(p, 1.0 - q, -log(p))
    return mass, entropy


@routine
def _entropy_by_terms(w: Any, q: float) -> float:
    total, largest = _survey(w)
    if not _SMALLEST_TOTAL < total < math.inf:
        return math.nan
    mass, entropy = _lesser_terms(w, total, q)
    if largest > 0.75 * total:  # its distance from 1 is known only through the others
        entropy += (1.0 - mass) * expm1_over(1.0 - q, -log1p(-mass))
    return entropy


@kernel
def fill_entropy(out: Any, rows: Any, q: float) -> bool:
    failed = False
    for i in range(out.size):
        value = math.nan
        if abs(q - 1.0) > 0.01:
            total, powers = _power_sums(rows[i], q)
            value = entropy_from_sums(total, powers, q)
        out[i] = _entropy_by_terms(rows[i], q) if math.isnan(value) else value
        failed |= math.isnan(out[i])
    return failed


@inline
def _divergence_term(p: float, r: float, q: float) -> float:
    # The terms r - p sum to 0; with them, rounding in the normalisation cancels.
    return _weighted_expm1(p, q - 1.0, select(r > 0.0, _log_ratio(p, r), math.inf)) + (r - p)


@reduction
def _divergence(w: Any, v: Any, q: float) -> float:
    w_total, v_total = _survey(w)[0], _survey(v)[0]
    if not (_SMALLEST_TOTAL < w_total < math.inf and _SMALLEST_TOTAL < v_total < math.inf):
        return math.nan
    total = 0.0
    for i in range(w.size):
        total += _divergence_term(w[i] / w_total, v[i] / v_total, q)
    return total


@kernel
def fill_divergence(out: Any, rows: Any, references: Any, q: float) -> bool:
    failed = False
    for i in range(out.size):
        out[i] = _divergence(rows[i], references[i], q)
        failed |= math.isnan(out[i])
    return failed


@kernel
def fill_escort(out: Any, rows: Any, q: float) -> bool:
    failed = False
    for i in range(out.shape[0]):
        w, escort = rows[i], out[i]
        total, leader = _survey(w)
        if not _SMALLEST_TOTAL < total < math.inf:
            escort[:], failed = math.nan, True
            continue
        if q < 0.0:
            for j in range(w.size):
                leader = select(0.0 < w[j] < leader, w[j], leader)
        for j in range(w.size):
            escort[j] = _log_power(w[j] / leader, q)
        for j in range(w.size):
            escort[j] = exp(escort[j])
        unit = 1.0 / _survey(escort)[0]
        for j in range(w.size):
            escort[j] *= unit
    return failed
