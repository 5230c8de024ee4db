import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from qfit.engine.newton_kernels import Outcome, make_newton, newton_step


def maximise(function, gradient, hessian, start, stop=lambda x: Outcome.RUNNING, **options):
    newton = make_newton(
        lambda _, x: (function(x),),
        lambda _, x, state: np.vstack([hessian(x), gradient(x)]),
        lambda _, x, step, length: x + length * step,
        lambda _, x, state: stop(x),
        **options,
    )
    return newton(None, np.array(start, float), 1.0)[:3]


@given(st.integers(1, 6), st.integers(0, 1000))
def test_a_short_step_uphill_solves_the_system(size, seed):
    rng = np.random.default_rng(seed)
    root, expected = rng.normal(size=(size, size)), rng.uniform(-1, 1, size)
    information = root @ root.T + np.eye(size)
    system = np.vstack([-np.tril(information), information @ expected])
    gain, longest, undamped = newton_step(system)
    assert undamped
    assert system[-1] == pytest.approx(expected)
    assert (gain, longest) == pytest.approx((expected @ information @ expected, max(abs(expected))))


@given(st.integers(1, 6), st.integers(0, 1000))
def test_any_hessian_gives_a_bounded_step_uphill(size, seed):
    rng = np.random.default_rng(seed)
    root, gradient = rng.normal(size=(size, size)), 100 * rng.normal(size=size)
    system = np.vstack([root + root.T, gradient])
    gain, longest, _ = newton_step(system)
    assert 0 < gain == pytest.approx(gradient @ system[-1])
    assert longest <= 2


@pytest.mark.parametrize("start", [(-1.2, 1), (0, 3), (5, -5)])
def test_follows_rosenbrocks_valley(start):
    functions = optimize.rosen, optimize.rosen_der, optimize.rosen_hess
    outcome, point, height = maximise(*(lambda x, f=f: -f(x) for f in functions), start)
    assert outcome == Outcome.CONVERGED
    assert point == pytest.approx([1, 1], abs=1e-9)
    assert height == pytest.approx(0, abs=1e-15)


GAMMA = (
    lambda x: 0.1 * math.log(x[0]) - x[0] if x[0] > 0 else -math.inf,
    lambda x: 0.1 / x - 1,
    lambda x: -0.1 / x**2,
)


def test_backs_off_from_points_that_are_not_allowed():
    outcome, point, _ = maximise(*GAMMA, [1])
    assert (outcome, point[0]) == (Outcome.CONVERGED, pytest.approx(0.1))
    assert maximise(*GAMMA, [-1])[0] == Outcome.STALLED


def test_a_plateau_is_not_a_maximum():
    outcome, _, height = maximise(
        lambda x: -np.exp(-x[0]), lambda x: np.exp(-x), lambda x: -np.exp(-x), [0]
    )
    assert (outcome, height) == (Outcome.FLAT, pytest.approx(0, abs=1e-12))


def test_an_endless_slope_ends_for_the_callers_reason_or_stalls():
    slope = (lambda x: x[0]), np.ones_like, np.zeros_like
    outcome, point, _ = maximise(
        *slope, [0], lambda x: Outcome.COLLAPSED if x[0] > 10 else Outcome.RUNNING
    )
    assert outcome == Outcome.COLLAPSED
    assert 10 < point[0] <= 12
    assert maximise(*slope, [0])[0] == Outcome.STALLED


def test_settles_on_a_kink_and_goes_on_along_it():
    ridge = (
        lambda x: -abs(x[0]) - np.cosh(x[1] - 30) ** 0.05 - x[2] ** 2,
        lambda x: [
            -np.sign(x[0]),
            -(np.cosh(x[1] - 30) ** 0.05) * np.tanh(x[1] - 30) / 20,
            -2 * x[2],
        ],
        lambda x: np.diag([-1e-3, -0.05, -2]),
    )
    _, point, height = maximise(*ridge, [0.37, 0, 1], kinked=lambda _, x: True)
    assert point == pytest.approx([0, 30, 0], abs=1e-4)
    assert maximise(*ridge, [0.37, 0, 1])[2] < height - 1e-3
