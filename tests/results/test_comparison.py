"""`compare_q`, against refits with q held and Wald's formulas."""

import numpy as np
import pytest
from arch.data import sp500
from numpy.testing import assert_allclose
from scipy import optimize, stats

import qfit

RETURNS = np.log(sp500.load()["Adj Close"]).diff().dropna()
A, B = qfit.qgaussian(1.5).rvs(4000, rng=0), qfit.qgaussian(1.42, 5, 3).rvs(3000, rng=1)


@pytest.mark.parametrize(("cov_type", "pvalue"), [("auto", 0.422), ("nonrobust", 0.0166)])
def test_two_periods_of_the_sp500(cov_type, pvalue):
    fits = [qfit.fit(x, cov_type=cov_type) for x in (RETURNS[:"2008"], RETURNS["2009":])]
    test = qfit.compare_q(*fits)
    assert test.pvalue == pytest.approx(pvalue, rel=0.01) and not test.paired
    assert_allclose(test.q, [1.492, 1.582], atol=5e-4)


def test_the_statistic_is_the_likelihood_ratio():
    def held(q):
        return -sum(qfit.fit(x, fixed={"q": q}).llf for x in (A, B))

    fits, null = [qfit.fit(A), qfit.fit(B)], optimize.minimize_scalar(held, bounds=(1.3, 1.6))
    test = qfit.compare_q(*fits)
    assert test.statistic == pytest.approx(2 * (fits[0].llf + fits[1].llf + null.fun), rel=1e-4)
    assert test.pvalue == pytest.approx(stats.chi2.sf(test.statistic, 1))
    assert test.common.value == pytest.approx(null.x, abs=1e-4)
    assert_allclose([2 * (held(q) - null.fun) for q in test.common[2:]], 3.8415, rtol=2e-3)
    assert test.difference.se == pytest.approx(np.hypot(fits[0].bse[0], fits[1].bse[0]))


@pytest.mark.parametrize("cov_type", ["nonrobust", "HAC"])
@pytest.mark.parametrize("size", [60, 3000])
def test_the_interval_ends_on_zero_at_the_p_value(cov_type, size):
    test = qfit.compare_q(*(qfit.fit(x[:size], cov_type=cov_type) for x in (A, B)), paired=False)
    _, _, low, high = test.estimate("difference", test.pvalue)
    assert min(abs(low), abs(high)) < 0.02 * (high - low)


def test_every_way_to_pass_the_fits():
    fits, labels = [qfit.fit(A), qfit.fit(B)], np.repeat(["a", "b"], [A.size, B.size])
    named = dict(zip("ab", fits, strict=True))
    ways = fits, iter(fits), named, qfit.fit_groups(np.r_[A, B], labels), qfit.fit_groups([A, B])
    assert_allclose([qfit.compare_q(each).pvalue for each in ways], qfit.compare_q(*fits).pvalue)
    test = qfit.compare_q(qfit.fit_groups({"a": A, "flat": np.ones(9), "b": B}))
    assert test.labels == ["a", "b"] and "left out" in test.summary() and "q[b]" in test.summary()


def test_series_observed_together():
    rng = np.random.default_rng(0)
    first, second = qfit.qgaussian(1.5).rvs((2, 150, 2000), rng=rng)
    second = np.where(rng.random(second.shape) < 0.8, first, second)
    tests = [qfit.compare_q(qfit.fit(a), qfit.fit(b)) for a, b in zip(first, second, strict=True)]
    assert all(test.paired for test in tests)
    assert stats.kstest([test.pvalue for test in tests], "uniform").pvalue > 0.01
    both = np.column_stack([first[0], second[0]])
    long = qfit.fit_groups(both.ravel(), np.tile([0, 1], 2000))
    for batch in qfit.fit(both), long:
        assert qfit.compare_q(batch).pvalue == pytest.approx(tests[0].pvalue)
    assert not qfit.compare_q(qfit.fit(np.sort(both, axis=0))).paired
    assert qfit.compare_q(qfit.fit(A), qfit.fit(A)).pvalue == 1
    assert qfit.compare_q(qfit.fit_rolling(A, 1000, step=100)).df < 8


@pytest.mark.parametrize("estimator", ["auto", "ml"])
def test_fits_without_standard_errors(estimator):
    draws = np.random.default_rng(0).uniform(size=(2, 500))
    flat, also_flat = (qfit.fit(x, estimator=estimator) for x in draws)
    assert np.isnan(flat.bse[0])
    assert qfit.compare_q(flat, also_flat).pvalue > 0.1
    test = qfit.compare_q(qfit.fit(A), flat)
    assert test.pvalue < 1e-20 and test.difference.low > 1
    for each in test, qfit.compare_q(flat, also_flat):
        assert each.common.low <= each.common.value <= each.common.high < 3 and each.summary()


def test_other_kinds_of_fit():
    regression = qfit.QGaussianRegression(B, np.ones((B.size, 1))).fit()
    plain = qfit.compare_q(qfit.fit(A), qfit.fit(B)).statistic
    assert qfit.compare_q(qfit.fit(A), regression).statistic == pytest.approx(plain, rel=0.02)
    tails = [qfit.fit_tail(A, "5%", side=side) for side in ("upper", "lower")]
    binned = qfit.fit_binned(*np.histogram(A, 30, (-8, 8)))
    for test in qfit.compare_q(tails), qfit.compare_q(binned, qfit.fit(A[::-1])):
        assert test.pvalue > 0.05 and test.difference.low < 0 < test.difference.high


def test_a_batch_of_spectra():
    model, x = qfit.spectra.QExponential(), np.linspace(0.2, 6, 25)
    mean = qfit.qexp(-x, 1.2)
    y = mean * (1 + 0.03 * np.random.default_rng(0).normal(size=(3, x.size)))
    batch = qfit.fit_spectrum(model, y, x=x, errors=0.03 * mean)
    test, weights = qfit.compare_q(batch), batch.bse[:, 0] ** -2
    assert test.common.value == pytest.approx(np.average(batch.q, weights=weights), abs=1e-3)
    assert test.statistic == pytest.approx(weights @ (batch.q - test.common.value) ** 2, rel=0.1)


def test_what_cannot_be_compared_is_refused():
    fit, joint = qfit.fit(A), qfit.fit_multivariate(A.reshape(-1, 2))
    for other, message in [
        (qfit.fit(np.abs(B), "qexponential", threshold=1), "does not mean the same"),
        (joint, "in 2 dimensions"),
        (qfit.fit(B, fixed={"q": 1.5}), "q was fixed"),
        (qfit.fit_asymmetric(B), "test_symmetry"),
    ]:
        with pytest.raises(ValueError, match=message):
            qfit.compare_q(fit, other)
    for few in (), (fit,):
        with pytest.raises(ValueError, match="at least two"):
            qfit.compare_q(*few)
    with pytest.raises(TypeError, match="results of fits"):
        qfit.compare_q(A, B)
    with pytest.raises(ValueError, match="needs two fits"):
        qfit.compare_q(qfit.fit(A.reshape(-1, 4))).estimate("difference")
