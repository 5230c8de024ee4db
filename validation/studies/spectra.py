"""Spectra: the coverage of intervals, the p-value, and the search for a core and a halo."""

import math
from functools import partial
from pathlib import Path

import numpy as np

import qfit
from qfit.spectra import (
    BiKappa,
    CleymansWorku,
    KappaFlux,
    LevyTsallis,
    Model,
    QExponential,
    QGaussian,
)
from qfit.spectra.layout import Jobs
from validation.studies import changed, markdown, percent

PT, ENERGY = np.linspace(0.15, 3.05, 30), np.geomspace(1, 300, 32)
VELOCITY = tuple(v.ravel() for v in np.meshgrid(np.linspace(-5, 6, 14), np.linspace(0.3, 4.5, 7)))
MODELS = {
    "LevyTsallis": (LevyTsallis(0.494), PT, (1.15, 0.2, 1.0)),
    "CleymansWorku": (CleymansWorku(0.14), PT, (1.15, 0.1, 1.0)),
    "KappaFlux": (KappaFlux(), ENERGY, (1.2, 10.0, 1.0)),
    "KappaFlux, q = 1": (KappaFlux(), ENERGY / 3, (1.0, 10.0, 1.0)),
    "BiKappa": (BiKappa(), VELOCITY, (1.2, 3.0, 2.0, 0.5, 1.0)),
    "QExponential": (QExponential(), PT, (1.3, 0.5, 1.0)),
    "QGaussian": (QGaussian(), np.linspace(-4, 5, 31), (1.5, 0.8, 0.5, 1.0)),
}
KINDS = {"5% errors": None, "100 counts a bin": 100, "3 counts a bin": 3}
LEVELS = (1 - math.erf(math.sqrt(0.5)), 0.05)
SUMS = [(2, 0.05, 0.05), (2, 0.2, 0.2), (3, 0.01, 0.0), (3, 0.03, 0.03), (3, 0.1, 0.1)]
_PROBLEM = "spectra.problem.SpectrumProblem"
RESTARTS = {
    "every third start keeps all parts but one": (f"{_PROBLEM}._scatter: % 3 == {{0}}", 3),
    "a function's start is moved": (f"{_PROBLEM}._scatter: lognormal(0, {{0.7}}", 0),
    "starts go on unless most agree": (f"{_PROBLEM}._scatter: {{2}} * seen", 1000),
    "a poor fit tries every start": (f"{_PROBLEM}._scatter: > {{2}} * self.data", 1e99),
    "starts grow as the square of the parts": (f"{_PROBLEM}._search: layers**{{2}}", 1),
}


def curve(model, x, truth):
    return model(x, **dict(zip(model.param_names, truth, strict=True)))


def simulate(model, x, truth, counts, rows, rng):
    """Fit `rows` spectra, with 5% errors or with this mean count in a bin."""
    mean = curve(model, x, truth)
    if counts is None:
        y = mean * (1 + 0.05 * rng.standard_normal((rows, mean.size)))
        return qfit.fit_spectrum(model, y, x=x, errors=0.05 * mean)
    exposure = counts / mean.mean()
    y = rng.poisson(exposure * mean, (rows, mean.size))
    return qfit.fit_spectrum(model, y, x=x, exposure=exposure)


def coverage_rows(rows, rng):
    for name, (model, x, truth) in MODELS.items():
        for kind, counts in KINDS.items():
            fits, cells = simulate(model, x, truth, counts, rows, rng), []
            for alpha in LEVELS:
                low, high = np.moveaxis(fits.conf_int(alpha), -1, 0)
                covered = ((low <= truth) & (truth <= high)).mean(axis=0)
                cells.append(f"{percent(covered.min())} to {percent(covered.max())}")
            cells += [percent((fits.pvalue < 0.05).mean()), percent((fits.status != "ok").mean())]
            yield f"| {name} | {kind} | {' | '.join(cells)} |"


def error_rows(rows, rng):
    """Yield the coverage and the amplitude's bias with correlated and with relative errors."""
    model, x, truth = MODELS["KappaFlux"]
    mean, tilt = curve(model, x, truth), np.linspace(-0.1, 0.1, x.size) ** 2 * 10 - 0.05
    t = rng.standard_normal((2, rows, 1))
    moved = rng.normal(mean * (1 + 0.1 * t[0] + tilt * t[1]), 0.03 * mean)
    gamma = mean * rng.gamma(25, 0.04, moved.shape)
    lognormal = mean * rng.lognormal(-np.log(1.04) / 2, np.log(1.04) ** 0.5, moved.shape)
    correlated = {"errors": 0.03 * mean, "correlated": [0.1 * moved, tilt * moved]}
    for name, y, errors in [
        ("3%, with correlated errors of 10% and of the shape", moved, correlated),
        ("gamma, `relative_error=0.2`", gamma, {"relative_error": 0.2}),
        ('lognormal, `relative_error="fit"`', lognormal, {"relative_error": "fit"}),
        ("lognormal, `errors=0.2 * y`", lognormal, {"errors": 0.2 * lognormal}),
    ]:
        fits = qfit.fit_spectrum(model, y, x=x, **errors)
        low, high = np.moveaxis(fits.conf_int(), -1, 0)
        covered = ((low <= truth) & (truth <= high)).mean(axis=0)
        cells = f"{percent(covered.min())} to {percent(covered.max())}"
        yield f"| {name} | {cells} | {fits.flux.mean():.3f} |"


def core_and_halo(kind, rng):
    """Return the fit of a random core and halo, and their true parameters."""
    core, halo = 1 + 1 / rng.uniform(7, 40), 1 + 1 / rng.uniform(3.5, 9)
    hotter, share = rng.uniform(4, 12), rng.uniform(0.03, 0.2)
    fixed = {"q_1": 1.0} if kind == "a Maxwellian core" else {}
    if kind == "in velocity":
        model = BiKappa() + BiKappa()
        x = tuple(v.ravel() for v in np.meshgrid(np.linspace(-9, 9, 19), np.linspace(0.4, 9, 9)))
        parallel, perp, drift = rng.uniform(0.7, 1.4), rng.uniform(0.7, 1.4), rng.uniform(-1, 1)
        truth = core, parallel, perp, -share * drift, 1.0, halo, hotter, hotter, drift, share
        exposure = x[1]
    else:
        model, x, cold = KappaFlux() + KappaFlux(), np.geomspace(1, 2000, 40), rng.uniform(5, 20)
        truth = fixed.get("q_1", core), cold, 1.0, halo, hotter * cold, share
        exposure = x
    mean = curve(model, x, truth)
    if kind == "with 5% errors":
        y = mean * (1 + 0.05 * rng.standard_normal(mean.size))
        return qfit.fit_spectrum(model, y, x=x, errors=0.05 * mean), np.array(truth)
    exposure = exposure * 10 ** rng.uniform(4, 6) / (exposure @ mean)
    y = rng.poisson(exposure * mean)
    return qfit.fit_spectrum(model, y, x=x, exposure=exposure, fixed=fixed), np.array(truth)


def random_starts(names, truth, rng, count=50):
    """Scatter scales by a factor of up to 5 about the truth, and q over its range."""
    starts = truth * 5 ** rng.uniform(-1, 1, (count, truth.size))
    for column, name in enumerate(names):
        if name.startswith("q"):
            starts[:, column] = rng.uniform(1, 1.38, count)
    return starts


def search_rows(spectra, rng):
    for kind in "two kappa fluxes", "a Maxwellian core", "with 5% errors", "in velocity":
        reached = 0
        for _ in range(spectra):
            fit, truth = core_and_halo(kind, rng)
            problem, starts = fit.fit.problem, random_starts(fit.param_names, truth, rng)
            rivals = Jobs.at(np.where(problem.free, starts, problem.start))
            rivals.heads["row"] = 0
            best = problem.run(rivals).heads["llf"].max()
            reached += fit.statistic < -2 * best + 0.01
        yield f"| {kind} | {reached} of {spectra} |"


def missed_maxima(parts, error, scatter, rows):
    """Count the sums of kappa fluxes whose fit is bettered by one that starts at the truth."""
    rng, x = np.random.default_rng(0), np.geomspace(1, 2 * 10.0 ** (parts + 1), 40)
    low, high = (
        [1.02, 5, 1, 1.1, 60, 0.03, 1.1, 500, 0.003],
        [1.15, 20, 1, 1.28, 200, 0.2, 1.28, 2000, 0.02],
    )
    model, truth = Model(*[KappaFlux()] * parts), rng.uniform(low, high, (rows, 9))[:, : 3 * parts]
    y = model.predict(x, truth) * rng.normal(1, scatter, (rows, x.size))
    fit = qfit.fit_spectrum(model, y, x, relative_error=error).fit
    return int(np.sum(fit.problem.maximise(truth).heads["llf"] > fit.llf + 0.05))


def peaks(seed, missed=0):
    """Return the fit of two to four random peaks, by a model that lacks `missed` of them."""
    rng, x, count = np.random.default_rng(seed), np.linspace(-10, 10, 60), 2 + seed % 3
    truth = rng.uniform([1.1, -0.7, -9, 2], [2, 1, 9, 4], (count, 4))
    truth[:, 1::2] = 10 ** truth[:, 1::2]
    counts = rng.poisson(curve(Model(*[QGaussian()] * count), x, truth.ravel()))
    return qfit.fit_spectrum(Model(*[QGaussian()] * (count - missed)), counts, x)


def wave(seed):
    """Return the fit of a sine, from a frequency that is off by up to a factor of 2."""
    rng, x = np.random.default_rng(seed), np.linspace(0, 10, 40)
    y = rng.normal(2 * np.sin(rng.uniform(0.5, 2) * x), 0.05)
    start = {"a": 1, "w": 1}
    return qfit.fit_spectrum(lambda x, a, w: a * np.sin(w * x), y, x, errors=0.05, start=start)


def restart_table(count):
    """Count the fits that are worse and better without each rule of the restarts."""

    def statistics():
        kinds = peaks, partial(peaks, missed=1), wave
        return np.array([[fit(seed).statistic for seed in range(count)] for fit in kinds])

    rows, usual = [], statistics()
    for rule, (constant, absent) in RESTARTS.items():
        with changed(constant, absent):
            losses = statistics() - usual
        rows.append([rule, *(f"{sum(each > 0.1)} / {sum(each < -0.1)}" for each in losses)])
    return markdown(["without the rule that", "peaks", "one peak too few", "a sine"], rows)


def report(quick: bool, figures: Path) -> str:
    rng = np.random.default_rng(78)
    rows, spectra = (20, 1) if quick else (10_000, 50)
    coverage, search = "\n".join(coverage_rows(rows, rng)), "\n".join(search_rows(spectra, rng))
    errors, restarts = "\n".join(error_rows(rows, rng)), restart_table(2 * spectra)
    missed = markdown(
        ["parts", "errors", "scatter", "fits bettered"],
        [
            [str(a), f"{b:.0%}", f"{c:.0%}", str(missed_maxima(a, b, c, 10 * spectra))]
            for a, b, c in SUMS
        ],
    )
    return f"""
## Spectra

Each row has {rows:,} simulated spectra of about 30 points, or 98 for `BiKappa`. Coverage is in
percent, from the lowest to the highest among the parameters. "3 counts a bin" is the mean over the
bins, so most bins of the tail are empty. A sound p-value falls below 0.05 in 5% of spectra. The
last column counts every status but "ok"; those spectra are included in the coverage.

| model | data | 68.3% interval | 95% interval | p < 0.05 | not "ok" |
|---|---|--:|--:|--:|--:|
{coverage}

The same kappa flux, with other kinds of errors:

| errors | 95% interval | mean flux, over the truth |
|---|--:|--:|
{errors}

A core and a halo were drawn at random: the halo is 4 to 12 times hotter, has 3 to 20% of the
core's amplitude, and a kappa of 2.5 to 8. Counts total 10⁴ to 10⁶. The fit, which is given no
start, is compared with the best of 50 searches from random starts around the truth.

| core and halo | the fit is as good, to 0.01 in its statistic |
|---|--:|
{search}

In {10 * spectra} more sums of kappa fluxes for each row, a fit from the truth was sometimes better,
by over 0.1 in its statistic:

{missed}

Each rule of the restarts was then taken away, in {2 * spectra} fits of each kind: two to four
q-Gaussian peaks at random places, the same by a model that lacks a peak, and a user's function from
a poor start. A cell counts the fits that became worse / better, by over 0.1 in their statistic.

{restarts}
"""
