"""Each rule of the search has a sample whose maximum is missed without it, however sums round."""

import numpy as np
import pytest
from scipy import stats

import qfit
from qfit.sample.search_kernels import RestartRule
from tests.sample import oracle
from validation.search_rules import OPTIONS, WINDOW, sample, sure_gain

NEEDED_FOR = {
    RestartRule.NO_MAXIMUM: ("free", "q = 2", 5, 239),
    RestartRule.NARROW_PEAK: ("q held", "beta(1.3, 1.3)", 6, 330),
    RestartRule.HIDDEN_EDGES: ("window", "truncated", 150, 62),
    RestartRule.TINY_SAMPLE: ("free", "beta(1.3, 1.3)", 50, 377),
    RestartRule.FLATTER_COMPACT: ("free", "beta(1, 2)", 500, 1915),
    RestartRule.SMALL_SKEWED: ("free", "outliers", 200, 187),
    RestartRule.CLUSTER: ("free", "outliers", 500, 1),
    RestartRule.NEIGHBOURING_PEAK: ("scale held", "q = 2.85", 50, 715),
}


@pytest.mark.parametrize("rule", RestartRule, ids=lambda rule: rule.name)
def test_the_fit_is_less_likely_without(rule):
    options, *_ = case = NEEDED_FOR[rule]
    x = sample(*case)
    result = qfit.fit(x, **OPTIONS[options], resolution=None)
    q, loc, scale = result.params
    law = oracle.law("qgaussian", q, loc, scale)
    if q == -np.inf:
        law = stats.uniform(loc - scale, 2 * scale)
    mass = np.ptp(law.cdf(WINDOW)) if options == "window" else 1
    expected = law.logpdf(x).sum() - x.size * np.log(mass)
    assert result.llf == pytest.approx(expected, abs=1e-6)
    assert sure_gain(options, x, rule) > 0.03
