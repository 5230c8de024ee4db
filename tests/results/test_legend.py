import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy.stats import CensoredData

import qfit
from qfit.results.plots import add_legend

pytestmark = pytest.mark.filterwarnings("error", "ignore::DeprecationWarning")
R = np.random.default_rng
T, N = R(0).standard_t(3, 2000), np.arange(1, 41)
SCORES = R(1).normal(size=(300, 4))
PLOTS = {
    "exact": lambda: qfit.fit(T),
    "wide and tiny": lambda: qfit.fit(1e-150 * R(0).standard_cauchy(2000)),
    "rounded and huge": lambda: qfit.fit(1e150 * np.rint(T)),
    "adjusted": lambda: qfit.fit(R(6).normal(size=20)),
    "uniform": lambda: qfit.fit(R(0).random(400), estimator="ml"),
    "two modes": lambda: qfit.fit(R(0).normal(size=900) + 6 * (T[:900] > 0)),
    "censored": lambda: qfit.fit(CensoredData.right_censored(abs(T), T > 1), "qexponential"),
    "tail": lambda: qfit.fit_tail(T, side="lower"),
    "discrete": lambda: qfit.fit_discrete(R(0).zipf(2, 2000)),
    "spectrum": lambda: qfit.fit_spectrum(
        qfit.spectra.QExponential(), R(0).poisson(1e4 / N**2), x=N
    ),
    "windows": lambda: qfit.fit_rolling(T, 300, step=100),
    "columns": lambda: qfit.fit(R(0).normal(size=(25, 8)), estimator="ml"),
    "bootstrap": lambda: qfit.fit(T).bootstrap(49, rng=0),
    "goodness": lambda: qfit.fit(T).goodness_of_fit(n_mc_samples=39, rng=0),
    "regression": lambda: qfit.QGaussianRegression(T, np.c_[np.ones(T.size), T[::-1]]).fit(),
    "multivariate": lambda: qfit.fit_multivariate(T.reshape(-1, 2)),
    "counts": lambda: qfit.fit_state_count(N, N**3 + N),
    "sequence": lambda: qfit.count_states(T > 0, max_length=12),
    "entropy": lambda: qfit.estimate_entropy(R(0).geometric(0.3, 200), np.linspace(0, 2, 9)),
    "superstatistics": lambda: qfit.fit_superstatistics(T * R(0).lognormal(size=20).repeat(100)),
    "study": lambda: qfit.montecarlo.study(q=[1, 2], nobs=[50, 100], replicates=20, rng=0),
    "entmax": lambda: qfit.learning.fit_entmax(
        SCORES, (SCORES + R(2).gumbel(size=(300, 4))).argmax(1)
    ),
}


def covered_pixels(figure):
    """Render the figure with no legends, and count the inked pixels where they stood."""
    figure.canvas.draw()
    legends = [ax.get_legend() for ax in figure.axes if ax.get_legend()]
    boxes = [legend.get_window_extent().extents.round().astype(int) for legend in legends]
    figure.set_layout_engine("none")
    for legend in legends:
        legend.set_visible(False)
    figure.canvas.draw()
    inked = (np.asarray(figure.canvas.buffer_rgba())[::-1, :, :3] < 250).any(axis=2)
    pyplot.close(figure)
    return [inked[y0 + 1 : y1 - 1, x0 + 1 : x1 - 1].sum() for x0, y0, x1, y1 in boxes]


@pytest.mark.parametrize("name", PLOTS)
def test_no_legend_covers_anything(name):
    counts = covered_pixels(np.ravel(PLOTS[name]().plot())[0].figure)
    assert counts and not any(counts)


@pytest.mark.parametrize("entries", [1, 4, 20])
@pytest.mark.parametrize("scale", ["linear", "log"])
def test_room_is_made_in_full_axes(entries, scale):
    figure, ax = pyplot.subplots(figsize=(4, 3), layout="constrained")
    for i in range(entries):
        ax.errorbar(N, 2 + R(i).random(N.size), 1, label=f"series {i}")
    ax.axvline(38)
    ax.set_yscale(scale)
    add_legend(ax)
    assert covered_pixels(figure) == [0]


def test_a_filled_histogram_is_no_free_place():
    figure, ax = pyplot.subplots(layout="constrained")
    ax.stairs(np.full(150, 5.0), fill=True, label="flat")
    ax.set(yscale="log", ylim=(0.1, 6))
    add_legend(ax)
    assert covered_pixels(figure) == [0]


def test_limits_stay_where_a_corner_is_free():
    ax = Figure().subplots()
    ax.plot(N, N, label="rising")
    before = ax.get_ylim()
    add_legend(ax)
    assert ax.get_ylim() == before
