"""The q-Gaussian and q-exponential distributions, as SciPy objects."""

from .families import qexponential, qgaussian
from .multivariate import multivariate_qgaussian

__all__ = ["multivariate_qgaussian", "qexponential", "qgaussian"]
