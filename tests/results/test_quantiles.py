"""Quantiles and shortfalls of fits, against SciPy's laws and a profile by brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import qfit
from tests.sample.test_family import Student

X = np.random.default_rng(0).standard_t(3, 600)


def test_the_bounds_lie_where_the_profile_has_fallen_by_the_cut_off():
    result = qfit.fit(X)
    level = result.quantile(0.001)
    assert_allclose(level.value, result.dist.ppf(0.001))
    for bound in level.low, level.high:

        def cost(point, bound=bound):
            df, loc = np.exp(point[0]), point[1]
            return -stats.t.logpdf(X, df, loc, (bound - loc) / stats.t.ppf(0.001, df)).sum()

        least = optimize.minimize(cost, [1.0, 0.0], method="Nelder-Mead").fun
        assert_allclose(2 * (result.llf + least), stats.chi2.ppf(0.95, 1), rtol=1e-3)


@pytest.mark.parametrize("p", [0.01, 0.3, 0.5, 0.99])
@pytest.mark.parametrize(("dist", "x"), [("qgaussian", X), ("qexponential", np.abs(X))])
def test_the_shortfall_is_the_mean_beyond_the_quantile(dist, x, p):
    result = qfit.fit(x, dist)
    limit = {"lb" if p >= 0.5 else "ub": result.quantile(p).value}
    shortfall = result.expected_shortfall(p)
    assert_allclose(shortfall.value, result.dist.expect(**limit, conditional=True), rtol=1e-6)
    assert shortfall.low < shortfall.value < shortfall.high


@pytest.mark.parametrize(
    ("x", "options"),
    [
        (X, {}),
        (X, {"fixed": {"scale": 1.0}}),
        (np.rint(X), {}),
        (X, {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(600) % 30}}),
        (np.where(np.arange(600) % 5, X, 0), {}),
    ],
)
def test_a_family_gives_the_compiled_levels(x, options):
    own, compiled = qfit.fit_family(Student(), x, **options), qfit.fit(x, **options)
    assert_allclose(own.quantile([0.01, 0.9]), compiled.quantile([0.01, 0.9]), rtol=0.01)
    assert_allclose(own.expected_shortfall(0.99), compiled.expected_shortfall(0.99), rtol=0.01)


def test_a_batch_gives_each_fit_its_own_levels():
    table = np.column_stack([X, np.rint(X), X[:60].repeat(10), np.where(X > 0.5, X, 0), 0 * X])
    table[:, 3] = np.where(np.arange(600) % 4, X, 0)
    batch = qfit.fit(table)
    for method in "quantile", "expected_shortfall":
        levels = np.array(getattr(batch, method)(0.02))
        each = [getattr(qfit.fit(column), method)(0.02) for column in table.T[:-1]]
        assert_allclose(levels.T[:-1], each, rtol=1e-4)
        assert np.isnan(levels[:, -1]).all()


def test_dry_days_count_and_markers_do_not():
    rng = np.random.default_rng(1)
    rain = rng.exponential(5, 20_000) * (rng.random(20_000) < 0.4)
    result = qfit.fit(np.insert(rain, rng.integers(0, 20_000, 3000), -999), "qexponential")
    level = result.quantile(0.9)
    assert level.low < 5 * np.log(4) < level.high < 1.1 * level.low
    assert result.quantile(0.55) == (0, 0, 0, 0)
    assert_allclose(result.expected_shortfall(0.5).value, 2 * rain.mean(), rtol=2e-3)
    assert_allclose(result.expected_shortfall(0.4).value, 0, atol=1e-12)


def test_a_shortfall_that_may_be_infinite_has_no_outer_limit():
    x = np.random.default_rng(2).standard_cauchy((300, 30))
    batch = qfit.fit(x)
    low, high = batch.conf_int()[:, 0].T
    shortfall = batch.expected_shortfall(0.01)
    assert np.isneginf(shortfall.low[high >= 2]).all()
    assert np.isneginf(shortfall.value).tolist() == (batch.q >= 2).tolist()
    assert np.isfinite(shortfall.high[low < 1.98]).all()
    assert qfit.fit_family(Student(), x[:, 0]).expected_shortfall(0.99).high == np.inf


def test_levels_above_a_threshold_are_those_of_all_the_values():
    result = qfit.fit(X, "qexponential", threshold=1)
    assert_allclose(result.quantile(0.99).value, result.dist.isf(0.01 / np.mean(X > 1)))
    with pytest.raises(ValueError, match="below the threshold"):
        result.quantile(0.5)
    with pytest.raises(ValueError, match="side='lower'"):
        result.expected_shortfall(0.01)
    scan = qfit.fit_thresholds(X, [1, 2.5]).quantile(0.9).value
    assert_allclose(scan, [result.quantile(0.9).value, np.nan])
    binned = qfit.fit_binned(*np.histogram(X, np.arange(-20, 21)), "qexponential", threshold=1)
    with pytest.raises(ValueError, match="did not count"):
        binned.quantile(0.99)


def test_dependence_widens_the_interval():
    plain, robust = (qfit.fit(X.repeat(9), cov_type=kind) for kind in ("nonrobust", "auto"))
    assert np.ptp(robust.quantile(0.99)[2:]) > 2.5 * np.ptp(plain.quantile(0.99)[2:])


@pytest.mark.parametrize("factor", [1e-150, 1e150])
def test_levels_follow_the_unit(factor):
    assert_allclose(
        np.divide(qfit.fit(X * factor).quantile(0.99), factor), qfit.fit(X).quantile(0.99), 1e-5
    )


@pytest.mark.parametrize("p", [0, 1, 99, np.nan, "high", [[0.5]], []])
def test_a_wrong_probability_is_refused(p):
    with pytest.raises(ValueError, match="p must|one number"):
        qfit.fit(X).quantile(p)
