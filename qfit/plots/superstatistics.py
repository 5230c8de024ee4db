"""Plots of a superstatistical analysis: local beta, the mixing laws and the kurtosis curve."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._arrays import FloatArray
from .._labels import as_times
from .canvas import AxesArray, get_axes, literal, pyplot, short, thin
from .legend import add_legend

if TYPE_CHECKING:
    import pandas as pd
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
