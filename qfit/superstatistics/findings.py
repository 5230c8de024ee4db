"""What a series shows of beta: its law, whether that holds up, and its value at each time.

In a window that is short beside the time scale, beta is nearly constant. So n values of total
energy E have the marginal likelihood

    integral of f(beta) beta^(n/p) exp(-beta E) d beta

under a law f. Each law is fitted at two widths, and extrapolated to windows that straddle no change
of beta. Windows that share a beta repeat its evidence, so errors and likelihood ratios come from
the spread between long stretches of time.

The best law is checked against the marginal fit's q, and against the characteristic function of the
windows' log beta. Local beta is the posterior of a hidden Markov chain on a grid of log beta.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import loggamma, ndtr, ndtri, stdtr

from .._core import FloatArray
from .._core.arrays import elementwise
from .._core.threads import map_chunks
from ..engine.likelihood import Likelihood, Parameter, Space
from ..engine.maximum import maximise
from ..results.adequacy import Misfit
from ..results.report import Estimate, format_pvalue
from ..sample.result import FitResult
from . import timescale as timescales
from .kernels import GAMMA, INVERSE_GAMMA, LOGNORMAL, fill_log_average, fill_smoothed
from .models import Mixture
from .series import LocalLaw, Memory, PreparedSeries, interleaved, uncensored, whiten, window_totals
from .timescale import FEWEST_HOLDS, STRETCHES, Fluctuation, Timescale, replicate_errors

LAWS = {"gamma": GAMMA, "lognormal": LOGNORMAL, "inverse_gamma": INVERSE_GAMMA}

# Bins of log energy are this share of a window's noise wide, and add 0.07^2 / 12 of its variance.
_BIN = 0.07
_LARGEST_OFFSET = 680  # Its exponential is still a float.
_MOST_VARIANCE = 1e4
# These are in units of 1 / the spread of log beta. Lower ones see only its mean and variance.
_FREQUENCIES = (1.5, 2.5)
# Windows that mix two betas may move a characteristic function this far. validation.superstatistics
# chooses this, the coarse step below, the widths of the windows and the longest time scale.
_STRADDLING_MISFIT = 0.015
# The trapezoidal rule over one value's log energy has this range and step.
_LOG_ENERGY_RANGE, _LOG_ENERGY_STEP = 30, 0.5

_ALPHA = 0.01
"""How often independent values may be given a time scale, or a true law be rejected."""
# Odds of 20 are "strong" evidence for Kass and Raftery (1995), as the R package pcal quotes them.
_DECISIVE = math.log(20)
USUAL_ALPHA = 0.05
"""That of the interval that must end within half the series, and of the band around local beta."""
# Rounding to a smaller share of the scale moves the windows' q by about 0.01 at most.
_COARSE_STEP = 0.5
_TOO_SHORT = (
    "the size of the values does change slowly, but the series is too short to show how slowly. "
    "It must span ten time scales, and twice the longest that the data allows."
)
_WANDERS = "the values are correlated over much of the series."

_BLOCKS_A_HOLD = 12  # So short a block seldom holds a change of beta.
_GRID_STEP = 0.7  # in posterior standard deviations of log beta
_MOST_POINTS = 1024
_CHUNK = 2048
_MARGIN = 12 * _BLOCKS_A_HOLD  # Blocks further away say nothing about beta here.


class EnergyWindows:
    """Consecutive windows, grouped by count and energy.

    `count` and `total` have a row for each strand. Grouping makes the cost of a likelihood
    independent of the length of the series.
    """

    def __init__(self, count: FloatArray, total: FloatArray, p: int) -> None:
        where = np.flatnonzero(count)
        self.stretch = where % count.shape[-1] * STRETCHES // count.shape[-1]
        count, total = count.ravel()[where].astype(np.int64), total.ravel()[where]
        self.noise = p / count.mean()  # about the sampling variance of a window's log beta
        step = _BIN * math.sqrt(self.noise)
        bins = np.rint(np.log(total / count) / step).astype(np.int64)
        lowest, span = bins.min(), np.ptp(bins) + 1
        keys, self.group, self.weight = _group((count - count.min()) * span + (bins - lowest))
        self.power = (keys // span + count.min()) / p
        self.log_beta = -(keys % span + lowest) * step - math.log(p)

    def by_stretch(self, values: FloatArray) -> FloatArray:
        """Add up a value of each group, less its mean, over the windows of each stretch of time."""
        centred = values - np.average(values, weights=self.weight)
        return np.bincount(self.stretch, centred[self.group], STRETCHES).astype(float)


class _MixingLikelihood(Likelihood):
    """The parameters are the law's centre, and its variance plus the windows' noise."""

    step = 1e-3  # The quadrature's error would swamp finer differences.
    slack = 1e-2

    def __init__(self, windows: EnergyWindows, law: int) -> None:
        self._windows, self._law, self.weights = windows, law, windows.weight
        self._mean = np.average(windows.log_beta, weights=self.weights)
        within = windows.noise * math.exp(2 * self.step), _MOST_VARIANCE
        centre = Parameter.real("centre", self._mean)
        self.space = Space([centre, Parameter.positive("variance", within=within)])

    def starts(self) -> list[tuple[float, float]]:
        noise, deviations = self._windows.noise, self._windows.log_beta - self._mean
        variance = np.average(deviations**2, weights=self.weights) / (1 + noise)
        return [(self._mean - noise / 2, max(variance, noise))]

    def terms(self, values: FloatArray) -> FloatArray:
        """Return each group's log-likelihood, less that at its own best beta."""
        windows, (centres, totals) = self._windows, values.T
        offsets = centres[:, None] - windows.log_beta
        energy = windows.power * np.exp(np.minimum(offsets, _LARGEST_OFFSET))
        out = windows.power * (offsets + 1)
        for row, own, total in zip(out, energy, totals.tolist(), strict=True):
            s = 1 / (total - windows.noise)
            row += elementwise(fill_log_average, self._law, s, energy=own, power=windows.power)
        return out


class LawFit:
    """The maximum likelihood of a law of `kernels`, whose `variance` is 1 / s."""

    def __init__(self, windows: EnergyWindows, law: int) -> None:
        self._best = maximise(_MixingLikelihood(windows, law))
        self.centre, self._total = self._best.values.tolist()
        self.variance = self._total - windows.noise

    def llf(self) -> FloatArray:
        """Return each group's log-likelihood."""
        return self._best.likelihood.terms(self._best.values[None])[0]

    def influence(self) -> FloatArray:
        """Return each group's share of the error of `variance`."""
        scores, inverse = self._best.scores(), self._best.covariance
        if np.isnan(inverse).any():  # At a limit the curvature can have either sign.
            information = (scores * self._best.likelihood.weights) @ scores.T
            inverse = np.linalg.pinv(information).astype(float)
        return self._total * inverse[1] @ scores


def _group(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, FloatArray]:
    """Return the distinct keys, each key's place among them and their counts."""
    if keys.max() > 4 * keys.size:
        distinct, place, counts = np.unique(keys, return_inverse=True, return_counts=True)
        return distinct, place, counts.astype(float)
    counts = np.bincount(keys)  # Counting saves a sort where there are many windows.
    distinct = np.flatnonzero(counts)
    return distinct, (np.cumsum(counts > 0) - 1)[keys], counts[distinct].astype(float)


class Mixing(NamedTuple):
    """What the windows say. The dictionaries have one entry for each of `LAWS`."""

    width: int
    centre: dict[str, float]
    variance: dict[str, float]
    log_ratio: dict[str, float]  # log-likelihood less the best law's, as if from independent data
    error: float  # of the gamma law's variance
    dof: int
    noise: float
    misfit_pvalue: float  # of the best law, against the spread of the windows' betas

    @property
    def best(self) -> str:
        return max(LAWS, key=self.log_ratio.__getitem__)

    def q(self, law: LocalLaw, alpha: float) -> Estimate[float]:
        """Return the marginal q of the gamma law."""
        variance = self.variance["gamma"]
        # The variance's error grows in proportion to this total, so its logarithm is symmetric.
        total = variance + self.noise
        limits = timescales.log_t_interval(total, self.error / total, self.dof, alpha)
        low, high = (float(law.q(max(limit - self.noise, 0))) for limit in limits)
        slope = (1 + variance / law.p) ** -2
        return Estimate(float(law.q(variance)), float(slope * self.error), low, high)


def _fit_mixing(energy: FloatArray, p: int, time: float) -> Mixing:
    """Fit and compare the laws, for a beta that holds for about `time` values.

    `energy` has a row for each strand.
    """
    holds = energy.shape[1] / time
    width = max(1, int(min(time / 4, 2 * math.sqrt(time))))
    blocks = np.stack([window_totals(strand, width) for strand in energy], axis=1)

    @cache
    def sliding(parts: int) -> EnergyWindows:
        size = blocks.shape[-1]
        sums = np.zeros((*blocks.shape[:2], size + parts - 1))
        for shift in range(parts):
            sums[..., shift : shift + size] += blocks
        count, total = sums
        return EnergyWindows(count, total, p)

    short, long, compared = (sliding(min(parts, math.ceil(time / 2))) for parts in (1, 2, 3))
    fit = cache(LawFit)

    # A window that straddles a change averages two betas, and hides some of their variance. That
    # loss goes as (width^2 - 1) / (width + p), so two widths extrapolate to none.
    loss, double_loss = ((w * w - 1) / (w + p) for w in (width, 2 * width))
    extrapolation = loss / (double_loss - loss)
    centre, variance = {}, {}
    for name, law in LAWS.items():
        near, far = fit(short, law), fit(long, law)
        centre[name] = near.centre + extrapolation * (near.centre - far.centre)
        hidden = extrapolation * (near.variance - far.variance)
        # The floor only keeps a variance positive, where the windows show next to none.
        variance[name] = near.variance + max(hidden, -near.variance / 2)
    terms = (1 + extrapolation) * short.by_stretch(fit(short, GAMMA).influence())
    terms -= extrapolation * long.by_stretch(fit(long, GAMMA).influence())
    errors = replicate_errors(terms, holds)

    llf = {name: fit(compared, law).llf() for name, law in LAWS.items()}
    best = max(LAWS, key=lambda name: compared.weight @ llf[name])
    log_ratio = {name: _independent_ratio(compared, llf[name] - llf[best], holds) for name in LAWS}
    error = math.sqrt(np.mean(errors**2))
    misfit = _misfit_pvalue(compared, LAWS[best], fit(compared, LAWS[best]), holds)
    return Mixing(width, centre, variance, log_ratio, error, len(errors), long.noise, misfit)


def _independent_ratio(windows: EnergyWindows, terms: FloatArray, holds: float) -> float:
    """Return the sum of the windows' log-likelihood ratios, over the times that each one repeats.

    Windows that share a beta repeat its evidence. The factor is the variance of the sum, over
    what it would be for independent windows.
    """
    total = terms @ windows.weight
    independent = (terms - total / windows.weight.sum()) ** 2 @ windows.weight
    if not independent > 0:
        return 0.0
    actual = np.mean(replicate_errors(windows.by_stretch(terms), holds) ** 2)
    return float(total / max(actual / independent, 1.0))


def _misfit_pvalue(windows: EnergyWindows, law: int, fitted: LawFit, holds: float) -> float:
    """Test a law by the characteristic function of the windows' log beta.

    That is the law's own times the sampling noise's. Its terms are bounded, so a few odd windows
    cannot reject a law, while a beta with two values or a regular swing does.
    """
    spread = math.sqrt(fitted.variance + windows.noise)
    pvalues = []
    for frequency in _FREQUENCIES:
        omega = frequency / spread
        if law == LOGNORMAL:
            expected = np.exp(-fitted.variance * omega**2 / 2)
        else:
            expected = _log_gamma_characteristic(1 / fitted.variance, law * omega)
        misfit = np.exp(1j * omega * (windows.log_beta - fitted.centre))
        misfit -= expected * _log_gamma_characteristic(windows.power, -omega)
        for terms in (misfit.real / windows.weight.sum(), misfit.imag / windows.weight.sum()):
            errors = replicate_errors(windows.by_stretch(terms), holds)
            error = math.sqrt(np.mean(errors**2) + _STRADDLING_MISFIT**2)
            pvalues.append(2 * stdtr(len(errors), -abs(terms @ windows.weight) / error))
    return min(1.0, len(pvalues) * float(min(pvalues)))


def _log_gamma_characteristic(shape: FloatArray | float, omega: float) -> np.ndarray:
    """Return the mean of G^(i omega), for a gamma variable G of mean 1."""
    return np.exp(loggamma(shape + 1j * omega) - loggamma(shape) - 1j * omega * np.log(shape))


def log_estimate_density(law: int, s: float, power: float, offsets: FloatArray) -> FloatArray:
    """Return the density of a window's estimate of log beta, at `offsets` from the law's centre."""
    energy = power * np.exp(-offsets)
    average = elementwise(fill_log_average, law, s, energy=energy, power=power)
    return np.exp(average + power * np.log(energy) - math.lgamma(power))


def nearest_gamma_variance(law: int, variance: float, p: int) -> float:
    """Return the variance of the gamma law whose single values are most like those of `law`."""
    if law == GAMMA:
        return variance
    energy = np.exp(np.arange(-_LOG_ENERGY_RANGE, _LOG_ENERGY_RANGE, _LOG_ENERGY_STEP))
    values = EnergyWindows(np.ones(energy.size), energy, p)
    density = log_estimate_density(law, 1 / variance, 1 / p, values.log_beta)
    values.weight = density / _MixingLikelihood.slack**2  # Its tolerance is in log-likelihood.
    return LawFit(values, GAMMA).variance


@dataclass(frozen=True, eq=False)
class SeriesFindings:
    """What one view of a series shows: a time scale, the laws of beta, and whether they hold up.

    Times count values of a strand, which are `series.spacing` steps apart.
    """

    series: PreparedSeries
    marginal: FitResult | None
    shuffle_pvalue: float
    time: Timescale | None
    doubt: str | None = None  # why there is no time scale
    slow_time: float = 1.0  # over which values may share a beta, even without a time scale

    @cached_property
    def energy(self) -> FloatArray:
        return uncensored(self.series, self.slow_time)

    @cached_property
    def mixing(self) -> Mixing:
        series = self.series
        if math.isnan(self.shuffle_pvalue):
            nans = dict.fromkeys(LAWS, math.nan)
            return Mixing(1, nans, nans, nans, math.nan, 1, math.nan, misfit_pvalue=math.nan)
        energy = interleaved(self.energy, series.spacing)
        return _fit_mixing(energy, series.law.p, self.slow_time)

    @cached_property
    def cross_check_pvalue(self) -> float:
        """Test the best law against the windows' spread, and against the marginal fit's q."""
        if not self.windows_give_q:
            return math.nan
        mixing, law = self.mixing, self.series.law
        if self.marginal is None:
            return mixing.misfit_pvalue
        best = mixing.best
        expected = law.q(nearest_gamma_variance(LAWS[best], mixing.variance[best], law.p))
        marginal_error = np.nan_to_num(np.asarray(self.marginal.bse)[0])
        # The two estimates share their data and err alike, so this overstates the error.
        error = math.hypot(mixing.q(law, _ALPHA).se, marginal_error)
        tails_pvalue = float(2 * ndtr(-abs(expected - float(self.marginal.q)) / error))
        return min(1.0, 2 * min(tails_pvalue, mixing.misfit_pvalue))

    @property
    def coarse(self) -> bool:
        """Whether rounding distorts the windows' energies."""
        fit = self.marginal
        return bool(fit and (fit.resolution or 0.0) > _COARSE_STEP * fit.scale)

    @property
    def windows_give_q(self) -> bool:
        return self.time is not None and not self.coarse

    def mixture(self, name: str, unit: float = 1.0) -> Mixture:
        """Return a fitted law, for values of the typical size `unit`."""
        with np.errstate(over="ignore"):
            mode = np.exp(self.mixing.centre[name] - self.series.law.p * math.log(unit))
        return Mixture(LAWS[name], 1 / self.mixing.variance[name], float(mode), self.series.law)

    @property
    def adequate(self) -> bool:
        if self.rejected or self.doubt == _WANDERS:
            return False
        if self.marginal is None or (self.reason is None and self.mixing.best != "gamma"):
            return True  # The marginal then need not be of the family.
        # The far values come from the few hottest holds, so the tails are judged by the holds.
        whole = self.marginal.fit.misfit
        body = Misfit(whole.distance, whole.size, whole.moves, whole.held)
        tails = whole._replace(size=whole.size / (self.slow_time * self.series.spacing))
        return bool(body.adequate[0] and tails.adequate[0])

    @property
    def rejected(self) -> bool:
        return self.cross_check_pvalue < _ALPHA

    @property
    def sound(self) -> bool:
        return self.time is not None and not self.rejected

    @property
    def reason(self) -> str | None:
        """Why there is no time scale, or no law; None if there are both."""
        if self.time is None:
            return f"There is no time scale: {self.doubt}"
        if self.coarse:
            return "No mixing law is named: the rounding is too coarse to show one."
        if self.rejected:
            pvalue = format_pvalue(self.cross_check_pvalue)
            return f"No mixing law is named: the cross-check rejects even the likeliest ({pvalue})."
        ratios = self.mixing.log_ratio
        alike = [name.replace("_", " ") for name in LAWS if ratios[name] >= -_DECISIVE]
        if len(alike) == 1:
            return None
        laws = f"{', '.join(alike[:-1])} and {alike[-1]}"
        return f"No mixing law is named: the series is too short to choose between {laws}."


def _examine(
    series: PreparedSeries, marginal: FitResult | None, memory: Memory, timescale: float | None
) -> SeriesFindings:
    """Look for a time scale, unless one is given."""
    spacing = series.spacing
    fluctuation = Fluctuation(interleaved(series.energy, spacing))
    pvalue = fluctuation.shuffle_pvalue()

    def without(doubt: str, slow_time: float = 1.0) -> SeriesFindings:
        return SeriesFindings(series, marginal, pvalue, None, doubt, slow_time)

    if timescale is not None:
        time = Timescale(max(timescale / spacing, 1.0), math.nan, 1)
        return SeriesFindings(series, marginal, pvalue, time, None, time.value)
    if memory.wanders:
        return without(_WANDERS)
    if pvalue >= _ALPHA:
        return without("the size of the values fluctuates no more slowly than in their shuffles.")
    time = timescales.estimate_timescale(fluctuation)
    span = fluctuation.span(time.value)
    too_short = span < FEWEST_HOLDS * time.value
    if not too_short and memory.can_mimic(time.value * spacing):
        return without("the values' own correlation can explain the memory in their size.")
    if too_short or time.estimate(1, USUAL_ALPHA).high > span / 2:
        return without(_TOO_SHORT, max(min(time.value, span / FEWEST_HOLDS), 1.0))
    return SeriesFindings(series, marginal, pvalue, time, None, time.value)


def analyse(
    series: PreparedSeries, marginal: FitResult | None, memory: Memory, timescale: float | None
) -> tuple[SeriesFindings, list[str]]:
    """Return what the series shows, allowing for its own correlation, and notes on how.

    Gaussian values are judged by the errors of their linear prediction. Where that shows nothing,
    as when it is the friction that fluctuates, the values are judged in interleaved strands.
    """
    strands = series._replace(spacing=memory.spacing)
    if not (whitened := whiten(series, max(memory.spacing, memory.reach))):
        return _examine(strands, marginal, memory, timescale), list(memory.notes())
    errors, order = whitened
    left = memory._replace(time=max(memory.time, order), spacing=1, persistence=0.0)
    found = _examine(errors, marginal, left, timescale)
    if not (found.sound or memory.persistence):
        other = _examine(strands, marginal, memory, timescale)
        if other.sound:
            return other, list(memory.notes())
    before = "the one" if order == 1 else f"the {order}"
    removed = f"each value's prediction from {before} before it is removed"
    return found, [f"Neighbours are correlated, so {removed}."]


def local_beta_table(findings: SeriesFindings, alpha: float) -> FloatArray:
    """Return each row's posterior mean and interval, for values of typical size 1."""
    series, rows = findings.series, findings.series.rows
    if math.isnan(series.loc):
        return np.full((rows.missing.size, 3), math.nan)
    time = findings.slow_time * series.spacing
    model = findings.mixture(findings.mixing.best)
    blocks, width = _smooth_beta(findings.energy, series.spacing, model, time, alpha)
    beta = blocks[(np.arange(series.z.size) if rows.positions is None else rows.positions) // width]
    beta[rows.missing] = math.nan
    return beta


def _smooth_beta(
    energy: FloatArray, spacing: int, model: Mixture, time: float, alpha: float
) -> tuple[FloatArray, int]:
    """Return the posterior mean and interval for each block of values, and the blocks' width.

    beta is taken to be redrawn from the model's law at random times, `time` apart on average.
    `energy` is in the model's units, and `spacing` values count as one independent value.
    """
    p, width = model.local.p * spacing, max(spacing, math.ceil(time / _BLOCKS_A_HOLD))
    count, total = window_totals(energy, width)
    power, total = count / p, total * (model.mode / spacing)
    seen = count > 0
    estimates = np.log(power[seen] / total[seen])

    # The grid covers what both the law and the data allow, finely enough for the longest holds.
    law, tiny = model._replace(mode=1.0).law_of_beta(), np.finfo(float).eps
    lowest, highest = np.log(np.clip([law.ppf(tiny), law.isf(tiny)], 1e-250, 1e250))
    slack = 1 - ndtri(tiny) * math.sqrt(p / width)  # A block's log beta errs by that root.
    low = max(lowest, min(estimates.min(), 0) - slack)
    high = min(highest, max(estimates.max(), 0) + slack)
    step = _GRID_STEP / math.sqrt(model.s + 2 * time / p + 4)
    log_beta = np.linspace(low, high, min(2 + int((high - low) / step), _MOST_POINTS))
    log_prior = law.logpdf(np.exp(log_beta)) + log_beta
    prior = np.exp(log_prior - log_prior.max()) + tiny**2  # The smoother divides by it.
    prior /= prior.sum()
    stay = (1 - 1 / time) ** width
    out = np.empty((count.size, 3))

    def smooth(part: slice) -> None:
        wide = slice(max(part.start - _MARGIN, 0), part.stop + _MARGIN)
        found = np.empty((power[wide].size, 3))
        fill_smoothed(found, power[wide], total[wide], log_beta, prior, stay, alpha / 2)
        out[part] = found[part.start - wide.start : part.stop - wide.start]

    map_chunks(smooth, count.size, _CHUNK)
    np.exp(out[:, 1:], out=out[:, 1:])
    return out * model.mode, width
