"""The bias that many other parameters put into the profile likelihood of q.

A fitted frame pulls the rows in, so their tails look lighter than they are. Under restricted
likelihood, each of its parameters adds -1 / (2 q) to the mean slope in q, to first order. Towards
the uniform limit only the rows on the edge pull, and the bias levels off. Its form
there and its constants are fitted to simulations: validation/studies/joint.py checks them.
"""

import math

import numpy as np

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)
_FADE = 0.1


def overfit(q: float, load: float) -> tuple[float, float, float]:
    """Return what to add to the log-likelihood for each parameter, with its two derivatives in q.

    `load` is the number of parameters for each row.
    """
    if q >= 1:
        return 0.5 * math.log(q), 0.5 / q, -0.5 / q**2
    damping, depth = 0.33 + 1.5 * math.sqrt(load) + 0.8 * load, 1 - q
    nodes = 0.5 * (_NODES + 1) * min(depth, 1)
    value = (
        -0.25
        * min(depth, 1)
        * (_WEIGHTS @ (1 / (1 - nodes + damping * nodes * (1 + _FADE * nodes))))
    )
    if q < 0:
        value -= 0.5 * math.log((1 + _FADE) / (1 / depth + _FADE)) / damping
    slope = 0.5 / (max(q, 0) + damping * depth * (1 + _FADE * depth))
    return float(value), slope, 2 * slope**2 * (damping * (1 + 2 * _FADE * depth) - (q > 0))


def inflation(q: float) -> float:
    """Return by what factor the adjusted statistic exceeds chi-squared as the edge sharpens."""
    return 1 + 0.35 * min(max(0.7 - q, 0), 1)
