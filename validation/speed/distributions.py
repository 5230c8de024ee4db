"""Distributions

Public methods on Student-t-like data, with loc and scale passed. At q = 1.5 the q-Gaussian's peers
are SciPy's `t`, numba-stats and jitted float64 qjax, whichever have the function; at q = 0.5 it is
SciPy's `rdist`, and for the q-exponential `genpareto`. Rows of 1 and 100 values that name SciPy
compare with it alone. Inputs are converted for each peer beforehand.
"""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np
import qjax
from numba_stats import qgaussian as numba_qgaussian
from scipy import stats

import qfit
from validation.speed import Case

jax.config.update("jax_enable_x64", True)
MILLION = 1_000_000
LOC, SCALE = 0.1, 2.0
RNG = np.random.default_rng(0)
FAMILIES = {
    "q = 1.5": (qfit.qgaussian(1.5, LOC, SCALE), stats.t(3, LOC, SCALE)),
    "q = 0.5": (qfit.qgaussian(0.5, LOC, SCALE), stats.rdist(6, LOC, SCALE * 5**0.5)),
    "q-exponential": (qfit.qexponential(1.2, LOC, SCALE), stats.genpareto(0.25, LOC, SCALE)),
}


def argument(ours, method: str, size: int | None):
    return RNG.random(size) if method in ("ppf", "isf") else ours.rvs(size, rng=RNG)


def compiled_peers(method: str, x) -> dict:
    """Return the calls of numba-stats and qjax that equal ``qgaussian(1.5, LOC, SCALE)``."""
    beta = float(qfit.conventions.beta_from_scale(SCALE, 1.5))
    call = getattr(numba_qgaussian, method)
    peers = {"numba-stats": partial(call, x, 1.5, LOC, (2 * beta) ** -0.5)}
    if method.endswith("pdf"):
        jitted = jax.jit(getattr(qjax, f"q_gaussian_{method}"))
        centred = jax.numpy.asarray(x - LOC)
        peers["qjax"] = lambda: jitted(centred, 1.5, beta).block_until_ready()
    return peers


def against_scipy(job: str, pair, method: str, *args, target: float = 2.0, **kwds) -> Case:
    ours, theirs = (partial(getattr(dist, method), *args, **kwds) for dist in pair)
    return Case(job, ours, {"SciPy": theirs}, target)


def large_cases() -> Iterator[Case]:
    ours, theirs = FAMILIES["q = 1.5"]
    for method, target in {"logpdf": 5, "pdf": 2.5, "cdf": 10, "ppf": 5}.items():
        x = argument(ours, method, MILLION)
        peers = {"SciPy": partial(getattr(theirs, method), x)} | compiled_peers(method, x)
        yield Case(f"{method}, q = 1.5, 1M", partial(getattr(ours, method), x), peers, target)
    peers = {"NumPy": partial(RNG.standard_t, 3, MILLION)}
    yield Case("rvs, q = 1.5, 1M", partial(ours.rvs, MILLION, RNG), peers, 3)
    for name in ("q = 0.5", "q-exponential"):
        pair = FAMILIES[name]
        for method in ("logpdf", "pdf", "cdf", "ppf"):
            size = 100_000 if (name, method) == ("q = 0.5", "ppf") else MILLION
            job = f"{method}, {name}, {'1M' if size == MILLION else '100k'}"
            yield against_scipy(job, pair, method, argument(pair[0], method, size), target=5)
        yield against_scipy(f"rvs, {name}, 1M", pair, "rvs", MILLION, RNG, target=5)
    x = argument(ours, "logsf", 100_000)
    yield against_scipy("logsf, q = 1.5, 100k", (ours, theirs), "logsf", x)
    gradient = jax.jit(jax.vmap(jax.grad(qjax.q_gaussian_logpdf, (0, 1, 2)), (0, None, None)))
    on_device = jax.numpy.asarray(x)
    peers = {"qjax": lambda: jax.block_until_ready(gradient(on_device, 1.5, 1 / 6))}
    yield Case("logpdf_grad, 100k", partial(ours.logpdf_grad, x), peers)


def small_cases() -> Iterator[Case]:
    pair = FAMILIES["q = 1.5"]
    for size, label in ((None, "1 value"), (100, "100 values")):
        for method in ("logpdf", "cdf", "ppf"):
            x = argument(pair[0], method, size)
            yield against_scipy(f"{method}, {label}, SciPy", pair, method, x, target=10)
        yield against_scipy(f"rvs, {label}, SciPy", pair, "rvs", size, RNG, target=10)
    for method in ("logpdf", "cdf"):
        x = argument(pair[0], method, 100)
        call = partial(getattr(qfit.qgaussian, method), x, 1.5, LOC, SCALE)
        yield Case(f"{method}, 100 values", call, compiled_peers(method, x))
    yield Case("freezing", partial(qfit.qgaussian, 1.5), {"SciPy": partial(stats.t, 3)})
    yield against_scipy("stats", pair, "stats", "mvsk")
    yield against_scipy("moment", pair, "moment", 2)
    yield against_scipy("entropy", pair, "entropy")
    yield against_scipy("interval", pair, "interval", 0.95)
    peers = {"SciPy": lambda: pair[1].expect(lb=pair[1].isf(0.025), conditional=True)}
    yield Case("expected_shortfall", partial(pair[0].expected_shortfall, 0.025), peers)


def array_q_cases() -> Iterator[Case]:
    q = RNG.uniform(1.1, 2.5, 100_000)
    pair = qfit.qgaussian(q), stats.t(qfit.conventions.df_from_q(q))
    for method in ("logpdf", "cdf", "ppf"):
        x = argument(pair[0], method, q.size)
        yield against_scipy(f"{method}, 100k values of q", pair, method, x)
    yield against_scipy("rvs, 100k values of q", pair, "rvs", None, RNG)


def multivariate_cases() -> Iterator[Case]:
    for dim, count in ((3, 1), (3, 100), (3, 300_000), (100, 10_000)):
        loc, shape = np.ones(dim), np.eye(dim) + 0.5
        ours = qfit.multivariate_qgaussian(qfit.conventions.q_from_df(4, dim), loc, shape)
        pair = ours, stats.multivariate_t(loc, shape, 4)
        size = f"{count:,} × {dim}"
        yield against_scipy(f"multivariate logpdf, {size}", pair, "logpdf", ours.rvs(count, RNG))
        yield against_scipy(f"multivariate rvs, {size}", pair, "rvs", count, RNG)
    loc, shape = np.ones(3), np.eye(3) + 0.5
    peers = {"SciPy": partial(stats.multivariate_t, loc, shape, 4)}
    yield Case(
        "multivariate freezing", partial(qfit.multivariate_qgaussian, 1.2, loc, shape), peers
    )


def cases() -> Iterator[Case]:
    yield from large_cases()
    yield from small_cases()
    yield from array_q_cases()
    yield from multivariate_cases()
