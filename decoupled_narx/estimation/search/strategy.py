"""Which candidates to try next.

Each seed founds a lineage that improves by warm-started moves. As the budget runs out, fewer
lineages go on. The search ends early if no move helps any of the best, or if it has long
gained next to nothing.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from decoupled_narx.estimation.search.bench import Bench
from decoupled_narx.estimation.search.candidate import Candidate, Proposal
from decoupled_narx.estimation.search.moves import moves
from decoupled_narx.estimation.search.seeds import is_hopeless, linear_models, nonlinear_seeds
from decoupled_narx.estimation.search.space import Space

_SEED_SHARE = 0.35  # of the budget, linear models included
_WIDTHS = 6, 4, 3, 2, 2, 1, 1, 1  # how many lineages race in each part of the rest
_PATIENCE = 12  # seeds in a row that gain nothing
_STALL = 0.3, 0.01  # a share of the budget, and the fall in merit that is not worth it
_BEHIND = 1.2  # the gap in merit from which a lineage will not catch up
_CHEAP = 1.5  # seconds of work
_GAIN = 0.003  # the least fall in merit that counts as progress
_HARM = 0.3  # a rise in merit that counts against a kind of move
_HOPE = 0.03  # the gain that is expected of a move not yet tried


def explore(bench: Bench, space: Space) -> None:
    """Search `space`; the `bench` keeps what is found."""
    linear = linear_models(bench, space)
    founders = linear[:3] if space.branches == 0 else _started(bench, space, linear)
    if space.is_open:
        _race(bench, space, founders + linear[: space.branches is None])
    elif space.branches:
        _confirm(bench, space, founders)


def _started(bench: Bench, space: Space, linear: list[Candidate]) -> list[Candidate]:
    seeds, started = list(nonlinear_seeds(space, linear)), list[Candidate]()
    least = min(seeds, key=lambda seed: seed.structure.n_parameters)
    errors = space.n_outputs * bench.rows(least.structure.lags)
    possible = space.branches or least.structure.n_parameters < errors / 2
    seeds = [seed for seed in seeds if bench.affords(seed)] or [least] * bool(possible)
    while seeds and (not started or bench.spent < _SEED_SHARE):
        started += bench.run(seeds[:2])
        seeds = [seed for seed in seeds[2:] if not is_hopeless(seed, started)]
        if _best(started) > _best(started[:-_PATIENCE]) - _HOPE:
            break
    return started


def _confirm(bench: Bench, space: Space, started: list[Candidate]) -> None:
    """While starts are cheap and the best stands alone, it may be a local minimum: start again."""
    while bench.work < _CHEAP * bench.data.effort:
        best = min(started, key=lambda candidate: candidate.merit)
        if sum(candidate.merit <= best.merit + _HOPE for candidate in started) > 1:
            break
        started = started + bench.run([Proposal(best.structure, init=space.init or "greedy")] * 2)


@dataclass
class _Lineage:
    """The best of a line of candidates, the moves left to try on it, and how each has paid."""

    head: Candidate
    untried: list[Proposal]
    promise: dict[str, float] = field(default_factory=dict)

    def proposals(self, count: int, bench: Bench, harmful: set[str]) -> list[Proposal]:
        ranked = sorted(self.untried, key=lambda move: -self.promise.get(move.move, _HOPE))
        ranked = [p for p in ranked if p.move not in harmful and bench.affords(p)]
        self.untried = ranked[count:]
        return ranked[:count]

    def learn(self, children: list[Candidate], space: Space) -> None:
        for child in children:
            move = child.proposal.move
            gain = max(self.head.merit - child.merit, -_HOPE)
            self.promise[move] = (gain + min(self.promise.get(move, 0), _HOPE)) / 2
        best = min(children, key=lambda child: child.merit, default=self.head)
        if best.merit < self.head.merit - _GAIN:
            self.head, self.untried = best, moves(best, space)


def _race(bench: Bench, space: Space, founders: list[Candidate]) -> None:
    lineages = [_Lineage(c, moves(c, space)) for c in founders if math.isfinite(c.error)]
    begun = gained = bench.spent
    mark = _best(founders)
    while (spent := bench.spent) < min(1, gained + _STALL[0]):
        width = _WIDTHS[int(len(_WIDTHS) * (spent - begun) / (1 - begun))]
        lineages.sort(key=lambda lineage: lineage.head.merit)
        lineages[2:] = [rest for rest in lineages[2:] if rest.head.merit < mark + _BEHIND]
        racing = [lineage for lineage in lineages[: max(width, 3)] if lineage.untried][:width]
        if not racing:
            break
        harmful = _harmful(bench.candidates)
        batches = [
            lineage.proposals(2 if len(racing) < 4 else 1, bench, harmful) for lineage in racing
        ]
        children = bench.run([proposal for batch in batches for proposal in batch])
        for lineage, batch in zip(racing, batches, strict=True):
            lineage.learn([child for child in children if child.proposal in batch], space)
        if _best(children) < mark - _STALL[1]:
            mark, gained = _best(children), bench.spent


def _best(candidates: list[Candidate]) -> float:
    return min((candidate.merit for candidate in candidates), default=math.inf)


def _harmful(candidates: list[Candidate]) -> set[str]:
    """The moves that have been tried several times, and did much harm each time."""
    losses = defaultdict(list)
    for child in candidates:
        if parent := child.proposal.parent:
            losses[child.proposal.move].append(child.merit - parent.merit)
    return {move for move, own in losses.items() if len(own) >= 3 and min(own) > _HARM}
