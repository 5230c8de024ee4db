"""What each constant of the intervals does: ``python -m validation.constants [--quick]``.

Each is set to some values in turn, and judged on the kind of data that calls for it. The value in
use is marked with a star. Compiled constants cannot be set from outside, so `cosine_rule` and
`adjusted_rule` repeat their rules in NumPy.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, stats

import qfit
from validation.studies import Quality, changed, in_use, markdown, percent, processes
from validation.studies.sharpness import PROCESSES

Generator = np.random.Generator
SEED = 8


def _of_q(batch: qfit.BatchResult, truth: float) -> Quality:
    return Quality.of(batch.q, *batch.estimate("q")[2:], truth)


def few_values(rng: Generator, runs: int) -> Quality:
    """q of 12 values of Student's t(3)."""
    return _of_q(qfit.fit(rng.standard_t(3, (12, 4 * runs)), cov_type="nonrobust"), 1.5)


def independent(name: str, q: float, size: int, rng: Generator, runs: int) -> Quality:
    """One parameter of a standard q-Gaussian."""
    batch = qfit.fit(qfit.qgaussian.rvs(q, size=(size, runs), rng=rng), cov_type="nonrobust")
    value, _, low, high = batch.estimate(name)
    return Quality.of(value, low, high, {"q": q, "loc": 0, "scale": 1}[name], logs=name == "scale")


def flat_cells(rng: Generator, runs: int) -> Quality:
    """loc of 25 nearly uniform values in about 20 cells."""
    locs = rng.random(runs // 2 + 1)
    x = np.rint(locs + 10 * qfit.qgaussian.rvs(-5.0, size=(25, locs.size), rng=rng))
    value, _, low, high = qfit.fit(x, resolution=1, cov_type="nonrobust").estimate("loc")
    return Quality.of(value - locs, low - locs, high - locs, 0.0)


def _accepted(verdicts: ArrayLike) -> Quality:
    """A check has no width, and its coverage is the share of true laws that it accepts."""
    return Quality(np.mean(verdicts), np.nan, np.nan)


def narrow_core(rng: Generator, runs: int) -> Quality:
    return _accepted(qfit.fit(qfit.qgaussian.rvs(2.8, size=(200, 8 * runs), rng=rng)).adequate)


def fine_grid(rng: Generator, runs: int) -> Quality:
    """The test of fit, on values that are rounded too finely to move q."""
    fits = (qfit.fit((20 * rng.standard_t(4, 5000)).round()) for _ in range(runs // 8 + 1))
    return _accepted([fit.goodness_of_fit("ks", 19, rng=rng).pvalue > 0.05 for fit in fits])


def far_quantile(q: float, size: int, rng: Generator, runs: int) -> Quality:
    law = qfit.qexponential(q)
    batch = qfit.fit(law.rvs((size, 2 * runs), rng=rng), "qexponential", cov_type="nonrobust")
    value, _, low, high = batch.quantile(0.999)
    return Quality.of(value, low, high, law.ppf(0.999), logs=True)


def clusters(rng: Generator, runs: int, count: int = 20) -> Quality:
    """q of clusters that each have a scale of their own."""
    x, groups = processes.scaled_clusters(rng, runs, count, 40, 4), np.arange(count).repeat(40)
    return _of_q(qfit.fit(x, axis=1, cov_type="cluster", cov_kwds={"groups": groups}), 1.4)


def leverage(rng: Generator, runs: int) -> Quality:
    x = PROCESSES["leverage"](rng, (runs, 2500))
    return _of_q(qfit.fit(x, axis=1), qfit.fit(x.ravel(), cov_type="nonrobust").q)


def leveraged_tail(rng: Generator, runs: int) -> Quality:
    """The 1% quantile, from the lowest 5% of each series."""
    x = PROCESSES["leverage"](rng, (runs, 2500))
    value, _, low, high = qfit.fit_tail(-x, "5%", axis=1).quantile(0.99)
    return Quality.of(value, low, high, np.quantile(-x, 0.99), logs=True)


def sharp_edge(rng: Generator, runs: int) -> Quality:
    """q = -2, in 150 rows of 12 columns."""
    law = qfit.multivariate_qgaussian(-2.0, np.zeros(12))
    found = [
        qfit.fit_multivariate(law.rvs(150, rng=rng)).estimate("q") for _ in range(runs // 4 + 1)
    ]
    value, _, low, high = np.transpose(found)
    return Quality.of(value, low, high, -2.0)


Trial = Callable[[Generator, int], Quality]
# The first value of each takes its effect away.
TRIALS: dict[str, tuple[Trial, tuple[float, ...]]] = {
    "sample.intervals.BARTLETT": (few_values, (0, 1, 2, 4)),
    "sample.intervals._GRID_BELOW": (partial(independent, "loc", 2.6, 10), (0, 1, 20, 100)),
    "sample.intervals._PROFILE_FROM": (partial(independent, "loc", 2, 10), (0, 10, 100, 1000)),
    "sample.intervals._SHARP_BELOW": (partial(independent, "loc", -5, 1000), (-9, -1, -0.3, 0)),
    "sample.intervals._CELLS_BELOW": (flat_cells, (0, 20, 50, 200)),
    "sample.intervals._MOST_RESCUED": (partial(independent, "q", 2.8, 10), (0, 10, 100, 1000)),
    "sample.model._NARROW_CORE_ABOVE": (narrow_core, (99, 8, 2, 1)),
    "sample.replicates._VISIBLE_STEP": (fine_grid, (99, 4, 1, 0.25)),
    "results.fit._OUTER_FEW": (partial(far_quantile, 1.3, 20), (0, 5, 10, 20)),
    "results.fit._OUTER_LIGHT": (partial(far_quantile, 0.7, 100), (0, 10, 20, 40)),
    "results.fit._LIGHTEST": (partial(far_quantile, 0.5, 100), (0, 0.2, 0.4, 0.8)),
    "results.fit._LIGHT_BELOW": (partial(far_quantile, 1.0, 100), (-1, 0, 0.15, 0.3)),
    "engine.sandwich._UNSEEN_TAIL": (clusters, (0, 1.5, 2.5, 4)),
    "engine.sandwich._MOST_FACTOR_OF_Q": (leverage, (1, 1.5, 2, 3)),
    "engine.sandwich._SKEW_POWER": (leverage, (0, 1, 2, 3)),
    "sample.quantiles._LENT_POWER": (leveraged_tail, (0, 1 / 2, 2 / 3, 1)),
    "sample.quantiles._MOST_LENT": (leveraged_tail, (99, 4, 2.5, 1.5)),
    "elliptical.overfitting._DISPERSION": (sharp_edge, (0, 1, 2, 3)),
}


def judge(constant: str, value: float, runs: int) -> Quality:
    """Return the quality of a constant's trial when it has this value, always on the same data."""
    with changed(constant, value):
        return TRIALS[constant][0](np.random.default_rng(SEED), runs)


def cosine_rule(
    influences: np.ndarray, count: int = 8, margin: float = 1.15, most: float = 1.5
) -> tuple[np.ndarray, np.ndarray]:
    """Return the error and the margin of each series in the last axis, if it has no trend."""
    sums = np.add.reduceat(influences, np.arange(128) * influences.shape[-1] // 128, axis=-1)
    squares = 128 * fft.dct(sums, norm="ortho")[..., 1:33] ** 2
    tilt = np.average(squares, -1, 1 / np.arange(1, 33)) / squares.mean(axis=-1)
    return np.sqrt(squares[..., :count].mean(axis=-1)), np.clip(margin * np.sqrt(tilt), 1, most)


def cosine_rows(runs: int) -> Iterator[list[str]]:
    """Judge rivals to the rule on the benchmark, for the mean of a bounded size of the values."""
    sizes = [
        np.tanh(np.abs(x) / np.abs(x).mean() / 2)
        for x in (each(np.random.default_rng(SEED), (runs, 2500)) for each in PROCESSES.values())
    ]
    rules = [(count, 1.15, 1.5) for count in (4, 8, 16)]
    for rule in [*rules, (8, 1, 1), (8, 1, 1.5), (8, 1.3, 1.5), (8, 1.15, 1.25), (8, 1.15, 3)]:
        cells = []
        for size in sizes:
            means = size.mean(axis=1)
            error, margin = cosine_rule((size - means[:, None]) / size.shape[1], *rule)
            half = stats.t.ppf(0.975, rule[0]) * error * margin
            cells.append(str(Quality.of(means, means - half, means + half, means.mean())))
        yield [", ".join(map(str, rule)), *cells]


def cluster_row(runs: int) -> list[str]:
    """Show how wide q's interval would be from very few clusters."""
    with changed("engine.sandwich.LEAST_CLUSTERS", 2):
        found = {
            count: clusters(np.random.default_rng(SEED), runs, count) for count in (2, 3, 5, 8)
        }
    return ["the number of clusters", *(f"{count}: {each}" for count, each in found.items())]


def rounded_regression(q: float, step: float, runs: int) -> float:
    """Return how often q's interval covers, for 200 rounded responses and 6 coefficients."""
    rng, covered = np.random.default_rng(SEED), 0
    for _ in range(runs):
        x = np.c_[np.ones(200), rng.normal(size=(200, 5))]
        y = np.rint((x.sum(axis=1) + qfit.qgaussian.rvs(q, size=200, rng=rng)) / step) * step
        _, _, low, high = qfit.QGaussianRegression(y, x).fit(resolution=step).estimate("q")
        covered += low <= q <= high
    return covered / runs


_BLURRED_SLOPE = {
    "1 + {3} * np.power": (0, 1.5, 3, 6),
    "_FLATNESS, {1.5})": (0.5, 3),
    "1) ** {0.33}": (0.1, 1),
}
_BLURRED_CASES = [(q, step) for q in (-np.inf, -3, -1, 0) for step in (0.1, 0.3, 1.2)]


def blurred_slope_rows(runs: int) -> Iterator[list[str]]:
    """Vary the factor by which rounding lowers the slope of a regression's adjustment."""
    for code, values in _BLURRED_SLOPE.items():
        for value in values:
            with changed(f"elliptical.overfitting.Overfitting.__init__: {code}", value):
                cells = [percent(rounded_regression(*case, runs)) for case in _BLURRED_CASES]
            yield [f"{code}: {value}", *cells]


_LOG_SHAPES = np.linspace(-3.0, 2.0, 51)  # These are values of v = log(1 + k).
PRIORS = [
    (0.45, 0.45, 0.6, 1.45),
    (0.0, 0.45, 0.6, 1.45),
    (0.9, 0.45, 0.6, 1.45),
    (0.45, 0.45, 0.6, 0.0),
    (0.45, 0.45, 0.6, 3.0),
    (0.45, 0.0, 0.6, 1.45),
    (0.45, 0.45, 1.2, 1.45),
]


def log_integrals(x: np.ndarray, dist: str) -> np.ndarray:
    """Return log M, up to a constant, with a row for each of `_LOG_SHAPES`. Columns are samples."""
    batch, p = qfit.fit(x, dist, cov_type="nonrobust"), 2 if dist == "qgaussian" else 1
    pvalues = [batch.test_q(p + 1 - p * np.exp(-v)).pvalue for v in _LOG_SHAPES]
    return -0.5 * (1 + 2 / len(x)) * stats.chi2.isf(pvalues, 1)


def adjusted_rule(logs: np.ndarray, p: int, prior: tuple[float, ...] = PRIORS[0]) -> np.ndarray:
    """Return the q at the peak of each column, under a prior's slope and its hump."""
    slope, at, width, power = prior
    squares = ((_LOG_SHAPES - at) / width) ** 2
    total = logs.T + slope * _LOG_SHAPES + (p == 1) * power * np.log((4 + squares) / (1 + squares))
    best = np.nanargmax(total, axis=1).clip(1, _LOG_SHAPES.size - 2)
    before, top, after = np.take_along_axis(total, best[:, None] + [-1, 0, 1], axis=1).T
    shift = np.nan_to_num((after - before) / np.fmax(2 * top - before - after, 1e-9) / 2)
    v = np.interp(best + shift.clip(-1, 1), np.arange(_LOG_SHAPES.size), _LOG_SHAPES)
    return p + 1 - p * np.exp(-v)


_PRIOR_CASES = [("qgaussian", q) for q in (0.3, 1, 1.5)] + [
    ("qexponential", q) for q in (0, 0.8, 1.2, 1.6)
]


def prior_rows(runs: int) -> Iterator[list[str]]:
    """Give the median error of the adjusted q of 20 values / the percentage that is below -15."""
    columns = []
    for dist, q in _PRIOR_CASES:
        logs = log_integrals(getattr(qfit, dist).rvs(q, size=(20, runs), rng=SEED), dist)
        found = [adjusted_rule(logs, 2 if dist == "qgaussian" else 1, each) for each in PRIORS]
        columns.append(
            [f"{np.median(abs(v - q)):.3f} / {100 * np.mean(v < -15):.0f}" for v in found]
        )
    for prior, *cells in zip(PRIORS, *columns, strict=True):
        yield [", ".join(map(str, prior)), *cells]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m validation.constants", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="show only that it runs")
    runs, rows = 4 if parser.parse_args(argv).quick else 600, []
    for constant, (_, values) in TRIALS.items():
        used = in_use(constant)
        cells = (f"{v:g}{'*' * (v == used)}: {judge(constant, v, runs)}" for v in values)
        rows.append([constant, *cells])
    print(markdown(["constant", *["value: coverage / width"] * 4], [*rows, cluster_row(runs)]))
    cases = [f"{dist}, q = {q}" for dist, q in _PRIOR_CASES]
    print("", markdown(["slope; hump at, width, power", *cases], [*prior_rows(runs)]), "", sep="\n")
    print(markdown(["cosines, margin, its cap", *PROCESSES], list(cosine_rows(runs))))
    cases = [f"q = {q}, step {step}" for q, step in _BLURRED_CASES]
    print("", markdown(["number", *cases], list(blurred_slope_rows(runs // 6 + 1))), sep="\n")


if __name__ == "__main__":
    main()
