"""Fitting the Bouc-Wen oscillator's free run to records.

Guesses from the balance of forces are refined on excerpts, and the best of them on all the samples.
The excerpts are spread over the records, since a short part of a sweep holds only one frequency.
"""

from dataclasses import dataclass, replace

import numpy as np

from decoupled_narx.base.arrays import Array, one_of
from decoupled_narx.base.threads import single_threaded_blas
from decoupled_narx.data.gaps import bridge_record, find_runs, interpolate
from decoupled_narx.data.record import Record, Records, as_records
from decoupled_narx.data.statistics import autocovariance, spread_of
from decoupled_narx.estimation.parameters import Parameters
from decoupled_narx.fitting.standard_errors import VAGUE, find_standard_errors
from decoupled_narx.optimize.differences import differentiate
from decoupled_narx.optimize.solver import Solution, Status
from decoupled_narx.systems.oscillator_problem import NU, SHARED, STIFFNESS, Oscillator, Stretch
from decoupled_narx.systems.oscillator_start import LOG_NU, Guess, guess_oscillators, make_neutral

_NAMES = "mass", "damping", "stiffness", "alpha", "beta_gamma", "beta_delta", "nu"
_FEWEST_SAMPLES = 64
_EXCERPTS, _PERIODS, _SHORTEST = 4, 8, 512  # each is so many periods long, or so many samples
_RIVALS = 2  # of the guesses are refined, and a neutral one
_POOR = 0.2  # of the displacement's spread


@dataclass(frozen=True)
class Estimate:
    """What `estimate_oscillator` found, in the units of records whose sample time is `dt`."""

    parameters: Parameters
    standard_errors: Parameters
    dt: float
    error: float
    notes: tuple[str, ...]


def estimate_oscillator(records: Records, held: bool) -> Estimate:
    """The parameters that best explain `records`, whose force is `held` or smooth."""
    one_of(held, "held", (True, False))
    checked = as_records(records)
    pieces, dt = _cut_at_gaps(checked)
    signals = np.vstack([np.hstack([piece.inputs, piece.outputs]) for piece in pieces])
    (u_mean, y_mean), (force, length) = np.nanmean(signals, axis=0), spread_of(signals)
    if force == 0 or length == 0:
        name = checked[0].input_names[0] if force == 0 else checked[0].output_names[0]
        raise ValueError(f"{name} never changes, so there is no oscillator to fit")
    stretches = [
        Stretch((piece.inputs[:, 0] - u_mean) / force, (piece.outputs[:, 0] - y_mean) / length)
        for piece in pieces
    ]

    def convert(unknowns: Array) -> Array:
        values = problem.parameters(unknowns)
        loop = force ** -values[NU]
        return values * np.append(force / length * np.array([dt**2, dt, 1, 1, loop, loop]), 1)

    with single_threaded_blas(), np.errstate(all="ignore"):
        problem, best = _search(stretches, held)
        unknowns = best.value
        errors, slopes = problem.errors(unknowns), problem.slopes(unknowns, central=True)
        gradients = np.vstack([differentiate(convert, unknowns[:SHARED]).T, np.eye(SHARED)[NU]])
        left = np.nan_to_num(slopes.eliminate(slopes.shared)[0])
        *spreads, of_log_nu = find_standard_errors(left, errors, gradients, 3 * len(stretches))
    # Without a loop, z is α y, so only the sum of k and α acts.
    is_lost = (np.arange(len(_NAMES)) >= STIFFNESS) & (of_log_nu > VAGUE)
    standard_errors = Parameters(_NAMES, np.where(is_lost, np.inf, spreads))

    error, notes = float(np.sqrt(np.mean(errors**2))), []
    if left_out := sum(map(len, checked)) - len(signals):
        notes.append(f"{left_out} sample(s) in gaps of the force, or between them, were left out.")
    if lost := [name for name, spread in standard_errors.items() if np.isinf(spread)]:
        notes.append(f"The data do not determine {', '.join(lost)}.")
    if not LOG_NU[0] < unknowns[NU] < LOG_NU[1]:
        notes.append("nu is at the end of its range.")
    if best.status != Status.CONVERGED:
        notes.append("The fit did not converge. Do not trust the parameters.")
    if error > _POOR:
        notes.append("The fit is poor. Unless noise explains that, do not trust the parameters.")
    return Estimate(Parameters(_NAMES, convert(unknowns)), standard_errors, dt, error, tuple(notes))


def _cut_at_gaps(records: list[Record]) -> tuple[list[Record], float]:
    """The long enough pieces of `records` in which the force is known, and the sample time."""
    first, pieces = records[0], []
    if (len(first.input_names), len(first.output_names)) != (1, 1):
        raise ValueError(f"the oscillator has one force and one displacement, unlike {first!r}")
    if first.dt is None:
        raise ValueError("the mass and the damping need the sample time; give the record its dt")
    for record in records:
        bridged = bridge_record(record, only_smooth=True)
        for start, stop in zip(*find_runs(~np.isnan(bridged.inputs[:, 0])), strict=True):
            if np.count_nonzero(~np.isnan(record.outputs[start:stop])) >= _FEWEST_SAMPLES:
                pieces.append(bridged[start:stop])
    if not pieces:
        raise ValueError(
            f"the fit needs {_FEWEST_SAMPLES} displacements with no gap in the force between them"
        )
    return pieces, first.dt


def _search(stretches: list[Stretch], held: bool) -> tuple[Oscillator, Solution]:
    """The problem on all the `stretches`, and its best minimum."""
    period = _find_period(stretches)
    excerpts = _take_lively_excerpts(stretches, max(_PERIODS * period, _SHORTEST))
    filled = [(u, interpolate(y[:, None])[:, 0]) for u, y in excerpts]

    def pose(guess: Guess) -> Oscillator:
        problem = Oscillator(excerpts, held, guess)
        return problem.with_steps_for(problem.start())

    guesses = guess_oscillators(filled, held, period)
    problems = [pose(guess) for guess in guesses if guess.linear[0] > 0 and guess.reach > 0]
    problems.sort(key=lambda own: np.nan_to_num(np.std(own.errors(own.start())), nan=np.inf))
    if problems:
        rivals = [*problems[:_RIVALS], pose(make_neutral(problems[0].guess))]
        found = [(own, own.solve(own.start(), 1e-3, 1e-4)) for own in rivals]
        problem, best = min(found, key=lambda pair: pair[1].cost)
        problem = replace(problem, stretches=tuple(stretches)).with_steps_for(best.value)
        count = sum(np.count_nonzero(~np.isnan(y)) for _, y in stretches)
        # A move by one standard error changes the cost by 1 / count of itself.
        best = problem.solve(problem.with_states(best.value), 0.1 / count, 1e-9)
        if best.cost < count:  # which is the cost of a constant
            return problem, best
    raise ValueError(
        "no oscillator with a positive mass explains the record. Check that the input is the "
        "force, and that it acts along the displacement. For a slow test, use fit_bouc_wen"
    )


def _find_period(stretches: list[Stretch]) -> int:
    """The samples in a typical cycle of y: four times the lag at which it is first uncorrelated."""
    y = np.concatenate([interpolate(y[:, None])[:, 0] - np.nanmean(y) for _, y in stretches])
    return 4 * max(int(np.argmax(autocovariance(y, len(y) - 1) <= 0)), 1)


def _take_lively_excerpts(stretches: list[Stretch], length: int) -> tuple[Stretch, ...]:
    """A few parts of about this `length`, with equal shares of the motion between them."""
    if sum(len(u) for u, _ in stretches) < (_EXCERPTS + 1) * length:
        return tuple(stretches)
    parts = []
    for u, y in stretches:
        for rows in np.array_split(np.arange(len(u)), max(len(u) // length, 1)):
            if not np.isnan(y[rows]).all():
                parts.append(Stretch(u[rows], y[rows]))
    motion = np.cumsum([np.nanstd(y) * len(y) for _, y in parts])
    chosen = np.searchsorted(motion, motion[-1] * (np.arange(_EXCERPTS) + 0.5) / _EXCERPTS)
    return tuple(parts[place] for place in np.unique(chosen))
