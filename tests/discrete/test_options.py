"""Risk measures, missing values, clusters and plots of a fit of counts, against direct sums."""

import json

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import qfit

COUNTS = qfit.discrete_qexponential(1.2, 6, loc=1).rvs(2000, rng=0)
K = np.arange(100_000)


def masses(result):
    """Return the fitted probabilities of the excesses `K`, as shares of all the counts."""
    exponent, shift = 1 / (result.q - 1), result.scale * (2 - result.q) / (result.q - 1)
    return result.rate * (shift + K) ** -exponent / special.zeta(exponent, shift)


@pytest.mark.parametrize(("minimum", "p"), [(1, 0.05), (1, 0.4), (1, 0.6), (1, 0.99), (4, 0.99)])
def test_levels_are_sums_over_the_fitted_law(minimum, p):
    result = qfit.fit_discrete(COUNTS, minimum)
    below = 1 - result.rate + np.append(0, masses(result).cumsum())
    inside = np.diff(np.maximum(below, p) if p >= 0.5 else np.minimum(below, p))
    shortfall = result.expected_shortfall(p)
    assert result.quantile(p).value == minimum + below[1:].searchsorted(p)
    assert shortfall.value == pytest.approx(minimum + np.average(K, weights=inside))
    assert shortfall.low <= shortfall.value <= shortfall.high


def test_levels_below_the_minimum_are_refused():
    with pytest.raises(ValueError, match="below the minimum"):
        qfit.fit_discrete(COUNTS, 10).quantile(0.5)
    with pytest.raises(ValueError, match="lower tail"):
        qfit.fit_discrete(COUNTS, 2).expected_shortfall(0.4)


def test_a_shortfall_without_a_mean_is_infinite():
    result = qfit.fit_discrete(np.random.default_rng(0).zipf(1.6, 2000))
    shortfall = result.expected_shortfall(0.99)
    assert shortfall.value == shortfall.high == np.inf


def test_missing_counts_are_left_out_with_their_labels_on_request():
    groups, missing = np.arange(2000) // 20, np.arange(2000) % 7 == 0
    holed = np.where(missing, np.nan, COUNTS)
    with pytest.raises(ValueError, match="nan_policy"):
        qfit.fit_discrete(holed)
    found, wanted = (
        qfit.fit_discrete(x, 2, cov_type="cluster", cov_kwds={"groups": labels}, nan_policy="omit")
        for x, labels in ((holed, groups), (COUNTS[~missing], groups[~missing]))
    )
    assert_allclose(found.to_frame(), wanted.to_frame(), rtol=1e-6)
    assert found.rate == pytest.approx(np.mean(COUNTS[~missing] >= 2))


def test_copies_within_a_cluster_add_no_information():
    groups = {"groups": np.arange(2000).repeat(5)}
    copied = qfit.fit_discrete(COUNTS.repeat(5), cov_type="cluster", cov_kwds=groups)
    assert_allclose(copied.bse, qfit.fit_discrete(COUNTS, cov_type="HC0").bse, rtol=0.01)


@pytest.mark.parametrize("kind", ["pmf", "tail"])
def test_the_plot_draws_the_fit_as_a_share_of_all_counts(kind):
    result = qfit.fit_discrete(COUNTS, 3)
    ax = result.plot(kind=kind)
    plt.close(ax.figure)
    k, drawn = next(line for line in ax.lines if line.get_label().startswith("fit")).get_data()
    law = masses(result) if kind == "pmf" else masses(result)[::-1].cumsum()[::-1]
    assert_allclose(drawn, law[k.astype(int) - 3], rtol=1e-6)


def test_a_list_of_probabilities_gives_an_array_of_quantiles():
    result, p = qfit.fit_discrete(COUNTS, 4), [0.999, 0.9, 0.99]
    below, found = 1 - result.rate + masses(result).cumsum(), result.quantile(p, 0.1)
    assert_allclose(found.value, 4 + below.searchsorted(p))
    assert_allclose(np.transpose(found), [result.quantile(each, 0.1) for each in p])
    assert (result.expected_shortfall(p).value > found.value).all()
    with pytest.raises(ValueError, match="below the minimum"):
        result.quantile([0.99, 0.1])


def test_a_function_of_the_parameters_is_the_geometric_laws_mean():
    result = qfit.fit_discrete(COUNTS, fixed={"q": 1})
    found, mean = result.estimate(lambda scale: 1 / np.expm1(1 / scale)), COUNTS.mean() - 1
    assert_allclose(found[:2], [mean, np.sqrt(mean * (1 + mean) / COUNTS.size)], 1e-4)
    llf = [stats.geom.logpmf(COUNTS, 1 / (1 + each)).sum() for each in (mean, *found[2:])]
    assert_allclose(2 * (llf[0] - np.array(llf[1:])), stats.chi2.ppf(0.95, 1), 1e-3)


def test_the_record_and_the_latex_hold_what_was_fitted():
    result = qfit.fit_discrete(COUNTS, 4)
    record, fitted = json.loads(json.dumps(result.to_dict())), COUNTS[COUNTS >= 4]
    assert (record["nobs"], record["rate"]) == (fitted.size, fitted.size / COUNTS.size)
    assert record["llf"] == pytest.approx(np.log(masses(result)[fitted - 4] / result.rate).sum())
    assert record["minimum"] == record["options"]["minimum"] == 4
    assert r")\textasciicircum{}-" in result.summary().as_latex()


def test_too_few_clusters_leave_a_quantile_above_a_minimum_no_bounds():
    groups = {"groups": np.arange(COUNTS.size) % 2}
    level = qfit.fit_discrete(COUNTS, 3, cov_type="cluster", cov_kwds=groups).quantile(0.99)
    assert np.isnan([level.low, level.high]).all()


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_errors_ignore_the_cusps_of_a_low_q(cov_type):
    law = qfit.discrete_qexponential(0.2, 20)
    fits = [qfit.fit_discrete(law.rvs(500, rng=seed), cov_type=cov_type) for seed in range(20)]
    ratios = [fit.bse for fit in fits] / np.std([fit.params for fit in fits], axis=0)
    assert ratios.min() > 0.5 and ratios.max() < 2.5
