"""Accuracy, size and time on every public data set, beside the peers."""

import math
import sys
from statistics import geometric_mean, median

import decoupled_narx as dn
from benchmarks.datasets import SMALL, Dataset, load
from benchmarks.measurement import Fitted, Measurement, measure, result_path
from benchmarks.peers import PEERS, run_peer
from benchmarks.section import OURS, Options, cell, print_table

Runs = dict[str, list[Measurement]]  # by tool, with one entry per seed


def main(options: Options) -> None:
    """Print a table for each set, then how `identify` with nothing set compares."""
    results = {}
    for name in options.sets:
        dataset = load(name)
        found = {tool: stored_runs(tool, name, options) for tool in options.tools}
        results[name] = {tool: runs for tool, runs in found.items() if runs}
        print(f"### {name}: {' / '.join(dataset.tests)} ({dataset.unit})\n")
        header = [
            "Tool",
            "Median",
            "Worst",
            "Seeds",
            "Parameters",
            "Fit, s",
            "Samples/s",
            "Setting",
        ]
        print_table(header, (_row(tool, runs, dataset) for tool, runs in results[name].items()))
    if "ours" in options.tools and len(options.tools) > 1:
        _print_comparison(results, [tool for tool in options.tools if tool != "ours"])


def run_ours(name: str, **keywords: object) -> Measurement:
    """Measure ``identify(records, **keywords)`` afresh on the data set `name`."""
    dataset = load(name)
    records = [dn.Record(u, y, dataset.dt) for u, y in dataset.train]

    def fit() -> Fitted:
        model = dn.identify(records, **keywords).model
        setting = f"{len(model.lags)} regressors, {len(model.function.branches)} branches"
        return Fitted(lambda u, y0: model.simulate(u, y_init=y0), model.n_parameters, setting)

    return measure(fit, dataset)


def stored_runs(tool: str, name: str, options: Options) -> list[Measurement]:
    """The stored measurements of a tool, after making those that are missing."""
    if tool in PEERS and name not in PEERS[tool].sets:
        return []
    most = {"linear": 1} | {key: peer.seeds for key, peer in PEERS.items()}
    seeds = min(options.seeds, most.get(tool, options.seeds))
    paths = [result_path(tool, name, seed) for seed in range(seeds)]
    for seed, path in enumerate(paths):
        if options.fresh or not path.exists():
            print(f"fitting {tool} to {name}, seed {seed}", file=sys.stderr)
            if tool in PEERS:
                run_peer(tool, name, seed=seed).write(path)
            else:
                run_ours(name, seed=seed, **OURS[tool]).write(path)
    return [Measurement.read(path) for path in paths]


def _errors(runs: list[Measurement]) -> list[list[float]]:
    """For each test, the errors of the seeds."""
    return [[run.errors[test] for run in runs] for test in runs[0].errors]


def _row(tool: str, runs: list[Measurement], dataset: Dataset) -> list[object]:
    medians, worsts = (
        " / ".join(_error_cell(summary(errors) * dataset.scale) for errors in _errors(runs))
        for summary in (median, max)
    )
    rates = [run.samples_per_second for run in runs if math.isfinite(run.samples_per_second)]
    return [
        tool,
        medians,
        worsts,
        len(runs),
        round(median(run.n_parameters for run in runs)),
        # A peer has one thread. Our workers are processes, whose CPU time goes uncounted.
        median(run.cpu_seconds if tool in PEERS else run.wall_seconds for run in runs),
        f"{median(rates) / 1e6:.2g} M" if rates else "–",
        runs[0].setting,
    ]


def _error_cell(error: float) -> str:
    return cell(error) if math.isfinite(error) else "diverged"


def _ratio(runs: Runs, tool: str) -> float:
    """Our median error over that of `tool`, in geometric mean over the tests, or else NaN."""
    if tool not in runs:
        return math.nan
    pairs = zip(_errors(runs["ours"]), _errors(runs[tool]), strict=True)
    ratios = [median(ours) / median(theirs) for ours, theirs in pairs]
    return geometric_mean(ratios) if all(ratio > 0 for ratio in ratios) else math.nan


def _ratio_cell(ratio: float) -> str:
    return "–" if math.isnan(ratio) else f"**{cell(ratio)}**" if ratio > 1 else cell(ratio)


def _print_comparison(results: dict[str, Runs], others: list[str]) -> None:
    print("### Our error over each tool's\n")
    print("Bold marks a loss. A dash marks a tool that was not run, or that diverged.\n")
    print_table(
        ["Set", *others],
        (
            [name, *(_ratio_cell(_ratio(runs, tool)) for tool in others)]
            for name, runs in results.items()
        ),
    )
    ratios = {name: _ratio(results.get(name, {}), "fastcan") for name in SMALL}
    if known := {name: ratio for name, ratio in ratios.items() if not math.isnan(ratio)}:
        mean = geometric_mean(known.values())
        print(f"Geometric mean against tuned fastcan on {', '.join(known)}: {cell(mean)}\n")
