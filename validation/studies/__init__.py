"""The studies behind docs/validation.md.

Each module here with a function ``report(quick, figures)`` is one section of the page. It returns
Markdown under a second-level heading, and saves its plots in the folder `figures`, which the page
knows as ``figures/``. In quick mode it only has to show, in a few seconds, that it still runs.
"""

import math
from collections.abc import Callable
from typing import Any


def grid(table: Any, rows: str, columns: str, cell: Callable[[Any], str]) -> str:
    """Return a Markdown table of ``cell(row)``, by two of the columns of a study's table."""
    across = list(dict.fromkeys(table[columns]))
    lines = [
        [f"{_label(rows)} \\ {_label(columns)}", *map(_label, across)],
        ["---", *["--:"] * len(across)],
    ]
    for level, part in table.groupby(rows, sort=False):
        lines.append([_label(level), *map(cell, part.itertuples())])
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def percent(share: float) -> str:
    return f"{100 * share:.1f}"


def number(value: float, decimals: int = 3) -> str:
    return f"{value:.{decimals}f}" if math.isfinite(value) else "∞" if value > 0 else "–"


def _label(value: Any) -> str:
    if isinstance(value, str):
        return "n" if value == "nobs" else value
    return "-∞" if value == -math.inf else f"{value:,g}"
