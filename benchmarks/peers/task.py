"""What a peer is given: standardised training signals of shape (n, channels), and no test data."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.datasets import Array, Dataset, Signals, Simulate, Trial
from benchmarks.measurement import Fitted

_HELD_OUT = 0.3


@dataclass(frozen=True)
class Task:
    """Training records, and how many measured outputs a test will give (`init`)."""

    name: str
    records: list[Signals]
    init: int
    period: int | None
    seed: int

    @property
    def estimation(self) -> list[Signals]:
        """The records without the ends that are held out."""
        return [(u[: _cut(y)], y[: _cut(y)]) for u, y in self.records]

    @property
    def held_out(self) -> list[Signals]:
        """The last 30% of each record."""
        return [(u[_cut(y) :], y[_cut(y) :]) for u, y in self.records]

    def held_out_error(self, simulate: Simulate) -> float:
        """The free-run error on the ends that are held out, scored as a test is."""
        return self._error(simulate, self.held_out)

    def training_error(self, simulate: Simulate) -> float:
        """The free-run error on the whole records."""
        return self._error(simulate, self.records)

    def _error(self, simulate: Simulate, records: list[Signals]) -> float:
        return float(np.mean([Trial(u, y, self.init or 50).error(simulate) for u, y in records]))


def fit_standardized(
    fit: Callable[[Task], Fitted], name: str, dataset: Dataset, seed: int
) -> Fitted:
    """Fit on signals of zero mean and unit variance, and simulate in the units of the data."""
    inputs, outputs = (np.concatenate(signals) for signals in zip(*dataset.train, strict=True))
    u_mean, u_std = inputs.mean(axis=0), inputs.std(axis=0)
    y_mean, y_std = outputs.mean(axis=0), outputs.std(axis=0)

    def standard_u(u: Array) -> Array:
        return ((u - u_mean) / u_std).reshape(len(u), -1)

    def standard_y(y: Array) -> Array:
        return ((y - y_mean) / y_std).reshape(len(y), -1)

    records = [(standard_u(u), standard_y(y)) for u, y in dataset.train]
    init = min(test.init for test in dataset.tests.values())
    fitted = fit(Task(name, records, init, dataset.period, seed))

    def simulate(u: Array, y_init: Array | None) -> Array:
        start = None if y_init is None else standard_y(y_init)
        return fitted.simulate(standard_u(u), start) * y_std + y_mean

    return replace(fitted, simulate=simulate)


def narx_simulator(run: Callable[[Array, Array], Array], lag: int, n_outputs: int) -> Simulate:
    """Adapt ``run(u, first lag outputs)`` to start from the end of `y_init`, or from zero."""

    def simulate(u: Array, y_init: Array | None) -> Array:
        history = np.zeros((lag, n_outputs)) if y_init is None else y_init
        start = len(history) - lag
        return np.vstack([history[:start], run(u[start:], history[start:])])

    return simulate


def _cut(y: Array) -> int:
    return round((1 - _HELD_OUT) * len(y))
