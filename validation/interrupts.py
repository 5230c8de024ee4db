"""Press Ctrl-C at random moments of many calls: ``python -m validation.interrupts``.

Each interrupt must arrive as `KeyboardInterrupt`, and the call must then give its usual answer,
also from a result whose summary was cut short. Each kind of call has its own process, so that a
crash is counted too. It needs POSIX timers, and takes about a minute once the kernels are compiled.
"""

import argparse
import signal
import subprocess
import sys
import time
from collections import Counter
from functools import partial

import numpy as np

import qfit

X = np.random.default_rng(0).standard_t(3, 1_000_000)
SMALL, TABLE = X[:1000], X[:200_000].reshape(200, -1)
DESIGN = np.column_stack([np.ones(SMALL.size), X[-SMALL.size :]])
GOOD, PATIENCE = "KeyboardInterrupt", 2.0  # seconds, after which an interrupt counts as lost


def _summary(result):
    return str(result.summary())


def _floats(frame):
    """Return a table's numbers. Pandas' `to_csv` would itself lose one interrupt in a thousand."""
    return [column.to_numpy().tobytes() for _, column in frame.items() if column.dtype.kind == "f"]


def _bootstrap(result, replicates):
    return np.asarray(result.bootstrap(replicates, rng=0).conf_int()).tobytes()


def _study():
    return qfit.montecarlo.study(q=1.5, nobs=200, replicates=300, rng=0, progress=False)


def _regression():
    return qfit.QGaussianRegression(SMALL, DESIGN).fit()


# Each makes a result, and then asks it for an answer.
CALLS = {
    "small fit": (partial(qfit.fit, SMALL), lambda result: result.params.tobytes()),
    "large fit": (partial(qfit.fit, X), lambda result: result.params.tobytes()),
    "summary": (partial(qfit.fit, SMALL), _summary),
    "large summary": (partial(qfit.fit, X[:300_000]), _summary),
    "rounded summary": (partial(qfit.fit, SMALL.round(1)), _summary),
    "regression": (_regression, lambda result: np.asarray(result.conf_int()).tobytes()),
    "batch": (partial(qfit.fit, TABLE), lambda result: _floats(result.to_frame())),
    "bootstrap": (partial(qfit.fit, SMALL), partial(_bootstrap, replicates=199)),
    "asymmetric": (partial(qfit.fit_asymmetric, SMALL), _summary),
    "study": (_study, lambda result: _floats(result.table)),
}


def _interrupt(make, ask, expected, delay):
    """Repeat a call until an interrupt comes, and say how that ended."""
    result, deadline = make(), time.monotonic() + delay + PATIENCE
    try:
        signal.setitimer(signal.ITIMER_REAL, delay)
        while time.monotonic() < deadline:
            ask(result := make())
        return "lost"
    except KeyboardInterrupt:
        return GOOD if ask(result) == expected == ask(make()) else "another answer"
    except Exception as error:
        return type(error).__name__


def _run(name, count):
    make, ask = CALLS[name]
    expected, began = ask(make()), time.perf_counter()
    ask(make())
    seconds = time.perf_counter() - began
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The timer's signal comes at any moment, whereas a thread would have to wait for the GIL.
    signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
    for share in np.random.default_rng(0).uniform(0.01, 2, count):
        print(_interrupt(make, ask, expected, share * seconds), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=20, help="interrupts for each kind of call")
    parser.add_argument("--only", choices=CALLS, help="run one kind, in this process")
    args, total = parser.parse_args(), Counter()
    if args.only:
        return _run(args.only, args.count)
    for name in CALLS:
        command = [sys.executable, "-m", __spec__.name, f"--count={args.count}", f"--only={name}"]
        child = subprocess.run(command, stdout=subprocess.PIPE, text=True)
        endings = Counter(child.stdout.splitlines())
        if child.returncode:
            endings[f"exit code {child.returncode}"] += 1
        print(f"{name:16} {dict(endings)}", flush=True)
        total += endings
    print(f"{total[GOOD]} of {args.count * len(CALLS)} interrupts were clean")
    return int(set(total) != {GOOD})


if __name__ == "__main__":
    sys.exit(main())
