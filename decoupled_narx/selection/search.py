"""The search: successive halving among candidates, then among the neighbours of the best.

Each initial candidate opens a line of descent. A round tries the neighbours of the best lines, and
a line ends when none of them beats its head. Half as many lines go on after each round.
"""

import math
from collections.abc import Sequence

from decoupled_narx.optimize.halving import successive_halving
from decoupled_narx.selection.contest import STEPS, Contender, Contest, Entry, best_of
from decoupled_narx.selection.families import propose_initial, propose_linear
from decoupled_narx.selection.neighbours import propose_larger, propose_smaller
from decoupled_narx.selection.space import Space

_LINES = 2  # that go on in the first round
_PROGRESS = 0.01  # the least margin over a line's head that counts
_BEHIND = 1.5  # a line with this many times the least error will not catch up


def search(contest: Contest, space: Space) -> None:
    """Search `space`; the `contest` keeps what is found."""
    linear = _race(contest, propose_linear(space, contest.plan), always=True)
    initial = propose_initial(space, contest.plan, linear)
    heads = _race(contest, initial, always=bool(space.branches or space.start)) or linear
    width = _LINES
    while space.is_open and heads and contest.spent < 1:
        heads.sort(key=_error)
        successors = [_improve(contest, space, head) for head in heads[:width]]
        least = min(map(_error, contest.contenders))
        waiting = [head for head in heads[width:] if head.error < _BEHIND * least]
        heads, width = [head for head in successors if head] + waiting, math.ceil(width / 2)


def _improve(contest: Contest, space: Space, head: Contender) -> Contender | None:
    """The best neighbour of `head`, if one beats it.

    The move that led to `head` is tried first, then the larger structures, and last the smaller.
    """
    larger, smaller = propose_larger(head, space), propose_smaller(head, space)
    again = [entry for entry in larger + smaller if entry.move == head.entry.move]
    larger, smaller = ([entry for entry in own if entry not in again] for own in (larger, smaller))
    tried: list[Contender] = []
    for entries in again, larger, smaller:
        if not math.isfinite(head.error) or contest.spent >= 1:
            break
        tried += _race(contest, entries)
        best = best_of([head, *tried])
        if best.score.margin(head.score) > _PROGRESS:
            return best
    return None


def _race(contest: Contest, entries: Sequence[Entry], *, always: bool = False) -> list[Contender]:
    """Each of `entries` as far as it got, the best first. `always` tries one even if none fits."""
    affordable = [entry for entry in entries if contest.affords(entry.structure)]
    if always and entries and not affordable:
        affordable = [min(entries, key=lambda entry: entry.structure.n_parameters)]
    if not affordable:
        return []
    started = contest.enter(affordable)
    leaders = successive_halving(started, contest.advance, _error, 2 * STEPS, factor=3, rounds=1)
    continued = {leader.entry.parent for leader in leaders} | set(leaders)
    return sorted([*leaders, *(c for c in started if c not in continued)], key=_error)


def _error(contender: Contender) -> float:
    return contender.error
