"""Plots of fitted choice probabilities and of policies."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, TypeAlias, cast

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from .._core import BoolArray, FloatArray
from .._core.arrays import Seed, as_float, read_only
from .._core.checks import FitError, finite, held_parameters, number, positive
from .._runtime import pd
from ..engine.likelihood import Likelihood, Parameter, Space
from ..engine.maximum import maximise
from ..results.checks import DISTANCES, uniform_distance
from ..results.plots import add_legend, get_axes, thin
from ..results.report import Report, Summary
from ..results.result import ModelResult
from .weights import (
    Rows,
    as_labels,
    as_scores,
    as_temperature,
    for_all_rows,
    solve,
    solve_with_value,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from scipy.optimize import Bounds
    from scipy.sparse import sparray, spmatrix

_BINS = 20


def draw_calibration(
    weights: NDArray[np.floating], labels: NDArray[np.intp], label: str, ax: Axes | None
) -> Axes:
    """Draw the share of options chosen against their mean weight, in equal bins of weight."""
    ax, flat = get_axes(ax), weights.ravel()
    bins = np.minimum(_BINS * weights, _BINS - 1).astype(np.intp)
    offered = np.bincount(bins.ravel(), minlength=_BINS)
    chosen = np.bincount(bins[np.arange(len(labels)), labels], minlength=_BINS)[offered > 0]
    expected, offered = np.bincount(bins.ravel(), flat, _BINS)[offered > 0], offered[offered > 0]
    mean = expected / offered
    errors = 2 * np.sqrt(abs(mean * (1 - mean)) / offered)
    ax.plot([0, 1], [0, 1], color="0.6", label=label)
    ax.errorbar(mean, chosen / offered, errors, fmt="o", label="observed ± 2 standard errors")
    ax.set(xlabel="fitted probability", ylabel="share chosen", ylim=(-0.03, 1.03))
    add_legend(ax)
    return ax


def draw_policy(policy: NDArray[np.floating], ax: Axes | None) -> Axes:
    """Draw the policy as an image in which actions that are never taken are blank."""
    ax, (states, actions) = get_axes(ax), policy.shape
    shown = np.ma.masked_equal(policy[np.ix_(thin(states), thin(actions))].T, 0)
    extent = (-0.5, states - 0.5, actions - 0.5, -0.5)
    image = ax.imshow(shown, vmin=0, vmax=1, aspect="auto", extent=extent, interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label="probability (blank: exactly 0)")
    ax.set(xlabel="state", ylabel="action")
    ax.locator_params(integer=True)
    return ax


# Alpha and temperature from scores and the choices that were made among them.

_NAMES = ("alpha", "temperature")
_ALPHAS = (0.01, 20.0)
_WIDEST = 1e100  # the temperature stays within this factor of a typical gap between scores
_DENSE_ALPHA = 0.9  # below 1 no choice is impossible, which makes a safe first stage


class _Choices(Likelihood):
    """Each option's score less the best in its row, in units of `unit`, and the one chosen."""

    statistics = tuple(DISTANCES)
    smooth = False  # the likelihood has a cusp wherever an option joins the support

    def __init__(self, gaps: FloatArray, labels: NDArray[np.intp], unit: float) -> None:
        self.gaps, self.labels, self.unit = gaps, labels, unit
        self.weights = np.ones(labels.size)
        self.step = min(0.3 / math.sqrt(labels.size), 0.02)  # wide enough to span many cusps
        temperature = Parameter.positive("temperature", unit, (unit / _WIDEST, unit * _WIDEST))
        self.space = Space([Parameter.positive("alpha", within=_ALPHAS), temperature])

    def probabilities(self, alpha: float, temperature: float) -> FloatArray:
        return solve(self.gaps, for_all_rows(alpha), 1.0, temperature / self.unit)[0]

    def terms(self, values: FloatArray) -> FloatArray:
        chosen = np.arange(self.labels.size), self.labels
        return np.log([self.probabilities(*each)[chosen] for each in values.tolist()])

    def feasible(self, point: FloatArray, free: BoolArray) -> FloatArray:
        """Raise the temperature, or else lower alpha, until every choice has some weight."""
        step = np.array([0.0, 0.5] if free[1] else [-0.5, 0.0])
        while free.any() and abs(point).max() < math.log(_WIDEST):
            if self.total(point[None])[0] > -math.inf:
                break
            point = point + step
        return point

    def starts(self, alpha: float = _DENSE_ALPHA) -> Iterator[tuple[float, float]]:
        """Fit the temperature at a safe alpha, and follow the likelihood's ridge to `alpha`.

        A weight p responds to its score as p^(2-alpha) / temperature, so on the ridge the log
        temperature rises by about the mean of -log p for each unit of alpha.
        """
        dense = maximise(self, {"alpha": _DENSE_ALPHA}, [(_DENSE_ALPHA, self.unit)])
        rise = -dense.llf / self.count * (alpha - _DENSE_ALPHA)
        yield alpha, dense.values[1] * math.exp(rise)

    def distance(self, statistic: str, values: FloatArray, generator: Generator) -> float:
        """Lay each row's options out by falling score, and put the choice at random in its share."""
        weights, chosen = self.probabilities(*values), (np.arange(self.labels.size), self.labels)
        own = self.gaps[chosen][:, None]
        before, tied = (
            (weights * rows).sum(axis=1) for rows in (self.gaps > own, self.gaps == own)
        )
        return uniform_distance(statistic, before + generator.random(before.size) * tied)

    def simulate(self, values: FloatArray, generator: np.random.Generator) -> Self:
        other = self.reweighted(self.weights)
        other.labels = generator.multinomial(1, self.probabilities(*values)).argmax(axis=1)
        return other


class EntmaxResult(ModelResult):
    """What `fit_entmax` found. It has the methods of every likelihood fit.

    Attributes
    ----------
    alpha, temperature : float
        The choices are most likely under ``entmax(scores / temperature, alpha)``.
    status : str
        "ok", or "alpha_limit" if alpha ended at 0.01 or 20, the limits of the search. A side of
        an interval on which the data sets no limit is 0 or inf.

    Examples
    --------
    >>> from qfit.learning import fit_entmax
    >>> res = fit_entmax([[1.0, 0.0]] * 4, [0, 0, 0, 1], fixed={"alpha": 2})
    >>> round(res.temperature, 3)
    2.0
    """

    def _title(self) -> str:
        return f"Entmax fit by maximum likelihood to {self.nobs:,} choices"

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw how often options were chosen against their fitted weight; return the axes."""

        choices = self.fit.best.likelihood
        assert isinstance(choices, _Choices)
        label = f"alpha = {self.alpha:.3g}, temperature = {self.temperature:.3g}"
        return draw_calibration(choices.probabilities(*self.params), choices.labels, label, ax)


def _read_choices(scores: ArrayLike, choices: ArrayLike, axis: int) -> _Choices:
    rows = Rows(as_float(as_scores(scores, "scores"), "scores"), axis, "scores")
    labels, top = as_labels(choices, rows, "choices"), rows.matrix.max(axis=1, keepdims=True)
    if not np.isfinite(top).all():
        raise ValueError("a row of scores holds NaN or +inf, or is all masked; drop it")
    gaps = rows.matrix - top
    if np.isinf(gaps[np.arange(len(labels)), labels]).any():
        raise ValueError("a choice names a masked option; unmask it or drop that row")
    # The runners-up set the unit, as scores far behind may be stand-ins for -inf.
    seconds = np.max(gaps, axis=1, where=gaps < 0, initial=-math.inf)
    if not np.isfinite(seconds).any():
        raise FitError("no row has two different scores, so the choices say nothing about them")
    unit = -float(np.median(seconds[seconds > -math.inf]))
    with np.errstate(over="ignore"):
        return _Choices(read_only(gaps / unit), labels, unit)


def _check_informative(data: _Choices, held: Mapping[str, float]) -> None:
    """Refuse choices that cannot determine a free temperature."""
    if not data.gaps[np.arange(data.labels.size), data.labels].any():
        raise FitError("every choice has the best score, so the temperature would be 0; fix it")
    if not held and data.gaps.shape[1] == 2 and np.ptp(data.gaps.min(axis=1)) < 1e-9:
        raise FitError("one pair of scores cannot tell alpha from temperature; fix one of them")


def fit_entmax(
    scores: ArrayLike,
    choices: ArrayLike,
    *,
    fixed: Mapping[str, float] | None = None,
    axis: int = -1,
) -> EntmaxResult:
    """Fit alpha and temperature by maximum likelihood to choices drawn from entmax weights.

    Parameters
    ----------
    scores : array_like
        The options' scores, a row for each choice; -inf masks an option that was not on offer.
    choices : array_like
        The position of the option chosen in each row.
    fixed : dict, optional
        Holds "alpha" or "temperature" at a value. ``{"alpha": 1}`` is the temperature scaling
        of a softmax.
    axis : int
        The axis of the options.

    Returns
    -------
    EntmaxResult

    Raises
    ------
    FitError
        If every choice has the best score, or higher scores are not chosen more often.

    Examples
    --------
    >>> import numpy as np, qfit
    >>> rng = np.random.default_rng(0)
    >>> scores = rng.normal(size=(10_000, 5))
    >>> choices = rng.multinomial(1, qfit.entmax(scores / 2, 1.5)).argmax(axis=1)
    >>> qfit.learning.fit_entmax(scores, choices).params.round(1)
    array([1.5, 1.9])
    """
    held = held_parameters(fixed, _NAMES)
    if held.get("alpha", 1) > _ALPHAS[1]:
        raise ValueError(f"alpha can be fixed at {_ALPHAS[1]:g} at most; got {held['alpha']}")
    data = _read_choices(scores, choices, axis)
    alpha = data.space.parameters[0].check(held.get("alpha", _DENSE_ALPHA))
    if "temperature" in held:
        best = maximise(data, held, [(alpha, held["temperature"])])
    else:
        _check_informative(data, held)
        best = maximise(data, held, data.starts(alpha))
        at_random = -np.log(np.isfinite(data.gaps).sum(axis=1)).sum()
        if -math.inf < best.llf < at_random + 1e-6:
            raise FitError(
                "higher scores are not chosen more often; if these are costs, negate them"
            )
    if best.llf == -math.inf:
        raise FitError(f"a choice is impossible with fixed={fixed}; lower alpha or free the rest")
    return EntmaxResult(best, "Entmax")


# Tabular decision processes in which the policy's Tsallis entropy is rewarded.

_MAX_STEPS = 10_000  # beyond one for each state, which a chain of states can need
_OFF_ONE = 1e-6  # allows for probabilities that were rounded to float32
_SETTLED = 2e-14  # the rounding of one sweep, relative to the values


@dataclass(frozen=True, repr=False, eq=False)
class PolicyResult(Report):
    """What `value_iteration` found.

    Attributes
    ----------
    values : ndarray, shape (states,)
        The best discounted sum of rewards and entropy bonuses from each state.
    policy : ndarray, shape (states, actions)
        The probability of each action, ``entmax(action_values / temperature, alpha)``.
    action_values : ndarray, shape (states, actions)
        Each action's reward plus the discounted value of where it leads.
    returns : ndarray, shape (states,)
        What the policy earns from each state in rewards alone.

    Examples
    --------
    >>> from qfit.learning import value_iteration
    >>> res = value_iteration([[[1.0], [1.0]]], [[0.0, 0.5]], 0.5, alpha=2)
    >>> res.policy, res.returns
    (array([[0.25, 0.75]]), array([0.75]))
    """

    values: FloatArray
    policy: FloatArray
    action_values: FloatArray
    returns: FloatArray

    def __repr__(self) -> str:
        return "PolicyResult(states={}, actions={})".format(*self.policy.shape)

    def to_frame(self) -> pd.DataFrame:
        """Return a DataFrame with each state's value, return and action probabilities."""

        actions = {f"action_{i}": column for i, column in enumerate(self.policy.T)}
        frame = pd.DataFrame({"value": self.values, "return": self.returns, **actions})
        return frame.rename_axis("state")

    def summary(self) -> Summary:
        """Return the first and last states as text."""
        used, actions = np.count_nonzero(self.policy, axis=1).mean(), self.policy.shape[1]
        table = self.to_frame().to_string(max_rows=12, max_cols=10, float_format="{:.4g}".format)
        return Summary(f"The policy uses {used:.3g} of {actions} actions in a mean state\n{table}")

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the probability of each action in each state; return the axes."""

        return draw_policy(self.policy, ax)


def _read_moves(
    transitions: ArrayLike | sparray | spmatrix, rewards: FloatArray
) -> FloatArray | sparray:
    """Return the transitions as a matrix with a row for each state and action."""
    states, actions = rewards.shape
    wanted: tuple[int, ...]
    moves: FloatArray | sparray
    if hasattr(transitions, "tocsr"):
        from scipy import sparse

        moves = sparse.csr_array(transitions, dtype=float, copy=True)
        wanted = (rewards.size, states)
    else:
        moves, wanted = as_float(transitions, "transitions"), (states, actions, states)
    if moves.shape != wanted:
        raise ValueError(
            f"transitions must have shape {wanted} to match rewards; got {moves.shape}"
        )
    moves = moves.reshape(rewards.size, states)
    totals = (moves @ np.ones(states)).reshape(rewards.shape)
    if not (moves.min() >= 0 and np.isfinite(totals).all()):
        raise ValueError("transitions must be finite and not negative")
    wrong = np.argwhere((abs(totals - 1) > _OFF_ONE) & (rewards > -math.inf))
    if wrong.size:
        state, action = wrong[0]
        raise ValueError(
            f"transitions from state {state} by action {action} sum to {totals[state, action]:g}, "
            "not 1; let a final state lead to itself, and bar an action with a reward of -inf"
        )
    return moves


def _accumulate(
    moves: FloatArray | sparray, policy: FloatArray, discount: float, gains: FloatArray
) -> FloatArray:
    """Return the discounted sums of each column of `gains` along the policy's paths."""
    states, actions = policy.shape
    if isinstance(moves, np.ndarray):
        chain = (policy[:, None] @ moves.reshape(states, actions, states))[:, 0]
        return np.asarray(np.linalg.solve(np.eye(states) - discount * chain, gains), np.float64)
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    pairs = np.arange(policy.size)
    mixing = sparse.csr_array((policy.ravel(), (pairs // actions, pairs)))
    return spsolve(sparse.eye_array(states, format="csr") - discount * (mixing @ moves), gains)


def value_iteration(
    transitions: ArrayLike | sparray | spmatrix,
    rewards: ArrayLike,
    discount: float,
    *,
    alpha: ArrayLike = 2.0,
    temperature: float = 1.0,
) -> PolicyResult:
    """Find the policy that maximises discounted rewards plus temperature S_alpha(policy) / alpha.

    The values are the fixed point of ``V = temperature * entmax_value(Q / temperature, alpha)``
    with ``Q = rewards + discount * transitions @ V``, to rounding error.

    Parameters
    ----------
    transitions : array_like, shape (states, actions, states)
        The probability of each next state. A SciPy sparse matrix has shape
        (states * actions, states), with the actions of one state in consecutive rows.
    rewards : array_like, shape (states, actions)
        The expected reward; -inf bars an action.
    discount : float
        From 0 up to, but not including, 1.
    alpha : float or array_like
        One value, or one for each state. It gives soft value iteration at 1; above 1 poor actions
        are never taken.
    temperature : float
        The weight of the entropy; 0 gives ordinary value iteration.

    Returns
    -------
    PolicyResult

    Notes
    -----
    This is the Tsallis decision process of [1]_, with the entropy divided by alpha. Each step is
    Newton's: it solves (I - discount P) step = residual, where P is the chain of states under the
    current policy.

    References
    ----------
    .. [1] K. Lee, S. Kim, S. Lim, S. Choi and S. Oh, "Tsallis reinforcement learning: a unified
       framework for maximum entropy reinforcement learning" (2019).

    Examples
    --------
    >>> from qfit.learning import value_iteration
    >>> stay_or_move = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
    >>> value_iteration(stay_or_move, [[0, 0], [1, 0]], 0.9, temperature=0.5).values.round(6)
    array([ 9., 10.])
    """
    table = as_float(as_scores(rewards, "rewards"), "rewards")
    if table.ndim != 2 or not table.size:
        raise ValueError(f"rewards must have shape (states, actions); got {table.shape}")
    if not np.isfinite(table.max(axis=1)).all():
        raise ValueError("rewards must be finite or -inf, and each state needs a finite one")
    discount, temperature = number(discount, "discount"), as_temperature(temperature)
    if not 0 <= discount < 1:
        raise ValueError(f"discount must be at least 0 and below 1; got {discount}")
    index, moves = Rows(table, -1, "rewards").index(alpha), _read_moves(transitions, table)
    finite, values = np.where(table > -math.inf, table, 0.0), np.zeros(len(table))
    for _ in range(_MAX_STEPS + len(table)):
        action_values = table + discount * (moves @ values).reshape(table.shape)
        policy, top, excess = solve_with_value(read_only(action_values), index, temperature)
        residual = top + temperature * excess - values
        # Newton's step sums at once the sweeps that would follow under the current policy.
        gains = np.column_stack([residual, (policy * finite).sum(axis=1)])
        step, returns = _accumulate(moves, policy, discount, gains).T
        if not abs(residual).max() > _SETTLED * max(abs(values).max(), abs(top).max()):
            return PolicyResult(values, policy, action_values, returns.copy())
        values = values + step
        if not np.isfinite(values).all():
            raise ValueError("the values overflow; use smaller units for rewards and temperature")
    raise ValueError(f"the values do not settle at discount {discount}; lower it")


# A step for basin hopping whose jumps have a q-Gaussian law.

if TYPE_CHECKING:
    Limits: TypeAlias = Bounds | ArrayLike | Sequence[tuple[float | None, float | None]]

_LONGEST = 1e8  # step sizes; near q = 3 a draw can be inf, which no local minimiser survives


class QGaussianStep:
    """A ``take_step`` for `scipy.optimize.basinhopping` that adds q-Gaussian noise.

    Each coordinate gets its own draw, cut off at 1e8 step sizes.

    Parameters
    ----------
    q : float
        Below 3. The steps are normal at 1 and Cauchy at 2: mostly short, and now and then long.
    stepsize : float
        The scale of a step. `basinhopping` adapts this attribute as it runs.
    bounds : sequence of (low, high) or scipy.optimize.Bounds, optional
        Steps are reflected at these limits; None is no limit. Give the local minimiser the same.
    rng : int or numpy.random.Generator, optional
        The source of the steps, which `basinhopping`'s own ``rng`` does not seed.

    Notes
    -----
    The new point is x + stepsize z, where z is a standard q-Gaussian draw. Basin hopping is the
    method of [1]_, and such jumps are those of generalised simulated annealing [2]_.

    References
    ----------
    .. [1] D. J. Wales and J. P. K. Doye, Journal of Physical Chemistry A 101, 5111 (1997).
    .. [2] C. Tsallis and D. A. Stariolo, "Generalized simulated annealing", Physica A 233, 395-406
       (1996).

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.optimize import basinhopping
    >>> from qfit.learning import QGaussianStep
    >>> def bumpy(x):
    ...     return x[0] ** 2 - 10 * np.cos(2 * np.pi * x[0])
    >>> step = QGaussianStep(q=2, rng=0)
    >>> round(float(basinhopping(bumpy, [4.0], niter=40, take_step=step, rng=0).fun), 6)
    -10.0
    """

    def __init__(
        self,
        q: float = 2.0,
        stepsize: float = 0.5,
        *,
        bounds: Limits | None = None,
        rng: Seed = None,
    ) -> None:
        self.q, self.stepsize = finite(q, "q"), positive(stepsize, "stepsize")
        if self.q >= 3:
            raise ValueError(f"q must be below 3; got {q}")
        self._limits = None if bounds is None else _read_bounds(bounds)
        self._rng = np.random.default_rng(rng)

    def __call__(self, x: ArrayLike) -> FloatArray:
        """Return a new point near `x`."""
        from ..distributions.univariate import (
            qgaussian,  # it loads scipy.stats, which the losses do not need
        )

        start = as_float(x, "x")
        draws = qgaussian.rvs(self.q, size=start.shape, rng=self._rng)
        moved = start + self.stepsize * np.clip(draws, -_LONGEST, _LONGEST)
        if self._limits is None:
            return moved
        if len(self._limits) not in (1, start.size):
            raise ValueError(f"bounds has {len(self._limits)} pairs for {start.size} coordinates")
        return _reflect(moved, *self._limits.T)


def _read_bounds(bounds: Limits) -> FloatArray:
    if hasattr(bounds, "lb") and hasattr(bounds, "ub"):
        bounds = np.column_stack([bounds.lb, bounds.ub])
    limits = as_float(cast(ArrayLike, bounds), "bounds")
    if limits.ndim != 2 or limits.shape[1] != 2 or (limits[:, 0] > limits[:, 1]).any():
        raise ValueError("bounds must be a (low, high) pair for each coordinate, with low <= high")
    return np.where(np.isnan(limits), [-math.inf, math.inf], limits)


def _reflect(x: FloatArray, low: FloatArray, high: FloatArray) -> FloatArray:
    """Fold `x` into its limits; clipping would pile the long steps up on the walls."""
    wall, width = np.clip(x, low, high), high - low
    beyond = np.fmod(abs(x - wall), np.where(width > 0, 2 * width, 1.0))
    return np.clip(wall + np.sign(wall - x) * np.minimum(beyond, 2 * width - beyond), low, high)
