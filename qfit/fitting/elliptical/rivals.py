"""A fit against the same model with normal errors, and a regression against Laplace errors."""

import math

import numpy as np
import pandas as pd
from scipy import optimize

from ..._arrays import FloatArray
from ...distributions import qgaussian
from ...engine.covariance import CovType, Sandwich
from ...engine.sandwich import sandwich
from ...likelihood.elliptical.estimator import EllipticalFit
from ...likelihood.elliptical.regression import RegressionLikelihood
from ...results.estimate import two_sided_pvalue
from .problem import Problem, solve


def _laplace_terms(likelihood: RegressionLikelihood, best: EllipticalFit) -> FloatArray:
    """Return each row's log-likelihood at the least absolute deviations, in units of the scale."""
    y, x = best.point.nuisance.distances / best.point.scale, likelihood.regressors
    # The dual problem: maximise y . u with x u = 0 and |u| <= 1. Its multipliers are the change.
    dual = optimize.linprog(-y, A_eq=x, b_eq=np.zeros(len(x)), bounds=(-1, 1), method="highs-ipm")
    if not dual.success:
        return np.full(y.size, math.nan)
    sizes = np.abs(y + dual.eqlin.marginals @ x)
    return -np.log(2 * sizes.mean()) - sizes / sizes.mean()


def compare(problem: Problem, normal_pvalue: float, robust: Sandwich | None) -> pd.DataFrame:
    """Return a row for each family at its highest likelihood, the best AIC first."""
    best = solve(problem._replace(estimator="ml"))[1]
    normal = solve(problem._replace(estimator="ml", held_q=1.0))[1]
    likelihood, size = best.likelihood, best.likelihood.n_others
    test = "likelihood ratio" if best.free else ""
    rows = {
        "qgaussian": (best.llf, size + best.free, math.nan, math.nan, ""),
        "norm": (normal.llf, size, math.nan, normal_pvalue, test),
    }
    if isinstance(likelihood, RegressionLikelihood) and not likelihood.is_coarse:
        point = best.point
        reach = max(point.scale, point.nuisance.max_distance * math.sqrt(max(-point.k, 0)))
        own = qgaussian.logpdf(point.nuisance.distances / reach * (1 - 1e-15), best.q)
        gains = own - _laplace_terms(likelihood, best)
        vuong, df = gains.sum() / (gains.std() * math.sqrt(gains.size)), None
        if robust:
            found = sandwich(
                None,
                gains[None] - gains.mean(),
                CovType(robust.kind),
                clusters=robust.clusters,
                least_lags=robust.maxlags[0],
            )
            vuong, df = vuong / found.widening(0)[0], found.df
        pvalue = two_sided_pvalue(np.array([vuong]), df)[0]
        rows["laplace"] = best.llf - gains.sum(), size, vuong, pvalue, "Vuong"
    columns = ["llf", "n_params", "vuong", "pvalue", "test"]
    table = pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("family")
    table.insert(2, "aic", 2 * table.n_params - 2 * table.llf)
    table.insert(3, "delta_aic", table.aic - table.aic.min())
    return table.sort_values("aic")
