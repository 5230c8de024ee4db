"""A series with the user's options, from which the excesses over any threshold can be fitted.

A lower tail is turned into an upper one here, so a `level` is a threshold times `sign`.
"""

import math
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from ... import _checks
from ..._arrays import RealArray
from ..._errors import FitError
from ..._kernels.aliases import BoolArray, IntArray
from ..._kernels.engine.outcome import Outcome
from ...engine.outcomes import failure
from ...fitting import FitResult, fit
from ...fitting.options import FitOptions, check_options
from ...fitting.rest import bunching
from ...fitting.scans import one_series
from ...likelihood.chunks import IN_MEMORY
from ...likelihood.markers import real_values
from ...results.shares import Rest
from .covariates import CovariateResult, Design, fit_covariates
from .threshold import Top, candidate_share
from .timing import clock, cluster_peaks, days_of

LEAST_EXCEEDANCES = 10
_MIRRORED = {"up": "down", "down": "up"}


class Excesses(NamedTuple):
    """The fit above one level."""

    level: float
    plain: FitResult  # without covariates
    model: FitResult | CovariateResult


def _turned(raw: RealArray, sign: float) -> RealArray:
    if sign < 0:
        return np.negative(raw, dtype=raw.dtype.type if raw.dtype.kind == "f" else float)
    return raw.copy() if raw.size <= IN_MEMORY else raw  # as in `fit`


class Record:
    def __init__(
        self,
        x: ArrayLike,
        side: str,
        run_length: object,
        exog: ArrayLike | None,
        options: FitOptions,
    ) -> None:
        self.side = _checks.one_of(side, "side", ("upper", "lower"))
        self.sign = 1.0 if side == "upper" else -1.0
        check_options("qexponential", options | FitOptions(fixed=None, truncation=None))
        raw, self.weights = one_series(x, options.get("weights"))
        self.values, self._dated = _turned(raw, self.sign), x
        self.design = None if exog is None else Design.of(exog, x, raw.size)
        slopes = self.design.names if self.design else ()
        self.held = _checks.held_parameters(options.get("fixed"), ("q", "scale", "rate", *slopes))
        self._rate = self.held.pop("rate", None)
        self.rate_is_held = self._rate is not None
        if self.rate_is_held:
            _checks.probability(self._rate, "a fixed rate")
        self.run_length = run_length
        self._clock = None if run_length is None else clock(run_length, self.days)
        if self._clock and self.weights is not None:
            raise ValueError("run_length takes no weights: clusters need each value in its place")
        self.options = options | FitOptions(weights=self.weights)
        plain = {name: value for name, value in self.held.items() if name not in slopes}
        self.options["fixed"] = plain or None
        if side == "lower":
            self._mirror_options()

    def _mirror_options(self) -> None:
        options = self.options
        if (rounding := options.get("rounding")) in _MIRRORED:
            options["rounding"] = _MIRRORED[rounding]
        if options.get("truncation") is not None:
            given = FitOptions(truncation=options["truncation"])
            limits = check_options("qgaussian", given).settings.truncation
            options["truncation"] = limits and (-limits[1], -limits[0])

    @cached_property
    def days(self) -> np.ndarray | None:
        return days_of(self._dated)

    @cached_property
    def real(self) -> BoolArray:
        real = real_values(self.values)
        return real if self.weights is None else real & (self.weights > 0)

    @property
    def choice_options(self) -> FitOptions:
        """The options that bear on the choice of a threshold."""
        options = self.options.copy()
        for name in ("weights", "cov_type", "cov_kwds"):
            options.pop(name, None)  # type: ignore[misc]
        return options

    def top(self, share: float | None = None) -> Top:
        """Return the highest values: so large a share, or enough to choose a threshold from."""
        if not self.real.any():
            raise failure(Outcome.EMPTY)
        share = candidate_share(int(self.real.sum())) if share is None else share
        sampling = False
        if self.weights is not None:
            settings = check_options("qexponential", self.options).settings
            sampling = settings.for_weights(self.weights).weight_type == "sampling"
        top = Top.of(self.values, self.real, self.weights, share, sampling)
        if not math.isfinite(top.values[0] - top.values[-1]):
            raise failure(Outcome.NOT_FINITE)
        return top

    def exceedances(self, level: float) -> IntArray:
        return np.flatnonzero(self.real & (np.ma.getdata(self.values) > level))

    def _declustered(self, level: float) -> RealArray:
        """Return the values, with each exceedance that is not a peak lowered to the threshold."""
        if self._clock is None:
            return self.values
        (times, gap), above = self._clock, self.exceedances(level)
        values = self.values.astype(self.values.dtype if self.values.dtype.kind == "f" else float)
        peaks = cluster_peaks(above if times is None else times[above], values[above], gap)
        values[np.delete(above, peaks)] = level
        return values

    def fit_above(self, level: float, *, peaks: bool = True) -> Excesses:
        """Fit the exceedances; if they are declustered, by default only the clusters' peaks."""
        values = self._declustered(level) if peaks else self.values
        try:
            options = self.options | FitOptions(threshold=level)
            plain = cast(FitResult, fit(values, "qexponential", **options))
        except FitError as error:
            if error.outcome != Outcome.MISSING:
                self._check_enough(level, int(np.sum(self.real & (np.ma.getdata(values) > level))))
            raise
        if math.isnan(plain.llf):
            raise failure(Outcome.MISSING)
        self._check_enough(level, plain.nobs)
        if self.design is None:
            return Excesses(level, plain, plain)
        positions = plain._allowance.positions(plain._maxima.observations(), plain._maxima.settings)
        return Excesses(level, plain, fit_covariates(plain, self.design, positions, self.held))

    def _check_enough(self, level: float, count: float) -> None:
        if count < LEAST_EXCEEDANCES:
            what = "clusters of exceedances" if self._clock else "exceedances"
            way, remedy = ("above", "Lower") if self.sign > 0 else ("below", "Raise")
            raise failure(
                Outcome.TOO_FEW,
                f"too few {what}: {count:.0f} lie {way} the threshold {self.sign * level:g}, and"
                f" {LEAST_EXCEEDANCES} are needed. {remedy} it, or pass threshold='auto'",
            ) from None

    def peak_rest(self, excesses: Excesses) -> Rest:
        """Return the share of the values that were fitted: with clusters, only their peaks."""
        rest = excesses.plain._rests[0]
        if self._rate is None:
            return rest
        return rest._replace(rate=rest.rate * self._rate / self._found(excesses).rate, error=0.0)

    def rest(self, excesses: Excesses) -> Rest:
        """Return the share of the values that follow the fitted law."""
        rest = self._found(excesses)
        return rest if self._rate is None else rest._replace(rate=self._rate, error=0.0)

    def _found(self, excesses: Excesses) -> Rest:
        rest = excesses.plain._rests[0]
        if self._clock is None:
            return rest
        events = (np.ma.getdata(self.values) > excesses.level)[self.real]
        count = np.count_nonzero(events)
        rate = count / events.size - sum(rest.spikes.values())
        error = math.sqrt((1 - rate) / count)
        return rest._replace(rate=rate, error=error, widening=bunching(events))
