"""How far to trust q at a given sample size: simulation studies, and a sample-size planner."""

from .studies import StudyResult, sample_size, study

__all__ = ["StudyResult", "sample_size", "study"]
