"""The program as a whole, and the commands other than ``qfit fit``."""

import csv
import gzip
import io
import math
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from statsmodels.datasets import macrodata

import qfit
from qfit.cli import builtin_commands, options, output

ROOT = Path(__file__).parents[2]
COMMANDS = [each.__name__[1:] for declared in options.COMMANDS.values() for each in declared]


def python(script):
    command = [sys.executable, "-c", script]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout


def test_help_and_version_import_nothing_heavy():
    script = (
        "import sys; from qfit.cli import main\n"
        "assert main(['--version']) == main(['fit', '--help']) == main([]) == 0\n"
        "print(sorted({'numba', 'numpy', 'pandas', 'scipy'} & set(sys.modules)))"
    )
    assert python(script).endswith("\n[]\n")


def test_dated_extremes_do_not_import_pandas(tmp_path):
    days, path = pd.date_range("2000", "2019"), str(tmp_path / "river.csv")
    pd.Series(np.random.default_rng(0).pareto(5, days.size), days).to_csv(path)
    script = (
        "import sys; from qfit.cli import main\n"
        f"assert main(['tail', {path!r}]) == main(['maxima', {path!r}]) == 0\n"
        "print('pandas' in sys.modules)"
    )
    assert python(script).endswith("\nFalse\n")


def test_a_command_without_input_does_not_import_the_reader():
    script = (
        "import sys; from qfit.cli import main\n"
        "assert main(['study', '--width', '1']) == 2\n"
        "print([name for name in sys.modules if name in ('qfit.cli.tables', 'tqdm')])"
    )
    assert python(script) == "[]\n"


def test_version(run):
    assert run("--version").out == f"qfit {qfit.__version__}\n"


def test_every_example_parses(run):
    texts = [run(f"{name} --help").out for name in COMMANDS]
    texts.append((ROOT / "docs" / "cli.md").read_text(encoding="utf-8"))
    examples = re.findall(r"(?m)^(?:.*\| )? *qfit ([a-z][^>#\n]*)", "\n".join(texts))
    assert len(examples) > 20
    parser = options.build_parser()
    for example in examples:
        assert parser.parse_args(shlex.split(example)).command in COMMANDS


def test_every_option_is_in_the_manual(run):
    pages = (ROOT / "docs" / name for name in ("cli.md", "file-formats.md"))
    manual = "".join(page.read_text(encoding="utf-8") for page in pages)
    flags = re.findall(r"--[a-z-]+[a-z]\b(?!-)", "".join(run(f"{c} -h").out for c in COMMANDS))
    assert [option for option in flags if option not in manual] == []


def test_compiling_is_announced_once(capsys):
    def step(x):
        return x + 1

    step.__module__ = "qfit.algebra"
    compiled = numba.njit(step)
    for expected in (1, 0):
        with output.announcing_compilation():
            compiled(1), compiled(1.0)
        assert capsys.readouterr().err.count("compiling for the first time") == expected


def test_interruption(run, monkeypatch):
    def interrupt(args):
        raise KeyboardInterrupt

    monkeypatch.setattr(builtin_commands, "run_demo", interrupt)
    assert run("demo").code == 130


def test_demo(run):
    done = run("demo")
    assert done.code == 0
    data = macrodata.load_pandas().data
    assert f"{data.year.min():.0f} to {data.year.max():.0f}" in done.out and "q = 1.64" in done.out
    assert str(qfit.fit(data.tbilrate.diff().dropna()).summary()) in done.out


def test_plot_without_matplotlib(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    assert "pip install matplotlib" in run("demo --plot q.png").refused()


def test_states_from_counts(run):
    sizes = range(1, 41)
    bosons = [math.comb(n + 3, 3) for n in sizes]
    record = run("states data.csv --json --plot w.png", W=bosons, N=sizes).record
    assert (record["growth"], record["rho"], record["q"]) == ("power", approx(3), approx(2 / 3))
    assert Path("w.png").stat().st_size
    slope = np.polyfit(np.log(sizes), np.log(bosons), 1)[0]
    assert run("states data.csv --corrections 0 --json").record["rho"] == approx(slope)

    Path("bare.csv").write_text("".join(f"{n},{3 ** (50 * n)}\n" for n in sizes) + "41,\n")
    record = run("states bare.csv --json").record
    assert (record["q"], record["rho"], record["missing"]) == (1, None, 1)

    columns = {"id": sizes, "area": sizes, "logs": 2 * np.log(sizes) + 1}
    assert "--sizes" in run("states data.csv", **columns).refused()
    assert run("states data.csv --sizes area --counts logs --log-w --json").record["q"] == approx(
        0.5
    )


def test_states_from_a_sequence(run):
    sturmian = np.diff(np.floor(np.arange(5000) * (5**0.5 - 1) / 2)).astype(int)
    Path("word.txt").write_text(re.sub(r"(.{60})", r"\1\n", "".join(map(str, sturmian))))
    assert run("states word.txt --count blocks --json").record["q"] == approx(0, abs=1e-9)
    done = run("states data.csv --count blocks -c s --json", s=np.array(["up", "down"])[sturmian])
    assert done.record["q"] == approx(0, abs=1e-9)
    with gzip.open("word.npy.gz", "wb") as file:
        np.save(file, sturmian)
    assert run("states word.npy.gz --count blocks --json").record["q"] == approx(0, abs=1e-9)
    assert "--count" in run("states word.txt --max-length 5").refused()


def test_superstat(run):
    x = qfit.GammaSuperstatistics(3).simulate(8000, timescale=40, rng=0)
    record = run("superstat data.csv --json --local-beta beta.csv", x=x).record
    result = qfit.fit_superstatistics(x)
    assert (record["q"], record["timescale"]) == approx((result.q, result.timescale))
    assert pd.read_csv("beta.csv")["beta"].tolist() == approx(result.local_beta.tolist())
    assert str(result.summary()) in run("superstat data.csv").out


def test_superstat_labels_beta_with_the_rows(run):
    x = qfit.GammaSuperstatistics(3, 1).simulate(3000, timescale=50, rng=0)
    days = pd.date_range("2001-01-01", periods=x.size).astype(str)
    done = run("superstat data.csv --diff --local-beta beta.csv", day=days, x=x.cumsum())
    assert (done.code, done.messages) == (0, [])
    assert pd.read_csv("beta.csv")["day"].tolist() == days[1:].tolist()
    run("superstat data.csv --index name --local-beta beta.csv", x=x, name=["=1+1"] * x.size)
    assert set(pd.read_csv("beta.csv")["name"]) == {"'=1+1"}


def test_windows_are_labelled_by_a_parquet_index(run):
    days = pd.date_range("2001-01-01", periods=200, name="day")
    pd.DataFrame({"x": qfit.qgaussian(1.5).rvs(200, rng=0)}, days).to_parquet("data.parquet")
    assert run("fit data.parquet --rolling 200 --json").record["window_end"] == "2001-07-19"


def test_study(run):
    command = "study --q 1 1.5 --nobs 100 --replicates 50 --seed 4"
    table = qfit.montecarlo.study(q=[1, 1.5], nobs=100, replicates=50, rng=4).table
    done = run(f"{command} --json --checkpoint run.npz --output table.csv --workers 1")
    assert [row["bias"] for row in done.json] == table["bias"].tolist()
    assert pd.read_csv("table.csv")["rmse"].tolist() == approx(table["rmse"].tolist())
    assert "checkpoint" in run("study --q 2 --checkpoint run.npz").refused()
    assert ".csv" in run("study --output table.txt").refused()
    planned = qfit.montecarlo.sample_size(q=1.5, width=0.4, replicates=100, rng=0)
    assert run("study --q 1.5 --width 0.4 --replicates 100 --json").record["nobs"] == planned


def test_a_count_may_be_written_as_a_float(run):
    record = run("study --q 1.5 --nobs 1e2 --replicates 20.0 --json").record
    assert (record["nobs"], record["replicates"]) == (100, 20)


def test_a_table_of_an_integer_sequence_may_start_at_zero(run):
    rows = [f"{n} {10 * n * n + 2}\n" for n in range(1, 45)]
    Path("with.txt").write_text("".join(["0 1\n", *rows]))
    Path("without.txt").write_text("".join(rows))
    done = run("states with.txt --json")
    assert done.record == run("states without.txt --json").record
    assert done.record["rho"] == approx(2) and "N = 0" in done.messages[-1]
    assert "one file" in run("states with.txt without.txt").refused()


def test_superstat_takes_each_group_apart(run):
    x = qfit.GammaSuperstatistics(3).simulate(4000, timescale=40, rng=0)
    columns = {"site": ["a", "b"] * 2000, "x": np.column_stack(np.split(x, 2)).ravel()}
    records = run("superstat data.csv --group site --timescale 40 --json", **columns).json
    expected = [qfit.fit_superstatistics(half, timescale=40).q for half in np.split(x, 2)]
    assert [record["q"] for record in records] == approx(expected)
    assert "--group" in run("superstat data.csv --group site --local-beta b.csv").refused()


@pytest.mark.parametrize("text", ["=1+1", "+1", "-a", "@SUM(A1)", " =1", "\t=1", "a;=1", "a; @b"])
def test_no_cell_of_csv_starts_a_formula(text):
    output.write_csv([{"label": text, "q": -1.5}], file := io.StringIO())
    (_, (label, number)) = csv.reader(io.StringIO(file.getvalue()))
    assert number == "-1.5" and label.replace("'", "") == text.replace("\t", "\\t")
    assert not any(cell.strip().startswith(tuple("=+-@")) for cell in label.split(";"))


@pytest.mark.parametrize("count", ["1.5", "0", "-3", "inf", "nan", "1e30", "many"])
def test_a_count_must_be_a_whole_number(run, count):
    assert "a whole number above 0" in run(f"study --replicates {count}").refused()


@pytest.mark.parametrize("form", ["", "--json"])
def test_only_what_is_shown_is_computed(run, monkeypatch, form):
    for result in qfit.SuperstatisticsResult, qfit.StateCountResult, qfit.montecarlo.StudyResult:
        monkeypatch.setattr(result, "summary" if form else "to_dict", None)
    if not form:
        monkeypatch.setattr(qfit.montecarlo.StudyResult, "table", None)
    x = qfit.GammaSuperstatistics(3).simulate(2000, timescale=40, rng=0)
    assert run(f"superstat data.csv --timescale 40 {form}", x=x).out
    assert run(f"states data.csv {form}", N=range(1, 30), W=np.arange(1, 30) ** 2).out
    assert run(f"study --q 1.5 --nobs 100 --replicates 9 {form}").out


def test_json_has_the_paragraph_on_methods(run):
    x = np.random.default_rng(0).standard_t(3, 2000)
    paragraph = qfit.fit(x, nan_policy="omit").methods()
    assert run("fit data.csv --json", x=x).record["methods"] == paragraph
    scans = "fit data.csv --rolling 1999", "study --q 1.5 --nobs 100 --replicates 9"
    for command in "tail data.csv", "superstat data.csv --timescale 40", *scans:
        assert qfit.__version__ in run(f"{command} --json").json[0]["methods"]
        assert "methods" not in run(f"{command} --csv").out
    sizes = np.arange(1, 30)
    for command in "states data.csv", "spectrum data.csv --model qexponential":
        assert run(
            f"{command} --json",
            N=sizes,
            W=(sizes + 3) ** 2 if "sta" in command else 9000 // (sizes + 3) ** 2,
        ).record["methods"]
