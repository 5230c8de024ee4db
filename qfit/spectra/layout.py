"""What a model is, and how the parameters of several are laid out for the kernels.

A `Model` is a sum of components. A `ParameterLayout` names the parameters of one model or of a
joint fit, and says which of them each component takes. A `Placement` adds the points or bins at
which the curves are wanted, and runs the kernel. In a bin, Gauss and Legendre's rule averages them.

The conventions for the index of a bracket (1 + ...)^-n all follow from k = 1/n, which passes
smoothly through 0:

    q_density = 1 + k,    q_escort = 1 / (1 - k),    kappa = n - 1.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._core import BoolArray, FloatArray
from .._core.arrays import as_float, read_only
from .._core.checks import held_parameters
from .._core.math_kernels import DIFFERENCE
from ..engine.likelihood import NONE, Measurements, Parameter, Transform, fill_heights
from ..engine.newton_kernels import Outcome
from ..results.fit import Function
from ..results.report import Derived
from . import curve_kernels as curve
from . import search_kernels as search
from .curve_kernels import ACROSS, AMPLITUDE, FORM, LOC, SCALE, Amplitude, Form, Q
from .search_kernels import AXIS, NEXT, NUDGES, Axis

ORDERS = (4, 6, 9, 14, 22, 36, 64, 128, 256, 512)
"""Quadratures try these numbers of nodes along a side in turn, and never have more in a bin."""
POSITIVE = Axis(sign=1.0, low=0.0, least=0.0)
ATTEMPTS = 24
"""A search makes up to so many, times the square of the number of parts in a sum."""
NO_SHARES = np.empty((1, 0, 0))
_NO_RANGE = "your own curve, or a constant, has no known range: use integral(within=(low, high))"
_MOST_COMPONENTS = 4
"""The search for the best fit takes ever more starts, and beyond this it cannot be trusted."""


def _power(k: FloatArray) -> FloatArray:
    """Return n, which is infinite where the tail is no power law."""
    return 1 / np.maximum(k, 0.0)


_CONVENTIONS: dict[str, tuple[Function, Function]] = {
    "n": (_power, lambda n: 1 / n),
    "kappa": (lambda k: _power(k) - 1, lambda kappa: 1 / (kappa + 1)),
    "q_density": (lambda k: 1 + k, lambda q: q - 1),
    "q_escort": (lambda k: _power(1 - k), lambda q: 1 - 1 / q),
}
"""The ways to publish the index, as functions of k and their inverses."""


def _q_as(name: str, form: Form, q: FloatArray) -> FloatArray:
    """Return a model's own q in another convention."""
    return _CONVENTIONS[name][0](1 - _power(q) if form.escort else q - 1)


def _q_from(name: str, value: float, form: Form) -> float:
    """Return the model's own q for a value that is held under `name`, if it is in range."""
    with np.errstate(all="ignore"):
        q, ends = np.array(value), np.array([form.lowest, form.ceiling])
        if name != "q":
            k = _CONVENTIONS[name][1](q)
            q, ends = 1 / (1 - k) if form.escort else 1 + k, np.sort(_q_as(name, form, ends))
    if not form.lowest <= q < form.ceiling or value < ends[0]:
        allowed = f"above {ends[0]:.4g}"
        if ends[1] < math.inf:
            allowed = f"from {ends[0]:.4g} to below {ends[1]:.4g}"
        raise ValueError(f"{name} must be {allowed} in this model; got {value:g}")
    return float(q)


@cache
def gauss_rule(order: int, dimensions: int) -> tuple[FloatArray, FloatArray]:
    """Return the nodes and weights of Gauss and Legendre's rule for the unit cube."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    indices = np.indices((order,) * dimensions).reshape(dimensions, -1)
    return (nodes[indices[:, None, :, None]] + 1) / 2, (weights[indices, None] / 2).prod(axis=0)


def positions(x: ArrayLike, name: str, velocities: bool) -> FloatArray:
    """Return positions with their dimensions along the first axis. Only velocities have several."""
    array = as_float(x, name)
    if not velocities:
        return array[None]
    by_row = array.ndim > 1 and len(array) in (2, 3)
    if array.ndim > 1 and array.shape[-1] in (2, 3) and not (by_row and isinstance(x, tuple)):
        return np.moveaxis(array, -1, 0)
    if not by_row:
        raise ValueError(
            f"{name} must be (v_parallel, v_perp) or (v_parallel, v_perp_1, v_perp_2), or an array"
            f" with those columns; got shape {array.shape}"
        )
    return array


class Binning(NamedTuple):
    """Points, and if they are bins the widths that follow them; by dimension, row and bin.

    There is one row, unless each spectrum of a batch has its own.
    """

    low: FloatArray
    widths: FloatArray | None = None
    invariant: bool = False  # Heights are divided by 2 pi times the centre.
    bare: bool = False  # Heights are the distribution itself, and not what was measured of it.

    @property
    def centres(self) -> FloatArray:
        return self.low if self.widths is None else self.low + 0.5 * self.widths

    @property
    def sizes(self) -> FloatArray:
        """Each bin's width, or its volume: a cell of (v_parallel, v_perp) is a ring."""
        if self.widths is None:
            return np.ones(self.low.shape[1:])
        sizes = self.widths.prod(axis=0)
        return sizes * math.tau * np.abs(self.centres[1]) if len(self.low) == 2 else sizes

    def apply(self, change: Callable[[FloatArray], FloatArray]) -> "Binning":
        widths = None if self.widths is None else change(self.widths)
        return Binning(change(self.low), widths, self.invariant)

    def rule(self, order: int) -> tuple[FloatArray, FloatArray | float]:
        """Return `order` nodes along each side, by dimension, row, node and bin; and weights."""
        if self.widths is None:
            return self.low[:, :, None], 1.0
        nodes, weights = gauss_rule(order, len(self.low))
        x = self.low[:, :, None] + self.widths[:, :, None] * nodes
        if len(x) == 2:
            weights = weights * np.abs(x[1])
            weights /= weights.sum(axis=1, keepdims=True)
        return x, weights


class Model:
    """A curve to fit to a spectrum. Models add, and calling one evaluates it.

    In a sum, the names of the parameters end in the number of their component.

    Attributes
    ----------
    parts : tuple of Model
        The models that this is the sum of.

    Examples
    --------
    >>> from qfit.spectra import KappaFlux
    >>> (KappaFlux() + KappaFlux()).param_names
    ('q_1', 'T_1', 'flux_1', 'q_2', 'T_2', 'flux_2')
    """

    def __init__(self, *parts: "Component") -> None:
        if len(parts) > _MOST_COMPONENTS:
            raise ValueError(f"a sum may have at most {_MOST_COMPONENTS} models; got {len(parts)}")
        signals = [part for part in parts if not part.background] or parts
        if len({part.velocities for part in signals}) > 1:
            raise ValueError("BiKappa takes velocities, so it adds only to another BiKappa")
        self.parts, self.lead = parts, signals[0]

    def __add__(self, other: "Model") -> "Model":
        return Model(*self.parts, *other.parts) if isinstance(other, Model) else NotImplemented

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts))

    @cached_property
    def identity(self) -> tuple[object, ...]:
        """What two equal models share."""
        return tuple([(type(part), *part.options.items()) for part in self.parts])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(type(self.lead))  # A user's function need not have a hash.

    def __call__(self, x: ArrayLike, **params: float) -> FloatArray:
        """Return the curve at `x`. The parameters go by name, with n or kappa for q if you like."""
        held = layout_of((self,)).held(params)
        if missing := [name for name in self.param_names if name not in held]:
            raise ValueError(f"the curve needs a value for {', '.join(missing)} as well")
        return self.predict(x, np.array([[held[name] for name in self.param_names]]))[0]

    def predict(self, x: ArrayLike, values: FloatArray, invariant: bool = False) -> FloatArray:
        """Return the curve at `x` for each row of `values`; a blast wave, to about a millionth."""
        at = positions(x, "x", self.lead.velocities)
        grid = Binning(at.reshape(len(at), 1, -1), None, invariant)
        return self.heights(grid, values, ORDERS[3]).sum(axis=0).reshape(len(values), *at.shape[1:])

    @property
    def param_names(self) -> tuple[str, ...]:
        return layout_of((self,)).names

    @property
    def has_integral(self) -> bool:
        """Whether the range of x is known, as it is not for users' curves."""
        return bool(self.lead.index) and all(part.index or part.background for part in self.parts)

    def heights(self, grid: Binning, values: FloatArray, order: int) -> FloatArray:
        """Return the curve by component, row of `values` and bin."""
        found = []
        for each in layout_of((self,)).members:
            placement = Placement(layout_of((each.part,)), [grid], order)
            found.append(placement.tabulate(Jobs.at(values[:, each.columns]))[:, -1])
        return np.array(found)

    def _each(self, method: str, *params: FloatArray) -> FloatArray:
        members = [each for each in layout_of((self,)).members if not each.part.background]
        return np.array([of_columns(getattr(m.part, method), m.columns)(*params) for m in members])

    def integral(self, *params: FloatArray) -> FloatArray:
        """Return the integral over all x, without any background, for arrays of the parameters."""
        return self._each("integral", *params).sum(axis=0)

    def mean(self, *params: FloatArray) -> FloatArray:
        """Return the mean of x."""
        integrals, means = self._each("integral", *params), self._each("mean", *params)
        # A part whose integral diverges outweighs the others.
        integrals = np.where(np.isinf(integrals).any(axis=0), np.isinf(integrals), integrals)
        mean = (integrals * means).sum(axis=0) / integrals.sum(axis=0)
        return np.where((means == math.inf).any(axis=0), math.inf, mean)


class Component(Model):
    """One model. A subclass sets `title`, `slots` and `form`, and writes `mean`.

    A bracket writes `terms` too, unless it is bare. Any other curve writes `shape` and `start`.
    """

    title: str
    source = ""  # The key of the model's reference, if it has one.
    slots: Mapping[str, int]  # the parameters, in order
    form: Form
    functions: Mapping[str, Function] = {}
    conversions: Mapping[str, tuple[str, Function]] = {}  # monotone functions of one parameter
    law_at_one = "Boltzmann"
    labels = ("x", "y")
    quantity = "the curve's height"
    mean_name = "mean"
    least_x = 0.0
    index = "n"  # the name under which its field publishes the power of the tail, if it has one
    velocities = False  # whether x has several dimensions
    invariant = False  # whether it has an invariant yield
    background = False  # whether it stays out of integrals
    integrates = False  # whether its shape is a quadrature

    def __init__(self, **options: object) -> None:
        self.parts, self.lead, self.options = (self,), self, options

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in self.options.items() if value is not False)
        return f"{type(self).__name__}({', '.join(given)})"

    @property
    def conventions(self) -> list[str]:
        """The other names by which q may be fixed or estimated."""
        return [self.index, *sorted(_CONVENTIONS.keys() - {self.index, "kappa"})] * bool(self.index)

    def describe_q(self, q: FloatArray) -> str:
        """Name the model's convention for q, and give this q in the other."""
        with np.errstate(divide="ignore"):
            other = _q_as("q_density" if self.form.escort else "q_escort", self.form, q)
        if self.index == "kappa":
            return f"1 + 1/(kappa + 1). As 1 + 1/kappa it is {other:.4f}"
        own, formula = ("n/(n - 1)", "1 + 1/n") if self.form.escort else ("1 + 1/n", "n/(n - 1)")
        return f"{own}, for a bracket to the power -n. As {formula} it is {other:.4f}"

    def axis(self, name: str) -> Axis:
        """Describe a parameter. Its pole is 0 if it diverges at the ceiling of this model's q."""
        slot, form = self.slots[name], self.form
        if slot == Q:  # Nearer to the ceiling, the normalising constant loses its digits.
            high = form.ceiling - DIFFERENCE
            return Axis(-1.0, form.ceiling, low=form.lowest, high=high, most=form.ceiling)
        diverges = slot == AMPLITUDE and form.amplitude == Amplitude.AREA
        diverges = slot in (SCALE, ACROSS) if form.kinetic else diverges
        return Axis() if slot == LOC else POSITIVE._replace(pole=diverges - 1)

    def terms(self, x: FloatArray) -> tuple[FloatArray | float, ...]:
        """Return a bracket's weight, along and, if it has one, across; see `curve_kernels`."""
        return 1.0, x if self.form.power else 1.0

    def response(self, x: FloatArray) -> FloatArray | None:
        """Return the factor from the distribution to what was measured of it, if there is one."""
        return None

    def shape(self, x: FloatArray, order: int) -> Callable[..., ArrayLike]:
        """Return the curve at `x` as a function of the parameters."""
        raise NotImplementedError

    def start(self, x: FloatArray, y: FloatArray) -> Mapping[str, float]:
        """Return the values that the search cannot guess."""
        return {}

    def check(self, x: FloatArray, start: list[float]) -> None:
        """Let the faults of a user's function show, which the search would take for NaN."""

    def integral(self, *params: FloatArray) -> FloatArray:
        if not self.index:
            raise ValueError(_NO_RANGE)
        return params[-1]

    def mean(self, *params: FloatArray) -> FloatArray:
        raise ValueError(_NO_RANGE)


class Member(NamedTuple):
    """A component within a layout."""

    part: Component
    spectrum: int
    layer: int  # its place in a sum
    within: str  # Its names end in this, and then in the number of their spectrum.
    columns: list[int]  # of its parameters


class ParameterLayout:
    """The parameters of some models, and then of their spectra's correlated errors.

    `correlated` has for each spectrum its normalisation error and the number of its other ones.
    """

    def __init__(
        self,
        models: tuple[Model, ...],
        shared: tuple[str, ...] = (),
        correlated: tuple[tuple[float, int], ...] = (),
    ) -> None:
        self.models, self.members, self.shared, forms = models, list[Member](), shared, []
        self.suffixes = [f"_{i + 1}" if len(models) > 1 else "" for i in range(len(models))]
        self._axes: dict[str, Axis] = {}
        self._unshared, self._common = set(shared), set[str]()
        for spectrum, model in enumerate(models):
            signals = [part for part in model.parts if not part.background]
            for layer, part in enumerate(model.parts):
                alike = [p for p in model.parts[: layer + 1] if p.background == part.background]
                several = len(model.parts) - len(signals) if part.background else len(signals)
                within = f"_{len(alike)}" if several > 1 else ""
                columns = [self._add(n, within, spectrum, part.axis(n)) for n in part.slots]
                self.members.append(Member(part, spectrum, layer, within, columns))
                forms.append(tuple(part.form._replace(spectrum=spectrum, layer=layer)))
        self.fitted, self._common = len(self._axes), set()  # An error is no curve's parameter.
        self.errors: list[list[int]] = [[] for _ in correlated]  # The columns of each one's.
        for spectrum, (share, _) in enumerate(correlated):
            if share:
                axis = Axis(origin=1.0, unit=share)
                self.errors[spectrum].append(self._add("normalisation", "", spectrum, axis))
        self.shown = len(self._axes)
        for spectrum, (_, count) in enumerate(correlated):
            for j in range(1, count + 1):
                self.errors[spectrum].append(self._add(f"shift{j}", "", spectrum, Axis(unit=1.0)))
        if self._unshared:
            name, known = self._unshared.pop(), ", ".join(self._axes)
            raise ValueError(f"no spectrum has a parameter {name!r} to share: {known}")
        self.names, self.forms = tuple(self._axes), np.array(forms, FORM)
        self.axes = np.array([tuple(axis) for axis in self._axes.values()], AXIS)
        self.indices = np.full((len(forms), curve.SLOTS + 1), -1)  # The last slot is any other.
        for row, (part, *_, columns) in zip(self.indices, self.members, strict=True):
            row[list(part.slots.values())] = columns
            self.axes["pole"][[j for j in columns if self._axes[self.names[j]].pole == 0]] = row[Q]
        self.called = [member for member in self.members if not member.part.form.power]
        self.layers = max(len(model.parts) for model in models)
        self.blank = np.where(np.arange(len(self.names)) < self.fitted, np.nan, self.axes["origin"])

    def _add(self, name: str, within: str, spectrum: int, axis: Axis) -> int:
        """Return a parameter's column. One that is shared takes the narrowest of its ranges."""
        shared = {name, name + within} & set(self.shared)
        self._unshared -= shared
        name += within + ("" if shared else self.suffixes[spectrum])
        if name in self._axes and not (shared and name in self._common):
            raise ValueError(
                f"two parameters would be called {name!r}. Rename that of your own function, or put"
                " the spectra in another order"
            )
        self._common.update([name] if shared else [])
        known = self._axes.setdefault(name, axis)
        if (not axis.sign, axis.high) < (not known.sign, known.high):
            self._axes[name] = axis
        return list(self._axes).index(name)

    def columns(self, spectrum: int) -> list[int]:
        """Return the columns of one spectrum's model, in the order of its own names."""
        return [j for each in self.members if each.spectrum == spectrum for j in each.columns]

    def held(
        self, fixed: Mapping[str, float] | None, only: int | None = None, label: str = "fixed"
    ) -> dict[str, float]:
        """Return `fixed` by the parameters' own names. A name without a number holds them all."""
        if not fixed and (fixed is None or isinstance(fixed, Mapping)):
            return {}
        targets: dict[str, list[tuple[Component, str, int]]] = {}
        in_full = {}  # "q_1" may be the first spectrum's own q, and then is not short for "q_1_2".
        for part, spectrum, _, within, columns in self.members:
            named, suffix = dict(zip(part.slots, columns, strict=True)), self.suffixes[spectrum]
            named |= dict.fromkeys(part.conventions, columns[0])
            for name, column in named.items() if only in (None, spectrum) else ():
                for spelling in dict.fromkeys([name + within + suffix, name + within, name]):
                    targets.setdefault(spelling, []).append((part, name, column))
                if suffix and not within and self.names[column].endswith(suffix):
                    in_full[name + suffix] = [(part, name, column)]
        held: dict[str, float] = {}
        for spelling, given in held_parameters(fixed, targets, label).items():
            for part, name, column in in_full.get(spelling, targets[spelling]):
                own, index = self.names[column], part.index and part.slots.get(name, Q) == Q
                value = _q_from(name, given, part.form) if index else given
                sign, origin, unit, low, high, least, *_ = self._axes[own]
                allowed = Parameter(own, Transform(int(sign)), origin, unit, (low, high))
                if held.setdefault(own, allowed.check(value)) != value:
                    raise ValueError(f"{own} is fixed twice, once as {spelling}: give only one")
                if value < least:
                    raise ValueError(f"a fixed {own} must be 0 or more; got {value}")
        return held

    def name(self, member: Member, name: str, columns: Sequence[int]) -> str:
        """Return the full name of a function of these columns. It has no number if they don't."""
        shared = all(sum(j in each.columns for each in self.members) > 1 for j in columns)
        return name + member.within + ("" if shared else self.suffixes[member.spectrum])

    def derived(self) -> dict[str, Derived]:
        """Return the functions of the parameters that a result knows by name."""
        known = {}
        for member in self.members:
            part, columns = member.part, member.columns
            for name in part.conventions:
                convert = Derived(partial(_q_as, name, part.form), self.names[columns[0]])
                known[self.name(member, name, columns[:1])] = convert
            for name, function in part.functions.items():  # None depends on the amplitude.
                own = of_columns(function, columns)
                known[self.name(member, name, columns[:-1])] = Derived(own)
            for name, (of, function) in part.conversions.items():
                column = columns[list(part.slots).index(of)]
                known[self.name(member, name, [column])] = Derived(function, self.names[column])
        return known


layout_of = lru_cache(64)(ParameterLayout)
"""Making a layout takes as long as a fit."""


def of_columns(function: Function, columns: list[int]) -> Function:
    """Return a function of some parameters as one of them all."""
    return lambda *params: function(*(params[j] for j in columns))


class Jobs(NamedTuple):
    """Climbs, with the numbers and the state of each; see `search_kernels`."""

    heads: np.ndarray
    states: FloatArray

    @classmethod
    def at(cls, values: FloatArray, outcomes: ArrayLike = Outcome.RUNNING.value) -> "Jobs":
        """Return a job for each row of `values`, or of `outcomes`. Values of NaN are guessed."""
        count, size = len(values) if values.ndim == 2 else np.size(outcomes), values.shape[-1]
        heads = np.zeros(count, search.JOB)
        states = np.zeros((count, search.INFORMATION + 2 * size, size))
        heads["outcome"], states[:, NEXT] = outcomes, values
        if count > 1:
            heads["row"] = np.arange(count)
        return cls(heads, states)

    @property
    def values(self) -> FloatArray:
        return self.states[:, NEXT]

    def take(self, index: slice | np.ndarray) -> "Jobs":
        return Jobs(self.heads[index], self.states[index])


@cache
def _draws(layers: int) -> FloatArray:
    """Return starts by attempt and part: the ends of a window of points, q, and a factor on T.

    The first attempt gives each part of a sum an equal share of the points.
    """
    one, other, q, factor = np.random.default_rng(0).random((4, ATTEMPTS * layers**2, layers))
    low = one - other**2 * one
    table = np.stack([low, low + other**2, 1 + 0.3 * q, 5 ** (2 * factor - 1)], axis=-1)
    table[0] = [(part / layers, (part + 1) / layers, 1.15, 0.85) for part in range(layers)]
    return table


class Placement:
    """A layout with a grid for each spectrum, which lie end to end."""

    def __init__(self, layout: ParameterLayout, grids: Sequence[Binning], order: int) -> None:
        self.layout, self.order, self.spans, self._x, stop = layout, order, [], [], 0
        # A blast wave's own quadrature is costly, and needs more nodes than a bin does.
        fewer = any(each.part.integrates for each in layout.called)
        rules = [grid.rule(order // 3 + 2 if fewer else order) for grid in grids]
        depth, size = max([x.shape[2] for x, _ in rules]), sum([x.shape[3] for x, _ in rules])
        self.nodes = np.zeros((rules[0][0].shape[1], layout.layers, 3, depth, size))
        for model, grid, (x, weights) in zip(layout.models, grids, rules, strict=True):
            start, stop = stop, stop + x.shape[3]
            self.spans.append((0, start, stop))
            self._x.append(x := x if len(x) > 1 else x[0])
            for layer, part in enumerate(model.parts):
                own = self.nodes[:, layer, :, : x.shape[-2], start:stop]
                weight, *others = part.terms(x)
                if not grid.bare and (response := part.response(x)) is not None:
                    weight = weight * response
                if grid.invariant and not part.background:
                    weight = weight / (math.tau * grid.centres[0, :, None])
                for line, term in enumerate([weight * weights, *others]):
                    own[:, line] = term
        fixed = layout.forms, layout.indices, layout.axes, _draws(layout.layers)
        self._given = *fixed, self.nodes, bool(layout.called)

    def places(self, spectrum: int, row: int) -> FloatArray:
        """Return the nodes of one row, as a curve in Python gets them."""
        return read_only(self._x[spectrum][row % len(self.nodes)].flatten())

    def _shapes(self, row: int) -> list[Callable[..., ArrayLike]]:
        return [m.part.shape(self.places(m.spectrum, row), self.order) for m in self.layout.called]

    def _call(self, jobs: Jobs, shapes: Callable[[int], list[Callable]]) -> FloatArray:
        """Return the tables of the jobs that run: heights at each nudged point, and their own."""
        running = (jobs.heads["outcome"] == Outcome.RUNNING.value).nonzero()[0]
        rows = jobs.heads["row"][running] % len(self.nodes)
        points = jobs.states[running, NEXT : NUDGES + 1].tolist()
        tables = np.zeros((running.size, len(self.layout.names) + 1, self.nodes.shape[-1]))
        for index, (_, spectrum, layer, _, columns) in enumerate(self.layout.called):
            (_, start, stop), depth = self.spans[spectrum], self._x[spectrum].shape[1]
            heights = np.empty((*tables.shape[:2], depth * (stop - start)))
            for out, row, (values, nudges) in zip(heights, rows.tolist(), points, strict=True):
                shape, own = shapes(row)[index], [values[j] for j in columns]
                fill_heights(out, shape, own)
                for at, j in enumerate(columns):
                    if nudges[j]:
                        nudged = [*own[:at], own[at] + nudges[j], *own[at + 1 :]]
                        fill_heights(out[j], shape, nudged)
            weights = self.nodes[rows, None, layer, curve.WEIGHT, :depth, start:stop]
            heights = heights.reshape(*tables.shape[:2], depth, -1) * weights
            tables[:, :, start:stop] += heights.sum(axis=2)
        return tables

    def run(self, jobs: Jobs, data: Measurements, shares: FloatArray, free: BoolArray) -> Jobs:
        """Run the jobs to their ends, in place."""
        given = *self._given, data.laws, data.spectra, data.whitener, shares, free, *jobs
        if search.advance(*given, np.empty((1, free.size + 1, self.nodes.shape[-1]))):
            shapes = cache(self._shapes)
            with np.errstate(all="ignore"):
                while search.advance(*given, self._call(jobs, shapes)):
                    pass
        return jobs

    def tabulate(self, jobs: Jobs, shares: FloatArray = NO_SHARES) -> FloatArray:
        """Return each job's curve below its slopes. A called one has slopes only after a climb."""
        heads, states = jobs.heads.copy(), jobs.states
        heads["stage"], heads["outcome"] = search.TABULATE, Outcome.RUNNING.value
        tables = np.empty((heads.size, states.shape[2] + 1, self.nodes.shape[-1]))
        if self.layout.called:
            with np.errstate(all="ignore"):
                tables = self._call(Jobs(heads, states), cache(self._shapes))
        no_data = np.array(self.spans), np.empty((0, 0, 0)), NONE, shares, np.empty(0, bool)
        search.advance(*self._given, *no_data, heads, states, tables)
        return tables
