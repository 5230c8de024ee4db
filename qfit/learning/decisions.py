"""Exploring with an entropic index: the policies of a decision process, and the steps of a search.

A tabular process rewards the policy's Tsallis entropy. Its values are the fixed point of

    V = temperature entmax_value(Q / temperature, alpha),    Q = rewards + discount transitions V,

and its policy is entmax(Q / temperature, alpha).

A step of basin hopping adds a q-Gaussian draw to each coordinate.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from .._core import FloatArray
from .._core.arrays import Seed, as_float, read_only
from .._core.checks import finite, number, positive
from .._runtime import holding_interrupts, pd
from ..results.methods import Account, span
from ..results.plots import get_axes, thin
from ..results.report import Record, Report, Summary, Table, write_summary
from .weights import ScoreRows, as_scores, as_temperature, solve_with_value

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from scipy.optimize import Bounds
    from scipy.sparse import sparray, spmatrix

    Limits: TypeAlias = Bounds | ArrayLike | Sequence[tuple[float | None, float | None]]


_MAX_STEPS = 10_000  # One more is allowed for each state, since a chain of states can need that.
_OFF_ONE = 1e-6  # This allows for probabilities that were rounded to float32.
_SETTLED = 2e-14  # One sweep is rounded by this share of the values.
_LONGEST = 1e8  # Near q = 3 a draw can be inf, which no local minimiser survives.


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
    _asked: Record = field()  # The base class has a default, which must not become this field's.

    _RECORDED = ("values", "policy", "action_values", "returns")

    def __repr__(self) -> str:
        return "PolicyResult(states={}, actions={})".format(*self.policy.shape)

    def account(self) -> Account:
        size = "{:,} states and {:,} actions".format(*self.policy.shape)
        yield f"Newton's method solves the Tsallis decision process of {size}.", "Lee 2019"
        yield from (f"The {name} is {span(value)}." for name, value in self._asked.items())

    def to_frame(self) -> pd.DataFrame:
        """Return a DataFrame with each state's value, return and action probabilities.

        Examples
        --------
        >>> from qfit.learning import value_iteration
        >>> plan = value_iteration([[[1.0], [1.0]]], [[0.0, 0.5]], 0.5, alpha=2)
        >>> list(plan.to_frame())
        ['value', 'return', 'action_0', 'action_1']
        """
        actions = {f"action_{i}": column for i, column in enumerate(self.policy.T)}
        frame = pd.DataFrame({"value": self.values, "return": self.returns, **actions})
        return frame.rename_axis("state")

    def summary(self) -> Summary:
        """Return the first and last states as text.

        Examples
        --------
        >>> from qfit.learning import value_iteration
        >>> plan = value_iteration([[[1.0], [1.0]]], [[0.0, 0.5]], 0.5, alpha=2)
        >>> print(plan.summary())
        The policy uses 2 of 2 actions in a mean state
        ...
        """
        used, actions = np.count_nonzero(self.policy, axis=1).mean(), self.policy.shape[1]
        title = f"The policy uses {used:.3g} of {actions} actions in a mean state"
        frame = self.to_frame()
        text = frame.to_string(max_rows=12, max_cols=10, float_format="{:.4g}".format)
        return write_summary(title, (), [Table(text, frame.reset_index())])

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the policy as an image, in which actions that are never taken are blank.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        Axes

        Examples
        --------
        >>> from qfit.learning import value_iteration
        >>> plan = value_iteration([[[1.0], [1.0]]], [[0.0, 0.5]], 0.5, alpha=2)
        >>> ax = plan.plot()
        """
        ax, (states, actions) = get_axes(ax), self.policy.shape
        shown = np.ma.masked_equal(self.policy[np.ix_(thin(states), thin(actions))].T, 0)
        extent = (-0.5, states - 0.5, actions - 0.5, -0.5)
        image = ax.imshow(
            shown, vmin=0, vmax=1, aspect="auto", extent=extent, interpolation="nearest"
        )
        ax.figure.colorbar(image, ax=ax, label="probability (blank: exactly 0)")
        ax.set(xlabel="state", ylabel="action")
        ax.locator_params(integer=True)
        return ax


def _read_moves(
    transitions: ArrayLike | sparray | spmatrix, rewards: FloatArray
) -> tuple[FloatArray | sparray, FloatArray]:
    """Return the transitions as a matrix with a row for each state and action, and their sums."""
    states, actions = rewards.shape
    wanted: tuple[int, ...]
    moves: FloatArray | sparray
    if hasattr(transitions, "tocsr"):
        from scipy import sparse  # The caller has loaded it.

        moves = sparse.csr_array(transitions, dtype=float, copy=True)
        wanted = rewards.size, states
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
    return moves, np.where(rewards > -math.inf, totals, 1.0)


def _accumulate(moves: FloatArray | sparray, policy: FloatArray, gains: FloatArray) -> FloatArray:
    """Return the sums of each column of `gains` along the paths of a discounted policy."""
    states, actions = policy.shape
    if isinstance(moves, np.ndarray):
        chain = (policy[:, None] @ moves.reshape(states, actions, states))[:, 0]
        return np.asarray(np.linalg.solve(np.eye(states) - chain, gains), np.float64)
    with holding_interrupts():
        from scipy import sparse
        from scipy.sparse.linalg import spsolve

    pairs = np.arange(policy.size)
    mixing = sparse.csr_array((policy.ravel(), (pairs // actions, pairs)))
    return spsolve(sparse.eye_array(states, format="csr") - mixing @ moves, gains)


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
    index = ScoreRows(table, -1, "rewards", rewards).index(alpha)
    moves, totals = _read_moves(transitions, table)
    discounts = discount / totals  # Rounding in a sum would be magnified by 1 / (1 - discount).
    asked = {"discount": discount, "alpha": index.squeeze().copy(), "temperature": temperature}
    finite, values = np.where(table > -math.inf, table, 0.0), np.zeros(len(table))
    for _ in range(_MAX_STEPS + len(table)):
        action_values = table + discounts * (moves @ values).reshape(table.shape)
        policy, top, excess = solve_with_value(read_only(action_values), index, temperature)
        residual = top + temperature * excess - values
        # Newton's step sums at once the sweeps that would follow under the current policy.
        gains = np.column_stack([residual, (policy * finite).sum(axis=1)])
        step, returns = _accumulate(moves, policy * discounts, gains).T
        if not abs(residual).max() > _SETTLED * max(abs(values).max(), abs(top).max()):
            return PolicyResult(values, policy, action_values, returns.copy(), asked)
        values = values + step
        if not np.isfinite(values).all():
            raise ValueError("the values overflow; use smaller units for rewards and temperature")
    raise ValueError(f"the values do not settle at discount {discount}; lower it")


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
        with holding_interrupts():  # It loads scipy.stats, which policies do not need.
            from ..distributions.univariate import qgaussian
        self._law, self._rng = qgaussian, np.random.default_rng(rng)

    def __call__(self, x: ArrayLike) -> FloatArray:
        """Return a new point near `x`."""
        start = as_float(x, "x")
        draws = self._law.rvs(self.q, size=start.shape, rng=self._rng)
        moved = start + self.stepsize * np.clip(draws, -_LONGEST, _LONGEST)
        if self._limits is None:
            return moved
        if len(self._limits) not in (1, start.size):
            raise ValueError(f"bounds has {len(self._limits)} pairs for {start.size} coordinates")
        return _reflect(moved.ravel(), *self._limits.T).reshape(start.shape)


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
