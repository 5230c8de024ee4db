"""Regenerate docs/validation.md: ``python -m validation.studies [--quick] [SECTION ...]``."""

import argparse
import importlib
import pkgutil
import tempfile
import time
from pathlib import Path

from validation import studies

DOCS = Path(__file__).parents[2] / "docs"
FIRST = ("fits", "small_samples", "estimators", "kinds")
INTRODUCTION = """\
# Validation

These figures come from seeded simulations, known answers and public data.
`python -m validation.studies` regenerates them; its `--help` lists the sections.
[Monte Carlo studies](monte-carlo.md) shows how to run the same checks at your own q and n.
A cell such as 95 / 1.10 is a coverage in percent / a width. Unless a table says otherwise, the
width is the intervals' median over the central 95% range of the estimates, so that 1 is ideal.
"""
INCLUDE = "```{{include}} tables/validation_{name}.md\n```\n"
LEARNING = "```{include} tables/where_the_index_helps.md\n```\n"  # from `validation.learning`


def find_sections() -> dict:
    """Return each section's `report`, in the order of the page."""
    names = sorted(m.name for m in pkgutil.iter_modules(studies.__path__) if m.name[0] != "_")
    names.sort(key=lambda name: FIRST.index(name) if name in FIRST else len(FIRST))
    modules = {name: importlib.import_module(f"validation.studies.{name}") for name in names}
    return {name: module.report for name, module in modules.items() if hasattr(module, "report")}


def write_page(docs: Path, sections: dict, chosen: list[str], quick: bool) -> None:
    figures, tables = docs / "figures", docs / "tables"
    for folder in figures, tables:
        folder.mkdir(parents=True, exist_ok=True)
    for name in chosen:
        began = time.perf_counter()
        text = sections[name](quick, figures).strip() + "\n"
        (tables / f"validation_{name}.md").write_text(text, encoding="utf-8")
        print(f"{name}: {time.perf_counter() - began:.1f} s", flush=True)
    written = [name for name in sections if (tables / f"validation_{name}.md").exists()]
    parts = [INTRODUCTION, *(INCLUDE.format(name=name) for name in written), LEARNING]
    (docs / "validation.md").write_text("\n".join(parts), encoding="utf-8")


def main(argv: list[str] | None = None) -> None:
    sections = find_sections()
    parser = argparse.ArgumentParser(prog="python -m validation.studies", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)}")
    parser.add_argument("--quick", action="store_true", help="tiny studies, in a temporary folder")
    args = parser.parse_args(argv)
    if unknown := [name for name in args.sections if name not in sections]:
        parser.error(f"no section is named {unknown[0]}; choose from {', '.join(sections)}")
    with tempfile.TemporaryDirectory() as scratch:
        docs = Path(scratch) if args.quick else DOCS
        write_page(docs, sections, args.sections or list(sections), args.quick)


if __name__ == "__main__":
    main()
