"""A regression's functions of parameters, its record and its LaTeX."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import qfit

RNG = np.random.default_rng(7)
X = pd.DataFrame({"const": 1.0, "a": RNG.normal(size=4000), "b": RNG.uniform(size=4000)})
Y = (X @ [1, 2, 4] + RNG.standard_t(5, 4000)).rename("y")


def test_a_ratio_of_coefficients_has_the_delta_methods_interval():
    found = qfit.QGaussianRegression(Y, X).fit(fixed={"q": 1}).estimate(lambda a, b: a / b, 0.1)
    ols = sm.OLS(Y, X).fit()
    _, a, b = ols.params
    slopes = np.array([0, 1 / b, -a / b**2])
    error = np.sqrt(slopes @ ols.cov_params() @ slopes * ols.df_resid / ols.nobs)
    assert_allclose(found, [a / b, error, *stats.norm.interval(0.9, a / b, error)], 1e-5)


def test_a_function_of_q_has_the_image_of_its_interval():
    result = qfit.QGaussianRegression(Y, X).fit()
    found, (low, high) = result.estimate(lambda q: 1 / q), result.conf_int().loc["q"]
    assert_allclose(found, [1 / result.q, result.bse["q"] / result.q**2, 1 / high, 1 / low], 1e-6)


def test_a_function_of_several_has_no_interval_at_a_sharp_edge():
    y = X @ [1, 2, 4] + np.random.default_rng(1).uniform(-1, 1, len(X))
    result = qfit.QGaussianRegression(y, X).fit()
    value, *rest = result.estimate(lambda a, b: a + b)
    assert result.q <= 0 and value == pytest.approx(6, abs=0.01) and np.isnan(rest).all()


def test_the_record_holds_least_squares_and_the_options():
    result = qfit.QGaussianRegression(Y, X).fit(
        fixed={"q": 1}, cov_type="HAC", cov_kwds={"maxlags": 3}
    )
    record, ols = json.loads(json.dumps(result.to_dict(), allow_nan=False)), sm.OLS(Y, X).fit()
    assert record["param_names"] == ["const", "a", "b", "q", "scale"]
    assert_allclose(record["params"], [*ols.params, 1, ols.resid.std(ddof=0)])
    assert (record["nobs"], record["llf"]) == (4000, pytest.approx(ols.llf))
    asked = {"fixed": {"q": 1}, "cov_type": "HAC", "cov_kwds": {"maxlags": 3}}
    assert asked.items() <= record["options"].items()


def test_latex_prints_names_as_they_stand():
    x = X.set_axis([r"\input{x}", "50% & $_1", "[a]#"], axis=1)
    latex = qfit.QGaussianRegression(Y.rename("y^2~"), x).fit().summary().as_latex()
    starts = [line.split(" & ")[0] for line in latex.splitlines() if line.endswith(r"\\")]
    names = [r"\textbackslash{}input\{x\}", r"50\% \& \$\_1", r"{}[a]\#"]
    assert starts == ["", *names, "q", "scale"]
    assert r"y\textasciicircum{}2\textasciitilde{}" in latex


@pytest.mark.parametrize("convert", [np.asarray, lambda labelled: labelled])
def test_residuals_are_none_once_the_data_is_removed(convert):
    result = qfit.QGaussianRegression(convert(Y), convert(X)).fit()
    before = result.to_dict()
    result.remove_data()
    for each in result, pickle.loads(pickle.dumps(result)):
        assert each.resid is None and each.fittedvalues is None
        assert each.to_dict() == before
    with pytest.raises(ValueError, match="data, which was removed"):
        result.plot()
    assert qfit.QGaussianRegression(Y, X).fit().resid.index.equals(Y.index)
