"""Proposals with fewer weights: in filters, in the linear part, in W and in polynomials."""

from collections.abc import Iterator

import numpy as np

from decoupled_narx.base.arrays import Indices
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.model.pattern import Pattern
from decoupled_narx.simplification.branches import without_idle_branches
from decoupled_narx.simplification.draft import Draft, Proposal
from decoupled_narx.simplification.judge import EXACT
from decoupled_narx.simplification.surgeon import Quadratic, Surgeon

_SHARE = 0.5  # of what the squared error may still rise, which one batch may take
_DOUBT = 2  # a single removal is tried if it costs less than so many times that
_SINGLES = 3


def propose_fewer_weights(draft: Draft, limit: float) -> Iterator[Proposal]:
    """The cheapest removals that `limit` has room for, then ever fewer, then single ones.

    Filters are taken in lags or in differences, whichever lets more weights go.
    """
    room = draft.trained.problem.segments.count * max(draft.trained.error, EXACT) ** 2
    room *= (limit / draft.ratio) ** 2 - 1
    surgeons = [Surgeon.of(draft, Pattern())]
    if len(set(draft.lags.channel)) < len(draft.lags):
        surgeons.append(Surgeon.of(draft, Pattern(differences=True)))
    plans = [(surgeon, *_plan(surgeon, _SHARE * room)) for surgeon in surgeons]
    plans.sort(key=lambda plan: (-len(plan[1]), plan[2]))
    surgeon, batch, _ = plans[0]
    while len(batch) > 1:
        yield draft.propose(without_idle_branches(surgeon.remove(batch, _slopes(surgeon))))
        batch = batch[: len(batch) // 2]
    singles = [
        (cost, place, own)
        for own in surgeons
        for costs in [_holding_slopes(own).costs]
        for place in _removable(own).tolist()
        if (cost := costs[place]) < _DOUBT * room
    ]
    costs_tried: list[float] = []
    for cost, place, own in sorted(singles, key=lambda single: single[0]):
        if len(costs_tried) < _SINGLES and not np.isclose(cost, costs_tried, rtol=1e-3).any():
            costs_tried.append(cost)
            yield draft.propose(without_idle_branches(own.remove([place], _slopes(own))))


def propose_own_slopes(draft: Draft) -> Iterator[Proposal]:
    """Each branch with the line that takes the most weights out of the linear part.

    A line k v can move from A into the branch without changing the map. Where A is k w vᵀ on the
    branch's own regressors, that saves all those weights for one slope.
    """
    f, spread = draft.function, draft.points.std(axis=0)
    for i, g in enumerate(f.branches):
        outer = np.outer(f.W[:, i], f.V[:, i])
        if g.family == "tanh" or np.count_nonzero(outer * f.A) < 2:
            continue
        weights = spread / draft.trained.parameters.scale[:, None]
        unit, present = (outer * weights)[outer != 0], (f.A * weights)[outer != 0]
        slope = present @ unit / (unit @ unit)
        if np.linalg.norm(present - slope * unit) < 0.2 * np.linalg.norm(present):
            branches = [*f.branches[:i], g.plus_line(0, slope), *f.branches[i + 1 :]]
            A = np.where(outer != 0, 0, f.A)
            yield draft.propose(DecoupledFunction(f.V, f.W, branches, A, f.c))


def _plan(surgeon: Surgeon, room: float) -> tuple[list[int], float]:
    """The places of the cheapest removals, one after another, within `room`; and their cost."""
    quadratic, left, batch = _holding_slopes(surgeon), _removable(surgeon).tolist(), []
    while left:
        costs = quadratic.costs[left]
        if quadratic.cost + costs.min() > room:
            break
        batch.append(left.pop(int(costs.argmin())))
        quadratic = quadratic.remove(batch[-1:])
    return batch, quadratic.cost


def _slopes(surgeon: Surgeon) -> list[int]:
    """The places of the splines' slopes, which could stand in for a weight and leave A unstable."""
    return [
        int(surgeon.places("shape", i)[np.count_nonzero(g.tangent) - 1])
        for i, g in enumerate(surgeon.draft.function.branches)
        if len(g.pieces) > 1 and g.tangent[1]
    ]


def _holding_slopes(surgeon: Surgeon) -> Quadratic:
    return surgeon.quadratic.remove([], _slopes(surgeon))


def _removable(surgeon: Surgeon) -> Indices:
    return np.flatnonzero(np.concatenate([own.is_removable for own in surgeon.parameters.blocks]))
