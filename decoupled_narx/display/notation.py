"""A model's formulas as lists of written terms, which text, LaTeX and HTML then lay out."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import ClassVar, NamedTuple, Self

import numpy as np

from decoupled_narx.base.arrays import whole_number
from decoupled_narx.data.lags import label_sample
from decoupled_narx.display.digits import needed_digits
from decoupled_narx.functions.cases import Case, branch_cases
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.functions.monomials import count_terms
from decoupled_narx.model.definition import Definition
from decoupled_narx.model.expansion import natural_origin

Terms = list[tuple[float, str]]

_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


class Formula(NamedTuple):
    """``left = terms`` where `condition` holds. Each term but the first starts with its sign."""

    left: str
    terms: list[str]
    condition: str = ""


@dataclass(frozen=True, eq=False)
class Notation:
    """Writes the formulas of `model` in plain text, with numbers rounded to `digits`."""

    model: Definition
    digits: int

    times: ClassVar[str] = "·"
    delta: ClassVar[str] = "Δ"
    tanh: ClassVar[str] = "tanh"
    at_most: ClassVar[str] = "≤"
    minimum: ClassVar[str] = "min"
    maximum: ClassVar[str] = "max"
    sign: ClassVar[str] = "sign"
    differential: ClassVar[str] = "d"

    @classmethod
    def of(cls, model: Definition, digits: int | None = None) -> Self:
        """The notation of `model`, by default with the `digits` that it needs."""
        return cls(
            model, whole_number(needed_digits(model) if digits is None else digits, "digits", 1, 17)
        )

    def number(self, value: float) -> str:
        """A rounded number."""
        return f"{value:.{self.digits}g}"

    def name(self, name: str) -> str:
        """A signal's name."""
        return printable(name)

    def indexed(self, letter: str, index: int) -> str:
        """A symbol such as x1."""
        return f"{letter}{index}"

    def argument(self, number: int) -> str:
        """The symbol for the argument of a branch, counted from 1."""
        return self.indexed(argument_letter(self.model), number)

    def raised(self, base: str, power: int) -> str:
        """A power above the first."""
        return base + str(power).translate(_SUPERSCRIPTS)

    def exponent(self, value: float) -> str:
        """What raises the symbol before it to a power that need not be whole."""
        return f"^{self.number(value)}"

    def outputs(self) -> list[Formula]:
        """The equation of each hidden state and output, then the meaning of each Δ in them."""
        pairs = zip(computed_samples(self.model), self.terms(), strict=True)
        equations = [
            Formula(label_sample(self.name(name), delay), self._sum(terms))
            for (name, delay), terms in pairs
        ]
        return equations + [
            Formula(self.delta + z, self._sum([(1.0, z), (-center, "")]))
            for z, center in self.centers()
        ]

    def terms(self) -> list[Terms]:
        """Each equation's nonzero coefficients with their terms; the constant's term is empty."""
        f, z = self.function, self._regressors
        if f.kind == "coupled":
            pairs = zip(z, f.center, strict=True)
            z = [self.delta + name if center else name for name, center in pairs]
            weights, terms = f.coefficients, [self._monomial(z, row) for row in f.factors.tolist()]
        else:
            weights = np.column_stack([f.c, f.A, f.W])
            terms = ["", *z, *(self._call(i + 1) for i in range(len(f.branches)))]
        return [
            [pair for pair in zip(row, terms, strict=True) if pair[0]] for row in weights.tolist()
        ]

    def centers(self) -> list[tuple[str, float]]:
        """The regressors that enter as deviations Δ, each with the value that it deviates from."""
        pairs = zip(self._regressors, self.function.center.tolist(), strict=True)
        return [pair for pair in pairs if pair[1]]

    def branch(self, index: int, *, tails: bool) -> list[Formula]:
        """The filter of the branch at `index`, then one formula for each of its cases."""
        f, x = self.model.function, self.argument(index + 1)
        g = f.branches[index]
        formulas = [Formula(x, self._sum(zip(f.V[:, index], self._regressors, strict=True)))]
        left = self._call(index + 1)
        start = -math.inf if tails else g.range[0]
        for case in branch_cases(g, tails=tails):
            formulas.append(Formula(left, self._case(case, x), self.between(start, x, case.end)))
            left, start = "", case.end
        return formulas

    def between(self, lower: float, x: str, upper: float) -> str:
        """The condition that `x` lies between two limits; empty if both are infinite."""
        parts = [x]
        if math.isfinite(lower):
            parts.insert(0, self.number(lower))
        if math.isfinite(upper):
            parts.append(self.number(upper))
        return f" {self.at_most} ".join(parts) if len(parts) > 1 else ""

    @cached_property
    def function(self) -> StaticMap:
        """The map; a full polynomial is multiplied out, where that costs no accuracy."""
        f = self.model.function
        if f.kind != "coupled" or not f.center.any() or natural_origin(self.model).any():
            return f
        full = np.count_nonzero(f.coefficients.any(axis=0)) == count_terms(f.n_inputs, f.degree)
        return f.substitute(np.eye(f.n_inputs)) if full else f

    @cached_property
    def _regressors(self) -> list[str]:
        samples = self.model.lags.named(self.model.channel_names)
        return [label_sample(self.name(name), delay) for name, delay in samples]

    def _call(self, number: int) -> str:
        return f"{self.indexed('g', number)}({self.argument(number)})"

    def _power(self, base: str, power: int) -> str:
        if power == 0:
            return ""
        return base if power == 1 else self.raised(base, power)

    def _monomial(self, z: list[str], factors: list[int]) -> str:
        runs = groupby(j for j in factors if j < len(z))
        return self.times.join(self._power(z[j], len(list(run))) for j, run in runs)

    def _case(self, case: Case, x: str) -> list[str]:
        w = " ".join(self._sum([(1.0, x), (-case.origin, "")]))
        w = f"({w})" if case.origin else w
        if case.rate:
            w = f"{self.tanh}({self.number(case.rate)}{self.times}{w})"
        return self._sum((c, self._power(w, power)) for power, c in enumerate(case.coefficients))

    def _sum(self, terms: Iterable[tuple[float, str]]) -> list[str]:
        written: list[str] = []
        for coefficient, term in terms:
            if coefficient == 0:
                continue
            size = self.number(abs(coefficient))
            if not term:
                product = size
            elif size == "1":
                product = term
            else:
                product = size + self.times + term
            if written:
                written.append(("- " if coefficient < 0 else "+ ") + product)
            else:
                written.append("-" + product if coefficient < 0 else product)
        return written or ["0"]


def argument_letter(model: Definition) -> str:
    """The letter of the branches' arguments: x, or w where hidden states are called x."""
    return "w" if model.lags.states else "x"


def computed_samples(model: Definition) -> list[tuple[str, int]]:
    """The name and the lag of each result of the map: -1 for x(t+1), and 0 for y(t)."""
    return [(name, -1) for name in model.state_names] + [(name, 0) for name in model.output_names]


def labelled(name: str, unit: str | None) -> str:
    """A name followed by its unit, unless that is unknown or the name ends with it already."""
    if not unit or name.endswith((f"[{unit}]", f"({unit})")):
        return name
    return f"{name} ({unit})"


def printable(text: str) -> str:
    """`text` with line breaks and other control characters spelled out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def wrap_terms(terms: list[str], width: int) -> list[str]:
    """`terms` joined into lines of about `width` characters, with no term split."""
    lines = terms[:1]
    for term in terms[1:]:
        if len(lines[-1]) + len(term) < width:
            lines[-1] += f" {term}"
        else:
            lines.append(term)
    return lines
