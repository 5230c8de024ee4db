"""Every public function accepts and refuses the same scalars."""

import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_equal

import qfit
from qfit import conventions, learning, montecarlo
from qfit._core.checks import number, whole_number

X = qfit.qgaussian.rvs(1.4, size=300, rng=0)
SCORES = np.array([[0.3, -1.4, 1.1], [0.0, 0.2, 0.1]])
CHAIN = [[[1.0], [1.0]]], [[0.0, 0.5]]


def workers(count):
    with qfit.set_workers(count):
        return qfit.get_workers()


def study(nobs=50, replicates=10, **options):
    done = montecarlo.study(q=1.2, nobs=nobs, replicates=replicates, rng=0, **options)
    return done.table["bias"].tolist()


# The argument's name, a good value, and a call that returns plain numbers.
COUNTS = [
    ("workers", 100, workers),
    ("dim", 100, lambda n: conventions.q_from_df(3, dim=n)),
    ("dim", 1, lambda n: conventions.df_from_q(1.5, dim=n)),
    ("order", 100, lambda n: qfit.qgaussian.moment(n, 0.5)),
    ("size", 100, lambda n: qfit.qexponential.rvs(1.2, size=n, rng=0)),
    ("size", 100, lambda n: qfit.multivariate_qgaussian(1.2, [0, 0]).rvs((2, n), rng=0)),
    ("axis", 1, lambda n: qfit.entmax(SCORES, axis=n)),
    ("axis", 1, lambda n: qfit.escort(SCORES**2, 2, axis=n)),
    ("window", 100, lambda n: qfit.fit_rolling(X, n, step=100).q),
    ("step", 100, lambda n: qfit.fit_rolling(X, 100, step=n).q),
    ("maxlags", 5, lambda n: qfit.fit(X, cov_type="HAC", cov_kwds={"maxlags": n}).bse),
    ("n_resamples", 100, lambda n: np.asarray(qfit.fit(X).bootstrap(n, rng=0).conf_int())),
    ("n_mc_samples", 100, lambda n: qfit.fit(X).goodness_of_fit(n_mc_samples=n, rng=0).pvalue),
    ("replicates", 100, lambda n: study(replicates=n)),
    ("max_length", 4, lambda n: repr(qfit.count_states(X > 0, max_length=n))),
]
NUMBERS = [
    ("q", 2.0, lambda x: qfit.tsallis_entropy(np.arange(3.0), x)),
    ("q", 2.0, lambda x: qfit.tsallis_divergence([1, 2], [2, 1], x)),
    ("q", 2.0, lambda x: qfit.escort([1, 2], x)),
    ("q", 2.0, lambda x: qfit.multivariate_qgaussian(x).entropy()),
    ("q", 2.0, lambda x: qfit.fit(X, fixed={"q": x}).llf),
    ("q", 2.0, lambda x: qfit.fit(X).test_q(x).pvalue),
    ("fq", 2.0, lambda x: qfit.qgaussian.fit(X, fq=x)),
    ("threshold", 0.5, lambda x: qfit.fit(X, "qexponential", threshold=x).q),
    ("beta", 2.0, lambda x: qfit.maxent_distribution([0, 1], 1.5, x)),
    ("mean_energy", 0.5, lambda x: qfit.maxent_distribution([0, 2], 1.5, mean_energy=x)),
    ("temperature", 2.0, lambda x: qfit.gibbs_weights(SCORES, x)),
    ("stepsize", 2.0, lambda x: learning.QGaussianStep(stepsize=x, rng=0)([0.0])),
    ("discount", 0.5, lambda x: learning.value_iteration(*CHAIN, x).values),
    ("alpha", 2.0, lambda x: qfit.entmax(SCORES, x)),
    ("alpha", 0.25, lambda x: np.asarray(qfit.fit(X).conf_int(x))),
    ("alpha", 0.25, lambda x: study(alpha=x)),
]
WORDS = [
    ("dist", lambda word: conventions.scale_from_beta(1, 1, word)),
    ("dist", lambda word: qfit.fit(X, word)),
    ("tail", lambda word: qfit.qgaussian.expected_shortfall(0.1, 1, tail=word)),
    ("nan_policy", lambda word: qfit.fit(X, nan_policy=word)),
    ("nan_policy", lambda word: qfit.fit_multivariate(X.reshape(-1, 2), nan_policy=word)),
    ("nan_policy", lambda word: qfit.fit_superstatistics(X, nan_policy=word)),
    ("statistic", lambda word: qfit.fit(X).goodness_of_fit(word)),
]


def for_each(cases):
    return pytest.mark.parametrize("case", cases, ids=[name for name, *_ in cases])


@for_each(COUNTS)
def test_a_count_may_be_written_as_any_number(case):
    _, good, call = case
    for kind in (float, np.int32, np.float32, np.array):
        assert_equal(call(kind(good)), call(good))


@for_each(COUNTS)
def test_what_is_no_count_is_refused_by_name(case):
    name, good, call = case
    for bad in (True, np.True_, good + 0.5, str(good), math.nan, math.inf, -1000.0):
        with pytest.raises(ValueError, match=f"{name}.* must be a whole number"):
            call(bad)


@for_each(NUMBERS)
def test_a_number_may_be_any_real_scalar(case):
    _, good, call = case
    for kind in (np.float32, np.float64, np.array, Fraction):
        assert_equal(call(kind(good)), call(good))


@for_each(NUMBERS)
def test_what_is_no_number_is_refused_by_name(case):
    name, good, call = case
    for bad in (True, np.True_, str(good), math.nan, complex(good), np.ma.masked):
        with pytest.raises(ValueError, match=f"{name}.* must"):
            call(bad)


@for_each(WORDS)
def test_an_unknown_word_is_refused_with_the_known_ones(case):
    name, call = case
    for bad in ("other", 1, ["other"]):
        with pytest.raises(ValueError, match=f"{name} must be '.* or .*; got"):
            call(bad)


def test_a_large_integer_keeps_its_digits_and_a_huge_one_is_refused():
    assert whole_number(2**60 + 1, "n") == 2**60 + 1
    with pytest.raises(ValueError, match="x must be one number"):
        number(10**400, "x")
