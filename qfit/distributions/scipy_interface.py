"""Supports and moments in closed form, for p = 2 (q-Gaussian) and p = 1 (q-exponential).

Each function takes floats or arrays. They work on the shape k, and so are smooth through q = 1.
"""

import math
from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np
from numpy.random import Generator, RandomState
from numpy.typing import ArrayLike, NDArray
from scipy._lib._util import check_random_state
from scipy.stats import CensoredData, rv_continuous, rv_discrete
from scipy.stats._distn_infrastructure import _ShapeInfo, rv_continuous_frozen, rv_discrete_frozen

from .._core import BoolArray, FloatArray, Operand
from .._core.arrays import Seed, Values, as_float, censored_parts
from .._core.checks import number, whole_number
from .univariate_kernels import shapes

_LEAST_GAP = 2.0**-53  # for a q just inside a moment's range, whose k rounds onto the limit


def choose(condition: bool | np.bool_ | BoolArray, if_true: Operand, if_false: Operand) -> Operand:
    """Return `numpy.where`, without its cost on scalars."""
    if isinstance(condition, np.ndarray):
        return np.where(condition, if_true, if_false)
    return if_true if condition else if_false


def _compact_edge(p: int, k: Operand) -> Operand:
    return np.sqrt(-1.0 / k) if p == 2 else -1.0 / k


def standard_support(p: int, q: Operand) -> tuple[Operand, Operand]:
    k = shapes(p, q)
    if isinstance(k, np.ndarray):
        end: Operand = np.where(k < 0.0, _compact_edge(p, np.where(k < 0.0, k, math.nan)), math.inf)
    else:
        end = _compact_edge(p, k) if k < 0.0 else math.inf
    return -end if p == 2 else 0.0, end


def _has_moment(p: int, q: Operand, order: int) -> bool | BoolArray:
    # Comparing q, not k, makes a rounded threshold such as 7 / 5 count as reached.
    return q < (order + p + 1) / (order + 1)


def standard_statistic(p: int, q: Operand, letter: str) -> Operand:
    """Return the mean, variance, skewness or excess kurtosis, by its first letter."""
    order = "mvsk".index(letter) + 1
    exists = _has_moment(p, q, order)
    k = shapes(p, choose(exists, q, 1.0))
    gap = 1.0 - order * k
    gap = choose(gap > 0.0, gap, _LEAST_GAP)
    if p == 2 and order == 2:
        value = 1.0 / gap
    elif p == 2 and order == 4:
        value = 6.0 * k / gap
    elif p == 2:
        value = 0.0 * gap
    elif order <= 2:
        value = 1.0 / (gap * (1.0 - k) ** (2 * order - 2))
    elif order == 3:
        value = 2.0 * (1.0 + k) * (1.0 - 2.0 * k) ** 0.5 / gap
    else:
        value = 6.0 * (1.0 + k * (1.0 - k * (6.0 + 2.0 * k))) / ((1.0 - 3.0 * k) * gap)
    if exists is True:
        return value
    # A statistic diverges only if the mean, or the variance, that it is measured from is finite.
    diverges = _has_moment(p, q, min(order - 1, 2)) & (p == 1 or order % 2 == 0)
    return choose(exists, value, choose(diverges, math.inf, math.nan))


def raw_moment(p: int, order: int, q: Operand, loc: Operand, scale: Operand) -> Operand:
    """Return E[X^order], by the recurrence that integration by parts gives."""
    k = shapes(p, q)
    moment: FloatArray = np.ones(np.broadcast(q, loc, scale).shape)
    before: Operand = 0.0
    loc_power: Operand = 1.0
    with np.errstate(all="ignore"):
        for n in range(1, order + 1):
            if p == 2:
                step = np.where(loc == 0.0, 0.0, loc * (1.0 - (2 * n - 1) * k) * moment)
                if n > 1:
                    step += (n - 1) * (scale * scale + k * loc * loc) * before
            else:
                loc_power = loc_power * loc
                step = loc_power + n * (scale - k * loc) * moment
            before, moment = moment, step / (1.0 - n * k)
    missing = math.nan if p == 2 and order % 2 else math.inf
    return np.where(_has_moment(p, q, order), moment, missing)


# Every use of the private names of SciPy's distributions.
#
# The public methods go straight to the kernels. The hooks here lead back to them, for the parts of
# SciPy that work on a distribution's underscored methods.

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


# From users' `size`, `rng` and `random_state` to shapes and generators.

RandomSource = Generator | RandomState
RandomStateLike = int | np.integer | RandomSource | None
"""A `random_state` argument, as in `scipy.stats`."""
Size = int | Sequence[int]


class Seeded:
    """Holds the generator from which `rvs` draws unless its call names another."""

    @property
    def random_state(self) -> RandomSource:
        return self._generator

    @random_state.setter
    def random_state(self, seed: RandomStateLike) -> None:
        self._generator = check_random_state(seed)


def as_shape(size: Size) -> tuple[int, ...]:
    """Return `size` as a tuple of lengths."""
    if type(size) is int and size >= 0:
        return (size,)
    lengths = size if isinstance(size, tuple | list) else np.atleast_1d(size).tolist()
    return tuple(whole_number(length, "size", least=0) for length in lengths)


def choose_generator(
    owner: Seeded | rv_continuous, random_state: RandomStateLike, rng: Seed
) -> RandomSource:
    """Return the generator that a call of `rvs` names, or else that of the distribution `owner`."""
    if rng is None:
        if random_state is None:
            return owner.random_state
        return random_state if type(random_state) is Generator else check_random_state(random_state)
    if random_state is not None:
        raise ValueError("pass either rng or random_state, not both")
    return rng if type(rng) is Generator else np.random.default_rng(rng)


# The distribution functions next to the real line, for complex-step derivatives.

_LONGEST_STEP = 1e-8  # in scales; up to it, the second order is lost in rounding


def complex_step(
    family: Hooks,
    name: str,
    x: NDArray[np.complexfloating],
    parameters: tuple[Operand, Operand, Operand],
) -> Values:
    """Continue a function a tiny step off the real line, for complex-step differentiation."""
    _, _, scale = parameters
    if np.any(np.abs(x.imag) > _LONGEST_STEP * scale):
        raise ValueError("x must be real, but for a complex step of at most 1e-8 times scale")
    value = getattr(family, name)(x.real, *parameters)
    if name.endswith("pdf"):
        slope = family.logpdf_grad(x.real, *parameters).x * (value if name == "pdf" else 1.0)
    else:
        log_slope = family.logpdf(x.real, *parameters) - (value if "log" in name else 0.0)
        slope = np.exp(log_slope) * (-1.0 if name.endswith("sf") else 1.0)
    return value + 1j * x.imag * slope


# SciPy's ``fit`` keywords, on qfit's estimator.

_FIXING = {"f0": "q", "fq": "q", "fix_q": "q", "floc": "loc", "fscale": "scale"}
_IGNORED = {"loc", "scale", "optimizer", "method"}


def fixed_parameters(
    p: int, guesses: tuple[float, ...], keywords: dict[str, object]
) -> dict[str, float]:
    """Return the parameters that `keywords` fix. The estimator needs no starting values."""
    if len(guesses) > 1:
        raise TypeError("Too many input arguments.")
    if unknown := keywords.keys() - _FIXING.keys() - _IGNORED:
        raise TypeError(f"Unknown arguments: {sorted(unknown)}.")
    fixed = {}
    for keyword, name in _FIXING.items():
        if keywords.get(keyword) is not None:
            if name in fixed:
                raise ValueError("q is fixed twice; pass only one of f0, fq and fix_q")
            fixed[name] = number(keywords[keyword], keyword)
    if len(fixed) == 3:
        raise ValueError("All parameters fixed. There is nothing to optimize.")
    if not (fixed.get("q", 1.0) < p + 1 and fixed.get("scale", 1.0) > 0.0):
        raise ValueError(f"a fixed q must be below {p + 1}, and a fixed scale must be positive")
    return fixed


def as_sample(data: ArrayLike | CensoredData) -> FloatArray | CensoredData:
    """Return censored data as it is, and anything else as a flat array without masked values."""
    if isinstance(data, CensoredData):
        return data if data.num_censored() else censored_parts(data)[0]
    values = as_float(
        data.compressed() if isinstance(data, np.ma.MaskedArray) else data, "data"
    ).ravel()
    if not np.isfinite(values).all():
        raise ValueError("The data contains non-finite values; remove them first.")
    return values


def lower_end(data: FloatArray | CensoredData) -> tuple[float, bool]:
    """Return a loc for the q-exponential, and whether it is the maximum-likelihood one.

    The likelihood rises with loc up to the least exact value, unless an interval starts below it.
    """
    if not isinstance(data, CensoredData):
        return (float(data.min()) if data.size else 0.0), True
    exact, left, right, intervals = censored_parts(data)
    if exact.size and not left.size and exact.min() <= intervals.min(initial=np.inf):
        return float(exact.min()), True
    ends = np.concatenate([exact, left, right, intervals.ravel()])
    return float(ends.min() - np.ptp(ends) / ends.size), False
