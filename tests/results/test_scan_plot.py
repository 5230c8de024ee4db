import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from qfit.results.plots import plot_band

pytestmark = pytest.mark.filterwarnings("error", "ignore::DeprecationWarning")
DAYS = pd.date_range("2020-01-01", periods=4)


def draw(labels, q, xlabel=""):
    q = np.asarray(q, float)
    ax = plot_band(labels, q, q - 0.1, q + 0.1, Figure().subplots(), xlabel)
    ax.figure.draw_without_rendering()
    return ax


@pytest.mark.parametrize(
    "labels",
    [
        [1, 2, 4, 80],
        DAYS,
        DAYS.tz_localize("Asia/Tokyo"),
        DAYS.to_period("D"),
        list(DAYS.date),
        DAYS - DAYS[0],
        list("abcd"),
        [(0, 0), (0, 1), (1, 0), (1, 1)],
        pd.MultiIndex.from_product([["a", "b"], [1, 2]]),
        pd.Categorical(list("abcd")),
    ],
)
def test_failures_leave_gaps_and_the_uniform_limit_is_marked(labels):
    ax = draw(labels, [1.5, np.nan, -np.inf, 1.2])
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), [1.5, np.nan, np.nan, 1.2])
    assert len(ax.lines[1].get_xdata()) == 1 and ax.get_ylim()[0] > 0.5


def test_names_stay_text():
    ax = draw([r"$\nonsense{$", "b" * 100], [1.5, 1.2], r"$\bad{$")
    assert [len(label.get_text()) for label in ax.get_xticklabels()] == [14, 40]


def test_a_million_windows_keep_their_spike():
    q = np.full(1_000_000, 1.3)
    q[123_457] = 2.5
    drawn = draw(np.arange(q.size), q).lines[0].get_ydata()
    assert drawn.size <= 2000 and drawn.max() == 2.5


@pytest.mark.parametrize("q", [[], [1.5], [np.nan] * 3, [-np.inf] * 3])
def test_batches_with_little_to_show(q):
    assert np.isfinite(draw(np.arange(len(q)), q).get_ylim()).all()


@pytest.mark.parametrize("count", [3, 21, 45, 102, 700])
def test_names_do_not_overlap(count):
    ax = draw([f"layer{i}.conv.weight" for i in range(count)], np.full(count, 1.5))
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert len(boxes) >= min(count, 20)
    assert all(left.x1 <= right.x0 for left, right in zip(boxes, boxes[1:], strict=False))


def test_a_name_in_place_of_axes_is_explained():
    with pytest.raises(ValueError, match="kind='tail'"):
        plot_band([1], *np.ones((3, 1)), "tail")
