"""State counts, and the entropy per unit of size."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray
from ..results.plots import add_legend, get_axes, thin

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 500  # for each of the two spacings; more would overlap
_FEWEST_ANCHORS = 12  # of the largest sizes, through which the fitted slope is drawn
_NEIGHBOUR, _NEIGHBOUR_AT_ONE = 0.3, 0.05  # far enough from q for the curves to part visibly
_HIGHEST = 1e100  # a logarithmic axis overflows on values near the largest float


def _visible(sizes: FloatArray) -> slice | NDArray[np.intp]:
    """Pick points that fill a logarithmic axis as well as a linear one."""
    if not sizes.size:
        return slice(None)
    geometric = np.searchsorted(sizes, np.geomspace(sizes[0], sizes[-1], _POINTS)[:-1])
    return np.union1d(np.minimum(geometric, sizes.size - 1), thin(sizes.size, _POINTS))


def indices_around(q: float) -> list[float]:
    """Return q with a neighbour on each side, or some usual indices if q is NaN."""
    if math.isnan(q):
        return [0.0, 0.5, 1.0]
    step = _NEIGHBOUR * (1 - q) or _NEIGHBOUR_AT_ONE
    return [q - step, q, q + step]


def plot_counts(
    sizes: FloatArray,
    log_w: FloatArray,
    limited: tuple[FloatArray, FloatArray],
    growth: str,
    rho: float,
    q: float,
    ax: Axes | None = None,
) -> Axes:
    """Draw log10 W, as W may not fit in a float, on axes that make its law straight."""
    ax = get_axes(ax)
    series = [(sizes, log_w, "C0", "counts"), (*limited, "0.65", "limited by the sample")]
    for x, y, color, label in series:
        if x.size:
            rows = _visible(x)
            ax.plot(x[rows], y[rows] / math.log(10), "o", ms=3.5, color=color, label=label)
    if math.isfinite(rho):
        upper = sizes >= min(sizes[-1] / 2, sizes[-_FEWEST_ANCHORS:][0])
        level = np.mean(log_w[upper] - rho * np.log(sizes[upper]))
        line = np.geomspace(sizes[0], sizes[-1], 100)
        heights = (level + rho * np.log(line)) / math.log(10)
        ax.plot(line, heights, color="C1", label=f"slope ρ = {rho:.4g}")
    ax.set(
        xscale="linear" if growth in ("exponential", "superexponential") else "log",
        xlabel="size N",
        ylabel="log₁₀ W",
        title=f"growth: {growth}, q = {q:.4g}" if math.isfinite(q) else f"growth: {growth}",
    )
    add_legend(ax)
    return ax


def plot_seen_states(
    sizes: NDArray[np.int64],
    counts: NDArray[np.int64],
    unseen: FloatArray,
    limited: NDArray[np.bool_],
    kind: str,
    ax: Axes | None = None,
) -> Axes:
    """Draw the states that a sequence shows, and their total with the unseen ones."""
    ax = get_axes(ax)
    series = [
        (~limited, counts, "oC0", "seen"),
        (limited, counts, "oC7", "seen, limited by the sample"),
        (unseen > 0, counts + unseen, "+C1", "with the unseen, at least"),
    ]
    for chosen, values, style, label in series:
        if chosen.any():
            rows = _visible(sizes[chosen].astype(float))
            ax.plot(sizes[chosen][rows], values[chosen][rows], style, ms=4, label=label)
    size = "block length N" if kind == "blocks" else "symbols read N"
    ax.set(xscale="log", yscale="log", xlabel=size, ylabel="distinct states W")
    add_legend(ax)
    return ax


def plot_entropy_against_q(
    q: FloatArray,
    value: FloatArray,
    limits: tuple[FloatArray, FloatArray],
    plug_in: FloatArray,
    ax: Axes | None = None,
) -> Axes:
    """Draw the estimated entropy with its interval, which is open above where it is a bound."""
    ax, order = get_axes(ax), np.argsort(q)
    q, value, low, high, plug_in = (each[order] for each in (q, value, *limits, plug_in))
    ax.plot(q, value, "o-", ms=3, label="population, estimated")
    ax.plot(q, plug_in, "--", marker=".", color="0.4", label="sample's frequencies")
    closed = np.isfinite(high)
    ax.vlines(q[closed], low[closed], high[closed], alpha=0.5, lw=3, label="interval")
    if not closed.all():
        ax.plot(q[~closed], low[~closed], "^", color="C1", label="lower limit, with no upper one")
    ax.set(xlabel="q", ylabel="$S_q$", yscale="log" if plug_in.min() > 0 else "linear")
    add_legend(ax)
    return ax


def plot_entropy_per_size(
    sizes: FloatArray, curves: dict[float, FloatArray], best: float, ax: Axes | None = None
) -> Axes:
    """Draw S_q(N)/N for each q; the extensive one levels off."""
    ax, rows = get_axes(ax), _visible(sizes)
    for q, values in curves.items():
        shown = np.where((values[rows] > 0) & (values[rows] < _HIGHEST), values[rows], np.nan)
        style: dict[str, Any] = {"lw": 2.2, "color": "k"} if q == best else {"ls": "--"}
        ax.plot(sizes[rows], shown, label=f"q = {q:.3g}", **style)
    ax.set(xscale="log", yscale="log", xlabel="size N", ylabel="$S_q(N)\\,/\\,N$")
    add_legend(ax)
    return ax
