"""The studies behind docs/validation.md.

Each module here with a function ``report(quick, figures)`` is one section of the page. It returns
Markdown under a second-level heading, and saves its plots in the folder `figures`, which the page
knows as ``figures/``. In quick mode it only has to show, in a few seconds, that it still runs.
"""

import ast
import inspect
import math
import pkgutil
import re
import sys
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple
from unittest import mock

import numpy as np


class Quality(NamedTuple):
    """How good some 95% intervals are. It prints as the coverage in percent / the width."""

    coverage: float
    width: float  # the median, over the central 95% range of the estimates
    score: float  # the mean of the width plus 2 / alpha times the miss

    @classmethod
    def of(cls, value: Any, low: Any, high: Any, truth: float, *, logs: bool = False) -> "Quality":
        """Judge the intervals about some estimates. One that is NaN does not cover."""
        with np.errstate(all="ignore"):
            if logs:
                value, low, high, truth = (
                    np.log(np.maximum(v, 0)) for v in (value, low, high, truth)
                )
            ends = np.nanquantile(value, [0.025, 0.975], method="nearest")
            miss = np.maximum(np.maximum(low - truth, truth - high), 0)
            width = np.nanmedian(high - low) / (ends[1] - ends[0])
            return cls(np.mean(miss == 0), width, np.nanmean(high - low + 40 * miss))

    def __str__(self) -> str:
        return f"{100 * self.coverage:.0f} / {number(self.width, 2)}"


def in_use(constant: str) -> Any:
    """Return the value of a constant, which is written as for `changed`."""
    inline = re.search("{(.*)}", constant)
    return ast.literal_eval(inline[1]) if inline else pkgutil.resolve_name(f"qfit.{constant}")


@contextmanager
def changed(constant: str, value: object) -> Iterator[None]:
    """Give another value to a constant that is not compiled.

    It is written as "package.module.NAME". A number within a function is written in braces, with
    enough code around it to occur just once, as "package.module.function: size / {4}".
    """
    place, _, code = f"qfit.{constant}".partition(": ")
    found = pkgutil.resolve_name(place)
    if not code:
        home, name = place.rsplit(".", 1)
        with ExitStack() as patches:
            for key, module in list(sys.modules.items()):  # Its neighbours may import it by name.
                shares = name[0] != "_" and key.startswith(home.rsplit(".", 1)[0])
                if key == home or (shares and vars(module).get(name) is found):
                    patches.enter_context(mock.patch.object(module, name, value))
            yield
        return
    source, old = textwrap.dedent(inspect.getsource(found)), re.sub("[{}]", "", code)
    if source.count(old) != 1:
        raise ValueError(f"{old!r} must occur once in {place}")
    scope, original = dict(found.__globals__), found.__code__
    exec(source.replace(old, re.sub("{.*}", repr(value), code)), scope)
    found.__code__ = scope[found.__name__].__code__
    try:
        yield
    finally:
        found.__code__ = original


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return a table whose first column is of labels, and the others of numbers."""
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def grid(table: Any, rows: str, columns: str, cell: Callable[[Any], str]) -> str:
    """Return a Markdown table of ``cell(row)``, by two of the columns of a study's table."""
    across = list(dict.fromkeys(table[columns]))
    header = [f"{_label(rows)} \\ {_label(columns)}", *map(_label, across)]
    parts = table.groupby(rows, sort=False)
    return markdown(header, [[_label(at), *map(cell, part.itertuples())] for at, part in parts])


def percent(share: float) -> str:
    return f"{100 * share:.1f}"


def number(value: float, decimals: int = 3) -> str:
    return f"{value:.{decimals}f}" if math.isfinite(value) else "∞" if value > 0 else "–"


def _label(value: Any) -> str:
    if isinstance(value, str):
        return "n" if value == "nobs" else value
    return "-∞" if value == -math.inf else f"{value:,g}"
