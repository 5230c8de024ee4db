"""How `validation.changes` decides that an outcome has moved."""

import numpy as np
import pytest

from validation.changes.comparison import changes


def change(old, new, **limits):
    old, new = (each if isinstance(each, str) else np.array(each) for each in (old, new))
    return changes({"q": old}, {"q": new}, **limits).get("q")


@pytest.mark.parametrize("same", [0.0, True, "ok", [], [np.nan, np.inf, -np.inf, 1e-300]])
def test_equal_outcomes_have_not_moved(same):
    assert change(same, same, tolerance=0) is None


@pytest.mark.parametrize("unit", [1e-200, 1.0, 1e200])
def test_the_tolerance_is_relative(unit):
    assert change(unit, unit * (1 + 1e-10)) is None
    assert "relative 1e-08" in change(unit, unit * (1 + 1e-8))
    assert change(unit, unit * (1 + 1e-8), tolerance=1e-7) is None


def test_noise_about_zero_is_passed_over_only_on_request():
    assert change(0.0, 1e-17) == "0.0 -> 1e-17 (relative 1)"
    assert change(0.0, 1e-17, absolute=1e-15) is None


@pytest.mark.parametrize(
    "pair", [(1.0, np.nan), (np.inf, 1.0), (np.inf, -np.inf), (np.nan, np.inf)]
)
def test_no_tolerance_excuses_a_nan_or_an_infinity(pair):
    assert "relative inf" in change(*pair, tolerance=10, absolute=10)


def test_an_array_shows_its_largest_relative_change():
    found = change([[100.0, 2.0], [3.0, 4.0]], [[110.0, 2.0], [4.0, 4.0]])
    assert found == "3.0 -> 4.0 (relative 0.25) at [1, 0]; 2 of 4 moved"


def test_a_change_of_shape_or_type_is_listed():
    assert change(1.0, [1.0]) == "1.0 -> float64 of shape (1,)"
    assert change(True, 1.0) == "bool -> float64"
    assert change(1.5, "raises ValueError: no") == "1.5 -> 'raises ValueError: no'"


def test_a_text_shows_only_the_lines_that_differ():
    assert change("title\nq 1.5\nend", "title\nq 1.6\nend") == "the text differs\n-q 1.5\n+q 1.6"
    assert change("text", "text\n") is not None
    assert change("a\n" * 20, "b\n" * 20).endswith("and 28 more lines")


def test_members_that_come_and_go_are_listed():
    found = changes({"kept": "a", "old": "b"}, {"kept": "a", "new": np.array(2)})
    assert found == {"old": "disappeared; was 'b'", "new": "appeared; is 2"}
