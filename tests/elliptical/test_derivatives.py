import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.tools.numdiff import approx_fprime, approx_hess3

from qfit.elliptical.affine import MultivariateLikelihood
from qfit.elliptical.likelihood import Iterate, assemble
from qfit.elliptical.linear import RegressionLikelihood
from qfit.elliptical.overfitting import Overfitting

X = np.random.default_rng(0).uniform(-1, 1, (80, 3))


@pytest.mark.parametrize("k", [-0.03, 0.0, 0.4])
@pytest.mark.parametrize("adjusted", [False, True])
@pytest.mark.parametrize(
    "likelihood",
    [RegressionLikelihood(X[:, 0], X[:, 1:], "ab"), MultivariateLikelihood(X, "abc")],
    ids=["regression", "multivariate"],
)
def test_the_system_is_in_the_order_nuisance_k_log_scale(likelihood, adjusted, k):
    if adjusted:
        likelihood, k = (
            likelihood.adjusted(penalised=True),
            k + 0.01,
        )  # its curvature jumps at k = 0
    point = Iterate(k, 1.3, likelihood.least_squares.nuisance)

    def llf(step):
        moved = likelihood.shifted(point, step[:-2])
        return likelihood.evaluate(Iterate(k + step[-2], 1.3 * np.exp(step[-1]), moved)).llf

    state, origin = likelihood.evaluate(point), np.zeros(likelihood.n_nuisance + 2)
    corner = np.array([[state.h_k_k, state.h_k_scale], [state.h_k_scale, state.h_scale_scale]])
    system = assemble(likelihood.derivatives(point), corner, [state.g_k, state.g_scale], 0)[0]
    assert_allclose(system[-1], approx_fprime(origin, llf, 1e-5, centered=True), 1e-5, 1e-5)
    assert_allclose(system[:-1], approx_hess3(origin, llf, 1e-4), 1e-4, 1e-3)


@pytest.mark.parametrize("q", [-6, -0.2, 0.3, 0.9, 1.4])
@pytest.mark.parametrize("dim", [1, 3])
def test_the_bias_correction_has_its_own_derivatives(q, dim):
    below, at, above = (Overfitting(6, 100, dim).correction(q + step) for step in (-1e-5, 0, 1e-5))
    assert (above.value - below.value) / 2e-5 == pytest.approx(at.slope, rel=1e-6)
    assert (above.slope - below.slope) / 2e-5 == pytest.approx(at.curvature, rel=1e-6)
