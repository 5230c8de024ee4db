"""State counting: from a table of counts, or from a sequence of symbols, to q.

W equally likely states have S_q = (W^(1 - q) - 1) / (1 - q). That grows as N at q = 1 - 1/rho if
W ~ N^rho, at q = 1 if W grows exponentially, and at no q otherwise. So the class of growth comes
first, from `growth` if the counts are exact and from `noisy` if not, and then the exponent.

A sequence gives W(N) as its distinct blocks of length N, or as its distinct symbols among the first
N. Counts that the sample's length limits are left out, and the others get their unseen states.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Literal, TypeVar, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._core import BoolArray, FloatArray, IntArray
from .._core.checks import check_alpha, number, one_of, whole_number
from .._runtime import __version__, pd, special
from ..results import report
from ..results.plots import add_legend, get_axes, thin
from ..results.report import Estimate, Record, Report, Summary
from . import block_kernels
from .curve import FEWEST_SIZES, CountTable, LogCurve, make_curve, read_table
from .growth import Decision, exact_decision, series_decision, undecided
from .laws import Exponent, fixed_exponent
from .noisy import noisy_decision

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Quantity = Literal["q", "rho"]
CountKind = Literal["blocks", "vocabulary"]
Result = TypeVar("Result")

_MOST_CORRECTIONS = 10  # Further powers of 1/N are lost in rounding.
_SMOOTH = 5e-5  # A smaller scatter of log W is the rest of a series, or rounding.
# This is stricter, as a noise that falls with N is only extrapolated to the last size.
_DIED_OUT = 1e-6
_IRREGULAR = 0.005  # Whole counts, such as of lattice points, may scatter this much and be exact.
_FADING = 0.5  # Their scatter must then fall at least as this power of N.

_MOST_SYMBOLS = 2**31 - 2  # Positions are 32-bit integers.
_MOST_WORK = 10**11  # So many symbols times block lengths take a few minutes.
_DEFAULT_LENGTH = 50
_THREAD_WORK = 10**7  # A larger count runs beside the caller, so that Ctrl-C can end it.
_POLL_SECONDS = 0.1
_ENOUGH_LENGTHS = 6  # With fewer complete counts, nearly complete ones are used too.
_COMPLETE = 0.3  # A count is exact if fewer blocks than this are expected to be missing.
_NEARLY_COMPLETE = 0.02  # A count may lack this share of its blocks, and still be corrected.
# This error in log W keeps complete counts from outweighing the others without limit.
_LEAST_ERROR = 1e-3
_FEWEST_BLOCKS = 9  # A few short blocks look like a power law whenever rare ones are missing.
_MOST_EXCESS = 0.25  # Longer blocks refute a law if they exceed it by this much in log W.
_MOSTLY_NEW = 0.95  # While this share of symbols is new, a count only measures the sample.

_POINTS = 500  # A plot takes this many points at each of two spacings; more would overlap.
_FEWEST_ANCHORS = 12  # The fitted slope is drawn through at least this many of the largest sizes.
_NEIGHBOUR, _NEIGHBOUR_AT_ONE = 0.3, 0.05  # These steps from q make the curves part visibly.
_HIGHEST = 1e100  # A logarithmic axis overflows on values near the largest float.


def _index(rho: float) -> float:
    return 1 - 1 / rho if rho > 0 else -math.inf


def entropy_per_size(sizes: FloatArray, log_w: FloatArray, q: float) -> FloatArray:
    """Return ln_q(W) / N from log W, since W may not fit in a float."""
    with np.errstate(over="ignore"):
        return log_w * special.exprel((1 - q) * log_w) / sizes


def as_sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


def describe_sizes(sizes: FloatArray) -> str:
    return f", N from {sizes[0]:g} to {sizes[-1]:g}" if sizes.size else ""


def _visible(sizes: FloatArray) -> slice | NDArray[np.intp]:
    """Pick points that fill a logarithmic axis as well as a linear one."""
    if not sizes.size:
        return slice(None)
    geometric = np.searchsorted(sizes, np.geomspace(sizes[0], sizes[-1], _POINTS)[:-1])
    return np.union1d(np.minimum(geometric, sizes.size - 1), thin(sizes.size, _POINTS))


def plot_entropy_per_size(
    sizes: FloatArray, curve: Callable[[float], FloatArray], best: float, ax: Axes | None
) -> Axes:
    """Draw S_q(N)/N at the best q and on both sides, or at some usual indices if it is NaN."""
    ax, rows = get_axes(ax), _visible(sizes)
    step = _NEIGHBOUR * (1 - best) or _NEIGHBOUR_AT_ONE
    for q in (0.0, 0.5, 1.0) if math.isnan(best) else (best - step, best, best + step):
        values = curve(q)[rows]
        shown = np.where((values > 0) & (values < _HIGHEST), values, np.nan)
        style, width = ("k-", 2.2) if q == best else ("--", None)
        ax.plot(sizes[rows], shown, style, lw=width, label=f"q = {q:.3g}")
    ax.set(xscale="log", yscale="log", xlabel="size N", ylabel="$S_q(N)\\,/\\,N$")
    add_legend(ax)
    return ax


class StateCountResult(Report):
    """How the number of states grows, and the q at which S_q is extensive.

    Attributes
    ----------
    q : float
        1 - 1/rho for a power law, 1 for exponential growth, and otherwise NaN.
    rho : float
        The exponent of W ~ N^rho: inf for exponential growth, and NaN if there is none. If the
        growth is undecided, it is that of the best power law, should one fit. With
        ``corrections`` given, it is that regression's slope whatever the growth.
    growth : str
        "power", "exponential", "stretched", "superexponential", "bounded" or "undecided".
    reason : str
        The decision in words.
    N, log_w : ndarray
        The counts, in order of size, without those that the sample's length limits.
    corrections : int
        The number of finite-size terms in the chosen law.
    n_min : float
        The smallest size in the regression.
    regression : statsmodels RegressionResults or None
        The chosen regression, on whitened data; rho is its second parameter.

    Examples
    --------
    >>> import qfit
    >>> res = qfit.fit_state_count([1, 4, 9, 16, 25], [3.0, 6.0, 9.0, 12.0, 15.0])
    >>> res.conf_int().round(6)
    array([[-1. , -1. ],
           [ 0.5,  0.5]])
    """

    _RECORDED = ("growth", "nobs", "corrections", "n_min", "reason", "notes")

    def __init__(
        self, data: CountTable, decision: Decision, noise: str, limited: CountTable, options: Record
    ) -> None:
        exponential = decision.growth == "exponential"
        fit = decision.exponent or Exponent(math.inf if exponential else math.nan, ())
        self.q = 1.0 if exponential else math.nan
        if decision.growth == "power":
            self.q = _index(fit.rho)
        self.rho, self.growth, self.reason = fit.rho, decision.growth, decision.reason
        self.N, self.log_w, self.n_min = data.sizes, data.log_w, float(fit.smallest)
        self.corrections, self.regression = fit.corrections, fit.regression
        self._decision, self._noise, self._limited = decision, noise, limited
        self._asked = options

    def __repr__(self) -> str:
        return f"StateCountResult(q={self.q!r}, rho={self.rho!r}, growth={self.growth!r})"

    @property
    def nobs(self) -> int:
        """The number of counts."""
        return self.N.size

    @property
    def local_slopes(self) -> FloatArray:
        """d log W / d log N at each of `N`, from its neighbours. It tends to rho."""
        x, rows, repeats = np.unique(np.log(self.N), return_inverse=True, return_counts=True)
        if x.size < 2:
            return np.full(self.nobs, np.nan)
        return np.gradient(np.bincount(rows, self.log_w) / repeats, x)[rows]

    def entropy_per_size(self, q: float | None = None) -> FloatArray:
        """Return S_q(N) / N at each of `N`. It levels off at the estimate, the default for `q`.

        Examples
        --------
        >>> import qfit
        >>> res = qfit.fit_state_count(range(1, 5), [3.0, 12.0, 27.0, 48.0])
        >>> res.entropy_per_size(0).round(2).tolist()
        [2.0, 5.5, 8.67, 11.75]
        """
        return entropy_per_size(self.N, self.log_w, self.q if q is None else number(q, "q"))

    @property
    def notes(self) -> tuple[str, ...]:
        """The decision, and what was left out, in sentences."""
        notes = [as_sentence(self.reason)]
        if count := self._limited.sizes.size:
            notes.append(f"Counts left out, as the sample's length limits them: {count:,}.")
        return tuple(notes)

    def estimate(self, name: Quantity, alpha: float = 0.05) -> Estimate[float]:
        """Return "q" or "rho", with its standard error and its interval of level 1 - `alpha`.

        The error is that of the chosen regression, or NaN if there is none. The interval
        spans every law that the counts cannot rule out, so it can be much wider than the error
        suggests. If the growth is undecided, it reaches 0 or infinity for the other classes.

        Examples
        --------
        >>> import qfit
        >>> rho = qfit.fit_state_count(range(1, 9), [n * n for n in range(1, 9)]).estimate("rho")
        >>> rho.value, rho.se
        (2.0, 0.0)
        """
        one_of(name, "name", get_args(Quantity))
        alpha = check_alpha(alpha)
        rho = Estimate(self.rho, math.nan, self.rho, self.rho)
        if exponent := self._decision.exponent:
            limits = self._decision.span(*exponent.interval(alpha))
            rho = Estimate(self.rho, exponent.error, *limits)
        if name == "rho":
            return rho
        if self.growth != "power":
            spanned = exponent and self._decision.candidates
            limits = (_index(rho.low), _index(rho.high)) if spanned else (self.q, self.q)
            return Estimate(self.q, math.nan, *limits)
        error = rho.se / rho.value**2 if rho.value > 0 else math.nan
        return Estimate(self.q, error, _index(rho.low), _index(rho.high))

    def conf_int(self, alpha: float = 0.05) -> FloatArray:
        """Return the limits of q (first row) and of rho (second row), at level 1 - `alpha`."""
        estimates = (self.estimate(name, alpha) for name in get_args(Quantity))
        return np.array([[each.low, each.high] for each in estimates])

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
        title = f"State counting: {self.nobs:,} counts{describe_sizes(self.N)}"
        remarks = [f"Growth: {self.growth}."]
        if exponent := self._decision.exponent:
            remarks.append(f"Model: {exponent.model}, from N = {self.n_min:.6g}.")
        if exponent and self._decision.candidates:
            low, high = exponent.interval(alpha)
            remarks.append(f"If it is a power law, rho lies between {low:.4g} and {high:.4g}.")
        if self.regression is not None:
            remarks.append(f"Corrections: {self.corrections}. Errors: {self._noise}.")
        estimates = {name: self.estimate(name, alpha) for name in get_args(Quantity)}
        table = report.estimates_table(estimates, alpha)
        return report.write_summary(title, self.notes, [table], remarks)

    def _record(self, alpha: float) -> Record:
        q = report.estimate_fields("q", self.estimate("q", alpha))
        rho = report.estimate_fields("rho", self.estimate("rho", alpha))
        return q | rho | super()._record(alpha)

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
        fitted = ~(self.n_min * (1 - 1e-12) > self.N)
        return frame.assign(entropy_per_size=self.entropy_per_size(), fitted=fitted)

    def plot(self, ax: Axes | None = None, kind: Literal["counts", "entropy"] = "counts") -> Axes:
        """Draw the "counts" with the asymptote, or the "entropy" S_q(N)/N; return the axes.

        The counts are drawn as log10 W, since W may not fit in a float.

        Examples
        --------
        >>> import qfit
        >>> qfit.fit_state_count(range(1, 9), [n * n for n in range(1, 9)]).plot().get_title()
        'growth: power, q = 0.5'
        """
        if one_of(kind, "kind", ("counts", "entropy")) == "entropy":
            return plot_entropy_per_size(self.N, self.entropy_per_size, self.q, ax)
        ax, sizes, rho = get_axes(ax), self.N, self.rho
        limited = self._limited.sizes, self._limited.log_w, "0.65", "limited by the sample"
        for x, y, color, label in (sizes, self.log_w, "C0", "counts"), limited:
            if x.size:
                rows = _visible(x)
                ax.plot(x[rows], y[rows] / math.log(10), "o", ms=3.5, color=color, label=label)
        if math.isfinite(rho):
            upper = sizes >= min(sizes[-1] / 2, sizes[-_FEWEST_ANCHORS:][0])
            intercept = np.mean(self.log_w[upper] - rho * np.log(sizes[upper]))
            line = np.geomspace(sizes[0], sizes[-1], 100)
            heights = (intercept + rho * np.log(line)) / math.log(10)
            ax.plot(line, heights, color="C1", label=f"slope ρ = {rho:.4g}")
        scale = "linear" if self.growth in ("exponential", "superexponential") else "log"
        title = f"growth: {self.growth}" + (f", q = {self.q:.4g}" if math.isfinite(self.q) else "")
        ax.set(xscale=scale, xlabel="size N", ylabel="log₁₀ W", title=title)
        add_legend(ax)
        return ax


def _is_exact(data: CountTable, curve: LogCurve) -> bool:
    """Say whether the counts are precise enough for long series of corrections."""
    if curve.cumulative:
        return False
    if data.integers is not None and data.integers.dtype == object:
        digits = (len(bin(count).rstrip("0")) - 2 for count in data.integers)
        if max(digits) > sys.float_info.mant_dig:  # No measurement has more digits than a float.
            return True
    scatter, weights = curve.scatter(), curve.whitener.diagonal()
    last = scatter
    if data.log_se is None:  # A scatter that dies out quickly is judged at the largest size.
        last = np.sqrt(curve.smooth(weights.size).variance[-1]) / weights[0]
    if scatter < _SMOOTH or last < _DIED_OUT:
        return True
    fades = np.log(weights[1] / weights[-1]) >= _FADING * (curve.x[1] - curve.x[-1])
    return data.integers is not None and min(scatter, last) < _IRREGULAR and fades


def _check_corrections(corrections: object) -> int | None:
    if corrections is None:
        return None
    return whole_number(corrections, "corrections", 0, _MOST_CORRECTIONS)


def _fit_table(
    data: CountTable, limited: CountTable, corrections: int | None, cumulative: bool | None
) -> StateCountResult:
    """Decide the class of growth, and then fit the exponent as `corrections` asks."""
    if cumulative is None:
        cumulative = data.looks_cumulative()
    elif cumulative and (np.any(np.diff(data.log_w) < 0) or not np.diff(data.sizes).all()):
        raise ValueError("cumulative counts need one W for each N, and W must never fall")
    decision, curve = exact_decision(data), None
    if decision is None:
        curve = make_curve(data, cumulative)
        decision = series_decision(curve) if _is_exact(data, curve) else noisy_decision(curve)
    noise = curve.noise if curve else "none"
    if corrections is not None:
        sizes = np.unique(data.sizes).size
        if sizes < corrections + FEWEST_SIZES:
            raise ValueError(
                f"too few sizes: {corrections} corrections need {corrections + FEWEST_SIZES} "
                f"different values of N; got {sizes}"
            )
        exponent = fixed_exponent(data, corrections, curve)
        if decision.growth == "undecided" and exponent.rho > 0:
            decision = Decision("power", f"a power law is assumed, though {decision.reason}")
        decision = Decision(decision.growth, decision.reason, exponent)
        if data.log_se is None and not cumulative:
            noise = "taken as independent, of equal relative size"
    options = {"corrections": corrections, "cumulative": cumulative}
    return StateCountResult(data, decision, noise, limited, options)


@dataclass(frozen=True, eq=False)
class StateCounts:
    """The number of states at each size, from `count_states`.

    Attributes
    ----------
    kind : str
        "blocks" or "vocabulary".
    nobs : int
        The length of the sequence.
    N, W : ndarray of int
        The sizes, and the distinct states found at each.
    limited : ndarray of bool
        Which counts the sample's length limits. They are not fitted.
    unseen : ndarray
        For blocks, an estimate of how many more the source can make, which errs on the low side.
        It is 0 where the sample shows that the count is complete, and for a vocabulary.
    """

    kind: CountKind
    nobs: int
    N: IntArray = field(repr=False)
    W: IntArray = field(repr=False)
    limited: BoolArray = field(repr=False)
    unseen: FloatArray = field(repr=False)

    def fit(self, *, corrections: int | None = None) -> StateCountResult:
        """Return `fit_state_count` of these counts, with the unseen states added.

        Examples
        --------
        >>> import qfit
        >>> qfit.count_states("abracadabra" * 100).fit().growth
        'bounded'
        """
        corrections = _check_corrections(corrections)
        data = CountTable(self.N.astype(float), np.log(self.W), integers=self.W)
        used, limited = data[~self.limited], data[self.limited]
        if (unseen := self.unseen[~self.limited]).any():
            totals = self.W[~self.limited] + unseen
            used = CountTable(used.sizes, np.log(totals), np.sqrt(unseen) / totals + _LEAST_ERROR)
        count = used.sizes.size
        why = f"the sample's length limits all but {count} of the counts"
        cumulative = self.kind == "vocabulary"
        if count >= FEWEST_SIZES:
            result = _fit_table(used, limited, corrections, cumulative)
            if result.growth == "exponential" or not self.limited.any():
                return result
            if _outgrown(result, limited):
                why = "the longer blocks outnumber the law of the shorter ones"
            elif count >= _FEWEST_BLOCKS:
                return result
        decision = undecided(f"{why}; use a longer sample")
        options = {"corrections": corrections, "cumulative": cumulative}
        return StateCountResult(used, decision, "none", limited, options)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the counts, those that the sample limits, and the estimated totals; return the axes.

        Examples
        --------
        >>> import qfit
        >>> qfit.count_states("abracadabra" * 20).plot().get_xlabel()
        'block length N'
        """
        ax = get_axes(ax)
        for chosen, values, style, label in (
            (~self.limited, self.W, "oC0", "seen"),
            (self.limited, self.W, "oC7", "seen, limited by the sample"),
            (self.unseen > 0, self.W + self.unseen, "+C1", "with the unseen, at least"),
        ):
            if chosen.any():
                rows = _visible(self.N[chosen].astype(float))
                ax.plot(self.N[chosen][rows], values[chosen][rows], style, ms=4, label=label)
        size = "block length N" if self.kind == "blocks" else "symbols read N"
        ax.set(xscale="log", yscale="log", xlabel=size, ylabel="distinct states W")
        add_legend(ax)
        return ax

    def to_frame(self) -> pd.DataFrame:
        """Return the columns N, W, limited and unseen.

        Examples
        --------
        >>> import qfit
        >>> qfit.count_states("abracadabra", max_length=4).to_frame().shape
        (4, 4)
        """
        return pd.DataFrame({name: getattr(self, name) for name in ("N", "W", "limited", "unseen")})

    def to_dict(self) -> Record:
        """Return the attributes as plain JSON values, with "qfit_version" and the "options" used.

        Examples
        --------
        >>> import qfit
        >>> qfit.count_states("abracadabra", max_length=4).to_dict()["W"]
        [5, 7, 7, 7]
        """
        options = {"kind": self.kind, "max_length": self.N.size}
        return report.as_json(vars(self) | {"qfit_version": __version__, "options": options})


def _outgrown(result: StateCountResult, limited: CountTable) -> bool:
    """Say whether limited counts, which are lower bounds, already exceed a slow law."""
    if result.growth not in ("power", "bounded"):
        return False
    rho = max(result.rho, result.local_slopes[-1]) if result.growth == "power" else 0.0
    expected = result.log_w[-1] + rho * np.log(limited.sizes / result.N[-1])
    return bool(np.any(limited.log_w > expected + _MOST_EXCESS))


def _encode(sequence: Iterable[Hashable]) -> tuple[NDArray[np.int32], int]:
    """Number the symbols in order of appearance; return the codes and how many there are."""
    if isinstance(sequence, str):
        symbols = np.frombuffer(sequence.encode("utf-32-le", "surrogatepass"), "<u4")
    elif isinstance(sequence, bytes | bytearray):
        symbols = np.frombuffer(sequence, np.uint8)
    elif isinstance(sequence, list | tuple | Iterator):
        # An array of objects keeps 1 and "1" apart, and tuples whole.
        symbols = np.fromiter(sequence, object)
    else:
        symbols = np.asarray(sequence)
    if symbols.ndim != 1 or not 0 < symbols.size <= _MOST_SYMBOLS:
        raise ValueError(
            f"sequence must be one-dimensional, with 1 to {_MOST_SYMBOLS:,} symbols; "
            f"got shape {symbols.shape}"
        )
    native = symbols.astype(symbols.dtype.newbyteorder("="), copy=False)
    try:
        codes, alphabet = _interruptibly(partial(pd.factorize, native), symbols.size)
    except TypeError as error:
        raise ValueError(f"symbols must be hashable, such as numbers or strings: {error}") from None
    if codes.min() < 0 or np.ma.is_masked(sequence):
        raise ValueError("sequence has missing values; drop them or give them a symbol")
    return codes.astype(np.int32), len(alphabet)


def _count_blocks(codes: NDArray[np.int32], alphabet: int, longest: int) -> StateCounts:
    if longest * codes.size > _MOST_WORK:
        raise ValueError(
            f"max_length can be at most {_MOST_WORK // codes.size:,} for {codes.size:,} symbols"
        )
    lengths, stop = np.arange(1, longest + 1), np.zeros(1, np.bool_)
    total, unseen = np.empty(longest, np.int64), np.empty(longest)
    arguments = codes, alphabet, _NEARLY_COMPLETE, total, unseen, stop
    try:
        _interruptibly(lambda: block_kernels.count_blocks(*arguments), longest * codes.size)
    finally:
        stop[0] = True
    everything = total == float(alphabet) ** np.minimum(lengths, 1023 // alphabet.bit_length())
    unseen[(unseen < _COMPLETE) | (everything & (unseen[0] < _COMPLETE))] = 0
    for tolerance in (0.0, _NEARLY_COMPLETE):
        lacking = (unseen > tolerance * total) | (2 * lengths > codes.size)
        limited = np.logical_or.accumulate(lacking)
        if np.count_nonzero(~limited) >= _ENOUGH_LENGTHS:
            break
    return StateCounts("blocks", codes.size, lengths, total, limited, unseen)


def _interruptibly(job: Callable[[], Result], work: int) -> Result:
    """Run a long compiled job in a thread, since Python sees Ctrl-C only between calls."""
    if work < _THREAD_WORK:
        return job()
    pool = ThreadPoolExecutor(1)
    future = pool.submit(job)
    pool.shutdown(wait=False)
    while not future.done():  # An endless wait cannot be interrupted on every platform.
        wait([future], _POLL_SECONDS)
    return future.result()


def count_states(
    sequence: Iterable[Hashable], kind: CountKind = "blocks", max_length: int | None = None
) -> StateCounts:
    """Count the states W(N) that a sequence of symbols shows.

    Parameters
    ----------
    sequence : str, bytes or array_like
        Hashable symbols. A string is read as characters; split it to count words.
    kind : {"blocks", "vocabulary"}
        Count the distinct blocks of N consecutive symbols, or the distinct symbols among the
        first N.
    max_length : int, optional
        The largest N, at most the length of the sequence. By default 50 for blocks, and the
        whole sequence for a vocabulary.

    Returns
    -------
    StateCounts
        With ``N``, ``W``, ``limited``, ``unseen``, ``fit()`` and ``plot()``.

    Notes
    -----
    For blocks, W(N) is the number of distinct ``sequence[i : i + N]``: the factor complexity, or
    block growth, of symbolic dynamics [1]_. For a vocabulary it is ``len(set(sequence[:N]))``,
    whose growth as a power of N is Heaps' law.

    References
    ----------
    .. [1] zbMATH, Zbl 1216.68204, a summary of factor complexity and its history.

    Examples
    --------
    >>> import qfit
    >>> qfit.count_states("abracadabra", max_length=4).W
    array([5, 7, 7, 7])
    >>> qfit.count_states("to be or not to be".split(), "vocabulary").W
    array([1, 2, 3, 4, 4, 4])
    """
    one_of(kind, "kind", get_args(CountKind))
    if max_length is not None:
        max_length = whole_number(max_length, "max_length")
    codes, alphabet = _encode(sequence)
    if kind == "blocks":
        return _count_blocks(codes, alphabet, min(max_length or _DEFAULT_LENGTH, codes.size))
    counts = np.maximum.accumulate(codes[:max_length], dtype=np.int64) + 1
    sizes = np.arange(1, counts.size + 1)
    limited = np.full(counts.size, counts[-1] > _MOSTLY_NEW * counts.size)
    return StateCounts(kind, codes.size, sizes, counts, limited, np.zeros(counts.size))


def fit_state_count(
    N: ArrayLike | StateCounts,
    W: ArrayLike | None = None,
    *,
    log_w: ArrayLike | None = None,
    se: ArrayLike | None = None,
    corrections: int | None = None,
    cumulative: bool | None = None,
) -> StateCountResult:
    """Find how the number of states W grows with the size N, and the q that makes S_q extensive.

    W ~ N^rho gives q = 1 - 1/rho, and exponential growth gives q = 1. Otherwise q is NaN and the
    result says why.

    Parameters
    ----------
    N : array_like or StateCounts
        Positive sizes, in any order, with repeats; or the result of `count_states`, alone.
    W : array_like, optional
        Positive counts: floats, or Python integers of any size.
    log_w : array_like, optional
        Natural logarithms of the counts, instead of `W`.
    se : array_like, optional
        Standard errors of `W`, or of `log_w` if that is given.
    corrections : int, optional
        Fit all points with this many powers of 1/N; 0 is the plain log-log line. By default the
        corrections and the range of N come from the data, and the interval allows for the choice.
    cumulative : bool, optional
        Whether each count includes the one before, as in vocabulary growth. By default, true for
        whole counts that never fall and gain at most one state for each step in N.

    Returns
    -------
    StateCountResult

    Notes
    -----
    For W equally likely states S_q = (W^(1 - q) - 1) / (1 - q), so the growth of W(N) decides
    which entropy is extensive [1]_. A power law is fitted with finite-size corrections, as

        log W = c + rho log N + a_1 / N + a_2 / N^2 + ...

    by generalised least squares, and S_q then grows as N for q = 1 - 1/rho. Noisy counts are
    tested against a catalogue of laws of every class. The growth is "undecided" if laws of several
    classes fit, and the interval for rho spans all that do.

    References
    ----------
    .. [1] R. Hanel and S. Thurner, "When do generalized entropies apply? How phase space volume
       determines entropy", arXiv:1104.2064 (2011).

    Examples
    --------
    >>> import math, qfit
    >>> N = range(1, 41)
    >>> res = qfit.fit_state_count(N, [math.comb(n + 3, 3) for n in N])
    >>> res.growth, res.rho, round(res.q, 4)
    ('power', 3.0, 0.6667)
    >>> qfit.fit_state_count(N, [3**n // n for n in N]).q
    1.0
    """
    corrections = _check_corrections(corrections)
    if not isinstance(N, StateCounts):
        data = read_table(N, W, log_w, se)
        return _fit_table(data, data[:0], corrections, cumulative)
    if W is not None or log_w is not None or se is not None:
        raise ValueError("the result of count_states holds the counts: give no W, log_w or se")
    return N.fit(corrections=corrections)
