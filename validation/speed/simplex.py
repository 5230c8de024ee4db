"""Entmax, Gibbs weights and losses

Scores are standard normal. Each peer gets its own array type, ready made, and its default number
of threads; qjax is jitted and waited for. "Top-k" is the `entmax` package at the better of two
k near the size of the support, an option that it has for alpha = 2 and 1.5 only.
"""

from collections.abc import Callable, Iterator
from functools import partial

import entmax
import jax
import numpy as np
import qjax
import torch
from scipy import special

import qfit
from validation.speed import Case

jax.config.update("jax_enable_x64", True)
EXACT = {2.0: entmax.sparsemax, 1.5: entmax.entmax15}
TOP_K = {2.0: (8, 16), 1.5: (32, 64)}


def _scores(shape: tuple[int, ...], dtype: type = np.float64) -> tuple[np.ndarray, str]:
    name = " × ".join(f"{size:,}" for size in shape) + f" {np.dtype(dtype)}"
    return np.random.default_rng(0).standard_normal(shape).astype(dtype), name


def _package(alpha: float) -> Callable:
    return EXACT.get(alpha, partial(entmax.entmax_bisect, alpha=alpha))


def _entmax_cases(z: np.ndarray, name: str, alpha: float, target: float) -> Iterator[Case]:
    tensor, array = torch.from_numpy(z), jax.numpy.asarray(z)
    jitted = jax.jit(partial(qjax.tsallis_entmax, q=alpha))
    ours = partial(qfit.sparsemax, z) if alpha == 2 else partial(qfit.entmax, z, alpha)
    job = f"`sparsemax`, {name}" if alpha == 2 else f"`entmax`, alpha {alpha:g}, {name}"
    peers = {
        "entmax": partial(_package(alpha), tensor),
        "qjax": lambda: jitted(array).block_until_ready(),
    }
    yield Case(job, ours, peers, target)
    np.testing.assert_allclose(ours(), peers["entmax"](), atol=1e-5)
    if alpha in EXACT and z.ndim > 1:
        peers = {f"entmax, k = {k}": partial(EXACT[alpha], tensor, k=k) for k in TOP_K[alpha]}
        yield Case(f"{job}, against top-k", ours, peers)


def _gibbs_cases(z: np.ndarray, name: str) -> Iterator[Case]:
    peers = {"SciPy softmax": partial(special.softmax, -z, axis=-1)}
    yield Case(f"`gibbs_weights`, {name}", partial(qfit.gibbs_weights, z), peers)


def _derived_cases(z: np.ndarray, name: str) -> Iterator[Case]:
    size, w = z.shape[-1], special.softmax(z, axis=-1)
    prior = np.arange(1, size + 1) / (size * (size + 1) / 2)
    yield Case(
        f"`gibbs_weights` with a prior, {name}",
        partial(qfit.gibbs_weights, z, 0.5, prior),
        {"SciPy softmax": lambda: special.softmax(np.log(prior) - z / 0.5, axis=-1)},
    )
    yield Case(
        f"`gibbs_objective`, {name}",
        partial(qfit.gibbs_objective, w, z),
        {"SciPy rel_entr": lambda: (w * z + special.rel_entr(w, 1 / size)).sum(axis=-1)},
    )
    peers = {"SciPy logsumexp": partial(special.logsumexp, z, axis=-1)}
    yield Case(f"`gibbs_minimum`, {name}", partial(qfit.gibbs_minimum, z), peers)
    yield Case(f"`entmax_value`, alpha 1, {name}", partial(qfit.entmax_value, z, 1.0), peers)

    z, w = np.atleast_2d(z, w)
    labels = np.arange(len(z)) % size
    tensor, classes = torch.tensor(z, requires_grad=True), torch.from_numpy(labels)
    vectors = torch.from_numpy(w)

    def backward(loss: Callable) -> Callable:
        return lambda: torch.autograd.grad(loss().sum(), tensor)

    def q_loss() -> torch.Tensor:
        return (
            -torch.expm1(
                -0.5 * torch.nn.functional.cross_entropy(tensor, classes, reduction="none")
            )
            / 0.5
        )

    yield Case(
        f"`entmax_vjp`, {name}",
        partial(qfit.entmax_vjp, z, w),
        {"entmax": lambda: torch.autograd.grad(entmax.entmax15(tensor, k=32), tensor, vectors)},
    )
    yield Case(
        f"`entmax_loss` with gradients, {name}",
        partial(qfit.learning.entmax_loss, z, labels),
        {"entmax": backward(partial(entmax.entmax15_loss, tensor, classes, k=32))},
    )
    yield Case(
        f"`q_cross_entropy` with gradients, {name}",
        partial(qfit.learning.q_cross_entropy, z, labels, 0.5),
        {"PyTorch": backward(q_loss)},
    )


def _learning_cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    for count, limit in ((200, 0.05), (5000, 1.0)):
        z = rng.standard_normal((count, 8))
        choices = rng.multinomial(1, qfit.entmax(z, 1.3)).argmax(axis=1)
        ours = partial(qfit.learning.fit_entmax, z, choices)
        yield Case(f"`fit_entmax`, {count:,} choices among 8", ours, limit=limit)

    def sweep(moves: np.ndarray, rewards: np.ndarray) -> None:
        values, change = np.zeros(len(moves)), 1.0
        while change > 1e-10:
            before, values = values, special.logsumexp(rewards + 0.95 * moves @ values, axis=1)
            change = abs(values - before).max()

    for states in (10, 300):
        process = rng.dirichlet(np.full(states, 0.1), (states, 4)), rng.random((states, 4))
        yield Case(
            f"`value_iteration`, alpha 1, {states} states",
            partial(qfit.learning.value_iteration, *process, 0.95, alpha=1.0),
            {"sweeps of SciPy logsumexp": partial(sweep, *process)},
        )


def cases() -> Iterator[Case]:
    for shape in ((2048, 512), (32, 50_000)):
        for alpha in (2.0, 1.5, 1.3):
            yield from _entmax_cases(*_scores(shape, np.float32), alpha, 10)
        yield from _gibbs_cases(*_scores(shape))
    yield from _entmax_cases(*_scores((2048, 512)), 2.0, 10)
    yield from _entmax_cases(*_scores((10,)), 1.5, 2)
    yield from _gibbs_cases(*_scores((2048, 512), np.float32))
    yield from _gibbs_cases(*_scores((10,)))
    for shape in ((2048, 512), (10,)):
        yield from _derived_cases(*_scores(shape))
    yield from _learning_cases()
