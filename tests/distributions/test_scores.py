import mpmath as mp
import pytest

from qfit.distributions.standard_kernels import derivatives, norm_terms, terms


def exact_logpdf(p, k, loc, log_scale, x):
    z = (x - loc) / mp.exp(log_scale)
    norm = 0
    if p == 2:
        a = 1 / (2 * abs(k))
        odd = mp.loggamma(a + 0.5) - mp.loggamma(a) - mp.log(a) / 2
        norm = mp.sign(k) * odd - mp.log(2 * mp.pi) / 2
    return norm - log_scale - (1 + k) / (p * k) * mp.log1p(k * z**p)


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("k", [-0.99, -0.3, -1e-3, 1e-13, 0.05, 1.0, 199.0])
@pytest.mark.parametrize("z", [0.01, 0.9])
def test_derivatives_match_mpmath(p, k, z):
    state = derivatives(p, k, norm_terms(p, k), terms(p, k, z))
    orders = [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)]
    orders += [(2, 0, 0), (1, 1, 0), (1, 0, 1), (0, 2, 0), (0, 1, 1), (0, 0, 2)]
    with mp.workdps(80):
        for actual, order in zip(state, orders, strict=True):
            if p == 2 or not (order[1] and sum(order) == 2):
                expected = mp.diff(lambda *at: exact_logpdf(p, *at, z), (k, 0, 0), order)
                assert actual == pytest.approx(float(expected), rel=1e-11, abs=1e-12)
