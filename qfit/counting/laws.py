"""The laws of finite-size scaling that are fitted to log W, with their prior weights.

With x = log(N / largest N), each law is linear in its coefficients:

    log W = c + rho x + corrections                    a power law
    log W = c + b N^g + a x + corrections              stretched, exponential or faster growth

The leading correction is a crossover at a size xi. Most often it is log(1 + (xi/N)^omega) / omega,
with which the local slope tends to rho as N^-omega. Higher orders are powers of the share v of the
crossover that is still to come, and four powers of 1/N, which free the smallest sizes.

Each column is scaled so that its coefficient has a standard normal prior. The plain power law, the
corrected ones, the plain exponential and the corrected ones each have a prior weight of about 1.
`python -m validation.studies.counting` shows what each constant and weight does to the error rates.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from .._core import FloatArray

Crossover = tuple[FloatArray, FloatArray, FloatArray]
"""The leading correction, the share v, and a term w that lets the crossover's own shape vary."""

_CROSSOVERS = 6  # So many sizes xi are tried, from e^-2 times the least N to beyond the largest.
_BEYOND = 0.7  # The last xi exceeds the largest N by this much, in its logarithm.
_STRETCHES = 6  # The powers g are the multiples of 1/6 below 1, and their inverses up to 3.
_FAINT = 0.1  # In a law of the first order, all higher terms shrink by this factor.
_SMALL_SIZES = 0.3  # Each power of 1/N moves log W by this share of the slope at the least N.
_LOGARITHM = 0.5  # A logarithm has this share of the prior weight of another shape.


class LawFamily(NamedTuple):
    """Laws that share a prior weight. Their designs have the axes law, size and term.

    The second term is the leading one. `order` counts the corrections that are not faint.
    """

    growth: str
    prior: float
    designs: FloatArray
    name: str = ""
    order: int = 0


def _power(t: FloatArray, omega: float) -> Crossover:
    """t is log(N / xi), here and below."""
    lead = np.logaddexp(0, -omega * t)
    share = -np.expm1(-lead)
    return lead / omega, share, share * np.logaddexp(0, t) * omega / 2


def _quadratic(t: FloatArray) -> Crossover:
    """Its last term falls as 1/N, which gives the factor 1 + a/N + b/N^2 of a polynomial."""
    lead, share, _ = _power(t, 2.0)
    return lead, share, 1 / np.cosh(t)


def _logarithm(t: FloatArray) -> Crossover:
    soft = np.logaddexp(0, t)
    return np.log(soft), 1 / (1 + soft), np.exp(-soft)


def _saturation(t: FloatArray) -> Crossover:
    share = np.exp(-np.exp(t))
    return np.log(-np.expm1(-np.exp(t))), share, share * np.exp(t)


def _logistic(t: FloatArray) -> Crossover:
    lead = np.logaddexp(0, 2 - 2 * np.exp(t))
    return lead, -np.expm1(-lead), -np.expm1(-lead) * np.exp(t)


_SHAPES: dict[str, Callable[[FloatArray], Crossover]] = {
    "N^-1/2": partial(_power, omega=0.5),
    "1/N": partial(_power, omega=1.0),
    "N^-2": _quadratic,
    "1/log N": _logarithm,
    "exp(-N/xi)": _saturation,
    "a logistic": _logistic,
}


def _corrections(x: FloatArray, first: float) -> dict[str, FloatArray]:
    """Return the series of each shape; its axes are xi, the size and the term."""
    t = np.clip(x - np.linspace(first - 2, _BEYOND, _CROSSOVERS)[:, None], -300, 300)
    lead, v, w = np.swapaxes([shape(t) for shape in _SHAPES.values()], 0, 1)
    # Each order in v has half the prior spread of the one before.
    terms = np.stack([lead, v, w, v * v / 2, v * w / 2, v * v * v / 4], -1)
    return dict(zip(_SHAPES, terms - terms[:, :, -1:], strict=True))


def make_laws(x: FloatArray, first: float, slope: float) -> Iterator[LawFamily]:
    """Yield every law at the sizes `x`, for counts from `first` on that have about this slope."""
    # The slope of a fast law says nothing of its corrections, so theirs stops at that of N^2.
    series, usual = _corrections(x, first), min(slope, 2.0)
    small = _SMALL_SIZES * usual * np.exp(np.outer(first - x, np.arange(1, 5)))
    none = np.zeros_like(series["1/N"][:1])

    def designs(leading: list[FloatArray], rest: FloatArray, strength: float = 1.0) -> FloatArray:
        """The constant is all but free. Further leading terms displace the highest orders."""
        out = np.empty((len(rest), x.size, 2 + rest.shape[2] + small.shape[1]))
        out[..., 0], out[..., -small.shape[1] :] = 10 * slope, strength * small
        out[..., 1 : 1 + len(leading)] = np.transpose(leading)
        out[..., 1 + len(leading) : -small.shape[1]] = rest[..., : 1 - len(leading) or None]
        return out

    yield LawFamily("power", 1, designs([slope * x], none, 0), "N^rho")
    for shape, terms in series.items():
        growth, prior, scale = "power", 1 / len(series) / 2, slope
        if _SHAPES[shape] is _logarithm:  # Its power is near 1, however steep the law is.
            growth, prior, scale = "logarithmic", prior * _LOGARITHM, 1.0
        for order, strength in (1, _FAINT), (terms.shape[2] + small.shape[1], 1.0):
            rest = scale * terms
            rest[..., 1:] *= strength
            name = f"N^rho, corrected as {shape}"
            yield LawFamily(growth, prior, designs([slope * x], rest, strength), name, order)

    def stretched(g: float) -> FloatArray:
        """Return N^g, scaled to rise over the sizes as far as log W does."""
        return slope * first * np.expm1(g * x) / np.expm1(g * first)

    leading = [stretched(1), usual * x]
    yield LawFamily("exponential", 1, designs(leading[:1], none, 0))
    yield LawFamily("exponential", 1 / 2, designs(leading, none))
    for shape in "1/N", "exp(-N/xi)":
        yield LawFamily("exponential", 1 / 4, designs(leading, usual * series[shape][1::2]))
    rest = usual * series["N^-1/2"][_CROSSOVERS // 3, None]
    below = np.arange(1, _STRETCHES) / _STRETCHES
    for growth, powers in ("stretched", below), ("superexponential", 1 / below[:0:-1]):
        for g, gap in zip(powers, np.gradient(powers), strict=True):
            # The first two derivatives in g reach halfway to the grid's next value, at 2 sigma.
            moved = slope * first * np.exp(g * x) / np.expm1(g * first) * gap * x / 4
            leading = [stretched(g), usual * x, moved, moved * gap * x / 8]
            yield LawFamily(growth, 1 / 4 / powers.size, designs(leading, rest))
