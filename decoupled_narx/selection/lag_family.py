"""The candidates whose memory is in lagged outputs and inputs, and the changes to any lags."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from decoupled_narx.data.lags import ChannelLags
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.selection.plan import Plan
from decoupled_narx.selection.space import Move, Space

_ORDERS = 2, 4, 8, 16
_ARX_ORDERS = 1, 3, 6, 12, 24
_NONLINEAR_ORDERS = 2, 4

Change = Callable[[tuple[int, ...]], tuple[int, ...]]


def propose_linear(space: Space, plan: Plan) -> Iterator[list[Structure]]:
    """Series of doubling orders, with and without dead times; and of integrators, if any may be."""
    first = space.objectives[0]
    for dead_times in plan.dead_times, ():
        yield [Structure(space.lags(order, order, dead_times), first) for order in _ORDERS]
    for order in _ARX_ORDERS:  # least squares is quick, so these go on whatever they gain
        yield [Structure(space.lags(order, order), space.objectives[-1])]
    if plan.slow_outputs and space.outputs is None:
        shapes = [space.lags(order, order, plan.dead_times) for order in (2, 3)]
        yield [Structure(lags, first, integrators=plan.slow_outputs) for lags in shapes]


def propose_shapes(space: Space, plan: Plan, linear: list[Structure]) -> Iterator[Structure]:
    """The lags on which to try branches: low orders, and those of the best `linear` model."""
    best = replace(linear[0], objective=space.objectives[0])
    for order in _NONLINEAR_ORDERS:
        own = math.ceil(order / space.n_outputs)  # several outputs share the system's state
        yield Structure(
            space.lags(own, own, plan.dead_times), best.objective, integrators=best.integrators
        )
    yield best


def propose_moves(now: Structure, space: Space) -> Iterator[Move]:
    """Longer, shorter and shifted lags."""

    def longer(lags: tuple[int, ...]) -> tuple[int, ...]:
        return lags and space.span(lags[0], len(lags) + 1 + len(lags) // 3)

    def doubled(lags: tuple[int, ...]) -> tuple[int, ...]:
        return lags and space.span(lags[0], 2 * len(lags))

    def change(outputs: Change | None = None, inputs: Change | None = None) -> Structure:
        outputs_now, inputs_now = _each(outputs, now.lags.outputs), _each(inputs, now.lags.inputs)
        return replace(
            now, lags=space.admit(replace(now.lags, outputs=outputs_now, inputs=inputs_now))
        )

    yield "more input lags", change(inputs=doubled)
    yield "more lags", change(longer, longer)
    yield "fewer input lags", change(inputs=_shorter)
    yield "fewer output lags", change(outputs=_shorter)
    yield "later inputs", change(inputs=_later)
    yield "earlier inputs", change(inputs=_earlier)
    if sum(map(bool, now.lags.inputs)) > 1:
        for channel in range(space.n_inputs):
            inputs = tuple(() if i == channel else own for i, own in enumerate(now.lags.inputs))
            lags = space.admit(replace(now.lags, inputs=inputs))
            yield f"without input {channel}", replace(now, lags=lags)


def _each(change: Change | None, channels: ChannelLags) -> ChannelLags:
    return tuple(map(change, channels)) if change else channels


def _shorter(lags: tuple[int, ...]) -> tuple[int, ...]:
    return lags[: max(len(lags) - 1 - len(lags) // 5, 1)]


def _later(lags: tuple[int, ...]) -> tuple[int, ...]:
    return lags[1:] if len(lags) > 1 else lags


def _earlier(lags: tuple[int, ...]) -> tuple[int, ...]:
    return (lags[0] - 1, *lags) if lags and lags[0] > 0 else lags
