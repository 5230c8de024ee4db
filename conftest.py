"""Settings shared by the tests and the docstring examples."""

import os
import sys
from importlib.util import find_spec

import pytest
from hypothesis import settings

os.environ["MPLBACKEND"] = "agg"
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")

# The frameworks are optional, and Triton comes only with PyTorch's builds for GPUs.
NEEDS = {
    "qfit/arch.py": ("arch",),
    "tests/test_arch.py": ("arch",),
    "qfit/torch": ("torch", "array_api_compat"),
    "qfit/torch/_triton.py": ("triton",),
    "qfit/jax.py": ("jax",),
    "tests/tensors": ("torch", "array_api_compat", "jax"),
}
collect_ignore = [path for path, needs in NEEDS.items() if not all(map(find_spec, needs))]


@pytest.fixture(autouse=True)
def _close_figures():
    """Matplotlib warns from 20 open figures, which would fail whichever test came next."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
