"""Many fits from one data set: by window, lag or threshold."""

from dataclasses import replace
from functools import partial
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import FloatArray, as_float, as_real, censored_parts, is_censored
from .._checks import whole_number
from .._kernels.aliases import IntArray
from .._labels import in_order_of, name_of
from ..likelihood import Maxima, maximise_each, maximise_segments, maximise_series
from ..likelihood.prepare import as_weights
from ..likelihood.screening import screen_series
from ..results.adequacy import is_random_walk
from .batch_result import BatchResult
from .options import FitOptions, Request, check_options
from .sandwiches import Allowance, Origin, allowance, single_allowance

MOST_FITS = 2_500_000  # with their intervals, these take 6 GB
MOST_LAGGED_VALUES = 200_000_000
_OVERLAPS = 3  # the least HAC bandwidth for overlapping sums, in lengths of the overlap
_LEAST_EXCEEDANCES = 30  # above the highest default threshold
_DEFAULT_THRESHOLDS = 30


def one_series(x: ArrayLike, weights: ArrayLike | None) -> tuple[np.ndarray, FloatArray | None]:
    raw = as_real(x, "x")
    if raw.ndim != 1:
        raise ValueError(f"x must be one series; got shape {raw.shape}")
    return raw, None if weights is None else as_weights(
        in_order_of(x, weights, "weights"), raw.shape
    )


def fit_segments(
    raw: np.ndarray,
    weights: FloatArray | None,
    starts: IntArray,
    stops: IntArray,
    request: Request,
    order: IntArray | None = None,
) -> tuple[Maxima, Allowance]:
    """Fit slices of `raw`, which is the user's series taken in `order`."""
    maxima = maximise_segments(raw, starts, stops, request.settings, weights)
    origin = Origin(raw, None if weights is None else weights.copy(), starts, stops, order)
    return maxima, allowance(request.cov_type, origin, raw.size)


def fit_rolling(
    x: ArrayLike, window: int, step: int = 1, dist: str = "qgaussian", **options: Unpack[FitOptions]
) -> BatchResult:
    """Fit every full window of a series.

    Parameters
    ----------
    x : array_like
        The series. Each fit is labelled by its window's last position, or by a pandas index there.
    window : int
        The number of values in a window, counting any that are missing.
    step : int, default 1
        The distance between windows.
    dist : {"qgaussian", "qexponential"}, default "qgaussian"
        The family.
    **options
        The keywords of `fit`, but for `axis`.

    Returns
    -------
    BatchResult

    Examples
    --------
    >>> import qfit
    >>> qfit.fit_rolling(qfit.qgaussian(1.5).rvs(1000, rng=0), 500, step=250).labels
    array([499, 749, 999])
    """
    request = check_options(dist, options)
    raw, weights = one_series(x, request.weights)
    window, step = whole_number(window, "window"), whole_number(step, "step")
    if window > raw.size:
        raise ValueError(f"window is {window}, but the series has only {raw.size} values")
    if (raw.size - window) // step >= MOST_FITS:
        raise ValueError(f"that is more than {MOST_FITS:,} windows, the limit: raise `step`")
    stops = np.arange(window, raw.size + 1, step)
    index = getattr(x, "index", None)
    labels = stops - 1 if index is None or callable(index) else index[stops - 1]
    fits = fit_segments(raw.copy(), weights, stops - window, stops, request)
    return BatchResult(*fits, "window_end", labels)._named_as(name_of(x))


def fit_lags(
    x: ArrayLike, lags: ArrayLike, dist: str = "qgaussian", **options: Unpack[FitOptions]
) -> BatchResult:
    """Fit the sums of consecutive values, for each number of terms: q against aggregation lag.

    All overlapping sums are used, and HAC errors allow for the overlap.

    Parameters
    ----------
    x : array_like
        Increments, such as log returns. With nan_policy="omit", no sum spans a gap.
    lags : array_like of int
        The numbers of terms; 1 is the series itself.
    dist : {"qgaussian", "qexponential"}, default "qgaussian"
        The family.
    **options
        The keywords of `fit`, but for `axis` and `weights`.

    Returns
    -------
    BatchResult

    Examples
    --------
    >>> import qfit
    >>> q = qfit.fit_lags(qfit.qgaussian(1.4).rvs(20_000, rng=0), [1, 30]).q
    >>> bool(q[1] < q[0])  # independent terms add up towards a normal law
    True
    """
    settings, weights, cov_type = check_options(dist, options)
    if weights is not None:
        raise ValueError("fit_lags takes no weights: sums need each value in its place")
    raw, _ = one_series(x, None)
    listed = [whole_number(lag, "each lag") for lag in np.ravel(lags)]
    if max(listed, default=0) > raw.size:
        raise ValueError(f"a lag of {max(listed)} is longer than the series, {raw.size} values")
    terms = np.array(listed, dtype=int)
    if terms.size * raw.size > MOST_LAGGED_VALUES:
        raise ValueError(f"lags times values may be at most {MOST_LAGGED_VALUES:,}: use fewer lags")
    values = as_float(raw, "x")
    if isinstance(raw, np.ma.MaskedArray) and not np.isnan(raw.compressed()).any():
        settings = replace(settings, nan_policy="omit")
    found = screen_series(values, settings.resolution) if settings.resolution else None
    remarks: tuple[str, ...] = ()
    if found and found.fills and (settings.nan_policy == "omit" or not np.isnan(values).any()):
        values = np.where(np.isin(values, found.fills), np.nan, values)  # no sum may span a gap
        remarks = tuple(
            f"{fill:.12g} looks like a marker for missing data: {found.spikes[fill]:,} left out,"
            " with the sums that hold them."
            for fill in found.fills
        )
        settings = replace(settings, nan_policy="omit")
    if is_random_walk(values[np.isfinite(values)]):
        raise ValueError(
            "fit_lags sums increments, but these values drift like levels or prices: pass their"
            " differences, or their log returns"
        )
    fits = [
        partial(lambda lag: maximise_series(_moving_sums(values, lag), settings), lag)
        for lag in terms
    ]
    maxima = maximise_each(settings, fits)
    for row, data in maxima.own_data.items():
        maxima.own_data[row] = replace(data, remarks=remarks)
    robust = allowance(cov_type, None, None)._replace(least_lags=_OVERLAPS * (terms - 1))
    return BatchResult(maxima, robust, "lag", terms)._named_as(name_of(x))


def _moving_sums(values: FloatArray, lag: int) -> FloatArray:
    """Add by doubling: a running total would spread a NaN, or a huge value's rounding error."""
    if lag == 1:
        return values.copy()
    half = _moving_sums(values, lag // 2)
    with np.errstate(invalid="ignore"):
        sums = half[: -(lag // 2)] + half[lag // 2 :]
        return sums[:-1] + values[lag - 1 :] if lag % 2 else sums


def fit_thresholds(
    x: ArrayLike,
    thresholds: ArrayLike | None = None,
    dist: str = "qexponential",
    **options: Unpack[FitOptions],
) -> BatchResult:
    """Fit a q-exponential above each threshold, to see from where q settles.

    Parameters
    ----------
    x : array_like or scipy.stats.CensoredData
        The values.
    thresholds : array_like, optional
        By default, 30 values from the median to the one that leaves 30 above it.
    dist : "qexponential"
        The only family that has a threshold.
    **options
        The keywords of `fit`, but for `axis` and `threshold`.

    Returns
    -------
    BatchResult

    Examples
    --------
    >>> import qfit
    >>> qfit.fit_thresholds(qfit.qexponential(1.3).rvs(200_000, rng=0), [0, 1, 2]).q.round(1)
    array([1.3, 1.3, 1.3])
    """
    if "threshold" in options:
        raise TypeError("pass `thresholds`, not `threshold`")
    settings, weights, cov_type = check_options(dist, {**options, "threshold": 0.0})
    name = name_of(x)
    if not is_censored(x):
        x, weights = one_series(x, weights)
    levels = _usual_thresholds(x) if thresholds is None else as_float(thresholds, "thresholds")
    levels = levels.flatten()
    each = [check_options(dist, {**options, "threshold": level}).settings for level in levels]
    maxima = maximise_each(settings, [partial(maximise_series, x, own, weights) for own in each])
    robust = single_allowance(cov_type, x, weights, fitted=0)
    return BatchResult(maxima, robust, "threshold", levels)._named_as(name)


def _usual_thresholds(x: ArrayLike) -> FloatArray:
    values = as_float(censored_parts(x)[0] if is_censored(x) else x, "x")
    values = np.sort(values[np.isfinite(values)])
    if values.size < 2 * _LEAST_EXCEEDANCES:
        raise ValueError(f"pass `thresholds`: {values.size} values are too few to choose them from")
    above = np.geomspace(values.size // 2, _LEAST_EXCEEDANCES, _DEFAULT_THRESHOLDS).astype(int)
    return np.unique(values[-1 - above])
