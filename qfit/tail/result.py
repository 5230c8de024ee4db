"""What the fits of tails and of maxima share: return levels and periods, notes and summaries.

A model gives its return level z(T) with an interval. The return period of a value v is the T with
z(T) = v. Its interval holds each T whose level has v within its own interval, so the two agree.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from .._core import FloatArray
from .._core.checks import check_alpha, finite, positive
from ..data.observations import Observations
from ..data.screening import marker_notes
from ..engine.maximum import crossing
from ..results import report
from ..results.fit import Fit
from ..results.report import Derived, Estimate, Record, Summary, for_each
from ..results.result import LikelihoodResult
from ..sample.result import data_notes
from .record import ExtremeSeries

Covariates = ArrayLike | Mapping[str, float] | None

_LONGEST = 1e15  # A longer period is taken as endless.
_NUDGE = 1e-3  # A period is linear in its value over this many standard errors.


class ExtremeResult(LikelihoodResult[float]):
    """The base of `TailResult` and `MaximaResult`. Levels are values of x, on either side."""

    _RECORDED = (*LikelihoodResult._RECORDED, "side", "resolution", "spikes")
    _MEASURES = {"quantile": "quantile"}  # A summary has these labels for these methods.
    _period = "year"
    _data: Observations  # These are the values that were fitted; of -x for a lower side.
    in_batch = False
    """If true, a level for which the fit does not hold is NaN, and no error."""

    def __init__(self, fit: Fit, series: ExtremeSeries) -> None:
        super().__init__(fit, series.name)
        self._series, self._sign, self._design = series, series.sign, series.design

    def _return_level(self, period: float, alpha: float, exog: Covariates) -> Estimate:
        raise NotImplementedError

    def _period_of(self, value: float, exog: Covariates) -> tuple[float, float]:
        """Return the period of a turned value, and the shortest that the fit has."""
        raise NotImplementedError

    def _usual(self) -> tuple[list[float], list[float]]:
        """Return the probabilities and the periods that every summary shows."""
        return [], [10, 100]

    @property
    def q(self) -> float:
        """The estimate of q."""
        return self.fit.shaped(self.fit.estimates.params[:, 0])

    @property
    def side(self) -> str:
        """Which side was fitted: "upper" or "lower"."""
        return "upper" if self._sign > 0 else "lower"

    @property
    def resolution(self) -> float | None:
        """The step with which the values were fitted as rounded, or None if as exact."""
        return self._data.step

    @property
    def spikes(self) -> dict[float, int]:
        """The values that were left out as spikes or markers, with their counts."""
        return self._series.markers | {self._sign * v: n for v, n in self._data.spikes.items()}

    @property
    def _functions(self) -> Mapping[str, Derived]:
        return report.derived_from_q(1)

    def _covariates(self, exog: Covariates) -> FloatArray | None:
        if exog is not None and self._design is None:
            raise ValueError("this fit has no covariates: leave out exog")
        return None if exog is None or self._design is None else self._design.row(exog)

    def _turned(self, level: Estimate) -> Estimate:
        """Turn a level of x into one of -x, or back, for a lower side."""
        value, error, low, high = level
        # Subtracting keeps a level of 0 from printing as -0.
        return level if self._sign > 0 else Estimate(0 - value, error, 0 - high, 0 - low)

    def return_level(
        self, years: ArrayLike, alpha: float = 0.05, *, exog: Covariates = None
    ) -> Estimate:
        """Return the level that is passed once in so many years on average.

        Of a tail with `run_length`, a cluster counts once. Of maxima, it is the quantile at
        1 - 1 / `years`, and the period is in blocks if those are not years.

        Parameters
        ----------
        years : float or list of float
            The return period.
        alpha : float, default 0.05
            One minus the coverage.
        exog : array_like or dict, optional
            The value of each covariate. By default a tail's level is that of the record as a
            whole, and that of maxima is at the covariates' means.

        Returns
        -------
        Estimate
            With the profile interval.

        Examples
        --------
        >>> import qfit
        >>> tail = qfit.fit_tail(qfit.qexponential(1).rvs(100_000, rng=0), 2, per_year=10)
        >>> round(tail.return_level(10).value, 1)  # log 100
        4.6
        """

        level = partial(self._return_level, alpha=check_alpha(alpha), exog=exog)
        return for_each(years, lambda each: level(positive(each, "years")))

    def return_period(
        self, value: ArrayLike, alpha: float = 0.05, *, exog: Covariates = None
    ) -> Estimate:
        """Return the years in which a value is passed once on average; `return_level`'s inverse.

        Beyond the end of a bounded law the period is infinite. Its lower limit may still be finite.

        Parameters
        ----------
        value : float or list of float
        alpha, exog
            As for `return_level`.

        Returns
        -------
        Estimate

        Examples
        --------
        >>> import qfit
        >>> tail = qfit.fit_tail(qfit.qexponential(1).rvs(100_000, rng=0), 2, per_year=10)
        >>> round(tail.return_period(4.6).value)
        10
        """
        return for_each(value, self._return_period, check_alpha(alpha), exog)

    def _return_period(self, given: float, alpha: float, exog: Covariates) -> Estimate:
        value = self._sign * finite(given, "value")
        period, shortest = self._period_of(value, exog)
        if not period > shortest:
            return Estimate(period, math.nan, period, period)
        start, period = min(period, _LONGEST), period if period < _LONGEST else math.inf

        def level(log_factor: float) -> Estimate:
            years = min(start * math.exp(log_factor), _LONGEST)
            return self._turned(self._return_level(years, alpha, exog))

        def miss(side: int, distance: float) -> float:
            middle, _, low, high = level(side * distance)
            return np.divide(middle - value, middle - (low if side > 0 else high)) - 1

        here = level(0.0)
        error = (self._period_of(value + _NUDGE * here.se, exog)[0] - period) / _NUDGE
        if here.high <= value:
            return Estimate(period, error, period, period)
        step, room = float(np.fmin(error / period, 1.0)) or 1.0, math.log(_LONGEST / start)
        with np.errstate(all="ignore"):
            down = crossing(partial(miss, -1), step, room=math.log(start / shortest))
            up = crossing(partial(miss, 1), step, farthest=room) if room else math.inf
        return Estimate(period, error, start / math.exp(down), start * math.exp(up))

    def _usual_levels(
        self, alpha: float, p: Sequence[float], years: Sequence[float]
    ) -> Iterator[tuple[str, str, Estimate]]:
        """Yield the levels of a summary, each after its label and its key in `to_dict`."""
        shares, periods = self._usual()
        for each in sorted({*shares, *p}, reverse=self._sign < 0):
            for name, method in self._MEASURES.items():
                level = getattr(self, method)(each, alpha)
                yield f"{100 * each:.10g}% {name}", f"{name}_{each:.12g}", level
        for each in sorted({*periods, *years}):
            level = self.return_level(each, alpha)
            yield f"{each:.10g}-{self._period} level", f"return_level_{each:.10g}", level

    def summary(
        self, alpha: float = 0.05, *, p: Sequence[float] = (), years: Sequence[float] = ()
    ) -> Summary:
        """Return the estimates and the usual levels, with their intervals, as text.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the coverage of the intervals.
        p, years : list of float, optional
            Further quantiles and return periods to show.
        """
        levels = {label: level for label, _, level in self._usual_levels(alpha, p, years)}
        tables = self._tables(alpha) + ([report.estimates_table(levels, alpha)] if levels else [])
        return report.write_summary(self._title(), self.notes, tables, self._remarks(alpha))

    def _keyed_estimates(self, alpha: float) -> dict[str, Estimate]:
        keys = {name: f"slope_{name}" for name in (self._design.names if self._design else ())}
        names = (*self.param_names, "xi")
        return {keys.get(name, name): self.estimate(name, alpha) for name in names}

    def to_dict(
        self,
        alpha: float = 0.05,
        *,
        p: Sequence[float] = (),
        years: Sequence[float] = (),
        strict: bool = True,
    ) -> Record:
        """Return the estimates and the levels of `summary` as plain JSON values.

        Parameters
        ----------
        alpha, p, years
            As for `summary`.
        strict : bool, default True
            Whether NaN and the infinities become None.

        Examples
        --------
        >>> import qfit
        >>> record = qfit.fit_tail(qfit.qexponential(1).rvs(100_000, rng=0), 2).to_dict()
        >>> round(record["quantile_0.99"], 1), record["options"]["threshold"]
        (4.6, 2)
        """
        record = super().to_dict(alpha, strict=strict)
        for _, key, level in self._usual_levels(alpha, p, years):
            record |= report.as_json(report.estimate_fields(key, level), strict)
        return record

    def _options(self) -> Record:
        series, options = self._series, self._series.settings.keywords()
        del options["dist"], options["threshold"]
        return options | {"fixed": series.fixed, **series.asked, **series.cov_type.keywords()}

    def _data_notes(self) -> Iterator[str]:
        series = self._series
        yield from marker_notes(series.markers)
        if series.copies:
            yield f"Rows that repeat an earlier date and value: {series.copies:,} left out."
        for note in data_notes(self._data, series.settings):
            yield note if self._sign > 0 else f"Of -x: {note}"

    def __repr__(self) -> str:
        names = "q", "threshold" if "threshold" in self._RECORDED else "loc", "scale"
        listed = ", ".join(f"{name}={getattr(self, name):.6g}" for name in names)
        ending = f"nobs={self.nobs}, status={self.status!r}"
        return f"{type(self).__name__}({self.side}, {listed}, {ending})"
