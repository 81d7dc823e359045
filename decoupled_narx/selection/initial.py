"""The candidates that start from the data alone: linear models, then small nonlinear ones."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from decoupled_narx.base.choices import Init
from decoupled_narx.data.lags import Lags
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.selection.candidate import Candidate, Proposal
from decoupled_narx.selection.delays import estimate_dead_times
from decoupled_narx.selection.evaluator import Evaluator
from decoupled_narx.selection.space import Space

_ORDERS = (1, 2), (3, 4), (6, 8), (12, 16), (24,)
_LONG_INPUTS = (3, 40), (2, 12)
_SHAPES = (2, 2), (4, 4), _LONG_INPUTS[0], (3, 3), (1, 1), (6, 6), _LONG_INPUTS[1]
_LINEAR_SHARE = 0.12  # of the budget
_TENSOR_INIT: Init = "hessian-polynomial"


def try_linear_models(evaluator: Evaluator, space: Space) -> list[Candidate]:
    """Try linear models of rising order while that helps, and return them best first."""
    found: list[Candidate] = []

    def helps(lags: Sequence[Lags], integrators: tuple[int, ...] = ()) -> bool:
        losses = space.objectives[:1] if integrators else space.objectives
        structures = [Structure(k, loss, integrators=integrators) for k in lags for loss in losses]
        fresh = [Proposal(s) for s in dict.fromkeys(structures) if s not in tried]
        tried.update(structures)
        before = min((candidate.error for candidate in found), default=float("inf"))
        affordable = [proposal for proposal in fresh if evaluator.affords(proposal)]
        if not affordable and not found:
            affordable = fresh[:1]
        found.extend(evaluator.run(affordable))
        found.sort(key=lambda candidate: candidate.criterion)
        return found[0].error < 0.97 * before

    tried: set[Structure] = set()
    delays = estimate_dead_times(evaluator.data.records) if space.inputs is None else ()
    helps([space.lags(1, 1), space.lags(2, 2), space.lags(2, 2, delays)])
    delays = _delays(found[0].structure.lags)
    idle = 0
    for orders in _ORDERS:
        if idle < 3 and evaluator.spent < _LINEAR_SHARE:
            idle = 0 if helps([space.lags(k, k, delays) for k in orders]) else idle + 1
    helps([space.lags(*orders, delays) for orders in _LONG_INPUTS])
    if evaluator.data.slow and space.outputs is None:
        helps([space.lags(order, order, delays) for order in (2, 3)], evaluator.data.slow)
    return found


def propose_nonlinear(space: Space, linear: list[Candidate]) -> Iterator[Proposal]:
    """Small models on the best `linear` one's lags and on typical ones, the likeliest first."""
    first, last = space.objectives[0], space.objectives[-1]
    best = next((c for c in linear if c.structure.objective == first), linear[0]).structure
    # Several outputs share the system's state, so each needs fewer lags.
    orders = [(math.ceil(a / space.n_outputs), math.ceil(b / space.n_outputs)) for a, b in _SHAPES]
    shapes = [Structure(space.lags(*pair, _delays(best.lags)), first) for pair in orders]
    rival = next((c for c in linear if c.structure.integrators), None)
    shapes.insert(1, best)
    if rival and rival.error < min(3 * linear[0].error, 0.5):
        shapes.insert(2, rival.structure)

    families = [space.family(name) for name in ("spline", "tanh", "polynomial")]
    bases = [next((b for b in family if b.degree == 3), family[0]) for family in families if family]
    inits: list[Init] = [space.init] * 2 if space.init else ["greedy", _TENSOR_INIT]
    recipes = [(basis, inits[0], first) for basis in bases]
    recipes += [
        (bases[-1], inits[1], first),
        (bases[-1], inits[1], last),
        (bases[0], inits[0], last),
    ]
    pairs = product(enumerate(dict.fromkeys(shapes)), enumerate(recipes))
    for (_, shape), (_, (basis, init, loss)) in sorted(pairs, key=lambda p: p[0][0] + 2 * p[1][0]):
        usual = 2 * space.n_outputs if basis.family == "spline" else 2 * space.n_outputs + 1
        branches = space.branches or usual
        yield Proposal(replace(shape, branches=branches, basis=basis, objective=loss), init=init)


def is_hopeless(proposal: Proposal, started: Sequence[Candidate]) -> bool:
    """Whether the k `started` with these lags, or this loss, all err over 1 + 2/k of the best."""
    best, own = min((c.error for c in started), default=1), proposal.structure
    same_lags = [c.error for c in started if c.structure.lags == own.lags]
    same_loss = [c.error for c in started if c.structure.objective == own.objective]
    return any(e and min(e) > best * (1 + 2 / len(e)) for e in (same_lags, same_loss))


def _delays(lags: Lags) -> tuple[int, ...]:
    return tuple(own[0] if own else 0 for own in lags.inputs)
