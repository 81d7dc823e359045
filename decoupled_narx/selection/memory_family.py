"""The candidates with memory elements, and the changes to those."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from decoupled_narx.data.lags import Lags
from decoupled_narx.data.memory import Element
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.selection.memory_bank import FEW_STOPS, MANY_STOPS, Bank
from decoupled_narx.selection.plan import Plan
from decoupled_narx.selection.space import Move, Space


def propose_sums(space: Space, plan: Plan) -> Iterator[Structure]:
    """Classical Bouc-Wen and a sum of stops, also with viscosity, on each input and on all."""
    static, viscous = space.lags(0, 0), space.lags(0, 1)
    groups = [(bank,) for bank in plan.banks] + [plan.banks]
    for banks in groups:
        stops = _stops(banks, MANY_STOPS)
        for base, elements in (static, _shapes(banks)), (static, stops), (viscous, stops):
            lags = _with_elements(base, elements)
            yield Structure(lags, space.objectives[0], is_passive=can_be_passive(lags))


def add_stops(dynamic: Structure, plan: Plan) -> Structure:
    """The `dynamic` model with stops beside its lags or states."""
    return replace(dynamic, lags=_with_elements(dynamic.lags, _stops(plan.banks, FEW_STOPS)))


def propose_shapes(space: Space, plan: Plan, linear: list[Structure]) -> Iterator[Structure]:
    """The elements on which to try branches, with the lags of the best `linear` model.

    Viscosity is left out of most, since it may only stand in for what branches do better.
    """
    best = replace(linear[0], is_passive=False)
    base = space.lags(0, 0) if linear[0].is_passive else best.lags
    banks = _banks_in(best, plan)
    shapes, stops, peaks = _shapes(banks), _stops(banks, FEW_STOPS), _peaks(banks)
    for elements in shapes + stops, shapes + peaks, shapes, shapes + stops + peaks:
        # Peaks add much freedom, so the prior of symmetry comes with them.
        is_symmetric = peaks[0] in elements and base.longest == 0
        yield replace(best, lags=_with_elements(base, elements), is_symmetric=is_symmetric)
    yield replace(best, lags=_with_elements(best.lags, stops))


def propose_moves(now: Structure, space: Space, plan: Plan) -> Iterator[Move]:
    """Symmetry, each kind of element in or out, and lags for viscosity and creep."""
    banks, present = _banks_in(now, plan), now.lags.elements
    if not banks:
        return
    if now.branches:
        if not now.lags.states:
            yield "symmetry", replace(now, is_symmetric=not now.is_symmetric)
        kinds = {
            "peaks": _peaks(banks),
            "stops": _stops(banks, FEW_STOPS),
            "Bouc-Wen elements": _shapes(banks),
            "path length": [bank.path_length for bank in banks],
        }
        for name, kind in kinds.items():
            others = [element for element in present if type(element) is not type(kind[0])]
            elements = others if len(others) < len(present) else [*present, *kind]
            if elements:
                yield name, replace(now, lags=_with_elements(now.lags, elements))
    if not now.lags.is_computed.any():
        lags = space.admit(replace(now.lags, outputs=((1,),) * space.n_outputs))
        yield "creep", replace(now, lags=lags, is_passive=now.is_passive and lags == now.lags)


def can_be_passive(lags: Lags) -> bool:
    """Whether weights of one sign prove dissipation: no feedback, and no past but the last step."""
    is_undelayed = not lags.delay[lags.is_memory].any()
    return is_undelayed and lags.longest <= 1 and not lags.is_computed.any()


def _with_elements(lags: Lags, elements: Sequence[Element]) -> Lags:
    """`lags` with these `elements`, each of which waits out the dead time of its input."""
    memory = tuple((min(lags.inputs[element.input], default=0),) for element in elements)
    return replace(lags, elements=tuple(elements), memory=memory)


def _banks_in(structure: Structure, plan: Plan) -> list[Bank]:
    drivers = {element.input for element in structure.lags.elements}
    return [bank for bank in plan.banks if bank.shape.input in drivers]


def _shapes(banks: Sequence[Bank]) -> list[Element]:
    return [bank.shape for bank in banks]


def _stops(banks: Sequence[Bank], count: int) -> list[Element]:
    return [stop for bank in banks for stop in bank.stops(count)]


def _peaks(banks: Sequence[Bank]) -> list[Element]:
    return [peak for bank in banks for peak in bank.peaks]
