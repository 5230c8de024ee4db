"""Analyses that simulate: superstatistics, and Monte Carlo studies."""

import tempfile
from pathlib import Path

import numpy as np
from numpy.random import default_rng

import qfit

from ..case import Case, call, estimates, plots
from ..samples import HEAVY, VOLATILE, autoregressive, dated, every


def superstatistics() -> dict[str, Case]:
    rng = default_rng(70)
    beta = rng.gamma(3, 1 / 3, 100).repeat(60)
    x = rng.normal(size=beta.size) / np.sqrt(beta)
    cases = {
        "gamma": call("fit_superstatistics", x).ask(
            *estimates("q", "timescale"),
            "kurtosis_curve()",
            "local_beta_frame()",
            *plots("beta", "mixing", "kurtosis"),
        ),
        "dates and gaps": call(
            "fit_superstatistics", dated(every(90, np.nan, VOLATILE)), nan_policy="omit"
        ),
        "waits": call("fit_superstatistics", rng.exponential(1 / beta), "exponential"),
        "rounded, known time": call("fit_superstatistics", np.rint(3 * x), timescale=60),
        "spike and cap": call("fit_superstatistics", every(12, 0.0, x.clip(None, 3))),
        "correlated": call("fit_superstatistics", autoregressive(x, 0.6)),
        "independent": call("fit_superstatistics", HEAVY),
    }
    for law, parameter in ("Gamma", 4), ("Lognormal", 0.5), ("InverseGamma", 4):
        cases[f"{law} model"] = call(f"{law}Superstatistics", parameter, 2.0).ask(
            "marginal.pdf([0.1, 3])",
            "marginal.sf([0.1, 3])",
            "marginal.ppf(0.9)",
            "mixing.std()",
            "boltzmann_factor([0.5, 1])",
            "rvs(5, rng=0)",
            "simulate(50, 10, holding='random', return_beta=True, rng=0)",
        )
    cases["Gamma model"] = cases["Gamma model"].ask("posterior([0.3, -1.9]).interval(0.95)")
    return cases


def _own_design() -> object:
    def repeated(q, nobs, rng):
        return rng.standard_t((3 - q) / (q - 1), nobs // 2).repeat(2)

    rivals = {"plain": lambda x: qfit.fit(x, cov_type="nonrobust")}
    return qfit.montecarlo.study(
        q=1.5, nobs=200, replicates=10, sampler=repeated, estimators=rivals, rng=0
    )


def _resumed() -> object:
    with tempfile.TemporaryDirectory() as folder:
        design = {"q": 1.2, "nobs": 100, "replicates": 20, "checkpoint": Path(folder, "study")}
        qfit.montecarlo.study(**design, rng=0)
        return qfit.montecarlo.study(**design, rng=0)


def studies() -> dict[str, Case]:
    study, plan = "montecarlo.study", "montecarlo.sample_size"
    return {
        "grid": call(study, q=[0.5, 1.5], nobs=[30, 200], replicates=20, rng=0).ask(
            "fits()", "plot()"
        ),
        "estimators": call(
            study, "qexponential", 1.2, 40, 20, estimators=["ml", "adjusted"], rng=0
        ),
        "own design": Case(_own_design),
        "resumed": Case(_resumed),
        "size for a width": call(plan, q=1.5, width=0.5, replicates=100, rng=0),
        "size for a power": call(plan, "qexponential", 1.3, power=0.8, replicates=100, rng=0),
    }
