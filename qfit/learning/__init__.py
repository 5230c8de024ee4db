"""Losses, fits, policies and search steps with an entropic index; each is standard at 1."""

from .choices import EntmaxResult, fit_entmax
from .hopping import QGaussianStep
from .losses import Loss, entmax_loss, q_cross_entropy
from .planning import PolicyResult, value_iteration

__all__ = [
    "EntmaxResult",
    "Loss",
    "PolicyResult",
    "QGaussianStep",
    "entmax_loss",
    "fit_entmax",
    "q_cross_entropy",
    "value_iteration",
]
