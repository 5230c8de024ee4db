"""Losses, fits, policies and search steps with an entropic index; each is standard at 1."""

from ._choices import EntmaxResult, fit_entmax
from ._hopping import QGaussianStep
from ._losses import Loss, entmax_loss, q_cross_entropy
from ._planning import PolicyResult, value_iteration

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
