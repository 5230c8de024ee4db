"""State counts, and the entropy per unit of size."""

import math
from typing import Any

import numpy as np

from .._arrays import FloatArray
from .canvas import get_axes, thin


def _visible(sizes: FloatArray) -> Any:
    """Pick points that fill a logarithmic axis as well as a linear one."""
    if not sizes.size:
        return slice(None)
    spread = np.searchsorted(sizes, np.geomspace(sizes[0], sizes[-1], 500)[:-1])
    return np.union1d(np.minimum(spread, sizes.size - 1), thin(sizes.size, 500))


def indices_around(q: float) -> list[float]:
    """Return q with a neighbour on each side, or some usual indices if q is NaN."""
    if math.isnan(q):
        return [0.0, 0.5, 1.0]
    step = 0.3 * (1 - q) or 0.05
    return [q - step, q, q + step]


def plot_counts(
    sizes: FloatArray,
    log_w: FloatArray,
    limited: tuple[FloatArray, FloatArray],
    growth: str,
    rho: float,
    q: float,
    ax: Any = None,
) -> Any:
    """Draw log10 W, as W may not fit in a float, on axes that make its law straight."""
    ax = get_axes(ax)
    series = [(sizes, log_w, "C0", "counts"), (*limited, "0.65", "limited by the sample")]
    for x, y, color, label in series:
        if x.size:
            rows = _visible(x)
            ax.plot(x[rows], y[rows] / math.log(10), "o", ms=3.5, color=color, label=label)
    if math.isfinite(rho):
        upper = sizes >= min(sizes[-1] / 2, sizes[-12:][0])
        level = np.mean(log_w[upper] - rho * np.log(sizes[upper]))
        line = np.geomspace(sizes[0], sizes[-1], 100)
        heights = (level + rho * np.log(line)) / math.log(10)
        ax.plot(line, heights, color="C1", label=f"slope ρ = {rho:.4g}")
    ax.set(
        xscale="linear" if growth in ("exponential", "superexponential") else "log",
        xlabel="size N",
        ylabel="log₁₀ W",
        title=f"growth: {growth}" + f", q = {q:.4g}" * math.isfinite(q),
    )
    ax.legend()
    return ax


def plot_entropy_per_size(
    sizes: FloatArray, curves: dict[float, FloatArray], best: float, ax: Any = None
) -> Any:
    """Draw S_q(N)/N for each q; the extensive one levels off."""
    ax, rows = get_axes(ax), _visible(sizes)
    for q, values in curves.items():
        shown = np.where((values[rows] > 0) & (values[rows] < 1e100), values[rows], np.nan)
        style = {"lw": 2.2, "color": "k"} if q == best else {"ls": "--"}
        ax.plot(sizes[rows], shown, label=f"q = {q:.3g}", **style)
    ax.set(xscale="log", yscale="log", xlabel="size N", ylabel="$S_q(N)\\,/\\,N$")
    ax.legend()
    return ax
