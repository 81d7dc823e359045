"""The search: successive halving among lines of descent.

Models without branches come first, and tell each family's order. Each model with branches then
opens a line, which climbs from neighbour to better neighbour. After each round, half as many lines
go on.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from decoupled_narx.selection.contest import Contender, Contest, Entry, rank
from decoupled_narx.selection.families import propose_branches, propose_mixed, propose_plain
from decoupled_narx.selection.neighbours import propose_neighbours
from decoupled_narx.selection.space import Space

_OPENING = 0.55  # of the budget, for the candidates that start from the data alone
_WIDTHS = 4, 2, 1  # how many lines climb in each round
_BEHIND = 1.6  # a line with this many times the risk of the best will not catch up
_HOPE = 0.04  # what a kind of move is expected to gain, before it has been tried
_PROGRESS = 0.01  # the least margin over a line's head that counts


def search(contest: Contest, space: Space) -> None:
    """Search `space`; the `contest` keeps what is found."""
    plain = _try_series(contest, propose_plain(space, contest.plan))
    plain = rank(plain + _try_series(contest, propose_mixed(contest.plan, plain)))
    heads = _open_lines(contest, propose_branches(space, contest.plan, plain), space.needs_branches)
    if not space.is_open:  # the refit goes on from the best start
        return
    heads += [contender for contender in plain if space.allows(contender.structure)][:1]
    lines = [_Line(head) for head in heads if math.isfinite(head.error)]
    for round_, width in enumerate(_WIDTHS):
        until = contest.spent + (1 - contest.spent) / (len(_WIDTHS) - round_)
        while lines and contest.spent < until:
            leaders = rank([line.head for line in lines])
            lines.sort(key=lambda line: leaders.index(line.head))
            within_reach = _BEHIND * leaders[0].score.risk
            racing = [line for line in lines[:width] if line.head.score.risk <= within_reach]
            if not _climb(contest, space, racing):
                break


def _try_series(contest: Contest, series: Sequence[Sequence[Entry]]) -> list[Contender]:
    """Try each of the `series` of growing entries for as long as it gains; the best come first.

    The very first entry is tried whatever it costs, so that there is a model.
    """
    tried: list[Contender] = []
    going: list[tuple[Contender | None, Sequence[Entry]]] = [(None, own) for own in series if own]
    while going:
        affordable = [(last, own) for last, own in going if contest.affords(own[0].structure)]
        going = affordable or going[: not tried]
        new = contest.enter([own[0] for _, own in going])
        tried += new
        going = [
            (latest, own[1:])
            for latest, (last, own) in zip(new, going, strict=True)
            if len(own) > 1 and (last is None or latest.error < (1 - _PROGRESS) * last.error)
        ]
        if contest.spent > _OPENING:
            break
    return rank(tried)


def _open_lines(contest: Contest, entries: Sequence[Entry], at_least_one: bool) -> list[Contender]:
    """Try the first of `entries`, for as long as the opening's share of the budget lasts."""
    affordable = [entry for entry in entries if contest.affords(entry.structure)]
    if at_least_one and entries and not affordable:
        affordable = [min(entries, key=lambda entry: entry.structure.n_parameters)]
    heads: list[Contender] = []
    while affordable:
        share = 1 if len(heads) < _WIDTHS[0] else _OPENING
        if heads and contest.spent >= share:
            break
        heads += contest.enter(affordable[:2])
        affordable = [e for e in affordable[2:] if not _is_behind(e.structure.family, heads)]
    return heads


def _is_behind(family: str, heads: Sequence[Contender]) -> bool:
    """Whether all k `heads` of this family have over 1 + 1.5 / k times the least error."""
    errors = [head.error for head in heads if head.structure.family == family]
    return bool(errors) and min(errors) > (1 + 1.5 / len(errors)) * min(h.error for h in heads)


@dataclass
class _Line:
    """The best of a line of candidates, the moves `tried` on it, and what each kind last gained."""

    head: Contender
    tried: set[str] = field(default_factory=set)
    gains: dict[str, float] = field(default_factory=dict)

    def propose(self, contest: Contest, space: Space, count: int) -> list[Entry]:
        """Up to `count` untried neighbours, by what each kind of move last gained."""
        entries = propose_neighbours(self.head, space, contest.plan)
        entries = [e for e in entries if e.move not in self.tried and contest.affords(e.structure)]
        entries = sorted(entries, key=lambda entry: -self.gains.get(entry.move, _HOPE))[:count]
        self.tried.update(entry.move for entry in entries)
        return entries

    def learn(self, children: Sequence[Contender]) -> None:
        """Move on to the best of the head's `children`, if it beats the head."""
        margins = {child: child.score.margin(self.head.score) for child in children}
        self.gains.update({child.entry.move: margin for child, margin in margins.items()})
        if margins and max(margins.values()) > _PROGRESS:
            self.head, self.tried = max(margins, key=margins.__getitem__), set()


def _climb(contest: Contest, space: Space, lines: Sequence[_Line]) -> bool:
    """Try a neighbour or two of each line's head. False if none is left."""
    count = 2 if len(lines) == 1 else 1
    entries = [entry for line in lines for entry in line.propose(contest, space, count)]
    children = contest.enter(entries)
    for line in lines:
        line.learn([child for child in children if child.entry.parent is line.head])
    return bool(entries)
