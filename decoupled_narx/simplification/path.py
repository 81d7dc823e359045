"""The path from a large model to a small one.

Branches and hidden states go first, while all the weights are free to make up for them. Then the
states take their modal basis, and shapes and single weights go in turn. A step is taken if it
saves a parameter and keeps every error within the limit.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np

from decoupled_narx.data.record import Record
from decoupled_narx.fitting.objective import FREE_RUN
from decoupled_narx.fitting.state_basis import put_origin_at_rest
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.model.pattern import Pattern
from decoupled_narx.simplification.branches import propose_fewer_branches, propose_lower_rank
from decoupled_narx.simplification.coordinates import move_out_tangent, put_in_modes
from decoupled_narx.simplification.draft import Draft, Proposal
from decoupled_narx.simplification.families import fit_other_family
from decoupled_narx.simplification.judge import Judge
from decoupled_narx.simplification.shapes import propose_simpler_shapes
from decoupled_narx.simplification.states import propose_fewer_states
from decoupled_narx.simplification.task import Task
from decoupled_narx.simplification.weights import propose_fewer_weights, propose_own_slopes
from decoupled_narx.tensor.decoupling import decouple

FULL, SPARSE = Pattern(keeps_zeros=False), Pattern()

_SHARES = 0.35, 1.0
_TENSOR_POINTS, _DECOUPLED = 400, 0.01

type Move = Callable[[Draft, float], Iterable[Proposal]]


def list_drafts(task: Task, limit: float) -> list[Draft]:
    """All that is tried on the way to the smallest map within `limit`, or until Ctrl-C."""
    judge = Judge.of(task, limit)
    path = Path(judge, limit)
    with suppress(KeyboardInterrupt):
        first = judge.begin(_decouple(task, judge.records), FULL)
        reduced = path.reduce(first) if first else []
        for draft in reduced[-1:]:
            path.thin(draft)
        if reduced and task.objective == FREE_RUN:
            path.change_family(reduced[-1])
        for draft in reversed(reduced[:-1]):
            path.thin(draft)
    return judge.drafts


def _decouple(task: Task, records: Sequence[Record]) -> Proposal:
    """The task's own map, or the decoupled form of a coupled one."""
    f, lags = task.model.function, task.model.lags
    if f.kind == "decoupled":
        return Proposal(f, lags)
    if f.is_affine:
        return Proposal(DecoupledFunction.affine(f.A, f(np.zeros(len(lags)))), lags)
    seen = task.trace(records).seen
    points = seen.regressors(seen.sample(_TENSOR_POINTS))
    return Proposal(decouple(f, points=points, tolerance=_DECOUPLED, restarts=2).function, lags)


@dataclass(frozen=True, eq=False)
class Path:
    """Steps that `judge` finds to be within `limit` times the given model's error."""

    judge: Judge
    limit: float

    def reduce(self, draft: Draft) -> list[Draft]:
        """`draft` with ever fewer branches and hidden states, for each share of the tolerance."""

        def fewer_branches(own: Draft, limit: float) -> Iterator[Proposal]:
            return chain(propose_fewer_branches(own, FULL), propose_lower_rank(own))

        drafts = []
        for share in _SHARES:
            moves: list[Move] = [fewer_branches, lambda own, _: propose_fewer_states(own)]
            draft = self._within(share)._cycle(draft, moves, FULL)
            drafts.append(draft)
        return list(dict.fromkeys(drafts))

    def thin(self, draft: Draft) -> None:
        """Put `draft` in physical coordinates, and give it simple shapes and few weights."""

        def simpler_shapes(own: Draft, limit: float) -> Iterator[Proposal]:
            return propose_simpler_shapes(own)

        if self.judge.is_spent:
            return
        draft = self._within(_SHARES[0])._repeat(draft, simpler_shapes, FULL)
        modal = self.judge.train(self._in_physical_coordinates(draft), SPARSE)
        if modal is None:
            return
        moves: list[Move] = [
            simpler_shapes,
            propose_own_slopes,
            propose_fewer_weights,
            lambda own, _: propose_fewer_branches(own, SPARSE),
        ]
        for share in _SHARES:
            modal = self._within(share)._cycle(modal, moves, SPARSE)

    def change_family(self, draft: Draft) -> None:
        """Follow the path of the first fit within the limit that has lags for states, or the reverse."""
        if self.judge.is_spent:
            return
        for trained in fit_other_family(draft.function, draft.lags, self.judge.records):
            self.judge.work += trained.work
            proposal = Proposal(trained.decoupled, trained.problem.segments.lags)
            other = self.judge.train(proposal, FULL)
            if DEBUG: print("family", other and (other.size, other.ratio, str(other.lags)))
            if other and other.ratio <= self.limit:
                self.thin(self.reduce(other)[-1])
                return

    def _within(self, share: float) -> Path:
        """This path with only a `share` of its tolerance."""
        return Path(self.judge, self.limit**share)

    def _in_physical_coordinates(self, draft: Draft) -> Proposal:
        f, lags = draft.function, draft.lags
        if lags.states:
            f, seen = put_origin_at_rest(f, self.judge.records, draft.seen)
        for i in range(len(f.branches)):
            f = move_out_tangent(f, i, lags)
        if lags.states:
            f = put_in_modes(f, lags, seen.regressors(seen.sample(2000)))
        return Proposal(f, lags)

    def _cycle(self, draft: Draft, moves: Sequence[Move], pattern: Pattern) -> Draft:
        """Repeat each of `moves` in turn, until none of them helps."""
        idle, turn = 0, 0
        while idle < len(moves):
            smaller = self._repeat(draft, moves[turn % len(moves)], pattern)
            idle = idle + 1 if smaller is draft else 1
            draft, turn = smaller, turn + 1
        return draft

    def _repeat(self, draft: Draft, move: Move, pattern: Pattern) -> Draft:
        """Take the first proposal of `move` that is good, for as long as there is one."""
        while not self.judge.is_spent:
            for proposal in move(draft, self.limit):
                trial = self.judge.train(proposal, pattern)
                if DEBUG: print(f"  {getattr(move,'__name__','')[:24]:24} {self.judge.work:5.1f} {__import__('time').process_time():5.1f}", trial and (trial.size, round(trial.ratio,3), round(trial.trained.error/self.judge.training_error,3), len(trial.function.branches), trial.lags.states, len(trial.trained.history)))
                if trial and trial.ratio <= self.limit and trial.untidiness < draft.untidiness:
                    draft = trial
                    break
            else:
                break
        return draft
DEBUG = bool(__import__("os").environ.get("DBG"))
