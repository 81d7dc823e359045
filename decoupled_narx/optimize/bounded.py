"""Least squares in a few unknowns that have bounds, with derivatives by differences."""

from collections.abc import Callable

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.optimize.equations import NormalEquations
from decoupled_narx.optimize.solver import Point, Solution, levenberg_marquardt

Function = Callable[[Array], Array]

_STEP = 1e-4  # of the central differences


def differentiate(function: Function, x: Array, directions: Array | None = None) -> Array:
    """The slopes (directions, values) of `function` at `x`; by default along each unknown."""
    steps = _STEP * (np.eye(len(x)) if directions is None else directions)
    return np.array([function(x + h) - function(x - h) for h in steps]) / (2 * _STEP)


def minimize_within(
    find_errors: Function,
    start: Array,
    lower: Array,
    upper: Array,
    *,
    find_slopes: Function | None = None,
    tolerance: float = 1e-6,
    max_iterations: int = 100,
    damping: float = 1e-3,
) -> Solution:
    """Minimise ``Σ find_errors(x)²`` from `start`, for x between `lower` and `upper`.

    All unknowns are damped alike, so a change of 1 should be a large one in each. `find_slopes`
    gives the errors' derivatives (unknowns, errors), in place of differences.
    """

    def evaluate(x: Array) -> Point:
        x = np.clip(x, lower, upper)
        errors = find_errors(x)

        def linearize() -> NormalEquations:
            J = -(find_slopes(x) if find_slopes else differentiate(find_errors, x))
            pull = J @ errors
            is_held = ((x <= lower) & (pull < 0)) | ((x >= upper) & (pull > 0))
            J[is_held | ~np.isfinite(pull)] = 0
            return NormalEquations(J @ J.T, J @ errors, np.full(len(x), np.sum(J**2) + 1e-300))

        cost = float(errors @ errors)
        return Point(x, np.inf if np.isnan(cost) else cost, linearize)

    return levenberg_marquardt(
        evaluate, start, tolerance=tolerance, max_iterations=max_iterations, damping=damping
    )
