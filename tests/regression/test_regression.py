import math
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.miscmodels.tmodel import TLinearModel
from statsmodels.stats.sandwich_covariance import S_hac_simple
from statsmodels.tools.numdiff import approx_fprime

import qfit
from qfit import FitError, QGaussianRegression


def sample(q, nobs=500, size=3, seed=0):
    rng = np.random.default_rng(seed)
    x = sm.add_constant(rng.normal(size=(nobs, size - 1)))
    return x @ np.arange(1.0, size + 1) + qfit.qgaussian(q).rvs(nobs, rng=rng), x


def scipy_llf(y, x, params):
    *coefficients, q, scale = params
    residuals, k = y - x @ coefficients, (q - 1) / (3 - q)
    if q > 1:
        return stats.t.logpdf(residuals, 1 / k, scale=scale).sum()
    half, a = scale / math.sqrt(-k), 1 + 1 / (1 - q)
    return stats.beta.logpdf(residuals, a, a, -half, 2 * half).sum()


@pytest.fixture(scope="module")
def engel():
    return sm.datasets.engel.load_pandas().data


def test_agrees_with_statsmodels_student_regression():
    y, x = sample(1.5, 2000)
    ours, theirs = QGaussianRegression(y, x).fit(), TLinearModel(y, x).fit(method="bfgs", disp=0)
    df = theirs.params[-2]
    assert_allclose(ours.params, [*theirs.params[:3], (df + 3) / (df + 1), theirs.params[-1]], 1e-4)
    assert_allclose(ours.bse, theirs.bse * [1, 1, 1, 2 / (df + 1) ** 2, 1], 1e-3)
    assert_allclose([ours.llf, ours.aic, ours.bic], [theirs.llf, theirs.aic, theirs.bic], 1e-8)


@pytest.mark.parametrize("q", [-2, -0.3, 0.5, 0.99, 1.01, 1.5, 2.2, 2.8])
def test_is_a_maximum_of_scipys_likelihood(q):
    y, x = sample(q, 1500)
    result = QGaussianRegression(y, x).fit()
    assert result.status == "ok"
    assert scipy_llf(y, x, result.params) == pytest.approx(result.llf, abs=1e-6)
    rng = np.random.default_rng(0)
    for step in rng.normal(size=(20, 5)) * 1e-4:
        assert scipy_llf(y, x, result.params + step) < result.llf
    assert np.isnan(result.bse).all() == (result.q <= 0)
    assert np.isnan(result.pvalues[:3]).all() == (result.q <= 0)


@pytest.mark.parametrize("q", [0.6, 1.0, 1.7])
def test_score_and_hessian(q):
    model = QGaussianRegression(*sample(0.3, 100))
    params = np.array([1.1, 2, 2.9, q, 1.3])
    assert_allclose(model.score(params), approx_fprime(params, model.loglike, centered=True), 1e-6)
    numeric = approx_fprime(params, model.score, centered=True)
    assert_allclose(model.hessian(params), numeric, 1e-6, 1e-6)


def test_fixed_q_gives_least_squares_and_chebyshev():
    y, x = sample(1.2, 300)
    model, ols = QGaussianRegression(y, x), sm.OLS(y, x).fit()
    normal = model.fit(fixed={"q": 1})
    assert_allclose([*normal.params[:4], normal.llf], [*ols.params, 1, ols.llf])
    assert_allclose(normal.bse[:4], [*ols.bse * math.sqrt(297 / 300), 0])
    assert normal.aic == pytest.approx(ols.aic + 2)
    assert model.fit().test_q(1).statistic == pytest.approx(2 * (model.fit().llf - ols.llf))
    ones = np.ones((300, 1))
    band = np.block([[x, -ones], [-x, -ones]])
    exact = optimize.linprog([0, 0, 0, 1], band, np.r_[y, -y], bounds=(None, None)).x
    assert_allclose(model.fit(fixed={"q": -math.inf}).params[[0, 1, 2, 4]], exact, 1e-9)
    with pytest.raises(ValueError, match="q was fixed"):
        normal.test_q(1)


@pytest.mark.parametrize("seed", range(12))
def test_the_band_is_that_of_a_linear_program_whatever_the_ties(seed):
    rng = np.random.default_rng(seed)
    levels = np.eye(5)[np.r_[np.arange(5), rng.integers(4, size=295)]]  # One has a single row.
    x = np.column_stack([levels, rng.integers(3, size=(300, seed % 3))])
    y, ones = rng.integers(-6, 7, 300) + x.sum(axis=1), np.ones((300, 1))
    band, cost = np.block([[x, -ones], [-x, -ones]]), np.eye(x.shape[1] + 1)[-1]
    exact = optimize.linprog(cost, band, np.r_[y, -y], bounds=(None, None)).fun
    result = QGaussianRegression(y, x).fit(fixed={"q": -math.inf}, resolution=None)
    assert_allclose([result.scale, np.abs(result.resid).max()], exact, 1e-9)


def test_a_nearly_collinear_design_keeps_its_digits():
    t = np.linspace(1, 2, 200)
    x, y = np.vander(t, 8, increasing=True), np.random.default_rng(0).normal(size=200)
    fitted = QGaussianRegression(y, x).fit(fixed={"q": 1}).fittedvalues
    assert_allclose(fitted, np.polynomial.Chebyshev.fit(t, y, 7)(t), atol=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_a_cluster_of_outliers_at_high_leverage_does_not_hold_the_fit(seed):
    y, x = sample(1.0, 400, 4, seed)
    rng = np.random.default_rng(seed)
    x[:40, 1], y[:40] = rng.normal(15, 0.5, 40), rng.normal(-30, 10, 40)
    assert_allclose(QGaussianRegression(y, x).fit().params[:4], [1, 2, 3, 4], atol=0.3)


def test_uniform_limit():
    y, x = sample(-math.inf, 200)
    result = QGaussianRegression(y, x).fit()
    assert (result.status, result.q) == ("uniform_limit", -math.inf)
    assert result.model.loglike(result.params) == pytest.approx(-200 * math.log(2 * result.scale))
    assert np.isclose(np.abs(result.resid), result.scale, rtol=1e-9).sum() == 4
    bounds = result.conf_int()
    assert bounds[3, 0] == -math.inf and bounds[3, 1] < 0
    assert (bounds[:3, 0] < [1, 2, 3]).all() and (bounds[:3, 1] > [1, 2, 3]).all()
    assert np.isnan(result.bse).all() and "Chebyshev" in str(result.summary())


@pytest.mark.parametrize("q", [-math.inf, -1, 0.6, 1.6, 2.7])
def test_intercept_only_is_the_univariate_fit(q):
    y = 1e3 + qfit.qgaussian(q).rvs(200, rng=3)
    result, single = QGaussianRegression(y, np.ones(200)).fit(), qfit.fit(y, resolution=None)
    order = [1, 0, 2]
    assert_allclose(result.params, single.params[order], 1e-12)
    assert_allclose(result.bse, single.bse[order], 1e-5)
    assert_allclose(result.conf_int(), single.conf_int()[order])
    assert (result.llf, result.status) == (single.llf, single.status)


@settings(max_examples=15)
@given(
    q=st.sampled_from([-math.inf, -1, 0.6, 1.5, 2.5]),
    powers=st.lists(st.integers(-100, 100), min_size=3, max_size=3),
    shift=st.sampled_from([0, 1e6]),
)
def test_units_do_not_matter(q, powers, shift):
    y, x = sample(q, 300)
    unit, *units = 10.0 ** np.array(powers)
    plain = QGaussianRegression(y, x).fit()
    moved = QGaussianRegression((y + shift) * unit, (x + [0, shift, 0]) * [1, *units]).fit()
    factors = np.array([unit / units[0], unit / units[1], 1, unit])
    assert_allclose(moved.params[1:], plain.params[1:] * factors, 1e-6)
    assert_allclose(moved.bse[1:], plain.bse[1:] * factors, 1e-5)


def test_outliers_of_any_size_or_leverage():
    y, x = sample(1.0, 300)
    huge = np.r_[1e200, y[1:]]
    assert_allclose(QGaussianRegression(huge, x).fit().params[:3], [1, 2, 3], atol=0.2)
    y[:45], x[:45, 1] = y[:45] - 100, x[:45, 1] + 30
    assert_allclose(QGaussianRegression(y, x).fit().params[:3], [1, 2, 3], atol=0.3)


def test_categories_of_two_rows_do_not_stop_on_a_saddle():
    y, x = sample(1.6, 300)
    y[:2] += 30, -30
    result = QGaussianRegression(y, np.column_stack([x, np.arange(300) < 2])).fit()
    assert np.abs(result.resid[:2]).min() < 0.2 and np.isfinite(result.bse).all()


@pytest.mark.parametrize("q", [-1, 0.5, 1, 1.8])
def test_interval_and_test_agree(q):
    model = QGaussianRegression(*sample(q, 1000))
    result = model.fit()
    for bound in result.conf_int(0.1, "profile")[3]:
        drop = result.llf - model.fit(fixed={"q": bound}).llf
        assert 2 * drop == pytest.approx(stats.chi2.isf(0.1, 1), abs=1e-3)
    for bound in result.conf_int(0.1)[3]:
        assert result.test_q(bound).pvalue == pytest.approx(0.1, abs=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_a_small_sample_has_an_upper_bound_where_the_test_rejects(seed):
    result = QGaussianRegression(*sample(-2, 25, 2, seed)).fit()
    high = result.estimate("q").high
    assert high < 2 and result.test_q(high).pvalue == pytest.approx(0.05, abs=1e-3)


def test_sandwiches():
    y, x = sample(1.3, 400)
    groups, model = np.arange(400) // 8, QGaussianRegression(y, x)
    ols = sm.OLS(y, x)
    for kind, options, extra in [
        ("HC0", {}, {}),
        ("HAC", {"maxlags": 5}, {}),
        ("cluster", {"groups": groups}, {"use_correction": False}),
    ]:
        ours = model.fit(fixed={"q": 1}, cov_type=kind, cov_kwds=options).bse[:3]
        theirs = ols.fit(cov_type=kind, cov_kwds=options | extra).bse
        assert_allclose(ours, theirs * math.sqrt(50 / 49 if extra else 1))
    result = model.fit(cov_type="HAC", cov_kwds={"maxlags": 5})
    bread = np.linalg.inv(model.hessian(result.params))
    expected = bread @ S_hac_simple(model.score_obs(result.params), 5) @ bread
    assert_allclose(result.cov_params(), expected, 1e-6, 1e-12)
    assert result.test_q(result.conf_int()[3, 0]).pvalue == pytest.approx(0.05)


def test_hac_bandwidth_sees_volatility_and_level():
    from arch.data import sp500

    returns = np.diff(np.log(sp500.load()["Adj Close"].to_numpy()))
    result = QGaussianRegression(returns[1:], sm.add_constant(returns[:-1])).fit(cov_type="HAC")
    assert result.maxlags > 100 and 0.05 < result.bse[2] < 0.075
    y, x = sample(1.0, 4000)
    smooth = np.convolve(y - x @ [1, 2, 3], [1, 1], "same")  # its long-run variance is 4
    error = QGaussianRegression(smooth, x).fit(cov_type="HAC").bse[0]
    assert error == pytest.approx(math.sqrt(4 / 4000), rel=0.1)


def test_is_a_statsmodels_model(engel):
    data = engel.assign(rich=np.where(engel.income > 900, "yes", "no"))
    data.loc[3, "income"] = np.nan
    model = QGaussianRegression.from_formula("foodexp ~ np.log(income) + rich", data)
    result = model.fit(cov_type="cluster", cov_kwds={"groups": data.index // 5})
    names = ["Intercept", "rich[T.yes]", "np.log(income)", "q", "scale"]
    for labelled in result.params, result.bse, result.conf_int(), result.to_frame():
        assert sorted(labelled.index) == sorted(names)
    assert result.nobs == 234 and 3 not in result.resid.index
    assert_allclose(result.resid + result.fittedvalues, data.foodexp.drop(3))
    assert_allclose(result.predict(data.iloc[:3]), result.fittedvalues[:3])
    bound = result.conf_int(method="wald").loc["q", 0]
    assert result.t_test(f"q = {bound}").pvalue == pytest.approx(0.05)
    assert result.wald_test_terms().table.shape[0] == 3
    copy = pickle.loads(
        pickle.dumps(QGaussianRegression.from_formula("foodexp ~ income", data).fit())
    )
    assert "income" in str(copy.summary()) and copy.predict(data[:1]).size == 1


def test_estimates_by_name(engel):
    result = QGaussianRegression.from_formula("foodexp ~ income", engel).fit(cov_type="nonrobust")
    for name, row in result.to_frame(0.1).iterrows():
        assert_allclose(result.estimate(name, 0.1), row[["estimate", "se", "low", "high"]])
    q, df = result.estimate("q"), result.estimate("df")
    expected = [(3 - each) / (each - 1) for each in (q.value, q.high, q.low)]
    assert_allclose([df.value, df.low, df.high], expected)
    assert df.se == pytest.approx(2 * q.se / (q.value - 1) ** 2, rel=1e-4)
    assert result.notes == () and result.adequate


def test_a_regressor_may_be_named_q():
    y, x = sample(1.5, 300)
    plain = QGaussianRegression(y, x).fit()
    named = QGaussianRegression(y, pd.DataFrame(x, columns=["a", "q", "scale"])).fit()
    assert_allclose(named.conf_int(), plain.conf_int())
    assert_allclose(named.estimate("q"), plain.estimate("q"))
    assert_allclose(named.test_q(1), plain.test_q(1))


def test_estimates_outlive_the_data():
    result = QGaussianRegression(*sample(1.5, 5000)).fit(cov_type="HAC")
    before = result.conf_int(), result.t_test("x1 = 2").pvalue, result.aic
    assert len(result.summary().tables) == 2
    result.remove_data()
    stored = pickle.dumps(result)
    assert len(stored) < 5000 * 8
    result = pickle.loads(stored)
    assert_allclose(result.conf_int(), before[0])
    assert (result.t_test("x1 = 2").pvalue, result.aic) == before[1:]
    with pytest.raises(ValueError, match="data, which was removed"):
        result.conf_int(method="profile")


@pytest.mark.parametrize("cov_type", ["HC0", "HAC"])
def test_intercept_only_has_the_univariate_sandwich(cov_type):
    y = np.convolve(qfit.qgaussian(1.4).rvs(2000, rng=0), np.ones(5))
    result = QGaussianRegression(y).fit(cov_type=cov_type)
    single, order = qfit.fit(y, resolution=None, cov_type=cov_type), [1, 0, 2]
    assert_allclose(result.bse, single.bse[order], 1e-5)
    for method in None, "profile":
        assert_allclose(result.conf_int(0.1, method), single.conf_int(0.1, method)[order], 1e-2)


def test_kinds_of_input():
    polars = pytest.importorskip("polars")
    y, x = (np.round(8 * values) for values in sample(1.5, 100))
    expected, before = QGaussianRegression(y, x).fit().params, (y.copy(), x.copy())
    for convert in (
        np.ndarray.tolist,
        np.asfortranarray,
        lambda a: a.astype(">f4"),
        lambda a: a.astype(np.int16),
        lambda a: pd.DataFrame(a).astype("Int64"),
        polars.DataFrame,
    ):
        assert_allclose(QGaussianRegression(convert(y), convert(x)).fit().params, expected)
    masked = np.ma.masked_array(np.r_[y, 1e9], np.arange(101) == 100)
    dropped = QGaussianRegression(masked, np.r_[x, x[:1]], missing="drop").fit()
    assert_allclose(dropped.params, expected)
    assert (y == before[0]).all() and (x == before[1]).all()


Y, X = sample(1.5, 60)


@pytest.mark.parametrize(
    ("y", "x", "message"),
    [
        (Y, np.c_[X, X[:, 1] - 3 * X[:, 2]], "collinear: 'x3' is a linear function of 'x1', 'x2'"),
        (Y, np.c_[X, 1e9 + X[:, 1]], "collinear"),
        (Y, np.c_[X[:, 1], 1 - X[:, 1], X[:, 0]], "collinear: 'x2' is a linear function of 'x1',"),
        (Y, np.c_[X, 0 * Y], "constant"),
        (X @ [0.1, 0.2, 0.3], X, "fits exactly"),
        (0 * Y + 3, X, "fits exactly"),
        (np.where(np.arange(60) < 50, X @ [0.1, 0.2, 0.3], Y), X, "tied values"),
        (Y[:4], X[:4], "too few rows"),
        (Y[:0], X[:0], "too few rows"),
        (np.r_[np.nan, Y[1:]], X, "endog holds NaN.*missing='drop'"),
        (Y, np.r_[np.nan * X[:1], X[1:]], "exog holds NaN"),
        (Y, np.r_[-np.inf * X[:1], X[1:]], "exog holds infinite"),
    ],
)
def test_data_without_an_estimate(y, x, message):
    with pytest.raises(FitError, match=message):
        QGaussianRegression(y, x).fit()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": {"q": 3}}, "below 3"),
        ({"fixed": {"scale": 1}}, "fixed must map some of 'q'"),
        ({"cov_type": "HC9"}, "cov_type must"),
        ({"cov_type": "cluster", "cov_kwds": {"groups": [1, 2]}}, "one label for each"),
        ({"cov_type": "cluster", "cov_kwds": {"groups": [1] * 60}}, "two groups"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        QGaussianRegression(Y, X).fit(**options)


def test_names_stay_text():
    x = pd.DataFrame(X, columns=["<b>one</b>", "a", "b"])
    result = QGaussianRegression(pd.Series(Y, name=r"$\oops$"), x).fit()
    assert "<b>" not in result.summary()._repr_html_() + result._repr_html_()
    ax = result.plot()
    ax.figure.canvas.draw()
    assert_allclose(ax.lines[0].get_ydata(), result.resid)


def test_workers_do_not_change_the_result():
    model = QGaussianRegression(*sample(1.5, 70_000))
    with qfit.set_workers(1):
        serial = model.fit().params
    with qfit.set_workers(3):
        assert (model.fit().params == serial).all()


@pytest.mark.parametrize("fixed", [None, {"q": -1}])
def test_hac_intervals_do_not_depend_on_the_order_or_the_units_of_the_columns(fixed):
    rng = np.random.default_rng(0)
    slow, errors = (np.convolve(rng.normal(size=439), np.ones(40), "valid") for _ in range(2))
    x, y = np.c_[np.ones(400), slow, slow + rng.normal(size=400)], errors + rng.normal(size=400)
    first = QGaussianRegression(y, x).fit(fixed=fixed, cov_type="HAC")
    second = QGaussianRegression(y, x[:, ::-1] * [10, 1, 1]).fit(fixed=fixed, cov_type="HAC")
    assert first.maxlags == second.maxlags
    reordered = second.conf_int()[[2, 1, 0, 3, 4]] * np.c_[[1, 1, 10, 1, 1]]
    assert_allclose(first.conf_int(), reordered, rtol=1e-4)


def test_censored_rows_do_not_count_towards_the_least_number():
    y, x = np.r_[-1.0, np.zeros(29)], sample(1, 30, 2)[1]
    with pytest.raises(FitError, match="not counting censored rows, needs at least 4"):
        QGaussianRegression(y, x).fit(censored=(None, 0), resolution=1)


@pytest.mark.filterwarnings("error")
def test_a_large_group_that_is_wholly_censored_leaves_the_other_its_fit():
    y, group = np.minimum(np.random.default_rng(1).normal(size=100), 1), np.arange(100) >= 40
    model = QGaussianRegression(np.where(group, 1, y), np.c_[np.ones(100), group])
    options = {"censored": (None, 1), "fixed": {"q": 1}, "estimator": "ml"}
    alone = QGaussianRegression(y[:40]).fit(**options)
    assert_allclose(model.fit(**options).params[[0, -1]], alone.params[[0, -1]], atol=0.01)


def test_a_law_that_fits_within_its_cells_still_has_profile_intervals():
    y, x = np.repeat([-1, 0, 1], 4), np.c_[np.ones(12), np.repeat([0, 0, 1], 4)]
    result = QGaussianRegression(y, x).fit(resolution=1)
    low, high = result.conf_int(method="profile")[:2].T
    assert ((low < result.params[:2]) & (result.params[:2] < high)).all()


@pytest.mark.parametrize("size", [1e-310, 1.7e308])
def test_a_regressor_at_the_end_of_the_floats_is_refused(size):
    y, x = sample(1.2, 50, 2)
    with np.errstate(all="ignore"), pytest.raises(ValueError, match="rescale it"):
        QGaussianRegression(y, np.sign(x) * [1, size]).fit()
