"""Entmax against mpmath, exact cases and finite differences."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import qfit

ALPHAS = [0.05, 0.5, 0.9, 1 - 1e-12, 1, 1 + 1e-12, 1 + 1e-6, 1.3, 1.5, 1.999, 2, 2.001, 3, 10, 50]


def oracle(z, alpha):
    """Return the weights and the optimal value by bisection on the threshold."""
    with mpmath.workprec(int(120 + 25 * alpha)):
        z, k = [mpmath.mpf(float(v)) for v in z], mpmath.mpf(alpha) - 1

        def weights(t):
            if k == 0:
                return [mpmath.exp(v - t) for v in z]
            bases = [1 + k * (v - t) for v in z]
            with mpmath.workprec(120):
                return [b ** (1 / k) if b > 0 else 0 for b in bases]

        low, high = max(z), max(z) + len(z)
        for _ in range(int(60 + 20 * alpha)):
            middle = (low + high) / 2
            low, high = (middle, high) if sum(weights(middle)) > 1 else (low, middle)
        p = [w / sum(weights(low)) for w in weights(low)]
        logs = [(w**k - 1) / k if k else mpmath.log(w) for w in (w or mpmath.mpf(1) for w in p)]
        value = sum(w * (v - log / alpha) for w, v, log in zip(p, z, logs, strict=True))
        return np.array(p, float), float(value)


@pytest.mark.parametrize("alpha", ALPHAS)
def test_matches_mpmath(alpha):
    rng = np.random.default_rng(1)
    rows = [rng.normal(size=7) * spread + offset for spread in (3, 0.01) for offset in (0, 1e3)]
    rows.append(rng.uniform(0.8, 1.2, 7) * 0.15 ** (alpha - 1) * np.arange(7) / 7)
    for z in rows:
        weights, value = oracle(z, alpha)
        assert_allclose(qfit.entmax(z, alpha), weights, rtol=0, atol=1e-13)
        assert_array_equal(qfit.entmax(z, alpha) == 0, weights == 0)
        assert_allclose(qfit.entmax_value(z, alpha), value, rtol=1e-13, atol=1e-14)


@pytest.mark.parametrize("alpha", [0.5, 1.01, 1.3, 1.5, 2, 2.5, 6])
@pytest.mark.parametrize("spread", [1e-9, 1e-3, 1, 100])
@pytest.mark.parametrize("size", [63, 64, 515, 20_001])
def test_long_rows_meet_the_optimality_conditions(alpha, spread, size):
    z = np.random.default_rng(size).normal(size=size) * spread
    p, k = qfit.entmax(z, alpha), alpha - 1
    assert_allclose(p.sum(), 1, rtol=1e-13)
    thresholds = (z - p**k / k)[p > 1e-290]
    assert np.ptp(thresholds) < 1e-12 * (abs(z).max() + abs(thresholds).max())
    assert (z[p == 0] <= thresholds.max() + (1e-290**k / k)).all()


@pytest.mark.parametrize("alpha", [1.8, 1.95, 2, 2.05])
def test_a_million_small_weights_do_not_disturb_a_large_one(alpha):
    size, k = 10**6, alpha - 1
    z = np.r_[0.4**k / k, np.full(size, (0.6 / size) ** k / k)]
    # A sum of a million terms, taken one by one, can lose this much to rounding.
    assert_allclose(qfit.entmax(z, alpha)[0], 0.4, atol=1e-10, rtol=0)


@pytest.mark.parametrize(
    ("z", "alpha", "expected"),
    [
        ([0.3, -0.4, 1.1], 1, [0.268664, 0.133414, 0.597922]),
        ([0, 0.109], 10, [0.002129, 0.997871]),
        (np.float32([1e8, 0, -1]), 1.5, [1, 0, 0]),
        (np.float16([-6000, -6016, -6032]), 1.5, [1, 0, 0]),
        (np.zeros(5), 30, [0.2] * 5),
        (np.zeros(5), 1e6, [0.2] * 5),
        ([1.7e308, -1.7e308, 1.7e308], 0.5, [0.5, 0, 0.5]),
        ([np.inf, 0, np.inf], 1, [0.5, 0, 0.5]),
        ([7], 3, [1]),
    ],
)
def test_hard_cases(z, alpha, expected):
    assert_allclose(qfit.entmax(z, alpha), expected, atol=1e-6)


def test_zeros_on_the_threshold_are_exact():
    assert_array_equal(qfit.sparsemax([[1, 0, 0], [0.5, 0.5, 0]]), [[1, 0, 0], [0.5, 0.5, 0]])


@pytest.mark.parametrize("alpha", [0.5, 1, 1.3, 1.5, 2, 4])
def test_masks_and_nan_stay_in_their_row(alpha):
    z = np.array([[0.1, -np.inf, 0], [-np.inf] * 3, [1, np.nan, 0], [1, -np.nan, np.inf]])
    p, kept = qfit.entmax(z, alpha), qfit.entmax([0.1, 0], alpha)
    assert_allclose(p[0], [kept[0], 0, kept[1]], rtol=1e-15)
    assert_array_equal(qfit.entmax(np.ma.masked_equal([0.1, 9, 0], 9), alpha), p[0])
    for result in (p, qfit.entmax_value(z, alpha), qfit.entmax_vjp(z, [1, np.nan, 2], alpha)[0]):
        assert np.isfinite(result[0]).all()
        assert np.isnan(result[1:]).all()


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_axes_and_an_alpha_for_each_row(axis):
    rng = np.random.default_rng(2)
    z = rng.normal(size=(3, 4, 5))
    alpha = rng.choice([0.7, 1, 1.5, 2, 3], z.sum(axis).shape)
    p, values = qfit.entmax(z, alpha, axis), qfit.entmax_value(z, alpha, axis)
    assert_array_equal(qfit.entmax(z, np.expand_dims(alpha, axis), axis), p)
    for i in np.ndindex(alpha.shape):
        row = np.moveaxis(z, axis, -1)[i]
        assert_allclose(np.moveaxis(p, axis, -1)[i], qfit.entmax(row, alpha[i]), atol=1e-15)
        assert_allclose(values[i], qfit.entmax_value(row, alpha[i]), rtol=1e-14)


def test_kinds_of_input():
    z = np.array([[3.0, 1.0, 2.0], [0.0, 1.0, 1.0]])
    expected, strided = qfit.entmax(z), np.repeat(z, 2, axis=1)[:, ::2]
    for same in (z.tolist(), z.astype(int), z.astype(">f8"), pd.DataFrame(z), strided):
        assert_array_equal(qfit.entmax(same), expected, strict=True)
    for narrow in ("f4", ">f4", "f2"):
        assert_array_equal(qfit.entmax(z.astype(narrow)), expected.astype("f4"), strict=True)
    assert qfit.entmax_value(z.astype("f4")).dtype == np.float32
    assert qfit.entmax(np.empty((0, 3))).shape == (0, 3)
    assert z.flags.writeable


def test_softmax_is_accurate_in_both_widths():
    z = np.random.default_rng(3).normal(size=(20, 301)).astype("f4") * 10
    expected = special.softmax(z.astype(float), axis=1)
    assert_allclose(qfit.entmax(z.astype(float), 1), expected, rtol=1e-13)
    assert_allclose(qfit.entmax(z, 1), expected, rtol=3e-7, atol=1e-44)


def test_workers_change_nothing():
    rng = np.random.default_rng(4)
    z, alpha = rng.normal(size=(700, 800)), rng.uniform(1, 3, 700)
    with qfit.set_workers(3):
        shared = qfit.entmax(z, alpha)
    with qfit.set_workers(1):
        assert_array_equal(qfit.entmax(z, alpha), shared)
    assert_array_equal(qfit.entmax(z[-1:], alpha[-1:]), shared[-1:])


@pytest.mark.parametrize("alpha", [0.3, 1 - 1e-9, 1, 1 + 1e-9, 1.05, 1.5, 2, 2.5, 6])
def test_gradients_match_finite_differences(alpha):
    rng, h = np.random.default_rng(5), 1e-7
    z, v = rng.normal(size=(6, 5)) / max(alpha, 1) ** 2, rng.normal(size=(6, 5))
    grad_z, grad_alpha = qfit.entmax_vjp(z, v, np.full(6, alpha))

    def change(function, dz, da):
        return (function(z + dz, alpha + da) - function(z - dz, alpha - da)) / (2 * h)

    assert_allclose(grad_alpha, (v * change(qfit.entmax, 0, h)).sum(axis=1), atol=1e-7)
    assert_allclose(qfit.entmax_vjp(z, v, alpha)[1], grad_alpha.sum())
    for i, dz in enumerate(h * np.eye(5)):
        slopes = (v * change(qfit.entmax, dz, 0)).sum(axis=1)
        assert_allclose(grad_z[:, i], slopes, rtol=1e-5, atol=1e-7)
        assert_allclose(qfit.entmax(z, alpha)[:, i], change(qfit.entmax_value, dz, 0), atol=1e-7)


def test_gradient_survives_a_huge_rate():
    p = qfit.entmax([0, 0.02], 50)
    grad_z, grad_alpha = qfit.entmax_vjp([0, 0.02], [0, 1], 50)
    assert_allclose(grad_z, np.array([-1, 1]) / (p**48).sum(), rtol=1e-12)
    slope = (qfit.entmax([0, 0.02], 50 + 1e-5) - qfit.entmax([0, 0.02], 50 - 1e-5))[1] / 2e-5
    assert_allclose(grad_alpha, slope, rtol=1e-6)


def test_shared_alphas_sum_their_gradients():
    z, v = np.random.default_rng(6).normal(size=(2, 4, 3, 5))
    heads = np.array([1.2, 1.5, 2.0])
    each = qfit.entmax_vjp(z, v, np.broadcast_to(heads, (4, 3)))[1]
    assert_allclose(qfit.entmax_vjp(z, v, heads[None, :, None])[1], each.sum(0)[None, :, None])


@given(st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=40), st.floats(0.01, 100))
def test_weights_are_a_distribution_in_the_order_of_the_scores(z, alpha):
    p = qfit.entmax(z, alpha)
    assert p.min() >= 0
    assert_allclose(p.sum(), 1, rtol=1e-14)
    assert (np.diff(p[np.argsort(z)]) >= -1e-15).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], 0), "alpha must be positive"),
        (([1, 2], np.nan), "alpha must be positive"),
        (([[1, 2]] * 3, [1, 2]), "one for each row"),
        (([],), "nothing to choose"),
        (([1, 2], 1.5, 1), "axis 1"),
        ((["a"],), "real numbers"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        qfit.entmax(*arguments)


def test_alpha_broadcasts_against_the_scores_unless_it_has_two_readings():
    z, alpha = np.random.default_rng(0).normal(size=(2, 3, 4, 4)), np.array([1.0, 1.5, 2.0])
    by_head = np.stack([qfit.entmax(z[:, head], alpha[head]) for head in range(3)], axis=1)
    for shape in (3, 1, 1), (1, 3, 1, 1), (3, 1):
        np.testing.assert_allclose(qfit.entmax(z, alpha.reshape(shape)), by_head, atol=1e-15)
    slopes = qfit.entmax_vjp(z, z, alpha.reshape(3, 1, 1))[1]
    assert slopes.shape == (3, 1, 1)
    assert slopes[1, 0, 0] == pytest.approx(qfit.entmax_vjp(z[:, 1], z[:, 1], 1.5)[1])
    with pytest.raises(ValueError, match=r"two ways.*\(1, 3, 1, 1\).*\(3, 1, 1, 1\)"):
        qfit.entmax(np.zeros((3, 3, 4, 4)), alpha.reshape(3, 1, 1))
