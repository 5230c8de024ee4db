"""The commands that read no file: study, demo and compile.

`compile` makes small calls that between them use every kernel. They are parted into stops, each of
which can run in a process of its own, since Numba compiles one function at a time in each process.
"""

import argparse
import textwrap
import warnings
from importlib.resources import files
from itertools import product
from pathlib import Path

import numpy as np

import qfit

from .._runtime import holding_interrupts
from ..results.report import Record
from .output import Output, check_plot, format_table, write_csv, write_json

_WRITERS = {".csv": write_csv, ".json": write_json}

# The stops of `compile` work on these.
_X = np.random.default_rng(0).standard_t(3, 2000)
_SIZES, _FEW, _TABLE, _DEPENDENT = np.abs(_X), _X[:20], _X.reshape(-1, 2), _X[:400].repeat(5)
_SHARES = np.linspace(0.1, 0.9, 5)
_LARGE = 300_000  # This is more than is fitted in one piece.


def run_study(args: argparse.Namespace) -> int:
    if args.output and Path(args.output).suffix.lower() not in _WRITERS:
        raise ValueError("--output needs a name that ends in .csv or .json")
    check_plot(args)
    shared = {"dist": args.dist, "alpha": args.alpha}
    options = shared | {"fixed": dict(args.fix) or None, "rng": args.seed}
    options |= {name: vars(args)[name] for name in ("q", "nobs", "replicates") if vars(args)[name]}
    found = (_simulate if args.width is None and args.power is None else _plan)(args, options)
    found.records = [record | shared for record in found.records]
    if args.output:
        with open(args.output, "w", encoding="utf-8", newline="") as file:
            _WRITERS[Path(args.output).suffix.lower()](found.records, file)
    return found.show(args)


def _simulate(args: argparse.Namespace, options: Record) -> Output:
    study = qfit.montecarlo.study(estimators=args.estimators, checkpoint=args.checkpoint, **options)
    found = Output(drawings=[("", study.plot)])
    if args.json or args.csv or args.output:
        asked = {"options": study.provenance["options"]}
        found.records = [row | asked for row in study.table.to_dict("records")]
    if args.json:
        found.records[0]["methods"] = study.methods()
    elif not args.csv:
        found.texts = [study.summary()]
    return found


def _plan(args: argparse.Namespace, options: Record) -> Output:
    if not args.q or args.nobs or args.checkpoint or args.plot or args.estimators:
        raise ValueError("a plan needs --q, and no --nobs, --checkpoint, --plot or --estimators")
    goal = {"width": args.width} if args.power is None else {"power": args.power}
    size, plans = qfit.montecarlo.sample_size, [options | goal | {"q": q} for q in args.q]
    records = [{"q": plan["q"], **goal, "nobs": size(**plan), "options": plan} for plan in plans]
    return Output(records, [format_table(records, ["q", *goal, "nobs"])])


def run_demo(args: argparse.Namespace) -> int:
    check_plot(args)
    # To import statsmodels' data sets would take longer than all the rest.
    with (files("statsmodels") / "datasets/macrodata/macrodata.csv").open() as file:
        changes = np.diff(np.genfromtxt(file, delimiter=",", names=True)["tbilrate"])
    result = qfit.fit(changes)
    result.series_name = "change in the rate"
    low, high = result.conf_int()[0]
    largest = np.abs(changes - changes.mean()).max() / changes.std(ddof=1)
    explanation = (
        "q measures the weight of the tails: 1 is the normal law, above 1 the tails fall as a "
        f"power, and below 1 the values have a bounded range. Here q = {result.q:.2f}, with a 95% "
        f"interval from {low:.2f} to {high:.2f}. Large moves are thus far more common than a "
        f"normal law allows: the largest is {largest:.1f} standard deviations from the mean."
    )
    title = "Quarterly changes in the US three-month Treasury bill rate, 1959 to 2009\n"
    title += "(from statsmodels' macrodata, in percentage points)"
    texts = [result.summary(), textwrap.fill(explanation, 88), "For your own data: qfit fit FILE"]
    return Output(texts=[title, *texts], drawings=[("", result.plot)]).show(args)


def run_compile(args: argparse.Namespace) -> int:
    with holding_interrupts():
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor, as_completed

        from tqdm import tqdm

    count, context = min(qfit.get_workers(), len(STOPS)), multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(count, context, warnings.simplefilter, ("ignore",))
    try:
        visits = [pool.submit(stop) for stop in STOPS]
        for visit in tqdm(as_completed(visits), "compiling", len(visits), unit=" parts"):
            visit.result()
    finally:
        pool.shutdown(cancel_futures=True)
    print("All kernels are compiled and cached.")
    return 0


def _samples() -> None:
    spiked = np.where(_SIZES < 0.2, 0.0, _X.round(1))
    for x in (_X, _FEW, _DEPENDENT, spiked, _DEPENDENT.round(1), _X.clip(None, 2)):
        for result in (qfit.fit(x), qfit.fit(x, weights=1 + np.abs(x))):
            result.summary(), result.quantile(0.3), result.estimate("beta")
        qfit.fit(x).goodness_of_fit(n_mc_samples=9, rng=0), qfit.fit(x).bootstrap(9, rng=0)
        qfit.fit(np.column_stack([x, x])).to_frame()
    qfit.fit(_X[_X < 2], truncation=(None, 2)).summary()
    large = np.resize(_X, _LARGE) + 1e-9 * np.arange(_LARGE)
    qfit.fit(large).summary(), qfit.fit(large.round(4), weights=np.full(_LARGE, 2)).summary()
    qfit.fit(_X).compare(), qfit.fit(_X, cov_type="HC0").bse, qfit.fit(_TABLE).quantile(0.01)
    qfit.fit(_X, cov_type="cluster", cov_kwds={"groups": np.arange(_X.size) // 10}).summary()
    qfit.montecarlo.study(q=1.5, nobs=20, replicates=4, rng=0, progress=False).summary()


def _spectra() -> None:
    model, x = qfit.spectra.QExponential(), np.linspace(0.5, 10, 20)
    counts = np.rint(model(x, q=1.2, T=2, amplitude=1000))
    qfit.fit_spectrum(model + qfit.spectra.Constant(), counts, x=x).summary()
    wave = qfit.spectra.BlastWave(1.0)
    qfit.fit_spectrum(wave, wave(x / 4, q=1.06, T=0.1, beta=0.7, dndy=1e4), x / 4, errors=1.0)
    qfit.fit_spectra([qfit.spectra.Spectrum(model, counts, x=x)] * 2, ["q"]).summary()
    data, height = qfit.engine.Counts(counts), [qfit.Parameter.positive("height")]
    qfit.engine.maximise(qfit.engine.CurveLikelihood(data, lambda h: h * counts, height, [(1,)]))


def _columns() -> None:
    for table, rows in product((_TABLE, np.rint(_TABLE), np.sin(_TABLE)), (40, None)):
        qfit.QGaussianRegression(table[:rows, 0], np.vander(_TABLE[:rows, 1], 2)).fit().summary()
        qfit.fit_multivariate(table[:rows]).summary()
    joint = qfit.multivariate_qgaussian(1.2, [0, 0])
    joint.logpdf(joint.rvs(5, rng=0))


def _tails() -> None:
    for x, pure in product((_SIZES, np.ceil(10 * _SIZES)), (False, True)):
        qfit.fit_tail(x, pure=pure, per_year=365).summary(), qfit.fit_maxima(x, 10).summary()
        qfit.fit_discrete(np.ceil(10 * x), "clauset" if pure else "auto", pure=pure).summary()
    qfit.fit_tail(_TABLE), qfit.fit_tail(_TABLE.astype("f4")), qfit.fit_asymmetric(_X).summary()


def _distributions() -> None:
    for family, q in product((qfit.qgaussian, qfit.qexponential), (np.array(1.2), 1 + _SHARES)):
        for name in ("logpdf", "cdf", "ppf", "logpdf_grad", "expected_shortfall"):
            getattr(family, name)(_SHARES / 2, q), getattr(family, name)(0.3, q.tolist())
        family.rvs(1.2, rng=0), family.rvs(q, size=5, rng=0), family.entropy(q), family.var(q)
        family.logpdf(_SHARES, q, 0, _SHARES)
    for law in (qfit.asymmetric_qgaussian(1.2, 1.3, 1.0), qfit.discrete_qexponential(1.2, 2.0)):
        law.cdf(_FEW), law.ppf(_SHARES), law.rvs(5, random_state=0), law.var(), law.entropy()


def _algebra() -> None:
    for y, q in product([np.array(0.5), _SHARES], repeat=2):
        qfit.qlog(_SHARES, q), qfit.qexp(-_SHARES, q), qfit.qsum(_SHARES, y, q)
        qfit.qdiff(_SHARES, y, q), qfit.qprod(_SHARES, y, q), qfit.qdiv(_SHARES, y, q)
    for p in (_SHARES, np.ones(_LARGE), np.abs(_TABLE)):
        qfit.tsallis_entropy(p, 1.2), qfit.tsallis_divergence(p, p, 1.2), qfit.escort(p, 1.2)
    qfit.maxent_distribution(_SHARES, 1.2, mean_energy=0.4), qfit.count_states(_X > 0).fit()


def _learning() -> None:
    labels = np.zeros(len(_TABLE), int)
    for scores, alpha in product([_TABLE.astype(kind) for kind in ("f4", "f8")], (1.0, 1.5)):
        qfit.entmax_vjp(qfit.entmax(scores, alpha), scores, alpha), qfit.entmax_value(scores, alpha)
        qfit.learning.entmax_loss(scores, labels, alpha)
        qfit.learning.q_cross_entropy(scores, labels, 1 / alpha)
        for risks, prior in ((scores, None), (scores[0], None), (scores, [1, 2])):
            chosen = qfit.gibbs_weights(risks, 1.0, prior, alpha=alpha)
            qfit.gibbs_objective(chosen, risks, 1.0, prior, alpha=alpha)
            qfit.gibbs_minimum(risks, 1.0, prior, alpha=alpha)


def _superstatistics() -> None:
    model = qfit.GammaSuperstatistics(4)
    result = qfit.fit_superstatistics(model.simulate(5000, 50, rng=0))
    result.summary(), result.kurtosis_curve(), result.local_beta_frame()
    for law in (model, qfit.LognormalSuperstatistics(0.5), qfit.InverseGammaSuperstatistics(4)):
        law.marginal.pdf(_FEW), law.marginal.cdf(_FEW), law.marginal.rvs(size=5, random_state=0)


def _text() -> None:
    with holding_interrupts():  # The other commands here do without the reader.
        from .delimited import ReadOptions, read_text

    read_text(b"x,y\n1.5,2.5\n", ReadOptions()).one("x").numbers()


# The longest come first, so that the processes end together.
STOPS = (
    _samples, _spectra, _tails, _columns, _distributions, _learning, _superstatistics, _algebra,
    _text,
)  # fmt: skip
