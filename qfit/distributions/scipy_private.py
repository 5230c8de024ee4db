"""Every use of the private names of SciPy's distributions.

The public methods go straight to the kernels. The hooks here lead back to them, for the parts of
SciPy that work on a distribution's underscored methods.
"""

from typing import Any

import numpy as np
from scipy._lib._util import check_random_state
from scipy.stats import rv_continuous
from scipy.stats._distn_infrastructure import _ShapeInfo, rv_continuous_frozen

from . import moments

__all__ = ["Hooks", "WithModel", "check_random_state", "rv_continuous_frozen"]


class WithModel(rv_continuous):
    """A distribution whose constructor takes `model`, which freezing must hand on."""

    _model: Any

    def _updated_ctor_param(self) -> dict[str, Any]:
        return super()._updated_ctor_param() | {"model": self._model}


class Hooks(rv_continuous):
    power: int
    """The p in a density that is a function of z^p: 2 or 1."""

    def _shape_info(self) -> list[Any]:
        return [_ShapeInfo("q", False, (-np.inf, self.power + 1), (False, False))]

    def _argcheck(self, q: Any) -> Any:
        return np.less(q, self.power + 1)

    def _get_support(self, q: Any) -> Any:
        return moments.standard_support(self.power, q)

    def _logpdf(self, x: Any, q: Any) -> Any:
        return self.logpdf(x, q)

    def _pdf(self, x: Any, q: Any) -> Any:
        return self.pdf(x, q)

    def _cdf(self, x: Any, q: Any) -> Any:
        return self.cdf(x, q)

    def _sf(self, x: Any, q: Any) -> Any:
        return self.sf(x, q)

    def _logcdf(self, x: Any, q: Any) -> Any:
        return self.logcdf(x, q)

    def _logsf(self, x: Any, q: Any) -> Any:
        return self.logsf(x, q)

    def _ppf(self, p: Any, q: Any) -> Any:
        return self.ppf(p, q)

    def _isf(self, p: Any, q: Any) -> Any:
        return self.isf(p, q)

    def _rvs(self, q: Any, size: Any = None, random_state: Any = None) -> Any:
        return self.rvs(q, size=size, random_state=random_state)

    def _stats(self, q: Any) -> Any:
        return self.stats(q, moments="mvsk")

    def _munp(self, n: int, q: Any) -> Any:
        return self.moment(n, q)

    def _entropy(self, q: Any) -> Any:
        return self.entropy(q)
