"""The most likely uniform law for data that includes intervals, which has no closed form."""

import math
from typing import Any

from ..jit import kernel, routine

_GOLDEN = 0.5 * (math.sqrt(5.0) - 1.0)
_LOG_GAPS = (-36.0, 12.0)  # the gap between an edge and the data, in units of its range


@routine
def _llf(ends: Any, weights: Any, exact: float, left: float, right: float) -> float:
    """`exact` is the weight of the exact values; a truncation comes last, with negative weight."""
    total, count = 0.0, exact
    for i in range(weights.size):
        overlap = min(ends[i, 1], right) - max(ends[i, 0], left)
        if not overlap > 0.0:
            return -math.inf
        total += weights[i] * math.log(overlap)
        count = count + weights[i] if weights[i] > 0.0 else 0.0  # a truncation cancels the width
    return total - count * math.log(right - left)


@routine
def _line_search(data: Any, edges: Any, direction: Any, unit: float, longest: float) -> Any:
    """Move both edges along `direction` by the best distance, by golden sections of its log."""
    ends, weights, exact = data
    low, high = _LOG_GAPS[0], min(_LOG_GAPS[1], math.log(longest / unit))
    best, best_value, best_edges = high, -math.inf, edges
    for _ in range(70):
        upward = high - best > best - low
        trial = best + (1.0 - _GOLDEN) * ((high if upward else low) - best)
        gap = unit * math.exp(trial)
        moved = edges[0] + direction[0] * gap, edges[1] + direction[1] * gap
        value = _llf(ends, weights, exact, moved[0], moved[1])
        # Ties go to the nearer edge where the likelihood is flat, unless that is impossible.
        if value > best_value or (value == best_value and upward == (value == -math.inf)):
            low, high = (best, high) if upward else (low, best)
            best, best_value, best_edges = trial, value, moved
        else:
            low, high = (low, trial) if upward else (trial, high)
    return best_edges, best_value


@kernel
def best_uniform(
    ends: Any, weights: Any, exact: float, p: int, low: float, high: float, loc: float, scale: float
) -> tuple[float, float, float]:
    """Return the log-likelihood, loc and scale. The support must cover [low, high].

    A NaN loc or scale is estimated.
    """
    data = ends, weights, exact
    radius = max(high - loc, loc - low if p == 2 else 0.0, 0.0)
    unit = abs(high - low)
    for i in range(weights.size):
        if weights[i] > 0.0 and math.isfinite(ends[i, 1] - ends[i, 0]):
            unit = max(unit, ends[i, 1] - ends[i, 0])
    if math.isnan(loc) and math.isnan(scale):
        edges, value = (low, high + unit), -math.inf
        for _ in range(30):
            before = value
            edges, value = _line_search(data, (low, edges[1]), (-1.0, 0.0), unit, math.inf)
            edges, value = _line_search(data, (edges[0], high), (0.0, 1.0), unit, math.inf)
            if value - before < 1e-12 * abs(value):
                break
    elif math.isnan(scale):
        edges = loc - (p - 1) * radius, loc + radius
        edges, value = _line_search(data, edges, (1.0 - p, 1.0), max(unit, radius), math.inf)
    elif math.isnan(loc):
        slack = 2.0 * scale - (high - low)
        if not slack > 0.0:
            return -math.inf, loc, scale
        edges, value = _line_search(data, (high - 2.0 * scale, high), (1.0, 1.0), slack, slack)
    else:
        edges = loc - (p - 1) * scale, loc + scale
        value = _llf(ends, weights, exact, edges[0], edges[1]) if scale >= radius else -math.inf
    if math.isnan(loc):
        loc = 0.5 * (edges[0] + edges[1])
    return value, loc, edges[1] - loc if math.isnan(scale) else scale
