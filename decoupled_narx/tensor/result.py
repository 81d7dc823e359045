"""What `decouple` returns, and how it prints."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.base.console import for_console
from decoupled_narx.functions.branch import Branch
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.optimize.solver import Status
from decoupled_narx.tensor.cpd import cp_tensor
from decoupled_narx.tensor.diagnostics import Diagnostics

if TYPE_CHECKING:
    from tensorly.cp_tensor import CPTensor


@dataclass(frozen=True, eq=False, repr=False)
class Decoupling:
    """A decoupled map and how well it fits. Printing it shows its equations.

    Attributes
    ----------
    function : DecoupledFunction
        ``c + A z + W g(Vᵀ z)``. Its `expand` gives the coupled polynomial back.
    error : float
        The RMS error at `points`, each output relative to its standard deviation. If no values
        were given, the relative error of the lowest derivative that was.
    status : Status
        Why the best start stopped. A search for the number of branches has converged if it met
        the tolerance or found a knee, and has reached its iteration limit if not.
    history : tuple of float
        The relative error of the tensors before the best start's first step and after each,
        which a penalty on cancelling branches raises by a few percent.
    curve : dict of int to float
        The `error` for each number of branches that was tried.
    method : str
        The method used.
    order : int
        The highest derivative used: 1 for Jacobians, 2 for Hessians.
    points : ndarray of shape (N, m)
        Where the map was fitted.
    variables : tuple or None
        The variables of a formula, in the order of the rows of V.
    at_knee : bool
        Whether the search stopped at the knee of `curve`, and took what is left for noise.
    may_fit_noise : bool
        Whether it found no knee, and went on to as many branches as fit any polynomial of the size.
    """

    function: DecoupledFunction
    error: float
    status: Status
    history: tuple[float, ...]
    curve: dict[int, float]
    method: str
    order: int
    points: Array
    variables: tuple[Any, ...] | None = None
    at_knee: bool = False
    may_fit_noise: bool = False

    @cached_property
    def factors(self) -> CPTensor:
        """(W, V, g′) or (W, V, V, g″) at `points`: the derivative tensor of the branches."""
        f = self.function
        return cp_tensor(f.W, f.V, f.branch_values(self.points, self.order), self.order)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """The uniqueness bound, and the branches that are parallel, cancelling or unused."""
        return Diagnostics.of(self.function, self.points, self.order)

    def __repr__(self) -> str:
        return for_console(f"Decoupling({self.function!r}, error={self.error:.1e}, {self.status})")

    def __str__(self) -> str:
        f, r = self.function, len(self.function.branches)
        names = [str(z) for z in self.variables or (f"z{j + 1}" for j in range(f.n_inputs))]
        calls = [f"g{i + 1}(x{i + 1})" for i in range(r)]
        count = "1 branch" if r == 1 else f"{r} branches"
        lines = [f"{count}, relative error {self.error:.1e} ({self.method}, {self.status})", ""]
        for k, (w, a, c) in enumerate(zip(f.W, f.A, f.c, strict=True), start=1):
            lines.append(f"f{k} = {_format_sum([*w, *a, c], [*calls, *names, ''])}")
        for i, (v, g) in enumerate(zip(f.V.T, f.branches, strict=True), start=1):
            lines += ["", f"x{i} = {_format_sum(v, names)}", f"g{i}(x) = {_format_branch(g)}"]
        notes = self._notes()
        if notes:
            lines += ["", *notes]
        return for_console("\n".join(lines))

    def _notes(self) -> list[str]:
        found = self.diagnostics
        notes = [f"Nearly parallel: {_format_names(pair)}." for pair in found.parallel]
        if found.cancelling:
            notes.append(f"Large and cancelling each other: {_format_names(found.cancelling)}.")
        if len(found.quadratic) > 1:
            notes.append(f"Quadratic, so perhaps not unique: {_format_names(found.quadratic)}.")
        if found.unused:
            notes.append(f"Not needed: {_format_names(found.unused)}.")
        used, bound = len(self.function.branches) - len(found.unused), found.uniqueness_bound
        if used > bound:
            notes.append(f"Past the uniqueness bound of {bound}: other branches may fit as well.")
        if self.at_knee:
            notes.append("Stopped at the knee: more branches gain little. Set tolerance to go on.")
        if self.may_fit_noise:
            notes.append(
                "So many branches fit any polynomial of this size. If it was estimated from data, "
                "pass its model, or the data's regressors as points."
            )
        return notes


def _format_branch(g: Branch) -> str:
    if g.family == "spline":
        knots = g.center + g.scale * np.linspace(-1, 1, len(g.pieces) + 1)[1:-1]
        return f"cubic spline with {len(knots)} knots from {knots[0]:.4g} to {knots[-1]:.4g}"
    line = _format_sum([1 / g.scale, -g.center / g.scale], ["x", ""])
    if g.family == "tanh":
        return _format_sum(g.pieces[0, 1:], [f"tanh({line})"])
    s = "x" if line == "x" else "s"
    powers = ["", s, *(f"{s}^{power}" for power in range(2, g.degree + 1))][: g.degree + 1]
    polynomial = _format_sum(g.pieces[0, ::-1], powers[::-1])
    return polynomial if s == "x" else f"{polynomial}, where s = {line}"


def _format_sum(coefficients: Iterable[float], terms: Sequence[str]) -> str:
    """Such as ``2 a - b + 0.5``; an empty term stands for 1."""
    text = ""
    for coefficient, term in zip(coefficients, terms, strict=True):
        if coefficient == 0:
            continue
        size = f"{abs(coefficient):.6g}"
        product = term if term and size == "1" else f"{size} {term}".strip()
        if text:
            text += f" - {product}" if coefficient < 0 else f" + {product}"
        else:
            text = f"-{product}" if coefficient < 0 else product
    return text or "0"


def _format_names(branches: Iterable[int]) -> str:
    return ", ".join(f"g{i + 1}" for i in branches)
