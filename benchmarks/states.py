"""Models with hidden states: accuracy with their number given, and what a step and a fit cost."""

import time
from collections.abc import Callable, Iterator
from statistics import median

import numpy as np
from scipy.linalg import block_diag

import decoupled_narx as dn
from benchmarks.datasets import load, score
from benchmarks.section import Options, cell, print_table
from decoupled_narx.base.threads import single_threaded_blas
from decoupled_narx.fitting.objective import FREE_RUN
from decoupled_narx.fitting.parameterization import parameterize
from decoupled_narx.simulation.squared_error import SquaredError

GIVEN = [
    ("bouc_wen", {"states": 4}),
    ("bouc_wen", {"states": 4, "input_lags": 1, "branches": 5, "knots": 7}),
    ("cascaded_tanks", {"states": 2}),
    ("coupled_electric_drives", {"states": 3}),
    ("wiener_hammerstein", {"states": 6, "branches": 1}),
]


def main(options: Options) -> None:
    """Print the errors and times on the public sets, then the speed of a step and a large fit."""
    header = ["Set", "Given", "Median", "Worst", "Parameters", "Seconds", "Peak at 10 × the input"]
    print_table(header, (_row(*job, options.seeds) for job in GIVEN if job[0] in options.sets))
    print_table(["States", "Branches", "Unknowns", "Step, ms", "JᵀJ, ms", "Ratio"], _steps())
    seconds, error = _large_linear_plant()
    print(f"Order 30, 3 inputs, 3 outputs, 20,000 samples: {cell(seconds)} s, error {error:.2%}\n")


def _row(name: str, keywords: dict[str, int], seeds: int) -> list[object]:
    dataset = load(name)
    records = [dn.Record(u, y, dataset.dt) for u, y in dataset.train]
    errors, sizes, seconds, peaks = [], [], [], []
    for seed in range(seeds):
        start = time.perf_counter()
        model = dn.identify(records, **keywords, seed=seed).model
        seconds.append(time.perf_counter() - start)
        errors.append([error * dataset.scale for error in score(dataset, model.simulate).values()])
        sizes.append(model.n_parameters)
        runs = (model.simulate(10 * test.u) for test in dataset.tests.values())
        peaks.append(max(np.abs(run).max() for run in runs) / np.abs(records[0].y).max())
    summaries = (" / ".join(map(cell, of(errors, axis=0))) for of in (np.median, np.max))
    call = ", ".join(f"{key}={value}" for key, value in keywords.items())
    figures = *summaries, round(median(sizes)), median(seconds), max(peaks)
    return [f"{name} ({dataset.unit})", f"`{call}`", *figures]


def _steps() -> Iterator[list[object]]:
    """One run, its normal equations and their solution, against the bare product for that J."""
    rng = np.random.default_rng(0)
    u = rng.normal(size=20_000)
    for states, branches in (3, 3), (4, 8), (6, 10), (10, 10):
        A = rng.normal(size=(states + 1, states + 1)) / (2 * np.sqrt(states))
        A *= 0.7 / np.linalg.norm(A, 2)
        shapes = [dn.Branch(0.02 * rng.normal(size=(1, 9)), scale=4, edge=1)] * branches
        V, W = rng.normal(size=(2, states + 1, branches)) / (2 * np.sqrt(states))
        model = dn.Model.from_state_space(dn.DecoupledFunction(V, W, shapes, A), states)
        segments = FREE_RUN.segments([dn.Record(u, model.simulate(u) + 0.1)], model.lags)
        parameters, theta = parameterize(model.function, segments)
        error = SquaredError(segments, parameters, free_states=True)
        x = np.pad(theta, (0, error.n_states))
        J = rng.normal(size=(len(u), len(x)))
        with single_threaded_blas():
            step = _fastest(lambda error=error, x=x: error(x).linearize().step(1e-3))
            product = _fastest(lambda J=J: J.T @ J)
        yield [states, branches, len(x), 1e3 * step, 1e3 * product, step / product]


def _fastest(job: Callable[[], object]) -> float:
    seconds = []
    for _ in range(9):
        start = time.process_time()
        job()
        seconds.append(time.process_time() - start)
    return min(seconds)


def _large_linear_plant() -> tuple[float, float]:
    """The seconds to identify 15 resonances under 2% of noise, and the error on a new input."""
    rng = np.random.default_rng(0)
    poles = rng.uniform(0.85, 0.98, 15) * np.exp(1j * np.linspace(0.1, 2.8, 15))
    A = block_diag(*([[z.real, z.imag], [-z.imag, z.real]] for z in poles))
    matrix = np.block([[A, rng.normal(size=(30, 3))], [rng.normal(size=(3, 30)), np.zeros((3, 3))]])
    plant = dn.Model.from_state_space(dn.DecoupledFunction.affine(matrix), 30)
    u, new = rng.normal(size=(2, 20_000, 3))
    y, expected = plant.simulate(u), plant.simulate(new)
    record = dn.Record(u, y + 0.02 * y.std(axis=0) * rng.normal(size=y.shape))
    start = time.perf_counter()
    model = dn.identify(record, states=30, branches=0).model
    seconds = time.perf_counter() - start
    return seconds, float(np.std(model.simulate(new) - expected) / expected.std())
