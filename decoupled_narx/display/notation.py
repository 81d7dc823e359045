"""A model's formulas as lists of written terms, which text, LaTeX and HTML then lay out."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import ClassVar, NamedTuple, Self

import numpy as np

from decoupled_narx.base.arrays import Array, whole_number
from decoupled_narx.data.lags import label_sample
from decoupled_narx.display import spelling
from decoupled_narx.display.digits import needed_digits
from decoupled_narx.functions.cases import Case, branch_cases
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.functions.monomials import count_terms
from decoupled_narx.model.definition import Definition
from decoupled_narx.model.expansion import natural_origin
from decoupled_narx.model.terms import Term

Terms = list[tuple[float, str]]

_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


class Formula(NamedTuple):
    """``left = terms`` where `condition` holds. Each term but the first starts with its sign.

    `unit` is that of the left side, if it is known.
    """

    left: str
    terms: list[str]
    condition: str = ""
    unit: str = ""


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

    def variable(self, index: int) -> str:
        """The scaled variable of the branch at `index`, or its argument if they are the same.

        It is s, or r where stops are called s.
        """
        g = self.model.function.branches[index]
        if (g.center, g.scale) == (0, 1):
            return self.argument(index + 1)
        has_stops = any(element.letter == "s" for element in self.model.lags.elements)
        return self.indexed("r" if has_stops else "s", index + 1)

    def raised(self, base: str, power: int) -> str:
        """A power above the first."""
        return base + str(power).translate(_SUPERSCRIPTS)

    def exponent(self, value: float) -> str:
        """What raises the symbol before it to a power that need not be whole."""
        return f"^{self.number(value)}"

    def divisor(self, value: float) -> str:
        """A number that follows a slash."""
        return self.number(value)

    def call(self, number: int) -> str:
        """A branch, counted from 1, applied to its argument."""
        return f"{self.indexed('g', number)}({self.argument(number)})"

    def sum(self, terms: Iterable[tuple[float, str]]) -> list[str]:
        """Each of `terms` whose coefficient is not zero, written with its sign."""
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

    def outputs(self) -> list[Formula]:
        """The equation of each hidden state and output, then the meaning of each Δ in them."""
        f = self.function
        if f.kind == "coupled":
            sums = self.terms()
        else:
            calls = [self.call(i + 1) for i in range(len(f.branches))]
            sums = [
                [(c, ""), *self._filter(a), *zip(w, calls, strict=True)]
                for c, a, w in zip(f.c, f.A, f.W, strict=True)
            ]
        pairs = zip(computed_samples(self.model), sums, strict=True)
        equations = [
            Formula(label_sample(self.name(name), delay), self.sum(terms))
            for (name, delay), terms in pairs
        ]
        return equations + [
            Formula(self.delta + z, self._less(z, center)) for z, center in self.centers()
        ]

    def legend(self) -> list[Formula]:
        """What the differences Δ and Δ² in the filters mean, if there are any."""
        f, lags = self.function, self.model.lags
        if f.kind == "coupled":
            return []
        terms = [term for row in (*f.A, *f.V.T) for term in spelling.choose_terms(row, self.model)]
        highest = max(terms, key=lambda term: term.order, default=Term(0))
        name = self.name(self.model.channel_names[lags.channel[highest.regressor]])
        formulas = []
        for order in range(1, min(highest.order, 2) + 1):
            lower = self._difference(order - 1) + name
            step = [label_sample(lower, 0), f"- {label_sample(lower, 1)}"]
            formulas.append(Formula(label_sample(self._difference(order) + name, 0), step))
        return formulas

    def terms(self) -> list[Terms]:
        """Each equation's nonzero coefficients with their terms, in plain lags.

        The constant's term is empty.
        """
        f, z = self.function, self._regressors
        if f.kind == "coupled":
            pairs = zip(z, f.center, strict=True)
            z = [self.delta + name if center else name for name, center in pairs]
            weights, terms = f.coefficients, [self._monomial(z, row) for row in f.factors.tolist()]
        else:
            weights = np.column_stack([f.c, f.A, f.W])
            terms = ["", *z, *(self.call(i + 1) for i in range(len(f.branches)))]
        return [
            [pair for pair in zip(row, terms, strict=True) if pair[0]] for row in weights.tolist()
        ]

    def centers(self) -> list[tuple[str, float]]:
        """The regressors that enter as deviations Δ, each with the value that it deviates from."""
        pairs = zip(self._regressors, self.function.center.tolist(), strict=True)
        return [pair for pair in pairs if pair[1]]

    def arguments(self, index: int) -> list[Formula]:
        """The filter x of the branch at `index`, then its scaled variable unless that is x."""
        f, x, s = self.model.function, self.argument(index + 1), self.variable(index)
        g, weights = f.branches[index], f.V[:, index]
        unit = spelling.argument_unit(weights, self.model)
        formulas = [Formula(x, self.sum(self._filter(weights)), unit=unit)]
        if s != x:
            scaled = f"{self._shifted(x, g.center)}/{self.divisor(g.scale)}"
            formulas.append(Formula(s, [scaled] if g.scale != 1 else self._less(x, g.center)))
        return formulas

    def cases(self, index: int, *, tails: bool) -> list[Formula]:
        """One formula for each case of the branch at `index`, in its scaled variable."""
        f, s = self.model.function, self.variable(index)
        g, size = (
            spelling.in_own_variable(f.branches[index]),
            spelling.size_factor(f.branches[index]),
        )
        left, unit = self.call(index + 1), spelling.result_unit(f.W[:, index], self.model)
        start, formulas = -math.inf if tails else g.range[0], []
        for case in branch_cases(g, tails=tails):
            terms = self._case(case, s, size)
            formulas.append(Formula(left, terms, self.between(start, s, case.end), unit))
            left, start, unit = "", case.end, ""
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

    def _filter(self, weights: Array) -> Terms:
        terms = spelling.choose_terms(weights, self.model).items()
        return [(c, self._difference(order) + self._regressors[j]) for (j, order), c in terms]

    def _difference(self, order: int) -> str:
        return self._power(self.delta, order)

    def _less(self, x: str, origin: float) -> list[str]:
        return self.sum([(1.0, x), (-origin, "")])

    def _shifted(self, x: str, origin: float) -> str:
        return f"({' '.join(self._less(x, origin))})" if origin else x

    def _power(self, base: str, power: int) -> str:
        if power == 0:
            return ""
        return base if power == 1 else self.raised(base, power)

    def _monomial(self, z: list[str], factors: list[int]) -> str:
        runs = groupby(j for j in factors if j < len(z))
        return self.times.join(self._power(z[j], len(list(run))) for j, run in runs)

    def _case(self, case: Case, s: str, size: float) -> list[str]:
        """The terms of `case`, with the factor `size` taken out if there are several."""
        w = self._shifted(s, case.origin)
        if case.rate:
            w = f"{self.tanh}({' '.join(self._less(s, case.origin))})"
        terms = [(c, self._power(w, power)) for power, c in enumerate(case.coefficients) if c]
        if size == 1 or len(terms) < 2:
            return self.sum(terms)
        first, *middle, last = self.sum((c / size, term) for c, term in terms)
        return [f"{self.number(size)}{self.times}({first}", *middle, f"{last})"]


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
