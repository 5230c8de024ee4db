"""Delimited text as a table: CSV, TSV, columns aligned with spaces, and sheets written out as text.

`read_text` splits the text into cells, `Layout` finds where the table stands among the rows, and
`_build_table` makes its columns.

A row's shape says of each cell whether it is a number, a date, a word or missing. The table is the
first long run of rows of one shape, with the rows around it that hold its kind of values. Above it
are titles, names and units. It ends where only notes follow, or where another table starts.
"""

import io
import re
import shlex
from collections import Counter
from dataclasses import replace
from decimal import Decimal
from functools import cache, partial
from itertools import dropwhile, islice, takewhile

import numpy as np

from .._core.arrays import RealArray
from . import tables
from .cell_kernels import COMMENT, EMPTY, SKIPPED
from .messages import ReadError
from .tables import CellGrid, Cells, InputTable, Notation, ReadOptions, is_number, quoted
from .timeline import is_date

NUMBER, DATE, WORD, BLANK = "ndw-"
_SHORT_TABLE = 3  # rows
_MOST_TITLES = 1000  # rows above a table, or between two
_MOST_LISTED = 30  # lines or cells in a remedy
_MOST_TOTALS = 6  # More rows of numbers than this are no summary below a table.
_DATE = re.compile(
    r"\d{4}([-/:年]|-?[QMW])\d{1,3}(?!\d)|\d+[-/.]\d+[-/.]\d|\d\d?(:\d\d|/\d{4})|"
    r"(\w+,? )?(\d\d?\w{0,2}\W*)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"(r?uary|ch|il|e|y|ust|t|t?ember|ober)?\W+\d",
    re.I,
)
# These are data too, though they cannot be read: #DIV/0!, <0.5, about 3, 1.5* and 7+.
_SPOILED_NUMBER = re.compile(
    r"#[A-Z/0]+[!?]|([<>~≤≥]=?|about|ca\.) ?-?[\d.,]+|-?\d+\.\d+[*?]+|\d+\+"
)
_MOST_DIGITS = 1_000_000
# A comment's mark is not that of a spreadsheet's error, a rank or a colour.
_HASH = rb"#(?!\d+[,;|\s]|N/A|[A-Z/0]+[!?]|[0-9a-fA-F]{6}\b)"
_STAMP = re.compile(r"(1[89]|20)(\d\d){1,3}")
_DATE_NAME = re.compile("date|day|month|year|time", re.I)
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|mean|average|median)\s*:?", re.I)
_SUBTOTAL = re.compile(r"\b((sub)?totals?|(zwischen)?summe|gesamt|(gesamt)?ergebnis)\b", re.I)


def _merged(shape: str, other: str) -> str | None:
    """Return the shape that two rows share, if any. A missing cell goes with every kind."""
    pairs = list(zip(shape, other, strict=False))
    if len(shape) != len(other) or any(a != b and BLANK not in (a, b) for a, b in pairs):
        return None
    return "".join(b if a == BLANK else a for a, b in pairs)


class Layout:
    """The first table from row `first` on: its `names` ("" for none) and its `rows` of data.

    `comments` holds each comment's text by its line. `following` is the next table's row, if any.
    """

    def __init__(
        self, grid: CellGrid, first: int, comments: dict[int, str], options: ReadOptions
    ) -> None:
        self.grid, self.comments, self.options = grid, comments, options
        self.notes: list[str] = []
        self.following: int | None = None
        self._notation, self._gap = Notation(markers=options.missing), grid.after_gap()
        self._kinds = cache(lambda row: "".join(map(self._kind, grid.row(row))))
        start, self.shape = self._first_long_run(first)
        start = self._top(first, start) if options.header is None else first + options.header
        if start == grid.size:
            raise ReadError(f"there is no data below the names on line {grid.lines[-1]}")
        self.names, start = self._names(first, start)
        self.rows = self._rows(start)
        del self._kinds  # This cycle would keep the whole text in memory.

    def _kind(self, cell: str) -> str:
        if self._notation.is_missing(cell):
            return BLANK
        if is_number(cell) or _SPOILED_NUMBER.fullmatch(cell):
            return NUMBER
        return DATE if _DATE.match(cell) else WORD

    def _first_long_run(self, first: int) -> tuple[int, str]:
        """Return the first row of that run, and its shape."""
        start, shapes, sizes = first, {first: self._kinds(first)}, Counter([first])
        for row in range(first + 1, min(first + _MOST_TITLES, self.grid.size)):
            if sizes[start] >= tables.LONG_RUN and NUMBER in shapes[start]:
                break
            start = start if (shared := _merged(shapes[start], self._kinds(row))) else row
            shapes[start], sizes[start] = shared or self._kinds(row), sizes[start] + 1
        if not (valued := [row for row in shapes if NUMBER in shapes[row] or DATE in shapes[row]]):
            return first + 1, BLANK * len(shapes[start])
        best = max(valued, key=lambda row: (NUMBER in shapes[row], sizes[row]))
        alike = (r for r in valued if sizes[r] >= _SHORT_TABLE and shapes[r] == shapes[best])
        return next(alike, best), shapes[best]

    def _words(self, row: int) -> list[str]:
        """Return the text that stands where numbers or dates belong."""
        cells = zip(self.grid.row(row), self._kinds(row), self.shape, strict=False)
        return [c for c, kind, own in cells if own in (NUMBER, DATE) and kind not in (own, BLANK)]

    def _dates(self, row: int) -> list[tuple[str, str]]:
        """Return the text that stands where dates belong, with its kind."""
        cells = zip(self.grid.row(row), self._kinds(row), self.shape, strict=False)
        return [(cell, kind) for cell, kind, own in cells if own == DATE and kind != BLANK]

    def _is_data(self, row: int) -> bool:
        kinds = self._kinds(row)
        pairs = list(zip(kinds, self.shape, strict=False))
        if self.grid.aligned and len(kinds) != len(self.shape):
            return NUMBER in kinds and not self._words(row)
        for cell, kind in self._dates(row):
            return kind == DATE or (kind == WORD and is_date(cell))
        words, numbers = set(self._words(row)), pairs.count((NUMBER, NUMBER))
        if numbers:
            return len(words) <= numbers
        return not words and (kinds != WORD or len(self.shape) == 1)

    def _top(self, first: int, start: int) -> int:
        """Take in the rows of data above the run, which a stray word may have parted from it."""
        if not self.shape.strip(BLANK):
            return start
        for row in range(start - 1, first - 1, -1):
            kinds = self._kinds(row)
            apart = self._gap[row + 1] and not self._gap[row]
            if row + 1 < start and apart and len(self.shape) > 1:
                break
            fits = NUMBER in kinds and _merged(kinds, self.shape)
            # The first rows may be dated in another way, as 2014 is above 2014Q1.
            dated = any(re.match(r"\d.", cell) for cell, _ in self._dates(row))
            dated &= len(self._words(row)) == 1 and (NUMBER, NUMBER) in zip(kinds, self.shape)  # noqa: B905
            if fits or (row + 1 == start and (dated or self._is_data(row))):
                start = row
        return start

    def _names(self, first: int, start: int) -> tuple[list[str], int]:
        grid, width, line = self.grid, len(self.shape), self.grid.lines[start]
        above = range(first, start)
        header = self._header(above) if self.options.header is None else list(above)
        top, rows = [*header, start][0], list(map(grid.row, header))
        if self.options.header is None and not rows:
            if self._is_header(start):
                rows, start = [grid.row(start)], start + 1
            else:
                rows = self._commented_names(line)
        if top > first:
            self.notes.append(f"the lines above line {grid.lines[top]} are left out")
        if not rows:
            if self.options.header is None:
                self.notes.append(f"line {line} is read as data; pass --header if it holds names")
            return [""] * width, start
        if len(rows) > 1:
            self.notes.append(f"the {len(rows)} rows above line {line} are read as the names")
        elif any(map(is_number, rows[0])) and self.options.header is None:
            self.notes.append(f"line {grid.lines[top]} is read as names; pass --no-header if not")
        named = max(map(len, rows))
        parts = zip(*(cells + [""] * (named - len(cells)) for cells in rows), strict=True)
        names = [" ".join(tables.NAME_JOINT.join(filter(None, part)).split()) for part in parts]
        if named == width - 1 and self._has_row_names(start):
            names.insert(int(self.shape.startswith(DATE * 2)), "")  # A date's name serves its time.
        return names, start

    def _header(self, above: range) -> list[int]:
        """Find the rows of names and units, which are as wide as the table.

        The row next to the data may be narrower. It may be a rule or a title, or else the names
        of cells that decimal commas have split, which are then refused.
        """
        width, least = len(self.shape), len(self.shape.rstrip(BLANK))
        rows: list[int] = []
        for row in reversed(above):
            cells, last = self.grid.row(row), row == above[-1]
            filled = sum(map(bool, cells))
            one_short = last and len(cells) == width - 1 and self._kinds(row).strip(BLANK)
            if one_short and self._has_row_names(row + 1):
                return [row]
            wide = len(cells) == width if self.grid.aligned else len(cells) * (1 + last) >= least
            title = filled == 1 and cells[0] and least > 1
            if wide and not title and not (rows and filled > len(self.grid.row(rows[0]))):
                rows.insert(0, row)
            elif not last:
                break
            if self._gap[row]:
                break
        # Below its other names, pandas gives the name of the index a row of its own.
        stub = rows and rows[-1] != above[-1] and len(self.grid.row(above[-1])) == width
        return [*rows, above[-1]] if stub else rows

    def _commented_names(self, line: int) -> list[list[str]]:
        # Aligned names may have commas between them, or hold single spaces if wider ones part them.
        marks = (r",?\s+|,", r"\s{2,}") if self.grid.aligned else [re.escape(self.grid.delimiter)]
        above = reversed([text for at, text in self.comments.items() if at < line])
        rows: list[list[str]] = []
        for text in dropwhile(lambda text: not text, above):
            splits = ([cell.strip(' "') for cell in re.split(mark, text)] for mark in marks)
            cells = next((cells for cells in splits if len(cells) == len(self.shape)), [])
            if not any(cells) or any(map(is_number, cells)):
                break
            rows.insert(0, cells)
        return rows

    def _sample(self, start: int) -> list[list[str]]:
        return list(map(self.grid.row, range(self.grid.size)[start : start + tables.LONG_RUN]))

    def _is_header(self, row: int) -> bool:
        """Recognise the names 0, 1, 2... of pandas; stop at others that may be values."""
        cells, *below = self._sample(row)
        numbers = [c for c, kind in zip(cells, self._kinds(row), strict=True) if kind == NUMBER]
        whole = all(map(str.isdecimal, numbers))
        lasts = [cells[: self.shape.rfind(NUMBER) + 1 or None][-1] for cells in below]
        odd = whole and below and not any(cell.lstrip("-").isdecimal() for cell in lasts)
        counting = list(filter(None, cells)) == list(map(str, range(len(numbers))))
        if odd and counting and len(cells) > 1:
            return True
        if self._words(row) or (odd and numbers and (counting or WORD in self._kinds(row))):
            cell = f"line {self.grid.lines[row]}: {quoted([*self._words(row), *numbers][0])}"
            raise ReadError(f"{cell} may be a name or a value; pass --header or --no-header")
        return False

    def _has_row_names(self, start: int) -> bool:
        """Recognise a first column of row names or dates, which has no cell in the header."""
        rows = self._sample(start)
        if [row[0] for row in rows] == list(map(str, range(1, len(rows) + 1))):
            return True
        # A date and a decimal comma also give one cell too many, the last of them all digits.
        split = all(r[-1].isdecimal() or not r[-1] for r in rows)
        if self.shape.startswith(DATE * 2) and any("." in cell for r in rows for cell in r[2:]):
            split = False
        split |= len(set(map(len, rows))) > 1
        stamped = self.shape[0] != NUMBER or all(_STAMP.fullmatch(row[0]) for row in rows)
        named = self.shape[1:2] != DATE and _DATE_NAME.search(self.grid.row(start - 1)[0])
        return stamped and not (split or named)  # If named, the odd cell is the last.

    def _rows(self, start: int) -> np.ndarray:
        grid, misfit = self.grid, self.grid.misfits(len(self.names))
        # Only these rows can be where the table ends, so no other is looked at alone.
        apart = self._gap & ~np.roll(self._gap, 1)
        suspects = apart | misfit | self._worded()
        heading = [c for at, c in self.comments.items() if at < grid.lines[start] and c][-1:]
        headings = [at for at, text in self.comments.items() if [text] == heading]
        headed = set(np.searchsorted(grid.lines, headings).tolist())
        stop, repeats, seen = grid.size, [], start
        for row in map(int, np.flatnonzero(suspects)):
            if row <= seen:
                continue
            ahead = range(row, min(row + _MOST_TITLES, grid.size))
            text = list(takewhile(lambda other: not self._is_data(other), ahead))
            seen = row + max(len(text) - 1, 0)
            if start and len(text) == 1 and grid.row(row) == grid.row(start - 1):
                inside = row + 1 < grid.size and not self._gap[row]
                if inside and self._stamped_alike(row - 1, row + 1):
                    repeats.append(row)
                    continue
            elif not (row in headed or self._starts_table(row, text, apart[row], misfit[row])):
                if misfit[row] and (not text or seen + 1 < grid.size):
                    break  # It is refused below.
                continue
            stop, self.following = row, row if row + len(text) < grid.size else None
            break
        end, stop = stop, self._without_totals(start, stop)
        if repeats:
            self.notes.append(f"rows left out that repeat the names: {len(repeats):,}")
        if totals := self._subtotals(start, stop, end):
            note = f"left out as totals: lines {tables.listing(grid.lines[totals], str)}"
            self.notes.append(f"{note}; pass --keep-totals if they are data")
        if stop < (self.following or grid.size):
            note = f"left out as totals or notes: from line {grid.lines[stop]} on"
            self.notes.append(f"{note}; pass --keep-totals if they are data")
        left_out = np.array(repeats + totals, int) - start
        rows = np.delete(np.arange(start, stop, dtype=np.int32), left_out)
        if (odd := rows[misfit[rows]]).size:
            lines, cells, width = grid.lines[odd], len(grid.row(odd[0])), len(self.names)
            remedy = f"mend it, or pass --skip {','.join(map(str, lines))} to leave out such lines"
            if 2 * odd.size > rows.size and start and any(self.names):
                remedy = f"mend the header, or pass --skip 1-{grid.lines[start] - 1} to do without"
            elif odd.size > _MOST_LISTED:
                remedy = f"mend the {odd.size:,} such lines"
            cause = f"line {lines[0]} has {cells} cells, but the table has {width}"
            raise ReadError(f"{cause}; {remedy}, or pass --delimiter if cells are split wrongly")
        return rows

    def _worded(self) -> np.ndarray:
        """Mark the rows with text in the first or the last column of numbers."""
        worded = np.zeros(self.grid.size, bool)
        for position in {self.shape.find(NUMBER), self.shape.rfind(NUMBER)} - {-1}:
            cells = self.grid.column(position, slice(None))
            rows = np.flatnonzero(cells.text[cells.starts] >= ord("A"))
            worded[rows[self._notation.parse(cells.take(rows))[1]]] = True
        return worded

    def _starts_table(self, row: int, text: list[int], apart: bool, misfit: bool) -> bool:
        """Tell whether `text`, the rows from `row` that are no data, is more than stray words."""
        if any(len(set(self._words(r))) > 1 and NUMBER not in self._kinds(r) for r in text):
            return True
        if len(self.shape) == 1:
            return apart and (misfit or len(text) > 1)
        return apart and (misfit or bool(text) or not self._stamped_alike(row - 1, row))

    def _stamped_alike(self, *rows: int) -> bool:
        """Tell whether the rows have dates of one kind, if any: 201912 and 1985 are not."""
        cells = [self.grid.row(row)[0] for row in rows]
        return not all(map(_STAMP.fullmatch, cells)) or len(set(map(len, cells))) == 1

    def _without_totals(self, start: int, stop: int) -> int:
        def is_total(row: int) -> bool:
            words = set(filter(_TOTAL.fullmatch, self.grid.row(row)))
            earlier = map(self.grid.row, [row - 1, *range(start, row)[: tables.HEAD_ROWS]])
            return bool(words) and all(map(words.isdisjoint, earlier))  # "Average" may be a label.

        last = range(stop - 1, max(start, stop - _MOST_TITLES), -1)
        below = list(takewhile(lambda row: not self._is_data(row) or is_total(row), last))
        numbered = [row for row in below if NUMBER in self._kinds(row)]
        if numbered and (self.options.keep_totals or len(numbered) > _MOST_TOTALS):
            return numbered[0] + 1
        return stop - len(below)

    def _first_sums(self, start: int, stop: int) -> list[int]:
        """Return the early rows whose last number is, but for rounding, the sum of those above."""
        cells = self.grid.column(max(self.shape.rfind(NUMBER), 0), slice(start, stop))
        notation = tables.COMMA if self.grid.delimiter == ";" else self._notation
        values = np.nan_to_num(notation.parse(cells.take(slice(_MOST_TITLES)))[0])
        with np.errstate(all="ignore"):
            found = np.flatnonzero(abs(values.cumsum() - 2 * values) < abs(values) / 100)
        return (start + found[found > _SHORT_TABLE]).tolist()

    def _subtotals(self, start: int, stop: int, end: int) -> list[int]:
        """Find the totals of groups, if one of them is at an end of the table or is a true sum."""
        top = start - (start > 0 and NUMBER in self._kinds(start - 1))  # It may be in the names.
        sums = self._first_sums(start, stop)
        rows = map(self.grid.row, [top, *sums, *range(stop - 1, end)])
        places = {at for cells in rows for at, cell in enumerate(cells) if _SUBTOTAL.search(cell)}
        totals, group = set[int](), (self.options.group or "").lower()
        places -= {at for at, name in enumerate(self.names) if group and name.lower() == group}
        for at in () if self.options.keep_totals else places:
            cells = self.grid.column(at, slice(top, end))
            names, codes = tables.read_labels(cells.labels())
            worded = np.array([bool(_SUBTOTAL.search(str(name))) for name in [*names, ""]])[codes]
            labels = list(cells.take(worded)) if worded.mean() <= 0.5 else []
            # One such label is a name, as in "Total SA", even if a grand total follows.
            several = len(labels) > len({bool(_TOTAL.fullmatch(label)) for label in labels})
            if several or (labels and any(worded[row - top] for row in sums)):
                totals.update((top + np.flatnonzero(worded)).tolist())
        return sorted(row for row in totals if start <= row < stop)


def _build_table(layout: Layout) -> InputTable:
    grid, rows, names = layout.grid, layout.rows, layout.names
    head = ((int(grid.lines[row]), grid.row(row)) for row in rows[: tables.HEAD_ROWS])
    notation = tables.choose_notation(head, layout.options, grid.delimiter)
    inside = grid.fates[grid.lines[rows[0]] : grid.lines[rows[-1]]]
    table = InputTable([], layout.notes, int(np.count_nonzero(inside == EMPTY)))
    if comments := np.count_nonzero(inside == COMMENT):
        table.notes.append(f"comment lines left out among the data: {comments:,}")
    if table.empty_rows:
        table.notes.append(f"empty rows left out: {table.empty_rows:,}")
    sources = [partial(grid.column, position, rows) for position in range(len(names))]
    if rows.size == 1 and len(names) > 2 and not any(names):
        names, sources = [""], [partial(grid.cells, rows[0])]
        table.notes.append("the only row is read as one series")
    for position, (name, source) in enumerate(zip(names, sources, strict=True), 1):
        present = _present(source(), notation)
        if name or present:
            whole = bool(present) and all(c.removesuffix(".0").isdecimal() for c in present)
            index = position == 1 and whole and not name and any(names)
            unused = tables.PANDAS_INDEX if index else _why_unused(present)
            name = name or str(position)
            numbers = partial(_numbers, name, source, layout, notation)
            labels, sample = partial(_labels, source), partial(np.array, present, object)
            table.columns.append(tables.Column(name, numbers, labels, unused, whole, sample))
    return table


def _labels(source: partial[Cells]) -> tables.Labels:
    return source().labels()


def _present(cells: Cells, notation: Notation) -> list[str]:
    """Sample the cells that are not missing, from all over a column."""
    filled = cells.take(cells.stops > cells.starts)
    for step in (filled.starts.size // tables.SAMPLED_CELLS + 1, 1):
        turn = np.arange(filled.starts.size // step)
        places = turn * step + turn**2 % step  # Even steps may keep to one phase of a cycle.
        present = [c for c in filled.take(places) if not notation.is_missing(c)]
        if len(present) >= tables.SAMPLED_CELLS // 3:
            break
    return present


def _why_unused(present: list[str]) -> str:
    text = [cell for cell in present if not is_number(cell)]
    if 2 * len(text) > len(present):
        return f"text such as {quoted(text[0])}"
    return "" if present else "empty"


def _numbers(name: str, source: partial[Cells], layout: Layout, notation: Notation) -> RealArray:
    cells, lines, rows = source(), layout.grid.lines, layout.rows
    values, bad = notation.parse(cells)
    if bad.size:
        line, (cell,) = lines[rows[min(bad[0], rows.size - 1)]], cells.take(bad[:1])
        words = islice(dict.fromkeys(cells.take(bad)), _MOST_LISTED)
        remedy = " ".join(f"--missing={shlex.quote(word)}" for word in words) + " to leave gaps"
        if is_number(cell) and not notation.grouped:  # No cell had shown the decimal mark.
            remedy = "--decimal point or --decimal comma, and use that mark throughout"
        elif is_number(cell):
            remedy += ", or use one decimal mark throughout"
        elif unused := _why_unused(_present(cells, notation)):
            raise ReadError(f"column {name!r} holds {unused}, not numbers")
        elif 0 < bad[0] < tables.SAMPLED_CELLS and not any(layout.names):
            remedy += f", or --skip 1-{line - 1} if the line holds the columns' names"
        cause = f"line {line}: {quoted(cell)} in column {name!r} is not a number"
        raise ReadError(f"{cause}; pass {remedy}")
    numbers = tables.blank_markers(values, layout.options.missing)
    if layout.options.exact:
        pairs = zip(cells, numbers.tolist(), strict=True)
        return np.array([_exact(notation.literal(cell), value) for cell, value in pairs], object)
    if not layout.options.keep_totals and (end := _end_with_sum(numbers)) is not None:
        remedy = f"pass --skip {lines[rows[end]]} if it is a total, or --keep-totals if it is data"
        raise ReadError(f"line {lines[rows[end]]} holds the sum of column {name!r}; {remedy}")
    return numbers


def _exact(literal: str | None, value: float) -> int | float:
    if literal is None or np.isnan(value):
        return value
    number = Decimal(literal)
    if number.adjusted() > _MOST_DIGITS:
        raise ReadError(f"a count has over {_MOST_DIGITS:,} digits; give logarithms, with --log-w")
    return int(number) if number.is_finite() and number == number.to_integral() else value


def _end_with_sum(values: RealArray) -> int | None:
    """Return the place of a last or first value that is the sum of the others."""
    with np.errstate(all="ignore"):
        half = float(values.sum(where=values == values)) / 2
    for end, rest in ((-1, values[:-1]), (0, values[1:])):
        value = float(values[end])
        equal = rest.size >= 10 and 2 * abs(half - value) < 1e-9 * abs(value)
        # On a coarse grid, an ordinary value can equal the sum by chance.
        if equal and (abs(value) > 2 * np.nanmax(np.abs(rest)) or value != round(value, 6)):
            return end
    return None


def read_text(data: bytes, options: ReadOptions) -> InputTable:
    """Read UTF-8 whose lines are parted by newlines."""
    data = data if data.endswith(b"\n") else data + b"\n"
    fates = np.zeros(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1, np.uint8)
    for lines in options.skip:
        fates[lines.start : lines.stop] = SKIPPED
    comments = {line: text for line, text in _comments(data).items() if not fates[line]}
    fates[list(comments)] = COMMENT
    content = ((n, t) for n, t in enumerate(io.BytesIO(data), 1) if t.strip() and not fates[n])
    head = {line: text.decode() for line, text in islice(content, tables.HEAD_ROWS)}
    delimiter = options.delimiter or tables.choose_delimiter(list(head.values()), options)
    if delimiter == "," and not (options.delimiter or options.decimal or options.several_columns):
        delimiter = tables.settle_commas(head)
        options = options if delimiter == "," else replace(options, decimal=",")

    grid = CellGrid(data, delimiter, fates)
    del data, content  # A large file is held once, not twice.
    if line := grid.stray_quote:
        raise ReadError(f"line {line} has a stray quotation mark; mend it, or pass --skip {line}")
    if not grid.size:
        raise ReadError("there is no data: the input is empty")
    layout = Layout(grid, 0, comments, options)
    for count in range(1, options.table):
        if layout.following is None:
            raise ReadError(f"there is no table {options.table}; the input has {count}")
        layout = Layout(grid, layout.following, comments, options)
    if layout.following is not None:
        note = f"another table starts on line {grid.lines[layout.following]} and is left out"
        layout.notes.append(f"{note}; pass --table {options.table + 1} to read it instead")
    return _build_table(layout)


def _comments(data: bytes) -> dict[int, str]:
    """Find the lines that start with #, or with % if the first line does."""
    mark, pattern = (b"%", b"%") if re.match(rb"\s*%", data) else (b"#", _HASH)
    last = data.find(b"\n", data.rfind(mark)) if mark in data else 0
    found, line, position = {}, 1, 0
    for match in re.compile(rb"(?m)^[ \t]*" + pattern + rb"(.*)").finditer(data, 0, last):
        line, position = line + data.count(b"\n", position, match.start()), match.start()
        found[line] = match[1].decode().lstrip("#%").strip()
    return found
