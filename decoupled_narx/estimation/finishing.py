"""From a trained map to a model that is safe to run."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from decoupled_narx.data.record import Record, common_sample_time, common_units
from decoupled_narx.estimation.structure import Structure
from decoupled_narx.estimation.tails import levelled
from decoupled_narx.estimation.training import Trained, Training
from decoupled_narx.estimation.validation import Fold, stretches, typical_error
from decoupled_narx.functions.decoupled import DecoupledFunction, StaticMap
from decoupled_narx.model.coverage import Coverage, output_scale
from decoupled_narx.model.narx import Loss, Model
from decoupled_narx.model.recursion import pack, run
from decoupled_narx.model.stability import MARGIN, is_stable, predictor_radius
from decoupled_narx.model.tape import Tape

_PRICE_OF_REACH = 1.01  # how much error it is worth for polynomials to hold over all the data
_PRICE_OF_CUBICS = 1.05
_MOST = 0.95  # of the samples
_PRICE_OF_STABILITY = 1.25  # past this, the data demand an unstable linear part
_SETTLING = 8, 24, 64  # samples beyond the longest lag
_PROBES, _PROBE_ROWS = 24, 200


def finished(
    trained: Trained, structure: Structure, records: Sequence[Record], how: Training
) -> tuple[Model, Trained]:
    """The model with levelling tails and a stable linear part, and the training behind it."""
    f = trained.function
    if isinstance(f, DecoupledFunction):
        how = replace(how, max_iterations=min(how.max_iterations, 10))
        f, trained = _with_tails(trained, structure, records, how)
        if not _is_stable(f, structure):
            how = replace(how, max_iterations=4 * how.max_iterations, stable=True)
            steady = structure.train(f, records, how, shooting=False)
            if steady.error <= _PRICE_OF_STABILITY * trained.error:
                again = _levelled(steady)
                f, trained = (
                    (again, steady.after(trained)) if _is_stable(again, structure) else (f, trained)
                )
    return as_model(f, records, trained.seen, structure.objective.loss), trained


def as_model(f: StaticMap, records: Sequence[Record], seen: Tape, loss: Loss) -> Model:
    """The model of `records` whose map is `f`, which saw the signals on `seen`."""
    first, (dt, time_unit) = records[0], common_sample_time(records)
    return Model(
        seen.lags,
        f,
        dt=dt,
        time_unit=time_unit,
        units=common_units(records),
        input_names=first.input_names,
        output_names=first.output_names,
        flat=first.y.ndim == 1,
        loss=loss,
        settling=_best_settling(f, records, seen) if loss == "simulation" else 0,
        coverage=Coverage.of(f, seen),
    )


def _with_tails(
    trained: Trained, structure: Structure, records: Sequence[Record], how: Training
) -> tuple[DecoupledFunction, Trained]:
    """Let polynomials hold over all the data and somewhat beyond, unless that costs accuracy.

    Cubics hold furthest, so more is paid for them, and one that serves as a kink may stay narrow.
    """
    basis = structure.basis
    if not structure.branches or basis.family != "polynomial":
        return _levelled(trained), trained
    seen = trained.seen
    price, choices = (_PRICE_OF_CUBICS, [0, _MOST]) if basis.degree <= 3 else (_PRICE_OF_REACH, [0])
    for covered in choices:
        wide = _levelled(trained, covered)
        done = run(pack(wide), seen)
        errors = trained.problem.errors(done)[seen.active]
        error = np.sqrt(np.nanmean(errors**2)) if done.diverged is None else np.inf
        if error <= 1.001 * trained.error:
            return wide, trained
        if error <= 2 * trained.error:
            again = structure.train(wide, records, how, shooting=False)
            if again.error <= price * trained.error:
                return _levelled(again), again.after(trained)
    return _levelled(trained), trained


def _levelled(trained: Trained, covered: float = np.inf) -> DecoupledFunction:
    seen = trained.seen
    f = levelled(trained.decoupled, seen, covered)
    return f.canonical(seen.regressors(seen.sample(2000)))


def _is_stable(f: DecoupledFunction, structure: Structure) -> bool:
    runs_stably = bool(structure.integrators) or is_stable(f.A, structure.lags)
    return runs_stably and predictor_radius(f.A, structure.lags) < 1 - MARGIN


def _best_settling(f: StaticMap, records: Sequence[Record], seen: Tape) -> int:
    """Over how many measured samples a state is best fitted, judged by short fresh runs."""
    lags, total = seen.lags, sum(map(len, records))
    lead = min(lags.longest + _SETTLING[-1], max(map(len, records)) // 2)
    stride = max(total // _PROBES, 1)
    marked = np.arange(total) % stride < min(_PROBE_ROWS, stride - 1)
    probes = Fold((), stretches(records, marked, lead), lead, ahead=not lags.n_inputs)
    if not probes.held_out:
        return 0
    scale = output_scale(seen.targets)
    choices = [0, *(lags.longest + extra for extra in _SETTLING)]
    return min(choices, key=lambda rows: typical_error([probes.errors(f, lags, scale, rows)]))
