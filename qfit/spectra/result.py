"""`fit_spectrum`, and its result: a fit of one spectrum, or of each row of a batch.

The estimates minimise chi-squared, or the deviance of counts, as `problem` describes. This file
checks the arguments, and gives the result its own attributes and the words of its summary.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike

from .._core import FloatArray
from .._core.arrays import as_float
from .._core.checks import FitError, finite, one_of, whole_number
from .._runtime import pd, special
from ..engine.likelihood import Parameter
from ..engine.maximum import failure
from ..engine.newton_kernels import Outcome
from ..results import report, vuong
from ..results.fit import check_single, function_estimate
from ..results.plots import AxesArray
from ..results.report import Derived, Estimate, Number, Record, Summary, Table
from ..results.result import BootstrapOptions, IntervalMethod, LikelihoodResult
from .curve_kernels import EXPOSURE, Amplitude
from .measurements import Errors, Measurements, positions, read_grid, read_measurements
from .models import Model, Params
from .plots import plot_spectrum
from .problem import SpectrumFit, SpectrumProblem, SpectrumReplicator, has_estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_PLAINLY_WRONG = 1e-3  # Below this p-value, a model is not adequate.
_TOO_GOOD = 0.999  # Above this one, the errors are suspect.
_UNEQUAL = 1.01  # Two bins plainly differ if their widths have this ratio.
_FAILURES = {
    Outcome.EMPTY: "the spectrum is empty: it has no positive value, so there is no curve to fit",
    Outcome.MISSING: "the spectrum holds NaN. Pass nan_policy='omit' to leave such points out",
    Outcome.OUTSIDE: (
        "there is a signal where the model has none, as at x = 0 or beyond the cut-off that the"
        " fixed parameters set. Pass bins in place of x, or free a parameter"
    ),
    Outcome.STALLED: (
        "the fit did not converge. Check that the spectrum falls as the model does, narrow"
        " fit_range, or hold a parameter with `fixed`"
    ),
}


def _is_open(parameter: Parameter, ends: FloatArray) -> bool:
    """Tell whether an interval runs to an end of the parameter's range."""
    return bool(np.isinf(ends).any() or (parameter.transform and parameter.origin in ends))


def _percentiles(names: tuple[str, ...], params: FloatArray) -> Table:
    """Return a row for each parameter, with its spread over a batch."""
    rows, width = [["", "5%", "median", "95%"]], max(map(len, names))
    for name, column in zip(names, params.T, strict=True):
        if (known := column[~np.isnan(column)]).size:
            rows.append([name, *(f"{cell:.5g}" for cell in np.percentile(known, [5, 50, 95]))])
    lines = ("  ".join([name.ljust(width), *(c.rjust(10) for c in cells)]) for name, *cells in rows)
    return Table("\n".join(lines), rows)


class SpectrumResult(LikelihoodResult[Number]):
    """The fit of a spectrum, or of a batch, whose values have an entry for each spectrum.

    Each parameter is an attribute too, as in ``result.T``. `estimate` also knows "n", "kappa",
    "q_density" and "q_escort", and a model's own functions.

    Attributes
    ----------
    model : Model

    Examples
    --------
    >>> import numpy as np
    >>> import qfit
    >>> model, energy = qfit.spectra.KappaFlux(), np.geomspace(1, 300, 32)
    >>> counts = np.random.default_rng(0).poisson(model(energy, kappa=4, T=10, flux=1e6))
    >>> sp = qfit.fit_spectrum(model, counts, x=energy)
    >>> round(sp.estimate("kappa").value), sp.ndf, sp.adequate
    (4, 29, True)
    """

    fit: SpectrumFit
    _RECORDED = (*LikelihoodResult._RECORDED, "extrapolated", "statistic", "ndf", "pvalue")

    def __init__(self, fit: SpectrumFit, asked: Record) -> None:
        self.fit, self.model, self.param_names, self._asked = fit, fit.model, fit.names, asked

    @property
    def params(self) -> FloatArray:
        """The estimates, in the order of `param_names` along the last axis."""
        return self.fit.shaped(self.fit.values)  # Unlike `estimates`, these need no covariance.

    @property
    def bse(self) -> FloatArray:
        """The standard errors of `params`: 0 if fixed, and NaN unless `status` is "ok"."""
        return self.fit.shaped(self.fit.errors)  # These need no log-likelihood or status.

    def conf_int(
        self,
        alpha: float = 0.05,
        method: IntervalMethod | None = None,
        **options: Unpack[BootstrapOptions],
    ) -> FloatArray:
        """Return confidence intervals: a row for each parameter, and the columns low and high.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the coverage; 0.3173 gives one standard deviation.
        method : {None, "profile", "wald", "bootstrap"}, optional
            By default, profile-likelihood intervals, which are widened a little where single counts
            sway the estimate. "profile" gives the plain ones, as MINOS does.

        Examples
        --------
        >>> import numpy as np, qfit
        >>> model, energy = qfit.spectra.KappaFlux(), np.geomspace(1, 300, 32)
        >>> sp = qfit.fit_spectrum(model, model(energy, kappa=4, T=10, flux=1e6).round(), energy)
        >>> sp.conf_int()[1].round(1)
        array([ 9.9, 10.1])
        """
        if method is not None or options:
            return super().conf_int(alpha, method, **options)
        z = float(report.critical_value(alpha))
        return self.fit.shaped(self.fit.bounds(slice(None), z, calibrated=True))

    @property
    def _functions(self) -> Mapping[str, Derived]:
        return self.model.derived()

    @property
    def _name(self) -> str:
        return " + ".join(part.title for part in self.model.parts)

    def _replicator(self) -> SpectrumReplicator:
        return SpectrumReplicator(self.fit, f"{self._name} spectrum")

    def _options(self) -> Record:
        return {"model": repr(self.model), **self._asked}

    def _keyed_estimates(self, alpha: float) -> dict[str, Estimate]:
        indices = [part.index + suffix for part, suffix, _ in self.model.components]
        estimates = {name: self.estimate(name, alpha) for name in (*self.param_names, *indices)}
        return estimates | {"integral": self.integral(alpha), "mean": self.mean(alpha)}

    def __getattr__(self, name: str) -> Number:
        if "fit" not in vars(self) or name not in self.fit.names:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return self.fit.shaped(self.fit.values[:, self.fit.names.index(name)])

    @property
    def q(self) -> Number:
        """The model's own q; for a sum, each component's along the last axis."""
        each = self.fit.values[:, [columns.start for _, _, columns in self.model.components]]
        return self.fit.shaped(each if len(self.model.parts) > 1 else each[:, 0])

    def __repr__(self) -> str:
        if self.fit.shape:
            return f"SpectrumResult({self.model!r}, {self.fit.shape[0]:,} spectra)"
        listed = ", ".join(f"{name}={getattr(self, name):.6g}" for name in self.param_names)
        return f"SpectrumResult({listed}, ndf={self.ndf}, status={self.status!r})"

    @property
    def statistic(self) -> Number:
        """Chi-squared, or for counts the deviance."""
        return self.fit.shaped(self.fit.statistic)

    @property
    def ndf(self) -> int:
        """The degrees of freedom: points less free parameters, the normalisation apart."""
        return self.fit.shaped(self.fit.ndf)

    @property
    def pvalue(self) -> Number:
        """The chance of a larger `statistic` under the model. It allows for sparse counts."""
        return self.fit.shaped(self.fit.pvalue)

    @property
    def adequate(self) -> bool:
        """False where `pvalue` is below 0.001, or there is no estimate."""
        fit = self.fit
        return fit.shaped(~(fit.pvalue < _PLAINLY_WRONG) & has_estimate(fit.found.outcomes))

    def _findings(self) -> Iterator[str]:
        data = self.fit.problem.data
        if data.missing:
            yield f"Points left out, as they hold NaN: {data.missing:,}."
        sizes = data.grid.sizes
        if data.one_exposure and data.grid.binned and sizes.max() > _UNEQUAL * sizes.min():
            yield (
                "The bins differ in width but have one exposure, so their counts are taken to"
                " follow the curve's height. For a histogram, multiply exposure by the widths."
            )
        if not self.fit.shape:
            yield from self._doubts()

    def _doubts(self) -> Iterator[str]:
        """Yield what is amiss with a single fit."""
        each = zip(self.fit.problem.space.parameters, self.conf_int(), strict=True)
        names = ", ".join(parameter.name for parameter, ends in each if _is_open(parameter, ends))
        if self.fit.superfluous[0]:
            yield (
                "The data cannot separate the components: the sum fits about as well without one of"
                " them. So no parameter has an error or a bound. Fit fewer components."
            )
        elif self.status == "q_limit":
            yield (
                "q is at an end of the range that the model allows, where standard errors do not"
                " hold. Use the intervals, hold q with `fixed`, or try another model."
            )
        elif self.status == "not_identified":
            yield (
                f"The data cannot determine {names or 'all the parameters'}: the likelihood levels"
                " off, so the estimates are one of many that fit as well, and have no standard"
                " errors. Use the intervals, hold a parameter with `fixed`, or fit a wider range."
            )
        elif names:
            yield (
                f"The data leaves {names} open: the 95% interval runs to an end of the parameter's"
                " range, so the standard errors mislead. Use the intervals."
            )
        if not self.adequate:
            yield (
                "The model does not describe the spectrum within its errors, so the intervals are"
                " too narrow. Include all the errors, narrow the range, or add a component."
            )

    @property
    def fittedvalues(self) -> FloatArray:
        """The expected `y` at each point within `fit_range`."""
        data, curve = self.fit.problem.data, self.fit.problem.curves(self.fit.found.points)
        return self.fit.shaped(curve * data.spectra[EXPOSURE] if data.poisson else curve)

    def predict(self, x: ArrayLike) -> FloatArray:
        """Return the fitted curve at `x`: an invariant yield if `y` was, and for an exposure of 1.

        Parameters
        ----------
        x : array_like

        Examples
        --------
        >>> import numpy as np, qfit
        >>> model, energy = qfit.spectra.KappaFlux(), np.geomspace(1, 300, 32)
        >>> sp = qfit.fit_spectrum(model, model(energy, kappa=4, T=10, flux=1e6).round(), energy)
        >>> sp.predict([10, 100]).shape
        (2,)
        """
        at, shape = positions(x, "x", self.model.parts[0].velocities)
        heights = self.fit.problem.heights(at, self.fit.found.points)
        return heights.sum(axis=1).reshape(self.fit.shape + shape)

    @property
    def _integral_is_parameter(self) -> bool:
        first, *others = self.model.parts
        return not others and first.form.amplitude != Amplitude.HEIGHT

    def _moment(self, moment: Callable[[Params], FloatArray], alpha: float) -> Estimate:
        count = len(self.model.param_names)  # The normalisation has no part in it.
        return function_estimate(self.fit, lambda *params: moment(params[:count]), alpha)

    def integral(self, alpha: float = 0.05) -> Estimate[Number]:
        """Return the curve's integral over all x: the yield dN/dy, the flux or the density.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the coverage. The interval is from the profile likelihood; in a batch it is
            the delta method's, unless the integral is a parameter.

        Examples
        --------
        >>> import numpy as np, qfit
        >>> model, energy = qfit.spectra.KappaFlux(), np.geomspace(1, 300, 32)
        >>> sp = qfit.fit_spectrum(model, model(energy, kappa=4, T=10, flux=1e6).round(), energy)
        >>> f"{sp.integral():.3g}"
        '1e+06'
        """
        if self._integral_is_parameter:
            return self.estimate(self.model.param_names[-1], alpha)
        return self._moment(self.model.integral, alpha)

    def mean(self, alpha: float = 0.05) -> Estimate[Number]:
        """Return the mean of x under the whole curve; for velocities, the drift.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the coverage. The interval is from the profile likelihood; in a batch it is
            the delta method's.

        Examples
        --------
        >>> import numpy as np, qfit
        >>> model, energy = qfit.spectra.KappaFlux(), np.geomspace(1, 300, 32)
        >>> sp = qfit.fit_spectrum(model, model(energy, kappa=4, T=10, flux=1e6).round(), energy)
        >>> f"{sp.mean():.0f}"
        '25'
        """
        return self._moment(self.model.mean, alpha)

    @property
    def extrapolated(self) -> Number:
        """The share of `integral` outside the fitted bins, or beyond the outermost points.

        It is NaN for velocities.
        """
        if self.model.parts[0].velocities:
            return self.fit.shaped(np.full(len(self.fit.values), math.nan))
        with np.errstate(all="ignore"):
            whole = self.model.integral(list(self.fit.values.T[: len(self.model.param_names)]))
            share = 1 - self.fit.problem.covered(self.fit.found.points) / whole
        return self.fit.shaped(np.maximum(share, 0.0))

    def compare(self) -> pd.DataFrame:
        """Compare the fit with the same model at q = 1, by AIC and by the likelihood ratio.

        In a sum, every q that was free is held at 1.

        Returns
        -------
        DataFrame
            A row for each of the two, the best AIC first.

        Examples
        --------
        >>> import numpy as np, qfit
        >>> model, energy = qfit.spectra.KappaFlux(), np.geomspace(1, 300, 32)
        >>> sp = qfit.fit_spectrum(model, model(energy, kappa=4, T=10, flux=1e6).round(), energy)
        >>> list(sp.compare().index)
        ['kappa flux', 'Maxwell']
        """
        check_single(fit := self.fit)
        problem, own = fit.problem, vuong.own_candidate(fit)
        simpler = replace(problem, held={**self.model.held({"q": 1.0}), **problem.held})
        rival = vuong.own_candidate(SpectrumFit(simpler, simpler.maximise(), batch=False))
        if not (df := own.n_params - rival.n_params):
            raise ValueError("q was fixed, so there is nothing to compare: fit with q free")
        plain = special.chdtrc(df, max(2 * (own.llf - rival.llf), 0.0))
        pvalue = float(self.test_q(1.0).pvalue if fit.estimates_q else plain)
        models = {self._name: own, self._law_at_one(): rival._replace(nested=lambda *_: pvalue)}
        return vuong.comparison(models, vuong.Terms(np.empty(0), np.empty(0, int)), None)

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return a row for each parameter; for a batch, a row for each spectrum.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the coverage.

        Examples
        --------
        >>> import numpy as np, qfit
        >>> model, energy = qfit.spectra.KappaFlux(), np.geomspace(1, 300, 32)
        >>> sp = qfit.fit_spectrum(model, model(energy, kappa=4, T=10, flux=1e6).round(), energy)
        >>> list(sp.to_frame().index)
        ['q', 'T', 'flux']
        """
        if not self.fit.shape:
            return super().to_frame(alpha)
        columns: Record = {}
        for name in self.param_names:
            columns |= report.estimate_fields(name, self.estimate(name, alpha))
        for name in "statistic", "ndf", "pvalue", "adequate", "status":
            columns[name] = getattr(self, name)
        return pd.DataFrame(columns).rename_axis("spectrum")

    def summary(self, alpha: float = 0.05) -> Summary:
        """Return the estimates, their intervals and what they mean, as text.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the coverage of the intervals.

        Examples
        --------
        >>> import numpy as np, qfit
        >>> model, energy = qfit.spectra.KappaFlux(), np.geomspace(1, 300, 32)
        >>> sp = qfit.fit_spectrum(model, model(energy, kappa=4, T=10, flux=1e6).round(), energy)
        >>> print(sp.summary())
        Kappa flux fit by Poisson likelihood to 32 points
        ...
        """
        if not self.fit.shape:
            return super().summary(alpha)
        status = Counter(self.fit.estimates.status).most_common()
        counts = ", ".join(f"{count:,} {word}" for word, count in status)
        remarks = [f"Status: {counts}.", "`to_frame()` has a row for each spectrum."]
        table = _percentiles(self.param_names, self.fit.values)
        return report.write_summary(self._title(), self.notes, [table], remarks)

    def _title(self) -> str:
        name, data = self._name, self.fit.problem.data
        method = "Poisson likelihood" if data.poisson else "chi-squared"
        count = data.spectra.shape[2] if self.fit.shape else int(data.nobs[0])
        places = f"{count:,} {'bins' if data.grid.binned else 'points'}"
        subject = f"{len(data.nobs):,} spectra of {places}" if self.fit.shape else places
        name = name if name.startswith("q-") else name[0].upper() + name[1:]
        return f"{name} fit by {method} to {subject}"

    def _law_at_one(self) -> str:
        return self.model.parts[0].law_at_one

    def _entries(self, alpha: float) -> dict[str, Estimate | float]:
        entries = super()._entries(alpha)
        for part, suffix, _ in self.model.components:
            if "q" + suffix not in self.fit.problem.held:
                entries[part.index + suffix] = self.estimate(part.index + suffix, alpha)
        if not self._integral_is_parameter:
            entries["integral"] = self.integral(alpha)
        if all(part.form.power == 1 for part in self.model.parts):
            entries["mean"] = self.mean(alpha)
        return entries

    def _meaning(self, alpha: float) -> Iterator[str]:
        poisson, pvalue = self.fit.problem.data.poisson, self.fit.pvalue.item()
        name = "Deviance" if poisson else "Chi-squared"
        chance = "" if math.isnan(pvalue) else f", {report.format_pvalue(pvalue)}"
        yield f"{name} {self.statistic:.2f} on {self.ndf:,} degrees of freedom{chance}."
        if pvalue > _TOO_GOOD and not poisson:
            yield "The points scatter less than their errors, which may be correlated."
        for part, suffix, columns in self.model.components:
            yield f"q{suffix} is {part.describe_q(self.params[columns.start])}."
        if not math.isnan(share := float(self.extrapolated)):
            yield f"Of the integral, {share:.1%} is extrapolated."

    def _method_remark(self) -> str:
        return "Intervals are from the profile likelihood."

    def plot(
        self,
        ax: Axes | None = None,
        *,
        alpha: float = 0.05,
        row: int | None = None,
        velocity: Literal["parallel", "perp"] = "parallel",
    ) -> AxesArray:
        """Draw the points, the curve with its confidence band, and their ratio.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw in. The ratio panel is split off below them.
        alpha : float, default 0.05
            One minus the coverage of the band, which is pointwise.
        row : int, optional
            Which spectrum of a batch.
        velocity : {"parallel", "perp"}, default "parallel"
            For `BiKappa`, the axis along which points and curve are averaged in slices.

        Returns
        -------
        ndarray of matplotlib.axes.Axes
            The spectrum's axes and the ratio's.

        Examples
        --------
        >>> import numpy as np, qfit
        >>> model, energy = qfit.spectra.KappaFlux(), np.geomspace(1, 300, 32)
        >>> sp = qfit.fit_spectrum(model, model(energy, kappa=4, T=10, flux=1e6).round(), energy)
        >>> top, bottom = sp.plot()
        """
        fit = self.fit
        row = whole_number(0 if row is None and not fit.shape else row, "row", 0, fit.size - 1)
        if not has_estimate(fit.found.outcomes)[row]:
            raise ValueError(f"row {row} has no fit to draw: its status is {self.status[row]}")
        across = one_of(velocity, "velocity", ("parallel", "perp")) == "perp"
        return plot_spectrum(fit, row, alpha, across, ax)


def _check_data(model: Model, data: Measurements, needed: int, batch: bool) -> None:
    """Refuse points that the model cannot take. In a batch, mark the rows that have too few."""
    for part in model.parts:
        if part.least_x > -np.inf and (least := data.grid.low.min()) < part.least_x:
            raise ValueError(
                f"{part!r} begins at x = {part.least_x:g}, but the spectrum at {least:g}. Shift x,"
                " or set fit_range"
            )
    _check_size(data.spectra.shape[2], needed)
    if batch:
        data.outcomes[(data.outcomes == Outcome.RUNNING) & (data.nobs < needed)] = Outcome.TOO_FEW
    elif data.nobs[0] < needed and data.outcomes[0] == Outcome.RUNNING:
        _check_size(int(data.nobs[0]), needed)


def _check_size(size: int, needed: int) -> None:
    if size < needed:
        raise failure(
            Outcome.TOO_FEW,
            f"there are too few points: {size} at distinct places, for {needed} free parameters."
            " Supply more, widen fit_range, or hold a parameter with `fixed`",
        )


def fit_spectrum(
    model: Model,
    y: ArrayLike,
    x: ArrayLike | None = None,
    *,
    bins: ArrayLike | None = None,
    errors: ArrayLike | None = None,
    systematic: ArrayLike | None = None,
    cov: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
    normalisation_error: float | None = None,
    invariant: bool = False,
    fit_range: tuple[float | None, float | None] | None = None,
    fixed: Mapping[str, float] | None = None,
    nan_policy: Literal["raise", "omit"] = "raise",
) -> SpectrumResult[float]:
    """Fit a curve to a measured spectrum, or to each of many. It needs no starting values.

    Parameters
    ----------
    model : Model
        One from `qfit.spectra`, or a sum of them.
    y : array_like
        Heights with `errors` or `cov`; with neither, Poisson counts. A 2-D array is a batch, with
        a spectrum in each row.
    x : array_like, optional
        Where the curve was measured.
    bins : (low, high), optional
        In place of `x`, the edges of the bins over which the curve is averaged. One array of
        edges will do for bins that touch.
    errors, systematic : array_like or (below, above), optional
        Standard errors of `y`, independent between points; the two add in quadrature. Of
        asymmetric errors, the one on the curve's side of the point counts.
    cov : array_like, optional
        In place of errors, the covariance matrix of `y`.
    exposure : array_like, optional
        For counts: the expected count is this times the curve, or times its average over the bin.
        By default it is 1 with `x`, and each bin's width with `bins`.
    normalisation_error : float, optional
        The relative error of a factor common to all points, such as 0.03. The factor becomes the
        last parameter, "normalisation".
    invariant : bool, default False
        Whether `y` is d²N/dy dpT over 2 pi pT. In a bin, that pT is the centre.
    fit_range : (low, high), optional
        Fit only the points, or whole bins, in this range of x; for velocities, of speed.
    fixed : dict, optional
        Values at which to hold parameters. "n" and "kappa" hold q.
    nan_policy : {"raise", "omit"}, default "raise"
        Whether to leave out points with NaN. In a batch, "raise" gives the row the status "nan".

    Returns
    -------
    SpectrumResult
        Its numbers are floats, or for a batch arrays. A type checker takes them for floats.

    Raises
    ------
    FitError
        If a single spectrum has no estimate. In a batch, `status` tells of each row.

    Notes
    -----
    The fit minimises chi-squared, or for counts the deviance ``2 sum(m - y + y log(y / m))`` of
    the expected counts m. A normalisation error s adds ``((factor - 1) / s)**2``.

    Examples
    --------
    >>> import numpy as np
    >>> import qfit
    >>> model, pt = qfit.spectra.LevyTsallis(mass=0.938), np.linspace(0.4, 3, 27)
    >>> y = model(pt, n=5, T=0.22, dndy=0.17)
    >>> sp = qfit.fit_spectrum(model, y, x=pt, errors=0.05 * y)
    >>> round(sp.q, 3), round(sp.estimate("n").value, 2), round(sp.integral().value, 3)
    (1.2, 5.0, 0.17)
    """
    if not isinstance(model, Model):
        raise ValueError(
            "the first argument must be a model, such as qfit.spectra.LevyTsallis(mass=0.14) or"
            f" qfit.spectra.KappaFlux(); got {type(model).__name__}"
        )
    if invariant and not any(part.invariant for part in model.parts):
        raise ValueError("invariant=True is for spectra of pT: use LevyTsallis or CleymansWorku")
    omit = one_of(nan_policy, "nan_policy", ("raise", "omit")) == "omit"
    relative = 0.0
    if normalisation_error is not None:
        relative = finite(normalisation_error, "normalisation_error")
    if not 0 <= relative < 1:
        raise ValueError(f"normalisation_error must be a share, as 0.03 for 3%; got {relative:g}")
    held, y = model.held(fixed), as_float(y, "y")
    grid, shape = read_grid(x, bins, model.parts[0].velocities)
    batch = y.shape != shape
    if len(shape) != 1 and not model.parts[0].velocities:
        raise ValueError(f"x or bins must be one list of points, which a batch shares; got {shape}")
    if batch and y.shape[1:] != shape:
        raise ValueError(
            f"y must have the shape {shape} of the points, or a row like that for each spectrum;"
            f" got {y.shape}"
        )
    if not y.size:
        raise FitError("there are too few points: y is empty")
    chosen = None if fit_range is None else grid.within(fit_range)
    given = Errors(errors, systematic, cov, exposure)
    data = read_measurements(y, grid, given, chosen, omit, batch)
    needed = len(model.param_names) - len(held)
    _check_data(model, data, needed, batch)
    problem, found = SpectrumProblem(model, data, held, relative, bool(invariant)).refine()
    fit, outcome = SpectrumFit(problem, found, batch), int(found.outcomes[0])
    if outcome != Outcome.CONVERGED:
        # Repeated points count once. That takes a sort, so it waits for a sign of trouble.
        _check_size(np.unique(data.grid.low, axis=-1).shape[-1], needed)
        if not batch and outcome != Outcome.FLAT:
            raise failure(outcome, _FAILURES.get(Outcome(outcome)))
    asked: Record = {"normalisation_error": normalisation_error, "invariant": invariant}
    asked |= {"fit_range": fit_range, "fixed": fixed and dict(fixed), "nan_policy": nan_policy}
    return SpectrumResult(fit, asked)
