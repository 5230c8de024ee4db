"""Run the working tree's calls on one copy of qfit, in a process of its own."""

import hashlib
import io
import os
import pickle
import platform
import re
import subprocess
import sys
import tarfile
import tempfile
from importlib import metadata
from pathlib import Path

from llvmlite import binding

from .comparison import Record

ROOT = Path(__file__).resolve().parents[2]
_KEPT = ROOT / "build" / "changes"
# These would otherwise vary with the terminal, the run or the hardware.
_SETTINGS = {
    "COLUMNS": "100",
    "CUDA_VISIBLE_DEVICES": "",
    "JAX_ENABLE_X64": "1",
    "MPLBACKEND": "Agg",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
}
_ARITHMETIC = ("NUMBA_", "NPY_", "OPENBLAS_", "MKL_")  # prefixes of variables that change rounding


class RunError(Exception):
    """The calls could not be run, so nothing is known about what moved."""


def _git(*arguments: str) -> bytes:
    done = subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True)
    if done.returncode:
        raise RunError(f"git {' '.join(arguments)}: {done.stderr.decode().strip()}")
    return done.stdout


def commit_of(revision: str) -> str:
    return _git("rev-parse", "--verify", f"{revision}^{{commit}}").decode().strip()


def _exported(commit: str) -> Path:
    """Return a folder with the commit's package. It stays, and so do the kernels compiled in it."""
    tree = _KEPT / commit
    if not (tree / "qfit").is_dir():
        tree.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(dir=tree) as partial,
            tarfile.open(fileobj=io.BytesIO(_git("archive", commit, "qfit"))) as archive,
        ):
            archive.extractall(partial, filter="data")
            Path(partial, "qfit").rename(tree / "qfit")
    return tree


def _circumstances() -> str:
    """Return a digest of all that outcomes depend on, apart from qfit itself."""
    facts = [
        [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))],
        sorted({f"{each.name} {each.version}" for each in metadata.distributions()}),
        sorted(item for item in os.environ.items() if item[0].startswith(_ARITHMETIC)),
        (sys.version, platform.platform()),
        (binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()),
    ]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def outcomes_in(tree: Path, pattern: str) -> dict[str, Record]:
    """Return the record of each case that matches, from the qfit in the folder `tree`."""
    paths = os.pathsep.join([str(tree), str(ROOT)])
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "outcomes.pickle")
        done = subprocess.run(
            [sys.executable, "-m", f"{__package__}.recorder", tree, output, pattern],
            cwd=folder,
            env=os.environ | _SETTINGS | {"PYTHONPATH": paths},
            stdin=subprocess.DEVNULL,
        )
        if done.returncode:
            raise RunError(f"the calls on {tree} ended with code {done.returncode}")
        return pickle.loads(output.read_bytes())


def outcomes_at(commit: str, pattern: str) -> dict[str, Record]:
    """Return the same for a commit. The outcomes of a full run are kept for the next."""
    tree = _exported(commit)
    kept = tree / f"{_circumstances()}.pickle"
    if kept.exists():
        known = pickle.loads(kept.read_bytes())
        return {case: record for case, record in known.items() if re.search(pattern, case)}
    outcomes = outcomes_in(tree, pattern)
    if not pattern:
        partial = kept.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps(outcomes))
        partial.replace(kept)
    return outcomes
