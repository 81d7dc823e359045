"""A model as LaTeX, for amsmath and for MathJax alike."""

import re
import unicodedata

from decoupled_narx.display.digits import needed_digits, rounding_error
from decoupled_narx.display.memory import describe_element, describe_origin, group_elements, rule
from decoupled_narx.display.notation import Notation, printable, wrap_terms
from decoupled_narx.model.definition import Definition

_WIDTH = 115  # characters of source that about fill a line
_HARMLESS = 1e-5  # a change of the output, relative to its spread
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"

# These are set in math mode, since LaTeX and MathJax disagree on escapes inside \text.
_SYMBOLS = {
    **{character: rf"\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "<>|"},
    **{"\\": r"\backslash ", "^": r"\hat{\ }", "~": r"{\sim}"},
    **{
        letter: f"\\{word.title() if letter.isupper() else word.lower()} "
        for letter in _GREEK
        for word in [unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")]
    },
}


class LatexNotation(Notation):
    """Writes the formulas of a model for math mode."""

    times, delta, tanh, at_most = r"\,", r"\Delta ", r"\tanh", r"\le"
    minimum, maximum, sign, differential = r"\min", r"\max", r"\operatorname{sign}", r"\mathrm{d}"

    def number(self, value: float) -> str:
        mantissa, _, exponent = super().number(value).partition("e")
        return rf"{mantissa} \cdot 10^{{{int(exponent)}}}" if exponent else mantissa

    def name(self, name: str) -> str:
        if short := re.fullmatch(r"([A-Za-z])([0-9]*)", name):
            return f"{short[1]}_{{{short[2]}}}" if short[2] else name
        return _as_text(name)

    def indexed(self, letter: str, index: int) -> str:
        return f"{letter}_{{{index}}}"

    def raised(self, base: str, power: int) -> str:
        return f"{base}^{{{power}}}"

    def divisor(self, value: float) -> str:
        number = self.number(value)
        return f"({number})" if "^" in number else number

    def exponent(self, value: float) -> str:
        return f"^{{{self.number(value)}}}"


def _as_text(text: str) -> str:
    parts = re.split(f"([{re.escape(''.join(_SYMBOLS))}])", printable(text))
    return "".join(_SYMBOLS.get(part, rf"\text{{{part}}}") for part in parts if part)


def _remarks(model: Definition, notation: LatexNotation) -> list[str]:
    """The differences, the memory elements, the units, and the cost of having too few digits."""
    remarks, plain = [], Notation(model, notation.digits)
    if legend := notation.legend():
        remarks.append(r",\quad ".join(f"{own.left} = {' '.join(own.terms)}" for own in legend))
    for indices in group_elements(model):
        remarks.append(_as_text(describe_origin(indices[0], plain)))
        for index in indices:
            name = notation.name(model.memory_names[index])
            remarks.append(r"\quad " + name + _as_text(f": {describe_element(index, plain)}"))
    if model.units:
        each = (notation.name(name) + _as_text(f" in {unit}") for name, unit in model.units.items())
        remarks.append(r",\ ".join(each))
    needed = needed_digits(model)
    if notation.digits < needed:
        error = rounding_error(model, notation.function, notation.digits)
        if error > _HARMLESS:
            cost = f"up to {100 * error:.2g}% of" if error < 1 else "more than"
            remarks.append(_as_text(f"Rounding to {notation.digits} digits may add an error of"))
            remarks.append(_as_text(f"{cost} the output's spread; {needed} digits avoid that."))
    return remarks


def to_latex(model: Definition, digits: int | None = None) -> str:
    """The equations of `model`, tails included, as one ``align*`` environment."""
    notation = LatexNotation.of(model, digits)
    formulas = notation.outputs()
    formulas += [rule(index, notation) for index in range(len(model.lags.elements))]
    for index in range(len(model.function.branches)):
        formulas += [*notation.arguments(index), *notation.cases(index, tails=True)]
    rows = []
    for left, terms, condition, unit in formulas:
        if unit:
            terms = [*terms, rf"\quad [{_as_text(unit)}]"]
        if condition:
            terms = [*terms, rf"\quad \text{{for }} {{{condition}}}"]
        first, *rest = wrap_terms(terms, _WIDTH)
        rows += [f"{left} &= {first}", *(rf"&\quad {row}" for row in rest)]
    rows += [f"&{remark}" for remark in _remarks(model, notation)]
    return "\\begin{align*}\n" + " \\\\\n".join(rows) + "\n\\end{align*}\n"
