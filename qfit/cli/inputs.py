"""From a table's columns to series: in the order of time, screened, and differenced."""

import argparse
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .._core.arrays import RealArray
from .._core.checks import FitError
from .._core.threads import map_chunks
from ..data.screening import screen_series
from . import arguments
from .layout import Column, ReadError, Table
from .output import BAD_INPUT, NO_ESTIMATE, Drawing, Record, in_flags, printable, say, show
from .reading import naming, read_table, read_tables
from .timeline import NO_LABEL, Timeline, Times, coarsest, find_timeline, leave_out_ids, read_labels

Index = slice | NDArray[np.intp] | NDArray[np.bool_]

_LABEL_ROLES = ("group", "cluster")
_PERIOD = "period|time|hour|week|month|quarter|season"  # parts of a date, which are no groups
_NEARLY_SORTED = 0.999  # the share of steps that go one way; clocks are put back once a year


@dataclass
class Series:
    """The values of one column, with NaN for a missing one, and what stands beside each."""

    name: str
    values: RealArray
    beside: dict[str, np.ndarray] = field(default_factory=dict)
    """Other columns by their roles. "index" labels the values; "group" and "cluster" are codes."""
    group_names: np.ndarray = field(default_factory=lambda: np.empty(0))
    index_name: str = ""
    missing: int = 0
    spikes: dict[float, int] = field(default_factory=dict)  # left out before differences or sums
    notes: list[str] = field(default_factory=list)

    @property
    def dates(self) -> Times | None:
        return self.beside.get("dates")

    def take(self, index: Index) -> "Series":
        beside = {role: column[index] for role, column in self.beside.items()}
        return replace(self, values=self.values[index], beside=beside)


class Rows:
    """A table's rows in the order of time, with the columns that have a role.

    Unless `ordered`, dates that repeat or are in doubt are no obstacle.
    """

    def __init__(
        self, table: Table, args: argparse.Namespace, roles: Mapping[str, str], ordered: bool
    ) -> None:
        self.table, self.args, self.ordered = table, args, ordered
        self.roles = {role: table.one(name) for role, name in roles.items()}
        self.shared = shared = Series("", np.empty(0))
        for role, column in self.roles.items():
            if role in _LABEL_ROLES:
                names, shared.beside[role] = read_labels(column)
                shared.group_names = names if role == "group" else shared.group_names
            elif role != "index":
                shared.beside[role] = _flags(column) if role == "event" else column.numbers()
        index, timeline = self.roles.get("index"), None
        if table.has_rows:
            others = [column for column in self.roles.values() if column is not index]
            timeline = find_timeline(table, index, others, args.date_order)
            leave_out_ids([column for column in table.columns if column not in self.roles.values()])
        if timeline and not timeline.doubt:
            shared.index_name = timeline.name
            if timeline.dates is not None:
                shared.beside["dates"] = timeline.dates
            shared.beside["index"] = timeline.keys if timeline.dates is None else timeline.dates
        if index and index.name != shared.index_name:
            names, codes = read_labels(index)
            blank = np.array([np.nan]) if names.dtype.kind in "if" else np.array([""], object)
            labels = np.r_[names, blank] if (codes == NO_LABEL).any() else names
            shared.index_name, shared.beside["index"] = index.name, labels[codes]
        self.apart = [*self.roles.values()]
        self.apart += [
            c for c in table.columns if timeline and c.name == timeline.name and not c.whole
        ]
        self.order = self._order(timeline)

    def _order(self, timeline: Timeline | None) -> Index:
        groups, name = self.shared.beside.get("group"), timeline and timeline.name
        if self.args.order != "dates" or timeline is None or timeline.doubt:
            if self.args.order == "dates" and timeline and self.ordered:
                raise ReadError(
                    f"{timeline.doubt}, or pass --order file if the rows run from the oldest to "
                    "the newest, or --order reversed if the newest is first"
                )
            step = -1 if self.args.order == "reversed" else 1
            if groups is None:
                return slice(None, None, step)
            return np.arange(groups.size)[::step][np.argsort(groups[::step], kind="stable")]
        keys = timeline.keys
        if groups is None and (keys[1:] > keys[:-1]).all():
            return slice(None)
        if self.ordered and (undated := np.flatnonzero(keys != keys)).size:
            raise ReadError(f"row {undated[0] + 1:,} has no date in {name!r}; fill it in")
        order = np.argsort(keys, kind="stable") if groups is None else np.lexsort((keys, groups))
        repeated = keys[order[1:]] == keys[order[:-1]]
        together = np.True_ if groups is None else groups[order[1:]] == groups[order[:-1]]
        if self.ordered and (repeated := repeated & together).any():
            raise ReadError(self._repeats(timeline, order[repeated.argmax()]))
        if (together & (order[1:] < order[:-1])).any():
            self.table.notes.append(f"the rows are put in the order of {name!r}")
        return order

    def _repeats(self, timeline: Timeline, row: int) -> str:
        """Name the column that tells the rows of a date apart. Only failing that, offer --order."""
        keys = timeline.keys
        date = keys[row] if timeline.dates is None else coarsest(timeline.dates[[row]])[0]
        cause = f"dates repeat in {timeline.name!r}, such as {date}"
        if "group" not in self.args:
            group = "give each a file of its own (only `qfit fit` takes --group {})"
        else:
            group = "pass --group {}"
        for column in self.table.columns:
            labelling = (column.unused or column.whole) and column.unused != "dates"
            if labelling and not re.search(_PERIOD, column.name, re.I):
                try:
                    names, codes = read_labels(column)
                except ReadError:  # such as a column of lists
                    continue
                order = np.lexsort((keys, codes))
                tied = (np.diff(codes[order]) == 0) & (keys[order[1:]] == keys[order[:-1]])
                if 2 * names.size <= keys.size and not tied.any():
                    name = repr(column.name)
                    return f"{cause}; if {name} tells several series apart, {group.format(name)}"
        remedy = f"if a column tells several series apart, {group.format('COLUMN')}"
        rising, falling = np.mean(keys[1:] >= keys[:-1]), np.mean(keys[1:] <= keys[:-1])
        if max(rising, falling) >= _NEARLY_SORTED:
            order_name = "file" if rising >= falling else "reversed"
            remedy += f"; if they are successive values of one, pass --order {order_name}"
        return f"{cause}; {remedy}"

    def series(self, column: Column) -> Series:
        values = column.numbers()
        for role, other in self.shared.beside.items():
            if other.size != values.size:
                raise ReadError(f"the {role} column has {other.size:,} values, not {values.size:,}")
        # In a file of one column, an empty row is an empty cell.
        blank = self.table.empty_rows if len(self.table.columns) == 1 else 0
        missing = _count_missing(values) + blank
        series = replace(self.shared, name=column.name, values=values, missing=missing)
        series = self._complete(series.take(self.order))
        changes = self.args.diff or self.args.log_returns
        combined = changes or getattr(self.args, "lags", None)
        if combined and getattr(self.args, "resolution", None) != "none":
            series = _without_spikes(series)
        return _changes(series, self.args) if changes else series

    def _complete(self, series: Series) -> Series:
        """Drop the rows that lack a weight, a label or the like; count those that had a value."""
        beside = series.beside
        gaps = [
            beside[role] == NO_LABEL if role in _LABEL_ROLES else np.isnan(beside[role])
            for role in self.roles
            if role != "index"
        ]
        if not gaps:
            return series
        absent, present = np.any(gaps, axis=0), ~np.isnan(series.values)
        lacking = int(np.count_nonzero(absent & present))
        if ("low" in beside and (absent | ~present).any()) or (
            "upper" in beside and (np.isnan(beside["upper"]) == present).any()
        ):
            raise ReadError("an interval has an empty cell; write -inf or inf for an open end")
        if lacking and self.ordered:
            raise ReadError(f"{lacking:,} rows in the series lack a label or a weight; fill them")
        if "event" in beside or "upper" in beside:
            absent |= ~present
        elif self.args.diff or self.args.log_returns:  # a gap stays, so that no change spans it
            absent &= beside.get("group", 0) == NO_LABEL
        series.missing += lacking
        return series.take(~absent)


def _flags(column: Column) -> RealArray:
    if column.unused:
        names, codes = read_labels(column)
        words = [str(name).lower() for name in names]
        if set(words) <= {"true", "false"}:
            return np.array([*(word == "true" for word in words), np.nan])[codes]
    return column.numbers()


def _count_missing(values: RealArray) -> int:
    if values.dtype.kind != "f":
        return 0
    return int(sum(map_chunks(lambda part: np.isnan(values[part]).sum(), values.size)))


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
    later = series.take(slice(1, None))
    with np.errstate(all="ignore"):
        later.values = np.diff(np.log(levels) if args.log_returns else levels)
    groups = series.beside.get("group")
    return later if groups is None else later.take(groups[1:] == groups[:-1])


def _without_spikes(series: Series) -> Series:
    """Make gaps of fill values and other spikes, which would hide among differences or sums."""
    values = series.values.astype(np.float64, copy=False)
    found = screen_series(values)
    if not found.spikes:
        return series
    notes = [
        f"{value:.12g} is repeated far beyond chance: {count:,} left out, as gaps in the series"
        for value, count in found.spikes.items()
    ]
    kept = np.where(found.keep(values), values, np.nan)
    return replace(series, values=kept, spikes=dict(found.spikes), notes=notes)


# How a command gets its data, from the options of `arguments.add_input` and `add_series`.
#
# Named columns, in the file's order::
#
#     table = open_table(args, several_columns=True)
#     low = table.one("PT LOW").numbers()  # NaN where a cell is missing; say `table.notes` at the end
#
# Series, in the order of their dates, and differenced if that was asked for::
#
#     chosen = choose_series(args)
#     check_plot(args, len(chosen))
#     found = analyse_each(chosen, args, analyse)  # analyse(series: Series) returns an Analysis
#     save_plot(args, found.drawings, own_figure=True)
#     return found.report(args)
#
# A `Series` has `values` and `dates`, which is None if the table has none.
#
# An option that names a file to write has ``type=OutputFile``, from `output`. The program then checks
# before any work that the file can be written, and that it is no input and no other output.

__all__ = ["Analysis", "Series", "analyse_each", "choose_series", "open_table"]

ESTIMATED = ("ok", "adjusted", "uniform_limit", "power_law_limit")


@dataclass
class Chosen:
    """A series that is yet to be loaded. `file` is given only if there are several."""

    name: str
    load: Callable[[], Series]
    notes: list[str]
    file: str = ""


@dataclass
class Analysis:
    """What a command found for one series."""

    records: list[Record]
    text: str = ""
    draw: Callable[..., object] | None = None


@dataclass
class Findings:
    """What it found for all of them."""

    records: list[Record] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    drawings: list[Drawing] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    code: int = NO_ESTIMATE

    def report(self, args: argparse.Namespace, text: str | None = None) -> int:
        """Print everything, and return the exit code."""
        show(args, self.records, "\n\n".join(self.texts) if text is None else text)
        for message in dict.fromkeys(self.messages):
            say(message)
        return self.code


def open_table(
    args: argparse.Namespace, *, several_columns: bool = False, exact: bool = False
) -> Table:
    """Read the only input. With `several_columns`, a line such as 1,5 is two cells."""
    return read_table(*arguments.source(args, several_columns=several_columns, exact=exact))


def choose_series(
    args: argparse.Namespace, roles: Mapping[str, str | None] = {}, *, ordered: bool = False
) -> list[Chosen]:
    """Open the inputs and choose their columns, without loading the values.

    `roles` names the columns that each series has `beside` it. Pass `ordered` if the result
    depends on the order of the values, so that dates which cannot give one stop the run.
    """
    named = {role: name for role, name in {"index": args.index, **roles}.items() if name}
    paths, options = arguments.sources(args, several_columns=bool(named))
    chosen = []
    for table in read_tables(paths, options):
        with naming(table.path):
            rows = Rows(table, args, named, ordered or args.diff or args.log_returns)
            for column in table.select(args.column, rows.apart):
                chosen.append(
                    Chosen(column.name, partial(rows.series, column), table.notes, table.path)
                )
    return chosen


def pooled(chosen: Sequence[Chosen]) -> Chosen:
    """Join the series into one."""

    def load() -> Series:
        parts = [replace(one.load(), beside={}) for one in chosen]
        values = np.concatenate([part.values for part in parts])
        return Series("pooled", values, missing=sum(part.missing for part in parts))

    return Chosen("pooled", load, list(dict.fromkeys(n for one in chosen for n in _notes(one))))


def _notes(one: Chosen) -> Iterator[str]:
    return (f"{one.file}: {note}" if one.file else note for note in one.notes)


def analyse_each(
    chosen: Sequence[Chosen], args: argparse.Namespace, analyse: Callable[[Series], Analysis]
) -> Findings:
    """Load one series at a time and pass it to `analyse`; a failure does not stop the rest."""
    found = Findings(messages=[f"note: {note}" for one in chosen for note in _notes(one)])
    errors: list[str] = []
    for one in chosen:
        try:
            _add(found, one, args, analyse)
        except ValueError as error:
            errors.append(message := in_flags(error))
            # The same objection to every column is an objection to the options.
            shared = not isinstance(error, FitError) and errors.count(errors[0]) == len(chosen)
            if len(chosen) == 1 or shared:
                raise
            status = "unreadable" if isinstance(error, ReadError) else "failed"
            found.records.append(_label(one) | {"q": None, "status": status, "message": message})
            place = [one.file, "" if repr(one.name) in message else repr(one.name), message]
            found.messages.append("error: " + ": ".join(filter(None, place)))
    statuses = {record.get("status", "ok") for record in found.records}
    if "unreadable" in statuses:
        found.code = BAD_INPUT
    elif statuses.intersection(ESTIMATED):
        found.code = 0
    return found


def _label(one: Chosen) -> Record:
    return {"file": one.file, "column": one.name} if one.file else {"column": one.name}


def _add(
    found: Findings, one: Chosen, args: argparse.Namespace, analyse: Callable[[Series], Analysis]
) -> None:
    series = one.load()
    analysis = analyse(series)
    notes = [*one.notes, *series.notes]
    for row in analysis.records:
        record = _label(one) | row | {"missing": series.missing}
        record["notes"] = [*notes, *map(in_flags, row.get("notes") or ())]
        if "spikes" in row or series.spikes:
            record["spikes"] = series.spikes | dict(row.get("spikes") or {})
        found.records.append(record)
    title = ": ".join(_label(one).values())
    found.messages += [f"note: {title}: {note}" for note in series.notes]
    title += " (differences)" if args.diff else " (log returns)" if args.log_returns else ""
    missing = f"; missing cells left out: {series.missing:,}" if series.missing else ""
    found.texts.append(f"{printable(title)}{missing}\n{in_flags(analysis.text)}")
    if analysis.draw:
        found.drawings.append(Drawing(title, analysis.draw))
