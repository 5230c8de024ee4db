"""The checked settings of a study, which determine every one of its numbers."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._core import FloatArray
from .._core.arrays import Seed, as_float, read_only
from .._core.checks import check_alpha, number, whole_number
from .._core.threads import set_workers
from ..data.settings import ESTIMATORS, Settings, check_q, make_settings
from ..distributions.standard_kernels import shape_from_q
from ..distributions.univariate_kernels import fill_samples
from ..engine.newton_kernels import Outcome
from ..sample.batches import maximise_segments
from ..sample.model import SampleFit
from ..sample.result import BatchResult, FitResult

Sampler = Callable[[float, int, np.random.Generator], ArrayLike]
Estimator = Callable[[FloatArray], ArrayLike | FitResult]
Estimators = Mapping[str, Estimator | str] | Sequence[str]

FIELDS = ("estimate", "low", "high", "pvalue", "outcome", "loc_covered", "scale_covered")
"""What is kept of each fit. The outcome is the optimiser's code, or `RAISED`. The last two are 1 or
0 as the interval holds the truth or not, and NaN where there is no interval."""
RAISED = -1
FEWEST_VALUES, MOST_VALUES, MOST_FITS = 3, 10**7, 5 * 10**7  # the fits then take 3 GB


@dataclass(frozen=True)
class Design:
    """A grid of cells, each a pair of q and nobs, and what to do in each."""

    settings: Settings
    q: tuple[float, ...]
    nobs: tuple[int, ...]
    replicates: int
    alpha: float
    seed: int
    sampler: Sampler | None
    estimators: dict[str, Estimator | str]  # a string is an `estimator` of `qfit.fit`

    @property
    def cells(self) -> list[tuple[float, int]]:
        return list(product(self.q, self.nobs))

    @property
    def names(self) -> list[str]:
        return [_first_name(self.settings.estimator), *self.estimators]

    @property
    def truth(self) -> tuple[float, float]:
        """The loc and scale with which samples are drawn."""
        settings = self.settings
        loc = 0.0 if settings.loc_is_free else settings.loc
        return loc, 1.0 if settings.scale_is_free else settings.scale

    @property
    def compiled(self) -> bool:
        """Whether the study calls none of the user's code."""
        return self.sampler is None and not any(map(callable, self.estimators.values()))

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """The shape of the array that holds all fits."""
        return len(self.q) * len(self.nobs), self.replicates, len(self.names), len(FIELDS)


def _axis(values: ArrayLike, name: str) -> list[object]:
    """Return the entries as they were given, so that the checks of scalars can judge each."""
    array = np.atleast_1d(as_float(values, name))
    if array.ndim != 1 or not array.size:
        raise ValueError(f"{name} must be one number or a flat list of them; got {values!r}")
    if np.unique(array, equal_nan=False).size < array.size:
        raise ValueError(f"{name} lists a value twice; raise `replicates` for more samples")
    return np.ma.asarray(values, object).ravel().tolist()


def _first_name(estimator: str) -> str:
    return "adjusted" if estimator == "adjusted" else "mle"


def _checked_estimators(estimators: object, first: str) -> dict[str, Estimator | str]:
    if estimators is None:
        return {}
    if isinstance(estimators, list | tuple) and all(name in ESTIMATORS for name in estimators):
        estimators = {name: name for name in estimators}
    if not isinstance(estimators, Mapping) or not all(
        isinstance(name, str) and (callable(function) or function in ESTIMATORS)
        for name, function in estimators.items()
    ):
        raise ValueError(
            f"estimators must map names to functions of a sample or to any of {ESTIMATORS}, or list"
            f" some of those; got {estimators!r}"
        )
    if first in estimators:
        raise ValueError(f"{first!r} names the built-in estimator: give yours another name")
    return dict(estimators)


def _draw_seed(rng: Seed) -> int:
    """Return the 128 bits from which all the streams of a study derive."""
    return int.from_bytes(np.random.default_rng(rng).bytes(16), "little")


def make_design(
    dist: str,
    q: ArrayLike,
    nobs: ArrayLike,
    replicates: int,
    alpha: float,
    fixed: Mapping[str, float] | None,
    rng: Seed,
    sampler: Sampler | None = None,
    estimators: Estimators | None = None,
    estimator: str = "auto",
) -> Design:
    """Check the arguments of `study`."""
    # The built-in sampler does not round, so its samples need no search for a grid.
    resolution = None if sampler is None else "auto"
    settings = make_settings(
        dist, fixed=fixed, resolution=resolution, nan_policy="propagate", estimator=estimator
    )
    if not math.isnan(settings.q):
        raise ValueError("a study measures the estimate of q, so `fixed` cannot hold q")
    if not (sampler is None or callable(sampler)):
        raise ValueError(f"sampler must be a function of (q, nobs, rng); got {sampler!r}")
    design = Design(
        settings=settings,
        # Adding 0.0 makes -0.0 name the same stream as 0.0.
        q=tuple(check_q(settings.family, number(value, "q"), "q") + 0.0 for value in _axis(q, "q")),
        nobs=tuple(
            whole_number(n, "nobs", FEWEST_VALUES, MOST_VALUES) for n in _axis(nobs, "nobs")
        ),
        replicates=whole_number(replicates, "replicates", 1, MOST_FITS),
        alpha=check_alpha(alpha),
        seed=_draw_seed(rng),
        sampler=sampler,
        estimators=_checked_estimators(estimators, _first_name(estimator)),
    )
    cells, replicates, names, _ = design.shape
    if (fits := cells * replicates * names) > MOST_FITS:
        raise ValueError(
            f"a study keeps at most {MOST_FITS:,} fits, and this one has {fits:,}. Split the grid"
            " among several studies: with the same `rng`, each cell gives the same row"
        )
    return design


# What a worker does: simulate and fit a run of one cell's replicates.
#
# Each replicate has its own stream, keyed by the seed, the cell's q and nobs, and its number. So no
# result depends on how the work is cut up, on who does it, or on the rest of the grid.

_BLOCK = 1 << 18  # values in memory at once, unless one sample is longer
_PATIENCE = 0.4  # seconds after which a task hands back the rest of its work


class Task(NamedTuple):
    """Replicates `start` to `stop` of a cell."""

    cell: int
    start: int
    stop: int


class Fits(NamedTuple):
    """A task's fits by replicate, estimator and field, and each estimator's first error."""

    values: FloatArray
    errors: dict[str, str]
    seconds: float


def _samples(design: Design, q: float, nobs: int, start: int, stop: int) -> FloatArray:
    settings, out = design.settings, np.empty((stop - start, nobs))
    cell = (*divmod(int(np.float64(q).view(np.uint64)), 1 << 32), nobs)
    if design.sampler is None:
        key = np.random.SeedSequence(design.seed, spawn_key=cell).generate_state(3, np.uint64)
        fill_samples(out, settings.p, shape_from_q(settings.p, q), key.view(np.uint64), start)
        if not design.settings.scale_is_free:
            out *= settings.scale
        if not math.isnan(settings.loc) and settings.loc:
            out += settings.loc
        return out
    for row, replicate in zip(out, range(start, stop), strict=True):
        stream = np.random.SeedSequence(design.seed, spawn_key=(*cell, replicate))
        sample = as_float(design.sampler(q, nobs, np.random.default_rng(stream)), "a sample")
        if sample.shape != row.shape:
            raise ValueError(
                f"sampler(q, nobs, rng) must return nobs = {nobs} values; got shape {sample.shape}"
            )
        row[:] = sample
    return out


def _fields(design: Design, result: BatchResult | FitResult) -> FloatArray:
    """Return the `FIELDS` of each fit, as `qfit.fit`'s caller would read them."""
    bounds = np.reshape(result.conf_int(design.alpha), (-1, 3, 2))
    low, high = bounds[:, 1:, 0], bounds[:, 1:, 1]
    known = (low <= high) & result.fit.estimates.free[1:]
    covered = np.where(known, (low <= design.truth) & (design.truth <= high), math.nan)
    q, pvalue = np.ravel(result.q), np.ravel(result.test_q(1.0).pvalue)
    return np.column_stack([q, bounds[:, 0], pvalue, result.fit.maxima.outcome, covered])


def _fit_all(design: Design, samples: FloatArray, out: FloatArray) -> None:
    """Run qfit's own estimators over the rows, in compiled loops."""
    edges = np.arange(len(samples) + 1) * samples.shape[1]
    maxima = maximise_segments(read_only(samples.ravel()), edges[:-1], edges[1:], design.settings)
    for index, estimator in enumerate([design.settings.estimator, *design.estimators.values()]):
        if isinstance(estimator, str):
            own = replace(maxima, settings=replace(design.settings, estimator=estimator))
            batch = BatchResult(SampleFit(own, shape=(len(samples),)), edges[:-1])
            out[:, index] = _fields(design, batch)


def _as_fields(answer: ArrayLike, name: str) -> list[float]:
    numbers = np.atleast_1d(as_float(answer, f"what estimator {name!r} returns"))
    if answer is None or numbers.shape not in ((1,), (3,), (4,)):
        raise ValueError(
            f"estimator {name!r} must return q, (q, low, high), (q, low, high, pvalue) or a result"
            f" of qfit.fit; got {answer!r}"
        )
    q, *rest = numbers.tolist()
    if math.isnan(q):
        return _without_estimate(Outcome.MISSING)
    outcome = Outcome.CONVERGED if math.isfinite(q) else Outcome.UNIFORM
    low, high, pvalue = [*rest, math.nan, math.nan, math.nan][:3]
    return [q, low, high, pvalue, outcome, math.nan, math.nan]


def _without_estimate(outcome: int) -> list[float]:
    return [outcome if field == "outcome" else math.nan for field in FIELDS]


def _fit_each(design: Design, samples: FloatArray, out: FloatArray, errors: dict[str, str]) -> None:
    """Run the user's estimators over the rows."""
    for index, (name, estimator) in enumerate(design.estimators.items(), 1):
        if isinstance(estimator, str):
            continue
        for sample, fields in zip(samples, out[:, index], strict=True):
            try:
                answer = estimator(sample.copy())
                if isinstance(answer, FitResult):
                    fields[:] = _fields(design, answer)[0]
                    continue
            except (ValueError, ArithmeticError, RuntimeError) as error:
                errors.setdefault(name, f"{type(error).__name__}: {error}")
                fields[:] = _without_estimate(RAISED)
            else:
                fields[:] = _as_fields(answer, name)


def run_task(design: Design, task: Task) -> Fits:
    """Simulate and fit on the calling thread. A slow task returns only its first replicates."""
    began = time.perf_counter()
    row, column = divmod(task.cell, len(design.nobs))
    q, nobs = design.q[row], design.nobs[column]
    values = np.full((task.stop - task.start, len(design.names), len(FIELDS)), math.nan)
    errors: dict[str, str] = {}
    done, seconds, most = 0, 0.0, max(_BLOCK // nobs, 1)
    with set_workers(1):
        while done < len(values) and seconds < _PATIENCE:
            # With the user's code, blocks start small and double, to look at the clock in time.
            block = values[done : done + (most if design.compiled else min(done + 1, most))]
            samples = _samples(design, q, nobs, task.start + done, task.start + done + len(block))
            _fit_all(design, samples, block)
            _fit_each(design, samples, block, errors)
            done, seconds = done + len(block), time.perf_counter() - began
    return Fits(values[:done], errors, seconds)


@cache
def warm_up() -> None:
    """Compile on the caller's thread, which Ctrl-C can stop, and once for all local workers."""
    settings = make_settings(resolution=None, estimator="adjusted")
    design = Design(
        settings,
        q=(1.5,),
        nobs=(700,),
        replicates=1,
        alpha=0.05,
        seed=0,
        sampler=None,
        estimators={},
    )
    run_task(design, Task(cell=0, start=0, stop=1))
