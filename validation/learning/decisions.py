"""Studies of search: near-greedy policies and escape from local minima."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
from scipy import optimize

from qfit.learning import PolicyResult, QGaussianStep, value_iteration
from validation.learning import Row, mean_and_error


def _with_greed(process: tuple, alpha: float, share: float) -> PolicyResult:
    """Solve at the temperature that gives the best action this mean probability."""

    def solve(log_temperature: float) -> PolicyResult:
        return value_iteration(*process, alpha=alpha, temperature=np.exp(log_temperature))

    return solve(optimize.brentq(lambda t: solve(t).policy.max(axis=1).mean() - share, -9, 3))


def policies(quick: bool) -> Iterator[Row]:
    for actions, alpha in product((4, 100), (1.0, 1.5, 2.0)):
        runs = []
        for rng in map(np.random.default_rng, range(2 if quick else 20)):
            moves = rng.dirichlet(np.full(50, 0.05), (50, actions))
            process = moves, rng.random((50, actions)), 0.95
            best = value_iteration(*process, temperature=0).values.mean()
            warm = value_iteration(*process, alpha=alpha, temperature=0.2)
            losses = [1 - r.returns.mean() / best for r in (warm, _with_greed(process, alpha, 0.6))]
            runs.append([np.count_nonzero(warm.policy) / 50, *losses])
        used, warm_losses, matched_losses = np.transpose(runs)
        yield {
            "actions": str(actions),
            "alpha": f"{alpha:g}",
            "actions in use": f"{used.mean():.1f}",
            "% lost at temperature 0.2": mean_and_error(100 * warm_losses, 2),
            "% lost at equal greed": mean_and_error(100 * matched_losses, 2),
        }


def _rastrigin(x: np.ndarray) -> tuple[float, np.ndarray]:
    angles = 2 * np.pi * x
    return x @ x + 10 * (1 - np.cos(angles)).sum(), 2 * x + 20 * np.pi * np.sin(angles)


def _reaches_zero(step: Callable, rng: np.random.Generator, hops: int) -> bool:
    found = optimize.basinhopping(
        _rastrigin,
        rng.uniform(-5, 5, 4),
        niter=hops,
        take_step=step,
        minimizer_kwargs={"method": _descend},
        callback=lambda x, value, accepted: bool(value < 1e-3),
        rng=rng,
    )
    return found.fun < 1e-3


def _descend(function: Callable, x: np.ndarray, **_: object) -> optimize.OptimizeResult:
    """Follow the gradient in steps too short to leave a basin, as a line search can."""
    for _step in range(12):
        x = x - function(x)[1] / 400
    return optimize.OptimizeResult(x=x, fun=function(x)[0], success=True)


def hopping(quick: bool) -> Iterator[Row]:
    seeds, hops = (2, 20) if quick else (50, 200)
    for stepsize in (0.05, 0.15, 0.5, 1.5):
        row = {"step size": f"{stepsize:g}"}
        for q in (1.0, 1.5, 2.0, 2.5):
            generators = map(np.random.default_rng, range(seeds))
            wins = [_reaches_zero(QGaussianStep(q, stepsize, rng=g), g, hops) for g in generators]
            row[f"q = {q:g}"] = f"{np.mean(wins):.0%}"
        yield row
