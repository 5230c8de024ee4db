"""Text files as people save them give the clean file's numbers, or a message with the remedy."""

import csv
import gzip
import io
import math
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from qfit.cli import reading
from qfit.cli.messages import ReadError
from qfit.cli.reading import read_table
from qfit.cli.tables import COMMA, POINT, UNSPLIT, CellGrid, Notation, ReadOptions

X = np.random.default_rng(0).standard_t(3, 30)
ROWS = [f"2020-01-{day:02},{value!r}" for day, value in enumerate(X.tolist(), 1)]
BODY = "\n".join(ROWS) + "\n"
CLEAN = "date,x\n" + BODY
ALONE = "".join(f"{value!r}\n" for value in X.tolist())
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def load(tmp_path):
    def load(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(str(path), ReadOptions(**options))

    return load


def parse(notation, cells):
    grid = CellGrid("".join(f"{cell}\n" for cell in cells).encode(), UNSPLIT)
    return notation.parse(grid.column(0, slice(None)))


def numbers(table):
    return {column.name: column.numbers().tolist() for column in table.select(None)}


SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "empty rows": "\n\n" + CLEAN.replace("\n", "\n\n,\n  \n", 5) + "\n,\n",
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": "  " + CLEAN.replace(",", " \t ").replace("\n", " \n  "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "tabs after commas": CLEAN.replace(",", ",\t"),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "trailing commas below the header": "date,x\n" + BODY.replace("\n", ",\n"),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": EUROPEAN.replace(";", ',"').replace("\n", '"\n'),
    "decimal commas and spaces": EUROPEAN.replace(";", " "),
    "separator line": "sep=;\n" + EUROPEAN,
    "title": "Daily returns 2020\n,\n" + CLEAN,
    "title with a comma": "Returns, daily\n\n" + CLEAN,
    "comments": "# from the logger\n" + CLEAN.replace("2020-01-09", "# restart, 3\n2020-01-09"),
    "numbered comments": "# 9. ozone, in DU\n#10. water, in kg\n#11. dust\n" + CLEAN,
    "ranks": "rank,x\n" + "".join(f"#{i},{v}\n" for i, v in enumerate(ALONE.split(), 1)),
    "names in a comment": "# date x\n" + BODY.replace(",", " "),
    "total": CLEAN + "Total,12.5\nMean,0.4\n",
    "typographic minus": CLEAN.replace(",-", ",\u2212"),
    "Latin-1": ("datum é,x\n" + BODY).encode("latin-1"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-32": CLEAN.encode("utf-32"),
    "euros in a legacy code page": EUROPEAN.replace(";", ";€ ")
    .replace("€ x", "x")
    .encode("cp1252"),
    "percent comments": "% Run: 7\n%\n% date   x\n%\n" + BODY.replace(",", "  "),
    "prose above": 'Notes:   see "Methods\n\n' + CLEAN.replace(",", "  "),
    "facts above": "Latitude,51.2\nHeight,40\n\n" + CLEAN,
    "a rule below the names": CLEAN.replace(",", "  ").replace("x\n", "x\n-------\n"),
    "a small table above": "lat,lon,height\n51.2,7.5,40\n\n" + CLEAN,
    "notes below": CLEAN + "\nSource: the bank, 2020\nAll rights reserved\n",
    "statistics below": CLEAN + "Std,1.2\nCount,30\n",
    "names repeated": CLEAN.replace("2020-01-19", "date,x\n2020-01-19"),
    "joined files": "\ufeff" + CLEAN.replace("2020-01-19", "\ufeffdate,x\n2020-01-19"),
    "double spacing": CLEAN.replace("\n", "\n\n"),
    "row names of R": '"x"\n' + "".join(f'"{i}" {v}\n' for i, v in enumerate(ALONE.split(), 1)),
    "named rows of R": '"x"\n' + "".join(f'"r{i}" {v}\n' for i, v in enumerate(ALONE.split())),
    "a name like a total": "k,x\n"
    + BODY.replace("2020-01-09", "Total SA").replace("2020-", "a")
    + "Total,1\n",
    "index of pandas": ",x\n" + "".join(f"{i},{v}\n" for i, v in enumerate(ALONE.split())),
    "a line break in a cell": CLEAN.replace("2020-01-09", '"two\nlines"'),
    "one column and a comma": ("x\n" + ALONE).replace("\n", ",\n"),
    "one column": "x\n" + ALONE,
    "one column below a title": "Report\n\nx\n" + ALONE,
    "one column of decimal commas": "x\n" + ALONE.replace(".", ","),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_gives_the_clean_files_numbers(load, content):
    assert numbers(load(content)) == {"x": X.tolist()}


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (ALONE, "1"),
        (BODY, "2"),
        ("x\nm/s\n" + ALONE, "x / m/s"),
        ("#day x\n#d m\n" + BODY.replace(",", " "), "x / m"),
        ("date\tx\n20d\t14n\n" + BODY.replace(",", "\t"), "x / 14n"),
        (ALONE.replace(".", ","), "1"),
        ("log return\n" + ALONE, "log return"),
        ("Speed, m/s\n" + ALONE.replace(".", ","), "Speed, m/s"),
        ("date,x\n,m/s\n" + BODY, "x / m/s"),
        (",".join(ALONE.split()), "1"),
        ("date,2020\n" + BODY, "2020"),
        (",0\n" + "".join(f"{i},{v}\n" for i, v in enumerate(ALONE.split())), "0"),
    ],
)
def test_names(load, content, name):
    assert numbers(load(content)) == {name: X.tolist()}


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        ("2020\nx\n" + ALONE, "line 2: 'x'.*--skip 1-1", {"skip": [range(1, 2)]}),
        ("x\n<0.5\n" + ALONE, "line 2: '<0.5'", {"skip": [range(2, 3)]}),
        (CLEAN + "2020-02-01,oops\n", "line 32: 'oops'.*--missing", {"skip": [range(32, 33)]}),
        ("2019-12-31,about 1\n" + BODY, "line 1: 'about 1'", {"skip": [range(1, 2)]}),
        (CLEAN + "2020-02-01,1,5\n", "line 32 has 3 cells", {"skip": [range(32, 33)]}),
        (CLEAN + '"2020-02-01,1\n', "line 32 .*quotation", {"skip": [range(32, 33)]}),
        (f"x\n{ALONE}{float(X.sum())}\n", "line 32 holds the sum", {"skip": [range(32, 33)]}),
        (f"x\n{float(X.sum())}\n{ALONE}", "line 2 holds the sum", {"skip": [range(2, 3)]}),
        (f"x\n{ALONE}7+\n", r"line 32: '7\+'", {"skip": [range(32, 33)]}),
        ("0\n" + ALONE, "line 1: '0'.*--header", {"header": True}),
    ],
)
def test_doubt_names_the_option_that_settles_it(load, content, message, options):
    with pytest.raises(ReadError, match=message):
        numbers(load(content))
    assert list(numbers(load(content, **options)).values()) == [X.tolist()]


def test_a_comma_may_be_a_decimal_mark_or_a_delimiter(load):
    content = "1,5\n2,25\n7,1\n"
    with pytest.raises(ReadError, match="line 1.*--decimal comma or --delimiter comma"):
        load(content)
    assert numbers(load(content, decimal=",")) == {"1": [1.5, 2.25, 7.1]}
    pairs = {"1": [1, 2, 7], "2": [5, 25, 1]}
    assert numbers(load(content, delimiter=",")) == pairs
    assert numbers(load(content, several_columns=True)) == pairs
    assert numbers(load("1.0,5\n2,25\n7,1\n")) == pairs
    assert numbers(load("a,b\n" + content)) == {"a": [1, 2, 7], "b": [5, 25, 1]}


def test_one_column_with_digit_groups(load):
    content = "1,234.5\n987.5\n2,345.5\n1,000.5\n"
    expected = {"1": [1234.5, 987.5, 2345.5, 1000.5]}
    with pytest.raises(ReadError, match="line 1.*--delimiter none"):
        load(content)
    assert numbers(load(content, delimiter=UNSPLIT)) == expected
    assert numbers(load(content.replace(",", "\u00a0"))) == expected
    with pytest.raises(ReadError, match="--decimal comma"):
        load("Loss, millions\n1,68\n2,5\n3,25\n")


def test_a_header_one_name_short(load):
    table = load("  a  b\n" + "".join(f"2020{month:02} 1.5 2.5\n" for month in range(1, 13)))
    assert numbers(table) == {"a": [1.5] * 12, "b": [2.5] * 12}
    flagged = load("date x\n" + BODY.replace(",", " ").replace("\n", " ok\n"))
    assert numbers(flagged) == {"2": X.tolist()}


@pytest.mark.parametrize("mark", ",; \t")
def test_one_name_for_a_date_and_its_time(load, mark):
    rows = [f"2020-01-02,09:{i:02}:00,{v!r},{7 * i}\n" for i, v in enumerate(X.tolist())]
    table = load(("Date,Close,Volume\n" + "".join(rows)).replace(",", mark))
    assert numbers(table) == {"Close": X.tolist(), "Volume": list(range(0, 210, 7))}
    assert table.one("Date").labels()[0] == b"2020-01-02"


def test_a_decimal_comma_is_not_taken_for_a_time_without_a_name(load):
    with pytest.raises(ReadError, match="header"):
        load("date,time,x\n" + BODY.replace(",", ",09:00,").replace(".", ","))


@pytest.mark.parametrize(
    ("commands", "names"),
    [
        ('@ s0 legend "Kinetic En."\n@ s1 legend "Pres-XX"\n', ["Kinetic En.", "Pres-XX"]),
        ('@ s0 legend "A"\n@ legend on\n', ["A"]),
        ("", ["RMSD (nm)"]),
    ],
)
def test_graces_legends_name_the_columns(load, commands, names):
    head = '# gmx\n@    xaxis  label "Time (ps)"\n@    yaxis  label "RMSD (nm)"\n@TYPE xy\n'
    rows = [f"  {i / 2}" + f"  {v!r}" * len(names) + "\n" for i, v in enumerate(X.tolist())]
    found = numbers(load(head + commands + "".join(rows) + "&\n", "energy.xvg"))
    assert found == {"Time (ps)": [i / 2 for i in range(30)]} | dict.fromkeys(names, X.tolist())


@pytest.mark.parametrize("trim", [str, str.rstrip])
def test_a_station_file_of_ghcn(load, trim):
    def line(month, element, cells):
        return trim(f"XX000012345{month}{element}" + "".join(cells).ljust(8 * 31, "_"))

    rain, heat = np.arange(60.0) * 1000, -np.arange(29.0)
    cells = [f"{value:5.0f}T 7" for value in rain]
    cells[3], cells[40], rain[[3, 40]] = "-9999   ", "99999 X7", np.nan
    lines = [
        line("200002", "PRCP", cells[:29]),
        line("200002", "TMIN", [f"{value:5.0f}   " for value in heat]),
        line("200003", "PRCP", cells[29:]),
    ]
    table = load("\r\n".join(lines).replace("_" * 8, "-9999   "), "XX000012345.dly")
    assert_array_equal(table.one("PRCP").numbers(), rain)
    assert_array_equal(table.one("TMIN").numbers(), np.r_[heat, np.full(31, np.nan)])
    days = np.arange("2000-02", "2000-04", dtype="datetime64[D]")
    assert_array_equal(table.one("date").labels().astype(str), days.astype(str))


WIDE = "".join(f"{row},{i}.5,{-i}.5,a,b\n" for i, row in enumerate(ROWS))


@pytest.mark.parametrize(
    ("above", "names"),
    [
        ('"NAME:","Leven"\n"NUMBER:","17"\ndate,x,y,z,u,v\n', ["x", "y", "z"]),
        ("703165,SAND POINT,AK\ndate,x,y,z,u,v\n", ["x", "y", "z"]),
        ("LOCATION,AMSTERDAM\nPERIODS,one\n", ["2", "3", "4"]),
        ("[Details]\nType,Water Year,Oct,a,b,c\n[End]\n[Values]\n", ["2", "3", "4"]),
    ],
)
def test_a_preamble_is_no_part_of_the_names(load, above, names):
    found = numbers(load(above + WIDE))
    assert list(found) == names and found[names[0]] == X.tolist()


def test_aligned_names_above_units_that_some_columns_lack(load):
    table = load("Oxford\n date  x  y  z  u  v\n  mm  degC\n" + WIDE.replace(",", "  "))
    assert table.one("x").numbers().tolist() == X.tolist()


def test_a_survey_without_names_may_end_with_words(load):
    rows = "".join(f"{30 + i % 7}, Private, {i * i}, <=50K\n" for i in range(30))
    assert numbers(load(rows))["3"] == [i * i for i in range(30)]


@pytest.mark.parametrize("name", ["FLOW (m^3/s)", "flow(mm/day)", "Flow [cfs]", "flow (m) / site"])
def test_a_column_is_found_without_its_unit(load, name):
    table = load(f"date,{name},flow_flag,z,u,v\n" + WIDE)
    assert table.one("flow").name == name and table.one(name).numbers().tolist() == X.tolist()


def test_a_header_of_several_rows(load):
    rows = "".join(f"2020-01-0{day},1.5,2.5,3.5\n" for day in range(1, 6))
    table = load("Price,Close,Close,Open\nTicker,AB,CD,AB\nDate,,,\n" + rows)
    assert [column.name for column in table.find("close")] == ["Close / AB", "Close / CD"]
    assert table.one("open").numbers().tolist() == [3.5] * 5


def test_a_mark_may_separate_thousands(load):
    content = "k;x\na;1.234\nb;987\nc;12.500\n"
    with pytest.raises(ReadError, match="line 2.*'1.234'.*--decimal"):
        load(content)
    assert numbers(load(content, decimal=",")) == {"x": [1234, 987, 12500]}
    assert numbers(load(content, decimal=".")) == {"x": [1.234, 987, 12.5]}
    assert numbers(load(content + "d;1.000,5\n")) == {"x": [1234, 987, 12500, 1000.5]}
    assert numbers(load("k;x\na;1,234\nb;2,500\n")) == {"x": [1.234, 2.5]}


@pytest.mark.parametrize(
    "content",
    [
        "date,x\n" + BODY.replace(".", ","),  # decimal commas in a comma-separated file
        "date,x\n" + BODY.replace(".", ",") + "2020-02-01,-3\n",
        "a b c\n1.5 2.5 3.5\n1.5 3.5\n2.5 1.5 0.5\n",  # which cell is empty?
        "k;x\na;1,5\nb;2,5\nc;3.5\n",
        "x\n1.5\n2020_01\n2.5\n",
        "x\n1.5\n2.5\n#DIV/0!\n3.5\n",
        "",
        "date,x\n",
        "x\n#DIV/0!\n" + ALONE,
        "a,b\nc,d\ne,f\n",
    ],
)
def test_is_refused_rather_than_misread(load, content):
    with pytest.raises(ReadError):
        numbers(load(content))


def test_missing_cells_keep_their_places(load):
    table = load(
        "d,x\n1a,\n2a,1.5\n3a,NA\n4a,-999.0\n5a,gap\n6a\n7a,2\n8a,3", missing=["-999", "gap"]
    )
    assert_array_equal(table.one("x").numbers(), [np.nan, 1.5, *[np.nan] * 4, 2, 3])
    table = load('x\n1.5\n""\n\n2.5\n#N/A\n\n')
    assert_array_equal(table.one("x").numbers(), [1.5, np.nan, 2.5, np.nan])
    assert table.empty_rows == 1


def test_labels_stay_as_written(load):
    table = load("region,x\nEU,1.5\nNA,NA\nNone,2.5\n")
    assert table.one("region").labels().tolist() == [b"EU", b"NA", b"None"]


def test_everything_left_out_is_noted(load):
    table = load("Title\n" + CLEAN.replace("2020-01-09", "\n# restart\n2020-01-09") + "Sum,1\n")
    table.select(None)
    for expected in ("above line 2", "comment", "empty rows", "line 35", "'date'"):
        assert expected in "\n".join(table.notes)
    assert numbers(load(CLEAN + "Sum,1\n", keep_totals=True))["x"][-1] == 1


def test_columns_are_found_by_name_position_or_pattern(load):
    table = load("Log Return,x,X,a,a\n1.5,2,3,4,5\n2.5,3,4,5,6\n")
    for wanted in ("log return", "LOG_RETURN", "1", "log*"):
        assert table.one(wanted) is table.columns[0]
    assert table.one("X") is table.columns[2]
    with pytest.raises(ReadError, match=r"\[4, 5\]"):
        table.one("a")
    with pytest.raises(ReadError, match="no column 'y'.*'Log Return'"):
        table.one("y")


def test_counts_are_exact_at_any_size(load):
    table = load(f"N,W\n1,{3**200}\n2,1{'0' * 5000}\n3,1e400\n4,2.5\n5,\n", exact=True)
    *counts, missing = table.one("W").numbers()
    assert counts == [3**200, 10**5000, 10**400, 2.5]
    assert math.isnan(missing)


def test_floats_are_parsed_exactly(load):
    rng = np.random.default_rng(1)
    values = (rng.normal(size=2000) * 10.0 ** rng.integers(-300, 300, 2000)).tolist()
    assert numbers(load("x\n" + "\n".join(map(repr, values)))) == {"x": values}


@pytest.mark.parametrize("form", ["{!r}", "{:.18e}", "{:.25f}", "{:+.3E}", "{:.0f}"])
def test_floats_are_those_of_python(form):
    rng = np.random.default_rng(2)
    values = rng.normal(size=20_000) * 10.0 ** rng.integers(-70, 70, 20_000)
    halfway = [str(2**53 + 1), str(2**54 + 2), f"{2**53 + 1}.00000000001", "9" * 19, "-0.0"]
    cells = [*map(form.format, values.tolist()), *halfway]
    assert parse(POINT, cells)[0].tobytes() == np.array(list(map(float, cells))).tobytes()


@given(st.lists(st.lists(st.text('ab1,"\n é'), min_size=1, max_size=4), max_size=6))
def test_cells_are_those_of_the_csv_module(rows):
    rows = [["k", *row] for row in rows]
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    grid = CellGrid(text.getvalue().encode(), ",")
    assert list(map(grid.row, range(grid.size))) == [[c.strip() for c in row] for row in rows]


MONTHS = "".join(f"{2000 + i // 12}{i % 12 + 1:02},{v!r}\n" for i, v in enumerate(X.tolist()))
YEARS = "".join(f"{1990 + i},{i}.5\n" for i in range(40))


@pytest.mark.parametrize(
    ("above", "between"),
    [
        (",x\n", "\n Annual figures \n,x\n"),
        (",x\n", "\n,x\n"),
        (",x\n", ",x\n"),
        (",x\n", "\n"),
        ("month,x\n", "year,y\n"),
        ("#: Table 1\nt,x\n", "\n#: Table 2\nt,y\n"),
        ("% air\n% t,x\n", "\n% water\n% t,x\n"),
    ],
)
def test_a_second_table_ends_the_first(load, above, between):
    content = above + MONTHS + between + YEARS + "\nNo rights reserved\n"
    table = load(content)
    assert table.one("2").numbers().tolist() == X.tolist()
    assert "--table 2" in " ".join(table.notes)
    assert load(content, table=2).one("2").numbers().tolist() == [i + 0.5 for i in range(40)]
    with pytest.raises(ReadError, match="no table 3"):
        load(content, table=3)


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_an_archive_of_one_file(tmp_path, kind):
    (folder := tmp_path / "packed").mkdir()
    (folder / "x.csv").write_text(CLEAN)
    path = shutil.make_archive(tmp_path / "data", kind, folder)
    assert numbers(read_table(path, ReadOptions())) == {"x": X.tolist()}
    (folder / "y.csv").write_text(CLEAN)
    with pytest.raises(ReadError, match="holds 2 files"):
        read_table(shutil.make_archive(tmp_path / "data", kind, folder), ReadOptions())


def test_binary_input_is_called_that(load):
    with pytest.raises(ReadError, match="binary format.*--format") as error:
        load(b"CDF\x01\0\0\0\0\0\0\0\x0a" + X.tobytes(), "data.nc")
    assert "encoding" not in str(error.value)


def test_a_name_in_another_code_page(load):
    content = ("date,цена\n" + BODY).encode("cp1251")
    with pytest.raises(ReadError, match="--encoding"):
        load(content).one("цена")
    assert numbers(load(content, encoding="cp1251")) == {"цена": X.tolist()}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["€", "µg/m³", "Größe"])
def test_a_name_in_a_short_file(load, name, encoding):
    content = f"date,{name}\n2020-01-01,0.37\n2020-01-02,0.74\n".encode(encoding)
    assert numbers(load(content)) == {name: [0.37, 0.74]}


def test_compressed(load):
    packed = gzip.compress(CLEAN.encode())
    assert numbers(load(packed, "data.CSV.gz")) == {"x": X.tolist()}
    with pytest.raises(ReadError, match="cannot read the compressed"):
        load(packed[:50], "data.csv.gz")


def test_limits(load, monkeypatch):
    monkeypatch.setattr(reading, "MOST_BYTES", 10)
    with pytest.raises(ReadError, match="Parquet"):
        load(CLEAN)


@pytest.mark.parametrize(
    ("cell", "value"),
    [("(1.5)", -1.5), ("1.5-", -1.5), ("1.5%", 0.015), ("$1,200.50", 1200.5), ("1.5D+02", 150),
     ("1 200", 1200), ("1'200.5", 1200.5), ("12,34,567", 1234567), ("-Inf", -math.inf)],
)  # fmt: skip
def test_notations(cell, value):
    assert parse(POINT, [cell])[0].tolist() == [value]


@pytest.mark.parametrize(
    "cell", ["1e+", "1.2.3", "-", "1,5", "0,123", "1-2", "--1", "(-1)", "10²", "1e", "5 kg"]
)
def test_text_is_not_a_number(cell):
    assert parse(POINT, ["1", cell])[1].tolist() == [1]


@given(st.floats(allow_nan=False))
def test_any_float_survives_either_notation(value):
    assert float(Notation().literal(repr(value))) == value
    grouped = f"{value:,}".translate(str.maketrans(".,", ",."))
    assert parse(COMMA, [grouped])[0].tolist() == [value]


GERMAN = "Okt Nov Dez Jan Feb Mär Apr Mai Jun Jul Aug Sep".split()  # noqa: SIM905


@pytest.mark.parametrize(
    "labels",
    [
        ["2013", "2014", *(f"{2015 + i // 4}Q{i % 4 + 1}" for i in range(28))],
        ["1:5", *(f"{i}:{i + 4}" for i in range(6, 35))],
        [f"{GERMAN[i % 12]} {2000 + (i + 9) // 12}" for i in range(30)],
        ["Control", *(f"Marker {i}" for i in range(28)), "Control"],
        ["High", "Average", "Low"] * 9 + ["High", "Low", "Average"],
        [*(f"Film {i}" for i in range(29)), "Total Recall"],
        ["Total Eclipse", *(f"Total Recall {i}" for i in range(29))],
    ],
)
def test_no_first_or_last_row_is_lost_for_its_label(load, labels):
    rows = (f"{label},{value}\n" for label, value in zip(labels, ALONE.split(), strict=True))
    assert numbers(load("label,x\n" + "".join(rows))) == {"x": X.tolist()}


def test_a_columns_kind_is_not_judged_from_one_phase_of_a_cycle(load):
    periods = (f"{1900 + i // 5}{f'Q{i % 5}' * bool(i % 5)}" for i in range(290))
    table = load("period,x\n" + "".join(f"{period},1.5\n" for period in periods))
    assert numbers(table) == {"x": [1.5] * 290}


def by_region(total, row="{region},{date},{x}", above=False):
    """Write three groups of rows, each with a line of its `total`."""
    lines = ["region,date,x"]
    for at, region in zip((0, 10, 20), ("North", "South", "East"), strict=True):
        cells = (each.split(",") for each in ROWS[at : at + 10])
        rows = [row.format(region=region, date=date, x=x) for date, x in cells]
        summed = total.format(region=region, x=X[at : at + 10].sum().round(2))
        lines += [summed, *rows] if above else [*rows, summed]
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    "total",
    [
        "Total {region},,{x}",
        "{region} Total,,{x}",
        "{region},Total,{x}",
        "SUBTOTAL,,{x}",
        ",Sub-total:,{x}\n",
        "{region} Ergebnis,,{x}",
        "Zwischensumme,,{x}",
    ],
)
@pytest.mark.parametrize("end", ["", "Grand Total,,7.5\n", "\nSource: the bank\n"])
@pytest.mark.parametrize("above", [False, True])
def test_totals_of_groups_are_left_out(load, total, end, above):
    table = load(by_region(total, above=above) + end)
    assert table.one("x").numbers().tolist() == X.tolist()
    assert "--keep-totals" in " ".join(table.notes)


def test_totals_of_groups_may_be_kept_or_be_a_group(load):
    for options in {"keep_totals": True}, {"group": "Region"}:
        assert len(numbers(load(by_region("Total,2020-02-01,{x}"), **options))["x"]) == 33


@pytest.mark.parametrize("lines", [22, 33])
@pytest.mark.parametrize("marks", [",.", ";,"])
def test_the_last_group_may_lack_its_total(load, lines, marks):
    content = "".join(by_region("Total {region},,{x}").splitlines(True)[:lines])
    table = load(content.translate(str.maketrans(",.", marks)))
    assert numbers(table) == {"x": X[: lines // 11 * 10].tolist()}
