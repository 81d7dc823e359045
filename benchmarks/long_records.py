"""The time and the peak memory of calls on three million samples, for each kind of model.

Each call gets a process of its own. Its peak includes Python, the libraries and the record.
"""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import decoupled_narx as dn
from benchmarks.measurement import best_seconds
from benchmarks.planted import planted_elements, planted_model, planted_records
from benchmarks.section import Options, print_table
from decoupled_narx.functions.basis import Basis

SAMPLES = 3_000_000


class Plant(NamedTuple):
    """The structure of a random model, and what `identify` is told of it."""

    lags: dn.Lags
    branches: int
    basis: Basis
    given: dict[str, Any]


_PLANTS = {
    "4 hidden states": Plant(dn.Lags.of(0, 0, states=4), 4, Basis("polynomial", 5), {"states": 4}),
    "8 memory elements": Plant(
        dn.Lags.of(0, 0, elements=planted_elements(8)),
        4,
        Basis("polynomial", 5),
        {"hysteresis": True},
    ),
}


def main(options: Options) -> None:
    """Print a row for each plant and call."""
    print_table(
        ["Plant", "Call", "CPU, s", "Peak, GB", "Regressors of the result"],
        (
            [name, f"`{call}`", *measure_alone(plant, call, SAMPLES)]
            for name, plant in _PLANTS.items()
            for call in ("simulate", "refine", "identify")
        ),
    )


def measure_alone(plant: Plant, call: str, samples: int) -> tuple[float, float, str]:
    """The seconds of a `call`, the peak in GB, and the regressors of its model.

    `refine` takes three steps. The process does not inherit the peak memory of this one.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_measure, plant, call, samples).result()


def _measure(plant: Plant, call: str, samples: int) -> tuple[float, float, str]:
    models = [model := planted_model(plant.lags, plant.branches, plant.basis)]
    dn.refine(model, planted_records(model, 1, 1000), max_iterations=1)  # loads the compiled code
    (record,) = planted_records(model, 1, samples)
    run = {
        "simulate": partial(model.simulate, record),
        "refine": partial(dn.refine, model, record, max_iterations=3),
        "identify": lambda: models.append(dn.identify(record, **plant.given, n_jobs=1).model),
    }[call]
    seconds = best_seconds(run)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    return seconds, peak, str(models[-1].lags)
