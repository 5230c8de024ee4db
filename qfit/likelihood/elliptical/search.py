"""The estimate: the best interior maximum, or the uniform limit if that is higher."""

import math
from typing import NamedTuple

from ..._kernels.engine.outcome import Outcome
from ...engine.outcomes import failure
from .ascent import ascend
from .base import EllipticalLikelihood, Solution, best_interior

_ROUNDING_EACH = 1e-10  # of a row's log-likelihood; the uniform limit wins a tie
_PLAINLY_HIGHER = 1e-4  # a stalled run this far above the best shows that it is not the maximum


class Search(NamedTuple):
    """The estimate, and the solution from each start."""

    best: Solution
    solutions: list[Solution]


def search(likelihood: EllipticalLikelihood, held_k: float | None = None) -> Search:
    """Run the optimiser from each of the model's starts; raise `FitError` if no run succeeds."""
    if held_k is not None and held_k <= -1 / likelihood.dim:
        limit = likelihood.uniform_limit(likelihood.least_squares().nuisance, -math.inf)
        if limit is None:
            raise failure(Outcome.STALLED)
        return Search(limit, [])

    found: list[Solution] = []
    for start in likelihood.starts(held_k, found):
        found.append(ascend(likelihood, start, free=held_k is None))
    best = best_interior(found)
    boundaries = (Outcome.UNIFORM, Outcome.COLLAPSED)
    telling = next((end for end in found if end.outcome in boundaries), found[0])
    if held_k is None and best and likelihood.is_coarse and best.point.k > 0:
        return Search(best, found)  # the uniform limit cannot win, and would cost a whole fit
    if held_k is None and best:
        floor = best.llf - _ROUNDING_EACH * likelihood.count
        best = likelihood.uniform_limit(best.point.nuisance, floor) or best
    elif held_k is None and telling.outcome == Outcome.UNIFORM:
        best = likelihood.uniform_limit(telling.point.nuisance, -math.inf)

    if best is None and telling.outcome == Outcome.UNIFORM:  # a limit that could not be reached
        raise failure(Outcome.FLAT)
    if best is None:
        collapsed = telling.outcome == Outcome.COLLAPSED
        raise failure(telling.outcome, likelihood.collapse_message if collapsed else None)
    if any(
        end.outcome == Outcome.STALLED and end.llf > best.llf + _PLAINLY_HIGHER for end in found
    ):
        raise failure(Outcome.STALLED)
    return Search(best, found)
