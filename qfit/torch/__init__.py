"""Entmax, losses and entropies for PyTorch, differentiable in their index too.

Results keep the device and the dtype of their input. The ``torch`` extra installs what this needs.
"""

try:
    from ._interface import (
        entmax,
        entmax_loss,
        q_cross_entropy,
        qexp,
        qlog,
        sparsemax,
        tsallis_divergence,
        tsallis_entropy,
    )
except ModuleNotFoundError as error:
    if error.name not in ("torch", "array_api_compat"):
        raise
    remedy = f'qfit.torch needs {error.name}: run pip install ".[torch]" in a clone of qfit'
    raise ModuleNotFoundError(remedy, name=error.name) from None
from ._interface import Entmax, QGaussian

__all__ = [
    "Entmax",
    "QGaussian",
    "entmax",
    "entmax_loss",
    "q_cross_entropy",
    "qexp",
    "qlog",
    "sparsemax",
    "tsallis_divergence",
    "tsallis_entropy",
]
