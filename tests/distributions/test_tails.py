import numpy as np
import pytest
from numpy.testing import assert_allclose

from qfit.distributions.standard_kernels import fill_log_tail
from validation.oracle import Exact


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("q", [-20, 0.5, 1, 1.01, 1.9])
def test_log_tail_matches_mpmath(p, q):
    exact, z = Exact(p, q), np.array([0, 1e-9, 0.7, 1.7, 6, 1e100, np.inf])
    out = np.empty_like(z)
    fill_log_tail(out, p, float(exact.k), z)
    assert_allclose(out, [float(exact.logsf(value)) for value in z], rtol=1e-14)
