"""Spikes, fill values and caps among the counts of a histogram with equal bins."""

import math
from typing import NamedTuple

import numpy as np

from .._arrays import FloatArray
from .._kernels.screening.finding import FINDING
from .._kernels.screening.screen import screen_tally
from .settings import Settings

_LEAST_BINS = 6
_EQUAL_WIDTHS = 1e-6
_STEP = 2.0**-30  # stands for a bin's width: no multiple of it looks like a fill value
_FULL_BIN = 4  # an outer bin with so many values, next to empty bins, holds no tail's last values
_EMPTY_SHARE = 0.5  # of all the bins


class Bins(NamedTuple):
    counts: FloatArray
    edges: FloatArray
    remarks: tuple[str, ...] = ()


def _span(bins: Bins, at: int) -> str:
    return f"from {bins.edges[at]:.6g} to {bins.edges[at + 1]:.6g}"


def _leave_out(bins: Bins, at: int, keep: slice) -> Bins:
    """Keep only some bins, for a pile in the outer bin `at`."""
    start, stop, _ = keep.indices(bins.counts.size)
    remark = (
        f"The bin {_span(bins, at)} holds a spike or a marker for missing data:"
        f" {bins.counts[at]:,.0f} left out."
    )
    return Bins(bins.counts[start:stop], bins.edges[start : stop + 1], (*bins.remarks, remark))


def _without_far_piles(bins: Bins) -> Bins:
    used, size = np.flatnonzero(bins.counts), bins.counts.size
    if used.size < 2:
        return bins
    for at, inner in ((used[0], used[1]), (used[-1], used[-2])):
        apart = abs(at - inner) > _EMPTY_SHARE * size
        if apart and _FULL_BIN <= bins.counts[at] < 0.5 * bins.counts.sum():
            return _leave_out(bins, at, slice(inner, None) if at < inner else slice(inner + 1))
    return bins


def _screen(bins: Bins, origin: int, one_sided: bool) -> np.void:
    """Screen the counts as those of rounded values, with the bin `origin` as their zero."""
    used, found = np.flatnonzero(bins.counts), np.zeros(1, FINDING)
    record = found[0]
    record["limit_high"] = 1.0  # what lies beyond the bins is unknown
    record["automatic"] = record["weighted"] = True
    record["one_sided"], record["given_step"] = one_sided, _STEP
    screen_tally((used - origin).astype(np.float64) * _STEP, bins.counts[used], found)
    return record


def without_piles(counts: FloatArray, edges: FloatArray, settings: Settings) -> Bins:
    """Return the bins with spikes left out, and with an outer edge moved to infinity at a cap."""
    bins = Bins(counts, edges)
    if settings.truncation or counts.size < _LEAST_BINS or not math.isfinite(edges[-1] - edges[0]):
        return bins
    width = edges[1] - edges[0]
    if np.ptp(edges[1:] - edges[:-1]) > _EQUAL_WIDTHS * width or not counts.any():
        return bins
    bins, one_sided = _without_far_piles(bins), settings.p == 1
    origin = 0 if one_sided else math.floor(-bins.edges[0] / width)
    if not 0 <= origin < bins.counts.size:
        origin = -1
    found = _screen(bins, origin, one_sided)
    for value, kept in zip(
        found["spike_value"][: found["spikes"]], found["spike_kept"], strict=False
    ):
        at = round(value / _STEP) + origin
        if one_sided and at == 0 and bins.counts[0] * bins.counts[2] > bins.counts[1] ** 2:
            bins, origin = _leave_out(bins, 0, slice(1, None)), origin - 1
        elif kept:
            left_out, fewer = round((1 - kept) * bins.counts[at]), bins.counts.copy()
            fewer[at] -= left_out
            remark = f"The bin {_span(bins, at)} holds a spike: {left_out:,} left out."
            bins = Bins(fewer, bins.edges, (*bins.remarks, remark))
    last = bins.counts.size - 1
    for name, at, end in (("cap_low", 0, -math.inf), ("cap_high", last, math.inf)):
        if found[name] == (at - origin) * _STEP:
            remark = f"Values pile up in the bin {_span(bins, at)}, which is taken as open-ended."
            opened = bins.edges.copy()
            opened[0 if end < 0 else -1] = end
            bins = Bins(bins.counts, opened, (*bins.remarks, remark))
    return bins
