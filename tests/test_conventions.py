import math
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import qfit
from qfit import conventions as c
from qfit.conventions import (
    beta_from_scale,
    df_from_q,
    kappa_from_q,
    pareto_shape_from_q,
    q_from_df,
    q_from_kappa,
    q_from_pareto_shape,
    q_from_survival_q,
    q_from_tail_exponent,
    scale_from_beta,
    survival_q_from_q,
    tail_exponent_from_q,
)

X = np.array([0.3, 1.0, 2.5])


def test_student_and_pareto():
    assert_allclose(qfit.qgaussian.pdf(X, q_from_df(2.5)), stats.t.pdf(X, 2.5))
    for shape in (-1, -0.2, 0, 3):
        q = q_from_pareto_shape(shape)
        assert_allclose(qfit.qexponential.cdf(X, q), stats.genpareto.cdf(X, shape))


@pytest.mark.parametrize("dist", ["qgaussian", "qexponential"])
def test_tail_exponent_is_the_slope_of_the_density(dist):
    far = getattr(qfit, dist).logpdf([1e20, 1e21], q_from_tail_exponent(3.5, dist))
    assert far[0] - far[1] == pytest.approx(3.5 * math.log(10))


def test_both_kappas_describe_one_plasma():
    velocity = qfit.multivariate_qgaussian(q_from_kappa(3.5, dim=3), np.zeros(3))
    assert velocity.q == pytest.approx(1 + 1 / 4.5)
    assert kappa_from_q(velocity.marginal(0).q) == pytest.approx(3.5)


def test_survival_q_is_the_index_of_the_survival_function():
    assert_allclose(qfit.qexponential.sf(X, 1.3), qfit.qexp(-X, survival_q_from_q(1.3)))


@pytest.mark.parametrize("name", ["df", "pareto_shape", "tail_exponent", "kappa", "survival_q"])
@given(q=st.floats(1, 1.99))
def test_round_trips(name, q):
    there, back = getattr(c, f"{name}_from_q"), getattr(c, f"q_from_{name}")
    assert_allclose(back(there([q, math.nan])), [q, math.nan], rtol=1e-14)


def test_the_uniform_limit():
    assert pareto_shape_from_q(-math.inf) == -1 and survival_q_from_q(-math.inf) == 0
    assert q_from_survival_q(0) == -math.inf and beta_from_scale(2, -math.inf) == 0


@pytest.mark.parametrize(
    ("function", "value"),
    [
        (df_from_q, [1.5, 0.9]),
        (partial(df_from_q, dim=2), 2),
        (partial(q_from_df, dim=0), 2),
        (q_from_df, 0),
        (q_from_pareto_shape, -1.5),
        (q_from_kappa, 0.5),
        (q_from_tail_exponent, 1),
        (partial(tail_exponent_from_q, dist="normal"), 1.5),
        (partial(scale_from_beta, q=1), 0),
        (partial(scale_from_beta, 1, dist="qexponential"), 2),
    ],
)
def test_values_without_a_counterpart_are_refused(function, value):
    with pytest.raises(ValueError, match="must be"):
        function(value)
