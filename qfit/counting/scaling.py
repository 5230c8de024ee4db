"""Finite-size scaling: the class of growth and the exponent, averaged over the laws in `laws`.

Each law is a regression y = X b + noise, with standard normal priors on b. Whiten it by the noise's
correlations, and let X = U D V' and z = U'y. For noise of size s the evidence is then

    -2 log p(y) = sum log(d^2 + s^2) + sum z^2 / (d^2 + s^2) + |y - U z|^2 / s^2 + (n - k) log s^2,

and b is normal with the mean V d z / (d^2 + s^2) and the covariance V s^2 / (d^2 + s^2) V'. So one
decomposition serves a whole grid of s. The evidence weighs the laws, and the estimate of rho is
the median of the mixture of their normal posteriors.

A power law with rho = 0 is bounded, or logarithmic if it has a logarithm. Its evidence is that of
the power law, times the posterior density of rho at 0 over the prior's (Savage and Dickey's ratio).

`python -m validation.studies.counting` shows what each constant here does to the error rates.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtr, ndtri

from .._core import FloatArray, IntArray
from .._runtime import optimize
from ..results.plots import thin
from ..results.report import Estimate, critical_value
from .laws import make_laws
from .table import FEWEST_SIZES, CountTable

SLOWER = ("bounded", "logarithmic")
FASTER = ("stretched", "exponential", "superexponential")

_BINS = 28  # Longer tables are pooled, so that each scale of N has about the same say.
_SURE = 0.9  # A class is named if it has this posterior probability.
_VISIBLE = 0.07  # A leading term counts if it gives at least this share of the mean slope.
_REMAINDER = 0.15  # An extrapolation errs by this share of its length, however well a law fits.
_DEPARTURE = 4.0  # Noise that fades or is correlated must gain this much in log evidence for each.
_STEEPEST = 4  # The noise falls as N^-g, for g from -1/2 to this in steps of 1/2.
# Correlated noise has this length in log N, which makes it all but a random walk, and this share of
# independent noise.
_MEMORY, _NUGGET = 3.0, 1e-4
# These are the sizes of the noise over the slope. No series is trusted beyond single precision.
_NOISES = np.geomspace(np.finfo(np.float32).eps, 1, 40)


def _shares(log_weights: FloatArray) -> FloatArray:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


class NormalMixture:
    """A mixture of normal laws."""

    def __init__(self, log_weights: FloatArray, means: FloatArray, errors: FloatArray) -> None:
        kept = _shares(log_weights) > np.finfo(np.float32).eps  # The others would only cost time.
        self.weights = _shares(log_weights[kept])
        self.means, self.errors = means[kept], errors[kept]

    def cdf(self, value: float) -> float:
        return float(self.weights @ ndtr((value - self.means) / self.errors))

    def quantile(self, share: float) -> float:
        # It lies between the least and the greatest of the parts' own quantiles.
        parts = self.means + self.errors * (ndtri(share) + np.array([[-1], [1]]))
        return optimize.brentq(lambda value: self.cdf(value) - share, parts.min(), parts.max())


class Regressions:
    """A stack of whitened regressions. Results have a row for each, and a column for each noise."""

    def __init__(self, designs: FloatArray, y: FloatArray, noises: FloatArray) -> None:
        u, d, self._axes = np.linalg.svd(designs, full_matrices=False)
        z = (y[..., None, :] @ u)[:, 0]
        rest = np.sum((y - (u @ z[..., None])[..., 0]) ** 2, -1, keepdims=True)
        self._inverse = 1 / (d[..., None] ** 2 + noises**2)
        self._effects, self._noises = d * z, noises
        misfit = self._over_axes(z * z) + rest / noises**2
        spare = y.shape[-1] - d.shape[-1]
        self.evidence = (np.log(self._inverse).sum(1) - misfit) / 2 - spare * np.log(noises)

    def _over_axes(self, values: FloatArray) -> FloatArray:
        return (values[:, None] @ self._inverse)[:, 0]

    def posterior(self, contrast: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the mean and the error of a linear function of each regression's coefficients."""
        along = (self._axes @ contrast[..., None])[..., 0]
        # With fewer sizes than terms, some combinations keep their prior variance.
        unseen = np.sum((contrast - (along[:, None] @ self._axes)[:, 0]) ** 2, -1, keepdims=True)
        variances = self._over_axes(along**2) * self._noises**2 + unseen
        return self._over_axes(along * self._effects), np.sqrt(variances + np.finfo(float).tiny)


class SizeBins(NamedTuple):
    """The counts pooled in bins of x = log(N / largest N), with y = log W less its last value."""

    starts: IntArray  # each bin's first row
    x: FloatArray
    spread: FloatArray  # the standard deviation of x in each bin
    y: FloatArray
    weights: FloatArray

    @classmethod
    def of(cls, data: CountTable) -> "SizeBins":
        x, starts = np.log(data.sizes) - np.log(data.sizes[-1]), np.arange(data.sizes.size)
        weights = np.ones(x.size) if data.log_se is None else (data.log_se[-1] / data.log_se) ** 2
        if x.size > _BINS:
            # A few cuts by rank keep repeats of one size apart, so that their scatter still shows.
            edges = np.searchsorted(x, np.linspace(x[0], 0, _BINS, endpoint=False))
            starts = np.union1d(edges, thin(x.size, _BINS // 4)[:-1])
        totals = np.add.reduceat(weights, starts)
        centres, y = (np.add.reduceat(weights * v, starts) / totals for v in (x, data.log_w))
        squares = weights * (x - centres.repeat(np.diff(starts, append=x.size))) ** 2
        spread = np.sqrt(np.add.reduceat(squares, starts) / totals)
        return cls(starts, centres, spread, y - y[-1], totals)


class NoiseModels:
    """The models of the noise, from the plainest to one that trusts only the upper sizes.

    The noise is independent, or correlated as exp(-distance / length), and falls as a power of N.
    """

    def __init__(self, bins: SizeBins, cumulative: bool, stated: bool) -> None:
        x, independent = bins.x, np.diag(bins.weights[-1] / bins.weights)
        correlated = np.exp(-np.abs(x[:, None] - x) / _MEMORY) + _NUGGET * independent
        kinds = {"independent": independent, "correlated": correlated}
        names = ["correlated"] if cumulative else ["independent"] if stated else list(kinds)
        # The steps of a cumulative count fade only as its square root grows.
        powers = np.arange(-1, 2 * _STEEPEST + 1) / (4 if cumulative else 2)
        fadings = [0] if stated else sorted(powers, key=abs)
        limit = -math.log(np.finfo(float).eps)
        factors = np.exp(np.outer(fadings, x).clip(-limit, limit))[:, None]
        inverses = np.linalg.inv(np.linalg.cholesky([kinds[name] for name in names]))
        self.whiteners = (inverses[:, None] * factors).reshape(-1, x.size, x.size)
        departures = np.sign(np.indices((len(names), len(fadings)))).sum(0).ravel()
        jacobians = np.log(self.whiteners.diagonal(0, 1, 2)).sum(1)
        self.log_priors = jacobians - (0 if cumulative else _DEPARTURE * departures)
        sizes = [f"relative size as N^{-g:g}" if g else "equal relative size" for g in fadings]
        self.words = [f"{name}, of {size}" for name in names for size in sizes]


class WeighedLaws(NamedTuple):
    """All laws under one model of noise, with a row for each and a column for each noise's size."""

    noise: int  # the model's place among the `NoiseModels`
    fits: Regressions
    lead: FloatArray  # rho, or for a faster law the rise of its slope
    error: FloatArray
    growing: FloatArray  # the log weight of the law with a leading term that counts
    level: FloatArray  # that of a power law without one; -inf for a faster law
    total: FloatArray


class LawSearch:
    """The laws at the pooled sizes, ready to be weighed under any model of the noise.

    `stated` is the size of stated errors. If the count is `slow`, it cannot outgrow N.
    """

    def __init__(self, bins: SizeBins, start: float, stated: float | None, slow: bool) -> None:
        x, y = bins.x, bins.y
        self.y, self.mean_slope = y, np.ptp(y) / np.ptp(x)
        upper = np.ptp(y[x >= x[x <= x[0] / 2][-1]]) / (-x[0] / 2)
        self.slope = slope = max(self.mean_slope, upper, 1.0)
        # Differences over a small step give each term's slope at `start` and at the largest size.
        h = np.finfo(float).eps ** 0.25
        # A law's mean over a bin is, to the second order, that at one deviation on either side.
        nodes = np.hstack([start - h, start + h, -h, 0, h, x - bins.spread, x + bins.spread])
        laws = [law for law in make_laws(nodes, x[0], slope) if not (slow and law.growth in FASTER)]
        self.laws = [law for law in laws for _ in law.designs]
        probes, below, above = np.split(np.vstack([law.designs for law in laws]), [5, -x.size], 1)
        self.designs = (below + above) / 2
        self.before, self.now = (probes[:, [1, 4]] - probes[:, [0, 2]]).swapaxes(0, 1) / (2 * h)
        self.fast = np.array([[law.growth in FASTER] for law in self.laws])
        bends = np.diff(probes[:, 2:, 1], 2) / h**2
        self.leading = np.where(self.fast, bends, slope) * (np.arange(probes.shape[2]) == 1)
        self.noises, odds = slope * _NOISES, np.ones(_NOISES.size)
        if stated:  # The stated size of the noise is as likely as all others together.
            self.noises, odds = np.r_[self.noises, stated], np.r_[odds, odds.size]
        self.log_priors = np.log(np.outer([w.prior / len(w.designs) for w in self.laws], odds))

    def weigh(self, models: NoiseModels, noise: int) -> WeighedLaws:
        whitener = models.whiteners[noise]
        fits = Regressions(whitener @ self.designs, whitener @ self.y, self.noises)
        (lead, error), (last, _) = fits.posterior(self.leading), fits.posterior(self.before)
        # Rounding errors neither fade nor cancel as noise does, so the least noise is added in.
        remainder = ~self.fast * _REMAINDER * (lead - last)
        error = np.sqrt(error**2 + remainder**2 + self.noises[0] ** 2)
        score = fits.evidence + self.log_priors + models.log_priors[noise]
        visible = (lead - _VISIBLE * self.mean_slope) / error
        at_zero = np.log(self.slope / error / 2) - (lead / error) ** 2 / 2
        level = np.where(self.fast, -np.inf, score + np.logaddexp(log_ndtr(-visible), at_zero))
        growing = score + log_ndtr(visible)
        return WeighedLaws(noise, fits, lead, error, growing, level, np.logaddexp(growing, level))

    def run(self, models: NoiseModels) -> WeighedLaws:
        """Take turns: weigh the laws under a model of noise, and the models under the best law."""
        whiteners, found, choice = models.whiteners, dict[int, WeighedLaws](), 0
        while choice not in found:
            found[choice] = self.weigh(models, choice)
            design = self.designs[found[choice].total.max(1).argmax()]
            trials = Regressions(whiteners @ design, whiteners @ self.y, self.noises)
            choice = int(np.argmax(trials.evidence.max(1) + models.log_priors))
        return max(found.values(), key=lambda each: each.total.max())


class Scaling:
    """The posterior of the laws, given a table of counts.

    `classes` are the fewest that together are `_SURE`, from the slowest to the fastest. `model` and
    `corrections` describe the best power law.
    """

    def __init__(self, data: CountTable, cumulative: bool) -> None:
        self._bins = bins = SizeBins.of(data)
        self.smallest, vocabulary = data.sizes[0], cumulative and data.looks_cumulative()
        # The largest sizes are those of the last doubling, or the last few if it holds too few.
        doublings = np.round(bins.x / math.log(2), 9)
        self._top = doublings >= min(-1, np.unique(doublings)[-FEWEST_SIZES:][0])
        self.largest = data.sizes[bins.starts[self._top][0]], data.sizes[-1]
        errors = None if cumulative else data.log_se
        stated = None if errors is None else errors[-1] / math.sqrt(bins.weights[-1])
        self._search = search = LawSearch(bins, bins.x[self._top][0], stated, vocabulary)
        models = NoiseModels(bins, cumulative, bool(stated))
        self._found = found = search.run(models)

        self.rounding = float(search.noises[0])  # the least error of a slope
        shares = _shares(found.total.max(0))  # of each size of the noise
        self.as_stated, self.noise = shares.argmax() == _NOISES.size, models.words[found.noise]
        size = search.noises[-1] if self.as_stated else np.exp(shares @ np.log(search.noises))
        self._whitener = models.whiteners[found.noise] / size
        if stated:
            self.noise = "as stated" if self.as_stated else "as stated, rescaled to the scatter"

        growths, slow = np.array([law.growth for law in search.laws]), ~search.fast[:, 0]
        named = [np.where(slow, "power", growths), np.where(growths == "power", "bounded", growths)]
        self.classes = _likeliest(np.concatenate(named), np.vstack([found.growing, found.level]))
        powers = found.growing[slow]
        if found.noise and not cumulative:
            powers[0] -= _DEPARTURE / 2  # Such noise can hide corrections from the plain law.
        self._rho = NormalMixture(powers, found.lead[slow], found.error[slow])
        *_, self.model, self.corrections = search.laws[best := int(powers.max(1).argmax())]
        self._error = math.exp(_shares(powers[best]) @ np.log(found.error[best]))

    def _posterior(self, contrast: FloatArray) -> NormalMixture:
        return NormalMixture(self._found.total, *self._found.fits.posterior(contrast))

    @cached_property
    def trend(self) -> str:
        """A trend must be likelier than none, and the opposite one must be ruled out."""
        change = self._posterior(self._search.now - self._search.before)
        rises, falls = 1 - change.cdf(self.rounding), change.cdf(-self.rounding)
        moves = max(rises, falls) > 1 / 2 and min(rises, falls) < 1 - _SURE
        return "steady" if not moves else "rising" if rises > falls else "falling"

    def exponent(self, alpha: float) -> Estimate[float]:
        """Return rho, should the growth be a power law. Its error is that of the best law."""
        median, low, high = (max(self._rho.quantile(p), 0) for p in (0.5, alpha / 2, 1 - alpha / 2))
        return Estimate(median, self._error, low, high)

    def local_rho(self, alpha: float) -> Estimate[float]:
        """Return the slope of the line through the largest sizes, by generalised least squares.

        Its interval also spans the slope of the fitted curve at both ends of those sizes.
        """
        x, y, root = self._bins.x, self._bins.y, np.linalg.inv(self._whitener)[self._top]
        whitener = np.linalg.inv(np.linalg.cholesky(root @ root.T))
        influence = np.linalg.pinv(whitener @ np.vander(x[self._top], 2))[0]
        value, error = float(influence @ whitener @ y[self._top]), math.hypot(*influence)
        margin = float(critical_value(alpha, None if self.as_stated else x.size - 2)) * error
        slopes = map(self._posterior, (self._search.before, self._search.now))
        ends = value, *(float(each.weights @ each.means) for each in slopes)
        return Estimate(value, error, min(ends) - margin, max(ends) + margin)

    def error_of(self, influence: FloatArray) -> tuple[float, int]:
        """Return the standard error of a weighted sum of the rows' log W, and its freedom."""
        pooled = np.add.reduceat(influence, self._bins.starts)
        return float(np.linalg.norm(np.linalg.solve(self._whitener.T, pooled))), pooled.size - 2


def _likeliest(classes: NDArray[np.str_], log_weights: FloatArray) -> tuple[str, ...]:
    """Return the fewest classes that together are `_SURE`, given each row's class."""
    names = np.array([*SLOWER, "power", *FASTER])
    shares = (classes == names[:, None]) @ _shares(log_weights).sum(1)
    order = np.argsort(-shares)
    enough = np.searchsorted(np.cumsum(shares[order]), _SURE) + 1
    return tuple(names[np.sort(order[:enough])].tolist())
