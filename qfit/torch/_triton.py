"""Entmax and its gradients as Triton kernels, for float32 on a CUDA device.

Each row gets a program, which reads it in blocks. With k = alpha - 1, the weights are
[k (z - threshold)]_+ ^ (1/k). Up to k = 1, Newton's method solves for level = (largest weight)^k.
Above that, bisection finds the lowest score of the support, and Newton's method its weight.

With the rates s = p^(1-k), the gradient of v.p in the scores is s (v - s.v / sum(s)). The cotangent
v is read only on the support.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra import libdevice

from .. import _tensors
from .._tensors import Index

INF = tl.constexpr(float("inf"))
LARGEST = tl.constexpr(torch.finfo(torch.float32).max)
# The longest block and the most warps. Powers need more registers, so they leave room for fewer.
_PLAIN_LIMITS, _POWER_LIMITS = (32768, 32), (8192, 8)
_ENTRIES_PER_WARP = 512


@triton.jit
def read_k(
    each: tl.tensor, alpha: tl.tensor, row: tl.tensor, EACH: tl.constexpr, FIXED: tl.constexpr
) -> tl.tensor:
    if EACH:
        k = tl.load(each + row) - 1.0
    elif FIXED > 0:
        k = tl.full((), FIXED - 1.0, tl.float32)
    else:
        k = alpha - 1.0
    return k


@triton.jit
def places_in(block: tl.tensor, BLOCK: tl.constexpr) -> tl.tensor:
    return block * BLOCK + tl.arange(0, BLOCK)


@triton.jit
def load(
    row: tl.tensor, block: tl.tensor, size: tl.tensor, other: tl.tensor, BLOCK: tl.constexpr
) -> tl.tensor:
    places = places_in(block, BLOCK)
    return tl.load(row + places, mask=places < size, other=other)


@triton.jit
def store(
    row: tl.tensor, block: tl.tensor, size: tl.tensor, values: tl.tensor, BLOCK: tl.constexpr
) -> None:
    places = places_in(block, BLOCK)
    tl.store(row + places, values, mask=places < size)


@triton.jit
def power(base: tl.tensor, exponent: tl.tensor) -> tl.tensor:
    return tl.exp2(exponent * libdevice.fast_log2f(base))


def launch(kernel: triton.JITFunction, *arrays: Tensor, alpha: Index, **options: bool) -> None:
    first, fixed = arrays[0], isinstance(alpha, float)
    size = first.shape[-1]
    plain = fixed and alpha in _tensors.WITHOUT_POWERS
    longest, most_warps = _PLAIN_LIMITS if plain else _POWER_LIMITS
    block = min(1 << (size - 1).bit_length(), longest)
    with torch.cuda.device(first.device):
        kernel[(first.numel() // size,)](
            *arrays,
            first if isinstance(alpha, float) else alpha.contiguous(),
            alpha if fixed else 0.0,
            size,
            EACH=not fixed,
            FIXED=alpha if plain else 0.0,
            BLOCK=block,
            BLOCKS=-(-size // block),
            num_warps=min(max(block // _ENTRIES_PER_WARP, 1), most_warps),
            **options,
        )


_NAN = tl.constexpr(float("nan"))
_TOLERANCE = tl.constexpr(_tensors.TOLERANCE * torch.finfo(torch.float32).eps)
_NEARLY_ZERO = tl.constexpr(_tensors.NEARLY_ZERO)
_STEEP_K = tl.constexpr(_tensors.STEEP_K)
_MOST_STEPS = tl.constexpr(200)  # The steps are monotone, so only a NaN takes them all.


@triton.jit
def _relative_weights(
    z: tl.tensor, top: tl.tensor, k: tl.tensor, level: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Return x = k gap / level, u = (1 + x)^(1/k) and the rate u^(1-k), for a finite top."""
    x = tl.maximum((z - top) * (k / level), -1.0)
    if k == 1.0:
        u, rate = 1.0 + x, tl.where(x > -1.0, 1.0, 0.0)
    elif k == 0.5:
        u, rate = (1.0 + x) * (1.0 + x), 1.0 + x
    elif k > _STEEP_K:
        rate = power(1.0 + x, 1.0 / k - 1.0)
        u = rate * (1.0 + x)
    elif k == _NEARLY_ZERO:
        u = tl.exp(z - top)
        rate = u
    else:
        rate = tl.exp(libdevice.log1p(x) * (1.0 / k - 1.0))
        x = tl.minimum(x, LARGEST)
        u = rate * (1.0 + x)
    return x, u, rate


@triton.jit
def _from_top(
    out: tl.tensor,
    scores: tl.tensor,
    size: tl.tensor,
    top: tl.tensor,
    k: tl.tensor,
    BLOCK: tl.constexpr,
    BLOCKS: tl.constexpr,
) -> None:
    k = tl.where(k == 0.0, _NEARLY_ZERO, k)
    level, total, slope, steps = 1.0, 1.0, 1.0, 0
    while steps < _MOST_STEPS:
        total, slope, moment = 0.0, 0.0, 0.0
        for block in range(BLOCKS):
            x, u, rate = _relative_weights(load(scores, block, size, -INF, BLOCK), top, k, level)
            total, slope, moment = (
                total + tl.sum(u),
                slope + tl.sum(rate),
                moment + tl.sum(rate * x),
            )
        better = (total * power(total, -k) - level * moment) / slope
        moves = tl.where(k > 0.0, level - better, better - level) > _TOLERANCE * level
        moves = moves & (k != _NEARLY_ZERO)
        level, steps = tl.where(moves, better, level), tl.where(moves, steps + 1, _MOST_STEPS)
    wanted = tl.where(k > _STEEP_K, libdevice.pow(level, -1.0 / k), total)
    shift = (total - wanted) / slope
    for block in range(BLOCKS):
        _, u, rate = _relative_weights(load(scores, block, size, -INF, BLOCK), top, k, level)
        store(out, block, size, tl.maximum(u - shift * rate, 0.0) * (1.0 / wanted), BLOCK)


@triton.jit
def _weights_above(
    z: tl.tensor, bottom: tl.tensor, k: tl.tensor, lowest: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Return the weights if the score `bottom` has weight `lowest`, and lowest dw/dlowest."""
    level, rise, tied = (
        libdevice.pow(lowest, k),
        k * (z - bottom),
        tl.where(z == bottom, lowest, 0.0),
    )
    weights = tl.where(z > bottom, power(rise + level, 1.0 / k), tied)
    return weights, tl.where(z > bottom, weights * (level / (rise + level)), tied)


@triton.jit
def _from_bottom(
    out: tl.tensor,
    scores: tl.tensor,
    size: tl.tensor,
    top: tl.tensor,
    k: tl.tensor,
    BLOCK: tl.constexpr,
    BLOCKS: tl.constexpr,
) -> None:
    # The scores from `low` to `high` are undecided. Each pass halves that range and shrinks it
    # to scores that occur.
    bottom, low, high = top, top - 1.0 / k, top
    while low <= high:
        middle = low + 0.5 * (high - low)
        mass, below, reached, above = 0.0, -INF, INF, INF
        for block in range(BLOCKS):
            z = load(scores, block, size, -INF, BLOCK)
            mass += tl.sum(tl.where(z > middle, power(k * (z - middle), 1.0 / k), 0.0))
            below = tl.maximum(below, tl.max(tl.where(z < middle, z, -INF)))
            reached = tl.minimum(reached, tl.min(tl.where(z >= middle, z, INF)))
            above = tl.minimum(above, tl.min(tl.where(z > middle, z, INF)))
        if mass < 1.0:
            bottom, high = reached, below
        else:
            low = above
    lowest, total, steps = 1.0, 1.0, 0
    while steps < _MOST_STEPS:
        total, slope = 0.0, 0.0
        for block in range(BLOCKS):
            z = load(scores, block, size, -INF, BLOCK)
            weights, rates = _weights_above(z, bottom, k, lowest)
            total, slope = total + tl.sum(weights), slope + tl.sum(rates)
        better = lowest * tl.maximum(1.0 - (total - 1.0) / slope, _TOLERANCE)
        moves = total - 1.0 > _TOLERANCE
        lowest, steps = tl.where(moves, better, lowest), tl.where(moves, steps + 1, _MOST_STEPS)
    for block in range(BLOCKS):
        weights, _ = _weights_above(load(scores, block, size, -INF, BLOCK), bottom, k, lowest)
        store(out, block, size, weights / total, BLOCK)


@triton.jit
def _without_search(
    out: tl.tensor,
    scores: tl.tensor,
    size: tl.tensor,
    top: tl.tensor,
    valid: tl.tensor,
    BLOCK: tl.constexpr,
    BLOCKS: tl.constexpr,
) -> None:
    """Share the weight among scores of inf; give 0 if all are masked, and NaN unless `valid`."""
    count = 0.0
    for block in range(BLOCKS):
        count += tl.sum(tl.where(load(scores, block, size, -INF, BLOCK) == INF, 1.0, 0.0))
    for block in range(BLOCKS):
        weights = tl.where(load(scores, block, size, -INF, BLOCK) == INF, 1.0 / count, 0.0)
        store(out, block, size, tl.where(valid, weights, _NAN), BLOCK)


@triton.jit
def _larger(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def _fill_entmax(
    out: tl.tensor,
    scores: tl.tensor,
    each: tl.tensor,
    alpha: tl.tensor,
    size: tl.tensor,
    EACH: tl.constexpr,
    FIXED: tl.constexpr,
    BLOCK: tl.constexpr,
    BLOCKS: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    out, scores = out + row * size, scores + row * size
    k, top = read_k(each, alpha, row, EACH, FIXED), -INF
    for block in range(BLOCKS):
        top = _larger(top, tl.reduce(load(scores, block, size, -INF, BLOCK), 0, _larger))
    valid = (k > -1.0) & (k < INF) & (top == top)
    if ~valid | (tl.abs(top) == INF):
        _without_search(out, scores, size, top, valid, BLOCK, BLOCKS)
    elif k > 1.0:
        _from_bottom(out, scores, size, top, k, BLOCK, BLOCKS)
    else:
        _from_top(out, scores, size, top, k, BLOCK, BLOCKS)


def entmax(z: Tensor, alpha: Index) -> Tensor:
    out = z.new_empty(z.shape)
    launch(_fill_entmax, out, z.contiguous(), alpha=alpha)
    return out


_SLOPE_SERIES = tl.constexpr(_tensors.SLOPE_SERIES)
_SLOPE_BELOW = tl.constexpr(_tensors.SLOPE_BELOW)
_SLOPE_TERMS = tl.constexpr(len(_tensors.SLOPE_SERIES) // 2)


@triton.jit
def _rates(p: tl.tensor, k: tl.tensor) -> tl.tensor:
    """Return p^(1-k) on the support."""
    if k == 0.0:
        rates = p
    elif k == 0.5:
        rates = tl.sqrt(p)
    else:
        rates = tl.where(p == 0.0, 0.0, power(p, 1.0 - k))
    return rates


@triton.jit
def _drifts(p: tl.tensor, k: tl.tensor, rates: tl.tensor) -> tl.tensor:
    """Return -dp/dk at a fixed threshold, up to a multiple of the rates."""
    log_p = tl.log(tl.where(p == 0.0, 1.0, p))
    x = k * log_p
    series = tl.zeros_like(x)
    for n in tl.static_range(_SLOPE_TERMS):
        series = series * x + _SLOPE_SERIES[_SLOPE_TERMS - 1 - n]
    far = (p * (x - 1.0) + tl.where(k > 1.0, 0.0, rates)) / (k * k)
    return tl.where((tl.abs(x) < _SLOPE_BELOW) & (k <= 1.0), rates * log_p * log_p * series, far)


@triton.jit
def _fill_gradients(
    by_z: tl.tensor,
    by_alpha: tl.tensor,
    weights: tl.tensor,
    cotangent: tl.tensor,
    each: tl.tensor,
    alpha: tl.tensor,
    size: tl.tensor,
    WITH_ALPHA: tl.constexpr,
    EACH: tl.constexpr,
    FIXED: tl.constexpr,
    BLOCK: tl.constexpr,
    BLOCKS: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    by_z, weights, cotangent = by_z + row * size, weights + row * size, cotangent + row * size
    k, unit, anchor, origin = read_k(each, alpha, row, EACH, FIXED), 1.0, -1, 0.0
    if k > 1.0:  # Measured from the smallest weight, nothing cancels and its huge rate drops out.
        for block in range(BLOCKS):
            p = load(weights, block, size, 0.0, BLOCK)
            least, place = tl.min(tl.where(p > 0.0, p, INF), 0, return_indices=True)
            if least <= unit:
                unit, anchor = least, block * BLOCK + place
                origin = tl.load(cotangent + anchor)
    total, moment = 0.0, 0.0
    for block in range(BLOCKS):
        p = load(weights, block, size, 0.0, BLOCK)
        v = tl.load(cotangent + places_in(block, BLOCK), mask=p != 0.0, other=0.0)
        rates = _rates(p * (1.0 / unit), k)
        total, moment = total + tl.sum(rates), moment + tl.sum(rates * (v - origin))
    mean, others, slope = moment / tl.where(total == 0.0, 1.0, total), 0.0, 0.0
    for block in range(BLOCKS):
        p, places = load(weights, block, size, 0.0, BLOCK), places_in(block, BLOCK)
        centred = tl.load(cotangent + places, mask=p != 0.0, other=0.0) - origin - mean
        rates = _rates(p, k)
        gradient = tl.where(places == anchor, 0.0, tl.minimum(rates, LARGEST) * centred)
        store(by_z, block, size, gradient, BLOCK)
        if k > 1.0:
            others += tl.sum(gradient)
        if WITH_ALPHA:
            slope -= tl.sum(_drifts(p, k, rates) * centred)
    if anchor >= 0:
        tl.debug_barrier()  # Another thread may have stored this entry.
        tl.store(by_z + anchor, -others)
    if WITH_ALPHA:
        tl.store(by_alpha + row, slope)


def fill_gradients(
    by_z: Tensor, by_alpha: Tensor, weights: Tensor, cotangent: Tensor, alpha: Index
) -> None:
    arrays = by_z, by_alpha, weights.contiguous(), cotangent.contiguous()
    launch(_fill_gradients, *arrays, alpha=alpha, WITH_ALPHA=by_alpha.numel() > 0)
