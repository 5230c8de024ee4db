"""The result of every likelihood fit. It holds a `Fit`, and hands each job to a free function.

A feature's subclass adds its own attributes, the words of its summary and its plot.
"""

from __future__ import annotations

import inspect
import math
import reprlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from itertools import compress
from typing import ClassVar, Generic, Literal, TypedDict, Unpack

import numpy as np

from .._core import FloatArray, IntArray
from .._core.arrays import Seed
from .._core.checks import one_of
from .._runtime import pd
from ..engine.dependence_kernels import LEAST_COSINES
from ..engine.maximum import Maximum
from ..engine.sandwich import LEAST_CLUSTERS, CovType
from . import checks, methods, report
from . import fit as fits
from .checks import BootstrapKind, BootstrapResult, GoodnessOfFitResult, Replicator, Statistic
from .fit import EngineFit, Estimates, Fit, Function
from .methods import Account, span
from .report import Derived, Estimate, Number, QTest, Record, Report, Summary, Table

_NUDGE = 1e-4  # The relative step that shows whether a function depends on a parameter.

_Own = Callable[..., object]  # This is a user's function of the parameters.
IntervalMethod = Literal["profile", "wald", "bootstrap"]


class BootstrapOptions(TypedDict, total=False):
    n_resamples: int
    kind: BootstrapKind | None
    block_length: int | None
    rng: Seed


class LikelihoodResult(Report, Generic[Number]):
    """Estimates, errors, intervals and tests. Nothing is computed before it is asked for.

    Examples
    --------
    >>> import qfit
    >>> result = qfit.fit(qfit.qgaussian(1.5).rvs(5000, rng=0))
    >>> result.param_names, round(result.estimate("q").value, 1)
    (('q', 'loc', 'scale'), 1.5)
    """

    fit: Fit
    series_name: str | None = None
    """The name of the values, for the axes of plots."""

    _RECORDED: ClassVar[tuple[str, ...]] = (
        "param_names", "nobs", "llf", "aic", "bic", "cov_type", "maxlags", "status", "adequate",
        "notes",
    )  # fmt: skip

    def __init__(self, fit: Fit, series_name: str | None = None) -> None:
        self.fit, self.series_name = fit, series_name

    @property
    def _shown(self) -> list[int]:
        """The indices of the fit's parameters that the result reports."""
        return list(range(self.fit.estimates.free.size))

    @cached_property
    def param_names(self) -> tuple[str, ...]:
        """The names of `params`, in order."""
        return tuple(self.fit.names[index] for index in self._shown)

    @property
    def params(self) -> FloatArray:
        """The estimates, in the order of `param_names` along the last axis."""
        return self.fit.shaped(self.fit.estimates.params[:, self._shown])

    @property
    def bse(self) -> FloatArray:
        """The standard errors of `params`: 0 if fixed, and NaN where none holds, as for q <= 0."""
        return self.fit.shaped(self.fit.errors[:, self._shown])

    @property
    def status(self) -> str:
        """How the fit ended: "ok", at a limit of the model, or else why it has no estimate."""
        return self.fit.shaped(self.fit.estimates.status)

    @property
    def nobs(self) -> float:
        """The number of observations fitted, or the sum of their weights."""
        count = self.fit.estimates.nobs
        whole = (np.abs(count - np.rint(count)) <= 1e-11 * count) & (count < 2.0**62)
        return self.fit.shaped(np.rint(count).astype(np.int64) if whole.all() else count)

    @property
    def llf(self) -> Number:
        """The log-likelihood. That of rounded values is divided by the step, as a density's is."""
        return self.fit.shaped(self.fit.estimates.llf)

    @property
    def aic(self) -> Number:
        """Akaike's information criterion, 2 k - 2 llf for k free parameters."""
        return self.fit.shaped(2 * self.fit.estimates.free.sum() - 2 * self.fit.estimates.llf)

    @property
    def bic(self) -> Number:
        """The Bayesian information criterion, k log(nobs) - 2 llf."""
        _, llf, nobs, _, free = self.fit.estimates
        return self.fit.shaped(free.sum() * np.log(np.where(nobs > 0, nobs, 1)) - 2 * llf)

    @property
    def cov_type(self) -> str:
        """The covariance behind errors, intervals and tests: the one asked for, or "auto"'s choice.

        In a batch, "auto" chooses for each fit, and this is an array.
        """
        fit = self.fit
        return fit.shaped(fit.cov_types) if fit.cov_asked == "auto" else fit.cov_asked

    @property
    def maxlags(self) -> int | None:
        """The bandwidth of a HAC covariance, or None. In a batch it is 0 for the other fits."""
        robust = self.fit.sandwich
        return self.fit.shaped(robust.maxlags) if robust and "HAC" in robust.kinds else None

    @property
    def adequate(self) -> bool:
        """False where the model plainly does not describe the data."""
        misfit = self.fit.misfit
        return self.fit.shaped(misfit.adequate if misfit else np.ones(self.fit.size, bool))

    @property
    def notes(self) -> tuple[str, ...]:
        """What was found in the data and what was done about it, as sentences."""
        return (*self._findings(), *_rival_notes(self.fit), *sandwich_notes(self.fit))

    def cov_params(self) -> FloatArray:
        """Return the covariance matrix of `params`; NaN where `bse` is.

        Examples
        --------
        >>> import qfit
        >>> qfit.fit(qfit.qgaussian(1.5).rvs(1000, rng=0)).cov_params().shape
        (3, 3)
        """
        return self.fit.shaped(self.fit.covariance().matrix()[:, self._shown][:, :, self._shown])

    def _interval(self, index: int, alpha: float, method: str | None = None) -> FloatArray:
        return fits.interval(self.fit, index, alpha, method)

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
            One minus the coverage.
        method : {None, "profile", "wald", "bootstrap"}, optional
            By default, likelihood-ratio intervals that allow for the error of the other parameters,
            which matters in small samples; "profile" gives the textbook ones. With a robust
            `cov_type`, both widen the cut-off by the ratio of the robust error to the plain one.
        **options
            For `bootstrap`. The seed is 0 unless `rng` is given.

        Returns
        -------
        ndarray
            A lower bound of -inf for q means that the uniform limit is not excluded.

        Notes
        -----
        The profile interval of a parameter holds the values t for which
        ``2 (llf - llf_t) <= z**2``, where llf_t is the highest log-likelihood with the parameter
        held at t, and z is the normal critical value [1]_.

        References
        ----------
        .. [1] SAS/IML User's Guide, "Profile-Likelihood-Based Confidence Intervals", which follows
           Venzon and Moolgavkar (1988).

        Examples
        --------
        >>> import qfit
        >>> qfit.fit(qfit.qgaussian(1.5).rvs(5000, rng=1)).conf_int(0.01)[0].round(1)
        array([1.5, 1.6])
        """
        if one_of(method, "method", (None, "profile", "wald", "bootstrap")) == "bootstrap":
            options.setdefault("rng", 0)
            return self._bootstrap_bounds(alpha, options)
        if options:
            raise ValueError(f"{sorted(options)} apply only to method='bootstrap'")
        if self.fit.profiled is None:
            bounds = np.stack([self._interval(index, alpha, method) for index in self._shown], 1)
        else:
            bounds = fits.wald_interval(self.fit, slice(None), alpha)
            for index in self.fit.profiled:
                bounds[:, index] = self._interval(index, alpha, method)
        return self.fit.shaped(bounds)

    def _bootstrap_bounds(self, alpha: float, options: BootstrapOptions) -> FloatArray:
        return self.bootstrap(**options).conf_int(alpha)

    @property
    def _functions(self) -> Mapping[str, Derived]:
        """The functions of the parameters that `estimate` knows by name."""
        return {}

    def estimate(self, name: str | _Own, alpha: float = 0.05) -> Estimate[Number]:
        """Return a parameter, or any function of the parameters, with its error and interval.

        Parameters
        ----------
        name : str or callable
            One of `param_names`; or a function that the model knows, such as "df", "beta", "xi" or
            "exponent", which the error for an unknown name lists; or a function of your own. That
            takes the parameters as plain numbers, all of them in order or some by their names.
        alpha : float, default 0.05
            One minus the coverage.

        Returns
        -------
        Estimate
            With `value`, `se`, `low` and `high`.

        Notes
        -----
        A monotone function of one parameter gets the image of that parameter's default interval.
        Any other gets its own profile interval, or Wald's in a regression or a multivariate fit.
        At the uniform limit, q = -inf, such a function of q has NaN bounds. The error is the delta
        method's, the root of ``g' C g`` for the function's gradient g and the covariance C.

        Examples
        --------
        >>> import qfit
        >>> result = qfit.fit(qfit.qgaussian(2).rvs(20_000, rng=0))
        >>> f"{result.estimate('beta'):.1f}"
        '1.0'
        >>> quartile = result.estimate(lambda q, loc, scale: loc + scale)
        >>> quartile.low < 1 < quartile.high
        True
        """
        fit = self.fit
        if callable(name):
            return self._estimate_own(name, alpha)
        if name in self.param_names:
            index = fit.names.index(name)
            bounds = self._interval(index, alpha)
            return fit.as_estimate(fit.estimates.params[:, index], fit.errors[:, index], bounds)
        functions: Mapping[str, Derived] = self._functions
        function, parameter = functions[one_of(name, "name", [*functions, *self.param_names])]
        if parameter is None:
            return fits.function_estimate(fit, function, alpha)
        index = fit.names.index(parameter)
        return fits.monotone_estimate(fit, function, index, self._interval(index, alpha))

    def _estimate_own(self, given: _Own, alpha: float) -> Estimate:
        fit = self.fit
        at_point = _taking_all(given, self.param_names, fit.names)
        for row in fit.estimates.params[~np.isnan(fit.estimates.llf)][:1]:
            if np.array(value := at_point(row)).ndim:  # Its own faults are to show here too.
                raise ValueError(f"the function must return one number; got {reprlib.repr(value)}")
        function = partial(_call_on_each, at_point)
        with np.errstate(all="ignore"):
            used = _parameters_used(function, fit.estimates)
            if len(used) == 1:
                bounds = self._interval(used[0], alpha)
                alone = partial(_along, function, fit.estimates.params, used[0])
                if _is_monotone(alone, bounds):
                    return fits.monotone_estimate(fit, alone, used[0], bounds)
        # Either bound may be the one that reaches into a tail.
        z = fits.critical_values(fit, alpha)[:, 1]
        # A search that starts at q = -inf stalls there, so its bounds would mean nothing.
        z[np.isinf(fit.estimates.params[:, used]).any(axis=1)] = math.nan
        return fits.function_estimate(fit, function, alpha, z)

    def test_q(self, q: float = 1.0) -> QTest[Number]:
        """Test a value of q by the likelihood ratio, scaled down if `cov_type` is robust.

        The test rejects the values outside the default interval.

        Parameters
        ----------
        q : float, default 1
            The value under the null hypothesis; 1 is the normal or the exponential law.

        Returns
        -------
        QTest
            With `statistic` and `pvalue`.

        Examples
        --------
        >>> import qfit
        >>> qfit.fit(qfit.qgaussian(1.5).rvs(1000, rng=0)).test_q(1).pvalue < 1e-6
        True
        """
        return fits.ratio_test(self.fit, q)

    def _replicator(self) -> Replicator:
        """Return the means to simulate, resample and refit a single fit's data."""
        raise NotImplementedError

    def _tester(self) -> Replicator:
        """Return those means for a test of fit, or say why there can be none."""
        return self._replicator().for_test()

    def bootstrap(
        self,
        n_resamples: int = 999,
        *,
        kind: BootstrapKind | None = None,
        block_length: int | None = None,
        rng: Seed = None,
    ) -> BootstrapResult:
        """Refit simulated or resampled data, observed as the original was.

        Parameters
        ----------
        n_resamples : int, default 999
            The number of replicates.
        kind : {"parametric", "resampling", "block", "cluster"}, optional
            Draw from the fitted law, the observations, runs of consecutive values, or whole
            clusters. The default is "resampling" after an HC0 fit, "block" after a HAC fit,
            "cluster" after a cluster fit, and otherwise "parametric".
        block_length : int, optional
            For "block"; by default it is chosen from the influence function of q.
        rng : optional
            Anything that `numpy.random.default_rng` takes.

        Returns
        -------
        BootstrapResult
            With the replicates' `params`, `bse`, `conf_int(alpha)` and the count of `failures`.

        Examples
        --------
        >>> import qfit
        >>> result = qfit.fit(qfit.qgaussian(1.5).rvs(500, rng=0))
        >>> result.bootstrap(199, rng=0).conf_int().shape
        (3, 2)
        """
        fits.check_single(self.fit)
        replicator = self._replicator()
        return checks.bootstrap(replicator, self._shown, n_resamples, kind, block_length, rng)

    def goodness_of_fit(
        self, statistic: Statistic | None = None, n_mc_samples: int = 999, *, rng: Seed = None
    ) -> GoodnessOfFitResult:
        """Test whether the model fits at all, by simulating from the fit and refitting.

        Parameters
        ----------
        statistic : {"ad", "ks", "cvm", "deviance"}, optional
            Anderson-Darling, which is the default, Kolmogorov-Smirnov or Cramér-von Mises. A
            spectrum or a curve has only its deviance, which is chi-squared for points with errors.
            A regression compares its residuals with their law. A multivariate fit takes the
            largest statistic of its columns and its Mahalanobis distances.
        n_mc_samples : int, default 999
            The number of replicates.
        rng : optional
            Anything that `numpy.random.default_rng` takes.

        Returns
        -------
        GoodnessOfFitResult
            With `statistic`, `pvalue` and `null_distribution`.

        Examples
        --------
        >>> import numpy as np, qfit
        >>> skewed = np.random.default_rng(0).gamma(2, size=500)
        >>> qfit.fit(skewed).goodness_of_fit(n_mc_samples=99, rng=0).pvalue
        0.01
        """
        fits.check_single(self.fit)
        return checks.goodness_of_fit(self._tester(), statistic, n_mc_samples, rng)

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return a row for each parameter, with the columns estimate, se, low and high.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the coverage.
        """
        rows = [self.estimate(name, alpha) for name in self.param_names]
        index = pd.Index(self.param_names, name="parameter")
        return pd.DataFrame(rows, index, ["estimate", "se", "low", "high"])

    def _keyed_estimates(self, alpha: float) -> dict[str, Estimate]:
        """Return the estimates that `to_dict` gives keys of their own."""
        return {name: self.estimate(name, alpha) for name in self.param_names}

    def _record(self, alpha: float) -> Record:
        record: Record = {}
        for name, estimate in self._keyed_estimates(alpha).items():
            taken = name in ("alpha", *LikelihoodResult._RECORDED)  # as a user's parameter may be
            record |= report.estimate_fields(f"{name}_" if taken else name, estimate)
        if self.fit.estimates_q:
            record["q1_pvalue"] = self.test_q(1.0).pvalue
        arrays = {"params": self.params, "bse": self.bse, "conf_int": self.conf_int(alpha)}
        return record | arrays | super()._record(alpha)

    def summary(self, alpha: float = 0.05) -> Summary:
        """Return the estimates, their intervals and what they mean, as text.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the coverage of the intervals.

        Examples
        --------
        >>> import qfit
        >>> print(qfit.fit(qfit.qgaussian(1.5).rvs(1000, rng=0)).summary())
        q-Gaussian fit by maximum likelihood to 1,000 values
        ...
        """
        if math.isnan(self.llf):
            return report.write_summary(f"{self._title()}: no estimate (status {self.status!r}).")
        return report.write_summary(
            self._title(), self.notes, self._tables(alpha), self._remarks(alpha)
        )

    def _law_at_one(self) -> str:
        return "normal"

    def _title(self) -> str:
        return f"{self.fit.law} fit by maximum likelihood to {self.nobs:,.12g} values"

    def _findings(self) -> Iterator[str]:
        """Yield the notes on the data and the estimate."""
        yield from ()

    def _entries(self, alpha: float) -> dict[str, Estimate | float]:
        """Return the rows of the summary's table. A held parameter is a plain number."""
        each = zip(self.param_names, self.params, self.fit.estimates.free[self._shown], strict=True)
        return {name: self.estimate(name, alpha) if free else value for name, value, free in each}

    def _tables(self, alpha: float) -> list[Table]:
        return [report.estimates_table(self._entries(alpha), alpha)]

    def _meaning(self, alpha: float) -> Iterator[str]:
        """Yield the summary's sentences on what the estimates mean."""
        yield from ()

    def _remarks(self, alpha: float) -> Iterator[str]:
        """Yield what the summary says below its tables."""
        fit, robust = self.fit, self.fit.sandwich
        if self.adequate:
            yield from self._meaning(alpha)
        yield f"Log-likelihood {self.llf:.2f}, AIC {self.aic:.2f}, BIC {self.bic:.2f}."
        if fit.estimates_q and self.adequate and not (robust and robust.too_few_clusters[0]):
            yield self._test_remark(f"q = 1 ({self._law_at_one()})", self.test_q(1.0))
        if "q" in fit.names and fit.estimates.params[0, fit.names.index("q")] <= 0:
            yield "Standard errors do not hold for q <= 0."
        if robust:
            lags = (
                "" if self.maxlags is None else f" with {report.format_count(self.maxlags, 'lag')}"
            )
            yield f"Errors, intervals and tests use the {self.cov_type} covariance{lags}."
        else:
            yield self._method_remark()

    def _model_account(self) -> Account:
        """Yield what was fitted to what."""
        yield f"The model {self.fit.law!r} is fitted to {self.nobs:,.12g} values."

    def _adjusted_likelihood(self) -> tuple[str, str]:
        """Name what an adjusted estimate maximises, and its source."""
        return methods.INTEGRATED, "Berger 1999"

    def _interval_account(self) -> Account:
        fit, shares = self.fit, self.fit.integrated_shares
        free = np.flatnonzero(fit.estimates.free).tolist()
        far = np.array([fit.sandwich is not None and fits.is_far(fit, i, 0.05).all() for i in free])
        if not far.all():
            yield methods.likelihood_intervals(shares[~far] if shares.ndim > 1 else shares)
        if names := ", ".join(fit.names[index] for index in compress(free, far)):
            yield f"For {names}, 95% limits are Wald's, in logs for a positive parameter."
        yield from errors_account(self.fit, self._options())

    def account(self) -> Account:
        fit, (params, llf, _, status, free) = self.fit, self.fit.estimates
        if np.isnan(llf).all():
            yield f"There is no estimate: the status is {str(status[0])!r}."
            return
        yield from self._model_account()
        yield from methods.facts(self.notes)
        if self._options().get("nan_policy") == "omit":
            yield "Any missing values are left out."
        for index in np.intersect1d(np.flatnonzero(~free), self._shown):
            yield f"The parameter {fit.names[index]} is held at {span(params[:, index], '.10g')}."
        if not free.any():
            return
        for word, count in Counter(status.tolist()).items():
            lead = "The" if count == fit.size else f"In {count:,} of the fits, the"
            if word == "adjusted":
                likelihood, source = self._adjusted_likelihood()
                yield f"{lead} estimate maximises {likelihood}, times a weak prior on q.", source
            else:
                ending = "" if word == "ok" else f", and ends with the status {word!r}"
                yield f"{lead} estimation is by maximum likelihood{ending}."
        yield from self._interval_account()

    def _test_remark(self, null: str, test: QTest) -> str:
        name = "robust statistic" if self.fit.sandwich else "likelihood ratio"
        return f"Test of {null}: {name} {test.statistic:.5g}, {report.format_pvalue(test.pvalue)}."

    def _method_remark(self) -> str:
        """Return the sentence on where the intervals come from, if there is no sandwich."""
        return "Intervals are from the profile likelihood, and assume independent values."


def _taking_all(function: _Own, shown: tuple[str, ...], names: tuple[str, ...]) -> _Own:
    """Return a user's function as one of a row of all the parameters, which have these `names`.

    It gets those that its arguments name, or else all that are `shown`, in order.
    """
    place = {name: index for index, name in enumerate(names)}
    try:
        signature = inspect.signature(function)
        required = {key for key, each in signature.parameters.items() if each.default is each.empty}
        if required and required <= set(shown):
            named = signature.parameters.keys() & set(shown)
            return lambda row: function(**{name: row[place[name]] for name in named})
        signature.bind(*shown)
    except ValueError:  # Some built-in functions do not tell their arguments.
        pass
    except TypeError:
        listed = reprlib.repr(shown)
        raise ValueError(f"the function must take the parameters {listed}, in order") from None
    indices = [place[name] for name in shown]
    return lambda row: function(*row[indices])


def _call_on_each(function: _Own, *params: FloatArray) -> FloatArray:
    """Call a function of one row on each. A search may leave its domain, which gives NaN."""
    rows = np.stack(np.broadcast_arrays(*params), axis=-1)
    out = np.full(rows.shape[:-1], math.nan)
    for at in np.ndindex(out.shape):
        with suppress(ValueError, ArithmeticError):
            out[at] = function(rows[at])
    return out


def _along(function: Function, params: FloatArray, index: int, values: FloatArray) -> FloatArray:
    """Return a function at other `values` of one parameter, which have a row for each fit."""
    columns = list(params.T if values.ndim == 1 else params.T[:, :, None])
    columns[index] = values
    return function(*columns)


def _parameters_used(function: Function, estimates: Estimates) -> list[int]:
    """Return the free parameters on which a function depends near the estimates."""
    params = np.nan_to_num(estimates.params, nan=math.nan, neginf=-1.0)
    value, moved = function(*params.T), params - _NUDGE * np.where(params, np.abs(params), 1.0)
    return [
        index
        for index in np.flatnonzero(estimates.free).tolist()
        if not np.array_equal(_along(function, params, index, moved[:, index]), value, True)
    ]


def _is_monotone(function: Function, bounds: FloatArray) -> bool:
    """Tell whether a function rises or falls all across each interval that is known."""
    low, high = np.arctan(bounds).T[..., None]  # This brings an infinite end within reach.
    inner = np.tan(low + (high - low) * fits.PATH[1:-1]).clip(bounds[:, :1], bounds[:, 1:])
    values = function(np.column_stack([bounds[:, 0], inner, bounds[:, 1]]))
    rising, falling = values[:, 1:] >= values[:, :-1], values[:, 1:] <= values[:, :-1]
    return bool((rising.all(axis=1) | falling.all(axis=1) | np.isnan(bounds).any(axis=1)).all())


def _rival_notes(fit: Fit) -> Iterator[str]:
    if fit.rival:
        count = np.count_nonzero(~np.isnan(fit.rival.estimates.llf))
        lead = f"In {count:,} of the fits, another" if fit.shape else "Another"
        yield (
            f"{lead} way of rounding the values or their limits fits about as well, so intervals"
            " allow for both. Pass `rounding` if you know how the values were rounded."
        )


def sandwich_notes(fit: Fit) -> Iterator[str]:
    """Yield what a fit's errors allow for, where the user did not ask for it or they fall short."""
    robust, chosen = fit.sandwich, fit.cov_asked == "auto"
    if robust is None:
        return
    few = f"too few clusters for any error, interval or test: {LEAST_CLUSTERS} are needed"
    if fit.shape:
        if chosen and (count := (robust.kinds == "HAC").sum()):
            yield f"The values are serially dependent in {count:,} of the {fit.size:,} fits."
        if count := robust.too_few_clusters.sum():
            yield f"In {count:,} of the fits there are {few}."
    elif math.isnan(fit.estimates.llf[0]) or not fit.estimates.free.any():
        return
    elif robust.too_few_clusters[0]:
        yield f"There are {few}, so none is given."
    elif robust.kind == "HC0" and chosen:
        yield "Errors, intervals and tests allow for the unequal weights (HC0)."
    elif robust.kind == "HAC":
        if chosen:
            yield (
                "The values are serially dependent, so errors, intervals and tests are"
                f" dependence-robust (HAC). {_widening(fit)}"
            )
        if robust.trending[0]:
            yield (
                "The values have a trend. The fit and its intervals describe this record as a"
                " whole, and not its future."
            )
        elif 2 * LEAST_COSINES * robust.error_ratios().max() ** 2 > fit.estimates.nobs[0]:
            yield "The series is not much longer than its memory, so intervals may be too short."


def errors_account(fit: Fit, options: Record) -> Account:
    """Yield where the errors come from, and what a sandwich does to the intervals."""
    if not (robust := fit.sandwich):
        yield "They take the observations as independent."
    elif (rows := robust.used & ~robust.too_few_clusters).any():
        if not rows.all():
            yield f"The following holds for {rows.sum():,} of the fits; the rest have no sandwich."
        kind, lags, df = robust.kinds[rows][0], span(robust.maxlags[rows]), robust.df[rows]
        yield methods.SANDWICHES[kind][0].format(lags), methods.SANDWICHES[kind][1]
        if kind == "HAC" and not options.get("cov_kwds"):
            yield "That bandwidth is chosen from the data.", "Politis 2004"
            has_q = set(fit.q_names) & set(compress(fit.names, fit.estimates.free))
            which = "Variances other than q's" if has_q else "The variances themselves"
            yield f"{which} are from {span(df)} cosines.", "Müller 2015", "Lazarus 2018"
        if np.isfinite(df).all():
            yield f"Critical values are from Student's t with {span(df, '.4g')} degrees of freedom."
        yield "In a likelihood interval, they are multiplied by the robust over the plain error."
        if (margin := robust.critical_factors[rows].max()) > 1:
            yield f"A margin of up to {margin:.2f} times allows for unseen bursts or long memory."


def _widening(fit: Fit) -> str:
    """Say about how many times as wide a single fit's sandwich makes its intervals."""
    assert fit.sandwich is not None
    student, free = fit.critical_value(0.05) / report.critical_value(0.05), fit.estimates.free
    few, parts = fit.profiled is None and free.size <= report.MOST_ROWS, []
    for index in np.flatnonzero(free).tolist() if few else [fit.names.index("q")] * fit.estimates_q:
        name, margin = fit.names[index], fit.margin(index)
        margin = (1 + margin) / 2 if name in fit.q_names else margin
        parts.append(f"{np.max(student * margin * fit.error_ratio(index)):.1f} for {name}")
    if len(parts) < free.sum():
        parts.append(f"up to {np.max(student * fit.sandwich.error_ratios()):.1f} for the others")
    return f"That multiplies the widths of the intervals by about {', '.join(parts)}."


def describe_errors(cov_types: Iterable[str]) -> str:
    """Finish the sentence "Errors and intervals ..." for a table of fits."""
    kinds = set(cov_types) or {"nonrobust"}
    if len(kinds) > 1:
        return "are as the column cov_type says: HAC allows for serial dependence"
    return "assume independent values" if "nonrobust" in kinds else f"are {kinds.pop()}"


class ModelResult(LikelihoodResult[float]):
    """The maximum of any `qfit.engine.Likelihood`, with errors, intervals, tests and a summary.

    Each parameter is an attribute too, as in ``result.q``.

    Parameters
    ----------
    best : Maximum
        From `qfit.engine.maximise`. If it did not converge, `FitError` says why.
    title : str
        The model's name in the summary.
    cov_type : CovType, optional
        From `qfit.engine.sandwich.check_cov_type`. By default "auto", which asks the likelihood
        whether its observations are dependent.
    clusters : ndarray of int, optional
        Each observation's cluster, for a cluster covariance.
    positions : ndarray of int, optional
        Where each observation stood in the user's input, if any was left out.

    Examples
    --------
    >>> import numpy as np
    >>> from qfit.engine import CurveLikelihood, Parameter, Points, maximise
    >>> from qfit.results import ModelResult
    >>> points = Points(np.array([4.0, 6.0, 5.0, 5.0]), errors=np.full(4, 2.0))
    >>> level = CurveLikelihood(points, lambda mean: mean, [Parameter.real("mean")], [[0.0]])
    >>> ModelResult(maximise(level), "Constant").conf_int().round(2)
    array([[3.04, 6.96]])
    """

    fit: EngineFit

    def __init__(
        self,
        best: Maximum,
        title: str,
        cov_type: CovType | None = None,
        clusters: IntArray | None = None,
        positions: IntArray | None = None,
    ) -> None:
        super().__init__(EngineFit(best, title, cov_type, clusters, positions))

    def __getattr__(self, name: str) -> float:
        if "fit" not in vars(self) or name not in self.fit.names:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return float(self.params[self.fit.names.index(name)])

    def __repr__(self) -> str:
        pairs = zip(self.param_names, self.params, strict=True)
        listed = ", ".join(f"{name}={value:.6g}" for name, value in pairs)
        return f"{type(self).__name__}({listed}, nobs={self.nobs}, status={self.status!r})"

    def _replicator(self) -> Replicator:
        return checks.EngineReplicator(self.fit)

    def _options(self) -> Record:
        model = {"model": self.fit.law, "fixed": self.fit.best.held or None}
        return {**model, **self.fit.cov_type.keywords(), **self._asked}
