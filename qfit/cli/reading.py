"""Users' files as tables of numbers. No format is ever unpickled.

A file's name, or --format, chooses its reader, after any compression or archive is undone. Parquet
files, NumPy arrays and checkpoints go through their usual libraries, and load a column or a tensor
at a time. A sheet of a workbook, a station file of GHCN and a plot file of Grace are written out as
plain text, and then read as any text is.
"""

import argparse
import calendar
import csv
import io
import json
import math
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import fields, replace
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import IO, TYPE_CHECKING

import numpy as np

from .._core.arrays import RealArray
from .._runtime import holding_interrupts, pd
from . import tables
from .delimited import read_text
from .messages import ReadError
from .tables import HEAD_ROWS, LONG_RUN, Column, InputTable, ReadOptions, listing

if TYPE_CHECKING:
    from openpyxl.worksheet.worksheet import Worksheet

Source = str | IO[bytes]

MOST_BYTES = 1 << 30
_MOST_CELLS = 50_000_000
_POINT = "\x01"  # Stored numbers hold this until those typed as text have told the decimal mark.
_UNSAVED = "NaN\x02"
_INDEX = ".safetensors.index.json"
_ALIASES = {"xlsm": "xlsx", "pq": "parquet", "npz": "npy"}
_COMPRESSION = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_REFUSED = {
    "xls xlsb ods numbers": "save the sheet as .xlsx or .csv",
    "pt pth ckpt pkl pickle joblib": "a pickle can run code; save it as .safetensors or .npz",
    "json jsonl h5 hdf5 mat feather": "save it as CSV, Parquet or .npy",
}
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252", "latin_1"]
_GHCN_LINE = re.compile(r"(\w{11})(\d{4})(0[1-9]|1[0-2])([A-Z][\w*]{3})((?:[ \d-]{4}\d).*)")
_GRACE_LABEL = re.compile(r'\n@ *(xaxis|yaxis|s\d+) +(?:label|legend) +"(.*)"')
_HEAD_CHARACTERS = 1 << 16


def _require(module: str) -> ModuleType:
    try:
        with holding_interrupts():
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


def _column(name: str, load: Callable[[], np.ndarray], options: ReadOptions, unused: str) -> Column:
    values = _reading(repr(name))(lambda: load().reshape(-1))

    def numbers() -> RealArray:
        if (array := values()).dtype.kind not in "biuf":
            raise ReadError(f"{name!r} holds {array.dtype} values, not real numbers")
        return tables.blank_markers(array, options.missing)

    return Column(name, numbers, values, unused)


def _unless_real(dtype: np.dtype) -> str:
    return "" if dtype.kind in "iuf" else f"of type {dtype}"


def _read_numpy(source: Source, options: ReadOptions) -> InputTable:
    """Read a .npy or a .npz file, which NumPy tells apart by their content."""
    with _reading("the array or archive"):
        array = np.load(source, "r" if isinstance(source, str) else None, allow_pickle=False)
        if not isinstance(array, np.ndarray):
            return InputTable(list(_members(array, options)), has_rows=False)
    array = array.squeeze()
    named = {name: array[name] for name in array.dtype.names or ()}
    columns = []
    for name, part in named.items() or enumerate(array.T if array.ndim == 2 else [array], 1):
        column = _column(str(name), part.view, options, _unless_real(part.dtype))
        columns.append(replace(column, whole=part.dtype.kind in "iu"))
    return InputTable(columns)


def _members(arrays: np.lib.npyio.NpzFile, options: ReadOptions) -> Iterator[Column]:
    """Yield the arrays of an archive, having read only their headers."""
    for name in arrays:
        with arrays.zip.open(name + ".npy") as file:  # type: ignore[union-attr]
            major = 1 if np.lib.format.read_magic(file) == (1, 0) else 2
            shape, _, dtype = getattr(np.lib.format, f"read_array_header_{major}_0")(file)
        unused = _unless_real(dtype) if shape else "a single value"
        yield _column(name, partial(arrays.__getitem__, name), options, unused)


def read_checkpoint(paths: Sequence[str], options: ReadOptions) -> InputTable:
    """Read the tensors of files or folders. A name that recurs gets its file's before it."""
    safe_open = _require("safetensors").safe_open

    def load(path: str, name: str, first_row: bool = False) -> np.ndarray:
        # The file is opened anew each time, as the pages of an open one would all stay in memory.
        with safe_open(path, "numpy") as file:
            stored = file.get_slice(name)
            if stored.get_dtype().startswith(("F8", "F6_", "F4")):
                raise ReadError(f"{name!r} has 8 bits or fewer: fit the weights before quantising")
            if stored.get_dtype() == "BF16":
                _require("ml_dtypes")  # Its import teaches NumPy the type.
            tensor = stored[:1] if first_row else file.get_tensor(name)
        return tensor if tensor.dtype.kind in "biuf" else tensor.astype(np.float32)

    def why_unused(path: str, name: str, dtype: str, shape: list[int]) -> str:
        if dtype not in ("F16", "BF16", "F32", "F64"):
            return "8 bits or fewer" if dtype.startswith("F") else f"of type {dtype}"
        if np.prod(shape) <= 1:
            return "a single value"
        tensors = (load(path, name, first_row) for first_row in (True, False))
        two_values = all(((t == t.min()) | (t == t.max())).all() for t in tensors)
        return "a mask or a constant" if two_values else ""

    stored = {}
    for path in (file for given in paths for file in shards(given)):
        with _reading(f"the checkpoint {path}"), safe_open(path, "numpy") as file:
            for name in file.keys():  # noqa: SIM118, as it is no dict
                tensor = file.get_slice(name)
                stored[path, name] = why_unused(path, name, tensor.get_dtype(), tensor.get_shape())
    recurring, columns = len({name for _, name in stored}) < len(stored), []
    for (path, name), unused in stored.items():
        label = path + tables.NAME_JOINT + name if recurring else name
        columns.append(_column(label, partial(load, path, name), options, unused))
    return InputTable(sorted(columns, key=_natural_order), has_rows=False)


def _natural_order(column: Column) -> list[str]:
    """Put layer.2 before layer.10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), column.name).split(".")


def _read_parquet(source: Source, options: ReadOptions) -> InputTable:
    parquet, types, arrow = map(_require, ("pyarrow.parquet", "pyarrow.types", "pyarrow"))
    with _reading("the Parquet file"):
        # It gets an open file, since pyarrow would take some names for addresses on a network.
        file = parquet.ParquetFile(arrow.OSFile(source) if isinstance(source, str) else source)
        schema = file.schema_arrow
        saved = schema.pandas_metadata or {}
        kinds = {each.get("field_name"): each["numpy_type"] for each in saved.get("columns", ())}
        periods = {name: kind for name, kind in kinds.items() if str(kind).startswith("period[")}

    def load(position: int, as_labels: bool) -> np.ndarray:
        name = schema.names[position]
        namesakes = schema.names.count(name) > 1
        values = file.read().column(position) if namesakes else file.read([name]).column(0)
        if name in periods:  # These are stored as counts from 1970.
            return pd.PeriodDtype(periods[name]).__from_arrow__(values).to_timestamp().to_numpy()
        if types.is_dictionary(values.type):
            values = values.cast(values.type.value_type)
        if as_labels and not (types.is_timestamp(values.type) or types.is_date(values.type)):
            values = values.cast("large_string").fill_null("")  # Text has no null either.
        elif types.is_decimal(values.type):
            values = values.cast("string").cast("float64")  # The direct cast rounds twice.
        elif types.is_boolean(values.type):
            values = values.cast("int8")
        return values.to_numpy()

    def sample(name: str) -> np.ndarray:
        batch = next(file.iter_batches(HEAD_ROWS, columns=[name]))
        return np.array(batch.column(0).drop_null().to_pylist(), object)

    columns = []
    for position, field in enumerate(schema):
        whole = types.is_integer(field.type) and field.name not in periods
        real = whole or types.is_floating(field.type) or types.is_decimal(field.type)
        unused = "" if real else f"of type {periods.get(field.name, field.type)}"
        unused = tables.PANDAS_INDEX if field.name in saved.get("index_columns", ()) else unused
        column = _column(field.name, partial(load, position, False), options, unused)
        column.whole, column.zone = whole, getattr(field.type, "tz", None)
        column.labels = _reading(repr(field.name))(partial(load, position, True))
        if not (types.is_temporal(field.type) or field.name in periods):
            column.sample = _reading(repr(field.name))(partial(sample, field.name))
        columns.append(column)
    return InputTable(columns)


def _read_excel(file: IO[bytes], options: ReadOptions) -> InputTable:
    with _reading("the workbook"):
        load = _require("openpyxl").load_workbook
        book, saved = load(file, read_only=True), load(file, read_only=True, data_only=True)
        rows = {s.title: partial(_rows, s, saved[s.title]) for s in book.worksheets}
        titles = [s.title for s in book.worksheets if s.sheet_state == "visible"]
        if options.sheet is not None:
            titles = [t for t in rows if t.strip().casefold() == options.sheet.strip().casefold()]
        if not titles:
            raise ReadError(f"there is no sheet {options.sheet!r}; the sheets are {listing(rows)}")
        heads = {title: list(islice(rows[title](), HEAD_ROWS)) for title in titles}
        sizes = {t: sum(any(map(_is_numeric, row)) for row in head) for t, head in heads.items()}
        title = next(t for t in titles if sizes[t] >= min(LONG_RUN, max(sizes.values())))
        text, cells = io.StringIO(), 0
        writer = csv.writer(text, delimiter="\t", lineterminator="\n")
        for row in rows[title]():
            writer.writerow(row if any(row) else ())
            if (cells := cells + len(row)) > _MOST_CELLS:
                raise ReadError(f"there are over {_MOST_CELLS:,} cells; save them as Parquet")
    decimal = tables.choose_notation(enumerate(heads[title], 1), options, None).decimal
    data = text.getvalue().replace(_POINT, decimal)
    table = read_text(data.encode(), replace(options, delimiter="\t", decimal=decimal))
    if others := [other for other in book.sheetnames if other != title and not options.sheet]:
        table.notes.append(f"read the sheet {title!r}; pass --sheet for {listing(others)}")
    if unsaved := data.count(_UNSAVED):
        remedy = "to compute them, open the workbook and save it"
        table.notes.append(f"formulas with no saved value count as missing: {unsaved:,}; {remedy}")
    return table


def _is_numeric(cell: str) -> bool:
    return _POINT in cell or tables.is_number(cell)


def _rows(sheet: "Worksheet", saved: "Worksheet") -> Iterator[list[str]]:
    """Yield each row as text. `saved` is the same sheet with the formulas' results."""
    sheet.reset_dimensions()  # Some programs record a wrong size.
    saved.reset_dimensions()
    results = enumerate(saved.iter_rows(values_only=True))
    for line, cells in enumerate(sheet.iter_rows()):
        values = [cell.value for cell in cells]
        if formulas := [i for i, cell in enumerate(cells) if cell.data_type == "f"]:
            result = next(row for other, row in results if other == line)
            for i in formulas:
                values[i] = _UNSAVED if result[i] is None else result[i]
        yield [_text(value) for value in values]


def _text(value: object) -> str:
    if type(value) is float:
        return repr(value).replace(".", _POINT)
    return "" if value is None else " ".join(str(value).split())


def sources(args: argparse.Namespace, **needs: object) -> tuple[list[str], ReadOptions]:
    """Return the paths and the options that the user gave, with what the command `needs`."""
    if not args.files and (sys.stdin is None or sys.stdin.isatty()):
        raise ValueError("name a file, or pipe the data to standard input")
    given = {each.name: vars(args)[each.name] for each in fields(ReadOptions) if each.name in args}
    return list(dict.fromkeys(args.files)) or ["-"], ReadOptions(**{**given, **needs})


def file_kind(path: str, options: ReadOptions) -> str:
    """Return the format that was asked for, or else the one that the file's name gives."""
    if Path(path).is_dir() or path.endswith(_INDEX):
        return "safetensors"
    named = options.format or Path(path.lower()).suffix[1:]
    kind = _ALIASES.get(named, named)
    for kinds, remedy in _REFUSED.items():
        if kind in kinds.split():
            if_text = "if this one is a table in plain text, pass --format text"
            raise ReadError(f".{kind} files are not read: {remedy} ({if_text})")
    return kind if kind in ("xlsx", "parquet", "npy", "safetensors") else "text"


def is_checkpoint(path: str, options: ReadOptions) -> bool:
    return path != "-" and file_kind(path, options) == "safetensors"


def shards(path: str) -> list[str]:
    """Return the files that `path` stands for: those of a model's folder or index, or itself."""
    if Path(path).is_dir():
        found, indexes = set(Path(path).rglob("*.safetensors")), Path(path).rglob("*" + _INDEX)
        # Weights beside an index, or below it, that it does not list are a second copy.
        for index in sorted(indexes, key=lambda index: (-len(index.parts), index)):
            found = {file for file in found if index.parent not in file.parents}
            found.update(map(Path, shards(str(index))))
        if found:
            return sorted(map(str, found))
        raise ReadError(f"{path} is a directory with no .safetensors file; name the files to read")
    if not path.endswith(_INDEX):
        return [path]
    with _reading(f"the index {path}"):
        names = set(json.loads(Path(path).read_bytes())["weight_map"].values())
        return [str(Path(path).with_name(name)) for name in sorted(names)]


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Say in an error which of several files it is about."""
    try:
        yield
    except ReadError as error:
        raise ReadError(f"{path}: {error}" if path else str(error)) from None


def read_table(path: str, options: ReadOptions) -> InputTable:
    """Read the file at `path`, or standard input for "-"."""
    if is_checkpoint(path, options):
        return read_checkpoint([path], options)
    with _opened(path) as (name, file):
        kind = file_kind(name, options)
        if kind == "safetensors":
            raise ReadError("a checkpoint is read tensor by tensor, so it must be a plain file")
        if kind == "text":
            return read_text(_text_of(file, options).encode(), options)
        if kind == "xlsx":
            return _read_excel(io.BytesIO(_read_bytes(file)), options)
        source = path if name == path != "-" and file.seekable() else io.BytesIO(_read_bytes(file))
        return (_read_numpy if kind == "npy" else _read_parquet)(source, options)


def _text_of(file: IO[bytes], options: ReadOptions) -> str:
    """Return the text, and rewrite a format that its first lines show as a plain table."""
    text = _decode(_read_bytes(file), options)
    if _GHCN_LINE.match(text):
        return _ghcn_days(text)
    if labels := dict(_GRACE_LABEL.findall(text, 0, _HEAD_CHARACTERS)):
        x, y = labels.pop("xaxis", "x"), labels.pop("yaxis", "y")
        names = "  ".join([x, *(labels.values() or [y])])  # The last command becomes a comment.
        return re.sub(r"(?m)^@.*(\n(?![@#]))?", lambda m: f"# {names}\n" if m[1] else "#", text)
    return text


def _ghcn_days(text: str) -> str:
    """Make a row for each day from GHCN-Daily's lines, which hold a month of one element.

    A day has 5 characters for its value and 3 for flags. The second flag marks a failed check.
    """
    days: dict[tuple[str, str], dict[str, str]] = {}
    for station, year, month, element, cells in _GHCN_LINE.findall(text):
        for day in range(calendar.monthrange(int(year), int(month))[1]):
            value, failed = cells[8 * day : 8 * day + 5], cells[8 * day + 6 : 8 * day + 7].strip()
            row = days.setdefault((station, f"{year}-{month}-{day + 1:02}"), {})
            row[element] = "" if failed or value == "-9999" else value
    return pd.DataFrame.from_dict(days, "index").to_csv(index_label=["station", "date"])


def read_whole_text(path: str, options: ReadOptions) -> str | None:
    """Return a file's text. One of another format gives None, and is left for `read_table`."""
    if file_kind(path, options) != "text":
        return None
    with _opened(path) as (name, file):
        return _text_of(file, options) if file_kind(name, options) == "text" else None


def _decode(data: bytes, options: ReadOptions) -> str:
    """Return the text, with a newline for every kind of line end."""
    if options.encoding:
        text = data.decode(options.encoding, "backslashreplace")
    else:
        # A table has too few letters to judge its language by. With a sample of one byte, the
        # library takes the first encoding in which the whole is valid.
        read = partial(_require("charset_normalizer").from_bytes, steps=1, chunk_size=1)
        text = str(read(data, threshold=math.inf, cp_isolation=_ENCODINGS).best())
    if code := re.search(r"[\x00-\x06]", text[:_HEAD_CHARACTERS]):
        raise ReadError(
            f"the control code {code[0]!r} shows a binary format, or damage: save the file as CSV, "
            "Parquet or .npy, or pass --format if it is one that is read under another name"
        )
    text = text.replace("\ufeff", "")  # Files that were joined each keep their byte-order mark.
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _read_bytes(file: IO[bytes]) -> bytes:
    """Read a stream to its end, unless it is longer than the limit."""
    if len(data := file.read(MOST_BYTES + 1)) > MOST_BYTES:
        raise ReadError("the input is over 1 GiB; save it as a Parquet or .npy file")
    return data


@contextmanager
def _opened(path: str) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the name and the content of a file, or of the one that it holds packed."""
    name, suffix = path, Path(path).suffix.lower()
    with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
        if re.search(r"\.(zip|tgz|tar(\.\w+)?)$", path, re.I):
            with _reading(f"the archive {path}"):
                name, file = _only_member(file, suffix)
        elif suffix in _COMPRESSION:
            with _reading(f"the compressed file {path}"):
                packed = _require(_COMPRESSION[suffix]).open(file)
                name, file = Path(path).stem, io.BytesIO(_read_bytes(packed))
        yield name, file


def _only_member(file: IO[bytes], suffix: str) -> tuple[str, IO[bytes]]:
    if suffix == ".zip":
        archive = _require("zipfile").ZipFile(file)
        names, extract = [n for n in archive.namelist() if not n.endswith("/")], archive.open
    else:
        archive = _require("tarfile").open(fileobj=file)
        names, extract = [member.name for member in archive if member.isfile()], archive.extractfile
    names = [name for name in names if not Path(name).name.startswith(".")]  # macOS adds those.
    if len(names) != 1:
        raise ReadError(f"the archive holds {len(names)} files, not one; unpack {listing(names)}")
    return names[0], io.BytesIO(_read_bytes(extract(names[0])))
