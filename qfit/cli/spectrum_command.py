"""The command spectrum.

A file is one table, or if it is HEPData's, a block for each quantity. Its YAML is first written out
as its CSV. Columns are found by their names, and options overrule that. The names also say which
errors are correlated and whether a yield is invariant; where HEPData leaves that open, we ask.
"""

from __future__ import annotations

import argparse
import csv
import io
import operator
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import yaml

import qfit

from .._core import FloatArray
from ..results.report import Record
from .delimited import read_text
from .messages import ReadError, printable
from .options import SPECTRUM_MODELS
from .output import Output, check_plot, described
from .reading import naming, read_table, read_whole_text, sources
from .tables import Column, InputTable, ReadOptions, listing

_NEED_MASS = ("LevyTsallis", "CleymansWorku", "BlastWave")
_MASSES = {"pion": 0.13957, "kaon": 0.493677, "proton": 0.938272}  # in GeV
_UNIT = r"(\W*[(\[][^()\[\]]*[)\]])?\W*$"
_LOW = re.compile(rf"(low(er)?|lo|min)(\W?edge|_edge)?{_UNIT}", re.I)
_HIGH = re.compile(rf"(high|hi|upper|up|max)(\W?edge|_edge)?{_UNIT}", re.I)
_ERROR = re.compile(
    r"(?<![a-z])(?!stat(us|ion|e\b)|system\b|total[\W_]*(ev|count))"  # These only look like errors.
    r"(stat|sys|[xy]?err|unc|corr|sigma\W*$|total|norm|lumi|dy$)|\s[+-]$",
    re.I,
)
_SIDE = re.compile(r"[\s_]*(?:(\+|plus|up|upper|high|hi)|(-|minus|down|lower|low|lo))$", re.I)
_KINDS = {
    "statistical": r"^(?!.*(sys|tot)).*stat",
    "independent": r"(un|non|not)[\W_]?cor|point[\W_]to[\W_]point",
    "normalisation": r"norm|lumi|(type|sys)[\W_]+c\b",
    "correlated": r"(?<![a-z])cor(r(?!ect)|\b)|global|overall|scale|(type|sys)[\W_]+b(\b|_)",
    "total": r"^(?!.*sys).*(?<![a-z])tot(al)?(?![a-z])",
    "systematic": r"^([\W_]|total|tot)*sys[a-z]*([\W_]|total|tot|errors?|err|unc|uncertainty)*$",
    "other": "",
}
"""The first pattern that an error's name has gives its kind. Any other is independent.
PHENIX calls an error that moves points together type B, and one of the normalisation type C."""
_MARKUP = re.compile(r"\\(mathrm|mathit|text|rm|it|left|right|,|;)|[\s$\\{}_*()]")
_INVARIANT = re.compile(
    r"d(\^?3|³)(n|sig|σ)[a-z^]{0,6}/?d|/d(p\^?3|\^?3p)|(?<!non-)(?<!non)(?<!not)invariant(?!-?mass)"
)
_TWO_PI, _PER_PT = re.compile(r"2(pi|π)"), re.compile(r"dp(t|perp)|d\^?2pt")
_OVER_PT = re.compile(r"(/|frac1|pi|π)(n[a-z]*?)?p(t|perp)|(?<!d)ptd|dpt\^?2|d\^?2pt")
_NUMBER_FIRST = re.compile(r'\s*"?[-+−]?\.?\d')

# These are the columns of CSV. Those of a spectrum follow its estimates.
_COLUMNS = "extrapolated", "statistic", "ndf", "pvalue", "adequate", "nobs", "llf", "alpha"


class Block(NamedTuple):
    """A table, and what the comments of its file and its own say."""

    table: InputTable
    name: str = ""
    comments: str = ""
    hepdata: bool = False


class TableSpectrum(NamedTuple):
    """One spectrum of a table, with the keywords of `fit_spectrum` that the table supplies."""

    name: str
    heading: str  # which columns were used, and how
    mass: float | None
    keywords: Record
    units: list[str | None]


def run_spectrum(args: argparse.Namespace) -> int:
    if not args.model and args.mass is None:
        raise ValueError(f"choose a --model: {', '.join(SPECTRUM_MODELS)}")
    args.model = args.model or [_NEED_MASS[0]]
    if (momentum := any(name in _NEED_MASS for name in args.model)) and args.mass is None:
        raise ValueError("this model needs --mass: a number, a column, or pion, kaon or proton")
    if args.mass is not None and not momentum and "BiKappa" not in args.model:
        raise ValueError("--mass has no part in this model; leave it out")
    if args.energy_flux and not any("Kappa" in name for name in args.model):
        raise ValueError("--energy-flux is for the kappa models; leave it out")
    args.missing = [*args.missing, "-"]  # HEPData so marks a point that was not measured.
    paths, options = sources(args, several_columns=True, group=args.by)
    spectra, found = list[TableSpectrum](), Output()
    for path in paths:
        with naming(name := path if len(paths) > 1 else ""):
            for block in _blocks(path, options, args.blocks, bool(args.shared) and not paths[1:]):
                block = block._replace(name=", ".join(filter(None, [name, block.name])))
                spectra += _read_spectra(block, args, momentum)
                found.messages += [f"note: {note}" for note in block.table.notes]
    if "," in (args.mass or ""):
        if len(masses := args.mass.split(",")) != len(spectra):
            names = listing(each.name for each in spectra)
            raise ValueError(f"--mass has {len(masses)} masses for {len(spectra)} spectra: {names}")
        spectra = [each._replace(mass=_mass(masses[i])) for i, each in enumerate(spectra)]
    fits = [spectra] if args.shared else [[each] for each in spectra]
    check_plot(args, len(fits))
    args.alone = len(fits) == 1
    for together in fits:
        name, (unit, y_unit) = together[0].name, together[0].units
        label = {"group": name} if (args.by or fits[1:]) and not args.shared else {}
        with found.attempt(label, args):
            result = _fit(together, args)
            headings = [": ".join(filter(None, [each.name, each.heading])) for each in together]
            record, text = described(result, ("status", "*", *_COLUMNS), args)
            found.records.append(label | {"model": repr(result.model), "data": headings} | record)
            found.texts.append("\n".join([*map(printable, headings), text]))
            draw = partial(result.plot, alpha=args.alpha, unit=unit, y_unit=y_unit)
            found.drawings.append((name, draw))
    code = found.show(args)
    return 0 if found.drawings else code  # A curve counts, even if a part is not identified.


def _fit(spectra: list[TableSpectrum], args: argparse.Namespace) -> qfit.spectra.SpectrumResult:
    def model(name: str, mass: float | None) -> qfit.spectra.Model:
        given = {"mass": mass} if mass is not None and name in (*_NEED_MASS, "BiKappa") else {}
        given |= {"energy_flux": args.energy_flux} if "Kappa" in name else {}
        return getattr(qfit.spectra, name)(**given)

    # The temperature is the only parameter with a capital letter.
    fixed = {re.sub("^t", "T", name): value for name, value in args.fix}
    options: Record = {"fit_range": args.range and tuple(args.range), "nan_policy": "omit"}
    options |= {"relative_error": args.relative_error}
    each = [(reduce(operator.add, (model(n, s.mass) for n in args.model)), s) for s in spectra]
    if not args.shared:
        return qfit.fit_spectrum(each[0][0], **spectra[0].keywords, **options, fixed=fixed)
    joint = [qfit.spectra.Spectrum(m, **s.keywords, **options, label=s.name) for m, s in each]
    shared = [re.sub("^t", "T", name.lower()) for name in args.shared]
    return qfit.fit_spectra(joint, shared, fixed=fixed)


def _yaml_as_csv(text: str) -> str:
    """Write HEPData's YAML as its CSV. Every value is loaded as text, and nothing is run."""
    writer = csv.writer(out := io.StringIO(), lineterminator="\n")

    def words(*cells: str) -> str:
        return " ".join(" ".join(cells).split())

    def title(header: Record) -> str:
        return words(header["name"], f"[{words(header['units'])}]" if header.get("units") else "")

    for table in filter(None, yaml.load_all(text, yaml.BaseLoader)):
        for quantity in table.get("dependent_variables", ()):
            (x, *others), rows = table["independent_variables"], []
            if others and len({str(at) for at in x["values"]}) < len(x["values"]):
                raise ReadError("the table has several independent variables; a spectrum has one")
            name = title(x["header"])
            for at, point in zip(x["values"], quantity["values"], strict=True):
                ends = {f"{name} {end.upper()}": at[end] for end in ("low", "high") if end in at}
                row = (ends or {name: at["value"]}) | {title(quantity["header"]): point["value"]}
                for error in point.get("errors") or ():
                    label, size = words(error.get("label", "error")), error.get("symerror", "")
                    label += " 2" * (f"{label} +" in row)
                    minus = size[1:] if size.startswith("-") else "-" + size.lstrip("+")
                    sides = error.get("asymerror", {"plus": size, "minus": minus})
                    row |= {f"{label} +": sides["plus"], f"{label} -": sides["minus"]}
                rows.append(row)
            notes = [f"{k}: {words(table[k])}" for k in ("name", "description") if k in table]
            notes += [f"{title(q)},{words(q['value'])}" for q in quantity.get("qualifiers") or ()]
            out.write("".join(f"#: {note}\n" for note in notes or ["table"]))
            writer.writerow(names := list({key: None for row in rows for key in row}))
            writer.writerows([words(row.get(key) or "-") for key in names] for row in rows)
    return out.getvalue()


def _blocks(path: str, options: ReadOptions, wanted: list[int], every: bool) -> Iterator[Block]:
    """Yield the blocks that are `wanted`. If none is, yield the first or `every` one."""
    text = read_whole_text(path, options)
    if text and re.search(r"(?m)^dependent_variables\s*:", text):
        try:
            text = _yaml_as_csv(text)
        except ReadError:
            raise
        except Exception as error:  # A file of another shape fails in many ways.
            raise ReadError(f"this is no table in HEPData's YAML: {error}") from None
    lines = re.sub(r'(?m)^"(#:.*?)"(?=[,;\t]|$)', r"\1", text or "").split("\n")
    comments = {i: line.strip("#:,;\t ") for i, line in enumerate(lines) if line.startswith("#")}
    if not any(lines[i].startswith("#:") for i in comments):
        for number in wanted or [options.table]:
            one = replace(options, table=number)
            table = read_table(path, one) if text is None else read_text(text.encode(), one)
            yield Block(table, f"block {number}" * bool(wanted), "\n".join(comments.values()))
        return
    # A block ends with the last row of numbers before a row of names.
    filled = [i for i, line in enumerate(lines) if i not in comments and line.strip(",;\t ")]
    numeric = [bool(_NUMBER_FIRST.match(lines[i])) for i in filled]
    ends = [i + 1 for i, *kinds in zip(filled, numeric, [*numeric[1:], False]) if kinds == [1, 0]]  # noqa: B905
    spans = [range(*pair) for pair in zip([0, *ends], [*ends[:-1], len(lines)], strict=False)]
    said = [[text for i, text in comments.items() if i in span] for span in spans]
    common = [text for text in said[0] if text.startswith("description")]
    everything = range(1, len(spans) + 1)
    for number in wanted or (everything if every else [options.table]):
        if number not in everything:
            raise ReadError(f"there is no block {number}; the file has {len(spans)}")
        own, span = said[number - 1], spans[number - 1]
        skip = [*options.skip, range(1, span.start + 1), range(span.stop + 1, len(lines) + 1)]
        table = read_text("\n".join(lines).encode(), replace(options, skip=skip, table=1))
        apart = (t for t in own if not (re.match(r"[\w ]+:", t) or all(t in each for each in said)))
        name = re.sub(",+", " ", "; ".join([f"block {number} of {len(spans)}", *apart]))
        if spans[1:] and not (wanted or every):
            table.notes.append(f"the file has {len(spans)} blocks; choose others with --blocks")
        # Keywords such as DN/DPT are put on invariant yields too, and so tell nothing.
        own = [text for text in own if not re.match(r"keyword|data_file|table_doi|name", text)]
        own = own if any(text.startswith("description") for text in own) else common + own
        yield Block(table, name, "\n".join(own), hepdata=True)


def _read_spectra(block: Block, args: argparse.Namespace, momentum: bool) -> list[TableSpectrum]:
    table = block.table
    mass: float | Column | None = None
    if args.mass is not None and "," not in args.mass:
        try:
            mass = _mass(args.mass)
        except ValueError:
            mass = table.one(args.mass)
    y, by, exposure = (name and table.one(name) for name in (args.column, args.by, args.exposure))
    errors = [column for name in args.errors or () for column in table.find(name)]
    moved = [column for name in args.correlated or () for column in table.find(name)]
    exposure = exposure or next((c for c in table.columns if c.name.casefold() == "exposure"), None)
    taken = [c for c in (y, by, exposure, mass, *errors, *moved) if isinstance(c, Column)]
    spare = [column for column in table.columns if column not in taken and not column.unused]
    places, binned = _places(table, args, spare)
    if not places:
        raise ValueError("name the column of x with --x, or those of the bins' edges with --bins")
    guessed = momentum and not (args.x or args.bins)
    if guessed and re.match(r"m_?t\b", _MARKUP.sub("", places[0].name.lower())):
        raise ValueError(f"{places[0].name!r} seems to be mT, but the model is of pT; convert it")
    y = y or _heights(spare, places, table)
    guess = not (errors or exposure or args.relative_error)
    errors = _error_columns(table, y, places[0], taken + places) if guess else errors
    used = [*places, y, *errors, *taken]
    if not table.has_rows and len({column.labels().size for column in used}) > 1:
        raise ReadError(f"{listing(dict.fromkeys(c.name for c in used))} must be equally long")
    heights, x = _values(y), np.array([_values(column) for column in places])
    per_point, treated = _sort_errors(errors, moved, heights, guess)
    shares = per_point.pop("normalisation", 0 * heights)
    if exposure:
        per_point["exposure"] = _values(exposure)
    invariant = momentum and _is_invariant(y, block) if args.invariant is None else args.invariant
    placed = ~np.isnan(x).any(axis=0)
    if not placed.all():
        table.notes.append(f"rows left out, as they have no x: {(~placed).sum():,}")
    named = [c.name or f"column {table.columns.index(c) + 1}" for c in (y, *places)]
    heading = f"{named[0]} against {', '.join(named[1:])}" + f"; errors: {treated}" * bool(treated)
    units = [_unit(places[0]), None if momentum else _unit(y)]
    parts = []
    labels = np.array(_texts(by) if by else [""] * placed.size, object)
    for name in dict.fromkeys(labels[placed]) or [""]:
        rows = placed & (labels == name)
        keywords: Record = {key: values[..., rows] for key, values in per_point.items()}
        keywords["bins" if binned else "x"] = tuple(x[:, rows]) if len(x) > 1 else x[0, rows]
        share, own = args.normalisation_error, shares[rows]
        if share is None and (own > 0).any():
            share = float(np.median(own[own > 0]))
        keywords |= {"y": heights[rows], "invariant": invariant, "normalisation_error": share}
        own_mass = _one_value(mass, rows) if isinstance(mass, Column) else mass
        name = ", ".join(filter(None, [block.name, name]))
        parts.append(TableSpectrum(name, heading, own_mass, keywords, units))
    return parts


def _unit(column: Column) -> str | None:
    found = re.search(r"\[(.+)\]|\((\W*[kMG]?eV.*)\)", column.name)
    return found and (found[1] or found[2]).replace("$", "").replace("GEV", "GeV")


def _values(column: Column) -> FloatArray:
    return np.asarray(column.numbers(), float)


def _texts(column: Column) -> list[str]:
    return [cell.decode() if isinstance(cell, bytes) else str(cell) for cell in column.labels()]


def _places(
    table: InputTable, args: argparse.Namespace, spare: list[Column]
) -> tuple[list[Column], bool]:
    """Return the columns of x, and whether they are the edges of bins."""
    if args.x or args.bins:
        return [table.one(name) for name in args.x or args.bins], bool(args.bins)
    for low, high in zip(spare, spare[1:], strict=False):
        if _LOW.search(low.name) and _HIGH.search(high.name) and not _ERROR.search(low.name):
            same = np.array_equal(_values(low), _values(high), equal_nan=True)
            return ([low], False) if same else ([low, high], True)
    return spare[:1], False


def _heights(spare: list[Column], places: list[Column], table: InputTable) -> Column:
    after = table.columns[table.columns.index(places[-1]) + 1 :]
    edges = [c for c in spare if _LOW.search(c.name) or _HIGH.search(c.name)]
    rest = [c for c in after if c in spare and c not in edges]
    others = [c for c in rest[1:] if not _ERROR.search(c.name)]
    if not rest or others:
        names = listing(column.name for column in rest or table.columns)
        raise ValueError(f"name the heights with --column, and any errors with --errors: {names}")
    return rest[0]


def _error_columns(table: InputTable, y: Column, x: Column, taken: list[Column]) -> list[Column]:
    """Return the errors that follow y, up to the next column of another kind.

    One such as "E_err" is that of x, if its first word begins the name of x and not that of y.
    """

    def is_of_x(column: Column) -> bool:
        word = re.split(r"[\W_]*(?:err|unc(?!or)|sigma)", column.name.lower())[0]
        return word == "x" or x.name.lower().startswith(word) > y.name.lower().startswith(word)

    after = (c for c in table.columns[table.columns.index(y) + 1 :] if c not in taken)
    return [c for c in takewhile(lambda c: _ERROR.search(c.name), after) if not is_of_x(c)]


def _shifts(column: Column, y: FloatArray) -> FloatArray:
    """Return an error column in the unit of y. A cell such as 5% has been read as 0.05."""
    percent = [cell.endswith("%") for cell in _texts(column)]
    unit = np.abs(y) / 100 if "%" in column.name else 1.0
    return _values(column) * np.where(percent, np.abs(y), unit)


def _by_source(columns: list[Column], y: FloatArray) -> dict[str, FloatArray]:
    """Return each source's shifts of y, down and up. A lone column gives the one row."""
    found: dict[str, list[FloatArray]] = {}
    for column in columns:
        side = _SIDE.search(column.name)
        name = column.name[: side.start()] if side else column.name
        while len(found.get(name, ())) > bool(side):  # Two sources have one name.
            name += "'"
        pair = found.setdefault(name, [])
        pair.insert(0 if side and side[2] else len(pair), _shifts(column, y))
    return {name: np.array(pair) for name, pair in found.items()}


def _sizes(shifts: FloatArray) -> FloatArray:
    """Return the errors below and above y. A source need not apply to every point."""
    shifts = np.nan_to_num(shifts)
    signed = np.maximum([-shifts.min(axis=0), shifts.max(axis=0)], 0)
    return signed if (shifts < 0).any() else shifts[[0, -1]]


def _sort_errors(
    columns: list[Column], moved: list[Column], y: FloatArray, guess: bool
) -> tuple[dict[str, FloatArray], str]:
    """Return the errors by their keyword, and say in words what became of each source.

    A whole systematic error that is listed beside its parts adds only what they leave of it. That
    rest is correlated if the uncorrelated part is among them.
    """
    shifts, forced = _by_source(columns + moved, y), _by_source(moved, y)
    kinds = {n: next(k for k, p in _KINDS.items() if re.search(p, n, re.I)) for n in shifts}
    if not guess:
        kinds = {name: kind if kind == "statistical" else "other" for name, kind in kinds.items()}
    kinds |= dict.fromkeys(forced, "correlated")
    if "total" in kinds.values():  # It replaces its parts, unless they tell of correlations.
        split = {"independent", "correlated"} & set(kinds.values())
        kinds = {name: kind for name, kind in kinds.items() if (kind == "total") != bool(split)}
    known = np.any([~np.isnan(shifts[name]).all(axis=0) for name in kinds], axis=0)
    for name in [n for n, kind in kinds.items() if kind == "systematic" and "sys" in n.lower()]:
        whole = "independent" in kinds.values() or "tot" in name.lower()
        parts = [n for n, kind in kinds.items() if kind in ("independent", "correlated", "other")]
        square = _sizes(shifts[name]) ** 2
        rest = square - sum(_sizes(shifts[part]) ** 2 for part in parts)
        if whole and parts and np.median(rest + square / 10) >= 0:  # This allows for rounding.
            kind = "correlated" if "independent" in kinds.values() else "other"
            del kinds[name]
            if "correlated" not in kinds.values() or np.median(rest - square / 10) > 0:
                kinds[name := f"the rest of {name}"], shifts[name] = kind, np.sqrt(rest.clip(0))
    sorted_out, moving = dict[str, list[FloatArray]](), []
    for name, kind in kinds.items():
        own = np.nan_to_num(shifts[name])
        if kind == "correlated":
            down = own[0] if len(own) == 1 or (own >= 0).all() else -own[0]
            moving.append((down + own[-1]) / 2)
            continue
        if len(own) == 1 and (own < 0).any():
            raise ValueError(f"the errors in {name!r} must not be negative")
        apart = kind != "statistical" and "statistical" in kinds.values()
        key = kind if kind == "normalisation" else "systematic" if apart else "errors"
        sorted_out.setdefault(key, []).append(np.where(known, _sizes(own), np.nan))
    keywords = {key: np.linalg.norm(each, axis=0) for key, each in sorted_out.items()}
    keywords |= {"correlated": np.array(moving)} if moving else {}
    if "normalisation" in keywords:
        with np.errstate(all="ignore"):
            share = keywords["normalisation"].mean(axis=0) / np.abs(y)
        keywords["normalisation"] = np.nan_to_num(share, posinf=0)
    words = {"correlated": "correlated", "normalisation": "normalisation"}
    return keywords, ", ".join(f"{n} ({words.get(k, 'independent')})" for n, k in kinds.items())


def _reads_as(text: str) -> str:
    """Tell whether a formula or a sentence is of an invariant yield, a plain one, or halfway."""
    text = _MARKUP.sub("", text.casefold())
    two_pi, over_pt = _TWO_PI.search(text), _OVER_PT.search(text)
    if _INVARIANT.search(text) or (two_pi and over_pt):
        return "invariant"
    return "half" if two_pi or over_pt else "plain" if _PER_PT.search(text) else ""


def _is_invariant(y: Column, block: Block) -> bool:
    """Go by the name of the heights and by the comments, unless they disagree."""
    named, described = _reads_as(y.name), _reads_as(block.comments)
    if named == "half":
        raise ValueError(
            f"{y.name!r} seems to be divided by only one of 2 pi and pT. Pass --invariant and"
            " correct the yield for the missing factor, or --no-invariant if it is d2N/dydpT"
        )
    per_square = re.search(r"gev.{0,8}-2|/gev\W*2", y.name, re.I)
    disagree = (named, described) == ("plain", "invariant")
    unsaid = not named and (described == "half" or (block.hepdata and not described))
    if disagree or unsaid or (per_square and (named or described) != "invariant"):
        raise ValueError(
            f"the file does not say plainly whether {y.name!r} is an invariant yield. Pass"
            " --invariant for d2N/(2 pi pT dy dpT), or --no-invariant for d2N/dydpT"
        )
    if invariant := (named or described) == "invariant":
        block.table.notes.append("the heights are read as invariant; pass --no-invariant if not")
    return invariant


def _mass(text: str) -> float:
    with suppress(ValueError):
        return _MASSES.get(text.strip().casefold()) or float(text)
    raise ValueError(f"a mass must be a number, or pion, kaon or proton; got {text!r}")


def _one_value(column: Column, rows: np.ndarray) -> float:
    first, *others = np.unique(_values(column)[rows])
    if others:
        raise ValueError(f"{column.name!r} holds several masses; part the spectra with --by")
    return float(first)
