"""The q-Gaussian and q-exponential distributions, as SciPy objects."""

from .families import qexponential, qgaussian

__all__ = ["qexponential", "qgaussian"]
