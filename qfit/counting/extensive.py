"""The q at which S_q is extensive, for states that are not equally likely.

A distribution has the same S_q as W_q = (sum p^q)^(1 / (1 - q)) equally likely states, so log W_q
is Renyi's entropy. It comes from known probabilities, or from a sample with a correction for the
unseen states. With rho(q) the exponent that `fit_state_count` finds for W_q, sum p^q grows as
N^((1 - q) rho(q)). The estimate is the root of (1 - q) rho(q) = 1.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import TYPE_CHECKING, Literal, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from .._core import FloatArray
from .._core.arrays import as_float
from .._core.checks import check_alpha, number, one_of
from .._runtime import optimize, pd
from ..algebra import escort
from ..results import report
from ..results.report import Estimate, Record, Report, Summary
from . import fit as counted
from .curve import FEWEST_SIZES, as_column, logarithm
from .fit import StateCountResult, fit_state_count
from .growth import FASTER_THAN_POWERS
from .population import CountSample

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BySize = Mapping[float, ArrayLike] | Iterable[ArrayLike]
_NEAR_ONE = 0.01  # Closer to q = 1, log(sum p^q) cancels and needs log1p.
_SAME_TOTAL = 0.1  # The totals of one ensemble, or of blocks in one sequence, agree this well.
_CHANCE_COUNTS = (5, 3, 1)  # This many states seen once, twice and thrice mark a sample.

_LOWEST_Q = -63.0  # Here rho = 1/64, so W barely grows.
_STEP = 0.01  # This step in q gives the slope at the root, and the slack of its check.
_LOWEST_SAMPLED_Q = -7.0  # Lower still, the rarest states of a sample decide everything.
_MOST_MISSING = 0.25  # A sample that missed a larger share of the probability is not used.
_ROOT_ERROR = 1e-9  # This is ten times the root finder's tolerance.
_MOST_SENSITIVITY = 10  # A flatter slope at the root is noise in the fitted exponent.
_INFINITE_EXPONENT = 1e3  # The root finder needs a finite stand-in for an infinite exponent.


def _log_sum(logs: FloatArray) -> float:
    peak = float(logs.max())
    return peak + math.log(np.exp(logs - peak).sum())


class KnownLaw(NamedTuple):
    """A known distribution: each level's log-probability per state, and its log-degeneracy."""

    log_p: FloatArray
    log_g: FloatArray | float
    states: int | None  # their number, if it is known exactly

    def log_states(self, q: float) -> float:
        if abs(q - 1) >= _NEAR_ONE or abs(q - 1) * self.log_p.min() < -1:
            return _log_sum(self.log_g + q * self.log_p) / (1 - q)
        shares = np.exp(self.log_g + self.log_p)
        if q == 1:
            return -float(shares @ self.log_p)
        return math.log1p(shares @ np.expm1((q - 1) * self.log_p)) / (1 - q)


Laws = list[KnownLaw] | list[CountSample]


class _ExtensiveRoot(NamedTuple):
    """The q at which sum p^q grows as N. It is kept even where the growth is undecided."""

    q: float
    sensitivity: float  # how much it magnifies an error in the fit
    fit: StateCountResult


def _listed(values: BySize, name: str, sizes: FloatArray | None) -> list[ArrayLike]:
    try:
        if not isinstance(values, Mapping):
            listed = list(values)
        else:
            listed = [values[size] for size in (values if sizes is None else sizes.tolist())]
    except TypeError:
        raise ValueError(f"give a sequence of {name}, one for each size") from None
    except KeyError as error:
        raise ValueError(f"the {name} have no entry for N = {error.args[0]:g}") from None
    if sizes is not None and sizes.size != len(listed):
        raise ValueError(f"there are {sizes.size} sizes but {len(listed)} {name}")
    return listed


def _read_logs(values: ArrayLike, name: str) -> FloatArray:
    logs = as_float(values, name).ravel()
    if not np.all(logs < math.inf):
        raise ValueError(f"{name} holds NaN or +inf")
    return logs


def _log_degeneracies(values: ArrayLike, *, logarithms: bool) -> FloatArray:
    """Return the logarithms of degeneracies, which may be integers of any size, or 0."""
    if logarithms:
        return _read_logs(values, "log_degeneracies")
    try:
        numbers = np.asarray(values, object).ravel()
        return np.array([logarithm(g) if g else -math.inf for g in numbers])
    except ValueError:
        raise ValueError("degeneracies must be finite numbers, 0 or more") from None


def _known(values: ArrayLike, multiples: ArrayLike | None, log_p: bool, log_g: bool) -> KnownLaw:
    """Read probabilities and their degeneracies. The flags say which are given as logarithms."""
    if log_p:
        logs = _read_logs(values, "log_p")
    else:
        with np.errstate(divide="ignore"):
            logs = np.log(escort(as_float(values, "pk"), 1.0, axis=None)).ravel()
    weights = None if multiples is None else _log_degeneracies(multiples, logarithms=log_g)
    if weights is not None and weights.size != logs.size:
        raise ValueError(f"it has {logs.size} probabilities but {weights.size} degeneracies")
    possible = logs + (0 if weights is None else weights) > -math.inf
    if not possible.any():
        raise ValueError("it needs a state of positive probability")
    states = int(possible.sum()) if weights is None else None
    if weights is not None and not log_g:
        numbers = np.asarray(multiples, object).ravel()[possible]
        if all(isinstance(g, int) or (g == int(g) and g < 2.0**53) for g in numbers):
            states = sum(map(int, numbers))
    logs, kept = logs[possible], 0.0 if weights is None else weights[possible]
    return KnownLaw(logs - _log_sum(logs + kept), kept, states)


def _looks_sampled(tables: list[FloatArray]) -> bool:
    """Tell counts that were drawn by chance from whole numbers that are exact weights."""
    if not tables or not all(np.all((t == np.rint(t)) & (t >= 0) & (t < 2.0**53)) for t in tables):
        return False
    totals = np.array([table.sum() for table in tables])
    if totals.min() < 2:
        return False
    uneven = any(table[table > 0].min() < table.max() for table in tables)
    by_chance = any(
        all(np.count_nonzero(table == k) >= least for k, least in enumerate(_CHANCE_COUNTS, 1))
        for table in tables
    )
    return by_chance or (uneven and np.ptp(totals) <= _SAME_TOTAL * totals.max())


def _read_sizes(N: ArrayLike | None, given: BySize) -> tuple[FloatArray, list[ArrayLike]]:
    """Return the sizes, by default a mapping's keys or 1, 2, ..., and the entry for each."""
    if N is None and isinstance(given, Mapping):
        N = list(given)
    sizes = None if N is None else as_column(N, "N")
    listed = _listed(given, "distributions", sizes)
    return np.arange(1.0, len(listed) + 1) if sizes is None else sizes, listed


def _values(table: ArrayLike) -> FloatArray:
    return as_float(list(table.values()) if isinstance(table, Mapping) else table, "pk").ravel()


@dataclass(frozen=True, eq=False)
class ExtensiveResult(Report):
    """The q at which S_q of given distributions grows linearly, from `extensive_q`.

    Attributes
    ----------
    q : float
        The index, or NaN if there is none; ``float(result)`` gives it too.
    reason : str
        The decision in words.
    N : ndarray
        The sizes, in order, without those at which a sample missed too many states.
    """

    N: FloatArray = field(repr=False)
    _states: Laws = field(repr=False)
    _limited: int = field(repr=False)
    q: float
    reason: str = field(repr=False)
    _root: _ExtensiveRoot | None = field(default=None, repr=False)

    _RECORDED = ("N", "reason", "notes")

    def __float__(self) -> float:
        return self.q

    @property
    def notes(self) -> tuple[str, ...]:
        """The decision, and what was done about sampling, in sentences."""
        notes = [counted.as_sentence(self.reason)]
        if any(isinstance(each, CountSample) for each in self._states):
            notes.append(
                "The counts are taken as samples, and corrected for the states that were not "
                "seen. For exact weights, pass sampled=False."
            )
        if self._limited:
            notes.append(f"Sizes left out, as their samples miss too much: {self._limited:,}.")
        return tuple(notes)

    def estimate(self, name: Literal["q"], alpha: float = 0.05) -> Estimate[float]:
        """Return "q", with its standard error and its interval of level 1 - `alpha`.

        Both are those of the effective number of states, widened as far as the root magnifies them.
        For samples, the interval also spans the range of the correction for unseen states.

        Examples
        --------
        >>> import qfit
        >>> q = qfit.extensive_q([[1] * n**2 for n in range(1, 9)]).estimate("q")
        >>> round(q.low, 6), round(q.high, 6)
        (0.5, 0.5)
        """
        one_of(name, "name", ("q",))
        alpha = check_alpha(alpha)
        if self._root is None:
            return Estimate(self.q, math.nan, self.q, self.q)
        root, sensitivity, fit = self._root
        fitted = fit.estimate("q", alpha)
        limits = [fitted.low, fitted.high]
        if samples := [each for each in self._states if isinstance(each, CountSample)]:
            for share in (alpha / 2, 1 - alpha / 2):  # The correction errs alike at all sizes.
                log_w = [each.log_states(root, share) for each in samples]
                if 0 < (rho := fit_state_count(self.N, log_w=log_w).rho) < math.inf:
                    shift = 1 / fit.rho - 1 / rho
                    limits += [fitted.low + shift, fitted.high + shift]
        shifts = np.array([0.0, *(limit - root for limit in limits)]) * sensitivity
        low, high = np.nanmin(shifts) - _ROOT_ERROR, np.nanmax(shifts) + _ROOT_ERROR
        error = fitted.se * sensitivity
        return Estimate(self.q, error, float(root + low), min(float(root + high), 1.0))

    def conf_int(self, alpha: float = 0.05) -> FloatArray:
        """Return the lower and upper limit of q, at level 1 - `alpha`.

        Examples
        --------
        >>> import qfit
        >>> res = qfit.extensive_q([[1] * n**2 for n in range(1, 5)])
        >>> res.conf_int().round(6)
        array([0.5, 0.5])
        """
        q = self.estimate("q", alpha)
        return np.array([q.low, q.high])

    def entropy_per_size(self, q: float | None = None) -> FloatArray:
        """Return S_q(N) / N at each of `N`. It levels off at the estimate, the default for `q`.

        Examples
        --------
        >>> import qfit
        >>> res = qfit.extensive_q([[1] * n**2 for n in range(1, 5)])
        >>> res.entropy_per_size().round(2).tolist()[1:]
        [1.0, 1.33, 1.5]
        """
        q = self.q if q is None else number(q, "q")
        if math.isnan(q):
            return np.full(self.N.size, math.nan)
        log_w = np.array([each.log_states(q) for each in self._states])
        return counted.entropy_per_size(self.N, log_w, q)

    def summary(self, alpha: float = 0.05) -> Summary:
        """Return the estimate, its interval and the reason for the decision, as text."""
        title = f"Extensive entropy: {self.N.size:,} sizes{counted.describe_sizes(self.N)}"
        table = report.estimates_table({"q": self.estimate("q", alpha)}, alpha)
        return report.write_summary(title, self.notes, [table])

    def _options(self) -> Record:
        sampled = self._limited > 0 or any(isinstance(each, CountSample) for each in self._states)
        return {"sampled": sampled}

    def _record(self, alpha: float) -> Record:
        return report.estimate_fields("q", self.estimate("q", alpha)) | super()._record(alpha)

    def to_frame(self) -> pd.DataFrame:
        """Return the columns N and entropy_per_size."""
        return pd.DataFrame({"N": self.N, "entropy_per_size": self.entropy_per_size()})

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw S_q(N)/N at the estimate and on both sides of it; return the axes.

        Examples
        --------
        >>> import qfit
        >>> res = qfit.extensive_q([[1] * n**2 for n in range(1, 5)])
        >>> res.plot().get_xlabel()
        'size N'
        """
        return counted.plot_entropy_per_size(self.N, self.entropy_per_size, self.q, ax)


def _solve(fit_at: Callable[[float], StateCountResult], lowest: float) -> _ExtensiveRoot | None:
    """Return the q at which sum p^q grows as N, if the fit there bears it out."""

    def excess(q: float) -> float:
        """Return the exponent of sum p^q, less 1, which falls as q rises."""
        fit = fit_at(q)
        if fit.growth in FASTER_THAN_POWERS:
            return _INFINITE_EXPONENT
        rho = fit.rho if math.isfinite(fit.rho) else fit.local_slopes[-1]
        return (1 - q) * rho - 1

    # The exponent can jump at q = 0, where every possible state counts alike.
    if abs(excess(0.0)) < _ROOT_ERROR:
        return _ExtensiveRoot(0.0, 1.0, fit_at(0.0))
    low, high = 0.0, 1.0
    while excess(low) < 0:
        low, high = 2 * low - 1, low
        if low < lowest:
            return None
    q = optimize.brentq(lambda q: -1.0 if q == 1 else excess(q), low, high, xtol=_ROOT_ERROR / 10)
    fit = fit_at(q)
    fitted = fit.estimate("q")
    if not (fitted.low - _STEP < q < fitted.high + _STEP and 0 < fit.rho < math.inf):
        return None
    slope = min(excess(q - _STEP) - excess(q), excess(q) - excess(q + _STEP)) / _STEP
    return _ExtensiveRoot(q, max(1.0, fit.rho / max(slope, fit.rho / _MOST_SENSITIVITY)), fit)


def _extensive(sizes: FloatArray, states: Laws, lowest: float, limited: int = 0) -> ExtensiveResult:
    """Look for the root down to `lowest`; `limited` counts the sizes that were left out."""
    known = [each for each in states if isinstance(each, KnownLaw)]
    equal = bool(known) and not any(np.ptp(each.log_p) for each in known)
    counts = [each.states for each in known if each.states]

    @cache
    def fit_at(q: float) -> StateCountResult:
        """Fit the effective number of states, as exact integers where it is one."""
        if equal and q:
            return fit_at(0.0)
        if q == 0 and len(counts) == sizes.size:
            return fit_state_count(sizes, counts)
        return fit_state_count(sizes, log_w=[each.log_states(q) for each in states])

    result, shannon = partial(ExtensiveResult, sizes, states, limited), fit_at(1.0)
    if shannon.growth == "exponential":
        return result(1.0, "the ordinary entropy (q = 1) grows linearly")
    if shannon.growth not in FASTER_THAN_POWERS and (root := _solve(fit_at, lowest)):
        q, _, fit = root
        if fit.growth == "power":
            return result(q, "S_q grows linearly at this q", root)
        reason = f"S_q would grow linearly at q = {q:.3g} under a power law, but {fit.reason}"
        return result(math.nan, reason, root)
    reason = (
        "no q was found at which S_q grows linearly; the growth of the effective number of "
        f"states is '{shannon.growth}' at q = 1 and '{fit_at(0.0).growth}' at q = 0"
    )
    return result(math.nan, reason)


def extensive_q(
    N: ArrayLike | BySize | None = None,
    distributions: BySize | None = None,
    *,
    log_p: BySize | None = None,
    degeneracies: BySize | None = None,
    log_degeneracies: BySize | None = None,
    sampled: bool | None = None,
) -> ExtensiveResult:
    """Find the q at which S_q grows linearly with N, from one distribution for each size.

    S_q is ln_q of an effective number of states, which depends on q. The estimate is the q that
    `fit_state_count` gives back for that number.

    Parameters
    ----------
    N : array_like
        The sizes. Given alone, it is a mapping from sizes to distributions, or a sequence of
        distributions for N = 1, 2, ...
    distributions : sequence of array_like, optional
        The probabilities or counts of the states at each size; they are normalised.
    log_p : sequence of array_like, optional
        Natural logarithms of the probabilities, up to a constant, instead of `distributions`.
    degeneracies, log_degeneracies : sequence of array_like, optional
        How many states have each probability, as numbers of any size or as natural logarithms.
        A probability is then that of one such state.
    sampled : bool, optional
        Whether the counts come from a finite sample, so that some states were not seen. By default,
        true for uneven whole numbers that have about the same total at each size, or that hold
        several states seen once and twice.

    Returns
    -------
    ExtensiveResult
        With ``q``, ``estimate("q")``, ``entropy_per_size(q)``, ``summary()`` and ``plot()``.

    Notes
    -----
    S_q = (1 - sum p^q) / (q - 1) is extensive at the q for which it grows as N [1]_. The effective
    number of states is W_q = (sum p^q)^(1 / (1 - q)). With rho(q) its fitted exponent, the estimate
    solves (1 - q) rho(q) = 1.

    References
    ----------
    .. [1] C. Tsallis, M. Gell-Mann and Y. Sato, "Asymptotically scale-invariant occupancy of phase
       space makes the entropy S_q extensive", PNAS 102, 15377 (2005).

    Examples
    --------
    >>> import numpy as np, qfit
    >>> ramps = {n: np.arange(1, n * n + 1) for n in range(2, 30)}
    >>> round(qfit.extensive_q(ramps).q, 2)
    0.5
    >>> import math
    >>> N = range(1, 61)  # N coins have 2^N states, but only N + 1 probabilities
    >>> log_p = [[k * math.log(0.3) + (n - k) * math.log(0.7) for k in range(n + 1)] for n in N]
    >>> ways = [[math.comb(n, k) for k in range(n + 1)] for n in N]
    >>> qfit.extensive_q(N, log_p=log_p, degeneracies=ways).q
    1.0
    """
    if distributions is None and log_p is None:
        N, distributions = None, cast("BySize | None", N)
    given = distributions if log_p is None else log_p
    if given is None or (distributions is not None and log_p is not None):
        raise ValueError("give either distributions or log_p, with one entry for each size")
    if degeneracies is not None and log_degeneracies is not None:
        raise ValueError("give either degeneracies or log_degeneracies")
    sizes, listed = _read_sizes(cast("ArrayLike | None", N), given)
    multiples = degeneracies if log_degeneracies is None else log_degeneracies
    weights = None if multiples is None else _listed(multiples, "degeneracies", sizes)
    if log_p is None and multiples is None:
        tables = [_values(each) for each in listed]
        listed, sampled = list(tables), _looks_sampled(tables) if sampled is None else sampled
    elif sampled:
        raise ValueError("sampled=True needs plain counts, without log_p or degeneracies")

    samples, known, logs = [], [], (log_p is not None, log_degeneracies is not None)
    for row in np.argsort(sizes):
        try:
            if sampled:
                samples.append(CountSample(listed[row]))
            else:
                known.append(_known(listed[row], weights[row] if weights else None, *logs))
        except ValueError as error:
            message = f"the distribution at N = {sizes[row]:g} is invalid: {error}"
            raise ValueError(message) from None
    sizes = np.sort(sizes)
    if not samples or np.unique(sizes).size < FEWEST_SIZES:
        return _extensive(sizes, samples or known, _LOWEST_Q)

    # By Good and Turing's rule, the share of states seen once is the probability that was missed.
    rows = [i for i, each in enumerate(samples) if each.states[0] <= _MOST_MISSING * each.size]
    sizes, used, limited = sizes[rows], [samples[i] for i in rows], len(samples) - len(rows)
    if np.unique(sizes).size < FEWEST_SIZES:
        reason = "the data cannot tell: the samples miss too many states; use larger samples"
        return ExtensiveResult(sizes, used, limited, math.nan, reason)
    return _extensive(sizes, used, _LOWEST_SAMPLED_Q, limited)
