"""From a user's series to local energies on an even time grid, with NaN in gaps."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Hashable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.fft import irfft, next_fast_len, rfft
from scipy.special import chdtrc

from .._core import FloatArray
from .._core.arrays import as_float, as_times, read_only
from .._core.checks import NAN_POLICIES, FitError, one_of
from .._runtime import pd
from ..data.screening import screen_series
from .kernels import fill_window_sums, mean_kurtosis
from .models import LocalLaw

_LONGEST_SKIP = 10  # index steps; weekends and holidays are shorter
_PAIRS = 100_000  # enough to measure a correlation to 0.005
_CLOCK_JITTER = 0.1  # an index is a clock if most steps are this close to the usual one
_MOST_PADDING = 3  # gaps add at most this many slots for each row, which bounds memory
_FALSE_HALT = 0.01  # the share of series in which chance gives a run of half a halt's length
_MOST_ENERGY = 1e250  # so that sums of energies stay finite
_TIED = 1e-11  # closer values, in units of the typical size, differ only by the centring's rounding
_ZERO_ENERGY = 1e-24  # a lone value with less is the centre itself
_STEP_QUANTILE = 0.01  # of the distances from a tie: the rounding step, safe from a few strays
_FEWEST_NEIGHBOURS = 8  # independent values, from which beta at a capped one is judged
_EM_STEPS = 20  # enough unless nearly all of a window is at the cap


class RowIndex(NamedTuple):
    """The rows of the user's series."""

    missing: NDArray[np.bool_]
    positions: NDArray[np.intp] | None  # on the time grid, where that has more slots
    labels: pd.Index | None
    name: Hashable


class PreparedSeries(NamedTuple):
    """A series made ready for analysis."""

    z: FloatArray  # (x - loc) / unit, on the time grid
    energy: FloatArray  # of z, or of the errors of its prediction
    spacing: int  # values this far apart are independent, given beta
    loc: float
    unit: float
    law: LocalLaw
    rows: RowIndex
    capped: NDArray[np.intp]  # the places whose energy is only a lower limit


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


def grid_positions(index: pd.Index | None) -> NDArray[np.intp] | None:
    """Return each row's place in time if a regular index skips long stretches, or else None."""
    if index is None:
        return None
    index = as_times(index)
    if hasattr(index, "asi8") and index.asi8 is not None:
        stamps = index.asi8
    elif index.dtype.kind in "iuf":
        stamps = index.to_numpy(float, na_value=np.nan)
    else:
        return None
    if len(index) < 2 or not (index.is_monotonic_increasing or index.is_monotonic_decreasing):
        return None
    steps = np.abs(np.diff(stamps)).astype(float)
    usual = np.median(subsample(steps))
    if not usual > 0 or np.mean(np.abs(subsample(steps) / usual - 1) < _CLOCK_JITTER) < 0.5:
        return None  # times of events, not a clock
    gaps = np.flatnonzero(steps > _LONGEST_SKIP * usual)
    if not gaps.size:
        return None
    slots = np.ones(len(index), np.intp)
    slots[gaps + 1] = np.minimum(
        np.rint(steps[gaps] / usual), 1 + _MOST_PADDING * len(index) // gaps.size
    )
    return np.cumsum(slots) - 1


def halts(x: FloatArray) -> NDArray[np.bool_]:
    """Mark runs of one value that are too long for rounding to explain: a halt, a stuck sensor."""
    marked = np.zeros(x.size, bool)
    repeats = x[1:] == x[:-1]
    if repeats.any():
        edges = np.flatnonzero(np.diff(repeats, prepend=False, append=False))
        starts, lengths = edges[::2], edges[1::2] - edges[::2] + 1
        chance = starts.size / (x.size - repeats.sum() + 1)
        # Twice the longest run that chance gives, as calm spells repeat more.
        marked_runs = lengths > 2 * math.log(_FALSE_HALT / x.size) / math.log(chance)
        change = np.zeros(x.size + 1, np.int8)
        change[starts[marked_runs]] = 1
        change[(starts + lengths)[marked_runs]] -= 1
        marked = np.cumsum(change[:-1], dtype=np.int8).astype(bool)
    return marked


def energies(z: FloatArray, law: LocalLaw) -> FloatArray:
    """Return the energies of centred values of typical size 1.

    Zeros, or ties next to zero, are rounded values: they get at least their cell's mean energy.
    """
    energy = np.minimum(law.energy(z), _MOST_ENERGY)
    distance = np.abs(z - z[np.nanargmin(energy)])
    tied = distance < _TIED
    if np.count_nonzero(tied) > 1 or energy[tied][0] < _ZERO_ENERGY:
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
    width = max(round(2 * series.law.p * math.sqrt(time)), _FEWEST_NEIGHBOURS) * series.spacing
    window = series.capped // width
    count, total = (sums[window] for sums in window_totals(energy, width))
    filled = limit
    for _ in range(_EM_STEPS):
        added = np.bincount(window, filled - limit)[window]
        filled = series.law.mean_energy_above(limit, count / (series.law.p * (total + added)))
    energy[series.capped] = filled
    return energy


# Reading a series, and setting aside the values that are not measurements.


def read_series(series: ArrayLike, nan_policy: str) -> tuple[FloatArray, pd.Index | None]:
    """Return the values and their pandas index, if any."""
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
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(series, pandas.Series | pandas.DataFrame):
        return x, series.index
    return x, None


def check_lower_end(values: FloatArray, loc: float) -> None:
    if values.min() < loc:
        raise FitError(
            f"exponential values cannot lie below loc = {loc:g}, but the series has "
            f"{values.min():g}; pass a lower loc, or local='gaussian'"
        )


def set_aside(
    x: FloatArray, law: LocalLaw, resolution: float | str | None, rounding: str, notes: list[str]
) -> tuple[FloatArray, list[float]]:
    """Return the series with NaN for its halts, spikes and fill values, and its caps."""
    halted = halts(x)
    running = np.where(halted, np.nan, x) if halted.any() else x
    try:
        screening = screen_series(running, resolution, rounding, law.family)
    except FitError as error:
        raise FitError(
            "the values pile up at their least or greatest, which could be a cap or a spike. If it "
            "stands for no event or no data, make those values NaN and pass nan_policy='omit'; or "
            "pass resolution=None to take every value as it is"
        ) from error
    low, high = screening.caps
    # An exponential value at a lower cap has little energy, whatever it really was.
    caps = [cap for cap in (low if law.p == 2 else None, high) if cap is not None]
    if caps:
        halted &= ~np.isin(x, caps)  # correlated values stay at a cap for long runs
    if halted.any():
        notes.append(f"{halted.sum():,} values in long runs of one value were treated as gaps.")
    left_out = halted
    if screening.spikes:
        seen = ~np.isnan(running)
        left_out[seen] = ~screening.keep(running[seen])
    notes.extend(screening.notes)
    return np.where(left_out, np.nan, x) if left_out.any() else x, caps


def open_gaps(x: FloatArray, rows: RowIndex, notes: list[str]) -> FloatArray:
    """Return the series with NaN in the skips of its index."""
    if rows.positions is not None:
        x, packed = np.full(rows.positions[-1] + 1, np.nan), x
        x[rows.positions] = packed
        notes.append("Long skips of the index were treated as gaps.")
    return x


# The values' own correlation, given beta: how long it lasts, and how to remove it.

_SIGNIFICANT = 3.5  # standard errors, as dozens of lags are tested
_LAG_GROWTH = 1.25  # lags grow geometrically, so that a long memory costs few of them
_NEGLIGIBLE_CORRELATION = 0.01  # of the energies, however long the series
_MOST_SPACING = 4  # correlation times, after which an exponential decay has left 2%
_SPACING_MARGIN = 1.5  # no value is lost by it, and any correlation left would pass for beta's
_SHORTEST_STRAND = 30
_SEPARATION = 3  # correlation times; the values' own correlation can mimic a shorter time scale
_SHORTEST_TIME = 1.5  # steps; a correlation too weak to be seen can mimic a shorter one
_PERSISTENT_RANGE = 8  # a persistent correlation mimics time scales down to this part of its length
_MOST_ORDER = 24
_VALUES_A_COEFFICIENT = 30
_MOST_CASES = 8000  # each coefficient fitted to these adds about 0.01% to the errors' variance
_MOST_TESTED = 1 << 16
_HARMLESS = 0.4  # summed squared correlations, times root n, that the shuffle test cannot see
_FEWEST_LAGS = 50
_WHITE_LEVEL = 1e-3  # how often a good prediction is given up
_REWEIGHTINGS = 2
_RIDGE = 1e-12  # keeps the equations of an exactly predictable series solvable
_LEAST_ERROR = 1e-5  # of the values' size; smaller errors of prediction are arithmetic's


def _lagged_correlation(z: FloatArray, law: LocalLaw) -> Callable[[int], tuple[float, float]]:
    """Return a function of the lag: the local correlation there, and its standard error.

    It looks only at ratios of values, which a shared beta leaves alone: the product of signs for
    Gaussian values, and |x - y| / (x + y), which is uniform, for exponential ones.
    """

    def pairs(lag: int) -> FloatArray:
        first, second = subsample(z[:-lag]), subsample(z[lag:])
        with np.errstate(invalid="ignore"):
            if law.p == 2:
                found = np.sign(first) * np.sign(second)
            else:
                found = np.abs(first - second) / (first + second)
        return found[~np.isnan(found)]

    if law.p == 2:
        chance = np.nanmean(np.sign(subsample(z))) ** 2
    else:  # values with lighter tails than an exponential's are closer even when unrelated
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
        return max(1 - odds**2, 0.0), 3 * error

    return correlation


class Memory(NamedTuple):
    """How long the values stay correlated, given beta."""

    time: float  # the lag at which the correlation falls to 1/e
    spacing: int  # of the values of a strand
    persistence: float  # the length of a correlation that outlasts that spacing, or 0
    correlated: bool  # at all, however weakly
    wanders: bool  # over much of the series

    def can_mimic(self, timescale: float) -> bool:
        """Say whether this correlation alone could give such a time scale."""
        if not self.correlated:
            return timescale < _SHORTEST_TIME
        if self.persistence / _PERSISTENT_RANGE < timescale < _SEPARATION * self.persistence:
            return True
        return timescale < _SEPARATION * max(self.time, self.spacing / _SPACING_MARGIN)


def own_memory(z: FloatArray, law: LocalLaw) -> Memory:
    """Measure the values' own correlation, and choose a spacing at which they are independent."""
    nobs = int(np.count_nonzero(~np.isnan(z)))
    correlation = cache(_lagged_correlation(z, law))
    # A correlation of the energies that is small beside the sampling error can be ignored.
    tolerance = max(_NEGLIGIBLE_CORRELATION, 2 / math.sqrt(nobs))
    time, needed = _decay(correlation, z.size, tolerance ** (1 / law.p))
    spacing = math.ceil(min(needed, _MOST_SPACING * time, z.size))
    if nobs < _SHORTEST_STRAND * spacing:
        return Memory(time, 1, 0.0, correlated=True, wanders=True)
    persistence = needed if needed > 2 * spacing else 0.0
    spacing = min(int(_SPACING_MARGIN * spacing), nobs // _SHORTEST_STRAND)
    correlated = spacing > 1 or _decay(correlation, z.size, 0.0)[1] != 1
    return Memory(time, spacing, persistence, correlated, wanders=False)


def _decay(
    correlation: Callable[[int], tuple[float, float]], size: int, negligible: float
) -> tuple[float, float]:
    """Return the lags at which a correlation falls to 1/e, and for good below `negligible`.

    Either is inf if no lag up to a twentieth of the length will do.
    """
    time, spacing, quiet = math.inf, 0, 0
    lag, last_lag, last = 1, 0, 1.0
    while (quiet < 3 or lag <= 3 * spacing) and lag <= max(size // 20, 3):
        value, error = correlation(lag)
        if time == math.inf and value < 1 / math.e:
            time = last_lag + (lag - last_lag) * (last - 1 / math.e) / (last - value)
        # It must stay quiet up to thrice the lag, since an oscillation passes through zero.
        quiet = quiet + 1 if abs(value) < max(negligible, _SIGNIFICANT * error) else 0
        if quiet == 1:
            spacing = lag
        lag, last_lag, last = max(lag + 1, round(_LAG_GROWTH * lag)), lag, value
    return max(time, 1.0), spacing if quiet else math.inf


def prediction_errors(z: FloatArray, spacing: int) -> tuple[FloatArray, int] | None:
    """Return each value less its linear prediction, and the number of values that this uses.

    For Gaussian values the errors are independent given beta, and their variance is proportional
    to 1 / beta. They are NaN just after a gap. Returns None if the prediction is exact, leaves
    some correlation, or reaches back further than the `spacing` of independent values.
    """
    coefficients = _autoregression(z)
    if coefficients is None or coefficients.size > spacing:
        return None
    order = coefficients.size
    errors = np.full(z.size, np.nan)
    errors[order:] = np.convolve(z, np.append(1, -coefficients), "valid")
    seen = errors[~np.isnan(errors)]
    if not np.median(np.abs(subsample(seen))) > _LEAST_ERROR:
        return None
    return (errors, order) if _uncorrelated(seen, max(2 * spacing, _FEWEST_LAGS)) else None


def _uncorrelated(values: FloatArray, lags: int) -> bool:
    """Apply Box and Pierce's test, to values clipped so that beta hardly affects it."""
    size = np.median(np.abs(subsample(values)))
    clipped = values[:_MOST_TESTED].clip(-size, size)
    clipped -= clipped.mean()
    lags = min(lags, clipped.size // 2)
    length = next_fast_len(clipped.size + lags, real=True)
    products = irfft(np.abs(rfft(clipped, length)) ** 2, length)[: lags + 1]
    if not products[0] > 0:
        return False
    squares = np.sum((products[1:] / products[0]) ** 2)
    excess = max(squares - _HARMLESS / math.sqrt(values.size), 0.0)
    return bool(chdtrc(lags, clipped.size * excess) > _WHITE_LEVEL)


def _autoregression(z: FloatArray) -> FloatArray | None:
    """Return the coefficients of lags 1, 2, ..., with their number chosen by Schwarz's criterion.

    Cases are weighted as for Student's errors, so that neither an outlier nor a hot spell decides.
    """
    most = int(np.clip(z.size // _VALUES_A_COEFFICIENT, 1, _MOST_ORDER))
    stride = z.size // _MOST_CASES | 1
    lagged = np.array([z[most - lag : z.size - lag : stride] for lag in range(most + 1)])
    complete = ~np.isnan(lagged)
    for lag in range(most):
        complete[lag + 1] &= complete[lag]
    counts = np.count_nonzero(complete, axis=1)
    most = int(np.count_nonzero(counts[1:] >= counts[1] / 2))  # more would meet too many gaps
    if (cases := counts[most]) < _VALUES_A_COEFFICIENT:
        return None
    lagged = np.roll(lagged[: most + 1].compress(complete[most], axis=1), -1, axis=0)  # value last
    lagged /= np.hypot(1, np.abs(lagged).max(axis=0) / 4)  # bounds each case's leverage
    weighted = lagged
    for _ in range(1 + _REWEIGHTINGS):
        gram = weighted @ weighted.T
        if not gram[-1, -1] > 0:
            return None
        factor = np.linalg.cholesky(gram + _RIDGE * gram.trace() * np.eye(most + 1))
        unexplained = np.cumsum(factor[-1, ::-1] ** 2)[::-1][1:]  # by 1, 2, ... lags
        # Twice Schwarz's penalty, since a changing beta makes chance gains larger.
        penalty = 2 * math.log(cases) * np.arange(most)
        order = 1 + int(np.argmin(cases * np.log(unexplained) + penalty))
        coefficients = np.linalg.solve(factor[:order, :order].T, factor[-1, :order])
        errors = np.abs(lagged[-1] - coefficients @ lagged[:order])
        weighted = lagged / np.hypot(1, errors / (3 * np.median(errors) + _LEAST_ERROR))
    return coefficients


# The kurtosis within sliding windows, and the time scale that the literature reads from it.

CENTRES = ("window", "series")
_ENOUGH_WINDOWS = 512  # with so many side by side, overlapping ones add nothing
_MOST_OVERLAP = 10  # windows that hold each value
_PRECISION = 1.02  # the crossing is bracketed within this factor, then interpolated


def default_widths(size: int) -> list[int]:
    return np.unique(np.geomspace(4, size // 4, 30).round()).astype(int).tolist()


class KurtosisCurve:
    """The mean kurtosis of windows, about their own means or the series', by their width."""

    def __init__(self, z: FloatArray, about: str) -> None:
        seen = ~np.isnan(z)
        self._z, self._share_seen = read_only(z), np.count_nonzero(seen) / z.size
        self._centre = math.nan
        if about == "series" and self._share_seen:
            self._centre = float(z.mean(where=seen))

    def __call__(self, width: int) -> float:
        size = self._z.size
        windows = min(max(size // width, _ENOUGH_WINDOWS), _MOST_OVERLAP * size // width)
        fewest = max(width * self._share_seen / 2, 2.0)
        return mean_kurtosis(self._z, width, min(windows, size - width + 1), self._centre, fewest)

    def crossing(self, level: float) -> float | None:
        """Return the width at which the curve first rises to `level`, up to half the series."""
        low, below, high = 1, 1.0, 2
        while not (above := self(high)) >= level:
            if high >= self._z.size // 2:
                return None
            low, below, high = high, above, min(2 * high, self._z.size // 2)
        while high > max(low + 1, _PRECISION * low):
            middle = (low + high) // 2
            if (value := self(middle)) >= level:
                high, above = middle, value
            else:
                low, below = middle, value
        if math.isnan(below):
            return float(high)
        return low + (high - low) * (level - below) / (above - below)
