"""The test of fit and the rivals of families on the engine, against SciPy and the compiled fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import qfit
from tests.sample.test_family import Student

R = np.random.default_rng
X = R(0).standard_t(3, 400)


@pytest.mark.parametrize(
    "x",
    [X, np.rint(2 * X) / 2, X.round(1), stats.CensoredData.right_censored(X.clip(max=2), X > 2)],
)
def test_a_family_is_tested_and_compared_as_the_same_law_is_by_fit(x):
    own, compiled = qfit.fit_family(Student(), x), qfit.fit(x)
    tests = [each.goodness_of_fit(n_mc_samples=3, rng=0) for each in (own, compiled)]
    assert tests[0].statistic == pytest.approx(tests[1].statistic, rel=1e-3)
    assert tests[0].resolution == tests[1].resolution
    rows = [each.compare("laplace").loc["laplace", ["llf", "vuong"]] for each in (own, compiled)]
    assert_allclose(*np.array(rows, float), atol=0.02)


def test_the_default_rivals_of_a_family_hold_the_q_gaussian():
    table = qfit.fit_family(Student(), X).compare()
    assert table.loc["qgaussian", "llf"] == pytest.approx(qfit.fit(X).llf, abs=0.02)
    assert table.loc["norm", "llf"] == pytest.approx(stats.norm(*stats.norm.fit(X)).logpdf(X).sum())


def test_the_asymmetric_fit_is_tested_against_its_own_law():
    result = qfit.fit_asymmetric(qfit.asymmetric_qgaussian(1.6, 1.1, 1.5).rvs(600, rng=0))
    x = qfit.asymmetric_qgaussian(1.6, 1.1, 1.5).rvs(600, rng=0)
    test = result.goodness_of_fit("ks", 19, rng=0)
    assert test.statistic == pytest.approx(stats.kstest(x, result.dist.cdf).statistic)
    assert test.pvalue > 0.05
    assert result.compare().loc["qgaussian", "pvalue"] == result.test_symmetry().pvalue
    two_modes = R(1).normal(size=600) + 4 * (x > 0)
    assert qfit.fit_asymmetric(two_modes).goodness_of_fit(n_mc_samples=19, rng=0).pvalue == 0.05


def test_a_curve_is_tested_by_chi_squared():
    x, engine = np.linspace(0, 1, 12), qfit.engine
    points = engine.Points(1 + x + R(2).normal(0, 0.1, 12), np.full(12, 0.1))
    parameters = [qfit.Parameter.real("a"), qfit.Parameter.real("b")]
    line = engine.CurveLikelihood(points, lambda a, b: a + b * x, parameters, [[0, 0]])
    test = qfit.results.ModelResult(engine.maximise(line), "Line").goodness_of_fit(None, 400, rng=0)
    squares = np.polyfit(x, points.y, 1, full=True)[1][0] / 0.01
    assert test.statistic == pytest.approx(squares)
    assert stats.kstest(test.null_distribution, stats.chi2(10).cdf).pvalue > 0.01


def test_a_batch_names_the_remedy():
    with pytest.raises(ValueError, match="take one from the batch"):
        qfit.fit(X.reshape(-1, 2)).bootstrap()
