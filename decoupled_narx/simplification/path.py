"""The path from a large model to a small one.

Branches and the order fall first, while all the weights are free to make up for them. Then the
states take their modal basis, and single weights and shapes go in turn. A step is taken if it saves
a parameter and keeps every error within the limit. Each stage runs first with a part of the
tolerance and then with all of it, so that a dear step does not crowd out cheap ones.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

from decoupled_narx.fitting.objective import FREE_RUN
from decoupled_narx.fitting.state_basis import put_origin_at_rest
from decoupled_narx.model.pattern import FULL, SPARSE, Pattern
from decoupled_narx.simplification.branches import (
    decouple_coupled,
    propose_fewer_branches,
    propose_lower_rank,
)
from decoupled_narx.simplification.coordinates import move_out_tangent, put_in_modes
from decoupled_narx.simplification.draft import Draft, Proposal
from decoupled_narx.simplification.families import fit_other_family
from decoupled_narx.simplification.judge import Judge
from decoupled_narx.simplification.order import propose_fewer_states, propose_shorter_lags
from decoupled_narx.simplification.shapes import propose_simpler_shapes
from decoupled_narx.simplification.weights import propose_fewer_weights, propose_own_slopes

_SHARE = 0.35  # of the tolerance, on a logarithmic scale
_CAREFUL_WORK, _FULL_WORK = 0.25, 0.65  # parts of the budget, by which those stages end
_RECOVERY = 1.02  # a draft that is further past the limit will not get within it by losing more
_MOST_THINNING = 3  # thinning seldom divides a draft's size by more


def follow_path(judge: Judge) -> None:
    """Hand `judge` drafts on the way to the smallest map within its limit, or until Ctrl-C."""
    task, f = judge.task, judge.task.model.function
    with suppress(KeyboardInterrupt):
        if f.kind == "coupled":
            f = decouple_coupled(f, task.trace(judge.records).seen)
        if first := judge.begin(Proposal(f, task.model.lags), FULL):
            careful, bold = _reduce(first, judge)
            _thin(bold, judge)
            if task.objective == FREE_RUN and judge.spent < _FULL_WORK:
                _change_family(bold, judge)
            if careful is not bold and careful.size < _MOST_THINNING * judge.smallest:
                _thin(careful, judge)


def _reduce(draft: Draft, judge: Judge) -> tuple[Draft, Draft]:
    """`draft` with fewer branches and states: within a part of the tolerance, and within all."""
    careful = Stage(judge, FULL, judge.limit**_SHARE, _CAREFUL_WORK)
    bold = Stage(judge, FULL, judge.limit, _FULL_WORK)
    draft = careful.cycle(draft, [careful.drop_branches, careful.lower_order])
    return draft, bold.cycle(draft, [bold.drop_branches, bold.lower_order])


def _thin(draft: Draft, judge: Judge) -> None:
    """Put `draft` in physical coordinates, and give it simple shapes and few weights."""
    draft = Stage(judge, FULL, judge.limit**_SHARE, _FULL_WORK).simplify_shapes(draft)
    if judge.spent > 1 or not (modal := judge.train(_in_modes(draft, judge), SPARSE)):
        return
    for limit in judge.limit**_SHARE, judge.limit:
        stage = Stage(judge, SPARSE, limit)
        modal = stage.cycle(modal, [stage.drop_weights, stage.simplify_shapes, stage.drop_branches])


def _change_family(draft: Draft, judge: Judge) -> None:
    """Follow the path of a fit with lags in place of states, or the reverse, if one is as good."""
    for trained in fit_other_family(draft.function, draft.lags, judge.records):
        judge.work += trained.work
        other = judge.train(Proposal(trained.decoupled, trained.problem.segments.lags), FULL)
        if other and other.ratio <= judge.limit:
            _thin(_reduce(other, judge)[1], judge)
            return


def _in_modes(draft: Draft, judge: Judge) -> Proposal:
    """`draft` with its branches' tangents in the linear part, and modal states, zero at rest."""
    f, lags, seen = draft.function, draft.lags, draft.seen
    if lags.states:
        f, seen = put_origin_at_rest(f, judge.records, seen)
    for i in range(len(f.branches)):
        f = move_out_tangent(f, i, lags)
    if lags.states:
        f = put_in_modes(f, lags, seen.regressors(seen.sample(2000)))
    return Proposal(f, lags)


@dataclass(frozen=True, eq=False)
class Stage:
    """Steps that train what `pattern` leaves free, within `limit` times the given error.

    They stop once the part `work` of the budget is spent.
    """

    judge: Judge
    pattern: Pattern
    limit: float
    work: float = 1.0

    def cycle(self, draft: Draft, steps: Sequence[Callable[[Draft], Draft]]) -> Draft:
        """Repeat each of `steps` while it helps, and go round until none of them does."""
        idle, turn = 0, 0
        while idle < len(steps):
            smaller = steps[turn % len(steps)](draft)
            if smaller is draft:
                idle, turn = idle + 1, turn + 1
            else:
                draft, idle = smaller, 0
        return draft

    def drop_branches(self, draft: Draft) -> Draft:
        """`draft` with fewer branches, if that is possible."""
        proposals = propose_fewer_branches(draft, self.pattern)
        if not self.pattern.keeps_zeros:
            proposals = chain(proposals, propose_lower_rank(draft))
        return self._take_first(draft, proposals)

    def lower_order(self, draft: Draft) -> Draft:
        """`draft` with fewer hidden states or shorter lags, if that is possible."""
        proposals = chain(propose_fewer_states(draft), propose_shorter_lags(draft))
        return self._take_first(draft, proposals)

    def drop_weights(self, draft: Draft) -> Draft:
        """`draft` with fewer weights, if that is possible."""
        proposals = chain(propose_own_slopes(draft), propose_fewer_weights(draft, self.limit))
        return self._take_first(draft, proposals)

    def simplify_shapes(self, draft: Draft) -> Draft:
        """`draft` with a simpler shape for each branch that has one."""
        for i in range(len(draft.function.branches)):
            if i < len(draft.function.branches):  # a step may find that a branch is idle
                draft = self._take_first(draft, propose_simpler_shapes(draft, i))
        return draft

    def _take_first(self, draft: Draft, proposals: Iterable[Proposal]) -> Draft:
        """The first of `proposals` that is simpler and within the limit, or else `draft`."""
        if self.judge.spent > self.work or draft.ratio > self.limit * _RECOVERY:
            return draft
        for proposal in proposals:
            trial = self.judge.train(proposal, self.pattern)
            if trial and trial.ratio <= self.limit and trial.untidiness < draft.untidiness:
                return trial
        return draft
