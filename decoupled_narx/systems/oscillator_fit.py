"""Fitting the Bouc-Wen oscillator's free run to a record.

Guesses from the balance of forces are refined on a lively stretch, and the best of them on the
whole record. Inside, time counts in samples, and both signals have unit spread.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from decoupled_narx.base.arrays import Array, one_of
from decoupled_narx.base.threads import single_threaded_blas
from decoupled_narx.data.gaps import bridge_record, find_runs, interpolate
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import spread_of
from decoupled_narx.estimation.parameters import Parameters
from decoupled_narx.fitting.standard_errors import find_standard_errors
from decoupled_narx.optimize.bounded import differentiate, minimize_within
from decoupled_narx.optimize.solver import Solution
from decoupled_narx.systems.integration import runge_kutta
from decoupled_narx.systems.oscillator_start import LOG_NU, Guess, guess_oscillators

_NAMES = "mass", "damping", "stiffness", "alpha", "beta_gamma", "beta_delta", "nu"
_FEWEST_SAMPLES = 64
_STRETCH = 2048  # samples on which the guesses compete
_RIVALS = 3  # of the guesses are refined
_TURN = 0.16  # radians of the resonance in one step of the integration
_YIELD = 0.3  # the part of the way to its bound that z may go in one step
_MOST_STEPS = 32  # a sample
_MOST_ITERATIONS = 40
_STEP = 1e-6  # of the differences
_VAGUE = 1.0  # a standard error of a log, past which a straight line says nothing
_POOR = 0.2  # of the displacement's spread

# The unknowns are log m, c, k, α, β γ, β δ, log ν, the first y, v and z, and a constant force.
_MASS, _GAMMA, _NU, _STATE = 0, 4, 6, slice(7, 10)
_LOWER, _UPPER = np.full(11, -np.inf), np.full(11, np.inf)
_LOWER[_GAMMA], (_LOWER[_NU], _UPPER[_NU]) = 0.0, LOG_NU


@dataclass(frozen=True)
class Estimate:
    """What `estimate_oscillator` found, in the units of a record whose sample time is `dt`."""

    parameters: Parameters
    standard_errors: Parameters
    dt: float
    error: float
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class _Problem:
    """The free run under the force `u` against `y`, with unknowns in the units of a `guess`."""

    u: Array
    y: Array
    held: bool
    guess: Guess
    steps: int = 1

    @cached_property
    def _stiffness(self) -> float:
        return abs(self.guess.linear[2]) + abs(self.guess.loop[0])

    @cached_property
    def _force(self) -> Array:
        from scipy.interpolate import make_interp_spline

        if self.held:
            return np.repeat(self.u[:-1, None], 2 * self.steps + 1, axis=1)
        time = np.arange(len(self.u))
        spline = make_interp_spline(time, self.u, k=7)
        return spline(time[:-1, None] + np.linspace(0, 1, 2 * self.steps + 1))

    @cached_property
    def _units(self) -> Array:
        """A large change in each unknown. β γ and β δ count at the reach of z, whatever ν is."""
        stiffness, speed, reach = self._stiffness, self.guess.speed, self.guess.reach
        damping = math.sqrt(stiffness * self.guess.linear[0])
        slopes = [stiffness] * 4
        return np.array([1, damping, *slopes, 1, 1, speed, reach, 1])

    def start(self) -> Array:
        """The unknowns of the guess."""
        (m, c, k), (alpha, gamma, delta, nu) = self.guess.linear, self.guess.loop
        power = self.guess.reach**nu
        loop = alpha, gamma * power, delta * power, math.log(nu)
        linear = math.log(m), max(c, 0), max(k, 0)
        return np.array([*linear, *loop, *self.guess.state, self.guess.preload]) / self._units

    def parameters(self, unknowns: Array) -> Array:
        """m, c, k, α, β γ, β δ and ν."""
        values = (unknowns * self._units)[: len(_NAMES)]
        values[[_MASS, _NU]] = np.exp(values[[_MASS, _NU]])
        values[_GAMMA:_NU] /= self.guess.reach ** values[_NU]
        return values

    def errors(self, unknowns: Array) -> Array:
        """Those of the free run, where y was measured."""
        m, c, k, alpha, gamma, delta, nu = self.parameters(unknowns).tolist()
        state = tuple((unknowns * self._units)[_STATE].tolist())
        y = runge_kutta(
            self._force - unknowns[-1], state, (m, c, k), (alpha, 1.0, gamma, delta, nu)
        )
        return (self.y - y)[~np.isnan(self.y)]

    def with_steps_for(self, unknowns: Array) -> _Problem:
        """This problem with steps that resolve the resonance and the yielding at `unknowns`."""
        m, c, k, alpha, gamma, delta, nu = self.parameters(unknowns)
        turning = math.sqrt((abs(k) + abs(alpha)) / m) / _TURN + abs(c) / m
        yielding = nu * (gamma + abs(delta)) * self.guess.reach ** (nu - 1) * self.guess.speed
        return replace(self, steps=math.ceil(min(max(turning, yielding / _YIELD), _MOST_STEPS)))

    def solve(self, start: Array, tolerance: float, damping: float) -> Solution:
        """The minimum that `start` leads to."""
        return minimize_within(
            self.errors,
            start,
            _LOWER,
            _UPPER,
            find_slopes=self._slopes,
            tolerance=tolerance,
            max_iterations=_MOST_ITERATIONS,
            damping=damping,
        )

    def _slopes(self, unknowns: Array) -> Array:
        """Forward differences, at half the cost of central ones."""
        errors, steps = self.errors(unknowns), _STEP * np.eye(len(unknowns))
        return np.array([self.errors(unknowns + step) - errors for step in steps]) / _STEP


def estimate_oscillator(record: Record, held: bool) -> Estimate:
    """The parameters that best explain `record`, whose force is `held` or smooth."""
    one_of(held, "held", (True, False))
    used, dt = _check(record)
    u, y = used.inputs[:, 0], used.outputs[:, 0]
    force, length = float(np.std(u)), float(np.nanstd(y))
    with single_threaded_blas():
        problem, unknowns = _search((u - u.mean()) / force, (y - np.nanmean(y)) / length, held)

    def convert(own: Array) -> Array:
        values = problem.parameters(own)
        loop = force ** -values[_NU]
        return values * np.append(force / length * np.array([dt**2, dt, 1, 1, loop, loop]), 1)

    with np.errstate(all="ignore"):
        errors, slopes = problem.errors(unknowns), differentiate(problem.errors, unknowns)
        gradients = np.vstack([differentiate(convert, unknowns).T, np.eye(len(unknowns))[_NU]])
    *spreads, of_nu = find_standard_errors(np.nan_to_num(slopes), errors, gradients)
    is_lost = np.zeros(len(_NAMES), dtype=bool)
    is_lost[_GAMMA:] = of_nu > _VAGUE
    standard_errors = Parameters(_NAMES, np.where(is_lost, np.inf, spreads))

    error, notes = float(np.sqrt(np.mean(errors**2))), []
    if len(used) < len(record):
        notes.append(f"The force has gaps, so only {len(used)} samples in a row were used.")
    if lost := [name for name, spread in standard_errors.items() if np.isinf(spread)]:
        notes.append(f"The data do not determine {', '.join(lost)}.")
    if not _LOWER[_NU] < unknowns[_NU] < _UPPER[_NU]:
        notes.append("nu is at the end of its range.")
    if error > _POOR:
        notes.append("The fit is poor. Unless noise explains that, do not trust the parameters.")
    return Estimate(Parameters(_NAMES, convert(unknowns)), standard_errors, dt, error, tuple(notes))


def _check(record: Record) -> tuple[Record, float]:
    """The longest stretch of `record` in which the force is known, and the sample time."""
    if not isinstance(record, Record):
        raise TypeError("expected one Record; make it with Record(force, displacement, dt)")
    if (len(record.input_names), len(record.output_names)) != (1, 1):
        raise ValueError(f"the oscillator has one force and one displacement, unlike {record!r}")
    if record.dt is None:
        raise ValueError("the mass and the damping need the sample time; give the record its dt")
    bridged = bridge_record(record, only_smooth=True)
    runs = zip(*find_runs(~np.isnan(bridged.inputs[:, 0])), strict=True)
    start, stop = max(runs, key=lambda run: run[1] - run[0], default=(0, 0))
    count = np.count_nonzero(~np.isnan(record.y[start:stop]))
    if count < _FEWEST_SAMPLES:
        raise ValueError(
            f"the fit needs {_FEWEST_SAMPLES} displacements with no gap in the force between "
            f"them, but the record has {count}"
        )
    used = bridged[start:stop]
    spreads = spread_of(np.hstack([used.inputs, used.outputs]))
    for name, spread in zip(used.input_names + used.output_names, spreads, strict=True):
        if spread == 0:
            raise ValueError(f"{name} never changes, so there is no oscillator to fit")
    return used, record.dt


def _search(u: Array, y: Array, held: bool) -> tuple[_Problem, Array]:
    """The problem on the whole record, and its best unknowns."""
    filled, rows = interpolate(y[:, None])[:, 0], _find_lively_rows(y)
    problems = []
    for guess in guess_oscillators(u[rows], filled[rows], held):
        if guess.linear[0] > 0 and guess.reach > 0:
            problem = _Problem(u[rows], y[rows], held, guess)
            problems.append(problem.with_steps_for(problem.start()))
    with np.errstate(all="ignore"):
        problems.sort(key=lambda own: np.nan_to_num(np.std(own.errors(own.start())), nan=np.inf))
    found = [(own, own.solve(own.start(), 1e-3, 1e-4)) for own in problems[:_RIVALS]]
    if found:
        problem, best = min(found, key=lambda pair: pair[1].cost)
        start = best.value.copy()
        if rows.start:
            start[_STATE] = filled[0], 0, 0
        problem = replace(problem, u=u, y=y).with_steps_for(start)
        best = problem.solve(
            start, 0.1 / len(y), 1e-9
        )  # a standard error is 1 / len(y) of the cost
        if np.isfinite(best.cost):
            return problem, best.value
    raise ValueError(
        "no oscillator with a positive mass explains the record. Check that the input is the "
        "force, and that it acts along the displacement. For a slow test, use fit_bouc_wen"
    )


def _find_lively_rows(y: Array) -> slice:
    """The stretch in which `y` moves most."""
    if len(y) <= _STRETCH:
        return slice(0, len(y))
    energy = np.nancumsum(y**2)
    first = int(np.argmax(energy[_STRETCH:] - energy[:-_STRETCH]))
    return slice(first, first + _STRETCH)
