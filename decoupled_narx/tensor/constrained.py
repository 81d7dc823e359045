"""The CPD whose last factor is a derivative of the branches: ``h_ik = g_i⁽ᵈ⁾(v_iᵀ z_k + b_i)``.

One implementation serves values (d = 0), Jacobians, Hessians, and any weighted sum of them. Each
branch has one row of unknowns, (w_i, v_i, b_i, c_i), where c_i weighs the members of the basis.
The c_i are linear, so they are solved for at every point and left undamped in every step.

The model is Σ_i h_i ⊗ k_i, with the terms k_i of `Terms`. Its derivative in row i is
``∂h_i ⊗ k_i + h_i ⊗ ∂k_i``, so the normal equations are sums of products of small inner products.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.functions.basis import Basis
from decoupled_narx.optimize.equations import NormalEquations, solve_gram
from decoupled_narx.optimize.solver import Point, Solution, levenberg_marquardt
from decoupled_narx.tensor.compression import Compressed, row_blocks
from decoupled_narx.tensor.terms import Terms, unit_rows
from decoupled_narx.tensor.unstructured import DAMPING, EXACT, PROGRESS

_TANH_GAINS = (0.35, 0.6, 1.0, 1.7, 3.0)  # of a variable with unit spread
_TANH_CENTERS = np.linspace(-1.5, 1.5, 7)


@dataclass(frozen=True, eq=False)
class Target:
    """One tensor to be matched, and its share of the cost.

    `affine` (N, ·) has orthonormal columns that span what ``c + A z`` can add to this derivative.
    The tensor holds none of that, and it is taken out of the branches too.
    """

    tensor: Compressed
    affine: Array
    weight: float

    def nonlinear(self, rows: Array) -> Array:
        """The part of `rows` (·, N) that no affine map explains."""
        return rows - rows @ self.affine @ self.affine.T if self.affine.size else rows


@dataclass(frozen=True, eq=False)
class ConstrainedProblem:
    """Branches from `basis` that match `targets` at the whitened `points` (N, m)."""

    points: Array
    targets: tuple[Target, ...]
    basis: Basis
    smoothing: float = 0.0

    def start(self, w: Array, v: Array) -> Array:
        """The rows of unknowns for these directions, each branch placed over the points."""
        place = self._place_tanh if self.basis.family == "tanh" else self._span_points
        return np.hstack([w, place(w, unit_rows(v)), np.zeros((len(w), len(self.basis)))])

    def solve(self, start: Array, max_iterations: int) -> Solution:
        """Improve the rows `start`. With no iterations, only the c_i are fitted."""
        return levenberg_marquardt(
            self.evaluate,
            start.ravel(),
            max_iterations=max_iterations,
            tolerance=PROGRESS,
            target=EXACT,
            damping=DAMPING,
        )

    def split(self, x: Array) -> tuple[Array, Array, Array]:
        """w (r, n), the lines (v, b) as (r, m + 1), and c (r, members)."""
        n, m = self.targets[0].tensor.core.shape[1], self.points.shape[1]
        rows = x.reshape(-1, n + m + 1 + len(self.basis))
        return rows[:, :n], rows[:, n : n + m + 1], rows[:, n + m + 1 :]

    def evaluate(self, x: Array) -> Point:
        """The cost with the best c_i for the other unknowns in `x`."""
        w, lines, c = self.split(x)
        w = unit_rows(w)
        if self.basis.family == "polynomial":  # any placing is as good, so take the best scaled
            lines = self._span_points(w, lines[:, :-1])
        s = lines @ self._inputs
        parts = [
            _Part(t, Terms(w, lines[:, :-1], t.tensor.order), self.basis, s) for t in self.targets
        ]
        penalty = np.tile(self.smoothing * self.basis.roughness, len(c))
        grams, rights = zip(*(part.coefficient_equations() for part in parts), strict=True)
        c = solve_gram(sum(grams) + np.diag(penalty), sum(rights)).reshape(c.shape)
        residuals = [_Residual(part, c) for part in parts]
        cost = sum(residual.cost for residual in residuals) + penalty @ c.ravel() ** 2
        rows = np.hstack([w, lines, c])
        return Point(rows.ravel(), float(cost), lambda: self._linearize(rows, residuals))

    def _linearize(self, rows: Array, residuals: list["_Residual"]) -> NormalEquations:
        gram, gradient = np.zeros(rows.shape * 2), np.zeros(rows.shape)
        for residual in residuals:
            residual.add_equations(gram, gradient, self._inputs)
        gram = gram.reshape(rows.size, -1)
        penalty = np.zeros(rows.shape)
        self.split(penalty)[2][:] = self.smoothing * self.basis.roughness
        gram.flat[:: rows.size + 1] += penalty.ravel()
        metric = np.zeros(rows.shape)
        diagonals = self.split(gram.diagonal())
        for damped, diagonal in zip(self.split(metric)[:2], diagonals, strict=False):
            damped[:] = diagonal.mean()
        return NormalEquations(gram, (gradient - penalty * rows).ravel(), metric.ravel())

    @cached_property
    def _inputs(self) -> Array:
        """The points as columns, above a row of ones."""
        return np.vstack([self.points.T, np.ones(len(self.points))])

    def _span_points(self, w: Array, v: Array) -> Array:
        """The lines along `v` that run from -1 to 1 over the points."""
        x = v @ self._inputs[:-1]
        low, high = x.min(axis=1, keepdims=True), x.max(axis=1, keepdims=True)
        return np.hstack([2 * v, -(high + low)]) / np.where(high > low, high - low, 1.0)

    def _place_tanh(self, w: Array, v: Array) -> Array:
        """The lines along `v` whose tanh units best match the free factor, from a small grid."""
        target = self.targets[-1]
        tensor = target.tensor
        terms = Terms(w, v, tensor.order)
        free = solve_gram(terms.gram, terms.rows @ tensor.rows.T) @ tensor.span.T
        gains, centers = (grid.reshape(-1, 1) for grid in np.meshgrid(_TANH_GAINS, _TANH_CENTERS))
        lines = []
        for direction, column in zip(v, free, strict=True):
            grid = gains * np.hstack([np.tile(direction, (len(gains), 1)), -centers])
            units = target.nonlinear(self.basis.matrix(grid @ self._inputs, tensor.order)[..., 0])
            lines.append(grid[np.argmax(np.abs(unit_rows(units) @ column))])
        return np.array(lines)


class _Part:
    """One target at given directions, where the branches' own variables are `s` (r, N)."""

    def __init__(self, target: Target, terms: Terms, basis: Basis, s: Array) -> None:
        self.target, self.terms, self.basis, self.s = target, terms, basis, s
        members = basis.matrix(s, terms.order).transpose(0, 2, 1) / target.tensor.size
        self.members = target.nonlinear(members.reshape(-1, s.shape[1])).reshape(members.shape)

    def coefficient_equations(self) -> tuple[Array, Array]:
        """The normal equations of all c_i."""
        tensor, (r, p, count) = self.target.tensor, self.members.shape
        flat = self.members.reshape(r * p, count)
        gram = (flat @ flat.T).reshape(r, p, r, p) * self.terms.gram[:, None, :, None]
        along = self.terms.rows @ tensor.rows.T @ tensor.span.T
        right = self.members @ along[:, :, None]
        return self.target.weight * gram.reshape(r * p, -1), self.target.weight * right.ravel()


class _Residual:
    """What the coefficients `c` leave of one target, within the tensor's span and outside it."""

    def __init__(self, part: _Part, c: Array) -> None:
        tensor, terms = part.target.tensor, part.terms
        self.part, self.c = part, c
        self.h = (c[:, None] @ part.members)[:, 0]
        self.h_inside = self.h @ tensor.span
        self.h_outside = self.h - self.h_inside @ tensor.span.T
        self.inside = tensor.rows - self.h_inside.T @ terms.rows
        # A triangular factor, unlike terms.gram, keeps its precision where branches cancel.
        outside = np.linalg.qr(terms.rows.T, mode="r") @ self.h_outside
        squares = np.vdot(self.inside, self.inside) + np.vdot(outside, outside)
        self.cost = part.target.weight * float(squares)

    def add_equations(self, gram: Array, gradient: Array, inputs: Array) -> None:
        """Add this target's share to `gram` (r, row, r, row) and `gradient` (r, row)."""
        part, h = self.part, self.h
        target, terms, weight = part.target, part.terms, part.target.weight
        (r, n), m = terms.w.shape, terms.v.shape[1]
        of_h, of_k = slice(n, None), slice(n + m)  # the unknowns that move h_i, and k_i

        along = terms.rows @ self.inside.T @ target.tensor.span.T - terms.gram @ self.h_outside
        own, products = self._sensitivities(inputs, np.vstack([h, along, target.affine.T]))
        with_h, with_residual, affine = np.split(products, [r, 2 * r], axis=1)
        if affine.size:
            own -= affine @ affine.T
        width = len(own) // r

        gram[:, of_h, :, of_h] += own.reshape(r, width, r, width) * (
            weight * terms.gram[:, None, :, None]
        )
        gram[:, of_k, :, of_k] += terms.tangent_gram(weight * h @ h.T)
        cross = weight * with_h.reshape(r, width, r, 1) * terms.mixed.transpose(2, 0, 1)[:, None]
        gram[:, of_h, :, of_k] += cross
        gram[:, of_k, :, of_h] += cross.transpose(2, 3, 0, 1)

        across = self.h_inside @ self.inside - self.h_outside @ self.h_outside.T @ terms.rows
        gradient[:, of_h] += weight * np.einsum("iai->ia", with_residual.reshape(r, width, r))
        gradient[:, of_k] += weight * terms.pull_back(across)

    def _sensitivities(self, inputs: Array, others: Array) -> tuple[Array, Array]:
        """The products of all ∂h_i with each other and with the rows `others`, block by block."""
        part = self.part
        r, p, count = part.members.shape
        slopes = part.basis.matrix(part.s, part.terms.order + 1) @ self.c[:, :, None]
        slopes = slopes.reshape(r, 1, count) / part.target.tensor.size
        size = r * (len(inputs) + p)
        own, products = np.zeros((size, size)), np.zeros((size, len(others)))
        for block in row_blocks(count, size):
            z = inputs[:, block]
            moves = np.empty((r, len(z) + p, z.shape[1]))
            np.multiply(slopes[:, :, block], z, out=moves[:, :-p])
            moves[:, -p:] = part.members[:, :, block]
            flat = moves.reshape(size, -1)
            own += flat @ flat.T
            products += flat @ others[:, block].T
        return own, products
