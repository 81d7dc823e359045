"""The coupled polynomial map from m variables z to n outputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import Array, Indices, real_array, set_fields
from decoupled_narx.base.console import for_console
from decoupled_narx.base.limits import MAX_DEGREE, MAX_TERMS, check_limit
from decoupled_narx.functions.branch import Branch
from decoupled_narx.functions.monomials import (
    all_exponents,
    count_terms,
    distinct,
    factor_table,
    monomials,
    product_table,
)
from decoupled_narx.functions.points import as_points, as_reach, times_size

if TYPE_CHECKING:
    import sympy

    from decoupled_narx.functions.symbolic import Form

_BLOCK_ENTRIES = 1 << 18


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Polynomial:
    """``f(z) = Σ_k coefficients[:, k] · Π_j (z_j − center_j) ** exponents[k, j]``.

    Parameters
    ----------
    exponents : array_like of shape (terms, m)
        One row of whole numbers per term, as in scikit-learn's ``powers_``.
    coefficients : array_like of shape (n, terms) or (terms,)
        One row per output.
    center : array_like of shape (m,), optional
        The point that the powers are taken about; the origin by default.

    Attributes
    ----------
    kind : "coupled"
    branches : tuple
        Empty. A polynomial answers to all that a `DecoupledFunction` does, as a map with none.

    Examples
    --------
    >>> f = Polynomial([[2, 0], [1, 1]], [1.0, -3.0])
    >>> f([2.0, 1.0])
    array([-2.])
    """

    kind: ClassVar[Literal["coupled"]] = "coupled"
    branches: ClassVar[tuple[Branch, ...]] = ()

    exponents: Indices
    coefficients: Array
    center: Array

    def __init__(
        self, exponents: ArrayLike, coefficients: ArrayLike, center: ArrayLike | None = None
    ) -> None:
        powers = real_array(exponents, "exponents")
        weights = np.atleast_2d(real_array(coefficients, "coefficients"))
        if powers.ndim != 2 or powers.size == 0 or (powers < 0).any() or (powers % 1).any():
            raise ValueError("exponents must be a (terms, variables) table of whole numbers ≥ 0")
        if weights.ndim != 2 or weights.shape[1] != len(powers):
            raise ValueError(
                f"coefficients must have shape (outputs, {len(powers)}), one column per row of "
                f"exponents, not {weights.shape}"
            )
        check_limit(int(powers.sum(axis=1).max()), MAX_DEGREE, "powers in a term", "use fewer")
        origin = real_array(np.zeros(powers.shape[1]) if center is None else center, "center")
        if origin.shape != powers.shape[1:]:
            raise ValueError(f"center must have shape {powers.shape[1:]}, not {origin.shape}")
        set_fields(self, exponents=powers.astype(np.int64), coefficients=weights, center=origin)

    @classmethod
    def from_sympy(cls, expressions: Any, variables: Sequence[sympy.Symbol]) -> Polynomial:
        """Read SymPy `expressions` in `variables`: a single one, or a list with one per output."""
        from decoupled_narx.functions import symbolic

        return cls(*symbolic.parse_polynomial(expressions, variables))

    def to_sympy(self, variables: Sequence[sympy.Expr] | None = None) -> list[sympy.Expr]:
        """One expression per output in `variables`, which are z1, z2, … by default."""
        from decoupled_narx.functions import symbolic

        return symbolic.polynomial_expressions(
            self.factors, self.coefficients, self.center, variables
        )

    def form(self, variables: Sequence[sympy.Symbol] | None = None) -> Form:
        """The map as named SymPy steps in `variables` (z1, z2, … by default), to make code from."""
        from decoupled_narx.functions import symbolic

        return symbolic.polynomial_form(self.factors, self.coefficients, self.center, variables)

    def __repr__(self) -> str:
        shape = f"{self.n_inputs} → {self.n_outputs}"
        return for_console(
            f"Polynomial({shape}, degree {self.degree}, {len(self.exponents)} terms)"
        )

    @property
    def n_inputs(self) -> int:
        """m, the number of variables."""
        return self.exponents.shape[1]

    @property
    def n_outputs(self) -> int:
        """n, the number of outputs."""
        return len(self.coefficients)

    @property
    def degree(self) -> int:
        """The highest total degree of a term."""
        return int(self.exponents.sum(axis=1).max())

    @property
    def n_parameters(self) -> int:
        """The number of coefficients that are not zero."""
        return int(np.count_nonzero(self.coefficients))

    @property
    def is_affine(self) -> bool:
        """Whether no term has a degree above 1."""
        return self.degree <= 1

    @property
    def V(self) -> Array:
        """The directions of the branches: an empty array of shape (m, 0)."""
        return np.empty((self.n_inputs, 0))

    @property
    def W(self) -> Array:
        """The weights of the branches: an empty array of shape (n, 0)."""
        return np.empty((self.n_outputs, 0))

    @property
    def A(self) -> Array:
        """The linear part (n, m): the Jacobian at `center`."""
        is_linear = self.exponents.sum(axis=1) == 1
        return self.coefficients[:, is_linear] @ self.exponents[is_linear]

    @property
    def c(self) -> Array:
        """The constant part (n,), such that ``c + A z`` is the tangent at `center`."""
        return self(self.center) - self.A @ self.center

    @cached_property
    def factors(self) -> Indices:
        """The terms as a `factor_table`."""
        return factor_table(self.exponents)

    def branch_values(self, z: ArrayLike, order: int = 0) -> Array:
        """The branches at the points `z`, for any `order` of derivative: an empty (..., 0)."""
        return as_points(z, self.n_inputs) @ self.V

    def __call__(self, z: ArrayLike) -> Array:
        """The values (..., n) at the points `z` (..., m)."""
        points = as_points(z, self.n_inputs)
        flat = points.reshape(-1, self.n_inputs) - self.center
        blocks = np.array_split(flat, 1 + len(flat) * len(self.exponents) // _BLOCK_ENTRIES)
        values = [monomials(self.factors, block) @ self.coefficients.T for block in blocks]
        return np.concatenate(values).reshape(*points.shape[:-1], self.n_outputs)

    def jacobian(self, z: ArrayLike) -> Array:
        """The exact Jacobians (..., n, m) at the points `z` (..., m)."""
        values = self._gradient(z)
        return values.reshape(*values.shape[:-1], self.n_outputs, self.n_inputs)

    def hessian(self, z: ArrayLike) -> Array:
        """The exact Hessians (..., n, m, m) at the points `z` (..., m)."""
        values = self._gradient.jacobian(z)
        return values.reshape(*values.shape[:-2], self.n_outputs, self.n_inputs, self.n_inputs)

    @cached_property
    def _gradient(self) -> Polynomial:
        """The n·m first derivatives, as one polynomial."""
        n, m = self.n_outputs, self.n_inputs
        term, variable = np.nonzero(self.exponents)
        lowered = np.vstack([self.exponents[term], np.zeros(m, dtype=np.int64)])
        lowered[np.arange(len(term)), variable] -= 1
        exponents, position = distinct(lowered)
        coefficients = np.zeros((n, m, len(exponents)))
        slopes = self.coefficients[:, term] * self.exponents[term, variable]
        np.add.at(coefficients.T, (position[:-1], variable), slopes.T)
        return Polynomial(exponents, coefficients.reshape(n * m, -1), self.center)

    def nonlinear_bound(self, reach: ArrayLike) -> Array:
        """Columns (n, 1 + n) that bound ``f(z) − A z`` where z lies within ±`reach` (m,).

        That remainder is the sum of the columns, each times a number from -1 to 1. The first is
        `c`. The others hold, for one output each, the summed sizes of the terms of degree 2 and up.
        A `reach` may be infinite, and then so is the bound on an output that has such a term in it.
        """
        distance = as_reach(reach, self.n_inputs) + np.abs(self.center)
        is_nonlinear = self.exponents.sum(axis=1) > 1
        term_sizes = np.ones(np.count_nonzero(is_nonlinear))
        for factor_sizes in np.append(distance, 1.0)[self.factors[is_nonlinear].T]:
            term_sizes = times_size(term_sizes, factor_sizes)
        sizes = times_size(np.abs(self.coefficients[:, is_nonlinear]), term_sizes).sum(axis=1)
        return np.column_stack([self.c, np.diag(sizes)])

    def evaluate_rounded(self, z: Array, rounded: Callable[[ArrayLike], Array]) -> Array:
        """The values at `z` (N, m) of the written equations, with all their numbers `rounded`."""
        return Polynomial(self.exponents, rounded(self.coefficients), rounded(self.center))(z)

    def cancellation(self, points: Array, spread: Array) -> float:
        """The largest Σ |term| of an output over its `spread`, within the reach of `points`."""
        reach = np.abs(points - self.center).max(axis=0)
        terms = Polynomial(self.exponents, np.abs(self.coefficients))(reach)
        return float(np.max((terms + np.abs(self.A) @ np.abs(self.center)) / spread))

    def identifiable_parameters(self, points: Array, like: object) -> dict[str, Array]:
        """The coefficients. The map fixes them, whatever the `points` and the map `like`."""
        return {"coefficients": self.coefficients}

    def expand(self, center: Array | None = None) -> Polynomial:
        """This polynomial itself. It is expanded already, so it ignores `center`."""
        return self

    def substitute(self, matrix: Array, offset: Array | float = 0.0) -> Polynomial:
        """The polynomial in x that equals this one at ``z = matrix @ x + offset``.

        It has every term up to this one's degree, in the order of `all_exponents`.
        """
        variables, degree = matrix.shape[1], self.degree
        terms = count_terms(variables, degree)
        check_limit(terms, MAX_TERMS, "terms", "the expanded form is too large to be of use")
        products = product_table(variables, degree)
        # Row j holds z_j − center_j as coefficients of 1, x₁, x₂, …. Row m stands for 1.
        lines = np.zeros((self.n_inputs + 1, variables + 1))
        lines[:-1, 1:], lines[:-1, 0], lines[-1, 0] = matrix, offset - self.center, 1
        # Horner's scheme: each level multiplies every sum by the last factor on its path, and
        # adds up the sums whose paths then agree.
        paths, sums = self.factors, self.coefficients.T[:, :, None]
        for level in range(1, degree + 1):
            factor = lines[paths[:, -1], :, None, None]
            paths, parent = np.unique(paths[:, :-1], axis=0, return_inverse=True)
            order = np.argsort(parent, kind="stable")
            starts = np.searchsorted(parent[order], np.arange(len(paths)))
            factor, sums, known = factor[order], sums[order], sums.shape[2]
            raised = np.zeros((len(paths), self.n_outputs, count_terms(variables, level)))
            for j, place in enumerate([np.arange(known), *products[:known].T]):
                raised[:, :, place] += np.add.reduceat(factor[:, j] * sums, starts)
            sums = raised
        return Polynomial(all_exponents(variables, degree), sums.sum(axis=0))
