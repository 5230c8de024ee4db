"""The return level of a tail, and q and the mean excess against the threshold."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._core import FloatArray
from .._core.checks import FitError, one_of
from ..results.fit import interval
from ..results.plots import MOST_POINTS, add_legend, get_axes, plot_band, pyplot, short
from ..results.report import Estimate, critical_value
from .series import Excesses, TailSeries, Top

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_ROOM = 1.0  # a band is shown to this many ranges of the curve beyond it
_WIDE = 50.0  # positive levels that span this factor get a logarithmic axis


class Band(NamedTuple):
    x: FloatArray
    value: FloatArray
    low: FloatArray
    high: FloatArray


def _label(what: str, name: str | None) -> str:
    return f"{what}, {short(name)}" if name else what


def _mark(ax: Axes, threshold: float) -> None:
    ax.axvline(threshold, color="C3", linewidth=1, label=f"threshold {threshold:.4g}")
    add_legend(ax)


def plot_return_level(
    ax: Axes, curve: Band, periods: FloatArray, values: FloatArray, unit: str, name: str | None
) -> None:
    """Draw the fitted level with its band, and the values at their observed periods."""
    shown = np.r_[curve.value, values]
    least, most = shown.min(), shown.max()
    if least > 0 and most > _WIDE * least:
        ax.set_yscale("log")
        bottom, top = least / 2, most * (most / least) ** (_ROOM / 2)
    else:
        bottom, top = least - _ROOM * (most - least), most + _ROOM * (most - least)
    low, high = curve.low.clip(bottom, top), curve.high.clip(bottom, top)
    ax.fill_between(curve.x, low, high, color="C0", alpha=0.25, linewidth=0, label="95% interval")
    ax.plot(curve.x, curve.value, color="C0", label="fit")
    ax.plot(periods, values, ".", color="0.15", markersize=4, label="data")
    ax.set(xscale="log", xlabel=f"return period in {unit}", ylabel=_label("return level", name))
    below, above = ax.get_ylim()
    ax.set_ylim(max(below, bottom), min(above, top))
    add_legend(ax)


def plot_q(ax: Axes, q: Band, threshold: float, name: str | None) -> None:
    plot_band(*q, ax, "threshold")
    ax.set_xlabel(_label("threshold", name))
    _mark(ax, threshold)


def plot_mean_excess(
    ax: Axes, mean: Band, fitted: FloatArray | None, threshold: float, name: str | None
) -> None:
    ax.fill_between(mean.x, mean.low, mean.high, color="C0", alpha=0.25, linewidth=0)
    ax.plot(mean.x, mean.value, color="C0", label="data")
    if fitted is not None:
        ax.plot(mean.x, fitted, "--", color="0.15", linewidth=1, label="fit")
    ax.set(xlabel=_label("threshold", name), ylabel="mean excess")
    _mark(ax, threshold)


# The arrays behind the plots of a tail.

_PERIODS, _SCANNED, _AVERAGED = 25, 25, 150  # points on each curve
_BEYOND_RECORD = 10.0  # the curve runs to this many times the record's length
_LEAST_SCANNED, _LEAST_AVERAGED = 20, 8  # exceedances at the last threshold
_ALPHA = 0.05


class TailPanels(NamedTuple):
    """What the plots of a tail need. `level_of_period` takes a number of values and alpha."""

    series: TailSeries
    excesses: Excesses
    rate: float
    fitted_per_value: float
    per_year: float | None
    level_of_period: Callable[[float, float], Estimate | None]
    name: str | None

    @property
    def threshold(self) -> float:
        return self.series.sign * self.excesses.level

    def _return_level(self, ax: Axes) -> None:
        shortest, unit = 1 / self.fitted_per_value, self.per_year or 1.0
        periods = shortest * np.geomspace(1, _BEYOND_RECORD * self.excesses.plain.nobs, _PERIODS)
        levels = np.array([self.level_of_period(period, _ALPHA) for period in periods])
        data = self.excesses.plain.fit.maxima.observations()
        values = data.gather()
        order = np.argsort(-values)
        weights = np.ones(values.size) if data.weights is None else data.weights[order]
        beyond = data.counts.sum() + weights.cumsum()  # values at a cap lie above the others
        shown = np.unique(np.geomspace(1, values.size, MOST_POINTS).round().astype(int)) - 1
        seen = shortest * (data.count + 1) / beyond[shown], self.series.sign * values[order[shown]]
        label = "years" if self.per_year else "values"
        curve = Band(periods / unit, *levels[:, [0, 2, 3]].T)
        plot_return_level(ax, curve, seen[0] / unit, seen[1], label, self.name)

    def _thresholds(self, top: Top, least: int, size: int) -> FloatArray:
        last = min(least / top.size, self.rate)
        levels = top.leaving(np.geomspace(self._first_share(), last, size))
        return np.unique(np.r_[levels, self.excesses.level])

    def _first_share(self) -> float:
        return max(self.rate, min(0.5, 30 * self.rate))

    def _q(self, ax: Axes) -> None:
        record, rows = self.series, []
        top = record.top(self._first_share())
        for level in self._thresholds(top, _LEAST_SCANNED, _SCANNED).tolist():
            with suppress(FitError):
                fit = record.fit_above(level).law.fit
                rows.append(
                    (record.sign * level, fit.estimates.params[0, 0], *interval(fit, 0, _ALPHA)[0])
                )
        plot_q(ax, Band(*np.array(rows).T), self.threshold, self.name)

    def _mean_excess(self, ax: Axes) -> None:
        record, rows = self.series, []
        top, z = record.top(self._first_share()), float(critical_value(_ALPHA))
        for level in self._thresholds(top, _LEAST_AVERAGED, _AVERAGED).tolist():
            if (rank := top.rank(level)) > 1:
                weights = None if top.weights is None else top.weights[:rank]
                mean = np.average(excess := top.values[:rank] - level, weights=weights)
                spread = np.average((excess / mean - 1) ** 2, weights=weights)
                half = z * mean * math.sqrt(spread / top.count_above(level))
                rows.append((record.sign * level, mean, max(mean - half, 0.0), mean + half))
        band, k = Band(*np.array(rows).T), self.excesses.plain.estimate("xi").value
        fitted = None
        if k < 1 and record.design is None:
            beyond = record.sign * (band.x - self.threshold)
            fitted = np.where(
                beyond >= 0, (self.excesses.plain.scale + k * beyond) / (1 - k), math.nan
            )
        plot_mean_excess(ax, band, fitted, self.threshold, self.name)

    def plot(self, title: str, ax: Axes | np.ndarray | None, kind: str | None) -> Axes | np.ndarray:
        panels = {
            "return_level": self._return_level,
            "q": self._q,
            "mean_excess": self._mean_excess,
        }
        one_of(kind, "kind", (None, *panels, "all"))
        if isinstance(ax, np.ndarray) or kind == "all" or (kind is None and ax is None):
            if ax is None:
                figure, ax = pyplot().subplots(1, 3, figsize=(12, 3.8), layout="constrained")
                figure.suptitle(title)
            if not isinstance(ax, np.ndarray) or ax.size != len(panels):
                raise ValueError(f"kind='all' needs an array of {len(panels)} axes, or none")
            for panel, own in zip(panels.values(), ax.flat, strict=True):
                panel(own)
            return ax
        panels[kind or "return_level"](ax := get_axes(ax))
        return ax
