import numpy as np
from scipy import stats

from qfit.distributions.univariate_kernels import fill_standard


def test_neighbouring_seeds_give_unrelated_uniform_streams():
    for word in range(4):
        draws = np.empty((2000, 2))
        for i, row in enumerate(draws):
            fill_standard(row, 1, 0.0, np.eye(4, dtype=np.uint64)[word] * np.uint64(i))
        draws = np.exp(-draws)  # they were standard exponential
        assert stats.kstest(draws.ravel(), "uniform").pvalue > 1e-3
        assert abs(np.corrcoef(draws[1:, 0], draws[:-1, 0])[0, 1]) < 0.1
