"""A fit of counts against its data: by distances, and against rivals."""

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from ..._arrays import FloatArray, Seed, read_only
from ..._checks import one_of, whole_number
from ..._kernels.discrete.ascent import climb
from ..._kernels.discrete.law import SF
from ..._kernels.engine.outcome import Outcome
from ..._kernels.inference.adequacy import MOST_CHECKED, moves, probability_distance
from ...engine import Maximum, maximise
from ...engine.covariance import CovType, Sandwich
from ...engine.sandwich import sandwich
from ...likelihood.discrete_law import evaluate
from ...results.adequacy import Misfit
from ...results.estimate import two_sided_pvalue
from .likelihood import DiscreteLikelihood
from .rivals import RivalFit
from .tally import Tally

if TYPE_CHECKING:
    import pandas as pd

    from ...inference.goodness import GoodnessOfFitResult

FAMILY = "discrete_qexponential"
_FLOOR = 1e-300  # of a tail's probability, whose log a statistic takes
_SAME = 0.01  # log-likelihoods closer than this differ by no more than a search allows


def _survival(tail: Tally, q: float, scale: float) -> FloatArray:
    """Return the probabilities of reaching each value, and of exceeding it, in two rows."""
    return evaluate(SF, np.stack([tail.values - 1, tail.values]), q, scale)


def misfit(best: Maximum, likelihood: DiscreteLikelihood) -> Misfit:
    tail, size = likelihood.tally, likelihood.count
    lower, upper = 1 - _survival(tail, *best.values)
    crossings = size
    if likelihood.series is not None:
        levels = likelihood.levels(-(-likelihood.series.size // MOST_CHECKED))
        crossings = moves(read_only(levels), float(levels.mean()), float(levels.std()) or 1.0)
        crossings *= size / levels.size
    distance = probability_distance(lower, upper, tail.weights)
    return Misfit(np.array([distance]), np.array([size]), np.array([crossings]), len(best.held))


def goodness_of_fit(
    best: Maximum, tail: Tally, statistic: str, n_mc_samples: int, rng: Seed
) -> "GoodnessOfFitResult":
    from ..._kernels.inference.distances import distance
    from ...inference.goodness import STATISTICS, GoodnessOfFitResult
    from ...inference.replicates import MOST_REPLICATES, tally_failures

    code, _ = STATISTICS[one_of(statistic, "statistic", STATISTICS)]
    count = whole_number(n_mc_samples, "n_mc_samples", most=MOST_REPLICATES)
    generator, (q, scale) = np.random.default_rng(rng), best.values

    def measure(sample: Tally, q: float, scale: float) -> float:
        above = _survival(sample, q, scale)
        lower, upper = (np.maximum([1 - side, side], _FLOOR) for side in above)
        below = np.append(0.0, sample.weights.cumsum() / sample.total)
        return distance(code, lower, upper, below, sample.total)

    null, outcomes = np.full(count, math.nan), np.full(count, Outcome.TOO_FEW)
    for i in range(count):
        sample = Tally.drawn(round(tail.total), q, scale, generator)
        if sample.values.size <= max(best.free.sum(), 1):
            continue
        if best.held:
            fit = maximise(DiscreteLikelihood(sample, 0.0), best.held, [best.values])
            null[i] = measure(sample, *fit.values)
        else:
            null[i] = measure(sample, *climb(*sample)[:2])
        outcomes[i] = Outcome.CONVERGED
    observed = measure(tail, q, scale)
    return GoodnessOfFitResult(statistic, observed, null, tally_failures(outcomes), FAMILY, None)


def _vuong(
    gains: FloatArray, likelihood: DiscreteLikelihood, robust: Sandwich | None
) -> dict[str, float | str]:
    gains = gains / max(np.abs(gains).max(), 1.0)  # the square of a huge count's would overflow
    total = gains @ likelihood.weights
    centred = gains - total / likelihood.count
    deviation, df = math.sqrt(centred**2 @ likelihood.weights), None
    if deviation < 2 * _SAME and abs(total) < _SAME:
        return {"vuong": 0.0, "pvalue": 1.0, "test": "same law"}
    if robust:
        found = sandwich(
            None,
            centred[None, likelihood.rows],
            CovType(robust.kind),
            weights=likelihood.frequencies,
            clusters=robust.clusters,
            least_lags=robust.maxlags[0],
        )
        deviation, df = deviation * found.widening(0)[0], found.df
    z = np.array([total]) / deviation
    return {"vuong": z[0], "pvalue": two_sided_pvalue(z, df)[0], "test": "Vuong"}


def comparison(
    best: Maximum,
    likelihood: DiscreteLikelihood,
    robust: Sandwich | None,
    rivals: Mapping[str, RivalFit],
    nested: Mapping[str, Callable[[], float]],
) -> "pd.DataFrame":
    """Return the table of `compare`. `nested` has the p-values of the law's own special cases."""
    from ...inference.comparison import ranked

    own, params = likelihood.terms(best.values[None])[0], tuple(best.values.tolist())
    table: dict[str, dict[str, object]] = {
        FAMILY: {"llf": best.llf, "n_params": int(best.free.sum()), "test": ""}
        | {"status": best.status, "params": params}
    }
    for name, rival in rivals.items():
        llf = float(rival.terms @ likelihood.weights)
        row = table[name] = {"llf": llf, "n_params": len(rival.params), "test": ""}
        row |= {"status": rival.status, "params": rival.params}
        if not math.isfinite(llf):
            row["status"] = "outside_support" if llf < 0 else "no_estimate"
            continue
        row |= _vuong(own - rival.terms, likelihood, robust)
        if name in nested:
            row |= {"pvalue": nested[name](), "test": "likelihood ratio"}
    return ranked(table)
