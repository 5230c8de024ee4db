"""`fit_superstatistics`, and its result with the summary and the plots.

While beta holds, values have a density proportional to beta^(1/p) exp(-beta |x - loc|^p / p). The
analysis turns the values into energies (`series`), finds the time for which beta holds
(`timescale`), and fits three laws of beta to windows shorter than that time (`findings`). A gamma
law with Var / mean^2 = v gives the marginal q = 1 + v / (1 + v / p), which is checked against a
plain fit of all the values.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Unpack, get_args, overload

import numpy as np
from numpy.typing import ArrayLike

from .._core import FloatArray
from .._core.arrays import as_float32_holds, as_times
from .._core.checks import FitError, check_alpha, finite, one_of, positive, whole_number
from .._core.threads import map_tasks
from .._runtime import pd
from ..data.settings import NanPolicy, ScreenOptions, screen_settings
from ..results import plots, report
from ..results.methods import Account, facts
from ..results.plots import AxesArray
from ..results.report import Estimate, Record, Report, Summary, format_pvalue
from ..sample.fit import fit
from . import series as preparation
from .findings import (
    LAWS,
    USUAL_ALPHA,
    SeriesFindings,
    analyse,
    local_beta_table,
    log_estimate_density,
)
from .models import MODELS, Superstatistics
from .series import Local, PreparedSeries, local_law
from .timescale import Centre, KurtosisCurve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    Panels = Axes | Sequence[Axes] | AxesArray

Quantity = Literal["q", "timescale"]
Panel = Literal["beta", "mixing", "kurtosis"]

_LEAST_SHUFFLE_PVALUE = 1e-10  # The beta law is only approximate so far into its tail.
_INADEQUATE = (
    "This model does not describe the data, so q is only a rough guide. Try differences, the other "
    "local law, or removing a trend or a seasonal pattern."
)

_LAW_SPAN = 4  # So many standard deviations of log beta are drawn on each side.
_MOST_DECADES = 100  # A beta further from 1 is drawn in units of a power of ten.


def _beta_unit(series: PreparedSeries) -> tuple[float, str]:
    """Return the log of the factor that turns a scaled beta into the one drawn, and its label."""
    decades = -series.law.p * math.log10(series.unit)
    decade = round(decades) if abs(decades) > _MOST_DECADES else 0
    return (decades - decade) * math.log(10), f"β / 1e{decade}" if decade else "β"


class SuperstatisticsResult(Report):
    """What `fit_superstatistics` found. Times are in steps of the series.

    Attributes
    ----------
    local : str
        The local law, "gaussian" or "exponential".
    loc : float
        The centre, or the lower end, from which values are measured.
    timescale : float or None
        The mean time for which beta holds, or the 1/e time of its drift; else see `reason`.
    timescale_ratio : float or None
        `timescale` over `correlation_time`. Superstatistics needs it to be large.
    shuffle_pvalue : float
        The chance that a shuffle shows as much slow fluctuation. A time scale needs < 0.01.
    q_marginal : float
        The q of `marginal_fit`, or NaN if there is none.
    marginal_fit : FitResult or None
        `qfit.fit` on the values, or None if that fails.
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

    _RECORDED = (
        *("local", "loc", "mixing", "q_marginal", "cross_check_pvalue", "shuffle_pvalue"),
        *("timescale_ratio", "kurtosis_timescale", "correlation_time", "nobs", "adequate"),
        *("reason", "notes"),
    )

    def __init__(
        self, found: SeriesFindings, notes: list[str], own_time: float, nobs: int, options: Record
    ) -> None:
        self._findings, self._notes, self._asked = found, tuple(notes), options
        self.correlation_time, self.nobs = own_time, nobs
        self.local, self.loc = found.series.law.name, found.series.loc
        self.marginal_fit, self.shuffle_pvalue = found.marginal, found.shuffle_pvalue
        self.q_marginal = math.nan if found.marginal is None else float(found.marginal.q)
        self.timescale = None if found.time is None else found.time.value * found.series.spacing
        self.timescale_ratio = self.timescale and self.timescale / own_time

    def __repr__(self) -> str:
        time = self.timescale and float(f"{self.timescale:.4g}")
        return f"SuperstatisticsResult(q={self.q:.4f}, timescale={time}, mixing={self.mixing!r})"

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
    def cross_check_pvalue(self) -> float:
        """A conservative p-value for `model`, from the marginal's q and the spread of beta."""
        return self._findings.cross_check_pvalue

    @cached_property
    def kurtosis_timescale(self) -> float | None:
        """The window length at which ``kurtosis_curve(about="series")`` reaches the local law's.

        That is 3 or 9, and None is returned if it never does. This is the time scale of much of the
        literature. Independent heavy-tailed noise has one too, so no estimate here relies on it.
        """
        series = self._findings.series
        return KurtosisCurve(series.z, "series").crossing(series.law.kurtosis)

    @property
    def mixing(self) -> str | None:
        """The law of beta that is 20 times as likely as both others and passes the cross-check."""
        return None if self.reason else self._findings.mixing.best

    @property
    def models(self) -> dict[str, Superstatistics]:
        """The fitted model of each class, by name."""
        mixture, unit = self._findings.mixture, self._findings.series.unit
        return {name: model.from_mixture(mixture(name, unit)) for name, model in MODELS.items()}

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
                model.parameter_name: getattr(model, model.parameter_name),
                "mean_beta": model.mean_beta,
                "q_boltzmann": model.q_boltzmann,
            }
            for name, model in self.models.items()
        }
        columns = ["log_ratio", "shape", "sigma", "mean_beta", "q_boltzmann"]
        return pd.DataFrame(list(rows.values()), pd.Index(rows, name="mixing"), columns)

    def estimate(self, name: Quantity, alpha: float = 0.05) -> Estimate[float]:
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
        one_of(name, "name", get_args(Quantity))
        alpha = check_alpha(alpha)
        found = self._findings
        if name == "timescale":
            unknown = Estimate(math.nan, math.nan, math.nan, math.nan)
            return found.time.estimate(found.series.spacing, alpha) if found.time else unknown
        if found.marginal is not None and not found.windows_give_q:
            return found.marginal.estimate("q", alpha)
        return found.mixing.q(found.series.law, alpha)

    def conf_int(self, alpha: float = 0.05) -> FloatArray:
        """Return the intervals of `estimate`: one row for q, one for the time scale."""
        estimates = (self.estimate(name, alpha) for name in get_args(Quantity))
        return np.array([[each.low, each.high] for each in estimates])

    def account(self) -> Account:
        found, values = self._findings, f"{self.nobs:,} values are taken as locally {self.local}"
        yield f"The {values}, with a slowly changing inverse temperature beta.", "Beck 2005"
        if self._asked["timescale"] is not None:
            yield f"Its time scale is given as {self._asked['timescale']:g} steps."
        elif found.time:
            yield "Its time scale is fitted to the mean squared differences of adjacent windows."
        yield from facts(self.notes)
        if found.marginal is not None and not found.windows_give_q:
            yield from found.marginal.account()
        elif found.time:
            windows = f"windows of {found.mixing.width:,} values and of twice as many"
            yield f"Gamma, lognormal and inverse gamma laws of beta are fitted to {windows}."
            yield "Their likelihood has beta integrated out."
            yield "The gamma law's variance, extrapolated to windows that hold no change, gives q."
            yield f"Its t interval has {found.mixing.dof} df, from cosines.", "Müller 2015"

    def _record(self, alpha: float) -> Record:
        q, time = (report.estimate_fields(n, self.estimate(n, alpha)) for n in get_args(Quantity))
        laws = self.comparison.reset_index().to_dict("records")
        rest = {"status": "ok", "message": " ".join(self.notes) or None, "comparison": laws}
        return q | time | super()._record(alpha) | rest

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return q and the time scale, with their intervals, as a DataFrame."""
        table = np.column_stack([[self.q, self.timescale or math.nan], self.conf_int(alpha)])
        return pd.DataFrame(table, list(get_args(Quantity)), ["estimate", "low", "high"])

    @cached_property
    def _usual_table(self) -> FloatArray:
        return local_beta_table(self._findings, USUAL_ALPHA)

    def _local_beta(self, alpha: float) -> FloatArray:
        found = self._findings
        table = self._usual_table if alpha == USUAL_ALPHA else local_beta_table(found, alpha)
        with np.errstate(over="ignore"):
            return table * np.float64(found.series.unit) ** -found.series.law.p

    @property
    def local_beta(self) -> FloatArray | pd.Series:
        """The posterior mean of beta at each value, NaN at missing ones; a Series if labelled."""
        if self._findings.series.rows.labels is not None:
            return self.local_beta_frame()["beta"]
        return self._local_beta(USUAL_ALPHA)[:, 0].copy()

    def local_beta_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return a DataFrame of `local_beta` and its posterior interval of level 1 - `alpha`.

        Examples
        --------
        >>> import qfit
        >>> x = qfit.GammaSuperstatistics(3).simulate(20_000, timescale=50, rng=0)
        >>> list(qfit.fit_superstatistics(x).local_beta_frame())
        ['beta', 'low', 'high']
        """
        table, labels = self._local_beta(check_alpha(alpha)), self._findings.series.rows.labels
        return pd.DataFrame(table, labels, ["beta", "low", "high"], copy=False)

    def kurtosis_curve(
        self, windows: ArrayLike | None = None, *, about: Centre = "window"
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
        curve = KurtosisCurve(z, one_of(about, "about", get_args(Centre)))
        if windows is None:
            windows = np.unique(np.geomspace(4, z.size // 4, 30).round()).astype(int)
        widths = [whole_number(w, "each of windows", 2, z.size) for w in np.ravel(windows).tolist()]
        index = pd.Index(widths, name="window")
        return pd.Series(map_tasks(curve, widths), index, float, "kurtosis")

    def summary(self, alpha: float = 0.05) -> Summary:
        """Return the estimates, the checks and the comparison of the laws, as text.

        Examples
        --------
        >>> import qfit
        >>> x = qfit.GammaSuperstatistics(3).simulate(20_000, timescale=50, rng=0)
        >>> print(qfit.fit_superstatistics(x).summary())
        Superstatistics of 20,000 locally gaussian values
        ...
        """
        found, law, q = self._findings, self._findings.series.law, self.estimate("q", alpha)
        rows: dict[str, Estimate | float] = {"q": q}
        remarks = []
        if not found.windows_give_q:
            remarks.append("q is that of the marginal fit.")
        elif found.marginal is not None:
            remarks.append(f"The marginal fit's q: {report.format_number(self.q_marginal, q.se)}.")
        if found.time is None:
            remarks.append("Time scale: none found.")
        else:
            time = self.estimate("timescale", alpha)
            rows["time scale"] = time.value if math.isnan(time.se) else time
            remarks.append(f"Time scale / correlation time: {self.timescale_ratio:.4g}.")
        remarks.append(found.reason or f"Mixing law: {found.mixing.best}.")
        if found.windows_give_q:
            remarks.append(f"Cross-check: {format_pvalue(found.cross_check_pvalue)}.")
        if found.shuffle_pvalue < _LEAST_SHUFFLE_PVALUE:
            remarks.append(f"Test against shuffles: p < {_LEAST_SHUFFLE_PVALUE:g}.")
        else:
            remarks.append(f"Test against shuffles: {format_pvalue(found.shuffle_pvalue)}.")
        if self.kurtosis_timescale is None:
            remarks.append(f"The windows' kurtosis never reaches {law.kurtosis:g}.")
        else:
            length = f"a length of {self.kurtosis_timescale:,.0f}"
            remarks.append(f"The windows' kurtosis reaches {law.kurtosis:g} at {length}.")
        notes = self._notes if found.adequate else (_INADEQUATE, *self._notes)
        laws = self.comparison
        text = laws.rename_axis(None).to_string(float_format="{:.4g}".format, na_rep="")
        tables = [report.estimates_table(rows, alpha), report.Table(text, laws.reset_index())]
        title = f"Superstatistics of {self.nobs:,} locally {law.name} values"
        return report.write_summary(title, notes, tables, remarks)

    @overload
    def plot(self, ax: Axes, kind: Panel | None = ...) -> Axes: ...
    @overload
    def plot(self, *, kind: Panel) -> Axes: ...
    @overload
    def plot(self, ax: Panels | None = ..., kind: Panel | None = ...) -> Axes | AxesArray: ...
    def plot(self, ax: Panels | None = None, kind: Panel | None = None) -> Axes | AxesArray:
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

        Examples
        --------
        >>> import qfit
        >>> x = qfit.GammaSuperstatistics(3).simulate(20_000, timescale=50, rng=0)
        >>> qfit.fit_superstatistics(x).plot(kind="kurtosis").get_ylabel()
        'mean kurtosis'
        """
        if not self.nobs:
            raise ValueError("there is nothing to draw: the series has NaN; pass nan_policy='omit'")
        draw = {"beta": self._draw_beta, "mixing": self._draw_laws, "kurtosis": self._draw_kurtosis}
        if ax is None and kind is None:
            figure = plots.pyplot().figure(figsize=(9, 6.5), layout="constrained")
            ax = list(figure.subplot_mosaic("AA;BC").values())
        axes = np.array(ax) if isinstance(ax, Sequence) else ax
        return plots.plot_panels(draw, "beta", "Superstatistics", 12, axes, kind)

    def _draw_beta(self, ax: Axes) -> None:
        """Draw beta against time. Where points outnumber pixels, the band spans their intervals."""
        rows, (shift, label) = self._findings.series.rows, _beta_unit(self._findings.series)
        beta, lower, upper = self._usual_table.T * math.exp(shift)
        times = shown = plots.thin(beta.size)
        time_name = None
        if rows.labels is not None:
            labels = rows.labels[shown]
            labels = labels.to_timestamp() if hasattr(labels, "to_timestamp") else as_times(labels)
            if labels.dtype.kind in "Miuf":
                times, time_name = labels, rows.labels.name
        band = np.fmin.reduceat(lower, shown), np.fmax.reduceat(upper, shown)
        ax.fill_between(times, *band, alpha=0.25, linewidth=0, label="95% interval")
        ax.plot(times, beta[shown], linewidth=0.8, label="posterior mean")
        ax.set(yscale="log", xlabel=plots.literal(time_name or "time"), ylabel=f"local {label}")
        if rows.name is not None:
            ax.set_title(plots.short(rows.name), loc="left")
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0)

    def _draw_laws(self, ax: Axes) -> None:
        """Compare the windows' estimates of beta with what each law predicts, noise included."""
        found, series, mixing = self._findings, self._findings.series, self._findings.mixing
        width = 2 * mixing.width if found.slow_time > 1 else 1
        strands = preparation.interleaved(found.energy, series.spacing)
        count, total = np.hstack([preparation.window_totals(each, width) for each in strands])
        usual = int(np.bincount(count[count > 0].astype(np.intp)).argmax())
        power, (shift, label) = usual / series.law.p, _beta_unit(series)
        estimates = np.log(power / total[count == usual])
        reach = _LAW_SPAN * math.sqrt(mixing.variance["lognormal"] + 1 / power + 1 / power**2)
        low, high = mixing.centre["lognormal"] + np.array([-reach, reach])
        counts, edges = np.histogram(estimates + shift, "rice", (low + shift, high + shift))
        heights = counts / (estimates.size * np.diff(edges))
        ax.stairs(heights, np.exp(edges), fill=True, color="0.85", label="windows")
        grid = np.linspace(low, high, 200)
        for (name, law), style in zip(LAWS.items(), ("-", "--", ":"), strict=True):
            offsets = grid - mixing.centre[name]
            density = log_estimate_density(law, 1 / mixing.variance[name], power, offsets)
            ax.plot(np.exp(grid + shift), density, style, label=name.replace("_", " "))
        top = max(heights.max(), *(np.max(line.get_ydata()) for line in ax.lines))
        ax.set(xscale="log", yscale="log", ylim=(top / (estimates.size + grid.size), 1.5 * top))
        source = f"{usual} values" if usual > 1 else "1 value"
        ax.set(xlabel=f"{label} estimated from {source}", ylabel="density of log β")
        plots.add_legend(ax)

    def _draw_kurtosis(self, ax: Axes) -> None:
        """Draw the mean kurtosis within windows against their length, about each kind of mean."""
        own, local = self.kurtosis_curve(), self._findings.series.law.kurtosis
        ax.plot(own, ".-", label="about the window mean")
        ax.plot(self.kurtosis_curve(about="series"), "-", label="about the series mean")
        ax.axhline(local, color="0.4", linestyle=":", label=f"local law ({local:g})")
        if self.kurtosis_timescale:
            ax.plot(self.kurtosis_timescale, local, "o", color="C1", label="kurtosis time scale")
        if time := self.timescale:
            top = np.fmax(np.interp(time, own.index, own), local)
            ax.vlines(time, ax.get_ylim()[0], top, color="C2", linestyle="--", label="time scale")
        ax.set(xscale="log", xlabel="window length", ylabel="mean kurtosis")
        plots.add_legend(ax)


def fit_superstatistics(
    series: ArrayLike,
    local: Local = "gaussian",
    timescale: float | None = None,
    *,
    loc: float | None = None,
    nan_policy: NanPolicy = "raise",
    **options: Unpack[ScreenOptions],
) -> SuperstatisticsResult:
    """Estimate how slowly, how widely and by what law a series' inverse temperature fluctuates.

    Parameters
    ----------
    series : array_like
        At least 30 values in time order, such as returns, velocity differences or waiting times.
        A pandas index or an xarray coordinate is kept; where a regular one skips over ten steps,
        that is a gap.
    local : {"gaussian", "exponential"}
        The law of the values while beta holds.
    timescale : float, optional
        The time scale in steps, if it is known: for jumps, the mean time for which beta holds.
    loc : float, optional
        The Gaussian's centre, by default that of the marginal fit, or the exponential's lower
        end, by default 0 unless the values plainly start above it.
    nan_policy : {"raise", "omit", "propagate"}
        With "omit", missing values are gaps that keep their place in time. With "propagate", they
        make every estimate NaN or None.
    **options
        `resolution`, `rounding`, `missing`, `spikes` and `caps`, as for `qfit.fit`. Spikes and
        markers become gaps.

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
    settings = screen_settings(options, law.family)
    x, index = preparation.read_series(series, nan_policy)
    loc = None if loc is None else finite(loc, "loc")
    if timescale is not None:
        timescale = positive(timescale, "timescale")
        if not 1 <= timescale <= x.size / 2:
            raise ValueError(
                f"timescale counts values, and must lie between 1 and half the series' length "
                f"({x.size / 2:g}); got {timescale:g}"
            )
    keywords: Record = {"local": local, "timescale": timescale, "loc": loc}
    keywords |= {**settings.screening_keywords(), "nan_policy": nan_policy}
    positions, name = preparation.grid_positions(index), getattr(series, "name", None)
    rows = preparation.RowIndex(np.isnan(x), positions, index, name)
    if nan_policy == "propagate" and rows.missing.any():
        blank = np.full(x.size, math.nan)
        prepared = PreparedSeries(blank, blank, 1, math.nan, 1.0, law, rows)
        unknown = fit(x, law.family, axis=None, nan_policy="propagate")
        doubt = "the series has missing values. Pass nan_policy='omit' to treat them as gaps."
        found = SeriesFindings(prepared, unknown, shuffle_pvalue=math.nan, time=None, doubt=doubt)
        return SuperstatisticsResult(found, [], math.nan, 0, keywords)

    x, caps, notes = preparation.open_gaps(x, law, positions, settings)
    values = x[~np.isnan(x)]
    if loc and law.p == 1 and (narrow := float(as_float32_holds(loc))) in values:
        loc = min(loc, narrow)
    preparation.check_values(values, (loc or 0.0) if law.p == 1 else -math.inf)
    marginal, failure, fixed = None, "", None if loc is None else {"loc": loc}
    try:
        marginal = fit(values, law.family, axis=None, fixed=fixed, **options)
    except FitError as error:
        failure = str(error)
    if loc is None and law.p == 1:
        loc = 0.0 if marginal is None else min(max(float(marginal.loc), 0.0), float(values.min()))
        if loc > 0:
            notes.append(f"The values start above 0, so they are measured from {loc:.6g}.")
    elif loc is None:
        loc = float(np.median(values) if marginal is None else marginal.loc)

    grid = marginal.fit.maxima.observations().screening if marginal else None
    step, shift = (grid.step, grid.shift) if grid and grid.step else (0.0, 0.0)
    unit = preparation.typical_size(values - loc)
    # A rounded value stands at the centre of its cell, and a cap at the inner edge of its own.
    z = (x - (loc - shift)) / unit
    capped = np.flatnonzero(np.isin(x, caps))
    z[capped] -= np.sign(z[capped]) * step / unit / 2
    prepared = PreparedSeries(z, preparation.energies(z, law), 1, loc, unit, law, rows, capped)
    memory = preparation.own_memory(prepared, step / unit)
    found, method = analyse(prepared, marginal, memory, timescale)
    if marginal and found.coarse:
        notes.append(
            f"The values are rounded to {marginal.resolution:g}, which hides the largest betas. "
            "q allows for that, but the mixing laws and local beta are only rough."
        )
    notes += method
    if failure:
        if found.time is None:
            raise FitError(f"the series has no time scale, and no marginal fit: {failure}")
        notes.append(f"There is no marginal fit to check q against: {failure}")
    return SuperstatisticsResult(found, notes, memory.time, values.size, keywords)
