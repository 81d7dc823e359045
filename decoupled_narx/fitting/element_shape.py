"""Training the shape of a Bouc-Wen element, by variable projection (Golub and Pereyra 1973).

The outputs are taken to be linear in the element, the inputs and a constant. Those weights are
solved for at every shape, which leaves three unknowns: the logs of the element's width, of
``β / (β + γ)`` and of n.
"""

import math
from collections.abc import Sequence

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.memory import BoucWenElement
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import output_scale
from decoupled_narx.optimize.bounded import minimize_within

WIDTHS = np.geomspace(0.003, 1, 9)  # the first guesses, in half-ranges of the input
LOWER, UPPER = np.log([1e-4, 0.01, 0.5]), np.log([10.0, 100.0, 25.0])
_LARGEST_LOG = 300  # of β + γ, whose square must stay a finite number in any units
_NEAR = 0.1  # of the width of an input's range


def find_origin(records: Sequence[Record], driver: int) -> float:
    """Where the input `driver` rests when virgin: at zero if it comes near, else in its middle.

    Records that all start near a middle which is not zero are from a sensor that was not zeroed.
    """
    lower, upper = find_range(records, driver)
    middle, margin = (lower + upper) / 2, _NEAR * (upper - lower)
    starts = np.array([record.inputs[0, driver] for record in records])
    if abs(middle) > margin and (np.abs(starts - middle) <= margin).all():
        return float(starts.mean())
    return 0.0 if lower - margin <= 0 <= upper + margin else middle


def find_range(records: Sequence[Record], driver: int) -> tuple[float, float]:
    """The least and the greatest value of the input `driver`."""
    u = np.concatenate([record.inputs[:, driver] for record in records])
    return float(np.nanmin(u)), float(np.nanmax(u))


def make_element(logs: Array, half_range: float, driver: int, origin: float) -> BoucWenElement:
    """The element with these `logs` of its width in `half_range`s, of ``β / (β + γ)`` and of n."""
    width, share, n = np.exp(logs).tolist()
    width *= half_range
    if n * abs(math.log(width)) > _LARGEST_LOG:
        n = _LARGEST_LOG / abs(math.log(width))
    total = width**-n
    return BoucWenElement(share * total, (1 - share) * total, n, input=driver, origin=origin)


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

    def find_errors(logs: Array) -> Array:
        elements = [make_element(logs, half_range, driver, origin)]
        z = np.vstack([r.history.follow(elements, r.inputs) for r in records])[known]
        z -= axes @ (axes.T @ z)
        return (unexplained - z @ (z.T @ unexplained) / (np.sum(z**2) + 1e-300)).ravel()

    guesses = [np.log([width, 0.5, 1.5]) for width in WIDTHS]
    start = min(guesses, key=lambda logs: np.sum(find_errors(logs) ** 2))
    best = minimize_within(find_errors, start, LOWER, UPPER, tolerance=tolerance)
    return make_element(best.value, half_range, driver, origin)
