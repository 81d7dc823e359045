"""The least-squares problem of the Bouc-Wen oscillator: its free run against measurements.

Time counts in samples, and both signals have unit spread. The unknowns are log m, c, k, α, β γ,
β δ, log ν and a constant force, followed by the first y, v and z of each stretch.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.optimize.bounded import minimize_within
from decoupled_narx.optimize.differences import BlockSlopes
from decoupled_narx.optimize.solver import Solution
from decoupled_narx.systems.integration import runge_kutta
from decoupled_narx.systems.oscillator_start import LOG_NU, Guess

MASS, STIFFNESS, GAMMA, NU, PRELOAD, SHARED = 0, 2, 4, 6, 7, 8  # places among the unknowns

_TURN = 0.16  # radians of the resonance in one step of the integration
_YIELD = 0.3  # the part of the way to its bound that z may go in one step
_MOST_STEPS = 16  # a sample
_MOST_ITERATIONS = 40


class Stretch(NamedTuple):
    """The force `u`, which has no gaps, and the displacement `y`, which may."""

    u: Array
    y: Array


@dataclass(frozen=True, eq=False)
class Oscillator:
    """The problem on `stretches`, in the units of a `guess`, with so many `steps` a sample."""

    stretches: tuple[Stretch, ...]
    held: bool
    guess: Guess
    steps: int = 1

    def start(self) -> Array:
        """The unknowns of the guess."""
        (m, c, k), (alpha, gamma, delta, nu) = self.guess.linear, self.guess.loop
        power = self.guess.reach**nu
        linear = math.log(m), max(c, 0), max(k, 0)
        loop = alpha, gamma * power, delta * power, math.log(nu)
        return self.with_states(np.array([*linear, *loop, self.guess.preload]) / self._units)

    def with_states(self, unknowns: Array) -> Array:
        """The shared `unknowns`, followed by a rough first state for each stretch."""
        firsts = [y[~np.isnan(y)][0] for _, y in self.stretches]
        return np.append(unknowns[:SHARED], [[first, 0, 0] for first in firsts])

    def parameters(self, unknowns: Array) -> Array:
        """m, c, k, α, β γ, β δ and ν."""
        values = (unknowns[:SHARED] * self._units)[:PRELOAD]
        values[[MASS, NU]] = np.exp(values[[MASS, NU]])
        values[GAMMA:NU] /= self.guess.reach ** values[NU]
        return values

    def errors(self, unknowns: Array) -> Array:
        """Those of the free run, where y was measured."""
        m, c, k, alpha, gamma, delta, nu = self.parameters(unknowns).tolist()
        loop, errors = (alpha, 1.0, gamma, delta, nu), []
        states = unknowns[SHARED:].reshape(-1, 3) * [1, self.guess.speed, self.guess.reach]
        for (_, y), force, state in zip(self.stretches, self._forces, states.tolist(), strict=True):
            run = runge_kutta(force - unknowns[PRELOAD], tuple(state), (m, c, k), loop)
            errors.append((y - run)[~np.isnan(y)])
        return np.concatenate(errors)

    def slopes(self, unknowns: Array, *, central: bool) -> BlockSlopes:
        """Those of the errors, by `central` differences or by forward ones."""
        count = len(self.stretches)
        return BlockSlopes.of(self.errors, unknowns, 3, self._owners, count, central=central)

    def with_steps_for(self, unknowns: Array) -> Oscillator:
        """This problem with steps that resolve the resonance and the yielding at `unknowns`."""
        m, c, k, alpha, gamma, delta, nu = self.parameters(unknowns)
        turning = math.sqrt((abs(k) + abs(alpha)) / m) / _TURN + abs(c) / m
        yielding = nu * (gamma + abs(delta)) * self.guess.reach ** (nu - 1) * self.guess.speed
        return replace(self, steps=math.ceil(min(max(turning, yielding / _YIELD), _MOST_STEPS)))

    def solve(self, start: Array, tolerance: float, damping: float) -> Solution:
        """The minimum that `start` leads to."""
        lower, upper = np.full(len(start), -np.inf), np.full(len(start), np.inf)
        lower[GAMMA] = 0.0
        lower[NU], upper[NU] = LOG_NU
        return minimize_within(
            self.errors,
            start,
            lower,
            upper,
            find_equations=self._find_equations,
            tolerance=tolerance,
            max_iterations=_MOST_ITERATIONS,
            damping=damping,
        )

    def _find_equations(self, unknowns: Array, errors: Array) -> tuple[Array, Array]:
        slopes = self.slopes(unknowns, central=False)
        return slopes.gram(), slopes.times(errors[None])[:, 0]

    @cached_property
    def _owners(self) -> Indices:
        """The stretch that each error belongs to."""
        counts = [np.count_nonzero(~np.isnan(y)) for _, y in self.stretches]
        return np.repeat(np.arange(len(counts)), counts)

    @cached_property
    def _forces(self) -> list[Array]:
        """The force of each stretch at every half step."""
        from scipy.interpolate import make_interp_spline

        within, forces = np.linspace(0, 1, 2 * self.steps + 1), []
        for u, _ in self.stretches:
            time = np.arange(len(u))
            if self.held:
                forces.append(np.repeat(u[:-1, None], len(within), axis=1))
            else:
                forces.append(make_interp_spline(time, u, k=7)(time[:-1, None] + within))
        return forces

    @cached_property
    def _units(self) -> Array:
        """A large change in each shared unknown. β γ and β δ count at the reach of z."""
        stiffness = abs(self.guess.linear[2]) + abs(self.guess.loop[0])
        damping = math.sqrt(stiffness * self.guess.linear[0])
        return np.array([1, damping, stiffness, stiffness, stiffness, stiffness, 1, 1])
