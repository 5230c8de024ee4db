"""Whether a model describes its data, and what the largest values say of a variance.

A test of fit rejects every model once there is enough data. An inadequate model has a misfit that
is both large and beyond chance: in its distribution function, at a cliff, or in a far quantile.
`adequacy_kernels` measures those. Daily stock returns lie 0.02 from their q-Gaussian in
Kolmogorov's distance, and lognormal values or two modes 0.15 from theirs.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._core import BoolArray, FloatArray
from .._core.arrays import read_only
from ..data.block_kernels import DataBlock
from ..engine.likelihood import Sample
from .adequacy_kernels import (
    LEAST_DUE,
    MOST_CHECKED,
    moves,
    probability_distance,
    share_past_cliff,
    worst_quantile,
)

_LARGE = 0.075
# Over the root of the size, Kolmogorov's distance from a fit exceeds this in about 0.3% of samples,
# and a little more for each parameter that was not fitted, up to the limit for a law that is given.
_BY_CHANCE, _PER_HELD, _GIVEN_LAW = 1.35, 0.2, 1.8
_RANDOM_WALK = 22.0  # One random walk in a hundred makes more `moves` than this.
_SLOW = 0.15  # A random walk also makes fewer moves than this for each value.
_INDEPENDENT_PER_MOVE = 1.5  # A distance is as noisy as that of so many independent values.


_CLIFF = 7.0  # Where so many values are due, chance leaves none in 0.1% of samples.
_NOT_DESCRIBED = "The model does not describe this data"
FIT_TAIL = "Use fit_tail for q and for quantiles there."


class _Measures(NamedTuple):
    """What was measured, with a row for each fit."""

    distance: FloatArray  # This is Kolmogorov's.
    size: FloatArray
    moves: FloatArray
    held: FloatArray | float = 0.0  # This many of the law's parameters were not fitted.
    cliff: FloatArray = np.zeros(1)  # This is `share_past_cliff`.
    quantile: FloatArray = np.full((1, 3), math.nan)  # This is `worst_quantile`.


class Misfit(_Measures):
    """The verdicts on those measures. A summary asks for them often, so they are kept."""

    @classmethod
    def of(cls, probabilities: FloatArray, held: float = 0.0) -> Misfit:
        """Return the misfit of values, in their order, from the fitted F(x) of each."""
        own = np.array(probabilities, float)
        distance = probability_distance(own, own, np.empty(0))
        crossings = moves(read_only(own), 0.5, 1.0)
        return cls(np.array([distance]), np.array([own.size], float), np.array([crossings]), held)

    @classmethod
    def in_full(
        cls,
        sample: Sample,
        probabilities: Sequence[FloatArray],
        quantiles: tuple[FloatArray, FloatArray],
        counts: tuple[float, float, float],
    ) -> Misfit:
        """Return the whole misfit of one sample.

        `probabilities` are those of its observations' two ends. `quantiles` are the law's median
        and far levels, and its shares beyond the latter. `counts` are `size`, `moves` and `held`.
        """
        (values, ends, weights, _), (levels, shares) = sample, quantiles
        exact, others = (read_only(part) for part in np.split(weights, [values.size]))
        data = DataBlock(read_only(values), exact, read_only(ends), others, 0.0)
        worst = worst_quantile(data, counts[0], levels[0], levels[1:], shares)
        lower, upper = probabilities
        distance = probability_distance(lower, upper, weights)
        fields = np.array([distance, *counts, share_past_cliff(lower, upper, weights)], float)
        return cls._make([*fields[:, None], np.array([worst])])

    @property
    def wanders(self) -> BoolArray:
        """Whether the values drift as a random walk does, and so have no one distribution."""
        return (self.moves < _RANDOM_WALK) & (self.moves < _SLOW * self.size)

    @cached_property
    def _independent(self) -> FloatArray:
        return np.minimum(np.minimum(self.size, MOST_CHECKED), _INDEPENDENT_PER_MOVE * self.moves)

    @property
    def _far(self) -> BoolArray:
        chance = np.minimum(_BY_CHANCE + _PER_HELD * self.held, _GIVEN_LAW)
        return (self.distance > _LARGE) & (self.distance * np.sqrt(self._independent) > chance)

    @property
    def _cut_off(self) -> BoolArray:
        return np.abs(self.cliff) * self._independent > _CLIFF

    @cached_property
    def wrong_tail(self) -> BoolArray:
        return self.quantile[:, 1] * self.size >= LEAST_DUE

    @cached_property
    def adequate(self) -> BoolArray:
        return ~(self._far | self._cut_off | self.wrong_tail | self.wanders | np.isnan(self.size))

    def sentences(self, advice: str, tail_advice: str = FIT_TAIL) -> Iterator[str]:
        """Yield what a single fit's notes lead with, if it is inadequate."""
        if self.adequate[0]:
            return
        if self.wanders[0]:
            yield (
                f"{_NOT_DESCRIBED}: the values drift like a random walk, so they have no one"
                " distribution, and q means nothing here. Fit their differences, or the log returns"
                " of prices."
            )
            return
        if self._far[0]:
            yield (
                f"{_NOT_DESCRIBED}: its distribution function is off by up to"
                f" {self.distance[0]:.2f}, so q says nothing about the tails. {advice}"
            )
        elif self.wrong_tail[0]:
            yield f"{_NOT_DESCRIBED} in its tails: {self._wrong_quantile}. {tail_advice}"
        if self._cut_off[0]:
            lead = "The" if self._far[0] or self.wrong_tail[0] else f"{_NOT_DESCRIBED}: the"
            yield (
                f"{lead} values end at a cliff, and the law has"
                f" {abs(self.cliff[0]):.2%} {'above' if self.cliff[0] > 0 else 'below'} them. If"
                " such values could not be recorded, give that limit as `truncation`; if they were"
                " clipped, as `caps`."
            )

    @property
    def _wrong_quantile(self) -> str:
        level, share, seen = self.quantile[0]
        return f"{share:.2%} of the law lies beyond {level:.4g}, but {seen:.2%} of the values"

    def warn_of_tails(self) -> None:
        """Warn the caller of `quantile` or `expected_shortfall` if a far quantile is wrong."""
        if count := np.count_nonzero(self.wrong_tail):
            cause = (
                self._wrong_quantile if self.size.size == 1 else f"see `adequate` of {count:,} fits"
            )
            warnings.warn(f"the fit's far quantiles are wrong: {cause}. {FIT_TAIL}", stacklevel=3)


def tail_shape(values: FloatArray, counts: FloatArray | None = None, origin: float = 0.0) -> float:
    """Return the shape xi of the largest sqrt(n) distances from the law's centre or start.

    This is the moment estimator of Dekkers, Einmahl and de Haan (1989), Annals of Statistics 17,
    1833, as the manual of R's heavytails package gives it. With M_j the mean j-th power of their
    logs above the next one, it is M_1 + 1 - 1 / (2 (1 - M_1^2 / M_2)).
    """
    wanted = math.sqrt(values.size if counts is None else counts.sum())
    rows = min(int(wanted) + 1, values.size - 1)
    # Each column of this table has a value at least `reach` away, so few need to be sorted.
    table = values[: values.size // (rows + 1) * (rows + 1)].reshape(-1, rows + 1)
    reach = np.maximum(table.max(axis=0) - origin, origin - table.min(axis=0)).min()
    reach -= 2 * np.spacing(reach + abs(origin))
    top = np.flatnonzero((values >= origin + reach) | (values <= origin - reach))
    top = top[np.argsort(-np.abs(values[top] - origin))[: rows + 1]]
    distances = np.abs(values[top] - origin)
    weights = np.ones(top.size) if counts is None else counts[top]
    rows = min(int(weights.cumsum().searchsorted(wanted)) + 1, rows)
    with np.errstate(all="ignore"):
        logs = np.log(distances[:rows] / distances[rows])
        first, second = np.array([logs, logs**2]) @ weights[:rows] / weights[:rows].sum()
        return float(first + 1 - 0.5 / np.maximum(1 - first**2 / second, 0.0))


def variance_remark(low: float, high: float, p: int, shape: Callable[[], float]) -> Iterator[str]:
    """Yield what an interval for q says of the variance. `shape` returns the `tail_shape`."""
    limit, written = (5 / 3, "5/3") if p == 2 else (4 / 3, "4/3")
    if high < limit or low >= limit:
        where, verdict = ("below", "finite") if high < limit else ("at or above", "infinite")
        agrees = shape() < 0.5 if high < limit else shape() >= 0.5
        doubt = "but the largest values alone do not show whether a variance exists"
        claim = f"so the variance is {verdict}" if agrees else doubt
        yield f"The interval lies {where} q = {written}, {claim}."
    elif low < high:
        yield f"The interval holds q = {written}: the data cannot tell whether a variance exists."


def is_random_walk(values: FloatArray) -> bool:
    """Tell whether finite values drift as levels or prices do."""
    if not values.size:
        return False
    crossings = moves(read_only(values), float(values.mean()), float(values.std()))
    return bool(Misfit(*np.array([[0.0], [values.size], [crossings]])).wanders[0])
