"""How far to trust q at a given sample size: simulation studies, and a sample-size planner."""

from .planner import sample_size
from .result import StudyResult
from .run import study

__all__ = ["StudyResult", "sample_size", "study"]
