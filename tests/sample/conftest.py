"""One fit of every kind of data."""

import numpy as np
import pytest
from scipy.stats import CensoredData

import qfit

_rng = np.random.default_rng(0)
T, LOMAX = _rng.standard_t(3, 300), 3 * _rng.pareto(3, 300)
LIMIT, PERIOD, COUNTS = (
    _rng.exponential(4, 300),
    _rng.uniform(0.3, 1, 300),
    _rng.integers(3, size=300),
)
EDGES = np.array([-np.inf, -3, -1, -0.5, 0, 0.3, 1, 2, 5, np.inf])
CELL = EDGES.searchsorted(T)

KINDS = {
    "exact": lambda: qfit.fit(T),
    "fixed q": lambda: qfit.fit(T, fixed={"q": 1.5}),
    "fixed loc and scale": lambda: qfit.fit(T, fixed={"loc": 0, "scale": 1}),
    "uniform limit": lambda: qfit.fit(np.linspace(0, 1, 60) + 0.008 * np.sin(T[:60])),
    "weights": lambda: qfit.fit(T[:100], weights=COUNTS[:100].clip(0, 1)),
    "threshold": lambda: qfit.fit(LOMAX, "qexponential", threshold=0.5),
    "truncated": lambda: qfit.fit(T[T > -2], truncation=(-2, None)),
    "far truncated": lambda: qfit.fit(
        qfit.qgaussian(1).isf(1e-20 * PERIOD.argsort().argsort()[PERIOD.min() < PERIOD] / 300),
        truncation=(qfit.qgaussian(1).isf(1e-20), None),
        fixed={"q": 1, "loc": 0},
    ),
    "rounded": lambda: qfit.fit(T.round()),
    "rounded threshold": lambda: qfit.fit(
        (3 * LOMAX).round(), "qexponential", threshold=1, resolution=1
    ),
    "binned": lambda: qfit.fit_binned(*np.histogram(T, 12, (-3, 5))),
    "open bins": lambda: qfit.fit_binned(np.bincount(CELL - 1), EDGES),
    "right-censored": lambda: qfit.fit(
        CensoredData.right_censored(np.minimum(LOMAX, LIMIT), LOMAX > LIMIT), "qexponential"
    ),
    "left-censored": lambda: qfit.fit(CensoredData.left_censored(np.maximum(T, -1.5), T < -1.5)),
    "rounded and censored": lambda: qfit.fit(
        CensoredData.right_censored(np.minimum(T.round(), 3.5), T > 3.5), resolution=1
    ),
    "grouped": lambda: qfit.fit(CensoredData.interval_censored(EDGES[CELL - 1], EDGES[CELL])),
    "inspected": lambda: qfit.fit(
        CensoredData.interval_censored(LOMAX // PERIOD * PERIOD, (LOMAX // PERIOD + 1) * PERIOD),
        "qexponential",
    ),
    "inspected once": lambda: qfit.fit(
        CensoredData(left=LIMIT[LOMAX < LIMIT], right=LIMIT[LOMAX >= LIMIT]),
        "qexponential",
        fixed={"q": 1.25},
    ),
}


@pytest.fixture(params=KINDS, scope="session")
def any_fit(request):
    return KINDS[request.param]()


@pytest.fixture
def t3():
    return T.copy()


@pytest.fixture(scope="session")
def sp500():
    from arch.data import sp500

    return np.log(sp500.load()["Adj Close"]).diff().dropna()
