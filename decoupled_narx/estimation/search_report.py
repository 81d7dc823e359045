"""What a fit tells of the contest that chose it."""

import math
from collections.abc import Iterator
from dataclasses import replace

from decoupled_narx.estimation.fit import Fit, Trial
from decoupled_narx.selection.contest import Contender, Contest
from decoupled_narx.selection.space import Space

_LOST = 0.8  # a relative error that explains next to nothing


def add_contest_report(fit: Fit, chosen: Contender, contest: Contest, space: Space) -> Fit:
    """`fit` with the held-out errors, the table of candidates and the notes."""
    plan = contest.plan
    notes = (*plan.notes, *_remarks(chosen, contest, space))
    fit = replace(fit, notes=notes, status=contest.stopped or fit.status)
    if not plan.holds_out:
        return fit
    validation = {"chosen": chosen.error}
    if linear := [c.error for c in contest.contenders if c.structure.is_linear]:
        validation["linear"] = min(linear)
    trials = [
        Trial(str(c.structure), c.structure.n_parameters, c.error, c is chosen, _failure(c))
        for c in contest.contenders
    ]
    held_out = "one-step" if plan.splits[0].ahead else "free-run"
    return replace(fit, validation=validation, held_out=held_out, candidates=tuple(trials))


def _remarks(chosen: Contender, contest: Contest, space: Space) -> Iterator[str]:
    if space.branches != 0 and chosen.structure.is_linear:
        if any(not c.structure.is_linear for c in contest.contenders):
            yield "No nonlinear model beat the linear one."
        else:
            yield "No nonlinear model was tried, for lack of samples or time; this one is linear."
    if space.start and contest.plan.holds_out:
        yield "If the given model was fitted to these records, the held-out errors flatter it."
    if _LOST < chosen.error < math.inf and not contest.plan.splits[0].ahead:
        yield "No free run follows the data well."


def _failure(contender: Contender) -> str:
    return f"({contender.failure})" if contender.failure else ""
