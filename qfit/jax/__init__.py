"""Entmax, losses and entropies for JAX, differentiable in their index too.

Results keep the device and the dtype of their input. The ``jax`` extra installs what this needs.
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
    if error.name not in ("jax",):
        raise
    remedy = f'qfit.jax needs {error.name}: run pip install ".[jax]" in a clone of qfit'
    raise ModuleNotFoundError(remedy, name=error.name) from None

__all__ = [
    "entmax",
    "entmax_loss",
    "q_cross_entropy",
    "qexp",
    "qlog",
    "sparsemax",
    "tsallis_divergence",
    "tsallis_entropy",
]
