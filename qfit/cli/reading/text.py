"""Delimited text: CSV, TSV and tables aligned with spaces."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, takewhile
from typing import IO, Any

from .cells import Grid, build_table, gather
from .layout import Layout, Row, find_layout, sample
from .notation import COMMA, MISSING, POINT, Notation, choose_notation, is_number
from .table import Options, ReadError, Table, quoted

MOST_BYTES = 1 << 30
BULK_BYTES = 1 << 22
"""From this size on, pandas' parser repays the time that its import takes."""

SPACE, UNSPLIT = " ", "\0"
# Not a spreadsheet's error, a rank or a colour.
_COMMENT = re.compile(r"\s*#(?!\d|N/A|[A-Z/0]+[!?]|[0-9a-fA-F]{6}\b)")
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\s*')


def read_bytes(file: IO[bytes]) -> bytes:
    """Read a stream to its end, unless it is longer than the limit."""
    data = io.BytesIO()
    while block := file.read(1 << 24):
        data.write(block)
        if data.tell() > MOST_BYTES:
            raise ReadError("the input is over 1 GiB; save it as a Parquet or .npy file")
    return data.getvalue()


def decoded(data: bytes, options: Options) -> IO[str]:
    return io.TextIOWrapper(io.BytesIO(data), options.encoding, "backslashreplace")


def read_text(file: IO[bytes], options: Options) -> Table:
    data = read_bytes(file)
    csv.field_size_limit(MOST_BYTES)
    top = list(islice(decoded(data, options), 1000))
    if any("\0" in line for line in top):
        raise ReadError(
            "this is not plain text; pass --encoding utf-16 for Unicode text from Windows, "
            "or --format for a binary file"
        )
    if top and (declared := _SEPARATOR_LINE.fullmatch(top[0])):
        skip = [*options.skip, range(1, 2)]
        options = replace(options, delimiter=options.delimiter or declared[1], skip=skip)
    top = [line for number, line in enumerate(top, 1) if line.strip() and not options.skips(number)]
    content = [line for line in top if not _COMMENT.match(line)]
    delimiter = options.delimiter or _choose_delimiter(content[:200], options)

    head = sample(_rows(data, delimiter, options, []))
    if delimiter == "," and not (options.delimiter or options.decimal or options.several_columns):
        delimiter = _settle_commas(head, content)
        if delimiter != ",":
            options = replace(options, decimal=",")
            head = sample(_rows(data, delimiter, options, []))
    above = top[: top.index(content[0])] if content else []
    comment = _split(above[-1].lstrip("# \t"), delimiter) if above else []
    layout = find_layout(head, options, comment)
    body = [row for row in head if row[0] >= layout.start]
    notation = choose_notation(body, options, delimiter)

    grid = None
    if len(data) >= BULK_BYTES and not options.exact:
        grid = _parse_in_bulk(data, delimiter, layout, body, notation, options)
    if grid is None:
        comments: list[int] = []
        grid = gather(_rows(data, delimiter, options, comments), layout, delimiter != SPACE)
        if inside := sum(line > layout.start for line in comments):
            layout.notes.append(f"comment lines left out among the data: {inside:,}")
    return build_table(grid, layout, notation, options)


def _untabbed(line: str) -> str:
    return line.strip().replace("\t", SPACE)


def _split(line: str, delimiter: str) -> list[str]:
    line = _untabbed(line) if delimiter == SPACE else line
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _rows(data: bytes, delimiter: str, options: Options, comments: list[int]) -> Iterator[Row]:
    """Yield each row with its line's number, and add the comments' numbers to `comments`."""
    number = last = 0

    def lines() -> Iterator[str]:
        nonlocal number
        for number, line in enumerate(decoded(data, options), 1):
            if options.skip and options.skips(number):
                continue
            if "#" in line and _COMMENT.match(line):
                comments.append(number)
            elif delimiter == SPACE or line.isspace():
                yield _untabbed(line)
            else:
                yield line

    try:
        for cells in csv.reader(lines(), delimiter=delimiter, skipinitialspace=True, strict=True):
            last = number
            yield number, cells
    except csv.Error as error:
        raise ReadError(
            f"line {last + 1} has a stray quotation mark ({error}); mend it, or pass "
            f"--skip {last + 1}"
        ) from None


def _choose_delimiter(lines: list[str], options: Options) -> str:
    """Of the marks that split most lines, take the one that leaves most digits within numbers."""
    lines = lines[len(lines) // 2 :]
    lines = lines[: max(3, 20_000 // max(map(len, lines), default=1))]
    digits, numeric = {}, {}
    for mark in ("\t", ";", "|", ",", SPACE):
        rows = [_split(line, mark) for line in lines]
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


def _settle_commas(head: list[Row], lines: list[str]) -> str:
    """Tell commas between cells from those within numbers, as in a file of lines such as 1,5."""
    inside = re.compile(r"\d,\d").search
    data = [(line, text) for line, cells in head if inside(text := ",".join(cells))]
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


def _parse_in_bulk(
    data: bytes,
    delimiter: str,
    layout: Layout,
    head: list[Row],
    notation: Notation,
    options: Options,
) -> Grid | None:
    """Parse a file that has one row on each line and nothing to leave out; None for any other."""
    import pandas as pd

    if any(lines.stop > layout.start for lines in options.skip):
        return None

    def body() -> IO[str]:
        stream = decoded(data, options)
        for _ in range(layout.start - 1):
            stream.readline()
        return stream

    stream, size, blanks = body(), 0, 0
    while block := stream.read(1 << 22) + stream.readline():
        if "\0" in block or ("#" in block and re.search(f"(?m)^{_COMMENT.pattern}", block)):
            return None
        size += block.count("\n")
        blanks = block[len(block.rstrip()) :].count("\n")
    size += 1 - blanks

    width = len(layout.names)
    # In a column of labels, NA may be a label.
    numeric = {i for _, cells in head[:10] for i, cell in enumerate(cells) if is_number(cell)}
    version = tuple(map(int, pd.__version__.split(".")[:2]))
    exact: dict[str, Any] = {"float_precision": "round_trip"} if version < (3, 1) else {}
    try:
        frame = pd.read_csv(
            body(),
            sep={SPACE: r"\s+", UNSPLIT: "\x1f"}.get(delimiter, delimiter),
            header=None,
            decimal=notation.decimal,
            skipinitialspace=True,
            keep_default_na=False,
            na_values={i: MISSING if i in numeric else [""] for i in range(width)},
            low_memory=False,  # in pieces, it misses a row that has too many cells
            **exact,
        )
    except pd.errors.ParserError:
        return None
    absent = frame.isna().to_numpy()
    irregular = (
        absent[:, -1].any() if delimiter == SPACE else width > 1 and absent.all(axis=1).any()
    )
    if frame.shape != (size, width) or irregular:
        return None
    columns = [
        cells.to_numpy() if cells.dtype.kind in "iuf" else cells.fillna("").astype(str).tolist()
        for _, cells in frame.items()
    ]
    return Grid(columns, range(layout.start, layout.start + size))
