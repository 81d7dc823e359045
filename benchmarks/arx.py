"""The linear baseline: a least-squares ARX model, in NumPy and SciPy alone."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.datasets import Array, Dataset, Signals, Simulate

_ORDERS = 0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32


def fit_arx(dataset: Dataset) -> Simulate:
    """The ARX model whose order gives the best free run of the training records."""
    records = [(u.reshape(len(u), -1), y.reshape(len(y), -1)) for u, y in dataset.train]
    known = min(test.init for test in dataset.tests.values())
    scale = np.vstack([y for _, y in records]).std(axis=0)

    def error(model: Simulate) -> float:
        errors = np.vstack([model(u, y[:known]) - y for u, y in records]) / scale
        return float(np.nan_to_num(np.sqrt(np.mean(errors**2, axis=0)).mean(), nan=np.inf))

    with np.errstate(all="ignore"):
        return min((_fit_order(records, order) for order in _ORDERS if order <= known), key=error)


def _fit_order(records: list[Signals], order: int) -> Simulate:
    z = np.vstack([np.hstack([_windows(y, order)[:-1], _forcing(u, order)]) for u, y in records])
    weights = np.linalg.lstsq(z, np.vstack([y[order:] for _, y in records]))[0]
    of_outputs, of_inputs = np.split(weights, [order * weights.shape[1]])

    def simulate(u: Array, y_init: Array | None) -> Array:
        assert y_init is not None
        y = np.empty((len(u), weights.shape[1]))
        y[order:] = _forcing(u.reshape(len(u), -1), order) @ of_inputs
        y[: len(y_init)] = y_init.reshape(len(y_init), -1)
        for t in range(len(y_init), len(y)):
            y[t] += y[t - order : t].T.ravel() @ of_outputs
        return y

    return simulate


def _forcing(u: Array, order: int) -> Array:
    """u(t − order) … u(t) and a one, for each t from `order` on."""
    return np.hstack([_windows(u, order + 1), np.ones((len(u) - order, 1))])


def _windows(signals: Array, length: int) -> Array:
    windows = sliding_window_view(signals, length, axis=0)
    return windows.reshape(len(windows), length * signals.shape[1])
