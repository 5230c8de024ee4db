import numpy as np
import pytest

import qfit
from qfit.engine.dependence_kernels import PIECE, come_in_clusters, is_dependent
from validation.studies.processes import autoregressive, garch, with_margin


@pytest.mark.parametrize(("q", "size"), [(-4, 40), (1, 400), (2.8, 150)])
def test_false_alarms_are_rare(q, size):
    x = qfit.qgaussian.rvs(q, size=(4000, size), rng=size)
    assert np.mean([is_dependent(row, 0.0, 1.0) for row in x]) <= 0.01


def test_rare_events_raise_few_false_alarms():
    events = np.random.default_rng(0).random((3000, 2000)) < 0.005
    assert np.mean([come_in_clusters(row) for row in events]) <= 0.005


def test_level_size_and_interleaving_are_seen():
    rng = np.random.default_rng(1)
    level = with_margin(autoregressive(rng, (2, 500), 0.4), 2.5)
    for x in level[0], level.T.ravel(), garch(rng, (1, 3000), 0.1, 0.85)[0]:
        assert is_dependent(x, 0.0, 1.0)
        assert not is_dependent(rng.permutation(x), 0.0, 1.0)


def test_a_long_series_is_examined_to_its_end_and_across_its_pieces():
    rng = np.random.default_rng(2)
    x = rng.normal(size=4 * PIECE)
    assert not is_dependent(x, 0.0, 1.0) and not is_dependent(np.sort(x), 0.0, 1.0)
    assert is_dependent(np.r_[x, x[:20_000].repeat(2)], 0.0, 1.0)
    assert is_dependent(x + np.repeat([0, 0.03, -0.03, 0], PIECE), 0.0, 1.0)


def test_sorted_values_with_a_few_out_of_place_are_not_dependent():
    x = np.sort(np.random.default_rng(0).standard_t(4, 3000))
    x[::100] = np.random.default_rng(1).permutation(x[::100])
    assert qfit.fit(x).cov_type == "nonrobust"
