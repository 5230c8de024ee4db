"""``qfit fit`` gives what the library gives, for every kind of data and scan."""

import csv
import gc
import io
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from safetensors.numpy import save_file
from scipy import stats

import qfit
from qfit.cli.messages import in_flags
from qfit.data.settings import FitOptions

RNG = np.random.default_rng(0)
X, Y = RNG.standard_t(3, 400), RNG.standard_t(6, 400)
DAYS = pd.date_range("2020-01-01", periods=400).strftime("%Y-%m-%d")
COUNTS, LABELS = RNG.integers(1, 4, 400), RNG.integers(0, 20, 400)


def field(run, name):
    return [record[name] for record in run.json]


def test_fits_the_numeric_column_as_scipy_does(run):
    record = run("fit data.csv --json", date=DAYS, log_return=X).record
    df, loc, scale = stats.t.fit(X)
    assert (record["column"], record["nobs"], record["status"]) == ("log_return", 400, "ok")
    expected = [(df + 3) / (df + 1), loc, scale]
    assert [record[name] for name in ("q", "loc", "scale")] == approx(expected, abs=1e-3)
    result = qfit.fit(X)
    assert [record["q_low"], record["q_high"]] == approx(result.conf_int()[0])
    assert (record["q_se"], record["q_robust_low"]) == (approx(result.bse[0]), None)
    assert str(result.summary(0.1)) in run("fit data.csv --alpha 0.1").out


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ("--threshold -1e-1", {"dist": "qexponential", "threshold": -0.1}),
        ("--fix loc=0 --fix q=1.4", {"fixed": {"loc": 0, "q": 1.4}}),
        ("--weights n", {"weights": COUNTS}),
        ("--truncation -inf 50", {"truncation": (None, 50)}),
        ("--truncation none 50", {"truncation": (None, 50)}),
        ("--caps none 2", {"caps": (None, 2)}),
        ("--spikes none --caps none --missing none", dict.fromkeys(("spikes", "caps", "missing"))),
        ("--resolution 0.5", {"resolution": 0.5}),
        ("--resolution 0.5 --rounding down", {"resolution": 0.5, "rounding": "down"}),
        ("--weights n --weight-type sampling", {"weights": COUNTS, "weight_type": "sampling"}),
        ("--estimator adjusted", {"estimator": "adjusted"}),
        ("--resolution none", {"resolution": None}),
        ("--cov-type hc0", {"cov_type": "HC0"}),
        ("--maxlags 7", {"cov_type": "HAC", "cov_kwds": {"maxlags": 7}}),
        ("--cluster g", {"cov_type": "cluster", "cov_kwds": {"groups": LABELS}}),
    ],
)
def test_options_reach_the_fit(run, options, keywords):
    record = run(f"fit data.csv -c X --json {options}", x=X, n=COUNTS, g=LABELS).record
    result = qfit.fit(X, **keywords)
    found = [record[name] for name in ("q", "scale", "q_se", "nobs")]
    assert found == approx([result.q, result.scale, result.bse[0], result.nobs], rel=1e-12)


def test_censored_and_binned_data(run):
    days, died = np.abs(X), COUNTS > 1
    expected = qfit.fit(stats.CensoredData.right_censored(days, ~died), "qexponential").q
    for event in (died, died.astype(int)):
        command = "fit data.csv --dist qexponential --event died --json"
        assert run(command, days=days, died=event).record["q"] == approx(expected)
    command = "fit data.csv --dist qexponential --upper end --json"
    assert run(command, days=days, end=np.where(died, days, np.inf)).record["q"] == approx(expected)
    assert "empty cell" in run(command, days=days, end=np.where(died, days, np.nan)).refused()
    assert "got 2" in run("fit data.csv --event e", x=X, e=died + 1).refused()

    edges = np.r_[-np.inf, np.linspace(-4, 4, 9), np.inf]
    counts = np.histogram(X, edges)[0]
    command = "fit data.csv --bins a b --json"
    record = run(command, a=edges[-2::-1], b=edges[:0:-1], n=counts[::-1]).record
    assert record["q"] == approx(qfit.fit_binned(counts, edges).q)
    assert "must touch" in run(command, a=[0, 1, 3], b=[1, 2, 4], n=[5, 6, 7]).refused()


def test_changes_never_span_a_gap(run):
    price = np.exp(X.cumsum() / 100)
    price[100] = np.nan
    for option, levels in (("--diff", price), ("--log-returns", np.log(price))):
        record = run(f"fit data.csv {option} --json", day=DAYS, price=price).record
        assert (record["nobs"], record["missing"]) == (397, 1)
        assert record["q"] == approx(qfit.fit(np.diff(levels), nan_policy="omit").q)
    assert "missing cells left out: 1" in run("fit data.csv").out
    assert "positive" in run("fit data.csv --log-returns", x=X).refused(1)


def test_every_keyword_of_fit_has_a_flag(run):
    flags = run("fit --help").out
    keywords = set(FitOptions.__optional_keys__) - {"nan_policy", "cov_kwds", "fixed"}
    assert [name for name in keywords if "--" + name.replace("_", "-") not in flags] == []


def test_a_fill_value_is_left_out_before_differencing(run):
    levels = X.cumsum()
    levels[10::50] = np.nan
    record = run("fit data.csv --diff --json", x=np.nan_to_num(levels, nan=-999)).record
    assert (record["nobs"], record["spikes"]) == (399 - 16, {"-999.0": 8})
    assert record["q"] == approx(qfit.fit(np.diff(levels), nan_policy="omit").q)
    assert "-999" in record["notes"][0]
    filled = np.where(np.isnan(levels), -999, X)
    record = run("fit data.csv --lags 3 --json", x=filled).record
    assert (record["nobs"], record["spikes"]) == (398 - 24, {"-999.0": 8})


def test_what_was_found_is_reported(run):
    spiked, modes = np.where(COUNTS == 1, 0, X), Y / 4 + 5 * (LABELS % 2)
    done = run("fit data.csv --json", id=range(400), spiked=spiked, modes=modes)
    assert field(done, "spikes") == [{"0.0": (COUNTS == 1).sum()}, {}]
    assert field(done, "adequate") == [True, False]
    assert "'id'" in done.json[0]["notes"][0] and len(done.json[0]["notes"]) > 1
    assert {"spikes", "adequate"} <= set(run("fit data.csv").out.split())


def test_the_librarys_remedies_name_flags(run):
    heights, edges = np.histogram(X, 20, density=True)
    message = run("fit data.csv --bins a b", a=edges[:-1], b=edges[1:], y=heights).messages[0]
    assert "`qfit spectrum`" in message and "_" not in message and "=" not in message
    assert in_flags("pass resolution=None, or `threshold` with fixed={'loc': 0}.") == (
        "pass --resolution none, or --threshold with --fix loc=0."
    )


def test_a_missing_weight_is_counted(run):
    record = run("fit data.csv --weights n --json", x=X, n=np.r_[np.nan, np.ones(399)]).record
    assert (record["nobs"], record["missing"]) == (399, 1)


def test_dependence_is_shown_unasked(run):
    sticky = Y * np.exp(np.sin(np.arange(400) / 15) * 2)
    low, high = qfit.fit(sticky).dependence_interval()
    record = run("fit data.csv -c s --json", s=sticky, x=X).record
    assert [record["q_robust_low"], record["q_robust_high"]] == approx([low, high])
    assert f"{low:.5g}" in run("fit data.csv -c s").out
    assert f"{low:.5g}" in run("fit data.csv").out


def test_one_unfit_column_does_not_stop_the_others(run):
    even = np.linspace(0, 1, 400)
    done = run("fit data.csv --json", flat=np.ones(400), x=X, even=even)
    assert done.code == 0
    assert field(done, "status") == ["failed", "ok", qfit.fit(even).status]
    assert field(done, "q")[:2] == [None, approx(qfit.fit(X).q)]
    assert "constant" in done.json[0]["message"] and "'flat'" in done.messages[0]
    assert len({tuple(record) for record in done.json}) == 1
    assert "constant" in run("fit data.csv -c flat").refused(1)

    done = run("fit data.csv --json", x=X, y=[*Y[:9], "oops", *Y[10:]])
    assert (done.code, field(done, "status")) == (2, ["ok", "unreadable"])
    assert "line 11" in done.messages[0]
    assert field(run("fit data.csv --missing oops --json"), "missing") == [0, 1]


def test_scans(run):
    done = run("fit data.csv --rolling 300 --step 50 --json", day=DAYS, x=X)
    assert field(done, "window_end") == list(DAYS[299::50])
    assert field(done, "q") == approx(qfit.fit_rolling(X, 300, 50).q)
    done = run("fit data.csv --diff --rolling 300 --step 50 --json", x=X.cumsum())
    assert field(done, "window_end") == [301, 351]
    done = run("fit data.csv --lags 1,2 4 --json", x=X)
    assert field(done, "q_se") == approx(qfit.fit_lags(X, [1, 2, 4]).bse[:, 0])
    done = run("fit data.csv --thresholds -1 0 --json")
    assert field(done, "q") == approx(qfit.fit_thresholds(X, [-1, 0]).q)
    assert str(qfit.fit_thresholds(X).summary()) in run("fit data.csv --thresholds").out


def test_groups_are_differenced_apart(run):
    levels = np.column_stack([X.cumsum(), 1e6 + Y.cumsum()]).ravel()
    done = run("fit data.csv --group site --diff --json", site=[10, 2] * 400, level=levels)
    assert field(done, "group") == [2, 10]
    assert field(done, "q") == approx([qfit.fit(Y[1:]).q, qfit.fit(X[1:]).q], abs=1e-6)


def test_pool_and_standard_input(run, monkeypatch):
    buffer = io.BytesIO()
    np.save(buffer, np.column_stack([X, Y]))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(buffer.getvalue())))
    assert run("fit - --format npy --pool --json").record["q"] == approx(qfit.fit([*X, *Y]).q)
    text = "\n".join(map(str, X)).encode()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text)))
    assert run("fit --json").record["q"] == qfit.fit(X).q


def test_a_checkpoint_is_held_one_tensor_at_a_time(run):
    tensor = RNG.standard_t(4, 200_000)
    save_file({f"{i}.weight": tensor for i in range(30)} | {"0.bias": X}, "net.safetensors")
    assert run("fit net.safetensors -c 3.weight --json").record["q"] == approx(qfit.fit(tensor).q)
    gc.disable()  # the program collects rarely, so no cycle may hold a tensor
    tracemalloc.start()
    done = run("fit net.safetensors -c *.weight --json")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    gc.enable()
    assert field(done, "column") == [f"{i}.weight" for i in range(30)]
    assert peak < 12 * tensor.nbytes


def test_checks(run):
    command = "fit data.csv --gof --bootstrap resampling --compare --replicates 49 --seed 3"
    record, result = run(f"{command} --json", x=X).record, qfit.fit(X)
    assert record["gof_pvalue"] == result.goodness_of_fit("ad", 49, rng=3).pvalue
    low = result.bootstrap(49, kind="resampling", rng=3).conf_int()[0, 0]
    assert record["q_bootstrap_low"] == low
    assert [row["family"] for row in record["comparison"]] == list(result.compare().index)
    assert record["comparison"][0]["params"] == approx(result.compare()["params"].iloc[0])
    assert "laplace" in run(command).out


def test_names_stay_text(run):
    done = run("fit data.csv --csv --plot q.svg", **{"=1+1": X, "$\\x$\x1b[2J": Y})
    rows = list(csv.DictReader(io.StringIO(done.out)))
    assert [row["column"] for row in rows] == ["'=1+1", "$\\x$\\x1b[2J"]
    assert float(rows[0]["q"]) == qfit.fit(X).q
    assert "\x1b" not in run("fit data.csv").out + Path("q.svg").read_text()


def test_the_column_names_the_axis(run, monkeypatch):
    from matplotlib import pyplot

    labels = []
    monkeypatch.setattr(
        pyplot, "savefig", lambda *_, **__: labels.append(pyplot.gca().get_xlabel())
    )
    run("fit data.csv --diff --plot q.png --plot-kind ratio", level=X.cumsum())
    assert labels == ["change in level"]


@pytest.mark.parametrize("options", ["-c x --plot-kind tail", "--rolling 300 --step 50"])
def test_plot(run, options):
    assert run(f"fit data.csv --plot q.png {options}", x=X, y=Y).code == 0
    assert Path("q.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.csv", "absent.csv: No such file"),
        (".", "directory"),
        ("book.xls", ".xlsx"),
        ("data.csv -c z", "the columns are 'day', 'x', 'y'"),
        ("data.csv --weights day", "'day' holds text"),
        ("data.csv --alpha 95", "between 0 and 1"),
        ("data.csv --fix shape=1", "shape"),
        ("data.csv --fix q", "loc=0"),
        ("data.csv --rolling 999", "only 400"),
        ("data.csv --step 2", "--rolling"),
        ("data.csv --rolling 50 --gof", "cannot be combined"),
        ("data.csv --cov-type cluster", "--cluster"),
        ("data.csv --encoding rot13", "encoding"),
        ("data.csv --skip 0", "line numbers"),
        ("data.csv --plot q.doc", ".png"),
        ("data.csv --plot nowhere/q.png", "folder"),
        ("data.csv --plot data.csv", "is the input"),
        ("data.csv --nonsense", "--nonsense"),
    ],
)
def test_a_mistake_gives_one_line(run, arguments, message):
    assert message in run(f"fit {arguments}", day=DAYS, x=X, y=Y).refused()


def test_groups_are_compared(run):
    x, labels = qfit.qgaussian([1.2, 1.6]).rvs((2000, 2), rng=0).ravel(), ["a", "b"] * 2000
    test = qfit.compare_q(qfit.fit_groups(x, labels))
    done = run("fit data.csv --group site --json", site=labels, x=x)
    assert field(done, "same_q_pvalue") == pytest.approx([test.pvalue] * 2, rel=1e-6, abs=0)
    assert field(done, "q_difference_low") == pytest.approx([test.difference.low] * 2)
    assert f"one q in all groups: p = {test.pvalue:.3g}" in run("fit data.csv --group site").out
    assert "one q" not in run("fit data.csv --group site --fix q=1.5").out


def test_json_holds_all_of_to_dict(run):
    record = run("fit data.csv --fix loc=0 --json", x=X).record
    assert record.items() >= qfit.fit(X, fixed={"loc": 0}, nan_policy="omit").to_dict().items()
    window = run("fit data.csv --rolling 400 --json").record
    assert (window["qfit_version"], window["options"]["dist"]) == (qfit.__version__, "qgaussian")


def test_the_uniform_limit_is_shown_in_csv_and_in_text(run):
    even = np.linspace(0, 1, 40) ** 1.001
    done = run("fit data.csv --estimator ml --csv", even=even, x=X[:40])
    assert next(csv.DictReader(io.StringIO(done.out)))["q"] == "-inf"
    assert run("fit data.csv --estimator ml").out.splitlines()[1].split()[:2] == ["even", "-inf"]


def test_several_series_are_drawn_beside_their_checks(run):
    done = run("fit data.csv --gof --replicates 9 --plot q.png", x=X, y=Y)
    assert done.code == 0 and str(qfit.fit(Y).summary()) in done.out
    assert Path("q.png").stat().st_size


def test_a_surveys_codes_heaps_and_top_code_are_named_by_options(run):
    hours = np.rint(40 + 6 * X).clip(None, 55)
    hours[::4], hours[1::40], hours[2::50] = 40, 98, 99
    command = "fit data.csv --missing 98 --missing 99 --spikes 40 --caps none 55 --json"
    record = run(command, hours=hours).record
    result = qfit.fit(hours, missing=[98, 99], spikes=[40], caps=(None, 55))
    assert (record["q"], record["nobs"]) == (approx(result.q), result.nobs)
    assert record["missing"] == np.isin(hours, (98, 99)).sum()


def test_the_missing_cells_of_all_groups_are_not_shown_as_each_groups(run):
    done = run("fit data.csv --group g", g=["a", "b"] * 200, x=np.r_[np.nan, X[1:]])
    assert "missing" not in done.out.splitlines()[0] and "of all groups: 1\n" in done.out


@pytest.mark.parametrize("gap", ["NA", "", "lost"])
def test_true_and_false_may_have_gaps(run, gap):
    days, died = np.abs(X), COUNTS > 1
    cells = [gap, *np.where(died[1:], "TRUE", "FALSE")]
    command = "fit data.csv --dist qexponential --event died --missing lost --json"
    record = run(command, days=days, died=cells).record
    expected = qfit.fit(stats.CensoredData.right_censored(days[1:], ~died[1:]), "qexponential")
    assert (record["q"], record["missing"]) == (approx(expected.q), 1)


def test_empty_cells_that_stop_the_run_are_named(run):
    assert "'site' is empty beside 400" in run("fit data.csv --group site", x=X, site="").refused()
    done = run("fit data.csv --rolling 99 --weights n", x=X, n=np.r_[np.nan, COUNTS[1:]])
    assert "'n' is empty beside 1 " in done.refused()


def test_a_marker_of_0_leaves_the_censored_rows(run):
    days, died = np.abs(X), np.arange(X.size) % 4 > 0
    command = "fit data.csv --dist qexponential --event died --json"
    expected = run(command, days=days, died=died.astype(int)).record
    assert run(f"{command} --missing 0").record["q"] == expected["q"]


def test_an_infinite_value_names_the_option(run):
    assert "--missing inf" in run("fit data.csv", x=[*X, np.inf]).refused(1)
    assert run("fit data.csv --missing inf --json").record["nobs"] == X.size
