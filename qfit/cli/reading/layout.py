"""Where the names and the data stand among the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse, islice, zip_longest

from .notation import Notation, is_number
from .table import NAME_JOINT, Options, ReadError, quoted

Row = tuple[int, list[str]]
"""A line's number, counted from 1, and its cells."""

MOST_TITLES = 100


@dataclass
class Layout:
    """The names of the columns ("" for none), and the line of the first row of data."""

    names: list[str]
    start: int
    notes: list[str] = field(default_factory=list)


def filled(cells: Sequence[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))


def extent(cells: Sequence[str]) -> int:
    """Count the cells up to the last one that holds something."""
    return next((i for i in range(len(cells), 0, -1) if cells[i - 1].strip()), 0)


def sample(rows: Iterator[Row], most_rows: int = 400, most_cells: int = 20_000) -> list[Row]:
    """Take enough of the first rows that hold something to tell how a table is written."""
    taken, size = [], 0
    for row in rows:
        if filled(row[1]):
            taken.append(row)
            size += len(row[1])
            if len(taken) >= most_rows or (size >= most_cells and len(taken) >= 10):
                break
    return taken


def find_layout(head: list[Row], options: Options, comment: Sequence[str] = ()) -> Layout:
    """Find the header. `comment` has the cells of a comment just above, which may hold names."""
    if not head:
        raise ReadError("there is no data: the input is empty")
    body = [cells for _, cells in head[len(head) // 2 :]]
    width = Counter(map(extent, body)).most_common(1)[0][0]
    index, notation = None, Notation(markers=options.missing)
    if options.header is not False:
        index = 0 if options.header else _find_header(head, body, notation)
    if index is None:
        if len(comment) == width and not any(map(is_number, comment)):
            return Layout([name.strip() for name in comment], head[0][0])
        usual = Counter(map(len, body)).most_common(1)[0][0]
        note = f"line {head[0][0]} is read as data; pass --header if it holds the columns' names"
        return Layout([""] * usual, head[0][0], [note] * (options.header is None))

    line, cells = head[index]
    names = [" ".join(cell.split()) for cell in cells]
    notes = [f"the names are on line {line}; the lines above it are left out"] * bool(index)
    if not index and not options.header and any(map(is_number, names)):
        notes.append(f"line {line} is read as names; pass --no-header if it is data")
    rest = head[index + 1 :]
    while len(rest) > 2 and _continues_header(rest[0][1], rest[-1][1], notation):
        line, cells = rest.pop(0)
        pairs = zip_longest(names, map(str.strip, cells[: len(names)]), fillvalue="")
        names = [NAME_JOINT.join(filter(None, pair)) for pair in pairs]
        notes.append(f"line {line} is read as a part of the names")
    if not rest:
        raise ReadError(f"there is no data below the names on line {line}")
    if len(names) == width - 1 and _has_row_names([cells for _, cells in rest]):
        names.insert(0, "")
    return Layout(names, rest[0][0], notes)


def _continues_header(cells: list[str], data: list[str], notation: Notation) -> bool:
    """Recognise units or tickers: no number, and words above two numbers or no date above one."""
    if any(map(is_number, cells)) or len(cells) != len(data) or _has_digit(cells[0]):
        return False
    pairs = zip(cells, data, strict=True)
    words = sum(is_number(below) and not notation.is_missing(cell) for cell, below in pairs)
    dated = re.fullmatch(r"\s*\d+[-/.]\d+[-/.]\d.*", data[0]) is not None
    return words > 1 or (dated and (words > 0 or not notation.is_missing(cells[0])))


def _find_header(head: list[Row], body: list[list[str]], notation: Notation) -> int | None:
    def present(position: int) -> list[str]:
        cells = (row[position] for row in reversed(body) if position < len(row))
        return list(islice(filterfalse(notation.is_missing, cells), 20))

    columns = [present(position) for position in range(max(map(len, body)))]
    numeric = {i for i, cells in enumerate(columns) if 2 * sum(map(is_number, cells)) > len(cells)}

    def words(cells: list[str]) -> list[str]:
        """Return the text that stands where numbers belong."""
        cells = [cell for i, cell in enumerate(cells) if i in numeric]
        return [cell for cell in cells if not notation.is_missing(cell) and not is_number(cell)]

    def numbers(cells: list[str]) -> bool:
        return any(is_number(cell) for i, cell in enumerate(cells) if i in numeric)

    top = [cells for _, cells in head[:MOST_TITLES]]

    def keyed(index: int) -> bool:
        """Tell whether a row starts as the next one does but for its digits, as dates do."""
        shapes = [re.sub(r"\d+", "0", cells[0]) for cells in top[index : index + 2]]
        return 0 not in numeric and _has_digit(shapes[0]) and shapes[1:] == shapes[:1]

    def below_titles(index: int) -> bool:
        """Tell whether the rows above are shorter, or are words set apart by an empty line."""
        apart = head[index][0] > head[index - 1][0] + 1 and not _has_digit("".join(top[index]))
        return all(
            (filled(row) < filled(top[index]) or (apart and not numbers(row)))
            and not is_number(row[0])
            for row in top[:index]
        )

    worded = [i for i, cells in enumerate(top) if not numbers(cells) and words(cells)]
    headers = [i for i in worded if not keyed(i) and below_titles(i)]
    if headers:
        return max(headers, key=lambda i: (filled(top[i]), i))

    line, first = head[0]
    if not numbers(first):
        return None if keyed(0) or all(map(notation.is_missing, first)) else 0
    if _is_numbered(first, body) or any(
        len(column) > 1 and all(map(_has_digit, column)) and cell.isalpha() and i not in numeric
        for i, (cell, column) in enumerate(zip(map(str.strip, first), columns, strict=False))
        if not notation.is_missing(cell)
    ):
        return 0  # numbers as names, beside "date" above dates
    lone_zero = first == ["0"] and not any(row[0].strip("-").isdecimal() for row in top[1:])
    if words(first) or lone_zero:
        raise ReadError(
            f"line {line}: {quoted([*words(first), *first][0])} may be a name or a value; pass "
            f"--header or --no-header, or --skip {line} to leave the line out"
        )
    return None


def _has_digit(cell: str) -> bool:
    return re.search(r"\d", cell) is not None


def _is_numbered(first: list[str], body: list[list[str]]) -> bool:
    """Recognise the names 0, 1, 2... that pandas gives to columns that have none."""
    names = first[1:] if first[0] == "" else first
    counting = len(first) > 1 and names == list(map(str, range(len(names))))
    return counting and not all(row[-1].strip().lstrip("-").isdecimal() for row in body)


def _has_row_names(rows: list[list[str]]) -> bool:
    """Recognise the first column of R's tables, which has no cell in the header."""
    first = [row[0] for row in rows]
    counting = first == list(map(str, range(1, len(first) + 1)))
    # A date and a decimal comma also give one cell too many, the last of them all digits.
    split = any(len(row) != len(rows[0]) for row in rows) or all(r[-1].isdecimal() for r in rows)
    return counting or not (split or any(map(is_number, first)))
