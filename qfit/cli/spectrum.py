"""Fit a measured spectrum: a table of heights with errors, or of counts.

examples:
  qfit spectrum HEPData-Table_1.csv --model levy-tsallis --mass pion --plot fit.pdf
  qfit spectrum yields.csv --model cleymans-worku --mass mass_GeV --by species --csv
  qfit spectrum channels.csv --model kappa+kappa --x energy -c counts --exposure G --fix q_1=1
"""

import argparse
import functools
import operator
from typing import TYPE_CHECKING

import qfit

from . import arguments
from .output import NO_ESTIMATE, Drawing, Record, check_plot, printable, save_plot, say, show

if TYPE_CHECKING:
    from ..spectra.models import Model
    from ..spectra.result import SpectrumResult
    from .spectrum_table import Part

_MODELS = {
    "levy-tsallis": "LevyTsallis",
    "cleymans-worku": "CleymansWorku",
    "kappa-flux": "KappaFlux",
    "bi-kappa": "BiKappa",
    "qexponential": "QExponential",
    "qgaussian": "QGaussian",
}
_OPTIONS = {  # for the library's messages
    "errors= or cov=": "--errors",
    "fit_range": "--range",
    "normalisation_error": "--normalisation-error",
    "invariant=True": "--invariant",
    "Fit one spectrum at a time": "Part the spectra with --by",
    "centres as x": "centres with --x",
    "fixed must map": "--fix must set",
}
_NEED_MASS = ("LevyTsallis", "CleymansWorku")


def _models(text: str) -> list[str]:
    """Read a sum of names, each in any spelling and cut as short as is unambiguous."""
    found = []
    for word in text.casefold().replace("é", "e").split("+"):
        letters = "".join(filter(str.isalpha, word))
        (name,) = (name for name in _MODELS.values() if name.casefold().startswith(letters))
        found.append(name)
    return found


def _assignment(text: str) -> tuple[str, float]:
    name, value = text.split("=")
    name = name.strip().lower()
    return "T" + name[1:] if name.startswith("t") else name, float(value)


def add_arguments(parser: arguments.Parser) -> None:
    add = parser.add_argument_group("model").add_argument
    add(
        "--model",
        type=arguments.checked(_models, f"one of {', '.join(_MODELS)}, or several joined by +"),
        metavar="NAME",
        help=f"{', '.join(_MODELS)}, or a sum such as kappa+kappa (default with --mass: the first)",
    )
    add("--mass", help="a number in the unit of pT; pion, kaon or proton, in GeV; or a column")
    add(
        "--fix",
        type=arguments.checked(_assignment, "a name and a number, such as n=7"),
        action="append",
        default=[],
        metavar="NAME=X",
        help="hold a parameter, as in n=7 or kappa=4; may be repeated",
    )
    add("--range", type=arguments.number, nargs=2, metavar=("LOW", "HIGH"), help="the x to fit")
    add = parser.add_argument_group("columns (default: found by their names)").add_argument
    add("-c", "--column", "--y", metavar="NAME", help="the heights or counts")
    where = parser.add_mutually_exclusive_group().add_argument
    where("--x", nargs="+", metavar="NAME", help="the points; for bi-kappa, 2 or 3 velocities")
    where("--bins", nargs=2, metavar=("LOW", "HIGH"), help="the edges of bins to average over")
    add("--errors", nargs="+", metavar="NAME", help="errors, which add in quadrature")
    add("--exposure", metavar="NAME", help="for counts: what the curve is multiplied by")
    add("--by", metavar="NAME", help="fit a spectrum for each value in this column")
    add(
        "--normalisation-error",
        "--normalization-error",
        type=arguments.number,
        metavar="SHARE",
        help="of a factor common to all points, such as 0.03",
    )
    add(
        "--invariant",
        action=argparse.BooleanOptionalAction,
        help="whether the heights are d2N/dydpT over 2 pi pT",
    )
    arguments.add_output(parser)
    arguments.add_input(parser)


def _build(names: list[str], mass: float | None) -> "Model":
    given = {} if mass is None else {"mass": mass}
    parts = (
        getattr(qfit.spectra, name)(**given if name in (*_NEED_MASS, "BiKappa") else {})
        for name in names
    )
    return functools.reduce(operator.add, parts)


def _record(result: "SpectrumResult", alpha: float) -> Record:
    model, record = result.model, {"model": repr(result.model), "status": result.status}
    indices = [part.index + end for part, end in zip(model.parts, model.suffixes, strict=True)]
    estimates = {name: result.estimate(name, alpha) for name in (*result.param_names, *indices)}
    estimates |= {"integral": result.integral(alpha), "mean": result.mean(alpha)}
    for name, estimate in estimates.items():
        record |= zip([name, f"{name}_se", f"{name}_low", f"{name}_high"], estimate, strict=True)
    for name in "extrapolated", "statistic", "ndf", "pvalue", "adequate", "nobs", "llf":
        record[name] = getattr(result, name)
    return record | {"alpha": alpha, "notes": list(result.notes)}


def _fit(part: "Part", names: list[str], args: argparse.Namespace) -> "SpectrumResult":
    model, limits = _build(names, part.mass), args.range and tuple(args.range)
    try:
        return qfit.fit_spectrum(
            model, **part.keywords, fit_range=limits, fixed=dict(args.fix), nan_policy="omit"
        )
    except ValueError as error:
        message = str(error)
        for keyword, option in _OPTIONS.items():
            message = message.replace(keyword, option)
        raise type(error)(message) from None


def run(args: argparse.Namespace) -> int:
    if not args.model and args.mass is None:
        raise ValueError(f"choose a --model: {', '.join(_MODELS)}")
    names = args.model or [_NEED_MASS[0]]
    if (momentum := any(name in _NEED_MASS for name in names)) and args.mass is None:
        raise ValueError("this model needs --mass: a number, a column, or pion, kaon or proton")
    if args.mass is not None and not momentum and "BiKappa" not in names:
        raise ValueError("--mass has no part in this model; leave it out")
    from .inputs import open_table
    from .spectrum_table import read_spectra

    args.missing = [*args.missing, "-"]  # HEPData's mark for a point that was not measured
    table = open_table(args, several_columns=True)
    heading, parts = read_spectra(table, args, momentum)
    check_plot(args, len(parts))
    records, texts, drawings = [], [], []
    for part in parts:
        label = {"group": part.name} if args.by else {}
        try:
            result = _fit(part, names, args)
        except ValueError as error:
            if not args.by:
                raise
            say(f"error: {part.name}: {error}")
            records.append(label | {"status": "failed", "error": str(error)})
            continue
        if args.json or args.csv:
            records.append(label | _record(result, args.alpha))
        else:
            title = f"{part.name}: {heading}" if args.by else heading
            texts.append(f"{printable(title)}\n{result.summary(args.alpha)}")
        drawings.append(Drawing(part.name, functools.partial(result.plot, alpha=args.alpha)))
    save_plot(args, drawings, own_figure=True)
    show(args, records, "\n\n".join(texts))
    for note in table.notes:
        say(f"note: {note}")
    return 0 if drawings else NO_ESTIMATE
