"""The plots of a regression and of a multivariate fit."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._arrays import FloatArray
from .canvas import get_axes, literal, thin


def _label(q: float) -> str:
    return "uniform limit" if q == -math.inf else f"q = {q:.4g}"


def draw_residuals(
    ax: Any,
    fitted: FloatArray,
    residuals: FloatArray,
    bands: Mapping[float, float],
    q: float,
    name: object,
) -> Any:
    """Draw residuals against fitted values. `bands` maps a probability to its half-width."""
    ax, shown = get_axes(ax), thin(residuals.size, 4000)
    label = "residuals"
    if shown.size < residuals.size:
        shown = np.union1d(shown, np.argpartition(np.abs(residuals), -200)[-200:])
        label = "a sample, and the 200 largest"
    size = 5 if shown.size < 500 else 2
    ax.plot(fitted[shown], residuals[shown], ".", markersize=size, alpha=0.6, label=label)
    for (share, half), style in zip(bands.items(), ("-", "--", ":"), strict=True):
        if math.isfinite(half):
            ax.axhline(half, color="C1", linestyle=style, label=f"{100 * share:g}% of the law")
            ax.axhline(-half, color="C1", linestyle=style)
    if np.abs(residuals[shown]).max() > 30 * (inner := min(bands.values())):
        ax.set_yscale("symlog", linthresh=10.0 ** math.ceil(math.log10(inner)))
    ax.set(xlabel=f"fitted {literal(name)}", ylabel="residual", title=_label(q))
    ax.legend(fontsize="small")
    return ax


def draw_radii(
    ax: Any, radii: FloatArray, beyond: Callable[[FloatArray], FloatArray], q: float
) -> Any:
    """Draw the share of `radii` above each value, and the fitted law's, which is `beyond`."""
    ax, size = get_axes(ax), radii.size
    ranks = np.union1d(np.geomspace(1, size, 300).astype(int) - 1, thin(size, 200))
    ordered = np.sort(radii)[::-1][ranks]
    ax.plot(ordered, (ranks + 0.5) / size, ".", markersize=4, label="data")
    centre = np.median(radii) or ordered[0]
    wide = ordered[0] > 10 * centre
    low = max(ordered[-1], centre / 10)
    grid = np.geomspace(low, ordered[0], 400) if wide else np.linspace(ordered[-1], ordered[0], 400)
    ax.plot(grid, beyond(grid), label=_label(q))
    ax.set(yscale="log", ylim=(0.2 / size, 1.5))
    ax.set(xlabel="Mahalanobis distance", ylabel="share of rows beyond")
    if wide:
        ax.set_xscale("log")
        ax.set_xlim(left=low)
    ax.legend()
    return ax
