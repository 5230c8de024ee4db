"""The distributions, the algebra and the functions for machine learning."""

import numpy as np
from numpy.random import default_rng

import qfit

from ..case import Case, call
from ..samples import HEAVY

_POINTS, _SHARES = [-2, 0, 1, 3, 40], [1e-12, 0.1, 0.5, 0.99]
_ANY_LAW = (
    *(f"{name}({_POINTS})" for name in ("cdf", "sf", "logcdf", "logsf")),
    *(f"{name}({_SHARES})" for name in ("ppf", "isf")),
    "stats('mvsk')",
    "support()",
    "rvs(5, random_state=0)",
)
_CONTINUOUS = *_ANY_LAW, f"pdf({_POINTS})", f"logpdf({_POINTS})", "entropy()", "moment(3)"


def distributions() -> dict[str, Case]:
    cases = {}
    for name in "qgaussian", "qexponential":
        for q in -1, 0.6, 1, 1 + 1e-9, 1.15, 1.9:
            cases[f"{name}({q})"] = call(name, q, 0.5, 2).ask(*_CONTINUOUS)
        cases[f"{name}, many q"] = call(f"{name}.cdf", 0.7, [0.5, 1, 1.5, 5])
        cases[f"{name} gradient"] = call(f"{name}.logpdf_grad", [0.2, 3], 1.3)
        cases[f"{name} shortfall"] = call(f"{name}.expected_shortfall", [0.05, 0.99], 1.3)
        cases[f"{name} fit"] = call(f"{name}.fit", np.abs(HEAVY), floc=0)
        cases[f"{name} kernel"] = call(f"kernels.{name}_logpdf", 0.7, 1.3, 0.0, 2.0)
    for q in 0.7, 1.15:
        cases[f"discrete({q})"] = call("discrete_qexponential", q, 3).ask(
            *_ANY_LAW, f"pmf({_POINTS})"
        )
        cases[f"asymmetric({q})"] = call("asymmetric_qgaussian", q, 1.2, 1.5).ask(*_CONTINUOUS)
        cases[f"multivariate({q})"] = call(
            "multivariate_qgaussian", q, [0, 1], [[2, 1], [1, 2]]
        ).ask("logpdf([[0, 0], [1, 2]])", "rvs(4, rng=0)", "entropy()", "marginal(0).ppf(0.9)")
    return cases


def algebra() -> dict[str, Case]:
    x, q = np.array([0, 0.3, 1, 7]), np.array([[-1], [0.5], [1], [1 + 1e-12], [2.5]])
    cases = {name: call(name, x, q) for name in ("qlog", "qexp")}
    cases |= {name: call(name, x, 1.5, q) for name in ("qsum", "qdiff", "qprod", "qdiv")}
    for other in "df", "kappa", "pareto_shape", "survival_q", "tail_exponent":
        cases[f"to {other}"] = call(f"conventions.{other}_from_q", [1.1, 1.4])
        cases[f"from {other}"] = call(f"conventions.q_from_{other}", [1.6, 4])
    for name in "beta_from_scale", "scale_from_beta":
        cases[name] = call(f"conventions.{name}", 2.0, 1.4)
    return cases


def learning() -> dict[str, Case]:
    rng = default_rng(80)
    scores = rng.normal(size=(120, 4))
    labels, few = (scores + rng.normal(size=scores.shape)).argmax(axis=1), scores[:3]
    world = rng.dirichlet(np.ones(5), (5, 3)), rng.random((5, 3))
    cases = {
        "sparsemax": call("sparsemax", few),
        "float32": call("entmax", few.astype(np.float32)),
        "cross entropy": call("learning.q_cross_entropy", few, labels[:3], 0.3),
        "choices": call("learning.fit_entmax", scores, labels).ask("plot()"),
        "planning": call("learning.value_iteration", *world, 0.9, temperature=0.2).ask("plot()"),
        "hopping": Case(lambda: qfit.learning.QGaussianStep(rng=0)(np.zeros(3))),
    }
    for alpha in 1.0, 1.3, 2.0:
        calls = {
            "entmax": [few],
            "entmax_value": [few],
            "entmax_vjp": [few, scores[3:6]],
            "learning.entmax_loss": [few, labels[:3]],
            "gibbs_weights": [few, 0.5, [1, 2, 3, 4]],
            "gibbs_minimum": [few, 0.5],
            "gibbs_objective": [np.full((3, 4), 0.25), few, 0.5],
        }
        cases |= {
            f"{name}({alpha})": call(name, *args, alpha=alpha) for name, args in calls.items()
        }
    return cases
