"""The coefficients that a user fixes, from their names in the printed equations."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from decoupled_narx.base.arrays import real_array
from decoupled_narx.display.notation import Notation
from decoupled_narx.functions.decoupled import DecoupledFunction, StaticMap
from decoupled_narx.functions.polynomial import Polynomial
from decoupled_narx.model.pattern import Coefficient
from decoupled_narx.narx import Model

type Name = tuple[str, str | int]
type Fixed = Mapping[Name, float | None] | Iterable[Name]

_SHOWN = 12  # names in a message


def fix_coefficients(model: Model, fixed: Fixed) -> tuple[StaticMap, frozenset[Coefficient]]:
    """The map of `model` with any values that `fixed` gives, and the places that it names."""
    if not isinstance(fixed, Iterable):
        raise ValueError(f"fixed must be a list of names or a dict of values, not {fixed!r}")
    values = list(fixed.items() if isinstance(fixed, Mapping) else ((own, None) for own in fixed))
    if not values:
        return model.function, frozenset()
    notation = Notation.of(model)
    f = notation.function  # a coupled map as it is printed, which may be multiplied out
    names = _name_coupled(notation) if f.kind == "coupled" else _name(model)
    places: set[Coefficient] = set()
    for name, value in values:
        own = _look_up(name, names)
        places.update(own)
        if value is not None:
            if name[1] == "shape":
                raise ValueError(f"{name} takes no value: it holds the branch as it is")
            number = real_array(value, f"the value of {name}")
            if number.size != 1:
                raise ValueError(f"the value of {name} must be one number, not {value!r}")
            f = _with_value(f, own[0], number.item())
    return f, frozenset(places)


def _name(model: Model) -> dict[Name, list[Coefficient]]:
    """Each coefficient of a decoupled `model` by its name."""
    names: dict[Name, list[Coefficient]] = {}
    regressors, branches = list(enumerate(model.regressor_names)), model.function.branches
    for i, g in enumerate(branches):
        branch = f"g{i + 1}"
        names |= {(branch, term): [Coefficient("V", j, i)] for j, term in regressors}
        powers = [Coefficient("g", i, power) for power in range(g.degree + 1)]
        names[branch, "shape"] = powers if len(g.pieces) == 1 else powers[:1]
        if g.family == "polynomial":
            names |= {(branch, own.column): [own] for own in powers}
    for row, equation in enumerate(model.computed_names):
        names[equation, "1"] = [Coefficient("c", row, 0)]
        names |= {(equation, term): [Coefficient("A", row, j)] for j, term in regressors}
        names |= {(equation, f"g{i + 1}"): [Coefficient("W", row, i)] for i in range(len(branches))}
    return names


def _name_coupled(notation: Notation) -> dict[Name, list[Coefficient]]:
    """Each nonzero coefficient of a coupled map by its name in `notation`."""
    f, model = notation.function, notation.model
    assert f.kind == "coupled"
    names: dict[Name, list[Coefficient]] = {}
    for row, terms in enumerate(notation.terms()):
        columns = np.flatnonzero(f.coefficients[row]).tolist()
        for column, (_, term) in zip(columns, terms, strict=True):
            names[model.computed_names[row], term or "1"] = [
                Coefficient("coefficients", row, column)
            ]
    return names


def _look_up(name: Name, names: dict[Name, list[Coefficient]]) -> list[Coefficient]:
    if not (isinstance(name, tuple) and len(name) == 2):
        raise ValueError(
            f"fixed names each coefficient by a pair like ('y', 'u(t-1)'), not {name!r}"
        )
    if name in names:
        return names[name]
    terms = [term for equation, term in names if equation == name[0]]
    if not terms:
        equations = list(dict.fromkeys(equation for equation, _ in names))
        raise ValueError(f"cannot fix {name}: there is no {name[0]!r}, only {equations}")
    more = " and more" if len(terms) > _SHOWN else ""
    if "Δ" in str(name[1]) and not any("Δ" in str(term) for term in terms):
        more += "; model.summary() gives the weights of the lags that make up a difference"
    raise ValueError(f"cannot fix {name}: {name[0]!r} has the terms {terms[:_SHOWN]}{more}")


def _with_value(f: StaticMap, place: Coefficient, value: float) -> StaticMap:
    """`f` with this `value` at one `place`. A power's is that of ``(x − center)ᵏ``."""
    part, row, column = place
    if f.kind == "coupled":
        coefficients = f.coefficients.copy()
        coefficients[row, column] = value
        return Polynomial(f.exponents, coefficients, f.center)
    parts = {"V": f.V.copy(), "W": f.W.copy(), "A": f.A.copy(), "c": f.c.copy()[:, None]}
    branches = list(f.branches)
    if part == "g":
        pieces = branches[row].pieces.copy()
        pieces[0, column] = value * branches[row].scale ** column
        branches[row] = replace(branches[row], pieces=pieces)
    else:
        parts[part][row, column] = value
    return DecoupledFunction(parts["V"], parts["W"], branches, parts["A"], parts["c"][:, 0])
