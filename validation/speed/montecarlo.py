"""Monte Carlo studies

A qfit replicate is a sample, its fit, the interval for q and the test of q = 1. SciPy's is a call
of `t.rvs` and one of `t.fit`, with no interval. Both run on one thread, unless the row
says otherwise. The planner's time includes its simulations.
"""

import numpy as np
from scipy import stats

import qfit
from qfit.montecarlo import sample_size, study
from validation.speed import Case


def ours(nobs, replicates, workers, dist="qgaussian", **options):
    def run():
        with qfit.set_workers(workers):
            return study(dist, 1.5, nobs, replicates, rng=0, progress=False, **options).table

    return run


def scipy_loop(law, shape, nobs, replicates, **fixed):
    def run():
        rng = np.random.default_rng(0)
        return [
            law.fit(law.rvs(shape, size=nobs, random_state=rng), **fixed) for _ in range(replicates)
        ]

    return run


def student(q, nobs, rng):
    return rng.standard_t((3 - q) / (q - 1), nobs)


def cases():
    loop = {"t.rvs, t.fit": scipy_loop(stats.t, 3, 1000, 300)}
    yield Case("300 replicates, n = 1,000", ours(1000, 300, 1), loop, target=500)
    loop = {"t.rvs, t.fit": scipy_loop(stats.t, 3, 100, 30)}
    yield Case("30 replicates, n = 100", ours(100, 30, 1), loop)
    yield Case("the same, with a sampler in Python", ours(100, 30, 1, sampler=student), loop)
    loop = {"genpareto.rvs, .fit": scipy_loop(stats.genpareto, 1, 1000, 30, floc=0)}
    yield Case("30 q-exponential replicates, n = 1,000", ours(1000, 30, 1, "qexponential"), loop)
    alone = {"qfit, one thread": ours(1000, 10_000, 1)}
    yield Case("10,000 replicates, n = 1,000, two threads", ours(1000, 10_000, 2), alone, 1.7)
    yield Case("sample size for a width", lambda: sample_size(width=0.2, rng=0), limit=1)
    yield Case("sample size for a power", lambda: sample_size(q=1.2, power=0.8, rng=0), limit=1)
