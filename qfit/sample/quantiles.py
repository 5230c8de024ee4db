"""Quantiles and expected shortfalls of the values, from a law that was fitted to most of them.

A fit may leave out spikes, and the values below a threshold. Those still count among the values. So
if a share r of the values was fitted, the quantile with a share s of all values beyond it is the
law's with s / r beyond, once any spikes out there are taken off s. Its interval is the profile
interval of the law's quantile, with the error of r added.
"""

import math
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import BoolArray, FloatArray, IntArray
from .._core.arrays import RealArray, as_float, as_real, is_censored
from .._core.checks import check_alpha, probability
from ..data.chunks import is_dask
from ..data.observations import Observations
from ..data.screening import find_markers, real_values
from ..data.settings import Records, Settings
from ..engine import dependence_kernels as serial
from ..engine.likelihood import delta_gradient
from ..engine.maximum import function_interval
from ..engine.newton_kernels import failed
from ..engine.sandwich import CovType, sandwich
from ..results import fit as fits
from ..results.fit import Function, beyond_profile, critical_values, function_error, interval
from ..results.report import Estimate, critical_value
from .dependence import CovarianceOptions
from .maxima import off_the_plateau
from .model import SampleFit, holding, scipy_family
from .profile_kernels import NO_MEAN_K, fill_level_bounds, fill_levels

_SAME_SHARE = 1e-12  # 1 - 0.9 is not quite 0.1.
_MOST_BLOCKS = 1024  # Events are counted in so many blocks, which is enough for the cosines.
# `python -m validation.constants` sets these two against other choices.
_LENT_POWER, _MOST_LENT = 2 / 3, 2.5


class RiskMeasure(NamedTuple):
    """A quantile or an expected shortfall, in the upper tail or the lower."""

    upper: bool
    mean: bool  # If true, it is the mean beyond the quantile.


class FittedRate(NamedTuple):
    """What one fit left out, in shares of all the real values."""

    rate: float  # This share was fitted.
    spikes: Mapping[float, float]
    error: float  # The log of `rate` has this error, if the values are independent.
    error_ratio: float = 1.0  # Dependence multiplies the error by this.
    threshold: float | None = None  # The values that were not fitted lie below this.

    def moved(self, errors: float) -> "FittedRate":
        """Return the shares with the log odds of `rate` moved by so many errors."""
        if self.rate >= 1:
            return self
        step = errors * self.error * self.error_ratio / (1 - self.rate)
        rate = self.rate / (self.rate + (1 - self.rate) * math.exp(-step))
        factor = (1 - rate) / (1 - self.rate)
        spikes = {value: share * factor for value, share in self.spikes.items()}
        return self._replace(rate=rate, spikes=spikes)


Rates = Mapping[int, FittedRate]
"""By row, for the fits that left out real values."""


def design_factor(events: BoolArray, groups: IntArray | None = None) -> float:
    """Return the width of the 95% interval of a count of events, over that of independent ones.

    It comes from the counts in `groups`, or else from the series of counts in short blocks of time.
    """
    if groups is None:
        width = -(-events.size // _MOST_BLOCKS)
        edges = np.append(serial.block_starts(events.size, width), events.size)
        counts, sizes = np.diff(np.flatnonzero(events).searchsorted(edges)), np.diff(edges)
    else:
        counts, sizes = np.bincount(groups, events), np.bincount(groups)
    rate = counts.sum() / events.size
    if not 0 < rate < 1 or sizes.size < 2:
        return 1.0
    excess, plain = counts - rate * sizes, events.size * rate * (1 - rate)
    variance, df = excess @ excess * sizes.size / (sizes.size - 1), sizes.size - 1
    if groups is None:
        robust = sandwich(None, excess[None], CovType("HAC"))
        variance, df = robust.matrix.item() * robust.critical_factors.item() ** 2, robust.df[0]
    return max(
        math.sqrt(variance / plain) * float(critical_value(0.05, df) / critical_value(0.05)), 1
    )


def _may_be_bunched(events: BoolArray, values: RealArray) -> bool:
    """Tell whether events may come in bunches, other than because the values were sorted.

    Rare events seldom show a long memory, so the values are asked too.
    """
    head = as_float(values[: serial.PIECE], "x")
    head = head[np.isfinite(head)]
    if not head.size or serial.values_are_sorted(head):
        return False
    centre = float(np.partition(head, head.size // 2)[head.size // 2])
    spread = float(np.abs(head - centre).mean())
    clustered = serial.come_in_clusters(events[: serial.PIECE])
    return clustered or (spread > 0 and serial.is_dependent(head, centre, spread))


def find_rate(
    data: Observations,
    settings: Settings,
    cov_options: CovarianceOptions,
    cov_type: str,
    row: int = 0,
) -> FittedRate | None:
    """Return what one fit left out, if anything. `cov_type` is the one that it came to use."""
    fills, threshold = data.screening.markers if data.screening else (), settings.threshold
    spikes = {value: float(count) for value, count in data.spikes.items() if value not in fills}
    if not spikes and threshold is None:
        return None
    given = cov_options.given(row)
    if given is None or is_censored(given.values) or is_dask(given.values):
        uncounted = given, data.edges, cov_options.least_lags
        if threshold is not None and any(each is not None for each in uncounted):
            raise ValueError(
                "this fit did not count the values below its threshold, so it has no quantiles of"
                " all the values: pass an array to fit_tail. `dist` is the law above the threshold"
            )
        total = data.count + sum(spikes.values())
        rate, shares = data.count / total, {value: n / total for value, n in spikes.items()}
        return FittedRate(rate, shares, math.sqrt((1 - rate) / data.count), threshold=threshold)
    raw = as_real(given.values, "x")
    real, values = real_values(raw, find_markers(raw, settings)), np.ma.getdata(raw)
    for fill in fills:
        real &= values != fill
    total, used, count = float(np.count_nonzero(real)), data.count, data.count
    if given.weights is not None:
        weights = given.weights * real
        total = weights.sum()
        if data.sampling:
            for value in spikes:
                distance = np.abs(values - value)
                spikes[value] *= float(weights[distance == np.nanmin(distance)].mean())
            above = weights if threshold is None else weights[values > threshold]
            used = above.sum() - sum(spikes.values())
            count = data.count**2 / float(data.frequencies @ data.frequencies)
    rate, error_ratio = min(used / total, 1.0), 1.0
    if cov_type in ("HAC", "cluster") or cov_options.cov_type.kind == "auto":
        left = np.isin(values, list(spikes)) if threshold is None else values <= threshold
        if cov_options.codes is not None:
            groups = cov_options.codes[given.positions(np.flatnonzero(real))]
            error_ratio = design_factor(~left[real], groups)
        elif cov_type == "HAC" or _may_be_bunched(~left[real], values):
            error_ratio = design_factor(~left[real])
    shares = {value: n / total for value, n in spikes.items()}
    return FittedRate(rate, shares, math.sqrt((1 - rate) / count), error_ratio, threshold)


class LawQuantiles(NamedTuple):
    """A quantile or shortfall of each fitted law."""

    value: FloatArray
    error: FloatArray
    bounds: FloatArray
    error_ratio: FloatArray | float  # This is the robust error over the plain one.


class AffineMap(NamedTuple):
    """The values' quantile is `offset` plus `factor` times the law's, with `share` beyond it."""

    share: FloatArray
    offset: FloatArray
    factor: FloatArray

    def of(self, levels: FloatArray) -> FloatArray:
        return self.offset + np.where(self.factor == 0, 0.0, self.factor * levels)


def among_spikes(
    kind: RiskMeasure, tail: float, fitted: FittedRate, beyond: Callable[[FloatArray], FloatArray]
) -> tuple[float, float, float]:
    """Return one row of an `AffineMap`. `beyond` gives the law's share beyond any values."""
    spikes = sorted(fitted.spikes.items(), reverse=kind.upper)
    outside = beyond(np.array([value for value, _ in spikes])).tolist() if spikes else []
    # The spikes within the tail leave `left` of it, and add `total` to its sum.
    left, total = tail, 0.0
    for (value, share), law in zip(spikes, outside, strict=True):
        if left <= fitted.rate * law:
            break
        taken = min(share, left - fitted.rate * law)
        if taken < share and not kind.mean:
            return 0.5, value, 0.0
        left, total = left - taken, total + taken * value
    if left > fitted.rate * (1 + _SAME_SHARE):
        return math.nan, math.nan, math.nan
    if left <= _SAME_SHARE * tail:
        return 0.5, total / tail, 0.0
    share = min(left / fitted.rate, 1.0)
    return (share, total / tail, left / tail) if kind.mean else (share, 0.0, 1.0)


def with_rate(
    law: LawQuantiles, moved: FloatArray, z: float, rates: Rates, outer: int
) -> LawQuantiles:
    """Add the error of a rate. The rows of `moved` are the quantiles at its two limits.

    On each side the two distances add as errors do. But a record that happens to be calm has a low
    rate and a light tail together, and few exceedances in which to show their dependence. So on the
    `outer` side the law's ratio of errors is at least a power of the rate's, up to a limit, and the
    two errors' correlation is the share of the rate's variance that is due to dependence.
    """
    error_ratio, floors = np.ones((2, law.value.size)), np.full(law.value.size, math.nan)
    for row, fitted in rates.items():
        error_ratio[outer, row], floors[row] = fitted.error_ratio, fitted.threshold
    shifts = moved - law.value
    shifts = np.nan_to_num(np.where(np.isnan(shifts), -shifts[::-1], shifts), nan=0.0)
    shifts = np.abs([shifts.min(axis=0, initial=0), shifts.max(axis=0, initial=0)])
    shared = 1 - error_ratio**-2

    def added(own: FloatArray, other: FloatArray) -> FloatArray:
        return np.hypot(own + shared * other, np.sqrt(1 - shared**2) * other)

    lent = np.fmin(error_ratio**_LENT_POWER, _MOST_LENT)
    borrowed = np.fmax(lent / np.fmax(law.error_ratio, 1), 1)
    low, high = added(borrowed * np.abs(law.bounds.T - law.value), shifts)
    # In a very heavy tail the two act as factors on the height above the threshold.
    height = np.maximum(law.bounds[:, 0] - floors, 0)
    least = floors + height * (1 - shifts[0] / (law.value - floors))
    bounds = np.column_stack([np.fmax(law.value - low, least), law.value + high])
    bounds = np.where(np.isfinite(law.value)[:, None], bounds, law.bounds)
    return law._replace(error=added(law.error, shifts.mean(axis=0) / z).mean(axis=0), bounds=bounds)


class FittedLaw:
    """The law of each row of a fit. A share is its probability beyond a quantile, or NaN."""

    rates: Rates

    def __init__(self, fit: fits.Fit) -> None:
        self.fit = fit

    def values(self, kind: RiskMeasure, shares: FloatArray) -> FloatArray:
        raise NotImplementedError

    def estimates(self, kind: RiskMeasure, shares: FloatArray, alpha: float) -> LawQuantiles:
        raise NotImplementedError

    def beyond(self, row: int, values: FloatArray, upper: bool) -> FloatArray:
        raise NotImplementedError


def stretched(
    law: FittedLaw, kind: RiskMeasure, value: FloatArray, bounds: FloatArray, by: FloatArray
) -> FloatArray:
    """Return each row's bounds moved `by` times as far from `value`, in the log of their height.

    Strong dependence can multiply z by ten. That far out, the likelihood of independent values
    is so flat that its bound would be hundreds of times any value seen.
    """
    if not (by > 1).any():
        return bounds
    quantile = kind._replace(mean=False)
    median, quartile = (law.values(quantile, np.full(value.size, p)) for p in (0.5, 0.25))
    near, far = (np.arcsinh((each - median) / (quartile - median)) for each in (value, bounds.T))
    moved = (median + (quartile - median) * np.sinh(near + by.T * (far - near))).T
    return np.where((by > 1) & ~np.isnan(moved), moved, bounds)


def _affine_map(law: FittedLaw, kind: RiskMeasure, tail: float, rates: Rates) -> AffineMap:
    rows = np.full((law.fit.size, 3), [tail, 0.0, 1.0])
    for row, fitted in rates.items():
        rows[row] = among_spikes(kind, tail, fitted, partial(law.beyond, row, upper=kind.upper))
    return AffineMap(*rows.T.copy())


def tail_quantile(
    law: FittedLaw, kind: RiskMeasure, tail: float, alpha: float, rates: Rates
) -> LawQuantiles:
    """Return the quantile or shortfall with a share `tail` of all the values beyond it.

    It is NaN if that lies below a threshold.
    """
    mapped = _affine_map(law, kind, tail, rates)
    with np.errstate(all="ignore"):
        own = law.estimates(kind, mapped.share, alpha)
        if law.fit.rival:
            theirs = type(law)(law.fit.rival).estimates(kind, mapped.share, alpha)
            own = own._replace(bounds=fits.spanning(own.bounds, theirs.bounds))
        if not rates:
            return own
        error = np.where(mapped.factor == 0, 0.0, mapped.factor * own.error)
        own = LawQuantiles(mapped.of(own.value), error, mapped.of(own.bounds.T).T, own.error_ratio)
        z, moved = float(critical_value(alpha)), np.empty((2, law.fit.size))
        for out, side in zip(moved, (-1, 1), strict=True):
            others = {row: fitted.moved(side * z) for row, fitted in rates.items()}
            other = _affine_map(law, kind, tail, others)
            out[:] = other.of(law.values(kind, other.share))
        return with_rate(own, moved, z, rates, int(kind.upper))


def quantile(law: FittedLaw, p: float, alpha: float, *, mean: bool = False) -> Estimate:
    """Return the quantile of all the values at p or, with `mean`, the mean beyond it."""
    p = probability(p, "p")
    cut = [fitted for fitted in law.rates.values() if fitted.threshold is not None]
    upper = p >= 0.5 or bool(cut)
    if mean and cut and p < 0.5:
        raise ValueError(
            f"p = {p:g} asks for the lower tail, but only values above a threshold were"
            " fitted: use fit_tail with side='lower'"
        )
    kind, tail = RiskMeasure(upper, mean), 1 - p if upper else p
    found = tail_quantile(law, kind, tail, check_alpha(alpha), law.rates)
    if cut and not law.fit.shape and math.isnan(found.value[0]):
        raise ValueError(
            f"the level at p = {p:g} lies below the threshold {cut[0].threshold:g}, which only"
            f" {cut[0].rate:.3%} of the values exceed. Raise p, or lower the threshold"
        )
    return law.fit.as_estimate(found.value, found.error, found.bounds)


class CompiledLaw(FittedLaw):
    """The q-Gaussians or q-exponentials of a compiled fit, whose quantiles have kernels."""

    fit: SampleFit

    @cached_property
    def rates(self) -> Rates:  # type: ignore[override]
        maxima, kinds = self.fit.maxima, self.fit.cov_types
        incomplete, found = maxima.piled | (maxima.settings.threshold is not None), {}
        for row in np.flatnonzero(incomplete & ~failed(maxima.outcome)).tolist():
            settings = maxima.settings_of(row)
            data = maxima.observations(row)
            if fitted := find_rate(data, settings, self.fit.cov_options, kinds[row], row):
                found[row] = fitted
        return found

    @cached_property
    def gaps(self) -> FloatArray:
        """How far above loc the exceedances start: rounded ones do so on the edge of a cell."""
        maxima, gaps = self.fit.maxima, np.zeros(self.fit.maxima.size)
        if maxima.settings.threshold is not None:
            for row in np.flatnonzero(maxima.records["truncated"]).tolist():
                if limits := maxima.observations(row).truncation:
                    gaps[row] = limits[0] - maxima.point(row).centre
        return gaps

    def beyond(self, row: int, values: FloatArray, upper: bool) -> FloatArray:
        law = scipy_family(self.fit.maxima.settings.family)
        q, loc, scale = self.fit.maxima.parameters()[row]
        if not upper:
            return law.cdf(values, q, loc, scale)
        seen = law.sf(loc + self.gaps[row], q, loc, scale) if self.gaps[row] else 1.0
        return np.minimum(law.sf(values, q, loc, scale) / seen, 1.0)

    def _values_and_slopes(self, kind: RiskMeasure, shares: FloatArray) -> FloatArray:
        maxima, out = self.fit.maxima, np.empty((shares.size, 4))
        fill_levels(out, maxima.records, *kind, shares, self.gaps)
        endless = self.fit.at_power_law & (self.gaps == 0)
        if endless.any() and not self.fit.shape:
            raise ValueError(
                "a pure power law has no quantiles without a least value: pass the values to"
                " fit_tail, with the truncation as the threshold"
            )
        out[endless | failed(maxima.outcome)] = math.nan
        return out

    def values(self, kind: RiskMeasure, shares: FloatArray) -> FloatArray:
        return self._values_and_slopes(kind, shares)[:, 0]

    def estimates(self, kind: RiskMeasure, shares: FloatArray, alpha: float) -> LawQuantiles:
        maxima, found = self.fit.maxima, self._values_and_slopes(kind, shares)
        value, slopes = found[:, 0], np.where(maxima.settings.free, found[:, 1:], 0.0)
        variance = np.einsum("ri,rij,rj->r", slopes, self.fit.covariance().unitless, slopes)
        robust, slopes = self.fit.sandwich, np.nan_to_num(slopes, posinf=1, neginf=-1)
        error_ratio = robust.error_ratio_along(slopes) if robust else 1.0
        critical = critical_values(self.fit, alpha, maxima.k, slopes)[:, :: 1 if kind.upper else -1]
        bounds = (critical.T * error_ratio).T.copy()
        bounds[np.isnan(value)] = math.nan
        outer, shapes = int(kind.upper), maxima.k
        endless = np.zeros(maxima.size, bool)
        if kind.mean and (kind.upper or maxima.settings.p == 2):
            low, high = interval(self.fit, 0, alpha).T
            endless = (high >= 1 + maxima.settings.p / 2) & ~np.isnan(value)
            # Next to a shape of 1, the search for the inner end starts lower.
            start = np.fmax(0.5 * ((low - 1) / (maxima.settings.p + 1 - low) + 1), 0.0)
            shapes = np.where(shapes > NO_MEAN_K, np.minimum(start, shapes), shapes)
            bounds[endless, outer] = math.nan
        stretch = beyond_profile(bounds.T, robust).T
        bounds /= stretch

        def work(values: FloatArray, records: Records, rows: NDArray[np.intp]) -> None:
            off_the_plateau(records)
            records["k"], own = shapes[rows], bounds[rows]
            fill_level_bounds(own, values, records, *kind, shares[rows], self.gaps[rows])
            bounds[rows] = own

        maxima.apply(work)
        bounds = stretched(self, kind, value, bounds, stretch)
        # Next to q's upper limit a level overflows, or leaves the search none of its digits.
        loc = self.fit.parameters[:, 1]
        vast = self.fit.uneven & (np.abs(value - loc) * np.finfo(float).eps > maxima.scale)
        bounds[vast, 1 - outer] = loc[vast]
        if maxima.settings.p == 1:
            bounds = np.maximum(bounds, self.fit.parameters[:, [1]])
        bounds[endless, outer] = math.inf if kind.upper else -math.inf
        error = maxima.scale * np.sqrt(variance)
        return LawQuantiles(value, error, holding(bounds, value), error_ratio)


class EngineLaw(FittedLaw):
    """The law of a fit on the engine, whose quantiles are profiled as any function is."""

    fit: fits.EngineFit

    def function(self, kind: RiskMeasure, share: float, *params: FloatArray) -> FloatArray:
        """Return the quantile or shortfall for each set of parameters."""
        raise NotImplementedError

    def outer_shape(self, upper: bool, *params: FloatArray) -> FloatArray:
        """Return the Pareto shape of one tail. From 1 up, the tail has no mean."""
        raise NotImplementedError

    def values(self, kind: RiskMeasure, shares: FloatArray) -> FloatArray:
        return self.function(kind, shares[0], *self.fit.estimates.params.T)

    def _bounds(self, function: Function, critical: FloatArray) -> FloatArray:
        if np.isnan(critical).any():
            return np.full(2, math.nan)
        best, robust = self.fit.best, self.fit.sandwich
        found = {z: function_interval(best, function, z, robust) for z in set(critical)}
        return np.array([found[z][side] for side, z in enumerate(critical)])

    def estimates(self, kind: RiskMeasure, shares: FloatArray, alpha: float) -> LawQuantiles:
        function, value = partial(self.function, kind, shares[0]), self.values(kind, shares)
        shape, error = partial(self.outer_shape, kind.upper), function_error(self.fit, function)
        has_errors = np.isfinite(self.fit.errors).all()
        # Of a shortfall that is infinite, or all but, it is known only to lie beyond the quantile.
        if not np.isfinite(error[0] if has_errors else value[0]):
            function = partial(self.function, kind._replace(mean=False), shares[0])
        params, robust, outer = self.fit.estimates.params, self.fit.sandwich, int(kind.upper)
        slopes = delta_gradient(function, params, self.fit.errors) * self.fit.covariance().units
        critical = critical_values(self.fit, alpha, shape(*params.T), slopes)[0, :: 2 * outer - 1]
        error_ratio = robust.error_ratio_along(slopes) if robust else 1.0
        stretch = beyond_profile(critical * error_ratio, robust)
        bounds = self._bounds(function, critical / stretch)[None]
        bounds = stretched(self, kind, function(*params.T), bounds, stretch[None])[0]
        if kind.mean:
            heaviest = self._bounds(shape, np.full(2, critical.max()))[1]
            if heaviest >= 1 or np.isinf(value[0]):
                bounds[outer] = math.inf if kind.upper else -math.inf
        return LawQuantiles(value, error, bounds[None], error_ratio)
