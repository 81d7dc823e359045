"""The feedforward input whose free run gives the wanted outputs.

The causal inverse of `inverse_recursion` comes first. If it fails or amplifies a small change
without end, a model with lags or states gets that of `stable_inverse`.
"""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import Array, Indices, magnitude, real_array
from decoupled_narx.data.history import History
from decoupled_narx.data.names import find_place
from decoupled_narx.data.record import Record
from decoupled_narx.model.definition import Definition
from decoupled_narx.model.equilibrium import default_start
from decoupled_narx.optimize.bounded import minimize_within
from decoupled_narx.simulation.arguments import as_inputs, as_outputs
from decoupled_narx.simulation.element_steps import pack_elements
from decoupled_narx.simulation.inverse_problem import InverseProblem
from decoupled_narx.simulation.inverse_recursion import Loop, solve_rows
from decoupled_narx.simulation.recursion import DivergenceError
from decoupled_narx.simulation.running import Simulator
from decoupled_narx.simulation.stable_inverse import solve_all_at_once

_log = logging.getLogger("decoupled_narx")

Given = Mapping[Any, ArrayLike]

_NUDGE = 1e-6  # of the first wanted outputs, whose effect on later inputs shows instability
_UNSTABLE, _SUSPECT = 1e3, 10  # its growth in an inverse that finished, and in one that failed
_KICK = 0.1  # of an output's size: how far the first inputs may push it the wrong way
_LARGER = 2  # how many times larger an input may be in order to meet the first samples
_MODEST = 30  # units: an input that stays within these has not blown up


def invert(
    simulator: Simulator,
    y_wanted: ArrayLike,
    given: Given | None,
    start: Record | None,
    tolerance: float,
) -> Array:
    """The inputs (samples, inputs) for `Model.invert`, which documents the arguments."""
    model, tolerance = simulator.model, magnitude(tolerance, "tolerance", zero=False)
    wanted = real_array(as_outputs(model, y_wanted, "y_wanted"), "y_wanted")
    inputs, free = _lay_out_inputs(model, given, len(wanted))
    if start is not None:
        start = _check_start(model, start, len(wanted))
    if len(wanted) == 0:
        return inputs

    known = 0 if start is None else len(start)
    if start is None:
        before = np.tile(default_start(model, None).signals, (max(model.lags.longest, 1), 1))
    else:
        before = simulator.state_after(simulator.with_start(start))
    sizes = _find_sizes(model, wanted)
    problem = InverseProblem(model, before, inputs[known:], wanted[known:], free, sizes)
    units, delays = problem.probe()
    if (delays < 0).any():
        name, names = model.output_names[np.argmin(delays)], [model.input_names[i] for i in free]
        raise ValueError(f"{name} does not respond to the free input(s) {names}")

    if start is not None:
        inputs[:known] = start.inputs
    elif _starts_by_first_input(model):
        inputs[0], known = _solve_first_sample(simulator, problem, units, delays), 1
        before = simulator.run_freely(inputs[:1], None, History())
        problem = replace(problem, before=before, inputs=inputs[1:], wanted=wanted[1:])
    if known < len(wanted):
        inputs[known:] = _solve(problem, units, delays, tolerance, known)
    settled = known + problem.order if problem.order else 0
    _check_tracking(simulator, inputs, wanted, start, settled, tolerance)
    return inputs


def _lay_out_inputs(model: Definition, given: Given | None, samples: int) -> tuple[Array, Indices]:
    """The inputs with the `given` ones filled in, and the numbers of the others."""
    names, n_outputs = model.input_names, model.lags.n_outputs
    if not names:
        raise ValueError("this model has no input, so there is none to solve for")
    if given is not None and not isinstance(given, Mapping):
        raise TypeError(f"given maps inputs to their values, as in {{{names[-1]!r}: 0.5}}")
    inputs, is_free = np.zeros((samples, len(names))), np.ones(len(names), dtype=bool)
    for key, values in (given or {}).items():
        place, signal = find_place(names, key, "input"), real_array(values, f"given[{key!r}]")
        if signal.shape not in ((), (samples,), (samples, 1)):
            raise ValueError(
                f"given[{key!r}] must be one number or {samples} samples, not {signal.shape}"
            )
        inputs[:, place], is_free[place] = signal.ravel(), False
    free = [name for name, own in zip(names, is_free, strict=True) if own]
    if len(free) < n_outputs:
        raise ValueError(
            f"{n_outputs} output(s) need as many free inputs, but there are {len(free)}: {free}"
        )
    if len(free) > n_outputs:
        raise ValueError(
            f"{n_outputs} output(s) fix only as many of the inputs {free}; give the others, as "
            f"in given={{{free[-1]!r}: 0.0}}"
        )
    return inputs, np.flatnonzero(is_free)


def _check_start(model: Definition, start: Record, samples: int) -> Record:
    if not isinstance(start, Record):
        raise TypeError("start must be a Record of the first inputs and outputs")
    (start,) = model.matched([start])
    if len(start) >= samples:
        raise ValueError(f"start has {len(start)} samples, so y_wanted needs more, not {samples}")
    if len(start) < model.lags.longest:
        raise ValueError(
            f"start has {len(start)} sample(s), but the longest lag needs {model.lags.longest}"
        )
    return replace(start, u=as_inputs(model, start, None))


def _find_sizes(model: Definition, wanted: Array) -> Array:
    """The size of each output, to which misses are relative."""
    sizes = np.maximum(np.ptp(wanted, axis=0), 1e-2 * np.abs(wanted).max(axis=0))
    if model.coverage is not None:
        sizes = np.maximum(sizes, 1e-2 * model.coverage.output_spread[model.lags.output_columns])
    return np.where(sizes > 0, sizes, 1.0)


def _starts_by_first_input(model: Definition) -> bool:
    """Whether what precedes a run depends on its first input."""
    origins = {(element.input, element.origin) for element in model.lags.elements}
    if len(origins) > len(dict(origins)):
        return True
    return model.lags.longest > 0 and default_start(model, None).is_for_offset


def _solve_first_sample(
    simulator: Simulator, problem: InverseProblem, units: Array, delays: Indices
) -> Array:
    """The first inputs, which give the wanted outputs once the dead times have passed."""
    rows = np.minimum(delays, len(problem.wanted) - 1), np.arange(len(delays))
    head = replace(problem, inputs=problem.inputs[: delays.max() + 1])

    def find_misses(x: Array) -> Array:
        inputs = head.complete(x * units)
        try:
            signals = simulator.run_freely(inputs, None, History())
        except DivergenceError:
            return np.full(len(x), np.nan)
        y = signals[-len(inputs) :, problem.model.lags.output_columns]
        return (problem.wanted[rows] - y[rows]) / problem.output_units

    far = np.full(len(units), np.inf)
    best = minimize_within(find_misses, problem.last_inputs / units, -far, far)
    return head.complete(best.value * units)[0]


def _solve(
    problem: InverseProblem, units: Array, delays: Indices, tolerance: float, offset: int
) -> Array:
    """All the inputs of `problem`, or an error that counts its samples from `offset`."""
    u, count = _solve_causally(problem, units, delays), len(problem.wanted)
    is_finished, blow_up = len(u) == count, None
    if not problem.model.is_rate_independent:
        blow_up = _find_blow_up(problem, units, delays, u, _UNSTABLE if is_finished else _SUSPECT)
    if is_finished and blow_up is None:
        return problem.complete(u)

    if not problem.model.is_rate_independent:
        bounded = _solve_ahead(problem, units, delays, tolerance)
        if bounded is not None:
            return problem.complete(bounded)
    if is_finished and (np.abs(u - u[0]) <= _MODEST * units).all():
        return problem.complete(u)
    if blow_up is not None:
        raise ValueError(
            f"the inverse blows up by sample {offset + blow_up}, since the model's zeros are "
            "unstable (non-minimum phase). A bounded input has to act ahead of time, and none "
            "was found: let y_wanted begin with a longer rest, make it smoother or smaller, or "
            "raise the tolerance"
        )
    rows = np.minimum(len(u) + delays, count - 1)
    values = [
        f"{name} = {problem.wanted[row, o]:.6g} at sample {offset + row}"
        for o, (name, row) in enumerate(zip(problem.model.output_names, rows, strict=True))
    ]
    raise ValueError(
        f"{' with '.join(values)} is out of reach: no input was found that gives it, as happens "
        "where the model saturates"
    )


def _solve_ahead(
    problem: InverseProblem, units: Array, delays: Indices, tolerance: float
) -> Array | None:
    """Bounded free inputs that track, if any are found.

    They cannot act before the run, so the first samples are left out at first. Those are then met
    too if that does not take a much larger input. Otherwise they may be a little worse than under
    inputs that stay as they were.
    """
    count, order, goal = len(problem.wanted), problem.order, tolerance / 10
    idle = np.tile(problem.last_inputs, (count, 1))
    loose = solve_all_at_once(problem, units, idle, np.full(len(delays), order), goal)
    misses = problem.find_misses(loose)
    if count <= order or not (misses[order:] <= tolerance).all():
        return None

    exact = solve_all_at_once(problem, units, loose, delays, goal)
    is_met = (problem.find_misses(exact) <= tolerance) | (np.arange(count)[:, None] < delays)
    loose_swing, exact_swing = (np.abs((u - idle) / units).max() for u in (loose, exact))
    if is_met.all() and exact_swing <= _LARGER * loose_swing:
        return exact
    allowed = problem.find_misses(idle)[:order].max(axis=0, initial=0) + _KICK + tolerance
    return loose if (misses[:order] <= allowed).all() else None


def _solve_causally(problem: InverseProblem, units: Array, delays: Indices) -> Array:
    """The free inputs, up to the first sample that has none. The last are held if they act late."""
    lags, first, count = problem.model.lags, len(problem.before), len(problem.wanted)
    ahead, free = int(delays.max()), lags.input_columns.start + problem.free
    signals = np.vstack([problem.before, np.zeros((count + ahead, lags.n_channels))])
    signals[first:, lags.input_columns] = np.pad(problem.inputs, ((0, ahead), (0, 0)), "edge")
    wanted = np.pad(problem.wanted, ((first, ahead), (0, 0)), constant_values=np.nan)
    loop = Loop(
        signals,
        wanted,
        free,
        delays,
        units,
        problem.output_units,
        lags.offsets(lags.n_channels),
        lags.input_columns.start,
        lags.memory_columns.start,
        pack_elements(lags.elements),
        problem.packed,
    )
    failed = solve_rows(loop, first, first + count)
    return signals[first : first + count if failed < 0 else failed, free]


def _find_blow_up(
    problem: InverseProblem, units: Array, delays: Indices, u: Array, growth: float
) -> int | None:
    """The sample by which a nudge's effect on the causal inputs `u` has had this `growth`."""
    if len(u) == 0:
        return None
    wanted = problem.wanted.copy()
    wanted[: delays.max() + 1] += _NUDGE * problem.output_units
    nudged = _solve_causally(replace(problem, wanted=wanted), units, delays)[: len(u)]
    effect = np.abs((nudged - u[: len(nudged)]) / units).max(axis=1)
    (grown,) = np.nonzero(effect > growth * effect[:1].max(initial=_NUDGE))
    return int(grown[0]) if len(grown) else None


def _check_tracking(
    simulator: Simulator,
    inputs: Array,
    wanted: Array,
    start: Record | None,
    settled: int,
    tolerance: float,
) -> None:
    """Run the model as the caller will. Only samples before `settled` may miss, which is logged."""
    model, known = simulator.model, 0 if start is None else len(start)
    y_init, history = (None, History()) if start is None else (start.outputs, start.history)
    try:
        signals = simulator.run_freely(inputs, y_init, history)
        y = signals[-len(inputs) :, model.lags.output_columns]
        is_missed = (np.abs(wanted - y) > tolerance * _find_sizes(model, wanted)).any(axis=1)
        missed = known + np.flatnonzero(is_missed[known:])
    except DivergenceError as error:
        missed = np.array([max(error.sample, settled)])
    if (missed >= settled).any():
        raise ValueError(
            f"the free run leaves y_wanted at sample {missed[missed >= settled][0]}: that value is "
            "out of reach, or the model is unstable there and needs feedback"
        )
    if len(missed):
        _log.warning("The input acts too late to give y_wanted up to sample %d.", missed[-1])
