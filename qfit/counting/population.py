"""The Tsallis entropy of a population, from the counts in a sample that missed some states.

S_q = sum p ln_q(1/p). A state that is seen k times in n adds (k/n) (R - 1) / (1 - q), with

    R = Gamma(k) Gamma(n + 1 - q) / (Gamma(k + 1 - q) Gamma(n)),

and only rare states bias that sum. A state of probability p is seen a Poisson number of times, of
mean m = n p. Among rare states, the number with means near m is the spectrum. The candidates are
m^(-1 - slope) dm between two ends, which holds equal probabilities, Zipf's law and the geometric
law, and the gamma and lognormal laws. A grid of them is weighed by how well each predicts the
numbers of states seen 1, 2, ... times. The correction is the weighted median of their biases.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, TypeVar, overload

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray
from scipy.special import digamma, exprel, gammaln, poch

from .._core import FloatArray
from .._core.arrays import as_float
from .._core.checks import check_alpha, finite
from .._runtime import __version__
from ..results.methods import Statement, span, write_methods
from ..results.plots import add_legend, get_axes
from ..results.report import Estimate, Number, Record, as_json, critical_value, estimate_fields

if TYPE_CHECKING:
    from matplotlib.axes import Axes

State = TypeVar("State")
Counts = ArrayLike | Mapping[State, float]

# `python -m validation.studies.entropy` varies this, the most evidence, the parsimony and the q
# below which S_q is only bounded.
_RARE = 24
"""States seen up to this many times inform the spectrum."""
_STEP = 0.1  # in log m
_MEANS = np.exp(np.arange(-16, 4, _STEP))
"""The grid of m. Beyond its end, a state is neither missed nor rare."""
# Spectra end at these means, which are sparse where counts cannot tell them apart.
_ANCHORS = np.r_[0:90:6, 90:196]
_SLOPES = np.r_[-1, np.arange(-0.5, 1.25, 0.1), 1.35, 1.5, 1.75, 2, 2.5, 3.25]
_MOST_EVIDENCE = 3000  # More states seen again would outrun the grid, and the trust in its shapes.
_NEGLIGIBLE = 20.0  # in log weight
_PARSIMONY = 0.6  # A spectrum's prior falls as this power of the states that it has for each seen.

NEAR_ONE = 1e-3  # Closer to q = 1, a ratio of gamma functions cancels and digamma replaces it.
_HIGHEST_Q = 15.0  # Beyond, only the commonest state matters, and n^q may overflow.
_ONLY_BOUNDED = 0.5  # Below this q, states too rare to leave a trace can hold most of S_q.
_POISSON_COUNTS = np.arange(1.0, 161)  # They hold all the probability at every mean of the grid.


def _poisson(counts: FloatArray) -> FloatArray:
    """Return the probability of each of `counts` (columns) at each of `_MEANS` (rows)."""
    return np.exp(np.outer(np.log(_MEANS), counts) - _MEANS[:, None] - gammaln(counts + 1))


@cache
def _shapes() -> FloatArray:
    """Return each shape of spectrum (rows), at each step of log m from its anchor."""
    u = _STEP * np.arange(-_MEANS.size, _MEANS.size)

    def power(slope: float, low: float, high: float) -> FloatArray:
        return np.exp(-slope * u) * ((u > low - _STEP / 2) & (u < high + _STEP / 2))

    floors = [power(slope, 0, np.inf) for slope in _SLOPES]
    ceilings = [
        power(slope, -depth, 0)
        for depth in (0, 0.5, 1, 1.5, 2.2, 3, 4, 6, 9)
        for slope in (-0.5, 0, 0.5, 1)
    ]
    gammas = [np.exp(shape * u - np.exp(u)) for shape in (-0.5, -0.25, 0, 0.25, 0.5, 1, 2, 5)]
    lognormals = [np.exp(-((u / spread) ** 2) / 2) for spread in (0.5, 0.8, 1.1, 1.4, 1.7, 2, 2.5)]
    shapes = np.array(floors + ceilings + gammas + lognormals)
    return np.where(shapes > np.finfo(np.float32).tiny, shapes, 0.0)  # Subnormal numbers are slow.


def _totals(values: FloatArray) -> FloatArray:
    """Sum functions of m (rows) over every spectrum (columns of the result)."""
    padded = np.zeros((len(values), 3, _MEANS.size))
    padded[:, 1] = values
    windows = sliding_window_view(padded.reshape(len(values), -1), 2 * _MEANS.size, -1)[:, _ANCHORS]
    return (windows.reshape(-1, 2 * _MEANS.size) @ _shapes().T).reshape(len(values), -1)


@cache
def _grid() -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return each spectrum's log shares of states seen 1, 2, ... times, their sum and its prior."""
    chances = _poisson(np.arange(1.0, _RARE + 1)).T
    *seen, states = _totals(np.vstack([chances, np.ones(_MEANS.size)])) + 1e-300
    rare = np.sum(seen, 0)
    return np.log(seen / rare), rare, -_PARSIMONY * np.log(np.maximum(states / rare, 1))


class RareSpectra:
    """The spectra that a sample does not rule out, given the states seen 1, 2, ... `_RARE` times.

    Each has a weight, a deviance from the best, and scores: the change of its log weight with one
    more state of each count.
    """

    def __init__(self, frequencies: FloatArray) -> None:
        log_shares, rare, log_prior = _grid()
        trust = min(1.0, _MOST_EVIDENCE / max(frequencies[1:].sum(), 1))
        likelihood = trust * frequencies @ log_shares
        likelihood -= likelihood.max()
        self.rows = rows = np.flatnonzero(likelihood > -_NEGLIGIBLE)
        weights = np.exp(likelihood[rows] + log_prior[rows])
        self.weights, self.deviances = weights / weights.sum(), -2 * likelihood[rows]
        self.scores, self._rare = trust * log_shares[:, rows], rare[rows]

    def per_rare_state(self, values: FloatArray) -> FloatArray:
        """Sum a function of m over each spectrum, scaled to one rare state in the sample."""
        return _totals(values[None])[0, self.rows] / self._rare

    def quantiles(self, values: FloatArray, shares: ArrayLike) -> FloatArray:
        order = np.argsort(values)
        return values[order[np.searchsorted(np.cumsum(self.weights[order]), shares)]]


class EntropyEstimate(Estimate[Number]):
    """The `Estimate` of S_q from `estimate_entropy`.

    Attributes
    ----------
    q : float or ndarray
        The indices.
    plug_in : float or ndarray
        The entropy of the sample's own frequencies.
    alpha : float
        One minus the coverage of the interval.
    """

    q: Number
    plug_in: Number
    alpha: float

    def to_dict(self) -> Record:
        """Return plain JSON values: "entropy" with its error and limits, and the attributes.

        Examples
        --------
        >>> import qfit
        >>> record = qfit.estimate_entropy([50, 30, 20], 2).to_dict()
        >>> record["entropy_low"] < 0.62 < record["entropy_high"], record["options"]["q"]
        (True, 2.0)
        """
        about = {"qfit_version": __version__, "options": {"q": self.q, "alpha": self.alpha}}
        return as_json(estimate_fields("entropy", self) | vars(self) | about)

    def methods(self) -> str:
        """Return a paragraph for a paper on how the entropy was estimated, with its reference.

        Examples
        --------
        >>> import qfit
        >>> print(qfit.estimate_entropy([50, 30, 20], 2).methods())
        The population's Tsallis entropy at q = 2 is estimated from independent draws [1]. ...
        """
        what = f"The population's Tsallis entropy at q = {span(self.q)}"
        account: list[Statement] = [
            (f"{what} is estimated from independent draws.", "Zhang 2014"),
            f"Rare states get the median correction of laws fitted to the counts up to {_RARE}.",
            "The interval combines the range of those laws with the jackknife's error.",
        ]
        return write_methods(account)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the estimate, its interval and the plug-in value against q; return the axes.

        Examples
        --------
        >>> import qfit
        >>> qfit.estimate_entropy([50, 30, 20], [0.5, 1, 2]).plot().get_xlabel()
        'q'
        """
        ax, order = get_axes(ax), np.argsort(np.ravel(self.q))
        columns = self.q, self.value, self.low, self.high, self.plug_in
        q, value, low, high, plug_in = (np.ravel(each)[order] for each in columns)
        ax.plot(q, value, "o-", ms=3, label="population, estimated")
        ax.plot(q, plug_in, "--", marker=".", color="0.4", label="sample's frequencies")
        closed = np.isfinite(high)
        ax.vlines(q[closed], low[closed], high[closed], alpha=0.5, lw=3, label="interval")
        if not closed.all():
            label = "lower limit, with no upper one"
            ax.plot(q[~closed], low[~closed], "^", color="C1", label=label)
        ax.set(xlabel="q", ylabel="$S_q$", yscale="log" if plug_in.min() > 0 else "linear")
        add_legend(ax)
        return ax


def _log_ratio_over_gap(counts: FloatArray | float, gap: float) -> FloatArray:
    """Return log(Gamma(k + gap) / Gamma(k)) / gap, where k + gap is positive."""
    if abs(gap) < NEAR_ONE:
        return digamma(counts + gap / 2)
    return np.log(poch(counts, gap)) / gap


def _surprise(counts: FloatArray, log_size: float, q: float) -> FloatArray:
    """Return what estimates ln_q(1/p) from a count, with no bias unless the state is rare."""
    possible = counts > q - 1
    logs = log_size - _log_ratio_over_gap(np.where(possible, counts, q), 1 - q)
    values = logs * exprel((1 - q) * logs)
    return values if possible.all() else np.where(possible, values, 1 / (q - 1))


@lru_cache(maxsize=8)
def _bias(q: float) -> FloatArray:
    """Return n^q times what a state of each mean count adds to S_q, beyond its expected term."""
    exact = -_MEANS * np.log(_MEANS) * exprel((q - 1) * np.log(_MEANS))
    expected = _poisson(_POISSON_COUNTS) @ (_POISSON_COUNTS * _surprise(_POISSON_COUNTS, 0.0, q))
    return exact - expected


class CountSample:
    """The distinct counts of a sample, how many states have each, and its rare states' spectra."""

    def __init__(self, observed: Counts) -> None:
        counts = _read_counts(observed)
        capped = np.minimum(counts, _RARE + 1).astype(np.intp)
        frequencies = np.bincount(capped, minlength=_RARE + 1)
        rare = frequencies[1 : _RARE + 1].astype(float)
        common, states = np.unique(counts[counts > _RARE], return_counts=True)
        self.spectra = RareSpectra(rare) if rare.any() else None
        self.counts, self.states = np.r_[1 : _RARE + 1, common], np.r_[rare, states]
        self.size = float(self.counts @ self.states)

    def plug_in(self, q: float) -> float:
        logs = np.log(self.size / self.counts)
        return float(self.states @ (self.counts * logs * exprel((1 - q) * logs)) / self.size)

    def _terms(self, counts: FloatArray, q: float) -> FloatArray:
        """Return what a state of each count adds to S_q."""
        log_size = float(_log_ratio_over_gap(max(self.size, q), 1 - q))
        return counts * _surprise(np.maximum(counts, 1), log_size, q) / self.size

    def _corrections(self, spectra: RareSpectra, q: float) -> FloatArray:
        """Return what the terms lack of S_q under each spectrum."""
        return spectra.per_rare_state(_bias(q)) * self.states[:_RARE].sum() * self.size**-q

    def log_states(self, q: float, share: float = 0.5) -> float:
        """Return log W_q for q <= 1, at this quantile of the correction for unseen states."""
        entropy = float(self.states @ self._terms(self.counts, q))
        if self.spectra:
            entropy += float(self.spectra.quantiles(self._corrections(self.spectra, q), share))
        entropy = max(entropy, 0.0)
        return entropy if q == 1 else math.log1p((1 - q) * entropy) / (1 - q)

    def _correction(self, q: float, critical: float) -> tuple[FloatArray, FloatArray]:
        """Return the correction with its limits, and what a rare state of each count adds to it."""
        if self.spectra is None:
            return np.zeros(3), np.zeros(_RARE)
        spectra, rare = self.spectra, self.states[:_RARE].sum()
        values = self._corrections(spectra, q)
        middle = float(spectra.quantiles(values, 0.5))
        allowed = spectra.deviances <= critical**2
        low, high = min(values[allowed].min(), middle), max(values[allowed].max(), middle)
        if (q <= 1 and self.states[0] == self.size) or (q < _ONLY_BOUNDED and self.states[0]):
            high = math.inf
        # The slope of a weighted mean; on this scale, no far spectrum outweighs the rest. At the
        # middle, the way back from it has the slope cosh(arcsinh 1) = sqrt 2.
        scale = abs(middle) + 1e-300
        tamed = np.arcsinh(np.clip(values, -1e9 * scale, 1e9 * scale) / scale)
        shifts = spectra.scores @ (spectra.weights * (tamed - spectra.weights @ tamed))
        return np.array([middle, low, high]), middle / rare + math.sqrt(2) * scale * shifts

    def _jackknife(self, losses: FloatArray) -> float:
        observations = self.states * self.counts
        return math.sqrt(observations @ (losses - observations @ losses / self.size) ** 2)

    def entropy(self, q: float, critical: float) -> Estimate:
        """Return S_q, with limits `critical` standard errors wide."""
        size, counts = self.size, self.counts
        commonest = float(counts[self.states > 0][-1])
        spread = math.sqrt(commonest * (1 - commonest / size))  # of that count
        terms = self._terms(counts, q)
        (correction, least, most), shares = self._correction(q, critical)
        value = float(self.states @ terms + correction)
        # The jackknife: what the estimate loses with one observation of a state of each count.
        losses = terms - self._terms(counts - 1, q)
        plain_error = self._jackknife(losses)
        losses[:_RARE] += np.diff(shares, prepend=0)
        error = self._jackknife(losses)
        below, above = (math.hypot(critical * error, x - correction) for x in (least, most))
        low, high = value - below, value + above
        if self.states[0] == size:  # With no repeats, the jackknife sees nothing vary.
            error = below / critical
        if q > 1:  # The sum of p^q is positive, and skewed when it rests on few coincidences.
            ceiling = 1 / (q - 1)
            value, high = min(value, ceiling), min(high, ceiling)
            if ceiling > value:  # An error of x in its logarithm is one of x (1 + x / 2) in itself.
                low = min(low, value - below * (1 + min(below / (ceiling - value), 1) / 2))
            # There may be no coincidences. A Poisson count of 0 has the score limit critical^2.
            if q >= 2:
                least_seen = np.array([float(math.ceil(q))])
                one = least_seen * ceiling / size - self._terms(least_seen, q)
                # The jackknife is linear, but the commonest state's p^q bends within its error.
                steps = np.array([-1, 0, 1, critical * spread])
                before, at, after, far = self._terms(commonest + steps, q)
                bend = at + steps[-1] * (after - before) / 2 - far
                # That counts as far as the sum rests on it: among equals, it is a lucky one.
                own, total = commonest * ceiling / size - at, ceiling - value
                low -= max(critical**2 * float(one[0]), bend * (own / total if own < total else 1))
        else:  # Unseen states can only add to the uncorrected sum.
            # The correction's own error may cancel that of the sum, but only if its law is true.
            low = min(low, value - critical * plain_error)
            low = max(low, value - max(correction, 0) - critical * plain_error)
            low = math.floor(low) if q == 0 else low  # A fraction of an unseen state may be none.
        # Merging all other states lowers S_q. Wilson's limit holds even if none of them was seen.
        reach = critical * (critical / 2 + math.hypot(spread, critical / 2))
        share = min((size - commonest + reach) / (size + critical**2), 1 / 2)
        logs = -np.array([math.log(share), math.log1p(-share)])
        high = max(high, float(np.exp(-logs) @ (logs * exprel((1 - q) * logs))))
        floor = float(self.states.sum() - 1) if q == 0 else 0.0  # The states that were seen exist.
        value = max(value, floor)
        return Estimate(value, error, min(max(float(low), floor), value), max(high, value))


def _read_counts(counts: Counts) -> FloatArray:
    if isinstance(counts, Mapping):
        counts = list(counts.values())
    elif isinstance(counts, np.ma.MaskedArray):
        counts = counts.filled(0)
    values = as_float(counts, "counts")
    if values.ndim != 1:
        raise ValueError(f"counts must be one-dimensional, by state; got shape {values.shape}")
    good = (values == np.rint(values)) & (values >= 0) & (values < 2.0**63)
    if not good.all():
        row = int(good.argmin())
        raise ValueError(
            f"counts must be whole numbers, 0 or more, but counts[{row}] is {values[row]:g}; "
            "for known probabilities use tsallis_entropy"
        )
    if values.sum() < 2:
        raise ValueError("counts must add up to 2 or more observations")
    return values


@overload
def estimate_entropy(counts: Counts, q: float, *, alpha: float = ...) -> EntropyEstimate[float]: ...
@overload
def estimate_entropy(
    counts: Counts, q: Sequence[float] | NDArray[np.number], *, alpha: float = ...
) -> EntropyEstimate[FloatArray]: ...
def estimate_entropy(counts: Counts, q: ArrayLike, *, alpha: float = 0.05) -> EntropyEstimate:
    """Estimate a population's Tsallis entropy from a sample, allowing for unseen states.

    Parameters
    ----------
    counts : array_like or mapping
        How often each state occurred in independent draws; a `collections.Counter` will do.
        Zero and masked entries are left out.
    q : float or array_like
        The index, from 0 to 15. With an array, each field of the result has its shape.
    alpha : float
        The interval has the level 1 - `alpha`.

    Returns
    -------
    EntropyEstimate
        An `Estimate` (value, se, low, high) that also has ``plug_in``, ``plot()``, ``to_dict()``
        and ``methods()``. Where the sample gives only a lower bound, ``high`` is infinite.

    Notes
    -----
    S_q = sum p ln_q(1/p). In a sample of n, a state seen k times adds (k/n) (R - 1) / (1 - q), with

        R = Gamma(k) Gamma(n + 1 - q) / (Gamma(k + 1 - q) Gamma(n)).

    Only rare states bias that sum [1]_. Their share is added from the laws for rare probabilities
    that fit the numbers of states seen 1, 2, ... 24 times. The interval combines the range of those
    laws with the jackknife's standard error.

    References
    ----------
    .. [1] Z. Zhang and M. Grabchak, "Entropic representation and estimation of diversity
       indices", arXiv:1403.3031 (2014), as described in the R package EntropyEstimation.

    Examples
    --------
    >>> import numpy as np, qfit
    >>> counts = np.bincount(np.random.default_rng(0).integers(0, 1000, 500))
    >>> shannon = qfit.estimate_entropy(counts, 1)  # the truth is log(1000) = 6.91
    >>> round(shannon.plug_in, 1), shannon.low < 6.91 < shannon.high
    (5.9, True)
    >>> qfit.estimate_entropy(counts, 0).high
    inf
    """
    alpha = check_alpha(alpha)
    critical = float(critical_value(alpha))
    indices = as_float(q, "q") if np.ndim(q) else np.array(finite(q, "q"))
    if not (indices.size and np.all((indices >= 0) & (indices <= _HIGHEST_Q))):
        raise ValueError(
            f"q must lie from 0 to {_HIGHEST_Q:g}, as unseen states decide a lower one; got {q!r}"
        )
    sample = CountSample(counts)
    rows = [(*sample.entropy(each, critical), sample.plug_in(each)) for each in indices.flat]
    columns = np.transpose(rows).reshape(-1, *indices.shape)
    *fields, plug_in = columns if indices.ndim else columns.tolist()
    result = EntropyEstimate(*fields)
    result.q, result.plug_in = indices.copy() if indices.ndim else float(indices), plug_in
    result.alpha = alpha
    return result
