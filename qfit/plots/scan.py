"""q with its confidence band, against windows, lags, thresholds or names."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from .._arrays import FloatArray
from .._labels import as_times
from .canvas import MOST_POINTS, get_axes, literal, short, thin
from .legend import add_legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_MARKED = 60  # more markers would merge into a thick line
_LARGE_FONT, _SMALL_FONT = 10, 7
_LINE_HEIGHT, _LETTER_WIDTH = 1.4, 0.7  # in font sizes
_ROOMY = 16  # points of axis for each name, from which the large font fits
_GEOMETRIC = 8  # positions whose last is this many medians need a logarithmic axis


def _positions(labels: Iterable[object]) -> np.ndarray | None:
    """Return labels that are numbers or times in order; None for names."""
    import pandas as pd

    index = pd.Index(labels, tupleize_cols=False)
    index = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else as_times(index)
    if isinstance(index, pd.DatetimeIndex):
        index = index.tz_localize(None)
    elif isinstance(index, pd.TimedeltaIndex):
        index = index.total_seconds()
    elif index.inferred_type not in ("integer", "floating", "mixed-integer-float"):
        return None
    return index.to_numpy(None if isinstance(index, pd.DatetimeIndex) else float)


def _label_axis(ax: Axes, names: np.ndarray) -> None:
    """Write as many evenly spaced names as the axis has room for."""
    points = 72 * ax.bbox.width / ax.figure.dpi
    size = _LARGE_FONT if _ROOMY * names.size < points else _SMALL_FONT
    ticks = np.arange(0, names.size, 1 + int(_LINE_HEIGHT * size * names.size / points))
    texts = [short(name) for name in names[ticks]]
    crowded = _LETTER_WIDTH * size * max(map(len, texts), default=0) * ticks.size > points
    ax.set_xticks(ticks, texts, rotation=90 if crowded else 0, fontsize=size)


def _view(q: FloatArray, low: FloatArray, high: FloatArray) -> tuple[float, float]:
    """Return limits that show the estimates. Below 1, q runs to -inf, so stray ones are cut off."""
    finite = [part[np.isfinite(part)] for part in (q, low, high)]
    every = np.concatenate(finite)
    if not every.size:
        return 0.0, 2.0
    middle = np.median(finite[0] if finite[0].size else every)
    top = every.max()
    bottom = max(every.min(), min(middle - 3 * (top - middle), middle - 2))
    margin = 0.06 * (top - bottom) or 0.1
    return bottom - margin, top + margin


def plot_band(
    labels: Iterable[object],
    q: FloatArray,
    low: FloatArray,
    high: FloatArray,
    ax: Axes | None = None,
    xlabel: str = "",
    *,
    name: str | None = None,
    level: str = "95%",
    joined: bool = True,
) -> Axes:
    """Draw q and its interval. A failed fit leaves a gap; one below the view gets a triangle.

    Labels that are numbers or times are `joined` by a line, unless they only count the fits.
    """
    ax, x = get_axes(ax), _positions(labels)
    named = x is None
    if x is None:
        x = np.arange(q.size)
        _label_axis(ax, np.fromiter(labels, object, q.size))
    elif (x[1:] < x[:-1]).any():
        order = x.argsort(kind="stable")
        x, q, low, high = x[order], q[order], low[order], high[order]
    if q.size > MOST_POINTS:
        # Each run of neighbours keeps its extremes, so that no spike is lost.
        starts = thin(q.size, MOST_POINTS // 2)
        q = np.column_stack([np.fmin.reduceat(q, starts), np.fmax.reduceat(q, starts)]).ravel()
        low, high = np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)
        x, low, high = x[starts].repeat(2), low.repeat(2), high.repeat(2)
    bottom, top = _view(q, low, high)
    low, high, under = np.maximum(low, bottom), np.maximum(high, bottom), q < bottom
    shown = np.where(under, np.nan, q)
    label = f"{level} interval"
    if ((named or not joined) and q.size < MOST_POINTS) or q.size == 1:
        ax.vlines(x, low, high, color="C0", alpha=0.5, label=label)
        ax.plot(x, shown, "o", color="C0", markersize=4 if q.size <= _MOST_MARKED else 2)
    else:
        ax.fill_between(x, low, high, color="C0", alpha=0.25, linewidth=0, label=label)
        gaps = np.isnan(np.r_[np.nan, shown, np.nan])
        marked = (gaps[:-2] & gaps[2:]) | (q.size <= _MOST_MARKED)
        ax.plot(x, shown, "o-", color="C0", markersize=3, linewidth=1.2, markevery=marked.tolist())
    if under.any():
        at = np.full(under.sum(), bottom + 0.015 * (top - bottom))
        ax.plot(x[under], at, "v", color="C3", markersize=4, label="lower, or the uniform limit")
    if x.dtype.kind == "M":
        from matplotlib.dates import ConciseDateFormatter

        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    elif not named and x.size > 3 and x[0] > 0 and x[-1] > _GEOMETRIC * np.median(x):
        ax.set_xscale("log")  # lags and thresholds that grow geometrically
    elif not named and (x == np.rint(x)).all():
        ax.locator_params(axis="x", integer=True, steps=[1, 2, 5, 10])
    ax.axhline(1.0, color="0.45", linestyle="--", linewidth=0.8)
    ax.set(
        xlabel=literal(xlabel), ylabel=f"q of {short(name)}" if name else "q", ylim=(bottom, top)
    )
    add_legend(ax)
    return ax
