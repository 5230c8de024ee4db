import numpy as np
import pytest

from qfit._core import math_kernels as elementary

SPECIAL = [0.0, 5e-324, 1e-310, 1.0, -1.0, -2.0, 709.7, 710, -745, -800, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize("name", ["log", "log1p", "exp", "expm1"])
def test_within_two_ulp_of_extended_precision(name):
    rng = np.random.default_rng(0)
    wide = rng.choice([-1, 1], 5000) * 10 ** rng.uniform(-308, 308, 5000)
    x = np.r_[SPECIAL, wide, rng.uniform(-2, 2, 5000), rng.uniform(-750, 710, 5000)]
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x.astype(np.longdouble)).astype(float)
    actual = np.array([getattr(elementary, name)(value) for value in x])
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    np.testing.assert_array_max_ulp(actual[finite], expected[finite], 2)
