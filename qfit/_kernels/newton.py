"""Damped Newton ascent, for any number of parameters."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .jit import kernel

CONVERGED, UNIFORM, COLLAPSED, FLAT, STALLED = range(5)
"""How a climb ends: at a maximum, on the way to the uniform limit, on the way to a spike of
infinite likelihood, on a plateau that has no maximum, or with no progress."""
CLIMBING = -1

_MOST_STEPS = 300
_LONGEST_STEP = 2.0


@kernel
def newton_step(system: Any) -> tuple[float, float, bool]:
    """Overwrite the last row of `system`, the gradient, with the step; the Hessian is above it.

    Return gradient . step, the step's largest component, and whether the Hessian is negative
    definite. Where it is not, pivots change sign, so that the step still leads uphill.
    """
    size = system.shape[1]
    concave = True
    for j in range(size):
        pivot = -system[j, j]
        concave &= pivot > 0.0
        system[j, j] = pivot = max(abs(pivot), 1e-200)
        for i in range(j + 1, size + 1):
            for column in range(j + 1, min(i + 1, size)):
                system[i, column] += system[i, j] * system[column, j] / pivot
    gain = longest = 0.0
    for j in range(size - 1, -1, -1):
        total = system[size, j]
        gain += total * total / system[j, j]
        for i in range(j + 1, size):
            total += system[i, j] * system[size, i]
        system[size, j] = total / system[j, j]
        longest = max(longest, abs(system[size, j]))
    return gain, longest, concave


def make_climb(
    evaluate: Callable[..., Any],
    linearise: Callable[..., Any],
    move: Callable[..., Any],
    verdict: Callable[..., int],
) -> Callable[..., Any]:
    """Return the optimiser for one kind of problem; it runs as Python, or compiled as a `routine`.

    Parameters
    ----------
    evaluate : (problem, point) -> state
        ``state[0]`` is the log-likelihood, -inf where the point is not allowed.
    linearise : (problem, point, state) -> system
        The Hessian (its lower triangle is read) above the gradient, in local coordinates in which
        a step of 1 is long.
    move : (problem, point, step, length) -> point
        Follows ``length * step`` in those coordinates.
    verdict : (problem, point, state) -> int
        CLIMBING, or the reason to give up.
    """

    def climb(problem: Any, point: Any, count: float) -> tuple[int, Any, float, Any]:
        """Return the outcome, the last point, its log-likelihood and the last state."""
        tolerance = max(min(1e-13 * count, 1e-7), 1e-15 * count)
        state = evaluate(problem, point)
        outcome = CLIMBING if state[0] > -math.inf else STALLED
        steps = 0
        while outcome == CLIMBING:
            system = linearise(problem, point, state)
            gain, longest, concave = newton_step(system)
            step = system[-1]
            if gain < tolerance and concave and longest < 1e-3:
                return CONVERGED, move(problem, point, step, 1.0), state[0] + 0.5 * gain, state
            steps += 1
            if gain < 1e-2 * tolerance or not gain < math.inf or steps > _MOST_STEPS:
                return FLAT if gain < 1e4 * tolerance else STALLED, point, state[0], state
            floor = state[0] - 1e-11 * count - 1e-14 * abs(state[0])  # less its rounding error
            length = _LONGEST_STEP / max(longest, _LONGEST_STEP)
            outcome = STALLED
            for _ in range(30):
                trial = move(problem, point, step, length)
                reached = evaluate(problem, trial)
                if reached[0] >= floor + 1e-2 * length * gain:
                    point, state = trial, reached
                    outcome = verdict(problem, point, state)
                    break
                length *= 0.4
        return outcome, point, state[0], state

    return climb
