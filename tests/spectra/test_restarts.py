"""Each rule of the restarts finds a maximum that is lost without it."""

from functools import partial

import pytest

from validation.studies import changed
from validation.studies.spectra import RESTARTS, missed_maxima, peaks, wave

RESCUED = {
    "every third start keeps all parts but one": partial(peaks, 66),
    "a function's start is moved": partial(wave, 0),
    "starts go on unless most agree": partial(peaks, 66),
    "a poor fit tries every start": partial(peaks, 21, missed=1),
    "starts grow as the square of the parts": partial(peaks, 76, missed=1),
}


@pytest.mark.parametrize("rule", RESTARTS)
def test_a_rule_of_the_restarts_is_needed(rule):
    best = RESCUED[rule]().statistic
    with changed(*RESTARTS[rule]):
        assert RESCUED[rule]().statistic > best + 1


@pytest.mark.parametrize(
    ("parts", "error", "scatter", "rows", "most"),
    [
        pytest.param(2, 0.05, 0.05, 1000, 1, id="temperatures that crossed"),
        pytest.param(3, 0.01, 0.0, 200, 0, id="runs of one sign"),
        pytest.param(3, 0.03, 0.03, 200, 2, id="a high chi-squared"),
        pytest.param(3, 0.1, 0.1, 50, 1, id="little information"),
    ],
)
def test_a_sign_of_a_rival_maximum_is_heeded(parts, error, scatter, rows, most):
    assert missed_maxima(parts, error, scatter, rows) <= most
