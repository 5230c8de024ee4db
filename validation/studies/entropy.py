"""The estimated entropy against populations whose entropy is known.

``python -m validation.studies.entropy`` shows what each constant of the method does.
"""

from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np

import qfit
from qfit.counting import population
from validation.studies import Quality

LOW, HIGH = (0, 0.25, 0.5, 0.75, 1), (1, 1.5, 2, 3)


def _ranks(states: int) -> np.ndarray:
    return np.arange(1.0, states + 1)


# name: weights, and the sizes of the samples
POPULATIONS = {
    "flat, 2,000 states": (np.ones(2000), (1000, 4000)),
    "flat, 50,000 states": (np.ones(50_000), (5000,)),
    "Zipf 1/k, 2,000 states": (1 / _ranks(2000), (1000, 4000)),
    "Zipf 1/k, 50,000 states": (1 / _ranks(50_000), (5000, 50_000)),
    "Zipf 1/k^0.8, 5,000 states": (_ranks(5000) ** -0.8, (2000,)),
    "Zipf 1/k^1.3, 5,000 states": (_ranks(5000) ** -1.3, (2000,)),
    "geometric 0.997^k, 2,000 states": (0.997 ** _ranks(2000), (500, 2000)),
    "geometric 0.98^k, 500 states": (0.98 ** _ranks(500), (200,)),
}


def measure(weights: np.ndarray, size: int, runs: int, rng: np.random.Generator) -> tuple:
    """Return, for each q of LOW and HIGH, the ratio of errors and the intervals' quality."""
    q = np.array(LOW + HIGH)
    truth = qfit.tsallis_entropy(weights, q)
    found = [
        qfit.estimate_entropy(c, q) for c in rng.multinomial(size, weights / weights.sum(), runs)
    ]
    value, _, low, high = np.moveaxis(found, 1, 0)
    plug_in = np.array([each.plug_in for each in found])
    ratio = np.sqrt(np.mean((value - truth) ** 2, 0) / np.mean((plug_in - truth) ** 2, 0))
    return ratio, list(map(Quality.of, value.T, low.T, high.T, truth))


def report(quick: bool, figures: Path) -> str:
    rng, runs = np.random.default_rng(5), 2 if quick else 200
    errors, coverage = [], []
    for name, (weights, sizes) in POPULATIONS.items():
        for size in sizes:
            ratio, covers = measure(weights, size, runs, rng)
            start = f"| {name} | {size:,} | "
            errors.append(start + " | ".join(f"{x:.2f}" for x in ratio[: len(LOW)]) + " |")
            shown = covers[: len(LOW)] + covers[len(LOW) + 1 :]
            coverage.append(start + " | ".join(map(str, shown)) + " |")

    def head(indices: tuple) -> list[str]:
        columns = " | ".join(f"q = {q:g}" for q in indices)
        return [f"| population | draws | {columns} |", "|---|--:|" + "--:|" * len(indices)]

    lines = [
        "## Entropy from a sample",
        "",
        f"Each row is {runs} seeded samples, given to `estimate_entropy`. The first table is its",
        "root mean square error over that of the plug-in value, `tsallis_entropy` of the counts.",
        "",
        *head(LOW),
        *errors,
        "",
        "The second is coverage / width at 95%. Below q = 0.5 the interval is only a lower bound.",
        "",
        *head(LOW + HIGH[1:]),
        *coverage,
    ]
    return "\n".join(lines) + "\n"


def varied(name: str, value: float, weights: np.ndarray, size: int, runs: int) -> tuple:
    """Return the `measure` with one constant changed."""
    fresh = cache(population._grid.__wrapped__)
    with mock.patch.multiple(population, _grid=fresh, **{name: value}):
        return measure(weights, size, runs, np.random.default_rng(0))


def sensitivity(runs: int = 50) -> None:
    print("change: the worst error over the plug-in's, and the worst coverage, from q = 0 to 1")
    variants = {"_PARSIMONY": (0, 0.6, 1), "_RARE": (6, 48), "_MOST_EVIDENCE": (300, np.inf)}
    variants["_ONLY_BOUNDED"] = (-np.inf, 0.25, 0.75)
    for name, values in variants.items():
        for value in values:
            found = [varied(name, value, w, sizes[-1], runs) for w, sizes in POPULATIONS.values()]
            error = max(ratio[: len(LOW)].max() for ratio, _ in found)
            coverage = min(each.coverage for _, quality in found for each in quality[: len(LOW)])
            print(f"{name} = {value}: {error:.2f}, {coverage:.0%}")


if __name__ == "__main__":
    sensitivity()
