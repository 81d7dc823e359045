"""Training the shape of a Bouc-Wen element, by variable projection (Golub and Pereyra 1973).

The outputs are taken to be linear in the element, the inputs and a constant. Those weights are
solved for at every shape, which leaves three unknowns: the logs of the element's width, of
``β / (β + γ)`` and of n.
"""

from collections.abc import Sequence

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.memory import BoucWenElement
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import output_scale
from decoupled_narx.optimize.equations import NormalEquations
from decoupled_narx.optimize.solver import Point, levenberg_marquardt

_WIDTHS = np.geomspace(0.003, 1, 9)  # the first guesses, in half-ranges of the input
_LOWER, _UPPER = np.log([1e-4, 0.01, 0.5]), np.log([10.0, 100.0, 25.0])
_STEP = 1e-4  # of the central differences
_NEAR = 0.1  # of the width of an input's range


def find_origin(records: Sequence[Record], driver: int) -> float:
    """Where the input `driver` rests when virgin: at zero if it comes near, else in its middle."""
    lower, upper = find_range(records, driver)
    margin = _NEAR * (upper - lower)
    return 0.0 if lower - margin <= 0 <= upper + margin else (lower + upper) / 2


def find_range(records: Sequence[Record], driver: int) -> tuple[float, float]:
    """The least and the greatest value of the input `driver`."""
    u = np.concatenate([record.inputs[:, driver] for record in records])
    return float(np.nanmin(u)), float(np.nanmax(u))


def train_shape(records: Sequence[Record], driver: int, tolerance: float = 1e-3) -> BoucWenElement:
    """The element on the input `driver` that best explains the outputs of `records`."""
    lower, upper = find_range(records, driver)
    origin, half_range = find_origin(records, driver), (upper - lower) / 2
    u, y = np.vstack([r.inputs for r in records]), np.vstack([r.outputs for r in records])
    known = ~np.isnan(u).any(axis=1) & ~np.isnan(y).any(axis=1)
    others = np.column_stack([np.ones(len(u)), (u - np.nanmean(u, axis=0)) / output_scale(u)])
    axes, sizes, _ = np.linalg.svd(others[known], full_matrices=False)
    axes = axes[:, sizes > 1e-9 * sizes[0]]
    y = y[known] / output_scale(y)
    unexplained = y - axes @ (axes.T @ y)

    def make_element(logs: Array) -> BoucWenElement:
        width, share, n = np.exp(np.clip(logs, _LOWER, _UPPER)).tolist()
        total = (width * half_range) ** -n
        return BoucWenElement(share * total, (1 - share) * total, n, input=driver, origin=origin)

    def find_errors(logs: Array) -> Array:
        elements = [make_element(logs)]
        z = np.vstack([r.history.follow(elements, r.inputs) for r in records])[known]
        z -= axes @ (axes.T @ z)
        return (unexplained - z @ (z.T @ unexplained) / (np.sum(z**2) + 1e-300)).ravel()

    def evaluate(logs: Array) -> Point:
        logs = np.clip(logs, _LOWER, _UPPER)
        errors = find_errors(logs)

        def linearize() -> NormalEquations:
            steps = _STEP * np.eye(len(logs))
            J = np.array([find_errors(logs - h) - find_errors(logs + h) for h in steps]) / _STEP / 2
            pull = J @ errors
            J[((logs <= _LOWER) & (pull < 0)) | ((logs >= _UPPER) & (pull > 0))] = 0
            return NormalEquations(J @ J.T, J @ errors, np.full(len(logs), np.sum(J**2) + 1e-300))

        return Point(logs, float(errors @ errors), linearize)

    guesses = [np.log([width, 0.5, 1.5]) for width in _WIDTHS]
    start = min(guesses, key=lambda logs: evaluate(logs).cost)
    return make_element(levenberg_marquardt(evaluate, start, tolerance=tolerance).value)
