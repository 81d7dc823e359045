"""The end of a search: choose a candidate, refit it on everything, and report."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from decoupled_narx.data.record import Record
from decoupled_narx.estimation.coupled import coupled_start
from decoupled_narx.estimation.finishing import as_model
from decoupled_narx.estimation.fit import Fit, Trial
from decoupled_narx.estimation.search.bench import Bench, in_parallel
from decoupled_narx.estimation.search.candidate import Candidate
from decoupled_narx.estimation.search.preparation import Prepared
from decoupled_narx.estimation.search.space import Space
from decoupled_narx.estimation.starts import measured_tape
from decoupled_narx.estimation.training import Trained, step_work
from decoupled_narx.estimation.validation import relative_error

_BRIEF, _LAST = 8, 80  # steps of the last fit: from each fold's map, then from the best of them


def chosen(candidates: Sequence[Candidate], space: Space) -> Candidate:
    """The best candidate. If the user left it open, a nonlinear one has to win clearly."""
    fitted = [c for c in candidates if any(outcome.function for outcome in c.outcomes)]
    if not fitted:
        raise ValueError(f"no model could be fitted: {candidates[0].outcomes[0].failure}")
    best, linear = _best(fitted, nonlinear=True), _best(fitted, nonlinear=False)
    if best is None or (linear and space.branches is None and not best.clearly_beats(linear)):
        assert linear is not None
        return linear
    return best


def refitted(best: Candidate, records: Sequence[Record], bench: Bench, effort: float) -> Trained:
    """Train the chosen structure on all the records, starting from the folds' maps."""
    structure, rows = best.structure, sum(map(len, records))
    affordable = 0.3 * bench.budget / step_work(structure.lags, rows, structure.n_parameters)
    steps = max(round(min(_LAST * effort, affordable)), 3)
    starts = [outcome.function for outcome in best.outcomes if outcome.function]
    how = replace(bench.how, max_iterations=_BRIEF if len(starts) > 1 else steps, tolerance=2e-5)
    jobs = [(structure.train, f, records, how, bench.shooting) for f in starts]
    trained = min(in_parallel(bench.parallel, jobs), key=lambda done: done.error)
    if len(starts) > 1:
        how = replace(how, max_iterations=steps)
        trained = structure.train(trained.function, records, how, bench.shooting).after(trained)
    if not math.isfinite(trained.error):
        raise ValueError(
            f"the {structure.objective} error diverges from every start; try another loss"
        )
    return trained


def reported(fit: Fit, best: Candidate, bench: Bench, data: Prepared, space: Space) -> Fit:
    """`fit` with the coupled model, the table of candidates and the notes."""
    lags = fit.model.lags
    lags = lags.keeping(~lags.is_noise) if not lags.is_noise.all() else lags
    degree = best.structure.basis.degree

    def coupled(records: Sequence[Record]) -> object:
        return coupled_start(measured_tape(records, lags), degree)

    folds = data.folds if data.holds_out else []
    jobs = [(coupled, records) for records in (data.records, *(fold.training for fold in folds))]
    whole, *parts = in_parallel(bench.parallel, jobs)
    model = as_model(whole, data.records, measured_tape(data.records, lags), "prediction")
    fit = replace(fit, coupled=model, notes=data.notes)
    if space.branches is None and not best.structure.branches:
        fit = replace(fit, notes=(*fit.notes, "No nonlinear model beat the linear one."))
    if not data.holds_out:
        return fit
    errors = [fold.errors(f, lags, data.scale, 0) for fold, f in zip(folds, parts, strict=True)]
    linear = _best(bench.candidates, nonlinear=False)
    validation = {
        "chosen": best.error,
        "linear": linear.error if linear else math.inf,
        "coupled": relative_error(np.vstack(errors)),
    }
    trials = [
        Trial(str(c.structure), c.structure.n_parameters, c.error, c is best, _failure(c))
        for c in bench.candidates
    ]
    return replace(fit, validation=validation, candidates=tuple(trials))


def _best(candidates: Sequence[Candidate], *, nonlinear: bool) -> Candidate | None:
    kind = [c for c in candidates if bool(c.structure.branches) == nonlinear]
    return min(kind, key=lambda candidate: candidate.merit, default=None)


def _failure(candidate: Candidate) -> str:
    return next((f"({outcome.failure})" for outcome in candidate.outcomes if outcome.failure), "")
