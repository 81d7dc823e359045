"""The short account of a model in words: its structure, what each branch is, and its modes."""

import math

from decoupled_narx.data.units import seconds_in, with_unit
from decoupled_narx.display.notation import printable
from decoupled_narx.model.account import Account, Place, Role, Signal, Structure
from decoupled_narx.model.definition import Definition
from decoupled_narx.model.modes import Modes, modes_at_mean
from decoupled_narx.simulation.accounting import account_of

_STRUCTURES: dict[Structure, str] = {
    "static": "a static nonlinearity",
    "Hammerstein": "a Hammerstein structure: a nonlinearity, then a filter",
    "Wiener": "a Wiener structure: a filter, then a nonlinearity",
    "Wiener-Hammerstein": "a Wiener-Hammerstein structure: two filters around a nonlinearity",
    "Hammerstein-Wiener": "a Hammerstein-Wiener structure: a filter between two nonlinearities",
    "feedback": "nonlinear feedback around a linear system",
}
_PLACES: dict[Place, str] = {
    "static": "acts at once on the output",
    "Hammerstein": "acts before a filter (Hammerstein)",
    "Wiener": "acts at the output (Wiener)",
    "between filters": "acts between two filters",
    "feedback": "acts in feedback",
}


def describe_account(model: Definition) -> list[str]:
    """The sentence on the structure, an indented line on each branch, and one on the modes."""
    account, lines = account_of(model), []
    if account.roles:
        lines.append(describe_structure(account))
    for number, role in enumerate(account.roles, 1):
        lines.append(f"  g{number} {describe_role(role, model)}")
    if modes := describe_modes(modes_at_mean(model), model):
        kind = "Modes" if model.function.is_affine else "Small motions about the training mean"
        lines.append(f"{kind}: {modes}.")
    return lines


def describe_structure(account: Account) -> str:
    """A sentence on the structure on which the branches agree."""
    if account.structure is None:
        return "The branches make up no standard block structure."
    agree = len({role.place for role in account.roles if role.place}) == 1
    if account.structure == "Hammerstein-Wiener":
        agree = len(account.major) == len(account.roles)
    words = _STRUCTURES[account.structure]
    if account.has_bypass:
        words += ", beside a linear path"
    return f"It {'is' if agree else 'is mainly'} {words}."


def describe_role(role: Role, model: Definition) -> str:
    """What follows a branch's name in the sentence on its `role`."""
    if role.place is None:
        words = "has no effect that could be traced"
    else:
        words = f"reads {describe_source(role, model)} and {_PLACES[role.place]}"
    if role.shape:
        words = f"({role.shape}) {words}"
    if role.rise is None:
        return f"{words}."
    return f"{words}; without it, {describe_rise(role.rise)}."


def describe_source(role: Role, model: Definition) -> str:
    """What the argument of a branch with this `role` is, such as ``the velocity of y``."""
    names = [_name(signal, model) for signal in role.signals]
    match role.source:
        case "input" | "output":
            return f"the {role.source} {names[0]}"
        case "memory":
            return f"the memory element {names[0]}"
        case "velocity":
            return names[0]
        case "mix":
            return f"a mix of {', '.join(names[:-1])} and {names[-1]}"
        case "filtered input":
            inputs = model.input_names[0] if len(model.input_names) == 1 else "the inputs"
            memory = " and the memory elements" if model.lags.elements else ""
            return printable(f"a filter of {inputs}{memory}")
    return "an internal signal"


def describe_rise(rise: float) -> str:
    """What happens to the free-run error without a branch."""
    if math.isinf(rise):
        return "the free run diverges"
    if rise >= 1:
        return f"the error is {float(f'{1 + rise:.2g}'):,g} times as large"
    if abs(rise) < 0.001:
        return "the error is the same"
    return f"the error {'rises' if rise > 0 else 'falls'} by {float(f'{100 * abs(rise):.2g}'):g}%"


def describe_modes(modes: Modes, model: Definition) -> str:
    """The `modes` in the units of time of `model`; empty if there are none."""
    time, frequency = model.time_unit, f"cycles per {model.time_unit or 'unit of time'}"
    if not model.dt:
        time, frequency = "samples", "cycles per sample"
    elif seconds_in(time) == 1:
        frequency = "Hz"
    pairs = zip(modes.natural_frequencies, modes.damping_ratios, strict=True)
    parts = [f"{with_unit(own, frequency, 4)}, damping ratio {ratio:.3g}" for own, ratio in pairs]
    for constant in modes.time_constants:
        if math.isinf(constant):
            parts.append("an integrator")
        else:
            kind = "time constant" if constant > 0 else "growth with time constant"
            parts.append(f"{kind} {with_unit(abs(constant), time, 4)}")
    return printable("; ".join(parts))


def _name(signal: Signal, model: Definition) -> str:
    name = printable(model.channel_names[signal.channel])
    return f"the velocity of {name}" if signal.is_velocity else name
