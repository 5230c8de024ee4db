"""Rounded values that can be read in several ways, between which the likelihood must decide."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import qfit
from tests.test_conformance import QExponential


def covered(estimate, truth):
    return np.mean((estimate.low <= truth) & (truth <= estimate.high))


@pytest.mark.parametrize(
    ("way", "step", "q", "size"),
    [
        (np.rint, 3, 1.0, 500),
        (np.rint, 2, 0.8, 5000),
        (np.floor, 1, 1.0, 100),
        (np.ceil, 2, 1.2, 100),
    ],
)
def test_intervals_cover_where_the_way_of_rounding_cannot_be_seen(way, step, q, size):
    batch = qfit.fit(way(qfit.qexponential(q).rvs((size, 300), rng=7) / step), "qexponential")
    assert covered(batch.estimate("q"), q) > 0.91
    assert np.mean(batch.test_q(q).pvalue < 0.05) < 0.09


def test_each_route_spans_the_same_readings():
    table = np.floor(qfit.qexponential(1.2).rvs((100, 12), rng=0))
    batch, singles = qfit.fit(table, "qexponential"), [qfit.fit(x, "qexponential") for x in table.T]
    assert 0 < sum("Another way of rounding" in each.methods() for each in singles) < 12
    for ask in (
        lambda fit: fit.estimate("q")[2:],
        lambda fit: fit.estimate("beta")[2:],
        lambda fit: fit.quantile(0.99)[2:],
        lambda fit: fit.test_q(1.1),
    ):
        expected = [ask(each) for each in singles]
        assert_allclose(np.transpose(ask(batch)), expected, rtol=1e-3)
        assert_allclose([ask(batch[i]) for i in range(12)], expected, rtol=1e-3)


def test_the_interval_is_the_hull_of_those_for_each_named_way():
    x = np.floor(qfit.qexponential(1.2).rvs(100, rng=3))
    for fit in (
        lambda **k: qfit.fit(x, "qexponential", **k),
        lambda **k: qfit.fit_family(QExponential(), x, **k),
    ):
        named, result = [fit(rounding=way) for way in ("nearest", "down")], fit()
        assert abs(named[0].llf - named[1].llf) < 1.9
        for ask in lambda each: each.estimate("q"), lambda each: each.quantile(0.99):
            low, high = np.transpose([ask(each)[2:] for each in named])
            assert ask(result)[2:] == pytest.approx((low.min(), high.max()), rel=1e-3)
        assert not any("Another way" in note for each in named for note in each.notes)


@pytest.mark.parametrize(("start", "q"), [(0.5, 0.7), (5, 0.7), (5, 1.5), (5.25, 0.7), (5.25, 1.3)])
def test_a_start_is_placed_within_a_coarse_cell(start, q):
    x = np.rint(start + qfit.qexponential(q).rvs((20_000, 40), rng=5))
    assert covered(qfit.fit(x, "qexponential").estimate("q"), q) >= 0.75
