import numpy as np
import pytest
from numpy.testing import assert_allclose

from qfit.engine.dependence_kernels import OCTAVES, fill_octaves
from qfit.engine.sandwich import whole_variance
from validation.studies.processes import fractional_noise


def octaves_of(rows):
    out = np.empty((len(rows), OCTAVES))
    fill_octaves(out, np.ascontiguousarray(rows), 0)
    return out


def test_octaves_share_out_the_sum_of_squares():
    x = np.random.default_rng(0).normal(size=(2, 64))
    assert_allclose(octaves_of(x).sum(axis=1), 64**2 * x.var(axis=1))


@pytest.mark.parametrize("hurst", [0.5, 0.8])
def test_the_variance_of_a_total_is_bracketed(hurst):
    x = fractional_noise(np.random.default_rng(1), (200, 4096), hurst)
    low, mean = np.median(whole_variance(octaves_of(x)), axis=0) / 4096 ** (2 * hurst)
    assert 0.2 < low < 1 < mean < 2
