"""A differential equation in one output, and its written forms."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from decoupled_narx.base.console import for_console
from decoupled_narx.data.units import with_unit
from decoupled_narx.display.account import describe_modes
from decoupled_narx.display.latex import LatexNotation
from decoupled_narx.display.notation import Notation, printable, wrap_terms
from decoupled_narx.display.text import wrap_sentence
from decoupled_narx.model.definition import Definition
from decoupled_narx.model.modes import Modes
from decoupled_narx.simulation.continuous import DRAG, FRICTION, Between, Term

if TYPE_CHECKING:
    import sympy

_DIGITS, _WIDTH = 5, 94


@dataclass(frozen=True, eq=False, repr=False)
class DifferentialEquation:
    """An equation such as ``y'' + c·y' + k·y + k₃·y³ = b·u``. Print it to read it.

    Time is in the unit of the model's `dt`, or in samples if it has none.

    Attributes
    ----------
    order : int
        That of the highest derivative of the output, whose coefficient is 1.
    error : float
        The RMS difference between the integrated equation and the model's free run, as a fraction
        of that run's standard deviation.
    between : {"held", "smooth"}
        What the inputs do between their samples.
    delay : float
        The time by which the inputs act late.
    origins : dict
        The level from which a signal is measured in the equation, for each that is far from zero.
    weights : dict
        The weight of each term when the equation is solved for the highest derivative.
    friction_width : float
        The velocity w in a term ``tanh(y'/w)``, if there is one.
    model : Model
        The model that the equation approximates.
    """

    order: int
    error: float
    between: Between
    delay: float
    origins: dict[str, float]
    weights: dict[Term, float]
    friction_width: float
    model: Definition = field(repr=False)

    def __repr__(self) -> str:
        notation, model = Notation(self.model, _DIGITS), self.model
        left, (first, *rest) = self._write(notation)
        lines = ["\n    ".join(wrap_terms([*left, f"= {first}", *rest], _WIDTH))]
        lines += [wrap_sentence(printable(sentence)) for sentence in self._conditions()]
        if modes := describe_modes(self._modes, model):
            lines.append(wrap_sentence(f"Linear terms: {modes}."))
        lines.append(
            f"It differs from the model's free run by {100 * self.error:.2g}% of its spread."
        )
        return for_console("\n".join(lines))

    def _repr_latex_(self) -> str:
        return f"$${self.to_latex()}$$"

    @property
    def coefficients(self) -> dict[str, float]:
        """Each printed coefficient by its term, such as ``"y'"``, ``"y³"``, ``"u"`` or ``"1"``.

        Terms in the output are on the left of the equation. The others are on the right.
        """
        notation, (left, right) = Notation(self.model, _DIGITS), self._sides
        return {self._name(term, notation) or "1": value for term, value in (left | right).items()}

    @property
    def natural_frequencies(self) -> tuple[float, ...]:
        """Those of the linear terms, in cycles per unit of time, from the lowest up."""
        return self._modes.natural_frequencies

    @property
    def damping_ratios(self) -> tuple[float, ...]:
        """The damping ratio at each of the `natural_frequencies`."""
        return self._modes.damping_ratios

    @property
    def time_constants(self) -> tuple[float, ...]:
        """Those of the modes that do not oscillate, from the longest down."""
        return self._modes.time_constants

    def to_latex(self, *, digits: int = _DIGITS) -> str:
        """The equation for math mode with so many `digits`, and with any delay and origins."""
        notation = LatexNotation.of(self.model, digits)
        left, right = self._write(notation)
        parts = [f"{' '.join(left)} = {' '.join(right)}"]
        for name in (*self.model.output_names, *self.model.input_names):
            delay = self.delay if name in self.model.input_names else 0.0
            if delay or name in self.origins:
                time = " ".join(notation.sum([(1, "t"), (-delay, "")]))
                measured = [(1, f"{notation.name(name)}({time})"), (-self.origins.get(name, 0), "")]
                parts.append(rf"{notation.name(name)} \equiv {' '.join(notation.sum(measured))}")
        return r", \quad ".join(parts)

    def to_sympy(self) -> sympy.Eq:
        """The equation in functions of ``Symbol("t")``, with its delay and origins written in."""
        import sympy

        t = sympy.Symbol("t")

        def signal(name: str, time: sympy.Expr) -> sympy.Expr:
            return sympy.Function(name)(time) - self.origins.get(name, 0)

        y = signal(self.model.output_names[0], t)
        inputs = [signal(name, t - (self.delay or 0)) for name in self.model.input_names]
        v = y.diff(t)
        laws = {0: 1, DRAG: sympy.Abs(v), FRICTION: sympy.tanh(v / self.friction_width)}

        def express(term: Term) -> sympy.Expr:
            product = y**term.output * v**term.velocity * inputs[term.input] ** term.power
            return (product * laws[term.law]).diff(t, term.derivative)

        sides = (sympy.Add(*(c * express(term) for term, c in own.items())) for own in self._sides)
        return sympy.Eq(*sides, evaluate=False)

    @property
    def _modes(self) -> Modes:
        linear = [Term(output=1, derivative=j) for j in reversed(range(self.order))]
        return Modes.of(np.roots([1, *(-self.weights.get(term, 0.0) for term in linear)]) + 0j)

    @property
    def _sides(self) -> tuple[dict[Term, float], dict[Term, float]]:
        """The coefficients on the left and on the right, with the linear terms first."""
        left, right = {Term(output=1, derivative=self.order): 1.0}, {}
        for term in sorted(self.weights, key=_rank):
            if term.output or term.velocity or term.law:
                left[term] = -self.weights[term]
            else:
                right[term] = self.weights[term]
        return left, right

    def _write(self, notation: Notation) -> list[list[str]]:
        return [
            notation.sum((value, self._name(term, notation)) for term, value in side.items())
            for side in self._sides
        ]

    def _name(self, term: Term, notation: Notation) -> str:
        """`term` as it is written; empty for the constant."""
        y = notation.name(self.model.output_names[0])
        u = notation.name(self.model.input_names[term.input])
        factors = []
        for base, power in (y, term.output), (f"{y}'", term.velocity), (u, term.power):
            if power == 1:
                factors.append(base)
            elif power:
                factors.append(notation.raised(f"({base})" if base == f"{y}'" else base, power))
        if term.law == DRAG:
            factors.append(f"|{y}'|")
        elif term.law == FRICTION:
            factors.append(f"{notation.tanh}({y}'/{notation.divisor(self.friction_width)})")
        return notation.times.join(factors) + "'" * term.derivative

    def _conditions(self) -> list[str]:
        """Sentences on the units, the origins and the inputs' timing."""
        model = self.model
        time = (model.time_unit or "") if model.dt else "samples"
        units = [(name, unit) for name, unit in [("time", time), *model.units.items()] if unit]
        sentences = []
        if units:
            sentences.append(f"Units: {', '.join(f'{name} in {unit}' for name, unit in units)}.")
        for name, origin in self.origins.items():
            level = with_unit(origin, model.units.get(name), 15)
            sentences.append(f"Here {name} is measured from {level}.")
        late = "late" if self.delay > 0 else "early"
        timing = f", and acts {with_unit(abs(self.delay), time, 4)} {late}" if self.delay else ""
        subject = "The input" if len(model.input_names) == 1 else "Each input"
        return [*sentences, f"{subject} is {self.between} between samples{timing}."]


def _rank(term: Term) -> tuple[int, ...]:
    """Linear terms by falling derivative, then the others by rising degree, then the constant."""
    degree = term.output + term.velocity + term.power + 2 * bool(term.law)
    return degree == 0, degree, term.input, -term.derivative, term.velocity
