"""The CPD whose last factor is a derivative of the branches: ``h_ik = g_i⁽ᵈ⁾(v_iᵀ z_k + b_i)``.

One implementation serves values (d = 0), Jacobians, Hessians, and any weighted sum of them. Each
branch has one row of unknowns, (w_i, v_i, b_i, c_i), where c_i weighs the members of the basis.
The c_i are linear, so they are solved for at every point and left undamped in every step.
For Hessians and polynomial branches this is the CPD of Karami and Westwick (2019).
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.functions.basis import Basis
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.optimize.equations import NormalEquations, solve_gram
from decoupled_narx.optimize.solver import Solution
from decoupled_narx.tensor.compression import Compressed
from decoupled_narx.tensor.descent import Iterate, descend
from decoupled_narx.tensor.target import Design, Residual, Target
from decoupled_narx.tensor.terms import Terms, unit_rows
from decoupled_narx.tensor.unstructured import free_factor

_TANH_GAINS = (0.35, 0.6, 1.0, 1.7, 3.0)  # of a variable with unit spread
_TANH_CENTERS = np.linspace(-1.5, 1.5, 7)
_TANH_STEPS = 20  # to refine one unit from its best place on that grid


@dataclass(frozen=True, eq=False)
class ConstrainedProblem:
    """Branches from `basis` that match `targets` at the whitened `points` (N, m).

    `smoothing` weighs a penalty on their second derivatives.
    """

    points: Array
    targets: tuple[Target, ...]
    basis: Basis
    smoothing: float = 0.0

    def start(self, w: Array, v: Array, *, refine_tanh: bool = False) -> Array:
        """The rows of unknowns for these directions, each branch placed over the points.

        With `refine_tanh`, each tanh unit is also fitted to its column of the free factor.
        """
        v = unit_rows(v)
        if self.basis.family == "tanh":
            tensor = self.targets[-1].tensor
            free = free_factor(tensor, Terms(w, v, tensor.order)) @ tensor.span.T
            lines = np.array(
                [self._place_tanh(*pair, refine_tanh) for pair in zip(v, free, strict=True)]
            )
        else:
            lines = self._scale_to_points(v)
        return np.hstack([w, lines, np.zeros((len(w), len(self.basis)))])

    def solve(self, start: Array, max_iterations: int) -> Solution:
        """Improve the rows `start`. With no iterations, only the c_i are fitted."""
        return descend(self.evaluate, start.ravel(), max_iterations)

    def function(self, x: Array) -> DecoupledFunction:
        """The branches in `x`, as a map of the whitened variables with no affine part."""
        w, lines, c = self.split(x)
        branches = [self.basis.branch(ci, -b) for ci, b in zip(c, lines[:, -1], strict=True)]
        return DecoupledFunction(lines[:, :-1].T, w.T, branches)

    def split(self, x: Array) -> tuple[Array, Array, Array]:
        """w (r, n), the lines (v, b) as (r, m + 1), and c (r, members)."""
        n, m = self.targets[0].tensor.core.shape[1], self.points.shape[1]
        rows = x.reshape(-1, n + m + 1 + len(self.basis))
        return rows[:, :n], rows[:, n : n + m + 1], rows[:, n + m + 1 :]

    def evaluate(self, x: Array, ridge: float = 0.0) -> Iterate:
        """The fit with the best c_i for the other unknowns in `x`."""
        w, lines, c = self.split(x)
        w = unit_rows(w)
        if self.basis.family == "polynomial":  # any placing is as good, so take the best scaled
            lines = self._scale_to_points(lines[:, :-1])
        s = lines @ self._inputs
        v = lines[:, :-1]
        designs = [Design(t, Terms(w, v, t.tensor.order), self.basis, s) for t in self.targets]
        penalty = self._penalty(lines).ravel()
        grams, rights = zip(*(d.coefficient_equations(ridge) for d in designs), strict=True)
        c = solve_gram(sum(grams, np.diag(penalty)), np.sum(rights, axis=0)).reshape(c.shape)
        residuals = [Residual(design, c) for design in designs]
        misfit = sum(residual.misfit for residual in residuals) + penalty @ c.ravel() ** 2
        energy = sum(residual.energy for residual in residuals)
        rows = np.hstack([w, lines, c])
        linearize = partial(self._linearize, rows, residuals)
        return Iterate(rows.ravel(), float(misfit), energy, linearize)

    def _linearize(self, rows: Array, residuals: list[Residual], ridge: float) -> NormalEquations:
        gram, gradient = np.zeros((rows.size, rows.size)), np.zeros(rows.shape)
        blocks = gram.reshape(*rows.shape, *rows.shape)
        for residual in residuals:
            residual.add_equations(blocks, gradient, self._inputs, ridge)
        if self.smoothing:
            self._add_penalty(rows, blocks, gradient)
        # All w share one damping weight, and all lines another. The c_i are not damped.
        metric = np.zeros(rows.shape)
        w_metric, line_metric, _ = self.split(metric)
        w_diagonal, line_diagonal, _ = self.split(gram.diagonal())
        w_metric[:], line_metric[:] = w_diagonal.mean(), line_diagonal.mean()
        return NormalEquations(gram, gradient.ravel(), metric.ravel())

    def _penalty(self, lines: Array) -> Array:
        """The weights of the c_i² that give the curvature along the points, as (r, members)."""
        lengths = np.linalg.norm(lines[:, :-1], axis=1)
        return self.smoothing * np.outer(lengths**4, self.basis.roughness)

    def _add_penalty(self, rows: Array, gram: Array, gradient: Array) -> None:
        """Add the equations of the curvature penalty, which ties no branch to another."""
        w, lines, c = self.split(rows)
        roots = np.sqrt(self._penalty(lines))
        for i, v in enumerate(lines[:, :-1]):
            residual = roots[i] * c[i]
            by_v = np.outer(residual, np.r_[np.zeros_like(w[i]), 2 * v / (v @ v), 0])
            jacobian = np.hstack([by_v, np.diag(roots[i])])
            gram[i, :, i] += jacobian.T @ jacobian
            gradient[i] -= residual @ jacobian

    @cached_property
    def _inputs(self) -> Array:
        """The points as columns, above a row of ones."""
        return np.vstack([self.points.T, np.ones(len(self.points))])

    def _scale_to_points(self, v: Array) -> Array:
        """The lines along `v` that run from -1 to 1 over the points."""
        x = v @ self._inputs[:-1]
        low, high = x.min(axis=1, keepdims=True), x.max(axis=1, keepdims=True)
        return np.hstack([2 * v, -(high + low)]) / np.where(high > low, high - low, 1.0)

    def _place_tanh(self, direction: Array, column: Array, refine: bool) -> Array:
        """The line along `direction` whose tanh unit best matches `column` (N,), from a grid."""
        target, x = self.targets[-1], self.points @ direction
        order = target.tensor.order
        grid = np.array([(gain, -gain * at) for gain in _TANH_GAINS for at in _TANH_CENTERS])
        units = target.remove_affine(
            self.basis.matrix(grid[:, :1] * x + grid[:, 1:], order)[..., 0]
        )
        gain, shift = grid[np.argmax(np.abs(unit_rows(units) @ column))]
        if refine and column.any():
            alone = Compressed.of(column.reshape(-1, 1, *[1] * order).copy())
            problem = ConstrainedProblem(
                x[:, None], (Target(alone, target.affine, 1.0),), self.basis
            )
            _, gain, shift, _ = problem.solve(np.array([1, gain, shift, 0]), _TANH_STEPS).value
        return np.append(gain * direction, shift)
