"""The nonparametric estimate, and whether replicates are observed as the original was."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import qfit
from qfit.data.empirical import empirical, simulated
from qfit.data.observations import observe_readings
from qfit.data.settings import make_settings
from qfit.sample.model import law_of


def replicates(result, count):
    source = simulated(result.fit.maxima.observations(), law_of(result.fit.maxima))
    return source(np.random.default_rng(0), count)


@given(st.integers(0, 1000), st.sampled_from([1, -1]))
def test_one_sided_censoring_gives_kaplan_meier(seed, sign):
    rng = np.random.default_rng(seed)
    x, censored = rng.integers(12, size=30) * 1.0, np.r_[False, rng.random(29) < 0.4]
    make = stats.CensoredData.right_censored if sign > 0 else stats.CensoredData.left_censored
    data = empirical(observe_readings(make(sign * x, censored), make_settings())[0])
    exact = data.lower == data.upper
    beyond = data.above()[1:] if sign > 0 else data.below()[:-1]
    expected = stats.ecdf(stats.CensoredData.right_censored(x, censored)).sf
    np.testing.assert_allclose(
        beyond[exact], expected.evaluate(sign * data.lower[exact]), atol=1e-12
    )


def test_overlapping_intervals_give_turnbull():
    """The likelihood is a (a + b) b^2 with a + b = 1, on (1, 2] and (3, 4]."""
    data = stats.CensoredData.interval_censored([0, 1, 3, 3], [2, 4, 5, 4])
    found = empirical(observe_readings(data, make_settings())[0])
    np.testing.assert_allclose(found, [[1, 3], [2, 4], [1 / 3, 2 / 3]], atol=0.005)


def test_cells_that_touch_only_up_to_rounding_do_not_overlap(t3):
    x = t3.round(1)
    data = empirical(
        observe_readings(stats.CensoredData.interval_censored(x - 0.05, x + 0.05), make_settings())[
            0
        ]
    )
    np.testing.assert_allclose(data.mass, np.unique(x, return_counts=True)[1] / x.size)


def test_replicates_keep_the_size_and_the_mix_of_observations(any_fit):
    original, batch = any_fit.fit.maxima.observations(), replicates(any_fit, 20)
    if not isinstance(batch, list):
        assert batch.shape == (20, any_fit.nobs)
        return
    for each in batch:
        assert (each.count, each.step) == (original.count, original.step)
        low, high = original.truncation or (-np.inf, np.inf)
        assert ((low <= each.values) & (each.values <= high)).all()

    def censored(observations):
        return observations.counts @ np.isinf(observations.ends) / observations.count

    np.testing.assert_allclose(np.mean([*map(censored, batch)], 0), censored(original), atol=0.04)


def test_a_common_limit_censors_every_larger_value(t3):
    result = qfit.fit(stats.CensoredData.right_censored(np.minimum(t3, 1.5), t3 > 1.5))
    for each in replicates(result, 5):
        assert each.values.max() <= 1.5 and each.ends.tolist() == [[1.5, np.inf]]


def test_rounded_replicates_follow_the_cells_probabilities(t3):
    result = qfit.fit(t3.round() + 0.25)
    values, weights = np.hstack([each.cells for each in replicates(result, 200)])
    assert (values % 1 == 0.25).all()
    for edge in (-10.25, -1.25, 0.75, 6.75):
        expected = result.dist.cdf(edge)
        error = np.sqrt(expected * (1 - expected) / weights.sum())
        assert np.average(values < edge, weights=weights) == pytest.approx(expected, abs=4 * error)
