"""What the constants of superstatistics do: ``python -m validation.superstatistics [RUNS]``.

Each is set to some values in turn. A cell has the percentage of right answers on the series that
call for the constant, and then on those that too much of it would harm. A star marks that in use.
"""

import math
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import signal

import qfit
from qfit.superstatistics import SuperstatisticsResult
from validation.studies import changed, in_use, markdown
from validation.studies import superstatistics as study

Verdict = Callable[[SuperstatisticsResult], bool]
GAMMA = qfit.GammaSuperstatistics(study.SHAPE)
WAITS = qfit.GammaSuperstatistics(1.5, local="exponential")
SEED = 27


class Trial(NamedTuple):
    draw: Callable[[np.random.Generator], np.ndarray]
    right: Verdict
    local: str = "gaussian"


def simulated(n: int, time: int, holding: str, right: Verdict, model=GAMMA) -> Trial:
    return Trial(lambda rng: study.series(model, n, time, holding, rng), right, model.local)


def near(time: float, factor: float = 1.5) -> Verdict:
    return lambda found: time / factor < (found.timescale or 0) < time * factor


def covers(name: str, truth: float) -> Verdict:
    return lambda found: found.estimate(name).low < truth < found.estimate(name).high


def none_found(found: SuperstatisticsResult) -> bool:
    return found.timescale is None


def with_outlier(rng: np.random.Generator) -> np.ndarray:
    return np.insert(GAMMA.simulate(10_000, 50, rng=rng), 777, 1e4)


def with_cycle(rng: np.random.Generator) -> np.ndarray:
    return GAMMA.simulate(20_000, 50, rng=rng) + 0.7 * np.sin(np.arange(20_000) / 3.66)


def oscillator(rng: np.random.Generator) -> np.ndarray:
    return signal.lfilter([1], [1, -1.9, 0.98], GAMMA.simulate(15_000, 200, rng=rng))


def rounded(step: float) -> Trial:
    def draw(rng: np.random.Generator) -> np.ndarray:
        return np.rint(GAMMA.simulate(30_000, 30, rng=rng) / step)

    return Trial(draw, covers("q", GAMMA.q))


def with_slow_mean(rng: np.random.Generator) -> np.ndarray:
    return rng.standard_normal(100_000) + 0.7 * study.steady(100_000, 1000, rng)


def with_gaps(rng: np.random.Generator) -> np.ndarray:
    return np.where(rng.random(15_000) < 0.15, np.nan, BECK.draw(rng))


def capped(rng: np.random.Generator) -> np.ndarray:
    return GAMMA.simulate(100_000, 100, rng=rng).clip(-2, 2)


def halted(rng: np.random.Generator) -> np.ndarray:
    return np.insert(np.rint(5 * JUMPS.draw(rng)), 777, np.zeros(15))


def has_halts(found: SuperstatisticsResult) -> bool:
    return any("long runs" in note for note in found.notes)


def names_gamma(found: SuperstatisticsResult) -> bool:
    return found.mixing == "gamma"


JUMPS = simulated(5000, 50, "fixed", near(50))
DRIFT = simulated(10_000, 40, "differentiable", near(40))
BECK = Trial(lambda rng: study.scaled(15_000, 12, 170, rng), near(170))
CYCLE = Trial(with_cycle, near(50))
WAITING = Trial(lambda rng: study.squared(30_000, 7, 400, rng), near(400), "exponential")
FEW_HOLDS = simulated(3000, 100, "random", covers("q", GAMMA.q))
WIDE_LAW = qfit.GammaSuperstatistics(0.8, local="exponential")
TRUE_LAW = simulated(1_000_000, 20, "random", lambda found: found.adequate, WIDE_LAW)
SEASON = Trial(
    lambda rng: rng.normal(0, np.sqrt(1 + 0.6 * np.sin(np.arange(20_000) / 80))),
    lambda found: not found.adequate,
)
NAMED = simulated(10_000, 30, "fixed", names_gamma)
CAPPED = Trial(capped, covers("q", GAMMA.q))
SINH = Trial(lambda rng: np.sinh(study.steady(10_000, 15, rng)), none_found)
FRICTION = Trial(lambda rng: study.damped(30_000, 6, 500, rng), covers("q", GAMMA.q))
FIVE_HOLDS = simulated(40_000, 5000, "fixed", none_found)
# The first value of each takes its effect away.
TRIALS: dict[str, tuple[tuple[float, ...], Trial, Trial]] = {
    "timescale._JUMP_LOG_ODDS": ((0, 1, 2, 4), JUMPS, DRIFT),
    "timescale._DRIFT_ERROR": (
        (0, 0.025, 0.05, 0.1),
        simulated(60_000, 40, "differentiable", covers("timescale", 40), WAITS),
        simulated(60_000, 40, "differentiable", lambda r: np.ptp(r.conf_int()[1]) < 12, WAITS),
    ),
    "timescale._SATURATION": ((1e9, 16, 8.4, 4), Trial(with_outlier, near(50)), DRIFT),
    "timescale._HOLDS_A_COSINE": (
        (0.01, 3, 6, 12),
        FEW_HOLDS,
        FEW_HOLDS._replace(right=lambda found: np.ptp(found.conf_int()[0]) < 0.4),
    ),
    "timescale.FEWEST_HOLDS": (
        (1, 5, 10, 20),
        FIVE_HOLDS,
        simulated(10_000, 500, "fixed", near(500)),
    ),
    "series._MOST_ORDER": ((1, 6, 24, 48), Trial(oscillator, near(200)), BECK),
    "series._MOST_SPACING": ((math.inf, 8, 4, 1), CYCLE, WAITING),
    "series._SPACING_MARGIN": ((1, 1.25, 1.5, 2), WAITING, CYCLE),
    "series._SEPARATION": ((0, 1.5, 3, 6), SINH, BECK),
    "series._PERSISTENT_RANGE": ((1, 4, 8, 16), Trial(with_slow_mean, none_found), CYCLE),
    "findings._STRADDLING_MISFIT": ((0, 0.0075, 0.015, 0.03), TRUE_LAW, SEASON),
    "findings._COARSE_STEP": ((math.inf, 1, 0.5, 0.25), rounded(1.0), rounded(0.4)),
    "series._autoregression: .max(axis=0) / {4}": (
        (1e9, 16, 4, 1),
        BECK._replace(draw=lambda rng: np.insert(BECK.draw(rng), 777, 1e3)),
        BECK._replace(draw=with_gaps),
    ),
    "series.own_memory: tolerance = {2}": (
        (0, 1, 2, 8),
        FRICTION,
        FRICTION,
    ),
    "series.uncensored: round({2} *": ((20, 4, 2, 0.25), CAPPED, CAPPED),
    "series._halts: log_level = {2}": (
        (1, 2, 3, 4),
        Trial(
            lambda rng: np.rint(2 * WAITS.simulate(20_000, 100, rng=rng)),
            lambda found: not has_halts(found),
            "exponential",
        ),
        Trial(halted, has_halts),
    ),
    "findings._fit_mixing: time / {4}": (
        (1, 2, 4, 8),
        simulated(60_000, 6, "fixed", covers("q", WAITS.q), WAITS),
        NAMED,
    ),
    "findings._fit_mixing: {2} * math.sqrt(time)": (
        (100, 4, 2, 1),
        simulated(100_000, 1000, "smooth", names_gamma, WAITS),
        simulated(100_000, 300, "fixed", names_gamma),
    ),
    "findings._fit_mixing: in (1, 2, {3})": (
        (1, 2, 3, 6),
        NAMED,
        simulated(90_000, 30, "random", names_gamma),
    ),
    "findings._examine: .high > span / {2}": (
        (1e-9, 1, 2, 4),
        simulated(5000, 1000, "fixed", none_found),
        simulated(6000, 300, "random", near(300)),
    ),
}


def share_right(constant: str, value: float, trial: Trial, runs: int) -> float:
    """Return the share of right answers when a constant has this value, on the same series."""
    rng = np.random.default_rng(SEED)
    with changed(f"superstatistics.{constant}", value):
        series = (trial.draw(rng) for _ in range(runs))
        fits = (qfit.fit_superstatistics(x, trial.local, nan_policy="omit") for x in series)
        return float(np.mean([trial.right(found) for found in fits]))


def main(runs: int = 200) -> None:
    rows = []
    for constant, (values, *trials) in TRIALS.items():
        used, cells = in_use(f"superstatistics.{constant}"), []
        for value in values:
            shares = (f"{100 * share_right(constant, value, each, runs):.0f}" for each in trials)
            cells.append(f"{value:g}{'*' * (value == used)}: {' / '.join(shares)}")
        rows.append([constant, *cells])
    print(markdown(["constant", *["value: needs it / is harmed"] * 4], rows))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
