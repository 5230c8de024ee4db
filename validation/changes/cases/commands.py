"""The command line, run in this process on small files."""

import io
import json
import shlex
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import cache, partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import default_rng

from ..case import Case
from ..samples import FREQUENCIES, GROUPS, HEAVY, TABLE, VOLATILE, WAITS, dated, every

_IN_TEXT_AND_JSON = [
    "fit values.txt",
    "fit table.csv -c heavy -c spoiled --alpha 0.1",
    "fit table.csv -c heavy --gof --compare --bootstrap parametric --replicates 39",
    "fit table.csv -c heavy --group side",
    "fit table.csv -c waits --thresholds 0.5 1 2",
    "fit prices.csv --log-returns --rolling 800 --step 400",
    "fit prices.csv --diff --lags 1 5",
    "tail prices.csv --log-returns --threshold 5% --run-length 3D --return-level 50",
    "tail table.csv -c waits --threshold 1 --exog heavy",
    "spectrum momenta.csv --mass pion",
    "spectrum channels.csv --model kappa --x energy -c counts --exposure G",
    "states states.csv",
    "states symbols.txt --count blocks",
    "superstat prices.csv --log-returns",
    "study --q 1 1.5 --nobs 100 --replicates 20",
]
_AS_WRITTEN = [
    "--help",
    *(f"{name} --help" for name in ("fit", "tail", "spectrum", "states", "superstat", "study")),
    "compile --help",
    "demo",
    "fit table.csv -c heavy -c waits --csv",
    "fit table.csv -c heavy --weights count --fix loc=0",
    "fit table.csv -c heavy --cluster group",
    "fit table.csv -c waits --dist qexponential --event seen",
    "fit values.txt --plot fit.svg",
    "fit histogram.csv --bins from to -c count",
    "fit german.csv",
    "fit panel.csv -c close --diff",
    "fit panel.csv -c close --diff --group name",
    "fit table.csv -c heavy --thresholds --plot scan.svg",
    "spectrum momenta.csv --model cleymans-worku --mass 0.14 --range 0.4 2.5 --csv",
    "fit table.npy --pool",
    "fit arrays.npz",
    "fit model.safetensors",
    "fit table.parquet",
    "fit table.xlsx",
    "fit values.txt table.npy --estimator adjusted",
    "fit constant.txt",
    "fit absent.csv",
    "fit table.csv -c absent",
    "fit values.txt --fix q=x",
    "study --q 1.5 --width 0.6 --replicates 100",
]


def _tables() -> dict[str, pd.DataFrame]:
    rng, sizes = default_rng(90), np.arange(1, 31)
    pt, energy = np.arange(0.25, 3, 0.1), np.geomspace(1, 2000, 30)
    height = 40 * pt * (1 + pt / 0.9) ** -7 * rng.normal(1, 0.04, pt.size)
    flux = rng.poisson(3 * energy**2 * (1 + energy / 75) ** -5)
    counts, edges = np.histogram(HEAVY, 20)
    columns = {
        "table.csv": {
            "heavy": HEAVY,
            "waits": WAITS,
            "spoiled": every(45, np.nan, every(50, -999, HEAVY.round(1))),
            "count": FREQUENCIES,
            "group": GROUPS,
            "side": np.where(GROUPS % 2, "left", "right"),
            "seen": (FREQUENCIES > 1).astype(int),
        },
        "prices.csv": {"date": dated(VOLATILE).index, "close": np.exp(VOLATILE.cumsum() / 100)},
        "panel.csv": {
            "date": dated(TABLE[:, 0]).index[::-1].repeat(3),
            "name": ["a", "b", "c"] * 300,
            "close": TABLE.cumsum(axis=0).ravel(),
        },
        "histogram.csv": {"from": edges[:-1], "to": edges[1:], "count": counts},
        "momenta.csv": {
            "pt_low": pt - 0.05,
            "pt_high": pt + 0.05,
            "y": height,
            "stat": height / 25,
        },
        "channels.csv": {"energy": energy, "counts": flux, "G": energy},
        "states.csv": {"N": sizes, "W": sizes**2 + 3 * sizes},
    }
    return {name: pd.DataFrame(each) for name, each in columns.items()}


@cache
def _folder() -> tempfile.TemporaryDirectory:
    """Write the files once. The folder is removed when the process ends."""
    folder = tempfile.TemporaryDirectory()
    with chdir(folder.name):
        for name, table in _tables().items():
            table.to_csv(name, index=False)
        short = pd.DataFrame({"Datum": dated(TABLE[:, 0]).index, "Wert": TABLE[:, 0]})
        short.to_csv("german.csv", index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
        short.to_parquet("table.parquet")
        short.to_excel("table.xlsx", index=False)
        np.savetxt("values.txt", HEAVY)
        np.savetxt("constant.txt", np.ones(20))
        np.save("table.npy", TABLE)
        np.savez("arrays.npz", heavy=HEAVY, volatile=VOLATILE)
        weights = HEAVY.astype("<f4").tobytes()
        layout = {"dtype": "F32", "shape": [30, 20], "data_offsets": [0, len(weights)]}
        header = json.dumps({"layer.weight": layout}).encode()
        Path("model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + weights)
        Path("symbols.txt").write_text("".join(np.where(VOLATILE > 0, "a", "b")))
    return folder


def _run(command: str) -> dict[str, object]:
    out, err = io.StringIO(), io.StringIO()
    with chdir(_folder().name), redirect_stdout(out), redirect_stderr(err):
        code = import_module("qfit.cli").main(shlex.split(command))
    output = out.getvalue()
    # Numbers are parsed, so that the tolerance applies to them.
    if output and "--json" in command:
        output = json.loads(output)
    elif output and "--csv" in command:
        output = pd.read_csv(io.StringIO(output))
    # This notice depends on which kernels are already on disk.
    remarks = [line for line in err.getvalue().splitlines() if "compiling" not in line]
    return {"code": code, "stdout": output, "stderr": remarks}


def commands() -> dict[str, Case]:
    both = [command + form for command in _IN_TEXT_AND_JSON for form in ("", " --json")]
    return {command: Case(partial(_run, command)) for command in [*both, *_AS_WRITTEN]}
