import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import qfit
from qfit import kernels


@pytest.mark.parametrize("family", ["qgaussian", "qexponential"])
@pytest.mark.parametrize(
    "method", ["logpdf", "pdf", "cdf", "sf", "logcdf", "logsf", "ppf", "isf", "logpdf_grad"]
)
def test_scalar_kernels_equal_the_methods(family, method):
    kernel, public = getattr(kernels, f"{family}_{method}"), getattr(getattr(qfit, family), method)
    for q in (-np.inf, 0.5, 1.0, 1.7, 4.0):
        for x in (-1.0, 0.0, 0.3, 0.9, 1e200):
            assert_array_equal(kernel(x, q, 0.1, 2.0), public(x, q, 0.1, 2.0))


def test_users_code_can_pass_integers_and_float32_and_omit_defaults():
    @numba.njit
    def total(x, q):
        return kernels.qgaussian_logpdf(x, q, 1) + kernels.qlog(x, q) + kernels.qexp(-x, q)

    x = np.float32(0.3)
    expected = qfit.qgaussian.logpdf(x, 2, 1) + qfit.qlog(x, 2) + qfit.qexp(-x, 2)
    assert_allclose(total(x, 2), expected, rtol=1e-15)
