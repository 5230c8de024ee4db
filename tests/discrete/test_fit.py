"""The fit of counts against SciPy's zeta function and optimiser."""

import mpmath as mp
import numpy as np
import pytest
from scipy import optimize, special, stats

import qfit
from qfit.discrete.likelihood import DiscreteLikelihood

LAW = qfit.discrete_qexponential(1.3, 5, loc=1)
COUNTS = LAW.rvs(3000, rng=0)


def test_the_maximum_is_zipf_mandelbrots():
    def cost(at):
        return at[0] * np.log(COUNTS - 1 + at[1]).sum() + COUNTS.size * np.log(special.zeta(*at))

    found = optimize.minimize(cost, [3, 10], method="Nelder-Mead", tol=1e-8)
    result = qfit.fit_discrete(COUNTS)
    assert result.llf == pytest.approx(-found.fun, abs=1e-6)
    assert result.estimate("exponent").value == pytest.approx(found.x[0], rel=1e-5)
    values, times = np.unique(COUNTS, return_counts=True)
    assert qfit.fit_discrete(values, weights=times).q == pytest.approx(result.q)
    assert result.adequate and result.test_power_law().pvalue < 1e-9


def test_risk_intervals_hold_the_truth():
    k = np.arange(1, 1e5)
    level = LAW.ppf(0.99)
    shortfall = level + LAW.pmf(k) @ np.maximum(k - level, 0) / 0.01
    for minimum in None, 4:
        result = qfit.fit_discrete(COUNTS, minimum)
        for found, truth in (
            (result.quantile(0.99), level),
            (result.expected_shortfall(0.99), shortfall),
        ):
            assert truth / 2 < found.low < truth < found.high < 2 * truth


def test_the_minimum_leaves_out_a_foreign_body():
    rng = np.random.default_rng(0)
    result = qfit.fit_discrete(
        np.r_[rng.zipf(2, 20_000), rng.integers(1, 10, 20_000)], "auto", cov_type="nonrobust"
    )
    exponent = result.estimate("exponent")
    assert 10 <= result.minimum < 60 and exponent.low < 2 < exponent.high


def test_poisson_counts_are_told_apart():
    result = qfit.fit_discrete(np.random.default_rng(0).poisson(6, 2000))
    assert not result.adequate
    assert result.compare(["poisson", "geometric"]).index[0] == "poisson"


@pytest.mark.parametrize(
    "counts, cause",
    [
        ([1, -2, 3], "negative"),
        ([1, 2.5], "fractional"),
        ([1, 2], "too few"),
        ([3] * 9, "distinct"),
    ],
)
def test_bad_counts_name_the_cause(counts, cause):
    with pytest.raises((ValueError, qfit.FitError), match=cause):
        qfit.fit_discrete(counts)


def test_a_held_q_below_one_reaches_the_greatest_count():
    result = qfit.fit_discrete(COUNTS, fixed={"q": 0.5})
    assert COUNTS.max() <= result.dist.support()[1] < 1.1 * COUNTS.max()


@pytest.mark.parametrize("dist", ["qgaussian", "qexponential"])
def test_a_continuous_fit_of_counts_points_here(dist):
    assert "fit_discrete" in " ".join(qfit.fit(COUNTS, dist).notes)


def test_extra_zeros_and_fill_values_are_left_out():
    clean = qfit.discrete_qexponential(1.2, 4).rvs(3000, rng=0)
    spoiled = np.random.default_rng(0).permutation(np.r_[clean, [0] * 1000, [9999] * 30])
    result = qfit.fit_discrete(spoiled)
    assert result.spikes == {9999: 30, 0: 1000 + (clean == 0).sum()}
    assert result.q == pytest.approx(qfit.fit_discrete(clean, 1).q)
    assert result.rate == pytest.approx((clean > 0).sum() / 4000)
    assert "zeros" in result.notes[1] and not qfit.fit_discrete(clean).spikes
    assert qfit.fit_discrete(spoiled, 0).nobs == 4000


@pytest.mark.parametrize(("marker", "minimum"), [(9999.9, None), (2.5, None), (0.5, None), (0, 0)])
def test_any_marker_is_as_if_it_were_not_there(marker, minimum):
    counts = np.where(np.arange(COUNTS.size) % 25, COUNTS - 1, marker)
    found = qfit.fit_discrete(counts, minimum, missing=[marker], cov_type="HC0")
    clean = qfit.fit_discrete(counts[counts != marker], minimum, cov_type="HC0")
    assert found.spikes == {marker: (counts == marker).sum()}
    assert f"counts of {marker} were taken for missing data" in found.notes[-1]
    assert found.params == pytest.approx(clean.params) and found.bse == pytest.approx(clean.bse)


def test_a_cap_is_refused():
    with pytest.raises(qfit.FitError, match="pile up at the greatest, 20"):
        qfit.fit_discrete(np.random.default_rng(0).zipf(2, 3000).clip(None, 20))


def test_counts_too_large_to_be_whole_have_no_discrete_rivals():
    result = qfit.fit_discrete(1e300 * np.random.default_rng(0).pareto(3, 300))
    with pytest.raises(ValueError, match="compare continuous laws"):
        result.compare()
    pytest.importorskip("matplotlib.pyplot").close(result.plot(kind="pmf").figure)


@pytest.mark.parametrize("giant", [1e18, 1e200])
def test_one_giant_count_leaves_the_comparison_sound(giant):
    counts = np.r_[COUNTS[:200] - 1, 0, giant]
    table = qfit.fit_discrete(counts, 0).compare(["poisson", "negative_binomial"])
    rate = counts.mean()  # beside Poisson's terms, those of the fit are negligible
    losses = special.kl_div(counts / rate, 1)
    assert table.vuong["poisson"] == pytest.approx(losses.mean() / stats.sem(losses, ddof=0))
    n, p = map(mp.mpf, table.params["negative_binomial"])
    with mp.workdps(250):
        terms = [
            mp.log(mp.binomial(k + n - 1, k)) + n * mp.log(p) + k * mp.log1p(-p)
            for k in map(mp.mpf, counts)
        ]
    assert table.llf["negative_binomial"] == pytest.approx(float(sum(terms)))


@pytest.mark.parametrize(
    "ask",
    [
        lambda: qfit.fit_discrete(np.arange(1, 4857).repeat(3)),
        lambda: qfit.fit_discrete(qfit.discrete_qexponential(1.2, 6, 1).rvs(2000, rng=0)).quantile(
            0.4
        ),
    ],
    ids=["flat", "a limit on a whole number"],
)
def test_a_search_gives_up_on_a_cusp(ask, monkeypatch):
    points, total = [], DiscreteLikelihood.total
    monkeypatch.setattr(
        DiscreteLikelihood, "total", lambda self, at: points.append(len(at)) or total(self, at)
    )
    ask()
    assert 0 < sum(points) < 10_000


def test_the_interval_of_a_quantile_holds_its_level_beyond_a_minimum():
    law, rng = qfit.discrete_qexponential(1.25, 200), np.random.default_rng(1)
    fits = (qfit.fit_discrete(law.rvs(500, rng=rng), 500) for _ in range(40))
    _, _, low, high = np.transpose([each.quantile(0.96) for each in fits])
    assert np.mean((low <= law.ppf(0.96)) & (law.ppf(0.96) <= high)) >= 0.85
    assert np.median(high / low) < 1.7


def test_one_column_and_a_masked_array_are_series_of_counts():
    expected = qfit.fit_discrete(COUNTS).q
    masked = np.ma.masked_less(np.r_[COUNTS, -5], 0)
    assert qfit.fit_discrete(COUNTS[:, None]).q == expected
    assert qfit.fit_discrete(masked, nan_policy="omit").q == expected
    for wrong in COUNTS.reshape(-1, 2), 3:
        with pytest.raises(ValueError, match="one series"):
            qfit.fit_discrete(wrong)


@pytest.mark.parametrize("seed", range(3))
def test_counts_with_two_modes_reach_the_higher_maximum(seed):
    rng = np.random.default_rng(seed)
    counts = np.r_[rng.poisson(2, 90), rng.integers(10_000, 20_000, 110)]
    assert qfit.fit_discrete(counts).llf >= qfit.fit_discrete(counts, fixed={"q": 1.85}).llf
