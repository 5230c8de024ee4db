"""When the values came: how many make a year, and how exceedances cluster."""

import math
from typing import NamedTuple

import numpy as np

from ..._arrays import FloatArray
from ..._checks import whole_number
from ..._kernels.aliases import IntArray
from ..._labels import as_times

DAYS_A_YEAR = 365.25
# A gap in the dates is a break in the record if it is longer than a year, so that no season
# explains it, and than so many mean gaps, so that no Poisson process does.
_BREAK_GAPS = 20.0


class Calendar(NamedTuple):
    per_year: float
    years_missing: float = 0.0


def days_of(x: object) -> FloatArray | None:
    """Return the days since the first of the dates that index a pandas Series, if any do."""
    index = getattr(x, "index", None)
    if index is None or callable(index) or not len(index):
        return None
    index = index.to_timestamp() if hasattr(index, "to_timestamp") else as_times(index)
    if index.dtype.kind not in "Mm":
        return None
    dates = (index.tz_convert(None) if getattr(index, "tz", None) else index).to_numpy()
    if np.isnat(dates).any():
        raise ValueError("some values have no date: fill in the index, or leave those values out")
    return (dates - dates.min()) / np.timedelta64(1, "D")


def calendar(days: FloatArray) -> Calendar | None:
    """Return the mean number of rows in a year of the record."""
    gaps = np.diff(days)
    if (gaps < 0).any():
        gaps = np.diff(np.sort(days))
    steps = gaps[gaps > 0]
    if not steps.size:
        return None
    breaks = steps > max(DAYS_A_YEAR, _BREAK_GAPS * steps.mean())
    # Each distinct date stands for one mean step, the last one too.
    years = steps[~breaks].mean() * (steps.size + 1) / DAYS_A_YEAR
    return Calendar(days.size / years, steps[breaks].sum() / DAYS_A_YEAR)


def clock(run_length: object, days: FloatArray | None) -> tuple[FloatArray | None, float]:
    """Return each value's time, or None for its position, and the longest gap within a cluster."""
    if not (isinstance(run_length, str) or np.asarray(run_length).dtype.kind in "mO"):
        if days is not None and (np.diff(days) < 0).any() and (np.diff(days) > 0).any():
            raise ValueError("run_length needs the values in order of time: pass x.sort_index()")
        return None, whole_number(run_length, "run_length")
    import pandas as pd

    try:
        length = pd.Timedelta(run_length) / pd.Timedelta(days=1)
    except (ValueError, TypeError):
        length = math.nan
    if not length > 0 or (isinstance(run_length, str) and not run_length[-1].isalpha()):
        raise ValueError(
            f"run_length must be a number of values, or a time such as '3D'; got {run_length!r}"
        )
    if days is None:
        raise ValueError("a run_length in units of time needs values that have dates")
    return days, length * (1 + 1e-9)  # days are not exact in floating point


def cluster_peaks(times: FloatArray | IntArray, values: FloatArray, gap: float) -> IntArray:
    """Return where the highest value of each cluster stands; a longer `gap` parts two clusters."""
    order = np.argsort(times, kind="stable")
    cluster = np.r_[0, np.cumsum(np.diff(times[order]) > gap)][: order.size]
    by_height = np.lexsort((-values[order], cluster))
    return order[by_height[np.flatnonzero(np.diff(cluster, prepend=-1))]]
