"""The command states. It finds its columns by name, and options overrule that."""

import argparse

import numpy as np

import qfit

from ..results.report import Record
from .messages import printable
from .output import Output, check_plot, described
from .reading import read_table, read_whole_text, sources
from .tables import NO_LABEL, Column, InputTable, ReadOptions, read_labels

FittedStates = tuple["qfit.StateCountResult", str, list[str], Record]
"""The result, its title, the reader's notes, and the counts that the record ends with."""

# These are the columns of CSV.
_STATES_COLUMNS = (
    "growth", "q", "q_low", "q_high", "rho", "rho_low", "rho_high", "nobs", "corrections", "n_min",
    "reason", "alpha", "local_rho", "local_rho_low", "local_rho_high", "trend",
)  # fmt: skip


def run_states(args: argparse.Namespace) -> int:
    if args.count and (args.sizes or args.counts or args.log_w or args.se):
        raise ValueError("--count reads symbols, so it takes no option for a table of counts")
    if not args.count and (args.symbols or args.column or args.max_length):
        raise ValueError("--symbols, --column and --max-length need --count")
    if args.symbols and args.column:
        raise ValueError("--symbols splits a text, and --column reads a table; give one of them")
    check_plot(args)
    (path, *others), options = sources(args, several_columns=not args.count, exact=not args.count)
    if others:
        raise ValueError(f"this command reads one file; got {len(others) + 1}")
    fit = _fit_sequence if args.count else _fit_counts
    result, title, notes, counts = fit(args, path, options)
    record, text = described(result, _STATES_COLUMNS, args)
    texts, messages = [f"{printable(title)}\n{text}"], [f"note: {note}" for note in notes]
    return Output([record | counts], texts, [("", result.plot)], messages).show(args)


def _fit_counts(args: argparse.Namespace, path: str, options: ReadOptions) -> FittedStates:
    table = read_table(path, options)
    columns = _count_columns(table, args)
    values = {role: column.numbers() for role, column in columns.items()}
    if len({part.size for part in values.values()}) > 1:
        raise ValueError("the sizes and the counts must be equally many")
    # NaN alone differs from itself, and this works on integers too large for a float.
    complete = np.all([part == part for part in values.values()], axis=0)
    if not (sized := values["N"] != 0).all():  # Tables of integer sequences mostly start so.
        table.notes.append("the row of N = 0 is left out, as it says nothing about growth")
    given = {role: part[complete & sized].tolist() for role, part in values.items()}
    if args.log_w or columns["W"].name.casefold() == "log_w":
        given["log_w"] = given.pop("W")
    result = qfit.fit_state_count(**given, corrections=args.corrections, cumulative=args.cumulative)
    missing = int(np.count_nonzero(~complete))
    names = (columns[role].name for role in "WN")
    title = " against ".join(f"column {name}" if name.isdecimal() else name for name in names)
    title += f"; rows with missing cells left out: {missing:,}" if missing else ""
    return result, title, table.notes, {"missing": missing}


def _count_columns(table: InputTable, args: argparse.Namespace) -> dict[str, Column]:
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


def _fit_sequence(args: argparse.Namespace, path: str, options: ReadOptions) -> FittedStates:
    symbols: np.ndarray | str | list[str]
    if args.column or (text := read_whole_text(path, options)) is None:
        table = read_table(path, options)
        column = table.one(args.column or "*")
        _, symbols = read_labels(column.labels())
        unit, notes = f"cells of {column.name}", table.notes
        if (symbols == NO_LABEL).any():
            raise ValueError(f"column {column.name!r} has empty cells; give them a symbol")
    else:
        unit, notes = args.symbols or ("characters" if args.count == "blocks" else "words"), []
        if unit == "characters":
            symbols = text.replace("\n", "")
        else:
            symbols = text.split() if unit == "words" else text.splitlines()
    counts = qfit.count_states(symbols, args.count, args.max_length)
    title = f"{args.count} of {counts.nobs:,} {unit}"
    result = counts.fit(corrections=args.corrections, cumulative=args.cumulative)
    return result, title, notes, {"symbols": counts.nobs}
