"""Which columns of a table hold its dates or its IDs, and the order that the dates give.

Dates may be written in one column, spread over several, or be numbers such as 20240131 or a count
of seconds since 1970. `find_timeline` tries each of these.

Written dates are read by template. With every digit replaced by 0, a column has only a few
distinct templates. Each is matched once, which tells where the fields stand in all of its cells.
"""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core.threads import map_chunks
from .._runtime import pd
from . import tables
from .messages import ReadError
from .tables import NAME_JOINT, PANDAS_INDEX, Column, Labels, Times, quoted, read_labels

Fields = Mapping[str, NDArray[np.int64] | int]

_NOT_A_TIME = np.datetime64("NaT", "us")
_ONE_DAY, _ONE_MONTH = np.timedelta64(1, "D"), np.timedelta64(1, "M")
_CENTURY = np.timedelta64(100, "Y")
_LAST_SHORT_YEAR = 2049  # 49 is 2049 and 50 is 1950, unless that would tear a series.
_MICROSECONDS = {"hour": 3_600_000_000, "minute": 60_000_000, "second": 1_000_000, "micro": 1}
_LIMITS = {"year": 9999, "hour": 24, "minute": 59, "second": 60, "yearday": 366, "week": 53}
# These are English, German, French, Spanish, Italian and Dutch. A dot is a byte of an accent.
_MONTHS = (
    "jan|ene|gen", "feb|f..?v", "m..?r|mrz|mrt", "a[pbv]r", "ma[yig]|mei", "jun|juin|giu",
    "jul|juil|lug", "aug|ao|ago", "se[pt]", "o[ckt]t", "nov", "d..?[cz]",
)  # fmt: skip

_YEAR, _ANY_YEAR = "(?P<year>0000)", "(?P<year>0000|00)"
_MONTH, _DAY = "(?P<month>00?)", "(?P<day>00?)(?:st|nd|rd|th)?"
_NAME, _GAP = r"(?P<name>[a-z][a-z\x80-\xff]{2,9})", "[^0a-z:]{1,4}"
_WEEKDAY = r"(?P<weekday>[a-z]{2,9}\.?,? )?"
_CLOCK = (
    r"(?P<hour>00?)(?:[:.]?(?P<minute>00)(?:[:.]?(?P<second>00)(?:[.,](?P<micro>0{1,6})0*)?)?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?:[a-z]{1,4} ?)?"
    r"(?:(?P<east>[-+])(?P<zone_hour>00):?(?P<zone_minute>00)?)?"
)
_UNAMBIGUOUS = (
    f"{_YEAR}[-:/ ](?P<yearday>000)",
    rf"{_YEAR}{_GAP}{_MONTH}(?:{_GAP}{_DAY})?[.\x80-\xff]*",
    f"{_YEAR}(?P<month>00)(?P<day>00)",
    f"{_YEAR}(?P<month>00)?$",
    f"{_YEAR}[- ]?(?:Q(?P<quarter>0)|M{_MONTH}|W(?P<week>00))",
    f"Q(?P<quarter>0){_GAP}{_YEAR}",
    f"{_MONTH}{_GAP}{_YEAR}",
    f"{_YEAR}{_GAP}{_NAME}(?:{_GAP}{_DAY})?",
    f"{_DAY}(?:{_GAP})?{_NAME}(?:{_GAP})?{_ANY_YEAR}",
    f"{_NAME}{_GAP}{_ANY_YEAR}$",
    f"{_NAME}{_GAP}{_DAY}{_GAP}{_ANY_YEAR}(?!:)",  # A log's "Nov 01 13:00" has no year.
    f"{_NAME} +{_DAY} {_CLOCK} {_YEAR}",
    rf"{_DAY}\. ?{_MONTH}\. ?{_YEAR}",
)
_BY_ORDER = {
    "dmy": f"{_DAY}{_GAP}{_MONTH}{_GAP}{_ANY_YEAR}",
    "mdy": f"{_MONTH}[-/]{_DAY}[-/]{_ANY_YEAR}",
    "ymd": f"(?P<year>00)[-/]{_MONTH}[-/]{_DAY}",
}

# These recognise a column by its name and its range.
_PARTS = {
    "year": "year|yr|yy|yyyy|jahr",
    "quarter": "quarter|qtr",
    "month": "mo?nth|mon?|mm|monat",
    "yearday": "doy|dayofyear|yday|jday|julianday|dayno",
    "day": "day|dd|dy|da|tag",
    "hour": "hours?|hh|hrs?|stunde",
    "minute": "minutes?|mins?|m[imn]",
    "second": "seconds?|secs?|s[cs]?|sekunde",
}
_RANGES = {
    "year": (1600, 2200), "quarter": (1, 4), "month": (1, 12), "yearday": (1, 366), "day": (1, 31),
    "hour": (0, 24), "minute": (0, 59), "second": (0, 60),
}  # fmt: skip
_DATE_NAME = r"(.*[ _.])?(date|dat[aeu]m|datetime|timestamp|year|m?jd|unix)([ _.].*)?|y+mm(dd)?"
_TIME_NAME = r".*time.*|t|ts|epoch|.*zeit"
_BARE_TIME_NAME = r"(decimal[ _]?)?(date|year)( number)?|datetime|timestamp|m?jd"
_CLOCK_NAME = r".*time.*|.*zeit.*|hour|heure|hora|hh:?mm.*|\d+"
_ID_NAME = r"(.*[ _.-])?id|.+[ _.-](no|nr|key|code)|(?-i:.*[a-z]I[Dd])|permno|unnamed: 0"
_CLOCK_PARTS = ("hour", "minute", "second")
_FOLLOWS = {"minute": "hour", "second": "minute"}  # By itself, "min" is a minimum.
_EPOCH_SECONDS = (1e8, 5e9)  # 1973 to 2128
# Columns of these names may count days, from these origins. The first is that of spreadsheets.
_DAY_ZERO = {r"(.*[ _.])?(date|datum|datetime)([ _.].*)?|.+_dt": "1899-12-30", "mjd": "1858-11-17"}
_LAST_SERIAL = (18_264, 73_051)  # 1950 to 2100, in a spreadsheet
_MORE_EVEN = 5  # Steps that are this many times more even settle the order of day and month.


@dataclass
class Timeline:
    """The time of each row: `keys` to sort by, and `dates` unless the times are bare numbers."""

    name: str
    keys: np.ndarray
    dates: Times | None = None
    doubt: str = ""  # why the rows cannot be put in order
    cells: NDArray[np.bytes_] | None = None  # the dates as they are written
    guess: str = ""  # how they were read, if another way gives the same order
    rivalry: str = ""  # why another column may hold the table's dates

    def find_doubt(self, columns: list[Column]) -> str:
        """Say why the rows have no order, if so. A row that has no value needs no date."""
        if not self.rivalry and (undated := self.keys != self.keys).any():
            for row in np.flatnonzero(undated & (sum(~np.isnan(_numbers(c)) for c in columns) > 0)):
                cell = "" if self.cells is None else self.cells[row].decode(errors="replace")
                return f"row {row + 1:,} has {quoted(cell)} for a date in {self.name!r}; mend it"
        return self.rivalry or self.doubt


class Dates(NamedTuple):
    """Times as they were written, and in UTC; they are one array if no zone was written."""

    local: Times
    instants: Times


def _compose(fields: Fields) -> Times:
    """Return the times of a year and any smaller fields, with NaT where there is no such date."""
    year = np.asarray(fields["year"])
    if year.max() < 100:
        year = _LAST_SHORT_YEAR - (_LAST_SHORT_YEAR - year) % 100
    month = fields.get("month", 3 * fields.get("quarter", 1) - 2)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    day = fields.get("day", fields.get("yearday", 1))
    days = months.astype("datetime64[D]") + (day - 1) * _ONE_DAY
    valid = (month >= 1) & (month <= 12) & (day >= 1)
    if "day" in fields and np.max(day) > 28:  # A month's first 28 days always exist.
        valid &= days < (months + _ONE_MONTH).astype("datetime64[D]")
    if "week" in fields:  # The first week holds 4 January.
        days = np.busday_offset(days + 3 * _ONE_DAY, fields["week"] - 1, "backward", weekmask="Mon")
    for name, limit in _LIMITS.items():
        valid &= (fields.get(name, 0) >= 0) & (fields.get(name, 0) <= limit)
    return np.where(valid, days + _clock(fields), _NOT_A_TIME)


def _clock(fields: Fields) -> NDArray[np.timedelta64]:
    total = sum(fields.get(name, 0) * size for name, size in _MICROSECONDS.items())
    return np.asarray(total).astype("timedelta64[us]")


def _dates_by_order(cells: NDArray[np.bytes_], order: str | None = None) -> dict[str, Dates]:
    """Return the dates under each order of day, month and year that reads the most cells."""
    sample = cells[:: cells.size // tables.SAMPLED_CELLS + 1].astype(f"S{tables.WIDEST}")
    templates = [re.sub(rb"\d", b"0", cell) for cell in sample.tolist() if cell]
    for orders in ([""], [order] if order else list(_BY_ORDER)):
        matched = {o: sum(bool(_match(t, o)) for t in templates) for o in orders}
        if found := {o: _parse(cells, o) for o in orders if 2 * matched[o] > len(templates)}:
            unread = {order: np.isnat(dates.local).sum() for order, dates in found.items()}
            least = min(min(unread.values()), cells.size // 2)
            return {order: dates for order, dates in found.items() if unread[order] == least}
    return {}


@cache
def _match(template: bytes, order: str) -> re.Match[str] | None:
    text = template.decode("latin-1")  # With a character for each byte, places agree.
    if "0" not in text or len(text) > tables.WIDEST:
        return None
    for date in (*_UNAMBIGUOUS, *([_BY_ORDER[order]] if order else [])):
        joint = "[T ,_:-]*" if date.endswith("(?P<day>00)") else "[T ,_:-]+"
        time = "" if _CLOCK in date else f"(?:{joint}{_CLOCK})?"
        if match := re.fullmatch(_WEEKDAY + date + time, text, re.I):
            name = match.groupdict().get("name")
            if not _month_number(match["weekday"] or "") and (not name or _month_number(name)):
                return match
    return None


def is_date(cell: str) -> bool:
    return bool(_match(re.sub(rb"\d", b"0", cell.encode()), ""))


def _month_number(name: str) -> int:
    return next((i for i, start in enumerate(_MONTHS, 1) if re.match(start, name, re.I)), 0)


def _parse(cells: NDArray[np.bytes_], order: str) -> Dates:
    local: Times = np.full(cells.size, _NOT_A_TIME)
    offsets = np.zeros(cells.size, np.int16)

    def parse(part: slice) -> None:
        codes = np.ascontiguousarray(cells[part]).view(np.uint8).reshape(-1, cells.itemsize)
        digits = codes - np.uint8(ord("0"))
        templates = (codes - digits * (digits < 10)).view(cells.dtype).ravel()
        groups: list[slice | NDArray[np.intp]] = [slice(None)]
        if (templates != templates[0]).any():
            rows = np.argsort(templates)
            groups = [*np.split(rows, np.unique(templates[rows], return_index=True)[1][1:])]
        for group in groups:
            if match := _match(bytes(templates[group][0]), order):
                local[part][group], offsets[part][group] = _read(digits[group], match)

    map_chunks(parse, cells.size)
    first = _match(re.sub(rb"\d", b"0", bytes(cells[np.isnat(local).argmin()])), order)
    if first and len(first["year"]) == 2:
        local = _in_one_stretch(local)
    return Dates(local, local - offsets.astype("timedelta64[m]") if offsets.any() else local)


def _read(digits: NDArray[np.uint8], match: re.Match[str]) -> tuple[Times, NDArray[np.int64] | int]:
    """Return the local times of cells with one template, and their zones in minutes."""
    written = {name: text for name, text in match.groupdict().items() if text}
    fields: dict[str, NDArray[np.int64] | int] = {}
    for name, text in written.items():
        if text.isdecimal():
            value = np.zeros(len(digits), np.int64)
            for position in range(*match.span(name)):
                value *= 10
                value += digits[:, position]
            fields[name] = value
    if "name" in written:
        fields["month"] = _month_number(written["name"])
    if "micro" in written:
        fields["micro"] *= 10 ** (6 - len(written["micro"]))
    if "half" in written:
        fields["hour"] = fields["hour"] % 12 + (12 if written["half"] in "pP" else 0)
    zone = 60 * fields.get("zone_hour", 0) + fields.get("zone_minute", 0)
    return _compose(fields), -zone if written.get("east") == "-" else zone


def _in_one_stretch(times: Times) -> Times:
    """Choose the centuries of two-digit years so that the longest gap lies outside the series."""
    months = times.astype("datetime64[M]")
    years = np.unique(times[~np.isnat(times)].astype("datetime64[Y]"))
    gaps = np.diff(years, append=years[:1] + _CENTURY)
    if gaps.size < 2 or gaps.argmax() == gaps.size - 1:
        return times
    earlier = months >= years[gaps.argmax() + 1]
    return np.where(earlier, (months - _CENTURY) + (times - months), times)


def _is_named(column: Column, pattern: str) -> bool:
    parts = (part.strip("<>#%") for part in column.name.split(NAME_JOINT))
    return any(re.fullmatch(pattern, part, re.I) for part in parts)


def _numbers(column: Column) -> NDArray[np.float64]:
    """Return a column's values; one that cannot be read is reported only if it is fitted."""
    with suppress(ReadError):
        return column.numbers().astype(np.float64, copy=False)
    return np.full(1, np.nan)


def _part(column: Column, part: str) -> NDArray[np.float64]:
    """Return a column's years, months or the like; NaN unless they are whole, or months' names."""
    if column.whole or not column.unused:
        values = _numbers(column)
        if column.whole and np.isnan(values).any():  # --missing 0 is not meant for the hour 0.
            names, codes = read_labels(column.labels())
            texts = (str(name).removesuffix(".0") for name in [*names, ""])
            values = np.array([float(t) if t.isdecimal() else np.nan for t in texts])[codes]
        if not (np.floor(values) < values).any():
            return values
    elif part == "month":
        names, codes = read_labels(column.labels())
        if not re.search(r"\d", "".join(map(str, names))):  # Jan 2024 is a date by itself.
            return np.array([*map(_month_number, names), 0], float)[codes]
    return np.full(1, np.nan)


def _within(column: Column, part: str) -> bool:
    (low, high), values = _RANGES[part], _part(column, part)
    return bool(low <= np.fmin.reduce(values) and np.fmax.reduce(values) <= high)


def _as_bytes(labels: Labels) -> NDArray[np.bytes_]:
    if labels.dtype.kind in "Siu":
        return labels.astype(np.bytes_, copy=False)
    return np.array([str(label)[: tables.WIDEST].encode() for label in labels.tolist()])


def leave_out_ids(columns: list[Column]) -> None:
    """Mark IDs and row numbers as unused. The last column of numbers is never taken for those."""
    for position, column in enumerate(columns):
        if not column.whole or column.unused:
            continue
        if _is_named(column, _ID_NAME):
            column.unused = "IDs"
        elif any(not other.unused and other is not column for other in columns):
            values = _numbers(column)
            steps = np.diff(np.sort(values) if np.ptp(values) == values.size - 1 else values)
            counts = (steps == 1).all() or (position == 0 and (steps > 0).all())
            if counts and values.size >= tables.LONG_RUN:
                column.unused = "row numbers"


def find_timeline(
    columns: list[Column], index: Column | None, apart: Collection[Column], order: str | None
) -> Timeline | None:
    """Find the dates, in `index` if it has any. Mark the columns that hold dates as unused.

    A column that is `apart`, such as months that serve as groups, is not the dates by itself.
    """
    parts = _named_parts(columns) or _unnamed_parts(columns)
    named = [index] if index else []
    named += [column for column in columns if column.unused == PANDAS_INDEX]
    named += [c for c in columns if _is_named(c, "date|datetime|timestamp|time")]
    found, settled = list[Timeline](), False
    for column in dict.fromkeys(named + columns):
        if column in apart or column in parts or (settled and column.unused):
            continue
        if timeline := _timeline_of(column, order, column is columns[0]):
            column.unused = column.unused or "dates"
            settled |= column in named and timeline.dates is not None
            found.append(timeline)
    fields = {p: np.nan_to_num(_part(c, p), nan=-1).astype(np.int64) for c, p in parts.items()}
    dated = [each for each in found if each.dates is not None]
    if dated and (days := dated[0].dates) is not None and _are_days(days):
        dated[0].keys = dated[0].dates = days + _time_of_day(columns, dated[0].name, fields)
    if "year" in fields and not settled and (len(parts) > 1 or not (found or parts.keys() & apart)):
        if "month" in fields:
            fields.pop("yearday" if "day" in fields or "yearday" not in fields else "month", None)
        elif "day" in fields:
            fields.setdefault("yearday", fields.pop("day"))
        times = _compose(fields)
        times = _in_one_stretch(times) if fields["year"].max() < 100 else times
        dated.append(Timeline(" ".join(column.name for column in parts), times, times))
    if dated or found or len(parts) > 1:
        for column in parts:
            column.unused = column.unused or "dates"
    for rival in () if settled else dated[1:]:
        if not _follows(rival.keys, dated[0].keys):
            if index and index in parts and len(parts) > 1:
                return dated[-1]
            doubt = f"{dated[0].name!r} and {rival.name!r} put the rows in different orders"
            dated[0].rivalry = f"{doubt}; name the column of dates with --index"
    return next(iter(dated + found), None)


def _follows(times: Times, keys: Times) -> bool:
    """Tell whether the times never go back as the keys rise, and tell no rows apart that tie."""
    order = np.argsort(keys, kind="stable")
    earlier, later, tied = times[order[:-1]], times[order[1:]], keys[order[:-1]] == keys[order[1:]]
    return not ((later < earlier) | (tied & (later > earlier))).any()


def _are_days(times: Times) -> bool:
    return all((t == t.astype("datetime64[D]"))[~np.isnat(t)].all() for t in (times[:99], times))


def _named_parts(columns: list[Column]) -> dict[Column, str]:
    """Find the columns of a year, a month and so on by their names."""
    parts: dict[Column, str] = {}
    for column in columns:
        name = re.sub(r"[\s_<>#%-]|\(.*\)", "", column.name.split(NAME_JOINT)[0])
        for part, pattern in _PARTS.items():
            taken = parts.values()
            expected = part not in taken and (part not in _FOLLOWS or _FOLLOWS[part] in taken)
            if expected and re.fullmatch(pattern, name, re.I):
                short = name.lower() == "yy" and np.fmax.reduce(_part(column, part)) < 100
                if short or _within(column, "yearday" if part == "day" else part):
                    parts[column] = part
                    break
    return parts


def _unnamed_parts(columns: list[Column]) -> dict[Column, str]:
    """Without a header, take a first column of years and as many more as tell the rows apart."""
    unnamed = len(columns) > 1 and columns[0].name == "1"
    if not (unnamed and columns[0].whole and _within(columns[0], "year")):
        return {}
    following = ["month", "day"] if _within(columns[1], "month") else ["yearday"]
    parts, stamps = {columns[0]: "year"}, _numbers(columns[0])
    for part, column in zip([*following, *_CLOCK_PARTS], columns[1:-1], strict=False):
        if np.unique(stamps).size == stamps.size or not _within(column, part):
            break
        parts[column], stamps = part, stamps * (_RANGES[part][1] + 1) + _part(column, part)
    return parts


def _time_of_day(columns: list[Column], date: str, fields: Fields) -> NDArray[np.timedelta64]:
    """Find the times in a column that is named so or follows the `date`, or else in `fields`."""
    for before, column in zip([columns[-1], *columns], columns, strict=False):
        digits = column.whole and _is_named(column, "time|hhmm")
        written = column.unused and (before.name == date or _is_named(column, _CLOCK_NAME))
        if column.name == date or not (digits or written):
            continue
        with suppress(ReadError):  # The column may hold lists.
            cells = _as_bytes(column.labels())
            padded = (np.strings.str_len(cells) == len(cells[0])).all() and len(cells[0]) in (4, 6)
            if padded if digits else re.match(rb"\d\d?:\d\d", cells[0]):
                found = _dates_by_order(np.strings.add(b"1970-01-01 ", cells))
                if found and not np.isnat(times := found[""].local).any():
                    column.unused = column.unused or "times"
                    return times - np.datetime64(0, "us")
    return _clock(fields)


def _timeline_of(column: Column, order: str | None, first: bool) -> Timeline | None:
    if column.whole or not column.unused:
        return _numbered_dates(column, order, first)
    with suppress(ReadError):  # The column may hold lists.
        labels = (column.sample or column.labels)()
        if labels.dtype.kind == "M":
            local = labels.astype(np.datetime64, copy=False)
            if column.zone:
                local = pd.to_datetime(local, utc=True).tz_convert(column.zone).tz_localize(None)
            return Timeline(column.name, labels, np.asarray(local))
        if not labels.size:
            return None
        sample = _as_bytes(labels[:: labels.size // tables.SAMPLED_CELLS + 1])
        digits = np.strings.isdigit(sample).any()  # Digits alone may be a postcode.
        if (_is_named(column, _DATE_NAME) or not digits) and _dates_by_order(sample, order):
            return _written_dates(column.name, _as_bytes(column.labels()), order)
        if _is_named(column, "date|datum|datetime|timestamp"):
            return _unread(column.name, sample[0].decode())
    return None


def _unread(name: str, example: object) -> Timeline:
    doubt = f"{quoted(example)} in {name!r} is not read as a date; write it as 2024-01-31"
    return Timeline(name, np.empty(0), None, doubt)


def _numbered_dates(column: Column, order: str | None, first: bool) -> Timeline | None:
    """Recognise 20240131 and the like, a count of seconds or days, or any number named a date."""
    named = _is_named(column, f"{_DATE_NAME}|{_TIME_NAME}")
    if not (named or column.whole):
        return None
    values = _numbers(column)
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)

    def within(limits: tuple[float, float], unit: float) -> bool:
        return bool(limits[0] * unit <= low and high <= limits[1] * unit)

    for digits in (6, 8, 10, 12, 14):  # These run from yyyymm to yyyymmddhhmmss.
        if within(_RANGES["year"], 10 ** (digits - 4)) and (named or first or digits == 8):
            # With a gap among them, pandas writes 20240131.0.
            cells = _as_bytes(column.labels()).astype(f"S{digits}" if column.whole else bytes)
            timeline = _written_dates(column.name, cells, None)
            if timeline and np.array_equal(np.isnat(timeline.keys), np.isnan(values)):
                return timeline
    for per_second in (1, 1e3, 1e6, 1e9):
        if named and within(_EPOCH_SECONDS, per_second):
            times = (values * (1e6 / per_second)).astype("datetime64[us]")
            return Timeline(column.name, values, times)
    for name, origin in _DAY_ZERO.items():
        if _is_named(column, name) and low > 0 and _LAST_SERIAL[0] <= high <= _LAST_SERIAL[1]:
            seconds = np.rint(values * (_ONE_DAY / np.timedelta64(1, "s"))).astype("timedelta64[s]")
            return Timeline(column.name, values, np.datetime64(origin, "us") + seconds)
    if _is_named(column, "date|datum"):  # As numbers, 31.01 and 310124 would sort wrongly.
        if not column.whole and within((1, 32), 1):
            return _unread(column.name, high)
        if column.whole and 1e5 < high < 1e8 and not within(_RANGES["year"], 100):  # not yyyyww
            timeline = _dates_of_digits(column.name, values, 6 if high < 1e6 else 8, order)
            if timeline and np.array_equal(np.isnat(timeline.keys), np.isnan(values)):
                return timeline
    years = column.unused == PANDAS_INDEX and within(_RANGES["year"], 1)
    bare = years or _is_named(column, _BARE_TIME_NAME)
    return Timeline(column.name, values) if bare and low < high else None


def _dates_of_digits(
    name: str, values: np.ndarray, size: int, order: str | None
) -> Timeline | None:
    """Read 310124 as 31/01/24, and 31012024 as 31/01/2024."""
    front, last = np.divmod(values[:: values.size // tables.HEAD_ROWS + 1], 10 ** (size - 4))
    low, high = _RANGES["year"] if size == 8 else (0, 99)
    if ((front % 100 > 31) | (last < low) | (last > high)).any():
        return None
    distinct, codes = np.unique(values, return_inverse=True)
    in_order = np.ptp(np.sign(np.diff(codes))) < 2
    if size == 6 and in_order and (values // 100 % 100 <= 12).all():
        order = order or "ymd"  # Only with the year first do the numbers run as the dates do.
    digits = (f"{value:0{size}.0f}" for value in distinct)
    cells = np.array([f"{text[:2]}/{text[2:4]}/{text[4:]}" for text in digits], bytes)
    return _written_dates(name, cells[codes], order)


def _written_dates(name: str, cells: NDArray[np.bytes_], order: str | None) -> Timeline | None:
    if not (found := _dates_by_order(cells, order)):
        return None
    best, *others = sorted(found, key=lambda o: _unevenness(found[o])) if len(found) > 1 else found
    if re.fullmatch(rb"\D+\d\d", cells[0]):  # If Jan 02 follows Jan 01, those are no years.
        months: NDArray[np.int64] = found[best].local.astype("datetime64[M]").astype(np.int64)
        steps = np.diff(months)
        if 0.5 < np.mean(steps % 12 == 0) < 1 and (steps < 0).any() and (steps > 0).any():
            return _unread(name, cells[0].decode())
    timeline = Timeline(name, found[best].instants, found[best].local, cells=cells)
    for other in others:
        differ = found[best].local != found[other].local
        if _unevenness(found[other]) < _MORE_EVEN * _unevenness(found[best]) and differ.any():
            example, remedy = cells[differ.argmax()].decode(), f"--date-order {other}"
            one, another = (np.argsort(found[o].instants, kind="stable") for o in (best, other))
            timeline.guess = f"dates such as {example!r} are read as {best}; if not, pass {remedy}"
            if not np.array_equal(one, another):
                doubt = f"the order of day and month in {name!r} is in doubt, as in {example!r}"
                timeline.doubt = f"{doubt}; pass --date-order {best} or {remedy}"
    return timeline


def _unevenness(found: Dates) -> float:
    """Return the longest step between the dates, in units of the median step."""
    steps = np.diff(np.unique(found.instants[~np.isnat(found.instants)])).astype(float)
    return float(steps.max() / np.median(steps)) if steps.size else 1.0
