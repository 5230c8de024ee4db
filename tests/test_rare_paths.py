"""Ordinary calls that take a route which the tests of each feature do not."""

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import qfit

R = np.random.default_rng
T = R(0).standard_t(4, 6000)
DAILY = pd.Series(R(1).pareto(4, 4000), pd.date_range("2000", periods=4000))


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_maxima_of_the_same_years_are_compared_in_pairs():
    shared = R(2).gumbel(size=300)
    a, b = (qfit.fit_maxima(shared + 0.1 * R(seed).normal(size=300)) for seed in (3, 4))
    paired, apart = (qfit.compare_q(a, b, paired=each) for each in (True, False))
    assert paired.statistic > 3 * apart.statistic and paired.pvalue > 0.01


def test_exceedances_that_cluster_are_found_in_a_dask_array():
    calm = np.sin(np.arange(T.size) / 100) < 0.5
    x = np.where(calm, R(5).uniform(0, 2, T.size), 2 + np.abs(T))
    inputs = x, da.from_array(x, 2000)
    whole, lazy = (qfit.fit(each, "qexponential", threshold=2) for each in inputs)
    assert lazy.cov_type == whole.cov_type == "HAC"
    assert_allclose(lazy.bse, whole.bse, rtol=1e-4)
    with pytest.raises(ValueError, match="did not count the values below"):
        lazy.quantile(0.999)


def test_a_spike_counts_in_a_quantile_with_its_weights():
    x, weights = np.where(R(6).random(T.size) < 0.3, 0, T), R(7).integers(1, 4, T.size)
    weighted = qfit.fit(x, weights=weights, weight_type="frequency")
    repeated = qfit.fit(x.repeat(weights), spikes=[0], resolution=None, cov_type="nonrobust")
    assert weighted.quantile(0.99).value == pytest.approx(repeated.quantile(0.99).value, rel=1e-4)
    sampled = qfit.fit(x, weights=weights, weight_type="sampling")
    assert sampled.quantile(0.99).value == pytest.approx(weighted.quantile(0.99).value, rel=1e-4)


def test_beta_has_no_upper_limit_at_a_power_law():
    result = qfit.fit(1 + R(4).pareto(2, 300), "qexponential", truncation=(1, None))
    beta = result.estimate("beta")
    assert result.status == "power_law_limit" and 0 < beta.low < beta.high == np.inf


def test_a_spectrum_splits_its_ratio_panel_off_the_users_axes():
    x = np.linspace(0.3, 5, 30)
    y = 100 * qfit.qexp(-x / 0.3, 1.1) * R(8).normal(1, 0.02, x.size)
    result = qfit.fit_spectrum(
        qfit.spectra.QExponential(), y, x=x, errors=np.linspace(0.01, 0.03, 30) * y
    )
    figure, (left, right) = plt.subplots(1, 2)
    result.plot(left)
    assert len(figure.axes) == 3 and not right.lines
    with pytest.raises(ValueError, match="must be a subplot"):
        result.plot(figure.add_axes((0, 0, 0.2, 0.2)))


def test_a_batch_of_tails_draws_each_q():
    batch = qfit.fit_tail(pd.DataFrame(T.reshape(-1, 3), columns=list("abc")), "10%")
    drawn = np.concatenate([line.get_ydata() for line in batch.plot().lines])
    assert np.isin(batch.q, drawn).all()


def test_return_levels_over_decades_have_a_log_axis():
    assert qfit.fit_maxima(1 + R(9).pareto(0.7, 200)).plot().get_yscale() == "log"


def test_counts_from_zero_are_drawn_with_their_zeros():
    ax = qfit.fit_discrete(R(10).zipf(2.2, 3000) - 1).plot()
    assert np.ravel(ax)[0].get_xlim()[0] < 0


def test_a_large_regression_draws_its_largest_residuals():
    y, x = R(11).standard_t(3, 100_000), R(12).normal(size=100_000)
    result = qfit.QGaussianRegression(y, np.c_[np.ones(y.size), x]).fit()
    drawn = result.plot().lines[0].get_ydata()
    assert drawn.size < y.size and np.abs(drawn).max() == np.abs(result.resid).max()


@pytest.mark.parametrize("run_length", ["3", "soon", "-2D"])
def test_a_run_length_that_is_no_time_is_refused(run_length):
    with pytest.raises(ValueError, match="such as '3D'"):
        qfit.fit_tail(DAILY, "5%", run_length=run_length)


def test_a_run_length_in_days_needs_dates():
    with pytest.raises(ValueError, match="have dates"):
        qfit.fit_tail(DAILY.to_numpy(), "5%", run_length="3D")


def test_the_options_of_a_lower_tail_are_in_the_users_units():
    x = np.floor(10 * T)
    x = x[x > -60]
    options = {"side": "lower", "truncation": (-60, None), "resolution": 1, "rounding": "down"}
    lower = qfit.fit_tail(x, -15, **options)
    upper = qfit.fit_tail(-x, 15, truncation=(None, 60), resolution=1, rounding="up")
    assert lower.q == pytest.approx(upper.q)


@pytest.mark.parametrize(
    ("exog", "message"),
    [
        (np.ones(DAILY.size), "constant"),
        (np.arange(5.0), "a row for each"),
        (pd.DataFrame({"q": np.arange(DAILY.size)}, DAILY.index), "distinct names"),
        (np.outer(np.arange(DAILY.size), [1, 2]), "collinear"),
        (np.r_[np.arange(2000), np.full(2000, np.nan)], "missing"),
    ],
)
def test_unusable_covariates_are_refused(exog, message):
    with pytest.raises(ValueError, match=message):
        qfit.fit_tail(DAILY, "5%", exog=exog)


def test_weighted_maxima_are_simulated_as_repeated_ones():
    x, weights = stats.genextreme(-0.1).rvs(60, random_state=0), R(13).integers(1, 4, 60)
    result = qfit.fit_maxima(x, weights=weights, weight_type="frequency")
    assert result.bootstrap(199, rng=0).bse[0] == pytest.approx(result.bse[0], rel=0.3)


def test_a_model_of_superstatistics_prints_as_its_call():
    for model in (
        qfit.GammaSuperstatistics(2),
        qfit.LognormalSuperstatistics(0.5, local="exponential"),
    ):
        assert eval(f"qfit.{model!r}").marginal.pdf(1) == pytest.approx(model.marginal.pdf(1))


def test_a_size_without_probabilities_is_named():
    with pytest.raises(ValueError, match="no entry for N = 3"):
        qfit.extensive_q([1, 2, 3, 4, 5], {size: [0.5, 0.5] for size in (1, 2, 4, 5)})
