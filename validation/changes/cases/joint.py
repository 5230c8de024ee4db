"""Regression, and fits in several dimensions."""

from functools import partial

import numpy as np
import pandas as pd
from numpy.random import default_rng

import qfit

from ..case import BOOTSTRAP, CHECKS, METHODS, Case, call, estimates
from ..samples import (
    BY_CLUSTER,
    CLUSTERED,
    COMPACT,
    FLAT,
    HEAVY,
    NORMAL,
    VOLATILE,
    every,
    published,
)

_DESIGN = np.column_stack([np.ones(600), default_rng(50).normal(size=(600, 5))])


def _regress(
    noise: np.ndarray, columns: int, step: float, fill: float, **options: object
) -> object:
    design = _DESIGN[: noise.size, :columns]
    y = design.sum(axis=1) + noise
    y = np.rint(y / step) * step if step else y
    y = y.clip(*options.get("censored", (-np.inf, None)))
    return qfit.QGaussianRegression(every(30, fill, y) if fill else y, design).fit(**options)


def _regression(
    noise: np.ndarray, columns: int = 2, step: float = 0, fill: float = 0, **options: object
) -> Case:
    return Case(partial(_regress, noise, columns, step, fill, **options))


def _from_formula() -> object:
    cars = published("datasets", "mtcars", ["mpg", "wt", "cyl"])
    return qfit.QGaussianRegression.from_formula("mpg ~ wt + C(cyl)", cars).fit()


def regressions() -> dict[str, Case]:
    return {
        "heavy": _regression(HEAVY).ask(
            *CHECKS,
            *METHODS,
            *estimates("df"),
            "t_test('x1 = 1').pvalue",
            "wald_test('x1 = 1').pvalue",
            "model.loglike(result.params)",
            "model.score(1.1 * result.params)",
            "model.hessian(result.params)",
            "predict([1, 2])",
            "plot()",
        ),
        "many columns": _regression(HEAVY[:50], 6),
        "many columns, ml": _regression(HEAVY[:50], 6, estimator="ml"),
        "light, adjusted": _regression(NORMAL[:60], 4, estimator="adjusted"),
        "compact": _regression(COMPACT[:200]),
        "uniform limit": _regression(FLAT[:80], estimator="ml"),
        "rounded": _regression(HEAVY[:300], step=1).ask(*CHECKS),
        "rounded, compact": _regression(3 * FLAT[:150], step=1),
        "censored": _regression(HEAVY[:200], censored=(None, 3)),
        "held": _regression(HEAVY, fixed={"q": 2}),
        "fill value": _regression(HEAVY, fill=-999),
        "HC0": _regression(HEAVY * _DESIGN[:, 1], cov_type="HC0"),
        "dependent": _regression(VOLATILE[:600]).ask(BOOTSTRAP),
        "clusters": _regression(CLUSTERED, **BY_CLUSTER),
        "formula": Case(_from_formula),
    }


def multivariate() -> dict[str, Case]:
    rng = default_rng(51)
    normal = rng.normal(size=(600, 3)) @ [[1, 0.5, 0], [0, 1, 0.3], [0, 0, 2]]
    heavy = normal / np.sqrt(rng.chisquare(5, (600, 1)) / 5)
    disc = np.sqrt(FLAT[:100, None]) * normal[:100, :2] / np.hypot(*normal[:100, :2].T)[:, None]
    wide = rng.normal(size=(400, 24)) / np.sqrt(rng.chisquare(6, (400, 1)) / 6)
    markets = np.log(published("datasets", "EuStockMarkets", ["DAX", "FTSE"])).diff()
    return {
        "heavy": call("fit_multivariate", pd.DataFrame(heavy, columns=["a", "b", "c"])).ask(
            *CHECKS,
            *METHODS,
            *estimates("df", "kappa", "shape[a, b]"),
            "weighted_sum({'a': 0.6, 'c': 0.4}).ppf(0.01)",
            "marginal('b').ppf(0.9)",
            "plot()",
        ),
        "few rows": call("fit_multivariate", normal[:30]),
        "few rows, ml": call("fit_multivariate", heavy[:40], estimator="ml"),
        "uniform limit": call("fit_multivariate", disc, estimator="ml"),
        "rounded": call("fit_multivariate", np.rint(heavy[:200, :2])),
        "rounded, checked": call("fit_multivariate", heavy[:150, :2].round(1)).ask(*CHECKS),
        "many columns": call("fit_multivariate", wide),
        "collinear": call("fit_multivariate", heavy[:, [0, 1, 0]]),
        "fill value": call("fit_multivariate", every(61, -999, heavy)),
        "held": call("fit_multivariate", heavy, fixed={"q": 1.2}),
        "clusters": call("fit_multivariate", heavy, **BY_CLUSTER),
        "markets": call("fit_multivariate", markets, nan_policy="omit"),
    }
