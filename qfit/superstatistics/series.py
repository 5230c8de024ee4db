"""From a user's series to local energies on an even time grid, with NaN in gaps."""

import math
from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arrays import FloatArray, read_only
from .._kernels.superstatistics.local_beta import fill_window_sums
from .._labels import as_times
from .local import LocalLaw

if TYPE_CHECKING:
    import pandas as pd

_LONGEST_SKIP = 10  # index steps; weekends and holidays are shorter
_PAIRS = 100_000  # enough to measure a correlation to 0.005
_CLOCK_JITTER = 0.1  # an index is a clock if most steps are this close to the usual one
_MOST_PADDING = 3  # gaps add at most this many slots for each row, which bounds memory
_FALSE_HALT = 0.01  # the share of series in which chance gives a run of half a halt's length
_MOST_ENERGY = 1e250  # so that sums of energies stay finite
_TIED = 1e-11  # closer values, in units of the typical size, differ only by the centring's rounding
_ZERO_ENERGY = 1e-24  # a lone value with less is the centre itself
_STEP_QUANTILE = 0.01  # of the distances from a tie: the rounding step, safe from a few strays
_FEWEST_NEIGHBOURS = 8  # independent values, from which beta at a capped one is judged
_EM_STEPS = 20  # enough unless nearly all of a window is at the cap


class RowIndex(NamedTuple):
    """The rows of the user's series."""

    missing: NDArray[np.bool_]
    positions: NDArray[np.intp] | None  # on the time grid, where that has more slots
    labels: "pd.Index | None"
    name: Hashable


class PreparedSeries(NamedTuple):
    """A series made ready for analysis."""

    z: FloatArray  # (x - loc) / unit, on the time grid
    energy: FloatArray  # of z, or of the errors of its prediction
    spacing: int  # values this far apart are independent, given beta
    loc: float
    unit: float
    law: LocalLaw
    rows: RowIndex
    capped: NDArray[np.intp]  # the places whose energy is only a lower limit


def window_totals(values: FloatArray, width: int) -> tuple[FloatArray, FloatArray]:
    """Return the number and the sum of the values in each consecutive window."""
    count, total = np.empty((2, -(-values.size // width)))
    fill_window_sums(count, total, read_only(values), width)
    return count, total


def interleaved(values: FloatArray, spacing: int) -> FloatArray:
    """Deal the values into `spacing` rows, or strands, each of which takes one in `spacing`."""
    if spacing == 1:
        return values[None]
    padded = np.append(values, np.full(-values.size % spacing, np.nan))
    return np.ascontiguousarray(padded.reshape(-1, spacing).T)


def subsample(values: FloatArray) -> FloatArray:
    """Return evenly spaced values, enough for a typical size or a low quantile."""
    return values[:: values.size // _PAIRS | 1]


def typical_size(values: FloatArray) -> float:
    """Return the median size of the values that are not zero."""
    sizes = np.abs(subsample(values))
    return float(np.median(sizes[sizes > 0]) if sizes.any() else np.abs(values).max())


def grid_positions(index: "pd.Index | None") -> NDArray[np.intp] | None:
    """Return each row's place in time if a regular index skips long stretches, or else None."""
    if index is None:
        return None
    index = as_times(index)
    if hasattr(index, "asi8") and index.asi8 is not None:
        stamps = index.asi8
    elif index.dtype.kind in "iuf":
        stamps = index.to_numpy(float, na_value=np.nan)
    else:
        return None
    if len(index) < 2 or not (index.is_monotonic_increasing or index.is_monotonic_decreasing):
        return None
    steps = np.abs(np.diff(stamps)).astype(float)
    usual = np.median(subsample(steps))
    if not usual > 0 or np.mean(np.abs(subsample(steps) / usual - 1) < _CLOCK_JITTER) < 0.5:
        return None  # times of events, not a clock
    gaps = np.flatnonzero(steps > _LONGEST_SKIP * usual)
    if not gaps.size:
        return None
    slots = np.ones(len(index), np.intp)
    slots[gaps + 1] = np.minimum(
        np.rint(steps[gaps] / usual), 1 + _MOST_PADDING * len(index) // gaps.size
    )
    return np.cumsum(slots) - 1


def halts(x: FloatArray) -> NDArray[np.bool_]:
    """Mark runs of one value that are too long for rounding to explain: a halt, a stuck sensor."""
    marked = np.zeros(x.size, bool)
    repeats = x[1:] == x[:-1]
    if repeats.any():
        edges = np.flatnonzero(np.diff(repeats, prepend=False, append=False))
        starts, lengths = edges[::2], edges[1::2] - edges[::2] + 1
        chance = starts.size / (x.size - repeats.sum() + 1)
        # Twice the longest run that chance gives, as calm spells repeat more.
        marked_runs = lengths > 2 * math.log(_FALSE_HALT / x.size) / math.log(chance)
        change = np.zeros(x.size + 1, np.int8)
        change[starts[marked_runs]] = 1
        change[(starts + lengths)[marked_runs]] -= 1
        marked = np.cumsum(change[:-1], dtype=np.int8).astype(bool)
    return marked


def energies(z: FloatArray, law: LocalLaw) -> FloatArray:
    """Return the energies of centred values of typical size 1.

    Zeros, or ties next to zero, are rounded values: they get at least their cell's mean energy.
    """
    energy = np.minimum(law.energy(z), _MOST_ENERGY)
    distance = np.abs(z - z[np.nanargmin(energy)])
    tied = distance < _TIED
    if np.count_nonzero(tied) > 1 or energy[tied][0] < _ZERO_ENERGY:
        others = subsample(distance[distance >= _TIED])
        half_step = min(np.quantile(others, _STEP_QUANTILE) / 2, 1e100) if others.size else 1.0
        energy[tied] = np.maximum(energy[tied], half_step**law.p / (law.p * (law.p + 1)))
    return energy


def uncensored(series: PreparedSeries, time: float) -> FloatArray:
    """Return the energies, with those at a cap replaced by their mean beyond it.

    That mean depends on beta, which is taken from the values around: the EM algorithm.
    beta holds for about `time` independent values.
    """
    if not series.capped.size:
        return series.energy
    energy, limit = series.energy.copy(), series.energy[series.capped]
    # A shorter window adds noise to beta, and a longer one averages over its changes.
    width = max(round(2 * series.law.p * math.sqrt(time)), _FEWEST_NEIGHBOURS) * series.spacing
    window = series.capped // width
    count, total = (sums[window] for sums in window_totals(energy, width))
    filled = limit
    for _ in range(_EM_STEPS):
        added = np.bincount(window, filled - limit)[window]
        filled = series.law.mean_energy_above(limit, count / (series.law.p * (total + added)))
    energy[series.capped] = filled
    return energy
