"""List each number and each text that differs between a git revision and the working tree.

The exit code is 0 if nothing moved, 1 if something did, and 2 if the calls could not be run.
"""

import argparse
import re
import sys
from concurrent.futures import ThreadPoolExecutor

from .comparison import TOLERANCE, changes
from .sides import ROOT, RunError, commit_of, outcomes_at, outcomes_in


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m validation.changes", description=__doc__)
    add = parser.add_argument
    add("revision", help="a commit, branch or tag, such as HEAD")
    add("--only", default="", metavar="PATTERN", help="a regular expression for the cases' names")
    add("--tolerance", type=float, default=TOLERANCE, help="relative (default: %(default)g)")
    add("--absolute", type=float, default=0.0, help="also pass over differences up to this size")
    add("--brief", action="store_true", help="print one line for each case that moved")
    args = parser.parse_args()
    try:
        re.compile(args.only)
    except re.error as error:
        parser.error(f"--only: {error}")
    return args


def main() -> int:
    args = _arguments()
    try:
        commit = commit_of(args.revision)
        with ThreadPoolExecutor(1) as pool:
            earlier = pool.submit(outcomes_at, commit, args.only)
            new, old = outcomes_in(ROOT, args.only), earlier.result()
    except RunError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    moved = {}
    for case in new:
        found = moved[case] = changes(old[case], new[case], args.tolerance, args.absolute)
        if found and args.brief:
            print(f"{case}: {len(found)} moved, from {next(iter(found))}")
        elif found:
            print(case)
            for member, change in found.items():
                print(f"  {member}: {change}".replace("\n", "\n      "))
    count = sum(map(len, moved.values()))
    total = sum(len(old[case].keys() | new[case].keys()) for case in new)
    print(
        f"Since {commit[:7]}, {count:,} of {total:,} outcomes moved,"
        f" in {sum(map(bool, moved.values()))} of {len(new)} cases."
    )
    return int(count > 0)


if __name__ == "__main__":
    sys.exit(main())
