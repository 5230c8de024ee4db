"""From a user's rows to their maximum: how they were recorded, and the likelihood that suits them.

Each modelled column is screened as `qfit.fit` screens a series. Rows that hold a spike or a marker
for missing data are left out, and a capped response is censored. A grid is allowed for if it is
plainly coarse. Otherwise the values are first fitted as exact, and again as rounded only if that
fit shows that the grid matters. One column, or an intercept alone, goes to `qfit.fit`.
"""

import math
from collections import Counter
from collections.abc import Container, Hashable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .._core import BoolArray, FloatArray
from .._core.checks import FitError, held_parameters
from ..data.screening import Screening, find_markers, has_piles, screen_series
from ..data.settings import EstimatorName, Limits, Settings, check_q
from ..data.sign_kernels import MATTERS, is_code
from ..engine.maximum import failure
from ..engine.newton_kernels import Outcome
from ..sample.fit import fit
from .affine import MultivariateLikelihood, RoundedMultivariate
from .likelihood import NEGLIGIBLE, EllipticalLikelihood, Solution
from .linear import IntervalRegression, RegressionLikelihood
from .search import EllipticalMaximum, QProfile

_MARKER, _SPIKE = "looks like a marker for missing data", "is repeated far beyond chance"
_MOST_DECIMALS = 6  # So many are what "%f" writes.
_LEAST_VALUES = 16  # So few round numbers are more likely an example than a record.
_SPOILT_SHARE = 0.25  # Spikes in fewer of a row's columns hardly change its distance.
_SHARP_Q = 0.5  # Below it, the rows next to the edge weigh on q.


def held_q(fixed: Mapping[str, float] | None, dim: int) -> float | None:
    """Return the q that the keyword `fixed` holds, if any."""
    held = held_parameters(fixed, ["q"])
    return check_q("qgaussian", held["q"], "a fixed q", dim) if held else None


def check_finite(values: FloatArray, name: str, remedy: str) -> None:
    if np.isfinite(values).all():
        return
    if np.isnan(values).any():
        raise failure(Outcome.MISSING, f"{name} holds NaN. Pass {remedy} to leave such rows out")
    raise failure(Outcome.NOT_FINITE, f"{name} holds infinite values. Remove those rows")


def check_rows(rows: int, least: int, model: str) -> None:
    if rows < least:
        raise failure(
            Outcome.TOO_FEW,
            f"too few rows: {model} needs at least {least}, and there are {rows}. Supply more"
            " data, or use fewer columns",
        )


class Recording(NamedTuple):
    """What was found in the columns that are modelled."""

    steps: FloatArray  # of each column's grid, or 0
    shifts: FloatArray  # from a value to the centre of its cell
    coarse: bool  # whether the grids must be allowed for, whatever the fit's scale
    caps: Limits = (None, None)  # the limits at or beyond which a response is censored
    keep: BoolArray | None = None  # the rows to fit, unless that is all of them
    spikes: Mapping[float, int] = {}
    notes: tuple[str, ...] = ()

    @property
    def censored(self) -> bool:
        return self.caps != (None, None)

    def without(
        self, out: BoolArray, name: Hashable, counts: Mapping[float, int], markers: Container[float]
    ) -> Self:
        """Leave more rows out. `counts` has the spikes and markers that they hold in one column."""
        spikes, notes = Counter(self.spikes), list(self.notes)
        for value, count in counts.items():
            kind = _MARKER if value in markers else _SPIKE
            spikes[value] += count
            notes.append(f"In {name!r}, {value:.12g} {kind}. Rows left out: {count:,}.")
        keep = ~out if self.keep is None else self.keep & ~out
        return self._replace(keep=keep, spikes=spikes, notes=tuple(notes))

    def offsets(self, values: FloatArray, column: int = 0) -> FloatArray:
        """Return, in two columns, how far below and above its cell's centre each value may lie."""
        step, (low, high) = self.steps[column], self.caps
        offsets = np.tile([-step / 2, step / 2], (values.size, 1))
        if low is not None:
            offsets[values <= low + step / 2, 0] = -math.inf
        if high is not None:
            offsets[values >= high - step / 2, 1] = math.inf
        return offsets

    def record(self, exact: FloatArray, example: FloatArray) -> FloatArray:
        """Return simulated rows as the data was recorded, on grids through the row `example`."""
        cells = np.rint((exact - example) / np.where(self.steps, self.steps, 1.0))
        return self.capped(np.where(self.steps, example + self.steps * cells, exact))

    def capped(self, values: FloatArray) -> FloatArray:
        return np.clip(values, *self.caps) if self.censored else values

    def sentences(self, names: Sequence[Hashable]) -> tuple[str, ...]:
        notes = list(self.notes)
        for cap, side in zip(self.caps, ("below", "above"), strict=True):
            if cap is not None:
                limit = cap - self.shifts[0]
                notes.append(f"A response of {limit:.12g} is fitted as censored: at or {side} it.")
        for step, shift in sorted({*zip(self.steps.tolist(), self.shifts.tolist(), strict=True)}):
            if step:
                same = np.flatnonzero((self.steps == step) & (self.shifts == shift))
                listed = ", ".join(repr(names[j]) for j in same.tolist())
                way = " down" if shift > 0 else " up" if shift < 0 else ""
                notes.append(f"Fitted as rounded{way} to a resolution of {step:g}: {listed}.")
        return tuple(notes)


def _decimal_step(values: FloatArray) -> float:
    """Return the step of values that have few decimals, or 0.

    A regression's errors can be as small as the step while the response spreads too far to tie.
    """
    first = float(values[0])
    if abs(first - round(first, _MOST_DECIMALS)) > NEGLIGIBLE * abs(first):
        return 0.0  # One value of many digits settles it.
    error = NEGLIGIBLE * np.abs(values).max()
    for unit in 10.0 ** np.arange(_MOST_DECIMALS + 1):
        if error * unit > 1 / 4:  # Any values would pass.
            break
        cells = np.rint(values * unit)
        if np.abs(values * unit - cells).max() <= error * unit:
            return float(np.gcd.reduce((cells - cells[0]).astype(np.int64)) / unit)
    return 0.0


def screen_response(y: FloatArray, name: Hashable, settings: Settings) -> Recording:
    """Find the grid, the spikes and the caps of a regression's response."""
    found = screen_series(y, settings)
    try:
        found.refuse_if_ambiguous()
    except FitError as error:
        raise failure(error.outcome, f"in {name!r}, {error}") from None
    keep = found.keep(y) if found.spikes else None
    step = found.grid or 0.0
    if not step and settings.resolution == "auto" and y.size >= _LEAST_VALUES:
        step = _decimal_step(y if keep is None else y[keep])
    shift = {"down": step / 2, "up": -step / 2}.get(settings.rounding, 0.0)
    low, high = (None if cap is None else cap + shift for cap in found.caps)
    recording = Recording(
        np.array([step]), np.array([shift]), bool(found.step or shift), (low, high)
    )
    return (
        recording if keep is None else recording.without(~keep, name, found.spikes, found.markers)
    )


def without_markers(
    recording: Recording, x: FloatArray, names: Sequence[Hashable], settings: Settings
) -> Recording:
    """Also leave out the rows in which a regressor holds a marker for missing data."""
    for name, column in zip(names, x.T, strict=True):
        # A regressor's ties are by design, so only a code is taken for a marker unasked.
        coded = settings.missing != "auto" or is_code(column.min()) or is_code(column.max())
        for value in find_markers(column, settings) if coded else ():
            out = column == value if recording.keep is None else recording.keep & (column == value)
            recording = recording.without(out, name, {value: int(out.sum())}, [value])
    return recording


def _refuse_caps(column: FloatArray, name: Hashable, found: Screening, dim: int) -> None:
    """A joint fit cannot censor. One column's pile moves q the less, the more columns there are."""
    for end in (*found.caps, found.record["ambiguous"][0]):
        if np.count_nonzero(column == end) > MATTERS * math.sqrt(column.size * dim):
            raise failure(
                Outcome.AMBIGUOUS,
                f"column {name!r} is capped: its values pile up at {end:.12g}, and a"
                " multivariate fit cannot censor them. Drop the column, and fit it alone with"
                f" qfit.fit; if it stands for no event, pass spikes=[{end:.17g}]; or pass caps=None"
                " to fit every value as it is",
            )


def screen_columns(x: FloatArray, names: Sequence[Hashable], each: Sequence[Settings]) -> Recording:
    """Find each column's grid and spikes. Raise `FitError` for a cap."""
    dim = x.shape[1]
    screenings = [screen_series(column, own) for column, own in zip(x.T, each, strict=True)]
    for column, name, found in zip(x.T, names, screenings, strict=True):
        if has_piles(found.record)[0]:
            _refuse_caps(column, name, found, dim)
    steps = np.array([found.grid or 0.0 for found in screenings])
    shifts = np.array([found.shift for found in screenings])
    given = any(isinstance(own.resolution, float) for own in each)
    alone = dim == 1 and screenings[0].step
    recording = Recording(steps, shifts, bool(given or alone or shifts.any()))
    hits = {j: ~found.keep(x[:, j]) for j, found in enumerate(screenings) if found.spikes}
    out = np.sum(list(hits.values()), axis=0) >= _SPOILT_SHARE * dim
    for j, hit in hits.items():
        out |= np.isin(x[:, j], screenings[j].markers) & hit
    for j, hit in hits.items():
        spikes = screenings[j].spike_values
        nearest = spikes[np.abs(x[out & hit, j][:, None] - spikes).argmin(axis=1)]
        recording = recording.without(
            out, names[j], Counter(nearest.tolist()), screenings[j].markers
        )
    return recording


class JointProblem(NamedTuple):
    """All that a fit depends on, so that it can be repeated on other rows."""

    values: FloatArray  # a response, as one column, or the columns of a multivariate fit
    regressors: FloatArray | None
    names: Sequence[Hashable]  # of the regressors, if there are any, and else of the columns
    recording: Recording
    held_q: float | None
    estimator: EstimatorName

    def screened(self) -> Self:
        """Return it without the rows that are left out, and with each value amid its cell."""
        keep, shifts = self.recording.keep, self.recording.shifts
        problem = self if keep is None else self.rows(keep)
        if shifts.any() or self.recording.censored:
            return problem._replace(values=self.recording.capped(problem.values + shifts))
        return problem

    def rows(self, chosen: np.ndarray | slice) -> Self:
        regressors = None if self.regressors is None else self.regressors[chosen]
        return self._replace(values=self.values[chosen], regressors=regressors)

    def centre_and_factor(self, best: EllipticalMaximum) -> tuple[FloatArray, FloatArray]:
        """Return the law's centre for each row, and the matrix that gives standard rows units."""
        loc, factor = best.likelihood.location_and_factor(best.point)
        return loc if self.regressors is None else self.regressors @ loc[:, None], factor

    def likelihood(self) -> EllipticalLikelihood:
        recording, (count, dim) = self.recording, self.values.shape
        spare = 2 if self.held_q is None else 1
        if self.regressors is None:
            check_rows(count, dim + spare, f"a fit of {dim} columns")
            if recording.coarse and dim > 1:
                return RoundedMultivariate(self.values, self.names, recording.steps)
            return MultivariateLikelihood(self.values, self.names)
        y, size = self.values[:, 0], self.regressors.shape[1]
        model = f"a regression with {size} coefficients"
        if recording.censored:  # Censored rows alone would let the scale grow without end.
            count = np.isfinite(recording.offsets(y)).all(axis=1).sum()
            model += ", not counting censored rows,"
        check_rows(count, size + spare, model)
        if recording.coarse or recording.censored:
            return IntervalRegression(y, self.regressors, self.names, recording.offsets(y))
        return RegressionLikelihood(y, self.regressors, self.names)


class OneColumnMaximum(EllipticalMaximum):
    """One column, or an intercept alone. That is `qfit.fit`'s model, so `qfit.fit` answers."""

    def __init__(self, likelihood: EllipticalLikelihood, problem: JointProblem) -> None:
        self._steps, held_q = problem.recording.steps, problem.held_q
        self.sample = fit(
            problem.values[:, 0],
            fixed=None if held_q is None else {"q": held_q},
            resolution=float(self._steps[0]) or None,
            missing=None,
            spikes=None,
            caps=None,
            cov_type="nonrobust",
            estimator=problem.estimator,
        ).fit
        super().__init__(likelihood, held_q, problem.estimator)

    def _choose(self) -> QProfile:
        maxima, likelihood = self.sample.maxima, self.likelihood
        point = likelihood.from_univariate(*maxima.point())
        if self._steps[0] and not likelihood.is_coarse:  # The support need not reach the centres.
            point = point._replace(nuisance=point.nuisance._replace(max_distance=0.0))
        solution = Solution(Outcome(maxima.outcome[0]), point, maxima.llf.item())
        return QProfile(likelihood, solution)

    @cached_property
    def covariance(self) -> FloatArray:
        order, direction = [1, 0, 2], -1.0  # A multivariate step moves the rows, and not loc.
        if isinstance(self.likelihood, RegressionLikelihood):
            direction = np.sign(self.likelihood.regressors[0, 0])
        signs = np.array([direction, 1.0, 1.0])
        return self.sample.covariance().unitless[0][np.ix_(order, order)] * np.outer(signs, signs)


def _rounding_matters(exact: EllipticalMaximum, steps: FloatArray) -> bool:
    """Tell whether taking the values as exact may have moved the fit by a third of its error.

    A step of h scales adds h^2 / 12 to a variance, whose error is the root of 2 / (n d). At an edge
    it matters once a row is likely to lie within it.
    """
    likelihood = exact.likelihood
    squares = float(np.square(likelihood.relative_steps(exact.point, steps)).sum())
    if squares / 12 * math.sqrt(likelihood.count / likelihood.dim / 2) > MATTERS:
        return True
    if exact.q >= _SHARP_Q:
        return False
    step, power = math.sqrt(squares / likelihood.dim), 1 + 1 / (1 - exact.q)
    return likelihood.count * step**power > likelihood.n_others


def _solve(problem: JointProblem) -> tuple[JointProblem, EllipticalMaximum]:
    """Fit the rows. The problem comes back without its grids if they are too fine to matter."""
    recording, steps = problem.recording, problem.recording.steps
    optional = steps.any() and not (recording.coarse or recording.censored)
    exact = problem._replace(recording=recording._replace(steps=0 * steps)) if optional else problem
    likelihood = exact.likelihood()
    if likelihood.is_univariate and not recording.censored:
        return exact, OneColumnMaximum(likelihood, exact)
    try:
        found = EllipticalMaximum(likelihood, problem.held_q, problem.estimator)
        if not (optional and _rounding_matters(found, steps)):
            return exact, found
    except FitError as error:
        # The fit may have collapsed onto ties that the rounding made.
        if not (optional and error.outcome == Outcome.COLLAPSED):
            raise
    return _solve(problem._replace(recording=recording._replace(coarse=True)))


def solve(problem: JointProblem) -> tuple[JointProblem, EllipticalMaximum]:
    """Fit the rows. An error tells of any that were left out, since that may be its cause."""
    try:
        return _solve(problem)
    except FitError as error:
        if notes := " ".join(problem.recording.notes):
            error.args = (f"{error}. {notes} To keep them, pass spikes=None and missing=None",)
        raise
