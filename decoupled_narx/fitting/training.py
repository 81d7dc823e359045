"""Minimising one penalised error, in rounds between which the shrinkage is updated."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.lags import Lags
from decoupled_narx.fitting.parameterization import MapParameters
from decoupled_narx.fitting.shrinkage import Shrinkage
from decoupled_narx.functions.decoupled import DecoupledFunction, StaticMap
from decoupled_narx.optimize.equations import (
    BorderedEquations,
    NormalEquations,
    determined,
    solve_gram,
)
from decoupled_narx.optimize.solver import Point, Status, levenberg_marquardt
from decoupled_narx.simulation.segments import Segments
from decoupled_narx.simulation.squared_error import SquaredError

_ROUND = 8  # steps between updates of the shrinkage
_EXACT = 1e-13  # a relative error at which there is only rounding left
_CONSTRAINT_WEIGHT = 1e3  # a violation of 0.001 costs as much as all the errors together

# Gives the violations (k,) at θ, and their Jacobian (k, p).
Constraint = Callable[[MapParameters, Array, Lags], tuple[Array, Array]]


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
    damping : float
        That of the first step.
    constraint : callable, optional
        Its violations are penalised heavily.
    monitor : callable, optional
        Called before each step; returning a status stops the training.
    """

    max_iterations: int = 100
    tolerance: float = 1e-4
    shrinkage: float = 1.0
    shrink_linear: bool = False
    damping: float = 1e-3
    constraint: Constraint | None = None
    monitor: Callable[[], Status | None] | None = None

    def limit(self, steps: int) -> Training:
        """This training with at most so many `steps`."""
        return replace(self, max_iterations=min(self.max_iterations, steps))


@dataclass(frozen=True, eq=False)
class Trained:
    """Where training ended.

    `x` is θ followed by the states. `history` holds the RMS error, relative to the outputs'
    spread, at the start and after each step. `penalty` holds the weights of θ². `work` estimates
    the seconds that the training takes, without using a clock. `damping` is the solver's last.
    """

    problem: SquaredError
    parameters: MapParameters
    x: Array
    status: Status
    history: tuple[float, ...]
    penalty: Array
    work: float = 0.0
    last_gram: Array | None = None
    damping: float = 1e-3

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
        assert self.function.kind == "decoupled"
        return self.function

    @property
    def error(self) -> float:
        """The final relative RMS error."""
        return self.history[-1]

    @property
    def errors(self) -> Array:
        """The relative errors (rows, n); NaN where there is none."""
        return self.problem.errors(self.problem.run(self.x))[self.problem.segments.active]

    @property
    def seen(self) -> Segments:
        """The segments with the signals that the map saw at the end."""
        return replace(self.problem.segments, signals=self.problem.run(self.x).signals)

    @property
    def initial_states(self) -> Array:
        """The hidden states from which each run starts, leaving out segments that continue one."""
        return self.seen.initial_states[~self.problem.segments.continues]

    @cached_property
    def gram(self) -> Array:
        """JᵀJ in θ at the last step, or at `x` if none was taken."""
        if self.last_gram is not None:
            return self.last_gram
        with np.errstate(all="ignore"):
            equations = self.problem(self.x).linearize()
        return equations.reduced().gram if equations.is_finite else np.eye(len(self.parameters))

    @property
    def effective_parameters(self) -> float:
        """``tr((JᵀJ + P)⁻¹ JᵀJ)`` under the penalty P."""
        return float(determined(self.gram, self.penalty).sum())

    def after(self, earlier: Trained) -> Trained:
        """This result, counting in the steps and the work of the training that led to it."""
        steps = tuple(error for error in earlier.history if np.isfinite(error))
        return replace(self, history=steps + self.history, work=earlier.work + self.work)


def train(error: SquaredError, parameters: MapParameters, x: Array, how: Training) -> Trained:
    """Minimise `error` from the unknowns `x`, which are θ with or without the states.

    One-step errors without noise terms are minimised by separable least squares.
    """
    p, count = len(parameters), error.segments.count
    x = np.pad(x, (0, p + error.n_states - len(x)))
    diverged = Trained(error, parameters, x, Status.DIVERGED, (np.inf,), np.zeros(p))
    with np.errstate(all="ignore"):
        start = error(x)
        if not np.isfinite(start.cost):
            return diverged
        if how.monitor and (stopped := how.monitor()):
            return replace(diverged, status=stopped, history=(float(np.sqrt(start.cost / count)),))
        equations = start.linearize()
        if not equations.is_finite:
            return diverged
        problem = _PenalizedError(error, parameters, how.constraint, equations, np.zeros(p))
        x = problem.fit_states(start)
        del start  # it holds a whole run
        x, status, damping = _train_in_rounds(problem, x, how)
        history = np.sqrt(np.array([*problem.history, error(x).cost]) / count)
    steps = (len(history) + 2) * (1.5 if problem.n_separable else 1)
    work = steps * step_work(
        error.segments.lags, len(error.segments.active), p - len(parameters.pinned)
    )
    gram = problem.latest.reduced().gram
    errors = tuple(history.tolist())
    return Trained(error, parameters, x, status, errors, problem.weights, work, gram, damping)


def step_work(lags: Lags, rows: int, parameters: int) -> float:
    """About how many seconds one step takes on one core. It rations effort reproducibly."""
    n, p = lags.n_outputs, parameters
    per_row = 1.2e-7 + 4e-9 * len(lags) + n * p * (2.5e-9 + 2e-10 * lags.is_output.sum())
    per_row += 5e-11 * p * lags.states * (lags.n_computed + 2)
    return float(9e-4 + rows * per_row + 2.4e-11 * (rows * n + 3 * p) * p * p)


def _train_in_rounds(
    problem: _PenalizedError, x: Array, how: Training
) -> tuple[Array, Status, float]:
    """Choose the shrinkage and take a few steps, in turn, until neither changes anything."""
    error, parameters, damping = problem.error, problem.parameters, how.damping
    shrinkage = Shrinkage.of(parameters, how.shrinkage, linear=how.shrink_linear)
    errors, rounding = error.errors(error.run(x)), _EXACT**2 * error.segments.count
    for _ in range(how.max_iterations + 1):
        theta = x[: len(parameters)]
        shrinkage = shrinkage.update(theta, problem.latest.reduced().gram, errors)
        problem.weights = np.where(parameters.inactive(theta), 0.0, shrinkage.weights)
        problem.cost = float(np.nansum(errors**2))
        solution = levenberg_marquardt(
            problem,
            x,
            max_iterations=min(_ROUND, how.max_iterations - len(problem.history)),
            tolerance=how.tolerance,
            target=rounding,
            damping=damping,
            monitor=how.monitor,
        )
        x, damping = solution.value, solution.damping
        errors = error.errors(error.run(x))
        change = abs(np.nansum(errors**2) - problem.cost)
        is_steady = change <= _ROUND * how.tolerance * problem.cost + rounding
        if solution.status is Status.CONVERGED and not is_steady and len(shrinkage.tuned):
            continue
        is_spent = len(problem.history) >= how.max_iterations
        if solution.status is not Status.ITERATION_LIMIT or is_spent:
            return x, solution.status, damping
    return x, Status.ITERATION_LIMIT, damping


@dataclass(eq=False)
class _PenalizedError:
    """The error plus its penalties. It keeps the `latest` equations, and the error at each step."""

    error: SquaredError
    parameters: MapParameters
    constraint: Constraint | None
    latest: BorderedEquations
    weights: Array
    cost: float = 0.0  # the size of the error, against which the constraint weighs
    history: list[float] = field(default_factory=list)

    @cached_property
    def n_separable(self) -> int:
        """How many leading parameters the errors are linear in."""
        segments = self.error.segments
        if segments.free or segments.fed_back.any() or self.constraint:
            return 0
        return self.parameters.n_linear

    def fit_states(self, start: Point) -> Array:
        """The unknowns of `start` after a step in the states, which would mislead θ if far off."""
        moved = start.x + self.latest.local_step()
        return moved if self.error(moved).cost < start.cost else start.x

    def __call__(self, x: Array) -> Point:
        p, weights = len(self.parameters), self.weights
        if self.n_separable:
            x = self._solve_linear_part(x)
        point, theta = self.error(x), x[:p]
        violations, slopes = self._violations(theta)

        def linearize() -> BorderedEquations:
            equations = point.linearize()
            if equations.is_finite:
                self.latest = equations
            self.history.append(point.cost)
            gram = equations.shared.gram + np.diag(weights)
            gradient = equations.shared.gradient - weights * theta - violations @ slopes
            metric = gram.diagonal().copy()
            metric[: self.n_separable] = 0
            if len(slopes):
                gram += slopes.T @ slopes
            return replace(equations, shared=NormalEquations(gram, gradient, metric))

        penalty = weights @ theta**2 + violations @ violations
        return Point(x, float(point.cost + penalty), linearize)

    def _solve_linear_part(self, x: Array) -> Array:
        """`x` with the best values of the parameters that the errors are linear in."""
        count, x = self.n_separable, x.copy()
        equations, weights = self.error.equations(x, self.error.run(x), count), self.weights[:count]
        gradient = equations.shared.gradient - weights * x[:count]
        x[:count] += solve_gram(equations.shared.gram, gradient, weights)
        return x

    def _violations(self, theta: Array) -> tuple[Array, Array]:
        """The weighted violations of the constraint, and their Jacobian."""
        if self.constraint is None:
            return np.empty(0), np.empty((0, len(theta)))
        violations, slopes = self.constraint(self.parameters, theta, self.error.segments.lags)
        weight = _CONSTRAINT_WEIGHT * np.sqrt(self.cost)
        return weight * violations, weight * slopes
