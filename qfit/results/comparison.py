"""The test that several fits share one q.

With D_i(q) the statistic of fit i against q, the test's statistic is the least sum of D_i(q) over
q. For k independent fits it is chi-squared with k - 1 degrees of freedom. Robust errors are
themselves estimates, and then it is read as Welch's F, as in statsmodels' `anova_generic`.

If the series were observed together, the errors of their estimates are correlated. To first order
each error is the sum of its observations' influences. So two errors are correlated as the two
series of influences are, when laid side by side by position: at the same position for independent
values, within the bandwidth for dependent ones, and within a cluster for clusters.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

from .._core import FloatArray, IntArray
from .._core.checks import one_of
from .._runtime import optimize
from ..engine.maximum import crossing
from ..engine.sandwich import ratio_pvalue
from . import report
from .fit import Fit
from .methods import Account
from .report import Estimate, Record, Report, Summary, critical_value
from .result import LikelihoodResult

_MOST_CELLS = 1 << 24  # Beyond this many influences in all, neighbours are summed.
_MOST_SCREENED = 100  # This many fits show whether the series were observed together.
_EVIDENT = 2.33  # A normal deviate exceeds this with a chance of 1%.
# Neighbours' influences correlate by about 1 / sqrt(n) for independent values, and by nearly 1 for
# sorted ones. This lies halfway.
_SORTED = 0.5
# Up to this size a series often lacks a burst. validation/studies/differences.py has both cases.
_SHORT = 1000.0
_VAST = 1e6  # A distance in q, or the root of a statistic, that stands for infinity in a search.
_TOLERANCE = 1e-3  # The common q is found to this share of the best fit's error.
_SAME = 1e-9  # A variance below this share of its size for independent fits is rounding error.

Labelled = list[tuple[Hashable, LikelihoodResult]]  # Several may have the same label.


class Track(NamedTuple):
    """One fit's influences on q, where they lie, and over how many places they are dependent."""

    places: IntArray
    on_q: FloatArray
    band: int


def _track(fit: Fit, row: int) -> Track | None:
    """Return a fit's influences, unless it has none or its values have lost their order."""
    try:
        places, on_q, clusters = fit.influence(row)
    except ValueError:  # The values are censored or binned, or a spectrum.
        return None
    if not (np.isfinite(on_q).all() and on_q.any()):
        return None
    if clusters is not None:
        return Track(clusters, on_q, 1)
    band = 1 + int(fit.sandwich.maxlags[row]) if fit.sandwich else 1
    bounded = np.tanh(on_q / np.abs(on_q).mean())
    bounded -= bounded.mean()
    is_sorted = band == 1 and bounded[1:] @ bounded[:-1] > _SORTED * (bounded @ bounded)
    return None if is_sorted else Track(places, on_q, band)


def _directions(tracks: Sequence[Track | None]) -> FloatArray:
    """Return a unit vector for each track, whose products are the correlations of their sums.

    Products of moving sums have Bartlett's weights. A missing track gets zeros.
    """
    known = {row: track for row, track in enumerate(tracks) if track}
    span = 1 + max(track.places.max() for track in known.values())
    width = math.ceil(span * len(tracks) / _MOST_CELLS)
    window = math.ceil(np.median([track.band for track in known.values()]) / width)
    rows = np.zeros((len(tracks), math.ceil(span / width) + window))
    for row, (places, on_q, _) in known.items():
        rows[row] = np.bincount(places // width, on_q - on_q.mean(), rows.shape[1]).cumsum()
        rows[row, window:] -= rows[row, :-window].copy()
        rows[row] /= np.linalg.norm(rows[row]) or 1.0
    return rows


def _total_correlation(directions: FloatArray) -> float:
    """Return the sum of the correlations of all pairs."""
    return float((directions.sum(axis=0) ** 2).sum() - (directions**2).sum()) / 2


def _move_together(tracks: Sequence[Track]) -> bool:
    """Tell whether the correlations exceed chance, which gives each a variance of band / span."""
    variance = np.mean([track.band / (1 + np.ptp(track.places)) for track in tracks])
    chance = math.sqrt(math.comb(len(tracks), 2) * variance)
    return _total_correlation(_directions(tracks)) > _EVIDENT * chance


def _pairing(rows: Sequence[tuple[Fit, int]], paired: bool | None) -> FloatArray | None:
    """Return the `_directions` of these rows of fits, if they were observed together."""
    tracks = [_track(*row) for row in rows[:_MOST_SCREENED]]
    if len(known := [track for track in tracks if track]) < 2:
        if paired:
            raise ValueError(
                "paired=True needs fits with q > 0 of values in their order in time, not sorted,"
                " binned or censored"
            )
    elif paired or any(fit.overlapping for fit, _ in rows) or _move_together(known):
        return _directions(tracks + [_track(*row) for row in rows[_MOST_SCREENED:]])
    return None


def _minimum(
    function: Callable[[float], float], low: float, high: float, tolerance: float
) -> tuple[float, float]:
    found = optimize.minimize_scalar(function, bounds=(low, high), options={"xatol": tolerance})
    return float(found.x), float(found.fun)


class QComparison(Report):
    """Whether fits share one q, from `compare_q`.

    Attributes
    ----------
    statistic, df, pvalue : float
        The test that all share one q. `df` is the number of fits less one, or lower if paired.
    labels : list
        Of the fits that were compared. A batch's fits without an estimate are left out.
    q : ndarray
        Their estimates.
    paired : bool
        Whether the series were taken as observed together.

    Examples
    --------
    >>> import qfit
    >>> test = qfit.compare_q(qfit.fit(qfit.qgaussian(1.5).rvs((5000, 4), rng=0)))
    >>> test.df, round(test.common.value, 1)
    (3.0, 1.5)
    """

    _RECORDED = ("labels", "q", "statistic", "df", "pvalue", "paired", "notes")

    def __init__(self, results: Labelled, paired: bool | None) -> None:
        self._results = [result for _, result in results]
        df = self._each(lambda fit, _: fit.sandwich.df if fit.sandwich else math.inf)
        self._used = used = ~np.isnan(df + self._each(lambda fit, _: fit.estimates.llf))
        count = used.sum()
        if count < 2:
            raise ValueError(f"compare_q needs at least two fits with an estimate; got {count}")
        self.labels, self._df = list(compress(_row_labels(results), used)), df[used]
        self.q = self._gather(lambda fit, at: fit.estimates.params[:, at])
        self._se = self._gather(lambda fit, at: fit.errors[:, at])
        self._kinds = self._gather(lambda fit, _: fit.cov_types)
        self._ratios = self._gather(lambda fit, at: fit.error_ratio(at))
        # A robust error spans many plain ones, and that far out the likelihood's shape is no guide.
        self._by_wald = (self._kinds != "nonrobust").all() and np.isfinite(self._se).all()
        rows = [(each.fit, row) for each in self._results for row in range(each.fit.size)]
        self._directions = None if paired is False else _pairing(list(compress(rows, used)), paired)
        self.paired, self._raised = self._directions is not None, np.ones(self.q.size)
        low, high = self._bounds(1.0).T
        # Where q has no standard error, its interval stands in to weigh the fits.
        self._errors = np.where(np.isnan(self._se), np.fmin((high - low) / 2, _VAST), self._se)
        self._scale, self.df, self._common_scale = self._allow_for_pairing()
        noise = self._allow_for_robust_errors()
        self._common, self._least = self._find_common(np.nanmin(low), np.nanmax(high))
        self.statistic = self._least / self._scale if self._scale > _SAME else 0.0
        self._error_df = 1 / (3 * noise) if noise > _SAME else math.inf
        shrunk = self.statistic / (1 + 2 * (self.df - 1) * noise)
        self.pvalue = ratio_pvalue(shrunk, self.df, self._error_df)

    def _each(self, ask: Callable[[Fit, int], np.ndarray | float]) -> np.ndarray:
        """Join what each fit answers for its rows, given the index of its q."""
        fits = [result.fit for result in self._results]
        parts = [np.full(fit.size, ask(fit, fit.names.index("q"))) for fit in fits]
        return np.concatenate(parts or [np.empty(0)])

    def _gather(self, ask: Callable[[Fit, int], np.ndarray | float]) -> np.ndarray:
        return self._each(ask)[self._used]

    def _deviance(self, q: float) -> float:
        """Return the sum of the statistics against q, each scaled to its fit's covariance.

        Paired fits err alike, also in what calibration corrects, so theirs are plain.
        """
        if self._by_wald:
            return float((((q - self.q) / (self._se * self._raised)) ** 2).sum())
        each = self._gather(lambda fit, _: fit.least_ratio(q)[not self.paired])
        return float(np.fmin(each / (self._ratios * self._raised) ** 2, _VAST**2).sum())

    def _bounds(self, z: float) -> FloatArray:
        """Return where each of those statistics reaches z squared."""
        if self._by_wald:
            return self.q[:, None] + np.outer(self._se * self._raised, [-z, z])
        widened, fits = np.ones(self._used.size), [result.fit for result in self._results]
        widened[self._used] = z * self._ratios * self._raised
        parts = zip(fits, np.split(widened, np.cumsum([fit.size for fit in fits])), strict=False)
        found = [
            fit.widest_profile(fit.names.index("q"), own, not self.paired) for fit, own in parts
        ]
        return np.vstack(found)[self._used]

    def _allow_for_pairing(self) -> tuple[float, float, float]:
        """Return the statistic's scale and df, and the factor on the common q's variance.

        With R the correlations, and P the projection that removes the weighted mean, the statistic
        has the mean tr(P R) and the variance 2 tr((P R)^2). R itself may be too large to form.
        """
        size, rows = self.q.size, self._directions
        if rows is None:
            return 1.0, size - 1.0, 1.0
        weights, alone = 1 / self._errors / np.linalg.norm(1 / self._errors), ~rows.any(axis=1)
        pull = rows @ (weights @ rows) + alone * weights
        gram, shared = rows @ rows.T if size < rows.shape[1] else rows.T @ rows, weights @ pull
        mean, spread = size - shared, (gram**2).sum() + alone.sum() - 2 * pull @ pull + shared**2
        df = min(max(mean**2 / spread, 1.0), size - 1.0) if spread > _SAME else 1.0
        return float(mean / df), float(df), float(shared)

    def _allow_for_robust_errors(self) -> float:
        """Raise the errors of the lower q's, and return Welch's measure of their noise.

        A sample that lacks a burst has both a low q and a low error. So each robust variance is
        inflated at least as much as those of the higher q's are on average. In short series all
        may lack one, so there the lower q's get at least the margin of their own upper limits, or
        another's if they were too calm to show any dependence. A default variance is at least the
        plain one, so only the part beyond that is noisy.
        """
        size, order, weights = self.q.size, np.argsort(-self.q), self._errors**-2
        unshared = min(self._scale, 1.0) ** 2  # Paired series have the same bursts.
        higher = self._ratios.copy()
        higher[order[1:]] = np.sqrt((higher[order[:-1]] ** 2).cumsum() / np.arange(1, size))
        shortness = np.fmin(_SHORT / self._gather(lambda fit, _: fit.estimates.nobs), 1) ** 2
        margins, robust = self._gather(Fit.margin), self._df < math.inf
        margins = np.where(robust, margins, margins.max())
        margins **= shortness * (self.q < np.median(self.q))
        by_default = self._gather(lambda fit, _: fit.cov_asked == "auto")
        doubt = np.where(robust, 1.0, shortness * by_default * ("HAC" in self._kinds))
        self._raised += unshared * doubt * (np.fmax(higher / self._ratios, margins) - 1)
        noisy = np.where(by_default, 1 - np.fmax(self._ratios * self._raised, 1) ** -2, 1)
        shares = noisy * (1 - weights / weights.sum())
        return unshared * (shares**2 / self._df).sum() / (size**2 - 1)

    def _find_common(self, low: float, high: float) -> tuple[float, float]:
        """Search in 1 / (pole - q), which brings q = -inf within reach."""
        pole = max(high, -_VAST) + 1
        ends = 1 / (pole - low), 1.0
        tolerance = _TOLERANCE * min(self._errors.min(), ends[1] - ends[0])
        at, least = _minimum(lambda s: self._deviance(pole - 1 / s), *ends, max(tolerance, 1e-12))
        return float(pole - 1 / at), least

    @cached_property
    def common(self) -> Estimate[float]:
        """The one q that suits all the fits best, with its 95% interval."""
        return self.estimate("common")

    @cached_property
    def difference(self) -> Estimate[float]:
        """The first of two fits' q less the second's, with its 95% interval."""
        return self.estimate("difference")

    def estimate(
        self, name: Literal["common", "difference"], alpha: float = 0.05
    ) -> Estimate[float]:
        """Return the common q, or the difference of two, with its error and interval.

        Parameters
        ----------
        name : {"common", "difference"}
        alpha : float, default 0.05
            One minus the coverage. The difference's interval leaves out 0 where the test rejects.

        Returns
        -------
        Estimate
            Its `se` is NaN if a fit has none.
        """
        if one_of(name, "name", ("common", "difference")) == "common":
            return self._estimate_common(alpha)
        if len(self.q) != 2:
            raise ValueError(
                f"a difference needs two fits, and these are {len(self.q)}: pick two, as in"
                " compare_q(batch[0], batch[1])"
            )
        z = float(critical_value(alpha, self._error_df)) * math.sqrt(max(self._scale, _SAME))
        (first, second), (one, other) = self.q.tolist(), self._se.tolist()
        error = math.sqrt(max(one**2 + other**2 - 2 * self._mean_correlation * one * other, 0.0))
        return Estimate(first - second, error, -self._most_above(1, z), self._most_above(0, z))

    def _most_above(self, row: int, z: float) -> float:
        """Return how far one q can exceed the other while their statistics add to z squared."""

        def shortfall(angle: float) -> float:
            own, other = self._bounds(z * math.cos(angle)), self._bounds(z * math.sin(angle))
            return float(other[1 - row, 0] - own[row, 1])

        if not math.isfinite(self._bounds(z)[1 - row, 0]):
            return math.inf
        return -_minimum(shortfall, 0.0, math.pi / 2, 0.02)[1]

    def _estimate_common(self, alpha: float) -> Estimate:
        error_ratio = math.sqrt(self._common_scale)
        df = self._df.min() * (1 if self.paired else len(self.q))
        z = float(critical_value(alpha, df)) * error_ratio
        step = 1 / np.linalg.norm(1 / self._errors)

        def end(side: int, z: float, room: float) -> float:
            def miss(distance: float) -> float:
                rise = self._deviance(self._common + side * distance) - self._least
                return math.sqrt(max(rise, 0.0)) / z - 1

            distance = crossing(miss, min(z * step, room / 2), room, _VAST)
            return self._common + side * float(distance)

        error = error_ratio / np.linalg.norm(1 / self._se)
        upper_z = z * self._gather(lambda fit, at: fit.margin(at)).mean()
        # The sum is at least each of its terms, so it ends below every fit's own bound.
        highest = np.nanmax(self._bounds(math.sqrt(upper_z**2 + self._least)))
        room = max(float(highest) - self._common, _SAME)
        return Estimate(self._common, float(error), end(-1, z, math.inf), end(1, upper_z, room))

    @property
    def _mean_correlation(self) -> float:
        if self._directions is None:
            return 0.0
        return _total_correlation(self._directions) / math.comb(self.q.size, 2)

    @property
    def notes(self) -> tuple[str, ...]:
        """What was allowed for or left out, as sentences."""
        notes = []
        if left_out := np.count_nonzero(~self._used):
            notes.append(f"{left_out:,} of the fits are left out for want of an estimate or error.")
        for kind, count in Counter(self._kinds[self._kinds != "nonrobust"].tolist()).items():
            notes.append(f"The {kind} covariance is used for {count:,} of the fits.")
        if self.paired:
            notes.append(
                "The series were observed together, and that is allowed for: the estimates have a"
                f" {'mean ' * (self.q.size > 2)}correlation of {self._mean_correlation:.2f}."
            )
        return tuple(notes)

    def __repr__(self) -> str:
        test = f"statistic={self.statistic:.6g}, pvalue={self.pvalue:.6g}"
        return f"QComparison({len(self.q):,} fits, {test})"

    def account(self) -> Account:
        kind = "Wald" if self._by_wald else "likelihood ratio"
        yield f"A common q of {len(self.q):,} fits is tested by the least sum of {kind} statistics."
        yield from self.notes
        if (self._raised > 1).any():
            yield "The robust errors of the lower q's are raised, as they may lack a burst."
        df = f"{self.df:.3g}"
        if self._error_df < math.inf:
            yield f"The sum is read as F on {df} and {self._error_df:.3g} df.", "Delacre 2019"
        else:
            yield f"The sum is read as chi-squared on {df} df."
        yield "The intervals of the common q, and of a difference, invert the same statistics."

    def _options(self) -> Record:
        return {"paired": self.paired}

    def _record(self, alpha: float) -> Record:
        record = super()._record(alpha)
        record |= report.estimate_fields("q_common", self.estimate("common", alpha))
        if len(self.q) == 2:
            record |= report.estimate_fields("q_difference", self.estimate("difference", alpha))
        return record

    def summary(self, alpha: float = 0.05) -> Summary:
        """Return each q, the difference, the common q and the test, as text.

        Parameters
        ----------
        alpha : float, default 0.05
            The level of the test, and one minus the coverage of the intervals.
        """
        rows: dict[str, Estimate | float] = {}
        if len(self.q) <= report.MOST_ROWS:
            own = [np.reshape(each.estimate("q", alpha), (4, -1)).T for each in self._results]
            for label, fields in zip(self.labels, np.vstack(own)[self._used].tolist(), strict=True):
                repeat = f" (row {len(rows) + 1})" if f"q[{label}]" in rows else ""
                rows[f"q[{label}]{repeat}"] = Estimate(*fields)
        if len(self.q) == 2:
            rows["difference"] = self.estimate("difference", alpha)
        rows["common q"] = self.estimate("common", alpha)
        title = f"Comparison of q in {len(self.q):,} fits"
        verdict = "differs" if self.pvalue < alpha else "shows no difference"
        test = (
            f"Test of one common q: statistic {self.statistic:.5g} on {self.df:.3g} df,"
            f" {report.format_pvalue(self.pvalue)}. At the {100 * alpha:g}% level, q {verdict}."
        )
        table = report.estimates_table(rows, alpha)
        return report.write_summary(title, self.notes, [table], [test])


def _labelled(given: object) -> Labelled:
    """Return the results in a mapping, a pandas Series, a batch or any other iterable."""
    pairs: Iterable[tuple[Hashable, object]] = [(0, given)]
    if hasattr(given, "items"):
        pairs = given.items()
    elif isinstance(given, Iterable):
        pairs = enumerate(given)
    return [(label, _comparable(each)) for label, each in pairs]


def _comparable(given: object) -> LikelihoodResult:
    """Return a result that has one estimate of q for each of its fits."""
    result = getattr(given, "_results", given)  # A regression's is wrapped by statsmodels.
    if not isinstance(result, LikelihoodResult):
        kind = type(given).__name__
        raise TypeError(f"compare_q takes the results of fits, such as qfit.fit(x); got {kind}")
    if "q" not in result.param_names:
        raise ValueError(
            "compare_q needs fits with one q each. To compare the two sides of an asymmetric"
            " fit, use its test_symmetry('q')"
        )
    if not result.fit.estimates_q:
        raise ValueError("q was fixed in a fit, so there is nothing to compare: use test_q")
    if not result.fit.shape and math.isnan(result.llf):
        raise ValueError(f"a fit has no estimate: its status is {result.status!r}")
    return result


def _row_labels(results: Labelled) -> Iterator[Hashable]:
    for label, result in results:
        for own in getattr(result, "labels", range(result.fit.size)):
            yield label if not result.fit.shape else (label, own) if len(results) > 1 else own


def compare_q(
    *results: LikelihoodResult | Iterable[LikelihoodResult] | Mapping[Hashable, LikelihoodResult],
    paired: bool | None = None,
) -> QComparison:
    """Test whether fits share one q, and estimate their difference and their common q.

    Parameters
    ----------
    *results
        Two or more results of fits; or one batch, list of results, or mapping from names to
        results. Their q's must belong to the same law. Each keeps its own `cov_type`.
    paired : bool, optional
        Whether the series were observed together, so that values at the same position of the
        inputs, or of the groups, belong to the same time. By default the data decides.

    Returns
    -------
    QComparison
        With `pvalue`, `common` and, for two fits, `difference`.

    Notes
    -----
    With D_i(q) the statistic of fit i against q, divided by the ratio of its robust variance to
    its plain one, the test's statistic is the least sum of D_i(q) over q. For k independent fits
    that is chi-squared with k - 1 degrees of freedom. It needs no standard errors, so it holds for
    q <= 0 too. If every fit has a robust error, D_i is Wald's, ((q - q_i) / se_i)². With robust
    errors the sum is read as Welch's F. For paired series it is scaled, and the degrees of freedom
    are lowered, to match the mean and variance that the correlations of the estimates give it.

    Examples
    --------
    >>> import qfit
    >>> calm = qfit.fit(qfit.qgaussian(1.2).rvs(20_000, rng=0))
    >>> wild = qfit.fit(qfit.qgaussian(1.5).rvs(20_000, rng=1))
    >>> test = qfit.compare_q(wild, calm)
    >>> test.pvalue < 1e-6, round(test.difference.value, 1)
    (True, 0.3)
    """
    if paired is not None and not isinstance(paired, bool | np.bool_):
        raise ValueError(f"paired must be True, False or None; got {paired!r}")
    named = _labelled(results[0] if len(results) == 1 else results)
    if len(meanings := {result.fit.law for _, result in named}) > 1:
        raise ValueError(
            f"q does not mean the same in these fits: {' and '.join(sorted(meanings))}. The same"
            " tail has a different q in each, so fit one model to all the data"
        )
    return QComparison(named, None if paired is None else bool(paired))
