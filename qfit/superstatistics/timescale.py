"""Whether beta fluctuates slowly, and on what time scale.

At short lags beta's autocorrelation falls as 1 - (lag / T)^a, and T is the lag at which that fall
would reach 0. If beta is redrawn after holding times of any law, a = 1 and T is their mean. If it
drifts with the correlation exp(-(lag / T)^a), T is the 1/e time. With u = lag / T the shapes are

    jumps    exp_(1 + bend)(-u)   a triangle for fixed holding times (bend = -1), an exponential
                                  for memoryless ones (0), a power law above
    drift    exp(-u^a)            rough for a = 1, differentiable for a = 2; or the power laws

They are fitted to the mean squared differences between adjacent windows of every width, which
unlike autocorrelations have nearly independent errors. Nearly regular jumps give much the same
differences as a smooth drift with half their T, so a line in the differences' spectrum counts for
jumps. Where the choice stays open, the interval spans both readings.

The literature reads another time scale from the kurtosis within windows; see `KurtosisCurve`.
"""

import math
from bisect import bisect_left
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dct, next_fast_len, rfft
from scipy.special import betaincc, expit, gamma, gammainc

from .._core import FloatArray
from .._core.arrays import read_only
from .._core.threads import map_tasks
from ..results.report import Estimate, critical_value
from .kernels import add_contrasts, mean_kurtosis
from .series import FALSE_ALARM, subsample

Centre = Literal["window", "series"]

# validation.superstatistics chooses the fewest holds, the holds a cosine, the saturation, the error
# of a drift and the odds of jumps.
FEWEST_HOLDS = 10
"""In fewer, a time scale cannot be told from a trend."""
STRETCHES = 256
"""Terms are first added within this many stretches of time."""
_HOLDS_A_COSINE = 6  # Over fewer holds, a cosine misses some of the correlation between neighbours.
_FEWEST_COSINES = 3  # With fewer degrees of freedom, Student's t has no variance.

_PER_OCTAVE = 8
"""The grid has this many times in an octave, and a parabola interpolates between them."""
_BENDS = -1 + 0.07 * np.arange(26)  # The grid steps over the removable singularities at 0 and 1/2.
_POWERS = np.linspace(1, 2, 9)
_JUMPS = slice(0, _BENDS.size)
_DRIFT = slice(np.count_nonzero(_BENDS < 0), None)

# The bounded function reaches a half at so many times the median energy, which one normal value in
# 20 exceeds. A high quantile would follow a wide beta's hottest spells, which end too soon.
_SATURATION = 8.4
_FEWEST_WITHIN_DF = 8  # With fewer, the beta law no longer describes the shuffles.

_BAND = (0.6, 1.5)  # These frequencies, in units of 1 / time, leave out the second harmonic.
_LONGEST = 1 << 17  # One Fourier transform takes at most this many contrasts.

_REWEIGHTINGS = 3  # The weights depend on the fit, and settle in this many rounds.
# This error in log T arises as beta, its logarithm and the energy lose a drift at different rates.
_DRIFT_ERROR = 0.05
_JUMP_LOG_ODDS = 1.0  # These are the prior odds, since superstatistics speaks of a beta that holds.

_ENOUGH_WINDOWS = 512  # With so many side by side, overlapping ones add nothing.
_MOST_OVERLAP = 10  # At most this many windows hold each value.


def log_t_interval(value: float, log_error: float, dof: int, alpha: float) -> FloatArray:
    """Return the limits of a t interval for the logarithm of `value`."""
    with np.errstate(over="ignore"):
        return value * np.exp(critical_value(alpha, dof) * log_error * np.array([-1, 1]))


def replicate_errors(terms: FloatArray, holds: float) -> FloatArray:
    """Return nearly independent draws of the error of ``terms.sum(axis=0)``, one a row.

    They are the projections of the terms on the slowest cosines. A half-period spans six or more
    of the series' `holds` holding times, so that correlation between neighbours counts in full.
    Their mean square is a variance with one degree of freedom a row: the low-frequency estimator of
    Müller and Watson (2015, NBER paper 21564), as the R package nse documents it. The fastest
    cosine's half-period still spans three terms.
    """
    count = int(np.clip(holds / _HOLDS_A_COSINE, _FEWEST_COSINES, len(terms) // 3))
    return dct(terms, axis=0)[1 : count + 1] / np.sqrt(2)


@cache
def shapes(octaves: int) -> tuple[NDArray[np.int64], FloatArray, FloatArray, FloatArray]:
    """Tabulate the shapes as windows see them, for a series of about 2^octaves values.

    Returns the widths, the times, and the mean correlations of the values within a window and
    between adjacent windows. Those two have the axes (time, shape, width).
    """
    widths = np.unique(np.rint(2 ** np.arange(0, octaves - 0.9, 0.5)).astype(np.int64))
    times = 2 ** (np.arange((octaves + 1) * _PER_OCTAVE) / _PER_OCTAVE)
    time = times[:, None, None]

    def variance_of_sum(width: NDArray[np.int64]) -> FloatArray:
        both = [_bent(width / time, time), _stretched(width / time, time)]
        return np.where(width == 1, 1, np.concatenate(both, axis=1))

    one, two = variance_of_sum(widths), variance_of_sum(2 * widths)
    within = (one - widths) / np.maximum(widths * (widths - 1), 1)
    return widths, times, within, (two - 2 * one) / (2 * widths**2)


def _bent(u: FloatArray, time: FloatArray) -> FloatArray:
    """Return the variance of a sum of u `time` values whose correlation is a q-exponential."""
    bend = _BENDS[:, None]
    with np.errstate(divide="ignore"):
        log_base = np.log1p(np.maximum(bend * u, -1))
    integral = (u - np.expm1((2 - 1 / bend) * log_base) / (2 * bend - 1)) / (1 - bend)
    # Euler and Maclaurin's term turns the integral over lags into their sum.
    return 2 * time**2 * integral + (u - np.expm1(-log_base / bend)) / 6


def _stretched(u: FloatArray, time: FloatArray) -> FloatArray:
    """Return the same for the correlation exp(-u^a)."""
    a = _POWERS[:, None]
    zeroth, first = (gamma(k / a) * gammainc(k / a, u**a) / a for k in (1, 2))
    # The sum exceeds the integral by the cusp at lag 0, which is -2 zeta(-a) u time^(1 - a).
    cusp = (2 - a) * u * time ** (1 - a)
    return 2 * time**2 * (u * zeroth - first) + (cusp - np.expm1(-(u**a))) / 6


class Fluctuation:
    """Running sums of a bounded function of the energy, so that no single value dominates.

    The energies come in strands, a row each. Within a strand they are independent given beta.
    """

    def __init__(self, energy: FloatArray) -> None:
        seen = ~np.isnan(energy)
        typical = _SATURATION * np.median(subsample(energy[seen]))
        signal = energy / (energy + typical)
        signal[~seen] = 0.0
        signal -= signal.sum(axis=1, keepdims=True) / seen.sum(axis=1, keepdims=True).clip(1)
        signal[~seen] = 0.0
        self.strands, self.size = energy.shape
        self.squares = float(np.einsum("ij,ij", signal, signal))
        self.count, self.total = np.zeros((2, self.strands, self.size + 1))
        np.cumsum(seen, axis=1, out=self.count[:, 1:])
        np.cumsum(signal, axis=1, out=self.total[:, 1:])
        self.nobs = float(self.count[:, -1].mean())  # in a strand

    def shuffle_pvalue(self) -> float:
        """Return the chance that a shuffle's windows differ as much, at the most telling width.

        Over all shuffles, the share of variance between windows closely follows a beta law, so
        none need be drawn. The mean share of several strands varies less than that law allows.
        Bonferroni's factor pays for the choice of width.
        """
        nobs, pvalues = self.nobs, []
        for level in range(1, int(math.log2(self.size / 2)) + 1):
            count = np.diff(self.count[:, :: 1 << level], append=self.count[:, -1:])
            total = np.diff(self.total[:, :: 1 << level], append=self.total[:, -1:])
            windows = np.count_nonzero(count) / self.strands
            if 1 < windows < nobs - _FEWEST_WITHIN_DF and self.squares > 1e-20 * nobs:
                share = np.sum(total * total / np.maximum(count, 1)) / self.squares
                pvalues.append(betaincc((windows - 1) / 2, (nobs - windows) / 2, min(share, 1)))
        return min(1.0, len(pvalues) * float(min(pvalues))) if pvalues else 1.0

    def span(self, time: float) -> float:
        """Return the length of the series, less its gaps that are longer than `time`."""
        width = math.ceil(time)
        counts = np.diff(self.count[:, ::width], append=self.count[:, -1:])
        return min(width * int(counts.any(axis=0).sum()), self.size)

    def regular(self, time: float) -> bool:
        """Say whether beta changes at even intervals of about `time`, as in data taken in batches.

        The contrast between adjacent windows peaks at each change, so a schedule is a line in its
        spectrum. Noise has exponential powers, with the mean median / log 2. The largest of m
        exceeds x times that mean with a chance of at most m exp(-x).
        """
        width, stride = max(1, round(time / 2)), max(1, int(time / 8))
        if time < 2 or self.size < FEWEST_HOLDS * time:
            return False
        middle = np.arange(width, self.size - width + 1, stride)[:_LONGEST]
        before, at, after = (self.total[:, middle + step].sum(0) for step in (-width, 0, width))
        contrast = (2 * at - before - after) ** 2
        length = next_fast_len(2 * contrast.size, real=True)
        first, last = (round(length * stride / time * factor) for factor in _BAND)
        power = np.abs(rfft(contrast - contrast.mean(), length)[first : last + 1]) ** 2
        return bool(power.max() > np.median(power) * math.log2(power.size / FALSE_ALARM))


class Timescale(NamedTuple):
    """A time scale in values of a strand, with the standard error of its logarithm."""

    value: float
    log_error: float
    dof: int
    rival: "Timescale | None" = None  # the less likely interpretation, of jumps and drift
    doubt: float = 0.0  # its probability

    def estimate(self, spacing: int, alpha: float) -> Estimate[float]:
        """Return the time scale in steps of the series, whose strands take every `spacing`-th."""
        limits = log_t_interval(self.value, self.log_error, self.dof, alpha)
        log_error, doubt = self.log_error, self.doubt
        if rival := self.rival:
            log_error = math.sqrt(log_error**2 + doubt * math.log(rival.value / self.value) ** 2)
            if doubt > alpha:  # The rival then holds more than the share that is left outside.
                other = log_t_interval(rival.value, rival.log_error, rival.dof, alpha / doubt)
                limits = np.append(limits, other)
        value, limits = spacing * self.value, np.maximum(spacing * limits, 1)
        return Estimate(value, value * log_error, float(limits.min()), float(limits.max()))


class _Contrasts:
    """Mean squared differences between adjacent windows, by width."""

    def __init__(self, fluctuation: Fluctuation) -> None:
        self._fluctuation, size = fluctuation, fluctuation.size
        widths, times, within, between = shapes(int(math.log2(size)))
        sums = np.zeros((widths.size, STRETCHES, 3))
        running = fluctuation.count, fluctuation.total
        map_tasks(lambda j: add_contrasts(sums[j], *running, widths[j]), range(widths.size))
        weight, _, _ = sums.T
        used = (weight.sum(axis=0) > 0) & (widths <= size / 4)
        weight, squares, noise = sums[used].transpose(2, 1, 0)
        self.widths, total = widths[used], weight.sum(axis=0)
        self.observed, self.white = squares.sum(axis=0) / total, noise.sum(axis=0) / total
        slow = (2 - self.white) * within[..., used] - 2 * between[..., used]
        self._slow = slow[times <= size]
        self._terms = (squares - weight * self.observed) / total
        self.pairs = total / self.widths**2 * ((self.widths // 3) | 1) / self.widths
        self.pairs /= fluctuation.strands

    def fit(self, family: slice, least_error: float = 0.0) -> tuple[Timescale, FloatArray]:
        """Return a family's time scale, and its mean squared difference at each width."""
        observed, white = self.observed, self.white
        slow = np.ascontiguousarray(self._slow[:, family])
        expected = np.maximum(observed, white * observed[0] / white[0])
        for _ in range(_REWEIGHTINGS):
            precision = self.pairs / expected**2
            log_time, expected = _best_fit(observed[None], white, slow, precision)
        time = math.exp(log_time[0])

        errors = replicate_errors(self._terms, self._fluctuation.size / time)
        moved, _ = _best_fit(observed + np.concatenate([errors, -errors]), white, slow, precision)
        variance = np.mean((moved - log_time) ** 2) + least_error**2
        # Few changes cannot reveal how much their own sizes vary, so their number sets a floor.
        variance = max(variance, time / self._fluctuation.span(time))
        return Timescale(time, math.sqrt(variance), len(errors)), expected


def estimate_timescale(fluctuation: Fluctuation) -> Timescale:
    """Return the likelier time scale, of that for jumps and that for drift."""
    contrasts = _Contrasts(fluctuation)
    jumps, under_jumps = contrasts.fit(_JUMPS)
    drift, under_drift = contrasts.fit(_DRIFT, _DRIFT_ERROR)

    precision = contrasts.pairs / (under_jumps * under_drift)
    jumps_misfit = precision @ (contrasts.observed - under_jumps) ** 2
    drift_misfit = precision @ (contrasts.observed - under_drift) ** 2
    # A mean of m squares with expectation E has the variance 2 E^2 / m, whence the quarter.
    log_odds = _JUMP_LOG_ODDS + (drift_misfit - jumps_misfit) / 4
    if fluctuation.regular(jumps.value):
        log_odds -= math.log(FALSE_ALARM)
    doubt = float(expit(-abs(log_odds)))
    likelier, rival = (jumps, drift) if log_odds > 0 else (drift, jumps)
    return likelier._replace(rival=rival, doubt=doubt)


def _best_fit(
    observed: FloatArray, white: FloatArray, slow: FloatArray, precision: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Fit each row of `observed` by a `white` + b `slow`; return log T and the first row's fit."""
    root = np.sqrt(precision)
    unit = white * root / np.linalg.norm(white * root)
    shapes, targets = slow.reshape(-1, white.size) * root, observed * root
    shapes -= np.outer(shapes @ unit, unit)
    shapes /= np.linalg.norm(shapes, axis=1, keepdims=True) + 1e-300
    gain = targets @ shapes.T  # The fit is best where this is largest.
    best = gain[0].argmax()
    fitted = ((targets[0] @ unit) * unit + gain[0, best] * shapes[best]) / root

    # A parabola through the grid's best time and its neighbours, for each shape.
    gain = gain.reshape(len(observed), *slow.shape[:2])
    step = gain.argmax(axis=1, keepdims=True).clip(1, len(slow) - 2)
    low, middle, high = (np.take_along_axis(gain, step + i, axis=1)[:, 0] for i in (-1, 0, 1))
    slope, curvature = (high - low) / 2, np.maximum(2 * middle - low - high, 1e-300)
    shift = slope.clip(-curvature, curvature) / curvature
    shape = (middle + shift * (slope - shift * curvature / 2)).argmax(axis=1)
    steps = (step[:, 0] + shift)[np.arange(len(observed)), shape]
    # The fit gives the next weights, so a floor keeps it positive.
    return steps * math.log(2) / _PER_OCTAVE, np.maximum(fitted, 0.1 * observed[0] + 1e-150)


class KurtosisCurve:
    """The mean kurtosis of windows, about their own means or the series', by their width."""

    def __init__(self, z: FloatArray, about: Centre) -> None:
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
        curve, low, high = cache(self.__call__), 1, 2
        while not curve(high) >= level:
            if high >= self._z.size // 2:
                return None
            low, high = high, min(2 * high, self._z.size // 2)
        high = bisect_left(range(high), True, low + 1, key=lambda width: curve(width) >= level)
        below, above = curve(high - 1), curve(high)
        return float(high) if math.isnan(below) else high - (above - level) / (above - below)
