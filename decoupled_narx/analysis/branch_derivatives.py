"""The derivatives in θ of what the data can fix of a decoupled map.

With w the whitened regressors, branch i is g(s) = Σ C_k b_k(s) at s = U w. Its least-squares line
at the training points has ``slope = cov(s, g) / var(s)`` and
``intercept = mean(g) − slope·mean(s)``, and its shape is g less that line. These depend on the
branch's own C and U alone.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.fitting.parameters import DecoupledParameters, Parts
from decoupled_narx.functions.decoupled import DecoupledFunction


class _Tangent(NamedTuple):
    """A `value`, and its derivatives in a branch's [C, U] along the last axis of `change`."""

    value: Any  # a number or an array
    change: Array


class _Entries(NamedTuple):
    """The places of the `Parts` in θ."""

    a: Indices
    C: Indices
    U: Indices
    W: Indices


class _Line(NamedTuple):
    """The mean and the spread of a branch's s, and its least-squares line."""

    mean: _Tangent
    spread: _Tangent
    intercept: _Tangent
    slope: _Tangent


@dataclass(frozen=True, eq=False)
class BranchDerivatives:
    """The map at `theta`, whose lines are fitted at `points` (N, m).

    Each method takes `steps` (p, k) in θ, and gives first-order changes along a last axis of k.
    """

    parameters: DecoupledParameters
    theta: Array
    points: Array

    def of_shape(self, i: int, standard: Array, steps: Array) -> Array:
        """The changes of branch i's shape, at so many `standard` spreads from the mean of s.

        A change of W along the branch's own column counts as a change in the shape's size.
        """
        mean, spread, intercept, slope = self._lines[i]
        s = mean.value + spread.value * standard
        s_change = mean.change + np.outer(standard, spread.change)
        g, g_change = self._evaluate(i, _Tangent(s, s_change))
        change = g_change - intercept.change - np.outer(s, slope.change) - slope.value * s_change
        W = self._parts.W[:, i]
        growth = W @ self._steps_of_W(i, steps) / (W @ W or 1)
        shape = g - intercept.value - slope.value * s
        own = np.vstack([steps[self._own_entries(i)], growth])
        return np.column_stack([change, shape]) @ own

    def of_parameters(self, like: DecoupledFunction, steps: Array) -> dict[str, Array]:
        """The changes of ``identifiable_parameters(points, like)``."""
        (_, _, U, W), scale = self._parts, self.parameters.scale[:, None]
        whitening, count = self.parameters.frame.whitening, steps.shape[1]
        linear = steps[self._entries.a]  # of the weights of w, with the lines moved into them
        V_change, W_change = (np.empty((*own.shape, count)) for own in (like.V, like.W))
        for i, (_, _, intercept, slope) in enumerate(self._lines):
            own, U_steps = steps[self._own_entries(i)], steps[self._entries.U[i]]
            W_steps = self._steps_of_W(i, steps)
            line = slope.value * U[i]
            line_change = slope.value * U_steps + np.outer(U[i], slope.change @ own)
            line[-1] += intercept.value
            line_change[-1] += intercept.change @ own
            linear += W[:, i, None, None] * line_change + line[:, None] * W_steps[:, None]
            V_steps = whitening.matrix @ U_steps[:-1]
            V_change[:, i] = _of_scaled(whitening.matrix @ U[i, :-1], V_steps, like.V[:, i])
            W_change[:, i] = _of_scaled(scale[:, 0] * W[:, i], scale * W_steps, like.W[:, i])
        A_change = scale[:, None] * (whitening.matrix @ linear[:, :-1])
        c_change = scale * linear[:, -1] - whitening.mean @ A_change
        return {"c": c_change, "A": A_change, "V": V_change, "W": W_change}

    @cached_property
    def _parts(self) -> Parts:
        return self.parameters.split(self.theta)

    @cached_property
    def _entries(self) -> _Entries:
        places = self.parameters.split(np.arange(len(self.theta), dtype=np.float64))
        return _Entries(*(part.astype(np.int64) for part in places))

    def _own_entries(self, i: int) -> Indices:
        return np.concatenate([self._entries.C[i], self._entries.U[i]])

    def _steps_of_W(self, i: int, steps: Array) -> Array:
        """Those of column i. With one output W is not part of θ."""
        if len(self._parts.W) == 1:
            return np.zeros((1, steps.shape[1]))
        return steps[self._entries.W[:, i]]

    def _evaluate(self, i: int, s: _Tangent) -> _Tangent:
        """Branch i at `s`: ``δg = g′(s) δs + Σ b_k(s) δC_k``."""
        basis, C = self.parameters.basis, self._parts.C[i]
        members, slopes = (basis.matrix(s.value, order, edge=1.0) for order in (0, 1))
        change = (slopes @ C)[:, None] * s.change
        change[:, : len(C)] += members
        return _Tangent(members @ C, change)

    @cached_property
    def _lines(self) -> list[_Line]:
        w = self.parameters.frame(self.points)
        s_change = np.pad(w, [(0, 0), (len(self.parameters.basis), 0)])
        variables = [_Tangent(w @ U, s_change) for U in self._parts.U]
        return [_fit_line(s, self._evaluate(i, s)) for i, s in enumerate(variables)]


def _fit_line(s: _Tangent, g: _Tangent) -> _Line:
    mean, level = (_Tangent(own.value.mean(), own.change.mean(axis=0)) for own in (s, g))
    x, y = (s.value - mean.value) / len(s.value), (g.value - level.value) / len(s.value)
    variance = s.value.var() or 1.0
    spread = _Tangent(np.sqrt(variance), x @ s.change / np.sqrt(variance))
    slope = x @ g.value / variance
    slope_change = (x @ g.change + (y - 2 * slope * x) @ s.change) / variance
    intercept = _Tangent(
        level.value - slope * mean.value,
        level.change - slope_change * mean.value - slope * mean.change,
    )
    return _Line(mean, spread, intercept, _Tangent(slope, slope_change))


def _of_scaled(column: Array, changes: Array, reference: Array) -> Array:
    """The changes of `column` over its entry where `reference` has its largest."""
    leading = np.abs(reference).argmax()
    if column[leading] == 0:
        return changes
    return (changes - np.outer(column / column[leading], changes[leading])) / column[leading]
