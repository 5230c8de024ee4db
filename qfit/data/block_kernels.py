"""The record that holds one fit: its settings, a description of its data, and its answer."""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple, Protocol, TypeVar

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable
from numpy.typing import NDArray

from .._core import FloatArray
from .._core.jit import as_pointer, frozen, indirect, kernel, routine
from ..distributions.likelihood_kernels import (
    add_states,
    exact_likelihood,
    extent,
    interval_likelihood,
    weighted_likelihood,
)
from ..distributions.standard_kernels import IMPOSSIBLE, ZERO, State

K, LOC, SCALE = range(3)
"""Where each parameter stands in a gradient or a step."""


class Point(NamedTuple):
    """The parameters. Measuring loc from the record's centre keeps its digits in shifted data."""

    k: float
    offset: float  # loc - centre
    scale: float


class Free(NamedTuple):
    """Which parameters may move."""

    k: bool
    loc: bool
    scale: bool


class Screen(IntEnum):
    """Flags for when to leave a series unfitted, with the outcome RUNNING, for screening."""

    IF_SIGNS = 1
    OPEN_START = 2  # a gap above the held loc is such a sign
    ALWAYS = 4


class Record(Protocol):
    """One element of an array of dtype `RECORD`, as compiled code sees it."""

    # The answer.
    outcome: int
    k: float
    offset: float
    scale: float
    llf: float
    plateau: float  # the highest likelihood at which an ascent levelled off with no maximum
    hessian: FloatArray  # the last six fields of the `State` at the maximum
    shows_signs: bool  # of not being exact, continuous values

    # The settings. A parameter that is not held is NaN.
    p: int
    held_k: float
    held_loc: float
    held_scale: float
    screen: int  # `Screen` flags, which hold for the next call only
    skipped_rules: int  # bit r turns `Rule` r off, to measure what it is worth

    # The data is values[start:stop], unless there is a block. Then those values are only
    # a sample to start from, and the caller fills the fields from `has_intervals` to `high`.
    start: int
    stop: int
    likelihood_hook: int
    uniform_hook: int
    block: int  # these three are addresses; see `grouped`
    block_likelihood: int
    block_uniform: int
    packed: bool  # the row of a batch that needs a block,
    finding: int  # and its place among the batch's findings, or -1
    has_intervals: bool
    truncated: bool
    distinct: int  # counted up to `ENOUGH_DISTINCT`
    count: float  # the total weight
    effective_size: float  # how many equal observations would resolve the edges as finely
    low: float  # the support must extend down to low and up to high
    high: float
    centre: float


ENOUGH_DISTINCT = 3  # one for each parameter

_FORMATS = {int: "i8", bool: "i8", float: "f8", FloatArray: "(6,)f8"}
RECORD = np.dtype([(name, _FORMATS[kind]) for name, kind in Record.__annotations__.items()])


class Problem(NamedTuple):
    """What Newton's method works on. A profile holds one more parameter than the record does."""

    values: FloatArray
    fit: Record
    free: Free


@routine
def free_parameters(fit: Record) -> Free:
    return Free(math.isnan(fit.held_k), math.isnan(fit.held_loc), math.isnan(fit.held_scale))


# Subsamples that are spread evenly over the data, at steps that no period can alias.

Draws = TypeVar("Draws", float, FloatArray)

_GOLDEN = 0.6180339887498949  # the fractional parts of its multiples never fall into a cycle
_PILOT = 128  # fixes a quartile to a tenth of the scale, which is enough for a start
_WHOLE_BELOW = 192  # so few values are all taken


@register_jitable(no_cfunc_wrapper=True)
def position(draw: Draws, stride: float) -> Draws:
    """Return a place in the stretch from ``draw * stride`` to the next; round down for an index."""
    turns = draw * _GOLDEN
    return (draw + (turns - np.floor(turns))) * stride


@routine
def sorted_pilot(values: FloatArray) -> FloatArray:
    """Return the sorted subsample from which starts are taken."""
    size = values.size if values.size < _WHOLE_BELOW else _PILOT
    taken, ordered = np.empty(size), np.empty(size)
    for i in range(size):
        taken[i], ordered[i] = values[int(position(float(i), values.size / size))], -math.inf
    for i in range(size):  # counting ranks vectorises, and beats sorting at this size
        rank = 0
        for j in range(size):
            rank += taken[j] < taken[i]
        ordered[rank] = taken[i]
    for i in range(1, size):  # ties share a rank, and leave the next places empty
        ordered[i] = max(ordered[i], ordered[i - 1])
    return ordered


# The most likely uniform law for data that includes intervals, which has no closed form.
#
# On [left, right], llf = sum of weight * log(overlap with the interval) - count * log(right - left).
# Each free edge is found in turn, by golden sections.

_GOLDEN_SECTION = 0.5 * (math.sqrt(5.0) - 1.0)
# The log of the gap between an edge and the data, over the data's range: from 2e-16 to 2e5.
_LEAST_LOG_GAP, _MOST_LOG_GAP = -36.0, 12.0
_SECTIONS = 70  # narrow that range to 1e-13
_MOST_SWEEPS, _TOLERANCE = 30, 1e-12  # over the two edges; the tolerance is relative, in llf

Edges = tuple[float, float]
"""Left and right."""


class _Data(NamedTuple):
    ends: FloatArray
    weights: FloatArray  # a truncation comes last, with negative weight
    exact: float  # the weight of the exact values
    centre: float  # from which the edges are measured


@routine
def _llf(data: _Data, edges: Edges) -> float:
    (ends, weights, exact, centre), (left, right) = data, edges
    total, count = 0.0, exact
    for i in range(weights.size):
        overlap = min(ends[i, 1] - centre, right) - max(ends[i, 0] - centre, left)
        if not overlap > 0.0:
            return -math.inf
        total += weights[i] * math.log(overlap)
        count = count + weights[i] if weights[i] > 0.0 else 0.0  # a truncation cancels the width
    return total - count * math.log(right - left)


@routine
def _line_search(
    data: _Data, edges: Edges, direction: Edges, unit: float, longest: float
) -> tuple[Edges, float]:
    """Move both edges along `direction` by the best distance, by golden sections of its log."""
    low, high = _LEAST_LOG_GAP, min(_MOST_LOG_GAP, math.log(longest / unit))
    best, best_value, best_edges = high, -math.inf, edges
    for _ in range(_SECTIONS):
        upward = high - best > best - low
        trial = best + (1.0 - _GOLDEN_SECTION) * ((high if upward else low) - best)
        gap = unit * math.exp(trial)
        moved = edges[0] + direction[0] * gap, edges[1] + direction[1] * gap
        value = _llf(data, moved)
        # Ties go to the nearer edge where the likelihood is flat, unless that is impossible.
        if value > best_value or (value == best_value and upward == (value == -math.inf)):
            low, high = (best, high) if upward else (low, best)
            best, best_value, best_edges = trial, value, moved
        else:
            low, high = (low, trial) if upward else (trial, high)
    return best_edges, best_value


@kernel
def best_uniform(
    ends: FloatArray,
    weights: FloatArray,
    exact: float,
    p: int,
    centre: float,
    low: float,
    high: float,
    loc: float,
    scale: float,
) -> tuple[float, float, float]:
    """Return the log-likelihood, loc and scale. The support must cover [low, high].

    loc is measured from `centre`. A NaN loc or scale is estimated.
    """
    data, low, high = _Data(ends, weights, exact, centre), low - centre, high - centre
    radius = max(high - loc, loc - low if p == 2 else 0.0, 0.0)
    unit = abs(high - low)
    for i in range(weights.size):
        if weights[i] > 0.0 and math.isfinite(ends[i, 1] - ends[i, 0]):
            unit = max(unit, ends[i, 1] - ends[i, 0])
    if math.isnan(loc) and math.isnan(scale):
        edges, value = (low, high + unit), -math.inf
        for _ in range(_MOST_SWEEPS):
            before = value
            edges, value = _line_search(data, (low, edges[1]), (-1.0, 0.0), unit, math.inf)
            edges, value = _line_search(data, (edges[0], high), (0.0, 1.0), unit, math.inf)
            if value - before < _TOLERANCE * abs(value):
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
        value = _llf(data, edges) if scale >= radius else -math.inf
    if math.isnan(loc):
        loc = 0.5 * (edges[0] + edges[1])
    return value, loc, edges[1] - loc if math.isnan(scale) else scale


# Calls from the compiled optimiser to the likelihood of data that is not one plain array.
#
# One compilation thus serves every kind of data. Most is a block, whose kernels are in `grouped`.
# Data that needs threads or Dask goes through Python instead: `likelihood.maxima.run` writes the `id`
# of two methods of `Observations` to the record, and keeps them alive until the kernel returns:
#
# - `likelihood_hook`, ``likelihood(k, centre, offset, scale)``, returns a `State`;
# - `uniform_hook`, ``best_uniform(centre, offset, scale)``, returns llf, offset and scale.
#
# The call takes the GIL, and passes on what the method raises. Nothing checks the address or the
# length of the result, and the import linter cannot see the call. So build nothing more on this: a
# new model belongs in `qfit.engine`.


def _python_caller(returned: types.Type) -> Callable[[int, tuple[float, ...]], Any]:
    """Return ``call(address, arguments)``, for a Python function that returns such a tuple."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, arguments = args
        python = context.get_python_api(builder)
        gil = python.gil_ensure()
        floats = [python.float_from_double(v) for v in cgutils.unpack_tuple(builder, arguments)]
        result = python.call_function_objargs(builder.inttoptr(address, python.pyobj), floats)
        for item in floats:
            python.decref(item)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            python.gil_release(gil)
            context.call_conv.return_exc(builder)
        native = python.to_native_value(returned, result).value
        python.decref(result)
        python.gil_release(gil)
        return native

    @intrinsic
    def call(typing_context: object, address: types.Type, arguments: types.Type) -> object:
        return returned(types.int64, arguments), generate

    return call


_STATE = types.NamedUniTuple(types.float64, len(State._fields), State)
_UNIFORM = types.UniTuple(types.float64, 3)
call_likelihood, call_uniform = _python_caller(_STATE), _python_caller(_UNIFORM)
likelihood_address, likelihood_at = indirect(_STATE(*[types.int64] * 2, *[types.float64] * 4))
uniform_address, uniform_at = indirect(_UNIFORM(*[types.int64] * 2, *[types.float64] * 5))


# Weighted values and intervals, laid out in one block of floats for the compiled optimiser.
#
# The optimiser reaches a block through the addresses in its record, so that a fit of plain values
# never compiles any of this.

HEADER = 4
"""The numbers of exact values, of their weights and of intervals, and a constant for the llf."""
_LARGEST_SIZE = 3e9  # of the effective size; nearer to k = -1, the edges are lost in rounding
_SIZE_OF_CELLS = 300.0
"""The effective size of rounded or binned data. Whatever its count, it places an edge only to
within a cell, and has rival maxima as a small sample does."""
MOST_DRAWS, _LEAST_DRAWS = 1024, 128  # enough for the moments of a start


class Grouped(NamedTuple):
    """Exact values, then intervals. A truncation is the last interval, with a negative weight."""

    values: FloatArray
    weights: FloatArray  # empty if all are 1
    ends: FloatArray
    counts: FloatArray


@routine
def read_block(address: int) -> tuple[Grouped, float]:
    """Return the data at an address, and the constant to add to its log-likelihood."""
    header = numba.carray(as_pointer(address), HEADER, np.float64)
    exact, weighted, intervals = int(header[0]), int(header[1]), int(header[2])
    size = HEADER + exact + weighted + 3 * intervals
    body = numba.carray(as_pointer(address), size, np.float64)[HEADER:]
    rest = body[exact + weighted :]
    ends = rest[: 2 * intervals].reshape(intervals, 2)
    data = Grouped(
        frozen(body[:exact]), body[exact : exact + weighted], ends, rest[2 * intervals :]
    )
    return data, header[3]


@kernel
def _likelihood(
    address: int, p: int, k: float, centre: float, offset: float, scale: float
) -> State:
    (values, weights, ends, counts), constant = read_block(address)
    state = State(constant, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    if weights.size:
        exact = weighted_likelihood(values, weights, p, k, centre, offset, scale)
    else:
        exact = exact_likelihood(values, p, k, centre, offset, scale) if values.size else ZERO
    state = add_states(state, 1.0, exact)
    if counts.size:
        no_scores = ends[:0].reshape(4, 0)
        rest = interval_likelihood(ends, counts, no_scores, p, k, centre, offset, scale)
        state = add_states(state, 1.0, rest)
    return state if abs(state.llf) < math.inf else IMPOSSIBLE


@kernel
def _uniform(
    address: int, p: int, low: float, high: float, centre: float, offset: float, scale: float
) -> tuple[float, float, float]:
    (values, weights, ends, counts), constant = read_block(address)
    exact = float(values.size - weights.size)
    for weight in weights:
        exact += weight
    llf, offset, scale = best_uniform(ends, counts, exact, p, centre, low, high, offset, scale)
    return llf + constant, offset, scale


@kernel
def addresses() -> tuple[int, int]:
    """Return what a record needs beside its block's address."""
    return likelihood_address(_likelihood), uniform_address(_uniform)


@routine
def describe(data: Grouped, in_cells: bool, fit: Record) -> None:
    """Fill in the record's description of the data."""
    values, weights, ends, counts = data
    low, high, first, second, third = extent(values)
    distinct = int(first == first) + int(second == second) + int(third == third)
    count, lightest = float(values.size - weights.size), math.inf if weights.size else 1.0
    for weight in weights:
        count, lightest = count + weight, min(lightest, weight)
    fit.has_intervals, fit.truncated = counts.size > 0, False
    for i in range(counts.size):
        if counts[i] < 0.0:
            fit.truncated = True
            continue
        count += counts[i]
        # A support from low to high just meets every observation.
        low, high = min(low, ends[i, 1]), max(high, ends[i, 0])
        distinct += i == 0 or ends[i, 0] != ends[i - 1, 0] or ends[i, 1] != ends[i - 1, 1]
    fit.low, fit.high, fit.count, fit.distinct = low, high, count, min(distinct, ENOUGH_DISTINCT)
    # The lightest value may be the outermost, so the count is taken in units of its weight.
    size = min(max(count / lightest, ENOUGH_DISTINCT), _LARGEST_SIZE)
    fit.effective_size = _SIZE_OF_CELLS if in_cells else size


@routine
def draw_typical(data: Grouped, fit: Record, out: FloatArray) -> int:
    """Draw evenly by weight, spreading the draws within an interval; return their number."""
    values, weights, ends, counts = data
    if weights.size == 0 and counts.size == fit.truncated:  # plain values stand for themselves
        for i in range(values.size):
            out[i] = values[i]
        return values.size
    size, count = min(max(2 * (values.size + counts.size), _LEAST_DRAWS), MOST_DRAWS), fit.count
    drawn, passed = 0, 0.0
    for i in range(values.size + counts.size):
        if i < values.size:
            low, high, weight = values[i], values[i], weights[i] if weights.size else 1.0
        else:
            low, high = ends[i - values.size, 0], ends[i - values.size, 1]
            low, weight = high if math.isinf(low) else low, counts[i - values.size]
            high = low if math.isinf(high) else high
        while drawn < size and (drawn + 0.5) * count < (passed + weight) * size:
            out[drawn] = low + (high - low) * ((drawn + 0.5) * count / size - passed) / weight
            drawn += 1
        passed += weight
    return drawn


@kernel
def describe_block(address: int, in_cells: bool, fits: NDArray[np.void]) -> FloatArray:
    """Describe one block in a record; return a sample to take starts from."""
    data = read_block(address)[0]
    sample = np.empty(max(data.values.size, MOST_DRAWS))
    describe(data, in_cells, fits[0])
    return sample[: draw_typical(data, fits[0], sample)]
