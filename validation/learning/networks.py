"""Studies on a small network: wrong labels, and the tails of its gradients and weights."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import qfit
from qfit.learning import entmax_loss, q_cross_entropy
from validation.learning import Row, mean_and_error

CROSS_ENTROPY = partial(q_cross_entropy, q=1.0)


class Network:
    """One hidden layer of rectified units, trained by gradient descent with momentum."""

    def __init__(self, rng: np.random.Generator, inputs: int, hidden: int, classes: int) -> None:
        shapes = (inputs, hidden), (hidden, classes)
        self.layers = [rng.normal(0, shape[0] ** -0.5, shape) for shape in shapes]
        self._velocities, self._rng = [np.zeros(shape) for shape in shapes], rng

    def accuracy(self, x: np.ndarray, labels: np.ndarray) -> float:
        return np.mean((np.maximum(x @ self.layers[0], 0) @ self.layers[1]).argmax(1) == labels)

    def gradients(self, x: np.ndarray, labels: np.ndarray, loss: Callable) -> list[np.ndarray]:
        hidden = np.maximum(x @ self.layers[0], 0)
        errors = loss(hidden @ self.layers[1], labels).grad_scores / len(x)
        return [x.T @ (errors @ self.layers[1].T * (hidden > 0)), hidden.T @ errors]

    def train_epoch(self, x: np.ndarray, labels: np.ndarray, loss: Callable) -> None:
        for batch in self._rng.permutation(len(x)).reshape(-1, 50):
            gradients = self.gradients(x[batch], labels[batch], loss)
            for layer, velocity, slope in zip(
                self.layers, self._velocities, gradients, strict=True
            ):
                velocity *= 0.9
                velocity -= 0.03 * slope
                layer += velocity


def _clusters(rng: np.random.Generator, count: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return points from eight overlapping normal clusters, two for each of four classes."""
    centres, members = rng.normal(0, 3.5 / np.sqrt(size), (8, size)), rng.integers(8, size=count)
    return centres[members] + rng.normal(size=(count, size)), members % 4


def _accuracies(seed: int, noise: float, loss: Callable, epochs: int) -> tuple[float, float]:
    """Return the test accuracy at the last epoch, and at the best one on noisy held-out labels."""
    rng = np.random.default_rng(seed)
    x, truth = _clusters(rng, 3300, 20)
    labels = np.where(rng.random(3300) < noise, (truth + rng.integers(1, 4, 3300)) % 4, truth)
    network, history = Network(rng, 20, 64, 4), []
    for _ in range(epochs):
        network.train_epoch(x[:1000], labels[:1000], loss)
        held_out = network.accuracy(x[1000:1300], labels[1000:1300])
        history.append((held_out, network.accuracy(x[1300:], truth[1300:])))
    return history[-1][1], max(history, key=lambda scores: scores[0])[1]


def label_noise(quick: bool) -> Iterator[Row]:
    seeds, epochs = (2, 2) if quick else (8, 100)
    losses = {f"q = {q:g}": partial(q_cross_entropy, q=q) for q in (1.0, 0.7, 0.3, 0.0)}
    for name, loss in (losses | {"entmax, alpha = 1.5": entmax_loss}).items():
        row = {"loss": name}
        for noise in (0, 0.2, 0.4):
            runs = 100 * np.array([_accuracies(seed, noise, loss, epochs) for seed in range(seeds)])
            row[f"{noise:.0%} wrong"] = mean_and_error(runs[:, 0], 1)
        yield row | {"40% wrong, stopped early": mean_and_error(runs[:, 1], 1)}


def _tail_indices(network: Network, x: np.ndarray, labels: np.ndarray) -> Iterator[tuple]:
    rng, first = np.random.default_rng(0), network.layers[0]
    for size in (16, 256):
        batches = rng.integers(len(x), size=(200, size))
        noise = np.array([network.gradients(x[b], labels[b], CROSS_ENTROPY)[0] for b in batches])
        noise = (noise - network.gradients(x, labels, CROSS_ENTROPY)[0])[:, ::10]
        for name, scale in (("pooled", 1.0), ("each weight standardised", noise.std(axis=0))):
            yield f"gradient noise, batches of {size}, {name}", qfit.fit((noise / scale).ravel()).q
    yield "weights", qfit.fit(first.ravel()).q
    spectrum = np.linalg.svdvals(first) ** 2
    tail = qfit.fit(spectrum, "qexponential", threshold=np.median(spectrum))
    yield "upper half of the eigenvalues of W W'", tail.q


def tails(quick: bool) -> Iterator[Row]:
    seeds, epochs, size = (2, 1, 40) if quick else (5, 30, 100)
    found = {}
    for rng in map(np.random.default_rng, range(seeds)):
        data, network = _clusters(rng, 100 * size, size), Network(rng, size, 2 * size, 4)
        for stage, count in (("q at the start", 0), ("q after training", epochs)):
            for _ in range(count):
                network.train_epoch(*data, CROSS_ENTROPY)
            for name, q in _tail_indices(network, *data):
                found.setdefault(name, {}).setdefault(stage, []).append(q)
    for name, stages in found.items():
        cells = {s: f"{np.median(q):.2f} ({min(q):.2f} to {max(q):.2f})" for s, q in stages.items()}
        yield {"first layer": name, **cells}
