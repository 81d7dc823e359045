"""One compiled step of the innovations form, for callers who go sample by sample."""

import numpy as np

from decoupled_narx.base import simd
from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.base.compilation import compiled
from decoupled_narx.simulation.element_steps import step_elements
from decoupled_narx.simulation.evaluator import evaluate, output


@compiled
def complete_sample(
    cells: Array,
    size: int,
    n_outputs: int,
    regressor_sources: Indices,
    element_sources: Indices,
    drivers: Indices,
    kinds: Indices,
    numbers: Array,
    curves: Array,
    center: Array,
    filters: Array,
    table: Array,
    limits: Array,
    outer: Array,
    W: Array,
    pieces: Array,
    shapes: Array,
    factors: Indices,
    coefficients: Array,
) -> bool:
    """Fill in the present sample, and return whether all that was given is finite.

    `cells` is a state of this `size`, followed by the channels [x(t+1), y, u, m, e], of which u and
    e are given and the rest are zero. The sources are places in it: those of the regressors, and
    of each element's last value and input.
    """
    for cell in cells:
        if not np.isfinite(cell):
            return False
    computed, first_error = len(W), len(cells) - n_outputs
    if len(kinds):
        places = np.empty((len(kinds), 2))
        for i in range(len(kinds)):
            places[i, 0], places[i, 1] = cells[element_sources[i, 0]], cells[element_sources[i, 1]]
        step_elements(cells[size + computed : first_error], places, drivers, kinds, numbers, curves)
    z, values = np.ones(len(center) + 1), simd.zeros(1, outer.shape[1])[0]
    for j in range(len(center)):
        z[j] = cells[regressor_sources[j]] - center[j]
    evaluate(values, z, filters, table, limits, W, pieces, shapes, factors, coefficients)
    for o in range(computed):
        cells[size + o] = output(values, outer, o)
    for o in range(n_outputs):
        cells[size + computed - n_outputs + o] += cells[first_error + o]
    return True
