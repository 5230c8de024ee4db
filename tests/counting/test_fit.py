import math
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import qfit
from validation.studies.counting import CLASSES, POWERS, fit_table

N = np.arange(1.0, 41)


def covers(res, rho):
    low, high = res.conf_int()[1]
    return low <= rho <= high


@pytest.mark.parametrize("name", POWERS)
def test_known_exponents(name):
    count, largest, rho = POWERS[name]
    res = fit_table(count, largest)
    assert res.growth == "power" and abs(res.rho - rho) < 0.02 and covers(res, rho)
    assert_allclose(res.conf_int()[0], 1 - 1 / res.conf_int()[1])


@pytest.mark.parametrize("degree", range(1, 7))
@pytest.mark.parametrize("factor", [1, 0.37])  # fractions take the regression, not the exact route
def test_polynomials(degree, factor):
    for count in (
        lambda n: math.comb(n + degree, degree),
        lambda n: sum(math.comb(n, k) for k in range(degree + 1)),
        lambda n: sum(2**k * math.comb(degree, k) * math.comb(n, k) for k in range(degree + 1)),
    ):
        res = fit_table(lambda n, count=count: factor * count(n), 50)
        assert abs(res.rho - degree) < 0.02 and covers(res, degree)


@given(st.lists(st.integers(1, 99), min_size=2, max_size=7), st.randoms())
def test_any_polynomial_at_any_sizes(coefficients, random):
    sizes = random.sample(range(1, 1000), 12)
    counts = [sum(c * n**k for k, c in enumerate(coefficients)) for n in sizes]
    assert qfit.fit_state_count(sizes * 2, counts * 2).rho == len(coefficients) - 1


@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.parametrize(
    "sizes", [range(1, 51), range(200, 0, -1), [2**k for k in range(8)] + [3, 6, 12, 24]]
)
def test_growth_classes(name, sizes):
    count, growth = CLASSES[name]
    res = qfit.fit_state_count(sizes, [count(n) for n in sizes])
    assert res.growth == growth
    assert_array_equal([res.q, *res.conf_int()[0]], 1 if growth == "exponential" else np.nan)
    assert ("no q" in res.summary()) == (growth != "exponential")


def test_logarithms_of_whole_counts_are_exact():
    assert qfit.fit_state_count(N[:8], log_w=np.log(N[:8] ** 4 + 500)).rho == 4


def test_counts_beyond_floats():
    sizes = np.arange(1, 2001)
    counts = [3**n for n in range(1, 2001)]
    for W in (counts, np.array(counts, object), [Decimal(w) / 7 for w in counts]):
        assert qfit.fit_state_count(sizes, W).q == 1
    res = qfit.fit_state_count(sizes, log_w=sizes * math.log(3))
    assert_allclose(res.entropy_per_size(), math.log(3))


def test_what_the_data_cannot_decide():
    narrow = np.arange(100, 111)
    noise = np.random.default_rng(0).lognormal(0, 0.02, 11)
    for res in (
        qfit.fit_state_count(narrow, narrow**2 * noise),
        qfit.fit_state_count(N, 1 + np.log(N)),
    ):
        assert res.growth == "undecided" and np.isnan(res.q) and "cannot tell" in res.summary()


def test_plateau_is_bounded():
    assert fit_table(lambda n: min(n, 30) ** 2, 50).growth == "bounded"
    assert fit_table(lambda n: 3 + n % 3, 50).growth == "bounded"


def test_coverage_on_noisy_power_laws():
    rng, sizes = np.random.default_rng(0), np.geomspace(2, 500, 15)
    fits = (qfit.fit_state_count(sizes, sizes**0.7 * rng.lognormal(0, 0.1, 15)) for _ in range(100))
    low, high = np.transpose([res.conf_int()[1] for res in fits])
    assert np.mean((low < 0.7) & (high > 0.7)) >= 0.92 and np.median(high - low) < 0.4


def test_plain_line_gives_the_published_species_area_slope():
    # Birds on the Sipoo islands, from the R package vegan.
    area = [1.1, 2.1, 2.2, 3.1, 3.5, 5.8, 6, 6.1, 6.5, 11.4, 13, 14.5, 16.1, 17.5, 28.7, 40.5]
    species = [4, 4, 5, 2, 6, 6, 4, 10, 6, 8, 13, 10, 12, 14, 16, 17, 30, 34]
    res = qfit.fit_state_count([*area, 104.5, 233], species, corrections=0)
    assert_allclose([res.rho, res.regression.bse[1]], [0.49252, 0.05565], atol=1e-5)
    assert res.q < 0 and res.conf_int(0.01)[0, 0] < res.conf_int()[0, 0]


def test_standard_errors_weight_the_fit():
    errors = 0.3 / N
    log_w = 2 * np.log(N) + errors * np.random.default_rng(2).normal(size=40)
    line = sm.WLS(log_w, sm.add_constant(np.log(N)), errors**-2).fit(cov_type="fixed scale")
    for res in (
        qfit.fit_state_count(N, log_w=log_w, se=errors, corrections=0),
        qfit.fit_state_count(N, np.exp(log_w), se=errors * np.exp(log_w), corrections=0),
    ):
        assert_allclose(res.conf_int()[1], line.conf_int()[1], 1e-4)
    assert covers(qfit.fit_state_count(N, log_w=log_w, se=errors / 20), 2)


def test_order_units_and_containers_do_not_matter():
    rng = np.random.default_rng(3)
    sizes = np.repeat(N[::4], 3)
    counts, order = (sizes + 2) ** 2 * rng.lognormal(0, 0.02, 30), rng.permutation(30)
    res = qfit.fit_state_count(sizes, counts)
    other = qfit.fit_state_count(
        pd.Series(sizes[order] * 1e6), (counts[order] / 1e30).astype(">f8")
    )
    assert_allclose(other.conf_int(), res.conf_int(), 1e-5)


def test_many_points():
    sizes = np.arange(1.0, 50_001)
    noise = np.random.default_rng(4).lognormal(0, 0.3, sizes.size)
    assert abs(qfit.fit_state_count(sizes, sizes**1.5 * noise).rho - 1.5) < 0.01
    assert qfit.fit_state_count(sizes, log_w=sizes / 100 + np.log(noise)).q == 1


def test_table_and_plots():
    res = qfit.fit_state_count(N, 3 * N**2.5)
    frame = res.to_frame()
    assert_allclose(frame.local_slope, 2.5)
    assert_allclose(frame.entropy_per_size, qfit.qlog(3 * N**2.5, 0.6) / N)
    assert frame.fitted.all()
    assert "q = 0.6" in res.plot().get_title()
    assert len(res.plot(kind="entropy").lines) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"N": [0, 1, 2], "W": [1, 2, 3]}, "N must be positive"),
        ({"N": [1, 2, 3], "W": [1, 0, 3]}, "W must be positive"),
        ({"N": [1, 2, 3], "W": [1, np.nan, 3]}, r"W\[1\]"),
        ({"N": [1, 2, 3], "W": np.array([1, 2, np.inf])}, "log_w"),
        ({"N": [1, 2, 2], "W": [1, 2, 3]}, "too few sizes"),
        ({"N": [], "W": []}, "too few sizes"),
        ({"N": [1, 2, 3], "W": [1, 2]}, "3 values of N but 2"),
        ({"N": [1, 2, 3]}, "either"),
        ({"N": [1, 2, 3], "log_w": [1, 1e99, 1e200]}, "log_w must stay"),
        ({"N": [1, 2, 3], "W": [1, 2, 3], "se": 0}, "se must be positive"),
        ({"N": [1, 2, 3], "W": [1, 2, 3], "corrections": 1}, "too few sizes"),
        ({"N": [1, 2, 3], "W": [1, 2, 3], "corrections": -1}, "corrections"),
        ({"N": N, "W": N, "corrections": 30}, "corrections"),
        ({"N": [1, 2, 3], "W": [1, 3, 2], "cumulative": True}, "never fall"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        qfit.fit_state_count(**arguments)


def test_falling_counts_are_bounded_whatever_their_law():
    for counts in (50 - N) ** 2, 2**-N, np.rint(2 ** (41 - N)):
        assert qfit.fit_state_count(N, counts).growth == "bounded"
    assert qfit.fit_state_count(N[:6], (50 - N[:6]) ** 2).growth != "power"


def test_an_array_of_long_integers_is_exact():
    sizes = np.arange(1, 400)
    assert qfit.fit_state_count(sizes, sizes**7 + 50 * sizes**6).rho == 7


@pytest.mark.parametrize("corrections", [None, 0])
@pytest.mark.parametrize("sizes", [np.geomspace(1, 1e5, 10), 10 * N[:19], 2 ** N[:12]])
def test_rounding_to_float32_leaves_the_exponent_in_its_interval(sizes, corrections):
    for rho in 0.3, 0.5, 1.5, 2, 2.5, 3, 4:
        for factor in 1, 2, 3.7:
            counts = np.float32(factor * sizes**rho)
            res = qfit.fit_state_count(sizes, counts, corrections=corrections)
            assert covers(res, rho) and np.ptp(res.conf_int()[1]) < 1e-5
