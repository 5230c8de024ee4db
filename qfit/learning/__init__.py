"""Losses, fits, policies and search steps with an entropic index; each is standard at 1.

The names are listed in ``__init__.pyi``. Each is imported on first use, so that `qfit.entmax`
starts without the machinery of fits.
"""

import lazy_loader

from .._runtime import holding_interrupts as _holding_interrupts

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    with _holding_interrupts():
        globals()[name] = value = _load(name)
    return value
