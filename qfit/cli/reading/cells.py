"""From rows of cells to columns of numbers, for text files and sheets alike."""

import re
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .layout import Layout, Row, extent
from .notation import Notation, blank_markers, is_number
from .table import Column, Options, ReadError, Table, listing, quoted

MOST_CELLS = 50_000_000
MOST_DIGITS = 1_000_000
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|mean|average|median)\s*:?", re.I)


@dataclass
class Grid:
    """The data below the header. A column is a list of text, or an array if already parsed."""

    columns: list[Any]
    lines: Sequence[int]
    empty_rows: int = 0


def gather(rows: Iterator[Row], layout: Layout, aligned: bool = True) -> Grid:
    """Sort the cells into columns. Unless `aligned`, an empty cell leaves no trace in its row."""
    width = len(layout.names)
    columns: list[list[str]] = [[] for _ in range(width)]
    lines, empty, pending = array("q"), 0, 0
    while block := list(islice(rows, 256)):
        kept = []
        for line, cells in block:
            if line < layout.start:
                continue
            # A lone "" is how a program writes a missing value in a file of one column.
            if not "".join(cells).strip() and (width > 1 or cells != [""]):
                pending += 1
                continue
            if len(cells) != width:
                if extent(cells) > width or (len(cells) < width and not aligned):
                    raise ReadError(
                        f"line {line} has {extent(cells)} cells, but the table has {width}; pass "
                        "--delimiter if they are split wrongly, or --skip with the lines to leave "
                        f"out (a title, or line {line})"
                    )
                cells = (cells + [""] * width)[:width]
            empty, pending = empty + pending, 0
            kept.append(cells)
            lines.append(line)
        for column, part in zip(columns, zip(*kept, strict=True), strict=False):
            column.extend(part)
        if len(lines) * width > MOST_CELLS:
            raise ReadError(f"there are over {MOST_CELLS:,} cells; save them as Parquet or .npy")
    return Grid(columns, lines, empty)


def build_table(grid: Grid, layout: Layout, notation: Notation, options: Options) -> Table:
    table = Table([], layout.notes, grid.empty_rows)
    if len(grid.lines) == 1 and len(grid.columns) > 2 and not any(layout.names):
        row = [str(cells[0]) for cells in grid.columns]
        grid, layout.names = Grid([row], [grid.lines[0]] * len(row)), [""]
        table.notes.append("the only row is read as one series")
    if grid.empty_rows:
        table.notes.append(f"empty rows left out: {grid.empty_rows:,}")
    if not options.keep_totals and (totals := _drop_totals(grid)):
        lines = listing(totals)
        table.notes.append(f"left out as a total: line {lines}; pass --keep-totals if it is data")
    for position, (name, cells) in enumerate(zip(layout.names, grid.columns, strict=True), 1):
        unused = _why_unused(cells, notation)
        if position == 1 and not name and any(layout.names) and _counts_rows(cells):
            unused = "row numbers"
        if name or unused != "empty":
            name = name or str(position)
            numbers = partial(_numbers, name, cells, grid.lines, notation, options)
            table.columns.append(Column(name, numbers, partial(_labels, cells), unused))
    return table


def _drop_totals(grid: Grid) -> list[int]:
    """Remove the last rows if they alone are labelled as a total or a mean."""
    dropped: list[int] = []
    texts = [cells for cells in grid.columns if isinstance(cells, list)]
    while len(grid.lines) > 1 and any(
        _TOTAL.fullmatch(cells[-1].strip()) and cells.count(cells[-1]) == 1 for cells in texts
    ):
        dropped.insert(0, grid.lines[-1])
        grid.lines = grid.lines[:-1]
        texts = [cells[:-1] for cells in texts]
    if dropped:
        grid.columns = [cells[: len(grid.lines)] for cells in grid.columns]
    return dropped


def _why_unused(cells: Any, notation: Notation) -> str:
    if not isinstance(cells, list):
        return "empty" if np.isnan(cells).all() else ""
    for step in (len(cells) // 30 + 1, 1):
        present = [cell for cell in cells[::step] if not notation.is_missing(cell)]
        if len(present) >= 10:
            break
    if not present:
        return "empty"
    text = [cell for cell in present if not is_number(cell)]
    return f"text such as {quoted(text[0])}" if 2 * len(text) > len(present) else ""


def _counts_rows(cells: Any) -> bool:
    """Tell whether the cells are rising whole numbers, as in a data frame's index."""
    try:
        values = np.asarray(cells, dtype=float)
    except ValueError:
        return False
    return bool((np.diff(values) > 0).all() and (values == values.round()).all())


def _labels(cells: Any) -> NDArray[Any]:
    if isinstance(cells, list):
        return np.array([cell.strip() for cell in cells], dtype=object)
    return cells


def _numbers(
    name: str, cells: Any, lines: Sequence[int], notation: Notation, options: Options
) -> NDArray[Any]:
    values, bad = notation.parse(cells) if isinstance(cells, list) else (cells, None)
    if bad is not None:
        line, cell = lines[bad], quoted(cells[bad])
        remedy = f"--missing={cell} to count it as missing, or --skip {line} to leave the line out"
        if is_number(cells[bad]):
            remedy = "--decimal point or --decimal comma, and use that mark throughout"
        elif unused := _why_unused(cells, notation):
            raise ReadError(f"column {name!r} holds {unused}, not numbers")
        elif bad < 20 and not any(map(is_number, cells[:bad])):
            remedy += f" (--skip 1-{line - 1} if it holds the columns' names)" * (line > 1)
        raise ReadError(f"line {line}: {cell} in column {name!r} is not a number; pass {remedy}")
    values = blank_markers(values, options.missing)
    if options.exact:
        pairs = zip(cells, values.tolist(), strict=True)
        return np.array([_exact(notation.literal(cell), value) for cell, value in pairs], object)
    if not options.keep_totals and _ends_with_sum(values):
        raise ReadError(
            f"line {lines[-1]} holds the sum of column {name!r}; pass --skip {lines[-1]} if it is "
            "a total, or --keep-totals if it is data"
        )
    return values


def _exact(literal: str | None, value: float) -> int | float:
    if literal is None or np.isnan(value):
        return value
    number = Decimal(literal)
    if number.adjusted() > MOST_DIGITS:
        raise ReadError(f"a count has over {MOST_DIGITS:,} digits; give logarithms, with --log-w")
    return int(number) if number.is_finite() and number == number.to_integral() else value


def _ends_with_sum(values: NDArray[Any]) -> bool:
    last, rest = float(values[-1]), values[:-1]
    with np.errstate(all="ignore"):
        if rest.size < 10 or not abs(np.nansum(rest) - last) < 1e-9 * abs(last):
            return False
    # On a coarse grid, an ordinary last value can equal the sum by chance.
    return abs(last) > 2 * np.nanmax(np.abs(rest)) or last != round(last, 6)
