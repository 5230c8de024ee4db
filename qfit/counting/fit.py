"""`fit_state_count`, and the counts that `count_states` takes from a sequence of symbols.

A sequence gives W(N) as its distinct blocks of length N, or as its distinct symbols among the first
N. Counts that the sample's length limits are left out.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._core import BoolArray, FloatArray, IntArray
from .._core.checks import one_of, whole_number
from .._runtime import __version__, pd
from ..results import report
from ..results.methods import write_methods
from ..results.plots import add_legend, get_axes
from ..results.report import Record
from . import block_kernels
from .growth import StateCountResult, visible
from .table import FEWEST_SIZES, CountTable, check_sizes, read_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CountKind = Literal["blocks", "vocabulary"]

_MOST_SYMBOLS = np.iinfo(np.int32).max - 1  # Positions are 32-bit integers.
_MOST_WORK = 10**11  # So many symbols times block lengths take a few minutes.
_DEFAULT_LENGTH = 50
_MOST_CORRECTIONS = 10  # Further powers of 1/N are lost in rounding.
# `python -m validation.studies.counting` varies the next three.
_COMPLETE = 0.3  # A count is exact if fewer blocks than this are expected to be missing.
_FEWEST_BLOCKS = 9  # A few short blocks look like a power law whenever rare ones are missing.
_MOSTLY_NEW = 0.95  # While this share of symbols is new, a count only measures the sample.


def _options(data: CountTable, corrections: int | None, cumulative: bool | None) -> Record:
    if corrections is not None:
        corrections = whole_number(corrections, "corrections", 0, _MOST_CORRECTIONS)
    if cumulative is None:
        cumulative = data.looks_cumulative()
    elif cumulative and (np.any(np.diff(data.log_w) < 0) or not np.diff(data.sizes).all()):
        raise ValueError("cumulative counts need one W for each N, and W must never fall")
    return {"corrections": corrections, "cumulative": bool(cumulative)}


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

    def fit(
        self, *, corrections: int | None = None, cumulative: bool | None = None
    ) -> StateCountResult:
        """Return `fit_state_count` of the counts that are not limited.

        By default a vocabulary is `cumulative`, and blocks are not.

        Examples
        --------
        >>> import qfit
        >>> qfit.count_states("abracadabra" * 100).fit().growth
        'bounded'
        """
        data = CountTable(self.N.astype(float), np.log(self.W), integers=self.W)
        used, limited = data[~self.limited], data[self.limited]
        check_sizes(max(used.sizes, limited.sizes, key=len))
        cumulative = self.kind == "vocabulary" if cumulative is None else cumulative
        options, count = _options(used, corrections, cumulative), used.sizes.size
        why = f"the sample's length limits all but {count} of the counts"
        if count >= FEWEST_SIZES:
            result = StateCountResult(used, limited, options)
            if result.growth == "exponential" or not self.limited.any():
                return result
            # A limited count is a lower bound, so it must not exceed the steepest slope's reach.
            steepest = np.nanmax([result.rho, result.estimate("local_rho").high])
            reach = used.log_w[-1] + steepest * np.log(limited.sizes / used.sizes[-1])
            if result.growth in ("power", "bounded") and np.any(limited.log_w > reach):
                why = "the longer blocks outnumber the law of the shorter ones"
            elif count >= _FEWEST_BLOCKS:
                return result
        return StateCountResult(used, limited, options, f"{why}; use a longer sample")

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
                rows = visible(int(chosen.sum()))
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

    def methods(self) -> str:
        """Return a paragraph for a paper on how the states were counted and fitted by `fit`.

        Examples
        --------
        >>> import qfit
        >>> print(qfit.count_states("abracadabra" * 100).methods())
        W is the number of distinct blocks of N symbols in a sequence of 1,100. ...
        """
        what = "blocks of N symbols" if self.kind == "blocks" else "symbols among the first N"
        counted = f"W is the number of distinct {what} in a sequence of {self.nobs:,}."
        return write_methods([counted, *self.fit().account()])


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
        wanted = f"one-dimensional, with 1 to {_MOST_SYMBOLS:,} symbols"
        raise ValueError(f"sequence must be {wanted}; got shape {symbols.shape}")
    native = symbols.astype(symbols.dtype.newbyteorder("="), copy=False)
    try:
        codes, alphabet = pd.factorize(native)
    except TypeError as error:
        raise ValueError(f"symbols must be hashable, such as numbers or strings: {error}") from None
    if codes.min() < 0 or np.ma.is_masked(sequence):
        raise ValueError("sequence has missing values; drop them or give them a symbol")
    return codes.astype(np.int32), len(alphabet)


def _count_blocks(codes: NDArray[np.int32], alphabet: int, longest: int) -> StateCounts:
    """Each length is one compiled call, so that Ctrl-C gets in between them."""
    if longest > (most := _MOST_WORK // codes.size):
        raise ValueError(f"max_length can be at most {most:,} for {codes.size:,} symbols")
    work, table = np.zeros((4, codes.size + 1), np.int32), np.empty(4 * codes.size + 4, np.int32)
    total, unseen = np.empty(longest, np.int64), np.empty(longest)
    known, doubtful, checking = 1, 0.0, True
    for last in range(longest):
        found = block_kernels.lengthen(codes, last, alphabet, known, checking, work, table)
        known, total[last], once, twice, absent = found
        # Chao's estimate is 0 for one singleton, though that shows as well that more may come.
        unseen[last] = max(once * (once - 1) / (2 * (twice + 1)), min(once, 1) / 2, doubtful)
        # Once blocks are plainly missing, only Chao's estimate is kept up.
        doubtful, checking = doubtful + absent, checking and bool(unseen[last] <= 1)
    lengths = np.arange(1, longest + 1)
    everything = total == float(alphabet) ** np.minimum(lengths, 1023 // alphabet.bit_length())
    unseen[(unseen < _COMPLETE) | (everything & (unseen[0] < _COMPLETE))] = 0
    limited = np.logical_or.accumulate((unseen > 0) | (2 * lengths > codes.size))
    return StateCounts("blocks", codes.size, lengths, total, limited, unseen)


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
        With ``N``, ``W``, ``limited``, ``unseen``, ``fit()``, ``plot()`` and ``methods()``.

    Notes
    -----
    For blocks, W(N) is the number of distinct ``sequence[i : i + N]``: the factor complexity, or
    block growth, of symbolic dynamics [1]_. For a vocabulary it is ``len(set(sequence[:N]))``,
    whose growth as a power of N is Heaps' law.

    Blocks are taken to be missing if some occur only once, or if a block is absent that chance
    alone would seldom have made. Such counts are `limited`, and so is a vocabulary in which over
    95% of the symbols are new. Counting blocks takes time in proportion to the symbols times
    `max_length`, a product of at most 1e11, and memory in proportion to the symbols alone.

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
    result says why. In every class, ``local_rho`` is the log-log slope over the largest sizes.

    Parameters
    ----------
    N : array_like or StateCounts
        Positive sizes, in any order, with repeats; or the result of `count_states`, alone.
    W : array_like, optional
        Positive counts: floats, or Python integers of any size.
    log_w : array_like, optional
        Natural logarithms of the counts, instead of `W`.
    se : array_like, optional
        Standard errors of `W`, or of `log_w` if that is given. They are rescaled if the scatter
        contradicts them.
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
    which entropy is extensive [1]_. Unless the counts obey an exact law, log W is fitted by
    finite-size scaling, as

        log W = c + rho log N + a_1 N^-omega + a_2 N^(-2 omega) + ...

    for several omega and orders, beside laws of the other classes. The fits are averaged by their
    evidence. The growth is "undecided" if no class has a probability of 90%.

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
    if not isinstance(N, StateCounts):
        data = read_table(N, W, log_w, se)
        return StateCountResult(data, data[:0], _options(data, corrections, cumulative))
    if W is not None or log_w is not None or se is not None:
        raise ValueError("the result of count_states holds the counts: give no W, log_w or se")
    return N.fit(corrections=corrections, cumulative=cumulative)
