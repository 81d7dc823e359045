"""The rank-one terms k_i = w_i ⊗ v_i ⊗ … ⊗ v_i that make up a derivative of ``W g(Vᵀ z)``.

A derivative of order d has d copies of v_i in each term. Inner products of the terms, and of their
derivatives ∂k_i in the unknowns (w_i, v_i), follow from WᵀW and VᵀV alone. That is why no
decomposition here forms its Jacobian.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from decoupled_narx.base.arrays import Array


@dataclass(frozen=True, eq=False)
class Terms:
    """The r terms of one `order`, from the rows of `w` (r, n) and `v` (r, m)."""

    w: Array
    v: Array
    order: int

    @cached_property
    def rows(self) -> Array:
        """Each term, flattened: shape (r, n·mᵈ)."""
        rows = self.w
        for _ in range(self.order):
            rows = (rows[:, :, None] * self.v[:, None, :]).reshape(len(rows), -1)
        return rows

    @cached_property
    def gram(self) -> Array:
        """k_i · k_j, of shape (r, r)."""
        return self.w @ self.w.T * self._power(0)

    @cached_property
    def mixed(self) -> Array:
        """∂k_i · k_j, of shape (r, n + m, r)."""
        by_w = self._power(0)[:, None] * self.w.T
        by_v = (self.w @ self.w.T * self._power(1))[:, None] * self.v.T
        return np.concatenate([by_w, by_v], axis=1)

    def tangent_gram(self, weights: Array) -> Array:
        """``weights[i, j] · ∂k_i · ∂k_j``, of shape (r, n + m, r, n + m).

        With p(t) = tᵈ at t = v_i · v_j, the (w, w) block is p·I, the (v, w) block is p′·v_j w_iᵀ,
        and the (v, v) block is (w_i · w_j)(p′·I + p″·v_j v_iᵀ).
        """
        (r, n), m = self.w.shape, self.v.shape[1]
        both = weights * (self.w @ self.w.T)
        gram = np.zeros((r, n + m, r, n + m))
        v_j = self.v.T[None, :, :, None]
        gram[:, n:, :, n:] = v_j * _weigh_rows(both * self._power(2), self.v)
        gram[:, n:, :, :n] = v_j * _weigh_rows(weights * self._power(1), self.w)
        gram[:, :n, :, n:] = gram[:, n:, :, :n].transpose(2, 3, 0, 1)
        diagonal = np.einsum("iaja->aij", gram)
        diagonal[:n] += weights * self._power(0)
        diagonal[n:] += both * self._power(1)
        return gram

    def pull_back(self, tensors: Array) -> Array:
        """``∂k_i · tensors[i]``, of shape (r, n + m), for tensors that are symmetric like k_i."""
        (r, n), m = self.w.shape, self.v.shape[1]
        if self.order == 0:
            return np.hstack([tensors, np.zeros((r, m))])
        if self.order == 2:
            tensors = tensors.reshape(r, n * m, m) @ self.v[:, :, None]
        matrices = tensors.reshape(r, n, m)
        by_w, by_v = matrices @ self.v[:, :, None], self.w[:, None] @ matrices
        return np.hstack([by_w[:, :, 0], self.order * by_v[:, 0]])

    def _power(self, times: int) -> Array:
        """(v_i · v_j)ᵈ, differentiated `times` times in that product."""
        return math.perm(self.order, times) * (self.v @ self.v.T) ** max(self.order - times, 0)


def add_ridge(products: Array, ridge: float) -> Array:
    """Inner products (r, r) of terms, with each term's product with itself raised by `ridge`."""
    return products * (1 + ridge * np.eye(len(products)))


def unit_rows(matrix: Array) -> Array:
    """`matrix` with each row scaled to unit length; a row of zeros stays."""
    lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
    return matrix / np.where(lengths > 0, lengths, 1.0)


def _weigh_rows(weights: Array, rows: Array) -> Array:
    """``weights[i, j] · rows[i, b]`` on the axes (i, 1, j, b)."""
    return weights[:, None, :, None] * rows[:, None, None, :]
