"""The automatic minimum for counts, against Clauset's rule."""

from pathlib import Path

import numpy as np

import qfit
from qfit.discrete.likelihood import CountRivals, CountTally, power_law_scale

# Every tail has the exponent 2.5.
LAWS = {
    "Zipf": lambda rng, n: rng.zipf(2.5, n),
    "shifted by 10": lambda rng, n: qfit.discrete_qexponential.rvs(1.4, 11 / 1.5, 1, n, rng=rng),
    "Zipf and a flat body": lambda rng, n: rng.permutation(
        np.r_[rng.zipf(2.5, n // 2), rng.integers(1, 6, n // 2)]
    ),
    "Fréchet, rounded up": lambda rng, n: np.ceil(5 * rng.exponential(size=n) ** (-1 / 1.5)),
}


def clauset(counts: np.ndarray) -> tuple[float, float]:
    """Return the exponent and its error at the minimum with the least Kolmogorov distance."""
    tally, fits = CountTally.of(counts), []
    for minimum in np.unique(np.geomspace(1, tally.values[-10], 15).round()):
        tail = tally.excesses(minimum)
        (exponent,) = CountRivals(tail, minimum).power_law().params
        law = 1 + 1 / exponent, power_law_scale(exponent, minimum)
        gaps = qfit.discrete_qexponential.sf(tail.values - 1, *law) - tail.reaching() / tail.total
        fits.append((np.abs(gaps).max(), exponent, (exponent - 1) / np.sqrt(tail.total)))
    return min(fits)[1:]


def report(quick: bool, figures: Path) -> str:
    rng, runs = np.random.default_rng(18), 1 if quick else 100
    lines = [
        "## The minimum of counts",
        "",
        f"Each row is {runs} samples of 10,000 counts with the tail exponent 2.5. Clauset's rule",
        "fits a pure power law from the minimum, of 15 tried, with the least Kolmogorov distance.",
        "Errors are the exponent's median absolute error, and intervals are for 95%.",
        "",
        "| law | qfit's error | its coverage | Clauset's error | its coverage |",
        "|---|--:|--:|--:|--:|",
    ]
    for name, draw in LAWS.items():
        rows = []
        for _ in range(runs):
            counts = draw(rng, 10_000)
            value, _, low, high = qfit.fit_discrete(counts, "auto").estimate("exponent")
            other, error = clauset(counts)
            miss = abs(other - 2.5)
            rows.append((abs(value - 2.5), low <= 2.5 <= high, miss, miss < 1.96 * error))
        errors, covers = np.median(rows, axis=0)[::2], np.mean(rows, axis=0)[1::2]
        cells = (f"{error:.3f} | {cover:.0%}" for error, cover in zip(errors, covers, strict=True))
        lines.append(f"| {name} | {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"
