"""One engine for any likelihood. It knows parameters and log-likelihood terms, and nothing of q.

What to use when:

- A new family for samples: subclass `qfit.Family`, and call `qfit.fit_family`.
- A curve through points with errors, or through Poisson counts: make a `CurveLikelihood`.
- Anything else: subclass `Likelihood`.

`maximise` fits a likelihood, and `qfit.results.ModelResult` gives its maximum errors, intervals,
a bootstrap and a summary.
"""

from .likelihood import Counts, CurveLikelihood, Likelihood, Parameter, Points, Sample, Space
from .maximum import Maximum, maximise

__all__ = [
    "Counts",
    "CurveLikelihood",
    "Likelihood",
    "Maximum",
    "Parameter",
    "Points",
    "Sample",
    "Space",
    "maximise",
]
