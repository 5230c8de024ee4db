"""Results that must not depend on their route, or on what was asked before."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, signal, stats
from statsmodels.stats.sandwich_covariance import S_hac_simple
from statsmodels.tools.numdiff import approx_fprime

import qfit
from validation.studies import processes

from . import oracle

R = np.random.default_rng
MIXED = R(0).standard_t(4, (3, 150))
MIXED[1] = signal.lfilter([1], [1, -0.8], MIXED[1])
QUESTIONS = {
    "all": lambda result: result.conf_int(),
    "q": lambda result: result.estimate("q", 0.32),
    "beta": lambda result: result.estimate("beta"),
    "test": lambda result: result.test_q(1.2).pvalue,
}


@pytest.mark.parametrize("x", [MIXED[0], MIXED[1], MIXED.T], ids=["plain", "robust", "both"])
def test_an_answer_does_not_depend_on_earlier_questions(x):
    fresh = {name: ask(qfit.fit(x)) for name, ask in QUESTIONS.items()}
    for order in itertools.permutations(QUESTIONS, 2):
        result = qfit.fit(x)
        for name in order:
            assert_array_equal(QUESTIONS[name](result), fresh[name])


@pytest.mark.parametrize("size", [19, 20, 999, 1000])
def test_the_test_matches_the_interval_on_both_sides_of_a_switch(size):
    result = qfit.fit(stats.t.ppf((R(1).permutation(size) + 0.5) / size, 3))
    assert result.test_q(result.conf_int()[0, 1]).pvalue == pytest.approx(0.05, rel=0.01)


@pytest.mark.parametrize(("q", "size"), [(0.9, 20), (1.0, 1000), (1.6, 1000)])
def test_a_switch_moves_no_bound_by_much(q, size):
    below, above = (
        qfit.fit(qfit.qgaussian.ppf((np.arange(n) + 0.5) / n, q)) for n in (size - 1, size)
    )
    ends = [result.conf_int(0.32)[1:] for result in (below, above)]
    assert (np.abs(ends[0] - ends[1]) < 0.06 * np.diff(ends[1])).all()
    assert below.conf_int()[0, 1] == pytest.approx(above.conf_int()[0, 1], abs=0.03)


def test_the_adjusted_errors_are_the_usual_ones_in_a_large_sample():
    x = R(2).standard_t(3, 4000)
    adjusted, plain = qfit.fit(x, estimator="adjusted"), qfit.fit(x)
    assert_allclose(adjusted.bse, plain.bse, rtol=0.02)
    assert_allclose(adjusted.cov_params()[0, 2], plain.cov_params()[0, 2], rtol=0.03)


@pytest.mark.parametrize("weight_type", ["frequency", "sampling"])
def test_a_batchs_weighted_sandwiches_match_numerical_scores(weight_type):
    x, weights = R(3).standard_t(4, (2, 600)), R(4).integers(1, 5, 600)
    options = {"axis": 1, "weights": weights, "weight_type": weight_type}
    plain = qfit.fit(x, cov_type="nonrobust", **options)
    scores = approx_fprime(
        plain.params[1], lambda at: oracle.law("qgaussian", *at).logpdf(x[1]), centered=True
    )
    influences = scores @ plain.cov_params()[1]
    weighted = influences * (weights * plain.nobs[1] / weights.sum())[:, None]
    hac = qfit.fit(x, cov_type="HAC", cov_kwds={"maxlags": 5}, **options)
    assert_allclose(hac.cov_params()[1], S_hac_simple(weighted, 5), rtol=1e-4)
    expected = weighted.T @ (weighted if weight_type == "sampling" else influences)
    assert_allclose(qfit.fit(x, cov_type="HC0", **options).cov_params()[1], expected, rtol=1e-4)


def test_a_power_law_in_a_window_is_the_truncated_paretos_estimate():
    limits = 0
    for seed in range(8):
        x = 10 * stats.truncpareto(0.7, 300).rvs(500, random_state=seed)
        result = qfit.fit(x, "qexponential", truncation=(10, 3000))
        if result.status == "power_law_limit":
            limits += 1
            best = optimize.minimize_scalar(
                lambda b, x=x: -stats.truncpareto.logpdf(x, b, 300, scale=10).sum(),
                bounds=(0.3, 1.2),
                options={"xatol": 1e-8},
            )
            assert 1 / result.estimate("xi").value == pytest.approx(best.x, rel=1e-5)
            assert result.llf == pytest.approx(-best.fun, abs=1e-4)
    assert limits > 1


@pytest.mark.filterwarnings("ignore:the fit's far quantiles")
def test_no_quantiles_limit_lies_below_the_start_of_its_law():
    x = np.abs(R(5).standard_t(5, 2500))
    x[1000:1100] *= np.linspace(2, 60, 100)  # One burst holds most of the tail.
    tail = qfit.fit(x, "qexponential", threshold=2.5).quantile([0.96, 0.99])
    assert (tail.low[1] >= 2.5) and (tail.high > tail.value).all()
    assert qfit.fit(x, "qexponential").quantile(0.01).low >= 0


def test_a_groups_influences_and_clusters_follow_its_own_values():
    x, labels, clusters = R(6).standard_t(4, 900), np.arange(900) % 3, np.arange(900) // 30
    options = {"dist": "qexponential", "threshold": 0.3, "cov_type": "cluster"}
    batch = qfit.fit_groups(x, labels, cov_kwds={"groups": clusters}, **options)
    alone = qfit.fit(x[1::3], cov_kwds={"groups": clusters[1::3]}, **options)
    for ours, theirs in zip(batch.fit.influence(1), alone.fit.influence(), strict=True):
        assert_allclose(ours, theirs)
    assert_allclose(np.array(batch.quantile(0.95))[:, 1], alone.quantile(0.95))


def test_each_row_of_a_scan_keeps_its_threshold():
    x = np.rint(8 * R(7).pareto(4, 3000))
    scan = qfit.fit_thresholds(x, [2, 1e9, 6])
    for row, threshold in (0, 2), (2, 6):
        alone = qfit.fit(x, "qexponential", threshold=threshold)
        assert scan[row].notes == alone.notes and scan[row].to_dict() == alone.to_dict()
        assert_allclose(scan[row].quantile(0.99), alone.quantile(0.99))


def test_equal_seasons_differ_at_about_the_stated_level():
    fits = list(qfit.fit(processes.seasonal(R(8), (200, 2500), 300), axis=1))
    pairs = itertools.pairwise(fits)
    assert (
        0.005 < np.mean([qfit.compare_q(pair, paired=False).pvalue < 0.05 for pair in pairs]) < 0.09
    )


def test_most_values_in_one_of_numpys_bins_still_give_an_estimate():
    for seed in range(10):
        result = qfit.fit_binned(*np.histogram(R(seed).standard_t(1.2, 3000)))
        assert result.status == "ok" and 1.5 < result.q < 2.6
