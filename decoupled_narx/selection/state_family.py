"""The candidates whose memory is in hidden states, and the changes to their number."""

from collections.abc import Iterator
from dataclasses import replace

from decoupled_narx.fitting.structure import Structure
from decoupled_narx.selection.plan import Plan
from decoupled_narx.selection.space import Move, Space

_COUNTS = 2, 3, 4, 6, 10


def propose_linear(space: Space, plan: Plan) -> Iterator[list[Structure]]:
    """Series of linear state-space models, with ever more states or input lags."""
    objective = space.objectives[0]
    if space.states is None:
        yield [Structure(space.lags(0, 0, plan.dead_times, n), objective) for n in _COUNTS]
    else:
        for dead_times in (), plan.dead_times:
            yield [Structure(space.lags(0, order, dead_times), objective) for order in (0, 1)]


def propose_shapes(space: Space, linear: list[Structure]) -> Iterator[Structure]:
    """The states on which to try branches: those of the best `linear` model, few, and one more."""
    best = linear[0]
    yield best
    if space.states is None:
        for states in (3 if best.lags.states == 2 else 2), best.lags.states + 1:
            yield replace(best, lags=replace(best.lags, states=states))


def propose_moves(now: Structure, space: Space) -> Iterator[Move]:
    """One state more, or one fewer."""
    if space.states is not None or not now.lags.states:
        return
    yield "more states", replace(now, lags=replace(now.lags, states=now.lags.states + 1))
    if now.lags.states > 1:
        yield "fewer states", replace(now, lags=replace(now.lags, states=now.lags.states - 1))
