"""Excesses whose log scale is linear in covariates."""

import copy
import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._arrays import FloatArray, as_float
from ..._kernels.aliases import IntArray
from ..._labels import in_order_of
from ...algebra import qlog
from ...engine import Likelihood, Parameter, Space, maximise
from ...fitting import FitResult
from ...results import ModelResult
from ...results.levels import EngineLevels
from ...results.shares import Kind, Rest

_NAMES = ("q", "loc", "scale")
_MOST_STEPS, _SETTLED = 200, 1e-14  # of Newton's method for a quantile of the whole record


class Design(NamedTuple):
    """The user's covariates, less any constant column."""

    values: FloatArray
    names: tuple[str, ...]
    varying: np.ndarray  # which of the user's columns those are

    @classmethod
    def of(cls, exog: ArrayLike, x: ArrayLike, size: int) -> "Design":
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


class ExcessLikelihood(Likelihood):
    """The parameters are q, the scale at the covariates' means, and the slopes."""

    def __init__(self, plain: FitResult, exog: FloatArray, names: tuple[str, ...]) -> None:
        data, self._plain = plain._maxima.observations(), plain
        values, half = data.gather(), 0.5 * (data.step or 0.0)
        ends = np.vstack([values[:, None] + [-half, half], data.ends])
        ends = ends if data.order is None else ends[data.order]
        self._limits = np.array(data.truncation or (plain.loc, math.inf)) - plain.loc
        self._low, self._high = (ends - plain.loc).clip(*self._limits).T
        self._log_step = np.where(self._high < math.inf, math.log(data.step or 1.0), 0.0)
        self.weights, self.sampling = data.frequencies, data.sampling
        self.means = np.average(exog, axis=0, weights=self.weights)
        self.centred = exog - self.means
        # Squares would overflow or underflow in extreme units.
        spreads = np.hypot.reduce(exog - exog.mean(axis=0)) / math.sqrt(len(exog))
        if np.linalg.matrix_rank(self.centred / np.where(spreads > 0, spreads, 1)) < len(names):
            raise ValueError("the columns of exog are collinear among the exceedances: drop one")
        slopes = [Parameter.real(n, unit=1 / s) for n, s in zip(names, spreads, strict=True)]
        shape = Parameter.below("q", 2, within=(0, 2))
        self.space = Space([shape, Parameter.positive("scale", plain.scale), *slopes])

    def terms(self, values: FloatArray) -> FloatArray:
        k, scale = _shape(values[:, :1]), values[:, 1:2] * np.exp(values[:, 2:] @ self.centred.T)

        def log_share(low: FloatArray, high: FloatArray) -> FloatArray:
            near, far = _decay(k, low / scale), _decay(k, high / scale)
            return np.log(-np.expm1(near - far)) - near

        terms = -(1 + k) * _decay(k, self._low / scale) - np.log(scale)
        if (coarse := self._high > self._low).any():
            terms = np.where(coarse, log_share(self._low, self._high) - self._log_step, terms)
        truncated = self._limits[0] > 0 or self._limits[1] < math.inf
        return terms - log_share(*self._limits) if truncated else terms

    def starts(self) -> Iterable[ArrayLike]:
        level = np.zeros(self.means.size)
        return [np.r_[q, self._plain.scale, level] for q in (max(self._plain.q, 0.1), 1.05)]

    def is_dependent(self) -> bool:
        return self._plain.cov_type == "HAC"


class CovariateResult(ModelResult, EngineLevels):
    """Its levels are those of the whole record, unless it comes from `at`."""

    plain: FitResult
    _centred: FloatArray
    _shares: FloatArray

    @cached_property
    def likelihood(self) -> ExcessLikelihood:
        assert isinstance(self._best.likelihood, ExcessLikelihood)
        return self._best.likelihood

    @property
    def _rests(self) -> Mapping[int, Rest]:  # type: ignore[override]
        return self.plain._rests

    def at(self, row: FloatArray) -> Self:
        other = copy.copy(self)
        other._centred, other._shares = row - self.likelihood.means, np.ones(1)
        return other

    def _scales(self, k: FloatArray, scale: FloatArray, slopes: FloatArray) -> FloatArray:
        """Return the scale of each excess over the point where exceedances start."""
        return scale * np.exp(slopes @ self._centred.T) + k * self.plain._gaps[0]

    def _law_beyond(self, row: int, values: FloatArray, upper: bool) -> FloatArray:
        k, start = _shape(self.params[0]), self.plain.loc + self.plain._gaps[0]
        z = (values[:, None] - start) / self._scales(k, self.params[1], self.params[2:])
        return np.exp(-_decay(k, z)) @ self._shares

    def _outer_shape(self, upper: bool, *params: FloatArray) -> FloatArray:
        return _shape(params[0])

    def _law_function(self, kind: Kind, share: float, *params: FloatArray) -> FloatArray:
        values = np.column_stack(params)
        k = _shape(values[:, :1])
        scales = self._scales(k, values[:, 1:2], values[:, 2:])
        # The share beyond a level is convex in it, so Newton's method converges from below.
        level = scales.min(axis=1, keepdims=True) * qlog(1 / share, 1 - k)
        for _ in range(_MOST_STEPS):
            each, local = np.exp(-_decay(k, level / scales)) * self._shares, scales + k * level
            density = np.where(each > 0, each / local, 0.0).sum(axis=1, keepdims=True)
            step = (each.sum(axis=1, keepdims=True) - share) / density
            if not (step > _SETTLED * level).any():
                break
            level = level + step
        if kind.mean:
            excess = (each * local).sum(axis=1, keepdims=True) / share
            level = np.where(k < 1, level + excess / (1 - k), math.inf)
        return self.plain.loc + self.plain._gaps[0] + level[:, 0]


def fit_covariates(
    plain: FitResult, design: Design, positions: IntArray, held: Mapping[str, float]
) -> CovariateResult:
    """Refit the exceedances of `plain`, which stand at `positions`, with covariates."""
    exog, allowance = design.values[positions], plain._allowance
    if not np.isfinite(exog).all():
        raise ValueError("exog is missing for some exceedances: fill it in, or drop those rows")
    likelihood = ExcessLikelihood(plain, exog, design.names)
    clusters = None if allowance.codes is None else allowance.codes[positions]
    best = maximise(likelihood, held)
    result = CovariateResult(best, "q-exponential", allowance.cov_type, clusters, positions)
    result.plain, result._centred = plain, likelihood.centred
    result._shares = likelihood.weights / likelihood.count
    return result
