"""Least squares in a few unknowns that have bounds, with derivatives by differences."""

from collections.abc import Callable

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.optimize.differences import Function, differentiate
from decoupled_narx.optimize.equations import NormalEquations
from decoupled_narx.optimize.solver import Point, Solution, levenberg_marquardt

Linearize = Callable[[Array, Array], tuple[Array, Array]]


def minimize_within(
    find_errors: Function,
    start: Array,
    lower: Array,
    upper: Array,
    *,
    find_equations: Linearize | None = None,
    tolerance: float = 1e-6,
    max_iterations: int = 100,
    damping: float = 1e-3,
) -> Solution:
    """Minimise ``Σ find_errors(x)²`` from `start`, for x between `lower` and `upper`.

    All unknowns are damped alike, so a change of 1 should be a large one in each. With S the
    errors' slopes (unknowns, errors), ``find_equations(x, errors)`` gives S Sᵀ and S errors, in
    place of central differences.
    """

    def by_differences(x: Array, errors: Array) -> tuple[Array, Array]:
        slopes = differentiate(find_errors, x)
        return slopes @ slopes.T, slopes @ errors

    def evaluate(x: Array) -> Point:
        x = np.clip(x, lower, upper)
        errors = find_errors(x)

        def linearize() -> NormalEquations:
            gram, rise = (find_equations or by_differences)(x, errors)
            is_held = ((x <= lower) & (rise > 0)) | ((x >= upper) & (rise < 0)) | ~np.isfinite(rise)
            gram[is_held], gram[:, is_held], rise[is_held] = 0, 0, 0
            return NormalEquations(gram, -rise, np.full(len(x), np.trace(gram) + 1e-300))

        cost = float(errors @ errors)
        return Point(x, np.inf if np.isnan(cost) else cost, linearize)

    return levenberg_marquardt(
        evaluate, start, tolerance=tolerance, max_iterations=max_iterations, damping=damping
    )
