"""Users' files as tables of numbers. No format is ever unpickled."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO

from . import binary
from .table import Column, Options, ReadError, Table
from .text import decoded, read_bytes, read_text

__all__ = ["Column", "Options", "ReadError", "Table", "file_kind", "read_table", "read_whole_text"]

_BINARY = {
    "xlsx": binary.read_excel,
    "parquet": binary.read_parquet,
    "npy": binary.read_npy,
    "npz": binary.read_npz,
    "safetensors": binary.read_safetensors,
}
_ALIASES = {"xlsm": "xlsx", "pq": "parquet"}
_COMPRESSION = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_REFUSED = {
    ("xls", "xlsb", "ods", "numbers"): "save the sheet as .xlsx or .csv",
    ("pt", "pth", "ckpt", "pkl", "pickle", "joblib"): (
        "loading a pickle can run code; save the numbers as .safetensors or .npz"
    ),
    ("json", "jsonl", "zip", "h5", "hdf5", "mat", "feather"): "save it as CSV, Parquet or .npy",
}


def file_kind(path: str, options: Options) -> str:
    """Return the format that was asked for, or else the one that the file's name gives."""
    name = Path(path.lower())
    suffix = (Path(name.stem) if name.suffix in _COMPRESSION else name).suffix[1:]
    kind = options.format or _ALIASES.get(suffix, suffix)
    for kinds, remedy in _REFUSED.items():
        if kind in kinds:
            raise ReadError(f".{kind} files are not read: {remedy}")
    return kind if kind in _BINARY else "text"


def read_table(path: str, options: Options) -> Table:
    """Read the file at `path`, or standard input for "-"."""
    kind = file_kind(path, options)
    with _opened(path) as file:
        if kind == "text":
            return read_text(file, options)
        on_disk = path != "-" and isinstance(file, io.BufferedReader) and file.seekable()
        return _BINARY[kind](path if on_disk else io.BytesIO(read_bytes(file)), options)


def read_whole_text(path: str, options: Options) -> str:
    with _opened(path) as file:
        return decoded(read_bytes(file), options).read()


@contextmanager
def _opened(path: str) -> Iterator[IO[bytes]]:
    if path == "-":
        yield sys.stdin.buffer
        return
    module = _COMPRESSION.get(Path(path).suffix.lower())
    with import_module(module or "io").open(path, "rb") as file:
        try:
            if module:
                file = io.BytesIO(read_bytes(file))
        except ReadError:
            raise
        except Exception as error:  # each decompressor has its own
            raise ReadError(f"cannot decompress {path}: {error}") from None
        yield file
