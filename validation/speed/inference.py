"""Bootstrap, goodness of fit, comparison and plots

Both sides of a row run the same number of replicates, which is small so that SciPy ends soon; it
overstates qfit's time for each. SciPy refits with `t.fit` or `genpareto.fit`, and the time of the
bootstrap includes its intervals. The peer of `compare` fits the four rivals that SciPy has, and
sums their log densities. The time of a plot includes rendering it.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import stats

import qfit
from qfit.results.plots import plot_band
from qfit.sample.rivals import USUAL

from . import Case

PEERS = {"qgaussian": (stats.t, {}), "qexponential": (stats.genpareto, {"floc": 0})}


def _sample(family: str, size: int) -> np.ndarray:
    return getattr(qfit, family)(1.4).rvs(size, rng=0)


def _test(x: np.ndarray, family: str, count: int) -> object:
    return qfit.fit(x, family).goodness_of_fit("ad", count, rng=0)


def _scipy_test(x: np.ndarray, family: str, count: int) -> object:
    dist, held = PEERS[family]
    known = {"loc": 0} if held else None
    return stats.goodness_of_fit(dist, x, known_params=known, n_mc_samples=count, rng=0)


def _bootstrap(x: np.ndarray, kind: str, count: int) -> object:
    return qfit.fit(x).bootstrap(count, kind=kind, rng=0).conf_int()


def _scipy_bootstrap(x: np.ndarray, count: int) -> object:
    return stats.bootstrap(
        (x,), stats.t.fit, n_resamples=count, vectorized=False, method="percentile", rng=0
    )


def _scipy_rivals(x: np.ndarray, family: str) -> object:
    rivals = [getattr(stats, name) for name in USUAL[family] if hasattr(stats, name)]
    return [rival.logpdf(x, *rival.fit(x, **PEERS[family][1])).sum() for rival in rivals]


class _Weibull(qfit.Family):
    """A family as a user would write it, in NumPy and without derivatives."""

    lowest = 0.0

    def parameters(self, x):
        return [qfit.Parameter.positive("shape"), qfit.Parameter.positive("scale", unit=x.mean())]

    def starts(self, x):
        return [(1.0, x.mean())]

    def logpdf(self, x, shape, scale):
        power = (x / scale) ** shape
        return np.log(shape * power / x) - power

    def cdf(self, x, shape, scale):
        return -np.expm1(-((x / scale) ** shape))


def _render(draw: partial) -> None:
    from matplotlib import pyplot

    figure = np.ravel(draw())[0].figure
    figure.draw_without_rendering()
    pyplot.close(figure)


def cases() -> Iterator[Case]:
    for family, size, count in (
        ("qgaussian", 100, 39),
        ("qgaussian", 1000, 39),
        ("qgaussian", 10_000, 9),
        ("qexponential", 1000, 39),
    ):
        job = _sample(family, size), family, count
        name = f"`goodness_of_fit`, {family}, n = {size:,}, {count} replicates"
        yield Case(name, partial(_test, *job), {"SciPy": partial(_scipy_test, *job)}, 200)
    x = _sample("qgaussian", 1000)
    peer = {"SciPy": partial(_scipy_bootstrap, x, 39)}
    yield Case(
        "`bootstrap`, n = 1,000, 39 resamples", partial(_bootstrap, x, "resampling", 39), peer
    )
    large = _sample("qgaussian", 10_000)
    for kind in ("parametric", "block"):
        name = f"`bootstrap`, {kind}, n = 10,000, 999 replicates"
        yield Case(name, partial(_bootstrap, large, kind, 999), limit=1.0)
    compact = qfit.qgaussian(-1).rvs(1000, rng=0)
    name = "`bootstrap`, q = -1, n = 1,000, 999 replicates"
    yield Case(name, partial(_bootstrap, compact, "parametric", 999), limit=2.0)
    censored = qfit.fit(stats.CensoredData.right_censored(np.minimum(x, 2), x > 2))
    name = "`goodness_of_fit`, censored, n = 1,000, 999 replicates"
    yield Case(name, partial(censored.goodness_of_fit, rng=0), limit=2.0)
    for family in PEERS:
        for size in (200, 100_000):
            x = _sample(family, size)
            peer = {"SciPy": partial(_scipy_rivals, x, family)}
            yield Case(f"`compare`, {family}, n = {size:,}", qfit.fit(x, family).compare, peer)
    for size in (200, 100_000):
        x = np.random.default_rng(0).weibull(1.7, size)
        peer = {"SciPy": partial(stats.weibull_min.fit, x, floc=0)}
        name = f"`fit_family`, a user's Weibull law, n = {size:,}"
        yield Case(name, partial(qfit.fit_family, _Weibull(), x), peer)
    for size, limit in ((1000, 1.5), (10_000_000, 6.0)):
        result = qfit.fit(_sample("qgaussian", size))
        name = f"`plot` of a fit, five panels, n = {size:,}"
        yield Case(name, partial(_render, partial(result.plot)), limit=limit)
    q = 1.4 + 1e-4 * np.random.default_rng(0).normal(size=1_000_000).cumsum()
    band = partial(plot_band, np.arange(q.size), q, q - 0.1, q + 0.1)
    yield Case("band of q over 1,000,000 windows", partial(_render, band), limit=0.5)
