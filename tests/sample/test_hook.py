import numpy as np
import pytest

from qfit.data.observations import Observations, observe
from qfit.data.settings import make_settings
from qfit.sample.maxima import run
from qfit.sample.search_kernels import estimate_all


@pytest.mark.parametrize("method", ["likelihood", "best_uniform"])
def test_an_error_in_a_hook_reaches_the_caller_and_leaves_no_address(method, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    settings = make_settings(resolution=0.01)
    observations = observe(np.random.default_rng(0).random(50).round(2), settings)
    monkeypatch.setattr(Observations, method, interrupted)
    monkeypatch.setattr(Observations, "fits_in_block", False)
    record = settings.records()
    with pytest.raises(KeyboardInterrupt):
        run(estimate_all, observations, record)
    assert record["likelihood_hook"] == record["uniform_hook"] == 0
