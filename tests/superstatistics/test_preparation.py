"""Spoiled series give the clean series' answer, and say what was done."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import signal, special

import qfit
from qfit import fit_superstatistics

LOCALS = ["gaussian", "exponential"]


def draw(local):
    return qfit.GammaSuperstatistics(4, local=local).simulate(40_000, 80, rng=3)


def assert_alike(found, clean):
    assert found.q == pytest.approx(clean.q, abs=0.015)
    assert found.timescale == pytest.approx(clean.timescale, rel=0.2)
    assert found.adequate


@pytest.mark.parametrize(("value", "share"), [(-999.0, 0.004), (0.0, 0.3)])
@pytest.mark.parametrize("local", LOCALS)
def test_spikes_and_fill_values_are_gaps(local, value, share):
    x = draw(local)
    spoiled = np.random.default_rng(0).random(x.size) < share
    found = fit_superstatistics(np.where(spoiled, value, x), local)
    assert_alike(found, fit_superstatistics(x, local))
    assert found.nobs == np.sum(~spoiled)
    assert any(f"{spoiled.sum():,} left out" in note for note in found.notes)


@pytest.mark.parametrize("local", LOCALS)
def test_a_cap_is_censored(local):
    x = draw(local)
    cap = np.quantile(np.abs(x), 0.96)
    clean, found = (fit_superstatistics(values, local) for values in (x, x.clip(-cap, cap)))
    assert_alike(found, clean)
    assert any("censored" in note for note in found.notes)
    assert fit_superstatistics(x.clip(-cap, cap), local, resolution=None).q < clean.q - 0.02


def test_a_clipped_velocity():
    force = qfit.GammaSuperstatistics(4).simulate(60_000, 500, rng=0)
    x = signal.lfilter([1], [1, -0.95], force)
    cap = np.quantile(np.abs(x), 0.99)
    assert_alike(fit_superstatistics(x.clip(-cap, cap)), fit_superstatistics(x))


def test_exponential_values_that_start_above_zero():
    x = draw("exponential")
    found = fit_superstatistics(x + 5, "exponential")
    assert_alike(found, fit_superstatistics(x, "exponential"))
    assert found.loc == pytest.approx(5, abs=0.01)
    assert any("start above 0" in note for note in found.notes)


def test_values_of_another_family_are_inadequate():
    assert not fit_superstatistics(np.random.default_rng(0).lognormal(size=5000)).adequate
    assert fit_superstatistics(np.random.default_rng(0).standard_t(4, 5000)).adequate


def test_an_analysis_loads_neither_scipy_stats_nor_pandas():
    script = (
        "import sys, qfit\n"
        "qfit.fit_superstatistics(qfit.GammaSuperstatistics(4).simulate(5000, 50, rng=0)).q\n"
        "assert not {'scipy.stats', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=Path(qfit.__file__).parents[1], check=True)


def test_an_xarray_coordinate_gives_the_dates_and_the_gaps():
    x = draw("gaussian")
    times = pd.date_range("2020-01-01", periods=x.size + 500, freq="h").delete(range(900, 1400))
    found = fit_superstatistics(xr.DataArray(x, {"time": times}))
    with_gap = fit_superstatistics(np.insert(x, 900, np.full(500, np.nan)), nan_policy="omit")
    assert (found.q, found.timescale) == (with_gap.q, with_gap.timescale)
    assert found.local_beta.index.equals(times)
    assert isinstance(fit_superstatistics(xr.DataArray(x)).local_beta, np.ndarray)


def test_a_lower_end_is_found_in_float32():
    x = draw("exponential").round(1) + 0.7
    found = fit_superstatistics(x.astype(np.float32), "exponential", loc=0.7)
    assert found.q == pytest.approx(fit_superstatistics(x, "exponential", loc=0.7).q, abs=1e-4)


@pytest.mark.parametrize("local", LOCALS)
def test_the_tails_of_a_few_holds_are_no_misfit(local):
    model = qfit.GammaSuperstatistics(1, local=local)
    fits = [fit_superstatistics(model.simulate(20_000, 1000, rng=s), local) for s in range(6)]
    assert all(found.adequate for found in fits)
    assert not all(found.marginal_fit.adequate for found in fits)


def test_a_few_holds_do_not_excuse_another_local_law():
    rng = np.random.default_rng(0)
    x = rng.gamma(6, size=10_000) / rng.gamma(8, size=5).repeat(2000)
    assert not fit_superstatistics(x * rng.choice([-1, 1], x.size)).adequate


@pytest.mark.parametrize("local", LOCALS)
def test_calm_spells_of_rounded_values_are_no_halts(local):
    x = np.rint(qfit.GammaSuperstatistics(1, local=local).simulate(20_000, 50, rng=0) / 2)
    assert fit_superstatistics(x, local).nobs == x.size
    for value, length in (0, 2000), (3, 100):
        stuck = np.insert(x, 777, np.r_[1, np.full(length, value), 1])
        assert fit_superstatistics(stuck, local).nobs == x.size + 2


def test_a_stray_value_does_not_hide_a_halt():
    x = draw("gaussian")
    x[np.r_[1000:1400, 1401:1800]] = 0.7
    assert fit_superstatistics(x).nobs == x.size - 799


@pytest.mark.parametrize(("way", "loc"), [(np.floor, None), (np.ceil, None), (np.ceil, 0)])
def test_waiting_times_that_are_rounded_one_way(way, loc):
    x = draw("exponential")
    found = fit_superstatistics(way(x / 0.3), "exponential", loc=loc)
    assert_alike(found, fit_superstatistics(x, "exponential"))


def test_rounding_does_not_hide_the_correlation_of_waiting_times():
    rng = np.random.default_rng(0)
    score = signal.lfilter([0.8], [1, -0.6], rng.normal(size=40_000))
    x = -special.log_ndtr(score) / rng.gamma(5, 0.2, 400).repeat(100)
    clean, found = (fit_superstatistics(each, "exponential") for each in (x, np.rint(x / 0.3)))
    assert_alike(found, clean)


def test_a_cap_does_not_pass_for_correlation():
    x = qfit.GammaSuperstatistics(5, local="exponential").simulate(40_000, 250, rng=0)
    found = fit_superstatistics(x.clip(max=np.quantile(x, 0.9)), "exponential")
    assert found.timescale == pytest.approx(250, rel=0.2)
    assert not any("correlated" in note for note in found.notes)


@pytest.mark.parametrize("share", [0.02, 0.12])
def test_the_step_up_to_a_cap_is_censored(share):
    rng = np.random.default_rng(0)
    x = signal.lfilter([0.6], [1, -0.8], rng.normal(size=45_000))
    x /= np.sqrt(rng.gamma(5, 0.2, 300).repeat(150))
    cap = np.quantile(np.abs(x), 1 - share)
    found = fit_superstatistics(x.clip(-cap, cap))
    assert found.q == pytest.approx(fit_superstatistics(x).q, abs=0.015)
    assert any("prediction" in note for note in found.notes)
