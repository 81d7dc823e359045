"""What a fit tells of the search that chose it, and of how far to trust it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from decoupled_narx.data.excitation import describe_poor_inputs
from decoupled_narx.estimation.candidates import Alternative, Trial, percent
from decoupled_narx.estimation.coupled_rival import fit_coupled_rival
from decoupled_narx.estimation.finishing import Finisher
from decoupled_narx.estimation.fit import Fit
from decoupled_narx.fitting.objective import FREE_RUN
from decoupled_narx.model.doubt import Doubt, Rival
from decoupled_narx.narx import Model
from decoupled_narx.selection.affordable import describe_refit
from decoupled_narx.selection.contest import STEPS, Contender, Contest, list_merits, rank
from decoupled_narx.selection.plan import Plan
from decoupled_narx.selection.space import Space

_LOST = 0.8  # a relative error that explains next to nothing
_RIVALS = 3  # on other lags
_CLOSE = 1.5  # times the chosen model's risk, up to which a candidate is a rival


def add_search_report(
    fit: Fit, chosen: Contender, contest: Contest, space: Space, finisher: Finisher
) -> Fit:
    """`fit` with the coupled model, the notes, and what the held-out data showed."""
    plan, everyone = contest.plan, contest.contenders
    has_dynamics = not fit.model.is_rate_independent
    notes = [*plan.notes, *describe_poor_inputs(plan.records, has_dynamics=has_dynamics)]
    notes += _remark(chosen, contest, space)
    notes += describe_refit(plan.records, chosen.structure)
    coupled, coupled_error = None, math.inf
    if not space.start:
        coupled, coupled_error = fit_coupled_rival(fit.model.lags, chosen, contest)
    fit = replace(fit, notes=tuple(notes), status=contest.stopped or fit.status, coupled=coupled)
    if not plan.holds_out:
        return fit

    validation = {"chosen": chosen.error}
    if linear := [c.error for c in everyone if c.structure.is_linear]:
        validation["linear"] = min(linear)
    if coupled:
        validation["coupled"] = coupled_error
    allowed = [c for c in everyone if space.allows(c.structure) and math.isfinite(c.error)]
    model = replace(fit.model, doubt=_gather_doubt(chosen, allowed, plan))
    return replace(
        fit,
        model=model,
        validation=validation,
        held_out="one-step" if plan.splits[0].ahead else "free-run",
        candidates=tuple(_as_trial(c, c is chosen) for c in everyone),
        alternatives=tuple(_list_alternatives(model, chosen, allowed, contest, finisher)),
        reason=_explain(chosen, allowed),
    )


def _as_trial(contender: Contender, is_chosen: bool) -> Trial:
    structure, score = contender.structure, contender.score
    failure = f"({contender.failure})" if contender.failure else ""
    return Trial(
        str(structure), structure.n_parameters, score.error, is_chosen, failure, score.risk
    )


def _explain(chosen: Contender, allowed: Sequence[Contender]) -> str:
    """Why `chosen` beat the candidate with the least held-out error."""
    accurate = min(allowed, key=lambda contender: contender.error, default=chosen)
    if accurate.error >= chosen.error:
        return "The chosen model has the least held-out error."
    opening = (
        f"The candidate with the least held-out error ({percent(accurate.error)}, "
        f"{accurate.structure.n_parameters} parameters) lost"
    )
    if accurate.score.risk >= chosen.score.risk:
        cause = "its fits disagree more on a new input"
        if accurate.score.training_error > math.hypot(accurate.error, accurate.score.disagreement):
            cause = "its free run is worse on the training samples"
        return f"{opening}, since {cause}: its risk is higher."
    merits = [m for m in list_merits(chosen.structure) if m not in list_merits(accurate.structure)]
    if chosen.score.size < accurate.score.size:
        merits.insert(0, "smaller")
    gain = 1 - accurate.score.risk / chosen.score.risk
    return (
        f"{opening}. Its risk is only {gain:.1%} lower, with a standard error of "
        f"{chosen.score.standard_error(accurate.score):.1%}, and the chosen model is "
        f"{', '.join(merits) or 'as good'}."
    )


def _list_alternatives(
    model: Model,
    chosen: Contender,
    allowed: Sequence[Contender],
    contest: Contest,
    finisher: Finisher,
) -> Iterator[Alternative]:
    """From small to accurate: the chosen one, and each that no smaller one matches."""
    least = math.inf
    finisher = replace(finisher, how=replace(finisher.how, monitor=None))
    for own in sorted(allowed, key=lambda c: (c.structure.n_parameters, c.error)):
        structure = own.structure
        if own is chosen:
            yield Alternative(
                str(structure), structure.n_parameters, own.error, True, partial(_same, model)
            )
        elif own.error < least:
            origin = own.outcomes[0].result
            job = contest.job(own.entry, origin and replace(origin, initial_states=None), STEPS)
            job = replace(job, how=replace(job.how, monitor=None))
            make = partial(finisher.refit, job, _gather_doubt(own, allowed, contest.plan))
            yield Alternative(str(structure), structure.n_parameters, own.error, False, make)
        least = min(least, own.error)


def _same(model: Model) -> Model:
    return model


def _gather_doubt(chosen: Contender, allowed: Sequence[Contender], plan: Plan) -> Doubt | None:
    """The held-out errors, with the maps of two splits and of the best on other lags as rivals.

    Any drift is added back to the errors, since the next experiment may drift too.
    """
    errors = [outcome.errors for outcome in chosen.outcomes if outcome.errors is not None]
    if not errors or plan.splits[0].ahead:
        return None
    by_lags = {chosen.structure.lags: chosen}
    for contender in rank(allowed):
        if contender.score.risk <= _CLOSE * chosen.score.risk:
            by_lags.setdefault(contender.structure.lags, contender)
    others = list(by_lags.values())[1 : 1 + _RIVALS]
    maps = [(chosen, outcome) for outcome in chosen.outcomes[:2]]
    maps += [(other, other.outcomes[-1]) for other in others]
    rivals = [
        Rival(own.structure.lags, outcome.levelled) for own, outcome in maps if outcome.levelled
    ]
    held_out = np.vstack(errors)
    ramp = np.linspace(-0.5, 0.5, len(held_out))[:, None] * plan.drift
    return Doubt.of(held_out + ramp, tuple(rivals))


def _remark(chosen: Contender, contest: Contest, space: Space) -> Iterator[str]:
    if space.branches != 0 and chosen.structure.is_linear:
        if any(c.structure.branches for c in contest.contenders):
            yield "No nonlinear model beat the linear one."
        else:
            yield "No nonlinear model was tried, for lack of samples or time; this one is linear."
    if space.start and contest.plan.holds_out:
        yield "If the given model was fitted to these records, the held-out errors flatter it."
    if chosen.error > _LOST and not contest.plan.splits[0].ahead:
        yield "No free run follows the data well."
        if FREE_RUN in space.objectives:
            yield 'If the plant is unstable, set loss="prediction".'
