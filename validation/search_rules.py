"""Count the samples that each rule of the search rescues: ``python -m validation.search_rules``.

A sample is rescued if, without that rule alone, its fit fails or has a lower likelihood. An ascent
that wanders ends where rounding takes it, so the rescue must also hold for copies of the sample
that are shuffled and changed in their last digits. The samples that gain most are printed, and can
serve as the rule's test. It takes a few minutes. For the rarest rules, raise `SAMPLES`.
"""

import itertools

import numpy as np

from qfit._core.arrays import read_only
from qfit.data.observations import observe_readings
from qfit.data.settings import make_settings
from qfit.sample.search_kernels import RestartRule, estimate_all

GAIN = 1e-3
COPIES, NOISE = 200, 1e-13
SAMPLES = {5: 400, 25: 400, 50: 400, 200: 400, 500: 200}
WINDOW = (-1.0, 1.0)
OPTIONS = {
    "free": {},
    "q-exponential": {"dist": "qexponential"},
    "scale held": {"fixed": {"scale": 0.5}},
    "q held": {"fixed": {"q": 2.5}},
    "window": {"truncation": WINDOW},
}


def _q_gaussian(q):
    k = (q - 1) / (3 - q)
    return lambda rng, n: rng.standard_t(1 / k, n)


def _beta(a, b):
    return lambda rng, n: rng.beta(a, b, n)


def _mixture(share, width):
    return lambda rng, n: np.where(rng.random(n) < share, width, 1) * rng.normal(size=n)


def _truncated(rng, n):
    x = rng.normal(0.2, 0.8, 10 * n)
    return x[(WINDOW[0] < x) & (x < WINDOW[1])][:n]


LAWS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "q = 2": _q_gaussian(2),
    "q = 2.6": _q_gaussian(2.6),
    "q = 2.85": _q_gaussian(2.85),
    "beta(1, 1)": _beta(1, 1),
    "beta(1.3, 1.3)": _beta(1.3, 1.3),
    "beta(2, 2)": _beta(2, 2),
    "beta(1, 2)": _beta(1, 2),
    "beta(1, 3)": _beta(1, 3),
    "exponential": lambda rng, n: rng.exponential(size=n),
    "peak": _mixture(0.35, 0.03),
    "outliers": lambda rng, n: rng.normal(size=n) + 8 * (rng.random(n) < 0.25),
    "truncated": _truncated,
}


def sample(options, law, nobs, seed):
    x = LAWS[law](np.random.default_rng(seed), nobs)
    return np.abs(x) if options == "q-exponential" else x


def llf(options, samples, without=None):
    """Return the log-likelihood of each sample's fit, or -inf where it fails."""
    settings = make_settings(**OPTIONS[options], resolution=None)
    records = settings.records(len(samples))
    records["skipped_rules"] = 0 if without is None else 1 << without
    if settings.truncation:
        for row, x in enumerate(samples):
            observe_readings(x, settings)[0].run(estimate_all, records[row : row + 1])
    else:
        records["stop"] = np.cumsum([x.size for x in samples])
        records["start"][1:] = records["stop"][:-1]
        estimate_all(read_only(np.concatenate(samples)), records)
    return np.nan_to_num(records["llf"], nan=-np.inf)


def sure_gain(options, x, rule):
    """Return the least that a rule adds to the log-likelihood of `x` and its disturbed copies."""
    rng = np.random.default_rng(0)
    copies = [x, *(rng.permutation(x) * rng.normal(1, NOISE, x.size) for _ in range(COPIES))]
    best, lower = llf(options, copies), llf(options, copies, rule)
    return float(np.min(best - lower)) if np.isfinite(best).all() else 0.0


def main():
    rescued, total = {rule: [] for rule in RestartRule}, 0
    for options, law, nobs in itertools.product(OPTIONS, LAWS, SAMPLES):
        if (options == "window") != (law == "truncated"):
            continue
        count = SAMPLES[nobs] // (2 if options == "window" else 1)  # These fits are slower.
        samples = [sample(options, law, nobs, seed) for seed in range(count)]
        best, total = llf(options, samples), total + count
        for rule in RestartRule:
            lower = llf(options, samples, rule)
            for seed in np.flatnonzero(best > lower + GAIN).tolist():
                gain = sure_gain(options, samples[seed], rule)
                rescued[rule].append((round(gain, 3), options, law, nobs, seed))
    print(f"{total:,} samples")
    for rule, cases in rescued.items():
        sure = sorted((case for case in cases if case[0] > GAIN), reverse=True)
        print(f"{rule.name}: {len(sure)} rescued, and {len(cases) - len(sure)} more by chance")
        for gain, *case in sure[:3]:
            print(f"    a gain of {gain} for {tuple(case)}")


if __name__ == "__main__":
    main()
