"""Estimate q, and the time scale on which the inverse temperature changes.

examples:
  qfit superstat prices.csv --column close --log-returns
  qfit superstat waits.csv --local exponential --json
  qfit superstat wind.csv --diff --local-beta beta.csv --plot wind.png
"""

import argparse
from functools import partial
from typing import TYPE_CHECKING, Any

import qfit

from . import arguments
from .output import check_plot, check_target, save_plot

if TYPE_CHECKING:
    from .series import Analysis


def add_arguments(parser: arguments.Parser) -> None:
    arguments.add_series(parser)
    add = parser.add_argument_group("model").add_argument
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
    output = arguments.add_output(parser, ("beta", "mixing", "kurtosis"))
    output.add_argument(
        "--local-beta", metavar="FILE", help="save beta at each value, with its interval, as CSV"
    )
    arguments.add_input(parser)


def run(args: argparse.Namespace) -> int:
    from .reading import read_table
    from .series import analyse_each

    table = read_table(*arguments.source(args))
    columns = table.select(args.column)
    check_plot(args, len(columns))
    if args.local_beta:
        check_target(args.local_beta, args)
        if len(columns) > 1:
            raise ValueError("--local-beta saves one series; choose it with --column")
    found = analyse_each(table, columns, args, partial(_analyse, args))
    save_plot(args, found.drawings, own_figure=True)
    return found.report(args, table)


def _analyse(args: argparse.Namespace, values: Any) -> "Analysis":
    from .series import Analysis, transform

    result = qfit.fit_superstatistics(
        transform(values, args), local=args.local, timescale=args.timescale, nan_policy="omit"
    )
    q, time = result.conf_int(args.alpha)
    record = {
        "local": result.local,
        "q": result.q,
        "q_low": q[0],
        "q_high": q[1],
        "timescale": result.timescale,
        "timescale_low": time[0],
        "timescale_high": time[1],
    }
    for name in (
        "mixing", "q_marginal", "cross_check_pvalue", "shuffle_pvalue", "timescale_ratio", "nobs"
    ):  # fmt: skip
        record[name] = getattr(result, name)
    record |= {"alpha": args.alpha, "status": "ok", "message": " ".join(result.notes) or None}
    record["comparison"] = result.comparison.reset_index().to_dict("records")
    if args.local_beta:
        with open(args.local_beta, "w", encoding="utf-8", newline="") as file:
            result.local_beta_frame(args.alpha).to_csv(file, index_label="position")
    return Analysis([record], result.summary(args.alpha), result.plot if args.plot else None)
