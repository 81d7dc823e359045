"""What a fit tells of the search behind it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.estimation.coupled import coupled_start
from decoupled_narx.estimation.finishing import as_model
from decoupled_narx.estimation.fit import Fit, Trial
from decoupled_narx.estimation.search.bench import Bench
from decoupled_narx.estimation.search.candidate import Candidate, best_of
from decoupled_narx.estimation.search.space import Space
from decoupled_narx.estimation.starts import measured_tape
from decoupled_narx.estimation.validation import typical_error
from decoupled_narx.functions.polynomial import Polynomial

_LOST = 0.8  # a relative error that explains next to nothing


def reported(fit: Fit, best: Candidate, bench: Bench, space: Space) -> Fit:
    """`fit` with the coupled model, the table of candidates and the notes."""
    data, lags = bench.data, fit.model.lags
    lags = lags.keeping(~lags.is_noise) if not lags.is_noise.all() else lags
    folds = data.folds if data.holds_out else []
    trainings = [data.records, *(fold.training for fold in folds)]
    whole, *parts = bench.each(
        _coupled, [(r, lags, best.structure.basis.degree) for r in trainings]
    )
    model = as_model(whole, data.records, measured_tape(data.records, lags), "prediction")
    notes = (*data.notes, *_remarks(best, bench, space))
    fit = replace(fit, coupled=model, notes=notes, status=bench.stopped or fit.status)
    if not data.holds_out:
        return fit
    errors = [fold.errors(f, lags, data.scale) for fold, f in zip(folds, parts, strict=True)]
    linear = best_of(bench.candidates, nonlinear=False)
    validation = {
        "chosen": best.error,
        "linear": linear.error if linear else math.inf,
        "coupled": typical_error(errors),
    }
    trials = [
        Trial(str(c.structure), c.structure.n_parameters, c.error, c is best, _failure(c))
        for c in bench.candidates
    ]
    held_out = "one-step" if folds[0].ahead else "free-run"
    return replace(fit, validation=validation, held_out=held_out, candidates=tuple(trials))


def _remarks(best: Candidate, bench: Bench, space: Space) -> Iterator[str]:
    if space.branches != 0 and not best.structure.branches:
        if best_of(bench.candidates, nonlinear=True):
            yield "No nonlinear model beat the linear one."
        else:
            yield "No nonlinear model was tried, for lack of samples or time; this one is linear."
    if best.error > _LOST and not bench.data.folds[0].ahead:
        yield 'No free run follows the data well. If the plant is unstable, set loss="prediction".'


def _coupled(records: Sequence[Record], lags: Lags, degree: int) -> Polynomial:
    return coupled_start(measured_tape(records, lags), degree)


def _failure(candidate: Candidate) -> str:
    return next((f"({outcome.failure})" for outcome in candidate.outcomes if outcome.failure), "")
