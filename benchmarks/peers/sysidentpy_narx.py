"""SysIdentPy: a polynomial NARX model with terms chosen by FROLS.

It models one output from one record, so each output gets a model and records are joined.
"""

import numpy as np
from sysidentpy.basis_function import Polynomial
from sysidentpy.model_structure_selection import FROLS
from sysidentpy.parameter_estimation import LeastSquares

from benchmarks.datasets import Array, Signals
from benchmarks.measurement import Fitted
from benchmarks.peers.grid import Structure, structures, tune
from benchmarks.peers.task import Task, narx_simulator

_FIXED = {"bouc_wen": Structure(6, 3, 50), "silverbox": Structure(5, 3, 60)}


def fit(task: Task) -> Fitted:
    """Fit the set's fixed structure, or else tune over the grid."""
    if task.name in _FIXED:
        return _fit(task.records, _FIXED[task.name])
    return tune(task, _fit, structures(task, n_coupled=1))


def _fit(records: list[Signals], structure: Structure) -> Fitted:
    u, y = (np.vstack(signals) for signals in zip(*records, strict=True))
    input_lags = list(range(1, structure.lag + 2))
    models = [
        FROLS(
            ylag=structure.lag,
            xlag=input_lags if u.shape[1] == 1 else [input_lags] * u.shape[1],
            n_terms=structure.terms,
            order_selection=False,
            estimator=LeastSquares(),
            basis_function=Polynomial(degree=structure.degree),
        ).fit(X=_early(u), y=_late(output[:, None]))
        for output in y.T
    ]

    def run(u: Array, history: Array) -> Array:
        runs = [
            model.predict(X=_early(u), y=_late(start[:, None]))
            for model, start in zip(models, history.T, strict=True)
        ]
        return np.hstack(runs)[1:]

    simulate = narx_simulator(run, structure.lag, y.shape[1])
    return Fitted(simulate, sum(model.theta.size for model in models), str(structure))


# SysIdentPy's input lags start at 1. Delaying y by a sample against u lets it see u(t) too.
def _early(u: Array) -> Array:
    return np.vstack([u, u[-1:]])


def _late(y: Array) -> Array:
    return np.vstack([y[:1], y])
