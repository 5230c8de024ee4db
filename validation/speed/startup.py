"""Starting up

Each row is a whole Python process, with its bytecode compiled. The last three start with an empty
kernel cache; the six values also need the kernels for small samples and for the screening.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial

from validation.speed import Case, best_time

FIT = "import qfit; qfit.fit([1, 2, 4, 9.5, -3, 2.2]).q"
LARGER_FIT = "import numpy, qfit; qfit.fit(numpy.random.default_rng(0).standard_t(3, 1000)).q"
COMPILE = "from qfit.cli import main; main(['compile'])"


def process(code, **environment):
    return lambda: subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, check=True
    )


def without_cache(code):
    with tempfile.TemporaryDirectory() as cache:
        process(code, NUMBA_CACHE_DIR=cache)()


def cases():
    imports = process("import numba, scipy.stats")
    yield Case("`import qfit`", process("import qfit"))
    yield Case("`import numba, scipy.stats`", imports)
    yield Case("a fit in a new process", process(FIT), limit=1.25 * best_time(imports))
    for size, code in ("1,000", LARGER_FIT), ("six", FIT):
        job = f"the first fit ever, of {size} values"
        yield Case(job, partial(without_cache, code), limit=6, warm_up=False)
    yield Case("`qfit compile`", partial(without_cache, COMPILE), warm_up=False)
