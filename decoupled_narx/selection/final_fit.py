"""The end of a search: the chosen structure, trained on all the data."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import rms
from decoupled_narx.fitting.tails import level_tails
from decoupled_narx.fitting.training import Trained, step_work
from decoupled_narx.selection.affordable import take_for_comparison, take_for_refit
from decoupled_narx.selection.contest import STEPS, Contender, Contest, rank
from decoupled_narx.selection.criterion import average_errors
from decoupled_narx.selection.probe import distances_from_median
from decoupled_narx.selection.space import Space
from decoupled_narx.selection.splits import split_off
from decoupled_narx.selection.trials import Job, Origin

_FEWEST_STEPS, _MOST_STEPS = 2, 120
_SHARE = 0.3  # of the search's budget
_TOLERANCE = 2e-5


def refit_chosen(contest: Contest, space: Space) -> tuple[Contender, Trained]:
    """The contender that the criterion chooses, and its training on all the data."""
    chosen = _choose_contender(contest, space)
    return chosen, _fit_all_data(contest, chosen, space)


def _choose_contender(contest: Contest, space: Space) -> Contender:
    """The one that the criterion chooses, among those with branches if the user asked for some."""
    everyone = contest.contenders
    allowed = [c for c in everyone if space.allows(c.structure)]
    if not allowed:  # there was no time for branches
        allowed = [c for c in everyone if c.structure.lags.elements or not space.hysteresis]
    if not allowed:
        raise ValueError("there are too few samples for a model with memory elements")
    fitted = [c for c in allowed if any(outcome.result for outcome in c.outcomes)]
    if not fitted:
        raise ValueError(f"no model could be fitted: {allowed[0].failure}")
    return rank(_keep_up_with_linear(fitted))[0]


def _keep_up_with_linear(contenders: list[Contender]) -> list[Contender]:
    """`contenders` but for those with more risk than a linear one, which no merit makes up for."""
    linear = min((c.score.risk for c in contenders if c.structure.is_linear), default=math.inf)
    return [c for c in contenders if c.structure.is_linear or c.score.risk <= linear]


def _fit_all_data(contest: Contest, chosen: Contender, space: Space) -> Trained:
    """The best training of `chosen`. On very long records, its starts compete on excerpts."""
    records = take_for_refit(contest.plan.records, chosen.structure)
    excerpts = take_for_comparison(contest.plan.records)
    best = _fit_best_start(contest, chosen, space, excerpts)
    if sum(map(len, excerpts)) == sum(map(len, records)):
        return best
    job = _make_job(contest, chosen, Origin(chosen.structure, best.function, None), _FEWEST_STEPS)
    del best  # it holds all the channels of the excerpts
    (whole,) = contest.each(_train, [(job, records)])
    return _check_finite(whole, chosen)


def _fit_best_start(
    contest: Contest, chosen: Contender, space: Space, records: list[Record]
) -> Trained:
    """Train from the map of each split, and go on with the one of the least risk.

    The risk is the error e on the `records`, run as a user would. Short records can be overfitted,
    so there it is ``√(e² + d²)``, with d the distance on the probe from the median of the validated
    maps, and a structure that was searched for takes as many steps as were validated.
    """
    plan, structure = contest.plan, chosen.structure
    split, *_ = plan.splits
    everything = replace(split_off(records, records, split.lead), ahead=split.ahead)
    results = [outcome.result for outcome in chosen.outcomes if outcome.result]
    one_step = step_work(structure.lags, sum(map(len, records)), structure.n_parameters)
    steps = min(_MOST_STEPS * plan.effort, _SHARE * plan.budget / one_step)
    probe = plan.probe if plan.is_short else None
    if probe and space.is_open:
        steps = min(steps, chosen.steps)

    def train(origins: Sequence[Origin], steps: int) -> list[Trained]:
        jobs = [_make_job(contest, chosen, origin, steps) for origin in origins]
        return contest.each(_train, [(job, records) for job in jobs])

    def risk(trained: Trained) -> float:
        if not plan.holds_out or not math.isfinite(trained.error):
            return trained.error
        with np.errstate(all="ignore"):
            f = level_tails(trained.decoupled, trained.seen)
            error = average_errors([rms(everything.errors(f, structure.lags)) / plan.scale])
            if probe is None:
                return error
            response = probe.errors(f, structure.lags) / plan.scale
        return math.hypot(error, distances_from_median([response, *chosen.responses])[0])

    first = min(STEPS, round(steps))
    started = train([replace(result, initial_states=None) for result in results], first)
    best = _check_finite(min(started, key=risk), chosen)
    if steps >= first + 1:
        origin = Origin(structure, best.function, best.initial_states)
        (longer,) = train([origin], round(steps) - first)
        best = min(longer.after(best), best, key=risk)
    return best


def _make_job(contest: Contest, chosen: Contender, origin: Origin, steps: int) -> Job:
    job = contest.job(chosen.entry, origin, max(steps, _FEWEST_STEPS))
    return replace(job, how=replace(job.how, tolerance=_TOLERANCE))


def _check_finite(trained: Trained, chosen: Contender) -> Trained:
    if not math.isfinite(trained.error):
        raise ValueError(
            f"the {chosen.structure.objective} error diverges from every start; try another loss"
        )
    return trained


def _train(job: Job, records: list[Record]) -> Trained:
    with np.errstate(all="ignore"):
        return job.train(records)
