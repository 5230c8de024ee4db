"""Alpha and temperature by maximum likelihood, from scores and the choices made among them.

Option i is chosen with the probability p_i = entmax(scores / temperature, alpha)_i, and the
log-likelihood is the sum of log p over the choices. Above alpha = 1 an option can have no
probability at all, so a search begins below 1 and follows the likelihood's ridge from there.

For the test of fit, each row's options are laid end to end by falling score, with lengths p. A
point drawn uniformly within the chosen option is then uniform on [0, 1] if the model holds.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Self, cast

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from .._core import BoolArray, FloatArray
from .._core.arrays import as_float, read_only
from .._core.checks import FitError, held_parameters
from ..engine.likelihood import Likelihood, Parameter, Space
from ..engine.maximum import maximise
from ..results.checks import DISTANCES, uniform_distance
from ..results.methods import Account
from ..results.plots import add_legend, get_axes
from ..results.report import Estimate
from ..results.result import ModelResult
from .weights import ScoreRows, as_labels, as_scores, for_all_rows, solve

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_NAMES = ("alpha", "temperature")
_ALPHAS = (0.01, 20.0)
_WIDEST = 1e100  # The temperature stays within this factor of a typical gap between scores.
_DENSE_ALPHA = 0.9  # Below 1 no choice is impossible, which makes a safe first stage.
_BINS = 20


class _Choices(Likelihood):
    """Each option's score less the best in its row, in units of `unit`, and the one chosen."""

    statistics = tuple(DISTANCES)
    smooth = False  # The likelihood has a cusp wherever an option joins the support.

    def __init__(self, gaps: FloatArray, labels: NDArray[np.intp], unit: float) -> None:
        self.gaps, self.chosen, self.unit = gaps, (np.arange(labels.size), labels), unit
        self.weights = np.ones(labels.size)
        self.step = min(0.3 / math.sqrt(labels.size), 0.02)  # This spans many cusps.
        temperature = Parameter.positive("temperature", unit, (unit / _WIDEST, unit * _WIDEST))
        self.space = Space([Parameter.positive("alpha", within=_ALPHAS), temperature])

    def probabilities(self, alpha: float, temperature: float) -> FloatArray:
        return solve(self.gaps, for_all_rows(alpha), 1.0, temperature / self.unit)[0]

    def terms(self, values: FloatArray) -> FloatArray:
        return np.log([self.probabilities(*each)[self.chosen] for each in values.tolist()])

    def feasible(self, point: FloatArray, free: BoolArray) -> FloatArray:
        """Raise the temperature, or else lower alpha, until every choice has some weight."""
        step = np.array([0.0, 0.5] if free[1] else [-0.5, 0.0])
        while free.any() and abs(point).max() < math.log(_WIDEST):
            if self.total(point[None])[0] > -math.inf:
                break
            point = point + step
        return point

    def starts(self, alpha: float = _DENSE_ALPHA) -> Iterator[tuple[float, float]]:
        """Fit the temperature at a safe alpha, and follow the likelihood's ridge to `alpha`.

        A weight p responds to its score as p^(2-alpha) / temperature, so on the ridge the log
        temperature rises by about the mean of -log p for each unit of alpha.
        """
        dense = maximise(self, {"alpha": _DENSE_ALPHA}, [(_DENSE_ALPHA, self.unit)])
        rise = -dense.llf / self.count * (alpha - _DENSE_ALPHA)
        yield alpha, dense.values[1] * math.exp(rise)

    def distance(self, statistic: str, values: FloatArray, generator: Generator) -> float:
        """Measure the randomised positions of the choices against the uniform law."""
        weights, own = self.probabilities(*values), self.gaps[self.chosen][:, None]
        before = weights.sum(axis=1, where=self.gaps > own)
        tied = weights.sum(axis=1, where=self.gaps == own)
        return uniform_distance(statistic, before + generator.random(before.size) * tied)

    def simulate(self, values: FloatArray, generator: Generator) -> Self:
        other = self.reweighted(self.weights)
        drawn = generator.multinomial(1, self.probabilities(*values))
        other.chosen = self.chosen[0], drawn.argmax(axis=1)
        return other


class EntmaxResult(ModelResult):
    """What `fit_entmax` found. It has the methods of every likelihood fit.

    Attributes
    ----------
    alpha, temperature : float
        The choices are most likely under ``entmax(scores / temperature, alpha)``.
    status : str
        "ok", or "alpha_limit" if alpha ended at 0.01 or 20, the limits of the search. A side of
        an interval on which the data sets no limit is 0 or inf.

    Notes
    -----
    `to_dict` has alpha as "entmax_alpha", since its "alpha" is one minus the coverage.

    Examples
    --------
    >>> from qfit.learning import fit_entmax
    >>> res = fit_entmax([[1.0, 0.0]] * 4, [0, 0, 0, 1], fixed={"alpha": 2})
    >>> round(res.temperature, 3)
    2.0
    """

    def _title(self) -> str:
        return f"Entmax fit by maximum likelihood to {self.nobs:,} choices"

    def _model_account(self) -> Account:
        yield f"Entmax of scores / temperature is fitted to {self.nobs:,} choices.", "Peters 2019"

    def _keyed_estimates(self, alpha: float) -> dict[str, Estimate]:
        # In a record, the key "alpha" is one minus the coverage.
        estimates = super()._keyed_estimates(alpha)
        return {"entmax_alpha": estimates.pop("alpha"), **estimates}

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the share of options chosen against their fitted weight, in equal bins of weight.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        Axes

        Examples
        --------
        >>> from qfit.learning import fit_entmax
        >>> ax = fit_entmax([[1.0, 0.0]] * 4, [0, 0, 0, 1], fixed={"alpha": 2}).plot()
        """
        ax, choices = get_axes(ax), cast(_Choices, self.fit.best.likelihood)
        weights = choices.probabilities(*self.params)
        bins = np.minimum(_BINS * weights, _BINS - 1).astype(np.intp)
        counted = bins.ravel(), bins[choices.chosen]
        offered, chosen = (np.bincount(each, minlength=_BINS) for each in counted)
        used = offered > 0
        mean = np.bincount(bins.ravel(), weights.ravel(), _BINS)[used] / offered[used]
        errors = 2 * np.sqrt(abs(mean * (1 - mean)) / offered[used])
        share = chosen[used] / offered[used]
        label = f"alpha = {self.alpha:.3g}, temperature = {self.temperature:.3g}"
        ax.plot([0, 1], [0, 1], color="0.6", label=label)
        ax.errorbar(mean, share, errors, fmt="o", label="observed ± 2 standard errors")
        ax.set(xlabel="fitted probability", ylabel="share chosen", ylim=(-0.03, 1.03))
        add_legend(ax)
        return ax


def _read_choices(scores: ArrayLike, choices: ArrayLike, axis: int) -> _Choices:
    rows = ScoreRows(as_float(as_scores(scores, "scores"), "scores"), axis, "scores", scores)
    labels, top = as_labels(choices, rows, "choices"), rows.matrix.max(axis=1, keepdims=True)
    if not np.isfinite(top).all():
        raise ValueError("a row of scores holds NaN or +inf, or is all masked; drop it")
    gaps = rows.matrix - top
    if np.isinf(gaps[np.arange(len(labels)), labels]).any():
        raise ValueError("a choice names a masked option; unmask it or drop that row")
    # The runners-up set the unit, as scores far behind may be stand-ins for -inf.
    seconds = np.max(gaps, axis=1, where=gaps < 0, initial=-math.inf)
    if not np.isfinite(seconds).any():
        raise FitError("no row has two different scores, so the choices say nothing about them")
    unit = -float(np.median(seconds[seconds > -math.inf]))
    with np.errstate(over="ignore"):
        return _Choices(read_only(gaps / unit), labels, unit)


def fit_entmax(
    scores: ArrayLike,
    choices: ArrayLike,
    *,
    fixed: Mapping[str, float] | None = None,
    axis: int = -1,
) -> EntmaxResult:
    """Fit alpha and temperature by maximum likelihood to choices drawn from entmax weights.

    Parameters
    ----------
    scores : array_like
        The options' scores, a row for each choice; -inf masks an option that was not on offer.
    choices : array_like
        The position of the option chosen in each row. Pandas and xarray objects are paired with
        `scores` by their labels.
    fixed : dict, optional
        Holds "alpha" or "temperature" at a value. ``{"alpha": 1}`` is the temperature scaling
        of a softmax.
    axis : int
        The axis of the options.

    Returns
    -------
    EntmaxResult

    Raises
    ------
    FitError
        If every choice has the best score, or higher scores are not chosen more often.

    Examples
    --------
    >>> import numpy as np, qfit
    >>> rng = np.random.default_rng(0)
    >>> scores = rng.normal(size=(10_000, 5))
    >>> choices = rng.multinomial(1, qfit.entmax(scores / 2, 1.5)).argmax(axis=1)
    >>> qfit.learning.fit_entmax(scores, choices).params.round(1)
    array([1.5, 1.9])
    """
    held = held_parameters(fixed, _NAMES)
    if held.get("alpha", 1) > _ALPHAS[1]:
        raise ValueError(f"alpha can be fixed at {_ALPHAS[1]:g} at most; got {held['alpha']}")
    data = _read_choices(scores, choices, axis)
    alpha = data.space.parameters[0].check(held.get("alpha", _DENSE_ALPHA))
    if "temperature" in held:
        best = maximise(data, held, [(alpha, held["temperature"])])
    else:
        if not data.gaps[data.chosen].any():
            raise FitError("every choice has the best score, so the temperature would be 0; fix it")
        if not held and data.gaps.shape[1] == 2 and np.ptp(data.gaps.min(axis=1)) < 1e-9:
            raise FitError("one pair of scores cannot tell alpha from temperature; fix one of them")
        best = maximise(data, held, data.starts(alpha))
        at_random = -np.log(np.isfinite(data.gaps).sum(axis=1)).sum()
        if -math.inf < best.llf < at_random + 1e-6:
            raise FitError(
                "higher scores are not chosen more often; if these are costs, negate them"
            )
    if best.llf == -math.inf:
        raise FitError(f"a choice is impossible with fixed={fixed}; lower alpha or free the rest")
    return EntmaxResult(best, "Entmax")
