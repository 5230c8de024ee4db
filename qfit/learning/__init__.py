"""Losses, fits, policies and search steps with an entropic index; each is standard at 1."""

from .decisions import EntmaxResult, PolicyResult, QGaussianStep, fit_entmax, value_iteration
from .weights import Loss, entmax_loss, q_cross_entropy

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
