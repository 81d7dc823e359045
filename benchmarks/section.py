"""What every section shares: the options of the command, and Markdown tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from benchmarks.datasets import SETS
from benchmarks.peers import PEERS

# The keywords that `identify` is given, by the name of the row.
OURS: dict[str, dict[str, int]] = {"ours": {}, "linear": {"branches": 0}}
CLASSICAL = "bouc-wen"
TOOLS = (*OURS, *PEERS, CLASSICAL)


@dataclass(frozen=True)
class Options:
    """The data sets, tools and number of seeds to run.

    `fresh` ignores the stored results, and `stored` leaves out whatever is not among them.
    """

    sets: tuple[str, ...] = SETS
    tools: tuple[str, ...] = TOOLS
    seeds: int = 5
    fresh: bool = False
    stored: bool = False


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is known."""
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(map(cell, row)) + " |", flush=True)
    print()


def cell(value: object) -> str:
    """A value as text; a float has three significant digits."""
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e6 else f"{value:#.3g}".rstrip(".")
