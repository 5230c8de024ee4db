"""The default intervals and tests of the compiled fits, and their adjusted estimate.

They come from the likelihood integrated over loc and log scale (`adjusted_kernels`), and from the
profile likelihood (`profile_kernels`) where that gives the same for less. docs/intervals.md gives
the method.

If dependence or weights make the errors r times the plain ones, the likelihood is raised to the
`power` 1 / r^2, so that the sample counts as the smaller one that it is worth.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._core import BoolArray, FloatArray, Operand
from .._core.arrays import as_real, is_censored
from .._core.checks import FitError
from ..data.block_kernels import K
from ..data.chunks import is_dask
from ..data.settings import Records, Settings
from ..distributions.standard_kernels import shape_from_q
from ..engine.newton_kernels import Outcome, failed
from ..results.fit import BARTLETT, NOTABLE_BIAS
from .adjusted_kernels import DEVIANCE, ESTIMATE, PLAN, integrate_all
from .batches import maximise_segments
from .maxima import Maxima, at_power_law, off_the_plateau, q_of
from .profile_kernels import BETA, fill_bounds
from .search_kernels import estimate_all

# Each of the first four is where one way of computing gives way to a cheaper one.
# `python -m validation.constants` shows what all five do to the coverage and the width.
_GRID_BELOW = 20  # This counts the values in the law's core.
_PROFILE_FROM = 1000
_SHARP_BELOW = -0.3  # For a lower p k, exact values mark out an edge at any count.
_CELLS_BELOW = 50  # This counts values in cells, whose ends meet an edge and leave kinks.
_MOST_RESCUED = 100  # Beyond this count, it is not chance that leaves no maximum.

Profile = Callable[[Maxima], FloatArray]


def profile_interval(maxima: Maxima, index: int, z: Operand) -> FloatArray:
    """Return, for each fit, where the root of the likelihood ratio statistic reaches `z`.

    `z` is one number or one for each fit. A held parameter's interval is its value.
    """
    if not maxima.settings.free[index]:
        return maxima.parameters()[:, [index, index]]
    out, each_z = np.full((maxima.size, 2), math.nan), np.full(maxima.size, z)

    def work(values: FloatArray, records: Records, rows: NDArray[np.intp]) -> None:
        bounds = np.empty((records.size, 2))
        off_the_plateau(records)
        fill_bounds(bounds, values, records, index, each_z[rows])
        out[rows] = bounds

    maxima.apply(work)
    return q_of(maxima.settings.p, out) if index == K else out


def ratio_statistic(maxima: Maxima, q: float) -> FloatArray:
    """Return each fit's likelihood ratio statistic against `q`.

    It is inf if that q cannot hold the data, and NaN if the scale collapses there.
    """
    held, llf = shape_from_q(maxima.settings.p, q), np.full(maxima.size, math.nan)

    def work(values: FloatArray, records: Records, rows: NDArray[np.intp]) -> None:
        records["held_k"] = held
        estimate_all(values, records)
        highest = np.fmax(records["llf"], records["plateau"])
        llf[rows] = np.where(records["outcome"] == Outcome.COLLAPSED, math.nan, highest)

    maxima.apply(work)
    return np.maximum(2.0 * (maxima.llf - llf), 0.0)


def _only(maxima: Maxima, rows: BoolArray) -> Maxima:
    """Return the fits with all but `rows` marked as failed, so that no kernel runs on them."""
    if rows.all():
        return maxima
    records = maxima.records.copy()
    records["outcome"][~rows] = Outcome.STALLED
    return replace(maxima, records=records)


def _starts(maxima: Maxima, rows: BoolArray) -> Maxima:
    """Return the fits in `rows` as starts.

    A few values with very heavy tails may have no maximum, but they do have an integral. Its search
    starts from Cauchy's law, whose scale is the median distance from loc.
    """
    maxima = _only(maxima, rows & ~at_power_law(maxima.records))
    if not np.count_nonzero(maxima.outcome == Outcome.COLLAPSED.value):
        return maxima
    records = maxima.records.copy()
    for row in np.flatnonzero(_may_be_rescued(maxima)).tolist():
        values, record = maxima.observations(row).gather(), records[row]
        if np.unique(values).size == record["count"]:
            scale = np.median(np.abs(values - record["centre"]))
            record["k"], record["offset"], record["scale"] = 1.0, 0.0, scale
            record["outcome"] = Outcome.UNIFORM  # Such a fit serves only to be adjusted.
    return replace(maxima, records=records)


def _may_be_rescued(maxima: Maxima) -> BoolArray:
    small = (maxima.count > 0) & (maxima.count < _MOST_RESCUED)
    return small & (maxima.outcome == Outcome.COLLAPSED.value) & maxima.settings.q_is_free


def adjust(maxima: Maxima, rows: BoolArray, power: Operand = 1.0) -> Maxima:
    """Return the fits with the adjusted estimate in `rows`, wherever there is one."""
    out, plans = maxima.records.copy(), np.zeros(maxima.size, PLAN)
    plans["power"], plans["top"] = power, math.nan  # The grid would barely move the peak.

    def work(values: FloatArray, records: Records, rows: NDArray[np.intp]) -> None:
        integrate_all(np.empty((0, 0, 0)), values, records, plans[rows], ESTIMATE, 0.0)
        found = records["outcome"] == Outcome.ADJUSTED.value
        for field in ("outcome", "k", "offset", "scale", "llf", "hessian"):
            out[field][rows[found]] = records[field][found]

    _starts(maxima, rows).apply(work)
    return replace(maxima, records=out)


def rescued(maxima: Maxima) -> Maxima:
    """Return the fits, with the adjusted estimate for those that have no other."""
    if maxima.settings.estimator == "ml" or not np.count_nonzero(maxima.outcome):
        return maxima
    rows = _may_be_rescued(maxima)
    return adjust(maxima, rows) if rows.any() else maxima


def reported(maxima: Maxima, power: Callable[[], Operand] = lambda: 1.0) -> Maxima:
    """Return the estimates that the settings ask for, given those of maximum likelihood.

    ``power()`` is called only if there is something to adjust.
    """
    settings = maxima.settings
    if settings.estimator == "adjusted" and settings.free.any():
        return adjust(maxima, np.ones(maxima.size, bool), power())
    if settings.estimator == "ml" or not np.count_nonzero(maxima.records["outcome"]):
        return maxima
    # Many cells, or many values through a window, that look flat are best described as flat.
    blurred = (maxima.records["has_intervals"] != 0) & (2 * maxima.count >= _PROFILE_FROM)
    rows = (maxima.outcome == Outcome.UNIFORM.value) & ~blurred | _may_be_rescued(maxima)
    return adjust(maxima, rows, power()) if settings.q_is_free and rows.any() else maxima


class Intervals:
    """The default intervals of some fits by maximum likelihood.

    `error_ratio` is the ratio of a robust error to the plain one, by which z has been multiplied.
    Each row keeps its last peak and bounds, so that only robust rows are integrated anew for each
    parameter.
    """

    def __init__(self, maxima: Maxima) -> None:
        self._maxima, self._usable = maxima, ~at_power_law(maxima.records)
        self._sharp = maxima.settings.p * maxima.k < _SHARP_BELOW
        self._coarse = maxima.records["has_intervals"] != 0
        self._kinked = self._coarse & (maxima.k < -0.5)  # Such a density rises steeply at its edge.
        if (self._sharp & self._coarse).any():
            # Cells hide an edge, and give the integrand kinks that make it slow and rough.
            cells = maxima.steps > 0
            for row, data in maxima.own_data.items():
                cells[row] |= data.edges is not None and not data.on_extremes
            self._usable &= ~(cells & self._kinked) | (maxima.count < _CELLS_BELOW)
            self._sharp &= ~cells
        # Only the profile sees when a law that is flat across a window fits too.
        self._truncated = maxima.records["truncated"] != 0

    def integrated(self, error_ratio: Operand) -> BoolArray:
        """Tell which fits take their intervals from the integrated likelihood."""
        few = self._maxima.count < _PROFILE_FROM * np.fmax(error_ratio, 1.0) ** 2
        return self._usable & (few | self._sharp)

    @cached_property
    def _known(self) -> tuple[Records, FloatArray]:
        """Each fit's plan, and its bounds for k, loc, scale and beta."""
        maxima, plans = self._maxima, np.zeros(self._maxima.size, PLAN)
        # The grid costs 225 passes over the values, so they count in full, whatever their power.
        few = maxima.count < _GRID_BELOW * (1.0 + np.fmax(maxima.k, 0.0))
        some = ~self._coarse | (maxima.count < _PROFILE_FROM)
        # With q held, a single grid makes the intervals exact.
        needed = self._kinked | (not maxima.settings.q_is_free)
        plans["on_grid"] = few | failed(maxima.outcome) | (needed & some)
        return plans, np.full((maxima.size, BETA + 1, 2), math.nan)

    def _excess(self, error_ratio: Operand) -> FloatArray:
        """Set the powers, and return the factor that turns each deviance into a plain statistic."""
        (plans, bounds), power = self._known, np.fmax(error_ratio, 1.0) ** -2
        changed = plans["power"] != power
        plans["power"], plans["top"][changed], bounds[changed] = power, math.nan, math.nan
        bartlett = BARTLETT if self._maxima.settings.q_is_free else 0.0
        return power + bartlett / np.maximum(self._maxima.count, 1.0)

    def _integrate(self, out: FloatArray, rows: BoolArray, job: int, shape: float = 0.0) -> None:
        def work(values: FloatArray, records: Records, rows: NDArray[np.intp]) -> None:
            part, own = out[rows], plans[rows]
            integrate_all(part, values, records, own, job, shape)
            out[rows], plans[rows] = part, own

        plans = self._known[0]
        if rows.any():
            _starts(self._maxima, rows).apply(work)

    def bounds(
        self, index: int, z: Operand, error_ratio: Operand, rows: BoolArray, profile: Profile
    ) -> FloatArray:
        """Return each fit's interval for a free parameter or `BETA`.

        Those of the `rows` come from the integral, where it has any. `profile` gives the others.
        """
        if not rows.any():
            return profile(self._maxima)
        (plans, known), z = self._known, z * np.sqrt(self._excess(error_ratio))
        z = np.where(np.isnan(z), plans["z"], z)  # A row that is not wanted keeps its bounds.
        known[(plans["z"] != z) | ~rows], plans["z"] = math.nan, z
        self._integrate(known, rows & np.isnan(known[:, index, 0]), index)
        own = q_of(self._maxima.settings.p, known[:, K]) if index == K else known[:, index].copy()
        if (others := self._truncated | np.isnan(own).any(axis=1)).any():
            plain = profile(_only(self._maxima, others))
            outermost = np.fmax(own * [-1, 1], plain * [-1, 1]) * [-1, 1]
            own = np.where(self._truncated[:, None] | np.isnan(own), outermost, own)
        return own

    def statistic(
        self, q: float, error_ratio: Operand, rows: BoolArray, plain: FloatArray
    ) -> FloatArray:
        """Return the statistic against q that matches `bounds`, given the profile's."""
        if not rows.any():
            return plain
        out, excess = np.full((rows.size, 1, 1), math.nan), self._excess(error_ratio)
        self._integrate(out, rows, DEVIANCE, shape_from_q(self._maxima.settings.p, q))
        own = out.ravel() / excess
        return np.where(self._truncated | np.isnan(own), np.fmin(own, plain), own)


def without_maximum(
    error: FitError, x: ArrayLike, settings: Settings, weights: ArrayLike | None
) -> Maxima:
    """Return the failed fit of a few values that have an adjusted estimate; else raise `error`."""
    if error.outcome != Outcome.COLLAPSED or weights is not None or is_censored(x) or is_dask(x):
        raise error
    values = as_real(x, "x")
    if settings.estimator == "ml" or (values.size >= _MOST_RESCUED and settings.threshold is None):
        raise error
    maxima = maximise_segments(values.copy(), np.array([0]), np.array([values.size]), settings)
    if failed(reported(maxima).outcome[0]):
        raise error
    return maxima


def why_adjusted(fit: Maxima, likeliest: Maxima) -> Iterator[str]:
    """Yield a note if the estimate is not the one that was asked for, or that other tools give."""
    if fit.outcome.item() != Outcome.ADJUSTED:
        asked = fit.settings.estimator == "adjusted" and fit.settings.free.any()
        if asked and fit.outcome.item() == Outcome.CONVERGED:
            yield "The integrated likelihood has no peak, so this is the ordinary estimate."
        return
    if likeliest.outcome.item() == Outcome.UNIFORM and fit.settings.q_is_free:
        reason = "The likelihood is highest at the uniform limit, q = -inf"
    elif failed(likeliest.outcome[0]):
        reason = "The likelihood has no maximum"
    else:
        return
    yield (
        f"{reason}. This is the adjusted estimate, which allows for the error of the other"
        " parameters."
    )


def other_estimate(fit: Maxima, likeliest: Maxima, adjusted: Maxima, error: float) -> Iterator[str]:
    """Yield the estimate of q that is not reported, if it is half an `error` or more away."""
    outcomes = likeliest.outcome.item(), adjusted.outcome.item()
    if outcomes != (Outcome.CONVERGED, Outcome.ADJUSTED) or not fit.settings.q_is_free:
        return
    plain, better = q_of(fit.settings.p, np.array([likeliest.k[0], adjusted.k[0]])).tolist()
    distance = abs(better - plain) / (error or math.nan)
    if math.isnan(distance):  # At or below 0, q has no error, but the shape has the integral's.
        variance = adjusted.inverse_information()[0, K, K]
        distance = abs(adjusted.k[0] - likeliest.k[0]) / np.sqrt(variance)
    if distance < NOTABLE_BIAS:
        return
    if fit.outcome.item() == Outcome.ADJUSTED:
        yield f"Maximum likelihood gives q = {plain:.5g}."
    else:
        yield (
            f"The adjusted estimate, which errs less in small samples, is q = {better:.5g}"
            ' (estimator="adjusted").'
        )
