"""Ordinary uses of the distributions, the algebra and the conversions, for type checkers."""

from typing import assert_type

import numpy as np
from numpy.typing import NDArray

import qfit

Array = NDArray[np.float64]


def frozen(x: Array) -> float:
    law = qfit.qgaussian(1.5, loc=0, scale=2)
    assert_type(law.pdf(0.5), np.float64)
    assert_type(law.logsf(x), Array)
    assert_type(law.ppf([0.1, 0.9]), Array)
    assert_type(law.rvs(), np.float64)
    assert_type(law.rvs((10, 2), rng=0), Array)
    assert_type(law.interval(0.95), tuple[np.float64, np.float64])
    assert_type(law.stats("k"), np.float64)
    assert_type(law.logpdf_grad(x).q.ndim, int)
    assert_type(qfit.qexponential.from_beta(1.2, beta=4).sf(1), np.float64)
    mean, variance = law.stats()
    low, high = law.support()
    law.expected_shortfall(0.025, tail="left")  # type: ignore[call-overload]
    shortfall = law.expected_shortfall(0.025, tail="lower")
    return float(mean + variance + high - low + shortfall) + law.q


def frozen_at_arrays(q: Array) -> None:
    laws = qfit.qexponential(q)
    assert_type(laws.pdf(0.5), Array)
    assert_type(laws.mean(), Array)
    assert_type(laws.tsallis_entropy(), Array)


def families(x: Array) -> float:
    assert_type(qfit.qgaussian.cdf(1.0, q=2), np.float64)
    assert_type(qfit.qgaussian.cdf(1.0, q=x), Array)
    assert_type(qfit.qgaussian.isf(x, 1.5, scale=2), Array)
    assert_type(qfit.qgaussian.rvs(1.5, size=1000, rng=0), Array)
    assert_type(qfit.qexponential.expected_shortfall(0.01, 1.2, tail="lower"), np.float64)
    assert_type(qfit.qexponential.fit(x, floc=0), tuple[float, float, float])
    qfit.qgaussian.expected_shortfall(0.01, 1.2, tail="left")  # type: ignore[call-overload]
    mean, variance = qfit.qgaussian.stats(1.2)
    return float(mean + variance) + qfit.qgaussian.var(1.2)


def asymmetric(x: Array) -> None:
    law = qfit.asymmetric_qgaussian(1.2, 1.4, ratio=2)
    assert_type(law.cdf(0), np.float64)
    assert_type(law.rvs(100), Array)
    assert_type(law.std(), np.float64)
    assert_type(qfit.asymmetric_qgaussian.logpdf(x, 1.2, 1.4), Array)
    assert_type(qfit.asymmetric_qgaussian.moment(2, 1.2, 1.4), np.float64)


def algebra(x: Array) -> float:
    assert_type(qfit.qexp(x, 1.5), Array)
    assert_type(qfit.qsum(2.0, 3.0, [0.5, 1]), Array)
    assert_type(qfit.maxent_distribution(x, 0.5, beta=1.0), Array)
    assert_type(qfit.conventions.q_from_df([1, 3]), Array)
    qfit.conventions.q_from_tail_exponent(4, "qexp")  # type: ignore[call-overload]
    return qfit.qlog(2.0, 1.5) + qfit.conventions.q_from_tail_exponent(4, "qexponential")
