"""Studies of estimators: the entmax fit, attention weights and heavy-tailed priors."""

from collections.abc import Iterator

import numpy as np
from scipy import optimize, stats

import qfit
from qfit.learning import fit_entmax
from validation.learning import Row, mean_and_error


def choices(quick: bool) -> Iterator[Row]:
    for alpha in (0.5, 1.0, 1.5, 2.0, 3.0):
        rng, estimates, covered = np.random.default_rng(0), [], []
        for _ in range(2 if quick else 200):
            scores = rng.normal(size=(300, 5))
            picks = rng.multinomial(1, qfit.entmax(scores / 2, alpha)).argmax(axis=1)
            res = fit_entmax(scores, picks)
            lost = res.llf - fit_entmax(scores, picks, fixed={"alpha": alpha}).llf
            estimates.append(res.alpha)
            covered.append(2 * lost < stats.chi2.isf(0.05, 1))
        yield {
            "true alpha": f"{alpha:g}",
            "median estimate": f"{np.median(estimates):.2f}",
            "middle 80%": "{:.2f} to {:.2f}".format(*np.quantile(estimates, [0.1, 0.9])),
            "coverage of the 95% interval": mean_and_error(covered, 2),
        }


def _retrieval(rng: np.random.Generator, count: int, length: int) -> tuple[np.ndarray, ...]:
    """Ask for the value of one key by a noisy copy of that key."""
    keys, values = rng.normal(size=(count, length, 16)), rng.normal(size=(count, length))
    queries = keys[:, :1] + 0.8 * rng.normal(size=(count, 1, 16))
    return -((keys - queries) ** 2).mean(axis=2), values, values[:, 0]


def _smoothing(rng: np.random.Generator, count: int, length: int) -> tuple[np.ndarray, ...]:
    """Ask for a sine wave's height at 0, from noisy heights at other places."""
    places, phases = rng.uniform(-3, 3, (count, length)), rng.uniform(0, 2 * np.pi, (count, 1))
    values = np.sin(places + phases) + 0.5 * rng.normal(size=places.shape)
    return -(places**2), values, np.sin(phases[:, 0])


def _attention_error(point: np.ndarray, *task: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the mean squared error and its gradient in alpha and the log of the scores' scale."""
    (alpha, log_scale), (scores, values, answers) = point, task
    z = np.exp(log_scale) * scores
    errors = (qfit.entmax(z, alpha) * values).sum(axis=1) - answers
    grad_z, grad_alpha = qfit.entmax_vjp(z, 2 * errors[:, None] * values / len(z), alpha)
    return np.mean(errors**2), np.array([grad_alpha, np.vdot(grad_z, z)])


def attention(quick: bool) -> Iterator[Row]:
    count, seeds = (100, 2) if quick else (2000, 5)
    heads = {"1": (1, 1), "1.5": (1.5, 1.5), "2": (2, 2), "learned": (0.5, 2)}
    for task in (_retrieval, _smoothing):
        results = {name: [] for name in heads}
        for rng in map(np.random.default_rng, range(seeds)):
            train, test, longer = (task(rng, count, length) for length in (32, 32, 256))
            for name, limits in heads.items():
                start, bounds = [np.mean(limits), 0.5], [limits, (-5, 5)]
                best = optimize.minimize(_attention_error, start, train, jac=True, bounds=bounds).x
                zeros = np.mean(qfit.entmax(np.exp(best[1]) * test[0], best[0]) == 0)
                errors = [_attention_error(best, *data)[0] for data in (test, longer)]
                results[name].append([best[0], zeros, *errors])
        for name, runs in results.items():
            alphas, zeros, errors, longer_errors = np.transpose(runs)
            yield {
                "task": task.__name__.strip("_"),
                "alpha": f"learned: {mean_and_error(alphas, 2)}" if name == "learned" else name,
                "weights that are 0": f"{zeros.mean():.0%}",
                "error, 32 keys": mean_and_error(errors, 4),
                "error, 256 keys": mean_and_error(longer_errors, 4),
            }


def _posterior_means(observed: np.ndarray, q: float) -> np.ndarray:
    """Return the effects' posterior means under the q-Gaussian prior of the likeliest scale."""
    grid = np.linspace(-20, 20, 801)
    likelihood = stats.norm.pdf(observed[:, None] - grid)
    priors = qfit.qgaussian.pdf(grid[:, None], q, scale=np.geomspace(0.1, 5, 60))
    prior = priors[:, np.log(likelihood @ priors + 1e-300).sum(axis=0).argmax()]
    return likelihood @ (grid * prior) / (likelihood @ prior)


def priors(quick: bool) -> Iterator[Row]:
    for outliers in (0, 2, 10):
        errors = {q: [] for q in (1.0, 1.5, 2.0)}
        for rng in map(np.random.default_rng, range(2 if quick else 100)):
            effects = rng.normal(size=200)
            effects[:outliers] = rng.choice([-10, 10], outliers)
            observed = effects + rng.normal(size=200)
            for q, found in errors.items():
                found.append(np.mean((_posterior_means(observed, q) - effects) ** 2))
        cells = {f"q = {q:g}": mean_and_error(found) for q, found in errors.items()}
        yield {"outliers among 200": str(outliers), **cells}
