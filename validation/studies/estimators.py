"""The q-Gaussian fit against the usual ways of estimating q, on the same samples."""

import warnings
from pathlib import Path

import numpy as np
from scipy import optimize, stats

import qfit
from validation.studies import grid, number


def student(sample: np.ndarray) -> float:
    return 1 + 2 / (stats.t.fit(sample)[0] + 1)


def histogram(sample: np.ndarray) -> float:
    """Fit the density to 30 bins around the median, by least squares."""
    middle, spread = np.median(sample), stats.iqr(sample)
    span = np.clip([sample.min(), sample.max()], middle - 3 * spread, middle + 3 * spread)
    counts, edges = np.histogram(sample, 30, tuple(span))
    heights, centres = counts / (sample.size * np.diff(edges)), (edges[1:] + edges[:-1]) / 2

    def curve(x, q, loc, beta, peak):
        return peak * qfit.qexp(-abs(beta) * (x - loc) ** 2, q)

    start = 1.2, middle, spread**-2, heights.max()
    return optimize.curve_fit(curve, centres, heights, start)[0][0]


def kurtosis(sample: np.ndarray) -> float:
    """Invert the q-Gaussian's kurtosis, (15 - 9q) / (7 - 5q), which is finite for q < 7/5."""
    observed = stats.kurtosis(sample, fisher=False)
    return (7 * observed - 15) / (5 * observed - 9) if observed > 1.8 else -np.inf


RIVALS = {"t.fit": student, "histogram": histogram, "kurtosis": kurtosis}


def _cell(row) -> str:
    lost = row.failures + row.boundary
    return f"{number(row.bias)} / {number(row.rmse)}" + (f" ({lost} failed)" if lost else "")


def report(quick: bool, figures: Path) -> str:
    from matplotlib.figure import Figure

    replicates, nobs = 2 if quick else 100, 1000
    with warnings.catch_warnings(action="ignore"), qfit.set_workers(1):
        result = qfit.montecarlo.study(
            "qgaussian", [0.5, 1, 1.3, 1.6, 2, 2.4], nobs, replicates, estimators=RIVALS, rng=0
        )
    figure = Figure(figsize=(5.5, 3.4), layout="constrained")
    ax = figure.subplots()
    for name, rows in result.table.groupby("estimator", sort=False):
        ax.errorbar(rows.q, rows.rmse, 2 * rows.rmse_se, marker="o", markersize=4, label=name)
    ax.set(xlabel="true q", ylabel="RMSE of q (± 2 errors)", yscale="log")
    ax.legend(fontsize="small")
    figure.savefig(figures / "estimators.png", dpi=80)
    return f"""## Against other estimators

Bias / RMSE of q, from the same {replicates} q-Gaussian samples of {nobs:,} values at each q. An
RMSE has a Monte Carlo error of about {100 / (2 * replicates) ** 0.5:.0f}%.

{grid(result.table, "q", "estimator", _cell)}

- `mle` is `qfit.fit`.
- `t.fit` is SciPy's fit of Student's t, with q = 1 + 2 / (df + 1). It maximises the same
  likelihood, but cannot go below q = 1. That limit flatters it at q = 1 exactly.
- `histogram` is a least-squares fit of the density to 30 equal bins, over the values within three
  interquartile ranges of the median.
- `kurtosis` matches the sample's kurtosis, and cannot exceed q = 1.4.

![The RMSE of each estimator against q](figures/estimators.png)
"""
