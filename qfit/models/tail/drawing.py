"""The arrays behind the plots of a tail."""

import math
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from ..._arrays import FloatArray
from ..._checks import one_of
from ..._errors import FitError
from ...plots import tail as plots
from ...plots.canvas import MOST_POINTS, get_axes, pyplot
from ...results import critical_value
from .threshold import Top

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .levels import TailLevels

_PERIODS, _SCANNED, _AVERAGED = 25, 25, 150  # points on each curve
_BEYOND_RECORD = 10.0  # the curve runs to this many times the record's length
_LEAST_SCANNED, _LEAST_AVERAGED = 20, 8  # exceedances at the last threshold
_ALPHA = 0.05


def _return_level(tail: "TailLevels", ax: "Axes") -> None:
    shortest, unit = 1 / tail._fitted_per_value, tail.per_year or 1.0
    periods = shortest * np.geomspace(1, _BEYOND_RECORD * tail.nobs, _PERIODS)
    levels = np.array([tail._level_of_period(period, _ALPHA, None) for period in periods])
    data = tail.excesses._maxima.observations()
    values = data.gather()
    order = np.argsort(-values)
    weights = np.ones(values.size) if data.weights is None else data.weights[order]
    beyond = data.counts.sum() + weights.cumsum()  # values at a cap lie above the others
    shown = np.unique(np.geomspace(1, values.size, MOST_POINTS).round().astype(int)) - 1
    seen = shortest * (data.count + 1) / beyond[shown], tail._record.sign * values[order[shown]]
    label = "years" if tail.per_year else "values"
    curve = plots.Band(periods / unit, *levels[:, [0, 2, 3]].T)
    plots.plot_return_level(ax, curve, seen[0] / unit, seen[1], label, tail._series_name)


def _thresholds(tail: "TailLevels", top: Top, least: int, size: int) -> FloatArray:
    last = min(least / top.size, tail.rate)
    levels = top.leaving(np.geomspace(_first_share(tail), last, size))
    return np.unique(np.r_[levels, tail._excesses.level])


def _first_share(tail: "TailLevels") -> float:
    return max(tail.rate, min(0.5, 30 * tail.rate))


def _q(tail: "TailLevels", ax: "Axes") -> None:
    record, rows = tail._record, []
    top = record.top(_first_share(tail))
    for level in _thresholds(tail, top, _LEAST_SCANNED, _SCANNED).tolist():
        with suppress(FitError):
            q = record.fit_above(level).model.estimate("q", _ALPHA)
            rows.append((record.sign * level, q.value, q.low, q.high))
    plots.plot_q(ax, plots.Band(*np.array(rows).T), tail.threshold, tail._series_name)


def _mean_excess(tail: "TailLevels", ax: "Axes") -> None:
    record, rows = tail._record, []
    top, z = record.top(_first_share(tail)), float(critical_value(_ALPHA))
    for level in _thresholds(tail, top, _LEAST_AVERAGED, _AVERAGED).tolist():
        if (rank := top.rank(level)) > 1:
            weights = None if top.weights is None else top.weights[:rank]
            mean = np.average(excess := top.values[:rank] - level, weights=weights)
            spread = np.average((excess / mean - 1) ** 2, weights=weights)
            half = z * mean * math.sqrt(spread / top.count_above(level))
            rows.append((record.sign * level, mean, max(mean - half, 0.0), mean + half))
    band, k = plots.Band(*np.array(rows).T), tail.estimate("xi").value
    fitted = None
    if k < 1 and record.design is None:
        beyond = record.sign * (band.x - tail.threshold)
        fitted = np.where(beyond >= 0, (tail.scale + k * beyond) / (1 - k), math.nan)
    plots.plot_mean_excess(ax, band, fitted, tail.threshold, tail._series_name)


_PANELS = {"return_level": _return_level, "q": _q, "mean_excess": _mean_excess}


def draw(
    tail: "TailLevels", ax: "Axes | np.ndarray | None", kind: str | None
) -> "Axes | np.ndarray":
    one_of(kind, "kind", (None, *_PANELS, "all"))
    if isinstance(ax, np.ndarray) or kind == "all" or (kind is None and ax is None):
        if ax is None:
            figure, ax = pyplot().subplots(1, 3, figsize=(12, 3.8), layout="constrained")
            figure.suptitle(tail._title())
        if not isinstance(ax, np.ndarray) or ax.size != len(_PANELS):
            raise ValueError(f"kind='all' needs an array of {len(_PANELS)} axes, or none")
        for panel, own in zip(_PANELS.values(), ax.flat, strict=True):
            panel(tail, own)
        return ax
    _PANELS[kind or "return_level"](tail, ax := get_axes(ax))
    return ax
