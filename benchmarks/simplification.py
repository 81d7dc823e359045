"""`simplify` after `identify` with nothing set: on three benchmarks, and on planted systems."""

import time
from collections.abc import Iterator
from statistics import median

import decoupled_narx as dn
from benchmarks import searches
from benchmarks.datasets import Dataset, load, score
from benchmarks.section import Options, cell, print_table
from benchmarks.sparse_systems import list_terms, sparse_system

_SETS = "silverbox", "wiener_hammerstein", "bouc_wen"
_TOLERANCES = 0.1, 0.45, 0.75
_PLANTED = 50


def main(options: Options) -> None:
    """Print each seed's models at each tolerance, then how many planted systems are recovered."""
    searches.warm_up()
    header = ["Set", "Seed", "Tolerance", "Parameters", "Error", "CPU, s", "Named", "Structure"]
    sets = [name for name in _SETS if name in options.sets]
    seeds = range(options.seeds)
    print_table(header, (row for name in sets for seed in seeds for row in _rows(name, seed)))

    recovered, shares = 0, []
    for seed in range(_PLANTED):
        truth, record = sparse_system(seed)
        start = time.process_time()
        large = dn.identify(record, n_jobs=1).model
        middle = time.process_time()
        recovered += list_terms(dn.simplify(large, record).model) == list_terms(truth)
        shares.append((time.process_time() - middle) / (middle - start))
    header = ["Planted systems", "Recovered", "CPU over identify's, median", "Worst"]
    print_table(header, [[_PLANTED, recovered, median(shares), max(shares)]])


def _rows(name: str, seed: int) -> Iterator[list[object]]:
    dataset = load(name)
    records = [dn.Record(u, y, dataset.dt) for u, y in dataset.train]
    search = (searches.recall(name) if seed == 0 else None) or searches.run(dataset, seed=seed)
    large = search.fit
    yield [name, seed, "", *_describe(large, dataset, search.cpu_seconds)]
    for tolerance in _TOLERANCES:
        start = time.process_time()
        small = dn.simplify(large.model, records, tolerance)
        yield [name, seed, tolerance, *_describe(small, dataset, time.process_time() - start)]


def _describe(fit: dn.Fit, dataset: Dataset, seconds: float) -> list[object]:
    model = fit.model
    errors = score(dataset, lambda u, y: model.simulate(u, y_init=y)).values()
    error = " / ".join(cell(own * dataset.scale) for own in errors)
    return [model.n_parameters, error, seconds, model.summary()["structure"], fit.structure]
