"""Tsallis statistics: what is q for this data, and how sure are we?

The public names are listed in ``__init__.pyi``; each is imported on first use.
"""

import lazy_loader

from ._runtime import __version__ as __version__
from ._runtime import holding_interrupts as _holding_interrupts

# These need an extra, so `import *` and `help` must not load them.
_OPTIONAL = ("arch", "jax", "torch")

_load, _, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in _OPTIONAL]


def __getattr__(name: str) -> object:
    with _holding_interrupts():  # Numba and SciPy do not recover from half an import
        globals()[name] = value = _load(name)
    return value


def __dir__() -> list[str]:
    return list(__all__)
