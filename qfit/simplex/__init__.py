"""Choices on the simplex that are penalised by an entropy."""

from .gibbs import gibbs_minimum, gibbs_objective, gibbs_weights
from .sparse import entmax, entmax_value, entmax_vjp, sparsemax

__all__ = [
    "entmax",
    "entmax_value",
    "entmax_vjp",
    "gibbs_minimum",
    "gibbs_objective",
    "gibbs_weights",
    "sparsemax",
]
