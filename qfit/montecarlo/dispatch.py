"""Handing a study's replicates to an executor, in tasks that are short enough to interrupt."""

import math
import sys
import time
from collections import deque
from collections.abc import Collection
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from .._kernels.runtime import allow_interrupt, holding_interrupts
from .._threads import get_workers
from .checkpoint import Ledger
from .design import Design
from .replicates import Fits, Task, run_task, warm_up

if TYPE_CHECKING:
    from tqdm import tqdm

_OVERHEAD = 200  # the fixed cost of a replicate, in values
_COMPILED_PACE = 4e-8  # rough seconds a value; only the length of tasks depends on it
_SHORTEST_LOCAL, _SHORTEST_REMOTE, _LONGEST_TASK = 0.004, 0.05, 0.2  # seconds
_MOST_PENDING = 4096  # tasks; enough for any cluster, and few enough to cancel at once
_RECOUNT = 2.0  # seconds between counts of a cluster's threads, which may come and go
_BAR_DELAY = 0.5  # seconds; a study that ends sooner shows no bar unless asked


def _progress_bar(wanted: bool | None, total: int, done: int) -> "tqdm | None":
    """Return a bar where one is wanted, by default on a terminal or in a notebook; or None."""
    delay = _BAR_DELAY if wanted is None else 0.0
    if wanted is None:
        shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
        wanted = hasattr(shell, "kernel") or (sys.stderr is not None and sys.stderr.isatty())
    if not wanted:
        return None
    from tqdm import tqdm

    return tqdm(total=total, initial=done, unit=" replicates", delay=delay, smoothing=0.1)


class _Channel:
    """An executor with the design that its tasks need, and a bound on how many may wait."""

    def __init__(self, executor: Executor, design: Design) -> None:
        self._executor, self.window = executor, 2 * get_workers()
        # Dask's executor has no public way to its client, which can keep the design on the workers.
        self._client = getattr(executor, "_client", None)
        self._design, self._counted = design, -math.inf
        if self._client is not None:
            self._design = self._client.submit(_unchanged, design, pure=False)

    def submit(self, task: Task) -> Future[Fits]:
        return self._executor.submit(run_task, self._design, task)

    def resize(self, pending: Collection[Future[Fits]]) -> None:
        """Keep every worker busy, with a task or so to spare."""
        if self._client is None:  # an executor does not tell its size, so grow until tasks wait
            if all(future.running() or future.done() for future in pending):
                self.window = min(self.window + 1, _MOST_PENDING)
        elif time.monotonic() > self._counted + _RECOUNT:
            threads, self._counted = sum(self._client.nthreads().values()), time.monotonic()
            self.window = min(2 * threads + 2, _MOST_PENDING)


def _unchanged(design: Design) -> Design:
    return design


def _feed(ledger: Ledger, executor: Executor, bar: "tqdm | None", *, local: bool) -> None:
    channel = _Channel(executor, ledger.design)
    shortest = _SHORTEST_LOCAL if local else _SHORTEST_REMOTE
    if local and get_workers() == 1:  # there is no load to balance
        shortest = _LONGEST_TASK
    design, gaps = ledger.design, deque(ledger.gaps())
    cost = [nobs + _OVERHEAD for _, nobs in design.cells]
    remaining = sum(cost[gap.cell] * (gap.stop - gap.start) for gap in gaps)
    # The user's code may take any time, so it starts with single replicates, which are timed.
    pace = _COMPILED_PACE if design.compiled else _LONGEST_TASK
    pending: dict[Future[Fits], Task] = {}
    finished: SimpleQueue[Future[Fits]] = SimpleQueue()
    try:
        while gaps or pending:
            allow_interrupt()
            while gaps and len(pending) < channel.window:
                gap = gaps.popleft()
                # Tasks shorten towards the end, so that all workers finish together.
                seconds = min(max(pace * remaining / (2 * channel.window), shortest), _LONGEST_TASK)
                stop = min(gap.start + 1 + int(seconds / (pace * cost[gap.cell])), gap.stop)
                if stop < gap.stop:
                    gaps.appendleft(gap._replace(start=stop))
                task = gap._replace(stop=stop)
                remaining -= cost[task.cell] * (task.stop - task.start)
                future = channel.submit(task)
                pending[future] = task
                future.add_done_callback(finished.put)
            with suppress(Empty):  # only a wait that ends lets Ctrl-C in
                future = finished.get(timeout=0.2)
                task = pending.pop(future)
                ledger.add(task, fits := future.result())
                if (reached := task.start + len(fits.values)) < task.stop:
                    gaps.appendleft(task._replace(start=reached))
                    remaining += cost[task.cell] * (task.stop - reached)
                if not design.compiled:
                    measured = fits.seconds / (cost[task.cell] * len(fits.values))
                    pace = max(measured, _COMPILED_PACE)
                if bar is not None:
                    bar.update(len(fits.values))
                if not local:
                    channel.resize(pending)
    finally:
        for future in pending:
            future.cancel()


def complete(ledger: Ledger, executor: Executor | None, progress: bool | None) -> None:
    """Run the replicates that `ledger` lacks. However that ends, what is finished is saved."""
    if ledger.done.all():
        return
    warm_up()
    bar = _progress_bar(progress, ledger.done.size, int(ledger.done.sum()))
    threads = ThreadPoolExecutor(get_workers(), "qfit-study")
    try:
        # Ctrl-C can leave a future locked, and its thread stuck. A user's executor may block.
        with holding_interrupts() if executor is None else nullcontext():
            _feed(ledger, threads if executor is None else executor, bar, local=executor is None)
    finally:
        threads.shutdown(wait=False)
        if bar is not None:
            bar.close()
        ledger.save()
