"""Measured spectra: Tsallis spectra of momentum, kappa distributions and plain q-curves.

Pass one of these models, or a sum of them, to `qfit.fit_spectrum`.
"""

from .models import BiKappa, CleymansWorku, KappaFlux, LevyTsallis, Model, QExponential, QGaussian
from .result import SpectrumResult, fit_spectrum

__all__ = [
    "BiKappa",
    "CleymansWorku",
    "KappaFlux",
    "LevyTsallis",
    "Model",
    "QExponential",
    "QGaussian",
    "SpectrumResult",
    "fit_spectrum",
]
