"""Both losses against their definitions and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import qfit
from qfit.learning import entmax_loss, q_cross_entropy

RNG = np.random.default_rng(0)
SCORES, LABELS = RNG.normal(size=(6, 4)), RNG.integers(4, size=6)
SOFT = qfit.sparsemax(RNG.normal(size=(6, 4)))
both = pytest.mark.parametrize("function", [entmax_loss, q_cross_entropy])


@both
def test_index_one_is_the_cross_entropy(function):
    loss, gradient, _ = function(SCORES, LABELS, 1)
    assert_allclose(loss, -special.log_softmax(SCORES, axis=1)[range(6), LABELS], rtol=1e-14)
    assert_allclose(gradient, special.softmax(SCORES, axis=1) - np.eye(4)[LABELS], atol=1e-15)
    assert function([0, -5000], 1, 1).loss == 5000


def test_definitions():
    p = special.softmax(SCORES, axis=1)
    assert_allclose(q_cross_entropy(SCORES, SOFT, 0.3).loss, (SOFT * (1 - p**0.7)).sum(1) / 0.7)
    distances = ((np.array([SOFT, qfit.sparsemax(SCORES)]) - SCORES) ** 2).sum(axis=2)
    assert_allclose(
        entmax_loss(SCORES, SOFT, 2).loss, (distances[0] - distances[1]) / 2, atol=1e-15
    )
    assert entmax_loss([2.0, 0.0], 0, 1.5).loss == 0


@both
@pytest.mark.parametrize("targets", [LABELS, SOFT])
@pytest.mark.parametrize("index", [0.4, 1 - 1e-10, 1, 1.02, 1.5, 2, 3])
def test_gradients_match_finite_differences(function, targets, index):
    def slope(dz, dq):
        ahead, behind = (function(SCORES + s * dz, targets, index + s * dq).loss for s in (1, -1))
        return (ahead - behind) / 2e-6

    result = function(SCORES, targets, index)
    assert_allclose(result.grad_q, slope(0, 1e-6), rtol=1e-6, atol=1e-8)
    slopes = np.transpose([slope(dz, 0) for dz in 1e-6 * np.eye(4)])
    assert_allclose(result.grad_scores, slopes, rtol=1e-6, atol=1e-7)


@both
def test_one_hot_targets_other_axes_and_float32(function):
    expected = function(SCORES, LABELS, np.full(6, 0.8))
    for targets in (LABELS, np.eye(4, dtype=int)[LABELS].T):
        loss, gradient, slope = function(SCORES.T.astype("f4"), targets, 0.8, axis=0)
        for found, wanted in zip((loss, gradient.T, slope), expected, strict=True):
            assert_allclose(found, wanted.astype("f4"), atol=1e-6, strict=True)


@both
@pytest.mark.parametrize("targets", [[0, 0, 0], [[1, 0, 0]] * 3])
def test_masks_and_nan(function, targets):
    result = function([[0.5, -np.inf, 0], [np.nan, 0, 0], [-np.inf] * 3], targets, 1.2)
    assert_allclose(result.loss[0], function([0.5, 0], 0, 1.2).loss)
    assert result.grad_scores[0, 1] == 0
    assert all(np.isfinite(part[0]).all() and np.isnan(part[1:]).all() for part in result)


def test_a_hopeless_label_has_a_bounded_cost_and_no_pull():
    loss, gradient, slope = q_cross_entropy([0, -np.inf], 1, 0.5)
    assert (loss, slope) == (2, 4)
    assert_array_equal(gradient, 0)


@both
@pytest.mark.parametrize("targets", [[0, 4], [0, -1], [0, 0.5], [0, 1, 2], np.ones((2, 4))])
def test_bad_targets(function, targets):
    with pytest.raises(ValueError, match="targets"):
        function(SCORES[:2], targets, 1.5)
