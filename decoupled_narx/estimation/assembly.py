"""Putting a trained map together with its records' names, units and ranges, as a model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from decoupled_narx.base.choices import Loss
from decoupled_narx.data.record import Record, common_sample_time, common_units
from decoupled_narx.data.statistics import output_scale, rms
from decoupled_narx.fitting.noise_levels import add_noise_levels
from decoupled_narx.fitting.state_basis import change_basis, move_states
from decoupled_narx.functions.decoupled import DecoupledFunction, StaticMap
from decoupled_narx.model.equilibrium import NEAR
from decoupled_narx.narx import Model
from decoupled_narx.selection.splits import Split
from decoupled_narx.simulation.evaluator import pack
from decoupled_narx.simulation.initial_state import estimate_initial_states
from decoupled_narx.simulation.ranges import measure_coverage
from decoupled_narx.simulation.recursion import run
from decoupled_narx.simulation.segments import Segments, free_run

_EXTRA_SAMPLES = 8, 24, 64  # beyond the longest lag, from which an initial state may be estimated
_PROBES, _PROBE_ROWS = 24, 200


def assemble_model(f: StaticMap, records: Sequence[Record], seen: Segments, loss: Loss) -> Model:
    """The model of `records` whose map is `f`, which saw the signals on `seen`.

    A coupled model gets its noise levels here, since it reaches the user without a `Fit`. Others
    get them from `Fit.of`, on records whose periods were not averaged.
    """
    if seen.lags.states and f.kind == "decoupled":
        f, seen = _put_origin_at_rest(f, records, seen)
    first, (dt, time_unit) = records[0], common_sample_time(records)
    if seen.lags.elements and seen.lags.is_rate_independent:
        dt, time_unit = None, None  # it runs on records of any sample time
    model = Model(
        seen.lags,
        f,
        dt=dt,
        time_unit=time_unit,
        input_names=first.input_names,
        output_names=first.output_names,
        units=common_units(records),
        flat=first.y.ndim == 1,
        loss=loss,
        settling=_choose_state_samples(f, records, seen, loss),
        coverage=measure_coverage(f, seen),
    )
    return add_noise_levels(model, records) if f.kind == "coupled" else model


def inherit_units(model: Model, start: Model) -> Model:
    """`model` with the sample time and the units of the `start` that it was trained from."""
    if start.dt:
        model = replace(model, dt=start.dt, time_unit=start.time_unit)
    return replace(model, units={**model.units, **start.units})


def _put_origin_at_rest(
    f: DecoupledFunction, records: Sequence[Record], seen: Segments
) -> tuple[DecoupledFunction, Segments]:
    """Shift the hidden states to be zero at rest, if the `records` came near it.

    Rest is the state that best explains a history in which all inputs and outputs are zero.
    """
    lags = seen.lags
    signals = np.vstack([np.hstack([record.inputs, record.outputs]) for record in records])
    lower, upper = np.nanmin(signals, axis=0), np.nanmax(signals, axis=0)
    margin = NEAR * (upper - lower)
    if (lower > margin).any() or (upper < -margin).any():
        return f, seen
    samples = lags.longest + max(_EXTRA_SAMPLES[0], 2 * lags.states)
    still = Record(np.zeros((samples, lags.n_inputs)), np.zeros((samples, lags.n_outputs)))
    states = seen.regressors(seen.sample(2000))[:, lags.is_state]
    scale = np.concatenate([output_scale(states), output_scale(seen.targets)])
    history = free_run([still], lags).starting_at(states.mean(axis=0))
    history = estimate_initial_states(f, history, scale, samples)
    done = run(pack(f), history)
    if done.diverged is not None:
        return f, seen
    shift = np.eye(lags.states), done.signals[-1, : lags.states]
    return change_basis(f, lags, *shift), move_states(seen, *shift)


def _choose_state_samples(
    f: StaticMap, records: Sequence[Record], seen: Segments, loss: Loss
) -> int:
    """From how many samples an initial state is best estimated, judged by short fresh runs."""
    lags, total = seen.lags, sum(map(len, records))
    if loss == "prediction" and not lags.states:
        return 0
    lead = min(lags.longest + _EXTRA_SAMPLES[-1], max(map(len, records)) // 2)
    stride = max(total // _PROBES, 2)
    length = lead + min(_PROBE_ROWS, stride)
    runs = [r[start : start + length] for r in records for start in range(0, len(r) - lead, stride)]
    if not runs or not lags.is_computed.any():
        return 0
    scale = output_scale(seen.targets)
    choices = [lags.longest + extra for extra in _EXTRA_SAMPLES]
    if not lags.states:
        choices.insert(0, 0)  # the measured outputs as they are

    def measure(samples: int) -> float:
        used = min(max(samples, lags.longest), lead)
        starts = [record[lead - used :] for record in runs]
        probes = Split((), starts, [used] * len(runs), used, ahead=not lags.n_inputs)
        return float(np.nan_to_num(rms(probes.errors(f, lags) / scale), posinf=np.inf).sum())

    return min(choices, key=measure)
