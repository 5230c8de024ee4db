"""What results share: the `Fit` of a model, and the intervals, checks and summaries of any fit."""

from .report import Derived, Estimate, QTest, critical_value
from .result import LikelihoodResult, ModelResult

__all__ = ["Derived", "Estimate", "LikelihoodResult", "ModelResult", "QTest", "critical_value"]
