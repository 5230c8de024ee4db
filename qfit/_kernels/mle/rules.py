"""The search for the highest interior maximum: one ascent, and the rules that call for more.

Most samples need only the first ascent. Each `Rule` names a sign that a higher maximum may lie
elsewhere, and says where to start again. Its thresholds trade time against the rare sample that it
would miss. validation/search_rules.py counts the samples that each rule rescues, and the tests keep
one for each that does not depend on rounding.
"""

import math
from enum import IntEnum
from typing import NamedTuple

from ..aliases import FloatArray
from ..engine.outcome import Outcome
from ..jit import routine
from .ascent import SHARP_K, enclose, newton
from .objective import evaluate, midrange
from .record import Point, Problem
from .starts import broad, from_cluster, from_moments, from_quantiles


class Rule(IntEnum):
    """The reasons to start again, in the order in which they are applied."""

    NO_MAXIMUM = 0  # the first ascent ran off, perhaps past a maximum
    NARROW_PEAK = 1  # a light-tailed law may beat a narrow peak with heavy tails
    HIDDEN_EDGES = 2  # truncated data has a fit that is blind to the edges, and one that is not
    TINY_SAMPLE = 3  # in a tiny sample, a compact maximum can hide even behind a fit with q > 1
    FLATTER_COMPACT = 4  # one compact fit follows the bulk, and a flatter one meets both ends
    SMALL_SKEWED = 5  # the same holds for a small skewed sample, even where its fit is round
    CLUSTER = 6  # a narrow peak with heavy tails may sit on any cluster of values
    NEIGHBOURING_PEAK = 7  # with few values in a heavy-tailed law's core, next to the one found


class _Restart(NamedTuple):
    rule: int
    k: float  # of a start that has the data's variance


# Rules that share a start follow one another, and it is tried once.
_RESTARTS = (
    _Restart(Rule.NO_MAXIMUM.value, 0.0),
    _Restart(Rule.NARROW_PEAK.value, 0.0),
    _Restart(Rule.HIDDEN_EDGES.value, 0.0),
    _Restart(Rule.TINY_SAMPLE.value, -0.5),
    _Restart(Rule.FLATTER_COMPACT.value, -0.8),
    _Restart(Rule.SMALL_SKEWED.value, -0.8),
)

_SMALL, _TINY = 400, 100  # effective sizes below which chance alone makes rival maxima
_MOMENTS_BELOW = 0.16  # p k; for heavier tails, the moments are too noisy to start from
_START_MARGIN = 0.5  # in 1 + k, times the root of the size: keeps a start out of the dip
_TIGHT_BELOW = -0.4  # a start with a smaller k has its edges set by the extreme values
_UNIFORM_MOMENTS = -0.8  # a k from moments below this confirms an ascent to the uniform limit
_COMPACT_K, _PEAKED_K = -0.3, 0.6  # fits beyond these shapes count as compact, and as peaked
_SKEWED_K, _SKEW = -0.15, 0.015  # a fit with edges is skewed if loc is this far off the midrange
_NORMAL_WITHIN = 0.3  # in llf per value: from this near, a fit beside k = 0 may win
_HIGHER = 1e-9  # in llf per value: a smaller rise is the same maximum, found again
_COLLAPSING_K = 1.0  # an ascent that fails with heavier tails than this was closing on a spike

_CLUSTERS_FROM_K = 0.5  # a held k must exceed this for a peak to ignore the other values
_LEAST_CLUSTER, _LEAST_SMALL_CLUSTER = 12, 3  # in pilot values
# A cluster is tried if its surplus exceeds a base, a price for the number of places searched, and
# two standard errors of its count.
_SURPLUS, _SURPLUS_PER_PLACE, _SURPLUS_ERRORS = 1.15, 0.15, 2.0

_RUGGED_K, _RUGGED_CORE = 1.0, 30.0  # heavier tails, with fewer values in the core, may be rugged
_CORE_LOW, _CORE_HIGH = 0.15, 0.8  # the shares of the core on which a neighbouring peak may sit
_NEIGHBOUR_SURPLUS = 0.9  # it is about as dense as the fit expects,
_NEIGHBOUR_SCALES = 20.0  # lies within this many scales of it,
_NEIGHBOUR_DROP = 2.0  # and starts within this much of its log-likelihood


class _Signs(NamedTuple):
    """What the first ascent showed."""

    lost: bool
    peaked: bool
    compact: bool
    skewed: bool


@routine
def _ascend(problem: Problem, start: Point) -> Outcome:
    """Run Newton's method from `start`; keep its maximum in the record if it is the best so far."""
    fit, free = problem.fit, problem.free
    k = start.k if free.k else fit.held_k
    scale = start.scale if free.scale else fit.held_scale
    if not (0.0 < scale < math.inf and k < math.inf):
        return Outcome.STALLED
    allowed = Point(k, start.offset if free.loc else 0.0, scale)
    allowed = enclose(problem, allowed, tight=start.k < _TIGHT_BELOW)
    outcome, point, llf, state = newton(problem, allowed, fit.count, 0.0)
    if outcome == Outcome.CONVERGED:
        if llf > fit.llf + _HIGHER * fit.count:
            fit.k, fit.offset, fit.scale = point
            fit.llf = llf
            for i in range(fit.hessian.size):
                fit.hessian[i] = state[len(state) - fit.hessian.size + i]
    elif outcome == Outcome.STALLED and llf == -math.inf and k < 0.0:
        return Outcome.OUTSIDE
    elif fit.has_intervals and free.k and point.k < SHARP_K:
        return Outcome.UNIFORM  # the likelihood of intervals grows kinks as the edges sharpen
    elif not fit.has_intervals and free.scale and point.k > _COLLAPSING_K:
        return Outcome.COLLAPSED
    elif outcome == Outcome.FLAT or outcome == Outcome.STALLED:
        fit.plateau = max(fit.plateau, llf)
    return outcome


@routine
def is_narrow_peak(p: int, k: float, llf: float, count: float, normal_scale: float) -> bool:
    """Tell whether a fit with heavy tails is so little above the fit at k = 0 that it may lose."""
    entropy = 0.5 * math.log(2.0 * math.pi * math.e) if p == 2 else 1.0
    normal_llf = -count * (math.log(normal_scale) + entropy)
    return k > _PEAKED_K and normal_llf > llf - _NORMAL_WITHIN * count


@routine
def _read_signs(problem: Problem, outcome: Outcome, moment_k: float, normal: Point) -> _Signs:
    """Judge the first ascent. If it found no maximum, ``fit.k`` is NaN."""
    fit, free = problem.fit, problem.free
    small = fit.effective_size < _SMALL
    surely_uniform = outcome == Outcome.UNIFORM and not (small or moment_k > _UNIFORM_MOMENTS)
    off_centre = abs(fit.offset - midrange(fit)) > _SKEW * (fit.high - fit.low)
    skewed = free.loc and fit.k < _SKEWED_K and off_centre
    compact = not fit.k > _COMPACT_K if small else skewed and fit.k < _COMPACT_K
    return _Signs(
        lost=outcome != Outcome.CONVERGED and not surely_uniform,
        peaked=is_narrow_peak(fit.p, fit.k, fit.llf, fit.count, normal.scale),
        compact=free.k and compact,
        skewed=free.k and skewed,
    )


@routine
def _is_due(rule: int, problem: Problem, signs: _Signs) -> bool:
    fit = problem.fit
    if fit.skipped_rules >> rule & 1:
        return False
    if rule == Rule.NO_MAXIMUM:
        return signs.lost
    if rule == Rule.NARROW_PEAK:
        return signs.peaked
    if rule == Rule.FLATTER_COMPACT:
        return signs.compact
    if rule == Rule.HIDDEN_EDGES:
        return fit.truncated != 0 and not fit.k > _COMPACT_K
    if rule == Rule.TINY_SAMPLE:
        return problem.free.k and fit.effective_size < _TINY and not fit.k > _PEAKED_K
    if rule == Rule.SMALL_SKEWED:
        return fit.effective_size < _SMALL and signs.skewed
    if rule == Rule.CLUSTER:
        return problem.free.k or fit.held_k > _CLUSTERS_FROM_K
    few_in_core = fit.effective_size < _RUGGED_CORE * (1.0 + fit.k)
    return problem.free.loc and fit.k > _RUGGED_K and few_in_core


@routine
def _try_clusters(problem: Problem, pilot: FloatArray, normal: Point, signs: _Signs) -> None:
    """Try a peak on the tightest half of the pilot, on its tightest quarter, and so on."""
    fit = problem.fit
    size = pilot.size // 2
    while size >= (_LEAST_SMALL_CLUSTER if fit.effective_size < _SMALL else _LEAST_CLUSTER):
        core = pilot.size / (1.0 + fit.k)
        rugged = _is_due(Rule.NEIGHBOURING_PEAK.value, problem, signs)
        rugged &= _CORE_LOW * core < size < _CORE_HIGH * core
        stride = size if rugged else pilot.size
        notable = _SURPLUS + _SURPLUS_PER_PLACE * pilot.size / size
        notable += _SURPLUS_ERRORS / math.sqrt(size)
        for first in range(0, pilot.size, stride):
            best = Point(fit.k, fit.offset, fit.scale) if fit.llf > -math.inf else normal
            start, surplus = from_cluster(pilot, fit, size, first, first + stride, best)
            near = abs(start.offset - best.offset) < _NEIGHBOUR_SCALES * best.scale
            if surplus > notable:
                _ascend(problem, start)
            elif rugged and surplus > _NEIGHBOUR_SURPLUS and near:
                start = Point(best.k, start.offset, start.scale)
                if evaluate(problem, start).llf > fit.llf - _NEIGHBOUR_DROP:
                    _ascend(problem, start)
        size //= 2


@routine
def search_interior(problem: Problem, pilot: FloatArray) -> Outcome:
    """Leave the best interior maximum in the record; return why there is none, if there is none."""
    fit = problem.fit
    k, normal = from_moments(problem.values, fit)
    k = max(k, -1.0 + _START_MARGIN / math.sqrt(problem.values.size))
    if not problem.free.k:
        k = fit.held_k
    start = from_quantiles(pilot, fit)
    if k < _MOMENTS_BELOW / fit.p or not 0.0 < start.scale < math.inf:
        start = broad(fit.p, k, normal)
    outcome = _ascend(problem, start)

    signs, tried = _read_signs(problem, outcome, k, normal), math.nan
    for restart in _RESTARTS:
        if restart.k != tried and _is_due(restart.rule, problem, signs):
            again, tried = _ascend(problem, broad(fit.p, restart.k, normal)), restart.k
            # An ascent from k = 0 tells more than a first one that reached neither limit.
            if tried == 0.0 and outcome != Outcome.UNIFORM and outcome != Outcome.COLLAPSED:
                outcome = again
    if _is_due(Rule.CLUSTER.value, problem, signs):
        _try_clusters(problem, pilot, normal, signs)
    return outcome
