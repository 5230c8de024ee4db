"""The fit of alpha and temperature to simulated choices."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.discrete.discrete_model import Logit

import qfit
from qfit.learning import fit_entmax


def simulate(alpha, count=600, options=5):
    rng = np.random.default_rng(3)
    scores = rng.normal(size=(count, options))
    return scores, rng.multinomial(1, qfit.entmax(scores / 2, alpha)).argmax(axis=1)


@pytest.mark.parametrize("alpha", [0.5, 1, 1.5, 2, 3])
def test_recovers_the_truth(alpha):
    scores, choices = simulate(alpha)
    res = fit_entmax(scores, choices)
    truth = np.log(qfit.entmax(scores / 2, alpha)[range(600), choices]).sum()
    assert truth <= res.llf < truth + 6
    assert res.status == "ok"


def test_softmax_is_logistic_regression():
    scores, choices = simulate(1, options=2)
    logit = Logit(choices, np.diff(scores)).fit(disp=False)
    res = fit_entmax(scores, choices, fixed={"alpha": 1})
    assert_allclose([res.alpha, 1 / res.temperature, res.llf], [1, *logit.params, logit.llf], 1e-4)


def test_interval_ends_lose_the_critical_likelihood():
    scores, choices = simulate(1.4, 300)
    res = fit_entmax(scores, choices)
    for name, ends in zip(("alpha", "temperature"), res.conf_int(0.1), strict=True):
        for end in ends:
            lost = res.llf - fit_entmax(scores, choices, fixed={name: end}).llf
            assert_allclose(2 * lost, stats.chi2.isf(0.1, 1), rtol=0.01)


def test_units_and_masks_change_nothing():
    scores, choices = simulate(1.4, 300)
    res = fit_entmax(scores, choices)
    padded = np.column_stack([scores * 1e-30, np.full(300, -np.inf)])
    assert_allclose(fit_entmax(padded.T, choices, axis=0).params, res.params * [1, 1e-30], 1e-4)


def test_reports():
    res = fit_entmax(*simulate(1.4, 100), fixed={"temperature": 2})
    assert res.to_frame().loc["temperature"].tolist() == [2, 0, 2, 2]
    assert "100 choices" in str(res)
    assert res.plot().get_xlabel() == "fitted probability"


def test_data_with_no_estimate():
    scores, choices = simulate(1, 100)
    for arguments, message in [
        ((scores, scores.argmax(axis=1)), "best score"),
        ((-scores, choices), "negate"),
        ((0 * scores, choices), "different scores"),
        (([[1, 0]] * 4, [0, 0, 0, 1]), "tell alpha from temperature"),
    ]:
        with pytest.raises(qfit.FitError, match=message):
            fit_entmax(*arguments)
    with pytest.raises(qfit.FitError, match="impossible"):
        fit_entmax(scores, choices, fixed={"alpha": 2, "temperature": 0.01})


@pytest.mark.parametrize(
    ("row", "fixed", "message"),
    [([0, np.nan], None, "NaN"), ([0, -np.inf], None, "masked"), ([0, 1], {"q": 1}, "fixed")],
)
def test_bad_arguments(row, fixed, message):
    with pytest.raises(ValueError, match=message):
        fit_entmax([row], [1], fixed=fixed)


@pytest.mark.parametrize("alpha", [0.5, 2])
def test_the_distance_from_a_given_law_is_kolmogorovs(alpha):
    rng = np.random.default_rng(4)
    scores = np.column_stack([rng.integers(4, size=(150, 4)), np.full(150, -np.inf)])  # With ties.
    choices = rng.multinomial(1, qfit.entmax(scores / 2, alpha)).argmax(axis=1)
    res = fit_entmax(scores, choices, fixed={"alpha": alpha, "temperature": 2})
    test = res.goodness_of_fit("ks", 499, rng=0)
    assert stats.kstest(test.null_distribution, stats.kstwo(150).cdf).pvalue > 0.01
    assert test.pvalue == pytest.approx(stats.kstwo.sf(test.statistic, 150), abs=0.06)


def test_the_test_of_fit_tells_a_wrong_model_from_the_right_one():
    scores, choices = simulate(1.4, 300)
    right = fit_entmax(scores, choices).goodness_of_fit(n_mc_samples=39, rng=0)
    assert right.pvalue > 0.05 and right.failures == 0
    runners_up = fit_entmax(scores, scores.argsort(axis=1)[:, -2], fixed={"alpha": 1})
    assert runners_up.goodness_of_fit(n_mc_samples=39, rng=0).pvalue == 1 / 40


def test_the_bootstrap_agrees_with_logistic_regression():
    scores, choices = simulate(1, 2000, options=2)
    logit = Logit(choices, np.diff(scores)).fit(disp=False)
    boot = fit_entmax(scores, choices, fixed={"alpha": 1}).bootstrap(199, rng=0)
    assert np.std(1 / boot.params[:, 1]) == pytest.approx(logit.bse[0], rel=0.15)


def test_a_record_keeps_the_fitted_alpha_apart_from_the_coverage():
    res = fit_entmax(*simulate(1.4, 100))
    record = res.to_dict(0.1)
    assert (record["entmax_alpha"], record["alpha"]) == (res.alpha, 0.1)
    assert record["entmax_alpha_low"] == res.conf_int(0.1)[0, 0]


def test_targets_and_indices_are_paired_with_scores_by_label():
    rng = np.random.default_rng(0)
    scores = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc"))
    shares = pd.DataFrame(qfit.entmax(scores), columns=list("abc"))
    labels = pd.Series(rng.multinomial(1, shares).argmax(axis=1))
    index = pd.Series(rng.uniform(0.5, 2, 300))
    expected = fit_entmax(scores.to_numpy(), labels.to_numpy()).params
    assert_allclose(fit_entmax(scores, labels[::-1]).params, expected)
    assert_allclose(fit_entmax(scores.T, labels[::-1], axis=0).params, expected)
    grid = xr.DataArray(scores)
    assert_allclose(fit_entmax(grid, xr.DataArray(labels[::-1])).params, expected)
    for loss in qfit.learning.entmax_loss, qfit.learning.q_cross_entropy:
        for targets, turned in (labels, labels[::-1]), (shares, shares.iloc[::-1, ::-1]):
            expected = loss(scores.to_numpy(), targets.to_numpy(), index.to_numpy()).loss
            assert_allclose(loss(scores, turned, index[::-1]).loss, expected)
            assert_allclose(loss(grid, xr.DataArray(turned).T, index.to_numpy()).loss, expected)
        assert_allclose(loss(scores.loc[0], shares.loc[0][::-1], index[0]).loss, expected[0])
    assert_allclose(qfit.entmax(scores, index[::-1]), qfit.entmax(scores, index))
    gradients = (qfit.entmax_vjp(scores, each)[0] for each in (shares, shares.iloc[::-1, ::-1]))
    assert_allclose(*gradients)
    with pytest.raises(ValueError, match="choices.to_numpy"):
        fit_entmax(scores, labels.set_axis(labels.index + 1))
