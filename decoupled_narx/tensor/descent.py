"""Levenberg–Marquardt for a CPD, regularised so that the terms do not cancel each other.

A tensor need not have a best approximation of a given rank: terms can grow without bound while they
cancel. So the cost is ``misfit + ridge · energy``, where the *energy* is the sum of the terms'
squared norms. Before each step the ridge is lowered to ``0.05 · misfit / max(energy, 1)`` if that
is less. It vanishes with the misfit, so an exact fit stays exact.
"""

from collections.abc import Callable
from dataclasses import dataclass

from decoupled_narx.base.arrays import Array
from decoupled_narx.optimize.equations import NormalEquations
from decoupled_narx.optimize.solver import Point, Solution, levenberg_marquardt

_EXACT = 1e-28  # a relative sum of squares at which only rounding is left
_PROGRESS = 1e-4  # the relative gain per step below which a start has converged
_DAMPING = 0.1
_SHARE = 0.05  # of the misfit, that the penalty may add


@dataclass(frozen=True, eq=False)
class Iterate:
    """A CPD at `x`, with sums of squares relative to the tensor's."""

    x: Array
    misfit: float
    energy: float
    linearize: Callable[[float], NormalEquations]  # of misfit + ridge · energy, given the ridge


def descend(
    evaluate: Callable[[Array, float], Iterate], start: Array, max_iterations: int
) -> Solution:
    """Minimise from `start`. `evaluate` takes the unknowns and the ridge."""
    ridge = _SHARE * evaluate(start, 0.0).misfit

    def evaluate_point(x: Array) -> Point:
        iterate = evaluate(x, ridge)

        def linearize() -> NormalEquations:
            nonlocal ridge  # it only falls, so every accepted step lowers the cost
            ridge = min(ridge, _SHARE * iterate.misfit / max(iterate.energy, 1.0))
            return iterate.linearize(ridge)

        return Point(iterate.x, iterate.misfit + ridge * iterate.energy, linearize)

    return levenberg_marquardt(
        evaluate_point,
        start,
        max_iterations=max_iterations,
        tolerance=_PROGRESS,
        target=_EXACT,
        damping=_DAMPING,
    )
