"""The parser, and the options that several commands share."""

import argparse
import re
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, TypedDict, TypeVar

from .output import BAD_INPUT, OutputFile, say

if TYPE_CHECKING:
    from .layout import Options

Value = TypeVar("Value")
Group = argparse._ArgumentGroup  # argparse has no public name for it

_MOST_COUNT = 2**63 - 1024  # the largest float that NumPy's integers hold
_MARKS = {
    "comma": ",", "point": ".", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " ",
    "none": "\0",
}  # fmt: skip


class Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, and takes -1e-3 and -inf for numbers."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, **settings)
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf)")

    def error(self, message: str) -> NoReturn:
        say(f"error: {message} (see `{self.prog} --help`)")
        self.exit(BAD_INPUT)


def checked(
    convert: Callable[[str], Value], wanted: str, holds: Callable[[Value], object] = lambda _: True
) -> Callable[[str], Value]:
    """Make an argument type whose error says what is wanted."""

    def parse(text: str) -> Value:
        try:
            if holds(value := convert(text)):
                return value
        except (ValueError, LookupError):
            pass
        raise argparse.ArgumentTypeError(f"needs {wanted}; got {text!r}")

    return parse


def separated(convert: Callable[[str], Value]) -> Callable[[str], list[Value]]:
    return lambda text: [convert(item) for item in text.split(",")]


def _lines(text: str) -> range:
    first, dash, last = text.partition("-")
    return range(int(first), int(last if dash else first) + 1)


def _mark(text: str) -> str:
    return _MARKS.get(text.lower(), text)


def _count(text: str, least: int) -> int:
    """Read 100, 100.0 or 1e2. NumPy is imported only once an option needs this."""
    from .._core.checks import whole_number

    return whole_number(int(text) if text.isdecimal() else float(text), "", least, _MOST_COUNT)


number = checked(float, "a number", lambda value: value == value)
positive_integer = checked(lambda text: _count(text, 1), "a whole number above 0")
natural = checked(lambda text: _count(text, 0), "a whole number, 0 or more")


def add_list(
    group: Group,
    name: str,
    convert: Callable[[str], float],
    metavar: str,
    help: str,
    nargs: str = "+",
) -> None:
    """Add an option whose values are separated by spaces or commas."""

    class Join(argparse.Action):
        def __call__(
            self,
            _: argparse.ArgumentParser,
            args: argparse.Namespace,
            lists: Any,
            __: object = None,
        ) -> None:
            setattr(args, self.dest, [value for values in lists for value in values])

    group.add_argument(
        name, type=separated(convert), nargs=nargs, action=Join, metavar=metavar, help=help
    )


def _assignment(text: str) -> tuple[str, float]:
    name, value = text.split("=")
    return name.strip().lower(), float(value)


def add_model(group: Group, default: str) -> None:
    add = group.add_argument
    add("--dist", choices=("qgaussian", "qexponential"), help=f"default: {default}")
    add(
        "--fix",
        type=checked(_assignment, "a name and a number, such as loc=0"),
        action="append",
        default=[],
        metavar="NAME=X",
        help="hold a parameter, as in loc=0; may be repeated",
    )


def add_rounding(group: Group) -> None:
    add = group.add_argument
    add(
        "--resolution",
        type=checked(lambda t: t if t in ("auto", "none") else float(t), "auto, none or a number"),
        metavar="STEP",
        help="the step to which values were rounded, or none (default: auto)",
    )
    add(
        "--rounding",
        choices=("auto", "nearest", "down", "up"),
        help="the way in which they were rounded (default: auto)",
    )


class Rounding(TypedDict):
    resolution: float | str | None
    rounding: str


def rounding_keywords(args: argparse.Namespace) -> Rounding:
    """Return the library's keywords for the options of `add_rounding`."""
    resolution = {None: "auto", "none": None}.get(args.resolution, args.resolution)
    return {"resolution": resolution, "rounding": args.rounding or "auto"}


def add_seed(group: Group) -> None:
    group.add_argument("--seed", type=natural, default=0, help="of the simulations (default: 0)")


def add_series(parser: Parser) -> Group:
    """Add the options that choose and transform series of values."""
    group = parser.add_argument_group("series")
    group.add_argument(
        "-c",
        "--column",
        action="append",
        metavar="NAME",
        help="a column or tensor: its name, its position from 1, or a pattern such as '*.weight'; "
        "may be repeated (default: every numeric one)",
    )
    change = group.add_mutually_exclusive_group().add_argument
    change("--diff", action="store_true", help="use the differences of successive values")
    change("--log-returns", action="store_true", help="use the differences of their logarithms")
    add = group.add_argument
    add("--index", metavar="COLUMN", help="the dates or labels of the rows (default: any dates)")
    add(
        "--order",
        choices=("dates", "file", "reversed"),
        default="dates",
        help="of the rows (default: by their dates, if they have any)",
    )
    add("--date-order", choices=("dmy", "mdy", "ymd"), help="of a date such as 01/02/03")
    return group


def add_input(parser: Parser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="CSV, TSV, a table aligned with spaces, .xlsx, .parquet, .npy, .npz, .safetensors or "
        "a model's folder; - or nothing reads standard input",
    )
    add = parser.add_argument_group("reading the file").add_argument
    add(
        "--format",
        choices=("text", "xlsx", "parquet", "npy", "npz", "safetensors"),
        help="default: from the file's name, or else text",
    )
    add(
        "--delimiter",
        type=checked(_mark, "one character, or a name", lambda m: len(m) == 1 and m not in '"\r\n'),
        metavar="MARK",
        help="comma, semicolon, tab, space, any one character, or none for a single column",
    )
    add(
        "--decimal",
        type=checked(_mark, "point or comma", lambda mark: mark in (".", ",")),
        metavar="MARK",
        help="the decimal mark: point or comma",
    )
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row has names")
    add(
        "--skip",
        type=checked(separated(_lines), "line numbers from 1, such as 1-3,250", _are_lines),
        action="extend",
        default=[],
        metavar="LINES",
        help="line numbers to leave out, such as 1-3,250",
    )
    add(
        "--missing",
        type=str.strip,
        action="append",
        default=[],
        metavar="TEXT",
        help="a cell that stands for a missing value, such as -999; may be repeated",
    )
    add("--keep-totals", action="store_true", help="keep a last row that looks like a total")
    add("--sheet", metavar="NAME", help="of a workbook (default: the first with a table)")
    add("--table", type=positive_integer, default=1, metavar="N", help="of several in one text")
    add(
        "--encoding",
        type=checked(str, "the name of a text encoding", "x".encode),
        metavar="NAME",
        help="such as gbk or cp1251 (default: Unicode, or else Western European)",
    )


def _are_lines(ranges: list[range]) -> bool:
    return all(lines and lines.start > 0 for lines in ranges)


def sources(
    args: argparse.Namespace, *, several_columns: bool = False, exact: bool = False
) -> tuple[list[str], "Options"]:
    """Return the paths and the options that `add_input` asked for."""
    from .layout import Options

    if not args.files and (sys.stdin is None or sys.stdin.isatty()):
        raise ValueError("name a file, or pipe the data to standard input")
    names = ("format", "encoding", "delimiter", "decimal", "header", "skip", "missing", "sheet")
    given = {name: getattr(args, name) for name in (*names, "table", "keep_totals")}
    options = Options(**given, several_columns=several_columns, exact=exact)
    return list(dict.fromkeys(args.files)) or ["-"], options


def source(
    args: argparse.Namespace, *, several_columns: bool = False, exact: bool = False
) -> tuple[str, "Options"]:
    """Return the path and the options, for a command that reads one file."""
    paths, options = sources(args, several_columns=several_columns, exact=exact)
    if len(paths) > 1:
        raise ValueError(f"this command reads one file; got {len(paths)}")
    return paths[0], options


def add_output(parser: Parser, plots: tuple[str, ...] = ()) -> Group:
    group = parser.add_argument_group("output")
    form = group.add_mutually_exclusive_group().add_argument
    form("--json", action="store_true", help="print a list of objects")
    form("--csv", action="store_true", help="print the same fields as CSV")
    group.add_argument(
        "--alpha",
        type=checked(float, "a number between 0 and 1", lambda alpha: 0 < alpha < 1),
        default=0.05,
        help="intervals have the level 1 - ALPHA (default: 0.05)",
    )
    group.add_argument(
        "--plot", type=OutputFile, metavar="FILE", help="save a figure, such as fit.png or fit.pdf"
    )
    if plots:
        group.add_argument("--plot-kind", choices=plots, help="draw this panel alone")
    return group
