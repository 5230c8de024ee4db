"""Weights from scores: entmax, Gibbs weights, their objectives and the losses that follow.

Entmax gives the p on the simplex that maximises p.z + S_alpha(p) / alpha for the scores z, where
S_alpha is Tsallis' entropy. With a threshold t at which they sum to 1,

    p_i = [(alpha-1) (z_i - t)]_+ ^ (1/(alpha-1)).

Gibbs weights are the entmax of negated risks, shifted by a prior, and both losses follow from the
maximum itself. So every function here lays its array out with one choice in each row, and runs the
same compiled solver over the rows.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, NDArray

from .._core import FloatArray, Kernel, arrays
from .._core.arrays import Entry, as_axis, as_float, as_real, as_rows, is_plain, read_only
from .._core.checks import number
from .._core.threads import CHUNK, Result, map_chunks
from . import gradient_kernels as kernels
from .entmax_kernels import EXCESS, TOP, Floats, fill_softmax, fill_weights

Precision = TypeVar("Precision", bound=np.floating)
RowValues = Floats | np.floating
"""One value for each row: an array, or a number if there is just the one row."""

_TASK = 4 * CHUNK  # A sparse row takes under a nanosecond a score.
_NO_PEAKS = np.empty((0, 2))
_NATIVE = (np.dtype(np.float64), np.dtype(np.float32))
ONE_CLASS = "a lone class always costs 0. Name the classes' axis, or stack a logit z as [0, z]"


def as_scores(values: ArrayLike, name: str, masked: float = -math.inf) -> Floats:
    """Return `values` in float32 if they are floats no wider than that, or else in float64."""
    if type(values) is np.ndarray and values.dtype in _NATIVE and values.flags.aligned:
        return values
    array = as_real(values, name)
    narrow = array.dtype.kind not in "biu" and array.dtype.itemsize <= 4
    dtype = np.float32 if narrow else np.float64
    if isinstance(array, np.ma.MaskedArray):
        array = np.ma.filled(array.astype(dtype), masked)
    return as_float(array, name, dtype)


def as_temperature(temperature: float) -> float:
    plain = type(temperature) is float or type(temperature) is int
    value = float(temperature) if plain else number(temperature, "temperature")
    if not 0 <= value < math.inf:
        raise ValueError(f"temperature must be finite and not negative; got {temperature}")
    return value


def _check_distributions(rows: Floats, name: str) -> None:
    """Refuse rows that lie off the simplex by more than rounding or an optimiser's probing."""
    if rows.size and not (
        rows.min() >= 0 and abs(rows.sum(axis=1) - 1).max() <= kernels.OFF_SIMPLEX
    ):
        raise ValueError(f"{name} must not be negative and must sum to 1 along the axis")


@lru_cache(maxsize=8)
def for_all_rows(value: float) -> FloatArray:
    """Return an index in the form of one for each row, so that one compiled kernel serves both."""
    return read_only(np.array([value], float))


def _broadcasts(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    return all(length in (1, wanted) for length, wanted in zip(shape, target, strict=True))


def _broadcast(values: NDArray[Entry], shape: tuple[int, ...], name: str) -> NDArray[Entry]:
    try:
        return values if values.shape == shape else np.broadcast_to(values, shape)
    except ValueError:
        raise ValueError(f"{name} must broadcast to {shape}; got {values.shape}") from None


class ScoreRows:
    """An array's slices along one axis as the rows of `matrix`, and the way back.

    `given` is the array as the user passed it, with any labels.
    """

    __slots__ = ("axis", "given", "matrix", "shape")

    def __init__(self, array: Floats, axis: int, name: str, given: ArrayLike) -> None:
        self.shape, self.given, ndim = array.shape, given, array.ndim
        self.axis = normalize_axis_index(as_axis(axis, ndim), ndim, name) - ndim
        if not self.shape[self.axis]:
            raise ValueError(f"{name} has nothing to choose from: axis {axis} is empty")
        self.matrix = as_rows(array, self.axis)

    @property
    def outer(self) -> tuple[int, ...]:
        """The array's shape less the axis."""
        return self.shape[: self.axis] + self.shape[self.axis :][1:]

    def paired(self, values: ArrayLike, name: str) -> ArrayLike:
        """Put labelled values, one for each row or each entry, in the order of the array."""
        if type(given := self.given) is np.ndarray:
            return values
        if arrays.is_xarray(values) and arrays.is_xarray(given):
            dim = given.dims[self.axis]
            given = given if dim in values.dims else given.isel({dim: 0}, drop=True)
        return arrays.in_order_of(given, values, name, self.axis + 1)

    def like(self, values: NDArray[Entry], name: str) -> NDArray[Entry]:
        """Return as rows an array that broadcasts to this one."""
        return as_rows(_broadcast(values, self.shape, name), self.axis)

    def each(self, values: NDArray[Entry], name: str) -> NDArray[Entry]:
        """Return one value for each row, from an array without the axis or with length 1 on it."""
        if values.ndim == len(self.shape) and values.shape[self.axis] == 1:
            values = values.squeeze(self.axis)
        return read_only(_broadcast(values, self.outer, f"{name} (one for each row)").ravel())

    def spread(self, values: NDArray[Entry], name: str) -> NDArray[Entry]:
        """Do what `each` does, or broadcast against the whole array; refuse to choose."""
        padded = values.reshape((1,) * (len(self.shape) - values.ndim) + values.shape)
        column = (*self.shape[: self.axis], 1, *self.shape[self.axis :][1:])
        if values.ndim >= len(self.shape) or not _broadcasts(padded.shape, column):
            return self.each(values, name)
        by_rows, whole = padded.shape[1:], padded.squeeze(self.axis).shape
        if by_rows != whole and _broadcasts(by_rows, self.outer):
            other = np.expand_dims(values.reshape(by_rows), self.axis).shape
            raise ValueError(
                f"{name} of shape {values.shape} can be read in two ways against {self.shape}."
                f" Give it all the axes: shape {padded.shape} broadcasts as usual, and {other}"
                " skips the axis of the weights"
            )
        return self.each(padded, name)

    def index(self, value: ArrayLike, name: str = "alpha", above: float = 0.0) -> FloatArray:
        """Return an entropic index as an array that holds one for all rows, or one for each."""
        if (isinstance(value, float) or type(value) is int) and above < value < math.inf:
            return for_all_rows(value)
        array = as_float(self.paired(value, name), name)
        bad = array[~((array > above) & (array < math.inf))]
        if bad.size:
            wanted = "positive and finite" if above == 0 else "finite"
            raise ValueError(f"{name} must be {wanted}; got {bad[0]}")
        return self.spread(array, name) if array.ndim else for_all_rows(number(value, name))

    def restore(self, matrix: Floats) -> Floats:
        """Return a matrix like this one in the shape of the array."""
        if self.axis == -1:
            return matrix.reshape(self.shape)
        return np.moveaxis(matrix.reshape(*self.outer, matrix.shape[1]), -1, self.axis)

    def reduced(self, values: FloatArray) -> RowValues:
        """Return one value for each row in the shape of the array less its axis, and its dtype."""
        return values.astype(self.matrix.dtype).reshape(self.outer)[()]


def map_rows(
    kernel: Callable[..., Result], width: int, first: Floats, *rest: NDArray[np.number] | float
) -> list[Result]:
    """Run `kernel` on blocks of rows, cutting each array that has as many as the first."""
    count, arguments = len(first), (first, *rest)
    if count * width <= _TASK:
        return [kernel(*arguments)]

    def run(part: slice) -> Result:
        cut = (a[part] if isinstance(a, np.ndarray) and len(a) == count else a for a in arguments)
        return kernel(*cut)

    return map_chunks(run, count, max(1, _TASK // width))


def solve(
    z: NDArray[Precision],
    alpha: FloatArray,
    sign: float = 1.0,
    temperature: float = 1.0,
    peaks: FloatArray = _NO_PEAKS,
    out: NDArray[Precision] | None = None,
) -> tuple[NDArray[Precision], bool]:
    """Return entmax(sign z / temperature) of read-only rows, and whether any row is NaN."""
    out = np.empty(z.shape, z.dtype) if out is None else out
    if alpha.size == 1 and alpha.item() == 1:
        return out, any(map_rows(fill_softmax, z.shape[1], out, peaks, z, sign, temperature))
    return out, any(map_rows(fill_weights, z.shape[1], out, peaks, z, alpha, sign, temperature))


def solve_with_value(
    z: NDArray[Precision], alpha: FloatArray, temperature: float = 1.0
) -> tuple[NDArray[Precision], FloatArray, FloatArray]:
    """Return the weights, the largest scores, and (optimal value - largest score) / temperature."""
    peaks = np.empty((len(z), 2))
    return solve(z, alpha, 1.0, temperature, peaks)[0], peaks[:, TOP], peaks[:, EXCESS]


def entmax(z: ArrayLike, alpha: ArrayLike = 1.5, axis: int = -1) -> Floats:
    """Return the weights p on the simplex that maximise p.z + S_alpha(p) / alpha.

    Parameters
    ----------
    z : array_like
        Scores. An entry that is -inf or masked gets weight 0; entries of +inf share all of it.
    alpha : float or array_like
        The index of the Tsallis entropy, above 0. It gives the softmax at 1, exact zeros above 1
        and power-law tails below. An array holds one for each row: it broadcasts to the shape of
        `z`, with length 1 on `axis`, or to that shape without `axis`. If both fit and they differ,
        it is refused.
    axis : int
        The axis along which the weights sum to 1.

    Returns
    -------
    ndarray
        In float32 for float32 or float16 scores, or else in float64. A row that holds NaN or is
        all masked is NaN.

    Notes
    -----
    The weights are p_i = [(alpha-1) (z_i - t)]_+ ^ (1/(alpha-1)), with the threshold t at which
    they sum to 1. Newton's method finds t to rounding error.

    References
    ----------
    .. [1] B. Peters et al., "Sparse sequence-to-sequence models" (2019), arXiv:1905.05702.

    Examples
    --------
    >>> import qfit
    >>> qfit.entmax([0.3, -1.4, 1.1], alpha=1.5).round(4)
    array([0.2287, 0.    , 0.7713])
    """
    rows = ScoreRows(as_scores(z, "z"), axis, "z", z)
    return rows.restore(solve(rows.matrix, rows.index(alpha))[0])


def sparsemax(z: ArrayLike, axis: int = -1) -> Floats:
    """Return the point of the simplex nearest to `z`, which is `entmax` at alpha = 2.

    Parameters
    ----------
    z, axis
        As in `entmax`.

    Returns
    -------
    ndarray

    Notes
    -----
    The weights are p_i = max(z_i - t, 0), with the threshold t at which they sum to 1. See [1]_,
    which generalises it.

    References
    ----------
    .. [1] B. Peters et al., "Sparse sequence-to-sequence models" (2019), arXiv:1905.05702.

    Examples
    --------
    >>> import qfit
    >>> qfit.sparsemax([0.5, -1.0, 1.0])
    array([0.25, 0.  , 0.75])
    """
    return entmax(z, 2.0, axis)


def entmax_value(z: ArrayLike, alpha: ArrayLike = 1.5, axis: int = -1) -> RowValues:
    """Return the maximum of p.z + S_alpha(p) / alpha, the deformed log-sum-exp.

    Its gradient in `z` is `entmax`.

    Parameters
    ----------
    z, alpha, axis
        As in `entmax`.

    Returns
    -------
    float or ndarray
        One value for each row.

    Notes
    -----
    It is the convex conjugate of -S_alpha / alpha on the simplex, and log sum exp(z) at alpha = 1.

    References
    ----------
    .. [1] M. Blondel, A. F. T. Martins and V. Niculae, "Learning with Fenchel-Young losses",
       Journal of Machine Learning Research 21, 1-69 (2020).

    Examples
    --------
    >>> import qfit
    >>> qfit.entmax_value([[0.0, 0.0], [0.0, 0.0]], alpha=[1, 2]).round(4)
    array([0.6931, 0.25  ])
    """
    rows = ScoreRows(as_scores(z, "z"), axis, "z", z)
    _, top, excess = solve_with_value(rows.matrix, rows.index(alpha))
    return rows.reduced(top + excess)


def entmax_vjp(
    z: ArrayLike, cotangent: ArrayLike, alpha: ArrayLike = 1.5, axis: int = -1
) -> tuple[Floats, RowValues]:
    """Return the gradients of ``sum(cotangent * entmax(z, alpha))`` in `z` and in `alpha`.

    Parameters
    ----------
    z, alpha, axis
        As in `entmax`.
    cotangent : array_like
        The gradient of a loss in the weights; it broadcasts to `z`. Entries of weight 0 are
        not read.

    Returns
    -------
    grad_z : ndarray
        In the shape of `z`.
    grad_alpha : float or ndarray
        In the shape of `alpha`: summed over the rows that share a value.

    Notes
    -----
    With s = p^(2-alpha) where p > 0, and 0 elsewhere, the Jacobian in `z` is diag(s) - s s' /
    sum(s).

    References
    ----------
    .. [1] B. Peters et al., "Sparse sequence-to-sequence models" (2019), arXiv:1905.05702.

    Examples
    --------
    >>> import qfit
    >>> grad_z, grad_alpha = qfit.entmax_vjp([0.5, -1.0, 1.0], [0.0, 0.0, 1.0], alpha=2)
    >>> grad_z, grad_alpha.round(4)
    (array([-0.5,  0. ,  0.5]), np.float64(0.1846))
    """
    rows = ScoreRows(as_scores(z, "z"), axis, "z", z)
    index, dtype = rows.index(alpha), rows.matrix.dtype
    cotangent = arrays.in_order_of(z, cotangent, "cotangent", -1)
    vectors = rows.like(as_float(cotangent, "cotangent", dtype), "cotangent")
    weights = read_only(solve(rows.matrix, index)[0])
    grad_z, slopes = np.empty(weights.shape, dtype), np.empty(len(weights))
    map_rows(kernels.fill_vjp, weights.shape[1], grad_z, slopes, weights, vectors, index)
    if not np.ndim(alpha):
        return rows.restore(grad_z), dtype.type(slopes.sum())
    owners = np.arange(np.size(alpha)).reshape(np.shape(alpha))
    labelled = rows.paired(np.multiply(alpha, 0) + owners, "alpha")  # A ufunc keeps the labels.
    grad_alpha = np.bincount(rows.spread(np.array(labelled, int), "alpha"), slopes, owners.size)
    return rows.restore(grad_z), grad_alpha.reshape(owners.shape).astype(dtype)


def _prior_rows(prior: ArrayLike | None, rows: ScoreRows) -> FloatArray:
    """Return the normalised prior: one row for all, or one for each."""
    size = rows.matrix.shape[1]
    if prior is None:
        return np.full((1, size), 1 / size)
    array = as_float(arrays.in_order_of(rows.given, prior, "prior", rows.axis), "prior")
    if array.ndim < 2 and array.shape != (size,):
        raise ValueError(f"prior needs one entry for each of {size} candidates; got {array.shape}")
    given = read_only(array[None]) if array.ndim == 1 else rows.like(array, "prior")
    shares = np.empty(given.shape)
    if not all(map_rows(kernels.fill_prior, size, shares, given)):
        raise ValueError("prior must be finite, not negative, and not all zero")
    return shares


def _refuse_nan(risks: Floats) -> None:
    if np.isnan(risks.max(initial=0)):
        raise ValueError("risks holds NaN; drop those candidates, or give them a risk of inf")


def _weights(
    risks: Floats, temperature: float, prior: FloatArray | None, alpha: FloatArray
) -> Floats:
    if prior is None:
        weights, failed = solve(risks, alpha, -1.0, temperature)
    else:
        alpha = alpha if temperature else for_all_rows(1.0)
        scores, size = np.empty(risks.shape), risks.shape[1]
        map_rows(kernels.fill_prior_scores, size, scores, risks, prior, alpha, temperature)
        weights, failed = solve(read_only(scores), alpha)
    if failed:
        _refuse_nan(risks)
        raise ValueError("no candidate has both a risk below inf and a positive prior")
    return weights


def _objective(
    weights: Floats, risks: Floats, prior: FloatArray, alpha: FloatArray, temperature: float
) -> FloatArray:
    """Return a row of J(weights), and one of J(prior)."""
    out = np.empty((len(risks), 2))
    map_rows(kernels.fill_objective, risks.shape[1], out, weights, risks, prior, alpha, temperature)
    return out.T


def gibbs_weights(
    risks: ArrayLike,
    temperature: float = 1.0,
    prior: ArrayLike | None = None,
    axis: int = -1,
    *,
    alpha: ArrayLike = 1.0,
) -> Floats:
    """Return the weights w that minimise J(w) = w.risks + temperature KL(w || prior).

    They are proportional to ``prior * exp(-risks / temperature)``.

    Parameters
    ----------
    risks : array_like
        Each candidate's risk. One that is inf or masked gets weight 0; NaN is an error.
    temperature : float
        At 0 the candidates of least risk share the weight in proportion to the prior.
    prior : array_like, optional
        One entry for each candidate, or an array that broadcasts to `risks`. It is normalised
        here, and is uniform by default. A candidate whose prior is 0 gets weight 0. Pandas and
        xarray objects are paired with `risks` by their labels.
    axis : int
        The axis of the candidates.
    alpha : float or array_like
        Replaces KL by the Bregman divergence of -S_alpha / alpha. Above 1, poor candidates get
        exactly 0. With a uniform prior the weights are ``entmax(-risks / temperature, alpha)``.

    Returns
    -------
    ndarray
        In float32 for float32 or float16 risks, or else in float64.

    Notes
    -----
    At alpha = 1 this is the Gibbs posterior [1]_. Otherwise the weights are the entmax of -risks /
    temperature + (prior^(alpha-1) - 1) / (alpha-1).

    References
    ----------
    .. [1] B. Guedj, "A primer on PAC-Bayesian learning" (2019), arXiv:1901.05353.

    Examples
    --------
    >>> import qfit
    >>> qfit.gibbs_weights([0.30, 0.35, 0.60], temperature=0.1).round(3)
    array([0.604, 0.366, 0.03 ])
    >>> qfit.gibbs_weights([0.30, 0.35, 0.60], temperature=0.1, alpha=2).round(3)
    array([0.75, 0.25, 0.  ])
    """
    usual = axis == -1 and (isinstance(alpha, float) or type(alpha) is int) and alpha == 1
    if usual and is_plain(prior) and is_plain(risks) and prior.shape == risks.shape[-1:] > (0,):
        matrix = risks.reshape(-1, prior.size)
        out, tau = np.empty(matrix.shape), as_temperature(temperature)
        if all(map_rows(kernels.fill_gibbs_weights, prior.size, out, matrix, prior[None], tau)):
            return out.reshape(risks.shape)
    rows = ScoreRows(as_scores(risks, "risks", math.inf), axis, "risks", risks)
    shares = None if prior is None else _prior_rows(prior, rows)
    weights = _weights(rows.matrix, as_temperature(temperature), shares, rows.index(alpha))
    return rows.restore(weights if prior is None else weights.astype(rows.matrix.dtype, copy=False))


def gibbs_objective(
    weights: ArrayLike,
    risks: ArrayLike,
    temperature: float = 1.0,
    prior: ArrayLike | None = None,
    axis: int = -1,
    *,
    alpha: ArrayLike = 1.0,
) -> RowValues:
    """Return J(w) = w.risks + temperature KL(w || prior) for any weights on the simplex.

    Parameters
    ----------
    weights : array_like
        They sum to 1 along `axis`, may hold zeros, and broadcast with `risks`. Weight on a
        candidate whose prior is 0 gives inf.
    risks, temperature, prior, axis, alpha
        As in `gibbs_weights`.

    Returns
    -------
    float or ndarray
        In float64.

    Notes
    -----
    KL(w || prior) = sum w log(w / prior). With `alpha` it becomes sum [w^alpha - prior^alpha -
    alpha prior^(alpha-1) (w - prior)] / (alpha (alpha-1)).

    References
    ----------
    .. [1] B. Guedj, "A primer on PAC-Bayesian learning" (2019), arXiv:1901.05353.

    Examples
    --------
    >>> import qfit
    >>> qfit.gibbs_objective([1, 0, 0], [0.30, 0.35, 0.60], 0.1).round(4)  # 0.3 + 0.1 log 3
    np.float64(0.4099)
    """
    if (
        is_plain(weights)
        and is_plain(risks)
        and weights.ndim == risks.ndim == 1 == -axis
        and type(alpha) is type(temperature) is float
        and (prior is None or (is_plain(prior) and prior.ndim == 1))
    ):
        value = kernels.one_objective(weights, risks, prior, alpha, temperature)
        if not math.isnan(value):
            return np.float64(value)
    w = as_float(arrays.in_order_of(risks, weights, "weights", -1), "weights")
    r = as_float(as_scores(risks, "risks", math.inf), "risks")
    wide = r if r.shape == w.shape else np.broadcast_arrays(r, w)[0]
    rows = ScoreRows(wide, axis, "risks", risks)
    w = rows.like(w, "weights")
    _check_distributions(w, "weights")
    _refuse_nan(r)
    shares, index = _prior_rows(prior, rows), rows.index(alpha)
    both = _objective(w, rows.matrix, shares, index, as_temperature(temperature))
    return rows.reduced(both[kernels.AT_WEIGHTS])


def gibbs_minimum(
    risks: ArrayLike,
    temperature: float = 1.0,
    prior: ArrayLike | None = None,
    axis: int = -1,
    *,
    alpha: ArrayLike = 1.0,
) -> RowValues:
    """Return the least value of `gibbs_objective`, which `gibbs_weights` attain.

    For M candidates and a uniform prior it is temperature (log M - log sum exp(-risks /
    temperature)). It rises with the temperature from the least risk to the prior's mean risk.

    Parameters
    ----------
    risks, temperature, prior, axis, alpha
        As in `gibbs_weights`.

    Returns
    -------
    float or ndarray
        In float64.

    Notes
    -----
    At alpha = 1 it is -temperature log sum(prior exp(-risks / temperature)).

    References
    ----------
    .. [1] B. Guedj, "A primer on PAC-Bayesian learning" (2019), arXiv:1901.05353.

    Examples
    --------
    >>> import qfit
    >>> qfit.gibbs_minimum([0.30, 0.35, 0.60], temperature=0.1).round(4)
    np.float64(0.3594)
    """
    rows = ScoreRows(as_float(as_scores(risks, "risks", math.inf), "risks"), axis, "risks", risks)
    shares, index = _prior_rows(prior, rows), rows.index(alpha)
    tau = as_temperature(temperature)
    weights = _weights(rows.matrix, tau, None if prior is None else shares, index)
    # The closed form cancels at high temperatures. J(w*) does not, until the temperature
    # magnifies even the rounding of w*; by then J(prior), also an upper bound, is exact.
    bounds = _objective(read_only(weights), rows.matrix, shares, index, tau)
    return rows.reduced(np.fmin(bounds[kernels.AT_WEIGHTS], bounds[kernels.AT_PRIOR]))


class Loss(NamedTuple):
    """A loss for each row of scores, and its gradients; nothing is averaged.

    Attributes
    ----------
    loss : float or ndarray
    grad_scores : ndarray
        In the shape of the scores.
    grad_q : float or ndarray
        The derivative of each loss in the index: q, or alpha for `entmax_loss`.

    Examples
    --------
    >>> from qfit.learning import entmax_loss
    >>> loss, grad_scores, grad_q = entmax_loss([0.0, 0.0], 1, alpha=2)
    >>> grad_scores
    array([ 0.5, -0.5])
    """

    loss: RowValues
    grad_scores: Floats
    grad_q: RowValues


def as_labels(labels: ArrayLike, rows: ScoreRows, name: str) -> NDArray[np.intp]:
    """Return the position that each row's label names."""
    array, size = as_float(rows.paired(labels, name), name), rows.matrix.shape[1]
    bad = array[~((array >= 0) & (array < size) & (array == np.floor(array)))]
    if bad.size:
        raise ValueError(f"{name} must be whole numbers from 0 to {size - 1}; got {bad[0]:g}")
    return rows.each(array, name).astype(np.intp)


def _targets(targets: ArrayLike, rows: ScoreRows) -> tuple[NDArray[np.intp], FloatArray]:
    """Return the classes that the targets name, and the probability of each."""
    if rows.matrix.shape[1] == 1:
        raise ValueError(ONE_CLASS)
    array = as_real(rows.paired(targets, "targets"), "targets")
    if array.shape != rows.shape:
        return as_labels(array, rows, "targets")[:, None], np.ones((1, 1))
    shares = rows.like(as_float(array, "targets"), "targets")
    _check_distributions(shares, "targets in the shape of the scores")
    return np.arange(shares.shape[1])[None], shares / shares.sum(axis=1, keepdims=True)


def _evaluate(
    kernel: Kernel, rows: ScoreRows, targets: ArrayLike, alpha: FloatArray, index: FloatArray
) -> Loss:
    """Return the loss that `kernel` makes of entmax at `alpha`."""
    z, (columns, shares) = rows.matrix, _targets(targets, rows)
    out, peaks = np.empty((2, len(z), 2))
    gradient = solve(z, alpha, peaks=peaks)[0]
    map_rows(kernel, z.shape[1], out, gradient, peaks, z, columns, shares, index)
    loss, slope = rows.reduced(out[:, kernels.LOSS]), rows.reduced(out[:, kernels.SLOPE])
    return Loss(loss, rows.restore(gradient), slope)


def q_cross_entropy(scores: ArrayLike, targets: ArrayLike, q: ArrayLike, axis: int = -1) -> Loss:
    """Return -ln_q p of each target, where p is the softmax of the scores, with its gradients.

    Parameters
    ----------
    scores : array_like
        Logits; -inf masks a class. For probabilities, pass their logarithms.
    targets : array_like
        A class number for each row, or probabilities in the shape of `scores`. Pandas and xarray
        objects are paired with `scores` by their labels.
    q : float or array_like
        One value, or one for each row. It gives the cross-entropy at 1 and 1 - p at 0. Below 1 no
        row can cost more than 1 / (1-q), which limits the influence of a wrong label.
    axis : int
        The axis of the classes.

    Returns
    -------
    Loss

    Notes
    -----
    The loss of a class is (1 - p^(1-q)) / (1-q). This is the generalised cross-entropy of [1]_,
    whose q is 1 - q here.

    References
    ----------
    .. [1] Z. Zhang and M. R. Sabuncu, "Generalized cross entropy loss for training deep neural
       networks with noisy labels", NeurIPS 31 (2018), arXiv:1805.07836.

    Examples
    --------
    >>> from qfit.learning import q_cross_entropy
    >>> q_cross_entropy([[9.0, 0.0], [9.0, 0.0]], [1, 1], q=[1, 0.5]).loss.round(3)
    array([9.   , 1.978])
    """
    rows = ScoreRows(as_scores(scores, "scores"), axis, "scores", scores)
    index = rows.index(q, "q", -math.inf)
    return _evaluate(kernels.fill_cross_entropy, rows, targets, for_all_rows(1.0), index)


def entmax_loss(
    scores: ArrayLike, targets: ArrayLike, alpha: ArrayLike = 1.5, axis: int = -1
) -> Loss:
    """Return the Fenchel-Young loss of entmax, with its gradients.

    For a target y it is ``entmax_value(scores) - y.scores - S_alpha(y) / alpha``: convex in the
    scores, with gradient ``entmax(scores) - y``. At alpha = 1 it is KL(y || softmax), the
    cross-entropy of a class. Above 1 it is 0 once that class leads by 1 / (alpha-1).

    Parameters
    ----------
    scores, targets, axis
        As in `q_cross_entropy`.
    alpha : float or array_like
        As in `qfit.entmax`. A class's loss never rises with alpha, so to choose alpha use
        `fit_entmax`.

    Returns
    -------
    Loss

    Notes
    -----
    With the penalty F = -S_alpha / alpha and its convex conjugate F*, the loss is F*(scores) + F(y)
    - y.scores, which is never negative.

    References
    ----------
    .. [1] M. Blondel, A. F. T. Martins and V. Niculae, "Learning with Fenchel-Young losses",
       Journal of Machine Learning Research 21, 1-69 (2020).

    Examples
    --------
    >>> from qfit.learning import entmax_loss
    >>> entmax_loss([[2.0, 0.0], [0.0, 0.0]], [0, 0], alpha=2).loss
    array([0.  , 0.25])
    """
    rows = ScoreRows(as_scores(scores, "scores"), axis, "scores", scores)
    index = rows.index(alpha)
    return _evaluate(kernels.fill_entmax_loss, rows, targets, index, index)
