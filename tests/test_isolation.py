"""Using qfit changes nothing in other libraries, or in the process."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

from scipy import stats

import qfit
from tests.test_package import run

# What these libraries do as they are imported is their own affair, so they come first.
CODE = """
import decimal, gc, locale, logging, multiprocessing, os, random, signal, sys, warnings
import matplotlib, matplotlib.pyplot, numba, numpy as np, pandas as pd, scipy.special
import scipy.stats, statsmodels.api
matplotlib.use("agg")
numba.njit(lambda: 0)()

def snapshot():
    return {
        "warnings": (list(warnings.filters), warnings.showwarning),
        "numpy": (np.geterr(), np.get_printoptions(), scipy.special.geterr()),
        "random": (random.getstate(), np.random.get_state()[1].tobytes(), np.random.get_state()[2]),
        "matplotlib": dict(matplotlib.rcParams),
        "pandas": repr(pd.options.d),
        "numba": {name: value for name, value in vars(numba.config).items() if name.isupper()},
        "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "environment": (dict(os.environ), os.getcwd(), locale.setlocale(locale.LC_ALL)),
        "multiprocessing": dict(multiprocessing.context._concrete_contexts),
        "start method": multiprocessing.get_start_method(allow_none=True),
        "logging": (logging.root.level, list(logging.root.handlers)),
        "decimal": decimal.getcontext().prec,
        "sys": (list(sys.path), list(sys.meta_path), sys.getrecursionlimit(), sys.excepthook),
    }

before = snapshot()
import qfit
from qfit import *
x = qgaussian.rvs(1.5, size=2000, rng=0)
result = fit(x)
result.summary(), result.compare(), result.plot(), result.bootstrap(9)
with set_workers(2):
    fit(np.tile(x, (100, 1))).to_frame()
montecarlo.study(q=1.5, nobs=20, replicates=4, progress=False)
print([name for name, state in snapshot().items() if state != before[name]])
"""


def test_global_state_is_as_it_was():
    assert run(CODE) == "[]"


def test_comparisons_that_overlap_in_time_leave_the_warning_filters():
    class Waiting(type(stats.norm)):
        def _logpdf(self, x):
            self.entered.set()
            assert self.go_on.wait(60)
            return super()._logpdf(x)

    def rival():
        law = Waiting(name="waiting")()
        law.dist.entered, law.dist.go_on = threading.Event(), threading.Event()
        return law

    result, rivals = qfit.fit(qfit.qgaussian.rvs(1.5, size=200, rng=0)), [rival(), rival()]
    result.compare(["norm"])
    before, calls = list(warnings.filters), []
    with ThreadPoolExecutor(2) as pool:
        for law in rivals:
            calls.append(pool.submit(result.compare, [law]))
            assert law.dist.entered.wait(60)
        for law, call in zip(rivals, calls, strict=True):  # The first to start is the first to end.
            law.dist.go_on.set()
            call.result()
    assert warnings.filters == before
