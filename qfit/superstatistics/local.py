"""The two local laws. Both have a density proportional to beta^(1/p) exp(-beta |x|^p / p)."""

import math
from typing import NamedTuple

import numpy as np

from .._arrays import FloatArray


class LocalLaw(NamedTuple):
    name: str
    p: int
    family: str  # the marginal under gamma mixing
    log_constant: float
    kurtosis: float

    def energy(self, x: FloatArray) -> FloatArray:
        with np.errstate(over="ignore"):
            return 0.5 * x * x if self.p == 2 else x

    def q(self, variance: float) -> float:
        """Return the marginal's q for a gamma law whose Var / mean^2 is `variance`."""
        return 1 + variance / (1 + variance / self.p)


LOCAL_LAWS = (
    LocalLaw("gaussian", 2, "qgaussian", -0.5 * math.log(2 * math.pi), 3.0),
    LocalLaw("exponential", 1, "qexponential", 0.0, 9.0),
)


def local_law(name: str) -> LocalLaw:
    for law in LOCAL_LAWS:
        if isinstance(name, str) and name == law.name:
            return law
    raise ValueError(f"local must be 'gaussian' or 'exponential'; got {name!r}")
