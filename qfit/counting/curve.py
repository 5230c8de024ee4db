"""A table of counts, and its curve of log W against log N with a model of the noise.

The curve has x = log(N / largest N) and y = log(W / last W), from the largest N down. A lower
triangular matrix makes its errors independent with equal variance. That matrix comes from stated
errors, from the random walk of a running count, or from restricted maximum likelihood, which
chooses among scatters that vary as a power of N and are correlated as an AR(1) series.

Because the matrix is triangular, its leading block whitens any upper range of N. One QR
decomposition then gives the regressions on the first 1, 2, ... columns of a design.
"""

import math
from dataclasses import dataclass
from decimal import Decimal
from numbers import Rational
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import chdtrc, fdtrc

from .._core import FloatArray
from .._core.arrays import as_float

FEWEST_SIZES = 3  # A line needs two sizes, and a third to test it.
_EXACT_LOG_W = 27  # Beyond this, a logarithm blurs the last digit of a count.

_MOST_POINTS = 256  # The whitener is a square matrix of this size, so longer tables are pooled.
_TRUSTED = 1000.0  # Stated standard errors are worth this many degrees of freedom.
_STATED_LEVEL = 0.02  # Stated errors stand unless the scatter refutes them at this level.
# The upper ranges cover these shares of the span of log N.
_RANGE_SHARES = (0.85, 0.7, 0.55, 0.4, 0.28, 0.18)
_LEAST_RANGE = np.log(3)  # Within a smaller ratio of sizes, corrections look like the slope.
_TOP_THIRD = 0.4  # This is log(3/2), rounded.
_SMOOTH = 1e-9  # Differences of log W below this are rounding, not noise.
_ROUNDING = 2e-15  # A computed logarithm errs by about ten units in its last place.
_LONGEST_PERIOD = 12  # A longer one leaves too few counts in one phase.
_PERIODIC = 0.1  # At its period, a pattern loses all but this share of its roughness.
_FEWEST_NOISE_DF = 6  # Fewer residuals cannot choose among models of the noise.
_WIDEST_LOG_WEIGHTS = 25  # More unequal weights would leave the regression to rounding.
# The deviance must gain this much for each departure. That is about chi-squared's 98% point, so
# plain noise stays plain.
_CORRELATION_COST, _POWER_COST = 6, 5
_FEWEST_FOR_SCATTER, _MOST_SMOOTH_TERMS = 11, 7  # So many terms follow any law to five digits.
_FEWEST_STATES = 10  # The first few states of a running count say nothing of the law.
_CUMULATIVE_POINTS = 40  # A grid this coarse outlasts bursts of new states.

Integers = NDArray[np.int64 | np.object_]
"""Exact counts; Python's integers where they may exceed 64 bits."""


@dataclass(frozen=True)
class CountTable:
    """Counts in order of size."""

    sizes: FloatArray
    log_w: FloatArray
    log_se: FloatArray | None = None
    integers: Integers | None = None  # W itself, if it is exact at distinct, whole sizes

    def __getitem__(self, rows: slice | NDArray[np.intp | np.bool_]) -> "CountTable":
        log_se = None if self.log_se is None else self.log_se[rows]
        integers = None if self.integers is None else self.integers[rows]
        return CountTable(self.sizes[rows], self.log_w[rows], log_se, integers)

    def looks_cumulative(self) -> bool:
        """Say whether W could be a vocabulary: each step in N adds at most one state."""
        if self.integers is None or self.log_w[-1] > math.log(self.sizes[-1]):
            return False
        gains = np.diff(self.integers, prepend=0)
        return bool(np.all((gains >= 0) & (gains <= np.diff(self.sizes, prepend=0))))


def as_column(values: ArrayLike, name: str, *, positive: bool = True) -> FloatArray:
    column = as_float(values, name)
    if column.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional; got shape {column.shape}")
    bad = ~np.isfinite(column) | (positive & (column <= 0))
    if bad.any():
        row = int(bad.argmax())
        wanted = "positive and finite" if positive else "finite"
        overflowed = name == "W" and column[row] == math.inf
        hint = ", or pass Python integers or log_w" if overflowed else ""
        found = f"{name}[{row}] is {column[row]:g}"
        raise ValueError(f"{name} must be {wanted}, but {found}; leave that row out{hint}")
    return column


def logarithm(count: object, row: int = 0) -> float:
    if isinstance(count, Decimal) and count.is_finite() and count > 0:
        return float(count.ln())
    if isinstance(count, Rational) and int(count.numerator) > 0:
        return math.log(int(count.numerator)) - math.log(int(count.denominator))
    if isinstance(count, float | np.floating) and 0 < count < math.inf:
        return math.log(count)
    raise ValueError(f"W must be positive and finite, but W[{row}] is not; leave that row out")


def _read_counts(values: ArrayLike) -> tuple[FloatArray, Integers | None]:
    """Return log W, and W if it holds exact integers."""
    # NumPy would round a list of integers to floats if one of them needs 64 bits.
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    objects = array.dtype == object and array.ndim == 1
    if objects and any(isinstance(w, int | Decimal) for w in array):
        log_w = np.array([logarithm(count, row) for row, count in enumerate(array)])
        whole = all(count == int(count) for count in array)
        return log_w, np.array([int(count) for count in array], object) if whole else None
    counts = as_column(values, "W")
    whole = bool(np.all(counts < 2.0**53) and np.all(counts == np.rint(counts)))
    return np.log(counts), counts.astype(np.int64) if whole else None


def _read_logarithms(values: ArrayLike) -> tuple[FloatArray, Integers | None]:
    log_w = as_column(values, "log_w", positive=False)
    counts = np.rint(np.exp(np.clip(log_w, 0, _EXACT_LOG_W)))
    whole = np.all(np.abs(np.log(counts) - log_w) <= 2 * np.spacing(log_w))
    return log_w, counts.astype(np.int64) if whole else None


def read_table(
    N: ArrayLike, W: ArrayLike | None, log_w: ArrayLike | None, se: ArrayLike | None
) -> CountTable:
    """Check the arguments of `fit_state_count`, and sort the rows by size."""
    sizes = as_column(N, "N")
    if W is not None and log_w is None:
        logs, integers = _read_counts(W)
    elif log_w is not None and W is None:
        logs, integers = _read_logarithms(log_w)
    else:
        raise ValueError("give the counts as either W or log_w")
    if logs.size != sizes.size:
        raise ValueError(f"there are {sizes.size} values of N but {logs.size} counts")
    log_se = None
    if se is not None:
        errors = as_column(np.full(sizes.size, se) if np.ndim(se) == 0 else se, "se")
        if errors.size != sizes.size:
            raise ValueError(f"there are {sizes.size} values of N but {errors.size} of se")
        log_se = errors if W is None else np.exp(np.log(errors) - logs)
    distinct = np.unique(np.log(sizes)).size
    if distinct < FEWEST_SIZES:
        raise ValueError(
            f"too few sizes: a law needs {FEWEST_SIZES} different values of N; got {distinct}"
        )
    if se is not None or np.any(sizes != np.rint(sizes)):
        integers = None
    data = CountTable(sizes, logs, log_se, integers)[np.lexsort((logs, sizes))]
    if distinct == sizes.size:
        return data
    repeats = np.diff(data.sizes, prepend=0) == 0
    if se is None and not np.diff(data.log_w, prepend=0)[repeats].any():
        return data[~repeats]  # Copies of a row are no new evidence.
    return CountTable(data.sizes, data.log_w, data.log_se)


def chebyshev_columns(u: FloatArray, terms: int) -> FloatArray:
    """Return well-conditioned columns that span u, u^2, ... beside a constant."""
    low, high = u.min(-1, keepdims=True), u.max(-1, keepdims=True)
    angle = np.arccos(np.clip(2 * (u - low) / np.maximum(high - low, 1e-300) - 1, -1, 1))
    return np.cos(angle[..., None] * np.arange(1, terms + 1))


class NestedFits(NamedTuple):
    """Regressions on the first 1, 2, ... columns of a design; the last axis runs over them."""

    triangle: FloatArray
    effects: FloatArray
    rss: FloatArray
    df: FloatArray

    @property
    def variance(self) -> FloatArray:
        return self.rss / self.df

    def estimates(self) -> tuple[FloatArray, FloatArray]:
        """Return coefficients and standard errors, with a row for each regression."""
        inverse = np.linalg.inv(self.triangle).swapaxes(-1, -2)
        variances = np.cumsum(inverse**2, -2) * self.variance[..., None]
        return np.cumsum(inverse * self.effects[..., None], -2), np.sqrt(variances)

    def pvalue(self, last: int) -> float:
        """Test the regression that ends with column `last` against the next two; NaN if none."""
        wider = np.arange(last + 1, min(last + 3, self.rss.size))
        if not wider.size:
            return np.nan
        gain = np.maximum(self.rss[last] - self.rss[wider], 0) / (wider - last)
        return float(fdtrc(wider - last, self.df[wider], gain / self.variance[wider]).min())


class LogCurve(NamedTuple):
    """Points from the largest N down, so that a range of N is a count of leading points.

    `whitener` is lower triangular and makes the errors independent with equal variance.
    """

    x: FloatArray  # log(N / largest N)
    y: FloatArray
    log_top: float
    whitener: FloatArray
    floor: FloatArray  # the rounding variance of each whitened point
    cumulative: bool
    noise: str
    known_df: float = 0.0  # the degrees of freedom that stated errors are worth

    def whiten(self, columns: FloatArray) -> tuple[FloatArray, FloatArray]:
        count = columns.shape[-2]
        matrix = self.whitener[:count, :count]
        return matrix @ columns, matrix @ self.y[:count]

    def regress(self, columns: FloatArray) -> NestedFits:
        """Fit a design, or a stack of designs, to as many points as it has rows."""
        count = columns.shape[-2]
        width = min(columns.shape[-1], count - 1)
        design, response = self.whiten(columns[..., :width])
        response = np.broadcast_to(response[:, None], (*design.shape[:-1], 1))
        r = np.asarray(np.linalg.qr(np.concatenate([design, response], -1), "r"))
        rss = np.cumsum(r[..., :0:-1, -1] ** 2, -1)[..., ::-1]
        df = count - np.arange(1.0, width + 1)
        rss = np.maximum(rss, self.floor[:count].mean() * df) + self.known_df
        triangle = r[..., :-1, :-1] + 1e-30 * np.eye(width)
        return NestedFits(triangle, r[..., :-1, -1], rss, df + self.known_df)

    def smooth(self, count: int) -> NestedFits:
        """Fit a flexible curve that assumes no growth law."""
        return self.regress(_flexible(self.x[:count]))

    def ranges(self, fewest: int) -> list[int]:
        """Return the counts of points in ever narrower upper ranges of N, from all points on."""
        # A range never splits a repeated N.
        sizes = np.flatnonzero(np.diff(self.x, append=-np.inf)) + 1
        edges = np.maximum(self.x[-1] * np.array(_RANGE_SHARES), self.x[-1])
        counts = np.searchsorted(-self.x, -np.minimum(edges, -_LEAST_RANGE), "right")
        least = sizes[min(fewest, sizes.size) - 1]
        return sorted({self.x.size, *np.maximum(counts, least).tolist()}, reverse=True)

    def steepest_slope(self) -> float:
        """Return an upper limit for d log W / d log N over the top third of the sizes."""
        count = int(np.searchsorted(-self.x, _TOP_THIRD))
        count = max(count, int(np.flatnonzero(np.diff(self.x, append=-np.inf))[:5][-1]) + 1)
        slopes, errors = self.regress(np.vander(self.x[:count], 2, True)).estimates()
        return float(slopes[1, 1] + 3 * errors[1, 1])

    def scatter(self) -> float:
        """Return the standard deviation of log W about a smooth curve, at the largest sizes."""
        count = max(self.ranges(_FEWEST_FOR_SCATTER)[-1], self.x.size // 2)
        x = self.x[:count]
        terms = min(self.distinct(count) - 4, _MOST_SMOOTH_TERMS)
        design = np.column_stack([np.ones(count), x, np.exp(x), x * np.exp(x), np.exp(2 * x)])
        design = np.column_stack([design, chebyshev_columns(x, _MOST_SMOOTH_TERMS)[:, 1:]])
        design = design[:, : max(terms + 2, 2)]
        residuals = self.y[:count] - design @ np.linalg.lstsq(design, self.y[:count])[0]
        return float(np.sqrt(residuals @ residuals / max(count - design.shape[1], 1)))

    def distinct(self, count: int) -> int:
        return int(np.count_nonzero(np.diff(self.x[:count]))) + 1


def _flexible(x: FloatArray) -> FloatArray:
    terms = min(max(x.size // 5, 1), 4, int(np.count_nonzero(np.diff(x))) - 1)
    return np.column_stack([np.ones(x.size), np.exp(x), chebyshev_columns(x, terms)])


def _pool(x: FloatArray, y: FloatArray, weights: FloatArray) -> tuple[FloatArray, ...]:
    """Reduce many points to a few hundred: a selection if they are smooth, or else local means."""
    by_size = np.searchsorted(x, np.linspace(x[0], x[-1], _MOST_POINTS // 2, endpoint=False))
    by_rank = np.linspace(0, x.size, _MOST_POINTS // 2, endpoint=False).astype(int)
    starts = np.unique(np.searchsorted(x, x[np.r_[by_size, by_rank]]))
    jitter, stride = (np.median(np.abs(np.diff(y, order))) for order in (6, 1))
    if jitter < min(_SMOOTH * (1 + np.abs(y).max()), stride) and np.diff(x).all():
        starts = np.union1d(starts, x.size - 1)
        return x[starts], y[starts], weights[starts]
    if starts.size < 3:
        starts = np.flatnonzero(np.diff(x, prepend=-np.inf))[:_MOST_POINTS]
    totals = np.add.reduceat(weights, starts)
    return *(np.add.reduceat(weights * v, starts) / totals for v in (x, y)), totals


def _one_phase(x: FloatArray, y: FloatArray) -> slice:
    """Select every p-th count if they follow a pattern of period p, such as odd and even."""
    upper = y[y.size // 4 :][-400:]
    if upper.size < 12 or np.ptp(np.diff(np.exp(x))) > 1e-9:
        return slice(None)

    def roughness(lag: int) -> float:
        third = upper
        for _ in range(3):
            third = third[lag:] - third[:-lag]
        return float(np.std(third))

    for period in range(2, min(_LONGEST_PERIOD, (upper.size - 6) // 3) + 1):
        if roughness(period) < _PERIODIC * roughness(1) and roughness(1) > _SMOOTH:
            return slice((y.size - 1) % period, None, period)
    return slice(None)


def _estimate_noise(x: FloatArray, y: FloatArray, scales: FloatArray) -> tuple[FloatArray, str]:
    """Let the scatter vary as a power of N, and be correlated, if restricted likelihood insists."""
    columns = np.column_stack([_flexible(x), y])
    df = x.size - columns.shape[1] + 1
    if df < _FEWEST_NOISE_DF:
        return np.diag(1 / scales), "independent, of equal relative size"
    powers = np.array([0, -0.5, -0.25, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 2.5, 3, 4])
    correlations = np.array([0, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99] if np.diff(x).all() else [0])
    powers = powers[np.abs(powers * x[-1]) < _WIDEST_LOG_WEIGHTS]
    trial = scales * np.exp(-powers[:, None] * x)
    scaled = columns / trial[..., None]
    phi = correlations[:, None, None, None]
    first = np.sqrt(1 - phi**2) * scaled[:, :1]
    whitened = np.concatenate([first, scaled[:, 1:] - phi * scaled[:, :-1]], 2)
    diagonal = np.abs(np.diagonal(np.linalg.qr(whitened, "r"), axis1=-2, axis2=-1))
    if diagonal[0, 0, -1] < 1e-12 * np.abs(y / scales).max():
        return np.diag(1 / scales), "none"
    logs = 2 * np.log(diagonal + 1e-300)
    deviance = df * logs[..., -1] + logs[..., :-1].sum(-1) + 2 * np.log(trial).sum(-1)
    cost = np.where(correlations > 0, _CORRELATION_COST, 0) - np.log(1 - correlations**2)
    deviance += cost[:, None] + np.where(powers != 0, _POWER_COST, 0)
    i, j = np.unravel_index(deviance.argmin(), deviance.shape)
    scatter = f"relative size as N^{-powers[j]:g}" if j else "equal relative size"
    noise = f"{'correlated' if i else 'independent'}, of {scatter}"
    matrix = np.eye(x.size) - correlations[i] * np.eye(x.size, k=-1)
    matrix[0, 0] = np.sqrt(1 - correlations[i] ** 2)
    return matrix / trial[j], noise


def step_variances(x: FloatArray, y: FloatArray) -> FloatArray:
    """In a running count log W takes independent steps, of variance d(log N) / W up to a factor."""
    return np.abs(np.diff(x)) * np.exp(y.max() - (y[:-1] + y[1:]) / 2)


def make_curve(data: CountTable, cumulative: bool) -> LogCurve:
    """Reduce a table to a few hundred points at most, and model their noise."""
    log_top = float(np.log(data.sizes[-1]))
    x, y = np.log(data.sizes / data.sizes[-1]), data.log_w
    weights = np.ones(x.size) if data.log_se is None else data.log_se**-2.0
    if cumulative:
        start = x[min(np.searchsorted(y, min(np.log(_FEWEST_STATES), y[-1] - 1.5)), x.size - 3)]
        rows = np.unique(np.searchsorted(x, np.linspace(start, 0, _CUMULATIVE_POINTS)))
        x, y = (x[rows], y[rows]) if rows.size > 2 else (x[-3:], y[-3:])
    else:
        phase = _one_phase(x, y)
        x, y, weights = x[phase], y[phase], weights[phase]
        if x.size > _MOST_POINTS:
            x, y, weights = _pool(x, y, weights)
    rounding = _ROUNDING * (1 + np.abs(y[::-1]) + np.abs(np.ptp(y) / np.ptp(x)))
    x, y, scales = x[::-1], y[::-1] - y[-1], weights[::-1] ** -0.5
    if cumulative:
        steps = np.eye(x.size) - np.eye(x.size, k=-1)
        whitener, noise = steps / np.sqrt(np.r_[1.0, step_variances(x, y)])[:, None], "cumulative"
    elif data.log_se is None:
        whitener, noise = _estimate_noise(x, y, scales)
    else:
        whitener, noise = np.diag(1 / scales), "as stated, rescaled to the scatter"
    floor = whitener**2 @ rounding**2
    curve = LogCurve(x, y, log_top, whitener, floor, cumulative, noise)
    if data.log_se is not None and not cumulative:
        fit = curve.smooth(x.size)
        if chdtrc(fit.df[-1], fit.rss[-1]) > _STATED_LEVEL:
            return curve._replace(known_df=_TRUSTED, noise="as stated")
    return curve
