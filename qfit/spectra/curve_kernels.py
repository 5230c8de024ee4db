"""The one curve that every spectrum follows, its log-likelihood, and the climb to a maximum.

The curve is

    f = height weight (1 + k s)^(-1/k),    s = rate (along - loc)^power + rate_across across.

`weight`, `along` and `across` depend on the measured points alone. The rest follows from a model's
constants, its `Form`, and from a component's five coordinates: -log(ceiling - q), the logs of its
two scales, loc, and the log of its amplitude. With d = q - 1 and T the first scale,

    k = d / (1 + escort d),    rate = factor T^sign (1 + escort d) / (1 - kinetic d).

With D = log(1 + k s) / k, the curve is f = weight exp(log height - D). Writing r = 1 / (1 + k s)
and a = s r, D has the derivatives r and -k r^2 in s, -a r in both, and -a^2 / 2 - k cubic and
2 cubic in k, where `cubic` is that of `distributions.standard_kernels`. A component's table holds
f and its derivatives, summed over the quadrature nodes of each bin.

The log-likelihood is measured from that of a curve through every point, so it is minus half of
chi-squared, or of the Poisson deviance. With J the slopes of f, and p the slope of the
log-likelihood in f, the gradient is J p and the Hessian is f'' p - (R J)(R J)', where R whitens the
residuals.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from .._core import FloatArray, IntArray
from .._core.jit import kernel, reduction, routine
from .._core.math_kernels import exp, log1p_over, log_near, select
from ..distributions import standard_kernels as standard
from ..engine.newton_kernels import Outcome, make_newton

Q, SCALE, ACROSS, LOC, AMPLITUDE = range(5)
SLOTS = 5
"""Coordinates of one component. A point holds each component's, and then the normalisation's."""
LEAST_GAP = 1e-4
"""How near to its ceiling q may go. Nearer, the normalising constant loses its digits."""
_STEP = 1e-4  # The step of central differences.


class Amplitude(IntEnum):
    """What a model's amplitude measures."""

    HEIGHT = 0  # the curve at s = 0
    AREA = 1  # its integral over one dimension
    VOLUME = 2  # its integral over three


class Form(NamedTuple):
    """A model's constants. Kernels read them from an array of `FORM`, one for each component."""

    ceiling: float  # of q
    lowest: float = 0.0  # Below this q, the curve would meet its cut-off at an infinite slope.
    amplitude: int = Amplitude.HEIGHT
    power: int = 1
    sign: float = -1.0  # The scale is a temperature, or with +1 its inverse.
    factor: float = 1.0
    escort: float = 0.0
    kinetic: float = 0.0
    # For an area: `along` begins at `rest`, and with e = along - rest,
    # weight dx = (constant + linear e + square e^2) de.
    rest: float = 0.0
    constant: float = 0.0
    linear: float = 0.0
    square: float = 0.0


FORM = np.dtype([(name, np.dtype(kind)) for name, kind in Form.__annotations__.items()], align=True)


class Shape(NamedTuple):
    """What the curve needs of q and the first scale, with the other coordinates at 0."""

    k: float
    shift: float  # the part of log rate that both axes share
    log_height: float


Slopes = tuple[float, ...]
"""Derivatives of a `Shape` in the coordinates of q and the first scale, from `slopes_at`."""


@routine
def q_coordinate(form: Form, q: float) -> float:
    return -math.log(form.ceiling - q)


@routine
def shape_at(form: Form, at_q: float, at_scale: float) -> Shape:
    """Return the shape at these coordinates of q and of the first scale."""
    excess = form.ceiling - 1.0 - math.exp(-at_q)
    tilt = 1.0 + form.escort * excess
    k, shift = excess / tilt, math.log(form.factor * tilt / (1.0 - form.kinetic * excess))
    log_rate, log_height = form.sign * at_scale + shift, 0.0
    if form.amplitude == Amplitude.AREA.value:
        # The integral of e^j (1 + k e / w)^(-1/k) is j! w^(j+1) / ((1 - k) ... (1 - (j+1) k)).
        rate = math.exp(log_rate)
        width, total = 1.0 / rate + k * form.rest, form.linear
        if form.square:
            total += 2.0 * form.square * width / (1.0 - 3.0 * k)
        if form.rest:
            log_height = log1p_over(k, rate * form.rest)
        total = form.constant + total * width / (1.0 - 2.0 * k)
        log_height -= math.log(total * width / (1.0 - k))
    elif form.amplitude == Amplitude.VOLUME.value:
        # The integral over the plane across leaves Student's t with (2 - 3 k) / k degrees.
        spread = 2.0 - 3.0 * k
        log_height = standard.log_norm(2, k / spread) + 0.5 * log_rate + shift
        log_height += math.log(math.sqrt(spread) * (1.0 - k) / math.pi)
    return Shape(k, shift, log_height)


@routine
def _differences(down: float, middle: float, up: float) -> tuple[float, float]:
    return (up - down) * (0.5 / _STEP), (up - 2.0 * middle + down) * (1.0 / _STEP**2)


@routine
def slopes_at(form: Form, at_q: float, at_scale: float, shape: Shape, wanted: bool) -> Slopes:
    """Differentiate k, the shift and the log height numerically, if that is `wanted`.

    It is only a change of coordinates, so its small errors do not move a maximum.
    """
    if not wanted:
        return 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    down, up = shape_at(form, at_q - _STEP, at_scale), shape_at(form, at_q + _STEP, at_scale)
    k_q, k_qq = _differences(down.k, shape.k, up.k)
    shift_q, shift_qq = _differences(down.shift, shape.shift, up.shift)
    by_q, by_qq = _differences(down.log_height, shape.log_height, up.log_height)
    by_t = by_tt = by_qt = 0.0
    if form.amplitude != Amplitude.HEIGHT.value:
        below = shape_at(form, at_q, at_scale - _STEP).log_height
        above = shape_at(form, at_q, at_scale + _STEP).log_height
        by_t, by_tt = _differences(below, shape.log_height, above)
        below = shape_at(form, at_q - _STEP, at_scale - _STEP).log_height
        above = shape_at(form, at_q + _STEP, at_scale + _STEP).log_height
        by_qt = 0.5 * (_differences(below, shape.log_height, above)[1] - by_qq - by_tt)
    return k_q, k_qq, shift_q, shift_qq, by_q, by_qq, by_t, by_tt, by_qt


WEIGHT, ALONG, SQUARED_ACROSS = range(3)
"""The rows of a component's nodes. Each has a row for each node of a bin, and a column a bin."""

# The rows of a component's table begin with the first derivatives, by slot.
VALUE = AMPLITUDE  # The curve is its own derivative in the log of the amplitude.
_QQ, _QT, _TT, _QA, _TA, _AA, _QL, _TL, _AL, _LL = range(SLOTS, SLOTS + 10)
TABLE_ROWS = _LL + 1
_X, _S_ALONG, _S_ACROSS, _DECAY, _TILE_ROWS = range(TABLE_ROWS, TABLE_ROWS + 5)
_FILLED = np.array([VALUE, Q, SCALE, _QQ, _QT, _TT, ACROSS, LOC, _QA, _TA, _AA, _QL, _TL, _AL, _LL])
_UNPEAKED_ROWS = 6  # A curve with neither loc nor a second scale needs this much of `_FILLED`.
SECOND = np.array(
    [
        [_QQ, _QT, _QA, _QL, Q],
        [_QT, _TT, _TA, _TL, SCALE],
        [_QA, _TA, _AA, _AL, ACROSS],
        [_QL, _TL, _AL, _LL, LOC],
        [Q, SCALE, ACROSS, LOC, VALUE],
    ]
)
"""The row of the second derivative in each pair of slots."""

_LANES = 8  # The widest vectors hold this many numbers.
_TILE = 64
"""Bins that are worked on at once. Rows of this fixed length provably do not overlap, which a loop
that writes fifteen of them needs in order to vectorise."""


class _CurveAt(NamedTuple):
    """One component at one point."""

    k: float
    rate: float
    rate_across: float
    loc: float
    log_height: float
    height_a: float  # the slope of the log height in the coordinate `ACROSS`
    sign: float
    peaked: bool
    unit: float  # of loc's coordinate


@routine
def _padded(size: int) -> int:
    return (size + _LANES - 1) // _LANES * _LANES


@routine
def _fill_values(
    tile: FloatArray, curve: _CurveAt, nodes: FloatArray, node: int, start: int, size: int
) -> None:
    """Fill the tile's curve. Its last bin is repeated up to a whole number of vectors."""
    for i in range(size):
        at = np.uint64(start + i)  # If signed, Numba would allow for a negative index.
        tile[_X * _TILE + i] = nodes[ALONG, node, at] - curve.loc
        tile[_S_ACROSS * _TILE + i] = curve.rate_across * nodes[SQUARED_ACROSS, node, at]
        tile[VALUE * _TILE + i] = nodes[WEIGHT, node, at]
    for i in range(size, _padded(size)):
        for row in (_X, _S_ACROSS, VALUE):
            tile[row * _TILE + i] = tile[row * _TILE + size - 1]
    for i in range(_padded(size)):
        x = tile[_X * _TILE + i]
        tile[_S_ALONG * _TILE + i] = along = curve.rate * select(curve.peaked, x * x, x)
        tile[_DECAY * _TILE + i] = log1p_over(curve.k, along + tile[_S_ACROSS * _TILE + i])
    for i in range(_padded(size)):
        tile[VALUE * _TILE + i] *= exp(curve.log_height - tile[_DECAY * _TILE + i])


@routine
def _fill_derivatives(tile: FloatArray, curve: _CurveAt, slopes: Slopes, size: int) -> None:
    """For each coordinate, s_ is r times the slope of s, and l_ is the slope of log f."""
    k, rate, _, _, _, height_a, sign, peaked, unit = curve
    k_q, k_qq, shift_q, shift_qq, height_q, height_qq, height_t, height_tt, height_qt = slopes
    for i in range(size):
        f, along = tile[VALUE * _TILE + i], tile[_S_ALONG * _TILE + i]
        s = along + tile[_S_ACROSS * _TILE + i]
        r = select(f == 0.0, 0.0, 1.0 / (1.0 + k * s))  # It is 0 beyond the cut-off.
        a = r * s
        difference = standard.cubic_by_difference(k, tile[_DECAY * _TILE + i], a, a * a)
        series = standard.cubic_by_series(k, a)
        cubic = select(abs(k * a) < standard.SERIES_BELOW, series, difference)
        decay_k = -0.5 * a * a - k * cubic
        s_q, s_t = shift_q * a, sign * r * along
        l_q, l_t = height_q - decay_k * k_q - s_q, height_t - s_t
        mixed = k * s_q + a * k_q - shift_q
        bend = s_q * (mixed + a * k_q) - a * shift_qq - 2.0 * cubic * k_q * k_q - decay_k * k_qq
        tile[Q * _TILE + i] = f * l_q
        tile[SCALE * _TILE + i] = f * l_t
        tile[_QQ * _TILE + i] = f * (l_q * l_q + height_qq + bend)
        tile[_QT * _TILE + i] = f * (l_q * l_t + height_qt + mixed * s_t)
        tile[_TT * _TILE + i] = f * (l_t * l_t + height_tt + (k * s_t - sign) * s_t)
        if peaked:
            s_a = -r * tile[_S_ACROSS * _TILE + i]
            s_l, l_a = -2.0 * r * rate * tile[_X * _TILE + i] * unit, height_a - s_a
            tile[ACROSS * _TILE + i] = f * l_a
            tile[LOC * _TILE + i] = -f * s_l
            tile[_QA * _TILE + i] = f * (l_q * l_a + mixed * s_a)
            tile[_TA * _TILE + i] = f * (l_t * l_a + k * s_t * s_a)
            tile[_AA * _TILE + i] = f * (l_a * l_a + (k * s_a + 1.0) * s_a)
            tile[_QL * _TILE + i] = f * s_l * (mixed - l_q)
            tile[_TL * _TILE + i] = f * s_l * (k * s_t - sign - l_t)
            tile[_AL * _TILE + i] = f * s_l * (k * s_a - l_a)
            tile[_LL * _TILE + i] = f * ((1.0 + k) * s_l * s_l - 2.0 * r * rate * unit * unit)


@routine
def fill_table(
    table: FloatArray,
    form: Form,
    nodes: FloatArray,
    unit: float,
    point: FloatArray,
    first: int,
    derive: bool,
) -> None:
    """Fill the `VALUE` row, and if `derive` the others, for the component at ``point[first:]``."""
    at_q, at_scale, at_across = point[first + Q], point[first + SCALE], point[first + ACROSS]
    shape, peaked = shape_at(form, at_q, at_scale), form.power == 2
    height_a = -1.0 if form.amplitude == Amplitude.VOLUME.value else 0.0
    rate, across = math.exp(shape.shift + form.sign * at_scale), math.exp(shape.shift - at_across)
    loc = unit * point[first + LOC]
    log_height = shape.log_height + height_a * at_across + point[first + AMPLITUDE] + point[-1]
    curve = _CurveAt(shape.k, rate, across, loc, log_height, height_a, form.sign, peaked, unit)
    slopes, tile = slopes_at(form, at_q, at_scale, shape, derive), np.empty(_TILE_ROWS * _TILE)
    rows = (TABLE_ROWS if peaked else _UNPEAKED_ROWS) if derive else 1
    for start in range(0, table.shape[1], _TILE):
        size = min(_TILE, table.shape[1] - start)
        for node in range(nodes.shape[1]):
            _fill_values(tile, curve, nodes, node, start, size)
            if derive:
                _fill_derivatives(tile, curve, slopes, _padded(size))
            for index in range(rows):
                row = _FILLED[index]
                for i in range(size):
                    at = np.uint64(start + i)
                    before = select(node > 0, table[row, at], 0.0)
                    table[row, at] = before + tile[np.uint64(row * _TILE + i)]


@kernel
def curves(forms: np.ndarray, nodes: FloatArray, unit: float, points: FloatArray) -> FloatArray:
    """Return the curve by point, component and bin."""
    table = np.empty((TABLE_ROWS, nodes.shape[3]))
    out = np.empty((len(points), forms.size, nodes.shape[3]))
    for row in range(len(points)):
        for part in range(forms.size):
            fill_table(table, forms[part], nodes[part], unit, points[row], SLOTS * part, False)
            for i in range(table.shape[1]):
                out[row, part, i] = table[VALUE, i]
    return out


Y, BELOW, ABOVE = range(3)
"""The rows of a spectrum: heights and their errors. A missing point has infinite errors."""
EXPOSURE = BELOW
"""Counts have this in place of errors. A missing point has none of either."""
CURVE, _PULL, _ROOT, _TERM, SCRATCH = range(5)  # The rows of a workspace's `work`.

_SLACK = 1e-5  # The last step is not verified if it gains less, since its error is the square.
_HIGHEST_Q = -math.log(LEAST_GAP)
_FIRST_WIDENING, _MOST_WIDENING = 0.02, 20.0  # in coordinates
_SHARP_Q = 0.51  # Up to q = 1/2, a curve's second derivative jumps at its cut-off.
# A climb ends after so many steps in which the log-likelihood rises by less than this.
_LEAST_RISE, _PATIENCE, _PATIENCE_AT_KINK = 1e-4, 30, 6
_LAST_RISE, _IDLE_STEPS = range(2)  # The entries of a workspace's `progress`.


class Setup(NamedTuple):
    """What the spectra of a batch share."""

    forms: np.ndarray
    nodes: FloatArray
    unit: float  # of loc's coordinate
    poisson: bool
    whitener: FloatArray  # the inverse Cholesky factor of a covariance, or empty
    normalisation_error: float


class Workspace(NamedTuple):
    """One spectrum, and the arrays in which a search over it works."""

    setup: Setup
    poisson: bool  # A rough search treats any spectrum as counts.
    spectrum: FloatArray
    free: IntArray  # the slots that move
    tables: FloatArray
    work: FloatArray
    progress: FloatArray


class Expansion(NamedTuple):
    """The log-likelihood about a point, to second order."""

    llf: float
    system: FloatArray  # the Hessian's lower triangle, above the gradient


@routine
def new_workspace(setup: Setup, poisson: bool, free: IntArray) -> Workspace:
    size = setup.nodes.shape[3]
    tables = np.empty((setup.forms.size, TABLE_ROWS, size))
    work = np.empty((SCRATCH + free.size + 2 * SLOTS, size))
    return Workspace(setup, poisson, np.empty((3, size)), free, tables, work, np.empty(2))


@routine
def load(problem: Workspace, spectra: FloatArray, row: int) -> None:
    spectrum = problem.spectrum
    for line in range(spectra.shape[0]):
        for i in range(spectra.shape[2]):
            spectrum[line, i] = spectra[line, row, i]


@reduction
def dot(first: FloatArray, row: int, second: FloatArray, other: int) -> float:
    """Return the product of a row of each matrix."""
    total = 0.0
    for i in range(first.shape[1]):
        total += first[row, i] * second[other, i]
    return total


@reduction
def compare(poisson: bool, spectrum: FloatArray, work: FloatArray) -> float:
    """Return the log-likelihood of the `CURVE` for independent points, and fill p and R."""
    if poisson:
        for i in range(work.shape[1]):
            y, f, exposure = spectrum[Y, i], work[CURVE, i], spectrum[EXPOSURE, i]
            excess, per_count = exposure * f - y, 1.0 / y
            gain = y * log_near(exposure * f * per_count, excess * per_count)
            work[_TERM, i] = select(y > 0.0, gain, 0.0) - excess
        for i in range(work.shape[1]):
            y = spectrum[Y, i]
            per_curve = select(y > 0.0, 1.0 / work[CURVE, i], 0.0)
            work[_PULL, i] = y * per_curve - spectrum[EXPOSURE, i]
            work[_ROOT, i] = math.sqrt(y) * per_curve
    else:
        for i in range(work.shape[1]):
            gap = spectrum[Y, i] - work[CURVE, i]
            root = 1.0 / select(gap > 0.0, spectrum[BELOW, i], spectrum[ABOVE, i])
            residual = gap * root
            work[_TERM, i], work[_PULL, i] = -0.5 * residual * residual, residual * root
            work[_ROOT, i] = root
    total = 0.0
    for i in range(work.shape[1]):
        total += work[_TERM, i]
    return total


@routine
def _whiten(whitener: FloatArray, work: FloatArray, row: int) -> None:
    # The whitener is lower triangular, so the row can be replaced from its end.
    for i in range(work.shape[1] - 1, -1, -1):
        work[row, i] = dot(whitener, i, work, row)


@routine
def _compare_correlated(whitener: FloatArray, spectrum: FloatArray, work: FloatArray) -> float:
    for i in range(work.shape[1]):
        work[_TERM, i], work[_PULL, i], work[_ROOT, i] = spectrum[Y, i] - work[CURVE, i], 0.0, 1.0
    _whiten(whitener, work, _TERM)
    for i in range(work.shape[1]):
        for j in range(i + 1):
            work[_PULL, j] += whitener[i, j] * work[_TERM, i]
    return -0.5 * dot(work, _TERM, work, _TERM)


@routine
def fill_tables(problem: Workspace, point: FloatArray, derive: bool) -> None:
    """Fill each component's table, and the `CURVE` with their sum."""
    forms, nodes, unit = problem.setup.forms, problem.setup.nodes, problem.setup.unit
    tables, work = problem.tables, problem.work
    for part in range(forms.size):
        fill_table(tables[part], forms[part], nodes[part], unit, point, SLOTS * part, derive)
        for i in range(work.shape[1]):
            work[CURVE, i] = tables[part, VALUE, i] + select(part > 0, work[CURVE, i], 0.0)


@routine
def evaluate(problem: Workspace, point: FloatArray) -> Expansion:
    """Return the log-likelihood and its derivatives, with the normalisation's penalty."""
    setup, poisson, spectrum, free, tables, work, _ = problem
    fill_tables(problem, point, True)
    correlated = setup.whitener.size > 0 and not poisson
    if correlated:
        llf = _compare_correlated(setup.whitener, spectrum, work)
    else:
        llf = compare(poisson, spectrum, work)
    size, normalisation = free.size, point.size - 1
    system = np.empty((size + 1, size))
    for j in range(size):
        part, slot = free[j] // SLOTS, free[j] % SLOTS
        table, row = (work, CURVE) if free[j] == normalisation else (tables[part], slot)
        system[size, j] = dot(table, row, work, _PULL)
        for i in range(work.shape[1]):
            work[SCRATCH + j, i] = table[row, i] * work[_ROOT, i]
        if correlated:
            _whiten(setup.whitener, work, SCRATCH + j)
        for other in range(j + 1):
            bend = 0.0
            if free[j] == normalisation:
                bend = system[size, other]
            elif free[other] // SLOTS == part:
                bend = dot(table, SECOND[slot, free[other] % SLOTS], work, _PULL)
            system[j, other] = bend - dot(work, SCRATCH + j, work, SCRATCH + other)
    if setup.normalisation_error:
        factor, precision = math.exp(point[-1]), 1.0 / setup.normalisation_error
        pull, slope = (factor - 1.0) * precision, factor * precision
        llf -= 0.5 * pull * pull
        if size and free[-1] == normalisation:
            system[size, size - 1] -= pull * slope
            system[size - 1, size - 1] -= (pull + slope) * slope
    return Expansion(llf if llf > -math.inf else -math.inf, system)


@routine
def slot_range(forms: np.ndarray, slot: int) -> tuple[float, float]:
    """Return the limits of a coordinate. Only q's are finite."""
    if slot % SLOTS != Q or slot == SLOTS * forms.size:
        return -math.inf, math.inf
    form = forms[slot // SLOTS]
    return q_coordinate(form, form.lowest), _HIGHEST_Q


@routine
def _linearise(problem: Workspace, point: FloatArray, state: Expansion) -> FloatArray:
    system, free = state.system, problem.free
    for j in range(free.size):
        low, high = slot_range(problem.setup.forms, free[j])
        if point[free[j]] <= low if system[-1, j] < 0.0 else point[free[j]] >= high:
            for other in range(free.size):  # It presses on its limit, and stays for this step.
                system[j, other] = system[other, j] = 0.0
            system[j, j], system[-1, j] = -1.0, 0.0
    return system


@routine
def move(problem: Workspace, point: FloatArray, step: FloatArray, length: float) -> FloatArray:
    moved, free = np.empty(point.size), problem.free
    copy_to(moved, point)
    for j in range(free.size):
        low, high = slot_range(problem.setup.forms, free[j])
        moved[free[j]] = min(max(point[free[j]] + length * step[j], low), high)
    return moved


@routine
def copy_to(target: FloatArray, source: FloatArray) -> None:
    """Assign to a slice, which takes Numba seconds to compile."""
    for i in range(source.size):
        target[i] = source[i]


@routine
def _never(problem: Workspace, point: FloatArray) -> bool:
    return False


@routine
def _is_sharp(forms: np.ndarray, point: FloatArray) -> bool:
    """Tell whether some curve meets its cut-off so steeply that the likelihood has kinks."""
    sharp = False
    for part in range(forms.size):
        sharp |= point[SLOTS * part + Q] < q_coordinate(forms[part], _SHARP_Q)
    return sharp


@routine
def _stop_reason(problem: Workspace, point: FloatArray, state: Expansion) -> Outcome:
    """End a climb that has stopped rising: along a bent ridge, or on a kink with its slope."""
    progress = problem.progress
    if state.llf > progress[_LAST_RISE] + _LEAST_RISE:
        progress[_LAST_RISE], progress[_IDLE_STEPS] = state.llf, 0.0
    progress[_IDLE_STEPS] += 1.0
    if progress[_IDLE_STEPS] > _PATIENCE_AT_KINK and _is_sharp(problem.setup.forms, point):
        return Outcome.STALLED
    return Outcome.FLAT if progress[_IDLE_STEPS] > _PATIENCE else Outcome.RUNNING


_newton = routine(make_newton(evaluate, _linearise, move, _stop_reason, _never))


@routine
def climb(problem: Workspace, start: FloatArray) -> tuple[Outcome, FloatArray, float, Expansion]:
    """Run Newton's method. A curve that is cut off short of some counts is first widened."""
    forms, free, count = problem.setup.forms, problem.free, float(problem.work.shape[1])
    wider = np.empty(free.size)
    for j in range(free.size):
        part, slot = free[j] // SLOTS, free[j] % SLOTS
        wider[j] = 1.0 if slot == ACROSS else 0.0
        if slot == SCALE:
            wider[j] = -forms[part].sign
        elif slot == Q and part < forms.size:
            wider[j] = 1.0 / forms[part].ceiling
    length = 0.0
    while True:
        problem.progress[_LAST_RISE] = -math.inf
        trial = move(problem, start, wider, length)
        outcome, point, llf, state = _newton(problem, trial, count, _SLACK)
        if llf > -math.inf or length > _MOST_WIDENING:
            break
        length = max(2.0 * length, _FIRST_WIDENING)
    if outcome == Outcome.STALLED and llf > -math.inf and _is_sharp(forms, point):
        outcome = Outcome.CONVERGED
    return outcome, point, llf, state
