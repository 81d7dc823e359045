"""A model's memory elements in words and formulas, which text, LaTeX and HTML then lay out."""

from functools import partial

from decoupled_narx.data.lags import label_sample
from decoupled_narx.data.memory import NUMBERS, BoucWenElement, PathLength, Peak, Stop
from decoupled_narx.display.notation import Formula, Notation, printable
from decoupled_narx.display.written import Written
from decoupled_narx.model.definition import Definition


def group_elements(model: Definition) -> list[list[int]]:
    """The places of the elements that share an input and an origin."""
    groups: dict[tuple[int, float], list[int]] = {}
    for index, element in enumerate(model.lags.elements):
        groups.setdefault((element.input, element.origin), []).append(index)
    return list(groups.values())


def describe_origin(index: int, notation: Notation) -> str:
    """A sentence on the input, the unit and the virgin state of the element at `index`."""
    model = notation.model
    element = model.lags.elements[index]
    driver = model.input_names[element.input]
    unit = model.units.get(driver)
    origin = f"{notation.number(element.origin)} {unit or ''}".rstrip()
    return printable(
        f"Memory of {driver}{f', in {unit}' if unit else ''}. "
        f"Each element starts at 0, with {driver} at {origin}."
    )


def describe_element(index: int, notation: Notation) -> str:
    """The kind of the element at `index`, and its parameters with their units."""
    model, number = notation.model, notation.number
    element = model.lags.elements[index]
    unit = printable(model.units.get(model.input_names[element.input], ""))
    suffix = f" {unit}" if unit else ""
    match element:
        case Stop():
            return f"stop of width {number(element.width)}{suffix}"
        case PathLength():
            return f"path length, up to {number(element.limit)}{suffix}"
        case Peak():
            side = "on either side of" if element.side == "either" else element.side
            return f"peak {side} {number(element.origin)}{suffix}"
        case BoucWenElement():
            per_unit = f" per ({unit})^n" if unit else ""
            return (
                f"Bouc-Wen element of width {number(element.width)}{suffix}, with n = "
                f"{number(element.n)}, beta = {number(element.beta)} and gamma = "
                f"{number(element.gamma)}{per_unit}"
            )
    return element.noun


def rule(index: int, notation: Notation) -> Formula:
    """The update of the element at `index`; for a Bouc-Wen element, its differential equation."""
    model = notation.model
    element, name = model.lags.elements[index], notation.name(model.memory_names[index])
    driver = notation.name(model.input_names[element.input])
    if isinstance(element, BoucWenElement):
        return _differential_rule(element, name, driver, notation)
    using = NUMBERS._replace(
        number=lambda value: Written.number(notation.number(value)),
        minimum=partial(Written.call, notation.minimum),
        maximum=partial(Written.call, notation.maximum),
        absolute=lambda x: Written(f"|{x}|"),
    )
    value, last, u = (Written(label_sample(*own)) for own in [(name, 1), (driver, 1), (driver, 0)])
    return Formula(label_sample(name, 0), [str(element.step(value, last, u, using))])


def _differential_rule(element: BoucWenElement, z: str, u: str, notation: Notation) -> Formula:
    """``dz = du (1 − |z|ⁿ (β sign(z du) + γ))``."""
    times, du = notation.times, notation.differential + u
    gamma = f"{'-' if element.gamma < 0 else '+'} {notation.number(abs(element.gamma))}"
    shape = f"{notation.number(element.beta)}{times}{notation.sign}({z}{times}{du}) {gamma}"
    power = f"|{z}|{notation.exponent(element.n)}"
    return Formula(notation.differential + z, [f"{du}{times}(1 - {power}{times}({shape}))"])
