import numpy as np
from pytest import approx
from scipy.signal import lfilter

import qfit

SIGNAL = lfilter([1], [1, -0.9], np.random.default_rng(0).standard_t(3, 2000))


def test_lags_ask_whether_the_values_are_levels(run):
    message = run("fit data.csv --lags 3", x=SIGNAL).refused()
    assert "--levels" in message and "--no-levels" in message
    for flag, levels in (("--levels", True), ("--no-levels", False), ("--diff", True)):
        record = run(f"fit data.csv --lags 3 {flag} --json").record
        assert record["q"] == approx(qfit.fit_lags(SIGNAL, [3], levels=levels).q[0])
    assert "--lags" in run("fit data.csv --levels").refused()
    assert "--diff" in run("fit data.csv --lags 3 --diff --no-levels").refused()


def test_log_returns_over_a_lag_use_every_pair(run):
    prices = np.exp(SIGNAL / 100)
    prices[500] = np.nan
    record = run("fit data.csv --log-returns --lags 50 --json", x=prices).record
    expected = qfit.fit_lags(np.log(prices), [50], levels=True, nan_policy="omit")
    assert record["nobs"] == 2000 - 50 - 2 and record["q"] == approx(expected.q[0])


def test_states_gives_the_local_slope(run):
    sizes = np.arange(1, 41)
    record = run("states data.csv --json", N=sizes, W=1 + np.log(sizes)).record
    assert record["growth"] == "undecided" and record["trend"] == "falling"
    assert record["local_rho_low"] < 1 / (1 + np.log(30)) < record["local_rho_high"]


def test_states_of_a_sequence_take_cumulative(run):
    words = np.random.default_rng(0).zipf(1.5, 2000) % 10**6
    record = run("states data.csv --count vocabulary -c w --no-cumulative --json", w=words).record
    counts = qfit.count_states(words, "vocabulary")
    assert record["local_rho_low"] == approx(counts.fit(cumulative=False).estimate("local_rho").low)


def test_a_day_without_a_row_is_a_gap_in_the_lags(run):
    days = np.delete(np.arange(2010), np.s_[700:710]) + np.datetime64("2001-01-01")
    record = run("fit data.csv --lags 3 --levels --json", date=days, x=SIGNAL).record
    assert record["nobs"] == 2000 - 2 * 3 and "--order file" in " ".join(record["notes"])
    assert run("fit data.csv --lags 3 --levels --order file --json").record["nobs"] == 2000 - 3
