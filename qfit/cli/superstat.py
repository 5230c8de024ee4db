"""Estimate q, and the time scale on which the inverse temperature changes.

examples:
  qfit superstat prices.csv --column close --log-returns
  qfit superstat waits.csv --local exponential --json
  qfit superstat wind.csv --diff --local-beta beta.csv --plot wind.png
"""

from __future__ import annotations

import argparse
from functools import partial
from typing import TYPE_CHECKING

import qfit

from .._runtime import pd
from . import arguments
from .output import OutputFile, check_plot, csv_cell, printable, save_plot

if TYPE_CHECKING:
    from .inputs import Analysis, Series


def add_arguments(parser: arguments.Parser) -> None:
    arguments.add_series(parser)
    add = (group := parser.add_argument_group("model")).add_argument
    add(
        "--local",
        choices=("gaussian", "exponential"),
        default="gaussian",
        help="the law of the values while beta holds (default: gaussian)",
    )
    add(
        "--timescale",
        type=arguments.number,
        metavar="STEPS",
        help="the time for which beta holds (default: estimated)",
    )
    arguments.add_rounding(group)
    output = arguments.add_output(parser, ("beta", "mixing", "kurtosis"))
    output.add_argument(
        "--local-beta",
        type=OutputFile,
        metavar="FILE",
        help="save beta at each value, with its interval, as CSV",
    )
    arguments.add_input(parser)


def run(args: argparse.Namespace) -> int:
    from .inputs import analyse_each, choose_series

    chosen = choose_series(args, ordered=True)
    check_plot(args, len(chosen))
    if args.local_beta and len(chosen) > 1:
        raise ValueError("--local-beta saves one series; choose it with --column")
    found = analyse_each(chosen, args, partial(_analyse, args))
    save_plot(args, found.drawings, own_figure=True)
    return found.report(args)


def _analyse(args: argparse.Namespace, series: Series) -> Analysis:

    from .inputs import Analysis

    values, index = series.values, None
    if "index" in series.beside:
        index = pd.Index(series.beside["index"], name=printable(series.index_name))
        values = pd.Series(values, index)
    result = qfit.fit_superstatistics(
        values,
        local=args.local,
        timescale=args.timescale,
        nan_policy="omit",
        **arguments.rounding_keywords(args),
    )
    q, time = (result.estimate(name, args.alpha) for name in ("q", "timescale"))
    record = {
        "local": result.local,
        "q": result.q,
        "q_low": q.low,
        "q_high": q.high,
        "timescale": result.timescale,
        "timescale_low": time.low,
        "timescale_high": time.high,
    }
    for name in (
        "mixing", "q_marginal", "cross_check_pvalue", "shuffle_pvalue", "timescale_ratio",
        "kurtosis_timescale", "nobs", "adequate", "reason",
    ):  # fmt: skip
        record[name] = getattr(result, name)
    record |= {"alpha": args.alpha, "status": "ok", "message": " ".join(result.notes) or None}
    record["notes"] = list(result.notes)
    record["comparison"] = result.comparison.reset_index().to_dict("records")
    if args.local_beta:
        frame = result.local_beta_frame(args.alpha)
        frame = frame.rename(index=csv_cell) if frame.index.dtype.kind == "O" else frame
        with open(args.local_beta, "w", encoding="utf-8", newline="") as file:
            frame.to_csv(file, index_label="position" if index is None else csv_cell(index.name))
    return Analysis([record], result.summary(args.alpha), result.plot if args.plot else None)
