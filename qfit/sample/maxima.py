"""Running the compiled optimiser on one data set, and holding what it found on one or on many.

`Maxima` is an array of records, and the data of each. Its covariances are in (k, loc / scale,
log scale), which have no units.

A q-exponential that is seen only from some way above its loc has one more limit. As the scale goes
to 0 it becomes the pure power law (x - loc)^(-1 - 1/k), and the likelihood levels off. For about
half of all samples from a power law that is its highest point. The limit is kept as an ordinary
maximum at a negligible scale, whose likelihood is also its `plateau`, so that all kernels can take
it.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._core import BoolArray, FloatArray, IntArray
from .._core.arrays import read_only
from .._core.checks import FitError
from .._core.threads import map_chunks, map_tasks
from ..data.block_kernels import bind_likelihood, bind_uniform
from ..data.chunks import IN_MEMORY, Chunks
from ..data.observations import CentredPoint, Observations, observe_readings, read_as
from ..data.pack_kernels import block_width, gather_rows, pack_rows
from ..data.screening import Screening, has_piles
from ..data.settings import Records, Settings, make_settings
from ..distributions.standard_kernels import State
from ..engine.maximum import crossing, failure
from ..engine.newton_kernels import Outcome, failed
from ..engine.sandwich import invert_information
from ..results.fit import NOTABLE_BIAS
from .adjusted_kernels import LARGEST_K
from .search_kernels import estimate_all, fill_q

NO_VALUES = read_only(np.empty(0))
SYMMETRIC = np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])
"""Indexes an upper triangle, given row by row, as a full matrix."""

_VALUES_PER_TASK = 1 << 16  # That is about a millisecond of work.
_VALUES_PER_FIT = 500  # A fit's fixed cost is that of so many values.
_SAME_LLF = 1e-4  # A smaller difference of log-likelihoods may be rounding error.
AS_LIKELY = 1.96**2 / 2
"""A reading whose log-likelihood is this near the best lies within a 95% profile interval."""
_FIRST = np.zeros(1, np.intp)

# These serve the power-law limit.
_NEGLIGIBLE = 1e-9  # The limit's scale is this share of the distance from loc to the truncation.
_NO_MAXIMUM = (Outcome.FLAT, Outcome.STALLED, Outcome.UNIFORM)
_NEAR = 0.1  # No sample can tell a scale of this times k / sqrt(count) from 0.

Work = Callable[[FloatArray, Records, NDArray[np.intp]], None]
Ordered = tuple[FloatArray, FloatArray]
"""Some rows' values in order, padded with inf, and their weights, which may have no columns."""


@dataclass(slots=True)
class Maxima:
    """Fits with the same settings, one in each of `records`. The properties have a row for each.

    A row's data is a slice of `values`, unless the row has observations of its own in `own_data`.
    A slice that was screened is read as its record in `findings` says. Where another reading of the
    data is about as likely, `rival` has its fit; the other rows of that have failed.
    """

    settings: Settings
    values: FloatArray
    records: Records
    own_data: dict[int, Observations]
    weights: FloatArray | None = None  # beside `values`
    findings: Records | None = None  # of the rows that were screened
    thresholds: FloatArray | None = None  # if each row has its own
    rival: "Maxima | None" = None

    def __setstate__(self, state: tuple[None, dict[str, object]]) -> None:
        """Pickling makes arrays writable, and for such values each kernel would compile again."""
        for name, value in state[1].items():
            setattr(self, name, value)
        self.values = read_only(self.values)
        self.weights = None if self.weights is None else read_only(self.weights)

    @property
    def size(self) -> int:
        return self.records.size

    @property
    def outcome(self) -> IntArray:
        """The `Outcome` of each fit."""
        return self.records["outcome"]

    @property
    def llf(self) -> FloatArray:
        """The log-likelihood; NaN for a fit that failed."""
        return self.records["llf"]

    @property
    def count(self) -> FloatArray:
        """The total weight of the observations."""
        return self.records["count"]

    @property
    def k(self) -> FloatArray:
        return self.records["k"]

    @property
    def scale(self) -> FloatArray:
        return self.records["scale"]

    def as_seen(self) -> tuple[FloatArray, FloatArray]:
        """Return each loc and scale; of a truncated q-exponential, those of the part seen."""
        records = self.records
        locs = records["centre"] + records["offset"]
        if self.settings.p == 2:
            return locs, self.scale.copy()
        gaps = np.where(records["truncated"] != 0, np.fmax(records["low"] - locs, 0), 0.0)
        return locs + gaps, self.scale + np.maximum(self.k, 0) * gaps

    def observations(self, row: int = 0) -> Observations:
        if row in self.own_data:
            return self.own_data[row]
        record = self.records[row]
        part = slice(record["start"], record["stop"])
        p, floor = self.settings.p, self.settings_of(row).floor
        weights = None if self.weights is None else self.weights[part]
        raw = Observations(p, self.values[part], weights, floor=floor, sampling=self._sampling)
        if self.findings is None or record["finding"] < 0:
            return raw
        return read_as(raw, Screening(self.findings[[record["finding"]]]))

    @property
    def steps(self) -> FloatArray:
        """The step with which each row was fitted as rounded; NaN if as exact."""
        steps, places = np.zeros(self.size), self.records["finding"]
        if self.findings is not None:
            steps[places >= 0] = self.findings["step"][places[places >= 0]]
        for row, observations in self.own_data.items():
            steps[row] = observations.step or 0.0
        return np.where(steps > 0, steps, math.nan)

    @property
    def piled(self) -> BoolArray:
        """Whether each row has spikes or caps."""
        piled, places = np.zeros(self.size, bool), self.records["finding"]
        if self.findings is not None:
            piled[places >= 0] = has_piles(self.findings)[places[places >= 0]]
        for row, data in self.own_data.items():
            piled[row] = data.screening is not None and has_piles(data.screening.record)[0]
        return piled

    @property
    def _sampling(self) -> bool:
        return self.weights is not None and self.settings.weight_type == "sampling"

    @property
    def sampling(self) -> BoolArray:
        """Whether each row has sampling weights."""
        sampling = np.full(self.size, self._sampling)
        for row, observations in self.own_data.items():
            sampling[row] = observations.sampling
        return sampling

    def sorted_rows(self, records: Records) -> Ordered:
        """Return the slices of some of the records, each in the order of its values."""
        table = np.empty((records.size, (records["stop"] - records["start"]).max()))
        gather_rows(table, self.values, records, math.inf)
        if self.weights is None:
            table.sort()
            return table, np.empty((records.size, 0))
        weights, order = np.empty_like(table), table.argsort()
        gather_rows(weights, self.weights, records, 0.0)
        order += np.arange(records.size)[:, None] * table.shape[1]
        return table.take(order), weights.take(order)

    def pack(self, fits: Records, found: Records, table: Ordered, places: IntArray) -> FloatArray:
        """Return the blocks of copies of some records, and point the copies at them.

        Their sorted slices are the rows `places` of `table`. Each outcome becomes RUNNING or a
        refusal. Blocks are made for a task at a time and then dropped: kept for every window of a
        rolling fit, they would take many times the memory of the series.
        """
        blocks = np.empty((fits.size, block_width(table[0].shape[1])))
        series = self.values, NO_VALUES if self.weights is None else self.weights
        pack_rows(blocks, series, table, places, self._sampling, found, fits)
        bind_likelihood()
        bind_uniform()
        return read_only(blocks.ravel())

    def tasks(self, rows: NDArray[np.intp]) -> list[NDArray[np.intp]]:
        """Share out rows so that those of a task are about equally long, and pad little."""
        sizes = self.records["stop"][rows] - self.records["start"][rows]
        order = np.argsort(sizes, kind="stable")[::-1]
        shares, start = [], 0
        while start < order.size:
            count = _VALUES_PER_TASK // (sizes[order[start]] + _VALUES_PER_FIT) + 1
            shares.append(rows[order[start : start + count]])
            start += count
        return shares

    def settings_of(self, row: int) -> Settings:
        if self.thresholds is None:
            return self.settings
        return self.settings.above(self.thresholds[row].item())

    def point(self, row: int = 0) -> CentredPoint:
        return CentredPoint(*self.records[list(CentredPoint._fields)][row].item())

    def row(self, row: int) -> "Maxima":
        """Return one fit. Unless its values are plain, it has its own observations."""
        record, settings = self.records[row : row + 1], self.settings_of(row)
        if row not in self.own_data and record["finding"][0] < 0:
            return Maxima(settings, self.values, record, {})
        data, record = self.observations(row), record.copy()
        record["start"], record["stop"] = 0, np.iinfo(np.int64).max
        record["packed"], record["finding"] = False, -1
        rival = self.rival.row(row) if self.rival and not failed(self.rival.outcome[row]) else None
        return Maxima(settings.starting_at(data.floor), NO_VALUES, record, {0: data}, rival=rival)

    def parameters(self) -> FloatArray:
        """Return q, loc and scale, a row for each fit; NaN for one that failed."""
        records, settings = self.records, self.settings
        out = np.empty((records.size, 3))
        out[:, 0] = q_of(settings.p, records["k"]) if settings.q_is_free else settings.q
        out[:, 1], out[:, 2] = records["centre"] + records["offset"], records["scale"]
        if np.count_nonzero(records["outcome"]):
            # Rounding loc must not leave an extreme value outside a uniform law.
            flat = (records["outcome"] == Outcome.UNIFORM) & settings.scale_is_free
            low, high, (_, loc, scale) = records["low"][flat], records["high"][flat], out[flat].T
            out[flat, 2] = np.maximum(scale, np.maximum(high - loc, loc - low))
            out[failed(records["outcome"])] = math.nan
        return out

    def wald_holds(self) -> BoolArray:
        """Whether each fit has q > 0; from q = 0 down the information is infinite."""
        return ~failed(self.outcome) & (self.k > -1.0 / (self.settings.p + 1))

    def inverse_information(self) -> FloatArray:
        """Return minus the inverse Hessians; a held parameter has zeros, a failed fit NaN."""
        free, outcome = self.settings.free & self.settings.free[:, None], self.outcome
        interior = ((outcome == Outcome.CONVERGED) | (outcome == Outcome.ADJUSTED))[:, None, None]
        information = np.where(interior & free, -self.records["hessian"][:, SYMMETRIC], np.eye(3))
        return np.where(free, np.where(interior, invert_information(information), math.nan), 0.0)

    def scores(self) -> tuple[FloatArray, FloatArray | None]:
        """Return the score of each observation of a single fit, and the weights."""
        terms, weights = self.observations().scores(self.point())
        return terms[1:], weights

    def units(self) -> FloatArray:
        """Return each fit's factors that turn (k, loc / scale, log scale) into parameters."""
        k, scale = self.k, self.scale
        slope = self.settings.p / np.where(k > -1.0, 1.0 + k, 1.0) ** 2
        return np.where(failed(self.outcome)[:, None], math.nan, np.array([slope, scale, scale]).T)

    def apply(self, work: Work) -> None:
        """Call ``work(values, records, rows)`` for copies of all the records of successful fits."""
        if self.size == 1 and not (self.own_data or self.records["packed"].item()):
            if not failed(self.outcome.item()):  # Sharing out would be most of the cost.
                work(self.values, self.records.take(_FIRST), _FIRST)
            return
        sliced, packed = self.sliced(), self.records["packed"] != 0
        self.share_out(lambda rows: work(self.values, self.records[rows], rows), sliced & ~packed)

        def on_own_data(row: int) -> None:
            self.check_unchanged(row)
            at = np.array([row])
            self.own_data[row].run(lambda values, one: work(values, one, at), self.records[at])

        map_tasks(on_own_data, [row for row in self.own_data if not failed(self.outcome[row])])

        def on_packed(part: NDArray[np.intp]) -> None:
            records = self.records[part]
            assert self.findings is not None
            found, places = self.findings[records["finding"]], np.arange(part.size)
            blocks = self.pack(records, found, self.sorted_rows(records), places)
            records["outcome"] = self.outcome[part]
            work(blocks, records, part)

        if (rows := np.flatnonzero(sliced & packed)).size:
            map_tasks(on_packed, self.tasks(rows))

    def sliced(self) -> BoolArray:
        """Tell which fits succeeded, on a slice of `values`."""
        sliced = ~failed(self.outcome)
        sliced[list(self.own_data)] = False
        return sliced

    def lengths(self) -> IntArray:
        """Return the length of each slice."""
        return np.minimum(self.records["stop"], self.values.size) - self.records["start"]

    def share_out(self, work: Callable[[NDArray[np.intp]], None], wanted: BoolArray) -> None:
        """Call `work` on some of the `wanted` rows at a time, on all threads."""
        (rows,) = wanted.nonzero()
        if rows.size == 1:  # Sharing out would be most of the cost.
            return work(rows)
        map_chunks(lambda part: work(rows[part]), rows.size, rows_per_task(self.count))

    def measure_slices(self, kernel: Callable[..., None], out: np.ndarray, *more: float) -> None:
        """Fill the `sliced` rows by ``kernel(out, values, starts, stops, locs, scales, *more)``."""
        starts = self.records["start"]
        columns = starts, starts + self.lengths(), *self.as_seen()

        def work(rows: NDArray[np.intp]) -> None:
            kernel(own := out[rows], self.values, *(each[rows] for each in columns), *more)
            out[rows] = own

        self.share_out(work, self.sliced())

    def check_unchanged(self, row: int = 0) -> None:
        """Refuse to go on if a large input, which was not copied, has been altered since."""
        observations, record = self.own_data.get(row), self.records[row]
        if observations is None or observations.step or not isinstance(observations.values, Chunks):
            return
        if record["outcome"] == Outcome.CONVERGED:
            llf = observations.likelihood(*self.point(row)).llf
            if not math.isclose(llf, record["llf"], abs_tol=_SAME_LLF):
                raise ValueError("the data was changed after the fit: fit it again, or fit a copy")


def q_of(p: int, k: FloatArray) -> FloatArray:
    """Return q for an array of shapes."""
    fill_q(out := np.empty(k.size), p, read_only(k.ravel()))
    return out.reshape(k.shape)


def rows_per_task(sizes: FloatArray | IntArray) -> int:
    return int(_VALUES_PER_TASK / (sizes.sum() / max(sizes.size, 1) + _VALUES_PER_FIT)) + 1


def at_power_law(records: Records) -> BoolArray:
    return (records["plateau"] == records["llf"]) & (records["truncated"] != 0)


def may_be_power_law(records: Records) -> BoolArray:
    """Tell which fits of a truncated q-exponential with a free scale found no interior maximum."""
    open_ended = (records["p"] == 1) & (records["truncated"] != 0) & np.isnan(records["held_scale"])
    # Rounding error can stop an ascent on the plateau, where each value's term is the limit's.
    stopped = records["scale"] < _SAME_LLF * records["k"] * (records["low"] - records["centre"])
    return open_ended & (np.isin(records["outcome"], _NO_MAXIMUM) | stopped)


def off_the_plateau(records: Records) -> None:
    """Give limits a scale from which a profile's ascents can feel the slope."""
    if np.count_nonzero(rows := at_power_law(records)):
        factor = _NEAR / _NEGLIGIBLE * records["k"][rows] / np.sqrt(records["count"][rows])
        records["scale"][rows] *= factor


def take_power_law(data: Observations, record: Records) -> None:
    """Put the limit in a single record, if it is as likely as anything that the search found."""
    reach, k = data.truncation[0] - data.floor if data.truncation else 0.0, record["held_k"].item()
    if not reach > 0 or k <= 0:
        return

    def at(k: float) -> State:
        return data.likelihood(k, data.floor, 0.0, _NEGLIGIBLE * reach)

    if math.isnan(k):
        # For exact values with no upper limit, the score is count (hill - k) / k^2.
        hill = float(np.log((data.typical_values() - data.floor) / reach).mean())
        if not hill > 0:
            return
        unit = data.count * hill
        k = crossing(lambda k: -k * k * at(k).g_k / unit, hill, farthest=LARGEST_K)
    highest = np.fmax(record["llf"], record["plateau"]).item()
    if k < math.inf and (state := at(k)).llf > highest - _SAME_LLF - _NEGLIGIBLE * data.count:
        record["outcome"] = Outcome.CONVERGED
        record["llf"] = record["plateau"] = state.llf
        record["k"], record["offset"], record["scale"] = k, 0.0, _NEGLIGIBLE * reach
        held = -data.count / _NEGLIGIBLE**2  # This curvature takes the scale out of the errors.
        record["hessian"] = state.h_k_k, 0.0, 0.0, held, 0.0, held


def search(observations: Observations, record: Records) -> None:
    """Leave the estimate in a single record, or the reason why there is none."""
    observations.run(estimate_all, record)
    if observations.truncation and may_be_power_law(record)[0]:
        take_power_law(observations, record)


def maximise(observations: Observations, settings: Settings) -> Maxima:
    """Fit one data set as it stands, or raise `FitError`."""
    settings = settings.starting_at(observations.floor)
    record = settings.records()
    search(observations, record)
    if failed(outcome := record["outcome"].item()):
        raise failure(outcome)
    if observations.plain and observations.screening is None:
        return Maxima(settings, observations.gather(), record, {})
    return Maxima(settings, NO_VALUES, record, {0: observations})


def are_rivals(best: Maxima, other: Maxima) -> BoolArray:
    """Tell where another reading is about as likely as the best, yet gives another answer.

    Both log(1 + k) and log scale have errors of about 1 over the root of the count.
    """
    notable = NOTABLE_BIAS / np.sqrt(np.fmax(best.count, 1))
    apart = np.abs(other.k - best.k) > notable * (1 + best.k)
    apart |= np.abs(other.scale - best.scale) > notable * best.scale
    return apart & (other.llf > best.llf - AS_LIKELY)


def _maximise_likeliest(readings: Sequence[Observations], settings: Settings) -> Maxima:
    """Fit each way of reading the same data, and return the likeliest fit."""
    fits, errors = [], []
    for observations in readings:
        try:
            fits.append(maximise(observations, settings))
        except FitError as error:
            errors.append(error)
    if not fits:
        raise errors[0]
    best, *others = sorted(fits, key=lambda fit: -fit.llf[0])
    best.rival = next((fit for fit in others if are_rivals(best, fit)[0]), None)
    return best


def maximise_series(x: ArrayLike, settings: Settings, weights: ArrayLike | None = None) -> Maxima:
    """Fit one series as a user passes it. With nan_policy="propagate", NaN gives a failed row."""
    plain = weights is None and settings.exact
    if plain and type(x) is np.ndarray and x.size <= IN_MEMORY and x.ndim == 1:
        # The common case goes straight to the kernel, which notices all that needs more care.
        values, record = settings.kept_values(x, copy=True), settings.records(screen=True)
        if estimate_all(values, record):
            return Maxima(settings, values, record, {})
    try:
        return _maximise_likeliest(observe_readings(x, settings, weights), settings)
    except FitError as error:
        if error.outcome != Outcome.MISSING or settings.nan_policy != "propagate":
            raise
    record = settings.records()
    record["outcome"] = Outcome.MISSING
    return Maxima(settings, NO_VALUES, record, {})


def estimate_parameters(
    data: ArrayLike, dist: str, fixed: Mapping[str, float]
) -> tuple[float, ...]:
    """Return q, loc and scale for exact or censored values."""
    settings = make_settings(dist, fixed=fixed, resolution=None)
    return tuple(maximise_series(data, settings).parameters()[0].tolist())
