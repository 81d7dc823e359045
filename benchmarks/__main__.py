"""``python -m benchmarks [SECTION ...]`` prints the tables of the manual, as Markdown.

A section is any module in this folder that defines ``main(options)``.
"""

import argparse
import importlib
from pathlib import Path

from benchmarks.datasets import SETS
from benchmarks.section import TOOLS, Options

SECTIONS = sorted(
    path.stem
    for path in Path(__file__).parent.glob("[!_]*.py")
    if "\ndef main(" in path.read_text(encoding="utf-8")
)


def main() -> None:
    """Run the sections that the command line names, or all of them."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    add("--sets", nargs="+", choices=SETS, default=SETS, metavar="SET", help=", ".join(SETS))
    add("--tools", nargs="+", choices=TOOLS, default=TOOLS, metavar="TOOL", help=", ".join(TOOLS))
    add("--seeds", type=int, default=Options.seeds, metavar="N", help="seeds 0 to N - 1 are run")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--fresh", action="store_true", help="measure again, and replace the stored results")
    add("--stored", action="store_true", help="print the stored accuracy results, and fit nothing")
    given = parser.parse_args()
    if unknown := sorted(set(given.sections) - set(SECTIONS)):
        parser.error(f"there is no section {unknown[0]!r}; choose from {', '.join(SECTIONS)}")
    if given.seeds < 1:
        parser.error("--seeds must be at least 1")
    if given.stored and given.sections != ["accuracy"]:
        parser.error("--stored is for the section 'accuracy' alone")
    options = Options(tuple(given.sets), tuple(given.tools), given.seeds, given.fresh, given.stored)
    for section in given.sections or SECTIONS:
        print(f"## {section.replace('_', ' ').capitalize()}\n", flush=True)
        importlib.import_module(f"benchmarks.{section}").main(options)


if __name__ == "__main__":
    main()
