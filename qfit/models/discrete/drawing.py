"""The arrays behind the plot of a fit of counts."""

from typing import TYPE_CHECKING

import numpy as np

from ..._arrays import FloatArray
from ..._checks import one_of
from ..._kernels.discrete.law import PMF, SF
from ...likelihood.discrete_law import evaluate
from ...plots.canvas import get_axes, q_label
from ...plots.discrete import Curve, new_panels, panel
from .rivals import power_law_scale
from .tally import Tally

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BINS, _POINTS = 40, 400


def _spread(low: float, high: float, most: int) -> FloatArray:
    """Return whole numbers from `low` to `high`, evenly spaced on a log axis."""
    return np.unique(np.geomspace(low + 1, high + 1, most).round()) - 1


def _observed(kind: str, tally: Tally) -> Curve:
    values, shares = tally.values, np.append(tally.reaching(), 0) / tally.total
    if kind == "tail":
        shown = np.unique(values.searchsorted(_spread(values[0], values[-1], _POINTS)))
        shown = shown.clip(max=values.size - 1)
        return Curve(values[shown], shares[shown])
    edges = _spread(values[0], values[-1] + 1, _BINS)
    heights = -np.diff(shares[values.searchsorted(edges)]) / np.diff(edges)
    centres = np.sqrt(edges[:-1] + 1) * np.sqrt(edges[1:]) - 1
    return Curve(centres[heights > 0], heights[heights > 0])


def plot(
    tally: Tally,
    minimum: float,
    params: FloatArray,
    exponent: float | None,
    title: str,
    ax: "Axes | np.ndarray | None",
    kind: str | None,
) -> "Axes | np.ndarray":
    """Draw shares of all the counts. `exponent` is the pure power law's, if there is one."""
    kind = one_of(kind, "kind", (None, "pmf", "tail", "all"))
    laws = {f"fit, {q_label(params[0])}": tuple(params)}
    if exponent is not None:
        laws["pure power law"] = 1 + 1 / exponent, power_law_scale(exponent, minimum)
    grid, rate = (
        _spread(minimum, tally.values[-1], _POINTS),
        tally.excesses(minimum).total / tally.total,
    )

    def draw(ax: "Axes", kind: str) -> "Axes":
        function, at = (PMF, grid - minimum) if kind == "pmf" else (SF, grid - minimum - 1)
        curves = {
            name: Curve(grid, rate * evaluate(function, at, *law)) for name, law in laws.items()
        }
        panel(ax, kind, _observed(kind, tally), curves, int(minimum) if rate < 1 else None)
        return ax

    if kind != "all" and not isinstance(ax, np.ndarray) and (kind or ax is not None):
        return draw(get_axes(ax), kind or "tail")
    if ax is not None and not (
        isinstance(ax, np.ndarray) and ax.size == 2 and kind in (None, "all")
    ):
        raise ValueError("pass one Axes for one panel, or an array of two for kind='all'")
    axes = new_panels(title) if ax is None else np.asarray(ax).ravel()
    for each, name in zip(axes, ("pmf", "tail"), strict=True):
        draw(each, name)
    return axes
