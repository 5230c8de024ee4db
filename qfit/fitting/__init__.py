"""The public fit functions and their results."""

from .batch_result import BatchResult
from .result import FitResult
from .scans import fit_groups, fit_lags, fit_rolling, fit_thresholds
from .single import fit, fit_binned

__all__ = [
    "BatchResult",
    "FitResult",
    "fit",
    "fit_binned",
    "fit_groups",
    "fit_lags",
    "fit_rolling",
    "fit_thresholds",
]
