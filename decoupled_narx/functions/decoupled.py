"""The decoupled map ``f(z) = c + A z + W g(Vᵀ z)``.

z has m variables and f has n outputs. Each of the r branches applies its own function g_i to one
combination x_i = v_iᵀ z, where v_i is a column of V.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import Array, real_array, set_fields
from decoupled_narx.base.console import for_console
from decoupled_narx.functions.branch import Branch
from decoupled_narx.functions.cases import branch_cases
from decoupled_narx.functions.points import as_points, as_reach, times_size
from decoupled_narx.functions.polynomial import Polynomial

if TYPE_CHECKING:
    import sympy

    from decoupled_narx.functions.symbolic import Form


@dataclass(frozen=True, eq=False, init=False, repr=False)
class DecoupledFunction:
    """``f(z) = c + A z + W g(Vᵀ z)``, with one univariate function per branch.

    Parameters
    ----------
    V : array_like of shape (m, r)
        Each branch's combination of the variables.
    W : array_like of shape (n, r)
        Each branch's weight in the outputs.
    branches : sequence of Branch
        The r functions g_i. A list of coefficients of 1, x, x², … stands for a polynomial.
    A : array_like of shape (n, m), optional
        The linear part.
    c : array_like of shape (n,), optional
        The constant part.

    Attributes
    ----------
    kind : "decoupled"

    Examples
    --------
    >>> f = DecoupledFunction([[1], [2]], [[1]], [[0, 0, 1]], c=[1])  # 1 + (z₁ + 2 z₂)²
    >>> f([1.0, 1.0])
    array([10.])
    """

    kind: ClassVar[Literal["decoupled"]] = "decoupled"

    V: Array
    W: Array
    branches: tuple[Branch, ...]
    A: Array
    c: Array

    def __init__(
        self,
        V: ArrayLike,
        W: ArrayLike,
        branches: Sequence[Branch | ArrayLike],
        A: ArrayLike | None = None,
        c: ArrayLike | None = None,
    ) -> None:
        V, W = real_array(V, "V"), real_array(W, "W")
        m, n, r = len(np.atleast_1d(V)), len(np.atleast_1d(W)), len(branches)
        A = real_array(np.zeros((n, m)) if A is None else A, "A")
        c = real_array(np.zeros(n) if c is None else c, "c")
        for name, array, shape in (
            ("V", V, (m, r)),
            ("W", W, (n, r)),
            ("A", A, (n, m)),
            ("c", c, (n,)),
        ):
            if array.shape != shape:
                raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
        functions = tuple(g if isinstance(g, Branch) else Branch(np.asarray(g)) for g in branches)
        set_fields(self, V=V, W=W, branches=functions, A=A, c=c)

    @classmethod
    def affine(cls, A: ArrayLike, c: ArrayLike | None = None) -> DecoupledFunction:
        """The map ``c + A z``, which has no branches."""
        n, m = np.shape(A)
        return cls(np.empty((m, 0)), np.empty((n, 0)), (), A, c)

    def __repr__(self) -> str:
        shape = f"{self.n_inputs} → {self.n_outputs}"
        return for_console(f"DecoupledFunction({shape}, {len(self.branches)} branches)")

    @property
    def n_inputs(self) -> int:
        """m, the number of variables."""
        return len(self.V)

    @property
    def n_outputs(self) -> int:
        """n, the number of outputs."""
        return len(self.W)

    @property
    def n_parameters(self) -> int:
        """The size of the full map: the scales of v_i and w_i belong to g_i."""
        m, n = self.n_inputs, self.n_outputs
        return n * (m + 1) + sum(m + n - 2 + branch.n_parameters for branch in self.branches)

    @property
    def center(self) -> Array:
        """Zeros (m,): unlike a `Polynomial`, this map is always written about the origin."""
        return np.zeros(self.n_inputs)

    @property
    def is_affine(self) -> bool:
        """Whether the map has no branches."""
        return not self.branches

    @property
    def degree(self) -> int | None:
        """The highest degree of a branch, tails aside; None unless all are polynomials."""
        if any(branch.family != "polynomial" for branch in self.branches):
            return None
        return max((branch.degree for branch in self.branches), default=1)

    def branch_values(self, z: ArrayLike, order: int = 0) -> Array:
        """g(Vᵀ z) at the points `z`, or its derivative of `order` in each x_i, as (..., r)."""
        x = as_points(z, self.n_inputs) @ self.V
        for i, branch in enumerate(self.branches):
            x[..., i] = branch(x[..., i], order)
        return x

    def __call__(self, z: ArrayLike) -> Array:
        """The values (..., n) at the points `z` (..., m)."""
        return self.c + as_points(z, self.n_inputs) @ self.A.T + self.branch_values(z) @ self.W.T

    def jacobian(self, z: ArrayLike) -> Array:
        """The exact Jacobians (..., n, m) at the points `z` (..., m)."""
        outer = np.einsum("or,jr->roj", self.W, self.V)
        return self.A + np.tensordot(self.branch_values(z, 1), outer, 1)

    def hessian(self, z: ArrayLike) -> Array:
        """The exact Hessians (..., n, m, m) at the points `z` (..., m)."""
        outer = np.einsum("or,jr,kr->rojk", self.W, self.V, self.V)
        return np.tensordot(self.branch_values(z, 2), outer, 1)

    def nonlinear_bound(self, reach: ArrayLike) -> Array:
        """Columns (n, 1 + r) that bound ``f(z) − A z`` where z lies within ±`reach` (m,).

        That remainder is the sum of the columns, each times a number from -1 to 1. The first is
        `c`. The others are w_i times the largest size of branch i. A `reach` may be infinite, and
        then so is the column of a branch that reads that variable and does not level off.
        """
        x_reach = times_size(np.abs(self.V.T), as_reach(reach, self.n_inputs)).sum(axis=1)
        sizes = [g.largest_size(-x, x) for g, x in zip(self.branches, x_reach, strict=True)]
        return np.column_stack([self.c, times_size(self.W, np.array(sizes))])

    def evaluate_rounded(self, z: Array, rounded: Callable[[ArrayLike], Array]) -> Array:
        """The values at `z` (N, m) of the written equations, with all their numbers `rounded`."""
        values = rounded(self.c) + z @ rounded(self.A).T
        arguments = (z @ rounded(self.V)).T
        for branch, x, weights in zip(self.branches, arguments, rounded(self.W).T, strict=True):
            g = np.zeros(len(x))
            for case in reversed(branch_cases(branch, tails=True)):
                w = x - rounded(case.origin)
                if case.rate:
                    w = np.tanh(rounded(case.rate) * w)
                g = np.where(x < rounded(case.end), polyval(w, rounded(case.coefficients)), g)
            values += np.outer(g, weights)
        return values

    def cancellation(self, points: Array, spread: Array) -> float:
        """The largest Σ |term| of any sum in the map, within the reach of `points` (N, m).

        An output's sum is measured in its `spread` (n,), and a branch's argument in its scale.
        """
        matrix, offset = self.inner_map(self.center)
        sizes = np.abs(offset) + np.abs(matrix) @ np.abs(points).max(axis=0)
        sizes[: self.n_outputs] /= spread
        return float(sizes.max())

    def branch_lines(self, points: Array) -> tuple[Array, Array]:
        """The intercept and the slope (r,) of each branch's least-squares line at `points`."""
        x, values = points @ self.V, self.branch_values(points)
        center, variance = x.mean(axis=0), x.var(axis=0)
        slopes = np.mean((x - center) * values, axis=0) / np.where(variance > 0, variance, 1)
        return values.mean(axis=0) - slopes * center, slopes

    def identifiable_parameters(self, points: Array, like: StaticMap) -> dict[str, Array]:
        """c, A, V and W, freed of the choices that leave the map as it is.

        Each branch's best line at `points` is moved into c and A. The columns of V and W are scaled
        to have 1 where those of the map `like` have their largest entry.
        """
        intercepts, slopes = self.branch_lines(points)
        return {
            "c": self.c + self.W @ intercepts,
            "A": self.A + (self.W * slopes) @ self.V.T,
            "V": _scale_like(self.V, like.V),
            "W": _scale_like(self.W, like.W),
        }

    def substitute(self, matrix: Array, offset: Array | float = 0.0) -> DecoupledFunction:
        """The map in x that equals this one at ``z = matrix @ x + offset``."""
        origin = np.broadcast_to(offset, self.n_inputs)
        shifts = zip(self.branches, origin @ self.V, strict=True)
        branches = [replace(branch, center=branch.center - shift) for branch, shift in shifts]
        return DecoupledFunction(
            matrix.T @ self.V, self.W, branches, self.A @ matrix, self.c + self.A @ origin
        )

    def expand(self, center: Array | None = None) -> Polynomial:
        """The coupled polynomial, about `center`, that equals this map within the branch ranges."""
        if self.degree is None:
            raise ValueError("only polynomial branches expand to a polynomial")
        n, r = self.W.shape
        origin = self.center if center is None else center
        # First a polynomial in the n linear parts and the r branch variables s.
        unit = np.eye(n + r, dtype=np.int64)
        powers = [np.outer(range(g.degree + 1), unit[n + i]) for i, g in enumerate(self.branches)]
        weights = [np.outer(w, g.pieces[0]) for w, g in zip(self.W.T, self.branches, strict=True)]
        inner = Polynomial(np.vstack([unit[:n], *powers]), np.hstack([np.eye(n), *weights]))
        matrix, offset = self.inner_map(origin)
        expanded = inner.substitute(matrix, offset)
        return Polynomial(expanded.exponents, expanded.coefficients, origin)

    def inner_map(self, origin: Array) -> tuple[Array, Array]:
        """The matrix and offset from z − `origin` to the n linear parts and the r variables s."""
        centers, scales = np.reshape([(g.center, g.scale) for g in self.branches], (-1, 2)).T
        matrix = np.vstack([self.A, (self.V / scales).T])
        offset = np.concatenate([self.c + self.A @ origin, (origin @ self.V - centers) / scales])
        return matrix, offset

    def canonical(self, points: Array) -> DecoupledFunction:
        """The same map with a fixed scale, sign and order of its branches.

        The largest entry of each v_i and of each w_i is +1, and the branches are sorted by how
        much they vary over `points` (N, m), the most first.
        """
        inner, outer = _leading_entries(self.V), _leading_entries(self.W)
        sizes = self.branch_values(points).std(axis=0) * np.linalg.norm(self.W, axis=0)
        order = np.argsort(-sizes, kind="stable")
        branches = [self.branches[i].rescaled(1 / inner[i], outer[i]) for i in order]
        V, W = (self.V / inner)[:, order], (self.W / outer)[:, order]
        return DecoupledFunction(V, W, branches, self.A, self.c)

    def to_sympy(self, variables: Sequence[sympy.Expr] | None = None) -> list[sympy.Expr]:
        """One expression per output in `variables` (z1, z2, … by default), tails included."""
        from decoupled_narx.functions import symbolic

        cases = [branch_cases(branch, tails=True) for branch in self.branches]
        weights = np.column_stack([self.c, self.A, self.W])
        return symbolic.decoupled_expressions(self.V, cases, weights, variables)

    def form(self, variables: Sequence[sympy.Symbol] | None = None) -> Form:
        """The map as named SymPy steps in `variables` (z1, z2, … by default), to make code from."""
        from decoupled_narx.functions import symbolic

        matrix, offset = self.inner_map(self.center)
        inner = np.column_stack([offset, matrix])[self.n_outputs :]
        in_s = [replace(branch, center=0.0, scale=1.0) for branch in self.branches]
        cases = [branch_cases(branch, tails=True, local=False) for branch in in_s]
        weights = np.column_stack([self.c, self.A, self.W])
        return symbolic.decoupled_form(inner, cases, weights, variables)


StaticMap = Polynomial | DecoupledFunction


def _scale_like(matrix: Array, reference: Array) -> Array:
    """`matrix` with a 1 in each column where `reference` has its largest entry."""
    leading = matrix[np.abs(reference).argmax(axis=0), np.arange(matrix.shape[1])]
    return matrix / np.where(leading == 0, 1, leading)


def _leading_entries(matrix: Array) -> Array:
    """Each column's largest entry, the first of any that tie; 1 for a column that has vanished."""
    sizes = np.abs(matrix)
    rows = np.argmax(sizes >= (1 - 1e-6) * sizes.max(axis=0), axis=0)
    leading = matrix[rows, np.arange(matrix.shape[1])]
    return np.where(np.abs(leading) < 1e-100, 1.0, leading)
