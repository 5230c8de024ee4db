"""The 99.9% quantile and q above an automatic threshold, and the 100-year level of maxima.

As a program, it scores the threshold under other values of its price.
"""

import itertools
from pathlib import Path

import numpy as np
from scipy import stats

import qfit
from validation.studies import changed

P = 0.999
RUNS = {1000: 300, 10_000: 150}
BEYOND = {"qgaussian": (0.5, 1, 1.5, 2), "qexponential": (0.7, 1, 1.2, 1.4)}


class Spliced:
    """A body whose top `share` is replaced by a Pareto tail, with no jump in the density."""

    def __init__(self, body, share: float, xi: float) -> None:
        start = body.isf(share)
        self.body, self.share = body, share
        self.tail = stats.genpareto(xi, start, share / body.pdf(start))

    def ppf(self, p):
        beyond = (1 - p) / self.share
        return np.where(beyond < 1, self.tail.isf(np.minimum(beyond, 1)), self.body.ppf(p))

    def rvs(self, size, random_state):
        return self.ppf(random_state.random(size))


class LogGamma:
    def __init__(self, shape: float, xi: float) -> None:
        self.log = stats.gamma(shape, scale=xi)

    def ppf(self, p):
        return np.exp(self.log.ppf(p))

    def rvs(self, size, random_state):
        return np.exp(self.log.rvs(size, random_state=random_state))


# Each law has the shape xi of its far tail.
LAWS = {
    "Student, 2 df": (stats.t(2), 1 / 2),
    "Student, 4 df": (stats.t(4), 1 / 4),
    "Fréchet, shape 1.5": (stats.invweibull(1.5), 2 / 3),
    "Fréchet, shape 3": (stats.invweibull(3), 1 / 3),
    "Burr, c = 0.75, d = 4": (stats.burr12(0.75, 4), 1 / 3),
    "Burr, c = 1.5, d = 2": (stats.burr12(1.5, 2), 1 / 3),
    "log-gamma, shape 2": (LogGamma(2, 0.5), 1 / 2),
    "normal, top 5% xi = 0.25": (Spliced(stats.norm(), 0.05, 0.25), 1 / 4),
    "lognormal, top 10% xi = 0.5": (Spliced(stats.lognorm(0.6), 0.1, 0.5), 1 / 2),
}


def coverage_and_width(estimates: list[qfit.Estimate], truth: float, logs: bool) -> list[str]:
    """The width is the median interval's, over the central 95% range of the estimates."""
    value, _, low, high = np.transpose(estimates)
    share = np.mean((low <= truth) & (truth <= high))
    if logs:
        value, low, high = np.log([value, low, high])
    spread = np.ptp(np.quantile(value, [0.025, 0.975]))
    return [f"{share:.0%}", f"{np.median(high - low) / spread:.2f}"]


def score(levels: list[qfit.Estimate], truth: float) -> float:
    """Return the mean interval score of the logs: the width, and 40 times any miss."""
    low, high = np.log(np.array(levels)[:, 2:].T / truth)
    return np.mean(high - low + 40 * np.maximum(np.maximum(low, -high), 0))


def automatic(name: str, size: int, runs: int, rng: np.random.Generator) -> str:
    (law, xi), levels, indices = LAWS[name], [], []
    for _ in range(runs):
        tail = qfit.fit_tail(law.rvs(size=size, random_state=rng))
        levels.append(tail.quantile(P))
        indices.append(tail.estimate("q"))
    truth = float(law.ppf(P))
    cells = [name, f"{size:,}", *coverage_and_width(levels, truth, logs=True)]
    cells.append(f"{score(levels, truth):.2f}")
    cells += coverage_and_width(indices, 2 - 1 / (1 + xi), logs=False)
    return "| " + " | ".join(cells) + " |"


def maxima(xi: float, size: int, runs: int, rng: np.random.Generator) -> str:
    law = stats.genextreme(-xi, 800, 250)
    samples = law.rvs((runs, size), random_state=rng)
    levels = [qfit.fit_maxima(x).return_level(100) for x in samples]
    cells = [f"{xi:g}", str(size), *coverage_and_width(levels, law.ppf(0.99), logs=True)]
    return "| " + " | ".join(cells) + " |"


def covered(level: qfit.Estimate, truth: float) -> str:
    return f"{np.mean((level.low <= truth) & (truth <= level.high)):.1%}"


def in_model(runs: int, rng: np.random.Generator) -> list[str]:
    sizes, lines = (20, 50, 150, 1000), []
    for family, indices in BEYOND.items():
        for q in indices:
            law, cells = getattr(qfit, family)(q), [f"`fit`, {family}", f"{q:g}"]
            for size in sizes:
                batch = qfit.fit(law.rvs((size, runs), rng=rng), family)
                cells.append(covered(batch.quantile(P), law.ppf(P)))
            lines.append(cells)
    for q in BEYOND["qexponential"]:
        law, cells = qfit.qexponential(q), ["top 5%, qexponential", f"{q:g}"]
        for size in sizes:
            x = law.rvs((20 * size, runs // 2), rng=rng)
            batch = qfit.fit(x, "qexponential", threshold=law.isf(0.05))
            cells.append(covered(batch.quantile(P), law.ppf(P)))
        lines.append(cells)
    head = ["| fit | q | " + " | ".join(f"{size:,} values" for size in sizes) + " |"]
    return [*head, "|---|" + "--:|" * 5, *("| " + " | ".join(cells) + " |" for cells in lines)]


def report(quick: bool, figures: Path) -> str:
    rng, runs = np.random.default_rng(2027), 4 if quick else 2000
    sizes = {1000: 2} if quick else RUNS
    lines = [
        "## Tails",
        "",
        "The first table is how often the 95% interval for the 99.9% quantile covers, where the",
        f"model is right, by the number of values fitted. Each cell is {runs:,} samples, or half",
        "as many above a threshold.",
        "",
        *in_model(runs, rng),
        "",
        "The second is for `fit_tail` with its automatic threshold: that quantile, and q against",
        "its limit far out. A width is the median interval's over the central 95% range of the",
        "estimates. The score is the mean width plus 40 times any miss. Levels are taken in logs.",
        "The rows have",
        ", ".join(f"{count} samples at n = {size:,}" for size, count in sizes.items()) + ".",
        "",
        "| law | n | quantile: coverage | width | score | q: coverage | width |",
        "|---|" + "--:|" * 6,
        *(automatic(name, size, count, rng) for name in LAWS for size, count in sizes.items()),
        "",
        f"The third is the 100-year level from `fit_maxima`, on {runs // 2:,} samples.",
        "",
        "| xi | maxima | coverage | width |",
        "|--:|--:|--:|--:|",
        *(maxima(xi, 30, runs // 2, rng) for xi in (-0.25, 0, 0.25)),
    ]
    return "\n".join(lines) + "\n"


def scan_prices() -> None:
    """Print the geometric mean of the quantile's score under each price of a rung."""
    for price in 1, 2, 4, 8, 32:
        rng, scores = np.random.default_rng(0), []
        with changed("tail.series._PRICE", price):
            for (law, _), (size, runs) in itertools.product(LAWS.values(), RUNS.items()):
                samples = (law.rvs(size=size, random_state=rng) for _ in range(runs))
                scores.append(score([qfit.fit_tail(x).quantile(P) for x in samples], law.ppf(P)))
        print(f"_PRICE = {price}: {stats.gmean(scores):.3f}")


if __name__ == "__main__":
    scan_prices()
