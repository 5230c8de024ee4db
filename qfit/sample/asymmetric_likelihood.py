"""The asymmetric q-Gaussian's likelihood: compiled for exact values, by differences for intervals.

The parameters are q_left, q_right, loc, scale_left and scale_right.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from .._core import BoolArray, FloatArray
from .._core.arrays import read_only
from .._core.threads import map_chunks
from ..data.settings import make_settings
from ..distributions.asymmetric_kernels import LOC, SCALE, two_sided_likelihood
from ..engine.likelihood import (
    Density,
    Derivatives,
    Likelihood,
    Parameter,
    Sample,
    Space,
    differentiate,
)
from ..engine.maximum import failure
from ..engine.newton_kernels import Outcome
from .batches import maximise_segments

NAMES = ("q_left", "q_right", "loc", "scale_left", "scale_right")
LOWEST_Q = 0.0  # Below it the information is infinite, and the maximum clings to an edge.
_LEAST_SCALE = 1e-3  # A side with this share of the symmetric fit's scale is a cliff.
_LOWEST_START = 0.5
_SKEWED = 1.25  # From this ratio of the two outer spans, the mode may lie far from the centre.
_MOST_TYPICAL = 1024  # This many values are enough to place a start.
_FIRST_LOOK = 32  # Among this many values, enough are usually distinct.
_NO_WEIGHTS = np.empty(0)


def symmetric_start(x: FloatArray) -> tuple[float, float, float]:
    """Return the q, loc and scale of the symmetric fit to typical values, or a rough stand-in."""
    found = maximise_segments(x, np.array([0]), np.array([x.size]), make_settings(resolution=None))
    q, loc, scale = found.parameters()[0].tolist()
    if found.outcome[0] == Outcome.CONVERGED and q > _LOWEST_START:
        return q, loc, scale
    loc = float(np.median(x))
    return 1.0, loc, float(np.abs(x - loc).mean()) or 1.0


def check_distinct(sample: Sample) -> None:
    """Refuse data with no more distinct values than there are parameters."""
    count = len(sample.ends) + np.unique(sample.values[:_FIRST_LOOK]).size
    if count <= len(NAMES):
        count = len(sample.ends) + np.unique(sample.values).size
    if count <= 1:
        raise failure(Outcome.CONSTANT if count else Outcome.EMPTY)
    if count <= len(NAMES):
        raise failure(
            Outcome.TOO_FEW,
            f"{count} distinct values are too few for a q and a scale on each side: use fit",
        )


class TwoSidedLikelihood(Likelihood):
    """For a `sample` of any kind, with `typical` values spread as it is."""

    def __init__(self, family: Density, sample: Sample, typical: FloatArray) -> None:
        self.family, self.sample, self.weights = family, sample, sample.weights
        self._locate(typical)

    def _locate(self, typical: FloatArray) -> None:
        self._spread = np.sort(typical[:: 1 + typical.size // _MOST_TYPICAL])
        self._start = _, loc, scale = symmetric_start(self._spread)
        # In this unit the coordinate of q = 0 is 0, so a fit on that limit reports it exactly.
        tails = [Parameter.below(name, 3, (LOWEST_Q, 3))._replace(unit=3.0) for name in NAMES[:LOC]]
        widths = (_LEAST_SCALE * scale, math.inf)
        scales = [Parameter.positive(name, scale, widths) for name in NAMES[SCALE:]]
        self.space = Space([*tails, Parameter.real("loc", loc, scale), *scales])

    def starts(self) -> Iterator[FloatArray]:
        (q, loc, scale), x = self._start, self._spread
        yield np.array([q, q, loc, scale, scale])
        low, lower, median, upper, high = x[np.array([1, 4, 10, 16, 19]) * x.size // 20].tolist()
        if high - median > _SKEWED * (median - low):
            yield np.array([max(q, 1), max(q, 1), lower, 0.4 * scale, 1.6 * scale])
        elif median - low > _SKEWED * (high - median):
            yield np.array([max(q, 1), max(q, 1), upper, 1.6 * scale, 0.4 * scale])

    def terms(self, values: FloatArray) -> FloatArray:
        return self.sample.terms(self.family, values)

    @cached_property
    def _exact(self) -> tuple[FloatArray, FloatArray]:
        """The exact values, and their weights unless all are 1."""
        values = read_only(np.ascontiguousarray(self.sample.values))
        weights = self.weights[: values.size]
        return values, _NO_WEIGHTS if (weights == 1).all() else weights.copy()

    def _exact_state(self, point: FloatArray) -> tuple[float, FloatArray]:
        (x, weights), params, unit = self._exact, self.space.values(point), self._start[2]

        def part(rows: slice) -> tuple[float, FloatArray]:
            system = np.empty((len(NAMES) + 1, len(NAMES)))
            return two_sided_likelihood(system, x[rows], weights[rows], params, unit), system

        parts = map_chunks(part, max(x.size, 1))
        llf, system = parts[0]
        for more, other in parts[1:]:
            llf, system = llf + more, system + other
        return (llf if math.isfinite(llf) else -math.inf), system

    @property
    def _has_intervals(self) -> bool:
        return bool(self.sample.ends.size or self.sample.truncation)

    def _of_intervals(self, points: FloatArray) -> FloatArray:
        """Return what intervals and truncation add to the log-likelihood at each point."""
        values, ends, weights, truncation = self.sample
        own = weights[values.size :]
        if truncation:
            ends, own = np.vstack([ends, truncation]), np.append(own, -weights.sum())
        totals = Sample(values[:0], ends, own, None).terms(self.family, self.space.values(points))
        return np.nan_to_num(totals @ own, nan=-math.inf, posinf=-math.inf, neginf=-math.inf)

    def total(self, points: FloatArray) -> FloatArray:
        exact = np.array([self._exact_state(point)[0] for point in points])
        return exact + self._of_intervals(points) if self._has_intervals else exact

    def derivatives(self, point: FloatArray, free: BoolArray) -> Derivatives:
        llf, system = self._exact_state(point)
        gradient, hessian = system[-1], system[:-1]
        if not free.all():
            gradient, hessian = gradient[free], hessian[free][:, free]
        if not self._has_intervals:
            return Derivatives(llf, gradient, hessian)
        rest = differentiate(self._of_intervals, point, np.eye(free.size)[free], self.step)
        return Derivatives(llf + rest.llf, gradient + rest.gradient, hessian + rest.hessian)

    @cached_property
    def _extremes(self) -> tuple[float, float]:
        """The points that the support must reach."""
        values, ends = self.sample.values, self.sample.ends
        low = min(values.min(initial=math.inf), ends[:, 1].min(initial=math.inf))
        return low, max(values.max(initial=-math.inf), ends[:, 0].max(initial=-math.inf))

    def feasible(self, point: FloatArray, free: BoolArray) -> FloatArray:
        """Where a bounded side ends short of the data, widen it, or else lengthen its tail."""
        values, point = self.space.values(point).tolist(), point.copy()
        for side, sign in enumerate((-1, 1)):
            q, scale = values[side], values[SCALE + side]
            if q >= 1:
                continue
            reach = sign * (self._extremes[side] - values[LOC]) / scale
            # The farthest value lies this share of the way to the edge.
            share = reach * math.sqrt((1 - q) / (3 - q))
            if share >= 1 and free[SCALE + side]:
                point[SCALE + side] += math.log(share) + 1 / math.sqrt(self.count)
            elif share >= 1 and free[side]:
                point[side] = math.log(3 / 2)  # This is q = 1.
        return point
