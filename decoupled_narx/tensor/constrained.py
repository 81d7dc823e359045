"""The CPD whose last factor is a derivative of the branches: ``h_ik = g_i⁽ᵈ⁾(v_iᵀ z_k + b_i)``.

One implementation serves values (d = 0), Jacobians, Hessians, and any weighted sum of them. Each
branch has one row of unknowns, (w_i, v_i, b_i, c_i), where c_i weighs the members of the basis.
The c_i are linear, so they are solved for at every point and left undamped in every step.

The model is Σ_i h_i ⊗ k_i, with the terms k_i of `Terms`. Its derivative in row i is
``∂h_i ⊗ k_i + h_i ⊗ ∂k_i``, so the normal equations are sums of products of small inner products.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.functions.basis import Basis
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.optimize.equations import NormalEquations, solve_gram
from decoupled_narx.optimize.solver import Solution
from decoupled_narx.tensor.compression import Compressed, row_blocks
from decoupled_narx.tensor.descent import Fit, descend
from decoupled_narx.tensor.terms import Terms, ridged, unit_rows
from decoupled_narx.tensor.unstructured import free_factor

_TANH_GAINS = (0.35, 0.6, 1.0, 1.7, 3.0)  # of a variable with unit spread
_TANH_CENTERS = np.linspace(-1.5, 1.5, 7)
_SETTLING = 20  # steps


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
    """Branches from `basis` that match `targets` at the whitened `points` (N, m).

    `smoothing` weighs a penalty on their second derivatives.
    """

    points: Array
    targets: tuple[Target, ...]
    basis: Basis
    smoothing: float = 0.0

    def start(self, w: Array, v: Array, *, settle: bool = False) -> Array:
        """The rows of unknowns for these directions, each branch placed over the points.

        With `settle`, each tanh unit is also fitted to its column of the free factor.
        """
        v = unit_rows(v)
        if self.basis.family == "tanh":
            tensor = self.targets[-1].tensor
            free = free_factor(tensor, Terms(w, v, tensor.order)) @ tensor.span.T
            lines = np.array(
                [self._place_tanh(*pair, settle) for pair in zip(v, free, strict=True)]
            )
        else:
            lines = self._span_points(v)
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

    def evaluate(self, x: Array, ridge: float = 0.0) -> Fit:
        """The fit with the best c_i for the other unknowns in `x`."""
        w, lines, c = self.split(x)
        w = unit_rows(w)
        if self.basis.family == "polynomial":  # any placing is as good, so take the best scaled
            lines = self._span_points(lines[:, :-1])
        s = lines @ self._inputs
        parts = [
            _Part(t, Terms(w, lines[:, :-1], t.tensor.order), self.basis, s) for t in self.targets
        ]
        penalty = self._penalty(lines).ravel()
        grams, rights = zip(*(part.coefficient_equations(ridge) for part in parts), strict=True)
        c = solve_gram(sum(grams, np.diag(penalty)), np.sum(rights, axis=0)).reshape(c.shape)
        residuals = [_Residual(part, c) for part in parts]
        misfit = sum(residual.misfit for residual in residuals) + penalty @ c.ravel() ** 2
        energy = sum(residual.energy for residual in residuals)
        rows = np.hstack([w, lines, c])
        return Fit(rows.ravel(), float(misfit), energy, partial(self._linearize, rows, residuals))

    def _linearize(
        self, rows: Array, residuals: list["_Residual"], ridge: float
    ) -> NormalEquations:
        gram, gradient = np.zeros((rows.size, rows.size)), np.zeros(rows.shape)
        blocks = gram.reshape(*rows.shape, *rows.shape)
        for residual in residuals:
            residual.add_equations(blocks, gradient, self._inputs, ridge)
        if self.smoothing:
            self._add_penalty(rows, blocks, gradient)
        metric = np.zeros(rows.shape)
        diagonals = self.split(gram.diagonal())
        for damped, diagonal in zip(self.split(metric)[:2], diagonals, strict=False):
            damped[:] = diagonal.mean()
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

    def _span_points(self, v: Array) -> Array:
        """The lines along `v` that run from -1 to 1 over the points."""
        x = v @ self._inputs[:-1]
        low, high = x.min(axis=1, keepdims=True), x.max(axis=1, keepdims=True)
        return np.hstack([2 * v, -(high + low)]) / np.where(high > low, high - low, 1.0)

    def _place_tanh(self, direction: Array, column: Array, settle: bool) -> Array:
        """The line along `direction` whose tanh unit best matches `column` (N,), from a grid."""
        target, x = self.targets[-1], self.points @ direction
        order = target.tensor.order
        grid = np.array([(gain, -gain * at) for gain in _TANH_GAINS for at in _TANH_CENTERS])
        units = target.nonlinear(self.basis.matrix(grid[:, :1] * x + grid[:, 1:], order)[..., 0])
        gain, shift = grid[np.argmax(np.abs(unit_rows(units) @ column))]
        if settle and column.any():
            alone = Compressed.of(column.reshape(-1, 1, *[1] * order).copy())
            problem = ConstrainedProblem(
                x[:, None], (Target(alone, target.affine, 1.0),), self.basis
            )
            _, gain, shift, _ = problem.solve(np.array([1, gain, shift, 0]), _SETTLING).value
        return np.append(gain * direction, shift)


class _Part:
    """One target at given directions, where the branches' own variables are `s` (r, N)."""

    def __init__(self, target: Target, terms: Terms, basis: Basis, s: Array) -> None:
        self.target, self.terms, self.basis, self.s = target, terms, basis, s
        members = basis.matrix(s, terms.order).transpose(0, 2, 1) / target.tensor.size
        self.members: Array = target.nonlinear(members.reshape(-1, s.shape[1])).reshape(
            members.shape
        )

    def coefficient_equations(self, ridge: float) -> tuple[Array, Array]:
        """The normal equations of all c_i."""
        tensor, (r, p, count) = self.target.tensor, self.members.shape
        flat = self.members.reshape(r * p, count)
        gram = (flat @ flat.T).reshape(r, p, r, p) * ridged(self.terms.gram, ridge)[
            :, None, :, None
        ]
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
        self.misfit = part.target.weight * float(squares)
        self.energies = np.sum(self.h**2, axis=1)
        self.energy = part.target.weight * float(self.energies @ terms.gram.diagonal())

    def add_equations(self, gram: Array, gradient: Array, inputs: Array, ridge: float) -> None:
        """Add this target's share to `gram` (r, row, r, row) and `gradient` (r, row)."""
        part, h = self.part, self.h
        target, terms, weight = part.target, part.terms, part.target.weight
        (r, n), m = terms.w.shape, terms.v.shape[1]
        of_h, of_k = slice(n, None), slice(n + m)  # the unknowns that move h_i, and k_i

        along = terms.rows @ self.inside.T @ target.tensor.span.T - terms.gram @ self.h_outside
        along -= ridge * terms.gram.diagonal()[:, None] * h
        own, products = self._sensitivities(inputs, np.vstack([h, along, target.affine.T]))
        with_h, with_residual, affine = np.split(products, [r, 2 * r], axis=1)
        if affine.size:
            own -= affine @ affine.T
        width = len(own) // r

        pairs = ridged(np.full((r, r), weight), ridge)
        own = own.reshape(r, width, r, width)
        own *= (pairs * terms.gram)[:, None, :, None]
        gram[:, of_h, :, of_h] += own
        gram[:, of_k, :, of_k] += terms.tangent_gram(pairs * (h @ h.T))
        with_h = with_h.reshape(r, width, r) * pairs[:, None]
        cross = with_h[..., None] * terms.mixed.transpose(2, 0, 1)[:, None]
        gram[:, of_h, :, of_k] += cross
        gram[:, of_k, :, of_h] += cross.transpose(2, 3, 0, 1)

        across = self.h_inside @ self.inside - self.h_outside @ self.h_outside.T @ terms.rows
        across -= ridge * self.energies[:, None] * terms.rows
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
