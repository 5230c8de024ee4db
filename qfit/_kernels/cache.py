"""Compiled kernels on disk: one file for each signature, named after every source it draws on.

Numba's own index watches only the cached function's file, so it misses a changed callee, and two
processes that update it at once can pair a signature with another's code. Nor does it notice a
damaged file, whose machine code would crash the process.

Once a source is changed under a running process, that process neither loads nor stores the kernels
that draw on it.
"""

import hashlib
import os
import pickle
import re
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numba

from .runtime import STARTED

_RUNTIME = f"{sys.implementation.cache_tag}-numba-{numba.__version__}"
_ROOT = Path(__file__).parents[__name__.count(".")]  # the folder that holds the package
_FROM = re.compile(r"^\s*from (?:(\.+)|(?=qfit\b))([\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_IMPORT = re.compile(r"^\s*import (qfit\.[\w.]+)", re.MULTILINE)
_STALE_SECONDS = 7 * 24 * 3600  # until then, another version that shares the folder may need it
_NAME, _HASH = 16, 12  # characters of each in a file's name; Windows allows 260 in a whole path
_CHECKSUM = hashlib.sha256().digest_size


def _short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_HASH]


@cache
def _imports(module: Path) -> set[Path]:
    """Return the files of qfit from which a module imports."""
    text, found = module.read_text("utf-8"), set()
    whole = [("", name, "_") for name in _IMPORT.findall(text)]
    for dots, name, members in _FROM.findall(text) + whole:
        target = (module.parents[len(dots) - 1] if dots else _ROOT).joinpath(*name.split("."))
        for member in re.findall(r"(\w+)(?: as \w+)?", members) if target.is_dir() else [""]:
            paths = (target / member).with_suffix(".py"), target / member / "__init__.py"
            found.add(next(filter(Path.is_file, paths), target / "__init__.py"))
    return found


@cache
def _version(module: Path) -> tuple[str, list[Path]]:
    """Return the hash of a module's file and of all that it draws on, and those files."""
    sources = [module]
    for source in sources:
        sources += sorted(_imports(source).difference(sources))
    return _short_hash(b"".join(path.read_bytes() for path in sources)), sources


def _changed_since_import(source: Path) -> bool:
    # A file that is moved into place keeps its mtime. A time in the future is another clock's.
    status = source.stat()
    return any(STARTED <= moment <= time.time() for moment in (status.st_mtime, status.st_ctime))


class CacheFiles:
    """The files of one function. Each begins with the checksum of the rest."""

    def __init__(self, folder: Path, function: Callable[..., object]) -> None:
        self._folder, self._function = folder, function

    def _stem(self, key: object) -> str:
        name = self._function.__name__
        build = _short_hash(f"{_RUNTIME}{self._function.__module__}{name}{key!r}".encode())
        return f"{name[:_NAME]}.{build}"

    def _path(self, key: object) -> Path:
        version, sources = _version(Path(self._function.__code__.co_filename))
        if any(map(_changed_since_import, sources)):
            raise OSError("the hash may not be that of the code in memory")
        return self._folder / f"{self._stem(key)}.{version}.nbc"

    def load(self, key: object) -> object:
        """Return what was stored, or None if the file is missing or damaged."""
        with suppress(OSError):
            content = self._path(key).read_bytes()
            if hashlib.sha256(content[_CHECKSUM:]).digest() == content[:_CHECKSUM]:
                return pickle.loads(content[_CHECKSUM:])
        return None

    def write(self, key: object, pickled: bytes) -> None:
        with suppress(OSError):  # a full disk costs only the next start-up
            final = self._path(key)
            self._folder.mkdir(parents=True, exist_ok=True)
            partial = self._folder / f"{uuid.uuid4().hex}.tmp"
            try:
                partial.write_bytes(hashlib.sha256(pickled).digest() + pickled)
                os.replace(partial, final)
            finally:
                partial.unlink(missing_ok=True)
            for path in self._folder.glob(f"{self._stem(key)}.*.nbc"):
                if time.time() - path.stat().st_mtime > _STALE_SECONDS:
                    path.unlink()
