"""`qfit tail` gives the library's numbers."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import qfit

X = np.random.default_rng(0).standard_t(3, 3000)
DATES = pd.date_range("2000", periods=X.size)


def test_levels_take_their_year_from_the_dates(run):
    command = "tail data.csv --run-length 2 --return-level 50 --quantile 0.995 --json"
    record = run(command, date=DATES[::-1], flow=X[::-1]).record
    tail = qfit.fit_tail(pd.Series(X, DATES), run_length=2)
    assert_allclose(record["per_year"], 365.25)
    assert_allclose(record["return_level_50_high"], tail.return_level(50).high)
    assert_allclose(record["shortfall_0.995"], tail.expected_shortfall(0.995).value)


def test_a_lower_tail_with_a_covariate_and_events_that_share_dates(run):
    time, dates = np.arange(X.size) / X.size, DATES[: X.size // 2].repeat(2)
    command = "tail data.csv --side lower --threshold 5% --exog trend --json"
    record = run(command, date=dates, trend=time, loss=X).record
    tail = qfit.fit_tail(X, "5%", "lower", exog=time)
    assert_allclose([record["slope_trend"], record["per_year"]], [tail.params[2], 730.5], 1e-5)


def test_the_summary_and_the_plot(run):
    done = run("tail data.csv --threshold 2 --per-year 250 --plot tail.png", x=X)
    assert "100-year level" in done.out and Path("tail.png").stat().st_size


def test_errors_name_the_options(run):
    assert "--per-year" in run("tail data.csv --return-level 10", x=X).refused()
    assert "too few exceedances" in run("tail data.csv --threshold 50").refused(1)


def test_an_infinite_shortfall_is_kept_in_csv_and_null_in_json(run):
    losses = np.random.default_rng(1).pareto(0.7, 3000)
    (row,) = csv.DictReader(io.StringIO(run("tail data.csv --threshold 5 --csv", x=losses).out))
    assert row["shortfall_0.99"] == "inf"
    assert list(row)[:5] == ["column", "side", "threshold", "q", "q_se"]
    assert list(row)[-4:] == ["status", "alpha", "message", "missing"]
    assert run("tail data.csv --threshold 5 --json").record["shortfall_0.99"] is None
