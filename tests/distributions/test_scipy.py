"""The families inside SciPy's and statsmodels' own machinery."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import qfit

each_family = pytest.mark.parametrize(
    "family", [qfit.qgaussian, qfit.qexponential], ids=lambda family: family.name
)
each_side = pytest.mark.parametrize("q", [0.4, 1.0, 1.15])


@each_family
@each_side
@pytest.mark.filterwarnings("ignore::pytest.PytestUnknownMarkWarning")
def test_generic_checks(family, q, monkeypatch):
    from scipy.stats.tests import test_continuous_basic as generic

    for namespace in (stats, stats.distributions):
        monkeypatch.setattr(namespace, family.name, family, raising=False)
    monkeypatch.setattr(family, "random_state", 0)
    extra = (1,) * (generic.test_cont_basic.__code__.co_argcount - 3)  # newer SciPy has one more
    generic.test_cont_basic(family.name, (q,), 500, *extra)
    generic.test_moments(family.name, (q,), True, True, True, False)
    parameters = [np.full((4, 1, 1), q), np.zeros(2), np.ones((3, 1))]
    generic.check_rvs_broadcast(family, family.name, parameters, [4, 3, 2], True, "d")


@each_family
@each_side
def test_make_distribution(family, q):
    new, old = stats.make_distribution(family)(q=q), family(q)
    assert_allclose(new.support(), old.support())
    assert_allclose(
        [new.pdf(0.5), new.logccdf(0.5), new.icdf(0.3), new.variance(), new.entropy()],
        [old.pdf(0.5), old.logsf(0.5), old.ppf(0.3), old.var(), old.entropy()],
    )
    assert stats.kstest(new.sample(500, rng=0), old.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("family", "shapes", "known"),
    [
        (qfit.qgaussian, {"q": 1.2}, stats.t(9)),
        (qfit.qgaussian, {"q": -np.inf}, stats.uniform(-1, 2)),
        (qfit.qexponential, {"q": 1.1}, stats.genpareto(1 / 9)),
        (qfit.asymmetric_qgaussian, {"q_left": 1.2, "q_right": 1.2, "ratio": 1}, stats.t(9)),
    ],
)
def test_shapes_and_truncation_through_make_distribution(family, shapes, known):
    new = stats.make_distribution(family)(**shapes)
    assert_allclose([new.skewness(), new.kurtosis() - 3], known.stats("sk"), atol=1e-12)
    mean = known.expect(lb=0.1, ub=0.8, conditional=True)
    assert stats.truncate(new, 0.1, 0.8).mean() == pytest.approx(mean)


def test_the_asymmetric_law_takes_scipys_arguments():
    family, known = qfit.asymmetric_qgaussian, stats.t(9, 1, 2)
    named = {"q_left": 1.2, "q_right": 1.2, "loc": 1, "scale": 2}
    assert family.ppf(q=0.3, **named) == pytest.approx(known.ppf(0.3))
    assert family.isf(q=0.3, **named) == pytest.approx(known.isf(0.3))
    assert family.expect(np.square, (1.2, 1.2), 1, 2) == pytest.approx(known.moment(2))
    assert_allclose(family.stats(1.2, 1.2, 1, 1, 2, "vk"), known.stats("vk"))


def test_a_superstatistical_marginal_works_in_scipys_integrals():
    law = qfit.LognormalSuperstatistics(1e-3, 1.0).marginal
    assert law.entropy() == pytest.approx(stats.norm(0, law.std()).entropy(), abs=1e-5)
    new = stats.make_distribution(law.dist)()
    assert new.kurtosis() == pytest.approx(3 * np.exp(1e-6))


@each_family
@each_side
def test_plots_and_tests(family, q):
    from statsmodels.api import qqplot

    x = family.rvs(q, 1, 2, size=500, rng=0)
    assert stats.kstest(x, family.cdf, args=(q, 1, 2)).pvalue > 1e-3
    assert stats.probplot(x, (q,), dist=family)[1][0] == pytest.approx(2, rel=0.2)
    for keywords in ({"dist": family(q, 1, 2)}, {"dist": family, "distargs": (q,), "fit": True}):
        figure = qqplot(x, **keywords)
        assert np.corrcoef(figure.axes[0].lines[0].get_data())[0, 1] > 0.9
        pytest.importorskip("matplotlib.pyplot").close(figure)
    known = {"loc": 1} if family.power == 1 else {}
    result = stats.goodness_of_fit(family, x, known_params=known, n_mc_samples=49, rng=0)
    assert result.pvalue > 0.02 and result.fit_result.params.q == pytest.approx(q, abs=0.25)


@each_family
@each_side
def test_fit_agrees_with_scipys_optimiser(family, q):
    x = family.rvs(q, 1, 2, size=400, rng=2)
    ours = family.fit(x, floc=1)
    theirs = stats.fit(family, x, {"q": (-1, 1.9), "loc": (1, 1), "scale": (0.5, 5)}, guess=ours)
    assert family.nnlf(ours, x) <= theirs.nllf() + 1e-9
    assert_allclose(ours, theirs.params, atol=0.01)


@each_family
def test_fit_keywords(family):
    x = family.rvs(1.2, 1, 2, size=2000, rng=0)
    assert_allclose(family.fit(x), (1.2, 1, 2), atol=0.15)
    assert family.fit(x.reshape(2, -1), 1.9, loc=5, scale=9) == family.fit(x)
    assert family.fit(x, f0=1.1) == family.fit(x, fq=1.1) == family.fit(x, fix_q=1.1)
    assert family.fit(x, fq=1.1, fscale=3)[::2] == (1.1, 3)
    moments = family(*family.fit(x, fq=1.1, method="MM")).stats()
    assert_allclose(moments, [x.mean(), x.var()], rtol=1e-3)
    for keywords in ({"fq": 1, "floc": 0, "fscale": 1}, {"f0": 1, "fq": 1}, {"fq": 5, "fscale": 1}):
        with pytest.raises(ValueError, match="fixed|below"):
            family.fit(x, **keywords)
    with pytest.raises(TypeError, match="fdf"):
        family.fit(x, fdf=3)
    with pytest.raises(ValueError, match="non-finite"):
        family.fit([1, 2, 3, np.nan])
    with pytest.raises(qfit.FitError):
        family.fit([2.0] * 9)


@each_family
@pytest.mark.parametrize("seed", range(20))
def test_a_fit_at_the_uniform_limit_covers_its_data(family, seed):
    rng = np.random.default_rng(seed)
    x = np.linspace(0, 1, 7) * rng.lognormal() + rng.normal()
    q, loc, scale = family.fit(x)
    assert q == -np.inf
    assert_allclose(family.pdf(x, q, loc, scale), 1 / np.ptp(x))


@each_family
def test_fit_of_censored_data(family):
    x = family.rvs(1.2, 1, 2, size=300, rng=0)
    right = stats.CensoredData.right_censored(np.minimum(x, 5), x > 5)
    binned = stats.CensoredData.interval_censored(np.floor(x * 2) / 2, np.floor(x * 2) / 2 + 0.5)
    left = stats.CensoredData.left_censored(np.maximum(x, 1.5), x < 1.5)
    for data in (right, binned, left):
        assert_allclose(family.fit(data), family.fit(x), atol=0.25)


def test_make_distribution_of_the_asymmetric_law():
    shapes = {"q_left": 0.6, "q_right": 1.3, "ratio": 2.0}
    family = qfit.asymmetric_qgaussian
    new, old = stats.make_distribution(family)(**shapes), family(**shapes)
    assert_allclose(new.support(), old.support())
    assert_allclose([new.pdf(0.5), new.variance()], [old.pdf(0.5), old.var()])
