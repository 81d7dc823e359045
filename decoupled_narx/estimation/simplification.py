"""`simplify`: the smallest model that is about as accurate as a given one."""

from dataclasses import dataclass, replace

import numpy as np

from decoupled_narx.analysis.scores import score
from decoupled_narx.base.arrays import Array, magnitude, one_of
from decoupled_narx.base.threads import single_threaded_blas
from decoupled_narx.data.record import Records
from decoupled_narx.estimation.assembly import assemble_model, inherit_units
from decoupled_narx.estimation.candidates import Trial
from decoupled_narx.estimation.fit import Fit
from decoupled_narx.estimation.size_curve import SimplifiedFit
from decoupled_narx.fitting.noise_levels import add_noise_levels
from decoupled_narx.fitting.stabilization import stabilize
from decoupled_narx.fitting.training import Trained, Training
from decoupled_narx.model.doubt import Doubt, Rival
from decoupled_narx.model.pattern import SPARSE
from decoupled_narx.narx import Model
from decoupled_narx.simplification.coordinates import normalize_branches
from decoupled_narx.simplification.draft import Draft, describe_map
from decoupled_narx.simplification.judge import EXACT, Judge
from decoupled_narx.simplification.path import follow_path
from decoupled_narx.simplification.task import Task, make_task
from decoupled_narx.simulation.accounting import add_account
from decoupled_narx.simulation.recursion import DivergenceError

_LAST_STEPS = 20


def simplify(model: Model, records: Records, tolerance: float = 0.1, *, clean: bool = True) -> Fit:
    """Find the smallest model whose error is at most ``1 + tolerance`` times that of `model`.

    Branches are merged and dropped, hidden states, lags and single weights are dropped, and splines
    become polynomials where those serve. Hidden states get a modal basis. The limit holds for each
    output, on held-out samples and on all of `records`. A model with a bounded output keeps it,
    unless it only predicts an unstable plant.

    Parameters
    ----------
    model : Model
        A coupled one is decoupled first.
    records : Record or list of Record
        The measurements, usually those that `model` was fitted to.
    tolerance : float
        By what fraction the RMS error may rise.
    clean : bool
        Whether to leave out wild samples and take off drift, as `identify` does.

    Returns
    -------
    Fit
        Its `alternatives` are the curve of error against size. If nothing smaller is within the
        tolerance, its model is the given one. After Ctrl-C, it holds the smallest model so far.

    Examples
    --------
    >>> import numpy as np
    >>> from decoupled_narx import Record, identify
    >>> u, noise = np.random.default_rng(0).normal(size=(2, 500))
    >>> record = Record(u, 2 * np.roll(u, 3) + 0.01 * noise)
    >>> large = identify(record, output_lags=2, input_lags=5, branches=0).model
    >>> small = simplify(large, record).model
    >>> large.n_parameters, small.regressor_names
    (9, ['u(t-3)'])
    """
    if not isinstance(model, Model):
        raise TypeError(f"simplify takes a Model, such as fit.model, not a {type(model).__name__}")
    limit = 1 + magnitude(tolerance, "tolerance")
    one_of(clean, "clean", (True, False))
    with single_threaded_blas():
        task = make_task(model, model.matched(records), clean)
        judge = Judge.of(task, limit)
        follow_path(judge)
        refitter = _Refitter(model, task)
        allowed = limit * np.maximum(refitter.measure(model), EXACT * task.scale)
        passed = [
            own for own in judge.drafts if own.ratio <= limit and own.size < model.n_parameters
        ]
        had_states = model.lags.states > 0  # among equals, the model keeps its family
        passed.sort(key=lambda own: (own.size, (own.lags.states > 0) != had_states, own.ratio))
        for draft in passed:
            smaller, trained = refitter.refit(draft)
            if refitter.is_sound(smaller) and (refitter.measure(smaller) <= allowed).all():
                return _report(smaller, trained, draft, judge, refitter)
        return _report(model, task.trace(task.records), None, judge, refitter)


@dataclass(frozen=True, eq=False)
class _Refitter:
    """Makes models of the drafts for the `given` one, on all the records of `task`."""

    given: Model
    task: Task

    def refit(self, draft: Draft) -> tuple[Model, Trained]:
        """The model of `draft`, and its last training."""
        task, (start, lags, _) = self.task, draft.propose(draft.function)
        structure, records = task.structure(start, lags, SPARSE), task.complete(task.records)
        for steps in _LAST_STEPS, 0:  # without steps, if they would lose a guarantee
            how = Training(steps, tolerance=3e-4)
            trained = structure.train(start, records, how, False)
            f, trained = stabilize(trained, structure, records, how, moves_poles=task.needs_bound)
            if task.keeps_guarantees(f, lags):
                break
        if task.is_symmetric:  # what is reported holds for the measurements alone
            trained = structure.train(f, task.records, Training(0), False).after(trained)
        assert f.kind == "decoupled"
        seen = trained.seen
        f = normalize_branches(f, lags, seen.regressors(seen.sample(2000)))
        model = assemble_model(f, task.records, seen, task.objective.loss, SPARSE)
        return replace(inherit_units(model, self.given), doubt=self._doubt(draft)), trained

    def model_of(self, draft: Draft | None) -> Model:
        """The finished model of `draft`, or the given one."""
        if draft is None:
            return self.given
        records = self.task.unaveraged
        return add_account(add_noise_levels(self.refit(draft)[0], records), records)

    def is_sound(self, model: Model) -> bool:
        """Whether `model` has the given one's guarantees, and fewer parameters."""
        is_kept = self.task.keeps_guarantees(model.function, model.lags)
        return is_kept and model.n_parameters < self.given.n_parameters

    def measure(self, model: Model) -> Array:
        """The RMS errors (kinds, n) of `model` on all the records."""
        horizons = [1 if split.ahead else None for split in self.task.splits]
        try:
            scores = [score(model, self.task.unaveraged, horizon=own) for own in horizons]
        except DivergenceError:
            return np.full((len(horizons), model.lags.n_outputs), np.inf)
        return np.array([list(own.rmse.values()) for own in scores])

    def _doubt(self, draft: Draft) -> Doubt | None:
        """The held-out errors of `draft`, with the given model's rivals, or else itself as one."""
        given = self.given
        if self.task.splits[0].ahead:
            return None
        rivals = given.doubt.rivals if given.doubt and given.doubt.rivals else ()
        return Doubt.of(draft.held_out, rivals or (Rival(given.lags, given.function),))


def _report(
    model: Model,
    trained: Trained,
    chosen: Draft | None,
    judge: Judge,
    refitter: _Refitter,
) -> Fit:
    """The fit of `model`, which is that of the `chosen` draft, or else the given one."""
    given, task, limit = refitter.given, refitter.task, judge.limit

    def as_trial(own: Model | Draft, size: int, errors: Array, is_chosen: bool) -> Trial:
        error = task.relative(errors)
        return Trial(describe_map(own.function, own.lags), size, error, is_chosen, risk=error)

    trials: dict[Draft | None, Trial] = {
        None: as_trial(given, given.n_parameters, task.held_out, chosen is None),
        **{draft: as_trial(draft, draft.size, draft.held_out, False) for draft in judge.drafts},
    }
    reason = (
        f"No smaller model that was tried stays within {limit:.3g} times the given one's error."
    )
    if chosen:
        trials[chosen] = as_trial(model, model.n_parameters, chosen.held_out, True)
        reason = f"Of {given.n_parameters} parameters, {model.n_parameters} are left. {reason}"
    fit = replace(
        SimplifiedFit.of(model, trained, trials[chosen].description, task.unaveraged),
        validation={
            "chosen": trials[chosen].error,
            "given": trials[None].error,
            "limit": limit * task.relative(judge.reference[:1]),
        },
        held_out="one-step" if task.splits[0].ahead else "free-run",
        notes=task.notes,
        reason=reason,
    )
    return fit.with_curve(trials, refitter.model_of)
