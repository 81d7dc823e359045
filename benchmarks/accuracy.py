"""Accuracy, size and time on every recorded data set, beside the peers.

Every tool has one core, and its time is the CPU time of the fit with all its tuning.
"""

import sys
from dataclasses import replace

import decoupled_narx as dn
from benchmarks import searches
from benchmarks.accuracy_tables import print_tables
from benchmarks.datasets import HEADLINE, HYSTERETIC, load
from benchmarks.measurement import Fitted, Measurement, measure, result_path
from benchmarks.peers import PEERS, run_peer
from benchmarks.section import CLASSICAL, OURS, Options

_MOST_SEEDS = 3  # ours on the headline sets; all else has one


def main(options: Options) -> None:
    """Make the measurements that are missing, and print the tables."""
    results = {}
    for name in options.sets:
        found = {tool: stored_runs(tool, name, options) for tool in options.tools}
        results[name] = {tool: runs for tool, runs in found.items() if runs}
    print_tables({name: runs for name, runs in results.items() if runs}, options.tools)


def run_ours(name: str, **keywords: object) -> Measurement:
    """Measure ``identify(records, **keywords)`` afresh on the data set `name`, with one core."""
    dataset = load(name)
    searches.warm_up()
    search = searches.run(dataset, **keywords)
    if keywords == {"seed": 0}:
        searches.keep(name, search)
    model = search.fit.model
    found = measure(lambda: _fitted(model, model.n_parameters, search.fit.structure), dataset)
    return replace(found, wall_seconds=search.wall_seconds, cpu_seconds=search.cpu_seconds)


def stored_runs(tool: str, name: str, options: Options) -> list[Measurement]:
    """The stored measurements of a tool, one a seed, after making those that are missing."""
    seeds = min(options.seeds, _most_seeds(tool, name))
    paths = [result_path(tool, name, seed) for seed in range(seeds)]
    for seed, path in enumerate(paths):
        if not options.stored and (options.fresh or not path.exists()):
            print(f"fitting {tool} to {name}, seed {seed}", file=sys.stderr)
            _run(tool, name, seed).write(path)
    return [Measurement.read(path) for path in paths if path.exists()]


def _most_seeds(tool: str, name: str) -> int:
    if tool in PEERS:
        return int(name in PEERS[tool].sets)
    if tool == CLASSICAL:
        return int(name in HYSTERETIC)
    return _MOST_SEEDS if tool == "ours" and name in HEADLINE else 1


def _run(tool: str, name: str, seed: int) -> Measurement:
    if tool in PEERS:
        return run_peer(tool, name, seed=seed)
    if tool == CLASSICAL:
        return _run_classical(name)
    return run_ours(name, seed=seed, **OURS[tool])


def _run_classical(name: str) -> Measurement:
    dataset = load(name)
    records = [dn.Record(u, y, dataset.dt) for u, y in dataset.train]

    def fit() -> Fitted:
        spring = dn.fit_bouc_wen(records)
        return _fitted(spring.model, len(spring.parameters) + 1, "a spring and an offset")

    fit()  # its loops are compiled or loaded before it is timed
    return measure(fit, dataset)


def _fitted(model: dn.Model, n_parameters: int, setting: str) -> Fitted:
    return Fitted(lambda u, y_init: model.simulate(u, y_init=y_init), n_parameters, setting)
