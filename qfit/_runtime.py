"""What qfit needs before it imports anything else: a way to hold back Ctrl-C, and lazy libraries.

Python raises `KeyboardInterrupt` between any two steps. That can leave a library half imported or a
lock taken for good, and within a callback from LLVM it is lost, along with the callback's work.
"""

import importlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

__all__ = ["linalg", "optimize", "pd", "special"]

__version__ = "0.3.0"

STARTED = time.time()
"""A source file that changed later than this may differ from the code in memory."""

_waiting: list[Callable[[], object]] = []


def _hold(handler: Callable[..., object], *details: object) -> None:
    _waiting[:] = [partial(handler, *details)]


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def allow_interrupt() -> None:
    """Pass on a Ctrl-C that was held back. Call this where the work can safely stop."""
    if _waiting and _on_main_thread():
        _waiting.pop()()


@contextmanager
def holding_interrupts() -> Iterator[None]:
    """Hold back Ctrl-C until `allow_interrupt`, or the end of the block."""
    handler = signal.getsignal(signal.SIGINT)
    held_already = getattr(handler, "func", None) is _hold
    if held_already or not callable(handler) or not _on_main_thread():
        yield
        return
    signal.signal(signal.SIGINT, partial(_hold, handler))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        allow_interrupt()


class _LazyLibrary:
    """A library that is imported at its first use, since a plain fit does without it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, member: str) -> object:
        if member.startswith("_"):  # Tools that inspect a module's names are not to load it.
            raise AttributeError(member)
        with holding_interrupts():
            vars(self)[member] = found = getattr(importlib.import_module(self._name), member)
        return found


if TYPE_CHECKING:
    import pandas as pd
    from scipy import linalg, optimize, special
else:
    pd = _LazyLibrary("pandas")
    linalg, optimize, special = map(
        _LazyLibrary, ["scipy.linalg", "scipy.optimize", "scipy.special"]
    )
