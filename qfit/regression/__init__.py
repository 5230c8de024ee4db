"""Linear regression with q-Gaussian errors, as a statsmodels model."""

from .model import QGaussianRegression
from .results import QGaussianRegressionResults

__all__ = ["QGaussianRegression", "QGaussianRegressionResults"]
