"""Each option that an error advises is added to the command, which must then give a result."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import qfit
from qfit.cli import messages
from qfit.cli.messages import in_flags
from qfit.cli.options import build_parser

RNG = np.random.default_rng(0)
X = RNG.standard_t(4, 300).round(6)
DAYS = pd.date_range("2020-01-01", periods=X.size)
EARLY = pd.date_range("2020", "2023")
EARLY = EARLY[EARLY.day <= 12][: X.size]


def table(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


def spoiled(text, changes):
    """Replace lines, which count from 1."""
    return "".join(changes.get(n, line) + "\n" for n, line in enumerate(text.splitlines(), 1))


CLEAN, ALONE = table(date=DAYS, x=X), table(x=X)
WIDE = {line: f"2021-01-{line:02},1,5" for line in (15, 20, 21, 28)}
WORDS = {40: "not done", 50: "<0.5", 60: "it's lost", 70: "a remark " * 9 + "that is long"}

# A command, its file, and the values that a user would give to options that come without one.
CASES = {
    "some rows too wide": ("fit", spoiled(CLEAN, WIDE), {"--delimiter": None}),
    "a header too short": (
        "fit",
        table(date=DAYS, x=X, n=RNG.poisson(50, X.size)).replace(",n\n", "\n"),
        {"--delimiter": None},
    ),
    "words among numbers": ("fit", spoiled(ALONE, WORDS), {}),
    "a stray quote": ("fit", spoiled(CLEAN, {301: '"2021-01-01,1'}), {}),
    "a sum": ("fit", table(x=np.r_[X + 1, (X + 1).sum()]), {}),
    "a name or a value": ("fit", spoiled(ALONE, {1: "0"}), {}),
    "names below a number": ("fit", "2020\n" + ALONE, {}),
    "a comma": ("fit", "".join(f"{abs(v):.0f},{i % 9 + 1}\n" for i, v in enumerate(9 * X)), {}),
    "thousands": ("fit", "k;x\na;987\n" + "".join(f"b;{20 + v:.3f}\n" for v in X), {}),
    "day or month": ("fit --diff", table(date=EARLY.strftime("%d/%m/%Y"), x=X), {}),
    "an unread date": ("superstat", spoiled(CLEAN, {9: "2020-02-30,1.5"}), {}),
    "two tickers": ("fit --diff", table(date=DAYS[:150].repeat(2), k=["A", "B"] * 150, x=X), {}),
    "ticks": ("fit --diff", table(date=DAYS[:150].repeat(2), x=X), {"--group": None}),
    "both infinities": ("fit --diff", spoiled(ALONE, {9: "inf", 90: "-inf"}), {}),
    "infinities in a series": ("superstat", spoiled(ALONE, {9: "-inf"}), {}),
    "no logarithm": (
        "fit --log-returns",
        spoiled(table(x=np.exp(X)), {9: "-1"}),
        {"--missing": "-1", "--diff": None, "--log-returns": None},
    ),
    "only IDs": ("fit", table(id=RNG.poisson(500, X.size)), {"--column": "id"}),
    "too few for a threshold": ("tail", table(x=RNG.pareto(3, 44)), {"--threshold": "0.1"}),
    "no year": ("tail --return-level=10", ALONE, {"--per-year": "365"}),
    "no clusters": (
        "fit --cov-type cluster",
        table(x=X, k=list("abcdefghij") * 30),
        {"--cluster": "k", "--cov-type": None},
    ),
    "zeros at one end": ("fit", table(x=np.where(X > -0.7, X + 0.7, 0)), {}),
    "two stations": ("tail", table(date=DAYS[:150].repeat(2), k=["A", "B"] * 150, x=X), {}),
    "two stations' maxima": (
        "maxima --block month",
        table(date=pd.date_range("2000", periods=150, freq="W").repeat(2), k=["A", "B"] * 150, x=X),
        {},
    ),
    "two tickers' temperatures": (
        "superstat",
        table(date=DAYS[:150].repeat(2), k=["A", "B"] * 150, x=X),
        {},
    ),
    "a column of the second table": (
        "fit --column=x",
        table(month=range(1, 13), year=2005) + "\n" + CLEAN,
        {},
    ),
    "levels or increments": ("fit --lags=2", table(x=lfilter([1], [1, -0.9], X)), {}),
    "a list of codes": ("fit", spoiled(table(k=["a"] * X.size, x=X), {90: 'a,"1,3"'}), {}),
    "a step alone": ("fit --step 50", ALONE, {"--rolling": "200", "--step": None}),
}
_VALUE = r"[\d,-]*\d|'[^']*'|inf|none|point|comma|dmy|mdy|file|reversed|text"
_ADVICE = re.compile(rf"(--missing=.*(?= to ))|(--[a-z][-a-z]*)((?: (?:{_VALUE})(?!\w))*)")


def remedies(message, values):
    """Yield each option in the message, but for those whose value is given as None."""
    for words, option, value in _ADVICE.findall(message):
        if words or value:
            yield words or option + value
        elif values.get(option, "") is not None:
            yield f"{option} {values.get(option, '')}"


@pytest.mark.parametrize(("command", "content", "values"), CASES.values(), ids=CASES)
def test_advice_leads_to_a_result(run, command, content, values):
    Path("data.csv").write_text(content)
    (message,) = run(f"{command} data.csv --json").messages
    advised = list(remedies(message, values))
    assert message.startswith("qfit: error: ") and advised, message
    for remedy in advised:
        done = run(f"{command} data.csv --json {remedy}")
        assert done.code == 0 and done.json[0]["nobs"] > 20, (message, remedy, done.messages)


def test_text_under_the_name_of_a_pickle(run):
    Path("1.PT").write_text(f"[Peaks]\n{CLEAN.partition('x')[2]}[End]\n")
    (remedy,) = remedies(run("fit 1.PT").refused(), {})
    assert run(f"fit 1.PT --json {remedy}").record["nobs"] == X.size


def test_no_skipping_is_advised_where_it_would_never_end(run):
    Path("data.csv").write_text(spoiled(CLEAN, dict.fromkeys(range(20, 300, 4), "2021-01-01,1,5")))
    message = run("fit data.csv").refused()
    assert "70 such lines" in message and "--skip" not in message


def test_a_column_of_text_is_not_offered(run):
    assert "--column" not in run("fit data.csv", name=list("abcdefghij")).refused()


def test_advice_for_another_command_is_dropped():
    message = "too few. Pass `threshold`, or use dist='qexponential'; or fit_tail has side='lower'"
    assert in_flags(message, {"threshold"}) == (
        "too few. Pass --threshold; or `qfit tail` has --side lower"
    )


@pytest.mark.parametrize(
    ("keywords", "options"),
    [
        ("truncation=(None, 9)", "--truncation none 9"),
        ("caps=(-1e+06, None)", "--caps -1e+06 none"),
        ("missing=[98, 99]", "--missing 98 --missing 99"),
        ("spikes=[0, 2.5]", "--spikes 0 2.5"),
        ("fixed={'loc': 0, 'q': 1.5}", "--fix loc=0 --fix q=1.5"),
        ('estimator="adjusted"', "--estimator adjusted"),
        ("`cov_type='HAC'`", "--cov-type HAC"),
        ("resolution=None", "--resolution none"),
        ("levels=False", "--no-levels"),
    ],
)
def test_a_keyword_becomes_options_that_the_command_takes(keywords, options):
    assert in_flags(f"Pass {keywords}.") == f"Pass {options}."
    assert build_parser().parse_args(["fit", *options.split()]).files == []


def test_a_function_without_a_command_is_said_to_be_pythons():
    assert in_flags("use fit_discrete or fit_tail") == "use Python's fit_discrete or `qfit tail`"


def test_a_few_tied_dates_do_not_make_groups(run):
    times = pd.date_range("2020", periods=X.size, freq="s").to_numpy().copy()
    times[100] = times[99]
    message = run("fit data.csv -c x --diff", time=times, x=X, size=np.arange(X.size) % 7).refused()
    assert "--order file" in message and "'size'" not in message


def test_every_reworded_phrase_is_one_that_the_library_says():
    files = [path for path in Path(qfit.__file__).parent.rglob("*.py") if path.parent.name != "cli"]
    said = re.sub(r'"\n *f?"', "", "".join(path.read_text("utf-8") for path in files))
    said = said.replace("{{", "{").replace("}}", "}").replace("{label} must map", "fixed must map")
    assert [phrase for phrase in messages._PHRASES if phrase not in said] == []
