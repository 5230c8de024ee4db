"""Superstatistics: locally Gaussian or exponential values whose inverse temperature drifts."""

from .analysis import fit_superstatistics
from .models import GammaSuperstatistics, InverseGammaSuperstatistics, LognormalSuperstatistics
from .result import SuperstatisticsResult

__all__ = [
    "GammaSuperstatistics",
    "InverseGammaSuperstatistics",
    "LognormalSuperstatistics",
    "SuperstatisticsResult",
    "fit_superstatistics",
]
