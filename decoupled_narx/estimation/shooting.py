"""Training on the free-run error, by multiple shooting where one long run fails.

Short segments with free first states have a smooth error. Their continuity constraints are
imposed by a penalty that is tightened in stages, after which one long run takes over if it can.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.record import Record
from decoupled_narx.estimation.training import Trained, Training, train
from decoupled_narx.model.problem import MapParameters
from decoupled_narx.model.sensitivity import SquaredError
from decoupled_narx.model.tape import Tape, free_run

_CONTINUITY = 1.0, 1e2, 1e4, 1e6
_STALLED = 0.7  # a free run with this relative error has explained next to nothing
_MOST_SEGMENTS = 5000


def train_free_run(
    records: Sequence[Record],
    tape: Tape,
    parameters: MapParameters,
    theta: Array,
    how: Training,
    shooting: int | bool | None,
) -> Trained:
    """Train on `tape`, the single runs over `records`.

    `shooting` is a segment length, True for the default length, False for none, or None to
    shoot only if the single runs diverge or stall.
    """
    single = SquaredError(tape, parameters, free_states=True)
    direct = None if shooting else train(single, parameters, theta, how)
    feeds_back = tape.lags.is_output.any()
    if direct and (shooting is False or direct.error < _STALLED or not feeds_back):
        return direct
    order = int(tape.lags.delay[tape.lags.is_output].max(initial=1))
    default = max(4 * order, tape.lags.longest, len(tape.active) // _MOST_SEGMENTS)
    length = default if shooting is None or shooting is True else shooting
    shot = _shoot(free_run(records, tape.lags, length), parameters, theta, how)
    joined = train(single, parameters, shot.theta, how)
    # A chaotic system has no long run that follows the data, however right the parameters are.
    best = joined.after(shot) if joined.error < max(_STALLED / 2, 2 * shot.error) else shot
    if direct is None:
        return best
    return replace(min(direct, best, key=lambda t: t.error), work=direct.work + best.work)


def _shoot(tape: Tape, parameters: MapParameters, theta: Array, how: Training) -> Trained:
    how = replace(how, max_iterations=max(how.max_iterations // len(_CONTINUITY), 3))
    done = None
    for continuity in _CONTINUITY:
        error = SquaredError(tape, parameters, free_states=True, continuity=continuity)
        stage = train(error, parameters, done.x if done else theta, how)
        done = stage.after(done) if done and np.isfinite(stage.error) else stage
    assert done is not None
    return done
