"""A table gives the same series and labels in every format, size and order of its rows."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from qfit.cli.messages import ReadError
from qfit.cli.options import build_parser
from qfit.cli.series import choose_series

RNG = np.random.default_rng(0)
LEVELS = RNG.standard_t(3, 400).cumsum()
DAYS = pd.bdate_range("1999-06-01", periods=400)
HOURS = pd.date_range("1999-12-20", periods=400, freq="90min")
MONTHS = pd.date_range("1940-01-01", periods=400, freq="MS")
TRICKY_LABELS = ["250.1", "250.10", "01", "1", "NA", "é, x", str(2**62), str(2**62 + 1), ""]


def load(command):
    args = build_parser().parse_args(["fit", *command.split()])
    return [one.load() for one in choose_series(args, {"group": args.group})]


@pytest.fixture
def changes(tmp_path):
    """Save shuffled columns, and return the only series of their differences."""

    def changes(columns, options="", **saving):
        frame = pd.DataFrame(columns).sample(frac=1, random_state=0)
        frame.to_csv(tmp_path / "a.csv", index=False, **saving)
        (series,) = load(f"{tmp_path / 'a.csv'} --diff {options}")
        return series

    return changes


def save(frame, path):
    if path.suffix == ".parquet":
        frame.assign(key=frame.key.replace("", None).astype("category")).to_parquet(path)
    elif path.suffix == ".xlsx":
        frame.to_excel(path, index=False)
    elif path.suffix == ".npy":
        np.save(path, frame.to_records(index=False, column_dtypes={"key": "U24"}))
    elif path.suffix == ".txt":
        frame.to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M", encoding="utf-16")
    else:
        frame.to_csv(path, index=False)


def check_round_trip(folder, suffix, labels, size, seed):
    rng = np.random.default_rng(seed)
    times = pd.date_range("2001-12-30", periods=size, freq="min")
    levels = rng.standard_t(3, (len(labels), size)).round(9)
    columns = {"time": np.tile(times, len(labels)), "key": np.repeat(labels, size)}
    frame = pd.DataFrame(columns | {"x": levels.ravel()}).sample(frac=1, random_state=seed)
    save(frame, path := folder / f"table.{suffix}")
    (series,) = load(f"{path} --group key --decimal {'comma' if suffix == 'txt' else 'point'}")
    assert sorted(map(str, series.group_names)) == sorted(filter(None, labels))
    assert series.missing == size * labels.count("")
    for code, name in enumerate(series.group_names):
        part = series.take(series.beside["group"] == code)
        assert_array_equal(part.values, levels[labels.index(str(name))])
        assert_array_equal(part.beside["dates"], times)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    suffix=st.sampled_from(["csv", "csv.gz", "zip", "txt", "parquet", "xlsx", "npy"]),
    labels=st.lists(st.sampled_from(TRICKY_LABELS), min_size=2, max_size=4, unique=True),
    size=st.integers(3, 100),
    seed=st.integers(0, 1000),
)
def test_every_format_size_and_order(tmp_path_factory, suffix, labels, size, seed):
    check_round_trip(tmp_path_factory.mktemp("table"), suffix, labels, size, seed)


def test_a_file_of_many_megabytes(tmp_path):
    check_round_trip(tmp_path, "csv", TRICKY_LABELS, 15_000, 0)


@pytest.mark.parametrize(
    ("times", "spelling"),
    [
        *[
            (DAYS, spelling)
            for spelling in (
                "%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y",
                "%m/%d/%y", "%d.%m.%y", "%y-%m-%d", "%d-%b-%y", "%d %B %Y", "%b %d, %Y", "%d%b%Y",
                "%a, %d %b %Y", "%A, %B %d, %Y", "%Y年%m月%d日", "%Y-%j", "%Y-%b-%d",
            )
        ],
        *[
            (HOURS, spelling)
            for spelling in (
                "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S.%f-05:00", "%m/%d/%Y %I:%M %p",
                "%Y%m%d%H%M", "%Y%m%d %H%M%S", "%d.%m.%Y %H:%M UTC", "%a %b %d %H:%M:%S %Y",
            )
        ],
        *[(MONTHS, form) for form in ("%Y%m", "%Y-%m", "%YM%m", "%b %Y", "%m/%Y", "%d/%m/%y")],
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_spellings(changes, times, spelling):
    series = changes({"when": [time.strftime(spelling) for time in times], "x": LEVELS})
    assert_array_equal(series.values, np.diff(LEVELS))
    assert_array_equal(series.beside["dates"], times[1:])


H = HOURS
SPLIT = {
    "buoy": {"#YY": H.year, "MM": H.month, "DD": H.day, "hh": H.hour, "mm": H.minute},
    "day of year": {"YEAR": H.year, "DOY": H.day_of_year, "HR": H.hour, "MN": H.minute},
    "date and time": {"Date": H.strftime("%m/%d/%Y"), "Time": H.strftime("%H:%M")},
    "digits": {"<DATE>": H.strftime("%Y%m%d"), "<TIME>": H.strftime("%H%M%S")},
    "date and hour": {"date": H.strftime("%Y-%m-%d"), "hour": H.hour, "minute": H.minute},
    "short years": {"YY": H.year % 100, "MM": H.month, "DD": H.day, "hh": H.hour, "mm": H.minute},
    "months by name": {
        "Year": H.year,
        "Month": H.strftime("%b"),
        "Day": H.day,
        "Hour": H.hour,
        "Min": H.minute,
    },
    "seconds since 1970": {"timestamp": H.as_unit("s").astype(int)},
    "a spreadsheet's days": {"Date": (H - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)},
    "modified Julian days": {"MJD": H.to_julian_date() - 2_400_000.5},
    "a time named by its zone": {"DATE": H.strftime("%m/%d/%Y"), "MST": H.strftime("%H:%M")},
    "a catchment's": {"Year": H.year, "Mnth": H.month, "Day": H.day, "Hr": H.hour, "Mn": H.minute},
    "parts saved as floats": {
        name: 1.0 * getattr(H, name) for name in ("year", "month", "day", "hour", "minute")
    },
    "with an ID": {"id": RNG.permutation(400) * 7, "day": H.astype(str)},
}


@pytest.mark.parametrize("columns", SPLIT.values(), ids=SPLIT)
def test_dates_in_several_columns(changes, columns):
    series = changes(columns | {"x": LEVELS})
    assert_array_equal(series.values, np.diff(LEVELS))
    assert_array_equal(series.beside["dates"], HOURS[1:])


@pytest.mark.parametrize(("name", "column"), [("buoy", 6), ("day of year", 5)])
def test_split_dates_without_names(changes, name, column):
    series = changes(SPLIT[name] | {"x": LEVELS}, f"-c {column}", header=False, sep=" ")
    assert_array_equal(series.values, np.diff(LEVELS))


@pytest.mark.parametrize("second", ["sc", "s", "Seconds", None])
def test_a_log_with_seconds(changes, second):
    t = pd.date_range("2015-12-31 23:50", periods=400, freq="5s")
    parts = {"year": t.year, "mo": t.month, "dy": t.day, "hr": t.hour, "mi": t.minute}
    series = changes(parts | {second: t.second, "x": LEVELS}, header=bool(second), sep=" ")
    assert_array_equal(series.values, np.diff(LEVELS))
    assert_array_equal(series.beside["dates"], t[1:])


@pytest.mark.parametrize(
    "dates",
    [
        {"Date": DAYS.strftime("%Y/%m/%d")},
        {"Date": DAYS.strftime("%Y%m%d")},
        {"Date": (DAYS - pd.Timestamp("1899-12-30")).days},
        {"year": DAYS.year, "month": DAYS.month, "day": DAYS.day},
    ],
)
@pytest.mark.parametrize("place", [200, 400])
def test_a_row_with_neither_date_nor_value_leaves_the_dates(tmp_path, dates, place):
    table = pd.DataFrame({"code": "X9"} | dates | {"x": LEVELS}).astype(object)
    rows = [table[:place], pd.DataFrame({"code": ["END OF LIST", "No warranty."]}), table[place:]]
    pd.concat(rows, ignore_index=True).to_csv(tmp_path / "a.csv")
    (series,) = load(f"{tmp_path / 'a.csv'} --diff")
    assert_array_equal(series.values, np.diff(LEVELS))
    assert_array_equal(series.beside["dates"], DAYS[1:])


def test_zones_order_the_rows_but_do_not_shift_the_labels(changes, tmp_path):
    times = pd.date_range("2020-10-20", periods=400, freq="30min", tz="Europe/Berlin")
    pq.write_table(pa.table({"t": times[::-1], "x": LEVELS[::-1]}), tmp_path / "a.parquet")
    for series in (changes({"t": times, "x": LEVELS}), *load(f"{tmp_path}/a.parquet --diff")):
        assert_array_equal(series.values, np.diff(LEVELS))
        assert_array_equal(series.beside["dates"], times.tz_localize(None)[1:])


def test_an_order_of_day_and_month_that_matters_is_asked_for(changes):
    days = pd.date_range("2020-01-01", "2021-12-31")
    columns = {"date": days[days.day <= 12].strftime("%d/%m/%Y"), "x": LEVELS[:288]}
    with pytest.raises(ReadError, match="--date-order dmy or --date-order mdy"):
        changes(columns)
    assert_array_equal(changes(columns, "--date-order dmy").values, np.diff(LEVELS[:288]))


def test_an_order_of_day_and_month_that_only_labels_the_rows_is_noted(run):
    times = pd.date_range("2006-01-02", periods=400, freq="min").strftime("%m/%d/%Y %H:%M")
    command = "fit data.csv --diff --rolling 399 --json"
    assert "pass --date-order mdy" in run(command, date=times, x=LEVELS).messages[0]
    done = run(f"{command} --date-order mdy")
    assert done.record["window_end"].startswith("2006-01-02") and not done.messages


def test_serial_days_of_annual_peaks(changes):
    days = pd.date_range("1901-03-12", periods=100, freq="370D")
    series = changes({"peak_dt": (days - pd.Timestamp("1899-12-30")).days, "x": LEVELS[:100]})
    assert_array_equal(series.beside["dates"], days[1:])


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        ([*DAYS[1:].astype(str), "2001-02-30"], "'2001-02-30' for a date"),
        ([*DAYS[1:].astype(str), ""], "'' for a date"),
        ([f"day {i} of Thoth" for i in range(400)], "not read as a date"),
    ],
)
def test_a_date_that_cannot_be_read_stops_only_what_needs_it(run, dates, message):
    dates = [*dates[200:], *dates[:200]]
    assert message in run("fit data.csv --diff", date=dates, x=LEVELS).refused()
    assert run("fit data.csv --diff --order file --json").record["nobs"] == 399
    record = run("fit data.csv --json").record
    assert record["nobs"] == 400 and message in " ".join(record["notes"])


def test_repeated_dates_name_the_group(run):
    columns = {"date": DAYS[:200].repeat(2), "ticker": ["A", "B"] * 200, "x": LEVELS}
    for option in ("--diff", "--lags 1 2", "--rolling 100"):
        message = run(f"fit data.csv {option}", **columns).refused()
        assert "--group 'ticker'" in message and "--order" not in message
        assert {r["group"] for r in run(f"fit data.csv {option} --group ticker --json").json} == {
            "A", "B"
        }  # fmt: skip
    numbered = columns | {"ticker": [7, 3] * 200}
    assert "--group 'ticker'" in run("fit data.csv -c x --diff", **numbered).refused()
    ticks = {"date": columns["date"][::-1], "x": LEVELS[::-1]}
    assert "--order reversed" in run("fit data.csv --diff", **ticks).refused()
    assert_array_equal(load("data.csv --diff --order reversed")[0].values, np.diff(LEVELS))


def test_dates_and_ids_are_fitted_only_by_name(run):
    counts = RNG.poisson(30, 400)
    columns = {"n": range(400), "user_id": counts + 9, "d": DAYS.strftime("%Y%m%d"), "k": counts}
    assert run("fit data.csv --pool --json", **columns).record["nobs"] == 400
    assert run("fit data.csv -c user_id --json").record["column"] == "user_id"


def test_several_files(run):
    x = np.diff(LEVELS)
    pd.DataFrame({"x": x[:200]}).to_csv("a.csv", index=False)
    pd.DataFrame({"x": x[200:]}).to_parquet("b.parquet")
    found = [(r["file"], r["column"], r["nobs"]) for r in run("fit a.csv b.parquet --json").json]
    assert found == [("a.csv", "x", 200), ("b.parquet", "x", 199)]
    assert run("fit a.csv b.parquet --pool --json").record["nobs"] == 399
    assert "a.csv: there is no column" in run("fit a.csv b.parquet -c y").refused()


def test_no_output_overwrites_an_input_or_another_output(run, monkeypatch):
    run("fit data.csv", x=LEVELS)
    content = Path("data.csv").read_bytes()
    os.link("data.csv", "hard.png")
    os.symlink("data.csv", "soft.png")
    for name in ("hard.png", "soft.png"):
        assert "is the input" in run(f"fit data.csv --plot {name}").refused()
    assert "also" in run("superstat data.csv --plot a.png --local-beta ./a.png").refused()
    assert "also" in run("study --checkpoint a.csv -o a.csv").refused()
    with open("data.csv") as file:
        monkeypatch.setattr("sys.stdin", file)
        assert "is the input" in run("superstat - --local-beta data.csv").refused()
    with open("data.csv", "a") as file, monkeypatch.context() as patch:
        patch.setattr("sys.stderr", file)
        assert "standard error" in run("fit data.csv").out
    for target, options in (("data.csv", []), ("out.png", ["--plot", "out.png"])):
        with open(target, "a") as file:
            command = [sys.executable, "-m", "qfit", "fit", "data.csv", *options]
            root = {"PYTHONPATH": str(Path(__file__).parents[2])}
            done = subprocess.run(
                command, stdout=file, stderr=subprocess.PIPE, env=os.environ | root
            )
        assert done.returncode == 2 and b"standard output" in done.stderr
    assert Path("data.csv").read_bytes() == content


@pytest.mark.parametrize(
    "columns",
    [
        {"Month": MONTHS.strftime("%b %Y")},
        {"Month": MONTHS.strftime("%b-%y")},
        {"date": MONTHS.strftime("%Y%m%d").astype(float)},
        {"year": 1.0 * MONTHS.year, "month": 1.0 * MONTHS.month},
        {"date": MONTHS, "tags": [[1, 2]] * 400},
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_months_are_found_in_text_and_in_parquet_alike(tmp_path, columns, suffix):
    frame = pd.DataFrame(columns | {"x": LEVELS})[::-1]
    getattr(frame, f"to_{suffix}")(path := tmp_path / f"a.{suffix}", index=False)
    (series,) = load(f"{path} --diff")
    assert_array_equal(series.values, np.diff(LEVELS))
    assert_array_equal(series.beside["dates"], MONTHS[1:])


@pytest.mark.parametrize("spelling", ["%d%m%Y", "%m%d%Y", "%d%m%y", "%m%d%y", "%y%m%d"])
def test_dates_of_digits_alone_are_not_sorted_as_numbers(changes, spelling):
    series = changes({"Date": DAYS.strftime(spelling), "x": LEVELS})
    assert_array_equal(series.values, np.diff(LEVELS))
    assert_array_equal(series.beside["dates"], DAYS[1:])


@pytest.mark.parametrize("spelling", ["%y%m%d", "%m%d%y"])
def test_six_digits_that_run_in_order_need_no_date_order(tmp_path, spelling):
    days = pd.date_range("2023-03-01", periods=280)
    frame = pd.DataFrame({"date": days.strftime(spelling), "x": LEVELS[:280]})
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    (series,) = load(f"{path} --diff")
    assert_array_equal(series.beside["dates"], days[1:])


@pytest.mark.parametrize(
    "numbers",
    [DAYS.strftime("%Y%j"), pd.date_range("2002", periods=400, freq="W").strftime("%G%V")],
)
def test_other_numbers_named_as_dates_give_the_order(changes, numbers):
    series = changes({"date": numbers, "x": LEVELS})
    assert_array_equal(series.values, np.diff(LEVELS))
    assert "dates" not in series.beside


@pytest.mark.parametrize("dates", [MONTHS.strftime("%m.%Y"), HOURS.strftime("%b %d %H:%M:%S")])
def test_dates_that_would_sort_wrongly_are_not_read(changes, dates):
    with pytest.raises(ReadError, match="is not read as a date"):
        changes({"date": dates, "x": LEVELS})


@pytest.mark.parametrize(("name", "marker"), [("buoy", 0), ("short years", 99)])
def test_a_marker_is_no_gap_in_a_part_of_the_date(changes, name, marker):
    series = changes(SPLIT[name] | {"x": LEVELS}, f"--missing {marker}")
    assert_array_equal(series.beside["dates"], HOURS[1:])


def test_rows_without_a_group_are_not_blamed_on_the_dates(changes):
    columns = {"date": DAYS[:100].repeat(4), "ticker": ["A", "B", "", ""] * 100, "x": LEVELS}
    with pytest.raises(ReadError, match="'ticker' is empty beside 200"):
        changes(columns, "--group ticker")


@pytest.mark.parametrize("as_index", [False, True])
def test_periods_in_parquet_are_dates(tmp_path, as_index):
    frame = pd.DataFrame({"when": MONTHS.to_period("M"), "x": LEVELS})[::-1]
    (frame.set_index("when") if as_index else frame).to_parquet(path := tmp_path / "a.parquet")
    (series,) = load(f"{path} --diff")
    assert_array_equal(series.values, np.diff(LEVELS))
    assert_array_equal(series.beside["dates"], MONTHS[1:])


def test_a_lone_column_of_dates_is_named(run):
    assert "only 'date' (dates)" in run("fit data.csv", date=np.linspace(1850, 1960, 50)).refused()


def test_days_without_a_year_are_not_read_as_months(tmp_path):
    path, days = tmp_path / "a.csv", pd.date_range("2023", periods=200)
    pd.DataFrame({"date": days.strftime("%b %d"), "x": LEVELS[:200]}).to_csv(path, index=False)
    with pytest.raises(ValueError, match="'Jan 01' in 'date' is not read as a date"):
        load(f"{path} --diff")
    (series,) = load(f"{path} --diff --order file")
    assert_array_equal(series.values, np.diff(LEVELS[:200]))


BIRTHS = pd.Timestamp("1950") + pd.to_timedelta(np.random.default_rng(1).permutation(400), "W")


@pytest.mark.parametrize(
    "columns",
    [
        {"birth_date": BIRTHS, "visit": DAYS},
        {"birth_date": BIRTHS[0], "visit": DAYS},
        {"birth_date": BIRTHS, "visit": DAYS.strftime("%Y%m%d")},
        {"birth_date": BIRTHS, "year": DAYS.year, "month": DAYS.month, "day": DAYS.day},
    ],
)
def test_dates_that_give_two_orders_are_asked_for(run, columns):
    for command in "fit data.csv --diff", "tail data.csv", "maxima data.csv":
        message = run(command, **columns, x=LEVELS).refused()
        assert "'birth_date'" in message and "--index" in message
    assert "--index" in " ".join(run("fit data.csv --json").record["notes"])
    (series,) = load(f"data.csv --diff --index {list(columns)[1]}")
    assert_array_equal(series.values, np.diff(LEVELS))
    assert_array_equal(series.beside["dates"], DAYS[1:])


@pytest.mark.parametrize(
    "columns",
    [
        {"start": DAYS, "end": DAYS + pd.Timedelta(days=1)},
        {"visit": DAYS, "downloaded": DAYS[-1]},
        {"day_of": DAYS, "year": DAYS.year, "month": DAYS.month},
        {"birth_date": BIRTHS, "Date": DAYS},
    ],
)
def test_dates_that_agree_or_are_named_so_need_no_option(changes, columns):
    series = changes(columns | {"x": LEVELS})
    assert_array_equal(series.values, np.diff(LEVELS))
    assert_array_equal(series.beside["dates"], DAYS[1:])
