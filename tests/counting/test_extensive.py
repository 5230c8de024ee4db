import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import qfit

N = np.arange(2, 26)


@pytest.mark.parametrize(
    ("weights", "q"),
    [
        (lambda n: np.ones(n**3), 2 / 3),
        (lambda n: np.linspace(1, 5, n * n), 0.5),
        (lambda n: stats.binom.pmf(np.arange(n + 1), n, 0.5), 0),
        # One state holds half: the others add N^(2 (1-q)) to the sum of p^q.
        (lambda n: np.r_[n * n, np.ones(n * n)], 0.5),
        # N^3 states share the probability 1/N: the sum of p^q grows as N^(3 - 4q).
        (lambda n: np.r_[1 - 1 / n, np.full(n**3, float(n) ** -4)], 0.5),
    ],
)
def test_known_indices(weights, q):
    res = qfit.extensive_q(N, [weights(n) for n in N])
    low, high = res.conf_int()
    assert abs(res.q - q) < 0.01 and low <= q <= high


def test_independent_coins_give_one():
    joint = [np.array([0.3, 0.7])]
    while len(joint) < 10:
        joint.append(np.kron(joint[-1], joint[0]))
    res = qfit.extensive_q(joint)
    assert float(res) == 1
    assert_allclose(res.to_frame().entropy_per_size, stats.entropy(joint[0]))
    assert_allclose(res.entropy_per_size(0.4)[3], qfit.tsallis_entropy(joint[3], 0.4) / 4)
    assert len(res.plot().lines) == 3


def test_negative_index():
    assert_allclose(qfit.extensive_q({n * n: np.ones(n) for n in N}).q, -1)


def test_no_index():
    res = qfit.extensive_q([[1, 2, 3]] * 10)
    assert np.isnan(res.q) and "No q" in res.summary()


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="N = 2 .* negative"):
        qfit.extensive_q([[1], [1, -1], [1, 1]])
    with pytest.raises(ValueError, match="too few sizes"):
        qfit.extensive_q([[1], [1, 1]])
    with pytest.raises(ValueError, match="3 sizes but 1"):
        qfit.extensive_q([1, 2, 3], [[1]])
