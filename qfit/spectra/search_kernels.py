"""The searches over a spectrum's likelihood: for starts, for its maximum and for profile intervals.

A start reads any spectrum as counts that have the same relative errors. For one component it comes
from a regression, since at the right k a power of the curve is linear. For a sum, or if that start
fails, many are scattered over the data, and the likeliest are climbed.

A bound of a profile interval is the value t of a coordinate at which

    sqrt(2 (llf - llf_t)) = z,

where llf_t is the highest log-likelihood with the coordinate held at t.

Each kernel takes a row for each spectrum. `free` lists the slots that move. `held` has NaN in
those, and a coordinate in every other.
"""

import math

import numpy as np

from .._core import BoolArray, FloatArray, IntArray
from .._core.jit import kernel, routine
from .._core.math_kernels import exp, log, select
from ..engine.newton_kernels import Outcome, advance_crossing, solve_damped, start_crossing
from . import curve_kernels as curve
from .curve_kernels import AMPLITUDE, CURVE, EXPOSURE, SCRATCH, SLOTS, VALUE, Q, Setup, Workspace, Y

_LEAST_K, _DOUBLINGS = 1.0 / 32.0, 6  # The regression tries these shapes.
_ROOM = 0.9  # A start keeps q - 1 within this share of the way to its ceiling.
_POWER, _ROOT_COUNT, _FEATURES = SCRATCH, SCRATCH + 1, SCRATCH + 2  # The rows of `work`.

DRAWS = 4
"""The uniform numbers that `scatter` needs for each component."""
_FOR_Q, _FOR_LOC, _FOR_POINT, _FOR_FALL = range(DRAWS)
_GRAFT_ROUNDS = 20  # These are enough to make a component faint where the others already fit.
_HEAVIEST = 0.35  # A scattered start has q - 1 below this.
_STEEPEST = 3.5  # At the point that sets a scattered scale, log s is below this.

Guess = tuple[float, float, float, float]
"""A component's q - 1, its rates along and across, and the coordinate of its loc."""
Draws = FloatArray
"""Uniform numbers, by start, component and one of the `DRAWS` uses."""
Found = tuple[FloatArray, FloatArray, IntArray]
"""What a search fills in: each row's point, log-likelihood and outcome."""


@routine
def fill_counts(counts: FloatArray, spectrum: FloatArray, poisson: bool) -> None:
    """Fill `counts` with counts and exposures that have the spectrum's heights and errors."""
    for i in range(counts.shape[1]):
        y, exposure = spectrum[Y, i], spectrum[EXPOSURE, i]
        if not poisson:
            precision = 2.0 / (spectrum[curve.BELOW, i] + spectrum[curve.ABOVE, i])
            exposure = max(y * precision, 1.0) * precision
            y = max(y, 0.0) * exposure
        counts[Y, i], counts[EXPOSURE, i] = y, exposure


@routine
def _place(point: FloatArray, held: FloatArray, slot: int, value: float) -> None:
    point[slot] = value if math.isnan(held[slot]) else held[slot]


@routine
def _set_shape(
    point: FloatArray, held: FloatArray, first: int, form: curve.Form, guess: Guess
) -> None:
    """Give one component the coordinates of a guess, but for those that are held."""
    excess, rate, rate_across, loc = guess
    q = 1 + min(excess, _ROOM * (form.ceiling - 1))
    _place(point, held, first + Q, curve.q_coordinate(form, q))
    shift = curve.shape_at(form, point[first + Q], 0.0).shift
    _place(point, held, first + curve.SCALE, form.sign * (math.log(rate) - shift))
    _place(point, held, first + curve.ACROSS, shift - math.log(rate_across))
    _place(point, held, first + curve.LOC, loc)
    _place(point, held, first + AMPLITUDE, 0.0)
    point[-1] = 0.0


@routine
def match_amplitudes(rough: Workspace, point: FloatArray, held: FloatArray, rounds: int) -> None:
    """Share the counts among the components by expectation-maximisation, and update `CURVE`."""
    counts, tables, work = rough.spectrum, rough.tables, rough.work
    curve.fill_tables(rough, point, False)
    for _ in range(rounds):
        for i in range(work.shape[1]):
            work[SCRATCH, i] = select(work[CURVE, i] > 0.0, counts[Y, i] / work[CURVE, i], 0.0)
            work[CURVE, i] = 0.0
        for part in range(len(tables)):
            table, slot = tables[part], SLOTS * part + AMPLITUDE
            claimed = curve.dot(table, VALUE, work, SCRATCH)
            factor = claimed / curve.dot(table, VALUE, counts, EXPOSURE)
            if not (math.isnan(held[slot]) and 0.0 < factor < math.inf):
                factor = 1.0
            point[slot] += math.log(factor)
            for i in range(work.shape[1]):
                table[VALUE, i] *= factor
                work[CURVE, i] += table[VALUE, i]


@routine
def regress(rough: Workspace, point: FloatArray, held: FloatArray) -> bool:
    """Set the start of a single component; return whether there is one.

    At the right k, (y / weight)^-k is linear in 1, along^power, along and across. So each k has a
    weighted least-squares fit, whose relative residuals over k are about those of log y.
    """
    form, nodes = rough.setup.forms[0], rough.setup.nodes[0]
    counts, work, middle = rough.spectrum, rough.work, nodes.shape[1] // 2
    size = form.power + (2 if form.amplitude == curve.Amplitude.VOLUME.value else 1)
    for i in range(work.shape[1]):
        height = counts[Y, i] / (counts[EXPOSURE, i] * nodes[curve.WEIGHT, middle, i])
        seen = (height > 0.0) & (height < math.inf)
        work[_POWER, i] = select(seen, exp(_LEAST_K * log(height)), 0.0)
        work[_ROOT_COUNT, i] = select(seen, math.sqrt(counts[Y, i]), 0.0)
    top = 0.0
    for i in range(work.shape[1]):
        top = max(top, work[_POWER, i])
    system, solved = np.empty((size + 1, size)), np.empty((size + 1, size))
    total, least, k = curve.dot(work, _ROOT_COUNT, work, _ROOT_COUNT), math.inf, _LEAST_K
    best_k, guess = 0.0, (0.0, 1.0, 1.0, 0.0)
    for _ in range(_DOUBLINGS):
        for i in range(work.shape[1]):
            power, x = work[_POWER, i] * (1.0 / top), nodes[curve.ALONG, middle, i]
            work[_POWER, i], one = power * power, power * work[_ROOT_COUNT, i]
            work[_FEATURES, i], work[_FEATURES + 1, i] = one, one * x
            if size > 2:
                work[_FEATURES + 2, i] = one * x * x
                work[_FEATURES + 3, i] = one * nodes[curve.SQUARED_ACROSS, middle, i]
        for j in range(size):
            system[size, j] = curve.dot(work, _FEATURES + j, work, _ROOT_COUNT)
            for other in range(j + 1):
                system[j, other] = -curve.dot(work, _FEATURES + j, work, _FEATURES + other)
        misfit = (total - solve_damped(system, 0.0, solved)[0]) / (k * k)
        base, slope, loc = solved[size, 0], solved[size, form.power], 0.0
        if form.power == 2:
            loc = -0.5 * solved[size, 1] / slope
            base -= slope * loc * loc
        across = solved[size, size - 1]
        if misfit < least and base > 0.0 and slope > 0.0 and across > 0.0:
            least, best_k, excess = misfit, k, k / (1.0 - form.escort * k)
            guess = excess, slope / (k * base), across / (k * base), loc / rough.setup.unit
        elif best_k:
            break
        k, top = 2.0 * k, 1.0
    if best_k:
        _set_shape(point, held, 0, form, guess)
        match_amplitudes(rough, point, held, 1)
    return best_k > 0.0


@routine
def _pick(cumulative: FloatArray, draw: float) -> int:
    i = 0
    while i < cumulative.size - 1 and cumulative[i] <= draw * cumulative[-1]:
        i += 1
    return i


@routine
def scatter(rough: Workspace, points: FloatArray, held: FloatArray, draws: Draws) -> FloatArray:
    """Fill `points` with starts that are spread over the data; return their log-likelihoods.

    Each component takes its scale, and half the time its loc, from a point that has a signal.
    """
    forms, nodes, counts = rough.setup.forms, rough.setup.nodes, rough.spectrum
    middle, cumulative = nodes.shape[2] // 2, np.empty(counts.shape[1])
    total, peak, highest = 0.0, 0, 0.0
    for i in range(cumulative.size):
        total += math.log1p(counts[Y, i])
        cumulative[i] = total
        surely = (counts[Y, i] - math.sqrt(counts[Y, i])) / counts[EXPOSURE, i]
        if surely > highest:
            peak, highest = i, surely
    heights = np.empty(len(points))
    for row in range(len(points)):
        point = points[row]
        for part in range(forms.size):
            form, draw, loc = forms[part], draws[row, part], 0.0
            along, across = nodes[part, curve.ALONG], nodes[part, curve.SQUARED_ACROSS]
            if form.power == 2:
                share = 2.0 * draw[_FOR_LOC] - 1.0
                loc = along[middle, peak if share < 0.0 else _pick(cumulative, share)]
            i = _pick(cumulative, draw[_FOR_POINT])
            x = along[middle, i] - loc
            energy = x * x + across[middle, i] if form.power == 2 else abs(x)
            rate = math.exp(_STEEPEST * draw[_FOR_FALL]) / (energy - form.rest)
            guess = _HEAVIEST * draw[_FOR_Q], rate, rate, loc / rough.setup.unit
            _set_shape(point, held, SLOTS * part, form, guess)
        match_amplitudes(rough, point, held, 2 * forms.size - 1)
        height = curve.compare(True, counts, rough.work)
        heights[row] = height if height > -math.inf else -math.inf
    return heights


@routine
def graft(
    rough: Workspace, start: FloatArray, best: FloatArray, held: FloatArray, part: int
) -> FloatArray:
    """Set one component of a start beside the others of the best fit, and let those adapt.

    It keeps its shape meanwhile, or it would be drawn back to the gap that its forerunner left.
    """
    for slot in range(start.size):
        if slot // SLOTS != part:
            start[slot] = best[slot]
    match_amplitudes(rough, start, held, _GRAFT_ROUNDS)
    setup, poisson, spectrum, free, tables, work, progress = rough
    moving, count = np.empty(free.size, np.int64), 0
    for slot in free:
        if slot // SLOTS != part or slot % SLOTS == AMPLITUDE:
            moving[count], count = slot, count + 1
    others = Workspace(setup, poisson, spectrum, moving[:count], tables, work, progress)
    return curve.climb(others, start)[1]


_LEAST_INFORMATION = 1e-4  # A standard error of 100 long steps, in any direction, is none at all.
_UNEXPLAINED = 0.02  # A poor fit that leaves this share of the signal may be at a false maximum.
_PLAUSIBLE_ERRORS = 3.0  # A good fit has its statistic within so many errors above the mean.
_SAME_HEIGHT = 1e-4
# The first is multiplied by the number of components, and the second by its square.
_CONFIRMATIONS, _MOST_CLIMBS = 3, 14
_CLEAR = 16.0  # A sum with less information in some direction often has rival maxima.


@routine
def _has_information(state: curve.Expansion, least: float) -> bool:
    """Tell whether the likelihood is curved by at least this much in every direction."""
    return not math.isnan(solve_damped(state.system, -least, np.empty(state.system.shape))[0])


@routine
def _judge(outcome: Outcome, state: curve.Expansion) -> int:
    """Return the outcome, or FLAT for a maximum that is level in some direction."""
    if outcome == Outcome.CONVERGED and not _has_information(state, _LEAST_INFORMATION):
        return Outcome.FLAT.value
    return outcome.value


@routine
def _plausible(llf: float, size: int) -> bool:
    return -2.0 * llf < size + _PLAUSIBLE_ERRORS * math.sqrt(2.0 * size)


@kernel
def fit_directly(
    setup: Setup, free: IntArray, held: FloatArray, spectra: FloatArray, found: Found
) -> int:
    """Fit one component from a regression's start, in the rows that are still RUNNING.

    Rows that need `fit_thoroughly` stay so. Return how many do.
    """
    problem = curve.new_workspace(setup, setup.poisson, free)
    rough, (points, llf, outcomes) = curve.new_workspace(setup, True, free), found
    left, size = 0, spectra.shape[2]
    for row in range(outcomes.size):
        if outcomes[row] != Outcome.RUNNING.value:
            continue
        curve.load(problem, spectra, row)
        fill_counts(rough.spectrum, problem.spectrum, setup.poisson)
        if regress(rough, points[row], held):
            outcome, point, llf[row], state = curve.climb(problem, points[row])
            curve.copy_to(points[row], point)
            signal = 0.0
            for i in range(size):
                signal += rough.spectrum[Y, i]
            good = _plausible(llf[row], size) or -2.0 * llf[row] < _UNEXPLAINED * signal
            if good and _judge(outcome, state) == Outcome.CONVERGED.value:
                outcomes[row] = Outcome.CONVERGED.value
                continue
        left += 1
    return left


@kernel
def fit_thoroughly(
    setup: Setup, free: IntArray, held: FloatArray, spectra: FloatArray, found: Found, draws: Draws
) -> None:
    """Climb from scattered starts, likeliest first, until a clear best has come up often.

    A climb first takes the spectrum as counts, since chi-squared is level wherever the curve lies
    far below the points. Later, every other start is grafted onto the best fit.
    """
    problem = curve.new_workspace(setup, setup.poisson, free)
    rough, (points, llf, outcomes) = curve.new_workspace(setup, True, free), found
    starts, parts, size = np.empty((len(draws), held.size)), setup.forms.size, spectra.shape[2]
    for row in range(outcomes.size):
        if outcomes[row] != Outcome.RUNNING.value:
            continue
        curve.load(problem, spectra, row)
        fill_counts(rough.spectrum, problem.spectrum, setup.poisson)
        heights, seen, clear = scatter(rough, starts, held, draws), 0, False
        outcomes[row] = Outcome.STALLED.value if llf[row] > -math.inf else Outcome.OUTSIDE.value
        for tried in range(_MOST_CLIMBS * parts * parts):
            best = 0
            for other in range(heights.size):
                if heights[other] > heights[best] or math.isnan(heights[best]):
                    best = other
            heights[best] = math.nan
            point = starts[best]
            mixed = parts > 1 and tried >= _CONFIRMATIONS * parts**2 and tried % 2 == 0
            if mixed:
                point = graft(rough, point, points[row], held, tried // 2 % parts)
            if not (mixed or setup.poisson):
                point = curve.climb(rough, point)[1]
            outcome, point, height, state = curve.climb(problem, point)
            if height > llf[row] + _SAME_HEIGHT:
                seen, outcomes[row] = 0, Outcome.STALLED.value
            if height > llf[row] - _SAME_HEIGHT:
                seen += 1
                if outcomes[row] == Outcome.STALLED.value:
                    outcomes[row], llf[row] = _judge(outcome, state), height
                    curve.copy_to(points[row], point)
                    clear = _plausible(height, size) and _has_information(state, _CLEAR)
            if seen >= _CONFIRMATIONS * parts and (clear or parts == 1):
                break
        if outcomes[row] == Outcome.STALLED.value and _plausible(llf[row], size):
            outcomes[row] = Outcome.FLAT.value  # The fit is good, but creeps on along a ridge.


@kernel
def is_clean(spectra: FloatArray, poisson: bool) -> bool:
    """Tell whether every row has a signal, and no point that is missing or impossible."""
    clean = True
    for row in range(spectra.shape[1]):
        signal = False
        for i in range(spectra.shape[2]):
            y = spectra[Y, row, i]
            below, above = spectra[curve.BELOW, row, i], spectra[curve.ABOVE, row, i]
            signal |= y > 0.0
            clean &= (below > 0.0) & (above > 0.0) & (abs(y) + below + above < math.inf)
            clean &= (not poisson) | (y == abs(np.rint(y)))
        clean &= signal
    return clean


@kernel
def derive(
    setup: Setup, free: IntArray, spectra: FloatArray, points: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return each row's log-likelihood, and its Hessian above its gradient."""
    problem, size = curve.new_workspace(setup, setup.poisson, free), free.size
    llf, systems = np.empty(len(points)), np.empty((len(points), size + 1, size))
    for row in range(len(points)):
        curve.load(problem, spectra, row)
        llf[row], system = curve.evaluate(problem, points[row])
        for j in range(size):
            systems[row, size, j] = system[size, j]
            for other in range(j + 1):
                systems[row, j, other] = systems[row, other, j] = system[j, other]
    return llf, systems


_TOLERANCE = 2e-3  # The root of the statistic may miss z by this share. A last secant squares it.
_STAGES = 6
_ON_EDGE = 1e-6  # in coordinates
_FARTHEST = 40.0  # An interval that reaches this far in its coordinate has no end.
# A profile's first step is the first of these without a standard error, and at most the second.
_BLIND_STEP, _LONGEST_STEP = 0.02, 1.0


@routine
def _at_limit(problem: Workspace, point: FloatArray) -> bool:
    reached = False
    for slot in problem.free:
        low, high = curve.slot_range(problem.setup.forms, slot)
        reached |= point[slot] < low + _ON_EDGE or point[slot] > high - _ON_EDGE
    return reached


@routine
def _sparseness(problem: Workspace, column: FloatArray, variance: float) -> float:
    """Return by how much one more count moves a slot, in variances and capped at 1.

    It is the mean over the bins, weighted by their information. `column` holds the slot's
    covariances with every slot.
    """
    tables, work, free = problem.tables, problem.work, problem.free
    total = weighted = 0.0
    for i in range(work.shape[1]):
        jump = column[-1] * work[CURVE, i]
        for j in range(free.size):
            if free[j] < column.size - 1:
                jump += column[free[j]] * tables[free[j] // SLOTS, free[j] % SLOTS, i]
        if work[CURVE, i] > 0.0:
            square = (jump / work[CURVE, i]) ** 2 / variance
            information = problem.spectrum[EXPOSURE, i] * work[CURVE, i] * square
            total += information
            weighted += information * min(square, 1.0)
    return weighted / total if total > 0.0 else 0.0


@routine
def _spread_sparseness(sparseness: FloatArray, covariance: FloatArray, free: IntArray) -> None:
    """Let each slot inherit the sparseness of another, as far as the two are correlated."""
    for i in free:
        for j in free:
            tie = abs(covariance[i, j]) / math.sqrt(covariance[i, i] * covariance[j, j])
            if tie * sparseness[j] > sparseness[i]:
                sparseness[i] = tie * sparseness[j]


@kernel
def uncertainties(
    setup: Setup, free: IntArray, spectra: FloatArray, points: FloatArray, outcomes: IntArray
) -> tuple[FloatArray, FloatArray, BoolArray]:
    """Return each row's inverse information, `_sparseness` by slot, and whether q is at a limit.

    The first two are 0 for held slots. Off an interior maximum they are NaN, and for counts 1.
    """
    problem, size = curve.new_workspace(setup, setup.poisson, free), free.size
    rows, slots = points.shape
    covariances, sparseness = np.zeros((rows, slots, slots)), np.zeros((rows, slots))
    at_limit = np.empty(rows, np.bool_)
    solved = np.empty((size + 1, size))
    for row in range(rows):
        curve.load(problem, spectra, row)
        system = curve.evaluate(problem, points[row]).system
        at_limit[row] = _at_limit(problem, points[row])
        regular = outcomes[row] == Outcome.CONVERGED.value and not at_limit[row]
        for j in range(size):
            for other in range(size):
                system[size, other] = 1.0 if other == j else 0.0
            variance = solve_damped(system, 0.0, solved)[0] if regular else math.nan
            column = covariances[row, free[j]]
            for other in range(size):
                column[free[other]] = solved[size, other] if variance > 0.0 else math.nan
            if setup.poisson:
                share = _sparseness(problem, column, variance) if variance > 0.0 else 1.0
                sparseness[row, free[j]] = share
        if setup.poisson:
            _spread_sparseness(sparseness[row], covariances[row], free)
    return covariances, sparseness, at_limit


@routine
def _held_back(problem: Workspace, point: FloatArray, slot: int) -> bool:
    """Tell whether a slot would diverge, were q not kept a little short of its ceiling."""
    forms, part = problem.setup.forms, slot // SLOTS
    if part == forms.size:
        return False
    form, own, of_q = forms[part], slot % SLOTS, SLOTS * part + Q
    if form.kinetic:
        diverges = curve.SCALE <= own <= curve.ACROSS
    else:
        diverges = own == AMPLITUDE and form.amplitude == curve.Amplitude.AREA.value
    pressed = False
    for other in problem.free:
        pressed |= other == of_q and point[of_q] > curve.slot_range(forms, of_q)[1] - _ON_EDGE
    return diverges and pressed


@routine
def _walk(
    problem: Workspace, point: FloatArray, slot: int, target: float, tangent: FloatArray
) -> tuple[FloatArray, float]:
    """Follow the ridge from `point` until the slot is at `target`, in short stages."""
    llf = -math.inf
    for left in range(_STAGES, 0, -1):
        start = curve.move(problem, point, tangent, 0.0)  # This makes a copy.
        start[slot] += (target - start[slot]) / left
        _, point, llf, _ = curve.climb(problem, start)
    return point, llf


@routine
def _bound(
    problem: Workspace,
    best: FloatArray,
    top: float,
    slot: int,
    step: float,
    z: float,
    tangent: FloatArray,
) -> float:
    """Return the coordinate at which the profile has fallen by z^2 / 2, on the side of `step`.

    `tangent` is how the other free coordinates follow at first; it is overwritten.
    """
    side, free = math.copysign(1.0, step), problem.free
    low, high = curve.slot_range(problem.setup.forms, slot)
    room = min(high - best[slot] if step > 0.0 else best[slot] - low, _FARTHEST)
    inner = last = best
    search = start_crossing(abs(step), math.inf, room, _TOLERANCE)
    while not search.done:
        target = best[slot] + side * min(search.distance, room)
        start = curve.move(problem, last, tangent, target - last[slot])
        start[slot] = target
        outcome, point, llf, _ = curve.climb(problem, start)
        if outcome != Outcome.CONVERGED or top - llf > z * z:
            # The guess may have left the ridge, which would end the interval too soon.
            other, height = _walk(problem, inner, slot, target, tangent)
            if height > llf:
                point, llf = other, height
        if llf > -math.inf and target != last[slot]:
            for j in range(free.size):
                tangent[j] = (point[free[j]] - last[free[j]]) / (target - last[slot])
            last = point
        miss = math.sqrt(2.0 * max(top - llf, 0.0)) / z - 1.0
        if miss < 0.0:
            inner = point
        search = advance_crossing(search, miss)
    if side > 0.0 and _held_back(problem, last, slot):
        return math.inf
    return best[slot] + side * search.distance


@kernel
def profile(
    setup: Setup,
    free: IntArray,
    slots: IntArray,
    spectra: FloatArray,
    cutoffs: FloatArray,
    points: FloatArray,
    llf: FloatArray,
    covariances: FloatArray,
) -> tuple[FloatArray]:
    """Return the coordinates of the low and the high bounds, by row, end and one of `slots`.

    `cutoffs` has a z for each row and every slot. A held slot is its own bound.
    """
    others = np.empty(max(free.size - 1, 0), np.int64)
    problem, tangent = curve.new_workspace(setup, setup.poisson, others), np.empty(others.size)
    bounds = np.empty((len(points), 2, slots.size))
    for row in range(len(points)):
        curve.load(problem, spectra, row)
        for index, slot in enumerate(slots):
            moves, z, variance = False, cutoffs[row, slot], covariances[row, slot, slot]
            for j in range(free.size):
                moves |= free[j] == slot
                if j < others.size:
                    others[j] = free[j + 1] if moves else free[j]
            step = min(z * math.sqrt(variance), _LONGEST_STEP) if variance > 0.0 else _BLIND_STEP
            for end in range(2):
                for j in range(others.size):
                    slope = covariances[row, slot, others[j]] / variance
                    tangent[j] = slope if variance > 0.0 else 0.0
                bound, signed = points[row, slot], step if end else -step
                if moves and llf[row] > -math.inf:
                    bound = _bound(problem, points[row], llf[row], slot, signed, z, tangent)
                bounds[row, end, index] = bound
    return (bounds,)
