"""Minimising one penalised error, in rounds between which the shrinkage is updated."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from decoupled_narx.analysis.complexity import determined
from decoupled_narx.base.arrays import Array
from decoupled_narx.data.lags import Lags
from decoupled_narx.estimation.anchors import Anchors
from decoupled_narx.estimation.poles import pole_excess
from decoupled_narx.estimation.shrinkage import Shrinkage, forming
from decoupled_narx.functions.decoupled import DecoupledFunction, StaticMap
from decoupled_narx.model.parameters import DecoupledParameters
from decoupled_narx.model.problem import MapParameters
from decoupled_narx.model.sensitivity import SquaredError
from decoupled_narx.model.tape import Tape
from decoupled_narx.optimize.equations import BorderedEquations, NormalEquations, solve_gram
from decoupled_narx.optimize.solver import Point, Status, levenberg_marquardt

_ROUND = 8  # steps between updates of the shrinkage
_EXACT = 1e-13  # a relative error at which there is only rounding left
_POLE_WEIGHT = 1e3  # a pole 0.001 too far out costs as much as all the errors together


@dataclass(frozen=True)
class Training:
    """How to train.

    Attributes
    ----------
    max_iterations : int
    tolerance : float
        Stop when steps lower the cost by less than this fraction each.
    shrinkage : float
        Multiplies the strength that the data choose; 0 turns shrinkage off.
    shrink_linear : bool
        Whether the linear part shrinks too, which suits lags that are only a guess.
    stable : bool
        Whether poles of the linear part are pushed inside the unit circle.
    monitor : callable, optional
        Called before each step; returning a status stops the training.
    """

    max_iterations: int = 100
    tolerance: float = 1e-4
    shrinkage: float = 1.0
    shrink_linear: bool = False
    stable: bool = False
    monitor: Callable[[], Status | None] | None = None


@dataclass(frozen=True, eq=False)
class Trained:
    """Where training ended.

    `x` is θ followed by the states. `history` holds the RMS error, relative to the outputs'
    spread, at the start and after each step. `gram` is JᵀJ at the last step, and `penalty` the
    weights of θ². `work` estimates the seconds that the training takes, without using a clock.
    """

    problem: SquaredError
    parameters: MapParameters
    x: Array
    status: Status
    history: tuple[float, ...]
    gram: Array
    penalty: Array
    work: float

    @property
    def theta(self) -> Array:
        """The map's parameters."""
        return self.x[: len(self.parameters)]

    @cached_property
    def function(self) -> StaticMap:
        """The map, with branches that go straight on past their ranges."""
        return self.parameters.function(self.theta)

    @property
    def decoupled(self) -> DecoupledFunction:
        """`function`, where it is known to be decoupled."""
        assert isinstance(self.function, DecoupledFunction)
        return self.function

    @property
    def error(self) -> float:
        """The final relative RMS error."""
        return self.history[-1]

    @property
    def errors(self) -> Array:
        """The relative errors (rows, n); NaN where there is none."""
        return self.problem.errors(self.problem.run(self.x))[self.problem.tape.active]

    @property
    def seen(self) -> Tape:
        """The tape with the signals that the map saw at the end."""
        return replace(self.problem.tape, signals=self.problem.run(self.x).signals)

    @property
    def effective_parameters(self) -> float:
        """``tr((JᵀJ + P)⁻¹ JᵀJ)`` under the penalty P."""
        return float(determined(self.gram, self.penalty).sum())

    def after(self, earlier: "Trained") -> "Trained":
        """This result, counting in the steps and the work of the training that led to it."""
        steps = tuple(error for error in earlier.history if np.isfinite(error))
        return replace(self, history=steps + self.history, work=earlier.work + self.work)


def train(error: SquaredError, parameters: MapParameters, x: Array, how: Training) -> Trained:
    """Minimise `error` from the unknowns `x`, which are θ with or without the states.

    One-step errors without noise terms are minimised by separable least squares.
    """
    p = len(parameters)
    x = np.pad(x, (0, p + error.n_states - len(x)))
    with np.errstate(all="ignore"):
        start = error(x)
        equations = start.linearize() if np.isfinite(start.cost) else None
        if equations is None or not equations.is_finite:
            return Trained(error, parameters, x, Status.DIVERGED, (np.inf,), np.eye(p), x[:p], 0.0)
        problem = _Penalized(
            error, parameters, how.stable, equations, np.zeros(p), Anchors.of(error)
        )
        x = problem.with_fitted_states(start)
        del start  # it holds a whole run
        x, status = _rounds(problem, x, how)
        history = np.sqrt(np.array([*problem.history, error(x).cost]) / error.tape.count)
    steps = (len(history) + 2) * (1.5 if problem.separable else 1)
    work = steps * step_work(error.tape.lags, len(error.tape.active), p)
    gram = problem.latest.reduced().gram
    return Trained(error, parameters, x, status, (*history.tolist(),), gram, problem.weights, work)


def _rounds(problem: "_Penalized", x: Array, how: Training) -> tuple[Array, Status]:
    """Alternate between choosing the shrinkage and a few steps, until neither changes anything."""
    error, damping = problem.error, 1e-3
    shrinkage = Shrinkage.of(problem.parameters, how.shrinkage, linear=how.shrink_linear)
    errors = error.errors(error.run(x))
    for _ in range(how.max_iterations + 1):
        theta = x[: len(problem.parameters)]
        shrinkage = shrinkage.updated(theta, problem.latest.reduced().gram, errors)
        problem.weights = np.where(forming(problem.parameters, theta), 0.0, shrinkage.weights)
        problem.cost = float(np.nansum(errors**2))
        solution = levenberg_marquardt(
            problem,
            x,
            max_iterations=min(_ROUND, how.max_iterations - len(problem.history)),
            tolerance=how.tolerance,
            target=_EXACT**2 * error.tape.count,
            damping=damping,
            monitor=how.monitor,
        )
        x, damping = solution.value, solution.damping
        errors = error.errors(error.run(x))
        change = abs(np.nansum(errors**2) - problem.cost)
        settled = change <= _ROUND * how.tolerance * problem.cost + _EXACT**2 * error.tape.count
        if solution.status is Status.CONVERGED and not settled and len(shrinkage.tuned):
            continue
        spent = len(problem.history) >= how.max_iterations
        if solution.status is not Status.ITERATION_LIMIT or spent:
            return x, solution.status
    return x, Status.ITERATION_LIMIT


def step_work(lags: Lags, rows: int, parameters: int) -> float:
    """About how many seconds one step takes on one core. It rations effort reproducibly."""
    n, p = lags.n_outputs, parameters
    per_row = 1.2e-7 + 4e-9 * len(lags) + n * p * (2.5e-9 + 2e-10 * lags.is_output.sum())
    return float(5e-4 + rows * per_row + 2.4e-11 * (rows * n + 3 * p) * p * p)


@dataclass(eq=False)
class _Penalized:
    """The error plus its penalties. It remembers what the latest step saw."""

    error: SquaredError
    parameters: MapParameters
    stable: bool
    latest: BorderedEquations
    weights: Array
    anchors: Anchors
    cost: float = 0.0  # the size of the error, against which poles and states are weighed
    history: list[float] = field(default_factory=list)

    @cached_property
    def separable(self) -> int:
        """How many leading parameters the errors are linear in."""
        tape = self.error.tape
        if tape.free or tape.lags.is_noise.any() or self.stable:
            return 0
        return self.parameters.n_linear

    def with_fitted_states(self, start: Point) -> Array:
        """The unknowns of `start` after a step in the states, which would mislead θ if far off."""
        p, x = len(self.parameters), start.x
        moved = x + self.anchors.added(self.latest, x[p:], start.cost).local_step()
        return moved if self.error(moved).cost < start.cost else x

    def __call__(self, x: Array) -> Point:
        p, linear, weights = len(self.parameters), self.separable, self.weights
        if linear:
            x, part = x.copy(), self.error.equations(x, self.error.run(x), linear).shared
            pull = part.gradient - weights[:linear] * x[:linear]
            x[:linear] += solve_gram(part.gram, pull, weights[:linear])
        point, theta = self.error(x), x[:p]
        excess, rows = np.empty(0), np.empty((0, p))
        if self.stable and isinstance(self.parameters, DecoupledParameters):
            size = _POLE_WEIGHT * np.sqrt(self.cost)
            excess, rows = (size * a for a in pole_excess(self.parameters, theta, self.error.tape))

        def linearize() -> BorderedEquations:
            equations = point.linearize()
            self.latest = equations if equations.is_finite else self.latest
            self.history.append(point.cost)
            gram = equations.shared.gram + np.diag(weights)
            metric = gram.diagonal().copy()
            metric[:linear] = 0
            gradient = equations.shared.gradient - weights * theta - excess @ rows
            gram = gram + rows.T @ rows if len(rows) else gram
            equations = self.anchors.added(equations, x[p:], self.cost)
            return replace(equations, shared=NormalEquations(gram, gradient, metric))

        penalty = weights @ theta**2 + excess @ excess + self.anchors.cost(x[p:], self.cost)
        return Point(x, float(point.cost + penalty), linearize)
