"""The time scale of correlated values and of drift, and the checks that withhold a claim."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, ndimage, signal, stats

import qfit
from qfit import fit_superstatistics
from qfit.superstatistics.findings import LAWS, nearest_gamma_variance
from qfit.superstatistics.series import LOCAL_LAWS, PreparedSeries, prediction_errors
from qfit.superstatistics.timescale import shapes


def autoregression(rng, n, time):
    memory = np.exp(-1 / time)
    return signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=n + 500))[500:]


def beck(rng):
    return autoregression(rng, 35_000, 30) / np.sqrt(rng.gamma(4, 0.25, 59)).repeat(600)[:35_000]


def test_becks_model():
    rng = np.random.default_rng(0)
    found = [fit_superstatistics(beck(rng)) for _ in range(20)]
    assert sum(400 < each.timescale < 900 for each in found) >= 18
    assert np.mean([each.q for each in found]) == pytest.approx(1 + 1 / 4.5, abs=0.03)
    assert np.mean([each.model.mean_beta for each in found]) == pytest.approx(1, abs=0.1)
    assert any("prediction" in note for note in found[0].notes)


def test_prediction_recovers_the_innovations_across_gaps_and_outliers():
    noise = np.random.default_rng(0).normal(size=20_000)
    z = signal.lfilter([1], [1, -1.5, 0.6], noise)
    z[::97], z[5000] = np.nan, 1e6
    series = PreparedSeries(z, z, 1, 0.0, 1.0, LOCAL_LAWS["gaussian"], None)
    errors, order = prediction_errors(series, spacing=20)
    assert order == 2
    assert np.nanmedian(np.abs(errors - noise)) < 0.02


def test_a_fluctuating_friction_is_found_though_the_noise_is_steady():
    rng = np.random.default_rng(0)
    holds = [autoregression(rng, 1000, 10 / b) / np.sqrt(b) for b in rng.gamma(4, 0.25, 200)]
    found = fit_superstatistics(np.concatenate(holds))
    _, _, low, high = found.estimate("timescale")
    assert low < 1000 < high < 5 * low


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: autoregression(rng, 20_000, 30),
        lambda rng: stats.t.ppf(stats.norm.cdf(autoregression(rng, 5000, 10)), 4),
        lambda rng: np.diff(rng.standard_t(3, 20_000)),
        lambda rng: signal.lfilter([1], [1, -1.9, 0.98], rng.normal(size=20_000)),
    ],
)
def test_correlation_alone_gives_no_time_scale(draw):
    rng = np.random.default_rng(0)
    found = [fit_superstatistics(draw(rng)) for _ in range(15)]
    assert sum(each.timescale is not None for each in found) <= 1
    assert all(each.reason for each in found if each.timescale is None)


def test_differentiable_drift_has_its_one_over_e_time():
    rng = np.random.default_rng(0)
    estimates = []
    for _ in range(20):
        score = ndimage.gaussian_filter1d(rng.normal(size=40_000), 50, mode="wrap")
        x = rng.normal(0, np.exp(0.25 * score / score.std()))
        estimates.append(fit_superstatistics(x).estimate("timescale"))
    value, _, low, high = np.transpose(estimates)
    assert np.median(value) == pytest.approx(100, rel=0.1)
    assert np.sum((low < 100) & (high > 100)) >= 17


@pytest.mark.parametrize(("shape", "power"), [(-1, 2), (-5, 1.5), (-9, 1)])
def test_shapes_of_drift_equal_sums_over_lags(shape, power):
    widths, times, inside, between = shapes(10)
    time, width = times[30], widths[7]
    places = np.arange(2 * width)
    correlation = np.exp(-((np.abs(places[:, None] - places) / time) ** power))
    within = (correlation[:width, :width].sum() - width) / (width * (width - 1))
    found = inside[30, shape, 7], between[30, shape, 7]
    assert_allclose(found, [within, correlation[:width, width:].mean()], rtol=1e-3)


@pytest.mark.parametrize(
    "variance",
    [
        1 + 0.8 * np.sin(np.arange(50_000) / 58),
        np.random.default_rng(0).choice([1, 6], 500).repeat(100),
    ],
)
def test_a_rejected_law_is_not_named(variance):
    found = fit_superstatistics(np.random.default_rng(1).normal(0, np.sqrt(variance)))
    assert found.timescale and found.cross_check_pvalue < 1e-4
    assert found.mixing is None and not found.adequate
    assert "cross-check rejects" in found.reason
    assert "does not describe" in str(found.summary()).splitlines()[1]


def test_the_cross_check_spares_a_true_law_that_is_not_gamma():
    x = qfit.InverseGammaSuperstatistics(2).simulate(200_000, 30, holding="random", rng=0)
    found = fit_superstatistics(x)
    assert (found.mixing, found.reason, found.adequate) == ("inverse_gamma", None, True)
    variance = nearest_gamma_variance(LAWS["inverse_gamma"], 1 / 2, 2)
    assert LOCAL_LAWS["gaussian"].q(variance) == pytest.approx(found.q_marginal, abs=0.015)


@pytest.mark.parametrize(("name", "law"), [("gaussian", stats.norm), ("exponential", stats.expon)])
def test_mean_energy_beyond_a_cap(name, law):
    local, beta, cap = LOCAL_LAWS[name], 0.7, 2.5
    law = law(scale=beta ** (-1 / local.p))
    expected = integrate.quad(lambda x: local.energy(x) * law.pdf(x), cap, np.inf)[0] / law.sf(cap)
    assert local.mean_energy_above(local.energy(cap), beta) == pytest.approx(expected)


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_plots_hold_their_curves_in_any_unit(unit):
    import matplotlib.pyplot as plt

    x = np.random.default_rng(0).normal(0, np.repeat([1, 2, 1], 1500)) * unit
    beta, mixing, _ = fit_superstatistics(x).plot()
    beta.figure.canvas.draw()
    assert np.isfinite(beta.lines[0].get_ydata()).all()
    assert "/ 1e" in beta.get_ylabel()
    bottom, top = mixing.get_ylim()
    assert all(10 * bottom < line.get_ydata().max() < top for line in mixing.lines)
    plt.close("all")


@pytest.mark.parametrize("lag", [4, 7, 12])
@pytest.mark.parametrize("seasonal", [True, False])
def test_a_season_or_an_echo_is_not_taken_for_beta(lag, seasonal):
    taps = np.r_[1, np.zeros(lag - 1), -0.7]
    sides = ([1], taps) if seasonal else (taps, [1])
    noise = np.random.default_rng(0).normal(size=20_000)
    assert fit_superstatistics(signal.lfilter(*sides, noise)).timescale is None
    x = qfit.GammaSuperstatistics(3).simulate(20_000, 100, rng=0)
    assert fit_superstatistics(signal.lfilter(*sides, x)).timescale == pytest.approx(100, rel=0.2)


def test_the_drift_of_a_wide_beta_is_not_shortened():
    model = qfit.LognormalSuperstatistics(2)
    series = (model.simulate(50_000, 100, holding="smooth", rng=seed) for seed in range(5))
    assert 85 < np.mean([fit_superstatistics(x).timescale for x in series]) < 110
