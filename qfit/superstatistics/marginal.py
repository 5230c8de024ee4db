"""The marginal distribution of a superstatistics that has no closed form."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy import special, stats

from .._arrays import FloatArray, Seed
from .._kernels.superstatistics.mixing import fill_log_average, fill_log_gaussian_tail
from ..distributions.scipy_private import WithModel
from .local import LocalLaw
from .quadrature import log_average

_LOG_RANGE = (-300.0, 300.0)  # of quantiles, whose squares must not overflow
_LEAST_LOG_TAIL = -1e3  # below the logarithm of any float, and finite for the root finder


class Mixture(Protocol):
    """What the marginal needs of a model."""

    _s: float
    _mode: float
    _local: LocalLaw

    @property
    def _law(self) -> int: ...

    def _moment(self, order: float) -> float: ...

    def _draw_pairs(self, shape: tuple[int, ...], rng: Seed) -> tuple[FloatArray, FloatArray]: ...


class Marginal(WithModel):
    """A SciPy distribution on the compiled quadrature, in units where the modal beta is 1."""

    _model: Mixture

    def __init__(self, model: Mixture, **options: object) -> None:
        self._model, self._p = model, model._local.p
        super().__init__(**{"a": -math.inf if self._p == 2 else 0.0, "name": "marginal"} | options)

    def _average(self, kernel: Callable[..., None], x: FloatArray, **operands: float) -> FloatArray:
        model = self._model
        energy = model._local.energy(np.asarray(x, float))  # SciPy's integrals pass plain numbers
        return log_average(kernel, model._law, model._s, energy, **operands)

    def _logpdf(self, x: FloatArray) -> FloatArray:
        average = self._average(fill_log_average, x, power=1 / self._p)
        return average + self._model._local.log_constant

    def _pdf(self, x: FloatArray) -> FloatArray:
        return np.exp(self._logpdf(x))

    def _logsf(self, x: FloatArray) -> FloatArray:
        if self._p == 1:
            return np.minimum(self._average(fill_log_average, x, power=0.0), 0.0)
        tail = self._average(fill_log_gaussian_tail, x)
        return np.where(x < 0, np.log1p(-np.exp(tail)), tail)

    def _sf(self, x: FloatArray) -> FloatArray:
        return np.exp(self._logsf(x))

    def _logcdf(self, x: FloatArray) -> FloatArray:
        with np.errstate(divide="ignore"):
            return self._logsf(-x) if self._p == 2 else np.log(self._cdf(x))

    def _cdf(self, x: FloatArray) -> FloatArray:
        return self._sf(-x) if self._p == 2 else -np.expm1(self._logsf(x))

    def _isf(self, tail: FloatArray) -> FloatArray:
        from scipy.optimize.elementwise import find_root

        mirrored = (tail > 0.5) & (self._p == 2)
        target = np.log(np.where(mirrored, 1 - tail, tail))
        found = find_root(
            lambda log_x, target: np.maximum(self._logsf(np.exp(log_x)), _LEAST_LOG_TAIL) - target,
            _LOG_RANGE,
            args=(target,),
        )
        x = np.where(found.success, np.exp(found.x), np.where(target < -1, math.inf, 0.0))
        return np.where(mirrored, -x, x)

    def _ppf(self, probability: FloatArray) -> FloatArray:
        return -self._isf(probability) if self._p == 2 else self._isf(1 - probability)

    def _munp(self, n: int) -> float:
        order = n / self._p
        local = special.factorial(n) if self._p == 1 else stats.norm.moment(n)
        # An odd moment is 0 even where beta's moment is infinite.
        return local * self._model._moment(-order) if local else 0.0

    def _rvs(
        self, size: tuple[int, ...], random_state: np.random.Generator | np.random.RandomState
    ) -> FloatArray:
        seed = np.frombuffer(random_state.bytes(16), np.uint32)
        values, _ = self._model._draw_pairs(size, seed)
        return values * self._model._mode ** (1 / self._p)
