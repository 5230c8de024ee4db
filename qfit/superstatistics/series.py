"""From a user's series to energies on an even time grid, independent of each other given beta.

Gaps are NaN. They stand for missing values, long skips of the index, halts, spikes and fill values.
The values are centred and divided by their typical size, and the energy of such a z is |z|^p / p.
Rounded zeros get their cell's mean energy, and values at a cap get the mean energy beyond it.

Values that are correlated given beta would pass for a slow beta. That correlation is measured from
ratios of values, which a shared beta leaves alone. It is removed by a linear prediction, or else
avoided by dealing the values into interleaved strands. For Gaussian values it may lie at a distant
lag alone, as a season's or an echo's does.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.fft import irfft, next_fast_len, rfft
from scipy.special import chdtrc, erfcx, ndtri

from .._core import FloatArray
from .._core.arrays import as_float, index_of, read_only
from .._core.checks import NAN_POLICIES, FitError, one_of
from .._runtime import pd
from ..data.screening import screen_series
from ..data.settings import DistName, NanPolicy, Settings
from ..sample.lags import LONGEST_BREAK, clock_steps
from .kernels import fill_window_sums

Local = Literal["gaussian", "exponential"]
Places = NDArray[np.intp]

# Fewer in a strand leave the test against shuffles almost no windows to compare. A prediction gets
# as many for each coefficient, which then adds at most 1/30 to the errors' variance.
_FEWEST_VALUES = 30
_PAIRS = 100_000  # The signs of n pairs measure a correlation to pi / (2 sqrt n): here 0.005.
_MOST_PADDING = 3  # Gaps add at most this many slots for each row, which bounds memory.
_MOST_ENERGY = 1e250  # This keeps sums of energies finite.
# Closer values, in units of the typical size, differ only by the centring's rounding.
_TIED = 1e-11
# This quantile of the distances from a tie is the rounding step, safe from a few strays.
_STEP_QUANTILE = 0.01
_EM_STEPS = 20  # These suffice unless nearly all of a window is at the cap.

FALSE_ALARM = 1e-3
"""The level of the tests that only choose a method: for a halt, correlation, and a schedule."""
_LAG_GROWTH = 1.25  # Lags grow geometrically, so that a long memory costs few of them.
# validation.superstatistics chooses the next five, and the factors for halts, caps, a negligible
# correlation and leverage.
_MOST_SPACING = 4  # After this many correlation times, an exponential decay has left 2%.
# A wider spacing loses no value, and any correlation left would pass for beta's.
_SPACING_MARGIN = 1.5
# The values' own correlation can mimic a time scale of up to this many correlation times.
_SEPARATION = 3
# A persistent correlation mimics time scales down to this part of its length.
_PERSISTENT_RANGE = 8
_MOST_ORDER = 24
_MOST_CASES = 1 << 14  # A coefficient fitted to these adds 1 / 16,384 to the errors' variance.
# Errors of prediction below this share of the values' size are only arithmetic's.
_LEAST_ERROR = 1e-5


class LocalLaw(NamedTuple):
    """The law of the values while beta holds."""

    name: Local
    p: int
    family: DistName  # the marginal under gamma mixing
    log_constant: float
    kurtosis: float

    def energy(self, x: FloatArray) -> FloatArray:
        with np.errstate(over="ignore"):
            return 0.5 * x * x if self.p == 2 else x

    def mean_energy_above(self, limit: FloatArray, beta: FloatArray) -> FloatArray:
        """Return the mean energy of the values whose energy exceeds `limit`."""
        if self.p == 1:
            return limit + 1 / beta
        root = np.sqrt(beta * limit)
        return (0.5 + root / (math.sqrt(math.pi) * erfcx(root))) / beta

    def q(self, variance: float) -> float:
        """Return the marginal's q for a gamma law whose Var / mean^2 is `variance`."""
        return 1 + self.p - self.p / (1 + variance / self.p)


LOCAL_LAWS = {
    "gaussian": LocalLaw("gaussian", 2, "qgaussian", -0.5 * math.log(2 * math.pi), kurtosis=3.0),
    "exponential": LocalLaw("exponential", 1, "qexponential", log_constant=0.0, kurtosis=9.0),
}


def local_law(name: Local) -> LocalLaw:
    return LOCAL_LAWS[one_of(name, "local", LOCAL_LAWS)]


class RowIndex(NamedTuple):
    """The rows of the user's series."""

    missing: NDArray[np.bool_]
    positions: Places | None  # on the time grid, where that has more slots
    labels: pd.Index | None
    name: Hashable


class PreparedSeries(NamedTuple):
    """A series made ready for analysis."""

    z: FloatArray  # (x - loc) / unit, on the time grid
    energy: FloatArray  # of z, or of the errors of its prediction
    spacing: int  # of values that are independent, given beta
    loc: float
    unit: float
    law: LocalLaw
    rows: RowIndex
    capped: Places = np.empty(0, np.intp)  # where the energy is only a lower limit


def window_totals(values: FloatArray, width: int) -> tuple[FloatArray, FloatArray]:
    """Return the number and the sum of the values in each consecutive window."""
    count, total = np.empty((2, -(-values.size // width)))
    fill_window_sums(count, total, read_only(values), width)
    return count, total


def interleaved(values: FloatArray, spacing: int) -> FloatArray:
    """Deal the values into `spacing` rows, or strands, each of which takes one in `spacing`."""
    if spacing == 1:
        return values[None]
    padded = np.append(values, np.full(-values.size % spacing, np.nan))
    return np.ascontiguousarray(padded.reshape(-1, spacing).T)


def subsample(values: FloatArray) -> FloatArray:
    """Return evenly spaced values, enough for a typical size or a low quantile."""
    return values[:: values.size // _PAIRS | 1]


def typical_size(values: FloatArray) -> float:
    """Return the median size of the values that are not zero."""
    sizes = np.abs(subsample(values))
    return float(np.median(sizes[sizes > 0]) if sizes.any() else np.abs(values).max())


def grid_positions(index: pd.Index | None) -> Places | None:
    """Return each row's place in time if a regular index skips long stretches, or else None."""
    steps = None if index is None else clock_steps(index)
    if steps is None or not (gaps := steps > LONGEST_BREAK).any():
        return None
    longest = 1 + _MOST_PADDING * steps.size // gaps.sum()
    return np.r_[0, np.where(gaps, steps.clip(max=longest), 1).cumsum()].astype(np.intp)


def _halts(x: FloatArray) -> NDArray[np.bool_]:
    """Mark runs of one value that are too long for rounding to explain: a halt, a stuck sensor."""
    changes = x[1:] != x[:-1]
    if changes.all():
        return np.zeros(x.size, bool)
    lengths = np.diff(np.flatnonzero(changes), prepend=-1, append=x.size - 1)
    chance = np.count_nonzero(lengths > 1) / (lengths.size + 1)
    # A halt is twice the longest run that chance gives, as calm spells repeat more.
    log_level = 2 * math.log(FALSE_ALARM / x.size)
    if not (halts := lengths > log_level / math.log(chance)).any():
        return np.zeros(x.size, bool)
    # In a far calmer spell, long runs of one value are parted by single values a step away. Its
    # chance of a repeat is that at which the series would hold the longest such pair once.
    levels = x[np.append(True, changes)]
    steps = np.abs(np.diff(levels))
    parted = (lengths[1:-1] == 1) & (steps[1:] < 2 * np.fmin.reduce(steps, initial=math.inf))
    repeats = (np.minimum(lengths[2:], lengths[:-2]) - 1) * (parted & (levels[2:] == levels[:-2]))
    if repeats.any():
        log_chance = -math.log(x.size) / (2 * repeats.max())
        halts &= (levels != levels[repeats.argmax()]) | (lengths > log_level / log_chance)
    return np.repeat(halts, lengths)


def energies(z: FloatArray, law: LocalLaw) -> FloatArray:
    """Return the energies of centred values of typical size 1.

    Zeros, or ties next to zero, are rounded values: they get at least their cell's mean energy.
    """
    energy = np.minimum(law.energy(z), _MOST_ENERGY)
    distance = np.abs(z - z[np.nanargmin(energy)])
    tied = distance < _TIED
    if np.count_nonzero(tied) > 1 or abs(z[tied][0]) < _TIED:
        others = subsample(distance[distance >= _TIED])
        half_step = min(np.quantile(others, _STEP_QUANTILE) / 2, 1e100) if others.size else 1.0
        energy[tied] = np.maximum(energy[tied], half_step**law.p / (law.p * (law.p + 1)))
    return energy


def uncensored(series: PreparedSeries, time: float) -> FloatArray:
    """Return the energies, with those at a cap replaced by their mean beyond it.

    That mean depends on beta, which is taken from the values around: the EM algorithm.
    beta holds for about `time` independent values.
    """
    if not series.capped.size:
        return series.energy
    energy, limit = series.energy.copy(), series.energy[series.capped]
    # A shorter window adds noise to beta, and a longer one averages over its changes.
    width = round(2 * series.law.p * math.sqrt(time)) * series.spacing
    window = series.capped // width
    count, total = (sums[window] for sums in window_totals(energy, width))
    filled = limit
    for _ in range(_EM_STEPS):
        added = np.bincount(window, filled - limit)[window]
        filled = series.law.mean_energy_above(limit, count / (series.law.p * (total + added)))
    energy[series.capped] = filled
    return energy


def read_series(series: ArrayLike, nan_policy: NanPolicy) -> tuple[FloatArray, pd.Index | None]:
    """Return the values and their pandas index or xarray coordinate, if any."""
    one_of(nan_policy, "nan_policy", NAN_POLICIES)
    x = as_float(series, "series")
    if x.ndim == 2 and x.shape[1] == 1:
        x = x[:, 0]
    if x.ndim != 1:
        raise ValueError(f"series must be one-dimensional; got shape {x.shape}. Pass one column")
    if not np.isfinite(x).all():
        if np.isinf(x).any():
            raise FitError("series has infinite values; make them NaN and pass nan_policy='omit'")
        if nan_policy == "raise":
            raise FitError("series has missing values (NaN); pass nan_policy='omit' to skip them")
    index = index_of(series)  # That of a Dask series holds no labels yet.
    return x, index if index is not None and isinstance(index, pd.Index) else None


def check_values(values: FloatArray, lowest: float) -> None:
    if values.size < _FEWEST_VALUES or values.min() == values.max():
        raise FitError(
            f"the series is constant or too short: it needs {_FEWEST_VALUES} values that vary, and "
            f"has {values.size} outside gaps and runs of one value"
        )
    if values.min() < lowest:
        raise FitError(
            f"exponential values cannot lie below loc = {lowest:g}, but the series has "
            f"{values.min():g}; pass a lower loc, or local='gaussian'"
        )


def open_gaps(
    x: FloatArray, law: LocalLaw, positions: Places | None, settings: Settings
) -> tuple[FloatArray, list[float], list[str]]:
    """Put NaN for halts, spikes, markers and the index's skips. Also return caps and notes."""
    halted, notes = _halts(x), []
    running = np.where(halted, np.nan, x) if halted.any() else x
    screening = screen_series(running, settings)
    screening.refuse_if_ambiguous()
    low, high = screening.caps
    # An exponential value at a lower cap has little energy, whatever it really was.
    caps = [cap for cap in (low if law.p == 2 else None, high) if cap is not None]
    if caps:
        halted &= ~np.isin(x, caps)  # Correlated values stay at a cap for long runs.
    if halted.any():
        notes.append(f"{halted.sum():,} values in long runs of one value were treated as gaps.")
    if screening.spikes:
        seen = ~np.isnan(running)
        halted[seen] = ~screening.keep(running[seen])
    notes.extend(screening.notes)
    if caps:  # The user's caps may lie within the values.
        x = np.clip(x, low if law.p == 2 else None, high)
    x = np.where(halted, np.nan, x) if halted.any() else x
    if positions is not None:
        x, packed = np.full(positions[-1] + 1, np.nan), x
        x[positions] = packed
        notes.append("Long skips of the index were treated as gaps.")
    return x, caps, notes


def _lagged_correlation(
    series: PreparedSeries, step: float
) -> Callable[[int], tuple[float, float]]:
    """Return a function of the lag: the local correlation there, and its standard error.

    It looks only at ratios of values, which a shared beta leaves alone: the product of signs for
    Gaussian values, and |x - y| / (x + y), which is uniform, for exponential ones. That ratio
    is independent of x + y, so the pairs whose sum is below a cap are a fair sample.
    """
    z, law, cap = series.z, series.law, series.z[series.capped].min(initial=math.inf)
    # Rounded values keep the ratio's mean, whatever beta is, if they are measured from the first
    # whole cell and a tie counts as half a step.
    start = step / 2 if law.p == 1 and step and np.nanmin(z) < step / 4 else 0.0

    def pairs(lag: int) -> FloatArray:
        first, second = subsample(z[:-lag]), subsample(z[lag:])
        with np.errstate(invalid="ignore", divide="ignore"):
            if law.p == 2:
                found = np.sign(first) * np.sign(second)
            else:
                total = first + second
                found = np.maximum(np.abs(first - second), step / 2) / (total - 2 * start)
                found = found[(total < cap) & (first >= start) & (second >= start)]
        return found[~np.isnan(found)]

    if law.p == 2:
        chance = np.nanmean(np.sign(subsample(z))) ** 2
    else:  # values with lighter tails than an exponential's are closer even when unrelated
        # Any long lags show that. Three of them pool more pairs.
        far = np.concatenate([pairs(z.size // part) for part in (2, 3, 5)])
        chance = min(0.5, far.mean()) if far.size else 0.5

    def correlation(lag: int) -> tuple[float, float]:
        found = pairs(lag)
        if not found.size or chance in (1.0, law.p - 1):
            return 0.0, math.inf
        mean, error = found.mean(), 1 / math.sqrt(found.size)
        if law.p == 2:
            return math.sin(math.pi / 2 * (mean - chance) / (1 - chance)), math.pi / 2 * error
        odds = mean * (1 - chance) / max(chance * (1 - mean), 1e-12)
        # This has the slope 8 in the mean, whose terms vary by 1 / sqrt 12 and share their values.
        return max(1 - odds**2, 0.0), 3 * error

    return correlation


class Memory(NamedTuple):
    """How long the values stay correlated, given beta."""

    time: float  # the lag at which the correlation falls to 1/e
    spacing: int  # of the values of a strand
    persistence: float  # the length of a correlation that outlasts that spacing, or 0
    wanders: bool  # over much of the series
    reach: int = 0  # the last lag at which Gaussian values are seen to be correlated

    def can_mimic(self, timescale: float) -> bool:
        """Say whether this correlation alone could give such a time scale."""
        if self.persistence / _PERSISTENT_RANGE < timescale < _SEPARATION * self.persistence:
            return True
        return timescale < _SEPARATION * max(self.time, self.spacing / _SPACING_MARGIN)

    def notes(self) -> Iterator[str]:
        """Yield what to tell the user if the values are judged in strands."""
        if self.wanders:
            yield "The series wanders. Analyse its increments, or remove its trend."
        if self.spacing > 1:
            yield (
                f"Neighbours are correlated, so the values are dealt into {self.spacing} "
                "interleaved series, whose evidence is pooled."
            )
        if self.persistence:
            yield "Some correlation persists, as from a cycle or a trend, and counts as beta's."


def own_memory(series: PreparedSeries, step: float) -> Memory:
    """Measure the values' own correlation, and choose a spacing at which they are independent."""
    z, law = series.z, series.law
    nobs = int(np.count_nonzero(~np.isnan(z)))
    correlation = cache(_lagged_correlation(series, step))
    # A correlation of the energies that is small beside the sampling error can be ignored.
    tolerance = 2 / math.sqrt(nobs)
    time, needed = _decay(correlation, z.size, tolerance ** (1 / law.p))
    spacing = math.ceil(min(needed, _MOST_SPACING * time, z.size))
    if nobs < _FEWEST_VALUES * spacing:
        return Memory(time, 1, 0.0, wanders=True)
    # At twice that spacing an exponential decay has left e^-8, which no pairs can measure.
    persistence = needed if needed > 2 * spacing else 0.0
    spacing = min(int(_SPACING_MARGIN * spacing), nobs // _FEWEST_VALUES)
    lags = _correlated_lags(z, math.sqrt(tolerance)) if law.p == 2 else []
    # No strand may hold both a value and its echo, which comes after a lull.
    while any(lag > needed and lag % spacing == 0 for lag in lags):
        spacing += 1
    return Memory(time, spacing, persistence, wanders=False, reach=max(lags, default=0))


def _decay(
    correlation: Callable[[int], tuple[float, float]], size: int, negligible: float
) -> tuple[float, float]:
    """Return the lags at which a correlation falls to 1/e, and for good below `negligible`.

    Either is inf if no lag will do that leaves a strand enough values.
    """
    time = spacing = math.inf
    lag, last_lag, last = 1, 0, 1.0
    # An oscillation first passes through 0 at a quarter of its period, and again at thrice that.
    while lag <= min(3 * spacing, size // _FEWEST_VALUES):
        value, error = correlation(lag)
        if time == math.inf and value < 1 / math.e:
            time = last_lag + (lag - last_lag) * (last - 1 / math.e) / (last - value)
        quiet = abs(value) < max(negligible, -ndtri(FALSE_ALARM / 2) * error)
        spacing = min(spacing, lag) if quiet else math.inf
        lag, last_lag, last = max(lag + 1, round(_LAG_GROWTH * lag)), lag, value
    return max(time, 1.0), spacing


def _sign_correlations(values: FloatArray, lags: int) -> FloatArray:
    """Return the autocorrelations of the signs, which beta does not affect, from lag 1 on."""
    signs = np.sign(values)
    signs = np.nan_to_num(signs - np.nanmean(signs))
    length = next_fast_len(signs.size + lags, real=True)
    products = irfft(np.abs(rfft(signs, length)) ** 2, length)[: lags + 1]
    return products[1:] / products[0] if products[0] > 0 else np.zeros(lags)


def _correlated_lags(z: FloatArray, negligible: float) -> list[int]:
    """Return every lag at which Gaussian values are correlated; none if that never dies out."""
    cases = np.flatnonzero(~np.isnan(z))[:_MOST_CASES]
    found = _sign_correlations(z[cases[0] : cases[-1] + 1], cases.size // _FEWEST_VALUES)
    # Bartlett's error at each lag allows for the correlations at the lower ones.
    errors = np.sqrt((1 + 2 * (np.cumsum(found**2) - found**2)) / cases.size)
    least = np.maximum(2 / math.pi * negligible, -ndtri(FALSE_ALARM / 2 / found.size) * errors)
    lags = np.flatnonzero(np.abs(found) > least) + 1
    return lags.tolist() if (lags <= found.size / 2).all() else []


def prediction_errors(series: PreparedSeries, spacing: int) -> tuple[FloatArray, int] | None:
    """Return each value less its linear prediction, and the number of values that this uses.

    For Gaussian values the errors are independent given beta, and their variance is proportional
    to 1 / beta. They are NaN just after a gap or a cap. Returns None if the prediction is exact,
    leaves some correlation, or reaches back further than the `spacing` of independent values.
    """
    z = series.z
    if series.capped.size:  # A value at a cap cannot predict, and its own error is a lower limit.
        z = z.copy()
        z[series.capped] = np.nan
    coefficients = _autoregression(series.z, z)
    if coefficients is None or coefficients.size > spacing:
        return None
    order = coefficients.size
    errors = np.full(z.size, np.nan)
    errors[order:] = series.z[order:] - np.convolve(z[:-1], coefficients, "valid")
    seen = errors[~np.isnan(errors)]
    if not np.median(np.abs(subsample(seen))) > _LEAST_ERROR:
        return None
    return (errors, order) if _uncorrelated(seen, 2 * max(spacing, _MOST_ORDER)) else None


def _uncorrelated(values: FloatArray, lags: int) -> bool:
    """Apply Box and Pierce's test to the signs."""
    values = values[:_MOST_CASES]
    found = _sign_correlations(values, min(lags, values.size // 2))
    return bool(found.any() and chdtrc(found.size, values.size * (found @ found)) > FALSE_ALARM)


def _autoregression(target: FloatArray, z: FloatArray) -> FloatArray | None:
    """Return the coefficients of z's lags 1, 2, ..., as many as Schwarz's criterion chooses.

    Cases of large values are scaled down, so that neither an outlier nor a hot spell decides.
    """
    most = int(np.clip(z.size // _FEWEST_VALUES, 1, _MOST_ORDER))
    stride = z.size // _MOST_CASES | 1
    lagged = np.array([z[most - lag : z.size - lag : stride] for lag in range(most + 1)])
    lagged[0] = target[most::stride]  # Without the steps up to a cap, the slopes would be low.
    complete = ~np.isnan(lagged)
    for lag in range(most):
        complete[lag + 1] &= complete[lag]
    counts = np.count_nonzero(complete, axis=1)
    # Gaps may take half of the cases, and so at most double the variance of a coefficient.
    most = int(np.count_nonzero(counts[1:] >= counts[1] / 2))
    if (cases := counts[most]) < _FEWEST_VALUES:
        return None
    # The value itself goes last, after its lags.
    lagged = np.roll(lagged[: most + 1].compress(complete[most], axis=1), -1, axis=0)
    lagged /= np.hypot(1, np.abs(lagged).max(axis=0) / 4)  # This bounds each case's leverage.
    gram = lagged @ lagged.T
    if not gram[-1, -1] > 0:
        return None
    # A ridge of the size of the sums' rounding keeps an exactly predictable series solvable.
    ridge = cases * np.finfo(float).eps * gram.trace()
    factor = np.linalg.cholesky(gram + ridge * np.eye(most + 1))
    # This is what 1, 2, ... lags leave unexplained.
    unexplained = np.cumsum(factor[-1, ::-1] ** 2)[::-1][1:]
    order = 1 + int(np.argmin(cases * np.log(unexplained) + math.log(cases) * np.arange(most)))
    return np.linalg.solve(factor[:order, :order].T, factor[-1, :order])


def whiten(series: PreparedSeries, spacing: int) -> tuple[PreparedSeries, int] | None:
    """Return the series with the energies of its prediction errors, and the prediction's order."""
    if spacing == 1 or series.law.p != 2 or not (predicted := prediction_errors(series, spacing)):
        return None
    errors, order = predicted
    # They are scaled as the values were, so that beta is still the inverse of their variance.
    errors /= typical_size(errors[~np.isnan(errors)])
    capped = series.capped[~np.isnan(errors[series.capped])]
    return series._replace(energy=energies(errors, series.law), capped=capped), order
