"""One climb, which finds both the maximum of a spectrum's likelihood and the ends of its intervals.

A correlated error multiplies the curve by 1 + t share, and adds t^2 to chi-squared. A covariance
whitens the residuals. With J the curve's slopes, and p and R the pulls and roots of
`engine.law_kernels`, the gradient is g = J p and the expected information is H = (R J)(R J)'.
A coordinate is the log of a parameter's distance from the end of its range, if it has one.

A step is C g with C = (H + d I)^-1, where the damping d keeps it within a trusted radius. That is
Fisher's scoring, in the manner of Levenberg and Marquardt.

An interval ends at the point farthest along a direction a whose log-likelihood is still L. There
the step is C (g + t a), with the tilt t at which the parabola falls to L:

    t^2 = (2 (llf - L) + g' C g) / (a' C a).

That step climbs llf + t a' x, and is accepted if that rises.

A climb is a job, whose whole state lies in arrays. So the kernel can stop before each evaluation,
and let Python supply the heights of a curve that is not compiled.
"""

import math
from typing import NamedTuple

import numpy as np

from .._core import BoolArray, FloatArray, IntArray
from .._core.jit import kernel, routine
from .._core.math_kernels import DIFFERENCE, select
from ..engine.law_kernels import ABOVE, BELOW, EXPOSURE, PULL, ROOT, ErrorLaw, Y, compare
from ..engine.newton_kernels import Outcome, solve_damped
from . import curve_kernels as curve
from .curve_kernels import ALONG, AMPLITUDE, SQUARED_ACROSS, WEIGHT, Form, dot


class Axis(NamedTuple):
    """What the search knows of a parameter. The kernel reads it from an array of `AXIS`."""

    sign: float = 0.0  # The parameter lies above (1) or below (-1) its origin, or on either side.
    origin: float = 0.0
    unit: float = 0.0  # a long step if the sign is 0 and one is known; a correlated error's size
    low: float = -math.inf  # The search stays from here to `high`.
    high: float = math.inf
    least: float = -math.inf  # An interval that has no end runs from here to `most`.
    most: float = math.inf
    pole: int = -1  # the column of a q at whose ceiling this parameter diverges


class Job:
    """The numbers of one climb. The kernel reads them from an array of `JOB`."""

    row: int  # of the batch
    attempt: int  # It chooses the draws of a start.
    stage: int
    outcome: int
    steps: int
    llf: float
    drop: float  # For the end of an interval, this is z^2 / 2, and `level` is L.
    level: float
    tilt: float
    travel: float  # the length of its path, in long steps
    radius: float
    longest: float  # the largest component of the step that is on trial
    needed: float  # the log-likelihood at which that step is accepted
    rough: bool
    wall: bool  # The climb is stuck, as where a function is not finite.
    edge: bool  # A q is at an end of its range.
    doubtful: bool  # Another start may well lead higher; or an interval may have no end.
    superfluous: bool  # A sum fits about as well without one of its parts.


AXIS, JOB = (np.dtype(list(each.__annotations__.items()), align=True) for each in (Axis, Job))
GUESS, SCALE, TABULATE, RESUME, FIRST, TRIAL = range(6)
"""The stages of a job. `FIRST` and `TRIAL` evaluate a point, and `RESUME` steps from a maximum."""
VALUES, NEXT, NUDGES, DIRECTION, SLOPES, LONG, ERRORS, GRADIENT, INFORMATION = range(9)
"""The rows of a job's state. `NEXT` is the point to evaluate, `NUDGES` has the steps of differences
there, and `SLOPES` those of the values in their coordinates. The covariance follows H."""

_EPSILON = float(np.finfo(float).eps)
_RADIUS = 2.0  # in long steps
MOST_STEPS = 1000  # A climb that gains next to nothing has a tenth of these.
# An interval that takes so many long steps has no end. The way back from a plateau may take 150.
_FARTHEST = 280.0
# These bound the gain g' C g at the last step, which is not verified. The second is a share of z^2.
_GAIN, _END_GAIN = 1e-6, 3e-4
# A sum with less information in some direction often has rival maxima.
# validation.studies.spectra counts those that are missed.
_CLEAR = 16.0


@routine
def _anchor(
    form: Form, loc: float, law: int, first: int, last: int, nodes: FloatArray, spectrum: FloatArray
) -> tuple[int, float, float]:
    """Return the point where s times the bracket is surely highest, with its s and its y.

    That is near s = 1 / rate. If `loc` is NaN, return the peak of the bracket itself.
    """
    found, highest = (first, 1.0, 0.0), 0.0
    counted, relative = law == ErrorLaw.POISSON.value, law == ErrorLaw.GAMMA.value
    for i in range(first, last):
        y, error, x = spectrum[Y, i], spectrum[BELOW, i], nodes[ALONG, 0, i] - loc
        s = select(form.power == 2, x * x + nodes[SQUARED_ACROSS, 0, i], x - form.rest)
        sure = y - select(counted, math.sqrt(y), error * select(relative, y, 1.0))
        exposure = select(counted, spectrum[EXPOSURE, i], 1.0)
        height = select(sure > 0.01 * y, sure, 0.01 * y) / (exposure * nodes[WEIGHT, 0, i])
        height *= select(math.isnan(loc), 1.0, s)
        if (y > 0.0) & (height >= highest) & (height < math.inf):
            found, highest = (i, s, y / exposure), height
    return found


@routine
def _guess(
    form: Form, at: IntArray, draw: FloatArray, span: IntArray, nodes: FloatArray,
    spectrum: FloatArray, state: FloatArray,
) -> None:  # fmt: skip
    """Guess a part's values that are NaN, from the window of its points that `draw` gives.

    Its amplitude waits for the curve, which is then scaled to pass through the anchor.
    """
    law, size, loc = span[0], span[2] - span[1], 0.0
    first, last = span[1] + int(draw[0] * size), span[1] + int(draw[1] * (size - 1)) + 1
    if form.power == 2:
        loc = nodes[ALONG, 0, _anchor(form, math.nan, law, first, last, nodes, spectrum)[0]]
    i, s, y = _anchor(form, loc, law, first, last, nodes, spectrum)
    q = select(math.isnan(state[NEXT, at[curve.Q]]), draw[2], state[NEXT, at[curve.Q]])
    # A lone count at the bracket's top shows no width, so the points' spacing stands in.
    spacing = abs(nodes[ALONG, 0, span[2] - 1] - nodes[ALONG, 0, span[1]]) / size
    s = select(s > 0.0, s, spacing * select(form.power == 2, spacing, 1.0))
    width = s * draw[3] * curve.shape_at(form, q, 1.0)[1]
    guesses = 1.0, q, select(form.sign > 0.0, 1.0 / width, width), width, loc
    for slot in range(curve.SLOTS):
        if at[slot] >= 0 and math.isnan(state[NEXT, at[slot]]):
            state[NEXT, at[slot]] = guesses[slot]
            if slot == AMPLITUDE:
                state[VALUES, at[slot]], state[DIRECTION, at[slot]] = y, i + 1.0


@routine
def _begin(job: Job, free: BoolArray, table: FloatArray, state: FloatArray) -> None:
    """Pass from `GUESS` or `SCALE` to the next stage. Every other attempt begins roughly."""
    scaling, anchored = job.stage == SCALE, False
    for j in range(free.size):
        if scaling & (state[DIRECTION, j] > 0.0):
            state[NEXT, j] = state[VALUES, j] / table[j, int(state[DIRECTION, j]) - 1]
            state[DIRECTION, j] = 0.0
        anchored |= state[DIRECTION, j] > 0.0
        size = select(state[NEXT, j] != 0.0, abs(state[NEXT, j]), 1.0)
        state[NUDGES, j] = free[j] * math.sqrt(_EPSILON) * size
    job.stage, job.rough = SCALE if anchored else FIRST, scaling == (job.attempt % 2 == 0)
    job.radius = _RADIUS


@routine
def _shift(axes: np.ndarray, values: FloatArray, shares: FloatArray, table: FloatArray) -> float:
    """Move the curve by its correlated errors, and return their log-likelihood."""
    first, llf = values.size - len(shares), 0.0
    for j in range(first, values.size):
        t = (values[j] - axes[j].origin) / axes[j].unit
        llf -= 0.5 * t * t
    for i in range(table.shape[1] * (first < values.size)):
        factor = 1.0
        for j in range(first, values.size):
            factor += (values[j] - axes[j].origin) * shares[j - first, i]
            table[j, i] = table[-1, i] * shares[j - first, i]
        for j in range(-1, first):
            table[j, i] *= factor
    return llf


@routine
def _whiten(whitener: FloatArray, spectrum: FloatArray, table: FloatArray) -> None:
    """Whiten the residuals and the slopes, from the end: the whitener is lower triangular."""
    for i in range(len(whitener)):
        table[-1, i] -= spectrum[Y, i]
    for i in range(len(whitener) - 1, -1, -1):
        for j in range(len(table)):
            table[j, i] = dot(whitener, i, table, j)
    for i in range(len(whitener)):
        table[-1, i] += spectrum[Y, i]


@routine
def _accept(
    axes: np.ndarray, free: BoolArray, fitted: int, table: FloatArray, work: FloatArray,
    state: FloatArray,
) -> bool:  # fmt: skip
    """Move to the point that was evaluated, and work out g and H, unless a slope is not finite."""
    size, total = axes.size, 0.0
    for j in range(size):
        slope = free[j] * select(axes[j].sign != 0.0, abs(state[NEXT, j] - axes[j].origin), 1.0)
        state[ERRORS, j] = slope * dot(table, j, work, PULL)
        for i in range(table.shape[1]):
            table[j, i] *= work[ROOT, i] * slope
        state[LONG, j], state[NUDGES, j] = dot(table, j, table, j), slope  # These rows are spare.
        total += state[LONG, j] + abs(state[ERRORS, j])
    for j in range(size * (total < math.inf)):
        for k in range(j):
            state[INFORMATION + j, k] = state[INFORMATION + k, j] = dot(table, j, table, k)
        penalty = select((j >= fitted) & free[j], 1.0 / (axes[j].unit * axes[j].unit), 0.0)
        state[VALUES, j], state[INFORMATION + j, j] = state[NEXT, j], state[LONG, j] + penalty
        state[GRADIENT, j] = state[ERRORS, j] - penalty * (state[NEXT, j] - axes[j].origin)
        state[SLOPES, j] = state[NUDGES, j]
    return total < math.inf


@routine
def _linearise(job: Job, axes: np.ndarray, state: FloatArray, system: FloatArray) -> float:
    """Fill `system` with -H in long steps, and return its trace. A value may stay on its limit."""
    trace, job.edge, job.doubtful = 0.0, False, False
    for j in range(axes.size):
        axis, value, error = axes[j], state[VALUES, j], 1 / math.sqrt(state[INFORMATION + j, j])
        unit = select(axis.unit > 0.0, axis.unit, _CLEAR * error)
        long = select(axis.sign != 0.0, 1.0, select(abs(value) > unit, abs(value), unit))
        nudge = DIFFERENCE * select(error < long, error, long) * state[SLOPES, j]
        rounding = 1e-11 * abs(value) * (state[SLOPES, j] > 0.0)  # A nudge keeps five digits.
        state[NUDGES, j] = select(nudge > rounding, nudge, rounding)
        falls = state[GRADIENT, j] + job.tilt * state[DIRECTION, j] < 0.0
        pressed = (falls & (value <= axis.low)) | ((not falls) & (value >= axis.high))
        job.edge |= pressed & (axis.least < 0.0) & (state[SLOPES, j] > 0.0)
        state[LONG, j] = long = select(pressed | (error == math.inf), 0.0, long)
        job.doubtful |= (long == 0.0) & (state[SLOPES, j] > 0.0)
        for k in range(j + 1):
            system[j, k] = -state[INFORMATION + j, k] * long * state[LONG, k]
        system[j, j] -= long == 0.0
        trace -= system[j, j]
    return trace


@routine
def _solve(
    state: FloatArray, own: float, tilt: float, damping: float, system: FloatArray, step: FloatArray
) -> tuple[float, float]:
    """Leave C (own g + tilt a) in the last row of `step`. Return its gain and its length."""
    for j in range(system.shape[1]):
        system[-1, j] = (own * state[GRADIENT, j] + tilt * state[DIRECTION, j]) * state[LONG, j]
    return solve_damped(system, damping, step)


@routine
def _propose(
    job: Job, axes: np.ndarray, state: FloatArray, system: FloatArray, step: FloatArray, size: int
) -> bool:
    """Choose the next point of a spectrum with `size` bins. Tell whether it is a maximum."""
    trace, damping, room, gain = _linearise(job, axes, state, system), 0.0, 0.0, 0.0
    for _ in range(MOST_STEPS):
        if job.drop:
            room = 2.0 * (job.llf - job.level) + _solve(state, 1.0, 0.0, damping, system, step)[0]
            spread = _solve(state, 0.0, 1.0, damping, system, step)[0]
            tilt = select(spread > 0.0, math.sqrt(room / spread), job.tilt)
            job.tilt = select(room > 0.0, tilt, 0.0)
        gain, job.longest = _solve(state, 1.0, job.tilt, damping, system, step)
        if job.longest <= job.radius:
            break
        # The curvature along the step is about its gain over its squared length.
        more = gain / job.longest * (1.5 / job.radius - 1.0 / job.longest)
        damping += select(more > 0.0, more, 9.0 * damping + _EPSILON * trace)
    tolerance = select(job.rough, size, _GAIN + _END_GAIN * 2.0 * job.drop)
    miss, job.steps = gain - select(room < 0.0, room, 0.0), job.steps + 1
    short = job.longest * job.longest < select(job.rough, 0.1, tolerance * (damping == 0.0))
    near = (miss < tolerance) & short
    patience = MOST_STEPS * select(miss > DIFFERENCE, 1.0, 0.1)
    far = (job.travel > _FARTHEST) & (job.drop > 0.0)
    endless = far | (job.steps > patience)
    done = near | endless | (not miss > DIFFERENCE * tolerance) | (job.radius < _EPSILON)
    length, job.needed, along = select(done & (not near), 0.0, 1.0), job.llf, 0.0
    for j in range(axes.size):
        axis, value, long = axes[j], state[VALUES, j], state[LONG, j]
        moved, distance, sign = length * step[-1, j] * long, value - axis.origin, axis.sign
        free = value + select(sign != 0.0, distance * math.expm1(sign * moved), moved)
        new = select(free < axis.low, axis.low, select(free > axis.high, axis.high, free))
        state[NEXT, j] = select(long > 0.0, new, value)
        # A step that a limit cuts short counts for its share. It must give a tenth of its promise.
        moved *= select((new == free) | (free == value), 1.0, (new - value) / (free - value))
        job.needed += moved * (0.1 * state[GRADIENT, j] - 0.9 * job.tilt * state[DIRECTION, j])
        state[VALUES, j] = select(done, state[NEXT, j], value)
        along += step[-1, j] * state[DIRECTION, j]
    job.stage = TRIAL
    if done & job.rough:
        job.stage, job.rough, job.steps, job.radius = FIRST, False, 0, _RADIUS
    elif done:
        job.llf += 0.5 * gain * length
        job.wall = job.wall & (damping > 0.0) | endless & (gain > 1.0)
        # Another parameter may run off along a plateau, while the end of this interval stays put.
        open_ended = far & (along > 0.01 * job.longest) | endless & (room > job.drop / 8)
        job.outcome = Outcome.FLAT.value if open_ended else Outcome.CONVERGED.value
        job.doubtful |= endless
    return (job.outcome != Outcome.RUNNING.value) & (job.drop == 0.0)


@routine
def _conclude(
    job: Job, axes: np.ndarray, state: FloatArray, system: FloatArray, step: FloatArray,
    work: FloatArray, is_sum: bool,
) -> None:  # fmt: skip
    """Invert H at a maximum, and judge the maximum by its residuals and its largest variance.

    A parameter with no scale of its own must only stand apart from the others: its long step is a
    thousand times its error with them held. One that is on its floor does not follow them.

    An error of 100 long steps is none at all. For a scale, 0 is then a hundredth of an error away.
    For the others, the slope departs from a mixture of theirs only in its fifth digit, which is the
    last that a nudge keeps.
    """
    size, bins, widest, runs = axes.size, work.shape[1], 0.0, 0.0
    for j in range(size):
        for k in range(size):
            system[-1, k] = k == j
        variance, long = solve_damped(system, 0.0, step)[0], state[LONG, j]
        for k in range(size):
            state[INFORMATION + size + j, k] = step[-1, k] * long * state[LONG, k]
        variance *= select(axes[j].sign != 0.0, 1.0, -system[j, j] / 1000.0**2)
        if (long == 0.0) & (state[SLOPES, j] > 0.0):
            state[INFORMATION + size + j, j] = 1.0 / state[INFORMATION + j, j]
        variance = select(long > 0.0, variance, 0.0 * state[INFORMATION + size + j, j])
        widest = select(variance <= widest, widest, select(variance > 0.0, variance, math.inf))
    flat = widest > 1.0 / DIFFERENCE
    job.outcome = Outcome.FLAT.value if flat else Outcome.CONVERGED.value
    job.outcome = Outcome.STALLED.value if job.wall else job.outcome
    regular, chi2 = (job.outcome == Outcome.CONVERGED.value) & (not job.edge), -2.0 * job.llf
    # Chi-squared has about the mean `bins` and the variance 2 `bins`; `runs` has 0 and `bins`.
    # A sum is doubted from one standard deviation on, and a single curve from three.
    job.doubtful = (not regular) | (chi2 > bins + select(is_sum, 1.0, 3.0) * math.sqrt(2.0 * bins))
    for i in range(1, bins):  # Whatever the errors, a missed component leaves runs of one sign.
        runs += select(work[PULL, i] * work[PULL, i - 1] < 0.0, -1.0, 1.0) * (work[PULL, i] != 0.0)
    job.doubtful |= is_sum & ((runs > math.sqrt(bins)) | (widest * _CLEAR > 1.0))
    for j in range(size):
        for k in range(size):
            entry = select(regular, state[INFORMATION + size + j, k], math.nan)
            both = (state[SLOPES, j] > 0.0) & (state[SLOPES, k] > 0.0)
            state[INFORMATION + size + j, k] = select(both, entry, 0.0)
        state[ERRORS, j] = math.sqrt(state[INFORMATION + size + j, j]) * state[SLOPES, j]


@routine
def _difference(called: bool, state: FloatArray, table: FloatArray) -> None:
    """Turn the heights that Python gave at nudged points into slopes, or else clear the table."""
    for j in range(len(table) - 1):
        per_nudge = select(state[NUDGES, j] > 0.0, 1.0 / state[NUDGES, j], 0.0)
        for i in range(table.shape[1]):
            table[j, i] = select(called, (table[j, i] - table[-1, i]) * per_nudge, 0.0)
    for i in range(table.shape[1] * (not called)):
        table[-1, i] = 0.0


@routine
def _judge(job: Job, llf: float, accepted: bool, called: bool) -> None:
    """Take in the evaluation of a start or a step."""
    if accepted:
        job.llf, job.stage, job.travel = llf, RESUME, job.travel + job.longest
        job.radius = select(2.0 * job.radius < _RADIUS, 2.0 * job.radius, _RADIUS)
        job.wall &= job.radius < _RADIUS
    elif job.stage == TRIAL:
        job.radius, job.stage = 0.3 * job.longest, RESUME
        job.wall = called & (not -math.inf < llf < job.needed)
    elif job.rough:
        job.rough = False
    else:
        job.llf, job.doubtful, job.outcome = -math.inf, True, Outcome.OUTSIDE.value


@kernel
def advance(
    forms: np.ndarray, indices: IntArray, axes: np.ndarray, draws: FloatArray, nodes: FloatArray,
    called: bool, spans: IntArray, spectra: FloatArray, whitener: FloatArray, shares: FloatArray,
    free: BoolArray, jobs: np.ndarray, states: FloatArray, tables: FloatArray,
) -> int:  # fmt: skip
    """Run the jobs to their ends, and return 0. A table has a curve's slopes, and last the curve.

    If some parts are `called` in Python, return the number of jobs that wait for them. Each of
    those then takes the next table, which comes with the heights at its nudged points and its own.
    """
    count, size, turn, waiting = axes.size, tables.shape[2], 0, 0
    spectrum, work = np.empty((3, size)), np.empty((curve.WORK_ROWS, size))
    system, step = np.empty((count + 1, count)), np.empty((count + 1, count))
    for index in range(jobs.size):
        job, state, table = jobs[index], states[index], tables[turn % len(tables)]
        own, values = nodes[job.row % len(nodes)], states[index, NEXT]
        running = job.outcome == Outcome.RUNNING.value
        turn += running
        for line in range(len(spectra) * running):
            for i in range(size):
                spectrum[line, i] = spectra[line, job.row, i]
        while running:
            stage = job.stage
            if stage == RESUME:  # The first tilt lifts a value off its limit.
                job.steps, job.travel, job.radius, job.tilt = 0, 0.0, _RADIUS, 1e100
            evaluates = (stage != GUESS) & (stage != RESUME)
            if evaluates:
                _difference(called, state, table)
            for part in range(forms.size):
                form, at = forms[part], indices[part]
                span, own_nodes = spans[form.spectrum], own[form.layer]
                if stage == GUESS:
                    draw = draws[job.attempt, form.layer]
                    _guess(form, at, draw, span, own_nodes, spectrum, state)
                elif evaluates & (form.power > 0):
                    curve.add_bracket(form, at, values, own_nodes, span, table, work)
            llf = _shift(axes, values, shares[job.row % len(shares)], table) if evaluates else 0.0
            if stage <= SCALE:
                _begin(job, free, table, state)
            elif stage == TABULATE:
                job.outcome = Outcome.CONVERGED.value
            elif evaluates:
                if not job.rough:
                    _whiten(whitener, spectrum, table)
                for each in range(len(spans)):
                    llf += compare(spans[each], job.rough, spectrum, table[-1], work)
                rose = (llf > -math.inf) & ((stage == FIRST) | (llf >= job.needed))
                fitted = count - shares.shape[1]
                _judge(job, llf, rose and _accept(axes, free, fitted, table, work, state), called)
            if job.stage == RESUME and _propose(job, axes, state, system, step, size):
                _conclude(job, axes, state, system, step, work, len(own) > 1)
            running = job.outcome == Outcome.RUNNING.value
            waiting += running & called
            running &= not called
    return waiting


@kernel
def inspect(spectra: FloatArray, poisson: bool) -> tuple[bool, bool]:
    """Tell whether all rows have a signal and no faulty point; and whether errors follow y.

    Errors that were a share s of the true curve would give shares of y that scatter by s, and span
    several times that. Errors follow y if their shares span less than s / 2, as rounding allows,
    and far less than the errors themselves.
    """
    clean, follow = True, not poisson
    for row in range(spectra.shape[1]):
        signal = False
        for line in range(BELOW, ABOVE + 1):
            low, high, least, most = math.inf, 0.0, math.inf, 0.0
            for i in range(spectra.shape[2]):
                y, error = spectra[Y, row, i], spectra[line, row, i]
                signal |= y > 0.0
                clean &= (error > 0.0) & (abs(y) + error < math.inf)
                clean &= (not poisson) | (y == abs(np.rint(y)))
                if follow and abs(y) + error < math.inf:
                    low, high = min(low, error / y), max(high, error / y)
                    least, most = min(least, error), max(most, error)
                    follow = y > 0.0 and high - low < 0.5 * low * min(low, 0.25)
            follow &= most == 0.0 or (high / low) ** 4.0 < most / least
        clean &= signal
    return clean, follow
