"""Finding the grid on which values were recorded."""

import numpy as np

from .._arrays import FloatArray
from .chunks import Chunks

MOST_CELLS = 5_000_000


def _tally(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    distinct, counts = np.unique(values, return_counts=True)
    return distinct, counts.astype(np.float64)


def tally(values: FloatArray | Chunks, weights: FloatArray | None) -> tuple[FloatArray, FloatArray]:
    """Return the distinct values in order, and the total weight of each."""
    if isinstance(values, Chunks):
        sample = values.outline.sample
        if values.size > MOST_CELLS and np.unique(sample).size > 0.99 * sample.size:
            raise ValueError(
                f"rounded data may have at most {MOST_CELLS:,} distinct values. So fine a step"
                " does not affect the fit: pass resolution=None"
            )
        values, weights = map(np.concatenate, zip(*values.map(_tally), strict=True))
    if weights is None:
        return _tally(values)
    distinct, index = np.unique(values, return_inverse=True)
    return distinct, np.bincount(index, weights).astype(np.float64)


def grid_step(distinct: FloatArray) -> float | None:
    """Return the step of the grid on which sorted, distinct values lie, or None.

    Values may miss the grid by the noise of floating point, of differences, or of printing.
    """
    if distinct.size < 2:
        return None
    gaps = distinct[1:] - distinct[:-1]
    gaps.sort()
    width = distinct[distinct.size * 3 // 4] - distinct[distinct.size // 4]
    for noise in (1e-4, 1e-7, 1e-10):
        real = gaps[gaps.searchsorted(noise * width) :]
        # Where no two neighbouring cells are occupied, the least gap is several steps.
        for parts in range(1, 11) if real.size else ():
            step = _refine(real, real[0] / parts)
            near = gaps[: gaps.searchsorted(1e4 * step)] / step
            if np.abs(near - np.rint(near)).max() < (0.03 if parts == 1 else 1e-6):
                return float(f"{step:.{_digits(near)}g}")
    return None


def _refine(gaps: FloatArray, step: float) -> float:
    """Average the step over ever longer gaps, each short enough to count its cells."""
    for cells in (12, 200, 10_000):
        short = gaps[: gaps.searchsorted(cells * step)]
        step = short.sum() / np.rint(short / step).sum()
    return step


def _digits(cells: FloatArray) -> int:
    """Return how many digits of the step the data supports, so that 0.1 is reported as 0.1."""
    return int(np.clip(-np.log10(np.abs(cells - np.rint(cells)).max() + 1e-13), 5, 12))
