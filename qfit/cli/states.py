"""Find q from how the number of states W grows with the size N.

examples:
  qfit states counts.csv
  qfit states islands.csv --sizes area --counts species --corrections 0
  qfit states genome.txt --count blocks --max-length 20
  qfit states novel.txt --count vocabulary --plot growth.png
"""

import argparse
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, NamedTuple

import qfit

from . import arguments
from .output import Drawing, Record, check_plot, printable, save_plot, say, show

if TYPE_CHECKING:
    from .layout import Column, Table


class _Fitted(NamedTuple):
    """A result, and what to say of the input that it came from."""

    result: "qfit.StateCountResult"
    record: Record
    title: str
    notes: list[str]


def add_arguments(parser: arguments.Parser) -> None:
    add = parser.add_argument_group("from a table of counts").add_argument
    add("--sizes", metavar="COLUMN", help="N (default: the column N, or the first numeric one)")
    add("--counts", metavar="COLUMN", help="W (default: the column W, or the second numeric one)")
    add("--log-w", action="store_true", help="the counts are natural logarithms")
    add("--se", metavar="COLUMN", help="standard errors of the counts")
    add(
        "--cumulative",
        action=argparse.BooleanOptionalAction,
        help="whether each count includes the one before (default: judged from the counts)",
    )
    add = parser.add_argument_group("from a sequence of symbols").add_argument
    add(
        "--count",
        choices=("blocks", "vocabulary"),
        help="count the distinct blocks of length N, or the distinct symbols among the first N",
    )
    add(
        "--symbols",
        choices=("characters", "words", "lines"),
        help="of a text file (default: characters without line ends for blocks, words for "
        "a vocabulary)",
    )
    add("-c", "--column", metavar="NAME", help="take the symbols from this column of a table")
    add("--max-length", type=arguments.positive_integer, metavar="N", help="the largest N")
    parser.add_argument(
        "--corrections",
        type=arguments.natural,
        metavar="K",
        help="fit all counts with K finite-size terms; 0 is the plain log-log line "
        "(default: chosen from the data)",
    )
    arguments.add_output(parser, ("counts", "entropy"))
    arguments.add_input(parser)


def run(args: argparse.Namespace) -> int:
    for_table = args.sizes or args.counts or args.log_w or args.se or args.cumulative is not None
    if args.count and for_table:
        raise ValueError("--count reads symbols, so it takes no option for a table of counts")
    if not args.count and (args.symbols or args.column or args.max_length):
        raise ValueError("--symbols, --column and --max-length need --count")
    if args.symbols and args.column:
        raise ValueError("--symbols splits a text, and --column reads a table; give one of them")
    check_plot(args)
    result, record, title, notes = (_fit_sequence if args.count else _fit_table)(args)
    q, rho = (result.estimate(name, args.alpha) for name in ("q", "rho"))
    record = {
        "growth": result.growth,
        "q": result.q,
        "q_low": q.low,
        "q_high": q.high,
        "rho": result.rho,
        "rho_low": rho.low,
        "rho_high": rho.high,
        **{name: getattr(result, name) for name in ("nobs", "corrections", "n_min", "reason")},
        "alpha": args.alpha,
    } | record
    save_plot(args, [Drawing("", result.plot)], own_figure=True)
    show(args, [record], f"{printable(title)}\n{result.summary(args.alpha)}")
    for note in notes:
        say(f"note: {note}")
    return 0


def _fit_table(args: argparse.Namespace) -> _Fitted:
    from .reading import read_table

    table = read_table(*arguments.source(args, several_columns=True, exact=True))
    columns = _choose_columns(table, args)
    values = {role: column.numbers() for role, column in columns.items()}
    if len({part.size for part in values.values()}) > 1:
        raise ValueError("the sizes and the counts must be equally many")
    # NaN alone differs from itself, and this works on integers too large for a float.
    rows = list(zip(*(v.tolist() for v in values.values()), strict=True))
    complete = [row for row in rows if all(value == value for value in row)]
    given = {role: [row[i] for row in complete] for i, role in enumerate(columns)}
    if args.log_w or columns["W"].name.casefold() == "log_w":
        given["log_w"] = given.pop("W")
    result = qfit.fit_state_count(**given, corrections=args.corrections, cumulative=args.cumulative)
    missing = len(rows) - len(complete)
    title = f"{columns['W'].name} against {columns['N'].name}"
    if missing:
        title += f"; rows with missing cells left out: {missing:,}"
    return _Fitted(result, {"missing": missing}, title, table.notes)


def _choose_columns(table: "Table", args: argparse.Namespace) -> dict[str, "Column"]:
    named = {column.name.casefold(): column for column in table.columns}
    named |= {column.name: column for column in table.columns}
    roles = {
        "N": table.one(args.sizes) if args.sizes else named.get("N") or named.get("n"),
        "W": table.one(args.counts) if args.counts else named.get("w") or named.get("log_w"),
    }
    if args.se:
        roles["se"] = table.one(args.se)
    spare = [c for c in table.columns if not c.unused and c not in roles.values()]
    wanted = list(roles.values()).count(None)
    if wanted and len(spare) != wanted:
        raise ValueError(
            "name the columns of N and W with --sizes and --counts, since the file does not have "
            "exactly two of numbers; for a sequence of symbols, pass --count"
        )
    if not wanted and not args.se and named.get("se") in spare:
        table.notes.append("the column 'se' is not used; pass --se se for standard errors")
    return {role: column or spare.pop(0) for role, column in roles.items()}


def _fit_sequence(args: argparse.Namespace) -> _Fitted:
    from .reading import file_kind, read_table, read_whole_text
    from .timeline import NO_LABEL, read_labels

    path, options = arguments.source(args)
    symbols: Iterable[Hashable]
    if args.column or file_kind(path, options) != "text":
        table = read_table(path, options)
        column = table.one(args.column or "*")
        symbols, unit, notes = read_labels(column).codes, f"cells of {column.name}", table.notes
        if (symbols == NO_LABEL).any():
            raise ValueError(f"column {column.name!r} has empty cells; give them a symbol")
    else:
        text, notes = read_whole_text(path, options), []
        unit = args.symbols or ("characters" if args.count == "blocks" else "words")
        if unit == "characters":
            symbols = text.replace("\n", "")
        else:
            symbols = text.split() if unit == "words" else text.splitlines()
    counts = qfit.count_states(symbols, args.count, args.max_length)
    title = f"{args.count} of {counts.nobs:,} {unit}"
    return _Fitted(counts.fit(corrections=args.corrections), {"symbols": counts.nobs}, title, notes)
