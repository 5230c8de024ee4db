"""State counting against systems and laws whose growth is known.

``python -m validation.studies.counting`` shows what each constant of the method does.
"""

import math
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

import qfit
from validation.studies import changed, in_use
from validation.studies.growth_laws import DEVELOPMENT, HELD_OUT, PLAIN, Law
from validation.studies.real_systems import (
    DESIGNED_ON,
    SET_ASIDE,
    System,
    balanced_words,
    disc,
    logistic_ensemble,
    partitions,
)

PARTITIONS, INTO_FIVE = (partitions(range(1, parts + 1), 200) for parts in (200, 5))


def fibonacci(n: int) -> int:
    return sum(math.comb(n - k, k) for k in range(n + 1))


# name: W(N), the largest N, rho
POWERS: dict[str, tuple[Callable[[int], float], int, float]] = {
    "bosons, C(N+3, 3)": (lambda n: math.comb(n + 3, 3), 40, 3),
    "binary words with at most 6 ones": (lambda n: sum(math.comb(n, k) for k in range(7)), 50, 6),
    "partitions into at most 5 parts": (lambda n: INTO_FIVE[n - 1], 50, 4),
    "balanced binary words": (balanced_words, 200, 3),
    "lattice points in a disc": (disc, 50, 2),
    "Γ(N+3.5) / N!": (lambda n: math.gamma(n + 3.5) / math.factorial(n), 50, 2.5),
    "N² + 3 N^1.5": (lambda n: n**2 + 3 * n**1.5, 50, 2),
    "N² log(N+1)": (lambda n: n**2 * math.log(n + 1), 50, 2),
}
CLASSES: dict[str, tuple[Callable[[int], float], str]] = {
    "Fibonacci numbers": (fibonacci, "exponential"),
    "Catalan numbers": (lambda n: math.comb(2 * n, n) // (n + 1), "exponential"),
    "C(N, ⌊N/2⌋)": (lambda n: math.comb(n, n // 2), "exponential"),
    "N³ 1.01^N": (lambda n: n**3 * 1.01**n, "exponential"),
    "partition numbers": (lambda n: PARTITIONS[n - 1], "stretched"),
    "exp(N^0.8)": (lambda n: math.exp(n**0.8), "stretched"),
    "N!": (math.factorial, "superexponential"),
    "labelled graphs": (lambda n: 2 ** math.comb(n, 2), "superexponential"),
    "100 N / (N+5)": (lambda n: 100 * n / (n + 5), "bounded"),
    "1 - exp(-N/5)": (lambda n: -math.expm1(-n / 5), "bounded"),
}


def fit_table(count: Callable[[int], float], largest: int, **options) -> qfit.StateCountResult:
    sizes = range(1, largest + 1)
    return qfit.fit_state_count(sizes, [count(n) for n in sizes], **options)


def examine(system: System, data: dict | None = None) -> tuple[str, float, qfit.Estimate]:
    """Return the growth that is found, the known answer, and its estimate as an exponent."""
    data = dict(data or system.data())
    if "entropy" in data:
        res = qfit.extensive_q(data["sizes"], entropy=data["entropy"])
        with np.errstate(divide="ignore"):
            rho = qfit.Estimate(*(1 / (1 - np.array(res.estimate("q")))))
        return "power" if res.q < 1 else "undecided", system.rho, rho
    known = data.pop("slope", system.rho)
    res = qfit.fit_state_count(**data)
    return res.growth, known, res.estimate("local_rho" if system.growth == "local" else "rho")


def holds(system: System, growth: str, known: float, found: qfit.Estimate) -> bool:
    """A class with no exponent must be named; any other answer must lie in its interval."""
    return growth == system.growth if math.isnan(known) else bool(found.low <= known <= found.high)


def _real_table(systems: list[System]) -> list[str]:
    lines = ["| system | known | growth found | estimate | 95% interval | holds |"]
    lines += ["|---|--:|---|--:|--:|---|"]
    hits, widths = 0, []
    for system in systems:
        growth, known, found = examine(system)
        hits += (hit := holds(system, growth, known, found))
        if system.growth == "power":
            widths.append(np.nan_to_num(found.high - found.low, nan=np.inf))
        numbers = f"{found.value:.3f} | {found.low:.3f} to {found.high:.3f}".replace("nan", "–")
        answer, numbers = (system.growth, " | ") if math.isnan(known) else (f"{known:.4g}", numbers)
        lines += [f"| {system.name} | {answer} | {growth} | {numbers} | {'yes' if hit else 'no'} |"]
    held = f"The answer holds in {hits} of {len(systems)}."
    return [*lines, "", f"{held} The power laws' median width is {np.median(widths):.3f}."]


def _real_systems(quick: bool) -> list[str]:
    step = 15 if quick else 1
    return [
        "### Real systems",
        "",
        "They are computed or counted in `validation/studies/real_systems.py`. The known value is",
        "rho, which for a spin chain is 1 / (1 - q). A text has no known limit, so its `local_rho`",
        "is set against the slope from half to twice the length that was fitted. The method was",
        "designed on these:",
        "",
        *_real_table(DESIGNED_ON[::step]),
        "",
        "These were set aside by a seeded rule before the method was written:",
        "",
        *_real_table(SET_ASIDE[::step]),
    ]


def _experiments(rng: np.random.Generator) -> dict:
    """Return, by name, the true rho and a function that draws N and W."""
    n, doubling, long = np.arange(1.0, 41), 2.0 ** np.arange(1, 9), np.arange(1.0, 20_001)

    def noisy(sizes, counts, noise):
        return lambda: (sizes, counts * rng.lognormal(0, noise, sizes.size))

    def vocabulary(exponent):
        return lambda: (long, qfit.count_states(rng.zipf(exponent, long.size), "vocabulary").W)

    return {
        "N², N ≤ 40, 10% noise": (2, noisy(n, n**2, 0.1)),
        "√N, 8 doublings, 10% noise": (0.5, noisy(doubling, doubling**0.5, 0.1)),
        "Poisson counts of mean 20 N^1.5": (1.5, lambda: (n, rng.poisson(20 * n**1.5))),
        "C(N+3, 3), 2% noise": (3, noisy(n, (n + 1) * (n + 2) * (n + 3) / 6, 0.02)),
        "vocabulary, Zipf exponent 1.5": (2 / 3, vocabulary(1.5)),
        "vocabulary, new word with chance N^-0.4": (
            0.6,
            lambda: (long, np.cumsum(rng.random(long.size) < long**-0.4)),
        ),
    }


def _coverage_rows(replicates: int) -> list[str]:
    from scipy.stats import linregress, t

    rows = []
    for name, (rho, draw) in _experiments(np.random.default_rng(0)).items():
        tally: Counter[str] = Counter()
        for _ in range(replicates):
            sizes, counts = draw()
            res = qfit.fit_state_count(sizes, counts)
            low, high = res.conf_int()[1]
            line = linregress(np.log(sizes), np.log(counts))
            tally["power"] += res.growth == "power"
            tally["ours"] += low <= rho <= high
            tally["line"] += abs(line.slope - rho) <= t.isf(0.025, sizes.size - 2) * line.stderr
        shares = (f"{tally[key] / replicates:.0%}" for key in ("power", "ours", "line"))
        rows.append(f"| {name} | {' | '.join(shares)} |")
    return rows


SIZES, NOISES = (12, 40, 200), (0, 0.005, 0.02, 0.05, 0.1)


def judge(law: Law, sizes: int, noise: float, runs: int, rng: np.random.Generator) -> np.ndarray:
    """Return the shares of runs that claim something false, and that name the true class."""
    n, outcomes = np.arange(1.0, sizes + 1), []
    for _ in range(runs if noise else 1):
        res = qfit.fit_state_count(n, log_w=law.log_w(n) + rng.normal(0, noise, sizes))
        low, high = res.conf_int()[1]
        wrong = res.growth not in (law.growth, "undecided") or low > law.rho or high < law.rho
        outcomes.append((wrong, res.growth == law.growth))
    return np.mean(outcomes, 0)


def _law_table(chosen: list[Law], runs: int, rng: np.random.Generator) -> list[str]:
    named = " | ".join(f"named, N ≤ {sizes}" for sizes in SIZES)
    lines = [
        f"| W(N) | growth | wrong | worst setting | {named} |",
        "|---|---|--:|---|" + "--:|" * 3,
    ]
    totals = []
    for law in chosen:
        shares = np.array([[judge(law, n, noise, runs, rng) for noise in NOISES] for n in SIZES])
        wrong, right = shares[..., 0], shares[..., 1]
        row, column = np.unravel_index(wrong.argmax(), wrong.shape)
        worst = f"{wrong.max():.0%} (N ≤ {SIZES[row]}, {100 * NOISES[column]:g}%)"
        cells = [law.name, law.growth, f"{wrong.mean():.1%}", worst if wrong.any() else ""]
        lines.append("| " + " | ".join([*cells, *(f"{x:.0%}" for x in right.mean(1))]) + " |")
        totals.append(shares.mean((0, 1)))
    wrong, named = np.mean(totals, 0)
    return [*lines, "", f"In all, {wrong:.1%} are wrong and {named:.0%} are named."]


def _noisy_laws(quick: bool) -> list[str]:
    rng, runs, step = np.random.default_rng(2), 1 if quick else 5, 48 if quick else 1
    plain = [
        f"| {law.name} | "
        + " | ".join(f"{judge(law, n, 0.02, 20 * runs, rng)[1]:.0%}" for n in SIZES)
        + " |"
        for law in PLAIN[::step]
    ]
    return [
        "### Noisy counts",
        "",
        "Each law is read at N = 1 to 12, 40 and 200, with lognormal noise of 0, 0.5, 2, 5 and",
        f"10%: 15 settings, with {runs} runs of each noisy one. A run is wrong if it names another",
        "class, or if its 95% interval misses rho. It is named if it gives the true class, and is",
        "otherwise undecided. The settings count equally. The method was developed on these laws:",
        "",
        *_law_table(DEVELOPMENT[::step], runs, rng),
        "",
        "These were written later. The method was checked on them, and not tuned to them:",
        "",
        *_law_table(HELD_OUT[::step], runs, rng),
        "",
        f"Plain laws with 2% noise are named in this share of {20 * runs} runs:",
        "",
        "| W(N) | " + " | ".join(f"N ≤ {sizes}" for sizes in SIZES) + " |",
        "|---|--:|--:|--:|",
        *plain,
    ]


def _logistic_map(quick: bool) -> list[str]:
    rng, runs, rows = np.random.default_rng(3), 1 if quick else 20, []
    for points in (20_000,) if quick else (5_000, 20_000):
        ensembles = [logistic_ensemble(points, rng) for _ in range(runs)]
        for sampled, label in ((None, "corrected"), (False, "as they are")):
            found = [qfit.extensive_q(each, sampled=sampled).estimate("q") for each in ensembles]
            q, _, low, high = np.transpose(found)
            given = q[np.isfinite(q)]
            median = f"{np.median(given):.3f}" if given.size else "–"
            covers = np.mean((low <= 0.2445) & (high >= 0.2445))
            rows.append(f"| {points:,} | {label} | {given.size} | {median} | {covers:.0%} |")
    return [
        "### The logistic map",
        "",
        f"`extensive_q` on {runs} ensembles that start in one of 10⁹ cells, at the edge of chaos,",
        "for which q = 0.2445. A run without an interval counts as a miss.",
        "",
        "| points | counts | runs that give q | median q | 95% interval covers |",
        "|--:|---|--:|--:|--:|",
        *rows,
    ]


# For each constant, the values that switch its rule off or move it.
VARIANTS = {
    "scaling._SURE": (0.9, 0.8, 0.95),
    "scaling._VISIBLE": (0.0,),
    "scaling._REMAINDER": (0.0,),
    "scaling._DEPARTURE": (0.0,),
    "scaling.Scaling.__init__: _DEPARTURE / {2}": (1e9, 1),
    "scaling._BINS": (56,),
    "scaling._STEEPEST": (0, 2),
    "scaling._MEMORY": (1e-3, 1.0),
    "scaling._NUGGET": (1e-2,),
    "laws._SMALL_SIZES": (0.0,),
    "laws._FAINT": (1.0,),
    "laws._CROSSOVERS": (4,),
    "laws._BEYOND": (0.0, 1.5),
    "laws._STRETCHES": (4,),
    "laws._LOGARITHM": (0.01, 1.0),
    "laws.make_laws: min(slope, {2.0})": (1, 1e9),
    "laws._corrections: first - {2}": (0, 4),
    'laws.make_laws: LawFamily("power", {1},': (1e-300, 0.1, 10),
    "laws.make_laws: len(series) / {2}": (1e300, 20, 0.2),
    'laws.make_laws: LawFamily("exponential", {1},': (1e-300, 0.1, 10),
    'laws.make_laws: "exponential", 1 / {2},': (1e300, 20, 0.2),
    'laws.make_laws: "exponential", 1 / {4},': (1e300, 40, 1),
    "laws.make_laws: 1 / {4} / powers.size": (1e300, 40, 1),
    "exact._SPARE": (0, 16),
    "exact._PLATEAU": (1, 8),
}


def sensitivity(step: int = 1) -> None:
    """Print the error rates on the design sets, with one constant changed at a time."""
    systems = [(each, each.data()) for each in DESIGNED_ON if each.growth != "local"]
    systems = [(each, data) for each, data in systems if "entropy" not in data]
    print("change: wrong, named, plain laws named; real systems held, their median width")
    for name, value in [(name, value) for name, values in VARIANTS.items() for value in values]:
        with changed(f"counting.{name}", value):
            rng = np.random.default_rng(4)
            settings = [(law, n, e) for law in DEVELOPMENT for n in SIZES for e in NOISES][::step]
            wrong, named = np.mean([judge(*each, 1, rng) for each in settings], 0)
            plain = np.mean([judge(law, 12, 0.02, 40 // step, rng)[1] for law in PLAIN])
            found = [(system, *examine(system, data)) for system, data in systems]
        width = np.nanmedian([each[-1].high - each[-1].low for each in found])
        held = f"{sum(holds(*each) for each in found)} of {len(found)}"
        print(f"{name} = {value}: {wrong:.1%}, {named:.0%}, {plain:.0%}; {held}, {width:.3f}")


def rare_events(rng: np.random.Generator) -> bool:
    return qfit.count_states(rng.random(1000) < 0.05).fit().growth in ("exponential", "undecided")


def sturmian(rng: np.random.Generator) -> bool:
    steps = np.diff(np.floor(np.arange(1000) * rng.uniform(0.1, 0.9)))
    return qfit.count_states(steps).fit().growth == "power"


def all_but_new(rng: np.random.Generator) -> bool:
    return qfit.count_states(rng.integers(0, 50_000, 1000), "vocabulary").fit().growth != "power"


def many_new(rng: np.random.Generator) -> bool:
    return qfit.count_states(rng.zipf(1.1, 1000), "vocabulary").fit().growth == "power"


def _cubes(rng: np.random.Generator, draws: ArrayLike) -> qfit.ExtensiveResult:
    """Sample N^3 equally likely states."""
    sizes = np.arange(2, 21)
    each = np.broadcast(sizes, draws)
    return qfit.extensive_q(sizes, [np.bincount(rng.integers(0, n**3, count)) for n, count in each])


def _is_sampled(res: qfit.ExtensiveResult) -> bool:
    return res.to_dict()["options"]["sampled"]


def thin_samples(rng: np.random.Generator) -> bool:
    return abs(_cubes(rng, 300).q - 2 / 3) < 0.05


def fair_samples(rng: np.random.Generator) -> bool:
    low, high = _cubes(rng, 2000).conf_int()
    return low < 2 / 3 < high < low + 0.05


def full_samples(rng: np.random.Generator) -> bool:
    return _is_sampled(_cubes(rng, rng.integers(190_000, 200_000, 19)))


def uneven_samples(rng: np.random.Generator) -> bool:
    return _is_sampled(_cubes(rng, rng.integers(1000, 4000, 19)))


def exact_weights(rng: np.random.Generator) -> bool:
    first = rng.integers(5, 50)
    return not _is_sampled(qfit.extensive_q({n: np.arange(1, n) for n in range(first, first + 8)}))


# The first value takes a rule away. One trial calls for the rule, and too much harms the other.
RULES = {
    "fit._COMPLETE": ((math.inf, 1, 0.3, 0.01), rare_events, sturmian),
    "fit._FEWEST_BLOCKS": ((3, 6, 9, 30), rare_events, sturmian),
    "fit._MOSTLY_NEW": ((1, 0.99, 0.95, 0.5), all_but_new, many_new),
    "extensive._MOST_MISSING": ((1, 0.5, 0.25, 0.01), fair_samples, thin_samples),
    "extensive._SAME_TOTAL": ((0, 0.03, 0.1, 0.5), full_samples, exact_weights),
    "extensive._CHANCE_COUNTS": (
        ((math.inf,) * 3, (50, 30, 10), (5, 3, 1), (1, 1, 1)),
        uneven_samples,
        exact_weights,
    ),
}


def rules(runs: int = 30) -> None:
    """Print how often the rules for sequences and samples give the right answer."""
    print("value: percent right where the rule is needed / where it may harm; * is in use")
    for name, (values, *trials) in RULES.items():
        cells, used = [], in_use(f"counting.{name}")
        for value in values:
            with changed(f"counting.{name}", value):
                shares = [share_right(trial, runs) for trial in trials]
            cells.append(f"{value}{'*' * (value == used)}: {shares[0]:.0%} / {shares[1]:.0%}")
        print(name, *cells, sep="; ")


def share_right(trial: Callable[[np.random.Generator], bool], runs: int) -> float:
    return float(np.mean([trial(np.random.default_rng(seed)) for seed in range(runs)]))


def report(quick: bool, figures: Path) -> str:
    from matplotlib.figure import Figure

    replicates, step = (4, 4) if quick else (100, 1)
    exact = []
    for name, (count, largest, rho) in list(POWERS.items())[::step]:
        res, line = fit_table(count, largest), fit_table(count, largest, corrections=0)
        low, high = res.conf_int()[1]
        exact.append(
            f"| {name} | {largest} | {rho:g} | {res.rho:.4f} | {low:.4f} to {high:.4f} "
            f"| {line.rho:.2f} |"
        )
    classes = [
        f"| {name} | {growth} | {fit_table(count, 25).growth} | {fit_table(count, 100).growth} |"
        for name, (count, growth) in list(CLASSES.items())[::step]
    ]
    figure = Figure((9, 3.6), layout="tight")
    res = fit_table(balanced_words, 200)
    for ax, kind in zip(figure.subplots(1, 2), ("counts", "entropy"), strict=True):
        res.plot(ax, kind)
    figure.savefig(figures / "counting.png", dpi=90)
    error = math.sqrt(0.95 * 0.05 / replicates)
    lines = [
        "## State counting",
        "",
        *_real_systems(quick),
        "",
        "### Exact counts",
        "",
        "Exact counts at N = 1, 2, ... go to `fit_state_count` with its defaults. The last column",
        "is the slope of the plain log-log line.",
        "",
        "| counts | largest N | true rho | estimate | 95% interval | line |",
        "|---|--:|--:|--:|--:|--:|",
        *exact,
        "",
        "![Balanced words: the counts, and the entropy per size](figures/counting.png)",
        "",
        "| counts | true growth | found, N ≤ 25 | found, N ≤ 100 |",
        "|---|---|---|---|",
        *classes,
        "",
        f"Each row below is {replicates} seeded simulations, so a coverage of 95% has a standard",
        f"error of {error:.1%}. Noise is lognormal and a vocabulary comes from 20,000 words. A fit",
        "without an interval counts as a miss.",
        "",
        "| counts | called a power law | 95% interval covers | the line's interval covers |",
        "|---|--:|--:|--:|",
        *_coverage_rows(replicates),
        "",
        *_noisy_laws(quick),
        "",
        *_logistic_map(quick),
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    sensitivity()
    rules()
