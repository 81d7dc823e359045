"""The coupled polynomial model with which a fit is compared."""

import math
from collections.abc import Sequence

from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.estimation.assembly import assemble_model
from decoupled_narx.fitting.objective import ONE_STEP
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.fitting.training import step_work
from decoupled_narx.functions.monomials import count_terms
from decoupled_narx.functions.polynomial import Polynomial
from decoupled_narx.narx import Model
from decoupled_narx.selection.affordable import take_for_refit
from decoupled_narx.selection.contest import Contender, Contest, rank
from decoupled_narx.selection.criterion import Score, summarize_errors
from decoupled_narx.starts.linear import measured_segments
from decoupled_narx.starts.polynomial import coupled_start


def fit_coupled_rival(
    lags: Lags, chosen: Contender, contest: Contest
) -> tuple[Model | None, float]:
    """The coupled model on `lags` and its held-out error, unless that would overrun the time.

    In place of hidden states, it has the lags of the best candidate without any, if there is one.
    """
    plan = contest.plan
    if lags.states:
        others = [c for c in contest.contenders if c.structure.family == "lags"]
        if not others:
            return None, math.inf
        lags = rank(others)[0].structure.lags
    if not lags.is_noise.all():
        lags = lags.keeping(~lags.is_noise)
    terms, records = (
        count_terms(len(lags), 2),
        take_for_refit(plan.records, Structure(lags, ONE_STEP)),
    )
    if contest.clock.is_short_of(step_work(lags, sum(map(len, records)), terms) / 10):
        return None, math.inf
    splits = plan.splits if plan.holds_out else []
    trainings = [records, *(split.training for split in splits)]
    degree = chosen.structure.basis.degree
    whole, *parts = contest.each(_fit, [(own, lags, degree) for own in trainings])
    model = assemble_model(whole, records, measured_segments(records, lags), "prediction")
    errors = [split.errors(f, lags) / plan.scale for split, f in zip(splits, parts, strict=True)]
    return model, Score([summarize_errors(own, len(splits)) for own in errors], 1).error


def _fit(records: Sequence[Record], lags: Lags, degree: int) -> Polynomial:
    return coupled_start(measured_segments(records, lags), degree)
