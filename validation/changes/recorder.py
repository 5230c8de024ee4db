"""The process that makes the calls. Its arguments are qfit's folder, a file and a pattern."""

import faulthandler
import pickle
import re
import sys
from pathlib import Path

from tqdm import tqdm

from .cases import all_cases
from .reader import read_case


def _check_origin(tree: Path) -> None:
    """Stop if an installed qfit has stood in for the intended one, or for any of its modules."""
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__file__", None) if name.partition(".")[0] == "qfit" else None
        if file and not Path(file).resolve().is_relative_to((tree / "qfit").resolve()):
            sys.exit(f"{name} was imported from {file}, not from {tree}")


def main(tree: str, output: str, pattern: str) -> None:
    faulthandler.enable()
    _check_origin(Path(tree))
    chosen = {name: case for name, case in all_cases().items() if re.search(pattern, name)}
    if not chosen:
        sys.exit(f"no case matches {pattern!r}")
    cases = tqdm(chosen.items(), Path(tree).name[:7], unit=" cases", leave=False, disable=None)
    outcomes = {name: read_case(case) for name, case in cases}
    _check_origin(Path(tree))
    Path(output).write_bytes(pickle.dumps(outcomes))


if __name__ == "__main__":
    main(*sys.argv[1:])
