"""What qfit needs before it imports anything else: a way to hold back Ctrl-C, and lazy libraries.

Python raises `KeyboardInterrupt` between any two steps. That can leave a library half imported or a
lock taken for good, and within a callback from LLVM it is lost, along with the callback's work.
"""

import _signal
import importlib
import time
from _thread import get_ident
from collections.abc import Callable
from functools import partial

TYPE_CHECKING = False  # To load `typing` or `threading` would double the time of `import qfit`.

__all__ = ["linalg", "optimize", "pd", "special"]

__version__ = "0.3.0"

STARTED = time.time()
"""A source file that changed later than this may differ from the code in memory."""

_waiting: dict[int, Callable[[], object]] = {}  # The key is the thread that got the signal.


def allow_interrupt() -> None:
    """Pass on a Ctrl-C that was held back. Call this where the work can safely stop."""
    if get_ident() in _waiting:
        _waiting.pop(get_ident())()


class holding_interrupts:
    """A context that holds back Ctrl-C until `allow_interrupt`, or the end of the block.

    It is entered on paths of a few microseconds. So it is a class, and it calls `_signal`, because
    `contextmanager` and the enumerations in `signal` would each cost more than all the rest.
    """

    _handler: Callable[..., object] | None = None

    def __enter__(self) -> None:
        handler = _signal.getsignal(_signal.SIGINT)
        if callable(handler) and type(handler) is not holding_interrupts:
            self._handler = handler
            try:
                _signal.signal(_signal.SIGINT, self)
            except ValueError:  # Only the main thread gets signals.
                self._handler = None

    def __call__(self, *details: object) -> None:
        """Stand in for the handler of the signal, and keep its call for later."""
        assert self._handler is not None
        _waiting[get_ident()] = partial(self._handler, *details)

    def __exit__(self, *_: object) -> None:
        if self._handler is not None:
            _signal.signal(_signal.SIGINT, self._handler)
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
    linalg = _LazyLibrary("scipy.linalg")
    optimize = _LazyLibrary("scipy.optimize")
    special = _LazyLibrary("scipy.special")
