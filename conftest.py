"""Settings shared by the tests and the docstring examples."""

import os
from importlib.util import find_spec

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
