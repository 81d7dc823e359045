"""From a trained map to one that is safe to run: tails that level off, and stable poles.

If moving lines out of the branches does not make the linear part stable, the map is trained again
with its poles constrained.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from decoupled_narx.data.record import Record
from decoupled_narx.fitting.poles import pole_excess
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.fitting.tails import level_tails, level_tails_in_place
from decoupled_narx.fitting.training import Trained, Training
from decoupled_narx.functions.decoupled import DecoupledFunction, StaticMap
from decoupled_narx.model import stability
from decoupled_narx.simulation.evaluator import pack
from decoupled_narx.simulation.recursion import run

_STEPS = 10  # of training after a change to the tails; four times as many for the poles

# The factors by which the training error may rise, so that ...
_PRICE_OF_REACH = 1.01  # polynomials hold over all the data
_PRICE_OF_STABILITY = 1.25  # the linear part is stable


def stabilize(
    trained: Trained,
    structure: Structure,
    records: Sequence[Record],
    how: Training,
    *,
    moves_poles: bool = True,
) -> tuple[StaticMap, Trained]:
    """The map with levelling tails and a stable linear part, and the training behind it.

    A coupled map stays as it is. Only if it `moves_poles` is the map trained again for
    stability, and no time limit cuts that short.
    """
    if trained.function.kind == "coupled":
        return trained.function, trained
    how = how.limit(_STEPS)
    f, trained = _widen_polynomials(trained, structure, records, how)
    if not moves_poles or _is_stable(f, structure) or not stability.has_few_poles(structure.lags):
        return f, trained
    constraint = partial(pole_excess, integrates=bool(structure.integrators))
    how = replace(how, max_iterations=4 * how.max_iterations, constraint=constraint, monitor=None)
    constrained = structure.train(f, records, how, False, trained.initial_states)
    if constrained.error <= _PRICE_OF_STABILITY * trained.error:
        stable = _finish_tails(constrained, structure)
        if _is_stable(stable, structure):
            return stable, constrained.after(trained)
    return f, trained


def _widen_polynomials(
    trained: Trained, structure: Structure, records: Sequence[Record], how: Training
) -> tuple[DecoupledFunction, Trained]:
    """Let polynomials hold over all the data and somewhat beyond, unless that costs accuracy."""
    if structure.pattern or not structure.branches or structure.basis.family != "polynomial":
        return _finish_tails(trained, structure), trained
    wide = _finish_tails(trained, structure, widen=True)
    error = _measure_error(wide, trained)
    if error <= 1.001 * trained.error:
        return wide, trained
    if error <= 2 * trained.error:
        again = structure.train(wide, records, how, False, trained.initial_states)
        if again.error <= _PRICE_OF_REACH * trained.error:
            return _finish_tails(again, structure), again.after(trained)
    return _finish_tails(trained, structure), trained


def _measure_error(f: DecoupledFunction, trained: Trained) -> float:
    """The relative RMS error of `f`, run from the states at which `trained` ended."""
    seen = trained.seen
    done = run(pack(f), seen, seen.signals)
    if done.diverged is not None:
        return np.inf
    errors, active = trained.problem.errors(done), seen.active
    del seen, done  # they hold all the channels
    return float(np.sqrt(np.nanmean(errors[active] ** 2)))


def _finish_tails(
    trained: Trained, structure: Structure, *, widen: bool = False
) -> DecoupledFunction:
    seen = trained.seen
    if structure.pattern:
        return level_tails_in_place(trained.decoupled, seen, structure.pattern)
    f = level_tails(trained.decoupled, seen, widen=widen)
    return f.canonical(seen.regressors(seen.sample(2000)))


def _is_stable(f: DecoupledFunction, structure: Structure) -> bool:
    lags = structure.lags
    runs_stably = bool(structure.integrators) or stability.is_stable(f.A, lags)
    if not lags.is_noise.any():
        return runs_stably
    return runs_stably and stability.predictor_radius(f.A, lags) < 1 - stability.MARGIN
