"""Each rule that is left gives more right answers than its absence, on series that call for it."""

import numpy as np
import pytest

import qfit
from qfit.superstatistics.timescale import Fluctuation
from validation import superstatistics as trials
from validation.studies import in_use

# The others decide nearly every series.
RUNS = {
    "timescale._JUMP_LOG_ODDS": 20,
    "timescale._DRIFT_ERROR": 6,
    "timescale._HOLDS_A_COSINE": 20,
    "timescale.FEWEST_HOLDS": 10,
    "series._SPACING_MARGIN": 6,
    "series._PERSISTENT_RANGE": 6,
    "series.own_memory: tolerance = {2}": 12,
    "findings._fit_mixing: time / {4}": 6,
    "findings._fit_mixing: {2} * math.sqrt(time)": 10,
    "findings._fit_mixing: in (1, 2, {3})": 20,
    "findings._examine: .high > span / {2}": 20,
}


@pytest.mark.parametrize("constant", trials.TRIALS)
def test_a_constant_is_needed(constant):
    (absent, *others), trial, _ = trials.TRIALS[constant]
    used, runs = in_use(f"superstatistics.{constant}"), RUNS.get(constant, 2)
    assert used in others
    without, right = (trials.share_right(constant, value, trial, runs) for value in (absent, used))
    assert without < right >= 0.65


@pytest.mark.parametrize("law", ["student", "uniform"])
def test_the_marginal_reveals_a_wrong_local_law(law):
    rng = np.random.default_rng(0)
    noise = rng.standard_t(6, 40_000) if law == "student" else rng.uniform(-1, 1, 40_000)
    found = qfit.fit_superstatistics(noise / np.sqrt(rng.gamma(4, 0.25, 800).repeat(50)))
    assert found.timescale == pytest.approx(50, rel=0.3)
    assert found.mixing is None and not found.adequate


@pytest.mark.parametrize("holding", ["fixed", "random", "smooth"])
def test_only_even_holds_are_a_schedule(holding):
    model = qfit.GammaSuperstatistics(2)
    for seed in range(10):
        energy = model.simulate(40_000, 73.3, holding=holding, rng=seed) ** 2
        assert Fluctuation(energy[None]).regular(70) == (holding == "fixed")
