"""The results of `fit` for one series and for many, and what their summaries say."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .._core import BoolArray, FloatArray
from .._core.arrays import as_name
from .._runtime import __version__, holding_interrupts, pd
from ..data.empirical import limits
from ..data.observations import Observations
from ..data.screening import find_markers, marker_notes
from ..data.settings import Settings
from ..engine.dependence_kernels import in_sorted_groups
from ..engine.sandwich import CovType
from ..results import report
from ..results.adequacy import tail_shape, variance_remark
from ..results.adequacy_kernels import skew_statistic
from ..results.checks import Replicator
from ..results.fit import interval
from ..results.methods import Account, density, span
from ..results.plots import plot_band
from ..results.report import Derived, Estimate, Number, Record, Summary, Table, format_level
from ..results.result import BootstrapOptions, LikelihoodResult, describe_errors
from .dependence import sample_of
from .intervals import other_estimate, why_adjusted
from .maxima import Maxima, at_power_law
from .model import SampleFit, scipy_family
from .plots import FitPanels, Panel
from .quantiles import CompiledLaw, quantile
from .replicates import SampleReplicator

if TYPE_CHECKING:
    import xarray
    from matplotlib.axes import Axes

    from ..distributions.univariate import Frozen
    from .rivals import Rivals

_PLAINLY_SKEWED = 11.6  # Chi-squared with 2 df exceeds this with the chance exp(-5.8) = 0.3%.
_MOST_FOR_SKEW = 8192  # A skew that so many values do not show is too slight to mention.
ADVICE = {
    "qgaussian": (
        "Try fit_asymmetric if the two tails differ, fit_tail for one tail alone, or the"
        " differences if the values are levels."
    ),
    "qexponential": "Try fit_tail, which fits only the values above a threshold.",
}

ROWS_SHOWN = 20
_ROWS_ARE = {"group": "groups", "window_end": "windows", "lag": "lags", "threshold": "thresholds"}


def data_notes(data: Observations, settings: Settings) -> Iterator[str]:
    found = data.screening
    if settings.threshold is not None:
        yield f"Only values above the threshold {settings.threshold:g} are fitted."
    if settings.open_start and data.floor > 0:
        yield f"The values start at {data.floor:.6g}, well above 0, and so does the law."
    if data.edges is not None:
        yield f"The values are counts in {data.edges.size - 1:,} bins."
    elif data.counts.size:
        censored = data.listed - data.values.size if data.sampling else data.counts.sum()
        yield f"{censored:,.0f} of the values are censored."
    if data.on_extremes:
        yield "The outer edges are taken as the least and the greatest value: none lies outside."
    if data.on_extremes and settings.p == 2 and not settings.loc_is_free:
        yield "loc is held: at the middle of the fullest bin, unless you fixed it."
    if data.sampling:
        yield "The weights are taken as sampling weights: only their ratios matter."
    elif data.weights is not None:
        yield "The values have frequency weights."
    yield from data.remarks
    if found is not None:
        yield from found.notes
        one_sided = settings.family == "qexponential" and data.floor >= 0
        if found.grid == 1 and (
            one_sided or (data.step and data.cells[0][:1].tolist() in ([0], [1]))
        ):
            yield "If these whole numbers are counts, fit_discrete has a law made for them."
    if data.truncation and (settings.truncation or data.edges is not None):
        yield "The data is truncated to [{:g}, {:g}].".format(*data.truncation)


def skew_remark(fit: SampleFit) -> Iterator[str]:
    """Point to the asymmetric fit if a q-Gaussian's values are plainly skewed."""
    data, (_, loc, scale) = fit.maxima.observations(), fit.parameters[0].tolist()
    if data.p != 2 or data.weights is not None or data.counts.size or data.truncation:
        return
    values = sample_of(data)
    some = values[:: math.ceil(values.size / _MOST_FOR_SKEW)].copy()
    statistic = skew_statistic(some, fit.maxima.point().k, loc, scale)
    if statistic > _PLAINLY_SKEWED * np.maximum(fit.error_ratio(1), 1.0):
        yield "The values are skewed: fit_asymmetric gives each side its own q and scale."


def meaning(maxima: Maxima, beta: float, q: Estimate) -> Iterator[str]:
    """Yield what the estimate is called elsewhere, and what its interval says of the tails."""
    p, k = maxima.settings.p, maxima.point().k
    if q.value == -math.inf:
        yield "The likelihood is highest at the uniform limit, q = -inf."
    elif at_power_law(maxima.records)[0]:
        yield (
            "The likelihood is highest at a scale of 0, where the law is a pure power law. The"
            " data determines q, and only an upper limit for the scale."
        )
    elif p == 1:
        yield f"Equivalent generalised Pareto shape {k:.4g}; beta = {beta:.5g}."
    elif k > 0:
        yield f"Equivalent to Student's t with df = {1 / k:.4g}; beta = {beta:.5g}."
    else:
        law = "a symmetric beta law (there is no Student df)" if k else "the normal law (df = inf)"
        yield f"Equivalent to {law}; beta = {beta:.5g}."
    if q.high < 1 and k < 0:
        _, loc, scale = maxima.parameters()[0]
        half = scale / (-k) ** (1 / p)
        low, high = (report.format_number(loc + side * half, half / 1e3) for side in (1 - p, 1))
        yield f"The support is compact, from about {low} to {high}."
    elif q.low > 1 and k > 0:
        yield f"The density falls as a power, about |x|^-{1 + 1 / k:.4g}."
    elif q.low < q.high:
        yield "The interval holds q = 1: the data cannot tell bounded tails from heavy ones."
    yield from variance_remark(q.low, q.high, p, partial(_tail_shape, maxima))


def _tail_shape(maxima: Maxima) -> float:
    """Return the shape of the largest values alone, or NaN if they were not seen."""
    data, (centres, _) = maxima.observations(), maxima.as_seen()
    if np.isinf(data.ends).any() or limits(data)[1] < math.inf:
        return math.nan
    values, weights = sample_of(data), data.weights
    if data.counts.size:
        values = np.r_[data.cells[0], data.ends.mean(axis=1)]
        weights = np.r_[data.cells[1], data.counts]
    return tail_shape(values, weights, centres[0])


class SampleResult(LikelihoodResult[Number]):
    """What the results of one compiled fit and of many have in common."""

    fit: SampleFit
    _RECORDED = (*LikelihoodResult._RECORDED, "q_adjusted", "beta", "resolution", "spikes")

    @property
    def family(self) -> str:
        """The family that was fitted: "qgaussian" or "qexponential"."""
        return self.fit.maxima.settings.family

    @property
    def q(self) -> Number:
        """The estimate of q; -inf at the uniform limit."""
        return self.fit.shaped(self.fit.parameters[:, 0])

    @property
    def q_adjusted(self) -> Number:
        """The estimate of q that allows for loc and scale being unknown; see `fit`.

        It errs less than maximum likelihood in small samples, and is the same in large ones. Where
        the data gives it no value, it is `q`.

        Examples
        --------
        >>> import numpy as np, qfit
        >>> result = qfit.fit(np.random.default_rng(6).normal(size=20), estimator="ml")
        >>> result.q, result.q_adjusted > 0
        (-inf, True)
        """
        return self.fit.shaped(self.fit.adjusted.parameters()[:, 0])

    @property
    def loc(self) -> Number:
        """The centre of a q-Gaussian, or the start of a q-exponential."""
        return self.fit.shaped(self.fit.parameters[:, 1])

    @property
    def scale(self) -> Number:
        """The escort standard deviation or escort mean, which is finite for every q."""
        return self.fit.shaped(self.fit.parameters[:, 2])

    @property
    def beta(self) -> Number:
        """The beta of exp_q(-beta (x - loc)²), or of exp_q(-beta (x - loc))."""
        with np.errstate(over="ignore", divide="ignore"):
            return self.fit.shaped(self.fit.beta(*self.fit.parameters.T))

    @property
    def dist(self) -> Frozen:
        """The fitted law, before any truncation, as a frozen SciPy distribution."""
        # At a power law, this scale is tiny but not 0.
        scale = self.fit.shaped(self.fit.maxima.parameters()[:, 2])
        return scipy_family(self.family)(self.q, self.loc, scale)

    def _columns(self, alpha: float) -> dict[str, np.ndarray]:
        """Return the columns of a tidy table, with a row for each fit."""
        low, high = self._interval(0, alpha).T
        (q, loc, scale), errors = self.fit.parameters.T, self.fit.errors.T
        columns = {"q": q, "q_se": errors[0], "q_low": low, "q_high": high}
        columns |= {"loc": loc, "loc_se": errors[1], "scale": scale, "scale_se": errors[2]}
        rest: dict[str, ArrayLike] = {
            "nobs": self.nobs,
            "llf": self.llf,
            "resolution": self.fit.maxima.steps,
            "cov_type": self.fit.cov_types,
            "adequate": self.adequate,
            "status": self.status,
        }
        return columns | {name: np.ravel(values) for name, values in rest.items()}

    @cached_property
    def _law(self) -> CompiledLaw:
        return CompiledLaw(self.fit)

    @property
    def _functions(self) -> Mapping[str, Derived]:
        return report.derived_from_q(self.fit.maxima.settings.p) | {"beta": Derived(self.fit.beta)}

    def _options(self) -> Record:
        cov_type = self.fit.cov_options.cov_type
        return {**self.fit.maxima.settings.keywords(), **cov_type.keywords(), **self._asked}

    def quantile(self, p: ArrayLike, alpha: float = 0.05) -> Estimate:
        """Return the level below which a share p of the values lie: the value at risk.

        It is a quantile of all the values. Spikes that the fit left out count, such as dry days,
        and so do values below a `threshold`; markers for missing data do not. After `truncation`
        it is of the whole law, seen or not.

        Parameters
        ----------
        p : float or list of float
            Between 0 and 1. A list adds a last axis to each field of the result.
        alpha : float, default 0.05
            One minus the coverage.

        Returns
        -------
        Estimate
            In a batch it is NaN where the level lies below the threshold.

        Notes
        -----
        The interval holds each t with ``2 (llf - llf_t) <= z**2``, where llf_t is the highest
        log-likelihood among laws whose quantile is t; see `conf_int`. It is widened as `cov_type`
        demands, and for the error in the share of the values that was fitted.

        Examples
        --------
        >>> import qfit
        >>> level = qfit.fit(qfit.qgaussian(1.5).rvs(20_000, rng=0)).quantile(0.01)
        >>> level.low < float(qfit.qgaussian(1.5).ppf(0.01)) < level.high
        True
        """
        self.fit.misfit.warn_of_tails()
        return report.for_each(p, partial(quantile, self._law), alpha)

    def expected_shortfall(self, p: ArrayLike, alpha: float = 0.05) -> Estimate:
        """Return the mean of the values above their `quantile` at p, or below it if p < 0.5.

        If q's interval holds laws that have no mean, the outer limit is infinite.

        Parameters
        ----------
        p, alpha
            As for `quantile`.

        Returns
        -------
        Estimate

        Examples
        --------
        >>> import qfit
        >>> result = qfit.fit(qfit.qgaussian(1.5).rvs(2000, rng=0))
        >>> result.expected_shortfall(0.01).value < result.quantile(0.01).value
        True
        """
        self.fit.misfit.warn_of_tails()
        return report.for_each(p, partial(quantile, self._law, mean=True), alpha)


class FitResult(SampleResult[float]):
    """The fit of one series, from `fit` or `fit_binned`.

    Examples
    --------
    >>> import qfit
    >>> result = qfit.fit(qfit.qgaussian(1.5, scale=2).rvs(100_000, rng=0))
    >>> round(result.q, 1), round(result.scale, 1), result.status
    (1.5, 2.0, 'ok')
    """

    def __repr__(self) -> str:
        return (
            f"FitResult({self.family}, q={self.q:.6g}, loc={self.loc:.6g}, scale={self.scale:.6g},"
            f" nobs={self.nobs}, status={self.status!r})"
        )

    @property
    def resolution(self) -> float | None:
        """The step with which the values were fitted as rounded, or None if as exact."""
        return self.fit.maxima.observations().step

    @property
    def spikes(self) -> dict[float, int]:
        """The spikes and the markers for missing data that were left out, with their counts."""
        return self.fit.maxima.observations().spikes

    def _findings(self) -> Iterator[str]:
        maxima = self.fit.maxima
        yield from self.fit.misfit.sentences(ADVICE[self.family])
        yield from data_notes(maxima.observations(), maxima.settings)
        yield from self._notes_on_input()
        yield from why_adjusted(maxima, self.fit.likeliest)

    def _notes_on_input(self) -> Iterator[str]:
        """Yield the markers that lie below a threshold, and whether the values look sorted."""
        maxima, given = self.fit.maxima, self.fit.cov_options.given()
        if given and isinstance(given.values, np.ndarray) and maxima.settings.threshold is not None:
            markers = find_markers(given.values, maxima.settings)
            yield from marker_notes({v: n for v, n in markers.items() if v not in self.spikes})
        values = maxima.observations().values if self.fit.cov_asked == "auto" else None
        if isinstance(values, np.ndarray) and in_sorted_groups(values):
            yield "The values look sorted into groups, so their order is not taken as dependence."

    def _law_at_one(self) -> str:
        return "normal" if self.family == "qgaussian" else "exponential"

    def _model_account(self) -> Account:
        yield f"A {self.fit.law} is fitted to {self.nobs:,.12g} values."
        yield density(self.fit.maxima.settings.p)

    def _title(self) -> str:
        method = "adjusted" if self.status == "adjusted" else "maximum"
        title = f"{self.fit.law} fit by {method} likelihood"
        return title if np.isnan(self.llf) else f"{title} to {self.nobs:,.12g} values"

    def _meaning(self, alpha: float) -> Iterator[str]:
        fit = self.fit
        if fit.integrated or self.status == "adjusted":
            yield from other_estimate(fit.maxima, fit.likeliest, fit.adjusted, self.bse[0])
        yield from meaning(fit.maxima, self.beta, self.estimate("q", alpha))
        yield from skew_remark(fit)

    def _method_remark(self) -> str:
        if not self.fit.integrated:
            return super()._method_remark()
        return "Intervals are from the integrated likelihood, and assume independent values."

    def _remarks(self, alpha: float) -> Iterator[str]:
        if self.fit.misfit.wrong_tail[0]:
            yield from skew_remark(self.fit)
        yield from super()._remarks(alpha)
        ignores_order = self.fit.cov_asked in ("nonrobust", "HC0")
        if ignores_order and (robust := self.dependence_interval(alpha)):
            yield (
                "The values are serially dependent. The dependence-robust (HAC)"
                f" {format_level(alpha)} interval for q is [{robust[0]:.5g}, {robust[1]:.5g}]:"
                " report that one."
            )

    def dependence_interval(self, alpha: float = 0.05) -> tuple[float, float] | None:
        """Return the HAC interval for q if the values are serially dependent, or else None.

        With the default `cov_type`, that is the interval of `conf_int`. Values that are merely
        sorted do not count as dependent.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the coverage.

        Examples
        --------
        >>> import numpy as np, qfit
        >>> x = qfit.qgaussian(1.5).rvs(2000, rng=0)
        >>> qfit.fit(x).dependence_interval() is None
        True
        >>> low, high = qfit.fit(np.repeat(x, 5)).dependence_interval()
        """
        fit = self.fit
        if fit.cov_asked != "auto":
            fit = SampleFit(fit.maxima, fit.cov_options._replace(cov_type=CovType(), codes=None))
        if fit.cov_types[0] != "HAC" or not fit.estimates_q:
            return None
        low, high = interval(fit, 0, alpha)[0].tolist()
        return low, high

    def _replicator(self) -> Replicator:
        return SampleReplicator(self.fit, self.fit.checked())

    def compare(self, rivals: Rivals | None = None) -> pd.DataFrame:
        """Compare the fit with other families by AIC and by Vuong's test.

        Parameters
        ----------
        rivals : sequence of str or of SciPy distributions, optional
            By default, the usual rivals of the fitted family.

        Returns
        -------
        DataFrame
            A row for each family, the best AIC first.

        Examples
        --------
        >>> import qfit
        >>> qfit.fit(qfit.qgaussian(1.5).rvs(2000, rng=0)).compare(["norm", "laplace"]).index[0]
        'qgaussian'
        """
        with holding_interrupts():
            from .rivals import compare_sample

        return compare_sample(self.fit, rivals)

    def plot(
        self, ax: Axes | np.ndarray | None = None, kind: Panel | None = None
    ) -> Axes | np.ndarray:
        """Draw the fit against the data.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw one panel, which is "density" unless `kind` says otherwise.
        kind : {"density", "ratio", "tail", "qq", "qlog", "profile", "all"}, optional
            The density on a log axis, the data over the fit, the tail on log-log axes, the Q-Q
            plot, the ln_q plot, the likelihood of q, or a new figure with all of them. For "all",
            `ax` may be five axes, or six with the ratio's last.

        Returns
        -------
        Axes, or an array of Axes for "all"
            A new figure gives five: the ratio is a strip under the density.

        Examples
        --------
        >>> import qfit
        >>> ax = qfit.fit(qfit.qgaussian(1.5).rvs(500, rng=0)).plot(kind="tail")
        """
        panels = FitPanels(self.fit, self.series_name)
        title = f"{self.fit.law} fit to {self.nobs:,.0f} values: {panels.label}"
        return panels.plot(title if self.adequate else f"{title} (inadequate)", ax, kind)

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the fit as one row, with the columns that a batch has.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the coverage of the interval for q.

        Examples
        --------
        >>> import qfit
        >>> list(qfit.fit(qfit.qgaussian(1.5).rvs(500, rng=0)).to_frame())[:4]
        ['q', 'q_se', 'q_low', 'q_high']
        """
        return pd.DataFrame(self._columns(alpha))


def row_of(key: object, labels: Collection[Hashable], shape: tuple[int, ...]) -> int:
    """Return the row of a batch that has a position or a label."""
    parts = key if isinstance(key, tuple) else (key,)
    if any(isinstance(part, str) for part in parts):
        named = ((row, label) for row, label in enumerate(labels) if isinstance(label, str | tuple))
        rows = [row for row, label in named if label == key]
        if len(rows) != 1:
            raise KeyError(f"{len(rows)} fits are labelled {key!r}: see `labels`")
        return rows[0]
    if isinstance(key, int | np.integer):
        return range(len(labels))[key]
    if len(parts) != len(shape) or not all(isinstance(part, int | np.integer) for part in parts):
        raise TypeError(
            f"a batch gives one fit, by position or name; got {key!r}. To select several,"
            " use to_frame()"
        )
    places = [range(size)[at] for size, at in zip(shape, parts, strict=True)]
    return int(np.ravel_multi_index(places, shape))


def as_dataset(
    columns: Mapping[str, np.ndarray],
    shape: tuple[int, ...],
    labels: Collection[Hashable],
    grid: xarray.DataArray | None,
    by: str,
    alpha: float,
) -> xarray.Dataset:
    """Return a batch's columns on its `grid`, or else along its labels."""
    with holding_interrupts():
        import xarray
    if grid is None:
        coords = [(by, pd.Index(labels, tupleize_cols=False))] if len(shape) == 1 else None
        grid = xarray.DataArray(np.empty(shape), coords)
    renamed = {name: f"{name}_fit" for name in (*grid.coords, *grid.dims)}
    variables = {renamed.get(k, k): (grid.dims, each.reshape(shape)) for k, each in columns.items()}
    return xarray.Dataset(variables, grid.coords, {"alpha": alpha, "qfit_version": __version__})


class BatchResult(SampleResult[FloatArray]):
    """Many fits of one model. It has a `FitResult`'s attributes, as arrays.

    A series with no estimate has NaN, and its `status` says why. ``batch[i]`` is the `FitResult`
    at position i, and ``batch["name"]`` the one with that label.

    Attributes
    ----------
    labels : array_like
        What each fit belongs to: a column, group, window, lag or threshold.

    Examples
    --------
    >>> import qfit
    >>> x = qfit.qgaussian([1.2, 1.8]).rvs((50_000, 2), rng=0)
    >>> qfit.fit(x).q.round(1)
    array([1.2, 1.8])
    """

    if TYPE_CHECKING:  # In a batch these are arrays.
        status: np.ndarray  # type: ignore[assignment]
        nobs: np.ndarray  # type: ignore[assignment]
        adequate: BoolArray  # type: ignore[assignment]

    _RECORDED = ("labels", *SampleResult._RECORDED)

    def __init__(
        self,
        fit: SampleFit,
        labels: np.ndarray | pd.Index | Sequence[Hashable],
        series_name: str | None = None,
        options: Record | None = None,
        grid: xarray.DataArray | None = None,
    ) -> None:
        """`grid` has the dimensions and coordinates of the fits, if the data had any."""
        super().__init__(fit, series_name)
        self.labels: np.ndarray | pd.Index = labels
        self._asked, self._grid = options or {}, grid

    def __repr__(self) -> str:
        return f"BatchResult({self.family}, {len(self):,} fits by {self.fit.by})"

    def __len__(self) -> int:
        return self.fit.maxima.records.size

    def __getitem__(self, key: int | str | tuple[int | str, ...]) -> FitResult:
        row = row_of(key, self.labels, self.fit.shape)
        fit = SampleFit(self.fit.likeliest.row(row), self.fit.cov_options.row(row))
        return FitResult(fit, self._name_of(row))

    def _name_of(self, row: int) -> str | None:
        """Return the name of one fit's values: a column's or group's own, or the whole series'."""
        label = self.labels[row]
        if self.fit.by == "lag" and self.series_name and (label > 1 or self._asked["levels"]):
            changes = "changes over" if self._asked["levels"] else "sums of"
            return f"{self.series_name}, {changes} {label}"
        return ", ".join(filter(None, (self.series_name, as_name(label)))) or None

    def _bootstrap_bounds(self, alpha: float, options: BootstrapOptions) -> FloatArray:
        bounds = np.full((len(self), len(self.param_names), 2), np.nan)
        for row in np.flatnonzero(~np.isnan(self.fit.estimates.llf)).tolist():
            bounds[row] = self[row].conf_int(alpha, "bootstrap", **options)
        return self.fit.shaped(bounds)

    def _model_account(self) -> Account:
        maxima, asked = self.fit.maxima, self._asked
        rows = f"{len(self):,} {_ROWS_ARE.get(self.fit.by, 'series')}"
        yield f"A {self.fit.law} is fitted to each of {rows}, with {span(self.nobs)} values."
        yield density(maxima.settings.p)
        if "lags" in asked:
            changes = "differences" if asked.get("levels") else "sums"
            yield f"The values are the overlapping {changes} over {span(asked['lags'])} steps."
        if "step" in asked:
            yield f"The windows have the length {asked['window']}, and the step {asked['step']}."
        if maxima.settings.threshold is not None or self.fit.by == "threshold":
            yield "Only the values above loc are fitted."
        for name in "truncation", "resolution", "missing", "spikes", "caps":
            if isinstance(given := getattr(maxima.settings, name), tuple | float):
                yield f"The setting for {name} is {given}."
        weights = maxima.weights, *(data.weights for data in maxima.own_data.values())
        if any(each is not None for each in weights):
            yield "The values are weighted."

    def _findings(self) -> Iterator[str]:
        """Count what was found in the series. Each fit has fuller notes of its own."""
        maxima, fitted = self.fit.maxima, ~np.isnan(self.fit.maxima.llf)
        found = {
            "are not described by the model; see `adequate`": ~self.fit.misfit.adequate,
            "are fitted as rounded; see `resolution`": ~np.isnan(maxima.steps),
            "have spikes left out, or caps censored; see each fit's notes": maxima.piled,
            "start above 0, and so do their laws; see `loc`": maxima.settings.open_start
            & (self.fit.parameters[:, 1] > 0),
            "have sampling weights": maxima.sampling,
        }
        counts = {text: np.count_nonzero(rows & fitted) for text, rows in found.items()}
        yield from dict.fromkeys(text for data in maxima.own_data.values() for text in data.remarks)
        yield from (f"{count:,} of the series {text}." for text, count in counts.items() if count)

    @property
    def spikes(self) -> list[dict[float, int]]:
        """For each fit, the values that were left out, with their counts."""
        maxima = self.fit.maxima
        return [
            maxima.observations(row).spikes if piled else {}
            for row, piled in enumerate(maxima.piled)
        ]

    @property
    def resolution(self) -> FloatArray:
        """The step with which each series was fitted as rounded; NaN if as exact."""
        return self.fit.shaped(self.fit.maxima.steps)

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return a tidy table with a row for each fit.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the coverage of the interval for q.

        Examples
        --------
        >>> import qfit
        >>> x = qfit.qgaussian(1.5).rvs(1000, rng=0)
        >>> list(qfit.fit_rolling(x, 500, step=100).to_frame())[:5]
        ['window_end', 'q', 'q_se', 'q_low', 'q_high']
        """
        return pd.DataFrame({self.fit.by: self.labels} | self._columns(alpha))

    def to_xarray(self, alpha: float = 0.05) -> xarray.Dataset:
        """Return the columns of `to_frame` as a Dataset, on the data's other coordinates.

        A column that has a coordinate's name, such as "loc", ends in "_fit".

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the coverage of the interval for q.

        Examples
        --------
        >>> import qfit, xarray
        >>> x = qfit.qgaussian(1.5).rvs((2, 500), rng=0)
        >>> rain = xarray.DataArray(x, {"lat": [50, 60]}, ("lat", "day"))
        >>> qfit.fit(rain, axis="day").to_xarray().q_low.lat.values
        array([50, 60])
        """
        fit, columns = self.fit, self._columns(alpha)
        return as_dataset(columns, fit.shape, self.labels, self._grid, fit.by, alpha)

    def summary(self, alpha: float = 0.05) -> Summary:
        """Return the count of each status and the first and last rows of the table, as text.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the coverage of the interval for q.

        Examples
        --------
        >>> import qfit
        >>> print(qfit.fit(qfit.qgaussian(1.5).rvs((500, 3), rng=0)).summary())
        3 q-Gaussian fits by series: 3 ok
        ...
        """
        counts = Counter(self.status.ravel().tolist())
        statuses = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
        frame = self.to_frame(alpha).drop(columns=["loc_se", "scale_se", "llf"])
        if frame["resolution"].isna().all():
            del frame["resolution"]
        errors = describe_errors(self.fit.cov_types.tolist())
        if frame["cov_type"].nunique() == 1:
            del frame["cov_type"]
        if frame["adequate"].all():
            del frame["adequate"]
        table = Table.of(frame, ROWS_SHOWN, index=False)
        fits = report.format_count(len(self), f"{self.fit.law} fit")
        title = f"{fits} by {self.fit.by}: {statuses}"
        remark = f"Errors and {format_level(alpha)} intervals {errors}."
        return report.write_summary(title, self.notes, [table], [remark])

    def plot(self, ax: Axes | None = None, alpha: float = 0.05) -> Axes:
        """Draw q with its confidence band against the labels.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw.
        alpha : float, default 0.05
            One minus the coverage of the band.

        Returns
        -------
        Axes

        Examples
        --------
        >>> import qfit
        >>> ax = qfit.fit_rolling(qfit.qgaussian(1.5).rvs(1000, rng=0), 500, step=50).plot()
        """
        low, high = self._interval(0, alpha).T
        q, by, level = self.fit.parameters[:, 0], self.fit.by, format_level(alpha)
        band = self.labels, q, low, high, ax, by.replace("_", " ")
        return plot_band(*band, name=self.series_name, level=level, joined=by != "series")
