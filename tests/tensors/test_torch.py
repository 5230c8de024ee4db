"""PyTorch's transforms, the layer and the distribution."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import stats
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

import qfit
from qfit._tensors import solve_entmax
from qfit.torch import Entmax, QGaussian
from qfit.torch._operators import TORCH, shared_gradients


def labels(z):
    return torch.arange(z.shape[0], device=z.device)


CALLS = {
    "entmax": qfit.torch.entmax,
    "entmax_loss": lambda z, q: qfit.torch.entmax_loss(z, labels(z), q),
    "soft_entmax_loss": lambda z, q: qfit.torch.entmax_loss(z, z.flip(0).softmax(-1), q),
    "q_cross_entropy": lambda z, q: qfit.torch.q_cross_entropy(z, labels(z), q),
    "qlog": lambda z, q: qfit.torch.qlog(z.exp(), q),
    "qexp": lambda z, q: qfit.torch.qexp(z / 4, q),
    "entropy": lambda z, q: qfit.torch.tsallis_entropy(z.exp(), q),
    "divergence": lambda z, q: qfit.torch.tsallis_divergence(z.exp(), z[0].exp(), q),
    "log_prob": lambda z, q: QGaussian(q, z[0], 2.0, validate_args=False).log_prob(z),
}
EACH_CALL = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def inputs(device, dtype=torch.float64):
    z = torch.randn(4, 5, generator=torch.Generator().manual_seed(0)) / 2
    q = torch.tensor([[0.7], [1.0], [1.5], [2.5]])
    return [each.to(device, dtype).requires_grad_() for each in (z, q)]


@EACH_CALL
def test_gradcheck(call, device):
    assert gradcheck(call, inputs(device), check_forward_ad=True, fast_mode=True)
    assert gradgradcheck(call, inputs(device), check_fwd_over_rev=True, fast_mode=True)


@EACH_CALL
def test_vmap_of_values_and_gradients(call, device):
    z, q = inputs(device, torch.float32)
    batch = torch.stack([z, -z], dim=1)
    for function in call, torch.func.grad(lambda z, q: call(z, q).square().sum()):
        expected = torch.stack([function(z, q), function(-z, q)])
        assert_close(torch.vmap(function, (1, None))(batch, q), expected)
        expected = torch.stack([function(z, each) for each in q[:, 0]])
        assert_close(torch.vmap(function, (None, 0))(z, q[:, 0]), expected)


def check_compiled(function, arguments, **options):
    results = []
    for each in function, torch.compile(function, fullgraph=True, **options):
        value = each(*arguments)
        results.append((value, *torch.autograd.grad(value, arguments)))
    assert_close(*results, rtol=1e-4, atol=1e-5)


def test_every_function_traces_as_one_graph(device):
    def total(z, q):
        return sum(call(z, q).square().sum() for call in CALLS.values()) + CALLS["entropy"](z, 2)[0]

    check_compiled(total, inputs(device), backend="aot_eager")


def test_a_compiled_function_follows_a_changing_alpha():
    z, compiled = torch.eye(3), torch.compile(qfit.torch.entmax, fullgraph=True, backend="eager")
    for alpha in 1.5, 1.3, 2, 1:
        assert_close(compiled(z, alpha), qfit.torch.entmax(z, alpha))


def test_the_default_compiler_with_any_shape(device):
    layer = Entmax(1.3, learnable=True).to(device)

    def total(z):
        return layer(z.T).square().sum() + qfit.torch.entmax_loss(z, labels(z), 1.5)

    check_compiled(total, inputs(device, torch.float32)[:1], dynamic=True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast(device, dtype):
    z, q = inputs(device, torch.float32)
    with torch.autocast(device, dtype):
        scores = (100 * z) @ (100 * z).T
        weights, loss = qfit.torch.entmax(scores, q), CALLS["entmax_loss"](-scores, q)
    assert (weights.dtype, loss.dtype) == (dtype, torch.float32)
    assert all(each.isfinite().all() for each in torch.autograd.grad(loss + weights[0, 0], (z, q)))


@EACH_CALL
def test_nothing_leaves_its_device_or_waits_for_it(call):
    z, q = inputs("meta", torch.bfloat16)
    for result in call(z, q), call(z, 1.5):
        assert result.is_meta and result.dtype == z.dtype
        result.sum().backward()
    assert z.grad.is_meta and q.grad.is_meta


def test_an_index_follows_the_values_to_their_device():
    x = torch.ones(3, device="meta")
    for q in torch.tensor(1.5), np.float64(1.5), [1.5]:
        assert qfit.torch.qlog(x, q).is_meta and qfit.torch.entmax(x, q).is_meta
    assert qfit.torch.qlog(2, x.double()).dtype == torch.float64


def test_the_shared_solver_never_waits_for_its_device():
    z, alpha = inputs("meta")
    weights = solve_entmax(TORCH, z, alpha)
    assert all(each.is_meta for each in shared_gradients(weights, z, alpha, True))


@pytest.mark.parametrize("label", [-1, 3])
def test_a_label_out_of_range_is_refused(label):
    with pytest.raises(RuntimeError, match="out of bounds"):
        qfit.torch.entmax_loss(torch.zeros(1, 3), torch.tensor([label]))


@pytest.mark.parametrize("start", [1, 1.5, 2])
def test_the_layer_learns_each_head_from_any_start(start):
    z = torch.randn(3, 3, 10, 8, generator=torch.Generator().manual_seed(0))
    truth = torch.tensor([1.1, 1.5, 1.9])
    wanted, layer = qfit.torch.entmax(z, truth[:, None, None]), Entmax(start, 3, learnable=True)
    assert layer.alpha.tolist() == [start] * 3
    optimiser = torch.optim.Rprop(layer.parameters())
    for _ in range(60):
        optimiser.zero_grad()
        (layer(z) - wanted).square().sum().backward()
        optimiser.step()
    assert_close(layer.alpha, truth, rtol=0, atol=1e-3)


def test_the_layer_keeps_alpha_in_range_and_checks_its_input():
    layer = Entmax(2, 101, learnable=True, bounds=(1.25, 3))
    layer.load_state_dict({"offset": torch.linspace(-50, 50, 101)})
    assert layer.alpha.min() >= 1.25 and layer.alpha.max() <= 3
    with pytest.raises(ValueError, match="101 heads"):
        layer(torch.zeros(101, 1, 4, 4))
    with pytest.raises(ValueError, match="bounds"):
        Entmax(2.5, learnable=True)
    assert not list(Entmax(2.5).parameters())


QS = np.array([-30, 0, 0.9, 1 - 1e-9, 1, 1 + 1e-9, 1.4, 1.8, 2, 2.9])


@pytest.mark.parametrize("dtype, tolerance", [(torch.float64, 1e-12), (torch.float32, 2e-6)])
def test_the_distribution_agrees_with_scipys_interface(dtype, tolerance):
    x = torch.tensor([[0.5], [0.6], [-1], [7], [1e15], [-np.inf]], dtype=dtype)
    q = torch.tensor(QS, dtype=dtype)
    law, oracle = QGaussian(q, 0.5, 2.0), qfit.qgaussian(q.numpy(), 0.5, 2.0)
    assert_allclose(law.log_prob(x), oracle.logpdf(x), rtol=tolerance)
    assert_allclose(law.entropy(), oracle.entropy(), rtol=10 * tolerance)
    assert_allclose(law.variance[:-2], oracle.var()[:-2], rtol=tolerance)
    assert law.expand((3, len(q))).rsample((2,)).shape == (2, 3, len(q))
    with pytest.raises(ValueError, match="parameter q"):
        QGaussian(3.0, validate_args=True)


def test_the_distributions_gradient_in_q():
    q = torch.tensor(QS, requires_grad=True)
    QGaussian(q).log_prob(torch.tensor([[0.75], [-np.inf]]))[0].sum().backward()
    assert_allclose(q.grad, qfit.qgaussian.logpdf_grad(0.75, QS).q, rtol=1e-10)


def test_draws_follow_the_law_and_carry_gradients():
    torch.manual_seed(0)
    q = torch.tensor(QS, requires_grad=True)
    draws = QGaussian(q).rsample((50_000,))
    uniform = qfit.qgaussian.cdf(draws.detach(), QS)
    assert stats.kstest(uniform, "uniform").pvalue.min() > 1e-3
    draws[:, :6].square().mean(0).sum().backward()
    assert_allclose(q.grad[2:6], 4 / (5 - 3 * QS[2:6]) ** 2, rtol=0.06)  # the variance's slope


def test_fit_groups_takes_a_module():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(200, 100), torch.nn.ReLU()).bfloat16()
    model[0].weight.data = QGaussian(1.5).sample((100, 200))
    result = qfit.fit_groups(model)
    assert list(result.labels) == ["0.weight", "0.bias"]
    assert abs(result.q[0] - 1.5) < 0.03
