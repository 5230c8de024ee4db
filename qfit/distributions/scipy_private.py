"""Every use of the private names of SciPy's distributions.

The public methods go straight to the kernels. The hooks here lead back to them, for the parts of
SciPy that work on a distribution's underscored methods.
"""

from typing import Generic, TypeVar

import numpy as np
from scipy._lib._util import check_random_state
from scipy.stats import rv_continuous, rv_discrete
from scipy.stats._distn_infrastructure import _ShapeInfo, rv_continuous_frozen, rv_discrete_frozen

from .._arrays import FloatArray, Values
from .._kernels.aliases import BoolArray, Operand
from .moments import standard_support

__all__ = [
    "DiscreteHooks",
    "Hooks",
    "TwoSidedHooks",
    "WithModel",
    "check_random_state",
    "rv_continuous_frozen",
    "rv_discrete_frozen",
]

Model = TypeVar("Model")


class WithModel(rv_continuous, Generic[Model]):
    """A distribution whose constructor takes `model`, which freezing must hand on."""

    _model: Model

    def _updated_ctor_param(self) -> dict[str, object]:
        return super()._updated_ctor_param() | {"model": self._model}

    def _shape_info(self) -> list[_ShapeInfo]:
        return []


class _Forwarding(rv_continuous):
    # The older parts of SciPy pass shapes by position, and `make_distribution` by name. To
    # `_get_support`, `truncate` passes its own parameters as well.

    def _logpdf(self, x: FloatArray, *shapes: FloatArray, **named: FloatArray) -> Values:
        return self.logpdf(x, *shapes, **named)

    def _pdf(self, x: FloatArray, *shapes: FloatArray, **named: FloatArray) -> Values:
        return self.pdf(x, *shapes, **named)

    def _cdf(self, x: FloatArray, *shapes: FloatArray, **named: FloatArray) -> Values:
        return self.cdf(x, *shapes, **named)

    def _sf(self, x: FloatArray, *shapes: FloatArray, **named: FloatArray) -> Values:
        return self.sf(x, *shapes, **named)

    def _logcdf(self, x: FloatArray, *shapes: FloatArray, **named: FloatArray) -> Values:
        return self.logcdf(x, *shapes, **named)

    def _logsf(self, x: FloatArray, *shapes: FloatArray, **named: FloatArray) -> Values:
        return self.logsf(x, *shapes, **named)

    def _ppf(self, p: FloatArray, *shapes: FloatArray, **named: FloatArray) -> Values:
        return self.ppf(p, *shapes, **named)

    def _isf(self, p: FloatArray, *shapes: FloatArray, **named: FloatArray) -> Values:
        return self.isf(p, *shapes, **named)

    def _rvs(
        self,
        *shapes: FloatArray,
        size: tuple[int, ...] | None = None,
        random_state: np.random.Generator | np.random.RandomState | None = None,
        **named: FloatArray,
    ) -> Values:
        return self.rvs(*shapes, size=size, random_state=random_state, **named)

    def _stats(self, *shapes: FloatArray, **named: FloatArray) -> tuple[Values, ...]:
        # SciPy may name the moments that it wants, but it always takes them from a list of four.
        return self.stats(*shapes, **{**named, "moments": "mvsk"})

    def _munp(self, n: int, *shapes: FloatArray, **named: FloatArray) -> Values:
        return self.moment(n, *shapes, **named)

    def _entropy(self, *shapes: FloatArray, **named: FloatArray) -> Values:
        return self.entropy(*shapes, **named)


class Hooks(_Forwarding):
    power: int
    """The p in a density that is a function of z^p: 2 or 1."""

    def _shape_info(self) -> list[_ShapeInfo]:
        return [_ShapeInfo("q", False, (-np.inf, self.power + 1), (True, False))]

    def _argcheck(self, q: FloatArray) -> BoolArray:
        return np.less(q, self.power + 1)

    def _get_support(self, q: FloatArray, **_: FloatArray) -> tuple[Operand, Operand]:
        return standard_support(self.power, q)


class TwoSidedHooks(_Forwarding):
    def _shape_info(self) -> list[_ShapeInfo]:
        sides = [_ShapeInfo(q, False, (-np.inf, 3), (True, False)) for q in ("q_left", "q_right")]
        return [*sides, _ShapeInfo("ratio", False, (0, np.inf), (False, False))]

    def _argcheck(self, q_left: FloatArray, q_right: FloatArray, ratio: Operand = 1.0) -> BoolArray:
        return np.less(q_left, 3) & np.less(q_right, 3) & np.greater(ratio, 0)

    def _get_support(
        self, q_left: FloatArray, q_right: FloatArray, ratio: Operand = 1.0, **_: FloatArray
    ) -> tuple[Operand, Operand]:
        return self.support(q_left, q_right, ratio)

    def _fitstart(self, data: FloatArray) -> tuple[float, ...]:
        return super()._fitstart(data, (1.2, 1.2, 1.0))


class DiscreteHooks(rv_discrete):
    def _shape_info(self) -> list[_ShapeInfo]:
        shape = _ShapeInfo("q", False, (-np.inf, 2), (False, False))
        return [shape, _ShapeInfo("scale", False, (0, np.inf), (False, False))]
