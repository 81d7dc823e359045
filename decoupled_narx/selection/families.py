"""The candidates with which a search begins. Each family of models supplies its own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from decoupled_narx.fitting.structure import Structure
from decoupled_narx.functions.basis import Basis
from decoupled_narx.selection.contest import Contender, Entry
from decoupled_narx.selection.delays import estimate_dead_times
from decoupled_narx.selection.plan import Plan
from decoupled_narx.selection.space import Space

_RANKS = 1, 2, 3, 4, 6, 8  # at which a given coupled model is decoupled


def propose_linear(space: Space, plan: Plan) -> list[Entry]:
    """The linear models, which are the baseline and tell the dead times."""
    if space.start:
        return []
    delays = estimate_dead_times(plan.records) if space.inputs is None else ()
    shapes = [space.lags(0, order, own) for own in ((), delays) for order in (0, 1)]
    structures = (Structure(lags, space.objectives[0]) for lags in shapes)
    return [Entry(structure) for structure in dict.fromkeys(structures)]


def propose_initial(space: Space, plan: Plan, linear: Sequence[Contender]) -> list[Entry]:
    """The first nonlinear models, given the `linear` ones with the best first."""
    if space.start:
        return list(_from_given_model(space))
    if space.branches == 0:
        return []
    structures = [
        replace(linear[0].structure, branches=space.branches or branches, basis=basis)
        for basis, branches in _first_bases(space)
    ]
    return [Entry(structure, init=space.init or "greedy") for structure in structures]


def _from_given_model(space: Space) -> Iterator[Entry]:
    assert space.start is not None
    structure = space.start.structure
    basis = structure.basis if structure.basis in space.bases else _first_bases(space)[0][0]
    ranks = _RANKS if space.branches is None else (space.branches,)
    for branches in ranks:
        target = Structure(
            space.lags(0, 0), space.objectives[0], branches, basis, structure.integrators
        )
        yield Entry(target, given=space.start, init=space.init or "greedy")
    if space.start.function.kind == "coupled" and space.branches != 0:
        # A fitted polynomial need not have a low rank, so a start from the data alone competes.
        yield Entry(replace(target, branches=space.branches or 2))


def _first_bases(space: Space) -> list[tuple[Basis, int]]:
    """A modest member of each allowed family, with the number of branches to begin with."""
    wanted = [(Basis("spline", knots=7), 2), (Basis("polynomial", 3), 3), (Basis("tanh"), 4)]
    found = []
    for basis, branches in wanted:
        if family := space.family(basis.family):
            found.append((basis if basis in family else family[0], branches))
    return found
