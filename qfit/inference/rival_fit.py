"""The maximum likelihood of a rival family, for observations of every kind.

Parameters are the shapes, loc and scale. Functions take a row of them for each point to evaluate.
"""

import itertools
import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .._arrays import FloatArray
from .rivals import Rival

_MOST_POINTS = 1000
_Objective = Callable[[FloatArray], FloatArray]


class Sample(NamedTuple):
    """Sorted exact values, then intervals, with a weight for each."""

    values: FloatArray
    ends: FloatArray
    weights: FloatArray
    truncation: tuple[float, float] | None

    def condensed(self) -> "Sample":
        """Pool close neighbours. The maximum moves so little that the likelihood there is kept."""
        if self.weights.size <= _MOST_POINTS:
            return self
        own, counts = np.split(self.weights, [self.values.size])
        values, own = _pool(self.values, own)
        parts = [(self.ends[bounded := np.isfinite(self.ends).all(axis=1)], counts[bounded])]
        for side, limit in ((0, math.inf), (1, -math.inf)):
            at = np.flatnonzero(np.isfinite(self.ends[:, side]) & ~bounded)
            at = at[self.ends[at, side].argsort()]
            known, weights = _pool(self.ends[at, side], counts[at])
            parts.append((np.sort(np.column_stack([known, np.full(known.size, limit)])), weights))
        ends, counts = map(np.concatenate, zip(*parts, strict=True))
        return Sample(values, ends, np.concatenate([own, counts]), self.truncation)

    def points(self) -> tuple[FloatArray, FloatArray]:
        """Return a value for each observation, in order, and its share."""
        ends = np.where(np.isfinite(self.ends), self.ends, self.ends[:, ::-1])
        x = np.concatenate([self.values, ends.mean(axis=1)]) if ends.size else self.values
        order = x.argsort() if ends.size else slice(None)
        return x[order], self.weights[order] / self.weights.sum()


def _pool(x: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Average runs of sorted, standardised values; the extreme ones stay as they are."""
    if x.size <= _MOST_POINTS:
        return x, weights
    fineness = int(40 * math.log10(x.size))
    ranks = np.geomspace(1, x.size, fineness).astype(int) - 1
    levels = np.sinh(np.linspace(np.arcsinh(x[0]), np.arcsinh(x[-1]), 2 * fineness))
    cuts = np.unique(np.r_[ranks, x.size - 1 - ranks, x.searchsorted(levels[1:-1])])
    total = np.add.reduceat(weights, cuts)
    return np.add.reduceat(x * weights, cuts) / total, total


def _log_probabilities(rival: Rival, shapes: Any, a: FloatArray, b: FloatArray) -> FloatArray:
    below, above = rival.tails(np.stack([a, b]), *shapes)
    left = below[0] < above[1]
    tail = np.where(left, below[1], above[0])
    mass = tail - np.where(left, below[0], above[1])
    lost = (mass < 1e-7 * tail) | (tail < 1e-290)
    if not lost.any():
        return np.log(mass)
    # Over a very narrow or very distant interval, the log density is as good as linear.
    near, width = np.where(left, b, a), b - a
    step = np.minimum(width, 1e-4 * np.abs(near) + 1e-8)
    peak = rival.logpdf(near, *shapes)
    slope = (peak - rival.logpdf(near + np.where(left, -step, step), *shapes)) / step
    extent = np.where(np.abs(slope * width) > 1e-9, -np.expm1(-slope * width) / slope, width)
    return np.where(
        lost, np.where(np.isfinite(peak), peak + np.log(extent), -math.inf), np.log(mass)
    )


def log_likelihoods(rival: Rival, sample: Sample, parameters: FloatArray) -> FloatArray:
    """Return each observation's log-likelihood, a row for each row of parameters."""
    *shapes, loc, scale = parameters.T[:, :, None]
    out = rival.logpdf((sample.values - loc) / scale, *shapes) - np.log(scale)
    ends = np.vstack([sample.ends, sample.truncation]) if sample.truncation else sample.ends
    if ends.size:
        a, b = ((side - loc) / scale for side in ends.T)
        out = np.hstack([out, _log_probabilities(rival, shapes, a, b)])
    return out[:, :-1] - out[:, -1:] if sample.truncation else out


def _totals(rival: Rival, sample: Sample, parameters: FloatArray) -> FloatArray:
    totals = log_likelihoods(rival, sample, parameters) @ sample.weights
    return np.where(np.isfinite(totals), totals, -math.inf)


def _trials(rival: Rival, x: FloatArray, loc: float | None) -> FloatArray:
    """Return a spread of shapes and scales, each placed so that its support holds the data."""
    shapes, trials = rival.trial_shapes(), []
    supports = np.broadcast_arrays(*rival.dist.support(*shapes.T), shapes.sum(axis=1))[:2]
    for shape, low, high in zip(shapes.tolist(), *supports, strict=True):
        for scale in (0.3, 1.0, 4.0, np.ptp(x) / 3):
            if math.isfinite(high - low):
                scale = (
                    (np.ptp(x) if loc is None else x[-1] - loc) * (1 + scale / 20) / (high - low)
                )
            margin = (
                0.1 * scale if math.isinf(high - low) else (scale * (high - low) - np.ptp(x)) / 2
            )
            start = min(max(0.0, x[-1] + margin - scale * high), x[0] - margin - scale * low)
            trials.append([*shape, start if loc is None else loc, scale])
    return np.array(trials).reshape(-1, shapes.shape[1] + 2)


@cache
def _stencil(size: int) -> tuple[FloatArray, FloatArray]:
    """Return points about 0, and the matrix from values there to the gradient and the Hessian."""
    axes, pairs = np.eye(size), list(itertools.combinations(range(size), 2))
    steps = np.vstack([axes, *(axes[i] + axes[j] for i, j in pairs)])
    points = np.vstack([np.zeros(size), steps, -steps])
    squares = 0.5 * (points[:, :, None] * points[:, None, :]).reshape(len(points), -1)
    weights = np.linalg.pinv(np.column_stack([np.ones(len(points)), points, squares]))[1:]
    weights[:size] = 0.5 * (points.T * (np.abs(points).sum(axis=1) == 1))
    return points, weights


def _newton(objective: _Objective, move: Any, point: FloatArray, size: int, h: float) -> Any:
    """Climb by differences, all taken in one call; return the point and whether it is a summit."""
    stencil, weights = _stencil(size)
    lengths = np.array([[1.0], [2.5], [0.4], [0.1], [0.01]])
    for _ in range(40):
        values = objective(move(point, h * stencil))
        if not np.isfinite(values).all():
            h /= 8
            continue
        slopes = weights @ (values - values[0])
        gradient, hessian = slopes[:size] / h, slopes[size:].reshape(size, size) / h**2
        curvatures, axes = np.linalg.eigh(-hessian)
        step = axes @ (gradient @ axes / np.maximum(np.abs(curvatures), 1e-8))
        if gradient @ step < 1e-6:
            return point, curvatures[0] > -1e-3
        if gradient @ step < 0.01 and np.abs(step).max() < h:  # the stencil has seen the summit
            return move(point, step[None])[0], True
        trials = move(point, lengths * step / max(np.abs(step).max() / 2, 1))
        heights = objective(trials)
        if heights.max() > values[0]:
            point = trials[heights.argmax()]
        if heights.max() < values[0] + 1e-7:
            if gradient @ step < 1e-4 or h < 1e-5:
                return point, gradient @ step < 1e-4
            h /= 8
    return point, False


def _simplex(objective: _Objective, move: Any, point: FloatArray, size: int, h: float) -> Any:
    """Climb without derivatives, as cusps and the edges of a support demand."""
    from scipy.optimize import minimize

    simplex = np.vstack([np.zeros(size), h * np.eye(size)])
    found = minimize(
        lambda step: -objective(move(point, step[None]))[0],
        simplex[0],
        method="Nelder-Mead",
        options={"initial_simplex": simplex, "fatol": 1e-4, "xatol": 1.0, "maxfev": 200 * size},
    )
    return move(point, found.x[None])[0], found.success


def fit_rival(rival: Rival, full: Sample, sample: Sample, loc: float | None) -> tuple[Any, str]:
    """Return the best parameters and a status. `sample` is `full`, condensed."""
    if rival.solved(loc) and not full.ends.size and not full.truncation:
        return rival.estimate(*full.points(), loc), "ok"
    x, shares = sample.points()
    x, shares = x[np.isfinite(x)], shares[np.isfinite(x)]
    positive = np.append((rival.trial_shapes() > 0).all(axis=0), [False, True])
    free = np.append(np.ones(positive.size - 2, bool), [loc is None, True])

    def objective(points: FloatArray) -> FloatArray:
        return _totals(rival, sample, points)

    def move(point: FloatArray, steps: FloatArray) -> FloatArray:
        """Take steps that have no unit: relative for what is positive, and in scales for loc."""
        change, unit = np.zeros((len(steps), point.size)), np.maximum(np.abs(point), 1)
        change[:, free], unit[-2] = steps, point[-1]
        return np.where(positive, point * np.exp(change), point + unit * change)

    def starts() -> Any:
        if rival.usual:
            yield rival.estimate(x, shares, loc)[None]
        yield _trials(rival, x, loc)
        spaced = x[shares.cumsum().searchsorted(np.arange(0.005, 1, 0.01) * shares.sum())]
        with suppress(ValueError, RuntimeError, ArithmeticError):  # how SciPy's fits give up
            held = {} if loc is None else {"floc": loc}
            yield np.array([rival.dist.fit(np.r_[x[0], spaced, x[-1]], **held)])

    best, height, status = np.full(free.size, math.nan), -math.inf, "no_estimate"
    h = min(0.1 / math.sqrt(sample.weights.sum()), 1e-2)
    for points in starts():
        heights = objective(points)
        if heights.max(initial=-math.inf) == -math.inf:
            continue
        point, done = _newton(objective, move, points[heights.argmax()], free.sum(), max(h, 1e-4))
        settled = done
        if not done:
            point, settled = _simplex(objective, move, point, free.sum(), 10 * h)
        if (reached := objective(point[None])[0]) > height:
            best, height, status = point, reached, "ok" if settled else "not_converged"
        if done or (settled and rival.usual):
            break
    return best, status
