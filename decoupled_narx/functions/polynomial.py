"""The coupled polynomial map from m variables z to n outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import Array, Indices, real_array, set_fields
from decoupled_narx.base.limits import MAX_DEGREE, MAX_TERMS, check_limit
from decoupled_narx.functions.monomials import (
    all_exponents,
    count_terms,
    distinct,
    factor_table,
    monomials,
    product_table,
)
from decoupled_narx.functions.points import as_points

if TYPE_CHECKING:
    import sympy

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

    Examples
    --------
    >>> f = Polynomial([[2, 0], [1, 1]], [1.0, -3.0])
    >>> f([2.0, 1.0])
    array([-2.])
    """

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
    def from_sympy(cls, expressions: Any, variables: Sequence["sympy.Symbol"]) -> "Polynomial":
        """Read SymPy `expressions` in `variables`: a single one, or a list with one per output."""
        from decoupled_narx.functions.symbolic import parse_polynomial

        return cls(*parse_polynomial(expressions, variables))

    def to_sympy(self, variables: Sequence["sympy.Expr"] | None = None) -> list["sympy.Expr"]:
        """One expression per output in `variables`, which are z1, z2, … by default."""
        from decoupled_narx.functions.symbolic import polynomial_expressions

        return polynomial_expressions(self, variables)

    def __repr__(self) -> str:
        shape = f"{self.n_inputs} → {self.n_outputs}"
        return f"Polynomial({shape}, degree {self.degree}, {len(self.exponents)} terms)"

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

    @cached_property
    def factors(self) -> Indices:
        """The terms as a `factor_table`."""
        return factor_table(self.exponents)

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
    def _gradient(self) -> "Polynomial":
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

    def substitute(self, matrix: Array, offset: Array | float = 0.0) -> "Polynomial":
        """The polynomial in x that equals this one at ``z = matrix @ x + offset``.

        It has every term up to this one's degree, in the order of `all_exponents`.
        """
        variables, degree = matrix.shape[1], self.degree
        terms = count_terms(variables, degree)
        check_limit(terms, MAX_TERMS, "terms", "the expanded form is too large to be of use")
        products = product_table(variables, degree)
        # Horner's scheme over the tree of factors, from the leaves up. Row m stands for 1.
        lines = np.zeros((self.n_inputs + 1, variables + 1))
        lines[:-1, 1:], lines[:-1, 0], lines[-1, 0] = matrix, offset - self.center, 1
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
