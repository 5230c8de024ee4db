"""The commands and their options. This needs argparse alone, so that help is immediate.

Each command has a function here that declares its options, and whose docstring is its help. The
table at the end names the module that runs it, as ``run_<command>(args)``.
"""

import argparse
import re
import sys
import textwrap
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, TypeVar

import qfit

from .messages import BAD_INPUT, say

Value = TypeVar("Value")
Convert = Callable[[str], object]

SPECTRUM_MODELS = {
    "levy-tsallis": "LevyTsallis",
    "cleymans-worku": "CleymansWorku",
    "blast-wave": "BlastWave",
    "kappa-flux": "KappaFlux",
    "bi-kappa": "BiKappa",
    "qexponential": "QExponential",
    "qgaussian": "QGaussian",
    "constant": "Constant",
}
_MARKS = {"comma": ",", "point": ".", "semicolon": ";", "tab": "\t", "space": " ", "none": "\0"}


class Parser(argparse.ArgumentParser):
    """A parser that reports a mistake in one line, and takes -1e-3 and -inf for numbers."""

    def __init__(self, prog: str, description: str, epilog: str, **_: object) -> None:
        layout = argparse.RawDescriptionHelpFormatter
        super().__init__(prog, description=description, epilog=epilog, formatter_class=layout)
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf)")

    def error(self, message: str) -> NoReturn:
        say(f"error: {message} (see `{self.prog} --help`)")
        self.exit(BAD_INPUT)


class _Join(argparse.Action):
    """Store the lists that an option was given as one list."""

    def __call__(self, _: object, args: argparse.Namespace, lists: list, *__: object) -> None:  # type: ignore[override]
        setattr(args, self.dest, [value for values in lists for value in values])


class OutputFile(str):
    """The type of an option that names a file to write, by which `check_outputs` finds it."""


class Section:
    """The options under one heading of the help, with a method for each kind of option.

    A `usage` is an option's names and then the word for its value, as in "-o --output FILE".
    A `default` is added to the help.
    """

    def __init__(self, group: argparse._ActionsContainer) -> None:  # It has no public name.
        self.group, self.add = group, group.add_argument

    def heading(self, title: str) -> "Section":
        return Section(self.group.add_argument_group(title))

    def exclusive(self) -> "Section":
        """Return a part of the section, of which only one option may be given."""
        return Section(self.group.add_mutually_exclusive_group())

    def flag(self, name: str, help: str, negatable: bool = False) -> None:
        action = argparse.BooleanOptionalAction if negatable else "store_true"
        self.add(name, action=action, help=help)

    def choice(self, name: str, words: str, help: str, default: str | None = None) -> None:
        self.add(name, choices=words.split(), help=_with_default(help, default), default=default)

    def value(self, usage: str, help: str, type: Convert = str, default: object = None) -> None:
        *names, metavar = usage.split()
        help = _with_default(help, default)
        self.add(*names, metavar=metavar, help=help, type=type, default=default)

    def count(self, name: str, help: str, default: int | None = None) -> None:
        self.value(f"{name} N", help, _positive, default)

    def pair(self, name: str, help: str, type: Convert = str) -> None:
        self.add(name, nargs=2, metavar=("LOW", "HIGH"), help=help, type=type)

    def repeated(self, usage: str, help: str, type: Convert = str, action: str = "append") -> None:
        *names, metavar = usage.split()
        help += "; may be repeated"
        self.add(*names, metavar=metavar, help=help, type=type, action=action, default=[])

    def several(self, usage: str, help: str, type: Convert, nargs: str = "+") -> None:
        """Add an option whose values are separated by spaces or commas."""
        name, metavar = usage.split()
        self.add(name, metavar=metavar, help=help, type=_separated(type), nargs=nargs, action=_Join)


def _with_default(help: str, default: object) -> str:
    return help if default is None else f"{help} (default: {default})"


def _checked(
    convert: Callable[[str], Value], wanted: str, holds: Callable[[Value], object] = lambda _: True
) -> Callable[[str], Value]:
    """Make an argument type whose error says what is wanted."""

    def parse(text: str) -> Value:
        with suppress(ValueError, LookupError):
            if holds(value := convert(text)):
                return value
        raise argparse.ArgumentTypeError(f"needs {wanted}; got {text!r}")

    return parse


def _separated(convert: Callable[[str], Value]) -> Callable[[str], list[Value]]:
    return lambda text: [convert(item) for item in text.split(",")]


def _number_or(*words: str) -> Convert:
    wanted = " or ".join(["a number", *words])
    return _checked(lambda text: text.lower() if text.lower() in words else float(text), wanted)


def _whole(text: str) -> int:
    """Read 100, 100.0 or 1e2. Any other number becomes -1."""
    return int(text) if text.isdecimal() else int(float(text)) if float(text).is_integer() else -1


def _line_range(text: str) -> range:
    first, dash, last = text.partition("-")
    return range(int(first), int(last if dash else first) + 1)


def _mark(text: str) -> str:
    return _MARKS.get(text.lower(), text.replace("\\t", "\t"))


def _steps_or_time(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _assignment(text: str) -> tuple[str, float]:
    name, value = text.split("=")
    return name.strip().lower(), float(value)


def _model_names(text: str) -> list[str]:
    """Read a sum of names, each in any spelling and cut as short as is unambiguous."""
    found = []
    for word in text.casefold().replace("é", "e").split("+"):
        letters = "".join(filter(str.isalpha, word))
        (name,) = (name for name in SPECTRUM_MODELS.values() if name.casefold().startswith(letters))
        found.append(name)
    return found


_number = _checked(float, "a number", lambda value: value == value)
_natural = _checked(_whole, "a whole number, 0 or more", lambda count: 0 <= count <= sys.maxsize)
_positive = _checked(_whole, "a whole number above 0", lambda count: 0 < count <= sys.maxsize)
_alpha = _checked(float, "a number between 0 and 1", lambda alpha: 0 < alpha < 1)
_end = _number_or("none")
_threshold = _checked(
    lambda text: text if text in ("auto", "clauset") or text.endswith("%") else float(text),
    "auto, clauset, a number or a share such as 5%",
)
_delimiter = _checked(_mark, "one character, or a name", lambda m: len(m) == 1 and m not in '"\r\n')
_decimal = _checked(_mark, "point or comma", lambda mark: mark in (".", ","))
_lines = _checked(_line_range, "line numbers from 1, such as 1-3,250", lambda r: r and r.start)
_held = _checked(_assignment, "a name and a number, such as loc=0")
_encoding = _checked(str, "the name of a text encoding", "x".encode)


def _add_series(command: Section) -> Section:
    """Add the options that choose series of values, transform them and say what they hold."""
    series = command.heading("series")
    help = "a name, a position from 1, or a pattern such as '*.weight' (default: all numbers)"
    series.repeated("-c --column NAME", help)
    series.value("--group COLUMN", "take the rows of each label apart, such as a station's")
    change = series.exclusive()
    change.flag("--diff", "use the differences of successive values")
    change.flag("--log-returns", "use the differences of their logarithms")
    series.value("--index COLUMN", "the dates or labels of the rows (default: any dates)")
    series.choice("--order", "dates file reversed", "of the rows", "dates")
    series.choice("--date-order", "dmy mdy ymd", "of a date such as 01/02/03")

    data, step = command.heading("kinds of data"), _number_or("auto", "none")
    data.value("--resolution STEP", "to which values were rounded, or none (default: auto)", step)
    data.choice("--rounding", "auto nearest down up", "how they were rounded (default: auto)")
    data.several("--spikes X", "real values to leave out of the fit, or none (default: auto)", _end)
    data.several("--caps X", "low and high limits of clipping, or none (default: auto)", _end)
    return data


def _add_input(command: Section) -> None:
    """Add the files, and an option for each field of `ReadOptions` that is the user's to set."""
    help = "a table, an array, a checkpoint or a model's folder; - or nothing is standard input"
    command.add("files", nargs="*", metavar="FILE", help=help)
    file = command.heading("reading the file")
    file.choice("--format", "text xlsx parquet npy npz safetensors", "default: by the file's name")
    help = "comma, semicolon, tab, space, any one character, or none for a single column"
    file.value("--delimiter MARK", help, _delimiter)
    file.value("--decimal MARK", "the decimal mark: point or comma", _decimal)
    file.flag("--header", "whether the first row has names", negatable=True)
    file.repeated("--skip LINES", "to leave out, such as 1-3,250", _separated(_lines), "extend")
    help = "a cell that means no value, such as -999; none stops the search for such"
    file.repeated("--missing TEXT", help, str.strip)
    file.flag("--keep-totals", "keep a last row that looks like a total")
    file.value("--sheet NAME", "of a workbook (default: the first with a table)")
    file.count("--table", "of several in one text", default=1)
    file.value("--encoding NAME", "such as gbk (default: Unicode or Western European)", _encoding)


def _add_output(command: Section, plots: str = "") -> Section:
    output = command.heading("output")
    form = output.exclusive()
    form.flag("--json", "print a list of objects")
    form.flag("--csv", "print the same fields as CSV")
    output.value("--alpha ALPHA", "intervals have the level 1 - ALPHA", _alpha, 0.05)
    output.value("--plot FILE", "save a figure, such as fit.png or fit.pdf", OutputFile)
    if plots:
        output.choice("--plot-kind", plots, "draw this panel alone")
    return output


def _add_cov_type(errors: Section, *others: str) -> None:
    help = "HC0 allows for a wrong family, HAC for serial dependence too (default: auto)"
    kinds = {kind.lower(): kind for kind in ("auto", "nonrobust", "HC0", "HAC", *others)}
    errors.add("--cov-type", type=lambda t: kinds.get(t, t), choices=kinds.values(), help=help)


def _fit(command: Section) -> None:
    """Estimate q, with its uncertainty, for each series in a file.

    examples:
      qfit fit returns.csv
      qfit fit prices.xlsx --column close --log-returns --plot fit.png
      qfit fit prices.csv --column close --log-returns --rolling 500 --step 20 --csv
      qfit fit losses.csv --threshold 10 --gof --compare
      qfit fit survival.csv --dist qexponential --event died
      qfit fit model.safetensors --column '*.weight' --plot layers.pdf
      cut -f 3 log.tsv | qfit fit --json
    """
    data = _add_series(command)
    data.flag("--pool", "fit the columns as one sample")
    data.value("--weights COLUMN", "a count or a sampling weight for each value")
    data.choice("--weight-type", "auto frequency sampling", "default: frequency if they are whole")
    data.pair("--truncation", "no value outside could be observed; none leaves a side open", _end)
    form = data.exclusive()
    form.value("--event COLUMN", "1 for an observed value, 0 for a right-censored one")
    form.value("--upper COLUMN", "the values lie between the fitted column and this one")
    form.pair("--bins", "the columns of a histogram's edges; the fitted one holds its counts")

    model = command.heading("model")
    model.choice("--dist", "qgaussian qexponential", "default: the first, unless with a threshold")
    model.repeated("--fix NAME=X", "hold a parameter, as in loc=0", _held)
    model.value("--threshold X", "fit a q-exponential to the values above X", _number)
    model.choice("--estimator", "auto ml adjusted", "adjusted errs less in small samples")

    checks = command.heading("errors and checks")
    _add_cov_type(checks, "cluster")
    checks.value("--maxlags N", "use HAC errors of this bandwidth", _natural)
    checks.value("--cluster COLUMN", "allow for dependence among rows with the same label")
    checks.choice("--bootstrap", "parametric resampling block cluster", "add its interval for q")
    help = "test the goodness of fit (default: ad, Anderson-Darling)"
    checks.add("--gof", nargs="?", const="ad", choices=("ad", "ks", "cvm"), help=help)
    checks.flag("--compare", "compare with rival families, by AIC")
    checks.count("--replicates", "for --bootstrap and --gof", default=999)
    checks.value("--seed SEED", "of the simulations", _natural, 0)

    scans = command.heading("scans")
    scan = scans.exclusive()
    scan.value("--rolling WINDOW", "fit each full window", _positive)
    scan.several("--lags N", "fit the changes over N steps", _positive)
    scan.several("--thresholds X", "fit above each X (default: 30 levels)", _number, nargs="*")
    scans.flag("--levels", "with --lags: take differences, not sums (default: judged)", True)
    scans.count("--step", "between windows (default: 1)")
    _add_output(command, "density ratio tail qq qlog profile")


def _add_extremes(command: Section, moved: str, plots: str = "") -> Section:
    """Add the options that tails and maxima share. Covariates act on what is `moved`."""
    _add_series(command)
    model = command.heading("model")
    model.choice("--side", "upper lower", "the side to fit", "upper")
    model.value("--per-year N", "rows a year (default: by the dates)", _number)
    model.repeated("--exog COLUMN", f"a covariate of {moved}")
    _add_cov_type(model)
    levels = command.heading("levels, beside the usual ones")
    levels.several("--quantile P", "of a tail, with the shortfall beyond it", _number)
    levels.several("--return-level YEARS", "the return periods", _number)
    _add_output(command, plots)
    return model


def _tail(command: Section) -> None:
    """Fit the tail beyond a threshold, for return levels, value at risk and expected shortfall.

    examples:
      qfit tail rain.csv --threshold 30 --per-year 365 --return-level 50 100
      qfit tail prices.csv --column close --log-returns --side lower --quantile 0.01
      qfit tail river.csv --run-length 7D --plot river.png
    """
    model = _add_extremes(command, "the log scale", "return_level q mean_excess")
    model.value("--threshold X", "a value, a share such as 5%%, or clauset", _threshold, "auto")
    model.flag("--pure", "fit a pure power law")
    help = "fit only the peaks of clusters, which end after N steps, or a time such as 3D"
    model.value("--run-length N", help, _steps_or_time)


def _maxima(command: Section) -> None:
    """Fit the maxima of years, or of other blocks, for return levels.

    examples:
      qfit maxima peaks.csv --return-level 50 200
      qfit maxima river.csv --column flow --block YS-OCT --plot floods.png
      qfit maxima stations.csv --column TMIN --side lower --group STATION --csv
    """
    model = _add_extremes(command, "loc")
    help = "year (the default for dated values), month, YS-OCT for years from October, or rows"
    model.value("--block BLOCK", help, _steps_or_time)
    model.repeated("--fix NAME=X", "hold a parameter, as in q=1", _held)


def _spectrum(command: Section) -> None:
    """Fit a measured spectrum: a table of heights with errors, or of counts.

    examples:
      qfit spectrum HEPData-Table_1.csv --model levy-tsallis --mass pion --plot fit.pdf
      qfit spectrum yields.csv --model cleymans-worku --mass mass_GeV --by species --csv
      qfit spectrum pi.yaml K.yaml p.yaml --model blast --mass pion,kaon,proton --shared q T beta
      qfit spectrum channels.csv --model kappa+kappa --x energy -c counts --exposure G --fix q_1=1
    """
    model, names = command.heading("model"), ", ".join(SPECTRUM_MODELS)
    models = _checked(_model_names, f"one of {names}, or several joined by +")
    model.value("--model NAME", f"{names}, or a sum (default with --mass: the first)", models)
    help = "a number in the unit of pT; pion, kaon or proton, in GeV; a column; or a list of them"
    model.value("--mass MASS", help)
    model.several("--shared NAME", "fit all the spectra together, with these in common", str)
    model.flag("--energy-flux", "for kappa models: the heights are an energy flux")
    model.repeated("--fix NAME=X", "hold a parameter, as in n=7 or kappa=4", _held)
    model.pair("--range", "the x to fit", _number)
    columns = command.heading("columns (default: found by their names)")
    columns.value("-c --column --y NAME", "the heights or counts")
    where = command.exclusive()
    where.add("--x", nargs="+", metavar="NAME", help="the points; for bi-kappa, 2 or 3 velocities")
    where.pair("--bins", "the edges of bins to average over")
    columns.add("--errors", nargs="+", metavar="NAME", help="errors, which add in quadrature")
    columns.add("--correlated", nargs="+", metavar="NAME", help="errors that move points together")
    columns.value("--relative-error SHARE", "in place of errors: 0.2, or fit", _number_or("fit"))
    columns.several("--blocks N", "of each file (default: the first; all if --shared)", _positive)
    columns.value("--exposure NAME", "for counts: what the curve is multiplied by")
    columns.value("--by NAME", "fit a spectrum for each value in this column")
    usage = "--normalisation-error --normalization-error SHARE"
    columns.value(usage, "of a factor common to all points, such as 0.03", _number)
    columns.flag("--invariant", "whether the heights are d2N/dydpT over 2 pi pT", negatable=True)
    _add_output(command)


def _states(command: Section) -> None:
    """Find q from how the number of states W grows with the size N.

    examples:
      qfit states counts.csv
      qfit states islands.csv --sizes area --counts species --corrections 0
      qfit states genome.txt --count blocks --max-length 20
      qfit states novel.txt --count vocabulary --plot growth.png
    """
    table = command.heading("from a table of counts")
    table.value("--sizes COLUMN", "N (default: the column N, or the first numeric one)")
    table.value("--counts COLUMN", "W (default: the column W, or the second numeric one)")
    table.flag("--log-w", "the counts are natural logarithms")
    table.value("--se COLUMN", "standard errors of the counts")
    table.flag("--cumulative", "whether each count includes the one before", negatable=True)
    sequence = command.heading("from a sequence of symbols")
    sequence.choice("--count", "blocks vocabulary", "blocks of length N, or symbols up to N")
    sequence.choice("--symbols", "characters words lines", "default: words only for a vocabulary")
    sequence.value("-c --column NAME", "take the symbols from this column of a table")
    sequence.count("--max-length", "the largest N")
    help = "fit all counts with K finite-size terms; 0 is the plain log-log line"
    command.value("--corrections K", help, _natural)
    _add_output(command, "counts entropy")


def _superstat(command: Section) -> None:
    """Estimate q, and the time scale on which the inverse temperature changes.

    examples:
      qfit superstat prices.csv --column close --log-returns
      qfit superstat waits.csv --local exponential --json
      qfit superstat wind.csv --diff --local-beta beta.csv --plot wind.png
    """
    _add_series(command)
    model = command.heading("model")
    model.choice("--local", "gaussian exponential", "the law while beta holds", "gaussian")
    model.value("--timescale STEPS", "the time for which beta holds (default: estimated)", _number)
    output = _add_output(command, "beta mixing kurtosis")
    output.value("--local-beta FILE", "save beta at each value as CSV, with intervals", OutputFile)


def _study(command: Section) -> None:
    """Simulate and fit, to see how far q can be trusted at a sample size.

    examples:
      qfit study --q 1 1.5 2 --nobs 100 1000
      qfit study --dist qexponential --q 1.2 --nobs 200 --replicates 10000 --json
      qfit study --replicates 1000000 --checkpoint run.npz --output table.csv
      qfit study --q 1.5 --width 0.1
    """
    design = command.heading("design")
    design.choice("--dist", "qgaussian qexponential", "the family", "qgaussian")
    design.repeated("--fix NAME=X", "hold a parameter, as in loc=0", _held)
    design.several("--q Q", "the true values (default: 0.5 1 1.5)", _number)
    design.several("--nobs N", "sample sizes (default: 100 1000)", _positive)
    design.count("--replicates", "for each q and size (default: 1000, or 2000 for planning)")
    help = "compare the default fit with these, on the same samples"
    design.add("--estimators", nargs="+", choices=("ml", "adjusted"), help=help)
    design.value("--seed SEED", "of the simulations", _natural, 0)
    design.value("--checkpoint FILE", "keep progress in this file, and resume from it", OutputFile)
    goal = command.heading("planning a sample size").exclusive()
    goal.value("--width WIDTH", "find the size that gives an interval of this width", _number)
    goal.value("--power POWER", "find the size that rejects q = 1 with this chance", _number)
    _add_output(command).value("-o --output FILE", "save the table, as .csv or .json", OutputFile)


def _demo(command: Section) -> None:
    """Fit real data that comes with statsmodels, and explain the answer.

    examples:
      qfit demo
      qfit demo --plot demo.png
    """
    command.value("--plot FILE", "save a figure, such as demo.png", OutputFile)


def _compile(command: Section) -> None:
    """Compile every kernel now, so that no later run has to wait.

    examples:
      qfit compile
      NUMBA_CACHE_DIR=/shared/kernels qfit compile

    The code suits this Python, this Numba and this kind of processor.
    """


COMMANDS = {
    "fit_command": [_fit],
    "series_commands": [_tail, _maxima, _superstat],
    "spectrum_command": [_spectrum],
    "states_command": [_states],
    "builtin_commands": [_study, _demo, _compile],
}


def build_parser() -> Parser:
    epilog = "Start with `qfit demo`. Each command has --help, with examples.\n"
    epilog += "Exit codes: 0 done; 1 the data has no estimate; 2 a wrong argument or file."
    parser = Parser("qfit", qfit.__doc__.splitlines()[0], epilog)
    parser.add_argument("--version", action="version", version=f"qfit {qfit.__version__}")
    # Shared code reads these, though only some commands have them.
    parser.set_defaults(files=None, json=False, csv=False, plot_kind=None, lags=None, bins=None)
    parser.set_defaults(alone=True)  # The paragraph on methods takes too long for each of many.
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module, declarations in COMMANDS.items():
        for declare in declarations:
            name, (title, _, rest) = declare.__name__[1:], (declare.__doc__ or "").partition("\n\n")
            summary, epilog = title[:1].lower() + title[1:-1], textwrap.dedent(rest)
            command = commands.add_parser(name, help=summary, description=title, epilog=epilog)
            command.set_defaults(command=name, module=module)
            Section(command).count("--workers", "threads (default: all cores)")
            declare(Section(command))
            if module != "builtin_commands":
                _add_input(Section(command))
    return parser
