"""Run the studies: ``python -m validation.learning [STUDY ...] [--quick | --write]``."""

import argparse
from pathlib import Path

from validation.learning import decisions, estimates, networks

TABLES = Path(__file__).parents[2] / "docs" / "tables"
STUDIES = {
    "choices": estimates.choices,
    "attention": estimates.attention,
    "labels": networks.label_noise,
    "policies": decisions.policies,
    "hopping": decisions.hopping,
    "priors": estimates.priors,
    "tails": networks.tails,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", help=f"any of {', '.join(STUDIES)}")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="run small versions, as a check")
    mode.add_argument("--write", action="store_true", help="replace the tables in the docs")
    args = parser.parse_args()
    if unknown := set(args.studies) - set(STUDIES):
        parser.error(f"no study is named {', '.join(unknown)}")
    for name in args.studies or STUDIES:
        rows = list(STUDIES[name](args.quick))
        lines = [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)]
        table = "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
        print(f"{name}\n\n{table}", flush=True)
        if args.write:
            TABLES.mkdir(exist_ok=True)
            (TABLES / f"learning_{name}.md").write_text(table, encoding="utf-8")


if __name__ == "__main__":
    main()
