"""Entmax of rows as PyTorch operators that `torch.compile` and `vmap` accept, with derivatives.

CPU tensors go to the Numba kernels, and float32 CUDA tensors to the Triton kernels where Triton is
installed. All others go to the shared arithmetic. An operator takes alpha as a column `each`, or as
the float `alpha` if that is None.

The derivatives work in reverse and forward mode, and to any order. `_tensors` has their formulas.
"""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from subprocess import CalledProcessError
from typing import Protocol

import array_api_compat.torch as xp
import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx

from .. import _tensors
from .._core.threads import get_workers, set_workers
from .._runtime import holding_interrupts
from .._tensors import Index, RowPeak, Step, row_sum
from ..learning.entmax_kernels import Floats

Gradients = tuple["Tensor | None", ...]

_OLDEST_FOR_TRITON = (8, 0)  # Triton is supported from this compute capability on.


def _split(alpha: Index) -> tuple[Tensor | None, float]:
    """Return alpha as an operator takes it."""
    return (None, alpha) if isinstance(alpha, float) else (alpha, 0.0)


@cache
def _has_triton(device: torch.device) -> bool:
    if torch.version.hip or not find_spec("triton"):
        return False
    try:  # This builds Triton's driver, which takes a C compiler and Python's headers.
        with holding_interrupts():
            import_module("triton.runtime").driver.active.get_current_device()
    except (RuntimeError, CalledProcessError) as error:
        warnings.warn(f"entmax is much slower without Triton, which failed: {error}", stacklevel=1)
        return False
    return torch.cuda.get_device_capability(device) >= _OLDEST_FOR_TRITON


def _suits_triton(x: Tensor) -> bool:
    return x.is_cuda and x.dtype == torch.float32 and x.numel() > 0 and _has_triton(x.device)


def _torch_threads() -> AbstractContextManager[None]:
    return set_workers(min(get_workers(), torch.get_num_threads()))


def _view(x: Index) -> float | Floats:
    return x if isinstance(x, float) else x.numpy(force=True)


def _column_like(rows: Tensor) -> Tensor:
    return rows.new_empty((*rows.shape[:-1], 1))


def _entmax_on_cpu(z: Tensor, alpha: Index, peak: tuple[Floats, Floats] | None = None) -> Tensor:
    scores = z.numpy(force=True)
    weights = np.empty(scores.shape, scores.dtype)  # NumPy's huge pages fill sooner.
    with _torch_threads():
        _tensors.fill_entmax(weights, scores, _view(alpha), peak)
    return torch.from_numpy(weights)


def _entmax(z: Tensor, each: Tensor | None, alpha: float) -> Tensor:
    index = alpha if each is None else each
    if z.is_cpu:
        return _entmax_on_cpu(z, index)
    if _suits_triton(z):
        from ._triton import entmax

        return entmax(z, index)
    return _tensors.solve_entmax(TORCH, z, index).contiguous()


def _entmax_peak(z: Tensor, each: Tensor | None, alpha: float) -> tuple[Tensor, Tensor, Tensor]:
    index = alpha if each is None else each
    if not z.is_cpu:
        weights = _entmax(z, each, alpha)
        top, excess = _tensors.find_peak(xp, z, weights, index)
        return weights, top.contiguous(), excess.contiguous()
    top, excess = _column_like(z), _column_like(z)
    return _entmax_on_cpu(z, index, (top.numpy(), excess.numpy())), top, excess


def shared_gradients(
    weights: Tensor, cotangent: Tensor, alpha: Index, with_alpha: bool
) -> tuple[Tensor, Tensor]:
    """Return the gradients of cotangent . weights in the scores and, if asked, in alpha."""
    by_z = _tensors.times_jacobian(xp, weights, alpha, cotangent).contiguous()
    if not with_alpha:
        return by_z, _column_like(weights)[..., :0].contiguous()
    slopes = _tensors.weights_slope(xp, weights, alpha)
    return by_z, row_sum(xp, slopes * torch.where(weights == 0, 0.0, cotangent)).contiguous()


def _gradients_like(weights: Tensor, with_alpha: bool) -> tuple[Tensor, Tensor]:
    by_alpha = weights.new_empty((*weights.shape[:-1], 1 if with_alpha else 0))
    return weights.new_empty(weights.shape), by_alpha


def _gradients(
    weights: Tensor, cotangent: Tensor, each: Tensor | None, alpha: float, with_alpha: bool
) -> tuple[Tensor, Tensor]:
    index = alpha if each is None else each
    if weights.is_cpu:
        p, vector = weights.numpy(force=True), cotangent.numpy(force=True)
        by_z, by_alpha = np.empty(p.shape, p.dtype), _gradients_like(weights, with_alpha)[1]
        with _torch_threads():
            _tensors.fill_gradients(by_z, by_alpha.numpy(), p, vector, _view(index))
        return torch.from_numpy(by_z), by_alpha
    if _suits_triton(weights):
        from ._triton import fill_gradients

        gradients = _gradients_like(weights, with_alpha)
        fill_gradients(*gradients, weights, cotangent, index)
        return gradients
    return shared_gradients(weights, cotangent, index, with_alpha)


class _VmapInfo(Protocol):
    batch_size: int


def _over_batch(
    operator: Callable[..., object],
    batch: _VmapInfo,
    dims: tuple[int | None, ...],
    *arguments: object,
) -> tuple[object, object]:
    """Map `operator` by putting the batch first, since it takes any leading axes."""

    def batch_first(x: object, dim: int | None) -> object:
        if not isinstance(x, Tensor):
            return x
        return x.expand(batch.batch_size, *x.shape) if dim is None else x.movedim(dim, 0)

    result = operator(*map(batch_first, arguments, dims))
    return result, (0,) * len(result) if isinstance(result, tuple) else 0


def _define(
    name: str, schema: str, run: Callable[..., object], shapes: Callable[..., object]
) -> Callable[..., Tensor]:
    # `custom_op` would be shorter, but it imports the compiler and triples the cost of a call.
    torch.library.define(f"qfit::{name}", schema)
    torch.library.impl(f"qfit::{name}", "CompositeExplicitAutograd", run)
    torch.library.register_fake(f"qfit::{name}", shapes)
    operator = getattr(torch.ops.qfit, name).default
    torch.library.register_vmap(f"qfit::{name}", partial(_over_batch, operator))
    return operator


entmax = _define(
    "entmax",
    "(Tensor z, Tensor? each, float alpha) -> Tensor",
    _entmax,
    lambda z, each, alpha: z.new_empty(z.shape),
)
entmax_peak = _define(
    "entmax_peak",
    "(Tensor z, Tensor? each, float alpha) -> (Tensor, Tensor, Tensor)",
    _entmax_peak,
    lambda z, each, alpha: (z.new_empty(z.shape), _column_like(z), _column_like(z)),
)
gradients = _define(
    "entmax_gradients",
    "(Tensor p, Tensor cotangent, Tensor? each, float alpha, bool with_alpha) -> (Tensor, Tensor)",
    _gradients,
    lambda weights, cotangent, each, alpha, with_alpha: _gradients_like(weights, with_alpha),
)


class _WeightsFunction(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(z: Tensor, each: Tensor | None, alpha: float) -> Tensor:
        return entmax(z, each, alpha)

    @staticmethod
    def setup_context(ctx: FunctionCtx, inputs: tuple[Index, ...], output: Tensor) -> None:
        _, each, ctx.alpha = inputs
        ctx.save_for_backward(output, each)

    @staticmethod
    def backward(ctx: FunctionCtx, cotangent: Tensor) -> Gradients:
        (p, each), with_alpha = ctx.saved_tensors, ctx.needs_input_grad[1]
        if torch.is_grad_enabled():  # The gradient may be differentiated in turn.
            alpha = ctx.alpha if each is None else each
            by_z, by_alpha = shared_gradients(p, cotangent, alpha, with_alpha)
        else:
            by_z, by_alpha = gradients(p, cotangent, each, ctx.alpha, with_alpha)
        return by_z, by_alpha if with_alpha else None, None


class _WeightsWithTangents(_WeightsFunction):
    """Forward mode stands apart because `torch.compile` refuses a function that defines it."""

    @staticmethod
    def setup_context(ctx: FunctionCtx, inputs: tuple[Index, ...], output: Tensor) -> None:
        _WeightsFunction.setup_context(ctx, inputs, output)
        ctx.save_for_forward(output, inputs[1])

    @staticmethod
    def jvp(ctx: FunctionCtx, z_dot: Tensor, each_dot: Tensor | None, _: None) -> Tensor:
        p, each = ctx.saved_tensors
        if each is None:
            return _tensors.times_jacobian(xp, p, ctx.alpha, z_dot)
        slopes = _tensors.weights_slope(xp, p, each)
        return _tensors.times_jacobian(xp, p, each, z_dot) + slopes * each_dot


class _ExcessFunction(torch.autograd.Function):
    """Give the derivatives of the optimal value to an `excess` that was solved with weights `p`."""

    generate_vmap_rule = True

    @staticmethod
    def forward(z: Tensor, each: Tensor | None, alpha: float, p: Tensor, excess: Tensor) -> Tensor:
        return excess.clone()

    @staticmethod
    def setup_context(ctx: FunctionCtx, inputs: tuple[Index, ...], output: Tensor) -> None:
        z, each, ctx.alpha, p, _ = inputs
        ctx.save_for_backward(z, each, p)

    @staticmethod
    def backward(ctx: FunctionCtx, cotangent: Tensor) -> Gradients:
        z, each, p = ctx.saved_tensors
        if torch.is_grad_enabled():
            p = TORCH.weights(z, ctx.alpha if each is None else each)
        with_alpha = ctx.needs_input_grad[1]
        by_alpha = cotangent * _tensors.value_slope(xp, p, each) if with_alpha else None
        return cotangent * p, by_alpha, None, None, None


class _ExcessWithTangents(_ExcessFunction):
    @staticmethod
    def setup_context(ctx: FunctionCtx, inputs: tuple[Index, ...], output: Tensor) -> None:
        _ExcessFunction.setup_context(ctx, inputs, output)
        ctx.save_for_forward(*inputs[:2], inputs[3])

    @staticmethod
    def jvp(ctx: FunctionCtx, z_dot: Tensor, each_dot: Tensor | None, *_: None) -> Tensor:
        z, each, _p = ctx.saved_tensors
        p = TORCH.weights(z, ctx.alpha if each is None else each)
        change = row_sum(xp, p * z_dot)
        return change if each is None else change + _tensors.value_slope(xp, p, each) * each_dot


# `apply` reads the signature on every call, which is slower than a small entmax unless it is kept.
for _forward in _WeightsFunction.forward, _ExcessFunction.forward:
    _forward.__signature__ = inspect.signature(_forward)  # type: ignore[union-attr]


class _Torch:
    """PyTorch's side of `Framework`. It never reads a tensor's values."""

    xp = xp

    def asarray(self, values: object, like: Tensor | None = None) -> Tensor:
        return torch.as_tensor(values, device=None if like is None else like.device)

    def pick(self, rows: Tensor, labels: Tensor) -> Tensor:
        return torch.gather(rows, -1, labels.long())

    def settle(self, step: Step, start: Tensor, most: int) -> Tensor:
        for _ in range(most):
            start = step(start)
        return start

    def replace(self, rows: Tensor, compute: Callable[[], Tensor], others: Tensor) -> Tensor:
        return torch.where(rows, compute(), others)

    def weights(self, z: Tensor, alpha: Index) -> Tensor:
        function = _WeightsFunction if torch.compiler.is_compiling() else _WeightsWithTangents
        return function.apply(z, *_split(alpha))

    def peak(self, z: Tensor, alpha: Index) -> RowPeak:
        each, fixed = _split(alpha)
        p, top, excess = entmax_peak(z.detach(), None if each is None else each.detach(), fixed)
        function = _ExcessFunction if torch.compiler.is_compiling() else _ExcessWithTangents
        return RowPeak(top, function.apply(z, each, fixed, p, excess))


TORCH = _Torch()
