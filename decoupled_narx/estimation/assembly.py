"""Putting a trained map together with its records' names, units and ranges, as a model."""

from collections.abc import Sequence

import numpy as np

from decoupled_narx.base.choices import Loss
from decoupled_narx.data.record import Record, common_sample_time, common_units
from decoupled_narx.data.statistics import output_scale
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.narx import Model
from decoupled_narx.selection.folds import Fold, cut_stretches, typical_error
from decoupled_narx.simulation.ranges import measure_coverage
from decoupled_narx.simulation.segments import Segments

_EXTRA_SAMPLES = 8, 24, 64  # beyond the longest lag, from which an initial state may be estimated
_PROBES, _PROBE_ROWS = 24, 200


def assemble_model(f: StaticMap, records: Sequence[Record], seen: Segments, loss: Loss) -> Model:
    """The model of `records` whose map is `f`, which saw the signals on `seen`."""
    first, (dt, time_unit) = records[0], common_sample_time(records)
    return Model(
        seen.lags,
        f,
        dt=dt,
        time_unit=time_unit,
        input_names=first.input_names,
        output_names=first.output_names,
        units=common_units(records),
        flat=first.y.ndim == 1,
        loss=loss,
        settling=_choose_state_samples(f, records, seen) if loss == "simulation" else 0,
        coverage=measure_coverage(f, seen),
    )


def _choose_state_samples(f: StaticMap, records: Sequence[Record], seen: Segments) -> int:
    """From how many samples an initial state is best estimated, judged by short fresh runs."""
    lags, total = seen.lags, sum(map(len, records))
    lead = min(lags.longest + _EXTRA_SAMPLES[-1], max(map(len, records)) // 2)
    stride = max(total // _PROBES, 1)
    marked = np.arange(total) % stride < min(_PROBE_ROWS, stride - 1)
    probes = Fold((), cut_stretches(records, marked, lead), lead, ahead=not lags.n_inputs)
    if not probes.held_out:
        return 0
    scale = output_scale(seen.targets)
    choices = [0, *(lags.longest + extra for extra in _EXTRA_SAMPLES)]
    return min(choices, key=lambda rows: typical_error([probes.errors(f, lags, scale, rows)]))
