"""The general engine against closed forms, statsmodels and the compiled fit."""

import math

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats

import qfit
from qfit.engine import Counts, CurveLikelihood, Parameter, Points, Space, maximise
from qfit.engine.likelihood import differentiate
from qfit.engine.maximum import crossing, function_interval
from qfit.engine.sandwich import CovType
from qfit.results import ModelResult

X = np.linspace(0, 2, 40)
DESIGN = sm.add_constant(X)
LINE = [Parameter.real("a"), Parameter.real("b")]
COUNTS = np.random.default_rng(0).poisson(np.exp(1 - 1.5 * X)).astype(float)


def decay():
    return CurveLikelihood(Counts(COUNTS), lambda a, b: np.exp(a + b * X), LINE, [(0, 0)])


@given(st.floats(-30, 30), st.floats(1e-3, 1e3))
def test_coordinates_round_trip_and_rise(t, unit):
    space = Space([Parameter.real("a", 5, unit), Parameter.positive("b", unit)])
    point = np.array([t, t])
    assert_allclose(space.coordinates(space.values(point)), point, atol=1e-9)
    assert (space.values(point + 0.1) > space.values(point)).all()


def test_differences_are_exact_for_a_quadratic():
    matrix = np.array([[2.0, 1, 0], [1, 3, -1], [0, -1, 4]])
    point = np.array([1.0, 2, 3])
    state = differentiate(lambda x: 0.5 * (x @ matrix * x).sum(axis=1), point, np.eye(3), 0.1)
    assert_allclose(state.gradient, matrix @ point)
    assert_allclose(state.hessian, matrix, atol=1e-9)


@pytest.mark.parametrize("step", [1e-3, 1, 100])
def test_crossing_finds_roots_jumps_and_none(step):
    assert crossing(lambda d: d * d / 4 - 1, step) == pytest.approx(2, rel=1e-6)
    assert crossing(lambda d: -0.5 if d < 3 else math.inf, step) == pytest.approx(3)
    assert crossing(lambda d: -1 / (1 + d) - 0.1, step, farthest=1e4) == math.inf


def test_correlated_points_are_generalised_least_squares():
    cov = 0.6 ** np.abs(np.subtract.outer(range(40), range(40)))
    y = np.random.default_rng(1).multivariate_normal(1 + 2 * X, cov)
    points = Points(y, np.linalg.cholesky(cov))
    result = ModelResult(
        maximise(CurveLikelihood(points, lambda a, b: a + b * X, LINE, [(0, 0)])), ""
    )
    gls = sm.GLS(y, DESIGN, cov).fit(cov_type="fixed scale")
    assert_allclose(result.params, gls.params, rtol=1e-7)
    assert_allclose(result.conf_int(), gls.conf_int(), rtol=1e-5)
    assert result.llf == pytest.approx(stats.multivariate_normal(gls.fittedvalues, cov).logpdf(y))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (CovType(), {}),
        (CovType("HC0"), {"cov_type": "HC0"}),
        (CovType("HAC", 3), {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}}),
    ],
)
def test_counts_are_poisson_regression(ours, theirs):
    result = ModelResult(maximise(decay()), "", ours)
    glm = sm.GLM(COUNTS, DESIGN, sm.families.Poisson()).fit(**theirs)
    assert_allclose([*result.params, result.llf], [*glm.params, glm.llf], rtol=1e-6)
    assert_allclose(result.cov_params(), glm.cov_params(), rtol=1e-4)


def test_a_functions_interval_is_that_of_the_model_rewritten_in_it():
    def llf(height):  # the expected count at x = 3, far outside the data
        loss = lambda b: -stats.poisson.logpmf(COUNTS, height * np.exp(b * (X - 3))).sum()  # noqa: E731
        return -optimize.minimize_scalar(loss, (-2, -1)).fun

    best = maximise(decay())
    for end in function_interval(best, lambda a, b: np.exp(a + 3 * b), 2.0):
        assert 2 * (best.llf - llf(end)) == pytest.approx(4, rel=1e-3)


@pytest.mark.parametrize("error", [1e-1, 1e-3, 1e-6])
def test_a_curved_functions_interval_is_exact_and_takes_few_steps(error):
    heights, calls = 1 + 2 * X + error * np.random.default_rng(2).normal(size=40), []

    def line(a, b):
        calls.append(None)
        return a + b * X

    best = maximise(CurveLikelihood(Points(heights, np.full(40, error)), line, LINE, [(0, 0)]))
    calls.clear()
    found = function_interval(best, lambda a, b: np.exp(5 * (a + b)), 2.0)
    # A linear function of a least-squares fit has a symmetric interval.
    ols, at = sm.OLS(heights, DESIGN).fit(), np.ones(2)
    half = 2 * error * math.sqrt(at @ ols.normalized_cov_params @ at)
    assert_allclose(np.log(found) / 5 - ols.params.sum(), [-half, half], rtol=1e-4)
    assert len(calls) < 100


def test_held_parameters_limits_and_starts():
    held = maximise(decay(), {"b": 0.0})
    assert_allclose(held.values, [np.log(COUNTS.mean()), 0], atol=1e-7)
    rising = [LINE[0], Parameter.real("b", within=(0, 5))]
    edge = maximise(CurveLikelihood(Counts(COUNTS), decay().curve, rising, [(0, 1)]))
    assert edge.status == "b_limit" and edge.llf == pytest.approx(held.llf)
    wave = Points(np.sin(7 * X), np.full(40, 0.1))
    curve, frequency = lambda w: np.sin(w * X), [Parameter.real("w")]
    assert maximise(CurveLikelihood(wave, curve, frequency, [[1]])).values != pytest.approx(7)
    assert maximise(CurveLikelihood(wave, curve, frequency, [[1], [6.5]])).values == pytest.approx(
        7
    )


def test_impossible_data_is_an_error():
    negative = CurveLikelihood(Counts(COUNTS), lambda a, b: 0 * a * X, LINE, [(0, 0)])
    with pytest.raises(qfit.FitError, match="outside"):
        ModelResult(maximise(negative), "")
