"""A model's formulas as lists of written terms, which text, LaTeX and HTML then lay out."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np
from numpy.polynomial.polynomial import polyval

from decoupled_narx.base.arrays import Array, whole_number
from decoupled_narx.functions.cases import Case, branch_cases
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.functions.monomials import count_terms
from decoupled_narx.functions.polynomial import Polynomial
from decoupled_narx.model.expansion import natural_origin

if TYPE_CHECKING:
    from decoupled_narx.model.narx import Model
    from decoupled_narx.model.reading import BranchReading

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

    model: "Model"
    digits: int

    times: ClassVar[str] = "·"
    delta: ClassVar[str] = "Δ"
    tanh: ClassVar[str] = "tanh"
    at_most: ClassVar[str] = "≤"

    @classmethod
    def of(cls, model: "Model", digits: int | None = None) -> Self:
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

    def raised(self, base: str, power: int) -> str:
        """A power above the first."""
        return base + str(power).translate(_SUPERSCRIPTS)

    def outputs(self) -> list[Formula]:
        """Each output's equation, then the meaning of each Δ that they use."""
        pairs = zip(self.model.output_names, self.terms(), strict=True)
        return [Formula(f"{self.name(name)}(t)", self._sum(terms)) for name, terms in pairs] + [
            Formula(self.delta + z, self._sum([(1.0, z), (-center, "")]))
            for z, center in self.centers()
        ]

    def terms(self) -> list[Terms]:
        """Each output's nonzero coefficients with their terms; the constant's term is empty."""
        f, z = self.function, self._regressors
        if isinstance(f, Polynomial):
            z = [self.delta * bool(center) + name for name, center in zip(z, f.center, strict=True)]
            weights, terms = f.coefficients, [self._monomial(z, row) for row in f.factors.tolist()]
        else:
            weights = np.column_stack([f.c, f.A, f.W])
            terms = ["", *z, *(self._call(i + 1) for i in range(len(f.branches)))]
        return [
            [pair for pair in zip(row, terms, strict=True) if pair[0]] for row in weights.tolist()
        ]

    def centers(self) -> list[tuple[str, float]]:
        """The regressors that enter as deviations Δ, each with the value that it deviates from."""
        if not isinstance(self.function, Polynomial):
            return []
        pairs = zip(self._regressors, self.function.center.tolist(), strict=True)
        return [pair for pair in pairs if pair[1]]

    def branch(self, branch: "BranchReading", *, tails: bool) -> list[Formula]:
        """The filter of `branch`, then one formula for each of its cases."""
        x, cases = self.indexed("x", branch.number), branch_cases(branch.function, tails=tails)
        formulas = [
            Formula(x, self._sum(zip(branch.filter.values(), self._regressors, strict=True)))
        ]
        left, start = self._call(branch.number), -math.inf if tails else branch.range[0]
        for case in cases:
            formulas.append(Formula(left, self._case(case, x), self.between(start, x, case.end)))
            left, start = "", case.end
        return formulas

    def between(self, lower: float, x: str, upper: float) -> str:
        """The condition that `x` lies between two limits; empty if both are infinite."""
        parts = [self.number(lower)] * math.isfinite(lower) + [x]
        parts += [self.number(upper)] * math.isfinite(upper)
        return f" {self.at_most} ".join(parts) if len(parts) > 1 else ""

    @cached_property
    def function(self) -> StaticMap:
        """The map; a full polynomial is multiplied out, where that costs no accuracy."""
        f = self.model.function
        if not isinstance(f, Polynomial) or not f.center.any() or natural_origin(self.model).any():
            return f
        full = np.count_nonzero(f.coefficients.any(axis=0)) == count_terms(f.n_inputs, f.degree)
        return f.substitute(np.eye(f.n_inputs)) if full else f

    @cached_property
    def _regressors(self) -> list[str]:
        model = self.model
        names = list(
            map(self.name, model.lags.channel_names(model.input_names, model.output_names))
        )
        pairs = zip(model.lags.channel, model.lags.delay, strict=True)
        return [f"{names[channel]}(t{-delay or ''})" for channel, delay in pairs]

    def _call(self, number: int) -> str:
        return f"{self.indexed('g', number)}({self.indexed('x', number)})"

    def _power(self, base: str, power: int) -> str:
        return self.raised(base, power) if power > 1 else base * power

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
            if coefficient:
                size = self.number(abs(coefficient))
                signs = ("+ ", "- ") if written else ("", "-")
                factors = [term] if term and size == "1" else filter(None, [size, term])
                written.append(signs[int(coefficient < 0)] + self.times.join(factors))
        return written or ["0"]


def needed_digits(model: "Model") -> int:
    """Six significant digits, and more where terms cancel or the feedback amplifies rounding."""
    return int(np.clip(np.ceil(3 + np.log10(_loop_gain(model) * _cancellation(model))), 6, 17))


def rounding_error(model: "Model", digits: int) -> float:
    """About how far rounding to `digits` can move the free run, relative to the outputs' spread.

    It is the change of the map at typical regressors, times the peak gain of the feedback.
    """
    f, coverage = Notation.of(model, digits).function, model.coverage
    z = (
        model.sample_points(200)
        if coverage
        else np.random.default_rng(0).normal(size=(200, f.n_inputs))
    )
    spread = coverage.output_spread if coverage else f(z).std(axis=0) + 1e-300
    change = np.sqrt(np.mean((_rounded_values(f, z, digits) - f(z)) ** 2, axis=0))
    return float(_loop_gain(model) * (change / spread).max())


def _rounded_values(f: StaticMap, z: Array, digits: int) -> Array:
    """The values at `z` of the equations as they are printed with so many `digits`."""
    rounded = np.vectorize(lambda value: float(f"{value:.{digits}g}"), otypes=[float])
    if isinstance(f, Polynomial):
        return Polynomial(f.exponents, rounded(f.coefficients), rounded(f.center))(z)
    values = rounded(f.c) + z @ rounded(f.A).T
    for branch, x, weights in zip(f.branches, (z @ rounded(f.V)).T, rounded(f.W).T, strict=True):
        g = np.zeros(len(x))
        for case in reversed(branch_cases(branch, tails=True)):
            w = x - rounded(case.origin)
            if case.rate:
                w = np.tanh(rounded(case.rate) * w)
            g = np.where(x < rounded(case.end), polyval(w, rounded(case.coefficients)), g)
        values += np.outer(g, weights)
    return values


def _loop_gain(model: "Model") -> float:
    """The peak of 1 / |1 − A(ω)|, by which an output's own feedback amplifies an error in it."""
    f, lags = model.function, model.lags
    A = f.jacobian(f.center) if isinstance(f, Polynomial) else f.A
    own = A * (lags.channel == np.arange(lags.n_outputs)[:, None])
    delays = np.exp(-1j * np.outer(lags.delay, np.geomspace(1e-4, np.pi, 500)))
    return float(1 / max(np.abs(1 - own @ delays).min(), 1e-17))


def _cancellation(model: "Model") -> float:
    """How many times larger than its spread the terms of one of the model's sums can be."""
    f, coverage, n = model.function, model.coverage, model.lags.n_outputs
    seen = coverage.regressors.T if coverage else np.zeros((1, f.n_inputs))
    spread = coverage.output_spread if coverage else np.inf
    if isinstance(f, Polynomial):
        reach = np.abs(seen - f.center).max(axis=0)
        terms = Polynomial(f.exponents, np.abs(f.coefficients))(reach)
        sizes = (terms + np.abs(f.jacobian(f.center)) @ np.abs(f.center)) / spread
    else:
        matrix, offset = f.inner_map(np.zeros(f.n_inputs))
        sizes = np.abs(offset) + np.abs(matrix) @ np.abs(seen).max(axis=0)
        sizes[:n] /= spread
    return sizes.max(initial=10)


def labelled(name: str, unit: str | None) -> str:
    """A name followed by its unit, unless that is unknown or the name ends with it already."""
    if not unit or name.endswith((f"[{unit}]", f"({unit})")):
        return name
    return f"{name} ({unit})"


def printable(text: str) -> str:
    """`text` with line breaks and other control characters spelled out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def wrapped(terms: list[str], width: int) -> list[str]:
    """`terms` joined into lines of about `width` characters, with no term split."""
    lines = terms[:1]
    for term in terms[1:]:
        if len(lines[-1]) + len(term) < width:
            lines[-1] += f" {term}"
        else:
            lines.append(term)
    return lines
