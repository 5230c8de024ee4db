"""Entmax, losses and entropies for PyTorch, differentiable in their index too.

Results keep the device and the dtype of their input. The ``torch`` extra installs what this needs.
There is also entmax as a layer whose alpha can be learned, and the q-Gaussian as a distribution.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Self

try:
    import array_api_compat.torch as xp
    import torch
except ModuleNotFoundError as error:
    if error.name not in ("torch", "array_api_compat"):
        raise
    remedy = f'qfit.torch needs {error.name}: run pip install ".[torch]" in a clone of qfit'
    raise ModuleNotFoundError(remedy, name=error.name) from None

from torch import Tensor
from torch.distributions import Distribution, constraints
from torch.distributions.utils import broadcast_all

from .. import _tensors
from .._core.checks import positive, whole_number
from .._tensors import Reduction, expm1_over, log1p_over, series, widen
from ..distributions.standard_kernels import GAMMA_SHIFT, LOG_NORMAL_PEAK, NORM_SERIES, NORM_SLOPE
from ._operators import TORCH

_HEAD_AXIS = -3  # Attention scores are (..., heads, queries, keys).


def _for_loss(scores: Tensor) -> Tensor:
    """Under autocast a loss is float32, as PyTorch's own are: a scaled one overflows float16."""
    scores = torch.as_tensor(scores)
    kind = scores.device.type
    mixed = kind != "meta" and torch.is_autocast_enabled(kind)
    return widen(xp, scores) if mixed else scores


def entmax(z: Tensor, alpha: float | Tensor = 1.5, dim: int = -1) -> Tensor:
    """Return the weights of `qfit.entmax`, differentiable in `z` and in `alpha`.

    Parameters
    ----------
    z : Tensor
        Scores. An entry of -inf gets weight 0, and a row of nothing else gives zeros.
    alpha : float or Tensor
        Above 0: the softmax at 1, and sparsemax at 2. It broadcasts against `z`, with length 1
        on `dim`. An entry that is out of range makes its row NaN.
    dim : int
        The axis along which the weights sum to 1.

    Examples
    --------
    >>> import torch, qfit
    >>> qfit.torch.entmax(torch.tensor([0.5, -1.0, 1.0]), alpha=2).tolist()
    [0.25, 0.0, 0.75]
    """
    return _tensors.entmax(TORCH, z, alpha, dim)


def sparsemax(z: Tensor, dim: int = -1) -> Tensor:
    """Return `entmax` at alpha = 2, the point of the simplex nearest to `z`.

    Examples
    --------
    >>> import torch, qfit
    >>> qfit.torch.sparsemax(torch.tensor([3.0, 0.0])).tolist()
    [1.0, 0.0]
    """
    return entmax(z, 2.0, dim)


def entmax_loss(
    scores: Tensor,
    targets: Tensor,
    alpha: float | Tensor = 1.5,
    dim: int = -1,
    *,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
) -> Tensor:
    """Return the Fenchel-Young loss of `qfit.learning.entmax_loss`.

    Parameters
    ----------
    scores : Tensor
        Logits; -inf masks a class.
    targets : Tensor
        An integer class for each row, or probabilities in the shape of `scores`.
    alpha : float or Tensor
        As in `entmax`.
    dim : int
        The axis of the classes.
    ignore_index : int
        A row with this target costs 0 and is left out of the mean. So is one that is all masked.
    reduction : {"mean", "sum", "none"}
        The mean of no rows is 0.

    Examples
    --------
    >>> import torch, qfit
    >>> float(qfit.torch.entmax_loss(torch.zeros((2, 2)), torch.tensor([0, -100]), alpha=2))
    0.25
    """
    arguments = _for_loss(scores), targets, alpha, dim, ignore_index, reduction
    return _tensors.evaluate_loss(TORCH, _tensors.ENTMAX_LOSS, *arguments)


def q_cross_entropy(
    scores: Tensor,
    targets: Tensor,
    q: float | Tensor,
    dim: int = -1,
    *,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
) -> Tensor:
    """Return -ln_q of each target's softmax probability, as `qfit.learning.q_cross_entropy` does.

    Parameters
    ----------
    scores, targets, dim, ignore_index, reduction
        As in `entmax_loss`.
    q : float or Tensor
        It gives the cross-entropy at 1. Below 1 no row can cost more than 1 / (1-q).

    Examples
    --------
    >>> import torch, qfit
    >>> round(float(qfit.torch.q_cross_entropy(torch.zeros((1, 4)), torch.tensor([2]), q=0)), 4)
    0.75
    """
    arguments = _for_loss(scores), targets, q, dim, ignore_index, reduction
    return _tensors.evaluate_loss(TORCH, _tensors.Q_CROSS_ENTROPY, *arguments)


def qlog(x: Tensor, q: float | Tensor) -> Tensor:
    """Return (x^(1-q) - 1) / (1-q), as `qfit.qlog` does. At x = 0 its gradient in x is 0.

    Examples
    --------
    >>> import torch, qfit
    >>> round(float(qfit.torch.qlog(torch.tensor(4.0), 0.5)), 4)
    2.0
    """
    return _tensors.elementwise(TORCH, _tensors.qlog, x, q)


def qexp(x: Tensor, q: float | Tensor) -> Tensor:
    """Return [1 + (1-q) x]_+ ^ (1/(1-q)), as `qfit.qexp` does. Past its end the gradients are 0.

    Examples
    --------
    >>> import torch, qfit
    >>> round(float(qfit.torch.qexp(torch.tensor(2.0), 0.5)), 4)
    4.0
    """
    return _tensors.elementwise(TORCH, _tensors.qexp, x, q)


def tsallis_entropy(pk: Tensor, q: float | Tensor, dim: int = -1) -> Tensor:
    """Return (1 - sum p^q) / (q - 1), as `qfit.tsallis_entropy` does, but along the last axis.

    Parameters
    ----------
    pk : Tensor
        Probabilities or counts; they are normalised. Zeros are left out, so gradients stay finite.
        A row of zeros gives 0, and one with a negative entry NaN.
    q : float or Tensor
        It broadcasts against `pk`, with length 1 on `dim`.
    dim : int
        The axis of the states.

    Examples
    --------
    >>> import torch, qfit
    >>> round(float(qfit.torch.tsallis_entropy(torch.tensor([2, 1, 1, 0]), 2)), 4)
    0.625
    """
    return _tensors.tsallis_entropy(TORCH, pk, q, dim)


def tsallis_divergence(pk: Tensor, rk: Tensor, q: float | Tensor, dim: int = -1) -> Tensor:
    """Return (sum p^q r^(1-q) - 1) / (q - 1), as `qfit.tsallis_divergence` does.

    Parameters
    ----------
    pk, q, dim
        As in `tsallis_entropy`.
    rk : Tensor
        The reference, which broadcasts with `pk` and is normalised too.

    Examples
    --------
    >>> import torch, qfit
    >>> round(float(qfit.torch.tsallis_divergence(torch.tensor([3, 1]), torch.ones(2), 2)), 4)
    0.25
    """
    return _tensors.tsallis_divergence(TORCH, pk, rk, q, dim)


class Entmax(torch.nn.Module):
    """A replacement for `torch.nn.Softmax` whose weights can be exactly 0.

    Parameters
    ----------
    alpha : float
        The index, or its starting value.
    heads : int, optional
        Learn an alpha for each head. The scores then have shape (..., heads, queries, keys).
    learnable : bool
        Whether alpha is trained.
    dim : int
        The axis along which the weights sum to 1.
    bounds : (float, float)
        The range of a learned alpha, by default from the softmax to sparsemax.

    Notes
    -----
    The parameter `offset` is alpha's distance from the middle of `bounds`, so weight decay pulls
    alpha there. A step past a bound is reflected. Unlike a sigmoid or a clamp, that lets alpha
    start at a bound, and leave one that it has reached.

    Examples
    --------
    >>> import torch, qfit
    >>> layer = qfit.torch.Entmax(heads=2, learnable=True)
    >>> layer(torch.zeros(8, 2, 5, 5)).shape, layer.alpha.tolist()
    (torch.Size([8, 2, 5, 5]), [1.5, 1.5])
    """

    def __init__(
        self,
        alpha: float = 1.5,
        heads: int | None = None,
        learnable: bool = False,
        *,
        dim: int = -1,
        bounds: tuple[float, float] = (1.0, 2.0),
    ) -> None:
        super().__init__()
        self.start, self.dim, self.learnable = positive(alpha, "alpha"), dim, learnable
        self.heads = None if heads is None else whole_number(heads, "heads")
        self.low, self.high = (positive(bound, "each bound") for bound in bounds)
        if not learnable:
            return
        if not self.low <= self.start <= self.high or self.low == self.high:
            raise ValueError(f"a learned alpha must start within bounds={bounds}; widen them")
        self.offset = torch.nn.Parameter(torch.empty(() if heads is None else (self.heads,)))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set a learned alpha to its starting value."""
        if self.learnable:
            torch.nn.init.constant_(self.offset, self.start - (self.low + self.high) / 2)

    @property
    def alpha(self) -> float | Tensor:
        """The current alpha: a float, or if it is learned a tensor, with an entry for each head."""
        if not self.learnable:
            return self.start
        width = self.high - self.low
        offset = self.offset.to(torch.promote_types(self.offset.dtype, torch.float32))
        phase = torch.remainder(offset + width / 2, 2 * width)
        return self.low + torch.where(phase <= width, phase, 2 * width - phase)

    def forward(self, scores: Tensor) -> Tensor:
        """Return the weights of `scores`."""
        alpha = self.alpha
        if self.heads is not None:
            if scores.ndim < -_HEAD_AXIS or scores.shape[_HEAD_AXIS] != self.heads:
                raise ValueError(
                    f"scores must have shape (..., {self.heads}, queries, keys) for {self.heads}"
                    f" heads; got {tuple(scores.shape)}"
                )
            alpha = alpha if isinstance(alpha, float) else alpha[:, None, None]
        return entmax(scores, alpha, self.dim)

    def extra_repr(self) -> str:
        """Describe the layer's settings."""
        return f"alpha={self.start}, heads={self.heads}, learnable={self.learnable}, dim={self.dim}"


def _as_tensor(x: float | Tensor, like: Tensor) -> Tensor:
    """Return `x` as floats. A number is made on the device, as a copy would wait for it."""
    if not isinstance(x, Tensor):
        return like.new_full((), x)
    return x if x.is_floating_point() else x.to(like.dtype)


def _size(k: Tensor) -> Tensor:
    """Return |k|, with the derivative 1 at 0, where `abs` has none."""
    return torch.where(k < 0, -k, k)


def _log_norm(k: Tensor) -> Tensor:
    """Return log f(0) for the shape k = (q-1) / (3-q), as `standard_kernels.log_norm` does.

    Less the normal law's, it is odd in k.
    """
    size = _size(k)
    shifted = size / (1 + 2 * GAMMA_SHIFT * size)
    odd = shifted * series(xp, shifted * shifted, NORM_SERIES[::-1])
    steps = torch.arange(0, 2 * GAMMA_SHIFT, 2, device=k.device)
    recurrence = torch.log1p(size[..., None] / (1 + steps * size[..., None])).sum(-1)
    odd = odd + torch.log1p(2 * GAMMA_SHIFT * size) / 2 - recurrence
    return LOG_NORMAL_PEAK + torch.where(k < 0, -odd, odd)


def _log_norm_slope(k: Tensor) -> Tensor:
    """Return the derivative of `_log_norm`."""
    size = _size(k)
    shrink = 1 / (1 + 2 * GAMMA_SHIFT * size)
    steps = torch.arange(0, 2 * GAMMA_SHIFT, 2, device=k.device)
    base = 1 + steps * size[..., None]
    recurrence = (1 / (base * (base + size[..., None]))).sum(-1)
    asymptotic = series(xp, (size * shrink) ** 2, NORM_SLOPE[::-1]) * shrink**2
    return asymptotic + GAMMA_SHIFT * shrink - recurrence


class QGaussian(Distribution):
    """The law of `qfit.qgaussian`, with gradients in q, loc and scale that are exact through q = 1.

    Parameters
    ----------
    q : float or Tensor
        Below 3. Below 1 the support is bounded, and `log_prob` is -inf outside it.
    loc, scale : float or Tensor
        The centre and the width. At q = 1, `scale` is the standard deviation.
    validate_args : bool, optional
        As in `torch.distributions`. The checks wait for the device.

    Notes
    -----
    With k = (q-1) / (3-q), the density of z = (x - loc) / scale is proportional to
    (1 + k z^2)^(-(1+k) / (2k)). `rsample` draws z = sqrt(expm1(2 k E) / k) cos(2 pi U) from an
    exponential E and a uniform U, which is the Box-Muller method at k = 0 and is smooth in q.

    Examples
    --------
    >>> import torch, qfit
    >>> cauchy = qfit.torch.QGaussian(2.0, 0.0, 1.0)
    >>> cauchy.log_prob(torch.tensor(0.0)).exp(), cauchy.rsample((3,)).shape
    (tensor(0.3183), torch.Size([3]))
    """

    arg_constraints = {
        "q": constraints.less_than(3.0),
        "loc": constraints.real,
        "scale": constraints.positive,
    }
    support = constraints.real
    has_rsample = True

    def __init__(
        self,
        q: float | Tensor,
        loc: float | Tensor = 0.0,
        scale: float | Tensor = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        tensors = [x for x in (q, loc, scale) if isinstance(x, Tensor)]
        like = tensors[0] * 1.0 if tensors else torch.empty(())
        params = (_as_tensor(x, like) for x in (q, loc, scale))
        self.q, self.loc, self.scale = broadcast_all(*params)
        # What depends on q alone is computed in q's own shape, which is often one number.
        self._own_q = _as_tensor(q, widen(xp, like))
        super().__init__(self.q.shape, validate_args=validate_args)

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        """Return this distribution with its parameters expanded to `batch_shape`."""
        new = self._get_checked_instance(QGaussian, _instance)
        new.q, new.loc, new.scale = (x.expand(batch_shape) for x in (self.q, self.loc, self.scale))
        new._own_q = self._own_q
        Distribution.__init__(new, torch.Size(batch_shape), validate_args=False)
        new._validate_args = self._validate_args
        return new

    @property
    def _dtype(self) -> torch.dtype:
        dtype = torch.promote_types(self.q.dtype, self.loc.dtype)
        return torch.promote_types(dtype, self.scale.dtype)

    def _shape(self, dtype: torch.dtype) -> Tensor:
        q = self._own_q.to(torch.promote_types(dtype, torch.float32))
        return torch.where(q < 3, (q - 1) / (3 - q), math.nan)

    @property
    def mean(self) -> Tensor:
        """The mean, which is NaN from q = 2 on."""
        return torch.where(self.q < 2, self.loc, math.nan)

    @property
    def mode(self) -> Tensor:
        """The mode, `loc`."""
        return self.loc

    @property
    def variance(self) -> Tensor:
        """The variance, which is inf from q = 5/3 on, and NaN from q = 2 on."""
        room = 5 - 3 * self.q
        finite = self.scale**2 * (3 - self.q) / torch.where(room > 0, room, 1.0)
        return torch.where(self.q < 2, torch.where(room > 0, finite, math.inf), math.nan)

    def log_prob(self, value: Tensor) -> Tensor:
        """Return the log-density. Outside the support it is -inf, and its gradients are 0."""
        if self._validate_args:
            self._validate_sample(value)
        dtype = torch.promote_types(self._dtype, value.dtype)
        k = self._shape(dtype)
        scale = self.scale.to(k.dtype)
        z = torch.where(value.isinf(), 0.0, value.to(k.dtype) - self.loc) / scale
        # Where z^2 would overflow, z is brought into range; the 1 is negligible before and after.
        largest = torch.finfo(z.dtype).max ** 0.4
        huge = (z.abs() > largest) & (k > 0)
        outside = value.isinf() | (k * z * z <= -1) | ((z * z).isinf() & ~huge)
        beyond = torch.log(torch.where(huge, z.abs() / largest, 1.0))
        square = torch.where(outside, 0.0, torch.where(huge, largest, z)) ** 2
        decay = log1p_over(xp, k, square) + 2 * beyond / torch.where(huge, k, 1.0)
        inside = _log_norm(k) - scale.log() - (1 + k) / 2 * decay
        return torch.where(outside, -math.inf, inside).to(dtype)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Return draws through which gradients reach q, loc and scale."""
        k, shape = self._shape(self._dtype), self._extended_shape(torch.Size(sample_shape))
        uniform = torch.rand(shape, dtype=k.dtype, device=self.q.device)
        depth = torch.empty_like(uniform).exponential_().clamp(min=torch.finfo(k.dtype).tiny)
        # For k > 0 the growth is factored out of the square root, which would overflow first.
        growth = torch.exp(torch.where(k < 0, 0.0, k) * depth)
        radius = growth * torch.sqrt(2 * expm1_over(xp, -2 * _size(k), depth))
        return (self.loc + self.scale * radius * torch.cos(2 * math.pi * uniform)).to(self._dtype)

    def entropy(self) -> Tensor:
        """Return Shannon's entropy."""
        k = self._shape(self._dtype)
        mean_decay = 1 - 2 * k * _log_norm_slope(k)
        standard = (1 + k) / 2 * mean_decay - _log_norm(k)
        return (standard + widen(xp, self.scale).log()).to(self._dtype)
