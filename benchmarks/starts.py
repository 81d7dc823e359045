"""Karami and Westwick's question: is the constrained CPD worth its cost as a start?

Each start is trained alone, with no race, once on each loss. The figure goes to docs/starts.png.
"""

import math
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import decoupled_narx as dn
from benchmarks.datasets import Dataset, load, score
from benchmarks.given import GIVEN
from benchmarks.section import Options, cell, print_table
from decoupled_narx.base.choices import Init
from decoupled_narx.base.threads import single_threaded_blas
from decoupled_narx.data.periodic import average_periods
from decoupled_narx.estimation.assembly import assemble_model
from decoupled_narx.fitting.objective import FREE_RUN, ONE_STEP, Objective
from decoupled_narx.fitting.stabilization import stabilize
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.fitting.training import Training
from decoupled_narx.functions.basis import Basis
from decoupled_narx.selection.trials import Job

_SETS = "bouc_wen", "silverbox"
_RUNS: dict[Init, int] = {"random": 100, "hessian": 10, "hessian-polynomial": 10, "greedy": 10}
_COLOURS = "#9a9a9a", "#0072b2", "#d55e00", "#009e73"
_SAMPLES = 16_384  # of a record that is not periodic
_HOW = Training(max_iterations=40)
_FIGURE = Path(__file__).parents[1] / "docs/starts.png"


@dataclass(frozen=True)
class Run:
    """The relative training error at each step, the errors on the first test, and the cost."""

    history: tuple[float, ...]
    one_step: float
    free_run: float
    seconds: float


def main(options: Options) -> None:
    """Print a table for each set, and draw the figure."""
    figure = Figure(figsize=(9, 6), layout="constrained")
    for name, (left, right) in zip(_SETS, figure.subplots(2, 2), strict=True):
        dataset = load(name)
        with single_threaded_blas():
            _run(name, dataset, FREE_RUN, "hessian-polynomial", 0)  # loads the compiled code
            runs = {
                (loss, init): [_run(name, dataset, loss, init, seed) for seed in range(count)]
                for loss in (ONE_STEP, FREE_RUN)
                for init, count in _RUNS.items()
            }
        print(f"### {name} ({dataset.unit})\n")
        header = ["Loss", "Start", "Runs", "Training, %", "Test, one-step", "Test, free-run"]
        print_table([*header, "Worst free run", "CPU, s"], (_row(*k, r) for k, r in runs.items()))
        _draw_convergence(left, name, [runs[ONE_STEP, init] for init in _RUNS])
        _draw_spread(right, name, [runs[FREE_RUN, init] for init in _RUNS])
    figure.savefig(_FIGURE, dpi=90)


def _run(name: str, dataset: Dataset, loss: Objective, init: Init, seed: int) -> Run:
    given = GIVEN[name][0]
    lags = dn.Lags.of(given["output_lags"], given["input_lags"])
    structure = Structure(lags, loss, given["branches"], Basis("polynomial", given["degree"]))
    record = dn.Record(*dataset.train[0])
    records = [average_periods(record, dataset.period) if dataset.period else record[:_SAMPLES]]
    start = time.process_time()
    trained = Job(structure, None, init, _HOW, False, 1, seed).train(records)
    seconds = time.process_time() - start
    if not math.isfinite(trained.error):
        return Run(trained.history, math.inf, math.inf, seconds)
    f, finished = stabilize(trained, structure, records, _HOW)
    model = assemble_model(f, records, finished.seen, structure.objective.loss)
    label, test = next(iter(dataset.tests.items()))
    predicted = model.predict(dn.Record(test.u, test.y))
    one_step = dn.rmse(test.y[test.scored], predicted[test.scored])
    free_run = score(dataset, model.simulate)[label]
    return Run(trained.history, dataset.scale * one_step, dataset.scale * free_run, seconds)


def _row(loss: Objective, init: Init, runs: list[Run]) -> list[object]:
    table = np.array([(100 * r.history[-1], r.one_step, r.free_run, r.seconds) for r in runs])
    *errors, seconds = np.median(table, axis=0)
    worst = table[:, 2].max()
    worst = cell(worst) if np.isfinite(worst) else "diverged"
    return [loss, f"`{init}`", len(runs), *errors, worst, seconds]


def _draw_convergence(ax: Axes, name: str, groups: list[list[Run]]) -> None:
    for init, colour, runs in zip(_RUNS, _COLOURS, groups, strict=True):
        draw = partial(ax.semilogy, color=colour, linewidth=0.7, alpha=0.7)
        lines = [draw(100 * np.array(run.history))[0] for run in runs]
        lines[0].set(label=init, linewidth=1.5, alpha=1)
    best = 100 * min(run.history[-1] for runs in groups for run in runs)
    ax.set(xlabel="step", ylabel="training error, %", ylim=(0.98 * best, 2 * best))
    ax.set_title(f"{name}: one-step loss")
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter("{x:g}")
    ax.legend()


def _draw_spread(ax: Axes, name: str, groups: list[list[Run]]) -> None:
    for colour, runs in zip(_COLOURS, groups, strict=True):
        errors = np.sort([100 * run.history[-1] for run in runs])
        shares = np.linspace(0, 100, len(runs) + 1)
        ax.step([errors[0], *errors], shares, where="post", color=colour)
    best = 100 * min(run.history[-1] for runs in groups for run in runs)
    ax.locator_params(axis="x", nbins=6)
    ax.set(xlabel="final training error, %", ylabel="runs at or below, %")
    ax.set(xlim=(0.99 * best, 1.6 * best), title=f"{name}: free-run loss")
