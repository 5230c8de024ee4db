"""What follows from entmax's definition, for any scores and any alpha."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

import qfit
from qfit import learning

ALPHAS = st.floats(0.2, 6) | st.sampled_from([1.0, 1.5, 2.0])


@st.composite
def scores(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    return rng.normal(size=draw(st.integers(2, 70))) * 10.0 ** draw(st.integers(-2, 1))


def objective(p, z, alpha):
    return p @ z + qfit.tsallis_entropy(p, alpha) / alpha


@given(scores(), ALPHAS, st.floats(1e-3, 1))
def test_no_other_weights_do_better(z, alpha, share):
    best = qfit.entmax(z, alpha)
    other = (1 - share) * best + share * np.random.default_rng(0).dirichlet(np.ones(z.size))
    assert objective(best, z, alpha) == pytest.approx(qfit.entmax_value(z, alpha), 1e-10, 1e-12)
    assert objective(other, z, alpha) < objective(best, z, alpha)


@given(scores(), ALPHAS, st.floats(-50, 50))
def test_a_shift_and_an_order_of_the_scores_change_nothing(z, alpha, shift):
    order = np.random.default_rng(1).permutation(z.size)
    assert_allclose(qfit.entmax(z[order] + shift, alpha), qfit.entmax(z, alpha)[order], atol=1e-7)
    moved = qfit.entmax_value(z + shift, alpha)
    assert moved == pytest.approx(qfit.entmax_value(z, alpha) + shift, abs=1e-10)


@given(scores(), st.floats(1.05, 6))
def test_an_option_without_weight_may_as_well_be_masked(z, alpha):
    weights = qfit.entmax(z, alpha)
    assert_allclose(qfit.entmax(np.where(weights > 0, z, -np.inf), alpha), weights, atol=1e-9)


@given(scores())
def test_sparsemax_is_the_projection_that_sorting_finds(z):
    falling = np.sort(z)[::-1]
    thresholds = (falling.cumsum() - 1) / np.arange(1, z.size + 1)
    expected = np.maximum(z - thresholds[falling > thresholds][-1], 0)
    assert_allclose(qfit.sparsemax(z), expected, atol=1e-13)


@given(scores(), ALPHAS)
def test_the_loss_is_least_where_the_weights_are_the_target(z, alpha):
    weights = qfit.entmax(z, alpha)
    loss, slopes, _ = learning.entmax_loss(z[None], weights[None], alpha)
    assert_allclose(loss, 0, atol=1e-10)
    assert_allclose(slopes, 0, atol=1e-10)
    wrong = learning.entmax_loss(z[None], [int(z.argmin())], alpha)
    assert wrong[0] > 0
    assert_allclose(wrong[1][0], weights - np.eye(z.size)[z.argmin()], atol=1e-12)


@given(scores(), st.floats(-1, 0.99))
def test_the_q_cross_entropy_is_the_box_cox_transform_of_the_softmax(z, q):
    loss = learning.q_cross_entropy(z[None], [0], q)[0]
    assert_allclose(loss, -special.boxcox(special.softmax(z)[0], 1 - q), rtol=1e-9, atol=1e-15)
    assert loss <= 1 / (1 - q) * (1 + 1e-15)


@given(scores(), st.floats(0.01, 10))
def test_gibbs_weights_are_the_softmax_with_a_prior(risks, temperature):
    prior = np.random.default_rng(2).dirichlet(np.ones(risks.size))
    logs = np.log(prior) - risks / temperature
    weights = qfit.gibbs_weights(risks, temperature, prior=prior)
    assert_allclose(weights, special.softmax(logs), rtol=1e-9, atol=1e-300)
    least = qfit.gibbs_minimum(risks, temperature, prior=prior)
    assert least == pytest.approx(-temperature * special.logsumexp(logs), 1e-9, 1e-12)
