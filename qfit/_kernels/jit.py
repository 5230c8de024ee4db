"""The ways in which a function is compiled, and the disk cache."""

import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba import types
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.extending import intrinsic, overload

from .linking import LinkedLater, SelfContained

Function = TypeVar("Function", bound=Callable[..., Any])


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


_SOURCES = _digest(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
)
_RUNTIME = f"{sys.implementation.cache_tag}-numba-{numba.__version__}"


class _CacheFiles(IndexDataCacheFile):
    """One file for each signature, named after every kernel source.

    Numba's own index watches only the cached function's file, so it misses a changed callee, and
    two processes that update it at once can pair a signature with another's code.
    """

    def __init__(self, folder: str, function: str) -> None:
        self._folder, self._function = Path(folder), function

    def _path(self, key: Any) -> Path:
        return self._folder / f"{self._function}.{_SOURCES}.{_digest(repr(key).encode())}.nbc"

    def load(self, key: Any) -> Any:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            return pickle.loads(self._path(key).read_bytes())

    def save(self, key: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs only the next start-up
            for path in self._folder.glob(f"{self._function}.*.nbc"):
                if _SOURCES not in path.name:
                    path.unlink()
            with self._open_for_write(str(self._path(key))) as file:
                file.write(self._dump(data))


def _compile(function: Callable[..., Any], reorder: bool = False, **options: Any) -> Any:
    # Numba hands a caller's flags down to its callees unless they state their own.
    flags = {"reassoc", "contract", "nsz"} if reorder else False
    settings = {"error_model": "numpy", "no_cfunc_wrapper": True, "forceinline": False} | options
    return numba.njit(function, fastmath=flags, nogil=True, **settings)


def _cached(compiled: Any) -> Any:
    function = compiled.py_func
    with suppress(RuntimeError):  # no folder is writable: compile in each process
        cache = FunctionCache(function)
        name = f"{function.__module__.removeprefix('qfit._kernels.')}.{function.__name__}"
        cache._cache_file = _CacheFiles(cache.cache_path, f"{name}.{_RUNTIME}")
        compiled._cache = cache
    return compiled


def kernel(function: Function) -> Function:
    """Compile an entry point that Python calls: it releases the GIL and is cached on disk."""
    return _cached(_compile(function, pipeline_class=SelfContained))


def inline(function: Function) -> Function:
    """Compile a small formula that is always inlined, so that loops over it vectorise."""
    return _cached(_compile(function, forceinline=True, pipeline_class=SelfContained))


def routine(function: Function) -> Function:
    """Compile a step that only compiled code may call; without a wrapper it compiles sooner."""
    compiled = _compile(function, no_cpython_wrapper=True, pipeline_class=LinkedLater)
    resolve = compiled.get_call_template
    # Numba would otherwise compile it afresh for each constant that a caller passes.
    compiled.get_call_template = lambda args, kws: resolve(tuple(map(types.unliteral, args)), kws)
    return compiled


def reduction(function: Function) -> Function:
    """Compile a `routine` whose sums may be reordered, as vector instructions need."""
    return _compile(function, reorder=True, no_cpython_wrapper=True)


def at(operand: Any, index: int) -> Any:
    """Return ``operand[index]``, or the operand itself if it is a scalar."""
    return operand[index] if hasattr(operand, "__len__") else operand


@overload(at, strict=False, jit_options={"forceinline": True})
def _at(operand: Any, index: Any) -> Any:
    if isinstance(operand, types.Array):
        return lambda operand, index: operand[index]
    return lambda operand, index: operand


@intrinsic
def frozen(typing_context: Any, array: Any) -> Any:
    """Type an array as read-only, as users' input is, so that a callee is compiled only once."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        context.nrt.incref(builder, array, args[0])
        return args[0]

    return array.copy(readonly=True)(array), generate
