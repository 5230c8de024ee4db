import numba
import numpy as np

from qfit.engine.maximum import STATUS
from qfit.engine.newton_kernels import Outcome, failed


def test_the_numbers_that_checkpoints_store_keep_their_meaning():
    stored = [
        "ok", "uniform_limit", "no_interior_maximum", "not_identified", "not_converged", "empty",
        "infinite", "constant", "too_few_values", "outside_support", "nan",
    ]  # fmt: skip
    assert [STATUS[Outcome(code)] for code in range(11)] == stored
    assert set(STATUS) == set(Outcome) - {Outcome.RUNNING}


def test_failed_agrees_for_scalars_arrays_and_compiled_code():
    codes = np.arange(-1, 11)
    expected = [code not in (0, 1) for code in codes]
    compiled = numba.njit(lambda code: failed(code))
    assert failed(codes).tolist() == failed(codes * 1.0).tolist() == expected
    assert [failed(int(code)) for code in codes] == expected
    assert [compiled(code) for code in codes] == expected
