"""What a table is made of: columns, cells, numbers and labels.

Every reader returns an `InputTable` of named columns, whose values are loaded on demand. Text has
one parser, `CellGrid`, whose cells stay text until they are asked for. A `Notation` reads them as
people write numbers, with decimal marks, digit groups, signs and missing cells. The delimiter and
the decimal mark are chosen from the first lines, and a file that allows two choices is refused.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from itertools import takewhile

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .._core import FloatArray
from .._core.arrays import RealArray
from .._core.threads import map_chunks
from .cell_kernels import COMMENT, Bytes, Offsets, plain_floats, split_cells
from .messages import ReadError

Times = NDArray[np.datetime64]
NumberedRows = Iterable[tuple[int, list[str]]]
Labels = NDArray[np.generic]
"""A column's cells as they are: UTF-8 bytes or str, "" where missing; or times, or numbers."""

NAME_JOINT = " / "
"""Stands between the parts of a name that a header spreads over several rows."""

PANDAS_INDEX = "the index"
"""Why a column in which pandas saved its index is unused."""

NO_LABEL = -1
"""The code of an empty cell among labels."""

SPACE, UNSPLIT = " ", "\0"
WIDEST = 64  # Labels of up to this many bytes are held at a fixed width, and may be dates.
HEAD_ROWS = 400  # These show how a file is written.
SAMPLED_CELLS = 30  # These show what a column holds.
LONG_RUN = 10  # Fewer rows of numbers may be a title or a cover sheet, or may rise by chance.
_MISSING = re.compile(r"|\.+|-{2,}|\*{2,}|\?|#?n[/.]?a\.?|<na>|-?nan|null|none|(?-i:MM)", re.I)
_REMEMBERED = 4096  # So many distinct cells are kept, so that a common marker is read once.
_DECISIVE = 100  # votes for a decimal mark
_PLAIN = str.maketrans("\u2212\u2013\uff0d\uff0e\u00a0\u202f\u2009\u2019", "---.   '", "$€£¥")
_USUAL = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d{1,3})?")


@dataclass(frozen=True)
class ReadOptions:
    """What the user, or the command, knows about a file."""

    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip: Sequence[range] = ()
    missing: Sequence[str] = ()
    sheet: str | None = None
    table: int = 1
    keep_totals: bool = False
    group: str | None = None  # In this column, "Total" is a group like any other.
    several_columns: bool = False  # The command needs two, so "1,5" is not one number.
    exact: bool = False  # Whole numbers stay Python integers, of any size.


@dataclass(eq=False)
class Column:
    """A column or a tensor. `numbers` has NaN for missing cells; `labels` has cells as written."""

    name: str
    numbers: Callable[[], RealArray]
    labels: Callable[[], Labels]
    unused: str = ""  # why it is not fitted unless it is asked for
    whole: bool = False  # Its first values are whole numbers, as those of dates and IDs are.
    sample: Callable[[], Labels] | None = None  # a few labels, if those are far cheaper than all
    zone: str | None = None  # that of labels which are times in UTC


@dataclass
class InputTable:
    """The columns of a file, and what was left out while reading it."""

    columns: list[Column]
    notes: list[str] = field(default_factory=list)
    empty_rows: int = 0
    has_rows: bool = True  # Unlike tensors, its columns are read side by side.

    def find(self, wanted: str) -> list[Column]:
        """Match by name, in any spelling; then by position from 1; then by part or pattern."""
        for spelling in (str, _words):
            found = [c for c in self.columns if spelling(c.name) == spelling(wanted) != ""]
            if len(found) > 1:
                places = [i for i, column in enumerate(self.columns, 1) if column in found]
                raise ReadError(f"several columns are named {wanted!r}; give one of {places}")
            if found:
                return found
        if wanted.isdecimal() and 1 <= int(wanted) <= len(self.columns):
            return [self.columns[int(wanted) - 1]]
        found = [c for c in self.columns if _words(wanted) in map(_words, _parts(c.name))]
        found = found or [c for c in self.columns if fnmatchcase(c.name.lower(), wanted.lower())]
        if found:
            return self._usable(found) or found
        names = listing(column.name for column in self.columns)
        hint = "" if names.isascii() else "; if those are garbled, pass --encoding, such as gbk"
        raise self._lacking(f"column {wanted!r}; the columns are {names}{hint}")

    def one(self, wanted: str) -> Column:
        first, *others = self.find(wanted)
        if others:
            raise ReadError(f"{wanted!r} matches {len(others) + 1} columns; name one of them")
        return first

    def select(self, wanted: Sequence[str] | None, apart: Collection[Column] = ()) -> list[Column]:
        """Return the columns asked for, or else the numeric ones that have no other role."""
        if wanted:
            return list(dict.fromkeys(column for name in wanted for column in self.find(name)))
        rest = [column for column in self.columns if column not in apart]
        if chosen := self._usable(rest):
            return chosen
        remedy = "; name one with --column to fit it" if any(c.whole for c in rest) else ""
        only = f", only {reasons}" if (reasons := _reasons(self.columns)) else ""
        raise self._lacking(f"column of numbers{only}{remedy}")

    def _lacking(self, what: str) -> ReadError:
        elsewhere = (note for note in self.notes if "--table" in note or "--sheet" in note)
        return ReadError("; ".join([f"there is no {what}", *elsewhere]))

    def _usable(self, columns: list[Column]) -> list[Column]:
        chosen = [column for column in columns if not column.unused]
        if 0 < len(chosen) < len(columns):
            self.notes.append(f"left out {_reasons(columns)}")
        return chosen


def _reasons(columns: list[Column]) -> str:
    return listing((f"{c.name!r} ({c.unused})" for c in columns if c.unused), str, most=4)


def _parts(name: str) -> list[str]:
    """Return each row of a column's name, with and without a unit in brackets."""
    return [*name.split(NAME_JOINT), *re.sub(r"[([][^])]*[])]", "", name).split(NAME_JOINT)]


def _words(name: str) -> str:
    return re.sub(r"[\s_<>#%-]+", "", name.casefold())


def listing(items: Iterable[object], show: Callable[[object], str] = repr, most: int = 8) -> str:
    """Join the first few items, for a message of one line."""
    items = list(items)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(show, items[:most])) + more


def quoted(cell: object) -> str:
    text = str(cell).strip()
    return repr(text if len(text) <= 40 else text[:37] + "...")


@dataclass(frozen=True)
class Cells:
    """Pieces of a text in UTF-8."""

    text: Bytes
    starts: Offsets
    stops: Offsets

    def take(self, index: slice | np.ndarray) -> "Cells":
        return Cells(self.text, self.starts[index], self.stops[index])

    def __iter__(self) -> Iterator[str]:
        text = self.text.data
        for start, stop in zip(self.starts.data, self.stops.data, strict=True):
            yield str(text[start:stop], "utf-8").strip()

    def labels(self) -> Labels:
        sizes = self.stops - self.starts
        if (width := sizes.max(initial=1)) > WIDEST:
            return np.array(list(self), object)
        padded = sliding_window_view(self.text, width)[self.starts]
        for position in range(sizes.min(), width):
            padded[sizes <= position, position] = 0
        return padded.view(f"S{width}").ravel()


class CellGrid:
    """The rows that hold something. `fates` says of each line, from 1, whether to read it."""

    def __init__(self, data: bytes, delimiter: str, fates: Bytes | None = None) -> None:
        if not delimiter.isascii():
            data, delimiter = data.replace(delimiter.encode(), b"\x1f"), "\x1f"
        self.delimiter = delimiter
        self.aligned = delimiter == SPACE  # An empty cell then leaves no trace in its row.
        self.fates = np.zeros(data.count(b"\n") + 1, np.uint8) if fates is None else fates
        self._text = np.zeros(len(data) + WIDEST, np.uint8)
        self._ends = np.empty(len(data) + 1, np.int32)  # Only its filled part takes memory.
        firsts, lines = (np.empty(self.fates.size, np.int32) for _ in range(2))
        source = np.frombuffer(data, np.uint8)
        self.size, self.stray_quote = split_cells(
            source, ord(delimiter), self.fates, self._text, self._ends, firsts, lines
        )
        self._firsts, self.lines = firsts[: self.size + 1], lines[: self.size]

    def cells(self, row: int) -> Cells:
        ends = self._ends[self._firsts[row] : self._firsts[row + 1] + 1]
        return Cells(self._text, ends[:-1], ends[1:])

    def row(self, row: int) -> list[str]:
        return list(self.cells(row))

    def column(self, position: int, rows: slice | Offsets) -> Cells:
        """Return a column's cells; that of a row too short to have it is empty."""
        cells, beyond = self._firsts[:-1][rows] + position, self._firsts[1:][rows]
        starts = self._ends[np.minimum(cells, beyond)]
        return Cells(self._text, starts, self._ends[np.minimum(cells + 1, beyond)])

    def misfits(self, width: int) -> np.ndarray:
        """Mark the rows that have something beyond `width` cells, or if aligned have fewer."""
        last, beyond = self._firsts[:-1] + width, self._firsts[1:]
        misfit = last != beyond
        if not self.aligned:
            starts = np.minimum(last, beyond)[misfit]
            misfit[misfit] = self._ends[starts] < self._ends[beyond[misfit]]
        return misfit

    def after_gap(self) -> np.ndarray:
        """Mark the rows below an empty line or a comment."""
        return self.fates[self.lines - 1] >= COMMENT


@cache
def _grammar(decimal: str, grouped: bool) -> re.Pattern[str]:
    """Spaces and apostrophes may part the thousands, and if `grouped` so may the other mark."""
    groups = " '" + (".,".replace(decimal, "") if grouped else "")
    whole = rf"[1-9]\d{{0,2}}(?:[{groups}]\d{{2}})*(?:[{groups}]\d{{3}})+|\d*"
    return re.compile(rf"([-+]?) ?({whole})(?:[{decimal}](\d*))?(?:[eEdD]([-+]?\d{{1,9}}))? ?(%?)")


@dataclass(frozen=True)
class Notation:
    """How one file writes numbers."""

    decimal: str = "."
    grouped: bool = False  # The other mark is known to separate thousands.
    markers: Sequence[str] = ()  # the user's own words for a missing value

    def is_missing(self, cell: str) -> bool:
        return bool(_MISSING.fullmatch(cell)) or cell in self.markers

    def literal(self, cell: str) -> str | None:
        """Return the number in `cell` as Python writes it, or None if it holds none."""
        text = cell.translate(_PLAIN).strip()
        if text.lstrip("+-").casefold() in ("inf", "infinity"):
            return "-inf" if text[0] == "-" else "inf"
        if text.startswith("(") and text.endswith(")"):
            text = "-" + text[1:-1]
        elif text.endswith("-"):
            text = "-" + text[:-1]
        match = _grammar(self.decimal, self.grouped).fullmatch(text)
        if not match or not (match[2] or match[3]):
            return None
        sign, whole, fraction, exponent, percent = match.groups("")
        digits = whole if whole.isdecimal() else re.sub(r"\D", "", whole)
        return f"{sign}{digits}.{fraction}e{int(exponent or 0) - (2 if percent else 0)}"

    def parse(self, cells: Cells) -> tuple[FloatArray, NDArray[np.intp]]:
        """Return the nearest floats, and the places of the cells that hold other text."""
        text, starts, stops, point = cells.text, cells.starts, cells.stops, ord(self.decimal)
        values = np.empty(starts.size)
        map_chunks(lambda i: plain_floats(text, starts[i], stops[i], point, values[i]), values.size)
        others = np.flatnonzero(np.isnan(values) & (stops > starts))
        read = lru_cache(_REMEMBERED)(lambda c: "nan" if self.is_missing(c) else self.literal(c))
        literals = np.fromiter(map(read, cells.take(others)), object, others.size)
        with np.errstate(over="ignore"):  # Counts of states can pass the largest float.
            values[others] = literals.astype(float)
        return values, others[~literals.astype(bool)]


POINT, COMMA = Notation(".", True), Notation(",", True)


def is_number(cell: str) -> bool:
    """Tell whether `cell` is a number with either decimal mark."""
    return bool(_USUAL.fullmatch(cell) or POINT.literal(cell) or COMMA.literal(cell))


def blank_markers(values: RealArray, markers: Sequence[str]) -> RealArray:
    """Turn the values that stand for a missing one, such as -999, into NaN."""
    for marker in markers:
        with suppress(ValueError):
            value = float(marker.replace(",", "."))  # "inf" stands for both infinities.
            marked = np.isinf(values) if value == np.inf else values == value
            values = np.where(marked, np.nan, values)
    return values


def choose_notation(rows: NumberedRows, options: ReadOptions, delimiter: str | None) -> Notation:
    """Take the decimal mark from the cells that can be read in only one way."""
    if options.decimal:
        return Notation(options.decimal, True, options.missing)
    votes = {".": 0, ",": 0}
    doubtful: dict[int, tuple[int, str]] = {}
    whole = set()
    for line, cells in rows:
        if abs(votes["."] - votes[","]) > _DECISIVE:
            break
        for position, cell in enumerate(cells):
            point, comma = POINT.literal(cell), COMMA.literal(cell)
            if bool(point) != bool(comma):
                votes["." if point else ","] += 1
            elif point != comma:
                doubtful.setdefault(position, (line, cell))
            elif point:
                whole.add(position)
    if any(votes.values()):
        return Notation(max(votes, key=votes.__getitem__), True, options.missing)
    for position, (line, cell) in doubtful.items():
        # Beside 987, 1.234 is as likely to be a thousand and more.
        mixed = position in whole and delimiter in (";", "\t")
        if mixed or ("," in cell and delimiter != ";"):
            raise ReadError(
                f"line {line}: the mark in {quoted(cell)} may separate decimals or thousands; "
                "pass --decimal point or --decimal comma"
            )
    decimal = "," if any("," in cell for _, cell in doubtful.values()) else "."
    return Notation(decimal, False, options.missing)


def choose_delimiter(lines: list[str], options: ReadOptions) -> str:
    """Of the marks that split most lines, take the one that leaves most digits within numbers."""
    lines = lines[len(lines) // 2 :]
    lines = lines[: max(3, 20_000 // max(map(len, lines), default=1))]
    digits, numeric = {}, {}
    for mark in ("\t", ";", "|", ",", SPACE):
        grid = CellGrid("".join(lines).encode(), mark)
        rows = list(map(grid.row, range(grid.size)))
        if 2 * sum(len(cells) > 1 for cells in rows) > len(rows):
            cells = [cell for row in rows for cell in row]
            numbers = list(filter(is_number, cells))
            digits[mark] = sum(map(str.isdecimal, "".join(numbers)))
            numeric[mark] = len(numbers) == len(cells)
    if options.decimal == "," and not any('"' in line for line in lines):
        digits.pop(",", None)
    # Dates and names hold spaces too.
    if len(digits) > 1 and not numeric.get(SPACE):
        digits.pop(SPACE, None)
    return max(digits, key=digits.__getitem__, default=UNSPLIT)


def settle_commas(head: dict[int, str]) -> str:
    """Tell commas between cells from those within numbers, as in a file of lines such as 1,5."""
    inside = re.compile(r"\d,\d").search
    lines = list(head.values())
    data = [(line, text.strip()) for line, text in head.items() if inside(text)]
    if not data or any(re.search(r'\d(, |")', line) for line in lines[-5:]):
        return ","
    line, example = data[0]
    # "x,y" names two columns, but "Speed, m/s" may name one.
    above = takewhile(lambda text: not inside(text), lines)
    named = any(re.search(r",[^\s,]", text) for text in above)
    words = [word for _, text in data for word in text.split(SPACE) if "," in word]
    if "." not in "".join(words) and all(map(COMMA.literal, words)):
        # Few whole numbers are written as -0, or with a leading zero.
        if not named and any(re.match(r"-0,|.*,0\d", word) for word in words):
            return SPACE if SPACE in example.strip() else UNSPLIT
        remedy = "--decimal comma"
    elif all(POINT.literal(text) for _, text in data):
        remedy = "--delimiter none"
    else:
        return ","
    if named and not (remedy == "--decimal comma" and any(w.startswith("-0,") for w in words)):
        return ","
    raise ReadError(
        f"line {line}: the comma in {quoted(example)} may be part of a number or lie between "
        f"cells; pass {remedy} or --delimiter comma"
    )


def coarsest(times: Times) -> Times:
    """Return the times in days or seconds if that loses nothing, so that they print briefly."""
    shorter = (times.astype(f"datetime64[{unit}]") for unit in "Ds")
    return next((short for short in shorter if np.array_equal(short, times, equal_nan=True)), times)


def read_labels(cells: Labels) -> tuple[np.ndarray, NDArray[np.intp]]:
    """Return a column's distinct labels in order, and the place of each row's, or `NO_LABEL`.

    Labels are told apart as they are written. They become numbers only if they print the same.
    """
    if cells.dtype.kind == "O":  # A dictionary is far quicker than sorting objects.
        places: dict[object, int] = {}
        codes = np.fromiter((places.setdefault(c, len(places)) for c in cells), np.intp, cells.size)
        distinct = np.fromiter(places, object)
    else:
        distinct, codes = np.unique(cells, return_inverse=True)
    texts = list(map(_text, coarsest(distinct) if distinct.dtype.kind == "M" else distinct))
    names = _as_numbers(sorted(set(texts) - {""}))
    place = {str(name): position for position, name in enumerate(names)} | {"": NO_LABEL}
    return names, np.array([place[text] for text in texts])[codes]


def _text(label: object) -> str:
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace").strip()
    return "" if label is None or label != label else str(label).strip()


def _as_numbers(texts: list[str]) -> np.ndarray:
    """Sort the labels as numbers if they are, so that 2 comes before 10."""
    for kind in (int, float):
        with suppress(ValueError):
            numbers = sorted(map(kind, texts))
            if set(map(str, numbers)) == set(texts) and all(abs(n) < 2**53 for n in numbers):
                return np.array(numbers)
    with suppress(ValueError):
        texts = sorted(texts, key=float)
    return np.array(texts, object)
