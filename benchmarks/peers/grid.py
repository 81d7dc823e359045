"""Tuning a polynomial NARX model by its free-run error on held-out training data."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

from benchmarks.datasets import Signals
from benchmarks.measurement import Fitted
from benchmarks.peers.task import Task

_LAGS = (1, 2, 3, 5, 8, 12, 20, 40)
_DEGREES = (1, 2, 3)
_TERMS = (3, 5, 10, 20, 40)
_MAX_CANDIDATES = 3_000
_MAX_LIBRARY_ENTRIES = 20_000_000


@dataclass(frozen=True)
class Structure:
    """The longest lag of every signal, the degree, and the number of terms per output."""

    lag: int
    degree: int
    terms: int
    multi_step: bool = False

    def __str__(self) -> str:
        training = "multi-step" if self.multi_step else "one-step"
        return f"lag {self.lag}, degree {self.degree}, {self.terms} terms, {training}"


Fit = Callable[[list[Signals], Structure], Fitted]

# The full grid would take hours on 100,000 samples.
_WIENER_HAMMERSTEIN = [Structure(12, 1, 25), Structure(20, 2, 40), Structure(7, 3, 40)]


def structures(task: Task, n_coupled: int) -> list[Structure]:
    """The grid for models in which an output sees the past of `n_coupled` outputs."""
    if task.name == "wiener_hammerstein":
        return _WIENER_HAMMERSTEIN
    n_inputs = task.records[0][0].shape[1]
    n_samples = sum(len(y) for _, y in task.estimation)
    most = min(_MAX_CANDIDATES, _MAX_LIBRARY_ENTRIES // n_samples)
    grid = []
    for lag, degree, terms in product(_LAGS, _DEGREES, _TERMS):
        lag = min(lag, task.init)
        candidates = math.comb(n_inputs * (lag + 1) + n_coupled * lag + degree, degree) - 1
        if candidates <= most:
            grid.append(Structure(lag, degree, min(terms, candidates)))
    return list(dict.fromkeys(grid))


def tune(task: Task, fit: Fit, grid: list[Structure], *, finalists: int = 0) -> Fitted:
    """Choose a structure without the held-out data, and refit it on everything if that helps.

    A candidate's error is that of a free run on the held-out ends, plus that on the whole records,
    which exposes slow drift. The best `finalists` of each degree also get multi-step training.
    """
    models: dict[Structure, Fitted] = {}
    errors: dict[Structure, float] = {}

    def attempt(structure: Structure) -> None:
        with suppress(ValueError, RuntimeError):  # dependent terms, or a start that diverges
            model = models[structure] = fit(task.estimation, structure)
            error = task.held_out_error(model.simulate) + task.training_error(model.simulate)
            if math.isfinite(error):
                errors[structure] = error

    for structure in grid:
        attempt(structure)
    ranked = sorted(errors, key=errors.__getitem__)
    for degree in _DEGREES:
        for structure in [one for one in ranked if one.degree == degree][:finalists]:
            attempt(replace(structure, multi_step=True))
    best = min(errors, key=errors.__getitem__)
    chosen = min(
        fit(task.records, best), models[best], key=lambda one: task.training_error(one.simulate)
    )
    return replace(chosen, setting=f"{chosen.setting}; best of {len(models)}")
