"""Fitting the coefficients of a differential equation to a run that is free of noise."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter1d

from decoupled_narx.base.arrays import Array
from decoupled_narx.optimize.equations import NormalEquations
from decoupled_narx.optimize.solver import Point, levenberg_marquardt
from decoupled_narx.simulation.continuous import Between, Drive, Term, integrate, read_samples

FRICTION_WIDTH = 0.05  # of the velocity's spread
_DIFFERENCE = 1e-6
_ITERATIONS, _TOLERANCE = 20, 1e-2
_EARLIEST = -0.6  # the least delay, in samples: enough to undo that of a hold
_DIVERGED = 1e6


@dataclass(frozen=True, eq=False)
class Trial:
    """An equation with its first `state`, whose length is the order, and the `error` it leaves.

    The `weights` of its terms are in the scaled units of a `Stretch`. Its output is read `delay`
    samples late; None fixes that at zero.
    """

    weights: dict[Term, float]
    state: Array
    between: Between
    delay: float | None
    error: float = math.inf

    @property
    def unknowns(self) -> Array:
        """The state, the weights, and the delay if it is free."""
        delay = [] if self.delay is None else [self.delay]
        return np.array([*self.state, *self.weights.values(), *delay])

    def at(self, unknowns: Array) -> Trial:
        """This equation with other `unknowns`."""
        state, rest = unknowns[: len(self.state)], unknowns[len(self.state) :].tolist()
        delay = None if self.delay is None else rest.pop()
        weights = dict(zip(self.weights, rest, strict=True))
        return replace(self, weights=weights, state=state, delay=delay)

    def resting_at(self, y: float) -> Trial:
        """This equation with the state at which its output is `y`, and hardly moves."""
        terms = [Term(output=1, derivative=j) for j in range(len(self.state) - 1, 0, -1)]
        state = y * np.array([1, *(-self.weights.get(term, 0.0) for term in terms)])
        return replace(self, state=state)


@dataclass(frozen=True, eq=False)
class Stretch:
    """Inputs `u` (samples, k) and an output `y`, scaled to spreads of 1.

    A sample lasts `dt`, in a unit of time that gives y′ a spread of about 1 too. The `lead` is the
    longest delay in samples. So many first samples do not count, since unknown inputs caused them.
    """

    u: Array
    y: Array
    dt: float
    lead: int

    def errors(self, trial: Trial) -> Array:
        """y less the equation's output; infinite if that diverges."""
        delay = trial.delay or 0.0
        terms, weights = list(trial.weights), np.array(list(trial.weights.values()))
        if _EARLIEST <= delay <= self.lead:
            drive = self._drives[trial.between]
            steps = integrate(terms, weights, trial.state, drive, self.dt, FRICTION_WIDTH)
            if np.abs(steps).max() < _DIVERGED:
                return (self.y - read_samples(steps, delay))[self.lead : -1]
        return np.full(len(self.y) - self.lead - 1, np.inf)

    def slopes(self, trial: Trial, count: int | None = None) -> Array:
        """The output's derivatives (unknowns, samples), in all unknowns or the first `count`."""
        unknowns, errors = trial.unknowns, self.errors(trial)
        steps = _DIFFERENCE * np.eye(len(unknowns))[:count]
        moved = np.array([self.errors(trial.at(unknowns + step)) for step in steps])
        return np.where(np.isfinite(moved), errors - moved, 0.0) / _DIFFERENCE

    def fit(self, trial: Trial, *, only_state: bool = False) -> Trial:
        """`trial` with the unknowns, or only the state, that give the least output error."""
        count = len(trial.state if only_state else trial.unknowns)
        fixed = trial.unknowns[count:]

        def evaluate(free: Array) -> Point:
            moved = trial.at(np.concatenate([free, fixed]))
            errors = self.errors(moved)

            def linearize() -> NormalEquations:
                slopes = self.slopes(moved, count)
                return NormalEquations(slopes @ slopes.T, slopes @ errors)

            return Point(free, float(errors @ errors), linearize)

        found = levenberg_marquardt(
            evaluate,
            trial.unknowns[:count],
            max_iterations=_ITERATIONS,
            tolerance=_TOLERANCE,
            damping=1e-6,
        )
        error = math.sqrt(found.cost / (len(self.y) - self.lead - 1))
        return replace(trial.at(np.concatenate([found.value, fixed])), error=error)

    def regress(self, terms: list[Term], order: int, between: Between) -> Trial:
        """A start for `terms` without y′, from the equation's error at the best delay.

        Both sides are smoothed by a Gaussian, whose derivatives stand in for those of the signals.
        """
        width = max(1.0, 0.3 / self.dt)
        margin = min(math.ceil(4 * width), (len(self.y) - self.lead) // 4)
        rows = np.arange(self.lead + margin, len(self.y) - margin)

        def smooth(term: Term) -> Array:
            values = self.y**term.output * self.u[:, term.input] ** term.power
            smoothed = gaussian_filter1d(values, width, order=term.derivative, truncate=6)
            return smoothed / self.dt**term.derivative

        target = smooth(Term(output=1, derivative=order))[rows]
        columns, starts = list(map(smooth, terms)), []
        for delay in range(self.lead):
            pairs = zip(terms, columns, strict=True)
            matrix = np.array([own[rows - delay if term.power else rows] for term, own in pairs])
            weights = np.linalg.lstsq(matrix @ matrix.T, matrix @ target)[0]
            starts.append((np.linalg.norm(target - weights @ matrix), delay, weights.tolist()))
        _, delay, best = min(starts)
        late = delay - 0.5 if between == "held" else delay  # a hold is half a sample's delay itself
        start = Trial(dict(zip(terms, best, strict=True)), np.zeros(order), between, late)
        return start.resting_at(self.y[0])

    @cached_property
    def _drives(self) -> dict[Between, Drive]:
        return {"held": Drive(self.u, "held"), "smooth": Drive(self.u, "smooth")}
