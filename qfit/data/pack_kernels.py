"""The rows of a batch, sorted for screening and laid out as blocks for the optimiser.

`pack_rows` applies each row's `Finding`, as `observations.read_as` does for a single series.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray, IntArray
from .._core.jit import frozen, kernel, routine
from ..distributions.likelihood_kernels import extent
from ..engine.newton_kernels import Outcome
from .block_kernels import HEADER, MOST_DRAWS, Record, describe, free_parameters, total_of
from .grid_kernels import Tallies
from .pile_kernels import Finding, share_kept
from .screen_kernels import INSIDE_CELL, is_outside, screen, without_piles


@kernel
def gather_rows(out: FloatArray, values: FloatArray, fits: NDArray[np.void], pad: float) -> None:
    """Copy each record's slice of `values` to a row of `out`, and fill the rest with `pad`."""
    for row in range(fits.size):
        own = values[fits[row].start : fits[row].stop]
        for i in range(out.shape[1]):
            out[row, i] = own[i] if i < own.size else pad


@routine
def _tally(
    ordered: FloatArray, weights: FloatArray, values: FloatArray, counts: FloatArray
) -> Tallies:
    """Count the sorted values up to their padding, into the last two arrays."""
    size = 0
    for i in range(ordered.size):
        if ordered[i] == math.inf:
            break
        if size == 0 or ordered[i] != values[size - 1]:
            values[size], counts[size] = ordered[i], 0.0
            size += 1
        counts[size - 1] += weights[i] if weights.size else 1.0
    return Tallies(values[:size], counts[:size])


@kernel
def screen_rows(rows: FloatArray, frequencies: FloatArray, findings: NDArray[np.void]) -> None:
    """Screen each sorted row. `frequencies` has no columns unless there are any."""
    values, counts = np.empty(rows.shape[1]), np.empty(rows.shape[1])
    for row in range(findings.size):
        screen(_tally(rows[row], frequencies[row], values, counts), findings[row])


@routine
def _lowest(found: Finding) -> float:
    """A cell that straddles a threshold puts the truncation below the floor."""
    return found.limit_low if found.limit_low > -math.inf else found.floor


@routine
def _refusal(tally: Tallies, found: Finding, fit: Record) -> Outcome:
    if not math.isnan(found.ambiguous):
        return Outcome.AMBIGUOUS
    low, high, _, _, _ = extent(frozen(tally.values))
    grid, limits = (found.step, found.shift, found.radius), (found.limit_low, found.limit_high)
    reach = max(found.radius + max(found.shift, 0.0), INSIDE_CELL * found.step + found.shift)
    early = low + reach < min(found.floor, _lowest(found))
    if tally.values.size and (early or is_outside((low, high), limits, grid)):
        return Outcome.OUTSIDE
    free = free_parameters(fit)
    few = found.cells <= int(free.k) + int(free.loc) + int(free.scale)
    return Outcome.TOO_FEW if few else Outcome.RUNNING


@routine
def _write_block(
    block: FloatArray, tally: Tallies, weighted: bool, capped: FloatArray, found: Finding
) -> None:
    """Write values or cells, then the intervals beyond the caps, then the truncation."""
    values, counts = tally
    low, high = _lowest(found), found.limit_high
    truncated = low != found.floor or high < math.inf
    cells, exact = (values.size, 0) if found.step else (0, values.size)
    size = cells + int(capped[0] > 0.0) + int(capped[1] > 0.0) + int(truncated)
    body, total, beside = block[HEADER:], total_of(counts), exact if weighted else 0
    ends, weights = body[exact + beside :], body[exact + beside + 2 * size :]
    for i in range(values.size):
        if found.step:
            ends[2 * i] = max(values[i] + found.shift - 0.5 * found.step, low)
            ends[2 * i + 1] = min(values[i] + found.shift + 0.5 * found.step, high)
            weights[i] = counts[i]
        else:
            body[i] = values[i]
            if weighted:
                body[exact + i] = counts[i]
    block[0], block[1], block[2] = exact, beside, size
    block[3] = -total * math.log(found.step) if found.step else 0.0  # The llf is a density's.
    half, at = 0.5 * found.step, cells
    if capped[0] > 0.0:
        ends[2 * at], ends[2 * at + 1] = low, found.cap_low + found.shift + half
        weights[at], at = capped[0], at + 1
    if capped[1] > 0.0:
        ends[2 * at], ends[2 * at + 1] = found.cap_high + found.shift - half, high
        weights[at], at = capped[1], at + 1
    if truncated:
        ends[2 * at], ends[2 * at + 1], weights[at] = low, high, -(total + capped[0] + capped[1])


@routine
def _listed(
    own: FloatArray, weights: FloatArray, values: FloatArray, counts: FloatArray
) -> Tallies:
    """Copy exact values in their own order, in which a single fit would add them up."""
    for i in range(own.size):
        values[i], counts[i] = own[i], weights[i] if weights.size else 1.0
    return Tallies(values[: own.size], counts[: own.size])


@routine
def _scale_to_mean_one(row: FloatArray, tally: Tallies, capped: FloatArray, found: Finding) -> None:
    entries, total = 0, capped[0] + capped[1] + total_of(tally.counts)
    for value in row:
        entries += share_kept(found, value) > 0.0
    for i in range(tally.counts.size):
        tally.counts[i] *= entries / total
    capped[0], capped[1] = capped[0] * entries / total, capped[1] * entries / total


def block_width(length: int) -> int:
    """Return the room for a row's values, two caps and a truncation as intervals, and a sample."""
    return HEADER + 3 * (length + 3) + max(length, MOST_DRAWS)


@kernel
def pack_rows(
    blocks: FloatArray,
    series: tuple[FloatArray, FloatArray],
    ordered: tuple[FloatArray, FloatArray],
    places: IntArray,
    sampling: bool,
    findings: NDArray[np.void],
    fits: NDArray[np.void],
) -> None:
    """Lay out each record's slice of `series` as a row of `blocks`, and point the record at that.

    `series` holds values and weights, and `ordered` holds each slice sorted, in the rows `places`.
    The outcome is RUNNING, or the reason why the row cannot be fitted.
    """
    length = ordered[0].shape[1]
    values, counts, capped = np.empty(length), np.empty(length), np.empty(2)
    for row in range(fits.size):
        fit, found = fits[row], findings[row]
        own, weights = series[0][fit.start : fit.stop], series[1][fit.start : fit.stop]
        if found.step:
            tally = _tally(ordered[0][places[row]], ordered[1][places[row]], values, counts)
        else:
            tally = _listed(own, weights, values, counts)
        tally = without_piles(tally, found, capped)
        if sampling:
            _scale_to_mean_one(own, tally, capped, found)
        weighted = series[1].size > 0
        for i in range(found.spikes):
            weighted |= found.spike_kept[i] > 0.0
        _write_block(blocks[row], tally, weighted, capped, found)
        fit.start = row * blocks.shape[1]
        fit.stop = fit.start + describe(blocks[row], found.step > 0.0, fit)
        fit.outcome = _refusal(tally, found, fit)
