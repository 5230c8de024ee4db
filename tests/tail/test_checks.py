"""A tail's bootstrap, test of fit and rivals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import qfit

R = np.random.default_rng
X = R(0).standard_t(3, 4000)
TREND = np.linspace(-1, 1, 600)
GROWING = np.exp(0.8 * TREND) * stats.genpareto(0.2).rvs(600, random_state=0)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_checks_are_those_of_the_excesses(sign):
    tail = qfit.fit_tail(X, sign * 1.5, "upper" if sign > 0 else "lower")
    excesses = (sign * X - 1.5)[sign * X > 1.5]
    law = stats.genpareto(tail.estimate("xi").value, scale=tail.scale)
    test = tail.goodness_of_fit("ks", 19, rng=0)
    assert test.statistic == pytest.approx(stats.kstest(excesses, law.cdf).statistic)
    exponential = stats.expon(scale=excesses.mean()).logpdf(excesses).sum()
    assert tail.compare().loc["expon", "llf"] == pytest.approx(exponential)
    boot = tail.bootstrap(399, rng=0)
    assert boot.param_names == ("q", "scale")
    # These are the errors from the generalised Pareto law's expected information.
    xi = tail.estimate("xi").value
    expected = np.array([1 / (1 + xi), tail.scale * np.sqrt(2 * (1 + xi))]) / np.sqrt(tail.nobs)
    assert_allclose(boot.bse, expected, rtol=0.15)
    assert_allclose(boot.conf_int(), tail.conf_int(), rtol=0.04)


@pytest.mark.parametrize(
    ("x", "options"),
    [
        (GROWING, {}),
        (np.ceil(2 * GROWING) / 2, {"resolution": 0.5}),
        (GROWING.clip(max=4), {}),
        (GROWING, {"weights": np.full(600, 2)}),
    ],
    ids=["exact", "rounded", "capped", "counted"],
)
def test_replicates_with_covariates_scatter_as_the_errors_say(x, options):
    tail = qfit.fit_tail(x, 0.25, exog=TREND, cov_type="nonrobust", **options)
    boot = tail.bootstrap(79, rng=0)
    assert_allclose(boot.bse, tail.bse, rtol=0.3)
    assert (abs(boot.params.mean(axis=0) - tail.params) < 0.6 * tail.bse).all()


def test_the_test_with_covariates_tells_a_good_model_from_a_bad_one():
    tail = qfit.fit_tail(GROWING, 0, exog=TREND)
    (q, scale, slope), test = tail.params, tail.goodness_of_fit("ks", 19, rng=0)
    law = stats.genpareto((q - 1) / (2 - q), scale=scale * np.exp(slope * TREND))
    assert test.statistic == pytest.approx(stats.kstest(law.cdf(GROWING), "uniform").statistic)
    assert test.pvalue > 0.05
    humped = qfit.fit_tail(np.exp(0.8 * TREND) * R(1).gamma(3, size=600), 0, exog=TREND)
    assert humped.goodness_of_fit(n_mc_samples=19, rng=0).pvalue == 0.05
    with pytest.raises(ValueError, match="excesses.compare"):
        tail.compare()


def test_the_test_of_fit_allows_for_clausets_choice():
    rng = np.random.default_rng(0)
    tails = (qfit.fit_tail(1 + rng.pareto(2, 500), pure=True) for _ in range(40))
    pvalues = [tail.goodness_of_fit("ks", 19, rng=rng).pvalue for tail in tails]
    assert 0.4 < np.mean(pvalues) < 0.65  # With the threshold held, the mean is 0.8.


def test_a_period_beyond_any_use_is_endless():
    tail = qfit.fit_tail(qfit.qexponential(1.1).rvs(5000, rng=0), "10%", per_year=1)
    assert tail.return_period(1e9).value == np.inf
