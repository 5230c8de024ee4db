"""The blast wave against brute force, and joint fits against SciPy on stacked residuals."""

import json
import pickle
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special

from qfit import fit_spectra, fit_spectrum
from qfit.spectra import BlastWave, CleymansWorku, KappaFlux, LevyTsallis, Spectrum

from .oracle import X, levy, qexp

R = np.random.default_rng
MASSES, PT = (0.14, 0.494, 0.938), np.linspace(0.3, 3, 10)


def brute(pt, m, q, T, beta, profile):
    """Return the blast wave, up to a factor, on a fine plain grid."""
    nodes, weights = np.polynomial.legendre.leggauss(40)
    r, y = (nodes[:, None, None] + 1) / 2, np.arange(0.05, 14, 0.1)[:, None]
    rho, phi = np.arctanh(beta * r**profile), (np.arange(60) + 0.5) * np.pi / 60
    energy = np.hypot(pt, m) * np.cosh(y) * np.cosh(rho) - pt * np.sinh(rho) * np.cos(phi)
    return pt * np.hypot(pt, m) * weights @ (r * np.cosh(y) * qexp(-energy / T, q)).sum(axis=(1, 2))


@pytest.mark.parametrize(
    ("m", "q", "T", "beta", "profile"),
    [(0.14, 1.06, 0.11, 0.7, 1), (0.938, 1.01, 0.09, 0.92, 0.7), (0, 1.25, 0.1, 0.5, 2)],
)
def test_the_blast_wave_is_its_triple_integral_and_has_its_yield(m, q, T, beta, profile):
    curve = lambda pt: BlastWave(m, profile)(pt, q=q, T=T, beta=beta, dndy=3)  # noqa: E731
    ratios = curve([0.1, 1, 4]) / [brute(pt, m, q, T, beta, profile) for pt in (0.1, 1, 4)]
    assert_allclose(ratios, ratios[0], rtol=1e-5)
    pt = np.exp(np.arange(-9, 15, 0.2))
    assert 0.2 * pt @ curve(pt) == pytest.approx(3, rel=1e-5)
    mean = BlastWave(m, profile).mean(*np.array([[q], [T], [beta], [3]]))
    assert mean == pytest.approx(0.2 * pt**2 @ curve(pt) / 3 if q < 1.25 else np.inf, rel=1e-4)


def test_the_mean_of_a_blast_wave_outlasts_its_temperature():
    model, pt = BlastWave(0.938), np.exp(np.arange(-9, 9, 0.2))
    expected = 0.2 * pt**2 @ model(pt, q=1.1, T=1e-20, beta=0.6, dndy=1)
    assert model.mean(*np.array([[1.1], [1e-20], [0.6], [1]])) == pytest.approx(expected, rel=1e-4)


def test_at_q_of_one_it_is_the_blast_wave_of_bessel_functions():
    def ring(r, pt):
        rho, mt = np.arctanh(0.85 * r), np.hypot(pt, 0.938)
        return r * pt * mt * special.i0(10 * pt * np.sinh(rho)) * special.k1(10 * mt * np.cosh(rho))

    expected = [integrate.quad(ring, 0, 1, (pt,), epsabs=0)[0] for pt in PT]
    ratios = BlastWave(0.938)(PT, q=1, T=0.1, beta=0.85, dndy=1) / expected
    assert_allclose(ratios, ratios[0], rtol=1e-6)


def species(truth, rng=None, **options):
    for mass in MASSES:
        y = BlastWave(mass, truth.get("profile", 1))(
            PT, **{"dndy": 1 / mass} | {k: truth[k] for k in ("q", "T", "beta")}
        )
        noisy = y if rng is None else rng.normal(y, 0.04 * y)
        yield Spectrum(BlastWave(mass, **options), noisy, PT, errors=0.04 * y, label=f"${mass}$")


def test_a_joint_blast_wave_finds_its_parameters():
    truth = {"q": 1.04, "T": 0.1, "beta": 0.8, "profile": 0.8}
    fit = fit_spectra(species(truth, profile="fit"), list(truth))
    assert fit.param_names == (*truth, "dndy_1", "dndy_2", "dndy_3")
    assert_allclose(fit.params, [*truth.values(), *(1 / np.array(MASSES))], rtol=1e-3)
    loaded = pickle.loads(pickle.dumps(fit))
    assert loaded.estimate("mean_beta").value == pytest.approx(1.6 / 2.8, rel=1e-3)


def test_a_blast_wave_without_flow_has_an_interval_from_zero():
    fit = fit_spectra(species({"q": 1.1, "T": 0.1, "beta": 0}, R(0)), ["q", "T", "beta"])
    beta = fit.estimate("beta")
    assert beta.low == 0 and beta.high < 0.4 and np.isfinite(fit.bse[:2]).all()


def test_a_blast_wave_with_no_flow_held_is_a_curve_at_rest():
    model = BlastWave(0.494)
    y = R(1).normal(1, 0.04, PT.size) * model(PT, q=1.1, T=0.1, beta=0, dndy=1)
    fit = fit_spectrum(model, y, PT, relative_error=0.04, fixed={"beta": 0})
    mean = fit.mean()
    assert fit.estimate("mean_beta") == (0, 0, 0, 0)
    assert mean.high - mean.low == pytest.approx(2 * 1.96 * mean.se, rel=0.05)


def test_the_quadrature_takes_more_nodes_where_it_must():
    model, pt = BlastWave(0.938), np.linspace(0.5, 8, 12)
    y = model(pt, q=1, T=0.02, beta=0.98, dndy=1)
    fit = fit_spectrum(model, y, pt, relative_error=1e-3, fixed={"q": 1})
    assert fit.fit.problem.placement.order > 4 and fit.statistic < 0.01


def test_the_first_quadrature_holds_for_a_surface_near_the_speed_of_light():
    """Intervals and means use it far from the maximum, where it was checked."""
    model, pt, params = BlastWave(0.14), np.linspace(0.2, 4, 20), (1.08, 0.02, 0.99, 1)
    assert_allclose(model.shape(pt, 4)(*params), model.shape(pt, 36)(*params), rtol=1e-5)


MEANS = [levy(X, 1.15, 0.2, 1, mass) for mass in MASSES]
HEIGHTS = [R(seed).normal(mean, 0.05 * mean) for seed, mean in enumerate(MEANS)]
COUNTS, COV = R(3).poisson(1e4 * MEANS[1]), np.diag((0.05 * MEANS[2]) ** 2) + 1e-8


@cache
def mixed():
    """Points, counts and a covariance; the last has a user's function."""
    own = lambda x, q, T, dndy: levy(x, q, T, dndy, MASSES[2])  # noqa: E731
    spectra = [
        Spectrum(LevyTsallis(MASSES[0]), HEIGHTS[0], X, errors=0.05 * MEANS[0], label="$\\pi$"),
        Spectrum(LevyTsallis(MASSES[1]), COUNTS, X, exposure=1e4),
        Spectrum(own, HEIGHTS[2], X, cov=COV, start={"q": 1.1, "T": 0.3, "dndy": 2}),
    ]
    return fit_spectra(spectra, "q")


def stacked(p):
    first, second, third = (levy(X, p[0], *p[1 + 2 * i : 3 + 2 * i], MASSES[i]) for i in range(3))
    deviates = np.sqrt(2 * special.kl_div(COUNTS, 1e4 * second)) * np.sign(COUNTS - 1e4 * second)
    whitened = np.linalg.solve(np.linalg.cholesky(COV), HEIGHTS[2] - third)
    return np.r_[(HEIGHTS[0] - first) / (0.05 * MEANS[0]), deviates, whitened]


def test_spectra_of_any_kinds_are_fitted_together():
    fit, best = mixed(), optimize.least_squares(stacked, (1.15, *(0.2, 1) * 3), x_scale="jac")
    assert fit.param_names == ("q", "T_1", "dndy_1", "T_2", "dndy_2", "T_3", "dndy_3")
    assert_allclose((fit.params - best.x) / fit.bse, 0, atol=3e-3)
    assert (fit.statistic, fit.ndf) == (pytest.approx(2 * best.cost), 3 * X.size - 7)
    for end in fit.conf_int(method="profile")[0]:
        held = optimize.least_squares(lambda p, q=end: stacked(np.r_[q, p]), best.x[1:])
        assert 2 * (held.cost - best.cost) == pytest.approx(1.959964**2, abs=5e-3)
    assert fit.goodness_of_fit(None, 199, rng=0).pvalue == pytest.approx(fit.pvalue, abs=0.1)
    assert fit.predict([1, 2]).shape == (3, 2) and fit.fittedvalues.size == 3 * X.size
    record = json.loads(json.dumps(fit.to_dict(), allow_nan=False))
    assert record["options"]["shared"] == ["q"] and record["n"] == pytest.approx(1 / (fit.q - 1))


def plain(**options):
    each = zip(MASSES, HEIGHTS, MEANS, strict=True)
    return [Spectrum(LevyTsallis(m), y, X, errors=0.05 * mean, **options) for m, y, mean in each]


def test_with_nothing_shared_the_fits_are_separate():
    fit = fit_spectra(plain(fit_range=(0.3, None)), fixed={"T_2": 0.2})
    one = fit_spectrum(LevyTsallis(MASSES[2]), HEIGHTS[2][1:], X[1:], errors=0.05 * MEANS[2][1:])
    assert_allclose(fit.conf_int()[6:], one.conf_int(), rtol=1e-4)
    assert_allclose([each[2] for each in fit.mean()], one.mean(), rtol=1e-4)
    assert_allclose([fit.q[2], fit.extrapolated[2], fit.T_2], [one.q, one.extrapolated, 0.2], 1e-4)
    assert fit.compare().n_params["Boltzmann"] == 5


def test_a_shared_normalisation_cancels_in_a_ratio_of_yields():
    ratio = lambda dndy_1, dndy_2: dndy_2 / dndy_1  # noqa: E731
    alone = fit_spectra(plain(), ["q", "T"]).estimate(ratio)
    spectra = plain(normalisation_error=0.1)
    common = fit_spectra(spectra, ["q", "T", "normalisation"]).estimate(ratio)
    apart = fit_spectra(spectra, ["q", "T"]).error_parts(ratio)
    assert_allclose(common, alone, rtol=1e-3)
    assert_allclose(apart[1:], [alone.se, 0.1 * 2**0.5 * alone.value], rtol=1e-3)


def test_sums_and_other_models_share_parameters():
    energy, both = np.geomspace(1, 2000, 40), KappaFlux() + KappaFlux()
    truth = {"q_1": 1.05, "T_1": 8, "flux_1": 10, "q_2": 1.2, "flux_2": 1}
    each = [
        Spectrum(both, both(energy, **truth, T_2=T), energy, relative_error=0.03) for T in (70, 120)
    ]
    fit = fit_spectra(each, ["q", "T_1"])
    assert_allclose(
        [fit.q_1, fit.q_2, fit.T_1, fit.T_2_1, fit.T_2_2], [1.05, 1.2, 8, 70, 120], 1e-3
    )
    models = CleymansWorku(0.1), KappaFlux()
    each = [
        Spectrum(m, m(X, q=1.2, T=0.3, **{m.param_names[2]: 1}), X, relative_error="fit")
        for m in models
    ]
    assert_allclose(fit_spectra(each, ["q", "T"]).params, [1.2, 0.3, 1, 1], rtol=1e-5)


def test_the_numbers_of_spectra_and_of_components_are_kept_apart():
    one, energy = KappaFlux(), np.geomspace(1, 2000, 40)
    y = (one + one)(energy, q_1=1.05, T_1=8, flux_1=10, q_2=1.2, T_2=90, flux_2=1)
    single = Spectrum(one, one(energy, q=1.25, T=5, flux=1), energy, relative_error=0.03)
    double = Spectrum(one + one, y, energy, relative_error=0.03)
    for fixed in {"q_1": 1.25}, {"kappa_1": 3}:
        fit = fit_spectra([single, double], fixed=fixed)
        assert_allclose([fit.q_1, fit.q_1_2], [1.25, 1.05], rtol=1e-3)
    with pytest.raises(ValueError, match="two parameters would be called 'T_1'"):
        fit_spectra([single, double, double], shared="T_1")
    assert_allclose(fit_spectra([double, double, single], shared="T_1").T_3, 5, rtol=1e-3)


def test_the_figure_has_units_boxes_species_and_ratios():
    spectra = plain(systematic=0.03 * MEANS[0].min(), label="$\\bad{$")
    fit = fit_spectra(spectra, ["q", "T"])
    top, bottom = fit.plot(unit="GeV/c")
    top.figure.canvas.draw()
    assert bottom.get_xlabel() == "$p_T$ [GeV/c]" and top.get_ylabel().endswith("[(GeV/c)$^{-1}$]")
    assert_allclose([box.get_height() for box in top.patches], 0.06 * MEANS[0].min(), rtol=1e-6)
    ratios = [each.lines[0].get_ydata() for each in bottom.containers if hasattr(each, "lines")]
    assert_allclose(
        np.concatenate(ratios).astype(float), np.concatenate(HEIGHTS) / fit.fittedvalues
    )
    assert len(top.patches) == 3 * X.size and r"\textbackslash{}bad" in fit.summary().as_latex()
    with pytest.raises(ValueError, match="a subplot"):
        fit.plot(ax=[top, bottom])
    plt.close("all")


@pytest.mark.parametrize(
    ("spectra", "options", "cause"),
    [
        (list, {}, "list of"),
        (lambda: plain()[0], {}, "list of"),
        (lambda: [Spectrum(KappaFlux(), [COUNTS, COUNTS], X)], {}, "one row"),
        (plain, {"shared": ["beta"]}, "'beta' to share"),
        (lambda: plain(fixed={"n": 5})[:1] + plain(fixed={"n": 6})[1:], {"shared": "q"}, "twice"),
        (lambda: [*plain(), Spectrum(KappaFlux(), X, X, relative_error="fit")], {}, "all the"),
        (lambda: [*plain(), Spectrum(KappaFlux(), 0 * X, X)], {}, "empty"),
        (lambda: [Spectrum(BlastWave(1), COUNTS, X)], {"fixed": {"beta": 1}}, "below 1"),
        (lambda: [Spectrum(BlastWave(1), COUNTS, X)], {"fixed": {"q": 1.4}}, "below 1.333"),
    ],
)
def test_a_bad_joint_fit_names_its_cause(spectra, options, cause):
    with pytest.raises(ValueError, match=cause):
        fit_spectra(spectra(), **options)
