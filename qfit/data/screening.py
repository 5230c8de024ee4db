"""What a series is: rounded or exact, with which markers, spikes and caps, and starting where.

The rules are compiled, in `grid_kernels`, `pile_kernels` and `screen_kernels`. They read a table of
the distinct values with their counts, and write a `Finding`, whose face to Python is `Screening`.

The table of a long series is that of a subsample, but its outermost rows count every value. So the
ends, where markers and caps lie, are judged alike at any length. The whole series is counted only
if the subsample shows a grid that matters.

A histogram with equal bins is screened as if its counts were those of rounded values.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from .._core import BoolArray, FloatArray, IntArray
from .._core.arrays import RealArray, as_float32_holds, read_only
from .._core.checks import are_whole
from ..engine.maximum import failure
from ..engine.newton_kernels import Outcome
from .chunks import IN_MEMORY, SAMPLE, Chunks, Outline, outline, tally
from .pile_kernels import FINDING, MARKER, MOST_APART
from .screen_kernels import fill_roles, screen_table
from .settings import SHIFTS, Records, Settings, make_settings
from .sign_kernels import shows_signs

_DOUBTS = (("shift",), ("floor",), ("limit_low", "limit_high"))
_ABSENT = ("ambiguous", "other_shift", "other_floor", "other_limit_low", "other_limit_high")
_FIRST_BIN = 10.25  # Bins stand as this and the following numbers, of which none is a code or 0.


def blank_findings(settings: Settings, size: int = 1) -> Records:
    """Return records of what the settings say, with nothing found yet."""
    return np.frombuffer(bytearray(_blank_finding(settings) * size), FINDING)


@lru_cache
def _blank_finding(settings: Settings) -> bytes:
    found = np.zeros(1, FINDING)
    found[list(_ABSENT)], found["cells"] = math.nan, math.inf
    found["one_sided"], found["floor"] = settings.p == 1, settings.floor
    found["threshold"], found["open_start"] = settings.threshold, settings.open_start
    step = settings.resolution if isinstance(settings.resolution, float) else math.nan
    found["given_step"], found["grid"], found["given_shift"] = step, step, SHIFTS[settings.rounding]
    found["limit_low"], found["limit_high"] = settings.truncation or (-math.inf, math.inf)
    looks = settings.missing, settings.spikes, settings.caps
    found[["seeks_markers", "seeks_spikes", "seeks_caps"]] = tuple(each == "auto" for each in looks)
    markers, spikes, caps = (each if isinstance(each, tuple) else () for each in looks)
    found["cap_low"], found["cap_high"] = caps or (None, None)
    found["spikes"] = count = len(markers) + len(spikes)
    found["spike_value"][0, :count] = markers + spikes
    found["spike_kept"][0, : len(markers)] = MARKER
    return found.tobytes()


def has_piles(found: Records) -> BoolArray:
    piles = found["spikes"] > 0
    for name in ("cap_low", "cap_high", "ambiguous"):
        piles |= ~np.isnan(found[name])
    return piles


def other_readings(found: Records) -> Iterator[tuple[IntArray, Records]]:
    """Yield rows that may be read in another way, and their records if they are.

    Only the likelihood can tell how a first cell was rounded, or whether values were truncated
    before they were rounded or after.
    """
    doubted = [doubt for doubt in _DOUBTS if not np.isnan(found[f"other_{doubt[0]}"]).all()]
    for size in range(1, len(doubted) + 1):
        for doubts in combinations(doubted, size):
            names = [name for doubt in doubts for name in doubt]
            known = np.all([~np.isnan(found[f"other_{name}"]) for name in names], axis=0)
            rows = np.flatnonzero(known)
            other = found[rows]
            for name in names:
                other[name] = other[f"other_{name}"]
            if rows.size:
                yield rows, other


@dataclass(frozen=True)
class Screening:
    """What was found in one series.

    Attributes
    ----------
    spikes : dict
        How many copies of each spike are left out, markers included.
    """

    record: Records
    spikes: Mapping[float, int] = field(default_factory=dict)

    def _number(self, name: str) -> float | None:
        value = float(self.record[name][0]) + 0.0  # That turns -0 into 0.
        return value if math.isfinite(value) else None

    @property
    def grid(self) -> float | None:
        """The step on which the values lie, even if it is too fine to matter."""
        return self._number("grid")

    @property
    def step(self) -> float | None:
        """That step, if taking the values as exact could move q."""
        return self._number("step") or None

    @property
    def shift(self) -> float:
        """The distance from a rounded value to the centre of its cell."""
        return float(self.record["shift"][0])

    @property
    def caps(self) -> tuple[float | None, float | None]:
        """The lower and the upper limit at which values were clipped."""
        return self._number("cap_low"), self._number("cap_high")

    @property
    def spike_values(self) -> FloatArray:
        # Adding 0 turns -0 into 0.
        return self.record["spike_value"][0, : self.record["spikes"][0]] + 0.0

    @property
    def markers(self) -> tuple[float, ...]:
        """Those of `spikes` that mark missing data. The others are real, such as no rain."""
        values = self.spike_values
        return tuple(values[self.record["spike_kept"][0, : values.size] == MARKER].tolist())

    def roles(self, values: FloatArray) -> tuple[FloatArray, IntArray]:
        """Return the share of each value that stays in, and -1 or 1 where it is at a cap."""
        shares, sides = np.empty(values.size), np.empty(values.size, np.int64)
        fill_roles(shares, sides, read_only(np.ascontiguousarray(values)), self.record)
        return shares, sides

    def keep(self, values: FloatArray) -> BoolArray:
        """Tell which values are no spike. On a grid, as many stay as the law itself puts there."""
        return copies_kept(self.roles(values)[0], np.ones(values.size)) > 0

    def count_spikes(self, values: FloatArray, weights: FloatArray | None = None) -> FloatArray:
        """Return how much of each spike is left out of these values."""
        radius, kept = self.record["radius"][0], self.record["spike_kept"][0]
        near = np.abs(values - self.spike_values[:, None]) <= radius
        totals = near.sum(axis=1) if weights is None else near @ weights
        return totals * (1 - kept[: totals.size].clip(0))

    def counted(self, totals: FloatArray) -> "Screening":
        """Return this screening with the counts of its spikes, in the order of their values."""
        pairs = zip(self.spike_values.tolist(), np.rint(totals).astype(int).tolist(), strict=True)
        return Screening(self.record, {value: count for value, count in sorted(pairs) if count})

    def refuse_if_ambiguous(self) -> None:
        if not math.isnan(value := self.record["ambiguous"][0]):
            text = repr(float(value)).removesuffix(".0")
            upper = self.record["ambiguous_side"][0] > 0
            caps = f"(None, {text})" if upper else f"({text}, None)"
            raise failure(
                Outcome.AMBIGUOUS,
                f"the values pile up at their extreme, {value:.12g}, which could be a cap or a"
                f" spike. If they were clipped there, pass caps={caps}; if it stands for no event,"
                f" pass spikes=[{text}]; if for no data, pass missing=[{text}]; or pass"
                " spikes=None to fit every value as it is",
            )

    @property
    def notes(self) -> Iterator[str]:
        """What was found and what is done about it, as sentences."""
        for value, count in self.spikes.items():
            if value in self.markers:
                yield from marker_notes({value: count})
            else:
                yield (
                    f"The value {_as_written(value)} is repeated far beyond chance: {count:,} left"
                    " out. The fit describes the other values."
                )
        for cap, side in zip(self.caps, ("below", "above"), strict=True):
            if cap is not None:
                at = _as_written(cap)
                yield f"Values pile up at {at}, and are fitted as censored: at or {side} it."
        if self.step:
            way = " down" if self.shift > 0 else " up" if self.shift < 0 else ""
            yield f"The values are fitted as rounded{way} to a resolution of {self.step:g}."


def copies_kept(shares: FloatArray, copies: FloatArray) -> FloatArray:
    """Return these shares of each value's copies. Whole counts stay whole, for a test of fit."""
    kept = shares * copies
    for share in np.unique(shares[(shares > 0) & (shares < 1)]):
        at = np.flatnonzero(shares == share)
        if are_whole(copies[at]):
            kept[at] = np.diff(np.floor(0.5 + share * copies[at].cumsum()), prepend=0)
    return kept


def _as_written(value: float) -> str:
    """Show -999.9 as such, even if it was stored as a float32."""
    short = f"{value:.7g}"
    return short if value % 1 and as_float32_holds(float(short)) == value else f"{value:.12g}"


def marker_notes(markers: Mapping[float, int]) -> Iterator[str]:
    for value, count in markers.items():
        yield f"{_as_written(value)} looks like a marker for missing data: {count:,} left out."


def _beyond(low: float, high: float, values: FloatArray) -> tuple[FloatArray, FloatArray]:
    return tally(values[(values <= low) | (values >= high)], None)


def _sampled_table(values: FloatArray | Chunks, seen: Outline) -> tuple[FloatArray, FloatArray]:
    """Return the subsample's table, with the whole series' outermost rows at each end.

    A pile there shrinks towards its share of the subsample, as far as it stays plain. At its full
    count, a cap would look too large to be a tail that was cut off.
    """
    inner, counts = tally(seen.sample, None)
    rows = MOST_APART + 1
    beyond = partial(_beyond, inner[:rows][-1], inner[-rows:][0])
    parts = values.map(beyond) if isinstance(values, Chunks) else [beyond(values)]
    outer, copies = tally(*map(np.concatenate, zip(*parts, strict=True)))
    beside = np.minimum(np.r_[copies[1:], math.inf], np.r_[math.inf, copies[:-1]])
    share, plain = seen.sample.size / seen.size, math.isqrt(SAMPLE) * beside
    copies = np.maximum(share * copies, np.minimum(copies, plain))
    ends = (outer <= outer[:rows][-1]) | (outer >= outer[-rows:][0])
    between = (inner > outer[:rows][-1]) & (inner < outer[-rows:][0])
    return tally(np.r_[outer[ends], inner[between]], np.r_[copies[ends], counts[between]])


def screen_values(
    values: FloatArray | Chunks,
    frequencies: FloatArray | None,
    settings: Settings,
    *,
    whole: bool = True,
) -> Screening | None:
    """Screen finite values that take part in a fit; return None if there is nothing to look for.

    Without `whole`, a long series is never counted in full, which only its grid would need.
    """
    if not values.size or (settings.resolution is None and not settings.told):
        return None
    long = values.size > SAMPLE
    seen = (
        values.outline if isinstance(values, Chunks) else outline(values, SAMPLE if long else None)
    )
    floor = settings.floor if settings.open_start else math.nan
    judged = values if isinstance(values, np.ndarray) else read_only(seen.sample)
    signs = max(seen.lowest, seen.highest) > 1 or shows_signs(judged, seen.low, seen.high, floor)
    automatic = settings.resolution is not None and (signs or frequencies is not None)
    if not (automatic or settings.told):
        return None
    found = blank_findings(settings)
    found["automatic"] = automatic
    if long and frequencies is None:
        trial = found.copy()
        trial["size"] = values.size
        screen_table(*_sampled_table(values, seen), trial)
        if not (whole and (trial["step"][0] or (trial["spike_kept"] > 0).any())):
            return Screening(trial)
    screen_table(*tally(values, frequencies), found)
    return Screening(found)


def _finite(values: FloatArray) -> FloatArray:
    finite = np.isfinite(values)
    return read_only(values if finite.all() else values[finite])


def screen_series(series: FloatArray, settings: Settings) -> Screening:
    """Screen any series, and count its spikes. Values that are not finite are ignored."""
    series = _finite(np.ascontiguousarray(series))
    screening = screen_values(series, None, settings) or Screening(blank_findings(settings))
    return screening.counted(screening.count_spikes(series))


def find_markers(raw: RealArray, settings: Settings) -> dict[float, int]:
    """Return the markers for missing data in a whole series, with their counts."""
    markers = settings.missing or ()
    if isinstance(markers, str):
        alone = make_settings(resolution=settings.resolution and "auto", spikes=None, caps=None)
        long = raw.size > IN_MEMORY
        values = Chunks(raw, alone, (_finite,)) if long else _finite(alone.kept_values(raw))
        found = screen_values(values, None, alone, whole=False)
        markers = found.markers if found else ()
    else:
        markers = (*markers, *as_float32_holds(markers).tolist())
    counts = {value: int(np.sum(raw == np.float64(value))) for value in sorted(set(markers))}
    return {value: count for value, count in counts.items() if count}


def real_values(raw: RealArray, markers: Iterable[float]) -> BoolArray:
    """Tell which values were measured: they are not masked, NaN or one of `markers`."""
    values = np.ma.getdata(raw)
    real = values == values
    if isinstance(raw, np.ma.MaskedArray):
        real &= ~np.ma.getmaskarray(raw)
    for marker in markers:
        real &= values != marker
    return real


class BinCounts(NamedTuple):
    """A histogram, and what screening has done to it."""

    counts: FloatArray
    edges: FloatArray
    remarks: tuple[str, ...] = ()


def _in_bins(settings: Settings, edges: FloatArray) -> Settings:
    """Return the settings for a table in which the bins stand as the numbers from `_FIRST_BIN`."""
    # A value outside the edges is in no bin, so it stands before the first place or past the last.
    starts = np.append(edges[:-1], math.nextafter(edges[-1], math.inf))

    def moved(named: tuple[float | None, ...] | str | None) -> object:
        if not isinstance(named, tuple):
            return named
        return [x if x is None else _FIRST_BIN - 1 + starts.searchsorted(x, "right") for x in named]

    widths = np.diff(edges)
    equal = np.isfinite(widths).all() and np.allclose(widths, widths[0], atol=0)
    step = 1.0 if equal and not settings.truncation else None
    floor = {"loc": _FIRST_BIN - 0.25} if settings.p == 1 else None
    named = {name: moved(getattr(settings, name)) for name in ("missing", "spikes", "caps")}
    return make_settings(settings.family, None, floor, None, step, **named)  # type: ignore[arg-type]


def screen_bins(counts: FloatArray, edges: FloatArray, settings: Settings) -> BinCounts:
    """Return the bins with spikes left out, and with an outer edge moved to infinity at a cap."""
    if not counts.any():
        return BinCounts(counts, edges)
    places = np.arange(counts.size, dtype=np.float64) + _FIRST_BIN
    own = _in_bins(settings, edges)
    found = screen_values(read_only(places[counts > 0]), counts[counts > 0], own)
    if found is None or not has_piles(found.record)[0]:
        return BinCounts(counts, edges)
    shares, sides = found.roles(places)
    left_out, remarks = np.rint(counts * (1 - shares)), []
    for at in np.flatnonzero(left_out).tolist():
        remarks.append(
            f"The bin from {edges[at]:.6g} to {edges[at + 1]:.6g} holds a spike or a marker for"
            f" missing data: {left_out[at]:,.0f} left out."
        )
    counts, edges = counts - left_out, edges.copy()
    if not (inner := np.flatnonzero(counts * (sides == 0))).size:
        raise failure(Outcome.EMPTY, "every count is in a spike or at a cap, so none can be fitted")
    first, last = inner[[0, -1]]
    # The bins beyond the others go with a spike, and join a cap.
    start, stop = first * left_out[:first].any(), last + 1 if left_out[last + 1 :].any() else None
    for side, cap in zip((-1, 1), found.caps, strict=True):
        if cap is not None and (total := counts[sides == side].sum()):
            at = round(cap - _FIRST_BIN)
            remarks.append(
                f"Values pile up in the bin from {edges[at]:.6g} to {edges[at + 1]:.6g}, which is"
                " taken as open-ended."
            )
            counts[at], edges[at + (side > 0)] = total, side * math.inf
            start, stop = (at, stop) if side < 0 else (start, at + 1)
    return BinCounts(counts[start:stop], edges[start : stop and stop + 1], tuple(remarks))
