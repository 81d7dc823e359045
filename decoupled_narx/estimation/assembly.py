"""Putting a trained map together with its records' names, units and ranges, as a model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from decoupled_narx.base.choices import Loss
from decoupled_narx.data.record import Record, common_sample_time, common_units
from decoupled_narx.data.statistics import output_scale, rms
from decoupled_narx.fitting.noise_levels import add_noise_levels
from decoupled_narx.fitting.state_basis import put_origin_at_rest
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.model.pattern import Pattern
from decoupled_narx.narx import Model
from decoupled_narx.selection.splits import Split
from decoupled_narx.simulation.ranges import measure_coverage
from decoupled_narx.simulation.segments import Segments

_EXTRA_SAMPLES = 8, 24, 64  # beyond the longest lag, from which an initial state may be estimated
_PROBES, _PROBE_ROWS = 24, 200
_SLIGHT = 0.05  # of a state's spread


def assemble_model(
    f: StaticMap,
    records: Sequence[Record],
    seen: Segments,
    loss: Loss,
    pattern: Pattern | None = None,
) -> Model:
    """The model of `records` whose map is `f`, which saw the signals on `seen`.

    Hidden states are shifted to be zero at rest. That changes c, so it is left out where a
    `pattern` has fixed coefficients, or has zeros and the shift is slight.

    A coupled model gets its noise levels here, since it reaches the user without a `Fit`. Others
    get them from `Fit.of`, on records whose periods were not averaged.
    """
    fixed = pattern.fixed if pattern else frozenset()
    if seen.lags.states and f.kind == "decoupled" and not fixed:
        f, seen = put_origin_at_rest(f, records, seen, _SLIGHT if pattern else 0.0)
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
        fixed=fixed,
    )
    return add_noise_levels(model, records) if f.kind == "coupled" else model


def inherit_units(model: Model, start: Model) -> Model:
    """`model` with the sample time and the units of the `start` that it was trained from."""
    if start.dt:
        model = replace(model, dt=start.dt, time_unit=start.time_unit)
    return replace(model, units={**model.units, **start.units})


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
