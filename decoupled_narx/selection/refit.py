"""The end of a search: refit the best candidates on all the data, and keep the soundest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.fitting.stabilization import level_tails
from decoupled_narx.fitting.training import Trained, Training, step_work
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.selection.candidate import Candidate, best_of
from decoupled_narx.selection.evaluator import STEPS, Evaluator
from decoupled_narx.selection.preparation import Prepared
from decoupled_narx.selection.space import Space
from decoupled_narx.selection.stress import StressTest, distances_from_median

_SHORTLIST = 6
_LAST = 80  # steps for the best of the shortlist
_SHARE = 0.15  # of the search's budget, for each of those two stages
_TIE = 12  # criteria are too close to call within this, over the root of the held-out samples
_AMPLE = 2000  # samples, past which the training error counts for more than the stress test


@dataclass(frozen=True, eq=False)
class Refit:
    """A candidate trained on all the data, with its `response` to the stress test."""

    candidate: Candidate
    trained: Trained
    response: Array


def refit_best(evaluator: Evaluator, space: Space) -> Refit:
    """Refit the shortlist briefly from their folds' maps, and the best of those in full."""
    data, shortlist = evaluator.data, _shortlist(evaluator.candidates, space)
    rows = sum(map(len, data.records))
    test = StressTest.of(data, evaluator.rng)

    def affordable(candidate: Candidate) -> float:
        structure = candidate.structure
        return _SHARE * data.budget / step_work(structure.lags, rows, structure.n_parameters)

    def refit(starts: Sequence[tuple[Candidate, DecoupledFunction]], steps: float) -> list[Refit]:
        how = replace(evaluator.how, max_iterations=max(round(steps), 2), tolerance=2e-5)
        done = evaluator.each(
            _refit, [(c, f, data, how, evaluator.shooting, test) for c, f in starts]
        )
        return [result for result in done if result]

    starts = [
        (c, outcome.function) for c in shortlist for outcome in c.outcomes if outcome.function
    ]
    steps = affordable(shortlist[0])
    starts = starts[: 1 if evaluator.clock() else max(int(steps / STEPS), 1)]
    refits = refit(starts, min(steps, STEPS))
    if not refits:
        objective = shortlist[0].structure.objective
        raise ValueError(f"the {objective} error diverges from every start; try another loss")
    fold_responses = [test.response(f, c.structure.lags) for c, f in starts]
    best = _choose_refit(refits, fold_responses, rows * data.novelty)
    start = best.candidate, best.trained.decoupled
    for longer in refit([start], min(_LAST * data.effort, affordable(best.candidate))):
        longer = replace(longer, trained=longer.trained.after(best.trained))
        others = [other.response for other in refits if other is not best]
        best = _choose_refit([longer, best], fold_responses + others, rows * data.novelty)
    return best


def _shortlist(candidates: Sequence[Candidate], space: Space) -> list[Candidate]:
    """The best candidate and its close rivals, those of other paths first.

    If the user left it open, a nonlinear model has to beat the linear one clearly.
    """
    fitted = [c for c in candidates if any(outcome.function for outcome in c.outcomes)]
    wanted = [c for c in candidates if c.structure.branches or not space.branches] or candidates
    if not set(wanted) & set(fitted):
        raise ValueError(f"no model could be fitted: {wanted[0].outcomes[0].failure}")
    best, linear = best_of(fitted, nonlinear=True), best_of(fitted, nonlinear=False)
    if best is None or (linear and space.branches is None and not best.clearly_beats(linear)):
        assert linear is not None
        return [linear]
    rivals = [
        c
        for c in sorted(fitted, key=lambda c: c.criterion)
        if c.structure.branches
        and c.structure.objective == best.structure.objective
        and c.criterion <= best.criterion + _TIE / math.sqrt(best.samples)
    ]
    heads = {c.initial: c for c in reversed(rivals)}
    first = [c for c in rivals if c in heads.values()][: _SHORTLIST - 2]
    return list(dict.fromkeys([*first, *rivals]))[:_SHORTLIST]


def _refit(
    candidate: Candidate,
    f: DecoupledFunction,
    data: Prepared,
    how: Training,
    shooting: int | bool | None,
    test: StressTest,
) -> Refit | None:
    trained = candidate.structure.train(f, data.records, how, shooting)
    if not math.isfinite(trained.error):
        return None
    safe = level_tails(trained.decoupled, trained.seen)
    return Refit(candidate, trained, test.response(safe, candidate.structure.lags))


def _choose_refit(refits: list[Refit], fold_responses: list[Array], samples: float) -> Refit:
    """The refit that best combines a low training error, a small size and a typical response."""
    distances = distances_from_median([refit.response for refit in refits] + fold_responses)[
        : len(refits)
    ]
    errors = np.array([refit.trained.error for refit in refits])
    penalties = [refit.candidate.penalty for refit in refits]
    # A one-step error is smaller than a free run's by a factor that the shortlist shares.
    if refits[0].candidate.structure.objective.loss == "prediction":
        errors *= max(refits[0].candidate.error / (errors.min() + 1e-300), 1)
    # A model that is far more accurate than the others has good reason to differ from them.
    errors += 1e-12
    trust = min(_AMPLE / samples, 1) * np.minimum(2 * errors / np.median(errors), 1)
    risks = np.hypot(errors, trust * distances)
    return refits[int(np.argmin(np.log(risks) + penalties))]
