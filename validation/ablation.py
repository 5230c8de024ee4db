"""Whether the tests notice when a rule is taken away: ``python -m validation.ablation [NAME...]``.

Each constant of `ABSENT` is set to a value that ends its effect, and the tests of its feature are
run. Those of validation.constants and validation.superstatistics, and those in files named
test_constants.py, are taken away by the tests themselves.

To choose a value, compiled or not, run the study that its module names with that value::

    python -m validation.ablation data.pile_kernels._TIMES=2 validation.studies real_columns
"""

import importlib
import re
import runpy
import subprocess
import sys
from math import inf

from qfit._core import numba_private

_PILES = "data/test_piles.py data/test_screening.py data/test_kinds.py sample/test_fit.py"
_DEPENDENCE = "engine/test_detection.py sample/test_sharpness.py sample/test_dependence.py"
_ADEQUACY = "results/test_adequacy.py results/test_far_quantiles.py"
_JOINT = "elliptical regression"
# Each module comes with its tests.
ABSENT: dict[str, tuple[str, dict[str, object]]] = {
    "data.pile_kernels": (
        _PILES,
        {
            "_TIMES": 1.0,
            "_ERRORS": 0.0,
            "_TIMES_RIVAL": 0.0,
            "_NEXT": 1,
            "_FAR": inf,
            "_LONGEST_TAIL": inf,
            "_CORE_FALL": inf,
            "_CORE_BEND": inf,
            "_MOSTLY_CORE": 1.0,
        },
    ),
    "data.screen_kernels": (_PILES, {"_MOST_THINNING": inf, "_FULL": 1.0}),
    "data.grid_kernels": (
        _PILES,
        {
            "_STRAYS": 0.0,
            "_LEAST_CELLS": inf,
            "_WELL_FILLED": inf,
            "_NOTICEABLE_AT_START": inf,
            "_NOTICEABLE": inf,
            "_NEIGHBOURS": 0,
            "_EDGE_VALUES": inf,
        },
    ),
    "engine.dependence_kernels": (
        _DEPENDENCE,
        {
            "_BEND": 1e9,
            "_BLOCK_SKEW": 0.0,
            "_STRAY_SHARE": 0.0,
            "_PLAINLY": inf,
            "_FAR": 0.0,
            "_GROWTH_ERRORS": 0.0,
            "_BANDWIDTHS": 10**9,
            "_MARGIN": 1.0,
            "_MOST_MARGIN": inf,
            "_TREND_LEAVES": 0.0,
        },
    ),
    "results.adequacy": (
        _ADEQUACY,
        {
            "_LARGE": 0.0,
            "_BY_CHANCE": 0.0,
            "_PER_HELD": 0.0,
            "_GIVEN_LAW": inf,
            "_RANDOM_WALK": 0.0,
            "_SLOW": inf,
            "_INDEPENDENT_PER_MOVE": inf,
            "_CLIFF": inf,
        },
    ),
    "results.adequacy_kernels": (_ADEQUACY, {"_DENSE": 0.0, "_OFTEN": 1.0, "_FAR": 1.0}),
    "results.comparison": (
        "results/test_comparison.py",
        {"_SHORT": 0.0, "_SORTED": inf, "_EVIDENT": inf},
    ),
    "results.fit": ("sample/test_sharpness.py", {"_FARTHEST_PROFILE": inf}),
    "sample.batches": ("data/test_kinds.py data/test_screening.py", {"_COMPLETE_WITHIN": inf}),
    "sample.asymmetric": ("sample/test_asymmetric.py", {"_BARTLETT": 0.0}),
    "tail.fit": ("tail/test_threshold.py tail/test_tail.py", {"_CHECK": 1}),
    "tail.series": ("tail/test_threshold.py", {"_TWO_SIDED": inf}),
    "tail.record": ("tail/test_record.py", {"_REGULAR": inf, "_OUTAGES": 1.0}),
    "tail.maxima": ("tail/test_maxima.py", {"_ENOUGH": 0, "_SHAPE_PER_VALUE": 1e3}),
    "discrete.fit": ("discrete", {"_SLIGHT": 0.0}),
    "elliptical.likelihood": (_JOINT, {"_FEW_ROWS_EACH": 0}),
    "elliptical.search": (_JOINT, {"_NEGLIGIBLE_BIAS": inf}),
    "elliptical.linear": (_JOINT, {"_MUCH_CLOSER": 0.0, "_CORE_SHARE": 0.9, "_NARROWEST": 1e-12}),
    "elliptical.affine": (_JOINT, {"_WIDEST_STEP": inf}),
    "spectra.problem": ("spectra", {"_SPARSE_WIDENING": 0.0, "_NEEDED": 1.0}),
    "superstatistics.findings": ("superstatistics", {"_FREQUENCIES": (0.1,)}),
    "superstatistics.timescale": ("superstatistics", {"_REWEIGHTINGS": 1}),
    "counting.scaling": ("counting", {"_BINS": 200, "_MEMORY": 1e-3, "_NUGGET": 0.0}),
    "counting.laws": ("counting", {"_CROSSOVERS": 2, "_STRETCHES": 2}),
    "counting.exact": ("counting", {"_SPARE": 0, "_PLATEAU": 1}),
    "counting.population": ("counting", {"_RARE": 3, "_ONLY_BOUNDED": -inf}),
}


def set_constant(constant: str, value: object) -> None:
    """Change a constant in this process, before any kernel has been compiled."""
    home, name = f"qfit.{constant}".rsplit(".", 1)
    module = importlib.import_module(home)
    vars(module)[name] = value
    if home.endswith("kernels"):  # A cached kernel that draws on it has the old value built in.
        numba_private._changed_since_import = lambda source: source.samefile(module.__file__)


def first_failure(constant: str, value: object, tests: str) -> str | None:
    """Return the first test that fails when a constant has this value."""
    paths = [f"tests/{each}" for each in tests.split()]
    command = [sys.executable, "-m", __spec__.name, f"{constant}={value!r}", "pytest", "-x", *paths]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    failure = re.search(r"^(?:FAILED|ERROR) (\S+)", done.stdout, re.MULTILINE)
    if done.returncode and not failure:
        raise RuntimeError(done.stdout + done.stderr)
    return failure and failure[1]


def main(arguments: list[str]) -> int:
    if arguments and "=" in arguments[0]:
        constant, value = arguments[0].split("=")
        set_constant(constant, eval(value, {"inf": inf}))
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
        return 0
    unnoticed = 0
    for module, (tests, values) in ABSENT.items():
        for name, value in values.items():
            if f"{module}.{name}".startswith(tuple(arguments) or ""):
                test = first_failure(f"{module}.{name}", value, tests)
                unnoticed += test is None
                print(f"{module}.{name} = {value}: {test or 'NO TEST FAILS'}", flush=True)
    return min(unnoticed, 1)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
