"""Results as text, JSON, CSV and figures, and the check that they may be written.

A command gathers an `Output` and shows it at the end. Its records come from a result's
``to_dict(strict=False)``, since CSV and text tables show infinities. Only `write_json` makes those
null.

An option that names a file to write has the type `OutputFile`. The program then checks before any
work that the file can be written, and that it is no input and no other output.
"""

import csv
import json
import os
import re
import stat
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import IO, Any

from numba.core import event

from .._core.checks import FitError
from .._runtime import __version__
from ..results.plots import literal, pyplot
from ..results.report import Record, as_json
from .messages import BAD_INPUT, NO_ESTIMATE, ReadError, in_flags, printable, say
from .options import OutputFile

_MOST_PANELS = 12  # A taller figure cannot be read.
ESTIMATED = ("ok", "adjusted", "uniform_limit", "power_law_limit", "q_limit")
_NESTED = (list, tuple, dict)  # CSV has no place for these.

Described = tuple[Record, str]
Draw = Callable[..., object]
"""Draws a panel. It takes the keywords `ax` and, if it has several panels, `kind`."""


@dataclass
class Output:
    """What a command found: `records` for JSON and CSV, or else `texts`; and titled `drawings`."""

    records: list[Record] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    drawings: list[tuple[str, Draw]] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    errors: list[BaseException] = field(default_factory=list)

    @contextmanager
    def attempt(self, label: Record, args: Namespace) -> Iterator[None]:
        """Record a failure within the block, so that it stops no other series."""
        try:
            yield
        except ValueError as error:
            self.errors.append(error.with_traceback(None))  # Its frames hold the values.
            status = "unreadable" if isinstance(error, ReadError) else "failed"
            message = in_flags(error, vars(args))
            self.records.append(label | {"q": None, "status": status, "message": message})
            named = ["column"] * (repr(label.get("column")) in message)
            place = [f"{key} {name!r}" for key, name in label.items() if key not in named]
            self.messages.append(": ".join(["error", *place, message]))

    def show(self, args: Namespace, own_figure: bool = True) -> int:
        """Save the figure, print the rest and return the exit code.

        With `own_figure`, a lone drawing makes the whole figure, and not just one panel.
        """
        if (errors := self.errors) and len(errors) == len(self.records):
            # The same objection to every series is an objection to the options.
            same = len(set(map(str, errors))) == 1 and not isinstance(errors[0], FitError)
            if same or len(errors) == 1:
                raise errors[0]
        if args.plot and self.drawings:
            self._save_plot(args, own_figure)
        if args.json or args.csv:
            (write_json if args.json else write_csv)(self.records, sys.stdout)
        elif self.texts:
            print(*self.texts, sep="\n\n")
        for message in dict.fromkeys(self.messages):
            say(message)
        statuses = {record.get("status", "ok") for record in self.records} or {"ok"}
        if "unreadable" in statuses:
            return BAD_INPUT
        return NO_ESTIMATE if statuses.isdisjoint(ESTIMATED) else 0

    def _save_plot(self, args: Namespace, own_figure: bool) -> None:
        kind, count = {"kind": args.plot_kind} if args.plot_kind else {}, len(self.drawings)
        if own_figure and count == 1:
            self.drawings[0][1](**kind)
        else:
            size = (10, 5.6 if count == 1 else 3.6 * count)
            _, axes = pyplot().subplots(count, figsize=size, layout="constrained", squeeze=False)
            for ax, (title, draw) in zip(axes.flat, self.drawings, strict=True):
                draw(ax=ax, **kind)
                ax.set_title(": ".join(filter(None, [literal(printable(title)), ax.get_title()])))
        try:
            pyplot().savefig(args.plot, dpi=200)
        finally:
            pyplot().close()


def arranged(result: Any, columns: Iterable[str], args: Namespace, **asked: object) -> Record:
    """Return a command's `columns` of a result, in their order. JSON has all the rest too.

    A star stands for each estimate, with its error and its interval.
    """
    record = result.to_dict(args.alpha, strict=False, **asked)
    names = [name for name in record if f"{name}_se" in record]
    estimates = [name + end for name in names for end in ("", "_se", "_low", "_high")]
    keys = chain.from_iterable(estimates if name == "*" else [name] for name in columns)
    record |= {"methods": result.methods()} if args.json and args.alone else {}
    return {key: record.get(key) for key in keys} | (record if args.json else {})


def described(result: Any, columns: Iterable[str], args: Namespace, **asked: object) -> Described:
    """Return the record or the summary, whichever is shown, as each finds its own intervals."""
    if args.json or args.csv:
        return arranged(result, columns, args, **asked), ""
    return {"status": getattr(result, "status", "ok")}, result.summary(args.alpha, **asked)


def _all_fields(records: Sequence[Record]) -> list[str]:
    """Return the keys of the longest record, and then those that only others have."""
    longest: Record = max(records, key=len, default={})
    return list(dict.fromkeys(chain(longest, *records)))


def write_json(records: Sequence[Record], file: IO[str]) -> None:
    blank = dict.fromkeys(_all_fields(records))
    rows = (as_json(blank | record) | {"qfit_version": __version__} for record in records)
    print("[", ",\n".join(map(json.dumps, rows)), "]", sep="\n", file=file)


def csv_cell(value: object) -> object:
    if isinstance(value, str):
        # A spreadsheet would run such text as a formula, and may start a cell at a semicolon.
        return re.sub(r"(^|;) *(?=[-=+@])", r"\g<0>'", printable(value))
    return None if value != value else value


def write_csv(records: Sequence[Record], file: IO[str]) -> None:
    nested = {key for record in records for key, value in record.items() if type(value) in _NESTED}
    names = [name for name in _all_fields(records) if name not in nested]
    writer = csv.writer(file, lineterminator="\n")
    if records:
        writer.writerow(names)
    writer.writerows(map(csv_cell, map(record.get, names)) for record in records)


def _text_cell(value: object) -> str:
    if value is None or value != value:
        return ""
    return f"{value:.5g}" if isinstance(value, float) else printable(value)


def format_table(records: Sequence[Record], fields: Sequence[str]) -> str:
    """Align the fields that any record has: text to the left, numbers to the right."""
    columns = []
    for name in fields:
        values = [record.get(name) for record in records]
        cells = [name, *map(_text_cell, values)]
        if any(cells[1:]):
            pad = str.ljust if any(isinstance(value, str) for value in values) else str.rjust
            width = max(map(len, cells))
            columns.append([pad(cell, width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def _identity(file: str | Path | IO[str] | None) -> object:
    """Return what is equal for all paths, links and streams of a file; None for a pipe or tty."""
    try:
        status = os.stat(file if isinstance(file, str | Path) else file.fileno())  # type: ignore[union-attr]
    except (OSError, ValueError, AttributeError):
        # Case is folded since many file systems fold it.
        return os.path.realpath(file).casefold() if isinstance(file, str | Path) else None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def check_outputs(args: Namespace, inputs: Iterable[str]) -> None:
    """Refuse a file that cannot or should not be written, before the work is done."""
    taken = {_identity(sys.stdin if path == "-" else path): "the input" for path in inputs}
    taken.pop(None, None)
    printed = _identity(sys.stdout)
    if _identity(sys.stderr) in taken:  # Even the complaint would alter the input there.
        if printed not in taken:
            print("qfit: error: standard error is the input; redirect it to another file")
        raise SystemExit(BAD_INPUT)
    if printed in taken:
        raise ValueError("standard output is the input; redirect it to another file")
    taken |= {_identity(sys.stderr): "standard error", printed: "standard output"}
    for name, path in vars(args).items():
        if isinstance(path, OutputFile):
            if not Path(path).parent.is_dir() or Path(path).is_dir():
                raise ValueError(f"cannot write {path}: name a file in a folder that exists")
            if (identity := _identity(path)) and identity in taken:
                raise ValueError(f"{path} is {taken[identity]}; write to another file")
            taken[identity] = "also the file of --" + name.replace("_", "-")


def check_plot(args: Namespace, panels: int = 1) -> None:
    if not args.plot:
        if args.plot_kind:
            raise ValueError("--plot-kind needs --plot FILE")
        return
    if panels > _MOST_PANELS:
        raise ValueError(f"--plot draws at most {_MOST_PANELS} series here; choose with --column")
    pyplot().switch_backend("agg")
    formats = pyplot().FigureCanvasBase.get_supported_filetypes()
    if Path(args.plot).suffix[1:].lower() not in formats:
        raise ValueError(f"--plot needs a name that ends in one of .{', .'.join(formats)}")


class _CompilingNotice(event.Listener):
    said = False

    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("qfit.") and not self.said:
            self.said = True
            say("compiling for the first time; the code is kept for later runs")

    def on_end(self, ended: event.Event) -> None:
        pass


def announcing_compilation() -> AbstractContextManager[None]:
    """Say once, within the block, that a kernel is being compiled."""
    return event.install_listener("numba:compile", _CompilingNotice())
