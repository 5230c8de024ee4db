"""From a table of counts to the class of growth, the exponent and q.

W equally likely states have S_q = (W^(1 - q) - 1) / (1 - q). That grows as N at q = 1 - 1/rho if
W ~ N^rho, at q = 1 if W grows exponentially, and at no q otherwise. So the class of growth comes
first, from an exact law if there is one and otherwise from `scaling`, and then the exponent.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from numpy.typing import NDArray

from .._core import FloatArray
from .._core.checks import check_alpha, number, one_of
from .._runtime import holding_interrupts, pd, special
from ..results import report
from ..results.methods import Account, facts
from ..results.plots import add_legend, get_axes, thin
from ..results.report import Estimate, Record, Report, Summary, estimate_fields
from .exact import ExactLaw, exact_law
from .scaling import FASTER, SLOWER, Scaling
from .table import FEWEST_SIZES, CountTable, check_sizes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Quantity = Literal["q", "rho", "local_rho"]

_NO_Q = ", so no q makes S_q extensive"
_REASONS = {
    "power": "W grows as a power of N",
    "exponential": "W grows exponentially, so the ordinary entropy (q = 1) is extensive",
    "stretched": f"W grows faster than any power but slower than an exponential{_NO_Q}",
    "superexponential": f"W grows faster than any exponential{_NO_Q}",
    "bounded": f"W does not keep growing{_NO_Q}",
    "logarithmic": "the data cannot tell: W keeps growing, but like a power of log N, "
    "for which no q is extensive",
}
_NEIGHBOUR = 0.3  # Indices this share of 1 - q apart have curves that part visibly.
TRENDS = {"rising": "is still rising", "falling": "is still falling", "steady": "shows no trend"}


def index(rho: float) -> float:
    return -math.inf if rho <= 0 else 1 - 1 / rho


def visible(count: int) -> NDArray[np.intp]:
    """Pick rows that fill a logarithmic axis as well as a linear one."""
    rows = thin(count)
    return np.union1d(rows, np.geomspace(1, count + 1, rows.size, endpoint=False).astype(int) - 1)


class GrowthReport(Report):
    """What is reported of any number of states W_q(N), whether it depends on q or not."""

    N: FloatArray
    q: float
    reason: str

    def _log_states(self, q: float) -> FloatArray:
        raise NotImplementedError

    def entropy_per_size(self, q: float | None = None) -> FloatArray:
        """Return S_q(N) / N at each of `N`. It levels off at the estimate, the default for `q`.

        Examples
        --------
        >>> import qfit
        >>> res = qfit.fit_state_count(range(1, 5), [3.0, 12.0, 27.0, 48.0])
        >>> res.entropy_per_size(0).round(2).tolist()
        [2.0, 5.5, 8.67, 11.75]
        """
        q = self.q if q is None else number(q, "q")
        log_w = np.nan if math.isnan(q) else self._log_states(q)
        with np.errstate(over="ignore"):  # W may not fit in a float.
            return log_w * special.exprel((1 - q) * log_w) / self.N

    def _plot_entropy(self, ax: Axes) -> Axes:
        """Draw S_q(N)/N at q and on both sides, or at some usual indices if it is NaN."""
        best, rows = self.q, visible(self.N.size)
        step = (1 - best) * _NEIGHBOUR or _NEIGHBOUR**2 / 2
        for q in (0.0, 0.5, 1.0) if math.isnan(best) else (best - step, best, best + step):
            values = self.entropy_per_size(q)[rows]
            # A logarithmic axis overflows on values near the largest float.
            shown = np.where((values > 0) & (values < np.finfo(np.float32).max), values, np.nan)
            ax.plot(self.N[rows], shown, "k-" if q == best else "--", label=f"q = {q:.3g}")
        ax.set(xscale="log", yscale="log", xlabel="size N", ylabel="$S_q(N)\\,/\\,N$")
        add_legend(ax)
        return ax

    @property
    def _span(self) -> str:
        return f", N from {self.N[0]:g} to {self.N[-1]:g}" if self.N.size else ""

    @property
    def _verdict(self) -> str:
        return f"{self.reason[0].upper()}{self.reason[1:]}."


def _decide(classes: tuple[str, ...], doubt: str, sizes: FloatArray) -> tuple[str, str]:
    """Return the growth and the reason, given the classes that fit."""
    if len(classes) == 1:
        return "undecided" if classes == ("logarithmic",) else classes[0], _REASONS[classes[0]]
    if not doubt:
        *others, last = (name.replace("power", "power-law") for name in classes)
        doubt = (
            f"{', '.join(others)} and {last} growth {'all' if others[1:] else 'both'} fit; "
            f"sizes well beyond N = {sizes[-1]:,.6g} would decide it, and so may less noise"
        )
    return "undecided", f"the data cannot tell: {doubt}"


class PowerLine:
    """The regression of all counts on log N and a given number of powers of 1/N."""

    def __init__(self, data: CountTable, terms: int, scaling: Scaling, cumulative: bool) -> None:
        with holding_interrupts():
            from statsmodels.regression.linear_model import WLS

        check_sizes(data.sizes, terms + FEWEST_SIZES)
        self.model = "N^rho (1 + a/N + ...)" if terms else "N^rho"
        self.smallest, self.corrections, self.noise = data.sizes[0], terms, scaling.noise
        # Chebyshev's polynomials span the powers of 1/N, and are better conditioned.
        inverse = np.interp(1 / data.sizes, 1 / data.sizes[[-1, 0]], [-1, 1])
        design = np.insert(chebvander(inverse, terms), 1, np.log(data.sizes), axis=1)
        weights = 1.0 if data.log_se is None else data.log_se**-2
        self.regression = fit = WLS(data.log_w, design, weights).fit(method="qr")
        self._error, self._df, unit = float(fit.bse[1]), fit.df_resid, fit.normalized_cov_params
        if cumulative:
            self._error, self._df = scaling.error_of(design @ unit[1] * weights)
        elif scaling.as_stated:
            self._error, self._df = math.sqrt(unit[1, 1]), math.inf
        elif data.log_se is None:
            self.noise = "taken as independent, of equal relative size"
        self._error = max(self._error, scaling.rounding)

    def exponent(self, alpha: float) -> Estimate[float]:
        rho = float(self.regression.params[1])
        margin = float(report.critical_value(alpha, self._df)) * self._error
        return Estimate(rho, self._error, rho - margin, rho + margin)


class StateCountResult(GrowthReport):
    """How the number of states grows, and the q at which S_q is extensive.

    Attributes
    ----------
    q : float
        1 - 1/rho for a power law, 1 for exponential growth, and otherwise NaN.
    rho : float
        The exponent of W ~ N^rho: inf for exponential growth, and NaN if there is none. If the
        growth is undecided, it is that of the power laws, should they fit. With
        ``corrections`` given, it is that regression's slope whatever the growth.
    local_rho : float
        The slope of log W against log N over the largest sizes, in any class of growth.
    trend : str
        Whether that slope is still "rising" or "falling"; "steady" if it shows neither.
    growth : str
        "power", "exponential", "stretched", "superexponential", "bounded" or "undecided".
    reason : str
        The decision in words.
    nobs : int
        The number of counts.
    N, log_w : ndarray
        The counts, in order of size, without those that the sample's length limits.
    corrections : int
        The number of finite-size terms in the best power law.
    n_min : float
        The smallest size that is fitted.
    regression : statsmodels RegressionResults or None
        The regression, if ``corrections`` was given; rho is its second parameter.

    Examples
    --------
    >>> import qfit
    >>> res = qfit.fit_state_count([1, 4, 9, 16, 25], [3.0, 6.0, 9.0, 12.0, 15.0])
    >>> res.conf_int().round(4)
    array([[-1. , -1. ],
           [ 0.5,  0.5]])
    """

    _RECORDED = ("growth", "trend", "nobs", "corrections", "n_min", "reason", "notes")

    def __init__(
        self, data: CountTable, limited: CountTable, options: Record, doubt: str = ""
    ) -> None:
        """A `doubt` about the counts leaves the growth undecided."""
        self.N, self.log_w, self.nobs = data.sizes, data.log_w, data.sizes.size
        self._data, self._limited, self._asked = data, limited, options
        exact, self.regression = None if doubt else exact_law(data), None
        self._classes = () if doubt else (exact.growth,) if exact else self._scaling.classes
        self.growth, self.reason = _decide(self._classes, doubt, self.N)
        # This is the power law that gives rho, if there is one.
        self._law: ExactLaw | Scaling | PowerLine | None = None
        if options["corrections"] is not None and not doubt:
            line = PowerLine(data, options["corrections"], self._scaling, options["cumulative"])
            self._law, self._classes, self.regression = line, ("power",), line.regression
        elif "power" in self._classes:
            self._law = exact or self._scaling
        self.rho = self.estimate("rho").value
        if self.regression and self.growth == "undecided" and self.rho > 0:
            self.growth, self.reason = "power", f"a power law is assumed, though {self.reason}"
        self.q = {"power": index(self.rho), "exponential": 1.0}.get(self.growth, math.nan)
        self.n_min = float(self._law.smallest) if self._law else math.nan
        self.corrections = self._law.corrections if self._law else 0

    def __repr__(self) -> str:
        return f"StateCountResult(q={self.q!r}, rho={self.rho!r}, growth={self.growth!r})"

    @cached_property
    def _scaling(self) -> Scaling:
        """An exact law needs this only for the local slope, as do counts that are all limited."""
        data = self._data if self.nobs >= FEWEST_SIZES else self._limited[:FEWEST_SIZES]
        return Scaling(data, self._asked["cumulative"])

    @property
    def local_rho(self) -> float:
        return self.estimate("local_rho").value

    @property
    def trend(self) -> str:
        return self._scaling.trend

    @property
    def local_slopes(self) -> FloatArray:
        """d log W / d log N at each of `N`, from its neighbours. It tends to rho."""
        x, rows, repeats = np.unique(np.log(self.N), return_inverse=True, return_counts=True)
        if x.size < 2:
            return np.full(self.nobs, np.nan)
        return np.gradient(np.bincount(rows, self.log_w) / repeats, x)[rows]

    def _log_states(self, q: float) -> FloatArray:
        return self.log_w

    @property
    def notes(self) -> tuple[str, ...]:
        """The decision, and what was left out, in sentences."""
        omitted = f"Counts left out, as the sample limits them: {self._limited.sizes.size:,}."
        return (self._verdict, omitted) if self._limited.sizes.size else (self._verdict,)

    def estimate(self, name: Quantity, alpha: float = 0.05) -> Estimate[float]:
        """Return "q", "rho" or "local_rho", with its error and its interval of level 1 - `alpha`.

        The interval for rho allows for the unknown form of the corrections, so it can be much
        wider than the error suggests. If the growth is undecided, it reaches 0 or infinity for
        the other classes. That for local_rho holds the slope anywhere among the largest sizes.

        Examples
        --------
        >>> import qfit
        >>> rho = qfit.fit_state_count(range(1, 9), [n * n for n in range(1, 9)]).estimate("rho")
        >>> rho.value, rho.se
        (2.0, 0.0)
        """
        one_of(name, "name", get_args(Quantity))
        alpha = check_alpha(alpha)
        if name == "local_rho":
            return self._scaling.local_rho(alpha)
        if self._law is None or (name == "q" and self.growth not in ("power", "undecided")):
            value = math.nan if self.growth != "exponential" else 1.0 if name == "q" else math.inf
            return Estimate(value, math.nan, value, value)
        rho, error, low, high = self._law.exponent(alpha)
        low = 0.0 if self._classes[0] in SLOWER else low
        high = math.inf if self._classes[-1] in FASTER else high
        if name == "rho":
            return Estimate(rho, error, low, high)
        error = error / rho**2 if math.isfinite(self.q) else math.nan
        return Estimate(self.q, error, index(low), index(high))

    def conf_int(self, alpha: float = 0.05) -> FloatArray:
        """Return the limits of q (first row) and of rho (second row), at level 1 - `alpha`."""
        return np.array([self.estimate("q", alpha)[2:], self.estimate("rho", alpha)[2:]])

    def summary(self, alpha: float = 0.05) -> Summary:
        """Return the estimates, their intervals and the reason for the decision, as text.

        Examples
        --------
        >>> import qfit
        >>> res = qfit.fit_state_count(range(1, 5), [3.0, 12.0, 27.0, 48.0])
        >>> print(res.summary())
        State counting: 4 counts, N from 1 to 4
        ...
        """
        title = f"State counting: {self.nobs:,} counts{self._span}"
        first, last = self._scaling.largest
        slope = f"local_rho is the slope from N = {first:,.6g} to {last:,.6g}."
        remarks = [f"Growth: {self.growth}.", f"{slope} It {TRENDS[self.trend]}."]
        if law := self._law:
            remarks.append(f"Model: {law.model}, from N = {self.n_min:.6g}. Errors: {law.noise}.")
        if law and self.growth == "undecided":
            _, _, low, high = law.exponent(alpha)
            remarks.append(f"If it is a power law, rho lies between {low:.4g} and {high:.4g}.")
        estimates = {name: self.estimate(name, alpha) for name in get_args(Quantity)}
        table = report.estimates_table(estimates, alpha)
        return report.write_summary(title, self.notes, [table], remarks)

    def account(self) -> Account:
        counts = f"{self.nobs:,} {'cumulative ' * self._asked['cumulative']}counts W{self._span}"
        yield f"The data are {counts}. If W grows as N^rho, q is 1 - 1 / rho.", "Hanel 2011"
        yield from facts(self.notes)
        yield from self.growth_account()

    def growth_account(self) -> Account:
        """Yield how the exponent was found, for `methods`."""
        if isinstance(law := self._law, Scaling):
            yield "The exponent is from finite-size fits, averaged by their evidence.", "Jay 2021"
        elif isinstance(law, PowerLine):
            yield "The exponent and its t interval are from a linear regression of log W."
        if law:
            yield f"The best model: {law.model}, from N = {self.n_min:.6g}. Errors: {law.noise}."

    def _record(self, alpha: float) -> Record:
        q, rho, slope = (estimate_fields(n, self.estimate(n, alpha)) for n in get_args(Quantity))
        return q | rho | slope | super()._record(alpha)

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each count: N, log_w, local_slope, entropy_per_size and fitted.

        Examples
        --------
        >>> import qfit
        >>> res = qfit.fit_state_count(range(1, 5), [3.0, 12.0, 27.0, 48.0])
        >>> res.to_frame()["local_slope"].round(6).tolist()
        [2.0, 2.0, 2.0, 2.0]
        """
        frame = pd.DataFrame({"N": self.N, "log_w": self.log_w, "local_slope": self.local_slopes})
        fitted = ~(self.n_min > self.N)
        return frame.assign(entropy_per_size=self.entropy_per_size(), fitted=fitted)

    def plot(self, ax: Axes | None = None, kind: Literal["counts", "entropy"] = "counts") -> Axes:
        """Draw the "counts" with their slope, or the "entropy" S_q(N)/N; return the axes.

        The counts are drawn as log10 W, since W may not fit in a float.

        Examples
        --------
        >>> import qfit
        >>> qfit.fit_state_count(range(1, 9), [n * n for n in range(1, 9)]).plot().get_title()
        'growth: power, q = 0.5'
        """
        if one_of(kind, "kind", ("counts", "entropy")) == "entropy":
            return self._plot_entropy(get_axes(ax))
        ax, sizes = get_axes(ax), self.N
        limited = self._limited.sizes, self._limited.log_w, "0.65", "limited by the sample"
        for x, y, color, label in (sizes, self.log_w, "C0", "counts"), limited:
            if x.size:
                rows = visible(x.size)
                ax.plot(x[rows], y[rows] / math.log(10), "o", ms=3.5, color=color, label=label)
        name, slope = ("ρ", self.rho) if self.growth == "power" else ("now", self.local_rho)
        if sizes.size and self.growth not in FASTER:
            upper = sizes >= min(self._scaling.largest[0], sizes[-1])
            intercept = np.mean(self.log_w[upper] - slope * np.log(sizes[upper]))
            heights = (intercept + slope * np.log(sizes[[0, -1]])) / math.log(10)
            ax.plot(sizes[[0, -1]], heights, color="C1", label=f"slope {name} = {slope:.4g}")
        scale = "linear" if self.growth in ("exponential", "superexponential") else "log"
        title = f"growth: {self.growth}" + (f", q = {self.q:.4g}" if math.isfinite(self.q) else "")
        ax.set(xscale=scale, xlabel="size N", ylabel="log₁₀ W", title=title)
        add_legend(ax)
        return ax
