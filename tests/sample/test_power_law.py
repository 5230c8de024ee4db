"""The limit of a truncated q-exponential at scale 0, where Hill's estimate is exact."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import qfit

X = 100 * (1 + np.random.default_rng(0).pareto(1.0, (400, 20)))
SEEN = {"dist": "qexponential", "truncation": (100, None)}


def test_every_sample_has_an_estimate_and_the_limit_is_hills():
    batch = qfit.fit(X, **SEEN)
    limit = batch.status == "power_law_limit"
    assert set(batch.status) == {"ok", "power_law_limit"}
    assert_allclose(batch.estimate("xi").value[limit], np.log(X / 100).mean(axis=0)[limit], 1e-5)
    assert not batch.scale[limit].any() and batch.adequate.all()
    for row in np.flatnonzero(limit)[:3]:
        result = qfit.fit(X[:, row], **SEEN)
        assert_allclose(result.conf_int(), batch.conf_int()[row], rtol=1e-4)
        assert_allclose(
            result.llf,
            stats.pareto.logpdf(X[:, row], 1 / result.estimate("xi").value, scale=100).sum(),
        )
        for bound in result.conf_int()[0]:
            held = qfit.fit(X[:, row], fixed={"q": bound}, **SEEN)
            assert_allclose(2 * (result.llf - held.llf), 3.8415, rtol=1e-3)
    assert "pure power law" in result.summary()
    assert result.bootstrap(40, rng=0).failures == 0
    with pytest.raises(ValueError, match="fit_tail"):
        result.quantile(0.99)


def test_in_bins_of_magnitude_the_limit_is_the_geometric_laws_estimate():
    limits = 0
    for x in X.T:
        steps = np.floor(10 * np.log10(x / 100)).astype(int)
        counts = np.r_[np.bincount(steps), 0]
        edges = np.r_[100 * 10 ** (0.1 * np.arange(counts.size)), np.inf]
        result = qfit.fit_binned(counts, edges, "qexponential")
        if result.status == "power_law_limit":
            limits += 1
            assert_allclose(
                1 / result.estimate("xi").value, 10 * np.log10(1 + 1 / steps.mean()), 1e-5
            )
    assert limits > 4
