"""The candidates with which a search begins. Each family of models supplies its own."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from decoupled_narx.fitting.structure import Structure
from decoupled_narx.functions.basis import Basis
from decoupled_narx.selection import lag_family, memory_family, state_family
from decoupled_narx.selection.contest import Contender, Entry
from decoupled_narx.selection.plan import Plan
from decoupled_narx.selection.space import Space

_RANKS = 1, 2, 3, 4, 6, 8  # at which a given coupled model is decoupled


def propose_plain(space: Space, plan: Plan) -> list[list[Entry]]:
    """Series of growing models without branches: the baseline, which tells orders and delays."""
    series: list[list[Structure]] = []
    if space.start:
        return []
    if not space.states:
        series += lag_family.propose_linear(space, plan)
    if space.states != 0:
        series += state_family.propose_linear(space, plan)
    if plan.banks:
        series += [[structure] for structure in memory_family.propose_sums(space, plan)]
    return [_as_entries(own) for own in dict.fromkeys(map(tuple, series))]


def propose_mixed(plan: Plan, plain: Sequence[Contender]) -> list[list[Entry]]:
    """The best linear one of the `plain` models in rank, with memory elements added."""
    linear = [contender.structure for contender in plain if contender.structure.is_linear]
    if not plan.banks or not linear:
        return []
    return [[Entry(memory_family.add_stops(linear[0], plan))]]


def propose_branches(space: Space, plan: Plan, plain: Sequence[Contender]) -> list[Entry]:
    """The first models with branches, the likeliest first, given the `plain` ones in rank."""
    if space.start:
        return list(_from_given_model(space))
    if space.branches == 0:
        return []
    shapes = []
    for family in dict.fromkeys(contender.structure.family for contender in plain):
        members = [c.structure for c in plain if c.structure.family == family]
        if family in ("memory", "mixed"):
            shapes.append(memory_family.propose_shapes(space, plan, members))
        elif space.hysteresis:
            continue
        elif family == "states":
            shapes.append(state_family.propose_shapes(space, members))
        else:
            shapes.append(lag_family.propose_shapes(space, plan, members))
    # Each family's first shape in the first basis leads, and the rest follow diagonal by diagonal.
    placed = [
        (
            shape_place + basis_place,
            replace(shape, branches=space.branches or branches, basis=basis),
        )
        for own in shapes
        for shape_place, shape in enumerate(dict.fromkeys(own))
        for basis_place, (basis, branches) in enumerate(_first_bases(space, shape.family))
    ]
    structures = [structure for _, structure in sorted(placed, key=lambda pair: pair[0])]
    entries = [replace(entry, init=space.init or "greedy") for entry in _as_entries(structures)]
    return entries + _other_starts(entries[0], space)


def _other_starts(entry: Entry, space: Space) -> list[Entry]:
    """`entry` from the tensor start, under each other loss, and once more as it is."""
    entries = []
    if space.init is None and not entry.structure.lags.states:
        entries.append(replace(entry, init="hessian-polynomial"))
    if entry.structure.lags.is_output.any():
        others = [replace(entry.structure, objective=own) for own in space.objectives[1:]]
        entries += [replace(entry, structure=structure) for structure in others]
    return [*entries, replace(entry)]


def _as_entries(structures: Iterable[Structure]) -> list[Entry]:
    return [Entry(structure) for structure in dict.fromkeys(structures)]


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


def _first_bases(space: Space, family: str = "lags") -> list[tuple[Basis, int]]:
    """A modest member of each allowed family, with the number of branches to begin with."""
    wanted = [(Basis("spline", knots=7), 2), (Basis("polynomial", 3), 3), (Basis("tanh"), 4)]
    if family in ("memory", "mixed"):  # loops saturate
        wanted.reverse()
    found = []
    for basis, branches in wanted:
        if allowed := space.family(basis.family):
            found.append((basis if basis in allowed else allowed[0], branches))
    return found
