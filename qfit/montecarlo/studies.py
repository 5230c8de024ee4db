"""The coverage and the bias that a Monte Carlo study found."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from functools import cached_property
from itertools import cycle, product
from statistics import NormalDist
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._core import BoolArray, FloatArray
from .._core.arrays import Seed
from .._core.checks import number, positive
from .._runtime import optimize, pd
from ..distributions.standard_kernels import shape_from_q
from ..distributions.univariate_kernels import least_variance
from ..engine.maximum import STATUS
from ..engine.newton_kernels import Outcome, failed
from ..results.plots import AxesArray, add_legend, literal, pyplot
from ..results.report import (
    Record,
    Report,
    Summary,
    Table,
    critical_value,
    format_level,
    write_summary,
)
from .checkpoint import METHOD, METHODS, Ledger, complete, function_name
from .design import FIELDS, RAISED, Estimators, Sampler, make_design

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LABELS = 12  # a longer legend would hide the curves


def draw_study(
    table: Mapping[str, np.ndarray],
    alpha: float,
    ax: Axes | Sequence[Axes] | AxesArray | None = None,
) -> Axes | Sequence[Axes] | AxesArray:
    """Draw the coverage on the first of the axes, and the bias on the second, if there is one."""
    if ax is None:
        ax = pyplot().subplots(1, 2, figsize=(9, 3.6), layout="constrained")[1]
    if (panels := np.ravel(np.asarray(ax))).size > 2:
        raise ValueError(f"ax must be one Axes or a pair of them; got {panels.size}")
    along, across = ("q", "nobs") if np.unique(table["q"]).size > 1 else ("nobs", "q")
    x = table[along].astype(float)
    ticks = np.unique(x)
    if by_rank := np.isinf(ticks[0]):  # the uniform limit has no place on a scale
        x = np.searchsorted(ticks, x)
    names, levels = list(dict.fromkeys(table["estimator"])), np.unique(table[across])

    for panel, column, ideal in zip(panels, ("coverage", "bias"), (1 - alpha, 0), strict=False):
        panel.axhline(ideal, color="0.4", linewidth=0.8)
        for i, name in enumerate(names):
            for j, (level, marker) in enumerate(zip(levels, cycle("os^vD"), strict=False)):
                chosen = (table["estimator"] == name) & (table[across] == level)
                rows = np.flatnonzero(chosen & np.isfinite(table[column]))
                if not (rows := rows[np.argsort(x[rows])]).size:
                    continue
                label = f"n = {level:,}" if across == "nobs" else f"q = {level:g}"
                y, error = table[column][rows], 2 * table[f"{column}_se"][rows]
                panel.errorbar(
                    x[rows],
                    y,
                    np.minimum(error, [y, 1 - y]) if column == "coverage" else error,
                    capsize=2.5,
                    color=f"C{i if len(names) > 1 else j}",
                    marker=marker,
                    markersize=4,
                    linewidth=1,
                    label=f"{label}, {literal(name)}" if len(names) > 1 else label,
                )
        panel.set_xlabel("true q" if along == "q" else "sample size")
        what = "coverage" if ideal else "bias of q"
        panel.set_ylabel(f"{what} ± 2 standard errors")
        if by_rank:
            panel.set_xticks(range(ticks.size), [f"{tick:g}" for tick in ticks])
        elif along == "nobs":
            panel.set_xscale("log")
    if 0 < len(panels[-1].containers) <= _MOST_LABELS:
        add_legend(panels[-1])
    return ax


# From one estimator's fits in one cell to a row of measures, each with its Monte Carlo error.


class Measure(NamedTuple):
    """A measure of an estimator's performance, and its Monte Carlo error."""

    value: float
    error: float


_UNKNOWN = Measure(math.nan, math.nan)


def _mean(values: FloatArray) -> Measure:
    if values.size < 2:
        return Measure(values.item(), math.nan) if values.size else _UNKNOWN
    return Measure(values.mean(), values.std(ddof=1) / math.sqrt(values.size))


def _root(measure: Measure) -> Measure:
    root = math.sqrt(measure.value)
    return Measure(root, measure.error / (2 * root) if root else measure.error)


def _share(hits: BoolArray) -> Measure:
    share = hits.mean()
    return Measure(share, math.sqrt(share * (1 - share) / hits.size))


def _coverage(covered: FloatArray) -> Measure:
    return _UNKNOWN if np.isnan(covered).all() else _share(covered == 1)


def _median(values: FloatArray) -> Measure:
    """The error is half the gap between the order statistics one binomial deviation away."""
    if not (size := (values := values[~np.isnan(values)]).size):
        return _UNKNOWN
    values.sort()
    ranks = math.ceil(math.sqrt(size) / 2)
    left, right = (size - 1) // 2, size // 2
    below, above = max(left - ranks, 0), min(right + ranks, size - 1)
    slope = (values[above] - values[below]) / (above - below) if size > 1 else math.nan
    return Measure((values[left] + values[right]) / 2, slope * math.sqrt(size) / 2)


def describe(fits: FloatArray, q: float, bound: float, alpha: float) -> dict[str, float]:
    """Return a row of the table; `bound` is the Cramér-Rao bound on the variance."""
    estimate, low, high, pvalue, outcome, loc_covered, scale_covered = fits.T
    adjusted, boundary = outcome == Outcome.ADJUSTED, outcome == Outcome.UNIFORM
    interior = adjusted | (outcome == Outcome.CONVERGED)
    has_interval, has_test = ~(np.isnan(low) | np.isnan(high)), ~np.isnan(pvalue)
    rejected = np.where(has_test, pvalue < alpha, (low > 1) | (high < 1))
    with np.errstate(all="ignore"):  # q and its estimates may be infinite
        finite = estimate[interior]
        variance = _UNKNOWN
        if finite.size > 1:
            variance = _mean((finite - finite.mean()) ** 2 * (finite.size / (finite.size - 1)))
        efficiency = np.float64(bound) / variance.value
        measures = {
            "bias": _mean(finite - q),
            "median_bias": _median(np.where(estimate == q, 0.0, estimate - q)),
            "std": _root(variance),
            "rmse": _root(_mean((finite - q) ** 2)),
            "efficiency": Measure(efficiency, efficiency * variance.error / variance.value),
            "coverage": _share((low <= q) & (q <= high)) if has_interval.any() else _UNKNOWN,
            "width": _median(high - low),
            "rejection": _share(rejected) if (has_test | has_interval).any() else _UNKNOWN,
            "median_error": _median(np.where(estimate == q, 0.0, np.abs(estimate - q))),
            "loc_coverage": _coverage(loc_covered),
            "scale_coverage": _coverage(scale_covered),
        }
    row: dict[str, float] = {}
    for name, (value, error) in measures.items():
        row[name], row[f"{name}_se"] = float(value), float(error)
    counts = {"failures": ~(interior | boundary), "boundary": boundary, "adjusted": adjusted}
    for name, hits in counts.items():
        row[name], row[f"{name}_se"] = int(hits.sum()), _share(hits).error * hits.size
    return row


# The result of a study.

_STATUS = {RAISED: "raised"} | STATUS
_SHOWN = ("bias", "std", "rmse", "efficiency", "coverage", "width", "rejection")
_OTHERS = {"loc_coverage": "loc", "scale_coverage": "scale"}
_MOST_BRACKETED = 1e4  # a larger error would only add digits that mean nothing


class StudyResult(Report):
    """What `study` found.

    Attributes
    ----------
    family : str
        The family that was fitted.
    alpha : float
        One minus the nominal coverage, and the level of the test.
    replicates : int
        The number of samples in each cell.

    Examples
    --------
    >>> import qfit
    >>> result = qfit.montecarlo.study(q=1.5, nobs=500, replicates=100, rng=0)
    >>> result, len(result.fits())
    (StudyResult(qgaussian, cells=1, replicates=100), 100)
    """

    def __init__(self, ledger: Ledger, keywords: Record) -> None:
        design = ledger.design
        self.family, self.alpha = design.settings.family, design.alpha
        self.replicates = design.replicates
        self._p, self._scale_is_free = design.settings.p, design.settings.scale_is_free
        self._fits, self._errors = ledger.fits, ledger.errors
        self._methods, self._keywords = ledger.methods, keywords
        self._cells, self._names = design.cells, design.names

    def __repr__(self) -> str:
        return f"StudyResult({self.family}, cells={len(self._cells)}, replicates={self.replicates})"

    def _rows(self) -> list[dict[str, float | str]]:
        rows, p = [], self._p
        for (q, nobs), fits, methods in zip(self._cells, self._fits, self._methods, strict=True):
            bound = least_variance(p, shape_from_q(p, q), self._scale_is_free) / nobs
            for method, (index, name) in product(np.unique(methods), enumerate(self._names)):
                own = fits[methods == method, index]
                cell: dict[str, float | str] = {
                    "q": q,
                    "nobs": nobs,
                    "estimator": name,
                    "replicates": len(own),
                }
                measures = describe(own, q, bound, self.alpha)
                rows.append(cell | measures | {"method": METHODS[method]})
        return rows

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each q, nobs and estimator. A column `x_se` is the Monte Carlo error of `x`.

        `bias`, `std`, `rmse` and `efficiency` (the Cramér-Rao bound over the variance) describe
        the finite estimates. `median_bias`, `median_error` and `width` (the interval's median) take
        in the `boundary` fits too. `coverage`, `loc_coverage`, `scale_coverage` and `rejection` (of
        q = 1) are shares of all replicates, in which the `failures` neither cover nor reject.
        Fits that an earlier release saved by another `method` have rows of their own.
        """
        return self.to_frame()

    def to_frame(self) -> pd.DataFrame:
        """Return a fresh copy of `table`."""

        return pd.DataFrame(self._rows())

    def _options(self) -> Record:
        return self._keywords

    def _record(self, alpha: float) -> Record:
        return {"dist": self.family} | self.to_frame().to_dict("list")

    def to_dict(self, alpha: float | None = None, *, strict: bool = True) -> Record:
        """Return plain JSON values: a list for each column of `table`, and the "options" used.

        Parameters
        ----------
        alpha : float, optional
            Only the study's own will do, since its intervals are already drawn.
        strict : bool, default True
            Whether NaN and the infinities become None.

        Examples
        --------
        >>> import qfit
        >>> record = qfit.montecarlo.study(q=1.5, nobs=[50, 90], replicates=20, rng=0).to_dict()
        >>> record["nobs"], record["options"]["rng"]
        ([50, 90], 0)
        """
        if alpha not in (None, self.alpha):
            raise ValueError(f"this study has alpha = {self.alpha}; run another for {alpha}")
        return super().to_dict(self.alpha, strict=strict)

    def fits(self) -> pd.DataFrame:
        """Return every fit: its `estimate` of q, `low`, `high`, `pvalue` for q = 1 and `status`.

        `loc_covered` and `scale_covered` are 1 or 0, and `method` says how the fit was made.
        """

        cell, replicate, estimator = np.indices(self._fits.shape[:3]).reshape(3, -1)
        q, nobs = (np.array(axis)[cell] for axis in zip(*self._cells, strict=True))
        values = dict(zip(FIELDS, self._fits.reshape(cell.size, -1).T, strict=True))
        codes = values.pop("outcome").astype(int) - RAISED
        status = pd.Categorical.from_codes(codes, [_STATUS[code] for code in sorted(_STATUS)])
        names = pd.Categorical.from_codes(estimator, self._names)
        labels = {"q": q, "nobs": nobs, "replicate": replicate, "estimator": names}
        covered = {name: values.pop(name) for name in ("loc_covered", "scale_covered")}
        method = pd.Categorical.from_codes(self._methods[cell, replicate], METHODS)
        return pd.DataFrame(labels | values | {"status": status} | covered | {"method": method})

    def summary(self) -> Summary:
        """Return the main columns as text, and the causes of any failures."""
        table = self.to_frame()
        labels = ["q", "nobs", "estimator"] if len(self._names) > 1 else ["q", "nobs"]
        if earlier := bool((self._methods != METHOD).any()):
            labels += ["method", "replicates"]
        shown = table[labels].copy()
        for name in _SHOWN:
            shown[name] = list(map(_with_error, table[name], table[f"{name}_se"]))
        others = {name: short for name, short in _OTHERS.items() if table[name].notna().any()}
        for name, short in others.items():
            shown[short] = list(map(_with_error, table[name], table[f"{name}_se"]))
        shown[["failures", "boundary"]] = table[["failures", "boundary"]]
        title = (
            f"Monte Carlo study of the {self.family} fit: {self.replicates:,} replicates a cell,"
            f" {format_level(self.alpha)} intervals"
        )
        lines = [
            "In brackets: the Monte Carlo error of the last digits. Rejection is that of q = 1."
        ]
        if others:
            lines.append(f"Under {' and '.join(others.values())}: the coverage of that interval.")
        if earlier:
            lines.append(
                f"Fits by the method {METHODS[0]!r} were saved by qfit 0.1, whose estimates and"
                " intervals differ in small samples. They have rows of their own. To have them all"
                " by the present method, choose another checkpoint path."
            )
        if table["boundary"].any() or table["failures"].any():
            lines.append("Bias, std, rmse and efficiency leave out failed and boundary fits.")
        for index, name in enumerate(self._names):
            codes, counts = np.unique(
                self._fits[:, :, index, FIELDS.index("outcome")], return_counts=True
            )
            causes = [
                f"{count:,} {_STATUS[code]}"
                for code, count in zip(codes, counts, strict=True)
                if failed(code)
            ]
            if causes:
                example = f" (such as {self._errors[name]})" if name in self._errors else ""
                lines.append(f"Failures of {name}: {', '.join(causes)}{example}")
        return write_summary(title, [], [Table(shown.to_string(index=False), shown)], lines)

    def plot(
        self, ax: Axes | Sequence[Axes] | NDArray[np.object_] | None = None
    ) -> Axes | Sequence[Axes] | NDArray[np.object_]:
        """Draw coverage and bias against q, or against nobs if there is only one q.

        Parameters
        ----------
        ax : matplotlib Axes, or a pair of them, optional
            One gets the coverage alone. By default a new figure holds both panels.

        Returns
        -------
        The axes that were drawn on.
        """

        table = self.to_frame()
        if table["method"].nunique() > 1:
            table["estimator"] += " (" + table["method"] + ")"
        return draw_study({name: table[name].to_numpy() for name in table}, self.alpha, ax)


def _with_error(value: float, error: float) -> str:
    """Write 0.9512 with the error 0.0068 as 0.951(7)."""
    if not 0 < error < _MOST_BRACKETED:
        return "-" if np.isnan(value) else f"{value:.3g}"
    decimals = max(-int(np.floor(np.log10(error / 2))), 0)
    return f"{value:.{decimals}f}({error * 10**decimals:.0f})"


# The public entry to a study.


def study(
    dist: str = "qgaussian",
    q: ArrayLike = (0.5, 1.0, 1.5),
    nobs: ArrayLike = (100, 1000),
    replicates: int = 1000,
    *,
    alpha: float = 0.05,
    fixed: Mapping[str, float] | None = None,
    sampler: Sampler | None = None,
    estimator: str = "auto",
    estimators: Estimators | None = None,
    rng: Seed = None,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> StudyResult:
    """Simulate and fit over a grid of q and sample sizes, and report how well q is estimated.

    With the same `rng`, a cell's row is the same on every executor, after any interruption, and
    whatever else is in the grid.

    Parameters
    ----------
    dist : {"qgaussian", "qexponential"}, default "qgaussian"
        The family to fit and, unless there is a `sampler`, to draw from.
    q : float or list of float, default (0.5, 1, 1.5)
        The true values.
    nobs : int or list of int, default (100, 1000)
        The sample sizes, from 3 to 10 million.
    replicates : int, default 1000
        The number of samples for each q and nobs. A study keeps at most 50 million fits.
    alpha : float, default 0.05
        One minus the intervals' coverage, and the level of the test of q = 1.
    fixed : dict, optional
        Values at which the fit holds "loc" or "scale". The built-in sampler uses them too.
    sampler : callable, optional
        ``sampler(q, nobs, rng)`` returns one sample, drawn from the `numpy.random.Generator`
        that it is given. Its loc and scale are taken to be 0 and 1, unless they are `fixed`.
    estimator : {"auto", "ml", "adjusted"}, default "auto"
        As for `qfit.fit`. Its rows are named "mle", or "adjusted" for that one.
    estimators : dict or list, optional
        Rivals on the same samples: a list such as ``["ml", "adjusted"]``, or a dict from names to
        such words or to functions. ``function(sample)`` returns q, (q, low, high),
        (q, low, high, pvalue) or a result of `qfit.fit`. NaN, a `ValueError`, an
        `ArithmeticError` or a `RuntimeError` counts as a failure; other errors end the study.
    rng : int, numpy.random.Generator or None, optional
        The seed. With None, a study that resumes takes its checkpoint's.
    executor : concurrent.futures.Executor, optional
        Who does the work, such as a process pool or Dask's ``client.get_executor()``. It is left
        running. By default, `qfit.get_workers` threads.
    checkpoint : path, optional
        A file in which progress is kept. If it exists the study resumes from it, unless it comes
        from other settings.
    progress : bool, optional
        Whether to show a bar. By default, only on a terminal or in a notebook.

    Returns
    -------
    StudyResult

    Notes
    -----
    Over R replicates, the bias is mean(estimate) - q, with the Monte Carlo error
    std(estimate) / sqrt(R). A share c, such as the coverage, has the error sqrt(c (1 - c) / R).
    These are the usual measures of a simulation study [1]_. The efficiency is the Cramér-Rao
    bound over the variance of the estimates.

    References
    ----------
    .. [1] A. Gasparini, "Introduction to rsimsum", a vignette of the R package rsimsum.

    Examples
    --------
    >>> import qfit
    >>> table = qfit.montecarlo.study("qgaussian", [1.0, 1.5], 500, replicates=400, rng=0).table
    >>> bool(table["coverage"].between(0.91, 0.99).all()), table["rejection"].iloc[1].item()
    (True, 1.0)
    """
    if not (executor is None or isinstance(executor, Executor)):
        raise ValueError(
            "executor must be a concurrent.futures.Executor (for Dask, `client.get_executor()`);"
            f" got {executor!r}"
        )
    if not (checkpoint is None or isinstance(checkpoint, str | os.PathLike)):
        raise ValueError(f"checkpoint must be the path of a file; got {checkpoint!r}")
    design = make_design(
        dist, q, nobs, replicates, alpha, fixed, rng, sampler, estimators, estimator
    )
    ledger = Ledger(design, checkpoint, any_seed=rng is None)
    complete(ledger, executor, progress)
    keywords = {name: getattr(design, name) for name in ("q", "nobs", "replicates", "alpha")}
    keywords |= {name: design.settings.keywords()[name] for name in ("dist", "fixed", "estimator")}
    keywords["sampler"] = None if sampler is None else function_name(sampler)
    keywords["estimators"] = {
        name: each if isinstance(each, str) else function_name(each)
        for name, each in design.estimators.items()
    }
    keywords["rng"] = rng if isinstance(rng, int | np.integer) else None
    return StudyResult(ledger, keywords)


# The sample size that gives a wanted interval width, or a wanted power against q = 1.

_SMALLEST = 10  # three parameters need about this many values
_LARGEST_SIMULATED = 20_000  # from here on the square-root law holds, and simulating is slow
_CLOSE_ENOUGH = 0.03  # the Monte Carlo error of n at the default number of replicates
_NARROWEST_BRACKET = 0.02  # of n; within a narrower one the search would follow noise
_MOST_FACTOR = 4  # for one step, as a small sample's figures extrapolate badly
_LEAST_WIDTH = 1e-100  # n would overflow
_LEAST_SHAPE_FOR_WIDTH = -0.95  # nearer to the uniform limit, k = -1, intervals are unbounded
_LEAST_SHAPE_FOR_GUESS, _SMALL_GUESS = -0.3, 50  # lighter tails show in a small sample
_FEWEST_MISSES = 1.999  # two replicates, but for rounding, must be expected not to reject


def _search(factor: Callable[[int], float], guess: float) -> int:
    """Return the n at which ``factor(n)``, by which n seems to need multiplying, falls to 1."""
    too_few, enough = _SMALLEST - 1, math.inf
    nobs = round(min(max(guess, _SMALLEST), _LARGEST_SIMULATED))
    while True:
        ratio = factor(nobs)
        if abs(ratio - 1) < _CLOSE_ENOUGH or (nobs >= _LARGEST_SIMULATED and 1 < ratio < math.inf):
            return max(math.ceil(nobs * ratio), _SMALLEST)
        too_few, enough = (nobs, enough) if ratio > 1 else (too_few, nobs)
        if enough - too_few <= max(1, _NARROWEST_BRACKET * too_few):
            return int(enough)
        nobs = max(math.ceil(nobs * min(max(ratio, 1 / _MOST_FACTOR), _MOST_FACTOR)), _SMALLEST)
        if too_few < _LARGEST_SIMULATED:
            nobs = min(nobs, _LARGEST_SIMULATED)
        if enough < math.inf and not too_few < nobs < enough:
            nobs = max(round(math.sqrt(too_few * enough)), too_few + 1)


def sample_size(
    dist: str = "qgaussian",
    q: float = 1.5,
    *,
    width: float | None = None,
    power: float | None = None,
    alpha: float = 0.05,
    fixed: Mapping[str, float] | None = None,
    replicates: int = 2000,
    rng: Seed = None,
    executor: Executor | None = None,
) -> int:
    """Return the number of independent values that gives a wanted width, or a wanted power.

    The Cramér-Rao bound gives a first guess, which studies of the default interval and test then
    correct. Beyond 20,000 values the answer rests on the square-root law.

    Parameters
    ----------
    dist : {"qgaussian", "qexponential"}, default "qgaussian"
        The family.
    q : float, default 1.5
        The true value.
    width : float, optional
        The median width, from end to end, of the interval for q.
    power : float, optional
        The chance of rejecting q = 1. Give either this or `width`.
    alpha, fixed, rng, executor
        As for `study`.
    replicates : int, default 2000
        The samples at each size that is tried. The default gives the answer to about 3%.

    Returns
    -------
    int
        The sample size, at least 10.

    Notes
    -----
    With v the bound on the variance of q from one value, and z the normal quantile at
    1 - alpha/2, the first guess is n = v (2 z / width)^2. For power it is n = v (d / (q - 1))^2,
    where Phi(d - z) + Phi(-d - z) = power: the two-sided form of the formula in [1]_.

    References
    ----------
    .. [1] statsmodels, ``statsmodels.stats.power.normal_sample_size_one_tail``.

    Examples
    --------
    >>> import qfit
    >>> round(qfit.montecarlo.sample_size("qgaussian", 1.5, width=0.2, rng=0), -2)
    600
    """
    design = make_design(dist, number(q, "q"), _SMALLEST, replicates, alpha, fixed, rng)
    settings, q, alpha = design.settings, design.q[0], design.alpha
    if (width is None) == (power is None):
        raise ValueError("give either width or power, such as width=0.1 or power=0.8")
    p, z, seed = settings.p, float(critical_value(alpha)), design.seed
    k = shape_from_q(p, float(q))

    def row(nobs: int) -> pd.Series:
        result = study(
            dist,
            q,
            nobs,
            replicates,
            alpha=alpha,
            fixed=fixed,
            rng=seed,
            executor=executor,
            progress=False,
        )
        return result.table.iloc[0]

    def variance(shape: float) -> float:
        """Where there is no bound, any value starts the search."""
        return np.nan_to_num(
            least_variance(p, shape, design.settings.scale_is_free), nan=(1 - q) ** 2
        )

    if width is not None:
        if (wanted := positive(width, "width")) <= _LEAST_WIDTH:
            raise ValueError(f"width must be above {_LEAST_WIDTH}; got {width}")
        if k < _LEAST_SHAPE_FOR_WIDTH:
            raise ValueError(
                f"at q = {q:g} the interval reaches the uniform limit, q = -inf, unless the sample"
                " is huge. Plan for power instead, or run a study"
            )
        guess = variance(k) * (2 * z / wanted) ** 2
        return _search(lambda nobs: _or_inf(row(nobs)["width"] / wanted) ** 2, guess)

    if not alpha < (chance := number(power, "power")) < 1:
        raise ValueError(f"power must lie between alpha ({alpha}) and 1; got {power}")
    if q == 1:
        raise ValueError("q = 1 is the null hypothesis: give the q that the test is to detect")
    needed = _shift(chance, z)
    guess = (
        variance(k / 3) * (needed / (q - 1)) ** 2 if k > _LEAST_SHAPE_FOR_GUESS else _SMALL_GUESS
    )
    if guess > _LARGEST_SIMULATED:
        return math.ceil(guess)
    if (1 - chance) * design.replicates < _FEWEST_MISSES:
        raise ValueError(f"a power of {power} needs replicates={math.ceil(10 / (1 - chance))}")
    return _search(lambda nobs: _or_inf(needed / _shift(row(nobs)["rejection"], z)) ** 2, guess)


def _or_inf(ratio: float) -> float:
    return math.inf if math.isnan(ratio) else ratio


def _shift(power: float, z: float) -> float:
    """Return the mean of a unit normal variable that lies beyond -z or z with chance `power`."""

    cdf = NormalDist().cdf
    power = min(max(power, 2.0001 * cdf(-z)), 1 - 1e-9)
    return optimize.brentq(lambda mean: cdf(mean - z) + cdf(-mean - z) - power, 0, z + 7)
