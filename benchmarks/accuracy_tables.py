"""The tables of the accuracy section: the headline sets, the development sets, and the means."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean, median

from benchmarks.datasets import DEVELOPMENT, HEADLINE, Dataset, load, spreads
from benchmarks.measurement import Measurement
from benchmarks.section import cell, print_table

Runs = dict[str, list[Measurement]]  # by tool, with one entry per seed


@dataclass(frozen=True)
class Standing:
    """A tool on a set, as medians over the seeds. Each test's error is over the output's spread."""

    errors: list[float]
    seconds: float

    @property
    def error(self) -> float:
        """The geometric mean over the tests."""
        return geometric_mean(self.errors)

    @property
    def capped_error(self) -> float:
        """The same, where no test counts as worse than a constant."""
        return geometric_mean(min(error, 1) for error in self.errors)

    @property
    def is_capped(self) -> bool:
        """Whether a constant does better on any test."""
        return max(self.errors) > 1


Standings = dict[str, dict[str, Standing]]  # by set, then by tool


def print_tables(results: dict[str, Runs], tools: Sequence[str]) -> None:
    """Print whichever tables the `results`, which are by set, have rows for."""
    datasets = {name: load(name) for name in results}
    standings = {
        name: {tool: _standing(runs, datasets[name]) for tool, runs in own.items()}
        for name, own in results.items()
    }
    if headline := [name for name in HEADLINE if name in results]:
        print("### The headline sets\n")
        print_table(
            ["Set", "Tool", "Error", "Worst seed", "Parameters", "Fit, CPU s", "Samples/s"],
            (row for name in headline for row in _details(name, datasets[name], results[name])),
        )
    if development := {name: standings[name] for name in DEVELOPMENT if name in results}:
        _print_development(development, tools)
    print_means(standings, tools)


def print_means(standings: Standings, tools: Sequence[str]) -> None:
    """Ours over each other tool, on the sets that both ran and on which some tool is of use."""
    hopeless = [name for name, own in standings.items() if all(s.error > 1 for s in own.values())]
    rows = []
    for group, names in {"Headline": HEADLINE, "Development (not blind)": DEVELOPMENT}.items():
        counted = [own for name, own in standings.items() if name in names and name not in hopeless]
        for tool in tools:
            pairs = [(own["ours"], own[tool]) for own in counted if {"ours", tool} <= own.keys()]
            if pairs and tool != "ours":
                rows.append([group, tool, *_compare(pairs)])
    if not rows:
        return
    print("### Ours over each tool, in geometric mean\n")
    header = ["Sets", "Tool", "Error", "Time", "Ours is better on", "Capped, ours / theirs"]
    print_table(header, rows)
    print(
        "A run that diverges, or whose error is above the output's spread, counts as that spread,\n"
        'which is the error of a constant. "Capped" counts the sets with such a run.'
    )
    if hopeless:
        names = ", ".join(f"`{name}`" for name in hopeless)
        print(f"Left out of every mean, as every tool is worse than a constant: {names}.")
    print()


def _compare(pairs: list[tuple[Standing, Standing]]) -> list[object]:
    errors = [ours.capped_error / theirs.capped_error for ours, theirs in pairs]
    capped = (sum(one.is_capped for one in side) for side in zip(*pairs, strict=True))
    return [
        geometric_mean(errors),
        geometric_mean(ours.seconds / theirs.seconds for ours, theirs in pairs),
        f"{sum(ratio < 1 for ratio in errors)} of {len(pairs)}",
        " / ".join(map(str, capped)),
    ]


def _print_development(standings: Standings, tools: Sequence[str]) -> None:
    def entry(own: dict[str, Standing], tool: str) -> str:
        if tool not in own:
            return "–"
        error = _error_cell(own[tool].error)
        if own[tool].error == min(one.error for one in own.values()):
            error = f"**{error}**"
        seconds = own[tool].seconds
        return f"{error} ({seconds:.{1 if seconds < 9.95 else 0}f})"

    columns = [tool for tool in tools if any(tool in own for own in standings.values())]
    print("### The development sets (not blind)\n")
    print("RMSE over the spread, and the fit's CPU seconds in brackets. A dash: not run.\n")
    print_table(
        ["Set", *columns],
        ([name, *(entry(own, tool) for tool in columns)] for name, own in standings.items()),
    )


def _details(name: str, dataset: Dataset, results: Runs) -> Iterator[list[object]]:
    tests = f", {' / '.join(dataset.tests)}" if len(dataset.tests) > 1 else ""
    for place, (tool, runs) in enumerate(results.items()):
        medians, worsts = (
            " / ".join(_error_cell(summary(errors) * dataset.scale) for errors in _errors(runs))
            for summary in (median, max)
        )
        rates = [run.samples_per_second for run in runs if math.isfinite(run.samples_per_second)]
        yield [
            "" if place else f"**{name}**{tests} ({dataset.unit})",
            tool,
            medians,
            worsts if len(runs) > 1 else "",
            round(median(run.n_parameters for run in runs)),
            median(run.cpu_seconds for run in runs),
            f"{median(rates) / 1e6:.2g} M" if rates else "–",
        ]


def _standing(runs: list[Measurement], dataset: Dataset) -> Standing:
    pairs = zip(_errors(runs), spreads(dataset), strict=True)
    errors = [median(errors) / spread for errors, spread in pairs]
    return Standing(errors, median(run.cpu_seconds for run in runs))


def _errors(runs: list[Measurement]) -> list[list[float]]:
    """For each test, the errors of the seeds."""
    return [[run.errors[test] for run in runs] for test in runs[0].errors]


def _error_cell(error: float) -> str:
    return cell(error) if math.isfinite(error) else "diverged"
