"""The commands that give one result for each series, or each group: tail, maxima and superstat."""

from __future__ import annotations

import argparse

import qfit

from .._runtime import pd
from ..results.report import Record
from ..tail.record import DatedValues, RepeatedDatesError
from .messages import ReadError, printable
from .output import check_plot, csv_cell, described
from .series import Series, SeriesReport, analyse_each, axis_name, choose_series, reading_options

# These are the columns of CSV.
_ENDING = "llf", "aic", "resolution", "adequate", "cov_type", "status", "alpha", "message"
_EXTREME_COLUMNS = {
    "tail": ("side", "threshold", "*", "nobs", "rate", "extremal_index", "per_year", "years"),
    "maxima": ("side", "*", "nobs"),
}
_SUPERSTAT_COLUMNS = (
    "local", "q", "q_low", "q_high", "timescale", "timescale_low", "timescale_high", "mixing",
    "q_marginal", "cross_check_pvalue", "shuffle_pvalue", "timescale_ratio", "kurtosis_timescale",
    "nobs", "adequate", "reason", "alpha", "status", "message",
)  # fmt: skip


def run_tail(args: argparse.Namespace) -> int:
    roles = {f"exog {name}": name for name in args.exog}
    # Events may share a date, which matters only where clusters are counted in rows.
    chosen = choose_series(args, roles, ordered=isinstance(vars(args).get("run_length"), int))
    check_plot(args, len(chosen))
    return analyse_each(chosen, args, _analyse_extremes).show(args)


run_maxima = run_tail


def _fit_extremes(args: argparse.Namespace, series: Series) -> qfit.TailResult | qfit.MaximaResult:
    x = series.values
    if "dates" in series.beside:
        x = dated = series.values.view(DatedValues)
        dated.dates = series.beside["dates"]
    columns = {printable(name): series.beside[f"exog {name}"] for name in args.exog}
    options = {"side": args.side, "per_year": args.per_year, "cov_type": args.cov_type or "auto"}
    options |= reading_options(args) | {"exog": pd.DataFrame(columns) if columns else None}
    if args.command == "maxima":
        return qfit.fit_maxima(x, args.block, fixed=dict(args.fix), **options)
    if args.resolution is None:  # Clauset's rule has a default of its own.
        del options["resolution"]
    return qfit.fit_tail(x, args.threshold, run_length=args.run_length, pure=args.pure, **options)


def _analyse_extremes(args: argparse.Namespace, series: Series) -> SeriesReport:
    try:
        result = _fit_extremes(args, series)
    except RepeatedDatesError:
        if series.why_repeated:
            raise ReadError(series.why_repeated()) from None
        del series.beside["dates"]  # The user has said that the rows are one series.
        result = _fit_extremes(args, series)
    result.series_name = axis_name(args, series)
    asked: Record = {"p": args.quantile or (), "years": args.return_level or ()}
    record, text = described(result, (*_EXTREME_COLUMNS[args.command], *_ENDING), args, **asked)
    return SeriesReport([record], text, result.plot)


def run_superstat(args: argparse.Namespace) -> int:
    chosen = choose_series(args, ordered=True)
    check_plot(args, len(chosen))
    if args.local_beta and (len(chosen) > 1 or args.group):
        raise ValueError("--local-beta saves one series; choose it with --column, without --group")
    return analyse_each(chosen, args, _analyse_superstat).show(args)


def _analyse_superstat(args: argparse.Namespace, series: Series) -> SeriesReport:
    values, label = series.values, printable(series.index_name or "position")
    if "index" in series.beside:
        values = pd.Series(values, pd.Index(series.beside["index"], name=label))
    options = {"local": args.local, "timescale": args.timescale} | reading_options(args)
    result = qfit.fit_superstatistics(values, **options)
    if args.local_beta:
        frame = result.local_beta_frame(args.alpha)
        frame = frame.rename(index=csv_cell) if frame.index.dtype.kind == "O" else frame
        with open(args.local_beta, "w", encoding="utf-8", newline="") as file:
            frame.to_csv(file, index_label=csv_cell(label))
    record, text = described(result, _SUPERSTAT_COLUMNS, args)
    return SeriesReport([record], text, result.plot)
