"""The thread pool on which serial, GIL-free kernels run.

Numba's own threading layers either die in a forked child or abort when two Python threads enter
them. Work is cut at fixed boundaries, so no result depends on the number of workers.
"""

from __future__ import annotations

import math
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from pathlib import Path
from threading import Lock
from typing import TypeVar

from .._runtime import holding_interrupts
from .checks import whole_number

Task = TypeVar("Task")
Result = TypeVar("Result")

CHUNK = 1 << 16
"""Values in one task, for kernels that take a few nanoseconds a value."""

# More cores raise this. `set_workers` may ask for more threads than there are cores.
_MOST_THREADS = 32

_workers: ContextVar[int | None] = ContextVar("qfit_workers", default=None)

_THREAD_VARIABLES = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "LOKY_MAX_CPU_COUNT")
_CGROUP = Path("/sys/fs/cgroup")
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])  # versions 2 and 1


@cache
def _usable_cores() -> int:
    """Return the cores that the process may use, by its affinity and a container's CPU quota."""
    # loky and joblib can count these, but importing either changes the state of the process.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # Without a quota, the file has "max" or -1.
            quota, period = " ".join((_CGROUP / name).read_text() for name in names).split()
            if int(quota) > 0:
                return min(cores or 1, math.ceil(int(quota) / int(period)))
    return cores or 1


@cache
def _default_workers() -> int:
    # OpenMP's variable may list a count for each level of nesting.
    asked = (os.environ.get(name, "").split(",")[0].strip() for name in _THREAD_VARIABLES)
    counts = [int(text) for text in asked if text.isdecimal() and int(text)]
    return min([*counts, _usable_cores()])


@cache
def _pool() -> ThreadPoolExecutor:
    # Its threads start on demand.
    return ThreadPoolExecutor(max(_MOST_THREADS, _usable_cores()), "qfit")


if hasattr(os, "register_at_fork"):
    for _cached in (_pool, _usable_cores, _default_workers):
        os.register_at_fork(after_in_child=_cached.cache_clear)


def get_workers() -> int:
    """Return the number of threads that qfit uses in this context.

    Returns
    -------
    int
        The value of the enclosing `set_workers`, or else the number of usable cores, within a
        container's CPU quota and ``NUMBA_NUM_THREADS``, ``OMP_NUM_THREADS`` and
        ``LOKY_MAX_CPU_COUNT`` if they are set.

    Examples
    --------
    >>> import qfit
    >>> qfit.get_workers() >= 1
    True
    """
    return _workers.get() or _default_workers()


@contextmanager
def set_workers(workers: int) -> Iterator[None]:
    """Set the number of threads within a ``with`` block. Results do not depend on it.

    Parameters
    ----------
    workers : int
        The number of threads. Negative values count back from the usable cores, so -1 is all
        of them, as in `scipy.fft.set_workers`.

    Examples
    --------
    >>> import qfit
    >>> with qfit.set_workers(1):
    ...     qfit.get_workers()
    1
    """
    cores = _usable_cores()
    count = whole_number(workers, "workers", least=-cores)
    if count == 0:
        raise ValueError(f"workers must be positive, or from -1 to -{cores}; got {workers}")
    before = _workers.get()
    try:
        _workers.set(count if count > 0 else cores + 1 + count)
        yield
    finally:
        _workers.set(before)


def _wait_for(locks: list[Lock]) -> None:
    for lock in locks:
        with lock:
            pass


def map_tasks(function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """Return ``[function(task) for task in tasks]``, sharing the tasks among the workers.

    An exception or Ctrl-C stops the work after the tasks that are already running.
    """
    helpers = min(get_workers(), len(tasks)) - 1 if len(tasks) > 1 else 0
    if not helpers:
        return [function(task) for task in tasks]
    results: dict[int, Result] = {}
    pending, errors = deque(range(len(tasks))), []
    # Ctrl-C can leave the lock within a future taken for good, so wait on plain locks instead.
    own, others = Lock(), [Lock() for _ in range(helpers)]

    def drain(busy: Lock) -> None:
        _workers.set(1)  # Work nested in a task stays on that task's thread.
        with busy:
            while True:
                try:
                    index = pending.popleft()
                except IndexError:
                    return
                try:
                    results[index] = function(tasks[index])
                except BaseException as error:
                    pending.clear()
                    if busy is own:
                        raise
                    errors.append(error)

    try:
        with holding_interrupts():
            for busy in others:
                try:
                    _pool().submit(drain, busy)
                except RuntimeError:  # The pool takes no work while the interpreter shuts down.
                    break
        copy_context().run(drain, own)
        _wait_for(others)
    except BaseException:
        pending.clear()
        _wait_for(others)
        raise
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(tasks))]


def map_chunks(function: Callable[[slice], Result], size: int, chunk: int = CHUNK) -> list[Result]:
    """Call `function` on consecutive slices of ``range(size)``; return the results in order."""
    return map_tasks(function, [slice(i, min(i + chunk, size)) for i in range(0, size, chunk)])
