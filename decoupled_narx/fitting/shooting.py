"""Training on the free-run error, by multiple shooting where one long run fails.

Short segments with free first states have a smooth error. Their continuity constraints are
imposed by a penalty that is tightened in stages, after which one long run takes over. A chaotic
or unstable system has no long run that follows the data, however right the parameters are, so its
segments stay.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.base.limits import check_limit
from decoupled_narx.data.record import Record
from decoupled_narx.fitting.parameterization import MapParameters
from decoupled_narx.fitting.training import Trained, Training, train
from decoupled_narx.simulation.initial_state import start_segments
from decoupled_narx.simulation.segments import Segments, free_run
from decoupled_narx.simulation.squared_error import SquaredError

_CONTINUITY = 1.0, 1e2, 1e4, 1e6
_ROWS_PER_STATE = 4  # hidden states are not measured, so each takes a few samples to tell
_STALLED = 0.7  # a free run with this relative error has explained next to nothing
_FOLLOWS = 0.4  # one with less than this follows the data
_USUAL_ENTRIES, _MOST_ENTRIES = 10_000_000, 200_000_000  # in the equations of the segments' states
_PERTURBATION = 1e-9  # a change in the unknowns
_CHAOTIC_GAIN = 1e7  # how much chaos magnifies it


def train_free_run(
    records: Sequence[Record],
    segments: Segments,
    parameters: MapParameters,
    theta: Array,
    how: Training,
    shooting: int | bool | None,
) -> Trained:
    """Train on `segments`, the single runs over `records`.

    `shooting` is a segment length, True for the default length, False for none, or None to
    shoot only if the single runs diverge or stall.
    """
    single = SquaredError(segments, parameters, free_states=True)
    direct = None if shooting else train(single, parameters, theta, how)
    feeds_back = segments.lags.is_computed.any()
    if direct and (shooting is False or direct.error < _STALLED or not feeds_back):
        return direct
    length = _segment_length(single, None if isinstance(shooting, bool) else shooting)
    short = free_run(records, segments.lags, length)
    if segments.lags.states:
        f, samples = parameters.function(theta), length + segments.lags.longest
        short = start_segments(f, short, samples)
    stages = _shoot(short, parameters, theta, how)
    joined = replace(single, segments=segments.starting_at(stages[-1].initial_states))
    best = train(joined, parameters, stages[-1].theta, how).after(stages[-1])
    # Where tighter ties make the error leap, they have pulled the segments off the data. With the
    # loosest ties, or not closely, an unstable model can follow mere noise.
    highest = _FOLLOWS if direct and np.isfinite(direct.error) else np.inf
    for looser, tighter in pairwise([*stages[1:], best]):
        if tighter.error > max(_FOLLOWS, 2 * looser.error):
            if looser.error < highest and _is_sensitive(joined, looser.theta):
                best = replace(looser, work=best.work)
            break
    if direct is None:
        with np.errstate(all="ignore"):
            start = single(np.pad(theta, (0, single.n_states)))
        if best.error**2 * segments.count <= start.cost:
            return best
        direct = train(single, parameters, theta, how)  # the segments led a good start astray
    return replace(min(direct, best, key=lambda t: t.error), work=direct.work + best.work)


def _segment_length(single: SquaredError, wanted: int | None) -> int:
    """`wanted`, or else twice the order: under chaos, longer segments have minima of their own."""
    segments = single.segments
    order = int(segments.lags.delay[segments.lags.is_output].max(initial=1))
    order += _ROWS_PER_STATE * segments.lags.states
    states = single.n_states // len(segments.origins)
    entries = len(segments.active) * states * (len(single.parameters) + 3 * states)
    length = wanted or max(2 * order, segments.lags.longest, entries // _USUAL_ENTRIES)
    what = f"entries in the equations of segments of {length} sample(s)"
    check_limit(entries // length, _MOST_ENTRIES, what, "give shooting a longer segment")
    return length


def _shoot(segments: Segments, parameters: MapParameters, x: Array, how: Training) -> list[Trained]:
    """The training after each tightening of the ties between the `segments`."""
    how = replace(how, max_iterations=math.ceil(how.max_iterations / len(_CONTINUITY)))
    stages: list[Trained] = []
    for continuity in _CONTINUITY:
        error = SquaredError(segments, parameters, free_states=True, continuity=continuity)
        stage = train(error, parameters, x, how)
        stages.append(stage.after(stages[-1]) if stages else stage)
        x = stage.x
    return stages


def _is_sensitive(single: SquaredError, theta: Array) -> bool:
    """Whether the long run diverges, or magnifies a tiny change in θ and the first state."""
    x = np.pad(theta, (0, single.n_states))
    one, other = single.run(x), single.run(x + _PERTURBATION)
    if one.diverged is not None or other.diverged is not None:
        return True
    change = (one.outputs - other.outputs)[single.segments.active] / single.parameters.scale
    return bool(np.abs(change).max() > _CHAOTIC_GAIN * _PERTURBATION)
