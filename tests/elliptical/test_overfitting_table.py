"""The table of the effects of overfitting, against the script that writes it."""

from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

from qfit.elliptical import overfitting
from validation import overfitting as script

SOURCE = Path(overfitting.__file__).read_text("utf-8")


def test_the_script_writes_the_tables_and_nothing_else():
    blank = script.with_tables(SOURCE, np.ones((3, 1, 1)), np.ones((3, 1, 1)))
    assert len(blank) < len(SOURCE)
    assert script.with_tables(blank, overfitting.BAND, overfitting.ELLIPSOID) == SOURCE


def test_an_entry_solves_the_equations():
    flatness = overfitting.FLATNESS[1]
    slope, *others = script.band((1 - flatness) / (2 * flatness), 0.12, None)[1]
    stored = np.array(overfitting.BAND)[:, overfitting.BAND_LOADS.index(0.12), 1]
    assert_allclose(stored, [slope / (2 * flatness**2), *others], 5e-3)
