"""fastcan: a polynomial NARX model with selected terms, trained on one step or in free run."""

from functools import partial

import numpy as np
from fastcan.narx import make_narx

from benchmarks.datasets import Array, Signals
from benchmarks.measurement import Fitted
from benchmarks.peers.grid import Structure, structures, tune
from benchmarks.peers.task import Task, narx_simulator

_FIXED = {
    "bouc_wen": Structure(6, 3, 50, multi_step=True),
    "silverbox": Structure(5, 3, 40, multi_step=True),
}
_EVALUATIONS_IN_GRID = 30


def fit(task: Task) -> Fitted:
    """Fit the set's fixed structure to convergence, or else tune over the grid."""
    if task.name in _FIXED:
        return _fit(task.records, _FIXED[task.name])
    grid = structures(task, n_coupled=task.records[0][1].shape[1])
    return tune(task, partial(_fit, max_nfev=_EVALUATIONS_IN_GRID), grid, finalists=3)


def _fit(records: list[Signals], structure: Structure, **solver: int) -> Fitted:
    u, y = (np.vstack(signals) for signals in zip(*records, strict=True))
    sizes = [len(y) for _, y in records]
    model = make_narx(
        u, y, structure.terms, structure.lag, structure.degree, session_sizes=sizes, verbose=0
    )
    start = "one_step_ahead" if structure.multi_step else None
    model.fit(u, y, coef_init=start, session_sizes=sizes, **solver)

    def run(u: Array, history: Array) -> Array:
        outputs = model.predict(u, y_init=history)
        if not outputs[-1].all():
            raise OverflowError("fastcan leaves zeros where a run has diverged")
        return outputs

    simulate = narx_simulator(run, int(model.max_delay_), y.shape[1])
    return Fitted(simulate, model.coef_.size + model.intercept_.size, str(structure))
