"""What a fit tells of the search behind it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.estimation.assembly import assemble_model
from decoupled_narx.estimation.fit import Fit, Trial
from decoupled_narx.fitting.objective import FREE_RUN
from decoupled_narx.fitting.training import step_work
from decoupled_narx.functions.monomials import count_terms
from decoupled_narx.functions.polynomial import Polynomial
from decoupled_narx.narx import Model
from decoupled_narx.selection.candidate import Candidate, best_of
from decoupled_narx.selection.evaluator import Evaluator
from decoupled_narx.selection.folds import typical_error
from decoupled_narx.selection.space import Space
from decoupled_narx.starts.linear import measured_segments
from decoupled_narx.starts.polynomial import coupled_start

_LOST = 0.8  # a relative error that explains next to nothing


def add_search_report(fit: Fit, best: Candidate, evaluator: Evaluator, space: Space) -> Fit:
    """`fit` with the coupled model, the table of candidates and the notes."""
    data, notes = evaluator.data, (*evaluator.data.notes, *_remarks(best, evaluator, space))
    fit = replace(fit, notes=notes, status=evaluator.stopped or fit.status)
    coupled, coupled_error = _fit_coupled_rival(fit.model.lags, best, evaluator)
    fit = replace(fit, coupled=coupled)
    if not data.holds_out:
        return fit
    linear = best_of(evaluator.candidates, nonlinear=False)
    validation = {"chosen": best.error, "linear": linear.error if linear else math.inf}
    if coupled:
        validation["coupled"] = coupled_error
    trials = [
        Trial(str(c.structure), c.structure.n_parameters, c.error, c is best, _failure(c))
        for c in evaluator.candidates
    ]
    held_out = "one-step" if data.folds[0].ahead else "free-run"
    return replace(fit, validation=validation, held_out=held_out, candidates=tuple(trials))


def _fit_coupled_rival(
    lags: Lags, best: Candidate, evaluator: Evaluator
) -> tuple[Model | None, float]:
    """The coupled model on `lags` and its held-out error, unless that would overrun the time."""
    data = evaluator.data
    if not lags.is_noise.all():
        lags = lags.keeping(~lags.is_noise)
    terms = count_terms(len(lags), 2)
    if evaluator.clock.is_short_of(step_work(lags, sum(map(len, data.records)), terms) / 10):
        return None, math.inf
    folds = data.folds if data.holds_out else []
    trainings = [data.records, *(fold.training for fold in folds)]
    degree = best.structure.basis.degree
    whole, *parts = evaluator.each(_coupled, [(records, lags, degree) for records in trainings])
    seen = measured_segments(data.records, lags)
    errors = [fold.errors(f, lags, data.scale) for fold, f in zip(folds, parts, strict=True)]
    return assemble_model(whole, data.records, seen, "prediction"), typical_error(errors)


def _remarks(best: Candidate, evaluator: Evaluator, space: Space) -> Iterator[str]:
    if space.branches != 0 and not best.structure.branches:
        if best_of(evaluator.candidates, nonlinear=True):
            yield "No nonlinear model beat the linear one."
        else:
            yield "No nonlinear model was tried, for lack of samples or time; this one is linear."
    if best.error > _LOST and not evaluator.data.folds[0].ahead:
        yield "No free run follows the data well."
        if FREE_RUN in space.objectives:
            yield 'If the plant is unstable, set loss="prediction".'


def _coupled(records: Sequence[Record], lags: Lags, degree: int) -> Polynomial:
    return coupled_start(measured_segments(records, lags), degree)


def _failure(candidate: Candidate) -> str:
    return next((f"({outcome.failure})" for outcome in candidate.outcomes if outcome.failure), "")
