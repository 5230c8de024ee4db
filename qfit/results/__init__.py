"""What results share: the `Fit` that a model supplies, and the intervals, checks and summaries of any."""

from .report import Derived, Estimate, QTest, critical_value
from .result import LikelihoodResult, ModelResult

__all__ = ["Derived", "Estimate", "LikelihoodResult", "ModelResult", "QTest", "critical_value"]
