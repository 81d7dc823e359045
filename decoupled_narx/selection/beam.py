"""Which candidates to try next: a beam search.

Each initial candidate opens a path that improves by warm-started moves. As the budget runs out,
the beam of paths narrows. The search ends early if no move helps any of the best, or if it has long
gained next to nothing.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from decoupled_narx.selection.candidate import Candidate, Proposal
from decoupled_narx.selection.evaluator import Evaluator
from decoupled_narx.selection.initial import is_hopeless, propose_nonlinear, try_linear_models
from decoupled_narx.selection.moves import propose_moves
from decoupled_narx.selection.space import Space

_INITIAL_SHARE = 0.35  # of the budget, linear models included
_WIDTHS = 6, 4, 3, 2, 2, 1, 1, 1  # how many paths race in each part of the rest
_PATIENCE = 12  # initial candidates in a row that gain nothing
_STALL = 0.3, 0.01  # a share of the budget, and the fall in criterion that is not worth it
_BEHIND = 1.2  # the gap in criterion from which a path will not catch up
_CHEAP = 1.5  # seconds of work
_GAIN = 0.003  # the least fall in criterion that counts as progress
_HARM = 0.3  # a rise in criterion that counts against a kind of move
_EXPECTED_GAIN = 0.03  # the gain that is expected of a move not yet tried


def explore(evaluator: Evaluator, space: Space) -> None:
    """Search `space`; the `evaluator` keeps what is found."""
    linear = try_linear_models(evaluator, space)
    initial_candidates = (
        linear[:3] if space.branches == 0 else _start_nonlinear(evaluator, space, linear)
    )
    if space.is_open:
        if space.branches is None:
            initial_candidates = [*initial_candidates, linear[0]]
        _search_beam(evaluator, space, initial_candidates)
    elif space.branches:
        _confirm(evaluator, space, initial_candidates)


def _start_nonlinear(
    evaluator: Evaluator, space: Space, linear: list[Candidate]
) -> list[Candidate]:
    """Try small nonlinear models, two at a time, while they gain and their share lasts."""
    proposals, started = list(propose_nonlinear(space, linear)), list[Candidate]()
    least = min(proposals, key=lambda proposal: proposal.structure.n_parameters)
    errors = space.n_outputs * evaluator.rows(least.structure.lags)
    proposals = [proposal for proposal in proposals if evaluator.affords(proposal)]
    if not proposals and (space.branches or least.structure.n_parameters < errors / 2):
        proposals = [least]
    while proposals and (not started or evaluator.spent < _INITIAL_SHARE):
        started += evaluator.run(proposals[:2])
        proposals = [proposal for proposal in proposals[2:] if not is_hopeless(proposal, started)]
        if _best(started) > _best(started[:-_PATIENCE]) - _EXPECTED_GAIN:
            break
    return started


def _confirm(evaluator: Evaluator, space: Space, started: list[Candidate]) -> None:
    """While starts are cheap and the best stands alone, it may be a local minimum: start again."""
    while evaluator.work < _CHEAP * evaluator.data.effort:
        best = min(started, key=lambda candidate: candidate.criterion)
        if sum(candidate.criterion <= best.criterion + _EXPECTED_GAIN for candidate in started) > 1:
            break
        started = started + evaluator.run(
            [Proposal(best.structure, init=space.init or "greedy")] * 2
        )


@dataclass
class _Path:
    """The best of a line of candidates, the moves left to try on it, and how each has paid."""

    head: Candidate
    untried: list[Proposal]
    gains: dict[str, float] = field(default_factory=dict)

    def proposals(self, count: int, evaluator: Evaluator, harmful: set[str]) -> list[Proposal]:
        ranked = sorted(self.untried, key=lambda move: -self.gains.get(move.move, _EXPECTED_GAIN))
        ranked = [p for p in ranked if p.move not in harmful and evaluator.affords(p)]
        self.untried = ranked[count:]
        return ranked[:count]

    def learn(self, children: list[Candidate], space: Space) -> None:
        for child in children:
            move = child.proposal.move
            gain = max(self.head.criterion - child.criterion, -_EXPECTED_GAIN)
            self.gains[move] = (gain + min(self.gains.get(move, 0), _EXPECTED_GAIN)) / 2
        best = min(children, key=lambda child: child.criterion, default=self.head)
        if best.criterion < self.head.criterion - _GAIN:
            self.head, self.untried = best, propose_moves(best, space)


def _search_beam(evaluator: Evaluator, space: Space, initial_candidates: list[Candidate]) -> None:
    beam = [_Path(c, propose_moves(c, space)) for c in initial_candidates if math.isfinite(c.error)]
    begun = gained = evaluator.spent
    mark = _best(initial_candidates)
    while (spent := evaluator.spent) < min(1, gained + _STALL[0]):
        width = _WIDTHS[int(len(_WIDTHS) * (spent - begun) / (1 - begun))]
        beam.sort(key=lambda path: path.head.criterion)
        beam[2:] = [rest for rest in beam[2:] if rest.head.criterion < mark + _BEHIND]
        racing = [path for path in beam[: max(width, 3)] if path.untried][:width]
        if not racing:
            break
        harmful = _harmful(evaluator.candidates)
        batches = [
            path.proposals(2 if len(racing) < 4 else 1, evaluator, harmful) for path in racing
        ]
        children = evaluator.run([proposal for batch in batches for proposal in batch])
        for path, batch in zip(racing, batches, strict=True):
            path.learn([child for child in children if child.proposal in batch], space)
        if _best(children) < mark - _STALL[1]:
            mark, gained = _best(children), evaluator.spent


def _best(candidates: list[Candidate]) -> float:
    return min((candidate.criterion for candidate in candidates), default=math.inf)


def _harmful(candidates: list[Candidate]) -> set[str]:
    """The moves that have been tried several times, and did much harm each time."""
    losses = defaultdict(list)
    for child in candidates:
        if parent := child.proposal.parent:
            losses[child.proposal.move].append(child.criterion - parent.criterion)
    return {move for move, own in losses.items() if len(own) >= 3 and min(own) > _HARM}
