"""Hysteresis models beside classical Bouc-Wen: measured devices, materials and a simulated spring.

Errors are free-run RMSE over the spread. Without OpenSeesPy, the materials are left out.
"""

import importlib.util
import time
from collections.abc import Callable, Sequence
from statistics import geometric_mean

import numpy as np

import decoupled_narx as dn
from benchmarks import datasets, materials
from benchmarks.bouc_wen_parameters import growing_cycles, spring_force
from benchmarks.datasets import Dataset, pooled_error
from benchmarks.section import Options, cell, print_table

_SETTINGS: tuple[dict[str, bool], ...] = {"hysteresis": True}, {}
_HEADER = ["Bouc-Wen", "`hysteresis=True`", "Seconds", "Nothing set", "Seconds"]


def main(options: Options) -> None:
    """Print the three tables. Times are wall times on every core."""
    rows = [_check_spring(keywords) for keywords in _SETTINGS]
    header = ["Given", "25 times slower", "Irregular", "Residual force, off by", "Least damping"]
    print_table(header, rows)
    _compare("Device", datasets.HYSTERETIC, datasets.load, options.seeds)
    if importlib.util.find_spec("openseespy"):
        _compare("Material", list(materials.MATERIALS), materials.load_material, options.seeds)


def _compare(noun: str, names: Sequence[str], load: Callable[[str], Dataset], seeds: int) -> None:
    rows = [[name, *_measure(load(name), seeds)] for name in names]
    print_table([noun, *_HEADER], rows)
    asked, unset = (geometric_mean(row[place] / row[1] for row in rows) for place in (2, 4))
    print(f"Over classical Bouc-Wen, in geometric mean: {cell(asked)} and {cell(unset)}.\n")


def _measure(dataset: Dataset, seeds: int) -> list[float]:
    """The classical model's error, then the median error and time of each of the `_SETTINGS`."""
    records = [dn.Record(u, y, dataset.dt) for u, y in dataset.train]
    figures = [pooled_error(dataset, dn.fit_bouc_wen(records).model.simulate)]
    for keywords in _SETTINGS:
        runs = []
        for seed in range(seeds):
            began = time.perf_counter()
            model = dn.identify(records, **keywords, seed=seed).model
            seconds = time.perf_counter() - began
            runs.append([pooled_error(dataset, model.simulate), seconds])
        figures += np.median(runs, axis=0).tolist()
    return figures


def _check_spring(keywords: dict[str, bool]) -> list[object]:
    """A model of growing cycles at one speed, under histories that it has not seen."""
    rng, x = np.random.default_rng(0), growing_cycles(1500)
    force = spring_force(x)
    noisy = force + 0.005 * force.std() * rng.normal(size=len(x))
    model = dn.identify(dn.Record(x, noisy), **keywords).model

    errors = []
    for new in growing_cycles(25 * len(x)), materials.earthquake(rng):
        errors.append(dn.rmse(spring_force(new), model.simulate(new)) / spring_force(new).std())
    loop = np.concatenate([np.linspace(0, 4, 50), np.linspace(4, 0, 50)])
    held = model.simulate(np.append(loop, np.zeros(5000)))[len(loop) :]
    errors.append(np.abs(held / spring_force(loop)[-1] - 1).max())

    damping = []
    for center, amplitude in zip(rng.uniform(-3, 3, 200), np.geomspace(0.01, 8, 200), strict=True):
        cycles = center + amplitude * np.sin(np.linspace(0, 80 * np.pi, 4001))
        damping.append(dn.analysis.cycles(cycles[-301:], model.simulate(cycles)[-301:]).damping[-1])
    given = ", ".join(f"`{key}={value}`" for key, value in keywords.items()) or "Nothing"
    return [given, *(f"{100 * error:.2g}%" for error in errors), float(min(damping))]
