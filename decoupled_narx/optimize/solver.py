"""Levenberg–Marquardt minimisation of a sum of squares."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.optimize.equations import Linearization

_MIN_DAMPING, _MAX_DAMPING = 1e-15, 1e8
_PATIENCE = 3  # progress is judged over this many steps


class Status(StrEnum):
    """Why a solver or a search stopped."""

    CONVERGED = "converged"
    ITERATION_LIMIT = "iteration limit"
    TIME_LIMIT = "time limit"
    INTERRUPTED = "interrupted"
    DIVERGED = "diverged"


@dataclass(frozen=True)
class Point[Equations: Linearization]:
    """A problem evaluated at `x`, which it may have adjusted (normalised, or partly solved).

    `cost` is the sum of squares, or infinity where the problem cannot be evaluated.
    """

    x: Array
    cost: float
    linearize: Callable[[], Equations]


@dataclass(frozen=True)
class Solution:
    """Where a minimisation ended. `history` is the cost at the start and after each step."""

    value: Array
    status: Status
    history: tuple[float, ...]
    damping: float

    @property
    def cost(self) -> float:
        """The final sum of squares."""
        return self.history[-1]


def levenberg_marquardt(
    evaluate: Callable[[Array], Point],
    start: Array,
    *,
    max_iterations: int = 100,
    tolerance: float = 1e-6,
    target: float = 0.0,
    damping: float = 1e-3,
    monitor: Callable[[], Status | None] | None = None,
) -> Solution:
    """Minimise a sum of squares. A trial step that cannot be evaluated is a rejected step.

    Parameters
    ----------
    evaluate : callable
        Gives the `Point` at a vector of unknowns.
    start : ndarray of shape (p,)
        The first guess.
    max_iterations : int
        The most accepted steps.
    tolerance : float
        The solver has converged when steps lower the cost by less than this fraction each.
    target : float
        It has also converged at this cost.
    damping : float
        The first damping; pass `Solution.damping` to continue a run.
    monitor : callable, optional
        Called before each step. Returning a status stops the solver with it.
    """
    with np.errstate(all="ignore"):
        point = evaluate(start)
        history = [point.cost]
        status = None if np.isfinite(point.cost) else Status.DIVERGED
        while status is None:
            earlier = history[-1 - _PATIENCE] if len(history) > _PATIENCE else np.inf
            if point.cost <= target or earlier - point.cost < _PATIENCE * tolerance * point.cost:
                status = Status.CONVERGED
            elif len(history) > max_iterations:
                status = Status.ITERATION_LIMIT
            elif not (status := monitor() if monitor else None):
                better, damping = _descend(evaluate, point, damping)
                if better is None:
                    status = Status.CONVERGED
                else:
                    point = better
                    history.append(point.cost)
    return Solution(point.x, status, tuple(history), min(damping, 1.0))


def _descend(
    evaluate: Callable[[Array], Point], point: Point, damping: float
) -> tuple[Point | None, float]:
    """Raise the damping until a step lowers the cost, then adapt it by Nielsen's rule."""
    equations = point.linearize()
    growth = 2.0
    while damping < _MAX_DAMPING:
        try:
            step, promised = equations.step(damping)
        except np.linalg.LinAlgError:
            promised = np.nan
        if 0 <= promised <= 1e-14 * point.cost:
            break
        if np.isfinite(promised) and (trial := evaluate(point.x + step)).cost < point.cost:
            gain = min((point.cost - trial.cost) / abs(promised), 1.0)
            return trial, max(damping * max(0.2, 1 - (2 * gain - 1) ** 3), _MIN_DAMPING)
        damping *= growth
        growth *= 2
    return None, damping
