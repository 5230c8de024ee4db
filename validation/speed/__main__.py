"""Run the benchmarks: ``python -m validation.speed [SECTION ...] [--match TEXT] [--write]``."""

import argparse
import importlib
import pkgutil
from pathlib import Path

from validation import speed
from validation.speed import Case, best_time, format_time

TABLES = Path(__file__).parents[2] / "docs" / "tables"
HEADER = "| job | qfit | fastest peer | its time | ratio | target |\n|---|--:|---|--:|--:|--:|"


def measure(case: Case) -> str:
    ours = best_time(case.ours)
    cells = ["", "", "", ""]
    if case.peers:
        theirs, peer = min((best_time(call), name) for name, call in case.peers.items())
        ratio = theirs / ours
        missed = " (missed)" * (ratio < case.target)
        shown = f"{ratio:,.0f}×" if ratio >= 20 else f"{ratio:.1f}×"
        cells = [peer, format_time(theirs), shown, f"{case.target:,g}×{missed}"]
    elif case.limit:
        cells[3] = format_time(case.limit) + " (missed)" * (ours > case.limit)
    return "| " + " | ".join([case.job, format_time(ours), *cells]) + " |"


def main() -> None:
    sections = [m.name for m in pkgutil.iter_modules(speed.__path__) if m.name != "__main__"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)}")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--match", default="", help="run only the jobs whose name has this text")
    choice.add_argument("--write", action="store_true", help="replace the tables in the docs")
    args = parser.parse_args()
    for name in args.sections or sections:
        module = importlib.import_module(f"validation.speed.{name}")
        lines = [f"## {module.__doc__.strip()}", "", HEADER]
        print(*lines, sep="\n")
        for case in module.cases():
            if args.match in case.job:
                lines.append(measure(case))
                print(lines[-1], flush=True)
        if args.write:
            TABLES.mkdir(exist_ok=True)
            (TABLES / f"speed_{name}.md").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
