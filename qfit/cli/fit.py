"""Estimate q, with its uncertainty, for each series in a file.

examples:
  qfit fit returns.csv
  qfit fit prices.xlsx --column close --log-returns --plot fit.png
  qfit fit prices.csv --column close --log-returns --rolling 500 --step 20 --csv
  qfit fit losses.csv --threshold 10 --gof --compare
  qfit fit survival.csv --dist qexponential --event died
  qfit fit model.safetensors --column '*.weight' --plot layers.pdf
  cut -f 3 log.tsv | qfit fit --json
"""

import argparse
from functools import partial

from . import arguments
from .arguments import natural, number, positive_integer
from .output import Drawing, check_plot, save_plot

_SCANS = ("rolling", "lags", "thresholds", "group")
_CHECKS = ("gof", "compare", "bootstrap")
_ROW_BY_ROW = ("weights", "event", "upper", "bins")
_CLASHES = {
    "diff": (*_ROW_BY_ROW, "pool"),
    "log_returns": (*_ROW_BY_ROW, "pool"),
    "pool": (*_ROW_BY_ROW, "cluster", "group", "rolling", "lags"),
    "bins": ("weights", "resolution", "rounding", "cluster", *_SCANS),
    "event": ("cluster", "rolling", "lags", "weights"),
    "upper": ("cluster", "rolling", "lags", "weights"),
    "thresholds": ("threshold",),
    "maxlags": ("cluster",),
    **dict.fromkeys((*_CHECKS, "plot_kind"), _SCANS),
}


def add_arguments(parser: arguments.Parser) -> None:
    series = arguments.add_series(parser)
    series.add_argument("--pool", action="store_true", help="fit the columns as one sample")

    add = (group := parser.add_argument_group("model")).add_argument
    arguments.add_model(group, "qgaussian, or qexponential with a threshold")
    add("--threshold", type=number, metavar="X", help="fit a q-exponential to the values above X")
    add(
        "--estimator",
        choices=("auto", "ml", "adjusted"),
        help="adjusted errs less in small samples (default: auto, ml where that is finite)",
    )

    add = (group := parser.add_argument_group("kinds of data")).add_argument
    add("--weights", metavar="COLUMN", help="a count or a sampling weight for each value")
    add(
        "--weight-type",
        choices=("auto", "frequency", "sampling"),
        help="what the weights are (default: auto, frequencies if they are whole numbers)",
    )
    add(
        "--truncation",
        type=number,
        nargs=2,
        metavar=("LOW", "HIGH"),
        help="no value outside this range could be observed; -inf or inf leaves a side open",
    )
    arguments.add_rounding(group)
    add = group.add_mutually_exclusive_group().add_argument
    add("--event", metavar="COLUMN", help="1 for an observed value, 0 for a right-censored one")
    add("--upper", metavar="COLUMN", help="the values lie between the fitted column and this one")
    add(
        "--bins",
        nargs=2,
        metavar=("LOW", "HIGH"),
        help="the columns of a histogram's edges; the fitted column then holds its counts",
    )

    add = (group := parser.add_argument_group("errors and checks")).add_argument
    add(
        "--cov-type",
        type=lambda text: {"hc0": "HC0", "hac": "HAC"}.get(text.lower(), text),
        choices=("auto", "nonrobust", "HC0", "HAC", "cluster"),
        help="HC0 allows for a wrong family, and HAC for serial dependence too; the default, auto,"
        " is HAC where the values are dependent",
    )
    add("--maxlags", type=natural, metavar="N", help="use HAC errors of this bandwidth")
    add("--cluster", metavar="COLUMN", help="allow for dependence among rows with the same label")
    add(
        "--bootstrap",
        choices=("parametric", "resampling", "block", "cluster"),
        help="add a bootstrap interval for q",
    )
    add(
        "--gof",
        nargs="?",
        const="ad",
        choices=("ad", "ks", "cvm"),
        help="test the goodness of fit (default: ad, Anderson-Darling)",
    )
    add("--compare", action="store_true", help="compare with rival families, by AIC")
    add(
        "--replicates",
        type=positive_integer,
        default=999,
        metavar="N",
        help="for --bootstrap and --gof (default: 999)",
    )
    arguments.add_seed(group)

    group = parser.add_argument_group("scans")
    group.add_argument("--group", metavar="COLUMN", help="fit or scan the rows of each label")
    add = (scan := group.add_mutually_exclusive_group()).add_argument
    add("--rolling", type=positive_integer, metavar="WINDOW", help="fit each full window")
    arguments.add_list(scan, "--lags", positive_integer, "N", "fit the sums of N successive values")
    arguments.add_list(
        scan, "--thresholds", number, "X", "fit above each X (default: 30 levels)", nargs="*"
    )
    add = group.add_argument
    add("--step", type=positive_integer, metavar="N", help="between windows (default: 1)")

    arguments.add_output(parser, ("density", "ratio", "tail", "qq", "qlog", "profile"))
    arguments.add_input(parser)


def _given(args: argparse.Namespace, names: tuple[str, ...]) -> list[str]:
    values = ((name, getattr(args, name)) for name in names)
    return [name for name, value in values if value is not None and value is not False]


def _check_options(args: argparse.Namespace) -> None:
    for name in _given(args, tuple(_CLASHES)):
        for other in _given(args, _CLASHES[name]):
            raise ValueError(f"--{name} cannot be combined with --{other}".replace("_", "-"))
    if args.step and not args.rolling:
        raise ValueError("--step needs --rolling WINDOW")
    if args.plot and len(_given(args, _SCANS)) > 1:
        raise ValueError("--plot draws one scan, not one for each group; use --csv")
    for option, value in (("--cov-type", args.cov_type), ("--bootstrap", args.bootstrap)):
        if value == "cluster" and not args.cluster:
            raise ValueError(f"{option} cluster needs --cluster COLUMN")
    for name, cov_type in (("maxlags", "HAC"), ("cluster", "cluster")):
        if _given(args, (name,)):
            if args.cov_type not in (None, cov_type):
                raise ValueError(f"--{name} cannot be combined with --cov-type {args.cov_type}")
            args.cov_type = cov_type
    if args.dist is None:
        args.dist = "qexponential" if _given(args, ("threshold", "thresholds")) else "qgaussian"


def run(args: argparse.Namespace) -> int:
    from .fitter import analyse, plot_series, tabulate
    from .inputs import analyse_each, choose_series, pooled

    _check_options(args)
    roles = {
        role: getattr(args, role) for role in ("weights", "event", "upper", "cluster", "group")
    }
    roles |= zip(("low", "high"), args.bins or (), strict=False)
    chosen = choose_series(args, roles, ordered=bool(args.rolling or args.lags))
    chosen = [pooled(chosen)] if args.pool else chosen
    scans, several = _given(args, _SCANS), len(chosen) > 1
    banded = several and not scans and not args.plot_kind
    check_plot(args, 1 if banded else len(chosen))

    tabular = scans == ["group"] or (several and not _given(args, _SCANS + _CHECKS))
    in_words = not (tabular or args.json or args.csv)
    drawn = bool(args.plot) and not banded
    found = analyse_each(chosen, args, partial(analyse, args, in_words=in_words, drawn=drawn))
    if banded and any(record["q"] is not None for record in found.records):
        found.drawings = [Drawing("", partial(plot_series, found.records, args.alpha))]
    save_plot(args, found.drawings, own_figure=not (several or scans))
    return found.report(args, tabulate(found.records, args) if tabular else None)
