"""Workbooks, Parquet files, NumPy arrays and checkpoints, each through its usual library."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from .cells import build_table, gather
from .layout import Row, find_layout, sample
from .notation import blank_markers, choose_notation, is_number
from .table import PANDAS_INDEX, Column, Options, ReadError, Table, listing

Source = str | IO[bytes]


def _require(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        package = module.partition(".")[0].replace("_", "-")
        raise ImportError(f"this file needs {package}: run `pip install {package}`") from None


@contextmanager
def _reading(what: str) -> Iterator[None]:
    """Report a damaged file in one way; each library has its own exceptions for that."""
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            yield
    except (ReadError, ImportError, MemoryError):
        raise
    except Exception as error:
        if "pickle" in str(error) or "Python objects" in str(error):
            error = ValueError("it holds no plain array, and Python objects are never unpickled")
        raise ReadError(f"cannot read {what}: {error}") from None


def _column(name: str, load: Callable[[], Any], options: Options, unused: str = "") -> Column:
    def values() -> NDArray[Any]:
        with _reading(repr(name)):
            array = load()
        return array.reshape(-1)

    def numbers() -> NDArray[Any]:
        array = values()
        if array.dtype.kind not in "biuf":
            raise ReadError(f"{name!r} holds {array.dtype} values, not real numbers")
        return blank_markers(array, options.missing)

    return Column(name, numbers, values, unused)


def _unless_real(dtype: np.dtype[Any]) -> str:
    return "" if dtype.kind in "iuf" else f"of type {dtype}"


def read_npy(source: Source, options: Options) -> Table:
    with _reading("the array"):
        array = np.load(source, "r" if isinstance(source, str) else None, allow_pickle=False)
        if not isinstance(array, np.ndarray):
            raise ReadError("this is an archive of arrays; pass --format npz")
    array = array.squeeze()
    if array.dtype.names:
        parts = {name: array[name] for name in array.dtype.names}
    elif array.ndim == 2:
        parts = {str(position): part for position, part in enumerate(array.T, 1)}
    else:
        parts = {"1": array}
    return Table(
        [
            _column(name, part.view, options, _unless_real(part.dtype))
            for name, part in parts.items()
        ]
    )


def read_npz(source: Source, options: Options) -> Table:
    columns = []
    with _reading("the archive"):
        archive = np.load(source, allow_pickle=False)
        if isinstance(archive, np.ndarray):
            raise ReadError("this is a single array; pass --format npy")
        for member in archive.zip.namelist():
            with archive.zip.open(member) as file:
                old = np.lib.format.read_magic(file) == (1, 0)
                header = getattr(np.lib.format, f"read_array_header_{1 if old else 2}_0")
                shape, _, dtype = header(file)
            name, unused = member.removesuffix(".npy"), _unless_real(dtype)
            load = partial(archive.__getitem__, member)
            columns.append(_column(name, load, options, unused if shape else "a single value"))
    return Table(columns)


def read_safetensors(source: Source, options: Options) -> Table:
    if not isinstance(source, str):
        raise ReadError("a checkpoint is read tensor by tensor, so it must be a file, not a stream")
    safe_open = _require("safetensors").safe_open

    def load(name: str, dtype: str) -> NDArray[Any]:
        if dtype == "BF16":
            _require("ml_dtypes")  # its import teaches NumPy the type
        # Opened anew each time, as the pages of an open file would all stay in memory.
        with safe_open(source, "numpy") as file:
            tensor = file.get_tensor(name)
        return tensor.astype(np.float32) if dtype == "BF16" else tensor

    with _reading("the checkpoint"), safe_open(source, "numpy") as file:
        names = sorted(file.keys(), key=_natural_order)
        dtypes = {name: file.get_slice(name).get_dtype() for name in names}
    return Table(
        [
            _column(name, partial(load, name, dtype), options, "" if "F" in dtype else dtype)
            for name, dtype in dtypes.items()
        ]
    )


def _natural_order(name: str) -> list[str]:
    """Put layer.2 before layer.10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name).split(".")


def read_parquet(source: Source, options: Options) -> Table:
    parquet, types, arrow = map(_require, ("pyarrow.parquet", "pyarrow.types", "pyarrow"))
    with _reading("the Parquet file"):
        # An open file, since pyarrow would take some names for addresses on a network.
        file = parquet.ParquetFile(arrow.OSFile(source) if isinstance(source, str) else source)
        index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])

    def load(name: str) -> NDArray[Any]:
        values = file.read([name]).column(0)
        if types.is_decimal(values.type):
            values = values.cast("string").cast("float64")  # the direct cast rounds twice
        return values.to_numpy()

    columns = []
    for field in file.schema_arrow:
        real = any(
            is_(field.type) for is_ in (types.is_integer, types.is_floating, types.is_decimal)
        )
        unused = PANDAS_INDEX if field.name in index else "" if real else f"of type {field.type}"
        columns.append(_column(field.name, partial(load, field.name), options, unused))
    return Table(columns)


def read_excel(source: Source, options: Options) -> Table:
    openpyxl = _require("openpyxl")

    def rows(sheet: Any, show: Callable[[float], str] = repr) -> Iterator[Row]:
        sheet.reset_dimensions()  # some programs record a wrong size
        for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
            if not options.skips(line):
                cells = [
                    "" if v is None else show(v) if type(v) is float else str(v) for v in values
                ]
                yield line, cells if any(cells) else []

    with _reading("the workbook"), ExitStack() as stack:
        file = stack.enter_context(open(source, "rb")) if isinstance(source, str) else source
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = [s for s in book.worksheets if _is_named(s.title, options.sheet)]
        if not sheets:
            names = listing(book.sheetnames)
            raise ReadError(f"there is no sheet {options.sheet!r}; the sheets are {names}")
        heads = [sample(rows(sheet)) for sheet in sheets]
        sizes = [sum(any(map(is_number, cells)) for _, cells in head) for head in heads]
        # The first sheet that is more than a cover with a date or a version on it.
        chosen = next(i for i, size in enumerate(sizes) if size >= min(10, max(sizes)))
        sheet, head = sheets[chosen], heads[chosen]
        layout = find_layout(head, options)
        layout.names += [""] * (max(len(cells) for _, cells in head) - len(layout.names))
        # Only numbers that are stored as text have a notation; the others are written to match.
        typed = sample(row for row in rows(sheet, lambda _: "0") if row[0] >= layout.start)
        notation = choose_notation(typed, options, None)
        grid = gather(rows(sheet, lambda v: repr(v).replace(".", notation.decimal)), layout)
    if len(sheets) > 1:
        others = listing(other.title for other in sheets if other is not sheet)
        layout.notes.append(f"read the sheet {sheet.title!r}; pass --sheet for {others}")
    return build_table(grid, layout, notation, options)


def _is_named(title: str, wanted: str | None) -> bool:
    return wanted is None or title.strip().casefold() == wanted.strip().casefold()
