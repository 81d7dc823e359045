"""The small changes by which a candidate may be improved."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest

from decoupled_narx.fitting.structure import Structure
from decoupled_narx.functions.basis import Basis
from decoupled_narx.selection import lag_family, memory_family, state_family
from decoupled_narx.selection.contest import Contender, Entry
from decoupled_narx.selection.plan import Plan
from decoupled_narx.selection.space import Move, Space

_CUBIC = Basis("polynomial", 3)
_MOST_REGULARIZATION = 16  # times the shrinkage that the evidence asks for


def propose_neighbours(head: Contender, space: Space, plan: Plan) -> list[Entry]:
    """The structures within `space` that differ from that of `head` in one respect each.

    The sources of moves take turns, and each has its most often useful ones first.
    """
    now = head.structure
    sources = (
        _change_map(now, space, plan),
        memory_family.propose_moves(now, space, plan),
        state_family.propose_moves(now, space),
        lag_family.propose_moves(now, space),
    )
    changes = ([move for move in own if move[1] != now] for own in sources)
    names: dict[Structure, str] = {}
    for turn in zip_longest(*changes):
        for name, structure in filter(None, turn):
            if not structure.is_passive or memory_family.can_be_passive(structure.lags):
                names.setdefault(structure, name)
    entries = [Entry(structure, head, move=name) for structure, name in names.items()]
    if not head.has_converged:
        entries.insert(2, Entry(now, head, move="more steps"))
    return entries


def _change_map(now: Structure, space: Space, plan: Plan) -> Iterator[Move]:
    """Other branches, shrinkage or loss."""
    family = space.family(now.basis.family)
    if now.branches:
        if space.branches is None:
            yield "more branches", replace(now, branches=now.branches + 1 + now.branches // 2)
        finer = [b for b in family + space.family("spline") if len(b) > len(now.basis)]
        if finer:
            yield "finer basis", replace(now, basis=finer[0])
        if space.branches is None and now.branches > 1:
            yield "fewer branches", replace(now, branches=now.branches - 1 - now.branches // 5)
        if _CUBIC in space.bases:
            yield "cubics", replace(now, basis=_CUBIC)
    if plan.holds_out and now.regularization < _MOST_REGULARIZATION and not now.is_passive:
        yield "more shrinkage", replace(now, regularization=4 * now.regularization)
    if now.lags.is_output.any():
        for objective in space.objectives:
            yield "other loss", replace(now, objective=objective)
    coarser = [basis for basis in family if len(basis) < len(now.basis)]
    if now.branches and coarser:
        yield "coarser basis", replace(now, basis=coarser[-1])
