import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import qfit
from validation.studies.entropy import LOW, measure

RANKS = np.arange(1.0, 3001)


@pytest.mark.parametrize("weights", [RANKS**0, 1 / RANKS, 0.998**RANKS])
def test_undersampled_populations(weights):
    ratio, quality = measure(weights, 2000, 60, np.random.default_rng(0))
    assert ratio[1 : len(LOW)].max() < 0.5 and ratio[0] < 0.7
    assert min(each.coverage for each in quality) >= 0.88


def test_q_2_is_simpsons_unbiased_estimate():
    counts = np.random.default_rng(1).poisson(1.5, 300)
    n = counts.sum()
    assert_allclose(qfit.estimate_entropy(counts, 2).value, 1 - counts @ (counts - 1) / n / (n - 1))


def test_a_complete_sample_has_the_textbook_error():
    counts = np.array([50_000, 30_000, 15_000, 5000])
    p = counts / counts.sum()
    shannon = -p @ np.log(p)
    res = qfit.estimate_entropy(counts, 1)
    assert_allclose([res.value, res.plug_in], shannon, 1e-4)
    assert_allclose(res.se, np.sqrt((p @ np.log(p) ** 2 - shannon**2) / counts.sum()), 1e-3)
    assert_allclose(qfit.estimate_entropy(counts, 0), [3, 0, 3, 3], atol=1e-6)


def test_low_q_is_only_bounded_and_no_repeats_bound_nothing():
    res = qfit.estimate_entropy([1] * 30 + [2] * 10 + [7] * 5, [0, 0.3, 2])
    assert np.isinf(res.high).tolist() == [True, True, False] and res.low[0] >= 44
    assert qfit.estimate_entropy([1] * 100, 1).high == np.inf


def test_continuous_through_q_1():
    values = qfit.estimate_entropy(
        [1] * 30 + [2, 3, 40], 1 + np.array([-1.1e-3, -9e-4, 0, 1e-14])
    ).value
    assert_allclose(values[2], values[3], 1e-10)
    assert_allclose((values[0] - values[2]) / 1.1, (values[1] - values[2]) / 0.9, 1e-2)


@given(
    st.lists(st.integers(0, 6) | st.integers(0, 10**12), min_size=1).filter(lambda c: sum(c) > 1),
    st.floats(0, 15),
)
def test_limits_are_ordered_and_possible(counts, q):
    value, se, low, high = qfit.estimate_entropy(counts, q)
    assert 0 <= low <= value <= high and np.isfinite([value, se]).all()
    assert q <= 1 or high <= 1 / (q - 1)


def test_methods_name_the_indices_and_the_source():
    text = qfit.estimate_entropy([5, 3, 1], [0.5, 1, 2]).methods()
    assert "at q = 0.5 to 2 " in text and "[1] Zhang, Z." in text and qfit.__version__ in text


def test_containers_shapes_and_plot():
    counts, q = Counter("abracadabra"), np.linspace(0, 2, 6).reshape(2, 3)
    res = qfit.estimate_entropy(counts, q)
    assert isinstance(res, qfit.Estimate) and res.low.shape == (2, 3)
    assert res.value[1, 2] == qfit.estimate_entropy([0, 5, 2, 2, 1, 1], 2).value
    assert_allclose(res.plug_in, qfit.tsallis_entropy([5, 2, 2, 1, 1], q))
    assert len(pickle.loads(pickle.dumps(res)).plot().lines) == 3


@pytest.mark.parametrize(
    ("counts", "q", "message"),
    [
        ([0.5, 0.5], 1, "tsallis_entropy"),
        ([3, -1], 1, r"counts\[1\]"),
        ([3, np.nan], 1, r"counts\[1\]"),
        ([1], 1, "2 or more"),
        (np.ones((2, 2)), 1, "one-dimensional"),
        ([1, 2], -1, "q must lie"),
        ([1, 2], [1, np.nan], "q must lie"),
    ],
)
def test_bad_input_is_named(counts, q, message):
    with pytest.raises(ValueError, match=message):
        qfit.estimate_entropy(counts, q)


@pytest.mark.parametrize(
    ("weights", "size", "q"),
    [
        (np.random.default_rng(1).exponential(size=300), 300, 6),
        (0.5 ** RANKS[:60], 30, 6),
        (np.array([99.0, 1.0]), 30, 1),
        (np.array([99.0, 1.0]), 300, 3),
        (np.array([99.0, 1.0]), 300, 0.25),
        (np.ones(1000), 10_000, 0),
    ],
)
def test_intervals_cover_where_a_few_counts_decide(weights, size, q):
    shares = weights / weights.sum()
    truth, rng = round(qfit.tsallis_entropy(shares, q), 15 if q else 0), np.random.default_rng(0)
    found = [qfit.estimate_entropy(rng.multinomial(size, shares), q) for _ in range(60)]
    assert sum(each.low <= truth <= each.high for each in found) >= 51
