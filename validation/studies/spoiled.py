"""Default fits of spoiled data, and false alarms on clean data."""

import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

import qfit
from validation.studies import percent

SEED = 20270102
Q_RANGES = {"qgaussian": (-0.5, 2.3), "qexponential": (0.6, 1.6)}


class Kind(NamedTuple):
    """`spoil` takes clean samples of scale 1, one in each column, and returns x and keywords.

    On a grid, `pile` gives the spoiled value of one sample, which need not stand out.
    """

    name: str
    family: str
    spoil: Callable[[np.ndarray, np.random.Generator], tuple[np.ndarray, dict]]
    pile: Callable[[np.ndarray], float] | None = None


def _log_uniform(rng, low, high):
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def _on_grid(way, widest=1.0, finest=0.01, **options):
    def spoil(x, rng):
        step = _log_uniform(rng, finest, widest)
        return way(x / step), options

    return spoil


def _replaced(x, rng, low, high, value):
    return np.where(rng.random(x.shape) < _log_uniform(rng, low, high), value, x)


def _strays(x, rng):
    whole = _on_grid(np.rint)(x, rng)[0]
    whole[:3] = np.median(whole, axis=0) + rng.normal(size=(3, 1))
    return whole, {}


def _capped(x, rng):
    return np.minimum(x, np.quantile(x, 1 - _log_uniform(rng, 0.02, 0.2))), {}


def _gridded_spike(x, rng):
    return _replaced(np.rint(x / _log_uniform(rng, 0.02, 0.4)), rng, 0.03, 0.5, 0.0), {}


def _gridded_cap(x, rng):
    return np.rint(_capped(x, rng)[0] / _log_uniform(rng, 0.02, 0.4)), {}


def _coded(x, rng):
    whole = np.rint(5 * x)
    power = 10 ** np.ceil(np.log10(3 * np.abs(whole).max(axis=0)))
    return _replaced(whole, rng, 0.005, 0.1, power - rng.integers(1, 3, x.shape)), {}


def _stands_out(x, value):
    """Tell whether a value has twice as many copies as either neighbour, and ten more."""
    values, counts = np.unique(x, return_counts=True)
    count = counts[values == value].sum()
    beside = max(counts[values < value][-1:].sum(), counts[values > value][:1].sum())
    return count >= 2 * beside + 10


def _weighted(x, rng):
    return x, {"weights": rng.lognormal(0, rng.uniform(0.3, 1), x.shape)}


KINDS = (
    Kind("rounded", "qgaussian", _on_grid(np.rint)),
    Kind("rounded, with three strays", "qgaussian", _strays),
    Kind("rounded", "qexponential", _on_grid(np.rint, 0.5)),
    Kind("rounded, above a threshold", "qexponential", _on_grid(np.rint, 0.5, threshold=0)),
    Kind("rounded down, or counts from 0", "qexponential", _on_grid(np.floor, 0.5)),
    Kind("rounded up, or counts from 1", "qexponential", _on_grid(np.ceil, 0.5)),
    Kind("starts above 0", "qexponential", lambda x, rng: (x + _log_uniform(rng, 0.01, 100), {})),
    Kind("1 to 60% zeros", "qgaussian", lambda x, rng: (_replaced(x, rng, 0.01, 0.6, 0.0), {})),
    Kind("1 to 60% zeros", "qexponential", lambda x, rng: (_replaced(x, rng, 0.01, 0.6, 0.0), {})),
    Kind("rounded, with 3 to 50% zeros", "qgaussian", _gridded_spike, lambda x: 0.0),
    Kind("rounded, with 3 to 50% zeros", "qexponential", _gridded_spike, lambda x: 0.0),
    Kind("rounded, with two codes beyond", "qgaussian", _coded),
    Kind("markers", "qgaussian", lambda x, rng: (_replaced(x, rng, 0.002, 0.2, -999.0), {})),
    Kind("2 to 20% at a cap", "qgaussian", _capped),
    Kind("2 to 20% at a cap", "qexponential", _capped),
    Kind("rounded, with 2 to 20% at a cap", "qgaussian", _gridded_cap, np.max),
    Kind("rounded, with 2 to 20% at a cap", "qexponential", _gridded_cap, np.max),
    Kind("sampling weights", "qgaussian", _weighted),
    Kind("rounded to steps of 0.5 to 3", "qexponential", _on_grid(np.rint, 3, 0.5)),
    Kind("rounded down to steps of 0.5 to 3", "qexponential", _on_grid(np.floor, 3, 0.5)),
)


def _clean(family, rng, replicates, least=200):
    q, size = rng.uniform(*Q_RANGES[family]), round(_log_uniform(rng, least, 10_000))
    return q, getattr(qfit, family).rvs(q, size=(size, replicates), rng=rng)


def _row(name, family, q, low, high):
    """Return the coverage and median width of some intervals, and the share that was refused."""
    q, low, high = np.array([q, low, high])
    fitted = ~np.isnan(low)
    covered, width = ((low <= q) & (q <= high))[fitted], (high - low)[fitted]
    cells = (percent(covered.mean()), f"{np.median(width):.3f}") if fitted.any() else ("–", "–")
    return (
        f"| {name} | {family} | {q.size:,} | {' | '.join(cells)} | {percent(1 - fitted.mean())} |"
    )


def coverage(kind, rng, settings, replicates):
    """Yield a row, and one more for the samples whose pile does not stand out."""
    found = []
    for _ in range(settings):
        q, clean = _clean(kind.family, rng, replicates)
        x, options = kind.spoil(clean, rng)
        _, _, low, high = qfit.fit(x, kind.family, **options).estimate("q")
        plain = [kind.pile is None or _stands_out(each, kind.pile(each)) for each in x.T]
        found.append([np.full(replicates, q), low, high, plain])
    *intervals, plain = np.hstack(found)
    for name, rows in (kind.name, plain == 1), ("the same, with no plain pile", plain == 0):
        if rows.any():
            yield _row(name, kind.family, *(each[rows] for each in intervals))


def histogram_coverage(rng, count):
    found = []
    for _ in range(count):
        (q, x), low, high = _clean("qgaussian", rng, 1), math.nan, math.nan
        with suppress(qfit.FitError):
            _, _, low, high = qfit.fit_binned(*np.histogram(x, rng.integers(20, 60))).estimate("q")
        found.append((q, low, high))
    return _row("`np.histogram`'s own edges", "qgaussian", *np.transpose(found))


def false_alarms(family, rng, settings, replicates):
    """Return the shares of clean samples in which each detector fires."""
    shares = []
    for _ in range(settings):
        batch = qfit.fit(_clean(family, rng, replicates, least=10)[1], family)
        fitted = ~np.isnan(batch.q)
        fired = (
            ~np.isnan(batch.resolution),
            np.array([bool(spikes) for spikes in batch.spikes]) | (batch.status == "cap_or_spike"),
            fitted & (batch.loc != 0) & (family == "qexponential"),
            fitted & ~batch.adequate,
        )
        shares.append([each.mean() for each in fired])
    return np.mean(shares, axis=0)


def report(quick: bool, figures: Path, seed: int = SEED) -> str:
    rng = np.random.default_rng(seed)
    settings, replicates = (1, 3) if quick else (100, 10)
    rows = [row for kind in KINDS for row in coverage(kind, rng, settings, replicates)]
    spoiled = "\n".join([*rows, histogram_coverage(rng, math.ceil(settings * replicates / 4))])
    alarms = {family: false_alarms(family, rng, settings, 5 * replicates) for family in Q_RANGES}
    clean = "\n".join(
        f"| {family} | {' | '.join(map(percent, shares))} |" for family, shares in alarms.items()
    )
    return f"""## Spoiled data

Each row draws {settings} settings at random, and fits {replicates} samples of each. No keyword
is given but the family, and a threshold or weights where the row has them.
q is uniform from −0.5 to 2.3 for
the q-Gaussian and from 0.6 to 1.6 for the q-exponential. n is log-uniform from 200 to 10,000, and a
grid's step from 0.01 to 1 scale (0.5 for the q-exponential). A sample is refused when the fit stops
with an error. On a grid, a pile is plain if it has twice as many copies as either neighbour, and
ten more. qfit does not hunt for fainter ones, so name them with `spikes=` or `caps=`.

| data | family | samples | 95% interval covers, % | median width | refused, % |
|---|---|--:|--:|--:|--:|
{spoiled}

On clean samples, {settings * 5 * replicates:,} of each family with n from 10 to 10,000, each check
fires this often, in percent:

| family | grid | spike or cap | start above 0 | not adequate |
|---|--:|--:|--:|--:|
{clean}
"""
