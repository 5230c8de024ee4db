"""A slow, obvious likelihood from SciPy's own distributions, and its maxima."""

import numpy as np
from scipy import optimize, special, stats


def law(dist, q, loc, scale):
    if dist == "qexponential":
        return stats.genpareto((q - 1) / (2 - q), loc, scale)
    df = (3 - q) / (q - 1)
    return stats.t(df, loc, scale) if df > 0 else stats.rdist(1 - df, loc, scale * np.sqrt(-df))


def llf(x, dist, q, loc, scale):
    """The same as law(...).logpdf(x).sum(), without SciPy's overhead."""
    p = 2 if dist == "qgaussian" else 1
    k = (q - 1) / (p + 1 - q)
    y = k * np.abs((x - loc) / scale) ** p
    if not (q < p + 1 and y.min() > -1):
        return -np.inf
    norm = 0
    if p == 2:
        norm = np.log(abs(k)) / 2 - special.betaln(0.5, 0.5 / k if k > 0 else 0.5 - 0.5 / k)
    return x.size * (norm - np.log(scale)) - (1 + k) / (p * k) * np.log1p(y).sum()


def maximise(function, start):
    def cost(point):
        with np.errstate(all="ignore"):
            return np.nan_to_num(-function(*point), nan=1e300, posinf=1e300)

    found = optimize.minimize(cost, start, method="Nelder-Mead", tol=1e-8, options={"maxfev": 1500})
    return found.x, -found.fun, found.success


def best_interior(x, dist, rng, starts=5):
    best = -np.inf
    for q in np.linspace(-1, 2.4 if dist == "qgaussian" else 1.8, starts):
        loc = rng.choice(np.sort(x)[x.size // 4 : -x.size // 4]) if dist == "qgaussian" else 0
        scale = np.abs(x - loc).max() if q < 1 else np.quantile(np.abs(x - loc), 0.3)
        free = 1 if dist == "qgaussian" else 0
        point, value, converged = maximise(
            lambda q, loc, log_scale, free=free: llf(x, dist, q, loc * free, np.exp(log_scale)),
            [q, loc, np.log(scale)],
        )
        if converged and -50 < point[0] < 3 - 4 / x.size:
            best = max(best, value)
    return best
