"""Choices on the simplex that are penalised by an entropy."""

from ._entmax import entmax, entmax_value, entmax_vjp, sparsemax
from ._gibbs import gibbs_minimum, gibbs_objective, gibbs_weights

__all__ = [
    "entmax",
    "entmax_value",
    "entmax_vjp",
    "gibbs_minimum",
    "gibbs_objective",
    "gibbs_weights",
    "sparsemax",
]
