"""One derivative tensor, and how branches ``h_ik = g_i⁽ᵈ⁾(s_ik)`` fit it.

Each branch has one row of unknowns, (w_i, v_i, b_i, c_i), where s_ik = v_iᵀ z_k + b_i and c_i
weighs the members of the basis. The model is Σ_i h_i ⊗ k_i, with the terms k_i of `Terms`. Its
derivative in row i is ``∂h_i ⊗ k_i + h_i ⊗ ∂k_i``, so the normal equations are sums of products of
small inner products.
"""

from dataclasses import dataclass

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.functions.basis import Basis
from decoupled_narx.tensor.compression import Compressed, row_blocks
from decoupled_narx.tensor.terms import Terms, add_ridge, unit_rows

_ROUNDING = 1e-14


@dataclass(frozen=True, eq=False)
class Target:
    """One tensor to be matched, and its share of the cost.

    `affine` (N, ·) has orthonormal columns that span what ``c + A z`` can add to this derivative.
    The tensor holds none of that, and it is taken out of the branches too.
    """

    tensor: Compressed
    affine: Array
    weight: float

    def remove_affine(self, rows: Array) -> Array:
        """The part of `rows` (·, N) that no affine map explains."""
        return rows - rows @ self.affine @ self.affine.T if self.affine.size else rows


class Design:
    """A target at given directions, where the branches' own variables are `s` (r, N)."""

    def __init__(self, target: Target, terms: Terms, basis: Basis, s: Array) -> None:
        self.target, self.terms, self.basis, self.s = target, terms, basis, s
        members = self.derivatives(terms.order)
        flat = target.remove_affine(members.reshape(-1, s.shape[1]))
        self.members: Array = flat.reshape(members.shape)
        self.products: Array = (flat @ flat.T).reshape(members.shape[:2] * 2)

    def derivatives(self, order: int) -> Array:
        """That derivative of the basis at `s`, as (r, members, N) in units of the tensor."""
        return self.basis.rows(self.s, order, 1 / self.target.tensor.size)

    def coefficient_equations(self, ridge: float) -> tuple[Array, Array]:
        """The normal equations of all c_i."""
        tensor, weight = self.target.tensor, self.target.weight
        gram = self.products * add_ridge(weight * self.terms.gram, ridge)[:, None, :, None]
        along = weight * self.terms.rows @ tensor.rows.T @ tensor.span.T
        right = (self.members @ along[:, :, None]).ravel()
        return gram.reshape(len(right), -1), right


class Residual:
    """What the coefficients `c` leave of a target, within the tensor's span and outside it."""

    def __init__(self, design: Design, c: Array) -> None:
        tensor, terms, weight = design.target.tensor, design.terms, design.target.weight
        self.design, self.c = design, c
        self.h = (c[:, None] @ design.members)[:, 0]
        self.h_inside = self.h @ tensor.span
        self.h_outside = self.h - self.h_inside @ tensor.span.T
        self.inside = tensor.rows - self.h_inside.T @ terms.rows
        # A triangular factor, unlike terms.gram, keeps its precision where branches cancel.
        outside = np.linalg.qr(terms.rows.T, mode="r") @ self.h_outside
        self.misfit = weight * float(np.vdot(self.inside, self.inside) + np.vdot(outside, outside))
        self.h_products = self.h @ self.h.T
        self.energy = weight * float(self.h_products.diagonal() @ terms.gram.diagonal())

    def add_equations(self, gram: Array, gradient: Array, inputs: Array, ridge: float) -> None:
        """Add this target's share to `gram` (r, row, r, row) and `gradient` (r, row).

        `inputs` (m + 1, N) holds the points as columns, above a row of ones.
        """
        design, target, terms = self.design, self.design.target, self.design.terms
        (r, n), m = terms.w.shape, terms.v.shape[1]
        of_h, of_k = slice(n, None), slice(n + m)  # the unknowns that move h_i, and k_i
        slopes = (self.c[:, None] @ design.derivatives(terms.order + 1))[:, 0]

        pairs = add_ridge(np.full((r, r), target.weight), ridge)
        own = self._sensitivity_products(slopes, inputs)
        with_h = np.einsum("iajb,jb->iaj", own[..., m + 1 :], self.c) * pairs[:, None]
        cross = with_h[..., None] * terms.mixed.transpose(2, 0, 1)[:, None]
        gram[:, of_h, :, of_h] += own * (pairs * terms.gram)[:, None, :, None]
        gram[:, of_k, :, of_k] += terms.tangent_gram(pairs * self.h_products)
        gram[:, of_h, :, of_k] += cross
        gram[:, of_k, :, of_h] += cross.transpose(2, 3, 0, 1)

        # The residual, contracted with each k_i and with each h_i.
        along = terms.rows @ self.inside.T @ target.tensor.span.T - terms.gram @ self.h_outside
        along -= ridge * terms.gram.diagonal()[:, None] * self.h
        across = self.h_inside @ self.inside - self.h_outside @ self.h_outside.T @ terms.rows
        across -= ridge * self.h_products.diagonal()[:, None] * terms.rows
        by_c = (design.members @ along[:, :, None])[..., 0]
        gradient[:, of_h] += target.weight * np.hstack([slopes * along @ inputs.T, by_c])
        gradient[:, of_k] += target.weight * terms.pull_back(across)

    def _sensitivity_products(self, slopes: Array, inputs: Array) -> Array:
        """∂h_i · ∂h_j in the unknowns (v, b, c), summed over the points block by block."""
        design, affine = self.design, self.design.target.affine
        (r, p, count), width = design.members.shape, len(inputs)
        # Factor slopes = mixing @ shapes, with as few shapes as the rank of the slopes, and sum
        # over the shapes instead. The Hessians of cubics have just one.
        unit_slopes = unit_rows(slopes)
        eigenvalues, eigenvectors = np.linalg.eigh(unit_slopes @ unit_slopes.T)
        eigenvectors = eigenvectors[:, eigenvalues >= _ROUNDING * eigenvalues[-1]]
        shapes = eigenvectors.T @ unit_slopes
        mixing = np.linalg.norm(slopes, axis=1)[:, None] * eigenvectors

        size, members = len(shapes) * width, design.members.reshape(r * p, count)
        lines, mixed = np.zeros((size, size)), np.zeros((size, r * p))
        explained = np.zeros((size, affine.shape[1]))
        for block in row_blocks(count, size):
            sensitivities = (shapes[:, None, block] * inputs[:, block]).reshape(size, -1)
            lines += sensitivities @ sensitivities.T
            mixed += sensitivities @ members[:, block].T
            explained += sensitivities @ affine[block]
        if affine.size:
            lines -= explained @ explained.T

        def by_branch(rows: Array) -> Array:
            return (mixing @ rows.reshape(len(shapes), -1)).reshape(r * width, -1)

        own = np.empty((r, width + p, r, width + p))
        own[:, :width, :, :width] = by_branch(by_branch(lines).T).reshape(r, width, r, width)
        own[:, :width, :, width:] = by_branch(mixed).reshape(r, width, r, p)
        own[:, width:, :, :width] = own[:, :width, :, width:].transpose(2, 3, 0, 1)
        own[:, width:, :, width:] = design.products
        return own
