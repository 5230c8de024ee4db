import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import qfit

QS = [-50, -2.3, 0, 0.1, 0.5, 1 - 1e-12, 1, 1 + 2**-52, 1 + 1e-7, 1.5, 2.99, 7]


@pytest.fixture(autouse=True)
def _precision():
    with mp.workdps(400):
        yield


def exact_qlog(x, q):
    k = 1 - mp.mpf(q)
    return mp.log(x) if k == 0 else (mp.mpf(x) ** k - 1) / k


def exact_qexp(x, q):
    k = 1 - mp.mpf(q)
    if k == 0:
        return mp.exp(x)
    base = 1 + k * x
    return base ** (1 / k) if base > 0 else (0 if k > 0 else mp.inf)


@pytest.mark.parametrize("q", QS)
def test_qlog_and_qexp_match_mpmath(q):
    x = [1e-5, 0.3, 1 - 1e-13, 1, 1 + 1e-9, 2, 1e5]
    assert_allclose(qfit.qlog(x, q), [float(exact_qlog(v, q)) for v in x], rtol=2e-13)
    x = [-1e308, -1e30, -30, -1, -1e-9, 0, 1e-300, 0.4, 3, 100, 1e308]
    assert_allclose(qfit.qexp(x, q), [float(exact_qexp(mp.mpf(v), q)) for v in x], rtol=2e-13)


@pytest.mark.parametrize("q", [-2.3, 0.1, 0.3, 0.7, 1.7, 3.3])
def test_qexp_is_accurate_at_the_cut_off(q):
    x = (1 + np.array([-1e-9, -1e-13, -4e-16, 0, 4e-16, 1e-3])) / (q - 1)
    assert_allclose(qfit.qexp(x, q), [float(exact_qexp(mp.mpf(v), q)) for v in x], rtol=1e-13)


@pytest.mark.parametrize("q", QS)
@pytest.mark.parametrize(("function", "sign"), [(qfit.qprod, 1), (qfit.qdiv, -1)])
def test_qprod_and_qdiv_match_mpmath(function, sign, q):
    values = [1e-7, 0.21, 0.9, 1.0, 1.3, 40.0, 1e7]
    expected = [
        [float(exact_qexp(exact_qlog(x, q) + sign * exact_qlog(y, q), q)) for y in values]
        for x in values
    ]
    assert_allclose(function(np.c_[values], values, q), expected, rtol=1e-12)


def test_special_values():
    assert_array_equal(qfit.qlog([0, np.inf, -1, np.nan], 0.5), [-2, np.inf, np.nan, np.nan])
    assert_array_equal(qfit.qlog([0, np.inf], 2), [-np.inf, 1])
    assert_array_equal(
        qfit.qexp([-np.inf, np.inf, np.nan], np.c_[[0.5, 1, 2]]), [[0, np.inf, np.nan]] * 3
    )
    assert_allclose(qfit.qprod(0, [9, 0.5, 0], np.c_[[0.5, 2]]), [[4, 0, 0], [0, 0, 0]])
    assert np.isnan([qfit.qexp(1, np.nan), qfit.qlog(2, np.nan), qfit.qprod(2, -1, 0.5)]).all()


@given(st.floats(0.1, 10), st.floats(0.1, 10), st.floats(-1, 3))
def test_qlog_turns_products_into_q_sums(a, b, q):
    total = qfit.qsum(qfit.qlog(a, q), qfit.qlog(b, q), q)
    assert total == pytest.approx(qfit.qlog(a * b, q), rel=1e-11, abs=1e-11)
    assert qfit.qdiff(total, qfit.qlog(b, q), q) == pytest.approx(qfit.qlog(a, q), abs=1e-9)


def test_broadcasts_without_touching_the_input():
    x = np.arange(1.0, 200_001).reshape(-1, 2)
    result = qfit.qlog(x, [0.0, 2.0])
    assert_allclose(result, np.c_[x[:, 0] - 1, 1 - 1 / x[:, 1]], rtol=1e-14)
    assert x.flags.writeable
    assert qfit.qlog([], 2).shape == (0,)
    assert np.isnan(qfit.qlog(np.ma.array([1, 2], mask=[0, 1]), 2)[1])


@pytest.mark.parametrize("bad", [["a"], [1j], np.array(["2020"], "M8[Y]"), [[1], [1, 2]]])
def test_refuses_what_is_not_real(bad):
    with pytest.raises(ValueError, match="x must"):
        qfit.qlog(bad, 2)
