"""From a table's columns to series: in the order of time, screened, and differenced.

A command chooses its series before any is loaded, and then analyses them one at a time, so that a
checkpoint need not fit in memory::

    chosen = choose_series(args)
    check_plot(args, len(chosen))
    return analyse_each(chosen, args, analyse).show(args)
"""

import argparse
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core.arrays import RealArray
from .._core.checks import FitError
from .._core.threads import map_chunks
from ..data.screening import find_markers, marker_notes, real_values
from ..data.settings import make_settings
from ..results.report import Record, as_json
from .messages import ReadError, in_flags, printable
from .output import Draw, Output
from .reading import is_checkpoint, naming, read_checkpoint, read_table, sources
from .tables import NO_LABEL, Column, InputTable, Notation, coarsest, read_labels
from .timeline import Timeline, find_timeline, leave_out_ids

Index = slice | NDArray[np.intp] | NDArray[np.bool_]

_LABEL_ROLES = ("group", "cluster")
_FLAGS = {"true": 1.0, "false": 0.0, "1": 1.0, "0": 0.0}
_PERIOD = "period|time|hour|week|month|quarter|season"  # A date's parts are no groups.


@dataclass
class Series:
    """The values of one column, with NaN for a missing one, and what stands beside each."""

    name: str
    values: RealArray
    beside: dict[str, np.ndarray] = field(default_factory=dict)
    """Other columns by their roles. "index" labels the values; "group" and "cluster" are codes.

    There are "dates" only if the table has any.
    """
    group_names: np.ndarray = field(default_factory=lambda: np.empty(0))
    index_name: str = ""
    missing: int = 0
    spikes: dict[float, int] = field(default_factory=dict)  # markers, before differences or sums
    why_repeated: Callable[[], str] | None = None  # It words the complaint, if dates repeat.

    def take(self, index: Index) -> "Series":
        beside = {role: column[index] for role, column in self.beside.items()}
        return replace(self, values=self.values[index], beside=beside)

    def groups(self) -> dict[object, "Series"]:
        """Split the series, whose rows come sorted by group."""
        rest = replace(self, beside=dict(self.beside))
        codes, at, size = np.unique(rest.beside.pop("group"), return_index=True, return_counts=True)
        parts = map(rest.take, map(slice, at, at + size))
        return dict(zip(self.group_names[codes].tolist(), parts, strict=True))


class Chosen(NamedTuple):
    """A series that is yet to be loaded. Its `label` has the column, after the file if several."""

    label: Record
    load: Callable[[], Series]
    notes: list[str]


class SeriesReport(NamedTuple):
    """What a command found for one series. If it prints `text`, a record needs only its status."""

    records: list[Record]
    text: str = ""
    draw: Draw | None = None


Analyse = Callable[[argparse.Namespace, Series], SeriesReport]


class OrderedRows:
    """A table's rows in the order of time, with the columns that have a role.

    Unless `ordered`, dates that repeat or are in doubt are no obstacle.
    """

    def __init__(
        self, table: InputTable, args: argparse.Namespace, roles: Mapping[str, str], ordered: bool
    ) -> None:
        self.table, self.args, self.ordered = table, args, ordered
        self.roles = {role: table.one(name) for role, name in roles.items()}
        self.shared = shared = Series("", np.empty(0))
        for role, column in self.roles.items():
            if role in _LABEL_ROLES:
                names, shared.beside[role] = read_labels(column.labels())
                shared.group_names = names if role == "group" else shared.group_names
            elif role != "index":
                shared.beside[role] = _numbers_or_flags(column, args.missing)
        index, timeline = self.roles.get("index"), None
        self.apart = [*self.roles.values()]
        if table.has_rows:
            others = [column for column in self.apart if column is not index]
            timeline = find_timeline(table.columns, index, others, args.date_order)
            leave_out_ids([column for column in table.columns if column not in self.apart])
        if timeline:
            self.apart += [c for c in table.columns if c.name == timeline.name and not c.whole]
            timeline = self._use(timeline)
        if index and index.name != shared.index_name:
            names, codes = read_labels(index.labels())
            blank = np.array([np.nan]) if names.dtype.kind in "if" else np.array([""], object)
            labels = np.r_[names, blank] if (codes == NO_LABEL).any() else names
            shared.index_name, shared.beside["index"] = index.name, labels[codes]
        self.order = self._order(timeline if args.order == "dates" else None)

    def _use(self, timeline: Timeline) -> Timeline | None:
        """Label the rows by their times, unless those are in doubt."""
        named = [column for name in self.args.column for column in self.table.find(name)]
        doubt = timeline.find_doubt(named or [c for c in self.table.columns if not c.unused])
        # Tails and maxima take their years from the dates, so they need the right ones.
        needed = self.ordered or (timeline.rivalry and "per_year" in self.args)
        if doubt and needed and self.args.order == "dates":
            raise ReadError(
                f"{doubt}, or pass --order file if the rows run from the oldest to the newest, or "
                "--order reversed if the newest is first"
            )
        if doubt:
            self.table.notes.append(f"the dates are not used, as {doubt}")
            return None
        self.table.notes += filter(None, [timeline.guess])
        self.shared.index_name, self.shared.beside["index"] = timeline.name, timeline.keys
        if timeline.dates is not None:
            self.shared.beside |= dict.fromkeys(("index", "dates"), timeline.dates)
        return timeline

    def _order(self, timeline: Timeline | None) -> Index:
        groups = self.shared.beside.get("group")
        if timeline is None:
            step = -1 if self.args.order == "reversed" else 1
            if groups is None:
                return slice(None, None, step)
            return np.arange(groups.size)[::step][np.argsort(groups[::step], kind="stable")]
        keys = timeline.keys
        if groups is None and (keys[1:] > keys[:-1]).all():
            return slice(None)
        order = np.argsort(keys, kind="stable") if groups is None else np.lexsort((keys, groups))
        order = order[keys[order] == keys[order]]  # A row without a date holds no value either.
        repeated = keys[order[1:]] == keys[order[:-1]]
        own = None if groups is None else groups[order]
        together = np.True_ if own is None else (own[1:] == own[:-1]) & (own[1:] != NO_LABEL)
        if (repeated := repeated & together).any():
            self.shared.why_repeated = partial(self._repeats, timeline, order[1:][repeated])
            if self.ordered:
                raise ReadError(self.shared.why_repeated())
        if (together & (order[1:] < order[:-1])).any():
            self.table.notes.append(f"the rows are put in the order of {timeline.name!r}")
        return order

    def _repeats(self, timeline: Timeline, rows: NDArray[np.intp]) -> str:
        """Name the column that tells the rows of a date apart. Only failing that, offer --order."""
        keys = timeline.keys
        date = keys[rows[0]] if timeline.dates is None else coarsest(timeline.dates[rows[:1]])[0]
        cause = f"dates repeat in {timeline.name!r}, such as {date}"
        remedy = "if {} tells several series apart, pass --group {}"
        for column in self.table.columns:
            labelling = (column.unused or column.whole) and column.unused != "dates"
            if labelling and not re.search(_PERIOD, column.name, re.I):
                with suppress(ReadError):  # The column may hold lists.
                    names, codes = read_labels(column.labels())
                    order = np.lexsort((keys, codes))
                    tied = (np.diff(codes[order]) == 0) & (keys[order[1:]] == keys[order[:-1]])
                    if names.size <= rows.size and not tied.any():  # Few ties part by chance.
                        return f"{cause}; {remedy.format(repr(column.name), repr(column.name))}"
        order_name = "file" if keys[0] <= keys[-1] else "reversed"
        other = f"if they are successive values of one, pass --order {order_name}"
        return f"{cause}; {remedy.format('a column', 'COLUMN')}; {other}"

    def series(self, column: Column) -> Series:
        values = column.numbers()
        for role, other in self.shared.beside.items():
            if other.size != values.size:
                raise ReadError(f"the {role} column has {other.size:,} values, not {values.size:,}")
        # In a file of one column, an empty row is an empty cell.
        blank = self.table.empty_rows if len(self.table.columns) == 1 else 0
        missing = blank + int(sum(map_chunks(lambda i: np.isnan(values[i]).sum(), values.size)))
        series = replace(self.shared, name=column.name, values=values, missing=missing)
        series = self._complete(series.take(self.order))
        changes = self.args.diff or self.args.log_returns
        if changes or self.args.lags:  # Markers would hide among differences or sums.
            settings = make_settings(**screening_options(self.args))
            series.spikes = find_markers(series.values, settings)
            if series.spikes:
                real = real_values(series.values, series.spikes)
                series.values = np.where(real, series.values, np.nan)
        return _changes(series, self.args) if changes else series

    def _complete(self, series: Series) -> Series:
        """Drop the rows that lack a weight, a label or the like; count those that had a value."""
        beside = series.beside
        roles = [role for role in self.roles if role != "index"]
        gaps = [beside[r] == NO_LABEL if r in _LABEL_ROLES else np.isnan(beside[r]) for r in roles]
        if not gaps:
            return series
        absent, present = np.any(gaps, axis=0), ~np.isnan(series.values)
        lacking = int(np.count_nonzero(absent & present))
        one_end = "upper" in beside and (np.isnan(beside["upper"]) == present).any()
        if one_end or ("low" in beside and (absent | ~present).any()):
            raise ReadError("an interval has an empty cell; write -inf or inf for an open end")
        if lacking and (self.ordered or absent.all()):
            names = " or ".join(repr(self.roles[role].name) for role in roles)
            raise ReadError(f"{names} is empty beside {lacking:,} of the values; fill those cells")
        if "event" in beside or "upper" in beside:
            absent |= ~present
        elif self.args.diff or self.args.log_returns:  # A gap stays, so that no change spans it.
            absent &= beside.get("group", 0) == NO_LABEL
        series.missing += lacking
        return series.take(~absent)


def _numbers_or_flags(column: Column, markers: Sequence[str]) -> RealArray:
    """Read numbers, or else true and false as 1 and 0."""
    if column.unused or (column.whole and _FLAGS.keys() & markers):  # A flag is never a marker.
        names, codes = read_labels(column.labels())
        flags = np.array([_FLAGS.get(str(n).lower().removesuffix(".0"), np.nan) for n in names])
        if all(Notation(markers=markers).is_missing(str(n)) for n in names[np.isnan(flags)]):
            return np.append(flags, np.nan)[codes]
    return column.numbers()


def _changes(series: Series, args: argparse.Namespace) -> Series:
    """Apply --diff or --log-returns, within each group. No change spans a missing value."""
    levels = series.values.astype(np.float64, copy=False)
    if np.isinf(levels).any():
        raise FitError("the data has an infinite value; pass --missing inf to leave it out")
    if args.log_returns and (bad := levels[levels <= 0]).size:
        raise FitError(
            f"--log-returns needs positive values, but there is {bad[0]:g}; use --diff, or "
            "--missing for a value that marks a gap"
        )
    levels = np.log(levels) if args.log_returns else levels
    if args.lags:  # `fit_lags` takes the differences itself, and so loses fewer to a gap.
        return replace(series, values=levels)
    later = series.take(slice(1, None))
    with np.errstate(all="ignore"):
        later.values = np.diff(levels)
    groups = series.beside.get("group")
    return later if groups is None else later.take(groups[1:] == groups[:-1])


def screening_options(args: argparse.Namespace) -> Record:
    """Return the library's keywords for what the values hold."""
    resolution = {None: "auto", "none": None}.get(args.resolution, args.resolution)
    options = {"resolution": resolution, "rounding": args.rounding or "auto"}
    options["missing"] = None if "none" in args.missing else "auto"
    for name in ("spikes", "caps"):
        listed = [None if each == "none" else each for each in getattr(args, name) or ()]
        options[name] = None if listed == [None] else listed or "auto"
    return options


def reading_options(args: argparse.Namespace) -> Record:
    """Return those keywords for a series as it is fitted, with its gaps."""
    sought = {"missing": None} if args.diff or args.log_returns else {}  # among the levels
    return screening_options(args) | {"nan_policy": "omit"} | sought


def axis_name(args: argparse.Namespace, series: Series) -> str | None:
    change = "log return of " if args.log_returns else "change in " if args.diff else ""
    return None if args.bins else change + printable(series.name)  # With bins, it holds counts.


def choose_series(
    args: argparse.Namespace, roles: Mapping[str, str | None] = {}, *, ordered: bool = False
) -> list[Chosen]:
    """Open the inputs and choose their columns, without loading the values.

    `roles` names the columns that each series has `beside` it. Pass `ordered` if the result
    depends on the order of the values, so that dates which cannot give one stop the run.
    """
    roles = {"index": args.index, "group": args.group, **roles}
    named = {role: name for role, name in roles.items() if name}
    paths, options = sources(args, several_columns=bool(named))
    chosen, shards = [], all(is_checkpoint(path, options) for path in paths)
    for path in paths[:1] if shards else paths:  # Shards together are one table.
        file = {"file": path} if paths[1:] and not shards else {}
        with naming(file.get("file", "")):
            table = read_checkpoint(paths, options) if shards else read_table(path, options)
            rows = OrderedRows(table, args, named, ordered or args.diff or args.log_returns)
            for each in table.select(args.column, rows.apart):
                label = file | {"column": each.name}
                chosen.append(Chosen(label, partial(rows.series, each), table.notes))
    return chosen


def pooled(chosen: Sequence[Chosen]) -> Chosen:
    """Join the series into one."""

    def load() -> Series:
        parts = [replace(one.load(), beside={}) for one in chosen]
        values = np.concatenate([part.values for part in parts])
        return Series("pooled", values, missing=sum(part.missing for part in parts))

    return Chosen({"column": "pooled"}, load, _notes(chosen))


def _notes(chosen: Sequence[Chosen]) -> list[str]:
    files = ((one.label.get("file"), note) for one in chosen for note in one.notes)
    return [f"{file}: {note}" if file else note for file, note in dict.fromkeys(files)]


def analyse_each(
    chosen: Sequence[Chosen], args: argparse.Namespace, analyse: Analyse, by_group: bool = True
) -> Output:
    """Load one series at a time, and analyse it or its groups. A failure stops no other."""
    if args.plot and args.group and by_group:
        raise ValueError("--plot draws one series or scan, not one for each group; use --csv")
    found = Output(messages=[f"note: {note}" for note in _notes(chosen)])
    args.alone = len(chosen) == 1 and not (args.group and by_group)
    for one in chosen:
        with found.attempt(one.label, args):
            series = one.load()
            groups = series.groups() if args.group and by_group else {}
            for name, part in (groups or {None: series}).items():
                label = one.label | ({} if name is None else {"group": name})
                with found.attempt(label, args):
                    _add(found, one._replace(label=label), part, analyse(args, part), args)
    return found


def _add(
    found: Output, one: Chosen, series: Series, report: SeriesReport, args: argparse.Namespace
) -> None:
    markers = list(marker_notes(series.spikes)) if series.spikes else []
    for row in report.records:
        record = one.label | row | {"missing": series.missing}
        record["notes"] = [*one.notes, *markers, *map(in_flags, row.get("notes") or ())]
        if markers:  # A record may have its keys as text already.
            record["spikes"] = as_json(series.spikes) | as_json(row.get("spikes", {}))
        found.records.append(record)
    title = ": ".join(name for key, name in one.label.items() if key != "group")
    found.messages += [f"note: {title}: {note}" for note in markers]
    title += " (differences)" if args.diff else " (log returns)" if args.log_returns else ""
    if report.draw and args.plot:  # A drawing keeps the values in memory.
        found.drawings.append((title, report.draw))
    gaps = "missing cells left out" + (" of all groups" if args.group else "")
    title += f"; {gaps}: {series.missing:,}" if series.missing else ""
    group = f"Group {printable(one.label['group'])} of " if "group" in one.label else ""
    if report.text:
        found.texts.append(f"{group}{printable(title)}\n{in_flags(report.text)}")
