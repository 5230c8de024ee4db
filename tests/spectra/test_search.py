"""The climb to a maximum and to the ends of intervals, against exact results and brute force."""

from functools import cache
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

from qfit import fit_spectra, fit_spectrum
from qfit.spectra import (
    BlastWave,
    CleymansWorku,
    Constant,
    KappaFlux,
    LevyTsallis,
    QExponential,
    QGaussian,
    Spectrum,
)
from qfit.spectra.search_kernels import advance

from .oracle import X, exponential, gaussian, kappa_flux, levy

R, Z = np.random.default_rng, 1.959964
ENERGY = np.geomspace(1, 2000, 40)


@cache
def line():
    y = R(0).normal(1 + 0.5 * X, 0.2)
    return fit_spectrum(lambda x, a, b: a + b * x, y, X, errors=0.2, start={"a": 0, "b": 0})


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a / b,
        lambda a, b: a * b,
        lambda a, b: np.exp(3 * a - b),
        lambda a, b: np.hypot(a - 0.5, b),
        lambda a, b: np.sin(4 * a) + b,
    ],
)
def test_a_function_has_its_extremes_over_the_ellipse_of_a_linear_fit(function):
    fit, angles = line(), np.linspace(0, 2 * np.pi, 2000)
    circle = Z * np.array([np.cos(angles), np.sin(angles)])
    heights = function(*(fit.params[:, None] + np.linalg.cholesky(fit.cov_params()) @ circle))
    expected = np.array([heights.min(), heights.max()])
    assert_allclose(fit.estimate(function)[2:], expected, atol=0.005 * np.ptp(expected))


@pytest.mark.parametrize("share", [0.03, 0.1, 0.2])
@pytest.mark.parametrize("seed", [1, 2])
@np.errstate(all="ignore")  # The grid's corners hold impossible curves.
def test_a_mean_has_its_extremes_over_a_bent_region(share, seed):
    model, pt = CleymansWorku(0.94), np.linspace(0.2, 2, 20)
    errors = share * model(pt, q=1.15, T=0.2, dndy=1)
    pulls = R(seed).normal(1 / share, 1, pt.size)
    fit = fit_spectrum(model, pulls * errors, pt, errors=errors)
    q, T = np.meshgrid(np.linspace(*fit.conf_int()[0], 200), np.linspace(*fit.conf_int()[1], 200))
    grid = np.column_stack([q.ravel(), T.ravel() + 1e-9, np.ones(q.size)])
    curves = model.predict(pt, grid) / errors
    chi2 = pulls @ pulls - (curves @ pulls) ** 2 / (curves**2).sum(axis=1)
    means, found = model.mean(*grid[chi2 < fit.statistic + Z**2].T), fit.mean()
    assert found.value - found.low == pytest.approx(found.value - means.min(), rel=0.02)
    assert found.high >= means.max() * 0.999


def test_intervals_where_the_temperature_may_vanish():
    model, pt = BlastWave(0.5), np.linspace(0.4, 3, 20)
    errors = 0.1 * model(pt, q=1.06, T=0.12, beta=0.7, dndy=3)
    y = R(3).normal(10 * errors, errors)
    fit, cold = (fit_spectrum(model, y, pt, errors=errors, fixed=f) for f in ({}, {"T": 1e-6}))
    alpha = 2 * special.ndtr(-np.sqrt(Z**2 + fit.statistic - cold.statistic))
    assert fit.mean().high == pytest.approx(cold.mean(alpha).high, abs=1e-3)
    assert fit.estimate("T").low == 0
    assert "leaves T open" in fit.notes[0]


@pytest.mark.parametrize("seed", [4, 5, 6])
def test_a_mean_has_an_interval_on_a_plateau(seed):
    model, pt = CleymansWorku(0.94), np.linspace(0.3, 4, 25)
    rows = model(pt, q=1.17, T=0.01, dndy=1) * R(seed).gamma(44, 1 / 44, (20, pt.size))
    fits = (fit_spectrum(model, y, pt, relative_error=0.15) for y in rows)
    fit, y = next(pair for pair in zip(fits, rows, strict=True) if pair[0].status != "ok")
    q, T = np.meshgrid(np.linspace(*fit.conf_int()[0], 150), np.linspace(*fit.conf_int()[1], 150))
    grid = np.column_stack([q.ravel(), T.ravel() + 1e-9, np.ones(q.size)])
    ratios = y / model.predict(pt, grid)
    deviance = -2 * np.log(ratios / ratios.mean(axis=1, keepdims=True)).sum(axis=1) / 0.15**2
    means = model.mean(*grid[deviance < fit.statistic + Z**2].T)
    assert_allclose(fit.mean()[2:], [means.min(), means.max()], atol=0.12 * np.ptp(means))


def test_a_peak_without_an_integral_has_its_centre_for_a_mean():
    x = np.linspace(-10, 10, 40)
    y = gaussian(x, 3.5, 2, 1, 100) + 5
    fit = fit_spectrum(QGaussian() + Constant(), y, x, relative_error=0.03)
    assert_allclose(fit.mean(), fit.estimate("loc"), rtol=1e-3)


def test_a_profile_does_not_crawl_after_a_vanishing_temperature():
    model, pt = BlastWave(0.14), np.linspace(0.5, 3, 15)
    errors = 0.05 * model(pt, q=1.1, T=0.1, beta=0.7, dndy=3)
    y = R(2).normal(20 * errors, 0.3 * errors)
    fit = fit_spectrum(model, y, pt, errors=errors)
    with mock.patch.object(BlastWave, "mean", autospec=True, side_effect=BlastWave.mean) as mean:
        low = fit.mean().low
    assert mean.call_count < 350
    with mock.patch("qfit.spectra.problem.DIFFERENCE", 1e-6):  # T may then come nearer to 0.
        assert fit.mean().low == pytest.approx(low, rel=1e-4)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize(("model", "at"), [(QGaussian(), 7), (QGaussian(), 0), (QExponential(), 0)])
def test_one_filled_bin_leaves_the_width_open(model, at, unit):
    counts = 50 * (np.arange(20) == at)
    fit = fit_spectrum(model, counts, unit * np.arange(20))
    assert fit.status != "ok"
    assert_allclose(fit.fittedvalues, counts, atol=0.05)


def test_a_function_whose_least_value_lies_within_the_region():
    fit = line()
    distance = fit.estimate(lambda a, b: (a - fit.a - 0.05) ** 2 + (b - fit.b + 0.02) ** 2)
    assert 0 <= distance.low < 0.01 * distance.high


@pytest.mark.parametrize("count", [1, 3, 40])
def test_the_interval_of_a_poisson_mean_is_exact(count):
    fit = fit_spectrum(Constant(), [count, 0, 0, 0], [1, 2, 3, 4])
    ends = 4 * fit.conf_int(method="profile")[0]
    assert_allclose(2 * special.kl_div(count, ends), Z**2, rtol=2e-3)


@pytest.mark.parametrize("alpha", [0.9, 0.3173, 1e-6])
def test_intervals_at_any_level(alpha):
    fit, z = line(), -special.ndtri(alpha / 2)
    expected = fit.params[:, None] + z * np.outer(fit.bse, [-1, 1])
    assert_allclose(fit.conf_int(alpha), expected, atol=1e-5)


def test_an_interval_ends_where_the_function_does():
    root = lambda x, a, b: np.sqrt(a - 1) * x + b  # noqa: E731
    fit = fit_spectrum(root, 0.05 * X, X, errors=0.3, start={"a": 2, "b": 1})
    low, high = fit.conf_int()[0]
    assert low == pytest.approx(1, abs=1e-3)
    assert np.sqrt(high - 1) == pytest.approx(0.05 + Z * 0.3 / X.std() / 5, rel=1e-3)


def test_a_climb_that_ends_against_a_wall_is_no_fit():
    walled = lambda x, a: a * x if a < 1 else np.nan  # noqa: E731
    with pytest.raises(ValueError, match="not finite"):
        fit_spectrum(walled, 2 * X, X, errors=0.1, start={"a": 0.5})


@pytest.mark.parametrize("seed", [64, 77, 118])
def test_a_climb_that_met_a_wall_on_its_way_is_a_fit(seed):
    x, hagedorn = np.geomspace(0.4, 8, 8), lambda x, h, p0, n: h * (1 + x / p0) ** -n
    counts = R(seed).poisson(hagedorn(x, 600, 1, 6))
    fit = fit_spectrum(hagedorn, counts, x, start={"h": 500, "p0": 1, "n": 7})
    assert fit.statistic == pytest.approx(
        fit_spectrum(QExponential(), counts, x).statistic, abs=0.05
    )


def test_sparse_counts_have_an_interval_that_is_open_or_plainly_closed():
    counts = R(1).poisson(exponential(X, 1.3, 0.5, 4), (200, X.size))
    high = fit_spectrum(QExponential(), counts, X).estimate("amplitude").high
    assert np.isinf(high).any() and not ((high > 1e15) & (high < np.inf)).any()


def test_no_point_of_a_grid_with_a_high_likelihood_lies_outside_the_intervals():
    q, T = (each[..., None] for each in np.meshgrid(np.arange(1.005, 1.4, 0.01), X / 8))
    for counts in R(2).poisson(levy(X, 1.15, 0.2, 8), (15, X.size)):
        fit, shapes = fit_spectrum(LevyTsallis(0.494), counts, X), levy(X, q, T, 1)
        dndy = counts.sum() / shapes.sum(axis=-1, keepdims=True)
        inside = 2 * special.kl_div(counts, dndy * shapes).sum(axis=-1) < fit.statistic + Z**2
        for (low, high), values in zip(fit.conf_int(), (q, T, dndy), strict=True):
            assert (low <= values[inside]).all() and (values[inside] <= high).all()


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1), R(3).permutation(40)])
@pytest.mark.parametrize("fixed", [None, {"q_1": 1}])
def test_a_sum_is_found_in_any_order_of_the_points(order, fixed):
    both = KappaFlux() + KappaFlux()
    truth = {"q_1": 1, "T_1": 9, "flux_1": 50, "q_2": 1.22, "T_2": 110, "flux_2": 2}
    y = both(ENERGY, **truth)
    fit = fit_spectrum(both, y[order], ENERGY[order], relative_error=0.05, fixed=fixed)
    assert_allclose(fit.params, list(truth.values()), rtol=1e-4)


def test_errors_that_are_too_large_do_not_hide_a_better_sum():
    rng, rows = R(4), []
    for _ in range(40):
        cold, halo = rng.uniform(5, 20), (1.2, rng.uniform(80, 200), rng.uniform(0.03, 0.2))
        rows.append(kappa_flux(ENERGY, 1.05, cold, 1) + kappa_flux(ENERGY, *halo))
    fits = fit_spectrum(KappaFlux() + KappaFlux(), rows, ENERGY, relative_error=0.3)
    assert fits.statistic.max() < 1e-3


@pytest.mark.parametrize(
    "truth", [(0.9, 18, 1, 1.3, 50, 0.8), (1.398, 300, 1, 1.1, 100, 0.3)], ids=["core", "ceiling"]
)
def test_the_colder_part_comes_first_unless_its_temperature_has_run_off(truth):
    both = KappaFlux() + KappaFlux()
    fit = fit_spectrum(
        both, both.predict(ENERGY, np.array([truth]))[0], ENERGY, relative_error=1e-3
    )
    assert_allclose(fit.params, truth, rtol=0.01)


def test_a_refused_row_stays_so_from_a_start_that_is_out_of_order():
    y = np.tile(kappa_flux(ENERGY, 1.05, 10, 1) + kappa_flux(ENERGY, 1.2, 100, 0.1), (2, 1))
    y[1, 0], start = np.nan, {"q": 1.1, "T_1": 100, "T_2": 10}
    fits = fit_spectrum(KappaFlux() + KappaFlux(), y, ENERGY, relative_error=0.05, start=start)
    assert list(fits.status) == ["ok", "nan"]


def test_three_peaks_over_a_background():
    x = np.linspace(-10, 10, 120)
    peaks = [(1.3, 0.6, -5, 80), (1.1, 2.0, 0.5, 200), (1.5, 6.0, 6, 50)]
    y = 3 + sum(gaussian(x, *peak) for peak in peaks)
    fit = fit_spectrum(QGaussian() + QGaussian() + QGaussian() + Constant(), y, x, errors=y**0.5)
    assert_allclose(fit.params, [*np.ravel(peaks[::-1]), 3], rtol=1e-3)


@pytest.mark.parametrize("window", [(0.1, 5), (1, 1e3), (1e2, 1e5), (1e-2, 1e8)])
def test_a_start_is_found_whatever_part_of_the_curve_was_measured(window):
    energy = np.geomspace(*window, 30)
    fit = fit_spectrum(KappaFlux(), kappa_flux(energy, 1.2, 10, 5), energy, relative_error=1e-4)
    assert fit.statistic < 1e-3


def test_a_held_q_below_one_widens_the_curve_to_reach_every_count():
    counts = np.r_[R(5).poisson(500 * np.exp(-X[:-1] / 0.3)), 1]
    fit = fit_spectrum(QExponential(), counts, X, fixed={"q": 0.2})

    def deviance(T):
        shape = exponential(X, 0.2, T, 1)
        return 2 * special.kl_div(counts, shape * counts.sum() / shape.sum()).sum()

    best = optimize.minimize_scalar(deviance, bounds=(3.2001, 9), options={"xatol": 1e-9})
    assert fit.statistic == pytest.approx(best.fun, abs=0.02)


def test_a_function_in_a_batch_gives_each_row_its_own_fit():
    y = R(6).normal(levy(X, 1.15, 0.25, 3), 0.01, (5, X.size))
    y[2, 0], options = np.nan, {"errors": 0.01, "start": {"q": 1.1, "T": 0.3, "dndy": 2}}
    fits = fit_spectrum(levy, y, X, **options)
    assert list(fits.status) == ["ok", "ok", "nan", "ok", "ok"]
    assert_allclose(fits.conf_int()[3], fit_spectrum(levy, y[3], X, **options).conf_int())


def test_intervals_are_the_callers_own():
    fit = fit_spectrum(LevyTsallis(0.494), levy(X, 1.15, 0.25, 3), X, relative_error=0.05)
    expected = fit.conf_int().copy()
    fit.conf_int()[:] = fit.params[:] = 0
    assert_allclose(fit.conf_int(), expected)


def test_points_and_bins_are_fitted_together():
    edges, model = np.linspace(0.2, 4, 9), LevyTsallis(0.494)
    averages = levy(np.linspace(edges[:-1], edges[1:], 2001)[1::2], 1.15, 0.25, 2).mean(axis=0)
    spectra = [
        Spectrum(model, levy(X, 1.15, 0.25, 3), X, relative_error=0.05),
        Spectrum(model, averages, bins=edges, relative_error=0.05),
    ]
    assert_allclose(fit_spectra(spectra, ["q", "T"]).params, [1.15, 0.25, 3, 2], rtol=1e-4)


def test_the_methods_give_each_spectrum_its_range_and_name_the_convention():
    model, y = LevyTsallis(0.494), levy(X, 1.15, 0.25, 3)
    spectra = [
        Spectrum(model, y, X, errors=0.01, fit_range=ends, label=label)
        for label, ends in [("pions", (0.5, 3)), ("kaons", (None, 3)), ("protons", (None, 3))]
    ]
    text = fit_spectra(spectra, ["q", "T"]).methods()
    assert "(pions) is the yield d²N/dy dpT from 0.5 up to 3 with" in text
    assert "2 (kaons), 3 (protons) is the yield d²N/dy dpT up to 3 with" in text
    assert "q is 1 + 1/n" in text and "None" not in text


def test_a_range_outside_the_curve_has_no_integral_and_no_points_have_no_heights():
    fit = fit_spectrum(LevyTsallis(0.494), levy(X, 1.15, 0.25, 3), X, relative_error=0.05)
    assert fit.integral(within=(-5, -1)) == (0, 0, 0, 0) and fit.predict([]).shape == (0,)


def test_a_fit_with_every_parameter_held_is_a_test_of_that_curve():
    y, fixed = R(7).poisson(levy(X, 1.15, 0.25, 300)), {"q": 1.15, "T": 0.25, "dndy": 300}
    fit = fit_spectrum(LevyTsallis(0.494), y, X, fixed=fixed)
    assert fit.statistic == pytest.approx(2 * special.kl_div(y, levy(X, 1.15, 0.25, 300)).sum())
    assert (fit.conf_int() == fit.params[:, None]).all() and fit.mean().se == 0
    assert fit.ndf == X.size and "p = " in str(fit)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("model", [LevyTsallis(0.14), CleymansWorku(0.94)], ids=repr)
def test_a_spectrum_that_is_all_but_a_power_law_has_the_ends_of_its_profile(model, seed):
    pt = np.linspace(4, 14, 10)
    mean = model(pt, q=1.13, T=0.02, dndy=1)
    y, errors = R(seed).normal(mean, 0.15 * mean), 0.15 * mean
    fit = fit_spectrum(model, y, pt, errors=errors)
    (_, q_high), (_, T_high), (dndy_low, _) = fit.conf_int()
    for name, end in ("q", q_high), ("T", T_high), ("dndy", dndy_low):
        held = fit_spectrum(model, y, pt, errors=errors, fixed={name: end})
        assert held.statistic - fit.statistic == pytest.approx(Z**2, abs=0.03)


def test_every_kind_of_fit_shares_one_compiled_kernel():
    y, model = levy(X, 1.15, 0.25, 3), LevyTsallis(0.494)
    for options in [
        {"cov": np.asfortranarray(np.diag(y) + 0.01), "fit_range": (0.5, None)},
        {"errors": 0.01, "systematic": 0.01, "correlated": [0.1 * y], "fixed": {"q": 1.1}},
    ]:
        assert fit_spectrum(model + Constant(), y[::-1], X[::-1], **options).to_dict()
    assert fit_spectrum(model, np.rint([99 * y, 50 * y]).T.copy().T, [X, X]).to_dict()
    assert len(advance.signatures) == 1
