"""Fit the tail beyond a threshold, for return levels, value at risk and expected shortfall.

examples:
  qfit tail rain.csv --threshold 30 --per-year 365 --return-level 50 100
  qfit tail prices.csv --column close --log-returns --side lower --quantile 0.01
  qfit tail river.csv --run-length 7D --plot river.png
"""

from __future__ import annotations

import argparse
from functools import partial
from typing import TYPE_CHECKING

import qfit

from .._runtime import pd
from . import arguments
from .output import check_plot, printable, save_plot

if TYPE_CHECKING:
    from .inputs import Analysis, Series


def _threshold(text: str) -> float | str:
    return text if text == "auto" or text.endswith("%") else float(text)


def add_arguments(parser: arguments.Parser) -> None:
    arguments.add_series(parser)
    add = (group := parser.add_argument_group("model")).add_argument
    add(
        "--threshold",
        type=arguments.checked(_threshold, "auto, a number or a share such as 5%"),
        default="auto",
        metavar="X",
        help="a value, or the share of the values to fit, such as 5%% (default: auto)",
    )
    add("--side", choices=("upper", "lower"), default="upper", help="default: upper")
    add(
        "--per-year", type=arguments.number, metavar="N", help="rows a year (default: by the dates)"
    )
    add(
        "--run-length",
        type=lambda text: int(text) if text.isdecimal() else text,
        metavar="N",
        help="fit only the peaks of clusters, which end after so many rows, or a time such as 3D",
    )
    add(
        "--exog",
        action="append",
        default=[],
        metavar="COLUMN",
        help="a covariate of the log scale; may be repeated",
    )
    add("--cov-type", choices=("auto", "nonrobust", "HC0", "HAC"), default="auto")
    arguments.add_rounding(group)
    levels = parser.add_argument_group("levels, beside the usual ones")
    arguments.add_list(levels, "--quantile", arguments.number, "P", "with the shortfall beyond it")
    arguments.add_list(levels, "--return-level", arguments.number, "YEARS", "the return periods")
    arguments.add_output(parser, ("return_level", "q", "mean_excess"))
    arguments.add_input(parser)


def run(args: argparse.Namespace) -> int:
    from .inputs import analyse_each, choose_series

    # Events may share a date, which matters only where clusters are counted in rows.
    roles = {f"exog {name}": name for name in args.exog}
    chosen = choose_series(args, roles, ordered=isinstance(args.run_length, int))
    check_plot(args, len(chosen))
    found = analyse_each(chosen, args, partial(_analyse, args))
    save_plot(args, found.drawings, own_figure=True)
    return found.report(args)


def _fit(args: argparse.Namespace, series: Series) -> qfit.TailResult:
    from .fitter import axis_name

    values, exog = series.values, None
    if series.dates is not None or args.exog:
        values = pd.Series(values, series.dates)
        if args.exog:
            columns = {printable(name): series.beside[f"exog {name}"] for name in args.exog}
            exog = pd.DataFrame(columns, values.index)
    tail = qfit.fit_tail(
        values,
        args.threshold,
        args.side,
        args.per_year,
        args.run_length,
        exog,
        nan_policy="omit",
        cov_type=args.cov_type,
        **arguments.rounding_keywords(args),
    )
    tail.series_name = axis_name(args, series)
    return tail


def _analyse(args: argparse.Namespace, series: Series) -> Analysis:
    from .inputs import Analysis

    tail = _fit(args, series)
    asked = {"p": args.quantile or (), "years": args.return_level or ()}
    record = tail.to_dict(args.alpha, **asked) | {"message": None}
    return Analysis([record], tail.summary(args.alpha, **asked), tail.plot if args.plot else None)
