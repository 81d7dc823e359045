"""Which of a decoupled map's coefficients are free, and how many parameters that makes.

A zero is no parameter. Nor is a weight of exactly 1 on a hidden state or a past output, which
stands for a canonical basis or an integrator. Nor is a coefficient that the user has fixed.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.lags import Lags
from decoupled_narx.functions.branch import Branch
from decoupled_narx.functions.decoupled import DecoupledFunction, StaticMap
from decoupled_narx.model.terms import Term, Terms, shorter, spell

_ROUNDING = 1e-11

type Part = Literal["A", "c", "V", "W", "g", "coefficients"]


class Coefficient(NamedTuple):
    """The entry at `row` and `column` of one `part` of a map.

    In "c" the column is 0. In "g" the row is the branch, and the column is the power of s. A spline
    is fixed as a whole, by column 0. A coupled map has only "coefficients".
    """

    part: Part
    row: int
    column: int


@dataclass(frozen=True)
class Pattern:
    """What a training leaves as it is: the `fixed` coefficients, and the zeros if it `keeps_zeros`.

    A filter that is as short in lags as in differences is taken in `differences` if that is set.
    """

    keeps_zeros: bool = True
    fixed: frozenset[Coefficient] = frozenset()
    differences: bool = False

    def linear_terms(self, f: DecoupledFunction, lags: Lags, row: int) -> Terms:
        """The free terms of one `row` of A, with their coefficients."""
        held = {own.column for own in self.fixed if own.part == "A" and own.row == row}
        return self._terms(f.A[row], lags, held, has_ones=True)

    def filter_terms(self, f: DecoupledFunction, lags: Lags, branch: int) -> Terms:
        """The free terms of the filter of one `branch`, with their coefficients."""
        held = {own.row for own in self.fixed if own.part == "V" and own.column == branch}
        return self._terms(f.V[:, branch], lags, held, has_ones=False)

    def is_free(self, coefficient: Coefficient, value: float) -> bool:
        """Whether a `coefficient` with this `value` may change."""
        return coefficient not in self.fixed and (value != 0 or not self.keeps_zeros)

    def holds_shape(self, branch: int) -> bool:
        """Whether a coefficient of this `branch`'s function is fixed, which holds its tails too."""
        return any(own.part == "g" and own.row == branch for own in self.fixed)

    @property
    def frees_lines(self) -> bool:
        """Whether the branches' constants and slopes are free.

        They are not where they would add nothing to c and A, or could undo a fixed entry there.
        """
        return self.keeps_zeros and not any(own.part in ("A", "c") for own in self.fixed)

    def touches(self, branch: int) -> bool:
        """Whether any coefficient of this `branch` is fixed."""
        return any(
            (part in ("V", "W") and column == branch) or (part == "g" and row == branch)
            for part, row, column in self.fixed
        )

    def _terms(self, weights: Array, lags: Lags, held: set[int], *, has_ones: bool) -> Terms:
        if not self.keeps_zeros:
            return {Term(j): float(own) for j, own in enumerate(weights) if j not in held}
        terms: Terms = {}
        for in_lags, in_differences in spell(weights, lags):
            first = min(in_lags)
            if has_ones and lags.is_computed[first.regressor]:
                in_lags, in_differences = _without_ones(in_lags), _without_ones(in_differences)
            if (lags.channel[list(held)] == lags.channel[first.regressor]).any():
                terms |= {term: own for term, own in in_lags.items() if term.regressor not in held}
            elif self.differences or first not in in_differences:  # it ignores the signal's level
                terms |= shorter(in_differences, in_lags)
            else:
                terms |= shorter(in_lags, in_differences)
        return terms


FULL, SPARSE = Pattern(keeps_zeros=False), Pattern()


def count_parameters(f: StaticMap, lags: Lags, fixed: frozenset[Coefficient] = frozenset()) -> int:
    """The number of free coefficients of `f`, less those that only choose a scale or a basis.

    With s hidden states, s (s + 1) numbers of a full map only choose the states' basis.
    """
    s = lags.states
    if f.kind == "coupled":
        basis = s * (s + 1) if f.A[:s].all() else 0
        return f.n_parameters - basis - sum(bool(f.coefficients[own[1:]]) for own in fixed)
    pattern = Pattern(fixed=fixed)
    linear = [pattern.linear_terms(f, lags, row) for row in range(f.n_outputs)]
    constants = [pattern.is_free(Coefficient("c", row, 0), own) for row, own in enumerate(f.c)]
    count = sum(map(len, linear)) + sum(constants)
    if f.A[:s].all() and not (np.abs(f.A[:, :s] - 1) <= _ROUNDING).any():
        count -= s * s + sum(constants[:s])
    for i, g in enumerate(f.branches):
        rows = np.flatnonzero(f.W[:, i])
        if len(rows):
            count += _count_branch(f, lags, i, pattern)
        if g.family == "tanh" or pattern.touches(i) or not pattern.frees_lines:
            continue
        # The branch's constant and slope count unless c and A can stand in for them.
        if g.tangent[0] and not all(constants[row] for row in rows):
            count += 1
        if g.tangent[1] and not all(_spans(linear[row], f.V[:, i]) for row in rows):
            count += 1
    return int(max(count, 0))


def check_fixed(fixed: frozenset[Coefficient], f: StaticMap) -> None:
    """Refuse `fixed` coefficients that `f` does not have."""
    for part, row, column in sorted(fixed):
        shape = _shape(f, part, row)
        if not (0 <= row < shape[0] and 0 <= column < shape[1]):
            raise ValueError(f"the fixed coefficient {part}[{row}, {column}] is not in the map")


def _shape(f: StaticMap, part: Part, row: int) -> tuple[int, ...]:
    if f.kind == "coupled":
        return f.coefficients.shape if part == "coefficients" else (0, 0)
    if part == "g" and 0 <= row < len(f.branches):
        return len(f.branches), f.branches[row].degree + 1
    return {"A": f.A, "c": f.c[:, None], "V": f.V, "W": f.W}.get(part, np.empty((0, 0))).shape


def _count_branch(f: DecoupledFunction, lags: Lags, i: int, pattern: Pattern) -> int:
    """The parameters of v_i, w_i and g_i. One weight of v_i and one of w_i only scale g_i."""
    weights = [pattern.is_free(Coefficient("W", o, i), own) for o, own in enumerate(f.W[:, i])]
    inner, outer = len(pattern.filter_terms(f, lags, i)), sum(weights)
    if not any(own.part == "V" and own.column == i and f.V[own.row, i] for own in pattern.fixed):
        inner = max(inner - 1, 0)
    if outer == np.count_nonzero(f.W[:, i]):
        outer = max(outer - 1, 0)
    return inner + outer + _count_shape(f.branches[i], i, pattern)


def _count_shape(g: Branch, i: int, pattern: Pattern) -> int:
    """The numbers that shape `g`. A fixed one also holds the tails where they are."""
    held = {own.column for own in pattern.fixed if own.part == "g" and own.row == i}
    if not held:
        return g.n_parameters
    if len(g.pieces) > 1 or g.family == "tanh":
        return 0
    return sum(g.pieces[0, power] != 0 for power in range(2, g.degree + 1) if power not in held)


def _without_ones(terms: Terms) -> Terms:
    return {term: own for term, own in terms.items() if abs(own - 1) > _ROUNDING}


def _spans(terms: Terms, weights: Array) -> bool:
    """Whether some sum of `terms` is the filter `weights`."""
    if all(Term(j) in terms for j in np.flatnonzero(weights).tolist()):
        return True
    columns = [term.weights(len(weights)) for term in terms]
    unit = weights / np.where(weights != 0, np.abs(weights).max(), 1)
    return bool(np.linalg.matrix_rank(np.array([*columns, unit]), tol=_ROUNDING) == len(columns))
