"""Excesses whose log scale is linear in covariates.

Excess i has the share (1 + k x / s_i)^(-1 / k) above x, with k = (q - 1) / (2 - q) and
s_i = scale exp(slopes . (covariates_i - means)). A quantile of the whole record is that of the
mixture of these laws.
"""

import copy
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from .._core import FloatArray
from .._core.arrays import as_float, in_order_of
from .._core.checks import are_whole
from ..algebra import qlog
from ..engine.likelihood import Likelihood, Parameter, Space
from ..engine.maximum import maximise
from ..results.checks import DISTANCES, uniform_distance
from ..results.fit import EngineFit
from ..sample.model import SampleFit
from ..sample.quantiles import CompiledLaw, EngineLaw, RiskMeasure

_NAMES = ("q", "loc", "scale")
_MOST_STEPS, _SETTLED = 200, 1e-14  # These stop Newton's method for a quantile of the whole record.


class Regressors(NamedTuple):
    """The user's covariates, less any constant column."""

    values: FloatArray
    names: tuple[str, ...]
    varying: np.ndarray  # This tells which of the user's columns those are.

    @classmethod
    def of(cls, exog: ArrayLike, x: ArrayLike, size: int) -> "Regressors":
        values = as_float(in_order_of(x, exog, "exog"), "exog")
        values = values[:, None] if values.ndim == 1 else values
        if values.ndim != 2 or len(values) != size:
            raise ValueError(f"exog must have a row for each of {size} values; got {values.shape}")
        given = getattr(exog, "columns", [getattr(exog, "name", None)] * values.shape[1])
        names = [f"x{i + 1}" if name is None else str(name) for i, name in enumerate(given)]
        if len({*names, *_NAMES}) < len(names) + len(_NAMES):
            raise ValueError(f"the columns of exog need distinct names, other than {_NAMES}")
        varying = np.fmax.reduce(values) > np.fmin.reduce(values)
        if not varying.any():
            raise ValueError("exog is constant: leave it out, as the scale is fitted anyway")
        return cls(values[:, varying], tuple(np.array(names)[varying].tolist()), varying)

    def row(self, exog: ArrayLike | Mapping[str, float]) -> FloatArray:
        """Return one set of the covariates' values, given in order or by name."""
        named = {str(key): value for key, value in getattr(exog, "items", list)()}
        given = [named[name] for name in self.names] if set(self.names) <= set(named) else exog
        if isinstance(given, Mapping):
            raise ValueError(f"exog must name each of {self.names}; got {tuple(named)}")
        row = as_float(given, "exog").ravel()
        row = row[self.varying] if row.size == self.varying.size else row
        if row.size != len(self.names) or not np.isfinite(row).all():
            raise ValueError(f"exog must be one finite value for each of {self.names}")
        return row[None]


def _shape(q: FloatArray) -> FloatArray:
    return (q - 1) / (2 - q)


def _decay(k: FloatArray, z: FloatArray) -> FloatArray:
    """Return minus the log of the standard law's share above z."""
    return np.where(k == 0, z, np.log1p(np.maximum(k * z, -1)) / k)


def _above(k: FloatArray, excesses: FloatArray, scales: FloatArray) -> FloatArray:
    """Return the share of the law of each scale that lies above an excess."""
    with np.errstate(all="ignore"):
        return np.exp(-_decay(k, excesses / scales))


class ExcessLikelihood(Likelihood):
    """The parameters are q, the scale at the covariates' means, and the slopes."""

    statistics = tuple(DISTANCES)

    def __init__(self, plain: SampleFit, exog: FloatArray, names: tuple[str, ...]) -> None:
        data, self._plain = plain.maxima.observations(), plain
        q, loc, scale = plain.parameters[0].tolist()
        self._start = max(q, 0.1), scale
        values, half = data.gather(), 0.5 * (data.step or 0.0)
        ends = np.vstack([values[:, None] + [-half, half], data.ends])
        ends = ends if data.order is None else ends[data.order]
        self._limits = np.array(data.truncation or (loc, math.inf)) - loc
        self.low, self.high = (ends - loc).clip(*self._limits).T
        self._step, self._counted = data.step, not data.sampling and are_whole(data.frequencies)
        self.weights, self.sampling = data.frequencies, data.sampling
        self.means = np.average(exog, axis=0, weights=self.weights)
        self.centred = exog - self.means
        # Squares would overflow or underflow in extreme units.
        spreads = np.hypot.reduce(exog - exog.mean(axis=0)) / math.sqrt(len(exog))
        if np.linalg.matrix_rank(self.centred / np.where(spreads > 0, spreads, 1)) < len(names):
            raise ValueError("the columns of exog are collinear among the exceedances: drop one")
        slopes = [Parameter.real(n, unit=1 / s) for n, s in zip(names, spreads, strict=True)]
        shape = Parameter.below("q", 2, within=(0, 2))
        self.space = Space([shape, Parameter.positive("scale", scale), *slopes])

    def terms(self, values: FloatArray) -> FloatArray:
        k, scale = _shape(values[:, :1]), values[:, 1:2] * np.exp(values[:, 2:] @ self.centred.T)

        def log_share(low: FloatArray, high: FloatArray) -> FloatArray:
            near, far = _decay(k, low / scale), _decay(k, high / scale)
            return np.log(-np.expm1(near - far)) - near

        terms = -(1 + k) * _decay(k, self.low / scale) - np.log(scale)
        if (coarse := self.high > self.low).any():
            log_step = np.where(self.high < math.inf, math.log(self._step or 1.0), 0.0)
            terms = np.where(coarse, log_share(self.low, self.high) - log_step, terms)
        truncated = self._limits[0] > 0 or self._limits[1] < math.inf
        return terms - log_share(*self._limits) if truncated else terms

    def starts(self) -> Iterable[ArrayLike]:
        level = np.zeros(self.means.size)
        return [np.r_[q, self._start[1], level] for q in (self._start[0], 1.05)]

    def is_dependent(self) -> bool:
        return self._plain.cov_types[0] == "HAC"

    def scales(self, values: FloatArray) -> FloatArray:
        return values[1] * np.exp(self.centred @ values[2:])

    def distance(self, statistic: str, values: FloatArray, generator: Generator) -> float:
        """Put each excess on its own law's scale; at random within its interval, if it has one."""
        k, scales, repeats = _shape(values[0]), self.scales(values), self.weights.astype(int)
        start, end, *sides = (_above(k, x, scales) for x in (*self._limits, self.low, self.high))
        low, high = (((start - side) / (start - end)).repeat(repeats) for side in sides)
        return uniform_distance(statistic, low + generator.random(low.size) * (high - low))

    def simulate(self, values: FloatArray, generator: Generator) -> Self:
        """Draw new excesses at the same covariates, and round and cap them as the data was."""
        other = self.reweighted(np.ones(round(self.count)) if self._counted else self.weights)
        if self._counted:
            other.centred = self.centred.repeat(self.weights.astype(int), axis=0)
        k, scales = _shape(values[0]), other.scales(values)
        start, end = (_above(k, x, scales) for x in self._limits)
        beyond = start - generator.random(scales.size) * (start - end)
        low = high = scales * qlog(1 / beyond, 1 - k)
        if step := self._step:
            edge = self.high.min()
            low = edge + step * np.floor((low - edge) / step)
            high = low + step
        cap = self.low[np.isinf(self.high)].min(initial=math.inf)
        ends = np.where(low >= cap, [[cap], [math.inf]], [low, high])
        other.low, other.high = ends.clip(*self._limits)
        return other


class CovariateLaw(EngineLaw):
    """Its quantiles are those of the whole record, unless it comes from `at`."""

    def __init__(self, law: CompiledLaw, design: Regressors, held: Mapping[str, float]) -> None:
        """Refit the exceedances of a plain `law` with covariates."""
        plain = law.fit
        cov_options = plain.cov_options
        positions = cov_options.positions(plain.maxima.observations(), plain.maxima.settings)
        if not np.isfinite(exog := design.values[positions]).all():
            raise ValueError("exog is missing for some exceedances: fill it in, or drop those rows")
        self.likelihood = ExcessLikelihood(plain, exog, design.names)
        clusters = None if cov_options.codes is None else cov_options.codes[positions]
        best = maximise(self.likelihood, held)
        self.fit = EngineFit(best, "q-exponential", cov_options.cov_type, clusters, positions)
        self._gap, self._start = law.gaps[0], plain.parameters[0, 1] + law.gaps[0]
        self.centred = self.likelihood.centred
        self.shares = self.likelihood.weights / self.likelihood.count

    def at(self, row: FloatArray) -> Self:
        other = copy.copy(self)
        other.centred, other.shares = row - self.likelihood.means, np.ones(1)
        return other

    def _scales(self, k: FloatArray, scale: FloatArray, slopes: FloatArray) -> FloatArray:
        """Return the scale of each excess over the point where exceedances start."""
        return scale * np.exp(slopes @ self.centred.T) + k * self._gap

    def beyond(self, row: int, values: FloatArray, upper: bool) -> FloatArray:
        best = self.fit.best.values
        k = _shape(best[0])
        scales = self._scales(k, best[1], best[2:])
        return _above(k, values[:, None] - self._start, scales) @ self.shares

    def outer_shape(self, upper: bool, *params: FloatArray) -> FloatArray:
        return _shape(params[0])

    def function(self, kind: RiskMeasure, share: float, *params: FloatArray) -> FloatArray:
        values = np.column_stack(params)
        k = _shape(values[:, :1])
        scales = self._scales(k, values[:, 1:2], values[:, 2:])
        # The share beyond a level is convex in it, so Newton's method converges from below.
        level = scales.min(axis=1, keepdims=True) * qlog(1 / share, 1 - k)
        for _ in range(_MOST_STEPS):
            each, local = np.exp(-_decay(k, level / scales)) * self.shares, scales + k * level
            density = np.where(each > 0, each / local, 0.0).sum(axis=1, keepdims=True)
            step = (each.sum(axis=1, keepdims=True) - share) / density
            if not (step > _SETTLED * level).any():
                break
            level = level + step
        if kind.mean:
            excess = (each * local).sum(axis=1, keepdims=True) / share
            level = np.where(k < 1, level + excess / (1 - k), math.inf)
        return self._start + level[:, 0]
