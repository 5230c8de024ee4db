"""What every likelihood fit has: the checks, a user's own function, and the records."""

import numpy as np
from numpy.random import default_rng

import qfit

from ..case import CHECKS, Case, call
from ..samples import HEAVY, TABLE, lomax

_RECORDS = "to_dict()", "summary().as_latex()"
_OWN = "estimate(lambda q, scale: q * scale)"


def shared() -> dict[str, Case]:
    excesses, time, energy = lomax(2000, 70), np.linspace(0, 1, 2000), np.linspace(0.25, 12, 30)
    counts = default_rng(71).poisson(300 * (1 + 0.25 * energy) ** -4)
    cases = {
        "fit": call("fit", HEAVY).ask(_OWN),
        "tail": call("fit_tail", excesses, 2).ask(_OWN),
        "tail, covariate": call("fit_tail", excesses, 2, exog=time).ask(_OWN),
        "asymmetric": call("fit_asymmetric", HEAVY[:300]),
        "spectrum": Case(lambda: qfit.fit_spectrum(qfit.spectra.QExponential(), counts, energy)),
    }
    batch = call("fit", TABLE).ask(_OWN, *_RECORDS)
    return {name: case.ask(*CHECKS, *_RECORDS) for name, case in cases.items()} | {"batch": batch}
