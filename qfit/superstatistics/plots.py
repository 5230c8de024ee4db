"""Plots of a superstatistical analysis: local beta, the mixing laws and the kurtosis curve."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray
from .._core.arrays import as_times
from .._core.checks import one_of
from .._core.threads import map_tasks
from .._runtime import pd
from ..results.plots import AxesArray, add_legend, get_axes, literal, pyplot, short, thin
from .findings import LAWS, Findings, log_estimate_density
from .series import (
    CENTRES,
    KurtosisCurve,
    PreparedSeries,
    default_widths,
    interleaved,
    window_totals,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FEWEST_BINS, _MOST_BINS = 8, 60
_LEAST_DEPTH = 30  # the axis runs at least this factor below every peak


def _beta(decade: int) -> str:
    """Name a beta that is drawn in units of 10^decade."""
    return f"β / 1e{decade}" if decade else "β"


def three_panels() -> AxesArray:
    """Return the axes of a new figure: one wide, above two."""
    _, axes = pyplot().subplot_mosaic("AA;BC", figsize=(9, 6.5), layout="constrained")
    return np.array(list(axes.values()))


def local_beta(
    index: pd.Index | None,
    beta: FloatArray,
    lower: FloatArray,
    upper: FloatArray,
    name: object = None,
    ax: Axes | None = None,
    decade: int = 0,
) -> Axes:
    """Draw beta against time. Where points outnumber pixels, the band spans all their intervals."""
    ax = get_axes(ax)
    shown = thin(beta.size)
    times = shown
    if index is not None:
        labels = index[shown]
        labels = labels.to_timestamp() if hasattr(labels, "to_timestamp") else as_times(labels)
        if labels.dtype.kind in "Miuf":
            times = labels
    band = np.fmin.reduceat(lower, shown), np.fmax.reduceat(upper, shown)
    ax.fill_between(times, *band, alpha=0.25, linewidth=0, label="95% interval")
    ax.plot(times, beta[shown], linewidth=0.8, label="posterior mean")
    time_name = None if index is None or times is shown else index.name
    ax.set(yscale="log", xlabel=literal(time_name or "time"), ylabel=f"local {_beta(decade)}")
    if name is not None:
        ax.set_title(short(name), loc="left")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0)
    return ax


def mixing_laws(
    log_beta: FloatArray,
    grid: FloatArray,
    densities: Mapping[str, FloatArray],
    width: int,
    ax: Axes | None = None,
    decade: int = 0,
) -> Axes:
    """Draw a histogram of the windows' log beta under each law's density for it."""
    ax = get_axes(ax)
    bins = int(np.clip(np.sqrt(log_beta.size), _FEWEST_BINS, _MOST_BINS))
    counts, edges = np.histogram(log_beta, bins, (grid[0], grid[-1]))
    heights = counts / (log_beta.size * np.diff(edges))
    ax.stairs(heights, np.exp(edges), fill=True, color="0.85", label="windows")
    for (name, density), style in zip(densities.items(), ("-", "--", ":"), strict=False):
        ax.plot(np.exp(grid), density, style, label=name.replace("_", " "))
    peaks = [heights.max(), *(density.max() for density in densities.values())]
    floor = min(heights[counts > 0].min() / 3, min(peaks) / _LEAST_DEPTH)
    ax.set(xscale="log", yscale="log", ylim=(floor, 1.5 * max(peaks)))
    source = f"{width} values" if width > 1 else "1 value"
    ax.set(xlabel=f"{_beta(decade)} estimated from {source}", ylabel="density of log β")
    add_legend(ax)
    return ax


def kurtosis_curves(
    windows: Sequence[int],
    curves: Mapping[str, Sequence[float]],
    local: float,
    timescale: float | None,
    crossing: float | None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the mean kurtosis within windows against their length, about each kind of mean."""
    ax = get_axes(ax)
    for (about, kurtosis), style in zip(curves.items(), (".-", "-"), strict=False):
        ax.plot(windows, kurtosis, style, label=f"about the {about} mean")
    ax.axhline(local, color="0.4", linestyle=":", label=f"local law ({local:g})")
    if crossing:
        ax.plot(crossing, local, "o", color="C1", label="kurtosis time scale")
    if timescale:
        reached = np.interp(timescale, windows, next(iter(curves.values())))
        ax.vlines(
            timescale,
            ax.get_ylim()[0],
            np.fmax(reached, local),
            color="C2",
            linestyle="--",
            label="time scale",
        )
    ax.set(xscale="log", xlabel="window length", ylabel="mean kurtosis")
    add_legend(ax)
    return ax


# Prepares the plain arrays that `qfit.plots.superstatistics` draws, and lays out its panels.

_HIDDEN_SHARE = 1e-4  # of the windows at each end, so that an outlier does not set the axis
_MARGIN = 0.3  # in log beta
_LAW_SPAN = 2.5  # standard deviations of each law that are shown, however few the windows
_MOST_DECADES = 100  # a beta further from 1 is drawn in units of a power of ten


def _beta_unit(series: PreparedSeries) -> tuple[float, int]:
    """Return the log of the factor that turns a scaled beta into the one drawn, and its decade."""
    decades = -series.law.p * math.log10(series.unit)
    decade = round(decades) if abs(decades) > _MOST_DECADES else 0
    return (decades - decade) * math.log(10), decade


def draw_beta(series: PreparedSeries, table: FloatArray, ax: Axes | None) -> Axes:
    shift, decade = _beta_unit(series)
    mean, low, high = table.T * math.exp(shift)
    return local_beta(series.rows.labels, mean, low, high, series.rows.name, ax, decade)


def draw_mixing(findings: Findings, ax: Axes | None) -> Axes:
    """Compare the windows' estimates of beta with what each law predicts, noise included."""
    series, mixing = findings.series, findings.mixing
    width = 2 * mixing.width if findings.slow_time > 1 else 1
    strands = interleaved(findings.energy, series.spacing)
    count, total = np.hstack([window_totals(strand, width) for strand in strands])
    usual = int(np.bincount(count[count > 0].astype(np.intp)).argmax())
    power = usual / series.law.p
    estimates = np.log(power / total[count == usual])
    low, high = np.quantile(estimates, [_HIDDEN_SHARE, 1 - _HIDDEN_SHARE])
    centre = mixing.centre["lognormal"]
    reach = _LAW_SPAN * math.sqrt(mixing.variance["lognormal"] + 1 / power)
    grid = np.linspace(min(low - _MARGIN, centre - reach), max(high + _MARGIN, centre + reach), 200)
    densities = {
        name: log_estimate_density(
            law, 1 / mixing.variance[name], power, grid - mixing.centre[name]
        )
        for name, law in LAWS.items()
    }
    shift, decade = _beta_unit(series)
    return mixing_laws(estimates + shift, grid + shift, densities, usual, ax, decade)


def draw_kurtosis(
    series: PreparedSeries, timescale: float | None, crossing: float | None, ax: Axes | None
) -> Axes:
    widths = default_widths(series.z.size)
    curves = {about: map_tasks(KurtosisCurve(series.z, about), widths) for about in CENTRES}
    return kurtosis_curves(widths, curves, series.law.kurtosis, timescale, crossing, ax)


def draw_panels(
    panels: Mapping[str, Callable[[Axes | None], Axes]],
    ax: Axes | Sequence[Axes] | NDArray[np.object_] | None,
    kind: str | None,
) -> Axes | NDArray[np.object_]:
    """Draw the panel `kind`, or the first on a single Axes, or else all three."""
    if kind is not None:
        one_of(kind, "kind", panels)
    elif ax is None:
        ax = three_panels()
    axes = np.ravel(np.asarray(ax, object))
    if axes.size == 1:
        return panels[kind or next(iter(panels))](axes[0])
    if kind is not None:
        raise ValueError(f"kind draws one panel, so ax must be one Axes; got {axes.size}")
    if axes.size != len(panels):
        raise ValueError(f"ax must be one Axes or three; got {axes.size}")
    for draw, each in zip(panels.values(), axes, strict=True):
        draw(each)
    return axes
