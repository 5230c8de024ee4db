import math

import numpy as np
import pytest

from qfit.data.settings import make_settings


@pytest.mark.parametrize("bad", [True, "1", math.nan, [1.0, 2.0]])
@pytest.mark.parametrize(
    "options",
    [
        lambda bad: {"dist": "qexponential", "threshold": bad},
        lambda bad: {"fixed": {"q": bad}},
        lambda bad: {"fixed": {"scale": bad}},
        lambda bad: {"truncation": (bad, 5)},
        lambda bad: {"resolution": bad},
    ],
)
def test_every_number_is_checked_alike(options, bad):
    make_settings(**options(np.float32(1)))
    with pytest.raises(ValueError, match="must be"):
        make_settings(**options(bad))
