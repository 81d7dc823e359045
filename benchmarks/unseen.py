"""`identify` with nothing set, on simulated plants that no default was tuned on.

Plants take turns at the record lengths, noise levels and kinds of input. Each is scored by a free
run on a new, noise-free record, beside the linear model that ``branches=0`` finds.
"""

import time
from collections.abc import Iterator
from itertools import cycle

import numpy as np
from scipy.signal import butter, lfilter

import decoupled_narx as dn
from benchmarks.datasets import Array, Trial
from benchmarks.plants import PLANTS, SEVERAL, Block
from benchmarks.section import Options, cell, print_table
from decoupled_narx.data.signals import random_steps

_SAMPLES = 700, 1500, 2500
_NOISE = 0.02, 0.05, 0.2, 0.01, 0.1  # relative to the output's spread
_TEST_SAMPLES = 2000


def main(options: Options) -> None:
    """Print a row for each plant, then the ratios to the linear model."""
    plants = {name: (1, plant) for name, plant in PLANTS.items()} | SEVERAL
    cases = zip(plants.items(), cycle(_SAMPLES), cycle(_NOISE))
    ratios = []

    def rows() -> Iterator[list[object]]:
        for seed, ((name, plant), samples, noise) in enumerate(cases):
            ours, linear, *rest = _measured(*plant, samples, noise, seed)
            ratios.append(ours / linear)
            yield [name, samples, f"{noise:.0%}", ours, linear, ratios[-1], *rest]

    header = ["Plant", "Samples", "Noise", "Error, %", "Linear, %", "Ratio", "Branches", "CPU, s"]
    print_table(header, rows())
    print(f"Ratio to the linear model: median {cell(np.median(ratios))}, worst {cell(max(ratios))}")
    print(f"More than 10% worse: {sum(not ratio <= 1.1 for ratio in ratios)} of {len(ratios)}\n")


def _excitation(samples: int, inputs: int, smooth: bool, rng: np.random.Generator) -> Array:
    if smooth:
        u = lfilter(*butter(2, 0.3), rng.normal(size=(inputs, samples)))
    else:
        u = [random_steps(samples, hold=7, distribution="uniform", seed=rng) for _ in range(inputs)]
    return np.squeeze(np.transpose(u) / np.std(u))


def _measured(inputs: int, plant: Block, samples: int, noise: float, seed: int) -> list[float]:
    rng = np.random.default_rng(seed)
    u, test_u = (_excitation(n, inputs, seed % 2 == 1, rng) for n in (samples, _TEST_SAMPLES))
    y, test = plant(u), Trial(test_u, plant(test_u))
    record = dn.Record(u, y + noise * y.std(axis=0) * rng.normal(size=y.shape))
    start = time.process_time()
    model = dn.identify(record, n_jobs=1).model
    seconds = time.process_time() - start
    linear = dn.identify(record, branches=0, n_jobs=1).model
    unit = 0.01 * (test.y.std() if y.ndim == 1 else 1)
    ours, theirs = (test.error(found.simulate) / unit for found in (model, linear))
    return [ours, theirs, len(model.function.branches), seconds]
