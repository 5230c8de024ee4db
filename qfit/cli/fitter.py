"""The results of ``qfit fit`` as records, text and figures."""

import argparse
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

import qfit

from .._core import FloatArray
from .._core.arrays import RealArray
from ..results.comparison import compare_q
from ..results.report import format_level, format_pvalue
from ..results.result import describe_errors
from ..sample.result import BatchResult, FitResult
from .arguments import rounding_keywords
from .inputs import ESTIMATED, Analysis, Series
from .output import Record, format_table, printable
from .timeline import coarsest

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from scipy.stats import CensoredData

_PARAMETERS = ("q", "loc", "scale")
_ATTRIBUTES = (
    "q_adjusted", "beta", "nobs", "llf", "aic", "bic", "resolution", "cov_type", "status",
    "adequate", "notes", "spikes",
)  # fmt: skip
_SHOWN = (
    "file", "column", "group", "q", "q_se", "q_low", "q_high", "q_robust_low", "q_robust_high",
    "loc", "scale", "resolution", "nobs", "missing", "spikes", "cov_type", "adequate", "status",
)  # fmt: skip


def _robust_interval(result: FitResult, alpha: float) -> Record:
    # An explicit HAC or cluster interval allows for dependence already.
    allowed = result.fit.cov_asked in ("HAC", "cluster")
    interval = None if allowed else result.dependence_interval(alpha)
    low, high = interval or (None, None)
    return {"q_robust_low": low, "q_robust_high": high}


def describe_batch(result: BatchResult, args: argparse.Namespace, *, in_words: bool) -> Analysis:
    draw = partial(result.plot, alpha=args.alpha)
    labels = result.labels
    if len(labels) and isinstance(labels[0], str):
        result.labels = list(map(printable, labels))
    if in_words:
        statuses = [{"status": status} for status in np.unique(result.status)]
        return Analysis(statuses, result.summary(args.alpha), draw)
    frame = result.to_frame(args.alpha)
    frame[frame.columns[0]] = labels
    if frame.dtypes.iloc[0].kind == "M":
        frame = frame.astype({frame.columns[0]: str})
    records = frame.assign(dist=args.dist, alpha=args.alpha).to_dict("records")
    notes = result.notes if frame.columns[0] != "group" else ()  # a group has its own
    for position, (record, spikes) in enumerate(zip(records, result.spikes, strict=True)):
        record |= {"spikes": spikes, "notes": notes}
        if frame.columns[0] == "group" and record["status"] in ESTIMATED:
            own = result[position]
            record |= _robust_interval(own, args.alpha) | {"notes": own.notes}
    if frame.columns[0] == "group":
        comparison = _compare_groups(result, args.alpha)
        records = [record | comparison for record in records]
    return Analysis(records, draw=draw)


def _compare_groups(result: BatchResult, alpha: float) -> Record:
    """Return the test that the groups share one q, unless q is fixed or too few have one."""
    try:
        test = compare_q(result)
    except ValueError:
        return {}
    record: Record = {"same_q_pvalue": test.pvalue, "same_q_paired": test.paired}
    for name in ("common", "difference") if len(test.q) == 2 else ("common",):
        value, _, low, high = test.estimate(name, alpha)
        record |= {f"q_{name}": value, f"q_{name}_low": low, f"q_{name}_high": high}
    return record


def _comparison_lines(records: list[Record]) -> Iterator[str]:
    compared = {(r.get("file"), r["column"]): r for r in records if "same_q_pvalue" in r}
    for place, record in compared.items():
        where = f" of {printable(': '.join(filter(None, place)))}" if len(compared) > 1 else ""
        together = ", taken as observed together" if record["same_q_paired"] else ""
        pvalue = format_pvalue(record["same_q_pvalue"])
        yield f"Test of one q in all groups{where}{together}: {pvalue}."
        for name, title in ("q_common", "Common q"), ("q_difference", "First q less the second"):
            if name in record:
                value, low, high = (record[name + end] for end in ("", "_low", "_high"))
                yield f"  {title}: {value:.5g} [{low:.5g}, {high:.5g}]."


def describe_fit(result: FitResult, args: argparse.Namespace, *, in_words: bool) -> Analysis:
    record, lines = _checks(result, args)
    if in_words:
        text = "\n".join([result.summary(args.alpha), *lines])
        return Analysis([{"status": result.status}], text, result.plot)
    estimates: Record = {"dist": result.family}
    parts = _PARAMETERS, result.params, result.bse, result.conf_int(args.alpha)
    for name, value, error, (low, high) in zip(*parts, strict=True):
        estimates |= {name: value, f"{name}_se": error, f"{name}_low": low, f"{name}_high": high}
    estimates |= _robust_interval(result, args.alpha)
    estimates["q1_pvalue"] = None if "q" in dict(args.fix) else result.test_q(1.0).pvalue
    estimates |= {name: getattr(result, name) for name in _ATTRIBUTES}
    return Analysis([estimates | {"alpha": args.alpha, "message": None} | record], draw=result.plot)


def _checks(result: FitResult, args: argparse.Namespace) -> tuple[Record, list[str]]:
    """Run the bootstrap, the test of fit and the comparison, if they were asked for."""
    record: Record = {}
    lines = []
    if args.bootstrap:
        boot = result.bootstrap(args.replicates, kind=args.bootstrap, rng=args.seed)
        low, high = boot.conf_int(args.alpha)[0]
        record |= {"q_bootstrap_low": low, "q_bootstrap_high": high}
        record["bootstrap_failures"] = boot.failures
        lines += ["", boot.summary(args.alpha)]
    if args.gof:
        test = result.goodness_of_fit(args.gof, args.replicates, rng=args.seed)
        record |= {"gof_statistic": test.statistic, "gof_pvalue": test.pvalue}
        lines += ["", test.summary()]
    if args.compare:
        frame = result.compare().rename_axis("family").reset_index()
        record["comparison"] = frame.to_dict("records")
        lines += ["", format_table(record["comparison"], frame.columns.drop("params"))]
    return record, lines


def plot_series(records: Sequence[Record], alpha: float, ax: "Axes") -> None:
    """Draw q against the columns or tensors, with the dependence-robust interval if any."""
    from ..results.plots import plot_band

    def field(*names: str) -> FloatArray:
        found = ([record.get(name) for name in names] for record in records)
        return np.array([next((v for v in row if v is not None), None) for row in found], float)

    low, high = field("q_robust_low", "q_low"), field("q_robust_high", "q_high")
    names = [": ".join(filter(None, (r.get("file"), r["column"]))) for r in records]
    plot_band(list(map(printable, names)), field("q"), low, high, ax, level=format_level(alpha))


def tabulate(records: list[Record], args: argparse.Namespace) -> str:
    kinds = {row["cov_type"] for row in records if row.get("cov_type")}
    errors, ignored = describe_errors(kinds), args.cov_type in ("nonrobust", "HC0")
    hidden = [] if ignored else ["q_robust_low", "q_robust_high"]
    if len(kinds) < 2:
        hidden.append("cov_type")
    if all(row.get("adequate", True) for row in records):
        hidden.append("adequate")
    left_out = (
        {
            "missing": row.get("missing") or None,
            "spikes": sum(row.get("spikes", {}).values()) or None,
        }
        for row in records
    )
    shown = [name for name in _SHOWN if name not in hidden]
    lines = [
        format_table([row | counts for row, counts in zip(records, left_out, strict=True)], shown),
        "",
        f"Family: {args.dist}. Errors and {100 * (1 - args.alpha):g}% intervals {errors}.",
    ]
    if ignored and any(record.get("q_robust_low") is not None for record in records):
        lines.append("Where values are serially dependent, report q_robust_low to q_robust_high.")
    return "\n".join([*lines, *_comparison_lines(records)])


# From the options of ``qfit fit`` and a series to a result.

# Left to the library's defaults unless they are given.
_KEYWORDS = ("threshold", "cov_type", "estimator", "weight_type")
# Edges touch if they differ by a float's rounding, or by a printed one's: a share of a bin's width.
_EDGE_RTOL, _EDGE_SHARE = 1e-12, 1e-6


def analyse(args: argparse.Namespace, series: Series, *, in_words: bool, drawn: bool) -> Analysis:
    """Fit one series. Only what will be shown is computed: the summary, or the records."""
    if "group" in series.beside and (args.rolling or args.lags or args.thresholds is not None):
        return _scan_each_group(args, series, in_words)
    result = _fit(args, series)
    result.series_name = axis_name(args, series)
    if isinstance(result, qfit.BatchResult):
        analysis = describe_batch(result, args, in_words=in_words)
    else:
        analysis = describe_fit(result, args, in_words=in_words)
    analysis.draw = analysis.draw if drawn else None  # it would keep the values in memory
    return analysis


def axis_name(args: argparse.Namespace, series: Series) -> str | None:
    if getattr(args, "bins", None) or not series.name:  # with bins, the column holds counts
        return None
    change = "log return of " if args.log_returns else "change in " if args.diff else ""
    return change + printable(series.name)


def _groups(series: Series) -> dict[object, Series]:
    """Split a series, whose rows come sorted by group."""
    codes, starts, sizes = np.unique(series.beside["group"], return_index=True, return_counts=True)
    parts = [series.take(slice(a, a + size)) for a, size in zip(starts, sizes, strict=True)]
    for part in parts:
        del part.beside["group"]
    return dict(zip(series.group_names[codes].tolist(), parts, strict=True))


def _scan_each_group(args: argparse.Namespace, series: Series, in_words: bool) -> Analysis:
    records, texts = [], []
    for name, part in _groups(series).items():
        try:
            scan = analyse(args, part, in_words=in_words, drawn=False)
        except ValueError as error:  # a group may be shorter than a window
            scan = Analysis([{"status": "failed", "message": str(error)}], str(error))
        records += [{"group": name} | record for record in scan.records]
        texts.append(f"Group {printable(name)}\n{scan.text}")
    return Analysis(records, "\n\n".join(texts))


def _fit(args: argparse.Namespace, series: Series) -> qfit.FitResult | qfit.BatchResult:
    beside = series.beside
    options = {"dist": args.dist, "fixed": dict(args.fix), "truncation": args.truncation}
    options |= {name: value for name in _KEYWORDS if (value := getattr(args, name)) is not None}
    if args.bins:
        return qfit.fit_binned(*_histogram(series), **options)

    options |= {**rounding_keywords(args), "weights": beside.get("weights"), "nan_policy": "omit"}
    if args.cluster:
        options["cov_kwds"] = {"groups": beside["cluster"]}
    elif args.maxlags is not None:
        options["cov_kwds"] = {"maxlags": args.maxlags}

    if "group" in beside and (args.event or args.upper):
        parts = {name: _observed(part) for name, part in _groups(series).items()}
        return qfit.fit_groups(parts, **options)
    x = _observed(series)
    if "group" in beside:
        result = qfit.fit_groups(x, beside["group"], **options)
        result.labels = series.group_names[np.asarray(result.labels)]
        return result
    if args.lags:
        return qfit.fit_lags(x, args.lags, **options)
    if args.thresholds is not None:
        return qfit.fit_thresholds(x, args.thresholds or None, **options)
    if args.rolling:
        result = qfit.fit_rolling(x, args.rolling, args.step or 1, **options)
        if "index" in beside:
            ends = beside["index"][result.labels]
            result.labels = coarsest(ends) if ends.dtype.kind == "M" else ends
        else:  # a window ends at a row of data, counted from 1
            result.labels = result.labels + (2 if args.diff or args.log_returns else 1)
        return result
    return qfit.fit(x, **options)


def _observed(series: Series) -> "RealArray | CensoredData":
    rows = series.beside
    if "event" not in rows and "upper" not in rows:
        return series.values
    from scipy.stats import CensoredData

    if "upper" in rows:
        if (rows["upper"] < series.values).any():
            raise ValueError("--upper names a column with a value below the fitted column's")
        return CensoredData.interval_censored(series.values, rows["upper"])
    if (other := rows["event"][~np.isin(rows["event"], (0, 1))]).size:
        raise ValueError(
            f"--event needs 1 (observed) or 0 (censored) in each row; got {other[0]:g}"
        )
    return CensoredData.right_censored(series.values, rows["event"] == 0)


def _histogram(series: Series) -> tuple[RealArray, RealArray]:
    series = series.take(np.argsort(series.beside["low"]))
    low, high = series.beside["low"], series.beside["high"]
    apart = ~np.isclose(high[:-1], low[1:], rtol=_EDGE_RTOL, atol=_EDGE_SHARE * np.min(high - low))
    if apart.any():
        at = apart.argmax()
        raise ValueError(
            f"a bin ends at {high[at]:g}, but the next starts at {low[at + 1]:g}; bins must touch, "
            "so add any empty ones"
        )
    return series.values, np.append(low, high[-1:])
