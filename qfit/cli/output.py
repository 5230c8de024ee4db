"""Results as text, JSON, CSV and figures, and messages on standard error."""

import argparse
import csv
import json
import math
import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

NO_ESTIMATE, BAD_INPUT = 1, 2
MOST_PANELS = 12  # a taller figure cannot be read
_NESTED = (list, tuple, dict)  # CSV has no place for them

Record = dict[str, Any]
"""One row of JSON or CSV."""


class OutputFile(str):
    """The type of an option that names a file to write, by which `check_outputs` finds it."""


class Drawing(NamedTuple):
    """A panel of a figure. `draw` takes the keywords `ax` and, if it has several, `kind`."""

    title: str
    draw: Callable[..., object]


def printable(text: object) -> str:
    """Escape line breaks and control codes, which a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def say(message: str) -> None:
    print("qfit:", printable(" ".join(message.splitlines())), file=sys.stderr, flush=True)


def _plain(value: object) -> object:
    """Return a value that strict JSON can hold: None for NaN and the infinities."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if value is None or isinstance(value, str | int):
        return value
    return _plain(value.item()) if hasattr(value, "item") else str(value)


def _with_all_fields(records: Sequence[Record]) -> Iterable[Record]:
    blank = dict.fromkeys(max(records, key=len, default=()))
    for record in records:
        if not record.keys() <= blank.keys():
            blank |= dict.fromkeys(record)
    return (blank | record for record in records)


def write_json(records: Sequence[Record], file: IO[str]) -> None:
    rows = map(_plain, _with_all_fields(records))
    print("[", ",\n".join(map(json.dumps, rows)), "]", sep="\n", file=file)


def csv_cell(value: object) -> object:
    if isinstance(value, str):
        # A spreadsheet would run such text as a formula.
        quote = "'" if value.startswith(("=", "+", "-", "@")) else ""
        return quote + printable(value)
    return None if value != value else value


def write_csv(records: Sequence[Record], file: IO[str]) -> None:
    nested = {key for record in records for key, value in record.items() if type(value) in _NESTED}
    writer = csv.writer(file, lineterminator="\n")
    for index, record in enumerate(_with_all_fields(records)):
        if not index:
            writer.writerow(key for key in record if key not in nested)
        writer.writerow(csv_cell(value) for key, value in record.items() if key not in nested)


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


def show(args: argparse.Namespace, records: Sequence[Record], text: str) -> None:
    if args.json:
        write_json(records, sys.stdout)
    elif args.csv:
        write_csv(records, sys.stdout)
    elif text:
        print(text)


def _identity(file: str | Path | IO[str] | None) -> object:
    """Return what is equal for all paths, links and streams of a file; None for a pipe or tty."""
    try:
        status = os.stat(file if isinstance(file, str | Path) else file.fileno())  # type: ignore[union-attr]
    except (OSError, ValueError, AttributeError):
        # Case is folded since many file systems fold it.
        return os.path.realpath(file).casefold() if isinstance(file, str | Path) else None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def check_outputs(args: argparse.Namespace, inputs: Iterable[str | Path]) -> None:
    """Refuse a file that cannot or should not be written, before the work is done."""
    taken = {_identity(sys.stdin if path == "-" else path): "the input" for path in inputs}
    taken.pop(None, None)
    printed = _identity(sys.stdout)
    if _identity(sys.stderr) in taken:  # where even the complaint would alter it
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


def check_plot(args: argparse.Namespace, panels: int = 1) -> None:
    if not args.plot:
        if getattr(args, "plot_kind", None):
            raise ValueError("--plot-kind needs --plot FILE")
        return
    if panels > MOST_PANELS:
        raise ValueError(f"--plot draws at most {MOST_PANELS} series here; choose with --column")
    from ..results.plots import pyplot

    pyplot().switch_backend("agg")
    formats = pyplot().FigureCanvasBase.get_supported_filetypes()
    if Path(args.plot).suffix[1:].lower() not in formats:
        raise ValueError(f"--plot needs a name that ends in one of .{', .'.join(formats)}")


def save_plot(
    args: argparse.Namespace, drawings: Sequence[Drawing], *, own_figure: bool = False
) -> None:
    """Call each drawing with `ax`, a panel under its title; or let the only one make its figure."""
    if not args.plot or not drawings:
        return
    from ..results.plots import literal, pyplot

    kind = {"kind": args.plot_kind} if getattr(args, "plot_kind", None) else {}
    if own_figure and len(drawings) == 1:
        drawings[0].draw(**kind)
    else:
        size = (10, 5.6 if len(drawings) == 1 else 3.6 * len(drawings))
        _, axes = pyplot().subplots(
            len(drawings), figsize=size, layout="constrained", squeeze=False
        )
        for ax, (title, draw) in zip(axes.flat, drawings, strict=True):
            draw(ax=ax, **kind)
            ax.set_title(": ".join(filter(None, [literal(printable(title)), ax.get_title()])))
    try:
        pyplot().savefig(args.plot, dpi=200)
    finally:
        pyplot().close()


# The library's messages, with the command line's options in place of Python's keywords.

# Remedies that are more than a keyword.
_PHRASES = {
    "pass them as scipy.stats.CensoredData": "mark them as censored with --event or --upper",
    "no data, leave it out": "no data, leave it out with --missing",
    "make those values NaN and pass nan_policy='omit'": "leave it out with --missing",
    "make them NaN and pass nan_policy='omit'": "pass --missing inf",
    "pass their differences, or their log returns": "pass --diff or --log-returns",
    "Fit their differences, or the log returns of prices": "Pass --diff or --log-returns",
    "fit_asymmetric if the two tails differ": "Python's fit_asymmetric if the two tails differ",
    "the differences if the values are levels": "--diff or --log-returns if the values are levels",
    ", with cov_type='cluster' and cov_kwds={'groups': labels}": ", with --cluster",
    "say so with weight_type": "say so with --weight-type",
    "pass x.sort_index()": "leave out --order",
    "look at plot()": "look at --plot",
    "kind='block'": "--bootstrap block",
    "kind='cluster'": "--bootstrap cluster",
    "or pass Python integers or log_w": "or pass logarithms with --log-w",
}
_COMMANDS = {
    "fit_spectrum": "`qfit spectrum`",
    "fit_tail": "`qfit tail`",
    "fit_superstatistics": "`qfit superstat`",
    "fit_binned": "--bins",
    "fit_thresholds": "--thresholds",
    "fit_lags": "--lags",
    "fit_groups": "--group",
}
_KEYWORDS = (
    "dist|threshold|thresholds|resolution|rounding|weights|weight_type|cov_type|estimator|"
    "truncation|maxlags|step|timescale|local|corrections|cumulative|replicates|per_year|run_length|"
    "side"
)
_VALUE = r"""(?:["'](\w+)["']|(None|-?[\d.]+(?:e[-+]?\d+)?(?<!\.))|(?=[\s`,.;]|$))"""


def _option(match: re.Match[str]) -> str:
    value = match[2] or (match[3] or "").replace("None", "none")
    return f"--{match[1].replace('_', '-')} {value}".rstrip()


def in_flags(message: object) -> str:
    """Reword a message. That of a `ReadError` quotes the user's text, and is left alone."""
    text = str(message)
    if type(message).__name__ == "ReadError":  # importing it would import NumPy
        return text
    for phrase, reworded in _PHRASES.items():  # a summary may have wrapped it
        text = re.sub(r"\s+".join(map(re.escape, phrase.split(" "))), reworded, text)
    names = "|".join(_COMMANDS)
    text = re.sub(rf"`?(?:qfit\.)?\b({names})\b(?:\(\))?`?", lambda m: _COMMANDS[m[1]], text)
    text = re.sub(r"""`?fixed=\{["'](\w+)["']: ([^},]+)\}`?""", r"--fix \1=\2", text)
    text = re.sub(r"`?\btruncation=\(([^,]+), ([^)]+)\)`?", r"--truncation \1 \2", text)
    text = re.sub(rf"`?(?<![-\w])({_KEYWORDS})={_VALUE}`?", _option, text)
    text = re.sub(rf"`({_KEYWORDS})`()()", _option, text)
    return text.replace("`fixed`", "--fix")
