"""The distributions' worst errors against mpmath: ``python -m validation.accuracy [--write]``."""

import argparse
import math
import warnings
from pathlib import Path

import numpy as np
from scipy import stats

import qfit
from validation.oracle import Exact, mp

TABLE = Path(__file__).parents[1] / "docs" / "tables" / "accuracy.md"
FAMILIES = {2: "qgaussian", 1: "qexponential"}
TOLERANCES = {"logpdf": 1e-13} | dict.fromkeys(
    ("cdf", "sf", "logcdf", "logsf", "ppf", "isf"), 1e-12
)
SMALLEST = 1e-300


def q_ranges(p):
    return {
        "-50 to 0.99": [-50, -10, -2, -1, 0, 0.3, 0.7, 0.9, 0.99],
        "1 ± 1e-4 to 1 ± 1e-12, and 1": [1.0]
        + [1 + sign * step for sign in (-1, 1) for step in (1e-4, 1e-8, 1e-12)],
        f"1.01 to {p}.99": [1.01, 1.05, *np.linspace(1.1, p + 0.9, 7), p + 0.99],
    }


def arguments(exact, method, density):
    """Return the test points; `density` of them lie in each of the ranges of size."""
    if method in ("ppf", "isf"):
        small = np.r_[np.geomspace(SMALLEST, 1e-3, density), np.linspace(0.01, 0.49, density)]
        return np.r_[small, 0.5, 0.5 + 2.0**-40, 0.5 - 1e-5, 0.9, 1 - 1e-10]
    sizes = np.r_[0, 1e-200, 3e-9, np.geomspace(1e-3, 37, 2 * density)]
    sizes = np.r_[sizes, np.geomspace(100, 1e200, density)]
    if exact.k < 0:
        sizes = np.r_[sizes, float(exact.edge) * (1 - np.geomspace(1e-6, 0.5, density))]
    return np.r_[sizes, -sizes]


def error(method, actual, expected):
    """Return the relative error; it is absolute for a logpdf below 1, and inf for a NaN."""
    if actual == float(expected):
        return 0.0
    if not (math.isfinite(actual) and math.isfinite(float(expected))):
        return math.inf
    floor = 1 if method == "logpdf" else SMALLEST
    return float(abs(mp.mpf(actual) - expected) / max(abs(expected), floor))


def references(p, q, method, density):
    """Return the well-conditioned test points, and the exact values at them."""
    exact = Exact(p, q)
    function, pairs = getattr(exact, method), []
    for x in arguments(exact, method, density).tolist():
        value = function(x)
        if method not in ("ppf", "isf") and 0.5 * exact.edge < abs(x) < exact.edge:
            moved = float(function(math.nextafter(x, 0)))
            if error(method, moved, value) > TOLERANCES[method] / 2:
                continue
        pairs.append((x, value))
    return np.array([x for x, _ in pairs]), [value for _, value in pairs]


def worst_error(dist, method, points, values):
    actual = getattr(dist, method)(points).tolist()
    return max(error(method, *pair) for pair in zip(actual, values, strict=True))


def scipy_equivalent(p, q):
    k = (q - 1) / (p + 1 - q)
    if p == 1:
        return stats.genpareto(k)
    if k < 0:
        return stats.rdist(1 - 1 / k, scale=(-k) ** -0.5)
    return stats.t(1 / k) if k else stats.norm()


def shown(size):
    return f"{size:.0e}" if size < 0.5 else "wrong"


def rows(density=12):
    yield "| family | q | library | " + " | ".join(TOLERANCES) + " |"
    yield "|---|---|---|" + "--:|" * len(TOLERANCES)
    for p, name in FAMILIES.items():
        for label, indices in q_ranges(p).items():
            worst = {library: dict.fromkeys(TOLERANCES, 0.0) for library in ("qfit", "SciPy")}
            for q in indices:
                dists = {"qfit": getattr(qfit, name)(q), "SciPy": scipy_equivalent(p, q)}
                for method in TOLERANCES:
                    points, values = references(p, q, method, density)
                    for library, dist in dists.items():
                        size = worst_error(dist, method, points, values)
                        worst[library][method] = max(worst[library][method], size)
            for library, sizes in worst.items():
                yield "| " + " | ".join([name, label, library, *map(shown, sizes.values())]) + " |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="replace the table in the docs")
    write = parser.parse_args().write
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="scipy")
        table = "\n".join(rows()) + "\n"
    print(table, end="")
    if write:
        TABLE.parent.mkdir(exist_ok=True)
        TABLE.write_text(table, encoding="utf-8")


if __name__ == "__main__":
    main()
