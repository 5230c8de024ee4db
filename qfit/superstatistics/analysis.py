"""The text of a superstatistical analysis."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._core import FloatArray
from .._core.checks import FitError, check_alpha, finite, one_of, positive, whole_number
from .._core.threads import map_tasks
from .._runtime import pd
from ..data.settings import NanPolicy, Rounding, Step
from ..results.report import (
    Estimate,
    Record,
    Report,
    Summary,
    Table,
    estimate_fields,
    estimates_table,
    format_number,
    format_pvalue,
    write_summary,
)
from ..sample.fit import fit
from ..sample.result import FitResult
from .findings import Findings, examine, holding_time, local_beta_table, windows_q
from .models import MODELS, LocalLaw, Superstatistics, local_law
from .series import (
    CENTRES,
    KurtosisCurve,
    Memory,
    PreparedSeries,
    RowIndex,
    check_lower_end,
    default_widths,
    energies,
    grid_positions,
    open_gaps,
    own_memory,
    prediction_errors,
    read_series,
    set_aside,
    typical_size,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEAST_SHUFFLE_PVALUE = 1e-10  # the beta law is only approximate so far into its tail
_INADEQUATE = (
    "This model does not describe the data, so q is only a rough guide. Try differences, the other "
    "local law, or removing a trend or a seasonal pattern."
)


def summarise(
    findings: Findings,
    estimates: Mapping[str, Estimate],
    alpha: float,
    *,
    nobs: int,
    notes: Sequence[str],
    comparison: pd.DataFrame,
    timescale_ratio: float | None,
    kurtosis_timescale: float | None,
) -> Summary:
    q, time = estimates["q"], estimates["timescale"]
    law = findings.series.law
    rows: dict[str, Estimate | float] = {"q": q}
    remarks = []
    if not findings.windows_give_q:
        remarks.append("q is that of the marginal fit.")
    elif findings.marginal is not None:
        remarks.append(f"The marginal fit's q: {format_number(float(findings.marginal.q), q.se)}.")
    if findings.time is None:
        remarks.append("Time scale: none found.")
    else:
        rows["time scale"] = time.value if math.isnan(time.se) else time
        remarks.append(f"Time scale / correlation time: {timescale_ratio:.4g}.")
    remarks.append(findings.reason or f"Mixing law: {findings.mixing.best}.")
    if findings.windows_give_q:
        remarks.append(f"Cross-check: {format_pvalue(findings.cross_check_pvalue)}.")
    if findings.shuffle_pvalue < _LEAST_SHUFFLE_PVALUE:
        remarks.append(f"Test against shuffles: p < {_LEAST_SHUFFLE_PVALUE:g}.")
    else:
        remarks.append(f"Test against shuffles: {format_pvalue(findings.shuffle_pvalue)}.")
    if kurtosis_timescale is None:
        remarks.append(f"The windows' kurtosis never reaches {law.kurtosis:g}.")
    else:
        length = f"{kurtosis_timescale:,.0f}"
        remarks.append(f"The windows' kurtosis reaches {law.kurtosis:g} at a length of {length}.")
    if not findings.adequate:
        notes = [_INADEQUATE, *notes]
    text = comparison.rename_axis(None).to_string(float_format="{:.4g}".format, na_rep="")
    laws = Table(text, comparison.reset_index())
    title = f"Superstatistics of {nobs:,} locally {law.name} values"
    return write_summary(title, notes, [estimates_table(rows, alpha), laws], remarks)


# The result of `fit_superstatistics`.

_NAMES = ("q", "timescale")
_USUAL_ALPHA = 0.05  # the level at which local beta is cached


@dataclass(frozen=True, eq=False, repr=False)
class SuperstatisticsResult(Report):
    """What `fit_superstatistics` found. Times are in steps of the series.

    Attributes
    ----------
    correlation_time : float
        The lag at which the values' own correlation falls to 1/e; at least 1.
    nobs : int
        The number of values used.

    Examples
    --------
    >>> import qfit
    >>> x = qfit.GammaSuperstatistics(3).simulate(20_000, timescale=50, rng=0)
    >>> result = qfit.fit_superstatistics(x)
    >>> result.conf_int().shape, result.local_beta.shape
    ((2, 2), (20000,))
    """

    _findings: Findings
    _notes: tuple[str, ...]
    _keywords: Record
    _: KW_ONLY
    correlation_time: float
    nobs: int

    _RECORDED = (
        *("local", "loc", "mixing", "q_marginal", "cross_check_pvalue", "shuffle_pvalue"),
        *("timescale_ratio", "kurtosis_timescale", "correlation_time", "nobs", "adequate"),
        *("reason", "notes"),
    )

    def __repr__(self) -> str:
        time = self.timescale and float(f"{self.timescale:.4g}")
        return f"SuperstatisticsResult(q={self.q:.4f}, timescale={time}, mixing={self.mixing!r})"

    @property
    def local(self) -> str:
        """The local law, "gaussian" or "exponential"."""
        return self._findings.series.law.name

    @property
    def loc(self) -> float:
        """The centre, or the lower end, from which values are measured."""
        return self._findings.series.loc

    @property
    def marginal_fit(self) -> FitResult | None:
        """`qfit.fit` on the values, or None if that fails."""
        return self._findings.marginal

    @property
    def shuffle_pvalue(self) -> float:
        """The chance that a shuffle shows as much slow fluctuation. A time scale needs < 0.01."""
        return self._findings.shuffle_pvalue

    @property
    def reason(self) -> str | None:
        """Why `timescale` or `mixing` is None; None if both were found."""
        return self._findings.reason

    @property
    def notes(self) -> tuple[str, ...]:
        """What was found in the data and what was done about it, ending with `reason`."""
        return (*self._notes, self.reason) if self.reason else self._notes

    @property
    def adequate(self) -> bool:
        """False where the model plainly does not describe the data."""
        return self._findings.adequate

    @property
    def q(self) -> float:
        """The marginal q of the gamma law fitted to the windows; else `q_marginal`."""
        if not self._findings.windows_give_q:
            return self.q_marginal
        return float(self._findings.series.law.q(self._findings.mixing.variance["gamma"]))

    @property
    def q_marginal(self) -> float:
        """The q of `marginal_fit`, or NaN if there is none."""
        return math.nan if self.marginal_fit is None else float(self.marginal_fit.q)

    @property
    def cross_check_pvalue(self) -> float:
        """A conservative p-value for `model`, from the marginal's q and the spread of beta."""
        return self._findings.cross_check_pvalue

    @property
    def timescale(self) -> float | None:
        """The mean time for which beta holds, or the 1/e time of its drift; else see `reason`."""
        time = self._findings.time
        return None if time is None else time.value * self._findings.series.spacing

    @cached_property
    def kurtosis_timescale(self) -> float | None:
        """The window length at which ``kurtosis_curve(about="series")`` reaches the local law's.

        That is 3 or 9, and None is returned if it never does. This is the time scale of much of the
        literature. Independent heavy-tailed noise has one too, so no estimate here relies on it.
        """
        series = self._findings.series
        return KurtosisCurve(series.z, "series").crossing(series.law.kurtosis)

    @property
    def timescale_ratio(self) -> float | None:
        """`timescale` over `correlation_time`. Superstatistics needs it to be large."""
        return self.timescale and self.timescale / self.correlation_time

    @property
    def mixing(self) -> str | None:
        """The law of beta that is 20 times as likely as both others and passes the cross-check."""
        return None if self.reason else self._findings.mixing.best

    @property
    def models(self) -> dict[str, Superstatistics]:
        """The fitted model of each class, by name."""
        return {name: self._findings.model(name, self._findings.series.unit) for name in MODELS}

    @property
    def model(self) -> Superstatistics:
        """The most likely of `models`, even where `mixing` is None."""
        return self.models[self._findings.mixing.best]

    @property
    def comparison(self) -> pd.DataFrame:
        """A DataFrame of the three laws; `log_ratio` is the log-likelihood less the best one's."""

        rows = {
            name: {
                "log_ratio": self._findings.mixing.log_ratio[name],
                model._parameter: getattr(model, model._parameter),
                "mean_beta": model.mean_beta,
                "q_boltzmann": model.q_boltzmann,
            }
            for name, model in self.models.items()
        }
        columns = ["log_ratio", "shape", "sigma", "mean_beta", "q_boltzmann"]
        return pd.DataFrame(list(rows.values()), pd.Index(rows, name="mixing"), columns)

    def estimate(self, name: str, alpha: float = 0.05) -> Estimate:
        """Return "q" or "timescale", with its standard error and interval of level 1 - `alpha`.

        They allow for neighbouring windows that share a beta. A time scale that was given has NaN
        for its error and limits, and one that was not found is NaN throughout.

        Examples
        --------
        >>> import qfit
        >>> x = qfit.GammaSuperstatistics(3).simulate(20_000, timescale=50, rng=0)
        >>> time = qfit.fit_superstatistics(x).estimate("timescale")
        >>> time.low < 50 < time.high
        True
        """
        one_of(name, "name", _NAMES)
        alpha = check_alpha(alpha)
        found = self._findings
        if name == "timescale":
            return holding_time(found.time, found.series.spacing, alpha)
        if found.marginal is not None and not found.windows_give_q:
            return found.marginal.estimate("q", alpha)
        return windows_q(found.mixing, found.series.law, alpha)

    def conf_int(self, alpha: float = 0.05) -> FloatArray:
        """Return the intervals of `estimate`: one row for q, one for the time scale."""
        estimates = (self.estimate(name, alpha) for name in _NAMES)
        return np.array([[each.low, each.high] for each in estimates])

    def _options(self) -> Record:
        return self._keywords

    def _record(self, alpha: float) -> Record:
        q, time = (estimate_fields(name, self.estimate(name, alpha)) for name in _NAMES)
        laws = self.comparison.reset_index().to_dict("records")
        rest = {"status": "ok", "message": " ".join(self.notes) or None, "comparison": laws}
        return q | time | super()._record(alpha) | rest

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return q and the time scale, with their intervals, as a DataFrame."""

        table = np.column_stack([[self.q, self.timescale or math.nan], self.conf_int(alpha)])
        return pd.DataFrame(table, list(_NAMES), ["estimate", "low", "high"])

    @cached_property
    def _usual_table(self) -> FloatArray:
        return local_beta_table(self._findings, _USUAL_ALPHA)

    def _local_beta(self, alpha: float) -> FloatArray:
        found = self._findings
        table = self._usual_table if alpha == _USUAL_ALPHA else local_beta_table(found, alpha)
        with np.errstate(over="ignore"):
            return table * np.float64(found.series.unit) ** -found.series.law.p

    @property
    def local_beta(self) -> FloatArray | pd.Series:
        """The posterior mean of beta at each value, NaN at missing ones; a Series for a Series."""
        if self._findings.series.rows.labels is not None:
            return self.local_beta_frame()["beta"]
        mean, _, _ = self._local_beta(_USUAL_ALPHA).T
        return mean.copy()

    def local_beta_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return a DataFrame of `local_beta` and its posterior interval of level 1 - `alpha`."""

        table, labels = self._local_beta(check_alpha(alpha)), self._findings.series.rows.labels
        return pd.DataFrame(table, labels, ["beta", "low", "high"], copy=False)

    def kurtosis_curve(
        self, windows: ArrayLike | None = None, *, about: str = "window"
    ) -> pd.Series:
        """Return the mean kurtosis within sliding windows of each length, as a Series.

        Parameters
        ----------
        windows : array_like of int, optional
            The lengths; by default 30, from 4 to a quarter of the series. A window skips its gaps,
            and is left out only if it holds under half the usual number of values.
        about : {"window", "series"}
            Whose mean the moments are taken about. `kurtosis_timescale` uses the series'.

        Examples
        --------
        >>> import qfit
        >>> x = qfit.GammaSuperstatistics(3).simulate(50_000, timescale=50, rng=0)
        >>> qfit.fit_superstatistics(x).kurtosis_curve([10, 1000]).round().tolist()
        [2.0, 5.0]
        """

        z = self._findings.series.z
        curve = KurtosisCurve(z, one_of(about, "about", CENTRES))
        if windows is None:
            windows = default_widths(z.size)
        widths = [whole_number(w, "each of windows", 2, z.size) for w in np.ravel(windows).tolist()]
        index = pd.Index(widths, name="window")
        return pd.Series(map_tasks(curve, widths), index, float, "kurtosis")

    def summary(self, alpha: float = 0.05) -> Summary:
        """Return the estimates, the checks and the comparison of the laws, as text."""
        return summarise(
            self._findings,
            {name: self.estimate(name, alpha) for name in _NAMES},
            alpha,
            nobs=self.nobs,
            notes=self._notes,
            comparison=self.comparison,
            timescale_ratio=self.timescale_ratio,
            kurtosis_timescale=self.kurtosis_timescale,
        )

    def plot(
        self,
        ax: Axes | Sequence[Axes] | NDArray[np.object_] | None = None,
        kind: str | None = None,
    ) -> Axes | NDArray[np.object_]:
        """Draw local beta, the mixing laws and the kurtosis curve.

        Parameters
        ----------
        ax : matplotlib Axes, or three of them, optional
            Where to draw; by default a new figure.
        kind : {"beta", "mixing", "kurtosis"}, optional
            One panel alone. With a single `ax` the default is "beta", and otherwise all three.

        Returns
        -------
        Axes, or an array of three.
        """
        from .plots import draw_beta, draw_kurtosis, draw_mixing, draw_panels

        if not self.nobs:
            raise ValueError("there is nothing to draw: the series has NaN; pass nan_policy='omit'")
        found = self._findings
        panels = {
            "beta": lambda ax: draw_beta(found.series, self._usual_table, ax),
            "mixing": lambda ax: draw_mixing(found, ax),
            "kurtosis": lambda ax: draw_kurtosis(
                found.series, self.timescale, self.kurtosis_timescale, ax
            ),
        }
        return draw_panels(panels, ax, kind)


# `fit_superstatistics`: the steps from a series to a result.

_FEWEST_VALUES = 30  # fewer leave the test against shuffles almost no windows to compare
_COARSE_STEP = 0.5  # in scales; finer rounding moves the windows' q by about 0.01 at most
_NOT_CAPPED = np.empty(0, np.intp)


def fit_superstatistics(
    series: ArrayLike,
    local: str = "gaussian",
    timescale: float | None = None,
    *,
    loc: float | None = None,
    resolution: Step = "auto",
    rounding: Rounding = "auto",
    nan_policy: NanPolicy = "raise",
) -> SuperstatisticsResult:
    """Estimate how slowly, how widely and by what law a series' inverse temperature fluctuates.

    Parameters
    ----------
    series : array_like
        At least 30 values in time order, such as returns, velocity differences or waiting times.
        A pandas index is kept; where a regular one skips over ten steps, that is a gap.
    local : {"gaussian", "exponential"}
        The law of the values while beta holds.
    timescale : float, optional
        The time scale in steps, if it is known: for jumps, the mean time for which beta holds.
    loc : float, optional
        The Gaussian's centre, by default that of the marginal fit, or the exponential's lower
        end, by default 0 unless the values plainly start above it.
    resolution, rounding
        As for `qfit.fit`. By default grids are found, spikes and fill values become gaps, and
        values at a cap are censored. ``resolution=None`` takes every value as it is.
    nan_policy : {"raise", "omit", "propagate"}
        With "omit", missing values are gaps that keep their place in time. With "propagate", they
        make every estimate NaN or None.

    Returns
    -------
    SuperstatisticsResult

    Raises
    ------
    FitError
        If the series is too short or constant, has infinite values or NaN that `nan_policy` does
        not allow, is exponential and has values below `loc`, or has a pile of values that could be
        a cap or a spike.

    Notes
    -----
    While beta holds, values have a density proportional to

        ``beta^(1/p) exp(-beta |x - loc|^p / p)``,

    with p = 2 for Gaussian values and 1 for exponential ones. The three laws of beta, and the
    separation of time scales, are those of [1]_. Each law f is fitted to windows shorter than the
    time scale, where n values of total energy E have the likelihood

        integral of f(beta) beta^(n/p) exp(-beta E) d beta.

    The time scale T is defined by the first fall of beta's correlation, 1 - (lag / T)^a. It is the
    mean holding time of a beta that jumps, and the 1/e time of one that drifts.

    A gamma law with Var / mean^2 = v gives the marginal q = 1 + v / (1 + v / p).

    References
    ----------
    .. [1] C. Beck, E. G. D. Cohen and H. L. Swinney, "From time series to superstatistics",
       Physical Review E 72, 056133 (2005).

    Examples
    --------
    >>> import qfit
    >>> x = qfit.GammaSuperstatistics.from_q(1.3).simulate(400_000, timescale=100, rng=0)
    >>> result = qfit.fit_superstatistics(x)
    >>> round(result.q, 1), round(result.timescale, -2), result.mixing
    (1.3, 100.0, 'gamma')
    """
    law = local_law(local)
    x, index = read_series(series, nan_policy)
    loc = None if loc is None else finite(loc, "loc")
    if timescale is not None:
        timescale = positive(timescale, "timescale")
        if not 1 <= timescale <= x.size / 2:
            raise ValueError(
                f"timescale counts values, and must lie between 1 and half the series' length "
                f"({x.size / 2:g}); got {timescale:g}"
            )
    keywords: Record = {"local": local, "timescale": timescale, "loc": loc}
    keywords |= {"resolution": resolution, "rounding": rounding, "nan_policy": nan_policy}
    rows = RowIndex(np.isnan(x), grid_positions(index), index, getattr(series, "name", None))
    if nan_policy == "propagate" and rows.missing.any():
        return _unknown(x, law, rows, keywords)

    notes: list[str] = []
    x, caps = set_aside(x, law, resolution, rounding, notes)
    x = open_gaps(x, rows, notes)
    values = x[~np.isnan(x)]
    if values.size < _FEWEST_VALUES or values.min() == values.max():
        raise FitError(
            f"the series is constant or too short: it needs {_FEWEST_VALUES} values that vary, and "
            f"has {values.size} outside gaps and runs of one value"
        )
    if law.p == 1:
        check_lower_end(values, loc or 0.0)
    marginal, failure = _fit_marginal(values, law, loc, resolution, rounding)
    if loc is None and law.p == 1:
        loc = 0.0 if marginal is None else min(max(float(marginal.loc), 0.0), float(values.min()))
        if loc > 0:
            notes.append(f"The values start above 0, so they are measured from {loc:.6g}.")
    elif loc is None:
        loc = float(np.median(values) if marginal is None else marginal.loc)
    unit = typical_size(values - loc)
    z = (x - loc) / unit
    capped = np.flatnonzero(np.isin(x, caps)) if caps else _NOT_CAPPED
    prepared = PreparedSeries(z, energies(z, law), 1, loc, unit, law, rows, capped)
    memory = own_memory(z, law)
    findings = _analyse(prepared, marginal, memory, timescale, notes)
    if failure:
        if findings.time is None:
            raise FitError(f"the series has no time scale, and no marginal fit: {failure}")
        notes.append(f"There is no marginal fit to check q against: {failure}")
    if findings.rough:
        notes.append("The series spans few time scales, so every estimate is rough.")
    return SuperstatisticsResult(
        findings, tuple(notes), keywords, correlation_time=memory.time, nobs=values.size
    )


def _unknown(
    x: FloatArray, law: LocalLaw, rows: RowIndex, keywords: Record
) -> SuperstatisticsResult:
    """Return the result in which every estimate is missing."""
    blank = np.full(x.size, math.nan)
    findings = Findings(
        PreparedSeries(blank, blank, 1, math.nan, 1.0, law, rows, _NOT_CAPPED),
        fit(x, law.family, axis=None, nan_policy="propagate"),
        shuffle_pvalue=math.nan,
        time=None,
        doubt="the series has missing values. Pass nan_policy='omit' to treat them as gaps.",
    )
    return SuperstatisticsResult(findings, (), keywords, correlation_time=math.nan, nobs=0)


def _analyse(
    series: PreparedSeries,
    marginal: FitResult | None,
    memory: Memory,
    timescale: float | None,
    notes: list[str],
) -> Findings:
    """Return what the series shows, allowing for its own correlation.

    Gaussian values are judged by the errors of their linear prediction. Where that shows nothing,
    as when it is the friction that fluctuates, the values are judged in interleaved strands.
    """
    step = (marginal.resolution or 0.0) if marginal else 0.0
    coarse = bool(marginal and step > _COARSE_STEP * marginal.scale)
    if coarse:
        notes.append(
            f"The values are rounded to {step:g}, which hides the largest betas. q allows for "
            "that, but the mixing laws and local beta are only rough."
        )
    look = partial(examine, marginal=marginal, timescale=timescale, coarse=coarse)
    strands = series._replace(spacing=memory.spacing)
    if whitened := _whiten(series, memory.spacing, step / series.unit):
        view, order = whitened
        found = look(
            view, memory=memory._replace(time=max(memory.time, order), spacing=1, persistence=0.0)
        )
        other = found if found.sound or memory.persistence else look(strands, memory=memory)
        if other is found or not other.sound:
            before = "the one" if order == 1 else f"the {order}"
            notes.append(
                f"Neighbours are correlated, so each value's prediction from {before} before it "
                "is removed."
            )
            return found
        notes.extend(_strand_notes(memory))
        return other
    notes.extend(_strand_notes(memory))
    return look(strands, memory=memory)


def _whiten(series: PreparedSeries, spacing: int, step: float) -> tuple[PreparedSeries, int] | None:
    """Return the series with the energies of its prediction errors, and the prediction's order."""
    if spacing == 1 or series.law.p != 2:
        return None
    z = series.z
    if series.capped.size:  # a value at a cap neither predicts nor can be predicted
        z = z.copy()
        z[series.capped] = np.nan
    if not (predicted := prediction_errors(z, spacing)):
        return None
    errors, order = predicted
    size = typical_size(errors[~np.isnan(errors)])
    if step > size:  # the errors would be mostly rounding
        return None
    errors /= size  # as for the values, so that beta is still the inverse of their variance
    return series._replace(energy=energies(errors, series.law), capped=_NOT_CAPPED), order


def _strand_notes(memory: Memory) -> list[str]:
    notes = []
    if memory.wanders:
        notes.append("The series wanders. Analyse its increments, or remove its trend.")
    if memory.spacing > 1:
        notes.append(
            f"Neighbours are correlated, so the values are dealt into {memory.spacing} interleaved "
            "series, whose evidence is pooled."
        )
    if memory.persistence:
        notes.append("Some correlation persists, as from a cycle or a trend, and counts as beta's.")
    return notes


def _fit_marginal(
    values: FloatArray,
    law: LocalLaw,
    loc: float | None,
    resolution: Step,
    rounding: Rounding,
) -> tuple[FitResult | None, str]:
    """Return the fit, or else None and the reason."""
    fixed = None if loc is None else {"loc": loc}
    try:
        return fit(
            values, law.family, axis=None, fixed=fixed, resolution=resolution, rounding=rounding
        ), ""
    except FitError as error:
        return None, str(error)
