"""The end of a search: refit the best candidates on all the data, and keep the soundest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.estimation.search.bench import STEPS, Bench
from decoupled_narx.estimation.search.candidate import Candidate, best_of
from decoupled_narx.estimation.search.preparation import Prepared
from decoupled_narx.estimation.search.space import Space
from decoupled_narx.estimation.search.stress import StressTest, strays
from decoupled_narx.estimation.tails import levelled
from decoupled_narx.estimation.training import Trained, Training, step_work
from decoupled_narx.functions.decoupled import DecoupledFunction

_FINALISTS = 6
_LAST = 80  # steps for the best finalist
_SHARE = 0.15  # of the search's budget, for each of those two stages
_TIE = 12  # merits are too close to call within this, over the root of the held-out samples
_AMPLE = 2000  # samples, past which the training error counts for more than the stress test


@dataclass(frozen=True, eq=False)
class Refit:
    """A candidate trained on all the data, with its `response` to the stress test."""

    candidate: Candidate
    trained: Trained
    response: Array


def winner(bench: Bench, space: Space) -> Refit:
    """Refit the finalists briefly from their folds' maps, and the best of those in full."""
    data, finalists = bench.data, _finalists(bench.candidates, space)
    rows = sum(map(len, data.records))
    test = StressTest.of(data, bench.rng)

    def affordable(candidate: Candidate) -> float:
        structure = candidate.structure
        return _SHARE * data.budget / step_work(structure.lags, rows, structure.n_parameters)

    def refitted(
        starts: Sequence[tuple[Candidate, DecoupledFunction]], steps: float
    ) -> list[Refit]:
        how = replace(bench.how, max_iterations=max(round(steps), 2), tolerance=2e-5)
        done = bench.each(_refit, [(c, f, data, how, bench.shooting, test) for c, f in starts])
        return [refit for refit in done if refit]

    starts = [
        (c, outcome.function) for c in finalists for outcome in c.outcomes if outcome.function
    ]
    steps = affordable(finalists[0])
    starts = starts[: 1 if bench.clock() else max(int(steps / STEPS), 1)]
    refits = refitted(starts, min(steps, STEPS))
    if not refits:
        objective = finalists[0].structure.objective
        raise ValueError(f"the {objective} error diverges from every start; try another loss")
    witnesses = [test.response(f, c.structure.lags) for c, f in starts]
    best = _soundest(refits, witnesses, rows * data.novelty)
    start = best.candidate, best.trained.decoupled
    for longer in refitted([start], min(_LAST * data.effort, affordable(best.candidate))):
        longer = replace(longer, trained=longer.trained.after(best.trained))
        others = [refit.response for refit in refits if refit is not best]
        best = _soundest([longer, best], witnesses + others, rows * data.novelty)
    return best


def _finalists(candidates: Sequence[Candidate], space: Space) -> list[Candidate]:
    """The best candidate and its close rivals, those of other lineages first.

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
        for c in sorted(fitted, key=lambda c: c.merit)
        if c.structure.branches
        and c.structure.objective == best.structure.objective
        and c.merit <= best.merit + _TIE / math.sqrt(best.samples)
    ]
    heads = {c.founder: c for c in reversed(rivals)}
    first = [c for c in rivals if c in heads.values()][: _FINALISTS - 2]
    return list(dict.fromkeys([*first, *rivals]))[:_FINALISTS]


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
    safe = levelled(trained.decoupled, trained.seen)
    return Refit(candidate, trained, test.response(safe, candidate.structure.lags))


def _soundest(refits: list[Refit], witnesses: list[Array], samples: float) -> Refit:
    """The refit that best combines a low training error, a small size and a typical response."""
    distances = strays([refit.response for refit in refits] + witnesses)[: len(refits)]
    errors = np.array([refit.trained.error for refit in refits])
    charges = [refit.candidate.charge for refit in refits]
    # A one-step error is smaller than a free run's by a factor that the finalists share.
    if refits[0].candidate.structure.objective.loss == "prediction":
        errors *= max(refits[0].candidate.error / (errors.min() + 1e-300), 1)
    # A model that is far more accurate than the others has good reason to differ from them.
    errors += 1e-12
    trust = min(_AMPLE / samples, 1) * np.minimum(2 * errors / np.median(errors), 1)
    risks = np.hypot(errors, trust * distances)
    return refits[int(np.argmin(np.log(risks) + charges))]
