"""The q at which S_q is extensive, for states that are not equally likely.

A distribution has the same S_q as W_q = (sum p^q)^(1 / (1 - q)) equally likely states, so log W_q
is Renyi's entropy. It comes from known probabilities, from a sample with a correction for the
unseen states, or from a function that gives S_q. With rho(q) the exponent that `fit_state_count`
finds for W_q, sum p^q grows as N^((1 - q) rho(q)). The estimate is the root of (1 - q) rho(q) = 1,
and the interval's ends are the roots once rho(q) is shifted to the ends of its own interval there.

A low q magnifies sampling and rounding errors, which then leave room for any correction. If the
slope at q = 1 has plainly settled, the sizes are large enough, and the root may take the local
slope for rho. Such errors drift with the size, so its interval also spans the smaller sizes' slope.
"""

from __future__ import annotations

import math
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import TYPE_CHECKING, Literal, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from .._core import FloatArray
from .._core.arrays import as_float, index_of
from .._core.checks import check_alpha, one_of
from .._runtime import optimize, pd, special
from ..algebra import escort
from ..results import report
from ..results.methods import Account, facts
from ..results.plots import get_axes
from ..results.report import Estimate, Record, Summary
from .fit import fit_state_count
from .growth import TRENDS, GrowthReport, StateCountResult, index
from .population import NEAR_ONE, CountSample
from .scaling import FASTER
from .table import FEWEST_SIZES, as_column, logarithm

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BySize = Mapping[float, ArrayLike] | Iterable[ArrayLike]
Entropy = Callable[[float], ArrayLike]
# `python -m validation.studies.counting` varies the next three.
_SAME_TOTAL = 0.1  # The totals of one ensemble, or of blocks in one sequence, agree this well.
_CHANCE_COUNTS = (5, 3, 1)  # This many states seen once, twice and thrice mark a sample.
_MOST_MISSING = 0.25  # A sample that missed a larger share of the probability is not used.
# The root is sought downwards, since at a low q the rarest states decide, and they are the least
# well known. At the last index rho is 1/16, so that W barely grows.
_TRIALS = np.r_[0.5 ** np.arange(5), 1 - 2.0 ** np.arange(5)].tolist()
_ROOT_ERROR = 1e-9
_NAMES: tuple[Literal["q", "local_rho"], ...] = ("q", "local_rho")


class KnownLaw(NamedTuple):
    """A known distribution: each level's log-probability per state, and its log-degeneracy."""

    log_p: FloatArray
    log_g: FloatArray

    def log_states(self, q: float, share: float) -> float:
        """Return log W_q. No state is unseen, so every `share` gives the same."""
        q = q if np.ptp(self.log_p) else 0.0  # Equal probabilities then give their exact number.
        if abs(q - 1) >= NEAR_ONE or abs(q - 1) * self.log_p.min() < -1:
            return float(special.logsumexp(self.log_g + q * self.log_p)) / (1 - q)
        shares = np.exp(self.log_g + self.log_p)
        if q == 1:
            return -float(shares @ self.log_p)
        return math.log1p(shares @ np.expm1((q - 1) * self.log_p)) / (1 - q)


class InfiniteEntropyError(ValueError):
    """S_q overflows, or is undefined, at some q."""


def _settled_slope(fit: StateCountResult, alpha: float = 0.05) -> Estimate[float]:
    slope, error, low, high = fit.estimate("local_rho", alpha)
    margin = high - low + abs(slope - fit.local_slopes[: fit.nobs // 2].mean())
    return Estimate(slope, error, slope - margin, slope + margin)


class EffectiveStates:
    """W_q at each size, and its fit, from distributions or from a function that gives S_q."""

    def __init__(
        self, sizes: FloatArray, source: Sequence[KnownLaw | CountSample] | Entropy
    ) -> None:
        self._order, self._source = np.argsort(sizes), source
        self.sizes, self._fits = sizes[self._order], dict[float, StateCountResult]()
        self.settled = False  # Whether the local slope stands for rho.
        self.sampled = not callable(source) and any(isinstance(s, CountSample) for s in source)

    def log_w(self, q: float, share: float = 0.5) -> FloatArray:
        """For samples, `share` is the quantile of the correction for unseen states."""
        if not callable(self._source):
            return np.array([each.log_states(q, share) for each in self._source])[self._order]
        q = 1 - NEAR_ONE if q == 1 else q  # The usual formula for S_q is 0 / 0 at q = 1.
        entropy = as_float(self._source(q), "entropy(q)")
        if entropy.shape != self.sizes.shape or np.any(entropy < -_ROOT_ERROR):
            wanted = f"S_q, which is 0 or more, at each of the {self.sizes.size} sizes"
            raise ValueError(f"entropy({q:g}) must return {wanted}; got {reprlib.repr(entropy)}")
        return np.log1p((1 - q) * entropy[self._order]) / (1 - q)

    def fit(self, q: float) -> StateCountResult:
        if q not in self._fits:
            if not np.isfinite(log_w := self.log_w(q)).all():
                remedy = "clip any probability that rounding put outside 0 to 1"
                raise InfiniteEntropyError(
                    f"S_q is not finite at some size, at q = {q:g}; {remedy}"
                )
            self._fits[q] = fit_state_count(self.sizes, log_w=log_w)
        return self._fits[q]

    def exponent(self, fit: StateCountResult, alpha: float = 0.05) -> Estimate[float]:
        return _settled_slope(fit, alpha) if self.settled else fit.estimate("rho", alpha)

    def root(self, trials: Iterable[float], shift: float, error: float) -> float:
        """Return the first q along `trials` at which (1 - q) (rho(q) + shift) = 1, or NaN."""

        def excess(q: float) -> float:
            """Return a number from -1 to 1 that is positive if sum p^q outgrows N."""
            fit = self.fit(q)
            rho = math.inf if fit.growth in FASTER else fit.rho
            rho = max((fit.local_rho if math.isnan(rho) or self.settled else rho) + shift, 0)
            return 1 - 2 / (1 + (1 - q) * rho) if q < 1 else -1.0

        with suppress(InfiniteEntropyError):
            for last, q in pairwise(trials):
                # The exponent can jump at q = 0, where every possible state counts alike.
                if abs(excess(q)) < _ROOT_ERROR:
                    return q
                if excess(q) * excess(last) <= 0:
                    return optimize.brentq(excess, q, last, xtol=error)
        return math.nan


def _by_size(values: BySize, name: str, N: ArrayLike | None) -> tuple[FloatArray, list[ArrayLike]]:
    """Return the sizes, by default the labels of `values` or 1, 2, ..., and the entry for each."""
    if hasattr(values, "columns"):  # Either its rows or its columns might be meant.
        raise ValueError(f"give the {name} as a list, or a dict by size, and not as a data frame")
    if N is None and isinstance(values, Mapping):
        N = list(values)
    elif N is None and (labels := index_of(values)) is not None and labels.dtype.kind in "iuf":
        N = None if 0 in labels else labels  # An index with 0 only counts the rows.
    try:
        listed = list(values)
        sizes = as_column(range(1, len(listed) + 1) if N is None else N, "N")
        if isinstance(values, Mapping):
            listed = [values[size] for size in sizes.tolist()]
    except TypeError:
        raise ValueError(f"give a sequence of {name}, one for each size") from None
    except KeyError as error:
        raise ValueError(f"the {name} have no entry for N = {error.args[0]:g}") from None
    if sizes.size != len(listed):
        raise ValueError(f"there are {sizes.size} sizes but {len(listed)} {name}")
    return sizes, listed


def _read_logs(values: ArrayLike, name: str) -> FloatArray:
    logs = as_float(values, name).ravel()
    if not np.all(logs < math.inf):
        raise ValueError(f"{name} holds NaN or +inf")
    return logs


def _log_counts(values: ArrayLike) -> FloatArray:
    """Return the logarithms of degeneracies, which may be integers of any size, or 0."""
    try:
        return np.array([logarithm(g) if g else -math.inf for g in np.asarray(values, object).flat])
    except ValueError:
        raise ValueError("degeneracies must be finite numbers, 0 or more") from None


def _known(values: ArrayLike, multiples: ArrayLike | None, log_p: bool, log_g: bool) -> KnownLaw:
    """Read probabilities and their degeneracies. The flags say which are given as logarithms."""
    with np.errstate(divide="ignore"):
        logs = _read_logs(values if log_p else np.log(escort(values, 1.0, axis=None)), "log_p")
    weights = np.zeros(logs.size)
    if multiples is not None:
        weights = _read_logs(multiples, "log_degeneracies") if log_g else _log_counts(multiples)
    if weights.size != logs.size:
        raise ValueError(f"it has {logs.size} probabilities but {weights.size} degeneracies")
    if not (possible := logs + weights > -math.inf).any():
        raise ValueError("it needs a state of positive probability")
    return KnownLaw(logs[possible] - special.logsumexp(logs + weights), weights[possible])


def _looks_sampled(tables: list[FloatArray]) -> bool:
    """Tell counts that were drawn by chance from whole numbers that are exact weights."""
    if not tables or not all(np.all((t == np.rint(t)) & (t >= 0) & (t < 2.0**53)) for t in tables):
        return False
    totals = np.array([table.sum() for table in tables])
    uneven = any(np.any((table > 0) & (table < table.max(initial=0))) for table in tables)
    one_ensemble = uneven and np.ptp(totals) <= _SAME_TOTAL * totals.max()
    rare = np.array([np.sum(table[:, None] == [1, 2, 3], 0) for table in tables])
    by_chance = np.all(rare >= _CHANCE_COUNTS, 1).any()
    return bool(totals.min() > 1 and (by_chance or one_ensemble))


def _values(table: ArrayLike) -> FloatArray:
    return as_float(list(table.values()) if isinstance(table, Mapping) else table, "pk").ravel()


class ExtensiveResult(GrowthReport):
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

    _RECORDED = ("N", "reason", "notes")

    def __init__(self, states: EffectiveStates, limited: int = 0, doubt: str = "") -> None:
        """`limited` counts the sizes that were left out. A `doubt` withholds q."""
        self._states, self._limited, self._asked = states, limited, {"sampled": states.sampled}
        self.N, self.q, self._root, self._fit = states.sizes, math.nan, math.nan, states.fit(1.0)
        shannon = self._fit.growth
        self.reason = doubt or (
            "no q was found at which S_q grows linearly; the growth of the effective number of "
            f"states is '{shannon}' at q = 1"
        )
        if shannon == "exponential" and not doubt:
            self.q, self.reason = 1.0, "the ordinary entropy (q = 1) grows linearly"
        if doubt or shannon in FASTER:
            return
        q = states.root(_TRIALS, 0.0, _ROOT_ERROR)
        fit = self._fit if math.isnan(q) else states.fit(q)
        if shannon == "power":
            each = self._fit.estimate("rho"), fit.estimate("local_rho"), _settled_slope(fit)
            widths = [high - low for _, _, low, high in (*each, fit.estimate("rho"))]
            if widths[0] < widths[1] and widths[2] < widths[3]:
                states.settled = True
                q = states.root(_TRIALS, 0.0, _ROOT_ERROR)
                fit = self._fit if math.isnan(q) else states.fit(q)
        low, high = map(index, states.exponent(fit)[2:])
        if low - NEAR_ONE < q < high + NEAR_ONE:  # A jump from one class to another is no root.
            self.q, self._root, self._fit, self.reason = q, q, fit, "S_q grows linearly at this q"
            if fit.growth != "power" and not states.settled:
                would = f"S_q would grow linearly at q = {q:.3g} under a power law"
                self.q, self.reason = math.nan, f"{would}, but {fit.reason}"

    def __repr__(self) -> str:
        return f"ExtensiveResult(q={self.q!r})"

    def __float__(self) -> float:
        return self.q

    @property
    def notes(self) -> tuple[str, ...]:
        """The decision, and what was done about sampling, in sentences."""
        notes = [self._verdict]
        if self._states.sampled:
            notes.append(
                "The counts are taken as samples, and corrected for the states that were not "
                "seen. For exact weights, pass sampled=False."
            )
        if self._states.settled:
            notes.append("The slope has settled at q = 1, so q rests on that of the largest sizes.")
        if self._limited:
            notes.append(f"Sizes left out, as their samples miss too much: {self._limited:,}.")
        return tuple(notes)

    def estimate(self, name: Literal["q", "local_rho"], alpha: float = 0.05) -> Estimate[float]:
        """Return "q" or "local_rho", with its standard error and its interval of level 1 - `alpha`.

        The interval holds each q at which the effective number of states may grow as
        N^(1 / (1 - q)). For samples, it also spans the range of the correction for unseen states.
        "local_rho" is that number's log-log slope over the largest sizes, at the q where S_q would
        grow linearly, or at q = 1 if there is none.

        Examples
        --------
        >>> import qfit
        >>> q = qfit.extensive_q([[1] * n**2 for n in range(1, 9)]).estimate("q")
        >>> round(q.low, 6), round(q.high, 6)
        (0.5, 0.5)
        """
        one_of(name, "name", _NAMES)
        alpha = check_alpha(alpha)
        if name == "local_rho":
            return self._fit.estimate(name, alpha)
        if math.isnan(self._root):
            return Estimate(self.q, math.nan, self.q, self.q)
        states, shifts = self._states, [0.0]
        rho, error, least, most = states.exponent(self._fit, alpha)
        for share in (alpha / 2, 1 - alpha / 2) if states.sampled else ():
            # The correction errs alike at all sizes, so the scatter does not show it.
            moved = fit_state_count(self.N, log_w=states.log_w(self._root, share))
            shifts.append(states.exponent(moved).value - rho)
        low, high = (
            self._limit(x, rho) for x in (least + np.nanmin(shifts), most + np.nanmax(shifts))
        )
        error = math.nan if math.isnan(self.q) else error and error * (high - self.q) / (most - rho)
        return Estimate(self.q, error, low - _ROOT_ERROR, min(high + _ROOT_ERROR, 1.0))

    def _limit(self, rho: float, fitted: float) -> float:
        """Return the root if the `fitted` exponent is in truth `rho`, and errs alike at every q."""
        step = index(rho) - self._root
        if not (0 < rho < math.inf and abs(step) > _ROOT_ERROR):
            return float(index(rho))
        trials = np.clip(self._root + step * np.r_[0, 4.0 ** np.arange(-1, 3)], _TRIALS[-1], 1)
        found = self._states.root(trials.tolist(), rho - fitted, abs(step) / 100)
        return min(math.copysign(math.inf, step), 1.0) if math.isnan(found) else found

    def conf_int(self, alpha: float = 0.05) -> FloatArray:
        """Return the lower and upper limit of q, at level 1 - `alpha`.

        Examples
        --------
        >>> import qfit
        >>> res = qfit.extensive_q([[1] * n**2 for n in range(1, 5)])
        >>> res.conf_int().round(6)
        array([0.5, 0.5])
        """
        return np.array(self.estimate("q", alpha)[2:])

    def _log_states(self, q: float) -> FloatArray:
        return self._states.log_w(q)

    def summary(self, alpha: float = 0.05) -> Summary:
        """Return the estimate, its interval and the reason for the decision, as text."""
        title = f"Extensive entropy: {self.N.size:,} sizes{self._span}"
        table = report.estimates_table({n: self.estimate(n, alpha) for n in _NAMES}, alpha)
        at, trend = 1.0 if math.isnan(self._root) else self._root, TRENDS[self._fit.trend]
        slope = f"local_rho is that of the effective number of states at q = {at:.3g}. It {trend}."
        return report.write_summary(title, self.notes, [table], [slope])

    def account(self) -> Account:
        sizes = f"{self.N.size:,} sizes{self._span}"
        yield f"q is sought where the entropy S_q grows as N, over {sizes}.", "Tsallis 2005"
        yield from facts(self.notes)
        yield "The interval holds each q at which exp_q(S_q) may grow as N^(1 / (1 - q))."
        if not self._states.settled:
            yield from self._fit.growth_account()

    def _record(self, alpha: float) -> Record:
        q, slope = (report.estimate_fields(name, self.estimate(name, alpha)) for name in _NAMES)
        return q | slope | super()._record(alpha)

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
        return self._plot_entropy(get_axes(ax))


def extensive_q(
    N: ArrayLike | BySize | None = None,
    distributions: BySize | None = None,
    *,
    log_p: BySize | None = None,
    degeneracies: BySize | None = None,
    log_degeneracies: BySize | None = None,
    sampled: bool | None = None,
    entropy: Entropy | None = None,
) -> ExtensiveResult:
    """Find the q at which S_q grows linearly with N, from a distribution or S_q at each size.

    S_q is ln_q of an effective number of states, which depends on q. The estimate is the q that
    `fit_state_count` gives back for that number.

    Parameters
    ----------
    N : array_like
        The sizes. Given alone, it is a mapping or a pandas Series from sizes to distributions, or
        a sequence of distributions for N = 1, 2, ...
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
        several states seen once and twice. Samples are corrected as by `estimate_entropy`, and a
        size is left out if over a quarter of its observations are alone in their state.
    entropy : callable, optional
        Instead of distributions: ``entropy(q)`` returns S_q at each of `N`, in their order. Use it
        if the states cannot be listed, or for a mean of entropies. It is never called at q = 1.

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
    >>> cubes = np.arange(1, 21) ** 3
    >>> round(qfit.extensive_q(range(1, 21), entropy=lambda q: qfit.qlog(cubes, q)).q, 3)
    0.667
    """
    if entropy is not None:
        others = distributions, log_p, degeneracies, log_degeneracies, sampled
        if N is None or not callable(entropy) or any(each is not None for each in others):
            raise ValueError("entropy must be a function of q, and come with the sizes N alone")
        return ExtensiveResult(EffectiveStates(as_column(cast("ArrayLike", N), "N"), entropy))
    if distributions is None and log_p is None:
        N, distributions = None, cast("BySize | None", N)
    given = distributions if log_p is None else log_p
    if given is None or (distributions is not None and log_p is not None):
        raise ValueError("give either distributions or log_p, with one for each size, or entropy")
    if degeneracies is not None and log_degeneracies is not None:
        raise ValueError("give either degeneracies or log_degeneracies")
    sizes, listed = _by_size(given, "distributions", cast("ArrayLike | None", N))
    multiples = degeneracies if log_degeneracies is None else log_degeneracies
    weights = None if multiples is None else _by_size(multiples, "degeneracies", sizes)[1]
    if log_p is None and multiples is None:
        tables = [_values(each) for each in listed]
        listed, sampled = list(tables), _looks_sampled(tables) if sampled is None else sampled
    elif sampled:
        raise ValueError("sampled=True needs plain counts, without log_p or degeneracies")

    samples, known, logs = [], [], (log_p is not None, log_degeneracies is not None)
    for row, entry in enumerate(listed):
        try:
            if sampled:
                samples.append(CountSample(entry))
            else:
                known.append(_known(entry, weights[row] if weights else None, *logs))
        except ValueError as error:
            raise ValueError(f"at N = {sizes[row]:g} the distribution is bad: {error}") from None
    # By Good and Turing's rule, the share of states seen once is the probability that was missed.
    rows = [i for i, each in enumerate(samples) if each.states[0] <= _MOST_MISSING * each.size]
    if np.unique(sizes[rows]).size >= FEWEST_SIZES:
        states = EffectiveStates(sizes[rows], [samples[i] for i in rows])
        return ExtensiveResult(states, len(samples) - len(rows))
    doubt = "the data cannot tell: the samples miss too many states; use larger samples"
    return ExtensiveResult(EffectiveStates(sizes, samples or known), 0, doubt if samples else "")
