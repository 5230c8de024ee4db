"""Three exact laws of growth, which need no regression.

They are a lasting plateau; a polynomial, which divided differences reveal; and a linear recurrence,
which Berlekamp and Massey's method finds. A recurrence grows exponentially if a root exceeds 1, and
otherwise as N^(m - 1), where m is the multiplicity of the root 1.
"""

import math
from itertools import accumulate, zip_longest
from operator import mul
from typing import NamedTuple

import numpy as np

from ..results.plots import thin
from ..results.report import Estimate
from .table import CountTable, Integers

_MOST_TERMS = 128  # A longer table is sampled at even steps, which bounds the cost.
_PRIME = 2**127 - 1  # Recurrences are sought modulo this, which exceeds any likely coefficient.
# `python -m validation.studies.counting` varies the next two.
# So many further counts must confirm a law that is free to ignore the small sizes. A staircase
# such as the number of levels below an energy often keeps to a line for a few steps.
_SPARE = 8
_PLATEAU = 4  # A plateau outlasts every earlier pause so many times, and is 1/4 of the largest N.


class ExactLaw(NamedTuple):
    growth: str
    model: str
    smallest: float  # the size from which it holds
    rho: float = math.nan
    corrections: int = 0
    noise: str = "none"

    def exponent(self, alpha: float) -> Estimate[float]:
        return Estimate(float(self.rho), 0.0, float(self.rho), float(self.rho))


def _polynomial(data: CountTable, counts: Integers, start: int, spare: int) -> ExactLaw | None:
    """Return the power law if the rows from `start` on lie on a polynomial, with some to spare."""
    rows = start + thin(counts.size - start, _MOST_TERMS // 4)  # The numbers grow with the degree.
    sizes, level = np.array(list(map(int, data.sizes[rows])), object), counts[rows].astype(object)
    # A high difference can repeat by chance, so half as many again as the degree must confirm it.
    for degree in range(1, min(rows.size - spare, (2 * rows.size + 1) // 3)):
        spans = sizes[degree:] - sizes[:-degree]
        level = np.diff(level) * (math.lcm(*spans) // spans)  # A common factor keeps them whole.
        if level[0] > 0 and (level == level[0]).all():
            return ExactLaw("power", f"exact polynomial of degree {degree}", sizes[0], degree)
    return None


def _shortest_recurrence(terms: list[int]) -> list[int]:
    """Return c, with c[0] = 1 and sum c[i] terms[n - i] = 0, by Berlekamp and Massey's method."""
    current, previous, previous_miss, gap = [1], [1], 1, 1
    for n in range(len(terms)):
        miss = sum(map(mul, current, terms[n::-1])) % _PRIME
        if miss:
            factor = miss * pow(previous_miss, -1, _PRIME)
            pairs = zip_longest(current, [0] * gap + previous, fillvalue=0)
            updated = [(a - factor * b) % _PRIME for a, b in pairs]
            if 2 * (len(current) - 1) <= n:
                previous, previous_miss, gap = current, miss, 0
            current = updated
        gap += 1
    return [c - _PRIME if 2 * c > _PRIME else c for c in current]


def _has_growing_root(coefficients: list[int]) -> bool:
    """Square the roots repeatedly, by Graeffe's method.

    If none exceeds 1 they are roots of unity, and the polynomial soon stops changing. Otherwise a
    coefficient outgrows the binomial ones, which bound those of roots within the unit circle.
    """
    poly = np.array(coefficients, object)
    while np.abs(poly).max() <= 2**poly.size:
        squared = np.convolve(poly, poly * np.resize([1, -1], poly.size))[::2]
        if np.array_equal(squared, poly):
            return False
        poly = squared
    return True


def _recurrence(data: CountTable, counts: Integers) -> ExactLaw | None:
    """Return the class of growth if W obeys a linear recurrence.

    Quasi-polynomials do, and so do the words that a finite automaton accepts.
    """
    if np.ptp(np.diff(data.sizes)):
        return None
    terms = counts[:: -(-data.sizes.size // _MOST_TERMS)].tolist()
    recurrence = _shortest_recurrence([term % _PRIME for term in terms])
    order = len(recurrence) - 1
    checks = (sum(map(mul, recurrence, terms[n::-1])) for n in range(order, len(terms)))
    if len(terms) < 2 * order + _SPARE or any(checks):
        return None
    model = f"exact linear recurrence of order {order}"
    if _has_growing_root(recurrence):
        return ExactLaw("exponential", model, data.sizes[0])
    degree = -1
    while not sum(recurrence):  # Each round divides by 1 - z.
        recurrence, degree = list(accumulate(recurrence))[:-1], degree + 1
    if degree > 0:
        return ExactLaw("power", model, data.sizes[0], degree)
    return ExactLaw("bounded", model, data.sizes[0]) if degree == 0 else None


def _plateau(data: CountTable) -> ExactLaw | None:
    """Return a bounded law if W never rises, or stays constant much longer than it ever paused."""
    changes = np.flatnonzero(np.diff(data.log_w, prepend=math.inf))
    start, longest = changes[-1], np.diff(data.sizes[changes], prepend=0)[1:].max(initial=0)
    length = data.sizes[-1] - data.sizes[start]
    lasting = length >= max(_PLATEAU * longest, data.sizes[-1] / _PLATEAU)
    falling = data.sizes.size >= _SPARE and np.all(np.diff(data.log_w) <= 0)
    if start == 0 or falling or (lasting and data.sizes.size - start >= 3):
        return ExactLaw("bounded", "a constant", data.sizes[start])
    return None


def exact_law(data: CountTable) -> ExactLaw | None:
    """Return the exact law that the counts obey, if there is one."""
    law, counts = _plateau(data), data.integers
    if law or counts is None:
        return law
    upper = min(int(np.searchsorted(data.sizes, data.sizes[-1] / 2)), counts.size // 2)
    law = _polynomial(data, counts, 0, 1) or _polynomial(data, counts, upper, _SPARE)
    law = law or _recurrence(data, counts)
    # Counts that end below their start show no growth, whatever their law would do later.
    return law if law and (law.growth == "bounded" or counts[-1] > counts[0]) else None
