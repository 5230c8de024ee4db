"""The command fit: one fit for each series of a file, or a scan of each.

It computes only what it will show, which is the summary or the records. A record is the result's
`to_dict`, with the command's columns first. A scan has the rows of `to_frame` instead, since
`to_dict` would find three intervals and a test for every window.
"""

from __future__ import annotations

from argparse import Namespace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

import qfit

from .._core.arrays import RealArray
from .._runtime import holding_interrupts, pd
from ..results.plots import plot_band
from ..results.report import Record, format_level, format_pvalue
from ..results.result import describe_errors
from . import series as inputs
from .messages import printable
from .output import ESTIMATED, arranged, check_plot, format_table
from .series import Series, SeriesReport
from .tables import coarsest

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from scipy.stats import CensoredData

_SCANS = ("rolling", "lags", "thresholds", "group")
_CHECKS = ("gof", "compare", "bootstrap")
_ROW_BY_ROW = ("weights", "event", "upper", "bins")
_CLASHES = {
    **dict.fromkeys(("diff", "log_returns"), (*_ROW_BY_ROW, "pool")),
    "pool": (*_ROW_BY_ROW, "cluster", "group", "rolling", "lags"),
    "bins": ("weights", "resolution", "rounding", "cluster", *_SCANS),
    **dict.fromkeys(("event", "upper"), ("cluster", "rolling", "lags", "weights")),
    "thresholds": ("threshold",),
    "maxlags": ("cluster",),
    **dict.fromkeys((*_CHECKS, "plot_kind"), _SCANS),
}
_KEYWORDS = ("threshold", "cov_type", "estimator", "weight_type")  # Each is passed only if given.
_EDGE_SHARE = 1e-6  # Edges touch if their rounding parts them by less than this of a bin's width.

# These are the columns of CSV.
_FIT_COLUMNS = (
    "*", "q_robust_low", "q_robust_high", "q1_pvalue", "q_adjusted", "beta", "nobs", "llf", "aic",
    "bic", "resolution", "cov_type", "status", "adequate", "notes", "spikes", "alpha", "message",
)  # fmt: skip
# These are the columns of the text table for several fits.
_SHOWN = (
    "file", "column", "group", "q", "q_se", "q_low", "q_high", "q_robust_low", "q_robust_high",
    "loc", "scale", "resolution", "nobs", "missing", "spikes", "cov_type", "adequate", "status",
)  # fmt: skip


def run_fit(args: Namespace) -> int:
    _check_options(args)
    roles = {role: vars(args)[role] for role in ("weights", "event", "upper", "cluster")}
    roles |= zip(("low", "high"), args.bins or (), strict=False)
    chosen = inputs.choose_series(args, roles, ordered=bool(args.rolling or args.lags))
    chosen = [inputs.pooled(chosen)] if args.pool else chosen
    scans, several = _given(args, _SCANS), len(chosen) > 1
    banded = bool(args.plot) and several and not scans and not args.plot_kind
    check_plot(args, 1 if banded else len(chosen))

    tabular = scans == ["group"] or (several and not _given(args, _SCANS + _CHECKS))
    analyse = partial(_analyse, in_words=not (tabular or args.json or args.csv), banded=banded)
    found = inputs.analyse_each(chosen, args, analyse, by_group=len(scans) > 1)
    if banded and any(record["q"] is not None for record in found.records):
        found.drawings = [("", partial(_plot_series, found.records, args.alpha))]
    if tabular and not (args.json or args.csv):
        found.texts.insert(0, _tabulate(found.records, args))
    return found.show(args, own_figure=not (several or scans))


def _given(args: Namespace, names: tuple[str, ...]) -> list[str]:
    values = ((name, getattr(args, name)) for name in names)
    return [name for name, value in values if value is not None and value is not False]


def _check_options(args: Namespace) -> None:
    for name in _given(args, tuple(_CLASHES)):
        for other in _given(args, _CLASHES[name]):
            raise ValueError(f"--{name} cannot be combined with --{other}".replace("_", "-"))
    if args.levels is not None and (not args.lags or args.diff or args.log_returns):
        raise ValueError("--levels and --no-levels need --lags, without --diff or --log-returns")
    if args.step and not args.rolling:
        raise ValueError("--step needs --rolling WINDOW")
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


def _analyse(args: Namespace, series: Series, in_words: bool, banded: bool) -> SeriesReport:
    """Fit one series. If `banded`, the plot is of q against all the series, from their records."""
    result = _fit(args, series)
    result.series_name = inputs.axis_name(args, series)
    if isinstance(result, qfit.BatchResult):
        return _describe_batch(result, args, in_words)
    checks, texts = _checks(result, args)
    text = "\n\n".join([result.summary(args.alpha), *texts]) if in_words else ""
    if in_words and not banded:
        return SeriesReport([{"status": result.status}], text, result.plot)
    robust = _robust_interval(result, args)
    record = {"dist": args.dist} | arranged(result, _FIT_COLUMNS, args)
    return SeriesReport([record | robust | checks], text, None if banded else result.plot)


def _fit(args: Namespace, series: Series) -> qfit.FitResult | qfit.BatchResult:
    beside, reading = series.beside, inputs.reading_options(args)
    limits = args.truncation and [None if end == "none" else end for end in args.truncation]
    options = {"dist": args.dist, "fixed": dict(args.fix), "truncation": limits}
    options |= {name: vars(args)[name] for name in _given(args, _KEYWORDS)}
    if args.bins:
        options |= {name: reading[name] for name in ("missing", "spikes", "caps")}
        return qfit.fit_binned(*_histogram(series), **options)

    options |= reading | {"weights": beside.get("weights")}
    if args.cluster:
        options["cov_kwds"] = {"groups": beside["cluster"]}
    elif args.maxlags is not None:
        options["cov_kwds"] = {"maxlags": args.maxlags}

    if "group" in beside and (args.event or args.upper):
        parts = {name: _observed(part) for name, part in series.groups().items()}
        return qfit.fit_groups(parts, **options)
    x = _observed(series)
    if "group" in beside:
        result = qfit.fit_groups(x, beside["group"], **options)
        result.labels = series.group_names[np.asarray(result.labels)]
        return result
    if args.lags:
        levels = args.diff or args.log_returns or args.levels
        if "dates" in beside and args.order == "dates":  # A row that is absent is then a gap.
            x = pd.Series(x, beside["dates"])
        return qfit.fit_lags(x, args.lags, levels="auto" if levels is None else levels, **options)
    if args.thresholds is not None:
        return qfit.fit_thresholds(x, args.thresholds or None, **options)
    if args.rolling:
        result = qfit.fit_rolling(x, args.rolling, args.step or 1, **options)
        if "index" in beside:
            ends = beside["index"][result.labels]
            result.labels = coarsest(ends) if ends.dtype.kind == "M" else ends
        else:  # A window ends at a row of data, counted from 1.
            result.labels = result.labels + (2 if args.diff or args.log_returns else 1)
        return result
    return qfit.fit(x, **options)


def _observed(series: Series) -> RealArray | CensoredData:
    rows = series.beside
    if "event" not in rows and "upper" not in rows:
        return series.values
    with holding_interrupts():
        from scipy.stats import CensoredData

    if "upper" in rows:
        if (rows["upper"] < series.values).any():
            raise ValueError("--upper names a column with a value below the fitted column's")
        return CensoredData.interval_censored(series.values, rows["upper"])
    if (other := rows["event"][~np.isin(rows["event"], (0, 1))]).size:
        raise ValueError(f"--event needs 1 (observed) or 0 (censored); got {other[0]:g}")
    return CensoredData.right_censored(series.values, rows["event"] == 0)


def _histogram(series: Series) -> tuple[RealArray, RealArray]:
    series = series.take(np.argsort(series.beside["low"]))
    low, high = series.beside["low"], series.beside["high"]
    for at in np.flatnonzero(np.abs(high[:-1] - low[1:]) > _EDGE_SHARE * abs(np.min(high - low))):
        gap = f"a bin ends at {high[at]:g}, but the next starts at {low[at + 1]:g}"
        raise ValueError(f"{gap}; bins must touch, so add any empty ones")
    return series.values, np.append(low, high[-1:])


def _robust_interval(result: qfit.FitResult, args: Namespace) -> Record:
    # An explicit HAC or cluster interval allows for dependence already.
    allowed = args.cov_type in ("HAC", "cluster")
    low, high = (None if allowed else result.dependence_interval(args.alpha)) or (None, None)
    return {"q_robust_low": low, "q_robust_high": high}


def _checks(result: qfit.FitResult, args: Namespace) -> tuple[Record, list[str]]:
    """Run the bootstrap, the test of fit and the comparison, if they were asked for."""
    record: Record = {}
    texts: list[str] = []
    if args.bootstrap:
        boot = result.bootstrap(args.replicates, kind=args.bootstrap, rng=args.seed)
        low, high = boot.conf_int(args.alpha)[0]
        record.update(q_bootstrap_low=low, q_bootstrap_high=high, bootstrap_failures=boot.failures)
        texts.append(boot.summary(args.alpha))
    if args.gof:
        test = result.goodness_of_fit(args.gof, args.replicates, rng=args.seed)
        record |= {"gof_statistic": test.statistic, "gof_pvalue": test.pvalue}
        texts.append(test.summary())
    if args.compare:
        frame = result.compare().rename_axis("family").reset_index()
        record["comparison"] = frame.to_dict("records")
        texts.append(format_table(record["comparison"], frame.columns.drop("params")))
    return record, texts


def _describe_batch(batch: qfit.BatchResult, args: Namespace, in_words: bool) -> SeriesReport:
    draw, labels = partial(batch.plot, alpha=args.alpha), batch.labels
    if len(labels) and isinstance(labels[0], str):
        batch.labels = np.array(list(map(printable, labels)), object)
    if in_words:
        statuses = [{"status": status} for status in np.unique(batch.status)]
        return SeriesReport(statuses, batch.summary(args.alpha), draw)
    frame = batch.to_frame(args.alpha)
    frame[by := frame.columns[0]] = labels
    frame = frame.astype({by: str}) if frame[by].dtype.kind == "M" else frame
    shared = {"dist": args.dist, "alpha": args.alpha} | (batch.provenance if args.json else {})
    rows = zip(frame.to_dict("records"), batch.spikes, strict=True)
    records = [row | shared | {"notes": batch.notes, "spikes": spikes} for row, spikes in rows]
    if args.json and args.alone:  # One paragraph describes all the fits.
        records[0]["methods"] = batch.methods()
    if by != "group":
        return SeriesReport(records, draw=draw)
    comparison, text = _compare_groups(batch, args.alpha)
    for position, record in enumerate(records):
        own = batch[position] if record["status"] in ESTIMATED else None
        record |= _robust_interval(own, args) | {"notes": own.notes} if own else {"notes": ()}
        record |= comparison
    return SeriesReport(records, text, draw)


def _compare_groups(batch: qfit.BatchResult, alpha: float) -> tuple[Record, str]:
    """Return the test that the groups share one q, unless q is fixed or too few have one."""
    try:
        test = qfit.compare_q(batch).to_dict(alpha, strict=False)
    except ValueError:
        return {}, ""
    record = {"same_q_pvalue": test["pvalue"], "same_q_paired": test["paired"]}
    together = ", taken as observed together" if test["paired"] else ""
    text = f"Test of one q in all groups{together}: {format_pvalue(test['pvalue'])}."
    for name, title in ("q_common", "Common q"), ("q_difference", "First q less the second"):
        if name in test:
            record |= (own := {name + end: test[name + end] for end in ("", "_low", "_high")})
            text += "\n  {}: {:.5g} [{:.5g}, {:.5g}].".format(title, *own.values())
    return record, text


def _tabulate(records: list[Record], args: Namespace) -> str:
    kinds = {row["cov_type"] for row in records if row.get("cov_type")}
    ignored = args.cov_type in ("nonrobust", "HC0")
    shown = dict.fromkeys(_SHOWN, True) | dict.fromkeys(("q_robust_low", "q_robust_high"), ignored)
    shown.update(cov_type=len(kinds) > 1, adequate=not all(r.get("adequate", 1) for r in records))
    for row in records:  # A count of 0 is left blank, and the test's title has that of all groups.
        row["missing"] = None if "same_q_pvalue" in row else row.get("missing") or None
        row["spikes"] = sum(row.get("spikes", {}).values()) or None
    text = format_table(records, [name for name in shown if shown[name]]) + "\n\n"
    level = format_level(args.alpha)
    text += f"Family: {args.dist}. Errors and {level} intervals {describe_errors(kinds)}."
    if ignored and any(record.get("q_robust_low") is not None for record in records):
        text += "\nWhere values are serially dependent, report q_robust_low to q_robust_high."
    return text


def _plot_series(records: list[Record], alpha: float, ax: Axes) -> None:
    """Draw q against the columns or tensors, with the dependence-robust interval if any."""
    found = pd.DataFrame(records).filter(regex="^q(_robust)?(_low|_high)?$").astype(float)
    low, high = (found[f"q_robust_{end}"].fillna(found[f"q_{end}"]) for end in ("low", "high"))
    names = [printable(": ".join(filter(None, (r.get("file"), r["column"])))) for r in records]
    plot_band(names, found["q"].values, low.values, high.values, ax, level=format_level(alpha))
