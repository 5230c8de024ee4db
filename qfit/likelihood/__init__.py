"""Kinds of observation, the maximum of their likelihood, its covariance and its profiles."""

from .maxima import (
    Maxima,
    estimate_parameters,
    maximise,
    maximise_each,
    maximise_segments,
    maximise_series,
)
from .model import Model, make_model
from .observations import Observations
from .prepare import observe, observe_bins

__all__ = [
    "Maxima",
    "Model",
    "Observations",
    "estimate_parameters",
    "make_model",
    "maximise",
    "maximise_each",
    "maximise_segments",
    "maximise_series",
    "observe",
    "observe_bins",
]
