"""The bounded inverse of a model whose causal inverse is unstable: it acts ahead of time.

All inputs are solved for at once, by Levenberg–Marquardt. The damping keeps out the input that
grows without end, since that hardly shows in the outputs. A step δ in all channels minimises
``|misses − δy|² + damping |δu|²`` subject to the linearised recursion. Its equations are banded,
so the time is linear in the length. The search is local: where the map folds back, it may stall.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.data.statistics import output_scale
from decoupled_narx.optimize.solver import Point, levenberg_marquardt
from decoupled_narx.simulation.element_steps import find_element_slopes, pack_elements
from decoupled_narx.simulation.inverse_problem import InverseProblem

_MOST_STEPS = 40
_STALLED = 0.01  # the part of the cost that a step has to gain
_STEP = 1e-7  # of the differences, in units of the inputs


@dataclass(frozen=True, eq=False)
class _Equations:
    """The conditions for a step. A sample's unknowns are its channels, then their multipliers."""

    matrix: sparse.csc_array
    outputs: Indices
    inputs: Indices
    misses: Array
    weights: Array

    def step(self, damping: float) -> tuple[Array, float]:
        diagonal, right = np.zeros((2, self.matrix.shape[0]))
        diagonal[self.outputs], diagonal[self.inputs] = self.weights, damping
        right[self.outputs] = self.misses
        matrix = sparse.csc_array(self.matrix + sparse.diags_array(diagonal))
        try:
            # Wider panels would each take work space as long as the whole matrix.
            solution = splu(matrix, permc_spec="NATURAL", panel_size=1, relax=1).solve(right)
        except RuntimeError as error:
            raise np.linalg.LinAlgError(error) from None
        left = self.misses - self.weights * solution[self.outputs]
        return solution[self.inputs], float(self.misses @ self.misses - left @ left)


def solve_all_at_once(
    problem: InverseProblem, units: Array, start: Array, skipped: Indices, goal: float
) -> Array:
    """The free inputs, of these `units`, that bring every miss below `goal`, or as near as found.

    It goes from the inputs `start`. The first `skipped` samples of each output do not count.
    """
    lags, shape = problem.model.lags, problem.wanted.shape
    weights = (np.arange(shape[0])[:, None] >= skipped).astype(np.float64)

    def evaluate(x: Array) -> Point:
        signals = problem.run(problem.complete(x.reshape(shape) * units))
        y = signals[len(problem.before) :, lags.output_columns]
        misses = (weights * (problem.wanted - y) / problem.output_units).ravel()

        def linearize() -> _Equations:
            return _Equations(*_linearize(problem, signals, units), misses, weights.ravel())

        cost = float(misses @ misses)
        return Point(x, np.inf if np.isnan(cost) else cost, linearize)

    x = (start / units).ravel()
    best = levenberg_marquardt(
        evaluate, x, max_iterations=_MOST_STEPS, tolerance=_STALLED, target=goal**2
    )
    return best.value.reshape(shape) * units


def _linearize(
    problem: InverseProblem, signals: Array, units: Array
) -> tuple[sparse.csc_array, Indices, Indices]:
    """``[[0, Cᵀ], [C, 0]]`` for the constraints C δ = 0, and where δy and δu lie in it."""
    lags, first, count = problem.model.lags, len(problem.before), len(problem.wanted)
    free, width = lags.input_columns.start + problem.free, lags.n_channels
    scale = output_scale(signals)
    scale[free], scale[lags.output_columns] = units, problem.output_units
    time, rows, columns, values = np.arange(count), [], [], []

    def add(result: int, channel: int, delay: int, slopes: Array) -> None:
        """The `result` channel depends on a `channel` at a `delay`, with these `slopes`."""
        rows.append(2 * width * time[delay:] + width + result)
        columns.append(2 * width * (time[delay:] - delay) + channel)
        values.append(slopes[delay:] * scale[channel] / scale[result])

    for channel in np.setdiff1d(np.arange(width), free).tolist():
        add(channel, channel, 0, -np.ones(count))
    jacobians = problem.model.function.jacobian(lags.gather(signals, first + time))
    for result, j in np.ndindex(jacobians.shape[1:]):
        add(result, int(lags.channel[j]), int(lags.delay[j]), jacobians[:, result, j])
    packed = pack_elements(lags.elements)
    for i, element in enumerate(lags.elements):
        own, driver = lags.memory_columns.start + i, lags.input_columns.start + element.input
        path = signals[first - 1 :, own].copy(), signals[first - 1 :, driver].copy()
        slopes = find_element_slopes(packed, i, *path, _STEP * scale[driver])
        for (channel, delay), own_slopes in zip(
            [(own, 1), (driver, 1), (driver, 0)], slopes, strict=True
        ):
            add(own, channel, delay, own_slopes)

    size, starts = 2 * width * count, 2 * width * time[:, None]
    places = np.concatenate(rows), np.concatenate(columns)
    constraints = sparse.csc_array((np.concatenate(values), places), shape=(size, size))
    unused = np.zeros(size)  # a free input has no constraint, and so no multiplier
    unused[starts + width + free] = 1
    matrix = constraints + constraints.T + sparse.diags_array(unused)
    outputs = starts + np.arange(width)[lags.output_columns]
    return sparse.csc_array(matrix), outputs.ravel(), (starts + free).ravel()
